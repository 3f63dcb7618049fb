"""Negative binomial tests of read counts, fitted by PyDESeq2."""

import warnings
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from omicskit.data.cohort import Cohort
from omicskit.data.notes import Action, Note
from omicskit.describe.features import get_raw_table
from omicskit.describe.result import (
    NOMINAL_CAVEAT,
    SIGNIFICANCE_LEVEL,
    as_name_list,
    compute_fdr,
    require_extra,
)
from omicskit.describe.subtypes import Subtypes, build_exclusion_notes
from omicskit.describe.variables import (
    ClinicalLike,
    Names,
    build_design_matrix,
    find_collinear_terms,
    get_clinical_table,
)
from omicskit.errors import InputError, check_range, format_count, format_name_list
from omicskit.progress import track_progress
from omicskit.results import LabelsLike, Result

# DESeq2's stages without its outlier replacement, which edgeR also omits.
_STAGES = (
    "fit_size_factors",
    "fit_genewise_dispersions",
    "fit_dispersion_trend",
    "fit_dispersion_prior",
    "fit_MAP_dispersions",
    "fit_LFC",
)


def differential_counts(
    labels: LabelsLike,
    data: Cohort | pd.DataFrame,
    *,
    view: str | None = None,
    covariates: Names = (),
    clinical: ClinicalLike | None = None,
    round_counts: bool = False,
    min_fold_change: float = 1.5,
    max_fdr: float = SIGNIFICANCE_LEVEL,
) -> DifferentialCounts:
    """Compare every pair of subtypes by Wald tests in a negative binomial model of each gene.

    The p-values are nominal, and no gene is `significant`, unless the labels are declared
    independent of the data by `Subtypes(labels, features={})`.

    Parameters
    ----------
    labels : Series, fitted method, Subtypes or result
        The subtype of each sample.
    data : Cohort or DataFrame
        A cohort with a view of raw counts, or a samples x genes table of them.
    view : str, optional
        The view of `data`. By default its only view of counts.
    covariates : str or list of str, default ()
        Clinical columns to adjust for.
    clinical : Cohort or DataFrame, optional
        The source of `covariates`. By default the clinical table of `data`.
    round_counts : bool, default False
        Round estimated counts, such as RSEM's and Salmon's.
    min_fold_change : float, default 1.5
        The absolute log2 fold change that a listed gene must exceed.
    max_fdr : float, default 0.05
        The FDR that a listed gene must be under.

    Returns
    -------
    DifferentialCounts
        Fold changes and tests for each gene and pair of subtypes.

    Examples
    --------
    >>> import omicskit as ok
    >>> counts = pd.DataFrame(np.random.default_rng(0).poisson(50, (8, 12)), list("abcdefgh"))
    >>> labels = pd.Series([1, 2] * 4, counts.index)
    >>> len(ok.describe.differential_counts(labels, counts).table)
    12
    """
    subtypes = Subtypes(labels)
    counts, is_clustered, _ = get_raw_table(subtypes, data, view, "count", "counts")
    is_clustered |= subtypes.features is None  # bare labels may have come from these counts
    sample_labels = subtypes.compared(counts.index, "the counts")
    notes = build_exclusion_notes(subtypes)
    terms = pd.DataFrame(index=sample_labels.index)
    if covariate_names := as_name_list(covariates):
        source = data if clinical is None and isinstance(data, Cohort) else clinical
        terms = build_design_matrix(get_clinical_table(source, terms.index), covariate_names)
        if len(incomplete := sample_labels.index.difference(terms.index, sort=False)):
            summary = f"left out {format_count(len(incomplete), 'sample')} lacking a covariate"
            notes.append(Note(summary, samples=incomplete, action=Action.DROP))
        sample_labels = subtypes.compared(terms.index, "the covariates")
    names = subtypes.list_present(sample_labels)
    membership = pd.DataFrame(dict(enumerate(sample_labels == name for name in names)), dtype=float)
    terms = terms.loc[sample_labels.index]
    design = pd.concat([membership, (terms - terms.mean()) / terms.std()], axis=1).fillna(0)
    if collinear := find_collinear_terms(design.iloc[:, 1:]):
        raise InputError(
            f"The covariate terms {format_name_list(collinear)} are collinear with subtype or "
            "with the other terms."
        )
    check_range("The number of samples", len(design), design.shape[1] + 2, np.inf, "for this model")

    values = _validate_counts(counts.loc[sample_labels.index].to_numpy(float), round_counts)
    is_expressed = _find_expressed_genes(values, int(membership.sum().min()))
    if not is_expressed.all():
        summary = f"left out {format_count(int((~is_expressed).sum()), 'gene')} with too few reads"
        notes.append(Note(summary, features=counts.columns[~is_expressed], action=Action.DROP))
    check_range("The number of genes with enough reads", int(is_expressed.sum()), 10)
    coefficients, covariances, means = _fit_count_model(
        values[:, is_expressed], design.to_numpy(), len(names)
    )

    def run_wald_test(subtype: Any, versus: Any, contrast: np.ndarray) -> pd.DataFrame:
        from scipy.special import ndtr

        contrast = np.pad(contrast, (0, terms.shape[1]))
        change = coefficients @ contrast
        statistic = change / np.sqrt(covariances @ contrast @ contrast)
        genes = counts.columns[is_expressed]
        rows = pd.DataFrame({"subtype": subtype, "versus": versus, "feature": genes})
        rows = rows.assign(mean_count=means, log2_fold_change=change / np.log(2))
        rows = rows.assign(statistic=statistic, p_value=2 * ndtr(-np.abs(statistic)))
        rows = rows.assign(
            fdr=compute_fdr(rows["p_value"]), made_clusters=is_clustered[is_expressed]
        )
        is_large = rows["log2_fold_change"].abs() > min_fold_change
        rows["listed"] = is_large & (rows["fdr"] < max_fdr)
        return rows.assign(significant=rows["listed"] & subtypes.is_independent)

    identity = np.eye(len(names))
    by_pair = [
        run_wald_test(names[second], names[first], identity[second] - identity[first])
        for first, second in combinations(range(len(names)), 2)
    ]
    contrasts = identity - (1 - identity) / (len(names) - 1)
    versus_rest = [
        run_wald_test(name, "the others", contrast)
        for name, contrast in zip(names, contrasts, strict=True)
    ]
    table, rest_table = (pd.concat(parts, ignore_index=True) for parts in (by_pair, versus_rest))
    return DifferentialCounts(subtypes, table, rest_table, notes, min_fold_change, max_fdr)


