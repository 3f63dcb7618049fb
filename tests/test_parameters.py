"""Every method validates its parameters' types and ranges before it converts the data."""

from collections.abc import Mapping
from dataclasses import make_dataclass
from typing import Annotated

import numpy as np
import pandas as pd
import pytest
from support import make_cohort

import omicskit as ok
from omicskit import registry
from omicskit.parameters import PositiveFloat, PositiveInt, Range, check_parameters


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ok.SNF(n_neighbours=2.5), "n_neighbours is 2.5, but must be an integer, or None"),
        (ok.SNF(sigma="a"), "sigma is 'a', but must be a number"),
        (ok.SNF(sigma=None), "sigma is None"),
        (ok.SNF(random_state=1.5), "random_state is 1.5"),
        (ok.SNF(random_state=-1), "random_state is -1, but must be at least 0"),
        (ok.PEAR(tol=-1.0), "tol is -1.0, but must be at least 0"),
        (ok.SNF(standardise="False"), "True or False"),
        (ok.SNF(True), "n_clusters is True"),
        (ok.SNF("3"), "n_clusters is '3'"),
        (ok.SNF([2, 3.5]), r"a list \(each an integer\)"),
        (ok.SNF(np.array(3)), "n_clusters"),
        (ok.AbSNF(normalisation="rows"), "'snf' or 'absnf'"),
        (ok.MoCluster(keep={"a": "all"}), r"a dict by name \(each a number\)"),
        (ok.RMKLLPP(gammas=1.0), "gammas is 1.0, but must be a list"),
        (ok.BCC(adherence_prior=(1, 2, 3)), "a list of 2"),
    ],
)
def test_invalid_parameter_is_rejected_before_data_conversion(model, message):
    with pytest.raises(ok.InputError, match=message):
        model.fit(None)


@pytest.mark.parametrize("name", registry.CLASS_NAME_BY_KEY)
def test_every_parameter_annotation_is_checked(name):
    method = registry.method(name)
    for parameter in method().get_params().keys() - {"pathways"}:
        with pytest.raises(ok.InputError, match=f"^{parameter} is .* must be [^.,]"):
            check_parameters(method(**{parameter: object()}))
    for parameter, values in method.controls.items():
        for value in values:
            check_parameters(method(**{parameter: value}))


def test_numpy_and_pandas_values_are_accepted():
    cohort, fractions = make_cohort(), {"a": 0.5, "b": 1, "c": 0.25}
    plain = ok.MoCluster([2, 3], keep=fractions, standardise=True, random_state=1)
    other = ok.MoCluster(
        np.arange(2, 4), keep=pd.Series(fractions), standardise=np.True_, random_state=np.int32(1)
    )
    assert other.fit(cohort).embedding_.equals(plain.fit(cohort).embedding_)


@pytest.mark.parametrize(
    ("hint", "valid", "invalid"),
    [
        (PositiveInt | None, [1, None], [0]),
        (PositiveFloat, [1e-9], [0, np.nan]),
        (Annotated[float | Mapping[str, float], Range(0, 1)], [0, {"a": 1}], [2, {"a": 2}]),
        (list[PositiveInt] | PositiveInt, [[1, 2], 3], [[1, 0], 0]),
        (tuple[PositiveInt, float], [(1, -1.0)], [(0, 1.0)]),
    ],
)
def test_range_applies_to_nested_values(hint, valid, invalid):
    model_class = make_dataclass("Model", [("size", hint)])
    for value in valid:
        check_parameters(model_class(value))
    for value in invalid:
        with pytest.raises(ok.InputError, match="^size is .* must be"):
            check_parameters(model_class(value))
