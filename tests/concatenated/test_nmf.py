"""jNMF, iNMF and intNMF."""

import numpy as np
import pandas as pd
import pytest
from support import (
    compute_ari,
    compute_canonical_correlations,
    load_reference,
    load_reference_facts,
    make_cohort,
)

import omicskit as ok
from omicskit.concatenated._nmf.solver import FINE_TOL, Problem


def recompute_objective(model, cohort, scale, penalty=0):
    """Compute the objective from the data and the fitted tables, and check `objective_`."""
    total = 0
    for view, table in cohort.views.items():
        values = table.to_numpy() - min(table.min().min(), 0)
        loadings = model.loadings_[view].loc[table.columns].to_numpy().T
        individual = model.view_factors_[view].to_numpy() @ loadings if penalty else 0
        fitted = model.embedding_.to_numpy() @ loadings + individual
        assert loadings.min() >= 0 and model.embedding_.min().min() >= 0
        total += np.sum((values / scale(values) - fitted) ** 2) + penalty * np.sum(individual**2)
    assert model.objective_ == pytest.approx(total)
    return total


def test_jnmf_reaches_reference_objective(brca):
    model = ok.JNMF(4, nonnegative="shift").fit(brca)
    assert (
        recompute_objective(model, brca, np.linalg.norm)
        <= load_reference_facts("jnmf")["best_objective"]
    )
    assert (
        compute_canonical_correlations(load_reference("jnmf.scores"), model.embedding_).min() > 0.98
    )


def test_inmf_reaches_reference_objective(brca):
    model = ok.INMF(4, homogeneity=0.1).fit(brca)
    best = load_reference_facts("inmf")["best_objective"]
    assert recompute_objective(model, brca, np.linalg.norm, 0.1) <= best


def test_intnmf_reaches_reference_objective(brca):
    model = ok.IntNMF(4, weights=1, clustering="largest").fit(brca)
    best = load_reference_facts("intnmf")["objective_root_of_total_squared_error"]
    assert np.sqrt(recompute_objective(model, brca, np.max)) <= best * 1.001
    assert (
        compute_canonical_correlations(load_reference("intnmf.scores"), model.embedding_).min()
        > 0.99
    )
    assert (model.embedding_.idxmax(axis=1).groupby(model.labels_).nunique() == 1).all()


@pytest.mark.parametrize("seed", range(3))
def test_solver_recovers_exact_product_from_sketch(seed):
    rng = np.random.default_rng(seed)
    scores = rng.exponential(size=(40, 3))
    blocks = [scores @ rng.exponential(size=(3, width)) for width in (25, 2)]
    fit = Problem.from_blocks(blocks).compute_sketch(6).fit_best_start(3, np.inf, 10, seed)
    for block, loadings in zip(blocks, fit.loadings, strict=True):
        assert np.linalg.norm(block - fit.scores[0].T @ loadings) < 1e-3 * np.linalg.norm(block)


def test_solver_satisfies_kkt_conditions():
    rng = np.random.default_rng(0)
    blocks = [rng.exponential(size=(30, width)) for width in (12, 8)]
    problem = Problem.from_blocks(blocks)
    fit = problem.minimise_loss(problem.draw_start(2, 0.5, rng), 0.5, FINE_TOL**2)
    shared, shared_gradient = fit.scores[0].T, 0
    for block, individual, loadings in zip(blocks, fit.scores[1:], fit.loadings, strict=True):
        error, added = (shared + individual.T) @ loadings - block, 0.5 * individual.T @ loadings
        shared_gradient = shared_gradient + error @ loadings.T
        assert abs(np.minimum(individual.T, (error + added) @ loadings.T)).max() < 1e-2
        assert (
            abs(np.minimum(loadings, (shared.T + individual) @ error + individual @ added)).max()
            < 1e-2
        )
    assert abs(np.minimum(shared, shared_gradient)).max() < 1e-2


def test_more_starts_lower_objective():
    noise = make_cohort(shift=0)
    one, many = (
        np.mean([ok.JNMF(6, n_starts=n, random_state=s).fit(noise).objective_ for s in range(3)])
        for n in (1, 100)
    )
    assert many < one


def test_jnmf_modules_match_simulated_blocks():
    cohort = make_cohort(widths=(100, 50), shift=4)
    model = ok.JNMF(3, module_threshold=1.5).fit(cohort)
    in_a = model.modules_.query("view == 'a'")
    for _, module in in_a.groupby("factor"):
        blocks = module["feature"].str[1:].astype(int) // 10
        assert len(module) >= 10 and blocks.max() <= 2
    assert model.module_samples_.index.equals(cohort.samples)
    assert len(ok.JNMF(3, module_threshold=2.5).fit(cohort).modules_) < len(model.modules_)


def test_inmf_homogeneity_shrinks_view_factors():
    def compute_view_factor_norm(homogeneity):
        model = ok.INMF(3, homogeneity=homogeneity, n_starts=10).fit(make_cohort())
        return np.linalg.norm(model.view_factors_["a"])

    assert compute_view_factor_norm(0.05) > 5 * compute_view_factor_norm(20)


def test_inmf_selects_lower_penalty_for_heterogeneous_views():
    homogeneous = ok.simulate.clusters(shift=4, informative=0.3)
    heterogeneous = ok.simulate.clusters(shift=4, informative=0.3, adherence=0.6)
    strict, loose = (ok.INMF(3, n_starts=20).fit(cohort) for cohort in (homogeneous, heterogeneous))
    assert loose.homogeneity_ < strict.homogeneity_
    for view, expected in heterogeneous.view_subtypes.items():
        assert compute_ari(loose.view_labels_[view], expected) > compute_ari(
            loose.labels_, expected
        )


def test_inmf_sparsity_zeroes_loadings():
    views = {view: table.clip(lower=0) for view, table in make_cohort().views.items()}
    models = [ok.INMF(3, homogeneity=1, sparsity=s, n_starts=10).fit(views) for s in (0, 0.3)]
    dense, sparse = ((pd.concat(model.loadings_) == 0).mean().mean() for model in models)
    assert sparse > dense + 0.3
    assert compute_ari(models[0].labels_, models[1].labels_) > 0.9


def test_intnmf_labels_match_view_with_larger_weight():
    first, second = make_cohort(seed=1), make_cohort(seed=2)
    views = {"a": first.views["a"], "b": second.views["a"]}
    for weights, cohort in (({"a": 50, "b": 1}, first), ({"a": 1, "b": 50}, second)):
        model = ok.IntNMF(3, weights=weights).fit(views)
        assert compute_ari(model.labels_, cohort.clinical["subtype"]) > 0.95
        assert model.weights_.to_dict() == weights


def test_intnmf_repeats_reduce_variance_of_prediction_index():
    def compute_index_deviation(n_repeats):
        models = [ok.IntNMF([3, 4], n_repeats=n_repeats, random_state=s) for s in range(5)]
        return np.std([model.fit(make_cohort()).criterion_[4] for model in models])

    assert compute_index_deviation(20) < compute_index_deviation(1)
