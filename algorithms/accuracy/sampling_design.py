"""The samplingdesign algorithm."""

from __future__ import annotations

from qgis.core import QgsProcessingOutputNumber, QgsSingleSymbolRenderer, QgsSymbol, QgsVectorLayer
from qgis.PyQt.QtGui import QColor

from ...core import InputError
from ...core.accuracy.allocation import ALLOCATIONS, MINIMUM_PER_CLASS, check_expectations
from ...core.feedback import Feedback
from ...core.table import number_in
from ...core.workflows.sample_design import EXPECTED_ACCURACY, MAX_POINTS, TARGET_ERROR, design_sample
from .. import parameters as declare
from ..base import ACCURACY, Algorithm
from ..inputs import Inputs
from ..parameters import Parameter
from ..results import Results
from ..translation import tr
from . import common


class SamplingDesignAlgorithm(Algorithm):
    key = "samplingdesign"
    title = tr("Sampling design")
    section = ACCURACY
    keywords = ("create accuracy assessment points", "generate random sample", "stratified random", "sample size")
    help = tr(
        "Works out how many reference points a map needs, shares them among its classes, and draws them at random.\n\n"
        "Fill in each point's empty field 'reference' with its true class, without looking at the map. "
        "Then run 'Area estimate' or 'Accuracy assessment'. The other fields hold the design, so keep them. The points "
        "then also serve for a later version of the map, or for another map of the same area."
    )

    def parameters(self) -> list[Parameter]:
        target = tr(
            "Of overall accuracy. 0.01 gives a 95% interval of about ±2 points. Halving it takes 4 times the points."
        )
        allocation = tr(
            "A minimum for each class, with the rest by area, suits most maps. Proportional favours overall accuracy, "
            "and equal favours the user's accuracy of rare classes. Every class gets at least two points."
        )
        rules = [tr("Minimum per class"), tr("Proportional"), tr("Equal")]
        points = tr("In random order, with an empty field for the true class, and fields that hold the design.")
        return [
            common.classified(),
            declare.real("TARGET_ERROR", tr("Target standard error"), target, TARGET_ERROR, 0, 1),
            declare.choice("ALLOCATION", tr("Allocation"), allocation, rules),
            *declare.advanced(*_details(), declare.seed()),
            declare.vector_output("OUTPUT", tr("Sample points"), points, declare.POINTS, optional=False),
            declare.vector_output("TABLE", tr("Strata"), tr("Each class's area and number of points.")),
            declare.report_output(tr("The strata and the method, as one HTML page.")),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        titles = {
            "SAMPLE_SIZE": tr("Points drawn"),
            "EXPECTED_ERROR": tr("Expected standard error of overall accuracy"),
        }
        return common.numbers(titles)

    def check(self, inputs: Inputs) -> None:
        inputs.raster("CLASSIFIED")
        accuracies = [inputs.real("EXPECTED_ACCURACY"), *_class_accuracies(inputs).values()]
        check_expectations(accuracies, inputs.real("TARGET_ERROR"))

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        design = design_sample(
            inputs.raster("CLASSIFIED"),
            target_error=inputs.real("TARGET_ERROR"),
            expected_accuracy=inputs.real("EXPECTED_ACCURACY"),
            class_accuracies=_class_accuracies(inputs),
            size=inputs.optional_integer("SIZE"),
            allocation=inputs.choice("ALLOCATION", ALLOCATIONS),
            minimum=inputs.integer("MINIMUM"),
            spacing=inputs.real("SPACING"),
            seed=inputs.integer("SEED"),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        results.points("OUTPUT", design.points, _blind_style)
        results.table("TABLE", design.table())
        results.set(SAMPLE_SIZE=design.size, EXPECTED_ERROR=design.expected_error)


def _details() -> list[Parameter]:
    size = tr("The number of points in all. If it is given, the target standard error is not used.")
    minimum = tr("For the allocation with a minimum: the fewest points that a class gets, if it has that many pixels.")
    expected = tr("A guess at the classes' user's accuracy, from 0 to 1. The nearer to 0.5, the larger the sample.")
    by_class = tr("For classes that differ from the guess above. On the command line: forest,0.9,crop,0.7.")
    spacing = tr("No two points are nearer than this on the ground. Keep it small beside the map's patches.")
    return [
        declare.integer("SIZE", tr("Number of points"), size, None, 2, MAX_POINTS),
        declare.integer("MINIMUM", tr("Minimum per class"), minimum, MINIMUM_PER_CLASS, 2, MAX_POINTS),
        declare.real("EXPECTED_ACCURACY", tr("Expected user's accuracy"), expected, EXPECTED_ACCURACY, 0, 1),
        declare.matrix("CLASS_ACCURACIES", tr("Expected accuracy by class"), by_class, [tr("Class"), tr("Accuracy")]),
        declare.real("SPACING", tr("Minimum spacing, in metres"), spacing, 0, 0),
    ]


def _class_accuracies(inputs: Inputs) -> dict[str, float]:
    rows = inputs.rows("CLASS_ACCURACIES")
    accuracies = {label: number_in(text, f"The expected accuracy of class '{label}'") for label, text in rows}
    if len(accuracies) < len(rows):
        raise InputError("Expected accuracies: a class is listed twice. Keep one entry for each.")
    return accuracies


def _blind_style(layer: QgsVectorLayer) -> None:
    """One colour that shows on any image, since a colour by class would tell the labeller what the map says."""
    symbol = QgsSymbol.defaultSymbol(layer.geometryType())
    symbol.setColor(QColor("#ffe600"))
    layer.setRenderer(QgsSingleSymbolRenderer(symbol))
