import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import make_cohort

import omicskit as ok


@pytest.fixture
def study():
    rng, ids = np.random.default_rng(0), [f"P{i:03}" for i in range(120)]
    labels = pd.Series(np.repeat([0, 1, 2], 40), ids)
    table = {
        "age": rng.normal(60, 5, 120) + 10 * (labels == 1),  # no trend along 0, 1, 2
        "platelets": rng.integers(150, 400, 120),
        "grade": rng.integers(1, 4, 120),
        "site": np.where(
            labels == 2, "left", rng.choice(["left", "right", "[Not Available]"], 120)
        ),
        "rare": np.where(np.arange(120) < 6, "yes", "no"),
        "PatientID": np.arange(120),
        "alias": ids,
        "seen": rng.choice(["2020-01-05", "2020-02-11"], 120),
        "OS_MONTHS": rng.exponential(20, 120),
        "constant": 1,
    }
    return labels, pd.DataFrame(table, ids)


def test_clinical_selects_test_by_variable_type(study):
    labels, table = study
    result = ok.describe.clinical(labels, table)
    assert result.table["test"].to_dict() == {
        "age": "Kruskal-Wallis",
        "platelets": "Kruskal-Wallis",
        "grade": "chi-square",
        "site": "chi-square",
        "rare": "chi-square by permutation",
    }
    assert set(result.linked) == {"age", "site", "rare"}
    expected = stats.kruskal(*(ages for _, ages in table["age"].groupby(labels))).pvalue
    assert result.table.loc["age", "p_value"] == pytest.approx(expected)
    assert result.table.loc["site", "samples"] == (table["site"] != "[Not Available]").sum()
    shuffled = ok.describe.clinical(labels.map({0: "c", 1: "a", 2: "b"}), table[::-1])
    pd.testing.assert_frame_equal(shuffled.table, result.table)
    two_groups = ok.describe.clinical(labels[:80], table, "rare").table
    assert two_groups["p_value"].iloc[0] == pytest.approx(
        stats.fisher_exact([[6, 34], [0, 40]]).pvalue
    )


def test_clinical_omits_identifiers_and_escapes_names(study):
    labels, table = study
    result = ok.describe.clinical(labels, table.rename(columns={"age": "<script>x</script>"}))
    output = result._repr_html_() + "".join(t.to_csv() for t in result.tables().values())
    assert "P00" not in output and "2020-" not in output
    assert "<script>" not in result._repr_html_() and "&lt;script&gt;" in output
    assert result.by_subtype.set_index("value").loc["yes", 0] == "6 (15%)"


def test_clinical_skips_guiding_outcome(study):
    labels, table = study
    result = ok.describe.clinical(ok.describe.Subtypes(labels, outcome="age"), table)
    assert np.isnan(result.table.loc["age", "p_value"]) and "age" not in result.linked


def test_confounders_flags_only_strong_associations():
    cohort = make_cohort(kinds=["continuous", "count", "continuous"])
    labels, rng = cohort.clinical["subtype"], np.random.default_rng(0)
    clinical = pd.DataFrame(
        {"sex": rng.choice(["F", "M"], 90), "Batch": rng.integers(0, 8, 90)}, labels.index
    )
    assert ok.describe.confounders(labels, ok.Cohort(cohort.views, clinical)).flagged == []
    views = dict(cohort.views)
    views["b"] = views["b"].mul(1 + 4 * (labels == 1), axis=0)
    views["c"] = views["c"][labels != 2]
    clinical["day"] = np.where(labels == 3, "2020-01-05", "2020-02-11")
    result = ok.describe.confounders(labels, ok.prepare(ok.Cohort(views, clinical)), batch="day")
    assert set(result.flagged) == {"day", "depth of b", "has c"}
    assert "closely follow" in result.summary and "2020" not in ok.plot.clinical(result).to_json()


@pytest.mark.parametrize(
    "name",
    ["site", "operator", "Hospital", "seq_center", "PlateID", "TMT plex", "extraction_kit", "RIN"],
)
def test_confounders_tests_technical_columns(name):
    cohort = make_cohort()
    labels, rng = cohort.clinical["subtype"], np.random.default_rng(0)
    values = labels + rng.random(90) if name == "RIN" else labels.map({1: "x", 2: "y", 3: "z"})
    clinical = pd.DataFrame({name: values, "plate": rng.integers(0, 3, 90)})
    result = ok.describe.confounders(labels, ok.Cohort(cohort.views, clinical))
    assert result.flagged == [name] and name in result.summary


def test_confounders_lists_unrecognised_columns_without_flagging_them():
    cohort = make_cohort()
    labels, rng = cohort.clinical["subtype"], np.random.default_rng(0)
    clinical = pd.DataFrame({"freezer": labels, "tumor_site": labels, "platelets": rng.random(90)})
    result = ok.describe.confounders(labels, ok.Cohort(cohort.views, clinical))
    assert result.table.empty and set(result.other_associations) == {"freezer", "tumor_site"}
    assert "freezer" in result.summary


def test_methods_names_only_the_tests_that_ran(study):
    labels, table = study
    text = ok.describe.clinical(labels, table, ["age", "grade"]).methods
    assert "Kruskal-Wallis" in text and "chi-square" in text
    assert "Fisher" not in text and "permutations" not in text
