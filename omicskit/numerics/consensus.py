"""Consensus matrices and hierarchical clustering."""

import numpy as np

from omicskit.numerics.labels import relabel_by_size

_BATCH_SIZE = 128  # labellings in each matrix product


def compute_consensus_matrix(
    labellings: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Compute the weighted fraction of the labellings (rows) in which each pair is co-clustered.

    A labelling counts for a pair only if neither label is -1.
    """
    n = labellings.shape[1]
    root_weights = np.sqrt(np.ones(len(labellings)) if weights is None else weights).astype(
        np.float32
    )
    consensus = np.zeros((n, n), np.float32)
    for start in range(0, len(labellings), _BATCH_SIZE):
        batch = labellings[start : start + _BATCH_SIZE]
        members = batch[:, None, :] == np.arange(batch.max() + 1)[:, None]
        runs, clusters = np.nonzero(members.any(axis=2))
        weighted = members[runs, clusters] * root_weights[start + runs, None]
        consensus += weighted.T @ weighted
    if labellings.min() >= 0:
        consensus /= root_weights @ root_weights
    else:
        present = (labellings >= 0) * root_weights[:, None]
        consensus /= np.maximum(present.T @ present, np.finfo(np.float32).tiny)
    np.fill_diagonal(consensus, 1)
    return np.minimum(consensus, 1, out=consensus)


def build_linkage_tree(distances: np.ndarray, linkage: str = "average") -> np.ndarray:
    """Build SciPy's linkage matrix from a square matrix of distances."""
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    return hierarchy.linkage(squareform(distances, checks=False), linkage)


def cut_tree(tree: np.ndarray, k: int) -> np.ndarray:
    """Cut a linkage matrix into exactly k clusters, even where merge heights tie."""
    n = len(tree) + 1
    parent = np.arange(2 * n - 1)
    parent[tree[: n - k, :2].astype(int)] = n + np.arange(n - k)[:, None]
    while not np.array_equal(parent, grandparent := parent[parent]):
        parent = grandparent
    return relabel_by_size(parent[:n])
