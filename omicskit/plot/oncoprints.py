"""The oncoprint, mutation burden, and the summary figure that joins mutations to the views."""

import numpy as np
import pandas as pd

from omicskit import describe
from omicskit.data.cohort import Cohort, CohortLike, as_cohort
from omicskit.describe._mutations import Mutations, MutationsLike
from omicskit.describe.features import get_source_kind
from omicskit.describe.result import SIGNIFICANCE_LEVEL, as_name_list
from omicskit.describe.subtypes import Subtypes
from omicskit.describe.variables import Names, get_clinical_table
from omicskit.errors import InputError, check_range, format_name_list
from omicskit.plot.heatmaps import MAX_FEATURES, build_heatmap_tracks
from omicskit.plot.inputs import resolve_result
from omicskit.plot.spec import Figure, convert_to_altair
from omicskit.plot.style import build_message, build_title
from omicskit.plot.tracks import ABSENT_COLOUR, PRESENT_COLOUR, TrackFigure
from omicskit.plot.variables import build_box_plot, format_kruskal_wallis_test
from omicskit.results import LabelsLike

# Each class has a pattern for the MAF specification's and the Sequence Ontology's terms.
_VARIANT_CLASSES = {
    "Missense": ("missense|nonsynonymous", "#2e9e46"),
    "Nonsense": ("nonsense|stop_?gain", "#e7298a"),
    "Frameshift": ("(?<!non)frame_?shift", "#1f4e9e"),
    "In-frame indel": ("in_?frame|nonframeshift", "#8c510a"),
    "Splice site": ("splic", "#f2c500"),
    "Other": ("", "#00b3c7"),
}
_MIN_Z_SCORE = 2  # for a gene to be selected by its difference between subtypes


def oncoprint(
    result: Mutations | LabelsLike,
    data: MutationsLike | None = None,
    *,
    view: str | None = None,
    genes: Names = None,
    n_genes: int = 20,
    clinical: Names | pd.DataFrame | Cohort = (),
) -> Figure:
    """Draw each sample's mutations by variant class, below its burden and clinical tracks.

    Parameters
    ----------
    result : Mutations, or labels
        The result of `ok.describe.mutations`, or labels to pass to it with `data`.
    data : Cohort, DataFrame or path, optional
        The mutations. Variant classes are drawn if they were read from a MAF file.
    view : str, optional
        The view of `data`.
    genes : str or list of str, optional
        The genes to draw. By default those that differ most between the subtypes, taken
        from each subtype in turn, and then the most frequently mutated.
    n_genes : int, default 20
        The number of genes to select.
    clinical : str, list of str or DataFrame, default ()
        Columns of the cohort's clinical table to draw as tracks, or a table of tracks.

    Returns
    -------
    altair.HConcatChart
        The panels and their legends.

    Examples
    --------
    >>> import omicskit as ok
    >>> calls = pd.DataFrame({"TP53": [1, 1, 0, 0], "KRAS": [1, 0, 1, 0]}, list("abcd"))
    >>> chart = ok.plot.oncoprint(pd.Series([1, 1, 2, 2], calls.index), calls)
    """
    check_range("n_genes", n_genes, 1, MAX_FEATURES)
    mutations = resolve_result(Mutations, describe.mutations, result, data, view=view)
    calls = mutations.calls[_select_genes(mutations, genes, n_genes)]
    if calls.columns.empty:
        return convert_to_altair(build_message("No gene is mutated."))
    subtypes = mutations.subtypes
    labels = subtypes.among(calls.index, "the mutations")
    # Sorting by each gene in turn shows which mutations are mutually exclusive.
    keys = -calls.loc[labels.index].fillna(0).to_numpy(float).T[::-1]
    order = np.lexsort((-mutations.burden[labels.index], *keys, subtypes.codes(labels)))
    figure = TrackFigure(labels.iloc[order], subtypes)
    figure.add_bars(mutations.burden, "Mutated genes")
    if isinstance(clinical, pd.DataFrame | Cohort):
        table = get_clinical_table(clinical, labels.index)
        figure.add_clinical_tracks(table, list(table.columns))
    elif names := as_name_list(clinical):
        figure.add_clinical_tracks(get_clinical_table(mutations.clinical), names)
    _add_mutation_panel(figure, mutations, calls)
    return figure.build_chart()


def _select_genes(mutations: Mutations, genes: Names, count: int) -> pd.Index:
    frequencies = mutations.calls.mean().sort_index().sort_values(ascending=False, kind="stable")
    if genes is not None:
        if len(absent := pd.Index(as_name_list(genes)).difference(frequencies.index)):
            raise InputError(f"The mutations have no gene {format_name_list(absent)}.")
        return pd.Index(as_name_list(genes)).unique()
    table = mutations.table[mutations.table["statistic"].abs() > _MIN_Z_SCORE]
    # Ranking by z alone would favour rare genes, whose rows are almost empty.
    excess = (table["mutated"] - table["expected"]).abs() / table["samples"]
    ranks = excess.groupby(table["subtype"], sort=False).rank(ascending=False, method="first")
    differing = table["gene"].iloc[
        np.lexsort((-excess, ranks, ~(table["fdr"] < SIGNIFICANCE_LEVEL)))
    ]
    selected = list(dict.fromkeys([*differing, *frequencies.index[frequencies > 0]]))[:count]
    return frequencies.index[frequencies.index.isin(selected)]


