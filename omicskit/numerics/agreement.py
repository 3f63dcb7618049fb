"""Indices of agreement between two labellings, from their contingency table."""

import numpy as np

from omicskit.numerics.labels import (
    compute_adjusted_rand_index,
    compute_contingency_table,
    count_coclustered_pairs,
)


def compute_agreement_indices(first: np.ndarray, second: np.ndarray) -> dict[str, float]:
    """Compute the six indices of `validate.agreement`; `first` is the reference for F1."""
    table = compute_contingency_table(first, second).astype(np.float64)
    rows, columns, n = table.sum(axis=1), table.sum(axis=0), table.sum()
    both, in_first, in_second, pairs = count_coclustered_pairs(table)
    either = in_first + in_second - both
    joint, marginal = _compute_entropy(table), _compute_entropy(rows) + _compute_entropy(columns)
    dice = 2 * table / np.maximum(rows[:, None] + columns, 1)
    return {
        "ari": compute_adjusted_rand_index(first, second),
        "nmi": max(2 * (marginal - joint) / marginal, 0.0) if marginal else 1.0,
        "ri": 1 - (either - both) / pairs,
        "jaccard": both / either if either else 1.0,
        "vi": max(2 * joint - marginal, 0.0),
        "f1": float(rows @ dice.max(axis=1) / n),
    }


def compute_best_jaccards(reference: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    """Compute each reference cluster's highest Jaccard index; NaN for an empty cluster."""
    table = compute_contingency_table(reference, labels)
    table = np.pad(table, ((0, k - len(table)), (0, 0)))
    sizes = table.sum(axis=1)
    best = (table / np.maximum(sizes[:, None] + table.sum(axis=0) - table, 1)).max(axis=1)
    return np.where(sizes > 0, best, np.nan)


def _compute_entropy(counts: np.ndarray) -> float:
    proportions = counts[counts > 0] / counts.sum()
    return float(-proportions @ np.log(proportions))
