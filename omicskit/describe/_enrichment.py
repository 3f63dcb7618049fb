"""Gene set enrichment: over-representation in a gene list, and GSEA along a gene ranking."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from omicskit.data.cohort import Cohort, CohortLike
from omicskit.data.notes import Action, Note
from omicskit.data.validation import iterate_blocks
from omicskit.describe._counts import DifferentialCounts
from omicskit.describe._gene_sets import (
    GeneSetsLike,
    filter_gene_sets,
    load_gene_sets,
    select_gene_view,
)
from omicskit.describe._markers import Markers, markers
from omicskit.describe.features import resolve_view_names
from omicskit.describe.result import (
    SIGNIFICANCE_LEVEL,
    compute_fdr,
    format_view_name,
    require_extra,
)
from omicskit.describe.subtypes import Subtypes
from omicskit.errors import InputError, check_choice, check_range, format_count, format_name_list
from omicskit.progress import track_progress
from omicskit.results import LabelsLike, Result

_GENE_LIST_NAME = "genes"  # the value of the `subtype` column for a user's list or ranking
_MIN_EFFECT = 0.5


def enrichment(
    source: LabelsLike | Markers | DifferentialCounts | Iterable[str],
    cohort: CohortLike | GeneSetsLike | None = None,
    gene_sets: GeneSetsLike | None = None,
    *,
    method: Literal["ora", "gsea"] | None = None,
    view: str | None = None,
    background: Iterable[str] | None = None,
    n_genes: int = 200,
    min_size: int = 5,
    max_size: int = 500,
    random_state: int = 0,
) -> Enrichment:
    """Rank the gene sets that are enriched in each subtype.

    Call it as `enrichment(labels, cohort, gene_sets)` or as `enrichment(source, gene_sets)`.
    Both tests assume independent genes, so their p-values are nominal: co-expressed sets reach
    small values in any partition of one population.

    Parameters
    ----------
    source : labels, Markers, DifferentialCounts, list of str or Series of float
        Labels or a fitted model (with `cohort`), a finished comparison, a list of genes (with
        `background`), or a score for each gene.
    cohort : Cohort, optional
        The measurements, if `source` holds labels.
    gene_sets : dict of {str: list of str}, or path
        Genes by set name, or a GMT file.
    method : {"ora", "gsea"}, optional
        "ora" is the hypergeometric test of each subtype's up-regulated genes; "gsea" is
        pre-ranked GSEA. By default "ora", but "gsea" for a Series of scores.
    view : str, optional
        By default, the view with the most features in the sets.
    background : list of str, optional
        The genes that could have been selected. By default, those that were compared.
    n_genes : int, default 200
        The maximum length of a subtype's gene list, for "ora".
    min_size : int, default 5
        Sets with fewer genes in the background are omitted.
    max_size : int, default 500
        Sets with more genes in the background are omitted.
    random_state : int, default 0
        The seed of GSEA's sampling.

    Returns
    -------
    Enrichment
        A test for each subtype and gene set.

    Examples
    --------
    >>> import omicskit as ok
    >>> genes = [f"G{number}" for number in range(100)]
    >>> sets = {"first": genes[:10], "last": genes[-10:]}
    >>> ok.describe.enrichment(genes[:8], sets, background=genes).top()["gene_set"].tolist()
    ['first']
    """
    check_range("n_genes", n_genes, 1)
    data: Any = cohort
    if gene_sets is None and not isinstance(cohort, Cohort):
        data, gene_sets = None, data
    sets = load_gene_sets(gene_sets)
    comparison: Any = source
    if data is not None and not isinstance(source, Markers | DifferentialCounts):
        comparison = markers(comparison, data, views=view)
    if isinstance(comparison, Markers):
        view = view or select_gene_view(comparison.cohort, list(comparison.measured), sets)
    scores, gene_lists = _extract_rankings(comparison, view, background is not None)
    method = method or ("ora" if gene_lists else "gsea")
    check_choice("method", method, ("ora",) * bool(gene_lists) + ("gsea",) * bool(scores))

    notes: list[Note] = []
    universe = _resolve_background(scores, background, notes)
    matched = filter_gene_sets(sets, universe, min_size, max_size, notes)
    scores = {name: ranking[ranking.index.isin(universe)] for name, ranking in scores.items()}
    parts = {}
    for name in track_progress(list(gene_lists or scores), "Testing gene sets"):
        if method == "gsea":
            parts[name] = _run_gsea(scores[name], matched, random_state)
            continue
        genes = gene_lists[name]
        if not scores and len(absent := genes.difference(universe, sort=False)):
            summary = f"left out {format_count(len(absent), 'gene')} not in the background"
            notes.append(Note(summary, features=absent, action=Action.DROP))
        genes = genes[genes.isin(universe)][: n_genes if scores else None]
        parts[name] = _run_ora(genes, matched, len(universe))
    table = pd.concat(parts, names=["subtype"]).reset_index(level=0).reset_index(drop=True)
    table.insert(table.columns.get_loc("p_value") + 1, "fdr", compute_fdr(table["p_value"]))
    subtypes = comparison.subtypes if isinstance(comparison, Markers | DifferentialCounts) else None
    return Enrichment(subtypes, table, notes, method, view, len(universe), scores, matched)


def _extract_rankings(
    source: Any, view: str | None, has_background: bool
) -> tuple[dict[Any, pd.Series], dict[Any, pd.Index]]:
    """Return each subtype's gene scores and its up-regulated genes, both in descending order."""
    if isinstance(source, Markers):
        table = source.table[source.table["view"].isin(resolve_view_names(source.cohort, view))]
        column = "effect_size"
        is_upregulated = (table[column] >= _MIN_EFFECT) & ~(table["fdr"] >= SIGNIFICANCE_LEVEL)
    elif isinstance(source, DifferentialCounts):
        table, column = source.versus_rest, "statistic"
        is_upregulated = table["listed"] & (table[column] > 0)
    elif isinstance(source, pd.Series) and source.dtype.kind in "iuf":
        return {_GENE_LIST_NAME: _sort_scores(source)}, {}
    elif not pd.api.types.is_list_like(source):
        raise InputError("Pass the cohort too: enrichment(labels, cohort, gene_sets).")
    elif not has_background:
        raise InputError("A list of genes needs a background=: all the genes that were tested.")
    else:
        return {}, {_GENE_LIST_NAME: pd.Index(list(source)).unique()}
    scores, gene_lists = {}, {}
    for name, rows in table.groupby("subtype", sort=False):
        scores[name] = _sort_scores(rows.set_index("feature")[column])
        genes = scores[name].index
        gene_lists[name] = genes[genes.isin(rows["feature"][is_upregulated])]
    return scores, gene_lists


