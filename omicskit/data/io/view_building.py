"""Turn an oriented matrix into a view, without its annotation, totals and clinical variables."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from omicskit.data.io.column_roles import IDENTIFIER, find_annotation_columns, find_clinical_columns
from omicskit.data.io.feature_names import repair_feature_names
from omicskit.data.io.matrix import Matrix
from omicskit.data.io.number_parsing import parse_column
from omicskit.data.io.quantities import select_quantity
from omicskit.data.notes import Action, Note
from omicskit.data.sample_ids import (
    compute_id_keys,
    compute_key_set,
    find_id_column,
    strip_file_paths,
)
from omicskit.errors import InputError, format_count, format_name_list

_TOTAL_ROW = re.compile(
    r"N_(unmapped|multimapping|noFeature|ambiguous)|__[a-z_Q]+|(?i:(grand )?total|sum):?"
)
_SUMMARY_SAMPLE = re.compile(r"|((grand )?total|sum|mean|average|median|sd):?", re.IGNORECASE)


class BuiltView(NamedTuple):
    """A view, and the clinical tables from its file, all indexed by the file's own IDs."""

    table: pd.DataFrame
    clinical: list[pd.DataFrame]


def build_view(
    name: str,
    matrix: Matrix,
    axis: str,
    sample_keys: set[str],
    layer: str | None,
    notes: list[Note],
) -> BuiltView:
    """Build the view of shape (n_samples, n_features), given which `axis` holds the samples.

    `sample_keys` are the keys of the sample IDs in the other tables.
    """
    notes += [
        Note(one.summary, name, one.samples, one.features, one.action) for one in matrix.notes
    ]
    if matrix.empty_rows:
        summary = f"dropped {format_count(len(matrix.empty_rows), 'row')} with no value"
        samples, features = (matrix.empty_rows, ()) if axis == "rows" else ((), matrix.empty_rows)
        notes.append(Note(summary, name, samples, features, Action.DROP))
    clinical = [] if matrix.clinical is None else [matrix.clinical]
    if axis == "columns":
        matrix = _select_quantity_columns(name, matrix, sample_keys, layer, notes)
        view = _build_from_columns(name, matrix, sample_keys, notes)
        clinical += [] if matrix.label_rows is None else [matrix.label_rows]
    else:
        view, text_columns = _build_from_rows(name, matrix, sample_keys, notes)
        clinical.append(text_columns)
    if layer is not None and matrix.layer is None:
        raise InputError(f"{matrix.path} has no layer {layer!r}: it has one value per cell.")

    if not matrix.is_exact:
        view = _drop_summary_samples(name, view, sample_keys, notes)
        if (is_clinical := find_clinical_columns(name, view)).any():
            summary = (
                f"moved {format_count(int(is_clinical.sum()), 'variable')} to the clinical table"
            )
            notes.append(Note(summary, name, features=view.columns[is_clinical]))
            clinical.append(view.loc[:, is_clinical])
            view = view.loc[:, ~is_clinical]
    if view.columns.inferred_type == "string":
        view.columns = repair_feature_names(name, view.columns, notes)
    if view.index.inferred_type == "string":
        sample_ids = dict(zip(view.index, strip_file_paths(view.index), strict=True))
        view.index = pd.Index([sample_ids[label] for label in view.index])
        clinical = [table.rename(index=sample_ids) for table in clinical]
    view.attrs = matrix.attrs
    return BuiltView(view, [table for table in clinical if table.shape[1]])


