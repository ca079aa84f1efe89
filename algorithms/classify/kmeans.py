"""The kmeans algorithm."""

from __future__ import annotations

from typing import cast

from qgis.core import QgsProcessingOutputNumber, QgsProcessingOutputString

from ...core.estimators.kmeans import KMeans
from ...core.runtime.feedback import Feedback
from ...core.workflows.clustering import cluster_image
from ...qgis_bridge.translation import tr
from .. import parameters as declare
from ..base import CLASSIFY, Algorithm
from ..inputs import Inputs
from ..parameters import Parameter
from ..results import Results
from . import base


class KMeansAlgorithm(Algorithm):
    key = "kmeans"
    title = tr("K-means and ISODATA")
    section = CLASSIFY
    page = "kmeans.md"
    keywords = ("unsupervised", "clustering", "kmeans", "iso cluster", "isodata", "spectral classes", "i.cluster")
    help = tr(
        "Divides an image into clusters of similar pixels, without training data. Use it to see which land covers the "
        "image can separate, and where to draw training areas.\n\n"
        "The clusters are numbered from the darkest to the brightest, and their colours resemble the image. ISODATA, "
        "under the advanced parameters, also splits wide clusters and merges near ones.\n\n"
        "With training areas, each cluster is named after its most common class, and the log lists the clusters that "
        "no class covers. Mask any clouds first, because they would take several clusters."
    )

    def parameters(self) -> list[Parameter]:
        image, areas, classes, bands, _ = declare.samples(optional=True)
        areas.setHelp(tr("Polygons, lines or points of known class. They name the clusters, and do not change them."))
        count, *others = declare.settings(KMeans)
        polygons = tr("Find and map the clusters only inside these polygons.")
        raster = tr("Find and map the clusters only where this raster is neither 0 nor nodata.")
        table = tr("One row per cluster, with its share of the pixels, its class and its centre.")
        return [
            image,
            count,
            areas,
            classes,
            bands,
            *others,
            *declare.masks(polygons, raster),
            base.map_output(),
            declare.model_output(),
            base.confidence_output(),
            base.scores_output(has_probabilities=False),
            declare.vector_output("TABLE", tr("Clusters"), table),
            base.map_report_output(),
        ]

    def values(self) -> list[QgsProcessingOutputNumber | QgsProcessingOutputString]:
        return [
            QgsProcessingOutputNumber("CLUSTERS", tr("Number of clusters found")),
            QgsProcessingOutputString("UNCOVERED", tr("Clusters that no training class covers, such as 3,7")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.raster()
        inputs.bands()
        inputs.build(KMeans)
        base.check_optional_training(inputs)

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        result = cluster_image(
            inputs.raster(),
            method=inputs.build(KMeans),
            training=inputs.optional_features("TRAINING", ["CLASS_FIELD"]),
            class_field=inputs.text("CLASS_FIELD"),
            bands=inputs.bands(),
            **base.map_arguments(inputs, results, has_probabilities=False),
            model=results.optional_path("MODEL"),
            record_image=False,
            feedback=feedback,
        )
        method = cast(KMeans, result.model.method)
        results.table("TABLE", method.table())
        results.set(CLUSTERS=len(method.centres_), UNCOVERED=",".join(map(str, method.uncovered_)))
