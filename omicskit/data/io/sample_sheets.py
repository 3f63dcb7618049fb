"""Sample sheets, which map each library, array or file to a patient."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from omicskit.data.io.clinical import Records
from omicskit.data.io.number_parsing import format_cell
from omicskit.data.notes import Action, Note
from omicskit.data.sample_ids import (
    Specimen,
    are_barcodes,
    compute_key_set,
    find_id_column,
    match_id_spelling,
    parse_specimen,
)
from omicskit.data.tissues import TISSUE_PRIORITY, classify_rows, classify_tissue, set_tissue
from omicskit.errors import InputError, format_count, format_name_list

_PATIENT_HEADING = re.compile(r"patient|subject|participant|donor|individual|^case", re.IGNORECASE)
_GDC_HEADINGS = {"File Name", "Case ID", "Sample ID"}
_SENTRIX_HEADINGS = (
    ("sentrix_id", "sentrix_position"),
    ("sentrixbarcode_a", "sentrixposition_a"),
    ("slide", "array"),
)


class SheetMapping(NamedTuple):
    """For each view that a sheet lists: the specimen of each row, and the sheet's other columns."""

    specimens: dict[str, list[Specimen]]
    clinical: dict[str, pd.DataFrame]


def normalise_sheet(sheet: Records) -> Records:
    """Return the sheet as text, with one ID in each cell."""
    table = sheet.table.astype(object).map(format_cell)
    if set(table.columns) >= _GDC_HEADINGS:
        table = _select_gdc_specimens(table)
    return sheet._replace(table=_add_sentrix_ids(table))


def _select_gdc_specimens(table: pd.DataFrame) -> pd.DataFrame:
    """GDC lists all of a file's specimens in one cell, such as a tumour and its normal."""
    tissue = next((name for name in ("Tissue Type", "Sample Type") if name in table), None)
    table = table.copy()
    for row in table.index[table["Sample ID"].str.contains(",")]:
        cells = {
            name: [part.strip() for part in str(table.loc[row, name]).split(",")]
            for name in ("Case ID", "Sample ID", tissue)
            if name
        }
        tissues = (
            map(classify_tissue, cells[tissue])
            if tissue
            else (parse_specimen(label).tissue for label in cells["Sample ID"])
        )
        index = next((index for index, one in enumerate(tissues) if one != "normal"), 0)
        for name, parts in cells.items():
            table.loc[row, name] = parts[min(index, len(parts) - 1)]
    return table


def _add_sentrix_ids(table: pd.DataFrame) -> pd.DataFrame:
    """Illumina's sheets give an array's slide and position separately, and its files join them."""
    headings = {str(heading).lower(): heading for heading in table.columns}
    for slide, position in _SENTRIX_HEADINGS:
        if slide in headings and position in headings:
            slides, positions = table[headings[slide]], table[headings[position]]
            if (is_rounded := slides.str.fullmatch(r"\d[.,]\d+[eE]\+?\d+")).any():
                raise InputError(
                    "The sample sheet's slide numbers were rounded by a spreadsheet, as in "
                    f"{slides[is_rounded].iloc[0]}. Format that column as text, and retype them."
                )
            return table.assign(Sentrix=slides + "_" + positions)
    return table


def map_views_to_patients(
    views: Mapping[str, pd.DataFrame],
    sheets: list[Records],
    clinical: list[Records],
    notes: list[Note],
) -> SheetMapping:
    """Map each view's IDs to patients, through the sheet column that matches the most of them."""
    mapping = SheetMapping({}, {})
    if not sheets:
        return mapping
    clinical_keys = set().union(*(keys for one in clinical for keys in one.compute_key_sets()))
    # A barcode names its patient.
    ids = {name: view.index for name, view in views.items() if not are_barcodes(view.index)}
    keys = {name: compute_key_set(labels) for name, labels in ids.items()}
    for sheet in sheets:
        table = _stack_tissue_columns(sheet.table, set().union(*keys.values()))
        id_columns = {
            name: index for name in ids if (index := find_id_column(table, keys[name])) is not None
        }
        if not id_columns and len(ids) == len(views):
            examples = "; ".join(f"{name} has {format_name_list(ids[name], 3)}" for name in ids)
            raise InputError(f"No column of {sheet.name} holds the IDs of a view: {examples}.")
        if not id_columns:
            continue
        sheet = sheet._replace(table=table)
        patient_column = _find_patient_column(sheet, list(id_columns.values()), clinical_keys)
        tissues = pd.Series(classify_rows(table, is_sample_sheet=True), dtype=object)
        for name, id_column in id_columns.items():
            if name in mapping.specimens or id_column == patient_column:
                continue
            row_indices = _find_rows(sheet, ids[name], id_column, patient_column)
            rows = table.reset_index(drop=True).reindex(row_indices).set_axis(ids[name])
            patients = rows.iloc[:, patient_column]
            mapping.specimens[name] = list(
                map(_build_specimen, ids[name], patients, tissues.reindex(row_indices), strict=True)
            )
            if "File Name" in table:
                _record_absent_files(name, table, rows, notes)
            else:
                used = (patient_column, *id_columns.values())
                mapping.clinical[name] = rows.loc[:, [i not in used for i in range(table.shape[1])]]
            summary = (
                f"mapped {format_count(int(patients.notna().sum()), 'ID')} by the sample sheet, "
                f"from {table.columns[id_column]} to {table.columns[patient_column]}"
            )
            notes.append(Note(summary, name, action=Action.MERGE))
    return mapping


