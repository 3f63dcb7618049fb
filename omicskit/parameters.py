"""Validate an estimator's parameters against their annotations, and broadcast them to views."""

import reprlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache
from math import inf
from numbers import Integral, Real
from pathlib import Path
from types import NoneType
from typing import (
    Annotated,
    Any,
    Literal,
    TypeAliasType,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np
import pandas as pd

from omicskit.errors import InputError, check_range, format_name_list
from omicskit.views import Views

# For each scalar annotation: the accepted runtime types, and their description in a message.
_SCALAR_TYPES: dict[Any, tuple[Any, str]] = {
    NoneType: (NoneType, "None"),
    bool: (bool | np.bool_, "True or False"),
    int: (Integral, "an integer"),
    float: (Real, "a number"),
    str: (str, "a string"),
    Path: (Path, "a path"),
    pd.DataFrame: (pd.DataFrame, "a DataFrame"),
}
_MAPPING_TYPES = (Mapping, dict)
_SEQUENCE_TYPES = (Sequence, list, tuple)


@dataclass(frozen=True)
class Range:
    """The valid interval of a parameter, for use as `Annotated[float, Range(0, 1)]`.

    It applies to a number, and to every number in a list or a dict. The bounds are included
    unless `exclusive` is true.
    """

    low: float
    high: float = inf
    exclusive: bool = False

    def check_value(self, name: str, value: object) -> None:
        """Raise `InputError` if `value` is or contains a number outside the interval."""
        if isinstance(value, Real):
            number: Any = value
            if self.exclusive and not self.low < number < self.high:
                upper = f" and less than {self.high}" if self.high < inf else ""
                raise InputError(f"{name} is {value}, but must be greater than {self.low}{upper}.")
            check_range(name, number, self.low, self.high)
        elif isinstance(value, Collection) and not isinstance(value, str | pd.DataFrame):
            for element in value.values() if isinstance(value, Mapping) else value:
                self.check_value(name, element)


PositiveInt = Annotated[int, Range(1)]
NonNegativeInt = Annotated[int, Range(0)]
PositiveFloat = Annotated[float, Range(0, exclusive=True)]
NonNegativeFloat = Annotated[float, Range(0)]
Proportion = Annotated[float, Range(0, 1)]


def check_parameters(model: Any) -> None:
    """Raise `InputError` for a dataclass field that violates its annotated type or `Range`."""
    for name, hint in _get_parameter_hints(model.__class__).items():
        value = getattr(model, name)
        if not _matches_type(value, hint):
            expected = _describe_type(hint)
            raise InputError(f"{name} is {reprlib.repr(value)}, but must be {expected}.")
        _check_ranges(name, value, hint)


def broadcast_to_views(name: str, value: Any, views: Views) -> list[Any]:
    """Expand a parameter that is a scalar or {view: value} to a list in the order of `views`."""
    if not isinstance(value, Mapping | pd.Series):
        return [value] * len(views)
    if set(value.keys()) != set(views.names):
        raise InputError(
            f"{name} names {format_name_list(list(value.keys()))}, "
            f"but the views are {format_name_list(views.names)}."
        )
    return [value[view] for view in views.names]


@cache
def _get_parameter_hints(method: Any) -> dict[str, Any]:
    hints = get_type_hints(method, include_extras=True)
    return {parameter.name: hints[parameter.name] for parameter in fields(method)}


def _parse_hint(hint: Any) -> tuple[Any, tuple[Any, ...], list[Range]]:
    """Return the base type, its arguments and its ranges, after resolving aliases."""
    if isinstance(hint, TypeAliasType):
        return _parse_hint(hint.__value__)
    if get_origin(hint) is Annotated:
        inner, *metadata = get_args(hint)
        base, arguments, ranges = _parse_hint(inner)
        return base, arguments, ranges + [item for item in metadata if isinstance(item, Range)]
    return get_origin(hint) or hint, get_args(hint), []


def _pair_elements(value: Any, base: Any, arguments: tuple[Any, ...]) -> list[tuple[Any, Any]]:
    """Pair each element of a mapping or a sequence with its type hint."""
    if base in _MAPPING_TYPES:
        return [(element, arguments[1]) for _, element in value.items()]
    if base is tuple and ... not in arguments:
        return list(zip(value, arguments, strict=True))
    return [(element, arguments[0]) for element in value] if base in _SEQUENCE_TYPES else []


def _matches_type(value: Any, hint: Any) -> bool:
    """Test `value` against `hint`. Unsupported hints, such as Series, match every value."""
    base, arguments, _ = _parse_hint(hint)
    if base in _SCALAR_TYPES:
        # bool is a subclass of int, but True for a numeric parameter is a mistake.
        is_misused_bool = base is not bool and isinstance(value, bool)
        return isinstance(value, _SCALAR_TYPES[base][0]) and not is_misused_bool
    if base is Union:
        return any(_matches_type(value, argument) for argument in arguments)
    if base is Literal:
        return isinstance(value, str | int) and value in arguments
    if base in _MAPPING_TYPES and not isinstance(value, Mapping | pd.Series):
        return False
    if base in _SEQUENCE_TYPES:
        is_list = isinstance(value, Collection) and pd.api.types.is_list_like(value)
        if not is_list or isinstance(value, Mapping):
            return False
        if base is tuple and ... not in arguments and len(value) != len(arguments):
            return False
    return all(_matches_type(*pair) for pair in _pair_elements(value, base, arguments))


def _check_ranges(name: str, value: Any, hint: Any) -> None:
    """Check every `Range` in `hint` against the part of `value` that it annotates."""
    base, arguments, ranges = _parse_hint(hint)
    for interval in ranges:
        interval.check_value(name, value)
    if base is Union:
        _check_ranges(name, value, next(item for item in arguments if _matches_type(value, item)))
    for element, element_hint in _pair_elements(value, base, arguments):
        _check_ranges(name, element, element_hint)


def _describe_type(hint: Any) -> str:
    base, arguments, _ = _parse_hint(hint)
    if base in _SCALAR_TYPES:
        return _SCALAR_TYPES[base][1]
    if base is Union:
        return ", or ".join(filter(None, map(_describe_type, arguments)))
    if base is Literal:
        return " or ".join(map(repr, arguments))
    if base in _MAPPING_TYPES:
        container, element = "a dict by name", _describe_type(arguments[1])
    elif base in _SEQUENCE_TYPES:
        length = f" of {len(arguments)}" if base is tuple and ... not in arguments else ""
        container, element = f"a list{length}", _describe_type(arguments[0])
    else:
        return ""
    return f"{container} (each {element})" if element else container
