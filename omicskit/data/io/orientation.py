"""Determine whether each file has its samples in rows or in columns, from shared IDs."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import islice

from omicskit.data.io.clinical import Records
from omicskit.data.io.column_roles import get_name_shape
from omicskit.data.io.matrix import Matrix
from omicskit.data.sample_ids import (
    NoSharedIdError,
    are_barcodes,
    compute_key_set,
    find_id_candidates,
)
from omicskit.errors import InputError, format_name_list

AXES = ("rows", "columns")
_FEATURE_HEADING = re.compile(
    r"gene|probe|feature|symbol|protein|ensembl|metabolite|compound|taxon|otu", re.IGNORECASE
)
# Matched against ID keys, in which a point separates the words and numbers.
_FEATURE_KEY = re.compile(
    r"(ens[a-z]*|cg|hmdb|hsa)\.|(tp\.53|egfr|brca\.1|myc|gapdh|actb|(znf|rpl|krt)\.\d+)$"
)
_TRAILING_WORDS = re.compile(r"(\.[^\W\d]{2,})+$")

# The keys of each column or header that could hold IDs.
type KeySets = list[set[str]]


def find_sample_axes(
    matrices: Mapping[str, Matrix], declared: Mapping[str, str | None], tables: Sequence[Records]
) -> tuple[dict[str, str], dict[str, set[str]]]:
    """Return each view's sample axis, and the keys of the sample IDs in the other tables.

    `tables` are the clinical tables and sample sheets. A matrix's shape is never used.
    """
    axes = {
        name: axis
        for name, matrix in matrices.items()
        if (
            axis := matrix.sample_axis
            or declared.get(name)
            or _find_barcode_axis(matrix)
            or matrix.likely_sample_axis
        )
    }
    table_keys = [keys for records in tables for keys in records.compute_key_sets()]

    @cache
    def get_keys(name: str, axis: str) -> KeySets:
        return _compute_axis_keys(matrices[name], axis)

    def get_sample_keys(name: str) -> KeySets:
        others = [other for other in axes if other != name]
        return table_keys + [keys for other in others for keys in get_keys(other, axes[other])]

    while pending := [name for name in matrices if name not in axes]:
        resolved = {}
        for name in pending:
            # Numbered samples also match numbered genes, but far less closely than samples.
            rows, columns = (
                _compute_max_jaccard(get_keys(name, axis), get_sample_keys(name)) for axis in AXES
            )
            if rows > 3 * columns or columns > 3 * rows:
                resolved[name] = "rows" if rows > columns else "columns"
        if not resolved:
            keys = {name: {axis: get_keys(name, axis) for axis in AXES} for name in matrices}
            if not axes and not tables:
                resolved = _find_only_shared_axis(matrices, keys)
            if not resolved:
                raise _build_error(pending[0], matrices, keys, get_sample_keys(pending[0]), tables)
        axes |= resolved
    return axes, {name: set().union(*get_sample_keys(name)) for name in matrices}


def _compute_axis_keys(matrix: Matrix, axis: str) -> KeySets:
    if axis == "columns":
        samples = islice(matrix.quantity_columns.values(), 1)
        return [compute_key_set(matrix.header), *(compute_key_set(list(one)) for one in samples)]
    labels = [matrix.labels.iloc[:, index] for index in find_id_candidates(matrix.labels)]
    distinct = [column for column in labels[1:] if 2 * column.nunique() > len(column)]
    return [compute_key_set(column) for column in labels[:1] + distinct]


def _find_barcode_axis(matrix: Matrix) -> str | None:
    candidates = [("columns", matrix.header), *(("rows", ids) for _, ids in matrix.labels.items())]
    return next((axis for axis, labels in candidates if are_barcodes(labels[:100])), None)


def _compute_max_jaccard(left: KeySets, right: KeySets) -> float:
    """Return the largest Jaccard index of any pair. One shared key may be chance, and scores 0."""
    return max(
        (
            shared_count / (len(first) + len(second) - shared_count)
            for first in left
            for second in right
            if (shared_count := len(first & second)) >= max(min(2, len(first), len(second)), 1)
        ),
        default=0.0,
    )


def _list_shared_axes(name: str, keys: Mapping[str, dict[str, KeySets]]) -> list[str]:
    """Return the axes that match an axis of another view, even if a suffix differs."""

    def add_stems(key_sets: KeySets) -> KeySets:
        return key_sets + [{_TRAILING_WORDS.sub("", key) for key in one} for one in key_sets]

    others = add_stems(
        [one for other in keys if other != name for axis in AXES for one in keys[other][axis]]
    )
    return [axis for axis in AXES if _compute_max_jaccard(add_stems(keys[name][axis]), others)]


def _find_only_shared_axis(
    matrices: Mapping[str, Matrix], keys: Mapping[str, dict[str, KeySets]]
) -> dict[str, str]:
    """A view that shares exactly one axis with the others shares its samples, or its genes."""
    for name, matrix in matrices.items():
        shared = _list_shared_axes(name, keys)
        if len(shared) == 1 and not _may_be_features(matrix, shared[0], keys[name]):
            return {name: shared[0]}
    return {}


def _may_be_features(matrix: Matrix, axis: str, keys: dict[str, KeySets]) -> bool:
    if axis == "rows" and _FEATURE_HEADING.search(str(matrix.labels.columns[0])):
        return True
    shared = keys[axis][0]
    other = next(iter(keys["columns" if axis == "rows" else "rows"]), set())
    if any(map(_FEATURE_KEY.match, shared)):
        return True
    # Sample IDs follow a pattern, and gene symbols do not.
    is_irregular = 2 * len(set(map(get_name_shape, shared))) > len(shared) > len(other)
    is_other_regular = 2 * len(set(map(get_name_shape, other))) <= len(other)
    return is_irregular and is_other_regular and not any(map(_FEATURE_KEY.match, other))


def _build_error(
    name: str,
    matrices: Mapping[str, Matrix],
    keys: Mapping[str, dict[str, KeySets]],
    sample_keys: KeySets,
    tables: Sequence[Records],
) -> InputError:
    def format_labels(matrix: Matrix) -> str:
        rows = matrix.labels.iloc[:3, 0].tolist() if matrix.labels.shape[1] else ["without names"]
        return f"columns {format_name_list(matrix.header[:3])} and rows {format_name_list(rows)}"

    others = [other for other in matrices if other != name]
    shared = _list_shared_axes(name, keys)
    if sample_keys:
        shared = [axis for axis in AXES if _compute_max_jaccard(keys[name][axis], sample_keys)]
    remedy = 'Give the orientation as samples="rows" or samples="columns".'
    if (sample_keys or others) and len(shared) < 2:
        examples = {
            str(matrices[one].path): [format_labels(matrices[one])] for one in [name, *others[:1]]
        }
        ids = examples | {records.name: records.table.iloc[:, 0] for records in tables}
        return NoSharedIdError(ids, remedy if shared else "")
    return InputError(
        f"Cannot determine whether the samples of {matrices[name].path} are its rows or its "
        f"columns: it has {format_labels(matrices[name])}.",
        python=remedy,
        command="Give the orientation as --samples rows or --samples columns.",
        view=name,
    )
