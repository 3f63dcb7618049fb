import itertools

import numpy as np
import pytest
from scipy import signal, special

from omicskit.interactive._mcmc.diagnostics import summarise_traces
from omicskit.numerics import special_functions as special_functions
from omicskit.numerics.consensus import compute_consensus_matrix
from omicskit.numerics.labels import compute_adjusted_rand_index
from omicskit.numerics.pear import (
    compute_memberships,
    find_best_partition,
    find_pear_partitions,
    maximise_pear,
)


def test_approximate_logarithms_match_scipy():
    points = np.geomspace(1e-12, 1e12, 2001)
    np.testing.assert_allclose(
        [special_functions.approximate_log(x) for x in points], np.log(points), atol=1e-12
    )
    actual = [special_functions.approximate_log_gamma(x) for x in points]
    np.testing.assert_allclose(actual, special.gammaln(points), rtol=1e-12, atol=1e-7)


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_effective_size_matches_autoregression_formula(correlation):
    noise = np.random.default_rng(0).normal(size=(4, 20_000, 1))
    row = summarise_traces(signal.lfilter([1], [1, -correlation], noise, axis=1), ["x"]).loc["x"]
    assert row["ess"] == pytest.approx(noise.size * (1 - correlation) / (1 + correlation), rel=0.15)
    assert row["r_hat"] < 1.01


def test_r_hat_detects_offset_drifting_and_constant_chains():
    traces = np.random.default_rng(0).normal(size=(4, 100, 4))
    traces[0, :, 0] += 3
    traces[:, :, 1] += np.linspace(0, 5, 100)
    traces[:, :, 2] = np.arange(4)[:, None]
    traces[:, :, 3] = 7
    table = summarise_traces(traces, ["apart", "drifting", "frozen", "constant"])
    assert (table["r_hat"][:3] > 1.2).all() and (table["ess"][:3] < 40).all()
    assert table.loc["constant", "r_hat"] == 1


def test_pear_is_the_rand_index_when_the_posterior_is_certain():
    truth = np.repeat([0, 1, 2], [5, 4, 3])
    ((labels, score),) = find_pear_partitions(compute_consensus_matrix(truth[None]), [2])
    assert score == pytest.approx(compute_adjusted_rand_index(labels, truth))
    assert find_best_partition(compute_consensus_matrix(truth[None]), 6).tolist() == truth.tolist()


@pytest.mark.parametrize("seed", range(5))
def test_pear_search_finds_the_best_of_all_partitions(seed):
    rng, truth = np.random.default_rng(seed), np.repeat([0, 1, 2], [3, 2, 2])
    draws = np.where(rng.random((30, 7)) < 0.7, truth, rng.integers(3, size=(30, 7)))
    similarity = compute_consensus_matrix(draws)
    partitions = [
        np.array(row) for row in itertools.product(range(3), repeat=7) if len(set(row)) == 3
    ]
    ((_, score),) = find_pear_partitions(similarity, [3])
    assert score == pytest.approx(
        max(maximise_pear(similarity, labels, 3, True) for labels in partitions)
    )


def test_membership_equals_fraction_of_draws():
    labels = np.repeat([0, 1], 50)
    draws = np.tile(labels, (10, 1))
    draws[:3, 0] = 1
    memberships = compute_memberships(compute_consensus_matrix(draws), labels)
    np.testing.assert_allclose(memberships[:2, 0], [0.7, 1], atol=0.01)
