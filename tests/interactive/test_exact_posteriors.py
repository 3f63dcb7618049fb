"""Each sampler against its posterior on six samples, enumerated without any of its code.

Given its parameters, each model draws the samples' rows of labels independently from one table of
cells. Averaging that over draws from the prior gives every labelling's prior probability.
"""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import gammaln, logsumexp

from omicskit.interactive._conjugate.components import move_sample, relabel_view
from omicskit.interactive._conjugate.densities import (
    compute_log_evidence_ratio,
    compute_log_likelihood,
    compute_log_predictive,
)
from omicskit.interactive._conjugate.priors import build_sampler_arrays
from omicskit.interactive._mcmc.chains import Schedule
from omicskit.interactive.bcc import iterate_bcc_sweeps
from omicskit.interactive.mdi import iterate_mdi_sweeps
from omicskit.interactive.psdf import iterate_psdf_sweeps
from omicskit.views import View

N, STRENGTH, PRIOR_DRAWS, SWEEPS = 6, 0.7, 20_000, 60_000
VALUES = {
    "continuous": [[-2.0, 0.3], [-1.6, 0.1], [0.1, 1.2], [0.4, 1.5], [1.7, -0.9], [2.4, 0.2]],
    "binary": [[1, 0, 1], [1, 0, 1], [1, 1, 0], [0, 1, 0], [0, 1, 0], [0, 0, 1]],
    "categorical": [[0, 0, 2], [0, 0, 1], [1, 0, 2], [1, 1, 0], [2, 1, 0], [2, 1, 0]],
    "count": [[9, 1, 3], [14, 0, 4], [4, 3, 3], [3, 8, 2], [1, 9, 6], [0, 4, 5]],
}


def make_view(kind):
    values = np.array(VALUES[kind], float)
    return View(kind, kind, values, pd.RangeIndex(values.shape[1]), np.arange(N))


def compute_evidence(kind, members):
    """Compute a cluster's log probability by feature, as a product of predictive densities."""
    values, within = make_view(kind).values, STRENGTH / (1 + STRENGTH)
    total = np.zeros(values.shape[1])
    for index, sample in enumerate(members):
        previous = members[:index]
        weight = STRENGTH + index
        if kind == "continuous":
            scores = stats.zscore(values, ddof=1)
            mean = scores[previous].sum(axis=0) / weight
            shape = 1 + index / 2
            rate = within + ((scores[previous] ** 2).sum(axis=0) - weight * mean**2) / 2
            scale = np.sqrt(rate * (weight + 1) / (shape * weight))
            total += stats.t.logpdf(scores[sample], 2 * shape, mean, scale)
        elif kind == "count":
            depths = values.sum(axis=1) / values.sum(axis=1).mean()
            expected = np.outer(depths, values.mean(axis=0))
            scaled = values / np.maximum(within * ((values - expected) ** 2 / expected).mean(0), 1)
            shape = STRENGTH * scaled.mean(axis=0) + scaled[previous].sum(axis=0)
            rate, reads = STRENGTH + depths[previous].sum(), scaled[sample]
            total += gammaln(shape + reads) - gammaln(shape) + shape * np.log(rate)
            total -= (shape + reads) * np.log(rate + depths[sample])
        else:
            is_equal = values == values[sample]
            frequency = is_equal.mean(axis=0)
            total += np.log((STRENGTH + is_equal[previous].sum(axis=0) / frequency) / weight)
    return total


def compute_likelihoods(kind, labellings, inclusion=1.0):
    """Compute each labelling's log likelihood, with the feature indicators summed out."""
    subsets = [np.flatnonzero(mask >> np.arange(N) & 1) for mask in range(2**N)]
    table = np.array([compute_evidence(kind, members) for members in subsets])
    masks = [(labellings == k) @ (1 << np.arange(N)) for k in range(labellings.max() + 1)]
    by_feature = table[masks].sum(axis=0)
    levels = np.array([len(set(column)) for column in make_view(kind).values.T])
    moments = {"continuous": 2, "count": 1}.get(kind, levels - 1)
    squared_sizes = (labellings[:, :, None] == labellings[:, None, :]).sum(axis=(1, 2))
    by_feature += moments / 2 * np.log(1 + squared_sizes[:, None] / (N * STRENGTH))
    return np.log(inclusion * np.exp(by_feature) + 1 - inclusion).sum(axis=1)