def _validate_counts(values: np.ndarray, round_counts: bool) -> np.ndarray:
    """Convert to integers, or raise an error that names the likely scale of the values."""
    if not np.isfinite(values).all():
        raise InputError("The counts have missing values, which a count model cannot take.")
    has_fractions, totals = (values % 1 != 0).any(), values.sum(axis=1)
    remedy = "Use the raw counts, or ok.describe.markers on these values."
    if values.min() < 0 or (has_fractions and values.max() < 30):
        raise InputError("These look like logged or scaled values, not counts.", python=remedy)
    # After a gene filter, TPM sums to a little under a million in every sample.
    if np.allclose(totals, 1e6, rtol=0.01) or (
        has_fractions and 5e5 < totals.min() <= totals.max() < 1.001e6
    ):
        raise InputError("These look like TPM or CPM, which sum to a million.", python=remedy)
    if has_fractions and not round_counts:
        raise InputError(
            "These are fractional, and look like estimated counts, as from RSEM or Salmon.",
            python="If they are, pass round_counts=True.",
        )
    if not (totals > 0).all():
        raise InputError(
            f"There are no reads at all in {format_count(int((totals == 0).sum()), 'sample')}."
        )
    return values.round().astype(np.int64)


def _find_expressed_genes(values: np.ndarray, min_group_size: int) -> np.ndarray:
    """Flag genes with 10 reads, at the median depth, in about `min_group_size` samples.

    The thresholds are those of edgeR's filterByExpr.
    """
    depths = values.sum(axis=1, keepdims=True)
    min_samples = min(min_group_size, 10 + 0.7 * (min_group_size - 10))
    is_detected = (values * (np.median(depths) / depths) >= 10).sum(axis=0) >= min_samples - 1e-9
    return is_detected & (values.sum(axis=0) >= 15)


