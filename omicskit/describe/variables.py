"""Classify clinical columns as numeric, ordinal or nominal, and encode them for a regression."""

import re
from collections.abc import Hashable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from omicskit.data.cohort import Cohort
from omicskit.data.joining import join_clinical
from omicskit.errors import InputError, format_name_list

type ClinicalLike = Cohort | pd.DataFrame | pd.Series
type Names = Hashable | Sequence[Hashable] | pd.Index

MAX_LEVELS = 20
_MISSING_PATTERN = re.compile(
    r"|-+|'--|\?|\.|n/?a|nan|null|unknown|missing|(performed but )?"
    r"not (available|reported|applicable|known|performed)"
    r"|\[(not \w+|unknown|discrepancy)\]"
)
_PERSONAL_PATTERN = r"\b(id|uuid|mrn|barcode|name|surname|initials|date|dob|birth|postcode|zip)\b"
_DATE_PATTERN = (
    r"\d[-/.](?:\d\d?|[A-Za-z]{3})[-/.]\d|\d [A-Za-z]{3,9} \d{4}|[A-Za-z]{3} \d\d?, \d{4}"
)
_CODED_NAME_PATTERN = r"batch|clust|subtype|\b(plate|site|cent(er|re))\b"
# Stage IIIA, G2, pT1b, 50-59, >=65; X marks a stage or grade that was not assessed.
_ORDINAL_LEVEL_PATTERN = r"([a-z]+[ _-]?)?[<>≤≥= ]*-?\d.*|([a-z]+[ _-])?(iv|i{1,3})[a-cs]?\d?|.*x"
_RANK_BY_WORD = {
    word: rank
    for rank, words in enumerate(
        (
            "no none never absent negative normal",
            "low mild early well former",
            "medium mid intermediate moderate moderately equivocal indeterminate borderline",
            "yes present positive high severe late advanced poor poorly current",
            "very undifferentiated",
        )
    )
    for word in words.split()
}


def get_clinical_table(
    source: ClinicalLike | None, samples: pd.Index | None = None
) -> pd.DataFrame:
    """Return a cohort's clinical table or the table itself, joined to `samples` if given."""
    if isinstance(source, str | Path):
        raise InputError(
            f"Expected a cohort or a clinical table, but got the name {str(source)!r}.",
            python="Files are read with ok.read(..., clinical=).",
        )
    table = source.clinical if isinstance(source, Cohort) else pd.DataFrame(source)
    if table.columns.empty:
        raise InputError(
            "There is no clinical table.",
            python="Give one with ok.read(..., clinical=).",
            command="Give one with --clinical.",
        )
    return table if samples is None else join_clinical(table, {}, samples, [])


def get_column(table: pd.DataFrame, name: Any) -> pd.Series:
    """Return a clinical column, or raise an error that lists the closest names."""
    if name not in table.columns:
        columns = {str(column).lower(): column for column in table.columns}
        matches = [
            columns[key] for key in get_close_matches(str(name).lower(), columns, cutoff=0.5)
        ]
        suggestion = (
            f"The nearest are {format_name_list(matches)}"
            if matches
            else f"It has {format_name_list(table.columns, 10)}"
        )
        raise InputError(f"The clinical table has no column {name!r}. {suggestion}.")
    if isinstance(table[name], pd.DataFrame):
        raise InputError(f"The clinical table has more than one column named {name!r}.")
    return table[name]


def normalise_name(name: object) -> str:
    """Remove case and punctuation: `OS.time` and `os_time` both become `ostime`."""
    return re.sub(r"[^a-z0-9]", "", str(name).lower())


def split_words(name: object) -> str:
    """Separate lower-case words by spaces: `PatientID` and `patient_id` become `patient id`."""
    spaced = re.sub(r"([a-z])([A-Z])", r"\1 \2", str(name)).lower()
    return " ".join(re.findall(r"[a-z]+", spaced))


def drop_missing(values: pd.Series) -> pd.Series:
    """Drop every spelling of a missing value, and convert to numbers if all the rest are."""
    values = values.dropna()
    if values.dtype.kind in "iuf":
        values = values[np.isfinite(values)]
        return values.astype(int) if (values % 1 == 0).all() else values
    if values.dtype.kind in "bMm":
        return values
    text = values.astype(str).str.strip()
    # "NaT" is pandas' missing date, whereas "NAT" is normal adjacent tissue.
    is_present = ~text.str.lower().str.fullmatch(_MISSING_PATTERN) & (text != "NaT")
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values[is_present].cat.remove_unused_categories()
    numbers = pd.to_numeric(text[is_present], errors="coerce")
    return drop_missing(numbers) if numbers.notna().all() else text[is_present]


