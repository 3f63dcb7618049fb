"""Sex, replicates, rare groups and outliers must not become or hide subtypes."""

import numpy as np
import pandas as pd
import pytest
from support import compute_ari, make_cohort
from validate.cohorts import build_cohort, compute_subtype_ari

import omicskit as ok
from omicskit.data.notes import Action

Y_GENES = ["RPS4Y1", "DDX3Y|8653", "Kdm5d", "ENSG00000198692.9"]


def make_sex_cohort(gene_names, has_column, confounding=0.0, seed=0):
    """Two moderate subtypes, and sex effects of all sizes in a third of the methylation probes."""
    rng = np.random.default_rng(seed)
    subtypes = np.arange(120) % 2
    sex = np.where(rng.random(120) < confounding, subtypes, rng.integers(2, size=120))
    mrna, methylation = rng.normal(size=(2, 120, 150))
    for values in (mrna, methylation):
        values[:, -30:] += 1.2 * subtypes[:, None]
    mrna[:, :4] += 8 * sex[:, None]
    methylation[:, :50] += rng.uniform(0.5, 5, 50) * sex[:, None]
    mrna = pd.DataFrame(mrna, columns=[*gene_names, *(f"G{j}" for j in range(146))])
    clinical = {"Gender": np.array(["F", " male"])[sex]} if has_column else {}
    cohort = build_cohort({"mrna": mrna, "probes": methylation}, subtypes, **clinical)
    return cohort, pd.Series(sex, cohort.samples)


@pytest.mark.parametrize(("names", "has_column"), [(Y_GENES, False), (list("abcd"), True)])
def test_sex_linked_features_are_excluded_by_name_or_column(names, has_column):
    cohort, sex = make_sex_cohort(names, has_column)
    model = ok.Auto().fit(cohort)
    assert compute_subtype_ari(model.labels_, cohort) > 0.9
    assert "sex-linked" in model.explanation_
    assert not model.features_["mrna"].isin(names).any()
    assert compute_ari(ok.Auto(2, keep_sex_linked=True).fit_predict(cohort), sex) == 1


def test_subtype_that_is_more_common_in_one_sex_is_preserved():
    cohort, _ = make_sex_cohort(Y_GENES, has_column=True, confounding=0.6)
    assert compute_subtype_ari(ok.Auto().fit_predict(cohort), cohort) > 0.9


def test_only_sex_chromosome_names_are_excluded():
    linked = ["chrX:100-200", "Xq28", "XIST", "Y:5"]
    autosomal = ["XRCC1", "CRYAB", "ZFYVE9", "chr1:5-9", "XPO1", "YAP1"]
    values = np.random.default_rng(0).normal(size=(40, 10))
    model = ok.Auto(2).fit({"a": pd.DataFrame(values, columns=linked + autosomal)})
    assert set(model.features_["a"]) == set(autosomal)


@pytest.mark.parametrize("noise", [0, 0.1, 0.5])
def test_triplicates_of_noise_count_once(noise):
    rng = np.random.default_rng(0)
    views = {
        name: np.repeat(rng.normal(size=(20, 80)), 3, axis=0) + noise * rng.normal(size=(60, 80))
        for name in "ab"
    }
    cohort = build_cohort(views)
    model = ok.Auto().fit(cohort)
    assert model.n_clusters_ == 1 and "near-duplicates, in 20 groups" in model.explanation_
    assert [len(note.samples) for note in model.notes_ if note.action == Action.WARN] == [60]
    assert len(ok.validate.has_clusters(cohort).positions) == 20
    is_drawn = ok.validate.stability(ok.NEMO(2), cohort, n_subsamples=4).subsample_labels > 0
    assert set(is_drawn.to_numpy().reshape(20, 3, 4).sum(axis=1).ravel()) == {0, 3}


def test_replicates_get_the_label_of_their_subtype():
    cohort = make_cohort()
    views = {n: pd.concat([v, v.iloc[:5].rename(str.lower)]) for n, v in cohort.views.items()}
    labels = ok.Auto().fit_predict(views)
    assert labels.nunique() == 3 and labels.iloc[-5:].tolist() == labels.iloc[:5].tolist()


def make_rare_group_cohort(size, shift, width):
    cohort = make_cohort(shift=shift, widths=(width,) * 3)
    views = {name: view.copy() for name, view in cohort.views.items()}
    for view in views.values():
        view.iloc[:size, -30:] += 6
    return ok.Cohort(views, cohort.clinical)


@pytest.mark.parametrize(("shift", "width", "k"), [(0, 60, 2), (0, 2000, 2), (3, 100, 4)])
def test_five_shifted_samples_form_a_cluster(shift, width, k):
    cohort = make_rare_group_cohort(5, shift, width)
    model = ok.Auto().fit(cohort)
    assert (model.n_clusters_, model.evidence_level_) == (k, "separated")
    assert list(model.labels_.index[model.labels_ == k]) == list(cohort.samples[:5])
    assert ok.Auto(k).fit_predict(cohort).equals(model.labels_)


@pytest.mark.parametrize(("size", "k"), [(3, None), (5, 3)])
def test_rare_group_that_is_not_a_cluster_is_reported_as_outliers(size, k):
    cohort = make_rare_group_cohort(size, 3, 100)
    model = ok.Auto(k).fit(cohort)
    assert list(model.labels_.index[model.labels_ == -1]) == list(cohort.samples[:size])
    assert compute_subtype_ari(model.labels_, cohort) == 1
    assert f"{size} outliers" in model.explanation_
    assert ok.validate.stability(model, cohort, n_subsamples=3).overall > 0.9
    assert set(ok.validate.view_support(model, cohort).table["verdict"]) == {"supports"}


def test_hypermutated_patient_is_not_a_cluster():
    cohort = make_cohort(widths=(200, 200), kinds=["count", "binary"])
    mutations = (np.random.default_rng(0).random((90, 200)) < 0.03).astype(int)
    mutations[0] = np.arange(200) % 3 > 0
    views = {"a": cohort.views["a"], "b": pd.DataFrame(mutations, cohort.samples)}
    labels = ok.Auto(4).fit_predict(views)
    assert labels[labels > 0].value_counts().min() > 1
