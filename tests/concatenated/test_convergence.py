"""The iteration limits of the concatenated methods, and their functions on arrays."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from support import make_cohort

import omicskit as ok
from omicskit.base import estimator
from omicskit.concatenated import (
    icluster,
    icluster_bayes,
    icluster_plus,
    iskmeans,
    jive,
    lracluster,
    mcia,
    mocluster,
    mofa,
    nmf,
)

ITERATIVE_MODELS = [
    ok.ICluster(3, penalty=1),
    ok.IClusterPlus(3),
    ok.IClusterBayes(3),
    ok.MOFA(3),
    ok.MoCluster(3, keep=0.3),
    ok.LRAcluster(3),
    ok.JIVE(3, joint_rank=2, individual_ranks=2),
    ok.JNMF(3, n_starts=2),
    ok.INMF(3, n_starts=2, homogeneity=1),
    ok.IntNMF(3, n_starts=2),
    ok.ISKMeans(3, gamma=0.2),
]
FUNCTIONS = {
    ok.ICluster: icluster.fit_icluster,
    ok.IClusterPlus: icluster_plus.fit_icluster_plus,
    ok.IClusterBayes: icluster_bayes.fit_icluster_bayes,
    ok.MOFA: mofa.fit_mofa,
    ok.MoCluster: mocluster.fit_mocluster,
    ok.MCIA: mcia.fit_mcia,
    ok.LRAcluster: lracluster.fit_lracluster,
    ok.JIVE: jive.fit_jive,
    ok.JNMF: nmf.fit_jnmf,
    ok.INMF: nmf.fit_inmf,
    ok.IntNMF: nmf.fit_intnmf,
    ok.ISKMeans: iskmeans.fit_iskmeans,
}


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("model", ITERATIVE_MODELS, ids=lambda model: type(model).__name__)
def test_warns_only_when_max_iter_is_reached(model):
    kind = "binary" if isinstance(model, ok.LRAcluster) else "continuous"
    cohort = make_cohort(widths=(200, 40), kinds=(kind, "continuous"), shift=1)
    assert 1 < model.fit(cohort).n_iter_ < model.max_iter and model.converged_
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        limited = clone(model).set_params(max_iter=1).fit(cohort)
    assert limited.n_iter_ == 1 and not limited.converged_


@pytest.mark.parametrize("method", FUNCTIONS, ids=lambda method: method.__name__)
def test_function_on_arrays_matches_estimator(method):
    cohort = make_cohort(n=60, widths=(30, 20), shift=2)
    arrays = [table.to_numpy(copy=True) for table in cohort.views.values()]
    model, fit = method(3).fit(cohort), FUNCTIONS[method](arrays, 3)
    np.testing.assert_allclose(fit.scores, model.embedding_, atol=1e-3)
    assert adjusted_rand_score(fit.labels, model.labels_) == 1
    assert all(map(np.array_equal, arrays, cohort.views.values(), strict=True))
    defaults = FUNCTIONS[method].__kwdefaults__
    shared = defaults.keys() & model.get_params().keys() - {"groups"}
    assert {name: defaults[name] for name in shared} == {
        name: getattr(model, name) for name in shared
    }


def test_subclass_may_add_parameters():
    @estimator
    class Subclass(ok.MoCluster):
        unused: int = 1

    assert Subclass(3).fit(make_cohort()).n_clusters_ == 3
