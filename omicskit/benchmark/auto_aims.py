"""Auto's accuracy relative to the published methods of a benchmark."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from omicskit.benchmark.claims import Claim, estimate_by_bootstrap, evaluate_claim

ARI_TOLERANCE = 0.02


def beside_the_best(table: pd.DataFrame, published: Sequence[str]) -> pd.DataFrame:
    """Tabulate by scenario the mean ARI of Auto and of the best method in `published`."""
    scores = table.fillna({"ari": 0}).pivot_table("ari", "scenario", "method", sort=False)
    competitors = scores[list(published)]
    best = competitors.max(axis=1)
    summary = pd.DataFrame({"Auto": scores["Auto"], "best method": competitors.idxmax(axis=1)})
    return summary.assign(best=best, difference=scores["Auto"] - best)


def evaluate_difference_from_best(
    table: pd.DataFrame, published: Sequence[str], setting: str
) -> Claim:
    """Evaluate whether Auto is within `ARI_TOLERANCE` of the best method in 90% of scenarios."""
    scores = _stack_scores(table, ["Auto", *published])

    def compute_fraction(replicates: np.ndarray) -> float:
        means = scores[replicates].mean(axis=0)
        return np.mean(means[:, 0] >= means[:, 1:].max(axis=1) - ARI_TOLERANCE)

    return evaluate_claim(
        f"Auto is within {ARI_TOLERANCE} ARI of the best published method, {setting}",
        f"Fraction of the {scores.shape[1]} scenarios",
        estimate_by_bootstrap(compute_fraction, len(scores)),
        low=0.9,
        format_spec=".0%",
    )


def _stack_scores(table: pd.DataFrame, methods: list[str]) -> np.ndarray:
    """Return replicates x scenarios x methods of ARI, for the replicates that all methods have."""
    scores = table.fillna({"ari": 0}).pivot(
        index="replicate", columns=["scenario", "method"], values="ari"
    )
    columns = pd.MultiIndex.from_product([table["scenario"].unique(), methods])
    shape = (-1, len(columns) // len(methods), len(methods))
    return scores[columns].dropna().to_numpy().reshape(shape)
