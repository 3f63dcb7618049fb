"""Convert one view to a numeric table, validate its values, and merge duplicate features."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from omicskit.data.kinds import DISCRETE_KINDS
from omicskit.data.notes import Action, Note
from omicskit.errors import InputError, format_count

BLOCK_SIZE = 2_000_000  # values
# Key of `view.attrs`: the view comes from a list of variants, so an absent gene is not mutated.
ABSENT_IS_ZERO = "absent_is_zero"
# Key of `view.attrs`: the checksum of the preparation that produced it, to prevent a second pass.
PREPARED_BY = "prepared_by"
MISSING_VALUE_CODES = (-99, -999, -999.9, -999.99, -9999, -99999, 999, 9999)
_NON_NEGATIVE_ASSAYS = ("read_counts", "relative_abundance")
_TEXT_ASSAYS = ("score", "mutation", "copy_number", "methylation")


def iterate_blocks(length: int, width: int) -> Iterator[slice]:
    """Yield slices of an axis of `length`, each of at most `BLOCK_SIZE` values at `width`."""
    step = max(1, BLOCK_SIZE // max(width, 1))
    return (slice(start, start + step) for start in range(0, length, step))


def convert_to_frame(name: str, table: Any) -> pd.DataFrame:
    """Convert an array, a sparse matrix, an AnnData or one sample's Series to a DataFrame."""
    if isinstance(table, pd.Series):
        table = table.to_frame().T
    elif hasattr(table, "obs_names"):
        if table.X is None:
            raise InputError(f"View {name!r} is an AnnData with nothing in .X.", view=name)
        table = table.to_df()
    elif hasattr(table, "toarray"):
        table = table.toarray()
    if not isinstance(table, pd.DataFrame):
        if np.ndim(table) != 2:
            raise InputError(
                f"View {name!r} must be a table of samples x features, but is a "
                f"{np.ndim(table)}-dimensional {type(table).__name__}.",
                python="Files are read with ok.read.",
                view=name,
            )
        table = pd.DataFrame(table)
    if table.empty:
        shape = f"{format_count(len(table), 'sample')} x {format_count(table.shape[1], 'feature')}"
        raise InputError(f"View {name!r} is empty: {shape}.", view=name)
    if table.index.nlevels > 1 or table.columns.nlevels > 1:
        cause = f"View {name!r} has a MultiIndex. Give each sample and feature one name."
        raise InputError(cause, view=name)
    if table.index.hasnans:
        row_number = table.index.isna().argmax() + 1
        raise InputError(f"View {name!r} has no sample ID in row {row_number}.", view=name)
    return table


def convert_values(name: str, view: pd.DataFrame, kind: str | None) -> pd.DataFrame:
    """Convert to one block of floats with NaN for missing values, or of text if categorical."""
    values = view.to_numpy()
    if values.dtype.kind not in "biuf":
        values = _convert_objects(name, view, values.astype(object), kind)
    elif values.dtype not in (np.float32, np.float64):
        values = values.astype(np.float64)
    elif not values.flags.writeable:  # pandas' own block, which only copy-on-write may share
        return view.copy(deep=False)
    return _replace_values(view, values)


def _replace_values(view: pd.DataFrame, values: np.ndarray) -> pd.DataFrame:
    result = pd.DataFrame(values, view.index, view.columns, dtype=values.dtype, copy=False)
    result.attrs = view.attrs
    return result


def _convert_objects(
    name: str, view: pd.DataFrame, cells: np.ndarray, kind: str | None
) -> np.ndarray:
    codes, levels = pd.factorize(cells.ravel())
    numbers = pd.to_numeric(pd.Series(levels, dtype=object), errors="coerce").to_numpy(float)
    is_text = np.append(np.isnan(numbers), False)[codes].reshape(cells.shape)
    if not is_text.any():
        return np.append(numbers, np.nan)[codes].reshape(cells.shape)
    # Text among measurements is a typing error, which must not make every number a category.
    is_numeric = np.any(numbers > np.floor(numbers)) or 2 * is_text.sum() < (codes >= 0).sum()
    if kind != "categorical" and (kind or is_numeric):
        raise InputError(
            f"View {name!r} has text among its numbers: {format_cell_location(view, is_text)}.",
            python=f"Correct it, or pass kinds={{{name!r}: 'categorical'}}.",
            command=f"Correct it, or pass --kind {name}=categorical.",
            view=name,
        )
    return np.array([*map(str, levels), np.nan], dtype=object)[codes].reshape(cells.shape)


def format_cell_location(view: pd.DataFrame, mask: np.ndarray) -> str:
    """Format the value, sample and feature of the first cell in `mask`."""
    row, column = np.unravel_index(mask.argmax(), mask.shape)
    value = view.iloc[row, column]
    text = repr(value) if isinstance(value, str) else value
    return f"{text} at sample {view.index[row]}, feature {view.columns[column]}"


def mask_missing_codes(name: str, view: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
    """Replace a code such as -999 with NaN, if it lies far outside the other values' range."""
    values = view.to_numpy()
    if values.dtype == object:
        return view
    for code in (np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)):
        if round(float(code), 2) not in MISSING_VALUE_CODES:
            continue
        is_code = values == code
        masked = np.where(is_code, np.nan, values)
        # A single positive 999 may be the largest measurement of a skewed view.
        if np.any(masked / code > 0.5) or (code > 0 and is_code.sum() < 2):
            continue
        summary = f"read {format_count(int(is_code.sum()), 'value')} of {code:g} as missing"
        features = view.columns[is_code.any(axis=0)]
        notes.append(Note(summary, name, features=features, action=Action.TRANSFORM))
        view, values = _replace_values(view, masked), masked
    return view


