"""Support vector machines, one per pair of classes.

They are trained by sequential minimal optimisation (SMO), and calibrated on held-out groups to give probabilities.
Throughout this module, a `gamma` of 0 stands for the linear kernel.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..data.folds import make_folds
from ..data.samples import Samples
from ..numerics.products import (
    ROUNDOFF,
    Scratch,
    argmin_rows,
    block_rows,
    clip_below,
    padded,
    product,
    tall_product,
    unique_winners,
)
from ..runtime.errors import LimitError, counted
from ..runtime.feedback import Feedback
from ..runtime.settings import SEED, Choice, Flag, Real, setting
from .base import StandardisedClassifier
from .sample_weights import BALANCE, PolygonWeights, max_samples_setting

MAX_CLASSES, MAX_PIXELS, SEARCH_PIXELS = 100, 20_000, 3_000
TUNING_FOLDS = 3
DEFAULT_COSTS = {"rbf": 10.0, "linear": 1.0}
COST_FACTORS, GAMMA_FACTORS = (0.01, 0.1, 1, 10), (1 / 16, 1 / 4, 1, 4)  # what the search tries
LOWER_COST_FACTORS = (0.01, 0.05, 1)  # tried without a search, if the weight of large polygons is limited
PLATT_SLOPES = np.geomspace(1, 16, 33)

MAX_SMO_STEPS = 100_000
# In units of the margin. One more digit would take most of the time, and the machines of the folds need even fewer.
TOLERANCE, FOLD_TOLERANCE = 0.01, 0.1
BOUND_TOLERANCE = 1e-14  # a multiplier that misses its bound only through rounding would stall the solver
MIN_CURVATURE = 1e-7  # used between identical pixels

MIN_EXPONENT = -60  # far below any rounding error, and above the subnormal numbers, which are slow
MAX_LOG_ODDS = 80  # float32 can still sum their exponentials
BLOCK_VECTORS = 128
CHUNK_BYTES = 2**20

KERNEL = Choice(
    "Kernel",
    "The radial basis function gives curved boundaries between the classes. The linear kernel gives flat ones.",
    "rbf",
    {"rbf": "Radial basis function (RBF)", "linear": "Linear"},
)
COST = Real(
    "Cost C",
    "The penalty for training errors. A lower value gives smoother boundaries. The default is 10, or 1 for the linear "
    "kernel. If some polygons are very large, lower values than the default are also tried.",
    None,
    minimum=1e-6,
    maximum=1e6,
)
GAMMA = Real(
    "Gamma",
    "How quickly the RBF kernel decreases with distance in the standardised bands. A lower value gives smoother "
    "boundaries. The default is 2 divided by the number of bands.",
    None,
    minimum=1e-9,
    maximum=1e6,
    decimals=9,
)
SEARCH = Flag(
    "Search for C and gamma",
    "Tests multiples of C and gamma on held-out training areas, and uses the pair with the lowest error.",
    False,
)


@dataclass(eq=False)
class SupportVectorMachine(StandardisedClassifier):
    """Assigns the most probable class, from the calibrated margins of one machine per pair of classes.

    `kernel` is "rbf" or "linear". By default `cost` (C) is 10, or 1 if linear, and `gamma` is 2 / bands.
    `search` tests multiples of both on held-out groups. If the weight of large polygons is limited, lower costs than
    the default are tested even without `search`. `balance` is "moderate", "full" or "none".
    Above `max_samples` pixels, the largest classes are subsampled. `seed` fixes the subsample and the folds.
    """

    kernel: str = setting(KERNEL)
    cost: float | None = setting(COST, advanced=True)
    gamma: float | None = setting(GAMMA, advanced=True)
    search: bool = setting(SEARCH, advanced=True)
    balance: str = setting(BALANCE, advanced=True)
    max_samples: int = setting(max_samples_setting(5_000, MAX_PIXELS), advanced=True)
    seed: int = setting(SEED, advanced=True)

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

    @property
    def limits_polygons(self) -> bool:
        return self.balance != "none"

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        if len(self.legend_) > MAX_CLASSES:
            raise LimitError(
                f"There are {len(self.legend_)} classes, and a support vector machine allows at most {MAX_CLASSES}. "
                "Merge classes, or use the neural network or the random forest."
            )
        polygons = PolygonWeights.of(samples, limit=self.limits_polygons)
        kept, weights = polygons.balanced(self.balance, self.max_samples, self.seed, feedback)
        values = self._learn_scale(kept)
        self.cost_ = float(self.cost or DEFAULT_COSTS[self.kernel])
        self.gamma_ = float(self.gamma or 2 / np.count_nonzero(self.gains_)) if self.kernel == "rbf" else 0.0
        self.searched_costs_, self.searched_gammas_, self.searched_errors_ = np.zeros(0), np.zeros(0), np.zeros((0, 0))
        # With limited weights, pixels of small polygons have a high weight, and the default cost may overfit them.
        searched = self.search or (self.cost is None and bool(polygons.limited.any()))
        search_step, training_step = feedback.parts([0.8 if searched else 0, 0.2])
        if searched:
            maximum = min(self.max_samples, SEARCH_PIXELS)
            fewer = polygons.balanced(self.balance, maximum, self.seed, feedback.quiet())
            self._search(self._training(*fewer), search_step)
        machines = self._training(kept, weights).machines(self.cost_, self.gamma_, training_step)
        used = machines.coefficients.any(axis=0)
        self.vectors_, self.vector_classes_ = values.T[used], kept.indices()[used]
        self.coefficients_ = machines.coefficients[:, used]
        self.intercepts_, self.slopes_ = machines.intercepts, machines.slopes
        feedback.info(f"The model has {counted(len(self.vectors_), 'support vector')}, with {self.describe_kernel()}.")
        if not machines.converged:
            feedback.warn("The support vector machine stopped before it converged. Lower the cost C.")

    def vector_counts(self) -> np.ndarray:
        """The number of support vectors per class."""
        return np.bincount(self.vector_classes_.astype(np.int64), minlength=len(self.legend_))

    def describe_kernel(self) -> str:
        kernel = f"an RBF kernel, gamma {self.gamma_:.4g}" if self.gamma_ else "a linear kernel"
        return f"{kernel} and C {self.cost_:.4g}"

    def _training(self, kept: Samples, weights: np.ndarray) -> _PairTraining:
        folds = make_folds(kept, TUNING_FOLDS, self.seed).of_sample
        return _PairTraining(self.standardised(kept.values.T), kept.indices(), weights, folds)

    def _search(self, training: _PairTraining, feedback: Feedback) -> None:
        """Among equally good settings, the one nearest to the starting values is chosen."""
        factors = GAMMA_FACTORS if self.gamma_ and self.search else (1,)
        cost_factors = COST_FACTORS if self.search else LOWER_COST_FACTORS
        costs, gammas = self.cost_ * np.array(cost_factors), self.gamma_ * np.array(factors)
        parts = feedback.parts([1] * len(gammas))
        errors = np.array([training.held_out_errors(costs.tolist(), gamma, part) for gamma, part in zip(gammas, parts)])
        distance_from_start = np.add.outer(np.abs(np.log(factors)), np.abs(np.log(cost_factors)))
        row, column = divmod(np.lexsort((distance_from_start.ravel(), errors.ravel()))[0], len(costs))
        self.gamma_, self.cost_ = float(gammas[row]), float(costs[column])
        self.searched_costs_, self.searched_gammas_, self.searched_errors_ = costs, gammas, errors

    def _prepare(self) -> None:
        owners, classes = self.vector_classes_.astype(np.int64), len(self.legend_)
        if classes > MAX_CLASSES or not 0 < len(owners) <= MAX_PIXELS or owners.min() < 0 or owners.max() >= classes:
            raise ValueError("the support vectors' classes are not valid")
        if min(self.gamma_, self.coefficients_.min(), self.slopes_.min()) < 0 or self.slopes_.diagonal().any():
            raise ValueError("the machines are not valid")
        vectors, coefficients = self.vectors_.astype(np.float64), self.coefficients_.astype(np.float64)
        self._exact: _LinearSums | _RadialSums = _LinearSums(vectors, owners, coefficients)
        if self.gamma_:
            self._exact = _RadialSums(vectors, owners, coefficients, float(self.gamma_), np.float64)
            self._approximate = _RadialSums(vectors, owners, coefficients, float(self.gamma_), np.float32)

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
        return argmin_rows(odds), 1 / odds / (1 / odds).sum(axis=0)

    def decide(self, pixels: np.ndarray) -> np.ndarray:
        if not self.gamma_ or len(self.vectors_) < 4 * len(self.legend_) ** 2:  # float32 would save little
            return super().decide(pixels)
        winners, unclear = self._float32_decisions(pixels)
        if len(unclear):
            winners[unclear] = self.evaluate(pixels[:, unclear])[0]
        return winners

    def _float32_decisions(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The decisions in float32, and the pixels at which rounding may have changed them."""
        sums = self._approximate(self.standardised(pixels))
        bounds = np.einsum("iin->in", sums) + np.float32(4 * ROUNDOFF * np.abs(self.intercepts_).max())
        logs, errors = self._logs_against(sums), bounds + bounds[:, None]
        errors *= self.slopes_.astype(np.float32)[:, :, None]
        ceiling = _summed_odds(logs + errors).min(axis=0) * np.float32(1 + 4 * (MAX_LOG_ODDS + len(logs)) * ROUNDOFF)
        return unique_winners(_summed_odds(logs - errors), ceiling)

    def _logs_against(self, sums: np.ndarray) -> np.ndarray:
        """The log-odds of each column's class against each row's."""
        logs = sums.swapaxes(0, 1) - sums
        logs -= self.intercepts_.astype(sums.dtype)[:, :, None]
        logs *= self.slopes_.astype(sums.dtype)[:, :, None]
        return logs


