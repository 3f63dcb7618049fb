"""The log-rank test, and its distribution under permutation.

The statistic is U'V⁻U, where U is each group's observed minus expected events. Both U and V are
sums over patients of terms that depend only on their times, so a permutation costs one pass.
"""

import numpy as np
import pandas as pd

from omicskit.errors import check_range
from omicskit.numerics.jit import jit_kernel
from omicskit.numerics.seeding import derive_seed
from omicskit.progress import track_progress
from omicskit.results import is_assigned

TEST_COLUMNS = ["statistic", "p_value", "p_asymptotic"]


def run_log_rank_tests(
    outcome: pd.DataFrame, labellings: pd.DataFrame, permutations: int, random_state: int
) -> pd.DataFrame:
    """Test each labelling, and correct for their number by Westfall and Young's minimum p-value.

    All labellings use the same permutations, so similar labellings add little to the correction.
    """
    from scipy.special import chdtrc

    time, event = np.array(outcome["time"], float), np.array(outcome["event"], np.int64)
    rows, min_p_values = [], np.ones(permutations + 1)
    for _, labels in track_progress(labellings.items(), "Permuting", len(labellings.columns)):
        groups, names = pd.factorize(labels.where(is_assigned(labels)))
        check_range("The number of subtypes", len(names), 0, 100, "to compare their survival")
        rng = np.random.default_rng(derive_seed(random_state, "log-rank"))
        statistics, dof = _compute_permuted_statistics(
            time, event, groups.astype(np.int64), max(len(names), 1), permutations, rng
        )
        p_values = _compute_tail_probabilities(statistics)
        min_p_values = np.minimum(min_p_values, p_values)
        asymptotic = chdtrc(dof, statistics[0]) if dof else 1.0
        rows.append((len(names), statistics[0], p_values[0], asymptotic))
    table = pd.DataFrame(rows, labellings.columns.rename(None), ["subtypes", *TEST_COLUMNS])
    table["p_corrected"] = [np.mean(min_p_values <= p_value) for p_value in table["p_value"]]
    return table.rename_axis("labelling")


def compute_monte_carlo_interval(p_value: float, permutations: int) -> tuple[float, float]:
    """Return the Clopper-Pearson 95% interval for the Monte Carlo error of a p-value."""
    from scipy.stats import binomtest

    extreme_count = round(p_value * (permutations + 1)) - 1
    low, high = binomtest(extreme_count, permutations).proportion_ci()
    return float(low), float(high)


@jit_kernel()
def _compute_patient_terms(
    time: np.ndarray, event: np.ndarray, groups: np.ndarray, score: np.ndarray, weight: np.ndarray
) -> None:
    """Fill in each patient's event minus cumulative hazard, and cumulative d(n-d) / (n²(n-1)).

    Times ascend; at each, d of the n at risk have the event. Patients of group -1 do not count.
    """
    at_risk = 0
    for group in groups:
        at_risk += group >= 0
    hazard = variance = 0.0
    first = 0
    while first < len(time):
        last, events, exit_count = first, 0, 0
        while last < len(time) and time[last] == time[first]:
            if groups[last] >= 0:
                events += event[last]
                exit_count += 1
            last += 1
        if events:
            hazard += events / at_risk
            variance += events * (at_risk - events) / (at_risk**2.0 * max(at_risk - 1, 1))
        for patient in range(first, last):
            score[patient] = event[patient] - hazard
            weight[patient] = variance
        at_risk -= exit_count
        first = last


@jit_kernel()
def _compute_chi_square(
    groups: np.ndarray, score: np.ndarray, weight: np.ndarray, work: np.ndarray
) -> tuple[float, int]:
    """Return the statistic and its degrees of freedom. `work` has k + 2 rows and k columns."""
    k = work.shape[1]
    work.fill(0.0)
    score_row, at_risk_row = k, k + 1  # rows of `work`; those before them hold V
    # Two patients are at risk together until the earlier leaves, which adds that one's weight.
    for patient in range(len(groups) - 1, -1, -1):
        group = groups[patient]
        if group >= 0:
            work[score_row, group] += score[patient]
            for other in range(k):
                work[group, other] -= weight[patient] * work[at_risk_row, other]
            work[at_risk_row, group] += 1.0
    for group in range(k):
        work[group, group] = 0.0
        for other in range(group):
            covariance = work[group, other] + work[other, group]
            work[group, other] = work[other, group] = covariance
            work[group, group] -= covariance
            work[other, other] -= covariance
    # Gaussian elimination. V's rows sum to 0, so at least one pivot vanishes and is skipped.
    statistic, dof = 0.0, 0
    for group in range(k - 1):
        pivot = work[group, group]
        if pivot > 1e-10:
            statistic += work[score_row, group] ** 2 / pivot
            dof += 1
            for row in range(group + 1, k + 1):
                factor = work[row, group] / pivot
                for other in range(group + 1, k):
                    work[row, other] -= factor * work[group, other]
    return statistic, dof


@jit_kernel()
def _compute_permuted_statistics(
    time: np.ndarray,
    event: np.ndarray,
    groups: np.ndarray,
    k: int,
    permutations: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, int]:
    """Return the observed statistic followed by the permuted ones, and the degrees of freedom.

    Times ascend. `groups` holds 0 to k - 1, or -1 for none, and is left shuffled.
    """
    n = len(groups)
    score, weight, work = np.empty(n), np.empty(n), np.empty((k + 2, k))
    statistics = np.empty(permutations + 1)
    has_unassigned = False
    for group in groups:
        has_unassigned |= group < 0
    _compute_patient_terms(time, event, groups, score, weight)
    statistics[0], dof = _compute_chi_square(groups, score, weight, work)
    for permutation in range(1, permutations + 1):
        for patient in range(n - 1, 0, -1):
            other = int(rng.random() * (patient + 1))
            groups[patient], groups[other] = groups[other], groups[patient]
        if has_unassigned:
            _compute_patient_terms(time, event, groups, score, weight)
        statistics[permutation] = _compute_chi_square(groups, score, weight, work)[0]
    return statistics, dof


def _compute_tail_probabilities(statistics: np.ndarray) -> np.ndarray:
    """Return the proportion of `statistics` at least as large as each, up to rounding."""
    smaller_counts = np.searchsorted(np.sort(statistics), statistics * (1 - 1e-9) - 1e-12)
    return (len(statistics) - smaller_counts) / len(statistics)
