"""Training multilayer perceptrons, several in step, so that numpy's cost per call is shared.

Training a network for as long as that helps on groups that it has not seen.

A multilayer perceptron.

The neural network: `backpropagation` trains it for as long as `early_stopping` allows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..data.folds import make_folds
from ..data.samples import Samples
from ..numerics.products import (
    ROUNDOFF,
    Scratch,
    argmin_rows,
    augmented,
    clear_winners,
    padded,
    raise_to,
    softmin,
    tall_product,
)
from ..runtime.errors import InputError
from ..runtime.feedback import Feedback
from ..runtime.parallel import run_tasks
from ..runtime.settings import check_choice, check_real, check_whole
from .base import FARTHEST, StandardisedClassifier
from .sample_weights import BALANCES, PolygonWeights

MOMENTUM, SMOOTHING = 0.9, 0.99  # Adam's two decay rates
DECAY = 0.1  # of the weights, in units of the learning rate
AVERAGED = 0.1  # about this share of the steps so far is averaged

BATCH = 128
CHECK_STEPS = 100
PATIENCE = 1_000  # steps
MIN_GAIN = 5e-4
THREADED_WEIGHTS = 4_000  # a smaller network spends its time in Python, where threads only wait for each other
CHECKED_PIXELS = 2_000  # of each fold
TEMPERATURES = 2 ** np.arange(0, 3.1, 0.25)  # never under 1: separable training areas must not breed certainty

MAX_LAYERS, MAX_UNITS, MAX_STEPS = 5, 1_024, 1_000_000
RATES = (1e-5, 1.0)
MAX_PIXELS, MAX_VALUES = 200_000, 5_000_000
FOLDS = 3
CHUNK_BYTES = 2**20

__all__ = ["NeuralNetwork"]


def weight_count(sizes: Sequence[int]) -> int:
    return sum((inputs + 1) * outputs for inputs, outputs in zip(sizes, sizes[1:]))


def layers_of(weights: np.ndarray, sizes: Sequence[int]) -> list[np.ndarray]:
    """Views of (..., weights) as a (..., outputs, inputs + 1) matrix for each layer. The last column is the bias."""
    return [
        weights[..., weight_count(sizes[:end]) : weight_count(sizes[: end + 1])].reshape(
            *weights.shape[:-1], sizes[end], sizes[end - 1] + 1
        )
        for end in range(1, len(sizes))
    ]


def forward(layers: Sequence[np.ndarray], inputs: np.ndarray) -> list[np.ndarray]:
    """Each layer's (..., units + 1, n) input, whose last row is 1, and then the (..., classes, n) logits."""
    signals = [inputs]
    for layer in layers[:-1]:
        hidden = np.empty((*layer.shape[:-2], layer.shape[-2] + 1, inputs.shape[-1]), inputs.dtype)
        tall_product(layer, signals[-1], hidden[..., :-1, :])
        hidden[..., -1, :] = 1
        signals.append(raise_to(hidden, 0))
    return [*signals, tall_product(layers[-1], signals[-1])]


