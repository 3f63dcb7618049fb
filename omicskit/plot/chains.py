"""MCMC diagnostics of BCC, MDI and PSDF."""

from typing import Any

import pandas as pd

from omicskit.describe.result import as_name_list
from omicskit.describe.subtypes import Subtypes
from omicskit.describe.variables import Names
from omicskit.display import format_number
from omicskit.errors import InputError, check_choice, check_range
from omicskit.plot.spec import (
    THEME_FOREGROUND,
    Figure,
    build_layer,
    convert_to_altair,
    embed_data,
    encode_field,
)
from omicskit.plot.style import (
    DASHED,
    GREY,
    assign_category_colours,
    build_grid,
    build_message,
    build_title,
    encode_colour,
    encode_rows,
)
from omicskit.plot.variables import build_box_plot
from omicskit.results import LabelsLike, as_clustering_result

_MAX_DRAWS = 120  # for each chain, evenly spaced
_MAX_R_HAT = 3


def _get_sampler(source: LabelsLike) -> Any:
    model = as_clustering_result(source).model
    if not hasattr(model, "traces_"):
        raise InputError("Only a sampler has chains to draw: BCC, MDI or PSDF.")
    return model


def _select_diagnostics(sampler: Any, quantities: Names) -> pd.DataFrame:
    table, names = sampler.diagnostics_, as_name_list(quantities)
    for name in names:
        check_choice("The quantity", name, table.index)
    return table.loc[names] if names else table


def _format_convergence(row: pd.Series) -> str:
    if pd.isna(row["r_hat"]) or pd.isna(row["ess"]):
        return "R-hat and ESS not defined"
    return f"R-hat {row['r_hat']:.2f}, ESS {row['ess']:,.0f}"


def traces(model: LabelsLike, quantities: Names = None, *, n_chains: int = 4) -> Figure:
    """Draw trace plots of a sampler's chains, with the burn-in shaded.

    Chains that have converged cover the same range after the burn-in.

    Parameters
    ----------
    model : BCC, MDI or PSDF
        A fitted sampler.
    quantities : str or list of str, optional
        Rows of `model.diagnostics_`. By default the first nine.
    n_chains : int, default 4
        The maximum number of chains to draw.

    Returns
    -------
    altair.ConcatChart
        A panel for each quantity, with its R-hat and effective sample size (ESS).

    Examples
    --------
    >>> import omicskit as ok
    >>> model = ok.BCC(3, n_chains=2, n_sweeps=20).fit(ok.simulate.clusters())
    >>> chart = ok.plot.traces(model)
    """
    check_range("n_chains", n_chains, 1, 64)
    sampler = _get_sampler(model)
    table = _select_diagnostics(sampler, quantities)
    draws = sampler.traces_.rename_axis(["chain", "sweep"])
    chains, sweeps = (draws.index.unique(level) for level in ("chain", "sweep"))
    chains = chains[:n_chains]
    draws = draws.loc[(chains, sweeps[:: -(-len(sweeps) // _MAX_DRAWS)]), :]
    x = encode_field("sweep:Q", title="Sweep", axis={"tickCount": 4}, scale={"nice": False})
    y = encode_field("value:Q", title="Sampled value", scale={"zero": False}, axis={"tickCount": 4})
    colour = encode_colour("chain", assign_category_colours(list(chains)), "Chain")
    burn_in = pd.DataFrame({"sweep": [sweeps[0]], "end": [sampler.burn_in_]})
    shading = build_layer(burn_in, "rect", {"color": GREY, "opacity": 0.2}, x=x, x2="end")
    panels = []
    for name, row in (table if as_name_list(quantities) else table.head(9)).iterrows():
        data = draws[name].rename("value").reset_index().astype({"chain": str})
        lines = build_layer(
            data, "line", {"strokeWidth": 1, "opacity": 0.8}, x=x, y=y, color=colour
        )
        title = build_title(name, _format_convergence(row), limit=175)
        panels.append({"layer": [shading, lines], "width": 150, "height": 100, "title": title})
    subtitle = f"{len(chains)} of {sampler.n_chains_} chains; the burn-in is shaded"
    return convert_to_altair(build_grid(panels) | {"title": build_title("Trace plots", subtitle)})


def diagnostics(model: LabelsLike, quantities: Names = None) -> Figure:
    """Draw R-hat for a sampler's quantities, beside their posterior means and intervals.

    Parameters
    ----------
    model : BCC, MDI or PSDF
        A fitted sampler.
    quantities : str or list of str, optional
        Rows of `model.diagnostics_`. By default all.

    Returns
    -------
    altair.LayerChart
        A row for each quantity, with its 95% credible interval and effective sample size (ESS).

    Examples
    --------
    >>> import omicskit as ok
    >>> model = ok.BCC(3, n_chains=2, n_sweeps=20).fit(ok.simulate.clusters())
    >>> chart = ok.plot.diagnostics(model)
    """
    from omicskit.interactive._mcmc.chains import R_HAT_LIMIT

    table = _select_diagnostics(_get_sampler(model), quantities)
    r_hat = table["r_hat"].clip(upper=_MAX_R_HAT).to_numpy()
    formatted = table.round({"ess": 0}).map(format_number).replace("nan", "not defined")
    labels = [
        "{mean} ({lower} to {upper}); ESS {ess}".format(**row) for _, row in formatted.iterrows()
    ]
    data = embed_data(pd.DataFrame({"quantity": table.index, "r_hat": r_hat, "label": labels}))
    x = encode_field(
        "r_hat:Q",
        title=f"R-hat (truncated at {_MAX_R_HAT})" if (r_hat == _MAX_R_HAT).any() else "R-hat",
        scale={"zero": False, "padding": 8},
        axis={"tickCount": 4},
    )
    y = encode_rows("quantity", table.index, limit=190)
    layers = [
        build_layer(pd.DataFrame({"r_hat": [1.0, R_HAT_LIMIT]}), "rule", DASHED, x=x),
        build_layer(
            data, "circle", {"color": THEME_FOREGROUND, "size": 50, "opacity": 1}, x=x, y=y
        ),
        build_layer(
            data, "text", {"align": "left", "dx": 8}, x={"value": "width"}, y=y, text="label:N"
        ),
    ]
    subtitle = f"Chains agree if R-hat < {R_HAT_LIMIT}. Right: mean (95% credible interval)"
    size = {"width": 180, "height": 17 * len(table)}
    return convert_to_altair(
        {"layer": layers, "title": build_title("Convergence", subtitle), **size}
    )


def certainty(model: LabelsLike) -> Figure:
    """Draw box plots of the posterior certainty of each sample's subtype.

    Parameters
    ----------
    model : BCC, MDI or PSDF
        A fitted sampler.

    Returns
    -------
    altair.LayerChart
        A box of `model.certainty_` for each subtype.

    Examples
    --------
    >>> import omicskit as ok
    >>> model = ok.BCC(3, n_chains=2, n_sweeps=20).fit(ok.simulate.clusters())
    >>> chart = ok.plot.certainty(model)
    """
    values = _get_sampler(model).certainty_
    if values.isna().all():
        return convert_to_altair(build_message("Certainty is not defined for a single chain."))
    spec = build_box_plot(values, Subtypes(model), "Certainty (0 to 1)", (280, 180))
    return convert_to_altair(spec | {"title": build_title("Posterior certainty of the labels")})
