"""Minimum distance to the class means: Euclidean, taxicab and Mahalanobis."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..data.samples import Samples
from ..numerics.covariance import band_selection, fit_gaussians, means_and_deviations
from ..numerics.linear import NearestMean, NearestTaxicab
from ..numerics.quadratic import QuadraticKernel, factorised
from ..runtime.errors import InputError
from ..runtime.feedback import Feedback
from ..runtime.settings import Choice, Flag, Real, setting
from .base import Classifier
from .bayes import REJECT, GaussianRule, check_by_class, squared_limits, tail_probabilities

METRIC = Choice(
    "Distance",
    "The taxicab distance sums the absolute differences, so one unusual band affects it less.",
    "euclidean",
    {"euclidean": "Euclidean", "taxicab": "Taxicab"},
)
STANDARDISE = Flag(
    "Standardise the bands", "Divide each band by its standard deviation over all training pixels.", False
)
MAX_DISTANCE = Real(
    "Maximum distance",
    "A pixel that is further than this from every class mean is left unclassified. The distance is in the units of "
    "the bands, or in standard deviations if they are standardised. 0 sets no limit.",
    0.0,
    minimum=0,
)
COVARIANCE = Choice(
    "Covariance",
    "Use each class's own covariance, or a pooled covariance for all classes. The pooled covariance is the mean of "
    "the class covariances, weighted by class size.",
    "class",
    {"class": "Per class", "pooled": "Pooled"},
)


@dataclass(eq=False)
class MinimumDistance(Classifier):
    """Assigns the class whose mean is nearest.

    `metric` is "euclidean" or "taxicab".
    `standardise` divides each band by its standard deviation over all training pixels.
    A pixel further than `max_distance` from every mean is unclassified; 0 sets no limit.
    """

    metric: str = setting(METRIC)
    standardise: bool = setting(STANDARDISE, advanced=True)
    max_distance: float = setting(MAX_DISTANCE, advanced=True)

    name = "minimumdistance"
    title = "Minimum distance"
    has_probabilities = False
    stored = {"means_": "float: classes, bands", "weights_": "float: bands"}

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        self.means_, _ = means_and_deviations(samples.values, samples.present().members())
        self.weights_ = np.ones(self.band_count_)
        if self.standardise:
            deviations = means_and_deviations(samples.values, [np.arange(len(samples))])[1][0]
            self.weights_ = np.where(deviations > 0, 1 / deviations, 0)
        if not np.ptp(self.means_, axis=0).any():
            raise InputError("Every class has the same mean in every band. Check the image and the chosen bands.")

    def _prepare(self) -> None:
        if self.weights_.min() < 0:
            raise ValueError("the weights are not valid")
        rule, power = (NearestMean, 2) if self.metric == "euclidean" else (NearestTaxicab, 1)
        self._rule = rule(self.means_, self.weights_, limits=np.float64(self.max_distance or np.inf) ** power)

    @property
    def rejects(self) -> bool:
        return bool(self.max_distance)

    def evaluate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        decisions, costs = self._rule.evaluate(pixels)
        return decisions, np.sqrt(costs, out=costs) if self.metric == "euclidean" else costs

    def decide(self, pixels: np.ndarray) -> np.ndarray:
        return self._rule.decide(pixels)

    def diagnostics(self, samples: Samples | None, feedback: Feedback) -> np.ndarray:
        """The (classes, classes) distances between the class means."""
        return self.predict_scores(self.means_, feedback)


@dataclass(eq=False)
class Mahalanobis(Classifier):
    """Assigns the class with the lowest Mahalanobis distance, which is the square root of (x - m)' S^-1 (x - m).

    `covariance` is "class" for each class's own covariance S, or "pooled" for one that all classes share.
    `reject` and `class_reject` are as in `MaximumLikelihood`. The scores are the distances.
    """

    covariance: str = setting(COVARIANCE)
    reject: float = setting(REJECT, advanced=True)
    class_reject: Mapping[Any, float] = field(default_factory=dict)

    name = "mahalanobis"
    title = "Mahalanobis distance"
    has_probabilities = False
    stored = {
        "used_bands_": "int: used",
        "means_": "float: classes, used",
        "covariances_": "float: covariances, used, used",
        "tails_": "float: classes",
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        check_by_class(self.class_reject, REJECT)

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        self.tails_ = tail_probabilities(self.reject, self.class_reject, samples)
        self.used_bands_, statistics, self.covariances_ = fit_gaussians(samples, feedback, self.covariance == "pooled")
        self.means_ = statistics.means

    def _prepare(self) -> None:
        classes, pooled = len(self.means_), self.covariance == "pooled"
        if len(self.covariances_) != (1 if pooled else classes):
            raise ValueError("the covariances are not valid")
        self._selection = band_selection(self.used_bands_, self.band_count_)
        limits = squared_limits(self.tails_, len(self.used_bands_))
        self._rule: NearestMean | GaussianRule
        if pooled:
            self._rule = NearestMean(self.means_, factorised(self.covariances_[0])[1], limits=limits)
        else:
            kernel = QuadraticKernel(self.means_, self.covariances_)
            self._rule = GaussianRule(kernel, np.zeros(classes), np.arange(classes), limits)

    @property
    def rejects(self) -> bool:
        return bool(self.tails_.any())

    def evaluate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(self._rule, NearestMean):
            decisions, squares = self._rule.evaluate(pixels[self._selection])
        else:
            squares = self._rule.kernel.distances(pixels[self._selection])
            decisions = self._rule.decide_distances(squares)
        return decisions, np.sqrt(squares, out=squares)

    def decide(self, pixels: np.ndarray) -> np.ndarray:
        return self._rule.decide(pixels[self._selection])

    def diagnostics(self, samples: Samples | None, feedback: Feedback) -> np.ndarray:
        """The (classes, classes) distances from the mean of each row's class to each column's class."""
        means = np.zeros((len(self.means_), self.band_count_))
        means[:, self.used_bands_] = self.means_
        return self.predict_scores(means, feedback)
