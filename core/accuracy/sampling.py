"""Designing a stratified random sample: its size, its allocation to strata, and the choice of pixels.

Every pixel has a random key that depends only on its position and the seed. The sample of a stratum is its pixels with
the lowest keys.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.grid import Window
from ..data.responses import true_transition_classes
from ..data.tables import Points, Table, Tabular
from ..runtime.errors import InputError, LimitError, counted
from ..runtime.feedback import Feedback
from ..runtime.parallel import slices
from ..runtime.settings import SEED, Choice, Configurable, Integer, Real, setting
from .design import Strata

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


MAX_POINTS = 200_000
MIN_PER_STRATUM = 2  # needed to estimate a variance
ERROR_TOLERANCE = 1.1  # the expected standard error may exceed the target by this factor

TARGET_ERROR = Real(
    "Target standard error",
    "The standard error of overall accuracy that the sample should give. 0.01 gives a 95% interval of about ±2 "
    "percentage points. To halve the standard error, you need four times as many points.",
    0.01,
    minimum=0,
    maximum=1,
    exclude_minimum=True,
    exclude_maximum=True,
)
ALLOCATION = Choice(
    "Allocation",
    "How the points are divided among the classes. 'Minimum per class' gives each class a minimum and divides the "
    "rest by area, which suits most maps. 'Proportional' is best for overall accuracy. 'Equal' is best for the user's "
    "accuracy of rare classes. Every class gets at least two points.",
    "minimum",
    {"minimum": "Minimum per class", "proportional": "Proportional", "equal": "Equal"},
)
SIZE = Integer(
    "Number of points",
    "The total number of points. If it is given, the target standard error is not used.",
    None,
    minimum=MIN_PER_STRATUM,
    maximum=MAX_POINTS,
)
MINIMUM_PER_CLASS = Integer(
    "Minimum points per class",
    "With the allocation 'Minimum per class', each class gets at least this many points, if it has enough pixels.",
    50,
    maximum=MAX_POINTS,
)
EXPECTED_ACCURACY = Real(
    "Expected user's accuracy",
    "Your estimate of the user's accuracy of the classes, such as 0.8 for 80%. Values near 0.5 need the most points.",
    0.8,
    minimum=0,
    maximum=1,
    exclude_minimum=True,
    exclude_maximum=True,
)
SPACING = Real(
    "Minimum spacing, in metres",
    "The minimum distance on the ground between any two points. Keep it small compared with the patches in the map.",
    0,
    minimum=0,
)

MIN_CUBE_METRES = 0.001
DIGITS = 2**16  # the base of the first digit of a random key
STRIP_PIXELS = 2**15  # few enough to stay in the processor's cache
# The constants of the SplitMix64 hash.
STEP = np.uint64(0x9E3779B97F4A7C15)
MIXERS = ((np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)), (np.uint64(27), np.uint64(0x94D049BB133111EB)))


@dataclass(frozen=True)
class SamplingSettings(Configurable):
    """The arguments of `design_sample` that decide which points are drawn."""

    target_error: float = setting(TARGET_ERROR)
    allocation: str = setting(ALLOCATION)
    size: int | None = setting(SIZE, advanced=True)
    minimum: int = setting(MINIMUM_PER_CLASS, advanced=True)
    expected_accuracy: float = setting(EXPECTED_ACCURACY, advanced=True)
    class_accuracies: Mapping[Any, float] = field(default_factory=dict)
    spacing: float = setting(SPACING, advanced=True)
    seed: int = setting(SEED, advanced=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        for accuracy in self.class_accuracies.values():
            EXPECTED_ACCURACY.check(accuracy)

    def points_per_stratum(self, strata: Strata, expected_accuracies: np.ndarray, feedback: Feedback) -> np.ndarray:
        """The minimums of many rare classes can leave too few points for large classes. The total then grows."""
        has_minimum = self.allocation == "minimum"
        smallest_total = int(_lower_bounds(strata.pixels, self.allocation, self.minimum).sum())
        total = self.size or max(sample_size(strata.hectares, expected_accuracies, self.target_error), smallest_total)
        if has_minimum and total < smallest_total:
            if true_transition_classes(strata.names):
                # A change map has many rare classes. In equal parts, its large unchanged ones would get too few points.
                minimum = max(total // (2 * len(strata.names)), MIN_PER_STRATUM)
                feedback.info(f"The minimum per class was lowered to {minimum}, to leave points for the large classes.")
                return allocate_samples(total, strata.hectares, self.allocation, minimum, strata.pixels)
            feedback.warn(f"{total:,} points are too few for {self.minimum} per class, so they were divided equally.")
        while total <= MAX_POINTS:
            counts = allocate_samples(total, strata.hectares, self.allocation, self.minimum, strata.pixels)
            error = expected_error(strata.hectares, expected_accuracies, counts)
            if not has_minimum or not self.misses_target(error) or counts.sum() < total:
                return counts
            total = math.ceil(total * 1.02)
        raise LimitError(f"The sample would have over {MAX_POINTS:,} points. Use a larger target standard error.")

    def misses_target(self, error: float) -> bool:
        return self.size is None and error > ERROR_TOLERANCE * self.target_error


@dataclass(frozen=True)
class SampleDesign(Tabular):
    """The points of a stratified random sample, and the strata in which they were drawn."""

    points: Points
    codes: Sequence[int]  # of the strata
    strata: Strata
    expected_accuracies: np.ndarray
    samples: np.ndarray  # the number of points in each stratum
    expected_error: float  # the standard error of overall accuracy, if the expected accuracies are true
    spacing: float
    seed: int

    @property
    def size(self) -> int:
        return int(self.samples.sum())

    def table(self) -> Table:
        """A row per stratum, with its area and its number of points."""
        strata = self.strata
        sizes = strata.pixels, strata.hectares, strata.weights, self.expected_accuracies, self.samples
        columns = ["class", "stratum", "pixels", "area_ha", "weight", "expected", "samples"]
        return Table(columns, list(zip(strata.names, self.codes, *sizes)))


def sample_size(areas: ArrayLike, expected_accuracies: ArrayLike, target_error: float) -> int:
    """The number of points that a stratified random sample needs, as in Olofsson et al. (2014).

    Args:
        areas: The area of each class, in any unit.
        expected_accuracies: The expected user's accuracy of each class, above 0 and below 1.
        target_error: The standard error of overall accuracy that the sample should give, such as 0.01.

    Returns:
        (sum of W sqrt(U (1 - U)) / target_error)^2, rounded up. W is a class's share of the area and U its accuracy.
    """
    TARGET_ERROR.check(target_error)
    for accuracy in np.ravel(expected_accuracies).tolist():
        EXPECTED_ACCURACY.check(accuracy)
    spread = float((_weights(areas) * np.sqrt(_variances(expected_accuracies))).sum())
    return math.ceil(round(min(spread / target_error, 1e9) ** 2, 6))


def allocate_samples(
    total: int,
    areas: ArrayLike,
    allocation: str = ALLOCATION.default,
    minimum: int = MINIMUM_PER_CLASS.default,
    pixels: ArrayLike | None = None,
) -> np.ndarray:
    """Divide a number of points among strata. Each stratum gets at least two.

    Args:
        total: The number of points.
        areas: The area of each stratum, in any unit.
        allocation: "proportional" divides the points by area, and "equal" equally. "minimum" gives each stratum
            `minimum` points and divides the rest by area. If `total` is too small for that, it is divided equally.
        minimum: The minimum per stratum, for the allocation "minimum".
        pixels: The number of pixels in each stratum. No stratum gets more points than it has pixels.

    Returns:
        The number of points for each stratum.
    """
    ALLOCATION.check(allocation)
    weights = _weights(areas)
    maximum = np.full(len(weights), total) if pixels is None else np.asarray(pixels, np.int64)
    if total < np.minimum(maximum, MIN_PER_STRATUM).sum() or total < MIN_PER_STRATUM:
        classes = counted(len(weights), "class", "classes")
        raise InputError(f"The sample has {counted(total, 'point')}, too few for {classes}. Use two or more per class.")
    floors = _lower_bounds(maximum, allocation, minimum)
    if allocation == "equal" or floors.sum() > total:
        weights, floors = np.ones(len(weights)), np.minimum(maximum, MIN_PER_STRATUM)
    return _apportioned(min(total, int(maximum.sum())), weights, floors, maximum)


def draw_pixels(classes: ArrayLike, counts: Mapping[int, int], seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Draw a stratified random sample of pixels from a map that is held as an array.

    Args:
        classes: The (rows, columns) class codes.
        counts: The number of pixels to draw, by class code.
        seed: The random seed.

    Returns:
        The rows and the columns of the drawn pixels.
    """
    codes = np.asarray(classes)
    if codes.ndim != 2 or not counts or min(counts.values()) < 0:
        raise InputError("Give a two-dimensional map, and a number of samples for each class code.")
    chosen = []
    for code, count in counts.items():
        places = np.array(np.nonzero(codes == code))
        if places.shape[1] < count:
            raise InputError(f"Class {code} has only {counted(places.shape[1], 'pixel')}. Ask for fewer samples.")
        chosen.append(places[:, np.argsort(random_keys(places[0], places[1], seed))[:count]])
    rows, columns = np.concatenate(chosen, axis=1)
    return rows, columns


