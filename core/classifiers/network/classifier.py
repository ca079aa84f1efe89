"""A multilayer perceptron."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...accuracy.folds import make_folds
from ...errors import InputError, check_choice, check_real, check_whole
from ...feedback import Feedback
from ...samples import Samples
from ..products import ROUNDOFF, Scratch, augmented, clear_winners, least, softmin, tall_product
from ..shared.balancing import BALANCES, PolygonWeights
from ..shared.kernel_steps import padded, raise_to
from ..shared.standardising import FARTHEST, StandardisedClassifier
from .backpropagation import layers_of, weight_count
from .early_stopping import EarlyStopping, Plan, train_together

MOST_LAYERS, MOST_UNITS, MOST_STEPS = 5, 1_024, 1_000_000
RATES = (1e-5, 1.0)
MOST_PIXELS, MOST_VALUES = 200_000, 5_000_000
FOLDS = 3
CHUNK_BYTES = 2**20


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
        if not isinstance(self.layers, (list, tuple)) or not 1 <= len(self.layers) <= MOST_LAYERS:
            raise InputError(f"The hidden layers cannot be {self.layers!r}. List 1 to {MOST_LAYERS} sizes.")
        for units in self.layers:
            check_whole(units, "size of a hidden layer", 1, MOST_UNITS)
        self.layers = tuple(self.layers)
        check_choice(self.balance, BALANCES, "class balance")
        check_real(self.learning_rate, "learning rate", *RATES)
        check_whole(self.max_steps, "number of steps", 1, MOST_STEPS)
        check_whole(self.seed, "seed", 0)

    @property
    def sizes(self) -> tuple[int, ...]:
        """Of every layer, from the bands to the classes."""
        return (self.band_count_, *self.layers, len(self.legend_))

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        maximum = min(MOST_PIXELS, MOST_VALUES // self.band_count_)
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
        return least(costs), softmin(costs)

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
