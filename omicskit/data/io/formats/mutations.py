"""Lists of variants: MAF files, and Xena's mutation tables."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from omicskit.data.io import limits
from omicskit.data.io.matrix import Matrix
from omicskit.data.io.table import Table
from omicskit.data.notes import Action, Note
from omicskit.data.validation import ABSENT_IS_ZERO
from omicskit.errors import InputError, format_count, format_name_list

VARIANT_COLUMNS = ["sample", "gene", "variant_class"]
# Effects that change the protein, in the terms of a MAF, the Sequence Ontology or Xena.
_NONSILENT = re.compile(
    r"missense|nonsense(?!.mediated)|non.?stop|non.?synonymous|frame.?shift|in.?frame|^indel$"
    r"|^splice$|splice.?(site|acceptor|donor)(?!.(region|5th))|protein.altering"
    r"|(start|stop).?(gain|los[st]|codon.(snp|del|ins))|translation.start|de.novo.start"
    r"|initiator.codon|cdsstart",
    re.IGNORECASE,
)
_HEADINGS = (
    ("Tumor_Sample_Barcode", "Hugo_Symbol", "Variant_Classification"),
    ("sample", "gene", "effect"),
    ("sample_id", "gene", "effect"),
)


def read_mutations(table: Table, layer: str | None) -> Matrix | None:
    """Read a list of variants as a binary matrix."""
    if (variants := read_variants(table)) is None:
        return None
    return build_mutation_matrix(table.path, variants, list_sequenced_samples(table))


def read_variants(table: Table) -> pd.DataFrame | None:
    """Return `VARIANT_COLUMNS` for each variant, if the table lists variants."""
    for headings in _HEADINGS:
        if table.has_columns(*headings):
            return table.read_text(table.find_columns(*headings)).set_axis(VARIANT_COLUMNS, axis=1)
    if table.has_columns("Hugo_Symbol", "Tumor_Sample_Barcode"):
        raise InputError(f"{table.path} is a MAF with no Variant_Classification column.")
    if table.has_columns("sample", "start", "alt"):
        raise InputError(f"{table.path} lists variants, but lacks a column 'gene' or 'effect'.")
    return None


def list_sequenced_samples(table: Table) -> list[str]:
    """Return the samples in cBioPortal's `#sequenced_samples:` comment, if there is one."""
    comments = (" ".join(row) for row in table.rows[: table.header_row])
    return next((one.split()[1:] for one in comments if one.startswith("#sequenced_samples:")), [])


def build_mutation_matrix(
    path: Path, variants: pd.DataFrame, sequenced_samples: Iterable[str] = ()
) -> Matrix:
    """Return 1 where a sample has a non-silent variant in a gene.

    Samples with only silent variants, and `sequenced_samples` with none, are all 0.
    """
    variants = variants[variants["sample"] != ""]
    classes = variants["variant_class"].unique().tolist()
    nonsilent_classes = list(filter(_NONSILENT.search, classes))
    variants = variants.assign(nonsilent=variants["variant_class"].isin(nonsilent_classes))
    has_gene = ~variants["gene"].isin(["", ".", "Unknown"])
    counted = variants[variants["nonsilent"] & has_gene]
    if counted.empty:
        raise InputError(
            f"{path} has no non-silent variant. Its classes are {format_name_list(classes)}."
        )
    without_variants = sorted(set(sequenced_samples) - set(variants["sample"]))
    samples = pd.Index(sorted({*variants["sample"], *without_variants}))
    columns, genes = pd.factorize(counted["gene"], sort=True)
    limits.check_value_count(path, len(genes), len(samples))
    values = np.zeros((len(samples), len(genes)), np.float32)
    values[samples.get_indexer(pd.Index(counted["sample"])), columns] = 1
    matrix = Matrix.from_view(
        path,
        pd.DataFrame(values, samples, pd.Index(genes.tolist())),
        kind="binary",
        assay="mutation",
        variants=variants[has_gene].reset_index(drop=True),
        attrs={ABSENT_IS_ZERO: True},
    )
    if excluded_count := len(variants) - len(counted):
        summary = (
            f"left out {format_count(excluded_count, 'variant')} of silent classes or in no gene"
        )
        silent_classes = sorted(set(classes) - set(nonsilent_classes))
        matrix.notes.append(Note(summary, features=silent_classes, action=Action.DROP))
    if without_variants:
        summary = f"kept {format_count(len(without_variants), 'sequenced sample')} with no variant"
        matrix.notes.append(Note(summary, samples=without_variants))
    return matrix
