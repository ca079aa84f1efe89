"""The k nearest neighbours classifier, with two exact searches.

Both searches only propose candidates. Float64 distances then decide among them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ..data.grouping import run_starts
from ..data.samples import Samples
from ..numerics.products import ROUNDOFF, Scratch, argmin_rows, product, tall_product
from ..runtime.feedback import Feedback
from ..runtime.imports import has_scipy, scipy_module
from ..runtime.parallel import equal_slices, slices
from ..runtime.settings import SEED, Choice, Integer, setting
from .base import PIECE_VALUES, StandardisedClassifier
from .sample_weights import PIXELS_PER_WEIGHT, PolygonWeights, max_samples_setting

MAX_NEIGHBOURS, MAX_PIXELS = 200, 200_000
DISTANCE_OFFSET = 1e-12  # added to squared distances, so that an identical pixel has a finite vote
TILE_PIXELS = 64  # the similar pixels that share one list of candidates, at most, per 32 bands
TILE_AXES = 8
TILE_VALUES = 2**23  # pixels x points, above which a tile does not grow with the bands
MIN_GROUPS = 32  # into which `_ProductSearch` divides the candidates
CHUNK_VALUES = 2**20  # in one product
BATCH_CANDIDATES = 2**16
PIECE_PIXELS = 2**17
PIECE_COMPARISONS = 3 * 10**8  # of a pixel and a point, in a call that cannot be cancelled
VOTE_COMPARISONS = 300  # take as long as finding one more neighbour

# Some pixels, with their (n, k) nearest points and the squared distances to them.
Found = tuple[np.ndarray, np.ndarray, np.ndarray]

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
        self._search = (_TreeSearch if use_tree else _ProductSearch)(points, self._owners, count)

    def pieces(self, count: int) -> list[slice]:
        """As large as can be cancelled quickly, since more pixels give tiles of more similar ones."""
        comparisons = max(len(self._owners) * (1 + self.band_count_ // 32), VOTE_COMPARISONS * int(self.voters_))
        maximum = min(PIECE_PIXELS, PIECE_VALUES // self.values_per_pixel, PIECE_COMPARISONS // comparisons)
        return equal_slices(count, max(256, maximum))

    def evaluate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        votes = np.empty((len(self.legend_), pixels.shape[1]))
        for places, points, distances in self._search(self.standardised(pixels)):
            weights = self._weights.take(points) / (distances + DISTANCE_OFFSET if self.weighting == "distance" else 1)
            count = len(places)
            cells = self._owners.take(points) * count + np.arange(count)[:, None]
            sums = np.bincount(cells.ravel(), weights.ravel(), len(votes) * count).reshape(len(votes), count)
            for row, found in zip(votes, sums):
                row[places] = found
        votes *= self.class_weights_[:, None]
        votes /= votes.sum(axis=0)
        return argmin_rows(-votes), votes

    def pixel_counts(self) -> np.ndarray:
        """The number of stored training pixels per class."""
        return np.bincount(self.pixel_classes_.astype(np.int64), minlength=len(self.legend_))


def _suits_tree(points: int, bands: int) -> bool:
    """Whether the k-d tree is the faster search, as measured on satellite spectra."""
    return points > max(9_000, 150 * bands**2) and bands <= 16


def _first_copies(points: np.ndarray, count: int) -> np.ndarray:
    """The rows that can ever be a neighbour: of identical ones, only the first `count`."""
    order = np.lexsort(points.T)
    is_new = np.append(True, np.diff(points[order], axis=0).any(axis=1))
    places = np.arange(len(order))
    return np.sort(order[places - np.maximum.accumulate(places * is_new) < count])


def _tiles(values: np.ndarray, maximum: int) -> np.ndarray:
    """The (tiles, size) positions of similar pixels among (axes, n) values. A few pixels may be in two places.

    These are the leaves of a k-d tree: each part is halved at the median of the axis along which it varies most.
    """
    count = values.shape[1]
    parts = 1 << ((count - 1) // maximum).bit_length()
    tiles = np.arange(math.ceil(count / parts) * parts)[None] % count
    while len(tiles) < parts:
        size = tiles.shape[1]
        axes = values.take(tiles[:, :: size // 32].T, axis=1).var(axis=1).argmax(axis=0)
        order = values.take(tiles + axes[:, None] * count).argpartition(size // 2, axis=1)
        order += np.arange(0, tiles.size, size)[:, None]
        tiles = tiles.take(order).reshape(-1, size // 2)
    return tiles


class _ProductSearch:
    """Finds the nearest of (bands, points) points with float32 matrix products. The earlier point wins a tie.

    Similar pixels form a tile. If its radius is r, and its centre has k points within d, then the neighbours of all
    its pixels are within d + 2r of the centre. Each pixel is compared with those candidates only.

    The candidates are divided into groups. The k-th smallest group minimum is an upper bound on the k-th smallest
    distance, and is usually close to it. A partial sort would take far longer.
    """

    def __init__(self, points: np.ndarray, owners: np.ndarray, count: int) -> None:
        self._points, self._count, self._scratch = points, count, Scratch()
        self._owners = owners.astype(np.min_scalar_type(owners.max()))
        bands, size = points.shape
        self._tile_pixels = min(TILE_PIXELS * (1 + bands // 32), max(TILE_PIXELS, TILE_VALUES // size))
        self._groups = max(MIN_GROUPS, 4 * count)
        # Tiles that are cut along the first principal axes are more compact than those cut along the bands.
        self._axes = np.linalg.eigh(points @ points.T)[1][:, -TILE_AXES:].T.copy()
        squares = np.square(points).sum(axis=0)
        self._max_norm = np.sqrt(squares.max())
        # A row times [z; 1] is |z - s|^2 - |z|^2. The padding rows are farther away than any point.
        self._matrix = np.zeros(((size // self._groups + 1) * self._groups, bands + 1), np.float32)
        self._matrix[:size, :-1], self._matrix[:size, -1], self._matrix[size:, -1] = -2 * points.T, squares, 1e30

    def __call__(self, values: np.ndarray) -> Iterator[Found]:
        """The neighbours of (bands, n) values, in parts. Each pixel's are in the order of the points.

        If all the candidates of a pixel have the same class, its vote is certain, and one of them stands for the rest.
        """
        if not values.shape[1]:
            return
        tiles = _tiles(product(self._axes, values).astype(np.float32), self._tile_pixels)
        values = values.take(tiles, axis=1)
        near = self._near_tiles(values)
        firsts = near.argmax(axis=1)
        is_mixed = (near[:, : len(self._owners)] & (self._owners != self._owners[firsts, None])).any(axis=1)
        yield _certain(tiles[~is_mixed].ravel(), firsts[~is_mixed].repeat(tiles.shape[1]))
        found = []
        for points, pixels in self._pairs(values, near, np.flatnonzero(is_mixed)):
            found.append((points, pixels))
            if sum(len(points) for points, _ in found) > BATCH_CANDIDATES:
                yield from self._nearest_of(values, tiles, *map(np.concatenate, zip(*found)))
                found = []
        if found:
            yield from self._nearest_of(values, tiles, *map(np.concatenate, zip(*found)))

    def _near_tiles(self, values: np.ndarray) -> np.ndarray:
        """For (bands, tiles, size) values, which rows of the matrix may be neighbours of each tile's pixels."""
        centres = (values.min(axis=2) + values.max(axis=2)) / 2
        offsets = values - centres[..., None]
        radii = np.sqrt(np.einsum("bts,bts->ts", offsets, offsets).max(axis=1))
        squares, near = np.square(centres).sum(axis=0), np.empty((len(radii), len(self._matrix)), bool)
        lifted = np.vstack([centres, np.ones(len(radii))]).astype(np.float32)
        for some in slices(len(radii), max(32, CHUNK_VALUES // len(self._matrix))):
            approximate = tall_product(self._matrix, lifted[:, some])
            minima = approximate.reshape(-1, self._groups, approximate.shape[1]).min(axis=0).T
            reach = np.sqrt(np.maximum(self._limits(minima, squares[some]) + squares[some], 0)) + 2 * radii[some]
            near[some] = (approximate <= self._widened(reach**2 - squares[some], squares[some])).T
        return near

    def _pairs(
        self, values: np.ndarray, near: np.ndarray, tiles: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """`_candidates` for some tiles. Those with about as many candidates share a product, to need little padding."""
        (bands, _, size), start = values.shape, 0
        depths = -(-np.add.reduce(near.view(np.uint8), axis=1, dtype=np.int32) // self._groups)
        tiles = tiles[np.argsort(-depths[tiles], kind="stable")]
        while start < len(tiles):
            length = int(depths[tiles[start]]) * self._groups
            some = tiles[start : start + max(1, CHUNK_VALUES // (length * max(size, bands)))]
            points, pixels = self._candidates(values.take(some, axis=1), self._listed(near[some], length))
            yield points, (some[:, None] * size + np.arange(size)).take(pixels)
            start += len(some)

    def _listed(self, near: np.ndarray, length: int) -> np.ndarray:
        """The (tiles, length) rows of the matrix that `near` selects, filled up with a padding row."""
        tiles, rows = _nonzero(near)
        lists = np.full((len(near), length), len(self._matrix) - 1)
        shifts = np.arange(len(near)) * length - run_starts(tiles)
        lists.ravel()[np.arange(len(rows)) + shifts.take(tiles)] = rows
        return lists

    def _candidates(self, values: np.ndarray, lists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a listed point and a pixel of (bands, tiles, size) values, sorted by pixel and then by point."""
        (bands, count, size), groups = values.shape, self._groups
        lifted = np.ones((count, bands + 1, size), np.float32)
        lifted[:, :-1] = values.swapaxes(0, 1)
        approximate = self._scratch.array("approximate", (*lists.shape, size))
        approximate = tall_product(self._matrix.take(lists, axis=0), lifted, approximate)
        approximate = approximate.reshape(count, -1, groups, size)
        minima, squares = approximate.min(axis=1), np.einsum("bts,bts->ts", values, values).ravel()
        # The limits replace the minima, because numpy compares long rows faster than short ones.
        minima[:] = self._limits(minima.swapaxes(1, 2).reshape(-1, groups), squares).reshape(count, 1, size)
        rows, pixels = _nonzero((approximate <= minima[:, None]).reshape(-1, size))
        pixels += rows // lists.shape[1] * size
        order = np.argsort(pixels.astype(np.min_scalar_type(count * size)), kind="stable")  # 16 bits sort by radix
        return lists.take(rows.take(order)), pixels.take(order)

    def _nearest_of(
        self, values: np.ndarray, tiles: np.ndarray, points: np.ndarray, pixels: np.ndarray
    ) -> Iterator[Found]:
        """Choose among the pairs of `_candidates`, by float64 distances."""
        owners, is_mixed, firsts = self._owners.take(points), np.zeros(tiles.size, bool), run_starts(pixels)
        is_mixed[pixels[1:].compress((owners[1:] != owners[:-1]) & (pixels[1:] == pixels[:-1]))] = True
        certain = firsts.compress(~is_mixed.take(pixels.take(firsts)))
        yield _certain(tiles.take(pixels.take(certain)), points.take(certain))
        mixed = np.flatnonzero(is_mixed.take(pixels))
        points, pixels = points.take(mixed), pixels.take(mixed)
        distances = _squared_distances(self._points, values, points, pixels)
        firsts = run_starts(pixels)
        sizes, kept = np.diff(firsts, append=len(pixels)), np.ones(len(pixels), bool)
        for size in np.flatnonzero(np.bincount(sizes)[self._count + 1 :]) + self._count + 1:
            crowded = firsts[sizes == size, None]
            order = distances.take(crowded + np.arange(size)).argsort(axis=1, kind="stable")
            kept[crowded + order[:, self._count :]] = False
        nearest = np.flatnonzero(kept).reshape(-1, self._count)
        yield tiles.take(pixels.take(firsts)), points.take(nearest), distances.take(nearest)

    def _limits(self, minima: np.ndarray, squares: np.ndarray) -> np.ndarray:
        """From (n, groups) minima, a value that the k nearest points do not exceed."""
        return self._widened(np.sort(minima, axis=1)[:, self._count - 1], squares)

    def _widened(self, limits: np.ndarray, squares: np.ndarray) -> np.ndarray:
        """The limits plus twice the float32 error. No candidate point is farther from the origin than `norms`."""
        lengths = np.sqrt(squares)
        norms = np.minimum(self._max_norm, 1.2 * (lengths + np.sqrt(np.abs(limits + squares))))
        return (limits + 2 * (len(self._points) + 5) * ROUNDOFF * norms * (norms + 2 * lengths) + 1e-30).astype(
            np.float32
        )


class _TreeSearch:
    """The same result from a k-d tree, which is faster for many points in few bands."""

    def __init__(self, points: np.ndarray, owners: np.ndarray, count: int) -> None:
        self._count, self._tree = count, scipy_module("spatial").cKDTree(points.T, leafsize=32, balanced_tree=False)
        self._points, self._for_many_ties = points, _ProductSearch(points, owners, count)

    def __call__(self, values: np.ndarray) -> Iterator[Found]:
        """A later part replaces an earlier one at the same pixel."""
        pixels = np.arange(values.shape[1])
        for width in (self._count + 1, 3 * self._count + 8):  # ties are common with integer pixel values
            if len(pixels):
                points, distances, tied = self._among(values[:, pixels], width)
                yield pixels, points, distances
                pixels = pixels[tied]
        for places, points, distances in self._for_many_ties(values[:, pixels]):
            yield pixels[places], points, distances

    def _among(self, values: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The nearest of the tree's first `width`, and the pixels at which a tie may extend beyond those."""
        found, points = self._tree.query(values.T, np.arange(min(width, self._tree.n)) + 1)
        tied = np.flatnonzero(found[:, -1] <= found[:, self._count - 1] * (1 + 1e-12))
        points.sort(axis=1)
        distances = _squared_distances(self._points, values, points, np.arange(len(points))[:, None])
        order = distances.argsort(axis=1, kind="stable")[:, : self._count]
        return np.take_along_axis(points, order, 1), np.take_along_axis(distances, order, 1), tied


def _certain(pixels: np.ndarray, points: np.ndarray) -> Found:
    """One voter per pixel, whose distance does not matter."""
    return pixels, points[:, None], np.ones((len(pixels), 1))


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
