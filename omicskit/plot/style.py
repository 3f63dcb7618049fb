"""Colours, sizes, titles and encodings that the charts share."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any

import altair as alt
import pandas as pd

from omicskit.describe.subtypes import Subtypes
from omicskit.plot.spec import Spec, build_layer, encode_field, escape_text, escape_texts

WIDTH = 480  # with its labels and legend, a chart then fills a 180 mm page at about 7 pt
ROW_HEIGHT = 13  # pixels for a row that has a label
# FOREGROUND has a contrast ratio above 3 on both white and the dark theme's #333333.
FOREGROUND, GREY, LIGHT_GREY = "#7f7f7f", "#999999", "#cccccc"
HIGHLIGHT = "#e42536"
BLUES = ("#ffffff", "#c6dbef", "#6baed6", "#2171b5", "#08306b")
DIVERGING = ("#2166ac", "#92c5de", "#f7f7f7", "#f4a582", "#b2182b")
NO_FRAME = {"stroke": None}
DASHED = {"color": GREY, "strokeDash": [3, 3]}
INDEPENDENT_COLOURS = {"scale": {"color": "independent"}}
# None of these is a subtype's colour.
CATEGORY_COLOURS = (
    *("#6a5acd", "#88ccee", "#228833", "#ddcc77", "#cc6677"),
    *("#44aa99", "#aa4499", "#999933", "#ee8866", "#4477aa"),
    *("#9991c4", "#bbcc33", "#88bb99", "#997700", "#ffaabb"),
    *("#a0522d", "#33bbee", "#777777", "#d4b9da", "#ee3377"),
)


def setup() -> None:
    """Render charts with JupyterLab's own copy of Vega-Lite, which needs no network.

    Call it once in a notebook. VS Code and Colab do not need it.

    Examples
    --------
    >>> import omicskit as ok
    >>> ok.plot.setup()
    """

    def build_mime_bundle(spec: Spec, **_: Any) -> dict[str, Any]:
        return {"application/vnd.vegalite.v5+json": spec, "text/plain": "<chart>"}

    alt.renderers.register("omicskit", build_mime_bundle)
    alt.renderers.enable("omicskit")


def build_title(title: object, subtitle: object = None, limit: int = 560) -> Spec:
    """Build a left-aligned title, truncated at `limit` pixels."""
    return {
        "text": escape_text(title),
        **({} if subtitle is None else {"subtitle": escape_text(subtitle)}),
        "anchor": "start",
        "frame": "group",
        "fontSize": 12,
        "subtitleFontSize": 10,
        "limit": limit,
    }


def format_subtype_name(name: object) -> str:
    """Prefix a numbered subtype: "Subtype 2", but "Basal"."""
    return f"Subtype {name}" if str(name).isdigit() else str(name)


def encode_colour(
    field: str, colours: Mapping[Any, str], title: object, legend: bool = True
) -> Spec:
    """Encode `field` with a fixed colour for each value, and a legend in that order."""
    scale = {"domain": escape_texts(colours), "range": list(colours.values())}
    guide = {"title": escape_text(title), "symbolOpacity": 1, "labelLimit": 130, "titleLimit": 140}
    return encode_field(f"{field}:N", scale=scale, legend=guide if legend else None)


def encode_subtype_colour(subtypes: Subtypes, legend: bool = True) -> Spec:
    """Encode the field "subtype" with the subtypes' colours."""
    return encode_colour("subtype", subtypes.colours, "Subtype", legend)


def assign_category_colours(levels: Sequence[Any], offset: int = 0) -> dict[Any, str]:
    """Assign a colour to each level, starting at index `offset` of `CATEGORY_COLOURS`."""
    offset %= len(CATEGORY_COLOURS)
    colours = CATEGORY_COLOURS[offset:] + CATEGORY_COLOURS[:offset]
    return dict(zip(levels, cycle(colours), strict=False))


def add_colour_columns(table: pd.DataFrame, subtypes: Subtypes) -> pd.DataFrame:
    """Add each row's `colour` and legend `order`; rows without a subtype are grey and last."""
    colours = [*subtypes.colours.values(), LIGHT_GREY]
    order = subtypes.codes(table["subtype"]) % len(colours)
    return table.assign(colour=[colours[code] for code in order], order=order)


def encode_colour_from_data(data: pd.DataFrame | alt.NamedData, legend: bool = True) -> Spec:
    """Encode the columns of `add_colour_columns`, including in data that a widget sends later."""
    if isinstance(data, pd.DataFrame):
        rows = data.dropna(subset="colour").drop_duplicates("order").sort_values("order")
        colours = dict(zip(rows["subtype"], rows["colour"], strict=True))
        return encode_colour("subtype", colours, "Subtype", legend)
    # Vega-Lite sorts a range taken from data alphabetically, so the domain must be sorted too.
    guide = {"title": "Subtype", "symbolOpacity": 1} if legend else None
    return encode_field("subtype:N", scale={"range": {"field": "colour"}}, legend=guide)


def encode_rows(field: str, order: Iterable[Any], limit: int = 130, **axis_properties: Any) -> Spec:
    """Encode a labelled row for each value of `field`, in `order`."""
    axis = {"title": None, "ticks": False, "domain": False, "labelPadding": 5, "labelLimit": limit}
    scale = {"domain": escape_texts(order)}
    return encode_field(f"{field}:N", scale=scale, axis=axis | axis_properties)


def encode_columns(field: str, order: Iterable[Any], title: str | None, width: float) -> Spec:
    """Encode a column for each value of `field`, rotating labels that would overlap."""
    names = escape_texts(order)
    labels_fit = 6 * max(map(len, names)) < width / len(names)
    axis = {"title": title, "labelAngle": 0 if labels_fit else -55, "labelLimit": 90}
    return encode_field(f"{field}:N", scale={"domain": names}, axis=axis | {"ticks": False})


def build_message(message: str) -> Spec:
    """Build a line of text, for a chart that has nothing to draw."""
    mark = {"text": escape_text(message), "align": "left", "fontSize": 11}
    layer = build_layer(None, "text", mark, x={"value": 0})
    return layer | {"width": WIDTH, "height": 20, "view": NO_FRAME}


def build_grid(panels: list[Spec], column_count: int | None = None) -> Spec:
    """Arrange panels in rows; by default in three columns, or in two if there are four panels."""
    default_count = 2 if len(panels) == 4 else 3
    return {"concat": panels, "columns": column_count or default_count, "spacing": 18}
