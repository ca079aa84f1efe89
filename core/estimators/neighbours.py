"""The k nearest neighbours classifier, with two exact searches.

Both searches only propose candidates. Float64 distances then decide among them.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..data.samples import Samples
from ..numerics.products import ROUNDOFF, Scratch, argmin_rows, tall_product
from ..runtime.feedback import Feedback
from ..runtime.imports import has_scipy, scipy_module
from ..runtime.settings import SEED, Choice, Integer, setting
from .base import StandardisedClassifier
from .sample_weights import PIXELS_PER_WEIGHT, PolygonWeights, max_samples_setting

MAX_NEIGHBOURS, MAX_PIXELS = 200, 200_000
DISTANCE_OFFSET = 1e-12  # added to squared distances, so that an identical pixel has a finite vote
MIN_GROUPS = 60  # into which `_ProductSearch` divides the points
CHUNK_VALUES = 2**20
BATCH_CANDIDATES = 2**15

NEIGHBOURS = Integer(
    "Neighbours",
    "The number of training pixels that vote. A larger number is less sensitive to wrong labels, "
    "but misses more pixels of small classes.",
    7,
    minimum=1,
    maximum=MAX_NEIGHBOURS,
)
WEIGHTING = Choice(
    "Vote weighting",
    "Whether nearer pixels have a larger vote. With equal votes, a tie goes to the class with the lowest code.",
    "distance",
    {"distance": "Inverse squared distance", "equal": "Equal"},
)


@dataclass(eq=False)
class NearestNeighbours(StandardisedClassifier):
    """Assigns the class with the most votes among the nearest training pixels, in standardised bands.

    `neighbours` is the number of pixels that vote. `weighting` is "distance" (inverse squared distance) or "equal".
    Above `max_samples` pixels, the largest classes are subsampled. `seed` fixes the subsample and the order of ties.
    """

    neighbours: int = setting(NEIGHBOURS)
    weighting: str = setting(WEIGHTING, advanced=True)
    max_samples: int = setting(max_samples_setting(20_000, MAX_PIXELS), advanced=True)
    seed: int = setting(SEED, advanced=True)

    name = "nearestneighbours"
    title = "Nearest neighbours"
    training_share = 0.01
    stored = {
        **StandardisedClassifier.stored,
        "pixels_": "float: pixels, bands",
        "pixel_classes_": "int: pixels",
        "class_weights_": "float: classes",
        "pixel_weights_": "float: pixels",
        "voters_": "int:",
    }

    @property
    def limits_polygons(self) -> bool:
        return True

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        polygons = PolygonWeights.of(samples)
        kept, weights = polygons.subsample(self.max_samples, self.seed, feedback)
        class_weights = polygons.class_totals / kept.counts()  # a pixel also votes for those that were left out
        self.class_weights_ = class_weights / min(class_weights.min(), 1)
        # Where a pixel has a fraction of a vote, more must vote, or one pixel of a small class would decide alone.
        factor = np.clip(1 / class_weights.min(), 1, PIXELS_PER_WEIGHT)
        self.voters_ = min(round(self.neighbours * factor), MAX_NEIGHBOURS)
        self._learn_scale(kept)
        # The earlier pixel wins a tie, which must not favour the top of the image.
        order = np.random.default_rng(self.seed).permutation(len(kept))
        self.pixels_, self.pixel_classes_ = kept.values[order], kept.indices()[order]
        self.pixel_weights_ = weights[order] / class_weights[self.pixel_classes_]
        if len(kept) < self.voters_:
            feedback.warn(f"There are only {len(kept)} training pixels, so all of them vote. Draw more training areas.")

    def restore(self, arrays: Mapping[str, np.ndarray], sizes: Mapping[str, int]) -> None:
        format_1 = {"pixel_weights_": np.ones(arrays["pixel_classes_"].shape), "voters_": np.array(self.neighbours)}
        super().restore({**format_1, **arrays}, sizes)

    def _prepare(self) -> None:
        if not 1 <= self.voters_ <= MAX_NEIGHBOURS or not (self.pixel_weights_ > 0).all():
            raise ValueError("the votes are not valid")
        owners = self.pixel_classes_.astype(np.int64)
        if not 0 < len(owners) <= MAX_PIXELS or owners.min() < 0 or owners.max() >= len(self.legend_):
            raise ValueError("the training pixels' classes are not valid")
        points, count = self.standardised(self.pixels_.T), min(int(self.voters_), len(owners))
        if not np.isfinite(points).all() or self.class_weights_.min() < 1:
            raise ValueError("the training pixels are not valid")
        useful = _first_copies(points.T, count)
        points, self._owners = np.ascontiguousarray(points[:, useful]), owners[useful]
        self._weights = self.pixel_weights_[useful]
        use_tree = _suits_tree(len(useful), self.band_count_) and has_scipy("spatial")
        self._search = (_TreeSearch if use_tree else _ProductSearch)(points, count)

    def pieces(self, count: int) -> list[slice]:
        return self._pieces_costing(count, len(self._owners) * (1 + self.band_count_ // 32) + 1_000 * int(self.voters_))

    def evaluate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points, distances = self._search(self.standardised(pixels))
        weights = self._weights.take(points) / (distances + DISTANCE_OFFSET if self.weighting == "distance" else 1)
        count = len(points)
        cells = self._owners[points] * count + np.arange(count)[:, None]
        votes = np.bincount(cells.ravel(), weights.ravel(), len(self.legend_) * count).reshape(-1, count)
        votes *= self.class_weights_[:, None]
        votes /= votes.sum(axis=0)
        return argmin_rows(-votes), votes

    def pixel_counts(self) -> np.ndarray:
        """The number of stored training pixels per class."""
        return np.bincount(self.pixel_classes_.astype(np.int64), minlength=len(self.legend_))


def _suits_tree(points: int, bands: int) -> bool:
    """Whether the k-d tree is the faster search, as measured on satellite spectra."""
    return points > 200 * bands**2 and bands <= 16


def _first_copies(points: np.ndarray, count: int) -> np.ndarray:
    """The rows that can ever be a neighbour: of identical ones, only the first `count`."""
    order = np.lexsort(points.T)
    is_new = np.append(True, np.diff(points[order], axis=0).any(axis=1))
    places = np.arange(len(order))
    return np.sort(order[places - np.maximum.accumulate(places * is_new) < count])


class _ProductSearch:
    """Compares each pixel with every one of the (bands, points) points. The earlier point wins a tie.

    The points are divided into groups. The k-th smallest group minimum is an upper bound on the k-th smallest
    distance, and is usually close to it. It leaves about k candidates in about k groups.
    A partial sort would take far longer.
    """

    def __init__(self, points: np.ndarray, count: int) -> None:
        self._points, self._count, self._scratch = points, count, Scratch()
        bands, size = points.shape
        depth = max(1, size // max(MIN_GROUPS, 4 * count))
        squares = np.square(points).sum(axis=0)
        self._max_norm = np.sqrt(squares.max())
        # A row times [z; 1] is |z - s|^2 - |z|^2. The padding rows are farther away than any point.
        matrix = np.zeros((math.ceil(size / depth) * depth, bands + 1), np.float32)
        matrix[:size, :-1], matrix[:size, -1], matrix[size:, -1] = -2 * points.T, squares, 1e30
        self._matrix = np.ascontiguousarray(matrix.reshape(-1, depth, bands + 1).swapaxes(0, 1))
        self._step = 1 << (min(max(CHUNK_VALUES // size, 32), 4096).bit_length() - 1)

    def __call__(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (n, k) nearest points to (bands, n) values, in no order, and their squared distances."""
        nearest, found = [], []
        for start in range(0, values.shape[1], self._step):
            found.append(self._candidates(values[:, start : start + self._step], start))
            if sum(len(points) for points, _ in found) > BATCH_CANDIDATES or start + self._step >= values.shape[1]:
                nearest.append(self._nearest_of(values, *map(np.concatenate, zip(*found))))
                found = []
        points, distances = map(np.concatenate, zip(*nearest))
        return points, distances

    def _nearest_of(self, values: np.ndarray, points: np.ndarray, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distances = _squared_distances(self._points, values, points, pixels)
        sizes = np.bincount(pixels - pixels[0])
        firsts = (np.cumsum(sizes) - sizes)[:, None]
        nearest = firsts + np.arange(self._count)
        for size in np.unique(sizes[sizes > self._count]):
            crowded = np.flatnonzero(sizes == size)
            order = distances[firsts[crowded] + np.arange(size)].argsort(axis=1, kind="stable")
            nearest[crowded] = firsts[crowded] + order[:, : self._count]
        return points[nearest], distances[nearest]

    def _candidates(self, values: np.ndarray, start: int) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a point and a pixel, sorted by pixel and then by point."""
        (depth, groups, _), count = self._matrix.shape, values.shape[1]
        lifted = np.ones((len(values) + 1, count), np.float32)
        lifted[:-1] = values
        approximate = tall_product(self._matrix, lifted, self._scratch.array("approximate", (depth, groups, count)))
        minima = np.ascontiguousarray(approximate.min(axis=0).T)
        limits = self._widened(np.sort(minima, axis=1)[:, self._count - 1], values)
        pixels, near_groups = _nonzero(minima <= limits[:, None])
        members = approximate.reshape(depth, -1).take(near_groups * count + pixels, axis=1)
        pairs, places = _nonzero((members <= limits[pixels]).T)
        return near_groups[pairs] * depth + places, pixels[pairs] + start

    def _widened(self, limits: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The limits plus twice the float32 error. No candidate point is farther from the origin than `norms`."""
        squares = np.square(values).sum(axis=0)
        lengths = np.sqrt(squares)
        norms = np.minimum(self._max_norm, 1.2 * (lengths + np.sqrt(np.abs(limits + squares))))
        return (limits + 2 * (len(values) + 5) * ROUNDOFF * norms * (norms + 2 * lengths) + 1e-30).astype(np.float32)


class _TreeSearch:
    """The same result from a k-d tree, which is faster for many points in few bands."""

    def __init__(self, points: np.ndarray, count: int) -> None:
        self._count, self._tree = count, scipy_module("spatial").cKDTree(points.T, leafsize=32, balanced_tree=False)
        self._points, self._for_many_ties = points, _ProductSearch(points, count)

    def __call__(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points, distances, tied = self._among(values, self._count + 1)
        if len(tied):  # common with integer pixel values
            points[tied], distances[tied], still_tied = self._among(values[:, tied], 3 * self._count + 8)
            tied = tied[still_tied]
        if len(tied):
            points[tied], distances[tied] = self._for_many_ties(values[:, tied])
        return points, distances

    def _among(self, values: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The nearest of the tree's first `width`, and the pixels at which a tie may extend beyond those."""
        found, points = self._tree.query(values.T, np.arange(min(width, self._tree.n)) + 1)
        tied = np.flatnonzero(found[:, -1] <= found[:, self._count - 1] * (1 + 1e-12))
        points.sort(axis=1)
        distances = _squared_distances(self._points, values, points, np.arange(len(points))[:, None])
        order = distances.argsort(axis=1, kind="stable")[:, : self._count]
        return np.take_along_axis(points, order, 1), np.take_along_axis(distances, order, 1), tied


def _squared_distances(
    points: np.ndarray, values: np.ndarray, of_point: np.ndarray, of_pixel: np.ndarray
) -> np.ndarray:
    """Between pairs from (bands, points) and (bands, n). Bands are added in a fixed order, so that ties are exact."""
    total = np.zeros(np.broadcast_shapes(of_point.shape, of_pixel.shape))
    for band, pixel_band in zip(points, values):
        offsets = band.take(of_point) - pixel_band.take(of_pixel)
        total += np.square(offsets, out=offsets)
    return total


def _nonzero(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """np.nonzero, several times faster."""
    places = np.flatnonzero(table)
    rows = places // table.shape[1]
    return rows, places - rows * table.shape[1]
