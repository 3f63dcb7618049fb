"""A run replaces the previous results completely or not at all."""

import json
from pathlib import Path

import pytest

import omicskit as ok
from omicskit.report.publish import list_input_files, stage_results


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def publish_results(output_directory, text, figure_names, command="run", **parameters):
    with stage_results(command, parameters, output_directory) as staging_directory:
        (staging_directory / "figures").mkdir()
        for name in ("labels.csv", *(f"figures/{name}.svg" for name in figure_names)):
            (staging_directory / name).write_text(text, encoding="utf-8")


@pytest.fixture
def output_directory(tmp_path):
    """The results of a previous run, with one figure that the user has edited."""
    publish_results(tmp_path / "out", "previous", ["old", "edited"])
    (tmp_path / "out/figures/edited.svg").write_text("edited", encoding="utf-8")
    return tmp_path / "out"


def test_run_removes_only_the_unedited_files_of_the_previous_run(output_directory):
    publish_results(output_directory, "current", ["new"])
    assert {path.stem for path in (output_directory / "figures").iterdir()} == {"new", "edited"}
    assert (output_directory / "labels.csv").read_text(encoding="utf-8") == "current"


def test_locked_file_rolls_back_every_move(output_directory, monkeypatch):
    replace = Path.replace

    def replace_unless_locked(path, target):
        if path == output_directory / "labels.csv":
            raise PermissionError
        return replace(path, target)

    expected = read_files(output_directory)
    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    with pytest.raises(ok.InputError, match="labels.csv.*Excel"):
        publish_results(output_directory, "current", ["new"])
    assert read_files(output_directory) == expected


@pytest.mark.parametrize("name", ["labels.csv", "figures/old.svg"])
def test_results_never_replace_an_input(output_directory, name):
    with pytest.raises(ok.InputError, match="another --out"):
        publish_results(output_directory, "current", [], clinical=str(output_directory / name))


def test_prediction_does_not_replace_the_training_labels(output_directory):
    record_path = output_directory / "run.json"
    record = json.loads(record_path.read_text(encoding="utf-8"))
    del record["command"]  # version 0.1.0 wrote no such key
    record_path.write_text(json.dumps(record), encoding="utf-8")
    with pytest.raises(ok.InputError, match="results of omicskit run"):
        publish_results(output_directory, "current", [], command="predict")


def test_previous_results_inside_a_study_directory_are_not_inputs(output_directory):
    table = output_directory.parent / "mrna.csv"
    table.touch()
    assert list_input_files({"dataset": str(table.parent)}, output_directory) == [table]
