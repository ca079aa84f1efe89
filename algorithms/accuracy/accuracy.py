"""The accuracy algorithm."""

from __future__ import annotations

from collections.abc import Iterator

from qgis.core import QgsFeature, QgsProcessingFeatureSource, QgsProcessingOutputNumber

from ...core.feedback import Feedback
from ...core.legend import Legend
from ...core.table import Table
from ...core.workflows.assessment import assess_accuracy
from .. import parameters as declare
from ..base import ACCURACY, Algorithm
from ..inputs import Inputs
from ..parameters import Parameter
from ..results import Results
from ..styling import categorised, map_style
from ..tables import features_for, fields_for
from ..translation import tr
from . import common


class AccuracyAlgorithm(Algorithm):
    key = "accuracy"
    title = tr("Accuracy assessment")
    section = ACCURACY
    keywords = (
        *("compute confusion matrix", "error matrix", "using ground truth ROIs", "validation"),
        *("kappa", "producer", "user", "omission", "commission", "f1"),
    )
    help = tr(
        "Compares a map with reference points or polygons that had no part in training. It gives the error matrix, "
        "overall, producer's and user's accuracy with 95% intervals, mean class accuracy, F1, kappa, and quantity and "
        "allocation disagreement. Classes are matched by code or by name.\n\n"
        "Pixels of one polygon are not independent, so the intervals treat each polygon as a cluster.\n\n"
        "Points from 'Sampling design' are weighted by their design, so the figures describe the whole map. Other "
        "samples have equal weights, unless you give their strata."
    )

    def parameters(self) -> list[Parameter]:
        errors = tr("The reference features where the map is wrong, with the class that it has there.")
        return [
            common.classified(),
            *common.reference(),
            *declare.advanced(common.cluster_field(), common.strata(), common.training()),
            common.matrix_output(),
            common.class_table_output(),
            declare.vector_output("ERRORS", tr("Errors"), errors, declare.ANY_GEOMETRY),
            common.error_map_output(),
            common.report_output(),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return common.numbers({**common.FIGURES, **common.LEFT_OUT})

    def check(self, inputs: Inputs) -> None:
        common.check_reference(inputs)

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        result = assess_accuracy(
            **common.reference_arguments(inputs, "GROUP_FIELD"),
            group_field=inputs.text("GROUP_FIELD") or None,
            error_map=results.optional_path("ERROR_MAP", map_style),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        common.hand_over(result, results)
        results.set(SAMPLES_LEFT_OUT=sum(result.left_out.values()))
        if results.wanted("ERRORS"):
            _write_errors(result.error_table(), inputs.source("REFERENCE"), results)


def _write_errors(errors: Table, source: QgsProcessingFeatureSource, results: Results) -> None:
    fields = fields_for(errors)
    rows = dict(zip(errors.column("feature"), features_for(errors, fields)))

    def placed() -> Iterator[QgsFeature]:
        for original in common.own_features(source):
            if original.id() in rows:
                rows[original.id()].setGeometry(original.geometry())
                yield rows.pop(original.id())

    legend = Legend.of(errors.column("mapped"))
    entries = [(name, tr("Mapped as {}").format(name), colour) for _, name, colour in legend.entries()]
    results.layer("ERRORS", fields, placed(), source.wkbType(), source.sourceCrs(), categorised("mapped", entries))