def _build_from_rows(
    name: str, matrix: Matrix, sample_keys: set[str], notes: list[Note]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the view, and the other label columns, which describe the samples."""
    if not matrix.labels.shape[1]:
        raise InputError(f"{matrix.path} has no column of sample IDs.")
    if matrix.label_rows is not None:
        summary = f"set aside {format_count(matrix.label_rows.shape[1], 'row')} of text"
        notes.append(Note(summary, name, matrix.label_rows.columns))
    id_column = find_id_column(matrix.labels, sample_keys) or 0
    ids = matrix.labels.iloc[:, id_column].to_numpy()
    is_other = np.arange(matrix.labels.shape[1]) != id_column
    # A length or a position annotates a gene, but it is a measurement of a sample.
    matrix = replace(matrix, labels=matrix.labels.loc[:, is_other])
    matrix = _move_labels_to_values(matrix, [True] * matrix.labels.shape[1])
    text_columns = matrix.labels.loc[:, matrix.labels.columns != ""].set_axis(ids)
    if text_columns.shape[1]:
        summary = (
            f"moved {format_count(text_columns.shape[1], 'label column')} to the clinical table"
        )
        notes.append(Note(summary, name, features=text_columns.columns))
    return pd.DataFrame(matrix.values, ids, matrix.header, copy=False), text_columns


def _select_quantity_columns(
    name: str, matrix: Matrix, sample_keys: set[str], layer: str | None, notes: list[Note]
) -> Matrix:
    """Keep one column per sample, unless the other tables list the headings as samples."""
    quantities = matrix.quantity_columns
    if not quantities or 2 * len(compute_key_set(matrix.header) & sample_keys) > len(matrix.header):
        return matrix
    layer = select_quantity(matrix.path, quantities, layer)
    indices, samples = list(quantities[layer].values()), pd.Index(list(quantities[layer]))
    summary = f"took each sample's {layer} column, of {format_count(len(quantities), 'column')}"
    notes.append(Note(summary, name))
    label_rows = matrix.label_rows
    return replace(
        matrix,
        values=matrix.values[:, indices],
        header=samples,
        layer=layer,
        label_rows=None if label_rows is None else label_rows.iloc[indices].set_axis(samples),
    )


def _build_from_columns(
    name: str, matrix: Matrix, sample_keys: set[str], notes: list[Note]
) -> pd.DataFrame:
    is_sample = [key in sample_keys for key in compute_id_keys(matrix.labels.columns)]
    matrix = _move_labels_to_values(matrix, is_sample)
    if matrix.labels.shape[1]:
        features = matrix.labels.iloc[:, 0]
    else:
        features = pd.Series(np.arange(1, len(matrix.values) + 1)).astype(str)
        notes.append(Note("numbered the features, since no column names them", name))
    # cBioPortal gives some genes only an Entrez number.
    for heading, column in list(matrix.labels.items())[1:]:
        if IDENTIFIER.fullmatch(str(heading)):
            features = features.where(features != "", column)
    view = pd.DataFrame(matrix.values.T, matrix.header, features.to_numpy(), copy=False)
    if headings := [heading for heading in matrix.labels.columns[1:] if heading]:
        summary = f"set aside {format_count(len(headings), 'annotation column')}"
        # A heading may contain a sample ID, which a note must not list as a feature.
        with_ids = [heading for heading in headings if re.search(r"\d", heading)]
        notes.append(
            Note(summary, name, with_ids, [one for one in headings if one not in with_ids])
        )

    first_and_last = pd.concat([features.head(5), features.tail(6)]).unique()
    totals = [label for label in first_and_last if _TOTAL_ROW.fullmatch(str(label))]
    if (is_dropped := view.columns.isin(["", *totals])).any():
        summary = f"dropped {format_count(int(is_dropped.sum()), 'row')} of totals or with no name"
        notes.append(Note(summary, name, features=totals, action=Action.DROP))
        view = view.loc[:, ~is_dropped]
    if not matrix.is_exact and (is_annotation := find_annotation_columns(view, sample_keys)).any():
        if is_annotation.all():
            raise InputError(
                f"{matrix.path} seems to hold statistics, not samples: "
                f"{format_name_list(view.index)}. "
                "If some columns are samples, give a clinical table that lists them."
            )
        columns = format_count(int(is_annotation.sum()), "column")
        summary = f"set aside {columns} unlike the samples, and in no other table"
        notes.append(Note(summary, name, view.index[is_annotation], action=Action.DROP))
        view = view[~is_annotation]
    return view


def _move_labels_to_values(matrix: Matrix, is_candidate: list[bool]) -> Matrix:
    """Move the candidate label columns that hold numbers, and are no identifiers, to `values`."""
    moved = {}
    for index, (heading, column) in enumerate(matrix.labels.items()):
        if is_candidate[index] and heading and not IDENTIFIER.fullmatch(str(heading)):
            numbers = parse_column(column.astype(str), matrix.number_format)
            if numbers is not None and not np.isnan(numbers).all():
                moved[index] = numbers.astype(matrix.values.dtype)
    if not moved:
        return matrix
    return replace(
        matrix,
        values=np.column_stack([*moved.values(), matrix.values]),
        header=matrix.labels.columns[list(moved)].append(matrix.header),
        labels=matrix.labels.loc[:, [index not in moved for index in range(len(is_candidate))]],
    )


def _drop_summary_samples(
    name: str, view: pd.DataFrame, sample_keys: set[str], notes: list[Note]
) -> pd.DataFrame:
    is_summary = np.array([bool(_SUMMARY_SAMPLE.fullmatch(str(label))) for label in view.index])
    # SD may be a patient's initials.
    is_summary[is_summary] = [
        key not in sample_keys for key in compute_id_keys(view.index[is_summary])
    ]
    if not is_summary.any():
        return view
    summary = (
        f"dropped {format_count(int(is_summary.sum()), 'line')} of totals or with no sample ID"
    )
    notes.append(Note(summary, name, filter(None, view.index[is_summary]), action=Action.DROP))
    return view[~is_summary]
