"""Read gene sets from GMT files, and match them to a view's features."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from omicskit.data.io.text import open_text
from omicskit.errors import InputError, format_count, format_name_list

GeneSets = Mapping[str, Iterable[Any]] | str | Path
_MIN_OVERLAP = 0.02  # of the sets' genes or of the features, whichever are fewer


def read_gmt(path: str | Path) -> dict[str, list[str]]:
    """Return {name: genes} from tab-separated lines of a name, a description and genes."""
    gene_sets: dict[str, list[str]] = {}
    with open_text(Path(path).expanduser()) as lines:
        for line in lines:
            name, *cells = (cell.strip().strip('"') for cell in line.split("\t"))
            if genes := [gene for gene in cells[1:] if gene]:
                gene_sets[name] = list(dict.fromkeys(gene_sets.get(name, []) + genes))
    if not gene_sets:
        raise InputError(
            f"{path} holds no gene set. Each line of a GMT file has a name, a description "
            "and then the genes, separated by tabs."
        )
    return gene_sets


def match_gene_sets(gene_sets: GeneSets, features: Iterable[Any]) -> dict[str, list[Any]]:
    """Return each set's members among `features`, in their spelling, without the empty sets.

    Case is ignored, and a feature such as `TP53|7157` or `AKT1 AKT2|Akt_pS473` also matches the
    genes before its bar. Sets that match almost no feature are an error.
    """
    gene_sets = read_gmt(gene_sets) if isinstance(gene_sets, str | Path) else gene_sets
    members = {name: [str(gene) for gene in genes] for name, genes in gene_sets.items()}
    features = list(dict.fromkeys(features))
    features_by_gene = defaultdict(list)
    for feature in features:
        name = str(feature).upper()
        symbols = name.partition("|")[0].split() if "|" in name else []
        for alias in {name, *symbols}:
            features_by_gene[alias].append(feature)

    all_genes = dict.fromkeys(gene for genes in members.values() for gene in genes)
    match_count = sum(gene.upper() in features_by_gene for gene in all_genes)
    if match_count == 0 or match_count < _MIN_OVERLAP * min(len(all_genes), len(features)):
        raise InputError(
            f"The gene sets match almost no feature: {match_count} of their "
            f"{format_count(len(all_genes), 'gene')} ({format_name_list(all_genes, 3)}) are among "
            f"the features ({format_name_list(features, 3)}).",
            python="Map the features to the sets' names with ok.read(..., feature_names=).",
            command="Map the features to the sets' names with --feature-names.",
        )
    matches = {
        name: [feature for gene in genes for feature in features_by_gene.get(gene.upper(), ())]
        for name, genes in members.items()
    }
    return {name: list(dict.fromkeys(matched)) for name, matched in matches.items() if matched}
