"""AnnData, alone in an .h5ad file or as a modality of a MuData."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from omicskit.data.io import limits
from omicskit.data.io.matrix import Matrix
from omicskit.data.io.quantities import AmbiguousLayerError, select_layer
from omicskit.data.io.text import check_not_pointer, translate_read_errors
from omicskit.data.notes import Note
from omicskit.errors import InputError

if TYPE_CHECKING:
    from anndata import AnnData


def read_h5ad(path: Path, layer: str | None) -> Matrix:
    """Read one layer of an .h5ad file, with `obs` as clinical data."""
    import anndata

    check_not_pointer(path)
    with translate_read_errors(path), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*names are not unique")
        try:
            data = anndata.read_h5ad(path)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not a complete .h5ad file.") from error
    return convert_anndata(path, data, pd.DataFrame(data.obs), layer)


def convert_anndata(path: Path, data: AnnData, clinical: pd.DataFrame, layer: str | None) -> Matrix:
    """Convert the requested layer: by default X, or the only layer if X is empty."""
    limits.check_value_count(path, *data.shape)
    layers = ["X"] * (data.X is not None) + [name for name in data.layers if name is not None]
    if not layers:
        raise InputError(f"{path} has nothing in X, and no layers.")
    if layer is None and data.X is None and len(layers) > 1:
        raise AmbiguousLayerError(path, layers)
    layer = select_layer(path, layers, layer)
    view = data.to_df(None if layer == "X" else layer)
    notes = [Note(f"took layer {layer}", features=layers)] if layers != ["X"] else []
    return Matrix.from_view(path, view, clinical=clinical, layer=layer, notes=notes)
