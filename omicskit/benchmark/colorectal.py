"""The inputs of Zhang's analysis of real patients, from `crc_zhang` or a cBioPortal study."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from omicskit import datasets
from omicskit.data.cohort import Cohort
from omicskit.data.prepare import normalised, prepare
from omicskit.describe.variables import get_clinical_table, get_column
from omicskit.errors import InputError

_BIOMARKER_COLUMNS = {"TMB_NONSYNONYMOUS": "TMB", "MSI_SENSOR_SCORE": "MSI score"}
_BIOMARKER_GENES = {"CD274": "PD-L1 mRNA", "TP53": "TP53 mRNA"}


def with_cms(cohort: Cohort, known: str) -> Cohort:
    """Keep the patients with the paper's three views, and copy column `known` to `subtype`."""
    cohort = cohort.subset(views=["methylation", "mrna", "protein"]).complete()
    column = get_column(get_clinical_table(cohort), known)
    classes = column.where(column.isin(["CMS1", "CMS2", "CMS3", "CMS4"]))
    if classes.nunique() < 2:
        raise InputError(
            f"The column {known!r} does not hold the classes CMS1 to CMS4.",
            "Give the recipe a table of them as `labels`, and name its column in `known`.",
        )
    cohort.clinical = cohort.clinical.assign(subtype=classes)
    return cohort


def covariates(cohort: Cohort) -> list[str]:
    """Return the clinical columns of age and stage, under omicskit's or cBioPortal's names."""
    names = ("age", "AGE", "stage", "AJCC_PATHOLOGIC_TUMOR_STAGE")
    return [name for name in names if name in cohort.clinical]


def biomarkers(cohort: Cohort) -> pd.DataFrame:
    """Return patients x biomarkers, for those of the paper's four that were measured."""
    scores = cohort.clinical.filter(_BIOMARKER_COLUMNS).rename(columns=_BIOMARKER_COLUMNS)
    expression = normalised(cohort).views["mrna"].filter(_BIOMARKER_GENES)
    return scores.join(expression.rename(columns=_BIOMARKER_GENES))


def mutation_calls(cohort: Cohort) -> pd.DataFrame:
    """Return patients x genes: the cohort's `mutations` view, or else Firehose's TCGA calls."""
    views = (cohort.source or cohort).views
    return views["mutations"] if "mutations" in views else datasets.crc_mutations()


def standardised(cohort: Cohort) -> Cohort:
    """Transform the views as the authors do: the logit of beta values, then z-scores."""
    cohort = prepare(cohort).complete()
    views = {}
    for name, view in cohort.views.items():
        if view.min(axis=None) > 0 and view.max(axis=None) < 1:
            view = np.log(view / (1 - view))
        views[name] = (view - view.mean()) / view.std()
    return cohort.with_views(views, dict.fromkeys(views, "continuous"))


def most_variable_counts(
    cohort: Cohort, view: str, n_genes: int | None, also: Sequence[str]
) -> Cohort:
    """Return the raw `view`, restricted to its `n_genes` most variable genes and to `also`."""
    counts = (cohort.source or cohort).subset(views=[view])
    if n_genes is None:
        return counts
    variable_genes = prepare(counts, n_features=n_genes).views[view].columns
    mask = counts.views[view].columns.isin([*variable_genes, *also])
    return counts.with_views({view: counts.views[view].loc[:, mask]})
