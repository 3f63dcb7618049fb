"""Permutation tests of the in-group proportion and the centroid correlation."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from omicskit.classification.classifier import SubtypeClassifier
from omicskit.classification.cohort_adjustment import compute_z_scores
from omicskit.classification.result import Classification
from omicskit.numerics.labels import encode_one_hot
from omicskit.numerics.spectral import normalise_rows

MIN_TESTED_SIZE = 5
_PERMUTATIONS_PER_BATCH = 100


class _GroupStatistics(NamedTuple):
    """The two statistics of each of several groups of samples."""

    in_group_proportions: np.ndarray
    correlations: np.ndarray


def _build_signature_space(
    classifier: SubtypeClassifier,
    classification: Classification,
    samples: pd.Index,
    codes: np.ndarray,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the samples' z-scores on all signature features, and each view's centroids.

    Training centroids are centred at the new proportions, as the z-scores are. Each view's sum of
    squares is proportional to its cross-validated information.
    """
    cohort, views = classification.cohort, classification.table
    proportions = np.bincount(codes, minlength=len(classifier.classes_)) / len(codes)
    blocks, templates = [np.zeros((len(samples), 0))], []
    for name, training_name in views.loc[views["rule"] != "not used", "training_view"].items():
        view = classifier.model_.views[training_name]
        rows = cohort.views[name].index.get_indexer(samples)
        values = view.extract_values(cohort, name)[0][rows]
        values[rows < 0] = np.nan
        is_variable = np.fmin.reduce(values) < np.fmax.reduce(values)
        if is_variable.sum() > 1:
            signature = view.signature.select_features(is_variable)
            weight = np.sqrt((view.calibration.information + 1e-3) / is_variable.sum())
            blocks.append(weight * compute_z_scores(values[:, is_variable]))
            effects = signature.effects - proportions @ signature.effects
            templates.append(weight * effects / signature.compute_total_scale(proportions))
    return np.hstack(blocks).astype(np.float32), templates


def run_permutation_tests(
    classifier: SubtypeClassifier,
    classification: Classification,
    samples: pd.Index,
    codes: np.ndarray,
    n_permutations: int,
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return the statistics with p-values, the centroid correlations and the null quantiles."""
    subtypes = classifier.classes_
    columns = ["in_group_proportion", "p_in_group", "centroid_correlation", "p_correlation"]
    statistics = pd.DataFrame(np.nan, subtypes, [*columns, "p_value"])
    correlations = pd.DataFrame(np.nan, subtypes.rename("training"), subtypes.rename("new"))
    null_quantiles = pd.DataFrame(np.nan, subtypes, ["5%", "50%", "95%"])
    sizes = np.bincount(codes, minlength=len(subtypes))
    if np.count_nonzero(sizes) < 2:
        return statistics, correlations, null_quantiles
    points, templates = _build_signature_space(classifier, classification, samples, codes)
    if not templates:
        return statistics, correlations, null_quantiles
    unit_points = _normalise_profiles(points)
    similarity = unit_points @ unit_points.T
    np.fill_diagonal(similarity, -np.inf)
    neighbours = similarity.argmax(axis=1)
    members, centroids = encode_one_hot(codes, len(subtypes)).T > 0, np.hstack(templates)
    observed = _compute_group_statistics(points, neighbours, members, centroids)
    null = _compute_null_statistics(points, neighbours, templates, sizes, n_permutations, rng)
    # Row 0 is the observed value. Every row is ranked alike, so their combination is also a
    # permutation statistic.
    p_in_group, p_correlation = (
        _compute_tail_fractions(np.vstack(pair)) for pair in zip(observed, null, strict=True)
    )
    combined = _compute_tail_fractions(-np.log(p_in_group * p_correlation))[0]
    is_present = sizes >= MIN_TESTED_SIZE  # smaller groups are not tested
    values = observed[0], p_in_group[0], observed[1], p_correlation[0], adjust_holm(combined)
    statistics.iloc[is_present] = np.column_stack(values)[is_present]
    cross = _normalise_profiles(centroids) @ _normalise_profiles(members @ points).T
    correlations.iloc[:, is_present] = cross[:, is_present]
    quantiles = np.quantile(null.in_group_proportions, [0.05, 0.5, 0.95], axis=0)
    null_quantiles.iloc[is_present] = quantiles.T[is_present]
    return statistics, correlations, null_quantiles


def _compute_group_statistics(
    points: np.ndarray, neighbours: np.ndarray, members: np.ndarray, centroids: np.ndarray
) -> _GroupStatistics:
    """Compute both statistics for each row of the groups x samples mask `members`."""
    in_group = (members & members[:, neighbours]).sum(axis=1) / np.maximum(members.sum(axis=1), 1)
    sums = members.astype(np.float32) @ points
    correlations = np.vecdot(_normalise_profiles(sums), _normalise_profiles(centroids))
    return _GroupStatistics(in_group, correlations)


def _compute_null_statistics(
    points: np.ndarray,
    neighbours: np.ndarray,
    templates: list[np.ndarray],
    sizes: np.ndarray,
    n_permutations: int,
    rng: np.random.Generator,
) -> _GroupStatistics:
    """Compute permutations x subtypes statistics, with features permuted within each view.

    Both statistics rise with a group's size, so each null group has the observed size: it consists
    of the samples that correlate most with the permuted centroid.
    """
    batches, unit_points = [], _normalise_profiles(points)
    for start in range(0, n_permutations, _PERMUTATIONS_PER_BATCH):
        count = min(_PERMUTATIONS_PER_BATCH, n_permutations - start)
        blocks = [rng.permuted(np.tile(block, (count, 1)), axis=1) for block in templates]
        centroids = np.hstack(blocks).astype(np.float32)
        ranks = np.argsort(-_normalise_profiles(centroids) @ unit_points.T, axis=1)
        members = np.empty(ranks.shape, bool)
        is_selected = np.arange(len(points)) < np.tile(sizes, count)[:, None]
        np.put_along_axis(members, ranks, is_selected, axis=1)
        batches.append(_compute_group_statistics(points, neighbours, members, centroids))
    return _GroupStatistics(*np.hstack(batches).reshape(2, n_permutations, len(sizes)))


def _normalise_profiles(rows: np.ndarray) -> np.ndarray:
    """Centre and scale each row, so that inner products are Pearson correlations."""
    return normalise_rows(rows - rows.mean(axis=1, keepdims=True))


def _compute_tail_fractions(values: np.ndarray) -> np.ndarray:
    """Compute for each entry the fraction of its column that is at least as large."""
    return pd.DataFrame(values.round(6)).rank(method="max", ascending=False, pct=True).to_numpy()


def adjust_holm(p_values: np.ndarray) -> np.ndarray:
    """Adjust p-values for the family-wise error rate by Holm's method."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
