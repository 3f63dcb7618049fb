"""Run every method on every replicate of every scenario, locally or on a Dask cluster."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import isclose
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator

from omicskit import registry
from omicskit.benchmark.checkpoint import Row
from omicskit.benchmark.trial import (
    TRIAL_SCHEMA,
    Scenario,
    Trial,
    compute_checksum,
    create_model,
    format_estimator,
)
from omicskit.data.cohort import Cohort
from omicskit.errors import InputError, check_range
from omicskit.progress import track_progress

type MethodLike = str | BaseEstimator | Callable[..., Any]
type MethodsLike = Mapping[str, MethodLike] | Sequence[MethodLike] | MethodLike
type ScenarioLike = Scenario | Cohort | Callable[..., Cohort]


def run(
    scenarios: Mapping[str, ScenarioLike],
    methods: MethodsLike,
    replicates: int = 10,
    *,
    out: str | Path | None = None,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    random_state: int = 0,
) -> pd.DataFrame:
    """Fit every method to every replicate of every scenario, and score each fit.

    Parameters
    ----------
    scenarios : mapping of str to Scenario, Cohort or callable
        Each scenario, or only its source of cohorts, by name.
    methods : sequence or mapping
        Each is a name in `METHODS`, an estimator, or a function from the cohort to an estimator.
        scikit-learn's clusterers receive the concatenated views; all others receive a Cohort.
    replicates : int, default=10
        The number of cohorts to draw from each scenario.
    out : str or Path, optional
        A CSV file to which each completed row is appended. Its rows are not run again.
    n_jobs : int, optional
        The number of local processes, or -1 for one per core. None uses joblib's configuration.
    scheduler : str, optional
        The address of a Dask scheduler to use instead of local processes.
    random_state : int, default=0
        The seed from which the seeds of the cohorts and of the methods are derived.

    Returns
    -------
    DataFrame
        A row for each scenario, method and replicate, with its scores, CPU seconds and any error.

    Examples
    --------
    >>> import omicskit as ok
    >>> table = ok.benchmark.run({"default": ok.simulate.clusters}, ["nemo", "snf"], replicates=2)
    >>> table["ari"].tolist()
    [1.0, 1.0, 1.0, 1.0]
    """
    check_range("replicates", replicates, 1)
    check_range("random_state", random_state, 0)
    scenario_by_name, method_by_name = _normalise_scenarios(scenarios), normalise_methods(methods)
    # Ordered by replicate, so that an interrupted run covers the grid evenly.
    trials = [
        Trial(scenario_name, method_name, replicate, scenario, method, random_state)
        for replicate in range(replicates)
        for scenario_name, scenario in scenario_by_name.items()
        for method_name, method in method_by_name.items()
    ]
    path = None if out is None else Path(out).expanduser()
    rows = TRIAL_SCHEMA.read_checkpoint(path) if path else {}
    _check_first_replicate([trial for trial in trials if trial.replicate == 0], rows, path)

    pending = [trial for trial in trials if trial.key not in rows]
    for row in run_trials(pending, n_jobs, scheduler):
        rows[TRIAL_SCHEMA.get_key(row)] = row
        if path:
            TRIAL_SCHEMA.append_row(path, row)

    keys = pd.MultiIndex.from_product(
        [list(scenario_by_name), list(method_by_name), range(replicates)]
    )
    table = TRIAL_SCHEMA.build_table([rows[key] for key in keys])
    return add_scenario_columns(table, scenario_by_name)


def add_scenario_columns(table: pd.DataFrame, scenarios: Mapping[str, Scenario]) -> pd.DataFrame:
    """Join each scenario's `columns` to its rows."""
    columns = [dict(scenario.columns) for scenario in scenarios.values()]
    return table.join(pd.DataFrame(columns, list(scenarios)), on="scenario")


def summarise(
    table: pd.DataFrame, score: str = "ari", by: Sequence[str] = ("scenario", "method")
) -> pd.DataFrame:
    """Aggregate the replicates of a benchmark.

    A failed fit is excluded from the mean, and counts as a wrong number of clusters.

    Parameters
    ----------
    table : DataFrame
        From `run` or `results`.
    score : str, default="ari"
        The column to average.
    by : sequence of str, default=("scenario", "method")
        The columns to group by.

    Returns
    -------
    DataFrame
        A row for each group: `mean`, `standard_error`, `found_k` (the fraction of fits with the
        true k), `median_seconds`, `runs` and `failures`.

    Examples
    --------
    >>> import omicskit as ok
    >>> table = ok.benchmark.run({"default": ok.simulate.clusters}, ["nemo"], replicates=2)
    >>> ok.benchmark.summarise(table)[["method", "mean", "runs"]]
      method  mean  runs
    0   NEMO   1.0     2
    """
    table = table.assign(found_k=table["k"] == table["true_k"])
    summary = table.groupby(list(by), sort=False, dropna=False).agg(
        mean=(score, "mean"),
        standard_error=(score, "sem"),
        found_k=("found_k", "mean"),
        median_seconds=("seconds", "median"),
        runs=("replicate", "size"),
        failures=("error", "count"),
    )
    return summary.reset_index()


