"""The number of clusters, by a method's criterion and by four general ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from sklearn.base import clone

from omicskit.base import Method
from omicskit.data.cohort import CohortLike, as_cohort
from omicskit.data.prepare import prepare
from omicskit.errors import InputError, check_range, format_name_list
from omicskit.input_validation import resolve_candidates
from omicskit.numerics.consensus import compute_consensus_matrix
from omicskit.numerics.criteria import select_last_near_optimum
from omicskit.numerics.gap_statistic import compute_gap_statistic, select_by_one_standard_error
from omicskit.numerics.spectral import compute_eigengaps
from omicskit.results import ClusteringResult, Result
from omicskit.threads import limit_blas_threads
from omicskit.validate._agreement import encode_labels
from omicskit.validate._evidence import Evidence, assess_evidence
from omicskit.validate._kernels import build_cosine_graph
from omicskit.validate._refitting import (
    MethodLike,
    as_model,
    check_subsample_size,
    refit_on_subsamples,
)
from omicskit.validate._sample_space import MAX_KERNEL_SAMPLES, SampleSpace
from omicskit.validate._separation import Separation, select_candidate
from omicskit.validate._stability import Stability, summarise_refits
from omicskit.views import Views

_DEFAULT_MAX_CLUSTERS = 8
_SUBSAMPLE_FRACTION = 0.8
_STABILITY_MARGIN = 0.01
_CDF_GRID = np.linspace(0, 1, 101)


@dataclass(repr=False)
class NumberOfClusters(Result):
    """Hold the result of `choose_k`.

    Parameters
    ----------
    best : int
        The k that most criteria select; the method's criterion breaks ties. Without explicit
        candidates it is 1 if the evidence level is "none".
    table : DataFrame of shape (n_candidates, n_criteria)
        Each criterion's value for each k.
    picks : Series of shape (n_criteria,)
        The k that each criterion selects.
    labels : DataFrame of shape (n_samples, n_candidates)
        The method's labels for each k.
    assessment : Evidence
        The result of `assess_evidence` for the k that most criteria select.
    model : method
        A copy of the method, fitted over the candidates.
    consensus_cdf : DataFrame of shape (101, n_candidates) or None
        The distribution function of each k's consensus matrix. None without subsamples.
    stabilities : dict of {int: Stability}
        Each k's stability on the same subsamples.

    Examples
    --------
    >>> import omicskit as ok
    >>> result = ok.validate.choose_k("nemo", ok.simulate.clusters(), [2, 3], n_subsamples=4)
    >>> result.stabilities[3].overall
    1.0
    """

    best: int
    table: pd.DataFrame
    picks: pd.Series
    labels: pd.DataFrame
    assessment: Evidence
    model: Method
    consensus_cdf: pd.DataFrame | None = None
    stabilities: dict[int, Stability] = field(default_factory=dict)

    @property
    def evidence(self) -> Separation:
        """Return the result of the density-gap test."""
        return self.assessment.separation

    @property
    def delta_area(self) -> pd.Series | None:
        """Return the relative increase in area under `consensus_cdf`; for the first k, the area."""
        if self.consensus_cdf is None:
            return None
        areas = self.consensus_cdf.iloc[:-1].mean()
        return (areas / areas.shift() - 1).fillna(areas).rename("delta area")

    @property
    def summary(self) -> str:
        """Return the selected k, each criterion's choice and the evidence."""
        picks = format_name_list([f"{criterion} {k}" for criterion, k in self.picks.items()])
        verdict = "There is no evidence of clusters" if self.best == 1 else f"Best k: {self.best}"
        return f"{verdict}. The criteria select: {picks}. {self.assessment.summary}"

    def to_clustering_result(self) -> ClusteringResult:
        """Return the method's partitions, with `best` selected.

        Returns
        -------
        ClusteringResult
            The labels and how they were computed.

        Examples
        --------
        >>> import omicskit as ok
        >>> result = ok.validate.choose_k("nemo", ok.simulate.clusters(), [2, 3], n_subsamples=0)
        >>> result.to_clustering_result().n_clusters
        3
        """
        return select_candidate(self.model.to_clustering_result(), self.best)


