"""How many reference samples to take, and in which strata."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..errors import InputError, check_choice
from ..table import Points, Table
from .design import Strata

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

ALLOCATIONS = ("minimum", "proportional", "equal")
MINIMUM_PER_CLASS = 50
FOR_A_VARIANCE = 2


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
    most = np.full(len(weights), total) if pixels is None else np.asarray(pixels)
    if total < np.minimum(most, FOR_A_VARIANCE).sum() or total < FOR_A_VARIANCE:
        raise InputError(f"{total:,} samples are too few for {len(weights):,} classes. Take at least two for each.")
    least = np.minimum(most, max(minimum if allocation == "minimum" else 0, FOR_A_VARIANCE))
    if allocation == "equal" or least.sum() > total:
        weights, least = np.ones(len(weights)), np.minimum(most, FOR_A_VARIANCE)
    return _apportioned(min(total, int(most.sum())), weights, least, most)


def _apportioned(total: int, weights: np.ndarray, least: np.ndarray, most: np.ndarray) -> np.ndarray:
    """In proportion to the weights as far as the bounds allow, rounded by largest remainder."""
    low, high = 0.0, total / weights.min()
    for _ in range(200):
        middle = (low + high) / 2
        low, high = (middle, high) if np.clip(middle * weights, least, most).sum() < total else (low, middle)
    exact = np.clip(high * weights, least, most)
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
