"""Join views and clinical tables by sample ID."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from omicskit.data.notes import Action, Note
from omicskit.data.sample_ids import (
    NoSharedIdError,
    compute_key_set,
    find_id_column,
    match_id_spelling,
    parse_specimen,
)
from omicskit.errors import InputError, format_count, format_name_list


def check_views_connected(views: Mapping[str, pd.DataFrame]) -> None:
    """Reject views that no chain of shared samples connects."""
    pending = dict(views)
    first = next(iter(pending))
    connected = {first: pending.pop(first)}
    samples = set(connected[first].index)
    while linked := [name for name, view in pending.items() if not samples.isdisjoint(view.index)]:
        for name in linked:
            connected[name] = pending.pop(name)
            samples.update(connected[name].index)
    if not pending:
        return
    for group, others in ((pending, connected), (connected, pending)):
        keys = set().union(*(compute_key_set(view.index) for view in others.values()))
        for name, view in group.items():
            _check_not_transposed(f"View {name!r}", view, keys, "the other views' samples")
    second = next(iter(pending))
    share_columns = compute_key_set(views[first].columns) & compute_key_set(views[second].columns)
    raise NoSharedIdError(
        {first: views[first].index, second: views[second].index},
        "If the samples are the columns, transpose the tables with .T." if share_columns else "",
    )


def _check_not_transposed(
    table_name: str, table: pd.DataFrame, sample_keys: set[str], key_source: str
) -> None:
    columns = table.columns
    if not isinstance(columns, pd.RangeIndex) and compute_key_set(columns) & sample_keys:
        raise InputError(
            f"{table_name} seems to be transposed: its columns ({format_name_list(columns, 3)}) "
            f"match {key_source}. Samples go in rows, so transpose it with .T."
        )


def join_clinical(
    clinical: pd.DataFrame, views: Mapping[str, pd.DataFrame], samples: pd.Index, notes: list[Note]
) -> pd.DataFrame:
    """Return the clinical table with exactly one row per sample.

    `views` are only inspected, to explain a failure.
    """
    if clinical.index.equals(samples) or not clinical.shape[1]:
        return clinical.set_axis(samples) if clinical.shape[1] else pd.DataFrame(index=samples)
    # Joining on row numbers would be joining by position.
    if isinstance(clinical.index, pd.RangeIndex) and clinical.index.name is None:
        if (id_column := find_id_column(clinical, compute_key_set(samples))) is not None:
            clinical = clinical.set_index(clinical.columns[id_column])
        elif samples.dtype.kind != "i":
            raise NoSharedIdError({"the views": samples, "the clinical table": clinical.index})
    specimens = [parse_specimen(label) for label in clinical.index]
    patients = pd.Index(match_id_spelling([specimen.patient for specimen in specimens], samples))
    is_matched = patients.isin(samples)
    if not is_matched.any():
        sample_keys, clinical_keys = compute_key_set(samples), compute_key_set(patients)
        _check_not_transposed("The clinical table", clinical, sample_keys, "the samples")
        for name, view in views.items():
            _check_not_transposed(f"View {name!r}", view, clinical_keys, "the clinical table's IDs")
        raise NoSharedIdError({"the views": samples, "the clinical table": clinical.index})

    # Of a patient's specimens, take the best-ranked tumour, as views do.
    ranks = [(specimen.tissue != "tumour", specimen.rank) for specimen in specimens]
    best_ranks: dict[Any, Any] = {}
    for patient, rank in zip(patients, ranks, strict=True):
        best_ranks[patient] = min(rank, best_ranks.get(patient, rank))
    is_best = np.array([best_ranks[one] == rank for one, rank in zip(patients, ranks, strict=True)])
    for mask, reason in (
        (~is_matched, "with no omics data"),
        (is_matched & ~is_best, "of patients' other specimens"),
    ):
        if mask.any():
            summary = f"left out {format_count(int(mask.sum()), 'clinical row')} {reason}"
            notes.append(Note(summary, "", clinical.index[mask], action=Action.DROP))
    rows = clinical.set_axis(patients)[is_matched & is_best]
    return _merge_duplicate_rows(rows, notes).reindex(samples)


def merge_clinical_columns(
    tables: Iterable[tuple[object, pd.DataFrame]], samples: pd.Index
) -> pd.DataFrame:
    """Combine the columns of (name, table) pairs, each with one row per sample.

    Columns with one heading fill each other's missing values. If they conflict, the later one
    is suffixed with its table's name.
    """
    columns: dict[Any, pd.Series] = {}
    for table_name, table in tables:
        for heading, column in table.items():
            if heading not in columns:
                columns[heading] = column
                continue
            left, right = columns[heading].astype(object), column.astype(object)
            if (left.notna() & right.notna() & (left != right)).any():
                columns[f"{heading} ({table_name})"] = column
            elif (left.isna() & right.notna()).any():
                columns[heading] = pd.Series(left.where(left.notna(), right).tolist(), samples)
    return pd.DataFrame(columns, index=samples)


def record_samples_without_clinical(tables: list[pd.DataFrame], notes: list[Note]) -> None:
    """Add a note of the samples that have no value in any of the joined clinical tables."""
    if tables := [table for table in tables if table.shape[1]]:
        is_empty = np.all([table.isna().to_numpy().all(axis=1) for table in tables], axis=0)
        if len(samples := tables[0].index[is_empty]):
            summary = f"found no clinical data for {format_count(len(samples), 'sample')}"
            notes.append(Note(summary, "", samples))


def _merge_duplicate_rows(table: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
    """Merge each patient's rows, which may fill each other's missing values but not conflict."""
    if table.index.is_unique:
        return table
    duplicates = table[table.index.duplicated(keep=False)]
    conflicts = duplicates.groupby(level=0, sort=False).nunique() > 1
    if conflicts.any(axis=None):
        patients = format_name_list(conflicts.index[conflicts.any(axis=1)])
        raise InputError(
            f"The clinical table has conflicting rows for {patients}: they differ in "
            f"{format_name_list(conflicts.columns[conflicts.any()])}. Keep one row per patient."
        )
    summary = f"merged the repeated clinical rows of {format_count(len(conflicts), 'sample')}"
    notes.append(Note(summary, "", conflicts.index, action=Action.MERGE))
    return table.groupby(level=0, sort=False).first()
