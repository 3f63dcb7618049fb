import functools

import pytest

import omicskit as ok
from omicskit.data.downloads import ChecksumError, DownloadError


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skip a test whose public file is unavailable. A wrong checksum fails the test."""
    try:
        return (yield)
    except ChecksumError:
        raise
    except DownloadError as error:
        pytest.skip(str(error))


pytest_runtest_setup = pytest_runtest_call


@pytest.fixture(scope="session")
def load():
    """`ok.datasets.load`, cached for the session."""
    return functools.cache(ok.datasets.load)


@pytest.fixture(scope="session")
def brca(load):
    return load("brca")
