"""IS-K-means and its overlapping group lasso."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from support import compute_ari, load_reference, load_reference_facts, make_cohort

import omicskit as ok
from benchmarks.settings import stored_settings
from omicskit.concatenated._iskmeans.feature_groups import resolve_groups
from omicskit.concatenated._iskmeans.group_lasso import Groups, solve_group_lasso
from omicskit.views import Views


@pytest.mark.parametrize("run", ["iskmeans", "iskmeans_groups"])
def test_iskmeans_matches_reference(run, brca):
    model = ok.ISKMeans(4, **stored_settings(run, brca)).fit(brca)
    assert compute_ari(load_reference(f"{run}.labels"), model.labels_) >= 0.9
    assert model.objective_ == pytest.approx(-load_reference_facts(run)["objective"], rel=0.01)
    weights = pd.concat(model.feature_scores_)
    assert np.corrcoef(weights, load_reference(f"{run}.features")["weight"])[0, 1] > 0.99


def test_true_groups_improve_recovery_of_weak_signal():
    genes = [f"G{j:04}" for j in range(700)]
    groups = {f"set {j // 10}": genes[j : j + 10] for j in range(0, 700, 10)}
    gains = []
    for seed in range(30, 34):
        cohort = make_cohort(widths=(100, 100), shift=0.75, seed=seed)
        noise = np.random.default_rng(seed + 50).normal(size=(90, 600))
        views = {**cohort.views, "c": pd.DataFrame(noise, cohort.samples, genes[100:])}
        plain, guided = (ok.ISKMeans(3, groups=value).fit(views) for value in (None, groups))
        truth = cohort.clinical["subtype"]
        gains.append(compute_ari(guided.labels_, truth) - compute_ari(plain.labels_, truth))
        assert guided.group_scores_.idxmax() in ("set 0", "set 1", "set 2")
    assert np.mean(gains) > 0.15


def test_tuned_gamma_excludes_noise_features():
    model = ok.ISKMeans(3).fit(make_cohort(widths=(200, 100), shift=2))
    selected = model.feature_scores_["a"] > 0
    assert selected.iloc[:60].all() and selected.iloc[60:].mean() < 0.1
    assert model.gamma_ == model.tuning_["gap"].idxmax()


def test_gamma_and_alpha_control_selection():
    def select_features(**parameters):
        return pd.concat(ok.ISKMeans(3, **parameters).fit(make_cohort()).feature_scores_) > 0

    assert select_features(gamma=0).all()
    assert 0 < select_features(gamma=0.65).sum() < select_features(gamma=0.2).sum() == 39
    # With a group penalty alone, a noise feature is selected with the signal in its group.
    groups = {"mixed": [("a", "G0000"), ("a", "G0059")]}
    assert select_features(gamma=0.2, alpha=0, groups=groups)["a", "G0059"]
    assert not select_features(gamma=0.2, alpha=1, groups=groups)["a", "G0059"]


def test_resolve_groups_accepts_file_dict_and_genes(tmp_path):
    rng = np.random.default_rng(0)
    names = {"mrna": ["AKT1", "MYC", "TP53"], "protein": ["AKT1|Akt_pS473", "tp53"]}
    tables = {
        view: pd.DataFrame(rng.random((8, len(features))), columns=features)
        for view, features in names.items()
    }
    views = Views.from_cohort(ok.Cohort(tables))

    def resolve_indices(groups):
        return {name: list(indices) for name, indices in resolve_groups(groups, views).items()}

    path = tmp_path / "sets.gmt"
    path.write_text("growth\t\tMYC\tAKT1\nelsewhere\t\tBRCA1\n", encoding="utf-8")
    assert (
        resolve_indices(path)
        == resolve_indices({"growth": ["MYC", "AKT1"]})
        == {"growth": [0, 1, 3]}
    )
    assert resolve_indices("genes") == {"AKT1": [0, 3], "TP53": [2, 4]}
    assert resolve_indices({"one": [("mrna", "TP53")]}) == {"one": [2]}


@pytest.mark.parametrize("seed", range(5))
def test_group_lasso_matches_general_optimiser(seed):
    rng = np.random.default_rng(seed)
    groups = Groups.from_indices([rng.choice(12, 5, replace=False) for _ in range(4)], 12)
    scores, coefficients = rng.normal(0.5, size=12), rng.uniform(0.2, 1.2, size=20)

    def compute_objective(z):
        norms = np.sqrt(groups.sum_by_group((coefficients * z[groups.members]) ** 2))
        return np.sum((z - scores) ** 2) / 2 + norms.sum()

    general = minimize(compute_objective, np.ones(12), bounds=[(0, None)] * 12)
    assert compute_objective(solve_group_lasso(scores, groups, coefficients)) <= general.fun + 1e-6
