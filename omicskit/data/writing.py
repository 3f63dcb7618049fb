"""Write files atomically, and escape cells that a spreadsheet would run as formulas."""

import os
import re
import uuid
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from omicskit.errors import InputError

FORMULA = re.compile(r"(?![-+]\d*\.?\d+([eE][-+]?\d+)?$)\s*[-=+@]")


@contextmanager
def write_atomically(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block raises no exception."""
    path = Path(path).expanduser()
    temporary_path = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary_path
        temporary_path.replace(path)
    except PermissionError as error:
        raise InputError(
            f"Cannot write {path}: it is read-only, or open in another program such as Excel. "
            "Close it and try again."
        ) from error
    except OSError as error:
        # h5py puts a paragraph of HDF5's diagnostics in `strerror`.
        reason = os.strerror(error.errno) if error.errno else str(error).splitlines()[0]
        raise InputError(f"Cannot write {path}: {reason}.") from error
    finally:
        if temporary_path.exists():
            temporary_path.unlink()


def write_table(table: pd.DataFrame | pd.Series, path: str | Path, *, index: bool = True) -> None:
    """Write a table atomically as UTF-8 CSV.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which `ok.read`
    removes again.

    Parameters
    ----------
    table : DataFrame or Series
        The table to write.
    path : str or Path
        The file name. Missing directories are created.
    index : bool, default=True
        Whether to write the index as the first column.

    Examples
    --------
    >>> write_table(pd.Series([1], ["=A1"], name="label"), "labels.csv")
    >>> Path("labels.csv").read_text().splitlines()
    [',label', "'=A1,1"]
    """
    escaped = pd.DataFrame(table).rename(index=_escape_formula, columns=_escape_formula)
    escaped = escaped.rename_axis(index=[_escape_formula(name) for name in escaped.index.names])
    for column_index, dtype in enumerate(escaped.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            escaped.isetitem(column_index, escaped.iloc[:, column_index].map(_escape_formula))
    with write_atomically(path) as temporary_path:
        escaped.to_csv(temporary_path, index=index, encoding="utf-8", lineterminator="\n")


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `write_table` puts before a formula."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell[1:]) else cell


def _escape_formula(cell: Hashable) -> Hashable:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell
