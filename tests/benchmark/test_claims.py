import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import adjusted_rand_score

from omicskit.benchmark import auto_aims, claims, real
from omicskit.benchmark.claims import Claims, Estimate, evaluate_claim


def make_table(scores, replicates=4):
    """Build a table from {scenario: {method: ARI}}, identical in every replicate."""
    rows = [
        {"scenario": scenario, "method": method, "replicate": replicate, "ari": ari}
        for scenario, methods in scores.items()
        for method, ari in methods.items()
        for replicate in range(replicates)
    ]
    return pd.DataFrame(rows).assign(error=None, true_k=3, k=3)


@pytest.mark.parametrize(
    ("estimate", "verdict"),
    [
        (Estimate(0.5, 0.4, 0.6), "holds"),
        (Estimate(0.5, 0.2, 0.6), "unclear"),
        (Estimate(0.8, 0.6, 0.9), "unclear"),
        (Estimate(0.8, 0.75, 0.9), "does not hold"),
        (Estimate(0.1, 0.0, 0.2), "does not hold"),
        (Estimate(0.5), "unclear"),
        (Estimate(np.nan), "not tested"),
    ],
)
def test_verdict_depends_on_whole_interval(estimate, verdict):
    assert evaluate_claim("claim", "measure", estimate, 0.3, 0.7).verdict == verdict


def test_intervals_match_scipy():
    values = np.random.default_rng(0).normal(size=200)
    student = stats.ttest_1samp(values, 0).confidence_interval()
    assert claims.estimate_mean(values)[1:] == pytest.approx(student)
    resampled = claims.estimate_by_bootstrap(lambda rows: values[rows].mean(), len(values))
    assert resampled[1:] == pytest.approx(student, abs=0.04)
    assert claims.estimate_proportion([True] * 50) == pytest.approx((1, 0.025 ** (1 / 50), 1))
    assert np.isnan(claims.estimate_mean([0.5]).low)


def test_difference_compares_worst_with_best_and_scores_failures_zero():
    table = make_table({"one": {"A": 0.9, "B": 0.7, "C": 0.6, "D": 0.1}})
    assert claims.estimate_difference(table, "AB", "CD") == pytest.approx((0.1, 0.1, 0.1))
    table.loc[0, ["ari", "error"]] = np.nan, "failed"
    assert claims.estimate_difference(table, "A", "C").value == pytest.approx(0.9 * 3 / 4 - 0.6)
    assert claims.estimate_lowest_mean(table, "AB").value == pytest.approx(0.9 * 3 / 4)


def test_auto_is_compared_with_best_method_by_scenario():
    table = make_table(
        {
            "shift 0": {"Auto": 0.0, "SNF": 0.0, "Other": 0.01},
            "hard": {"Auto": 0.8, "SNF": 0.5, "Other": 0.9},
            "fair": {"Auto": 0.9, "SNF": 0.7, "Other": 0.2},
            "easy": {"Auto": 0.99, "SNF": 1.0, "Other": 0.2},
        }
    )
    assert auto_aims.evaluate_difference_from_best(table, ["SNF", "Other"], "here").ours.startswith(
        "75%"
    )
    assert auto_aims.beside_the_best(table, ["SNF", "Other"]).at["hard", "best method"] == "Other"


def test_agreement_joins_by_id_and_skips_unlabelled_samples():
    rng = np.random.default_rng(0)
    known = pd.Series(rng.choice(["a", "b"], 80), [f"S{i}" for i in range(80)])
    labels = pd.DataFrame({"right": known == "a", "random": rng.integers(3, size=80)}).astype(int)
    table = real.agreements(labels, known.iloc[:9:-1])
    assert table.loc["right", ["ari", "lower", "upper"]].tolist() == [1, 1, 1]
    expected = adjusted_rand_score(known.iloc[10:], labels["random"].iloc[10:])
    assert table.at["random", "ari"] == pytest.approx(expected)
    assert real.estimate_ari_difference(labels, known, ["right"], ["random"]).low > 0.7


def test_claims_html_escapes_text():
    html = Claims([claims.mark_untested("<script>", "reason")])._repr_html_()
    assert "&lt;script&gt;" in html and "<script>" not in html


def test_reason_is_displayed_only_for_failed_and_untested_claims():
    estimate = Estimate(0.5, 0.4, 0.6)
    holding = evaluate_claim("A", "measure", estimate, low=0, reason="hidden")
    failing = evaluate_claim("B", "measure", estimate, low=1, reason="<cause>")
    withheld = claims.withhold_verdicts("other data", [holding._replace(claim="C")])
    result = Claims([holding, failing], withheld)
    assert result.table["verdict"].tolist() == ["holds", "does not hold", "not tested"]
    assert result.table["ours"].nunique() == 1
    html = result._repr_html_()
    assert "[1] &lt;cause&gt;" in html and "[2] other data" in html and "hidden" not in html
