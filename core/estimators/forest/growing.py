"""Growing decision trees on bootstrap samples, by Gini impurity.

One level of several trees is split at a time, so that each numpy call handles many nodes.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...data.grouping import run_starts
from ...numerics.covariance import constant_bands_error
from ...numerics.products import Scratch
from ...runtime.errors import LimitError
from ...runtime.feedback import Feedback
from ...runtime.parallel import run_tasks
from .trees import BINS, LEAF, MAX_DEPTH, Trees, choose_cuts, taken

MAX_NODES = 10_000_000
TABLE_VALUES = 12  # per pixel and candidate band. Above that, sorting is faster than a table of every class.
BATCH_VALUES = 2**19  # pixels x tried bands, over the trees that grow together
SEARCH_VALUES = 2**22  # in the largest table of one search for splits


class Growth(NamedTuple):
    trees: Trees
    out_of_bag: np.ndarray  # (trees, pixels) whether the tree was not trained on the pixel, as packed bits
    gains: np.ndarray  # (bands,) the Gini impurity that each band's splits removed


class Grower:
    """Holds the binned training pixels. The trees depend on the seed, and not on the number of threads."""

    def __init__(
        self,
        values: np.ndarray,
        labels: np.ndarray,
        tried: int,
        min_leaf: int,
        depth: int | None,
        rates: np.ndarray | None = None,
    ) -> None:
        """`rates` is how often a bootstrap sample draws each pixel on average. By default that is once."""
        self._ends = None if rates is None else np.cumsum(rates)
        counts = np.bincount(labels)
        cuts = [choose_cuts(band, 1 / counts[labels]) for band in values.T]
        self._varying = np.flatnonzero([each.size for each in cuts])
        if not len(self._varying):
            raise constant_bands_error()
        self._bins = np.stack([each[1].searchsorted(band).astype(np.uint8) for each, band in zip(cuts, values.T)], 1)
        self._cuts = np.hstack([np.pad(each, ((0, 0), (0, BINS - each.shape[1]))) for each in cuts])
        self._labels, self._classes = labels.astype(np.int32), len(counts)
        self._tried, self._min_leaf, self._depth = min(tried, len(self._varying)), min_leaf, depth or MAX_DEPTH
        # Integers add up several times faster than reals. The type must hold the square of a tree's draws.
        self._count_type = np.uint32 if (len(labels) if rates is None else rates.sum() + 1) < 2**16 else np.uint64
        self._scratch = Scratch()

    def grow(self, count: int, seed: int, feedback: Feedback) -> Growth:
        batch_size = int(np.clip(BATCH_VALUES // (len(self._labels) * self._tried), 1, 50))
        batches = [(first, min(batch_size, count - first)) for first in range(0, count, batch_size)]
        tasks = (partial(self._batch, size, np.random.default_rng([seed, first]), feedback) for first, size in batches)
        parts, nodes, grown = [], 0, 0
        for part in run_tasks(tasks, len(batches), feedback):
            parts.append(part)
            nodes += len(part.trees.bands)
            grown += len(part.trees.roots)
            _check_size(nodes * count // grown)
        trees, out_of_bag, gains = zip(*parts)
        return Growth(Trees.joined(trees), np.concatenate(out_of_bag), np.sum(gains, axis=0))

    def _batch(self, count: int, generator: np.random.Generator, feedback: Feedback) -> Growth:
        pixels, bands = self._bins.shape
        draws = np.array([np.bincount(self._bootstrap(generator), minlength=pixels) for _ in range(count)])
        capacity = 2 * np.count_nonzero(draws)
        trees = Trees(
            np.arange(count), np.full(capacity, LEAF, np.int16), np.zeros(capacity), np.zeros(capacity, np.int32)
        )
        frontier, used, gains = self._roots(draws), count, np.zeros(bands)
        frontier = frontier.only(self._add_leaves(frontier.nodes, frontier.totals, trees, 0))
        for depth in range(1, self._depth + 1):
            feedback.check()
            if not len(frontier.nodes):
                break
            splits = self._splits(frontier, generator)
            before = _squares(frontier.totals) / frontier.totals.sum(axis=0)
            gains += np.bincount(splits.bands, np.maximum(splits.scores - before, 0), bands)
            frontier = self._children(frontier, splits, trees, used, depth)
            used += 2 * int(np.count_nonzero(splits.scores))
        grown = Trees(trees.roots, *(each[:used].copy() for each in trees[1:]))
        return Growth(grown, np.packbits(draws == 0, axis=1), gains)

    def _bootstrap(self, generator: np.random.Generator) -> np.ndarray:
        if self._ends is None:
            return generator.integers(len(self._labels), size=len(self._labels))
        return self._ends.searchsorted(generator.random(max(1, round(self._ends[-1]))) * self._ends[-1])

    def _roots(self, draws: np.ndarray) -> _Frontier:
        drawn = np.flatnonzero(draws != 0)
        owners = drawn // draws.shape[1]
        rows = drawn - owners * draws.shape[1]
        totals = np.array([np.bincount(self._labels, each, self._classes) for each in draws], self._count_type).T
        starts, labels = rows * self._bins.shape[1], self._labels.take(rows)
        return _Frontier(np.arange(len(draws)), totals, owners, starts, labels, draws.take(drawn).astype(np.float64))

    def _add_leaves(self, nodes: np.ndarray, totals: np.ndarray, trees: Trees, depth: int) -> np.ndarray:
        """Make each new node a leaf of its most common class, and return which of them may be split."""
        sizes, largest = _sums(totals), totals.max(axis=0)
        # The first of the largest. argmax is slow along a short axis.
        countdown = np.arange(self._classes, 0, -1, dtype=np.min_scalar_type(self._classes))[:, None]
        trees.children[nodes] = self._classes - ((totals == largest) * countdown).max(axis=0)
        return (largest < sizes) & (sizes >= 2 * self._min_leaf) & (depth < self._depth)

    def _splits(self, frontier: _Frontier, generator: np.random.Generator) -> _Splits:
        """The best split of each node. If its candidate bands give none, a node tries the rest."""
        order = generator.random((len(frontier.nodes), len(self._varying))).argsort(axis=1)
        splits = self._search(frontier, self._varying.take(order[:, : self._tried]))
        no_split = splits.scores == 0
        if no_split.any() and self._tried < len(self._varying):
            again = np.flatnonzero(no_split)
            others = self._varying.take(order[again, self._tried :])
            for array, found in zip(splits, self._search(frontier.only(no_split), others)):
                array[..., again] = found
        return splits

    def _search(self, frontier: _Frontier, candidates: np.ndarray) -> _Splits:
        """The best splits. If the tables would be too large, each half of the nodes is searched separately."""
        nodes, tried = candidates.shape
        pixels, cells = len(frontier.owners), nodes * BINS
        counts = min(self._classes * min(cells, pixels), TABLE_VALUES * pixels)
        if nodes == 1 or tried * max(cells, counts) <= SEARCH_VALUES:
            return _best_splits(frontier, candidates, self._bins, self._min_leaf, self._scratch)
        first = np.arange(nodes) < nodes // 2
        halves = [self._search(frontier.only(half), candidates[half]) for half in (first, ~first)]
        return _Splits(*(np.concatenate(arrays, axis=-1) for arrays in zip(*halves)))

    def _children(self, frontier: _Frontier, splits: _Splits, trees: Trees, used: int, depth: int) -> _Frontier:
        """Record the splits, and return the children that may be split in turn. They reuse the frontier's arrays."""
        parents, scratch = np.flatnonzero(splits.scores > 0), self._scratch
        made = _Splits(*(array.take(parents, axis=-1) for array in splits))
        nodes, children = frontier.nodes.take(parents), used + np.arange(2 * len(parents))
        trees.bands[nodes], trees.children[nodes] = made.bands, children[::2]
        trees.thresholds[nodes] = self._middle_cuts(made)
        totals = np.stack([made.left, frontier.totals.take(parents, axis=1) - made.left], axis=-1)
        totals = totals.reshape(self._classes, -1)
        growing = np.flatnonzero(self._add_leaves(children, totals, trees, depth))
        numbers = np.full(2 * len(frontier.nodes), -1, np.intp)
        numbers[2 * parents.take(growing >> 1) + (growing & 1)] = np.arange(len(growing))
        places = taken(splits.bands, frontier.owners, scratch, "keys")
        places += frontier.starts
        goes_right = self._bins.take(places) > splits.last_left.astype(np.uint8).take(frontier.owners)
        np.add(frontier.owners, frontier.owners, out=places)
        places += goes_right
        numbers.take(places, out=frontier.owners, mode="wrap")
        return _Frontier(children.take(growing), totals.take(growing, axis=1), *_without_finished(frontier[2:]))

    def _middle_cuts(self, splits: _Splits) -> np.ndarray:
        """All thresholds between the two sides give the same split. The one nearest the middle generalises best."""
        lower, cuts, upper = self._cuts
        low, high = splits.bands * BINS + splits.last_left, splits.bands * BINS + splits.first_right - 1
        middles = lower[low] / 2 + upper[high] / 2
        wide = np.flatnonzero(high - low > 1)
        while len(wide):
            half = (low[wide] + high[wide]) // 2
            below = cuts[half] <= middles[wide]
            low[wide[below]], high[wide[~below]] = half[below], half[~below]
            wide = wide[high[wide] - low[wide] > 1]
        return np.where(middles - cuts[low] <= cuts[high] - middles, cuts[low], cuts[high])


