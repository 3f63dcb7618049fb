"""GEO series matrices, GCT, Firehose, GISTIC, and single samples from GDC, Salmon or RSEM."""

import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from omicskit.data.io.column_roles import classify_columns
from omicskit.data.io.matrix import Matrix, read_feature_rows
from omicskit.data.io.number_parsing import is_word
from omicskit.data.io.quantities import select_layer
from omicskit.data.io.table import MIN_HEAD_ROW_COUNT, Table
from omicskit.data.notes import Note
from omicskit.errors import InputError


class SingleSampleFormat(NamedTuple):
    """A heading that identifies the format, then those of the feature names and the values."""

    signature: str
    feature: str
    quantity: str
    assay: str = "read_counts"


_SINGLE_SAMPLE_FORMATS = (
    SingleSampleFormat("stranded_first", "gene_id", "unstranded"),  # GDC's STAR counts
    SingleSampleFormat("cross-mapped", "miRNA_ID", "read_count"),  # GDC's miRNA counts
    SingleSampleFormat("EffectiveLength", "Name", "NumReads"),  # Salmon
    SingleSampleFormat("IsoPct", "transcript_id", "expected_count"),  # RSEM
    SingleSampleFormat("effective_length", "gene_id", "expected_count"),
    *(
        SingleSampleFormat(quantity, feature, quantity, assay)  # TCGA's RSEM
        for feature in ("gene_id", "isoform_id")
        for quantity, assay in (("raw_count", "read_counts"), ("normalized_count", "expression"))
    ),
)
# In order of preference.
_FIREHOSE_ASSAYS = {
    "raw_count": "read_counts",
    "raw_counts": "read_counts",
    "read_count": "read_counts",
    "normalized_count": "expression",
    "beta_value": "methylation",
}
_FEATURE_CORNER = re.compile(
    r"hugo_symbol|entrez_gene_id|entity_stable_id|composite.element.ref|hybridization ref"
    r"|#?otu id|clade_name",
    re.IGNORECASE,
)


def has_feature_rows(table: Table) -> bool:
    """Return whether the first headings are those of a format with one row per feature."""
    header = [heading.lower() for heading in table.header[:6]]
    is_feature_counts = header == ["geneid", "chr", "start", "end", "strand", "length"]
    is_gistic = header[0] == "gene symbol" and "cytoband" in header[:3]
    return is_feature_counts or is_gistic or bool(_FEATURE_CORNER.fullmatch(header[0]))


def read_geo_samples(table: Table) -> pd.DataFrame | None:
    """Read the titles, sources and characteristics above the table of a GEO series matrix."""
    rows = [row for row in table.rows if row[0].startswith("!Sample_")]
    accessions = next((row[1:] for row in rows if row[0] == "!Sample_geo_accession"), None)
    if accessions is None:
        return None
    samples: dict[str, dict[str, str]] = {accession: {} for accession in accessions}
    for field, *entries in rows:
        for sample, entry in zip(samples.values(), entries, strict=False):
            if field in ("!Sample_title", "!Sample_source_name_ch1"):
                sample[field.removeprefix("!Sample_").removesuffix("_ch1")] = entry
            # One row may hold different characteristics for different samples.
            elif field.startswith("!Sample_characteristics") and entry:
                key, colon, value = entry.partition(":")
                key, value = (key.strip(), value.strip()) if colon else ("characteristics", entry)
                key += "" if field.endswith("ch1") else " (channel 2)"
                sample[key] = f"{sample[key]}; {value}" if key in sample else value
    return pd.DataFrame(list(samples.values()), accessions, dtype=object).fillna("")


def read_geo_series(table: Table, layer: str | None) -> Matrix | None:
    """Read a GEO series matrix."""
    if (samples := read_geo_samples(table)) is None:
        return None
    if table.head[0][0] == "!series_matrix_table_end":
        raise InputError(
            f"{table.path} describes its samples but has no values, as is usual for sequencing "
            "studies. Give the series' supplementary table as the view, and this file as clinical."
        )
    table.default_decimal = "."
    matrix = read_feature_rows(table, [0], list(range(1, table.width)))
    matrix.clinical = samples
    return matrix