def _resolve_background(
    scores: dict[Any, pd.Series], background: Iterable[str] | None, notes: list[Note]
) -> pd.Index:
    tested = pd.Index([gene for ranking in scores.values() for gene in ranking.index]).unique()
    universe = tested if background is None else pd.Index(list(background)).unique()
    if scores and len(untested := universe.difference(tested, sort=False)):
        universe = universe.intersection(tested, sort=False)
        summary = f"left out of the background {format_count(len(untested), 'untested gene')}"
        notes.append(Note(summary, features=untested, action=Action.DROP))
    if universe.empty:
        examples = format_name_list(tested, 3)
        raise InputError(f"No gene of the background is among those tested ({examples}).")
    return universe


def _sort_scores(scores: pd.Series) -> pd.Series:
    """Sort in descending order. A hash of the name breaks ties, so gene families do not cluster."""
    scores = scores.astype(float)
    if len(invalid := scores.index[~np.isfinite(scores)]):
        raise InputError(
            f"The score is missing or infinite for {format_name_list(invalid)}. Remove those genes."
        )
    if scores.index.has_duplicates:
        duplicates = format_name_list(scores.index[scores.index.duplicated()])
        raise InputError(f"The scores repeat {duplicates}.")
    hashes = pd.util.hash_array(scores.index.astype(str).to_numpy(object))
    return scores.iloc[np.lexsort((hashes, -scores))]


