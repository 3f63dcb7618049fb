"""The two-level Dirichlet process of PSDF.

Each view's own context and the fused one are Dirichlet processes around a common one. Its weights
are cut off at a number of components; the contexts' own weights are integrated out.
"""

import math

import numpy as np
from numpy.random import Generator

from omicskit.interactive._mcmc.gibbs_updates import (
    METROPOLIS_STEPS,
    accept_proposal,
    propose_log_step,
)
from omicskit.numerics.jit import jit_kernel

CONCENTRATION_SHAPE, CONCENTRATION_RATE = 2.0, 2.0  # the gamma prior on the upper level's


def update_processes(
    sizes: np.ndarray, base: np.ndarray, lower: float, upper: float, rng: Generator
) -> tuple[np.ndarray, float]:
    """Resample `base`, the common weights times `lower`, and the `upper` concentration.

    Both depend on each label's table count in the Chinese restaurant franchise (Teh et al.).
    """
    tables, uniform_weights = (
        _draw_table_counts(sizes, base, rng),
        np.full(len(base), 1 / len(base)),
    )
    upper = _update_concentration(upper, tables, uniform_weights, rng)
    weights = np.maximum(rng.standard_gamma(upper / len(base) + tables[0]), 1e-100)
    return weights * (lower / weights.sum()), upper


@jit_kernel()
def _draw_table_counts(sizes: np.ndarray, base: np.ndarray, rng: Generator) -> np.ndarray:
    """Draw each label's table count, as the single context of the upper level."""
    tables = np.zeros((1, len(base)))
    for context in range(len(sizes)):
        for k in range(len(base)):
            for member_index in range(int(sizes[context, k])):
                tables[0, k] += rng.random() * (base[k] + member_index) < base[k]
    return tables


@jit_kernel()
def _update_concentration(
    value: float, sizes: np.ndarray, weights: np.ndarray, rng: Generator
) -> float:
    current = compute_log_partition_prior(sizes, weights, value)
    for _ in range(METROPOLIS_STEPS):
        new = propose_log_step(value, rng)
        proposed = compute_log_partition_prior(sizes, weights, new)
        log_ratio = CONCENTRATION_SHAPE * math.log(new / value) - CONCENTRATION_RATE * (new - value)
        if accept_proposal(log_ratio + proposed - current, rng.random()):
            value, current = new, proposed
    return value


@jit_kernel(allocates=False)
def compute_log_partition_prior(sizes: np.ndarray, weights: np.ndarray, scale: float) -> float:
    """Compute the log probability of labels if each context is Dirichlet(scale * weights)."""
    total = 0.0
    for context in range(len(sizes)):
        mass = members = 0.0
        for k in range(len(weights)):
            size, weight = sizes[context, k], scale * weights[k]
            mass, members = mass + weight, members + size
            if size:
                total += math.lgamma(weight + size) - math.lgamma(weight)
        total += math.lgamma(mass) - math.lgamma(mass + members)
    return total


@jit_kernel()
def count_context_sizes(labels: np.ndarray, fused: np.ndarray, count: int) -> np.ndarray:
    """Count the patients of each label in each view's context and, last, in the fused one."""
    sizes = np.zeros((len(labels) + 1, count))
    for i in range(len(fused)):
        update_context_sizes(sizes, labels, i, fused[i], 1.0)
    return sizes


@jit_kernel(allocates=False)
def update_context_sizes(
    sizes: np.ndarray, labels: np.ndarray, i: int, fused: bool, sign: float
) -> None:
    """Add patient `i` to the sizes of its contexts, or subtract it if `sign` is -1."""
    if fused:
        sizes[len(labels), labels[0, i]] += sign
    else:
        for view in range(len(labels)):
            sizes[view, labels[view, i]] += sign
