"""The JSON file of a classifier. It has summary statistics only, and no executable content."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from omicskit import __version__
from omicskit.classification.features import LogTransform
from omicskit.classification.model import SignatureModel, ViewModel
from omicskit.classification.rules import Calibration
from omicskit.classification.signature import Signature
from omicskit.data.kinds import KINDS
from omicskit.errors import InputError

FORMAT_NAME = "omicskit subtype classifier"
FORMAT_VERSION = 1

type Label = str | int | float | bool


def write_model(
    path: Path, model: SignatureModel, subtypes: list[Label], parameters: dict[str, Any]
) -> None:
    """Write the file atomically, so that a failure leaves an earlier file intact."""
    document = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "omicskit_version": __version__,
        "parameters": parameters,
        "subtypes": subtypes,
        "proportions": model.proportions.tolist(),
        "confusion": model.confusion.tolist(),
        "views": {name: _serialise_view(view) for name, view in model.views.items()},
    }
    text = json.dumps(document, allow_nan=False, separators=(",", ":"), default=np.generic.item)
    temporary_path = path.parent / f".{path.name}.tmp"
    try:
        temporary_path.write_text(text + "\n", encoding="utf-8")
        temporary_path.replace(path)
    except OSError as error:
        temporary_path.unlink(missing_ok=True)
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def read_model(path: Path) -> tuple[SignatureModel, list[Label], dict[str, Any]]:
    """Read and validate a file; return the model, the subtypes and the parameters."""
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a classifier file: it is not valid JSON.") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT_NAME:
        raise InputError(f"{path} is not a classifier file: its format is not {FORMAT_NAME!r}.")
    if document.get("version") != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {document.get('version')!r}, but omicskit {__version__} "
            f"reads version {FORMAT_VERSION}. Upgrade omicskit."
        )
    try:
        subtypes = list(document["subtypes"])
        count = len(subtypes)
        if len(set(subtypes)) != count or count < 2 or not document["views"]:
            raise ValueError("it needs two distinct subtypes and one view")
        model = SignatureModel(
            _parse_array(document, "proportions", (count,), is_positive=True),
            {name: _parse_view(view, count) for name, view in document["views"].items()},
            _parse_array(document, "confusion", (count, count)).astype(int),
        )
        parameters = {name: document["parameters"][name] for name in ("n_features", "random_state")}
    except KeyError as error:
        raise InputError(f"{path} is damaged: the field {error} is missing.") from error
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"{path} is damaged: {error}.") from error
    return model, subtypes, parameters


def _serialise_view(view: ViewModel) -> dict[str, Any]:
    return {
        "kind": view.kind,
        "assay": view.assay,
        "features": view.features,
        "levels": view.levels,
        "log_transform": view.log_transform and view.log_transform._asdict(),
        **{name: array.tolist() for name, array in view.signature._asdict().items()},
        "calibration": view.calibration._asdict(),
        "joint_weight": view.joint_weight,
    }


def _parse_view(record: dict[str, Any], subtype_count: int) -> ViewModel:
    features, levels = list(map(str, record["features"])), record["levels"]
    count = len(features)
    if record["kind"] not in KINDS or not count or (levels is not None and len(levels) != count):
        raise ValueError("a view's kind, features or levels are invalid")
    signature = Signature(
        _parse_array(record, "centre", (count,)),
        _parse_array(record, "scale", (count,), is_positive=True),
        _parse_array(record, "effects", (subtype_count, count)),
        _parse_array(record, "loadings", (count, np.shape(record["loadings"])[-1])),
    )
    statistics = record["calibration"]
    calibration = Calibration(
        int(_parse_array(statistics, "sample_count", (), is_positive=True)),
        *(float(_parse_array(statistics, name, ())) for name in Calibration._fields[1:]),
    )
    log_transform = None
    if transform := record["log_transform"]:
        reference = transform["reference"]
        log_transform = LogTransform(
            float(_parse_array(transform, "pseudocount", (), is_positive=True)),
            {name: float(_parse_array(reference, name, ())) for name in reference},
        )
    joint_weight = float(_parse_array(record, "joint_weight", ()))
    kind, assay = record["kind"], str(record["assay"])
    return ViewModel(
        kind, assay, features, levels, log_transform, signature, calibration, joint_weight
    )


def _parse_array(
    record: dict[str, Any], name: str, shape: tuple[int, ...], *, is_positive: bool = False
) -> np.ndarray:
    array = np.array(record[name], dtype=float)
    if array.shape != shape or not np.isfinite(array).all() or (is_positive and array.min() <= 0):
        sign = "positive" if is_positive else "finite"
        raise ValueError(f"{name!r} must hold {sign} numbers of shape {shape}")
    return array
