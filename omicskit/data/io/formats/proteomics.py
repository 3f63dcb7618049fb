"""Wide tables from MaxQuant, FragPipe, Spectronaut, DIA-NN and Olink."""

import re
from collections import defaultdict
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pandas as pd

from omicskit.data.io.column_roles import split_words
from omicskit.data.io.matrix import Matrix, find_numeric_columns, read_feature_rows, read_matrix
from omicskit.data.io.number_parsing import match_all
from omicskit.data.io.quantities import QuantityColumns, select_layer
from omicskit.data.io.table import RowTable, Table
from omicskit.data.notes import Action, Note
from omicskit.errors import InputError, format_count

CONTAMINANT = r"(rev_|con__|contam_|cont_|crap-).*"  # a protein ID; rev_ marks a decoy
OLINK_CONTROL = r"(control.sample|sample.control|neg(ative)?.c\w*l|plate.c\w*l).*"  # a sample ID
_OLINK_FOOTER = re.compile(
    r"(\w+ )?(LOD|[LU]LOQ|LQL)\b.*|missing data.*|normalization|assay .*", re.I
)
_TMT_ANNOTATION = (
    r"index|number.?psm|gene|protein.*|peptide|sequence.?window|start|end|max.?pep.?prob"
    r"|reference.?intensity|refd?int.*"
)
_DIANN_ANNOTATION = (
    r"protein.(group|ids|names)|genes|first.protein.description|n.(proteotypic.)?sequences"
    r"|proteotypic|(stripped|modified).sequence|precursor.(charge|id)"
)


class QuantityFormat(NamedTuple):
    """A format with a row for each feature, and a column for each sample and quantity.

    Attributes
    ----------
    signatures
        Headings, one of which identifies the format.
    features
        Alternative headings of the feature names. Those in an inner tuple are concatenated.
    template
        A regular expression for a sample's heading.
    quantities
        In order of preference. The longest one that fits a heading is the heading's quantity.
    proteins, flags
        Headings of the IDs that `CONTAMINANT` matches, and of the marks on rows to drop.
    """

    signatures: tuple[str, ...]
    features: tuple[tuple[str, ...], ...]
    template: str
    quantities: tuple[str, ...]
    proteins: tuple[str, ...]
    flags: tuple[str, ...] = ()


_MAXQUANT = QuantityFormat(
    signatures=(
        "Protein IDs",
        "Majority protein IDs",
        "Localization prob",
        "Leading razor protein",
    ),
    features=(
        ("Protein IDs",),
        ("Majority protein IDs",),
        ("Protein", "Amino acid", "Position"),
        ("Sequence",),
    ),
    template=r"{quantity}[ ._](?P<sample>(?!peptides$)(?!.*___\d$).+)",  # ___2: doubly modified
    quantities=(
        *("Reporter intensity corrected", "Reporter intensity", "LFQ intensity"),
        *("Ratio H/L normalized", "Intensity", "iBAQ", "Reporter intensity count"),
        *("Intensity L", "Intensity M", "Intensity H", "MS/MS count"),
    ),
    proteins=("Protein IDs", "Majority protein IDs", "Protein", "Leading razor protein"),
    flags=("Reverse", "Decoy", "Potential contaminant", "Contaminant", "Only identified by site"),
)
_FRAGPIPE = QuantityFormat(
    signatures=("Protein ID",),
    features=(
        ("Index",),
        ("Modified Sequence",),
        ("Peptide Sequence",),
        ("Sequence",),
        ("Protein",),
    ),
    template=r"(?P<sample>(?!(combined|summarized|total|unique|razor)\b).+)[ ._]{quantity}",
    quantities=(
        *("MaxLFQ Intensity", "Intensity", "Razor Intensity", "Spectral Count"),
        *("MaxLFQ Unique Intensity", "MaxLFQ Total Intensity", "Unique Intensity"),
        *("Total Intensity", "Unique Spectral Count", "Total Spectral Count"),
    ),
    proteins=("Protein",),
)
_SPECTRONAUT = QuantityFormat(
    signatures=("PG.ProteinGroups", "PG.ProteinAccessions", "PG.Genes"),
    features=(("PG.ProteinGroups",), ("PG.ProteinAccessions",), ("PG.Genes",)),
    template=r"(\[\d+\] |X\.\d+\.\.)?(?P<sample>.+)\.{quantity}",
    quantities=("PG.Quantity", "PG.MS2Quantity", "PG.MS1Quantity", "PG.IBAQ"),
    proteins=("PG.ProteinGroups", "PG.ProteinAccessions"),
)


