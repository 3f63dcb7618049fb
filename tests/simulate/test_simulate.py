import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import omicskit as ok
from omicskit.simulate import chauvel, chauvel2020, clusters, demo, zhang


@pytest.fixture
def parameters():
    return ok.datasets.zhang_parameters()


def compute_subtype_means(cohort, view):
    return cohort.views[view].groupby(cohort.clinical["subtype"]).mean()


@pytest.mark.parametrize("generate", [clusters, demo, chauvel, partial(chauvel, "bcc"), zhang])
def test_seed_determines_cohort(generate, request):
    if generate is zhang:
        request.getfixturevalue("parameters")
    first, again, other = (generate(random_state=seed) for seed in (1, 1, 2))
    again = pickle.loads(pickle.dumps(again))
    for name, view in first.views.items():
        assert view.equals(again.views[name]) and not view.equals(other.views[name])
        assert again.informative[name].index.equals(view.columns)
    assert not first.clinical["subtype"].is_monotonic_increasing


def test_clusters_differ_in_the_informative_features_alone():
    cohort = clusters(3000, proportions=(1, 2, 3), n_features=(40, 20), shift={"view2": 0})
    assert cohort.clinical["subtype"].value_counts().tolist() == [1500, 1000, 500]
    ranges = np.ptp(compute_subtype_means(cohort, "view1").to_numpy(), axis=0)
    assert np.allclose(ranges, 2 * cohort.informative["view1"], atol=0.25)
    assert cohort.informative["view1"].sum() == 12 and not cohort.informative["view2"].any()


def test_each_kind_is_recognised_and_carries_the_signal():
    kinds = ["continuous", "binary", "count", "categorical"]
    cohort = clusters(600, n_features=dict.fromkeys(kinds, 30), kinds=kinds)
    assert list(ok.Cohort(cohort.views).kinds.values()) == kinds
    for kind in kinds:
        spread, informative = (
            compute_subtype_means(cohort, kind).std() / cohort.views[kind].std(),
            cohort.informative[kind],
        )
        assert spread[informative].min() > spread[~informative].max()


def test_absent_and_missing_only_mask_values():
    whole, holed = clusters(100), clusters(100, absent=0.6, missing={"view1": 0.2})
    assert len(holed.samples) == 100
    assert [len(view) for view in holed.views.values()] == [40, 40, 40]
    view = holed.views["view1"]
    assert view.isna().to_numpy().mean() == pytest.approx(0.2, abs=0.02)
    assert (view - whole.views["view1"]).abs().max().max() == 0


def test_outliers_are_the_farthest_samples():
    cohort = clusters(100, outliers=0.05)
    farthest = (cohort.views["view1"] ** 2).sum(axis=1).nlargest(5).index
    assert set(farthest) == set(cohort.samples[cohort.clinical["subtype"] == -1])


def test_adherence_and_gradient_have_requested_strength():
    cohort = clusters(2000, n_features=(10, 10), adherence=[1, 0.7], gradient=1, shift=0)
    followed = cohort.view_subtypes.eq(cohort.clinical["subtype"], axis=0).mean()
    assert followed.tolist() == pytest.approx([1, 0.7], abs=0.04)
    for view in cohort.views.values():
        assert view.corrwith(cohort.clinical["gradient"]).abs().max() > 0.5


def test_pathway_genes_shift_with_edge_signs():
    cohort = clusters(1500, n_features=(100, 50), pathways=10)
    moved = cohort.informative["view1"]
    assert sorted(moved[genes].mean() for genes in cohort.gene_sets.values()) == [0] * 7 + [1] * 3
    assert cohort.informative["view2"].equals(moved[:50])
    shifts = (compute_subtype_means(cohort, "view1") / 2).round()
    for source, interaction, target in cohort.network.itertuples(index=False):
        assert (shifts[target] == interaction * shifts[source]).all()


@pytest.mark.parametrize(
    ("generate", "settings", "cause"),
    [
        (clusters, {"n_samples": 4}, "under two"),
        (clusters, {"n_clusters": 2, "proportions": (1, 1, 1)}, "3 proportions"),
        (clusters, {"proportions": (1, -1)}, "above 0"),
        (clusters, {"kinds": ["binary"]}, "1 values"),
        (clusters, {"kinds": "counts"}, "'count'"),
        (clusters, {"shift": {"mrna": 1}}, "view1"),
        (clusters, {"absent": 0.8}, "no view"),
        (clusters, {"informative": 0.5}, "3 clusters"),
        (chauvel, {"scenario": "bcc", "block_size": 5}, "no blocks"),
        (chauvel, {"snr": "medium"}, "'low'"),
        (zhang, {"views": ["mirna"]}, "'mrna'"),
    ],
)
def test_invalid_parameters_are_rejected(generate, settings, cause):
    with pytest.raises(ok.InputError, match=cause):
        generate(**settings)


