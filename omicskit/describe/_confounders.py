"""Test whether the subtypes follow a technical variable or sex."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from omicskit.data.cohort import Cohort, CohortLike, as_cohort
from omicskit.data.notes import Action, Note
from omicskit.data.prepare import compute_library_sizes
from omicskit.describe._clinical import Associations, is_comparable, run_association_tests
from omicskit.describe._survival.columns import is_survival_name
from omicskit.describe.result import SIGNIFICANCE_LEVEL, as_name_list
from omicskit.describe.subtypes import Subtypes, build_exclusion_notes
from omicskit.describe.variables import (
    Names,
    drop_missing,
    get_column,
    get_sorted_levels,
    is_identifying,
    is_numeric,
    normalise_name,
    split_words,
)
from omicskit.errors import InputError, format_count, format_name_list
from omicskit.results import LabelsLike

STRONG_EFFECT = 0.5  # Cramér's V or epsilon; the subtypes then explain a quarter of the variation
_CATEGORICAL_WORDS = (
    r"sex|gender|\w*batch\w*|plate(id|no)?|run(id)?|lane|flow ?cell|slide|chip|sentrix|plex|tmt"
    r"|site|tss|cent(er|re)|hospital|clinic|institut\w+|lab|laboratory|facility|biobank"
    r"|study|cohort|dataset|operator|technician|analyst|instrument|machine|scanner|sequencer"
    r"|platform|protocol|kit|lot|library (prep\w*|type|layout)|extraction|preservation|ffpe"
    r"|(seq\w*|scan|process\w*|collection|acquisition|hybridi[sz]ation) (date|day|year)"
)
_CONTINUOUS_WORDS = (
    r"rin|rna integrity|(injection|run|acquisition) order|(sequencing|read) depth|library size"
    r"|(total|mapped) reads|ischa?emi\w+|post ?mortem|pmi|storage"
)
# A site, centre or plate can also be anatomical, and then is a finding rather than a confounder.
_ANATOMICAL_WORDS = r"tumou?r|primary|anatomic\w*|metasta\w+|disease|lesion|recurrence|germinal|icd"


def confounders(
    labels: LabelsLike, cohort: CohortLike, batch: Names = None, *, random_state: int = 0
) -> Confounders:
    """Test whether the subtypes follow a batch, sex, sequencing depth or missing data.

    Clinical columns are recognised as technical by the words of their names, such as batch,
    plate, site, operator, instrument and RIN. Any other column that the subtypes follow closely
    is listed in `other_associations`.

    Parameters
    ----------
    labels : Series, fitted method, Subtypes or result
        The subtype of each sample.
    cohort : Cohort, DataFrame or dict of DataFrame
        The measurements and the clinical table.
    batch : str or list of str, optional
        Further clinical columns to test as batches.
    random_state : int, default 0
        The seed of the permutation tests.

    Returns
    -------
    Confounders
        A test and a verdict for each potential confounder.

    Examples
    --------
    >>> import omicskit as ok
    >>> cohort = ok.simulate.clusters()
    >>> labels = cohort.clinical["subtype"]
    >>> cohort = ok.Cohort(cohort.views, labels.to_frame("operator"))
    >>> ok.describe.confounders(labels, cohort).flagged
    ['operator']
    """
    subtypes, cohort = Subtypes(labels), as_cohort(cohort)
    sample_labels = subtypes.compared(cohort.samples, "the cohort")
    table, notes = cohort.clinical.loc[sample_labels.index], build_exclusion_notes(subtypes)
    corrected = cohort.preparation.options.get("batch") if cohort.preparation else None
    batches = dict.fromkeys([*as_name_list(batch), *as_name_list(corrected)])
    columns, other_columns, skipped = {}, {}, []
    for name in dict.fromkeys([*batches, *table.columns]):
        values = drop_missing(get_column(table, name))
        is_mostly_distinct = values.nunique() > len(values) / 2
        if name not in batches and _has_word(name, _CONTINUOUS_WORDS) and is_numeric(values):
            columns[name] = values.astype(float)
        elif name not in batches and not _has_word(name, _CATEGORICAL_WORDS):
            if not (is_identifying(values) or is_survival_name(name)):
                other_columns[name] = values
        elif is_mostly_distinct and name in as_name_list(batch):
            raise InputError(f"{name!r} differs for most samples, so it is not a batch.")
        elif is_mostly_distinct:
            skipped.append(name)
        else:
            if is_identifying(values):  # a date, for example, is replaced by a number
                values = values.map({v: n for n, v in enumerate(get_sorted_levels(values), 1)})
            columns[name] = values.astype("category")
    if skipped:
        count = format_count(len(skipped), "technical column")
        notes.append(
            Note(
                f"left out {count} with mostly distinct values",
                features=skipped,
                action=Action.DROP,
            )
        )
    columns |= _compute_quality_metrics(cohort, sample_labels.index)
    columns, other_columns = (
        {name: values for name, values in group.items() if is_comparable(values, sample_labels)}
        for group in (columns, other_columns)
    )
    tests = run_association_tests(subtypes, columns, random_state)
    is_linked = tests["fdr"] < SIGNIFICANCE_LEVEL
    tests["verdict"] = np.select([_is_strong(tests), is_linked], ["follows", "linked"], "no link")
    other_tests = run_association_tests(subtypes, other_columns, None)
    others = list(other_tests.index[_is_strong(other_tests)])
    return Confounders(subtypes, tests, notes, columns, others)


def _has_word(name: object, pattern: str) -> bool:
    words = split_words(name)
    if re.search(rf"\b({_ANATOMICAL_WORDS})\b", words) and "batch" not in words:
        return False
    compounds = rf"(patient|seq(uencing)?|study|(tissue)?source)?({pattern})(id|no|number)?"
    return bool(
        re.search(rf"\b({pattern})\b", words) or re.fullmatch(compounds, normalise_name(name))
    )


def _is_strong(tests: pd.DataFrame) -> pd.Series:
    return (tests["fdr"] < SIGNIFICANCE_LEVEL) & (tests["effect_size"] >= STRONG_EFFECT)


def _compute_quality_metrics(cohort: Cohort, samples: pd.Index) -> dict[str, pd.Series]:
    """Return each sample's library sizes, available views and proportions of missing values."""
    metrics = {
        f"depth of {view}": depths.dropna().astype(float)
        for view, depths in compute_library_sizes(cohort).items()
    }
    for view, table in (cohort.source or cohort).views.items():
        has_view = np.where(samples.isin(table.index), "yes", "no")
        metrics[f"has {view}"] = pd.Series(has_view, samples)
        metrics[f"proportion missing in {view}"] = table.isna().mean(axis=1)
    return {name: values[values.index.isin(samples)] for name, values in metrics.items()}


