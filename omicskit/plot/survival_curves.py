"""Kaplan-Meier curves and the forest plot."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from omicskit import describe
from omicskit.describe import Survival
from omicskit.describe.result import SIGNIFICANCE_LEVEL, format_conjunction, format_p_value
from omicskit.describe.variables import ClinicalLike, Names
from omicskit.plot.inputs import resolve_result
from omicskit.plot.spec import (
    Figure,
    Spec,
    build_layer,
    convert_to_altair,
    embed_data,
    encode_field,
    escape_text,
)
from omicskit.plot.style import (
    DASHED,
    FOREGROUND,
    INDEPENDENT_COLOURS,
    NO_FRAME,
    ROW_HEIGHT,
    WIDTH,
    build_title,
    encode_colour,
    encode_rows,
    encode_subtype_colour,
    format_subtype_name,
)
from omicskit.results import LabelsLike

_MAX_STEPS = 300  # a longer curve keeps only its last step in each of this many intervals


def survival(
    result: Survival | LabelsLike,
    clinical: ClinicalLike | None = None,
    time: Names = None,
    event: Hashable | None = None,
    *,
    bands: bool = True,
    **options: Any,
) -> Figure:
    """Draw Kaplan-Meier curves, with censoring marks and the numbers at risk.

    Parameters
    ----------
    result : Survival, or labels
        The result of `ok.describe.survival`, or labels to pass to it.
    clinical : Cohort or DataFrame, optional
        The clinical data, if `result` holds labels.
    time : str or (str, str), optional
        As in `ok.describe.survival`.
    event : str, optional
        As in `ok.describe.survival`.
    bands : bool, default True
        Draw 95% confidence bands.
    **options : dict
        Other arguments of `ok.describe.survival`.

    Returns
    -------
    altair.VConcatChart
        The curves above the table of numbers at risk.

    Examples
    --------
    >>> import omicskit as ok
    >>> table = pd.DataFrame({"os_months": range(1, 21), "os_status": [1, 1, 0, 1] * 5})
    >>> chart = ok.plot.survival(pd.Series([1, 2] * 10), table, horizon=12)
    """
    result = resolve_result(
        Survival, describe.survival, result, clinical, time=time, event=event, **options
    )
    names = list(result.groups.index)
    max_time = float(result.patients["time"].max()) or 1.0
    ticks = _compute_time_ticks(max_time, result.unit)
    unit = result.unit or f"units of {result.columns[0]}"
    scale = {"domain": [0, max_time], "nice": False}
    x = encode_field(
        "time:Q", scale=scale, axis={"title": escape_text(f"Time ({unit})"), "values": ticks}
    )
    y: Spec = {"title": "Survival probability (%)", "scale": {"domain": [0, 100]}}
    common = {"x": x, "color": encode_subtype_colour(result.subtypes)}
    height = encode_field("survival:Q", **y)

    corners, censored = compute_curve_points(result.curves)
    steps = embed_data(corners if bands else corners.drop(columns=["lower", "upper"]))
    line = {"interpolate": "step-after", "strokeWidth": 1.8}
    tick = {"orient": "vertical", "size": 7, "thickness": 1}
    layers = [
        build_layer(steps, "line", line, y=height, tooltip=["subtype:N"], **common),
        build_layer(censored, "tick", tick, y=height, **common),
    ]
    if bands:
        area = {"interpolate": "step-after", "opacity": min(0.15, 0.45 / len(names))}
        lower = encode_field("lower:Q", **y)
        layers.insert(0, build_layer(steps, "area", area, y=lower, y2="upper", **common))
    title = build_title("Survival by subtype", _format_log_rank_test(result))
    curves = {"layer": layers, "width": WIDTH - 30, "height": 270, "title": title}

    times = result.patients.groupby("subtype", observed=True, sort=False)["time"]
    at_risk = [
        (format_subtype_name(name), tick_time, int((group >= tick_time).sum()))
        for name, group in times
        for tick_time in ticks
    ]
    risk_table = build_layer(
        pd.DataFrame(at_risk, columns=["subtype", "time", "patients"]),
        "text",
        x=encode_field("time:Q", scale=scale, axis=None),
        # The padding clears the first column, which is centred on time 0.
        y=encode_rows("subtype", map(format_subtype_name, names), limit=100, labelPadding=18),
        text="patients:Q",
    )
    risk_table |= {"width": WIDTH - 30, "height": ROW_HEIGHT * len(names), "view": NO_FRAME}
    risk_table["title"] = build_title("Number at risk")
    return convert_to_altair({"vconcat": [curves, risk_table], "spacing": 8})


def _format_log_rank_test(result: Survival) -> str:
    if result.circular:
        return "Not tested: survival guided the clustering"
    text = f"Permutation log-rank {result.format_p_value()}"
    if len(result.table) == 1:
        return text
    corrected = result.format_p_value(corrected=True)
    return f"{text}; {corrected} corrected for {len(result.table)} labellings"


def _compute_time_ticks(max_time: float, unit: str | None) -> list[float]:
    """Return at most eight round times; months advance by whole years."""
    period = 12 if unit == "months" and max_time >= 36 else 1
    min_step = max_time / period / 7
    magnitude = 10 ** np.floor(np.log10(min_step))
    step = next(size * magnitude for size in (1, 2, 5, 10) if size * magnitude >= min_step)
    step = period * max(step, 1) if period > 1 else step
    return np.arange(0, max_time * (1 + 1e-9), step).round(10).tolist()


def compute_curve_points(curves: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the corners of each curve, in percent from time 0, and the censoring marks."""
    heights, max_time = ["survival", "lower", "upper"], curves["time"].max() or 1
    curves = curves.assign(interval=(curves["time"] / max_time * _MAX_STEPS).round())
    curves[heights] = (100 * curves[heights]).round(2)
    marks = curves[curves["censored"] > 0].drop_duplicates(["subtype", "interval"])
    corners = curves[(curves["events"] > 0) | ~curves.duplicated("subtype", keep="last")]
    if len(corners) > 2 * _MAX_STEPS:
        corners = corners.drop_duplicates(["subtype", "interval"], keep="last")
    starts = curves.drop_duplicates("subtype").assign(time=0.0, **dict.fromkeys(heights, 100.0))
    steps = pd.concat([starts, corners])
    return steps[["subtype", "time", *heights]], marks[["subtype", "time", "survival"]]


