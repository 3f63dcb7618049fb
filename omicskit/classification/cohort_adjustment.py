"""Classify a cohort from another platform, whose subtype proportions are unknown.

Standardising each feature within the new cohort removes the platform's offsets and gains, but
moves the origin to the new cohort's mean, which depends on its proportions. Those are inferred in
the discriminant space, from the shape of the point cloud and from the cohort's mean profile. The
probabilities are averaged over a sample of hypotheses, weighted by their posterior.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.special import softmax

from omicskit.classification.signature import Signature

_MAX_Z_SCORE = 3
_MAX_FITTED_SAMPLES = 200
_PERMUTATION_COUNT = 399
_DRAWS_PER_SUBTYPE = 60
# Separations relative to the cross-validated one, and their prior. A noisy platform has a low one.
_SEPARATION_GRID = np.array([0.2, 0.3, 0.42, 0.57, 0.75, 0.95, 1.25])
_SEPARATION_PRIOR = np.array([0.002, 0.002, 0.003, 0.003, 0.33, 0.33, 0.33])
# The prior of three kinds of cohort: like the training cohort, arbitrary, and lacking subtypes.
_SCENARIO_PRIOR = (0.5, 0.3, 0.2)
# Real subtypes are not Gaussian, so the cloud's shape counts as at most this many samples.
_EFFECTIVE_SAMPLE_COUNT = 60
_COHORT_SHIFT = 0.5  # the biological difference of two cohorts, in within-subtype deviations
_OFFSET_DEGREES_OF_FREEDOM = 10
_RESAMPLED_HYPOTHESES = 40
_SINGLE_SUBTYPE = 0.95  # the proportion above which a cohort counts as one subtype


class _Hypotheses(NamedTuple):
    """Candidate mixtures in the discriminant space, one in each row."""

    proportions: np.ndarray
    log_prior: np.ndarray
    gains: np.ndarray  # of the training effects
    variances: np.ndarray  # within subtypes
    centres: np.ndarray  # hypotheses x subtypes x dimensions

    def compute_log_joint(self, points: np.ndarray) -> np.ndarray:
        """Compute hypotheses x subtypes x samples log densities, without the shared term."""
        products = self.centres @ points.T - np.vecdot(self.centres, self.centres)[..., None] / 2
        return products / self.variances[:, None, None] + np.log(self.proportions)[..., None]


def compute_z_scores(values: np.ndarray) -> np.ndarray:
    """Standardise each column and winsorise it. A missing value becomes 0."""
    z_scores = values - np.nanmean(values, axis=0)
    z_scores /= np.nanstd(values, axis=0)
    return np.nan_to_num(z_scores.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE, out=z_scores), copy=False)


def compute_concordance_p_value(signature: Signature, z_scores: np.ndarray) -> float:
    """Test whether the cohort varies along the subtype effects more than along permuted ones."""
    rng = np.random.default_rng(0)
    basis = orth((signature.effects[1:] - signature.effects[0]).T).astype(np.float32)
    rows = z_scores[:: len(z_scores) // _MAX_FITTED_SAMPLES + 1].astype(np.float32)
    bases = [basis, *(rng.permutation(basis) for _ in range(_PERMUTATION_COUNT))]
    variances = ((rows @ np.hstack(bases)) ** 2).sum(axis=0).reshape(len(bases), -1).sum(axis=1)
    return float(np.mean(variances >= variances[0]))


def build_discriminant_axes(signature: Signature) -> np.ndarray:
    """Build features x (subtypes - 1) axes along which the within-subtype covariance is I."""
    coefficients = signature.compute_coefficients()
    axes = orth(coefficients[:, 1:] - coefficients[:, :1])
    projected = signature.loadings.T @ axes
    variances, rotation = np.linalg.eigh(np.eye(axes.shape[1]) + projected.T @ projected)
    return axes @ rotation / np.sqrt(variances)


def classify_cohort(
    signature: Signature,
    values: np.ndarray,
    z_scores: np.ndarray,
    *,
    proportions: np.ndarray,
    separation: float,
    is_centred: bool,
) -> tuple[np.ndarray, float]:
    """Compute samples x subtypes posterior probabilities for a cohort from another platform.

    `proportions` are the training cohort's. `separation` is the cross-validated distance between
    subtypes, relative to the signature's. If `is_centred`, the mean profile has no information.
    Also return the posterior probability that nearly all samples have one subtype.
    """
    total_scale = signature.compute_total_scale(proportions)
    units = np.nanstd(values, axis=0) / total_scale
    # A sample's overall level, such as its sequencing depth, is one more nuisance factor.
    levels = np.median(z_scores[:_MAX_FITTED_SAMPLES] * (units * total_scale), axis=1)
    level_loadings = levels.std() / np.maximum(units, np.quantile(units, 0.1))
    signature = signature._replace(loadings=np.column_stack([signature.loadings, level_loadings]))
    axes = build_discriminant_axes(signature)
    points = z_scores @ (total_scale[:, None] * axes)
    observed_fractions = np.mean(~np.isnan(values), axis=1, keepdims=True)
    points /= np.maximum(observed_fractions, 0.05)  # missing values count as 0
    points -= points.mean(axis=0)
    centres = signature.effects @ axes
    separation *= np.sqrt(observed_fractions.mean())
    hypotheses = _draw_hypotheses(points, centres, proportions, separation)
    log_posterior = hypotheses.log_prior + _compute_shape_likelihood(hypotheses, points)
    if not is_centred:
        profile = np.nanmean(values, axis=0) / units
        log_posterior += _compute_profile_likelihood(
            hypotheses, signature, axes, profile, units, len(points)
        )
    # Systematic resampling keeps the cost for a large cohort independent of the hypothesis count.
    quantiles = (np.arange(_RESAMPLED_HYPOTHESES) + 0.5) / _RESAMPLED_HYPOTHESES
    order = np.argsort(log_posterior)
    indices = order[np.searchsorted(np.cumsum(softmax(log_posterior[order])), quantiles)]
    resampled = _Hypotheses(*(field[indices] for field in hypotheses))
    probabilities = softmax(resampled.compute_log_joint(points), axis=1).mean(axis=0).T
    return probabilities, float(np.mean(resampled.proportions.max(axis=1) > _SINGLE_SUBTYPE))


def _draw_proportions(training: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Draw subtype proportions for each scenario, and return them with their log prior."""
    rng, subtype_count = np.random.default_rng(0), len(training)
    draw_count = _DRAWS_PER_SUBTYPE * min(subtype_count, 6)
    similar = rng.dirichlet(10 * subtype_count * training, draw_count)
    arbitrary = rng.dirichlet(np.ones(subtype_count), draw_count)
    # Cycle through the number of subtypes present, and through the first of them.
    draws = np.arange(draw_count)
    priorities = rng.random((draw_count, subtype_count))
    priorities[draws, draws // (subtype_count - 1) % subtype_count] = -1
    ranks = priorities.argsort(axis=1).argsort(axis=1)
    is_present = ranks <= (draws % (subtype_count - 1))[:, None]
    incomplete = rng.dirichlet(1 + 2 * subtype_count * training, draw_count) * is_present
    incomplete /= incomplete.sum(axis=1, keepdims=True)
    proportions = np.vstack([similar, arbitrary, incomplete]) + 1e-3
    log_prior = np.log(np.repeat(_SCENARIO_PRIOR, draw_count))
    return proportions / proportions.sum(axis=1, keepdims=True), log_prior


def _draw_hypotheses(
    points: np.ndarray, centres: np.ndarray, training_proportions: np.ndarray, separation: float
) -> _Hypotheses:
    """Draw mixtures that have the mean and the total variance of `points`."""
    proportions, log_prior = _draw_proportions(training_proportions)
    separations = np.tile(separation * _SEPARATION_GRID, len(proportions))
    proportions = proportions.repeat(len(_SEPARATION_GRID), axis=0)
    offsets = centres - (proportions @ centres)[:, None]
    between = np.vecdot(proportions, np.vecdot(offsets, offsets))
    total_variance = max(np.vecdot(points, points).mean(), 1e-12)
    variances = total_variance / (points.shape[1] + separations**2 * between)
    gains = separations * np.sqrt(variances)
    log_prior = np.add.outer(log_prior, np.log(_SEPARATION_PRIOR)).ravel()
    return _Hypotheses(proportions, log_prior, gains, variances, offsets * gains[:, None, None])


def _compute_shape_likelihood(hypotheses: _Hypotheses, points: np.ndarray) -> np.ndarray:
    """Compute each mixture's tempered log-likelihood of the centred points."""
    points = points[:: len(points) // _MAX_FITTED_SAMPLES + 1]
    shared = np.vecdot(points, points).mean() / hypotheses.variances
    shared += points.shape[1] * np.log(hypotheses.variances)
    single = _Hypotheses(*(field.astype(np.float32) for field in hypotheses))
    log_joint = single.compute_log_joint(points.astype(np.float32))
    peaks = log_joint.max(axis=1)
    log_joint -= peaks[:, None]
    # The floor avoids subnormal numbers, which are slow.
    totals = np.exp(log_joint.clip(-30, None, out=log_joint), out=log_joint).sum(axis=1)
    mean = (peaks + np.log(totals)).mean(axis=1, dtype=float) - shared / 2
    return min(len(points), _EFFECTIVE_SAMPLE_COUNT) * mean


def _compute_profile_likelihood(
    hypotheses: _Hypotheses,
    signature: Signature,
    axes: np.ndarray,
    profile: np.ndarray,
    units: np.ndarray,
    sample_count: int,
) -> np.ndarray:
    """Compute each mixture's log-likelihood of the cohort's mean profile.

    The profile is modelled as a linear function of the training mean (of slope 0 for log ratios),
    plus the subtypes' effects weighted by their proportions, plus heavy-tailed platform offsets.
    """
    baseline = orth(np.column_stack([1 / units, signature.centre / units]))
    if len(profile) <= baseline.shape[1] + 2 * axes.shape[1]:
        return np.zeros(len(hypotheses.gains))
    residuals = profile - baseline @ (baseline.T @ profile)
    limit = 6 * np.median(np.abs(residuals))
    residuals = residuals.clip(-limit, limit)
    axes = axes - baseline @ (baseline.T @ axes)
    effect_basis = orth((signature.effects[1:] - signature.effects[0]).T)
    offset_variance = np.mean((residuals - effect_basis @ (effect_basis.T @ residuals)) ** 2)
    expected = hypotheses.gains[:, None] * (hypotheses.proportions @ signature.effects @ axes)
    squared_norms, rotation = np.linalg.eigh(axes.T @ axes)
    variances = offset_variance * squared_norms
    variances = variances + hypotheses.variances[:, None] * (_COHORT_SHIFT**2 + 1 / sample_count)
    distances = (((residuals @ axes - expected) @ rotation) ** 2 / variances).sum(axis=1)
    exponent = _OFFSET_DEGREES_OF_FREEDOM + axes.shape[1]
    log_kernel = exponent * np.log1p(distances / _OFFSET_DEGREES_OF_FREEDOM)
    return -(np.log(variances).sum(axis=1) + log_kernel) / 2
