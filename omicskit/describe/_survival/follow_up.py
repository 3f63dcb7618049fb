"""Convert a clinical table's survival columns to a time and an event for each patient."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from omicskit.data.notes import Action, Note
from omicskit.describe._survival.columns import (
    COLUMNS_REMEDY,
    DAYS_TO_DEATH,
    DAYS_TO_LAST_CONTACT,
    OVERALL_TIME,
    check_same_endpoint,
    check_status_coding,
    find_columns,
    is_overall_status_name,
    match_name,
    select_columns,
)
from omicskit.describe._survival.status import EventValues, decode_status
from omicskit.describe.result import as_name_list
from omicskit.describe.variables import (
    ClinicalLike,
    Names,
    drop_missing,
    get_clinical_table,
    get_column,
    normalise_name,
)
from omicskit.errors import InputError, format_count, format_name_list

_DAYS_PER_UNIT = {"hours": 1 / 24, "days": 1, "weeks": 7, "months": 365.25 / 12, "years": 365.25}
_UNIT_PATTERNS = {
    "hours": "hour",
    "days": "day",
    "weeks": "week",
    "months": "month|mos?$",
    "years": "year|yrs?$",
}
_SECONDS_PER_DAY = 86_400
_MAX_FOLLOW_UP_DAYS = 100 * 365.25
# Excluding this much more of the dead than of the living, or the reverse, biases the curves.
_MAX_DIFFERENTIAL_LOSS = 0.2
_MIN_SYSTEMATIC_COUNT = 5


@dataclass
class FollowUp:
    """Hold the `time` and `event` of each usable patient in `table`; `notes` lists the others."""

    table: pd.DataFrame
    unit: str | None
    columns: list[Any]
    notes: list[Note]


def follow_up(
    clinical: ClinicalLike,
    time: Names = None,
    event: Hashable | None = None,
    *,
    start: Hashable | None = None,
    event_values: EventValues = None,
    unit: str | None = None,
) -> FollowUp:
    """Read each patient's survival time and event from a clinical table.

    Parameters
    ----------
    clinical : Cohort or DataFrame
        A cohort, or a table indexed by sample ID.
    time : str or (str, str), optional
        The column of times, or those of death and of last contact. By default as `find_survival`.
    event : str, optional
        The status column. By default as `find_survival`.
    start : str, optional
        The column with the date of diagnosis, if `time` holds dates.
    event_values : value, list or dict, optional
        The values of `event` that mean an event, or a mapping from each value to a bool.
    unit : {"hours", "days", "weeks", "months", "years"}, optional
        Convert the times to this unit. If the column's unit is unknown, this declares it.

    Returns
    -------
    FollowUp
        `table` has the columns `time` and `event`; `unit`, `columns` and `notes` describe it.

    Examples
    --------
    >>> table = pd.DataFrame({"os_months": [6, 18], "vital_status": ["Dead", "Alive"]})
    >>> follow_up(table, unit="years").table.to_dict("list")
    {'time': [0.5, 1.5], 'event': [True, False]}
    """
    table = get_clinical_table(clinical)
    time_names, event, start = _resolve_columns(table, time, event, start, event_values)
    if start is None:
        times = [_parse_times(get_column(table, name)) for name in time_names]
    else:
        origin, *ends = _parse_dates([get_column(table, name) for name in (start, *time_names)])
        times = [(end - origin).dt.total_seconds() / _SECONDS_PER_DAY for end in ends]
    if event is None:
        status = times[0].notna().astype(float)
        _check_placeholder_times(times[0], times[1], time_names[0])
    else:
        status = decode_status(get_column(table, event), event_values).reindex(table.index)
        if event_values is None:
            check_status_coding(table, event, status)
    is_dead, is_alive = status == 1, status == 0
    duration = times[0].where(is_dead, times[-1])
    has_false_death = is_alive & (times[0] > 0) & (len(times) == 2)
    _check_censored_follow_up(
        ~(duration[is_alive] > 0),
        f"no follow-up time in {time_names[-1]!r} (it is empty, 0 or negative, such as -1)",
        "Add each living patient's time to last follow-up.",
    )
    _check_censored_follow_up(
        has_false_death[is_alive],
        f"a time of death in {time_names[0]!r}",
        "Leave it empty for the living.",
    )

    exclusions = {
        "no vital status": status.isna(),
        "a time of death although alive": has_false_death,
        "an event but no time for it": is_dead & duration.isna(),
        "no follow-up time": duration.isna(),
        "a negative time": duration < 0,
    }
    is_usable, notes = pd.Series(True, table.index), []
    for reason, is_excluded in exclusions.items():
        if len(samples := table.index[is_excluded & is_usable]):
            summary = f"left out {format_count(len(samples), 'patient')} with {reason}"
            notes.append(Note(summary, samples=samples, action=Action.DROP))
        is_usable &= ~is_excluded
    if not is_usable.any():
        names = format_name_list(time_names)
        raise InputError(f"No patient has both a status and a time in {names}.")
    _check_differential_loss(status, is_usable, time_names)
    _check_blank_status(status[duration >= 0], event)
    outcome = pd.DataFrame({"time": duration, "event": is_dead})[is_usable]
    is_interval = start is not None or table[time_names[0]].dtype.kind == "m"
    source_unit = "days" if is_interval else _parse_unit(time_names[0])
    factor, unit = _resolve_unit(source_unit, unit, outcome["time"].max(), time_names[0])
    columns = [name for name in (start, *time_names, event) if name is not None]
    return FollowUp(outcome.assign(time=outcome["time"] / factor), unit, columns, notes)


def apply_horizon(outcome: pd.DataFrame, horizon: float | None, unit: str | None) -> pd.DataFrame:
    """Censor follow-up at `horizon`, and sort by time and then by ID."""
    if horizon is not None:
        if not (isinstance(horizon, Real) and horizon > 0):
            raise InputError(f"horizon is {horizon!r}, but must be a number above 0.")
        is_within = outcome["time"] <= horizon
        explanation = f"It is in the unit of the times, which run to {outcome['time'].max():g}."
        if outcome["event"].any() and not (outcome["event"] & is_within).any():
            raise InputError(f"No event comes before the horizon of {horizon:g}. {explanation}")
        if (
            np.isfinite(horizon)
            and horizon * _DAYS_PER_UNIT.get(unit or "", 0) > _MAX_FOLLOW_UP_DAYS
        ):
            raise InputError(f"A horizon of {horizon:g} {unit} is over a century. {explanation}")
        outcome = outcome.assign(time=outcome["time"].clip(upper=horizon))
        outcome["event"] &= is_within
    return outcome.iloc[np.lexsort((outcome.index.astype(str), outcome["time"]))]


def _resolve_columns(
    table: pd.DataFrame, time: Any, event: Any, start: Any, event_values: EventValues
) -> tuple[list[Any], Any, Any]:
    """Complete the requested columns from the standard ones."""
    time_names = as_name_list(time)
    # Another endpoint's status must not be paired with overall survival's time.
    if not time_names and (event is None or is_overall_status_name(event)):
        if event is not None:
            get_column(table, event)
        standard = select_columns(table, event, event_values is not None) or {}
        time_names, event = as_name_list(standard.get("time")), standard.get("event")
        start = start or standard.get("start")
    elif event is None:
        # Without the other times of overall survival, the requested one is the only candidate.
        others = [name for name in find_columns(table, OVERALL_TIME) if name not in time_names]
        standard = select_columns(table.drop(columns=others), None, event_values is not None) or {}
        if as_name_list(standard.get("time"))[: len(time_names)] == time_names:
            event = standard["event"]
    if len(time_names) == 1 and match_name(time_names[0], DAYS_TO_DEATH):
        time_names += find_columns(table, DAYS_TO_LAST_CONTACT)[:1]
    if len(time_names) not in (1, 2) or (event is None and len(time_names) == 1):
        names = format_name_list(table.columns, 10)
        raise InputError(
            f"Cannot tell which columns hold survival, among {names}.", **COLUMNS_REMEDY
        )
    check_same_endpoint(time_names, event)
    return time_names, event, start


def _parse_times(column: pd.Series) -> pd.Series:
    values = drop_missing(column)
    if values.dtype.kind == "m":
        values = values.dt.total_seconds() / _SECONDS_PER_DAY
    if len(values) and values.dtype.kind not in "iuf":
        text = values[pd.to_numeric(values.astype(str), errors="coerce").isna()]
        raise InputError(
            f"{column.name!r} must hold times as numbers, "
            f"but holds {format_name_list(text.unique(), 3)}.",
            python="For dates, name the date of diagnosis with start=.",
        )
    return values.astype(float).reindex(column.index)


def _parse_dates(columns: list[pd.Series]) -> list[pd.Series]:
    """Parse dates, inferring from all the columns whether the day or the month is first."""
    texts = [drop_missing(values).astype(str) for values in columns]
    parts = pd.concat(texts).str.extract(r"^(\d\d?)[-/.](\d\d?)[-/.]\d\d").dropna().astype(int)
    day_first, month_first = (parts > 12).any()
    if len(parts) and day_first == month_first:
        raise InputError(
            f"Cannot tell whether the day or the month comes first in {columns[0].name!r} and the "
            "other dates. Write them as year-month-day."
        )
    dates = []
    for values, text in zip(columns, texts, strict=True):
        is_iso = text.str.match(r"\d{4}-?\d\d-?\d\d|\d{4}[-/.]\d\d?[-/.]\d")
        is_other = text.str.match(r"\w+\W+\w+\W+\d\d") & ~is_iso
        options = {"format": "mixed", "errors": "coerce", "utc": True}
        parsed = pd.to_datetime(text.where(is_iso), **options).fillna(
            pd.to_datetime(text.where(is_other), dayfirst=bool(day_first), **options)
        )
        if parsed.isna().any():
            raise InputError(
                f"{values.name!r} has {format_count(parsed.isna().sum(), 'value')} that "
                "cannot be read as a full date. Write dates as year-month-day."
            )
        dates.append(parsed.reindex(values.index))
    return dates


def _is_systematic(flags: pd.Series) -> bool:
    """Test whether most rows are flagged, which indicates a convention rather than typos."""
    count = flags.sum()
    return count > len(flags) / 2 and (count >= _MIN_SYSTEMATIC_COUNT or count == len(flags) > 2)


def _check_censored_follow_up(is_excluded: pd.Series, problem: str, remedy: str) -> None:
    if _is_systematic(is_excluded):
        raise InputError(
            f"{is_excluded.sum():,} of the {len(is_excluded):,} living patients have {problem}, "
            f"so a test would compare only those who died. {remedy}"
        )


def _check_differential_loss(status: pd.Series, is_usable: pd.Series, time_names: list) -> None:
    """Refuse exclusions that depend on the outcome."""
    for code, group in ((1, "patients with an event"), (0, "censored patients")):
        is_lost, is_other_lost = ~is_usable[status == code], ~is_usable[status == 1 - code]
        excess = is_lost.mean() - (is_other_lost.mean() if len(is_other_lost) else 0)
        is_large = is_lost.sum() >= _MIN_SYSTEMATIC_COUNT or _is_systematic(is_lost)
        if is_large and excess > _MAX_DIFFERENTIAL_LOSS:
            raise InputError(
                f"{is_lost.sum():,} of the {len(is_lost):,} {group} have no usable time in "
                f"{format_name_list(time_names)}, and excluding them would bias the estimates. "
                "Add their times, or use a column that has the time to death or last contact."
            )


def _check_blank_status(status: pd.Series, name: object) -> None:
    """Refuse a status column that is filled in for only one of the two outcomes."""
    if status.nunique() == 1 and status.isna().sum() >= _MIN_SYSTEMATIC_COUNT:
        raise InputError(
            f"{name!r} has a single value, and is empty for {status.isna().sum():,} patients who "
            "have a time. Fill in their status."
        )


def _check_placeholder_times(death: pd.Series, last_contact: pd.Series, name: object) -> None:
    """Without a status column, refuse 0 or -1 as the time of death of the living."""
    is_placeholder = (death < 0) | ((death == 0) & (last_contact > 0))
    if _is_systematic(is_placeholder[~(death > 0)]):
        raise InputError(
            f"{name!r} is 0 or negative for {format_count(is_placeholder.sum(), 'patient')}, who "
            "may be alive. Leave it empty for the living, or add a column of vital status."
        )


def _parse_unit(name: object) -> str | None:
    matches = (unit for unit, p in _UNIT_PATTERNS.items() if re.search(p, normalise_name(name)))
    return next(matches, None)


def _resolve_unit(
    source_unit: str | None, requested: str | None, max_time: float, name: object
) -> tuple[float, str | None]:
    """Return the divisor that converts the times to the `requested` unit, and that unit."""
    target_unit = _parse_unit(requested)
    is_plausible = max_time * _DAYS_PER_UNIT.get(target_unit or "months", 0) <= _MAX_FOLLOW_UP_DAYS
    if source_unit is None and requested is not None and (is_plausible or target_unit is None):
        return 1, target_unit or requested
    if source_unit is None and max_time * _DAYS_PER_UNIT["months"] > _MAX_FOLLOW_UP_DAYS:
        source_unit = "days"
    if requested is None:
        return 1, source_unit
    if target_unit is None:
        raise InputError(f"unit is {requested!r}, but must be {format_name_list(_DAYS_PER_UNIT)}.")
    if source_unit is None:
        raise InputError(
            f"{name!r} runs to {max_time:g}, so it is not in {target_unit}, and its name does not "
            "give the unit to convert from. Add the unit to its name, as in 'os_months'."
        )
    return _DAYS_PER_UNIT[target_unit] / _DAYS_PER_UNIT[source_unit], target_unit
