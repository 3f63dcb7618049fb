"""Compare a student's function with the reference solution of its exercise.

The exercises are the subclasses of `Exercise` in `tutorials/exercise_checks/`.
"""

import copy
import importlib.util
import textwrap
import traceback
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from omicskit.errors import check_choice
from omicskit.numerics.seeding import derive_seed
from omicskit.report.materials import ROOT

CHECKS_DIRECTORY = ROOT / "tutorials" / "exercise_checks"
_MAX_EXAMPLE_LENGTH = 400  # characters; a longer example is not printed

type Arguments = dict[str, Any]
type Mistakes = Iterator[tuple[Any, str]]


class Exercise:
    """The test inputs, the reference solution and the known mistakes of one exercise."""

    name: ClassVar[str]  # of the function in the lesson
    hint: ClassVar[str]  # for a wrong result that matches no known mistake
    sizes: ClassVar[tuple[int, ...]] = (4, 4, 5, 5, 6, 7, 9, 12, 16, 25)  # one trial each
    solve: ClassVar[Callable[..., Any]]  # the reference solution, as a static method

    def generate_arguments(self, rng: np.random.Generator, size: int) -> Arguments:
        """Draw the arguments of one trial, in positional order, for `size` patients."""
        raise NotImplementedError

    def list_mistakes(self, *arguments: Any) -> Mistakes:
        """Yield the result of each known mistake, and its hint. In a tuple, `...` matches all."""
        yield from ()

    def normalise_result(self, result: Any) -> Any:
        """Remove the differences between results that are equally correct."""
        return result

    def generate_trials(self) -> list[Arguments]:
        """Draw the arguments of every trial, which are the same on every call."""
        rng = np.random.default_rng(derive_seed(0, "exercise", self.name))
        return [self.generate_arguments(rng, size) for size in self.sizes]


def check(*functions: Callable[..., Any]) -> bool:
    """Test each function against the reference solution, and print a verdict or a hint.

    A wrong or unfinished function raises no error, so the rest of the lesson still runs.

    Parameters
    ----------
    *functions : callable
        The student's functions. Each one's name identifies its exercise.

    Returns
    -------
    bool
        True if every function is correct.

    Examples
    --------
    >>> def patient_of(tube):
    ...     return tube.split("_")[1].upper()
    >>> check(patient_of)
    ✓ patient_of is right.
    True
    """
    hints = [find_hint(function) for function in functions]
    for function, hint in zip(functions, hints, strict=True):
        verdict = f"is not right yet. {hint}" if hint else "is right."
        for line in f"{'✗' if hint else '✓'} {function.__name__} {verdict}".splitlines():
            print(textwrap.fill(line, 88, subsequent_indent="  "))
    return not any(hints)


def select_solution(function: Callable[..., Any]) -> Callable[..., Any]:
    """Check a function, and return it if it is correct, or else the reference solution.

    Parameters
    ----------
    function : callable
        The student's function. Its name identifies the exercise.

    Returns
    -------
    callable
        A correct solution, for the rest of the lesson to use.

    Examples
    --------
    >>> def patient_of(tube):
    ...     return ...
    >>> select_solution(patient_of)("run1_p017_T")
    ✗ patient_of is not right yet. ...
    'P017'
    """
    if check(function):
        return function
    print("Until it is right, the lesson uses the reference solution.")
    return type(load_exercises()[function.__name__]).solve


@cache
def load_exercises() -> dict[str, Exercise]:
    """Import every file of `CHECKS_DIRECTORY`, and return its exercises by name."""
    exercises = {}
    for path in sorted(CHECKS_DIRECTORY.glob("*.py")):
        spec = importlib.util.spec_from_file_location(f"exercise_checks.{path.stem}", path)
        assert spec is not None and spec.loader is not None
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        for value in vars(module).values():
            if isinstance(value, type) and issubclass(value, Exercise) and value is not Exercise:
                exercises[value.name] = value()
    return exercises


@np.errstate(all="ignore")  # a warning would distract from the hint
def find_hint(function: Callable[..., Any]) -> str:
    """Describe what is wrong with `function`, or return "" if it is correct."""
    name = getattr(function, "__name__", type(function).__name__)
    check_choice("The function given to check, without its brackets,", name, load_exercises())
    hint = _run_trials(load_exercises()[name], function)
    if hint and ... in function.__code__.co_consts:
        return "Replace each ... with your code, run that cell, and then run this one again."
    return hint


