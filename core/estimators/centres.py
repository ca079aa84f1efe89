"""Finding cluster centres: greedy k-means++, Lloyd's algorithm, and the splitting and merging of ISODATA."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..numerics.linear import NearestMean
from ..numerics.products import product
from ..runtime.feedback import Feedback
from ..runtime.parallel import slices

CORESET_PIXELS = 2**13
PIECE_VALUES = 2**18
MAX_ITERATIONS = 300
TOLERANCE = 1e-5  # Lloyd's algorithm stops when an iteration lowers the inertia by less than this share
ROUGH_TOLERANCE = 3e-4  # enough to compare starts, and to split and merge
ISODATA_ROUNDS = 20
POWER_ITERATIONS = 10


class Partition(NamedTuple):
    centres: np.ndarray  # (clusters, bands), each the mean of its pixels
    members: np.ndarray  # (n,) the cluster of each pixel
    sizes: np.ndarray  # (clusters,) the weight of each cluster's pixels
    inertia: float  # the weighted sum of squared distances to the centres


@dataclass(frozen=True)
class WeightedPixels:
    """(bands, n) pixels whose mean is near 0, each with the number of pixels that it stands for."""

    values: np.ndarray
    weights: np.ndarray
    feedback: Feedback

    def coreset(self, generator: np.random.Generator) -> WeightedPixels:
        """A lightweight coreset: a small sample that favours far pixels, which add most to the inertia."""
        if len(self.weights) <= CORESET_PIXELS:
            return self
        squares = _squared_lengths(self.values)
        chances = (1 / len(squares) + squares / squares.sum()) / 2
        drawn = generator.multinomial(CORESET_PIXELS, chances / chances.sum())
        kept = np.flatnonzero(drawn)
        weights = (self.weights * drawn)[kept] / (CORESET_PIXELS * chances[kept])
        return WeightedPixels(self.values.take(kept, axis=1), weights, self.feedback)

    def seeds(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """Greedy k-means++: each centre is the best of a few pixels, drawn by squared distance from the others."""
        values, lengths = self.values, _squared_lengths(self.values)
        chosen: list[int] = []
        gaps, trials = np.full(len(lengths), np.inf), 2 + int(math.log(count))
        for _ in range(count):
            self.feedback.check()
            chances = np.cumsum(self.weights * gaps if chosen else self.weights)
            drawn = np.searchsorted(chances, generator.random(trials if chosen else 1) * chances[-1])
            squares = product(-2 * values[:, drawn].T, values) + lengths + lengths[drawn, None]
            squares = np.minimum(squares.clip(min=0), gaps)
            best = np.einsum("tn,n->t", squares, self.weights).argmin()
            chosen.append(drawn[best])
            gaps = squares[best]
        return values[:, chosen].T

    def lloyd(self, centres: np.ndarray, tolerance: float = TOLERANCE) -> Partition:
        """Lloyd's algorithm. An empty cluster moves to the pixel that is furthest from its centre."""
        count, inertia = len(centres), math.inf
        total = float(np.einsum("n,n->", _squared_lengths(self.values), self.weights))
        members = self._nearest(centres)
        sums = self._sums(slice(None), members, count)
        for iteration in range(1, MAX_ITERATIONS + 1):
            sizes = np.bincount(members, self.weights, count)
            centres = sums / np.where(sizes > 0, sizes, 1)[:, None]
            before, inertia = inertia, max(total - float(sizes @ _squared_lengths(centres.T)), 0)
            if iteration == MAX_ITERATIONS or (sizes.all() and before - inertia <= tolerance * inertia):
                break
            if not sizes.all():
                gaps = _squared_lengths(self.values - centres.T.take(members, axis=1))
                for empty in np.flatnonzero(sizes == 0):
                    centres[empty] = self.values[:, gaps.argmax()]
                    gaps = np.minimum(gaps, _squared_lengths(self.values - centres[empty, :, None]))
            nearest = self._nearest(centres)
            moved = np.flatnonzero(nearest != members)  # usually few, so the sums are updated and not made again
            if not len(moved):
                break
            sums += self._sums(moved, nearest, count) - self._sums(moved, members, count)
            members = nearest
        kept = sizes > 0
        return Partition(centres[kept], (np.cumsum(kept) - 1)[members], sizes[kept], inertia)

    def isodata(self, found: Partition, max_deviation: float, min_distance: float, min_share: float) -> Partition:
        """Split and merge until the clusters stay the same. Their number can halve or double."""
        fewest, most = max(2, len(found.centres) // 2), 2 * len(found.centres)
        min_size, seen = min_share * self.weights.sum(), set()
        for _ in range(ISODATA_ROUNDS):
            found = self.lloyd(self._split(found, max_deviation, min_size, most), ROUGH_TOLERANCE)
            while len(fewer := _merged(found, min_distance, min_size, fewest)) < len(found.centres):
                found = self.lloyd(fewer, ROUGH_TOLERANCE)
            state = len(found.centres), f"{found.inertia:.3g}"
            if state in seen:
                break
            seen.add(state)
        return found

    def _split(self, found: Partition, max_deviation: float, min_size: float, most: int) -> np.ndarray:
        """The centres, with two in place of each wide cluster, from the widest."""
        steps = np.array([self._principal_axis(found, cluster) for cluster in range(len(found.centres))])
        deviations = np.linalg.norm(steps, axis=1) * (found.sizes >= 2 * min_size)
        wide = np.argsort(-deviations, kind="stable")[: most - len(steps)]
        wide, centres = wide[deviations[wide] > max_deviation], found.centres.copy()
        centres[wide] -= steps[wide]
        return np.vstack([centres, found.centres[wide] + steps[wide]])

    def _principal_axis(self, found: Partition, cluster: int) -> np.ndarray:
        """The direction of a cluster's largest variance, with the length of its standard deviation there."""
        self.feedback.check()
        own = found.members == cluster
        offsets = self.values[:, own] - found.centres[cluster, :, None]
        offsets *= np.sqrt(self.weights[own] / found.sizes[cluster])
        axis, variance = offsets[:, _squared_lengths(offsets).argmax()], 0.0
        for _ in range(POWER_ITERATIONS):
            axis = offsets @ (axis / (np.linalg.norm(axis) or 1) @ offsets)
            variance = float(np.linalg.norm(axis))
        return axis / (math.sqrt(variance) or 1)

    def _nearest(self, centres: np.ndarray) -> np.ndarray:
        rule, found = NearestMean(centres, np.ones(len(self.values))), []
        for piece in slices(len(self.weights), max(256, PIECE_VALUES // max(centres.shape))):
            self.feedback.check()
            found.append(rule.decide(self.values[:, piece]))
        return np.concatenate(found)

    def _sums(self, chosen: np.ndarray | slice, members: np.ndarray, count: int) -> np.ndarray:
        """The (clusters, bands) weighted sums of some pixels."""
        bands = len(self.values)
        cells = members[chosen].astype(np.intp) * bands + np.arange(bands)[:, None]
        weighted = self.values[:, chosen] * self.weights[chosen]
        return np.bincount(cells.ravel(), weighted.ravel(), count * bands).reshape(count, bands)


def _merged(found: Partition, min_distance: float, min_size: float, fewest: int) -> np.ndarray:
    """The centres without the smallest clusters if any are too small, or else with near pairs merged."""
    centres, sizes, room = found.centres.copy(), found.sizes, max(len(found.sizes) - fewest, 0)
    if small := int(np.sum(sizes < min_size)):  # only half, because the others may grow with their pixels
        return np.delete(centres, np.argsort(sizes, kind="stable")[: min((small + 1) // 2, room)], axis=0)
    squares = np.array([_squared_lengths((centres - centre).T) for centre in centres])
    np.fill_diagonal(squares, np.inf)
    removed: list[int] = []
    while len(removed) < room and squares.min() < min_distance**2:
        pair = list(np.unravel_index(squares.argmin(), squares.shape))
        centres[pair[0]] = np.average(centres[pair], axis=0, weights=sizes[pair])
        squares[pair], squares[:, pair] = np.inf, np.inf
        removed.append(int(pair[1]))
    return np.delete(centres, np.array(removed, int), axis=0)


def _squared_lengths(values: np.ndarray) -> np.ndarray:
    return np.einsum("bn,bn->n", values, values)
