"""Outlier scores from nearest-neighbour distances."""

import numpy as np

from omicskit.numerics.distances import find_nearest_neighbours, squared_distances

_NEIGHBOUR_COUNT = 5  # a group larger than this counts as a cluster, not as outliers
ISOLATION_THRESHOLD = 5.0  # robust standard deviations


def compute_isolation_scores(points: np.ndarray) -> np.ndarray:
    """Compute a robust z-score of each row's neighbourhood radius, relative to its neighbours'.

    As in the local outlier factor, the comparison keeps a diffuse cluster from scoring high.
    """
    count = min(_NEIGHBOUR_COUNT, len(points) - 1)
    neighbours, distances = find_nearest_neighbours(squared_distances(points), count)
    radii = distances[:, -1].astype(np.float64)
    # Adding the median bounds the ratio to a group of near duplicates.
    radii = np.log(radii + np.median(radii) + np.finfo(np.float32).eps)
    excess = radii - np.median(radii[neighbours], axis=1)
    excess -= np.median(excess)
    scale = np.quantile(np.abs(excess), 0.8) / 1.2816  # the standard deviation, if normal
    return excess / scale if scale > 0 else np.zeros(len(points))
