import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from support import compute_ari, load_reference, load_reference_facts, make_cohort

import omicskit as ok
from omicskit.clustering_of_clusters.nemo import compute_nemo_affinity
from omicskit.clustering_of_clusters.snf import compute_snf_affinity
from omicskit.numerics.affinity import apply_scaled_exponential_kernel
from omicskit.views import Views

PRECISIONS = pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-10), ("float32", 1e-4)])


def assert_matches_reference(actual, name, rtol):
    expected = load_reference(name)
    np.testing.assert_allclose(actual.loc[expected.index, expected.columns], expected, rtol=rtol)


def drop_view_samples(cohort):
    indices = np.arange(len(cohort.samples))
    views = dict(cohort.views)
    views["protein"] = views["protein"][indices % 3 != 0]
    views["mirna"] = views["mirna"][indices % 4 != 1]
    return ok.Cohort(views)


@pytest.fixture(scope="module")
def first40(brca):
    return brca.subset(brca.samples[:40])


@PRECISIONS
def test_kernel_matches_snftool(first40, dtype, rtol):
    views = Views.from_cohort(first40.subset(views=["mrna"]))
    kernel = apply_scaled_exponential_kernel(views[0].compute_distances(dtype=dtype), 10, 0.5)
    labelled = pd.DataFrame(kernel, views.samples, views.samples)
    assert_matches_reference(labelled, "snf_first40.mrna_affinity", rtol)


@PRECISIONS
def test_fusion_matches_snftool(first40, dtype, rtol):
    model = ok.SNF(4, n_neighbours=10, dtype=dtype).fit(first40)
    assert_matches_reference(model.affinity_, "snf_first40.fused", rtol)
    assert compute_ari(model.labels_, load_reference("snf_first40.labels")) == 1


@PRECISIONS
def test_nemo_affinity_matches_the_original(first40, dtype, rtol):
    model = ok.NEMO(4, dtype=dtype)
    assert_matches_reference(model.fit(first40).affinity_, "nemo_first40.affinity", rtol)
    partial = drop_view_samples(first40)
    assert_matches_reference(model.fit(partial).affinity_, "nemo_partial_first40.affinity", rtol)


@pytest.mark.parametrize(
    ("model", "run"),
    [(ok.SNF(4), "snf"), (ok.SNF(4, squared=True), "snf_squared"), (ok.NEMO(4), "nemo")],
)
def test_labels_match_the_originals(brca, model, run):
    assert compute_ari(model.fit_predict(brca), load_reference(f"{run}.labels")) >= 0.95


def test_partial_nemo_matches_the_original(brca):
    labels = ok.NEMO(4).fit_predict(drop_view_samples(brca))
    assert compute_ari(labels, load_reference("nemo_partial.labels")) >= 0.95


@pytest.mark.parametrize(("model", "run", "power"), [(ok.SNF(), "snf", 0), (ok.NEMO(), "nemo", 1)])
def test_criterion_matches_the_stored_eigenvalues(brca, model, run, power):
    gaps = np.diff(load_reference_facts(run)["smallest_laplacian_eigenvalues_diagonal_zeroed"])
    k = model.fit(brca).criterion_.index.to_numpy()
    np.testing.assert_allclose(model.criterion_, gaps[k - 1] * k**power, atol=1e-3)
    assert model.n_clusters_ == 2


def test_two_samples_with_no_view_in_common_get_a_finite_similarity():
    views = make_cohort().views
    affinity = ok.NEMO(3).fit({"a": views["a"].iloc[:60], "b": views["b"].iloc[30:]}).affinity_
    assert 0 < affinity.loc["S0000", "S0089"] == affinity.loc["S0001", "S0088"] < 1


def test_binary_distance_counts_disagreements():
    view = Views.from_cohort(make_cohort(kinds=["binary"], widths=[40]))[0]
    disagreements = cdist(view.values, view.values, "cityblock")
    np.testing.assert_allclose(view.compute_distances(), disagreements, atol=1e-4)


def test_categorical_distance_is_chi_squared():
    table = pd.DataFrame({"gene": ["loss", "gain", "gain", "gain"]}, index=list("abcd"))
    distances = Views.from_cohort(ok.Cohort({"cnv": table}))[0].compute_distances(squared=True)
    np.testing.assert_allclose(distances[0], [0] + [1 / 0.25 + 1 / 0.75] * 3, rtol=1e-5)


@pytest.mark.parametrize("method", [ok.SNF, ok.NEMO])
def test_n_neighbours_out_of_range_raises_input_error(method):
    with pytest.raises(ok.InputError, match="from 2 to 7"):
        method(2, n_neighbours=20).fit(make_cohort(n=8))
    with pytest.raises(ok.InputError, match="at least 6"):
        method(2, n_neighbours=20).fit(make_cohort(n=5))


@pytest.mark.parametrize("method", [ok.SNF, ok.NEMO])
def test_duplicate_binary_samples_give_finite_affinity(method):
    cohort = make_cohort(kinds=["continuous", "continuous", "binary"])
    cohort.views["c"].iloc[:40] = 0
    model = method(3).fit(cohort)
    assert np.isfinite(model.affinity_.to_numpy()).all()
    assert compute_ari(model.labels_, cohort.clinical["subtype"]) > 0.9


@pytest.mark.parametrize(
    "change", [{"n_neighbours": 9}, {"sigma": 0.7}, {"n_rounds": 1}, {"standardise": False}]
)
def test_each_parameter_has_an_effect(change):
    cohort = make_cohort()
    assert not np.allclose(
        ok.SNF(3).fit(cohort).affinity_, ok.SNF(3, **change).fit(cohort).affinity_
    )


@pytest.mark.parametrize(
    ("method", "function", "metric"),
    [(ok.SNF, compute_snf_affinity, "euclidean"), (ok.NEMO, compute_nemo_affinity, "sqeuclidean")],
)
def test_array_function_matches_estimator_and_preserves_input(method, function, metric):
    cohort = make_cohort()
    distances = [cdist(table, table, metric) for table in cohort.views.values()]
    originals = np.array(distances)
    expected = method(3, standardise=False, dtype="float64").fit(cohort).affinity_
    np.testing.assert_allclose(function(distances), expected, rtol=1e-4)
    np.testing.assert_array_equal(distances, originals)
