"""Open a text file, a worksheet or a Parquet file as a `Table`."""

from pathlib import Path

import pandas as pd

from omicskit.data.io import limits
from omicskit.data.io.delimited import TextTable
from omicskit.data.io.excel import WORKBOOK_SUFFIXES, Sheet, open_worksheet
from omicskit.data.io.table import FrameTable, Table
from omicskit.data.io.text import check_not_pointer, translate_read_errors
from omicskit.errors import InputError

PARQUET_SUFFIXES = (".parquet", ".pq")
_UNSUPPORTED_SUFFIXES = (".zip", ".tar", ".tgz", ".bam", ".idat", ".cel", ".pdf")


def open_table(path: Path, sheet: Sheet = None, decimal: str | None = None) -> Table:
    """Read the first rows of a file, and find its header."""
    check_not_pointer(path)
    if path.name.lower().removesuffix(".gz").endswith(_UNSUPPORTED_SUFFIXES):
        raise InputError(
            f"{path} is not a table. Unpack it if it is an archive, or else save it as CSV, TSV, "
            "Excel, Parquet or .h5ad."
        )
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return open_worksheet(path, sheet, decimal)
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return FrameTable(path, read_parquet(path))
    return TextTable(path, decimal)


def read_parquet(path: Path) -> pd.DataFrame:
    """Read a Parquet file, after checking its size."""
    from pyarrow import ArrowInvalid, parquet

    with translate_read_errors(path):
        try:
            metadata = parquet.read_metadata(path)
            limits.check_value_count(path, metadata.num_rows, metadata.num_columns)
            return pd.read_parquet(path)
        except ArrowInvalid as error:
            raise InputError(f"{path} is not a complete Parquet file.") from error
