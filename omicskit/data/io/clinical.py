"""Read clinical tables: find their ID column, join their rows, and convert their columns."""

import re
from collections.abc import Iterable
from itertools import chain, filterfalse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from omicskit.data.io import number_parsing
from omicskit.data.io.excel import Sheet
from omicskit.data.io.formats.genomics import read_geo_samples
from omicskit.data.io.formats.metabolomics import read_mwtab_samples
from omicskit.data.io.number_parsing import MISSING_NUMBERS, NumberFormat, is_word
from omicskit.data.io.r_data import R_SUFFIXES
from omicskit.data.io.r_objects import read_r_clinical
from omicskit.data.io.table_files import PARQUET_SUFFIXES, open_table, read_parquet
from omicskit.data.joining import join_clinical
from omicskit.data.notes import Action, Note
from omicskit.data.sample_ids import (
    ID_HEADING,
    NoSharedIdError,
    compute_key_set,
    find_id_candidates,
    find_id_column,
    is_row_counter,
)
from omicskit.errors import InputError, format_count

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?")
_ZERO_PADDED = re.compile(r"0\d+")
_GDC_CASE_HEADINGS = ("case_submitter_id", "cases.submitter_id")


class Records(NamedTuple):
    """A clinical table or a sample sheet as it was written, with its IDs in some column."""

    name: str
    table: pd.DataFrame
    delimiter: str = "\t"

    def compute_key_sets(self) -> list[set[str]]:
        """Return the ID keys of the header and of each column that could hold IDs."""
        key_sets = [compute_key_set(self.table.columns)]
        for index in find_id_candidates(self.table):
            column = self.table.iloc[:, index]
            is_id = index == 0 or ID_HEADING.search(str(column.name))
            if is_id or (is_word(str(column.iloc[0])) and 2 * column.nunique() > len(column)):
                key_sets.append(compute_key_set(column.drop_duplicates()))
        return key_sets

    def transpose(self) -> pd.DataFrame:
        """Return the table with its first column as the header."""
        table = self.table.T.reset_index()
        return table.iloc[1:].set_axis(table.iloc[0].to_numpy(), axis=1)


def read_records(source: Path | pd.DataFrame, sheet: Sheet, notes: list[Note]) -> Records:
    """Read a clinical table or a sample sheet."""
    if isinstance(source, pd.DataFrame):
        return _convert_frame("the table", source)
    if source.suffix.lower() in (*PARQUET_SUFFIXES, *R_SUFFIXES):
        reader = read_r_clinical if source.suffix.lower() in R_SUFFIXES else read_parquet
        return _convert_frame(str(source), reader(source))
    table = open_table(source, sheet)
    notes += table.notes
    for read_samples in (read_geo_samples, read_mwtab_samples):
        if (samples := read_samples(table)) is not None:
            return Records(str(source), samples.reset_index(names="accession"))
    body = table.read_text()
    is_comment = body.iloc[:, 0].str.match(r"#\s") & (body.iloc[:, 1:] == "").all(axis=1)
    body = body.loc[~is_comment, (body.columns != "") | (body != "").any().to_numpy()]
    return Records(str(source), _merge_gdc_rows(body, notes), table.delimiter)


def _convert_frame(name: str, frame: pd.DataFrame) -> Records:
    if not len(frame):
        raise InputError(f"{name} has no rows of data.")
    has_default_index = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
    frame = frame.rename_axis(frame.index.name or "id") if frame.index.nlevels == 1 else frame
    return Records(name, frame.reset_index(drop=has_default_index, allow_duplicates=True))


