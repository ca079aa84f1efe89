"""Testing a classifier on samples that it has not seen.

Cross-validating one classifier, or several on the same folds.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Protocol

import numpy as np

from ..accuracy.assessment import Assessment
from ..accuracy.comparison import mcnemar
from ..accuracy.tally import Tally
from ..data.folds import Folds, make_folds
from ..data.samples import Samples, numbered_by_appearance, rows_at, spatial_blocks
from ..data.tables import Table
from ..estimators import as_classifier
from ..estimators.base import Classifier
from ..runtime.errors import InputError, listed
from ..runtime.feedback import Feedback, running
from ..runtime.parallel import run_tasks
from ..runtime.settings import check_choice

FOLD_UNITS = ("polygon", "block")
TRIAL_COLUMNS = (
    *("classifier", "accuracy", "low", "high", "kappa", "mean_f1", "worst_fold", "best_fold", "p_value"),
    "mean_class_accuracy",
)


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


@dataclass(frozen=True)
class Trial:
    title: str
    classifier: Classifier  # untrained
    assessment: Assessment  # of every sample's held-out decision
    fold_accuracies: np.ndarray


@dataclass(frozen=True)
class CrossValidation:
    trials: Sequence[Trial]  # the most accurate first
    folds: Folds
    by: str
    optimistic: Sequence[str]  # names of the classes that were tested close to where they were trained
    p_values: Sequence[float]  # of each trial against the first, by McNemar's test on the groups
    steps: Sequence[str] = ()  # titles of the steps that were repeated in each fold

    @property
    def best(self) -> Trial:
        return self.trials[0]

    def table(self) -> Table:
        pairs = zip(self.trials, self.p_values)
        rows = [(*_summary(trial), p, trial.assessment.matrix.mean_class_accuracy) for trial, p in pairs]
        return Table(TRIAL_COLUMNS, rows)


def _summary(trial: Trial) -> tuple[object, ...]:
    overall, matrix, folds = trial.assessment.overall, trial.assessment.matrix, trial.fold_accuracies
    return trial.title, overall.value, *overall[2:], matrix.kappa, matrix.f1.mean(), folds.min(), folds.max()


def cross_validate_samples(
    samples: Samples,
    classifiers: Classifier | str | Sequence[Classifier | str] = "maximumlikelihood",
    *,
    folds: int = 5,
    by: str = "polygon",
    block_size: float | None = None,
    seed: int = 0,
    steps: Sequence[FoldStep] = (),
    feedback: Feedback | None = None,
) -> CrossValidation:
    """Folds are made of the samples' groups, or with `by="block"` of squares of `block_size` pixels.

    `steps` are repeated in order on each fold's training samples, and every held-out sample is scored.
    """
    untrained = as_classifiers(classifiers)
    check_folding(by, block_size)
    samples.check_validation()
    with running(feedback) as feedback:
        if np.count_nonzero(samples.counts()) < 2:
            raise InputError("Cross-validation needs at least two classes with usable pixels. Check the class field.")
        grouped, crowded = _in_blocks(samples, block_size) if by == "block" else (samples, [])
        dealt = make_folds(grouped, folds, seed)
        optimistic = samples.legend.only([*dealt.optimistic, *crowded]).names
        _warn(samples, dealt, optimistic, by, feedback)
        trials = [
            _trial(title, classifier, samples, dealt, steps, part)
            for title, classifier, part in zip(_titles(untrained), untrained, feedback.parts([1] * len(untrained)))
        ]
        trials.sort(key=lambda trial: -trial.assessment.overall.value)
        p_values = [mcnemar(trials[0].assessment.tally, each.assessment.tally, feedback)[1] for each in trials[1:]]
        return CrossValidation(trials, dealt, by, optimistic, [np.nan, *p_values], [step.title for step in steps])


def try_cross_validation(classifier: Classifier, samples: Samples, feedback: Feedback) -> CrossValidation | str | None:
    """The cross-validation for the report of a map, or a text that says why there is none.

    The result is None for a classifier that does its own cross-validation.
    """
    if classifier.validates_itself:
        return None
    if samples.leakage:
        return f"No accuracy is given. {samples.leakage}"
    try:
        return cross_validate_samples(samples, classifier, feedback=feedback)
    except InputError as error:  # A fold can be too small for training, although the map from all samples is valid.
        return f"Cross-validation could not be done, because a fold failed. {error}"


def as_classifiers(classifiers: Classifier | str | Sequence[Classifier | str]) -> list[Classifier]:
    given = [classifiers] if isinstance(classifiers, (Classifier, str)) else classifiers
    if not given:
        raise InputError("No classifier is chosen. Choose at least one.")
    return [as_classifier(each) for each in given]


def check_folding(by: str, block_size: float | None) -> None:
    check_choice(by, FOLD_UNITS, "unit of the folds")
    if block_size is not None and by != "block":
        raise InputError("A block size is given, but the folds are by polygon. Choose spatial blocks, or clear it.")
    if block_size is not None and not block_size >= 1:
        raise InputError(f"The block size is {block_size}. Give it in pixels, at least 1.")


def _in_blocks(samples: Samples, side: float | None) -> tuple[Samples, list[int]]:
    """A group goes whole to the block of its centre. A class within one block keeps its groups, and is returned."""
    groups = numbered_by_appearance(samples.groups)
    rows, columns = (np.bincount(groups, each) / np.bincount(groups) for each in (samples.rows, samples.columns))
    blocks = spatial_blocks(rows, columns, side)[groups]
    crowded = np.array(samples.legend.codes)[samples.distinct_counts(blocks) == 1]
    kept = np.isin(groups, groups[np.isin(samples.codes, crowded)])
    return replace(samples, groups=np.where(kept, -1 - groups, blocks)), crowded.tolist()


def _warn(samples: Samples, folds: Folds, optimistic: Sequence[str], by: str, feedback: Feedback) -> None:
    if optimistic:
        feedback.warn(
            f"The cross-validated figures for {listed(optimistic)} are optimistic: each lies in a single "
            f"{'block' if by == 'block' else 'polygon or group'}, which had to be split. Draw more areas, far apart."
        )
    unseen = [name for name, count in zip(samples.legend.names, samples.distinct_counts(folds.of_sample)) if count == 1]
    if unseen:
        feedback.warn(
            f"All samples of {listed(unseen)} are in one fold. They are tested by a classifier that never saw "
            "the class, and so count as errors. Draw more areas."
        )


def _titles(classifiers: Sequence[Classifier]) -> list[str]:
    uses = Counter(each.title for each in classifiers)
    return [each.title + f" ({number})" * (uses[each.title] > 1) for number, each in enumerate(classifiers, 1)]


def _trial(
    title: str, classifier: Classifier, samples: Samples, folds: Folds, steps: Sequence[FoldStep], feedback: Feedback
) -> Trial:
    decisions, truth = held_out_decisions(classifier, samples, folds, feedback, steps), samples.indices()
    tally = Tally(decisions, truth, np.ones(len(truth), np.int64), samples.legend.names)
    assessment = Assessment(tally.in_groups(folds.groups).trimmed())
    feedback.info(
        f"{title}: cross-validated accuracy is {assessment.overall.value:.2%}, and mean class accuracy is "
        f"{assessment.matrix.mean_class_accuracy:.2%}."
    )
    return Trial(
        title, classifier, assessment, np.bincount(folds.of_sample, tally.right) / np.bincount(folds.of_sample)
    )
