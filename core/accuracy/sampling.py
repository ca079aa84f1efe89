"""How many reference samples to take, and in which strata.

Drawing pixels at random. Each has a lot, and a stratum's sample is its pixels with the lowest lots.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..data.grid import Window
from ..data.tables import Points, Table
from ..runtime.errors import InputError
from ..runtime.feedback import Feedback
from ..runtime.parallel import slices
from ..runtime.settings import check_choice
from .design import Strata

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


ALLOCATIONS = ("minimum", "proportional", "equal")
MINIMUM_PER_CLASS = 50
FOR_A_VARIANCE = 2

SMALLEST_CUBE = 0.001  # metres
DIGITS = 2**16
STRIP_PIXELS = 2**15  # that stay in the cache
STEP = np.uint64(0x9E3779B97F4A7C15)
MIXERS = ((np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)), (np.uint64(27), np.uint64(0x94D049BB133111EB)))


@dataclass(frozen=True)
class SampleDesign:
    points: Points
    codes: Sequence[int]  # of the strata
    strata: Strata
    expected_accuracies: np.ndarray
    samples: np.ndarray  # drawn in each stratum
    expected_error: float  # the standard error of overall accuracy, if the expectations hold
    spacing: float
    seed: int

    @property
    def size(self) -> int:
        return int(self.samples.sum())

    def table(self) -> Table:
        strata = self.strata
        sizes = strata.pixels, strata.hectares, strata.weights, self.expected_accuracies, self.samples
        columns = ["class", "stratum", "pixels", "area_ha", "weight", "expected", "samples"]
        return Table(columns, list(zip(strata.names, self.codes, *sizes)))


def sample_size(areas: ArrayLike, expected_accuracies: ArrayLike, target_error: float) -> int:
    """For a standard error of overall accuracy, from each class's area and expected user's accuracy.

    It is (sum of W sqrt(U (1 - U)) / error)^2, as in Olofsson et al. (2014).
    """
    check_expectations(expected_accuracies, target_error)
    spread = float((_weights(areas) * np.sqrt(_variances(expected_accuracies))).sum())
    return math.ceil(round(min(spread / target_error, 1e9) ** 2, 6))


def check_expectations(expected_accuracies: ArrayLike, target_error: float) -> None:
    accuracies = np.asarray(expected_accuracies, float)
    if not ((accuracies > 0) & (accuracies < 1)).all():
        raise InputError("An expected accuracy is not above 0 and below 1. Give a share, such as 0.8 for 80%.")
    if not 0 < target_error < 1:
        raise InputError(f"The target standard error is {target_error}. Give a share, such as 0.01 for one point.")


def expected_error(areas: ArrayLike, expected_accuracies: ArrayLike, samples: np.ndarray) -> float:
    """The standard error of overall accuracy that an allocation should give."""
    return math.sqrt((_weights(areas) ** 2 * _variances(expected_accuracies) / np.maximum(samples, 1)).sum())


def allocate_samples(
    total: int,
    areas: ArrayLike,
    allocation: str = "minimum",
    minimum: int = MINIMUM_PER_CLASS,
    pixels: ArrayLike | None = None,
) -> np.ndarray:
    """Share `total` among strata. Each gets at least two, and no more than its `pixels`.

    With "minimum", each gets that many, or an equal share if the total is too small, and the rest go by area.
    """
    check_choice(allocation, ALLOCATIONS, "allocation")
    weights = _weights(areas)
    maximum = np.full(len(weights), total) if pixels is None else np.asarray(pixels)
    if total < np.minimum(maximum, FOR_A_VARIANCE).sum() or total < FOR_A_VARIANCE:
        raise InputError(f"{total:,} samples are too few for {len(weights):,} classes. Take at least two for each.")
    floors = np.minimum(maximum, max(minimum if allocation == "minimum" else 0, FOR_A_VARIANCE))
    if allocation == "equal" or floors.sum() > total:
        weights, floors = np.ones(len(weights)), np.minimum(maximum, FOR_A_VARIANCE)
    return _apportioned(min(total, int(maximum.sum())), weights, floors, maximum)


def _apportioned(total: int, weights: np.ndarray, floors: np.ndarray, maximum: np.ndarray) -> np.ndarray:
    """In proportion to the weights as far as the bounds allow, rounded by largest remainder."""
    low, high = 0.0, total / weights.min()
    for _ in range(200):
        middle = (low + high) / 2
        low, high = (middle, high) if np.clip(middle * weights, floors, maximum).sum() < total else (low, middle)
    exact = np.clip(high * weights, floors, maximum)
    counts = np.floor(exact).astype(np.int64)
    counts[np.argsort(counts - exact, kind="stable")[: total - counts.sum()]] += 1
    return counts


def _weights(areas: ArrayLike) -> np.ndarray:
    sizes = np.asarray(areas, float)
    if sizes.ndim != 1 or not len(sizes) or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise InputError("Each stratum needs an area above 0. Leave empty strata out.")
    return sizes / sizes.sum()


def _variances(accuracies: ArrayLike) -> np.ndarray:
    shares = np.asarray(accuracies, float)
    return shares * (1 - shares)


def random_keys(rows: np.ndarray, columns: np.ndarray, seed: int) -> np.ndarray:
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
    """The (height, width) `window_random_keys` times DIGITS, rounded down: a quick first test."""
    left, top, width, height = window
    down, across = _terms(np.arange(top, top + height)[:, None], np.arange(left, left + width), seed)
    digits, buffers = np.empty(window.shape, np.uint16), np.empty((2, max(1, STRIP_PIXELS // width), width), np.uint64)
    for rows in slices(height, buffers.shape[1]):
        state, spare = buffers[:, : len(down[rows])]
        _mixed(np.add(down[rows], across, out=state), spare)
        digits[rows] = np.right_shift(state, np.uint64(48), out=state)
    return digits


def window_random_keys(window: Window, seed: int) -> np.ndarray:
    """The (height, width) lots of a window's pixels."""
    left, top, width, height = window
    return random_keys(np.arange(top, top + height)[:, None], np.arange(left, left + width), seed)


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
        chosen.append(places[:, np.argsort(random_keys(places[0], places[1], seed))[:count]])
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
