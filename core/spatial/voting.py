"""Giving each object, such as a segment or a parcel, the class that its pixels vote for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data.grouping import distinct, positions_in

NO_CLASS = -1


class Votes(NamedTuple):
    """The votes of some pixels. A pixel of a map gives one vote, and probabilities divide it among the classes."""

    objects: np.ndarray  # (n,) in ascending order
    sums: np.ndarray  # (n, classes)
    pixels: np.ndarray  # (n,)

    @classmethod
    def of(cls, owners: np.ndarray, values: np.ndarray, classes: int) -> Votes:
        """From each pixel's object, and its (n,) position in the classes or its (classes, n) probabilities."""
        objects = distinct(owners)
        rows, count = positions_in(objects, owners), len(objects)
        if values.ndim == 1:
            sums = np.bincount(rows * classes + values, minlength=count * classes).reshape(count, classes)
        else:
            sums = np.transpose([np.bincount(rows, plane, count) for plane in values])
        return cls(objects, sums, np.bincount(rows, minlength=count))


class Election:
    """Adds up the votes of one block after another. Only objects that continue in a later block keep their sums."""

    def __init__(self, last_blocks: np.ndarray, classes: int, max_pixels: int) -> None:
        """`last_blocks` has, for each object, the number of the last block that can have a pixel of it."""
        self._last_blocks = last_blocks.astype(np.min_scalar_type(last_blocks.max(initial=0)))
        self._open = Votes(np.empty(0, np.int64), np.empty((0, classes)), np.empty(0, np.int64))
        self.decisions = np.full(len(last_blocks), NO_CLASS, np.int16)  # positions in the classes
        self.confidence = np.full(len(last_blocks), np.nan, np.float32)  # the winner's share of the votes
        self.pixels = np.zeros(len(last_blocks), np.int32 if max_pixels < 2**31 else np.int64)

    def add(self, block: int, votes: Sequence[Votes]) -> None:
        objects = distinct(np.concatenate([each.objects for each in (self._open, *votes)]))
        sums, pixels = np.zeros((len(objects), self._open.sums.shape[1])), np.zeros(len(objects), np.int64)
        for each in (self._open, *votes):
            rows = np.searchsorted(objects, each.objects)
            sums[rows] += each.sums
            pixels[rows] += each.pixels
        is_open = self._last_blocks[objects] > block
        self._open = Votes(objects[is_open], sums[is_open], pixels[is_open])
        objects, sums = objects[~is_open], sums[~is_open]
        self.decisions[objects], self.pixels[objects] = sums.argmax(axis=1), pixels[~is_open]
        self.confidence[objects] = sums.max(axis=1) / sums.sum(axis=1)
