"""A view's features as regressions on the latent scores: the part of EM that depends on kind.

With intercepts profiled out, a column's log-likelihood in its loadings b is the quadratic
`linear . b - b'Hb / 2`: exactly for Gaussian views, and near the current fit for the others.
Loadings have shape (n_factors, n_columns), and the scores satisfy E[Z'Z] / n = I.
"""

import numpy as np

from omicskit.concatenated import _weighted_regression as weighted
from omicskit.concatenated._weighted_regression import Evidence, Scores, to_float32
from omicskit.numerics.likelihoods import Gaussian, Likelihood
from omicskit.numerics.skinny_matmul import compute_inner_products, compute_weighted_sums

_SWEEP_COUNT = 3  # of coordinate descent per iteration, warm-started by the previous one
_RIDGE = 1e-3  # prevents division by zero for a column that the scores separate perfectly
_TRUST_RADIUS = 2  # the largest move of the point at which the likelihood is expanded


def create_regression(likelihood: Likelihood, rank: int, noise_prior: float = 0) -> Regression:
    """Create a regression on `rank` scores, with all loadings at zero."""
    if isinstance(likelihood, Gaussian):
        return LinearRegression(likelihood, rank, noise_prior)
    return GeneralisedRegression(likelihood, rank, noise_prior)


def apply_soft_threshold(values: np.ndarray, thresholds: np.ndarray | float) -> np.ndarray:
    """Shrink each value towards zero by its threshold, without crossing zero."""
    return values - np.minimum(np.maximum(values, -thresholds), thresholds)


