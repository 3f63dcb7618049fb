"""Charts of a benchmark's table. All but `replicates` embed summaries only."""

from typing import Any

import altair as alt
import pandas as pd

from omicskit.describe.subtypes import PALETTE
from omicskit.plot.spec import THEME_FOREGROUND, Figure, embed_data, escape_text, escape_texts
from omicskit.plot.style import BLUES, FOREGROUND, GREY, build_title, encode_colour, encode_rows

SCORE_TITLES = {"ari": "ARI", "nmi": "NMI", "f1": "F1", "feature_auc": "AUC"}
ROW_HEIGHT = 15


def sweep(
    table: pd.DataFrame,
    x: str,
    by: str = "sweep",
    score: str = "ari",
    across: int = 2,
    title: str | None = None,
) -> Figure:
    """Plot each method's mean score against column `x`, with a panel for each value of `by`.

    Bars span 1.96 standard errors. Clicking a method in the legend highlights it.
    """
    methods = table["method"].unique()
    colours = {name: PALETTE[index % len(PALETTE)] for index, name in enumerate(methods)}
    colours |= {"Auto": "#000000"} if "Auto" in colours else {}
    data = table.groupby([by, x, "method"], sort=False)[score].agg(["mean", "sem"]).reset_index()
    data.columns = pd.Index(["panel", "value", "method", "mean", "margin"])
    margin = 1.96 * data.pop("margin").fillna(0)
    data = data.assign(low=data["mean"] - margin, high=(data["mean"] + margin).clip(upper=1))
    data = data.assign(value=data["value"].astype(str), order=range(len(data)))
    selection = alt.selection_point(fields=["method"], bind="legend")
    axis = alt.Axis(labelAngle=-35 if data["value"].str.len().max() > 4 else 0)
    order = alt.EncodingSortField("order", op="min")
    base = alt.Chart().encode(
        x=alt.X("value:O", sort=order, title=title and escape_text(title), axis=axis),
        color=encode_colour("method", colours, "Method"),
        opacity=alt.when(selection).then(alt.value(0.9)).otherwise(alt.value(0.1)),
    )
    lines = base.mark_line(point=alt.OverlayMarkDef(size=16), strokeWidth=1.5).encode(
        y=alt.Y(
            "mean:Q",
            scale=alt.Scale(nice=False),
            axis=alt.Axis(tickCount=6),
            title=f"Mean {_format_score_title(score)}",
        ),
        tooltip=["method:N", "value:N", alt.Tooltip("mean:Q", format=".3f")],
    )
    bars = base.mark_rule().encode(y="low:Q", y2="high:Q")
    layers = alt.layer(bars, lines.add_params(selection)).properties(width=250, height=150)
    return _facet_panels(layers, data, across).resolve_scale(x="independent")


def scores(
    table: pd.DataFrame, score: str = "ari", by: str = "scenario", across: int = 2
) -> Figure:
    """Plot each method's mean score (dot), quartiles (bar), and 5th to 95th percentile (line)."""
    groups = table.dropna(subset=score).groupby([by, "method"], sort=False)[score]
    levels = {"low": 0.05, "lower": 0.25, "upper": 0.75, "high": 0.95}
    quantiles = {name: groups.quantile(level) for name, level in levels.items()}
    data = pd.DataFrame({"mean": groups.mean()} | quantiles)
    data = data.rename_axis(["panel", "method"]).reset_index()
    methods = data["method"].unique()
    base = alt.Chart().encode(y=encode_rows("method", methods))
    x = alt.X("low:Q", title=_format_score_title(score))
    layers = alt.layer(
        base.mark_rule(color=BLUES[3]).encode(x=x, x2="high:Q"),
        base.mark_bar(color=BLUES[2], height=8).encode(x="lower:Q", x2="upper:Q"),
        base.mark_circle(color=THEME_FOREGROUND, opacity=1, size=30).encode(
            x="mean:Q", tooltip=["method:N", alt.Tooltip("mean:Q", format=".3f")]
        ),
    )
    layers = layers.properties(width=230, height=ROW_HEIGHT * len(methods))
    return _facet_panels(layers, data, across)


def replicates(table: pd.DataFrame, score: str = "ari") -> Figure:
    """Plot every replicate's score as a dot, and each method's mean as a tick."""
    data = table.dropna(subset=score)[["scenario", "method", score]]
    data = data.set_axis(["panel", "method", "score"], axis=1)
    methods = data["method"].unique()
    base = alt.Chart().encode(y=encode_rows("method", methods, limit=200, grid=True))
    scale = alt.Scale(domain=[min([0, *data["score"]]), 1], nice=False)
    x: Any = {"title": _format_score_title(score), "scale": scale, "axis": {"values": [0, 0.5, 1]}}
    layers = alt.layer(
        base.mark_circle(color=GREY, size=22).encode(x=alt.X("score:Q", **x)),
        base.mark_tick(color=BLUES[3], thickness=3, size=13, opacity=1).encode(
            x=alt.X("mean(score):Q", **x)
        ),
    )
    layers = layers.properties(width=140, height=(ROW_HEIGHT + 2) * len(methods))
    return _facet_panels(layers, data, 3)


