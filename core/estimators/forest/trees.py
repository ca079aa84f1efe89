"""Decision trees as plain arrays, the candidate thresholds of a band, and the rank of a value among them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...numerics.products import Scratch

MAX_DEPTH = 200
LEAF = -1
BINS = 256  # per band, so that a rank fits in one byte
GAP_CUTS = 63  # the thresholds that are placed in the widest gaps between values
CELLS = 2**15  # in the look-up table of ranks for real values


class Trees(NamedTuple):
    """A pixel moves to `children[node]` if its value is at most the threshold, or else to the node after that."""

    roots: np.ndarray  # (trees,) a tree's first node
    bands: np.ndarray  # (nodes,) position of the band that the node tests, or LEAF
    thresholds: np.ndarray  # (nodes,) in physical units, and 0 at a leaf
    children: np.ndarray  # (nodes,) at a leaf, the position of its class instead

    @classmethod
    def joined(cls, parts: Sequence[Trees]) -> Trees:
        starts = np.cumsum([0, *(len(part.bands) for part in parts)]).tolist()
        return cls(
            np.concatenate([part.roots + start for part, start in zip(parts, starts)]),
            np.concatenate([part.bands for part in parts]),
            np.concatenate([part.thresholds for part in parts]),
            np.concatenate([part.children + (part.bands != LEAF) * np.int32(at) for part, at in zip(parts, starts)]),
        )

    def check_leaves_and_bands(self, band_count: int, class_count: int) -> None:
        classes = self.children.compress(self.bands == LEAF)
        if not _within(self.bands, LEAF, band_count) or not _within(classes, 0, class_count):
            raise ValueError("a node's band or class is not valid")

    def levels(self) -> Iterator[np.ndarray]:
        """The nodes at each depth, the left children first. Raises ValueError unless the nodes form trees."""
        count, depth = len(self.bands), 0
        level, unvisited, visited = self.roots.astype(np.int64), count, np.zeros(count, bool)
        while len(level):
            unvisited -= len(level)
            if unvisited < 0 or depth > MAX_DEPTH or not _within(level, 0, count) or visited[level].any():
                raise ValueError("the nodes do not form trees")
            visited[level] = True
            yield level
            left = self.children.take(level.compress(self.bands.take(level) != LEAF)).astype(np.int64)
            level, depth = np.concatenate([left, left + 1]), depth + 1
        if not visited.all():
            raise ValueError("the nodes do not form trees")


def _within(values: np.ndarray, minimum: int, end: int) -> bool:
    return bool(len(values)) and minimum <= int(values.min()) and int(values.max()) < end


def taken(array: np.ndarray, positions: np.ndarray, scratch: Scratch, name: str, axis: int = 0) -> np.ndarray:
    """`array.take`, into a reused buffer. In its default mode, `take` would fill a copy of the buffer first."""
    out = scratch.array(name, (*array.shape[:axis], *positions.shape, *array.shape[axis + 1 :]), array.dtype.type)
    return array.take(positions, axis, out, "wrap")


def choose_cuts(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Up to 255 thresholds for one band, as three rows: the value below each, the threshold midway, the value above.

    They are the weighted quantiles, and the widest gaps, since classes that do not overlap leave one between them.
    """
    distinct, positions = np.unique(values, return_inverse=True)
    lower, upper = distinct[:-1], distinct[1:]
    middles = lower / 2 + upper / 2
    cuts = np.stack([lower, np.where((lower <= middles) & (middles < upper), middles, lower), upper])
    if len(lower) < BINS:
        return cuts
    below = np.cumsum(np.bincount(positions, weights))
    quantiles = np.searchsorted(below[:-2], np.linspace(0, below[-1], BINS - GAP_CUTS + 1)[1:-1])
    gaps = np.argsort(lower - upper, kind="stable")[:GAP_CUTS]
    return cuts[:, np.union1d(quantiles, gaps)]


class Ranker:
    """Counts the thresholds below each value of one band, as `searchsorted` does but with a look-up table."""

    def __init__(self, thresholds: np.ndarray) -> None:
        self._thresholds = thresholds
        self._tables: dict[np.dtype | None, np.ndarray] = {}
        scale = (CELLS - 3) / (thresholds[-1] - thresholds[0])
        self._scale = scale if 0 < scale < np.inf else 1.0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind in "iu" and values.itemsize <= 2:
            return self._whole_table(values.dtype).take(values.view(f"u{values.itemsize}"))
        ranks = self._cell_table().take(self._cells(values))
        unclear = np.flatnonzero(ranks < 0)
        ranks[unclear] = np.searchsorted(self._thresholds, values[unclear].astype(np.float64))
        return ranks

    def _whole_table(self, dtype: np.dtype) -> np.ndarray:
        if dtype not in self._tables:
            every = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)
            self._tables[dtype] = np.searchsorted(self._thresholds, every).astype(np.uint8)
        return self._tables[dtype]

    def _cells(self, values: np.ndarray) -> np.ndarray:
        """Rounding cannot reverse an order here, so a value in a later cell than a threshold's is above it."""
        places = np.subtract(values, self._thresholds[0], dtype=np.float64)
        places *= self._scale
        places += 1
        return np.clip(places, 0, CELLS - 1, out=places).astype(np.intp)

    def _cell_table(self) -> np.ndarray:
        """The rank of every value in a cell, or -1 for a cell with a threshold in it."""
        if None not in self._tables:
            taken = self._cells(self._thresholds)
            table = np.searchsorted(taken, np.arange(CELLS)).astype(np.int16)
            table[taken] = -1
            self._tables[None] = table
        return self._tables[None]
