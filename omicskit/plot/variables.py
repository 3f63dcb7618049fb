"""Values by subtype: box plots, proportions of categories, and the alluvial chart."""

from typing import Any

import numpy as np
import pandas as pd

from omicskit import describe
from omicskit.describe._clinical import PERMUTATION_COUNT, PERMUTATION_TEST, Associations
from omicskit.describe.result import as_name_list, format_p_value
from omicskit.describe.subtypes import Subtypes
from omicskit.describe.variables import (
    MAX_LEVELS,
    ClinicalLike,
    Names,
    drop_missing,
    get_sorted_levels,
    is_identifying,
    is_numeric,
)
from omicskit.errors import InputError, format_name_list
from omicskit.numerics.labels import compute_adjusted_rand_index, compute_contingency_table
from omicskit.plot.spec import (
    THEME_FOREGROUND,
    Figure,
    Spec,
    build_layer,
    convert_to_altair,
    embed_data,
    encode_field,
    escape_text,
)
from omicskit.plot.style import (
    FOREGROUND,
    INDEPENDENT_COLOURS,
    NO_FRAME,
    build_grid,
    build_message,
    build_title,
    encode_colour,
    encode_columns,
    encode_subtype_colour,
)
from omicskit.plot.tracks import PaletteAllocator, format_variable_name
from omicskit.results import LabelsLike, is_assigned


def build_box_plot(
    values: pd.Series,
    subtypes: Subtypes,
    axis_title: str,
    size: tuple[int, int] = (150, 120),
    log_scale: bool = False,
) -> Spec:
    """Build quartile boxes with Tukey's whiskers, embedding only five numbers for each subtype."""
    values = values.dropna().astype(float)
    labels = subtypes.among(values.index, "the values")
    names, rows = subtypes.list_present(labels), []
    for name in names:
        group = values[labels.index[labels == name]].to_numpy()
        q1, median, q3 = np.quantile(group, [0.25, 0.5, 0.75])
        inliers = group[(group >= q1 - 1.5 * (q3 - q1)) & (group <= q3 + 1.5 * (q3 - q1))]
        low, high = inliers.min(initial=q1), inliers.max(initial=q3)
        rows.append((name, len(group), low, q1, median, q3, high))
    table = pd.DataFrame(rows, columns=["subtype", "samples", "low", "q1", "median", "q3", "high"])
    scale: Spec = {"zero": False, "padding": 4}
    axis = {"title": escape_text(axis_title), "titleLimit": size[1] + 20, "tickCount": 4}
    if log_scale:
        scale |= {"type": "symlog", "nice": False}
        low, high = table["low"].min(), table["high"].max()
        ticks = [tick for p in range(6) for tick in (10**p, 3 * 10**p) if low <= tick <= high]
        axis |= {"values": ticks, "tickCount": 12}
    data, x = embed_data(table), encode_columns("subtype", names, "Subtype", size[0])

    def encode_height(field: str) -> Spec:
        return encode_field(f"{field}:Q", scale=scale, axis=axis)

    box_width = {"width": {"band": 0.7}}
    median_mark = box_width | {"color": THEME_FOREGROUND, "height": 2}
    layers = [
        build_layer(
            data, "rule", {"color": THEME_FOREGROUND}, x=x, y=encode_height("low"), y2="high"
        ),
        build_layer(
            data,
            "bar",
            box_width,
            x=x,
            y=encode_height("q1"),
            y2="q3",
            color=encode_subtype_colour(subtypes, legend=False),
            tooltip=["subtype:N", "samples:Q", "median:Q"],
        ),
        build_layer(data, "rect", median_mark, x=x, y=encode_height("median")),
    ]
    return {"layer": layers, "width": size[0], "height": size[1]}


def format_kruskal_wallis_test(p_value: float, subtypes: Subtypes) -> str | None:
    """Format the subtitle of a box plot of molecular data, or return None if it is untested."""
    name = "p" if subtypes.is_independent else "nominal p"
    return None if np.isnan(p_value) else f"Kruskal-Wallis {format_p_value(p_value, name)}"


