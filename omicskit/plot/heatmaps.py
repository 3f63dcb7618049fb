"""Heatmaps of each view's marker features."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from omicskit.data.cohort import Cohort, CohortLike, as_cohort
from omicskit.data.validation import iterate_blocks
from omicskit.describe.features import (
    ViewNames,
    get_measurements,
    get_source_kind,
    resolve_view_names,
)
from omicskit.describe.result import as_name_list, format_view_name
from omicskit.describe.statistics import compute_hedges_g
from omicskit.describe.subtypes import Subtypes
from omicskit.describe.variables import Names
from omicskit.errors import InputError, check_range, format_name_list
from omicskit.numerics.labels import encode_one_hot
from omicskit.numerics.lowrank import principal_components
from omicskit.plot.spec import Figure
from omicskit.plot.tracks import ABSENT_COLOUR, PRESENT_COLOUR, TrackFigure
from omicskit.results import LabelsLike

MAX_FEATURES = 2000


def heatmap(
    labels: LabelsLike,
    cohort: CohortLike,
    *,
    views: ViewNames = None,
    n_features: int = 20,
    features: Mapping[str, Sequence[str]] | None = None,
    clinical: Names = (),
) -> Figure:
    """Draw a heatmap of each view, as z-scores in one sample order.

    Parameters
    ----------
    labels : Series, fitted method, Subtypes or result
        The subtypes.
    cohort : Cohort, DataFrame or dict of DataFrame
        The data.
    views : str or list of str, optional
        The views to draw. By default those of `features`, or else all.
    n_features : int, default 20
        The number of features of each view: the most up-regulated of each subtype in turn, or
        the most variable if there is one subtype.
    features : dict of {str: list of str}, optional
        The features to draw, by view.
    clinical : str or list of str, default ()
        Clinical columns to draw as tracks above the heatmaps.

    Returns
    -------
    altair.HConcatChart
        The panels and their legends.

    Examples
    --------
    >>> import omicskit as ok
    >>> cohort = ok.simulate.demo(60)
    >>> chart = ok.plot.heatmap(ok.NEMO(3).fit(cohort), cohort, views="mrna", clinical="stage")
    """
    cohort = as_cohort(cohort)
    views = resolve_view_names(cohort, list(features) if features and views is None else views)
    options = views, n_features, features or {}, as_name_list(clinical)
    return build_heatmap_tracks(Subtypes(labels), cohort, *options).build_chart()


def build_heatmap_tracks(
    subtypes: Subtypes,
    cohort: Cohort,
    views: list[str],
    feature_count: int,
    features: Mapping[str, Any],
    clinical: list[Any],
) -> TrackFigure:
    """Build the panels of `heatmap`."""
    check_range("n_features", feature_count, 1, MAX_FEATURES)
    labels = subtypes.among(cohort.samples, "the cohort")
    tables = {}
    for view in views:
        table = get_measurements(cohort, view)[0]
        table = table[table.index.isin(labels.index)]
        if table.empty:
            continue
        if view in features:
            selected = pd.Index(as_name_list(features[view])).unique()
            check_range(f"The number of features of {view!r}", len(selected), 1, MAX_FEATURES)
            if len(absent := selected.difference(table.columns)):
                raise InputError(f"View {view!r} has no feature {format_name_list(absent)}.")
        else:
            selected = select_marker_features(table, subtypes, feature_count)
        tables[view] = table[selected].reindex(labels.index).astype(float)
    if not tables:
        raise InputError("No labelled sample has any of these views.")
    scores = {view: compute_z_scores(table) for view, table in tables.items()}
    figure = TrackFigure(sort_samples(labels, subtypes, list(scores.values())), subtypes)
    figure.add_clinical_tracks(cohort.clinical, clinical)
    for view, table in tables.items():
        if get_source_kind(cohort, view) == "binary":
            colours = {"absent": ABSENT_COLOUR, "present": PRESENT_COLOUR}
            figure.add_calls(table, list(table.columns), view, view, colours)
        else:
            figure.add_z_scores(scores[view], format_view_name(view))
    return figure


def compute_z_scores(table: pd.DataFrame) -> pd.DataFrame:
    """Standardise each column; a constant column becomes 0."""
    return (table - table.mean()) / table.std().replace(0, 1)


def sort_samples(labels: pd.Series, subtypes: Subtypes, scores: list[pd.DataFrame]) -> pd.Series:
    """Sort `labels` by subtype, and then by the first principal component of `scores`."""
    component = principal_components(np.nan_to_num(np.hstack(scores)), 1)[:, 0]
    return labels.iloc[np.lexsort((component, subtypes.codes(labels)))]


def select_marker_features(table: pd.DataFrame, subtypes: Subtypes, count: int) -> pd.Index:
    """Select the largest effects from each subtype in turn, and group them by subtype."""
    groups = np.unique(subtypes.codes(subtypes.labels.loc[table.index]), return_inverse=True)[1]
    if groups.max() == 0:
        return table.var().nlargest(count).index
    membership, values = encode_one_hot(groups).T, table.to_numpy()
    blocks = iterate_blocks(table.shape[1], len(table))
    effects = np.hstack([compute_hedges_g(values[:, block], membership)[1] for block in blocks])
    effects = np.nan_to_num(effects, nan=-np.inf)
    best = pd.DataFrame({"group": effects.argmax(axis=0), "effect": effects.max(axis=0)})
    best = best.set_axis(table.columns).sort_index(key=lambda names: names.astype(str))
    best["rank"] = best.groupby("group")["effect"].rank(ascending=False, method="first")
    best.loc[best["effect"] == -np.inf, "rank"] = np.inf
    best = best.sort_values(["rank", "effect"], ascending=[True, False]).head(count)
    return best.sort_values(["group", "rank"]).index
