"""Impute left-censored log intensities by their expectation under a probit dropout model.

A feature's normalised log intensity x is normal. In a sample whose log size factor is s, it is
detected with probability Phi((x + s - limit) / width). A constant low value in place of the
expectation would make samples with little material resemble each other.
"""

from typing import NamedTuple, Self

import numpy as np

EM_ITERATION_COUNT = 15
MAX_CURVE_FEATURES = 1000
MAX_CURVE_POINTS = 1000  # of the detected values, and again of the missing ones


class Moments(NamedTuple):
    """The mean and variance of each feature, over both detected and undetected values."""

    means: np.ndarray
    variances: np.ndarray


class _CensoredTable:
    """The sufficient statistics of the detected values, and the location of each missing one."""

    def __init__(self, log_values: np.ndarray, offsets: np.ndarray) -> None:
        rows, self.columns = np.nonzero(np.isnan(log_values))
        self.offsets = offsets[rows]
        self.sample_count, self.feature_count = log_values.shape
        self.half_minima = compute_half_minima(log_values).astype(float)
        # Centred, so that the variance is not a small difference of large numbers.
        detected = np.nan_to_num(log_values - self.half_minima)
        self.sums, self.squares = detected.sum(axis=0), np.square(detected).sum(axis=0)

    def compute_moments(self, undetected: Moments | None = None) -> Moments:
        """Compute each feature's moments, given those of its missing values (or half-minima)."""
        sums, squares = self.sums, self.squares
        if undetected is not None:
            centred = undetected.means - self.half_minima[self.columns]
            second_moments = centred**2 + undetected.variances
            sums = sums + np.bincount(self.columns, centred, self.feature_count)
            squares = squares + np.bincount(self.columns, second_moments, self.feature_count)
        means = sums / self.sample_count
        return Moments(self.half_minima + means, squares / self.sample_count - means**2)


class DropoutCurve(NamedTuple):
    """The log intensity at which half of the values are detected, and the transition's width."""

    limit: float
    width: float

    @classmethod
    def fit(cls, log_values: np.ndarray, offsets: np.ndarray) -> Self:
        """Fit the curve to samples x features values, normalised by subtracting `offsets`."""
        log_values = log_values[:, ~np.isnan(log_values).all(axis=0)]
        # Sampled by rank, so that the result does not depend on the order of the input.
        ranking = np.argsort(np.nanmean(log_values, axis=0))
        log_values = log_values[:, _take_evenly(ranking, MAX_CURVE_FEATURES)].astype(float)
        table, is_missing = _CensoredTable(log_values, offsets), np.isnan(log_values)
        detected = np.sort((log_values + offsets[:, None])[~is_missing])
        detected = _take_evenly(detected, MAX_CURVE_POINTS)
        curve = cls(float(np.quantile(detected, 0.02)), float(detected.std() / 2) or 1.0)
        moments = table.compute_moments()
        for _ in range(EM_ITERATION_COUNT if is_missing.any() else 0):
            means = moments.means[table.columns] + table.offsets
            points = _take_evenly(np.argsort(means), MAX_CURVE_POINTS)
            missing = Moments(means[points], moments.variances[table.columns[points]])
            curve = curve.maximise_likelihood(detected, missing, float(is_missing.mean()))
            undetected = curve.condition_on_dropout(moments, table.columns, table.offsets)
            moments = table.compute_moments(undetected)
        return curve

    def fit_moments(self, log_values: np.ndarray, offsets: np.ndarray) -> Moments:
        """Estimate each feature's moments by expectation maximisation."""
        table = _CensoredTable(log_values, offsets)
        moments = table.compute_moments()
        for _ in range(EM_ITERATION_COUNT):
            undetected = self.condition_on_dropout(moments, table.columns, table.offsets)
            moments = table.compute_moments(undetected)
        return moments

    def impute(self, log_values: np.ndarray, offsets: np.ndarray, moments: Moments) -> np.ndarray:
        """Replace each NaN with its expectation, given that it was not detected."""
        rows, columns = np.nonzero(np.isnan(log_values))
        imputed = log_values.copy()
        imputed[rows, columns] = self.condition_on_dropout(moments, columns, offsets[rows]).means
        return imputed

    def condition_on_dropout(
        self, moments: Moments, columns: np.ndarray, offsets: np.ndarray
    ) -> Moments:
        """Compute the moments of undetected values of the features at `columns`."""
        from scipy.special import erfcx

        means, variances = moments.means[columns], moments.variances[columns]
        scales = np.sqrt(variances + self.width**2)
        z_scores = (self.limit - offsets - means) / scales
        mills_ratios = np.sqrt(2 / np.pi) / erfcx(-z_scores / np.sqrt(2))  # phi(z) / Phi(z)
        shrinkage = variances / scales**2 * mills_ratios * (mills_ratios + z_scores)
        return Moments(means - variances / scales * mills_ratios, variances * (1 - shrinkage))

    def maximise_likelihood(
        self, detected: np.ndarray, missing: Moments, missing_fraction: float
    ) -> Self:
        """Improve the curve, given the detected values and the missing ones' distributions."""
        from scipy.optimize import minimize
        from scipy.special import log_ndtr

        def compute_loss(step: np.ndarray) -> float:
            limit, width = self.limit + step[0] * self.width, self.width * np.exp(step[1])
            z_scores = (limit - missing.means) / np.sqrt(missing.variances + width**2)
            return float(
                -missing_fraction * log_ndtr(z_scores).mean()
                - (1 - missing_fraction) * log_ndtr((detected - limit) / width).mean()
            )

        # The bounds keep the width positive where the limit is perfectly sharp.
        step = minimize(compute_loss, np.zeros(2), bounds=[(-3, 3), (-0.5, 0.5)]).x
        return type(self)(self.limit + step[0] * self.width, self.width * float(np.exp(step[1])))


def compute_half_minima(log_values: np.ndarray) -> np.ndarray:
    """Compute half of each feature's smallest detected value, on the log2 scale."""
    return np.fmin.reduce(log_values, axis=0) - 1


def _take_evenly(values: np.ndarray, max_count: int) -> np.ndarray:
    """Take at most about `max_count` evenly spaced elements."""
    step = len(values) // max_count + 1
    return values[step // 2 :: step]