def _add_mutation_panel(figure: TrackFigure, mutations: Mutations, calls: pd.DataFrame) -> None:
    significant = set(mutations.table["gene"][mutations.table["significant"]]) & set(calls)
    names = [f"{'* ' * (gene in significant)}{gene} {calls[gene].mean():.0%}" for gene in calls]
    title = "Mutations (* differs by subtype, FDR < 0.05)" if significant else "Mutations"
    colours = {"Not mutated": ABSENT_COLOUR, "Mutated": PRESENT_COLOUR}
    if mutations.variants is None:
        figure.add_calls(calls, names, title, "Gene status", colours)
        return
    colours = {
        "Not mutated": ABSENT_COLOUR,
        **{name: colour for name, (_, colour) in _VARIANT_CLASSES.items()},
        "Multi-hit": PRESENT_COLOUR,
    }
    codes = _encode_variant_classes(mutations.variants, calls)
    figure.add_calls(codes, names, title, "Variant class", colours)


def _encode_variant_classes(variants: pd.DataFrame, calls: pd.DataFrame) -> pd.DataFrame:
    """Replace each 1 of `calls` by the number of its class; several variants are a multi-hit."""
    variants = variants[variants["gene"].isin(calls.columns)].astype(object)
    terms = variants["variant_class"].astype(str).str.lower()
    matches = [terms.str.contains(pattern) for pattern, _ in _VARIANT_CLASSES.values()]
    codes = pd.Series(np.argmax(matches, axis=0) + 1, variants.index)
    groups = codes.groupby([variants["sample"], variants["gene"]])
    codes = groups.first().where(groups.size() == 1, len(_VARIANT_CLASSES) + 1)
    codes = codes.unstack().reindex(index=calls.index, columns=calls.columns)
    return codes.fillna(len(_VARIANT_CLASSES)) * calls.astype(float)


def burden(
    result: Mutations | LabelsLike, data: MutationsLike | None = None, *, view: str | None = None
) -> Figure:
    """Draw box plots of the number of mutated genes in each subtype.

    Parameters
    ----------
    result : Mutations, or labels
        The result of `ok.describe.mutations`, or labels to pass to it with `data`.
    data : Cohort, DataFrame or path, optional
        The mutations.
    view : str, optional
        The view of `data`.

    Returns
    -------
    altair.LayerChart
        The box plots, on a log scale if any sample has more than 50 mutated genes.

    Examples
    --------
    >>> import omicskit as ok
    >>> calls = pd.DataFrame({"TP53": [1, 1, 0, 0], "KRAS": [1, 0, 1, 0]}, list("abcd"))
    >>> chart = ok.plot.burden(pd.Series([1, 1, 2, 2], calls.index), calls)
    """
    mutations = resolve_result(Mutations, describe.mutations, result, data, view=view)
    log_scale = bool(mutations.burden.max() > 50)
    axis_title = "Mutated genes per sample" + " (log scale)" * log_scale
    spec = build_box_plot(mutations.burden, mutations.subtypes, axis_title, (280, 200), log_scale)
    test = format_kruskal_wallis_test(mutations.burden_p_value, mutations.subtypes)
    return convert_to_altair(spec | {"title": build_title("Mutation burden", test)})


def summary(
    labels: LabelsLike,
    cohort: CohortLike,
    *,
    clinical: Names = None,
    mutations: Mutations | MutationsLike | None = None,
    n_features: int = 12,
    n_genes: int = 10,
) -> Figure:
    """Draw clinical tracks, every view and the mutations, in one sample order.

    Parameters
    ----------
    labels : Series, fitted method, Subtypes or result
        The subtypes.
    cohort : Cohort, DataFrame or dict of DataFrame
        The data. Binary views are drawn last, as present or absent.
    clinical : str or list of str, optional
        The clinical tracks. By default the four variables most associated with subtype.
    mutations : Mutations, DataFrame or path, optional
        Mutations that are not in `cohort`: a result, a table of 0 and 1, or a MAF file.
    n_features : int, default 12
        The number of features of each view.
    n_genes : int, default 10
        The number of genes of `mutations`.

    Returns
    -------
    altair.HConcatChart
        The panels and their legends.

    Examples
    --------
    >>> import omicskit as ok
    >>> cohort = ok.simulate.demo(60)
    >>> chart = ok.plot.summary(ok.NEMO(3).fit(cohort), cohort, clinical=["stage", "age"])
    """
    subtypes, cohort = Subtypes(labels), as_cohort(cohort)
    if clinical is None and len(subtypes.order) > 1 and len(cohort.clinical.columns):
        clinical = describe.clinical(subtypes, cohort).strongest(4)
    views = sorted(cohort.views, key=lambda view: get_source_kind(cohort, view) == "binary")
    figure = build_heatmap_tracks(subtypes, cohort, views, n_features, {}, as_name_list(clinical))
    if mutations is not None:
        if not isinstance(mutations, Mutations):
            mutations = describe.mutations(subtypes, mutations)
        calls = mutations.calls[_select_genes(mutations, None, n_genes)]
        if len(calls.columns):
            _add_mutation_panel(figure, mutations, calls)
    return figure.build_chart()