def read_gct(table: Table, layer: str | None) -> Matrix | None:
    """Read GCT 1.2 or 1.3, whose second line gives the dimensions."""
    if table.rows[0][0] not in ("#1.2", "#1.3") or len(table.rows) < 4:
        return None
    if not all(map(str.isdigit, sizes := list(filter(None, table.rows[1])))):
        return None
    row_count, sample_count, row_field_count, sample_field_count = [*map(int, sizes), 1, 0, 0][:4]
    table.header_row, table.first_row = 2, 3 + sample_field_count
    table.load_rows(max(table.first_row + MIN_HEAD_ROW_COUNT, len(table.rows)))
    first_sample = 1 + row_field_count
    table.width = first_sample + sample_count
    if not table.head:
        raise InputError(f"{table.path} declares {row_count:,} rows but has 0: it is truncated.")
    matrix = read_feature_rows(table, [*range(first_sample)], [*range(first_sample, table.width)])
    if (actual := len(matrix.values) + len(matrix.empty_rows)) < row_count:
        raise InputError(
            f"{table.path} declares {row_count:,} rows but has {actual:,}: it is truncated."
        )
    fields = {row[0]: table.pad_row(row)[first_sample:] for row in table.rows[3 : table.first_row]}
    matrix.clinical = pd.DataFrame(fields, matrix.header, dtype=object)
    return matrix


def get_sample_name(path: Path) -> str:
    """Return the sample that a file of one sample is named after."""
    if path.name.startswith("quant."):
        return path.parent.name
    if barcode := re.search(r"TCGA(-\w+){2,6}", path.name):
        return barcode[0]
    return re.sub(r"(\.(genes|isoforms)\.results|\.(tsv|txt|csv|cns))?(\.gz)?$", "", path.name)


def read_single_sample(table: Table, layer: str | None) -> Matrix | None:
    """Read a file that holds one sample. `layer` may name any of its columns."""
    if "level3betas" in table.path.name:  # GDC's methylation files have no header
        table.rows.insert(0, ["probe", "beta"])
        table.line_numbers.insert(0, 0)
        table.header_row, table.first_row = 0, 1
        specification = SingleSampleFormat("beta", "probe", "beta", "methylation")
    else:
        for specification in _SINGLE_SAMPLE_FORMATS:
            if table.has_columns(*specification[:3]):
                break
        else:
            return None
    header = table.header
    quantity = select_layer(table.path, header, layer or specification.quantity)
    feature = select_layer(table.path, header, specification.feature)
    table.default_decimal = "."
    matrix = read_feature_rows(table, [header.index(feature)], [header.index(quantity)])
    matrix.header, matrix.layer = pd.Index([get_sample_name(table.path)]), quantity
    matrix.assay = None if layer else specification.assay
    return matrix


def read_firehose(table: Table, layer: str | None) -> Matrix | None:
    """Read a table with two header rows: the sample, then one of its quantities."""
    header, head = table.header, table.head
    if len(head) < 2 or not all(map(is_word, head[0])):
        return None
    quantities = [cell.lower() for cell in head[0]]
    roles = classify_columns(header, head[1:])
    available = list(dict.fromkeys(quantities[index] for index in roles.values))
    preferred = [quantity for quantity in _FIREHOSE_ASSAYS if quantity in available]
    has_one_quantity = len(available) == 1 and not roles.is_text
    if not (preferred or (has_one_quantity and _FEATURE_CORNER.fullmatch(header[0]))):
        return None
    table.first_row += 1
    quantity = select_layer(table.path, dict.fromkeys(preferred + available), layer)
    columns = [index for index in roles.values if quantities[index] == quantity]
    matrix = read_feature_rows(table, [0], columns)
    matrix.layer, matrix.assay = quantity, _FIREHOSE_ASSAYS.get(quantity)
    if len(set(quantities[1:])) > 1:
        matrix.notes.append(Note(f"took each sample's {quantity} column"))
    return matrix


def read_gistic_lesions(table: Table, layer: str | None) -> Matrix | None:
    """Read all_lesions, which lists each peak twice: as a call, then as a copy-number change."""
    if (threshold := table.find_column("Amplitude Threshold")) is None:
        return None
    header = table.header
    columns = [index for index in range(threshold + 1, len(header)) if header[index]]
    matrix = read_feature_rows(table, [0, 1], columns)
    peaks, cytobands = (matrix.labels.iloc[:, index] for index in (0, 1))
    is_call = ~peaks.str.endswith("CN values").to_numpy(bool)
    names = peaks.str.split().str.join(" ") + " " + cytobands
    matrix.values, matrix.labels = matrix.values[is_call], names[is_call].to_frame("peak")
    matrix.assay = "copy_number"
    matrix.notes.append(Note("took GISTIC's calls, and not its copy-number values"))
    return matrix
