"""Classifiers whose classes are Gaussian: maximum likelihood, and Gaussian mixtures fitted by EM."""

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
from ..runtime.settings import SEED, Integer, setting
from .base import Classifier
from .bayes import (
    PRIORS,
    REJECT,
    GaussianRule,
    Losses,
    Priors,
    check_by_class,
    class_priors,
    loss_matrix,
    loss_rows,
    prior_penalties,
    squared_limits,
    tail_probabilities,
    zero_one_losses,
)

MAX_SUBCLASSES = 30
# Subclasses are fitted to at most MAX_PIXELS pixels, or to PIXELS_PER_CLASS * classes if that is more.
MAX_PIXELS, PIXELS_PER_CLASS = 20_000, 1_000
MAX_EM_ITERATIONS, K_MEANS_ITERATIONS = 60, 8
TOLERANCE = 2e-3  # EM stops when the log-likelihood per pixel rises by less
PATIENCE = 2  # the search stops when this many successive numbers of subclasses do not lower the BIC

MIN_DRAWS, MAX_DRAWS = 200, 100_000  # simulated pixels per class, for the expected error
SIMULATION_WORK = 1e10  # the multiply-adds that the simulation may take


@dataclass(eq=False)
class BayesClassifier(Classifier):
    """Models each class by Gaussians, and assigns the class with the lowest expected loss."""

    priors: Priors = setting(PRIORS, advanced=True, parameter="PRIOR_MODE")
    loss: Losses = ()
    reject: float = setting(REJECT, advanced=True)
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
        super().__post_init__()
        check_by_class(self.class_reject, REJECT)
        rows = loss_rows(self.loss)
        if not isinstance(self.loss, tuple) or rows != self.loss:  # scikit-learn's clone needs the same object back
            self.loss = rows

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        self.priors_ = class_priors(self.priors, samples, feedback)
        self.losses_ = loss_matrix(self.loss, samples)
        self.tails_ = tail_probabilities(self.reject, self.class_reject, samples)
        self.used_bands_, statistics, self.covariances_ = fit_gaussians(samples, feedback)
        self.means_ = statistics.means

    def gaussians(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row of `means_`, the position of its class and its share of that class."""
        return np.arange(len(self.legend_)), np.ones(len(self.legend_))

    def _prepare(self) -> None:
        owners, shares = self.gaussians()
        self._selection = band_selection(self.used_bands_, self.band_count_)
        kernel = QuadraticKernel(self.means_, self.covariances_)
        penalties = kernel.log_determinants + prior_penalties(self.priors_[owners] * shares)
        limits = squared_limits(self.tails_, len(self.used_bands_))
        self._rule = GaussianRule(kernel, penalties, owners, limits, self.losses_)

    @property
    def rejects(self) -> bool:
        return bool(self.tails_.any())

    def evaluate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._rule.evaluate(pixels[self._selection])

    def evaluate_for_rasters(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._rule.evaluate_in_float32(pixels[self._selection])

    def confidence(self, decisions: np.ndarray, scores: np.ndarray) -> np.ndarray:
        if self.has_losses:
            return super().confidence(decisions, scores)
        return scores.max(axis=0) * (decisions < len(scores))  # the assigned class is the most probable one

    def decide(self, pixels: np.ndarray) -> np.ndarray:
        return self._rule.decide(pixels[self._selection])

    def decide_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        return self._rule.least_risk(probabilities)

    @property
    def has_losses(self) -> bool:
        """Whether the losses differ from 1 for every error and 0 for the correct class."""
        return not np.array_equal(self.losses_, zero_one_losses(len(self.losses_)))

    def nearest_squared_distances(self, pixels: np.ndarray) -> np.ndarray:
        """The (n,) squared Mahalanobis distances of (bands, n) pixels to the nearest Gaussian."""
        return self._rule.kernel.distances(pixels[self._selection]).min(axis=0)

    def diagnostics(self, samples: Samples | None, feedback: Feedback) -> ExpectedErrors | None:
        """The expected errors, unless leakage would make them optimistic."""
        return None if self.leaked_ else self.expected_errors(feedback)

    def expected_errors(self, feedback: Feedback) -> ExpectedErrors:
        """Classify pixels that are drawn from the fitted Gaussians, since the integrals have no closed form."""
        owners, shares = self.gaussians()
        classes, bands = len(self.legend_), len(self.used_bands_)
        draws = int(np.clip(SIMULATION_WORK / (classes * len(owners) * (bands + 10) ** 2), MIN_DRAWS, MAX_DRAWS))
        generator, counts = np.random.default_rng(0), np.zeros((classes, classes + 1))
        for owner, share, mean, covariance in zip(owners, shares, self.means_, self.covariances_):
            count, factor = max(1, round(share * draws)), factorised(covariance)[0]
            for piece in self.pieces(count):
                feedback.check()
                pixels = mean[:, None] + factor @ generator.standard_normal((bands, len(range(count)[piece])))
                counts[owner] += np.bincount(self._rule.decide(pixels), minlength=classes + 1)
        return ExpectedErrors(counts / counts.sum(axis=1, keepdims=True), self.priors_, self.losses_, draws)


@dataclass(eq=False)
class MaximumLikelihood(BayesClassifier):
    """Fits one Gaussian per class, and assigns the class with the lowest (x - m)' S^-1 (x - m) + ln |S| - 2 ln prior.

    `priors` is "equal", "proportional", or a mapping from class code or name to weight.
    `loss` maps (true class, assigned class) to a loss. Other losses are 1, or 0 for the correct class. With losses,
    a pixel gets the class with the lowest expected loss.
    `reject` is the chi-square tail probability below which a pixel is left unclassified.
    `class_reject` maps class codes or names to other rejection probabilities.
    """

    name = "maximumlikelihood"
    title = "Maximum likelihood"


@dataclass(eq=False)
class GaussianMixture(BayesClassifier):
    """Models each class as a mixture of up to `max_subclasses` Gaussians. BIC chooses their number.

    `priors`, `loss`, `reject` and `class_reject` are as in `MaximumLikelihood`. A pixel is rejected if it is in the
    tail of every subclass of its assigned class. `seed` fixes the starting clusters.
    """

    max_subclasses: int = setting(
        Integer(
            "Maximum subclasses",
            "The maximum number of subclasses per class. Mapping time is proportional to the total number.",
            6,
            minimum=1,
            maximum=MAX_SUBCLASSES,
        ),
        advanced=True,
    )
    seed: int = setting(SEED, advanced=True)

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

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        super()._learn(samples, feedback)
        classes, found = len(self.legend_), []
        drawn = subsample_by_class(samples.present(), max(MAX_PIXELS, PIXELS_PER_CLASS * classes), self.seed, feedback)
        steps = feedback.parts([1] * classes)
        for members, mean, covariance, step in zip(drawn.members(), self.means_, self.covariances_, steps):
            values = drawn.values[members][:, self.used_bands_]
            found.append(_best_mixture(values, mean, covariance, self.max_subclasses, self.seed, step))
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
class ExpectedErrors:
    """The errors of a Bayes classifier if the classes were exactly its fitted Gaussians."""

    shares: np.ndarray  # (classes, classes + 1) per true class, the share mapped to each class and to none
    priors: np.ndarray
    losses: np.ndarray
    draws: int  # simulated pixels per class

    @property
    def class_errors(self) -> np.ndarray:
        """The share mapped to a wrong class. An unclassified pixel is neither correct nor wrong."""
        return (self.shares[:, :-1] * (1 - np.eye(len(self.priors)))).sum(axis=1)

    @property
    def class_risks(self) -> np.ndarray:
        return (self.shares[:, :-1] * self.losses).sum(axis=1)

    @property
    def error(self) -> float:
        return float(self.priors @ self.class_errors)

    @property
    def standard_error(self) -> float:
        """The standard error of `error` that comes from the finite number of draws."""
        return float(np.sqrt(self.priors**2 @ (self.class_errors * (1 - self.class_errors)) / self.draws))

    @property
    def risk(self) -> float:
        return float(self.priors @ self.class_risks)

    @property
    def rejected(self) -> float:
        return float(self.priors @ self.shares[:, -1])


@dataclass(frozen=True)
class _Mixture:
    """A Gaussian mixture. A subclass's covariance is its scale times its shape, which all subclasses may share."""

    shares: np.ndarray  # (subclasses,)
    means: np.ndarray  # (subclasses, bands)
    shapes: np.ndarray  # (subclasses, bands, bands) or (1, bands, bands)
    scales: np.ndarray  # (subclasses,)

    @classmethod
    def single(cls, mean: np.ndarray, covariance: np.ndarray) -> _Mixture:
        return cls(np.ones(1), mean[None], covariance[None], np.ones(1))

    def covariances(self) -> np.ndarray:
        return self.scales[:, None, None] * self.shapes

    def expectation(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The E step: memberships, squared distances under the shapes, and log-likelihood up to a constant."""
        factors, whitening = factorised(self.shapes)
        white = product(whitening, pixels) - whitening @ self.means[:, :, None]
        squares = np.einsum("kbn,kbn->kn", white, white)
        roots = np.diagonal(factors, axis1=1, axis2=2) * np.sqrt(self.scales)[:, None]
        logs = (np.log(self.shares) - np.log(roots).sum(axis=1))[:, None] - squares / (2 * self.scales[:, None])
        highest = logs.max(axis=0)
        weights = np.exp(np.maximum(logs - highest, -200))
        totals = weights.sum(axis=0)
        return weights / totals, squares, float((highest + np.log(totals)).sum())

    def bic(self, pixels: np.ndarray) -> float:
        parameters = _parameter_count(len(self.shares), len(pixels), len(self.shapes))
        return parameters * np.log(pixels.shape[1]) - 2 * self.expectation(pixels)[2]


def _parameter_count(count: int, bands: int, shapes: int) -> int:
    return count - 1 + count * bands + shapes * bands * (bands + 1) // 2 + count - shapes


def _best_mixture(
    values: np.ndarray, mean: np.ndarray, covariance: np.ndarray, maximum: int, seed: int, feedback: Feedback
) -> _Mixture:
    """The mixture with the lowest BIC for (n, bands) values. It may be the single Gaussian that is given.

    The values are first whitened with that Gaussian, so that the units of the bands do not affect the result.
    """
    factor, whitening = factorised(covariance)
    pixels = whitening @ (values - mean).T
    standardised = ((values - mean) / np.sqrt(np.diag(covariance))).T
    generator = np.random.default_rng(seed)
    best = _Mixture.single(np.zeros(len(mean)), np.eye(len(mean)))
    lowest_bic = best.bic(pixels)
    for count in range(2, min(maximum, len(values) // (len(mean) + 1)) + 1):
        if count > len(best.shares) + PATIENCE:
            break
        for found in _candidates(pixels, _k_means(standardised, count, generator), feedback):
            bic = found.bic(pixels)
            if bic < lowest_bic:
                best, lowest_bic = found, bic
        feedback.progress(count / maximum)
    if len(best.shares) == 1:
        return _Mixture.single(mean, covariance)
    return _Mixture(best.shares, mean + best.means @ factor.T, factor @ best.shapes @ factor.T, best.scales)


def _candidates(pixels: np.ndarray, clusters: np.ndarray, feedback: Feedback) -> Iterator[_Mixture]:
    """EM from several starts. Clusters find separate modes, and shells around the mean find heavy tails."""
    count, (bands, size) = len(clusters), pixels.shape
    distance_ranks = np.argsort(np.argsort((pixels * pixels).sum(axis=0)))
    shells = _memberships(distance_ranks * count // size, count)
    starts = [(clusters, True), (shells, True)]
    if _parameter_count(count, bands, count) < size:
        starts.append((clusters, False))
    for memberships, shared in starts:
        found = _run_em(pixels, memberships, shared, feedback)
        if found:
            yield found


def _memberships(labels: np.ndarray, count: int) -> np.ndarray:
    return (np.arange(count)[:, None] == labels).astype(float)


def _k_means(pixels: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """The (count, n) memberships from k-means, started by k-means++."""
    centres, gaps = np.empty((count, len(pixels))), np.full(pixels.shape[1], np.inf)
    for row in range(count):
        centres[row] = pixels[:, np.argmax(gaps / generator.exponential(size=len(gaps)))]
        gaps = np.minimum(gaps, np.square(pixels - centres[row, :, None]).sum(axis=0))
    for _ in range(K_MEANS_ITERATIONS):
        closeness = product(centres, pixels) - (centres * centres).sum(axis=1)[:, None] / 2
        memberships = _memberships(closeness.argmax(axis=0), count)
        centres = memberships @ pixels.T / memberships.sum(axis=1).clip(1)[:, None]
    return memberships


def _run_em(pixels: np.ndarray, memberships: np.ndarray, shared: bool, feedback: Feedback) -> _Mixture | None:
    """Run EM until it converges. The result is None if a subclass has no more pixels than there are bands."""
    previous, scales = -np.inf, np.ones(len(memberships))
    for _ in range(MAX_EM_ITERATIONS):
        feedback.check()
        if memberships.sum(axis=1).min() < 1:
            return None
        found = _maximisation(pixels, memberships, scales, shared)
        memberships, squares, likelihood = found.expectation(pixels)
        if likelihood - previous < TOLERANCE * pixels.shape[1]:
            break
        previous = likelihood
        if shared:  # one extra pixel at a scale of 1 prevents a scale of 0 for identical pixels
            scales = ((memberships * squares).sum(axis=1) / len(pixels) + 1) / (memberships.sum(axis=1) + 1)
    return found if memberships.sum(axis=1).min() > len(pixels) else None


def _maximisation(pixels: np.ndarray, memberships: np.ndarray, scales: np.ndarray, shared: bool) -> _Mixture:
    """The M step. Shapes are shrunk towards the pooled shape, and that towards the identity, by bands + 1 pixels."""
    sizes, bands = memberships.sum(axis=1), len(pixels)
    means = memberships @ pixels.T / sizes[:, None]
    weights = (1 / scales)[None] if shared else np.eye(len(sizes))  # of each subclass in each shape
    scatters = ((weights @ memberships)[:, None] * pixels) @ pixels.T - ((weights * sizes)[:, None] * means.T) @ means
    pooled = (scatters.sum(axis=0) + (bands + 1) * np.eye(bands)) / (sizes.sum() + bands + 1)
    shapes = pooled[None] if shared else (scatters + (bands + 1) * pooled) / (sizes + bands + 1)[:, None, None]
    return _Mixture(sizes / sizes.sum(), means, shapes, scales)
