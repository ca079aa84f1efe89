"""The CLASSIFIER parameter of the algorithms that can use any classifier."""

from __future__ import annotations

from ..core import classifier_types
from ..core.runtime.settings import Choice
from ..qgis_bridge.translation import tr
from . import parameters as declare
from .inputs import Inputs
from .parameters import Parameter

# Users' scripts and models store a position in this list. Add a new classifier at the end, and never reorder it.
FIXED_ORDER = (
    "maximumlikelihood",
    "minimumdistance",
    "mahalanobis",
    "fisher",
    "spectralangle",
    "correlation",
    "parallelepiped",
    "gaussianmixture",
    "neuralnetwork",
    "randomforest",
    "svm",
    "nearestneighbours",
    "autoclassify",
)


def classifier_names() -> list[str]:
    """A classifier that is not yet in `FIXED_ORDER` comes last, so it does not move any of the others."""
    return [*FIXED_ORDER, *sorted(classifier_types().keys() - set(FIXED_ORDER))]


def classifier_titles() -> list[str]:
    return [tr(classifier_types()[name].title) for name in classifier_names()]


def classifier_parameter(help: str) -> Parameter:
    options = dict(zip(classifier_names(), classifier_titles()))
    return declare.setting("CLASSIFIER", Choice("Classifier", help, FIXED_ORDER[0], options))


def read_classifier(inputs: Inputs) -> str:
    return inputs.choice("CLASSIFIER", classifier_names())
