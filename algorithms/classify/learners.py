"""Parameters that the learners share.

The randomforest algorithm.

The neuralnetwork algorithm.

The svm algorithm.

The nearestneighbours algorithm.

The autoclassify algorithm.
"""

from __future__ import annotations

import re

from ...core import AutoClassifier, InputError
from ...core.data.tables import number_in
from ...core.estimators.forest.classifier import MAX_TREES, WEIGHT_MODES, ClassWeights, RandomForest
from ...core.estimators.forest.trees import MAX_DEPTH
from ...core.estimators.neighbours import MAX_NEIGHBOUR_SAMPLES, MAX_NEIGHBOURS, WEIGHTINGS, NearestNeighbours
from ...core.estimators.network import MAX_STEPS, MAX_UNITS, RATES, NeuralNetwork
from ...core.estimators.sample_weights import BALANCES
from ...core.estimators.svm import COSTS, GAMMAS, KERNELS, MAX_PIXELS, SupportVectorMachine
from ...qgis_bridge.translation import tr
from .. import parameters as declare
from ..inputs import Inputs
from ..parameters import Parameter
from .base import ClassifierAlgorithm, smoothing_parameter


def balance_parameter() -> Parameter:
    help = tr(
        "How far small classes are weighted up. Moderate gives each at least a third of the largest class's weight, "
        "full gives all the same, and none weighs each by its training pixels, even in very large polygons."
    )
    return declare.choice("BALANCE", tr("Class balance"), help, [tr("Moderate"), tr("Full"), tr("None")])


def read_balance(inputs: Inputs) -> str:
    return inputs.choice("BALANCE", list(BALANCES))


