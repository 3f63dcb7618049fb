"""Explorers of the concatenated methods: factors and loadings, and JIVE's decomposition."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from omicskit.concatenated.jive import JIVE
from omicskit.concatenated.mocluster import MoCluster
from omicskit.data.cohort import CohortLike
from omicskit.data.prepare import prepare
from omicskit.errors import format_count
from omicskit.plot.style import DIVERGING, LIGHT_GREY, assign_category_colours
from omicskit.widgets import panel_data, panels
from omicskit.widgets.canvas import Frame, Panel, Update
from omicskit.widgets.controls import build_cluster_control, build_control
from omicskit.widgets.explorer import Explorer, State

_COLOUR_BY_PART = {"joint": "#2171b5", "individual": "#e76300", "residual": LIGHT_GREY}
_MAX_HEATMAP_FEATURES = 100


def factors(cohort: CohortLike, n_clusters: int = 4, *, random_state: int = 0) -> Explorer:
    """Explore moCluster's factor scores and loadings as the sparsity changes.

    Parameters
    ----------
    cohort : Cohort or dict of DataFrame
        The data, which are prepared if they have not been.
    n_clusters : int, default=4
        The initial number of clusters.
    random_state : int, default=0
        The seed of the fit.

    Returns
    -------
    Explorer
        The widget; its `model` is the displayed `MoCluster`.

    Examples
    --------
    >>> import omicskit as ok
    >>> ok.widgets.factors(ok.simulate.clusters(), 3).model.n_clusters_
    3
    """
    return FactorExplorer(cohort, n_clusters, random_state)


def joint_and_individual(
    cohort: CohortLike, n_clusters: int = 4, *, random_state: int = 0
) -> Explorer:
    """Explore JIVE's decomposition of a view into joint, individual and residual parts.

    Parameters
    ----------
    cohort : Cohort or dict of DataFrame
        The data. At least two views must be continuous once prepared; the others are not used.
    n_clusters : int, default=4
        The initial number of clusters.
    random_state : int, default=0
        The seed of the fit.

    Returns
    -------
    Explorer
        The widget; its `model` is the displayed `JIVE`.

    Examples
    --------
    >>> import omicskit as ok
    >>> ok.widgets.joint_and_individual(ok.simulate.clusters(), 3).model.joint_rank
    2
    """
    return JIVEExplorer(cohort, n_clusters, random_state)


class FactorExplorer(Explorer):
    """The explorer that `factors` returns."""

    static_control, static_values = "keep", (0.01, 0.05, 0.2, 1.0)

    def __init__(self, cohort: CohortLike, n_clusters: int, random_state: int) -> None:
        self.cohort, self.random_state = prepare(cohort), random_state
        controls = {
            "keep": build_control(
                "Fraction of features kept",
                (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0),
                1.0,
                "The fraction of each view's features with a non-zero loading on a factor.",
            ),
            "n_components": build_control(
                "Number of factors", (None, *range(1, 9)), None, "The factors that are clustered."
            ),
            "factor": build_control("Factor shown", range(1, 9), 1, "It does not change the fit."),
            "n_clusters": build_cluster_control(n_clusters, len(self.cohort.samples)),
        }
        rows = [
            [
                Panel("map", "Scores: a point for each sample", panels.build_scatter(205, 205)),
                Panel(
                    "loadings", "Loadings: a stem for each feature", panels.build_stems(270, 165)
                ),
            ],
            [
                Panel("shares", "Contributions of the views", panels.build_stacked_bars(210, 110)),
                Panel("top", "The largest loadings", panels.build_bars("Loading", 190, 125)),
            ],
        ]
        super().__init__(controls, rows)

    def updates(self, state: State) -> Iterator[Update]:
        settings = {name: state[name] for name in ("n_clusters", "n_components", "keep")}
        fit = self.fitted(MoCluster(random_state=self.random_state, **settings))
        model, factor_count = fit.model, fit.model.embedding_.shape[1]
        factor = min(state["factor"], factor_count)
        y_name = f"factor {factor % factor_count + 1}" if factor_count > 1 else "its rank"
        loadings = _build_loading_table(model.loadings_, factor - 1)
        nonzero = loadings[loadings["y"] != 0]
        top = nonzero.loc[nonzero["y"].abs().nlargest(10).index]
        view_colours = assign_category_colours(list(model.loadings_))
        frames = {
            "map": Frame(
                _build_score_table(model.embedding_, fit.result.labels, factor - 1),
                f"Factor {factor} (x) and {y_name} (y). The clustering uses "
                f"{format_count(factor_count, 'factor')}.",
            ),
            "loadings": Frame(
                nonzero.rename(columns={"view": "series"}),
                f"Factor {factor} uses {len(nonzero):,} of the {len(loadings):,} features.",
            ),
            "shares": Frame(
                _build_fraction_table(model.view_shares_.T, view_colours),
                "The fraction of each factor that comes from each view.",
            ),
            "top": Frame(
                panel_data.build_feature_bars(top, top["y"], top["colour"]),
                f"The features with the largest absolute loadings on factor {factor}.",
            ),
        }
        yield fit.build_update(frames, factor=factor_count)


class JIVEExplorer(Explorer):
    """The explorer that `joint_and_individual` returns."""

    static_control, static_values = "joint_rank", range(1, 5)

    def __init__(self, cohort: CohortLike, n_clusters: int, random_state: int) -> None:
        self.cohort, self.random_state = prepare(cohort), random_state
        continuous = [view for view, kind in self.cohort.kinds.items() if kind == "continuous"]
        # With too few continuous views, JIVE's own error is displayed.
        self.views = continuous if len(continuous) > 1 else list(self.cohort.views)
        cluster_control = build_cluster_control(n_clusters, len(self.cohort.samples))
        controls = {
            "joint_rank": build_control(
                "Joint rank", range(1, 7), max(n_clusters - 1, 1), "Factors that all views share."
            ),
            "individual_ranks": build_control(
                "Individual rank", range(7), 2, "Factors specific to each view."
            ),
            "view": build_control(
                "View shown", self.views, self.views[0], "It does not change the fit."
            ),
            "n_clusters": cluster_control,
        }
        titles = {"data": "The view", "joint": "= joint", "individual": "+ individual"}
        titles["residual"] = "+ residual"
        heatmap, scatter = panels.build_heatmap(138), panels.build_scatter(150, 150, legend=False)
        rows = [
            [Panel(name, title, heatmap) for name, title in titles.items()],
            [
                Panel("shares", "Fractions of variance", panels.build_stacked_bars(190, 110)),
                Panel("joint_map", "Joint scores", scatter),
                Panel("own_map", "Individual scores", scatter),
            ],
        ]
        super().__init__(controls, rows)

    def updates(self, state: State) -> Iterator[Update]:
        settings = {name: state[name] for name in ("n_clusters", "joint_rank", "individual_ranks")}
        fit = self.fitted(JIVE(random_state=self.random_state, **settings), self.views)
        model, labels, view = fit.model, fit.result.labels, state["view"]
        captions = model.variance_shares_.loc[view].map("{:.0%} of its variance.".format).to_dict()
        captions["data"] = "Features x samples; red is high."
        heatmaps = _build_jive_heatmaps(model, view)
        frames = {name: Frame(heatmap, captions[name]) for name, heatmap in heatmaps.items()}
        frames["shares"] = Frame(
            _build_fraction_table(model.variance_shares_, _COLOUR_BY_PART),
            "The joint part of a view is what it shares with all the others.",
        )
        frames["joint_map"] = Frame(
            _build_score_table(model.embedding_, labels), "The clustering uses these."
        )
        frames["own_map"] = Frame(caption=f"{view} has no individual factor.")
        if state["individual_ranks"]:
            frames["own_map"] = Frame(
                _build_score_table(model.individual_scores_[view], labels),
                f"Specific to {view}, and not clustered.",
            )
        yield fit.build_update(frames)


def _build_score_table(scores: pd.DataFrame, labels: pd.Series, index: int = 0) -> pd.DataFrame:
    """Plot the factor at `index` against the next one, or against its rank if it is alone."""
    x, factor_count = scores.iloc[:, index], scores.shape[1]
    y = scores.iloc[:, (index + 1) % factor_count] if factor_count > 1 else x.rank()
    return panel_data.colour_points(pd.DataFrame({"x": x, "y": y}), labels)


def _build_loading_table(loadings: dict[str, pd.DataFrame], index: int) -> pd.DataFrame:
    """Return each feature's loading `y` on the factor at `index`, and its position `x`."""
    parts = [
        pd.DataFrame({"view": view, "feature": list(table.index), "y": table.to_numpy()[:, index]})
        for view, table in loadings.items()
    ]
    table = pd.concat(parts, ignore_index=True)
    colours = table["view"].map(assign_category_colours(list(loadings)))
    return table.assign(x=(table.index + 0.5) / len(table), colour=colours)


