"""The container for several views of the same samples and their clinical table."""

# Keeps `inspect.signature` from evaluating the names imported only for type checking.
from __future__ import annotations

import copy
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from omicskit.data import assembly, joining, serialization
from omicskit.data.notes import Action, Note, tabulate_notes
from omicskit.data.outcome_columns import add_outcome_columns, split_outcome_columns
from omicskit.data.preprocessing.pipeline import Options, ViewPreparation
from omicskit.data.sample_ids import Specimen
from omicskit.data.specimens import RowSelection, select_specimens
from omicskit.display import disable_mathjax
from omicskit.errors import InputError, check_choice, format_count, format_name_list

if TYPE_CHECKING:
    from anndata import AnnData
    from mudata import MuData
    from scipy.sparse import sparray, spmatrix

type ViewLike = pd.DataFrame | pd.Series | np.ndarray | sparray | spmatrix | AnnData
type CohortLike = Cohort | Mapping[str, ViewLike] | Sequence[ViewLike] | ViewLike | MuData


class Cohort:
    """Join omics views and a clinical table by sample ID.

    Parameters
    ----------
    views : mapping of str to DataFrame, array or AnnData
        Each view has shape (n_samples, n_features), and may lack some of the samples.
    clinical : DataFrame or Series, optional
        Indexed by sample ID.
    kinds : mapping of str to {"continuous", "binary", "count", "categorical"}, optional
        The data type of each view, which selects a method's distance or likelihood. Inferred
        by default.
    assays : mapping of str to str, optional
        What each view measures, which selects its preprocessing: "read_counts", "expression",
        "intensity", "relative_abundance", "methylation", "copy_number", "concentration",
        "score", "mutation" or "normalised". Inferred by default from names and values.
    specimens : mapping of str to list of Specimen, optional
        The patient and tissue of each row, where a view's IDs do not encode them. `read` takes
        them from a sample sheet.
    variants : mapping of str to DataFrame, optional
        The calls behind a mutation view, with columns `sample`, `gene` and `variant_class`.
    segments : mapping of str to DataFrame, optional
        The segments behind a copy-number view, with columns `sample`, `chromosome`, `start`,
        `end` and `log2_ratio`. Like `variants`, they may also have a name that no view has.

    Attributes
    ----------
    views, clinical, kinds, assays, variants, segments
        As above, with one spelling of each ID and one clinical row per sample.
    samples : Index of shape (n_samples,)
        Every sample that is in any view.
    notes : list of Note
        Everything that was dropped, merged or changed, and why.
    sample_map : DataFrame of shape (n_samples, n_views)
        The original ID of each sample in each view.
    normals : Cohort or None
        The normal tissue that was set aside.
    source : Cohort or None
        After `prepare`, the cohort that it was given.
    preparation : Preparation or None
        After `prepare`, the fitted preprocessing steps.

    Examples
    --------
    >>> import pandas as pd
    >>> import omicskit as ok
    >>> taxa = pd.DataFrame([[0.5, 0.3, 0.2], [0.1, 0.1, 0.8]], index=["P1", "P2"])
    >>> ok.Cohort({"taxa": taxa}).assays
    {'taxa': 'relative_abundance'}
    """

    def __init__(
        self,
        views: Mapping[str, ViewLike],
        clinical: pd.DataFrame | pd.Series | None = None,
        kinds: Mapping[str, str] | None = None,
        *,
        assays: Mapping[str, str] | None = None,
        specimens: Mapping[str, list[Specimen]] | None = None,
        variants: Mapping[str, pd.DataFrame] | None = None,
        segments: Mapping[str, pd.DataFrame] | None = None,
    ) -> None:
        if not isinstance(views, Mapping) or not views:
            raise InputError("views must hold at least one view, as {name: table}.")
        if not isinstance(clinical, pd.DataFrame | pd.Series | None):
            raise InputError("clinical must be a DataFrame. Files are read with ok.read.")
        kinds, assays, specimens = dict(kinds or {}), dict(assays or {}), specimens or {}
        assembly.check_declarations(views, kinds, assays)
        assembly.check_array_lengths(views)

        self.clinical: pd.DataFrame
        self.notes: list[Note] = []
        self.normals: Cohort | None = None
        self.source: Cohort | None = None
        self.preparation: Preparation | None = None
        self.variants, self.segments = dict(variants or {}), dict(segments or {})
        views, outcomes = split_outcome_columns(views, self.notes)
        validated = {
            name: assembly.validate_view(
                name, table, kinds.get(name), assays.get(name), specimens.get(name), self.notes
            )
            for name, table in views.items()
        }
        tumour_rows, normal_rows = select_specimens(
            {name: view.table for name, view in validated.items()},
            {name: view.specimens for name, view in validated.items()},
            clinical,
            self.notes,
        )
        if normal_rows:
            normals = copy.copy(self)
            normals.notes = []
            Cohort._set_views(normals, validated, normal_rows)
            self.normals = normals
        self._set_views(validated, tumour_rows)
        joining.check_views_connected(self.views)
        if clinical is not None:
            table = pd.DataFrame(clinical)
            samples = (
                self.samples.union(self.normals.samples, sort=False)
                if self.normals
                else self.samples
            )
            self.set_clinical(joining.join_clinical(table, self.views, samples, self.notes))
            joining.record_samples_without_clinical([self.clinical], self.notes)
        if outcomes:
            self.clinical = add_outcome_columns(self.clinical, outcomes, self.sample_map)

    def _set_views(
        self, validated: Mapping[str, assembly.ValidatedView], rows: Mapping[str, RowSelection]
    ) -> None:
        """Store the selected rows of each view, indexed by patient."""
        self.views: dict[str, pd.DataFrame] = {
            name: selection.take_rows(validated[name].table) for name, selection in rows.items()
        }
        self.kinds: dict[str, str] = {name: validated[name].kind for name in rows}
        self.assays: dict[str, str] = {name: validated[name].assay for name in rows}
        patients = dict.fromkeys(
            patient for selection in rows.values() for patient in selection.patients
        )
        self.samples: pd.Index = pd.Index(list(patients))
        original_ids = np.full((len(self.samples), len(rows)), np.nan, dtype=object)
        for column, (name, view) in enumerate(self.views.items()):
            labels = validated[name].table.index.to_numpy(object)[rows[name].indices]
            original_ids[self.samples.get_indexer(view.index), column] = labels
        self.sample_map = pd.DataFrame(original_ids, self.samples, list(rows), dtype=object)
        self.clinical = pd.DataFrame(index=self.samples)
        absent = validated.keys() - rows.keys()  # the normals may lack a view
        self.variants, self.segments = (
            assembly.rename_record_samples(records, self.sample_map, absent)
            for records in (self.variants, self.segments)
        )

    def set_clinical(self, clinical: pd.DataFrame) -> None:
        """Replace the clinical table of this cohort, its source and its normals.

        Parameters
        ----------
        clinical : DataFrame
            Indexed by sample ID, spelled as in `samples`.

        Examples
        --------
        >>> import omicskit as ok
        >>> cohort = ok.datasets.load("demo")
        >>> cohort.set_clinical(cohort.clinical[["age"]])
        >>> cohort.clinical.shape
        (200, 1)
        """
        self.clinical = clinical.reindex(self.samples)
        for related in (self.source, self.normals):
            if related is not None:
                related.set_clinical(clinical)

    def with_views(
        self, views: Mapping[str, pd.DataFrame], kinds: Mapping[str, str] | None = None
    ) -> Self:
        """Copy the cohort with other tables as its views, which are not validated.

        Parameters
        ----------
        views : mapping of str to DataFrame
            Some or all of the views, by their present names, with some or all of the samples.
        kinds : mapping of str to str, optional
            The kinds that differ from the present ones.

        Returns
        -------
        Cohort
            A shallow copy, restricted to the samples in `views`.

        Examples
        --------
        >>> import omicskit as ok
        >>> cohort = ok.datasets.load("demo")
        >>> cohort.with_views({"mrna": cohort.views["mrna"].iloc[:50]}).clinical.shape[0]
        50
        """
        result = copy.copy(self)
        result.views = {name: view for name, view in views.items() if len(view)}
        names = list(result.views)
        result.kinds = {name: (kinds or {}).get(name) or self.kinds[name] for name in names}
        result.assays = {name: self.assays[name] for name in names}
        result.notes = list(self.notes)
        has_view = np.zeros((len(self.samples), len(names)), dtype=bool)
        for column, view in enumerate(result.views.values()):
            has_view[:, column] = self.samples.isin(view.index)
        is_present = has_view.any(axis=1)
        result.samples = self.samples[is_present]
        result.clinical = self.clinical.reindex(result.samples)
        removed = self.views.keys() - result.views.keys()
        result.variants, result.segments = (
            assembly.filter_records(records, result.views, result.samples, removed)
            for records in (self.variants, self.segments)
        )
        original_ids = self.sample_map.reindex(self.samples, columns=names).to_numpy(object)
        original_ids = np.where(has_view, original_ids, np.nan)[is_present]
        result.sample_map = pd.DataFrame(original_ids, result.samples, names, dtype=object)
        return result

    def subset(
        self, samples: Iterable[Hashable] | None = None, views: Iterable[str] | None = None
    ) -> Self:
        """Select some samples, some views, or both.

        Parameters
        ----------
        samples : iterable, optional
            The IDs to keep, all by default. The cohort's order is preserved.
        views : str or iterable of str, optional
            The views to keep, all by default.

        Returns
        -------
        Cohort
            A shallow copy, whose `source` is restricted in the same way.

        Examples
        --------
        >>> import omicskit as ok
        >>> cohort = ok.datasets.load("demo")
        >>> cohort.subset(cohort.samples[:50], ["mrna"]).views["mrna"].shape
        (50, 300)
        """
        names = [views] if isinstance(views, str) else list(self.views if views is None else views)
        for name in names:
            check_choice("The view", name, self.views)
        tables = {name: self.views[name] for name in names}
        if samples is not None:
            requested = list(samples)
            for name, table in tables.items():
                if not (mask := table.index.isin(requested)).all():
                    tables[name] = table[mask]
        result = self.with_views(tables)
        if not result.views:
            examples = format_name_list(self.samples, 3)
            raise InputError(f"The subset has none of the samples ({examples}).")
        if self.source is not None:
            result.source = self.source.subset(result.samples, result.views)
        if self.normals is not None and views is not None:
            shared = [name for name in names if name in self.normals.views]
            result.normals = self.normals.subset(views=shared) if shared else None
        return result

    def complete(self) -> Self:
        """Select the samples that have every view.

        Returns
        -------
        Cohort
            A shallow copy, with a note that lists the dropped samples.

        Examples
        --------
        >>> import omicskit as ok
        >>> views = ok.datasets.load("demo").views
        >>> len(ok.Cohort(views | {"mrna": views["mrna"][:150]}).complete().samples)
        150
        """
        shared = reduce(pd.Index.intersection, [view.index for view in self.views.values()])
        if not len(shared):
            sizes = ", ".join(f"{name} has {len(view):,}" for name, view in self.views.items())
            raise InputError(f"No sample has every view ({sizes}). Leave a view out, or use NEMO.")
        return self.keep(shared, "lacking a view")

    def keep(self, samples: Iterable[Hashable], reason: str) -> Self:
        """Select some samples, and record why the others were dropped.

        Parameters
        ----------
        samples : iterable
            The IDs to keep.
        reason : str
            The end of the note "dropped 3 samples ...", such as "with no follow-up".

        Returns
        -------
        Cohort
            A shallow copy.

        Examples
        --------
        >>> import omicskit as ok
        >>> cohort = ok.datasets.load("demo")
        >>> cohort.keep(cohort.samples[3:], "with low purity").notes[-1].summary
        'dropped 3 samples with low purity'
        """
        result = self.subset(samples)
        if len(dropped := self.samples[~self.samples.isin(result.samples)]):
            summary = f"dropped {format_count(len(dropped), 'sample')} {reason}"
            result.notes.append(note := Note(summary, samples=dropped, action=Action.DROP))
            if result.source is not None:  # `prepare` with new options restarts from the source
                result.source.notes.append(note)
        return result

    def dropped(self) -> pd.DataFrame:
        """List the samples that were dropped or set aside.

        Returns
        -------
        DataFrame
            The columns `view` ("all" for the whole cohort), `step` and `sample`. An ID that is
            still in that view, as after the removal of a duplicate row, is not listed.

        Examples
        --------
        >>> import omicskit as ok
        >>> cohort = ok.datasets.load("demo")
        >>> cohort.keep(cohort.samples[1:], "with low purity").dropped()["step"].tolist()
        ['dropped 1 sample with low purity']
        """
        retained = {name: set(self.sample_map[name].dropna()) for name in self.views}
        retained[""] = set(self.samples).union(*retained.values())
        rows = [
            (note.view or "all", note.summary, sample)
            for note in self.notes
            if note.action in (Action.DROP, Action.SET_ASIDE)
            for sample in note.samples
            if sample not in retained.get(note.view, ())
        ]
        return pd.DataFrame(rows, columns=["view", "step", "sample"])

    def to_mudata(self) -> MuData:
        """Convert the cohort to a MuData, from which `ok.prepare` or `fit` can restore it.

        Returns
        -------
        MuData
            One modality per view, with the clinical table as `obs`.

        Examples
        --------
        >>> import omicskit as ok
        >>> ok.datasets.load("demo").to_mudata()["mrna"].shape
        (200, 300)
        """
        return serialization.convert_to_mudata(self)

    def save(self, path: str | Path) -> None:
        """Write the whole cohort to a file that `ok.read` restores.

        Parameters
        ----------
        path : str or Path
            A name that ends in .h5mu. An existing file is replaced only by a complete new one.

        Examples
        --------
        >>> import omicskit as ok
        >>> ok.datasets.load("demo").save("demo.h5mu")
        >>> len(ok.read("demo.h5mu").samples)
        200
        """
        serialization.write_h5mu(self, path)

    def summary(self) -> pd.DataFrame:
        """Summarise each view.

        Returns
        -------
        DataFrame of shape (n_views, 5)
            The columns `kind`, `samples`, `features`, `missing values` and `assay`.

        Examples
        --------
        >>> import omicskit as ok
        >>> ok.datasets.load("demo").summary()["features"].tolist()
        [300, 210, 90]
        """
        rows = {
            name: (self.kinds[name], *view.shape, int(pd.isna(view.to_numpy()).sum()))
            for name, view in self.views.items()
        }
        columns = ["kind", "samples", "features", "missing values"]
        table = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
        return table.assign(assay=pd.Series(self.assays))

    def _format_title(self) -> str:
        return (
            f"{'Cohort' if self.preparation is None else 'Prepared cohort'} of "
            f"{format_count(len(self.samples), 'sample')}, with "
            f"{format_count(len(self.views), 'view')} and "
            f"{format_count(self.clinical.shape[1], 'clinical column')}"
        )

    def __repr__(self) -> str:
        notes = [f"- {note.view or 'all'}: {note.summary}" for note in self.notes]
        return "\n".join([self._format_title(), self.summary().to_string(), *notes])

    def _repr_html_(self) -> str:
        tables = [self.summary().to_html(border=0)]
        if self.notes:
            notes = tabulate_notes(self.notes, show_ids=False).replace({"view": {"": "all"}})
            notes = notes.loc[:, (notes != "").any()]
            tables.append(notes.to_html(index=False, border=0))
        return disable_mathjax(f"<p><strong>{self._format_title()}</strong></p>{''.join(tables)}")


