"""Open any supported file or directory as `Contents`."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from omicskit.data import serialization
from omicskit.data.cohort import Cohort, as_cohort
from omicskit.data.io import cbioportal
from omicskit.data.io.contents import Contents
from omicskit.data.io.excel import Sheet
from omicskit.data.io.formats import read_table
from omicskit.data.io.formats.h5ad import convert_anndata, read_h5ad
from omicskit.data.io.matrix import Matrix
from omicskit.data.io.r_data import R_SUFFIXES
from omicskit.data.io.r_objects import open_r_file
from omicskit.data.io.sample_files import open_sample_files
from omicskit.data.io.table_files import open_table
from omicskit.data.io.text import check_not_pointer


def get_default_view_name(path: Path) -> str:
    """Return the file's name without its extensions."""
    return Path(path.name.removesuffix(".gz")).stem


def open_directory(
    path: Path, decimal: str | None, has_clinical: bool, sample_sheets: list[Path | pd.DataFrame]
) -> Contents:
    """Open a cBioPortal study, or a directory with a file for each sample."""
    studies = [one for one in path.iterdir() if one.is_dir() and cbioportal.is_study(one)]
    if cbioportal.is_study(path) or len(studies) == 1:
        return cbioportal.open_study(path if cbioportal.is_study(path) else studies[0], decimal)
    contents = open_sample_files(path, sample_sheets)
    if has_clinical:
        contents.clinical.clear()
    return contents


def open_file(
    path: Path, sheet: Sheet, layer: str | None, decimal: str | None
) -> Contents | Cohort:
    """Open a file. One that omicskit saved is restored as a cohort."""
    name, suffix = get_default_view_name(path), path.suffix.lower()
    if suffix in R_SUFFIXES:
        return open_r_file(path)
    if suffix == ".h5ad":
        return Contents({name: partial(read_h5ad, path)})
    if suffix != ".h5mu":
        return Contents.from_matrices(read_table(open_table(path, sheet, decimal), name, layer))
    check_not_pointer(path)
    data = serialization.read_h5mu(path)
    if "omicskit" in data.uns:
        return as_cohort(data)
    clinical = serialization.merge_obs_tables(data)
    modalities: Mapping[str, Any] = data.mod
    return Contents(
        {key: partial(convert_anndata, path, one, clinical) for key, one in modalities.items()}
    )


def convert_cohort(path: Path, cohort: Cohort) -> Contents:
    """Offer the views of a saved cohort for use in another."""
    return Contents.from_matrices(
        {
            name: Matrix.from_view(
                path,
                view,
                kind=cohort.kinds[name],
                assay=None if cohort.preparation else cohort.assays[name],
                attrs=view.attrs,
                clinical=cohort.clinical,
                variants=cohort.variants.get(name),
                segments=cohort.segments.get(name),
            )
            for name, view in cohort.views.items()
        }
    )
