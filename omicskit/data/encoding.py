"""Encode a cohort's metadata as JSON values and plain arrays, so that loading runs no code.

Anything but a scalar or a list is `{tag: [parts]}`. The tags and the order of the parts belong
to the file format: append parts that have defaults, and never change a tag.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from omicskit.data.notes import Action, Note
from omicskit.data.preprocessing.batch_correction import Term
from omicskit.data.preprocessing.censoring import DropoutCurve
from omicskit.data.preprocessing.counting_noise import CountingNoise
from omicskit.data.preprocessing.normaliser import Normaliser
from omicskit.data.preprocessing.pipeline import ViewPreparation

_TAG_BY_RECORD = {
    Term: "Term",
    DropoutCurve: "DropoutCurve",
    Normaliser: "Normaliser",
    ViewPreparation: "ViewPreparation",
    CountingNoise: "CountingNoise",
}
# Format 1 stored no action. Its notes were selected by their first words.
_FORMAT_1_ACTIONS = {
    ("dropped", "left out"): Action.DROP,
    ("set aside",): Action.SET_ASIDE,
    ("merged", "joined", "summarised"): Action.MERGE,
    ("normalised", "evened", "removed"): Action.TRANSFORM,
    ("imputed",): Action.IMPUTE,
}


class Tagged(tuple[Any, ...]):
    """A tag followed by parts, for a type whose decoder the caller of `decode_value` supplies."""


def encode_value(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Encode `value` for JSON. Numeric arrays are moved to `arrays`."""

    def encode_parts(tag: str, *parts: Any) -> dict[str, Any]:
        return {tag: [encode_value(part, arrays) for part in parts]}

    match value:
        case Note():
            parts = value.summary, value.view, value.samples, value.features, value.action
            return encode_parts("Note", *parts)
        case np.generic():
            return value.item()
        case None | str() | int() | float():
            return value
        case Tagged():
            return encode_parts(*value)
        case tuple() if type(value) in _TAG_BY_RECORD:
            return encode_parts(_TAG_BY_RECORD[type(value)], *value)
        case list() | tuple():
            return [item if type(item) is str else encode_value(item, arrays) for item in value]
        case dict():
            return encode_parts("dict", *value.items())
        case np.ndarray() if value.dtype.kind in "biuf" and value.size:
            arrays[key := str(len(arrays))] = value
            return {"array": [key]}
        case np.ndarray():
            return encode_parts("objects", value.astype(object).ravel().tolist(), value.shape)
        case pd.Index():
            return encode_parts("Index", value.tolist())
        case pd.Series():
            return encode_parts("Series", value.tolist(), value.index, value.dtype)
        case pd.DataFrame() if value.dtypes.nunique() == 1 and value.to_numpy().dtype.kind == "f":
            return encode_parts("matrix", value.to_numpy(), value.index, value.columns, value.attrs)
        case pd.DataFrame():
            columns = [(column.tolist(), column.dtype) for _, column in value.items()]
            return encode_parts("table", columns, value.index, value.columns)
        case pd.CategoricalDtype():
            return encode_parts("categories", value.categories, value.ordered)
        case pd.Timestamp():
            return encode_parts("Timestamp", value.isoformat())
    return np.nan if value is pd.NA or value is pd.NaT else str(value)


def decode_value(
    value: Any, arrays: Mapping[str, np.ndarray], decoders: Mapping[str, Callable[..., Any]]
) -> Any:
    """Invert `encode_value`. `decoders` has a constructor for each tag of a `Tagged` value."""
    constructors = {**_DECODERS, **decoders, "array": arrays.__getitem__}

    def decode_item(item: Any) -> Any:
        if isinstance(item, list):
            return [decode_item(element) for element in item]
        if not isinstance(item, dict):
            return item
        ((tag, parts),) = item.items()
        return constructors[tag](*decode_item(parts))

    return decode_item(value)


def _decode_note(
    summary: str, view: str, samples: list[Any], features: list[Any], action: str | None = None
) -> Note:
    matches = (one for words, one in _FORMAT_1_ACTIONS.items() if summary.startswith(words))
    return Note(summary, view, samples, features, Action(action or next(matches, Action.INFORM)))


def _decode_matrix(
    values: np.ndarray, index: pd.Index, columns: pd.Index, attrs: dict[Any, Any]
) -> pd.DataFrame:
    matrix = pd.DataFrame(values, index, columns)
    matrix.attrs = attrs
    return matrix


def _decode_table(columns: list[Any], index: pd.Index, names: pd.Index) -> pd.DataFrame:
    series = [pd.Series(cells, dtype=object).astype(dtype) for cells, dtype in columns]
    table = pd.DataFrame(dict(enumerate(series)), index=range(len(index)))
    return table.set_axis(index).set_axis(names, axis=1)


_DECODERS: dict[str, Callable[..., Any]] = {
    **{tag: record for record, tag in _TAG_BY_RECORD.items()},
    "Note": _decode_note,
    "dict": lambda *items: dict(items),
    "objects": lambda cells, shape: np.array(cells, dtype=object).reshape(shape),
    "Index": pd.Index,
    "Series": lambda cells, index, dtype: pd.Series(cells, index, object).astype(dtype),
    "matrix": _decode_matrix,
    "table": _decode_table,
    "categories": pd.CategoricalDtype,
    "Timestamp": pd.Timestamp,
}
