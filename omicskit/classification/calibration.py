"""Fit a view's signature, and calibrate it by cross-validation."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from omicskit.classification.cohort_adjustment import build_discriminant_axes
from omicskit.classification.rules import (
    Calibration,
    compute_outlier_limit,
    compute_rank_correlations,
)
from omicskit.classification.signature import (
    Signature,
    compute_resemblance,
    fit_signatures,
)
from omicskit.numerics.labels import compute_centroids, encode_one_hot

FOLD_COUNT = 5
_MAX_WEIGHT = 3
_MIN_DISTANCE_RATIO = 1.75  # of the distance limit to the median


class CalibratedFit(NamedTuple):
    """A signature with its feature indices, its calibration and its out-of-fold scores."""

    signature: Signature
    features: np.ndarray
    calibration: Calibration
    log_likelihoods: np.ndarray  # samples x subtypes


def assign_folds(labels: np.ndarray, random_state: int | None) -> np.ndarray:
    """Assign stratified folds. The only sample of a subtype gets -1, and is never held out."""
    shuffled = np.random.default_rng(random_state).permutation(len(labels))
    folds = np.empty(len(labels), int)
    folds[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels))
    return np.where(np.bincount(labels)[labels] > 1, folds % FOLD_COUNT, -1)


def fit_calibrated_signature(
    values: np.ndarray,
    labels: np.ndarray,
    folds: np.ndarray,
    proportions: np.ndarray,
    *,
    feature_count: int,
    min_count: int,
) -> CalibratedFit:
    """Fit a signature, and repeat the whole fit, with feature selection, in each fold."""
    held_out = [folds == fold for fold in np.unique(folds[folds >= 0])]
    (signature, features), *fold_fits = fit_signatures(
        values,
        labels,
        [np.ones(len(labels), bool), *(~mask for mask in held_out)],
        subtype_count=len(proportions),
        feature_count=feature_count,
        min_count=min_count,
    )
    scores, rank_scores = np.zeros((2, len(labels), len(proportions)))
    distances, resemblance = np.full((2, len(labels)), np.nan)
    for mask, (fold_signature, columns) in zip(held_out, fold_fits, strict=True):
        if not len(columns):
            continue
        test_values = values[np.ix_(mask, columns)]
        standardised = fold_signature.standardise_values(test_values)
        scores[mask] = fold_signature.compute_scores(standardised)
        residuals = fold_signature.compute_residuals(standardised, scores[mask])
        distances[mask] = fold_signature.compute_distances(residuals)
        resemblance[mask] = compute_resemblance(standardised, fold_signature.build_basis())
        correlations = compute_rank_correlations(fold_signature, test_values)
        rank_scores[mask] = correlations * np.sqrt(len(columns))

    is_scored = ~np.isnan(distances)
    if not is_scored.any():
        return CalibratedFit(signature, features, Calibration(len(labels), *[0.0] * 8), scores)
    labels, resemblance = labels[is_scored], resemblance[is_scored]
    log_distances = np.log(np.maximum(distances[is_scored], 1e-3))
    (score_weight,), information = fit_weights(scores[None, is_scored], labels, proportions)
    (rank_weight,), _ = fit_weights(rank_scores[None, is_scored], labels, proportions)
    log_limit = max(
        compute_outlier_limit(log_distances, 3),
        np.quantile(log_distances, 0.99),
        np.median(log_distances) + np.log(_MIN_DISTANCE_RATIO),
    )
    calibration = Calibration(
        sample_count=len(values),
        score_weight=score_weight,
        rank_weight=rank_weight,
        information=information,
        separation=_estimate_separation(signature, scores[is_scored], labels, proportions),
        median_distance=np.exp(np.median(log_distances)),
        # With few features, chance alone gives a large mean square.
        max_distance=np.exp(log_limit) + 10 / len(features),
        median_resemblance=float(np.median(resemblance)),
        min_resemblance=float(np.quantile(resemblance, 0.01)),
    )
    return CalibratedFit(signature, features, calibration, score_weight * scores)


def fit_weights(
    scores: np.ndarray,
    labels: np.ndarray,
    proportions: np.ndarray,
    prior_weight: float | None = None,
) -> tuple[np.ndarray, float]:
    """Fit non-negative weights of sources x samples x subtypes scores by minimising log loss.

    The weights shrink towards `prior_weight`, if given. Also return the reduction in log loss per
    sample, relative to predicting `proportions`.
    """
    from scipy.optimize import minimize  # slow to import, and not needed to cluster

    # Smoothed targets, as in Platt scaling, keep the weights finite if no sample is misclassified.
    smoothing = 1 / (len(labels) + 1)
    targets = (1 - smoothing) * encode_one_hot(labels, len(proportions)) + smoothing * proportions
    scores = scores - scores.mean(axis=2, keepdims=True)
    units = np.maximum(scores.std(axis=(1, 2)), 1e-6)  # conditions the optimisation
    scaled = scores / units[:, None, None]

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.tensordot(parameters, scaled, 1) + np.log(proportions)
        log_probabilities = log_softmax(logits, axis=1)
        loss = -np.sum(targets * log_probabilities)
        gradient = np.tensordot(scaled, np.exp(log_probabilities) - targets)
        if prior_weight is None:
            return loss, gradient
        deviations = parameters / units - prior_weight
        return loss + deviations @ deviations, gradient + 2 * deviations / units

    bounds = [(0, _MAX_WEIGHT * unit) for unit in units]
    solution = minimize(compute_loss, np.zeros(len(scores)), jac=True, bounds=bounds)
    baseline_loss = -np.sum(targets * np.log(proportions))
    return solution.x / units, max(float(baseline_loss - solution.fun) / len(labels), 0.0)


def _estimate_separation(
    signature: Signature, scores: np.ndarray, labels: np.ndarray, proportions: np.ndarray
) -> float:
    """Divide the subtypes' out-of-fold Mahalanobis separation by that of the signature."""
    contrasts = scores[:, 1:] - scores[:, :1]
    fitted = compute_centroids(contrasts, labels)[labels]
    within, between = contrasts - fitted, fitted - contrasts.mean(axis=0)
    observed = np.trace(np.linalg.pinv(within.T @ within) @ (between.T @ between))
    centres = signature.effects @ build_discriminant_axes(signature)
    implied = proportions @ np.vecdot(centres, centres)
    return float(np.clip(np.sqrt(max(observed, 0) / max(implied, 1e-12)), 0.1, 1))
