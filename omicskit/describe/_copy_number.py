"""Copy-number alterations by subtype, from segments."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from omicskit.data.cohort import Cohort
from omicskit.data.notes import Note
from omicskit.describe.result import NOMINAL_CAVEAT, format_median_range, format_p_value
from omicskit.describe.statistics import compute_quartiles, run_kruskal_wallis_test
from omicskit.describe.subtypes import Subtypes, build_exclusion_notes
from omicskit.describe.variables import get_sorted_levels
from omicskit.errors import InputError, check_choice, check_range, format_count, format_name_list
from omicskit.results import LabelsLike, Result

_SEX_CHROMOSOMES = ("X", "Y")


def compare_copy_number(
    labels: LabelsLike,
    cohort: Cohort,
    *,
    view: str | None = None,
    threshold: float = 0.2,
    bin_size: int = 1_000_000,
    sex_chromosomes: bool = False,
) -> CopyNumber:
    """Compare the fraction of genome altered and the frequency of gains and losses by subtype.

    Parameters
    ----------
    labels : Series, fitted method, Subtypes or result
        The subtype of each sample.
    cohort : Cohort
        A cohort with `segments`, as `ok.read` returns for a segment (.seg) file.
    view : str, optional
        The key of `cohort.segments`, if it has several.
    threshold : float, default 0.2
        A segment is gained if its log2 ratio exceeds this, and lost if it is below its negative.
    bin_size : int, default 1_000_000
        The width of the genomic bins, in base pairs.
    sex_chromosomes : bool, default False
        Include X and Y, whose log2 ratios often reflect a patient's sex.

    Returns
    -------
    CopyNumber
        The fraction of genome altered by sample and by subtype, and frequencies by bin.

    Examples
    --------
    >>> import omicskit as ok
    >>> rows = {"ID": list("abcd"), "chrom": 1, "loc.start": 1, "loc.end": 5_000_000}
    >>> pd.DataFrame(rows | {"seg.mean": [0.6, 0.5, 0.0, 0.1]}).to_csv("cn.csv", index=False)
    >>> labels = pd.Series([1, 1, 2, 2], list("abcd"))
    >>> result = ok.describe.compare_copy_number(labels, ok.read({"cn": "cn.csv"}))
    >>> result.table["median"].tolist()
    [1.0, 0.0]
    """
    check_range("threshold", threshold, 0)
    check_range("bin_size", bin_size, 10_000)
    subtypes = Subtypes(labels)
    if not isinstance(cohort, Cohort) or not cohort.segments:
        raise InputError(
            "The cohort has no copy-number segments.",
            python='Read a segment file as a view: ok.read({"copy_number": "study.seg", ...}).',
        )
    if view is None and len(cohort.segments) > 1:
        raise InputError(
            f"The cohort has several sets of segments: {format_name_list(cohort.segments)}.",
            python="Name one with view=.",
        )
    view = view or next(iter(cohort.segments))
    check_choice("view", view, cohort.segments)
    segments = cohort.segments[view].dropna(subset="log2_ratio")
    if not sex_chromosomes:
        segments = segments[~segments["chromosome"].isin(_SEX_CHROMOSOMES)]
    sample_labels = subtypes.compared(pd.Index(segments["sample"].unique()), "the segments")
    segments = segments[segments["sample"].isin(sample_labels.index)]
    ratios = segments["log2_ratio"]
    segments = segments.assign(gain=ratios > threshold, loss=ratios < -threshold)

    lengths = (segments["end"] - segments["start"] + 1).astype(float)
    covered = segments[["gain", "loss"]].mul(lengths, axis=0).assign(length=lengths)
    covered = covered.groupby(segments["sample"].astype(object)).sum().loc[sample_labels.index]
    fractions = covered[["gain", "loss"]].div(covered["length"], axis=0)
    fraction_altered = fractions.sum(axis=1).rename("fraction of genome altered")
    medians = fractions.groupby(sample_labels, sort=False, observed=True).median()
    table = compute_quartiles(fraction_altered, sample_labels).join(medians.add_prefix("median_"))

    assays = (subtypes.clustering.cohort or cohort).assays
    is_clustered = any(
        subtypes.features is None or len(subtypes.features.get(name, ()))
        for name, assay in assays.items()
        if assay == "copy_number"
    )
    p_value = np.nan
    if not is_clustered:
        p_value = run_kruskal_wallis_test(fraction_altered, sample_labels)[1]
    frequencies = _compute_frequencies(segments, sample_labels, subtypes, int(bin_size))
    notes = build_exclusion_notes(subtypes, sample_labels.index, "with no segments")
    return CopyNumber(subtypes, table, notes, fraction_altered, frequencies, p_value, threshold)


def _compute_frequencies(
    segments: pd.DataFrame, labels: pd.Series, subtypes: Subtypes, bin_size: int
) -> pd.DataFrame:
    """Return the gained and lost proportions of each bin's covered bases, for each subtype."""
    names = subtypes.list_present(labels)
    sample_codes = pd.Index(names, dtype=object).get_indexer(labels.astype(object))
    segments = segments.assign(code=sample_codes[labels.index.get_indexer(segments["sample"])])
    by_chromosome = dict(list(segments.groupby("chromosome", observed=True)))
    parts = []
    for chromosome in get_sorted_levels(pd.Series(list(by_chromosome))):
        rows = by_chromosome[chromosome]
        starts, ends = rows["start"].to_numpy(float) - 1, rows["end"].to_numpy(float)
        edges = np.arange(0, ends.max() + bin_size, bin_size)
        for code, name in enumerate(names):
            in_subtype = rows["code"].to_numpy() == code
            masks = in_subtype, in_subtype & rows["gain"], in_subtype & rows["loss"]
            covered, gained, lost = (_sum_coverage(starts[m], ends[m], edges) for m in masks)
            bins = {"start": edges[:-1].astype(int) + 1, "end": edges[1:].astype(int)}
            part = pd.DataFrame({"subtype": name, "chromosome": chromosome, **bins})
            part["gain"], part["loss"] = np.array([gained, lost]) / np.maximum(covered, 1)
            # Where only a few samples have a segment, a frequency would describe only those.
            is_covered = covered >= max(0.25 * covered.max(), 1)
            parts.append(part[is_covered].assign(code=code))
    table = pd.concat(parts).sort_values("code", kind="stable")
    return table.drop(columns="code").reset_index(drop=True)


