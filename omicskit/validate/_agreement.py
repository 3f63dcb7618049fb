"""Indices of agreement between two labellings of the same samples."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from omicskit.errors import InputError, format_name_list
from omicskit.numerics.agreement import compute_agreement_indices
from omicskit.results import LabelsLike, as_clustering_result, is_assigned


def agreement(labels_a: LabelsLike, labels_b: LabelsLike) -> pd.Series:
    """Compute six indices of agreement between two labellings.

    A sample whose label is missing or -1 in either labelling is excluded.

    Parameters
    ----------
    labels_a, labels_b : Series, array of shape (n_samples,), fitted method or result
        The labellings. They are joined by sample ID, or by position if either is a plain array.

    Returns
    -------
    Series of shape (6,)
        `ari`, the adjusted Rand index; `nmi`, mutual information over the mean entropy; `ri` and
        `jaccard`, the Rand and Jaccard indices on pairs of samples; `vi`, the variation of
        information in nats; and `f1`, the size-weighted F1 score of each group of `labels_a`
        with its best match.

    Examples
    --------
    >>> import omicskit as ok
    >>> float(ok.validate.agreement([1, 1, 2, 2], ["b", "b", "a", "a"])["ari"])
    1.0
    """
    sources = (labels_a, labels_b)
    if any(isinstance(source, pd.DataFrame) for source in sources):
        raise InputError("labels_a and labels_b must each be one labelling, not a DataFrame.")
    first, second = (as_clustering_result(source).labels for source in sources)
    if not any(pd.api.types.is_list_like(s) and not hasattr(s, "keys") for s in sources):
        first, second = _join_by_sample(first, second)
    elif len(first) != len(second):
        raise InputError(
            f"The labellings have {len(first):,} and {len(second):,} samples.",
            python="Pass two Series indexed by sample ID to have them joined.",
        )
    first_codes, second_codes = encode_labels(first), encode_labels(second)
    if np.sum((first_codes >= 0) & (second_codes >= 0)) < 2:
        raise InputError("Fewer than two samples have a label in both labellings.")
    return pd.Series(compute_agreement_indices(first_codes, second_codes), name="agreement")


def encode_labels(labels: ArrayLike) -> np.ndarray:
    """Encode any labels as 0 to k - 1, with -1 for a missing or unassigned label."""
    series = pd.Series(np.asarray(labels, dtype=object))
    return pd.factorize(series.where(is_assigned(series)))[0]


def _join_by_sample(first: pd.Series, second: pd.Series) -> tuple[pd.Series, pd.Series]:
    shared = first.index.intersection(second.index)
    if shared.empty:
        raise InputError(
            f"The labellings share no sample ID: one has {format_name_list(first.index, 3)}, "
            f"and the other {format_name_list(second.index, 3)}."
        )
    return first.loc[shared], second.loc[shared]
