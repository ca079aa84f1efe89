"""The parallelepiped rule: a box for each class."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..data.samples import Samples, band_ranges
from ..numerics.covariance import means_and_deviations
from ..numerics.linear import NearestMean
from ..runtime.errors import InputError, listed
from ..runtime.feedback import Feedback
from ..runtime.settings import check_choice, is_within
from .base import Classifier

BOXES = ("range", "deviations")
OVERLAPS = ("nearest", "smallest", "first", "unclassified")


@dataclass(eq=False)
class Parallelepiped(Classifier):
    """Assigns the class whose box holds the pixel, walls included. A pixel in no box is unclassified.

    A `box` spans the class's "range", or its mean plus and minus so many standard `deviations`.
    Where boxes `overlap`, the pixel gets the "nearest" mean, the "smallest" box, the "first" class, or is
    "unclassified". Its scores are Euclidean distances to the boxes, 0 inside.
    """

    box: str = "range"
    deviations: float = 3.0
    overlap: str = "nearest"

    name = "parallelepiped"
    title = "Parallelepiped"
    has_probabilities = False
    stored = {"means_": "float: classes, bands", "lower_": "float: classes, bands", "upper_": "float: classes, bands"}

    def __post_init__(self) -> None:
        check_choice(self.box, BOXES, "box")
        check_choice(self.overlap, OVERLAPS, "rule for overlaps")
        if not is_within(self.deviations, 0, math.inf) or not self.deviations:
            raise InputError(f"The box spans {self.deviations} standard deviations. Give more than 0, such as 3.")

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        members = samples.present().members()
        self.means_, deviations = means_and_deviations(samples.values, members)
        if self.box == "range":
            self.lower_, self.upper_ = map(np.array, zip(*(band_ranges(samples.values[each]) for each in members)))
        else:
            reach = self.deviations * deviations
            self.lower_, self.upper_ = self.means_ - reach, self.means_ + reach
        for name, flat in zip(self.legend_.names, (self.lower_ == self.upper_) & self._varying_bands()):
            if flat.any():
                feedback.warn(
                    f"Class '{name}' has a single value in {listed(np.array(samples.band_names)[flat].tolist())}, "
                    "so its box has no width there. Draw more, and more varied, areas of it."
                )

    def _varying_bands(self) -> np.ndarray:
        return self.upper_.max(axis=0) > self.lower_.min(axis=0)

    def _prepare(self) -> None:
        if (self.lower_ > self.upper_).any():
            raise ValueError("the boxes are not valid")
        self._nearest = NearestMean(self.means_, np.ones(self.band_count_))
        classes = len(self.means_)
        log_volumes = np.log((self.upper_ - self.lower_)[:, self._varying_bands()]).sum(axis=1)
        order = np.argsort(log_volumes, kind="stable") if self.overlap == "smallest" else np.arange(classes)
        self._by_precedence = np.append(classes, order[::-1]).astype(np.min_scalar_type(classes))
        self._precedence = np.argsort(self._by_precedence)[:-1, None].astype(self._by_precedence.dtype)

    @property
    def rejects(self) -> bool:
        return True

    def inside(self, pixels: np.ndarray) -> np.ndarray:
        """Whether each box holds each of the (bands, n) pixels, as (classes, n)."""
        inside = np.ones((len(self.means_), pixels.shape[1]), bool)
        test = np.empty_like(inside)
        for values, lower, upper in zip(pixels, *_walls(self.lower_.T, self.upper_.T, pixels.dtype)):
            inside &= np.greater_equal(values, lower[:, None], out=test)
            inside &= np.less_equal(values, upper[:, None], out=test)
        return inside

    def decide(self, pixels: np.ndarray) -> np.ndarray:
        inside, counter = self.inside(pixels), self._precedence.dtype
        decisions = self._by_precedence.take((inside * self._precedence).max(axis=0))
        if self.overlap in ("nearest", "unclassified"):
            shared = np.flatnonzero(np.add.reduce(inside.view(np.uint8), axis=0, dtype=counter) > 1)
            if self.overlap == "unclassified":
                decisions[shared] = len(inside)
            elif len(shared):
                decisions[shared] = self._nearest.decide(pixels.take(shared, axis=1), ~inside.take(shared, axis=1))
        return decisions

    def evaluate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = pixels.astype(np.float64)
        gaps, squares = np.empty_like(values), np.empty((len(self.means_), values.shape[1]))
        for row, (lower, upper) in enumerate(zip(self.lower_[:, :, None], self.upper_[:, :, None])):
            np.minimum(np.maximum(values, lower, out=gaps), upper, out=gaps)
            gaps -= values
            np.einsum("bn,bn->n", gaps, gaps, out=squares[row])
        return self.decide(pixels), np.sqrt(squares, out=squares)


def _walls(lower: np.ndarray, upper: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Walls that hold the same values of this type, in that type, since it compares several times faster."""
    if dtype == np.float32:
        low, high = lower.astype(dtype), upper.astype(dtype)
        up, down = np.float32(np.inf), np.float32(-np.inf)
        return np.where(low < lower, np.nextafter(low, up), low), np.where(high > upper, np.nextafter(high, down), high)
    if dtype.kind not in "iu" or dtype.itemsize > 4:
        return lower, upper
    limits = np.iinfo(dtype)
    low, high = np.maximum(np.ceil(lower), limits.min), np.minimum(np.floor(upper), limits.max)
    empty = low > high
    return np.where(empty, 1, low).astype(dtype), np.where(empty, 0, high).astype(dtype)
