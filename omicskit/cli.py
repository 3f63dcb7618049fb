"""The command line. Each command imports what it needs, so that `--help` is fast."""

import argparse
import atexit
import gc
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import omicskit
from omicskit import registry
from omicskit.data.assays import ASSAYS
from omicskit.errors import InputError

_RUN_EXAMPLES = """examples:
  omicskit run
  omicskit run --dataset brca --method snf -k 4 --out results
  omicskit run mrna=mrna.tsv protein=rppa.csv --clinical clinical.csv --time os_days --event dead
  omicskit run taxa=genera.tsv --assay taxa=relative_abundance
"""
_PREDICT_EXAMPLES = """example:
  omicskit predict results/classifier.json mrna=new.tsv --clinical new.csv --out predictions
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See: {self.prog} --help")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status: 2 for invalid input."""
    atexit.register(gc.freeze)  # skips a last garbage collection, which takes over half a second
    try:
        options = vars(build_parser().parse_args(arguments))
        return options.pop("command")(**options) or 0
    except InputError as error:
        message = error.for_command_line
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except MemoryError as error:
        message = f"Out of memory. {error}"
    except KeyboardInterrupt:
        return 130
    print(f"omicskit: {' '.join(message.split())}", file=sys.stderr)
    return 2


def build_parser() -> argparse.ArgumentParser:
    """Build the parser. Each command sets `command` to the function that runs it."""
    parser = _Parser(prog="omicskit", description="Find disease subtypes in multi-omics data.")
    parser.add_argument("--version", action="version", version=omicskit.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser(
        "run",
        help="find subtypes in omics tables and write a report",
        description="Find subtypes and write a report. With no input, use the simulated demo.",
        epilog=_RUN_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    run.set_defaults(command=_run_report)
    _add_input_arguments(run)
    _add_clustering_arguments(run)
    _add_survival_arguments(run)
    _add_output_arguments(run, "results")

    predict = commands.add_parser(
        "predict",
        help="classify a new cohort and test whether the subtypes replicate",
        description="Classify a new cohort, and write its labels and a replication report.",
        epilog=_PREDICT_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    predict.set_defaults(command=_run_prediction)
    predict.add_argument("classifier", metavar="CLASSIFIER", help="classifier.json of omicskit run")
    _add_input_arguments(predict)
    _add_survival_arguments(predict)
    _add_output_arguments(predict, "predictions")

    lab = commands.add_parser("lab", help="open the notebooks and the course in JupyterLab")
    lab.set_defaults(command=_run_lab)
    lab.add_argument("directory", nargs="?", type=Path, default=Path("omicskit-notebooks"))
    lab.add_argument("--solutions", action="store_true", help="also copy the course's solutions")
    lab.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")
    lab.add_argument("--no-browser", action="store_true", help="print the URL instead")
    lab.add_argument("--port", type=int, help="the local port")

    check = commands.add_parser("check", help="test the installation and compile every kernel")
    check.set_defaults(command=_check_installation)

    fetch = commands.add_parser("fetch", help="download the data sets, for OMICSKIT_DATA")
    fetch.set_defaults(command=_fetch_datasets)
    fetch.add_argument("directory", type=Path)
    return parser


def _add_input_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("input").add_argument
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add("views", nargs="*", metavar="VIEW=FILE", help="or one saved cohort or study directory")
    add("--dataset", metavar="NAME", help="a named cohort, such as demo or brca")
    add("--clinical", metavar="FILE", help="a table with a row for each patient")
    add("--sample-sheet", metavar="FILE", help="maps the views' sample IDs to patients")
    add("--samples", choices=["rows", "columns"], help="the orientation, if the IDs are ambiguous")
    add(
        "--sheet",
        metavar="[VIEW=]NAME",
        help="the sheet of every Excel file, or of one view, clinical or sample_sheet",
        **repeated,
    )
    add(
        "--layer",
        metavar="VIEW=NAME",
        help="which of a file's several matrices, such as an h5ad layer or MaxQuant's iBAQ",
        **repeated,
    )
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',', if a file is ambiguous")
    add("--feature-names", metavar="FILE", help="maps Ensembl IDs or probes to gene symbols")
    add("--kind", metavar="VIEW=KIND", help="continuous, binary, count or categorical", **repeated)
    add(
        "--assay",
        metavar="VIEW=ASSAY",
        help=f"selects a view's preprocessing: {', '.join(ASSAYS)} (default: inferred)",
        **repeated,
    )


def _add_clustering_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("clustering").add_argument
    add("--batch", metavar="COLUMN", help="a clinical column whose effect is removed")
    add("--keep-sex-linked", action="store_true", help="also cluster on sex-linked features")
    add(
        "--method",
        type=str.lower,
        choices=registry.CLASS_NAME_BY_KEY,
        default="auto",
        metavar="NAME",
        help=f"one of {', '.join(registry.CLASS_NAME_BY_KEY)} (default: auto)",
    )
    add("-k", "--n-clusters", type=int, metavar="K", help="default: selected from the data")
    add(
        "--pathways",
        metavar="FILE",
        help="for paradigm: a directory of pathways, or one network that --gene-sets divides",
    )
    add("--gene-sets", metavar="FILE", help="a GMT file, or hallmark, reactome or wikipathways")
    add("--outliers", action="store_true", help="leave isolated samples unassigned")
    add("--subsamples", type=int, dest="n_subsamples", metavar="N", help="refits for stability")


def _add_survival_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("survival").add_argument
    add(
        "--time",
        nargs="+",
        metavar="COLUMN",
        help="survival time, or the times of death and of last contact (default: standard names)",
    )
    add("--start", metavar="COLUMN", help="the date of diagnosis, if the times are dates")
    add("--event", metavar="COLUMN", help="survival status")
    add("--event-values", nargs="+", metavar="VALUE", help="the statuses that mean an event")
    add("--covariates", nargs="+", metavar="COLUMN", help="covariates of the adjusted Cox model")


def _add_output_arguments(parser: argparse.ArgumentParser, default_directory: str) -> None:
    add = parser.add_argument_group("output").add_argument
    add(
        "--out",
        type=Path,
        default=Path(default_directory),
        metavar="DIRECTORY",
        help=f"default: {default_directory}",
    )
    add("--title", metavar="TEXT", help="the study's name, for the report's heading")
    add("--show-ids", action="store_true", help="allow sample IDs and dates in report.html")
    add("--seed", type=int, dest="random_state", metavar="N", default=0, help="default: 0")


def parse_assignments(arguments: Sequence[str], form: str) -> dict[str, str]:
    """Parse NAME=VALUE arguments, splitting at the first "=" so that any path can follow."""
    values: dict[str, str] = {}
    for argument in arguments:
        name, _, value = argument.partition("=")
        if not name or not value:
            raise InputError(
                f"{argument!r} is not of the form {form}. Quote a path that has spaces."
            )
        if name in values:
            raise InputError(f"The view {name!r} is named twice.")
        values[name] = value
    return values


def _build_parameters(
    views: list[str],
    kind: list[str],
    assay: list[str],
    sheet: list[str],
    layer: list[str],
    **options: Any,
) -> dict[str, Any]:
    """Convert parsed options to a report's parameters, omitting those that were not given."""
    if views and options["dataset"]:
        raise InputError("Give either files or --dataset, not both.")
    if len(views) == 1 and ("=" not in views[0] or Path(views[0]).exists()):
        name = views.pop()
        # A local directory may have the name of a data set, such as lung.
        options["dataset"] = f"./{name}" if name.isidentifier() and Path(name).exists() else name
    is_shared_sheet = len(sheet) == 1 and "=" not in sheet[0]
    options |= {
        "views": parse_assignments(views, "VIEW=FILE"),
        "kinds": parse_assignments(kind, "VIEW=KIND"),
        "assays": parse_assignments(assay, "VIEW=ASSAY"),
        "layer": parse_assignments(layer, "VIEW=NAME"),
        "sheet": sheet[0] if is_shared_sheet else parse_assignments(sheet, "VIEW=NAME"),
    }
    return {name: value for name, value in options.items() if value not in (None, {})}


def _run_report(out: Path, **options: Any) -> None:
    from omicskit.report.run import run_report

    out = out.expanduser()  # PowerShell does not expand ~
    run_report(_build_parameters(**options), out)
    print(f"Wrote {out / 'report.html'}, which links to labels.csv and the other results.")


def _run_prediction(out: Path, **options: Any) -> None:
    parameters = _build_parameters(**options)
    if not parameters.keys() & {"views", "dataset"}:
        raise InputError("Give the cohort to classify, as VIEW=FILE, a saved cohort or --dataset.")
    from omicskit.report.run import run_prediction

    out = out.expanduser()
    run_prediction(parameters, out)
    print(f"Wrote {out / 'labels.csv'} and {out / 'report.html'}.")


def _run_lab(
    directory: Path, solutions: bool, copy_only: bool, no_browser: bool, port: int | None
) -> int:
    from omicskit.report.lab import copy_materials, start_jupyterlab

    for path in copy_materials(directory, solutions=solutions):
        print(f"Kept your edited {path}")
    return 0 if copy_only else start_jupyterlab(directory, open_browser=not no_browser, port=port)


def _check_installation() -> int:
    from omicskit.report.check import check_install

    return 0 if check_install() else 1


def _fetch_datasets(directory: Path) -> None:
    omicskit.datasets.fetch(directory)
    print(f"To use these files, set OMICSKIT_DATA to {directory.resolve()}")
