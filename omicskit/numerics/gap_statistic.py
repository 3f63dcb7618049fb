"""The gap statistic of Tibshirani, Walther and Hastie (2001)."""

from collections.abc import Sequence

import numpy as np

from omicskit.numerics.kmeans import kmeans

_MAX_POINTS = 1000  # larger inputs are subsampled
_REFERENCE_STARTS = 5


def compute_gap_statistic(
    points: np.ndarray, candidates: Sequence[int], *, n_references: int = 20, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the gap statistic and its standard error for each k in `candidates`.

    Reference points are uniform in the bounding box of the rows along their principal axes.
    """
    rng = np.random.default_rng(seed)
    if len(points) > (max_points := max(_MAX_POINTS, 2 * max(candidates))):
        points = rng.choice(points, max_points, replace=False)
    left, singular, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    rotated = left * (singular / (singular[0] or 1))

    def compute_log_inertias(sample: np.ndarray, n_starts: int) -> np.ndarray:
        inertias = [kmeans(sample, k, n_starts=n_starts, seed=seed).inertia for k in candidates]
        return np.log(np.maximum(inertias, 1e-5))  # below this, inertia is rounding error

    # Uniform points have many equally good partitions; real clusters need more starts.
    observed = compute_log_inertias(rotated, 4 * _REFERENCE_STARTS)
    boxes = rng.random((n_references, *rotated.shape)) * np.ptp(rotated, axis=0)
    expected = np.array([compute_log_inertias(box, _REFERENCE_STARTS) for box in boxes])
    return expected.mean(axis=0) - observed, expected.std(axis=0) * np.sqrt(1 + 1 / n_references)


def select_by_one_standard_error(gaps: np.ndarray, errors: np.ndarray) -> int:
    """Select the first index whose gap is within one standard error of the highest gap."""
    best = gaps.argmax()
    return int(np.argmax(gaps >= gaps[best] - errors[best]))
