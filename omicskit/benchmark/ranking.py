"""Rank methods over real cohorts, with intervals from resampling the cohorts."""

import numpy as np
import pandas as pd

from omicskit.benchmark.claims import Estimate, estimate_by_bootstrap, estimate_mean
from omicskit.describe.result import SIGNIFICANCE_LEVEL


def tabulate_ari(table: pd.DataFrame, k_given: bool) -> pd.DataFrame:
    """Return cohorts x methods of ARI. A fit that failed or timed out scores 0."""
    rows = table[table["k_given"] == k_given].fillna({"ari": 0})
    return rows.pivot_table("ari", "cohort", "method", sort=False)


def rank_methods(table: pd.DataFrame, k_given: bool) -> pd.DataFrame:
    """Return each method's mean ARI and mean rank (1 is best), with the rank's 95% interval."""
    scores = tabulate_ari(table, k_given)
    ranks = scores.round(3).rank(axis=1, ascending=False)
    rows = {method: _bootstrap_mean(column.to_numpy()) for method, column in ranks.items()}
    ranking = pd.DataFrame(rows, ["rank", "lower", "upper"]).T.assign(ari=scores.mean())
    return ranking.sort_values("rank", kind="stable").rename_axis("method")


def _bootstrap_mean(values: np.ndarray) -> Estimate:
    return estimate_by_bootstrap(lambda rows: values[rows].mean(), len(values))


def summarise_methods(table: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each method, in descending order of its mean ARI without k.

    `stability` and the seconds are over the completed fits, and `survival` counts the cohorts
    in which the clusters found without k differ in survival at `SIGNIFICANCE_LEVEL`.
    """
    with_k, without_k = (table[table["k_given"] == flag] for flag in (True, False))
    methods = without_k["method"]
    columns = {
        "ari_without_k": tabulate_ari(table, k_given=False).mean(),
        "ari_with_k": tabulate_ari(table, k_given=True).mean(),
        "true_k": without_k["k"].eq(without_k["true_k"]).groupby(methods).sum(),
        "stability": with_k.groupby("method")["stability"].mean(),
        "survival": without_k["survival_p"].lt(SIGNIFICANCE_LEVEL).groupby(methods).sum(),
        "seconds_with_k": with_k.groupby("method")["seconds"].median(),
        "seconds_without_k": without_k.groupby("method")["seconds"].median(),
        "failures": table.groupby("method")["error"].count(),
    }
    summary = pd.DataFrame(columns).sort_values("ari_without_k", ascending=False, kind="stable")
    return summary.rename_axis("method")


def compare_methods(table: pd.DataFrame, pairs: dict[str, str]) -> pd.DataFrame:
    """Return the mean paired difference in ARI of each key of `pairs` minus its value."""
    columns = {}
    for title, k_given in {"without k": False, "with k": True}.items():
        scores = tabulate_ari(table, k_given)
        columns[title] = {
            f"{first} − {second}": estimate_mean(scores[first] - scores[second]).format_interval(
                "+.2f"
            )
            for first, second in pairs.items()
        }
    return pd.DataFrame(columns).rename_axis("difference")


def describe_cohorts(table: pd.DataFrame) -> pd.DataFrame:
    """Return each cohort's size, true k, and best method without k with its ARI."""
    cohorts = table.groupby("cohort", sort=False)
    scores = tabulate_ari(table, k_given=False)
    return (
        cohorts[["n_samples", "true_k"]]
        .first()
        .assign(
            survival=np.where(cohorts["survival_p"].count() > 0, "yes", ""),
            best_method=scores.idxmax(axis=1),
            best_ari=scores.max(axis=1),
        )
    )
