"""Classify a view's pattern of missing values, which decides how they are imputed."""

from enum import StrEnum

import numpy as np
import pandas as pd

from omicskit.data.validation import iterate_blocks

MAX_PLEX_SIZE = 18  # the channels of TMTpro
MIN_PLEX_COUNT = 4
MIN_PATTERN_FEATURES = 10  # fewer incomplete features give equal patterns by chance
MAX_PATTERN_FEATURES, MAX_PATTERN_SAMPLES = 1000, 200  # limits the cost of comparing patterns
MAX_ABUNDANT_MISSING_RATIO = 0.5
MIN_CENSORING_Z_SCORE = 3
MAX_SPORADIC_FRACTION = 0.2  # of the samples, in which a feature is missing


class Missingness(StrEnum):
    """Why a view's values are missing. Saved cohorts store the values."""

    RANDOM = "random"
    CENSORED = "censored"  # below the detection limit
    BLOCKWISE = "blockwise"  # the same features are missing in groups of samples, as in TMT plexes


def classify_missingness(values: np.ndarray, has_detection_limits: bool = False) -> Missingness:
    """Classify the NaNs of a samples x features array whose values increase with abundance.

    `has_detection_limits` states that each feature has its own limit, as in an immunoassay, so
    that censoring need not follow abundance across features.
    """
    sample_count, feature_count = values.shape
    missing_counts, sums = np.zeros(feature_count, int), np.zeros(feature_count)
    for columns in iterate_blocks(feature_count, sample_count):
        missing_counts[columns] = np.isnan(values[:, columns]).sum(axis=0)
    is_incomplete = (missing_counts > 0) & (missing_counts < sample_count)
    if not is_incomplete.any():
        return Missingness.RANDOM
    for columns in iterate_blocks(feature_count, sample_count):
        sums[columns] = np.nansum(values[:, columns], axis=0, dtype=float)
    means = pd.Series(sums) / (sample_count - missing_counts)  # NaN if never observed
    is_abundant = (means > means.median()).to_numpy()

    # Censoring in scarce features can hide the plexes, which the abundant ones then still show.
    block_size, abundant_block_size = (
        _measure_block_size(values, np.flatnonzero(mask))
        for mask in (is_incomplete, is_incomplete & is_abundant)
    )
    max_plex_size = min(MAX_PLEX_SIZE, sample_count / MIN_PLEX_COUNT)
    # Plexes also lose their least abundant proteins first, but not at a detection limit.
    if 0 < block_size <= max_plex_size or 0 < abundant_block_size <= max_plex_size:
        return Missingness.BLOCKWISE
    # Abundant features that a whole subtype lacks can hide the detection limit of the others.
    counts = pd.Series(missing_counts)
    masks = (counts >= 0, counts <= MAX_SPORADIC_FRACTION * sample_count)
    if any(_is_abundance_dependent(means[mask], counts[mask]) for mask in masks):
        return Missingness.CENSORED
    if 0 < block_size <= sample_count / 2:
        return Missingness.BLOCKWISE
    return Missingness.CENSORED if has_detection_limits else Missingness.RANDOM


def _is_abundance_dependent(means: pd.Series, missing_counts: pd.Series) -> bool:
    """Test whether abundant features are missing far less often than the average feature."""
    means, missing_counts = means.dropna(), missing_counts[means.notna()]
    if means.nunique() < 2 or missing_counts.nunique() < 2:
        return False
    correlation = means.rank().corr(missing_counts.rank())
    is_significant = correlation * np.sqrt(len(means) - 1) < -MIN_CENSORING_Z_SCORE
    ratio = missing_counts[means > means.median()].mean() / missing_counts.mean()
    return bool(is_significant and ratio < MAX_ABUNDANT_MISSING_RATIO)


def _measure_block_size(values: np.ndarray, incomplete: np.ndarray) -> float:
    """Return the median size of the groups of samples that share a pattern; 0 if most do not."""
    if len(incomplete) < MIN_PATTERN_FEATURES:
        return 0
    columns = incomplete[:: len(incomplete) // MAX_PATTERN_FEATURES + 1]
    patterns = np.isnan(values[:, columns]).astype(np.float32)
    queries = patterns[:: len(patterns) // MAX_PATTERN_SAMPLES + 1]
    query_counts = queries.sum(axis=1, keepdims=True)
    distances = query_counts + patterns.sum(axis=1) - 2 * queries @ patterns.T  # Hamming
    # A sample with few missing values is near every other such sample, but is not in a block.
    radii = np.minimum(distances.mean(axis=1, keepdims=True), query_counts) / 4
    sizes = (distances < radii).sum(axis=1)
    return float(np.median(sizes[sizes > 2])) if np.mean(sizes > 2) > 0.5 else 0
