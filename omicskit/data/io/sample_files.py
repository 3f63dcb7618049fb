"""A directory with a file for each sample, from GDC, Salmon or RSEM."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from omicskit.data.io import limits
from omicskit.data.io.clinical import read_records
from omicskit.data.io.contents import Contents
from omicskit.data.io.formats import read_table
from omicskit.data.io.formats.mutations import VARIANT_COLUMNS, build_mutation_matrix, read_variants
from omicskit.data.io.formats.segments import build_bin_matrix, read_segment_rows
from omicskit.data.io.matrix import Matrix
from omicskit.data.io.sample_sheets import normalise_sheet
from omicskit.data.io.table import NoRowsError
from omicskit.data.io.table_files import open_table
from omicskit.data.io.text import open_text
from omicskit.data.sample_ids import are_barcodes
from omicskit.errors import InputError, format_name_list
from omicskit.progress import track_progress

_FILE_PATTERNS = {
    "mrna": r".*star_gene_counts\.tsv|quant(\.genes)?\.sf|.*\.genes\.(normalized_)?results",
    "isoforms": r".*\.isoforms\.(normalized_)?results",
    "mirna": r".*mirnas?\.quantification\.txt",
    "methylation": r".*level3betas\.txt",
    "mutations": r".*\.maf",
    "copy_number": r".*\.seg((\.v2)?\.txt)?",
}


def open_sample_files(directory: Path, sample_sheets: list[Path | pd.DataFrame]) -> Contents:
    """Group the files anywhere under `directory` by view. `sample_sheets` are the user's."""
    files = sorted(path for path in directory.rglob("*") if path.is_file())
    groups = {
        view: [path for path in files if re.fullmatch(rf"({pattern})(\.gz)?", path.name)]
        for view, pattern in _FILE_PATTERNS.items()
    }
    groups["mrna"] = groups["mrna"] or list(filter(_has_star_counts, files))
    if not any(groups.values()):
        raise InputError(
            f"{directory} is neither a cBioPortal study nor a download from GDC, Salmon or RSEM. "
            "Name each view's file."
        )
    contents = Contents()
    contents.clinical += [
        *directory.glob("clinical.tsv"),
        *sorted(directory.glob("*/clinical.tsv")),
    ][:1]
    if not sample_sheets:
        contents.sample_sheets += sorted(directory.glob("gdc_sample_sheet*.tsv"))
    sample_ids = _read_gdc_sample_ids(sample_sheets or contents.sample_sheets)
    readers = {"mutations": _read_maf_files, "copy_number": _read_segment_files}
    for view, paths in groups.items():
        if paths and view in readers:
            contents.loaders[view] = partial(readers[view], directory, paths, sample_ids)
        elif paths:
            contents.loaders[view] = partial(_read_column_files, directory, paths)
    return contents


def _has_star_counts(path: Path) -> bool:
    """Recognise a file that was renamed after its download."""
    if not path.name.removesuffix(".gz").endswith((".tsv", ".txt")):
        return False
    with open_text(path) as text:
        return "stranded_first" in text.read(1000)


def _read_gdc_sample_ids(sheets: list[Path | pd.DataFrame]) -> dict[str, str]:
    """Return the ID to use for each listed file: a TCGA barcode, or else the file's name.

    Outside TCGA, the IDs inside MAF and segment files are aliquots, which the sheet lacks.
    """
    sample_ids = {}
    for sheet in sheets:
        table = normalise_sheet(read_records(sheet, None, [])).table
        if "File Name" in table and "Sample ID" in table:
            for name, sample in zip(table["File Name"], table["Sample ID"], strict=True):
                sample_ids[name] = sample if are_barcodes([sample]) else name
    return sample_ids


def _read_column_files(directory: Path, paths: list[Path], layer: str | None) -> Matrix:
    samples, columns, features = [], [], pd.Index([])
    for path in track_progress(paths, "Reading"):
        matrix = next(iter(read_table(open_table(path), "", layer).values()))
        if matrix.values.shape[1] != 1:
            raise InputError(
                f"{path} should hold one sample, but has {format_name_list(matrix.header)}."
            )
        names = pd.Index(matrix.labels.iloc[:, 0])
        limits.check_value_count(directory, len(names), len(paths))
        if not names.equals(features):
            if not names.is_unique:
                duplicates = names[names.duplicated()].unique()
                raise InputError(f"{path} repeats {format_name_list(duplicates)}.")
            features = features.append(names[~names.isin(features)]) if len(features) else names
        dtype = limits.select_float_type(len(names), len(paths))
        column: np.ndarray = np.full(len(features), np.nan, dtype)
        column[features.get_indexer(names)] = matrix.values[:, 0]
        columns.append(column)
        samples.append(matrix.header[0])
    values = np.full((len(samples), len(features)), np.nan, columns[0].dtype)
    for row in reversed(values):
        column = columns.pop()  # frees each column once it is copied
        row[: len(column)] = column
    labels = features.to_frame(False, "id")
    return Matrix(
        directory,
        values.T,
        pd.Index(samples),
        labels,
        "columns",
        is_exact=True,
        layer=matrix.layer,
        assay=matrix.assay,
    )


def _read_maf_files(
    directory: Path, paths: list[Path], sample_ids: Mapping[str, str], layer: str | None
) -> Matrix:
    parts, without_variants = [pd.DataFrame(columns=VARIANT_COLUMNS)], []
    for path in track_progress(paths, "Reading"):
        try:
            variants = read_variants(open_table(path))
        except NoRowsError:  # GDC writes only a header for a tumour with no variant
            without_variants += [sample_ids[path.name]] if path.name in sample_ids else []
            continue
        if variants is None:
            raise InputError(f"{path} lacks the columns of a MAF.")
        parts.append(_assign_listed_id(variants, sample_ids.get(path.name)))
    return build_mutation_matrix(directory, pd.concat(parts, ignore_index=True), without_variants)


def _read_segment_files(
    directory: Path, paths: list[Path], sample_ids: Mapping[str, str], layer: str | None
) -> Matrix:
    parts = []
    for path in track_progress(paths, "Reading"):
        if (segments := read_segment_rows(open_table(path), layer)) is None:
            raise InputError(f"{path} lacks the columns of a segment file.")
        parts.append(_assign_listed_id(segments, sample_ids.get(path.name)))
    matrix = build_bin_matrix(directory, pd.concat(parts, ignore_index=True))
    matrix.layer = layer
    return matrix


def _assign_listed_id(rows: pd.DataFrame, sample_id: str | None) -> pd.DataFrame:
    samples = rows["sample"].unique()
    is_replaced = sample_id is not None and len(samples) == 1 and not are_barcodes(samples)
    return rows.assign(sample=sample_id) if is_replaced else rows
