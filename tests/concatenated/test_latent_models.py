"""LRAcluster and the three iClusters, through their estimators."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from support import (
    compute_ari,
    compute_canonical_correlations,
    load_reference,
    load_reference_facts,
    make_cohort,
)

import omicskit as ok

SELECTING = [ok.ICluster, ok.IClusterPlus, ok.IClusterBayes]
ALL = [ok.LRAcluster, *SELECTING]
# Several tests fit noise, or limit the iterations on purpose.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

COHORT = make_cohort(seed=5, shift=1.5)


def add_views(cohort, **noise):
    views = {name: pd.DataFrame(values, cohort.samples) for name, values in noise.items()}
    return ok.Cohort({**cohort.views, **views}, clinical=cohort.clinical, kinds=cohort.kinds)


def compute_recovery(model, cohort):
    return compute_ari(model.fit(cohort).labels_, cohort.clinical["subtype"])


@pytest.mark.parametrize("name", ["brca", "gbm"])
def test_lracluster_matches_reference(load, name):
    model, facts = ok.LRAcluster(4).fit(load(name)), load_reference_facts("lracluster", name)
    assert (
        compute_canonical_correlations(
            load_reference("lracluster.scores", name), model.embedding_
        ).min()
        > 0.999
    )
    np.testing.assert_allclose(model.singular_values_, facts["singular_values"], rtol=1e-3)
    assert model.explained_variation_[3] == pytest.approx(facts["potential"], rel=1e-3)
    assert compute_ari(model.labels_, load_reference("lracluster.labels", name)) > 0.95


@pytest.mark.parametrize(
    ("model", "run", "name"),
    [
        (ok.ICluster(4, penalty=0.2, standardise=False), "icluster2", "brca"),
        (ok.ICluster(4), "icluster2", "brca"),
        (ok.IClusterPlus(4, penalty=0.03, standardise=False), "iclusterplus", "brca"),
        (ok.IClusterPlus(4, penalty=0.03, standardise=False), "iclusterplus", "gbm"),
        (ok.IClusterBayes(4), "iclusterbayes_standardised", "brca"),
    ],
)
def test_scores_span_reference_subspace(load, model, run, name):
    scores = model.fit(load(name)).embedding_
    assert (
        compute_canonical_correlations(load_reference(f"{run}.scores", name), scores).min() > 0.95
    )


@pytest.mark.parametrize("name", ["brca", "gbm"])
@pytest.mark.parametrize("method", [ok.IClusterPlus, ok.IClusterBayes])
def test_labels_agree_between_seeds(load, method, name):
    first, second = (method(4, random_state=seed).fit_predict(load(name)) for seed in (1, 2))
    assert compute_ari(first, second) >= 0.9


def test_bayes_inclusion_counts_match_reference(brca):
    scores = ok.IClusterBayes(4).fit(brca).feature_scores_
    included = [(scores[view] > 0.5).sum() for view in ("mrna", "methylation", "mirna", "protein")]
    expected = load_reference_facts("iclusterbayes_standardised")[
        "features_with_pp_over_half_per_view"
    ]
    np.testing.assert_allclose(included, expected, rtol=0.05)


@pytest.mark.parametrize(
    ("method", "run"),
    list(zip(ALL, ["lracluster", "icluster2", "iclusterplus", "iclusterbayes"], strict=True)),
)
def test_default_pam50_ari_is_close_to_reference(brca, method, run):
    original = compute_ari(load_reference(f"{run}.labels"), brca.clinical["subtype"])
    assert compute_recovery(method(4), brca) > original - 0.05


@pytest.mark.parametrize("method", ALL)
@pytest.mark.parametrize(("n", "k"), [(70, 2), (130, 3), (200, 5)])
def test_selects_true_k_and_features(method, n, k):
    cohort = make_cohort(n, k, widths=(150, 80), shift=2, seed=n)
    model = method()
    assert compute_recovery(model, cohort) > 0.95 and model.n_clusters_ == k
    assert model.view_shares_.sum() == pytest.approx(1)
    if method in SELECTING:
        assert roc_auc_score(np.arange(150) < 15 * k, model.feature_scores_["a"]) >= 0.95


@pytest.mark.parametrize(
    ("method", "kind"), [(method, kind) for method in ALL for kind in method.kinds[1:]]
)
def test_recovers_clusters_from_each_kind(method, kind):
    rng = np.random.default_rng(1)
    cohort = add_views(
        make_cohort(120, widths=(100,), kinds=(kind,), seed=7),
        high_variance=3 * rng.normal(size=(120, 300)),
        overdispersed=rng.negative_binomial(2, 0.01, size=(120, 100)),
    )
    model = method(3)
    assert compute_recovery(model, cohort) > 0.9
    assert model.view_shares_.idxmax() == "a"
    if method in SELECTING:
        assert roc_auc_score(np.arange(100) < 30, model.feature_scores_["a"]) >= 0.95


@pytest.mark.parametrize("method", ALL)
def test_recovers_narrow_signal_view_with_wide_noise_view(method):
    noise = np.random.default_rng(2).normal(size=(100, 5000))
    assert (
        compute_recovery(
            method(3), add_views(make_cohort(100, widths=(20,), shift=4, seed=8), b=noise)
        )
        > 0.9
    )


@pytest.mark.parametrize("method", [ok.LRAcluster, ok.IClusterPlus, ok.IClusterBayes])
def test_labels_are_invariant_to_sequencing_depth(method):
    cohort = make_cohort(widths=(100,), kinds=("count",), seed=9)
    rng = np.random.default_rng(3)
    deeper = rng.poisson(cohort.views["a"] * rng.choice([2, 40], size=(90, 1)))
    counts = ok.Cohort({"a": pd.DataFrame(deeper, cohort.samples)}, clinical=cohort.clinical)
    assert compute_recovery(method(3), counts) > 0.9


@pytest.mark.parametrize("method", SELECTING)
def test_labels_are_invariant_to_feature_scale(method):
    rescaled = {**COHORT.views, "b": COHORT.views["b"] * np.geomspace(1e-3, 1e3, 40) + 50}
    assert compute_ari(method(3).fit_predict(rescaled), method(3).fit_predict(COHORT)) == 1


@pytest.mark.parametrize("method", ALL)
@pytest.mark.parametrize(("n", "width"), [(6, 1), (6, 30), (40, 1), (40, 2), (60, 200)])
def test_embedding_is_finite_for_noise_of_any_shape(method, n, width):
    rng = np.random.default_rng(n + width)
    values = {
        "continuous": rng.normal(size=(n, width)),
        "binary": np.eye(n, width) + 0.0,
        "count": rng.poisson(0.5, size=(n, width)) + np.eye(n, width) * 1e5,
        "categorical": rng.integers(-1, 2, size=(n, width)),
    }
    for kind in method.kinds:
        cohort = ok.Cohort({"a": pd.DataFrame(values[kind])}, kinds={"a": kind})
        for k in (3, [2, 3]):
            assert np.isfinite(method(k).fit(cohort).embedding_.to_numpy()).all()


@pytest.mark.parametrize(
    ("method", "parameters"),
    [
        (ok.LRAcluster, {"rank": 4}),
        (ok.LRAcluster, {"balance": True}),
        (ok.ICluster, {"penalty": 1}),
        (ok.ICluster, {"standardise": False}),
        (ok.IClusterPlus, {"penalty": {"a": 0.01, "b": 0.3, "c": 0.3}}),
        (ok.IClusterPlus, {"standardise": False}),
        (ok.IClusterBayes, {"prior_inclusion": 0.9}),
        (ok.IClusterBayes, {"standardise": False}),
        *[(method, {"max_iter": 1}) for method in SELECTING],
        *[(method, {"tol": 0.5}) for method in SELECTING],
    ],
)
def test_each_parameter_changes_embedding(method, parameters):
    default, changed = (method(3, **options).fit(COHORT).embedding_ for options in ({}, parameters))
    assert not default.equals(changed)


@pytest.mark.parametrize("method", ALL)
def test_more_starts_lower_inertia(method):
    def compute_inertia(model):
        scores = model.fit(COHORT).embedding_
        return ((scores - scores.groupby(model.labels_).transform("mean")) ** 2).sum().sum()

    assert compute_inertia(method(8, n_starts=100)) < compute_inertia(method(8, n_starts=1))


def test_larger_penalty_selects_fewer_features():
    for method, penalties in [(ok.ICluster, (0, 10, 25)), (ok.IClusterPlus, (0, 0.1, 0.25))]:
        fits = [method(3, penalty=penalty).fit(COHORT) for penalty in penalties]
        counts = [(fit.feature_scores_["a"] > 0).sum() for fit in fits]
        assert counts[0] == 60 > counts[1] > counts[2] >= 12


@pytest.mark.parametrize("penalty", ["auto", None])
def test_bic_removes_noise_view(penalty):
    noise = np.random.default_rng(4).normal(size=(90, 200))
    model = ok.IClusterPlus(3, penalty=penalty).fit(add_views(make_cohort(seed=10), noise=noise))
    assert (model.feature_scores_["noise"] > 0).mean() < 0.05
    assert model.penalties_.idxmax() == "noise"
    assert (model.penalties_["a"] == 0.03) == (penalty == "auto")


def test_elbow_selects_true_rank():
    model = ok.LRAcluster().fit(make_cohort(k=4, kinds=("continuous", "binary", "count"), seed=11))
    assert model.rank_ == 3 and model.explained_variation_.is_monotonic_increasing
    assert list(model.explained_variation_.index) == list(range(1, 11))


def test_categorical_loadings_are_named_by_level():
    cohort = make_cohort(widths=(30,), kinds=("categorical",))
    loadings = ok.IClusterPlus(3).fit(cohort).loadings_["a"]
    assert list(loadings.loc["G0000"].index) == [-1, 0, 1]


def test_proportion_of_deviance_is_small_for_separate_clusters():
    separated, overlapping = (
        ok.ICluster(3, penalty=0).fit(make_cohort(shift=shift)) for shift in (5, 0.5)
    )
    assert separated.proportion_of_deviance_ < 0.02 < overlapping.proportion_of_deviance_


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ok.LRAcluster(3, rank=0), "rank is 0"),
        (ok.LRAcluster(3, rank=2.5), "an integer"),
        (ok.LRAcluster(3, balance="yes"), "balance"),
        (ok.ICluster(3, penalty=-1), "at least 0"),
        (ok.ICluster(3, penalty="bic"), "must be a number"),
        (ok.ICluster(3, penalty=1e4), "every loading to zero"),
        (ok.ICluster(3, n_splits=0), "n_splits"),
        (ok.IClusterPlus(3, penalty={"a": 0.1}), "a, b, c"),
        (ok.IClusterPlus(3, penalty=2), "every loading to zero"),
        (ok.IClusterBayes(3, prior_inclusion=0), "prior_inclusion"),
        (ok.IClusterBayes(3, max_iter=0), "max_iter"),
    ],
)
def test_invalid_parameter_raises_input_error(model, message):
    with pytest.raises(ok.InputError, match=message):
        model.fit(COHORT)