def encode_partitions(labellings):
    """Encode each labelling as an integer that is invariant to label permutations."""
    first, second = np.triu_indices(N, 1)
    return (labellings[:, first] == labellings[:, second]) @ (1 << np.arange(len(first)))


def compute_total_variation(codes, probabilities, sampled):
    """The total variation distance between an exact distribution and a sample."""
    size = max(codes.max(), sampled.max()) + 1
    exact = np.bincount(codes, probabilities, size)
    return np.abs(exact - np.bincount(sampled, minlength=size) / len(sampled)).sum() / 2


def assert_matches_posterior(cells, kinds, draws, quantity=None, trace=None, inclusion=1.0):
    """Check the partitions of each view, the views' agreement, and one parameter's mean."""
    k, quantity = cells.shape[1], np.zeros(len(cells)) if quantity is None else quantity
    labellings = np.array(list(itertools.product(range(k), repeat=N)))
    index_grid = np.indices([len(labellings)] * len(kinds)).reshape(len(kinds), -1)
    rows = np.ravel_multi_index([labellings[indices] for indices in index_grid], cells.shape[1:])
    keys = ((N + 1) ** rows).sum(axis=1)
    _, first, table_of = np.unique(keys, return_index=True, return_inverse=True)
    counts = (rows[first][:, :, None] == np.arange(cells[0].size)).sum(axis=1).astype(np.float32)
    logs = np.log(cells.reshape(len(cells), -1) + 1e-300).astype(np.float32)
    moments = np.zeros((len(counts), 2))
    for part in np.array_split(np.arange(len(cells)), 20):
        probabilities = np.exp(np.maximum(counts @ logs[part].T, -60))
        moments += probabilities @ np.column_stack([np.ones(len(part)), quantity[part]]).astype("f")
    joint = np.log(moments[table_of, 0])
    for kind, indices in zip(kinds, index_grid, strict=True):
        joint += compute_likelihoods(kind, labellings, inclusion)[indices]
    posterior = np.exp(joint - logsumexp(joint))
    draws = draws.astype(int)
    for index, indices in enumerate(index_grid):
        sampled = encode_partitions(draws[:, index])
        assert (
            compute_total_variation(encode_partitions(labellings)[indices], posterior, sampled)
            < 0.025
        )
    agree = (labellings[index_grid[0]] == labellings[index_grid[1]]).sum(axis=1)
    assert (
        compute_total_variation(agree, posterior, (draws[:, 0] == draws[:, 1]).sum(axis=1)) < 0.025
    )
    mean = posterior @ (moments[:, 1] / moments[:, 0])[table_of]
    assert trace is None or trace.mean() == pytest.approx(mean, rel=0.03)


def run_chain(iterate_sweeps, kinds, k, rng):
    """One long chain, in which every sweep has cluster moves and is stored."""
    arrays = build_sampler_arrays([make_view(kind) for kind in kinds], STRENGTH)
    state = arrays.build_state(np.zeros((len(kinds), N), int), k)
    schedule = Schedule([True] * SWEEPS, range(SWEEPS))
    return schedule.record_chain(iterate_sweeps(arrays, state, schedule.cluster_move_flags, rng))


@pytest.mark.parametrize("kind", VALUES)
def test_component_models_match_their_textbook_densities(kind):
    arrays = build_sampler_arrays([make_view(kind)], STRENGTH)
    labellings = np.array([[0, 0, 1, 1, 1, last] for last in range(4)])
    state, densities = arrays.build_state(labellings[1:2], 4), np.empty(4)
    expected = compute_likelihoods(kind, labellings)
    totals = []
    for k in range(4):
        move_sample(arrays.data, state, 0, N - 1, k)
        compute_log_predictive(arrays.data, state, 0, N - 1, densities)
        np.testing.assert_allclose(densities - densities[0], expected - expected[0], atol=1e-4)
        totals.append(compute_log_likelihood(arrays.data, state))
    np.testing.assert_allclose(np.subtract(totals, totals[0]), expected - expected[0], atol=1e-4)


