"""Long tables, with a row for each pair of a sample and a feature."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from omicskit.data.io import limits
from omicskit.data.io.formats.proteomics import CONTAMINANT, OLINK_CONTROL
from omicskit.data.io.matrix import Matrix
from omicskit.data.io.quantities import select_layer
from omicskit.data.io.table import Table
from omicskit.data.notes import Action, Note
from omicskit.errors import InputError, format_count, format_name_list

_MAX_Q_VALUE = 0.01
_MAX_DUPLICATE_FRACTION = 0.1  # of pairs; a gene may be listed twice, but not every gene


class LongFormat(NamedTuple):
    """The headings of one long format. Alternatives are in order of preference.

    `excluded` maps a role or a heading to a pattern of the cells whose rows are dropped.
    `sample_fields` join the clinical table.
    """

    sample: tuple[str, ...]
    feature: tuple[str, ...]
    quantity: tuple[str, ...]
    assay: str | None = None
    view: tuple[str, ...] = ()
    sample_fields: tuple[str, ...] = ()
    q_values: tuple[str, ...] = ()
    excluded: Mapping[str, str] = {}
    exclusion_reason: str = ""


_SPECTRONAUT = LongFormat(
    sample=("R.FileName", "R.Label"),
    feature=("PG.ProteinGroups", "PG.ProteinAccessions", "PG.UniProtIds", "PG.Genes"),
    quantity=("PG.Quantity", "PG.MS2Quantity", "PG.MS1Quantity"),
    assay="intensity",
    sample_fields=("R.Condition",),
    excluded={"feature": CONTAMINANT, "EG.IsDecoy": "true"},
    exclusion_reason="decoys or contaminants",
)
_DIANN = LongFormat(
    sample=("Run", "File.Name"),
    feature=("Protein.Group",),
    quantity=("PG.MaxLFQ", "PG.Normalised", "PG.Quantity"),
    assay="intensity",
    q_values=("Q.Value", "Global.PG.Q.Value"),
    excluded={"feature": CONTAMINANT, "Decoy": "1"},
    exclusion_reason=f"decoys, contaminants or q-values above {_MAX_Q_VALUE}",
)
_OLINK = LongFormat(
    sample=("SampleID",),
    feature=("Assay", "OlinkID"),
    quantity=("NPX",),
    assay="normalised",
    sample_fields=("PlateID",),
    excluded={"sample": OLINK_CONTROL, "SampleType": ".*control", "AssayType": ".*ctrl"},
    exclusion_reason="control samples or control assays",
)
_GENERIC = LongFormat(  # MOFA, cBioPortal, and tidy data in general
    sample=("sample_id", "sample", "sample_name", "patient_id", "patient", "subject", "primary"),
    feature=(
        *("hugo_symbol", "entrez_gene_id", "feature", "feature_id", "gene", "gene_id", "protein"),
        *("metabolite", "compound", "analyte", "taxon", "otu", "variable", "rowname"),
    ),
    quantity=("value", "abundance", "count", "expression", "intensity", "concentration"),
    view=("view", "omic", "omics", "modality", "assay", "data_type", "layer"),
    sample_fields=("group",),
)


def read_long_table(table: Table, layer: str | None) -> Matrix | dict[str, Matrix] | None:
    """Read a long table, as one matrix per view if it has a column of views."""
    for specification in (_SPECTRONAUT, _DIANN, _OLINK, _GENERIC):
        sample, feature, quantity = (table.find_column(*names) for names in specification[:3])
        if sample is not None and feature is not None and quantity is not None:
            break
    else:
        return None
    header, head = table.header, table.head
    # A wide table of measurements may have columns named "protein" and "count".
    if any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", row[feature]) for row in head):
        return None
    has_views = table.find_column(*specification.view) is not None
    if layer is not None and not has_views:
        quantity = header.index(select_layer(table.path, header, layer))
    rows, excluded_count = _read_rows(table, specification, quantity)
    if rows.empty:
        reason = f", apart from {specification.exclusion_reason}" if excluded_count else ""
        raise InputError(f"{table.path} holds no value in column {header[quantity]}{reason}.")

    matrices = {}
    for name, view_rows in rows.groupby("view", sort=False) if has_views else [("", rows)]:
        if specification is _GENERIC:
            _check_pairs_unique(table, view_rows)
        matrix = _pivot_rows(table.path, view_rows, specification)
        matrix.layer = None if has_views else header[quantity]
        if specification.assay:
            matrix.notes.append(Note(f"took the {header[quantity]} column"))
        if excluded_count:
            summary = (
                f"dropped {format_count(excluded_count, 'row')} of {specification.exclusion_reason}"
            )
            matrix.notes.append(Note(summary, action=Action.DROP))
        matrices[str(name)] = matrix
    return matrices if has_views else matrices[""]


def _read_rows(table: Table, specification: LongFormat, quantity: int) -> tuple[pd.DataFrame, int]:
    """Return the distinct rows that have a value, and the number of rows that were excluded."""
    headings = {role: getattr(specification, role) for role in ("feature", "sample", "view")}
    for name in (*specification.excluded, *specification.sample_fields):
        headings.setdefault(name, (name,))
    headings["entrez"] = ("entrez_gene_id",)
    columns = {
        role: index
        for role, names in headings.items()
        if (index := table.find_column(*names)) is not None
    }
    q_columns = table.find_columns(*specification.q_values)
    parts, excluded_count = [], 0
    for text, numbers in table.iterate_chunks(list(columns.values()), [quantity, *q_columns]):
        rows = pd.DataFrame(text, columns=list(columns), dtype=object).assign(value=numbers[:, 0])
        if "entrez" in rows:  # cBioPortal gives some genes only an Entrez number
            rows["feature"] = rows["feature"].where(rows["feature"] != "", rows["entrez"])
        is_excluded = (numbers[:, 1:] > _MAX_Q_VALUE).any(axis=1)
        for role in specification.excluded.keys() & columns:
            pattern = re.compile(specification.excluded[role], re.IGNORECASE)
            is_excluded |= rows[role].isin(list(filter(pattern.fullmatch, rows[role].unique())))
        excluded_count += int(is_excluded.sum())
        has_value = (
            rows["value"] > 0 if specification.assay == "intensity" else rows["value"].notna()
        )
        is_named = (rows["sample"] != "") & (rows["feature"] != "")
        # A report of fragments repeats each protein's quantity many times.
        parts.append(rows[has_value & is_named & ~is_excluded].drop_duplicates())
    if table.is_truncated:
        raise InputError(f"{table.path} ends in the middle of a row. Copy or download it again.")
    return pd.concat(parts, ignore_index=True), excluded_count


def _check_pairs_unique(table: Table, rows: pd.DataFrame) -> None:
    """Reject a table in which another column, such as a time point, distinguishes the values."""
    rows = rows.drop_duplicates(["sample", "feature", "value"])
    is_duplicate = rows.duplicated(["sample", "feature", *rows.columns.intersection(["entrez"])])
    if is_duplicate.mean() > _MAX_DUPLICATE_FRACTION:
        sample, feature = rows.loc[is_duplicate, ["sample", "feature"]].iloc[0]
        raise InputError(
            f"{table.path} has several values for sample {sample} and feature {feature}. Keep one, "
            "or rename the column that distinguishes them to 'view'. The columns are "
            f"{format_name_list(table.header, 8)}."
        )


def _pivot_rows(path: Path, rows: pd.DataFrame, specification: LongFormat) -> Matrix:
    # A feature with two values becomes two columns, which the cohort merges by its kind's rule.
    pairs = rows.drop_duplicates(["sample", "feature", "value"]).sort_values("value")
    occurrences = pairs.groupby(["sample", "feature"]).cumcount().to_numpy()
    sample_codes, samples = pd.factorize(pairs["sample"], sort=True)
    feature_codes, features = pd.factorize(pairs["feature"], sort=True)
    stride = occurrences.max() + 1
    keys, columns = np.unique(feature_codes * stride + occurrences, return_inverse=True)
    limits.check_value_count(path, len(samples), len(keys))
    values: np.ndarray = np.full(
        (len(samples), len(keys)), np.nan, limits.select_float_type(len(samples), len(keys))
    )
    values[sample_codes, columns] = pairs["value"]
    view = pd.DataFrame(values, samples.tolist(), features[keys // stride].tolist())

    fields = [
        name for name in specification.sample_fields if name in rows and rows[name].nunique() > 1
    ]
    clinical = rows.sort_values(fields).drop_duplicates("sample").set_index("sample")[fields]
    return Matrix.from_view(
        path,
        view,
        assay=specification.assay,
        kind="continuous" if specification.assay else None,
        clinical=clinical,
    )