def expected_error(areas: ArrayLike, expected_accuracies: ArrayLike, samples: np.ndarray) -> float:
    """The standard error of overall accuracy that an allocation should give."""
    return math.sqrt((_weights(areas) ** 2 * _variances(expected_accuracies) / np.maximum(samples, 1)).sum())


def random_keys(rows: np.ndarray, columns: np.ndarray, seed: int) -> np.ndarray:
    """Uniform values from 0 to 1. Each is a hash of the position, so the order of reading does not affect a sample."""
    state = np.add(*_terms(rows, columns, seed))
    return (_mixed(state, np.empty_like(state)) >> np.uint64(11)).view(np.int64) * 2.0**-53


def first_digits(window: Window, seed: int) -> np.ndarray:
    """The (height, width) `window_random_keys` times DIGITS, rounded down. It is faster, for a first selection."""
    left, top, width, height = window
    down, across = _terms(np.arange(top, top + height)[:, None], np.arange(left, left + width), seed)
    digits, buffers = np.empty(window.shape, np.uint16), np.empty((2, max(1, STRIP_PIXELS // width), width), np.uint64)
    for rows in slices(height, buffers.shape[1]):
        state, spare = buffers[:, : len(down[rows])]
        _mixed(np.add(down[rows], across, out=state), spare)
        digits[rows] = np.right_shift(state, np.uint64(48), out=state)
    return digits


def window_random_keys(window: Window, seed: int) -> np.ndarray:
    """The (height, width) random keys of a window's pixels."""
    left, top, width, height = window
    return random_keys(np.arange(top, top + height)[:, None], np.arange(left, left + width), seed)


class Spacing:
    """Accepts points one by one, and skips any that is too near a point accepted earlier."""

    def __init__(self, distance: float) -> None:
        self._distance = distance
        self._by_cube: defaultdict[tuple[int, ...], list[list[float]]] = defaultdict(list)

    def take(self, places: np.ndarray, count: int, feedback: Feedback) -> list[int]:
        """Accept up to `count` of the (n, 3) coordinates, and return their positions."""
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
        return math.floor(coordinate / max(2 * self._distance, MIN_CUBE_METRES))

    def _has_room(self, place: list[float]) -> bool:
        reach = [range(self._cube(each - self._distance), self._cube(each + self._distance) + 1) for each in place]
        near = (other for cube in itertools.product(*reach) for other in self._by_cube.get(cube, ()))
        return all(math.dist(place, other) >= self._distance for other in near)


def _lower_bounds(pixels: np.ndarray, allocation: str, minimum: int) -> np.ndarray:
    """The fewest points that each stratum may get."""
    return np.minimum(pixels, max(minimum if allocation == "minimum" else 0, MIN_PER_STRATUM))


def _apportioned(total: int, weights: np.ndarray, floors: np.ndarray, maximum: np.ndarray) -> np.ndarray:
    """In proportion to the weights as far as the bounds allow, rounded by largest remainder."""
    low, high = 0.0, total / weights.min()
    for _ in range(200):  # bisection for the number of points per unit of weight
        middle = (low + high) / 2
        low, high = (middle, high) if np.clip(middle * weights, floors, maximum).sum() < total else (low, middle)
    exact = np.clip(high * weights, floors, maximum)
    counts = np.floor(exact).astype(np.int64)
    counts[np.argsort(counts - exact, kind="stable")[: total - counts.sum()]] += 1
    return counts


def _weights(areas: ArrayLike) -> np.ndarray:
    sizes = np.asarray(areas, float)
    if sizes.ndim != 1 or not len(sizes) or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise InputError("Each stratum needs an area above 0. Remove any empty strata.")
    return sizes / sizes.sum()


def _variances(accuracies: ArrayLike) -> np.ndarray:
    shares = np.asarray(accuracies, float)
    return shares * (1 - shares)


def _terms(rows: np.ndarray, columns: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    start = np.random.default_rng(seed).integers(2**64, size=1, dtype=np.uint64)
    return (rows.astype(np.uint64) << np.uint64(32)) * STEP, columns.astype(np.uint64) * STEP + start


def _mixed(state: np.ndarray, spare: np.ndarray) -> np.ndarray:
    for shift, factor in MIXERS:
        state ^= np.right_shift(state, shift, out=spare)
        state *= factor
    return state
