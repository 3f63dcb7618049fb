"""Cancer integration via multi-kernel learning."""

import math
import operator
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from omicskit.base import FittedAttributes, Method, Solution, estimator
from omicskit.clustering_of_clusters._cimlr_solver import (
    NEIGHBOURHOODS,
    SIGMAS,
    KernelBank,
    diffuse_network,
    iterate_learning,
)
from omicskit.clustering_of_clusters._memoise import Memoise
from omicskit.data.kinds import KINDS
from omicskit.data.notes import Note
from omicskit.errors import check_range
from omicskit.input_validation import ProblemSize
from omicskit.numerics.kmeans import kmeans
from omicskit.numerics.labels import encode_one_hot
from omicskit.numerics.lowrank import compute_top_eigenpairs, solve_procrustes
from omicskit.numerics.seeding import derive_seed
from omicskit.numerics.spectral import discretise_embedding, normalise_by_degree, normalise_rows
from omicskit.numerics.tsne import optimise_tsne
from omicskit.parameters import NonNegativeFloat, NonNegativeInt, PositiveInt
from omicskit.progress import track_progress
from omicskit.views import View, Views

_MEAN_SQUARED_DISTANCE = 1000  # of a balanced view: that of 500 standardised features
_EIGENVALUE_PRECISION = float(np.finfo(np.float32).eps)


class SpectralEstimate(NamedTuple):
    """The spectral clusters on which the separation cost of one k is computed."""

    labels: np.ndarray
    embedding: np.ndarray
    cost: float


class CIMLRResult(NamedTuple):
    """The output of `fit_cimlr`."""

    n_clusters: int  # the candidate with the lowest separation cost
    labels: np.ndarray  # (n_samples,)
    embedding: np.ndarray  # t-SNE coordinates, (n_samples, n_clusters)
    similarity: np.ndarray  # (n_samples, n_samples)
    kernel_weights: np.ndarray  # (n_views, len(neighbourhood_sizes), len(SIGMAS))
    neighbourhood_sizes: list[int]
    eigenvalues: list[float]  # eigenvalue k + 1 of the Laplacian, initially and by iteration
    converged: bool
    estimates: dict[int, SpectralEstimate]  # by candidate; empty if there is only one


