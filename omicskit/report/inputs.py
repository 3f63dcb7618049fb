"""Convert a notebook's parameters to a cohort and a model, and validate them before the fit."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import omicskit as ok
from omicskit import registry
from omicskit.base import Method
from omicskit.data.cohort import Cohort
from omicskit.data.io.gene_sets import GeneSets, match_gene_sets, read_gmt
from omicskit.describe.result import as_name_list
from omicskit.describe.variables import get_clinical_table, get_column
from omicskit.errors import InputError, check_range, format_count, format_name_list

# By default, the number of refits times the number of samples is at most this.
_MAX_REFITTED_SAMPLES = 10_000
_MIN_REFITS, _MAX_REFITS = 3, 20


def read_cohort(dataset: str | None, views: Mapping[str, str] | None, **options: Any) -> Cohort:
    """Read the files in `views`, or else the named or saved cohort `dataset`, or else the demo.

    `options` are passed to `ok.read`, except those that are empty.
    """
    options = {name: value for name, value in options.items() if value}
    if views:
        return ok.read(views, **options)
    if dataset and dataset.lower() not in ok.datasets.NAMES:
        if not Path(dataset).expanduser().exists():
            raise InputError(f"{dataset} is not a file, nor one of {', '.join(ok.datasets.NAMES)}.")
        return ok.read(dataset, **options)
    if options:
        raise InputError(
            f"A named data set takes no {format_name_list(options)}.",
            python="Give your own files in `views`.",
            command="Give your own files as VIEW=FILE.",
        )
    return ok.datasets.load(dataset or "demo")


def get_dataset_name(dataset: str | None, views: Mapping[str, str] | None) -> str | None:
    """Return the name of the data set that `read_cohort` loads, or None for the user's files."""
    name = (dataset or "demo").lower()
    return name if not views and name in ok.datasets.NAMES else None


def format_header(title: str | None, dataset_name: str | None, cohort: Cohort) -> dict[str, str]:
    """Return the `title` and `citation` of a report. File names are private, so none is used."""
    if dataset_name:
        citation = ok.datasets.get_citation(dataset_name)
        return {"title": title or f"The {dataset_name} cohort", "citation": citation}
    samples = format_count(len(cohort.samples), "sample")
    return {"title": title or f"Cohort of {samples} ({format_name_list(cohort.views)})"}


def survival_columns(
    cohort: Cohort,
    time: str | Sequence[str] | None,
    event: str | None,
    start: str | None,
    event_values: Sequence[Any] | None,
    covariates: str | Sequence[str] | None,
) -> dict[str, Any] | None:
    """Return arguments for `describe.survival`, or None if the cohort has no survival."""
    for name in as_name_list(covariates):
        get_column(get_clinical_table(cohort), name)
    time = time[0] if isinstance(time, list) and len(time) == 1 else time
    columns = {"time": time, "event": event, "start": start, "event_values": event_values}
    if not any([*columns.values(), covariates]):
        # Inconsistent columns are passed on, so that the report can state the cause.
        is_inconsistent = _has_inconsistent_survival(cohort)
        return columns if is_inconsistent else ok.describe.find_survival(cohort.clinical)
    ok.describe.follow_up(get_clinical_table(cohort), **columns)
    return columns | {"covariates": as_name_list(covariates)}


def _has_inconsistent_survival(cohort: Cohort) -> bool:
    try:
        ok.describe.follow_up(cohort)
    except InputError as error:
        return isinstance(error, ok.describe.SurvivalColumnsError)
    return False


def read_gene_sets(source: str | None, cohort: Cohort) -> dict[str, list[str]] | None:
    """Read a GMT file or a named collection, and check that it matches the cohort's features."""
    if source is None:
        return None
    is_file = Path(source).suffix or Path(source).is_file()
    gene_sets = read_gmt(source) if is_file else ok.datasets.gene_sets(source)
    match_gene_sets(gene_sets, [name for view in cohort.views.values() for name in view.columns])
    return gene_sets


def make_model(
    method: str,
    pathways: str | None,
    gene_sets: GeneSets | None,
    *,
    keep_sex_linked: bool = False,
    **parameters: Any,
) -> Method:
    """Create the named method. `gene_sets` divide a single network file into pathways."""
    if method.lower() == "auto":  # the other methods always use every feature
        parameters["keep_sex_linked"] = keep_sex_linked
    if (method.lower() == "paradigm") != bool(pathways):
        raise InputError(
            "PARADIGM needs pathways, and no other method takes them.",
            python='Set both method="paradigm" and pathways, or neither.',
            command="Give both --method paradigm and --pathways, or neither.",
        )
    if pathways:
        from omicskit.data.io.pathways import as_pathways

        is_network = Path(pathways).expanduser().is_file()
        parameters["pathways"] = as_pathways(pathways, gene_sets if is_network else None)
    return registry.method(method)(**parameters)


def prepare_for(model: Method, cohort: Cohort, batch: str | None) -> Cohort:
    """Prepare `cohort`, keeping only the samples that `model` can cluster."""
    if isinstance(model, ok.PARADIGM):
        from omicskit.concatenated._paradigm.evidence import assign_roles

        roles = assign_roles(list(cohort.views), model.roles)
        cohort = cohort.keep(cohort.subset(views=roles).samples, "with no view that PARADIGM uses")
        # The pathways select the genes, so none is dropped for low variance.
        n_features = None if cohort.preparation else dict.fromkeys(roles, math.inf)
        return ok.prepare(cohort, n_features=n_features, batch=batch)
    if "absent_views" in model.abilities:
        return ok.prepare(cohort, batch=batch)
    # Preparation may drop a sample from one view, for example if it has no reads.
    return ok.prepare(cohort.complete(), batch=batch).complete()


def count_refits(requested_count: int | None, model: Method, cohort: Cohort) -> int:
    """Return the number of subsamples to refit: by default none for a sampler or a large cohort."""
    if requested_count is not None:
        check_range("The number of subsamples", requested_count, 0, 10_000)
        return requested_count
    count = min(_MAX_REFITS, _MAX_REFITTED_SAMPLES // len(cohort.samples))
    return 0 if "uncertainty" in model.abilities or count < _MIN_REFITS else count
