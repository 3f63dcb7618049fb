import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import make_cohort

import omicskit as ok
from omicskit.describe import Subtypes, mutations


def simulate_hypermutation(seed, gene_count=400):
    """Subtype 1 has ten times the mutation rate. Only G0 and G1 are subtype-specific drivers."""
    rng = np.random.default_rng(seed)
    labels = pd.Series(np.repeat([1, 2, 3], [50, 75, 75]), [f"S{i:03}" for i in range(200)])
    rates = rng.lognormal(0, 0.7, 200) * np.where(labels == 1, 10, 1)
    probabilities = 1 - np.exp(-np.outer(rates, rng.lognormal(-4, 0.7, gene_count)))
    probabilities[:, 0] = np.where(labels == 2, 0.6, 0.1)
    probabilities[:, 1] = np.where(labels == 1, 0.9, 0.03)
    calls = pd.DataFrame(rng.random(probabilities.shape) < probabilities, labels.index, dtype=int)
    return Subtypes(labels, features={}), calls.add_prefix("G")


@pytest.mark.parametrize("seed", range(3))
def test_burden_adjustment_removes_passengers_and_keeps_drivers(seed):
    subtypes, calls = simulate_hypermutation(seed)
    unadjusted = mutations(subtypes, calls, adjust_for_burden=False).table
    assert unadjusted["gene"][unadjusted["significant"]].nunique() > 200
    result = mutations(subtypes, calls)
    significant = set(result.table["gene"][result.table["significant"]])
    assert {"G0", "G1"} <= significant and len(significant) <= 4
    passengers = result.table[~result.table["gene"].isin(["G0", "G1"])]
    assert (passengers["p_value"] < 0.05).mean() < 0.05
    assert "logistic regression" in result.methods and "Fisher" not in result.methods


def test_adjusted_test_approximates_exact_test_at_constant_burden():
    rng = np.random.default_rng(0)
    labels = pd.Series(np.repeat([1, 2], 40))
    calls = pd.DataFrame(rng.permuted(np.tile(np.arange(100) < 20, (80, 1)), axis=1), dtype=int)
    table = mutations(labels, calls).table.query("p_unadjusted < 0.1")
    assert len(table) > 4
    np.testing.assert_allclose(table["p_value"], table["p_unadjusted"], rtol=0.05)


def test_perfect_separation_gives_small_finite_p_value():
    subtypes, calls = simulate_hypermutation(0, 60)
    calls["G0"] = (subtypes.labels == 2).astype(int)
    table = mutations(subtypes, calls).table.set_index(["subtype", "gene"])
    assert table["p_value"].between(0, 1).all() and 0 < table.loc[(2, "G0"), "p_value"] < 1e-30


def test_mutations_are_tested_unless_clustered():
    cohort = make_cohort(kinds=["continuous", "continuous", "binary"])
    model = ok.SNF(n_clusters=3).fit(cohort.subset(views=["a", "b"]))
    for data in (cohort, cohort.views["c"]):
        result = mutations(model, data)
        enriched = result.table.query("fdr < 0.001 and odds_ratio > 1")
        assert sorted(enriched["gene"]) == [f"G{j:04}" for j in range(9)]
        assert result.burden.sum() == cohort.views["c"].to_numpy().sum()
        clustered = mutations(ok.SNF(n_clusters=3).fit(cohort), data)
        assert clustered.table["p_value"].isna().all() and np.isnan(clustered.burden_p_value)
        assert "Fisher" not in clustered.methods
    with pytest.raises(ok.InputError, match="must be 0 or 1"):
        mutations(model, cohort.views["a"])


def test_mutations_reads_maf_and_uses_fisher_test_for_few_genes(tmp_path):
    labels = pd.Series([1] * 8 + [2] * 8, [f"TCGA-AA-{i:04}" for i in range(16)])
    rows = [
        ("TP53", "Missense_Mutation" if label == 1 else "Silent", f"{patient}-01A-11D")
        for patient, label in labels.items()
    ]
    columns = ["Hugo_Symbol", "Variant_Classification", "Tumor_Sample_Barcode"]
    pd.DataFrame(rows, columns=columns).to_csv(tmp_path / "calls.maf", sep="\t", index=False)
    result = mutations(labels, tmp_path / "calls.maf")
    assert result.table["share"].tolist() == [1, 0] and not result.is_adjusted
    expected = stats.fisher_exact([[8, 0], [0, 8]]).pvalue
    assert result.table["p_value"].iloc[0] == pytest.approx(expected)
    assert sorted(result.variants["sample"]) == list(labels.index[:8])
