"""Explorers of the Bayesian mixtures: MCMC traces, and BCC's adherence."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from omicskit import plot, simulate, validate
from omicskit.data.cohort import CohortLike
from omicskit.data.prepare import prepare
from omicskit.interactive._mcmc.chains import R_HAT_LIMIT
from omicskit.interactive._mcmc.diagnostics import summarise_traces
from omicskit.interactive.bcc import BCC
from omicskit.plot.style import BLUES, LIGHT_GREY, assign_category_colours
from omicskit.widgets import panel_data, panels
from omicskit.widgets.canvas import Frame, Panel, Update
from omicskit.widgets.controls import build_cluster_control, build_control
from omicskit.widgets.explorer import Explorer, State
from omicskit.widgets.fits import format_constructor

_SWEEP_COUNT = 100
_ADHERENCES = (0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)


def chain(cohort: CohortLike, n_clusters: int = 4, *, random_state: int = 0) -> Explorer:
    """Explore BCC's MCMC chains sweep by sweep, from the burn-in to the posterior.

    Parameters
    ----------
    cohort : Cohort or dict of DataFrame
        The data, which are prepared if they have not been.
    n_clusters : int, default=4
        The initial number of clusters.
    random_state : int, default=0
        The seed of the sampler.

    Returns
    -------
    Explorer
        The widget; its `model` is the displayed `BCC`.

    Examples
    --------
    >>> import omicskit as ok
    >>> ok.widgets.chain(ok.simulate.clusters(60), 3).model.n_chains
    4
    """
    return ChainExplorer(cohort, n_clusters, random_state)


def adherence(*, random_state: int = 0) -> Explorer:
    """Explore BCC's estimate of adherence, on simulated views whose true adherence varies.

    Parameters
    ----------
    random_state : int, default=0
        The seed of the simulation and of the sampler.

    Returns
    -------
    Explorer
        The widget; its `model` is the displayed `BCC`.

    Examples
    --------
    >>> import omicskit as ok
    >>> ok.widgets.adherence().model.adherence_.idxmin()
    'view3'
    """
    return AdherenceExplorer(random_state)


class ChainExplorer(Explorer):
    """The explorer that `chain` returns."""

    static_control, static_values = "sweeps", range(20, _SWEEP_COUNT + 1, 20)

    def __init__(self, cohort: CohortLike, n_clusters: int, random_state: int) -> None:
        self.cohort, self.random_state = prepare(cohort), random_state
        views = list(self.cohort.views)
        controls = {
            "sweeps": build_control(
                "Sweeps so far", range(5, _SWEEP_COUNT + 1, 5), 60, "Iterations of the sampler."
            ),
            "n_chains": build_control("Chains", (1, 2, 4, 8), 4, "Runs from different starts."),
            "n_clusters": build_cluster_control(n_clusters, len(self.cohort.samples)),
            "view": build_control("View shown", views, views[0], "It does not change the fit."),
        }
        likelihood = panels.build_curves(("Sweep", "Log likelihood − maximum"), 320, 140)
        trace = panels.build_curves(("Sweep", "Adherence"), 320, 140)
        histogram = panels.build_histogram(("Adherence", "Draws"), 170, 140)
        rows = [
            [
                Panel("likelihood", "Log likelihood of each chain", likelihood),
                Panel("similarity", "Posterior similarity", panels.build_heatmap(165)),
            ],
            [
                Panel("trace", "Trace of one parameter", trace),
                Panel("posterior", "Its posterior distribution", histogram),
            ],
        ]
        super().__init__(controls, rows)

    def updates(self, state: State) -> Iterator[Update]:
        settings = {name: state[name] for name in ("n_clusters", "n_chains")}
        fit = self.fitted(BCC(n_sweeps=_SWEEP_COUNT, random_state=self.random_state, **settings))
        model, sweeps = fit.model, state["sweeps"]
        likelihood = model.traces_["log likelihood"]
        trace = model.traces_[f"adherence: {state['view']}"]
        labels = fit.result.labels.sort_values(kind="stable")
        similarity = model.affinity_.loc[labels.index, labels.index].to_numpy()
        frames = {
            "likelihood": Frame(
                _build_trace_table(likelihood - likelihood.max(), sweeps, model.burn_in_),
                "Each line is a chain. The shaded burn-in is discarded, because it still "
                "depends on the initial state.",
            ),
            "similarity": Frame(
                panel_data.build_heatmap_table(similarity, labels, 0, 1, BLUES),
                "How often a pair shares a cluster, after the burn-in.",
            ),
            "trace": Frame(
                _build_trace_table(trace, sweeps, model.burn_in_),
                f"Adherence: how often a sample's {state['view']} cluster is its overall one.",
            ),
            "posterior": _build_posterior_frame(trace.unstack().to_numpy(), sweeps, model.burn_in_),
        }
        yield fit.build_update(frames)


def _build_trace_table(trace: pd.Series, sweeps: int, burn_in: int) -> pd.DataFrame:
    """Return a line for each chain over its first `sweeps`, with the burn-in shaded."""
    draws = trace.unstack(0)
    draws = draws.set_axis(range(1, len(draws) + 1)).rename(columns="chain {}".format)
    colours = assign_category_colours(list(draws))
    curves = panel_data.build_curve_table(draws[:sweeps], colours, shade_end=burn_in)
    # A series of one point extends the x axis to the length of the whole chain.
    end_point = curves[:1].assign(x=len(draws), series="", colour=LIGHT_GREY)
    return pd.concat([curves, end_point], ignore_index=True)


def _build_posterior_frame(draws: np.ndarray, sweeps: int, burn_in: int) -> Frame:
    retained = draws[:, burn_in:sweeps]
    if retained.shape[1] < 4:  # split R-hat needs two draws in each half of a chain
        return Frame(caption=f"The first {burn_in} sweeps are burn-in. Move further.")
    summary = summarise_traces(retained[:, :, None], ["adherence"]).iloc[0]
    verdict = "the chains agree" if summary["r_hat"] < R_HAT_LIMIT else "the chains differ"
    diagnostic = f"R-hat {summary['r_hat']:.2f}: {verdict}."
    if len(retained) == 1:
        diagnostic = "R-hat needs two chains."
    low, high = draws[:, burn_in:].min(), draws[:, burn_in:].max()
    interval = "Mean {mean:.2f} ({lower:.2f} to {upper:.2f})".format(**summary)
    return Frame(
        panel_data.compute_histogram(retained.ravel(), low, high, 20),
        f"{interval} from {retained.size} draws. {diagnostic}",
    )


class AdherenceExplorer(Explorer):
    """The explorer that `adherence` returns."""

    static_control = "view3"

    def __init__(self, random_state: int) -> None:
        self.random_state = random_state
        tooltip = "The probability that a sample's cluster in this view is its overall subtype."
        controls = {
            "view3": build_control("True adherence of view3", _ADHERENCES, 0.8, tooltip),
            "view2": build_control("True adherence of view2", _ADHERENCES, 1.0, tooltip),
        }
        scatter = panels.build_scatter(185, 185, legend=False)
        intervals = panels.build_intervals("Adherence", 420, 90)
        rows = [
            [Panel(view, view, scatter) for view in ("view1", "view2", "view3")],
            [Panel("adherence", "Estimated and true adherence", intervals)],
        ]
        super().__init__(controls, rows)

    def updates(self, state: State) -> Iterator[Update]:
        adherences, seed = [1.0, state["view2"], state["view3"]], self.random_state
        cohort = simulate.clusters(adherence=adherences, random_state=seed)
        model = BCC(n_clusters=3, n_chains=4, random_state=seed).fit(cohort)
        truth = cohort.clinical["subtype"]
        labels, frames = panel_data.align_labels(model.labels_, truth), {}
        is_adherent = cohort.view_subtypes.eq(truth, axis=0)
        for view in cohort.views:
            caption = (
                f"{(~is_adherent[view]).sum()} of {len(truth)} samples follow another subtype."
            )
            frames[view] = Frame(plot.samples_data(labels, cohort, view=view), caption)
        estimates = model.diagnostics_.loc[[f"adherence: {view}" for view in cohort.views]]
        frames["adherence"] = Frame(
            estimates[["mean", "lower", "upper"]].assign(
                label=list(cohort.views), truth=is_adherent.mean().to_numpy()
            ),
            "Black: BCC's estimate and its 95% interval. Red: the true value. Above, colour is "
            f"BCC's overall cluster; its ARI is {validate.agreement(truth, labels)['ari']:.2f}.",
        )
        code = (
            f"cohort = ok.simulate.clusters(adherence={adherences}, random_state={seed})\n"
            f"model = {format_constructor(model)}.fit(cohort)"
        )
        yield Update(frames, model, code, "Three simulated subtypes, in a PCA of each view.")
