"""Choosing training pixels from an existing map: a stratified random sample that keeps away from class edges.

A pixel's key is its random key from `accuracy.sampling`, plus a whole number that grows towards an edge. The sample of
a class is its pixels with the lowest keys, so pixels near an edge are taken only when no others are left.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..accuracy.sampling import (
    ALLOCATION,
    DIGITS,
    MAX_POINTS,
    MIN_PER_STRATUM,
    allocate_samples,
    first_digits,
    random_keys,
)
from ..data.grid import Window
from ..data.legend import Legend
from ..data.tables import Points, Table, Tabular
from ..runtime.settings import SEED, Configurable, Integer, setting
from ..spatial.filters import trimmed, window_sums

CANDIDATE = np.dtype([("code", np.int64), ("key", np.float64), ("row", np.int32), ("column", np.int32)])
ALLOCATION_HELP = (
    "How the points are divided among the classes. 'Minimum per class' gives each class a minimum and divides the rest "
    "by area, which suits most maps. With 'Equal', a classifier finds more of the rare classes, but maps too much of "
    "them. With 'Proportional', it may miss them."
)


@dataclass(frozen=True)
class MapSampleSettings(Configurable):
    """The settings of `samples_from_map`."""

    size: int = setting(
        Integer("Number of points", "The total number of points.", 5000, minimum=MIN_PER_STRATUM, maximum=MAX_POINTS)
    )
    edge: int = setting(
        Integer(
            "Distance from class edges, in pixels",
            "All pixels within this distance of a point have the same class. These are pixels of the map, or of the "
            "image if its pixels are larger. 0 allows any pixel.",
            1,
            maximum=10,
        ),
        advanced=True,
    )
    allocation: str = setting(replace(ALLOCATION, help=ALLOCATION_HELP), advanced=True)
    minimum: int = setting(
        Integer(
            "Minimum points per class",
            "The minimum for the allocation 'Minimum per class'. With any allocation, a narrow class that has fewer "
            "pixels than this away from its edges also gets points near its edges.",
            200,
            minimum=MIN_PER_STRATUM,
            maximum=MAX_POINTS,
        ),
        advanced=True,
    )
    seed: int = setting(SEED, advanced=True)


@dataclass(frozen=True)
class MapSamples(Tabular):
    """The result of `samples_from_map`. Each array has a value for each class of `legend`."""

    points: Points
    legend: Legend
    pixels: np.ndarray  # on which a point could lie
    interior: np.ndarray  # those of them that are away from class edges
    counts: np.ndarray  # of the points
    settings: MapSampleSettings

    @property
    def near_edges(self) -> np.ndarray:
        """The number of points that are nearer to an edge than was asked."""
        return np.maximum(self.counts - self.interior, 0)

    def table(self) -> Table:
        numbers = (each.tolist() for each in (self.pixels, self.interior, self.counts, self.near_edges))
        columns = ["code", "class", "pixels", "interior_pixels", "points", "points_near_edges"]
        return Table(columns, list(zip(self.legend.codes, self.legend.names, *numbers)))


class BlockCandidates(NamedTuple):
    candidates: np.ndarray  # of type CANDIDATE
    pixels: dict[int, int]  # by class code
    interior: dict[int, int]


class CandidatePool:
    """Keeps the pixels with the lowest keys in each class. The result does not depend on the order of the blocks."""

    def __init__(self, settings: MapSampleSettings, radius: int) -> None:
        self._settings, self._radius = settings, radius
        self._kept, self._waiting = np.empty(0, CANDIDATE), [np.empty(0, CANDIDATE)]
        self._limits: dict[int | None, float] = {}  # the highest key that a class still needs
        self.pixels: Counter[int] = Counter()
        self.interior: Counter[int] = Counter()

    def search(
        self, codes: Sequence[int | None], positions: np.ndarray, usable: np.ndarray, window: Window
    ) -> BlockCandidates:
        """`positions` are in `codes`, and have a halo of the radius. A code of None is no class. Safe in any thread."""
        seed, nearness = self._settings.seed, edge_nearness(positions, self._radius).ravel()
        positions = (trimmed(positions, self._radius) * usable).ravel()  # the first code is None
        limits = np.array([-1 if code is None else self._limits.get(code, 2**8) for code in codes])
        # The first digit of the key excludes most pixels, so few exact keys need to be computed.
        digits = nearness * np.int32(DIGITS) + first_digits(window, seed).ravel()
        near = np.flatnonzero(digits <= (limits * DIGITS).astype(np.int32).take(positions))
        found = np.empty(len(near), CANDIDATE)
        found["code"] = np.array([code or 0 for code in codes]).take(positions[near])
        found["row"], found["column"] = near // window.width + window.row, near % window.width + window.column
        found["key"] = nearness[near] + random_keys(found["row"], found["column"], seed)

        def by_code(chosen: np.ndarray) -> dict[int, int]:
            return {code: n for code, n in zip(codes, np.bincount(chosen).tolist()) if n and code is not None}

        return BlockCandidates(self._lowest(found), by_code(positions), by_code(positions * (nearness == 0)))

    def add(self, block: BlockCandidates) -> None:
        self.pixels.update(block.pixels)
        self.interior.update(block.interior)
        self._waiting.append(block.candidates)
        if sum(map(len, self._waiting)) > len(self._kept):
            self._prune()

    def chosen(self) -> np.ndarray:
        """The sample, by class. The points are divided by the classes' whole areas, and not only their interiors."""
        self._prune()
        settings, codes = self._settings, sorted(self.pixels)
        pixels, interior = (np.array([each[code] for code in codes]) for each in (self.pixels, self.interior))
        available = np.maximum(interior, np.minimum(pixels, settings.minimum))
        counts = allocate_samples(settings.size, pixels, settings.allocation, settings.minimum, available)
        starts = np.searchsorted(self._kept["code"], codes)
        return np.concatenate([self._kept[start : start + count] for start, count in zip(starts, counts)])

    def _prune(self) -> None:
        self._kept, self._waiting = self._lowest(np.concatenate([self._kept, *self._waiting])), []
        last = self._kept[_ranks(self._kept["code"]) == self._settings.size - 1]
        self._limits = dict(zip(last["code"].tolist(), last["key"].tolist()))

    def _lowest(self, candidates: np.ndarray) -> np.ndarray:
        """Sorted by class and key, and for each class no more than the whole sample needs."""
        order = np.argsort(candidates["key"])
        order = order[np.argsort(candidates["code"][order], kind="stable")]
        return candidates[order[_ranks(candidates["code"][order]) < self._settings.size]]


def edge_nearness(classes: np.ndarray, radius: int) -> np.ndarray:
    """How many of the squares of this radius, half of it and so on around a pixel hold another class.

    It is 0 in the interior of a patch. The result is `radius` pixels smaller than `classes` on every side.
    """
    nearness = np.zeros(trimmed(classes, radius).shape, np.uint8)
    if radius:
        middle = classes[:, 1:-1]
        in_row = (classes[:, :-2] != middle) | (classes[:, 2:] != middle)
        edges = in_row[:-2] | in_row[1:-1] | in_row[2:] | (middle[:-2] != middle[1:-1]) | (middle[2:] != middle[1:-1])
        for reach in (radius >> halvings for halvings in range(radius.bit_length())):
            nearness += window_sums(trimmed(edges, radius - reach).astype(np.uint16), reach - 1) > 0
    return nearness


def _ranks(sorted_codes: np.ndarray) -> np.ndarray:
    """Each entry's position among those with the same code."""
    return np.arange(len(sorted_codes)) - np.searchsorted(sorted_codes, sorted_codes)
