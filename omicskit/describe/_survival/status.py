"""Decode a status column as 1 for an event and 0 for a censored time."""

import re
from collections.abc import Iterable, Mapping

import pandas as pd

from omicskit.describe.result import as_name_list
from omicskit.describe.variables import drop_missing, normalise_name
from omicskit.errors import InputError, format_name_list

type EventValues = int | str | Iterable[int | str] | Mapping[int | str, bool] | None

MAX_STATUS_LEVELS = 10
EVENT_VALUES_REMEDY = {
    "python": "Give the values that mean an event, as in event_values=[2].",
    "command": "Give the values that mean an event with --event-values.",
}
_DEAD_PATTERN = r"(dead|deceased|died|death|expired)\b.*|dod|doc"
_ALIVE_PATTERN = r"(alive|living)\b(?! or).*|ned|awd"
_PROGRESSION_PATTERN = r"(progress|recur|relaps)(ed|red|ion|rence|e)(/\w+)?"
_CENSORED_PATTERN = r"censored|lost to follow-?up|no event"
_FLAGS = {
    **dict.fromkeys(("1", "true", "yes", "y"), True),
    **dict.fromkeys(("0", "false", "no", "n"), False),
}


def _normalise_token(value: object) -> str:
    """Give 2, 2.0 and "2" one spelling, and likewise Dead and DEAD."""
    return re.sub(r"^(\d+)\.0$", r"\1", str(value).strip().lower())


def list_tokens(values: pd.Series) -> list[str]:
    """Return the distinct non-missing values, normalised and sorted."""
    return sorted({_normalise_token(value) for value in drop_missing(values).unique()})


def _has_word(tokens: list[str], pattern: str) -> bool:
    return any(re.fullmatch(pattern, token.rpartition(":")[2]) for token in tokens)


def has_vital_words(values: pd.Series) -> bool:
    """Test whether a column spells out vital status, as "Dead" and "Living" do."""
    if values.dtype.kind in "biufMm" or values.nunique() > 2 * MAX_STATUS_LEVELS:
        return False
    tokens = list_tokens(values)
    is_vital = _has_word(tokens, _DEAD_PATTERN) and _has_word(tokens, _ALIVE_PATTERN)
    return is_vital and not has_progression_words(values)


def has_progression_words(values: pd.Series) -> bool:
    """Test whether a column's events are progressions or relapses."""
    return _has_word(list_tokens(values), _PROGRESSION_PATTERN)


def is_status_like(values: pd.Series) -> bool:
    """Test whether every value could be a status code or a status word."""
    tokens = list_tokens(values)
    codes = dict.fromkeys(("0", "1", "2", "true", "false"), True)
    return bool(tokens) and all(_decode_token(token, codes) is not None for token in tokens)


def _decode_token(token: str, flags: Mapping[str, bool]) -> bool | None:
    code, _, word = token.partition(":")
    if re.fullmatch(f"{_DEAD_PATTERN}|{_PROGRESSION_PATTERN}|event", word or code):
        return True
    if re.fullmatch(f"{_ALIVE_PATTERN}|{_CENSORED_PATTERN}", word or code):
        return False
    return flags.get(code)


def decode_status(values: pd.Series, event_values: EventValues = None) -> pd.Series:
    """Return 1 for an event and 0 for none, omitting missing values; refuse an unknown coding."""
    name, levels = values.name, list_tokens(values)
    tokens = drop_missing(values).astype(object).map(_normalise_token)
    if isinstance(event_values, Mapping):
        mapping = {_normalise_token(key): float(bool(flag)) for key, flag in event_values.items()}
        return tokens.map(mapping).astype(float)
    if event_values is not None:
        event_tokens = [_normalise_token(value) for value in as_name_list(event_values)]
        if not tokens.isin(event_tokens).any():
            raise InputError(
                f"{name!r} never holds {format_name_list(event_tokens)}; "
                f"it holds {format_name_list(levels)}."
            )
        return tokens.isin(event_tokens).astype(float)
    if len(levels) > MAX_STATUS_LEVELS:
        raise InputError(
            f"{name!r} has {len(levels):,} different values, so it is not a status. "
            "Are the time and event columns swapped?"
        )
    # In a column named "censored" or "alive", 1 and "yes" may mean no event.
    flags = {} if re.search("cens|cnsr|alive|living|survived", normalise_name(name)) else _FLAGS
    meanings = {token: _decode_token(token, flags) for token in levels}
    if None in meanings.values():
        cause = f"{name!r} holds {format_name_list(levels)}: which is the event?"
        raise InputError(cause, **EVENT_VALUES_REMEDY)
    return tokens.map(meanings).astype(float)
