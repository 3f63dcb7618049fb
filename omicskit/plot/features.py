"""Charts of markers and of count tests: box plots, AUCs, the volcano plot and the UpSet plot."""

from typing import Any

import numpy as np
import pandas as pd

from omicskit import describe
from omicskit.data.cohort import CohortLike
from omicskit.describe import DifferentialCounts, Markers
from omicskit.describe.features import ViewNames, resolve_view_names
from omicskit.describe.result import as_name_list, format_view_name
from omicskit.describe.variables import Names
from omicskit.errors import InputError
from omicskit.plot.inputs import check_result, resolve_result
from omicskit.plot.spec import (
    THEME_FOREGROUND,
    Figure,
    build_layer,
    convert_to_altair,
    embed_data,
    encode_field,
    escape_text,
)
from omicskit.plot.style import (
    DASHED,
    FOREGROUND,
    GREY,
    NO_FRAME,
    ROW_HEIGHT,
    build_grid,
    build_message,
    build_title,
    encode_colour,
    encode_rows,
    format_subtype_name,
)
from omicskit.plot.variables import build_box_plot
from omicskit.results import LabelsLike

_MAX_GENE_LABELS = 6  # on each side of a volcano plot


def boxes(
    result: Markers | LabelsLike,
    cohort: CohortLike | None = None,
    *,
    features: Names = None,
    view: ViewNames = None,
    n: int = 1,
) -> Figure:
    """Draw box plots of marker features by subtype.

    Parameters
    ----------
    result : Markers, or labels
        The result of `ok.describe.markers`, or labels to pass to it with `cohort`.
    cohort : Cohort, DataFrame or dict of DataFrame, optional
        The data.
    features : str or list of str, optional
        The features to draw. By default each subtype's most up-regulated.
    view : str or list of str, optional
        The views to take the features from. By default all.
    n : int, default 1
        The number of features to select for each subtype.

    Returns
    -------
    altair.ConcatChart
        A panel for each feature, on the normalised scale.

    Examples
    --------
    >>> import omicskit as ok
    >>> cohort = ok.simulate.clusters()
    >>> len(ok.plot.boxes(cohort.clinical["subtype"], cohort).concat)
    3
    """
    markers = resolve_result(Markers, describe.markers, result, cohort)
    selected: list[tuple[str, Any]] = []
    if features is None:
        top = markers.top(n, view=view).drop_duplicates(["view", "feature"])
        selected = list(zip(top["view"], top["feature"], strict=True))
    views = [name for name in resolve_view_names(markers.cohort, view) if name in markers.measured]
    for feature in as_name_list(features):
        matches = [(name, feature) for name in views if feature in markers.measured[name][0]]
        if not matches:
            raise InputError(f"No view has a feature {feature!r}.")
        selected += matches
    if not selected:
        return convert_to_altair(build_message("No feature is up-regulated in any subtype."))
    panels = [
        build_box_plot(
            markers.measured[name][0][feature],
            markers.subtypes,
            f"Level in {format_view_name(name)}",
        )
        | {"title": build_title(feature, limit=150)}
        for name, feature in selected
    ]
    return convert_to_altair(build_grid(panels))


def marker_scores(
    result: Markers | LabelsLike,
    cohort: CohortLike | None = None,
    *,
    view: ViewNames = None,
    n: int = 8,
) -> Figure:
    """Draw the features that best discriminate each subtype from the others, by AUC.

    Parameters
    ----------
    result : Markers, or labels
        The result of `ok.describe.markers`, or labels to pass to it with `cohort`.
    cohort : Cohort, DataFrame or dict of DataFrame, optional
        The data.
    view : str or list of str, optional
        The views to take the features from. By default all.
    n : int, default 8
        The number of features for each subtype.

    Returns
    -------
    altair.ConcatChart
        A panel for each subtype.

    Examples
    --------
    >>> import omicskit as ok
    >>> cohort = ok.simulate.clusters()
    >>> chart = ok.plot.marker_scores(cohort.clinical["subtype"], cohort, n=5)
    """
    markers = resolve_result(Markers, describe.markers, result, cohort)
    table = markers.table[markers.table["view"].isin(resolve_view_names(markers.cohort, view))]
    shapes = {"domain": ["higher", "lower"], "range": ["triangle-up", "triangle-down"]}
    legend = {"title": "In the subtype", "orient": "bottom", "symbolFillColor": FOREGROUND}
    panels = []
    for name, rows in table.groupby("subtype", sort=False):
        rows = rows.loc[(rows["auc"] - 0.5).abs().nlargest(n).index]
        labels = [f"{row.feature} ({format_view_name(row.view)})" for row in rows.itertuples()]
        data = pd.DataFrame({"feature": labels, "auc": np.maximum(rows["auc"], 1 - rows["auc"])})
        data["direction"] = np.where(rows["auc"] > 0.5, "higher", "lower")
        points = build_layer(
            data,
            "point",
            {"filled": True, "size": 70, "opacity": 1},
            x=encode_field("auc:Q", title="AUC", scale={"domain": [0.5, 1]}, axis={"tickCount": 4}),
            y=encode_rows("feature", labels, limit=150),
            shape=encode_field("direction:N", scale=shapes, legend=legend),
            color={"value": markers.subtypes.colours[name]},
            tooltip=["feature:N", "auc:Q"],
        )
        title = build_title(format_subtype_name(name), limit=150)
        panels.append(points | {"width": 150, "height": ROW_HEIGHT * len(data), "title": title})
    if not panels:
        return convert_to_altair(build_message("No feature differs between the subtypes."))
    return convert_to_altair(build_grid(panels, 2))


