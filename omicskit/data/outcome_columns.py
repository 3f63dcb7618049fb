"""Move survival columns out of DataFrame views, so that they are never clustered."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from omicskit.data.io.column_roles import is_outcome_name
from omicskit.data.joining import merge_clinical_columns
from omicskit.data.notes import Note
from omicskit.errors import format_count

# Every fit to plain tables builds a cohort, so only the ends of a wide view are inspected.
_MARGIN = 50


def split_outcome_columns(
    views: Mapping[str, Any], notes: list[Note]
) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Return the views without their outcome columns, and those columns by view."""
    remaining, outcomes = dict(views), {}
    for name, view in views.items():
        if not isinstance(view, pd.DataFrame):
            continue
        candidates = {*view.columns[:_MARGIN].tolist(), *view.columns[-_MARGIN:].tolist()}
        names = list(filter(is_outcome_name, candidates))
        if names and not (is_outcome := view.columns.isin(names)).all():
            remaining[name], outcomes[name] = view.loc[:, ~is_outcome], view.loc[:, is_outcome]
            summary = f"moved {format_count(len(names), 'variable')} to the clinical table"
            notes.append(Note(summary, name, features=view.columns[is_outcome]))
    return remaining, outcomes


def add_outcome_columns(
    clinical: pd.DataFrame, outcomes: Mapping[str, pd.DataFrame], sample_map: pd.DataFrame
) -> pd.DataFrame:
    """Return `clinical` with each view's outcome columns, which have that view's own IDs."""
    tables = [("clinical", clinical)]
    for name, table in outcomes.items():
        rows = table[~table.index.duplicated()].reindex(sample_map[name].tolist())
        tables.append((name, rows.set_axis(sample_map.index)))
    return merge_clinical_columns(tables, sample_map.index)
