"""What one file or directory contributes to a cohort."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import pandas as pd

from omicskit.data.io.matrix import Matrix
from omicskit.data.notes import Note


@dataclass
class Contents:
    """The views of a source, and the tables that come with them.

    `loaders` read each view when it is needed, given the requested layer.
    """

    loaders: dict[str, Callable[[str | None], Matrix]] = field(default_factory=dict)
    clinical: list[Path | pd.DataFrame] = field(default_factory=list)
    sample_sheets: list[Path | pd.DataFrame] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    @classmethod
    def from_matrices(cls, matrices: dict[str, Matrix]) -> Self:
        """Wrap matrices that have been read already."""

        def create_loader(matrix: Matrix) -> Callable[[str | None], Matrix]:
            return lambda layer: matrix

        return cls({name: create_loader(matrix) for name, matrix in matrices.items()})
