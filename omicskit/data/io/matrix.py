"""A file's values and labels, before it is known which axis holds the samples."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from omicskit.data.io import limits
from omicskit.data.io.column_roles import classify_columns, count_label_rows
from omicskit.data.io.header import Row
from omicskit.data.io.number_parsing import NumberFormat, classify_cells, is_missing, match_all
from omicskit.data.io.quantities import QuantityColumns, find_quantity_columns
from omicskit.data.io.table import Table
from omicskit.data.notes import Action, Note
from omicskit.data.sample_ids import is_row_counter
from omicskit.data.validation import ABSENT_IS_ZERO
from omicskit.errors import InputError, format_count, format_name_list

_MEASURED_VALUE = r"-?\d*[.,]\d{3}.*"
_SAMPLE_HEADING = re.compile(
    r"(sample|patient|subject|run|(\w+[ .])?file)[ ._]?(ids?|name)?", re.IGNORECASE
)


@dataclass
class Matrix:
    """The values of a file, with its header and every column that could label its rows.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_columns)
    header : Index of shape (n_columns,)
    labels : DataFrame of shape (n_rows, n_label_columns)
        The best candidate for the row names comes first.
    sample_axis, likely_sample_axis : {"rows", "columns"} or None
        What the format determines, and what it only suggests.
    is_exact : bool
        Whether the format guarantees that `values` holds only samples and features.
    layer : str or None
        Which of the file's layers `values` holds.
    clinical : DataFrame or None
        What the file records about its samples, indexed by its own IDs.
    label_rows : DataFrame or None
        Rows of text below the header, transposed so that `header` indexes them.
    """

    path: Path
    values: np.ndarray
    header: pd.Index
    labels: pd.DataFrame
    sample_axis: str | None = None
    likely_sample_axis: str | None = None
    is_exact: bool = False
    layer: str | None = None
    kind: str | None = None
    assay: str | None = None
    number_format: NumberFormat = NumberFormat(".")
    clinical: pd.DataFrame | None = None
    label_rows: pd.DataFrame | None = None
    variants: pd.DataFrame | None = None
    segments: pd.DataFrame | None = None
    notes: list[Note] = field(default_factory=list)
    empty_rows: Sequence[str] = ()
    attrs: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_view(cls, path: Path, view: pd.DataFrame, **fields: Any) -> Self:
        """Build an exact matrix from a table of shape (n_samples, n_features)."""
        labels = pd.DataFrame({"sample": view.index})
        return cls(path, view.to_numpy(), view.columns, labels, "rows", is_exact=True, **fields)

    @cached_property
    def quantity_columns(self) -> QuantityColumns:
        """The header's quantities, if it has several per sample. Empty otherwise."""
        if self.is_exact:
            return {}
        return find_quantity_columns(list(map(str, self.header.tolist())), self.values)

    def drop_rows(self, mask: np.ndarray, description: str) -> None:
        """Drop the rows of some features, with a note that counts them as `description`."""
        if mask.any():
            summary = f"dropped {format_count(int(mask.sum()), 'row')} {description}"
            names = self.labels.iloc[mask, 0]
            self.notes.append(Note(summary, features=names, action=Action.DROP))
            self.values, self.labels = self.values[~mask], self.labels[~mask].reset_index(drop=True)


def read_unknown_format(table: Table) -> Matrix:
    """Read a table whose column roles are inferred from its headings and first rows."""
    label_rows = _skip_label_rows(table)
    header, roles = table.header, classify_columns(table.header, table.head)
    if not roles.values:
        raise InputError(f"{table.path} has no column of values, only {format_name_list(header)}.")
    if roles.is_text:
        body = table.read_text()
        values = body.iloc[:, roles.values]
        values = values.mask(values.map(is_missing))
        return Matrix(table.path, values.to_numpy(), values.columns, body.iloc[:, roles.labels])
    matrix = read_matrix(table, roles.labels, roles.values)
    _check_not_long(matrix)
    if label_rows:
        if matrix.header.has_duplicates or "" in matrix.header:
            raise InputError(
                f"{table.path} has several columns under one heading, and a second header row "
                f"({format_name_list(list(dict.fromkeys(label_rows[0][1:])), 3)}). Keep one column "
                "per sample."
            )
        fields = {
            next(filter(None, map(row.__getitem__, roles.labels)), "label"): row
            for row in label_rows
        }
        matrix.label_rows = pd.DataFrame(fields).iloc[roles.values].set_axis(matrix.header)
    return matrix


def _skip_label_rows(table: Table) -> list[Row]:
    """Move the start of the body below any rows of text, and return those rows."""
    if not (row_count := count_label_rows(table.head)):
        return []
    rows = [table.header, *table.head[:row_count]]
    # A row of groups may also stand above the row of IDs.
    distinct_counts = [len(set(row[1:]) - {""}) for row in rows]
    offset = distinct_counts.index(max(distinct_counts))
    table.header_row += offset
    table.first_row += row_count
    return rows[:offset] + rows[offset + 1 :]


def _check_not_long(matrix: Matrix) -> None:
    """Reject a table with several rows per sample, whose few numeric columns are no samples."""
    columns = [column for _, column in matrix.labels.items()]
    for column in columns if len(columns) > 1 else ():
        if (
            _SAMPLE_HEADING.fullmatch(str(column.name))
            and 2 * column.nunique() <= len(column)
            and not any(one.is_unique and not is_row_counter(one) for one in columns)
        ):
            headings = [*matrix.labels.columns, *matrix.header]
            raise InputError(
                f"{matrix.path} has several rows for each {column.name}. If it is a long table, "
                "rename its columns to 'sample', 'feature' and 'value'. They are "
                f"{format_name_list(headings, 8)}."
            )


