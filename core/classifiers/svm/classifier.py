"""Support vector machines, one for each pair of classes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...accuracy.folds import make_folds
from ...errors import LimitError, check_choice, check_real, check_whole
from ...feedback import Feedback
from ...samples import Samples
from ..products import ROUNDOFF, clear_winners, least
from ..shared.balancing import BALANCES, PolygonWeights
from ..shared.standardising import StandardisedClassifier
from .kernels import LinearSums, RadialSums
from .training import PairTraining

KERNELS = ("rbf", "linear")
DEFAULT_COSTS = {"rbf": 10.0, "linear": 1.0}
COSTS, GAMMAS = (1e-6, 1e6), (1e-9, 1e6)
COST_FACTORS, GAMMA_FACTORS = (0.01, 0.1, 1, 10), (1 / 16, 1 / 4, 1, 4)
LOWER_COST_FACTORS = (0.01, 0.05, 1)
MOST_CLASSES, MOST_PIXELS, SEARCH_PIXELS = 100, 20_000, 3_000
FOLDS = 3
MOST_ODDS = 80  # as a logarithm, which float32 can still raise and sum


@dataclass(eq=False)
class SupportVectorMachine(StandardisedClassifier):
    """Assigns the class that is most probable once each pair's margin has been calibrated.

    `kernel` is "rbf" or "linear". By default `cost` (C) is 10, or 1 if linear, and `gamma` is 2 / bands.
    `search` tries multiples of both on held-out groups. `balance` is "moderate", "full" or "none".
    If the weight of large polygons is limited, lower costs than the default are tried even without `search`.
    """

    kernel: str = "rbf"
    cost: float | None = None
    gamma: float | None = None
    search: bool = False
    balance: str = "moderate"
    max_samples: int = 5_000
    seed: int = 0

    name = "svm"
    title = "Support vector machine"
    training_share = 0.15
    stored = {
        **StandardisedClassifier.stored,
        "vectors_": "float: vectors, bands",
        "vector_classes_": "int: vectors",
        "coefficients_": "float: classes, vectors",
        "intercepts_": "float: classes, classes",
        "slopes_": "float: classes, classes",
        "cost_": "float:",
        "gamma_": "float:",
        "searched_costs_": "float: costs",
        "searched_gammas_": "float: gammas",
        "searched_errors_": "float: gammas, costs",
    }

    def __post_init__(self) -> None:
        check_choice(self.kernel, KERNELS, "kernel")
        if self.cost is not None:
            check_real(self.cost, "cost C", *COSTS)
        if self.gamma is not None:
            check_real(self.gamma, "gamma", *GAMMAS)
        check_choice(self.balance, BALANCES, "class balance")
        check_whole(self.max_samples, "number of training pixels", 2, MOST_PIXELS)
        check_whole(self.seed, "seed", 0)

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        if len(self.legend_) > MOST_CLASSES:
            raise LimitError(
                f"There are {len(self.legend_)} classes, and a support vector machine takes at most {MOST_CLASSES}. "
                "Merge classes, or use the neural network or the random forest."
            )
        polygons = PolygonWeights.of(samples, limit=self.balance != "none")
        kept, weights = polygons.balanced(self.balance, self.max_samples, self.seed, feedback)
        values = self._learn_scale(kept)
        self.cost_ = float(self.cost or DEFAULT_COSTS[self.kernel])
        self.gamma_ = float(self.gamma or 2 / np.count_nonzero(self.gains_)) if self.kernel == "rbf" else 0.0
        self.searched_costs_, self.searched_gammas_, self.searched_errors_ = np.zeros(0), np.zeros(0), np.zeros((0, 0))
        # The pixels of small polygons now weigh much, and the default cost may let the boundary bend round each one.
        searched = self.search or (self.cost is None and bool(polygons.limited.any()))
        if searched:
            maximum = min(self.max_samples, SEARCH_PIXELS)
            fewer = polygons.balanced(self.balance, maximum, self.seed, feedback.quiet())
            self._search(self._training(*fewer), feedback.part(0, 0.8))
        machines = self._training(kept, weights).machines(self.cost_, self.gamma_, feedback.part(0.8 * searched, 1))
        used = machines.coefficients.any(axis=0)
        self.vectors_, self.vector_classes_ = values.T[used], kept.indices()[used]
        self.coefficients_ = machines.coefficients[:, used]
        self.intercepts_, self.slopes_ = machines.intercepts, machines.slopes
        feedback.info(f"{len(self.vectors_):,} support vectors, with {self.describe_kernel()}.")
        if not machines.converged:
            feedback.warn("The support vector machine stopped short of its optimum. Lower the cost C.")

    def describe_kernel(self) -> str:
        kernel = f"an RBF kernel, gamma {self.gamma_:.4g}" if self.gamma_ else "a linear kernel"
        return f"{kernel} and C {self.cost_:.4g}"

    def _training(self, kept: Samples, weights: np.ndarray) -> PairTraining:
        folds = make_folds(kept, FOLDS, self.seed).of_sample
        return PairTraining(self.standardised(kept.values.T), kept.indices(), weights, folds)

    def _search(self, training: PairTraining, feedback: Feedback) -> None:
        """Of equally good settings, the one nearest the starting values wins."""
        factors = GAMMA_FACTORS if self.gamma_ and self.search else (1,)
        cost_factors = COST_FACTORS if self.search else LOWER_COST_FACTORS
        costs, gammas = self.cost_ * np.array(cost_factors), self.gamma_ * np.array(factors)
        parts = feedback.parts([1] * len(gammas))
        errors = np.array([training.held_out_errors(costs.tolist(), gamma, part) for gamma, part in zip(gammas, parts)])
        remoteness = np.add.outer(np.abs(np.log(factors)), np.abs(np.log(cost_factors)))
        row, column = divmod(np.lexsort((remoteness.ravel(), errors.ravel()))[0], len(costs))
        self.gamma_, self.cost_ = float(gammas[row]), float(costs[column])
        self.searched_costs_, self.searched_gammas_, self.searched_errors_ = costs, gammas, errors

    def _prepare(self) -> None:
        owners, classes = self.vector_classes_.astype(np.int64), len(self.legend_)
        if classes > MOST_CLASSES or not 0 < len(owners) <= MOST_PIXELS or owners.min() < 0 or owners.max() >= classes:
            raise ValueError("the support vectors' classes are not valid")
        if min(self.gamma_, self.coefficients_.min(), self.slopes_.min()) < 0 or self.slopes_.diagonal().any():
            raise ValueError("the machines are not valid")
        vectors, coefficients = self.vectors_.astype(np.float64), self.coefficients_.astype(np.float64)
        self._exact: LinearSums | RadialSums = LinearSums(vectors, owners, coefficients)
        if self.gamma_:
            self._exact = RadialSums(vectors, owners, coefficients, float(self.gamma_), np.float64)
            self._rough = RadialSums(vectors, owners, coefficients, float(self.gamma_), np.float32)

    def pieces(self, count: int) -> list[slice]:
        kernels = len(self.vectors_) * (3 + self.band_count_ // 16) if self.gamma_ else 0
        # The second term also keeps a piece's sums, one for each pair of classes, within a few megabytes.
        return self._pieces_costing(count, max(kernels, len(self.legend_) ** 2 * 100))

    def margins(self, pixels: np.ndarray) -> np.ndarray:
        """The (classes, classes, n) decision function of each row's class against each column's."""
        sums = self._exact(self.standardised(pixels))
        return sums - sums.swapaxes(0, 1) + self.intercepts_[:, :, None]

    def evaluate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        odds = _summed_odds(self._logs_against(self._exact(self.standardised(pixels))))
        return least(odds), 1 / odds / (1 / odds).sum(axis=0)

    def decide(self, pixels: np.ndarray) -> np.ndarray:
        if not self.gamma_ or len(self.vectors_) < 4 * len(self.legend_) ** 2:  # too few kernel values to save on
            return super().decide(pixels)
        winners, unclear = self._rough_decisions(pixels)
        if len(unclear):
            winners[unclear] = self.evaluate(pixels[:, unclear])[0]
        return winners

    def _rough_decisions(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The winners in float32, and the pixels at which rounding could have swayed them."""
        sums = self._rough(self.standardised(pixels))
        bounds = np.einsum("iin->in", sums) + np.float32(4 * ROUNDOFF * np.abs(self.intercepts_).max())
        logs, errors = self._logs_against(sums), bounds + bounds[:, None]
        errors *= self.slopes_.astype(np.float32)[:, :, None]
        ceiling = _summed_odds(logs + errors).min(axis=0) * np.float32(1 + 4 * (MOST_ODDS + len(logs)) * ROUNDOFF)
        return clear_winners(_summed_odds(logs - errors), ceiling)

    def _logs_against(self, sums: np.ndarray) -> np.ndarray:
        """The log-odds of each column's class against each row's."""
        logs = sums.swapaxes(0, 1) - sums
        logs -= self.intercepts_.astype(sums.dtype)[:, :, None]
        logs *= self.slopes_.astype(sums.dtype)[:, :, None]
        return logs


def _summed_odds(logs: np.ndarray) -> np.ndarray:
    """1 / p for each class: 1 plus the odds of every other class against it."""
    return np.exp(np.clip(logs, -MOST_ODDS, MOST_ODDS, out=logs), out=logs).sum(axis=1)
