"""Internal validity indices, and selection among their scores."""

from collections.abc import Mapping

import numpy as np

from omicskit.numerics.distances import squared_distances
from omicskit.numerics.labels import encode_one_hot, relabel_by_size

_MAX_SAMPLES = 3000


def silhouettes(distances: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Compute each sample's silhouette width, (b - a) / max(a, b).

    a is its mean distance to its cluster, and b that to the nearest other cluster.
    """
    labels = relabel_by_size(labels)
    members = encode_one_hot(labels).astype(distances.dtype)
    sizes, assigned = members.sum(axis=0), (np.arange(len(labels)), labels)
    if len(sizes) == 1:
        return np.zeros(len(labels))
    means = distances @ members / sizes
    within = means[assigned] * sizes[labels] / np.maximum(sizes[labels] - 1, 1)
    means[assigned] = np.inf
    nearest = means.min(axis=1)
    larger = np.maximum(within, nearest)
    return (nearest - within) / np.where((sizes[labels] > 1) & (larger > 0), larger, np.inf)


def compute_mean_silhouette(points: np.ndarray, labels: np.ndarray) -> float:
    """Compute the mean silhouette width, on at most `_MAX_SAMPLES` evenly spaced rows."""
    step = -(-len(points) // _MAX_SAMPLES)
    centred = (points - points.mean(axis=0))[::step]
    return float(silhouettes(np.sqrt(squared_distances(centred)), labels[::step]).mean())


def select_last_near_optimum[Key](scores: Mapping[Key, float], margin: float) -> Key:
    """Select the last key whose score is within `margin` of the highest.

    Merging two separated clusters is as stable as keeping both, so near ties go to the larger k.
    """
    return [key for key, score in scores.items() if not score < max(scores.values()) - margin][-1]
