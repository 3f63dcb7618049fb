"""Read pathways from PARADIGM's tab format, or from signed edges that gene sets divide."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from omicskit.data.io.gene_sets import GeneSets, read_gmt
from omicskit.data.io.r_data import read_r_objects
from omicskit.data.io.text import open_text
from omicskit.errors import InputError, format_name_list

# For each edge symbol: the property of the target that it affects, and the sign.
SYMBOLS = {
    "-a>": ("activity", 1),
    "-a|": ("activity", -1),
    "-ap>": ("activity", 1),
    "-ap|": ("activity", -1),
    "->": ("activity", 1),
    "-|": ("activity", -1),
    "-t>": ("transcription", 1),
    "-t|": ("transcription", -1),
    "component>": ("component", 1),
    "member>": ("member", 1),
}
_SYMBOL_BY_WORD = {
    **dict.fromkeys(("+", "activates", "activation", "stimulation"), "-a>"),
    **dict.fromkeys(("-", "inhibits", "inhibition"), "-a|"),
}
_SIGN_COLUMNS = ("interaction", "sign", "edge", "effect", "mor", "weight")


class Edge(NamedTuple):
    """`symbol` is one of `SYMBOLS`."""

    source: str
    symbol: str
    target: str


@dataclass
class Pathway:
    """The type of each entity ("protein" for a gene, "complex", "family", ...) and the edges."""

    entities: dict[str, str]
    edges: list[Edge]

    @classmethod
    def from_edges(
        cls, edges: Iterable[Edge], declared: Mapping[str, str] | None = None
    ) -> Pathway:
        """An entity that is not declared is a gene, unless it has components or members."""
        edges = sorted(set(edges))
        entities = {name: "protein" for edge in edges for name in (edge.source, edge.target)}
        groups = {"component>": "complex", "member>": "family"}
        entities |= {edge.target: groups[edge.symbol] for edge in edges if edge.symbol in groups}
        return cls(dict(sorted({**entities, **(declared or {})}.items())), edges)

    @property
    def genes(self) -> list[str]:
        return [name for name, kind in self.entities.items() if kind == "protein"]


def as_pathways(pathways: Any, gene_sets: GeneSets | None = None) -> dict[str, Pathway]:
    """Convert any input that `PARADIGM` accepts to pathways, sorted by name."""
    if isinstance(pathways, str | Path):
        path = Path(pathways).expanduser()
        files = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
        if not (pathways := _name_files([file for file in files if not file.is_dir()])):
            raise InputError(f"No pathway was given: {path} holds no file.")
    elif isinstance(pathways, list | tuple) and all(isinstance(x, str | Path) for x in pathways):
        pathways = _name_files([Path(file) for file in pathways])
    elif not isinstance(pathways, Mapping):
        pathways = {"network": pathways}
    parsed = {
        str(name): _convert_to_pathway(source, str(name)) for name, source in pathways.items()
    }
    if not parsed:
        raise InputError("No pathway was given.")
    if gene_sets is not None:
        declared = {
            name: kind for pathway in parsed.values() for name, kind in pathway.entities.items()
        }
        network = Pathway.from_edges(
            (edge for pathway in parsed.values() for edge in pathway.edges), declared
        )
        parsed = split_network(network, gene_sets)
    return dict(sorted(parsed.items()))


def read_pathway(path: str | Path) -> Pathway:
    """Read PARADIGM's tab format, or signed edges as CSV, TSV, SIF or an R data frame."""
    path = Path(path).expanduser()
    if path.suffix.lower() in (".rdata", ".rda"):
        tables = [
            value for value in read_r_objects(path).values() if isinstance(value, pd.DataFrame)
        ]
        if len(tables) != 1:
            raise InputError(f"{path} holds {len(tables)} data frames, but must hold one of edges.")
        return _parse_edge_table(tables[0], str(path))
    with open_text(path) as text:
        lines = [line.rstrip("\r\n") for line in text if line.strip() and not line.startswith("#")]
    delimiter = next((mark for mark in "\t,;" if lines and mark in lines[0]), " ")
    cells = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in cells]
    if rows and {"source", "target"} <= set(_normalise_headings(rows[0])):
        table = pd.DataFrame(rows[1:]).reindex(columns=range(len(rows[0])))
        return _parse_edge_table(table.set_axis(rows[0], axis=1), str(path))
    rows = [[cell for cell in row if cell] for row in rows]
    declared = {row[1]: row[0].lower() for row in rows if len(row) == 2}
    edges = [_parse_edge(row, str(path)) for row in rows if len(row) not in (0, 2)]
    if not edges and "protein" not in declared.values():
        raise InputError(f"{path} holds no edge. An edge needs a source, a sign and a target.")
    return Pathway.from_edges(edges, declared)


