"""Gene set scores for each sample, by ssGSEA or GSVA, and their comparison between subtypes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from omicskit.data.cohort import CohortLike, as_cohort
from omicskit.data.notes import Action, Note
from omicskit.describe._gene_sets import (
    GeneSetsLike,
    filter_gene_sets,
    load_gene_sets,
    select_gene_view,
)
from omicskit.describe._markers import (
    EFFECT_HEADERS,
    LARGE_EFFECT,
    compare_features,
    select_largest_effects,
)
from omicskit.describe.features import get_measurements
from omicskit.describe.result import SIGNIFICANCE_LEVEL, require_extra
from omicskit.describe.subtypes import Subtypes, build_exclusion_notes
from omicskit.errors import InputError, check_choice, check_range, format_count
from omicskit.results import LabelsLike, Result

_METHOD_NAMES = {"ssgsea": "ssGSEA", "gsva": "GSVA"}
_MAX_MISSING_FRACTION = 0.5


def score_pathways(
    cohort: CohortLike,
    gene_sets: GeneSetsLike,
    method: Literal["ssgsea", "gsva"] = "ssgsea",
    *,
    view: str | None = None,
    min_size: int = 5,
    max_size: int = 500,
) -> pd.DataFrame:
    """Score every gene set in every sample, with GSEApy.

    The scores use all of a view's features on the normalised scale, including those that
    `prepare` filtered out. Genes missing in most samples are omitted, and other missing values
    are replaced by the gene's median.

    Parameters
    ----------
    cohort : Cohort, DataFrame or dict of DataFrame
        The measurements.
    gene_sets : dict of {str: list of str}, or path
        Genes by set name, or a GMT file.
    method : {"ssgsea", "gsva"}, default "ssgsea"
        "ssgsea" ranks genes within each sample, and divides the enrichment scores by their range
        (Barbie et al., 2009). "gsva" ranks them relative to the other samples, with a Gaussian
        kernel (Hänzelmann et al., 2013).
    view : str, optional
        By default, the view with the most features in the sets.
    min_size : int, default 5
        Sets with fewer measured genes are omitted.
    max_size : int, default 500
        Sets with more measured genes are omitted.

    Returns
    -------
    DataFrame of shape (n_samples, n_gene_sets)
        The scores. `attrs` holds the "method", the "view" and "notes" on what was omitted.

    Examples
    --------
    >>> import omicskit as ok
    >>> cohort = ok.simulate.demo(60)
    >>> genes = cohort.views["mrna"].columns
    >>> scores = ok.describe.score_pathways(cohort, {"A": genes[:20], "B": genes[20:40]})
    >>> scores.columns.tolist()
    ['A', 'B']
    """
    check_choice("method", method, _METHOD_NAMES)
    cohort, gene_sets = as_cohort(cohort), load_gene_sets(gene_sets)
    with require_extra("gseapy", "enrichment"):
        import gseapy

    view = view or select_gene_view(cohort, list(cohort.views), gene_sets)
    check_choice("view", view, cohort.views)
    table = get_measurements(cohort, view)[0].astype(float)
    is_usable = table.isna().mean() <= _MAX_MISSING_FRACTION
    if method == "gsva":
        check_range("The number of samples", len(table), 3, np.inf, "for GSVA")
        is_usable &= table.std() > 0  # the kernel's bandwidth is proportional to it
    notes = []
    if len(omitted := table.columns[~is_usable]):
        summary = (
            f"left out {format_count(len(omitted), 'gene')} that are constant or mostly missing"
        )
        notes.append(Note(summary, view, features=omitted, action=Action.DROP))
    # GSEApy breaks ties by row order, which a hash of the name makes independent of the input's.
    genes = table.columns[is_usable]
    genes = genes[np.argsort(pd.util.hash_array(genes.astype(str).to_numpy(object)))]
    values = table[genes].to_numpy(copy=True)
    if (is_missing := np.isnan(values)).any():
        values[is_missing] = np.nanmedian(values, axis=0)[np.nonzero(is_missing)[1]]
        summary = f"imputed {format_count(int(is_missing.sum()), 'value')} by the gene's median"
        notes.append(Note(summary, view, action=Action.IMPUTE))
    matched = filter_gene_sets(gene_sets, genes, min_size, min(max_size, len(genes) - 1), notes)

    # GSEApy changes the case and type of names, so it receives numbered ones.
    gene_ids = pd.Series([f"G{index}" for index in range(len(genes))], genes)
    sample_ids = [f"S{index}" for index in range(len(table))]
    members = {f"P{i}": gene_ids.loc[names].tolist() for i, names in enumerate(matched.values())}
    expression = pd.DataFrame(values.T, gene_ids.to_numpy(), sample_ids)
    scorer, column = (gseapy.ssgsea, "NES") if method == "ssgsea" else (gseapy.gsva, "ES")
    rows = scorer(expression, members, min_size=1, max_size=len(genes), threads=1).res2d
    scores = rows.pivot(index="Name", columns="Term", values=column).loc[sample_ids, list(members)]
    scores = pd.DataFrame(scores.to_numpy(float), table.index, list(matched))
    scores.attrs = {"method": method, "view": view, "notes": notes}
    return scores


def compare_pathways(labels: LabelsLike, scores: pd.DataFrame) -> PathwayComparison:
    """Compare each subtype's gene set scores with those of the others.

    As in `markers`, the sets are ranked by effect size, and tested only if the labels are
    declared independent of the data by `Subtypes(labels, features={})`.

    Parameters
    ----------
    labels : Series, fitted method, Subtypes or result
        The subtype of each sample.
    scores : DataFrame of shape (n_samples, n_gene_sets)
        The result of `score_pathways`, or any other scores by sample ID.

    Returns
    -------
    PathwayComparison
        Effect sizes for each subtype and gene set.

    Examples
    --------
    >>> import omicskit as ok
    >>> scores = pd.DataFrame({"Hypoxia": [0.9, 0.8, 0.2, 0.1]}, list("abcd"))
    >>> labels = pd.Series([1, 1, 2, 2], scores.index)
    >>> ok.describe.compare_pathways(labels, scores).table["auc"].tolist()
    [1.0, 0.0]
    """
    if not isinstance(scores, pd.DataFrame) or any(t.kind not in "iuf" for t in scores.dtypes):
        raise InputError("scores must be a numeric table, such as the result of score_pathways.")
    subtypes, attributes = Subtypes(labels), dict(scores.attrs)
    sample_labels = subtypes.compared(scores.index, "the scores")
    scores = pd.DataFrame(scores.loc[sample_labels.index].to_numpy(float), columns=scores.columns)
    scores.index = sample_labels.index
    names = subtypes.list_present(sample_labels)
    tables = {"scores": (scores, np.zeros(scores.shape[1], dtype=bool))}
    table = compare_features(tables, sample_labels, names, subtypes.is_independent)
    table = table.drop(columns=["view", "made_clusters"]).rename(columns={"feature": "gene_set"})
    notes = build_exclusion_notes(subtypes, scores.index, "with no scores")
    notes += attributes.get("notes", [])
    method = _METHOD_NAMES.get(attributes.get("method", ""))
    return PathwayComparison(subtypes, table, notes, scores, method)


@dataclass(repr=False, eq=False)
class PathwayComparison(Result):
    """Hold the result of `compare_pathways`.

    Parameters
    ----------
    subtypes : Subtypes
        The subtypes that were compared.
    table : DataFrame
        A row for each subtype and gene set, with the columns of `Markers.table`.
    notes : list of Note
        What was excluded from the analysis.
    scores : DataFrame of shape (n_samples, n_gene_sets)
        The scores of the labelled samples.
    method : {"ssGSEA", "GSVA"} or None
        The scoring method, if the scores came from `score_pathways`.

    Examples
    --------
    >>> import omicskit as ok
    >>> scores = pd.DataFrame({"Hypoxia": [0.9, 0.8, 0.2, 0.1]}, list("abcd"))
    >>> ok.describe.compare_pathways(pd.Series([1, 1, 2, 2], scores.index), scores).scores.shape
    (4, 1)
    """

    subtypes: Subtypes
    table: pd.DataFrame
    notes: list[Note]
    scores: pd.DataFrame
    method: str | None

    def top(self, n: int = 3) -> pd.DataFrame:
        """Select each subtype's most up-regulated gene sets.

        Parameters
        ----------
        n : int, default 3
            The number of sets for each subtype.

        Returns
        -------
        DataFrame
            Rows of `table`.

        Examples
        --------
        >>> import omicskit as ok
        >>> scores = pd.DataFrame({"A": [4, 3, 2, 1], "B": [1, 2, 3, 4]}, list("abcd"))
        >>> labels = pd.Series([1, 1, 2, 2], scores.index)
        >>> ok.describe.compare_pathways(labels, scores).top(1)["gene_set"].tolist()
        ['A', 'B']
        """
        return select_largest_effects(self.table, "subtype", n, "up")

    @property
    def totals(self) -> pd.DataFrame:
        """Count the gene sets compared, with a large effect and significant, in one row."""
        names = self.table["gene_set"]
        totals = {
            "gene_sets": self.scores.shape[1],
            "large_effect": names[self.table["effect_size"].abs() >= LARGE_EFFECT].nunique(),
        }
        if self.subtypes.is_independent:
            totals["significant"] = names[self.table["fdr"] < SIGNIFICANCE_LEVEL].nunique()
        return pd.DataFrame([totals])

    @property
    def summary(self) -> str:
        """Return the findings in a few sentences."""
        totals = self.totals.iloc[0]
        sets = format_count(totals["gene_sets"], "gene set")
        sets += f" scored by {self.method}" if self.method else ""
        if self.subtypes.is_independent:
            return (
                f"Of {sets}, {totals['significant']:,} differ between a subtype and the others "
                "(FDR < 0.05)."
            )
        return (
            f"Of {sets}, {totals['large_effect']:,} show a large difference between a subtype and "
            "the others (|Hedges' g| ≥ 0.8). The scores are correlated with the clustered data, "
            "so they are ranked and not tested."
        )

    @property
    def methods(self) -> str:
        """Return the sentences for a Methods section."""
        source = f" ({self.method}, GSEApy)" if self.method else ""
        test = " and the Wilcoxon rank-sum test, with Benjamini-Hochberg correction"
        return (
            f"Per-sample gene set scores{source} were compared between each subtype and the "
            f"others by Hedges' g{test if self.subtypes.is_independent else ''}."
        )

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return every table of the result, by a name that is valid in a file name.

        Returns
        -------
        dict of {str: DataFrame}
            "pathway_comparison" and "pathway_totals".

        Examples
        --------
        >>> import omicskit as ok
        >>> scores = pd.DataFrame({"Hypoxia": [0.9, 0.8, 0.2, 0.1]})
        >>> result = ok.describe.compare_pathways(pd.Series([1, 1, 2, 2]), scores)
        >>> tables = result.tables()
        """
        return {"pathway_comparison": self.table, "pathway_totals": self.totals}

    def get_display_tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables that the result displays, by caption.

        Returns
        -------
        dict of {str: DataFrame}
            The rows of `top`.

        Examples
        --------
        >>> import omicskit as ok
        >>> scores = pd.DataFrame({"Hypoxia": [0.9, 0.8, 0.2, 0.1]})
        >>> result = ok.describe.compare_pathways(pd.Series([1, 1, 2, 2]), scores)
        >>> tables = result.get_display_tables()
        """
        table = self.top().dropna(axis=1, how="all").rename(columns=EFFECT_HEADERS)
        return {"The highest-scoring gene sets of each subtype": table}
