"""Matrices as embedded images, which are smaller and faster than one mark for each cell."""

import base64
import io
from collections.abc import Sequence

import altair as alt
import numpy as np
import pandas as pd
from PIL import Image, ImageColor

from omicskit.describe.subtypes import Subtypes
from omicskit.plot.spec import Spec, build_layer, encode_field
from omicskit.plot.style import add_colour_columns

MISSING_COLOUR = "#bbbbbb"
_COLOUR_COUNT = 63  # odd, so that the midpoint of a diverging ramp is one of the colours


def compute_bin_starts(item_count: int, max_bins: int) -> np.ndarray:
    """Return the start indices of at most `max_bins` bins of nearly equal size."""
    bin_count = min(item_count, max_bins)
    return np.arange(bin_count) * item_count // bin_count


def downsample_columns(values: np.ndarray, max_columns: int) -> np.ndarray:
    """Average adjacent columns, ignoring NaN, until at most `max_columns` remain."""
    starts, is_finite = compute_bin_starts(values.shape[1], max_columns), np.isfinite(values)
    sums = np.add.reduceat(np.where(is_finite, values, 0), starts, axis=1)
    with np.errstate(invalid="ignore"):
        return sums / np.add.reduceat(is_finite, starts, axis=1, dtype=int)


def convert_to_rgb(colours: Sequence[str]) -> np.ndarray:
    """Convert CSS colours to an array of shape (n_colours, 3)."""
    return np.array([ImageColor.getcolor(colour, "RGB") for colour in colours], np.uint8)


def apply_colour_ramp(
    values: np.ndarray, low: float, high: float, ramp: Sequence[str]
) -> np.ndarray:
    """Map values from `low` to `high` onto `ramp`, as RGB; NaN becomes `MISSING_COLOUR`."""
    steps, stops = np.linspace(0, 1, _COLOUR_COUNT), np.linspace(0, 1, len(ramp))
    colours = np.column_stack([np.interp(steps, stops, row) for row in convert_to_rgb(ramp).T])
    palette = np.vstack([colours.round().astype(np.uint8), convert_to_rgb([MISSING_COLOUR])])
    indices = np.clip((values - low) / ((high - low) or 1), 0, 1) * (_COLOUR_COUNT - 1)
    return palette[np.nan_to_num(indices.round(), nan=_COLOUR_COUNT).astype(int)]


def assign_ramp_colours[Level](levels: Sequence[Level], ramp: Sequence[str]) -> dict[Level, str]:
    """Assign evenly spaced colours of `ramp` to ordered levels."""
    colours = apply_colour_ramp(np.linspace(0, 1, len(levels)), 0, 1, ramp)
    return {level: f"#{rgb.tobytes().hex()}" for level, rgb in zip(levels, colours, strict=True)}


def encode_png_url(pixels: np.ndarray) -> str:
    """Encode an array of shape (n_rows, n_columns, 3) as the data URL of a palette PNG."""
    image = Image.fromarray(pixels).quantize(256)
    # SVG and PDF viewers blur small images when they scale them, so the cells are enlarged.
    width = image.width * max(600 // image.width, 1)
    height = image.height * max(min(8 * image.height, 600) // image.height, 1)
    buffer = io.BytesIO()
    image.resize((width, height), Image.Resampling.NEAREST).save(buffer, "PNG")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode("ascii")


def build_image_layer(data: pd.DataFrame | alt.NamedData | Spec) -> Spec:
    """Build a layer that stretches the image in the field "url" over the whole panel."""
    corners = {"x": 0, "x2": "width", "y": 0, "y2": "height"}
    channels = {name: {"value": value} for name, value in corners.items()}
    layer = build_layer(data, "image", {"aspect": False, "smooth": False}, url="url:N", **channels)
    return layer | {"transform": [{"filter": "isValid(datum.url)"}]}


def compute_subtype_spans(labels: pd.Series, subtypes: Subtypes) -> pd.DataFrame:
    """Return each subtype's `start` and `end` among the sorted samples, from 0 to 1."""
    names = subtypes.list_present(labels)
    sizes = labels.value_counts().reindex(names).to_numpy()
    ends = sizes.cumsum() / sizes.sum()
    table = pd.DataFrame({"subtype": pd.Series(names, dtype=object), "samples": sizes})
    return add_colour_columns(table.assign(start=ends - sizes / sizes.sum(), end=ends), subtypes)


def encode_sample_position(field: str) -> Spec:
    """Encode a position among the sorted samples, from 0 to 1."""
    return encode_field(f"{field}:Q", scale={"domain": [0, 1], "nice": False}, axis=None)
