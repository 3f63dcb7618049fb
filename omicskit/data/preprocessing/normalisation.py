"""The transformation that each assay needs before distances between samples are meaningful."""

from enum import StrEnum

import numpy as np
import pandas as pd

from omicskit.data.kinds import DISCRETE_KINDS
from omicskit.data.validation import PREPARED_BY, iterate_blocks
from omicskit.data.value_profile import MIN_GLOBAL_PROFILE_FEATURES, ValueProfile


class Scale(StrEnum):
    """The scale of a view's values, and so its transformation. Saved cohorts store the values."""

    AS_IS = "as is"
    COUNTS = "counts"  # median-of-ratios size factors, then log2(x + 1)
    SPARSE_COUNTS = "sparse counts"  # size factors from the totals, then log2(x + 1)
    UNLOGGED = "unlogged"  # like COUNTS, but the unit is not one read
    INTENSITY = "intensity"  # zeros are missing; median-of-ratios size factors, then log2(x)
    LOG_INTENSITY = "log intensity"  # zeros are missing; median centring
    CONCENTRATION = "concentration"  # zeros are missing; log2(x)
    COMPOSITION = "composition"  # centred log-ratio


SCALES = ("counts", "unlogged", "as is")  # the choices of `prepare(scales=...)`
COUNT_SCALES = (Scale.COUNTS, Scale.SPARSE_COUNTS)
SEQUENCING_SCALES = (*COUNT_SCALES, Scale.UNLOGGED)
DETECTION_LIMITED_SCALES = (Scale.INTENSITY, Scale.LOG_INTENSITY, Scale.CONCENTRATION)
MIN_PREVALENCE = 0.1
MAX_REFERENCE_FEATURES = 2000
MAX_REFERENCE_ZERO_FRACTION = 0.25  # beyond this, a sample's median ratio is biased towards 0
SHALLOW_QUANTILE = 0.1
# In few features, depth is hard to tell from biology. Only raw counts are worth that risk.
_MIN_REFERENCE_FEATURES = {
    Scale.COUNTS: 3,
    Scale.SPARSE_COUNTS: 3,
    Scale.UNLOGGED: 10,
    Scale.INTENSITY: 10,
    Scale.LOG_INTENSITY: MIN_GLOBAL_PROFILE_FEATURES,
}
_SCALE_BY_ASSAY = {
    "read_counts": Scale.COUNTS,
    "expression": Scale.UNLOGGED,
    "intensity": Scale.INTENSITY,
    "concentration": Scale.CONCENTRATION,
    "relative_abundance": Scale.COMPOSITION,
}


def select_scale(view: pd.DataFrame, kind: str, assay: str) -> Scale:
    """Return the assay's scale, unless the values have been transformed already."""
    scale = _SCALE_BY_ASSAY.get(assay, Scale.AS_IS)
    if scale == Scale.AS_IS or kind in DISCRETE_KINDS or PREPARED_BY in view.attrs:
        return Scale.AS_IS
    profile = ValueProfile(view)
    if scale == Scale.COMPOSITION:
        return Scale.AS_IS if profile.minimum < 0 or view.shape[1] < 2 else scale
    if kind != "count" and profile.is_logged():
        is_log_intensity = scale == Scale.INTENSITY and profile.is_log_intensity()
        return Scale.LOG_INTENSITY if is_log_intensity else Scale.AS_IS
    if scale == Scale.COUNTS:
        zero_fraction = np.mean(_select_abundant_features(view).to_numpy() == 0)
        return Scale.SPARSE_COUNTS if zero_fraction > MAX_REFERENCE_ZERO_FRACTION else scale
    return scale


def mask_undetected(view: pd.DataFrame, scale: Scale) -> pd.DataFrame:
    """Return linear intensities, with NaN wherever a value of 0 or less means "not detected"."""
    values = view.to_numpy(float)
    values = np.where(values > 0, values, np.nan)
    values = np.exp2(values) if scale == Scale.LOG_INTENSITY else values
    return pd.DataFrame(values, view.index, view.columns)


