"""Charts of gene sets: the dot plot, GSEA's running score, and the heatmap of pathway scores."""

import numpy as np
import pandas as pd

from omicskit import describe
from omicskit.data.cohort import Cohort
from omicskit.describe import Enrichment, PathwayComparison
from omicskit.describe.result import SIGNIFICANCE_LEVEL, format_p_value, format_view_name
from omicskit.describe.subtypes import PALETTE
from omicskit.describe.variables import get_clinical_table
from omicskit.errors import check_range
from omicskit.plot.heatmaps import (
    MAX_FEATURES,
    compute_z_scores,
    select_marker_features,
    sort_samples,
)
from omicskit.plot.inputs import check_result, resolve_result
from omicskit.plot.spec import (
    THEME_FOREGROUND,
    Figure,
    build_layer,
    convert_to_altair,
    encode_field,
)
from omicskit.plot.style import (
    BLUES,
    DIVERGING,
    GREY,
    ROW_HEIGHT,
    build_message,
    build_title,
    encode_columns,
    encode_rows,
    format_subtype_name,
)
from omicskit.plot.tracks import TrackFigure
from omicskit.results import LabelsLike

_RANK_BIN_COUNT = 400


def enrichment(result: Enrichment, *, n: int = 4) -> Figure:
    """Draw a dot plot of each subtype's most enriched gene sets.

    Parameters
    ----------
    result : Enrichment
        The result of `ok.describe.enrichment`.
    n : int, default 4
        The number of sets for each subtype.

    Returns
    -------
    altair.Chart
        A dot wherever the nominal FDR is under 0.05, coloured by effect size.

    Examples
    --------
    >>> import omicskit as ok
    >>> genes = [f"G{number}" for number in range(100)]
    >>> result = ok.describe.enrichment(genes[:8], {"A": genes[:10]}, background=genes)
    >>> chart = ok.plot.enrichment(result)
    """
    check_result(result, Enrichment, "describe.enrichment")
    names, table = result.top(n)["gene_set"].unique(), result.table
    if not len(names):
        message = "No gene set is up-regulated in any subtype at a nominal FDR under 0.05."
        return convert_to_altair(build_message(message))
    order = list(table["subtype"].unique())
    table = table[table["gene_set"].isin(names) & (table["fdr"] < SIGNIFICANCE_LEVEL)]
    if result.method == "gsea":
        effect, effect_name, test = table["nes"], "NES", "GSEA"
        stops, ramp = np.linspace(-1, 1, 5) * effect.abs().max(), list(DIVERGING)
    else:
        effect, effect_name, test = (
            table["fold_enrichment"],
            "Fold enrichment",
            "Over-representation",
        )
        stops, ramp = np.linspace(1, effect.max(), 4), list(BLUES[1:])
    data = table[["subtype", "gene_set", "fdr"]].assign(effect=effect)
    data["log_fdr"] = -np.log10(data["fdr"].clip(lower=1e-300))
    width = max(36 * len(order), 110)
    dots = build_layer(
        data,
        "circle",
        {"opacity": 1, "stroke": GREY, "strokeWidth": 0.8},
        x=encode_columns("subtype", order, "Subtype", width),
        y=encode_rows("gene_set", names, limit=290, grid=True),
        size=encode_field(
            "log_fdr:Q",
            scale={"range": [20, 220], "zero": False},
            legend={"title": "−log10 FDR", "tickCount": 3, "symbolFillColor": GREY},
        ),
        color=encode_field(
            "effect:Q",
            scale={"domain": stops.tolist(), "range": ramp},
            legend={"title": effect_name, "gradientLength": 60},
        ),
        tooltip=["gene_set:N", "subtype:N", encode_field("fdr:Q", format=".2g")],
    )
    test += f" in {format_view_name(result.view)}" if result.view else ""
    title = build_title(test, "Nominal FDR < 0.05")
    size = {"width": width, "height": (ROW_HEIGHT + 5) * len(names)}
    return convert_to_altair(dots | size | {"title": title})


