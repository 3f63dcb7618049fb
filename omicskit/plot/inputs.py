"""Validate a chart's input: a result, or the arguments of the function that computes it."""

from collections.abc import Callable
from typing import Any

from omicskit.errors import InputError


def check_result(value: object, expected_type: type, function_name: str) -> None:
    """Raise an error unless `value` is the `expected_type` that `function_name` returns."""
    if not isinstance(value, expected_type):
        raise InputError(
            f"This chart draws the result of ok.{function_name}, "
            f"but was given a {type(value).__name__}."
        )


def resolve_result[Result](
    expected_type: type[Result],
    analysis: Callable[..., Result],
    value: object,
    data: object,
    **options: Any,
) -> Result:
    """Return `value` if it is a result already, or else `analysis(value, data, **options)`."""
    name = f"ok.describe.{analysis.__name__}"
    if not isinstance(value, expected_type):
        if data is None:
            raise InputError(f"This chart needs the result of {name}, or labels and their data.")
        return analysis(value, data, **options)
    if ignored := [option for option, setting in options.items() if setting is not None]:
        raise InputError(f"A finished result cannot be changed: give {ignored[0]}= to {name}.")
    return value
