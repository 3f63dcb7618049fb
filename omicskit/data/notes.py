"""The log of what was dropped, merged or changed."""

from collections.abc import Hashable, Iterable
from enum import StrEnum
from typing import Self

import pandas as pd

from omicskit.errors import format_name_list


class Action(StrEnum):
    """What a note reports about its samples or features. Saved cohorts store the values."""

    INFORM = "inform"  # a fact; no data changed
    WARN = "warn"  # a reason to doubt the input or the result
    DROP = "drop"  # removed from the view, the cohort or the analysis
    SET_ASIDE = "set_aside"  # moved to `cohort.normals`
    MERGE = "merge"  # duplicates were combined, or IDs were matched
    TRANSFORM = "transform"  # values were normalised, adjusted or recoded
    IMPUTE = "impute"


class Note(str):
    """Describe one change in a sentence, and keep the full lists of what it affected.

    Parameters
    ----------
    summary : str
        The sentence. It never names a sample, so a report can show it without disclosing IDs.
    view : str, default=""
        The affected view, or "" for the whole cohort.
    samples, features : iterable, default=()
        The affected sample IDs and feature names.
    action : Action, default=Action.INFORM
        The type of change. Select notes by this field, never by their wording.

    Examples
    --------
    >>> Note("dropped 1 feature", "mrna", features=["XIST"], action=Action.DROP)
    'mrna: dropped 1 feature (XIST)'
    """

    summary: str
    view: str
    samples: tuple[Hashable, ...]
    features: tuple[Hashable, ...]
    action: Action

    def __new__(
        cls,
        summary: str,
        view: str = "",
        samples: Iterable[Hashable] = (),
        features: Iterable[Hashable] = (),
        action: Action = Action.INFORM,
    ) -> Self:
        samples, features = tuple(samples), tuple(features)
        suffix = "".join(f" ({format_name_list(names)})" for names in (samples, features) if names)
        prefix = f"{view}: " if view else ""
        note = super().__new__(cls, f"{prefix}{summary}{suffix}")
        note.summary, note.view, note.samples, note.features = summary, view, samples, features
        note.action = Action(action)
        return note

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Note, (self.summary, self.view, self.samples, self.features, self.action)


def tabulate_notes(notes: Iterable[Note], *, show_ids: bool = True) -> pd.DataFrame:
    """Return one row per note: the view, the summary, and the first few affected names."""
    rows = [
        (
            note.view,
            note.summary,
            format_name_list((note.samples if show_ids else ()) + note.features),
        )
        for note in notes
    ]
    return pd.DataFrame(rows, columns=["view", "what happened", "to"])