def _run_ora(genes: pd.Index, sets: dict[str, list[Any]], background_size: int) -> pd.DataFrame:
    from scipy.stats import hypergeom

    selected = set(genes)
    overlaps = [sorted(map(str, selected.intersection(members))) for members in sets.values()]
    table = pd.DataFrame({"gene_set": list(sets), "size": list(map(len, sets.values()))})
    table["overlap"] = list(map(len, overlaps))
    table["fold_enrichment"] = table["overlap"] / (table["size"] * len(genes) / background_size)
    table["p_value"] = hypergeom.sf(
        table["overlap"] - 1, background_size, table["size"], len(genes)
    )
    table["genes"] = [" ".join(overlap) for overlap in overlaps]
    return table.sort_values("p_value", kind="stable")


def _run_gsea(scores: pd.Series, sets: dict[str, list[Any]], random_state: int) -> pd.DataFrame:
    with require_extra("gseapy", "enrichment"):
        from gseapy import prerank

    # GSEApy receives numbered genes without ties, so it preserves this order and any spelling.
    gene_ids = {gene: f"G{index}" for index, gene in enumerate(scores.index)}
    tie_breaker = np.linspace(0, 1e-9 * (scores.abs().max() or 1), len(scores))
    ranking = pd.Series(scores.to_numpy() - tie_breaker, list(gene_ids.values()))
    names = list(sets)
    members = [[gene_ids[gene] for gene in genes if gene in gene_ids] for genes in sets.values()]
    testable = [
        (str(index), ids) for index, ids in enumerate(members) if 0 < len(ids) < len(scores)
    ]
    if not testable:
        raise InputError("GSEA needs a gene set with some of the ranked genes, but not all.")
    options = {"min_size": 1, "max_size": len(scores), "threads": 1, "seed": random_state}
    # GSEApy stores each set's running score as Python floats, about 1 MB, so sets go in batches.
    rows = pd.concat(
        prerank(ranking, dict(testable[block]), method="multilevel", **options).res2d
        for block in iterate_blocks(len(testable), len(scores))
    )
    indices = rows["Term"].astype(int)
    table = pd.DataFrame({"gene_set": [names[index] for index in indices]})
    table["size"] = [len(members[index]) for index in indices]
    table[["es", "nes", "p_value"]] = rows[["ES", "NES", "NOM p-val"]].to_numpy(float)
    leading_edges = [[int(g[1:]) for g in ids.split(";") if g] for ids in rows["Lead_genes"]]
    table["genes"] = [" ".join(map(str, scores.index[edge])) for edge in leading_edges]
    return table.sort_values(["p_value", "gene_set"])


