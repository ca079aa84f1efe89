"""The Bayes decision rule among Gaussians, and its settings: priors, losses and rejection."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Union

import numpy as np

from ..data.legend import Legend
from ..data.samples import Samples
from ..numerics.distributions import chi_square_beyond
from ..numerics.products import ROUNDOFF, argmin_rows, product, softmin, unique_winners
from ..numerics.quadratic import ApproximateCosts, QuadraticKernel
from ..runtime.errors import InputError, listed
from ..runtime.feedback import Feedback
from ..runtime.settings import Choice, Real, Setting, is_within

NEGLIGIBLE = 80.0  # a cost this far above the lowest has e^-40 of its likelihood
# Per band, the limit on the worst-case error of a float32 probability. Rounding errors mostly cancel, and more so with
# more bands, so the measured error is then below 0.00002.
PROBABILITY_BOUND = 1.5e-4
SATURATED = 1e-5  # a probability this close to 1 is still computed again if the error of its cost is very large

Priors = Union[str, Mapping[Any, float]]
Losses = Union[Mapping[tuple[Any, Any], float], Sequence[Sequence[Any]]]


@dataclass(frozen=True)
class ChoiceOrByClass(Choice):
    """One of the options, or a mapping from class code or name to a number. The option None stands for a mapping."""

    number: Setting = field(default_factory=lambda: Real("Number", "", 0.0))  # checks the values of a mapping

    def _checked(self, value: Any) -> Any:
        return check_by_class(value, self.number) if isinstance(value, Mapping) else super()._checked(value)


PRIORS = ChoiceOrByClass(
    "Priors",
    "The probability of each class before the pixel's values are known. 'Proportional' uses the number of training "
    "pixels, so choose it only if the classes were sampled in proportion to their area.",
    "equal",
    {"equal": "Equal", "proportional": "Proportional", None: "Custom"},
    Real("Prior", "", 1.0, minimum=0),
)
REJECT = Real(
    "Rejection probability",
    "A pixel is left unclassified if the probability of being so far from the mean of its class is below this value. "
    "0.01 rejects 1% of a Gaussian class, and most pixels of land-cover types that have no training areas. 0 rejects "
    "nothing.",
    0.0,
    minimum=0,
    maximum=1,
    exclude_maximum=True,
    decimals=12,
)


def check_by_class(entries: Mapping[Any, float], number: Setting) -> Mapping[Any, float]:
    """Return a mapping from class to number, or raise `InputError` if `number` does not allow one of its values."""
    if not isinstance(entries, Mapping):
        raise InputError(f"{number.title} by class cannot be {entries!r}. Give a mapping from class to number.")
    for label, value in entries.items():
        try:
            number.check(value)
        except InputError as error:
            raise InputError(f"Class '{label}' has {value}. {error}") from None
    return entries


def by_class(entries: Mapping[Any, float], legend: Legend, origin: str) -> np.ndarray:
    """For each class, the number that the user gave for its code or name, or NaN. `origin` starts any error message."""
    values = np.full(len(legend), np.nan)
    for label, value in entries.items():
        position = legend.position(label, origin)
        if not np.isnan(values[position]):
            raise InputError(f"{origin}: class '{legend.names[position]}' is listed twice. Keep one entry.")
        values[position] = value
    return values


def class_priors(priors: Priors, samples: Samples, feedback: Feedback) -> np.ndarray:
    """The priors of the classes that have pixels, with a warning if any is 0."""
    found = priors_by_counts(priors, samples.legend, samples.counts())
    if not found.all():
        impossible = [name for name, prior in zip(samples.present().legend.names, found) if not prior]
        feedback.warn(f"With a prior of 0, the probability of {listed(impossible)} is 0 at every pixel.")
    return found


def priors_by_counts(priors: Priors, legend: Legend, counts: np.ndarray) -> np.ndarray:
    """A prior for each class whose count is not 0. They sum to 1, so custom priors may be percentages or areas."""
    if isinstance(priors, Mapping):
        weights = by_class(priors, legend, "Priors")
        missing = [legend.names[position] for position in np.flatnonzero(np.isnan(weights) & (counts > 0))]
        if missing:
            raise InputError(f"Priors: there is none for {listed(missing)}. Give a prior for every class.")
    else:
        weights = counts if priors == "proportional" else np.ones(len(counts))
    weights = weights[counts > 0]
    if not weights.any():
        raise InputError("Priors: every class has 0. Give at least one class a larger prior.")
    weights = weights / weights.max()  # so that the sum cannot overflow
    return weights / weights.sum()


def prior_penalties(priors: np.ndarray) -> np.ndarray:
    """-2 ln prior, which is on the scale of a squared Mahalanobis distance."""
    if priors.min() < 0 or not priors.any():
        raise ValueError("the priors are not valid")
    return -2 * np.log(priors)


def tail_probabilities(reject: float, class_reject: Mapping[Any, float], samples: Samples) -> np.ndarray:
    """The rejection probability of each class that has pixels: its entry in `class_reject`, or else `reject`."""
    return np.nan_to_num(by_class(class_reject, samples.legend, "Rejection"), nan=reject)[samples.counts() > 0]


def squared_limits(tails: np.ndarray, bands: int) -> np.ndarray:
    """The squared Mahalanobis distances that these shares of a Gaussian exceed. A share of 0 sets no limit."""
    if tails.min() < 0 or tails.max() >= 1:
        raise ValueError("the rejection probabilities are not valid")
    return chi_square_beyond(tails, bands) if tails.any() else np.full(len(tails), np.inf)


def loss_rows(losses: Losses) -> tuple[tuple[Any, Any, float], ...]:
    """Checked rows of true class, assigned class and loss, from such rows or from {(true, assigned): loss}."""
    try:
        rows = [(*pair, loss) for pair, loss in losses.items()] if isinstance(losses, Mapping) else losses
        triples = tuple((true, assigned, loss) for true, assigned, loss in rows)
    except (TypeError, ValueError):
        raise InputError(f"Losses must be rows of true class, assigned class and loss, not {losses!r}.") from None
    for true, assigned, loss in triples:
        if not is_within(loss, 0, math.inf):
            raise InputError(f"Losses: '{true}' mapped as '{assigned}' has {loss}. Give a number that is 0 or more.")
    return triples


def zero_one_losses(classes: int) -> np.ndarray:
    return 1 - np.eye(classes)


def loss_matrix(losses: Losses, samples: Samples) -> np.ndarray:
    """The losses among the classes that have pixels, with the true class in rows and the assigned class in columns."""
    legend, present = samples.legend, samples.counts() > 0
    matrix, given = zero_one_losses(len(legend)), set()
    for true, assigned, loss in loss_rows(losses):
        cell = legend.position(true, "Losses"), legend.position(assigned, "Losses")
        if cell in given:
            raise InputError(f"Losses: '{true}' mapped as '{assigned}' is listed twice. Keep one entry.")
        given.add(cell)
        matrix[cell] = loss
    matrix = matrix[present][:, present]
    if not np.ptp(matrix, axis=1).any():
        raise InputError("Losses: every decision costs the same. Make an error cost more than the correct class.")
    return matrix


class GaussianRule:
    """Assigns the class with the lowest cost or the lowest expected loss, and then applies rejection.

    The cost of a Gaussian is its squared distance plus its penalty, and its likelihood is exp(-cost / 2).
    `owners` has the class of each Gaussian, and `limits` the maximum squared distance that each class accepts.
    `losses` has the true class in rows.
    """

    def __init__(
        self,
        kernel: QuadraticKernel,
        penalties: np.ndarray,
        owners: np.ndarray,
        limits: np.ndarray,
        losses: np.ndarray | None = None,
    ) -> None:
        self.kernel, self._classes = kernel, len(limits)
        self._penalties = (penalties - penalties.min())[:, None]
        self._owners = owners.astype(np.min_scalar_type(self._classes))[:, None]
        self._limits, self._rejects = limits[owners, None], bool(np.isfinite(limits).any())
        self._has_subclasses = len(owners) > self._classes
        self._membership = (np.arange(self._classes)[:, None] == owners).astype(float)
        zero_one = zero_one_losses(self._classes)
        self._regrets = zero_one if losses is None else _regrets(losses)
        self._zero_one = np.array_equal(self._regrets, zero_one)
        self._by_risk = self._has_subclasses or not self._zero_one
        self._float32_regrets = self._regrets[:, owners].astype(np.float32)

    def probabilities(self, distances: np.ndarray) -> np.ndarray:
        """The (classes, n) posteriors, from the kernel's distances."""
        costs = distances + self._penalties
        costs *= 0.5
        return product(self._membership, softmin(costs)) if self._has_subclasses else softmin(costs)

    def least_risk(self, probabilities: np.ndarray) -> np.ndarray:
        """The class with the lowest expected loss for (classes, n) probabilities."""
        return argmin_rows(-probabilities if self._zero_one else product(self._regrets, probabilities))

    def decide_distances(self, distances: np.ndarray, probabilities: np.ndarray | None = None) -> np.ndarray:
        """The float64 decisions, from the kernel's distances."""
        if self._by_risk:
            winners = self.least_risk(self.probabilities(distances) if probabilities is None else probabilities)
        else:
            winners = argmin_rows(distances + self._penalties)
        if self._rejects:
            winners[~((distances <= self._limits) & (self._owners == winners)).any(axis=0)] = self._classes
        return winners

    def decide(self, pixels: np.ndarray) -> np.ndarray:
        """The same decisions, computed in float32, and again in float64 where rounding could change them."""
        if not self.kernel.float32_works:
            return self.decide_distances(self.kernel.distances(pixels))
        margin = NEGLIGIBLE if self._by_risk else 0
        return self._decide_costs(pixels, self.kernel.approximate_costs(pixels, self._penalties, margin))

    def evaluate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The decisions and posteriors in float64."""
        distances = self.kernel.distances(pixels)
        probabilities = self.probabilities(distances)
        return self.decide_distances(distances, probabilities), probabilities

    def evaluate_in_float32(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same decisions, and float32 posteriors that are computed again where they may be wrong by 0.00002."""
        if not self.kernel.float32_works:
            return self.evaluate(pixels)
        costs = self.kernel.approximate_costs(pixels, self._penalties, NEGLIGIBLE)
        winners, error = self._decide_costs(pixels, costs), costs.error_bound(costs.values.min(axis=0))
        shares = softmin(np.multiply(costs.values, np.float32(0.5), out=costs.values))
        highest = shares.max(axis=0)
        # An error e in the costs changes a probability p by at most about p (1 - p) e.
        error *= np.maximum(highest * (1 - highest), np.float32(SATURATED))
        limit = PROBABILITY_BOUND * len(pixels) / (4 if self.kernel.has_many_bands else 1)  # their bound is tighter
        doubtful = np.flatnonzero(~(error < limit))
        probabilities = product(self._membership.astype(np.float32), shares) if self._has_subclasses else shares
        if len(doubtful):
            probabilities[:, doubtful] = self.probabilities(self.kernel.distances(pixels[:, doubtful]))
        return winners, probabilities

    def _decide_costs(self, pixels: np.ndarray, costs: ApproximateCosts) -> np.ndarray:
        if self._by_risk:
            winners, unclear = self._clear_least_risk(costs)
        else:
            ceiling = costs.ceiling()
            winners, unclear = unique_winners(costs.values, ceiling)
        if self._rejects:
            unclear = np.concatenate([unclear, self._reject_in_float32(costs, winners)])
        if len(unclear) and self._by_risk:
            winners[unclear] = self.decide_distances(self.kernel.distances(pixels[:, unclear]))
        elif len(unclear):
            candidates = ~(costs.values[:, unclear] > ceiling[unclear])
            winners[unclear] = self.decide_distances(self.kernel.candidate_distances(pixels[:, unclear], candidates))
        return winners

    def _clear_least_risk(self, costs: ApproximateCosts) -> tuple[np.ndarray, np.ndarray]:
        """An error e in the costs changes each likelihood, and so each risk, by a factor of at most exp(e / 2)."""
        lowest, gaussians = costs.values.min(axis=0), len(costs.values)
        likelihoods = np.subtract(
            lowest, costs.values, out=self.kernel.scratch.array("likelihoods", costs.values.shape)
        )
        likelihoods.clip(np.float32(-NEGLIGIBLE), np.float32(0), out=likelihoods)
        likelihoods *= np.float32(0.5)
        risks = product(self._float32_regrets, np.exp(likelihoods, out=likelihoods))
        error = costs.error_bound(lowest + NEGLIGIBLE) + 4 * (gaussians + NEGLIGIBLE) * ROUNDOFF
        ceiling = risks.min(axis=0) * np.exp(error) + np.float32(2 * gaussians * np.exp(-NEGLIGIBLE / 2))
        return unique_winners(risks, ceiling)

    def _reject_in_float32(self, costs: ApproximateCosts, winners: np.ndarray) -> np.ndarray:
        """Mark the pixels that are not certainly within the limit of their class, and return the uncertain ones."""
        limits, own = self._limits + self._penalties, self._owners == winners
        error = np.where(np.isfinite(limits), costs.error_bound(limits) + 2 * ROUNDOFF * limits, 0)
        within = ((costs.values < (limits - error).astype(np.float32)) & own).any(axis=0)
        outside = costs.values > (limits + error).astype(np.float32)
        if self.kernel.has_many_bands:
            outside &= costs.values < np.inf  # a pruned Gaussian may still accept the pixel
        np.maximum(winners, ~within * winners.dtype.type(self._classes), out=winners)
        return np.flatnonzero(~(within | (outside | ~own).all(axis=0)))


def _regrets(losses: np.ndarray) -> np.ndarray:
    """Equivalent losses from 0 to 1, with the assigned class in rows and the unavoidable loss subtracted."""
    regrets = losses.T - losses.min(axis=1)
    if losses.min() < 0 or not regrets.any():
        raise ValueError("the losses are not valid")
    return regrets / regrets.max()
