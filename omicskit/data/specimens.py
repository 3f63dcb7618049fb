"""Select the row of each view that represents each patient."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from omicskit.data.notes import Action, Note
from omicskit.data.sample_ids import Specimen, match_id_spelling, strip_assay_tag
from omicskit.data.tissues import annotate_specimens
from omicskit.errors import InputError, format_count, format_name_list


class RowSelection(NamedTuple):
    """The indices of a view's selected rows, and the patient of each."""

    indices: list[int]
    patients: list[Any]

    def take_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the selected rows of `table`, indexed by patient."""
        is_every_row = self.indices == list(range(len(table)))
        rows = table.copy(deep=False) if is_every_row else table.take(self.indices)
        rows.index = pd.Index(self.patients)
        return rows


def select_specimens(
    tables: Mapping[str, pd.DataFrame],
    specimens: Mapping[str, list[Specimen]],
    clinical: pd.DataFrame | pd.Series | None,
    notes: list[Note],
) -> tuple[dict[str, RowSelection], dict[str, RowSelection]]:
    """Return each view's tumour rows and normal rows, one per patient. Controls are dropped."""
    if clinical is not None:
        table = pd.DataFrame(clinical).reset_index(allow_duplicates=True)
        specimens = {
            name: annotate_specimens(view.index, specimens[name], table)
            for name, view in tables.items()
        }
    tissues = {specimen.tissue for rows in specimens.values() for specimen in rows}
    studied = "normal" if "tumour" not in tissues and "normal" in tissues else "tumour"
    specimens = _prioritise_shared_tumour_types(specimens)
    selected, normals = {}, {}
    for name, view in tables.items():
        selected[name] = _select_patient_rows(name, view, specimens[name], studied, notes)
        if not selected[name].indices:
            cause = f"View {name!r} has no tumour sample: {format_name_list(view.index, 3)}."
            raise InputError(cause, view=name)
        for tissue in sorted(tissues - {studied}):
            rows = [row for row, one in enumerate(specimens[name]) if one.tissue == tissue]
            if not rows:
                continue
            samples = format_count(len(rows), f"{tissue} sample")
            if tissue == "normal":
                summary, action = f"set aside {samples}", Action.SET_ASIDE
                normals[name] = _select_patient_rows(name, view, specimens[name], tissue, notes)
            else:
                summary, action = f"dropped {samples}", Action.DROP
            notes.append(Note(summary, name, view.index[rows], action=action))
    selected = _align_patient_ids(selected, notes)
    _record_mixed_tumour_types(selected, specimens, notes)
    return selected, _align_patient_ids(normals, [])


def _prioritise_shared_tumour_types(
    specimens: Mapping[str, list[Specimen]],
) -> Mapping[str, list[Specimen]]:
    """Rank first the tumour type that the most views measured, so that views match."""
    view_counts = Counter(
        key
        for rows in specimens.values()
        for key in {(one.patient, one.tumour_type) for one in rows if one.tumour_type}
    )
    if len({tumour_type for _, tumour_type in view_counts}) < 2:
        return specimens
    return {
        name: [
            one._replace(rank=(-max(view_counts[one.patient, one.tumour_type], 1), *one.rank))
            for one in rows
        ]
        for name, rows in specimens.items()
    }


def _select_patient_rows(
    name: str, view: pd.DataFrame, specimens: list[Specimen], tissue: str, notes: list[Note]
) -> RowSelection:
    """Select each patient's best-ranked row of one tissue, whatever the order of the rows."""
    rows_by_patient = defaultdict(list)
    for row, specimen in enumerate(specimens):
        if specimen.tissue == tissue:
            rows_by_patient[specimen.patient].append(row)
    extra_rows, duplicate_rows = [], []
    for rows in rows_by_patient.values():
        rows.sort(key=lambda row: specimens[row].rank)
        for row in rows[1:]:
            if specimens[row].rank != specimens[rows[0]].rank:
                extra_rows.append(row)
            elif view.iloc[row].equals(view.iloc[rows[0]]):
                duplicate_rows.append(row)
            else:
                raise InputError(
                    f"View {name!r} has sample {view.index[row]} twice, with different values. "
                    "Remove one, or give them different IDs.",
                    view=name,
                )
    if extra_rows:
        aliquots = format_count(len(extra_rows), "extra aliquot")
        summary = f"dropped {aliquots}, keeping one {tissue} per patient"
        notes.append(Note(summary, name, view.index[extra_rows], action=Action.DROP))
    if duplicate_rows:
        summary = f"dropped {format_count(len(duplicate_rows), 'repeated row')}"
        notes.append(Note(summary, name, view.index[duplicate_rows], action=Action.MERGE))
    return RowSelection([rows[0] for rows in rows_by_patient.values()], list(rows_by_patient))


def _align_patient_ids(
    selections: Mapping[str, RowSelection], notes: list[Note]
) -> dict[str, RowSelection]:
    """Spell each patient's ID as the first view with that patient does."""
    reference_ids: dict[Any, None] = {}
    aligned = {}
    for name, patients in _strip_assay_tags(selections).items():
        indices, original_ids = selections[name]
        patients = match_id_spelling(patients, reference_ids)
        if changed := [old for old, new in zip(original_ids, patients, strict=True) if old != new]:
            summary = f"joined {format_count(len(changed), 'ID')} spelled differently elsewhere"
            notes.append(Note(summary, name, changed, action=Action.MERGE))
        reference_ids.update(dict.fromkeys(patients))
        aligned[name] = RowSelection(indices, patients)
    return aligned


def _strip_assay_tags(selections: Mapping[str, RowSelection]) -> dict[str, list[Any]]:
    """Return each view's patients, without tags such as `_rna` if those keep views apart."""
    patients = {name: selection.patients for name, selection in selections.items()}
    id_lists = list(patients.values())
    if all(not set(id_lists[0]).isdisjoint(ids) for ids in id_lists[1:]):
        return patients
    for name, ids in patients.items():
        stripped = [strip_assay_tag(label) if isinstance(label, str) else label for label in ids]
        if len(set(stripped)) == len(ids):
            patients[name] = stripped
    return patients


def _record_mixed_tumour_types(
    selections: Mapping[str, RowSelection],
    specimens: Mapping[str, list[Specimen]],
    notes: list[Note],
) -> None:
    types_by_patient = defaultdict(set)
    for name, selection in selections.items():
        for row, patient in zip(*selection, strict=True):
            if tumour_type := specimens[name][row].tumour_type:
                types_by_patient[patient].add(tumour_type)
    if mixed := {patient: types for patient, types in types_by_patient.items() if len(types) > 1}:
        names = ", ".join(sorted(set().union(*mixed.values())))
        summary = (
            f"joined different tumours ({names}) across the views of "
            f"{format_count(len(mixed), 'patient')}"
        )
        notes.append(Note(summary, "", mixed, action=Action.WARN))
