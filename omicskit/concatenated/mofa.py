"""Multi-omics factor analysis (MOFA)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from omicskit.base import Footprint, Solution, estimator
from omicskit.concatenated._estimators import (
    FactorAttributes,
    FactorMethod,
    GapMethod,
    check_factor_count,
    create_solutions,
    get_arrays,
    get_kinds,
    label_loadings,
    label_view_table,
)
from omicskit.concatenated._factor_clustering import (
    FactorFit,
    Memoiser,
    cluster_candidates,
    list_candidates,
    run_uncached,
    select_by_gap,
)
from omicskit.concatenated._mofa.model import FactorModel, train_model
from omicskit.concatenated._projection import Projection
from omicskit.data.notes import Action, Note
from omicskit.parameters import PositiveInt, Proportion
from omicskit.views import Views

_DEFAULT_FACTOR_COUNT = 10
_MIN_SAMPLES_PER_FACTOR = 4
_MIN_ACTIVE_FRACTION = 1e-3  # of some view's variance; ARD drives an unused factor far below this


@dataclass(kw_only=True)
class MOFAFit(FactorFit):
    """The result of `fit_mofa`. `scores` are the posterior means of the factors."""

    model: FactorModel
    projection: Projection


def fit_mofa(
    arrays: Sequence[np.ndarray],
    n_clusters: int | Sequence[int],
    *,
    kinds: Sequence[str] | None = None,
    rows: Sequence[np.ndarray] | None = None,
    n_factors: int | None = None,
    standardise: bool = False,
    max_iter: int = 1000,
    tol: float = 1e-6,
    random_state: int | None = 0,
    memoise: Memoiser = run_uncached,
) -> MOFAFit:
    """Train the factor model by variational Bayes, and cluster the weighted factors.

    `arrays` has one (n_view_samples, n_features) array per view, with NaN for a missing value.
    `rows` has the sorted sample indices of each array's rows; by default every view has every
    sample. `kinds` defaults to continuous. The other parameters are those of `MOFA`.
    """
    candidates = list_candidates(n_clusters)
    kinds = kinds or ["continuous"] * len(arrays)
    rows = rows or [np.arange(len(values)) for values in arrays]
    if n_factors is None:
        n_samples = max(map(len, arrays))
        n_factors = min(_DEFAULT_FACTOR_COUNT, n_samples // _MIN_SAMPLES_PER_FACTOR)
        n_factors = max(n_factors, candidates[-1] - 1)
        n_factors = min(n_factors, sum(values.shape[1] for values in arrays))

    train = partial(train_model, arrays, kinds, rows, n_factors, standardise, max_iter, tol)
    model = memoise(train, n_factors)

    points = weight_factors(model.scores, model.variance_explained)
    labels = cluster_candidates(points, candidates, "kmeans", random_state)
    return MOFAFit(
        scores=model.scores,
        partitions=select_by_gap(points, labels, random_state),
        feature_scores=model.feature_variance_explained,
        model=model,
        projection=model.projection,
        n_iter=len(model.elbos),
        converged=model.converged,
    )


class MOFAAttributes(FactorAttributes):
    variance_explained_: pd.DataFrame
    total_variance_explained_: pd.Series
    inclusion_probabilities_: dict[str, pd.DataFrame]
    view_shares_: pd.Series
    elbo_: pd.Series


@estimator
class MOFA(FactorMethod, GapMethod):
    """Infer sparse factors that are shared by some or all views, and cluster them (MOFA).

    Continuous views are Gaussian, binary views Bernoulli and count views Poisson. Missing values
    and absent views are left out of the likelihood.

    Parameters
    ----------
    n_clusters : int or list of int, optional
        The number of clusters, or candidates for the gap statistic. By default 2 to 8.
    outliers : bool, default=False
        Exclude samples that are far from all others from the fit, and label them -1.
    random_state : int or None, default=0
        The seed of every random step.
    n_factors : int, optional
        The number of factors; automatic relevance determination shrinks surplus ones to zero. By
        default 10, or a quarter of the samples if that is fewer, and at least k - 1.
    standardise : bool, default=False
        Scale continuous features to unit variance. The units of a whole view never matter.
    max_iter : int, default=1000
        The maximum number of iterations of variational Bayes.
    tol : float, default=1e-6
        Iteration stops when the evidence lower bound changes by at most `tol` per observed value
        and iteration, over five iterations.

    Attributes
    ----------
    labels_ : Series of shape (n_samples,)
        The clusters. `omicskit.base.Method` lists the other shared attributes.
    embedding_ : DataFrame of shape (n_samples, n_factors)
        The posterior means of the factors, in decreasing order of variance explained.
    variance_explained_ : DataFrame of shape (n_factors, n_views)
        The fraction of each view's variance that each factor explains alone.
    total_variance_explained_ : Series of shape (n_views,)
        The fraction that all factors explain together.
    loadings_ : dict of {str: DataFrame of shape (n_features, n_factors)}
        The posterior mean weights: in the view's units, in log-odds or in log counts.
    inclusion_probabilities_ : dict of {str: DataFrame of shape (n_features, n_factors)}
        The posterior probability that each weight is not zero.
    feature_scores_ : dict of {str: Series of shape (n_features,)}
        The fraction of each feature's variance that the factors explain.
    view_shares_ : Series of shape (n_views,)
        Each view's fraction of `total_variance_explained_`.
    elbo_ : Series of shape (n_iter,)
        The evidence lower bound at each iteration, up to a constant.
    gap_ : DataFrame of shape (n_candidates, 2)
        The gap statistic and its standard error, if there were several candidates.
    n_iter_ : int
        The number of iterations.

    References
    ----------
    Argelaguet R. et al. (2018). Multi-Omics Factor Analysis: a framework for unsupervised
    integration of multi-omics data sets. Molecular Systems Biology 14:e8124.

    Argelaguet R. et al. (2020). MOFA+: a statistical framework for comprehensive integration of
    multi-modal single-cell data. Genome Biology 21:111.

    Examples
    --------
    >>> import omicskit as ok
    >>> model = ok.MOFA(n_clusters=3, n_factors=5).fit(ok.simulate.clusters())
    >>> int((model.variance_explained_.max(axis=1) > 0.01).sum())
    2
    """

    paper = "Argelaguet et al. (2018), Molecular Systems Biology 14:e8124"
    kinds = ("continuous", "binary", "count")
    abilities = ("absent_views", "missing_values", "feature_selection")
    footprint = Footprint(copies=5, matrices=0, view_matrices=0, discrete_copies=2)
    controls = {"n_factors": (None, 2, 3, 5, 10, 15), "standardise": (False, True)}

    n_factors: int | None = None
    standardise: bool = False
    max_iter: PositiveInt = 1000
    tol: Proportion = 1e-6

    def _solve(self, views: Views, candidates: list[int]) -> Iterator[Solution]:
        check_factor_count("n_factors", self.n_factors, views)
        options = self._get_options(
            fit_mofa,
            kinds=get_kinds(views),
            rows=[view.rows for view in views],
            memoise=partial(self._compute_shared, views),
        )
        fit = fit_mofa(get_arrays(views), candidates, **options)
        model, names = fit.model, list(views.cohort.views)
        totals = views.label_by_view(model.total_variance_explained, "variance explained")[names]
        iterations = pd.RangeIndex(1, len(model.elbos) + 1, name="iteration")
        attributes = MOFAAttributes(
            loadings_=label_loadings(views, model.loadings),
            projection_=fit.projection,
            variance_explained_=label_view_table(views, model.variance_explained.T).T[names],
            total_variance_explained_=totals,
            inclusion_probabilities_=label_loadings(views, model.inclusion),
            view_shares_=totals.rename("share") / (totals.sum() or 1),
            elbo_=pd.Series(model.elbos, iterations, name="ELBO"),
        )
        notes = []
        if model.variance_explained.max() < _MIN_ACTIVE_FRACTION:
            summary = "no factor explains any view's variance, so the clusters are arbitrary"
            notes.append(Note(summary, action=Action.WARN))
        return create_solutions(fit, attributes, notes=notes)


def weight_factors(scores: np.ndarray, variance_explained: np.ndarray) -> np.ndarray:
    """Scale each factor so that its variance is proportional to the variance that it explains.

    With equal variances, the weakest factors would count as much in k-means as the strongest.
    """
    points = scores * np.sqrt(variance_explained.sum(axis=1) + 1e-12)
    return points / (np.abs(points).max() or 1)
