"""Panels that share one sample order: subtypes, clinical variables and rasters of features."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from omicskit.describe.subtypes import Subtypes
from omicskit.describe.variables import (
    MAX_LEVELS,
    drop_missing,
    get_column,
    get_sorted_levels,
    is_numeric,
    is_ordinal,
)
from omicskit.errors import InputError
from omicskit.plot import raster
from omicskit.plot.spec import (
    THEME_FOREGROUND,
    Figure,
    Spec,
    build_layer,
    convert_to_altair,
    encode_field,
    escape_text,
)
from omicskit.plot.style import (
    DIVERGING,
    GREY,
    INDEPENDENT_COLOURS,
    NO_FRAME,
    ROW_HEIGHT,
    WIDTH,
    assign_category_colours,
    encode_colour,
    encode_rows,
    encode_subtype_colour,
)

_MAX_COLUMNS = 1200  # in a larger cohort, adjacent samples are averaged
_MAX_ROW_LABELS = 60
_MAX_Z_SCORE = 2.5
_PANEL_WIDTH = WIDTH - 30
ABSENT_COLOUR, PRESENT_COLOUR = "#eeeeee", "#222222"
# Each ordered or continuous track takes the next hue.
_TRACK_RAMPS = (
    ("#e6e1f2", "#3f2a8c"),
    ("#dff0dc", "#11692f"),
    ("#f7dfea", "#8e1f57"),
    ("#f6e8c3", "#7a4a08"),
    ("#d5f0ee", "#01665e"),
    ("#fde0d0", "#c2410c"),
    ("#dce6f2", "#1c3f66"),
    ("#f0f0c8", "#666611"),
)


def format_variable_name(name: object) -> str:
    """Distinguish a clinical column named "subtype" from the subtypes that are drawn."""
    return "Known subtype" if str(name).lower() == "subtype" else str(name)


class PaletteAllocator:
    """Give successive variables distinct palettes, which depend only on their order."""

    def __init__(self) -> None:
        self._ramps, self._colour_offset = cycle(_TRACK_RAMPS), 0

    def allocate_ramp(self) -> tuple[str, str]:
        """Return the next sequential ramp."""
        return next(self._ramps)

    def allocate_colours(self, values: pd.Series) -> dict[Any, str]:
        """Return a colour for each level: from a ramp if they are binary or ordinal."""
        levels = get_sorted_levels(values)
        if len(levels) <= 2 or (len(levels) <= 5 and is_ordinal(values)):
            return raster.assign_ramp_colours(levels, self.allocate_ramp())
        colours = assign_category_colours(levels, self._colour_offset)
        self._colour_offset += len(levels)
        return colours


class TrackFigure:
    """Collect panels over the samples of `labels`, which are sorted by subtype, and legends."""

    def __init__(self, labels: pd.Series, subtypes: Subtypes, label_width: int = 115) -> None:
        self.labels, self.label_width = labels, label_width
        self.spans = raster.compute_subtype_spans(labels, subtypes)
        self.panels: list[Spec] = []
        self.legends: dict[Any, Spec] = {}
        self.has_missing = False
        bands = build_layer(
            self.spans[["subtype", "samples", "start", "end"]],
            "rect",
            x=raster.encode_sample_position("start"),
            x2="end",
            color=encode_subtype_colour(subtypes, legend=False),
            tooltip=["subtype:N", "samples:Q"],
        )
        self._add_rows(bands, ["Subtype"], None)
        sizes = zip(self.spans["subtype"], self.spans["samples"], strict=True)
        colours = {f"{name} (n = {size:,})": subtypes.colours[name] for name, size in sizes}
        self._add_legend("Subtype", colours)

    def add_z_scores(
        self, scores: pd.DataFrame, title: object, legend_title: str = "z-score"
    ) -> None:
        """Add a heatmap with a row for each column of `scores`."""
        values = scores.reindex(self.labels.index).to_numpy(float).T
        self.has_missing |= bool(np.isnan(values).any())
        scale = -_MAX_Z_SCORE, _MAX_Z_SCORE, DIVERGING
        pixels = raster.apply_colour_ramp(raster.downsample_columns(values, _MAX_COLUMNS), *scale)
        self._add_image(pixels, list(scores.columns), title)
        self._add_colour_bar(legend_title, *scale)

    def add_calls(
        self,
        codes: pd.DataFrame,
        row_names: Sequence[object],
        title: object,
        legend_title: object,
        colours: Mapping[str, str],
    ) -> None:
        """Add a row for each column of `codes`, whose values are indices into `colours`."""
        values = codes.reindex(self.labels.index).to_numpy(float).T
        self.has_missing |= bool(np.isnan(values).any())
        indices = np.nan_to_num(values, nan=-1).astype(int)
        cells = raster.convert_to_rgb([*colours.values(), raster.MISSING_COLOUR])[indices]
        channels = [raster.downsample_columns(1.0 * cells[..., c], _MAX_COLUMNS) for c in range(3)]
        pixels = np.dstack(channels).round().astype(np.uint8).repeat(7, axis=0)
        pixels[::7] = 255  # a white line between rows
        self._add_image(pixels, row_names, title)
        used = np.unique(indices)
        items = enumerate(colours.items())
        self._add_legend(legend_title, dict(item for index, item in items if index in used))

    def add_bars(self, values: pd.Series, title: str) -> None:
        """Add a bar for each sample, above the other panels."""
        heights = values.reindex(self.labels.index).to_numpy(float)
        edges = np.append(raster.compute_bin_starts(len(heights), _PANEL_WIDTH), len(heights))
        data = pd.DataFrame({"start": edges[:-1], "end": edges[1:]}) / len(heights)
        data["value"] = raster.downsample_columns(heights[None], _PANEL_WIDTH)[0]
        maximum = max(data["value"].max(), 1)
        scale: Spec = {"domain": [0, maximum], "nice": False}
        axis: Spec = {"tickCount": 3, "tickMinStep": 1, "grid": False}
        if maximum > 50:
            scale["type"], axis["values"] = "symlog", [0, 10, 100, 1000, 10_000]
            axis["tickCount"] = 5
        axis |= {"title": title.split(), "titleFontSize": 10}
        bars = build_layer(
            data.dropna(),
            "rect",
            {"color": THEME_FOREGROUND},
            x=raster.encode_sample_position("start"),
            x2="end",
            y=encode_field("value:Q", scale=scale, axis=axis),
            y2={"datum": 0},
        )
        self.panels.insert(0, bars | {"width": _PANEL_WIDTH, "height": 50, "view": NO_FRAME})

    def add_clinical_tracks(self, table: pd.DataFrame, names: Sequence[Any]) -> None:
        """Add a track for each clinical column, each with its own palette."""
        samples = self.labels.index[raster.compute_bin_starts(len(self.labels), _MAX_COLUMNS)]
        tracks, palettes = [], PaletteAllocator()
        for name in names:
            values = drop_missing(get_column(table, name).reindex(self.labels.index))
            self.has_missing |= len(values) < len(self.labels)
            if is_numeric(values):
                scale = float(values.min()), float(values.max()), palettes.allocate_ramp()
                numbers = values.reindex(samples).to_numpy(float)
                tracks.append(raster.apply_colour_ramp(numbers, *scale))
                self._add_colour_bar(format_variable_name(name), *scale)
                continue
            if not 0 < values.nunique() <= MAX_LEVELS or values.dtype.kind == "M":
                raise InputError(
                    f"{name!r} is not numeric, and a track needs from 1 to {MAX_LEVELS} categories."
                )
            colours = palettes.allocate_colours(values)
            levels = pd.Index(list(colours), dtype=object)
            codes = levels.get_indexer(values.astype(object).reindex(samples))
            tracks.append(raster.convert_to_rgb([*colours.values(), raster.MISSING_COLOUR])[codes])
            self._add_legend(format_variable_name(name), colours)
        if tracks:
            self._add_image(np.array(tracks), [format_variable_name(name) for name in names], None)

    def build_chart(self) -> Figure:
        """Stack the panels, with all the legends in one column beside them."""
        if self.has_missing:
            self._add_legend("Missing", {"not measured": raster.MISSING_COLOUR})
        text = f"{len(self.labels):,} samples, sorted by subtype"
        footer = build_layer(None, "text", {"text": text, "fontSize": 11, "fontWeight": "bold"})
        footer |= {"width": _PANEL_WIDTH, "height": 14, "view": NO_FRAME}
        resolve = {"resolve": INDEPENDENT_COLOURS}
        panels = {"vconcat": [*self.panels, footer], "spacing": 5, **resolve}
        legends = {"layer": list(self.legends.values()), "width": 1, "height": 1, "view": NO_FRAME}
        return convert_to_altair({"hconcat": [panels, legends | resolve], "spacing": 0, **resolve})

    def _add_legend(self, title: object, colours: Mapping[Any, str]) -> None:
        if not colours:
            return
        colour = encode_colour("level", colours, title)
        colour["legend"] |= {"orient": "right", "symbolStrokeColor": GREY, "symbolStrokeWidth": 0.5}
        data = pd.DataFrame({"level": [str(next(iter(colours)))]})
        self.legends[title, *colours] = build_layer(data, "square", {"size": 0}, color=colour)

    def _add_colour_bar(self, title: object, low: float, high: float, ramp: Sequence[str]) -> None:
        stops = np.linspace(low, high, len(ramp)).tolist()
        legend = {"title": escape_text(title), "orient": "right", "titleLimit": 140}
        colour = encode_field(
            "value:Q",
            scale={"domain": stops, "range": list(ramp), "interpolate": "rgb"},
            legend=legend | {"gradientLength": 60, "gradientThickness": 10, "tickCount": 3},
        )
        data, mark = pd.DataFrame({"value": [low]}), {"size": 0, "opacity": 1}
        self.legends[title, low, high] = build_layer(data, "point", mark, color=colour)

    def _add_image(self, pixels: np.ndarray, row_names: Sequence[object], title: object) -> None:
        data = pd.DataFrame({"url": [raster.encode_png_url(pixels)]})
        self._add_rows(raster.build_image_layer(data), row_names, title)

    def _add_rows(self, marks: Spec, row_names: Sequence[object], title: object) -> None:
        has_labels = len(row_names) <= _MAX_ROW_LABELS
        labels = row_names if has_labels else [""]
        y = encode_rows("row", labels, limit=self.label_width)
        layers = [
            marks,
            build_layer(pd.DataFrame({"row": [str(labels[0])]}), "point", {"size": 0}, y=y),
        ]
        if len(self.spans) > 1:
            x = raster.encode_sample_position("start")
            layers.append(build_layer(self.spans[["start"]][1:], "rule", {"color": "white"}, x=x))
        height = (ROW_HEIGHT - 1) * len(row_names) if has_labels else 220
        panel = {"layer": layers, "view": NO_FRAME, "width": _PANEL_WIDTH, "height": height}
        if title is not None:
            style = {"anchor": "start", "frame": "group", "offset": 2, "fontSize": 11}
            panel["title"] = {"text": escape_text(title), **style}
        self.panels.append(panel)