def _check_size(nodes: int) -> None:
    if nodes > MAX_NODES:
        raise LimitError(
            f"The forest would have about {nodes:,} nodes, and the limit is {MAX_NODES:,}. "
            "Use fewer trees, larger leaves or fewer training pixels."
        )


class _Frontier(NamedTuple):
    """Nodes that are still to be split, from any trees, and the bootstrap draws that have reached them."""

    nodes: np.ndarray  # (nodes,) position in the trees' arrays
    totals: np.ndarray  # (classes, nodes) draws of each class
    owners: np.ndarray  # (n,) position of the pixel's node in this frontier
    starts: np.ndarray  # (n,) where the pixel's bins start in the flat (pixels, bands) table
    labels: np.ndarray  # (n,)
    draws: np.ndarray  # (n,) how often the bootstrap drew it

    def only(self, chosen: np.ndarray) -> _Frontier:
        """The nodes that a mask selects."""
        kept = np.flatnonzero(chosen.take(self.owners))
        owners = (np.cumsum(chosen) - 1).take(self.owners.take(kept))
        per_pixel = (each.take(kept) for each in (self.starts, self.labels, self.draws))
        return _Frontier(self.nodes[chosen], self.totals.compress(chosen, axis=1), owners, *per_pixel)


class _Splits(NamedTuple):
    """The last axis of each array is the nodes."""

    scores: np.ndarray  # size x (1 - Gini impurity), summed over both sides, or 0 if the node cannot be split
    bands: np.ndarray
    last_left: np.ndarray  # the highest occupied bin on the left
    first_right: np.ndarray  # the lowest on the right
    left: np.ndarray  # (classes, nodes) draws that go left


