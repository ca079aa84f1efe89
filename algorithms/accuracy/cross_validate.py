"""The crossvalidate algorithm."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from qgis.core import QgsProcessingOutputDefinition, QgsProcessingOutputString

from ...core.accuracy.trials import FOLD_UNITS, check_folding
from ...core.accuracy.validation import FoldStep
from ...core.features.projection import FisherTransform
from ...core.features.selection.base import MAX_COUNT
from ...core.features.selection.exhaustive import ExhaustiveSearch
from ...core.features.selection.max_min import MaxMinDistance
from ...core.features.selection.sequential import SequentialSearch
from ...core.feedback import Feedback
from ...core.training.purification import PurifySettings
from ...core.training.refinement import RefineSettings
from ...core.workflows.cross_validation import cross_validate
from .. import parameters as declare
from ..base import ACCURACY, Algorithm
from ..classifier_choice import classifier_names, classifier_titles
from ..inputs import Inputs
from ..parameters import Parameter
from ..results import Results
from ..translation import tr
from . import common

CLEANINGS = (None, PurifySettings, RefineSettings)
BAND_STEPS: tuple[Any, ...] = (None, FisherTransform, ExhaustiveSearch, MaxMinDistance, SequentialSearch)


class CrossValidateAlgorithm(Algorithm):
    key = "crossvalidate"
    title = tr("Cross-validate")
    section = ACCURACY
    page = "validation.md"
    keywords = ("k-fold", "spatial cross-validation", "block", "compare classifiers", "model selection")
    help = tr(
        "Tests classifiers on training areas that they have not seen, a fold at a time, and never splits a polygon "
        "between training and testing. Choose several to compare them on the same folds. The numeric outputs and "
        "the error matrix are those of the most accurate.\n\n"
        "Classifiers run with their default settings. To test other settings, ask the classifier for its report.\n\n"
        "Purified or refined points are refused, and so are bands that the same samples made or chose, because the "
        "accuracy would be too high. Give the original layer and image, and choose the step to repeat in each fold.\n\n"
        "The result describes the training areas and not the map, which is usually less accurate."
    )

    def parameters(self) -> list[Parameter]:
        chosen = tr("One or more, all tested on the same folds.")
        units = tr("Spatial blocks also keep nearby polygons together, which is the harder test.")
        folds = tr("Each is tested by a classifier trained on the rest. With few polygons there are fewer.")
        size = tr("The side of a spatial block, in pixels. By default, ten blocks span the training areas.")
        table = tr("For each classifier, the best first: accuracy with its 95% interval, kappa and class means.")
        cleaning = tr("Cleans the training samples of each fold, with default settings. All test pixels are scored.")
        band_step = tr("Makes or chooses the bands from the training samples of each fold, after any cleaning.")
        count = tr("How many bands or components that step keeps. With 0, the step decides.")
        return [
            *declare.samples(),
            declare.choices("CLASSIFIER", tr("Classifiers"), chosen, classifier_titles(), [0]),
            *declare.advanced(
                declare.choice("FOLD_BY", tr("Folds by"), units, [tr("Polygon"), tr("Spatial block")]),
                declare.integer("FOLDS", tr("Folds"), folds, 5, 2, 1000),
                declare.integer("BLOCK_SIZE", tr("Block size"), size, None, 1),
                declare.choice("CLEANING", tr("Cleaning in each fold"), cleaning, _titles(CLEANINGS)),
                declare.choice("BAND_STEP", tr("Transform or search in each fold"), band_step, _titles(BAND_STEPS)),
                declare.integer("COUNT", tr("Number of bands to keep"), count, 0, most=MAX_COUNT),
                declare.seed(),
            ),
            declare.vector_output("TABLE", tr("Classifiers' accuracies"), table),
            common.matrix_output("MATRIX"),
            common.class_table_output(),
            common.report_output(),
        ]

    def values(self) -> list[QgsProcessingOutputDefinition]:
        return [*common.numbers(common.FIGURES), QgsProcessingOutputString("BEST", tr("Id of the best classifier"))]

    def check(self, inputs: Inputs) -> None:
        inputs.check_samples()
        check_folding(inputs.choice("FOLD_BY", FOLD_UNITS), inputs.optional_integer("BLOCK_SIZE"))

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        result = cross_validate(
            **inputs.samples(),
            classifiers=list(dict.fromkeys(inputs.choices("CLASSIFIER", classifier_names()))),
            folds=inputs.integer("FOLDS"),
            by=inputs.choice("FOLD_BY", FOLD_UNITS),
            block_size=inputs.optional_integer("BLOCK_SIZE"),
            seed=inputs.integer("SEED"),
            steps=_steps(inputs),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        results.table("TABLE", result.table())
        common.hand_over(result.best.assessment, results, "MATRIX")
        results.set(BEST=result.best.classifier.name)


def _titles(steps: Sequence[type[FoldStep] | None]) -> list[str]:
    return [tr(step.title if step else "None") for step in steps]


def _steps(inputs: Inputs) -> list[FoldStep]:
    cleaning, band_step = inputs.choice("CLEANING", CLEANINGS), inputs.choice("BAND_STEP", BAND_STEPS)
    count, seed = inputs.integer("COUNT"), inputs.integer("SEED")
    steps: list[FoldStep] = [cleaning(seed=seed)] if cleaning else []
    if band_step is FisherTransform:
        steps.append(FisherTransform(count or None))
    elif band_step:
        steps.append(band_step(count, seed=seed))
    return steps
