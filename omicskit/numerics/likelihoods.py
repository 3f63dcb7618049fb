"""The likelihoods of the four kinds of view, as generalised linear models.

Each holds a table of samples x columns. A `predictor` is a table of the same shape on the scale of
the link, and the gradient of the log-likelihood with respect to it is always `data - mean`.
"""

import numpy as np

_MAX_LOG_ODDS = 12  # single precision cannot distinguish larger probabilities from 1
_TINY = np.float32(1e-20)
_MIN_NOISE_FRACTION = 0.005  # of a feature's variance, so that no factor fits one feature exactly


class Likelihood:
    """The base class of the four likelihoods. `null_mean` is the intercept-only fit."""

    dispersion_range: tuple[float | np.ndarray, float] = (1.0, 1.0)

    def __init__(self, data: np.ndarray) -> None:
        self.data = np.ascontiguousarray(data, dtype=np.float32)
        self.features = np.arange(data.shape[1])  # the feature that each column belongs to
        self.offset = np.zeros((len(data), 1), np.float32)
        self.null_mean = self.data.mean(axis=0, keepdims=True)

    def apply_link(self, mean: np.ndarray) -> np.ndarray:
        """Convert a mean to the linear predictor."""
        raise NotImplementedError

    def compute_mean(self, predictor: np.ndarray) -> np.ndarray:
        """Convert a linear predictor to the expected data."""
        raise NotImplementedError

    def compute_curvature(self, mean: np.ndarray) -> np.ndarray:
        """Compute the negative second derivative of the log-likelihood in the predictor."""
        raise NotImplementedError

    def compute_deviance(self, mean: np.ndarray) -> np.ndarray:
        """Compute each column's deviance from the saturated model."""
        raise NotImplementedError

    def estimate_dispersion(self, deviance: np.ndarray, prior: float = 0) -> np.ndarray:
        """Estimate each column's noise variance, under an inverse gamma(prior, prior) prior."""
        lowest, highest = self.dispersion_range
        estimate = (deviance + 2 * prior) / (len(self.data) + 2 * prior)
        return np.minimum(np.maximum(estimate, lowest), highest)

    def compute_profile_deviance(self, deviance: np.ndarray, prior: float = 0) -> np.ndarray:
        """Compute -2 log-likelihood of each column at its best dispersion, up to a constant."""
        dispersion = self.estimate_dispersion(deviance, prior)
        size = len(self.data) + 2 * prior
        return size * np.log(dispersion) + (deviance + 2 * prior) / dispersion

    def sum_by_feature(self, values: np.ndarray) -> np.ndarray:
        """Sum a value for each column over the columns of each feature."""
        return np.bincount(self.features, values)


class Gaussian(Likelihood):
    """Continuous values, already centred, with a noise variance for each column."""

    def __init__(self, data: np.ndarray) -> None:
        super().__init__(data)
        self.squares = np.einsum("ij,ij->j", self.data, self.data).astype(np.float64)
        self.dispersion_range = (_MIN_NOISE_FRACTION * self.squares / len(data) + _TINY, np.inf)

    def apply_link(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def compute_mean(self, predictor: np.ndarray) -> np.ndarray:
        return predictor

    def compute_curvature(self, mean: np.ndarray) -> np.ndarray:
        return np.ones_like(mean)

    def compute_deviance(self, mean: np.ndarray) -> np.ndarray:
        residuals = self.data - mean
        return np.einsum("ij,ij->j", residuals, residuals).astype(np.float64)


class Bernoulli(Likelihood):
    """Zeros and ones, by their log-odds."""

    def apply_link(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean / (1 - mean))

    def compute_mean(self, predictor: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(-np.clip(predictor, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)))

    def compute_curvature(self, mean: np.ndarray) -> np.ndarray:
        return mean * (1 - mean)

    def compute_deviance(self, mean: np.ndarray) -> np.ndarray:
        return -2 * np.log(np.abs(1 - self.data - mean)).sum(axis=0).astype(np.float64)


class Poisson(Likelihood):
    """Counts, by their log mean. Depth is an offset, and a column may be overdispersed."""

    dispersion_range = (1.0, np.inf)

    def __init__(self, data: np.ndarray, depths: np.ndarray | None = None) -> None:
        super().__init__(data)
        if depths is not None:
            relative = (depths / depths.mean()).astype(np.float32)[:, None]
            self.offset, self.null_mean = np.log(relative), relative * self.null_mean
        self._max_predictor = float(np.log(self.data.max())) + 3

    def apply_link(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean)

    def compute_mean(self, predictor: np.ndarray) -> np.ndarray:
        return np.exp(np.clip(predictor, -_MAX_LOG_ODDS, self._max_predictor))

    def compute_curvature(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def compute_deviance(self, mean: np.ndarray) -> np.ndarray:
        terms = self.data * np.log(self.data / mean + _TINY) - (self.data - mean)
        return 2 * np.maximum(terms.sum(axis=0), 0).astype(np.float64)


class Multinomial(Likelihood):
    """Categories, as a 0/1 column for each level; a feature's columns are contiguous."""

    def __init__(self, indicators: np.ndarray, features: np.ndarray) -> None:
        super().__init__(indicators)
        self.features = features
        self._feature_starts = np.flatnonzero(np.diff(features, prepend=-1))

    def apply_link(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean)

    def compute_mean(self, predictor: np.ndarray) -> np.ndarray:
        odds = np.exp(np.clip(predictor, -_MAX_LOG_ODDS, _MAX_LOG_ODDS))
        return odds / np.add.reduceat(odds, self._feature_starts, axis=1).take(
            self.features, axis=1
        )

    def compute_curvature(self, mean: np.ndarray) -> np.ndarray:
        # diag(p) bounds the true diag(p) - pp', so all levels can be updated at once.
        return mean

    def compute_deviance(self, mean: np.ndarray) -> np.ndarray:
        return -2 * np.einsum("ij,ij->j", self.data, np.log(mean)).astype(np.float64)
