"""Filter and rank a view's features."""

import numpy as np
import pandas as pd

from omicskit.data.notes import Action, Note
from omicskit.data.preprocessing.normalisation import MIN_PREVALENCE, compute_medians
from omicskit.errors import format_count

DEFAULT_FEATURE_COUNT = 2000
DEFAULT_MAX_MISSING = 0.2
MIN_SHALLOW_COUNT = 5  # below this mean, a shallow sample's count is mostly noise
MIN_ALTERED_FRACTION = 0.01
CRITERION_BY_KIND = {"continuous": "MAD", "binary": "frequency", "categorical": "entropy"}
# The MAD is 0 for a feature that is below the detection limit in over half of the samples.
SPARSE_CRITERION = "standard deviation"


def compute_feature_statistics(values: np.ndarray, criterion: str) -> pd.DataFrame:
    """Compute each feature's `score`, `dispersion` (0 if constant) and `centre`.

    The centre is the median of a continuous feature, and the mode of a discrete one.
    """
    divisors = np.maximum(len(values) - pd.isna(values).sum(axis=0), 1)
    if criterion in ("MAD", SPARSE_CRITERION):
        centres = compute_medians(values)
        deviations = np.abs(values - centres)
        dispersions = np.nansum(deviations, axis=0) / divisors
        # Normalisation leaves rounding errors in a constant feature.
        dispersions[dispersions <= 1e-12 * np.abs(centres)] = 0
        if criterion == "MAD":
            scores = compute_medians(deviations)
        else:
            residuals = values - np.nansum(values, axis=0) / divisors
            scores = np.sqrt(np.nansum(residuals**2, axis=0) / divisors)
    else:
        counts, levels = _count_levels(values)
        fractions = counts / divisors[:, None]
        centres = levels[counts.argmax(axis=1)]
        dispersions = (counts.sum(axis=1) - counts.max(axis=1)) / divisors
        entropies = -(fractions * np.log(np.where(fractions > 0, fractions, 1))).sum(axis=1)
        scores = dispersions if criterion == "frequency" else entropies
    return pd.DataFrame({"centre": centres, "score": scores, "dispersion": dispersions})


def _count_levels(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return features x levels counts, and the levels. Level 0 is NaN, with a count of 0."""
    sample_count, feature_count = values.shape
    codes, levels = pd.factorize(values.ravel(order="F"), sort=True)
    level_count = len(levels) + 1
    bins = codes + 1 + np.repeat(np.arange(feature_count) * level_count, sample_count)
    counts = np.bincount(bins, minlength=feature_count * level_count).reshape(feature_count, -1)
    counts[:, 0] = 0
    return counts, np.append(np.array([np.nan], levels.dtype), levels)


def select_features(
    name: str,
    statistics: pd.DataFrame,
    notes: list[Note],
    *,
    criterion: str,
    sample_count: int,
    max_count: int,
    max_missing: float | None,
    is_censored: bool,
) -> pd.Index:
    """Apply the filters to `statistics`, and return at most `max_count` features.

    `statistics` has the columns of `compute_feature_statistics`, the `missing` fraction and, for
    counts of uneven depth, the `shallow_count` that is expected in a shallow sample.
    """

    def apply_filter(passes: pd.Series, reason: str) -> pd.DataFrame:
        if len(dropped := passes.index[~passes]):
            summary = f"dropped {format_count(len(dropped), 'feature')} {reason}"
            notes.append(Note(summary, name, features=dropped, action=Action.DROP))
        return statistics[passes]

    statistics = apply_filter(statistics["missing"] < 1, "with no value")
    statistics = apply_filter(statistics["dispersion"] > 0, "with the same value in every sample")
    if statistics.empty:
        return statistics.index

    missing = statistics["missing"].round(9)
    if max_missing is None:
        default = 1 - MIN_PREVALENCE if is_censored else DEFAULT_MAX_MISSING
        max_missing = -_relax_threshold(-missing, -default, max_count)
    reason = f"missing in over {max_missing:.0%} of samples"
    statistics = apply_filter(missing <= max_missing, reason)
    if "shallow_count" in statistics:
        counts = statistics["shallow_count"]
        passes = counts >= _relax_threshold(counts, MIN_SHALLOW_COUNT, max_count)
        statistics = apply_filter(passes, "with too few reads in the shallow samples")
    if criterion == "frequency":
        passes = statistics["score"] >= max(MIN_ALTERED_FRACTION, 1.5 / sample_count)
        if passes.any():
            statistics = apply_filter(passes, "altered in one sample only, or in under 1%")
    if len(statistics) <= max_count:
        return statistics.index
    is_top = pd.Series(statistics.index.isin(_find_top(statistics, max_count)), statistics.index)
    return apply_filter(is_top, f"to keep the top {max_count:,} by {criterion}").index


def _relax_threshold(quality: pd.Series, threshold: float, max_count: int) -> float:
    """Lower `threshold` until `max_count` features, or else half of them, reach it."""
    return min(threshold, quality.nlargest(min(max_count, (len(quality) + 1) // 2)).min())


def _find_top(statistics: pd.DataFrame, count: int) -> pd.Index:
    """Find the features with the highest scores. Ties go by dispersion and name, not by order."""
    scores = statistics["score"]
    candidates = statistics[scores >= scores.nlargest(count).min() - 1e-9]
    keys = candidates[["score", "dispersion"]].round(9).assign(name=candidates.index.map(str))
    ranking = keys.reset_index(drop=True).sort_values(
        ["score", "dispersion", "name"], ascending=[False, False, True]
    )
    return candidates.index[ranking.index[:count]]
