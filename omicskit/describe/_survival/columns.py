"""Select a time column and a status column that describe the same endpoint.

Names only propose candidates. A pair is accepted if no other column could be the partner of
either, and if the table's other records of vital status agree with it.
"""

import re
from contextlib import suppress
from typing import Any

import pandas as pd

from omicskit.data.cohort import Cohort
from omicskit.describe._survival.status import (
    EVENT_VALUES_REMEDY,
    decode_status,
    has_progression_words,
    has_vital_words,
    is_status_like,
    list_tokens,
)
from omicskit.describe.result import as_name_list
from omicskit.describe.variables import ClinicalLike, drop_missing, get_column, normalise_name
from omicskit.errors import InputError, format_name_list

# Patterns of names without case or punctuation.
_UNIT = r"(in)?(days?|weeks?|months?|mos?|years?|yrs?)"
_OVERALL = r"(os|overallsurvival|survival|surv)"
OVERALL_TIME = rf"{_OVERALL}(time({_UNIT})?|{_UNIT})|(time|{_UNIT})(of|to)?{_OVERALL}"
_FOLLOW_UP_TIME = rf"futime|followup(time)?({_UNIT})?"
_GENERIC_TIME = rf"time(toevent)?({_UNIT})?"
_OVERALL_STATUS = rf"{_OVERALL}(event|status|stat|ind|indicator)|(event|status){_OVERALL}"
_VITAL_STATUS = r"(patient)?vitalstatus"
_DEATH_STATUS = r"(is)?(dead|died|deceased)|death(event|status|ind|indicator)?|fustat"
_CENSORING = r"(censor(ed|ing|ship)?|cens|cnsr)(status|ind|indicator|flag)?"
_ALIVE_STATUS = rf"{_OVERALL}{_CENSORING}|{_CENSORING}{_OVERALL}|(is)?(alive|living)|survived"
_GENERIC_STATUS = (r"event", r"status", _CENSORING)
_ENDPOINT_SUFFIX = rf"(time|event|status|stat|ind|{_CENSORING}|{_UNIT})*"
_PROGRESSION = (
    rf"(time|event|status)?(dfs|dfi|pfs|pfi|rfs|efs|mfs|dmfs|ttp|ttr){_ENDPOINT_SUFFIX}"
    r"|.*(progression|recurrence|relapse|(disease|event|metastasis)free).*"
)
_LAST_CONTACT = r"last(follow(ed)?up|contact|seen|knownalive|visit)"
DAYS_TO_DEATH = r"(patient)?days(to)?(dateof)?death|deathdaysto"
DAYS_TO_LAST_CONTACT = rf"(patient)?days(to)?(dateof)?{_LAST_CONTACT}|{_LAST_CONTACT}daysto"
_DATES = [rf"date(of)?{what}|{what}date" for what in ("(diagnosis|dx)", "death", _LAST_CONTACT)]

_MIN_AGREEMENT = 0.9  # two records of one status or time differ only by later updates
COLUMNS_REMEDY = {
    "python": "Name them with time= and event=.",
    "command": "Name them with --time and --event.",
}


class SurvivalColumnsError(InputError):
    """Report survival columns that are ambiguous or contradict each other.

    Parameters
    ----------
    cause : str
        The columns, and what is wrong with them.
    python : str, optional
        The remedy in Python.
    command : str, optional
        The remedy on the command line.
    view : str, optional
        Unused.

    Examples
    --------
    >>> import omicskit as ok
    >>> table = pd.DataFrame({"os_months": [5, 9], "pfs_months": [2, 9], "event": [1, 0]})
    >>> ok.describe.follow_up(table)
    Traceback (most recent call last):
    omicskit.describe._survival.columns.SurvivalColumnsError: 'event' may belong to ...
    """


def find_survival(clinical: ClinicalLike) -> dict[str, Any] | None:
    """Find the columns of overall survival, by their names and values.

    Parameters
    ----------
    clinical : Cohort or DataFrame
        A cohort or a clinical table.

    Returns
    -------
    dict or None
        The `time`, `event` and possibly `start` arguments of `survival`. None if no names are
        standard, or if the candidates are inconsistent; `follow_up` then gives the cause.

    Examples
    --------
    >>> find_survival(pd.DataFrame({"OS_MONTHS": [5, 9], "OS_STATUS": [1, 0]}))
    {'time': 'OS_MONTHS', 'event': 'OS_STATUS'}
    """
    table = clinical.clinical if isinstance(clinical, Cohort) else pd.DataFrame(clinical)
    with suppress(SurvivalColumnsError):
        return select_columns(table)
    return None


def match_name(name: object, *patterns: str) -> bool:
    """Test a column name, without case or punctuation, against regular expressions."""
    return any(re.fullmatch(pattern, normalise_name(name)) for pattern in patterns)


def find_columns(table: pd.DataFrame, *patterns: str) -> list[Any]:
    """Return the non-empty columns that match, ordered by pattern and then by name."""
    names = sorted(table.columns, key=str)
    matches = dict.fromkeys(name for p in patterns for name in names if match_name(name, p))
    return [name for name in matches if len(drop_missing(get_column(table, name)))]


