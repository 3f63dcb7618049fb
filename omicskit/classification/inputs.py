"""Select a classifier's training data, and match new samples to its views."""

from collections.abc import Mapping
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from omicskit.classification.model import SignatureModel
from omicskit.classification.storage import Label
from omicskit.data.cohort import Cohort, CohortLike, as_cohort
from omicskit.data.kinds import DISCRETE_KINDS
from omicskit.data.notes import Action, Note
from omicskit.errors import InputError, check_choice, format_count, format_name_list
from omicskit.results import LabelsLike, as_clustering_result
from omicskit.views import Views

# These may share gene names with expression, but do not measure abundance.
_GENOMIC_ASSAYS = ("methylation", "copy_number", "mutation")


class TrainingData(NamedTuple):
    """The labelled samples' arrays, each one's index in `subtypes`, and what was excluded."""

    views: Views
    codes: np.ndarray
    subtypes: list[Label]
    notes: list[Note]


def select_training_data(
    data: CohortLike, labels: LabelsLike | str, min_subtype_size: int
) -> TrainingData:
    """Join the labels to the samples, and select the features that a signature may use."""
    cohort = as_cohort(data)
    if isinstance(labels, str):
        check_choice("labels", labels, list(cohort.clinical))
        labels = cohort.clinical[labels]
    elif isinstance(labels, np.ndarray | list | tuple) and len(labels) == len(cohort.samples):
        labels = pd.Series(labels, cohort.samples)
    result = as_clustering_result(labels)
    assigned = result.assigned_labels
    if not (is_shared := assigned.index.isin(cohort.samples)).any():
        raise InputError(
            f"The labels ({format_name_list(assigned.index, 3)}) share no sample ID with the "
            f"cohort ({format_name_list(cohort.samples, 3)})."
        )
    assigned = assigned[is_shared].astype(object).map(_convert_label)
    sizes = assigned.value_counts()
    subtypes = sorted(sizes.index[sizes >= min_subtype_size].tolist(), key=_get_sort_key)
    if len(subtypes) < 2:
        raise InputError(
            f"A classifier needs two subtypes of at least {min_subtype_size} samples each, "
            f"but the labels have {len(subtypes)}."
        )
    notes = []
    if unlabelled_count := len(cohort.samples) - len(assigned):
        notes.append(Note(f"left out {format_count(unlabelled_count, 'sample')} with no label"))
    if len(small := sizes.index[sizes < min_subtype_size]):
        count = format_count(len(small), "subtype")
        summary = f"left out {count} of under {min_subtype_size} samples"
        notes.append(Note(f"{summary}: {format_name_list(small)}"))

    tables = _select_tables(cohort, result.features)
    samples = assigned.index[assigned.isin(subtypes)]
    views = Views.from_cohort(tables.subset(samples))
    codes = pd.Index(subtypes, dtype=object).get_indexer(assigned[views.samples])
    present, codes = np.unique(codes, return_inverse=True)
    return TrainingData(views, codes, [subtypes[code] for code in present], notes)


def convert_new_samples(
    data: CohortLike, feature_names: Mapping[str, str] | pd.Series | None
) -> Cohort:
    """Convert new samples to a cohort as first read, with the features renamed."""
    if isinstance(data, pd.Series):
        data = data.to_frame().T
    elif isinstance(data, Mapping):
        data = {
            name: table.to_frame().T if isinstance(table, pd.Series) else table
            for name, table in data.items()
        }
    cohort = as_cohort(data)
    if cohort.source is not None:  # `prepare` may have dropped signature features
        prepared, cohort = cohort, cohort.source.subset(cohort.samples)
        summarised = {
            name: table
            for name, table in prepared.views.items()
            if not table.columns.isin(cohort.views[name].columns).all()
        }
        cohort = cohort.with_views(cohort.views | summarised, _get_kinds(prepared, summarised))
        cohort.clinical = prepared.clinical.reindex(cohort.samples)
    if feature_names is None:
        return cohort
    if not isinstance(feature_names, Mapping | pd.Series):
        raise InputError("feature_names must be a dict or a Series of {new name: training name}.")
    mapping = {str(old): str(new) for old, new in feature_names.items() if pd.notna(new)}
    return cohort.with_views(
        {
            name: _rename_features(table, cohort.kinds[name], mapping)
            for name, table in cohort.views.items()
        }
    )


