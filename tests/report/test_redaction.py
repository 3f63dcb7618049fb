"""Sample IDs and dates are removed from the finished page, whichever block holds them."""

import json
import re

import altair as alt
import numpy as np
import pandas as pd
import pytest

import omicskit as ok
from omicskit.data.notes import Note
from omicskit.report.frontend import Frontend
from omicskit.report.redaction import collect_private_names, redact_page
from omicskit.report.writer import Report


def make_cohort(samples, features=("TP53", "EGFR", "MYC")):
    values = np.random.default_rng(0).normal(size=(len(samples), len(features)))
    return ok.Cohort({"mrna": pd.DataFrame(values, list(samples), list(features))})


def redact_text(text, cohort, notes=()):
    return redact_page(f"<p>{text}</p>", collect_private_names(cohort, notes))[3:-4]


@pytest.mark.parametrize(
    ("sample", "text", "expected"),
    [
        ("P01", "dropped P01.Detection Pval", "dropped [ID 1].Detection Pval"),
        ("P01", "Intensity_p01 and P011", "Intensity_[ID 1] and P011"),
        ("TCGA-AB-1234", "TCGA.AB.1234.01A", "[ID 1].01A"),
        ("Müller & Co", "Müller &amp; Co", "[ID 1]"),
        ("20417", "X20417, p = 0.20417", "[ID 1], p = 0.20417"),
        ("12", "12 samples, p = 0.12", "12 samples, p = 0.12"),
    ],
)
def test_redacts_each_spelling_of_an_id(sample, text, expected):
    assert redact_text(text, make_cohort([sample, "other1", "other2"])) == expected


@pytest.mark.parametrize("date", ["01/02/19", "2019-03-02", "2.3.2019", "2 March 2019"])
def test_redacts_dates(date):
    cohort = make_cohort(["P01", "P02"])
    assert redact_text(f"Cannot read {date}.", cohort) == "Cannot read [date 1]."


def test_redacts_dropped_samples_and_columns_named_by_a_short_number():
    notes = [Note("dropped", samples=["P99"]), Note("ignored", features=["17.Detection Pval"])]
    text = redact_text("P99 and 17.Detection Pval, of 17", make_cohort(["17", "18"]), notes)
    assert text == "[ID 1] and [ID 2], of 17"


def test_keeps_a_gene_that_has_the_name_of_a_sample():
    cohort = make_cohort(["C1", "C2", "C3", "C4"], ["C3", "TP53"])
    assert redact_text("high C3; dropped C4", cohort) == "high C3; dropped [ID 1]"


def test_redacts_features_that_are_named_after_the_samples():
    samples = ["P01", "P02", "P03"]
    cohort = make_cohort(samples, [f"{sample}.score" for sample in samples])
    assert redact_text("high P02.score", cohort) == "high [ID 1].score"


@pytest.mark.parametrize("show_ids", [False, True])
def test_page_has_ids_only_with_show_ids(show_ids, tmp_path, monkeypatch):
    monkeypatch.setattr(Frontend, "get_vega_script", lambda self: "")
    monkeypatch.setattr(Frontend, "save_svg", lambda *arguments: None)
    samples = [f"P{index:02}" for index in range(1, 8)]
    report = Report(make_cohort(samples), tmp_path, show_ids=show_ids)
    report.add_header("Study of P01", "report")
    report.notes([Note("ignored a column", "mrna", features=["P02.Detection Pval"])])
    report.table("levels", pd.DataFrame({"P03": ["P04"]}), "Levels")
    chart = alt.Chart({"values": [{"name": "P05"}, {"name": "P06"}]}).mark_bar()
    report.figure("names", chart.encode(x="name:N"))
    with report.if_possible("Survival"):
        raise ok.InputError("P07 has a negative time.")
    report.write_page({})

    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert [sample in page for sample in samples] == [show_ids] * len(samples)
    assert re.search(r"<time[^>]*>\d{4}-\d\d-\d\d", page)
    spec = json.loads(re.search(r'application/json">(.*?)</script>', page)[1])
    (rows,) = spec["wide"]["datasets"].values()
    assert len({row["name"] for row in rows}) == 2
