"""The checker accepts each lesson's solution, and rejects wrong answers with a matching hint."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

import omicskit as ok
from omicskit.report.course import check, find_hint, load_exercises, select_solution
from omicskit.report.execute import read_notebook
from omicskit.report.exercises import has_tag, remove_solutions
from omicskit.report.materials import list_materials

# By exercise: a substring of the solution, a wrong replacement, and part of the expected hint.
WRONG_ANSWERS = {
    "side_by_side": [
        (', join="inner"', "", "lack a view"),
        ("axis=1, ", "", "stacked as rows"),
        ('"inner")', '"inner").to_numpy()', "should return a DataFrame"),
    ],
    "rand_index": [
        ("together_in_a == together_in_b", "together_in_a != together_in_b", "disagree"),
        ("together_in_a == together_in_b", "together_in_a & together_in_b", "separate"),
        ("b[:, None] == b[None, :]", "a[:, None] == a[None, :]", "a with itself"),
        ("b[:, None] == b[None, :]", "b[:, None] == a[None, :]", "from b"),
        ("agree[pairs].mean", "agree.mean", "paired with itself"),
        ("agree[pairs].mean", "(a == b).mean", "compares labels"),
        (".mean()", ".sum()", "count of pairs"),
        ("agree[pairs].mean()", "0.5", "average over"),
    ],
    "log_cpm": [
        ("axis=1", "axis=0", "axis=1"),
        ("np.log2", "np.log", "natural"),
        (" + 1)", ")", "Add 1"),
        ("1e6 * ", "", "million"),
        (", keepdims=True", "", "ValueError"),
    ],
    "balance": [
        ("np.sqrt((centred**2).sum())", "centred.std(axis=0)", "each feature"),
        ("np.sqrt((centred**2).sum())", "centred.std()", "more features"),
        ("np.sqrt", "", "square root"),
        ("view.mean(axis=0)", "view.mean()", "axis=0"),
        ("view.mean(axis=0)", "np.median(view, axis=0)", "column's mean"),
    ],
    "remove_batch": [
        ('groupby(batch).transform("mean")', "mean()", "overall mean"),
        ('"mean"', '"median"', "not the median"),
        ("view - view", "view", "Subtract them"),
        ("return ", "", "returns nothing"),
    ],
    "non_negative": [
        ("np.maximum(-z, 0)", "np.minimum(z, 0)", "below 0"),
        ("np.maximum(-z, 0)", "np.abs(z)", "absolute value"),
        ("np.maximum(-z, 0)", "np.maximum(z, 0)", "the same"),
    ],
    "nmf_round": [
        ("W * (X @ H.T)", "(X @ H.T)", "W is the fraction alone"),
        ("H * (W.T @ X)", "(W.T @ X)", "H is the fraction alone"),
        ("(X @ H.T) / (W @ H @ H.T)", "(W @ H @ H.T) / (X @ H.T)", "inverted"),
        ("(W.T @ W @ H)", "((W**2).sum() * H)", "Check H"),
    ],
    "kernel": [
        (".mean(axis=1)", ".sum(axis=1)", "not the sum"),
        ("1 : n_neighbours + 1", ":n_neighbours", "its own neighbour"),
        ("n_neighbours + 1", "n_neighbours", "One neighbour is missing"),
        ("[:, 1 : n_neighbours + 1].mean(axis=1)", "[:, n_neighbours]", "mean of columns"),
        ("m[:, None] + m[None, :]", "m + m", "is a vector"),
        ("sigma * ", "0.5 * ", "formula for the width"),
        (" / 3", "", "by 3"),
    ],
    "strongest_links": [
        (" / kept.sum(axis=1, keepdims=True)", "", "sum to 1"),
        (", keepdims=True", "", "keepdims"),
        ("axis=1, keepdims=True", "axis=0", "axis=1"),
        (">=", ">", "One edge is missing"),
        ("network, 0)", "network.T, 0)", "at least `threshold`"),
    ],
    "diffuse": [
        ("np.mean", "np.sum", "their mean"),
        ("np.mean(others, axis=0)", "sum(others) / 2", "Average the other"),
        ("links.T", "links", "transposed"),
        ("@", "*", "element by element"),
        ("links @ mean @ links.T", "links.T @ mean @ links", "on the right"),
    ],
    "membership": [
        ("weights * ", "", "weights are missing"),
        ("-0.5 * ", "-", "1/2"),
        ("axis=1", "axis=0", "axis=1"),
        ("distance**2", "abs(distance)", "distance**2"),
    ],
    "posterior_similarity": [
        ("np.mean", "np.sum", "counts"),
        ("==", "!=", "separated"),
        ("np.mean", "np.median", "average them"),
    ],
    "within_share": [
        ("table - centres", "centres - table.mean()", "between"),
        ("table - table.mean()", "table", "not around 0"),
        ("table.mean()", "table.median()", "table.mean()"),
    ],
    "eigenvalues": [
        ("np.outer(degrees, degrees)", "degrees * degrees", "is a vector"),
        ("[::-1]", "", "smallest first"),
        ("np.sqrt", "", "square root"),
    ],
    "effect_size": [
        ("np.sqrt", "", "square root"),
        (" / pooled_sd", "", "difference alone"),
        ("(subtype.var() + rest.var()) / 2", "subtype.var()", "mean of the two"),
        ("(subtype.var() + rest.var()) / 2", "view.var()", "whole view"),
        (" / 2", "", "by 2"),
    ],
    "kaplan_meier": [
        ("np.cumprod", "", "each step"),
        ("time >= t", "time > t", "still at risk"),
        ("time >= t", "died & (time >= t)", "Censored"),
        ("1 - deaths", "1 - 1", "running product"),
    ],
    "held_out_p_values": [
        ("cluster(view[:, ::2])", "cluster(view)", "saw the test columns"),
        ("1::2", "::2", "made the clusters"),
        ("1::2", "1:", "has shape"),
    ],
    "corrected_p_value": [
        ("(1 + count) / (1 + len(shuffled))", "count / len(shuffled)", "add 1"),
        ("<=", "<", "tie"),
        ("<=", ">=", "more extreme"),
        ("axis=1", "axis=0", "axis=1"),
        ("observed.min()", "observed[0]", "smallest of `observed`"),
    ],
    "patient_of": [
        (".upper()", "", "upper case"),
        ('.split("_")[1]', "[5:9]", "vary in length"),
        ("[1]", "[0]", "middle part"),
    ],
    "replication": [
        ("fit(first)", "fit(second)", "one fit"),
        ("model.fit(second).labels_", "model.predict(second)", "one fit"),
    ],
}


def collect_exercise_sources(notebooks):
    cells = [cell for notebook in notebooks for cell in notebook.cells if has_tag(cell, "exercise")]
    return {cell.source.removeprefix("def ").split("(")[0]: cell.source for cell in cells}


LESSONS = [read_notebook(path) for path in list_materials("0*.ipynb")]
SOLVED = collect_exercise_sources(LESSONS)
BLANK = collect_exercise_sources(map(remove_solutions, LESSONS))


def define_function(name, source):
    exec(source, namespace := {"np": np, "pd": pd, "ok": ok, "ttest_ind": ttest_ind})
    return namespace[name]


def test_every_exercise_has_check_and_wrong_answers():
    assert set(SOLVED) == set(load_exercises()) == set(WRONG_ANSWERS)


@pytest.mark.parametrize("name", SOLVED)
def test_solution_passes_and_blank_fails(name):
    assert find_hint(define_function(name, SOLVED[name])) == ""
    assert "Replace each ..." in find_hint(define_function(name, BLANK[name]))
    assert "# solution" not in BLANK[name]


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [(name, *answer) for name, answers in WRONG_ANSWERS.items() for answer in answers],
)
def test_wrong_answer_gets_matching_hint(name, old, new, expected):
    # Only the lines that the student writes are changed.
    source = "\n".join(
        line.replace(old, new) if line.endswith("# solution") else line
        for line in SOLVED[name].splitlines()
    )
    assert source != SOLVED[name]
    assert expected in find_hint(define_function(name, source)).partition("\n")[0]


@pytest.mark.parametrize("name", sorted(set(SOLVED) - {"nmf_round"}))  # its `...` matches anything
def test_every_known_mistake_differs_from_reference_in_some_trial(name):
    exercise, is_detected = load_exercises()[name], []
    for arguments in exercise.generate_trials():
        expected = exercise.solve(*arguments.values())
        with np.errstate(all="ignore"):
            results = [result for result, _ in exercise.list_mistakes(*arguments.values())]
        is_detected.append([not are_values_equal(result, expected) for result in results])
    assert np.any(is_detected, axis=0).all()


def are_values_equal(left, right):
    if isinstance(left, str):
        return left == right
    return np.shape(left) == np.shape(right) and np.allclose(left, right)


def test_check_reports_each_function_and_requires_all_to_pass(capsys):
    solved = define_function("balance", SOLVED["balance"])
    assert check(solved) is True
    assert check(define_function("kernel", BLANK["kernel"]), solved) is False
    output = capsys.readouterr().out
    assert output.count("balance is right") == 2 and "kernel is not right yet" in output


def test_select_solution_returns_reference_only_for_wrong_answer(capsys):
    solved = define_function("patient_of", SOLVED["patient_of"])
    assert select_solution(solved) is solved and "reference" not in capsys.readouterr().out
    assert select_solution(define_function("patient_of", BLANK["patient_of"]))("a_p1_T") == "P1"
    assert "reference solution" in capsys.readouterr().out


def test_exception_is_reported_with_its_source_line():
    def log_cpm(counts):
        return counts / reads  # noqa: F821

    assert "NameError" in find_hint(log_cpm) and "return counts / reads" in find_hint(log_cpm)


def test_check_rejects_argument_that_is_not_an_exercise():
    with pytest.raises(ok.InputError, match="without its brackets"):
        check(0.5)
