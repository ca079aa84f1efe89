"""The neuralnetwork algorithm."""

from __future__ import annotations

import re

from ...core import InputError
from ...core.classifiers.network.classifier import MOST_STEPS, MOST_UNITS, RATES, NeuralNetwork
from .. import parameters as declare
from ..inputs import Inputs
from ..parameters import Parameter
from ..translation import tr
from .common import ClassifierAlgorithm
from .learner_parameters import balance_parameter, read_balance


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
            declare.integer("MAX_STEPS", tr("Most training steps"), steps, NeuralNetwork.max_steps, 1, MOST_STEPS),
            declare.seed(),
        )

    def classifier(self, inputs: Inputs) -> NeuralNetwork:
        sizes = re.findall(r"[^,;\s]+", inputs.text("LAYERS"))
        if not all(size.isdecimal() and len(size) < 10 for size in sizes):
            remedy = f"Give each hidden layer's units, up to {MOST_UNITS:,}, such as 128,64."
            raise InputError(f"LAYERS is '{inputs.text('LAYERS')}'. {remedy}")
        return NeuralNetwork(
            layers=tuple(map(int, sizes)) or NeuralNetwork.layers,
            balance=read_balance(inputs),
            learning_rate=inputs.real("LEARNING_RATE"),
            max_steps=inputs.integer("MAX_STEPS"),
            seed=inputs.integer("SEED"),
        )
