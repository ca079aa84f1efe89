"""One declaration gives a setting's check, its Processing parameter and its value in core."""

import dataclasses
import math

import numpy as np
import pytest

from thematica import core
from thematica.core.runtime.settings import Choice, Flag, Integer, Real, declared_fields

PUBLIC = [getattr(core, name) for name in core.__all__]
OWNERS = [each for each in PUBLIC if dataclasses.is_dataclass(each) and declared_fields(each)]


@pytest.mark.parametrize(
    ("declared", "accepted", "refused"),
    [
        (Integer("Size", "", 3, 1, 9), [1, 9, np.int64(4)], [0, 10, 2.5, "3", None]),
        (Integer("Size", "", None), [None, 0], [-1]),
        (Real("Size", "", 0.5, 0, 1, exclude_minimum=True), [1, 1e-9], [0, 1.1, math.nan, "1", None]),
        (Real("Size", "", 0.0), [-1e300], [math.inf]),
        (Flag("Size", "", False), [True, np.False_], ["no", None, [1]]),
        (Choice("Size", "", "a", {"a": "A", "b": "B"}), ["b"], ["B", 0, None, ["a"]]),
    ],
)
def test_a_setting_accepts_only_its_range(declared, accepted, refused):
    assert [declared.check(value) for value in accepted] == accepted
    for value in refused:
        with pytest.raises(core.InputError, match="'Size' cannot be"):
            declared.check(value)


@pytest.mark.parametrize("owner", OWNERS, ids=lambda owner: owner.__name__)
def test_every_class_checks_its_settings(owner):
    for each in declared_fields(owner):
        with pytest.raises(core.InputError):
            owner(**{each.name: "no such value"})


def test_processing_has_the_defaults_and_limits_of_core(qgis_app):
    from thematica.algorithms.parameters import parameter_name

    compared = 0
    for name, method in core.classifier_types().items():
        algorithm = qgis_app.processingRegistry().algorithmById(f"thematica:{name}")
        for each in declared_fields(method):
            declared, parameter = each.metadata["setting"], algorithm.parameterDefinition(parameter_name(each))
            if parameter and isinstance(declared, Integer):
                expected = declared.default, declared.minimum, min(declared.maximum, 2**31 - 1)
                assert (parameter.defaultValue(), parameter.minimum(), parameter.maximum()) == expected
                compared += 1
    assert compared > 10
