"""Every public name has a complete numpydoc docstring. pytest runs the examples as doctests."""

import inspect
from functools import cached_property
from types import ModuleType

import pytest
from numpydoc.docscrape import get_doc_object
from numpydoc.validate import validate

import omicskit as ok

# https://numpydoc.readthedocs.io/en/latest/validation.html
ENFORCED_CHECKS = {
    *("GL06", "GL07", "GL08"),  # the docstring exists, with known sections in the standard order
    *("SS01", "SS02", "SS03", "SS05", "SS06"),  # a one-line summary in the imperative
    *("PR01", "PR02", "PR03", "PR04", "PR07", "PR10"),  # each parameter, typed and described
    *("RT01", "RT03", "YD01"),
    "EX01",
}


def collect_public_objects(module):
    """Yield (name, object) for the functions, classes and methods that `module` exports."""
    for name in getattr(module, "__all__", ()):
        member = getattr(module, name)
        if isinstance(member, ModuleType):
            yield from collect_public_objects(member)
        elif inspect.isroutine(member) or inspect.isclass(member):
            yield f"{module.__name__}.{name}", member
        if inspect.isclass(member):
            for method_name, method in inspect.getmembers_static(member, inspect.isroutine):
                if method_name.startswith("_") or isinstance(method, cached_property):
                    continue
                if getattr(method, "__module__", "").startswith("omicskit"):
                    yield f"{name}.{method_name}", getattr(member, method_name)


# Keyed by object, so that an inherited method is validated once.
NAME_BY_OBJECT = {member: name for name, member in collect_public_objects(ok)}


@pytest.mark.parametrize("member", NAME_BY_OBJECT, ids=NAME_BY_OBJECT.values())
def test_docstring_passes_numpydoc_validation(member):
    errors = validate(get_doc_object(member))["errors"]
    assert [f"{code}: {message}" for code, message in errors if code in ENFORCED_CHECKS] == []


@pytest.mark.parametrize("estimator", ok.METHODS.values(), ids=ok.METHODS)
def test_estimator_docstring_has_references(estimator):
    assert get_doc_object(estimator)["References"]


def test_signatures_can_be_inspected():
    """Sphinx evaluates annotations, which fails for a name imported only for type checking."""
    signatures = [
        inspect.signature(member) for member in NAME_BY_OBJECT if member is not ok.InputError
    ]
    assert len(signatures) > 100
