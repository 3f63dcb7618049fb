"""In an unknown format, whatever is not a measurement is recognised or rejected."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import omicskit as ok

RNG = np.random.default_rng(0)
SAMPLES = [f"S{number:02}" for number in range(1, 11)]
EXPECTED = pd.DataFrame(RNG.normal(20, 2, (10, 30)).round(2), SAMPLES).add_prefix("g")
WIDE = EXPECTED.T
CLINICAL = pd.DataFrame({"arm": list("ab") * 5}, SAMPLES)


def write_columns(write_file, *tables):
    return write_file("x.csv", pd.concat(tables, axis=1).to_csv())


@pytest.mark.parametrize("clinical", [None, CLINICAL], ids=["alone", "with clinical"])
@pytest.mark.parametrize(
    ("measurement", "diagnostic"),
    [("{}", "{}.Detection Pval"), ("{}_Signal", "{}_Call"), ("Abundance: {}", "Peptides: {}")],
)
def test_only_measurement_among_diagnostics_is_selected(
    write_file, clinical, measurement, diagnostic
):
    path = write_columns(
        write_file,
        WIDE.rename(columns=measurement.format),
        WIDE.rename(columns=diagnostic.format) / 30,
    )
    cohort = ok.read(path, clinical, samples="columns" if clinical is None else None)
    assert_frame_equal(cohort.views["x"], EXPECTED)
    assert not any("S01" in str((note.summary, note.features)) for note in cohort.notes)


@pytest.mark.parametrize(
    ("first", "second", "factor"),
    [
        ("{}_count", "{}_TPM", 1),
        ("Peak area {}", "Peak height {}", 1),
        ("{} Intensity", "{} MaxLFQ Intensity", 1),
        ("{}_foo", "{}_bar", 1000),
    ],
)
def test_several_measurements_require_a_layer(write_file, first, second, factor):
    path = write_columns(
        write_file, WIDE.rename(columns=first.format), factor * WIDE.rename(columns=second.format)
    )
    with pytest.raises(ok.InputError, match="several values for each sample.*layer="):
        ok.read(path, samples="columns")
    cohort = ok.read(path, CLINICAL, layer=first.format(""))
    assert_frame_equal(cohort.views["x"], EXPECTED)


@pytest.mark.parametrize(
    "suffixes", [("_pre", "_post"), ("_SD", "_PD"), ("", "_rep"), (".1", ".2")]
)
def test_paired_samples_are_not_quantities(write_file, suffixes):
    path = write_columns(write_file, WIDE.add_suffix(suffixes[0]), 2 * WIDE.add_suffix(suffixes[1]))
    assert len(ok.read(path, samples="columns").samples) == 20


def test_second_header_row_of_quantities_is_rejected(write_file):
    table = pd.concat({"area": WIDE, "height": WIDE}, axis=1).swaplevel(axis=1)
    with pytest.raises(ok.InputError, match="several columns under one heading"):
        ok.read(write_file("x.csv", table.to_csv()), samples="columns")


def test_row_of_groups_above_the_header_is_clinical_data(write_file):
    text = "Group," + ",".join(["case", "control"] * 5) + "\n" + WIDE.rename_axis("name").to_csv()
    cohort = ok.read(write_file("x.csv", text), samples="columns")
    assert_frame_equal(cohort.views["x"], EXPECTED)


@pytest.mark.parametrize(
    "samples",
    [SAMPLES, ["HeLa", "MCF7", "A549", "Jurkat", "U2OS", "Raji", "HT-29", "PC3", "Daudi", "K562"]],
    ids=["numbered", "irregular"],
)
@pytest.mark.parametrize(
    "annotation",
    [
        {"row m/z": 21.5, "RT [min]": 19.5},
        {"NumberPSM": 22.5, "MaxPepProb": 1.0},
        {"hg38": 1e7 + 0.5},
        {"exons4": np.arange(30) + 10},
    ],
    ids=lambda annotation: next(iter(annotation)),
)
def test_numeric_annotation_is_set_aside(write_file, samples, annotation):
    path = write_columns(
        write_file, pd.DataFrame(annotation, WIDE.index), WIDE.set_axis(samples, axis=1)
    )
    assert_frame_equal(ok.read(path, samples="columns").views["x"], EXPECTED.set_axis(samples))


def test_unknown_words_beside_numbered_samples_are_set_aside(write_file):
    path = write_columns(write_file, WIDE, WIDE[["S01", "S02"]].set_axis(["foo", "bar"], axis=1))
    assert_frame_equal(ok.read(path, samples="columns").views["x"], EXPECTED)


def test_table_of_statistics_is_rejected(write_file):
    table = WIDE.iloc[:, :5].set_axis(["baseMean", "log2FoldChange", "lfcSE", "B", "padj"], axis=1)
    with pytest.raises(ok.InputError, match="statistics, not samples"):
        ok.read(write_columns(write_file, table), samples="columns")


def test_unknown_long_table_is_rejected(write_file):
    table = EXPECTED.stack().rename_axis(["Run", "Target"]).reset_index(name="Ct").assign(Tm=80.5)
    with pytest.raises(ok.InputError, match="several rows for each Run"):
        ok.read(write_file("x.csv", table.to_csv(index=False)), samples="columns")


SURVIVAL_NAMES = [
    ("futime", "fustat"),
    ("OS.time", "OS"),
    ("_OS", "_OS_IND"),
    ("os_months", "os_censor"),
    ("Overall Survival (Months)", "Overall Survival Status"),
    ("days_to_last_followup", "vital_status"),
    ("PFI.time", "PFI"),
]


@pytest.mark.parametrize("feature_count", [2, 30])
@pytest.mark.parametrize("source", ["rows", "columns", "DataFrame"])
@pytest.mark.parametrize(("time", "event"), SURVIVAL_NAMES)
def test_survival_is_never_a_feature(write_file, time, event, source, feature_count):
    survival = pd.DataFrame({time: np.arange(10) + 15.5, event: [0.0, 1] * 5}, SAMPLES)
    table = survival.join(expected := EXPECTED.iloc[:, :feature_count])
    if source == "DataFrame":
        cohort = ok.Cohort({"x": table})
    else:
        cohort = ok.read(
            write_columns(write_file, table if source == "rows" else table.T), samples=source
        )
    assert_frame_equal(cohort.views["x"], expected)
    assert_frame_equal(cohort.clinical, survival)


def test_covariates_and_unnamed_integer_columns_move_to_clinical(write_file):
    extra = {"Age": np.arange(10) + 50.5, "site": list("ab") * 5, "lived": np.arange(10) * 90}
    cohort = ok.read(write_columns(write_file, EXPECTED.assign(**extra)), samples="rows")
    assert_frame_equal(cohort.views["x"], EXPECTED)
    assert set(cohort.clinical) == set(extra)


def test_view_of_clinical_variables_keeps_its_covariates(write_file):
    table = EXPECTED.iloc[:, :4].set_axis(["age", "bmi", "stage", "os_time"], axis=1)
    assert list(ok.read(write_columns(write_file, table), samples="rows").views["x"]) == [
        "age",
        "bmi",
        "stage",
    ]


def test_genes_named_like_clinical_variables_are_features(write_file):
    names = ["EFS", "OS9", "MOS", "STAT1", "BMI1", "DSS1", "Survivin", "AGER", "FUS", "TTR"]
    table = EXPECTED.iloc[:, :10].set_axis(names, axis=1)
    assert_frame_equal(ok.read(write_columns(write_file, table), samples="rows").views["x"], table)


def test_treatment_named_like_a_statistic_drops_no_sample(write_file):
    path = write_columns(write_file, WIDE, WIDE.iloc[:, :3].add_prefix("T").add_suffix("_RT"))
    assert len(ok.read(path, samples="columns").samples) == 13
    path = write_columns(write_file, WIDE, WIDE.add_suffix("_RT"))
    with pytest.raises(ok.InputError, match="If each column is a sample"):
        ok.read(path, samples="columns")
    clinical = pd.concat([CLINICAL, CLINICAL.add_suffix("_RT", axis=0)])
    assert len(ok.read(path, clinical).samples) == 20


def test_repeated_patient_column_is_not_a_long_table(write_file):
    path = write_columns(write_file, EXPECTED.assign(patient=list("aabbccddee")))
    assert_frame_equal(ok.read(path, samples="rows").views["x"], EXPECTED)