def read_quantity_table(table: Table, layer: str | None) -> Matrix | None:
    """Read one quantity of a table in a `QuantityFormat`."""
    if table.has_columns("Raw file", "Sequence"):
        raise InputError(f"{table.path} lists MaxQuant's spectra. Give proteinGroups.txt instead.")
    for specification in (_MAXQUANT, _FRAGPIPE, _SPECTRONAUT):
        if table.find_column(*specification.signatures) is None:
            continue
        names = next((one for one in specification.features if table.has_columns(*one)), ())
        if names and (quantities := _find_quantities(table, specification)):
            break
    else:
        return None
    quantity = select_layer(table.path, quantities, layer)
    columns = quantities[quantity]
    is_reporter = quantity.startswith("Reporter")
    # With several plexes, MaxQuant also sums each channel over all of them.
    by_plex = {name: index for name, index in columns.items() if not name.isdigit()}
    columns = by_plex if is_reporter and by_plex else columns
    name_columns, flags = table.find_columns(*names), table.find_columns(*specification.flags)
    proteins = table.find_columns(*specification.proteins)[:1]
    matrix = read_feature_rows(table, name_columns + flags + proteins, list(columns.values()))
    labels = matrix.labels.to_numpy()
    is_excluded = (labels[:, len(names) : len(names) + len(flags)] == "+").any(axis=1)
    is_excluded |= match_all(labels[:, -1 if proteins else 0], CONTAMINANT)
    matrix.labels = pd.DataFrame({names[0]: list(map("_".join, labels[:, : len(names)]))})
    matrix.drop_rows(is_excluded, "of decoys, contaminants or identifications by site only")
    matrix.header, matrix.layer = pd.Index(list(columns)), quantity
    matrix.notes.append(Note(f"took each sample's {quantity} column"))
    if is_reporter and len(set(plexes := [re.sub(r"^\d+.", "", name) for name in by_plex])) > 1:
        matrix.clinical = pd.DataFrame({"plex": plexes}, matrix.header)
    return matrix if quantity.lower().endswith("count") else _declare_intensities(matrix)


def _find_quantities(table: Table, specification: QuantityFormat) -> QuantityColumns:
    patterns = {}
    for name in sorted(specification.quantities, key=len, reverse=True):
        # R and people change the punctuation between words.
        quantity = "[ ._/]?".join(split_words(name).split())
        patterns[name] = re.compile(specification.template.format(quantity=quantity), re.I)
    columns: QuantityColumns = defaultdict(dict)
    for index, heading in enumerate(table.header):
        if any(heading.lower() == name.lower() for name in patterns):
            continue  # a total over all samples
        for name, pattern in patterns.items():
            if match := pattern.fullmatch(heading):
                columns[name][match["sample"]] = index
                break
    return {name: columns[name] for name in specification.quantities if name in columns}


