"""Convert cohorts to and from MuData, and read and write .h5mu files.

The views are the modalities and the clinical table is `obs`, so any MuData reader can use and
edit them. `uns["omicskit"]` holds the rest (see `encoding`). `Cohort` calls this module, so the
functions here receive its class as an argument and do not import it.
"""

import json
import re
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from omicskit.data.assay_inference import classify_view
from omicskit.data.encoding import Tagged, decode_value, encode_value
from omicskit.data.io.text import translate_read_errors
from omicskit.data.joining import merge_clinical_columns
from omicskit.data.kinds import infer_kind
from omicskit.data.validation import (
    convert_values,
    decode_categories,
    encode_categories,
    find_empty_rows,
)
from omicskit.data.value_profile import ValueProfile
from omicskit.data.writing import write_atomically
from omicskit.errors import InputError

if TYPE_CHECKING:
    from anndata import AnnData
    from mudata import MuData

FORMAT_VERSION = 2  # format 1 has no assays, variants, segments or note actions
_PROBE_BLOCK_SIZE = 2**16
_HDF5_OBJECT_SIZE = 2**12  # bytes of metadata per group or data set, at most
_PLAIN_ATTRIBUTES = ("samples", "kinds", "assays", "notes", "sample_map", "variants", "segments")


def write_h5mu(cohort: Any, path: str | Path) -> None:
    """Write a cohort. An existing file is replaced only once the new one is complete."""
    if Path(path).suffix.lower() != ".h5mu":
        raise InputError(f"A cohort is saved in MuData's format, so {path} must end in .h5mu.")
    data = convert_to_mudata(cohort)
    with write_atomically(path) as temporary_path, _ignore_mudata_warnings():
        # HDF5 can crash the interpreter when a write fails. Python reports a full disk or an
        # exceeded quota cleanly, so it fills the space first.
        with temporary_path.open("wb") as file:
            for _ in range(_estimate_file_size(data) // _PROBE_BLOCK_SIZE + 1):
                file.write(bytes(_PROBE_BLOCK_SIZE))
        data.write(temporary_path)


def _estimate_file_size(data: Any) -> int:
    """Compute an upper bound of the number of bytes that `data.write` produces."""
    stored, modalities = data.uns["omicskit"], data.mod.values()
    arrays = [*(modality.X for modality in modalities), *stored["arrays"].values()]
    tables = [
        data.obs,
        *(table for modality in modalities for table in (modality.obs, modality.var)),
    ]
    # Names are stored in the modality and again in the container, with an index per modality.
    names_size = sum(
        2 * table.memory_usage(deep=True).sum() + (100 + 5 * len(modalities)) * len(table)
        for table in tables
    )
    object_count = 10 * len(tables) + 4 * data.obs.shape[1] + len(arrays)
    payload_size = sum(array.nbytes for array in arrays) + 2 * len(stored["json"])
    return int(payload_size + names_size + _HDF5_OBJECT_SIZE * object_count)


def read_h5mu(path: Path) -> MuData:
    """Read an .h5mu file."""
    import mudata

    with translate_read_errors(path), _ignore_mudata_warnings():
        try:
            return mudata.read_h5mu(path)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not a complete .h5mu file.") from error


def convert_to_mudata(cohort: Any) -> MuData:
    """Convert a cohort to a MuData from which `restore_cohort` rebuilds it."""
    from anndata import AnnData
    from mudata import MuData

    modalities, views = {}, {}
    for key, (name, view) in zip(_make_hdf5_keys(cohort.views), cohort.views.items(), strict=True):
        values, levels = encode_categories(view.to_numpy())
        obs, var = (pd.DataFrame(index=axis.map(str).rename(None)) for axis in view.axes)
        uns = {} if levels is None else {"levels": levels}
        modalities[key] = AnnData(values, obs=obs, var=var, uns=uns)
        features = None if view.columns.inferred_type == "string" else view.columns
        views[key] = {"name": name, "numbered features": features, "attrs": view.attrs}
    with _ignore_mudata_warnings():
        data = MuData(modalities)

    columns = {}
    clinical = cohort.clinical.set_axis(cohort.samples.map(str)).reindex(data.obs_names)
    keys = _make_hdf5_keys(clinical.columns)
    for key, (name, column) in zip(keys, clinical.items(), strict=True):
        data.obs[key], originals = _encode_column(column)
        columns[key] = {"name": name, "dtype": column.dtype, "meanings": originals}

    arrays: dict[str, np.ndarray] = {}
    record = encode_value(_collect_metadata(cohort) | {"views": views, "columns": columns}, arrays)
    data.uns["omicskit"] = {"format": FORMAT_VERSION, "json": json.dumps(record), "arrays": arrays}
    return data


def _collect_metadata(cohort: Any) -> dict[str, Any]:
    """Collect everything but the views and the clinical table. Nested cohorts include those."""
    metadata = {name: getattr(cohort, name) for name in _PLAIN_ATTRIBUTES}
    for name in ("normals", "source"):
        if nested := getattr(cohort, name):
            tables = {"views": nested.views, "clinical": nested.clinical}
            nested = Tagged(("Cohort", _collect_metadata(nested) | tables))
        metadata[name] = nested
    if preparation := cohort.preparation:
        preparation = Tagged(("Preparation", preparation.options, preparation.views))
    return metadata | {"preparation": preparation}


def _encode_column(column: pd.Series) -> tuple[pd.Series, dict[str, Any] | None]:
    """Return a column that HDF5 can hold and, if that is text, each text's original value."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column, None
    text = column.astype(object).map(str, na_action="ignore").astype(object)
    dtype = pd.CategoricalDtype()
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = pd.Index(column.cat.categories.map(str).unique(), dtype=object)
        dtype = pd.CategoricalDtype(categories, column.cat.ordered)
    return text.astype(dtype), dict(zip(text.dropna(), column.dropna(), strict=True))


def restore_cohort(
    data: Any, kinds: Mapping[str, str], cohort_type: Any, preparation_type: Callable[..., Any]
) -> Any:
    """Build a `cohort_type` from any MuData. Edits made since omicskit wrote it are preserved."""
    if "omicskit" not in data.uns:
        declared = {name: kind for name, kind in kinds.items() if name in data.mod}
        return cohort_type(dict(data.mod), merge_obs_tables(data), declared)
    stored = data.uns["omicskit"]
    if stored["format"] > FORMAT_VERSION:
        raise InputError(
            f"The cohort was saved in format {stored['format']}, and this omicskit reads up to "
            f"format {FORMAT_VERSION}. Upgrade omicskit."
        )
    decoders: dict[str, Callable[..., Any]] = {
        "Cohort": partial(_decode_cohort, cohort_type),
        "Preparation": preparation_type,
    }
    record = decode_value(json.loads(stored["json"]), stored.get("arrays", {}), decoders)

    sample_ids = {str(sample): sample for sample in record["samples"]}
    views = {}
    for key in sorted(data.mod, key=lambda key: [*record["views"], key].index(key)):
        metadata = record["views"].get(key, {})
        views[metadata.get("name", key)] = _restore_view(data.mod[key], metadata, sample_ids)
    clinical = _restore_clinical(data.obs, record["columns"], sample_ids)
    valid_kinds = {
        name: kind
        for name, kind in record["kinds"].items()
        if name in views and _is_kind_valid(views[name], kind)
    }
    assays = {
        name: assay for name, assay in record.get("assays", {}).items() if name in valid_kinds
    }
    if all(_is_subset_of_record(name, view, record) for name, view in views.items()):
        # Not through the constructor, whose rules may have changed since the file was written.
        attributes = {"views": views, "clinical": clinical, "kinds": valid_kinds, "assays": assays}
        return _apply_edits(_decode_cohort(cohort_type, record | attributes))

    records = {name: record.get(name, {}) for name in ("variants", "segments")}
    cohort = cohort_type(views, clinical, valid_kinds, assays=assays, **records)
    cohort.notes[:0], cohort.normals = record["notes"], cohort.normals or record["normals"]
    return cohort


def _is_subset_of_record(name: str, view: pd.DataFrame, record: dict[str, Any]) -> bool:
    """Test that a view and its samples were saved, and that no edit calls for cleaning."""
    return (
        name in record["kinds"]
        and view.index.is_unique
        and view.columns.is_unique
        and view.index.isin(record["samples"]).all()
        and not find_empty_rows(name, view).any()
    )


def _apply_edits(stored: Any) -> Any:
    """Make the metadata and the source agree with views and a clinical table edited in MuData."""
    stored.clinical = stored.clinical.reindex(stored.samples)
    cohort = stored.with_views(stored.views)
    if len(cohort.samples) < len(stored.samples) or len(cohort.views) < stored.sample_map.shape[1]:
        cohort = stored.subset(cohort.samples, cohort.views)
    # `prepare` restarts from the source, which must therefore have any clinical edits.
    if cohort.source and not cohort.source.clinical.reindex(cohort.samples).equals(cohort.clinical):
        cohort.source = cohort.source.subset(cohort.samples)
        cohort.source.clinical = cohort.clinical.reindex(cohort.source.samples)
    return cohort


def _decode_cohort(cohort_type: Any, attributes: dict[str, Any]) -> Any:
    cohort = cohort_type.__new__(cohort_type)
    stored = (*_PLAIN_ATTRIBUTES, "normals", "source", "preparation", "views", "clinical")
    vars(cohort).update({name: attributes.get(name, {}) for name in stored})
    kinds, assays = {}, {}
    for name, view in cohort.views.items():
        kind, assay = cohort.kinds.get(name), cohort.assays.get(name)
        assay = assay or (cohort.source.assays[name] if cohort.source else None)
        is_stored = kind and assay
        kinds[name], assays[name] = (
            (kind, assay) if is_stored else classify_view(name, view, kind, None)
        )
    cohort.kinds, cohort.assays = kinds, assays
    return cohort


def _is_kind_valid(view: pd.DataFrame, kind: str) -> bool:
    """Test whether a stored kind fits values that may since have been logged or scaled."""
    if kind == "continuous" or view.to_numpy().dtype == object:
        return True
    inferred_kind, profile = infer_kind(view), ValueProfile(view)
    if kind == "binary":
        return inferred_kind == kind
    if kind == "categorical":
        return inferred_kind != "continuous" or len(np.unique(profile.observed)) <= len(view)
    return profile.minimum >= 0 and (inferred_kind != "continuous" or not profile.is_logged())


def merge_obs_tables(data: MuData) -> pd.DataFrame:
    """Merge the shared `obs` with each modality's, without MuData's copies such as `rna:age`."""
    copies = [f"{key}:{name}" for key, modality in data.mod.items() for name in modality.obs]
    tables = [("obs", data.obs.drop(columns=copies, errors="ignore"))]
    for key, modality in data.mod.items():
        tables.append((key, modality.obs[~modality.obs.index.duplicated()].reindex(data.obs_names)))
    return merge_clinical_columns(tables, data.obs_names)


def _restore_view(
    modality: AnnData, metadata: dict[str, Any], sample_ids: dict[str, Hashable]
) -> pd.DataFrame:
    view = convert_values("", modality.to_df(), None)
    view.index = pd.Index([sample_ids.get(label, label) for label in view.index])
    if (features := metadata.get("numbered features")) is not None:
        names = {str(feature): feature for feature in features}
        view.columns = pd.Index([names.get(label, label) for label in view.columns])
    if metadata and "levels" in modality.uns:
        values = decode_categories(view.to_numpy(), modality.uns["levels"])
        view = pd.DataFrame(values, view.index, view.columns, dtype=object)
    view.attrs = metadata.get("attrs", {})
    return view


def _restore_clinical(
    obs: pd.DataFrame, columns: dict[str, Any], sample_ids: dict[str, Hashable]
) -> pd.DataFrame:
    table = obs.set_axis([sample_ids.get(label, label) for label in obs.index])
    for key, metadata in columns.items():
        if key in table:
            table[key] = _restore_column(table[key], metadata["dtype"], metadata["meanings"])
    return table.rename(columns={key: metadata["name"] for key, metadata in columns.items()})


def _restore_column(column: pd.Series, dtype: Any, originals: dict[str, Any] | None) -> pd.Series:
    """Restore a column's original values and dtype, unless that would undo an edit."""
    if originals is not None:
        if not column.dropna().astype(object).isin(originals).all():
            return column
        cells = [originals.get(cell, np.nan) for cell in column]
        column = pd.Series(cells, column.index, object)
    try:
        with np.errstate(invalid="ignore", over="ignore"):
            converted = column.astype(dtype)
    except TypeError, ValueError:
        return column.infer_objects()
    is_observed = column.notna()
    is_lossless = converted.notna().equals(is_observed) and all(
        converted[is_observed].astype(object) == column[is_observed].astype(object)
    )
    return converted if is_lossless else column


def _make_hdf5_keys(names: Iterable[Hashable]) -> list[str]:
    """Make unique keys without the characters that HDF5 reserves, such as the slash."""
    keys: list[str] = []
    for name in names:
        key = re.sub(r"[/\0]|^\.?$|^_index$", "_", str(name))
        while key in keys:
            key += "'"
        keys.append(key)
    return keys


@contextmanager
def _ignore_mudata_warnings() -> Iterator[None]:
    """Ignore the warnings about feature names that several views share."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="mudata|anndata")
        warnings.filterwarnings("ignore", message=".*names are not unique")
        yield
