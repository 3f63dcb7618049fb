"""PARADIGM over all pathways: EM for the observation factors, inference and the null."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from omicskit.concatenated._paradigm.model import (
    ROLES,
    UNOBSERVED,
    PathwayModel,
    draw_null_samples,
    find_measured_genes,
)
from omicskit.numerics.lowrank import compute_truncated_svd
from omicskit.numerics.seeding import derive_seed
from omicskit.progress import track_progress

# P(observed | hidden), from which EM starts. Rows and columns are down, normal and up.
INITIAL_TABLE = np.array([[0.8, 0.15, 0.05], [0.1, 0.8, 0.1], [0.05, 0.15, 0.8]])
_MIN_EM_OBSERVATIONS = 50_000  # of a role, which determine its table to well within 0.01
_MAX_NULL_COHORTS = 5


class ObservationFactors(NamedTuple):
    """P(observed | hidden) for each role, and the state in which EM stopped."""

    tables: dict[str, np.ndarray]
    n_iter: int
    converged: bool


@dataclass
class PathwayResult:
    """One pathway's activities and their comparison with the null."""

    entities: list[str]
    measured_gene_count: int
    activities: np.ndarray  # (n_samples, n_entities)
    z_scores: np.ndarray  # NaN without a null
    coordination: float
    is_exact: bool
    converged_fraction: float  # of the samples


def learn_observation_factors(
    models: Mapping[str, PathwayModel],
    states: Mapping[str, np.ndarray],
    max_iter: int,
    tol: float,
) -> ObservationFactors:
    """Run EM for one table per observed role, shared by all genes. Large cohorts are subsampled."""
    totals = np.sum([(x != UNOBSERVED).sum(axis=(1, 2)) for x in states.values()], axis=0)
    tables = {role: INITIAL_TABLE for role, total in zip(ROLES, totals, strict=True) if total}
    n_samples = next(iter(states.values())).shape[2]
    step = max(min(totals[totals > 0].min() // _MIN_EM_OBSERVATIONS, n_samples // 50), 1)
    for iteration in track_progress(range(max_iter), "Learning the observation factors"):
        expected = [
            model.infer_activities(states[name][:, :, ::step], tables).expected_counts
            for name, model in models.items()
        ]
        counts = np.sum(expected, axis=0) + INITIAL_TABLE
        updated = counts / counts.sum(axis=2, keepdims=True)
        previous, tables = tables, {role: updated[ROLES.index(role)] for role in tables}
        if max(np.abs(tables[role] - previous[role]).max() for role in tables) < tol:
            return ObservationFactors(tables, iteration + 1, True)
    return ObservationFactors(tables, max_iter, max_iter == 0)


def infer_pathway(
    name: str,
    model: PathwayModel,
    states: np.ndarray,
    tables: Mapping[str, np.ndarray],
    n_permutations: int,
    random_state: int | None,
) -> PathwayResult:
    """Infer one pathway's activities, and standardise them by those of null samples."""
    activities, _, converged = model.infer_activities(states, tables)
    z_scores, coordination = np.full_like(activities, np.nan), np.nan
    if n_permutations:
        rng = np.random.default_rng(derive_seed(random_state, "null", name))
        null_states = draw_null_samples(states, n_permutations, rng)
        null = model.infer_activities(null_states, tables).activities
        scales = null.std(axis=0)
        z_scores = (activities - null.mean(axis=0)) / np.where(scales > 1e-4, scales, np.inf)
        coordination = compute_coordination(activities, null)
    return PathwayResult(
        model.entities,
        int(find_measured_genes(states).sum()),
        activities,
        z_scores,
        coordination,
        model.graph.is_exact,
        float(converged.mean()),
    )


def compute_coordination(activities: np.ndarray, null: np.ndarray) -> float:
    """Compute by how many standard errors the first principal component exceeds the null's.

    The graph alone correlates the activities of neighbours, so even noise has a large component.
    """
    size = min(len(activities), len(null))
    cohorts = null[: len(null) // size * size].reshape(-1, size, null.shape[1])[:_MAX_NULL_COHORTS]
    observed, *expected = (
        compute_truncated_svd(table - table.mean(axis=0), 1)[1][0] ** 2 / len(table) + 1e-12
        for table in (activities, *cohorts)
    )
    # The logarithm of a variance estimated from n samples has a variance of about 2 / n.
    standard_error = np.sqrt(2 / len(activities) + 2 / (size * len(cohorts)))
    return float(np.log(observed / np.mean(expected)) / standard_error)
