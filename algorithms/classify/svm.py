"""The svm algorithm."""

from __future__ import annotations

from ...core.classifiers.svm.classifier import COSTS, GAMMAS, KERNELS, MOST_PIXELS, SupportVectorMachine
from .. import parameters as declare
from ..inputs import Inputs
from ..parameters import Parameter
from ..translation import tr
from .common import ClassifierAlgorithm
from .learner_parameters import balance_parameter, max_samples_parameter, read_balance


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
                max_samples_parameter(SupportVectorMachine.max_samples, MOST_PIXELS),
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
