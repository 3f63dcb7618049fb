"""Exact marginals of three-state variables by a junction tree, if its tables are small."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

Scope = Sequence[int]


def find_elimination_cliques(scopes: Sequence[Scope], limit: int) -> list[list[int]] | None:
    """Eliminate variables by minimum degree, and return each one's clique with itself first.

    Return None if the tables would have more than `limit` entries in total.
    """
    neighbours: dict[int, set[int]] = defaultdict(set)
    for scope in scopes:
        for variable in scope:
            neighbours[variable].update(scope)
    cliques: dict[int, set[int]] = {}
    while neighbours:
        variable = min(neighbours, key=lambda candidate: len(neighbours[candidate]))
        clique = cliques[variable] = neighbours.pop(variable)
        if (limit := limit - 3 ** len(clique)) < 0:
            return None
        for other in clique - {variable}:
            neighbours[other] = (neighbours[other] | clique) - {variable}
    elimination_index = {variable: index for index, variable in enumerate(cliques)}
    return [sorted(clique, key=elimination_index.__getitem__) for clique in cliques.values()]


class JunctionTree:
    """Each clique sends its sum to the clique of its second variable. Samples are the last axis."""

    def __init__(
        self, cliques: list[list[int]], scopes: Sequence[Scope], tables: Sequence[np.ndarray]
    ) -> None:
        self.cliques = {clique[0]: clique for clique in cliques}
        self.tables = {clique[0]: np.ones((3,) * len(clique) + (1,)) for clique in cliques}
        elimination_index = {variable: index for index, variable in enumerate(self.cliques)}
        for scope, table in zip(scopes, tables, strict=True):
            axes = np.argsort([elimination_index[variable] for variable in scope])
            owner = scope[axes[0]]
            self.tables[owner] *= table.transpose(axes).reshape(
                self._get_broadcast_shape(scope, owner)
            )
        # For each clique but the last: its message's shape in the parent, and the axes it lacks.
        self.shapes = {
            clique[0]: self._get_broadcast_shape(clique[1:], clique[1]) for clique in cliques[:-1]
        }
        self.summed_axes = {
            variable: tuple(axis for axis, size in enumerate(shape) if size == 1)
            for variable, shape in self.shapes.items()
        }

    def compute_marginals(self, beliefs: np.ndarray) -> None:
        """Convert the (n_variables, 3, n_samples) evidence in `beliefs` to marginals, in place."""
        n_samples = beliefs.shape[2]
        potentials = {
            variable: table
            * beliefs[variable].reshape(self._get_broadcast_shape([variable], variable))
            for variable, table in self.tables.items()
        }
        for variable, shape in self.shapes.items():
            message = potentials[variable].sum(axis=0) + 1e-300
            potentials[variable] /= message  # now conditional on the rest of its clique
            message /= message.reshape(-1, n_samples).sum(axis=0)
            potentials[self.cliques[variable][1]] *= message.reshape(shape)
        for variable, clique in reversed(self.cliques.items()):
            if len(clique) > 1:
                potentials[variable] *= potentials[clique[1]].sum(axis=self.summed_axes[variable])
            else:
                potentials[variable] /= potentials[variable].sum(axis=0)
            beliefs[variable] = potentials[variable].reshape(3, -1, n_samples).sum(axis=1)

    def _get_broadcast_shape(self, scope: Scope, owner: int) -> tuple[int, ...]:
        """Return the shape that broadcasts a table over `scope` to the clique of `owner`."""
        return (*(3 if variable in scope else 1 for variable in self.cliques[owner]), -1)
