"""The adaptive loop: train, check every sample against the rule, drop or relabel those that fail, and repeat."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..accuracy.validation import trial_decisions
from ..classifiers import Classifier
from ..feedback import Feedback
from ..samples import Samples, rows_at

DROPPED = -1


def labelled(samples: Samples, labels: np.ndarray, feedback: Feedback | None = None) -> Samples:
    keep = labels != DROPPED
    return replace(samples.take(keep, feedback), codes=np.array(samples.legend.codes)[labels[keep]])


class Loop:
    """The loop on the samples outside some folds. Once it has settled, further rounds repeat its last."""

    def __init__(
        self, classifier: Classifier, samples: Samples, inside: np.ndarray, relabels: bool, shuffled: np.ndarray
    ) -> None:
        """`shuffled` is a random order of all the samples."""
        self._classifier, self._samples, self._inside = classifier, samples, inside
        self._relabels, self._shuffled = relabels, shuffled
        self.given = np.where(inside, samples.indices(), DROPPED).astype(np.int16)
        self._labels, self._memorises, self.settled = self.given, False, False
        self.history: list[np.ndarray] = []  # each round's labels, kept only for the loop on all samples
        self.fits: list[float] = []
        self.held_out: list[np.ndarray] = []  # each round's decisions for the samples outside the loop

    def advance(self, feedback: Feedback) -> None:
        if self.settled:
            self.history += self.history[-1:]
            self.fits += self.fits[-1:]
            self.held_out += self.held_out[-1:]
            return
        labels, samples = self._labels, self._samples
        decisions = trial_decisions(self._classifier, labelled(samples, labels, feedback), samples.values, feedback)
        self.held_out.append(decisions[~self._inside].astype(np.int16))
        if not self.fits or self._memorises:
            # A forest or a nearest neighbour passes whatever it has seen, so it must judge the half that it has not.
            unseen = self._by_halves(feedback)
            failures = [np.sum(self._inside & (each != labels)) for each in (decisions, unseen)]
            self._memorises = self._memorises or bool(2 * failures[0] < failures[1])
            decisions = unseen if self._memorises else decisions
        self.history += [labels] if self._inside.all() else []
        self.fits.append(np.sum(decisions == labels) / max(int(np.sum(labels != DROPPED)), 1))
        self._labels = self._corrected(decisions)
        self.settled = np.array_equal(self._labels, labels)

    def _by_halves(self, feedback: Feedback) -> np.ndarray:
        """Each class is dealt alternately, so that a small one is in both halves."""
        order = self._shuffled[np.argsort(self.given[self._shuffled], kind="stable")]
        decisions, first = np.empty(len(order), np.int16), np.zeros(len(order), bool)
        first[order[::2]] = True
        del order
        for half in (first, ~first):
            others = self._labels.copy()
            others[half] = DROPPED
            training = labelled(self._samples, others, feedback)
            tested = rows_at(self._samples.values, np.flatnonzero(half), feedback)
            decisions[half] = trial_decisions(self._classifier, training, tested, feedback)
            del training, tested  # before the next are made
        return decisions

    def _corrected(self, decisions: np.ndarray) -> np.ndarray:
        """A sample dropped earlier may return. A class that would lose over half of its pixels stays as it is."""
        classes, passed = len(self._samples.legend), decisions == self.given
        movable = self._inside & (decisions < classes) & self._relabels
        labels = np.where(passed | movable, decisions, DROPPED).astype(np.int16)
        passes, counts = (np.bincount(self.given[each], minlength=classes) for each in (passed, self._inside))
        return np.where(self._inside & (2 * passes < counts)[self.given], self._labels, labels)