def fit_cimlr(
    squared_distances: Sequence[np.ndarray],
    candidates: Sequence[int],
    *,
    n_neighbours: int | None = None,
    max_rounds: int = 30,
    tol: float = 0.01,
    n_steps: int = 1000,
    n_starts: int = 200,
    random_state: int | None = 0,
    memoise: Memoise = operator.call,
) -> CIMLRResult:
    """Select k by the separation cost, learn a similarity with k blocks, and cluster it.

    Parameters
    ----------
    squared_distances : sequence of ndarray of shape (n_samples, n_samples)
        Each view's squared distances, as float32.
    candidates : sequence of int
        The numbers of clusters to select from.
    n_neighbours, max_rounds, tol, n_steps, n_starts, random_state
        As in `CIMLR`.
    memoise : callable, default=operator.call
        Evaluates the function that computes the kernel bank. It may cache the result across k.

    Returns
    -------
    CIMLRResult
        The labels, similarity and kernel weights for the selected k.

    Examples
    --------
    >>> x = np.r_[0:10, 100:110].astype(np.float32)
    >>> np.bincount(fit_cimlr([(x - x[:, None]) ** 2], [2]).labels).tolist()
    [10, 10]
    """
    n_views, n_samples = len(squared_distances), len(squared_distances[0])
    n_neighbours = min(10, n_samples // 3) if n_neighbours is None else n_neighbours
    check_range("n_neighbours", n_neighbours, 2, n_samples - 2, f"for {n_samples} samples")
    bank = memoise(partial(KernelBank, squared_distances, n_views, n_samples))
    del squared_distances  # frees n_views matrices before the learning
    k, estimates = candidates[0], {}
    if len(candidates) > 1:
        estimates = compute_separation_costs(_build_mean_graph(bank, n_neighbours), candidates)
        k = min(candidates, key=lambda k: estimates[k].cost)
    states = islice(iterate_learning(bank, k, n_neighbours, tol), max_rounds + 1)
    eigenvalues = []
    for state in track_progress(states, "Learning the similarity", max_rounds + 1):
        eigenvalues.append(state.eigenvalues[k])
    embedding = optimise_tsne(state.similarity, state.eigenvectors, n_steps)
    seed = derive_seed(random_state, "k-means", k)
    # The stopping rule detects only an increase, so a stationary eigenvalue also counts.
    converged = (
        max_rounds == 0
        or len(eigenvalues) <= max_rounds
        or math.isclose(*eigenvalues[-2:], rel_tol=tol, abs_tol=_EIGENVALUE_PRECISION)
    )
    return CIMLRResult(
        n_clusters=k,
        labels=kmeans(embedding, k, n_starts=n_starts, seed=seed).labels,
        embedding=embedding,
        similarity=state.similarity,
        kernel_weights=state.weights.reshape(n_views, len(bank.sizes), len(SIGMAS)),
        neighbourhood_sizes=bank.sizes,
        eigenvalues=eigenvalues,
        converged=converged,
        estimates=estimates,
    )


def _build_mean_graph(bank: KernelBank, n_neighbours: int) -> np.ndarray:
    """Diffuse the equally weighted kernels, with at least 5% of the samples as neighbours."""
    distances = bank.combine_distances(np.ones(len(bank.distances)) / len(bank.distances))
    n_neighbours = max(math.ceil(len(distances) / 20), n_neighbours)
    return diffuse_network(distances.max() - distances, n_neighbours)


def compute_separation_costs(
    graph: np.ndarray, candidates: Sequence[int]
) -> dict[int, SpectralEstimate]:
    """Cluster `graph` for each k, and score it by 2 cost(k) - cost(k - 1) - cost(k + 1).

    The cost is small if each sample lies on one axis of the rotated eigenvectors, and if
    eigenvalue k + 1 is much smaller than eigenvalue k.
    """
    values, vectors = compute_top_eigenpairs(normalise_by_degree(graph), max(candidates) + 2)
    costs, labels = {1: 1.0}, {}
    for k in {k + offset for k in candidates for offset in (-1, 0, 1)} - {1}:
        points = normalise_rows(vectors[:, :k])
        labels[k] = discretise_embedding(points)
        rotation = solve_procrustes(points.T @ encode_one_hot(labels[k], k))
        squares = np.sort((points @ rotation) ** 2)[:, -max(2, k - 1) :]
        rotation_cost = np.mean(squares.sum(axis=1) / np.maximum(squares[:, -1], 1e-30))
        costs[k] = rotation_cost * (max(values[k], 0) / values[k - 1] if values[k - 1] > 0 else 1)
    return {
        k: SpectralEstimate(labels[k], vectors[:, :k], 2 * costs[k] - costs[k - 1] - costs[k + 1])
        for k in candidates
    }


def compute_laplacian_scores(view: View, similarity: np.ndarray) -> np.ndarray:
    """Compute each feature's smoothness on `similarity`: x'Sx / x'Dx, limited to [0, 1]."""
    points, degrees = view.coordinates(), similarity.sum(axis=1)
    points -= degrees @ points / degrees.sum()
    smoothness, total = np.einsum("ij,ij->j", similarity @ points, points), degrees @ points**2
    return view.compute_feature_fractions(smoothness, total)


class CIMLRAttributes(FittedAttributes):
    """The fitted attributes specific to `CIMLR`."""

    kernel_weights_: pd.Series
    view_weights_: pd.Series
    convergence_: pd.Series


@estimator
class CIMLR(Method):
    """Cluster a similarity with k blocks that is learned jointly with the weights of many kernels.

    With several candidates, the separation cost selects k first, and only that k is learned. The
    other columns of `candidate_labels_` are the spectral clusters on which the cost is computed.

    Parameters
    ----------
    n_clusters : int or list of int, optional
        The number of clusters, or the candidates to select from. By default 2 to 8.
    outliers : bool, default=False
        Exclude isolated samples from the fit, and label them -1.
    random_state : int or None, default=0
        The seed of every random step.
    n_neighbours : int, optional
        The edges of each sample in the diffusion. By default 10, or n_samples // 3 if smaller.
    max_rounds : int, default=30
        The maximum number of iterations (`max_iter` in scikit-learn). 0 skips the learning.
    tol : float, default=0.01
        From iteration 10, stop when `convergence_` increases by more than this fraction. At
        `max_rounds`, the fit has converged if the last relative change is smaller than this.
    n_steps : int, default=1000
        The number of t-SNE iterations on the learned similarity.
    n_starts : int, default=200
        The number of k-means initialisations on the t-SNE coordinates.
    standardise : bool, default=True
        Scale every continuous feature to unit variance.
    balance : bool, optional
        Scale every view to the same mean squared distance. By default this is done if the means
        differ more than tenfold after standardising.

    Attributes
    ----------
    labels_ : Series of shape (n_samples,)
        Labels by sample ID, from 1. `omicskit.base.Method` lists the other common attributes.
    view_weights_ : Series of shape (n_views,)
        The sum of each view's kernel weights.
    kernel_weights_ : Series of shape (n_kernels,)
        The weights by view, neighbourhood size and sigma.
    convergence_ : Series of shape (n_iter_ + 1,)
        Eigenvalue k + 1 of the Laplacian, initially and after each iteration.
    n_iter_ : int
        The number of iterations.

    References
    ----------
    Ramazzotti et al. (2018), Nature Communications 9:4453.

    Examples
    --------
    >>> import omicskit as ok
    >>> ok.CIMLR(n_clusters=3).fit(ok.simulate.clusters()).n_clusters_
    3
    """

    category = "clustering of clusters"
    paper = "Ramazzotti et al. (2018), Nature Communications 9:4453"
    kinds = KINDS
    abilities = ("affinity", "feature_selection")
    criterion = "separation cost"
    minimises_criterion = True
    controls = {
        "n_neighbours": (None, 5, 10, 20, 30),
        "max_rounds": (0, 1, 3, 10, 30),
        "standardise": (True, False),
        "balance": (None, True, False),
    }

    n_neighbours: int | None = None
    max_rounds: NonNegativeInt = 30
    tol: NonNegativeFloat = 0.01
    n_steps: NonNegativeInt = 1000
    n_starts: PositiveInt = 200
    standardise: bool = True
    balance: bool | None = None

    def memory(self, size: ProblemSize) -> int:
        """Estimate the bytes that a fit allocates, including the kernel bank.

        Parameters
        ----------
        size : ProblemSize
            The dimensions of the cohort.

        Returns
        -------
        int
            The base estimate, plus half a matrix for each kernel and eight for the diffusion.

        Examples
        --------
        >>> CIMLR().memory(ProblemSize(samples=1000, views=3, columns=900, discrete=0)) // 10**6
        408
        """
        kernel_count = size.views * len(SIGMAS) * len(NEIGHBOURHOODS)
        return super().memory(size) + (2 * kernel_count + 32) * size.samples**2

    def _solve(self, views: Views, candidates: list[int]) -> Iterator[Solution]:
        result = fit_cimlr(
            self._compute_distances(views),
            candidates,
            n_neighbours=self.n_neighbours,
            max_rounds=self.max_rounds,
            tol=self.tol,
            n_steps=self.n_steps,
            n_starts=self.n_starts,
            random_state=self.random_state,
            memoise=partial(self._compute_shared, views),
        )
        kernel_index = pd.MultiIndex.from_product(
            [views.names, result.neighbourhood_sizes, SIGMAS], names=["view", "neighbours", "sigma"]
        )
        attributes = CIMLRAttributes(
            kernel_weights_=pd.Series(result.kernel_weights.ravel(), kernel_index, name="weight"),
            view_weights_=views.label_by_view(result.kernel_weights.sum(axis=(1, 2))),
            convergence_=pd.Series(result.eigenvalues, name="eigenvalue").rename_axis("round"),
        )
        solutions = {k: Solution(*estimate) for k, estimate in result.estimates.items()}
        solutions[result.n_clusters] = Solution(
            result.labels,
            result.embedding,
            result.estimates[result.n_clusters].cost if result.estimates else np.nan,
            result.similarity,
            [compute_laplacian_scores(view, result.similarity) for view in views],
            attributes=attributes,
            n_iter=len(result.eigenvalues) - 1,
            converged=result.converged,
        )
        return iter(solutions.values())

    def _compute_distances(self, views: Views) -> list[np.ndarray]:
        distances = [view.compute_kernel_distances(self.standardise) for view in views]
        means = [matrix.mean() for matrix in distances]
        is_unbalanced = self.standardise and max(means) > 10 * min(means)
        if self.balance or (self.balance is None and is_unbalanced):
            views.notes.append(Note("scaled every view to the same mean squared distance"))
            for matrix, mean in zip(distances, means, strict=True):
                matrix *= _MEAN_SQUARED_DISTANCE / mean
        return distances
