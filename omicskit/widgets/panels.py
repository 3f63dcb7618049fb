"""The Vega-Lite specifications of the explorers' panels, without data.

A panel is embedded once and then receives tables, so everything that may change, such as a
colour or the order of bars, is a column.
"""

from typing import Any

import altair as alt

from omicskit.plot.raster import build_image_layer, encode_sample_position
from omicskit.plot.spec import Spec, build_layer, encode_field
from omicskit.plot.style import BLUES, GREY, HIGHLIGHT, NO_FRAME, encode_colour_from_data

BLACK = "#333333"  # the panels have a white background in both themes
_ROW_COLOUR = encode_field("colour:N", scale=None)
_HIDDEN_AXIS = {"grid": False, "labels": False, "ticks": False}
_KEY_LABEL = "slice(datum.value, 6)"  # removes the prefix that `_add_sort_key` adds


def build_scatter(width: int, height: int, *, legend: bool = True, brush: bool = False) -> Spec:
    """Plot `x` and `y` with the columns of `add_colour_columns`; `faded` rows are translucent."""
    position = {"scale": {"zero": False, "nice": False, "padding": 8}, "axis": _HIDDEN_AXIS}
    spec = _build_mark(
        "circle",
        {"size": 30},
        x=encode_field("x:Q", title=None, **position),
        y=encode_field("y:Q", title=None, **position),
        color=encode_colour_from_data(alt.NamedData("rows"), legend),
        opacity={"condition": {"test": "datum.faded", "value": 0.15}, "value": 0.85},
        tooltip=["subtype:N"],
    )
    if brush:  # cleared on release, because the next update may move the points
        selection = {"type": "interval", "clear": "window:pointerup"}
        spec["params"] = [{"name": "brush", "select": selection}]
    return spec | {"width": width, "height": height}


def build_heatmap(width: int, height: int | None = None) -> Spec:
    """Show the image of `build_heatmap_table` below a band of the subtypes' colours."""
    band = _build_mark(
        "rect",
        required_field="subtype",
        x=encode_sample_position("start"),
        x2={"field": "end"},
        y={"value": -9},
        y2={"value": -2},
        color=_ROW_COLOUR,
        tooltip=["subtype:N", "samples:Q"],
    )
    image = build_image_layer({})
    del image["data"]
    return {"layer": [image, band], "width": width, "height": height or width}


def build_bars(title: str, width: int, height: int, **scale: Any) -> Spec:
    """Plot a bar for each row's `label`, `value` and `colour`, in row order."""
    axis = {"labelExpr": _KEY_LABEL, "labelLimit": 115, "labelOverlap": True}
    spec = _build_mark(
        "bar",
        x=encode_field("value:Q", title=title, scale=scale, axis={"tickCount": 3}),
        y=encode_field("key:N", title=None, axis=axis | {"ticks": False, "domain": False}),
        color=_ROW_COLOUR,
        tooltip=["label:N", encode_field("value:Q", format=".2f")],
    )
    return _add_sort_key(spec, "label") | {"width": width, "height": height, "view": NO_FRAME}


def build_curves(
    titles: tuple[str, str],
    width: int,
    height: int,
    *,
    legend: bool = False,
    interpolate: str = "linear",
    **y_scale: Any,
) -> Spec:
    """Plot a line through `x` and `y` for each `series`.

    A row with `marker` adds a vertical dashed line; one with `shade_end` shades up to it.
    """

    def encode_x(field: str) -> Spec:
        axis = {"tickCount": 5, "grid": False}
        return encode_field(f"{field}:Q", title=titles[0], scale={"nice": False}, axis=axis)

    shade_mark, rule_mark = {"color": GREY, "opacity": 0.2}, {"color": BLACK, "strokeDash": [3, 3]}
    lines = _build_mark(
        "line",
        {"strokeWidth": 1.6, "interpolate": interpolate},
        "series",
        x=encode_x("x"),
        y=encode_field(
            "y:Q", title=titles[1], scale={"zero": False} | y_scale, axis={"tickCount": 4}
        ),
        color=_encode_series_colour(legend),
        tooltip=["series:N"],
    )
    layers = [
        _build_mark("rect", shade_mark, "shade_end", x=encode_x("shade_end"), x2={"value": 0}),
        _add_sort_key(lines),
        _build_mark("rule", rule_mark, "marker", x=encode_x("marker")),
    ]
    return {"layer": layers, "width": width, "height": height}


