"""Training the automatic classifier without spatial features: comparing classifiers, and blends of the best."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..data.folds import Folds
from ..data.samples import Samples
from ..estimators.base import METHODS, Classifier
from ..runtime.errors import Cancelled, ThematicaError
from ..runtime.feedback import Feedback
from ..runtime.parallel import run_tasks

MAX_MEMBERS = 4
BRIER_TOLERANCE = 0.002  # about one pixel in a thousand, which does not justify slower mapping

Blend = tuple[int, ...]  # positions in CANDIDATES. Their probabilities are averaged.


class Candidate(NamedTuple):
    """A classifier and its settings, as one entry of the comparison."""

    method: str
    settings: Mapping[str, Any]
    relative_time: int  # roughly, its time to map a pixel as a multiple of maximum likelihood's

    def untrained(self, seed: int) -> Classifier:
        kind: Any = METHODS[self.method]
        seeded = {field.name: seed for field in dataclasses.fields(kind) if field.name == "seed"}
        return kind(**self.settings, **seeded)

    @property
    def title(self) -> str:
        settings = ", ".join(f"{name} {value}" for name, value in self.settings.items())
        return METHODS[self.method].title + (f" ({settings})" if settings else "")


CANDIDATES = (
    Candidate("maximumlikelihood", {}, 1),
    Candidate("gaussianmixture", {}, 3),
    Candidate("neuralnetwork", {}, 3),
    Candidate("randomforest", {}, 15),
    Candidate("nearestneighbours", {"neighbours": 7}, 30),
    Candidate("nearestneighbours", {"neighbours": 25}, 50),
    Candidate("svm", {"cost": 10}, 30),
    Candidate("svm", {"cost": 1}, 40),
)


@dataclass(frozen=True)
class ModelComparison:
    """Scores the candidates and their blends by their held-out probabilities."""

    probabilities: Mapping[int, np.ndarray]  # (n, classes), held out, by position in CANDIDATES
    truth: np.ndarray  # (n,) position of each sample's class
    weights: np.ndarray  # (n,) how many training pixels each sample stands for, after limiting large polygons

    def part(self, rows: np.ndarray) -> ModelComparison:
        return ModelComparison(
            {key: each[rows] for key, each in self.probabilities.items()}, self.truth[rows], self.weights[rows]
        )

    def _blended(self, blend: Blend) -> np.ndarray:
        return np.mean([self.probabilities[member] for member in blend], axis=0)

    def decisions(self, blend: Blend) -> np.ndarray:
        return self._blended(blend).argmax(axis=1)

    def accuracy(self, decisions: np.ndarray) -> float:
        return float(np.average(decisions == self.truth, weights=self.weights))

    def mean_class_accuracy(self, decisions: np.ndarray) -> float:
        correct = np.bincount(self.truth, self.weights * (decisions == self.truth))
        return float(np.mean(correct / np.bincount(self.truth, self.weights)))

    def brier(self, blend: Blend) -> float:
        """The mean squared error of the probabilities. With few polygons, it varies less than accuracy."""
        errors = self._blended(blend)
        errors[np.arange(len(errors)), self.truth] -= 1
        return float(np.average((errors**2).sum(axis=1), weights=self.weights))

    def options(self) -> dict[Blend, float]:
        """The Brier score of each candidate, and of blends of the best two, three and four kinds of classifier."""
        scores: dict[Blend, float] = {(position,): self.brier((position,)) for position in self.probabilities}
        best_of_kind: dict[str, int] = {}
        for (position,) in sorted(scores, key=scores.__getitem__):
            best_of_kind.setdefault(CANDIDATES[position].method, position)
        ranked = tuple(best_of_kind.values())[:MAX_MEMBERS]
        return {**scores, **{ranked[:size]: self.brier(ranked[:size]) for size in range(2, len(ranked) + 1)}}

    def choice(self) -> Blend:
        """The fastest option whose Brier score is within the tolerance of the lowest."""
        scores = self.options()
        good = [blend for blend, score in scores.items() if score <= min(scores.values()) + BRIER_TOLERANCE]
        return min(good, key=lambda blend: (sum(CANDIDATES[member].relative_time for member in blend), scores[blend]))

    def nested_predictions(self, of_fold: np.ndarray) -> np.ndarray:
        """Classify each fold with the option chosen on the other folds, so that no sample affects its own option."""
        decisions = np.empty_like(self.truth)
        for fold in np.unique(of_fold):
            held = of_fold == fold
            decisions[held] = self.part(held).decisions(self.part(~held).choice())
        return decisions


def blend_title(blend: Blend) -> str:
    return " + ".join(CANDIDATES[member].title for member in blend)


def fit_blend(blend: Blend, samples: Samples, seed: int, feedback: Feedback) -> list[Classifier]:
    steps = feedback.parts([1] * len(blend))
    return [CANDIDATES[member].untrained(seed).fit_samples(samples, step) for member, step in zip(blend, steps)]


def held_out_probabilities(samples: Samples, folds: Folds, seed: int, feedback: Feedback) -> dict[int, np.ndarray]:
    """(n, classes) probabilities, by position in CANDIDATES. A candidate that cannot use the samples is left out."""
    feedback.info(f"Comparing {len(CANDIDATES)} classifiers by cross-validation on {len(samples):,} pixels.")
    trials = [(position, fold) for position in range(len(CANDIDATES)) for fold in range(folds.count)]
    tasks = (
        partial(_trial, CANDIDATES[position].untrained(seed), samples, folds.of_sample == fold, feedback.quiet())
        for position, fold in trials
    )
    found = {position: np.zeros((len(samples), len(samples.legend))) for position in range(len(CANDIDATES))}
    errors = []
    for result, (position, fold) in zip(run_tasks(tasks, len(trials), feedback), trials):
        if position in found and isinstance(result, ThematicaError):
            feedback.info(f"{CANDIDATES[position].title} was not tried. {result}")
            errors.append(result)
            del found[position]
        elif position in found and isinstance(result, np.ndarray):
            found[position][folds.of_sample == fold] = result
    if not found:
        raise errors[0]
    return found


def _trial(
    classifier: Classifier, samples: Samples, held: np.ndarray, feedback: Feedback
) -> np.ndarray | ThematicaError:
    training = samples.take(~held)
    present = training.counts() > 0
    probabilities = np.tile(present.astype(float), (int(held.sum()), 1))
    if np.count_nonzero(present) > 1:
        try:
            trained = classifier.fit_samples(training, feedback)
            probabilities[:, present] = trained.predict_scores(samples.values[held], feedback)
        except Cancelled:
            raise
        except ThematicaError as error:
            return error
    return probabilities
