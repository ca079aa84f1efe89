"""Algorithms that measure how well bands separate the classes, and choose the best bands."""

from __future__ import annotations

from typing import ClassVar

from qgis.core import QgsProcessingOutputDefinition, QgsProcessingOutputNumber, QgsProcessingOutputString

from .. import core
from ..core import ExhaustiveSearch, MaxMinDistance, SequentialSearch
from ..core.model_selection.band_search import Search
from ..core.runtime.feedback import Feedback
from ..qgis_bridge.styles import image_style
from ..qgis_bridge.translation import tr
from . import parameters as declare
from .base import SELECTION, TRAINING, Algorithm
from .classifier_choice import classifier_parameter, read_classifier
from .inputs import Inputs
from .parameters import Parameter
from .results import Results

KEYWORDS = ("band selection", "feature selection", "best bands", "spectral subset", "dimensionality reduction")


class SeparabilityAlgorithm(Algorithm):
    key = "separability"
    title = tr("Class separability")
    section = TRAINING
    page = "selection.md"
    keywords = (
        "roi separability",
        "signature separability",
        "spectral distance",
        "jeffries-matusita",
        "bhattacharyya",
        "transformed divergence",
    )
    help = tr(
        "Measures the separability of every pair of training classes: the Euclidean, Mahalanobis, Bhattacharyya and "
        "Jeffries-Matusita distances, the divergence, the transformed divergence, and the probability of error. "
        "The report suggests which classes to merge or redraw.\n\n"
        "The Jeffries-Matusita distance ranges from 0 to 2. A pair is well separated at 1.9 or more. Below 1, the "
        "two classes are almost the same."
    )

    def parameters(self) -> list[Parameter]:
        return [
            *declare.samples(),
            declare.vector_output("TABLE", tr("Pairs of classes"), tr("One row per pair, the least separable first.")),
            declare.report_output(tr("A matrix of the distances, with advice, as one HTML page."), by_default=True),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return [QgsProcessingOutputNumber("LEAST_JM", tr("Jeffries-Matusita distance of the least separable pair"))]

    def check(self, inputs: Inputs) -> None:
        inputs.check_samples()

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        found = core.measure_separability(**inputs.samples(), report=results.optional_path("REPORT"), feedback=feedback)
        if results.wanted("TABLE"):
            results.table("TABLE", found.table())
        results.set(LEAST_JM=found.jeffries_matusita[found.pairs()[0]])


class SearchAlgorithm(Algorithm):
    """A subclass names its core class in `method`, and describes its SCORE in `score`."""

    section = SELECTION
    method: ClassVar[type[Search]]
    score: ClassVar[str]

    def parameters(self) -> list[Parameter]:
        count, folds, seed, *own_settings = declare.settings(self.method)
        classifier = tr("The classifier whose error is measured. Maximum likelihood is much faster than the others.")
        bands = tr("The chosen bands, as a .vrt file that refers to the image or as a copy such as .tif.")
        return [
            *declare.samples(),
            count,
            *declare.advanced(*own_settings, classifier_parameter(classifier), folds, seed),
            declare.raster_output("OUTPUT", tr("Chosen bands"), bands),
            declare.vector_output("TABLE", tr("Ranked subsets"), tr("The best subsets of each size, in order.")),
            declare.report_output(tr("The chosen subset and the next best ones, as one HTML page."), by_default=True),
        ]

    def values(self) -> list[QgsProcessingOutputDefinition]:
        return [
            QgsProcessingOutputString("SELECTED", tr("The chosen band numbers, such as 3,4,8")),
            QgsProcessingOutputNumber("SCORE", self.score),
        ]

    def search(self, inputs: Inputs) -> Search:
        return inputs.build(self.method, classifier=read_classifier(inputs))

    def check(self, inputs: Inputs) -> None:
        inputs.check_samples()
        self.search(inputs).check(len(inputs.bands() or range(inputs.raster_layer("INPUT").bandCount())))

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        found = core.select_bands(
            **inputs.samples(),
            output=results.path("OUTPUT", image_style),
            search=self.search(inputs),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        if results.wanted("TABLE"):
            results.table("TABLE", found.table())
        results.set(SELECTED=found.numbers_of(found.chosen), SCORE=found.score)


class ExhaustiveSearchAlgorithm(SearchAlgorithm):
    key = "exhaustivesearch"
    title = tr("Exhaustive search")
    keywords = (*KEYWORDS, "all subsets", "band combination", "wrapper", "optimum index factor")
    help = tr(
        "Classifies the training areas with every subset of the bands, using cross-validation by polygon, and keeps "
        "the subset with the lowest error. If errors are equal, the subset with the higher separability is kept.\n\n"
        "It suits images of up to about 20 bands. For more bands, use 'Sequential search'. SCORE is the nested "
        "cross-validation error, for which the whole search is repeated in each fold."
    )
    method = ExhaustiveSearch
    score = tr("Nested cross-validation error, from 0 to 1")


class SequentialSearchAlgorithm(SearchAlgorithm):
    key = "sequentialsearch"
    title = tr("Sequential search")
    keywords = (*KEYWORDS, "hyperspectral", "forward selection", "floating", "sffs", "stepwise")
    help = tr(
        "Chooses among many bands, such as those of a hyperspectral image. At each step it adds the best band, and "
        "then removes any band that is no longer needed. If the number of bands is 0, it tries up to 30 bands.\n\n"
        "It finds a good subset, but not always the best one. In a search by error, SCORE is the nested "
        "cross-validation error, for which the whole search is repeated in each fold."
    )
    method = SequentialSearch
    score = tr("Nested cross-validation error from 0 to 1, or the Bhattacharyya distance")


class MaxMinDistanceAlgorithm(SearchAlgorithm):
    key = "maxmindistance"
    title = tr("Max-min distance")
    keywords = (*KEYWORDS, "best minimum separability", "branch and bound", "bhattacharyya", "jeffries-matusita")
    help = tr(
        "Finds the subset of bands in which the two most similar classes are farthest apart, by Bhattacharyya "
        "distance. It uses branch and bound, which gives the same result as trying every subset.\n\n"
        "Choose it when rare classes matter as much as common ones, or when there are too many subsets or "
        "training pixels for 'Exhaustive search'."
    )
    method = MaxMinDistance
    score = tr("Bhattacharyya distance of the least separable pair")
