"""Convert a view's table to the numeric columns that a signature reads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from omicskit.data.validation import ABSENT_IS_ZERO
from omicskit.data.value_profile import ValueProfile

LINEAR_ASSAYS = ("read_counts", "expression", "intensity", "relative_abundance", "concentration")
_MAX_REFERENCE_FEATURES = 200
_MIN_REFERENCE_FEATURES = 10
_MAX_FITTED_SAMPLES = 500


class LogTransform(NamedTuple):
    """log2(x / size factor + pseudocount), where each sample has its own size factor.

    Saved classifiers store this transform, so it is independent of `prepare`, whose learned steps
    include individual samples' values and may change between releases.
    """

    pseudocount: float
    reference: dict[str, float]  # mean log2 values of abundant features; empty for no size factors

    def transform_values(self, table: pd.DataFrame, values: np.ndarray) -> np.ndarray:
        """Transform `values`, which are some columns of `table`."""
        factors = self.compute_size_factors(table)[:, None]
        return np.log2(np.maximum(values, 0) / factors + self.pseudocount)

    def compute_size_factors(self, table: pd.DataFrame) -> np.ndarray:
        """Compute each sample's median ratio to the reference, over its detected features."""
        if not self.reference:
            return np.ones(len(table))
        values = extract_columns(table, list(self.reference))
        ratios = _compute_detected_logs(values) - np.array(list(self.reference.values()))
        return np.exp2(_compute_row_medians(ratios))


def is_unlogged(table: pd.DataFrame, kind: str, assay: str) -> bool:
    """Test whether a view holds abundances on a linear scale."""
    if kind not in ("continuous", "count") or assay not in LINEAR_ASSAYS:
        return False
    profile = ValueProfile(table.iloc[:: len(table) // _MAX_FITTED_SAMPLES + 1])
    if kind == "count" or assay == "relative_abundance":
        return profile.minimum >= 0
    return not profile.is_logged()


def fit_log_transform(table: pd.DataFrame, assay: str) -> LogTransform:
    """Learn a pseudocount and, unless the totals are equal or absolute, a depth reference."""
    table = table.iloc[np.argsort(table.index.to_numpy(str), kind="stable")]
    table = table.iloc[:: len(table) // _MAX_FITTED_SAMPLES + 1]
    values, names = table.to_numpy(float), table.columns.to_numpy(str)
    positive = values[values > 0]
    detection_limit = np.quantile(positive, 0.01) if len(positive) else 1
    pseudocount = 1.0 if assay == "read_counts" else 10 ** np.round(np.log10(detection_limit))
    totals = np.nansum(values, axis=1)
    has_equal_totals = totals.std() < 0.02 * totals.mean() and assay != "read_counts"
    is_detected = (values > 0).mean(axis=0) > 0.5
    if has_equal_totals or assay == "concentration" or is_detected.sum() < _MIN_REFERENCE_FEATURES:
        return LogTransform(float(pseudocount), {})
    levels = np.nanmean(_compute_detected_logs(values[:, is_detected]), axis=0).round(3)
    names = names[is_detected]
    # Evenly spaced features of the more abundant half are precise, and represent all functions.
    abundant = np.lexsort((names, -levels))[: max(len(levels) // 2, _MAX_REFERENCE_FEATURES)]
    abundant = abundant[:: -(-len(abundant) // _MAX_REFERENCE_FEATURES)]
    reference = dict(zip(names[abundant].tolist(), levels[abundant].tolist(), strict=True))
    return LogTransform(float(pseudocount), reference)


def match_features(features: Sequence[str], columns: pd.Index) -> np.ndarray:
    """Return the index in `columns` of each feature, or -1. An exact match precedes one by case."""
    names = columns.to_numpy(str).tolist()
    exact = {name: index for index, name in enumerate(names)}
    if all(feature in exact for feature in features):
        return np.array([exact[feature] for feature in features], int)
    requested = set(features)
    folded = {name.casefold(): index for name, index in exact.items() if name not in requested}
    return np.array([exact.get(name, folded.get(name.casefold(), -1)) for name in features], int)


def extract_columns(
    table: pd.DataFrame, features: Sequence[str], levels: Sequence[str | float] | None = None
) -> np.ndarray:
    """Return a float column for each feature; NaN if `table` lacks it.

    With `levels`, each column is the indicator of one level of a categorical feature.
    """
    indices = match_features(features, table.columns)
    is_matched = indices >= 0
    matched = table.to_numpy()[:, indices[is_matched]]
    if levels is not None:
        is_level = matched == np.array(levels, dtype=object)[is_matched]
        matched = np.where(pd.isna(matched), np.nan, is_level)
    elif matched.dtype == object:  # text cannot be a value of a numeric feature
        matched = np.nan
    fill_value = 0.0 if table.attrs.get(ABSENT_IS_ZERO) else np.nan
    values = np.full((len(table), len(features)), fill_value)
    values[:, is_matched] = matched
    return values


def _compute_detected_logs(values: np.ndarray) -> np.ndarray:
    return np.log2(np.where(values > 0, values, np.nan))


def _compute_row_medians(values: np.ndarray) -> np.ndarray:
    """Compute each row's median over its observed values; 0 if it has none."""
    counts, rows = np.count_nonzero(~np.isnan(values), axis=1), np.arange(len(values))
    ordered = np.sort(values, axis=1)
    return np.nan_to_num((ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2)
