"""Summary statistics of a view, from which its assay and its scale are inferred."""

from functools import cached_property

import numpy as np
import pandas as pd

MAX_LOG = 40  # no logarithm of an abundance reaches this
MAX_SAMPLED_VALUES = 1_000_000
MIN_SAMPLED_FEATURES = 2000
MIN_SAMPLES_FOR_SHAPE = 10  # fewer samples cannot show the shape of a distribution
MAX_H_SCORE = 300
MIN_LOG_INTENSITY = 3
MIN_GLOBAL_PROFILE_FEATURES = 200  # size factors assume that most features do not change


class ValueProfile:
    """Lazily computed statistics of a numeric view. A wide view is sampled by feature."""

    def __init__(self, view: pd.DataFrame) -> None:
        self.values = view.to_numpy()
        self.sample_count, self.feature_count = self.values.shape
        sampled_count = max(MAX_SAMPLED_VALUES // max(self.sample_count, 1), MIN_SAMPLED_FEATURES)
        self.sampled = self.values[:, :: max(self.feature_count // sampled_count, 1)]
        self.minimum = float(np.fmin.reduce(self.sampled, axis=None, initial=np.inf))
        self.maximum = float(np.fmax.reduce(self.sampled, axis=None, initial=-np.inf))

    @cached_property
    def observed(self) -> np.ndarray:
        """The sampled values that are not missing."""
        values = self.sampled.ravel(order="K")
        return values[~np.isnan(values)]

    @cached_property
    def positive(self) -> np.ndarray:
        """The sampled values above 0, sorted."""
        return np.sort(self.observed[self.observed > 0]).astype(float)

    @cached_property
    def totals(self) -> np.ndarray:
        """The positive sums of the samples, or of evenly spaced samples of a large view."""
        row_count = max(MAX_SAMPLED_VALUES // self.feature_count, MIN_SAMPLES_FOR_SHAPE)
        rows = self.values[:: max(self.sample_count // row_count, 1)]
        totals = np.nansum(rows, axis=1, dtype=float)
        return totals[totals > 0]

    @property
    def zero_fraction(self) -> float:
        """The fraction of observed values that are 0."""
        return np.count_nonzero(self.observed == 0) / max(len(self.observed), 1)

    @property
    def missing_fraction(self) -> float:
        """The fraction of values that are missing."""
        return 1 - len(self.observed) / self.sampled.size

    @property
    def integer_fraction(self) -> float:
        """The fraction of positive values that are integers."""
        integer_count = np.count_nonzero(self.positive == np.floor(self.positive))
        return integer_count / max(len(self.positive), 1)

    @cached_property
    def skewness(self) -> float:
        """The skewness of all observed values, pooled."""
        if not len(self.observed):
            return 0.0
        centred = self.observed - self.observed.mean(dtype=float)
        centred = centred / (np.abs(centred).max() or 1)
        squares = centred * centred
        return float((squares * centred).mean() / (squares.mean() ** 1.5 or 1))

    def get_quantile(self, probability: float) -> float:
        """Return a quantile of the positive values, or 0 if there is none."""
        if not len(self.positive):
            return 0.0
        return float(self.positive[round(probability * (len(self.positive) - 1))])

    def is_signed(self) -> bool:
        """Test for log ratios or z-scores. Background subtraction leaves few, small negatives."""
        if self.minimum >= 0:
            return False
        if self.maximum <= MAX_LOG or self.minimum < -self.maximum / 20:
            return True
        return bool(np.mean(self.observed < 0) > 1 / 3)

    def is_linear(self) -> bool:
        """Test for abundances that have not been logged."""
        if self.is_signed():
            return False
        if self.maximum > 100:
            return self.skewness > 1
        # Small values may be logs or percentages. Linear abundances have a long upper tail, and
        # vary in proportion to their mean even where it is highest.
        if self.skewness <= 2 or self.get_quantile(0.99) > 0.6 * self.maximum:
            return False
        if self.maximum > MAX_LOG:
            return True
        # Zeros alone skew sparse logs, so there the positive values must span magnitudes too.
        spans_magnitudes = self.get_quantile(0.99) > 20 * self.get_quantile(0.1)
        has_long_tail = spans_magnitudes or self.zero_fraction < 0.5
        return has_long_tail and self._compute_abundant_variation() > 0.25

    def is_logged(self) -> bool:
        """Test whether values that are known to be abundances have been logged already."""
        return self.is_signed() or (self.maximum <= MAX_LOG and not self.is_linear())

    def is_log_intensity(self) -> bool:
        """Test for logged intensities, whose positive values start far above 0."""
        threshold = max(MIN_LOG_INTENSITY, self.get_quantile(0.5) / 3)
        return self.minimum >= 0 and self.get_quantile(0.001) > threshold

    def has_dropout(self) -> bool:
        """Test for zeros in abundant features. In sequencing, zeros are mostly in scarce ones."""
        if self.zero_fraction < 0.01:
            return False
        table = pd.DataFrame(self.sampled)
        abundances, zero_counts = table.where(table > 0).median(), (table == 0).sum()
        is_abundant = abundances >= abundances.median()
        return bool(zero_counts[is_abundant].mean() > 0.7 * zero_counts[abundances > 0].mean())

    def has_total(self, total: float) -> bool:
        """Test whether nearly every sample sums to `total`, within rounding."""
        return len(self.totals) > 0 and np.mean(np.abs(self.totals / total - 1) < 0.01) > 0.9

    def is_composition(self) -> bool:
        """Test for proportions or percentages of each sample's total, or a subset of them."""
        if self.minimum < 0 or self.maximum > 100 or self.feature_count < 3:
            return False
        if self.has_total(1) or self.has_total(100):
            return True
        if len(self.totals) < MIN_SAMPLES_FOR_SHAPE or self.skewness <= 2:
            return False
        # After features are removed, proportions sum to less than 1 and percentages to nearly 100.
        largest, typical = self.totals.max(), np.median(self.totals)
        return bool(largest < 1.001 or (largest < 100.1 and typical > 80))

    def is_absolute_copy_number(self) -> bool:
        """Test for values concentrated at 2 to 4 copies, as no mixture of counts is."""
        if self.minimum < 0 or not len(self.observed):
            return False
        if np.mean(self.observed == 2) > 0.3:
            return True
        is_centred = self.integer_fraction == 1 or abs(self.get_quantile(0.5) - 2) < 0.2
        return bool(is_centred and np.mean((self.observed > 1.5) & (self.observed < 4.5)) > 0.7)

    def is_bounded_score(self) -> bool:
        """Test whether integers are H-scores or percentages, which lack the long tail of counts."""
        near_100_count = np.count_nonzero(self.observed >= 90)
        if 95 <= self.maximum <= 100 and near_100_count > max(10, len(self.observed) / 200):
            return True
        if self.maximum > MAX_H_SCORE or self.sample_count < MIN_SAMPLES_FOR_SHAPE:
            return False
        is_rounded_to_five = np.mean(self.positive % 5 == 0) > 0.9
        return bool(is_rounded_to_five or self.get_quantile(0.9) > 0.55 * self.maximum)

    def is_underdispersed(self) -> bool:
        """Test for less variance than counting alone gives, which equals the mean."""
        if self.sample_count < MIN_SAMPLES_FOR_SHAPE:
            return False
        table = pd.DataFrame(self.sampled)
        ratios = table.var() / table.mean()
        return bool((ratios > 0).any() and ratios[ratios > 0].median() < 0.5)

    def is_peak_area(self) -> bool:
        """Test for the large values of a detector. Counts reach 0 by way of 1, 2 and 3."""
        smallest = self.get_quantile(0)
        if self.sampled.size >= 200 and self.zero_fraction > 0.005 and smallest >= 30:
            return True
        return self.get_quantile(0.01) >= 100 and self.get_quantile(0.5) >= 10_000

    def _compute_abundant_variation(self) -> float:
        """Return the median coefficient of variation of the most abundant tenth of the features."""
        table = pd.DataFrame(self.sampled)
        means = table.mean().nlargest(max(table.shape[1] // 10, 1))
        return float((table[means.index].std() / means).fillna(0).median())