def _declare_intensities(matrix: Matrix) -> Matrix:
    """Set the assay, and replace the zeros that stand for undetected features."""
    matrix.kind, matrix.assay = "continuous", "intensity"
    if zero_count := int((is_zero := matrix.values == 0).sum()):
        matrix.values[is_zero] = np.nan
        summary = f"read {format_count(zero_count, 'zero')} as not detected"
        matrix.notes.append(Note(summary, action=Action.TRANSFORM))
        matrix.drop_rows(np.isnan(matrix.values).all(axis=1), "detected in no sample")
    if not len(matrix.values):
        raise InputError(
            f"{matrix.path} has no {matrix.layer or 'intensity'} above 0.",
            python="Choose another quantity with layer={view: name}.",
            command="Choose another quantity with --layer VIEW=NAME.",
        )
    return matrix


def read_tmt_report(table: Table, layer: str | None) -> Matrix | None:
    """Read FragPipe's TMT-Integrator report, which holds log2 abundances or ratios."""
    if (feature := table.find_column("Index")) is None or not table.has_columns(
        "ReferenceIntensity"
    ):
        return None
    columns = find_numeric_columns(
        table, np.flatnonzero(match_all(table.header, _TMT_ANNOTATION)).tolist()
    )
    matrix = read_feature_rows(table, [feature], columns)
    matrix.drop_rows(match_all(matrix.labels.iloc[:, 0], CONTAMINANT), "of decoys or contaminants")
    matrix.kind, matrix.is_exact = "continuous", False
    matrix.assay = "normalised" if (matrix.values < 0).any() else "intensity"  # ratio or abundance
    return matrix


def read_diann_matrix(table: Table, layer: str | None) -> Matrix | None:
    """Read DIA-NN's matrix of protein groups, genes or precursors."""
    is_gene_matrix = table.has_columns("Genes", "N.Sequences")
    feature = table.find_column("Precursor.Id", "Protein.Group", *["Genes"] * is_gene_matrix)
    if feature is None or not (is_gene_matrix or table.has_columns("First.Protein.Description")):
        return None
    columns = find_numeric_columns(
        table, np.flatnonzero(match_all(table.header, _DIANN_ANNOTATION)).tolist()
    )
    matrix = read_feature_rows(table, [feature, *table.find_columns("Protein.Group")], columns)
    matrix.drop_rows(match_all(matrix.labels.iloc[:, -1], CONTAMINANT), "of contaminants")
    matrix.labels = matrix.labels.iloc[:, :1]
    matrix.is_exact = False  # later versions may add annotation columns
    return _declare_intensities(matrix)


def read_olink_wide(table: Table, layer: str | None) -> Matrix | None:
    """Read Olink's wide export: rows about the assays, a row for each sample, then footers."""
    corners = [row[0] for row in table.rows[:12]]
    if "Assay" not in corners or "OlinkID" not in corners:
        return None
    rows = [row for _, row in table.iterate_rows()]
    header, assay_ids = rows[corners.index("Assay")], rows[corners.index("OlinkID")]
    body = rows[corners.index("OlinkID") + 1 :]
    body = [row for row in body if row[0] != "Unit"]
    body = list(takewhile(lambda row: not _OLINK_FOOTER.fullmatch(row[0]), body))
    section = RowTable(table.path, [header, *body], table.decimal, has_header_first=True)
    section.delimiter, section.default_decimal = table.delimiter, table.default_decimal
    columns = [index for index, cell in enumerate(assay_ids) if cell.startswith("OID")]
    matrix = read_matrix(section, [0, *section.find_columns("Plate ID")], columns)
    is_control = match_all(matrix.labels.iloc[:, 0], OLINK_CONTROL)
    labels = matrix.labels[~is_control].set_index(matrix.labels.columns[0])
    view = pd.DataFrame(matrix.values[~is_control], labels.index.tolist(), matrix.header)
    summary = f"dropped {format_count(int(is_control.sum()), 'control sample')}"
    is_npx = any(corner.startswith("NPX") for corner in corners)
    return Matrix.from_view(
        table.path,
        view,
        kind="continuous",
        assay="normalised" if is_npx else None,
        clinical=labels,
        notes=[Note(summary, action=Action.DROP)] if is_control.any() else [],
    )