def _select_abundant_features(view: pd.DataFrame) -> pd.DataFrame:
    """Select the features with the largest totals, which measure depth best."""
    totals = pd.Series(np.nansum(view.to_numpy(), axis=0, dtype=float), view.columns)
    feature_count = min(MAX_REFERENCE_FEATURES, max(len(totals) // 2, 200))
    return view[totals[totals > 0].nlargest(feature_count, keep="all").index].astype(float)


def compute_reference_profile(view: pd.DataFrame, scale: Scale) -> pd.Series:
    """Compute the typical sample's abundant features. An empty result disables size factors."""
    if view.shape[1] < _MIN_REFERENCE_FEATURES.get(scale, np.inf):
        return pd.Series(dtype=float)
    abundant = _select_abundant_features(view)
    initial_factors = compute_size_factors(abundant, abundant.mean(), scale)
    reference = abundant.div(initial_factors / np.median(initial_factors), axis=0).mean()
    return reference[reference > 0]


def compute_size_factors(view: pd.DataFrame, reference: pd.Series, scale: Scale) -> np.ndarray:
    """Compute each sample's median ratio to `reference` (Anders and Huber 2010).

    For intensities this is probabilistic quotient normalisation (Dieterle et al. 2006).
    """
    reference = reference[reference.index.isin(view.columns)]
    if reference.empty:
        return np.ones(len(view))
    values, expected = view[reference.index].to_numpy(float), reference.to_numpy(float)
    expected_totals = ~np.isnan(values) @ expected
    factors = np.nansum(values, axis=1) / np.where(expected_totals > 0, expected_totals, np.inf)
    if scale != Scale.SPARSE_COUNTS:
        # A sample that is mostly zeros has a median of 0, and keeps the ratio of the totals.
        medians = compute_medians((values / expected).T)
        factors = np.where(medians > 0, medians, factors)
    return np.where(factors > 0, factors, 1.0)


def compute_medians(values: np.ndarray) -> np.ndarray:
    """Compute each column's median, ignoring NaN. Sorting is much faster than `np.nanmedian`."""
    ordered = np.sort(values.T, axis=1)
    counts, columns = np.count_nonzero(~np.isnan(ordered), axis=1), np.arange(len(ordered))
    return (ordered[columns, (counts - 1) // 2] + ordered[columns, counts // 2]) / 2


def select_pseudo_count(view: pd.DataFrame) -> float:
    """Return 1, or the smallest positive value if the values jump from 0 to over 100."""
    values = view.to_numpy()
    smallest, has_zeros = np.inf, False
    for columns in iterate_blocks(values.shape[1], len(values)):
        block = values[:, columns]
        smallest = block.min(initial=smallest, where=block > 0)
        has_zeros = has_zeros or bool((block <= 0).any())
    return float(smallest) if has_zeros and 100 < smallest < np.inf else 1.0


def log_transform(values: np.ndarray, factors: np.ndarray, pseudo_count: float) -> np.ndarray:
    """Compute log2 of the values, each sample divided by its size factor."""
    return np.log2(np.maximum(values, 0) / factors[:, None] + pseudo_count)


def has_uneven_depths(view: pd.DataFrame, factors: np.ndarray) -> bool:
    """Test whether depths differ by over 50%. The totals of TPM are equal, whatever the depths."""
    totals = np.nansum(view.to_numpy(), axis=1)
    return bool(totals.max() > 1.5 * totals.min() and factors.max() > 1.5 * factors.min())


def compute_proportions(view: pd.DataFrame) -> pd.DataFrame:
    """Divide each sample by its total."""
    values = view.to_numpy(float)
    totals = np.nansum(values, axis=1, keepdims=True)
    return pd.DataFrame(values / np.where(totals > 0, totals, 1), view.index, view.columns)


def compute_detection_limits(view: pd.DataFrame) -> pd.Series:
    """Compute the proportion that replaces zeros, for each sufficiently prevalent feature.

    A sample's smallest proportion is about one read in its total. Shallow samples would differ
    from deep ones by their zeros alone, so no limit is lower than theirs.
    """
    proportions = compute_proportions(view).to_numpy()
    is_detected = proportions > 0
    detected = np.where(is_detected, proportions, np.inf)
    sample_minima = detected.min(axis=1)[is_detected.any(axis=1)]
    shallow_limit = np.quantile(sample_minima, 1 - SHALLOW_QUANTILE) if len(sample_minima) else 0
    # Without zeros the smallest proportion is a measurement, not a limit.
    shallow_limit *= bool((proportions == 0).any())
    limits = pd.Series(np.maximum(detected.min(axis=0), shallow_limit) / 2, view.columns)
    is_prevalent = is_detected.sum(axis=0) >= MIN_PREVALENCE * len(sample_minima)
    is_prevalent &= is_detected.any(axis=0)
    return limits[is_prevalent if is_prevalent.sum() > 1 else is_detected.any(axis=0)]


def replace_zeros(view: pd.DataFrame, limits: pd.Series) -> pd.DataFrame:
    """Return the proportions of the features in `limits`, raised to at least those limits."""
    # A taxonomic profile lists only the taxa that were detected.
    proportions = compute_proportions(view).reindex(columns=limits.index, fill_value=0.0)
    values = np.maximum(proportions.to_numpy(float), limits.to_numpy(float))
    return pd.DataFrame(values, view.index, limits.index)


def compute_geometric_means(view: pd.DataFrame) -> np.ndarray:
    """Compute each sample's geometric mean, the divisor of the centred log-ratio."""
    return np.exp(np.log(view).mean(axis=1).fillna(0).to_numpy(float))
