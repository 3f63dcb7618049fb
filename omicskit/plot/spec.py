"""Build Vega-Lite specifications as dictionaries, and wrap the finished one as an Altair chart.

Altair's own methods validate and deep-copy the chart at every call, which takes longer than the
analysis that is drawn. The tests validate every chart instead.

Users' names are only ever values or titles, never field names or parts of an expression.
"""

import math
import re
from collections.abc import Iterable
from typing import Any

import altair as alt
import pandas as pd
from altair.utils.schemapi import debug_mode

type Spec = dict[str, Any]
Figure = alt.typing.ChartType

# A mark colour that contrasts with the background of whichever theme renders the chart.
THEME_FOREGROUND = {"expr": "luminance(background) < 0.3 ? '#eeeeee' : '#222222'"}

_TYPE_BY_CODE = {"Q": "quantitative", "N": "nominal", "O": "ordinal"}
_CONTAINER_BY_KEY = {
    "layer": alt.LayerChart,
    "concat": alt.ConcatChart,
    "hconcat": alt.HConcatChart,
    "vconcat": alt.VConcatChart,
}


def escape_text(value: object) -> str:
    """Convert a name to text that cannot close the script element of Altair's HTML pages."""
    return re.sub(r"<(?=/script|!--)", "<\u2060", str(value), flags=re.IGNORECASE)


def escape_texts(values: Iterable[object]) -> list[str]:
    """Apply `escape_text` to each value."""
    return [escape_text(value) for value in values]


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Convert a table to the list of rows that a chart embeds.

    Parameters
    ----------
    table : DataFrame
        Any table. Its index is omitted, and a column named "subtype" is converted to text.

    Returns
    -------
    list of dict
        A dictionary for each row, with rounded floats and None for missing values.

    Examples
    --------
    >>> records(pd.DataFrame({"subtype": [1], "x": [0.123456789]}))
    [{'subtype': '1', 'x': 0.12346}]
    """
    columns: list[list[Any]] = []
    for name, column in table.items():
        values = column.tolist()
        if column.dtype.kind not in "biuf" or name == "subtype":
            values = [None if pd.isna(value) else escape_text(value) for value in values]
        elif column.dtype.kind == "f":
            values = _round_floats(values)
        columns.append(values)
    names = list(table.columns)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _round_floats(values: list[float]) -> list[float | None]:
    """Round to five significant digits, or more if the range is small beside the magnitude."""
    finite = [value for value in values if math.isfinite(value)]
    extent = max(finite, default=0) - min(finite, default=0)
    digits = 5 + (max(int(math.log10(max(map(abs, finite)) / extent)), 0) if extent else 0)
    return [float(f"{value:.{digits}g}") if math.isfinite(value) else None for value in values]


def embed_data(data: pd.DataFrame | alt.NamedData | Spec | None) -> Any:
    """Convert a table to inline rows, which Altair's limit of 5,000 rows does not apply to.

    None becomes one empty row, for marks positioned by value.
    """
    if data is None:
        return {"values": [{}]}
    return {"values": records(data)} if isinstance(data, pd.DataFrame) else data


def encode_field(shorthand: str, **properties: Any) -> Spec:
    """Build a channel definition from a shorthand such as "time:Q"; x2 and y2 take no type."""
    field, _, type_code = shorthand.partition(":")
    field_type = {"type": _TYPE_BY_CODE[type_code]} if type_code else {}
    return {"field": field, **field_type, **properties}


def build_layer(
    data: pd.DataFrame | alt.NamedData | Spec | None,
    mark: str,
    mark_properties: Spec | None = None,
    **channels: Any,
) -> Spec:
    """Build the specification of one mark. A channel is a definition or a shorthand."""

    def expand_shorthand(channel: Any) -> Any:
        if isinstance(channel, list):
            return [expand_shorthand(item) for item in channel]
        return encode_field(channel) if isinstance(channel, str) else channel

    style = {"color": THEME_FOREGROUND, "fontSize": 10} if mark == "text" else {}
    return {
        "data": embed_data(data),
        "mark": {"type": mark, "aria": False, **style, **(mark_properties or {})},
        "encoding": {name: expand_shorthand(channel) for name, channel in channels.items()},
    }


def convert_to_altair(spec: Spec) -> Any:
    """Wrap a specification in the Altair chart class of its kind, without validating it."""
    with debug_mode(False):
        for key, container_class in _CONTAINER_BY_KEY.items():
            if key in spec:
                container = container_class(**{name: spec[name] for name in spec if name != key})
                # The constructor would deep-copy the children, with their data.
                container[key] = [convert_to_altair(child) for child in spec[key]]
                return container
        channels = {name: _wrap_channel(name, value) for name, value in spec["encoding"].items()}
        wrapped: Spec = {
            "mark": alt.MarkDef(**spec["mark"]),
            "encoding": alt.FacetedEncoding(**channels),
        }
        return alt.Chart(**spec | wrapped)


def _wrap_channel(name: str, definition: Spec | list[Spec]) -> Any:
    if isinstance(definition, list):
        return [_wrap_channel(name, item) for item in definition]
    suffix = "" if "field" in definition else "Datum" if "datum" in definition else "Value"
    return getattr(alt, f"{name[0].upper()}{name[1:]}{suffix}")(**definition)
