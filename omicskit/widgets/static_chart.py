"""Combine an explorer's panels and precomputed states into one Vega-Lite chart."""

from collections.abc import Mapping, Sequence
from textwrap import wrap

import numpy as np

from omicskit.plot.spec import Spec, escape_text, escape_texts, records
from omicskit.widgets.canvas import Frame, Panel

LIVE_NOTE = "Run this notebook in Jupyter for the live explorer, with all its controls."
_INDEPENDENT_SCALES = {"scale": dict.fromkeys(("color", "fill", "opacity"), "independent")}
_CHARACTER_WIDTH = 5  # pixels, in a caption


def build_static_chart(
    rows: Sequence[Sequence[Panel]], states: Sequence[Mapping[str, Frame]]
) -> Spec:
    """Build a chart that shows the element of `states` indexed by its parameter "state"."""
    parameters: list[Spec] = [{"name": "state", "value": 0}]
    datasets = {}
    for panel in (panel for row in rows for panel in row):
        frames = [state.get(panel.name, Frame()) for state in states]
        datasets[panel.name] = [
            record | {"state": index}
            for index, frame in enumerate(frames)
            for record in records(frame.data)
        ]
        # Captions may contain users' names, so they are values, never part of an expression.
        line_length = (panel.spec["width"] + 40) // _CHARACTER_WIDTH
        captions = [escape_texts(wrap(frame.caption, line_length)) for frame in frames]
        line_count = max(2, *map(len, captions))
        padded = [caption + [""] * (line_count - len(caption)) for caption in captions]
        parameters.append({"name": f"captions_{panel.name}", "value": padded})
    return {
        "$schema": "https://vega.github.io/schema/vega-lite/v5.json",
        "background": "white",
        "params": parameters,
        "datasets": datasets,
        "vconcat": [
            {"hconcat": list(map(_build_static_panel, row)), "resolve": _INDEPENDENT_SCALES}
            for row in rows
        ],
        "resolve": _INDEPENDENT_SCALES,
    }


def add_state_control(spec: Spec, label: str, values: Sequence[float], index: int) -> Spec:
    """Bind the parameter "state" to a control with `values`, initially at `index`."""
    steps = np.diff(values)
    bind: Spec = {"name": f"{label}: "}
    if len(steps) and np.allclose(steps, steps[0]):
        step = round(float(steps[0]), 9)
        bind |= {"input": "range", "min": values[0], "max": values[-1], "step": step}
        parameters: list[Spec] = [
            {"name": "slider", "value": values[index], "bind": bind},
            {"name": "state", "expr": f"round((slider - {values[0]}) / {step})"},
        ]
    else:  # a slider displays its own position, so it cannot show unevenly spaced values
        labels = [f"{value:g} " for value in values]
        bind |= {"input": "radio", "options": list(range(len(values))), "labels": labels}
        parameters = [{"name": "state", "value": index, "bind": bind}]
    title = {"text": f"These states were computed in advance. {LIVE_NOTE}", "orient": "bottom"}
    font = {"anchor": "start", "fontSize": 11, "fontWeight": "normal", "fontStyle": "italic"}
    return spec | {"params": parameters + spec["params"][1:], "title": title | font}


def _build_static_panel(panel: Panel) -> Spec:
    """Filter the panel's chart to the current state, and remove its brush."""
    spec = {key: value for key, value in panel.spec.items() if key != "params"}
    subtitle = {"expr": f"captions_{panel.name}[state]"}
    title = {"text": escape_text(panel.title), "subtitle": subtitle, "anchor": "start"}
    return spec | {
        "data": {"name": panel.name},
        "transform": [{"filter": "datum.state == state"}, *spec.get("transform", [])],
        "title": title | {"fontSize": 12, "subtitleFontSize": 10},
    }