class _Sides(NamedTuple):
    """For a split after each cell: the draws on a side, and the sum over the classes of their squares."""

    left_sizes: np.ndarray
    left_squares: np.ndarray
    right_sizes: np.ndarray
    right_squares: np.ndarray


def _without_finished(per_pixel: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Remove the pixels whose owner, in the first array, is -1. They are few, so the last pixels take their places."""
    finished = np.flatnonzero(per_pixel[0] < 0)
    count = len(per_pixel[0]) - len(finished)
    last = count + np.flatnonzero(per_pixel[0][count:] >= 0)
    for array in per_pixel:
        array[finished[: len(last)]] = array.take(last)
    return [array[:count] for array in per_pixel]


def _sums(counts: np.ndarray) -> np.ndarray:
    """The sum over the classes, in the same type."""
    return np.add.reduce(counts, axis=0, dtype=counts.dtype)


def _squares(counts: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    return _sums(np.multiply(counts, counts, out=out))


def _best_splits(
    frontier: _Frontier, candidates: np.ndarray, bins: np.ndarray, min_leaf: int, scratch: Scratch
) -> _Splits:
    """Try every threshold of each node's (nodes, tried) candidate bands. The first candidate wins a tie."""
    tried = candidates.shape[1]
    cells, places = _occupied_cells(frontier, candidates, bins, scratch)
    slots = cells // BINS
    firsts, nodes = run_starts(slots), slots // tried
    if len(frontier.totals) * len(cells) <= TABLE_VALUES * places.size:
        left, sides = _tabulated(frontier, places, firsts, nodes, scratch)
    else:
        left, sides = None, _sorted(frontier, places, firsts, nodes, scratch)
    scores = sides.left_squares / sides.left_sizes
    scores += sides.right_squares / np.maximum(sides.right_sizes, 1)
    scores *= np.minimum(sides.left_sizes, sides.right_sizes) >= min_leaf
    highest = np.maximum.reduceat(scores, firsts[::tried])
    tops = np.flatnonzero(scores == highest.take(nodes))
    best = tops.take(run_starts(nodes.take(tops)))
    chosen, following = slots.take(best), cells.take(best + 1, mode="clip")
    left = _going_left(frontier, places, chosen % tried, best) if left is None else left.take(best, axis=1)
    return _Splits(highest, candidates.take(chosen), cells.take(best) & (BINS - 1), following & (BINS - 1), left)


def _occupied_cells(
    frontier: _Frontier, candidates: np.ndarray, bins: np.ndarray, scratch: Scratch
) -> tuple[np.ndarray, np.ndarray]:
    """The occupied cells of the (nodes, tried, BINS) table in order, and the pixels' (tried, n) places among those.

    Deep nodes fill few of their bins, so numbering just the occupied cells saves most of the work.
    """
    tried = candidates.shape[1]
    keys = taken(candidates.T, frontier.owners, scratch, "keys", axis=1)
    keys += frontier.starts
    offsets = np.arange(0, tried * BINS, BINS, dtype=np.min_scalar_type(tried * BINS))
    found = bins.take(keys, mode="wrap") + offsets[:, None]
    np.multiply(frontier.owners, tried * BINS, out=keys[0])
    np.add(keys[0], found[1:], out=keys[1:])
    keys[0] += found[0]
    occupied = scratch.array("occupied", (candidates.size * BINS,), np.bool_)
    occupied.fill(False)
    occupied[keys] = True
    cells = np.flatnonzero(occupied)
    numbers = scratch.array("numbers", occupied.shape, np.int32)
    numbers[cells] = np.arange(len(cells), dtype=np.int32)
    return cells, taken(numbers, keys, scratch, "places")


def _tabulated(
    frontier: _Frontier, places: np.ndarray, firsts: np.ndarray, nodes: np.ndarray, scratch: Scratch
) -> tuple[np.ndarray, _Sides]:
    """The (classes, cells) draws that go left, and the sides, from a table of every class in every cell.

    `firsts` has the first cell of each candidate band, and `nodes` the node of each cell.
    """
    totals, shape = frontier.totals, (len(frontier.totals), len(nodes))
    keys, draws = scratch.array("keys", places.shape, np.intp), scratch.array("draws", places.shape, np.float64)
    np.add(places, frontier.labels * np.int32(len(nodes)), out=keys)
    draws[:] = frontier.draws
    counts = scratch.array("right", shape, totals.dtype.type)
    counts.ravel()[:] = np.bincount(keys.ravel(), draws.ravel(), counts.size)
    left = _accumulated(counts, totals, firsts, scratch)
    right = taken(totals, nodes, scratch, "right", axis=1)
    right -= left
    right_sizes, right_squares = _sums(right), _squares(right, right)
    return left, _Sides(_sums(left), _squares(left, right), right_sizes, right_squares)


def _sorted(frontier: _Frontier, places: np.ndarray, firsts: np.ndarray, nodes: np.ndarray, scratch: Scratch) -> _Sides:
    """The sides, from what each pixel adds as it moves to the left. The time does not depend on the classes."""
    tried, count, cells = *places.shape, len(nodes)
    shift = count.bit_length()
    keys = np.sort((places + frontier.labels.astype(np.int64) * cells) << shift | np.arange(count), axis=1).ravel()
    pixels, keys = keys & ((1 << shift) - 1), keys >> shift
    draws, labels, owners = (each.take(pixels) for each in (frontier.draws, frontier.labels, frontier.owners))
    # A run is one class under one candidate band. It ends when all of that class's draws in the node are on the left.
    starts = run_starts(labels, owners, np.arange(tried, dtype=np.int16).repeat(count))
    totals, spans = np.add.reduceat(draws, starts), np.diff(starts, append=len(keys))
    crossed = np.cumsum(draws) - (np.cumsum(totals) - totals).repeat(spans)
    keys -= labels.astype(np.int64) * cells
    gains = (draws, draws * (2 * crossed - draws), draws * totals.repeat(spans))
    sizes, squares = _sums(frontier.totals), _squares(frontier.totals)
    sums = np.array([np.bincount(keys, each, cells) for each in gains], sizes.dtype)
    left_sizes, left_squares, products = _accumulated(sums, np.array([sizes, squares, squares]), firsts, scratch)
    right_squares = squares.take(nodes) - 2 * products + left_squares
    return _Sides(left_sizes, left_squares, sizes.take(nodes) - left_sizes, right_squares)


def _accumulated(values: np.ndarray, totals: np.ndarray, firsts: np.ndarray, scratch: Scratch) -> np.ndarray:
    """Cumulative sums per candidate band. Subtracting the node's totals from `values` restarts the sum.

    The rows are summed as one, because numpy holds the GIL while it sums a few long rows. Unsigned integers wrap
    around, which leaves the sums exact.
    """
    flat, tried = values.ravel(), len(firsts) // totals.shape[1]
    restarts = (np.arange(0, flat.size, values.shape[1])[:, None] + firsts).ravel()[1:]
    flat[restarts] = flat.take(restarts) - totals.take(np.arange(len(firsts)) // tried, axis=1).ravel()[:-1]
    return np.cumsum(flat, dtype=flat.dtype, out=scratch.array("left", flat.shape, flat.dtype.type)).reshape(
        values.shape
    )


def _going_left(frontier: _Frontier, places: np.ndarray, chosen: np.ndarray, last: np.ndarray) -> np.ndarray:
    """The (classes, nodes) draws up to each node's `last` cell, of its `chosen` candidate."""
    owners = frontier.owners
    is_left = places[chosen.take(owners), np.arange(len(owners))] <= last.take(owners)
    counts = np.bincount(frontier.labels * len(last) + owners, frontier.draws * is_left, frontier.totals.size)
    return counts.astype(frontier.totals.dtype).reshape(frontier.totals.shape)
