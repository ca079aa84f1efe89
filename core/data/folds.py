"""Dividing samples for validation, without ever splitting a group."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..runtime.errors import InputError, listed
from ..runtime.feedback import Feedback
from .grouping import run_starts
from .legend import Legend
from .samples import Samples, numbered_by_appearance


@dataclass(frozen=True)
class Folds:
    of_sample: np.ndarray  # (n,) the fold in which each sample is tested, from 0
    groups: np.ndarray  # (n,) the units that were dealt, from 0
    optimistic: tuple[int, ...]  # codes of the classes that had one group, and so were split spatially

    @property
    def count(self) -> int:
        return int(self.of_sample.max()) + 1

    def warn_if_optimistic(self, legend: Legend, feedback: Feedback) -> None:
        if self.optimistic:
            lone = listed(legend.only(self.optimistic).names)
            feedback.warn(f"With one group each, {lone} had to be split in space, so the accuracy is optimistic.")


def make_folds(samples: Samples, count: int = 5, seed: int = 0) -> Folds:
    """Deal each class's groups round the folds in random order. With few groups there are fewer folds."""
    if count < 2:
        raise InputError(f"Cross-validation cannot have {count} folds. Use at least 2.")
    groups, optimistic = _with_lone_groups_split(samples, count)
    # A group of several classes goes with the one that has the fewest groups, which needs it most.
    scarcity = np.argsort(np.argsort(samples.distinct_counts(groups), kind="stable"))
    owner = np.full(groups.max() + 1, len(scarcity))
    starts = run_starts(groups, samples.codes)
    np.minimum.at(owner, groups[starts], scarcity[samples.legend.positions(samples.codes[starts])])
    order = np.lexsort((np.random.default_rng(seed).random(len(owner)), owner))
    of_group = np.empty_like(order)
    of_group[order] = np.arange(len(order)) % count
    return Folds(of_group[groups], groups, optimistic)


def _with_lone_groups_split(samples: Samples, count: int) -> tuple[np.ndarray, tuple[int, ...]]:
    """Cut the only group of a class into `count` slices across its longer side."""
    groups = numbered_by_appearance(samples.groups)
    lone = np.flatnonzero(samples.distinct_counts(groups) == 1)
    if not len(lone):
        return groups, ()
    members = samples.members()
    for position in lone:
        pixels = members[position]
        across, along = sorted((samples.columns[pixels], samples.rows[pixels]), key=np.ptp)
        groups[pixels[np.lexsort((across, along))]] = groups.max() + 1 + np.arange(len(pixels)) * count // len(pixels)
    return numbered_by_appearance(groups), tuple(samples.legend.codes[position] for position in lone)
