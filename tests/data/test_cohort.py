import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import make_cohort

import omicskit as ok
from omicskit.data.cohort import as_cohort
from omicskit.data.notes import Action, Note


def make_table(ids, start=0.5, features=("f", "g")):
    values = start + np.arange(len(ids) * len(features)).reshape(len(ids), -1)
    return pd.DataFrame(values, list(ids), list(features))


def test_result_is_invariant_to_row_order():
    cohort = make_cohort()
    shuffled = ok.Cohort(
        {
            name: view.sample(frac=1, random_state=len(view.columns))
            for name, view in cohort.views.items()
        },
        cohort.clinical.sample(frac=1, random_state=1),
    )
    assert_frame_equal(shuffled.clinical.sort_index(), cohort.clinical)
    first, second = (ok.SNF(n_clusters=3).fit(one).labels_ for one in (cohort, shuffled))
    assert first.equals(second.sort_index())


def test_cohort_keeps_all_samples_and_complete_lists_dropped_ones():
    cohort = ok.Cohort({"x": make_table("abc"), "y": make_table("bcd")})
    assert list(cohort.samples) == list("abcd")
    assert list(cohort.complete().samples) == list("bc")
    assert list(cohort.complete().dropped()["sample"]) == list("ad")
    assert not cohort.notes


def test_disjoint_ids_error_shows_examples_and_sample_sheet_option():
    with pytest.raises(ok.InputError, match=r"x has a, b, c.*y has d, e, f.*sample_sheet") as error:
        ok.Cohort({"x": make_table("abc", features="pq"), "y": make_table("def", features="rs")})
    assert "--sample-sheet" in error.value.for_command_line


@pytest.mark.parametrize("transposed", ["x", "y"])
def test_transposed_view_is_named_in_error(transposed):
    views = {"x": make_table("abc", features="pq"), "y": make_table("abc", features="rs")}
    with pytest.raises(ok.InputError, match=f"'{transposed}' seems to be transposed"):
        ok.Cohort(views | {transposed: views[transposed].T})


@pytest.mark.parametrize("order", [1, -1])
def test_barcodes_join_and_one_tumour_is_kept(order):
    rna = make_table(
        ["TCGA-AB-1234-01B", "TCGA-AB-1234-01A-11R", "TCGA-AB-1234-06A", "TCGA-AB-1234-11A"]
        + ["TCGA-AB-2000-03A", "TCGA-AB-3000-06A", "TCGA-AB-3000-20A"]
    )
    other = make_table(["TCGA.AB.1234", "tcga_ab_2000_03", "TCGA-AB-3000"])
    cohort = ok.Cohort({"rna": rna[::order], "other": other})
    assert sorted(cohort.samples) == ["TCGA-AB-1234", "TCGA-AB-2000", "TCGA-AB-3000"]
    assert list(cohort.sample_map.loc["TCGA-AB-1234"]) == ["TCGA-AB-1234-01A-11R", "TCGA.AB.1234"]
    assert cohort.views["rna"].loc["TCGA-AB-1234", "f"] == 2.5
    assert cohort.normals.views["rna"].loc["TCGA-AB-1234", "f"] == 6.5
    assert len(cohort.dropped()) == 4


def test_duplicate_rows_must_be_equal():
    duplicated = make_table("ab").iloc[[0, 1, 0]]
    assert list(ok.Cohort({"x": duplicated}).samples) == list("ab")
    with pytest.raises(ok.InputError, match="sample a twice"):
        ok.Cohort({"x": make_table("aba")})


def test_duplicate_clinical_rows_merge_unless_they_conflict():
    clinical = pd.DataFrame({"age": [50, None, 60], "sex": [None, "F", "M"]}, list("aab"))
    merged = ok.Cohort({"x": make_table("ab")}, clinical).clinical
    assert merged.loc["a"].tolist() == [50, "F"]
    with pytest.raises(ok.InputError, match="conflicting rows for a.*age"):
        ok.Cohort({"x": make_table("ab")}, clinical.fillna({"age": 51}))


