"""Dividing samples into folds for cross-validation. A group, such as a polygon, stays in one fold."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..runtime.errors import listed
from ..runtime.feedback import Feedback
from ..runtime.settings import Integer
from .grouping import run_starts
from .legend import Legend
from .samples import Samples, numbered_by_appearance

FOLDS = Integer(
    "Number of folds",
    "The training areas are divided into this many sets, called folds. Each fold is tested with a classifier that is "
    "trained on the other folds. If there are few polygons, fewer folds are used.",
    5,
    minimum=2,
    maximum=1000,
)


@dataclass(frozen=True)
class Folds:
    of_sample: np.ndarray  # (n,) the fold in which each sample is tested, from 0
    groups: np.ndarray  # (n,) the group with which each sample was assigned to its fold, from 0
    optimistic: tuple[int, ...]  # codes of the classes that had only one group, which was split spatially

    @property
    def count(self) -> int:
        return int(self.of_sample.max()) + 1

    def warn_if_optimistic(self, legend: Legend, feedback: Feedback) -> None:
        if self.optimistic:
            feedback.warn(
                f"The accuracy is optimistic for {listed(legend.only(self.optimistic).names)}. A class with only one "
                "polygon or group has to be split spatially between training and testing."
            )


def make_folds(samples: Samples, count: int = FOLDS.default, seed: int = 0) -> Folds:
    """Assign the groups of each class to the folds in turn, in random order. With few groups there are fewer folds."""
    FOLDS.check(count)
    groups, optimistic = _split_single_groups(samples, count)
    ranks = _rarest_class_ranks(samples, groups)
    random_keys = np.random.default_rng(seed).random(len(ranks))
    order = np.lexsort((random_keys, ranks))
    fold_of_group = np.empty_like(order)
    fold_of_group[order] = np.arange(len(order)) % count
    return Folds(fold_of_group[groups], groups, optimistic)


def _rarest_class_ranks(samples: Samples, groups: np.ndarray) -> np.ndarray:
    """For each group, the rank of its class by number of groups. A group of several classes counts as the rarest."""
    class_ranks = np.argsort(np.argsort(samples.distinct_counts(groups), kind="stable"))
    ranks = np.full(groups.max() + 1, len(class_ranks))
    starts = run_starts(groups, samples.codes)
    np.minimum.at(ranks, groups[starts], class_ranks[samples.legend.positions(samples.codes[starts])])
    return ranks


def _split_single_groups(samples: Samples, count: int) -> tuple[np.ndarray, tuple[int, ...]]:
    """Cut the only group of a class into `count` slices across its longer side.

    Returns the group of each sample, and the codes of the classes that were cut.
    """
    groups = numbered_by_appearance(samples.groups)
    single = np.flatnonzero(samples.distinct_counts(groups) == 1)
    if not len(single):
        return groups, ()
    members = samples.members()
    for position in single:
        pixels = members[position]
        across, along = sorted((samples.columns[pixels], samples.rows[pixels]), key=np.ptp)
        slice_numbers = np.arange(len(pixels)) * count // len(pixels)
        groups[pixels[np.lexsort((across, along))]] = groups.max() + 1 + slice_numbers
    return numbered_by_appearance(groups), tuple(samples.legend.codes[position] for position in single)
