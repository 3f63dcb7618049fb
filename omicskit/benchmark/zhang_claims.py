"""The conclusions of Zhang et al. (2024), each as a measurement and a condition."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from omicskit.benchmark import auto_aims
from omicskit.benchmark.claims import (
    FAILS,
    HOLDS,
    UNCLEAR,
    Claim,
    Estimate,
    average_by_replicate,
    compute_auc,
    estimate_by_bootstrap,
    estimate_difference,
    estimate_lowest_mean,
    estimate_mean,
    estimate_proportion,
    evaluate_claim,
    evaluate_survival_claim,
    has_true_k,
    mark_untested,
)
from omicskit.benchmark.real import estimate_ari, estimate_ari_difference
from omicskit.describe._counts import DifferentialCounts
from omicskit.describe._survival.analysis import Survival

EIGHT = ("LRAcluster", "SNF", "CIMLR", "MoCluster", "IntNMF", "MCIA", "IClusterPlus", "PINSPlus")
SNF_COMPETITORS = [name for name in EIGHT if name != "SNF"]
MUTATED_GENES = (
    *("SYNE1", "MUC16", "FAT4", "DNAH5", "OBSCN"),
    *("ZFHX4", "DNAH11", "CSMD1", "RYR2", "FLG"),
)
EXPRESSED_GENES = ("CTSE", "REG1A", "REG4")


def on_k(choices: pd.DataFrame) -> Iterator[Claim]:
    """Evaluate the claims on the number of clusters that each method selects."""
    for name in ("LRAcluster", "CIMLR"):
        accuracy = estimate_proportion(has_true_k(choices, name))
        claim = f"{name} always finds k = 3"
        yield evaluate_claim(claim, "Fraction of replicates", accuracy, low=0.9, format_spec=".0%")
    medians = choices.groupby("method")["k"].median()
    reasons = {
        "MoCluster": "The rule for k differs: the authors take a vote of NbClust's indices, and "
        "MoCluster uses the gap statistic. On the same trees, the result depends on the index: "
        f"the median k is {medians['MoCluster (Hartigan)']:g} by Hartigan's index and "
        f"{medians['MoCluster (silhouette)']:g} by the silhouette."
    }
    for name in EIGHT:
        if name not in ("LRAcluster", "CIMLR"):
            expected = 5 if name == "IClusterPlus" else 3
            median = _estimate_median(choices.loc[choices["method"] == name, "k"].dropna())
            claim = f"{name}'s median choice of k is {expected}"
            reason = reasons.get(name, "")
            yield evaluate_claim(claim, "Median", median, expected, expected, "g", reason)


def _estimate_median(values: pd.Series) -> Estimate:
    array = values.to_numpy()
    return estimate_by_bootstrap(lambda rows: float(np.median(array[rows])), len(array))


def on_sweeps(sweeps: pd.DataFrame) -> Iterator[Claim]:
    """Evaluate the claims on accuracy in the seven sweeps."""

    def select_rows(sweep: str, *values: object) -> pd.DataFrame:
        table = sweeps[sweeps["sweep"] == sweep]
        return table[table["value"].isin(map(str, values))] if values else table

    def compute_decrease(sweep: str, first: object, last: object, score: str) -> pd.DataFrame:
        tables = (select_rows(sweep, value) for value in (first, last))
        before, after = (average_by_replicate(table, score) for table in tables)
        return before - after

    yield evaluate_claim(
        "SNF is the most accurate method overall",
        "Its mean ARI minus the next best, over all scenarios",
        estimate_difference(sweeps, ["SNF"], SNF_COMPETITORS),
        low=0,
    )
    for claim, table, methods, threshold in (
        (
            "LRAcluster, SNF, MoCluster and MCIA exceed 0.95 at every sample size",
            select_rows("samples"),
            ["LRAcluster", "SNF", "MoCluster", "MCIA"],
            0.95,
        ),
        (
            "LRAcluster and SNF stay near 1 from two to six subtypes",
            select_rows("subtypes"),
            ["LRAcluster", "SNF"],
            0.95,
        ),
        (
            "LRAcluster, SNF and MCIA exceed 0.95 however uneven the subtypes",
            select_rows("balance"),
            ["LRAcluster", "SNF", "MCIA"],
            0.95,
        ),
        ("SNF is near 1 with every combination of views", select_rows("views"), ["SNF"], 0.95),
        ("SNF fails only at shifts under 1", select_rows("shift", 1, 1.5, 2, 2.5, 3), ["SNF"], 0.9),
        (
            "LRAcluster, SNF, MoCluster and MCIA are near 1 once 5% of features differ",
            select_rows("informative", 0.05, 0.1, 0.15, 0.2, 0.25),
            ["LRAcluster", "SNF", "MoCluster", "MCIA"],
            0.9,
        ),
        *(
            (f"{name} stays accurate at every level of noise", select_rows("noise"), [name], 0.9)
            for name in ("SNF", "IClusterPlus")
        ),
    ):
        lowest = estimate_lowest_mean(table, methods)
        yield evaluate_claim(claim, "The lowest mean ARI in any scenario", lowest, low=threshold)

    scores = average_by_replicate(select_rows("samples"))
    for name in ("IntNMF", "PINSPlus"):
        claim = f"{name} scores under 0.7 across the sample sizes"
        yield evaluate_claim(claim, "Its mean ARI", estimate_mean(scores[name]), high=0.7)
    large, small = select_rows("samples", *range(100, 501, 50)), select_rows("samples", 50)
    increase = average_by_replicate(large) - average_by_replicate(small)
    claim = "CIMLR is less accurate with under 100 samples"
    yield evaluate_claim(claim, "Its decrease in ARI", estimate_mean(increase["CIMLR"]), low=0)

    ari, nmi, f1 = (
        compute_decrease("subtypes", 2, 6, score)["MoCluster"] for score in ("ari", "nmi", "f1")
    )
    yield evaluate_claim(
        "MoCluster loses 0.2 to 0.3 as the subtypes go from two to six",
        "Its decrease in ARI",
        estimate_mean(ari),
        0.2,
        0.3,
        reason="The paper gives this range for accuracy, which it measures by ARI, NMI and F1, "
        f"and does not name the index. Here NMI decreases by {nmi.mean():.2f} and F1 by "
        f"{f1.mean():.2f}.",
    )
    decrease = compute_decrease("noise", 0.5, 3, "ari")[list(EIGHT)]
    second = decrease.drop(columns="LRAcluster").mean().idxmax()
    yield evaluate_claim(
        "LRAcluster is the most sensitive to noise",
        f"Its decrease in ARI, minus the largest other ({second}'s)",
        estimate_mean(decrease["LRAcluster"] - decrease[second]),
        low=0,
    )


def on_agreement(chosen: pd.DataFrame, by_k: pd.DataFrame, cms: pd.Series) -> Iterator[Claim]:
    """Evaluate agreement with CMS. `chosen` has each method's labels; `by_k` has SNF's by k."""
    yield evaluate_claim(
        "In patients, SNF agrees best with CMS when each method chooses k",
        "Its ARI minus the next best",
        estimate_ari_difference(chosen, cms, ["SNF"], SNF_COMPETITORS),
        low=0,
    )
    yield evaluate_claim(
        "SNF agrees best with CMS at k = 5",
        "The ARI minus the best at another k",
        estimate_ari_difference(by_k, cms, [5], by_k.columns.drop(5)),
        low=0,
    )
    claim = "SNF's five subtypes have an ARI of 0.326 with CMS"
    yield evaluate_claim(claim, "ARI, within 0.1", estimate_ari(by_k[5], cms), 0.226, 0.426)


def on_survival(by_snf: Survival, by_cms: Survival) -> Iterator[Claim]:
    """Evaluate the claims that SNF's subtypes and the CMS classes differ in survival."""
    yield evaluate_survival_claim(
        "SNF's five subtypes differ in survival",
        "Log-rank p, corrected for every k tried",
        by_snf.p_corrected,
        by_snf.permutations,
    )
    yield evaluate_survival_claim(
        "The CMS classes differ in survival", "Log-rank p", by_cms.p_value, by_cms.permutations
    )


