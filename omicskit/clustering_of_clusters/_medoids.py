"""Partitioning around medoids (PAM), from a matrix of distances."""

import numpy as np

from omicskit.numerics.labels import encode_one_hot


def partition_around_medoids(distances: np.ndarray, k: int) -> np.ndarray:
    """Select k medoids by greedy build and swap phases, and label samples by the nearest."""
    medoids, nearest = [], np.full(len(distances), np.inf, distances.dtype)
    buffer = np.empty_like(distances)
    for _ in range(k):
        medoids.append(int(np.minimum(distances, nearest, out=buffer).sum(axis=1).argmin()))
        nearest = np.minimum(nearest, distances[medoids[-1]])
    while k > 1:
        medoid_distances = distances[medoids]
        members = encode_one_hot(medoid_distances.argmin(axis=0), k).astype(distances.dtype)
        nearest, second = np.partition(medoid_distances, 1, axis=0)[:2]
        # The cost of every swap: the removed medoid's members move to their second nearest.
        nearest_costs = np.minimum(distances, nearest, out=buffer) @ members
        second_costs = np.minimum(distances, second, out=buffer) @ members
        costs = nearest_costs.sum(axis=1, keepdims=True) - nearest_costs + second_costs
        sample, medoid_index = divmod(int(costs.argmin()), k)
        if costs[sample, medoid_index] >= nearest.sum() * (1 - 1e-5):
            break
        medoids[medoid_index] = sample
    return distances[medoids].argmin(axis=0)