def match_views(model: SignatureModel, cohort: Cohort) -> tuple[dict[str, str], list[Note]]:
    """Return {training view: new view}, by name if the features agree and else by features."""
    candidates = []
    for training_name, view in model.views.items():
        for name, table in cohort.views.items():
            assays = view.assay, cohort.assays[name]
            is_comparable = assays[0] == assays[1] or not set(assays) & set(_GENOMIC_ASSAYS)
            is_comparable &= (view.kind in DISCRETE_KINDS) == (cohort.kinds[name] in DISCRETE_KINDS)
            if name == training_name or is_comparable:
                count = view.count_matches(table)
                if count >= view.min_feature_count:
                    priority = name != training_name, assays[0] != assays[1], -count
                    candidates.append((priority, training_name, name))
    matches: dict[str, str] = {}
    for _, training_name, name in sorted(candidates):
        if training_name not in matches and name not in matches.values():
            matches[training_name] = name
    if not matches:
        expected = (
            f"{name} ({format_name_list(view.features, 3)})" for name, view in model.views.items()
        )
        actual = (
            f"{name} ({format_name_list(table.columns, 3)})" for name, table in cohort.views.items()
        )
        raise InputError(
            f"No view has enough features of a signature. The classifier has "
            f"{', '.join(expected)}; the new samples have {', '.join(actual)}.",
            python="Name each view as in training, and map other identifiers with feature_names=.",
            command="Name each view as in training, and use the same feature identifiers.",
        )
    notes = [
        Note(
            "did not use the view, because it has too few features of a signature",
            name,
            action=Action.WARN if name in model.views else Action.INFORM,
        )
        for name in cohort.views
        if name not in matches.values()
    ]
    return dict(sorted(matches.items())), notes


def _select_tables(cohort: Cohort, features: Mapping[str, pd.Index] | None) -> Cohort:
    """Restrict the views to the features that were clustered, on the scale as first read.

    A view that `prepare` summarised by gene or adjusted for batches stays as prepared.
    """
    source = cohort.source or cohort
    options = cohort.preparation.options if cohort.preparation else {}
    is_adjusted = bool(options.get("batch") or options.get("covariates"))
    tables, prepared = {}, {}
    for name, table in cohort.views.items():
        columns = table.columns
        if features and name in features and columns.isin(features[name]).any():
            columns = columns[columns.isin(features[name])]
        if is_adjusted or not columns.isin(source.views[name].columns).all():
            tables[name] = prepared[name] = table[columns]
        else:
            table = source.views[name]
            tables[name] = table if len(columns) == table.shape[1] else table[columns]
    return source.with_views(tables, _get_kinds(cohort, prepared))


def _get_kinds(cohort: Cohort, views: Mapping[str, pd.DataFrame]) -> dict[str, str]:
    return {name: cohort.kinds[name] for name in views}


def _rename_features(table: pd.DataFrame, kind: str, mapping: dict[str, str]) -> pd.DataFrame:
    names = pd.Index([mapping.get(str(name), str(name)) for name in table.columns])
    if not names.has_duplicates:
        return table.set_axis(names, axis=1)
    statistic = {"binary": "max", "categorical": "first"}.get(kind, "mean")
    merged = table.T.groupby(names, sort=False).agg(statistic).T
    merged.attrs = table.attrs
    return merged


def _convert_label(label: object) -> Label:
    """Convert a label to a type that JSON has."""
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, str | int | float) else str(label)


def _get_sort_key(label: Label) -> tuple[bool, Label]:
    return not isinstance(label, Real), label
