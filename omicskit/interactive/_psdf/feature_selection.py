"""Bayesian selection of categorical features.

An unselected feature has the cohort's frequencies in every cluster.
"""

import math

import numpy as np
from numpy.random import Generator

from omicskit.interactive._conjugate.components import Components, ModelData
from omicskit.interactive._conjugate.densities import compute_log_centring, sum_squares
from omicskit.interactive._conjugate.priors import SamplerArrays
from omicskit.numerics.jit import REASSOCIATE, jit_kernel
from omicskit.numerics.special_functions import approximate_log, approximate_log_gamma


def compute_inclusion(
    arrays: SamplerArrays, state: Components, prior: float
) -> tuple[np.ndarray, np.ndarray]:
    """Compute each feature's inclusion probability and log Bayes factor, given the labels."""
    by_column = np.zeros(len(arrays.features))
    _compute_log_bayes_factors(arrays.data, state, by_column)
    factors = np.bincount(arrays.features + 1, by_column)[1:]  # bin 0 collects the padding
    return prior / (prior + (1 - prior) * np.exp(np.minimum(-factors, 100))), factors


def select_features(
    arrays: SamplerArrays, state: Components, prior: float, rng: Generator
) -> tuple[np.ndarray, float, int]:
    """Resample every feature's indicator, given the labels.

    Returns the inclusion probabilities, the log likelihood relative to selecting no feature, and
    the number of selected features.
    """
    data, (probabilities, factors) = arrays.data, compute_inclusion(arrays, state, prior)
    is_selected = rng.random(len(probabilities)) < probabilities
    state.active[:] = np.append(False, is_selected)[arrays.features + 1]
    state.versions[:] += 1
    starts = data.bounds[:-1].astype(np.intp)
    state.moments[:] = np.add.reduceat(state.active * (1 - data.means), starts)
    return probabilities, float(factors @ is_selected), int(np.count_nonzero(is_selected))


@jit_kernel(fastmath=REASSOCIATE, allocates=False)
def _compute_log_bayes_factors(data: ModelData, state: Components, factors: np.ndarray) -> None:
    """Add each level's term of the log Bayes factor for selecting its feature to `factors`."""
    means, sums, n = data.means, state.sums, len(data.values)
    for view in range(len(state.sizes)):
        start, stop, strength = data.bounds[view], data.bounds[view + 1], data.strength[view]
        normalisers, occupied = 0.0, 0
        for k in range(state.sizes.shape[1]):
            if state.sizes[view, k]:
                occupied += 1
                normalisers += math.lgamma(strength + state.sizes[view, k]) - math.lgamma(strength)
                for j in range(start, stop):
                    factors[j] += approximate_log_gamma(strength * means[j] + sums[k, j])
        centring = compute_log_centring(sum_squares(state.sizes[view]), n, strength)
        for j in range(start, stop):
            # A feature's frequencies sum to 1, so they apportion its terms among its levels.
            factors[j] -= means[j] * (normalisers + n * approximate_log(means[j]))
            factors[j] += (1 - means[j]) * centring
            factors[j] -= occupied * approximate_log_gamma(strength * means[j])