def _normalise_scenarios(scenarios: Mapping[str, ScenarioLike]) -> dict[str, Scenario]:
    if not isinstance(scenarios, Mapping) or not scenarios:
        raise InputError(
            "scenarios must be a dict with at least one entry.",
            "For example: {'weak': functools.partial(ok.simulate.clusters, shift=0.5)}.",
        )
    scenario_by_name = {}
    for name, value in scenarios.items():
        scenario = value if isinstance(value, Scenario) else Scenario(value)
        if not (isinstance(scenario.source, Cohort) or callable(scenario.source)):
            raise InputError(f"Scenario {name!r} must be a Cohort, or a function that draws one.")
        if reserved := set(scenario.columns) & set(TRIAL_SCHEMA.dtypes):
            raise InputError(f"Scenario {name!r} uses the reserved column {min(reserved)!r}.")
        scenario_by_name[check_name(name)] = scenario
    return scenario_by_name


def normalise_methods(methods: Any) -> dict[str, Any]:
    """Convert the `methods` of `run` to a dict of estimators, classes and functions by name."""
    if isinstance(methods, str) or hasattr(methods, "fit"):
        methods = [methods]
    method_by_name: dict[str, Any] = {}
    pairs = methods.items() if isinstance(methods, Mapping) else ((None, item) for item in methods)
    for name, method in pairs:
        if isinstance(method, str):
            method = registry.method(method)
        if not (hasattr(method, "fit") or callable(method)):
            raise InputError(f"{method!r} is not a method's name, an estimator or a function.")
        if name is None:
            name = getattr(method, "__name__", type(method).__name__)
        if str(name) in method_by_name:
            raise InputError(f"Two methods are called {name}.", "Give a dict that names each.")
        method_by_name[check_name(name)] = method
    if not method_by_name:
        raise InputError("There are no methods to run.")
    return method_by_name


def check_name(name: object) -> str:
    """Return `name` as a string. Refuse one that a CSV file would not keep as one line of text."""
    text = str(name)
    if text in ("", "nan") or text[0] in "=+-@" or not text.isprintable():
        raise InputError(f"{text!r} cannot be a name: use one line that starts with none of =+-@.")
    return text


def _check_first_replicate(
    trials: list[Trial], rows: Mapping[tuple[Any, ...], Row], path: Path | None
) -> None:
    """Check that each scenario can be drawn, and that saved rows match its data and estimator."""
    first_rows = {key[:2]: row for key, row in sorted(rows.items(), reverse=True)}
    cohort_by_seed = {}
    for trial in trials:
        row = first_rows.get(trial.key[:2])
        if row:
            trial = replace(trial, replicate=row["replicate"])
        if trial.seed not in cohort_by_seed:
            cohort_by_seed = {trial.seed: trial.draw_cohort()}
        if row:
            check_saved_row(row, trial, cohort_by_seed[trial.seed], path)


def check_saved_row(row: Row, trial: Trial, cohort: Cohort, path: Path | None) -> None:
    """Refuse a checkpoint whose `row` was computed from other data or other parameters."""
    mismatch = ""
    is_same_data = isclose(row["checksum"], compute_checksum(cohort), rel_tol=1e-7)
    if row["seed"] != trial.seed or not is_same_data:
        mismatch = f"other data for scenario {trial.scenario_name!r}"
    elif pd.notna(row["estimator"]):
        current = format_estimator(create_model(trial.method, cohort, trial.scenario.n_clusters))
        if row["estimator"] != current:
            mismatch = f"{trial.method_name!r} as {row['estimator']}, which is now {current}"
    if mismatch:
        raise InputError(
            f"{path} was made with {mismatch}.", "Use a new name for it, or another out= file."
        )


def run_trials(trials: Sequence[Trial], n_jobs: int | None, scheduler: str | None) -> Iterator[Row]:
    """Yield the row of each trial, in order of completion."""
    if scheduler:
        rows = _run_with_dask(trials, scheduler)
    else:
        parallel = Parallel(n_jobs=n_jobs, return_as="generator_unordered")
        rows = parallel(delayed(_run_trial)(trial) for trial in trials)
    yield from track_progress(rows, "Benchmark", len(trials))


def _run_trial(trial: Trial) -> Row:
    return trial.run()


def _run_with_dask(trials: Sequence[Trial], scheduler: str) -> Iterator[Row]:
    """Submit the trials. Dask retries those of a lost worker; repeated losses record an error."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError as error:
        raise InputError(
            "A scheduler needs Dask.", 'In the omicskit checkout, run: pip install ".[dask]".'
        ) from error
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler!r}: {error}") from error
    with client:
        futures = dict(zip(client.map(_run_trial, trials, pure=False), trials, strict=True))
        for future in as_completed(futures, loop=client.loop):
            trial = futures.pop(future)
            try:
                yield future.result()
            except KilledWorker:
                yield trial.run(RuntimeError("every worker that ran this trial was terminated"))
