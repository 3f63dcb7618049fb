"""The steps that turn the arguments of `Cohort` into validated views."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from omicskit.data import validation
from omicskit.data.assay_inference import classify_view
from omicskit.data.assays import ASSAYS
from omicskit.data.kinds import KINDS
from omicskit.data.notes import Action, Note
from omicskit.data.sample_ids import Specimen, parse_specimen
from omicskit.data.taxonomy import select_single_rank
from omicskit.errors import InputError, check_choice, format_count


class ValidatedView(NamedTuple):
    """A view with its original sample IDs, and the specimen that each row measures."""

    table: pd.DataFrame
    specimens: list[Specimen]
    kind: str
    assay: str


def check_declarations(
    view_names: Collection[str], kinds: Mapping[str, str], assays: Mapping[str, str]
) -> None:
    """Reject a `kinds` or `assays` argument with an unknown view or value."""
    for noun, declared, choices in (("kind", kinds, KINDS), ("assay", assays, ASSAYS)):
        for name, value in declared.items():
            check_choice(f"The view named in {noun}s", name, view_names)
            check_choice(f"The {noun} of {name!r}", value, choices)


def check_array_lengths(views: Mapping[str, object]) -> None:
    """Reject arrays of different lengths, since arrays can only be joined by row index."""
    arrays = {name: view for name, view in views.items() if isinstance(view, np.ndarray)}
    if len({view.shape[:1] for view in arrays.values()}) > 1:
        shapes = ", ".join(f"{name} is {view.shape}" for name, view in arrays.items())
        raise InputError(
            f"Arrays must have a row for each of the same samples, but {shapes}. "
            "Transpose them, or give DataFrames indexed by sample ID."
        )


def validate_view(
    name: str,
    table: object,
    kind: str | None,
    assay: str | None,
    specimens: list[Specimen] | None,
    notes: list[Note],
) -> ValidatedView:
    """Convert and check one view, and infer whatever was not declared."""
    view = validation.convert_values(name, validation.convert_to_frame(name, table), kind)
    if kind != "categorical":
        view = validation.mask_missing_codes(name, view, notes)
    specimens = specimens or [parse_specimen(label) for label in view.index.tolist()]
    if (is_empty := validation.find_empty_rows(name, view)).all():
        raise InputError(f"View {name!r} holds only missing values.", view=name)
    if is_empty.any():
        summary = (
            f"dropped {format_count(int(is_empty.sum()), 'sample')} with no value in this view"
        )
        notes.append(Note(summary, name, view.index[is_empty], action=Action.DROP))
        view, specimens = view[~is_empty], [specimens[row] for row in np.flatnonzero(~is_empty)]
    kind, assay = classify_view(name, view, kind, assay)
    view = validation.merge_duplicate_features(name, view, kind, notes)
    if assay == "relative_abundance":
        view = select_single_rank(name, view, notes)
    return ValidatedView(view, specimens, kind, assay)


def rename_record_samples(
    records: Mapping[str, pd.DataFrame], sample_map: pd.DataFrame, excluded: Collection[str]
) -> dict[str, pd.DataFrame]:
    """Replace each view's own IDs in the "sample" column, and drop the rows of other samples.

    Records under a name that is not a view's must use the cohort's IDs.
    """
    renamed = {}
    for name, table in records.items():
        if name in excluded:
            continue
        original_ids = sample_map.get(name, sample_map.index.to_series()).dropna()
        samples = dict(zip(original_ids, original_ids.index, strict=True))
        table = table[table["sample"].isin(samples)].reset_index(drop=True)
        renamed[name] = table.assign(sample=table["sample"].astype(object).map(samples))
    return renamed


def filter_records(
    records: Mapping[str, pd.DataFrame],
    views: Mapping[str, pd.DataFrame],
    samples: pd.Index,
    excluded: Collection[str],
) -> dict[str, pd.DataFrame]:
    """Keep the rows of the samples in the view of the same name, or else in `samples`."""
    filtered = {}
    for name, table in records.items():
        if name in excluded:
            continue
        mask = table["sample"].isin(views[name].index if name in views else samples)
        filtered[name] = table if mask.all() else table[mask].reset_index(drop=True)
    return filtered
