"""Size limits, checked before an input is read."""

from pathlib import Path

import numpy as np

from omicskit.errors import InputError
from omicskit.memory import get_total_memory

MAX_VALUES = 2_000_000_000  # in one view: 935,000 probes x 2,100 samples
MAX_TEXT_CELLS = 200_000_000  # a string takes far more memory than a number
MAX_LINE_LENGTH = 32_000_000  # characters
MAX_WORKBOOK_BYTES = 2_000_000_000  # decompressed
MAX_FLOAT64_VALUES = 10_000_000
BYTES_PER_VALUE = 12  # three copies in float32


def select_float_type(row_count: int, column_count: int) -> type:
    """Return float32 for a large matrix: its seven digits exceed any assay's precision."""
    return np.float32 if row_count * column_count > MAX_FLOAT64_VALUES else np.float64


def check_value_count(path: Path, row_count: int, column_count: int) -> None:
    """Reject a matrix that exceeds `MAX_VALUES` or would not fit in memory."""
    memory = get_total_memory()
    limit = min(MAX_VALUES, memory // BYTES_PER_VALUE)
    context = "in a view" if limit == MAX_VALUES else f"with {memory / 1e9:.0f} GB of memory"
    _check_size(path, row_count, column_count, limit, context)


def check_text_cell_count(path: Path, row_count: int, column_count: int) -> None:
    """Reject a table of text that exceeds `MAX_TEXT_CELLS`."""
    _check_size(path, row_count, column_count, MAX_TEXT_CELLS, "in a table of text")


def _check_size(path: Path, row_count: int, column_count: int, limit: int, context: str) -> None:
    if row_count * column_count > limit:
        raise InputError(
            f"{path} has about {row_count:,} rows of {column_count:,} values, but at most "
            f"{limit:,} values can be read {context}. {limit // column_count:,} such rows would "
            f"fit, or {limit // row_count:,} columns."
        )
