"""What the searches share: their limits, and the way from samples to a chosen subset."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ...accuracy.folds import make_folds
from ...accuracy.matrix import ErrorMatrix
from ...accuracy.validation import held_out_decisions
from ...classifiers import Classifier, as_classifier
from ...errors import InputError, LimitError, check_whole
from ...feedback import Feedback, running
from ...samples import Samples
from ..separability import classes_to_compare
from .judge import Judge, Subset
from .result import Selection, smallest_as_good
from .trials import is_batched

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

MAX_COUNT = 100
MAX_FOLDS = 20
MAX_BATCHED_TRIALS = 2_000_000
MAX_OTHER_TRIALS = 5_000
MAX_TRIAL_WORK = 2 * 10**12  # bands tried, over all subsets, x pixels x classes
MAX_COVARIANCE_VALUES = 250_000_000  # (folds + 2) x classes x bands x bands: 2 GB
QUICK_WORK = 10**8  # a larger search is validated in 2 folds, which together cost about as much as the search
LISTED_BY_ERROR, LISTED_BY_DISTANCE = 1_000, 20  # subsets of each size in the table
USE_SEQUENTIAL = "Use 'Sequential search' (sequentialsearch), or fewer BANDS or another COUNT."


@dataclass(frozen=True)
class Search:
    """Chooses `count` bands. With 0, it takes the smallest size whose error is within a standard error of the least."""

    count: int = 0
    classifier: Classifier | str = "maximumlikelihood"
    folds: int = 5
    seed: int = 0

    title: ClassVar[str]
    remedy: ClassVar[str] = USE_SEQUENTIAL

    def __post_init__(self) -> None:
        check_whole(self.count, "number of bands", 0, MAX_COUNT)
        check_whole(self.folds, "number of folds", 2, MAX_FOLDS)
        check_whole(self.seed, "seed", 0)
        self.trial_classifier()

    @property
    def ranks_by(self) -> str:
        return "error"

    def sizes(self, bands: int) -> Sequence[int]:
        return [self.count] if self.count else range(1, bands + 1)

    def trials(self, bands: int) -> dict[int, int]:
        """How many subsets of each size it will classify."""
        return dict.fromkeys(self.sizes(bands), LISTED_BY_DISTANCE if is_batched(self.trial_classifier()) else 1)

    def explore(self, judge: Judge, feedback: Feedback) -> list[list[Subset]]:
        """For each of its sizes, the best subsets in order."""
        raise NotImplementedError

    def trial_classifier(self) -> Classifier:
        """A classifier that is given by name takes the search's seed."""
        classifier = as_classifier(self.classifier)
        if isinstance(self.classifier, str) and "seed" in classifier.settings():
            return replace(classifier, seed=self.seed)  # type: ignore[call-arg]
        return classifier

    def check(self, bands: int) -> None:
        """Refuse a search that cannot be run on that many bands, or would not finish."""
        if self.count > bands:
            raise InputError(f"COUNT is {self.count}, but there are only {bands} bands. Give 1 to {bands}, or 0.")
        classifier = self.trial_classifier()
        limit = MAX_BATCHED_TRIALS if is_batched(classifier) else MAX_OTHER_TRIALS
        self.check_subsets(sum(self.trials(bands).values()), bands, limit, f" for {classifier.title.lower()}")

    def check_subsets(self, subsets: int, bands: int, limit: int, whose: str = "") -> None:
        if subsets > limit:
            wanted = f"{self.count} of {bands} bands" if self.count else f"any number of {bands} bands"
            size = f"{subsets:,}" if subsets < 10**21 else f"{Decimal(subsets):.1e}"
            raise LimitError(
                f"Choosing {wanted} means {size} subsets, and the limit{whose} is {limit:,}. {self.remedy}"
            )

    def select(self, values: ArrayLike, labels: ArrayLike, groups: ArrayLike | None = None) -> Selection:
        """Search (n, bands) values with n class codes or names. No group is split between training and testing."""
        return self.select_samples(Samples.from_arrays(values, labels, groups))

    def select_samples(self, samples: Samples, feedback: Feedback | None = None) -> Selection:
        """A search by error is then repeated inside folds, since the error of the best of many subsets is too low."""
        with running(feedback) as feedback:
            samples = classes_to_compare(samples)
            if samples.leakage or self.ranks_by != "error":
                return self._search(samples, feedback)
            is_quick = is_batched(self.trial_classifier()) and self._work(samples) * len(samples) <= QUICK_WORK
            folds = make_folds(samples, self.folds if is_quick else 2, self.seed)
            found = self._search(samples, feedback.part(0, 1 / folds.count))
            try:
                part = feedback.part(1 / folds.count, 1)
                decisions = held_out_decisions(self.trial_classifier(), samples, folds, part, [self])
            except InputError as error:  # a fold can be too small where the whole is not
                feedback.warn(f"The error of the chosen bands is unknown, because a fold failed. {error}")
                return found
            return replace(found, validation=ErrorMatrix.of(decisions, samples.indices(), samples.legend.names))

    def in_fold(self, training: Samples, tested: np.ndarray, feedback: Feedback) -> tuple[Samples, np.ndarray]:
        positions = self._search(training.present(), feedback).positions
        return training.with_bands(positions), tested[:, positions]

    def _search(self, samples: Samples, feedback: Feedback) -> Selection:
        with running(feedback) as feedback:
            self._check_work(samples)
            judge = Judge(samples, self.trial_classifier(), self.folds, self.seed, feedback)
            by_size = self._explored_and_tried(judge, feedback)
            chosen = smallest_as_good([ranked[0] for ranked in by_size])
            if math.isnan(chosen.error) and judge.trials.refusal and (self.ranks_by == "error" or not self.count):
                raise judge.trials.refusal
            judge.warn_of_weak_classes(chosen, feedback)
            feedback.progress(1)
            numbers = tuple(range(1, judge.band_count + 1))
            about = (judge.tried, judge.folds.count, samples.legend, samples.band_names, numbers, samples.leakage)
            return Selection(self.title, self.ranks_by, judge.classifier.title, chosen, by_size, *about)

    def _explored_and_tried(self, judge: Judge, feedback: Feedback) -> list[list[Subset]]:
        if self.ranks_by == "error":
            return self.explore(judge, feedback)
        by_size = self.explore(judge, feedback.part(0, 0.8))
        parts = feedback.part(0.8, 1).parts([ranked[0].size for ranked in by_size])
        return [judge.with_errors(ranked, part) for ranked, part in zip(by_size, parts)]

    def _work(self, samples: Samples) -> int:
        """Per pixel."""
        return sum(size * count for size, count in self.trials(len(samples.band_names)).items()) * len(samples.legend)

    def _check_work(self, samples: Samples) -> None:
        (pixels, bands), classes = samples.values.shape, len(samples.legend)
        self.check(bands)
        if (self.folds + 2) * classes * bands**2 > MAX_COVARIANCE_VALUES:
            raise LimitError(f"The covariances of {classes} classes in {bands:,} bands are too large. Use fewer BANDS.")
        trials = self.trials(bands)
        work = self._work(samples)
        if work * pixels > MAX_TRIAL_WORK:
            raise LimitError(
                f"Trying {sum(trials.values()):,} subsets on {pixels:,} training pixels is too much work, and the "
                f"limit for this search is {MAX_TRIAL_WORK // work:,} pixels. {self.remedy}"
            )
