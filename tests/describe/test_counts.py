import numpy as np
import pandas as pd
import pytest
from support import REFERENCE

import omicskit as ok
from omicskit.describe import Subtypes, differential_counts

LABELS = pd.Series(np.repeat([1, 2, 3], 12), [f"S{i:02}" for i in range(36)])
BATCH = np.where(LABELS == 2, np.arange(36) % 6 > 0, np.arange(36) % 6 == 0)


@pytest.fixture(scope="module")
def counts():
    """Genes 0-9 are 8-fold up in subtype 2, 10-14 follow the batch, and 15 is off in subtype 1."""
    rng = np.random.default_rng(0)
    means = np.outer(rng.uniform(0.5, 2, 36), rng.uniform(30, 500, 120))
    means[LABELS == 2, :10] *= 8
    means[BATCH, 10:15] *= 20
    means[LABELS == 1, 15] = 0
    means[:, -1] = 0.1
    return pd.DataFrame(rng.negative_binomial(10, 10 / (10 + means)), LABELS.index).add_prefix("G")


def test_counts_detects_fold_changes_and_adjusts_for_batch(counts):
    pytest.importorskip("pydeseq2")
    cohort = ok.Cohort({"mrna": counts}, pd.DataFrame({"batch": BATCH}, LABELS.index))
    adjusted = differential_counts(
        Subtypes(LABELS, features={}), ok.prepare(cohort), covariates="batch"
    )
    pair = adjusted.pair(2, 3)
    assert list(pair.index[pair["significant"]]) == [f"G{j}" for j in range(10)]
    assert pair["log2_fold_change"][:10].mean() == pytest.approx(3, abs=0.3)
    assert adjusted.notes[0].features == ("G119",)
    silenced = adjusted.pair(1, 3).loc["G15"]
    assert -15 < silenced["log2_fold_change"] < -5 and silenced["significant"]
    unadjusted = differential_counts(LABELS, counts)
    assert unadjusted.table["listed"].any() and not unadjusted.table["significant"].any()
    assert unadjusted.pair(2, 3)["log2_fold_change"][10:15].mean() == pytest.approx(2, abs=0.5)
    assert pair["log2_fold_change"][10:15].mean() == pytest.approx(0, abs=0.5)
    sets = {"up": [f"G{j}" for j in range(10)], "other": [f"G{j}" for j in range(50, 70)]}
    assert ok.describe.enrichment(adjusted, sets).top()[
        ["subtype", "gene_set"]
    ].values.tolist() == [[2, "up"]]
    specs = ok.plot.volcano(adjusted, 2, 3).to_json() + ok.plot.upset(adjusted).to_json()
    assert "Subtype 2 (10)" in specs and "3 vs 2 (10)" in specs


def test_counts_rejects_other_scales(counts):
    tpm = counts.div(counts.sum(axis=1), axis=0) * 1e6
    for values, message in ((tpm, "TPM"), (np.log2(counts + 1), "logged"), (counts * 1.01, "RSEM")):
        with pytest.raises(ok.InputError, match=message):
            differential_counts(LABELS, values)
    with pytest.raises(ok.InputError, match="TPM"):
        differential_counts(LABELS, tpm, round_counts=True)
    with pytest.raises(ok.InputError, match="collinear"):
        differential_counts(LABELS, counts, covariates="b", clinical=LABELS.to_frame("b"))


@pytest.mark.filterwarnings("ignore:The dispersion trend")
def test_wald_statistics_match_pydeseq2(counts):
    pytest.importorskip("pydeseq2")
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    subset = counts[LABELS > 1].iloc[:, :60]
    pair = differential_counts(LABELS, subset + 0.2, round_counts=True).pair(3, 2)
    groups = LABELS[subset.index].astype(str).to_frame("condition")
    fitted = DeseqDataSet(counts=subset, metadata=groups, refit_cooks=False, n_cpus=1, quiet=True)
    fitted.deseq2()
    tests = DeseqStats(fitted, ["condition", "3", "2"], n_cpus=1, quiet=True)
    tests.run_wald_test()
    np.testing.assert_allclose(pair["statistic"], tests.statistics, rtol=0.01, atol=0.01)


@pytest.mark.slow
def test_fold_changes_match_edger(load):
    pytest.importorskip("pydeseq2")
    cohort = load("crc_counts")
    labels = cohort.clinical["subtype"]
    actual = differential_counts(labels[labels.isin(["CMS2", "CMS4"])], cohort).pair("CMS4", "CMS2")
    reference = pd.read_csv(REFERENCE / "crc_counts" / "edger.features.csv", dtype={"gene": str})
    reference = reference.set_index(reference["gene"].map(ok.datasets.crc_gene_symbols()))
    correlation = actual["log2_fold_change"].corr(reference["log2_fold_change"])
    listed = set(actual.index[actual["listed"]])
    expected = set(reference.query("fdr < 0.05 and abs(log2_fold_change) > 1.5").index)
    jaccard = len(listed & expected) / len(listed | expected)
    print(f"correlation {correlation:.5f}, Jaccard {jaccard:.3f}")
    assert correlation >= 0.97 and jaccard >= 0.8
