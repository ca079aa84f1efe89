"""The areaestimate algorithm."""

from __future__ import annotations

from qgis.core import QgsProcessingOutputNumber, QgsWkbTypes

from ...core.feedback import Feedback
from ...core.workflows.areas import estimate_areas
from ...core.workflows.reference import drawn_areas_error
from .. import parameters as declare
from ..base import ACCURACY, Algorithm
from ..inputs import Inputs
from ..parameters import Parameter
from ..results import Results
from ..translation import tr
from . import common

DRAWN = (QgsWkbTypes.GeometryType.LineGeometry, QgsWkbTypes.GeometryType.PolygonGeometry)


class AreaEstimateAlgorithm(Algorithm):
    key = "areaestimate"
    title = tr("Area estimate")
    section = ACCURACY
    keywords = ("olofsson", "stehman", "stratified", "area-weighted accuracy", "error-adjusted area", "hectares")
    help = tr(
        "Estimates each class's true area and the map's accuracy, with 95% intervals, from labelled points of a "
        "stratified random sample. Counting a map's pixels gives biased areas, and this corrects them.\n\n"
        "'Sampling design' draws such points. Drawn polygons are not a probability sample, and are refused.\n\n"
        "Its points carry their design, so they also serve for a map that was changed or replaced after they were "
        "drawn (Stehman 2014). Other points are taken to be drawn in the map's classes (Olofsson et al. 2014), unless "
        "you give their strata. Hectares are true ground areas."
    )

    def parameters(self) -> list[Parameter]:
        table = tr("For each class: its area in hectares and its accuracies, with standard errors and 95% intervals.")
        return [
            common.classified(),
            *common.reference(tr("The labelled points of a simple or stratified random sample, in any CRS.")),
            common.strata(),
            *declare.advanced(common.training()),
            declare.vector_output("TABLE", tr("Areas and accuracies"), table),
            common.report_output(),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return common.numbers(
            {
                "OVERALL_ACCURACY": tr("Weighted overall accuracy, from 0 to 1"),
                "OVERALL_STANDARD_ERROR": tr("Its standard error"),
                **{name: common.FIGURES[name] for name in ("OVERALL_LOW", "OVERALL_HIGH", "MEAN_CLASS_ACCURACY")},
                "UNCOVERED_HA": tr("Hectares in strata without a sample"),
                "SAMPLES_USED": common.FIGURES["SAMPLES_USED"],
                **common.LEFT_OUT,
            }
        )

    def check(self, inputs: Inputs) -> None:
        common.check_reference(inputs)
        source = inputs.source("REFERENCE")
        if QgsWkbTypes.geometryType(source.wkbType()) in DRAWN:
            raise drawn_areas_error(source.sourceName())

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        result = estimate_areas(
            **common.reference_arguments(inputs),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        results.table("TABLE", result.table())
        results.set(
            OVERALL_ACCURACY=result.overall.value,
            OVERALL_STANDARD_ERROR=result.overall.error,
            OVERALL_LOW=result.overall.low,
            OVERALL_HIGH=result.overall.high,
            MEAN_CLASS_ACCURACY=result.assessment.matrix.mean_class_accuracy,
            UNCOVERED_HA=result.uncovered_hectares,
            SAMPLES_USED=result.plain.total,
            SAMPLES_LEFT_OUT=sum(result.left_out.values()),
        )