def find_empty_rows(name: str, view: pd.DataFrame) -> np.ndarray:
    """Return a mask of the samples with no value. The same pass rejects infinite values."""
    values = view.to_numpy()
    if values.dtype == object:
        return np.asarray(pd.isna(values).all(axis=1))
    is_empty = np.ones(len(view), dtype=bool)
    for block in iterate_blocks(values.shape[1], len(values)):
        is_finite = np.isfinite(values[:, block])
        if not is_finite.all() and (is_infinite := np.isinf(values[:, block])).any():
            location = format_cell_location(view.iloc[:, block], is_infinite)
            raise InputError(
                f"View {name!r} has an infinite value: {location}. If it is the log of 0, add 1 "
                "before taking logs, or give the unlogged values.",
                view=name,
            )
        is_empty &= ~is_finite.any(axis=1)
    return is_empty


def check_kind(name: str, view: pd.DataFrame, kind: str) -> None:
    """Reject values that the declared kind cannot have."""
    if kind not in ("binary", "count"):
        return
    values = view.to_numpy()
    is_invalid = values < 0 if kind == "count" else (values != 0) & (np.abs(values - 1) > 0)
    if is_invalid.any():
        location = format_cell_location(view, is_invalid)
        raise InputError(
            f"kinds[{name!r}] is {kind!r}, but the view contains {location}.", view=name
        )


def check_assay(name: str, view: pd.DataFrame, assay: str) -> None:
    """Reject values that the declared assay cannot have."""
    values = view.to_numpy()
    if values.dtype == object:
        is_invalid = pd.notna(values) & (assay not in _TEXT_ASSAYS)
    elif assay in _NON_NEGATIVE_ASSAYS:
        is_invalid = values < 0
    else:
        return
    if is_invalid.any():
        location = format_cell_location(view, is_invalid)
        alternative = "score" if values.dtype == object else "normalised"
        raise InputError(
            f"The assay of view {name!r} is {assay!r}, but the view contains {location}.",
            python=f"Correct it, or pass assays={{{name!r}: {alternative!r}}}.",
            command=f"Correct it, or pass --assay {name}={alternative}.",
            view=name,
        )


def merge_duplicate_features(
    name: str, view: pd.DataFrame, kind: str, notes: list[Note]
) -> pd.DataFrame:
    """Return one column per name. Identical copies count once, and the rest are aggregated."""
    if view.columns.is_unique:
        return view
    duplicates = view.loc[:, view.columns.duplicated(keep=False)]
    is_copy = duplicates.T.reset_index(allow_duplicates=True).duplicated().to_numpy()
    distinct = duplicates.loc[:, ~is_copy]
    merged = aggregate_features(distinct, np.arange(distinct.shape[1]), distinct.columns, kind)
    unique = view.loc[:, ~view.columns.duplicated()]
    values = unique.to_numpy(copy=True)
    values[:, unique.columns.get_indexer(merged.columns)] = merged.to_numpy()
    statistic = {"count": "sum", "continuous": "mean"}.get(kind, "largest value")
    names = format_count(merged.shape[1], "feature name")
    summary = f"merged the duplicates of {names} by their {statistic}"
    notes.append(Note(summary, name, features=merged.columns, action=Action.MERGE))
    return _replace_values(unique, values)


def aggregate_features(
    view: pd.DataFrame, column_indices: np.ndarray, groups: pd.Index, kind: str
) -> pd.DataFrame:
    """Aggregate the columns at `column_indices` by `groups`, ignoring missing values.

    Counts are summed and continuous values averaged. Discrete codes give the one furthest from 0.
    """
    group_codes, group_names = pd.factorize(groups)
    order = np.argsort(group_codes, kind="stable")
    starts = np.searchsorted(group_codes[order], np.arange(len(group_names)))
    values, levels = encode_categories(view.to_numpy())
    merged = np.empty((len(view), len(group_names)), values.dtype)
    for rows in iterate_blocks(len(view), len(column_indices)):
        block = values[rows][:, column_indices[order]]
        if kind in DISCRETE_KINDS:
            maxima, minima = np.fmax.reduceat(block, starts, 1), np.fmin.reduceat(block, starts, 1)
            merged[rows] = np.where(-minima > maxima, minima, maxima)
        else:
            counts = np.add.reduceat(~np.isnan(block), starts, 1, dtype=float)
            divisor = np.where(counts == 0, np.nan, 1 if kind == "count" else counts)
            merged[rows] = np.add.reduceat(np.nan_to_num(block), starts, 1) / divisor
    merged = decode_categories(merged, levels)
    return pd.DataFrame(merged, view.index, group_names, dtype=merged.dtype)


def encode_categories(values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Encode text as indices into its sorted levels, with NaN for missing. Numbers pass through."""
    if values.dtype != object:
        return values, None
    codes, levels = pd.factorize(values.ravel(), sort=True)
    return np.where(codes < 0, np.nan, codes).reshape(values.shape), levels


def decode_categories(codes: np.ndarray, levels: np.ndarray | None) -> np.ndarray:
    """Invert `encode_categories`."""
    if levels is None:
        return codes
    return np.array([*levels, np.nan], object)[np.nan_to_num(codes, nan=-1).astype(int)]
