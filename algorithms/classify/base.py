"""The parameters and the base class of the algorithms that make a map."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from ... import core
from ...core.estimators.spatial import SpatialClassifier
from ...core.features.context import SPATIAL_FEATURES
from ...core.runtime.feedback import Feedback
from ...core.spatial.filters import SMOOTHING
from ...qgis_bridge.styles import Style, band_style, confidence_style, map_style
from ...qgis_bridge.translation import tr
from .. import parameters as declare
from ..base import CLASSIFY, Algorithm
from ..inputs import Inputs
from ..parameters import Parameter
from ..results import Results


def mask_parameters() -> list[Parameter]:
    polygons = tr("Map only inside these polygons. Training areas outside them are still used.")
    raster = tr("Map only where this raster is neither 0 nor nodata. It may have any resolution and CRS.")
    return declare.masks(polygons, raster)


def smoothing_parameter(help: str = SMOOTHING.help, default: int | None = SMOOTHING.default) -> list[Parameter]:
    return declare.advanced(declare.setting("SMOOTHING", replace(SMOOTHING, help=help, default=default)))


def map_output() -> Parameter:
    return declare.raster_output("OUTPUT", tr("Map"), tr("The class of each pixel, with names and colours."))


def confidence_output() -> Parameter:
    help = tr(
        "A value from 0 to 1: the probability of the assigned class. For a classifier without probabilities, it is "
        "1 minus the distance to the assigned class divided by the distance to the nearest other class."
    )
    return declare.raster_output("CONFIDENCE", tr("Confidence"), help, optional=True)


def scores_name(has_probabilities: bool) -> str:
    return "PROBABILITIES" if has_probabilities else "DISTANCES"


def scores_output(has_probabilities: bool) -> Parameter:
    title, help = (
        (tr("Probabilities"), tr("One band per class, with the probability of that class."))
        if has_probabilities
        else (tr("Distances"), tr("One band per class, with the pixel's distance to that class."))
    )
    return declare.raster_output(scores_name(has_probabilities), title, help, optional=True)


def map_report_output() -> Parameter:
    return declare.report_output(tr("One HTML page that describes the map, its classes and the trained model."))


def map_arguments(
    inputs: Inputs, results: Results, has_probabilities: bool, style: Style = map_style
) -> dict[str, Any]:
    """The masks and map outputs, under the names that core's workflows give them."""
    return {
        **inputs.masks(),
        "output": results.path("OUTPUT", style),
        "confidence": results.optional_path("CONFIDENCE", confidence_style),
        "scores": results.optional_path(
            scores_name(has_probabilities), confidence_style if has_probabilities else band_style
        ),
        "report": results.optional_path("REPORT"),
    }


def check_optional_training(inputs: Inputs) -> None:
    if inputs.given("TRAINING"):
        if not inputs.given("CLASS_FIELD"):
            raise core.InputError(tr("The training areas have no class field. Choose the field that holds the class."))
        inputs.check_samples()


class ClassifierAlgorithm(Algorithm):
    """A subclass names its core class in `method`. The parameters come from the settings that this class declares.

    Override `settings` and `classifier` only for other kinds of parameter, such as a table of priors.
    """

    section = CLASSIFY
    method: ClassVar[type[core.Classifier]]
    offers_spatial_features: ClassVar[bool] = False

    def settings(self) -> Sequence[Parameter]:
        return declare.settings(self.method)

    def context_settings(self) -> Sequence[Parameter]:
        return smoothing_parameter() if self.method.has_probabilities else ()

    def classifier(self, inputs: Inputs) -> core.Classifier:
        return inputs.build(self.method)

    def parameters(self) -> list[Parameter]:
        spatial = [declare.setting("SPATIAL_FEATURES", SPATIAL_FEATURES)] if self.offers_spatial_features else []
        return [
            *declare.samples(),
            *self.settings(),
            *declare.advanced(*spatial),
            *self.context_settings(),
            *mask_parameters(),
            map_output(),
            declare.model_output(),
            confidence_output(),
            scores_output(self.method.has_probabilities),
            map_report_output(),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.check_samples()
        self.classifier(inputs)

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        classifier = self.classifier(inputs)
        if self.offers_spatial_features and inputs.flag("SPATIAL_FEATURES"):
            classifier = SpatialClassifier(classifier)
        core.classify(
            **inputs.samples(),
            **map_arguments(inputs, results, self.method.has_probabilities),
            classifier=classifier,
            smoothing=inputs.optional_integer("SMOOTHING") if self.method.has_probabilities else None,
            model=results.optional_path("MODEL"),
            record_image=False,
            feedback=feedback,
        )