def forest(
    result: Survival | LabelsLike,
    clinical: ClinicalLike | None = None,
    time: Names = None,
    event: Hashable | None = None,
    **options: Any,
) -> Figure:
    """Draw the hazard ratios of the unadjusted and adjusted Cox models, with 95% CIs.

    Parameters
    ----------
    result : Survival, or labels
        The result of `ok.describe.survival`, or labels to pass to it.
    clinical : Cohort or DataFrame, optional
        The clinical data, if `result` holds labels.
    time : str or (str, str), optional
        As in `ok.describe.survival`.
    event : str, optional
        As in `ok.describe.survival`.
    **options : dict
        Other arguments of `ok.describe.survival`, such as `covariates`.

    Returns
    -------
    altair.VConcatChart
        A panel for each model, with its overall test of subtype and its C-index.

    Examples
    --------
    >>> import omicskit as ok
    >>> table = pd.DataFrame({"os_months": range(1, 21), "os_status": [1, 1, 0, 1] * 5})
    >>> len(ok.plot.forest(pd.Series([1, 2] * 10), table).vconcat)
    1
    """
    result = resolve_result(
        Survival, describe.survival, result, clinical, time=time, event=event, **options
    )
    tables = {"Unadjusted Cox model": result.unadjusted}
    if result.covariates:
        covariates = format_conjunction(result.covariates)
        tables[f"Cox model adjusted for {covariates}"] = result.hazard_ratios
    ratios = pd.concat(tables.values())[["hazard_ratio", "lower", "upper"]].to_numpy(float)
    low = max(np.nanmin(ratios, initial=0.5) / 1.1, 0.01)
    high = min(np.nanmax(ratios, initial=2) * 1.1, 100)
    panels = []
    for (name, table), (_, test) in zip(tables.items(), result.cox_tests.iterrows(), strict=True):
        lines = []
        if not np.isnan(test["p_value"]):
            p_value = format_p_value(test["p_value"])
            lines.append(
                f"Likelihood-ratio test of subtype {p_value}; C-index {test['c_index']:.2f}"
            )
        if test["remark"]:
            lines.append(test["remark"].capitalize())
        if (table["p_proportional"] < SIGNIFICANCE_LEVEL).any() and not result.circular:
            lines.append("† Non-proportional hazards (Schoenfeld residuals, p < 0.05)")
        title = build_title(name) | {"subtitle": lines or ""}
        panels.append(_build_forest_panel(result, table, low, high) | {"title": title})
    return convert_to_altair({"vconcat": panels, "resolve": INDEPENDENT_COLOURS})


def _build_forest_panel(result: Survival, table: pd.DataFrame, low: float, high: float) -> Spec:
    def format_estimate(row: pd.Series) -> str:
        if np.isnan(row["p_value"]):
            return row["remark"] or "not estimated"
        interval = "{hazard_ratio:.3g} ({lower:.3g} to {upper:.3g})".format(**row)
        flag = " †" if row["p_proportional"] < SIGNIFICANCE_LEVEL else ""
        return f"{interval}, {format_p_value(row['p_value'])}{flag}"

    rows = table[["hazard_ratio", "lower", "upper"]].clip(low, high)
    rows["label"] = table.apply(format_estimate, axis=1)
    reference = pd.DataFrame({"hazard_ratio": [1.0], "label": ["reference"]}, [result.reference])
    rows = pd.concat([reference, rows])
    subtype_colours = result.subtypes.colours
    colours = {
        format_subtype_name(term): subtype_colours.get(term, FOREGROUND) for term in rows.index
    }
    data, y = embed_data(rows.assign(term=list(colours))), encode_rows("term", colours, limit=170)
    ticks = [v for v in (0.01, 0.03, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 100) if low <= v <= high]
    horizontal: Spec = {
        "scale": {"type": "log", "domain": [low, high], "nice": False},
        "axis": {"title": "Hazard ratio (95% CI)", "values": ticks, "format": "~g", "grid": False},
    }
    lower, ratio = (encode_field(f"{name}:Q", **horizontal) for name in ("lower", "hazard_ratio"))
    colour = encode_colour("term", colours, "", legend=False)
    layers = [
        build_layer(reference[["hazard_ratio"]], "rule", DASHED, x=ratio),
        build_layer(data, "rule", {"strokeWidth": 2}, x=lower, x2="upper", y=y, color=colour),
        build_layer(data, "square", {"size": 60, "opacity": 1}, x=ratio, y=y, color=colour),
        build_layer(
            data, "text", {"align": "left", "dx": 8}, x={"value": "width"}, y=y, text="label:N"
        ),
    ]
    return {"layer": layers, "width": 280, "height": 18 * len(rows)}
