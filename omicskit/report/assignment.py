"""Hand out, hand in and mark the graded assignment.

python -m omicskit.report.assignment hand-out students.txt DIRECTORY
python -m omicskit.report.assignment mark DIRECTORY
"""

import argparse
import json
import re
import secrets
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd

from omicskit.data.cohort import Cohort
from omicskit.data.io.text import open_text
from omicskit.data.writing import write_atomically, write_table
from omicskit.errors import InputError, format_name_list
from omicskit.progress import track_progress
from omicskit.report.exercises import remove_solutions
from omicskit.report.grading import (
    POINTS,
    Answers,
    score_answers,
    select_solvable_cohort,
    serialise_answers,
    simulate_cohort,
)

NOTEBOOK = "tutorials/assignment.ipynb"
_PRACTICE_SEED = 0
_MAX_ATTEMPTS = 20  # simulated cohorts for one student
_STUDENT_ID = re.compile(r"\w([\w.@ -]{0,60}\w)?")  # valid as a directory name
# Browsers and file managers append " (1)", " copy" or " - Copy" to the name of a duplicate.
_ANSWER_FILE = re.compile(r".*?answers-(.+?)(?: ?\(\d+\)|(?: -)? copy(?: \d+)?)*\.json", re.I)


def practice_cohort() -> Cohort:
    """Return the practice cohort, for which `hand_in` prints the marks.

    Returns
    -------
    Cohort
        Three views of 300 simulated patients, with technical variables and survival.

    Examples
    --------
    >>> len(practice_cohort().samples)
    300
    """
    return simulate_cohort(_PRACTICE_SEED)[0]


def hand_in(student: str | None, **answers: Any) -> None:
    """Save a student's answers as `answers-ID.json` in the working directory.

    Parameters
    ----------
    student : str or None
        The student's ID. None prints the marks for the practice cohort, and saves nothing.
    **answers
        `batch`, `n_clusters`, `labels`, `idle_view` and `worst`. `...` means unanswered.

    Examples
    --------
    >>> hand_in("s1", batch="plate", n_clusters=3)
    Not answered yet: labels, idle_view, worst.
    Saved answers-s1.json. Hand in that file and this notebook.
    """
    answers = {name: answer for name, answer in answers.items() if answer is not ...}
    if unanswered := [name for name in POINTS if name not in answers]:
        print(f"Not answered yet: {', '.join(unanswered)}.")
    if not answers:
        return
    answers = serialise_answers(answers)
    if student is None:
        points = score_answers(answers, simulate_cohort(_PRACTICE_SEED)[1])
        print(*(f"{name}: {points[name]} of {POINTS[name]}" for name in POINTS), sep="\n")
        return
    path = Path(f"answers-{student}.json")
    _write_json(path, {"student": student} | answers)
    print(f"Saved {path}. Hand in that file and this notebook.")


def hand_out_cohorts(students: Sequence[str], directory: Path) -> list[str]:
    """Write a notebook and a cohort for each student who has none, and return those students."""
    import papermill

    from omicskit.report.execute import read_notebook

    key = _read_key(directory) if (directory / "key.json").exists() else {}
    new_students = [student for student in students if student not in key]
    if not students:
        raise InputError("The list of students is empty.")
    _check_student_ids(new_students, list(key), directory)
    solved = read_notebook(NOTEBOOK)
    for student in track_progress(new_students, "Handing out"):
        # The seeds are not stored, so no student can regenerate the ground truth.
        seeds = (secrets.randbits(128) for _ in range(_MAX_ATTEMPTS))
        cohort, key[student] = select_solvable_cohort(seeds, solved)
        student_directory = directory / "students" / student
        cohort.save(student_directory / "cohort.h5mu")
        papermill.execute_notebook(
            remove_solutions(solved),
            str(student_directory / "assignment.ipynb"),
            {"student": student, "cohort_file": "cohort.h5mu"},
            prepare_only=True,
        )
        _write_json(directory / "key.json", {"format_version": 1, "students": key})
    if not (directory / "worked.ipynb").exists():
        nbformat.write(solved, directory / "worked.ipynb")
    return new_students


