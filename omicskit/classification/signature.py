"""A subtype signature: a Gaussian model of the features that best separate the subtypes.

Standardised samples of subtype k have the mean `effects[k]` and the covariance I + L L', where
L is `loadings`. Any subset of the features has a model of the same form, so features that a new
platform lacks are marginalised exactly.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.special import chdtrc

from omicskit.numerics.labels import encode_one_hot
from omicskit.numerics.lowrank import compute_truncated_svd

_MAX_FACTORS = 10
_SAMPLES_PER_FACTOR = 5
_MAX_FACTOR_SAMPLES = 1000
# The discriminant uses this fraction of the factors' variance, because sample loadings are noisy.
_FACTOR_SHRINKAGE = 0.2
_VARIANCE_FLOOR = 0.05  # of a feature's total variance, for features constant within subtypes
_MIN_SHRINKAGE = 0.05
_MAX_DEVIATION = 5  # standard deviations; bounds the influence of any one value


class Signature(NamedTuple):
    """The parameters of one view's model."""

    centre: np.ndarray  # features; the training mean
    scale: np.ndarray  # features; the standard deviation within subtypes
    effects: np.ndarray  # subtypes x features
    loadings: np.ndarray  # features x factors

    def select_features(self, mask: np.ndarray) -> Signature:
        """Return the marginal model of the features in `mask`."""
        centre, scale, effects, loadings = self
        return Signature(centre[mask], scale[mask], effects[:, mask], loadings[mask])

    def standardise_values(self, values: np.ndarray) -> np.ndarray:
        """Centre, scale and winsorise samples x features values. NaN stays NaN."""
        low, high = self.effects.min(axis=0), self.effects.max(axis=0)
        standardised = (values - self.centre) / self.scale
        return standardised.clip(low - _MAX_DEVIATION, high + _MAX_DEVIATION, out=standardised)

    def compute_coefficients(self) -> np.ndarray:
        """Compute the features x subtypes discriminant coefficients, by Woodbury's identity."""
        loadings = np.sqrt(_FACTOR_SHRINKAGE) * self.loadings
        inner = np.eye(loadings.shape[1]) + loadings.T @ loadings
        return self.effects.T - loadings @ np.linalg.solve(inner, loadings.T @ self.effects.T)

    def compute_scores(self, standardised: np.ndarray) -> np.ndarray:
        """Compute each subtype's log-likelihood, up to a constant, from the observed values."""
        coefficients, is_observed = self.compute_coefficients(), ~np.isnan(standardised)
        offsets = is_observed @ (coefficients * self.effects.T) / 2
        return np.where(is_observed, standardised, 0) @ coefficients - offsets

    def compute_residuals(self, standardised: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Subtract from each sample the centroid of its highest-scoring subtype."""
        residuals = standardised - self.effects[scores.argmax(axis=1)]
        return residuals.clip(-_MAX_DEVIATION, _MAX_DEVIATION, out=residuals)

    def compute_distances(self, residuals: np.ndarray) -> np.ndarray:
        """Compute squared Mahalanobis distances per observed feature; NaN if there is none."""
        counts = np.count_nonzero(~np.isnan(residuals), axis=1)
        residuals = np.nan_to_num(residuals)
        inner = np.eye(self.loadings.shape[1]) + self.loadings.T @ self.loadings
        projected = residuals @ self.loadings
        explained = np.vecdot(projected @ np.linalg.inv(inner), projected)
        return (np.vecdot(residuals, residuals) - explained) / np.where(counts > 0, counts, np.nan)

    def build_basis(self) -> np.ndarray:
        """Build an orthonormal basis of the effects and loadings, without the constant vector."""
        directions = np.hstack([(self.effects[1:] - self.effects[0]).T, self.loadings])
        return orth(directions - directions.mean(axis=0))

    def compute_total_scale(self, proportions: np.ndarray) -> np.ndarray:
        """Compute each standardised feature's standard deviation in a mixture of the subtypes."""
        return np.sqrt(1 + proportions @ (self.effects - proportions @ self.effects) ** 2)


class SignatureFit(NamedTuple):
    """A signature, and the column indices of its features."""

    signature: Signature
    features: np.ndarray


def fit_signatures(
    values: np.ndarray,
    labels: np.ndarray,
    training_masks: list[np.ndarray],
    *,
    subtype_count: int,
    feature_count: int,
    min_count: int,
) -> Iterator[SignatureFit]:
    """Fit a signature to each subset of the samples in `training_masks`.

    Each subtype selects the `feature_count` features of largest moderated t-statistic, and their
    effects are shrunk by their false discovery rate. A centroid value
    from fewer than `min_count` observations is replaced by the training mean.
    """
    is_observed = ~np.isnan(values)
    overall_mean = np.nansum(values, axis=0, dtype=float) / np.maximum(is_observed.sum(axis=0), 1)
    centred = np.zeros(values.shape, np.float32)
    np.subtract(values, overall_mean, out=centred, where=is_observed, casting="unsafe")
    squared = centred**2
    # One column stands for all features if no value is missing.
    observed = (is_observed[:, :1] if is_observed.all() else is_observed).astype(np.float32)
    for mask in training_masks:
        members = (encode_one_hot(labels, subtype_count).T * mask).astype(np.float32)
        counts, sums = (members @ observed).astype(float), (members @ centred).astype(float)
        total_count = np.maximum(counts.sum(axis=0), 1)
        mean = sums.sum(axis=0) / total_count
        total_squares = np.maximum(members.sum(axis=0) @ squared - total_count * mean**2, 0)
        differences = np.where(counts >= min_count, sums / np.maximum(counts, 1) - mean, 0)
        within_squares = np.maximum(total_squares - (counts * differences**2).sum(axis=0), 0)
        scale = np.sqrt(
            within_squares / np.maximum(total_count - subtype_count, 1)
            + _VARIANCE_FLOOR * total_squares / total_count
        )
        # A feature can be constant within a fold, where only rounding error remains.
        is_variable = total_squares > 1e-4 * total_count * mean**2
        features = _select_features(differences, counts, scale, is_variable, feature_count)
        effects = differences[:, features] / scale[features]
        rows = np.flatnonzero(mask)[:: int(mask.sum()) // _MAX_FACTOR_SAMPLES + 1]
        residuals = (centred[np.ix_(rows, features)] - mean[features]) / scale[features]
        residuals = (residuals - effects[labels[rows]]) * is_observed[np.ix_(rows, features)]
        loadings = _fit_loadings(residuals.clip(-_MAX_DEVIATION, _MAX_DEVIATION), subtype_count)
        centre = overall_mean[features] + mean[features]
        between_squares = (counts * differences**2).sum(axis=0)
        statistics = between_squares / np.where(is_variable, scale**2, np.inf)
        effects *= _compute_shrinkage(statistics, subtype_count - 1)[features]
        yield SignatureFit(Signature(centre, scale[features], effects, loadings), features)


def compute_resemblance(standardised: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Compute the logit of the fraction of each sample's sum of squares that lies in `basis`.

    It does not depend on a sample's scale, and is low if the feature names are permuted.
    """
    centred = np.nan_to_num(standardised)
    centred -= centred.mean(axis=1, keepdims=True)
    projected = centred @ basis
    fractions = np.vecdot(projected, projected) / np.maximum(np.vecdot(centred, centred), 1e-12)
    return np.log(np.maximum(fractions, 1e-6) / np.maximum(1 - fractions, 1e-6))


def _select_features(
    differences: np.ndarray,
    counts: np.ndarray,
    scale: np.ndarray,
    is_variable: np.ndarray,
    feature_count: int,
) -> np.ndarray:
    """Return the sorted union of each subtype's top features."""
    candidates = np.flatnonzero(is_variable)
    if len(candidates) <= feature_count:
        return candidates
    # The added constant, as in SAM, penalises features that barely vary.
    moderated_scale = scale[candidates] + np.median(scale[candidates]) / 2
    statistics = (np.abs(differences) * np.sqrt(counts))[:, candidates] / moderated_scale
    top = np.argsort(-statistics[statistics.any(axis=1)], axis=1, kind="stable")
    return candidates[np.unique(top[:, :feature_count])] if len(top) else candidates[:feature_count]


def _compute_shrinkage(statistics: np.ndarray, degrees_of_freedom: int) -> np.ndarray:
    """Approximate each feature's probability of a true effect, from its chi-squared statistic.

    Without this factor, features selected by chance would outweigh a sparse signal.
    """
    order = np.argsort(statistics, kind="stable")
    p_values = chdtrc(degrees_of_freedom, statistics[order])
    q_values = np.empty(len(order))
    q_values[order] = np.minimum.accumulate(p_values * len(order) / np.arange(len(order), 0, -1))
    # The local false discovery rate at a threshold is about twice the rate beyond it.
    return np.maximum((1 - q_values) ** 2, _MIN_SHRINKAGE)


def _fit_loadings(residuals: np.ndarray, subtype_count: int) -> np.ndarray:
    """Estimate factor loadings from the principal components that exceed sampling noise."""
    sample_count, feature_count = residuals.shape
    rank = min(_MAX_FACTORS, sample_count // _SAMPLES_PER_FACTOR, feature_count)
    if rank == 0:
        return np.zeros((feature_count, 0))
    _, singular, vectors = compute_truncated_svd(residuals, rank)
    degrees_of_freedom = max(sample_count - subtype_count, 1)
    variances = (singular**2 - feature_count) / degrees_of_freedom - 1
    return vectors[:, variances > 0] * np.sqrt(variances[variances > 0])
