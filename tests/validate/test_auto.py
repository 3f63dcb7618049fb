import numpy as np
import pandas as pd
import pytest
from support import compute_ari, make_cohort
from validate.cohorts import (
    SINGLE_POPULATIONS,
    add_noise_view,
    build_cohort,
    compute_subtype_ari,
    drop_view_samples,
    make_gap_null,
    make_shifted_cohort,
    make_single_population,
)

import omicskit as ok


def test_brca_has_overlapping_subtypes_and_basal_gap(brca):
    model = ok.Auto().fit(brca)
    assert model.evidence_level_ == "overlapping" and model.n_clusters_ in (3, 4)
    assert compute_subtype_ari(model.labels_, brca) > 0.4
    assert compute_ari(model.evidence_.labels[2], brca.clinical["subtype"] == "Basal-like") > 0.9
    assert model.explanation_.startswith("Evidence level: overlapping")
    assert "TCGA" not in model.explanation_


def test_shared_subtypes_outrank_copy_number_gap_with_and_without_k(load):
    cohort = load("crc_cms13")
    model = ok.Auto().fit(cohort)
    assert compute_subtype_ari(model.labels_, cohort) > 0.45 and not model.separated_
    assert ok.Auto(model.n_clusters_).fit_predict(cohort).equals(model.labels_)


@pytest.mark.parametrize("case", [{"fraction": 0.01}, {"shift": 0.5}])
def test_labels_at_each_k_do_not_depend_on_candidates(case):
    cohort = make_shifted_cohort(1, **case)
    model = ok.Auto().fit(cohort)
    assert model.n_clusters_ == 3
    for k in (2, 3, 5):
        np.testing.assert_array_equal(ok.Auto(k).fit_predict(cohort), model.candidate_labels_[k])
    codes = model.compute_candidate_codes(model.views_, [3])[0]
    np.testing.assert_array_equal(codes + 1, model.labels_[model.views_.samples])


def test_overlapping_clusters_are_found_without_gap():
    cohort = ok.simulate.chauvel("bcc", "low", random_state=1)
    model = ok.Auto().fit(cohort)
    assert model.n_clusters_ == 3 and model.evidence_level_ != "none"


def test_finest_separated_partition_of_nested_clusters_is_selected():
    rng = np.random.default_rng(0)
    subtypes = np.arange(120) % 4
    views = {
        name: rng.normal(size=(120, 60))
        + rng.normal(size=(2, 60))[subtypes // 2]
        + 0.6 * rng.normal(size=(4, 60))[subtypes]
        for name in "ab"
    }
    model = ok.Auto([1, 2, 4]).fit(build_cohort(views, subtypes))
    assert model.n_clusters_ == 4 and model.finer_labels_.shape == (120, 0)
    assert model.scores_["score"].equals(model.criterion_.dropna().rename("score"))


def test_predicts_patients_who_lack_a_view(load):
    model, test = ok.Auto(3).fit(load("brca_mixomics")), load("brca_mixomics_test")
    assert compute_subtype_ari(model.predict(test), test) >= 0.7


@pytest.mark.parametrize("case", [{"fraction": 0.01}, {"shift": 0.5}, {"gradient": "uniform"}])
def test_finds_clusters_with_sparse_signal_weak_signal_or_gradient(case):
    cohort = make_shifted_cohort(0, **case)
    for variant in (cohort, add_noise_view(cohort, 0), drop_view_samples(cohort, 0)):
        assert compute_subtype_ari(ok.Auto(3).fit_predict(variant), cohort) > 0.9


def test_finds_rare_subtypes_beside_common_one():
    cohort = ok.simulate.clusters(shift=1, proportions=[0.06, 0.14, 0.8], random_state=50)
    assert compute_subtype_ari(ok.Auto(3).fit_predict(cohort), cohort) > 0.9


def test_gap_in_one_view_does_not_override_shared_clusters():
    cohort = ok.simulate.clusters(adherence=0.9, random_state=50)
    model = ok.Auto(3).fit(cohort)
    assert (
        compute_subtype_ari(model.labels_, cohort)
        > compute_subtype_ari(model.evidence_.labels[3], cohort) + 0.05
    )


def test_noise_gives_one_cluster_and_exploratory_partition():
    cohort = make_cohort(shift=0)
    model = ok.Auto().fit(cohort)
    assert (model.n_clusters_, model.evidence_level_) == (1, "none")
    assert "no evidence" in model.explanation_ and "exploratory" in model.explanation_
    assert model.best_labels_.nunique() == model.best_k_ > 1
    assert model.finer_labels_.shape == (90, 0)


def test_few_single_populations_are_divided():
    # The test has a false positive rate; test_calibration.py measures it for each kind.
    ks = [ok.Auto().fit(make_single_population(kind, 0)).n_clusters_ for kind in SINGLE_POPULATIONS]
    assert np.mean(np.array(ks) > 1) <= 0.25


@pytest.mark.parametrize("kind", ["skewed gradient", "uniform gradient"])
def test_gradient_is_not_separated(kind):
    model = ok.Auto().fit(make_gap_null(kind, 0))
    assert model.evidence_level_ != "separated" and "continuum" in model.explanation_


def test_requested_k_is_kept_without_evidence():
    model = ok.Auto(4).fit(make_cohort(shift=0))
    assert (model.n_clusters_, model.evidence_level_) == (4, "none")
    assert model.recipes_["chosen"].idxmax() == model.recipe_
    assert ok.Auto([4, 6]).fit(make_cohort(shift=0)).n_clusters_ in (4, 6)
    assert ok.Auto(1).fit(make_cohort()).n_clusters_ == 1


def test_counts_that_differ_only_in_depth_are_one_cluster():
    rng = np.random.default_rng(0)
    depths = np.repeat([1, 10], 50)[:, None]
    counts = rng.poisson(depths * rng.lognormal(3, 1.5, 500) * rng.gamma(10, 0.1, (100, 500)))
    model = ok.Auto().fit({"mrna": pd.DataFrame(counts)})
    assert model.n_clusters_ == 1
    assert any("log" in note for note in model.notes_)


def test_unlogged_abundances_are_logged_in_fit_and_predict():
    def make_unlogged_cohort(seed):
        cohort = make_cohort(widths=(200,), seed=seed)
        means = np.random.default_rng(0).normal(6, 2, 200)
        values = 2 ** (cohort.views["a"] / 2 + means)
        return ok.Cohort({"a": 1e6 * values.div(values.sum(axis=1), axis=0)}, cohort.clinical)

    model = ok.Auto().fit(make_unlogged_cohort(0))
    assert model.n_clusters_ == 3 and any("log" in note for note in model.notes_)
    assert (
        compute_subtype_ari(model.predict(make_unlogged_cohort(1)), make_unlogged_cohort(1)) > 0.9
    )


def test_narrow_signal_view_outweighs_wide_noise_view():
    cohort = make_cohort(widths=(20,))
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(90, 5000)), cohort.samples)
    model = ok.Auto(3).fit({"narrow": cohort.views["a"], "noise": noise})
    assert compute_subtype_ari(model.labels_, cohort) > 0.8
    assert model.view_support_["share"]["narrow"] > 0.8
    assert "Only narrow" in model.explanation_


