"""Belief propagation among variables of three states: down, normal and up.

A factor's child takes the state that its parents determine, except with a small error probability.
The last axis of every array is the samples, so factor message is sent for many samples at once.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from sklearn.utils import gen_batches

from omicskit.concatenated._paradigm.junction_tree import JunctionTree, find_elimination_cliques
from omicskit.concatenated._paradigm.messages import update_messages

MAX_EXACT_SIZE = 5000
MAX_SWEEPS = 60
TOLERANCE = 1e-3
_BATCH_SIZE = 64  # samples per pass, so that their messages fit the cache
_UNDAMPED_SWEEPS = 6


class Factor(NamedTuple):
    """`rule` is "vote", "minimum" or "maximum" of the parents, factor multiplied by its sign.

    In a vote, normal parents abstain. With no votes the child is normal; a tie goes to down.
    """

    child: int
    parents: Sequence[int]
    signs: Sequence[int]
    rule: str = "vote"
    error: float = 0.0


class FactorGraph:
    """Factors packed into arrays, with an inference schedule for factor component.

    Trees are exact by message passing, and loops by a junction tree of up to `exact_size` entries.
    Larger cyclic components use loopy belief propagation, which is an approximation.
    """

    def __init__(self, factors: Sequence[Factor], exact_size: int = MAX_EXACT_SIZE) -> None:
        scopes = [(factor.child, *factor.parents) for factor in factors]
        # A maximum is the minimum with every state mirrored.
        mirrored = [
            (sign < 0) != (factor.rule == "maximum")
            for factor in factors
            for sign in (1, *factor.signs)
        ]
        self._arrays = (
            np.cumsum([0, *map(len, scopes)], dtype=np.int64),
            np.array([variable for scope in scopes for variable in scope], np.int64),
            np.array(mirrored, bool),
            np.array(
                [factor.rule == "vote" and len(factor.parents) > 1 for factor in factors], bool
            ),
            np.array([factor.error for factor in factors], np.float64),
        )
        self._leaf_factors, core = _split_acyclic_factors(scopes)
        self._trees, loopy_factors = [], []
        for component in _find_components(core, scopes):
            component_scopes = [scopes[factor] for factor in component]
            if cliques := find_elimination_cliques(component_scopes, exact_size):
                tables = [
                    _compute_factor_table(tuple(factors[f].signs), *factors[f][3:])
                    for f in component
                ]
                self._trees.append(JunctionTree(cliques, component_scopes, tables))
            else:
                loopy_factors += component
        self._loopy_factors = np.array(sorted(loopy_factors), np.int64)
        self.is_exact = not loopy_factors

    def compute_marginals(self, evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return posteriors for (n_variables, 3, n_samples) likelihoods, and convergence flags."""
        marginals, changes = np.empty(evidence.shape), np.empty(evidence.shape[2])
        for block in gen_batches(len(changes), _BATCH_SIZE):
            beliefs = np.array(evidence[:, :, block], np.float64, order="C")
            changes[block] = self._propagate_beliefs(beliefs)
            np.divide(beliefs, beliefs.sum(axis=1, keepdims=True), out=marginals[:, :, block])
        return marginals, changes <= TOLERANCE

    def _propagate_beliefs(self, beliefs: np.ndarray) -> np.ndarray:
        """Convert evidence to unnormalised beliefs in place; return factor sample's last change."""
        messages = np.full((len(self._arrays[1]), 3, beliefs.shape[2]), 1 / 3)
        update_messages(self._leaf_factors, 0.0, beliefs, messages, *self._arrays)
        for tree in self._trees:
            tree.compute_marginals(beliefs)
        order = self._loopy_factors
        for sweep in range(MAX_SWEEPS):
            damping = 0.0 if sweep < _UNDAMPED_SWEEPS else 0.3
            change = update_messages(order, damping, beliefs, messages, *self._arrays)
            if change.max() <= TOLERANCE:
                break
            order = order[::-1].copy()
        update_messages(self._leaf_factors[::-1].copy(), 0.0, beliefs, messages, *self._arrays)
        return change


@lru_cache(maxsize=1024)
def _compute_factor_table(signs: tuple[int, ...], rule: str, error: float) -> np.ndarray:
    """Compute the full P(child | parents), by observing factor combination of parent states."""
    size = len(signs) + 1
    states = np.indices((3,) * len(signs)).reshape(len(signs), 1, -1)
    evidence = np.ones((size, 3, states.shape[2]))
    evidence[1:] = states == np.arange(3)[:, None]
    graph = FactorGraph([Factor(0, range(1, size), signs, rule, error)])
    return graph.compute_marginals(evidence)[0][0].reshape((3,) * size)


def _find_components(factors: Sequence[int], scopes: Sequence[Sequence[int]]) -> list[list[int]]:
    groups = DisjointSet(variable for factor in factors for variable in scopes[factor])
    for factor in factors:
        for parent in scopes[factor][1:]:
            groups.merge(scopes[factor][0], parent)
    components = defaultdict(list)
    for factor in factors:
        components[groups[scopes[factor][0]]].append(factor)
    return list(components.values())


def _split_acyclic_factors(scopes: Sequence[Sequence[int]]) -> tuple[np.ndarray, list[int]]:
    """Return the factors that can be removed as leaves, in that order, and the cyclic core.

    Leaf factors need one inward and one outward pass. A tree has no core.
    """
    factors_by_variable = defaultdict(set)
    for factor, scope in enumerate(scopes):
        for variable in scope:
            factors_by_variable[variable].add(factor)
    leaf_factors: dict[int, None] = {}
    queue = list(range(len(scopes)))
    for factor in queue:
        shared = [variable for variable in scopes[factor] if len(factors_by_variable[variable]) > 1]
        if factor not in leaf_factors and len(shared) <= 1:
            leaf_factors[factor] = None
            for variable in scopes[factor]:
                factors_by_variable[variable].discard(factor)
                if len(factors_by_variable[variable]) == 1:
                    queue.extend(factors_by_variable[variable])
    core = [factor for factor in range(len(scopes)) if factor not in leaf_factors]
    return np.array(list(leaf_factors), np.int64), core