def test_zhang_draws_from_the_estimated_distribution(parameters):
    cohort = zhang(5000, shift=0, noise=None)
    for name, (mean, covariance, _) in parameters.items():
        view = logit(cohort.views[name]) if name == "methylation" else cohort.views[name]
        spread = np.sqrt(np.diag(covariance))
        assert np.abs((view.mean() - mean) / spread).max() < 0.07
        assert np.abs((view.cov() - covariance) / np.outer(spread, spread)).max().max() < 0.1


def test_zhang_passes_the_shift_from_cpgs_to_genes_and_proteins(parameters):
    cohort = zhang(3000, (1, 1))
    shifted = {}
    for name, (mean, _, gene) in parameters.items():
        view = logit(cohort.views[name]) if name == "methylation" else cohort.views[name]
        shifts = ((view.groupby(cohort.clinical["subtype"]).mean() - mean) / 2).round()
        assert set(shifts.to_numpy().ravel()) == {0, 1}
        assert (shifts.nunique() > 1).equals(cohort.informative[name])
        shifted[name] = [set(gene[row == 1]) for row in shifts.to_numpy()]
    assert shifted["methylation"] == shifted["mrna"] == shifted["protein"]


def test_zhang_as_scripted_shifts_only_39_proteins(parameters):
    raised = zhang(informative=1, shift=50, all_proteins=False).views["protein"].mean() > 25
    assert raised.sum() == 39


def test_zhang_noise_scales_and_decorrelates_the_irrelevant_features(parameters):
    plain, noisy = (zhang(2000, informative=0, noise=noise).views["mrna"] for noise in (None, 3))
    assert np.allclose(noisy.std() / plain.std(), 3, rtol=0.1)
    assert np.abs(np.triu(noisy.corr(), 1)).max() < 0.12 < np.abs(np.triu(plain.corr(), 1)).max()


@pytest.mark.parametrize("scenario", ["overlap", "no_overlap", "high_dimensional"])
@pytest.mark.parametrize("block_size", [5, 20])
def test_chauvel_truth_describes_the_blocks(scenario, block_size, monkeypatch):
    monkeypatch.setitem(chauvel2020.SCATTERED_ERROR, "high", 0)
    monkeypatch.setitem(chauvel2020.UNIFORM_ERROR, "high", 0)
    for seed in range(3):
        cohort = chauvel(scenario, block_size=block_size, random_state=seed)
        subtypes = cohort.clinical["subtype"]
        assert (subtypes.value_counts()[[1, 2, 3]] == block_size).all()
        for name, view in cohort.views.items():
            patterns = pd.factorize(view.apply(tuple, axis=1))[0]
            assert np.array_equal(patterns, pd.factorize(cohort.view_subtypes[name])[0])
            assert 2 <= cohort.view_blocks[name].nunique() <= 4
            assert not view[subtypes == 4].any(axis=None)
            shared = view.loc[:, cohort.informative[name]]
            assert shared.shape[1] == view.shape[1] / (2 if scenario == "no_overlap" else 1)
            overlaps = len(shared.drop_duplicates()) > subtypes.nunique()
            assert overlaps == (scenario != "no_overlap")


def test_chauvel_doubled_noise_scale_equals_low_snr():
    for scenario in ("overlap", "bcc"):
        actual, expected = chauvel(scenario, "high", noise_scale=2), chauvel(scenario, "low")
        pd.testing.assert_frame_equal(actual.views["view1"], expected.views["view1"])


def test_chauvel_bcc_views_adhere_to_the_shared_clusters():
    cohorts = [chauvel("bcc", "low", random_state=seed) for seed in range(10)]
    own = pd.concat([cohort.view_subtypes for cohort in cohorts], ignore_index=True)
    shared = pd.concat([cohort.clinical["subtype"] for cohort in cohorts], ignore_index=True)
    assert own.nunique().tolist() == [3, 4, 5]
    assert np.allclose(((own - 1) % 3 + 1).eq(shared, axis=0).mean(), 0.9, atol=0.04)
    within = cohorts[0].views["view1"].groupby(cohorts[0].view_subtypes["view1"]).var()
    assert within.mean(axis=None) == pytest.approx(1, abs=0.1)


def test_scalar_n_features_error_suggests_list():
    with pytest.raises(ok.InputError, match=r"\[200\] \* 3"):
        clusters(n_features=200)
