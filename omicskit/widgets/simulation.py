"""The explorer that compares two methods on a simulated cohort of adjustable difficulty."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd
from sklearn.base import clone

from omicskit import plot, registry, simulate, validate
from omicskit.base import Method
from omicskit.plot.similarities import compute_similarity_matrix
from omicskit.plot.style import GREY
from omicskit.results import as_clustering_result
from omicskit.validate._refitting import as_model
from omicskit.widgets import panel_data, panels
from omicskit.widgets.canvas import Frame, Panel, Update
from omicskit.widgets.controls import build_control
from omicskit.widgets.explorer import Explorer, State, format_error
from omicskit.widgets.fits import format_constructor

_CLUSTER_COUNT = 3
_MARKER_COUNT = 10  # of each cluster, in each view
_SIDES = ("left", "right")


def simulator(
    left: str | type[Method] | Method = "snf",
    right: str | type[Method] | Method = "mocluster",
    *,
    random_state: int = 0,
) -> Explorer:
    """Compare two methods while varying the effect size, noise, sample size and imbalance.

    Parameters
    ----------
    left : str, class or estimator, default="snf"
        The first method.
    right : str, class or estimator, default="mocluster"
        The second method.
    random_state : int, default=0
        The initial seed of the simulation.

    Returns
    -------
    Explorer
        The widget; its `model` is a dict of the fitted methods, by side.

    Examples
    --------
    >>> import omicskit as ok
    >>> ok.widgets.simulator("snf", "nemo").model
    {'left': SNF(n_clusters=3), 'right': NEMO(n_clusters=3)}
    """
    return SimulationExplorer(as_model(left), as_model(right), random_state)


class SimulationExplorer(Explorer):
    """The explorer that `simulator` returns."""

    static_control, static_values = "shift", (0.4, 0.6, 0.8, 1.0, 1.2)

    def __init__(self, left: Method, right: Method, random_state: int) -> None:
        self._initial_models = {"left": left, "right": right}
        names = [name for name in registry.MODULE_BY_METHOD if name != "PARADIGM"]
        shifts = [round(0.2 * step, 1) for step in range(11)]
        arguments_by_control: dict[str, tuple[str, Sequence[Any], Any, str]] = {
            "left": ("Left method", names, type(left).__name__, "It is given the true k."),
            "right": ("Right method", names, type(right).__name__, "It is given the true k."),
            "shift": ("Effect size", shifts, 0.8, "The shift of a marker, in standard deviations."),
            "noise": (
                "Noise features in each view",
                (0, 70, 170, 470, 970, 1970),
                170,
                "Features that are unrelated to the subtypes.",
            ),
            "size": ("Samples", (30, 60, 100, 150, 300, 600), 150, "The size of the cohort."),
            "balance": ("Largest / smallest subtype", (1, 2, 4, 8, 16), 1, "The ratio of sizes."),
            "seed": ("Seed", range(10), random_state, "Each seed simulates another cohort."),
        }
        controls = {name: build_control(*items) for name, items in arguments_by_control.items()}
        scatter = panels.build_scatter(185, 185, legend=False)
        heatmap = panels.build_heatmap(185, 160)
        scores = panels.build_bars("ARI with the true subtypes", 115, 70, domain=[0, 1])
        rows = [
            [Panel("truth", "True subtypes", scatter)]
            + [Panel(side, f"{side.capitalize()} method", scatter) for side in _SIDES],
            [Panel("scores", "Accuracy", scores)]
            + [Panel(f"{side}_similarity", "Similarity", heatmap) for side in _SIDES],
        ]
        super().__init__(controls, rows)

    def updates(self, state: State) -> Iterator[Update]:
        feature_count = _CLUSTER_COUNT * _MARKER_COUNT + state["noise"]
        design = {
            "n_samples": state["size"],
            "n_features": [feature_count] * 3,
            "informative": _MARKER_COUNT / feature_count,
            "shift": state["shift"],
            "proportions": [state["balance"], (state["balance"] + 1) / 2, 1],
            "random_state": state["seed"],
        }
        cohort = simulate.clusters(**design)
        truth = cohort.clinical["subtype"]
        points = plot.samples_data(truth, cohort)
        sizes = ", ".join(map(str, truth.value_counts()))
        frames = {"truth": Frame(points, f"PCA of all views. The subtypes have {sizes} samples.")}
        literals = design | {"informative": f"{_MARKER_COUNT} / {feature_count}"}
        arguments = ", ".join(f"{name}={value}" for name, value in literals.items())
        code, models, scores = [f"cohort = ok.simulate.clusters({arguments})"], {}, []
        for side in _SIDES:
            name, initial = state[side], self._initial_models[side]
            model = clone(initial) if type(initial).__name__ == name else as_model(name)
            model.set_params(n_clusters=_CLUSTER_COUNT)
            code.append(f"{side} = {format_constructor(model)}.fit(cohort)")
            try:
                models[side] = self.cache((side, name, arguments), partial(model.fit, cohort))
            except Exception as error:  # the other method's result is still displayed
                frames[side] = Frame(caption=f"{name} failed. {format_error(error)}")
                continue
            result = as_clustering_result(models[side])
            frames[side] = Frame(
                panel_data.colour_points(points, panel_data.align_labels(result.labels, truth)),
                f"The same PCA, coloured by the clusters of {name}.",
            )
            frames[f"{side}_similarity"] = Frame(
                panel_data.build_similarity_table(compute_similarity_matrix(result), truth),
                f"According to {name}, sorted by true subtype.",
            )
            ari = validate.agreement(truth, result.labels)["ari"]
            scores.append({"label": f"{name}: {ari:.2f}", "value": max(ari, 0), "colour": GREY})
        caption = "Adjusted Rand index: 1 is exact recovery, and 0 is chance."
        frames["scores"] = Frame(pd.DataFrame(scores), caption)
        note = f"Each of {_CLUSTER_COUNT} subtypes shifts {_MARKER_COUNT} features in each view."
        yield Update(frames, models, "\n".join(code), note)
