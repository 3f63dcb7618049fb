"""The level of evidence for a partition: separated, overlapping or none."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from omicskit.data.cohort import CohortLike
from omicskit.data.notes import Note
from omicskit.errors import InputError, check_range
from omicskit.numerics.agreement import compute_best_jaccards
from omicskit.results import LabelsLike, Result, as_clustering_result
from omicskit.threads import limit_blas_threads
from omicskit.validate._agreement import encode_labels
from omicskit.validate._rotation_test import RotationTest, run_rotation_test
from omicskit.validate._separation import (
    MAX_CLUSTERS,
    SIGNIFICANCE_LEVEL,
    GapTest,
    Separation,
    format_test_p_value,
    prepare_distinct_samples,
)

type EvidenceLevel = Literal["separated", "overlapping", "none"]

STABLE_JACCARD = 0.75  # Hennig's threshold for the Jaccard index of a stable cluster
# Stricter than usual: the null population is fitted, so the test is approximate.
ROTATION_LEVEL = 0.02

_MEANINGS = {
    "separated": "Every pair of clusters is separated by a density gap.",
    "overlapping": (
        "The cohort is not a single population, but a density gap was not shown between every "
        "pair of these clusters, so some may divide a continuum."
    ),
    "none": "There is no evidence of subtypes, so any partition is exploratory.",
}


@dataclass(repr=False)
class Evidence(Result):
    """Hold the result of `assess_evidence`.

    Parameters
    ----------
    level : {"separated", "overlapping", "none"}
        The level of evidence for the partition.
    separation : Separation
        The result of the density-gap test.
    rotation_p_value : float
        The p-value of the test against a matched single population.
    rotation_z_score : float
        The cluster structure, in standard deviations above that population's.
    notes : list of Note
        Any near-duplicate samples, which count once.

    Examples
    --------
    >>> import omicskit as ok
    >>> ok.Auto().fit(ok.simulate.clusters()).assessment_.table.index.tolist()
    ['density gap', 'matched single population']
    """

    level: EvidenceLevel
    separation: Separation
    rotation_p_value: float
    rotation_z_score: float
    notes: list[Note] = field(default_factory=list)

    def __post_init__(self) -> None:
        p_values = [self.separation.p_value, self.rotation_p_value]
        thresholds = [SIGNIFICANCE_LEVEL, ROTATION_LEVEL]
        self.table = pd.DataFrame(
            {"p_value": p_values, "threshold": thresholds},
            pd.Index(["density gap", "matched single population"], name="test"),
        ).assign(significant=np.less_equal(p_values, thresholds))

    @property
    def summary(self) -> str:
        """Return the level, its meaning and the outcome of both tests."""
        has_gap, has_structure = self.table["significant"]
        gap = "finds a gap" if has_gap else "finds no gap"
        if self.separation.best > 1:
            gap = f"separates {self.separation.best} groups"
        return (
            f"Evidence level: {self.level}. {_MEANINGS[self.level]} "
            f"Cluster structure {'exceeds' if has_structure else 'does not exceed'} that of a "
            f"matched single population ({format_test_p_value(self.rotation_p_value)}), and the "
            f"density-gap test {gap} ({format_test_p_value(self.separation.p_value)})."
        )


@limit_blas_threads()
def assess_evidence(
    labels: LabelsLike, data: CohortLike, *, random_state: int | None = 0
) -> Evidence:
    """Grade the evidence for any method's partition, by the tests that `ok.Auto` uses.

    The level is "separated" if the density-gap test finds this partition; "overlapping" if
    either that test or the test against a matched single population is significant; and
    otherwise "none".

    Parameters
    ----------
    labels : fitted method, Series or result
        The partition, by sample ID.
    data : Cohort, dict of DataFrame, list of ndarray or MuData
        The views, each of shape (n_samples, n_features). `ok.prepare` is applied first.
    random_state : int or None, default=0
        The seed of both tests.

    Returns
    -------
    Evidence
        The level and both p-values.

    Examples
    --------
    >>> import omicskit as ok
    >>> cohort = ok.simulate.clusters()
    >>> ok.validate.assess_evidence(ok.SNF(3).fit(cohort), cohort).level
    'separated'
    """
    check_range("random_state", random_state or 0, 0)
    assigned = as_clustering_result(labels).assigned_labels
    views, notes = prepare_distinct_samples(data)
    if not views.samples.isin(assigned.index).any():
        raise InputError("labels and data have no sample ID in common.")
    candidates = range(2, min(max(MAX_CLUSTERS, assigned.nunique()), views.n_samples // 2) + 1)
    separation = GapTest(views, max(candidates), random_state).test_candidates(candidates)
    rotation = run_rotation_test(views, random_state)
    level = grade_partition(assigned, separation, rotation)
    return Evidence(level, separation, rotation.p_value, rotation.z_score, notes)


def grade_partition(
    labels: pd.Series, separation: Separation, rotation: RotationTest
) -> EvidenceLevel:
    """Combine both tests into the level of evidence for `labels`."""
    codes = encode_labels(labels.reindex(separation.labels.index))
    k = int(codes.max()) + 1
    if separation.table["separated"].get(k, False):
        tested = separation.labels[k].to_numpy() - 1
        if compute_best_jaccards(tested, codes, k).min() >= STABLE_JACCARD:
            return "separated"
    is_significant = separation.p_value <= SIGNIFICANCE_LEVEL or rotation.p_value <= ROTATION_LEVEL
    return "overlapping" if is_significant else "none"
