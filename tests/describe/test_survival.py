import numpy as np
import pandas as pd
import pytest
from support import load_reference_facts, make_cohort

import omicskit as ok
from omicskit.describe._survival.kaplan_meier import estimate_survival_curve

survival = ok.describe.survival


def simulate_survival(sizes=(30, 30, 30), hazards=(1, 1, 1), follow_up=3.0, seed=0):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(1, len(sizes) + 1), sizes)
    death = rng.exponential(1 / np.array(hazards, float)[groups - 1])
    censoring = rng.uniform(0, follow_up, len(groups))
    table = {
        "time": np.minimum(death, censoring).round(2),
        "event": (death < censoring).astype(int),
    }
    ids = [f"P{i:03}" for i in range(len(groups))]
    return pd.Series(groups, ids), pd.DataFrame(table, ids)


def test_survival_matches_r_on_brca(brca):
    facts = load_reference_facts("survival")
    result = survival(
        brca.clinical["subtype"],
        brca,
        "OS Time",
        "OS event",
        covariates="age",
        reference="Luminal A",
    )
    assert result.statistic == pytest.approx(facts["chisq"], rel=1e-7)
    assert result.p_asymptotic == pytest.approx(facts["p_asymptotic"], rel=1e-6)
    assert result.p_value == pytest.approx(facts["p_permutation"], abs=0.015)
    ratios = result.hazard_ratios["hazard_ratio"].to_dict()
    assert ratios == pytest.approx(facts["hazard_ratios"], rel=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_statistic_and_curves_match_lifelines_with_ties(seed):
    from lifelines import KaplanMeierFitter
    from lifelines.statistics import multivariate_logrank_test

    labels, table = simulate_survival((5, 20, 12, 30), (1, 2, 1, 0.5), seed=seed)
    table["time"] = table["time"].round(1)
    result = survival(labels, table, permutations=10)
    expected = multivariate_logrank_test(table["time"], labels, table["event"])
    assert result.statistic == pytest.approx(expected.test_statistic)
    assert result.p_asymptotic == pytest.approx(expected.p_value)
    curve = estimate_survival_curve(table["time"], table["event"] == 1).set_index("time")
    fitted = KaplanMeierFitter().fit(table["time"], table["event"])
    limits = fitted.confidence_interval_.loc[curve.index]
    np.testing.assert_allclose(curve[["lower", "upper"]], limits, atol=1e-6)


def test_permutation_p_value_matches_every_split_of_six_patients():
    from itertools import combinations

    table = pd.DataFrame({"time": [1, 2, 3, 4, 5, 6], "event": [1, 1, 0, 1, 1, 0]})
    splits = [pd.Series(np.isin(range(6), pair) + 1) for pair in combinations(range(6), 2)]
    statistics = np.array([survival(split, table, permutations=1).statistic for split in splits])
    exact = np.mean(statistics >= statistics[2] - 1e-9)
    assert survival(splits[2], table).p_value == pytest.approx(exact, abs=0.015)


def test_survival_ignores_row_order():
    labels, table = simulate_survival(hazards=(1, 1.5, 1))
    shuffled = survival(labels.sample(frac=1, random_state=1), table.sample(frac=1, random_state=2))
    assert shuffled.p_value == survival(labels, table).p_value


def test_survival_joins_clinical_table_by_id():
    labels, table = simulate_survival(hazards=(1, 1.5, 1))
    exported = pd.concat([table, table[:3]]).rename(str.lower).reset_index(names="patient")
    assert survival(labels, exported).p_value == survival(labels, table).p_value
    exported.loc[92, "time"] += 1
    with pytest.raises(ok.InputError, match="conflicting rows for P002"):
        survival(labels, exported)


def test_eventless_group_gives_finite_p_value():
    labels, table = simulate_survival((3, 30, 30))
    table.loc[labels == 1, "event"] = 0
    result = survival(labels, table)
    renamed = survival(labels.map({1: "z", 2: "m", 3: "a"}), table)
    assert 0 < result.p_value == renamed.p_value < 1
    assert result.p_asymptotic == pytest.approx(renamed.p_asymptotic)
    assert result.hazard_ratios.loc[1, "remark"] == "no events"
    assert result.hazard_ratios["hazard_ratio"].count() == 1


def test_minimum_p_value_is_reported_as_upper_bound():
    labels, table = simulate_survival((5, 200), (1000, 0.02))
    result = survival(labels, table)
    assert result.p_asymptotic < 1e-20 and result.p_value == 1 / 20_001
    low, high = result.p_interval
    assert low <= result.p_value < high < 1e-3
    assert "p < 5e-05" in result.summary and "95%" not in result.summary


def test_horizon_censors_later_patients_in_both_test_and_curve():
    labels, table = simulate_survival(hazards=(1, 2, 0.5))
    truncated = table.assign(
        time=table["time"].clip(upper=1), event=table["event"] * (table["time"] <= 1)
    )
    result, expected = survival(labels, table, horizon=1), survival(labels, truncated)
    assert len(result.patients) == 90 and result.p_value == expected.p_value
    pd.testing.assert_frame_equal(result.curves, expected.curves)
    with pytest.raises(ok.InputError, match="unit of the times"):
        survival(labels, table.assign(time=table["time"] * 365 + 10), horizon=5)


def test_survival_excludes_unassigned_samples():
    labels, table = simulate_survival()
    labels.iloc[:4] = -1
    result = survival(labels, table)
    assert result.p_value == survival(labels[4:], table).p_value
    assert result.notes[0].samples == tuple(labels.index[:4])


def test_pairwise_tests_find_the_subtype_that_differs():
    pairs = survival(*simulate_survival((60, 60, 60), (1, 1, 5))).pairwise.set_index(
        ["subtype", "versus"]
    )
    assert list(pairs.index[pairs["fdr"] < 0.01]) == [(1, 3), (2, 3)]


def test_cox_model_adjusts_for_confounder_and_flags_crossing_hazards():
    labels, table = simulate_survival((200, 200), (1, 4))
    table["grade"] = labels.map({1: "low", 2: "high"})
    table["copy"] = table["grade"]
    mixed = labels.where(np.arange(400) % 4 > 0, 3 - labels)
    result = survival(mixed, table, covariates=["grade", "copy"], reference="1", permutations=10)
    assert result.unadjusted.loc[2, "lower"] > 1 > result.hazard_ratios.loc[2, "lower"]
    assert result.hazard_ratios["remark"].iloc[-1] == "collinear with other terms"
    table["time"] = np.where(labels == 1, table["time"], 0.5 + table["time"] / 5)
    assert survival(labels, table, permutations=10).hazard_ratios["p_proportional"].iloc[0] < 0.001


def test_survival_guided_clusters_are_flagged_as_circular():
    cohort = make_cohort(shift=0)
    table = simulate_survival()[1].set_axis(cohort.samples)
    weights = {name: view.corrwith(table["time"]) ** 4 for name, view in cohort.views.items()}
    model = ok.AbSNF(n_clusters=2, weights=weights, outcome="time").fit(cohort)
    for labels in (model, ok.describe.Subtypes(model.labels_, outcome="overall survival")):
        with pytest.warns(UserWarning, match="circular"):
            result = survival(labels, table)
        assert result.circular and np.isnan([result.p_value, result.p_corrected]).all()
        assert result.pairwise["p_value"].isna().all()
        assert result.hazard_ratios["p_value"].isna().all()
    assert not survival(ok.describe.Subtypes(model.labels_, outcome="grade"), table).circular


def test_search_selects_minimum_p_value_and_corrects_it():
    labels, table = simulate_survival(hazards=(1, 1, 2))
    noise = {n: labels.sample(frac=1, random_state=n).to_numpy() for n in range(5)}
    result = survival(pd.DataFrame({**noise, "real": labels}), table)
    assert result.subtypes.labelling == "real" and "corrected for the search" in result.summary
    assert result.p_value == survival(labels, table).p_value
    assert 3 * result.p_value < result.p_corrected <= 6 * result.p_value
    copies = survival(pd.DataFrame({"a": labels, "b": 4 - labels}), table)
    assert copies.p_corrected == copies.p_value


def test_partial_labelling_is_tested_on_assigned_samples():
    labels, table = simulate_survival(hazards=(1, 1, 1.6))
    both = survival(pd.DataFrame({"all": labels, "some": labels[10:]}), table).table.loc["some"]
    alone = survival(labels[10:], table)
    assert both["statistic"] == pytest.approx(alone.statistic)
    assert both["p_value"] == pytest.approx(alone.p_value, abs=0.02)


@pytest.mark.slow
def test_search_correction_controls_type_one_error():
    cohort = make_cohort(n=120, shift=1.0)
    methods = (ok.SNF, ok.NEMO, ok.MoCluster, ok.Spectrum, ok.MCIA)
    fits = {
        m.__name__: m(n_clusters=list(range(2, 8))).fit(cohort).candidate_labels_ for m in methods
    }
    labellings = pd.concat(fits, axis=1).set_axis(range(30), axis=1)
    # An exact 5% test exceeds 8% by chance too often in 200 cohorts, so this takes 600.
    results = [
        survival(
            labellings,
            simulate_survival((120,), (1,), seed=seed)[1].set_axis(cohort.samples),
            permutations=1000,
        )
        for seed in range(600)
    ]
    rates = [np.mean([getattr(r, p) < 0.05 for r in results]) for p in ("p_value", "p_corrected")]
    print(f"significant before and after the correction: {rates}")
    assert rates[0] > 0.2 and rates[1] <= 0.08


def simulate_confounded_survival():
    """Stage determines the hazard, and the labels agree with stage for most patients."""
    stage, table = simulate_survival((60, 140, 100), (0.5, 2, 6))
    table["stage"] = stage.map({1: "Stage I", 2: "Stage II", 3: "Stage III"})
    return stage.where(np.arange(300) % 5 > 0, stage % 3 + 1), table


def test_adjusted_test_and_c_index_match_lifelines():
    from lifelines import CoxPHFitter
    from scipy.stats import chi2

    labels, table = simulate_confounded_survival()
    result = survival(labels, table, covariates="stage", permutations=100)
    frame = table.assign(subtype=labels)
    full, reduced = (
        CoxPHFitter().fit(frame, "time", "event", formula=formula)
        for formula in ("stage + C(subtype)", "stage")
    )
    statistic = 2 * (full.log_likelihood_ - reduced.log_likelihood_)
    assert result.p_adjusted == pytest.approx(chi2.sf(statistic, 2), rel=1e-4)
    assert result.c_index == pytest.approx(full.concordance_index_)
    without_subtype = result.cox_tests.loc["adjusted", "c_index_without_subtype"]
    assert without_subtype == pytest.approx(reduced.concordance_index_)


def test_summary_reports_unadjusted_and_adjusted_results():
    labels, table = simulate_confounded_survival()
    result = survival(labels, table, covariates="stage")
    assert "Survival differs between the subtypes before adjustment" in result.summary
    assert "After adjustment for stage, subtype is not significantly" in result.summary
    assert f"p = {result.p_adjusted:.2g}" in result.summary and "unreliable" not in result.summary


@pytest.mark.parametrize(
    ("levels", "reference"),
    [
        (["Stage I", "Stage II", "Stage III"], "Stage I"),
        (["low", "intermediate", "high"], "low"),
        (["G1", "G2", "G3"], "G1"),
        ([1, 2, 3], 1),
        (["left", "right", "rectum"], "right"),
    ],
)
def test_reference_is_lowest_ordinal_or_most_frequent_nominal_level(levels, reference):
    group, table = simulate_survival((20, 60, 30))
    table["x"] = group.map(dict(enumerate(levels, 1)))
    labels = pd.Series(np.arange(110) % 2 + 1, table.index)
    terms = survival(labels, table, covariates="x", permutations=1).terms
    assert [name.endswith(f" vs {reference}") for name in terms] == [True, True]


def test_cox_test_includes_eventless_subtype_and_reports_few_events():
    labels, table = simulate_survival((15, 15))
    table.loc[labels == 1, "event"] = 0
    result = survival(labels, table, permutations=100)
    assert result.p_adjusted < 0.01 and result.cox_tests["df"].tolist() == [1]
    table.loc[table.index[table["event"] == 1][5:], "event"] = 0
    result = survival(labels, table, permutations=100)
    assert "5 events for 1 coefficient" in result.summary
    assert result.cox_tests["remark"].tolist() == ["few events for the coefficients"]
