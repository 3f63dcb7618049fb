"""The likelihoods and the steps of EM, against independent solutions of the same problems."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit, softmax
from sklearn.decomposition import FactorAnalysis
from sklearn.linear_model import Lasso, LogisticRegression, PoissonRegressor
from support import (
    compute_canonical_correlations,
    load_reference,
    load_reference_facts,
    make_cohort,
)

import omicskit as ok
from omicskit.concatenated._icluster import em
from omicskit.concatenated._icluster.regressions import create_regression
from omicskit.concatenated._weighted_regression import Scores
from omicskit.concatenated.icluster_bayes import SpikeAndSlabModel
from omicskit.numerics.likelihoods import Bernoulli, Gaussian, Multinomial, Poisson

N_SAMPLES = 200


def draw_orthonormal_scores(rng, rank=2):
    draws = rng.normal(size=(N_SAMPLES, rank))
    return Scores(
        np.linalg.qr(draws - draws.mean(axis=0))[0] * np.sqrt(N_SAMPLES), np.zeros((rank, rank))
    )


def fit_lasso_loadings(likelihood, scores, threshold):
    regression = create_regression(likelihood, scores.mean.shape[1])
    em.run_m_step(
        [regression], scores, lambda each: each.set_loadings(each.solve_lasso(threshold)), 80
    )
    return regression.loadings


def test_deviance_equals_twice_log_likelihood_ratio():
    rng = np.random.default_rng(0)
    predictor = rng.normal(size=(30, 6)).astype(np.float32)
    binary, counts = rng.integers(2, size=(30, 6)), rng.poisson(2, size=(30, 6))
    levels = np.eye(3)[rng.integers(3, size=(30, 2))]
    probabilities = softmax(predictor.reshape(30, 2, 3).astype(float), axis=2)
    saturated = stats.poisson.logpmf(counts, counts)
    for likelihood, log_ratio in [
        (Gaussian(binary), stats.norm.logpdf(binary, predictor) - stats.norm.logpdf(0)),
        (Bernoulli(binary), stats.bernoulli.logpmf(binary, expit(predictor))),
        (Poisson(counts), stats.poisson.logpmf(counts, np.exp(predictor)) - saturated),
        (
            Multinomial(levels.reshape(30, 6), np.repeat([0, 1], 3)),
            stats.multinomial.logpmf(levels, 1, probabilities),
        ),
    ]:
        deviance = likelihood.sum_by_feature(
            likelihood.compute_deviance(likelihood.compute_mean(predictor))
        )
        np.testing.assert_allclose(deviance, -2 * log_ratio.sum(axis=0), rtol=1e-4)


def test_loadings_match_scikit_learn_regressions():
    rng = np.random.default_rng(1)
    scores = draw_orthonormal_scores(rng)
    predictor = scores.mean @ [[1.0], [0.05]]

    values = predictor + rng.normal(size=(N_SAMPLES, 1))
    expected = Lasso(alpha=0.1).fit(scores.mean, values[:, 0]).coef_
    actual = fit_lasso_loadings(Gaussian(values - values.mean()), scores, 0.1 * N_SAMPLES)
    np.testing.assert_allclose(actual[:, 0], expected, atol=1e-4)

    binary = rng.random((N_SAMPLES, 1)) < expit(predictor - 2)
    logistic = LogisticRegression(l1_ratio=1, alpha=4, solver="saga", tol=1e-8, random_state=0)
    expected = logistic.fit(scores.mean, binary[:, 0]).coef_[0]
    np.testing.assert_allclose(
        fit_lasso_loadings(Bernoulli(binary), scores, 4)[:, 0], expected, atol=1e-3
    )

    levels = (predictor * [1, 0, -1] + rng.gumbel(size=(N_SAMPLES, 3))).argmax(axis=1)
    actual = fit_lasso_loadings(Multinomial(np.eye(3)[levels], np.zeros(3, int)), scores, 4)
    np.testing.assert_allclose(actual.T, logistic.fit(scores.mean, levels).coef_, atol=5e-3)

    counts = rng.poisson(np.exp(3 + predictor))
    expected = PoissonRegressor(alpha=0, tol=1e-8).fit(scores.mean, counts[:, 0]).coef_
    np.testing.assert_allclose(
        fit_lasso_loadings(Poisson(counts), scores, 0)[:, 0], expected, atol=1e-3
    )


def test_unpenalised_icluster_matches_factor_analysis():
    cohort = make_cohort(widths=(40,), shift=2)
    table = cohort.views["a"] * np.linspace(0.5, 3, 40)
    model = ok.ICluster(3, penalty=0, standardise=False, tol=1e-6).fit({"a": table})
    expected = FactorAnalysis(2, tol=1e-8, svd_method="lapack").fit(table)
    np.testing.assert_allclose(model.noise_variances_["a"], expected.noise_variance_, rtol=1e-2)
    loadings = model.loadings_["a"].to_numpy()
    shared = expected.components_.T @ expected.components_
    np.testing.assert_allclose(loadings @ loadings.T, shared, atol=0.02)


def test_iclusterplus_bic_is_below_reference(brca):
    lasso = Lasso(alpha=0.03)

    def compute_bic(scores):
        scores = scores.loc[brca.samples]
        scores, total = (scores - scores.mean()) / scores.std(ddof=0), 0
        for table in brca.views.values():
            nonzero_counts = (lasso.fit(scores, table).coef_ != 0).sum(axis=1)
            squares = ((table - lasso.predict(scores)) ** 2).sum()
            noise = squares / (len(table) - 1 - nonzero_counts)
            total += np.sum(
                len(table) * np.log(noise) + squares / noise + nonzero_counts * np.log(table.size)
            )
        return total

    original = load_reference_facts("iclusterplus")["BIC"]
    assert compute_bic(load_reference("iclusterplus.scores")) == pytest.approx(original, rel=1e-4)
    assert (
        compute_bic(ok.IClusterPlus(4, penalty=0.03, standardise=False).fit(brca).embedding_)
        < original
    )


def run_gibbs_sampler(data, scores, rng, draws=1500):
    """Sample iClusterBayes's Gaussian model; return inclusion probabilities and E[ZZ']."""
    (n, width), rank = data.shape, scores.shape[1]
    noise, included, products = np.ones(width), np.zeros(width), np.zeros((n, n))
    for _ in range(draws):
        covariances = np.linalg.inv(scores.T @ scores / noise[:, None, None] + np.eye(rank))
        linear = data.T @ scores / noise[:, None]
        means = np.einsum("jde,je->jd", covariances, linear)
        odds = logit(0.1) + ((means * linear).sum(axis=1) + np.linalg.slogdet(covariances)[1]) / 2
        jitter = np.linalg.cholesky(covariances) @ rng.normal(size=(width, rank, 1))
        loadings = (means + jitter[:, :, 0]) * (rng.random(width) < expit(odds))[:, None]
        noise = (1 + ((data - scores @ loadings.T) ** 2).sum(axis=0) / 2) / rng.gamma(
            1 + n / 2, 1, width
        )
        covariance = np.linalg.inv(loadings.T / noise @ loadings + np.eye(rank))
        centre = data / noise @ loadings @ covariance
        scores = centre + rng.normal(size=(n, rank)) @ np.linalg.cholesky(covariance).T
        included, products = included + expit(odds), products + centre @ centre.T
    return included / draws, products / draws


def test_variational_bayes_matches_gibbs_sampler():
    cohort = make_cohort(150, widths=(60,), shift=1.5, seed=3)
    table = cohort.views["a"]
    model = ok.IClusterBayes(3).fit(cohort)
    rng = np.random.default_rng(0)
    data = ((table - table.mean()) / table.std()).to_numpy()
    included, products = run_gibbs_sampler(data, rng.normal(size=(150, 2)), rng)
    assert np.abs(model.feature_scores_["a"] - included).mean() < 0.02
    sampled = model.embedding_ * 0 + np.linalg.eigh(products)[1][:, -2:]
    assert compute_canonical_correlations(model.embedding_, sampled).min() > 0.99


@pytest.mark.parametrize("slope", [0.0, 0.6, 1.2])
def test_binary_bayes_factor_matches_quadrature(slope):
    rng = np.random.default_rng(2)
    scores = draw_orthonormal_scores(rng, rank=1)
    binary = rng.random((N_SAMPLES, 1)) < expit(slope * scores.mean - 1)
    model = SpikeAndSlabModel([Bernoulli(binary)], scores, np.array([1e-3]))
    em.run_m_step(model.regressions, scores, model.update_loadings, 10)
    actual = logit(model.inclusion[model.regressions[0]][0]) - logit(1e-3)
    intercepts, slopes = np.linspace(-3, 1, 81), np.linspace(-3, 3, 121)
    probabilities = expit(intercepts[:, None, None] + slopes[:, None] * scores.mean[:, 0])
    likelihood = np.where(binary[:, 0], probabilities, 1 - probabilities).prod(axis=2).sum(axis=0)
    exact = np.log(np.trapezoid(likelihood * stats.norm.pdf(slopes), slopes) / likelihood[60])
    assert actual == pytest.approx(exact, abs=0.3)
