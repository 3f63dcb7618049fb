"""The colorectal generator of Zhang et al. (2024), after Chalise et al.'s InterSIM."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from omicskit.data.downloads import load_parsed
from omicskit.data.io.r_data import convert_r_table, read_r_objects
from omicskit.errors import check_choice, check_range
from omicskit.simulate.truth import SimulatedCohort, assign_subtypes, generate_ids

VIEWS = ("methylation", "mrna", "protein")


class ViewParameters(NamedTuple):
    """One view's baseline, as estimated from 153 TCGA tumours. Methylation is in logits."""

    mean: pd.Series
    covariance: pd.DataFrame
    gene: pd.Series  # the gene to which each feature belongs


def zhang(
    n_samples: int = 150,
    proportions: Sequence[float] = (0.2, 0.3, 0.5),
    *,
    shift: float = 2.0,
    informative: float = 0.1,
    noise: float | None = 1.0,
    views: Sequence[str] = VIEWS,
    all_proteins: bool = True,
    random_state: int = 0,
) -> SimulatedCohort:
    """Simulate the 182 CpGs, 81 genes and 93 proteins of Zhang et al. (2024).

    The defaults are the paper's basic scenario. The generator's parameters are downloaded once.

    Parameters
    ----------
    n_samples : int, default=150
        The paper's n.
    proportions : sequence of float, default=(0.2, 0.3, 0.5)
        The paper's c, the relative sizes of the subtypes. Its length is k.
    shift : float, default=2.0
        The paper's delta, which a subtype adds to its differential features.
    informative : float, default=0.1
        The paper's p, the probability that a CpG is differential in a subtype. That CpG's gene
        and the gene's proteins are then differential too.
    noise : float or None, default=1.0
        The paper's sigma. Features that are differential in no subtype are redrawn independently
        around each subtype's sample mean, with `noise` times its standard deviation. This leaks
        some signal even at shift 0. None skips the step.
    views : sequence of str, default=("methylation", "mrna", "protein")
        The views to return.
    all_proteins : bool, default=True
        False follows the authors' script, in which 54 proteins are never differential because
        the gene map spells their names in another case.
    random_state : int, default=0
        The seed.

    Returns
    -------
    SimulatedCohort
        With the subtypes, from 1, in `clinical["subtype"]`.

    Examples
    --------
    >>> import omicskit as ok
    >>> ok.simulate.zhang(100).views["mrna"].shape  # doctest: +SKIP
    (100, 81)
    """
    check_range("informative", informative, 0, 1)
    if noise is not None:
        check_range("noise", noise, 0)
    views = [views] if isinstance(views, str) else views
    check_range("The number of views", len(views), 1, len(VIEWS))
    for view in views:
        check_choice("A view", view, VIEWS)
    rng = np.random.default_rng(random_state)
    subtypes, samples = assign_subtypes(n_samples, proportions, rng), generate_ids("S", n_samples)
    parameters = zhang_parameters()
    cpg_genes = parameters["methylation"].gene
    cpgs = rng.random((len(proportions), len(cpg_genes))) < informative

    tables, is_informative = {}, {}
    for view, (mean, _, gene) in parameters.items():
        differential = np.array([gene.isin(cpg_genes[is_selected]) for is_selected in cpgs])
        if view == "methylation":
            differential = cpgs
        elif view == "protein" and not all_proteins:
            differential &= gene.index == mean.index
        values = mean.to_numpy() + shift * differential[subtypes]
        values += rng.normal(size=values.shape) @ _compute_covariance_root(view)
        if noise is not None:
            _redraw_irrelevant_features(values, subtypes, differential.sum(axis=0) == 0, noise, rng)
        if view == "methylation":
            values = 1 / (1 + np.exp(-values))
        tables[view] = pd.DataFrame(values, samples, mean.index)
        is_informative[view] = np.ptp(shift * differential, axis=0) > 0
    clinical = pd.DataFrame({"subtype": subtypes + 1}, samples)
    return SimulatedCohort({view: tables[view] for view in views}, clinical, is_informative)


def _redraw_irrelevant_features(
    values: np.ndarray,
    subtypes: np.ndarray,
    irrelevant: np.ndarray,
    noise: float,
    rng: np.random.Generator,
) -> None:
    for subtype in np.unique(subtypes):
        block = np.ix_(subtypes == subtype, irrelevant)
        original = values[block]
        values[block] = rng.normal(
            original.mean(axis=0), noise * original.std(axis=0, ddof=1), original.shape
        )


@cache
def _compute_covariance_root(view: str) -> np.ndarray:
    """Return the symmetric square root of the view's covariance.

    It exists for a singular covariance, and is independent of the signs of LAPACK's eigenvectors.
    """
    values, vectors = np.linalg.eigh(zhang_parameters()[view].covariance)
    return (vectors * np.sqrt(np.where(values > 1e-10, values, 0))) @ vectors.T


@cache
def zhang_parameters() -> dict[str, ViewParameters]:
    """Load the estimates behind the generator of Zhang et al. (2024), downloading them once.

    Returns
    -------
    dict of str to ViewParameters
        For each view, the `mean`, `covariance` and `gene` of its features.

    Examples
    --------
    >>> import omicskit as ok
    >>> ok.datasets.zhang_parameters()["mrna"].covariance.shape  # doctest: +SKIP
    (81, 81)
    """
    return load_parsed("crc_zhang/CORE_intersim_data.Rdata", _read_parameters)


def _read_parameters(file: Path) -> dict[str, ViewParameters]:
    stored = read_r_objects(file)["CORE_intersim_data"]

    def get_vector(name: str) -> np.ndarray:
        return stored[f"CORE_{name}"].to_numpy()

    def compute_linked_mean(view_mean: str, upstream: str, correlation: str) -> np.ndarray:
        rho = get_vector(correlation)
        return rho * get_vector(upstream) + np.sqrt(1 - rho**2) * get_vector(view_mean)

    means = (
        get_vector("mean.M"),
        compute_linked_mean("mean.expr", "methyl.gene.level.mean", "rho.methyl.expr"),
        compute_linked_mean("mean.protein", "mean.expr.with.mapped.protein", "rho.expr.protein"),
    )
    covariances = [convert_r_table(stored[f"CORE_cov.{name}"]) for name in ("M", "expr", "protein")]
    genes = (
        convert_r_table(stored["CpG_to_gene"])["tmp.gene"],
        covariances[1].index.to_series(),
        convert_r_table(stored["gene_to_protein"])["gene"],
    )
    return {
        view: ViewParameters(pd.Series(mean, covariance.index), covariance, gene.rename("gene"))
        for view, mean, covariance, gene in zip(VIEWS, means, covariances, genes, strict=True)
    }
