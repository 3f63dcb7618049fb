"""The result of classifying new samples."""

from collections import Counter
from dataclasses import dataclass

import pandas as pd

from omicskit.classification.rules import Rule
from omicskit.data.cohort import Cohort
from omicskit.data.notes import Note
from omicskit.errors import format_count, format_name_list
from omicskit.results import UNASSIGNED, ClusteringResult, Result

_METHODS_BY_RULE = {
    Rule.TRAINING_SCALE: "The data of {} were on the training scale, so each sample was "
    "classified independently.",
    Rule.COHORT_ADJUSTED: "The features of {} were standardised within the new cohort, allowing "
    "for its estimated subtype proportions.",
    Rule.RANK_BASED: "The features of {} were ranked within each sample and correlated with the "
    "signatures.",
    Rule.NOT_USED: "The data of {} did not match the signature and were not used.",
}


@dataclass(repr=False)
class Classification(Result):
    """Hold the result of `SubtypeClassifier.classify`.

    Parameters
    ----------
    labels : Series of shape (n_samples,)
        The subtype of each sample; -1 means unclassified.
    probabilities : DataFrame of shape (n_samples, n_subtypes)
        Rows sum to 1. An unclassified sample has the subtypes' prior probabilities.
    table : DataFrame
        For each new view that was matched: its training view, the number of signature features,
        how many of them it has, and the rule that was applied.
    notes : list of Note
        The views that were not used, and why.
    cohort : Cohort
        The new samples, with `feature_names` applied.

    Examples
    --------
    >>> import omicskit as ok
    >>> cohort = ok.simulate.clusters()
    >>> classifier = ok.SubtypeClassifier().fit(cohort, "subtype")
    >>> set(classifier.classify(cohort).table["rule"])
    {'training scale'}
    """

    labels: pd.Series
    probabilities: pd.DataFrame
    table: pd.DataFrame
    notes: list[Note]
    cohort: Cohort

    @property
    def summary(self) -> str:
        """Return the number of samples in each subtype."""
        sizes = Counter(self.labels.tolist())
        listed = [f"{subtype}: {sizes[subtype]:,}" for subtype in self.probabilities]
        count = len(self.labels) - sizes[UNASSIGNED]
        total = format_count(len(self.labels), "sample")
        return f"Classified {count:,} of {total} ({format_name_list(listed, 20)})."

    @property
    def methods(self) -> str:
        """Return a description of the rules that were applied, for a Methods section."""
        return " ".join(
            _METHODS_BY_RULE[Rule(str(rule))].format(format_name_list(views.index, 10))
            for rule, views in self.table.groupby("rule")
        )

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the labels with their probabilities, and the table of views.

        Returns
        -------
        dict of {str: DataFrame}
            "labels" has a row for each sample, and "views" one for each view.

        Examples
        --------
        >>> import omicskit as ok
        >>> cohort = ok.simulate.clusters()
        >>> list(ok.SubtypeClassifier().fit(cohort, "subtype").classify(cohort).tables())
        ['labels', 'views']
        """
        probabilities = self.probabilities.add_prefix("probability_").rename_axis(columns=None)
        labels = pd.concat([self.labels, probabilities], axis=1).rename_axis("sample")
        return {"labels": labels, "views": self.table}

    def to_clustering_result(self) -> ClusteringResult:
        """Convert the labels, for `ok.describe` and `ok.plot`.

        Returns
        -------
        ClusteringResult
            The predicted labels.

        Examples
        --------
        >>> import omicskit as ok
        >>> cohort = ok.simulate.clusters()
        >>> result = ok.SubtypeClassifier().fit(cohort, "subtype").classify(cohort)
        >>> result.to_clustering_result().n_clusters
        3
        """
        return ClusteringResult(self.labels.to_frame("labels"), "labels", "labels")
