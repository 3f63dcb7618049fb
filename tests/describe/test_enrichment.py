import sys

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact
from support import make_cohort

import omicskit as ok
from omicskit.describe import enrichment

GENES = [f"G{j:04}" for j in range(200)]
SETS = {"first": GENES[:20], "second": GENES[20:40], "last": GENES[-30:], "elsewhere": ["X", "Y"]}


@pytest.mark.parametrize("method", ["ora", "gsea"])
def test_enrichment_detects_simulated_sets(method, tmp_path):
    if method == "gsea":
        pytest.importorskip("gseapy")
    lines = ["\t".join([name, "na", *genes]) for name, genes in SETS.items()]
    (tmp_path / "sets.gmt").write_text("\n".join(lines), encoding="utf-8")
    cohort = make_cohort(widths=(200, 30))
    result = enrichment(cohort.clinical["subtype"], cohort, tmp_path / "sets.gmt", method=method)
    assert result.top(1).set_index("subtype")["gene_set"][[1, 2]].tolist() == ["first", "second"]
    assert (result.view, result.background_size) == ("a", 200)
    assert (result.table["p_value"] > 0).all() and result.notes[0].features == ("elsewhere",)


def test_ora_uses_custom_background():
    genes = GENES[:8] + GENES[50:54] + ["unheard of"]
    for size in (60, 200):
        result = enrichment(genes, SETS, background=GENES[:size])
        expected = fisher_exact([[8, 4], [12, size - 24]], alternative="greater").pvalue
        assert result.table["p_value"].iloc[0] == pytest.approx(expected)
        assert f"background of {size} genes" in result.summary
    with pytest.raises(ok.InputError, match="needs a background"):
        enrichment(genes, SETS)


def test_gsea_breaks_ties_reproducibly_and_matches_running_score():
    pytest.importorskip("gseapy")
    scores = pd.Series(np.random.default_rng(0).integers(-3, 4, 200), GENES, dtype=float)
    scores[:20] += 2
    result = enrichment(scores, SETS)
    pd.testing.assert_frame_equal(enrichment(scores[::-1], SETS).table, result.table)
    for row in result.table.itertuples():
        running = result.running_score(row.gene_set, None)["running_score"]
        assert running[running.abs().idxmax()] == pytest.approx(row.es, abs=1e-6)
    assert result.top()["gene_set"].tolist() == ["first"]


def test_enrichment_rejects_non_finite_scores():
    scores = pd.Series(np.arange(200.0), GENES)
    scores[["G0003", "G0007"]] = np.nan, np.inf
    with pytest.raises(ok.InputError, match="G0003, G0007"):
        enrichment(scores, SETS)


def test_enrichment_rejects_unmatched_sets():
    cohort = make_cohort()
    with pytest.raises(ok.InputError, match="match almost no feature"):
        enrichment(cohort.clinical["subtype"], cohort, {"p53": ["TP53", "MDM2"]})


def test_only_gsea_requires_gseapy(monkeypatch):
    monkeypatch.setitem(sys.modules, "gseapy", None)
    assert len(enrichment(GENES[:8], SETS, background=GENES).table) == 3
    with pytest.raises(ImportError, match=r"\.\[enrichment\]"):
        enrichment(pd.Series(np.arange(200.0), GENES), SETS)


def test_gsea_skips_universal_set_and_batches_sets(monkeypatch):
    pytest.importorskip("gseapy")
    scores = pd.Series(np.linspace(2, -2, 200), GENES)
    with pytest.raises(ok.InputError, match="but not all"):
        enrichment(scores, {"all": GENES})
    single_batch = enrichment(scores, SETS).table.set_index("gene_set")
    monkeypatch.setattr("omicskit.data.validation.BLOCK_SIZE", 200)
    batched = enrichment(scores, {"all": GENES} | SETS).table.set_index("gene_set")
    pd.testing.assert_frame_equal(batched, single_batch, check_like=True, rtol=0.1)
