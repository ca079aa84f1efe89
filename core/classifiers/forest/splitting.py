"""The best split of many nodes at once, by Gini impurity."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...distinct import stretch_starts
from ..products import Scratch
from .binning import BINS

TABLE_VALUES = 12  # for each pixel and tried band. Past that, sorting is quicker than a table of every class.


class Frontier(NamedTuple):
    """Nodes that are still to be split, from any trees, and the bootstrap draws that have reached them."""

    nodes: np.ndarray  # (nodes,) position in the trees' arrays
    totals: np.ndarray  # (classes, nodes) draws of each class
    owners: np.ndarray  # (n,) position of the pixel's node in this frontier
    starts: np.ndarray  # (n,) where the pixel's bins start in the flat (pixels, bands) table
    labels: np.ndarray  # (n,)
    draws: np.ndarray  # (n,) how often the bootstrap drew it

    def only(self, chosen: np.ndarray) -> Frontier:
        """The nodes under a mask."""
        kept = np.flatnonzero(chosen.take(self.owners))
        owners = (np.cumsum(chosen) - 1).take(self.owners.take(kept))
        per_pixel = (each.take(kept) for each in (self.starts, self.labels, self.draws))
        return Frontier(self.nodes[chosen], self.totals.compress(chosen, axis=1), owners, *per_pixel)


class Splits(NamedTuple):
    """The last axis of each array is the nodes."""

    scores: np.ndarray  # the sum of both sides' `purity`, or 0 if the node cannot be split
    bands: np.ndarray
    last_left: np.ndarray  # the highest occupied bin on the left
    first_right: np.ndarray  # the lowest on the right
    left: np.ndarray  # (classes, nodes) draws that go left


class Sides(NamedTuple):
    """For a split after each cell: the draws on a side, and the sum over the classes of their squares."""

    left_sizes: np.ndarray
    left_squares: np.ndarray
    right_sizes: np.ndarray
    right_squares: np.ndarray


def purity(counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Size x (1 - Gini impurity), for each column of (classes, n) counts."""
    return _squares(counts) / sizes


def _squares(counts: np.ndarray) -> np.ndarray:
    return np.einsum("kn,kn->n", counts, counts)


