"""The adaptive loop: train, check every sample against the rule, drop or relabel those that fail, and repeat.

Refining training samples with the adaptive loop, and scoring that honestly.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from ..accuracy.matrix import ErrorMatrix
from ..data.folds import Folds, make_folds
from ..data.samples import Samples, rows_at
from ..estimators import as_classifier
from ..estimators.base import Classifier
from ..model_selection.cross_validation import trial_decisions
from ..runtime.feedback import Feedback, running
from ..runtime.parallel import run_tasks
from ..runtime.settings import check_choice, check_real, check_whole

DROPPED = -1

ACTIONS = ("drop", "relabel")
MAX_ROUNDS = 100
FOLD_RANGE = (3, 10)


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


@dataclass(frozen=True)
class RefineSettings:
    """`target` is the accuracy on held-out groups at which to stop."""

    action: str = "drop"
    target: float = 0.99
    rounds: int = 10
    folds: int = 4
    seed: int = 0

    title: ClassVar[str] = "Refine training"

    def __post_init__(self) -> None:
        check_choice(self.action, ACTIONS, "action")
        check_real(self.target, "target accuracy", 0, 1)
        check_whole(self.rounds, "number of rounds", 1, MAX_ROUNDS)
        check_whole(self.folds, "number of folds", *FOLD_RANGE)
        check_whole(self.seed, "seed", 0)

    def in_fold(self, training: Samples, tested: np.ndarray, feedback: Feedback) -> tuple[Samples, np.ndarray]:
        return refine(training, settings=self, feedback=feedback).kept, tested


@dataclass(frozen=True)
class Round:
    """Round 0 is the samples as given."""

    dropped: int
    relabelled: int
    fit: float  # the share of the round's training pixels that pass its rule
    validation: float  # accuracy on held-out groups, with their labels as given


@dataclass(frozen=True)
class Refinement:
    """If the samples have `leakage`, `before` and `after` are None, and each round's `validation` is NaN."""

    samples: Samples  # as given
    labels: np.ndarray  # (n,) position in the legend after the best round, or DROPPED
    classifier: Classifier  # trained on those
    rounds: list[Round]
    best: int
    stopped_because: str
    before: ErrorMatrix | None  # of round 0, on held-out groups
    after: ErrorMatrix | None  # of the whole procedure, on groups with no part in training or in choosing the round
    optimistic: tuple[int, ...]  # codes of the classes of one group, which was split

    @property
    def keep(self) -> np.ndarray:
        return self.labels != DROPPED

    @property
    def kept(self) -> Samples:
        return self.samples.cleaned_to(labelled(self.samples, self.labels))


def refine(
    samples: Samples,
    classifier: Classifier | str = "maximumlikelihood",
    settings: RefineSettings | None = None,
    feedback: Feedback | None = None,
) -> Refinement:
    """Cross-validation by group chooses the round, and nested cross-validation scores that choice.

    The loop that leaves out folds a and b serves twice: b chooses a's round, and a chooses b's.
    """
    settings, untrained = settings or RefineSettings(), as_classifier(classifier)
    with running(feedback) as feedback:
        untrained.clone().fit_samples(samples, feedback.quiet().part(0, 0.02))  # refuses what cannot be trained
        folds = make_folds(samples, settings.folds, settings.seed)
        if not samples.leakage:
            folds.warn_if_optimistic(samples.legend, feedback)
        trials = _Trials(untrained, samples, folds, settings, feedback)
        reason = trials.run(feedback.part(0.02, 0.95))
        whole, best = trials.loops[()], trials.best_round(())
        labels = whole.history[best].astype(np.int64)
        trained = untrained.fit_samples(labelled(samples, labels, feedback), feedback.part(0.95, 1))
        rounds = [
            Round(int(np.sum(each == DROPPED)), int(np.sum((each != DROPPED) & (each != whole.given))), fit, accuracy)
            for each, fit, accuracy in zip(whole.history, whole.fits, trials.accuracies(()))
        ]
        if samples.leakage:
            rounds = [replace(each, validation=np.nan) for each in rounds]
            return Refinement(samples, labels, trained, rounds, best, reason, None, None, folds.optimistic)
        before = trials.matrix([0] * folds.count)
        after = trials.matrix([trials.best_round((fold,)) for fold in range(folds.count)])
        return Refinement(samples, labels, trained, rounds, best, reason, before, after, folds.optimistic)


class _Trials:
    """Loops on all samples, and without each fold and each pair of folds."""

    def __init__(
        self, classifier: Classifier, samples: Samples, folds: Folds, settings: RefineSettings, feedback: Feedback
    ) -> None:
        self._truth, self._folds, self._settings = samples.indices(), folds, settings
        self._names, self._threads = samples.legend.names, samples.copies_at_once()
        rules = settings.action == "relabel", np.argsort(np.random.default_rng(settings.seed).random(len(samples)))
        keys = [key for size in range(3) for key in itertools.combinations(range(folds.count), size)]
        self.loops: dict[tuple[int, ...], Loop] = {}
        for key in keys:
            feedback.check()
            self.loops[key] = Loop(classifier, samples, ~np.isin(range(folds.count), key)[folds.of_sample], *rules)
        self._sizes = np.bincount(folds.of_sample)
        self._hits: dict[tuple[int, ...], list[np.ndarray]] = {key: [] for key in keys}  # by round, in each fold

    def run(self, feedback: Feedback) -> str:
        """Returns why it stopped."""
        maximum, choosers = self._settings.rounds, [key for key in self.loops if len(key) < 2]
        for number in range(maximum + 1):
            step = feedback.part(number / (maximum + 1), (number + 1) / (maximum + 1))
            tasks = [partial(self._advance, key, step) for key in self.loops]
            list(run_tasks(tasks, len(tasks), step, self._threads))
            if all(loop.settled for loop in self.loops.values()) or all(map(self._meets_target, choosers)):
                break
        if self._meets_target(()):
            return "the target was met"
        return "nothing changed" if self.loops[()].settled else "it reached the maximum number of rounds"

    def _advance(self, key: tuple[int, ...], feedback: Feedback) -> None:
        loop = self.loops[key]
        loop.advance(feedback)
        outside = loop.given == DROPPED
        right = loop.held_out[-1] == self._truth[outside]
        self._hits[key].append(np.bincount(self._folds.of_sample[outside], right, len(self._sizes)))

    def _meets_target(self, excluded: tuple[int, ...]) -> bool:
        return self.accuracies(excluded)[-1] >= self._settings.target

    def accuracies(self, excluded: tuple[int, ...]) -> list[float]:
        """By round, up to the first that meets the target: cross-validation among the folds not excluded."""
        folds = [fold for fold in range(len(self._sizes)) if fold not in excluded]
        hits = [np.array(self._hits[tuple(sorted((fold, *excluded)))])[:, fold] for fold in folds]
        accuracies = np.sum(hits, axis=0) / self._sizes[folds].sum()
        met = np.flatnonzero(accuracies >= self._settings.target)
        return accuracies[: met[0] + 1 if len(met) else None].tolist()

    def best_round(self, excluded: tuple[int, ...]) -> int:
        return int(np.argmax(self.accuracies(excluded)))

    def matrix(self, rounds: list[int]) -> ErrorMatrix:
        """Each fold as classified in its own round."""
        decisions = np.empty_like(self._truth)
        for fold, number in enumerate(rounds):
            decisions[self._folds.of_sample == fold] = self.loops[(fold,)].held_out[number]
        return ErrorMatrix.of(decisions, self._truth, self._names)
