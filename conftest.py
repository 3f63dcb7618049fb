"""Fixtures for the docstring examples, which pytest collects from the package."""

import pytest


@pytest.fixture(autouse=True)
def isolate_doctest_directory(request):
    """Run each docstring example in an empty directory, so that it can write files."""
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
