"""The module of each method. An entry here adds the method to everything that uses `METHODS`."""

from functools import cache
from importlib import import_module
from typing import Any

from omicskit.errors import InputError

MODULE_BY_METHOD = {
    "ICluster": "concatenated.icluster",
    "IClusterPlus": "concatenated.icluster_plus",
    "IClusterBayes": "concatenated.icluster_bayes",
    "MOFA": "concatenated.mofa",
    "MoCluster": "concatenated.mocluster",
    "MCIA": "concatenated.mcia",
    "LRAcluster": "concatenated.lracluster",
    "JIVE": "concatenated.jive",
    "JNMF": "concatenated.nmf",
    "INMF": "concatenated.nmf",
    "IntNMF": "concatenated.nmf",
    "ISKMeans": "concatenated.iskmeans",
    "PARADIGM": "concatenated.paradigm",
    "COCA": "clustering_of_clusters.coca",
    "PINS": "clustering_of_clusters.pins",
    "PINSPlus": "clustering_of_clusters.pins",
    "Spectrum": "clustering_of_clusters.spectrum",
    "CoRegSpectral": "clustering_of_clusters.coregularised",
    "SNF": "clustering_of_clusters.snf",
    "AbSNF": "clustering_of_clusters.absnf",
    "NEMO": "clustering_of_clusters.nemo",
    "CIMLR": "clustering_of_clusters.cimlr",
    "RMKLLPP": "clustering_of_clusters.rmkl_lpp",
    "KernelFusion": "clustering_of_clusters.kernel_fusion",
    "MDI": "interactive.mdi",
    "BCC": "interactive.bcc",
    "PSDF": "interactive.psdf",
    "Concatenation": "baselines",
    "PEAR": "baselines",
    "Auto": "auto",
}
CLASS_NAME_BY_KEY = {name.lower(): name for name in MODULE_BY_METHOD}


def method(name: str) -> Any:
    """Import one method class.

    Parameters
    ----------
    name : str
        The class name, in any case.

    Returns
    -------
    type
        The estimator class.

    Examples
    --------
    >>> method("snf").__name__
    'SNF'
    """
    if name.lower() not in CLASS_NAME_BY_KEY:
        raise InputError(
            f"There is no method {name!r}. Choose from: {', '.join(CLASS_NAME_BY_KEY)}."
        )
    name = CLASS_NAME_BY_KEY[name.lower()]
    return getattr(import_module(f"omicskit.{MODULE_BY_METHOD[name]}"), name)


@cache
def get_method_classes() -> dict[str, Any]:
    """Import every method class, and return them by lower-case name."""
    return {name: method(name) for name in CLASS_NAME_BY_KEY}