def running_score(
    result: Enrichment, gene_set: str | None = None, subtype: int | str | None = None
) -> Figure:
    """Draw GSEA's running enrichment score for one gene set and subtype.

    Parameters
    ----------
    result : Enrichment
        The result of `ok.describe.enrichment`.
    gene_set : str, optional
        By default the set with the smallest p-value.
    subtype : int or str, optional
        By default the subtype with the smallest p-value.

    Returns
    -------
    altair.VConcatChart
        The running score, above the set's members and the ranking metric.

    Examples
    --------
    >>> import omicskit as ok
    >>> scores = pd.Series(range(100, 0, -1), [f"G{number}" for number in range(100)])
    >>> chart = ok.plot.running_score(ok.describe.enrichment(scores, {"A": scores.index[:10]}))
    """
    check_result(result, Enrichment, "describe.enrichment")
    tests = result.table
    if subtype is not None and result.subtypes is not None:
        tests = tests[tests["subtype"] == result.subtypes.find(subtype)]
    if gene_set is not None:
        result.running_score(gene_set, tests["subtype"].iloc[0])  # raises for an unknown set
        tests = tests[tests["gene_set"] == gene_set]
    test = tests.loc[tests["p_value"].idxmin()]
    genes = result.running_score(test["gene_set"], test["subtype"]).reset_index(drop=True)
    genes["rank"] = genes.index + 1
    bins = genes.index * _RANK_BIN_COUNT // len(genes)
    # Keeping each bin's extremes preserves the height of the peak.
    by_bin = genes["running_score"].groupby(bins)
    extremes = genes.loc[np.union1d(by_bin.idxmin(), by_bin.idxmax())]
    members = genes[genes["member"]]
    members = members[~bins[members.index].duplicated()]

    scale = {"domain": [1, len(genes)], "nice": False}
    x = encode_field("rank:Q", scale=scale, axis=None)
    colour = result.subtypes.colours[test["subtype"]] if result.subtypes else PALETTE[0]
    subtitle = f"{format_subtype_name(test['subtype'])}: " if result.subtypes else ""
    subtitle += f"NES {test['nes']:.2f}, " if "nes" in test else "over-representation "
    subtitle += format_p_value(test["fdr"], "nominal FDR")
    y = encode_field("running_score:Q", title="Running enrichment score")
    curve = build_layer(extremes[["rank", "running_score"]], "line", {"color": colour}, x=x, y=y)
    rug = build_layer(members[["rank"]], "rule", {"color": THEME_FOREGROUND}, x=x)
    metric = build_layer(
        extremes[["rank", "score"]],
        "area",
        {"color": GREY},
        x=encode_field("rank:Q", scale=scale, title="Gene rank", axis={"grid": False}),
        y=encode_field("score:Q", title=["Ranking", "metric"], axis={"tickCount": 3}),
    )
    curve["title"] = build_title(test["gene_set"], subtitle, limit=400)
    heights = (curve, 150), (rug, 20), (metric, 60)
    panels = [panel | {"width": 400, "height": height} for panel, height in heights]
    return convert_to_altair({"vconcat": panels, "spacing": 2})


def pathway_heatmap(
    result: PathwayComparison | LabelsLike,
    scores: pd.DataFrame | None = None,
    *,
    n_sets: int = 20,
    clinical: pd.DataFrame | Cohort | None = None,
) -> Figure:
    """Draw a heatmap of per-sample gene set scores, as z-scores sorted by subtype.

    Parameters
    ----------
    result : PathwayComparison, or labels
        The result of `ok.describe.compare_pathways`, or labels to pass to it with `scores`.
    scores : DataFrame of shape (n_samples, n_gene_sets), optional
        The result of `ok.describe.score_pathways`.
    n_sets : int, default 20
        The number of gene sets: the most up-regulated of each subtype in turn.
    clinical : DataFrame, optional
        A table by sample ID, with a column for each track to draw above the heatmap.

    Returns
    -------
    altair.HConcatChart
        The panels and their legends.

    Examples
    --------
    >>> import omicskit as ok
    >>> scores = pd.DataFrame({"A": [4, 3, 2, 1], "B": [1, 2, 3, 4]}, list("abcd"))
    >>> chart = ok.plot.pathway_heatmap(pd.Series([1, 1, 2, 2], scores.index), scores)
    """
    check_range("n_sets", n_sets, 1, MAX_FEATURES)
    comparison = resolve_result(PathwayComparison, describe.compare_pathways, result, scores)
    subtypes, table = comparison.subtypes, comparison.scores
    z_scores = compute_z_scores(table[select_marker_features(table, subtypes, n_sets)])
    labels = sort_samples(subtypes.labels.loc[table.index], subtypes, [z_scores])
    figure = TrackFigure(labels, subtypes, label_width=260)
    if clinical is not None:
        tracks = get_clinical_table(clinical, labels.index)
        figure.add_clinical_tracks(tracks, list(tracks.columns))
    figure.add_z_scores(z_scores, f"{comparison.method or 'Gene set'} scores")
    return figure.build_chart()