def _merge_gdc_rows(table: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
    """GDC's clinical.tsv repeats a case for each of its treatments and diagnoses."""
    if not (case := next((name for name in _GDC_CASE_HEADINGS if name in table), None)):
        return table
    if (primary := "diagnoses.diagnosis_is_primary_disease") in table:
        is_primary = table[primary].str.lower() == "true"
        table = table[is_primary | ~is_primary.groupby(table[case]).transform("any")]
    varies = (table.groupby(case).nunique() > 1).any()
    if varying := varies.index[varies].tolist():
        summary = f"left out {format_count(len(varying), 'column')} with several values per patient"
        notes.append(Note(summary, features=varying, action=Action.DROP))
    table = table.drop(columns=varying).drop_duplicates()
    # Newer exports prefix the entity, as in demographic.vital_status.
    fields = pd.Index([name.rpartition(".")[2] for name in table])
    return table.set_axis(fields.where(~fields.duplicated(False), table.columns), axis=1)


def merge_patient_tables(tables: list[Records]) -> list[Records]:
    """Add cBioPortal's tables of patients to its table of samples."""
    linked = [records for records in tables if "PATIENT_ID" in records.table]
    sample_tables = [records for records in linked if "SAMPLE_ID" in records.table]
    patient_tables = [records for records in linked if "SAMPLE_ID" not in records.table]
    if len(sample_tables) != 1 or not patient_tables:
        return tables
    merged = sample_tables[0].table
    for records in patient_tables:
        merged = merged.merge(records.table, "outer", "PATIENT_ID", suffixes=("", " (patient)"))
    others = [records for records in tables if "PATIENT_ID" not in records.table]
    return [sample_tables[0]._replace(table=merged.fillna("")), *others]


def join_records(
    records: Records, samples: pd.Index, decimal: str | None, notes: list[Note]
) -> pd.DataFrame:
    """Return the table with one row per sample, and with its columns converted from text."""
    table = _index_by_id(records, samples).drop(columns="Composite Element REF", errors="ignore")
    table.columns = pd.Index(_deduplicate_headings(table.columns))
    try:
        joined = join_clinical(_mask_missing(table), {}, samples, notes)
    except InputError as error:
        raise error.add_prefix(records.name) from error
    return _convert_columns(records._replace(table=joined), decimal, notes)


def join_view_table(
    name: str, table: pd.DataFrame, original_ids: pd.Series, decimal: str | None, notes: list[Note]
) -> pd.DataFrame:
    """Like `join_records`, for a table indexed by the `original_ids` of one view's samples."""
    table = table[~table.index.duplicated()].rename(columns=str)
    table = table.loc[:, ~table.columns.duplicated()]
    rows = table.reindex(original_ids.to_numpy()).set_axis(original_ids.index)
    return _convert_columns(Records(name, _mask_missing(rows)), decimal, notes)


def _index_by_id(records: Records, samples: pd.Index) -> pd.DataFrame:
    """Index the table by the column, or else the row, that matches the most samples."""
    sample_keys = compute_key_set(samples)
    best, best_count = None, 0
    for is_transposed in (False, True):
        table = records.transpose() if is_transposed else records.table
        if (index := find_id_column(table, sample_keys)) is None:
            continue
        if (count := len(compute_key_set(table.iloc[:, index]) & sample_keys)) > best_count:
            best, best_count = (table, index), count
        if best_count > 1:  # a column of a transposed table holds at most one ID
            break
    if best is None:
        raise NoSharedIdError({"the omics data": samples, records.name: records.table.iloc[:, 0]})
    table, id_column = best
    is_data = [
        index != id_column and not (heading == "" and is_row_counter(column))
        for index, (heading, column) in enumerate(table.items())
    ]
    return table.loc[:, is_data].set_axis(table.iloc[:, id_column].to_numpy())


def _deduplicate_headings(headings: Iterable[object]) -> list[str]:
    names = pd.Series([str(heading) or "unnamed" for heading in headings], dtype=object)
    occurrences = names.groupby(names).cumcount()
    return [f"{name} ({n + 1})" if n else name for name, n in zip(names, occurrences, strict=True)]


def _is_text(column: pd.Series) -> bool:
    return column.dtype == object or isinstance(column.dtype, pd.StringDtype)


def _mask_missing(table: pd.DataFrame) -> pd.DataFrame:
    """Replace every spelling of a missing value by NaN."""
    table = table.copy()
    for name, column in table.items():
        if _is_text(column):
            table[name] = column.mask(np.array([*map(number_parsing.is_missing, column)], bool))
    return table


def _convert_columns(records: Records, decimal: str | None, notes: list[Note]) -> pd.DataFrame:
    """Convert each column of text whose cells are all numbers, Booleans or dates."""
    columns = dict(records.table.items())
    levels = {
        name: column.dropna().unique().tolist()
        for name, column in columns.items()
        if _is_text(column) and pd.api.types.infer_dtype(column.dropna()) in ("string", "empty")
    }
    numeric = {
        name: values
        for name, values in levels.items()
        if not any(is_word(value) or _ZERO_PADDED.fullmatch(value) for value in values)
        and (not values or any(map(number_parsing.is_number, values)))
    }
    unambiguous = filterfalse(number_parsing.AMBIGUOUS_NUMBER.fullmatch, chain(*numeric.values()))
    table_mark = number_parsing.infer_decimal_mark(unambiguous, records.delimiter, records.name)
    for name, values in levels.items():
        column = columns[name]
        observed = [value for value in values if value.lower() not in MISSING_NUMBERS]
        if name in numeric:
            source = f"Column {name!r} of {records.name}"
            mark = decimal or number_parsing.infer_decimal_mark(
                values, records.delimiter, source, table_mark
            )
            columns[name] = _convert_numbers(column, observed, NumberFormat(mark, bool(decimal)))
            if columns[name] is column:
                summary = f"kept a column as text, because not all numbers fit decimal={mark!r}"
                notes.append(Note(summary, features=[name], action=Action.WARN))
        elif observed and all(map(_ISO_DATE.fullmatch, observed)):
            dates = pd.to_datetime(column, format="ISO8601", errors="coerce")
            if dates.notna().sum() == column.isin(observed).sum():
                columns[name] = dates
        elif 0 < len(words := list(filter(is_word, observed))) < 0.2 * len(observed):
            summary = (
                f"kept {name} as text: it has {format_count(len(words), 'word')} among numbers"
            )
            notes.append(Note(summary, "", column.index[column.isin(words)], action=Action.WARN))
    return pd.DataFrame(columns, index=records.table.index).infer_objects()


def _convert_numbers(
    column: pd.Series, observed: list[str], number_format: NumberFormat
) -> pd.Series:
    """Return Booleans, integers or floats; or `column` itself if a cell cannot be parsed."""
    if (values := number_parsing.parse_column(column, number_format)) is None:
        return column
    is_percentage = column.isin([value for value in observed if value.endswith("%")]).to_numpy()
    if is_percentage.any() and (values[~is_percentage] > 1).any():  # 20% typed beside 30
        values = number_parsing.parse_column(column.str.removesuffix("%"), number_format)
    numbers = pd.Series(values, column.index)
    if observed and all(value.lower() in number_parsing.BOOLEANS for value in observed):
        return numbers.map({0: False, 1: True})
    are_integers = (numbers % 1 == 0).all() and numbers.abs().max() < 2**53
    return numbers.astype("int64") if are_integers else numbers
