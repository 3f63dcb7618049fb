import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn import metrics
from support import compute_ari, make_cohort
from validate.cohorts import GAP_NULLS, make_gap_null

import omicskit as ok
from omicskit.base import Solution, estimator

COHORT, NOISE = make_cohort(), make_cohort(shift=0)
SUBTYPES = COHORT.clinical["subtype"]


@pytest.mark.parametrize("kind", GAP_NULLS)
def test_has_clusters_finds_no_gap_in_single_population(kind):
    assert ok.validate.has_clusters(make_gap_null(kind, 0)).best == 1


def test_has_clusters_separates_every_pair_of_simulated_clusters():
    result = ok.validate.has_clusters(COHORT)
    assert result.p_value < 1e-4 and result.best == 3
    assert compute_ari(result.labels[3], SUBTYPES) == 1
    end, middle = result.counts[["larger", "smaller"]].min(), result.counts["middle"]
    pooled = binomtest(middle, end + middle, alternative="less").pvalue
    assert result.p_value == pytest.approx(
        2 * min(pooled, 9 * result.table["p_value"].min()), abs=0
    )


def test_has_clusters_detects_clusters_of_ten_samples():
    assert ok.validate.has_clusters(ok.simulate.clusters(n_samples=30)).best == 3


def test_has_clusters_detects_two_equal_clusters():
    values = np.random.default_rng(0).normal(size=(80, 30)) + 2 * (np.arange(80) % 2)[:, None]
    assert ok.validate.has_clusters([values]).best == 2


def test_has_clusters_depends_on_seed_but_not_on_order():
    shuffled = {name: view.iloc[::-1, ::-1] for name, view in reversed(NOISE.views.items())}
    first, second, third = (
        ok.validate.has_clusters(data, max_clusters=3, random_state=seed).positions
        for data, seed in ((NOISE, 0), (shuffled, 0), (NOISE, 1))
    )
    assert first.equals(second) and not first.equals(third)


@pytest.mark.parametrize("name", ["snf", "nemo", "auto"])
def test_every_criterion_selects_three_simulated_clusters(name):
    result = ok.validate.choose_k(name, COHORT, range(2, 6), n_subsamples=8)
    assert result.best == 3 and list(result.picks) == [3] * 5
    assert list(result.table.index) == list(result.labels) == [2, 3, 4, 5]
    assert list(result.table)[1:] == ["silhouette", "gap", "eigengap", "stability"]
    assert result.table.notna().all(axis=None) and compute_ari(result.labels[3], SUBTYPES) == 1


def test_choose_k_returns_candidate_and_does_not_modify_model():
    model = ok.SNF([8, 3, 5])
    result = ok.validate.choose_k(model, make_cohort(k=5, n=120), n_subsamples=0)
    assert result.best == 5 and set(result.picks) <= {3, 5, 8}
    assert model.n_clusters == [8, 3, 5] and not hasattr(model, "labels_")


def test_choose_k_returns_one_for_noise():
    result = ok.validate.choose_k(ok.SNF(), NOISE, n_subsamples=0)
    assert result.best == 1 and "no evidence of clusters" in result.summary


def test_choose_k_gives_consensus_cdf_and_delta_area():
    result = ok.validate.choose_k(ok.NEMO(), COHORT, [2, 3, 4], n_subsamples=10)
    sizes = SUBTYPES.value_counts()
    apart = 1 - (sizes * (sizes - 1)).sum() / (90 * 89)
    assert result.consensus_cdf[3].iloc[:-1].to_numpy() == pytest.approx(apart, abs=0.01)
    assert (result.consensus_cdf.iloc[-1] == 1).all()
    assert result.delta_area[3] > result.delta_area[4] and result.stabilities[3].overall == 1


def test_assess_evidence_grades_the_given_partition():
    assert ok.validate.assess_evidence(SUBTYPES, COHORT).level == "separated"
    unrelated = pd.Series(np.arange(90) % 3, COHORT.samples)
    assert ok.validate.assess_evidence(unrelated, COHORT).level == "overlapping"
    assert ok.validate.assess_evidence(unrelated, NOISE).level == "none"


def test_stability_uses_parameters_set_after_fit():
    model = ok.SNF(3).fit(COHORT).set_params(n_clusters=2)
    assert len(ok.validate.stability(model, COHORT, n_subsamples=3).table) == 2


def test_consensus_across_methods_follows_the_majority():
    methods = {"snf": ok.SNF(3), "nemo": ok.NEMO(3), "fine": ok.NEMO(6)}
    result = ok.compare(COHORT, methods)
    assert compute_ari(result.consensus_labels, SUBTYPES) == 1
    assert set(np.round(3 * result.consensus.to_numpy(), 4).ravel()) <= {0, 1, 2, 3}


def test_stability_is_high_for_clusters_and_low_for_noise():
    real = ok.validate.stability(ok.SNF(3), COHORT, n_subsamples=20)
    assert real.overall > 0.99 and list(real.per_cluster.index) == [1, 2, 3]
    assert real.per_sample.index.equals(COHORT.samples) and real.per_sample.min() > 0.9
    together = np.equal.outer(SUBTYPES.to_numpy(), SUBTYPES.to_numpy())
    assert np.abs(real.consensus.to_numpy() - together).mean() < 0.01
    cuts = ok.validate.stability(ok.SNF(3), NOISE, n_subsamples=20)
    assert cuts.overall < 0.5 and "unstable" in cuts.summary


