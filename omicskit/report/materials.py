"""Locate the notebooks: inside the installed package, or beside it in a checkout."""

from importlib.resources import files
from pathlib import Path

_PACKAGE_DIRECTORY = Path(str(files("omicskit")))
# The wheel build copies the three directories into omicskit/materials.
ROOT = _PACKAGE_DIRECTORY / "materials"
if not ROOT.is_dir():
    ROOT = _PACKAGE_DIRECTORY.parent
DIRECTORIES = ("notebooks", "tutorials", "data_recipes")


def list_materials(pattern: str = "*") -> list[Path]:
    """List the files of `DIRECTORIES` that match `pattern`, relative to `ROOT`."""
    paths = (
        path.relative_to(ROOT) for name in DIRECTORIES for path in (ROOT / name).rglob(pattern)
    )
    return sorted(
        path
        for path in paths
        if (ROOT / path).is_file() and not any(part.startswith((".", "__")) for part in path.parts)
    )
