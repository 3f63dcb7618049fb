"""MOFA: its updates against independent solutions, and recovery of a known factor model."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from support import compute_ari, compute_canonical_correlations, make_cohort

import omicskit as ok
from omicskit.concatenated._mofa import inference
from omicskit.concatenated._mofa.observations import (
    CompleteGaussianObservations,
    Observations,
    ViewParameters,
    create_observations,
)
from omicskit.concatenated._mofa.spike_and_slab import SparseLoadings
from omicskit.concatenated._weighted_regression import Scores

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning:omicskit", "error::sklearn.exceptions.ConvergenceWarning"
)

# Views x factors: the first factor is shared by all views, the second by two, the third by one.
ACTIVITY = np.array([[1, 1, 0], [1, 1, 0], [1, 0, 1]])


def simulate_factor_model(kinds=("continuous",) * 3, n_samples=200, seed=0):
    """Return the views, the factors, and each view's loadings, of which 30% are non-zero."""
    rng = np.random.default_rng(seed)
    samples = [f"S{index:03}" for index in range(n_samples)]
    factors, views, loadings = rng.normal(size=(n_samples, 3)), {}, {}
    for name, kind, is_active in zip("abc", kinds, ACTIVITY, strict=True):
        magnitudes = rng.uniform(0.7, 1.3, (120, 3)) * rng.choice([-1, 1], (120, 3))
        loadings[name] = magnitudes * (rng.random((120, 3)) < 0.3) * is_active
        predictor = factors @ loadings[name].T
        values = {
            "continuous": predictor + rng.normal(size=predictor.shape) + 5,
            "binary": rng.random(predictor.shape) < expit(2 * predictor - 1),
            "count": rng.poisson(np.exp(2 + predictor / 3) * rng.uniform(0.3, 3, (n_samples, 1))),
        }[kind]
        views[name] = pd.DataFrame(values + 0.0, samples, [f"G{index:03}" for index in range(120)])
    return views, pd.DataFrame(factors, samples), loadings


def match_factors(model, factors):
    """Return the fitted factor that is most correlated with each true one, and the correlation."""
    scores = model.embedding_.loc[factors.index].to_numpy()
    unit = scores / np.maximum(np.linalg.norm(scores, axis=0), 1e-9)
    correlations = np.abs(stats.zscore(factors).T @ unit) / np.sqrt(len(factors))
    return np.argmax(correlations, axis=1), np.max(correlations, axis=1)


def create_parameters(kind, n_factors, n_features):
    loadings = SparseLoadings(n_factors, n_features)
    return ViewParameters(kind, loadings, np.zeros(n_features), np.ones(n_features))


@pytest.mark.parametrize(
    "kinds",
    [("continuous",) * 3, ("binary",) * 3, ("count",) * 3, ("continuous", "count", "binary")],
    ids="-".join,
)
def test_recovers_factors_activity_and_sparsity(kinds):
    views, factors, loadings = simulate_factor_model(kinds)
    model = ok.MOFA(2, n_factors=6).fit(
        ok.Cohort(views, kinds=dict(zip("abc", kinds, strict=True)))
    )
    indices, correlations = match_factors(model, factors)
    assert sorted(indices) == [0, 1, 2] and correlations.min() > 0.9
    explained = model.variance_explained_
    assert explained.shape == (6, 3) and explained.sum(axis=1).is_monotonic_decreasing
    assert np.array_equal(explained.iloc[indices].T > 0.01, ACTIVITY)
    assert explained.iloc[3:].max(axis=None) < 0.01
    inclusion = model.inclusion_probabilities_["a"].iloc[:, indices[0]]
    assert roc_auc_score(loadings["a"][:, 0] != 0, inclusion) > 0.97


def test_missing_values_and_absent_views_are_ignored():
    views, factors, _ = simulate_factor_model(("continuous", "binary", "count"))
    rng = np.random.default_rng(1)
    views = {name: table.mask(rng.random(table.shape) < 0.3) for name, table in views.items()}
    views["a"], views["b"] = views["a"].iloc[60:], views["b"].iloc[:140]
    cohort = ok.Cohort(views, kinds={"b": "binary", "c": "count"})
    model = ok.MOFA(2, n_factors=5).fit(cohort)
    assert match_factors(model, factors)[1].min() > 0.9
    np.testing.assert_allclose(model.transform(cohort), model.embedding_, atol=0.1)


def test_variance_explained_matches_definition():
    views = simulate_factor_model()[0]
    views["b"] = 1000 * views["b"]
    model = ok.MOFA(2, n_factors=4).fit(views)
    for name, table in views.items():
        centred = (table - table.mean()).to_numpy()
        scores, loadings = model.embedding_.to_numpy(), model.loadings_[name].to_numpy()
        fitted = [*(np.outer(z, w) for z, w in zip(scores.T, loadings.T, strict=True))]
        expected = [
            1 - np.sum((centred - x) ** 2) / np.sum(centred**2) for x in [*fitted, sum(fitted)]
        ]
        actual = [*model.variance_explained_[name], model.total_variance_explained_[name]]
        np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["continuous", "binary"])
