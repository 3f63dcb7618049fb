from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from papermill.exceptions import PapermillExecutionError
from scipy.stats import ttest_rel

import omicskit as ok
from omicskit.benchmark import advice, scenarios
from omicskit.errors import InputError
from omicskit.plot import benchmarks as plot


def make_table(**scores):
    """Build a table of one scenario from each method's ARIs; NaN is a failure."""
    rows = [
        ("only", method, replicate, ari, "Broke" if np.isnan(ari) else np.nan)
        for method, values in scores.items()
        for replicate, ari in enumerate(values)
    ]
    table = pd.DataFrame(rows, columns=["scenario", "method", "replicate", "ari", "error"])
    return table.assign(k=3, true_k=3, seconds=1.0)


@pytest.mark.parametrize("scenario", scenarios.RECOMMENDED)
def test_every_recommended_method_exists(scenario):
    recommended = list(scenarios.RECOMMENDED[scenario])
    assert scenarios.chosen(scenario, [name.lower() for name in recommended]) == recommended
    assert scenarios.chosen(scenario, None, ["Auto"]) == [*recommended, "Auto"]


def test_method_names_are_parsed_from_string():
    assert scenarios.chosen("efficiency", "snf, NEMO snf", ["Auto"]) == ["SNF", "NEMO"]
    for invalid in ([], ["sfn"]):
        with pytest.raises(InputError):
            scenarios.chosen("efficiency", invalid)


def test_subsample_is_determined_by_seed():
    cohort = ok.simulate.clusters(50)
    first, again, other = (scenarios.subsample(cohort, seed).samples for seed in (1, 1, 2))
    assert len(first) == 40
    assert first.equals(again)
    assert not first.equals(other)


def test_decoys_preserve_values_and_remove_signal():
    cohort = scenarios.with_decoys(ok.simulate.clusters(200, 2, [20], informative=0.5, shift=4), 0)
    view, is_real = cohort.views["view1"], cohort.informative["view1"]
    real, decoys = view.loc[:, is_real], view.loc[:, ~is_real]
    np.testing.assert_array_equal(np.sort(real, axis=0), np.sort(decoys, axis=0))
    assert real.corrwith(cohort.clinical["subtype"]).abs().min() > 0.8
    assert decoys.corrwith(cohort.clinical["subtype"]).abs().max() < 0.35


def test_discrete_crc_undoes_only_the_scaling(load):
    source, cohort = load("crc_cms13"), scenarios.discrete_crc()
    for name, levels in {"mutations": {0, 1}, "copy_number": {0, 1, 2}}.items():
        assert set(np.unique(cohort.views[name])) == levels
        assert cohort.views[name].corrwith(source.views[name]).min() == pytest.approx(1)


def test_as_numbers_changes_only_the_kinds_named():
    draw = partial(ok.simulate.clusters, kinds=["count", "binary", "categorical"])
    cohort = scenarios.as_numbers(draw, ["categorical"], 3)
    assert list(cohort.kinds.values()) == ["count", "binary", "continuous"]
    np.testing.assert_array_equal(cohort.views["view3"], draw(random_state=3).views["view3"])


def test_scrambling_preserves_network_structure():
    cohort = ok.simulate.clusters(n_features=[100], pathways=10)
    sets, network = scenarios.scrambled(
        cohort.gene_sets | {"other": ["UNMEASURED"]}, cohort.network, cohort
    )
    assert sets.pop("other") == ["UNMEASURED"]
    set_by_gene = {gene: name for name, genes in sets.items() for gene in genes}
    assert len(set_by_gene) == 100
    assert network["source"].map(set_by_gene).equals(network["target"].map(set_by_gene))
    assert sum(len({*sets[name]} & {*cohort.gene_sets[name]}) for name in sets) < 25


def test_scrambling_differs_between_replicates():
    cohorts = [
        ok.simulate.clusters(n_features=[100], pathways=10, random_state=seed) for seed in (1, 1, 2)
    ]
    first, repeated, other = (scenarios.scrambled(c.gene_sets, c.network, c)[0] for c in cohorts)
    assert first == repeated and first != other


def test_gene_views_keep_pathway_genes_with_low_variance():
    cohort = ok.simulate.clusters(30, n_features={"mrna": 2100, "mirna": 20})
    cohort.views["mrna"]["G0001"] /= 100
    assert "G0001" not in ok.prepare(cohort).views["mrna"]
    views = scenarios.prepare_gene_views(cohort, {"G0001"}).views
    assert list(views) == ["mrna"] and views["mrna"].shape[1] == 2001


