"""Run the benchmarks at full size, and write the tables that the notebooks read."""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from omicskit.benchmark import real_cohorts
from omicskit.benchmark.grid import run
from omicskit.benchmark.published import GRIDS, STORED_COLUMNS, sort_by_method, write_stored_table
from omicskit.errors import InputError

TABLE_NAMES = [*GRIDS, real_cohorts.TABLE_NAME]


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command. Each method has its own checkpoint; delete it to run that method again."""
    parser = argparse.ArgumentParser("python -m omicskit.benchmark", description=__doc__)
    parser.add_argument("directory", type=Path, help="for the tables and the checkpoints")
    parser.add_argument("--grids", nargs="+", choices=TABLE_NAMES, default=TABLE_NAMES)
    parser.add_argument("--methods", nargs="+", help="run only these, and keep the other rows")
    parser.add_argument("--replicates", type=int, help="for the simulations")
    parser.add_argument("--jobs", type=int, help="the number of local processes")
    parser.add_argument("--scheduler", help="the address of a Dask scheduler")
    options = parser.parse_args(arguments)
    available = {method for name in options.grids for method in _get_methods(name)}
    if unknown := set(options.methods or ()) - available:
        parser.error(
            f"there is no method {min(unknown)!r}; choose from {', '.join(sorted(available))}"
        )
    try:
        for name in options.grids:
            _update_table(name, options)
    except InputError as error:
        parser.exit(1, f"{error}\n")


def _get_methods(name: str) -> dict[str, Any]:
    return GRIDS[name].methods() if name in GRIDS else real_cohorts.build_methods()


def _create_runner(name: str, replicates: int | None) -> Callable[..., pd.DataFrame]:
    """Return a function from methods, and the options of `run`, to the rows to store."""
    if name not in GRIDS:
        return partial(real_cohorts.run_cohorts, real_cohorts.load_cohorts(real_cohorts.COHORTS))
    grid = GRIDS[name]
    count = grid.replicates if replicates is None else replicates
    return lambda methods, **options: run(grid.scenarios(), methods, count, **options)[
        STORED_COLUMNS
    ]


def _update_table(name: str, options: argparse.Namespace) -> None:
    methods, start = _get_methods(name), time.perf_counter()
    selected = [label for label in methods if not options.methods or label in options.methods]
    if not selected:
        return
    run_methods = _create_runner(name, options.replicates)
    table = pd.concat(
        run_methods(
            {label: methods[label]},
            out=options.directory / "journals" / name / f"{label}.csv",
            n_jobs=options.jobs,
            scheduler=options.scheduler,
        )
        for label in selected
    )
    failure_count, seconds = table["error"].count(), time.perf_counter() - start
    print(f"{name}: {len(table):,} fits, {failure_count:,} failed, {seconds:,.0f} s")
    path = options.directory / f"{name}.csv.gz"
    if options.methods and path.exists():
        stored = pd.read_csv(path, dtype=table.dtypes.to_dict())
        table = pd.concat([stored[~stored["method"].isin(selected)], table])
    write_stored_table(sort_by_method(table, list(methods)), path)


if __name__ == "__main__":
    main()
