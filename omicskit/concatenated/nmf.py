"""Three non-negative factorisations with shared sample scores: jNMF, iNMF and intNMF."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, get_args

import numpy as np
import pandas as pd

from omicskit.base import Footprint, Solution, estimator
from omicskit.concatenated._estimators import (
    FactorAttributes,
    FactorMethod,
    create_solutions,
    get_arrays,
    label_loadings,
    label_view_scores,
    make_factor_names,
)
from omicskit.concatenated._nmf.methods import MAX_ITER, NMFFit, fit_inmf, fit_intnmf, fit_jnmf
from omicskit.concatenated._nmf.model_selection import NMFClustering
from omicskit.concatenated._nmf.solver import FINE_TOL
from omicskit.numerics.spectral import normalise_rows
from omicskit.parameters import (
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    Proportion,
    Range,
    broadcast_to_views,
)
from omicskit.views import Views

_CLUSTERINGS = get_args(NMFClustering)


class NMFAttributes(FactorAttributes):
    objective_: float
    view_shares_: pd.Series
    modules_: pd.DataFrame | None = None
    module_samples_: pd.DataFrame | None = None
    homogeneity_: float | None = None
    view_factors_: dict[str, pd.DataFrame] | None = None
    weights_: pd.Series | None = None


@estimator
class _NMFMethod(FactorMethod):
    """The metadata and parameters that the three estimators share."""

    abilities: ClassVar[tuple[str, ...]] = ("feature_selection",)
    criterion = "consensus of runs"
    footprint = Footprint(copies=6, matrices=0, view_matrices=0)

    n_starts: PositiveInt = 200
    clustering: NMFClustering = "kmeans"
    max_iter: PositiveInt = MAX_ITER
    tol: Proportion = FINE_TOL


@estimator
class JNMF(_NMFMethod):
    """Factorise all views with one set of non-negative sample scores (joint NMF).

    Parameters
    ----------
    n_clusters : int or list of int, optional
        The number of factors and clusters, or candidates for the consensus of runs. By default
        2 to 8.
    outliers : bool, default=False
        Exclude samples that are far from all others from the fit, and label them -1.
    random_state : int or None, default=0
        The seed of every random step.
    n_starts : int, default=200
        The number of random initialisations, of which the best is kept.
    clustering : {"kmeans", "largest"}, default="kmeans"
        "kmeans" clusters the fitted values; "largest" assigns each sample to its largest factor.
    max_iter : int, default=500
        The maximum number of iterations of the final refinement on the full data.
    tol : float, default=1e-6
        It stops after three iterations that lower the loss by a fraction of at most `tol`.
    nonnegative : {"split", "shift"}, default="split"
        "split" standardises each feature and gives its positive and negative parts a column each,
        as in the paper. "shift" subtracts a view's minimum if that is negative.
    module_threshold : float, default=2.0
        The z-score above which a feature or a sample belongs to a factor's module.

    Attributes
    ----------
    labels_ : Series of shape (n_samples,)
        The clusters. `omicskit.base.Method` lists the other shared attributes.
    modules_ : DataFrame of shape (n_members, 4)
        The members of the modules: factor, view, feature and z-score.
    module_samples_ : DataFrame of shape (n_samples, n_factors)
        Whether each sample belongs to each module.
    loadings_ : dict of {str: DataFrame of shape (n_features, n_factors)}
        Each view's loadings; after a split, those of the positive minus the negative part.
    objective_ : float
        The sum of squared errors, with each view scaled to unit norm.
    view_shares_ : Series of shape (n_views,)
        Each view's fraction of the fitted variance.
    n_iter_ : int
        The number of iterations of the final refinement.

    References
    ----------
    Zhang S., Liu C.-C., Li W., Shen H., Laird P. W. and Zhou X. J. (2012). Discovery of
    multi-dimensional modules by integrative analysis of cancer genomic data. Nucleic Acids
    Research 40:9379.

    Examples
    --------
    >>> import omicskit as ok
    >>> ok.JNMF(n_clusters=3).fit(ok.simulate.clusters()).embedding_.shape[1]
    3
    """

    paper = "Zhang, Liu, Li, Shen, Laird and Zhou (2012), Nucleic Acids Research 40:9379"
    footprint = Footprint(copies=8, matrices=0, view_matrices=0)
    controls = {"nonnegative": ("split", "shift"), "clustering": _CLUSTERINGS}

    nonnegative: Literal["split", "shift"] = "split"
    module_threshold: NonNegativeFloat = 2.0

    def _solve(self, views: Views, candidates: list[int]) -> Iterator[Solution]:
        fit = fit_jnmf(get_arrays(views), candidates, **self._get_options(fit_jnmf))
        is_member = self.module_threshold < _compute_z_scores(fit.scores.T).T
        samples = pd.DataFrame(is_member, views.samples, make_factor_names(is_member.shape[1]))
        modules = _list_module_features(views, fit, self.module_threshold)
        return create_solutions(
            fit, _label_attributes(views, fit, modules_=modules, module_samples_=samples)
        )


@estimator
class INMF(_NMFMethod):
    """Factorise the views with shared scores plus penalised scores of each view (integrative NMF).

    Parameters
    ----------
    n_clusters : int or list of int, optional
        The number of factors and clusters, or candidates for the consensus of runs. By default
        2 to 8.
    outliers : bool, default=False
        Exclude samples that are far from all others from the fit, and label them -1.
    random_state : int or None, default=0
        The seed of every random step.
    n_starts : int, default=200
        The number of random initialisations, of which the best is kept.
    clustering : {"kmeans", "largest"}, default="kmeans"
        "kmeans" clusters the fitted values; "largest" assigns each sample to its largest factor.
    max_iter : int, default=500
        The maximum number of iterations of the final refinement on the full data.
    tol : float, default=1e-6
        It stops after three iterations that lower the loss by a fraction of at most `tol`.
    homogeneity : float, optional
        The penalty, lambda, on the view-specific terms. By default the authors' rule selects it.
    sparsity : float, default=0.0
        The lasso penalty on the loadings, relative to the norm of a typical feature; at most 0.5.

    Attributes
    ----------
    labels_ : Series of shape (n_samples,)
        The clusters. `omicskit.base.Method` lists the other shared attributes.
    homogeneity_ : float
        The penalty used.
    view_factors_ : dict of {str: DataFrame of shape (n_samples, n_factors)}
        The view-specific scores. `view_labels_` cluster their sum with the shared scores.
    loadings_ : dict of {str: DataFrame of shape (n_features, n_factors)}
        Each view's loadings.
    objective_ : float
        The squared errors and penalties, with each view scaled to unit norm.
    view_shares_ : Series of shape (n_views,)
        Each view's fraction of the variance that the shared scores fit.
    n_iter_ : int
        The number of iterations of the final refinement.

    References
    ----------
    Yang Z. and Michailidis G. (2016). A non-negative matrix factorization method for detecting
    modules in heterogeneous omics multi-modal data. Bioinformatics 32:1.

    Examples
    --------
    >>> import omicskit as ok
    >>> ok.INMF(n_clusters=3, homogeneity=0.3).fit(ok.simulate.clusters()).homogeneity_
    0.3
    """

    paper = "Yang and Michailidis (2016), Bioinformatics 32:1"
    abilities = ("feature_selection", "view_labels")
    min_views = 2
    controls = {
        "homogeneity": (None, 0.01, 0.1, 0.3, 1.0, 10.0),
        "sparsity": (0.0, 0.03, 0.1, 0.3),
        "clustering": _CLUSTERINGS,
    }

    homogeneity: PositiveFloat | None = None
    sparsity: Annotated[float, Range(0, 0.5)] = 0.0

    def _solve(self, views: Views, candidates: list[int]) -> Iterator[Solution]:
        fit = fit_inmf(get_arrays(views), candidates, **self._get_options(fit_inmf))
        view_factors = label_view_scores(views, fit.view_scores)
        attributes = _label_attributes(
            views, fit, homogeneity_=float(fit.penalty), view_factors_=view_factors
        )
        return create_solutions(fit, attributes, view_labels=fit.view_labels)


@estimator
class IntNMF(_NMFMethod):
    """Factorise weighted views jointly, and select k by cross-validation (intNMF).

    Parameters
    ----------
    n_clusters : int or list of int, optional
        The number of factors and clusters, or candidates for the cluster prediction index. By
        default 2 to 8.
    outliers : bool, default=False
        Exclude samples that are far from all others from the fit, and label them -1.
    random_state : int or None, default=0
        The seed of every random step.
    n_starts : int, default=30
        The number of random initialisations, of which the best is kept.
    clustering : {"kmeans", "largest"}, default="kmeans"
        "kmeans" clusters the fitted values; "largest" assigns each sample to its largest factor.
    max_iter : int, default=500
        The maximum number of iterations of the final refinement on the full data.
    tol : float, default=1e-6
        It stops after three iterations that lower the loss by a fraction of at most `tol`.
    weights : "balanced", float or dict of {str: float}, default="balanced"
        The weight of each view's squared error, after scaling to a maximum of 1. "balanced" gives
        every view the same total variance.
    n_repeats : int, default=30
        The number of repeats of five-fold cross-validation for the cluster prediction index.

    Attributes
    ----------
    labels_ : Series of shape (n_samples,)
        The clusters. `omicskit.base.Method` lists the other shared attributes.
    weights_ : Series of shape (n_views,)
        The weights used.
    loadings_ : dict of {str: DataFrame of shape (n_features, n_factors)}
        Each view's loadings, on the weighted scale.
    objective_ : float
        The weighted sum of squared errors.
    view_shares_ : Series of shape (n_views,)
        Each view's fraction of the fitted variance.
    n_iter_ : int
        The number of iterations of the final refinement.

    References
    ----------
    Chalise P. and Fridley B. L. (2017). Integrative clustering of multi-level 'omic data based on
    non-negative matrix factorization algorithm. PLOS ONE 12:e0176278.

    Examples
    --------
    >>> import omicskit as ok
    >>> ok.IntNMF(n_clusters=[2, 3, 4]).fit(ok.simulate.clusters()).n_clusters_
    3
    """

    paper = "Chalise and Fridley (2017), PLOS ONE 12:e0176278"
    criterion = "cluster prediction index"
    controls = {"weights": ("balanced", 1.0), "clustering": _CLUSTERINGS}

    weights: Literal["balanced"] | PositiveFloat | Mapping[str, PositiveFloat] = "balanced"
    n_starts: PositiveInt = 30
    n_repeats: PositiveInt = 30

    def _solve(self, views: Views, candidates: list[int]) -> Iterator[Solution]:
        options = self._get_options(fit_intnmf)
        if not isinstance(self.weights, str):
            options["weights"] = broadcast_to_views("weights", self.weights, views)
        fit = fit_intnmf(get_arrays(views), candidates, **options)
        weights = views.label_by_view(fit.view_weights, "weight")
        return create_solutions(fit, _label_attributes(views, fit, weights_=weights))


def _label_attributes(views: Views, fit: NMFFit, **attributes: Any) -> NMFAttributes:
    """Label the attributes that the three methods share, and add `attributes`."""
    net_loadings = [
        np.subtract.reduce(loadings.T.reshape(-1, len(view.features), len(loadings)))
        for view, loadings in zip(views, fit.loadings, strict=True)
    ]
    return NMFAttributes(
        loadings_=label_loadings(views, net_loadings),
        projection_=fit.projection,
        objective_=fit.objective,
        view_shares_=views.label_by_view(fit.view_shares, "share"),
        **attributes,
    )


def _list_module_features(views: Views, fit: NMFFit, threshold: float) -> pd.DataFrame:
    """List the features whose z-score within a factor's loadings exceeds `threshold`."""
    tables = []
    for view, loadings in zip(views, fit.loadings, strict=True):
        z = _compute_z_scores(loadings).reshape(len(loadings), -1, len(view.features)).max(axis=1)
        factors, features = np.nonzero(z > threshold)
        columns = {"factor": factors + 1, "view": view.name, "feature": view.features[features]}
        tables.append(pd.DataFrame({**columns, "z": z[factors, features]}))
    modules = pd.concat(tables).sort_values(["factor", "z"], ascending=[True, False])
    return modules.reset_index(drop=True)


def _compute_z_scores(rows: np.ndarray) -> np.ndarray:
    return normalise_rows(rows - rows.mean(axis=1, keepdims=True)) * np.sqrt(rows.shape[1])
