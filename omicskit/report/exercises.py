"""Derive the students' and the book's notebooks from the solved lessons.

In a cell tagged "exercise", a line that ends in `# solution` loses its right-hand side.
A cell tagged "worked" loses all of its source.
"""

import copy
import re

import nbformat
from nbformat import NotebookNode

_SOLUTION_COMMENT = "  # solution"
_SOLUTION_LINE = re.compile(rf"^(\s*(?:return|[\w, ]+ =)) .+{_SOLUTION_COMMENT}$", re.MULTILINE)
_SOLUTION_METADATA = {
    "tags": ["hide-cell"],
    "mystnb": {"code_prompt_show": "Show the solution", "code_prompt_hide": "Hide the solution"},
}


def has_tag(cell: NotebookNode, tag: str) -> bool:
    """Return whether `cell` has `tag`."""
    return tag in cell.metadata.get("tags", [])


def has_exercises(notebook: NotebookNode) -> bool:
    """Return whether any cell is an exercise."""
    return any(has_tag(cell, "exercise") for cell in notebook.cells)


def is_graded(notebook: NotebookNode) -> bool:
    """Return whether the notebook's solution is only for instructors."""
    return bool(notebook.metadata.get("omicskit", {}).get("graded"))


def remove_solutions(notebook: NotebookNode) -> NotebookNode:
    """Return a copy with `...` in place of each solution."""
    notebook = copy.deepcopy(notebook)
    for cell in notebook.cells:
        if has_tag(cell, "exercise"):
            cell.source = _SOLUTION_LINE.sub(r"\1 ...", cell.source)
        elif has_tag(cell, "worked"):
            cell.source = "# Your work goes here. Add as many cells as you need."
    return notebook


def collapse_solutions(notebook: NotebookNode) -> NotebookNode:
    """Return a copy with a collapsed solution below each blank exercise, unless it is graded."""
    page = remove_solutions(notebook)
    if is_graded(notebook):
        return page
    blank_cells, page.cells = page.cells, []
    for cell, solved_cell in zip(blank_cells, notebook.cells, strict=True):
        page.cells.append(cell)
        if has_tag(cell, "exercise"):
            solution = nbformat.v4.new_code_cell(
                solved_cell.source.replace(_SOLUTION_COMMENT, ""),
                id=f"{cell.id}-solution",
                metadata=nbformat.from_dict(_SOLUTION_METADATA),
            )
            page.cells.append(solution)
    return page
