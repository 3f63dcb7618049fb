"""Equalise the counting noise of shallow and deep samples."""

from typing import NamedTuple

import numpy as np

from omicskit.data.preprocessing.normalisation import log_transform

MIN_STRENGTH, MAX_STRENGTH = 0.05, 2.0


class CountingNoise(NamedTuple):
    """A model of how the noise of normalised counts grows as depth falls.

    Size factors equalise the means but not the variances, so shallow samples would still differ.
    At size factor s, a feature with mean m has variance `biological` + `strength` * m / s.
    `strength` is 1 for Poisson counts. It is estimated, because rescaled counts have less.
    """

    strength: float
    mean: np.ndarray
    biological: np.ndarray

    @classmethod
    def fit(cls, counts: np.ndarray, factors: np.ndarray) -> CountingNoise | None:
        """Find the strength that removes the trend of variance with depth; None if no trend."""
        from scipy.optimize import brentq

        normalised = np.maximum(counts, 0) / factors[:, None]
        is_observed, normalised = ~np.isnan(normalised), np.nan_to_num(normalised)
        log_depths = np.log(factors)

        def fit_moments(strength: float) -> CountingNoise:
            # Weighted by precision, so that the shallow samples' noise does not shift the mean.
            weights = is_observed * factors[:, None]
            for _ in range(3):
                mean = np.average(normalised, axis=0, weights=weights) + np.finfo(np.float32).eps
                technical = strength * mean / factors[:, None]
                excess = (normalised - mean) ** 2 - technical
                biological = np.maximum(np.average(excess, axis=0, weights=weights**2), 0)
                weights = is_observed / (biological + technical)
            return cls(strength, mean, biological)

        def compute_trend(strength: float) -> float:
            logs = log_transform(
                fit_moments(strength).equalise_variance(counts, factors), factors, 1
            )
            deviations = np.nansum((logs - np.nanmean(logs, axis=0)) ** 2, axis=1)
            return float(np.corrcoef(log_depths, deviations)[0, 1]) if np.ptp(deviations) else 0.0

        if compute_trend(MIN_STRENGTH) > -2 / np.sqrt(len(factors)):  # within two standard errors
            return None
        if compute_trend(MAX_STRENGTH) <= 0:
            return fit_moments(MAX_STRENGTH)
        return fit_moments(brentq(compute_trend, MIN_STRENGTH, MAX_STRENGTH, xtol=1e-3))

    def equalise_variance(self, counts: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Keep each count's z-score, but give it the standard deviation of size factor 1."""
        technical, factors = self.strength * self.mean, factors[:, None]
        ratio = (self.biological + technical) / (self.biological + technical / factors)
        return np.asarray(factors * self.mean + (counts - factors * self.mean) * np.sqrt(ratio))