def _run_trials(exercise: Exercise, function: Callable[..., Any]) -> str:
    """Return the hint for the first failed trial, or "" if all pass."""

    def evaluate_trial(solution: Callable[..., Any], arguments: Arguments) -> Any:
        return exercise.normalise_result(solution(*copy.deepcopy(arguments).values()))

    trials, results = exercise.generate_trials(), []
    for arguments in trials:
        try:
            results.append(evaluate_trial(function, arguments))
        except Exception as error:  # the student's code may raise anything
            return _format_exception(error, exercise.name) + _format_example(arguments)
    for arguments, actual in zip(trials, results, strict=True):
        expected = evaluate_trial(type(exercise).solve, arguments)
        if not _is_equal(actual, expected):
            hint = _match_mistake(exercise, trials, results)
            hint = hint or f"{_describe_mismatch(actual, expected)} {exercise.hint}".strip()
            return hint + _format_example(arguments, expected=expected, yours=actual)
    return ""


def _match_mistake(exercise: Exercise, trials: list[Arguments], results: list[Any]) -> str:
    """Return the hint of the first known mistake that gives `results` in every trial."""
    by_trial = [exercise.list_mistakes(*arguments.values()) for arguments in trials]
    for mistake in zip(*by_trial, strict=True):
        if all(
            _is_equal(actual, exercise.normalise_result(wrong))
            for actual, (wrong, _) in zip(results, mistake, strict=True)
        ):
            return mistake[0][1]
    return ""


def _is_equal(actual: Any, expected: Any) -> bool:
    """Compare values to rounding, and the type and index of a pandas result."""
    if expected is ...:
        return True
    if isinstance(expected, str):
        return isinstance(actual, str) and actual == expected
    if isinstance(expected, tuple):
        is_pair = isinstance(actual, tuple) and len(actual) == len(expected)
        return is_pair and all(map(_is_equal, actual, expected, strict=True))
    if isinstance(expected, pd.Series | pd.DataFrame) and not (
        isinstance(actual, type(expected)) and actual.index.equals(expected.index)
    ):
        return False
    if isinstance(expected, pd.DataFrame):
        actual, expected = actual.to_numpy(), expected.to_numpy()
    try:
        actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    except TypeError, ValueError:
        return False
    return actual.shape == expected.shape and np.allclose(actual, expected, 1e-6, 1e-10, True)


def _describe_mismatch(actual: Any, expected: Any) -> str:
    """Describe a wrong type or shape, or return "" if only the values are wrong."""
    if actual is None:
        return "It returns nothing. Is the `return` there?"
    is_typed = isinstance(expected, pd.Series | pd.DataFrame | tuple | str)
    if is_typed and not isinstance(actual, type(expected)):
        return f"It should return a {type(expected).__name__}, not {type(actual).__name__}."
    expected_shape = getattr(expected, "shape", ())
    if getattr(actual, "shape", expected_shape) != expected_shape:
        return f"The result has shape {actual.shape}, and should have {expected_shape}."
    return ""


def _format_exception(error: Exception, function_name: str) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.line for frame in frames if frame.name == function_name and frame.line]
    location = f"\n  in the line: {lines[-1]}" if lines else ""
    return f"On a test input it raised {type(error).__name__}: {error}{location}"


def _format_example(arguments: Arguments, **results: Any) -> str:
    lines = [f"\n  {name} = {_convert_for_display(value)!r}" for name, value in arguments.items()]
    if sum(map(len, lines)) > _MAX_EXAMPLE_LENGTH:
        lines = []
    for name, value in results.items():
        text = textwrap.shorten(repr(_convert_for_display(value)), _MAX_EXAMPLE_LENGTH)
        lines.append(f"\n  {name + ':':<9} {text}")
    return "".join(lines)


def _convert_for_display(value: Any) -> Any:
    """Convert arrays and tables to nested built-in values, with floats rounded."""
    match value:
        case float():
            return float(f"{value:.4g}")
        case np.ndarray() | np.generic() | pd.Series():
            return _convert_for_display(value.tolist())
        case pd.DataFrame():
            return _convert_for_display(dict(zip(value.index, value.to_numpy(), strict=True)))
        case dict():
            return {key: _convert_for_display(item) for key, item in value.items()}
        case list() | tuple():
            return [_convert_for_display(item) for item in value]
    return getattr(value, "__name__", value)
