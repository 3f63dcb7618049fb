"""The exception for unusable input, the convergence warning, and shared message formatting."""

import contextlib
import os
import warnings
from collections.abc import Collection
from itertools import islice
from math import inf
from pathlib import Path
from typing import Self


class InputError(ValueError):
    """Report input that cannot be used: the cause, followed by the remedy.

    Parameters
    ----------
    cause : str
        What is wrong, with any remedy that applies to every caller.
    python : str, default=""
        The remedy for Python callers, which names an argument.
    command : str, default=""
        The remedy for command-line users, which names a flag.
    view : str, optional
        The name of the view at fault.

    Attributes
    ----------
    cause, python, command, view
        As above.

    Examples
    --------
    >>> error = InputError("No kind is known.", "Pass kinds=.", "Pass --kind.", view="mrna")
    >>> str(error), error.for_command_line
    ('No kind is known. Pass kinds=.', 'No kind is known. Pass --kind.')
    """

    def __init__(
        self, cause: str, python: str = "", command: str = "", *, view: str | None = None
    ) -> None:
        super().__init__(f"{cause} {python}".strip())
        self.cause, self.python, self.command, self.view = cause, python, command, view

    @property
    def for_command_line(self) -> str:
        """Return the cause and the command-line remedy. `str(error)` has the Python remedy."""
        return f"{self.cause} {self.command}".strip()

    def add_prefix(self, prefix: object) -> Self:
        """Return a copy whose message starts with `prefix`.

        Parameters
        ----------
        prefix : object
            The context of the error, such as a file name.

        Returns
        -------
        InputError
            An error of the same class, with the same fields.

        Examples
        --------
        >>> str(InputError("The file is empty.").add_prefix("mrna.tsv"))
        'mrna.tsv: The file is empty.'
        """
        # Subclasses may have other constructor signatures.
        error = type(self).__new__(type(self))
        vars(error).update(vars(self))
        cause = f"{prefix}: {self.cause}"
        InputError.__init__(error, cause, self.python, self.command, view=self.view)
        return error


def issue_warning(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that is attributed to the first caller outside this package."""
    # contextlib has the frames of the decorators around `fit` and `predict`.
    prefixes = str(Path(__file__).parent) + os.sep, contextlib.__file__.removesuffix(".py")
    warnings.warn(message, category, skip_file_prefixes=prefixes)


def warn_not_converged(algorithm: str, max_iter: int, remedy: str = "Increase max_iter.") -> None:
    """Issue scikit-learn's `ConvergenceWarning`."""
    from sklearn.exceptions import ConvergenceWarning

    issue_warning(
        f"{algorithm} did not converge in {format_count(max_iter, 'iteration')}. {remedy}",
        ConvergenceWarning,
    )


def format_name_list(names: Collection[object], limit: int = 5) -> str:
    """Format the first `limit` names and a count of the rest: 'a, b and 3 more'."""
    listed = ", ".join(str(name) for name in islice(names, limit))
    return listed if len(names) <= limit else f"{listed} and {len(names) - limit:,} more"


def format_count(number: int, noun: str) -> str:
    """Format a number with its noun: '1 sample', '1,200 samples'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def check_range(name: str, value: float, low: float, high: float = inf, reason: str = "") -> None:
    """Raise `InputError` unless `low <= value <= high`. `reason` is appended to the message."""
    if not low <= value <= high:
        allowed = f"at least {low}" if high == inf else f"from {low} to {high}"
        raise InputError(f"{name} is {value}, but must be {allowed} {reason}".strip() + ".")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Raise `InputError` unless `value` is one of `choices`."""
    if value not in choices:
        listed = ", ".join(repr(choice) for choice in choices)
        raise InputError(f"{name} is {value!r}, but must be one of {listed}.")