@dataclass(eq=False, repr=False)
class Preparation:
    """The options that `prepare` was given, and each view's fitted steps. It holds no sample."""

    options: Options
    views: dict[str, ViewPreparation]

    def __repr__(self) -> str:
        return f"Preparation of {format_name_list(self.views)}"

    @property
    def kinds(self) -> dict[str, str]:
        """The kinds of the source's views."""
        return {name: steps.normaliser.kind for name, steps in self.views.items()}

    def apply(self, data: CohortLike, fit_notes: Iterable[Note] = ()) -> Cohort:
        """Prepare samples, in their original form and with any of the views, by the fitted steps.

        `fit_notes` describe how the steps were fitted, and precede the notes on their effect.
        """
        cohort = as_cohort(data, self.kinds)
        cohort = cohort.source or cohort
        if not (names := [name for name in cohort.views if name in self.views]):
            raise InputError(
                f"The new data have the views {format_name_list(cohort.views)}, "
                f"but those that were prepared are {format_name_list(self.views)}."
            )
        notes, views, kinds = list(fit_notes), {}, {}
        for name in names:
            steps = self.views[name]
            views[name] = steps.apply(
                name, cohort.views[name], cohort.clinical, self.options, notes
            )
            kinds[name] = steps.normaliser.result_kind
        prepared = cohort.with_views(views, kinds)
        if not prepared.views:
            raise InputError(f"No sample has a positive value in {format_name_list(names)}.")
        prepared.notes += sorted(notes, key=lambda note: list(cohort.views).index(note.view))
        prepared.source, prepared.preparation, prepared.normals = cohort, self, None
        if cohort.normals is not None and set(cohort.normals.views) & set(names):
            prepared.normals = self.apply(cohort.normals)
        return prepared


def as_cohort(data: CohortLike, kinds: Mapping[str, str] | None = None) -> Cohort:
    """Convert one table, a dict or list of tables, or a MuData to a cohort.

    `kinds` are applied to those of their views that `data` contains.
    """
    if isinstance(data, Cohort):
        return data
    if isinstance(getattr(data, "mod", None), Mapping):
        return serialization.restore_cohort(data, kinds or {}, Cohort, Preparation)
    if not isinstance(data, Mapping):
        tables = data if isinstance(data, list | tuple) else [data]
        data = {f"view{number}": table for number, table in enumerate(tables, 1)}
    return Cohort(data, kinds={name: kind for name, kind in (kinds or {}).items() if name in data})
