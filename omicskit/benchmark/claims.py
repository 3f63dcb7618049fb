"""Estimates with 95% confidence intervals, and the rule that turns one into a verdict."""

from collections.abc import Callable, Iterable, Iterator
from html import escape
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.metrics import roc_auc_score

from omicskit.describe._survival.logrank import compute_monte_carlo_interval
from omicskit.describe.result import SIGNIFICANCE_LEVEL
from omicskit.display import disable_mathjax, table_html
from omicskit.numerics.seeding import derive_seed

RESAMPLE_COUNT = 500
HOLDS, FAILS, UNCLEAR, UNTESTED = "holds", "does not hold", "unclear", "not tested"


class Estimate(NamedTuple):
    """A value and its 95% interval, whose limits are NaN if there are too few observations."""

    value: float
    low: float = np.nan
    high: float = np.nan

    def format_interval(self, format_spec: str = ".3f") -> str:
        """Return "value (low to high)"."""
        value, low, high = (format(number + 0.0, format_spec).replace("-", "−") for number in self)
        return value if np.isnan(self.low) else f"{value} ({low} to {high})"


class Claim(NamedTuple):
    """A paper's claim, its measurement and the verdict. `reason` explains a failure."""

    claim: str
    measure: str
    ours: str
    verdict: str
    reason: str = ""


class Claims:
    """Display claims as a table, followed by the reason for each that fails or is untested."""

    def __init__(self, *groups: Iterable[Claim]) -> None:
        self.table = pd.DataFrame([claim for group in groups for claim in group])

    def _group_by_reason(self) -> dict[str, list[str]]:
        is_explained = self.table["verdict"].isin([FAILS, UNTESTED]) & self.table["reason"].ne("")
        groups = self.table[is_explained].groupby("reason", sort=False)["claim"]
        return {str(reason): claims.tolist() for reason, claims in groups}

    def _number_reasons(self) -> tuple[pd.DataFrame, list[str]]:
        """Return the table with a footnote number on each explained verdict, and the footnotes."""
        table = self.table.drop(columns="reason")
        claims_by_reason = self._group_by_reason()
        for number, claims in enumerate(claims_by_reason.values(), 1):
            table.loc[table["claim"].isin(claims), "verdict"] += f" [{number}]"
        return table, [f"[{number}] {text}" for number, text in enumerate(claims_by_reason, 1)]

    def __repr__(self) -> str:
        table, footnotes = self._number_reasons()
        return "\n".join([table.to_string(index=False), *footnotes])

    def _repr_html_(self) -> str:
        table, footnotes = self._number_reasons()
        table["verdict"] = table["verdict"].str.replace(" ", "\N{NO-BREAK SPACE}")
        html = table_html(table.rename(columns={"ours": "ours (95% interval)"}))
        for tag in ("td", "th"):
            html = html.replace(f"<{tag}>", f'<{tag} style="text-align:left">')
        return disable_mathjax(html + "".join(f"<p>{escape(text)}</p>" for text in footnotes))


def evaluate_claim(
    claim: str,
    measure: str,
    estimate: Estimate,
    low: float = -np.inf,
    high: float = np.inf,
    format_spec: str = ".3f",
    reason: str = "",
) -> Claim:
    """Return the verdict: it holds if the whole interval is in [low, high], and fails if none is.

    `reason` is displayed only if the claim fails.
    """
    if np.isnan(estimate.value):
        return mark_untested(claim, measure)
    verdict = UNCLEAR
    if low <= estimate.low and estimate.high <= high:
        verdict = HOLDS
    elif estimate.high < low or estimate.low > high:
        verdict = FAILS
    limit_spec = format_spec.replace(".3f", "g").replace(".1%", ".0%")
    condition = f"{low:{limit_spec}} to {high:{limit_spec}}"
    if low == high:
        condition = f"{low:{limit_spec}}"
    elif np.isinf(high):
        condition = f"at least {low:{limit_spec}}"
    elif np.isinf(low):
        condition = f"at most {high:{limit_spec}}"
    measure = f"{measure}: {condition}".replace(" -", " −")
    return Claim(claim, measure, estimate.format_interval(format_spec), verdict, reason)