def build_histogram(titles: tuple[str, str], width: int, height: int) -> Spec:
    """Plot the table of `compute_histogram`."""
    x_axis, y_axis = {"tickCount": 4}, {"format": "%", "tickCount": 4}
    return _build_mark(
        "bar",
        {"color": BLUES[3]},
        x=encode_field("x:Q", bin="binned", title=titles[0], axis=x_axis, scale={"zero": False}),
        x2={"field": "x2"},
        y=encode_field("fraction:Q", title=titles[1], stack=None, axis=y_axis),
    ) | {"width": width, "height": height}


def build_stems(width: int, height: int) -> Spec:
    """Plot a stem of height `y` for each feature at `x`, from 0 to 1, coloured by `series`."""
    scale = {"domain": [0, 1]}
    spec = _build_mark(
        "rule",
        x=encode_field("x:Q", title="Features, view by view", scale=scale, axis=_HIDDEN_AXIS),
        y=encode_field("y:Q", title="Loading", axis={"tickCount": 4}),
        y2={"datum": 0},
        color=_encode_series_colour(),
        tooltip=["feature:N"],
    )
    return _add_sort_key(spec) | {"width": width, "height": height}


def build_stacked_bars(width: int, height: int) -> Spec:
    """Plot a bar for each `label`, divided among `series` in proportion to `value`."""
    spec = _build_mark(
        "bar",
        x=encode_field("value:Q", title=None, stack="normalize", axis={"tickCount": 4}),
        y=encode_field("label:N", title=None, sort=None, axis={"ticks": False, "labelLimit": 90}),
        color=_encode_series_colour(),
        order="row:Q",
        tooltip=["series:N", encode_field("value:Q", format=".0%")],
    )
    return _add_sort_key(spec) | {"width": width, "height": height}


def build_intervals(title: str, width: int, height: int) -> Spec:
    """Plot each `label`'s `mean`, its interval from `lower` to `upper`, and its `truth`."""

    def build_row_mark(mark: str, field: str, properties: Spec, **channels: Any) -> Spec:
        x = encode_field(f"{field}:Q", title=title, scale={"domain": [0, 1]}, axis={"tickCount": 5})
        y = encode_field("label:N", title=None, sort=None, axis={"ticks": False})
        return _build_mark(mark, properties, x=x, y=y, **channels)

    layers = [
        build_row_mark("tick", "truth", {"color": HIGHLIGHT, "thickness": 2, "size": 22}),
        build_row_mark("rule", "lower", {"color": BLACK, "strokeWidth": 2}, x2={"field": "upper"}),
        build_row_mark("circle", "mean", {"color": BLACK, "size": 45, "opacity": 1}),
    ]
    return {"layer": layers, "width": width, "height": height}


def _build_mark(
    mark: str, properties: Spec | None = None, required_field: str = "", **channels: Any
) -> Spec:
    """Build a layer that inherits its data, and skips rows that lack `required_field`."""
    spec = build_layer(None, mark, properties, **channels)
    del spec["data"]
    filters = [{"filter": f"isValid(datum.{required_field})"}] if required_field else []
    return spec | {"transform": filters}


def _add_sort_key(spec: Spec, field: str = "series") -> Spec:
    """Add `key`: `field` prefixed with the number of its first row, so that it sorts by row."""
    first_row = {"op": "min", "field": "row", "as": "first"}
    transforms = [
        {"window": [{"op": "row_number", "as": "row"}]},
        {"joinaggregate": [first_row], "groupby": [field, "colour"]},
        {"calculate": f"pad('' + datum.first, 6, '0', 'left') + datum.{field}", "as": "key"},
    ]
    return spec | {"transform": spec["transform"] + transforms}


def _encode_series_colour(legend: bool = True) -> Spec:
    guide = {"title": None, "orient": "bottom", "symbolOpacity": 1, "offset": 6, "columns": 4}
    return encode_field(
        "key:N",
        scale={"range": {"field": "colour"}},
        legend=guide | {"labelExpr": _KEY_LABEL, "labelLimit": 70} if legend else None,
    )
