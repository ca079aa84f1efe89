"""Training a network for as long as that helps on groups that it has not seen."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...feedback import Feedback
from ...parallel import run_tasks
from ..products import softmin
from .backpropagation import Learners, forward, layers_of, weight_count

BATCH = 128
CHECK_STEPS = 100
PATIENCE = 1_000  # steps
LEAST_GAIN = 5e-4
THREADED_WEIGHTS = 4_000  # a smaller network spends its time in Python, where threads only wait for each other
CHECKED_PIXELS = 2_000  # of each fold
TEMPERATURES = 2 ** np.arange(0, 3.1, 0.25)  # never under 1: separable training areas must not breed certainty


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
        if not start or check.held_out_loss < self.best.held_out_loss - LEAST_GAIN:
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
