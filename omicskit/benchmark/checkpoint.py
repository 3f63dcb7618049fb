"""A benchmark's checkpoint: a CSV file to which each completed row is appended."""

import csv
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from omicskit.errors import InputError

type Row = dict[str, Any]


class Schema(NamedTuple):
    """The columns of a benchmark's table, and those that identify a row."""

    dtypes: dict[str, Any]
    key_columns: Sequence[str]

    def get_key(self, row: Row) -> tuple[Any, ...]:
        """Return the values that identify `row`."""
        return tuple(row[column] for column in self.key_columns)

    def build_table(self, rows: list[Row]) -> pd.DataFrame:
        """Return the rows as a table, with NaN for each value that a row lacks."""
        return pd.DataFrame(rows, columns=list(self.dtypes)).astype(self.dtypes)

    def read_checkpoint(self, path: Path) -> dict[tuple[Any, ...], Row]:
        """Return the saved rows by key. Create a missing file, and remove a truncated last line."""
        header = ",".join(self.dtypes).encode()
        content = path.read_bytes() if path.is_file() else b""
        if path.is_dir() or (content and content.splitlines()[0] != header):
            raise InputError(
                f"{path} exists, and is not a benchmark's table.", "Give out= another file name."
            )
        complete_lines = content[: content.rfind(b"\n") + 1]
        if not complete_lines:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(header + b"\n")
            return {}
        if complete_lines != content:
            os.truncate(path, len(complete_lines))
        # Floats are read as text first, because pandas 2's parser does not round-trip them.
        dtypes = {name: object if dtype is float else dtype for name, dtype in self.dtypes.items()}
        table = pd.read_csv(
            io.BytesIO(complete_lines), dtype=dtypes, keep_default_na=False, na_values=["", "nan"]
        ).astype(self.dtypes)
        rows = table.drop_duplicates(list(self.key_columns)).to_dict("records")
        return {self.get_key(row): row for row in rows}

    def append_row(self, path: Path, row: Row) -> None:
        """Append `row`, and close the file so that the row survives if the process is killed."""
        with path.open("a", encoding="utf-8", newline="") as file:
            csv.DictWriter(file, list(self.dtypes), lineterminator="\n").writerow(row)