def _build_proportion_bars(
    values: pd.Series, subtypes: Subtypes, colours: dict[Any, str], title: str
) -> Spec:
    labels = subtypes.among(values.index, "the values")
    pairs = pd.DataFrame({"subtype": labels, "level": values[labels.index]}).astype(str)
    data = pairs.value_counts().rename("samples").reset_index()
    data["order"] = data["level"].map({str(level): index for index, level in enumerate(colours)})
    axis = {"title": "Proportion of samples", "format": "%", "tickCount": 4}
    colour = encode_colour("level", colours, title)
    colour["legend"] |= {"labelLimit": 95, "titleLimit": 110}
    bars = build_layer(
        data,
        "bar",
        {"stroke": FOREGROUND, "strokeWidth": 0.5},
        x=encode_columns("subtype", subtypes.list_present(labels), "Subtype", 150),
        y=encode_field("samples:Q", stack="normalize", axis=axis),
        color=colour,
        order=encode_field("order:Q", sort="descending"),
        tooltip=["subtype:N", "level:N", "samples:Q"],
    )
    return bars | {"width": 150, "height": 120}


def clinical(
    result: Associations | LabelsLike,
    cohort: ClinicalLike | None = None,
    variables: Names = None,
    *,
    n: int = 6,
) -> Figure:
    """Draw clinical variables by subtype, as box plots or as proportions.

    Parameters
    ----------
    result : Associations, or labels
        The result of `ok.describe.clinical` or `ok.describe.confounders`, or labels.
    cohort : Cohort or DataFrame, optional
        The clinical data, if `result` holds labels.
    variables : str or list of str, optional
        The variables to draw. By default those most associated with subtype.
    n : int, default 6
        The number of variables to select.

    Returns
    -------
    altair.ConcatChart
        A panel for each variable, with its FDR and effect size.

    Examples
    --------
    >>> import omicskit as ok
    >>> table = pd.DataFrame({"sex": list("FM" * 10), "age": range(40, 60)})
    >>> len(ok.plot.clinical(pd.Series([1] * 10 + [2] * 10), table).concat)
    2
    """
    if not isinstance(result, Associations):
        result = describe.clinical(result, cohort, variables)
    panels, palettes = [], PaletteAllocator()
    for name in as_name_list(variables) or result.strongest(n):
        if name not in result.values:
            tested = format_name_list(result.values, 10)
            raise InputError(f"{name!r} was not tested; these were: {tested}.")
        values, test, title = (
            result.values[name],
            result.table.loc[name],
            format_variable_name(name),
        )
        if is_numeric(values):
            palettes.allocate_ramp()  # keeps the later variables' colours as in `summary`
            panel = build_box_plot(values, result.subtypes, title)
        else:
            colours = palettes.allocate_colours(values)
            panel = _build_proportion_bars(values, result.subtypes, colours, title)
        subtitle = "Not tested" if np.isnan(test["fdr"]) else format_p_value(test["fdr"], "FDR")
        if test["test"] == PERMUTATION_TEST and test["p_value"] < 1 / PERMUTATION_COUNT:
            subtitle = subtitle.replace("=", "≤")
        subtitle += f", {test['effect_measure']} = {test['effect_size']:.2f}"
        panels.append(panel | {"title": build_title(title, subtitle, limit=230)})
    if not panels:
        return convert_to_altair(build_message("No variable could be compared between subtypes."))
    return convert_to_altair(build_grid(panels, 2) | {"resolve": INDEPENDENT_COLOURS})


