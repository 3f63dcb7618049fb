"""Build ipywidgets controls for lists of values, in which None is displayed as "auto"."""

from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import ipywidgets

from omicskit.errors import InputError

Control = Any  # an ipywidgets widget with a `value`

MAX_CLUSTERS = 10
_AUTO = object()  # replaces None, which in ipywidgets means that nothing is selected


def build_control(label: str, values: Sequence[Any], value: Any, tooltip: str) -> Control:
    """Build a checkbox for booleans, a slider for numbers, or else a dropdown, set to `value`."""
    values = list(values) if value in values else [*values, value]
    text = {"description": label, "tooltip": tooltip or None}
    if all(isinstance(item, bool) for item in values):
        return ipywidgets.Checkbox(value, indent=False, **text)
    selected = _AUTO if value is None else value
    if all(isinstance(item, Real | None) and not isinstance(item, bool) for item in values):
        options = _build_slider_options(values)
        return ipywidgets.SelectionSlider(options=options, value=selected, **text)
    options = [("auto", _AUTO) if item is None else (str(item), item) for item in values]
    return ipywidgets.Dropdown(options=options, value=selected, **text)


def build_cluster_control(n_clusters: object, n_samples: int, *, auto: bool = False) -> Control:
    """Build the slider for k. With `auto`, its first position uses the method's criterion."""
    if isinstance(n_clusters, Integral):
        n_clusters = int(n_clusters)
    elif n_clusters is not None or not auto:
        raise InputError(f"n_clusters is {n_clusters!r}, but an explorer needs one integer.")
    values = [None] * auto + list(range(2, min(MAX_CLUSTERS, n_samples // 2) + 1))
    tooltip = "The number of clusters." + auto * ' "auto" uses the criterion of the method.'
    return build_control("Number of clusters, k", values, n_clusters, tooltip)


def get_value(control: Control) -> Any:
    """Return a control's value, with None for "auto"."""
    return None if control.value is _AUTO else control.value


def get_options(control: Control) -> list[Any]:
    """Return the values of a slider or a dropdown, with None for "auto"."""
    return [None if value is _AUTO else value for _, value in control.options]


def format_setting(control: Control) -> str:
    """Format a control's label and value, as "Number of clusters, k: 4"."""
    if isinstance(control.value, bool):
        return f"{control.description}: {'yes' if control.value else 'no'}"
    return f"{control.description}: {control.options[control.index][0]}"


def set_slider_options(slider: Control, values: Iterable[Any], value: Any) -> None:
    """Replace a slider's values and position, in one message to the browser."""
    with slider.hold_sync():
        slider.options = _build_slider_options(list(values))
        slider.value = _AUTO if value is None else value


def parse_slider_value(slider: Control, text: str) -> float | None:
    """Convert text typed beside a slider to a value of its type and within its range."""
    options = get_options(slider)
    if text.strip().lower() == "auto" and None in options:
        return None
    numbers = [value for value in options if value is not None]
    number_type = int if all(isinstance(value, Integral) for value in numbers) else float
    try:
        value = number_type(text)
    except ValueError:
        value = None
    if value is None or not min(numbers) <= value <= max(numbers):
        noun = "an integer" if number_type is int else "a number"
        raise InputError(
            f"{slider.description} must be {noun} from {min(numbers):g} to {max(numbers):g}, "
            f"not {text!r}."
        )
    return value


def _build_slider_options(values: Sequence[Any]) -> list[tuple[str, Any]]:
    numbers = sorted({value for value in values if value is not None})
    return [("auto", _AUTO)] * (None in values) + [(f"{value:g}", value) for value in numbers]
