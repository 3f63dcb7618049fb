"""A cohort with its ground truth, and the assignment of samples to clusters."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from omicskit.data.cohort import Cohort
from omicskit.data.notes import Note
from omicskit.errors import InputError


class SimulatedCohort(Cohort):
    """Hold a simulated cohort with its ground truth.

    Parameters
    ----------
    views : mapping of str to DataFrame
        Each view has shape (n_samples, n_features).
    clinical : DataFrame
        Indexed by sample ID, with the shared subtypes in the column "subtype".
    informative : mapping of str to ndarray of shape (n_features,)
        For each view, whether each feature differs between subtypes.
    kinds : mapping of str to str, optional
        The data type of each view; continuous by default.

    Attributes
    ----------
    informative : dict of str to Series
        The parameter, indexed by feature.
    view_subtypes : DataFrame of shape (n_samples, n_views)
        The clusters that each view contains.
    view_blocks : DataFrame of shape (n_samples, n_views) or None
        Each view's clusters without the shared structure, if the model is additive.
    gene_sets : dict of str to list of str
        The groups of features that were simulated together, if any.
    network : DataFrame or None
        Their signed edges, in the columns `source`, `interaction` and `target`.

    Examples
    --------
    >>> import omicskit as ok
    >>> cohort = ok.simulate.clusters(n_clusters=3, n_features=[100], informative=0.1)
    >>> int(cohort.informative["view1"].sum())
    30
    """

    def __init__(
        self,
        views: Mapping[str, pd.DataFrame],
        clinical: pd.DataFrame,
        informative: Mapping[str, np.ndarray],
        kinds: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(views, clinical, kinds or dict.fromkeys(views, "continuous"))
        self.notes.append(Note("this cohort is simulated: no value comes from a patient"))
        self.informative = {
            name: pd.Series(informative[name], view.columns) for name, view in views.items()
        }
        self.view_subtypes = pd.DataFrame(dict.fromkeys(views, clinical["subtype"]))
        self.view_blocks: pd.DataFrame | None = None
        self.gene_sets: dict[str, list[str]] = {}
        self.network: pd.DataFrame | None = None


def generate_ids(prefix: str, count: int) -> list[str]:
    """Return 'S001', 'S002', ..., zero-padded so that they sort numerically."""
    digits = max(len(str(count)), 3)
    return [f"{prefix}{index:0{digits}}" for index in range(1, count + 1)]


def assign_subtypes(
    n_samples: int, proportions: Sequence[float], rng: np.random.Generator
) -> np.ndarray:
    """Return each sample's subtype, from 0, in random order and in the rounded `proportions`."""
    weights = np.asarray(proportions, dtype=float)
    if not len(weights) or not np.all(np.isfinite(weights) & (weights > 0)):
        raise InputError(f"proportions must all be above 0, but are {list(proportions)}.")
    boundaries = np.round(np.cumsum(weights) / weights.sum() * n_samples).astype(int)
    sizes = np.diff(boundaries, prepend=0)
    if sizes.min() < 2:
        raise InputError(
            f"n_samples={n_samples} gives the smallest of {len(sizes)} clusters under two samples.",
            "Raise n_samples, or ask for fewer or more even clusters.",
        )
    return rng.permutation(np.repeat(np.arange(len(sizes)), sizes))


def draw_view_clusters(
    subtypes: np.ndarray, n_view_clusters: int, adherence: float, rng: np.random.Generator
) -> np.ndarray:
    """Draw one view's clusters, which match the shared subtypes with probability `adherence`.

    This is Lock and Dunson's dependence function. Clusters beyond the number of subtypes
    subdivide the subtypes in turn.
    """
    parents = np.arange(n_view_clusters) % (subtypes.max() + 1)
    is_adherent = rng.random(len(subtypes)) < adherence
    is_allowed = (parents == subtypes[:, None]) == is_adherent[:, None]
    return np.argmax(is_allowed * rng.random(is_allowed.shape), axis=1)
