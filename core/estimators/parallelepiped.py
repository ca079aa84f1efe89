"""The parallelepiped classifier, which has one box per class."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..data.samples import Samples, band_ranges
from ..numerics.covariance import means_and_deviations
from ..numerics.linear import NearestMean
from ..runtime.errors import listed
from ..runtime.feedback import Feedback
from ..runtime.settings import Choice, Real, setting
from .base import Classifier

BOX = Choice(
    "Boxes",
    "A box spans the range of the class's training values, or a number of standard deviations around its mean.",
    "range",
    {"range": "Range", "deviations": "Standard deviations"},
)
DEVIATIONS = Real(
    "Standard deviations",
    "For boxes by standard deviations: how far the box extends on each side of the mean.",
    3.0,
    minimum=0,
    exclude_minimum=True,
)
OVERLAP = Choice(
    "Where boxes overlap",
    "The class of a pixel that is inside several boxes. The first class is the one with the lowest code.",
    "nearest",
    {"nearest": "Nearest mean", "smallest": "Smallest box", "first": "First class", "unclassified": "Unclassified"},
)


@dataclass(eq=False)
class Parallelepiped(Classifier):
    """Assigns the class whose box contains the pixel, limits included. A pixel in no box is unclassified.

    `box` is "range" for the range of the class's values, or "deviations" for its mean plus and minus `deviations`
    standard deviations. `overlap` decides a pixel in several boxes: the "nearest" mean, the "smallest" box,
    the "first" class, or "unclassified". The scores are Euclidean distances to the boxes, and 0 inside them.
    """

    box: str = setting(BOX)
    deviations: float = setting(DEVIATIONS, advanced=True)
    overlap: str = setting(OVERLAP, advanced=True)

    name = "parallelepiped"
    title = "Parallelepiped"
    has_probabilities = False
    stored = {"means_": "float: classes, bands", "lower_": "float: classes, bands", "upper_": "float: classes, bands"}

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        members = samples.present().members()
        self.means_, deviations = means_and_deviations(samples.values, members)
        if self.box == "range":
            ranges = np.array([band_ranges(samples.values[rows]) for rows in members])
            self.lower_, self.upper_ = ranges[:, 0], ranges[:, 1]
        else:
            half_widths = self.deviations * deviations
            self.lower_, self.upper_ = self.means_ - half_widths, self.means_ + half_widths
        for name, flat in zip(self.legend_.names, (self.lower_ == self.upper_) & self._varying_bands()):
            if flat.any():
                feedback.warn(
                    f"Class '{name}' has a single value in {listed(np.array(samples.band_names)[flat].tolist())}, "
                    "so its box has no width there. Draw more training areas that show its variation."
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
        """Whether each box contains each of the (bands, n) pixels, as (classes, n)."""
        inside = np.ones((len(self.means_), pixels.shape[1]), bool)
        test = np.empty_like(inside)
        for values, lower, upper in zip(pixels, *_typed_limits(self.lower_.T, self.upper_.T, pixels.dtype)):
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

    def diagnostics(self, samples: Samples | None, feedback: Feedback) -> np.ndarray | None:
        """The (classes, 3) shares of each class's samples: only in its box, in its box and another, outside its box."""
        if samples is None:
            return None
        positions, counts = self.legend_.positions(samples.codes), np.zeros((len(self.legend_), 3))
        for piece in self.pieces(len(samples)):
            feedback.check()
            inside, own = self.inside(samples.values[piece].T), positions[piece]
            columns = np.where(inside[own, np.arange(len(own))], inside.sum(axis=0) > 1, 2)
            np.add.at(counts, (own, columns), 1)
        return counts / counts.sum(axis=1, keepdims=True)


def _typed_limits(lower: np.ndarray, upper: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Equivalent limits in the pixels' own type, which makes the comparison several times faster."""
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