def max_samples_parameter(default: int, maximum: int) -> Parameter:
    help = tr("Above this, the largest classes are thinned at random, and the log says so. More pixels map slower.")
    return declare.integer("MAX_SAMPLES", tr("Most training pixels"), help, default, 2, maximum)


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
        maximum = tr("Above this, the largest classes are thinned at random, and the log says so.")
        return [
            declare.integer("TREES", tr("Trees"), trees, RandomForest.trees, 1, MAX_TREES),
            *declare.advanced(
                declare.integer("BANDS_PER_SPLIT", tr("Bands per split"), tried, None, 1),
                declare.integer("MIN_LEAF", tr("Smallest leaf"), leaf, RandomForest.min_leaf, 1),
                declare.integer("MAX_DEPTH", tr("Greatest depth"), depth, None, 1, MAX_DEPTH),
                *_weight_parameters(),
                declare.integer("MAX_SAMPLES", tr("Most training pixels"), maximum, RandomForest.max_samples, 2),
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


class NeuralNetworkAlgorithm(ClassifierAlgorithm):
    key = "neuralnetwork"
    title = tr("Neural network")
    page = "learners.md"
    keywords = ("supervised", "classification", "neural net", "ann", "mlp", "perceptron", "backpropagation")
    help = tr(
        "Trains a multilayer perceptron on the standardised bands, and gives each pixel its most probable class. "
        "Training stops when it no longer helps on training areas that were held out.\n\n"
        "It assumes nothing of the classes' shapes, needs no tuning and maps large images quickly. Choose it when "
        "each class has several training areas. It can be confident about pixels unlike any that it has seen."
    )
    method = NeuralNetwork

    def settings(self) -> list[Parameter]:
        layers = tr("The units in each hidden layer, such as 64 or 128,64. Larger networks map more slowly.")
        rate = tr("The size of each step. Lower it if the report's learning curve jumps about.")
        steps = tr("Training ends here at the latest. A step learns from 128 pixels.")
        return declare.advanced(
            declare.text("LAYERS", tr("Hidden layers"), layers, ",".join(map(str, NeuralNetwork.layers))),
            balance_parameter(),
            declare.real("LEARNING_RATE", tr("Learning rate"), rate, NeuralNetwork.learning_rate, *RATES),
            declare.integer("MAX_STEPS", tr("Most training steps"), steps, NeuralNetwork.max_steps, 1, MAX_STEPS),
            declare.seed(),
        )

    def classifier(self, inputs: Inputs) -> NeuralNetwork:
        sizes = re.findall(r"[^,;\s]+", inputs.text("LAYERS"))
        if not all(size.isdecimal() and len(size) < 10 for size in sizes):
            remedy = f"Give each hidden layer's units, up to {MAX_UNITS:,}, such as 128,64."
            raise InputError(f"LAYERS is '{inputs.text('LAYERS')}'. {remedy}")
        return NeuralNetwork(
            layers=tuple(map(int, sizes)) or NeuralNetwork.layers,
            balance=read_balance(inputs),
            learning_rate=inputs.real("LEARNING_RATE"),
            max_steps=inputs.integer("MAX_STEPS"),
            seed=inputs.integer("SEED"),
        )


class SupportVectorMachineAlgorithm(ClassifierAlgorithm):
    key = "svm"
    title = tr("Support vector machine")
    page = "learners.md"
    keywords = ("supervised", "classification", "svm", "svc", "libsvm", "rbf", "kernel", "machine learning")
    help = tr(
        "Finds the widest margin between each pair of classes, turns the margins into probabilities on training "
        "areas that were held out, and gives each pixel its most probable class.\n\n"
        "It assumes nothing of the classes' shapes. Choose it for few training pixels. "
        "Mapping takes longer the more the classes overlap, unless the kernel is linear."
    )
    method = SupportVectorMachine

    def settings(self) -> list[Parameter]:
        kernel = tr("The radial basis function bends the boundaries between classes. Linear keeps them flat.")
        search = tr("Tries multiples of C and gamma on held-out training areas, and takes the pair with least error.")
        cost = tr(
            "The penalty on training errors. Lower is smoother. By default 10, or 1 for the linear kernel. "
            "If some polygons are very large, lower values are tried too."
        )
        gamma = tr("The RBF kernel's sharpness, on standardised bands. Lower is smoother. By default, 2 / bands.")
        return [
            declare.choice("KERNEL", tr("Kernel"), kernel, [tr("Radial basis function (RBF)"), tr("Linear")]),
            *declare.advanced(
                declare.flag("SEARCH", tr("Search for C and gamma"), search),
                declare.real("COST", tr("Cost C"), cost, None, *COSTS),
                declare.with_decimals(declare.real("GAMMA", tr("Gamma"), gamma, None, *GAMMAS), 9),
                balance_parameter(),
                max_samples_parameter(SupportVectorMachine.max_samples, MAX_PIXELS),
                declare.seed(),
            ),
        ]

    def classifier(self, inputs: Inputs) -> SupportVectorMachine:
        return SupportVectorMachine(
            kernel=inputs.choice("KERNEL", KERNELS),
            cost=inputs.optional_real("COST"),
            gamma=inputs.optional_real("GAMMA"),
            search=inputs.flag("SEARCH"),
            balance=read_balance(inputs),
            max_samples=inputs.integer("MAX_SAMPLES"),
            seed=inputs.integer("SEED"),
        )


class NearestNeighboursAlgorithm(ClassifierAlgorithm):
    key = "nearestneighbours"
    title = tr("Nearest neighbours")
    page = "learners.md"
    keywords = ("supervised", "classification", "knn", "k-nn", "k-nearest neighbor", "machine learning")
    help = tr(
        "Finds the training pixels whose standardised spectra are nearest to each pixel's, and lets them vote.\n\n"
        "It assumes only that like spectra share a class. Choose it for plentiful, clean training pixels. Every band "
        "counts alike, so leave out those that say nothing of the classes."
    )
    method = NearestNeighbours

    def settings(self) -> list[Parameter]:
        count = tr("How many training pixels vote. More are steadier if labels are noisy, but outvote small classes.")
        weighting = tr("Whether nearer pixels count for more. With equal votes, the first class wins a tie.")
        weightings = [tr("Inverse squared distance"), tr("Equal")]
        return [
            declare.integer("NEIGHBOURS", tr("Neighbours"), count, NearestNeighbours.neighbours, 1, MAX_NEIGHBOURS),
            *declare.advanced(
                declare.choice("WEIGHTING", tr("Weight of a vote"), weighting, weightings),
                max_samples_parameter(NearestNeighbours.max_samples, MAX_NEIGHBOUR_SAMPLES),
                declare.seed(),
            ),
        ]

    def classifier(self, inputs: Inputs) -> NearestNeighbours:
        return NearestNeighbours(
            neighbours=inputs.integer("NEIGHBOURS"),
            weighting=inputs.choice("WEIGHTING", WEIGHTINGS),
            max_samples=inputs.integer("MAX_SAMPLES"),
            seed=inputs.integer("SEED"),
        )


class AutoClassifyAlgorithm(ClassifierAlgorithm):
    key = "autoclassify"
    title = tr("Automatic classification")
    page = "context.md"
    keywords = ("supervised", "best", "one click", "automl", "ensemble", "blend", "classification workflow", "wizard")
    help = tr(
        "Start here if you want the most accurate map and have no method in mind. It compares the classifiers on "
        "training areas that they have not seen, takes the best one or a blend of the best few, and smooths the "
        "result if the training areas are polygons.\n\n"
        "Choosing takes up to about a minute, and a blend maps more slowly than one classifier. "
        "The report says what was tried, and why the choice fell as it did."
    )
    method = AutoClassifier

    def settings(self) -> list[Parameter]:
        return declare.advanced(declare.seed())

    def context_settings(self) -> list[Parameter]:
        help = tr(
            "By default half the side of a typical training polygon, from 1 to 5 pixels, and 0 for points. 0 is off."
        )
        return smoothing_parameter(help, None)

    def classifier(self, inputs: Inputs) -> AutoClassifier:
        return AutoClassifier(inputs.integer("SEED"))
