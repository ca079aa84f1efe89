"""Choosing a classifier, for the algorithms that can try any."""

from __future__ import annotations

from ..core import classifier_types
from ..qgis_bridge.translation import tr
from . import parameters as declare
from .inputs import Inputs
from .parameters import Parameter

# Users' models store a position in this list, so a new classifier goes at its end.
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
)


def classifier_names() -> list[str]:
    known = classifier_types()
    return [name for name in dict.fromkeys([*FIXED_ORDER, *sorted(known)]) if name in known]


def classifier_titles() -> list[str]:
    return [tr(classifier_types()[name].title) for name in classifier_names()]


def classifier_parameter(help: str) -> Parameter:
    return declare.choice("CLASSIFIER", tr("Classifier"), help, classifier_titles())


def read_classifier(inputs: Inputs) -> str:
    return inputs.choice("CLASSIFIER", classifier_names())
