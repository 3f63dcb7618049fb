"""`omicskit lab`: copy the notebooks to a working directory, and serve it with JupyterLab."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import nbformat
from pooch import file_hash

from omicskit.report.course import CHECKS_DIRECTORY
from omicskit.report.exercises import has_exercises, is_graded, remove_solutions
from omicskit.report.materials import ROOT, list_materials

START_PAGE = "notebooks/start.ipynb"
GLOSSARY = Path("tutorials", "glossary.md")
_CHECKSUM_FILE = ".omicskit-copies.json"  # identifies the copies that the user has not edited
# By default JupyterLab requests news, updates and a list of extensions from the internet.
_OFFLINE_OPTIONS = (
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
)


def copy_materials(directory: Path, *, solutions: bool = False) -> list[Path]:
    """Copy or update the notebooks in `directory`. Return the edited files, which are kept."""
    checksum_path = directory / _CHECKSUM_FILE
    checksums = json.loads(checksum_path.read_bytes()) if checksum_path.exists() else {}
    edited_paths = []
    for path, content in _iterate_student_files(solutions):
        target, name = directory / path, path.as_posix()
        if (
            target.exists()
            and target.read_bytes() != content
            and file_hash(target) != checksums.get(name)
        ):
            edited_paths.append(path)
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)
        checksums[name] = file_hash(target)
    checksum_path.write_text(json.dumps(checksums, indent=1), encoding="utf-8")
    return edited_paths


def start_jupyterlab(directory: Path, *, open_browser: bool = True, port: int | None = None) -> int:
    """Serve `directory` on localhost until interrupted, and return the exit status."""
    command = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={directory.resolve()}"]
    command += [f"--LabApp.default_url=/lab/tree/{START_PAGE}", *_OFFLINE_OPTIONS]
    command += [] if open_browser else ["--no-browser"]
    command += [] if port is None else [f"--port={port}"]
    # A container often has only the root user, as which Jupyter refuses to start by default.
    command += ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    server = subprocess.Popen(command)
    while True:
        try:
            return server.wait()
        except KeyboardInterrupt:  # Jupyter also receives the signal, and asks for confirmation
            continue


def _iterate_student_files(solutions: bool) -> Iterator[tuple[Path, bytes]]:
    """Yield each file's relative path and content. The assignment's solution is never included."""
    for path in list_materials():
        if (ROOT / path).is_relative_to(CHECKS_DIRECTORY):
            continue
        content = (ROOT / path).read_bytes()
        notebook = nbformat.reads(content, as_version=4) if path.suffix == ".ipynb" else None
        if notebook is None or not has_exercises(notebook):
            yield path, content
            continue
        yield path, nbformat.writes(remove_solutions(notebook)).encode("utf-8")
        if solutions and not is_graded(notebook):
            yield Path("solutions", path.name), content
    if solutions:
        yield Path("solutions", GLOSSARY.name), (ROOT / GLOSSARY).read_bytes()