def find_numeric_columns(table: Table, excluded: Sequence[int]) -> list[int]:
    """Return the columns that have a heading and are not text, apart from `excluded`."""
    numbers, words = classify_cells(table.head)
    is_numeric = (numbers.sum(axis=0) >= words.sum(axis=0)) & (np.array(table.header) != "")
    is_numeric[list(excluded)] = False
    if not is_numeric.any():
        raise InputError(f"{table.path} has no column of values: {format_name_list(table.header)}.")
    return np.flatnonzero(is_numeric).tolist()


def read_matrix(table: Table, label_columns: list[int], value_columns: list[int]) -> Matrix:
    """Read the body of a table whose column roles are known."""
    header = table.header
    headings = [header[index] for index in value_columns]
    if not any(headings) or match_all(headings, _MEASURED_VALUE).mean() > 0.5:
        raise InputError(
            f"{table.path} has no header: its first row holds numbers "
            f"({format_name_list(headings, 3)}). Add a row of sample IDs or feature names."
        )
    expected_count, column_count = table.estimate_row_count(), len(value_columns)
    limits.check_value_count(table.path, expected_count, column_count)
    # Memory that is never written is not committed, so spare capacity costs nothing.
    dtype = limits.select_float_type(expected_count, column_count)
    values: np.ndarray = np.empty((int(1.2 * expected_count) + 1, column_count), dtype)
    labels, row_count = [], 0
    empty_rows: list[str] = []
    for text, numbers in table.iterate_chunks(label_columns, value_columns):
        if np.isnan(numbers[:, 0]).any() and (is_empty := np.isnan(numbers).all(axis=1)).any():
            empty_rows += text[is_empty, :1].ravel().tolist()
            text, numbers = text[~is_empty], numbers[~is_empty]
        if (end := row_count + len(numbers)) > len(values):
            limits.check_value_count(table.path, end, column_count)
            values.resize((int(1.2 * end), column_count), refcheck=False)
        values[row_count:end], row_count = numbers, end
        labels.append(text)
    if not row_count:
        raise InputError(f"{table.path} holds no value.")
    if table.is_truncated:
        raise InputError(f"{table.path} ends in the middle of a row. Copy or download it again.")
    label_headings = [header[index] for index in label_columns]
    return Matrix(
        table.path,
        values[:row_count],
        pd.Index(headings),
        pd.DataFrame(np.concatenate(labels), columns=label_headings, dtype=object),
        number_format=table.infer_number_format(value_columns),
        empty_rows=[label for label in empty_rows if label and not label.startswith(("!", "#"))],
    )


def read_feature_rows(table: Table, label_columns: list[int], value_columns: list[int]) -> Matrix:
    """Read a format that has one row per feature and, in `value_columns`, one per sample."""
    matrix = read_matrix(table, label_columns, value_columns)
    matrix.sample_axis, matrix.is_exact = "columns", True
    return matrix


def concatenate_matrices(parts: list[Matrix], declared_axis: str | None) -> Matrix:
    """Combine files with different samples of one view, in the orientation of the first."""
    first, paths = parts[0], format_name_list([part.path for part in parts])
    if len(parts) == 1:
        return first
    axes = {part.sample_axis for part in parts} - {None}
    if len(axes) > 1 or any(part.labels.empty for part in parts):
        raise InputError(f"{paths} have different layouts.")
    share_header = 2 * first.header.isin(parts[1].header).sum() > len(first.header)
    axis = first.sample_axis or declared_axis or first.likely_sample_axis
    axis = axis or ("rows" if share_header else "columns")
    frames = []
    for part in parts:
        frame = pd.DataFrame(part.values, part.labels.iloc[:, 0].to_numpy(), part.header)
        frame = frame if axis == "rows" else frame.T
        occurrence = frame.columns.to_series().groupby(level=0).cumcount()  # names may repeat
        frame.columns = pd.MultiIndex.from_arrays([frame.columns, occurrence])
        frames.append(frame)
    if all(part.attrs.get(ABSENT_IS_ZERO) for part in parts):
        features = pd.concat([frame[:0] for frame in frames]).columns
        frames = [frame.reindex(columns=features, fill_value=0) for frame in frames]
    view = pd.concat(frames).droplevel(1, axis=1).rename_axis(columns=None)
    if view.shape[1] == sum(frame.shape[1] for frame in frames):
        raise InputError(f"{paths} have no feature in common.")
    table = view if axis == "rows" else view.T

    def concatenate_field(name: str) -> Any:
        tables = [getattr(part, name) for part in parts if getattr(part, name) is not None]
        return pd.concat(tables) if tables else None

    summary = Note(f"joined {format_count(len(parts), 'file')}", action=Action.MERGE)
    return replace(
        first,
        values=table.to_numpy(),
        header=table.columns,
        labels=pd.DataFrame({first.labels.columns[0]: table.index}),
        likely_sample_axis=axis,
        notes=[*(note for part in parts for note in part.notes), summary],
        empty_rows=[label for part in parts for label in part.empty_rows],
        **{
            name: concatenate_field(name)
            for name in ("clinical", "label_rows", "variants", "segments")
        },
    )
