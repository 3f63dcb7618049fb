"""Format numbers and tables for a terminal, a notebook or a report."""

from collections.abc import Hashable
from typing import Any

import pandas as pd

_HEADER_BY_COLUMN = {
    "p_value": "p-value",
    "p_asymptotic": "p-value (chi-square)",
    "p_corrected": "p-value (corrected)",
    "p_proportional": "p-value (proportional hazards)",
    "lower": "lower 95%",
    "upper": "upper 95%",
    **{name: name.upper() for name in ("fdr", "auc", "es", "nes", "ari", "nmi")},
}


def format_number(value: float) -> str:
    """Format a number to three significant digits, or as an integer from 100 upwards."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


_TABLE_OPTIONS: dict[str, Any] = {"float_format": format_number, "na_rep": "", "index": False}


def table_html(table: pd.DataFrame) -> str:
    """Format a table as HTML, with rounded numbers and escaped text.

    Parameters
    ----------
    table : DataFrame
        Any table. Its index is shown only if it has a name.

    Returns
    -------
    str
        A `<table>` element.

    Examples
    --------
    >>> "<th>p-value</th>" in table_html(pd.DataFrame({"p_value": [0.01234]}))
    True
    """
    return _format_headers(table).to_html(**_TABLE_OPTIONS)


def format_table_text(table: pd.DataFrame) -> str:
    """Format a table as plain text, with the same headers and numbers as `table_html`."""
    return _format_headers(table).to_string(**_TABLE_OPTIONS)


def disable_mathjax(html: str) -> str:
    """Wrap `html` so that MathJax does not parse text between dollar signs as a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def _format_headers(table: pd.DataFrame) -> pd.DataFrame:
    """Move a named index into the columns, and replace snake_case headers with words."""
    has_named_index = any(name is not None for name in table.index.names)
    table = table.reset_index(drop=not has_named_index, allow_duplicates=True)
    return table.rename_axis(columns=None).rename(columns=_format_header)


def _format_header(column: Hashable) -> Hashable:
    if isinstance(column, str) and column.islower():
        return _HEADER_BY_COLUMN.get(column, column.replace("_", " "))
    return column
