"""Gaussian kernels with a width from the data, and centring in a kernel's feature space."""

import numpy as np

_MEDIAN_ROWS = 500  # evenly spaced rows that suffice for a median


def compute_median_distance(distances: np.ndarray) -> float:
    """Estimate the median pairwise distance, excluding pairs of duplicate samples."""
    rows = distances[:: -(-len(distances) // _MEDIAN_ROWS)]
    positive = rows[rows > 1e-5 * rows.max()]
    return (
        float(np.partition(positive, len(positive) // 2)[len(positive) // 2])
        if len(positive)
        else 1.0
    )


def compute_gaussian_kernel(
    squared_distances: np.ndarray, gamma: float | None = None
) -> np.ndarray:
    """Compute exp(-gamma d^2) as a new array. By default gamma is 1 over the median d^2."""
    gamma = (
        1 / compute_median_distance(squared_distances) if gamma is None else min(float(gamma), 1e30)
    )
    exponents = squared_distances * -gamma
    # The floor avoids subnormal products, which are slow.
    return np.exp(np.maximum(exponents, -40, out=exponents), out=exponents)


def centre_kernel(kernel: np.ndarray) -> np.ndarray:
    """Centre a kernel matrix in its feature space, in place."""
    means = kernel.mean(axis=1)
    means -= means.mean() / 2
    kernel -= means
    kernel -= means[:, None]
    return kernel