def split_network(network: Pathway, gene_sets: GeneSets) -> dict[str, Pathway]:
    """Return the edges between each set's members, omitting the sets that have none."""
    gene_sets = read_gmt(gene_sets) if isinstance(gene_sets, str | Path) else gene_sets
    edges_by_source = defaultdict(list)
    for edge in network.edges:
        edges_by_source[edge.source.upper()].append(edge)
    pathways = {}
    for name, genes in gene_sets.items():
        members = {str(gene).upper() for gene in genes}
        edges = [
            edge
            for gene in members
            for edge in edges_by_source.get(gene, ())
            if edge.target.upper() in members
        ]
        if edges:
            types = {
                end: network.entities[end] for edge in edges for end in (edge.source, edge.target)
            }
            pathways[str(name)] = Pathway.from_edges(edges, types)
    if not pathways:
        all_genes = [gene for genes in gene_sets.values() for gene in genes]
        raise InputError(
            "No edge joins two genes of one gene set. "
            f"The network has {format_name_list(network.entities, 3)}; "
            f"the sets have {format_name_list(all_genes, 3)}."
        )
    return pathways


def _name_files(files: Sequence[Path]) -> dict[str, Path]:
    """Key the files by their shortest distinct names, since a report must show no path."""
    stems, names = ({getattr(file, part): file for file in files} for part in ("stem", "name"))
    return max(stems, names, {str(file): file for file in files}, key=len)


def _convert_to_pathway(source: Any, name: str) -> Pathway:
    if isinstance(source, Pathway):
        return source
    if isinstance(source, str | Path):
        return read_pathway(source)
    if isinstance(source, pd.DataFrame):
        return _parse_edge_table(source, f"The table {name!r}")
    rows = list(source) if isinstance(source, Iterable) else []
    if not rows or any(isinstance(row, str) or not isinstance(row, Iterable) for row in rows):
        raise InputError(
            f"Pathway {name!r} has no edges, such as ('MDM2', -1, 'TP53').",
            python="Give gene sets as gene_sets=, with a signed network as pathways=.",
        )
    return Pathway.from_edges(_parse_edge(list(row), f"Pathway {name!r}") for row in rows)


def _normalise_headings(columns: Iterable[Any]) -> list[str]:
    names = [str(column).strip().lower() for column in columns]
    return [{"from": "source", "to": "target"}.get(name, name) for name in names]


def _parse_edge_table(table: pd.DataFrame, source_name: str) -> Pathway:
    names = _normalise_headings(table.columns)
    sign = next((name for name in _SIGN_COLUMNS if name in names), None)
    if sign is not None and {"source", "target"} <= set(names):
        table = table.iloc[:, [names.index(name) for name in ("source", sign, "target")]]
    elif len(names) != 3:
        raise InputError(
            f"{source_name} has the columns {format_name_list(names)}, not source, sign and target."
        )
    elif names.index("source" if "source" in names else names[0]) != 0:
        raise InputError(f"{source_name} must name its three columns source, sign and target.")
    rows = table.replace("", None).dropna(how="all").to_numpy().tolist()
    if not rows:
        raise InputError(f"{source_name} holds no edge.")
    return Pathway.from_edges(_parse_edge(row, source_name) for row in rows)


def _parse_edge(cells: Sequence[Any], source_name: str) -> Edge:
    """Parse (source, sign, target), or (source, target, sign) as in PARADIGM's files."""
    if len(cells) == 3 and not (pd.isna(cells[0]) or pd.isna(cells[1]) or pd.isna(cells[2])):
        source, second, third = map(str.strip, map(str, cells))
        if symbol := _parse_sign(second):
            return Edge(source, symbol, third)
        if symbol := _parse_sign(third):
            return Edge(source, symbol, second)
    raise InputError(
        f"{source_name} has the edge ({format_name_list(cells)}), but an edge is a source, "
        f"a target and a sign: 1, -1 or one of {' '.join(SYMBOLS)}."
    )


def _parse_sign(sign: str) -> str | None:
    if sign in SYMBOLS:
        return sign
    try:
        return {1.0: "-a>", -1.0: "-a|"}.get(float(sign))
    except ValueError:
        return _SYMBOL_BY_WORD.get(sign.lower())
