"""Turn views as they were measured into views that can be clustered."""

from collections.abc import Hashable, Iterable, Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from omicskit.data.cohort import Cohort, CohortLike, Preparation, as_cohort
from omicskit.data.io.feature_names import build_probe_gene_pairs
from omicskit.data.kinds import DISCRETE_KINDS
from omicskit.data.notes import Action, Note
from omicskit.data.preprocessing.batch_correction import find_terms
from omicskit.data.preprocessing.missing_values import Missingness
from omicskit.data.preprocessing.normalisation import (
    SCALES,
    SEQUENCING_SCALES,
    Scale,
    select_scale,
)
from omicskit.data.preprocessing.normaliser import Normaliser
from omicskit.data.preprocessing.pipeline import Options, ViewPreparation, map_features
from omicskit.errors import InputError, check_choice, check_range, format_name_list

type ProbeMap = Mapping[str, str] | pd.Series | pd.DataFrame | str | PathLike[str]
type FeatureNames = Iterable[Hashable] | Mapping[str, Iterable[Hashable]]


def prepare(
    cohort: CohortLike,
    *,
    n_features: int | Mapping[str, int] | None = None,
    max_missing: float | None = None,
    scales: Mapping[str, str] | None = None,
    drop_features: FeatureNames | None = None,
    genes: Mapping[str, ProbeMap] | None = None,
    batch: str | None = None,
    covariates: Iterable[str] | None = None,
) -> Cohort:
    """Normalise each view for its assay, select the most variable features, and impute.

    Preparing a prepared cohort changes nothing. With new options, it restarts from the source.

    Parameters
    ----------
    cohort : Cohort, or anything that a method's `fit` accepts
        Its `assays` select each view's transformation.
    n_features : int or mapping of str to int, default=2000
        The maximum number of features in every view, or in each named view.
    max_missing : float, optional
        Features that are missing in a larger fraction of samples are dropped. The default is
        0.2, or 0.9 for left-censored values, relaxed if a view would lose most of its features.
    scales : mapping of str to {"counts", "unlogged", "as is"}, optional
        Overrides the transformation that the view's assay selects.
    drop_features : iterable or mapping of str to iterable, optional
        Feature names to drop from every view, or from each named view.
    genes : mapping of str to mapping, Series, DataFrame or path, optional
        For each named view, the gene of each probe, by which the probes are aggregated. A probe
        with "A;B" counts towards both genes.
    batch : str, optional
        A clinical column whose levels' effects are removed from the continuous views.
    covariates : iterable of str, optional
        Clinical columns whose linear effects are removed from the continuous views.

    Returns
    -------
    Cohort
        Complete views of continuous, binary or categorical values. `notes` records every step,
        `source` is the input, and `preparation` holds the fitted steps.

    Examples
    --------
    >>> import omicskit as ok
    >>> prepared = ok.prepare(ok.datasets.load("demo"), n_features=100, batch="batch")
    >>> prepared.summary()["features"].tolist()
    [100, 100, 90]
    """
    cohort = as_cohort(cohort)
    source = cohort.source or cohort
    options = _validate_options(source, n_features, max_missing, scales, drop_features, genes)
    if batch is not None:
        options["batch"] = batch
    if covariates is not None:
        options["covariates"] = [covariates] if isinstance(covariates, str) else list(covariates)
    if cohort.preparation is not None:
        previous = cohort.preparation.options
        if previous | options == previous:
            return cohort
        added = cohort.clinical.drop(columns=source.clinical.columns, errors="ignore")
        cohort, options = source.subset(), previous | options
        cohort.clinical = cohort.clinical.join(added)

    notes: list[Note] = []
    fitted = {name: _fit_view(cohort, name, options, notes) for name in cohort.views}
    steps = {name: view_steps for name, view_steps in fitted.items() if view_steps is not None}
    if not steps:
        names = format_name_list(cohort.views)
        raise InputError(f"No feature of {names} varies between the samples.")
    return Preparation(options, steps).apply(cohort, notes)


def normalised(cohort: CohortLike) -> Cohort:
    """Normalise and adjust all features of a cohort's source, without selecting any.

    Parameters
    ----------
    cohort : Cohort, or anything that a method's `fit` accepts
        If it is prepared, its fitted transformations and its options are used.

    Returns
    -------
    Cohort
        The transformed views. Only left-censored values are imputed, and a composition keeps
        only the features that its log-ratios are computed from.

    Examples
    --------
    >>> import omicskit as ok
    >>> prepared = ok.prepare(ok.datasets.load("demo"), n_features=10)
    >>> normalised(prepared).views["mrna"].shape
    (200, 300)
    """
    cohort = as_cohort(cohort)
    source = cohort.source or cohort
    options = cohort.preparation.options if cohort.preparation else Options()
    views, normalisers = {}, {}
    for name in cohort.views:
        view = map_features(name, source.views[name], source.kinds[name], options, [])
        if cohort.preparation:
            normalisers[name] = cohort.preparation.views[name].normaliser
        else:
            normalisers[name] = _fit_normaliser(source, name, view, options)
        if not view.index.equals(cohort.views[name].index):
            view = view.loc[cohort.views[name].index]
        views[name] = normalisers[name].transform_all(view, source.clinical)
    result = source.with_views(views, {name: normalisers[name].result_kind for name in views})
    transformed = [name for name in result.views if normalisers[name].scale != Scale.AS_IS]
    result.assays |= dict.fromkeys(transformed, "normalised")
    return result


