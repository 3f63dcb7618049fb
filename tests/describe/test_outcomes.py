import numpy as np
import pandas as pd
import pytest

import omicskit as ok
from omicskit.describe import find_survival, follow_up

TIMES, EVENTS = [10.0, 20.0, 30.0, 45.0], [True, False, True, False]


def assert_follow_up(result):
    assert result.table["time"].tolist() == TIMES and result.table["event"].tolist() == EVENTS


@pytest.mark.parametrize(
    ("dead", "alive"),
    [
        (1, 0),
        (1.0, 0.0),
        (True, False),
        ("1:DECEASED", "0:LIVING"),
        ("Dead", " alive"),
        ("yes", "No"),
        ("2:DECEASED", "1:LIVING"),
        ("1:Recurred/Progressed", "0:ALIVE OR DEAD TUMOR FREE"),
    ],
)
def test_follow_up_decodes_standard_statuses(dead, alive):
    assert_follow_up(follow_up(pd.DataFrame({"t": TIMES, "e": [dead, alive] * 2}), "t", "e"))


def test_other_codings_require_event_values():
    table = pd.DataFrame({"t": TIMES, "e": [2, 1, 2, 1], "censored": [0, 1, 0, 1]})
    for event in ("e", "censored"):
        with pytest.raises(ok.InputError, match="event_values") as error:
            follow_up(table, "t", event)
        assert "--event-values" in error.value.for_command_line
    for mapping in (2, ["2"], {1: False, 2: True}):
        assert_follow_up(follow_up(table, "t", "e", event_values=mapping))
    with pytest.raises(ok.InputError, match="never holds 3"):
        follow_up(table, "t", "e", event_values=3)


def test_follow_up_rejects_swapped_columns():
    table = pd.DataFrame({"t": np.arange(40.0), "e": [0, 1] * 20})
    with pytest.raises(ok.InputError, match="swapped"):
        follow_up(table, "e", "t")


@pytest.mark.parametrize(
    ("time", "event", "unit"),
    [
        ("OS_MONTHS", "OS_STATUS", "months"),
        ("OS.time", "OS", None),
        ("Overall Survival (Months)", "Overall Survival Status", "months"),
        ("osMo", "osStat", "months"),
        ("survival_days", "Vital Status", "days"),
        ("futime", "fustat", None),
    ],
)
def test_find_survival_recognises_standard_names(time, event, unit):
    table = pd.DataFrame({"DFS_STATUS": 0, "status": "treated", time: TIMES, event: EVENTS})
    assert find_survival(table) == {"time": time, "event": event}
    assert_follow_up(follow_up(table))
    assert follow_up(table).unit == unit


def test_find_survival_ignores_other_columns():
    assert find_survival(pd.DataFrame({"time": [0, 24], "status": ["case", "control"]})) is None
    table = pd.DataFrame({"OS_MONTHS": TIMES, "OS_STATUS": EVENTS, "DFS_STATUS": EVENTS})
    with pytest.raises(ok.InputError, match="Cannot tell which columns"):
        follow_up(table, event="DFS_STATUS")
    with pytest.raises(ok.InputError, match="nearest are OS_MONTHS"):
        follow_up(table, "os_month", "OS_STATUS")


def test_follow_up_excludes_and_lists_invalid_rows():
    rows = {
        "a": ("Dead", 10, 5),
        "b": ("Alive", "[Not Applicable]", 20),
        "negative": ("Alive", None, -3),
        "c": ("Dead", "30", None),
        "undated": ("Dead", None, 50),
        "alive_with_death": ("Alive", 7, 60),
        "unknown": ("[Not Available]", None, 70),
        "d": ("Alive", None, 45),
    }
    table = pd.DataFrame(rows, ["vital_status", "days_to_death", "days_to_last_followup"]).T
    for result in (follow_up(table), follow_up(table, "days_to_death", "vital_status")):
        assert_follow_up(result)
        excluded = sorted(note.samples for note in result.notes)
        assert excluded == [("alive_with_death",), ("negative",), ("undated",), ("unknown",)]


@pytest.mark.parametrize("placeholder", [-1, 0, np.nan])
def test_follow_up_rejects_censored_patients_without_times(placeholder):
    table = pd.DataFrame({"vital_status": [0, 1] * 10, "days_to_death": [placeholder, 300] * 10})
    with pytest.raises(ok.InputError, match="10 of the 10 living patients"):
        follow_up(table)


@pytest.mark.parametrize("placeholder", [-1, 0])
def test_placeholder_death_time_requires_status(placeholder):
    table = pd.DataFrame({"days_to_death": [placeholder, 300] * 10, "days_to_last_followup": 200})
    with pytest.raises(ok.InputError, match="0 or negative for 10 patients"):
        follow_up(table)
    result = follow_up(table.assign(vital_status=[0, 1] * 10)).table
    assert result["time"].tolist() == [200, 300] * 10 and result["event"].sum() == 10


def test_follow_up_rejects_death_times_of_living_patients():
    table = pd.DataFrame({"vital_status": [0, 1] * 10, "days_to_death": 300})
    with pytest.raises(ok.InputError, match="10 of the 10 living patients have a time of death"):
        follow_up(table.assign(days_to_last_followup=300))


def test_follow_up_rejects_path():
    with pytest.raises(ok.InputError, match="ok.read"):
        follow_up("clinical.csv")


@pytest.mark.parametrize(
    "date_format", [None, "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d %b %Y", "%Y%m%d"]
)
def test_follow_up_parses_date_formats(date_format):
    start = pd.Series(pd.to_datetime(["2020-01-02", "2020-03-25", "2021-05-06", "2019-12-31"]))
    end, dead = start + pd.to_timedelta(TIMES, unit="D"), pd.Series(EVENTS)
    dates = {
        "Date of diagnosis": start,
        "date_of_death": end[dead],
        "Last contact date": end[~dead],
    }
    table = pd.DataFrame(
        {n: d.dt.strftime(date_format) if date_format else d for n, d in dates.items()}
    )
    assert_follow_up(follow_up(table))
    assert follow_up(table).unit == "days"


def test_follow_up_rejects_ambiguous_dates():
    table = pd.DataFrame({"a": ["01/02/2020", "03/04/2020"], "b": ["05/06/2021", "07/08/2021"]})
    with pytest.raises(ok.InputError, match="day or the month"):
        follow_up(table.assign(e=[1, 0]), "b", "e", start="a")
    with pytest.raises(ok.InputError, match="start="):
        follow_up(table.assign(e=[1, 0]), "b", "e")
