"""One pathway as PARADIGM's factor graph, and the activities inferred from it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from omicskit.concatenated._paradigm.factor_graph import Factor, FactorGraph
from omicskit.concatenated._paradigm.messages import DOWN, NORMAL, UP
from omicskit.data.io.pathways import SYMBOLS, Pathway
from omicskit.errors import InputError

ROLES = ("cnv", "mrna", "protein")  # with "activity", a gene's four variables in causal order
UNOBSERVED = 3  # the state of a gene that was not measured
MAX_REGULATORS = 500
BATCH_SIZE = 2**17  # variables x samples, so that the arrays of a large network fit the cache
_MIN_PROBABILITY = 1e-9  # a smaller one is rounding error


class Inference(NamedTuple):
    """The result of inference in one pathway."""

    activities: np.ndarray  # (n_samples, n_entities)
    expected_counts: np.ndarray  # for EM: (role, hidden state, observed state)
    converged: np.ndarray  # by sample


class PathwayModel:
    """A pathway's factor graph. `build_factors` describes the parameters."""

    def __init__(self, pathway: Pathway, error: float, edge_error: float | None = None) -> None:
        self.entities, self.genes = list(pathway.entities), pathway.genes
        self.variables, self.factors = build_factors(pathway, error, edge_error)
        self.graph = FactorGraph(self.factors)
        self._activity_indices = [self.variables[entity, "activity"] for entity in self.entities]
        self._role_indices = [[self.variables[gene, role] for gene in self.genes] for role in ROLES]
        prior, _ = self.graph.compute_marginals(np.ones((len(self.variables), 3, 1)))
        self._prior_log_odds = _compute_log_odds(prior[self._activity_indices])

    def infer_activities(
        self, observations: np.ndarray, tables: Mapping[str, np.ndarray]
    ) -> Inference:
        """Infer from (role, gene, sample) `observations`, given P(observed | hidden) by role."""
        n_samples = observations.shape[2]
        activities = np.empty((n_samples, len(self.entities)), np.float32)
        counts, converged = np.zeros((len(ROLES), 3, 3)), np.empty(n_samples, bool)
        table_by_role = {ROLES.index(role): table for role, table in tables.items()}
        for batch in gen_batches(n_samples, max(BATCH_SIZE // len(self.variables), 16)):
            states = observations[:, :, batch]
            evidence = np.ones((len(self.variables), 3, states.shape[2]))
            for role, table in table_by_role.items():
                likelihoods = np.column_stack([table, np.ones(3)]).take(states[role], axis=1)
                evidence[self._role_indices[role]] = likelihoods.swapaxes(0, 1)
            marginals, converged[batch] = self.graph.compute_marginals(evidence)
            log_odds = _compute_log_odds(marginals[self._activity_indices])
            activities[batch] = compute_activities(log_odds - self._prior_log_odds).T
            for role in table_by_role:
                one_hot = (states[role][:, :, None] == np.arange(3)).astype(np.float64)
                counts[role] += (marginals[self._role_indices[role]] @ one_hot).sum(axis=0)
        return Inference(activities, counts, converged)


def is_signed_network(pathways: Iterable[Pathway]) -> bool:
    """Test whether all edges are activity edges between genes, as edges with only a sign are."""
    return all(
        SYMBOLS[edge.symbol][0] == "activity" and pathway.entities[edge.target] == "protein"
        for pathway in pathways
        for edge in pathway.edges
    )


def build_factors(
    pathway: Pathway, error: float, edge_error: float | None = None
) -> tuple[dict[tuple[str, str], int], list[Factor]]:
    """Return the variables' indices by (entity, level), and a factor for each one with parents.

    `error` is the probability that a variable disagrees with its parents' vote. If `edge_error` is
    not None, activity edges act on their target's mRNA instead, whose factor gets that error.
    """
    variables: dict[tuple[str, str], int] = {}
    votes: dict[int, Counter[int]] = defaultdict(Counter)
    members: dict[tuple[str, str], list[int]] = defaultdict(list)
    errors: dict[int, float] = {}

    def get_index(entity: str, level: str) -> int:
        return variables.setdefault((entity, level), len(variables))

    for entity, kind in pathway.entities.items():
        levels = [*ROLES, "activity"] if kind == "protein" else ["activity"]
        for parent, child in pairwise([get_index(entity, level) for level in levels]):
            votes[child][parent] += 1
    for source, symbol, target in pathway.edges:
        (effect, sign), parent = SYMBOLS[symbol], get_index(source, "activity")
        is_gene = pathway.entities[target] == "protein"
        child = get_index(target, "mrna" if is_gene and effect == "transcription" else "activity")
        if parent == child:
            continue
        if is_gene and effect == "activity" and edge_error is not None:
            child = get_index(target, "mrna")
            errors[child] = edge_error
        if effect in ("component", "member"):
            members[target, "minimum" if effect == "component" else "maximum"].append(parent)
        else:
            votes[child][parent] += sign  # an edge listed with both signs cancels
    # A complex takes the minimum of its components, and a family the maximum of its members.
    factors = []
    for (target, rule), parents in members.items():
        factors.append(Factor(get_index(target, rule), parents, [1] * len(parents), rule))
        votes[get_index(target, "activity")][get_index(target, rule)] += 1
    for child, counts in votes.items():
        if signs := {parent: 1 if net > 0 else -1 for parent, net in counts.items() if net}:
            child_error = errors.get(child, error)
            factors.append(Factor(child, list(signs), list(signs.values()), "vote", child_error))
        if len(signs) > MAX_REGULATORS:
            raise InputError(
                f"{list(variables)[child][0]} has {len(signs):,} regulators; the limit is "
                f"{MAX_REGULATORS}.",
                python="Cut the network into pathways with gene_sets=.",
            )
    return variables, factors


def compute_activities(log_ratios: np.ndarray) -> np.ndarray:
    """Return the integrated pathway activity: the best state's signed log ratio; 0 for normal."""
    down, normal, up = (log_ratios[:, state] for state in (DOWN, NORMAL, UP))
    return up * (up > np.maximum(down, normal)) - down * (down > np.maximum(up, normal))


def find_measured_genes(observations: np.ndarray) -> np.ndarray:
    """Return a mask of the genes that have an observation in any role and sample."""
    return (observations != UNOBSERVED).any(axis=(0, 2))


def draw_null_samples(
    observations: np.ndarray, n_samples: int, rng: np.random.Generator
) -> np.ndarray:
    """Give each measured gene the observations of a random gene in a random sample."""
    measured = np.flatnonzero(find_measured_genes(observations))
    pool = observations[:, measured].reshape(len(observations), -1)
    null = np.full((*observations.shape[:2], n_samples), UNOBSERVED, observations.dtype)
    null[:, measured] = pool[:, rng.integers(pool.shape[1], size=(len(measured), n_samples))]
    return null


def _compute_log_odds(probabilities: np.ndarray) -> np.ndarray:
    bounded = np.clip(probabilities, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    return np.log(bounded / (1 - bounded))
