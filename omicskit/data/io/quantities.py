"""Files that hold several quantities for each sample, such as a count and a TPM."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from omicskit.data.io.column_roles import split_words
from omicskit.data.io.table import normalise_heading
from omicskit.errors import InputError, format_name_list

# The column of each sample, for each quantity.
type QuantityColumns = dict[str, dict[str, int]]

UNNAMED_QUANTITY = "value"  # of the columns that are headed by a sample ID alone
_MEASUREMENT = re.compile(
    r"\b(intensity|abundances?|area|height|counts?|reads|[tcr]pm|fpkm|rpkm|lfq|ibaq|signal|beta"
    r"|expr(ession)?|ratio|quantity|conc(entration)?|npx|raw|normali[sz]ed|log2|vst|value)\b"
)
_DIAGNOSTIC = re.compile(
    r"\b([pq] ?val(ue)?|detection|call|flag|std ?(ev|dev|err)|n?beads|narrays|peptides?|psms?"
    r"|coverage|score|status|lod|quality|error)\b"
)
# These may also label samples, as RT does radiotherapy, so their columns are never dropped unasked.
_AMBIGUOUS = re.compile(r"\b(sd|se|cv|rt|m ?z|qc)\b")
_BOUNDARY = re.compile(r"[\s._:|-]+|(?<=\d)(?=[A-Za-z]{3})")
_MAX_COLUMN_COUNT = 20_000
_MAX_CANDIDATE_COUNT = 20
_MAX_SCALE_RATIO = 10  # between groups of samples, such as tumours and normals


def select_layer(path: Path, layers: Collection[str], requested: str | None) -> str:
    """Return the layer that was requested, or by default the first."""
    if requested is None:
        return next(iter(layers))
    for layer in layers:
        if normalise_heading(layer) == normalise_heading(requested):
            return layer
    raise InputError(f"{path} has no layer {requested!r}, only {format_name_list(layers, 20)}.")


class AmbiguousLayerError(InputError):
    """A file holds several layers, and none is the evident default."""

    def __init__(self, path: Path, layers: Collection[str], alternative: str = "") -> None:
        super().__init__(
            f"{path} has several values for each sample and feature "
            f"({format_name_list(layers, 10)}).",
            python="Choose one with layer={view: name}. " + alternative,
            command="Choose one with --layer VIEW=NAME. " + alternative,
        )


def find_quantity_columns(header: Sequence[str], values: np.ndarray) -> QuantityColumns:
    """Detect headings that combine a sample with one of several quantities, in any format.

    P1_pre and P1_post are two samples, so the prefixes or suffixes must name quantities, or
    their values must be on different scales. The result is empty if neither holds.
    """
    if len(header) > _MAX_COLUMN_COUNT or values.dtype == object:
        return {}
    candidates = [
        groups
        for is_prefix in (False, True)
        for groups in _find_crossed_groups(header, is_prefix)
        if 2 * _count_columns(groups) > len(header) and _are_quantities(groups, values)
    ]
    return max(candidates, key=_count_columns, default={})


def select_quantity(path: Path, quantities: QuantityColumns, requested: str | None) -> str:
    """Return the requested quantity, or the only one that is not a diagnostic."""
    measurements = [name for name in quantities if not _DIAGNOSTIC.search(split_words(name))]
    if requested is None and len(measurements) != 1:
        alternative = "If each column is a sample, give a clinical table that lists them."
        raise AmbiguousLayerError(path, quantities, alternative)
    return select_layer(path, quantities, requested or measurements[0])


def _count_columns(groups: QuantityColumns) -> int:
    return len({index for columns in groups.values() for index in columns.values()})


def _find_crossed_groups(header: Sequence[str], is_prefix: bool) -> list[QuantityColumns]:
    """Return each set of affixes that occur with the same stems."""
    groups: QuantityColumns = defaultdict(dict)
    affixes_by_stem = defaultdict(list)
    for index, heading in enumerate(header):
        splits = [(heading[: m.start()], heading[m.end() :]) for m in _BOUNDARY.finditer(heading)]
        pairs = splits if is_prefix else [(suffix, stem) for stem, suffix in splits]
        for affix, stem in [(UNNAMED_QUANTITY, heading), *filter(all, pairs)]:
            groups[affix][stem] = index
            affixes_by_stem[stem].append(affix)
    # A number in an affix usually belongs to a sample ID.
    groups = {
        affix: columns
        for affix, columns in groups.items()
        if len(columns) > 1 and not re.search(r"\d", re.sub(r"(?i)(log|ms)\d+", "", affix))
    }
    crossed = []
    for affix in sorted(groups, key=lambda name: -len(groups[name]))[:_MAX_CANDIDATE_COUNT]:
        stems = groups[affix]
        counts = Counter(other for stem in stems for other in affixes_by_stem[stem])
        partners = [name for name in groups if counts[name] >= 0.8 * len(stems)]
        if len(partners) > 1:
            crossed.append(
                {
                    name: {stem: index for stem, index in groups[name].items() if stem in stems}
                    for name in partners
                }
            )
    return crossed


def _are_quantities(groups: QuantityColumns, values: np.ndarray) -> bool:
    words = map(split_words, groups)
    patterns = (_MEASUREMENT, _DIAGNOSTIC, _AMBIGUOUS)
    if sum(any(pattern.search(word) for pattern in patterns) for word in words) > 1:
        return True
    scales, are_integers = [], set()
    for columns in groups.values():
        block = np.abs(values[:: len(values) // 200 + 1, list(columns.values())])
        if (block := block[block > 0]).size:
            scales.append(np.median(block))
            are_integers.add(not (block % 1).any())
    return len(scales) > 1 and (
        len(are_integers) > 1 or max(scales) > _MAX_SCALE_RATIO * min(scales)
    )
