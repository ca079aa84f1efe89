"""What the accuracy algorithms share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from qgis.core import (
    QgsFeatureIterator,
    QgsFeatureRequest,
    QgsProcessingFeatureSource,
    QgsProcessingOutputNumber,
)

from ...core.accuracy.figures import Assessment
from ...core.workflows.reference_design import check_reference_field
from .. import parameters as declare
from ..inputs import Inputs
from ..parameters import Parameter
from ..results import Results
from ..translation import tr

FIGURES = {
    "OVERALL_ACCURACY": tr("Overall accuracy, from 0 to 1"),
    "OVERALL_LOW": tr("Lower end of its 95% interval"),
    "OVERALL_HIGH": tr("Upper end of its 95% interval"),
    "MEAN_CLASS_ACCURACY": tr("Mean of the classes' producer's accuracies, from 0 to 1"),
    "KAPPA": tr("Kappa"),
    "KAPPA_VARIANCE": tr("Variance of kappa"),
    "KAPPA_Z": tr("Z of kappa"),
    "QUANTITY_DISAGREEMENT": tr("Quantity disagreement"),
    "ALLOCATION_DISAGREEMENT": tr("Allocation disagreement"),
    "SAMPLES_USED": tr("Samples used"),
}
LEFT_OUT = {"SAMPLES_LEFT_OUT": tr("Samples and features left out")}


def numbers(titles: Mapping[str, str]) -> list[QgsProcessingOutputNumber]:
    return [QgsProcessingOutputNumber(name, title) for name, title in titles.items()]


def classified() -> Parameter:
    return declare.raster("CLASSIFIED", tr("Map"), tr("A classified raster, from Thematica or any other tool."))


def reference(help: str = "") -> list[Parameter]:
    return [
        declare.vector(
            "REFERENCE",
            tr("Reference"),
            help or tr("Points, lines or polygons of known class, in any CRS, or a table with coordinate columns."),
        ),
        declare.field("REFERENCE_FIELD", tr("Reference field"), tr("The true class: a code or a name."), "REFERENCE"),
    ]


def cluster_field() -> Parameter:
    help = tr(
        "Samples with the same value, such as those of one site, are a cluster and not independent. By default this "
        "is source_feature if the layer has it. Otherwise each polygon is a cluster, and points are independent."
    )
    return declare.field("GROUP_FIELD", tr("Group field"), help, "REFERENCE", optional=True)


def strata() -> Parameter:
    help = tr(
        "The raster in whose classes the points were drawn. Points from 'Sampling design' carry their strata and do "
        "not need it. Give it for a stratified sample from another tool or from an earlier release."
    )
    return declare.raster("STRATA", tr("Strata"), help, optional=True)


def training() -> Parameter:
    help = tr(
        "The layer that trained the map, to count exactly the reference pixels that were also training pixels. "
        "Without it, only features that are the same in both layers are recognised."
    )
    return declare.vector("TRAINING", tr("Training areas"), help, optional=True)


def matrix_output(name: str = "TABLE") -> Parameter:
    help = tr("The unweighted counts with totals, with the map in rows and the reference in columns.")
    return declare.vector_output(name, tr("Error matrix"), help)


def class_table_output() -> Parameter:
    help = tr("For each class: producer's and user's accuracy with 95% intervals, omission, commission and F1.")
    return declare.vector_output("CLASS_TABLE", tr("Class accuracies"), help)


def error_map_output() -> Parameter:
    help = tr("1 where the map is wrong, 0 where it is right, and nodata where it was not tested.")
    return declare.raster_output("ERROR_MAP", tr("Error map"), help, optional=True)


def report_output() -> Parameter:
    return declare.report_output(tr("The figures, charts and method, as one HTML page."), by_default=True)


def check_reference(inputs: Inputs) -> None:
    inputs.raster("CLASSIFIED")
    inputs.optional_raster("STRATA")
    inputs.check_field("REFERENCE", "REFERENCE_FIELD")
    source = inputs.source("REFERENCE")
    check_reference_field(inputs.text("REFERENCE_FIELD"), source.fields().names(), source.sourceName())


def reference_arguments(inputs: Inputs, *more_fields: str) -> dict[str, Any]:
    return {
        "classified": inputs.raster("CLASSIFIED"),
        "reference": inputs.features("REFERENCE", ["REFERENCE_FIELD", *more_fields], on="CLASSIFIED"),
        "reference_field": inputs.text("REFERENCE_FIELD"),
        "strata": inputs.optional_raster("STRATA"),
        "training": inputs.optional_features("TRAINING", on="CLASSIFIED"),
    }


def hand_over(result: Assessment, results: Results, matrix_name: str = "TABLE") -> None:
    """The two tables, and the values of `FIGURES`."""
    matrix = result.matrix
    if results.wanted(matrix_name):
        results.table(matrix_name, matrix.table())
    if results.wanted("CLASS_TABLE"):
        results.table("CLASS_TABLE", result.class_table())
    results.set(
        OVERALL_ACCURACY=result.overall.value,
        OVERALL_LOW=result.overall.low,
        OVERALL_HIGH=result.overall.high,
        MEAN_CLASS_ACCURACY=matrix.mean_class_accuracy,
        KAPPA=result.kappa,
        KAPPA_VARIANCE=result.kappa_variance,
        KAPPA_Z=result.kappa_z,
        QUANTITY_DISAGREEMENT=matrix.quantity_disagreement,
        ALLOCATION_DISAGREEMENT=matrix.allocation_disagreement,
        SAMPLES_USED=matrix.total,
    )


def own_features(source: QgsProcessingFeatureSource) -> QgsFeatureIterator:
    """As the layer has them, with every field, in its own CRS, and valid or not."""
    return source.getFeatures(QgsFeatureRequest(), QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks)