def get_sorted_levels(values: pd.Series) -> list[Any]:
    """Return the distinct values in their natural order: C2 before C10, low before high.

    An ordered categorical keeps its own order, as does any whose order is not alphabetical.
    """
    if isinstance(values.dtype, pd.CategoricalDtype):
        levels = values.cat.remove_unused_categories().cat.categories.tolist()
        if values.cat.ordered or levels != sorted(levels, key=str):
            return levels
    else:
        levels = values.dropna().drop_duplicates().tolist()
    if all(_get_word_rank(level) is not None for level in levels):
        return sorted(levels, key=lambda level: (_get_word_rank(level), str(level)))
    return sorted(levels, key=None if values.dtype.kind in "biuf" else _build_natural_key)


def _get_word_rank(level: object) -> int | None:
    words = split_words(level)
    return -1 if words.startswith("very low") else _RANK_BY_WORD.get(words.partition(" ")[0])


def _build_natural_key(level: object) -> tuple[list[Any], str]:
    parts = re.split(r"((?:^-)?\d+(?:\.\d+)?)", str(level).lower().lstrip("<>≤≥= "))
    return [float(part) if index % 2 else part for index, part in enumerate(parts)], str(level)


def is_numeric(values: pd.Series) -> bool:
    """Test for a quantitative column. Five integers or fewer, or batch numbers, are categories."""
    if values.dtype.kind not in "iuf":
        return False
    if (values % 1 != 0).any():
        return values.nunique() > 2
    return not re.search(_CODED_NAME_PATTERN, split_words(values.name)) and values.nunique() > 5


def is_ordinal(values: pd.Series) -> bool:
    """Test whether the levels of a categorical column have an order, as stages and grades do."""
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered:
        return True
    if re.search(_CODED_NAME_PATTERN, split_words(values.name)):
        return False
    levels = values.unique().tolist()
    return (
        values.dtype.kind in "biuf"
        or all(_get_word_rank(level) is not None for level in levels)
        or all(re.fullmatch(_ORDINAL_LEVEL_PATTERN, str(level).lower()) for level in levels)
    )


def is_identifying(values: pd.Series) -> bool:
    """Test whether a column holds IDs, dates or free text, which could identify a patient."""
    if values.dtype.kind in "Mm" or re.search(_PERSONAL_PATTERN, split_words(values.name)):
        return True
    if is_numeric(values):
        return False
    levels = pd.Series(values.unique()).astype(str)
    has_dates = levels.str.contains(_DATE_PATTERN).any()
    has_ids = values.dtype.kind not in "biuf" and levels.isin(values.index.astype(str)).any()
    return bool(has_dates or has_ids or len(levels) > min(MAX_LEVELS, max(len(values) / 2, 2)))


def build_design_matrix(
    clinical: pd.DataFrame, covariates: Sequence[Any], event: pd.Series | None = None
) -> pd.DataFrame:
    """Encode `covariates` for the samples that have all of them.

    A categorical covariate gets an indicator for each level but the reference, which is the
    lowest level if it is ordinal and otherwise the most frequent. Given `event`, a level with no
    event is not the reference, because every hazard ratio against it would be infinite.
    """
    columns = [drop_missing(get_column(clinical, name)) for name in dict.fromkeys(covariates)]
    samples = clinical.index
    for values in columns:
        samples = samples[samples.isin(values.index)]
    terms = [pd.DataFrame(index=samples)]
    for column in columns:
        name, values = column.name, column.loc[samples]
        if values.nunique() < 2:
            raise InputError(f"The covariate {name!r} does not vary among these samples.")
        if is_numeric(column):
            terms.append(values.to_frame())
            continue
        if values.nunique() > max(MAX_LEVELS, len(values) // 10):
            raise InputError(
                f"The covariate {name!r} is not numeric and has too many levels to be "
                f"categorical: {values.nunique():,}."
            )
        levels, sizes = get_sorted_levels(values), values.value_counts()
        eligible = (
            levels if event is None else [v for v in levels if event[samples][values == v].any()]
        )
        eligible = eligible or levels
        reference = eligible[0] if is_ordinal(values) else max(eligible, key=sizes.to_dict().get)
        indicators = {f"{name}: {v} vs {reference}": values == v for v in levels if v != reference}
        terms.append(pd.DataFrame(indicators))
    return pd.concat(terms, axis=1).astype(float)


def find_collinear_terms(terms: pd.DataFrame) -> list[Any]:
    """Return the terms that are linear combinations of a constant and the preceding terms."""
    centred = (terms - terms.mean()).to_numpy(float)
    basis = np.empty((len(terms), 0))
    collinear = []
    for name, term in zip(terms.columns, centred.T, strict=True):
        residual = term - basis @ (basis.T @ term)
        if np.linalg.norm(residual) <= 1e-8 * np.linalg.norm(term):
            collinear.append(name)
        else:
            basis = np.column_stack([basis, residual / np.linalg.norm(residual)])
    return collinear