def mark_submissions(directory: Path) -> pd.DataFrame:
    """Score the answer files anywhere in `directory`, with a row for each student."""
    key, submissions = _read_key(directory), _read_submissions(directory)
    rows = [_mark_student(submissions[_normalise_id(name)], key[name]) for name in key]
    marks = pd.DataFrame(rows, list(key), [*POINTS, "total", "remark"])
    return marks.astype(dict.fromkeys([*POINTS, "total"], "Int64")).rename_axis("student")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    parser = argparse.ArgumentParser(prog="python -m omicskit.report.assignment")
    commands = parser.add_subparsers(dest="command", required=True)
    hand_out = commands.add_parser("hand-out", help="write each student's notebook and cohort")
    hand_out.add_argument("students", type=Path, help="a text file with one student ID a line")
    hand_out.add_argument("directory", type=Path)
    mark = commands.add_parser("mark", help="score the answer files, and write marks.csv")
    mark.add_argument("directory", type=Path, help="the directory that hand-out wrote")
    options = parser.parse_args(arguments)
    try:
        if options.command == "hand-out":
            with open_text(options.students) as lines:
                students = [line.strip() for line in lines if line.strip()]
            new_students = hand_out_cohorts(students, options.directory)
            print(f"New directories in {options.directory / 'students'}: {len(new_students)}.")
            print("Give each student only their own. Keep key.json and worked.ipynb private.")
        else:
            marks = mark_submissions(options.directory)
            write_table(marks, options.directory / "marks.csv")
            print(marks.to_string())
    except (InputError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    return 0


def _read_submissions(directory: Path) -> defaultdict[str, dict[Path, Any]]:
    """Return each student's parsed files by path; None stands for invalid JSON.

    The ID inside a file takes precedence over its name, which a course website may change.
    """
    submissions: defaultdict[str, dict[Path, Any]] = defaultdict(dict)
    for path in sorted(directory.rglob("*.json", case_sensitive=False)):
        # macOS archives hold "._" metadata files, and Jupyter keeps old versions in checkpoints.
        if any(part.startswith(".") for part in path.relative_to(directory).parts):
            continue
        try:
            content = json.loads(path.read_bytes())
        except ValueError:
            content = None
        student = content.pop("student", None) if isinstance(content, dict) else None
        if student is None and (match := _ANSWER_FILE.fullmatch(path.name)):
            student = match[1]
        if student is not None:
            submissions[_normalise_id(str(student))][path.relative_to(directory)] = content
    return submissions


def _mark_student(files: dict[Path, Any], truth: Answers) -> dict[str, Any]:
    if not files:
        return {"remark": "no file"}
    answers, *duplicates = files.values()
    if any(duplicate != answers for duplicate in duplicates):
        return {"remark": f"several different files: {format_name_list(files)}"}
    try:
        points = score_answers(answers, truth)
    except ValueError, TypeError, AttributeError:
        return {"remark": "not a file that hand_in wrote"}
    return points | {"total": sum(points.values()), "remark": ""}


def _normalise_id(student: str) -> str:
    """Ignore case and Unicode composition, as the file systems of Windows and macOS do."""
    return unicodedata.normalize("NFC", student).casefold()


def _check_student_ids(new_ids: list[str], existing_ids: list[str], directory: Path) -> None:
    seen = set(map(_normalise_id, existing_ids))
    for student in new_ids:
        if not _STUDENT_ID.fullmatch(student):
            raise InputError(
                f"{student!r} is not a valid directory name. Give one ID a line, of letters, "
                "digits, spaces and . @ - _"
            )
        if _normalise_id(student) in seen:
            raise InputError(f"{student!r} is listed twice.")
        if (directory / "students" / student).exists():
            raise InputError(f"{directory / 'students' / student} exists, but is not in key.json.")
        seen.add(_normalise_id(student))


def _read_key(directory: Path) -> dict[str, Answers]:
    if not (directory / "key.json").exists():
        raise InputError(f"{directory} has no key.json. Name the directory that hand-out wrote.")
    return json.loads((directory / "key.json").read_bytes())["students"]


def _write_json(path: Path, content: Any) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(content), encoding="utf-8")


if __name__ == "__main__":
    sys.exit(main())
