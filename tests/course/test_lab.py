"""`omicskit lab` and `omicskit check`."""

import re
from pathlib import Path

import nbformat
import pytest

from omicskit import cli
from omicskit.report import lab
from omicskit.report.materials import list_materials


def read_source(path):
    return "\n".join(cell.source for cell in nbformat.read(path, 4).cells)


def test_lab_updates_unedited_notebooks_and_keeps_edited_ones(tmp_path, monkeypatch):
    assert cli.main(["lab", str(tmp_path), "--copy-only"]) == 0
    assert (tmp_path / lab.START_PAGE).exists() and (tmp_path / "data_recipes").is_dir()
    report = Path("notebooks", "report.ipynb")
    (tmp_path / report).write_bytes(b"my work")
    newer_files = [(report, b"newer"), (Path(lab.START_PAGE), b"newer")]
    monkeypatch.setattr(lab, "_iterate_student_files", lambda solutions: newer_files)
    assert lab.copy_materials(tmp_path) == [report]
    assert (tmp_path / report).read_bytes() == b"my work"
    assert (tmp_path / lab.START_PAGE).read_bytes() == b"newer"


@pytest.mark.parametrize("solutions", [False, True])
def test_lab_copies_lesson_solutions_only_on_request(solutions, tmp_path):
    lab.copy_materials(tmp_path, solutions=solutions)
    sources = {path: read_source(path) for path in tmp_path.rglob("*.ipynb")}
    solved = {path for path, source in sources.items() if "# solution" in source}
    expected = {tmp_path / "solutions" / path.name for path in list_materials("0*.ipynb")}
    assert solved == (expected if solutions else set())
    assert "ok.Auto" not in sources[tmp_path / "tutorials" / "assignment.ipynb"]
    assert not list(tmp_path.rglob("*.py"))
    assert lab.copy_materials(tmp_path) == []

    for path in [tmp_path / lab.START_PAGE, *solved, *tmp_path.glob("tutorials/*.ipynb")]:
        for link in re.findall(r"\]\(([^\s)#]+\.(?:ipynb|md))", sources[path]):
            assert (path.parent / link).exists(), f"{path.name} links to {link}"


@pytest.mark.slow
def test_check_prints_summary_line(capsys):
    assert cli.main(["check"]) == 0
    assert re.match(
        r"omicskit .*Python 3.*checks passed$", capsys.readouterr().out.splitlines()[-1]
    )