@dataclass(repr=False, eq=False)
class Confounders(Associations):
    """Hold the result of `confounders`.

    Parameters
    ----------
    subtypes : Subtypes
        The subtypes that were compared.
    table : DataFrame
        As in `Associations`, with a `verdict`: "linked" at an FDR under 0.05, "follows" if the
        effect size is also 0.5 or more, and otherwise "no link".
    notes : list of Note
        What was excluded from the analysis.
    values : dict of {str: Series}
        The non-missing values of each tested variable.
    other_associations : list of str
        Clinical columns that are not named like a technical variable, but meet the conditions
        of "follows".

    Examples
    --------
    >>> import omicskit as ok
    >>> cohort = ok.simulate.clusters()
    >>> ok.describe.confounders(cohort.clinical["subtype"], cohort).other_associations
    ['subtype']
    """

    other_associations: list[Any] = field(default_factory=list)

    @property
    def flagged(self) -> list[Any]:
        """Return the confounders that the subtypes follow closely enough to be an artefact."""
        return list(self.table.index[self.table["verdict"] == "follows"])

    @property
    def summary(self) -> str:
        """Return the findings in a few sentences."""
        if self.table.empty:
            text = "No recognised confounder (batch, site, sex, depth or missing data) varies here."
        elif self.flagged:
            text = (
                f"The subtypes closely follow {format_name_list(self.flagged)}, and may reflect "
                "that rather than disease. Correct for it, or restrict the analysis to complete "
                "samples, and cluster again."
            )
        elif self.linked:
            text = (
                f"The subtypes are associated with {format_name_list(self.linked)}, but too "
                f"weakly to be explained by it (effect size under {STRONG_EFFECT})."
            )
        else:
            names = format_name_list(self.table.index, 8)
            text = f"The subtypes are not associated with the confounders tested: {names}."
        if self.other_associations:
            text += (
                f" The subtypes {'also ' * bool(self.flagged)}closely follow "
                f"{format_name_list(self.other_associations, 3)} in the clinical table, which is "
                "a concern only for a technical variable."
            )
        return text

    @property
    def methods(self) -> str:
        """Return the sentences for a Methods section, naming only the tests that ran."""
        return self._format_methods("Potential confounders")

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return every table of the result, by a name that is valid in a file name.

        Returns
        -------
        dict of {str: DataFrame}
            "confounders".

        Examples
        --------
        >>> import omicskit as ok
        >>> cohort = ok.simulate.demo(60)
        >>> result = ok.describe.confounders(cohort.clinical["subtype"], cohort)
        >>> tables = result.tables()
        """
        return {"confounders": self.table}

    def get_display_tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables that the result displays, by caption.

        Returns
        -------
        dict of {str: DataFrame}
            The first 30 tests.

        Examples
        --------
        >>> import omicskit as ok
        >>> cohort = ok.simulate.demo(60)
        >>> result = ok.describe.confounders(cohort.clinical["subtype"], cohort)
        >>> tables = result.get_display_tables()
        """
        return {"Association of each potential confounder with subtype": self.table.head(30)}
