import numpy as np
import pandas as pd
import pytest
from support import make_cohort

import omicskit as ok
from omicskit.describe import Subtypes, compare_pathways, score_pathways

gseapy = pytest.importorskip("gseapy")

GENES = [f"G{j:04}" for j in range(100)]
SETS = {"first": GENES[:10], "second": GENES[10:20], "third": GENES[20:30], "small": GENES[:2]}


@pytest.fixture(scope="module")
def cohort():
    return make_cohort(n=45, widths=(100, 12))


@pytest.mark.parametrize(("method", "column"), [("ssgsea", "NES"), ("gsva", "ES")])
def test_scores_match_gseapy_in_any_order(cohort, method, column):
    scores = score_pathways(cohort, SETS, method)
    assert scores.index.equals(cohort.views["a"].index)
    assert scores.columns.tolist() == ["first", "second", "third"]
    rows = getattr(gseapy, method)(cohort.views["a"].T, SETS, min_size=5, threads=1).res2d
    expected = rows.pivot(index="Name", columns="Term", values=column).astype(float)
    np.testing.assert_allclose(scores, expected.loc[scores.index, scores.columns], atol=1e-4)
    reordered = score_pathways(cohort.views["a"].iloc[::-1, ::-1], SETS, method)
    np.testing.assert_allclose(reordered.loc[scores.index], scores, atol=1e-9)


@pytest.mark.parametrize("method", ["ssgsea", "gsva"])
def test_scores_tolerate_missing_and_constant_genes(cohort, method):
    view = cohort.views["a"].copy()
    view.iloc[::5, ::3] = np.nan
    view[GENES[1]], view[GENES[2]] = 1.0, np.nan
    scores = score_pathways(view, SETS, method)
    assert scores.corrwith(score_pathways(cohort, SETS, method)).min() > 0.9


def test_comparison_ranks_each_subtypes_set_first(cohort):
    labels = cohort.clinical["subtype"]
    scores = score_pathways(ok.prepare(cohort, n_features=10), SETS)
    result = compare_pathways(Subtypes(labels, features={}), scores)
    assert result.top(1)["gene_set"].tolist() == ["first", "second", "third"]
    assert (result.top(1)["fdr"] < 1e-4).all() and "ssGSEA" in result.summary
    assert result.notes[0].features == ("small",)


def test_invalid_arguments_are_rejected(cohort):
    with pytest.raises(ok.InputError, match="'ssgsea', 'gsva'"):
        score_pathways(cohort, SETS, "plage")
    with pytest.raises(ok.InputError, match="match almost no feature"):
        score_pathways(cohort, {"p53": ["TP53", "MDM2"]})
    with pytest.raises(ok.InputError, match="numeric table"):
        compare_pathways(cohort.clinical["subtype"], pd.DataFrame({"a": ["x"]}))
