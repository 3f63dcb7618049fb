"""Find disease subtypes in multi-omics data, and test whether they are real.

Names are imported on first use, because the scientific stack takes seconds to load.
"""

from importlib import import_module
from typing import Any

from omicskit import registry
from omicskit.errors import InputError

__version__ = "0.1.0"

METHODS: dict[str, Any]

_SUBPACKAGES = ("benchmark", "datasets", "describe", "plot", "simulate", "validate", "widgets")
_MODULE_BY_NAME = {
    "Cohort": "data.cohort",
    "read": "data.read",
    "prepare": "data.prepare",
    "compare": "comparison",
    "SubtypeClassifier": "classification.classifier",
    "load_classifier": "classification.classifier",
    "ClusteringResult": "results",
    "as_clustering_result": "results",
    **registry.MODULE_BY_METHOD,
}

__all__ = ["METHODS", "InputError", *_SUBPACKAGES, *_MODULE_BY_NAME]


def __getattr__(name: str) -> Any:
    if name == "METHODS":
        return registry.get_method_classes()
    if name in _SUBPACKAGES:
        return import_module(f"omicskit.{name}")
    if name in _MODULE_BY_NAME:
        return getattr(import_module(f"omicskit.{_MODULE_BY_NAME[name]}"), name)
    raise AttributeError(f"module 'omicskit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
