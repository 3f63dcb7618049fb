"""`transform` on every factor method."""

import functools
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from support import compute_canonical_correlations, make_cohort

import omicskit as ok

METHODS = {name: method for name, method in ok.METHODS.items() if hasattr(method, "transform")}
COHORT = make_cohort(n=150, seed=3)
TRAIN, TEST = COHORT.subset(COHORT.samples[:100]), COHORT.subset(COHORT.samples[100:])


@functools.cache
def fit_model(name):
    options = {"n_factors": 2} if name == "mofa" else {}
    return METHODS[name](3, **options).fit(TRAIN)


def compute_relative_error(actual, expected):
    difference = actual.loc[expected.index].to_numpy() - expected.to_numpy()
    return np.linalg.norm(difference) / np.linalg.norm(expected - expected.mean())


def test_every_method_with_loadings_has_transform():
    assert set(METHODS) == {
        *("icluster", "iclusterplus", "iclusterbayes", "mofa", "mocluster", "mcia"),
        *("lracluster", "jive", "jnmf", "inmf", "intnmf"),
    }


@pytest.mark.parametrize("name", METHODS)
def test_transform_reproduces_embedding(name):
    model = fit_model(name)
    scores = model.transform(TRAIN)
    assert list(scores) == [f"factor {index + 1}" for index in range(model.embedding_.shape[1])]
    assert compute_relative_error(scores, model.embedding_) < 0.01


@pytest.mark.parametrize(
    "model",
    [
        ok.MoCluster(4, keep=0.1),
        ok.MCIA(4),
        ok.JIVE(4, joint_rank=3, individual_ranks=5),
        ok.ICluster(4, penalty=20),
        ok.IClusterBayes(4),
        ok.MOFA(4),
        ok.INMF(4, homogeneity=0.1, n_starts=5),
    ],
    ids=lambda model: type(model).__name__,
)
def test_transform_reproduces_embedding_on_brca(model, brca):
    assert compute_relative_error(model.fit(brca).transform(brca), model.embedding_) < 0.05


@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, kind) for name, method in METHODS.items() for kind in method.kinds[1:]],
)
def test_transform_reproduces_embedding_for_each_kind(name, kind):
    cohort = make_cohort(widths=(80, 20), kinds=(kind, "continuous"), seed=4)
    model = METHODS[name](3).fit(cohort)
    assert compute_relative_error(model.transform(cohort), model.embedding_) < 0.05


@pytest.mark.parametrize("name", METHODS)
def test_new_samples_are_nearest_to_centroid_of_their_subtype(name):
    model, subtypes = fit_model(name), COHORT.clinical["subtype"]
    centroids = model.embedding_.groupby(subtypes).mean()
    incomplete = {"a": TEST.views["a"].iloc[:, 5:].copy()}
    incomplete["a"].iloc[::2, ::7] = np.nan
    for data in (TEST, incomplete):
        scores = model.transform(data)
        distances = np.linalg.norm(scores.to_numpy()[:, None] - centroids.to_numpy(), axis=2)
        assert np.mean(centroids.index[distances.argmin(axis=1)] == subtypes[scores.index]) > 0.9


@pytest.mark.parametrize("name", METHODS)
def test_scores_do_not_depend_on_other_samples_or_order(name):
    model = pickle.loads(pickle.dumps(fit_model(name)))
    mixed = {view: table.iloc[::-1, ::-1] for view, table in TEST.views.items()}
    mixed["b"] = mixed["b"].iloc[:25]
    single = {view: table.iloc[-1:] for view, table in TEST.views.items()}
    expected = model.transform(single)
    pd.testing.assert_frame_equal(model.transform(mixed).loc[expected.index], expected, atol=1e-4)


def test_transform_applies_fitted_preparation():
    raw = make_cohort(n=120, widths=(80, 40), kinds=("count", "continuous"))
    model = ok.MoCluster(3).fit(ok.prepare(raw))
    assert compute_canonical_correlations(model.embedding_, model.transform(raw)).min() > 0.999


def test_transform_rejects_unfitted_model_and_unknown_views():
    with pytest.raises(NotFittedError):
        ok.MOFA(3).transform(TEST)
    with pytest.raises(ok.InputError, match="other"):
        fit_model("mofa").transform({"other": TEST.views["a"]})