def volcano(
    result: DifferentialCounts, subtype: int | str | None = None, versus: int | str | None = None
) -> Figure:
    """Draw the log2 fold change against the FDR for one pair of subtypes.

    Parameters
    ----------
    result : DifferentialCounts
        The result of `ok.describe.differential_counts`.
    subtype, versus : int or str, optional
        The two subtypes. By default the pair with the most listed genes.

    Returns
    -------
    altair.LayerChart
        A scatter plot, with the top genes labelled.

    Examples
    --------
    >>> import omicskit as ok
    >>> counts = pd.DataFrame(np.random.default_rng(0).poisson(50, (8, 12)), list("abcdefgh"))
    >>> labels = pd.Series([1, 2] * 4, counts.index)
    >>> chart = ok.plot.volcano(ok.describe.differential_counts(labels, counts), 1, 2)
    """
    check_result(result, DifferentialCounts, "describe.differential_counts")
    first, second = _select_pair(result, subtype, versus)
    genes = result.pair(first, second).reset_index()
    data = pd.DataFrame({"x": genes["log2_fold_change"], "gene": genes["feature"].astype(str)})
    data = data.assign(y=-np.log10(genes["fdr"].clip(lower=1e-300)), side="Neither")
    colours = {}
    for name, sign in ((first, 1), (second, -1)):
        is_higher = genes["listed"] & (sign * data["x"] > 0)
        data.loc[is_higher, "side"] = label = f"{format_subtype_name(name)} ({is_higher.sum():,})"
        colours[label] = result.subtypes.colours[name]
    max_x = max(data["x"].abs().max(), result.min_fold_change) * 1.4  # leaves room for labels
    max_y = max(data["y"].max(), 2) * 1.05
    cells = pd.DataFrame({"x": data["x"] / max_x * 80, "y": data["y"] / max_y * 140}).round()
    visible = data[~cells.assign(side=data["side"]).duplicated()]
    visible = visible.assign(gene=visible["gene"].where(genes["listed"]))

    is_nominal = not result.subtypes.is_independent
    x = encode_field(
        "x:Q",
        scale={"domain": [-max_x, max_x], "nice": False},
        axis={"title": escape_text(f"log2 fold change, {first} over {second}"), "grid": False},
    )
    y = encode_field(
        "y:Q",
        scale={"domain": [0, max_y], "nice": False},
        axis={"title": f"−log10 {'nominal ' * is_nominal}FDR", "grid": False},
    )
    colour = encode_colour("side", colours | {"Neither": GREY}, "Up-regulated in")
    thresholds = pd.DataFrame({"x": [-result.min_fold_change, result.min_fold_change]})
    mark = {"size": 14, "opacity": 0.8}
    layers = [
        build_layer(visible, "circle", mark, x=x, y=y, color=colour, tooltip=["gene:N"]),
        build_layer(thresholds, "rule", DASHED, x=x),
        build_layer(pd.DataFrame({"y": [-np.log10(result.max_fdr)]}), "rule", DASHED, y=y),
    ]
    for sign, align, edge in ((1, "right", "width"), (-1, "left", 0)):
        labelled = _select_spaced_genes(data[genes["listed"] & (sign * data["x"] > 0)], max_y / 22)
        rows = embed_data(labelled.assign(edge=sign * max_x)[["x", "y", "gene", "edge"]])
        leader = {"color": GREY, "opacity": 0.4}
        layers.insert(0, build_layer(rows, "rule", leader, x=x, x2="edge", y=y))
        text = {"align": align, "dx": -3 * sign, "dy": -5, "limit": 70}
        layers.append(build_layer(rows, "text", text, x={"value": edge}, y=y, text="gene:N"))
    subtitle = "After clustering, the FDR only ranks the genes" if is_nominal else None
    title = build_title(f"{format_subtype_name(first)} against {second}", subtitle)
    return convert_to_altair({"layer": layers, "width": 380, "height": 300, "title": title})


