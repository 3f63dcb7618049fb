"""Detection of near-duplicate samples, such as technical replicates under different IDs."""

import numpy as np

from omicskit.data.notes import Action, Note
from omicskit.errors import format_count
from omicskit.numerics.distances import find_nearest_neighbours, squared_distances
from omicskit.validate._scaling import CENTRED, scale_features, transform_view
from omicskit.views import Views

_MAX_REPLICATES = 6  # a larger group is treated as a cluster
_MIN_FEATURES = 15  # in fewer dimensions, unrelated samples coincide by chance
_MAX_DISTANCE_RATIO = 0.5  # of squared distances
_FALSE_POSITIVE_RATE = 0.01  # for the whole cohort
_MAX_SAMPLES = 5000  # the distance matrix is dense


def find_representatives(views: Views) -> np.ndarray:
    """Return, for each sample, the index of the first sample of its group of near-duplicates.

    A group's members are much closer to each other than to any other sample, and than
    neighbouring samples usually are. The required ratio follows from the intrinsic dimension.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    n = views.n_samples
    if (
        not 2 * _MAX_REPLICATES <= n <= _MAX_SAMPLES
        or (distances := _pool_distances(views)) is None
    ):
        return np.arange(n)
    neighbours, radii = find_nearest_neighbours(distances, min(4 * _MAX_REPLICATES, n - 1))
    outer = radii[:, _MAX_REPLICATES - 1]
    # Within a radius r, the count of samples grows as r to the power of the dimension.
    growth = np.median(np.log((radii[:, -1] + 1e-12) / (outer + 1e-12)))
    exponent = growth / np.log(radii.shape[1] / _MAX_REPLICATES)
    ratio = min((_FALSE_POSITIVE_RATE / n) ** exponent, _MAX_DISTANCE_RATIO)
    bounds = ratio * np.minimum(radii[:, 1:_MAX_REPLICATES], np.median(outer))
    is_boundary = radii[:, : _MAX_REPLICATES - 1] < bounds
    is_linked = np.logical_or.accumulate(is_boundary[:, ::-1], axis=1)[:, ::-1]
    rows, ranks = np.nonzero(is_linked)
    links = coo_array((np.ones(len(rows)), (rows, neighbours[rows, ranks])), (n, n)).tocsr()
    groups = connected_components(links.multiply(links.T), directed=False)[1]
    return np.unique(groups, return_index=True)[1][groups]


def describe_duplicates(views: Views, representatives: np.ndarray) -> list[Note]:
    """Return a note that lists the near-duplicates group by group, if there are any."""
    sizes = np.bincount(representatives)
    order = np.argsort(representatives, kind="stable")
    members = order[sizes[representatives[order]] > 1]
    summary = (
        f"{len(members):,} samples are near-duplicates, in "
        f"{format_count(int(np.sum(sizes > 1)), 'group')}; each group counts as one sample"
    )
    return (
        [Note(summary, samples=views.samples[members], action=Action.WARN)] if len(members) else []
    )


def _pool_distances(views: Views) -> np.ndarray | None:
    """Average the squared distances over the non-discrete views that each pair shares."""
    n = views.n_samples
    total, weights = np.zeros((2, n, n), np.float32)
    for view in views:
        if view.kind in ("continuous", "count"):
            index = ... if len(view.rows) == n else np.ix_(view.rows, view.rows)
            weight = min(view.values.shape[1] / _MIN_FEATURES, 1)
            total[index] += weight * squared_distances(
                scale_features(transform_view(view), CENTRED)
            )
            weights[index] += weight
    if weights.max() < 1:
        return None
    # 2 is the mean squared distance, given to pairs that share too few features.
    return np.divide(total, weights, out=np.full_like(total, 2), where=weights >= 1)
