"""Charts of copy-number alterations."""

import numpy as np
import pandas as pd

from omicskit import describe
from omicskit.data.cohort import Cohort
from omicskit.describe._copy_number import CopyNumber
from omicskit.describe.variables import get_sorted_levels
from omicskit.plot.inputs import resolve_result
from omicskit.plot.spec import (
    Figure,
    Spec,
    build_layer,
    convert_to_altair,
    embed_data,
    encode_field,
)
from omicskit.plot.style import GREY, WIDTH, build_title, encode_colour, format_subtype_name
from omicskit.plot.variables import build_box_plot, format_kruskal_wallis_test
from omicskit.results import LabelsLike

_ALTERATION_COLOURS = {"Gain": "#d6404e", "Loss": "#4389c7"}


def copy_number(result: CopyNumber | LabelsLike, cohort: Cohort | None = None) -> Figure:
    """Draw the frequency of gains and losses along the genome, for each subtype.

    Parameters
    ----------
    result : CopyNumber, or labels
        The result of `ok.describe.compare_copy_number`, or labels to pass to it with `cohort`.
    cohort : Cohort, optional
        A cohort with copy-number segments.

    Returns
    -------
    altair.VConcatChart
        A panel for each subtype, with gains upwards and losses downwards.

    Examples
    --------
    >>> import omicskit as ok
    >>> rows = {"ID": list("abcd"), "chrom": 1, "loc.start": 1, "loc.end": 5_000_000}
    >>> pd.DataFrame(rows | {"seg.mean": [0.6, 0.5, 0.0, -0.4]}).to_csv("cn.csv", index=False)
    >>> labels = pd.Series([1, 1, 2, 2], list("abcd"))
    >>> len(ok.plot.copy_number(labels, ok.read({"cn": "cn.csv"})).vconcat)
    2
    """
    comparison = resolve_result(CopyNumber, describe.compare_copy_number, result, cohort)
    table = comparison.frequencies
    lengths = table.groupby("chromosome")["end"].max().loc[get_sorted_levels(table["chromosome"])]
    pixels_per_base = WIDTH / lengths.sum()
    ends = lengths.cumsum() * pixels_per_base
    starts = ends - lengths * pixels_per_base
    # Bins narrower than a pixel are averaged.
    offsets = table["chromosome"].map(starts)
    table = table.assign(
        left=offsets + (table["start"] - 1) * pixels_per_base,
        right=offsets + table["end"] * pixels_per_base,
    )
    scale = {"domain": [0, WIDTH], "nice": False}
    x = encode_field("position:Q", scale=scale, axis=None)
    max_percent = 100 * table[["gain", "loss"]].max(axis=None)
    limit = next((percent for percent in (20, 50) if max_percent <= percent), 100)
    y_axis = {"values": [-limit, 0, limit], "tickCount": 5, "labelExpr": "abs(datum.value)"}
    y_scale = {"domain": [-limit, limit], "nice": False}
    y = encode_field("percent:Q", title="Samples (%)", scale=y_scale, axis=y_axis, stack=None)
    colour = encode_colour("alteration", _ALTERATION_COLOURS, "Copy number")
    boundaries = embed_data(pd.DataFrame({"position": ends.to_numpy()[:-1]}))
    panels: list[Spec] = []
    for name, rows in table.groupby("subtype", sort=False):
        data = _build_frequency_steps(rows)
        layers = [
            build_layer(boundaries, "rule", {"color": GREY, "strokeWidth": 0.4}, x=x),
            build_layer(data, "area", {"interpolate": "step-after"}, x=x, y=y, color=colour),
            build_layer(None, "rule", {"color": GREY, "strokeWidth": 0.5}, y={"datum": 0}),
        ]
        size = comparison.table["samples"].to_dict()[name]
        title = build_title(f"{format_subtype_name(name)} (n = {size:,})")
        panels.append({"layer": layers, "width": WIDTH, "height": 80, "title": title})
    # Alternating between two rows keeps the labels of the short chromosomes apart.
    labels = pd.DataFrame({"position": (starts + ends) / 2, "name": lengths.index})
    for row in (0, 1):
        mark = {"baseline": "top", "dy": 3 + 10 * row}
        position = {"x": x, "y": {"value": "height"}}
        panels[-1]["layer"].append(
            build_layer(labels[row::2], "text", mark, text="name:N", **position)
        )
    mark = {"text": "Chromosome", "fontWeight": "bold", "fontSize": 11, "dy": 33}
    panels[-1]["layer"].append(build_layer(None, "text", mark, y={"value": "height"}))
    return convert_to_altair({"vconcat": panels, "spacing": 8})


def _build_frequency_steps(bins: pd.DataFrame) -> pd.DataFrame:
    """Return the corners of the gain and loss areas, which fall to 0 where there is no bin."""
    pixels = np.floor(bins["left"])
    means = bins.groupby(pixels).agg(
        Gain=("gain", "mean"), Loss=("loss", "mean"), end=("right", "max")
    )
    ends = np.ceil(means.pop("end") - 1e-6)
    means = means.reindex(means.index.union(pd.Index(ends.unique())), fill_value=0)
    steps = (means * [100, -100]).round().rename_axis("position").reset_index()
    steps = steps.melt("position", var_name="alteration", value_name="percent")
    return steps[steps.groupby("alteration")["percent"].diff() != 0]


def fraction_altered(result: CopyNumber | LabelsLike, cohort: Cohort | None = None) -> Figure:
    """Draw box plots of the fraction of genome altered in each subtype.

    Parameters
    ----------
    result : CopyNumber, or labels
        The result of `ok.describe.compare_copy_number`, or labels to pass to it with `cohort`.
    cohort : Cohort, optional
        A cohort with copy-number segments.

    Returns
    -------
    altair.LayerChart
        The box plots.

    Examples
    --------
    >>> import omicskit as ok
    >>> rows = {"ID": list("abcd"), "chrom": 1, "loc.start": 1, "loc.end": 5_000_000}
    >>> pd.DataFrame(rows | {"seg.mean": [0.6, 0.5, 0.0, -0.4]}).to_csv("cn.csv", index=False)
    >>> labels = pd.Series([1, 1, 2, 2], list("abcd"))
    >>> chart = ok.plot.fraction_altered(labels, ok.read({"cn": "cn.csv"}))
    """
    comparison = resolve_result(CopyNumber, describe.compare_copy_number, result, cohort)
    name, subtypes = "Fraction of genome altered", comparison.subtypes
    spec = build_box_plot(comparison.fraction_altered, subtypes, name, (280, 200))
    test = format_kruskal_wallis_test(comparison.p_value, subtypes)
    return convert_to_altair(spec | {"title": build_title(name, test)})
