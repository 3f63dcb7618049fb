import pickle

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import compute_ari, make_cohort

import omicskit as ok
from omicskit.data.prepare import compute_library_sizes, normalised

IS_DEEP = pd.Series(np.arange(80) % 2)


def make_counts(seed=0, dispersion=0.0, ratio=10, level=3.0, gene_count=3000, shift=0.0):
    """Make every other sample `ratio` times deeper, and shift 100 genes in the first half."""
    rng = np.random.default_rng(seed)
    mean = rng.lognormal(level, 2, gene_count) * np.where(IS_DEEP, ratio, 1)[:, None]
    mean[:40, :100] *= 2**shift
    if dispersion:
        mean *= rng.gamma(1 / dispersion, dispersion, mean.shape)
    return pd.DataFrame(rng.poisson(mean))


def make_mixed_cohort():
    """Make a cohort with every kind of view, missing values, a batch and a covariate."""
    cohort = make_cohort(kinds=["continuous", "binary", "categorical"], n=80)
    views = {name: view.reset_index(drop=True) for name, view in cohort.views.items()}
    views = {name: view.mask(np.eye(*view.shape, dtype=bool)) for name, view in views.items()}
    views["c"] = views["c"].map({-1: "loss", 0: "none", 1: "gain"}.get)
    clinical = pd.DataFrame({"batch": np.arange(80) // 27, "age": np.arange(80) % 7 + 50.0})
    return ok.Cohort(views | {"d": make_counts(gene_count=300)}, clinical)


def infer_scale(view):
    return ok.prepare(view).preparation.views["view1"].normaliser.scale


@pytest.mark.parametrize(("dispersion", "ratio", "level"), [(0, 10, 3), (0, 20, 1), (0.1, 5, 2)])
def test_depth_creates_no_subtypes(dispersion, ratio, level):
    prepared = ok.prepare([make_counts(seed, dispersion, ratio, level) for seed in (11, 12)])
    assert abs(compute_ari(ok.SNF(n_clusters=2).fit(prepared).labels_, IS_DEEP)) < 0.1
    assert ok.validate.has_clusters(prepared).p_value > 0.05


def test_subtypes_are_recovered_at_uneven_depth():
    prepared = ok.prepare([make_counts(seed, 0.1, shift=1.5) for seed in (1, 2)])
    assert (
        compute_ari(ok.SNF(n_clusters=2).fit(prepared).labels_, pd.Series(np.arange(80) // 40)) == 1
    )


def test_normalisation_is_invariant_to_sample_scaling():
    view = make_counts(ratio=1, dispersion=0.1, gene_count=200)
    view.iloc[1] = 3 * view.iloc[0]
    for scaled in (view, view * 0.37):
        logs = normalised(scaled).views["view1"]
        assert np.allclose(logs.iloc[0], logs.iloc[1])
        assert compute_library_sizes(scaled)["view1"][1] == pytest.approx(3 * scaled.iloc[0].sum())


def test_scale_is_inferred_from_values():
    rng, raw = np.random.default_rng(0), make_counts(gene_count=300)
    tpm = 1e6 * raw.div(raw.sum(axis=1), axis=0)
    for view in (tpm, raw * 0.73):
        assert infer_scale(view) == "unlogged"
    betas = pd.DataFrame(rng.beta(0.5, 2, raw.shape))
    for view in (np.log2(tpm + 1), betas, 100 * betas, pd.DataFrame(rng.normal(0, 1e4, raw.shape))):
        assert infer_scale(view) == "as is"
    copies = pd.DataFrame(rng.choice([0, 1, 2, 2, 2, 3, 4, 9], raw.shape))
    assert infer_scale(copies) == "as is"
    assert compute_library_sizes(tpm).empty


def test_normalised_complete_views_are_unchanged(brca):
    for name, view in ok.prepare(brca).views.items():
        assert_frame_equal(view, brca.views[name])


@pytest.mark.parametrize(
    ("kind", "top", "other"),
    [
        ("continuous", [0.5, 1, 2, 3, 4, 5], [0, 0, 0, 0, 0.5, 20]),
        ("binary", [1, 1, 1, 0, 0, 0], [1, 1, 1, 1, 0, 0]),
        ("categorical", [0, 1, -1, 0, 1, -1], [2, 2, 2, -2, -2, -2]),
    ],
)
def test_ranking_criterion_depends_on_kind(kind, top, other):
    view = pd.DataFrame({"a": other, "top": top, "constant": 1})
    prepared = ok.prepare(ok.Cohort({"x": view}, kinds={"x": kind}), n_features=1)
    assert list(prepared.views["x"]) == ["top"]
    assert {name for note in prepared.notes for name in note.features} == {"a", "constant"}


def test_selection_ignores_order():
    view = make_cohort(kinds=["binary"], widths=[200]).views["a"]
    selected = [
        set(ok.prepare(v, n_features=50).views["view1"]) for v in (view, view.iloc[::-1, ::-1])
    ]
    assert selected[0] == selected[1]


def test_missing_values_are_filtered_and_imputed():
    view = make_cohort(n=20, widths=[10]).views["a"].copy()
    view.iloc[:, 0] = view.iloc[:10, 1] = view.iloc[0, 2] = view.iloc[19, :9] = np.nan
    prepared = ok.prepare(view).views["view1"]
    assert prepared.shape == (19, 8)
    assert prepared.iloc[0, 0] == view.iloc[:, 2].median()


def test_prepare_is_idempotent():
    prepared = ok.prepare(make_mixed_cohort(), n_features=20)
    assert ok.prepare(prepared) is prepared
    assert ok.prepare(prepared, n_features=20) is prepared
    assert ok.prepare(prepared, n_features=30).views["a"].shape == (80, 30)


def test_single_new_sample_matches_its_training_result():
    cohort = make_mixed_cohort()
    prepared = ok.prepare(cohort, n_features=25, batch="batch", covariates=["age"])
    preparation = pickle.loads(pickle.dumps(prepared.preparation))
    assert preparation.views["d"].noise is not None
    for name, view in cohort.views.items():
        new = ok.Cohort({name: view.iloc[[3], ::-1]}, cohort.clinical, {name: cohort.kinds[name]})
        assert_frame_equal(preparation.apply(new).views[name], prepared.views[name].iloc[[3]])
    with pytest.raises(ok.InputError, match="'batch' was removed"):
        preparation.apply({"a": cohort.views["a"]})


def test_features_absent_from_new_data_are_omitted():
    cohort = make_cohort()
    new = ok.prepare(cohort).preparation.apply({"b": cohort.views["b"].iloc[:, 5:]})
    assert_frame_equal(new.views["b"], cohort.views["b"].iloc[:, 5:])


def test_batch_is_removed_before_feature_selection():
    cohort = make_cohort(widths=[100])
    batch = np.arange(90) % 3
    view = cohort.views["a"] + np.outer(batch == 1, np.arange(100) >= 50) * 20.0
    view.iloc[::9, 60] = np.nan
    shifted = ok.Cohort({"a": view}, cohort.clinical.assign(batch=batch))
    prepared = ok.prepare(shifted, batch="batch", n_features=25)
    assert (prepared.views["a"].columns < "G0030").mean() > 0.9
    assert normalised(prepared).views["a"].groupby(batch).mean().std().max() < 1e-5


def test_listed_probes_are_dropped_before_aggregation():
    view = pd.DataFrame([[0.1, 0.3, 0.9, 0.5], [0.2, np.nan, 0.8, 0.6]], columns=[*"pqxu"])
    genes = {"view1": {"p": "A", "q": "A;B;A", "x": "A"}}
    prepared = ok.prepare(view.assign(p=[0.1, 0.4]), drop_features=["x"], genes=genes)
    assert normalised(prepared).views["view1"].loc[0].to_dict() == pytest.approx(
        {"A": 0.2, "B": 0.3}
    )
    assert prepared.views["view1"].loc[1, "A"] == 0.4


def test_normals_are_prepared_like_the_tumours():
    view = make_counts(gene_count=100, ratio=1)
    view.index = [f"TCGA-AB-{n % 70:04}-{'01' if n < 70 else '11'}" for n in range(80)]
    prepared = ok.prepare(view, n_features=10)
    assert prepared.normals.views["view1"].columns.equals(prepared.views["view1"].columns)
    assert prepared.normals.views["view1"].max(axis=None) < 20


def make_bounded_views():
    rng, shape = np.random.default_rng(1), (50, 200)
    is_outlier = rng.random(shape) < 0.003
    betas = np.where(rng.random(shape) < 0.05, rng.beta(8, 2, shape), rng.beta(1, 40, shape))
    return {
        "z-scores with outliers": np.where(is_outlier, 900, rng.normal(size=shape)),
        "M-values": np.log2(betas / (1 - betas)),
        "percentages, mostly low": 100 * betas,
        "whole percentages": (100 * rng.beta(0.4, 0.6, shape)).round(),
        "rounded logs": rng.normal(rng.uniform(3, 15, 200), 1, shape).round(),
        "staining scores": rng.integers(0, 9, shape),
        "triploid copy number": rng.choice([1, 2, 2, 3, 3, 3, 4, 4, 12], shape),
        "copy number with amplicons": np.where(is_outlier, 150, rng.normal(2, 0.3, shape)),
    }


@pytest.mark.parametrize("name", make_bounded_views())
def test_values_other_than_abundances_are_not_logged(name):
    values = make_bounded_views()[name]
    assert np.array_equal(ok.prepare(values).views["view1"], values)


def test_background_subtracted_intensities_are_logged():
    rng = np.random.default_rng(0)
    values = rng.lognormal(5, 1.3, (50, 200)).clip(max=16000) + rng.normal(0, 100, (50, 200))
    assert infer_scale(pd.DataFrame(values)) == "unlogged"


@pytest.mark.parametrize("gene_count", [4, 9, 30])
def test_depth_creates_no_subtypes_in_small_panel(gene_count):
    prepared = ok.prepare(make_counts(dispersion=0.05, level=6, gene_count=gene_count))
    assert abs(compute_ari(ok.SNF(n_clusters=2).fit(prepared).labels_, IS_DEEP)) < 0.1


def test_dropped_samples_remain_listed_after_new_options():
    views = ok.simulate.clusters(30, n_features={"a": 20, "b": 20}).views
    prepared = ok.prepare({"a": views["a"], "b": views["b"].iloc[2:]}).complete()
    restarted = ok.prepare(prepared, n_features=5)
    assert list(restarted.dropped()["sample"]) == list(views["b"].index[:2])
