"""The refinetraining algorithm."""

from __future__ import annotations

import math

from qgis.core import QgsProcessingOutputNumber

from ...core.feedback import Feedback
from ...core.training.refinement import ACTIONS, FOLD_RANGE, MOST_ROUNDS, RefineSettings
from ...core.workflows.cleaning import refine_training
from .. import parameters as declare
from ..base import TRAINING, Algorithm
from ..classifier_choice import classifier_parameter, read_classifier
from ..inputs import Inputs
from ..parameters import Parameter
from ..results import Results
from ..translation import tr
from .points import class_style, kept_output


class RefineTrainingAlgorithm(Algorithm):
    key = "refinetraining"
    title = tr("Refine training")
    section = TRAINING
    keywords = ("adaptive", "iterative", "relabel", "clean", "roi", "training samples", "label noise", "self-training")
    help = tr(
        "Trains a classifier, checks every training pixel against it, drops or relabels those that fail, and repeats "
        "until the target is met or nothing changes. It keeps the round that does best on held-out polygons, which "
        "may be the data as given.\n\n"
        "The accuracy that it reports comes from polygons that had no part in training or in choosing the round."
    )

    def parameters(self) -> list[Parameter]:
        usual = RefineSettings()
        action = tr("Leave a failing pixel out, or give it the class that the classifier chose.")
        target = tr("Stop once accuracy on held-out polygons reaches this, from 0 to 1.")
        rounds = tr("Stop after this many rounds in any case.")
        folds = tr("The polygons are dealt into this many folds. The time grows with its square.")
        removed = tr("A point for each dropped pixel, with the class that it looks like.")
        return [
            *declare.samples(),
            classifier_parameter(tr("The rule to train and to check against, with its default settings.")),
            *declare.advanced(
                declare.choice("ACTION", tr("Pixels that fail"), action, [tr("Drop"), tr("Relabel")]),
                declare.real("TARGET", tr("Target accuracy"), target, usual.target, 0, 1),
                declare.integer("ROUNDS", tr("Maximum rounds"), rounds, usual.rounds, 1, MOST_ROUNDS),
                declare.integer("FOLDS", tr("Folds"), folds, usual.folds, *FOLD_RANGE),
                declare.seed(),
            ),
            kept_output(),
            declare.vector_output("REMOVED", tr("Removed samples"), removed, declare.POINTS),
            declare.model_output(),
            declare.report_output(tr("Each round, and whether refining helped."), by_default=True),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return [
            QgsProcessingOutputNumber("OVERALL_ACCURACY", tr("Held-out accuracy after refining, from 0 to 1")),
            QgsProcessingOutputNumber("MEAN_CLASS_ACCURACY", tr("Held-out mean class accuracy after refining")),
            QgsProcessingOutputNumber("INITIAL_ACCURACY", tr("Held-out accuracy before refining, from 0 to 1")),
            QgsProcessingOutputNumber("KAPPA", tr("Held-out kappa after refining")),
            QgsProcessingOutputNumber("BEST_ROUND", tr("Best round")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.check_samples()

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        settings = RefineSettings(
            action=inputs.choice("ACTION", ACTIONS),
            target=inputs.real("TARGET"),
            rounds=inputs.integer("ROUNDS"),
            folds=inputs.integer("FOLDS"),
            seed=inputs.integer("SEED"),
        )
        layer = refine_training(
            **inputs.samples(),
            classifier=read_classifier(inputs),
            settings=settings,
            model=results.optional_path("MODEL"),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        results.points("OUTPUT", layer.kept_points(), class_style(layer.origin))
        if results.wanted("REMOVED"):
            results.points("REMOVED", layer.removed_points(), class_style(layer.origin))
        before, after = layer.refinement.before, layer.refinement.after
        results.set(
            OVERALL_ACCURACY=after.overall_accuracy if after else math.nan,
            MEAN_CLASS_ACCURACY=after.mean_class_accuracy if after else math.nan,
            KAPPA=after.kappa if after else math.nan,
            INITIAL_ACCURACY=before.overall_accuracy if before else math.nan,
            BEST_ROUND=layer.refinement.best,
        )