def evaluate_survival_claim(
    claim: str, measure: str, p_value: float, permutations: int, reason: str = ""
) -> Claim:
    """Evaluate the claim that a permutation p-value is significant."""
    estimate = estimate_p_value(p_value, permutations)
    return evaluate_claim(
        claim, measure, estimate, high=SIGNIFICANCE_LEVEL, format_spec=".2g", reason=reason
    )


def mark_untested(claim: str, requirement: str) -> Claim:
    """Return a claim that has no measurement, with what a test would require."""
    return Claim(claim, requirement, "", UNTESTED)


def withhold_verdicts(reason: str, *groups: Iterable[Claim]) -> Iterator[Claim]:
    """Keep each measurement but mark its claim untested, whether it would hold or fail."""
    for group in groups:
        for claim in group:
            yield claim._replace(verdict=UNTESTED, reason=reason) if claim.ours else claim


def estimate_p_value(p_value: float, permutations: int) -> Estimate:
    """Add the Monte Carlo interval to a permutation p-value."""
    return Estimate(p_value, *compute_monte_carlo_interval(p_value, permutations))


def estimate_mean(values: ArrayLike) -> Estimate:
    """Return the mean of independent values, without NaN, and Student's t interval."""
    sample = pd.Series(values, dtype=float).dropna()
    margin = stats.t.ppf(0.975, len(sample) - 1) * sample.sem()  # t.interval is NaN at scale 0
    return Estimate(sample.mean(), sample.mean() - margin, sample.mean() + margin)


def estimate_proportion(successes: ArrayLike) -> Estimate:
    """Return the fraction of true values and the Clopper-Pearson interval."""
    flags = np.asarray(successes)
    if not flags.size:
        return Estimate(np.nan)
    test = stats.binomtest(int(flags.sum()), flags.size)
    return Estimate(test.statistic, *test.proportion_ci())


def compute_auc(values: np.ndarray, is_positive: np.ndarray) -> float:
    """Return the area under the ROC curve, or NaN if there is only one class."""
    return roc_auc_score(is_positive, values) if 0 < is_positive.sum() < len(values) else np.nan


def estimate_by_bootstrap(
    statistic: Callable[[np.ndarray], float], row_count: int, half_sampling: bool = False
) -> Estimate:
    """Return the percentile interval of `statistic`, a function of row indices.

    `half_sampling` draws half of the rows without replacement, which has the same variance.
    Use it for pair-counting indices, which duplicate rows would inflate.
    """
    value = float(statistic(np.arange(row_count)))
    if row_count < 2 or np.isnan(value):
        return Estimate(value)
    rng = np.random.default_rng(derive_seed(0, "bootstrap"))
    size = row_count // 2 if half_sampling else row_count
    values = [
        statistic(rng.choice(row_count, size, replace=not half_sampling))
        for _ in range(RESAMPLE_COUNT)
    ]
    return Estimate(value, *np.nanpercentile(values, [2.5, 97.5], method="nearest"))


def average_by_replicate(table: pd.DataFrame, score: str = "ari") -> pd.DataFrame:
    """Return replicates x methods of the mean score over scenarios. A failed fit scores 0."""
    scores = table[score].mask(table["error"].notna(), 0)
    return scores.groupby([table["replicate"], table["method"]]).mean().unstack()


def estimate_difference(
    table: pd.DataFrame, group: Iterable[str], competitors: Iterable[str], score: str = "ari"
) -> Estimate:
    """Estimate the paired difference between the worst of `group` and the best competitor."""
    scores = average_by_replicate(table, score)
    means = scores.mean()
    worst, best = means[list(group)].idxmin(), means[list(competitors)].idxmax()
    return estimate_mean(scores[worst] - scores[best])


def estimate_lowest_mean(table: pd.DataFrame, methods: Iterable[str]) -> Estimate:
    """Estimate the lowest mean ARI of any of `methods` in any scenario of `table`."""
    rows = table[table["method"].isin(list(methods))].fillna({"ari": 0})
    groups = rows.groupby(["scenario", "method"])["ari"]
    return Estimate(*np.minimum(estimate_mean(groups.get_group(groups.mean().idxmin())), 1))


def has_true_k(table: pd.DataFrame, method: str) -> pd.Series:
    """Return whether each fit of `method` has the true number of clusters."""
    rows = table[table["method"] == method].set_index(["scenario", "replicate"])
    return rows["k"] == rows["true_k"]
