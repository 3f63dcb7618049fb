"""After clustering one correlated Gaussian population, no analysis may claim significance."""

import numpy as np
import pandas as pd
import pytest

import omicskit as ok
from omicskit import describe

SAMPLES = [f"S{index:03}" for index in range(80)]
GENES = [f"G{index:03}" for index in range(120)]
SETS = {f"set{start}": GENES[start : start + 20] for start in range(0, 120, 20)}


def simulate_null(seed):
    """Three views of one population, whose features share three Gaussian factors by gene set."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(80, 3))

    def simulate_view():
        loadings = rng.normal(size=(3, 6)).repeat(20, axis=1)
        return pd.DataFrame(factors @ loadings + rng.normal(size=(80, 120)), SAMPLES, GENES)

    return {
        "protein": simulate_view(),
        "mrna": pd.DataFrame(rng.poisson(200 * np.exp(simulate_view() / 2)), SAMPLES, GENES),
        "mutations": (simulate_view() > 1).astype(int),
    }


@pytest.fixture(scope="module")
def views():
    return simulate_null(0)


@pytest.fixture(scope="module")
def model(views):
    return ok.SNF(4).fit({"protein": views["protein"].iloc[:, ::2]})


def test_naive_tests_reject_the_null(model, views):
    table = describe.markers(describe.Subtypes(model.labels_, features={}), views).table
    assert (table["fdr"] < 0.05).groupby(table["view"]).mean().min() > 0.1


@pytest.mark.parametrize("prefix", ["", "renamed_"])
def test_markers_reports_no_p_value(model, views, prefix):
    renamed = {prefix + name: view.add_prefix(prefix) for name, view in views.items()}
    for labels in (model, model.labels_, describe.Subtypes(model, {1: "A"})):
        result = describe.markers(labels, renamed)
        for table in (result.table, result.pairs):
            assert table[["p_value", "fdr"]].isna().all(axis=None)
        assert "FDR" not in result.summary and "not tested" in result.summary


def test_mutations_claims_no_significance(model, views):
    result = describe.mutations(model, views["mutations"])
    assert not result.table["significant"].any() and "nominal" in result.summary
    assert "* " not in ok.plot.oncoprint(result).to_json()


@pytest.mark.parametrize("prefix", ["", "renamed_"])
def test_clustered_mutations_have_no_p_value(views, prefix):
    model = ok.SNF(4).fit({"mutations": views["mutations"].iloc[:, ::2]})
    result = describe.mutations(model, views["mutations"].add_prefix(prefix))
    assert result.table["p_value"].isna().all() and np.isnan(result.burden_p_value)


def test_counts_claims_no_significance(model, views):
    pytest.importorskip("pydeseq2")
    result = describe.differential_counts(model, views["mrna"].add_prefix("renamed_"))
    assert result.table["listed"].any() and "nominal" in result.summary
    assert not (result.table["significant"].any() or result.versus_rest["significant"].any())


def test_gene_set_analyses_claim_no_significance(model, views):
    pytest.importorskip("gseapy")
    cohort = ok.Cohort({"protein": views["protein"]})
    for method in ("ora", "gsea"):
        result = describe.enrichment(model, cohort, SETS, method=method)
        assert "nominal" in result.summary and "does not establish significance" in result.summary
    result = describe.compare_pathways(model, describe.score_pathways(cohort, SETS))
    assert result.table["fdr"].isna().all()


def test_independent_labels_control_type_one_error():
    rejections = []
    for seed in range(20):
        views = simulate_null(seed)
        labels = describe.Subtypes(pd.Series(np.arange(80) % 4 + 1, SAMPLES), features={})
        tables = (
            describe.markers(labels, views["protein"]).table,
            describe.mutations(labels, views["mutations"]).table,
        )
        rejections.append([(table["p_value"] < 0.05).mean() for table in tables])
    standard_errors = np.std(rejections, axis=0) / np.sqrt(len(rejections))
    assert (np.mean(rejections, axis=0) < 0.05 + 3 * standard_errors).all()
