"""The proximal operator of the overlapping group lasso, for non-negative values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from omicskit.numerics.jit import jit_kernel

_MAX_SWEEPS = 500
_MAX_NEWTON_STEPS = 30
_TOL = 1e-6


@dataclass
class Groups:
    """Sets of features, which may overlap: group g is `members[offsets[g] : offsets[g + 1]]`."""

    members: np.ndarray
    offsets: np.ndarray
    counts: np.ndarray  # the number of groups that contain each feature

    @classmethod
    def from_indices(cls, groups: Sequence[np.ndarray], n_features: int) -> Groups:
        """Pack one array of feature indices per group."""
        members = np.concatenate([np.empty(0, np.int64), *groups], dtype=np.int64)
        offsets = np.cumsum([0, *map(len, groups)])
        return cls(members, offsets, np.bincount(members, minlength=n_features))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def sum_by_group(self, values: np.ndarray) -> np.ndarray:
        """Sum `values`, which are aligned with `members`, within each group."""
        return np.add.reduceat(values, self.offsets[:-1])

    def repeat_by_member(self, values: np.ndarray) -> np.ndarray:
        """Repeat each group's value for each of its members."""
        return np.repeat(values, np.diff(self.offsets))


def solve_group_lasso(scores: np.ndarray, groups: Groups, coefficients: np.ndarray) -> np.ndarray:
    """Minimise |z - scores|^2 / 2 + the sum over groups of |coefficients * z|, for z >= 0."""
    residuals = scores.astype(np.float64)
    _run_dual_descent(residuals, groups.members, groups.offsets, coefficients)
    # A group whose solution is 0 reaches it only in the limit.
    return np.where(residuals > 100 * _TOL * max(scores.max(), 0), residuals, 0)


@jit_kernel()
def _run_dual_descent(
    residuals: np.ndarray, members: np.ndarray, offsets: np.ndarray, coefficients: np.ndarray
) -> None:
    """Run block coordinate descent on the dual variables, updating `residuals` in place.

    A group's optimal duals are c r / (c^2 + m), where Newton's method finds the multiplier m at
    which their norm is 1.
    """
    duals, threshold = np.zeros(len(members)), 0.0
    for value in residuals:
        threshold = max(threshold, _TOL * value)
    for _ in range(_MAX_SWEEPS):
        change = 0.0
        for group in range(len(offsets) - 1):
            start, stop = offsets[group], offsets[group + 1]
            for m in range(start, stop):
                residuals[members[m]] += coefficients[m] * duals[m]
            multiplier = 0.0
            for _ in range(_MAX_NEWTON_STEPS):
                squared_norm, slope = 0.0, 0.0
                for m in range(start, stop):
                    if residuals[members[m]] > 0:
                        inverse = 1 / (coefficients[m] ** 2 + multiplier)
                        square = (coefficients[m] * residuals[members[m]] * inverse) ** 2
                        squared_norm, slope = squared_norm + square, slope + square * inverse
                if squared_norm <= 1 + 1e-9:
                    break
                multiplier += squared_norm * (np.sqrt(squared_norm) - 1) / slope
            for m in range(start, stop):
                weight = coefficients[m]
                dual = weight * max(residuals[members[m]], 0.0) / (weight**2 + multiplier)
                change = max(change, weight * abs(dual - duals[m]))
                duals[m] = dual
                residuals[members[m]] -= weight * dual
        if change <= threshold:
            break
