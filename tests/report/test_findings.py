"""The report's inputs, findings and Methods paragraph, without rendering a page."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import make_cohort

import omicskit as ok
from omicskit import cli
from omicskit.data.examples import write_example
from omicskit.report import inputs, run
from omicskit.report.findings import Findings
from omicskit.report.methods_text import methods_text
from omicskit.report.publish import list_input_files


def fit_findings(model, cohort=None, n_subsamples=0):
    prepared = inputs.prepare_for(model, cohort or make_cohort(), None)
    return Findings(model.fit(prepared), prepared, None, n_subsamples)


@pytest.mark.parametrize(
    ("n_clusters", "expected"),
    [(3, "was fixed at 3."), ([2, 3, 5], "3, was selected from 2, 3, 5 by")],
)
def test_methods_text_states_how_k_was_selected(n_clusters, expected):
    assert expected in methods_text(fit_findings(ok.NEMO(n_clusters)), [])[0]


def test_methods_text_describes_and_cites_only_what_ran():
    findings = fit_findings(ok.NEMO(3), n_subsamples=2)
    paragraph, references = methods_text(findings, [])
    assert "NEMO [1]" in paragraph and references == [ok.NEMO.paper]
    assert not any(term in paragraph for term in ("Fisher", "subsample", "Hedges", "Kaplan"))
    assert findings.stability.overall == 1 and findings.markers.summary
    paragraph, references = methods_text(findings, [])
    assert "2 random subsamples" in paragraph and "Hedges" in paragraph
    assert "Fisher" not in paragraph and len(references) == 2


def test_finer_groups_have_the_same_names_in_the_table_and_the_figure():
    findings = fit_findings(ok.Auto(2))
    main_labels = findings.model.labels_
    finer_labels = main_labels.map({1: 1, 2: 2}).mask((main_labels == 1).cumsum() % 2 == 0, 3)
    finer_labels[main_labels == 2] = 2
    findings.model.finer_labels_ = pd.DataFrame({3: finer_labels})
    names = findings.tabulate_finer_labels()[3]
    assert findings.finer(3).order == ["1a", "1b", "2"]
    assert (
        names.equals(findings.finer(3).labels) and (names.str[0].astype(int) == main_labels).all()
    )


def test_inconsistent_survival_columns_are_reported_not_ignored():
    cohort = make_cohort()
    assert inputs.survival_columns(cohort, None, None, None, None, None) is None
    alive = np.arange(len(cohort.samples)) % 2
    clinical = cohort.clinical.assign(os_months=10.0 + alive, pfs_months=5.0 + alive, event=alive)
    cohort = ok.Cohort(cohort.views, clinical)
    findings = fit_findings(ok.NEMO(3), cohort)
    findings.survival_columns = inputs.survival_columns(cohort, None, None, None, None, None)
    assert findings.points()["Survival"].startswith("Not analysed")


def test_sample_that_loses_a_view_in_preparation_is_dropped():
    views = make_cohort().views
    views["a"].iloc[0, 1:] = np.nan
    assert len(fit_findings(ok.SNF(3), ok.Cohort(views)).model.labels_) == len(views["a"]) - 1


def test_keep_sex_linked_reaches_auto():
    assert inputs.make_model("auto", None, None, keep_sex_linked=True).keep_sex_linked
    assert not inputs.make_model("auto", None, None).keep_sex_linked


def test_directory_named_like_a_data_set_is_read_only_as_a_positional_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_example("gdc", "demo")
    assert list_input_files({"dataset": "demo"}, Path("out")) == []
    calls = []
    monkeypatch.setattr(run, "run_report", lambda parameters, out: calls.append(parameters))
    assert cli.main(["run", "demo"]) == 0
    assert inputs.read_cohort(calls[0]["dataset"], None).samples[0].startswith("TCGA-ZZ")
