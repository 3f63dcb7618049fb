"""Summaries and sentences for the advice that ends each scenario's notebook."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from omicskit.benchmark.claims import estimate_mean
from omicskit.benchmark.grid import summarise

SCORE_TOLERANCE = 0.05  # a smaller difference in ARI or AUC is reported as a tie
SELECTION_THRESHOLDS = {"IClusterBayes": 0.5}  # an inclusion probability; 0 for other methods


def selection(models: Mapping[str, Any], informative: Mapping[str, pd.Series]) -> pd.DataFrame:
    """Count each model's selected features: in total, informative, and irrelevant."""
    is_informative, rows = pd.concat(informative), {}
    for name, model in models.items():
        if hasattr(model, "feature_scores_"):
            scores = pd.concat(model.feature_scores_).reindex(is_informative.index)
            mask = scores > SELECTION_THRESHOLDS.get(name, 0)
            rows[name] = mask.sum(), (mask & is_informative).sum(), (mask & ~is_informative).sum()
    columns = ["kept", "right", "wrong"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("method")


def means(table: pd.DataFrame, score: str = "ari") -> pd.DataFrame:
    """Return methods x scenarios of the mean score, without the methods that never have it."""
    scores = summarise(table, score).pivot(index="method", columns="scenario", values="mean")
    scores = scores.loc[table["method"].unique(), table["scenario"].unique()]
    return scores.dropna(how="all").rename_axis(columns=None)


def difference(
    table: pd.DataFrame, first: str, second: str, score: str = "ari"
) -> tuple[float, float]:
    """Return the mean paired difference `first - second`, and its 95% interval's half-width."""
    paired = table.pivot(index=["scenario", "replicate"], columns="method", values=score)
    estimate = estimate_mean(paired[first] - paired[second])
    return estimate.value, np.inf if np.isnan(estimate.high) else estimate.high - estimate.value


def contrast(table: pd.DataFrame, first: str, second: str) -> str:
    """Describe the change in ARI from `second` to `first`, as the predicate of a sentence."""
    change, margin = difference(table, first, second)
    if np.isnan(change):
        return "could not be measured"
    if np.isinf(margin):
        return f"changed the ARI by {change:+.2f}, in a single replicate"
    if abs(change) <= margin or abs(change) < 0.005:
        return f"made no clear difference to the ARI ({change:+z.2f} ± {margin:.2f})"
    return f"{'raised' if change > 0 else 'lowered'} the ARI by {abs(change):.2f} ± {margin:.2f}"


def standing(table: pd.DataFrame, score: str = "ari") -> str:
    """List the best methods, those significantly worse, and those that are undecided."""
    ranked = table.groupby("method", sort=False)[score].mean().dropna()
    if ranked.empty:
        return "No method has this score."
    ranked = ranked.sort_values(ascending=False, kind="stable")
    is_tied = ranked >= ranked.iloc[0] - SCORE_TOLERANCE
    differences = (difference(table, ranked.index[0], name, score) for name in ranked.index)
    is_significant = np.array([value > margin for value, margin in differences])
    groups = {
        f"Best, or within {SCORE_TOLERANCE} of it": ranked[is_tied],
        "Lower, but not significantly": ranked[~is_tied & ~is_significant],
        "Clearly behind": ranked[~is_tied & is_significant],
    }
    return " ".join(f"{title}: {listed(group)}." for title, group in groups.items() if len(group))


def dependable(scores: pd.DataFrame) -> pd.Series:
    """Return each method's largest deficit from a scenario's best in `means`, ascending."""
    return (scores.max() - scores.fillna(0)).max(axis=1).sort_values(kind="stable")


def listed(values: pd.Series, form: str = "{:z.2f}") -> str:
    """Format `values` as "SNF (0.91), NEMO (0.90) and PINS (0.42)"."""
    items = [f"{name} ({form.format(value)})" for name, value in values.items()] or ["none"]
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else items[0]


def failures(table: pd.DataFrame) -> str:
    """Return a sentence for each method that failed, with its first error."""
    errors_by_method = table.dropna(subset="error").groupby("method", sort=False)["error"]
    fit_counts = table["method"].value_counts()
    sentences = [
        f"{name} failed in {len(errors)} of {fit_counts[name]} fits: `{errors.iloc[0]}`"
        for name, errors in errors_by_method
    ]
    return "\n\n".join(sentences) or f"None of the {len(table)} fits failed."


def growth(seconds: pd.DataFrame) -> pd.Series:
    """Return the scaling exponent of time between the last two sizes of methods x sizes."""
    smaller, larger = seconds.columns[-2:]
    return np.log(seconds[larger] / seconds[smaller]) / np.log(larger / smaller)
