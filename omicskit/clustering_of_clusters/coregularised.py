"""Pairwise co-regularised spectral clustering."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd

from omicskit.base import FittedAttributes, Method, Solution, estimator
from omicskit.data.kinds import KINDS
from omicskit.numerics.kernels import compute_gaussian_kernel, compute_median_distance
from omicskit.numerics.kmeans import kmeans
from omicskit.numerics.lowrank import compute_top_eigenpairs
from omicskit.numerics.seeding import derive_seed
from omicskit.numerics.spectral import normalise_by_degree, normalise_rows
from omicskit.parameters import NonNegativeFloat, NonNegativeInt, Range
from omicskit.views import Views


class CoRegSpectralResult(NamedTuple):
    """The output of `fit_coregularised_spectral` for one k."""

    labels: np.ndarray  # (n_samples,)
    embedding: np.ndarray  # (n_samples, n_views * k), with rows of unit length
    eigengap: float  # of the mean graph
    objectives: list[float]  # initially and after each iteration
    converged: bool


def fit_coregularised_spectral(
    squared_distances: Iterable[np.ndarray],
    candidates: Sequence[int],
    *,
    coupling: float = 0.01,
    width: float = 1.0,
    max_rounds: int = 100,
    tol: float = 1e-5,
    random_state: int | None = 0,
) -> dict[int, CoRegSpectralResult]:
    """Cluster samples by co-regularised spectral clustering.

    Parameters
    ----------
    squared_distances : iterable of ndarray of shape (n_samples, n_samples)
        Each view's floating-point squared distances.
    candidates : sequence of int
        The numbers of clusters.
    coupling, width, max_rounds, tol, random_state
        As in `CoRegSpectral`.

    Returns
    -------
    dict of {int: CoRegSpectralResult}
        The labels, embedding and objective for each candidate.

    Examples
    --------
    >>> x = np.array([0.0, 1, 2, 10, 11, 12])
    >>> labels = fit_coregularised_spectral([(x - x[:, None]) ** 2] * 2, [2])[2].labels
    >>> (labels == labels[0]).tolist()
    [True, True, True, False, False, False]
    """
    graphs = [build_normalised_graph(matrix, width) for matrix in squared_distances]
    # The mean graph's eigenvectors are the optimum for infinite coupling, and favour no view.
    mean_graph = sum(graphs[1:], graphs[0]) / len(graphs)
    values, vectors = compute_top_eigenpairs(mean_graph, max(candidates) + 1)
    results = {}
    for k in candidates:
        embeddings, objectives, converged = coregularise_embeddings(
            graphs, vectors[:, :k], coupling, max_rounds, tol
        )
        embedding = normalise_rows(embeddings)
        labels = kmeans(embedding, k, seed=derive_seed(random_state, "k-means", k)).labels
        eigengap = float(values[k - 1] - values[k])
        results[k] = CoRegSpectralResult(labels, embedding, eigengap, objectives, converged)
    return results


def build_normalised_graph(squared_distances: np.ndarray, width: float) -> np.ndarray:
    """Compute D^-1/2 W D^-1/2 for a Gaussian kernel W of `width` times the median distance."""
    gamma = 1 / (2 * width**2 * compute_median_distance(squared_distances))
    return normalise_by_degree(compute_gaussian_kernel(squared_distances, gamma))


def coregularise_embeddings(
    graphs: list[np.ndarray], initial: np.ndarray, coupling: float, max_rounds: int, tol: float
) -> tuple[np.ndarray, list[float], bool]:
    """Return the views' concatenated embeddings, the objectives, and whether `tol` was met.

    The optimal U_v is the leading eigenvectors of L_v + coupling sum_w U_w U_w'. An iteration is
    one step of orthogonal iteration, which never decreases the objective or forms that matrix.
    """
    k = initial.shape[1]
    embeddings = np.tile(initial.astype(np.float64), len(graphs))
    products = np.hstack([graph @ initial for graph in graphs])

    def compute_objective() -> float:
        agreement = (np.sum((embeddings.T @ embeddings) ** 2) - embeddings.shape[1]) / 2
        return float(np.vdot(embeddings, products) + coupling * agreement)

    objectives = [compute_objective()]
    for _ in range(max_rounds):
        for view, graph in enumerate(graphs):
            columns = slice(view * k, (view + 1) * k)
            overlaps = embeddings.T @ embeddings[:, columns]
            overlaps[columns] = 0
            update = products[:, columns] + embeddings @ (coupling * overlaps)
            embeddings[:, columns] = np.linalg.qr(update)[0]
            products[:, columns] = graph @ embeddings[:, columns].astype(graph.dtype)
        objectives.append(compute_objective())
        if objectives[-1] - objectives[-2] < tol * len(graphs):
            return embeddings, objectives, True
    return embeddings, objectives, max_rounds == 0


class CoRegSpectralAttributes(FittedAttributes):
    """The fitted attributes specific to `CoRegSpectral`."""

    objective_: pd.Series


@estimator
class CoRegSpectral(Method):
    """Cluster the views' spectral embeddings, which are regularised to agree in pairs.

    Parameters
    ----------
    n_clusters : int or list of int, optional
        The number of clusters, or the candidates to select from. By default 2 to 8.
    outliers : bool, default=False
        Exclude isolated samples from the fit, and label them -1.
    random_state : int or None, default=0
        The seed of every random step.
    coupling : float, default=0.01
        Lambda, the weight of the agreement between two views' embeddings. From about 0.5 the
        embeddings are nearly identical, and equal the eigenvectors of the mean graph.
    width : float, default=1.0
        The Gaussian kernel's standard deviation, as a multiple of the view's median distance.
    max_rounds : int, default=100
        The maximum number of iterations (`max_iter` in scikit-learn). 0 clusters the mean graph.
    tol : float, default=1e-5
        Stop when an iteration increases the objective by less than `tol * n_views`.
    standardise : bool, default=False
        Scale every continuous feature to unit variance.

    Attributes
    ----------
    labels_ : Series of shape (n_samples,)
        Labels by sample ID, from 1. `omicskit.base.Method` lists the other common attributes.
    objective_ : Series of shape (n_iter_ + 1,)
        The objective initially and after each iteration.
    n_iter_ : int
        The number of iterations.

    References
    ----------
    Kumar, Rai and Daumé (2011), Advances in Neural Information Processing Systems 24.

    Examples
    --------
    >>> import omicskit as ok
    >>> ok.CoRegSpectral(n_clusters=3).fit(ok.simulate.clusters()).n_clusters_
    3
    """

    category = "clustering of clusters"
    paper = "Kumar, Rai and Daumé (2011), Advances in Neural Information Processing Systems 24"
    kinds = KINDS
    criterion = "eigengap"
    controls = {
        "coupling": (0.001, 0.01, 0.05, 0.5, 2.0),
        "width": (0.25, 0.5, 1.0, 2.0),
        "standardise": (True, False),
    }

    coupling: Annotated[float, Range(0, 1000)] = 0.01
    width: Annotated[float, Range(0.1, 10)] = 1.0
    max_rounds: NonNegativeInt = 100
    tol: NonNegativeFloat = 1e-5
    standardise: bool = False

    def _solve(self, views: Views, candidates: list[int]) -> Iterator[Solution]:
        results = fit_coregularised_spectral(
            (view.compute_distances(self.standardise, squared=True) for view in views),
            candidates,
            coupling=self.coupling,
            width=self.width,
            max_rounds=self.max_rounds,
            tol=self.tol,
            random_state=self.random_state,
        )
        for labels, embedding, eigengap, objectives, converged in results.values():
            objective = pd.Series(objectives, name="objective").rename_axis("round")
            yield Solution(
                labels,
                embedding,
                eigengap,
                attributes=CoRegSpectralAttributes(objective_=objective),
                n_iter=len(objectives) - 1,
                converged=converged,
            )
