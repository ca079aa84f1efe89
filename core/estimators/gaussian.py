"""Maximum likelihood: one Gaussian for each class, with priors, losses and rejection.

Splitting one class into Gaussian subclasses by expectation-maximisation, with BIC choosing how many.

Gaussian mixtures, for classes that are not one Gaussian.

The error and risk that a Bayes classifier would have if the classes were exactly its own Gaussians.

Classes made of Gaussians: `likelihood` has one for each, `mixture` several, and `bayes` decides among them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..data.samples import Samples, subsample_by_class
from ..numerics.covariance import band_selection, fit_gaussians
from ..numerics.products import product
from ..numerics.quadratic import QuadraticKernel, factorised
from ..runtime.feedback import Feedback
from ..runtime.settings import check_whole
from .base import Classifier
from .bayes import (
    GaussianRule,
    Losses,
    Priors,
    check_priors,
    check_rejection,
    class_priors,
    loss_matrix,
    loss_rows,
    prior_penalties,
    squared_limits,
    tail_probabilities,
    warn_of_zero_priors,
)

MAX_ROUNDS = 60
TOLERANCE = 2e-3  # in log-likelihood per pixel
PATIENCE = 2  # numbers of subclasses in a row that may fail to lower the BIC
K_MEANS_ROUNDS = 8

MAX_SUBCLASSES = 30
MAX_PIXELS = 20_000  # for fitting the subclasses, unless that would leave the classes fewer than this each:
PIXELS_PER_CLASS = 1_000

DRAWS = (200, 100_000)  # the fewest and the most for each class
WORK = 1e10  # multiply-adds to spend

__all__ = ["GaussianMixture", "MaximumLikelihood"]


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
        self.used_bands_, statistics, self.covariances_ = fit_gaussians(samples, feedback)
        self.means_ = statistics.means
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


@dataclass(frozen=True)
class Subclasses:
    """A subclass's covariance is its spread times its shape. Each has a shape of its own, or all share one."""

    shares: np.ndarray  # (subclasses,)
    means: np.ndarray  # (subclasses, bands)
    shapes: np.ndarray  # (subclasses, bands, bands) or (1, bands, bands)
    spreads: np.ndarray  # (subclasses,)

    @classmethod
    def single(cls, mean: np.ndarray, covariance: np.ndarray) -> Subclasses:
        return cls(np.ones(1), mean[None], covariance[None], np.ones(1))

    def covariances(self) -> np.ndarray:
        return self.spreads[:, None, None] * self.shapes

    def expectation(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The pixels' memberships, squared distances under the shapes, and log-likelihood but for a constant."""
        factors, whitening = factorised(self.shapes)
        white = product(whitening, pixels) - whitening @ self.means[:, :, None]
        squares = np.einsum("kbn,kbn->kn", white, white)
        roots = np.diagonal(factors, axis1=1, axis2=2) * np.sqrt(self.spreads)[:, None]
        logs = (np.log(self.shares) - np.log(roots).sum(axis=1))[:, None] - squares / (2 * self.spreads[:, None])
        highest = logs.max(axis=0)
        weights = np.exp(np.maximum(logs - highest, -200))
        totals = weights.sum(axis=0)
        return weights / totals, squares, float((highest + np.log(totals)).sum())

    def bic(self, pixels: np.ndarray) -> float:
        parameters = _parameters(len(self.shares), len(pixels), len(self.shapes))
        return parameters * np.log(pixels.shape[1]) - 2 * self.expectation(pixels)[2]


def _parameters(count: int, bands: int, shapes: int) -> int:
    return count - 1 + count * bands + shapes * bands * (bands + 1) // 2 + count - shapes


def best_subclasses(
    values: np.ndarray, mean: np.ndarray, covariance: np.ndarray, maximum: int, seed: int, feedback: Feedback
) -> Subclasses:
    """The mixture of least BIC for (n, bands) values, which may be the class's own Gaussian.

    The fitting runs where that Gaussian is standard, so that the bands' units cannot sway it.
    """
    factor, whitening = factorised(covariance)
    pixels, standardised = whitening @ (values - mean).T, ((values - mean) / np.sqrt(np.diag(covariance))).T
    best, generator = Subclasses.single(np.zeros(len(mean)), np.eye(len(mean))), np.random.default_rng(seed)
    least_bic = best.bic(pixels)
    for count in range(2, min(maximum, len(values) // (len(mean) + 1)) + 1):
        if count > len(best.shares) + PATIENCE:
            break
        for found in _candidates(pixels, _clustered(standardised, count, generator), feedback):
            bic = found.bic(pixels)
            if bic < least_bic:
                best, least_bic = found, bic
        feedback.progress(count / maximum)
    if len(best.shares) == 1:
        return Subclasses.single(mean, covariance)
    return Subclasses(best.shares, mean + best.means @ factor.T, factor @ best.shapes @ factor.T, best.spreads)


def _candidates(pixels: np.ndarray, clusters: np.ndarray, feedback: Feedback) -> Iterator[Subclasses]:
    """Clusters find a class's several looks, and shells about its mean find a tight core with a wide fringe."""
    count, (bands, size) = len(clusters), pixels.shape
    shells = _memberships(np.argsort(np.argsort((pixels * pixels).sum(axis=0))) * count // size, count)
    starts = [(clusters, True), (shells, True)]
    starts += [(clusters, False)] if _parameters(count, bands, count) < size else []
    for memberships, shared in starts:
        found = _converged(pixels, memberships, shared, feedback)
        if found:
            yield found


def _memberships(labels: np.ndarray, count: int) -> np.ndarray:
    return (np.arange(count)[:, None] == labels).astype(float)


def _clustered(pixels: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """Memberships by k-means, from pixels drawn in proportion to their squared distance from those before."""
    centres, gaps = np.empty((count, len(pixels))), np.full(pixels.shape[1], np.inf)
    for row in range(count):
        centres[row] = pixels[:, np.argmax(gaps / generator.exponential(size=len(gaps)))]
        gaps = np.minimum(gaps, np.square(pixels - centres[row, :, None]).sum(axis=0))
    for _ in range(K_MEANS_ROUNDS):
        closeness = product(centres, pixels) - (centres * centres).sum(axis=1)[:, None] / 2
        memberships = _memberships(closeness.argmax(axis=0), count)
        centres = memberships @ pixels.T / memberships.sum(axis=1).clip(1)[:, None]
    return memberships


def _converged(pixels: np.ndarray, memberships: np.ndarray, shared: bool, feedback: Feedback) -> Subclasses | None:
    """None if a subclass dwindles to no more pixels than there are bands."""
    previous, spreads = -np.inf, np.ones(len(memberships))
    for _ in range(MAX_ROUNDS):
        feedback.check()
        if memberships.sum(axis=1).min() < 1:
            return None
        found = _estimated(pixels, memberships, spreads, shared)
        memberships, squares, likelihood = found.expectation(pixels)
        if likelihood - previous < TOLERANCE * pixels.shape[1]:
            break
        previous = likelihood
        if shared:  # one imagined pixel at a spread of 1 keeps identical pixels from collapsing it
            spreads = ((memberships * squares).sum(axis=1) / len(pixels) + 1) / (memberships.sum(axis=1) + 1)
    return found if memberships.sum(axis=1).min() > len(pixels) else None


def _estimated(pixels: np.ndarray, memberships: np.ndarray, spreads: np.ndarray, shared: bool) -> Subclasses:
    """Own shapes are shrunk towards the pooled one, and that towards the class's, by bands + 1 pixels' weight."""
    sizes, bands = memberships.sum(axis=1), len(pixels)
    means = memberships @ pixels.T / sizes[:, None]
    weights = (1 / spreads)[None] if shared else np.eye(len(sizes))  # of each subclass in each shape
    scatters = ((weights @ memberships)[:, None] * pixels) @ pixels.T - ((weights * sizes)[:, None] * means.T) @ means
    pooled = (scatters.sum(axis=0) + (bands + 1) * np.eye(bands)) / (sizes.sum() + bands + 1)
    shapes = pooled[None] if shared else (scatters + (bands + 1) * pooled) / (sizes + bands + 1)[:, None, None]
    return Subclasses(sizes / sizes.sum(), means, shapes, spreads)


@dataclass(eq=False)
class GaussianMixture(BayesClassifier):
    """Each class is a mixture of up to `max_subclasses` Gaussians, their number chosen by BIC.

    A pixel is rejected if it is in the tail of every subclass of its assigned class.
    """

    max_subclasses: int = 6
    seed: int = 0

    name = "gaussianmixture"
    title = "Gaussian mixture"
    training_share = 0.2
    stored = {
        **BayesClassifier.stored,
        "means_": "float: subclasses, used",
        "covariances_": "float: subclasses, used, used",
        "shares_": "float: subclasses",
        "subclass_counts_": "int: classes",
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole(self.max_subclasses, "number of subclasses", 1, MAX_SUBCLASSES)
        check_whole(self.seed, "seed", 0, 2**63 - 1)

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        super()._learn(samples, feedback)
        classes, found = len(self.legend_), []
        drawn = subsample_by_class(samples.present(), max(MAX_PIXELS, PIXELS_PER_CLASS * classes), self.seed, feedback)
        for position, members in enumerate(drawn.members()):
            values = drawn.values[members][:, self.used_bands_]
            gaussian = self.means_[position], self.covariances_[position]
            step = feedback.part(position / classes, (position + 1) / classes)
            found.append(best_subclasses(values, *gaussian, self.max_subclasses, self.seed, step))
        self.subclass_counts_ = np.array([len(each.shares) for each in found])
        self.shares_ = np.concatenate([each.shares for each in found])
        self.means_ = np.concatenate([each.means for each in found])
        self.covariances_ = np.concatenate([each.covariances() for each in found])
        counts = ", ".join(f"{name} {count}" for name, count in zip(self.legend_.names, self.subclass_counts_))
        feedback.info(f"Subclasses chosen by BIC: {counts}.")

    def gaussians(self) -> tuple[np.ndarray, np.ndarray]:
        counts = self.subclass_counts_.astype(np.int64)
        in_range = 1 <= counts.min() <= counts.max() <= MAX_SUBCLASSES
        if not in_range or counts.sum() != len(self.shares_) or self.shares_.min() <= 0:
            raise ValueError("the subclasses are not valid")
        return np.repeat(np.arange(len(counts)), counts), self.shares_

    @property
    def values_per_pixel(self) -> int:
        return max(self.band_count_, len(self.shares_))


@dataclass(frozen=True)
class Expectation:
    shares: np.ndarray  # (classes, classes + 1) of each true class, the part mapped to each class and to none
    priors: np.ndarray
    losses: np.ndarray
    draws: int  # for each class

    @property
    def class_errors(self) -> np.ndarray:
        """The share mapped to a wrong class. An unclassified pixel is neither right nor wrong."""
        return (self.shares[:, :-1] * (1 - np.eye(len(self.priors)))).sum(axis=1)

    @property
    def class_risks(self) -> np.ndarray:
        return (self.shares[:, :-1] * self.losses).sum(axis=1)

    @property
    def error(self) -> float:
        return float(self.priors @ self.class_errors)

    @property
    def standard_error(self) -> float:
        """Of `error`, from the finite number of draws."""
        return float(np.sqrt(self.priors**2 @ (self.class_errors * (1 - self.class_errors)) / self.draws))

    @property
    def risk(self) -> float:
        return float(self.priors @ self.class_risks)

    @property
    def rejected(self) -> float:
        return float(self.priors @ self.shares[:, -1])


def expectation(classifier: BayesClassifier, feedback: Feedback) -> Expectation:
    """By classifying pixels drawn from each class's Gaussians, since the integrals have no closed form."""
    owners, shares = classifier.gaussians()
    classes, bands = len(classifier.legend_), len(classifier.used_bands_)
    draws = int(np.clip(WORK / (classes * len(owners) * (bands + 10) ** 2), *DRAWS))
    generator, counts = np.random.default_rng(0), np.zeros((classes, classes + 1))
    for owner, share, mean, covariance in zip(owners, shares, classifier.means_, classifier.covariances_):
        count, factor = max(1, round(share * draws)), factorised(covariance)[0]
        for piece in classifier.pieces(count):
            feedback.check()
            pixels = mean[:, None] + factor @ generator.standard_normal((bands, len(range(count)[piece])))
            counts[owner] += np.bincount(classifier.rule.decide(pixels), minlength=classes + 1)
    return Expectation(counts / counts.sum(axis=1, keepdims=True), classifier.priors_, classifier.losses_, draws)
