import json
import shutil

import nbformat
import numpy as np
import pandas as pd
import pytest

import omicskit as ok
from omicskit.report import assignment, grading
from omicskit.report.assignment import hand_in, hand_out_cohorts, mark_submissions
from omicskit.report.execute import execute_notebook, read_notebook
from omicskit.report.grading import POINTS, score_answers, simulate_cohort


@pytest.fixture
def unchecked_cohorts(monkeypatch):
    """Skip the worked solution, which takes most of the time of a hand-out."""
    monkeypatch.setattr(
        assignment, "select_solvable_cohort", lambda seeds, _: simulate_cohort(next(seeds))
    )


def build_correct_answers(truth):
    return truth | {"labels": pd.Series(truth["labels"]) + 7, "worst": truth["worst"] + 7}


def read_key(directory):
    return json.loads((directory / "key.json").read_bytes())["students"]


def test_each_student_gets_distinct_cohort_without_ground_truth(tmp_path):
    roster = tmp_path / "students.txt"
    roster.write_text("s1\n\nZoë B\n", encoding="utf-8-sig")
    assert assignment.main(["hand-out", str(roster), str(tmp_path)]) == 0
    first, second = (ok.read(tmp_path / "students" / s / "cohort.h5mu") for s in ("s1", "Zoë B"))
    assert not first.views["mrna"].equals(second.views["mrna"])
    assert set(first.clinical) == {*grading.TECHNICAL_VARIABLES, "OS Time", "OS event"}
    answers = grading.run_worked_solution(read_notebook(assignment.NOTEBOOK), first)
    assert score_answers(answers, read_key(tmp_path)["s1"]) == POINTS

    directory = tmp_path / "students" / "s1"
    assert {path.name for path in directory.iterdir()} == {"assignment.ipynb", "cohort.h5mu"}
    notebook = nbformat.read(directory / "assignment.ipynb", 4)
    source = "".join(cell.source for cell in notebook.cells)
    assert 'student = "s1"' in source and "ok.Auto" not in source
    assert "Not answered yet" in str(execute_notebook(notebook, {}, working_directory=directory))


def test_cohort_is_rejected_if_worked_solution_loses_marks(monkeypatch):
    truth = simulate_cohort(2)[1]
    answers = grading.serialise_answers(build_correct_answers(truth))
    monkeypatch.setattr(grading, "run_worked_solution", lambda notebook, cohort: answers)
    assert grading.select_solvable_cohort(iter([1, 2]), None)[1] == truth
    with pytest.raises(RuntimeError, match="full marks"):
        grading.select_solvable_cohort(iter([1]), None)


def test_practice_cohort_scores_full_marks_only_with_batch_correction():
    cohort, truth = assignment.practice_cohort(), simulate_cohort(assignment._PRACTICE_SEED)[1]
    answers = grading.run_worked_solution(read_notebook(assignment.NOTEBOOK), cohort)
    assert score_answers(answers, truth) == POINTS
    uncorrected = {"labels": ok.Auto().fit(cohort).labels_.to_dict()}
    assert score_answers(uncorrected, truth)["labels"] < POINTS["labels"]


def test_adding_students_preserves_existing_files(tmp_path, unchecked_cohorts):
    hand_out_cohorts(["s1"], tmp_path)
    key, notebook = read_key(tmp_path), tmp_path / "students" / "s1" / "assignment.ipynb"
    notebook.write_bytes(b"my work")
    assert hand_out_cohorts(["s1", "s2"], tmp_path) == ["s2"]
    assert read_key(tmp_path)["s1"] == key["s1"] and notebook.read_bytes() == b"my work"


@pytest.mark.parametrize("students", [[], ["ann", "Ann"], ["ann", "a/b"], ["ann", "Lee, Bo"]])
def test_invalid_roster_is_rejected_before_writing(students, tmp_path):
    with pytest.raises(ok.InputError):
        hand_out_cohorts(students, tmp_path)
    assert not list(tmp_path.iterdir())


