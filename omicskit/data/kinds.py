"""The four kinds of view, which select each method's distance or likelihood."""

import numpy as np
import pandas as pd

KINDS = ("continuous", "binary", "count", "categorical")
DISCRETE_KINDS = ("binary", "categorical")
MAX_CATEGORIES = 5  # GISTIC's -2..2 is the longest common integer coding of categories


def infer_kind(view: pd.DataFrame) -> str:
    """Infer the kind from the type and range of the values alone.

    Text and narrow integer ranges are categorical. Other non-negative integers are counts,
    unless the view's assay says otherwise (see `classify_view`).
    """
    values = view.to_numpy()
    if values.dtype.kind not in "biuf":
        return "categorical"
    # The first row identifies nearly every continuous view without a pass over the rest.
    for rows in (values[:1], values):
        if np.any(rows > np.floor(rows)):
            return "continuous"
    minimum, maximum = float(np.nanmin(values)), float(np.nanmax(values))
    if minimum >= 0 and maximum <= 1:
        return "binary"
    if maximum - minimum < MAX_CATEGORIES:
        return "categorical"
    return "count" if minimum >= 0 else "continuous"
