"""For each stored run, our method and the settings that equal the stored call's.

Not here: the unstandardised `iclusterbayes` run, whose scores we do not reproduce.
"""

from typing import Any


def _build_window_groups(brca: Any) -> dict[str, Any]:
    """Return the stored run's groups: 25 columns of the joined views, from every 20th."""
    pairs = [(name, feature) for name, table in brca.views.items() for feature in table.columns]
    groups = {f"window {i + 1}": pairs[20 * i : 20 * i + 25] for i in range(90)}
    return {"gamma": 0.2, "alpha": 0.5, "groups": groups}


def _compute_feature_weights(brca: Any) -> dict[str, Any]:
    """Return the stored run's artificial weights: each feature's standard deviation."""
    return {"weights": {name: table.std() for name, table in brca.views.items()}, "squared": True}


_UNSCALED = {"standardise": False}

RUNS: dict[str, tuple[str, Any]] = {
    "icluster": ("ICluster", _UNSCALED | {"penalty": 0.2, "max_iter": 50, "tol": 1e-3}),
    "icluster2": ("ICluster", _UNSCALED | {"penalty": 0.2, "max_iter": 50, "tol": 1e-4}),
    "iclusterplus": ("IClusterPlus", _UNSCALED | {"penalty": 0.03, "max_iter": 20, "tol": 1e-4}),
    "iclusterbayes_standardised": ("IClusterBayes", {"prior_inclusion": 0.1}),
    "mocluster": ("MoCluster", {"n_components": 3, "keep": 0.1, "clustering": "complete"}),
    "mocluster_dense": ("MoCluster", {"n_components": 3, "clustering": "complete"}),
    "mcia": ("MCIA", {"n_components": 3}),
    "lracluster": ("LRAcluster", {"rank": 3, "balance": False}),
    "jive": ("JIVE", {"joint_rank": 3, "individual_ranks": 5}),
    "jive_perm": ("JIVE", {}),
    "jnmf": ("JNMF", {"nonnegative": "shift", "clustering": "largest"}),
    "inmf": ("INMF", {"homogeneity": 0.1, "clustering": "largest"}),
    "intnmf": ("IntNMF", {"weights": 1.0, "clustering": "largest"}),
    "iskmeans": ("ISKMeans", {"gamma": 0.2, "alpha": 1.0}),
    "iskmeans_groups": ("ISKMeans", _build_window_groups),
    "coca": ("COCA", {"weigh_views": False}),
    "coca_hclust": ("COCA", {"view_method": "complete"}),
    "pinsplus": ("PINSPlus", {"n_clusters": None, "weigh_views": False}),
    "pinsplus_k4": ("PINSPlus", {"weigh_views": False}),
    "spectrum": ("Spectrum", {"n_clusters": None}),
    "spectrum_k4": ("Spectrum", {}),
    "snf": ("SNF", {}),
    "snf_squared": ("SNF", {"squared": True}),
    "absnf": ("AbSNF", _compute_feature_weights),
    "nemo": ("NEMO", {}),
    "nemo_partial": ("NEMO", {}),
    "cimlr": ("CIMLR", _UNSCALED),
    "cimlr_standardised": ("CIMLR", {}),
    "mdi": ("MDI", {"n_chains": 1, "n_sweeps": 2000, "max_components": 4}),
    "bcc": ("BCC", {"n_chains": 1, "n_sweeps": 1000}),
}


def stored_settings(run: str, brca: Any) -> dict[str, Any]:
    settings = RUNS[run][1]
    return settings(brca) if callable(settings) else settings
