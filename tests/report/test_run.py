"""`omicskit run` and `omicskit predict`, from end to end."""

import hashlib
import html
import json
import re
import subprocess
import sys
from collections import Counter
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import nbformat
import numpy as np
import pandas as pd
import pytest
from browsing import chromium_page, undrawn_charts
from support import compute_ari, load_reference, make_cohort

import omicskit as ok
from omicskit import cli
from omicskit.report.execute import execute_notebook

OUTPUTS = {"labels.csv", "classifier.json", "report.html", "report.ipynb", "run.json"}
SPECIAL_NAMES = ["</script><script>window.injected=1</script>", '=1+"2"', "a.b[0]", "it's {x} $y$"]


class Study(NamedTuple):
    directory: Path
    arguments: list
    truth: pd.Series

    @property
    def results(self):
        return self.directory / "results"


def run_command(*arguments):
    command = [sys.executable, "-m", "omicskit", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def run_in_process(*arguments):
    assert cli.main(list(map(str, arguments))) == 0


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def read_page(directory):
    return (directory / "report.html").read_text(encoding="utf-8")


def read_labels(directory):
    return pd.read_csv(directory / "labels.csv", index_col="sample")["label"]


def read_table(directory, name):
    return pd.read_csv(directory / "tables" / f"{name}.csv", index_col=0)


def extract_paragraphs(page):
    """Return the text of each paragraph, list item and caption."""
    body = re.sub(r"<script.*?</script>", "", page, flags=re.DOTALL)
    elements = re.findall(r"<(p|li|figcaption)(?: style[^>]*)?>(.*?)</\1>", body, re.DOTALL)
    return [html.unescape(re.sub(r"<[^>]*>", "", text)).strip() for _, text in elements]


def write_views(cohort, directory):
    for name, view in cohort.views.items():
        view.T.to_csv(directory / f"{name}.csv")
    return [f"{name}={directory / name}.csv" for name in cohort.views]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A finished run, with special characters in its directory and feature names."""
    directory = tmp_path_factory.mktemp("My {Data} é")
    cohort = make_cohort(kinds=["continuous", "continuous", "binary"])
    for view in cohort.views.values():
        view.columns = [*SPECIAL_NAMES, *view.columns[len(SPECIAL_NAMES) :]]
    cohort.views["b"] = cohort.views["b"].iloc[5:]
    rng, truth = np.random.default_rng(0), cohort.clinical["subtype"]
    columns = {
        "days": (rng.exponential(400, len(truth)) * truth).round() + 1,
        "dead": rng.integers(2, size=len(truth)),
        "age": rng.integers(40, 80, len(truth)),
        "born": pd.Timestamp("1951-01-01") + pd.to_timedelta(np.arange(len(truth)), "D"),
        f"{truth.index[0]}.Detection Pval": rng.random(len(truth)),
        SPECIAL_NAMES[0]: truth.map(dict(enumerate(SPECIAL_NAMES))),
    }
    cohort.clinical.assign(**columns).to_csv(directory / "clinical.csv")
    arguments = [*write_views(cohort, directory), "--clinical", directory / "clinical.csv"]
    arguments += ["--time", "days", "--event", "dead", "--covariates", "age"]
    options = ["--subsamples", 3, "--assay", "a=normalised", "--title", "<i>My study"]
    process = run_command("run", *arguments, *options, "--out", directory / "results")
    assert (process.returncode, process.stderr) == (0, "")
    return Study(directory, arguments, truth)


def test_run_writes_labels_figures_and_a_record(study):
    assert {path.name for path in study.results.iterdir()} == OUTPUTS | {"figures", "tables"}
    assert list(pd.read_csv(study.results / "labels.csv")) == ["sample", "label"]
    assert compute_ari(study.truth, read_labels(study.results)) > 0.9
    figures = {path.stem for path in (study.results / "figures").glob("*.svg")}
    assert {"summary", "samples", "similarity", "survival", "oncoprint_1"} <= figures
    assert {"consensus_cdf", "silhouette", "method_consensus"} <= figures
    record = json.loads((study.results / "run.json").read_text(encoding="utf-8"))
    checksum = hashlib.sha256((study.directory / "a.csv").read_bytes()).hexdigest()
    assert {"file": str(study.directory / "a.csv"), "sha256": checksum} in record["inputs"]
    assert record["format_version"] == 1 and record["parameters"]["assays"] == {"a": "normalised"}
    assert record["versions"]["omicskit"] == ok.__version__


def test_page_states_the_evidence_level_first(study):
    page = read_page(study.results)
    assert "<h1>&lt;i&gt;My study</h1>" in page
    expected = "Evidence level: separated. The 90 samples fall into 3 subtypes."
    assert extract_paragraphs(page)[0] == expected


def test_page_has_no_sample_id_date_or_path(study):
    page = read_page(study.results)
    assert not any(sample in page for sample in study.truth.index)
    assert "1951-" not in page and study.directory.name not in page
    assert f"{Path.home()}/" not in page


def test_numbers_in_the_text_equal_those_in_the_tables(study):
    text = " ".join(extract_paragraphs(read_page(study.results)))

    def assert_quoted(pattern, expected):
        """Assert that the text quotes `expected`, to the last digit shown, or a bound on it."""
        relation, number = re.search(pattern.replace("#", r"([=<] )?([\d.e-]*\d)"), text).groups()
        if relation == "< ":
            assert expected <= float(number)
        else:
            half_unit = 0.5 * 10.0 ** Decimal(number).as_tuple().exponent
            assert float(number) == pytest.approx(expected, abs=half_unit, rel=0), pattern

    def get_column(name, column):
        return read_table(study.results, name)[column]

    evidence, cox = get_column("evidence", "p_value"), read_table(study.results, "cox_tests")
    assert_quoted(r"single population \(p #\)", evidence["matched single population"])
    assert_quoted(r"density-gap test [\w ]+ \(p #\)", evidence["density gap"])
    assert_quoted(r"log-rank p #", get_column("survival_tests", "p_value").item())
    assert_quoted(r"# events in", get_column("survival_groups", "events").sum())
    assert_quoted(r"likelihood-ratio test, p #", cox["p_value"]["adjusted"])
    assert_quoted(r"C-index # with", cox["c_index"]["adjusted"])
    assert_quoted(r"mean adjusted Rand index of #", get_column("stability", "overall_ari")[1])
    assert_quoted(r"subsampling: # of 3", (get_column("stability", "stability") >= 0.75).sum())
    assert_quoted(r"'subtype' \(ARI #\)", get_column("known_subtypes", "value")["ari"])
    for label, size in read_labels(study.results).value_counts().items():
        assert_quoted(rf"Subtype {label}\. # samples", size)
        assert get_column("subtypes", "samples")[label] == size
    for view, count in get_column("views", "features used").items():
        assert_quoted(rf"[( ]{view}, # features", count)
    for view, share in get_column("view_weights", "share").items():
        assert_quoted(rf"modularity are.*? {view} #%", 100 * share)

    # No other p-value is quoted without being in a table of tests.
    tables = [pd.read_csv(path) for path in (study.results / "tables").glob("*test*.csv")]
    p_values = {f"{p:.2g}" for table in tables for p in table.get("p_value", [])}
    assert set(re.findall(r"\bp = ([\d.e-]*\d)", text)) <= p_values | set(
        evidence.map("{:.2g}".format)
    )


def test_page_repeats_no_sentence_and_numbers_every_figure(study):
    page = read_page(study.results)
    paragraphs = extract_paragraphs(page)
    sentences = Counter(s for text in paragraphs for s in re.split(r"(?<=\.) (?=[A-Z])", text))
    assert [sentence for sentence, count in sentences.items() if count > 1] == []
    captions = [re.match(r"Figure (\d+)\. \w", text) for text in paragraphs]
    figure_count = len(list((study.results / "figures").iterdir()))
    assert [int(match[1]) for match in captions if match] == [*range(1, figure_count + 1)]
    links = set(re.findall(r'<a [^>]*href="([^#"]+)"', page.split("</main>")[0]))
    assert links >= OUTPUTS - {"report.html"}
    assert all((study.results / link).is_file() for link in links)


def test_feature_names_stay_text(study):
    assert SPECIAL_NAMES[0] not in read_page(study.results)
    features = read_table(study.results, "markers")["feature"]
    assert features.str.contains(SPECIAL_NAMES[1], regex=False).any()
    assert not features.str.startswith("=").any()


def test_notebook_reruns_in_a_kernel_with_the_same_results(study, tmp_path):
    notebook = nbformat.read(study.results / "report.ipynb", 4)
    nbformat.validate(notebook)
    cell = next(c for c in notebook.cells if "injected-parameters" in c.metadata.get("tags", []))
    exec(cell.source, parameters := {})
    assert parameters["out"] == str(study.results)
    cell.source += f"\nout = {str(tmp_path)!r}"
    execute_notebook(notebook, {})
    assert read_labels(tmp_path).equals(read_labels(study.results))
    assert extract_paragraphs(read_page(tmp_path)) == extract_paragraphs(read_page(study.results))


@pytest.mark.browser
def test_charts_render_offline_and_tables_sort(study):
    with chromium_page() as (page, problems):
        page.goto((study.results / "report.html").as_uri())
        assert page.locator(".omicskit-chart").count() > 10
        assert not undrawn_charts(page) and not problems
        assert page.evaluate("window.injected") is None
        table = page.locator("table").first
        table.get_by_text("samples").click()
        sizes = [int(text) for text in table.locator("td:nth-child(2)").all_inner_texts()]
        assert sizes == sorted(read_labels(study.results).value_counts())
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_failed_run_prints_one_line_and_keeps_the_previous_results(study):
    expected = read_files(study.directory)
    process = run_command("run", *study.arguments, "--method", "jive", "--out", study.results)
    assert process.returncode == 2 and process.stderr.count("\n") == 1
    assert "binary view 'c'" in process.stderr and "--kind c=" in process.stderr
    assert read_files(study.directory) == expected


def test_predict_classifies_a_cohort_with_one_view(study, tmp_path):
    cohort = make_cohort(seed=1).subset(views=["a"])
    classifier = study.results / "classifier.json"
    run_in_process("predict", classifier, *write_views(cohort, tmp_path), "--out", tmp_path / "out")
    labels = pd.read_csv(tmp_path / "out" / "labels.csv", index_col="sample")
    assert labels.shape[1] >= 4 and compute_ari(labels["label"], cohort.clinical["subtype"]) > 0.7
    page = read_page(tmp_path / "out")
    assert extract_paragraphs(page)[0] == "Subtypes that replicate: 3 of 3."
    assert not any(sample in page for sample in cohort.samples)


def test_single_population_gets_one_cluster_and_an_exploratory_description(tmp_path):
    cohort = make_cohort(shift=0)
    cohort.save(tmp_path / "noise.h5mu")
    run_in_process(
        "run", tmp_path / "noise.h5mu", "--subsamples", 2, "--out", tmp_path, "--show-ids"
    )
    page = read_page(tmp_path)
    assert extract_paragraphs(page)[0].startswith("Evidence level: none.")
    assert "Markers (exploratory)" in page and cohort.samples[0] in page
    assert set(read_labels(tmp_path)) == {1}
    assert read_table(tmp_path, "exploratory_labels")["label"].nunique() > 1


def test_snf_on_brca_files_matches_snftool(brca, tmp_path):
    options = ["--method", "snf", "-k", 4, "--subsamples", 0, "--out", tmp_path / "out"]
    run_in_process("run", *write_views(brca, tmp_path), *options)
    assert compute_ari(read_labels(tmp_path / "out"), load_reference("snf.labels")) >= 0.95


def test_paradigm_uses_every_gene_of_a_network_divided_by_gene_sets(tmp_path):
    sizes = {"mrna": 2100, "cnv": 2100, "methylation": 70}
    cohort = ok.simulate.clusters(45, n_features=sizes, pathways=70)
    cohort.views["mrna"] = cohort.views["mrna"].iloc[1:]
    cohort.views["cnv"] = cohort.views["cnv"].iloc[1:]
    cohort.network.to_csv(tmp_path / "network.csv", index=False)
    shifts = cohort.views["mrna"].groupby(cohort.clinical["subtype"]).mean().std()
    ranked_sets = sorted(cohort.gene_sets.items(), key=lambda item: -shifts[item[1]].mean())
    gene_sets = dict(ranked_sets[:4] + ranked_sets[-2:])
    lines = ["\t".join([f"<b>{name}", "", *genes]) for name, genes in gene_sets.items()]
    (tmp_path / "sets.gmt").write_text("\n".join(lines), encoding="utf-8")
    out = tmp_path / "out"
    options = ["--pathways", tmp_path / "network.csv", "--gene-sets", tmp_path / "sets.gmt"]
    options += ["--method", "paradigm", "-k", 3, "--subsamples", 2, "--out", out]
    run_in_process("run", *write_views(cohort, tmp_path), "--samples", "columns", *options)

    labels = read_labels(out)
    assert len(labels) == 44 and compute_ari(labels, cohort.clinical["subtype"]) > 0.9
    assert set(read_table(out, "pathways").index) == {f"<b>{name}" for name in gene_sets}
    assert read_table(out, "view_support").index.tolist() == ["mrna", "cnv"]
    assert "variable" not in " ".join(read_table(out, "notes").iloc[:, 0])
    assert "&lt;b&gt;pathway" in read_page(out) and "<b>pathway" not in read_page(out)
