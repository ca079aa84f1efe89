"""Cross-validating one classifier, or several on the same folds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..classifiers import Classifier, as_classifier
from ..errors import InputError, check_choice, listed
from ..feedback import Feedback, running
from ..samples import Samples, numbered_by_appearance, spatial_blocks
from ..table import Table
from .comparison import mcnemar
from .figures import Assessment
from .folds import Folds, make_folds
from .tally import Tally
from .validation import FoldStep, held_out_decisions

FOLD_UNITS = ("polygon", "block")
TRIAL_COLUMNS = (
    *("classifier", "accuracy", "low", "high", "kappa", "mean_f1", "worst_fold", "best_fold", "p_value"),
    "mean_class_accuracy",
)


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
