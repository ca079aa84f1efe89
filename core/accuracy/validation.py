"""Testing a classifier on samples that it has not seen."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import ClassVar, Protocol

import numpy as np

from ..classifiers import Classifier
from ..feedback import Feedback
from ..parallel import run_tasks
from ..samples import Samples, rows_at
from .folds import Folds


class FoldStep(Protocol):
    """A step that uses the labels, and so must be repeated in each fold: cleaning, a transform or a band search."""

    title: ClassVar[str]

    def in_fold(self, training: Samples, tested: np.ndarray, feedback: Feedback) -> tuple[Samples, np.ndarray]:
        """Learn from the training samples alone. Returns them and the (n, bands) test values after the step."""


def trial_decisions(classifier: Classifier, training: Samples, values: np.ndarray, feedback: Feedback) -> np.ndarray:
    """Train a copy, and classify (n, bands) values as positions in `training.legend`. Its length is unclassified."""
    present = np.flatnonzero(training.counts())
    if len(present) < 2:  # there is nothing to tell apart
        return np.full(len(values), present[0] if len(present) else len(training.legend))
    trained = classifier.clone().fit_samples(training, feedback.quiet())
    return np.append(present, len(training.legend))[trained.predict_positions(values, feedback)]


def held_out_decisions(
    classifier: Classifier, samples: Samples, folds: Folds, feedback: Feedback, steps: Sequence[FoldStep] = ()
) -> np.ndarray:
    """Each sample's decision by a classifier trained on the other folds, as in `trial_decisions`."""

    def test(fold: int) -> np.ndarray:
        held = folds.of_sample == fold
        training, tested = samples.take(~held, feedback), rows_at(samples.values, np.flatnonzero(held), feedback)
        for step in steps:
            if np.count_nonzero(training.counts()) > 1:
                training, tested = step.in_fold(training, tested, feedback.quiet().part(0, 0))
        return trial_decisions(classifier, training, tested, feedback)

    decisions = np.empty(len(samples), np.int64)
    tasks = [partial(test, fold) for fold in range(folds.count)]
    for fold, result in enumerate(run_tasks(tasks, len(tasks), feedback, samples.copies_at_once())):
        decisions[folds.of_sample == fold] = result
    return decisions
