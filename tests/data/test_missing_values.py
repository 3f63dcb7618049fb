"""Censored values keep a subtype, and values that are missing by batch create none."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import compute_ari

import omicskit as ok
from omicskit.data.notes import Action
from omicskit.data.prepare import normalised
from omicskit.data.preprocessing.censoring import DropoutCurve

SAMPLE_COUNT = 90
GROUPS = pd.Series(np.arange(SAMPLE_COUNT) % 3)
# How a table of log2 intensities with NaN may be exported.
EXPORTS = {
    "linear, zeros": lambda logs: np.nan_to_num(np.exp2(logs)),
    "linear, NaN": np.exp2,
    "rounded, zeros": lambda logs: np.nan_to_num(np.exp2(logs)).round(),
    "small linear, zeros": lambda logs: np.nan_to_num(np.exp2(logs - 19)),
    "log2, zeros": np.nan_to_num,
    "log10, zeros": lambda logs: np.nan_to_num(logs * np.log10(2)),
    "log2, NaN": lambda logs: logs,
    "centred log2, NaN": lambda logs: logs - 25,
    "log2, -999": lambda logs: np.nan_to_num(logs, nan=-999),
}


def make_log_intensities(rng, feature_count=400):
    return rng.normal(rng.normal(25, 2, feature_count), 0.6, (SAMPLE_COUNT, feature_count))


def censor(logs, rng):
    """Make about 15% of the values missing, with a probability that falls with intensity."""
    return np.where(logs + rng.logistic(0, 0.4, logs.shape) < 22.8, np.nan, logs)


def make_censored_subtypes(rng):
    """Each group differs only by 30 proteins that are undetected in all of its samples."""
    logs = make_log_intensities(rng)
    logs[np.arange(400) // 30 == GROUPS.to_numpy()[:, None]] -= 12
    return censor(logs, rng)


@pytest.mark.parametrize("name", ["protein", "x"])
@pytest.mark.parametrize("export", EXPORTS)
def test_proteins_undetected_in_a_subtype_are_kept(export, name):
    prepared = ok.prepare({name: EXPORTS[export](make_censored_subtypes(np.random.default_rng(0)))})
    assert compute_ari(ok.SNF(3).fit(prepared).labels_, GROUPS) == 1
    assert prepared.views[name].columns.isin(range(90)).sum() > 80


@pytest.mark.parametrize("name", ["protein", "x"])
@pytest.mark.parametrize("batch_count", [3, 9])
@pytest.mark.parametrize("export", EXPORTS)
def test_batchwise_dropout_creates_no_subtypes(export, batch_count, name):
    rng, batches = np.random.default_rng(0), pd.Series(np.arange(SAMPLE_COUNT) % batch_count)
    logs = make_log_intensities(rng)
    logs[(rng.random((batch_count, 400)) < 0.25)[batches]] = np.nan
    prepared = ok.prepare({name: EXPORTS[export](logs)})
    assert compute_ari(ok.SNF(batch_count).fit(prepared).labels_, batches) < 0.1
    assert [note.action for note in prepared.notes].count(Action.WARN) == 1


@pytest.mark.parametrize("limit", [21, 22])
def test_abundant_proteins_below_a_low_detection_limit_are_kept(limit):
    logs = make_log_intensities(np.random.default_rng(0))
    logs[GROUPS == 0, :60] -= 12
    prepared = ok.prepare({"protein": np.where(logs < limit, np.nan, logs)})
    assert compute_ari(ok.SNF(2).fit(prepared).labels_, GROUPS == 0) == 1


def test_plexes_that_lose_scarce_proteins_are_not_censored():
    rng, plexes = np.random.default_rng(0), pd.Series(np.arange(SAMPLE_COUNT) // 10)
    logs = make_log_intensities(rng)
    logs[(logs.mean(axis=0) + rng.normal(0, 1.5, (9, 400)) < 23)[plexes]] = np.nan
    prepared = ok.prepare({"protein": logs})
    assert compute_ari(ok.SNF(9).fit(prepared).labels_, plexes) < 0.1


def test_plexes_are_found_among_censored_values():
    rng, plexes = np.random.default_rng(0), pd.Series(np.arange(SAMPLE_COUNT) // 10)
    logs = censor(make_log_intensities(rng), rng)
    logs[(rng.random((9, 400)) < 0.08)[plexes]] = np.nan
    assert compute_ari(ok.SNF(9).fit(ok.prepare({"protein": logs})).labels_, plexes) < 0.1


def test_loading_differences_create_no_subtypes():
    rng, loading = np.random.default_rng(0), pd.Series(np.arange(SAMPLE_COUNT) % 2)
    logs = censor(make_log_intensities(rng) + loading.to_numpy()[:, None], rng)
    prepared = ok.prepare({"protein": np.exp2(logs)})
    assert compute_ari(ok.SNF(2).fit(prepared).labels_, loading) < 0.1


def test_batch_option_removes_censoring_that_follows_the_batch():
    logs = make_censored_subtypes(np.random.default_rng(0))
    cohort = ok.Cohort({"protein": np.exp2(logs)}, pd.DataFrame({"batch": GROUPS}))
    prepared = ok.prepare(cohort, batch="batch")
    assert prepared.views["protein"].groupby(GROUPS).mean().std().max() < 1e-6
    new = prepared.preparation.apply(cohort.subset([4]))
    assert_frame_equal(new.views["protein"], prepared.views["protein"].loc[[4]])


def test_censored_values_are_lower_than_detected_ones():
    logs = make_censored_subtypes(np.random.default_rng(0))
    prepared = ok.prepare({"protein": np.exp2(logs)})
    view = prepared.views["protein"]
    is_missing = np.isnan(logs)[:, view.columns]
    assert not (view.where(is_missing).mean() >= view.where(~is_missing).mean()).any()
    assert_frame_equal(normalised(prepared).views["protein"][view.columns], view)


@pytest.mark.parametrize("code", [-99, -999, -9999, 999])
def test_missing_value_code_is_masked(code):
    values = np.random.default_rng(0).geometric(1 / np.geomspace(1, 60, 20), (12, 20))
    values[[1, 5], [2, 7]] = code
    cohort = ok.Cohort({"x": values})
    assert np.array_equal(cohort.views["x"].isna(), values == code)
    assert cohort.kinds == {"x": "count"}
    assert cohort.notes[0].features == (2, 7)


def test_code_within_the_range_of_the_data_is_a_value():
    values = np.array([[-999, -800.5], [999, 700], [999, 3]])
    assert np.array_equal(ok.Cohort({"x": values}).views["x"], values)


def test_sparse_view_keeps_its_typical_samples():
    values = np.random.default_rng(0).normal(size=(40, 300))
    values[np.random.default_rng(1).random(values.shape) < 0.82] = np.nan
    values[0, 3:] = np.nan
    prepared = ok.prepare(values)
    assert list(prepared.samples) == list(range(1, 40))


def test_dropout_model_recovers_the_curve_and_the_hidden_values():
    rng = np.random.default_rng(0)
    logs, offsets = make_log_intensities(rng), rng.normal(0, 0.5, SAMPLE_COUNT)
    is_missing = logs + offsets[:, None] < rng.normal(23, 0.8, logs.shape)
    is_usable = is_missing.mean(axis=0) < 1
    logs, is_missing = logs[:, is_usable], is_missing[:, is_usable]
    observed = np.where(is_missing, np.nan, logs)
    curve = DropoutCurve.fit(observed, offsets)
    assert curve == pytest.approx((23, 0.8), abs=0.15)
    errors = (curve.impute(observed, offsets, curve.fit_moments(observed, offsets)) - logs)[
        is_missing
    ]
    assert abs(errors.mean()) < 0.15
    assert errors.std() < 0.6  # the standard deviation within a feature


def test_imputation_does_not_depend_on_order():
    view = pd.DataFrame(np.exp2(make_censored_subtypes(np.random.default_rng(0))))
    expected, actual = (ok.prepare(one).views["view1"] for one in (view, view.iloc[::-1, ::-1]))
    assert_frame_equal(actual.iloc[::-1, ::-1], expected, atol=1e-4)
