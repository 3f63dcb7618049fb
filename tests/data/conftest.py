import pytest

import omicskit as ok


@pytest.fixture
def write_file(tmp_path):
    """Write text or bytes to a file of the given name, and return its path."""

    def write_content(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_content


@pytest.fixture(scope="session")
def locate_file():
    """Return the path of a public file."""
    return ok.datasets.locate
