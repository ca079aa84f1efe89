"""The comparemaps algorithm."""

from __future__ import annotations

from qgis.core import QgsProcessingOutputNumber

from ...core.feedback import Feedback
from ...core.workflows.assessment import compare_maps
from .. import parameters as declare
from ..base import ACCURACY, Algorithm
from ..inputs import Inputs
from ..parameters import Parameter
from ..results import Results
from ..styling import map_style
from ..translation import tr
from . import common


class CompareMapsAlgorithm(Algorithm):
    key = "comparemaps"
    title = tr("Compare with a reference map")
    section = ACCURACY
    keywords = ("confusion matrix using ground truth image", "error matrix", "cross tabulation", "kappa", "agreement")
    help = tr(
        "Compares every pixel of a map with a reference raster, and gives the same figures as 'Accuracy assessment'. "
        "A reference on another grid, or in another CRS, is aligned to the map by nearest neighbour.\n\n"
        "Classes are matched by name if both rasters name them and their codes cannot be trusted to agree, "
        "and otherwise by code. The log says which."
    )

    def parameters(self) -> list[Parameter]:
        return [
            common.classified(),
            declare.raster("REFERENCE", tr("Reference map"), tr("A classified raster that is taken to be true.")),
            *declare.advanced(common.training()),
            common.matrix_output(),
            common.class_table_output(),
            common.error_map_output(),
            common.report_output(),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return common.numbers({**common.FIGURES, **common.LEFT_OUT})

    def check(self, inputs: Inputs) -> None:
        inputs.raster("CLASSIFIED")
        inputs.raster("REFERENCE")

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        result = compare_maps(
            inputs.raster("CLASSIFIED"),
            inputs.raster("REFERENCE"),
            training=inputs.optional_features("TRAINING", on="CLASSIFIED"),
            error_map=results.optional_path("ERROR_MAP", map_style),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        common.hand_over(result, results)
        results.set(SAMPLES_LEFT_OUT=sum(result.left_out.values()))
