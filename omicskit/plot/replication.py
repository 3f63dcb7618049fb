"""Charts of a classification, and of the replication of subtypes in another cohort."""

import numpy as np
import pandas as pd

from omicskit.classification.result import Classification
from omicskit.describe.subtypes import Subtypes
from omicskit.errors import InputError
from omicskit.plot.spec import Figure, Spec, build_layer, convert_to_altair, encode_field
from omicskit.plot.style import (
    DIVERGING,
    FOREGROUND,
    LIGHT_GREY,
    WIDTH,
    build_message,
    build_title,
    encode_colour,
    encode_columns,
    encode_rows,
)
from omicskit.results import UNASSIGNED
from omicskit.validate import Replication

_ROW_HEIGHT = 26
_MAX_BARS = 300
_FRACTION_SCALE: Spec = {"domain": [0, 1]}


def subtype_proportions(result: Replication) -> Figure:
    """Draw the subtypes' proportions in the training cohort and in the new one.

    Parameters
    ----------
    result : Replication
        The result of `ok.validate.assess_replication`.

    Returns
    -------
    Chart
        A stacked bar for each cohort. Unclassified samples are not counted.

    Examples
    --------
    >>> import omicskit as ok
    >>> cohort = ok.simulate.clusters()
    >>> classifier = ok.SubtypeClassifier().fit(cohort.subset(cohort.samples[:75]), "subtype")
    >>> result = ok.validate.assess_replication(classifier, cohort.subset(cohort.samples[75:]))
    >>> chart = ok.plot.subtype_proportions(result)
    """
    table = _check_replication(result).table
    columns = {"Training": "training_proportion", "New": "proportion"}
    rows = pd.concat(
        pd.DataFrame(
            {"subtype": table.index, "cohort": cohort, "proportion": table[column]}
        ).assign(end=table[column].cumsum(), start=table[column].cumsum() - table[column])
        for cohort, column in columns.items()
    )
    bars = build_layer(
        rows,
        "bar",
        {"stroke": "white", "strokeWidth": 0.5},
        x=encode_field("start:Q", title="Proportion", scale=_FRACTION_SCALE, axis={"format": "%"}),
        x2={"field": "end"},
        y=encode_rows("cohort", columns),
        color=encode_colour("subtype", _get_colours(table.index), "Subtype"),
        tooltip=["cohort:N", "subtype:N", encode_field("proportion:Q", format=".1%")],
    )
    count, total = table["n_samples"].sum(), len(result.classification.labels)
    title = build_title("Subtype proportions", f"{count:,} of {total:,} new samples classified")
    return convert_to_altair(bars | {"width": WIDTH - 80, "height": 70, "title": title})


def in_group_proportions(result: Replication) -> Figure:
    """Draw each subtype's in-group proportion beside its permutation range, with the verdict.

    Parameters
    ----------
    result : Replication
        The result of `ok.validate.assess_replication`.

    Returns
    -------
    Chart
        A point for each subtype, over a bar from the 5th to the 95th null percentile.

    Examples
    --------
    >>> import omicskit as ok
    >>> cohort = ok.simulate.clusters()
    >>> classifier = ok.SubtypeClassifier().fit(cohort.subset(cohort.samples[:75]), "subtype")
    >>> result = ok.validate.assess_replication(classifier, cohort.subset(cohort.samples[75:]))
    >>> chart = ok.plot.in_group_proportions(result)
    """
    table = _check_replication(result).table
    rows = pd.DataFrame(
        {
            "value": table["in_group_proportion"],
            "low": result.null_quantiles["5%"],
            "high": result.null_quantiles["95%"],
            "p": table["p_in_group"],
            "verdict": np.where(table["replicated"], "replicates", "does not replicate"),
        }
    ).reset_index()
    x = {"title": "In-group proportion", "scale": _FRACTION_SCALE | {"padding": 8}}
    y = encode_rows("subtype", table.index)
    layers = [
        build_layer(
            rows.dropna(),
            "rule",
            {"color": LIGHT_GREY, "strokeWidth": 10},
            x=encode_field("low:Q", **x),
            x2={"field": "high"},
            y=y,
        ),
        build_layer(
            rows.dropna(),
            "circle",
            {"size": 110, "opacity": 1},
            x=encode_field("value:Q", **x),
            y=y,
            color=encode_colour("subtype", _get_colours(table.index), "Subtype", legend=False),
            tooltip=["subtype:N", encode_field("value:Q", format=".2f"), "p:Q"],
        ),
        build_layer(
            rows, "text", {"align": "left", "dx": 12}, x={"value": "width"}, y=y, text="verdict:N"
        ),
    ]
    title = build_title(
        "Samples whose nearest neighbour has the same subtype",
        "Grey: the central 90% for signatures with permuted features",
    )
    size = {"width": WIDTH - 140, "height": _ROW_HEIGHT * len(table)}
    return convert_to_altair({"layer": layers, "title": title, **size})


