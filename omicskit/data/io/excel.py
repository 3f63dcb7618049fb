"""Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from omicskit.data.io.limits import MAX_WORKBOOK_BYTES
from omicskit.data.io.number_parsing import format_cell
from omicskit.data.io.table import RowTable
from omicskit.data.io.text import check_not_pointer, translate_read_errors
from omicskit.data.notes import Note
from omicskit.errors import InputError, format_name_list

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")

type Sheet = str | int | None


def select_sheet(
    path: Path,
    role: str,
    requested: Sheet | Mapping[str, Sheet],
    notes: list[Note],
    *,
    has_view: bool,
) -> Sheet:
    """Return the requested sheet, the one named `role`, or the only one that holds a table.

    Otherwise the result is the first sheet, unless the workbook holds a view.
    """
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        return None
    if isinstance(requested, Mapping) and (requested := requested.get(role)) is not None:
        return requested
    names = _list_table_sheets(path)
    if requested is not None and (requested in names or len(names) > 1):
        return requested
    matches = [name for name in names if name.lower().replace(" ", "_") == role.lower()]
    if matches or len(names) == 1:
        return (matches or names)[0]
    if has_view:
        raise InputError(
            f"{path} has several sheets ({format_name_list(names, 10)}).",
            python=f"Choose one with sheet={{{role!r}: ...}}.",
            command=f"Choose one with --sheet {role}=NAME.",
        )
    notes.append(Note(f"read the first sheet of {path.name}", features=names[:1]))
    return names[0]


def open_worksheet(path: Path, sheet: Sheet, decimal: str | None) -> RowTable:
    """Open a sheet, by name or index, as a table. The default is the first."""
    with _open_workbook(path) as workbook:
        names = workbook.sheet_names
        if isinstance(sheet, int) and 0 <= sheet < len(names):
            sheet = names[sheet]
        if sheet is not None and sheet not in names:
            raise InputError(
                f"{path} has no sheet {sheet!r}. Its sheets are {format_name_list(names, 20)}."
            )
        worksheet = workbook.get_sheet_by_name(str(sheet or names[0]), load_merged_cells=False)
        cells = worksheet.to_python()
    # A declared mark describes the numbers stored as text; numeric cells must be spelled alike.
    mark = decimal or "."
    rows = [
        [format_cell(c).replace(".", mark) if isinstance(c, float) else str(c) for c in row]
        for row in cells
    ]
    table = RowTable(path, rows, decimal)
    if any(isinstance(cell, float) and cell % 1 for row in cells for cell in row):
        table.default_decimal = mark
    return table


def _list_table_sheets(path: Path) -> list[str]:
    """Return the sheets that are large enough to hold a table, or else all of them."""
    with _open_workbook(path) as workbook:
        names = list(workbook.sheet_names)
        if len(names) == 1:
            return names
        sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        return [sheet.name for sheet in sheets if sheet.height > 1 and sheet.width > 1] or names


def _open_workbook(path: Path) -> CalamineWorkbook:
    from python_calamine import CalamineError, CalamineWorkbook

    check_not_pointer(path)
    with translate_read_errors(path):
        try:
            _check_size(path)
            return CalamineWorkbook.from_path(str(path))
        except (CalamineError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} cannot be read as a workbook: {error}.") from error


def _check_size(path: Path) -> None:
    size = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    if size > MAX_WORKBOOK_BYTES:
        raise InputError(
            f"{path} decompresses to {size / 1e9:.1f} GB, but the limit for a workbook is "
            f"{MAX_WORKBOOK_BYTES / 1e9:.0f} GB. Save the table as CSV."
        )
