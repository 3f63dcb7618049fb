"""How well a partition fits a k-nearest-neighbour graph, given as each sample's neighbours."""

import numpy as np

from omicskit.numerics.labels import encode_one_hot

SUPPORT_ACCURACY = 0.75  # halfway between chance and certainty


def compute_modularity(neighbours: np.ndarray, labels: np.ndarray) -> float:
    """Compute the fraction of edges within clusters, scaled so that chance is 0 and all is 1.

    This is Newman's assortativity. Unscaled modularity favours clusters of equal size.
    """
    target_labels = labels[neighbours]
    outgoing = np.bincount(labels) / len(labels)
    incoming = np.bincount(target_labels.ravel(), minlength=len(outgoing)) / target_labels.size
    expected = outgoing @ incoming
    return float(((target_labels == labels[:, None]).mean() - expected) / max(1 - expected, 1e-9))


def compute_pair_accuracies(neighbours: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    """Compute the balanced accuracy of a neighbour vote between each pair of clusters."""
    members = encode_one_hot(labels, k)
    votes = members[neighbours].sum(axis=1) / np.maximum(members.sum(axis=0), 1)
    return compute_score_accuracies(votes, labels)


def compute_score_accuracies(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Compute the balanced accuracy of samples x clusters scores between each pair of clusters."""
    k = scores.shape[1]
    members = encode_one_hot(labels, k)
    signs = np.sign(scores[np.arange(len(labels)), labels][:, None] - scores)
    # A cluster without samples stays at chance.
    accuracies = 0.5 + members.T @ signs / (2 * np.maximum(members.sum(axis=0), 1)[:, None])
    return ((accuracies + accuracies.T) / 2)[np.triu_indices(k, 1)]