def _summed_odds(logs: np.ndarray) -> np.ndarray:
    """1 / p for each class: 1 plus the odds of every other class against it."""
    return np.exp(np.clip(logs, -MAX_LOG_ODDS, MAX_LOG_ODDS, out=logs), out=logs).sum(axis=1)


@dataclass(frozen=True)
class _Machines:
    coefficients: np.ndarray  # (classes, n) each pixel's multiplier in its own class's machine against that class
    intercepts: np.ndarray  # (classes, classes) for the row's class against the column's
    slopes: np.ndarray  # (classes, classes) log-odds per unit of margin
    converged: bool


@dataclass(frozen=True)
class _PairTraining:
    """The training pixels, from which a machine is trained for each pair of classes."""

    values: np.ndarray  # (bands, n) standardised
    classes: np.ndarray  # (n,)
    weights: np.ndarray  # (n,) multiply the cost
    folds: np.ndarray  # (n,)

    @property
    def _class_count(self) -> int:
        return int(self.classes.max()) + 1

    def machines(self, cost: float, gamma: float, feedback: Feedback) -> _Machines:
        """Each machine is trained on all pixels, and calibrated with copies that each leave out one fold."""
        count, converged = self._class_count, True
        coefficients = np.zeros((count, len(self.classes)))
        intercepts, slopes = np.zeros((2, count, count))
        # One problem per fold, which leaves that fold out, and a last one with all pixels.
        costs = cost * self.weights * (self.folds != np.arange(self.folds.max() + 2)[:, None])
        for first, second, members, solution in self._solutions(costs, gamma, feedback):
            is_first = self.classes[members] == first
            coefficients[np.where(is_first, second, first), members] = np.abs(solution.coefficients[-1])
            intercepts[first, second] = solution.intercepts[-1]
            margins = solution.margins[self.folds[members], np.arange(len(members))]
            slopes[first, second] = _platt_slope(np.where(is_first, margins, -margins), self.weights[members])
            converged &= solution.converged
        return _Machines(coefficients, intercepts - intercepts.T, slopes + slopes.T, converged)

    def held_out_errors(self, costs: Sequence[float], gamma: float, feedback: Feedback) -> np.ndarray:
        """For each cost, the weighted share of held-out pixels whose class loses to any other."""
        trained = self.weights * (self.folds != np.arange(self.folds.max() + 1)[:, None])
        wrong = np.zeros((len(costs), len(self.classes)), bool)
        problems = np.concatenate([cost * trained for cost in costs])
        for first, _, members, solution in self._solutions(problems, gamma, feedback):
            margins = solution.margins.reshape(len(costs), len(trained), -1)
            held_out = margins[:, self.folds[members], np.arange(len(members))]
            wrong[:, members] |= (held_out > 0) != (self.classes[members] == first)
        return np.average(wrong, axis=1, weights=self.weights)

    def _solutions(
        self, costs: np.ndarray, gamma: float, feedback: Feedback
    ) -> Iterator[tuple[int, int, np.ndarray, _Solution]]:
        pairs = list(combinations(range(self._class_count), 2))
        tolerances = np.where(costs.all(axis=1), TOLERANCE, FOLD_TOLERANCE)
        for done, (first, second) in enumerate(pairs):
            feedback.progress(done / len(pairs))
            members = np.flatnonzero((self.classes == first) | (self.classes == second))
            signs = np.where(self.classes[members] == first, 1.0, -1.0)
            kernel = _kernel_matrix(self.values[:, members], gamma, feedback)
            solution = _solve(kernel, signs, costs[:, members], tolerances, feedback)
            del kernel  # before the next is made
            yield first, second, members, solution