@pytest.mark.parametrize("kind", VALUES)
def test_cached_densities_are_updated_after_relabelling(kind):
    arrays, rng = build_sampler_arrays([make_view(kind)], STRENGTH), np.random.default_rng(0)
    data, labels, densities = arrays.data, np.zeros(N, np.int64), np.empty(4)
    state = arrays.build_state(labels[None], 4)
    for _ in range(30):
        proposal = np.where(rng.random(N) < 0.3, rng.integers(4, size=N), labels)
        options = [[k, *proposal[1:]] for k in range(4)]
        before, after, *expected = compute_likelihoods(kind, np.array([labels, proposal, *options]))
        assert compute_log_evidence_ratio(data, state, 0, proposal) == pytest.approx(
            after - before, abs=1e-4
        )
        relabel_view(data, state, 0, labels := proposal)
        compute_log_predictive(data, state, 0, 0, densities)
        np.testing.assert_allclose(np.diff(densities), np.diff(expected), atol=1e-4)


@pytest.mark.parametrize("kinds", [("continuous", "count"), ("binary", "categorical")])
def test_bcc_samples_exact_posterior(kinds):
    rng, k = np.random.default_rng(0), 3
    proportions = rng.dirichlet([1.5] * k, PRIOR_DRAWS)
    beta = stats.beta(2, 1)
    adherence = beta.ppf(rng.uniform(beta.cdf(1 / k), 1, (2, PRIOR_DRAWS, 1, 1)))
    conditionals = np.where(np.eye(k, dtype=bool), adherence, (1 - adherence) / (k - 1))
    cells = np.einsum("dc,dca,dcb->dab", proportions, *conditionals)
    chain = run_chain(
        partial(iterate_bcc_sweeps, adherence_prior=(2, 1), concentration=1.5), kinds, k, rng
    )
    assert_matches_posterior(
        cells, kinds, chain.view_draws, adherence[0].ravel(), chain.traces[:, 1]
    )


@pytest.mark.parametrize(
    ("kinds", "k"), [(("continuous", "binary"), 3), (("count", "categorical", "continuous"), 2)]
)
def test_mdi_samples_exact_posterior(kinds, k):
    rng, n_views = np.random.default_rng(0), len(kinds)
    gamma = rng.gamma(2 / k, size=(PRIOR_DRAWS, n_views, k))
    pairs = list(itertools.combinations(range(n_views), 2))
    phi = rng.gamma(0.8, 1 / 0.3, (len(pairs), PRIOR_DRAWS))
    cells = np.empty((PRIOR_DRAWS, *[k] * n_views))
    for row in itertools.product(range(k), repeat=n_views):
        ties = np.array([row[first] == row[second] for first, second in pairs])
        cells[:, *row] = gamma[:, range(n_views), row].prod(axis=1) * (1 + phi[ties]).prod(axis=0)
    cells /= cells.sum(axis=tuple(range(1, n_views + 1)), keepdims=True)
    chain = run_chain(
        partial(iterate_mdi_sweeps, phi_prior=(0.8, 0.3), concentration=2), kinds, k, rng
    )
    assert_matches_posterior(cells, kinds, chain.view_draws, phi[0], chain.traces[:, 1])


@pytest.mark.parametrize(
    ("kinds", "k"), [(("binary", "categorical"), 3), (("binary", "categorical", "binary"), 2)]
)
def test_psdf_samples_exact_posterior(kinds, k):
    rng, n_views, fusion, inclusion = np.random.default_rng(0), len(kinds), 0.4, 0.7
    lower, upper = 2.0, rng.gamma(2, 1 / 2, (PRIOR_DRAWS, 1))

    def draw_dirichlet(masses):
        # On the log scale, since a gamma draw of tiny shape underflows.
        logs = np.log(rng.gamma(masses + 1)) + np.log(rng.random(masses.shape)) / (masses + 1e-200)
        return np.exp(logs - logsumexp(logs, axis=-1, keepdims=True))

    shared = draw_dirichlet(np.tile(upper / k, k))
    contexts = draw_dirichlet(np.tile(lower * shared, (n_views + 1, 1, 1)))
    cells = np.empty((PRIOR_DRAWS, *[k] * n_views))
    for row in itertools.product(range(k), repeat=n_views):
        cells[:, *row] = (1 - fusion) * contexts[range(n_views), :, row].prod(axis=0)
        cells[:, *row] += fusion * contexts[-1, :, row[0]] * (len(set(row)) == 1)
    sweeps = partial(
        iterate_psdf_sweeps, fusion_prior=fusion, feature_prior=inclusion, concentration=lower
    )
    assert_matches_posterior(
        cells, kinds, run_chain(sweeps, kinds, k, rng).view_draws, inclusion=inclusion
    )
