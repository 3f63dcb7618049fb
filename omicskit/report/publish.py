"""Write a command's results to a staging directory, and publish them only if it succeeds."""

import json
import platform
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pooch import file_hash

import omicskit
from omicskit.errors import InputError

FORMAT_VERSION = 1
RECORD_NAME = "run.json"
_FILE_PARAMETERS = ("classifier", "clinical", "sample_sheet", "feature_names", "pathways")
_RECORDED_PACKAGES = ("numpy", "scipy", "pandas", "scikit-learn", "numba", "lifelines", "altair")


@contextmanager
def stage_results(
    command: str, parameters: Mapping[str, Any], output_directory: Path
) -> Iterator[Path]:
    """Yield an empty directory, whose files move to `output_directory` if the block succeeds."""
    previous_command = read_record(output_directory).get("command", command)
    if previous_command != command:
        raise InputError(
            f"{output_directory} holds the results of omicskit {previous_command}, whose "
            "labels.csv would be replaced. Choose another --out."
        )
    input_files = list_input_files(parameters, output_directory)
    _check_replaceable([output_directory / "labels.csv"], input_files)
    checksums = {str(path): file_hash(path) for path in input_files}
    is_new = not output_directory.exists()
    output_directory.mkdir(parents=True, exist_ok=True)
    try:
        # Inside the output directory, so that publishing is a rename, never a copy between disks.
        with tempfile.TemporaryDirectory(prefix=".omicskit-", dir=output_directory) as temporary:
            staging_directory = Path(temporary, "staging")
            staging_directory.mkdir()
            yield staging_directory
            write_record(staging_directory, command, parameters, checksums)
            backup_directory = Path(temporary, "backup")
            publish_files(staging_directory, output_directory, backup_directory, input_files)
    finally:
        if is_new and not any(output_directory.iterdir()):
            output_directory.rmdir()


def list_input_files(parameters: Mapping[str, Any], output_directory: Path) -> list[Path]:
    """List the files that `parameters` name, including those inside a named directory."""
    names = [*parameters.get("views", {}).values(), *map(parameters.get, _FILE_PARAMETERS)]
    paths = [Path(name).expanduser() for name in names if name]
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: there is no such file.")
    # These two may be names instead of paths. A data set's name takes precedence.
    for parameter in filter(parameters.get, ("dataset", "gene_sets")):
        path = Path(name := parameters[parameter]).expanduser()
        if path.exists() and (
            parameter != "dataset" or name.lower() not in omicskit.datasets.NAMES
        ):
            paths.append(path)
    # The output directory may be inside a study's directory; its results are not inputs.
    output_names = [RECORD_NAME, *read_record(output_directory).get("outputs", {})]
    previous_outputs = {(output_directory / name).resolve() for name in output_names}
    nested = (file for path in paths for file in sorted(path.rglob("*")))
    files = [*paths, *(file for file in nested if file.resolve() not in previous_outputs)]
    return [file for file in files if file.is_file()]


def write_record(
    directory: Path, command: str, parameters: Mapping[str, Any], checksums: dict[str, str]
) -> None:
    """Write run.json, with the `checksums` of the inputs and those of the files in `directory`."""
    versions = {"omicskit": omicskit.__version__, "python": platform.python_version()}
    record = {
        "format_version": FORMAT_VERSION,
        "command": command,
        "parameters": dict(parameters),
        "inputs": [{"file": name, "sha256": checksum} for name, checksum in checksums.items()],
        "versions": versions | {package: version(package) for package in _RECORDED_PACKAGES},
        "outputs": {
            name.as_posix(): file_hash(directory / name) for name in _list_files(directory)
        },
    }
    text = json.dumps(record, indent=2, ensure_ascii=False)
    (directory / RECORD_NAME).write_text(text + "\n", encoding="utf-8")


def read_record(directory: Path) -> dict[str, Any]:
    """Return the command and outputs in the directory's run.json, or {} if it has none of ours."""
    try:
        record = json.loads((directory / RECORD_NAME).read_text(encoding="utf-8"))
        return {"outputs": dict(record["outputs"]), "command": record.get("command", "run")}
    except OSError, ValueError, KeyError, TypeError:
        return {}


def publish_files(
    staging_directory: Path, output_directory: Path, backup_directory: Path, input_files: list[Path]
) -> None:
    """Replace the previous run's files with the staged ones. If a move fails, undo all moves."""
    new_names = _list_files(staging_directory)
    replaced_names = [
        name
        for name in sorted({*new_names, *_list_unedited_outputs(output_directory)})
        if (output_directory / name).exists()
    ]
    _check_replaceable((output_directory / name for name in replaced_names), input_files)
    moves = [(output_directory / name, backup_directory / name) for name in replaced_names]
    moves += [(staging_directory / name, output_directory / name) for name in new_names]
    completed_moves: list[tuple[Path, Path]] = []
    try:
        for source, target in moves:
            target.parent.mkdir(exist_ok=True, parents=True)
            source.replace(target)
            completed_moves.append((source, target))
    except BaseException as error:
        for moved_from, moved_to in reversed(completed_moves):
            moved_to.replace(moved_from)
        if isinstance(error, PermissionError):
            raise InputError(
                f"{source} cannot be replaced. If it is open in Excel, close it and run again."
            ) from None
        raise


def _check_replaceable(paths: Iterable[Path], input_files: list[Path]) -> None:
    protected = {path.resolve() for path in input_files}
    for path in paths:
        if path.resolve() in protected or path.is_dir():
            raise InputError(f"The results would replace {path}. Choose another --out.")


def _list_files(directory: Path) -> list[Path]:
    return sorted(path.relative_to(directory) for path in directory.rglob("*") if path.is_file())


def _list_unedited_outputs(directory: Path) -> set[Path]:
    """List the previous run's tables, figures and classifier whose checksums are unchanged."""
    return {
        Path(name)
        for name, checksum in read_record(directory).get("outputs", {}).items()
        if (Path(name).parent in (Path("tables"), Path("figures")) or name == "classifier.json")
        and (directory / name).is_file()
        and file_hash(directory / name) == checksum
    }
