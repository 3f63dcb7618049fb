"""The stability and view support of partitions that are finer than the selected one."""

import numpy as np
import pandas as pd

from omicskit.auto._consensus import RECIPES, Ensemble
from omicskit.numerics.agreement import compute_best_jaccards
from omicskit.validate._evidence import STABLE_JACCARD
from omicskit.validate._graph_metrics import SUPPORT_ACCURACY
from omicskit.validate._kernels import KernelSet

_SUBSAMPLE_COUNT = 10
_MIN_SUBSAMPLE_COUNT = 3
_DISSOLVED_JACCARD = 0.6  # a partition below this is not refitted further
_MAX_SUBSAMPLE_SIZE = 300


def count_supporting_views(kernels: KernelSet, labels: np.ndarray) -> int:
    """Count the views that distinguish a pair of clusters, for the pair with the fewest."""
    accuracies = kernels.compute_accuracies(labels, labels.max() + 1)
    return int(min((accuracies >= SUPPORT_ACCURACY).sum(axis=0), default=0))


def assess_finer_partitions(
    kernels: KernelSet, partitions: dict[int, np.ndarray], seed: int
) -> pd.DataFrame:
    """Tabulate each k's supporting views and, given two, its least stable cluster's stability."""
    view_counts = {k: count_supporting_views(kernels, labels) for k, labels in partitions.items()}
    jaccards: dict[int, list[np.ndarray]] = {k: [] for k in partitions if view_counts[k] >= 2}
    rng, n = np.random.default_rng(seed), kernels.n_samples
    active = list(jaccards)
    for iteration in range(_SUBSAMPLE_COUNT):
        if iteration >= _MIN_SUBSAMPLE_COUNT:
            active = [k for k in active if _summarise_runs(jaccards[k]) >= _DISSOLVED_JACCARD]
        if not active:
            break
        rows = np.sort(rng.permutation(n)[: min(round(0.8 * n), _MAX_SUBSAMPLE_SIZE)])
        ensemble = Ensemble(kernels.select_samples(rows), max(active), seed, RECIPES[:1])
        for k in active:
            count = int(partitions[k].max()) + 1
            refitted = ensemble.compute_partitions(count)[0]
            jaccards[k].append(compute_best_jaccards(partitions[k][rows], refitted, count))
    stability = {k: _summarise_runs(runs) for k, runs in jaccards.items()}
    table = pd.DataFrame(
        {
            "stability": pd.Series(stability, dtype=float),
            "views": pd.Series(view_counts, dtype=int),
        },
        pd.Index(list(partitions), dtype=int, name="k"),
    )
    return table.assign(kept=table["stability"] >= STABLE_JACCARD)


def _summarise_runs(runs: list[np.ndarray]) -> float:
    """Return the lowest mean Jaccard index of any cluster, over the runs that drew it."""
    return float(np.ma.masked_invalid(runs).mean(axis=0).min())
