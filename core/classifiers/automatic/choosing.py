"""Choosing a classifier or a blend from held-out probabilities, and estimating the accuracy of that choice."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .trials import CANDIDATES

Blend = tuple[int, ...]  # positions in CANDIDATES. Their probabilities are averaged.
MOST_MEMBERS = 4
AS_GOOD = 0.002  # of Brier score: about one pixel in a thousand, which is not worth a slower map


@dataclass(frozen=True)
class Contest:
    probabilities: Mapping[int, np.ndarray]  # (n, classes), held out, by position in CANDIDATES
    truth: np.ndarray  # (n,) position of each sample's class
    weights: np.ndarray  # (n,) how many training pixels each sample stands for, after limiting large polygons

    def part(self, rows: np.ndarray) -> Contest:
        return Contest(
            {key: each[rows] for key, each in self.probabilities.items()}, self.truth[rows], self.weights[rows]
        )

    def _blended(self, blend: Blend) -> np.ndarray:
        return np.mean([self.probabilities[member] for member in blend], axis=0)

    def decisions(self, blend: Blend) -> np.ndarray:
        return self._blended(blend).argmax(axis=1)

    def accuracy(self, decisions: np.ndarray) -> float:
        return float(np.average(decisions == self.truth, weights=self.weights))

    def mean_class_accuracy(self, decisions: np.ndarray) -> float:
        right = np.bincount(self.truth, self.weights * (decisions == self.truth))
        return float(np.mean(right / np.bincount(self.truth, self.weights)))

    def brier(self, blend: Blend) -> float:
        """The mean squared error of the probabilities. It is steadier than accuracy on few polygons."""
        errors = self._blended(blend)
        errors[np.arange(len(errors)), self.truth] -= 1
        return float(np.average((errors**2).sum(axis=1), weights=self.weights))

    def options(self) -> dict[Blend, float]:
        """The Brier score of each candidate, and of blends of the best two, three and four kinds of classifier."""
        scores: dict[Blend, float] = {(position,): self.brier((position,)) for position in self.probabilities}
        best_of_kind: dict[str, int] = {}
        for (position,) in sorted(scores, key=scores.__getitem__):
            best_of_kind.setdefault(CANDIDATES[position].method, position)
        ranked = tuple(best_of_kind.values())[:MOST_MEMBERS]
        return {**scores, **{ranked[:size]: self.brier(ranked[:size]) for size in range(2, len(ranked) + 1)}}

    def choice(self) -> Blend:
        """The quickest option that is as good as the best."""
        scores = self.options()
        good = [blend for blend, score in scores.items() if score <= min(scores.values()) + AS_GOOD]
        return min(good, key=lambda blend: (sum(CANDIDATES[member].effort for member in blend), scores[blend]))

    def unflattered_decisions(self, of_fold: np.ndarray) -> np.ndarray:
        """Each fold is classified by the option that wins on the other folds, so no sample scores its own choice."""
        decisions = np.empty_like(self.truth)
        for fold in np.unique(of_fold):
            held = of_fold == fold
            decisions[held] = self.part(held).decisions(self.part(~held).choice())
        return decisions