def test_marks_cover_correct_copied_partial_and_missing_submissions(
    tmp_path, monkeypatch, unchecked_cohorts
):
    hand_out_cohorts(["correct", "copied", "partial", "absent", "damaged"], tmp_path)
    key = read_key(tmp_path)
    monkeypatch.chdir(tmp_path / "students")
    hand_in("correct", **build_correct_answers(key["correct"]))
    hand_in("copied", **build_correct_answers(key["correct"]))
    hand_in("partial", **dict.fromkeys(POINTS, ...) | {"batch": key["partial"]["batch"]})
    (tmp_path / "answers-damaged.json").write_text("[1, 2]", encoding="utf-8")
    marks = mark_submissions(tmp_path)
    assert marks.loc[["correct", "partial"], "total"].tolist() == [10, 2]
    assert marks.loc["copied", ["labels", "worst"]].tolist() == [0, 0]
    assert marks.loc[["absent", "damaged"], "total"].isna().all()
    assert marks.loc["absent", "remark"] == "no file"
    assert assignment.main(["mark", str(tmp_path)]) == 0
    assert pd.read_csv(tmp_path / "marks.csv", index_col=0).loc["correct", "total"] == 10
    assert assignment.main(["mark", str(tmp_path / "students")]) == 2


def test_renamed_and_duplicated_answer_files_are_marked(tmp_path, monkeypatch, unchecked_cohorts):
    hand_out_cohorts(["s1", "s12"], tmp_path)
    monkeypatch.chdir(tmp_path)
    hand_in("s1", **build_correct_answers(read_key(tmp_path)["s1"]))
    path = (tmp_path / "answers-s1.json").rename(tmp_path / "lee_4711_submission-1.json")
    assert mark_submissions(tmp_path)["total"].tolist() == [10, pd.NA]

    answers = json.loads(path.read_bytes())
    del answers["student"]  # as in the files of version 0.1
    path.write_text(json.dumps(answers), encoding="utf-8")
    for name in ("answers-s1 (1).json", "answers-S1 - Copy.json", "lee_answers-s1(2).json"):
        path = path.rename(tmp_path / name)
        assert mark_submissions(tmp_path)["total"].tolist() == [10, pd.NA]
    shutil.copy(path, "answers-s1.json")
    assert mark_submissions(tmp_path).loc["s1", "total"] == 10
    hand_in("s1", batch="site")
    assert path.name in mark_submissions(tmp_path).loc["s1", "remark"]


@pytest.mark.parametrize("template", ["{}", "{}.0", "Subtype {}", "cluster {} (n = 61)"])
def test_worst_accepts_label_as_figures_name_it(template):
    truth = simulate_cohort(1)[1]
    answers = build_correct_answers(truth)
    answers["worst"] = template.format(answers["worst"])
    assert score_answers(grading.serialise_answers(answers), truth) == POINTS


@pytest.mark.parametrize("seed", range(12))
def test_points_for_worst_do_not_depend_on_cohort(seed):
    cohort, truth = simulate_cohort(seed)
    subtypes, worst = pd.Series(truth["labels"]).astype(str), str(truth["worst"])
    batch = cohort.clinical[truth["batch"]]
    other = next(label for label in subtypes if label != worst)

    def score_worst(labels, label):
        return score_answers({"labels": labels.to_dict(), "worst": label}, truth)["worst"]

    assert score_worst(subtypes + batch, f"{worst}A") == 2  # every subtype split by batch
    assert score_worst(subtypes.replace(other, worst), worst) == 2  # two subtypes merged
    assert score_worst(subtypes, other) == score_worst(batch, "A") == 0
    assert score_worst(pd.Series(np.repeat(worst, len(subtypes)), subtypes.index), worst) == 0


@pytest.mark.parametrize(
    "answers",
    [
        {"batch": "Plate 1"},
        {"labels": [1, 2]},
        {"n_clusters": "4"},
        {"worst": "Subtype 9", "labels": pd.Series({"a": 1, "b": 2})},
    ],
)
def test_answer_that_cannot_score_raises_input_error(answers):
    with pytest.raises(ok.InputError, match=next(iter(answers))):
        hand_in(None, **answers)
