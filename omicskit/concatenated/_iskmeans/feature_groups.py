"""Resolve a user's groups to indices into the concatenated features of all views."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path

import numpy as np

from omicskit.data.io.gene_sets import match_gene_sets, read_gmt
from omicskit.errors import InputError, format_name_list
from omicskit.views import Views

GroupsLike = Mapping[str, Iterable[Hashable]] | str | Path


def resolve_groups(groups: GroupsLike | None, views: Views) -> dict[str, np.ndarray]:
    """Return each group's feature indices, sorted by group name. Empty groups are omitted."""
    if groups is None:
        return {}
    pairs = [(view.name, feature) for view in views for feature in view.features]
    index_by_pair = {pair: index for index, pair in enumerate(pairs)}
    indices_by_feature = defaultdict(list)
    for index, (_, feature) in enumerate(pairs):
        indices_by_feature[feature].append(index)

    by_gene = groups == "genes"
    if by_gene:
        groups = {gene: [gene] for feature in indices_by_feature for gene in _parse_genes(feature)}
    elif isinstance(groups, str | Path):
        groups = read_gmt(groups)
    if not isinstance(groups, Mapping) or any(isinstance(x, str) for x in groups.values()):
        raise InputError("groups must be {name: [features]}, the path of a GMT file, or 'genes'.")

    indices: dict[str, set[int]] = {name: set() for name in groups}
    feature_names = defaultdict(list)
    for name, members in groups.items():
        for member in members:
            if not isinstance(member, tuple):
                feature_names[name].append(member)
            elif member in index_by_pair:
                indices[name].add(index_by_pair[member])
    matches = match_gene_sets(feature_names, indices_by_feature) if feature_names else {}
    for name, features in matches.items():
        indices[name].update(index for feature in features for index in indices_by_feature[feature])

    min_size = 2 if by_gene else 1
    names = sorted((name for name in indices if len(indices[name]) >= min_size), key=str)
    if not names:
        cause = "No gene has two features" if by_gene else "No group holds a feature of the views"
        raise InputError(f"{cause}. The features are {format_name_list(list(indices_by_feature))}.")
    return {name: np.sort(list(indices[name])) for name in names}


def _parse_genes(feature: Hashable) -> list[str]:
    """Return the genes of a feature such as `TP53`, `TP53|7157` or `AKT1 AKT2|Akt_pS473`."""
    symbols, separator, _ = str(feature).upper().partition("|")
    return [gene for gene in symbols.split() if gene != "?"] if separator else [symbols]