def times(seconds: pd.DataFrame, size: str) -> Figure:
    """Plot methods x sizes of CPU seconds, with a panel for each method on shared log axes."""
    data = seconds.stack().rename_axis(["panel", "size"]).reset_index(name="seconds")
    scale = alt.Scale(type="log", nice=False, padding=8)
    x_axis = alt.Axis(title=escape_text(size), values=seconds.columns.tolist(), labelOverlap=True)
    y_axis = alt.Axis(title="CPU seconds", values=[0.001, 0.01, 0.1, 1, 10, 100], format="~g")
    lines = alt.Chart(width=105, height=110).mark_line(color=BLUES[3], point=True)
    lines = lines.encode(
        x=alt.X("size:Q", scale=scale, axis=x_axis), y=alt.Y("seconds:Q", scale=scale, axis=y_axis)
    )
    return _facet_panels(lines, data, 5)


def chosen_k(table: pd.DataFrame, by: str = "scenario", across: int = 2) -> Figure:
    """Plot the percentage of replicates in which each method selected each k."""
    fits = table.dropna(subset="k").astype({"k": int})
    counts = fits.groupby([by, "method", "true_k", "k"], sort=False).size()
    percent = 100 * counts / counts.groupby(level=[0, 1]).transform("sum")
    data = percent.rename("percent").rename_axis(["panel", "method", "true", "k"]).reset_index()
    methods, ks = data["method"].unique(), list(range(data["k"].min(), data["k"].max() + 1))
    x = alt.X("k:O", title="Clusters found", scale={"domain": ks}, axis={"labelAngle": 0})
    base = alt.Chart().encode(x=x, y=encode_rows("method", methods))
    scale = alt.Scale(domain=[0, 100], range=list(BLUES), interpolate="rgb")
    is_dark = alt.when(alt.datum.percent > 55)
    text_colour = is_dark.then(alt.value("white")).otherwise(alt.value("black"))
    true_k = base.transform_filter(alt.datum.k == alt.datum["true"])
    layers = alt.layer(
        base.mark_rect().encode(color=alt.Color("percent:Q", scale=scale, legend=None)),
        true_k.mark_rect(fill=None, stroke=FOREGROUND),
        base.mark_text(fontSize=10).encode(
            text=alt.Text("percent:Q", format=".0f"), color=text_colour
        ),
    ).properties(width=min(30 * len(ks), 250), height=(ROW_HEIGHT + 3) * len(methods))
    title = build_title("Percentage of replicates", "The true number is outlined")
    return _facet_panels(layers, data, across).properties(title=title)


def plot_ranks(rankings: dict[str, pd.DataFrame]) -> Figure:
    """Plot mean ranks and their intervals, with a panel for each table from `rank_methods`."""
    data = pd.concat(rankings, names=["panel"]).reset_index()
    methods = data["method"].unique()
    base = alt.Chart().encode(y=encode_rows("method", methods, limit=170, grid=True))
    x = alt.X("lower:Q", title="Mean rank (1 is best)", scale={"domain": [1, len(methods)]})
    tooltip = ["method:N", alt.Tooltip("rank:Q", format=".1f"), alt.Tooltip("ari:Q", format=".2f")]
    layers = alt.layer(
        base.mark_rule(color=BLUES[2], strokeWidth=2).encode(x=x, x2="upper:Q"),
        base.mark_circle(color=BLUES[3], opacity=1, size=40).encode(x="rank:Q", tooltip=tooltip),
    )
    return _facet_panels(layers.properties(width=230, height=ROW_HEIGHT * len(methods)), data, 2)


def plot_cohort_scores(ari: pd.DataFrame) -> Figure:
    """Plot cohorts x methods of ARI as a labelled heatmap, with a row for each method."""
    data = ari.rename_axis(index="cohort", columns="method").stack().reset_index(name="ari")
    axis = alt.Axis(title=None, orient="top", labelAngle=-50, labelLimit=150)
    base = alt.Chart(embed_data(data)).encode(
        x=alt.X("cohort:N", scale={"domain": escape_texts(ari.index)}, axis=axis),
        y=encode_rows("method", ari.columns, limit=170),
    )
    scale = alt.Scale(domain=[0, 1], range=list(BLUES), interpolate="rgb", clamp=True)
    is_dark = alt.when(alt.datum.ari > 0.55)
    text_colour = is_dark.then(alt.value("white")).otherwise(alt.value("black"))
    return alt.layer(
        base.mark_rect().encode(color=alt.Color("ari:Q", scale=scale, legend=None)),
        base.mark_text(fontSize=9).encode(text=alt.Text("ari:Q", format=".2f"), color=text_colour),
    ).properties(width=30 * len(ari), height=ROW_HEIGHT * len(ari.columns))


def _facet_panels(chart: Any, data: pd.DataFrame, column_count: int) -> Any:
    header = alt.Header(title=None, labelFontWeight="bold", labelFontSize=11, labelPadding=4)
    facet = alt.Facet("panel:N", sort=escape_texts(data["panel"].unique()), header=header)
    return chart.facet(facet, data=embed_data(data), columns=column_count, spacing=14)


def _format_score_title(score: str) -> str:
    return SCORE_TITLES.get(score) or escape_text(score).replace("_", " ").replace("ari", "ARI")
