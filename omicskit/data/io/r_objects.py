"""R's matrices, data frames and lists, and Bioconductor's containers."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from omicskit.data.io.contents import Contents
from omicskit.data.io.formats import read_table
from omicskit.data.io.matrix import Matrix
from omicskit.data.io.quantities import select_layer
from omicskit.data.io.r_data import convert_r_data_frame, get_names, read_r_objects
from omicskit.data.io.table import FrameTable
from omicskit.data.notes import Note
from omicskit.errors import InputError, format_count, format_name_list

_CLINICAL_NAME = re.compile(
    r"clin|pheno|meta.?data|^meta$|col.?data|p.?data$|surv|sample.?(info|ann)|^samples$", re.I
)


def open_r_file(path: Path) -> Contents:
    """List the views in an .rds or .rda file. A data frame named as clinical data is that."""
    contents, skipped = Contents(), []
    objects = dict(_iterate_objects(path.stem, read_r_objects(path), contents))
    for name, value in objects.items():
        if _is_data_frame(value) and _CLINICAL_NAME.search(name) and len(objects) > 1:
            contents.clinical.append(convert_r_data_frame(value))
        elif _is_data_frame(value):
            contents.loaders[name] = partial(_read_data_frame, path, value)
        elif _is_experiment(value):
            contents.loaders[name] = partial(_read_experiment, path, value)
        elif _is_matrix(value):
            is_assay = bool(contents.sample_sheets)  # of a MultiAssayExperiment
            contents.loaders[name] = partial(_read_r_matrix, path, value, is_assay)
        else:
            skipped.append(name)
    if not contents.loaders:
        raise InputError(
            f"{path} holds no matrix, data frame, ExpressionSet or SummarizedExperiment, only "
            f"{format_name_list(skipped)}."
        )
    if skipped:
        summary = f"did not read {format_count(len(skipped), 'R object')} of other classes"
        contents.notes.append(Note(summary, features=skipped))
    return contents


def read_r_clinical(path: Path) -> pd.DataFrame:
    """Return the file's only data frame, or the only one named as clinical data."""
    objects = _iterate_objects(path.stem, read_r_objects(path), contents := Contents())
    frames = {name: value for name, value in objects if _is_data_frame(value)}
    names = list(filter(_CLINICAL_NAME.search, frames)) or list(frames)
    if not names and contents.clinical:
        return pd.DataFrame(contents.clinical[0])
    if len(names) != 1:
        raise InputError(
            f"{path} holds {len(names)} data frames, but must hold one clinical table."
        )
    return convert_r_data_frame(frames[names[0]])


def _iterate_objects(name: str, value: Any, contents: Contents) -> Iterator[tuple[str, Any]]:
    """Yield the leaves of nested lists. A MultiAssayExperiment's tables go to `contents`."""
    if hasattr(value, "ExperimentList"):
        contents.clinical.append(convert_r_data_frame(value.colData))
        sample_map = convert_r_data_frame(value.sampleMap)[["primary", "colname"]]
        contents.sample_sheets.append(sample_map.rename(columns={"primary": "patient"}))
        value = value.ExperimentList.listData
    if isinstance(value, list):
        value = {f"{name}{number}": item for number, item in enumerate(value, 1)}
    if not isinstance(value, dict) or _is_experiment(value):
        yield name, value
        return
    children = [list(_iterate_objects(str(key), item, contents)) for key, item in value.items()]
    names = [child_name for child in children for child_name, _ in child]
    for key, child in zip(value, children, strict=True):
        for child_name, leaf in child:
            yield child_name if names.count(child_name) == 1 else f"{key}.{child_name}", leaf


def _is_data_frame(value: Any) -> bool:
    return isinstance(value, pd.DataFrame) or hasattr(value, "nrows")


def _is_matrix(value: Any) -> bool:
    return getattr(value, "ndim", 0) == 2 or all(hasattr(value, slot) for slot in ("p", "i", "x"))


def _is_experiment(value: Any) -> bool:
    if isinstance(value, dict):  # edgeR's DGEList
        return _is_matrix(value.get("counts")) and "lib.size" in value.get("samples", ())
    return hasattr(value, "assayData") or (hasattr(value, "colData") and hasattr(value, "assays"))


