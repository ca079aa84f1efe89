"""The compareaccuracy algorithm."""

from __future__ import annotations

from qgis.core import QgsProcessingOutputNumber

from ...core.accuracy.comparison import LEAST_RESAMPLES, MOST_RESAMPLES, RESAMPLES
from ...core.feedback import Feedback
from ...core.workflows.assessment import compare_accuracy
from .. import parameters as declare
from ..base import ACCURACY, Algorithm
from ..inputs import Inputs
from ..parameters import Parameter
from ..results import Results
from ..translation import tr
from . import common


class CompareAccuracyAlgorithm(Algorithm):
    key = "compareaccuracy"
    title = tr("Compare two maps' accuracy")
    section = ACCURACY
    keywords = ("mcnemar", "significance test", "paired bootstrap", "kappa z test", "difference")
    help = tr(
        "Tests whether two maps really differ in accuracy on one reference sample. It gives McNemar's test, and "
        "paired bootstrap intervals for the differences in overall accuracy and kappa. Both treat each reference "
        "polygon as a cluster. For points from 'Sampling design', the figures and the test are weighted by the design."
        "\n\n"
        "A p-value below 0.05 says that chance is an unlikely cause of the difference. Only samples where both maps "
        "have data are used. The maps may have different grids and class codes."
    )

    def parameters(self) -> list[Parameter]:
        resamples = tr("More make the bootstrap intervals steadier. The p-value does not depend on them.")
        table = tr("Each map's accuracy and kappa, and the differences with 95% intervals.")
        return [
            common.classified(),
            declare.raster("OTHER", tr("Second map"), tr("The classified raster to compare it with.")),
            *common.reference(),
            *declare.advanced(
                common.cluster_field(),
                common.strata(),
                common.training(),
                declare.integer("RESAMPLES", tr("Resamples"), resamples, RESAMPLES, LEAST_RESAMPLES, MOST_RESAMPLES),
                declare.seed(),
            ),
            declare.vector_output("TABLE", tr("Differences"), table),
            common.report_output(),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return common.numbers(
            {
                "P_VALUE": tr("Two-sided p-value of McNemar's test"),
                "CHI_SQUARE": tr("McNemar's chi-square"),
                "ACCURACY_DIFFERENCE": tr("Overall accuracy, first map minus second"),
                "MEAN_CLASS_ACCURACY": tr("Mean class accuracy of the first map"),
                "OTHER_MEAN_CLASS_ACCURACY": tr("Mean class accuracy of the second map"),
                "KAPPA_DIFFERENCE": tr("Kappa, first map minus second"),
                "SAMPLES_USED": common.FIGURES["SAMPLES_USED"],
            }
        )

    def check(self, inputs: Inputs) -> None:
        common.check_reference(inputs)
        inputs.raster("OTHER")

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        result = compare_accuracy(
            **common.reference_arguments(inputs, "GROUP_FIELD"),
            other=inputs.raster("OTHER"),
            group_field=inputs.text("GROUP_FIELD") or None,
            resamples=inputs.integer("RESAMPLES"),
            seed=inputs.integer("SEED"),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        results.table("TABLE", result.table())
        results.set(
            P_VALUE=result.p_value,
            CHI_SQUARE=result.chi_square,
            ACCURACY_DIFFERENCE=result.accuracy_difference.value,
            MEAN_CLASS_ACCURACY=result.first.matrix.mean_class_accuracy,
            OTHER_MEAN_CLASS_ACCURACY=result.second.matrix.mean_class_accuracy,
            KAPPA_DIFFERENCE=result.kappa_difference.value,
            SAMPLES_USED=result.first.matrix.total,
        )