def compute_library_sizes(cohort: CohortLike) -> pd.DataFrame:
    """Compute each sample's total in each view of counts, linear expression or intensities.

    A view with equal totals, such as TPM, carries no information on depth and is omitted.
    """
    cohort = as_cohort(cohort)
    source = cohort.source or cohort
    library_sizes = {}
    for name in cohort.views:
        view, kind = source.views[name], source.kinds[name]
        if cohort.preparation:
            scale = cohort.preparation.views[name].normaliser.scale
        else:
            scale = select_scale(view, kind, source.assays[name])
        has_depth = scale in (*SEQUENCING_SCALES, Scale.INTENSITY)
        if has_depth or (scale == Scale.COMPOSITION and kind == "count"):
            totals = view.sum(axis=1)
            if totals.std() > 0.001 * totals.mean():
                library_sizes[name] = totals
    return pd.DataFrame(library_sizes, index=cohort.samples)


def _fit_normaliser(cohort: Cohort, name: str, view: pd.DataFrame, options: Options) -> Normaliser:
    terms = find_terms(cohort.clinical, options.get("batch"), options.get("covariates", ()))
    scale = options.get("scales", {}).get(name)
    return Normaliser.fit(view, cohort.kinds[name], cohort.assays[name], scale, terms)


def _fit_view(
    cohort: Cohort, name: str, options: Options, notes: list[Note]
) -> ViewPreparation | None:
    """Fit one view's steps. Return None, with a note, if no feature passes the filters."""
    view = map_features(name, cohort.views[name], cohort.kinds[name], options, notes)
    normaliser = _fit_normaliser(cohort, name, view, options)
    if normaliser.missingness == Missingness.BLOCKWISE:
        summary = (
            "the same features are missing in whole groups of samples, as between TMT plexes or "
            "batches, so missing values are not treated as low"
        )
        notes.append(Note(summary, name, action=Action.WARN))
    steps = ViewPreparation.fit(name, view, normaliser, cohort.clinical, options, notes)
    if steps is None:
        summary = "dropped the view, because none of its features passed the filters"
        notes.append(Note(summary, name, action=Action.DROP))
    return steps


def _validate_options(
    source: Cohort,
    n_features: int | Mapping[str, int] | None,
    max_missing: float | None,
    scales: Mapping[str, str] | None,
    drop_features: FeatureNames | None,
    genes: Mapping[str, ProbeMap] | None,
) -> Options:
    """Check the options that were given, and convert them to plain values by view."""
    options = Options()
    if n_features is not None:
        counts = _expand_option("n_features", n_features, source)
        for count in counts.values():
            check_range("n_features", count, 1, np.inf)
        options["n_features"] = {name: int(min(count, 2**31)) for name, count in counts.items()}
    if max_missing is not None:
        check_range("max_missing", max_missing, 0, 1)
        options["max_missing"] = float(max_missing)
    if scales is not None:
        options["scales"] = _expand_option("scales", scales, source)
        for name, scale in options["scales"].items():
            choices = ("as is",) if source.kinds[name] in DISCRETE_KINDS else SCALES
            check_choice(f"The scale of {name!r}", scale, choices)
    if drop_features is not None:
        options["drop_features"] = _validate_drop_features(drop_features, source)
    if genes is not None:
        options["genes"] = {
            name: build_probe_gene_pairs(name, probe_map, source.views[name].columns)
            for name, probe_map in _expand_option("genes", genes, source).items()
        }
    return options


def _validate_drop_features(drop_features: FeatureNames, source: Cohort) -> dict[str, list[Any]]:
    if not isinstance(drop_features, Mapping | str):
        drop_features = list(drop_features)
    listed = {
        name: [features] if isinstance(features, str) else pd.Series(list(features)).tolist()
        for name, features in _expand_option("drop_features", drop_features, source).items()
    }
    listed = {name: features for name, features in listed.items() if features}
    if listed and not any(source.views[name].columns.isin(listed[name]).any() for name in listed):
        examples = format_name_list(next(iter(listed.values())), 3)
        raise InputError(f"None of drop_features ({examples}) is a feature of a view.")
    return listed


def _expand_option(option: str, value: object, source: Cohort) -> dict[str, Any]:
    """Repeat a single value for every view, or check the view names of a mapping."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(source.views, value)
    for name in value:
        check_choice(f"The view named in {option}", name, source.views)
    return dict(value)
