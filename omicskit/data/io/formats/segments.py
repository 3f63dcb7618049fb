"""Copy-number segments, as DNAcopy, GISTIC, GDC, Xena, ASCAT or CNVkit write them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from omicskit.data.io import limits
from omicskit.data.io.formats.genomics import get_sample_name
from omicskit.data.io.matrix import Matrix
from omicskit.data.io.number_parsing import match_all
from omicskit.data.io.quantities import select_layer
from omicskit.data.io.table import Table
from omicskit.data.notes import Action, Note
from omicskit.errors import InputError, format_count, format_name_list

BIN_SIZE = 1_000_000  # base pairs; fixed, so that every cohort has the same features
_MIN_COPY_NUMBER = 0.25  # stands for a homozygous deletion, whose log ratio is infinite
_SAMPLE_HEADINGS = ("sample", "sample_id", "sample_name", "GDC_Aliquot", "GDC_Aliquot_ID", "ID")
_CHROMOSOME_HEADINGS = ("chromosome", "chrom", "chr", "seqnames")
_POSITION_HEADINGS = ("{}", "loc.{}", "{}.bp", "{}.pos", "{}.position", "chrom{}", "seg.{}")
_LOG_RATIO_HEADINGS = ("seg.mean", "segment_mean", "seg.cn", "log2", "log2_ratio", "logR", "value")
_COPY_NUMBER_HEADINGS = ("copy_number", "total_cn", "modal_total_cn", "tcn", "cn")
_SEX_CHROMOSOMES = {"23": "X", "24": "Y"}  # GISTIC numbers them


def read_segments(table: Table, layer: str | None) -> Matrix | None:
    """Read a list of segments as a matrix of genomic bins. `layer` may name the value column."""
    if (segments := read_segment_rows(table, layer)) is None:
        return None
    matrix = build_bin_matrix(table.path, segments)
    matrix.layer = layer
    return matrix


def read_segment_rows(table: Table, layer: str | None = None) -> pd.DataFrame | None:
    """Return the sample, chromosome, start, end and log2 ratio of each segment, if any."""
    sample, chromosome = (
        table.find_column(*_SAMPLE_HEADINGS),
        table.find_column(*_CHROMOSOME_HEADINGS),
    )
    start, end = (
        table.find_column(*(heading.format(side) for heading in _POSITION_HEADINGS))
        for side in ("start", "end")
    )
    if chromosome is None or start is None or end is None:
        return None
    header, head = table.header, table.head
    value = table.find_column(*_LOG_RATIO_HEADINGS, *_COPY_NUMBER_HEADINGS)
    # A table of genes has coordinates too, but no repeated sample and no column of log ratios.
    repeats_sample = sample is not None and 2 * len({row[sample] for row in head}) <= len(head)
    if not repeats_sample and table.find_column(*_LOG_RATIO_HEADINGS[:-1]) is None:
        return None
    if layer is not None:
        value = header.index(select_layer(table.path, header, layer))
    if value is None:
        raise InputError(
            f"{table.path} holds segments, but no column is headed as a log ratio or a copy "
            f"number: {format_name_list(header, 10)}.",
            python="Choose one with layer={view: heading}.",
            command="Choose one with --layer VIEW=HEADING.",
        )
    chunks = list(table.iterate_chunks([sample or 0, chromosome], [start, end, value]))
    text, numbers = (np.concatenate(part) for part in zip(*chunks, strict=True))
    is_complete = ~np.isnan(numbers).any(axis=1) & (text != "").all(axis=1)
    is_complete &= ~match_all(text[:, 0], r"(grand )?total:?")
    text, (starts, ends, values) = text[is_complete], numbers[is_complete].T
    if not len(text) or ((starts < 0) | (ends < starts)).any():
        raise InputError(f"{table.path} needs segments with a value and 0 <= start <= end.")
    if value == table.find_column(*_COPY_NUMBER_HEADINGS) or np.median(values) > 1.5:
        values = np.log2(np.maximum(values, _MIN_COPY_NUMBER) / 2)
        table.notes.append(Note("converted copy numbers to log2 ratios", action=Action.TRANSFORM))
    names = {name: re.sub(r"^CHR|\.0$", "", name.upper()) for name in set(text[:, 1])}
    names = {name: _SEX_CHROMOSOMES.get(short, short) for name, short in names.items()}
    return pd.DataFrame(
        {
            "sample": get_sample_name(table.path) if sample is None else text[:, 0],
            "chromosome": [names[name] for name in text[:, 1]],
            "start": starts.astype(np.int64),
            "end": ends.astype(np.int64),
            "log2_ratio": values,
        }
    )


def build_bin_matrix(path: Path, segments: pd.DataFrame) -> Matrix:
    """Average each sample's log2 ratios over autosomal bins, weighted by segment length."""
    # The sex chromosomes would cluster the patients by sex.
    autosomal = segments[segments["chromosome"].str.fullmatch(r"\d+")]
    if autosomal.empty:
        raise InputError(f"{path} has no segment on a numbered chromosome.")
    rows, samples = pd.factorize(autosomal["sample"], sort=True)
    codes, chromosomes = pd.factorize(autosomal["chromosome"].astype(int), sort=True)
    starts, ends = autosomal["start"].to_numpy(), autosomal["end"].to_numpy()
    first_bins, bins_per_chromosome = starts // BIN_SIZE, int(ends.max()) // BIN_SIZE + 1
    shape = (len(samples), len(chromosomes) * bins_per_chromosome)
    limits.check_value_count(path, *shape)

    # One entry for each overlap of a segment with a bin.
    bin_counts = ends // BIN_SIZE - first_bins + 1
    segment = np.repeat(np.arange(len(starts)), bin_counts)
    bins = np.arange(len(segment)) + (first_bins - bin_counts.cumsum() + bin_counts)[segment]
    lengths = np.minimum(ends[segment] + 1, (bins + 1) * BIN_SIZE)
    lengths -= np.maximum(starts[segment], bins * BIN_SIZE)
    cells = (rows * shape[1] + codes * bins_per_chromosome)[segment] + bins
    weights, totals = (
        np.bincount(cells, lengths * factor, shape[0] * shape[1]).reshape(shape)
        for factor in (1, autosomal["log2_ratio"].to_numpy()[segment])
    )
    covered = np.flatnonzero(weights.any(axis=0))
    values = (totals / np.where(weights > 0, weights, np.nan))[:, covered]
    names = [
        f"chr{chromosomes[code]}:{index}-{index + 1}Mb"
        for code, index in zip(*np.divmod(covered, bins_per_chromosome), strict=True)
    ]
    view = pd.DataFrame(values, pd.Index(samples.tolist()), names)
    summary = f"averaged {format_count(len(autosomal), 'autosomal segment')} over bins of 1 Mb"
    notes = [Note(summary, action=Action.TRANSFORM)]
    return Matrix.from_view(
        path, view, kind="continuous", assay="copy_number", segments=segments, notes=notes
    )