class Regression:
    """One view's fit. An iteration calls `set_scores`, `set_loadings` and `compute_evidence`."""

    linear: np.ndarray
    information: np.ndarray  # each column's curvature at zero loadings, summed over samples

    def __init__(
        self, likelihood: Likelihood, rank: int, noise_prior: float, null_deviance: np.ndarray
    ) -> None:
        self.likelihood, self.noise_prior = likelihood, noise_prior
        self.n_samples, n_columns = likelihood.data.shape
        self.null_deviance = self.deviance = null_deviance
        self.null_dispersion = likelihood.estimate_dispersion(null_deviance, noise_prior)
        self.dispersion = self.null_dispersion
        self.loadings, self.intercepts = np.zeros((rank, n_columns)), np.zeros(n_columns)
        self.inclusion = np.ones(n_columns)  # the probability that a column's loadings apply
        self.loading_covariance: np.ndarray | None = None  # if the loadings have a posterior

    def set_scores(self, scores: Scores) -> None:
        """Compute the statistics of `scores` that the loadings depend on."""
        raise NotImplementedError

    def solve_lasso(self, thresholds: np.ndarray | float) -> np.ndarray:
        """Return the loadings that minimise deviance / 2 + threshold * |loadings| by column."""
        raise NotImplementedError

    def compute_posterior(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the loadings' mean, covariance and its log determinant, under a N(0, I) prior."""
        raise NotImplementedError

    def compute_deviance(self, loadings: np.ndarray) -> np.ndarray:
        """Compute each column's deviance with `loadings`, expected over the scores' posterior."""
        raise NotImplementedError

    def compute_evidence(self) -> Evidence:
        """Compute the view's contribution to the posterior of the scores."""
        raise NotImplementedError

    def set_loadings(self, loadings: np.ndarray) -> None:
        """Set the loadings, and update the deviances and dispersions."""
        self.loadings, self.deviance = loadings, self.compute_deviance(loadings)
        self.dispersion = self.likelihood.estimate_dispersion(self.deviance, self.noise_prior)

    def compute_profile_deviance(self, deviance: np.ndarray) -> np.ndarray:
        """Compute minus twice each column's log-likelihood at its optimal dispersion."""
        return self.likelihood.compute_profile_deviance(deviance, self.noise_prior)

    def compute_standard_deviations(self) -> np.ndarray:
        """Compute the standard deviation of each column's data at zero loadings."""
        return np.sqrt(self.information * self.null_dispersion / self.n_samples)

    def compute_effect_sizes(self) -> np.ndarray:
        """Compute the norm of each feature's loadings, in its standard deviations."""
        squares = (self.loadings**2).sum(axis=0) * self.information / self.null_dispersion
        return np.sqrt(self.likelihood.sum_by_feature(squares) / self.n_samples)


class LinearRegression(Regression):
    """A Gaussian view. Every step has a closed form, because the scores are orthonormal."""

    def __init__(self, likelihood: Gaussian, rank: int, noise_prior: float) -> None:
        super().__init__(likelihood, rank, noise_prior, likelihood.squares)
        self.information = np.full(len(likelihood.squares), float(self.n_samples))

    def set_scores(self, scores: Scores) -> None:
        linear = compute_weighted_sums(to_float32(scores.mean.T), self.likelihood.data)
        self.linear = linear.astype(np.float64)

    def solve_lasso(self, thresholds: np.ndarray | float) -> np.ndarray:
        return apply_soft_threshold(self.linear, thresholds) / self.n_samples

    def compute_posterior(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        variance = self.dispersion / (self.n_samples + self.dispersion)
        mean = self.linear / (self.n_samples + self.dispersion)
        return mean, variance, len(mean) * np.log(variance)

    def compute_deviance(self, loadings: np.ndarray) -> np.ndarray:
        reduction = np.einsum("dj,dj->j", loadings, 2 * self.linear - self.n_samples * loadings)
        return np.maximum(self.null_deviance - reduction, 0)

    def compute_evidence(self) -> Evidence:
        weights = self.inclusion / self.dispersion
        scaled = self.loadings * weights
        precision = scaled @ self.loadings.T
        if self.loading_covariance is not None:
            precision += np.eye(len(precision)) * (weights @ self.loading_covariance)
        linear = compute_inner_products(to_float32(scaled), self.likelihood.data)
        return Evidence(precision, linear.T)


class GeneralisedRegression(Regression):
    """A binary, count or categorical view, by iteratively reweighted least squares."""

    def __init__(self, likelihood: Likelihood, rank: int, noise_prior: float) -> None:
        null_deviance = likelihood.compute_deviance(likelihood.null_mean)
        super().__init__(likelihood, rank, noise_prior, null_deviance)
        curvature = likelihood.compute_curvature(likelihood.null_mean)
        self.information = curvature.mean(axis=0, dtype=np.float64) * self.n_samples
        midpoint = (likelihood.data + likelihood.null_mean) / 2
        self._expand_likelihood(likelihood.apply_link(midpoint), midpoint)

    def set_scores(self, scores: Scores) -> None:
        n_samples, rank = scores.mean.shape
        self._scores = to_float32(scores.mean)
        self._statistics = weighted.compute_statistics(self._weights, self._responses, scores)
        self.linear, self.hessians = self._statistics.linear, self._statistics.hessians
        self.hessians[range(rank), range(rank)] += _RIDGE + 1e-5 * self._statistics.weight_sums
        covariances = np.broadcast_to(scores.covariance, (n_samples, rank, rank))
        covariance_sums = to_float32(covariances.reshape(n_samples, -1).T) @ self._weights
        self._covariance_sums = covariance_sums.reshape(rank, rank, -1)

    def solve_lasso(self, thresholds: np.ndarray | float) -> np.ndarray:
        loadings, limits = self.loadings.copy(), np.broadcast_to(thresholds, self.loadings.shape)
        for _ in range(_SWEEP_COUNT):
            for factor, row in enumerate(self.hessians):
                loadings[factor] = 0
                residual = self.linear[factor] - np.einsum("dj,dj->j", row, loadings)
                loadings[factor] = apply_soft_threshold(residual, limits[factor]) / row[factor]
        return loadings

    def compute_posterior(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        precisions = (self.hessians / self.dispersion).T + np.eye(len(self.linear))
        covariances = np.linalg.inv(precisions)
        mean = np.einsum("jde,ej->dj", covariances, self.linear / self.dispersion)
        return mean, covariances, -np.linalg.slogdet(precisions)[1]

    def compute_deviance(self, loadings: np.ndarray) -> np.ndarray:
        self.intercepts = to_float32(self._statistics.compute_intercepts(loadings))
        predictor = self._scores @ to_float32(loadings) + self.intercepts + self.likelihood.offset
        self._last_fit = predictor, self.likelihood.compute_mean(predictor)
        correction = np.einsum("dej,dj,ej->j", self._covariance_sums, loadings, loadings)
        return self.likelihood.compute_deviance(self._last_fit[1]) + correction

    def set_loadings(self, loadings: np.ndarray) -> None:
        super().set_loadings(loadings)
        predictor, mean = self._last_fit
        step = predictor - self._predictor
        if np.abs(step).max() > _TRUST_RADIUS:
            predictor = self._predictor + np.clip(step, -_TRUST_RADIUS, _TRUST_RADIUS)
            mean = self.likelihood.compute_mean(predictor)
        self._expand_likelihood(predictor, mean)

    def compute_evidence(self) -> Evidence:
        return weighted.compute_evidence(
            self._weights,
            self._responses,
            self.intercepts,
            self.loadings,
            self.inclusion / self.dispersion,
            self.loading_covariance,
        )

    def _expand_likelihood(self, predictor: np.ndarray, mean: np.ndarray) -> None:
        """Set the weights and the weighted working responses of a Newton step from `predictor`."""
        self._predictor, self._weights = predictor, self.likelihood.compute_curvature(mean)
        self._responses = self._weights * (predictor - self.likelihood.offset)
        self._responses += self.likelihood.data - mean
