"""Labels with their names, their colours and their provenance."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from omicskit.data.notes import Action, Note
from omicskit.describe.variables import get_sorted_levels
from omicskit.errors import InputError, format_count, format_name_list
from omicskit.results import UNASSIGNED, ClusteringResult, LabelsLike, as_clustering_result

# Petroff's ten colours for colour-blind readers (greys last), then ten others.
PALETTE = (
    *("#3f90da", "#ffa90e", "#bd1f01", "#832db6", "#92dadd"),
    *("#a96b59", "#e76300", "#b9ac70", "#717581", "#94a4a2"),
    *("#1b9e77", "#e7298a", "#66a61e", "#7570b3", "#f781bf"),
    *("#17becf", "#a6761d", "#b2df8a", "#fb8072", "#bc80bd"),
)
# Normalisation preserves a rank correlation this high; two different assays rarely reach it.
SAME_VIEW_CORRELATION = 0.8


class Subtypes:
    """Name and colour a labelling once, for every table and figure.

    Parameters
    ----------
    labels : Series, DataFrame, fitted method or result
        Labels by sample ID, a fitted model, a table with a column for each labelling, or the
        result of `compare` or `choose_k`.
    names : dict, optional
        New names by label. Subtypes with the same name are merged.
    colours : dict, optional
        CSS colours, by label or by new name.
    labelling : hashable, optional
        Which of several labellings to describe. By default the selected k, or else the first.
    features : dict of {str: list}, optional
        For each view, the features that were clustered. By default a model's `features_`, or
        every feature for bare labels. `{}` declares that the labels were not derived from
        molecular data on these samples, which permits significance tests of features.
    outcome : str, optional
        The clinical column that was used to select features or weights.

    Attributes
    ----------
    labels : Series of shape (n_assigned,)
        The subtype of each assigned sample.
    unassigned : Index
        The samples with a missing label or -1.
    colours : dict
        The colour of each subtype, in display order.
    names : dict
        The current name of each original label.
    clustering : ClusteringResult
        The source of the labels, before any renaming.

    Examples
    --------
    >>> subtypes = Subtypes(pd.Series({"a": 1, "b": 2, "c": -1}), names={2: "Basal"})
    >>> subtypes.order, len(subtypes.unassigned)
    ([1, 'Basal'], 1)
    """

    labels: pd.Series
    unassigned: pd.Index
    colours: dict[Any, str]
    names: dict[Any, Any]
    clustering: ClusteringResult
    features: Mapping[str, Any] | None
    outcome: str | None
    is_selected: bool  # False if this labelling is only the first of several unranked ones

    def __init__(
        self,
        labels: LabelsLike,
        names: Mapping[Any, Any] | None = None,
        colours: Mapping[Any, str] | None = None,
        *,
        labelling: Hashable | None = None,
        features: Mapping[str, Any] | None = None,
        outcome: str | None = None,
    ) -> None:
        if not isinstance(labels, Subtypes):
            self._set_clustering(as_clustering_result(labels, labelling))
        elif labelling is None:
            vars(self).update(vars(labels))
        else:
            self._set_clustering(labels.clustering.select(labelling))
            if not self.clustering.candidate_results:  # the caller's declarations still apply
                self.features, self.outcome = labels.features, labels.outcome
        self.features = self.features if features is None else features
        self.outcome = outcome or self.outcome
        self.is_selected |= labelling is not None or bool(names or colours)
        self._rename_subtypes(dict(names or {}), dict(colours or {}))

    def _set_clustering(self, clustering: ClusteringResult) -> None:
        self.clustering = clustering
        self.is_selected = clustering.criterion_choice is not None
        self.features, self.outcome = clustering.features, clustering.outcome
        self.labels = clustering.assigned_labels.rename("subtype")
        if self.labels.empty:
            raise InputError("No sample has a label.")
        self.unassigned = clustering.labels.index.difference(self.labels.index, sort=False)
        self.colours = _assign_default_colours(get_sorted_levels(self.labels))
        self.names = {label: label for label in self.colours}

    def _rename_subtypes(self, names: dict[Any, Any], colours: dict[Any, str]) -> None:
        valid_keys = {*self.colours, *names.values()}
        if unknown := [key for key in (*names, *colours) if key not in valid_keys]:
            raise InputError(
                f"There is no subtype {format_name_list(unknown)}; "
                f"they are {format_name_list(self.order)}."
            )
        if names:
            self.labels = self.labels.map(lambda label: names.get(label, label))
        self.names = {label: names.get(name, name) for label, name in self.names.items()}
        previous_colours, self.colours = self.colours, {}
        for label, colour in previous_colours.items():
            name = names.get(label, label)
            self.colours.setdefault(name, colours.get(name, colours.get(label, colour)))

    @property
    def order(self) -> list[Any]:
        """Return the subtypes' names in display order."""
        return list(self.colours)

    @property
    def labelling(self) -> Any:
        """Return the name of the selected labelling: a value of k, or a method."""
        return self.clustering.selected

    @property
    def is_independent(self) -> bool:
        """Return whether the labels were declared independent of the data, by `features={}`."""
        return self.features is not None and not any(map(len, self.features.values()))

    def to_clustering_result(self) -> ClusteringResult:
        """Convert to a `ClusteringResult` with the new names as labels.

        Returns
        -------
        ClusteringResult
            `clustering`, with the names, `features` and `outcome` of this object.

        Examples
        --------
        >>> Subtypes({"a": 1, "b": 2}, {2: "Basal"}).to_clustering_result().labels.tolist()
        [1, 'Basal']
        """
        candidates = self.clustering.candidate_labels.copy()
        if any(label != name for label, name in self.names.items()):
            renamed = self.labels.astype(object).reindex(candidates.index, fill_value=UNASSIGNED)
            candidates[self.labelling] = renamed.infer_objects()
        changes: dict[str, Any] = {"features": self.features, "outcome": self.outcome}
        return replace(self.clustering, candidate_labels=candidates, **changes)

    def guide(self, labelling: Hashable) -> str | None:
        """Return the outcome that guided one of the candidate labellings.

        Parameters
        ----------
        labelling : hashable
            A column of `clustering.candidate_labels`.

        Returns
        -------
        str or None
            The name of a clinical column, or None for an unsupervised labelling.

        Examples
        --------
        >>> Subtypes({"a": 1, "b": 2}, outcome="grade").guide("labels")
        'grade'
        """
        candidate = self.clustering.candidate_results.get(labelling)
        if candidate is None or labelling == self.labelling:
            return self.outcome
        return candidate.outcome

    def made_from(self, view: str, features: pd.Index) -> np.ndarray:
        """Flag by name the features of a view that were clustered.

        Parameters
        ----------
        view : str
            The view's name in the fit.
        features : Index of shape (n_features,)
            Feature names.

        Returns
        -------
        ndarray of bool, shape (n_features,)
            All True for bare labels, whose source is unknown.

        Examples
        --------
        >>> subtypes = Subtypes({"a": 1, "b": 2}, features={"mrna": ["ESR1"]})
        >>> subtypes.made_from("mrna", pd.Index(["ESR1", "TP53"])).tolist()
        [True, False]
        """
        if self.features is None:
            return np.ones(len(features), dtype=bool)
        return features.isin(self.features.get(view, []))

    def own_name(self, view: str, table: pd.DataFrame) -> str:
        """Find a view's name in the fit, by its values if it was renamed since.

        Parameters
        ----------
        view : str
            The view's current name.
        table : DataFrame of shape (n_samples, n_features)
            Its values.

        Returns
        -------
        str
            The name in the fit, or `view` if no fitted view matches.

        Examples
        --------
        >>> import omicskit as ok
        >>> mrna = ok.simulate.demo(60).views["mrna"]
        >>> Subtypes(ok.NEMO(3).fit({"rna": mrna})).own_name("mrna", mrna)
        'rna'
        """
        fitted_cohort = self.clustering.cohort
        if fitted_cohort is None or view in fitted_cohort.views:
            return view
        for name, fitted_table in fitted_cohort.views.items():
            shared = fitted_table.columns.intersection(table.columns)[:20]
            left, right = (t[shared].select_dtypes(["number", bool]) for t in (fitted_table, table))
            left, right = left.align(right, join="inner")
            if left.rank().corrwith(right.rank()).median() > SAME_VIEW_CORRELATION:
                return name
        return view

    def made_from_kind(self, features: pd.Index, *, binary: bool) -> np.ndarray:
        """Flag by name the features that were clustered in any view of the same kind.

        Parameters
        ----------
        features : Index of shape (n_features,)
            The feature names of a table that is not part of a cohort.
        binary : bool
            Whether the table is binary, so that a mutated gene is not taken for its expression.

        Returns
        -------
        ndarray of bool, shape (n_features,)
            All False for bare labels.

        Examples
        --------
        >>> Subtypes({"a": 1, "b": 2}).made_from_kind(pd.Index(["TP53"]), binary=True).tolist()
        [False]
        """
        kinds = {} if self.clustering.cohort is None else self.clustering.cohort.kinds
        is_clustered = np.zeros(len(features), dtype=bool)
        for view in self.features or {}:
            if view not in kinds or (kinds[view] == "binary") == binary:
                is_clustered |= self.made_from(view, features)
        return is_clustered

    def among(self, samples: pd.Index, what: str) -> pd.Series:
        """Select the labels of some samples, sorted by subtype and then by ID.

        Parameters
        ----------
        samples : Index
            Sample IDs. Those without a label are omitted.
        what : str
            The source of `samples`, for error messages.

        Returns
        -------
        Series
            The labels by sample ID.

        Examples
        --------
        >>> Subtypes({"a": 2, "b": 1}).among(pd.Index(["a", "b", "c"]), "the table").to_dict()
        {'b': 1, 'a': 2}
        """
        if samples.has_duplicates:
            duplicates = format_name_list(samples[samples.duplicated()])
            raise InputError(f"In {what}, IDs repeat: {duplicates}.")
        labels = self.labels[self.labels.index.isin(samples)]
        if labels.empty:
            raise InputError(
                f"The labels ({format_name_list(self.labels.index, 3)}) share no sample ID "
                f"with {what} ({format_name_list(samples, 3)}).",
                python="Both must have a row for each sample, indexed by sample ID.",
            )
        return labels.iloc[np.lexsort((labels.index.astype(str), self.codes(labels)))]

    def compared(self, samples: pd.Index, what: str) -> pd.Series:
        """Select labels as `among` does, and require at least two subtypes.

        Parameters
        ----------
        samples : Index
            Sample IDs.
        what : str
            The source of `samples`, for error messages.

        Returns
        -------
        Series
            The labels by sample ID.

        Examples
        --------
        >>> len(Subtypes({"a": 2, "b": 1}).compared(pd.Index(["a", "b"]), "the table"))
        2
        """
        labels = self.among(samples, what)
        if labels.nunique() < 2:
            raise InputError(f"Only one subtype has samples in {what}; a comparison needs two.")
        return labels

    def codes(self, labels: pd.Series) -> np.ndarray:
        """Encode each label as its index in `order`.

        Parameters
        ----------
        labels : Series of shape (n_samples,)
            Subtype names.

        Returns
        -------
        ndarray of int, shape (n_samples,)
            The indices; -1 for a value that is not a subtype.

        Examples
        --------
        >>> Subtypes({"a": "x", "b": "y"}).codes(pd.Series(["y", "z"])).tolist()
        [1, -1]
        """
        return pd.Index(self.order, dtype=object).get_indexer(labels.astype(object))

    def list_present(self, labels: pd.Series) -> list[Any]:
        """List the subtypes that occur in `labels`, in display order.

        Parameters
        ----------
        labels : Series
            Subtype names.

        Returns
        -------
        list
            A subset of `order`.

        Examples
        --------
        >>> Subtypes({"a": 1, "b": 2, "c": 3}).list_present(pd.Series([3, 1, 3]))
        [1, 3]
        """
        order = self.order
        return [order[code] for code in np.unique(self.codes(labels))]

    def find(self, label: object) -> Any:
        """Find a subtype by its name, given as a number or as text.

        Parameters
        ----------
        label : int or str
            The name.

        Returns
        -------
        int or str
            The matching element of `order`.

        Examples
        --------
        >>> Subtypes({"a": 1, "b": 2}).find("2")
        2
        """
        for name in self.order:
            if str(name) == str(label):
                return name
        raise InputError(
            f"There is no subtype {label!r}; they are {format_name_list(self.order, 20)}."
        )

    def __repr__(self) -> str:
        sizes = self.labels.value_counts().to_dict()
        return f"Subtypes({', '.join(f'{name}: {sizes[name]}' for name in self.order)})"


def build_exclusion_notes(
    subtypes: Subtypes, included: pd.Index | None = None, reason: str = ""
) -> list[Note]:
    """Record the unassigned samples, and the labelled ones that are not in `included`."""
    excluded = {"with no subtype": subtypes.unassigned}
    if included is not None:
        excluded[reason] = subtypes.labels.index.difference(included, sort=False)
    return [
        Note(
            f"left out {format_count(len(samples), 'sample')} {cause}",
            samples=samples,
            action=Action.DROP,
        )
        for cause, samples in excluded.items()
        if len(samples)
    ]


def _assign_default_colours(labels: Iterable[Any]) -> dict[Any, str]:
    """Give a numbered subtype the colour of its number, even if other numbers are absent."""
    labels = list(labels)
    if all(isinstance(label, int) and label >= 1 for label in labels):
        return {label: PALETTE[(label - 1) % len(PALETTE)] for label in labels}
    return dict(zip(labels, cycle(PALETTE), strict=False))
