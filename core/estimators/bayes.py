"""Prior probabilities of the classes.

Leaving pixels unclassified that lie far out in the tail of their class.

What each kind of mistake costs.

Decisions among Gaussians: the least cost or the least expected loss, and then rejection.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Union

import numpy as np

from ..data.legend import Legend
from ..data.samples import Samples
from ..numerics.distributions import chi_square_beyond
from ..numerics.products import ROUNDOFF, argmin_rows, clear_winners, product, softmin
from ..numerics.quadratic import QuadraticKernel
from ..runtime.errors import InputError, listed
from ..runtime.feedback import Feedback
from ..runtime.settings import is_within

PRIOR_MODES = ("equal", "proportional")

NEGLIGIBLE = 80.0  # a cost this far above the least has e^-40 of its likelihood

Priors = Union[str, Mapping[Any, float]]


def check_priors(priors: Priors) -> None:
    if not isinstance(priors, Mapping):
        if not isinstance(priors, str) or priors not in PRIOR_MODES:
            raise InputError(f"Priors must be {listed(PRIOR_MODES)} or a prior for each class, not {priors!r}.")
        return
    for label, prior in priors.items():
        if not is_within(prior, 0, math.inf):
            raise InputError(f"Priors: class '{label}' has {prior}. Give a number that is 0 or more.")


def class_priors(priors: Priors, samples: Samples) -> np.ndarray:
    """A prior for each class that has pixels. They sum to 1, so custom ones may be percentages or areas."""
    return priors_by_counts(priors, samples.legend, samples.counts())


def priors_by_counts(priors: Priors, legend: Legend, counts: np.ndarray) -> np.ndarray:
    if isinstance(priors, Mapping):
        weights = _custom_weights(priors, legend, counts)
    else:
        weights = counts if priors == "proportional" else np.ones(len(counts))
    weights = weights[counts > 0]
    if not weights.any():
        raise InputError("Priors: every class has 0. Give at least one class a larger prior.")
    weights = weights / weights.max()
    return weights / weights.sum()


def warn_of_zero_priors(priors: np.ndarray, legend: Legend, feedback: Feedback) -> None:
    impossible = [name for name, prior in zip(legend.names, priors) if not prior]
    if impossible:
        feedback.warn(f"With a prior of 0, the probability of {listed(impossible)} is 0 at every pixel.")


def prior_penalties(priors: np.ndarray) -> np.ndarray:
    """-2 ln prior, which is on the scale of a squared Mahalanobis distance."""
    if priors.min() < 0 or not priors.any():
        raise ValueError("the priors are not valid")
    return -2 * np.log(priors)


def by_class(entries: Mapping[Any, float], legend: Legend, origin: str) -> np.ndarray:
    """The number that the user gave for each class, by code or name, or NaN."""
    values = np.full(len(legend), np.nan)
    for label, value in entries.items():
        position = legend.position(label, origin)
        if not np.isnan(values[position]):
            raise InputError(f"{origin}: class '{legend.names[position]}' is listed twice. Keep one entry.")
        values[position] = value
    return values


def _custom_weights(priors: Mapping[Any, float], legend: Legend, counts: np.ndarray) -> np.ndarray:
    weights = by_class(priors, legend, "Priors")
    missing = [legend.names[i] for i in np.flatnonzero(np.isnan(weights) & (counts > 0))]
    if missing:
        raise InputError(f"Priors: there is none for {listed(missing)}. Give every class one.")
    return weights


def check_rejection(reject: float, class_reject: Mapping[Any, float]) -> None:
    if not isinstance(class_reject, Mapping):
        raise InputError(f"Rejection by class needs a probability for each listed class, not {class_reject!r}.")
    entries = [("the probability is", reject), *((f"class '{label}' has", p) for label, p in class_reject.items())]
    for entry, probability in entries:
        if not is_within(probability, 0, 1) or probability == 1:
            raise InputError(f"Rejection: {entry} {probability}. Give one from 0 to below 1, such as 0.01.")


def tail_probabilities(reject: float, class_reject: Mapping[Any, float], samples: Samples) -> np.ndarray:
    """For each class that has pixels: its own entry, or else the general one."""
    return np.nan_to_num(by_class(class_reject, samples.legend, "Rejection"), nan=reject)[samples.counts() > 0]


def squared_limits(tails: np.ndarray, bands: int) -> np.ndarray:
    """The squared Mahalanobis distances that these shares of a Gaussian exceed. A share of 0 sets no limit."""
    if tails.min() < 0 or tails.max() >= 1:
        raise ValueError("the rejection probabilities are not valid")
    return chi_square_beyond(tails, bands) if tails.any() else np.full(len(tails), np.inf)


Losses = Union[Mapping[tuple[Any, Any], float], Sequence[Sequence[Any]]]


def loss_rows(losses: Losses) -> list[tuple[Any, Any, float]]:
    """Checked rows of true class, assigned class and loss, from such rows or from {(true, assigned): loss}."""
    try:
        rows = [(*pair, loss) for pair, loss in losses.items()] if isinstance(losses, Mapping) else losses
        triples = [(true, assigned, loss) for true, assigned, loss in rows]
    except (TypeError, ValueError):
        raise InputError(f"Losses must be rows of true class, assigned class and loss, not {losses!r}.") from None
    for true, assigned, loss in triples:
        if not is_within(loss, 0, math.inf):
            raise InputError(f"Losses: '{true}' mapped as '{assigned}' has {loss}. Give a number that is 0 or more.")
    return triples


def zero_one_losses(classes: int) -> np.ndarray:
    return 1 - np.eye(classes)


def loss_matrix(losses: Losses, samples: Samples) -> np.ndarray:
    """The true class in rows and the assigned one in columns, for the classes that have pixels."""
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
        raise InputError("Losses: every decision costs the same. Make a mistake cost more than the right class.")
    return matrix


class GaussianRule:
    """A Gaussian's cost is its squared distance plus its penalty, and its likelihood exp(-cost / 2).

    `owners` has each Gaussian's class. `limits` has the greatest squared distance that each class accepts,
    and `losses` the true class in rows.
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
        self._mixed = len(owners) > self._classes
        self._membership = (np.arange(self._classes)[:, None] == owners).astype(float)
        plain = zero_one_losses(self._classes)
        self._regrets = plain if losses is None else _regrets(losses)
        self._zero_one = np.array_equal(self._regrets, plain)
        self._by_risk = self._mixed or not self._zero_one
        self._float32_regrets = self._regrets[:, owners].astype(np.float32)

    def probabilities(self, distances: np.ndarray) -> np.ndarray:
        """The (classes, n) posteriors, from the kernel's distances."""
        costs = distances + self._penalties
        costs *= 0.5
        return product(self._membership, softmin(costs)) if self._mixed else softmin(costs)

    def least_risk(self, probabilities: np.ndarray) -> np.ndarray:
        """The class of least expected loss under (classes, n) probabilities."""
        return argmin_rows(-probabilities if self._zero_one else product(self._regrets, probabilities))

    def judge(self, distances: np.ndarray, probabilities: np.ndarray | None = None) -> np.ndarray:
        """The float64 decisions, from the kernel's distances."""
        if self._by_risk:
            winners = self.least_risk(self.probabilities(distances) if probabilities is None else probabilities)
        else:
            winners = argmin_rows(distances + self._penalties)
        if self._rejects:
            winners[~((distances <= self._limits) & (self._owners == winners)).any(axis=0)] = self._classes
        return winners

    def decide(self, pixels: np.ndarray) -> np.ndarray:
        """The same decisions: found in float32, and again in float64 where rounding could tell."""
        if not self.kernel.float32_works:
            return self.judge(self.kernel.distances(pixels))
        costs = self.kernel.approximate_costs(pixels, self._penalties)
        winners, unclear = self._clear_least_risk(costs) if self._by_risk else self.kernel.clear_nearest(costs)
        if self._rejects:
            unclear = np.concatenate([unclear, self._reject_in_float32(costs, winners)])
        if len(unclear) and self._by_risk:
            winners[unclear] = self.judge(self.kernel.distances(pixels[:, unclear]))
        elif len(unclear):
            winners[unclear] = self.judge(self.kernel.candidate_distances(pixels[:, unclear], costs[:, unclear]))
        return winners

    def _clear_least_risk(self, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An error e in the costs changes each likelihood, and so each risk, by a factor of at most exp(e / 2)."""
        lowest = costs.min(axis=0)
        likelihoods = np.subtract(lowest, costs, out=self.kernel.scratch.array("likelihoods", costs.shape))
        likelihoods.clip(np.float32(-NEGLIGIBLE), np.float32(0), out=likelihoods)
        likelihoods *= np.float32(0.5)
        risks = product(self._float32_regrets, np.exp(likelihoods, out=likelihoods))
        error = self.kernel.error_bound(lowest + NEGLIGIBLE) + 4 * (len(costs) + NEGLIGIBLE) * ROUNDOFF
        ceiling = risks.min(axis=0) * np.exp(error) + np.float32(2 * len(costs) * np.exp(-NEGLIGIBLE / 2))
        return clear_winners(risks, ceiling)

    def _reject_in_float32(self, costs: np.ndarray, winners: np.ndarray) -> np.ndarray:
        """Mark the pixels that are not surely within their class's limit, and return those that might be."""
        limits, own = self._limits + self._penalties, self._owners == winners
        error = np.where(np.isfinite(limits), self.kernel.error_bound(limits) + 2 * ROUNDOFF * limits, 0)
        within = ((costs < (limits - error).astype(np.float32)) & own).any(axis=0)
        beyond = ((costs > (limits + error).astype(np.float32)) | ~own).all(axis=0)
        np.maximum(winners, ~within * winners.dtype.type(self._classes), out=winners)
        return np.flatnonzero(~(within | beyond))


def _regrets(losses: np.ndarray) -> np.ndarray:
    """Losses with the assigned class in rows, less what no decision avoids, and at most 1. They decide alike."""
    regrets = losses.T - losses.min(axis=1)
    if losses.min() < 0 or not regrets.any():
        raise ValueError("the losses are not valid")
    return regrets / regrets.max()