def test_mixed_kinds_with_missing_values_and_absent_views():
    kinds = ["continuous", "binary", "count"]
    cohort = ok.simulate.clusters(kinds=kinds, missing=0.05, absent=0.15)
    model = ok.Auto().fit(cohort)
    assert model.labels_.index.equals(cohort.samples)
    assert model.n_clusters_ == 3 and compute_subtype_ari(model.labels_, cohort) > 0.9


def test_absent_view_does_not_create_cluster():
    assert ok.Auto().fit(drop_view_samples(make_gap_null("covariances", 0), 0)).n_clusters_ == 1


def test_labels_do_not_depend_on_known_subtypes():
    cohort = make_cohort(shift=1)
    assert ok.Auto(3).fit_predict(cohort).equals(ok.Auto(3).fit_predict(cohort.views))


def test_samples_beyond_max_samples_are_assigned():
    cohort = ok.simulate.clusters(n_samples=400, absent=0.1)
    model = ok.Auto(3, max_samples=100).fit(cohort)
    assert compute_subtype_ari(model.labels_, cohort) > 0.95
    assert model.embedding_.index.equals(cohort.samples)
    assert not model.embedding_.equals(ok.Auto(3).fit(cohort).embedding_)
    with pytest.raises(ok.InputError, match="max_samples is 5"):
        ok.Auto(max_samples=5).fit(cohort)


@pytest.mark.parametrize("n", [6, 7, 11])
@pytest.mark.parametrize("k", [None, 3])
def test_tiny_and_degenerate_cohorts(n, k):
    rng = np.random.default_rng(n)
    one_feature = {"a": rng.normal(size=(n, 1))}
    one_mutant = {"a": rng.normal(size=(n, 5)), "b": np.eye(n)[:, :1]}
    two_points = {"a": np.repeat(np.arange(n)[:, None] % 2 + 1.5, 4, axis=1)}
    for views in (one_feature, one_mutant, two_points):
        model = ok.Auto(k).fit(views)
        assert len(model.labels_) == n and np.isfinite(model.embedding_.to_numpy()).all()


def test_views_that_share_few_samples():
    cohort = make_cohort(n=120, widths=(60, 60))
    views = {"a": cohort.views["a"].iloc[:75], "b": cohort.views["b"].iloc[45:]}
    model = ok.Auto().fit(views)
    assert model.n_clusters_ == 3 and compute_subtype_ari(model.labels_, cohort) > 0.9
