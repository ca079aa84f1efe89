"""What the band searches share.

The separability algorithm.

The exhaustivesearch algorithm.

The sequentialsearch algorithm.

The maxmindistance algorithm.

Algorithms that measure how well bands separate classes, and choose among them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from qgis.core import QgsProcessingOutputDefinition, QgsProcessingOutputNumber, QgsProcessingOutputString

from .. import core
from ..core import ExhaustiveSearch, MaxMinDistance, SequentialSearch
from ..core.model_selection.band_search import FORMS, MAX_COUNT, MAX_FOLDS, Search
from ..core.model_selection.subset_scores import CRITERIA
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


class SearchAlgorithm(Algorithm):
    """A subclass names its core class in `method`, and may declare `settings` and `read` them."""

    section = SELECTION
    method: ClassVar[type[Search]]
    score: ClassVar[str]

    def settings(self) -> Sequence[Parameter]:
        return ()

    def read(self, inputs: Inputs) -> dict[str, Any]:
        return {}

    def parameters(self) -> list[Parameter]:
        count = tr(
            "How many bands to choose. 0 tries every size, and takes the smallest whose cross-validated error is "
            "within one standard error of the least."
        )
        classifier = tr("The classifier whose error is measured. Maximum likelihood is by far the fastest here.")
        folds = tr("The training areas are dealt into this many sets, and each is tested once.")
        bands = tr("The chosen bands: a .vrt that refers to the image, or a copy such as .tif.")
        return [
            *declare.samples(),
            declare.integer("COUNT", tr("Number of bands"), count, 0, maximum=MAX_COUNT),
            *declare.advanced(
                *self.settings(),
                classifier_parameter(classifier),
                declare.integer("FOLDS", tr("Folds"), folds, Search.folds, 2, MAX_FOLDS),
                declare.seed(),
            ),
            declare.raster_output("OUTPUT", tr("Chosen bands"), bands),
            declare.vector_output("TABLE", tr("Ranked subsets"), tr("The best subsets of each size, in order.")),
            declare.report_output(tr("The choice and its rivals, as one HTML page."), by_default=True),
        ]

    def values(self) -> list[QgsProcessingOutputDefinition]:
        return [
            QgsProcessingOutputString("SELECTED", tr("The chosen band numbers, such as 3,4,8")),
            QgsProcessingOutputNumber("SCORE", self.score),
        ]

    def search(self, inputs: Inputs) -> Search:
        count, folds, seed = map(inputs.integer, ("COUNT", "FOLDS", "SEED"))
        return self.method(count, read_classifier(inputs), folds, seed, **self.read(inputs))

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
        "Measures how well every two training classes can be told apart: Euclidean, Mahalanobis, Bhattacharyya and "
        "Jeffries-Matusita distance, divergence, transformed divergence, and the probability of error between them. "
        "The report says which classes to merge or redraw.\n\n"
        "Jeffries-Matusita runs from 0 to 2. From 1.9 a pair is well separated, and under 1 it is nearly one class."
    )

    def parameters(self) -> list[Parameter]:
        return [
            *declare.samples(),
            declare.vector_output("TABLE", tr("Pairs"), tr("A row for each pair of classes, the hardest first.")),
            declare.report_output(tr("The shaded matrix and what to do, as one HTML page."), by_default=True),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return [QgsProcessingOutputNumber("LEAST_JM", tr("Jeffries-Matusita distance of the hardest pair"))]

    def check(self, inputs: Inputs) -> None:
        inputs.check_samples()

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        found = core.measure_separability(**inputs.samples(), report=results.optional_path("REPORT"), feedback=feedback)
        if results.wanted("TABLE"):
            results.table("TABLE", found.table())
        results.set(LEAST_JM=found.jeffries_matusita[found.pairs()[0]])


class ExhaustiveSearchAlgorithm(SearchAlgorithm):
    key = "exhaustivesearch"
    title = tr("Exhaustive search")
    keywords = (*KEYWORDS, "all subsets", "band combination", "wrapper", "optimum index factor")
    help = tr(
        "Classifies the training areas with every subset of the bands, cross-validated by polygon, and keeps the "
        "subset with the least error. Separability breaks a tie.\n\n"
        "It suits images of up to about 20 bands. For more, use 'Sequential search'. SCORE is the error "
        "with the whole search repeated in each fold."
    )
    method = ExhaustiveSearch
    score = tr("Nested cross-validation error, from 0 to 1")


class SequentialSearchAlgorithm(SearchAlgorithm):
    key = "sequentialsearch"
    title = tr("Sequential search")
    keywords = (*KEYWORDS, "hyperspectral", "forward selection", "floating", "sffs", "stepwise")
    help = tr(
        "Chooses among many bands, such as a hyperspectral image's. It adds the band that helps most, and after "
        "each step drops any band that has become needless. With 0 for the number, it tries sizes up to 30.\n\n"
        "It finds a good subset, though not always the best. In a search by error, SCORE is the error with the "
        "whole search repeated in each fold."
    )
    method = SequentialSearch
    score = tr("Nested cross-validation error from 0 to 1, or the Bhattacharyya distance")

    def settings(self) -> list[Parameter]:
        help = tr(
            "What makes a subset better. Separability is Bhattacharyya distance, whose cost does not grow with the "
            "training pixels or depend on the classifier."
        )
        criteria = [tr("Cross-validated error"), tr("Separability of the worst pair"), tr("Separability of all pairs")]
        return [declare.choice("CRITERION", tr("Criterion"), help, criteria)]

    def read(self, inputs: Inputs) -> dict[str, Any]:
        return {"criterion": inputs.choice("CRITERION", CRITERIA)}


class MaxMinDistanceAlgorithm(SearchAlgorithm):
    key = "maxmindistance"
    title = tr("Max-min distance")
    keywords = (*KEYWORDS, "best minimum separability", "branch and bound", "bhattacharyya", "jeffries-matusita")
    help = tr(
        "Finds the subset of bands in which the two most alike classes are farthest apart, by Bhattacharyya "
        "distance. Branch and bound gives the same answer as trying every subset.\n\n"
        "Choose it when rare classes matter as much as common ones, or when there are too many subsets or "
        "training pixels for 'Exhaustive search'."
    )
    method = MaxMinDistance
    score = tr("Bhattacharyya distance of the hardest pair")

    def settings(self) -> list[Parameter]:
        help = tr(
            "The first judges each subset by its own worst pair of classes. The classic form finds the hardest pair "
            "on all bands and separates just that pair, which may leave another pair worse off."
        )
        forms = [tr("Worst pair of each subset"), tr("Hardest pair on all bands (classic)")]
        return [declare.choice("FORM", tr("Form"), help, forms)]

    def read(self, inputs: Inputs) -> dict[str, Any]:
        return {"form": inputs.choice("FORM", FORMS)}
