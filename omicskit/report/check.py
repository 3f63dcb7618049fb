"""`omicskit check`: test each part of the installation, which also compiles the numba kernels."""

import platform
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import omicskit as ok
from omicskit import registry


def check_install() -> bool:
    """Print a line for each check, then a summary line. Return whether all of them passed."""
    checks: dict[str, Callable[[], None]] = {
        name: partial(_check_method, name) for name in registry.MODULE_BY_METHOD
    }
    checks |= {"evidence": _check_evidence, "report": _check_report, "JupyterLab": _check_jupyter}
    failed_names = []
    for name, run_check in checks.items():
        print(f"{name:<16}", end="", flush=True)
        try:
            run_check()
        except Exception as error:  # the remaining checks still run
            failed_names.append(name)
            print(f"FAILED  {type(error).__name__}: {' '.join(str(error).split())[-300:]}")
        else:
            print("ok")
    verdict = f"all {len(checks)} checks passed"
    if failed_names:
        verdict = f"FAILED ({', '.join(failed_names)})"
    system = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    print(f"omicskit {ok.__version__}, {system}, numba {version('numba')}: {verdict}")
    return not failed_names


def _check_method(name: str) -> None:
    method = registry.method(name)
    for kind in method.kinds:
        cohort = ok.simulate.clusters(n_samples=60, kinds=kind, pathways=4)
        required: dict[str, Any] = {}
        if name == "PARADIGM":
            required = {"pathways": cohort.network, "roles": {next(iter(cohort.views)): "mrna"}}
        method([2, 3], **required).fit(cohort).predict(cohort)


def _check_evidence() -> None:
    cohort = ok.simulate.clusters(n_samples=60)
    ok.validate.has_clusters(cohort)
    ok.validate.choose_k(ok.NEMO([2, 3]), cohort)


def _check_report() -> None:
    from omicskit.report.run import run_report

    with tempfile.TemporaryDirectory() as directory:
        run_report({}, Path(directory))


def _check_jupyter() -> None:
    """Import JupyterLab, run the start page in a kernel, and open an explorer."""
    import jupyterlab.labapp  # noqa: F401

    from omicskit.report.execute import execute_notebook, read_notebook
    from omicskit.report.lab import START_PAGE

    execute_notebook(read_notebook(START_PAGE), {})
    if error := ok.widgets.explore(ok.datasets.load("demo")).error:
        raise error
