"""The randomforest algorithm."""

from __future__ import annotations

from ...core import InputError
from ...core.classifiers.forest.classifier import MAX_TREES, RandomForest
from ...core.classifiers.forest.trees import MAX_DEPTH
from ...core.classifiers.forest.weights import WEIGHT_MODES, ClassWeights
from ...core.table import number_in
from .. import parameters as declare
from ..inputs import Inputs
from ..parameters import Parameter
from ..translation import tr
from .common import ClassifierAlgorithm


class RandomForestAlgorithm(ClassifierAlgorithm):
    key = "randomforest"
    title = tr("Random forest")
    page = "random-forest.md"
    keywords = ("supervised", "classification", "rf", "random trees", "decision tree", "machine learning", "importance")
    help = tr(
        "Grows many decision trees, each on a random draw of the training pixels, and gives each pixel the class "
        "that most of them vote for.\n\n"
        "A good first choice. It needs no tuning, takes bands in any units, such as indices, texture and elevation, "
        "and copes with classes that have several looks. The report ranks the bands by importance."
    )
    method = RandomForest

    def settings(self) -> list[Parameter]:
        trees = tr("More trees give steadier probabilities, and take longer in proportion.")
        tried = tr("How many random bands each node may choose from. By default, the square root of their number.")
        leaf = tr("The fewest training pixels in a leaf. Larger leaves are quicker, and steadier if labels are noisy.")
        depth = tr("The most tests between root and leaf. By default, trees grow until their leaves are pure.")
        most = tr("Above this, the largest classes are thinned at random, and the log says so.")
        return [
            declare.integer("TREES", tr("Trees"), trees, RandomForest.trees, 1, MAX_TREES),
            *declare.advanced(
                declare.integer("BANDS_PER_SPLIT", tr("Bands per split"), tried, None, 1),
                declare.integer("MIN_LEAF", tr("Smallest leaf"), leaf, RandomForest.min_leaf, 1),
                declare.integer("MAX_DEPTH", tr("Greatest depth"), depth, None, 1, MAX_DEPTH),
                *_weight_parameters(),
                declare.integer("MAX_SAMPLES", tr("Most training pixels"), most, RandomForest.max_samples, 2),
                declare.seed(),
            ),
        ]

    def classifier(self, inputs: Inputs) -> RandomForest:
        return RandomForest(
            trees=inputs.integer("TREES"),
            bands_per_split=inputs.optional_integer("BANDS_PER_SPLIT"),
            min_leaf=inputs.integer("MIN_LEAF"),
            max_depth=inputs.optional_integer("MAX_DEPTH"),
            class_weights=_read_weights(inputs),
            max_samples=inputs.integer("MAX_SAMPLES"),
            seed=inputs.integer("SEED"),
        )


def _weight_parameters() -> list[Parameter]:
    mode = tr(
        "How much a vote for each class counts. Unweighted, a forest favours the classes with most training pixels, "
        "although the weight of very large polygons is always limited. "
        "Balanced finds more of the rare classes, at the price of more false alarms."
    )
    table = tr(
        "For custom weights: a row for a class, by name or code. A class that is not listed has 1. "
        "On the command line: wetland,3,urban,2."
    )
    return [
        declare.choice("WEIGHT_MODE", tr("Class weights"), mode, [tr("None"), tr("Balanced"), tr("Custom")]),
        declare.matrix("WEIGHTS", tr("Custom weights"), table, [tr("Class"), tr("Weight")]),
    ]


def _read_weights(inputs: Inputs) -> ClassWeights:
    mode, rows = inputs.choice("WEIGHT_MODE", [*WEIGHT_MODES, None]), inputs.rows("WEIGHTS")
    if mode and rows:
        raise InputError(f"Custom weights are given, but WEIGHT_MODE is {mode}. Set it to Custom (2), or clear them.")
    if not mode and not rows:
        raise InputError("WEIGHT_MODE is Custom, but WEIGHTS is empty. Give at least one class a weight.")
    if len({label for label, _ in rows}) < len(rows):
        raise InputError("WEIGHTS lists a class twice. Keep one entry for each.")
    return mode or {label: number_in(weight, f"The weight of class '{label}'") for label, weight in rows}