def test_coordinate_updates_never_decrease_elbo(kind):
    rng = np.random.default_rng(2)
    values = simulate_factor_model((kind,) * 3, n_samples=60)[0]["a"].to_numpy(copy=True)
    values[rng.random(values.shape) < 0.2] = np.nan
    values -= np.nanmean(values, axis=0) * (kind == "continuous")
    complete = rng.normal(size=(40, 10))
    observations = [
        create_observations(values, create_parameters(kind, 3, 120)),
        create_observations(
            complete - complete.mean(axis=0), create_parameters("continuous", 3, 10)
        ),
    ]
    rows, elbos = [np.arange(60), np.arange(20, 60)], []
    scores = Scores(rng.normal(size=(60, 3)), np.eye(3))
    for _ in range(60):
        view_terms = inference.update_views(observations, rows, scores)
        elbos.append(view_terms - inference.compute_score_divergences(scores).sum())
        scores = inference.update_scores(observations, rows, 60)
    assert np.diff(elbos).min() > -1e-2 and elbos[-1] > elbos[0] + 100


def test_single_factor_inclusion_matches_exact_posterior():
    rng = np.random.default_rng(3)
    factor = stats.zscore(rng.normal(size=(30, 1)))
    values = factor * np.linspace(0, 1, 8) + rng.normal(size=(30, 8))
    values -= values.mean(axis=0)
    view = create_observations(values, create_parameters("continuous", 1, 8))
    loadings = view.parameters.loadings
    loadings.update_posterior(view.compute_statistics(Scores(factor, np.zeros((1, 1)))), np.ones(8))
    spike = stats.multivariate_normal(cov=np.eye(30)).logpdf(values.T)
    slab = stats.multivariate_normal(cov=np.eye(30) + factor @ factor.T).logpdf(values.T)
    np.testing.assert_allclose(loadings.inclusion[0], expit(slab - spike), atol=1e-5)


def test_complete_and_masked_gaussian_updates_agree():
    rng = np.random.default_rng(4)
    values, initial = stats.zscore(rng.normal(size=(40, 15))), rng.normal(size=(40, 3))
    results = []
    for view_class in (CompleteGaussianObservations, Observations):
        view = view_class(values, create_parameters("continuous", 3, 15))
        scores = Scores(initial, 0.1 * np.eye(3))
        results.append(inference.maximise_elbo([view], [np.arange(40)], scores, 5, 0))
    np.testing.assert_allclose(results[0][0].mean, results[1][0].mean, atol=1e-4)
    np.testing.assert_allclose(results[0][1], results[1][1], rtol=1e-5)


def test_noise_has_no_active_factor_and_is_reported():
    model = ok.MOFA(3).fit(make_cohort(shift=0))
    assert model.variance_explained_.max(axis=None) < 0.01
    assert np.isfinite(model.embedding_.to_numpy()).all()
    assert any("no factor explains" in note for note in model.notes_)


def test_recovers_narrow_signal_view_with_wide_noise_view():
    cohort = make_cohort(widths=(20,), shift=4, seed=24)
    noise = pd.DataFrame(np.random.default_rng(7).normal(size=(90, 5000)), cohort.samples)
    model = ok.MOFA(3).fit({**cohort.views, "noise": noise})
    assert compute_ari(model.labels_, cohort.clinical["subtype"]) > 0.9
    assert model.view_shares_["a"] > 0.9


def test_factors_are_invariant_to_view_scale():
    views = simulate_factor_model()[0]
    rescaled = {"a": views["a"] * 1e9, "b": views["b"] * 1e-9, "c": views["c"]}
    first, second = (ok.MOFA(2, n_factors=3).fit(data).embedding_ for data in (views, rescaled))
    np.testing.assert_allclose(first, second, atol=1e-2)


@pytest.mark.parametrize("kind", ok.MOFA.kinds)
@pytest.mark.parametrize(("n_samples", "width"), [(6, 1), (6, 30), (40, 1), (40, 2), (60, 200)])
def test_embedding_is_finite_for_noise_of_any_shape(kind, n_samples, width):
    rng, shape = np.random.default_rng(n_samples + width), (n_samples, width)
    values = {
        "continuous": rng.normal(size=shape),
        "binary": np.eye(*shape),
        "count": rng.poisson(0.5, size=shape) + np.eye(*shape) * 1e5,
    }[kind]
    cohort = ok.Cohort({"a": pd.DataFrame(values)}, kinds={"a": kind})
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = ok.MOFA([2, 3], max_iter=200).fit(cohort)
    assert np.isfinite(model.embedding_.to_numpy()).all()


def test_rejects_more_factors_than_rank():
    with pytest.raises(ok.InputError, match="n_factors is 90, but must be from 1 to 89"):
        ok.MOFA(3, n_factors=90).fit(make_cohort())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["brca", "gbm"])
def test_factors_match_mofapy2(load, name):
    peer = pytest.importorskip("mofapy2.run.entry_point").entry_point()
    cohort = load(name)
    likelihoods = {"continuous": "gaussian", "binary": "bernoulli"}
    peer.set_data_matrix(
        [[table.loc[cohort.samples].to_numpy(float)] for table in cohort.views.values()],
        likelihoods=[likelihoods[cohort.kinds[view]] for view in cohort.views],
    )
    peer.set_model_options(factors=10)
    peer.set_train_options(seed=1)
    peer.build()
    peer.run()
    expected = pd.DataFrame(peer.model.nodes["Z"].getExpectation(), cohort.samples)
    actual = ok.MOFA(4, n_factors=10).fit(cohort).embedding_
    assert compute_canonical_correlations(actual, expected).min() > 0.95