def _kernel_matrix(values: np.ndarray, gamma: float, feedback: Feedback) -> np.ndarray:
    vectors, pixels, step = _lifted_vectors(values.T, gamma), _lifted_pixels(values), BLOCK_VECTORS
    kernel = np.empty((len(vectors), len(vectors)), np.float32)
    for start in range(0, len(vectors), step):
        feedback.check()
        rows = tall_product(vectors[start : start + step], pixels)
        kernel[start : start + step] = _clipped_exp(rows) if gamma else rows
    return kernel


def _platt_slope(margins: np.ndarray, weights: np.ndarray) -> float:
    """The most likely a in P(correct class) = 1 / (1 + exp(-a margin)), with Platt's smoothed targets."""
    smoothing = 1 / (len(margins) / 2 + 2)
    odds = PLATT_SLOPES[:, None] * margins
    return PLATT_SLOPES[((np.logaddexp(0, -odds) + smoothing * odds) * weights).sum(axis=1).argmin()]


class _Solution(NamedTuple):
    coefficients: np.ndarray  # (problems, n) each pixel's sign times its multiplier
    intercepts: np.ndarray  # (problems,)
    margins: np.ndarray  # (problems, n) the decision function, also at the pixels that were left out
    converged: bool


def _solve(
    kernel: np.ndarray, signs: np.ndarray, costs: np.ndarray, tolerances: np.ndarray, feedback: Feedback
) -> _Solution:
    """Maximise signs'b - b'Kb / 2, with sum(b) = 0 and 0 <= signs * b <= costs, for each row of `costs`.

    A cost of 0 leaves a pixel out of that problem. A problem is solved once no margin is more than its tolerance
    on the wrong side of the optimality conditions.
    """
    coefficients, sums, intercepts = np.zeros(costs.shape), np.zeros(costs.shape), np.zeros(len(costs))
    problems, unsolved = _SmoState(kernel, signs, costs), np.arange(len(costs))
    for step in range(MAX_SMO_STEPS + 1):
        if step % 8 == 0 or step == MAX_SMO_STEPS:
            feedback.check()
            low, high = problems.intercept_range()
            done = (low - high < tolerances[unsolved]) | (step == MAX_SMO_STEPS)
            if done.any():
                coefficients[unsolved[done]] = problems.coefficients[done]
                sums[unsolved[done]] = signs - problems.slopes[done]
                intercepts[unsolved[done]] = np.nan_to_num((low + high)[done] / 2, posinf=0, neginf=0)
                unsolved = unsolved[~done]
                problems.keep(~done)
            if not len(unsolved):
                break
        problems.improve()
    return _Solution(coefficients, intercepts, sums + intercepts[:, None], step < MAX_SMO_STEPS)


