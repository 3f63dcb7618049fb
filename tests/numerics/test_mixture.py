import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from omicskit.numerics.gaussian_mixture import fit_gaussian_mixture

RNG = np.random.default_rng(0)
TRUTH = np.repeat([0, 1, 2], [60, 90, 150])
POINTS = (RNG.normal(size=(300, 4)) + 6 * np.eye(4)[TRUTH]) * [1, 2, 1.5, 0.1] + 100


def test_likelihood_and_bic_match_scikit_learn():
    actual = fit_gaussian_mixture(POINTS, 3)
    expected = GaussianMixture(3, covariance_type="diag", n_init=3, random_state=0).fit(POINTS)
    assert actual.log_likelihood == pytest.approx(300 * expected.score(POINTS), abs=0.05)
    assert actual.bic == pytest.approx(expected.bic(POINTS), abs=0.1)
    assert adjusted_rand_score(actual.labels, TRUTH) == 1


def test_bic_is_lowest_at_true_k():
    assert np.argmin([fit_gaussian_mixture(POINTS, k).bic for k in range(1, 7)]) == 2


def test_mixture_accepts_fewer_distinct_points_than_components():
    mixture = fit_gaussian_mixture(np.eye(4)[TRUTH], 5)
    assert np.isfinite(mixture.bic) and adjusted_rand_score(mixture.labels, TRUTH) == 1


def test_mixture_reports_convergence():
    converged, truncated = (fit_gaussian_mixture(POINTS, 3, max_iter=n) for n in (100, 1))
    assert converged.converged and 1 < converged.n_iter < 100
    assert not truncated.converged and truncated.n_iter == 1
