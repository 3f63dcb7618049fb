"""The benchmark of Zhang et al. (2024): eight methods over seven sweeps of one generator."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from omicskit import registry
from omicskit.benchmark.trial import Scenario, get_true_labels
from omicskit.benchmark.variants import AutoPartition, IndexSelector
from omicskit.data.cohort import Cohort
from omicskit.errors import check_choice
from omicskit.simulate import zhang

REPLICATES = 50
CANDIDATES = (2, 3, 4, 5, 6)
MOCLUSTER_KEEP = {"methylation": 0.2, "mrna": 0.4, "protein": 0.2}

# The paper's Table 2. The proportions for each k are not in it, but in the authors' scripts.
SWEEPS: dict[str, dict[Any, dict[str, Any]]] = {
    "samples": {n: {"n_samples": n} for n in range(50, 501, 50)},
    "subtypes": {
        2: {"proportions": (0.4, 0.6)},
        3: {"proportions": (0.2, 0.3, 0.5)},
        4: {"proportions": (0.1, 0.2, 0.2, 0.5)},
        5: {"proportions": (0.1, 0.1, 0.2, 0.2, 0.4)},
        6: {"proportions": (0.1, 0.1, 0.1, 0.2, 0.2, 0.3)},
    },
    "shift": {delta: {"shift": delta} for delta in (0, 0.5, 1, 1.5, 2, 2.5, 3)},
    "informative": {p: {"informative": p} for p in (0.01, 0.05, 0.1, 0.15, 0.2, 0.25)},
    "noise": {sigma: {"noise": sigma} for sigma in (0.5, 1, 2, 3)},
    "balance": {
        "3 balanced": {"proportions": (1, 1, 1)},
        "3 moderate": {"proportions": (0.2, 0.3, 0.5)},
        "3 extreme": {"proportions": (0.1, 0.3, 0.6)},
        "4 balanced": {"proportions": (1, 1, 1, 1)},
        "4 moderate": {"proportions": (0.1, 0.2, 0.3, 0.4)},
        "4 extreme": {"proportions": (0.1, 0.1, 0.2, 0.6)},
    },
    "views": {
        "M+G+P": {"views": ("methylation", "mrna", "protein")},
        "M+G": {"views": ("methylation", "mrna")},
        "G+P": {"views": ("mrna", "protein")},
        "M+P": {"views": ("methylation", "protein")},
    },
}
# The paper gives sigma = 1 for these sweeps too, but their scripts turn the noise step off.
SCRIPTED_WITHOUT_NOISE = ("samples", "subtypes", "shift", "informative", "balance")


def scenarios(
    sweeps: Sequence[str] = tuple(SWEEPS), as_scripted: bool = True
) -> dict[str, Scenario]:
    """Return the scenarios of `sweeps`, with k given. Columns: `sweep` and `value`.

    `as_scripted` follows the authors' scripts where those differ from the paper's text.
    """
    scenario_by_name = {}
    for sweep in [sweeps] if isinstance(sweeps, str) else sweeps:
        check_choice("A sweep", sweep, SWEEPS)
        noise = None if as_scripted and sweep in SCRIPTED_WITHOUT_NOISE else 1.0
        draw_cohort = partial(zhang, noise=noise, all_proteins=not as_scripted)
        for value, overrides in SWEEPS[sweep].items():
            columns = {"sweep": sweep, "value": str(value)}
            scenario_by_name[f"{sweep} {value}"] = Scenario(
                partial(draw_cohort, **overrides), columns=columns
            )
    return scenario_by_name


def build_k_scenarios(as_scripted: bool = True) -> dict[str, Scenario]:
    """Return the basic scenario, in which each method selects from two to six clusters."""
    return {"choosing k": Scenario(partial(zhang, all_proteins=not as_scripted), CANDIDATES)}


def methods(k_given: bool = True) -> dict[str, Any]:
    """Return the paper's eight methods as its scripts call them, their variants, and Auto.

    The scripts call MoCluster differently when it selects k, which is `k_given=False`.
    """
    mocluster = registry.method("mocluster")(n_components=3, keep=0.1, clustering="ward")
    compared = {
        "LRAcluster": _create_lracluster,
        "SNF": _create_snf,
        "CIMLR": registry.method("cimlr")(standardise=False),
        "MoCluster": _create_mocluster if k_given else mocluster,
        "IntNMF": registry.method("intnmf")(weights=1.0, clustering="largest", n_repeats=5),
        "MCIA": registry.method("mcia")(n_components=2, clustering="ward"),
        "IClusterPlus": registry.method("iclusterplus")(penalty=None, standardise=False),
        "PINSPlus": registry.method("pinsplus")(merge="product", weigh_views=False),
        "PINSPlus (mean merge)": registry.method("pinsplus")(weigh_views=False),
        "Auto": AutoPartition if k_given else "auto",
    }
    selectors = {
        "MoCluster (Hartigan)": IndexSelector(method=mocluster, index="hartigan"),
        "MoCluster (silhouette)": IndexSelector(method=mocluster, index="silhouette"),
    }
    return compared if k_given else compared | selectors


def _create_lracluster(cohort: Cohort) -> Any:
    """Use the true k as the rank, as the authors do even when the method selects k."""
    return registry.method("lracluster")(rank=get_true_labels(cohort).nunique(), balance=False)


def _create_snf(cohort: Cohort) -> Any:
    """Use n/10 neighbours and as many iterations, as the authors' wrapper CrIMMix does."""
    neighbour_count = len(cohort.samples) // 10
    return registry.method("snf")(
        n_neighbours=neighbour_count, n_rounds=neighbour_count, standardise=False, squared=True
    )


def _create_mocluster(cohort: Cohort) -> Any:
    keep = {view: MOCLUSTER_KEEP[view] for view in cohort.views}
    return registry.method("mocluster")(n_components=4, keep=keep, clustering="ward")
