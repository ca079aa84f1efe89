"""Segmentation by region merging, with Ward's criterion on the pixels' values and positions.

Regions merge in rounds, under a limit on the cost that doubles in each round. The limits are the same in every block,
and a merge depends only on nearby pixels. So blocks that are merged separately, each with a halo, agree along their
edges. Each block keeps its merges as a tree, and all trees are cut at the level that gives the wanted mean size.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.grid import Window
from ..data.grouping import connected_components, distinct, forest_roots, minimum_at, run_starts
from ..data.samples import unrepeated_bands
from ..numerics.products import product
from ..runtime.feedback import Feedback
from ..runtime.settings import Integer, Real

SIZE = Integer(
    "Mean segment size",
    "In pixels. Segments are smaller where the image has detail, and larger where it is uniform. Choose about the "
    "size of the smallest objects that you want to map.",
    100,
    minimum=10,
    maximum=10_000,
)
COMPACTNESS = Real(
    "Compactness",
    "With a higher value, segments are rounder and more equal in size. With a lower one, they follow fainter edges.",
    0.4,
    minimum=0.1,
    maximum=2,
)
MAX_COMPONENTS = 4
OUTLIER_PERCENT = 0.5  # at each end of a band. These values do not count towards its standard deviation.
UNIT = 2048  # components are stored as 16-bit integers, in which this is their total standard deviation
NO_COMPONENT = -(2**15)
HALO_SIDES = 3  # the halo, in sides of a square segment of the mean size
MAX_HALO = 256  # which limits the memory
SECOND_JOIN_SIZE = 64  # from this mean size, the smallest regions merge once more at any cost, which saves much time
STEPS = 256  # levels per round
LEVELS = 64 * STEPS  # the level of a region that never merges


@dataclass(frozen=True)
class Components:
    """The first principal components of the standardised bands. Distances between pixels are measured in them."""

    centre: np.ndarray  # (bands, 1)
    weights: np.ndarray  # (components, bands)

    @classmethod
    def of(cls, sample: np.ndarray) -> Components:
        """From (n, bands) pixels."""
        limits = np.percentile(sample, [OUTLIER_PERCENT, 100 - OUTLIER_PERCENT], axis=0)
        clipped = np.where(limits[0] < limits[1], sample.clip(*limits), sample)
        centre = np.median(clipped, axis=0)  # unlike the mean, it leaves exactly 0 in a constant band
        clipped -= centre
        spread = clipped.std(axis=0) * np.isin(np.arange(len(centre)), unrepeated_bands(sample))
        scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(clipped * scale, rowvar=False, bias=True)))
        kept = np.flatnonzero(variances > 1e-9)[::-1][:MAX_COMPONENTS]
        if not len(kept):  # the sample is uniform, so any other value in the image is an edge
            return cls(centre[:, None], np.full((1, len(centre)), float(UNIT)))
        # Half whitening: brightness would otherwise hide the differences in colour, and full whitening amplifies noise.
        deviations, axes = np.sqrt(variances[kept]), axes[:, kept]
        axes = axes * np.where(axes.sum(axis=0) < 0, -1, 1)
        return cls(centre[:, None], (axes * UNIT / np.sqrt(deviations * deviations.sum())).T * scale)

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        """The (components, n) 16-bit values of (bands, n) pixels."""
        values = product(self.weights, pixels - self.centre)
        return np.rint(values.clip(NO_COMPONENT + 1, -NO_COMPONENT - 1)).astype(np.int16)


def halo_for(size: int) -> int:
    return min(math.ceil(HALO_SIDES * math.sqrt(size)), MAX_HALO)


class MergeTree(NamedTuple):
    """The merges of one block. A leaf is a region of a few pixels. A merged region is named by one of its leaves."""

    leaves: np.ndarray  # of each pixel of the block and of one more pixel on every side, or -1 for nodata
    parents: np.ndarray  # the leaf that each leaf merges into
    levels: np.ndarray  # at which it does so


def merge_tree(
    components: np.ndarray, valid: np.ndarray, window: Window, size: int, compactness: float, feedback: Feedback
) -> tuple[MergeTree, np.ndarray]:
    """Merge the pixels of a window, whose arrays include `halo_for(size)` pixels on every side.

    Also returns the number of the window's regions that end at each level. A region belongs to the window that has
    the pixel from which it grew, so each is counted once in the image.
    """
    outer, spacing = window.grown(halo_for(size)), compactness / math.sqrt(size)
    seeds, leaves, graph = _first_regions(_features(components, outer, spacing), valid)
    alive = np.arange(len(seeds))  # the leaf that stands for each region
    parents, levels = alive.astype(np.int32), np.full(len(seeds), LEVELS, np.uint16)
    # The first limit lets a few equal pixels merge. The last one lets regions of the mean size merge over most edges.
    doublings = math.ceil(math.log2(size * (1 + compactness**2) / spacing**2))
    limits = [spacing**2 * 2**power for power in range(4, doublings + 1)]
    for number, limit in enumerate([math.inf] * (size >= SECOND_JOIN_SIZE) + limits):
        feedback.check()
        targets, costs = graph.targets(limit)
        merging = np.flatnonzero(targets != np.arange(len(targets)))
        if len(merging):
            # Within a round, cheaper merges get lower levels, so that a tree can be cut between rounds.
            steps = (STEPS * costs[merging] / limit).astype(np.uint16).clip(0, STEPS - 1)
            parents[alive[merging]], levels[alive[merging]] = alive[targets[merging]], number * STEPS + steps
            survivors, regions = _trees(targets)
            alive, graph = alive[survivors], graph.merged(regions, len(survivors))
    is_inside = np.zeros(valid.shape, bool)
    is_inside[window.within(outer)] = True
    counts = np.bincount(levels[is_inside.ravel()[seeds]], minlength=LEVELS + 1)
    return MergeTree(leaves[window.grown(1).within(outer)], parents, levels), counts


def level_for(counts: np.ndarray, segments: float) -> int:
    """The level that leaves the number of regions nearest to `segments`. `counts` is the sum over all windows."""
    return int(np.abs(counts.sum() - np.cumsum(counts[:LEVELS]) - segments).argmin())


class Side(NamedTuple):
    """The pixels along one edge of a block."""

    pieces: np.ndarray
    continues: np.ndarray  # whether this block puts the pixel beyond the edge in the same segment


class Pieces(NamedTuple):
    """The connected parts of the segments within one block, numbered from 0."""

    number: int
    sides: tuple[Side, ...]  # top, left, bottom and right


def cut_tree(tree: MergeTree, level: int) -> tuple[np.ndarray, Pieces]:
    """The piece of each pixel of the block, or -1 for nodata, after the merges up to `level`."""
    roots = forest_roots(np.where(tree.levels <= level, tree.parents, np.arange(len(tree.parents), dtype=np.int32)))
    segments = np.append(roots, np.int32(-1)).take(tree.leaves)
    pieces, count = _connected_parts(np.ascontiguousarray(segments[1:-1, 1:-1]))
    sides = tuple(
        Side(inner[edge].copy(), (outer[edge, 1:-1] == outer[beside, 1:-1]) & (inner[edge] >= 0))
        for edge, beside in ((0, 1), (-1, -2))
        for inner, outer in ((pieces, segments), (pieces.T, segments.T))
    )
    return pieces, Pieces(count, sides)


class SegmentIds:
    """Numbers the segments of an image from 1. Only the pieces that continue in another block are remembered."""

    def __init__(self, blocks: Iterable[tuple[Window, Pieces]]) -> None:
        """The blocks are in reading order."""
        self._ranges: dict[Window, tuple[int, int]] = {}  # of the numbers that each block's pieces have in the image
        waiting: dict[tuple[int, int, int], Side] = {}  # by the column, row and side of the block that they face
        links, total = [np.empty((2, 0), np.int64)], 0
        for window, pieces in blocks:
            top, left, bottom, right = (Side(each.pieces + np.int64(total), each.continues) for each in pieces.sides)
            for number, side in enumerate((top, left)):
                if other := waiting.pop((window.column, window.row, number), None):
                    pairs = np.array([other.pieces, side.pieces])[:, other.continues & side.continues]
                    links.append(pairs[:, run_starts(*pairs)])
            waiting[window.column, window.row + window.height, 0] = bottom
            waiting[window.column + window.width, window.row, 1] = right
            self._ranges[window] = total, total + pieces.number
            total += pieces.number
        ends = np.concatenate(links, axis=1)
        linked = distinct(ends.ravel())
        firsts = linked[connected_components(len(linked), *np.searchsorted(linked, ends))]
        self._joined, self._firsts = linked[firsts != linked], firsts[firsts != linked]
        self.count = total - len(self._joined)

    def of(self, window: Window, pieces: np.ndarray) -> np.ndarray:
        """The segment id of each pixel of a block, or 0 for nodata."""
        start, stop = self._ranges[window]
        numbers, own = np.arange(start, stop), slice(*np.searchsorted(self._joined, [start, stop]))
        numbers[self._joined[own] - start] = self._firsts[own]
        return np.append(numbers + 1 - np.searchsorted(self._joined, numbers), 0).astype(np.uint32).take(pieces)


class _Graph(NamedTuple):
    """Regions, and the pairs of regions that share a side."""

    means: np.ndarray  # (features, regions)
    sizes: np.ndarray
    first: np.ndarray
    second: np.ndarray

    def targets(self, limit: float) -> tuple[np.ndarray, np.ndarray]:
        """The neighbour that each region merges into, or else the region itself, and the cost.

        A region chooses its cheapest neighbour. It merges if that one is larger, or if the two choose each other.
        """
        costs, inverses = np.zeros(len(self.first), np.float32), 1 / self.sizes
        for plane in self.means:
            costs += np.square(plane.take(self.first) - plane.take(self.second))
        costs /= inverses.take(self.first) + inverses.take(self.second)  # the increase in the sum of squares
        cheap = np.flatnonzero(costs <= limit)
        first, second = self.first.take(cheap), self.second.take(cheap)
        # Positive floats sort as their bits do. The neighbour in the lower bits decides ties, which prevents cycles.
        bits, own = costs.take(cheap).view(np.int32).astype(np.int64) << 32, np.arange(len(self.sizes))
        best = own | (np.int64(np.float32(np.inf).view(np.int32)) << 32)
        minimum_at(best, first, bits | second)
        minimum_at(best, second, bits | first)
        chosen = best & 0xFFFFFFFF
        is_mutual, theirs = chosen.take(chosen) == own, self.sizes.take(chosen)
        merges = np.where(is_mutual & (theirs == self.sizes), chosen < own, theirs > self.sizes)
        return np.where(merges, chosen, own), (best >> 32).astype(np.int32).view(np.float32)

    def merged(self, regions: np.ndarray, count: int) -> _Graph:
        """The graph in which each region has become part of one of `count` new `regions`."""
        sizes = np.bincount(regions, self.sizes, count)
        means = np.array([np.bincount(regions, plane * self.sizes, count) / sizes for plane in self.means], np.float32)
        return _Graph(means, sizes.astype(np.float32), *_pairs(regions.take(self.first), regions.take(self.second)))


def _features(components: np.ndarray, window: Window, spacing: float) -> np.ndarray:
    """The components, and the row and the column as two more features, in which a pixel is `spacing` wide."""
    features = np.empty((len(components) + 2, *window.shape), np.float32)
    features[:-2] = components * np.float32(1 / UNIT)
    rows, columns = np.arange(window.height, dtype=np.int64)[:, None], np.arange(window.width, dtype=np.int64)
    features[-2], features[-1] = rows * spacing, columns * spacing
    # Noise decides between equal costs. It depends only on the position in the image, so all blocks decide alike.
    row_keys, column_keys = (rows + window.row) * 0x9E3779B1, (columns + window.column) * 0x85EBCA6B
    noise: np.ndarray = row_keys.astype(np.uint32) ^ column_keys.astype(np.uint32)
    for plane in (features[0], *features[-2:]):
        noise = (noise ^ (noise >> 15)) * np.uint32(0x2C1B3C6D)
        plane += noise.view(np.int32).astype(np.float32) * np.float32(0.1 * spacing / 2**31)
    return features


def _first_regions(features: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray, _Graph]:
    """Join each pixel to its most similar neighbour. On a grid, this needs no list of pairs, and is much faster.

    Returns a pixel of each region, the region of each pixel or -1, and the graph.
    """
    width, planes, usable = valid.shape[1], features.reshape(len(features), -1), valid.ravel()
    touching = {step: usable[:-step] & usable[step:] for step in (1, width)}  # by the step in the flattened block
    touching[1][width - 1 :: width] = False
    seeds, regions = _trees(_most_similar(planes, touching), usable)
    sizes = np.bincount(regions + 1, minlength=len(seeds) + 1)[1:].astype(np.float32)
    means = np.array([np.bincount(regions + 1, plane, len(seeds) + 1)[1:] / sizes for plane in planes], np.float32)
    regions, firsts, seconds = regions.astype(np.int32), [], []
    for step, touches in touching.items():
        is_border = touches & (regions[:-step] != regions[step:])
        firsts.append(regions[:-step].compress(is_border))
        seconds.append(regions[step:].compress(is_border))
    graph = _Graph(means, sizes, *_pairs(np.concatenate(firsts), np.concatenate(seconds)))
    return seeds, regions.reshape(valid.shape), graph


def _most_similar(planes: np.ndarray, touching: dict[int, np.ndarray]) -> np.ndarray:
    """The neighbour that each pixel joins. Of two pixels that choose each other, the first stays."""
    costs, count = {}, planes.shape[1]
    for step, touches in touching.items():
        squares = sum(np.square(plane[:-step] - plane[step:]) for plane in planes)
        costs[-step] = costs[step] = np.where(touches, squares, np.float32(np.inf))
    best, moves, own = np.full(count, np.inf, np.float32), np.zeros(count, np.int32), np.arange(count)
    for move in sorted(costs):  # in this order, the lowest neighbour wins a tie, which prevents cycles
        part = slice(-move, None) if move < 0 else slice(-move)
        moves[part] += (costs[move] < best[part]) * (move - moves[part])
        np.minimum(best[part], costs[move], out=best[part])
    return own + moves * ((moves < 0) | (moves.take(own + moves) != -moves))


def _pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of different regions, once."""
    keys = (np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)).compress(first != second)
    keys.sort()
    keys = keys.take(run_starts(keys))
    return keys >> 32, keys & 0xFFFFFFFF


def _trees(parents: np.ndarray, counted: np.ndarray | bool = True) -> tuple[np.ndarray, np.ndarray]:
    """The roots of a forest, and each node's tree as a position among them. It is -1 if the root is not `counted`."""
    roots = np.flatnonzero((parents == np.arange(len(parents))) & counted)
    numbers = np.full(len(parents), -1, np.int64)
    numbers[roots] = np.arange(len(roots))
    return roots, numbers.take(forest_roots(parents))


def _connected_parts(labels: np.ndarray) -> tuple[np.ndarray, int]:
    """Number the parts whose pixels have one label and are connected by their sides. The label -1 is kept."""
    starts = np.ones(labels.shape, bool)
    starts[:, 1:] = labels[:, 1:] != labels[:, :-1]
    runs = (np.cumsum(starts) - 1).reshape(labels.shape)
    links = (labels[1:] == labels[:-1]) & (starts[1:] | starts[:-1])
    parents = connected_components(int(runs[-1, -1]) + 1, runs[:-1][links], runs[1:][links])
    firsts, parts = _trees(parents, labels[starts] >= 0)
    return parts.astype(np.int32).take(runs), len(firsts)
