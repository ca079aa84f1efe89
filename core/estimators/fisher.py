"""Fisher's linear discriminant, for two or more classes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..data.samples import Samples
from ..numerics.canonical import canonical_axes_of
from ..numerics.covariance import band_selection, fit_gaussians
from ..numerics.linear import NearestMean
from ..numerics.products import softmin
from ..runtime.errors import InputError, listed
from ..runtime.feedback import Feedback
from ..runtime.settings import check_choice
from .base import Classifier
from .bayes import Priors, check_priors, class_priors, prior_penalties, warn_of_zero_priors

CUTOFFS = ("midpoint", "weighted")


@dataclass(eq=False)
class Fisher(Classifier):
    """Assigns the class whose mean is nearest on the canonical axes, less 2 ln prior.

    For two classes, a "weighted" `cutoff` cuts the one axis at (n1 y1 + n2 y2) / (n1 + n2), for projected means y.
    """

    cutoff: str = "midpoint"
    priors: Priors = "equal"

    name = "fisher"
    title = "Fisher's linear discriminant"
    stored = {
        "used_bands_": "int: used",
        "counts_": "int: classes",
        "means_": "float: classes, used",
        "covariance_": "float: used, used",
        "priors_": "float: classes",
    }

    def __post_init__(self) -> None:
        check_choice(self.cutoff, CUTOFFS, "cutoff")
        check_priors(self.priors)
        if self.cutoff == "weighted" and self.priors != "equal":
            raise InputError("Priors and the weighted cutoff both move the boundary. Choose one of them.")

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        if self.cutoff == "weighted" and len(self.legend_) > 2:
            raise InputError(
                f"The weighted cutoff is for two classes, and there are {len(self.legend_)}: "
                f"{listed(self.legend_.names)}. Choose the midpoint, with priors if the classes should weigh unequally."
            )
        self.priors_ = class_priors(self.priors, samples)
        self.used_bands_, statistics, covariances = fit_gaussians(samples, feedback, pooled=True)
        self.counts_, self.means_, self.covariance_ = statistics.counts, statistics.means, covariances[0]
        warn_of_zero_priors(self.priors_, self.legend_, feedback)

    def _prepare(self) -> None:
        if self.counts_.min() < 1 or (self.cutoff == "weighted" and len(self.counts_) > 2):
            raise ValueError("the class sizes are not valid")
        self._selection = band_selection(self.used_bands_, self.band_count_)
        self.canonical = canonical_axes_of(self.counts_, self.means_, self.covariance_)
        self.centroids = self.canonical.project(self.means_)
        # The weighted cutoff is the axis's origin, so both classes must cost the same there.
        weighted = self.cutoff == "weighted"
        self._penalties = -(self.centroids[:, 0] ** 2) if weighted else prior_penalties(self.priors_)
        self._rule = NearestMean(self.means_, self.canonical.axes, self._penalties)

    def cut(self) -> float:
        """For two classes, the value of the discriminant function at which they change."""
        (first, second), penalties = self.centroids[:2, 0], self._penalties
        if self.cutoff == "weighted":
            return 0.0
        return float((first + second) / 2 + (penalties[1] - penalties[0]) / (2 * (second - first)))

    def evaluate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        decisions, costs = self._rule.evaluate(pixels[self._selection])
        return decisions, softmin(costs / 2)

    def decide(self, pixels: np.ndarray) -> np.ndarray:
        return self._rule.decide(pixels[self._selection])
