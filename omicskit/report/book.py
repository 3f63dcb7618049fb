"""Build the book from a checkout: `python -m omicskit.report.book`."""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import nbformat
from joblib import Parallel, cpu_count, delayed

from omicskit.report.execute import execute_notebook, get_preset_parameters, read_notebook
from omicskit.report.exercises import collapse_solutions
from omicskit.report.lab import START_PAGE
from omicskit.report.materials import ROOT, list_materials
from omicskit.report.page import build_vega_bundle, convert_for_web

BOOK_DIRECTORY = ROOT / "jupyter-book"


def list_notebook_pages() -> dict[Path, Path]:
    """Map the path of each notebook in the book to its source file."""
    pages = {path.relative_to(BOOK_DIRECTORY): path for path in BOOK_DIRECTORY.glob("*.ipynb")}
    # The book has its own starting page, quickstart.ipynb.
    return pages | {
        path: ROOT / path for path in list_materials("*.ipynb") if path != Path(START_PAGE)
    }


def build_book(output_directory: Path, patterns: Sequence[str] = ("*",)) -> Path:
    """Build the book with warnings as errors, and return the path of its front page.

    Only the notebooks and the methods' examples whose page matches one of `patterns` are run.
    """
    source = output_directory / "source"
    if (source / "_toc.yml").exists():  # identifies an earlier build
        shutil.rmtree(source)
    ignored = shutil.ignore_patterns("*.py", "__pycache__")
    shutil.copytree(BOOK_DIRECTORY, source, ignore=ignored, dirs_exist_ok=True)
    (source / "_static" / "vega-bundle.js").write_text(build_vega_bundle(), encoding="utf-8")
    Parallel(n_jobs=min(cpu_count(), 4))(
        delayed(_write_notebook_page)(
            path,
            source / page,
            output_directory / "work" / page.stem if any(map(page.match, patterns)) else None,
        )
        for page, path in list_notebook_pages().items()
    )
    generator = BOOK_DIRECTORY / "generate_pages.py"
    subprocess.run([sys.executable, generator, source, *patterns], check=True)
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build"]
    subprocess.run([*command, "--warningiserror", "--keep-going", "-q", str(source)], check=True)
    return source / "_build" / "html" / "index.html"


def _write_notebook_page(path: Path, target: Path, working_directory: Path | None) -> None:
    """Write a notebook for the web, after executing it unless `working_directory` is None."""
    notebook = collapse_solutions(read_notebook(path))
    if working_directory is not None:
        print(f"Running {path.name}", flush=True)
        shutil.rmtree(working_directory, ignore_errors=True)
        working_directory.mkdir(parents=True)
        parameters = get_preset_parameters(notebook, "book")
        notebook = execute_notebook(notebook, parameters, working_directory=working_directory)
    target.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(convert_for_web(notebook), target)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Build the book.")
    parser.add_argument("--out", type=Path, default=Path("build", "book"))
    parser.add_argument(
        "--only",
        nargs="+",
        default=["*"],
        metavar="PATTERN",
        help="run the code of these pages only, such as 'tutorials/04*' or 'methods/snf.md'",
    )
    options = parser.parse_args()
    if not (BOOK_DIRECTORY / "_toc.yml").exists():
        parser.error("the book's source is not installed; run this command in a checkout")
    print(build_book(options.out.resolve(), options.only))