def richest_in(labels: pd.Series, cms: pd.Series, name: str = "CMS1") -> int:
    """Return the subtype with the largest fraction of class `name`; for CMS1, the paper's SNF-V."""
    return (cms.dropna() == name).groupby(labels).mean().idxmax()


def on_prognosis(against_the_rest: Survival) -> Iterator[Claim]:
    """Evaluate the hazard ratio of that subtype, with all other patients as the reference."""
    ratio = Estimate(*against_the_rest.unadjusted.iloc[0][["hazard_ratio", "lower", "upper"]])
    claim = "The subtype richest in CMS1 has poor survival"
    yield evaluate_claim(claim, "Hazard ratio against the rest", ratio, low=1, format_spec=".2f")


def on_biomarkers(labels: pd.Series, fifth: int, biomarkers: pd.DataFrame) -> Iterator[Claim]:
    """Evaluate whether each biomarker is higher in subtype `fifth` than in the other patients."""
    for name, values in biomarkers.items():
        yield _evaluate_auc_claim(f"That subtype is high in {name}", labels == fifth, values)


def on_mutations(labels: pd.Series, fifth: int, calls: pd.DataFrame) -> Iterator[Claim]:
    """Evaluate whether subtype `fifth` has more mutations in `MUTATED_GENES`."""
    counts = calls.reindex(columns=list(MUTATED_GENES), fill_value=0).sum(axis=1)
    claim = "That subtype has more mutations in SYNE1, MUC16, FAT4 and seven other genes"
    yield _evaluate_auc_claim(claim, labels == fifth, counts)


def _evaluate_auc_claim(claim: str, is_member: pd.Series, values: pd.Series) -> Claim:
    values = values.reindex(is_member.index).dropna().sort_index()
    mask, array = is_member[values.index].to_numpy(), values.to_numpy(float)
    auc = estimate_by_bootstrap(lambda rows: compute_auc(array[rows], mask[rows]), len(array))
    return evaluate_claim(claim, "AUC against the rest", auc, low=0.5, format_spec=".2f")


def on_expression(counts: DifferentialCounts | None) -> Iterator[Claim]:
    """Evaluate the claim that each of `EXPRESSED_GENES` differs between seven pairs of subtypes."""
    claim = "CTSE, REG1A and REG4 each differ between 7 of the 10 pairs of subtypes"
    if counts is None:
        yield mark_untested(claim, "Needs the counts extra")
        return
    pair_counts = counts.table.groupby("feature")["listed"].sum().reindex(EXPRESSED_GENES)
    if pair_counts.isna().any():
        yield mark_untested(claim, "Not all three are among the genes tested")
        return
    measured = ", ".join(f"{gene} {count:.0f}" for gene, count in pair_counts.items())
    verdict = HOLDS if pair_counts.min() >= 7 else FAILS if pair_counts.max() < 7 else UNCLEAR
    yield Claim(claim, "Pairs that list each, with no interval: at least 7", measured, verdict)


def on_auto(sweeps: pd.DataFrame) -> Iterator[Claim]:
    """Evaluate Auto against the best of the eight methods."""
    yield auto_aims.evaluate_difference_from_best(sweeps, EIGHT, "in the seven sweeps")
