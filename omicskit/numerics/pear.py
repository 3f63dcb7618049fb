"""One partition from a posterior similarity matrix, by Fritsch and Ickstadt's PEAR.

PEAR is the adjusted Rand index with each pair's 0 or 1 replaced by its probability of sharing a
cluster. It approximates the index that a partition can expect against the unknown true one.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from omicskit.numerics.consensus import build_linkage_tree, cut_tree
from omicskit.numerics.jit import jit_kernel
from omicskit.numerics.kmeans import fit_kernel_kmeans
from omicskit.numerics.labels import encode_one_hot, relabel_by_size


def find_pear_partitions(
    similarity: np.ndarray, candidates: Iterable[int], *, exactly: bool = True
) -> Iterator[tuple[np.ndarray, float]]:
    """Yield for each k the best labels with `exactly` k clusters, or at most k, and their PEAR.

    The search starts from an average-linkage tree and from k-means, and moves single samples.
    """
    tree = build_linkage_tree(1 - similarity)
    for k in candidates:
        starts = [cut_tree(tree, k), fit_kernel_kmeans(similarity, k).labels]
        complete_starts = [labels for labels in starts if len(np.unique(labels)) == k]
        scored = [
            (labels, maximise_pear(similarity, labels, k, exactly)) for labels in complete_starts
        ]
        labels, score = max(scored, key=lambda pair: pair[1])
        yield relabel_by_size(labels), score


def find_best_partition(similarity: np.ndarray, max_clusters: int) -> np.ndarray:
    """Find the labels of highest PEAR with at most `max_clusters` clusters."""
    tree = build_linkage_tree(1 - similarity)
    cuts = [cut_tree(tree, k) for k in range(1, max_clusters + 1)]
    scores = [maximise_pear(similarity, labels, labels.max() + 1, False) for labels in cuts]
    return relabel_by_size(cuts[int(np.argmax(scores))])


def compute_memberships(similarity: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Compute each sample's mean similarity to each cluster, normalised to sum to 1."""
    members = encode_one_hot(labels).astype(similarity.dtype)
    means = (similarity @ members).astype(np.float64) / members.sum(axis=0)
    return means / means.sum(axis=1, keepdims=True)


@jit_kernel()
def maximise_pear(similarity: np.ndarray, labels: np.ndarray, k: int, exactly: bool) -> float:
    """Move samples, in place, until no move raises PEAR, and return PEAR.

    If `exactly`, no cluster may become empty. `links[c, i]` is the summed similarity of sample i
    to the members of cluster c, including itself.
    """
    n = len(labels)
    links, sizes = np.zeros((k, n)), np.zeros(k)
    for i in range(n):
        sizes[labels[i]] += 1
        for j in range(n):
            links[labels[i], j] += similarity[i, j]
    joint_pairs = label_pairs = expected = 0.0
    for i in range(n):
        joint_pairs += (links[labels[i], i] - 1) / 2
        label_pairs += (sizes[labels[i]] - 1) / 2
        for cluster in range(k):
            expected += links[cluster, i] / 2
    expected, pairs = expected - n / 2, n * (n - 1) / 2
    best, moved = _compute_pear(joint_pairs, label_pairs, expected, pairs), True
    while moved:
        moved = False
        for i in range(n):
            for new in range(k):
                old = labels[i]
                if new == old or (exactly and sizes[old] == 1):
                    continue
                joint_change, label_change = (
                    links[new, i] - links[old, i] + 1,
                    sizes[new] - sizes[old] + 1,
                )
                score = _compute_pear(
                    joint_pairs + joint_change, label_pairs + label_change, expected, pairs
                )
                if score > best + 1e-10:
                    best, joint_pairs, label_pairs = (
                        score,
                        joint_pairs + joint_change,
                        label_pairs + label_change,
                    )
                    labels[i], moved = new, True
                    sizes[old] -= 1
                    sizes[new] += 1
                    for j in range(n):
                        links[old, j] -= similarity[i, j]
                        links[new, j] += similarity[i, j]
    return best


@jit_kernel()
def _compute_pear(joint_pairs: float, label_pairs: float, expected: float, pairs: float) -> float:
    """Compute PEAR from the pairs co-clustered in both, the labels and the posterior, and all."""
    chance = label_pairs * expected / pairs
    denominator = (label_pairs + expected) / 2 - chance
    return (joint_pairs - chance) / denominator if denominator > 1e-6 else 1.0
