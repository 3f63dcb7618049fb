"""Download public files, each pinned to a URL and a checksum in `downloads.tsv`."""

import csv
import inspect
import os
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import joblib
import pandas as pd
import pooch

from omicskit.errors import InputError
from omicskit.progress import track_progress

TIMEOUT_SECONDS = 30
MAX_FAILURES = 3  # one file may have been removed, but several failures indicate no network


class DownloadError(InputError):
    """Report a pinned file that cannot be obtained. The message has its URL and checksum.

    Parameters
    ----------
    cause, python, command, view : str
        As for `InputError`.

    Examples
    --------
    >>> isinstance(DownloadError("Could not download a file."), InputError)
    True
    """


class ChecksumError(DownloadError):
    """Report a file whose SHA-256 checksum is not the pinned one."""


class Source(NamedTuple):
    """The origin, checksum, size, terms of use and credit of a file."""

    path: str
    url: str
    sha256: str
    bytes: int
    terms: str
    credit: str


@cache
def read_manifest() -> dict[str, Source]:
    """Read every pinned file's entry, keyed by its path in the data directory."""
    with Path(__file__).with_suffix(".tsv").open(encoding="utf-8", newline="") as manifest:
        _, *rows = csv.reader(manifest, delimiter="\t")
    return {
        path: Source(path, url, sha256, int(size), terms, credit)
        for path, url, sha256, size, terms, credit in rows
    }


def get_cache_directory() -> Path:
    """Return OMICSKIT_CACHE, or else the user's cache directory."""
    return Path(os.environ.get("OMICSKIT_CACHE") or pooch.os_cache("omicskit")).expanduser()


def locate(path: str) -> Path:
    """Return the verified local copy of a pinned file.

    It is read from the directory OMICSKIT_DATA if that is set, and otherwise downloaded once.

    Parameters
    ----------
    path : str
        An entry of the index of `files()`.

    Returns
    -------
    Path
        A file with the pinned checksum.

    Examples
    --------
    >>> locate("nutrimouse/nutrimouse.rda").name  # doctest: +SKIP
    'nutrimouse.rda'
    """
    source = _get_source(path)
    if not (data_directory := os.environ.get("OMICSKIT_DATA")):
        return _download_file(source, get_cache_directory())
    file = Path(data_directory).expanduser() / path
    if not file.exists():
        raise DownloadError(f"{path} is missing in OMICSKIT_DATA. {_format_remedy(source, file)}")
    if not _is_intact(file, source):
        cause = f"{path} has the wrong checksum in OMICSKIT_DATA."
        raise ChecksumError(f"{cause} {_format_remedy(source, file)}")
    return file


def fetch(folder: str | Path, paths: Iterable[str] | None = None) -> Path:
    """Download pinned files into a directory that OMICSKIT_DATA can name.

    Intact files are not downloaded again, so an interrupted call can be repeated.

    Parameters
    ----------
    folder : str or Path
        The output directory.
    paths : iterable of str, optional
        Entries of the index of `files()`. All of them by default.

    Returns
    -------
    Path
        The output directory.

    Examples
    --------
    >>> fetch("data", ["nutrimouse/nutrimouse.rda"]).name  # doctest: +SKIP
    'data'
    """
    output_directory = Path(folder).expanduser()
    sources = [_get_source(path) for path in (read_manifest() if paths is None else paths)]
    messages = []
    for source in track_progress(sources, "Downloading"):
        try:
            _download_file(source, output_directory)
        except DownloadError as error:
            messages.append(str(error))
            if len(messages) == MAX_FAILURES:
                break
    if messages:
        raise DownloadError("\n".join(messages))
    return output_directory


def load_parsed[Parsed](path: str, parse: Callable[[Path], Parsed]) -> Parsed:
    """Parse a pinned file, and cache the result on disk, because R files take seconds to read."""
    file = locate(path)
    # joblib checks a function's code once per process, which misses a parser's other files.
    versions = read_manifest()[path].sha256, inspect.getsource(parse), pd.__version__
    directory = get_cache_directory() / "parsed" / joblib.hash(versions)
    try:
        parse_with_cache = joblib.Memory(directory, verbose=0).cache(parse, ignore=["file"])
    except OSError as error:
        raise InputError(
            f"Cannot write to the cache {get_cache_directory()}: {error.strerror}. "
            "Set OMICSKIT_CACHE to a writable directory."
        ) from error
    return parse_with_cache(file)


def _get_source(path: str) -> Source:
    if path not in read_manifest():
        raise InputError(f"{path!r} is not a pinned file.", "ok.datasets.files() lists them.")
    return read_manifest()[path]


def _download_file(source: Source, directory: Path) -> Path:
    file = directory / source.path
    if _is_intact(file, source):
        return file
    # pooch writes a temporary file, and renames it only if its checksum is correct.
    downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
    try:
        pooch.retrieve(source.url, source.sha256, file.name, file.parent, downloader=downloader)
    except OSError as error:
        cause = f"Could not download {source.path} ({type(error).__name__})."
        raise DownloadError(f"{cause} {_format_remedy(source, file)}") from error
    except ValueError as error:
        cause = f"The download of {source.path} has the wrong checksum."
        raise ChecksumError(f"{cause} {_format_remedy(source, file)}") from error
    return file


def _is_intact(file: Path, source: Source) -> bool:
    return file.is_file() and pooch.file_hash(file) == source.sha256


def _format_remedy(source: Source, file: Path) -> str:
    return f"Get it from {source.url} (SHA-256 {source.sha256}) and save it as {file}"
