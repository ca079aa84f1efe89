"""Parameters for the classifier settings that need a table or a list, such as priors, losses and hidden layers."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

from ...core import Classifier, InputError
from ...core.data.tables import number_in
from ...core.estimators.network import LAYER_SIZE
from ...core.runtime.settings import declared_fields
from ...qgis_bridge.translation import tr
from .. import parameters as declare
from ..inputs import Inputs
from ..parameters import Parameter
from .base import ClassifierAlgorithm


class ExtendedClassifierAlgorithm(ClassifierAlgorithm):
    """Adds the parameters in `EXTRA_PARAMETERS` that its classifier has a field for."""

    first_settings: ClassVar[tuple[str, ...]] = ()  # fields to show before the others

    def settings(self) -> list[Parameter]:
        declared = {each.name for each in declared_fields(self.method)}
        names = [each.name for each in dataclasses.fields(self.method)]
        parameters = []
        for name in dict.fromkeys([*self.first_settings, *names]):
            if name in declared:
                parameters += declare.settings(self.method, name)
            if name in EXTRA_PARAMETERS:
                parameters += declare.advanced(EXTRA_PARAMETERS[name].parameter())
        return parameters

    def classifier(self, inputs: Inputs) -> Classifier:
        fields = [each for each in dataclasses.fields(self.method) if each.name in EXTRA_PARAMETERS]
        return inputs.build(self.method, **{each.name: _read_field(inputs, each) for each in fields})


def _read_field(inputs: Inputs, field: dataclasses.Field) -> Any:
    """If the field also has a list of options, the table belongs to its option 'Custom'."""
    extra = EXTRA_PARAMETERS[field.name]
    name = extra.parameter().name()
    value = extra.read(inputs, name)
    if "setting" not in field.metadata:
        return value
    mode_name = declare.parameter_name(field)
    mode = inputs.setting(mode_name, field.metadata["setting"])
    if mode and value:
        raise InputError(f"{name} is given, but {mode_name} is {mode}. Set it to Custom (2), or clear {name}.")
    if not mode and not value:
        raise InputError(f"{mode_name} is Custom, but {name} is empty. Fill in {name}, or choose another option.")
    return mode or value


def _read_by_class(inputs: Inputs, name: str) -> dict[str, float]:
    numbers: dict[str, float] = {}
    for label, text in inputs.rows(name):
        if label in numbers:
            raise InputError(f"{name}: class '{label}' is listed twice. Keep one entry.")
        numbers[label] = number_in(text, f"{name}: the entry for class '{label}'")
    return numbers


def _read_losses(inputs: Inputs, name: str) -> list[tuple[str, str, float]]:
    return [
        (true, assigned, number_in(loss, f"The loss for '{true}' mapped as '{assigned}'"))
        for true, assigned, loss in inputs.rows(name)
    ]


def _read_layers(inputs: Inputs, name: str) -> Sequence[int]:
    sizes = re.findall(r"[^,;\s]+", inputs.text(name))
    if not all(size.isdecimal() and len(size) < 10 for size in sizes):
        raise InputError(
            f"{name} is '{inputs.text(name)}'. Give the number of units in each hidden layer, "
            f"up to {LAYER_SIZE.maximum:,}, such as 128,64."
        )
    return tuple(map(int, sizes)) or (LAYER_SIZE.default,)


class ExtraParameter(NamedTuple):
    parameter: Callable[[], Parameter]  # makes a new one, since each algorithm owns its parameters
    read: Callable[[Inputs, str], Any]


def _class_table(name: str, title: str, column: str, help: str) -> ExtraParameter:
    return ExtraParameter(partial(declare.matrix, name, title, help, [tr("Class"), column]), _read_by_class)


_PRIORS_HELP = tr(
    "For custom priors: one row per class, with its name or code and its prior. The priors are scaled to sum to 1. "
    "On the command line: forest,60,water,40."
)
_REJECT_HELP = tr(
    "A different rejection probability for each listed class, given by name or code. "
    "On the command line: water,0.001,urban,0."
)
_WEIGHTS_HELP = tr(
    "For custom weights: one row per class, with its name or code and its weight. A class that is not listed has a "
    "weight of 1. On the command line: wetland,3,urban,2."
)
_LOSS_HELP = tr(
    "The cost of mapping one class as another. An error that is not listed costs 1, and the correct class costs 0. "
    "On the command line, to make missing scrub five times as costly: scrub,grass,5,scrub,forest,5."
)
_LOSS_COLUMNS = [tr("True class"), tr("Assigned class"), tr("Loss")]
_LAYERS_HELP = tr("The number of units in each hidden layer, such as 64 or 128,64. Larger networks map more slowly.")

# By the name of the classifier's field.
EXTRA_PARAMETERS = {
    "priors": _class_table("PRIORS", tr("Custom priors"), tr("Prior"), _PRIORS_HELP),
    "class_reject": _class_table("CLASS_REJECT", tr("Rejection by class"), tr("Probability"), _REJECT_HELP),
    "class_weights": _class_table("WEIGHTS", tr("Custom weights"), tr("Weight"), _WEIGHTS_HELP),
    "loss": ExtraParameter(partial(declare.matrix, "LOSS", tr("Losses"), _LOSS_HELP, _LOSS_COLUMNS), _read_losses),
    "layers": ExtraParameter(
        partial(declare.text, "LAYERS", tr("Hidden layers"), _LAYERS_HELP, str(LAYER_SIZE.default)), _read_layers
    ),
}
