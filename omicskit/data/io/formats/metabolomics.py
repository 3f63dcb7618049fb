"""The Metabolomics Workbench's mwTab format."""

import re
from itertools import dropwhile, takewhile

import pandas as pd

from omicskit.data.io.matrix import Matrix, find_numeric_columns, read_feature_rows
from omicskit.data.io.table import RowTable, Table
from omicskit.errors import InputError

_SIGNATURES = ("#METABOLOMICS WORKBENCH", "SUBJECT_SAMPLE_FACTORS")
_ASSAY_BY_UNIT = {
    "normalised": re.compile(r"\blog|z.?score", re.IGNORECASE),
    "intensity": re.compile(r"area|height|intens|counts?|abundance", re.IGNORECASE),
    "concentration": re.compile(r"mol|g ?/|\b[munpµμ]M\b", re.IGNORECASE),
}


def read_mwtab_samples(table: Table) -> pd.DataFrame | None:
    """Read each sample's factors, which are written `name:value | name:value`."""
    if not any(row[0].startswith(_SIGNATURES) for row in table.rows):
        return None
    samples = {}
    for _, row in table.iterate_rows():
        if row[0] == "SUBJECT_SAMPLE_FACTORS" and len(row) > 3:
            factors = (factor.partition(":") for factor in row[3].split("|"))
            samples[row[2]] = {name.strip(): value.strip() for name, _, value in factors if value}
    return pd.DataFrame(list(samples.values()), list(samples), dtype=object).fillna("")


def read_mwtab(table: Table, layer: str | None) -> Matrix | None:
    """Read the block of MS or NMR data, with the samples' factors as clinical data."""
    if (samples := read_mwtab_samples(table)) is None:
        return None
    rows = [row for _, row in table.iterate_rows()]
    remainder = list(
        dropwhile(lambda row: not re.fullmatch(r"(MS|NMR)_\w+_DATA_START", row[0]), rows)
    )
    block = list(takewhile(lambda row: not row[0].endswith("_DATA_END"), remainder[1:]))
    if not block:
        raise InputError(
            f"{table.path} has no block of data, as is usual for untargeted studies. Give the "
            "study's results file as the view, and this file as clinical."
        )
    if len(block) == len(remainder) - 1:
        raise InputError(f"{table.path} ends inside its block of data. Copy or download it again.")
    block = [row for row in block if row[0] != "Factors"]
    section = RowTable(table.path, block, table.decimal)
    section.default_decimal = "."
    matrix = read_feature_rows(section, [0], find_numeric_columns(section, excluded=[0]))
    units = " ".join(cell for row in rows if row[0].endswith("DATA:UNITS") for cell in row[1:])
    matrix.assay = next(
        (assay for assay, unit in _ASSAY_BY_UNIT.items() if unit.search(units)), None
    )
    matrix.kind, matrix.clinical = "continuous", samples
    return matrix
