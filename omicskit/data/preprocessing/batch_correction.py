"""Remove the effects of batches and covariates by linear regression."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from omicskit.data.io.number_parsing import format_cell
from omicskit.data.notes import Action, Note
from omicskit.data.validation import iterate_blocks
from omicskit.errors import InputError, check_choice, format_count, format_name_list


class Term(NamedTuple):
    """A column of the design matrix: a numeric clinical column, or one level of any other."""

    column: str
    level: str | None
    mean: float


def find_terms(clinical: pd.DataFrame, batch: str | None, covariates: Sequence[str]) -> list[Term]:
    """List the columns of the design matrix. A batch is categorical even if it is numeric."""
    terms = []
    for column in dict.fromkeys([*([] if batch is None else [batch]), *covariates]):
        check_choice("The column to remove", column, list(clinical.columns))
        observed = clinical[column].dropna()
        if column != batch and pd.api.types.is_numeric_dtype(observed):
            terms += [Term(column, None, float(observed.mean()))] if len(observed) else []
            continue
        fractions = observed.map(format_cell).value_counts(normalize=True).sort_index()
        if 2 * len(fractions) > len(observed):
            raise InputError(
                f"{column!r} has {format_count(len(fractions), 'level')} among "
                f"{format_count(len(observed), 'sample')} ({format_name_list(fractions.index, 3)}),"
                " so removing it would remove nearly all variation."
            )
        terms += [Term(column, level, float(fraction)) for level, fraction in fractions.items()]
    return terms


def build_design_matrix(
    name: str, terms: list[Term], clinical: pd.DataFrame, notes: list[Note]
) -> np.ndarray:
    """Build the centred samples x terms matrix. A missing value or a new level gives 0."""
    design = np.zeros((len(clinical), len(terms)))
    for column in dict.fromkeys(term.column for term in terms):
        if column not in clinical:
            raise InputError(
                f"{column!r} was removed when the cohort was prepared, but the new samples "
                "do not have it.",
                python="Give them as ok.Cohort(views, clinical=...), with that column.",
                command="Give a --clinical table with that column.",
            )
        column_terms = {index: term for index, term in enumerate(terms) if term.column == column}
        levels = clinical[column].astype(object).map(format_cell, na_action="ignore")
        is_fitted_level = levels.isin([term.level for term in column_terms.values()])
        for index, term in column_terms.items():
            if term.level is None:
                values = pd.to_numeric(clinical[column], errors="coerce").astype(float)
            else:
                values = (levels == term.level).astype(float).where(is_fitted_level)
            design[:, index] = (values - term.mean).fillna(0)
        if len(unadjusted := clinical.index[values.isna()]):
            samples = format_count(len(unadjusted), "sample")
            summary = f"could not remove {column} from {samples} in which it is missing or new"
            notes.append(Note(summary, name, unadjusted, action=Action.WARN))
    return design


def fit_effects(values: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Fit terms x features coefficients by least squares on each feature's observed values."""
    design = np.column_stack([np.ones(len(design)), design])
    term_count, is_missing = design.shape[1], np.isnan(values)
    effects = np.linalg.pinv(design, rcond=1e-10) @ values
    incomplete = np.flatnonzero(is_missing.any(axis=0))
    outer_products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    for block in iterate_blocks(len(incomplete), term_count**2):
        features = incomplete[block]
        gram = (~is_missing[:, features].T @ outer_products).reshape(-1, term_count, term_count)
        # The levels of a column sum to 0 and a level may be unobserved, so a ridge is needed.
        gram += np.diag(1e-9 * (design**2).mean(axis=0) + 1e-12)
        moments = np.nan_to_num(values[:, features]).T @ design
        effects[:, features] = np.linalg.solve(gram, moments[:, :, None])[:, :, 0].T
    return effects[1:]
