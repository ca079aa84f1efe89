"""Holding some groups of each class back for validation."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from ..accuracy.tally import check_lengths, distinct_labels, merged
from ..data.samples import numbered_by_appearance
from ..runtime.errors import InputError, listed
from ..runtime.feedback import Feedback, running

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


VALIDATION_SHARE = 0.3


def hold_out(
    labels: ArrayLike,
    groups: ArrayLike | None = None,
    share: float = VALIDATION_SHARE,
    seed: int = 0,
    *,
    feedback: Feedback | None = None,
) -> np.ndarray:
    """True for the samples that go to validation: about `share` of each class, and never all or part of a group."""
    check_share(share)
    check_lengths(labels, groups)
    with running(feedback) as feedback:
        names, classes = distinct_labels(labels, "The labels", feedback)
        units = np.arange(len(classes)) if groups is None else numbered_by_appearance(np.ravel(groups))
        dealer = _Dealer(classes, units, share, seed)
        dealer.deal(feedback)
        untested = sorted((name for name, held in zip(names, dealer.held) if not held), key=str)
        if untested:
            feedback.warn(
                f"{listed(untested)} cannot be divided without splitting a group, and so went wholly to training. "
                "Draw more areas of each."
            )
        return np.isin(units, list(dealer.chosen))


def check_share(share: float) -> None:
    if not 0 < share < 1:
        raise InputError(f"The share for validation is {share}. Give one above 0 and below 1, such as 0.3.")


class _Dealer:
    """A group may hold several classes, so the class with the fewest groups chooses first."""

    def __init__(self, classes: np.ndarray, groups: np.ndarray, share: float, seed: int) -> None:
        (groups, classes), counts = merged([groups, classes], np.ones(len(classes), np.int64))
        self._totals = np.bincount(classes, counts).tolist()
        self._share = share
        self._contents: defaultdict[int, dict[int, int]] = defaultdict(dict)
        self._groups_of: defaultdict[int, list[int]] = defaultdict(list)
        order = np.argsort(np.random.default_rng(seed).random(groups.max() + 1)[groups])
        for group, each, count in np.c_[groups, classes, counts][order].tolist():
            self._contents[group][each] = count
            self._groups_of[each].append(group)
        self.held = [0] * len(self._totals)
        self.chosen: set[int] = set()

    def deal(self, feedback: Feedback) -> None:
        for each, groups in sorted(self._groups_of.items(), key=lambda item: len(item[1])):
            for group in groups:
                feedback.check()
                if self._is_free(group) and self._gain(group) >= 0:
                    self._choose(group)
            free = [] if self.held[each] else list(filter(self._is_free, groups))
            if free:
                self._choose(max(free, key=self._gain))

    def _is_free(self, group: int) -> bool:
        """Whether it can go, and leave each of its classes something to train on."""
        contents = self._contents[group].items()
        return group not in self.chosen and all(self.held[each] + n < self._totals[each] for each, n in contents)

    def _gain(self, group: int) -> float:
        """How much nearer to their shares the group would bring its classes, in squared error."""
        return sum(
            count * (2 * (self._share * self._totals[each] - self.held[each]) - count) / self._totals[each] ** 2
            for each, count in self._contents[group].items()
        )

    def _choose(self, group: int) -> None:
        self.chosen.add(group)
        for each, count in self._contents[group].items():
            self.held[each] += count
