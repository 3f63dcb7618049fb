"""Mutation frequency and mutation burden by subtype."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from omicskit.data.cohort import Cohort
from omicskit.data.notes import Note
from omicskit.data.sample_ids import match_id_spelling
from omicskit.describe.features import get_raw_table
from omicskit.describe.result import (
    NOMINAL_CAVEAT,
    SIGNIFICANCE_LEVEL,
    compute_fdr,
    format_median_range,
    format_p_value,
)
from omicskit.describe.statistics import (
    compute_fisher_p_values,
    compute_quartiles,
    run_kruskal_wallis_test,
)
from omicskit.describe.subtypes import Subtypes, build_exclusion_notes
from omicskit.errors import InputError, format_count, format_name_list
from omicskit.results import LabelsLike, Result

type MutationsLike = Cohort | pd.DataFrame | str | Path

MIN_BURDEN_GENES = 20  # with fewer mutated genes, their total does not measure a mutation rate


def mutations(
    labels: LabelsLike,
    data: MutationsLike,
    *,
    view: str | None = None,
    min_samples: int = 5,
    adjust_for_burden: bool = True,
) -> Mutations:
    """Compare each gene's mutation frequency in each subtype with that in the others.

    The p-values are nominal, and no gene is `significant`, unless the labels are declared
    independent of the data by `Subtypes(labels, features={})`. If any of the genes were
    clustered, the p-values are NaN.

    Parameters
    ----------
    labels : Series, fitted method, Subtypes or result
        The subtype of each sample.
    data : Cohort, DataFrame or path
        A cohort with a binary view, a samples x genes table of 0 and 1, or a MAF file.
    view : str, optional
        The view of `data`. By default its only binary view.
    min_samples : int, default 5
        Genes mutated in fewer samples count only towards the burden.
    adjust_for_burden : bool, default True
        Test by logistic regression on the log of each sample's number of mutated genes, so that
        a hypermutated subtype does not differ in every long gene. If False, or if fewer than 20
        genes are mutated, use Fisher's exact test.

    Returns
    -------
    Mutations
        Frequencies and tests for each subtype and gene, and the burden.

    Examples
    --------
    >>> import omicskit as ok
    >>> calls = pd.DataFrame({"TP53": [1] * 8 + [0] * 8}, list("abcdefghijklmnop"))
    >>> labels = pd.Series([1] * 8 + [2] * 8, calls.index)
    >>> ok.describe.mutations(labels, calls).table["share"].tolist()
    [1.0, 0.0]
    """
    subtypes = Subtypes(labels)
    if isinstance(data, str | Path):
        from omicskit.data.read import read

        cohort = read({"mutations": data})
        calls, is_clustered, _ = get_raw_table(
            subtypes, cohort.views["mutations"], None, "binary", "mutations"
        )
        variants, clinical = cohort.variants.get("mutations"), pd.DataFrame()
        if variants is not None:
            samples = pd.Index(variants["sample"].unique())
            respelled = dict(zip(samples, match_id_spelling(samples, calls.index), strict=True))
            variants = variants.assign(sample=variants["sample"].map(respelled))
    else:
        calls, is_clustered, view = get_raw_table(subtypes, data, view, "binary", "mutations")
        variants, clinical = None, pd.DataFrame()
        if isinstance(data, Cohort) and view is not None:
            variants, clinical = (data.source or data).variants.get(view), data.clinical
    if variants is not None and "nonsilent" in variants:
        variants = variants[variants["nonsilent"]]
    sample_labels = subtypes.compared(calls.index, "the mutations")
    calls = calls.loc[sample_labels.index]
    is_called = calls.notna().to_numpy()
    cells = calls.to_numpy() if is_called.all() else calls.to_numpy(na_value=np.nan)
    is_mutated = cells == 1
    if (is_called & ~is_mutated & (cells != 0)).any():
        raise InputError("Mutations must be 0 or 1, with samples as rows and genes as columns.")

    burden = pd.Series(is_mutated.sum(axis=1), calls.index, name="mutated genes")
    is_testable = not is_clustered.any()
    burden_p_value = np.nan
    if is_testable and burden.nunique() > 1:
        burden_p_value = run_kruskal_wallis_test(burden, sample_labels)[1]

    names = subtypes.list_present(sample_labels)
    membership = np.array([sample_labels == name for name in names], dtype=float)
    is_frequent = is_mutated.sum(axis=0) >= max(min_samples, 1)
    is_adjusted = bool(adjust_for_burden and is_mutated.any(axis=0).sum() >= MIN_BURDEN_GENES)
    measures = _compare_frequencies(
        is_mutated[:, is_frequent],
        is_called[:, is_frequent],
        membership,
        burden.to_numpy() if is_adjusted else None,
    )
    genes = calls.columns[is_frequent]
    index = pd.MultiIndex.from_product([names, genes], names=["subtype", "gene"])
    table = pd.DataFrame({name: values.ravel() for name, values in measures.items()}, index)
    if not is_testable:
        table[["p_unadjusted", "p_value"]] = np.nan
    table["fdr"] = compute_fdr(table["p_value"])
    table["made_clusters"] = np.tile(is_clustered[is_frequent], len(names))
    table["significant"] = (table["fdr"] < SIGNIFICANCE_LEVEL) & subtypes.is_independent
    difference = (table["share"] - table["share_in_others"]).abs()
    subtype_codes = np.repeat(range(len(names)), len(genes))
    table = table.iloc[np.lexsort((-difference, -table["statistic"].abs(), subtype_codes))]
    notes = build_exclusion_notes(subtypes, calls.index, "with no mutation calls")
    return Mutations(
        subtypes,
        table.reset_index(),
        notes,
        calls,
        burden,
        burden_p_value,
        is_adjusted,
        variants,
        clinical,
    )


def _compare_frequencies(
    is_mutated: np.ndarray, is_called: np.ndarray, membership: np.ndarray, burden: np.ndarray | None
) -> dict[str, np.ndarray]:
    """Return the columns of `Mutations.table` as subtypes x genes arrays."""
    from scipy.special import ndtr, ndtri

    from omicskit.describe._burden_test import run_burden_adjusted_tests

    hits, sizes = (membership @ is_mutated).astype(int), (membership @ is_called).astype(int)
    other_hits, other_sizes = hits.sum(axis=0) - hits, sizes.sum(axis=0) - sizes
    p_unadjusted = compute_fisher_p_values(hits, sizes, hits + other_hits, sizes + other_sizes)
    if burden is None:
        expected, p_value = sizes * hits.sum(axis=0) / sizes.sum(axis=0), p_unadjusted
        statistic = -np.sign(hits - expected) * ndtri(np.maximum(p_value, 1e-300) / 2)
    else:
        expected, statistic = run_burden_adjusted_tests(is_mutated, is_called, burden, membership)
        p_value = 2 * ndtr(-np.abs(statistic))
    # Haldane's correction, half a count in each cell, keeps the odds ratio finite.
    odds = (hits + 0.5) / (sizes - hits + 0.5)
    other_odds = (other_hits + 0.5) / (other_sizes - other_hits + 0.5)
    with np.errstate(invalid="ignore"):
        return {
            "mutated": hits,
            "samples": sizes,
            "share": hits / sizes,
            "share_in_others": other_hits / other_sizes,
            "odds_ratio": odds / other_odds,
            "expected": expected,
            "statistic": statistic,
            "p_unadjusted": p_unadjusted,
            "p_value": p_value,
        }


@dataclass(repr=False, eq=False)
class Mutations(Result):
    """Hold the result of `mutations`.

    Parameters
    ----------
    subtypes : Subtypes
        The subtypes that were compared.
    table : DataFrame
        A row for each subtype and gene, the strongest association first. `share` and
        `share_in_others` are proportions of mutated samples. `odds_ratio` and `p_unadjusted`
        (Fisher's exact test) ignore the burden. `expected` (the number of mutated samples),
        `statistic` (z), `p_value` and `fdr` are adjusted for it if `is_adjusted`.
    notes : list of Note
        What was excluded from the analysis.
    calls : DataFrame of shape (n_samples, n_genes)
        1 for a mutated gene, 0 for a wild-type gene.
    burden : Series of shape (n_samples,)
        The number of mutated genes.
    burden_p_value : float
        The Kruskal-Wallis test of `burden`.
    is_adjusted : bool
        Whether the tests are adjusted for burden.
    variants : DataFrame or None
        The `sample`, `gene` and `variant_class` of each variant, if the source was a MAF file.
    clinical : DataFrame
        The cohort's clinical table, for the tracks of an oncoprint.

    Examples
    --------
    >>> import omicskit as ok
    >>> calls = pd.DataFrame({"TP53": [1, 1, 0, 0], "KRAS": [1, 0, 0, 0]}, list("abcd"))
    >>> ok.describe.mutations(pd.Series([1, 1, 2, 2], calls.index), calls).burden.tolist()
    [2, 1, 0, 0]
    """

    subtypes: Subtypes
    table: pd.DataFrame
    notes: list[Note]
    calls: pd.DataFrame
    burden: pd.Series
    burden_p_value: float
    is_adjusted: bool = False
    variants: pd.DataFrame | None = None
    clinical: pd.DataFrame = field(default_factory=pd.DataFrame)

    def top(self, n: int = 3) -> pd.DataFrame:
        """Select the genes most strongly associated with each subtype.

        Parameters
        ----------
        n : int, default 3
            The number of genes for each subtype.

        Returns
        -------
        DataFrame
            Rows of `table`.

        Examples
        --------
        >>> import omicskit as ok
        >>> calls = pd.DataFrame({"TP53": [1, 1, 0, 0], "KRAS": [1, 0, 1, 0]}, list("abcd"))
        >>> labels = pd.Series([1, 1, 2, 2], calls.index)
        >>> ok.describe.mutations(labels, calls, min_samples=1).top(1)["gene"].tolist()
        ['TP53', 'TP53']
        """
        return self.table.groupby("subtype", sort=False).head(n)

    @property
    def burden_by_subtype(self) -> pd.DataFrame:
        """Return the quartiles of the number of mutated genes."""
        return compute_quartiles(self.burden, self.subtypes.labels)

    @property
    def totals(self) -> pd.DataFrame:
        """Return one row: the genes compared, those with FDR < 0.05, and the test of burden."""
        passing = self.table["gene"][self.table["fdr"] < SIGNIFICANCE_LEVEL]
        counts = {"genes": self.table["gene"].nunique(), "genes_below_fdr": passing.nunique()}
        return pd.DataFrame([counts | {"burden_p_value": self.burden_p_value}])

    @property
    def summary(self) -> str:
        """Return the findings in a few sentences."""
        genes = format_count(self.table["gene"].nunique(), "recurrently mutated gene")
        is_tested = self.table["p_value"].notna().any()
        is_nominal = not self.subtypes.is_independent
        ranked = self.table.sort_values("p_value", kind="stable")
        passing = ranked["gene"][ranked["fdr"] < SIGNIFICANCE_LEVEL].unique()
        names = f": {format_name_list(passing)}" if len(passing) else ""
        adjustment = ", adjusted for mutation burden" if self.is_adjusted else ""
        if self.table.empty:
            sentences = ["No gene is mutated in enough samples to be compared."]
        elif not is_tested:
            sentences = [
                "These mutations were clustered, so they differ by construction; "
                f"the {genes} are ranked and not tested."
            ]
        else:
            sentences = [
                f"Of {genes}, {len(passing):,} differ in frequency between a subtype and the "
                f"others ({'nominal ' * is_nominal}FDR < 0.05{adjustment}){names}."
            ]
        medians, test = self.burden_by_subtype["median"], ""
        if not np.isnan(self.burden_p_value):
            test = f" (Kruskal-Wallis {format_p_value(self.burden_p_value)})"
        sentences.append(
            f"The median number of mutated genes {format_median_range(medians, 'g')}{test}."
        )
        if is_tested and self.burden_p_value < SIGNIFICANCE_LEVEL and not self.is_adjusted:
            sentences.append("The tests of genes are not adjusted for this difference in burden.")
        if is_nominal and (is_tested or test):
            sentences.append(NOMINAL_CAVEAT)
        return " ".join(sentences)

    @property
    def methods(self) -> str:
        """Return the sentences for a Methods section."""
        if self.table["p_value"].isna().all():
            text = "Mutation frequencies were compared between subtypes without tests."
        else:
            test = "Fisher's exact test"
            if self.is_adjusted:
                test = "logistic regression adjusted for log mutation burden (saddlepoint p-values)"
            text = (
                "Each gene's mutation frequency was compared between each subtype and the others "
                f"by {test}, with Benjamini-Hochberg correction."
            )
        if np.isnan(self.burden_p_value):
            return text
        return f"{text} The number of mutated genes was compared by the Kruskal-Wallis test."

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return every table of the result, by a name that is valid in a file name.

        Returns
        -------
        dict of {str: DataFrame}
            "mutations", "mutation_burden" and "mutation_totals".

        Examples
        --------
        >>> import omicskit as ok
        >>> calls = pd.DataFrame({"TP53": [1, 0] * 10})
        >>> result = ok.describe.mutations(pd.Series([1, 2] * 10), calls)
        >>> tables = result.tables()
        """
        return {
            "mutations": self.table,
            "mutation_burden": self.burden_by_subtype,
            "mutation_totals": self.totals,
        }

    def get_display_tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables that the result displays, by caption.

        Returns
        -------
        dict of {str: DataFrame}
            The rows of `top`.

        Examples
        --------
        >>> import omicskit as ok
        >>> calls = pd.DataFrame({"TP53": [1, 0] * 10})
        >>> result = ok.describe.mutations(pd.Series([1, 2] * 10), calls)
        >>> tables = result.get_display_tables()
        """
        prefix = "" if self.subtypes.is_independent else "nominal "
        headers = {
            "expected": "expected from burden" if self.is_adjusted else "expected",
            "share": "proportion",
            "share_in_others": "proportion in others",
            "odds_ratio": "unadjusted odds ratio",
            "p_value": f"{prefix}p-value",
            "fdr": f"{prefix}FDR",
        }
        table = self.top()[["subtype", "gene", "samples", "mutated", *headers]]
        table = table.dropna(axis=1, how="all").rename(columns=headers)
        return {"The genes most strongly associated with each subtype": table}
