"""Estimators that exist only for the benchmarks: baselines, and variants of a method."""

from collections.abc import Collection, Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import scale

from omicskit.auto import Auto
from omicskit.base import estimator
from omicskit.data.cohort import Cohort
from omicskit.data.prepare import prepare
from omicskit.errors import InputError
from omicskit.numerics.kmeans import kmeans
from omicskit.results import UNASSIGNED
from omicskit.views import Views


@estimator
class AutoPartition(BaseEstimator):
    """Compute the labels of `Auto(n_clusters)` without its evidence tests, most of its cost."""

    n_clusters: int | None = None
    random_state: int = 0

    def fit(self, cohort: Cohort) -> Self:
        model = Auto(self.n_clusters, random_state=self.random_state)
        if not isinstance(self.n_clusters, int):
            self.labels_ = model.fit_predict(cohort)
            return self
        views = Views.from_cohort(prepare(cohort))
        (codes,) = model.compute_candidate_codes(views, [self.n_clusters])
        self.labels_ = pd.Series(np.where(codes < 0, UNASSIGNED, codes + 1), views.samples)
        return self


@estimator
class IndexSelector(BaseEstimator):
    """Fit `method` for consecutive `n_clusters`, and select k by an index of its embedding.

    Hartigan's index selects the k at which it decreases most, as in NbClust.
    """

    method: Any
    index: Literal["silhouette", "hartigan"]
    n_clusters: Sequence[int] | None = None
    random_state: int = 0

    def fit(self, cohort: Cohort) -> Self:
        if not isinstance(self.n_clusters, Sequence):
            raise InputError("IndexSelector needs a sequence of candidates as n_clusters.")
        ks = list(self.n_clusters)
        fitted_ks = range(max(ks[0] - 1, 2), ks[-1] + 2)
        model = clone(self.method).set_params(n_clusters=fitted_ks, random_state=self.random_state)
        embedding, candidates = model.fit(cohort).embedding_, model.candidate_labels_.copy()
        if self.index == "silhouette":
            scores = pd.Series({k: silhouette_score(embedding, candidates[k]) for k in ks})
        else:
            candidates.insert(0, 1, 1)
            residuals = {
                k: np.square(embedding - embedding.groupby(labels).transform("mean")).sum().sum()
                for k, labels in candidates.items()
            }
            within = pd.Series(residuals)
            hartigan = (within / within.shift(-1) - 1) * (len(embedding) - within.index - 1)
            scores = -hartigan.diff()[ks]
        self.labels_ = candidates[scores.idxmax()]
        return self


@estimator
class GeneKMeans(BaseEstimator):
    """Run k-means on the standardised values of `genes`: PARADIGM's input without its model."""

    genes: Collection[str]
    n_clusters: int | None = None
    random_state: int = 0

    def fit(self, cohort: Cohort) -> Self:
        if self.n_clusters is None:
            raise InputError("GeneKMeans needs n_clusters.")
        tables = [view.loc[:, view.columns.isin(self.genes)] for view in cohort.views.values()]
        points = scale(pd.concat(tables, axis=1).loc[cohort.samples].to_numpy(float))
        partition = kmeans(points, self.n_clusters, n_starts=100, seed=self.random_state)
        self.labels_ = pd.Series(partition.labels + 1, cohort.samples)
        return self