def test_clinical_ids_may_be_a_column_but_never_row_numbers():
    clinical = pd.DataFrame({"age": [60, 50], "id": ["b", "a"]})
    assert ok.Cohort({"x": make_table("ab")}, clinical).clinical["age"].tolist() == [50, 60]
    with pytest.raises(ok.InputError, match="no sample ID in common"):
        ok.Cohort({"x": make_table(["1", "2"])}, clinical[["age"]])


@pytest.mark.parametrize(
    "spelling", [["s-1 ", "X007", "b"], ["S.1", "7", " B"], ["S-1", 7, "b"], ["S_1", "007", "B"]]
)
def test_ids_keep_the_first_views_spelling(spelling):
    cohort = ok.Cohort({"x": make_table(["S-1", "007", "b"]), "y": make_table(spelling)})
    assert list(cohort.samples) == list(cohort.views["y"].index) == ["S-1", "007", "b"]


def test_ids_distinct_within_a_view_are_not_merged():
    cohort = ok.Cohort(
        {"x": make_table(["a", "A", "1", "01"]), "y": make_table(["A", "01", "001"])}
    )
    assert list(cohort.samples) == ["a", "A", "1", "01", "001"]


@pytest.mark.parametrize("value", [np.inf, "oops"])
def test_invalid_value_error_gives_its_location(value):
    view = make_table("abc").astype(object)
    view.loc["b", "g"] = value
    with pytest.raises(ok.InputError, match="'x'.*sample b, feature g"):
        ok.Cohort({"x": view})


def test_declared_kind_is_validated():
    with pytest.raises(ok.InputError, match="is 'binary', but"):
        ok.Cohort({"x": make_table("abc")}, kinds={"x": "binary"})


@pytest.mark.parametrize(
    ("kind", "merged"), [("count", [9, 5]), ("continuous", [4.5, 5]), ("categorical", [7, 5])]
)
def test_duplicate_features_are_merged(kind, merged):
    view = pd.DataFrame([[2, 1, 7, 2], [5, 1, np.nan, 5]], columns=list("fgff"))
    assert ok.Cohort({"x": view}, kinds={"x": kind}).views["x"]["f"].tolist() == merged


def test_input_is_not_modified():
    view = make_table(["TCGA.AB.0001.01", "TCGA.AB.0002.01"], features="ff")
    expected = view.copy()
    ok.prepare(ok.Cohort({"x": view}))
    assert_frame_equal(view, expected)


def test_arrays_keep_integer_ids_and_must_be_equally_long():
    assert as_cohort([np.eye(3), np.ones((3, 2))]).samples.tolist() == [0, 1, 2]
    with pytest.raises(ok.InputError, match="same samples"):
        as_cohort([np.eye(3), np.eye(4)])


def test_subset_restricts_source_and_sample_map():
    subset = ok.prepare(make_cohort()).subset(["S0003", "S0001"], ["b"])
    assert subset.sample_map.shape == (2, 1)
    assert subset.source.views["b"].shape == (2, 40)


def test_display_shows_no_id_and_escapes_names():
    cohort = ok.Cohort(
        {"<script>": make_table(["Ann", "Bob"]), "y": make_table(["Bob", "Cy"])}
    ).complete()
    html = cohort._repr_html_()
    assert "mathjax_ignore" in html
    assert "<script>" not in html
    assert "lacking a view" in html
    assert not any(name in html + repr(cohort) for name in ("Ann", "Bob", "Cy"))


def test_dropped_omits_a_sample_whose_duplicate_row_was_removed():
    clinical = pd.DataFrame({"age": [50, 60, 70]}, list("abc"))
    cohort = ok.Cohort({"x": make_table("ab").iloc[[0, 1, 0]]}, clinical)
    assert any(note.samples == ("a",) for note in cohort.notes)
    assert cohort.dropped()["sample"].tolist() == ["c"]


def test_dropped_selects_notes_by_action():
    cohort = ok.Cohort({"x": make_table("ab")})
    cohort.notes += [
        Note("dropped nothing", samples=["y"]),
        Note("excluded 1 sample", samples=["z"], action=Action.DROP),
    ]
    assert cohort.dropped()["sample"].tolist() == ["z"]