def _select_pair(result: DifferentialCounts, subtype: Any, versus: Any) -> tuple[Any, Any]:
    """Complete a pair of subtypes with the comparison that has the most listed genes."""
    subtype, versus = (None if n is None else result.subtypes.find(n) for n in (subtype, versus))
    if subtype is not None and versus is not None:
        return subtype, versus
    totals, requested = result.totals, versus if subtype is None else subtype
    if requested is not None:
        totals = totals[(totals["subtype"] == requested) | (totals["versus"] == requested)]
    first, second = totals.loc[(totals["up"] + totals["down"]).idxmax(), ["subtype", "versus"]]
    return (second, first) if subtype == second or versus == first else (first, second)


def _select_spaced_genes(genes: pd.DataFrame, min_distance: float) -> pd.DataFrame:
    """Select the highest genes that are at least `min_distance` apart in `y`."""
    selected: list[Any] = []
    for row, height in genes["y"].nlargest(50).items():
        if not selected or genes["y"][selected[-1]] - height >= min_distance:
            selected.append(row)
    return genes.loc[selected[:_MAX_GENE_LABELS]]


def upset(result: DifferentialCounts, *, n: int = 20, n_pairs: int = 15) -> Figure:
    """Draw an UpSet plot of the overlaps between the comparisons' gene lists.

    Parameters
    ----------
    result : DifferentialCounts
        The result of `ok.describe.differential_counts`.
    n : int, default 20
        The number of intersections, largest first.
    n_pairs : int, default 15
        The number of comparisons, longest gene list first.

    Returns
    -------
    altair.VConcatChart
        The intersection sizes above their membership matrix.

    Examples
    --------
    >>> import omicskit as ok
    >>> counts = pd.DataFrame(np.random.default_rng(0).poisson(50, (9, 12)), list("abcdefghi"))
    >>> counts.iloc[::3, 0] *= 10
    >>> labels = pd.Series([1, 2, 3] * 3, counts.index)
    >>> chart = ok.plot.upset(ok.describe.differential_counts(labels, counts))
    """
    check_result(result, DifferentialCounts, "describe.differential_counts")
    genes = result.table[result.table["listed"]]
    if genes.empty:
        return convert_to_altair(build_message("No gene passes the thresholds in any comparison."))
    pairs = genes["subtype"].astype(str) + " vs " + genes["versus"].astype(str)
    membership = pd.crosstab(genes["feature"], pairs) > 0
    sizes = membership.sum().nlargest(n_pairs)
    membership = membership[sizes.index]
    patterns, totals = np.unique(membership[membership.any(axis=1)], axis=0, return_counts=True)
    order = np.argsort(-totals, kind="stable")[:n]
    names = [f"{pair} ({size:,})" for pair, size in sizes.items()]

    x, width = encode_field("column:O", axis=None), max(24 * len(order), 120)
    heights = embed_data(pd.DataFrame({"column": range(len(order)), "genes": totals[order]}))
    y = encode_field("genes:Q", title="Intersection size", axis={"tickCount": 4})
    bars = [
        build_layer(heights, "bar", {"color": THEME_FOREGROUND, "width": {"band": 0.7}}, x=x, y=y),
        build_layer(heights, "text", {"dy": -6}, x=x, y=y, text="genes:Q"),
    ]
    cells = pd.DataFrame(patterns[order], columns=names).rename_axis("column").reset_index()
    cells = cells.melt("column", var_name="pair", value_name="member")
    members, rows = embed_data(cells[cells["member"]]), encode_rows("pair", names, limit=170)
    matrix = [
        build_layer(cells, "circle", {"size": 70, "color": GREY, "opacity": 0.2}, x=x, y=rows),
        build_layer(members, "line", {"color": THEME_FOREGROUND}, x=x, y=rows, detail="column:O"),
        build_layer(
            members, "circle", {"size": 70, "color": THEME_FOREGROUND, "opacity": 1}, x=x, y=rows
        ),
    ]
    fdr = "FDR" if result.subtypes.is_independent else "nominal FDR"
    rule = f"|log2 fold change| > {result.min_fold_change:g} and {fdr} < {result.max_fdr:g}"
    rule += f"; the {n_pairs} longest lists" if pairs.nunique() > n_pairs else ""
    frame = {"width": width, "view": NO_FRAME}
    panels = [
        {
            "layer": bars,
            "height": 150,
            "title": build_title("Overlap of gene lists", rule),
            **frame,
        },
        {"layer": matrix, "height": (ROW_HEIGHT + 2) * len(names), **frame},
    ]
    return convert_to_altair({"vconcat": panels, "spacing": 4})