def best_splits(
    frontier: Frontier, candidates: np.ndarray, bins: np.ndarray, min_leaf: int, scratch: Scratch
) -> Splits:
    """Try every threshold of each node's (nodes, tried) candidate bands. The first candidate wins a tie."""
    tried = candidates.shape[1]
    cells, places = _occupied_cells(frontier, candidates, bins, scratch)
    firsts = np.searchsorted(cells, np.arange(candidates.size) * BINS)
    lengths = np.diff(firsts[::tried], append=len(cells))
    if len(frontier.totals) * len(cells) <= TABLE_VALUES * places.size:
        left, sides = _tabulated(frontier, places, firsts, lengths)
    else:
        left, sides = None, _sorted(frontier, places, firsts, lengths)
    scores = sides.left_squares / sides.left_sizes + sides.right_squares / np.maximum(sides.right_sizes, 1)
    scores *= np.minimum(sides.left_sizes, sides.right_sizes) >= min_leaf
    highest = np.maximum.reduceat(scores, firsts[::tried])
    tops = np.flatnonzero(scores == highest.repeat(lengths))
    best = tops[np.searchsorted(tops, firsts[::tried])]
    found, following = cells[best], cells.take(best + 1, mode="clip")
    left = _going_left(frontier, places, found // BINS % tried, best) if left is None else left.take(best, axis=1)
    return Splits(highest, candidates.take(found // BINS), found % BINS, following % BINS, left)


def _occupied_cells(
    frontier: Frontier, candidates: np.ndarray, bins: np.ndarray, scratch: Scratch
) -> tuple[np.ndarray, np.ndarray]:
    """The occupied cells of the (nodes, tried, BINS) table in order, and the pixels' (tried, n) places among those.

    Deep nodes fill few of their bins, so numbering just the occupied cells saves most of the work.
    """
    tried = candidates.shape[1]
    keys = candidates.T.take(frontier.owners, axis=1)
    keys += frontier.starts
    found = bins.take(keys)
    np.add(frontier.owners * (tried * BINS), np.arange(tried)[:, None] * BINS, out=keys)
    keys += found
    occupied = scratch.array("occupied", (candidates.size * BINS,), np.bool_)
    occupied.fill(False)
    occupied[keys] = True
    cells = np.flatnonzero(occupied)
    numbers = scratch.array("numbers", occupied.shape, np.int32)
    numbers[cells] = np.arange(len(cells), dtype=np.int32)
    return cells, numbers.take(keys)


def _tabulated(
    frontier: Frontier, places: np.ndarray, firsts: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, Sides]:
    """With the (classes, cells) draws that go left. `firsts` has each candidate's first cell, `lengths` each node's."""
    tried, classes, cells = len(places), len(frontier.totals), int(lengths.sum())
    keys = places + frontier.labels * cells
    left = np.bincount(keys.ravel(), np.tile(frontier.draws, tried), classes * cells).reshape(classes, -1)
    _accumulate(left, frontier.totals, firsts)
    right = frontier.totals.repeat(lengths, axis=1)
    right -= left
    sizes = left.sum(axis=0)
    return left, Sides(sizes, _squares(left), frontier.totals.sum(axis=0).repeat(lengths) - sizes, _squares(right))


def _sorted(frontier: Frontier, places: np.ndarray, firsts: np.ndarray, lengths: np.ndarray) -> Sides:
    """The same in a time that does not grow with the classes: what each pixel adds as it crosses to the left."""
    tried, count, cells = *places.shape, int(lengths.sum())
    shift = count.bit_length()
    keys = np.sort((places + frontier.labels * cells) << shift | np.arange(count), axis=1).ravel()
    pixels, keys = keys & ((1 << shift) - 1), keys >> shift
    draws, labels, owners = (each.take(pixels) for each in (frontier.draws, frontier.labels, frontier.owners))
    # A stretch is one class under one candidate, and ends when all of that class's draws in the node have crossed.
    starts = stretch_starts(labels, owners, np.arange(tried, dtype=np.int16).repeat(count))
    totals, spans = np.add.reduceat(draws, starts), np.diff(starts, append=len(keys))
    crossed = np.cumsum(draws) - (np.cumsum(totals) - totals).repeat(spans)
    keys -= labels * cells
    gains = (draws, draws * (2 * crossed - draws), draws * totals.repeat(spans))
    sizes, squares = frontier.totals.sum(axis=0), _squares(frontier.totals)
    sums = np.array([np.bincount(keys, each, cells) for each in gains])
    left_sizes, left_squares, products = _accumulate(sums, np.array([sizes, squares, squares]), firsts)
    right_squares = squares.repeat(lengths) - 2 * products + left_squares
    return Sides(left_sizes, left_squares, sizes.repeat(lengths) - left_sizes, right_squares)


def _accumulate(values: np.ndarray, totals: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """In place. Every candidate's cells add up to its node's totals, so taking those off restarts the running sum."""
    values[:, firsts[1:]] -= totals.repeat(len(firsts) // totals.shape[1], axis=1)[:, :-1]
    return np.cumsum(values, axis=1, out=values)


def _going_left(frontier: Frontier, places: np.ndarray, chosen: np.ndarray, last: np.ndarray) -> np.ndarray:
    """The (classes, nodes) draws up to each node's `last` cell, of its `chosen` candidate."""
    owners = frontier.owners
    is_left = places[chosen.take(owners), np.arange(len(owners))] <= last.take(owners)
    counts = np.bincount(frontier.labels * len(last) + owners, frontier.draws * is_left, frontier.totals.size)
    return counts.reshape(frontier.totals.shape)
