"""Open a file as text, and name the file in any error."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from omicskit.errors import InputError

# Python's name of each codec, and the name that messages use.
ENCODING_NAMES = {
    "ascii": "UTF-8",
    "utf-8": "UTF-8",
    "utf-8-sig": "UTF-8",
    "utf-16": "UTF-16",
    "utf-16-le": "UTF-16",
    "utf-16-be": "UTF-16",
    "cp1252": "Windows-1252",
    "mac-roman": "Mac Roman",
}
ENCODING_SAMPLE_BYTES = 1 << 20


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert a failure to open, decompress or decode `path` into a one-line `InputError`."""
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist.") from error
    except UnicodeError as error:
        raise InputError(
            f"{path} has characters that are not in the encoding of its start. Save it as UTF-8."
        ) from error
    except (OSError, EOFError, zlib.error) as error:
        reason = str(getattr(error, "strerror", None) or error).splitlines()[0]
        raise InputError(f"{path} cannot be read: {reason}.") from error


def check_not_pointer(path: Path) -> None:
    """Reject the placeholder that Git LFS leaves for a file that was not downloaded."""
    with translate_read_errors(path), path.open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            raise InputError(
                f"{path} is a Git LFS pointer, not the data. Run 'git lfs pull', or download the "
                "file itself."
            )


def detect_encoding(path: Path) -> str:
    """Return the key of `ENCODING_NAMES` that fits the start of the file."""
    import chardet

    with translate_read_errors(path), _get_opener(path)(path, "rb") as file:
        encoding = chardet.detect(
            file.read(ENCODING_SAMPLE_BYTES),
            max_bytes=ENCODING_SAMPLE_BYTES,
            include_encodings=ENCODING_NAMES,
            compat_names=False,
        )["encoding"]
    if encoding is None:
        raise InputError(f"{path} is not text. Check that its extension matches its format.")
    return "utf-8" if encoding == "ascii" else encoding  # only the start is known to be ASCII


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[TextIO]:
    """Open a text file, gzipped if its name ends in .gz. `encoding` is detected by default."""
    encoding = encoding or detect_encoding(path)
    with translate_read_errors(path), _get_opener(path)(path, "rt", encoding=encoding) as text:
        yield text


def _get_opener(path: Path) -> Callable[..., Any]:
    return gzip.open if path.suffix.lower() == ".gz" else open
