"""Maximum likelihood: one Gaussian for each class, with priors, losses and rejection."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...feedback import Feedback
from ...samples import Samples
from ..base import Classifier
from ..quadratic import QuadraticKernel
from ..shared.covariance import band_selection, informative_statistics, regular_covariances
from ..shared.priors import Priors, check_priors, class_priors, prior_penalties, warn_of_zero_priors
from ..shared.rejection import check_rejection, squared_limits, tail_probabilities
from .bayes import GaussianRule
from .losses import Losses, loss_matrix, loss_rows


@dataclass(eq=False)
class BayesClassifier(Classifier):
    """Classes made of Gaussians. A pixel gets the class of least expected loss.

    `priors` is "equal", "proportional", or a mapping from class code or name to weight.
    `loss` maps (true class, assigned class) to a loss, which is otherwise 1, or 0 for the right class.
    `reject` is the chi-square tail probability below which a pixel is left unclassified,
    and `class_reject` replaces it for the classes that it lists.
    """

    priors: Priors = "equal"
    loss: Losses = ()
    reject: float = 0.0
    class_reject: Mapping[Any, float] = field(default_factory=dict)

    piece_pixels = 2**17
    stored = {
        "used_bands_": "int: used",
        "means_": "float: classes, used",
        "covariances_": "float: classes, used, used",
        "priors_": "float: classes",
        "losses_": "float: classes, classes",
        "tails_": "float: classes",
    }

    def __post_init__(self) -> None:
        check_priors(self.priors)
        check_rejection(self.reject, self.class_reject)
        self.loss = loss_rows(self.loss)

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        self.priors_ = class_priors(self.priors, samples)
        self.losses_ = loss_matrix(self.loss, samples)
        self.tails_ = tail_probabilities(self.reject, self.class_reject, samples)
        self.used_bands_, statistics = informative_statistics(samples, feedback)
        self.means_ = statistics.means
        self.covariances_ = regular_covariances(statistics, self.legend_.names, feedback)
        warn_of_zero_priors(self.priors_, self.legend_, feedback)

    def gaussians(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row of `means_`, the position of its class and its share of that class."""
        return np.arange(len(self.legend_)), np.ones(len(self.legend_))

    def _prepare(self) -> None:
        owners, shares = self.gaussians()
        self._selection = band_selection(self.used_bands_, self.band_count_)
        kernel = QuadraticKernel(self.means_, self.covariances_)
        penalties = kernel.log_determinants + prior_penalties(self.priors_[owners] * shares)
        limits = squared_limits(self.tails_, len(self.used_bands_))
        self.rule = GaussianRule(kernel, penalties, owners, limits, self.losses_)

    @property
    def rejects(self) -> bool:
        return bool(self.tails_.any())

    def evaluate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distances = self.rule.kernel.distances(pixels[self._selection])
        probabilities = self.rule.probabilities(distances)
        return self.rule.judge(distances, probabilities), probabilities

    def decide(self, pixels: np.ndarray) -> np.ndarray:
        return self.rule.decide(pixels[self._selection])

    def decide_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        return self.rule.least_risk(probabilities)


@dataclass(eq=False)
class MaximumLikelihood(BayesClassifier):
    """Without losses, assigns the class of least (x - m)' S^-1 (x - m) + ln |S| - 2 ln prior."""

    name = "maximumlikelihood"
    title = "Maximum likelihood"