def _fit_count_model(
    values: np.ndarray, design: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each gene's coefficients, their covariance, and its mean normalised count.

    The first `k` columns of `design` are subtype indicators.
    """
    with require_extra("pydeseq2", "counts"):
        from pydeseq2.dds import DeseqDataSet

    samples = [str(row) for row in range(len(values))]
    terms = pd.DataFrame(design, samples).add_prefix("term")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it warns of its fallbacks and of deprecations
        fitted = DeseqDataSet(
            counts=pd.DataFrame(values, samples).add_prefix("gene"),
            metadata=terms,
            design=terms,
            size_factors_fit_type="ratio" if (values > 0).all(axis=0).sum() >= 10 else "poscounts",
            refit_cooks=False,
            n_cpus=1,
            quiet=True,
        )
        for stage in track_progress(_STAGES, "Fitting the count model"):
            getattr(fitted, stage)()
    coefficients, size_factors = (
        np.array(fitted.varm["LFC"]),
        np.asarray(fitted.obs["size_factors"]),
    )
    # In a subtype with no reads the coefficient diverges to minus infinity, which invalidates the
    # Wald test. Such a subtype is given a total of half a read.
    exposures = (np.exp(coefficients[:, k:] @ design[:, k:].T) * size_factors) @ design[:, :k]
    coefficients[:, :k] = np.maximum(coefficients[:, :k], np.log(0.5 / exposures))
    # One information matrix for each gene serves every contrast; PyDESeq2 would recompute it.
    expected = np.maximum(np.exp(coefficients @ design.T) * size_factors, 0.5 / len(values))
    weights = expected / (1 + expected * np.asarray(fitted.var["dispersions"])[:, None])
    information = np.tensordot(weights, design[:, :, None] * design[:, None, :], axes=1)
    return coefficients, np.linalg.inv(information), (values / size_factors[:, None]).mean(axis=0)


@dataclass(repr=False, eq=False)
class DifferentialCounts(Result):
    """Hold the result of `differential_counts`.

    Parameters
    ----------
    subtypes : Subtypes
        The subtypes that were compared.
    table : DataFrame
        A row for each gene and pair; the log2 fold change is of `subtype` over `versus`. A gene
        is `listed` if it passes both thresholds, and `significant` if the labels are also
        independent of the data.
    versus_rest : DataFrame
        The same columns, for each subtype against the mean of the others.
    notes : list of Note
        What was excluded from the analysis.
    min_fold_change : float
        The threshold of the absolute log2 fold change.
    max_fdr : float
        The threshold of the FDR.

    Examples
    --------
    >>> import omicskit as ok
    >>> counts = pd.DataFrame(np.random.default_rng(0).poisson(50, (8, 12)), list("abcdefgh"))
    >>> labels = pd.Series([1, 2] * 4, counts.index)
    >>> ok.describe.differential_counts(labels, counts).totals["up"].tolist()
    [0]
    """

    subtypes: Subtypes
    table: pd.DataFrame
    versus_rest: pd.DataFrame
    notes: list[Note]
    min_fold_change: float
    max_fdr: float

    def pair(self, subtype: int | str, versus: int | str) -> pd.DataFrame:
        """Select the comparison of two subtypes.

        Parameters
        ----------
        subtype, versus : int or str
            The two subtypes. The fold change is of `subtype` over `versus`.

        Returns
        -------
        DataFrame
            Rows of `table`, indexed by gene.

        Examples
        --------
        >>> import omicskit as ok
        >>> counts = pd.DataFrame(np.random.default_rng(0).poisson(50, (8, 12)), list("abcdefgh"))
        >>> labels = pd.Series([1, 2] * 4, counts.index)
        >>> len(ok.describe.differential_counts(labels, counts).pair(1, 2))
        12
        """
        pair = self.subtypes.find(subtype), self.subtypes.find(versus)
        for sign in (1, -1):
            first, second = pair[::sign]
            rows = self.table[(self.table["subtype"] == first) & (self.table["versus"] == second)]
            if len(rows):
                rows = rows.drop(columns=["subtype", "versus"]).set_index("feature")
                rows[["log2_fold_change", "statistic"]] *= sign
                return rows
        raise InputError(f"Subtypes {subtype} and {versus} were not compared.")

    @property
    def totals(self) -> pd.DataFrame:
        """Count the listed genes that are up- and down-regulated in each comparison."""
        change = self.table["log2_fold_change"].where(self.table["listed"])
        pairs = self.table.assign(up=change > 0, down=change < 0)
        return pairs.groupby(["subtype", "versus"], sort=False)[["up", "down"]].sum().reset_index()

    def _count_genes(self) -> dict[str, int]:
        genes = self.table["feature"]
        return {"genes": genes.nunique(), "listed": genes[self.table["listed"]].nunique()}

    @property
    def summary(self) -> str:
        """Return the findings in a few sentences."""
        counts, is_nominal = self._count_genes(), not self.subtypes.is_independent
        text = (
            f"Of {format_count(counts['genes'], 'gene')}, {counts['listed']:,} have "
            f"|log2 fold change| > {self.min_fold_change:g} and "
            f"{'nominal ' * is_nominal}FDR < {self.max_fdr:g} between some pair of subtypes."
        )
        return f"{text} {NOMINAL_CAVEAT}" if is_nominal else text

    @property
    def methods(self) -> str:
        """Return the sentences for a Methods section."""
        return (
            "Read counts were compared between each pair of subtypes by Wald tests in a negative "
            "binomial model (PyDESeq2), with Benjamini-Hochberg correction."
        )

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return every table of the result, by a name that is valid in a file name.

        Returns
        -------
        dict of {str: DataFrame}
            "counts_by_pair", "counts_versus_rest" and "counts_totals".

        Examples
        --------
        >>> import omicskit as ok
        >>> counts = pd.DataFrame(np.random.default_rng(0).poisson(50, (8, 12)))
        >>> result = ok.describe.differential_counts(pd.Series([1, 2] * 4), counts)
        >>> tables = result.tables()
        """
        return {
            "counts_by_pair": self.table,
            "counts_versus_rest": self.versus_rest,
            "counts_totals": pd.DataFrame([self._count_genes()]),
        }

    def get_display_tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables that the result displays, by caption.

        Returns
        -------
        dict of {str: DataFrame}
            The numbers of listed genes.

        Examples
        --------
        >>> import omicskit as ok
        >>> counts = pd.DataFrame(np.random.default_rng(0).poisson(50, (8, 12)))
        >>> result = ok.describe.differential_counts(pd.Series([1, 2] * 4), counts)
        >>> tables = result.get_display_tables()
        """
        table = self.totals.rename(columns={"up": "up-regulated", "down": "down-regulated"})
        return {"Genes that pass both thresholds in each comparison": table}