def alluvial(labels: LabelsLike, known_labels: LabelsLike, *, title: str | None = None) -> Figure:
    """Draw how the samples of each subtype divide among known subtypes, such as PAM50 or CMS.

    Parameters
    ----------
    labels : Series, fitted method, Subtypes or result
        The subtypes, drawn on the left.
    known_labels : Series, fitted method, Subtypes or result
        The other classification, drawn on the right.
    title : str, optional
        The name of `known_labels`. By default the name of the Series.

    Returns
    -------
    altair.LayerChart
        The flows, with the adjusted Rand index in the subtitle.

    Examples
    --------
    >>> import omicskit as ok
    >>> known = pd.Series(["LumA", "LumA", "Basal", "LumA"], name="PAM50")
    >>> chart = ok.plot.alluvial(pd.Series([1, 1, 2, 2]), known)
    """
    subtypes = Subtypes(labels)
    other = known_labels if isinstance(known_labels, pd.Series) else Subtypes(known_labels).labels
    other = drop_missing(other[is_assigned(other)])
    if other.nunique() > 2 * MAX_LEVELS or (
        other.dtype.kind not in "biuf" and is_identifying(other.rename(""))
    ):
        raise InputError(f"known_labels has {other.nunique():,} values, too many to be subtypes.")
    shared = subtypes.among(other.index, "the known subtypes")
    left, right = subtypes.list_present(shared), get_sorted_levels(other[shared.index])
    sources = np.unique(subtypes.codes(shared), return_inverse=True)[1]
    targets = pd.Index(right, dtype=object).get_indexer(other[shared.index].astype(object))
    counts = compute_contingency_table(sources, targets)
    # Sorting the right-hand nodes by the mean position of their sources reduces crossings.
    order = np.argsort(np.arange(len(left)) @ counts / counts.sum(axis=0), kind="stable")
    counts, right = counts[:, order], [right[index] for index in order]
    starts, left_nodes = _lay_out_nodes(counts, left)
    ends, right_nodes = _lay_out_nodes(counts.T, right)

    steps = np.linspace(0, 1, 13)
    smoothstep, flows = steps**2 * (3 - 2 * steps), []
    for i, j in zip(*np.nonzero(counts), strict=True):
        top = starts[i, j] + smoothstep * (ends[j, i] - starts[i, j])
        outline = {"x": steps, "top": top, "bottom": top + counts[i, j] / counts.sum()}
        names = {"subtype": left[i], "known": str(right[j]), "samples": counts[i, j]}
        flows.append(pd.DataFrame(outline | names))
    vertical: Spec = {"scale": {"reverse": True, "nice": False}, "axis": None}
    extent: Spec = {"y": encode_field("top:Q", **vertical), "y2": "bottom"}
    colour = encode_subtype_colour(subtypes, legend=False)
    layers = [
        build_layer(
            pd.concat(flows),
            "area",
            {"opacity": 0.6, "interpolate": "monotone"},
            x=encode_field("x:Q", axis=None),
            color=colour,
            detail="known:N",
            tooltip=["subtype:N", "known:N", "samples:Q"],
            **extent,
        )
    ]
    for nodes, edge, align, offset, node_colour in (
        (left_nodes, 0, "right", -10, colour),
        (right_nodes, "width", "left", 10, {"value": FOREGROUND}),
    ):
        x, y = {"value": edge}, encode_field("middle:Q", **vertical)
        mark = {"align": align, "dx": offset, "limit": 160}
        layers.append(
            build_layer(nodes, "rule", {"strokeWidth": 10}, x=x, color=node_colour, **extent)
        )
        layers.append(build_layer(nodes, "text", mark, x=x, y=y, text="label:N"))
    index = compute_adjusted_rand_index(sources, targets)
    name = title or (other.name if other.name not in (None, "subtype") else "known subtypes")
    heading = build_title(
        f"Subtypes (left) against {name} (right)",
        f"{len(shared):,} samples; adjusted Rand index {index:.2f}",
    )
    size = {"width": 300, "height": max(300, 28 * max(counts.shape))}
    return convert_to_altair({"layer": layers, "view": NO_FRAME, "title": heading, **size})


def _lay_out_nodes(counts: np.ndarray, names: list[Any]) -> tuple[np.ndarray, pd.DataFrame]:
    """Return the top of each flow at its node, and the nodes, spaced to keep labels apart."""
    proportions = counts / counts.sum()
    spacing = np.linspace(0, 0.05 * (max(counts.shape) - 1), len(counts))
    tops = proportions.cumsum().reshape(proportions.shape) - proportions + spacing[:, None]
    nodes = pd.DataFrame({"subtype": pd.Series(names, dtype=object), "top": tops[:, 0]})
    nodes["bottom"] = nodes["top"] + proportions.sum(axis=1)
    nodes["middle"] = (nodes["top"] + nodes["bottom"]) / 2
    sizes = zip(names, counts.sum(axis=1), strict=True)
    return tops, nodes.assign(label=[f"{name} (n = {size:,})" for name, size in sizes])
