"""A stratified split of groups into training and validation."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from ..accuracy.tally import check_lengths, distinct_labels, merged
from ..data.samples import numbered_by_appearance
from ..runtime.errors import listed
from ..runtime.feedback import Feedback, running
from ..runtime.settings import SEED, Real

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

VALIDATION_SHARE = Real(
    "Share for validation",
    "The share of each class's polygons or points to use for validation, between 0 and 1. Where possible, each "
    "output gets at least one.",
    0.3,
    minimum=0,
    maximum=1,
    exclude_minimum=True,
    exclude_maximum=True,
)


def hold_out(
    labels: ArrayLike,
    groups: ArrayLike | None = None,
    share: float = VALIDATION_SHARE.default,
    seed: int = 0,
    *,
    feedback: Feedback | None = None,
) -> np.ndarray:
    """Select about `share` of each class for validation, at random and without splitting any group.

    `labels` and `groups` have one value per sample. Without `groups`, each sample is its own group. Every class keeps
    some samples for training.

    Returns a boolean array that is True for the validation samples.
    """
    VALIDATION_SHARE.check(share)
    SEED.check(seed)
    check_lengths(labels, groups)
    with running(feedback) as feedback:
        names, classes = distinct_labels(labels, "The labels", feedback)
        units = np.arange(len(classes)) if groups is None else numbered_by_appearance(np.ravel(groups))
        selection = _ValidationGroups(classes, units, share, seed)
        selection.fill(feedback)
        untested = sorted((name for name, held in zip(names, selection.held) if not held), key=str)
        if untested:
            feedback.warn(
                f"{listed(untested)} cannot be divided without splitting a group, so all of those samples are used for "
                "training. Draw more training areas for each such class."
            )
        return np.isin(units, list(selection.chosen))


class _ValidationGroups:
    """The groups for validation. A group can contain several classes, so classes with few groups are filled first."""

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

    def fill(self, feedback: Feedback) -> None:
        for each, groups in sorted(self._groups_of.items(), key=lambda item: len(item[1])):
            for group in groups:
                feedback.check()
                if self._is_available(group) and self._gain(group) >= 0:
                    self._choose(group)
            available = [] if self.held[each] else list(filter(self._is_available, groups))
            if available:
                self._choose(max(available, key=self._gain))

    def _is_available(self, group: int) -> bool:
        """Whether each class of the group would still have training samples without it."""
        contents = self._contents[group].items()
        return group not in self.chosen and all(self.held[each] + n < self._totals[each] for each, n in contents)

    def _gain(self, group: int) -> float:
        """How much the group would reduce the squared error of its classes' validation shares."""
        return sum(
            count * (2 * (self._share * self._totals[each] - self.held[each]) - count) / self._totals[each] ** 2
            for each, count in self._contents[group].items()
        )

    def _choose(self, group: int) -> None:
        self.chosen.add(group)
        for each, count in self._contents[group].items():
            self.held[each] += count