class _SmoState:
    """Each step moves weight between two pixels: the one with the steepest slope, and its best partner."""

    def __init__(self, kernel: np.ndarray, signs: np.ndarray, costs: np.ndarray) -> None:
        self._kernel, self._halves = kernel, np.diagonal(kernel) / 2
        self._upper, self._lower = np.maximum(signs * costs, 0), np.minimum(signs * costs, 0)
        self.coefficients = np.zeros(costs.shape)
        self.slopes = np.tile(signs.astype(np.float32), (len(costs), 1))
        # Added to the slopes, these hide the pixels that cannot rise or cannot fall.
        self._cannot_rise = np.where(self._upper > 0, 0, -np.inf).astype(np.float32)
        self._cannot_fall = np.where(self._lower < 0, 0, np.inf).astype(np.float32)

    def keep(self, rows: np.ndarray) -> None:
        for name in ("_upper", "_lower", "coefficients", "slopes", "_cannot_rise", "_cannot_fall"):
            setattr(self, name, getattr(self, name)[rows])

    def intercept_range(self) -> tuple[np.ndarray, np.ndarray]:
        """The bounds that the optimality conditions set. They cross until the problem is solved."""
        return (self.slopes + self._cannot_rise).max(axis=1), (self.slopes + self._cannot_fall).min(axis=1)

    def improve(self) -> None:
        rising = self.slopes + self._cannot_rise
        firsts = rising.argmax(axis=1)
        gaps = rising.max(axis=1, keepdims=True) - self.slopes
        gaps -= self._cannot_fall
        curvatures = self._halves - self._kernel[firsts]
        curvatures += self._halves[firsts, None]
        clip_below(curvatures, MIN_CURVATURE)
        seconds = (gaps * np.abs(gaps) / curvatures).argmax(axis=1)
        for row, (first, second) in enumerate(zip(firsts.tolist(), seconds.tolist())):
            self._move(row, first, second, gaps.item(row, second) / curvatures.item(row, second) / 2)

    def _move(self, row: int, first: int, second: int, wanted: float) -> None:
        up, down = self.coefficients.item(row, first), self.coefficients.item(row, second)
        top, bottom = self._upper.item(row, first), self._lower.item(row, second)
        amount = min(wanted, top - up, down - bottom)
        if amount > 0:
            slack = BOUND_TOLERANCE * (top - bottom + abs(up) + abs(down))
            at_top, at_bottom = up + amount >= top - slack, down - amount <= bottom + slack
            self.coefficients[row, first] = top if at_top else up + amount
            self.coefficients[row, second] = bottom if at_bottom else down - amount
            self._cannot_rise[row, first], self._cannot_fall[row, first] = -np.inf if at_top else 0, 0
            self._cannot_fall[row, second], self._cannot_rise[row, second] = np.inf if at_bottom else 0, 0
            self.slopes[row] -= amount * (self._kernel[first] - self._kernel[second])