def _sum_coverage(starts: np.ndarray, ends: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the total length of the intervals (start, end] within each bin between `edges`."""

    def sum_distances(positions: np.ndarray) -> np.ndarray:
        positions = np.sort(positions)
        counts = np.searchsorted(positions, edges)
        return counts * edges - np.concatenate([[0], positions.cumsum()])[counts]

    return np.diff(sum_distances(starts) - sum_distances(ends))


@dataclass(repr=False, eq=False)
class CopyNumber(Result):
    """Hold the result of `compare_copy_number`.

    Parameters
    ----------
    subtypes : Subtypes
        The subtypes that were compared.
    table : DataFrame
        For each subtype, the quartiles of the fraction of genome altered, and the median
        fractions gained and lost.
    notes : list of Note
        What was excluded from the analysis.
    fraction_altered : Series of shape (n_samples,)
        The length of a sample's gained and lost segments, divided by that of all its segments.
    frequencies : DataFrame
        For each subtype and genomic bin, the proportions of samples with a `gain` and a `loss`.
        A sample counts by the fraction of the bin that its segments cover.
    p_value : float
        The Kruskal-Wallis test of `fraction_altered`. It is nominal unless the labels are
        independent of the data, and NaN if copy number was clustered.
    threshold : float
        The absolute log2 ratio above which a segment is altered.

    Examples
    --------
    >>> import omicskit as ok
    >>> rows = {"ID": list("abcd"), "chrom": 1, "loc.start": 1, "loc.end": 1_000_000}
    >>> pd.DataFrame(rows | {"seg.mean": [0.6, 0.0, 0.0, -0.4]}).to_csv("cn.csv", index=False)
    >>> labels = pd.Series([1, 1, 2, 2], list("abcd"))
    >>> result = ok.describe.compare_copy_number(labels, ok.read({"cn": "cn.csv"}))
    >>> result.frequencies["gain"].tolist()
    [0.5, 0.0]
    """

    subtypes: Subtypes
    table: pd.DataFrame
    notes: list[Note]
    fraction_altered: pd.Series
    frequencies: pd.DataFrame
    p_value: float
    threshold: float

    @property
    def regions(self) -> pd.DataFrame:
        """Return the three bins, on different chromosomes, most enriched in each subtype."""
        keys = ["chromosome", "start", "end", "alteration"]
        table = self.frequencies.melt(
            ["subtype", *keys[:3]], var_name="alteration", value_name="frequency"
        )
        sizes = table["subtype"].map(self.table["samples"].to_dict())
        counts = pd.DataFrame({"altered": sizes * table["frequency"], "samples": sizes})
        others = counts.groupby([table[key] for key in keys]).transform("sum") - counts
        table["frequency_in_others"] = others["altered"] / others["samples"]
        difference = table["frequency"] - table["frequency_in_others"]
        table = table.iloc[np.lexsort((-difference, self.subtypes.codes(table["subtype"])))]
        table = table[difference[table.index] > 1e-9].drop_duplicates(["subtype", "chromosome"])
        return table.groupby("subtype", sort=False).head(3).reset_index(drop=True)

    @property
    def summary(self) -> str:
        """Return the findings in a few sentences."""
        medians = self.table["median"]
        text = (
            f"The median fraction of genome altered {format_median_range(medians, '.2g')}, "
            f"in {format_count(len(self.fraction_altered), 'sample')}"
        )
        if np.isnan(self.p_value):
            return f"{text}. Copy number was clustered, so the difference is not tested."
        text += f" (Kruskal-Wallis {format_p_value(self.p_value)})."
        return text if self.subtypes.is_independent else f"{text} {NOMINAL_CAVEAT}"

    @property
    def methods(self) -> str:
        """Return the sentences for a Methods section."""
        test = "" if np.isnan(self.p_value) else ", and was compared by the Kruskal-Wallis test"
        return (
            f"Segments with |log2 ratio| > {self.threshold:g} were called gained or lost. The "
            f"fraction of genome altered is their proportion of the segmented length{test}."
        )

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return every table of the result, by a name that is valid in a file name.

        Returns
        -------
        dict of {str: DataFrame}
            "fraction_altered", "fraction_altered_test", "copy_number_frequencies" and
            "copy_number_regions".

        Examples
        --------
        >>> import omicskit as ok
        >>> rows = {"ID": list("abcd"), "chrom": 1, "loc.start": 1, "loc.end": 1_000_000}
        >>> pd.DataFrame(rows | {"seg.mean": [0.6, 0, 0, -0.4]}).to_csv("cn.csv", index=False)
        >>> labels = pd.Series([1, 1, 2, 2], list("abcd"))
        >>> result = ok.describe.compare_copy_number(labels, ok.read({"cn": "cn.csv"}))
        >>> tables = result.tables()
        """
        test = {"samples": len(self.fraction_altered), "p_value": self.p_value}
        return {
            "fraction_altered": self.table,
            "fraction_altered_test": pd.DataFrame([test]),
            "copy_number_frequencies": self.frequencies,
            "copy_number_regions": self.regions,
        }

    def get_display_tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables that the result displays, by caption.

        Returns
        -------
        dict of {str: DataFrame}
            The fraction of genome altered, and `regions`.

        Examples
        --------
        >>> import omicskit as ok
        >>> rows = {"ID": list("abcd"), "chrom": 1, "loc.start": 1, "loc.end": 1_000_000}
        >>> pd.DataFrame(rows | {"seg.mean": [0.6, 0, 0, -0.4]}).to_csv("cn.csv", index=False)
        >>> labels = pd.Series([1, 1, 2, 2], list("abcd"))
        >>> result = ok.describe.compare_copy_number(labels, ok.read({"cn": "cn.csv"}))
        >>> tables = result.get_display_tables()
        """
        return {
            "Fraction of genome altered by subtype": self.table,
            "The regions most enriched for an alteration in each subtype": self.regions,
        }
