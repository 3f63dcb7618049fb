"""The numerical routines of `validate`, against references and manual calculations."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge as ReferenceRidge

from omicskit.numerics.outliers import ISOLATION_THRESHOLD, compute_isolation_scores
from omicskit.validate._density_gap import count_pair_windows, get_end_and_middle_counts
from omicskit.validate._discriminant import Discriminant
from omicskit.validate._graph_metrics import compute_modularity, compute_pair_accuracies
from omicskit.validate._ridge import Ridge
from omicskit.validate._rotation_test import _complete_basis
from omicskit.validate._scaling import compute_redundancy_weights


def test_ridge_matches_refitting_without_each_sample():
    rng = np.random.default_rng(0)
    points, new, labels = rng.normal(2, size=(20, 8)), rng.normal(size=(4, 8)), np.arange(20) % 3
    targets, ridge = np.eye(3)[labels], Ridge(points @ points.T)
    reference = ReferenceRidge(alpha=points.var(axis=0).sum())
    expected = [
        reference.fit(np.delete(points, i, 0), np.delete(targets, i, 0)).predict(points[[i]])[0]
        for i in range(20)
    ]
    np.testing.assert_allclose(ridge.predict_left_out(labels, 3).T, expected, atol=1e-6)
    predicted = ridge.predict_indicators(
        labels, 3, new @ points.T @ ridge.compute_dual_weights(labels, 3)
    ).T
    np.testing.assert_allclose(predicted, reference.fit(points, targets).predict(new), atol=1e-6)


def test_window_counts_match_manual_counts():
    positions = np.array([-0.4, -0.1, 0, 0.2, 0.3, 0.6, 0.9, 1.2, 1.3])
    scores = -0.5 * (positions[:, None] - [0, 1]) ** 2
    end, middle = get_end_and_middle_counts(count_pair_windows(scores[None], 1 - np.eye(2)[None]))
    assert (end.item(), middle.item()) == (2, 2)


def test_modularity_is_one_for_unbalanced_perfect_partition():
    neighbours = np.array([[1], [0], [3], [4], [5], [2]])
    labels = np.array([0, 0, 1, 1, 1, 1])
    assert compute_modularity(neighbours, labels) == pytest.approx(1)
    assert compute_pair_accuracies(neighbours, labels, 2) == pytest.approx(1)
    assert compute_modularity(neighbours, np.arange(6) % 2) == pytest.approx(-1)


@pytest.mark.parametrize("width", [5, 50, 1000])
def test_isolation_spares_diffuse_and_rare_clusters(width):
    rng = np.random.default_rng(width)
    groups = [
        rng.normal(*shape, (n, width)) for n, shape in {150: (0, 1), 42: (9, 2), 8: (-6, 1)}.items()
    ]
    scores = compute_isolation_scores(np.vstack([*groups, rng.normal(0, 30, (1, width))]))
    assert scores[-1] > ISOLATION_THRESHOLD and np.mean(scores[:-1] > ISOLATION_THRESHOLD) <= 0.02


def test_discriminant_distances_are_regularised_mahalanobis_distances():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=50)
    predicted = rng.normal(size=(4, 50)) + np.eye(4)[:, labels]
    centroids = np.array([predicted[:, labels == label].mean(axis=1) for label in range(4)])
    scatter = np.cov(predicted - centroids[labels].T, bias=True)
    scatter += (0.01 * scatter.trace() / 4 + 1e-6) * np.eye(4)
    differences = centroids[:, None] - centroids
    expected = np.einsum("abi,ij,abj->ab", differences, np.linalg.inv(scatter), differences)
    actual = Discriminant.fit(predicted, labels).compute_squared_distances()
    np.testing.assert_allclose(actual, expected, atol=1e-10)


def test_refinement_corrects_labels_and_returns_their_predictions():
    rng = np.random.default_rng(0)
    expected = np.arange(60) % 3
    points = rng.normal(size=(60, 30)) + 3 * rng.normal(size=(3, 30))[expected]
    ridge = Ridge(points @ points.T)
    initial = np.where(np.arange(60) < 9, (expected + 1) % 3, expected)
    labels, predicted = ridge.refine_labels(initial, 3, max_iter=10)
    np.testing.assert_array_equal(labels, expected)
    np.testing.assert_allclose(predicted, ridge.predict_left_out(expected, 3), atol=1e-10)


def test_identical_features_together_have_weight_one():
    values = np.random.default_rng(0).normal(size=(150, 100))
    weights = compute_redundancy_weights(np.hstack([values, np.tile(values[:, :1], 249)]))
    assert weights[0] + weights[100:].sum() == pytest.approx(1, abs=0.01)
    assert weights[1:100] == pytest.approx(1, abs=0.01)


def test_rotation_basis_is_orthogonal_and_starts_with_constant_vector():
    rng = np.random.default_rng(0)
    basis = _complete_basis(rng.gamma(2, size=(30, 3)), rng)
    np.testing.assert_allclose(basis.T @ basis, np.eye(30), atol=1e-5)
    np.testing.assert_allclose(basis[:, 0], 30**-0.5, atol=1e-6)