def _build_fraction_table(fractions: pd.DataFrame, colours: dict[Any, str]) -> pd.DataFrame:
    """Return a stacked bar for each row of `fractions`, divided among its columns."""
    table = fractions.rename_axis(index="label", columns="series").stack().reset_index(name="value")
    return table.assign(colour=table["series"].map(colours))


def _build_jive_heatmaps(model: Any, view_name: str) -> dict[str, pd.DataFrame]:
    """Encode a view's most variable features, and their joint, individual and residual parts."""
    views = model.views_
    labels = model.labels_[views.samples].sort_values(kind="stable")
    values = views[views.names.index(view_name)].coordinates(standardise=False)
    values = values[views.samples.get_indexer(labels.index)]
    values = values[:, np.argsort(-values.var(axis=0))[:_MAX_HEATMAP_FEATURES]]

    def project_view(scores: pd.DataFrame) -> np.ndarray:
        basis = scores.loc[labels.index].to_numpy()
        return basis @ np.linalg.lstsq(basis, values)[0]

    # The joint and individual scores are orthogonal, so each part is a projection of the view.
    parts = {"data": values, "joint": project_view(model.embedding_)}
    parts["individual"] = project_view(model.individual_scores_[view_name])
    parts["residual"] = values - parts["joint"] - parts["individual"]
    means = pd.DataFrame(values).groupby(labels.to_numpy()).mean().to_numpy()
    order = np.lexsort((-means.max(axis=0), means.argmax(axis=0)))
    limit = float(np.quantile(np.abs(values), 0.95)) or 1.0
    return {
        name: panel_data.build_heatmap_table(part.T[order], labels, -limit, limit, DIVERGING)
        for name, part in parts.items()
    }
