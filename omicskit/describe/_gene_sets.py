"""Load gene sets and match them to a view's features."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from omicskit.data.cohort import Cohort
from omicskit.data.io.gene_sets import match_gene_sets, read_gmt
from omicskit.data.notes import Action, Note
from omicskit.errors import InputError, format_count

type GeneSets = Mapping[str, Iterable[str]]
type GeneSetsLike = GeneSets | str | Path

# The gene-level values of these assays do not measure a pathway's activity.
_GENOMIC_ASSAYS = ("mutation", "copy_number", "methylation")


def load_gene_sets(gene_sets: object) -> GeneSets:
    """Return a mapping of gene sets, reading it if `gene_sets` is the path of a GMT file."""
    if isinstance(gene_sets, str | Path):
        return read_gmt(gene_sets)
    if not isinstance(gene_sets, Mapping | pd.Series):
        raise InputError("Give gene_sets: {name: genes}, or the path of a GMT file.")
    return {str(name): list(genes) for name, genes in gene_sets.items()}


def select_gene_view(cohort: Cohort, views: list[str], gene_sets: GeneSets) -> str:
    """Select the view with the most features in the sets, preferring expression to DNA assays."""
    source, priorities = cohort.source or cohort, {}
    for view in views:
        matches: set[Any] = set()
        with suppress(InputError):
            matches = set().union(*match_gene_sets(gene_sets, source.views[view].columns).values())
        is_genomic = source.kinds[view] == "binary" or source.assays[view] in _GENOMIC_ASSAYS
        priorities[view] = bool(matches), not is_genomic, len(matches)
    return max(priorities, key=priorities.__getitem__)


def filter_gene_sets(
    gene_sets: GeneSets, genes: pd.Index, min_size: int, max_size: int, notes: list[Note]
) -> dict[str, list[Any]]:
    """Restrict each set to `genes`, and omit those outside the size range, adding to `notes`."""
    matched = {
        name: members
        for name, members in match_gene_sets(gene_sets, genes).items()
        if min_size <= len(members) <= max_size
    }
    if not matched:
        raise InputError(f"No gene set has from {min_size} to {max_size} measured genes.")
    if omitted := [name for name in gene_sets if name not in matched]:
        count = format_count(len(omitted), "gene set")
        summary = f"left out {count} with fewer than {min_size} or more than {max_size} genes here"
        notes.append(Note(summary, features=omitted, action=Action.DROP))
    return matched