def centroid_correlations(result: Replication) -> Figure:
    """Draw the correlation of each training centroid with each centroid of the new cohort.

    Parameters
    ----------
    result : Replication
        The result of `ok.validate.assess_replication`.

    Returns
    -------
    Chart
        A heatmap, whose diagonal is high if the subtypes replicate.

    Examples
    --------
    >>> import omicskit as ok
    >>> cohort = ok.simulate.clusters()
    >>> classifier = ok.SubtypeClassifier().fit(cohort.subset(cohort.samples[:75]), "subtype")
    >>> result = ok.validate.assess_replication(classifier, cohort.subset(cohort.samples[75:]))
    >>> chart = ok.plot.centroid_correlations(result)
    """
    matrix = _check_replication(result).correlations
    if matrix.isna().all(axis=None):
        return convert_to_altair(
            build_message("The new cohort has too few samples in its subtypes.")
        )
    cells = matrix.rename(index=str, columns=str).stack().dropna().rename("r").reset_index()
    side = min(48 * len(matrix), WIDTH - 100)
    position = {
        "x": encode_columns("new", matrix.columns, "New cohort", side),
        "y": encode_rows("training", matrix.index, title="Training cohort"),
    }
    scale = {"domain": np.linspace(-1, 1, len(DIVERGING)).tolist(), "range": list(DIVERGING)}
    legend = {"title": "Pearson r", "gradientLength": min(side, 150) - 20}
    colour = encode_field("r:Q", scale=scale, legend=legend)
    text = encode_field("r:Q", format=".2f")
    is_dark = cells["r"].abs() > 0.7
    layers = [
        build_layer(cells, "rect", {"stroke": "white"}, color=colour, **position),
        build_layer(cells[is_dark], "text", {"color": "white"}, text=text, **position),
        build_layer(cells[~is_dark], "text", {"color": "black"}, text=text, **position),
    ]
    title = build_title("Centroid correlations", "On the signature features")
    return convert_to_altair({"layer": layers, "width": side, "height": side, "title": title})


def subtype_probabilities(
    result: Replication | Classification, *, show_ids: bool = False
) -> Figure:
    """Draw each new sample's subtype probabilities as a stacked bar.

    Parameters
    ----------
    result : Replication or Classification
        The result of `ok.validate.assess_replication` or of `SubtypeClassifier.classify`.
    show_ids : bool, default=False
        Embed the sample IDs, as tooltips.

    Returns
    -------
    Chart
        Samples sorted by subtype and confidence, with the unclassified last. A cohort of more
        than 300 samples is represented by evenly spaced ones.

    Examples
    --------
    >>> import omicskit as ok
    >>> cohort = ok.simulate.clusters()
    >>> classifier = ok.SubtypeClassifier().fit(cohort.subset(cohort.samples[:75]), "subtype")
    >>> result = ok.validate.assess_replication(classifier, cohort.subset(cohort.samples[75:]))
    >>> chart = ok.plot.subtype_probabilities(result)
    """
    if not isinstance(result, Classification):
        result = _check_replication(result).classification
    subtypes, is_unclassified = result.probabilities.columns, result.labels == UNASSIGNED
    probabilities = result.probabilities.mask(is_unclassified, 0, axis=0).to_numpy()
    probabilities = np.column_stack([probabilities, is_unclassified])
    order = np.lexsort((-probabilities.max(axis=1), probabilities.argmax(axis=1)))
    order = order[:: -(-len(order) // _MAX_BARS)]
    names = np.array([*subtypes, "unclassified"], dtype=object)
    bars, codes = np.nonzero(probabilities[order] > 0.002)
    values, ends = (
        probabilities[order][bars, codes],
        probabilities[order].cumsum(axis=1)[bars, codes],
    )
    rows = pd.DataFrame(
        {"left": bars, "right": bars + 1, "bottom": ends - values, "top": ends, "p": values}
    ).assign(subtype=names[codes])
    tooltip = ["subtype:N", encode_field("p:Q", title="probability", format=".2f")]
    if show_ids:
        rows["sample"] = result.labels.index[order[bars]]
        tooltip.insert(0, "sample:N")
    colours = _get_colours(subtypes) | (
        {"unclassified": FOREGROUND} if is_unclassified.any() else {}
    )
    axis = {"labels": False, "ticks": False, "grid": False}
    layer = build_layer(
        rows,
        "rect",
        x=encode_field(
            "left:Q", title="Samples", scale={"domain": [0, len(order)], "nice": False}, axis=axis
        ),
        x2={"field": "right"},
        y=encode_field("bottom:Q", title="Probability", scale=_FRACTION_SCALE),
        y2={"field": "top"},
        color=encode_colour("subtype", colours, "Subtype"),
        tooltip=tooltip,
    )
    title = build_title("Subtype probabilities", result.summary)
    return convert_to_altair(layer | {"width": WIDTH - 40, "height": 150, "title": title})


def _check_replication(result: object) -> Replication:
    if not isinstance(result, Replication):
        raise InputError(
            f"Expected the result of ok.validate.assess_replication, got {type(result).__name__}."
        )
    return result


def _get_colours(subtypes: pd.Index) -> dict[object, str]:
    return Subtypes(pd.Series(subtypes)).colours
