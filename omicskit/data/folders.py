"""File operations for the recipes: unpack a download, find its files, and name an output."""

import tarfile
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from omicskit.data.io.text import translate_read_errors
from omicskit.errors import InputError, format_name_list

__all__ = ["find", "find_unused_path", "unpack"]


def unpack(folder: str | Path) -> Path:
    """Extract each .tar.gz archive in a directory, unless it has been extracted already.

    Parameters
    ----------
    folder : str or Path
        The directory. Each archive goes to a subdirectory of its own name.

    Returns
    -------
    Path
        The directory.

    Examples
    --------
    >>> from omicskit.data.examples import write_example
    >>> from omicskit.data.folders import unpack
    >>> directory = unpack(write_example("firehose", "download", projects=["LUAD"]))
    >>> len(list(directory.rglob("*.txt")))
    4
    """
    directory = Path(folder).expanduser()
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory.")
    for path in sorted(directory.glob("*.tar.gz")):
        if (target := directory / path.name.removesuffix(".tar.gz")).exists():
            continue
        # The rename comes last, so that an interrupted extraction is repeated.
        with TemporaryDirectory(dir=directory) as temporary, translate_read_errors(path):
            staging_directory = Path(temporary, "x")  # short, for Windows' limit on path length
            try:
                with tarfile.open(path) as archive:
                    archive.extractall(staging_directory, filter="data")
            except tarfile.TarError as error:
                raise InputError(f"{path} cannot be unpacked: {error}.") from error
            entries = list(staging_directory.iterdir())
            has_root = len(entries) == 1 and entries[0].is_dir()
            (entries[0] if has_root else staging_directory).rename(target)
    return directory


def find(folder: Path, pattern: str) -> Path:
    """Return the one file under a directory whose name matches a pattern.

    Parameters
    ----------
    folder : Path
        The directory, which is searched recursively.
    pattern : str
        A glob pattern.

    Returns
    -------
    Path
        The file. No match, or several, is an `InputError`.

    Examples
    --------
    >>> from omicskit.data.examples import write_example
    >>> from omicskit.data.folders import find
    >>> find(write_example("own", "study"), "count*").name
    'counts.tsv'
    """
    matches = sorted(folder.rglob(pattern))
    if len(matches) != 1:
        names = f": {format_name_list(matches)}" if matches else ""
        raise InputError(
            f"{folder} should hold one file like {pattern}, not {len(matches)}{names}."
        )
    return matches[0]


def find_unused_path(path: str | Path, *other_suffixes: str) -> Path:
    """Return a path that no file has, by numbering its name if necessary.

    Parameters
    ----------
    path : str or Path
        The preferred path.
    *other_suffixes : str
        The suffixes of files to be written beside it, which must not exist either.

    Returns
    -------
    Path
        `path`, or the first of `name-2`, `name-3`, ... that is unused.

    Examples
    --------
    >>> from omicskit.data.folders import find_unused_path
    >>> find_unused_path("study.h5mu").touch()
    >>> find_unused_path("study.h5mu").name
    'study-2.h5mu'
    """
    candidate = preferred = Path(path).expanduser()
    numbers = count(2)
    while any(candidate.with_suffix(one).exists() for one in (preferred.suffix, *other_suffixes)):
        candidate = preferred.with_stem(f"{preferred.stem}-{next(numbers)}")
    return candidate