def gradient(layers: Sequence[np.ndarray], inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Of the mean cross-entropy with (..., classes, n) one-hot targets, in the order of `layers_of`."""
    *signals, error = forward(layers, inputs)
    error = np.exp(np.maximum(error - error.max(axis=-2, keepdims=True), -30))
    error /= error.sum(axis=-2, keepdims=True)
    error -= targets
    error /= inputs.shape[-1]
    slopes = []
    for layer, signal in zip(layers[::-1], signals[::-1]):
        slopes.append(tall_product(error, signal.swapaxes(-1, -2)).reshape(*layer.shape[:-2], -1))
        if signal is not inputs:
            error = tall_product(layer[..., :-1].swapaxes(-1, -2), error)
            error *= signal[..., :-1, :] > 0
    return np.concatenate(slopes[::-1], axis=-1)


class Learners:
    """`count` networks from one random start, trained by Adam with weight decay.

    `averaged` follows the recent weights. It is steadier than they are, so training can stop at any step.
    """

    def __init__(self, sizes: Sequence[int], count: int, rate: float, generator: np.random.Generator) -> None:
        start = np.zeros(weight_count(sizes), np.float32)
        for layer in layers_of(start, sizes):
            layer[:] = generator.normal(0, np.sqrt(2 / sum(layer.shape)), layer.shape)
        self._weights = np.tile(start, (count, 1))
        self._layers, self._rate, self._steps = layers_of(self._weights, sizes), rate, 0
        self._mean, self._square = np.zeros_like(self._weights), np.zeros_like(self._weights)
        self.averaged = self._weights.copy()

    def step(self, inputs: np.ndarray, targets: np.ndarray) -> None:
        """Learn from a (count, bands + 1, n) batch."""
        self._steps += 1
        slope = gradient(self._layers, inputs, targets)
        slope += 1e-12  # keeps a dead unit's moments from decaying into slow subnormal numbers
        self._mean += (1 - MOMENTUM) * (slope - self._mean)
        self._square += (1 - SMOOTHING) * (slope * slope - self._square)
        rate = self._rate * (1 - SMOOTHING**self._steps) ** 0.5 / (1 - MOMENTUM**self._steps)
        self._weights *= 1 - self._rate * DECAY
        self._weights -= rate * self._mean / (np.sqrt(self._square) + 1e-8)
        self.averaged += 1 / (1 + AVERAGED * self._steps) * (self._weights - self.averaged)


class Check(NamedTuple):
    step: int
    training_loss: float
    held_out_loss: float
    held_out_error: float
    temperature: float


class Plan(NamedTuple):
    sizes: Sequence[int]  # of the layers
    rate: float
    most_steps: int
    seed: int


class EarlyStopping:
    """One network learns from every pixel. Beside it, one for each fold learns from the other folds.

    The folds' networks tell when to stop, so no training area is lost to the final one.
    `values` is (bands, n), and `classes`, `weights` and `folds` are (n,).
    """

    def __init__(
        self, values: np.ndarray, classes: np.ndarray, weights: np.ndarray, folds: np.ndarray, plan: Plan
    ) -> None:
        self._rows = np.ones((len(classes), len(values) + 1), np.float32)
        self._rows[:, :-1] = values.T
        self._classes, self._weights, self._generator = classes, weights, np.random.default_rng(plan.seed)
        self._one_hot = np.eye(classes.max() + 1, dtype=np.float32)
        count = folds.max() + 1
        self._pools = [np.flatnonzero(folds != fold) for fold in range(count + 1)]
        self._ends = [np.cumsum(weights[pool]) for pool in self._pools]
        order = self._generator.permutation(len(classes))
        self._checked = [order[folds[order] == fold][:CHECKED_PIXELS] for fold in range(count)]
        self._sizes, self._most_steps = plan.sizes, plan.most_steps
        self._learners = Learners(plan.sizes, len(self._pools), plan.rate, self._generator)
        self.curve: list[Check] = []
        self.progress, self.finished = 0.0, False

    def advance(self, feedback: Feedback) -> None:
        """Train up to the next check."""
        start = self.curve[-1].step if self.curve else 0
        steps = min(CHECK_STEPS, self._most_steps - start)
        for batch in self._batches(steps):
            feedback.check()
            inputs, targets = self._rows.take(batch, axis=0), self._one_hot.take(self._classes.take(batch), axis=0)
            self._learners.step(inputs.swapaxes(1, 2), targets.swapaxes(1, 2))
        check = self._check(self._learners.averaged, self._sizes, start + steps)
        self.curve.append(check)
        if not start or check.held_out_loss < self.best.held_out_loss - MIN_GAIN:
            self.best: Check = check
            self.best_weights = self._learners.averaged[-1].copy()  # the final network's
        end = min(self._most_steps, self.best.step + max(PATIENCE, self.best.step // 2))
        self.progress += (1 - self.progress) * steps / (end - start)
        self.finished = check.step >= end

    def _batches(self, steps: int) -> np.ndarray:
        """(steps, networks, BATCH) pixels, drawn by weight."""
        draws = self._generator.random((steps, BATCH))
        return np.stack([pool[ends.searchsorted(draws * ends[-1])] for pool, ends in zip(self._pools, self._ends)], 1)

    def _check(self, weights: np.ndarray, sizes: Sequence[int], step: int) -> Check:
        def logits(network: int, pixels: np.ndarray) -> np.ndarray:
            return forward(layers_of(weights[network], sizes), self._rows.take(pixels, axis=0).T)[-1]

        pixels = np.concatenate(self._checked)
        unseen = np.concatenate([logits(fold, each) for fold, each in enumerate(self._checked)], axis=1)
        truth, shares = self._one_hot[:, self._classes[pixels]], self._weights[pixels] / self._weights[pixels].sum()

        def brier(scores: np.ndarray) -> float:
            """Unlike cross-entropy it is bounded, so one odd polygon cannot decide."""
            return float((np.square(softmin(-scores) - truth).sum(axis=0) * shares).sum())

        loss, temperature = min((brier(unseen / each), each) for each in TEMPERATURES.tolist())
        error = shares[unseen.argmax(axis=0) != self._classes[pixels]].sum()
        return Check(step, brier(logits(-1, pixels)), loss, error, temperature)


def train_together(trainings: Sequence[EarlyStopping], plan: Plan, feedback: Feedback) -> None:
    """Each has its own random numbers, so threads change no result."""
    threaded = weight_count(plan.sizes) >= THREADED_WEIGHTS
    while going := [each for each in trainings if not each.finished]:
        done = sum(each.progress for each in trainings) / len(trainings)
        tasks = [partial(each.advance, feedback) for each in going]
        list(run_tasks(tasks, len(tasks), feedback.part(done, done), None if threaded else 1))


@dataclass(eq=False)
class NeuralNetwork(StandardisedClassifier):
    """Rectified linear hidden `layers` and a softmax, trained until held-out groups stop gaining.

    `balance` is "moderate", "full" or "none".
    """

    layers: Sequence[int] = (64,)
    balance: str = "moderate"
    learning_rate: float = 0.02
    max_steps: int = 10_000
    seed: int = 0

    name = "neuralnetwork"
    title = "Neural network"
    training_share = 0.25
    stored = {
        **StandardisedClassifier.stored,
        "weights_": "float: weights",
        "steps_": "int: checks",
        "training_losses_": "float: checks",
        "held_out_losses_": "float: checks",
        "held_out_errors_": "float: checks",
        "best_check_": "int:",
    }

    def __post_init__(self) -> None:
        if not isinstance(self.layers, (list, tuple)) or not 1 <= len(self.layers) <= MAX_LAYERS:
            raise InputError(f"The hidden layers cannot be {self.layers!r}. List 1 to {MAX_LAYERS} sizes.")
        for units in self.layers:
            check_whole(units, "size of a hidden layer", 1, MAX_UNITS)
        self.layers = tuple(self.layers)
        check_choice(self.balance, BALANCES, "class balance")
        check_real(self.learning_rate, "learning rate", *RATES)
        check_whole(self.max_steps, "number of steps", 1, MAX_STEPS)
        check_whole(self.seed, "seed", 0)

    @property
    def sizes(self) -> tuple[int, ...]:
        """Of every layer, from the bands to the classes."""
        return (self.band_count_, *self.layers, len(self.legend_))

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        maximum = min(MAX_PIXELS, MAX_VALUES // self.band_count_)
        polygons = PolygonWeights.of(samples, limit=self.balance != "none")
        kept, weights = polygons.balanced(self.balance, maximum, self.seed, feedback)
        values = self._learn_scale(kept)
        folds = make_folds(kept, FOLDS, self.seed).of_sample
        plan = Plan(self.sizes, float(self.learning_rate), self.max_steps, self.seed)
        turns = [np.eye(len(values)), _decorrelation(values)]
        trainings = [EarlyStopping(turn @ values, kept.indices(), weights, folds, plan) for turn in turns]
        train_together(trainings, plan, feedback)
        self._keep(*min(zip(trainings, turns), key=lambda trial: trial[0].best.held_out_loss), feedback)

    def _keep(self, trained: EarlyStopping, turn: np.ndarray, feedback: Feedback) -> None:
        """The turn of the inputs and the temperature go into the weights, so they cost nothing in mapping."""
        weights, best, curve = trained.best_weights, trained.best, trained.curve
        self.weights_, self.best_check_ = weights.astype(np.float64), curve.index(best)
        first, *_, last = layers_of(self.weights_, self.sizes)
        first[:, :-1] = first[:, :-1] @ turn
        last /= best.temperature
        self.steps_, self.training_losses_, self.held_out_losses_, self.held_out_errors_, _ = map(np.array, zip(*curve))
        error = "" if self.leaked_ else f", with {best.held_out_error:.1%} held-out error"
        feedback.info(f"The network was best after {best.step:,} steps{error}.")
        if best.step == self.max_steps:
            feedback.warn(f"The network was still improving after {best.step:,} steps. Allow it more.")

    def _prepare(self) -> None:
        if len(self.weights_) != weight_count(self.sizes) or not 0 <= self.best_check_ < len(self.steps_):
            raise ValueError("the weights do not fit the layers")
        self._exact = layers_of(self.weights_.astype(np.float64), self.sizes)
        self._exact[-1] *= -1  # so that the least output wins
        self._rough = [layer.astype(np.float32) for layer in self._exact]
        # A float32 product errs by at most the roundoff times the number of its terms times the sum of their sizes.
        reach = np.ones(self.band_count_)
        for layer in self._exact:
            reach = np.abs(layer) @ np.append(reach, 1)
        self._error = np.float32(sum(size + 6 for size in self.sizes[:-1]) * ROUNDOFF * reach.max())
        self._scratch = Scratch()

    def pieces(self, count: int) -> list[slice]:
        return self._pieces_costing(count, len(self.weights_) // 16)

    def evaluate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inputs = self._inputs(pixels, np.float64)
        costs = self._costs(self._exact, np.clip(inputs, -FARTHEST, FARTHEST, out=inputs))
        return argmin_rows(costs), softmin(costs)

    def decide(self, pixels: np.ndarray) -> np.ndarray:
        inputs = self._inputs(pixels, np.float32)
        costs = self._costs(self._rough, inputs)
        largest = np.abs(inputs, out=inputs).max(axis=0)
        largest[largest > FARTHEST / 2] = np.nan
        winners, unclear = clear_winners(costs, costs.min(axis=0) + 2 * self._error * largest)
        if len(unclear):
            winners[unclear] = self.evaluate(pixels[:, unclear])[0]
        return winners

    def _inputs(self, pixels: np.ndarray, dtype: type) -> np.ndarray:
        inputs = augmented(pixels, self.means_[:, None], dtype, self._scratch)
        inputs[:-1] *= self.gains_[:, None].astype(dtype)
        return inputs

    def _costs(self, layers: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
        """The (classes, n) negative logits, a cache-sized chunk at a time."""
        costs = padded(self._scratch, "costs", len(self.legend_), inputs.shape[1], inputs.dtype.type)
        step = max(1, CHUNK_BYTES // (inputs.itemsize * max(self.layers) * 512)) * 512
        for start in range(0, inputs.shape[1], step):
            signal = inputs[:, start : start + step]
            for depth, layer in enumerate(layers[:-1]):
                hidden = padded(self._scratch, f"hidden {depth}", len(layer) + 1, signal.shape[1], inputs.dtype.type)
                tall_product(layer, signal, hidden[:-1])
                hidden[-1] = 1
                signal = raise_to(hidden, 0)
            tall_product(layers[-1], signal, costs[:, start : start + step])
        return costs


def _decorrelation(values: np.ndarray) -> np.ndarray:
    """Nearly evens out the principal components, so that a network can find classes that differ in the weak ones.

    Where those are noise it does harm, so held-out groups decide whether it is used.
    """
    variances, axes = np.linalg.eigh(values @ values.T / values.shape[1])
    return axes * (np.abs(variances) + 1e-4) ** (-1 / 3) @ axes.T