@limit_blas_threads()
def choose_k(
    model: MethodLike,
    data: CohortLike,
    candidates: Sequence[int] | None = None,
    *,
    n_subsamples: int = 20,
    random_state: int | None = 0,
) -> NumberOfClusters:
    """Compare a method's criterion with silhouette, gap statistic, eigengap and consensus.

    Parameters
    ----------
    model : method, its class or its name
        Fitted or not; it is not modified.
    data : Cohort, dict of DataFrame, list of ndarray or MuData
        The views, each of shape (n_samples, n_features).
    candidates : sequence of int, optional
        The values of k. By default the model's list, or else 2 to 8.
    n_subsamples : int, default=20
        The number of refits for the consensus matrices. 0 omits that criterion.
    random_state : int or None, default=0
        The seed of the subsamples and the tests.

    Returns
    -------
    NumberOfClusters
        Each criterion's values and choice, and the majority's.

    Examples
    --------
    >>> import omicskit as ok
    >>> ok.validate.choose_k(ok.SNF(), ok.simulate.clusters(), n_subsamples=5).best
    3
    """
    estimator, cohort = clone(as_model(model)), as_cohort(data)
    check_range("random_state", random_state or 0, 0)
    n_samples = len(cohort.samples)
    if candidates is None and isinstance(estimator.n_clusters, Iterable):
        candidates = list(estimator.n_clusters)
    max_clusters = min(_DEFAULT_MAX_CLUSTERS, round(_SUBSAMPLE_FRACTION * n_samples) // 2)
    requested = range(2, max(max_clusters, 3) + 1) if candidates is None else candidates
    ks = resolve_candidates(estimator.set_params(n_clusters=requested), n_samples)
    if len(ks) < 2:
        raise InputError(f"candidates must have at least two values, but is {ks}.")
    if n_subsamples:
        check_subsample_size(ks, n_samples, n_subsamples, _SUBSAMPLE_FRACTION)
    labels = estimator.set_params(n_clusters=ks).fit(cohort).candidate_labels_
    method_k = estimator.to_clustering_result().selected

    table, picks = _compute_general_criteria(estimator, random_state)
    consensus_cdf, stabilities = None, {}
    if n_subsamples:
        refits, notes = refit_on_subsamples(
            estimator, ks, n_subsamples, _SUBSAMPLE_FRACTION, random_state
        )
        consensus_cdf = tabulate_consensus_cdf(refits, ks)
        # One minus the proportion of ambiguous clustering (PAC).
        table["stability"] = 1 - (consensus_cdf.iloc[90] - consensus_cdf.iloc[10])
        picks["stability"] = select_last_near_optimum(
            table["stability"].to_dict(), _STABILITY_MARGIN
        )
        for k, runs in zip(ks, refits, strict=True):
            stabilities[k] = summarise_refits(labels[k], estimator.views_.samples, runs, notes)
    name = f"{type(estimator).__name__}: {estimator.criterion}"
    table.insert(0, name, estimator.criterion_)
    picks = pd.concat([pd.Series({name: method_k}), picks]).rename("k").rename_axis("criterion")

    best = int(max(picks, key=list(picks).count))
    evidence = assess_evidence(labels[best], estimator.views_.cohort, random_state=random_state)
    if candidates is None and evidence.level == "none":
        best = 1
    return NumberOfClusters(
        best, table, picks, labels, evidence, estimator, consensus_cdf, stabilities
    )


def tabulate_consensus_cdf(refits: np.ndarray, candidates: Sequence[int]) -> pd.DataFrame:
    """Tabulate the distribution function of the consensus values of each candidate's refits."""
    step = -(-refits.shape[2] // MAX_KERNEL_SAMPLES)
    columns = {}
    for k, runs in zip(candidates, refits[:, :, ::step], strict=True):
        is_drawn = (runs >= 0).astype(np.float32)
        values = np.sort(compute_consensus_matrix(runs)[np.triu(is_drawn.T @ is_drawn > 0, 1)])
        columns[k] = np.searchsorted(values, _CDF_GRID + 1e-6) / len(values)
    return pd.DataFrame(columns, pd.Index(_CDF_GRID, name="consensus")).rename_axis(columns="k")


def _compute_general_criteria(
    model: Method, random_state: int | None
) -> tuple[pd.DataFrame, pd.Series]:
    """Compute the silhouette, the gap statistic and the eigengap for each k, and their choices."""
    labels = model.candidate_labels_
    ks = labels.columns.tolist()
    assigned = labels.index[(labels > 0).all(axis=1)]
    views = Views.from_cohort(prepare(model.views_.cohort))
    views = views.subset(views.samples.isin(assigned))
    space = SampleSpace(views, random_state)
    kernels, samples = space.kernels, views.samples[space.indices]
    scalings = kernels.select_scalings(encode_labels(model.labels_[samples]))
    graph = kernels.sum_over_views(map(build_cosine_graph, kernels.get_grams(scalings)))
    points = space.compute_components(scalings, max(ks))
    gaps, errors = compute_gap_statistic(points, ks, seed=random_state or 0)
    widths = [kernels.compute_silhouettes(encode_labels(labels[k][samples])).mean() for k in ks]
    eigengaps = pd.Series(compute_eigengaps(graph, ks))
    table = pd.DataFrame({"silhouette": widths, "gap": gaps, "eigengap": eigengaps}, dtype=float)
    picks = table.idxmax()
    picks["gap"] = ks[select_by_one_standard_error(gaps, errors)]
    return table.rename_axis("k"), picks
