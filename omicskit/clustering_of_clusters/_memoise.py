"""The hook through which a caller reuses the stage of a method that does not depend on k."""

from collections.abc import Callable
from typing import Protocol


class Memoise(Protocol):
    """A function that returns `compute()`, or the result that it stored earlier."""

    def __call__[Value](self, compute: Callable[[], Value], /) -> Value: ...
