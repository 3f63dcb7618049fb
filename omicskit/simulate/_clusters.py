"""Simulated clusters, with optional discrete views, gradients, outliers and missing data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from omicskit.data.kinds import KINDS
from omicskit.errors import InputError, check_choice, check_range, format_name_list
from omicskit.simulate.truth import (
    SimulatedCohort,
    assign_subtypes,
    draw_view_clusters,
    generate_ids,
)

type PerView[Value] = Value | Sequence[Value] | Mapping[str, Value]

INHIBITION_PROBABILITY = 0.25
OUTLIER_SCALE = 3.0


def clusters(
    n_samples: int = 150,
    n_clusters: int | None = None,
    n_features: Sequence[int] | Mapping[str, int] = (200, 150, 100),
    *,
    shift: PerView[float] = 2.0,
    informative: float = 0.1,
    proportions: Sequence[float] | None = None,
    kinds: PerView[str] = "continuous",
    adherence: PerView[float] = 1.0,
    gradient: float = 0.0,
    absent: PerView[float] = 0.0,
    missing: PerView[float] = 0.0,
    outliers: float = 0.0,
    pathways: int = 0,
    random_state: int = 0,
) -> SimulatedCohort:
    """Simulate standard normal noise in which each cluster shifts its own features of each view.

    `shift`, `kinds`, `adherence`, `absent` and `missing` take one value for all views, a list
    with a value for each view, or a dict by view whose omitted views have the default.

    Parameters
    ----------
    n_samples : int, default=150
        The number of samples, including outliers.
    n_clusters : int, optional
        The number of subtypes: by default 3, or the length of `proportions`.
    n_features : sequence of int or mapping of str to int, default=(200, 150, 100)
        The number of features in each view. Views in a sequence are named `view1`, `view2`, ...
    shift : float, sequence or mapping, default=2.0
        In standard deviations of the noise. 0 gives a view without signal.
    informative : float, default=0.1
        The fraction of a view's features, or of the pathways, that one cluster shifts.
    proportions : sequence of float, optional
        The relative sizes of the clusters; equal by default.
    kinds : str, sequence or mapping, default="continuous"
        "continuous", "binary", "count" or "categorical".
    adherence : float, sequence or mapping, default=1.0
        The probability that a sample's cluster in a view is its subtype.
    gradient : float, default=0.0
        The standard deviation of the loadings on one continuous trait that all views share.
    absent : float, sequence or mapping, default=0.0
        The fraction of samples that lack the view. Every sample keeps at least one view.
    missing : float, sequence or mapping, default=0.0
        The fraction of a view's values that are NaN.
    outliers : float, default=0.0
        The fraction of samples in no cluster. They have three times the noise, and subtype -1.
    pathways : int, default=0
        The number of signed pathways among which the genes are divided, identically in every
        view. Clusters then shift whole pathways, which are stored in `gene_sets` and `network`.
    random_state : int, default=0
        The seed.

    Returns
    -------
    SimulatedCohort
        With the subtypes, from 1, in `clinical["subtype"]`.

    Examples
    --------
    >>> import omicskit as ok
    >>> cohort = ok.simulate.clusters(60, 2, {"mrna": 100, "mutations": 20})
    >>> cohort.views["mrna"].shape
    (60, 100)
    """
    if not isinstance(n_features, Mapping):
        if np.ndim(n_features) == 0:
            raise InputError(f"n_features needs a count for each view, as in [{n_features}] * 3.")
        n_features = {
            f"view{index}": feature_count for index, feature_count in enumerate(n_features, 1)
        }
    if n_clusters is None:
        n_clusters = 3 if proportions is None else len(proportions)
    check_range("n_clusters", n_clusters, 1)
    if proportions is not None and len(proportions) != n_clusters:
        raise InputError(f"There are {len(proportions)} proportions for {n_clusters} clusters.")
    min_feature_count = min(n_features.values(), default=0)
    check_range("n_features", min_feature_count, n_clusters, np.inf, "in every view")
    check_range("informative", informative, 0, 1 / n_clusters, f"for {n_clusters} clusters")
    check_range("outliers", outliers, 0, 0.5)
    if pathways:
        check_range("pathways", pathways, n_clusters, min_feature_count)
    views = list(n_features)
    shifts = _broadcast_to_views("shift", shift, views, 2.0)
    kinds = _broadcast_to_views("kinds", kinds, views, "continuous")
    adherences = _broadcast_to_views("adherence", adherence, views, 1.0)
    absent_fractions = _broadcast_to_views("absent", absent, views, 0.0)
    missing_fractions = _broadcast_to_views("missing", missing, views, 0.0)
    for view in views:
        check_choice("kinds", kinds[view], KINDS)
        check_range("adherence", adherences[view], 0, 1)
        check_range("absent", absent_fractions[view], 0, 0.9)
        check_range("missing", missing_fractions[view], 0, 0.9)

    # Separate streams, so that enabling one option does not change the rest of the cohort.
    rng, absence_rng, *view_rngs = np.random.default_rng(random_state).spawn(2 + len(views))
    samples, genes = generate_ids("S", n_samples), generate_ids("G", max(n_features.values()))
    subtypes = assign_subtypes(
        n_samples, [1] * n_clusters if proportions is None else proportions, rng
    )
    trait = rng.normal(size=n_samples)
    is_outlier = rng.permutation(n_samples) < round(outliers * n_samples)
    if pathways:
        gene_sets, network, signs = _generate_pathways(genes, pathways, rng)
        active = _draw_disjoint_masks(n_clusters, pathways, informative, rng)
        pathway_pattern = active[:, np.arange(len(genes)) % pathways] * signs
    is_absent = _draw_absence_mask(n_samples, list(absent_fractions.values()), absence_rng)

    tables, is_informative, view_subtypes = {}, {}, {}
    for (view, feature_count), view_rng, view_is_absent in zip(
        n_features.items(), view_rngs, is_absent, strict=True
    ):
        feature_masks = _draw_disjoint_masks(n_clusters, feature_count, informative, view_rng)
        means = shifts[view] * (pathway_pattern[:, :feature_count] if pathways else feature_masks)
        view_clusters = draw_view_clusters(subtypes, n_clusters, adherences[view], view_rng)
        latent = view_rng.normal(size=(n_samples, feature_count))
        latent[is_outlier] *= OUTLIER_SCALE
        for cluster, mean in enumerate(means):
            latent[(view_clusters == cluster) & ~is_outlier] += mean
        loadings = view_rng.normal(size=feature_count)
        if gradient:
            latent += gradient * np.outer(trait, loadings)
        values = _convert_to_kind(latent, kinds[view], view_rng)
        if missing_fractions[view]:
            values = np.where(
                view_rng.random(values.shape) < missing_fractions[view], np.nan, values
            )
        tables[view] = pd.DataFrame(values, samples, genes[:feature_count])[~view_is_absent]
        is_informative[view] = np.ptp(means, axis=0) > 0
        view_subtypes[view] = np.where(is_outlier, -1, view_clusters + 1)

    clinical = pd.DataFrame({"subtype": np.where(is_outlier, -1, subtypes + 1)}, samples)
    if gradient:
        clinical["gradient"] = trait
    cohort = SimulatedCohort(tables, clinical, is_informative, kinds)
    cohort.view_subtypes = pd.DataFrame(view_subtypes, samples)
    if pathways:
        cohort.gene_sets, cohort.network = gene_sets, network
    return cohort


def _broadcast_to_views(name: str, value: Any, views: list[str], default: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        if unknown := [view for view in value if view not in views]:
            raise InputError(
                f"{name} names {format_name_list(unknown)}, "
                f"but the views are {format_name_list(views)}."
            )
        return {view: value.get(view, default) for view in views}
    if np.ndim(value) == 0:
        return dict.fromkeys(views, value)
    if len(value) != len(views):
        raise InputError(f"{name} has {len(value)} values, but n_features has {len(views)}.")
    return dict(zip(views, value, strict=True))


def _draw_disjoint_masks(
    n_clusters: int, item_count: int, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    """Return clusters x items, with 1 on a random `fraction` of the items, disjoint by cluster."""
    mask_size = min(max(round(fraction * item_count), 1), item_count // n_clusters)
    cluster_by_item = rng.permutation(item_count) // mask_size
    return (cluster_by_item == np.arange(n_clusters)[:, None]) * float(
        fraction > 0 and n_clusters > 1
    )


def _generate_pathways(
    genes: list[str], count: int, rng: np.random.Generator
) -> tuple[dict[str, list[str]], pd.DataFrame, np.ndarray]:
    """Return gene sets, their random signed trees, and each gene's sign relative to its root."""
    signs, edges = np.ones(len(genes)), []
    for target in range(count, len(genes)):
        source = target % count + count * rng.integers(target // count)
        interaction = -1 if rng.random() < INHIBITION_PROBABILITY else 1
        signs[target] = signs[source] * interaction
        edges.append((genes[source], interaction, genes[target]))
    gene_sets = {
        name: genes[root::count] for root, name in enumerate(generate_ids("pathway", count))
    }
    return gene_sets, pd.DataFrame(edges, columns=["source", "interaction", "target"]), signs


def _draw_absence_mask(
    n_samples: int, fractions: list[float], rng: np.random.Generator
) -> np.ndarray:
    """Return views x samples, True where the sample lacks the view."""
    is_absent = np.zeros((len(fractions), n_samples), dtype=bool)
    for view, fraction in enumerate(fractions):
        eligible = np.flatnonzero(is_absent.sum(axis=0) < len(fractions) - 1)
        if (count := round(fraction * n_samples)) > len(eligible):
            raise InputError(
                f"absent={fractions} leaves {count - len(eligible)} samples with no view."
            )
        is_absent[view, rng.choice(eligible, count, replace=False)] = True
    return is_absent


def _convert_to_kind(latent: np.ndarray, kind: str, rng: np.random.Generator) -> np.ndarray:
    if kind == "binary":
        return (latent > 1.5).astype(int)
    if kind == "categorical":
        return np.digitize(latent, [-1, 1]) - 1
    if kind == "count":
        return rng.poisson(rng.lognormal(3, 1, latent.shape[1]) * np.exp(latent / 2))
    return latent
