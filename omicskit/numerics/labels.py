"""Labellings as arrays of 0..k-1, with -1 for a sample that has no label."""

import numpy as np


def encode_one_hot(labels: np.ndarray, k: int | None = None) -> np.ndarray:
    """Build the n x k matrix with a 1 in the column of each sample's cluster."""
    return (labels[:, None] == np.arange(labels.max() + 1 if k is None else k)).astype(np.float64)


def compute_contingency_table(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Count the samples that have each pair of labels."""
    both = (first >= 0) & (second >= 0)
    rows, columns = int(first.max()) + 1, int(second.max()) + 1
    pairs = first[both].astype(np.int64) * columns + second[both]
    return np.bincount(pairs, minlength=rows * columns).reshape(rows, columns)


def count_coclustered_pairs(table: np.ndarray) -> list[float]:
    """Count the ordered pairs co-clustered in both labellings, the first, the second, and all."""
    margins = (table, table.sum(axis=1), table.sum(axis=0), table.sum())
    return [float(np.sum(sizes * (sizes - 1.0))) for sizes in margins]


def compute_adjusted_rand_index(first: np.ndarray, second: np.ndarray) -> float:
    """Compute the adjusted Rand index: 1 for identical partitions, 0 in expectation by chance."""
    both, rows, columns, total = count_coclustered_pairs(compute_contingency_table(first, second))
    expected, best = rows * columns / max(total, 1), (rows + columns) / 2
    return 1.0 if best == expected else float((both - expected) / (best - expected))


def relabel_by_size(labels: np.ndarray) -> np.ndarray:
    """Renumber clusters by decreasing size from 0; ties go to the one that occurs first."""
    is_assigned = labels >= 0
    _, first, codes, sizes = np.unique(
        labels[is_assigned], return_index=True, return_inverse=True, return_counts=True
    )
    renumbered = np.full(len(labels), -1)
    renumbered[is_assigned] = np.argsort(np.lexsort((first, -sizes)))[codes]
    return renumbered


def match_labels(labels: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Renumber `labels` to coincide with `reference` on as many samples as possible."""
    from scipy.optimize import linear_sum_assignment

    labels = relabel_by_size(labels)
    table = compute_contingency_table(labels, reference)
    square = np.pad(table, ((0, 0), (0, max(len(table) - table.shape[1], 0))))
    return np.where(labels < 0, -1, linear_sum_assignment(square, maximize=True)[1][labels])


def fill_empty_clusters(scores: np.ndarray) -> np.ndarray:
    """Label each row by its best column, and give an unused column the row of least loss."""
    labels = scores.argmax(axis=1)
    k = scores.shape[1]
    for empty in np.flatnonzero(np.bincount(labels, minlength=k) == 0):
        loss = scores.max(axis=1) - scores[:, empty]
        is_movable = np.bincount(labels, minlength=k)[labels] > 1
        labels[np.where(is_movable, loss, np.inf).argmin()] = empty
    return labels


def compute_centroids(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Compute the mean of each cluster's rows; 0 for an empty cluster."""
    members = encode_one_hot(labels).astype(points.dtype)
    return members.T @ points / np.maximum(members.sum(axis=0), 1)[:, None]


def assign_nearest_centroid(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Label each row by its nearest centre."""
    return (np.vecdot(centres, centres) - 2 * (points @ centres.T)).argmin(axis=1)


def compute_between_cluster_fraction(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Compute the between-cluster fraction of each centred column's sum of squares."""
    between = np.bincount(labels).astype(points.dtype) @ compute_centroids(points, labels) ** 2
    total = np.einsum("ij,ij->j", points, points)
    return between / np.where(total > 0, total, np.inf)
