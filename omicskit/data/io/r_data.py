"""Parse R's data files, and convert their matrices and data frames."""

import lzma
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from omicskit.data.io.text import check_not_pointer, translate_read_errors
from omicskit.errors import InputError

R_SUFFIXES = (".rds", ".rda", ".rdata")


def read_r_objects(path: Path) -> Any:
    """Return the objects of an .rda file by name, or the one object of an .rds file."""
    import rdata

    check_not_pointer(path)
    with translate_read_errors(path), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Missing constructor|Unknown file type|Wrong extension")
        try:
            parsed = rdata.parser.parse_file(path, extension=path.suffix.lower())
            _remove_code(parsed.object)
            return rdata.conversion.convert(parsed, default_encoding="utf-8")
        except (
            NotImplementedError,
            ValueError,
            IndexError,
            AssertionError,
            lzma.LZMAError,
        ) as error:
            raise InputError(f"{path} cannot be read as an R data file.") from error


def _remove_code(root: Any) -> None:
    """Replace functions and promises by NULL: Bioconductor objects hold some that rdata rejects."""
    from rdata.parser import RObject, RObjectType

    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, list | tuple):
            pending += node
        elif not isinstance(node, RObject):
            if hasattr(node, "hash_table"):  # an environment
                pending += [node.enclosure, node.frame, node.hash_table]
        elif node.info.type in (RObjectType.CLO, RObjectType.PROM):
            node.info.type, node.attributes = RObjectType.NILVALUE, None
        elif node.info.type is not RObjectType.STR:
            pending += [node.value, node.attributes]


def convert_r_table(table: Any) -> pd.DataFrame:
    """Convert an R matrix or data frame to a DataFrame with plain strings for names and text."""
    frame = table if isinstance(table, pd.DataFrame) else table.to_pandas()
    frame = frame.set_axis(list(map(str, frame.index)))
    frame.columns = pd.Index(list(map(str, frame.columns)))
    for index, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            column = frame.iloc[:, index]
            frame.isetitem(index, column.astype(object).map(str).where(column.notna()))
    return frame


def convert_r_data_frame(data: Any) -> pd.DataFrame:
    """Convert a data frame or Bioconductor's DataFrame. Default row names become a RangeIndex."""
    if not isinstance(data, pd.DataFrame):
        columns = data.listData if isinstance(data.listData, Mapping) else {}
        # A column may itself be a list or a table.
        vectors = {
            name: pd.Series(values).to_numpy(object if values.dtype.kind not in "iufb" else None)
            for name, values in columns.items()
            if isinstance(values, np.ndarray | pd.Categorical) and values.ndim == 1
        }
        data = pd.DataFrame(vectors, get_names(data.rownames) or range(1, int(data.nrows[0]) + 1))
    frame = convert_r_table(data)
    frame = frame.where(frame.notna())  # replaces R's NA, a signalling NaN
    has_default_names = frame.index.tolist() == [str(row + 1) for row in range(len(frame))]
    return frame.reset_index(drop=True) if has_default_names else frame


def get_names(vector: Any) -> list[str]:
    """Return an R character vector as a list, which is empty for NULL."""
    return list(map(str, vector)) if isinstance(vector, np.ndarray) else []
