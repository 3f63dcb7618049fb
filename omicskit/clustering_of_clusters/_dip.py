"""Hartigan's dip statistic of unimodality."""

import numpy as np


def compute_dip_statistic(values: np.ndarray) -> float:
    """Compute the maximum distance from the empirical distribution to the nearest unimodal one.

    A unimodal distribution function is convex up to its mode and concave after it. The modal
    interval is narrowed until the deviation outside it exceeds the deviation inside.
    """
    n = len(values)
    ranks = np.arange(n, dtype=np.float64)
    ordered = np.sort(values).astype(np.float64)
    # A slight ramp separates ties, whose slopes would be infinite.
    ordered = (ordered - ordered[0]) / (np.ptp(ordered) or 1) + 1e-12 * ranks
    low, high, max_deviation = 0, n - 1, 0.0
    while high > low:
        interval, heights = ordered[low : high + 1], ranks[: high - low + 1]
        convex, concave = _find_hull_vertices(interval, True), _find_hull_vertices(interval, False)
        minorant, majorant = (
            np.interp(interval, interval[hull], hull) for hull in (convex, concave)
        )
        gap_index = (majorant - minorant).argmax()
        if majorant[gap_index] - minorant[gap_index] <= max_deviation + 1e-9:
            break
        start, stop = convex[convex <= gap_index][-1], concave[concave >= gap_index][0]
        max_deviation = max(
            max_deviation,
            (heights - minorant)[: start + 1].max(),
            (majorant - heights)[stop:].max(),
        )
        low, high = low + start, low + stop
    return (max_deviation + 1) / (2 * n)


def _find_hull_vertices(ordered: np.ndarray, convex: bool) -> np.ndarray:
    """Find the vertices of the convex minorant or the concave majorant of the ranks."""
    from scipy.optimize import isotonic_regression

    steps = np.diff(ordered)
    return isotonic_regression(1 / steps, weights=steps, increasing=convex).blocks
