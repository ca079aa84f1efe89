"""Fisher's linear discriminant, for two or more classes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..data.samples import Samples
from ..numerics.canonical import WilksTest, canonical_axes_of, wilks_tests
from ..numerics.covariance import band_selection, fit_gaussians
from ..numerics.linear import NearestMean
from ..numerics.products import softmin
from ..runtime.errors import InputError, listed
from ..runtime.feedback import Feedback
from ..runtime.settings import Choice, setting
from .base import Classifier
from .bayes import PRIORS, Priors, class_priors, prior_penalties

PROJECTED_FUNCTIONS = 3  # the report shows histograms of this many
CUTOFF = Choice(
    "Cutoff",
    "The boundary between two classes: halfway between their projected means, or at the average of the two means, "
    "weighted by sample size. The weighted cutoff is nearer to the larger class. With more than two classes, only the "
    "midpoint is possible.",
    "midpoint",
    {"midpoint": "Midpoint", "weighted": "Weighted by sample sizes"},
)


@dataclass(eq=False)
class Fisher(Classifier):
    """Assigns the class with the lowest squared distance on the canonical axes, minus 2 ln prior.

    `cutoff` is "midpoint" or, for two classes, "weighted". That puts the boundary at (n1 y1 + n2 y2) / (n1 + n2),
    for class sizes n and projected means y. `priors` is as in `MaximumLikelihood`.
    """

    cutoff: str = setting(CUTOFF, advanced=True)
    priors: Priors = setting(PRIORS, advanced=True, parameter="PRIOR_MODE")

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
        super().__post_init__()
        if self.cutoff == "weighted" and self.priors != "equal":
            raise InputError("Priors and the weighted cutoff both move the boundary. Choose one of them.")

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        if self.cutoff == "weighted" and len(self.legend_) > 2:
            raise InputError(
                f"The weighted cutoff is for two classes, and there are {len(self.legend_)}: "
                f"{listed(self.legend_.names)}. Choose the midpoint, and set priors to favour some classes."
            )
        self.priors_ = class_priors(self.priors, samples, feedback)
        self.used_bands_, statistics, covariances = fit_gaussians(samples, feedback, pooled=True)
        self.counts_, self.means_, self.covariance_ = statistics.counts, statistics.means, covariances[0]

    def _prepare(self) -> None:
        if self.counts_.min() < 1 or (self.cutoff == "weighted" and len(self.counts_) > 2):
            raise ValueError("the class sizes are not valid")
        self._selection = band_selection(self.used_bands_, self.band_count_)
        self.canonical_ = canonical_axes_of(self.counts_, self.means_, self.covariance_)
        self.centroids_ = self.canonical_.project(self.means_)
        # The weighted cutoff is the axis's origin, so both classes must cost the same there.
        weighted = self.cutoff == "weighted"
        self._penalties = -(self.centroids_[:, 0] ** 2) if weighted else prior_penalties(self.priors_)
        self._rule = NearestMean(self.means_, self.canonical_.axes, self._penalties)

    def cut(self) -> float:
        """For two classes, the value of the discriminant function at the boundary between them."""
        (first, second), penalties = self.centroids_[:2, 0], self._penalties
        if self.cutoff == "weighted":
            return 0.0
        return float((first + second) / 2 + (penalties[1] - penalties[0]) / (2 * (second - first)))

    def evaluate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        decisions, costs = self._rule.evaluate(pixels[self._selection])
        return decisions, softmin(costs / 2)

    def decide(self, pixels: np.ndarray) -> np.ndarray:
        return self._rule.decide(pixels[self._selection])

    def diagnostics(self, samples: Samples | None, feedback: Feedback) -> FisherDiagnostics:
        canonical, eigenvalues = self.canonical_, self.canonical_.eigenvalues
        return FisherDiagnostics(
            constants=-canonical.axes @ canonical.centre,
            standardised=canonical.axes * np.sqrt(np.diag(self.covariance_)),
            band_shares=eigenvalues @ canonical.contributions(self.covariance_) / eigenvalues.sum(),
            favoured=(self.centroids_ @ canonical.axes).argmax(axis=0),
            tests=[] if self.leaked_ else wilks_tests(canonical, self.counts_),
            projected=[] if samples is None else self._projected(samples, feedback),
        )

    def _projected(self, samples: Samples, feedback: Feedback) -> list[np.ndarray]:
        values = np.empty((len(samples), min(len(self.canonical_.axes), PROJECTED_FUNCTIONS)))
        for piece in self.pieces(len(samples)):
            feedback.check()
            values[piece] = self.canonical_.project(samples.values[piece, self.used_bands_])[:, :PROJECTED_FUNCTIONS]
        return [values[rows] for rows in samples.present().members()]


@dataclass(frozen=True)
class FisherDiagnostics:
    """What explains the discriminant functions. The bands are the used ones."""

    constants: np.ndarray  # (functions,) the value of each function where all bands are 0
    standardised: np.ndarray  # (functions, bands) the change per pooled standard deviation of a band
    band_shares: np.ndarray  # (bands,) of the separation, averaged over the functions by their eigenvalues
    favoured: np.ndarray  # (bands,) position of the class whose posterior rises fastest when only that band rises
    tests: list[WilksTest]  # one per function, or none if the samples had leakage
    projected: list[np.ndarray]  # per class, its (pixels, functions) values on the first functions; or none