def _stack_tissue_columns(table: pd.DataFrame, sample_keys: set[str]) -> pd.DataFrame:
    """Convert a sheet with columns of IDs such as `Tumor` and `NAT` to a row for each specimen."""
    tissues = {
        heading: tissue
        for heading, column in table.items()
        if (tissue := classify_tissue(heading))
        and column[column != ""].is_unique
        and compute_key_set(column) & sample_keys
    }
    if "normal" not in tissues.values() or len(set(tissues.values())) < 2:
        return table
    others = table.drop(columns=list(tissues))
    parts = [others.assign(specimen=table[name], tissue=tissues[name]) for name in tissues]
    return pd.concat(parts, ignore_index=True)


def _record_absent_files(
    name: str, table: pd.DataFrame, rows: pd.DataFrame, notes: list[Note]
) -> None:
    if "Data Type" in table:
        expected = table[table["Data Type"].isin(rows["Data Type"])]
        if len(absent := expected.loc[~expected["File Name"].isin(rows["File Name"]), "Sample ID"]):
            files = format_count(len(absent), "file")
            summary = f"left out {files} that the sample sheet lists but the directory lacks"
            notes.append(Note(summary, name, absent, action=Action.DROP))


def _find_patient_column(sheet: Records, id_columns: list[int], clinical_keys: set[str]) -> int:
    table = sheet.table
    headings = [str(heading) for heading in table.columns]
    if set(headings) >= _GDC_HEADINGS:
        return headings.index("Sample ID" if are_barcodes(table["Sample ID"]) else "Case ID")
    candidates = [index for index, name in enumerate(headings) if _PATIENT_HEADING.search(name)]
    candidates.sort(
        key=lambda index: -table.iloc[:, index].nunique()
    )  # patient_id, not patient_sex
    if candidates and (
        not clinical_keys or compute_key_set(table.iloc[:, candidates[0]]) & clinical_keys
    ):
        return candidates[0]
    if (matching := find_id_column(table, clinical_keys)) is not None:
        return matching
    if candidates:
        return candidates[0]
    # With a row for each patient, any column of IDs will do.
    if len(set(id_columns)) > 1:
        first = table.iloc[:, 0]
        return 0 if first.is_unique and (first != "").all() else id_columns[0]
    if table.shape[1] == 2:
        is_tissue = any(classify_rows(table, is_sample_sheet=True))
        return id_columns[0] if is_tissue else 1 - id_columns[0]
    if "Sample_Name" in headings:
        return headings.index("Sample_Name")
    raise InputError(
        f"Cannot determine which column of {sheet.name} names the patients "
        f"({format_name_list(headings, 10)}). Rename it to 'patient', or give a clinical table "
        "with the same IDs."
    )


def _find_rows(sheet: Records, ids: pd.Index, id_column: int, patient_column: int) -> list[int]:
    """Return the index of the sheet's row for each of a view's `ids`, or -1 if it has none."""
    rows = sheet.table.iloc[:, [id_column, patient_column]].set_axis(["id", "patient"], axis=1)
    rows = rows.reset_index(drop=True).loc[lambda table: (table != "").all(axis=1)]
    rows = rows.assign(id=match_id_spelling(rows["id"].tolist(), ids.unique().tolist()))
    rows = rows[rows["id"].isin(ids)].drop_duplicates()
    if len(conflicts := rows.loc[rows["id"].duplicated(), "id"].unique()):
        raise InputError(
            f"{sheet.name} gives more than one patient for {format_name_list(conflicts)}."
        )
    row_by_id = dict(zip(rows["id"], rows.index, strict=True))
    return [row_by_id.get(label, -1) for label in ids]


def _build_specimen(label: object, patient: str | float, tissue: str) -> Specimen:
    if not isinstance(patient, str):
        return Specimen(label, "unlisted")
    specimen = set_tissue(parse_specimen(patient), tissue)
    return specimen._replace(rank=(*specimen.rank, TISSUE_PRIORITY.index(tissue), str(label)))