@dataclass(repr=False, eq=False)
class Enrichment(Result):
    """Hold the result of `enrichment`.

    Parameters
    ----------
    subtypes : Subtypes or None
        The subtypes that were compared; None for a user's list or ranking.
    table : DataFrame
        A row for each subtype and gene set, with a nominal p-value and an FDR over all rows.
        The effect size is `fold_enrichment` for "ora" and `nes` for "gsea". `genes` is the
        overlap for "ora" and the leading edge for "gsea".
    notes : list of Note
        What was excluded from the analysis.
    method : {"ora", "gsea"}
        The test.
    view : str or None
        The view that the genes came from.
    background_size : int
        The number of genes in the background.
    scores : dict of {int or str: Series}
        Each subtype's gene ranking.
    gene_sets : dict of {str: list}
        The sets that were tested, restricted to the background.

    Examples
    --------
    >>> import omicskit as ok
    >>> genes = [f"G{number}" for number in range(100)]
    >>> ok.describe.enrichment(genes[:8], {"A": genes[:10]}, background=genes).background_size
    100
    """

    subtypes: Subtypes | None
    table: pd.DataFrame
    notes: list[Note]
    method: str
    view: str | None
    background_size: int
    scores: dict[Any, pd.Series]
    gene_sets: dict[str, list[Any]]

    def top(self, n: int = 3) -> pd.DataFrame:
        """Select each subtype's most enriched up-regulated sets, with a nominal FDR under 0.05.

        Parameters
        ----------
        n : int, default 3
            The maximum number of sets for each subtype.

        Returns
        -------
        DataFrame
            Rows of `table`.

        Examples
        --------
        >>> import omicskit as ok
        >>> genes = [f"G{number}" for number in range(100)]
        >>> len(ok.describe.enrichment(genes[:8], {"A": genes[:10]}, background=genes).top())
        1
        """
        table = self.table[self.table["fdr"] < SIGNIFICANCE_LEVEL]
        if self.method == "gsea":
            table = table[table["nes"] > 0]
        return table.groupby("subtype", sort=False).head(n)

    def running_score(self, gene_set: str, subtype: int | str | None) -> pd.DataFrame:
        """Compute GSEA's running enrichment score along one subtype's gene ranking.

        Parameters
        ----------
        gene_set : str
            The name of a tested set.
        subtype : int, str or None
            The subtype; ignored for a user's own ranking.

        Returns
        -------
        DataFrame of shape (n_genes, 3)
            Each gene's `score`, whether it is a `member`, and the `running_score`.

        Examples
        --------
        >>> import omicskit as ok
        >>> scores = pd.Series(range(100, 0, -1), [f"G{number}" for number in range(100)])
        >>> result = ok.describe.enrichment(scores, {"A": scores.index[:10]})
        >>> result.running_score("A", None)["running_score"].idxmax()
        'G9'
        """
        if not self.scores:
            raise InputError("A list of genes has no ranking, so it has no running score.")
        if gene_set not in self.gene_sets:
            tested = format_name_list(self.gene_sets)
            raise InputError(f"{gene_set!r} is not among the sets tested: {tested}.")
        scores = self.scores[self.subtypes.find(subtype) if self.subtypes else _GENE_LIST_NAME]
        is_member = scores.index.isin(self.gene_sets[gene_set])
        weights = scores.abs() * is_member
        steps = weights / (weights.sum() or 1) - ~is_member / max((~is_member).sum(), 1)
        return pd.DataFrame({"score": scores, "member": is_member, "running_score": steps.cumsum()})

    @property
    def totals(self) -> pd.DataFrame:
        """Count the sets tested, those with a nominal FDR under 0.05, and the background."""
        passing = self.table["gene_set"][self.table["fdr"] < SIGNIFICANCE_LEVEL]
        counts = {"gene_sets": len(self.gene_sets), "gene_sets_below_fdr": passing.nunique()}
        return pd.DataFrame([counts | {"background": self.background_size}])

    @property
    def summary(self) -> str:
        """Return the findings in a few sentences."""
        test = {"ora": "over-representation analysis", "gsea": "GSEA"}[self.method]
        source = f" in {format_view_name(self.view)}" if self.view else ""
        return (
            f"Of {format_count(len(self.gene_sets), 'gene set')}, "
            f"{self.totals.at[0, 'gene_sets_below_fdr']:,} have a nominal FDR < 0.05 by {test}, "
            f"against a background of {format_count(self.background_size, 'gene')}"
            f"{source}. The test assumes independent genes, so "
            "it ranks the sets and does not establish significance."
        )

    @property
    def methods(self) -> str:
        """Return the sentences for a Methods section."""
        test = {
            "ora": "over-representation (hypergeometric test) among up-regulated genes",
            "gsea": "pre-ranked GSEA (GSEApy, multilevel p-values)",
        }[self.method]
        return f"Gene sets were ranked by {test}, with Benjamini-Hochberg correction."

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return every table of the result, by a name that is valid in a file name.

        Returns
        -------
        dict of {str: DataFrame}
            "enrichment_ora" or "enrichment_gsea", and its totals.

        Examples
        --------
        >>> import omicskit as ok
        >>> genes = list("ABCDEFGHIJ")
        >>> result = ok.describe.enrichment(genes[:4], {"set": genes[:5]}, background=genes)
        >>> tables = result.tables()
        """
        name = f"enrichment_{self.method}"
        return {name: self.table, f"{name}_totals": self.totals}

    def get_display_tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables that the result displays, by caption.

        Returns
        -------
        dict of {str: DataFrame}
            The rows of `top`.

        Examples
        --------
        >>> import omicskit as ok
        >>> genes = list("ABCDEFGHIJ")
        >>> result = ok.describe.enrichment(genes[:4], {"set": genes[:5]}, background=genes)
        >>> tables = result.get_display_tables()
        """
        headers = {"p_value": "nominal p-value", "fdr": "nominal FDR"}
        test = "GSEA" if self.method == "gsea" else "over-representation"
        table = self.top().drop(columns="genes").rename(columns=headers)
        return {f"The most enriched up-regulated gene sets, by {test}": table}