def _convert_matrix(value: Any) -> tuple[np.ndarray, list[str], list[str]]:
    """Return a dense or sparse matrix's values, row names and column names."""
    if isinstance(value, pd.DataFrame):
        return value.to_numpy(float), list(map(str, value.index)), list(map(str, value.columns))
    if isinstance(value, np.ndarray):
        # R's NA is a signalling NaN, on which NumPy's arithmetic warns.
        return (
            np.ma.filled(np.ma.masked_where(np.isnan(value), value).astype(float), np.nan),
            [],
            [],
        )
    if hasattr(value, "Dimnames"):
        from scipy.sparse import csc_array

        names = value.Dimnames.values() if isinstance(value.Dimnames, dict) else value.Dimnames
        rows, columns = map(get_names, names)
        return csc_array((value.x, value.i, value.p), tuple(value.Dim)).toarray(), rows, columns
    rows, columns = (
        get_names(value[axis].values) if axis in value.coords else [] for axis in value.dims
    )
    return _convert_matrix(value.to_numpy())[0], rows, columns


def _read_r_matrix(path: Path, value: Any, has_sample_columns: bool, layer: str | None) -> Matrix:
    if getattr(value, "dtype", np.dtype(float)).kind not in "biuf":
        raise InputError(f"{path} holds a matrix of text. Save it as a data frame.")
    values, rows, columns = _convert_matrix(value)
    if not rows and not columns:
        raise InputError(f"{path} holds a matrix with no row or column names, so no sample IDs.")
    header = pd.Index(columns or [str(number + 1) for number in range(values.shape[1])])
    labels = pd.DataFrame({"": rows} if rows else {}, range(len(values)))
    axis = "columns" if has_sample_columns or not rows else None if columns else "rows"
    return Matrix(path, values, header, labels, axis)


def _read_data_frame(path: Path, value: Any, layer: str | None) -> Matrix:
    matrices = read_table(FrameTable(path, convert_r_data_frame(value)), "", layer)
    if len(matrices) == 1:
        return next(iter(matrices.values()))
    name = select_layer(path, matrices, layer or "")
    matrices[name].layer = name
    return matrices[name]


def _read_experiment(path: Path, value: Any, layer: str | None) -> Matrix:
    """Read one assay of a SummarizedExperiment, an ExpressionSet or a DGEList."""
    features: list[str] = []
    assays: Mapping[str, Any]
    if isinstance(value, dict):
        assays, samples = {"counts": value["counts"]}, value["samples"]
    elif hasattr(value, "assayData"):
        assays = dict(sorted(value.assayData.items(), key=lambda item: item[0] != "exprs"))
        samples = value.phenoData.data
    else:
        assays, samples, features = _get_assays(value), value.colData, _get_row_names(value)
    assays = {str(name): assay for name, assay in assays.items() if _is_matrix(assay)}
    if not assays:
        raise InputError(f"{path} holds an experiment whose assays are not matrices in memory.")
    layer = select_layer(path, assays, layer)
    values, rows, columns = _convert_matrix(assays[layer])
    clinical = convert_r_data_frame(samples)
    clinical.index = pd.Index(columns or clinical.index.map(str))
    features = features or rows or [str(number + 1) for number in range(len(values))]
    view = pd.DataFrame(values.T, clinical.index, features)
    notes = [Note(f"took the {layer} assay", features=list(assays))] if len(assays) > 1 else []
    return Matrix.from_view(path, view, clinical=clinical, layer=layer, notes=notes)


def _get_assays(experiment: Any) -> Mapping[str, Any]:
    assays = experiment.assays
    # Older versions of Bioconductor keep the list in the environment of a reference class.
    if (environment := getattr(assays, ".xData", assays)) is not assays or isinstance(
        assays, Mapping
    ):
        data = environment.get(".->data") or environment.get("data")
    else:
        data = getattr(assays, "data", None)
    items = getattr(data, "listData", {})
    return (
        items if isinstance(items, Mapping) else {str(n): item for n, item in enumerate(items, 1)}
    )


def _get_row_names(experiment: Any) -> list[str]:
    ranges = getattr(experiment, "rowRanges", None)
    owners = [experiment, getattr(ranges, "ranges", None), getattr(ranges, "partitioning", None)]
    return next(filter(None, (get_names(getattr(owner, "NAMES", None)) for owner in owners)), [])