def is_survival_name(name: object) -> bool:
    """Test whether a name is that of a time to an event, or of its status."""
    return match_name(
        name,
        *(_OVERALL, OVERALL_TIME, _FOLLOW_UP_TIME, _GENERIC_TIME, _OVERALL_STATUS),
        *(_VITAL_STATUS, _DEATH_STATUS, _ALIVE_STATUS, DAYS_TO_DEATH),
        rf"(os|dss|dfs|dfi|pfs|pfi|rfs|efs){_ENDPOINT_SUFFIX}",
        rf".*(surviv(?!in)|death|prognos|{_LAST_CONTACT}).*",
    )


def is_overall_status_name(name: object) -> bool:
    """Test whether a status column of this name can be paired with a time found by its name."""
    patterns = _OVERALL, _OVERALL_STATUS, _VITAL_STATUS, _DEATH_STATUS, _ALIVE_STATUS
    return match_name(name, *patterns, *_GENERIC_STATUS)


def select_columns(
    table: pd.DataFrame, event: Any = None, has_event_values: bool = False
) -> dict[str, Any] | None:
    """Select the columns of overall survival; `event`, if given, is the status to pair."""
    # "OS" is the status in some studies and the time in others.
    bare_names = find_columns(table, _OVERALL)
    bare_times = [name for name in bare_names if len(list_tokens(table[name])) > 3]
    patterns = _OVERALL_STATUS, _OVERALL, _VITAL_STATUS, _DEATH_STATUS, _ALIVE_STATUS
    statuses = [name for name in find_columns(table, *patterns) if name not in bare_times]
    generic_statuses = [
        name
        for name in find_columns(table, *_GENERIC_STATUS)
        if has_event_values or is_status_like(table[name])
    ]
    generic_times = find_columns(table, _FOLLOW_UP_TIME, _GENERIC_TIME)
    progression_columns = find_columns(table, _PROGRESSION)

    def select_status(other_columns: list[Any]) -> Any:
        if event is not None:
            return event
        if statuses:
            return statuses[0] if has_event_values else _select_status(table, statuses)
        return _select_generic_status(table, generic_statuses, other_columns)

    if times := find_columns(table, OVERALL_TIME) + bare_times:
        time = _select_time(table, times)
        other_times = [name for name in generic_times if not _is_same_time(table, name, time)]
        if (status := select_status(progression_columns + other_times)) is not None:
            return {"time": time, "event": status}
    for time_patterns in ([DAYS_TO_DEATH, DAYS_TO_LAST_CONTACT], _DATES):
        # The time of death is empty if nobody died, so these are matched by name alone.
        matches = [[name for name in table if match_name(name, p)] for p in time_patterns]
        if all(matches):
            *start, death, last_contact = (names[0] for names in matches)
            status = select_status([]) if statuses or event is not None else None
            start_argument = {"start": start[0]} if start else {}
            return {"time": (death, last_contact), "event": status, **start_argument}
    times = generic_times or find_columns(table, DAYS_TO_DEATH)
    if not times or not (statuses or generic_statuses or event is not None):
        return None
    status = select_status([name for name in progression_columns if is_survival_name(name)])
    if match_name(times[0], _GENERIC_TIME):
        other_statuses = generic_statuses + progression_columns if status in statuses else []
        _check_generic_time(table, times[0], status, other_statuses)
    return {"time": times[0], "event": status}


def _is_same_time(table: pd.DataFrame, first: Any, second: Any) -> bool:
    """Test whether two columns hold the same times, in any units."""
    left, right = (pd.to_numeric(table[name], errors="coerce") for name in (first, second))
    ratios = (left / right)[(left > 0) & (right > 0)]
    return ratios.empty or (ratios / ratios.median()).between(0.8, 1.25).mean() >= 0.75


def _select_time(table: pd.DataFrame, times: list[Any]) -> Any:
    time = max(times, key=lambda name: len(drop_missing(table[name])))
    if conflicts := [name for name in times if not _is_same_time(table, name, time)]:
        cause = f"{time!r} and {conflicts[0]!r} hold different times of overall survival."
        raise SurvivalColumnsError(cause, **COLUMNS_REMEDY)
    return time


def _try_decode_status(values: pd.Series) -> pd.Series | None:
    with suppress(InputError):
        return decode_status(values)
    return None


def _find_vital_columns(table: pd.DataFrame) -> dict[Any, pd.Series]:
    """Decode the columns, of any name, that spell out who is dead and who is alive."""
    columns = {
        name: _try_decode_status(values)
        for name, values in table.items()
        if has_vital_words(values) and not match_name(name, _PROGRESSION)
    }
    return {name: columns[name] for name in sorted(columns, key=str) if columns[name] is not None}


def _compute_agreement(first: pd.Series, second: pd.Series) -> float:
    """Return the proportion of equal values, or NaN if no patient has both."""
    first, second = first.dropna().align(second.dropna(), join="inner")
    return (first == second).mean()


