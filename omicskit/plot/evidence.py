"""Charts of stability under subsampling, and of agreement between methods."""

# Keeps `inspect.signature` from evaluating the names imported only for type checking.
from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from omicskit.describe.subtypes import Subtypes
from omicskit.numerics.consensus import build_linkage_tree
from omicskit.numerics.labels import compute_adjusted_rand_index
from omicskit.plot.inputs import check_result
from omicskit.plot.similarities import build_matrix_data, similarity_chart
from omicskit.plot.spec import (
    THEME_FOREGROUND,
    Figure,
    build_layer,
    convert_to_altair,
    embed_data,
    encode_field,
)
from omicskit.plot.style import (
    BLUES,
    FOREGROUND,
    ROW_HEIGHT,
    build_title,
    encode_columns,
    encode_rows,
    encode_subtype_colour,
)
from omicskit.results import LabelsLike, as_clustering_result, is_assigned

if TYPE_CHECKING:
    from omicskit.comparison import Comparison
    from omicskit.validate import Stability


def stability(result: Stability, labels: LabelsLike | None = None) -> Figure:
    """Draw the stability of each subtype and of each sample under subsampling.

    Parameters
    ----------
    result : Stability
        The result of `ok.validate.stability`.
    labels : Subtypes or fitted method, optional
        The source of the subtypes' names and colours.

    Returns
    -------
    altair.HConcatChart
        Each subtype's mean Jaccard index, beside a histogram of the samples' stability.

    Examples
    --------
    >>> import omicskit as ok
    >>> cohort = ok.simulate.clusters()
    >>> chart = ok.plot.stability(ok.validate.stability(ok.NEMO(3).fit(cohort), cohort))
    """
    from omicskit.validate import Stability

    check_result(result, Stability, "validate.stability")
    scores = result.per_cluster
    subtypes = Subtypes(scores.index.to_series() if labels is None else labels)
    names = [subtypes.names.get(label, label) for label in scores.index]
    data = pd.DataFrame({"subtype": pd.Series(names, dtype=object), "score": scores.to_numpy()})
    data = data.groupby("subtype", sort=False, as_index=False).mean()
    unit_scale, size = {"domain": [0, 1]}, {"width": 220, "height": 210}
    by_subtype = build_layer(
        data,
        "bar",
        x=encode_columns("subtype", data["subtype"], "Subtype", size["width"]),
        y=encode_field("score:Q", title="Mean Jaccard index with its best match", scale=unit_scale),
        color=encode_subtype_colour(subtypes, legend=False),
        tooltip=["subtype:N", encode_field("score:Q", format=".2f")],
    )
    counts, edges = np.histogram(result.per_sample.dropna().clip(0, 1), 20, (0, 1))
    x_title = "Proportion of refits with the same label"
    by_sample = build_layer(
        pd.DataFrame({"start": edges[:-1], "end": edges[1:], "samples": counts}),
        "bar",
        {"color": THEME_FOREGROUND},
        x=encode_field("start:Q", bin="binned", title=x_title, scale=unit_scale),
        x2="end",
        y=encode_field("samples:Q", title="Samples"),
    )
    panels = [
        by_subtype | size | {"title": build_title("By subtype")},
        by_sample | size | {"title": build_title("By sample")},
    ]
    subtitle = f"Mean adjusted Rand index: {result.overall:.2f}"
    title = build_title("Stability under subsampling", subtitle)
    return convert_to_altair({"hconcat": panels, "title": title})


def agreement(result: LabelsLike) -> Figure:
    """Draw the adjusted Rand index of every pair of labellings, with similar ones adjacent.

    Parameters
    ----------
    result : Comparison, NumberOfClusters or DataFrame
        The result of `ok.compare` or `ok.validate.choose_k`, or a column for each labelling.

    Returns
    -------
    altair.LayerChart
        A heatmap, with its values printed for up to 15 labellings.

    Examples
    --------
    >>> import omicskit as ok
    >>> chart = ok.plot.agreement(pd.DataFrame({"a": [1, 1, 2, 2], "b": [1, 2, 2, 2]}))
    """
    from scipy.cluster.hierarchy import leaves_list

    labellings = as_clustering_result(result).candidate_labels
    codes = [pd.factorize(labels.where(is_assigned(labels)))[0] for _, labels in labellings.items()]
    indices = np.array([[compute_adjusted_rand_index(a, b) for b in codes] for a in codes])
    names = order = labellings.columns.astype(str)
    if len(codes) > 2:
        order = names[leaves_list(build_linkage_tree(1 - np.nan_to_num(indices)))]
    pairs = pd.MultiIndex.from_product([names, names], names=["first", "second"])
    data = embed_data(pd.DataFrame({"ari": indices.ravel()}, pairs).reset_index().dropna())
    size = len(names) * int(np.clip(420 // len(names), ROW_HEIGHT, 44))
    position = {"x": encode_columns("second", order, None, size), "y": encode_rows("first", order)}
    scale = {"domain": [0, 0.25, 0.5, 0.75, 1], "range": list(BLUES), "clamp": True}
    colour = encode_field("ari:Q", scale=scale, legend={"title": "ARI", "gradientLength": 90})
    value = encode_field("ari:Q", format=".2f")
    tooltip = ["first:N", "second:N", value]
    layers = [
        build_layer(
            data,
            "rect",
            {"stroke": FOREGROUND, "strokeWidth": 0.3},
            color=colour,
            tooltip=tooltip,
            **position,
        )
    ]
    if len(names) <= 15:
        contrast = {"condition": {"test": "datum.ari > 0.6", "value": "white"}, "value": "black"}
        layers.append(build_layer(data, "text", None, text=value, color=contrast, **position))
    title = build_title("Agreement", "Adjusted Rand index: 1 is the same partition, 0 is chance")
    return convert_to_altair({"layer": layers, "width": size, "height": size, "title": title})


def consensus(result: Comparison, labels: LabelsLike | None = None) -> Figure:
    """Draw the proportion of methods that put each pair of samples in the same cluster.

    Parameters
    ----------
    result : Comparison
        The result of `ok.compare`.
    labels : Series, fitted method, Subtypes or result, optional
        The subtypes that order the samples. By default the consensus partition.

    Returns
    -------
    altair.LayerChart
        A heatmap from 0 to 1, with the subtypes along its edges.

    Examples
    --------
    >>> import omicskit as ok
    >>> chart = ok.plot.consensus(ok.compare(ok.simulate.clusters(), ["nemo", "snf"], 3))
    """
    from omicskit.comparison import Comparison

    check_result(result, Comparison, "compare")
    subtypes = Subtypes(result.consensus_labels if labels is None else labels)
    chart = similarity_chart(
        build_matrix_data(subtypes, result.consensus, "Proportion of methods", limits=(0, 1))
    )
    chart.title = build_title(f"Consensus of {result.labels.shape[1]} methods") | {"offset": 16}
    return chart
