"""Charts of a factor model: variance explained, factor scores and loadings."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from omicskit.concatenated._estimators import FactorMethod
from omicskit.describe.subtypes import Subtypes
from omicskit.errors import InputError, check_choice, check_range
from omicskit.numerics.seeding import derive_seed
from omicskit.plot.spec import Figure, Spec, build_layer, convert_to_altair, encode_field
from omicskit.plot.style import (
    BLUES,
    DIVERGING,
    ROW_HEIGHT,
    build_grid,
    build_message,
    build_title,
    encode_columns,
    encode_rows,
    encode_subtype_colour,
)
from omicskit.results import LabelsLike

_DEFAULT_FACTOR_COUNT = 6
_MAX_POINTS = 1000  # per panel
_CELL_WIDTH, _CELL_HEIGHT = 70, 20
_PANEL_WIDTH = 150


def variance_explained(model: FactorMethod) -> Figure:
    """Draw the fraction of each view's variance that each factor explains.

    Parameters
    ----------
    model : fitted factor method
        A method with `transform`, such as `MOFA`.

    Returns
    -------
    Chart
        A heatmap of factors by views, labelled with percentages.

    Examples
    --------
    >>> import omicskit as ok
    >>> chart = ok.plot.variance_explained(ok.MOFA(3).fit(ok.simulate.clusters()))
    """
    table = _check_factor_model(model).compute_variance_explained()
    rows = table.rename_axis(index="factor", columns="view").stack().rename("value").reset_index()
    maximum, width = max(rows["value"].max(), 0.01), _CELL_WIDTH * table.shape[1]
    rows["ink"] = np.where(rows["value"] > 0.6 * maximum, "white", "#333333")
    x, y = encode_columns("view", table.columns, None, width), encode_rows("factor", table.index)
    percentage = encode_field("value:Q", format=".1%")
    domain = np.linspace(0, maximum, len(BLUES)).tolist()
    scale = {"domain": domain, "range": list(BLUES), "interpolate": "rgb"}
    cells = build_layer(
        rows,
        "rect",
        x=x,
        y=y,
        color=encode_field("value:Q", scale=scale, legend=None),
        tooltip=["factor:N", "view:N", percentage],
    )
    ink = encode_field("ink:N", scale=None)
    text = build_layer(rows, "text", x=x, y=y, text=percentage, color=ink)
    return convert_to_altair(
        {
            "layer": [cells, text],
            "resolve": {"scale": {"color": "independent"}},
            "width": width,
            "height": _CELL_HEIGHT * len(table),
            "title": build_title("Variance explained", type(model).__name__),
        }
    )


def factors(
    model: FactorMethod, labels: LabelsLike | None = None, *, factors: Sequence[int] | None = None
) -> Figure:
    """Draw the samples' scores on each factor, by subtype.

    Parameters
    ----------
    model : fitted factor method
        A method with `transform`, such as `MOFA`.
    labels : Series, fitted method, Subtypes or result, optional
        The groups to compare, such as a clinical column. By default the model's clusters.
    factors : list of int, optional
        The factors to draw, numbered from 1. By default the first six that are not constant.

    Returns
    -------
    Chart
        A panel for each factor, with a jittered row of points for each subtype.

    Examples
    --------
    >>> import omicskit as ok
    >>> chart = ok.plot.factors(ok.MOFA(3).fit(ok.simulate.clusters()), factors=[1, 2])
    """
    scores = _check_factor_model(model).embedding_
    if factors is None:
        factors = (np.flatnonzero(scores.std() > 0) + 1)[:_DEFAULT_FACTOR_COUNT].tolist()
    if not len(factors):
        return convert_to_altair(build_message("There is no factor to draw."))
    subtypes = Subtypes(model if labels is None else labels)
    groups = subtypes.among(scores.index, "the model").astype(object)
    jitter = np.random.default_rng(derive_seed(0, "jitter")).random(len(groups))
    panels = []
    for number in factors:
        column = _select_factor(scores, number)[groups.index]
        # Sorting removes the sample order, and lets a large cohort be thinned by quantile.
        rows = pd.DataFrame({"score": column, "subtype": groups}).sort_values("score")
        rows = rows.assign(jitter=jitter).iloc[:: -(-len(rows) // _MAX_POINTS)]
        points = build_layer(
            rows,
            "circle",
            {"size": 14, "opacity": 0.7},
            x=encode_field("score:Q", title="Score", axis={"grid": False, "tickCount": 4}),
            y=encode_rows("subtype", subtypes.order, limit=70),
            yOffset=encode_field("jitter:Q", scale={"domain": [0, 1]}),
            color=encode_subtype_colour(subtypes),
        )
        size = {"width": _PANEL_WIDTH, "height": 28 * len(subtypes.order)}
        panels.append(points | size | {"title": build_title(f"Factor {number}")})
    return convert_to_altair(build_grid(panels))


def loadings(
    model: FactorMethod, factor: int = 1, *, view: str | None = None, n_features: int = 10
) -> Figure:
    """Draw the features with the largest absolute loadings on one factor.

    Parameters
    ----------
    model : fitted factor method
        A method with `transform`, such as `MOFA`.
    factor : int, default 1
        The factor, numbered from 1.
    view : str, optional
        The view to draw. By default all views.
    n_features : int, default 10
        The maximum number of features of each view.

    Returns
    -------
    Chart
        A bar chart for each view. Each has its own axis, because the views' units differ.

    Examples
    --------
    >>> import omicskit as ok
    >>> chart = ok.plot.loadings(ok.MOFA(3).fit(ok.simulate.clusters()), factor=2)
    """
    tables = _check_factor_model(model).loadings_
    check_range("n_features", n_features, 1)
    if view is not None:
        check_choice("view", view, list(tables))
    names = [view] if view is not None else list(model.views_.cohort.views)
    panels = [
        _build_loading_bars(name, _select_factor(tables[name], factor), n_features)
        for name in names
    ]
    title = build_title(f"Largest loadings on factor {factor}")
    return convert_to_altair(build_grid(panels, min(len(panels), 2)) | {"title": title})


def _build_loading_bars(view: str, values: pd.Series, count: int) -> Spec:
    largest = values.iloc[np.argsort(-values.abs().to_numpy(), kind="stable")[:count]]
    largest = largest[largest != 0].sort_values(ascending=False)
    if largest.empty:
        message = build_message("All loadings are zero.")
        return message | {"width": _PANEL_WIDTH, "title": build_title(view)}
    # A categorical view has a row for each (feature, level) pair.
    names = [" = ".join(map(str, x)) if isinstance(x, tuple) else str(x) for x in largest.index]
    colours = np.where(largest > 0, DIVERGING[-1], DIVERGING[0])
    bars = build_layer(
        pd.DataFrame({"feature": names, "loading": largest.to_numpy(), "colour": colours}),
        "bar",
        x=encode_field("loading:Q", title="Loading", axis={"tickCount": 4, "format": ".2~g"}),
        y=encode_rows("feature", names),
        color=encode_field("colour:N", scale=None),
        tooltip=["feature:N", "loading:Q"],
    )
    size = {"width": _PANEL_WIDTH, "height": ROW_HEIGHT * len(names)}
    return bars | size | {"title": build_title(view)}


def _select_factor(table: pd.DataFrame, number: int) -> pd.Series:
    check_choice("factor", number, range(1, table.shape[1] + 1))
    return table.iloc[:, int(number) - 1]


def _check_factor_model(model: object) -> FactorMethod:
    if not isinstance(model, FactorMethod):
        raise InputError(
            f"This chart needs a factor method such as MOFA, not a {type(model).__name__}."
        )
    model.to_clustering_result()  # raises InputError if the model is not fitted
    return model