def test_selection_counts_by_view_and_feature():
    informative = {"a": pd.Series([True, False]), "b": pd.Series([False, True])}
    scores = {"b": pd.Series([0.1, 2.0]), "a": pd.Series([1.0, 0.0])}
    models = {"sparse": SimpleNamespace(feature_scores_=scores), "scoreless": object()}
    assert advice.selection(models, informative).to_dict("index") == {
        "sparse": {"kept": 3, "right": 2, "wrong": 1}
    }
    probabilities = advice.selection({"IClusterBayes": models["sparse"]}, informative)
    assert probabilities["wrong"].tolist() == [0]


def test_difference_is_the_paired_t_interval():
    first, second = np.random.default_rng(0).random((2, 6))
    mean, margin = advice.difference(make_table(A=first, B=second), "A", "B")
    interval = ttest_rel(first, second).confidence_interval()
    assert (mean - margin, mean + margin) == pytest.approx(tuple(interval))


def test_advice_reports_only_significant_differences():
    table = make_table(
        Poor=[0.3, 0.31, 0.3], Erratic=[0.9, 0.1, 0.8], Near=[0.87] * 3, Top=[0.9] * 3
    )
    assert advice.standing(table) == (
        "Best, or within 0.05 of it: Top (0.90) and Near (0.87). "
        "Lower, but not significantly: Erratic (0.60). "
        "Clearly behind: Poor (0.30)."
    )
    assert advice.contrast(table, "Poor", "Top").startswith("lowered the ARI by 0.60")
    assert advice.contrast(table, "Top", "Poor").startswith("raised")
    assert advice.contrast(table, "Top", "Erratic").startswith("made no clear difference")
    once = table[table["replicate"] == 0]
    assert "Clearly" not in advice.standing(once)
    assert "single replicate" in advice.contrast(once, "Top", "Poor")


def test_failed_fits_are_reported_and_excluded_from_ranking():
    table = make_table(Fine=[0.5, 0.5], Broken=[np.nan, np.nan])
    assert advice.failures(table) == "Broken failed in 2 of 2 fits: `Broke`"
    assert "Broken" not in advice.standing(table)
    assert advice.means(table).index.tolist() == ["Fine"]
    assert advice.contrast(table, "Fine", "Broken") == "could not be measured"


def test_dependable_sorts_by_largest_deficit():
    scores = pd.DataFrame([[1, 0.4], [0.8, 0.8], [np.nan, 0.9]], ["uneven", "steady", "failed"])
    shortfall = advice.dependable(scores)
    assert shortfall.index.tolist() == ["steady", "uneven", "failed"]
    assert shortfall.tolist() == pytest.approx([0.2, 0.5, 1])


def test_growth_returns_scaling_exponent():
    seconds = pd.DataFrame([[9, 1, 3], [9, 1, 9]], columns=[10, 100, 300])
    assert advice.growth(seconds).tolist() == pytest.approx([1, 2])


def test_charts_embed_every_measurement():
    seconds = pd.DataFrame([[1, 2], [3, 4]], pd.Index(["A", "B"], name="method"), [10, 20])
    charts = plot.replicates(make_table(A=[1, 0], B=[0, 1])), plot.times(seconds, "n")
    for chart in charts:
        (rows,) = chart.to_dict()["datasets"].values()
        assert [row.get("method", row["panel"]) for row in rows] == ["A", "A", "B", "B"]


@pytest.mark.slow
def test_notebook_submits_fits_to_scheduler(tmp_path):
    from omicskit.report.execute import execute_notebook, get_preset_parameters, read_notebook

    distributed = pytest.importorskip("distributed")
    notebook = read_notebook("notebooks/scenarios/prior_knowledge.ipynb")
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=1, **local) as cluster:
        parameters = get_preset_parameters(notebook, "smallest") | {
            "scheduler": cluster.scheduler_address
        }
        try:
            executed = execute_notebook(notebook, parameters, working_directory=tmp_path)
        except PapermillExecutionError as error:
            if error.ename == "DownloadError":
                pytest.skip(error.evalue)
            raise
        n_fits = cluster.scheduler.n_tasks
    assert (
        f"None of the {n_fits} fits failed" in executed.cells[-1].outputs[0].data["text/markdown"]
    )
