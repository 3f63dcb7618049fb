"""A cBioPortal study directory."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from omicskit.data.io.contents import Contents
from omicskit.data.io.formats import read_table
from omicskit.data.io.formats.mutations import (
    build_mutation_matrix,
    list_sequenced_samples,
    read_variants,
)
from omicskit.data.io.formats.segments import read_segment_rows
from omicskit.data.io.matrix import Matrix
from omicskit.data.io.table_files import open_table
from omicskit.data.io.text import open_text
from omicskit.data.notes import Action, Note
from omicskit.errors import InputError, format_count

# Each view's file names, in order of preference.
_FILE_PATTERNS = {
    "mrna": (r"data_(mrna_seq|rna_seq)", r"data_(mrna|expression)"),
    "mirna": (r"data_(expression_)?mi(cro)?rna",),
    "methylation": (r"data_methylation",),
    "protein": (r"data_rppa", r"data_protein"),
    "copy_number": (r"data_cna(_discrete.*)?\.txt", r"data_(log2|linear)_?cna", r"data_.*\.seg"),
    "mutations": (r"data_mutations(_extended)?\.(txt|maf)",),
}
_VIEW_BY_ALTERATION_TYPE = {
    "MRNA_EXPRESSION": "mrna",
    "METHYLATION": "methylation",
    "PROTEIN_LEVEL": "protein",
    "COPY_NUMBER_ALTERATION": "copy_number",
    "MUTATION_EXTENDED": "mutations",
}
_CLINICAL_FILE = re.compile(r"data_(bcr_)?clinical(?!_supp)")
_NORMALS_FILE = re.compile(r"(?<!ref)_normal(s|_samples)")


def is_study(directory: Path) -> bool:
    """Return whether the directory has a study's files."""
    return any(directory.glob("data_*")) or (directory / "meta_study.txt").exists()


def open_study(directory: Path, decimal: str | None) -> Contents:
    """Select a file for each view, and list the clinical files."""
    files = sorted(path for path in directory.glob("data_*") if path.is_file())
    clinical = [path for path in files if _CLINICAL_FILE.match(path.name)]
    # For each view, the (is z-score, rank) of each file.
    candidates: dict[str, dict[Path, tuple[bool, int]]] = defaultdict(dict)
    for path in files:
        matches = [
            (view, rank)
            for view, patterns in _FILE_PATTERNS.items()
            for rank, pattern in reversed(list(enumerate(patterns)))
            if re.match(pattern, path.name, re.IGNORECASE)
        ]
        if matches and not _NORMALS_FILE.search(path.name):
            view, rank = matches[-1]  # the most specific: data_expression_miRNA is not mRNA
            candidates[view][path] = ("zscore" in path.name.lower(), rank)
    # A file may have any name, if a meta file declares its contents.
    recognised = {*clinical, *(path for paths in candidates.values() for path in paths)}
    for meta in map(_read_properties, sorted(directory.glob("meta_*.txt"))):
        path = directory / Path(meta.get("data_filename", "")).name
        alteration, datatype = meta.get("genetic_alteration_type", ""), meta.get("datatype", "")
        if not path.is_file() or path in recognised:
            continue
        if alteration == "CLINICAL" and datatype.endswith("_ATTRIBUTES"):
            clinical.append(path)
        elif alteration in _VIEW_BY_ALTERATION_TYPE:
            rank = 10 if datatype == "SEG" else 9
            candidates[_VIEW_BY_ALTERATION_TYPE[alteration]][path] = (datatype == "Z-SCORE", rank)
    selected = {
        view: _select_file(candidates[view]) for view in _FILE_PATTERNS if view in candidates
    }
    if not selected:
        raise InputError(f"{directory} has no cBioPortal file of expression or another assay.")

    segment_file = next((path for path in files if path.suffix == ".seg"), None)
    loaders = {
        view: partial(_read_view, view, path, segment_file, decimal)
        for view, path in selected.items()
    }
    contents = Contents(dict(loaders), list(clinical))
    used = [*selected.values(), *clinical, segment_file]
    if unread := [path.name for path in files if path not in used and "panel" not in path.name]:
        summary = f"did not read {format_count(len(unread), 'other file')}"
        contents.notes.append(Note(summary, features=unread))
    return contents


