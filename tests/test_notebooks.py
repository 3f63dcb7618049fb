"""Every notebook runs in an empty directory, with the "smallest" parameters of its metadata."""

import nbformat
import pytest
from papermill.exceptions import PapermillExecutionError

from omicskit.report.execute import execute_notebook, get_preset_parameters, read_notebook
from omicskit.report.materials import ROOT, list_materials

BOOK_NOTEBOOKS = sorted(path.relative_to(ROOT) for path in (ROOT / "jupyter-book").glob("*.ipynb"))
PATHS = [path.as_posix() for path in list_materials("*.ipynb") + BOOK_NOTEBOOKS]
# pytest's filterwarnings does not reach a kernel.
SETUP_CELL = """\
import warnings
for category in (DeprecationWarning, PendingDeprecationWarning, FutureWarning):
    warnings.filterwarnings("error", category=category, module="omicskit|__main__")
"""


@pytest.mark.parametrize("path", PATHS)
def test_notebook_is_committed_without_outputs(path):
    assert not any(cell.get("outputs") for cell in read_notebook(path).cells)


@pytest.mark.parametrize("path", PATHS)
def test_notebook_runs(path, tmp_path):
    notebook = read_notebook(path)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(SETUP_CELL))
    parameters = get_preset_parameters(notebook, "smallest")
    try:
        executed = execute_notebook(notebook, parameters, working_directory=tmp_path)
    except PapermillExecutionError as error:
        if error.ename == "DownloadError":  # a wrong checksum is a ChecksumError, and fails
            pytest.skip(error.evalue)
        raise
    assert any(cell.get("outputs") for cell in executed.cells)


def test_kernel_with_joblib_workers_exits_without_messages(capfd):
    source = "import joblib; joblib.Parallel(2)(joblib.delayed(abs)(i) for i in range(4))"
    cell = nbformat.v4.new_code_cell(source, metadata={"tags": ["parameters"]})
    executed = execute_notebook(nbformat.v4.new_notebook(cells=[cell]), {})
    assert executed.cells[0].outputs[0].data["text/plain"] == "[0, 1, 2, 3]"
    assert capfd.readouterr().err == ""
