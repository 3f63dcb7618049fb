"""Significance levels, p-value formatting and argument handling that the analyses share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from omicskit.display import table_html

__all__ = ["table_html"]

SIGNIFICANCE_LEVEL = 0.05
NOMINAL_CAVEAT = (
    "The subtypes were derived from molecular data that may be correlated with these, so the "
    "p-values are nominal: they rank the differences and do not establish significance."
)


def format_p_value(p_value: float, name: str = "p", permutations: int | None = None) -> str:
    """Format "p = 0.012", or an upper bound if `p_value` is the minimum for `permutations`."""
    if permutations is not None and p_value * (permutations + 1) < 1.5:
        return f"{name} < {1 / permutations:.2g}"
    return f"{name} = {p_value:.2g}" if p_value >= 1e-300 else f"{name} < 1e-300"


def format_view_name(view: str) -> str:
    """Capitalise "mrna", "mirna" and "lncrna" as the field does; other names are unchanged."""
    return {"mrna": "mRNA", "mirna": "miRNA", "lncrna": "lncRNA"}.get(view, view)


def format_conjunction(items: Sequence[object]) -> str:
    """Join every item as "a, b and c"."""
    *first, last = map(str, items)
    return f"{', '.join(first)} and {last}" if first else last


def format_median_range(medians: pd.Series, number_format: str) -> str:
    """Describe the range of the subtypes' medians, as the predicate of a sentence."""
    low, high = (format(value, number_format) for value in (medians.min(), medians.max()))
    if low == high:
        return f"is {low} in every subtype"
    return f"ranges from {low} to {high} across the subtypes"


def compute_fdr(p_values: ArrayLike) -> np.ndarray:
    """Apply the Benjamini-Hochberg adjustment to the p-values that are not NaN."""
    adjusted = np.array(p_values, dtype=float)
    is_tested = ~np.isnan(adjusted)
    if is_tested.any():
        from scipy.stats import false_discovery_control

        adjusted[is_tested] = false_discovery_control(adjusted[is_tested].clip(0, 1))
    return adjusted


@contextmanager
def require_extra(package: str, extra: str) -> Iterator[None]:
    """Add the installation command to the ImportError of an optional library."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"This needs {package}. Reinstall omicskit with the extra {extra!r}: "
            f'in its checkout, pip install ".[{extra}]".'
        ) from error


def as_name_list(names: Any) -> list[Any]:
    """Convert None, one name or several names to a list."""
    if names is None:
        return []
    return list(names) if pd.api.types.is_list_like(names) else [names]
