"""The lessons as students get them. tests/test_notebooks.py runs them with their solutions."""

import re
from collections import Counter

import nbformat
import pytest

from omicskit.report.course import load_exercises
from omicskit.report.execute import execute_notebook, read_notebook
from omicskit.report.exercises import collapse_solutions, has_tag, remove_solutions
from omicskit.report.lab import GLOSSARY, START_PAGE
from omicskit.report.materials import ROOT, list_materials
from omicskit.report.page import CHART_MIME_TYPE

LESSONS = [path.as_posix() for path in list_materials("0*.ipynb")]
ASSIGNMENT = "tutorials/assignment.ipynb"
REQUIRED_TERMS = (
    *("Gaussian distribution", "Graph Laplacian", "Cohen's d", "Cox model", "MCMC"),
    *("Library size", "PAM50", "Double dipping", "Multiple testing"),
    *("Early integration", "Late integration"),
)


def collect_output_text(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return "".join(output.get("text", "") for output in outputs)


def join_source(notebook):
    return "\n".join(cell.source for cell in notebook.cells)


@pytest.mark.parametrize("path", LESSONS)
def test_lesson_has_standard_parts_and_figure_before_first_equation(path):
    source = join_source(read_notebook(path))
    for part in ("**Time:**", "By the end you can", 'dataset = "demo"', "## Takeaways"):
        assert part in source
    figure = re.search(r"^(ok\.plot\.(?!setup)|ok\.widgets|alt\.|plot_)", source, re.MULTILINE)
    assert "$$" not in source[: figure.start()]


def test_each_term_is_defined_once_and_linked_to_glossary():
    terms = re.findall(r"^### (.+)$", (ROOT / GLOSSARY).read_text(encoding="utf-8"), re.MULTILINE)
    source = "\n".join(join_source(read_notebook(path)) for path in [*LESSONS, ASSIGNMENT])
    anchors = set(re.findall(r"\(glossary\.md#([^)]+)\)", source))
    assert anchors <= {term.replace(" ", "-") for term in terms}
    definitions = Counter(re.findall(r"\[\*\*[^\]]+\*\*\]\(glossary\.md#([^)]+)\)", source))
    assert {term.replace(" ", "-") for term in REQUIRED_TERMS} <= set(definitions)
    assert max(definitions.values()) == 1


def test_blank_lessons_run_offline_and_draw_every_figure(tmp_path, monkeypatch):
    monkeypatch.setenv("OMICSKIT_DATA", str(tmp_path))  # empty, so that any download would fail
    course = read_notebook(START_PAGE)
    for path in LESSONS:  # sharing one kernel halves the time
        course.cells.append(nbformat.v4.new_code_cell("%reset -f"))
        course.cells += remove_solutions(read_notebook(path)).cells
    for index, cell in enumerate(course.cells):
        cell.id = f"cell-{index}"
    executed = execute_notebook(course, {}, working_directory=tmp_path)
    output = collect_output_text(executed)
    assert set(re.findall(r"✗ (\w+)", output)) == set(load_exercises()) and "✓" not in output
    for cell in executed.cells:
        if cell.cell_type == "code" and re.search(r"^(alt\.|plot_)", cell.source, re.MULTILINE):
            assert any(CHART_MIME_TYPE in output.get("data", {}) for output in cell.outputs)
    assert "if check(" not in join_source(course)


def test_lesson_9_runs_on_own_files_and_leaves_them_unchanged(tmp_path, load):
    directory, demo = tmp_path / "lesson_9_files", load("demo").complete()
    directory.mkdir()
    for name, view in {"mrna": "mrna", "rppa": "protein"}.items():
        table = demo.views[view][:80].set_axis([f"P{number:03}" for number in range(1, 81)])
        table.to_csv(directory / f"{name}.tsv", sep="\t")
    contents = {path: path.read_bytes() for path in directory.iterdir()}
    lesson = remove_solutions(read_notebook(LESSONS[-1]))
    lesson.cells.append(
        nbformat.v4.new_code_cell("print(list(cohort.views), cohort.clinical.shape)")
    )
    files = {path.stem: str(path) for path in contents}
    parameters = {"files": files, "samples": "rows"}
    executed = execute_notebook(lesson, parameters, working_directory=tmp_path)
    assert f"{list(files)} (80, 0)" in collect_output_text(executed)
    assert {path: path.read_bytes() for path in directory.iterdir()} == contents


@pytest.mark.slow
@pytest.mark.parametrize("path", LESSONS)
def test_solved_lesson_runs_on_real_data(path, tmp_path, brca):
    executed = execute_notebook(
        read_notebook(path), {"dataset": "brca"}, working_directory=tmp_path
    )
    output = collect_output_text(executed)
    assert "✓" in output and "✗" not in output
    if "networks" in path:
        assert float(re.search(r"library's network is (\S+)\.", output)[1]) < 1e-10
    if "factors" in path:
        *lesson_errors, library_error = map(float, re.findall(r"error (\d\.\d+)", output))
        assert min(lesson_errors) == pytest.approx(library_error, rel=0.01)


def test_book_collapses_each_solution_below_its_exercise():
    cells = collapse_solutions(read_notebook("tutorials/04_networks.ipynb")).cells
    indices = [index for index, cell in enumerate(cells) if has_tag(cell, "exercise")]
    assert len(indices) == 3
    for exercise, solution in (cells[index : index + 2] for index in indices):
        assert " ..." in exercise.source and " ..." not in solution.source
        assert solution.metadata.tags == ["hide-cell"]


def test_book_omits_assignment_solution_and_leaves_other_notebooks_unchanged():
    assert "ok.Auto" not in join_source(collapse_solutions(read_notebook(ASSIGNMENT)))
    assert collapse_solutions(read_notebook(START_PAGE)) == read_notebook(START_PAGE)