def test_stability_is_lowest_for_equidistant_sample():
    views = {name: view.copy() for name, view in COHORT.views.items()}
    ends = [SUBTYPES.index[label == SUBTYPES] for label in (1, 2)]
    for view in views.values():
        view.loc["between"] = (view.loc[ends[0]].mean() + view.loc[ends[1]].mean()) / 2
    result = ok.validate.stability(ok.MoCluster(3), views, n_subsamples=30)
    assert result.per_sample.idxmin() == "between"


def test_stability_is_the_same_with_workers_and_skips_outliers():
    views = {name: view.copy() for name, view in make_cohort(shift=1.5).views.items()}
    for view in views.values():
        view.iloc[0] *= 8
    model = ok.NEMO(3, outliers=True)
    alone = ok.validate.stability(model, views, n_subsamples=6)
    with joblib.parallel_config(backend="threading", n_jobs=2):
        assert ok.validate.stability(model, views, n_subsamples=6).table.equals(alone.table)
    flagged = ok.validate.outliers(views)["outlier"]
    assert list(flagged.index[flagged]) == ["S0000"] and np.isnan(alone.per_sample["S0000"])


def test_subsamples_that_are_too_small_are_refused():
    with pytest.raises(ok.InputError, match="subsample has 10 of the 12 samples.*at least 12"):
        ok.validate.stability(ok.SNF(6), COHORT.subset(COHORT.samples[:12]))
    with pytest.raises(ok.InputError, match="subsample of 72 samples.*n_neighbours is 80"):
        ok.validate.stability(ok.SNF(3, n_neighbours=80), COHORT)


@pytest.mark.parametrize("seed", range(5))
def test_agreement_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    first = rng.integers(4, size=60)
    second = np.where(rng.random(60) < 0.5, first, rng.integers(3, size=60))
    (_, only_second), (only_first, both) = metrics.pair_confusion_matrix(first, second)
    information = metrics.mutual_info_score
    f1s = [max(metrics.f1_score(first == a, second == b) for b in set(second)) for a in range(4)]
    expected = {
        "ari": metrics.adjusted_rand_score(first, second),
        "nmi": metrics.normalized_mutual_info_score(first, second),
        "ri": metrics.rand_score(first, second),
        "jaccard": both / (both + only_first + only_second),
        "vi": information(first, first)
        + information(second, second)
        - 2 * information(first, second),
        "f1": np.average(f1s, weights=np.bincount(first)),
    }
    assert ok.validate.agreement(first, second).to_dict() == pytest.approx(expected)


def test_agreement_joins_by_id_and_skips_samples_without_a_label():
    first = pd.Series(["x", "x", "y", "y", None, "y"], list("abcdef"))
    second = pd.Series([9, -1, 1, 2, 2, 1, 1], list("gfedcba"))
    assert list(ok.validate.agreement(first, second)) == pytest.approx([1, 1, 1, 1, 0, 1])
    with pytest.raises(ok.InputError, match="share no sample"):
        ok.validate.agreement(first, second.reset_index(drop=True))
    with pytest.raises(ok.InputError, match="6 and 2 samples"):
        ok.validate.agreement(first, [1, 2])


class TwoViewSNF(ok.SNF):
    min_views = 2


@pytest.mark.parametrize("name", ["snf", "auto", "paired"])
def test_view_support_reports_disagreeing_view(name):
    cohort = ok.Cohort({**COHORT.views, "c": make_cohort(seed=1).views["c"]})
    result = ok.validate.view_support({**ok.METHODS, "paired": TwoViewSNF}[name](3), cohort)
    assert list(result.table["verdict"]) == ["supports", "supports", "disagrees"]
    assert result.table["without"]["c"] > 0.9 and result.labels.shape == (90, 6)


def test_view_with_other_dominant_structure_is_not_called_supporting():
    batch = np.random.default_rng(0).integers(3, size=90)
    offsets = 4 * np.random.default_rng(1).normal(size=(3, 60))[batch]
    views = {**COHORT.views, "a": COHORT.views["a"] + offsets}
    table = ok.validate.view_support(ok.Auto(3), views).table
    assert table["alone"]["a"] < 0.2
    assert list(table["verdict"]) == ["clusters differently", "supports", "supports"]


@estimator
class FailingNEMO(ok.NEMO):
    def _solve(self, views, candidates):
        yield Solution(1 / 0, None)


def test_compare_keeps_other_results_when_method_fails():
    methods = ["snf", FailingNEMO, ok.NEMO(), ok.SNF(n_neighbours=500)]
    result = ok.compare(COHORT, methods, n_clusters=3, known="subtype", n_subsamples=3)
    assert list(result.labels) == list(result.table.index) == ["snf", "nemo"]
    assert (
        "ZeroDivisionError" in result.failures["failingnemo"] and "500" in result.failures["snf 2"]
    )
    assert (result.table[["ari", "agreement", "stability"]] > 0.95).all(axis=None)
    assert "failingnemo failed" in repr(result)
    nothing = ok.compare(COHORT, [FailingNEMO], n_clusters=3)
    assert nothing.labels.shape == (90, 0) and "0 methods" in repr(nothing)


def test_an_unknown_method_is_refused():
    with pytest.raises(ok.InputError, match="no method 'nmeo'"):
        ok.compare(COHORT, ["snf", "nmeo"])


def test_result_html_escapes_names():
    views = {"<b>a</b>": COHORT.views["a"], "b": COHORT.views["b"]}
    results = (
        ok.validate.has_clusters(views, max_clusters=2),
        ok.validate.view_support(ok.NEMO(3), views),
        ok.compare(views, {"<b>a</b>": "nemo"}, n_clusters=3),
    )
    for result in results:
        assert "&lt;b&gt;a" in result._repr_html_() and "<b>" not in result._repr_html_()
