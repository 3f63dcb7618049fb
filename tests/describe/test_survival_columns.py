import numpy as np
import pandas as pd
import pytest

import omicskit as ok
from omicskit.describe import SurvivalColumnsError, find_survival, follow_up

rng = np.random.default_rng(0)
MONTHS = rng.uniform(1, 100, 60).round(1)
DEAD = (np.arange(60) < 35).astype(int)
PROGRESSED = (np.arange(60) % 3 > 0).astype(int)
PFS_MONTHS = (MONTHS * rng.random(60)).round(1)
VISIT = np.arange(60) % 3 * 6
WORDS = np.where(DEAD, np.where(PROGRESSED, "Died of Disease", "Died of Other Causes"), "Living")

RESOLVABLE = {
    "1 means alive": {"overall_survival_months": MONTHS, "overall_survival": 1 - DEAD, "x": WORDS},
    "reversed status": {"os_months": MONTHS, "os_status": 1 - DEAD, "outcome": WORDS},
    "status coded 1/2": {"os_months": MONTHS, "os_status": DEAD + 1, "vital_status": WORDS},
    "censor flag": {"os_months": MONTHS, "event": PROGRESSED, "os_censor": 1 - DEAD, "x": WORDS},
    "visit time": {"time": VISIT, "OS": MONTHS, "vital_status": WORDS},
    "Xena": {"_EVENT": PROGRESSED, "_TIME_TO_EVENT": PFS_MONTHS, "_OS_IND": DEAD, "_OS": MONTHS},
    "two endpoints": {"PFI": PROGRESSED, "PFI.time": PFS_MONTHS, "OS": DEAD, "OS.time": MONTHS},
    "incomplete copy": {
        "os_days": np.where(DEAD, np.nan, MONTHS * 30),
        "os_mo": MONTHS,
        "dead": DEAD,
    },
    "generic pair": {"time": MONTHS, "status": DEAD},
}
INCONSISTENT = {
    "unknown polarity": {"overall_survival_months": MONTHS, "overall_survival": 1 - DEAD},
    "other endpoint": {"os_months": MONTHS, "pfs_months": PFS_MONTHS, "event": PROGRESSED},
    "other time": {"os_months": MONTHS, "time": PFS_MONTHS, "event": PROGRESSED},
    "progression": {"os_months": MONTHS, "status": np.where(PROGRESSED, "Relapsed", "Censored")},
    "visit time": {"time": VISIT, "OS": DEAD},
    "two statuses": {"time": PFS_MONTHS, "event": PROGRESSED, "vital_status": WORDS},
    "contradiction": {"os_months": MONTHS, "os_status": PROGRESSED, "vital_status": WORDS},
    "two times": {"os_months": MONTHS, "survival_time": PFS_MONTHS, "os_status": DEAD},
    "death dates": {"os_mo": MONTHS, "OS": 1 - DEAD, "days_to_death": np.where(DEAD, 9, np.nan)},
}


@pytest.mark.parametrize("columns", RESOLVABLE.values(), ids=RESOLVABLE)
def test_consistent_pair_is_selected_in_any_column_order(columns):
    table = pd.DataFrame(columns)
    for ordered in (table, table.iloc[:, ::-1]):
        for result in (follow_up(ordered), follow_up(ordered, **find_survival(ordered))):
            np.testing.assert_array_equal(result.table["time"], MONTHS)
            np.testing.assert_array_equal(result.table["event"], DEAD)


@pytest.mark.parametrize("columns", INCONSISTENT.values(), ids=INCONSISTENT)
def test_inconsistent_columns_are_rejected(columns):
    table = pd.DataFrame(columns)
    assert find_survival(table) is None
    with pytest.raises(SurvivalColumnsError):
        follow_up(table)


def test_censor_column_is_preferred_to_generic_event_and_requires_event_values():
    table = pd.DataFrame({"os_months": MONTHS, "event": PROGRESSED, "os_censor": 1 - DEAD})
    assert find_survival(table) == {"time": "os_months", "event": "os_censor"}
    with pytest.raises(ok.InputError, match="event_values"):
        follow_up(table)
    np.testing.assert_array_equal(follow_up(table, event_values=0).table["event"], DEAD)


def test_named_columns_are_checked_for_polarity_and_endpoint():
    table = pd.DataFrame({"os_months": MONTHS, "e": 1 - DEAD, "x": WORDS, "pfs_event": PROGRESSED})
    with pytest.raises(SurvivalColumnsError, match="alive according to 'x'"):
        follow_up(table, "os_months", "e")
    with pytest.raises(SurvivalColumnsError, match="different endpoints"):
        follow_up(table, "os_months", "pfs_event")
    assert follow_up(table, "os_months", "e", event_values=0).table["event"].sum() == 35


@pytest.mark.parametrize(
    ("rows", "message"),
    [(slice(24), "24 of the 35 patients with an event"), (slice(50, 60), "10 of the 25 censored")],
)
def test_outcome_dependent_exclusion_is_rejected(rows, message):
    table = pd.DataFrame({"os_months": MONTHS, "os_status": DEAD})
    table.iloc[rows, 0] = np.nan
    with pytest.raises(ok.InputError, match=message):
        follow_up(table)


def test_outcome_independent_exclusion_is_noted():
    table = pd.DataFrame({"os_months": np.where(PROGRESSED, MONTHS, np.nan), "os_status": DEAD})
    assert len(follow_up(table).table) == 40


def test_status_filled_only_for_events_is_rejected():
    table = pd.DataFrame({"os_months": MONTHS, "os_status": np.where(DEAD, 1, np.nan)})
    with pytest.raises(ok.InputError, match="empty for 25 patients"):
        follow_up(table)


@pytest.mark.parametrize(
    ("name", "values"),
    [("os_months", MONTHS), ("os_days", MONTHS * 30.4375), ("OS.time", MONTHS * 30.4375)],
)
def test_unit_converts_times_and_horizon(name, values):
    table, labels = pd.DataFrame({name: values, "OS": DEAD}), pd.Series(PROGRESSED + 1)
    result = ok.describe.survival(labels, table, unit="years", horizon=5, permutations=1)
    assert result.unit == "years"
    np.testing.assert_allclose(result.patients["time"].sort_index(), (MONTHS / 12).clip(max=5))
    with pytest.raises(ok.InputError, match="over a century"):
        ok.describe.survival(labels, table, unit="years", horizon=1825)


def test_unit_declares_unknown_unit_only_if_plausible():
    table = pd.DataFrame({"OS.time": MONTHS * 3, "OS": DEAD})
    result = follow_up(table, unit="months")
    assert result.unit == "months" and result.table["time"].equals(table["OS.time"])
    with pytest.raises(ok.InputError, match="not in years"):
        follow_up(table, unit="years")
