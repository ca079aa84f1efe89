"""Dividing samples into folds for cross-validation. A group, such as a polygon, stays in one fold."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..runtime.errors import listed
from ..runtime.feedback import Feedback
from ..runtime.settings import Integer
from .grid import ROW_STEP, pixel_keys
from .grouping import distinct, run_starts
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
GAP_CELLS = 11  # distances are measured in cells of about this fraction of the gap


@dataclass(frozen=True)
class Folds:
    of_sample: np.ndarray  # (n,) the fold in which each sample is tested, from 0
    groups: np.ndarray  # (n,) the group with which each sample was assigned to its fold, from 0
    optimistic: tuple[int, ...]  # codes of the classes that had only one group, which was split spatially
    gap: int = 0  # a fold's classifier is not trained on pixels that are within this many pixels of the fold

    @property
    def count(self) -> int:
        return int(self.of_sample.max()) + 1

    def training(self, samples: Samples, fold: int) -> np.ndarray:
        """(n,) whether a sample may train the classifier that tests this fold."""
        held = self.of_sample == fold
        return ~_near(samples, held, self.gap) if self.gap else ~held

    def coverage(self, samples: Samples) -> np.ndarray:
        """(n,) the share of a sample's class that trains its classifier. It is 0 where no test is possible."""
        classes, totals, shares = samples.indices(), samples.counts(), np.zeros(len(samples))
        for fold in range(self.count):
            counts = np.bincount(classes[self.training(samples, fold)], minlength=len(totals))
            if np.count_nonzero(counts) > 1:
                held = self.of_sample == fold
                shares[held] = counts[classes[held]] / totals[classes[held]]
        return shares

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


def separated_folds(samples: Samples, gap: int, count: int = FOLDS.default, seed: int = 0) -> Folds:
    """Folds whose training pixels are more than `gap` pixels from their test pixels.

    The groups are divided at random, or into regions if they lie so close together that this leaves more for training.
    """
    scattered = replace(make_folds(samples, count, seed), gap=gap)
    groups, classes = scattered.groups, samples.indices()
    centres = np.array([np.bincount(groups, each) / np.bincount(groups) for each in (samples.rows, samples.columns)])
    regional = replace(scattered, of_sample=_regions(centres, scattered.count)[groups])
    weights = 1 / samples.counts()[classes]
    return max(scattered, regional, key=lambda folds: weights @ folds.coverage(samples))


def _regions(centres: np.ndarray, count: int) -> np.ndarray:
    """Divide (2, n) positions into `count` compact regions with about equal numbers, by cutting the longer side."""
    regions = np.zeros(centres.shape[1], np.int64)
    if count > 1:
        order, half = np.argsort(max(centres, key=np.ptp), kind="stable"), count // 2
        first, second = np.split(order, [len(order) * half // count])
        regions[first] = _regions(centres[:, first], half)
        regions[second] = half + _regions(centres[:, second], count - half)
    return regions


def _near(samples: Samples, held: np.ndarray, gap: int) -> np.ndarray:
    """(n,) true for every sample within `gap` rows and columns of a held one, and for a few slightly farther away."""
    side = max(1, gap // GAP_CELLS)
    steps = np.arange(-gap // side, -(-gap // side) + 1)
    cells = pixel_keys(samples.rows // side, samples.columns // side)
    near = distinct(cells[held])
    for stride in (1, ROW_STEP):
        near = distinct(np.add.outer(near, steps * stride).ravel())
    return np.isin(cells, near)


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
        slice_numbers = np.arange(len(pixels), dtype=np.int64) * count // len(pixels)
        groups[pixels[np.lexsort((across, along))]] = groups.max() + 1 + slice_numbers
    return numbered_by_appearance(groups), tuple(samples.legend.codes[position] for position in single)