def _lifted_pixels(values: np.ndarray) -> np.ndarray:
    """[z; |z|^2; 1] for (bands, n) values."""
    return np.vstack([values, np.square(values).sum(axis=0), np.ones(values.shape[1])])


def _lifted_vectors(vectors: np.ndarray, gamma: float) -> np.ndarray:
    """For (n, bands) vectors s, the rows whose product with a lifted pixel is -gamma |z - s|^2, or else s'z."""
    squares = np.square(vectors).sum(axis=1)
    return np.column_stack([(2 * gamma or 1) * vectors, np.full(len(vectors), -gamma), -gamma * squares])


def _clipped_exp(exponents: np.ndarray) -> np.ndarray:
    return np.exp(clip_below(exponents, MIN_EXPONENT), out=exponents)


class _LinearSums:
    """The arguments and the result are those of `_RadialSums`, but each sum needs only one combined vector."""

    def __init__(self, vectors: np.ndarray, owners: np.ndarray, coefficients: np.ndarray) -> None:
        self._classes = len(coefficients)
        self._weights = np.concatenate(
            [coefficients[:, owners == own] @ vectors[owners == own] for own in range(self._classes)]
        )

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return product(self._weights, values).reshape(self._classes, self._classes, -1)


class _RadialSums:
    """Entry (i, j) sums coefficients[j] * exp(-gamma |z - s|^2) over the vectors s of class i.

    Class i has no machine against itself, so in float32 entry (i, i) holds a bound on the error of its row.
    """

    def __init__(
        self, vectors: np.ndarray, owners: np.ndarray, coefficients: np.ndarray, gamma: float, dtype: type
    ) -> None:
        self._classes, self._dtype, self._scratch = len(coefficients), dtype, Scratch()
        rows, weights = min(BLOCK_VECTORS, block_rows(len(coefficients))), coefficients.copy()
        sizes = coefficients.max(axis=0)
        relative, absolute = _rounding_bound(vectors, gamma, rows) if dtype is np.float32 else (0, 0)
        self._absolute_errors = absolute * np.bincount(owners, sizes, self._classes)
        weights[owners, np.arange(len(owners))] = sizes * relative
        lifted = _lifted_vectors(vectors, gamma)
        self._blocks: list[tuple[int, np.ndarray, np.ndarray]] = []
        for own in np.unique(owners):
            members = np.flatnonzero(owners == own)
            for block in np.array_split(members, math.ceil(len(members) / rows)):
                self._blocks.append((own, lifted[block].astype(dtype), np.ascontiguousarray(weights[:, block], dtype)))
        widest = max(self._classes, *(len(block) for _, block, _ in self._blocks))
        self._step = max(1, CHUNK_BYTES // (np.dtype(dtype).itemsize * widest * 512)) * 512

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """(classes, classes, n) sums for (bands, n) values, in a buffer that this thread's next call reuses."""
        sums = self._scratch.array("sums", (self._classes, self._classes, values.shape[1]), self._dtype)
        sums[:] = np.diag(self._absolute_errors).astype(self._dtype)[:, :, None]
        for start in range(0, values.shape[1], self._step):
            pixels: np.ndarray = _lifted_pixels(values[:, start : start + self._step]).astype(self._dtype, copy=False)
            for own, vectors, weights in self._blocks:
                exponents = padded(self._scratch, "exponents", len(vectors), pixels.shape[1], self._dtype)
                kernel_values = _clipped_exp(tall_product(vectors, pixels, exponents))
                sums[own, :, start : start + self._step] += product(weights, kernel_values)
        return sums


def _rounding_bound(vectors: np.ndarray, gamma: float, rows: int) -> tuple[np.ndarray, float]:
    """The relative and absolute float32 error of each vector's kernel value K, including its part of the sum.

    With t = gamma |z - s|^2, the error of the exponent is g gamma (|z| + |s|)^2 <= g (8 gamma |s|^2 + 2 t),
    where g is the roundoff times the number of terms. And t K <= 4 K + 0.007 for every t.
    """
    g = (vectors.shape[1] + 5) * ROUNDOFF
    summing = (rows + len(vectors) / rows + 16) * ROUNDOFF
    relative = np.expm1(g * (8 * gamma * np.square(vectors).sum(axis=1) + 8) + summing)
    return relative, 0.014 * g * (1 + relative.max())
