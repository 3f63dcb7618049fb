"""Install from a wheel directory, with the commands of the teaching page."""

import os
import re
import subprocess
import venv

import pytest

from omicskit.report.materials import ROOT

STUDENT_SCRIPT = """
import omicskit as ok
from omicskit.report.course import check
from omicskit.report.materials import ROOT

def patient_of(tube):
    return tube.split("_")[1].upper()

assert "site-packages" in ROOT.parts and check(patient_of)
assert (ROOT / "jupyter-book" / "speed" / "originals.csv").exists()  # the book's kernels read it
assert ok.widgets.explore(ok.datasets.load("demo")).error is None
"""


@pytest.mark.slow
def test_course_runs_after_installing_from_wheel_directory_without_index(tmp_path):
    page = (ROOT / "jupyter-book" / "manual" / "teaching.md").read_text(encoding="utf-8")
    commands = re.findall(r"^python (-m pip .*stick/wheels.*)$", page, re.MULTILINE)
    build_arguments, install_arguments = map(str.split, commands)
    assert "--no-index" in install_arguments
    venv.create(tmp_path / "env", with_pip=True)
    python = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin") / "python"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run_python(*arguments):
        subprocess.run([python, *arguments], cwd=tmp_path, env=environment, check=True)

    run_python(*(ROOT if argument == "." else argument for argument in build_arguments))
    run_python(*install_arguments, "--no-cache-dir", "--no-compile")
    run_python("-m", "omicskit", "lab", "course", "--copy-only")
    assert (tmp_path / "course" / "tutorials" / "glossary.md").exists()
    run_python("-c", STUDENT_SCRIPT)