def _select_status(table: pd.DataFrame, statuses: list[Any]) -> Any:
    """Select the first status whose coding is certain, and check it against the others."""
    vital_columns = _find_vital_columns(table)
    decoded = {}
    for name in statuses:
        status = _try_decode_status(table[name])
        if status is None:
            continue
        agreements = [_compute_agreement(status, other) for other in vital_columns.values()]
        is_confirmed = any(agreement >= _MIN_AGREEMENT for agreement in agreements)
        is_reversed = any(agreement <= 1 - _MIN_AGREEMENT for agreement in agreements)
        # "survival" = 1 means alive in many tables, whereas "OS" = 1 means dead by convention.
        is_ambiguous = match_name(name, "(overall)?survival|surv")
        if name in vital_columns or is_confirmed or not (is_reversed or is_ambiguous):
            decoded[name] = status
    selected = next(iter(decoded | vital_columns), None)
    if selected is None:
        if _try_decode_status(table[statuses[0]]) is None:
            return statuses[0]  # `follow_up` asks for event_values
        cause = f"In {statuses[0]!r}, 1 could mean either alive or dead."
        raise SurvivalColumnsError(cause, **EVENT_VALUES_REMEDY)
    reference = (decoded | vital_columns)[selected]
    for name in statuses:
        if name in decoded:
            agreement = _compute_agreement(decoded[name], reference)
        elif len(levels := (values := drop_missing(table[name])).unique()) == 2:
            agreement = _compute_agreement((values == levels[0]).astype(float), reference)
            agreement = max(agreement, 1 - agreement)
        else:
            continue
        if agreement < _MIN_AGREEMENT:
            cause = f"{name!r} and {selected!r} disagree for {1 - agreement:.0%} of patients."
            raise SurvivalColumnsError(cause, **COLUMNS_REMEDY)
    check_status_coding(table, selected, reference)
    return selected


def _select_generic_status(
    table: pd.DataFrame, statuses: list[Any], other_columns: list[Any]
) -> Any:
    """Select a column named like "event", unless it may belong to one of `other_columns`."""
    if not statuses:
        return None
    if vital_columns := _find_vital_columns(table):
        if spelled_out := [name for name in statuses if name in vital_columns]:
            return spelled_out[0]
        return _select_status(table, statuses[:1])
    if has_progression_words(table[statuses[0]]):
        cause = f"{statuses[0]!r} records progression or relapse, and no column records death."
        raise SurvivalColumnsError(cause, **COLUMNS_REMEDY)
    if other_columns:
        cause = (
            f"{statuses[0]!r} may belong to another endpoint: {format_name_list(other_columns)}."
        )
        raise SurvivalColumnsError(cause, **COLUMNS_REMEDY)
    return statuses[0]


def _check_generic_time(
    table: pd.DataFrame, time: Any, status: Any, other_statuses: list[Any]
) -> None:
    """Refuse a column named "time" that holds visits, or may belong to another status."""
    values = drop_missing(table[time])
    if values.dtype.kind not in "iufm" or values.nunique() <= min(len(values) / 5, 5):
        cause = f"{time!r} looks like a visit or time point rather than a survival time."
        raise SurvivalColumnsError(cause, **COLUMNS_REMEDY)
    reference = _try_decode_status(table[status])
    for name in other_statuses:
        if reference is None or (other := _try_decode_status(table[name])) is None:
            continue
        if _compute_agreement(other, reference) < _MIN_AGREEMENT:
            cause = f"{time!r} could be the time of either {status!r} or {name!r}."
            raise SurvivalColumnsError(cause, **COLUMNS_REMEDY)


def check_status_coding(table: pd.DataFrame, name: Any, status: pd.Series) -> None:
    """Refuse a status that is the reverse of another record of who died."""
    if has_vital_words(table[name]) or match_name(name, _PROGRESSION):
        return
    records = _find_vital_columns(table)
    for column in find_columns(table, DAYS_TO_DEATH, _DATES[1]):
        values = drop_missing(table[column])
        values = values[values > 0] if values.dtype.kind in "iuf" else values
        if 0 < len(values) < len(table):
            records[column] = pd.Series(table.index.isin(values.index), table.index, dtype=float)
    for column, record in records.items():
        if status.nunique() > 1 and _compute_agreement(status, record) <= 1 - _MIN_AGREEMENT:
            cause = f"{name!r} marks as events the patients who are alive according to {column!r}."
            raise SurvivalColumnsError(cause, **EVENT_VALUES_REMEDY)


def check_same_endpoint(time: Any, event: Any) -> None:
    """Refuse a pair of names of which one is overall survival and the other progression."""
    name = as_name_list(time)[0]
    overall_statuses = _OVERALL, _OVERALL_STATUS, _VITAL_STATUS
    if (match_name(name, _OVERALL, OVERALL_TIME) and match_name(event, _PROGRESSION)) or (
        match_name(name, _PROGRESSION) and match_name(event, *overall_statuses)
    ):
        cause = f"{name!r} and {event!r} belong to different endpoints."
        raise SurvivalColumnsError(cause, **COLUMNS_REMEDY)