def _select_file(ranks: dict[Path, tuple[bool, int]]) -> Path:
    """Of the best-ranked files, return the one with the most samples."""
    best = [path for path, rank in ranks.items() if rank == min(ranks.values())]

    def count_columns(path: Path) -> int:
        with open_text(path) as lines:
            return next((line.count("\t") for line in lines if not line.startswith("#")), 0)

    return min(best, key=lambda path: (-count_columns(path), len(path.name)))


def _read_properties(path: Path) -> dict[str, str]:
    with open_text(path) as lines:
        pairs = (line.partition(":") for line in lines)
        return {key.strip(): value.strip() for key, _, value in pairs}


def _read_view(
    view: str, path: Path, segment_file: Path | None, decimal: str | None, layer: str | None
) -> Matrix:
    table = open_table(path, decimal=decimal)
    if view == "mutations" and (variants := read_variants(table)) is not None:
        case_lists = map(_read_properties, sorted(path.parent.glob("case_lists/*.txt")))
        sequenced = list_sequenced_samples(table) + [
            sample
            for case_list in case_lists
            if case_list.get("stable_id", "").endswith("_sequenced")
            for sample in case_list.get("case_list_ids", "").split()
        ]
        matrix = build_mutation_matrix(path, variants, sequenced)
        _mask_unprofiled_genes(matrix, variants)
    else:
        matrix = next(iter(read_table(table, view, layer).values()))
        if view in ("methylation", "copy_number"):
            matrix.assay = view
    if view == "copy_number" and segment_file not in (None, path):
        matrix.segments = read_segment_rows(open_table(segment_file, decimal=decimal))
    matrix.notes.insert(0, Note(f"read from {path.name}"))
    return matrix


def _mask_unprofiled_genes(matrix: Matrix, variants: pd.DataFrame) -> None:
    """Set a gene to missing in the samples whose panel does not cover it."""
    directory = matrix.path.parent
    if not (assignment_file := next(directory.glob("data_gene_*matrix*.txt"), None)):
        return
    assignments = open_table(assignment_file).read_text()
    if "mutations" not in assignments:
        return
    panel_by_sample = dict(zip(assignments.iloc[:, 0], assignments["mutations"], strict=True))
    panels = np.array([panel_by_sample.get(sample, "NA") for sample in matrix.labels["sample"]])
    definitions = {
        properties.get("stable_id"): properties["gene_list"].split()
        for path in sorted(directory.rglob("*gene_panel*.txt"))
        if "gene_list" in (properties := _read_properties(path))
    }
    is_unprofiled = np.zeros(matrix.values.shape, bool)
    undefined = []
    for panel in sorted(set(panels.tolist())):
        if re.fullmatch(r"|NA|W[EXG]S", panel, re.IGNORECASE):  # the whole exome or genome
            continue
        rows = panels == panel
        if (genes := definitions.get(panel)) is None:
            # Without its definition, a panel is known to cover only the genes that it reported.
            genes = variants.loc[
                variants["sample"].isin(matrix.labels["sample"][rows]), "gene"
            ].tolist()
            undefined.append(panel)
        is_unprofiled[rows] = ~matrix.header.isin(genes)
    if count := int((is_unprofiled := is_unprofiled & (matrix.values == 0)).sum()):
        matrix.values = np.where(is_unprofiled, np.nan, matrix.values)
        summary = f"set {format_count(count, 'value')} outside the samples' gene panels to missing"
        matrix.notes.append(Note(summary, action=Action.TRANSFORM))
        if undefined:
            summary = "inferred the genes of panels with no definition file from their variants"
            matrix.notes.append(Note(summary, features=undefined, action=Action.WARN))
