"""Reduce a table of nested lineages, such as MetaPhlAn's, to one taxonomic rank."""

import re

import numpy as np
import pandas as pd

from omicskit.data.notes import Action, Note
from omicskit.errors import format_count

_SEPARATOR = re.compile(r"\s*[|;]\s*")
_RANK_PREFIX = re.compile(r"[a-z]__")


def select_single_rank(name: str, view: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
    """Keep the species, or else the deepest rank, if clades are listed beside their members.

    HUMAnN's functions, which are listed beside their contributing species, keep their totals.
    """
    lineages = [tuple(_SEPARATOR.split(str(feature))) for feature in view.columns]
    index_by_lineage = {lineage: index for index, lineage in enumerate(lineages)}
    parents = np.array([index_by_lineage.get(lineage[:-1], -1) for lineage in lineages])
    depths = np.array([len(lineage) for lineage in lineages])
    children = np.flatnonzero(parents >= 0)
    if 2 * len(children) <= np.count_nonzero(depths > 1):
        return view
    # A shorter lineage may instead hold only the reads that were not classified any further.
    totals = np.nansum(view.to_numpy(), axis=0)
    if np.mean(totals[parents[children]] >= 0.999 * totals[children]) < 0.95:
        return view

    is_taxon = np.array([bool(_RANK_PREFIX.match(lineage[0])) for lineage in lineages])
    is_species = np.array([lineage[-1].startswith("s__") for lineage in lineages])
    has_strata = np.array([".s__" in lineage[-1] for lineage in lineages]).any()
    if has_strata and not is_taxon.any():
        selected, rank = depths == 1, "community totals"
    elif is_species.any():
        selected, rank = is_species, "species"
    else:
        selected, rank = depths == depths.max(), "deepest rank"
    summary = (
        f"kept the {rank} and dropped {format_count(int((~selected).sum()), 'feature')} "
        "at other taxonomic ranks, which repeat the same reads"
    )
    notes.append(Note(summary, name, features=view.columns[~selected], action=Action.DROP))
    return view.loc[:, selected]
