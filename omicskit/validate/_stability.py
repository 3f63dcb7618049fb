"""The stability of a partition under subsampling."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from omicskit.data.cohort import CohortLike, as_cohort
from omicskit.data.notes import Note
from omicskit.errors import check_range, format_name_list
from omicskit.numerics.agreement import compute_best_jaccards
from omicskit.numerics.consensus import compute_consensus_matrix
from omicskit.numerics.labels import compute_adjusted_rand_index, match_labels
from omicskit.results import Result
from omicskit.threads import limit_blas_threads
from omicskit.validate._evidence import STABLE_JACCARD
from omicskit.validate._refitting import (
    MethodLike,
    as_model,
    check_subsample_size,
    ensure_fitted,
    refit_on_subsamples,
)


@dataclass(repr=False)
class Stability(Result):
    """Hold the result of `stability`.

    Parameters
    ----------
    overall : float
        The mean adjusted Rand index between a subsample's partition and the whole cohort's.
    per_sample : Series of shape (n_samples,)
        The proportion of its subsamples in which a sample stayed in its cluster.
    table : DataFrame of shape (n_clusters, 2)
        Each cluster's number of `samples` and its `stability`.
    subsample_labels : DataFrame of shape (n_samples, n_subsamples)
        Labels matched to the whole cohort's, with -1 where a sample was not drawn.
    notes : list of Note
        Any near-duplicate samples, which count once.

    Examples
    --------
    >>> import omicskit as ok
    >>> result = ok.validate.stability(ok.SNF(3), ok.simulate.clusters(), n_subsamples=5)
    >>> result.per_cluster.tolist()
    [1.0, 1.0, 1.0]
    """

    overall: float
    per_sample: pd.Series
    table: pd.DataFrame
    subsample_labels: pd.DataFrame
    notes: list[Note] = field(default_factory=list)

    @property
    def per_cluster(self) -> pd.Series:
        """Return each cluster's mean Jaccard index with its best match in a subsample."""
        return self.table["stability"]

    @cached_property
    def consensus(self) -> pd.DataFrame:
        """Return, for each pair of samples, the proportion of subsamples that co-cluster it."""
        codes = np.maximum(self.subsample_labels.to_numpy().T - 1, -1)
        samples = self.subsample_labels.index
        return pd.DataFrame(compute_consensus_matrix(codes), samples, samples)

    @property
    def summary(self) -> str:
        """Return the mean agreement, and the unstable clusters."""
        if len(self.table) == 1:
            return "There is one cluster, so stability does not apply."
        unstable = self.per_cluster.index[~(self.per_cluster >= STABLE_JACCARD)]
        verdict = f"Every cluster is stable (mean Jaccard index of at least {STABLE_JACCARD})"
        if len(unstable):
            names = format_name_list(unstable, 10)
            subject = f"Clusters {names} are" if len(unstable) > 1 else f"Cluster {names} is"
            verdict = f"{subject} unstable (mean Jaccard index below {STABLE_JACCARD})"
        return (
            f"Refits on {self.subsample_labels.shape[1]} subsamples agree with the whole cohort's "
            f"partition at a mean adjusted Rand index of {self.overall:.2f}. {verdict}. "
            "A division of a continuum can be stable too."
        )


@limit_blas_threads()
def stability(
    model: MethodLike,
    data: CohortLike,
    *,
    n_subsamples: int = 100,
    fraction: float = 0.8,
    random_state: int | None = 0,
) -> Stability:
    """Refit a method on random subsamples with k fixed, and compare the partitions.

    Parameters
    ----------
    model : method, its class or its name
        Fitted or not; it is not modified. Its current parameters are used.
    data : Cohort, dict of DataFrame, list of ndarray or MuData
        The views, each of shape (n_samples, n_features).
    n_subsamples : int, default=100
        The number of refits.
    fraction : float, default=0.8
        The fraction of the samples in each subsample, from 0.1 to 0.95.
    random_state : int or None, default=0
        The seed of the subsamples.

    Returns
    -------
    Stability
        The stability of the partition, of each cluster and of each sample.

    Examples
    --------
    >>> import omicskit as ok
    >>> ok.validate.stability(ok.SNF(3), ok.simulate.clusters(), n_subsamples=5).overall
    1.0
    """
    estimator, cohort = as_model(model), as_cohort(data)
    check_range("random_state", random_state or 0, 0)
    check_subsample_size(estimator.n_clusters, len(cohort.samples), n_subsamples, fraction)
    estimator = ensure_fitted(estimator, cohort)
    k = max(estimator.n_clusters_, estimator.min_clusters)
    refits, notes = refit_on_subsamples(estimator, [k], n_subsamples, fraction, random_state)
    return summarise_refits(estimator.labels_, estimator.views_.samples, refits[0], notes)


def summarise_refits(
    labels: pd.Series, samples: pd.Index, refits: np.ndarray, notes: list[Note]
) -> Stability:
    """Compare subsamples x `samples` labels with the whole cohort's `labels`."""
    codes = np.maximum(labels.loc[samples].to_numpy() - 1, -1)
    k = int(codes.max()) + 1
    refits = np.where(codes >= 0, refits, -1)
    matched = np.array([match_labels(refit, codes) for refit in refits])
    draw_counts = (matched >= 0).sum(axis=0)
    retention = (matched == codes).sum(axis=0) / np.where(draw_counts > 0, draw_counts, np.nan)
    jaccards = pd.DataFrame([compute_best_jaccards(codes, refit, k) for refit in refits]).mean()
    columns = {"samples": np.bincount(codes[codes >= 0]), "stability": jaccards.to_numpy()}
    subsample_labels = pd.DataFrame(np.where(matched < 0, -1, matched + 1).T, samples)
    return Stability(
        float(np.mean([compute_adjusted_rand_index(codes, refit) for refit in refits])),
        pd.Series(retention, samples, name="stability").reindex(labels.index),
        pd.DataFrame(columns, pd.RangeIndex(1, k + 1, name="cluster")),
        subsample_labels.reindex(labels.index, fill_value=-1),
        notes,
    )
