"""The two stages of PINS: merge the views' connectivity matrices, then split the clusters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, starmap
from typing import Literal

import numpy as np

from omicskit.clustering_of_clusters._medoids import partition_around_medoids
from omicskit.clustering_of_clusters._perturbation import StableClustering
from omicskit.numerics.consensus import build_linkage_tree, compute_consensus_matrix, cut_tree
from omicskit.numerics.labels import compute_adjusted_rand_index, encode_one_hot, relabel_by_size

Merge = Literal["mean", "product"]

_LARGE_GROUP_SIZE = 30  # stage two first considers the groups with more samples than this
_MIN_ENTROPY = 0.5  # below this normalised entropy of group sizes, stage two always splits
_MAX_PRODUCT_CLUSTERS = 10  # the PINSPlus package's limit


@dataclass
class MergedConnectivity:
    """The views' stable clusterings of one group of samples, merged."""

    views: list[StableClustering]
    weights: np.ndarray  # by view, summing to 1
    merge: Merge
    ensemble: bool
    agreement_cutoff: float
    max_clusters: int
    is_subgroup: bool

    def __post_init__(self) -> None:
        labellings = np.array([view.labels for view in self.views])
        self.connectivity = compute_consensus_matrix(labellings, self.weights)
        votes = compute_consensus_matrix(labellings)
        # 1 where every view clusters a pair together, and -1 where none does.
        self.unanimous = (votes > 1 - 1e-4).astype(np.float32) - (votes == 0)
        n_samples = len(votes)
        pair_count = n_samples * (n_samples - 1)
        self.agreement = (int(np.count_nonzero(self.unanimous)) - n_samples) / pair_count
        self.has_strong_agreement = self.agreement >= self.agreement_cutoff
        self.uses_product = self.merge == "product" and (
            self.has_strong_agreement or self.is_subgroup
        )
        if self.uses_product:
            self.tree = build_product_tree(self.unanimous > 0)
        else:
            self.distances = 1 - self.connectivity
            self.tree = build_linkage_tree(self.distances)

    @cached_property
    def labels(self) -> np.ndarray:
        """Cut the tree at its largest gap or, under weak agreement, fit the unanimous pairs."""
        if self.uses_product or self.has_strong_agreement:
            limit = _MAX_PRODUCT_CLUSTERS if self.uses_product else self.max_clusters
            gaps = np.diff(self.tree[-limit:, 2])[::-1]
            return self._cut_tree(int(gaps.argmax()) + 2)
        candidates = range(2, min(self.max_clusters, len(self.tree)) + 1)
        return max(map(self.partition_samples, candidates), key=self._score_labels)

    def compute_split_evidence(self) -> float:
        """Return the agreement for the product, or else the largest ARI between two views."""
        if self.merge == "product":
            return self.agreement
        pairs = combinations((view.labels for view in self.views), 2)
        return max(starmap(compute_adjusted_rand_index, pairs), default=0.0)

    def compute_split_priority(self) -> float:
        """Return the evidence for a split or, for a single view, its stability."""
        return self.compute_split_evidence() if len(self.views) > 1 else self.views[0].reliability

    def needs_second_stage(self, k: int) -> bool:
        """Test whether `k` clusters are more than the views' clusterings support."""
        if k <= self.labels.max() + 1:
            return False
        if self.merge == "product" or self.has_strong_agreement:
            return True
        labels = self.partition_samples(k)
        return labels.max() < k - 1 or self._score_labels(labels) < self._score_labels(self.labels)

    def partition_samples(self, k: int) -> np.ndarray:
        """Cut the tree into `k` clusters or, with `ensemble`, use PAM if it scores higher."""
        options = [self._cut_tree(k)]
        if self.ensemble and not self.uses_product:
            options.append(relabel_by_size(partition_around_medoids(self.distances, k)))
        return max(options, key=self._score_labels)

    def _cut_tree(self, k: int) -> np.ndarray:
        """Return at most `k` clusters: samples that no view separates stay together."""
        return cut_tree(self.tree, min(k, 1 + int(np.sum(self.tree[:, 2] > 1e-4))))

    def _score_labels(self, labels: np.ndarray) -> float:
        """Count the unanimous pairs that `labels` agrees with, up to a constant."""
        members = encode_one_hot(labels)
        return float(np.vdot(members, self.unanimous @ members.astype(np.float32)))


# Maps the sample indices of a group to its merged connectivity.
MergeGroup = Callable[[tuple[int, ...]], MergedConnectivity]


def build_product_tree(product: np.ndarray) -> np.ndarray:
    """Apply complete linkage to the Euclidean distances between the rows of a boolean product.

    The product of connectivity matrices is block diagonal, so the distance is 0 within a block,
    and the square root of the sum of the two sizes between blocks.
    """
    sizes = product.sum(axis=1, dtype=np.float32)
    return build_linkage_tree(np.sqrt(sizes + sizes[:, None]) * ~product, "complete")


def split_supported_clusters(merged: MergedConnectivity, merge_group: MergeGroup) -> np.ndarray:
    """Run stage two: split large clusters in which the views agree, or all if unbalanced."""
    labels = merged.labels
    fractions = np.bincount(labels) / len(labels)
    entropy = -(fractions @ np.log(fractions)) / np.log(len(fractions))
    if merged.has_strong_agreement or entropy < _MIN_ENTROPY:
        for rows in _find_large_groups(labels, _LARGE_GROUP_SIZE):
            group = merge_group(rows)
            is_supported = group.compute_split_evidence() >= group.agreement_cutoff
            if is_supported or not merged.has_strong_agreement:
                labels = _apply_split(labels, rows, group.labels)
    return labels


def split_to_cluster_count(k: int, labels: np.ndarray, merge_group: MergeGroup) -> np.ndarray:
    """Run stage two until there are `k` clusters, splitting the highest priority first."""
    while (missing_count := k - labels.max() - 1) > 0:
        for size in (_LARGE_GROUP_SIZE, 3):
            large_groups = _find_large_groups(labels, size)
            if groups := [rows for rows in large_groups if merge_group(rows).labels.any()]:
                break
        else:
            break
        rows = max(groups, key=lambda rows: merge_group(rows).compute_split_priority())
        sublabels = merge_group(rows).labels
        if sublabels.max() > missing_count:
            sublabels = merge_group(rows).partition_samples(missing_count + 1)
        labels = _apply_split(labels, rows, sublabels)
    return labels


def _find_large_groups(labels: np.ndarray, larger_than: int) -> list[tuple[int, ...]]:
    clusters = np.flatnonzero(np.bincount(labels) > larger_than)
    return [tuple(np.flatnonzero(labels == cluster).tolist()) for cluster in clusters]


def _apply_split(labels: np.ndarray, rows: Sequence[int], sublabels: np.ndarray) -> np.ndarray:
    split = labels.copy()
    split[list(rows)] = labels.max() + 1 + sublabels
    return relabel_by_size(split)
