import pandas as pd
import pytest
from support import make_cohort

import omicskit as ok
from omicskit.describe import Subtypes
from omicskit.describe.variables import get_sorted_levels


def test_subtype_keeps_colour_after_renaming_or_subsetting():
    labels = pd.Series([1, 2, 3, -1], list("abcd"))
    default, renamed = Subtypes(labels), Subtypes(labels, {3: "Basal"}, {1: "black"})
    assert renamed.colours == {1: "black", 2: default.colours[2], "Basal": default.colours[3]}
    assert Subtypes(labels[2:]).colours == {3: default.colours[3]}
    assert Subtypes(renamed, colours={"Basal": "red"}).colours["Basal"] == "red"
    assert renamed.colours["Basal"] == default.colours[3]
    assert Subtypes(labels, {1: "Luminal", 2: "Luminal"}).order == ["Luminal", 3]


def test_text_labels_sort_in_natural_order():
    assert Subtypes(pd.Series(["C10", "C2", None, "C1"])).order == ["C1", "C2", "C10"]


def test_invalid_labels_raise_specific_errors():
    cohort = make_cohort()
    labels = cohort.clinical["subtype"]
    with pytest.raises(ok.InputError, match="no subtype 7"):
        Subtypes(labels, names={7: "x"})
    with pytest.raises(ok.InputError, match=r"call \.fit"):
        ok.plot.samples(ok.SNF())
    with pytest.raises(ok.InputError, match="share no sample ID"):
        ok.describe.markers(labels.to_numpy(), cohort)
    with pytest.raises(ok.InputError, match="Only one subtype"):
        ok.describe.markers(labels * 0 + 1, cohort)


def test_compare_and_choose_k_record_clustered_features():
    cohort = make_cohort()
    subset = cohort.subset(views=["a", "b"])
    choice = ok.validate.choose_k(ok.SNF(), subset, [2, 3, 4], n_subsamples=0)
    assert Subtypes(choice).labelling == choice.best
    for result in (choice, ok.compare(subset, ["snf", "nemo"], n_clusters=3)):
        is_clustered = (
            ok.describe.markers(result, cohort).table.groupby("view")["made_clusters"].all()
        )
        assert is_clustered.to_dict() == {"a": True, "b": True, "c": False}


@pytest.mark.parametrize(
    "levels",
    [
        ["low", "Intermediate", "high"],
        ["<50", "50-59", "60-100", ">100"],
        ["-2", "-1", "0.5", "2", "10"],
        ["Stage I", "Stage IIA", "Stage IIB", "Stage III", "Stage IV"],
    ],
)
@pytest.mark.parametrize("dtype", [object, "category"])
def test_levels_sort_in_natural_order(levels, dtype):
    assert get_sorted_levels(pd.Series(levels[::-1], dtype=dtype)) == levels


def test_clustering_result_carries_new_names():
    result = ok.as_clustering_result(Subtypes({"a": 1, "b": 2, "c": -1}, {2: "Basal"}))
    assert result.labels.tolist() == [1, "Basal", -1]
