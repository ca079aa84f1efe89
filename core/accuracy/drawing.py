"""Drawing pixels at random. Each has a lot, and a stratum's sample is its pixels with the lowest lots."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ..errors import InputError
from ..feedback import Feedback
from ..grid import Window
from ..parallel import slices

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

SMALLEST_CUBE = 0.001  # metres
DIGITS = 2**16
STRIP_PIXELS = 2**15  # that stay in the cache
STEP = np.uint64(0x9E3779B97F4A7C15)
MIXERS = ((np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)), (np.uint64(27), np.uint64(0x94D049BB133111EB)))


def lots(rows: np.ndarray, columns: np.ndarray, seed: int) -> np.ndarray:
    """Uniform from 0 to 1, by the SplitMix64 hash of the position, so the order of reading cannot sway a draw."""
    state = np.add(*_terms(rows, columns, seed))
    return (_mixed(state, np.empty_like(state)) >> np.uint64(11)).view(np.int64) * 2.0**-53


def _terms(rows: np.ndarray, columns: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    start = np.random.default_rng(seed).integers(2**64, size=1, dtype=np.uint64)
    return (rows.astype(np.uint64) << np.uint64(32)) * STEP, columns.astype(np.uint64) * STEP + start


def _mixed(state: np.ndarray, spare: np.ndarray) -> np.ndarray:
    for shift, factor in MIXERS:
        state ^= np.right_shift(state, shift, out=spare)
        state *= factor
    return state


def first_digits(window: Window, seed: int) -> np.ndarray:
    """The (height, width) `window_lots` times DIGITS, rounded down: enough to rule most pixels out, and far quicker."""
    left, top, width, height = window
    down, across = _terms(np.arange(top, top + height)[:, None], np.arange(left, left + width), seed)
    digits, buffers = np.empty(window.shape, np.uint16), np.empty((2, max(1, STRIP_PIXELS // width), width), np.uint64)
    for rows in slices(height, buffers.shape[1]):
        state, spare = buffers[:, : len(down[rows])]
        _mixed(np.add(down[rows], across, out=state), spare)
        digits[rows] = np.right_shift(state, np.uint64(48), out=state)
    return digits


def window_lots(window: Window, seed: int) -> np.ndarray:
    """The (height, width) lots of a window's pixels."""
    left, top, width, height = window
    return lots(np.arange(top, top + height)[:, None], np.arange(left, left + width), seed)


def draw_pixels(classes: ArrayLike, counts: Mapping[int, int], seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns of a stratified random sample of a map held as an array, given the samples by class code."""
    codes = np.asarray(classes)
    if codes.ndim != 2 or not counts or min(counts.values()) < 0:
        raise InputError("Give a map of rows and columns, and a number of samples for each class code.")
    chosen = []
    for code, count in counts.items():
        places = np.array(np.nonzero(codes == code))
        if places.shape[1] < count:
            raise InputError(f"Class {code} has {places.shape[1]:,} pixels. Ask for no more samples than that.")
        chosen.append(places[:, np.argsort(lots(places[0], places[1], seed))[:count]])
    rows, columns = np.concatenate(chosen, axis=1)
    return rows, columns


class Spacing:
    """Takes points in turn, and passes over any that is too near one taken before."""

    def __init__(self, distance: float) -> None:
        self._distance = distance
        self._by_cube: defaultdict[tuple[int, ...], list[list[float]]] = defaultdict(list)

    def take(self, places: np.ndarray, count: int, feedback: Feedback) -> list[int]:
        """The positions of up to `count` of (n, 3) places."""
        taken: list[int] = []
        for position, place in enumerate(map(np.ndarray.tolist, places)):
            if len(taken) == count:
                break
            feedback.check()
            if self._has_room(place):
                self._by_cube[tuple(map(self._cube, place))].append(place)
                taken.append(position)
        return taken

    def _cube(self, coordinate: float) -> int:
        return math.floor(coordinate / max(2 * self._distance, SMALLEST_CUBE))

    def _has_room(self, place: list[float]) -> bool:
        reach = [range(self._cube(each - self._distance), self._cube(each + self._distance) + 1) for each in place]
        near = (other for cube in itertools.product(*reach) for other in self._by_cube.get(cube, ()))
        return all(math.dist(place, other) >= self._distance for other in near)
