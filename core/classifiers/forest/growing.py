"""Growing trees on bootstrap samples, a level of several trees at a time."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from ...errors import LimitError
from ...feedback import Feedback
from ...parallel import run_tasks
from ..products import Scratch
from ..shared.covariance import constant_bands_error
from .binning import BINS, choose_cuts
from .splitting import TABLE_VALUES, Frontier, Splits, best_splits, purity
from .trees import LEAF, MAX_DEPTH, Trees

MAX_NODES = 10_000_000
BATCH_VALUES = 2**19  # pixels x tried bands, over the trees that grow together
SEARCH_VALUES = 2**22  # in the largest table of one search for splits


class Growth(NamedTuple):
    trees: Trees
    out_of_bag: np.ndarray  # (trees, pixels) whether the tree never saw the pixel, as packed bits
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
        self._labels, self._classes = labels.astype(np.intp), len(counts)
        self._tried, self._min_leaf, self._depth = min(tried, len(self._varying)), min_leaf, depth or MAX_DEPTH
        self._scratch = Scratch()

    def grow(self, count: int, seed: int, feedback: Feedback) -> Growth:
        together = int(np.clip(BATCH_VALUES // (len(self._labels) * self._tried), 1, 50))
        batches = [(first, min(together, count - first)) for first in range(0, count, together)]
        tasks = (partial(self._batch, size, np.random.default_rng([seed, first]), feedback) for first, size in batches)
        parts, nodes = [], 0
        for part in run_tasks(tasks, len(batches), feedback):
            parts.append(part)
            nodes += len(part.trees.bands)
            _check_size(nodes * count // sum(batches[len(parts) - 1]))
        trees, out_of_bag, gains = zip(*parts)
        return Growth(Trees.joined(trees), np.concatenate(out_of_bag), np.sum(gains, axis=0))

    def _batch(self, count: int, generator: np.random.Generator, feedback: Feedback) -> Growth:
        pixels, bands = self._bins.shape
        draws = np.array([np.bincount(self._bootstrap(generator), minlength=pixels) for _ in range(count)])
        room = 2 * np.count_nonzero(draws)
        trees = Trees(np.arange(count), np.full(room, LEAF, np.int16), np.zeros(room), np.zeros(room, np.int32))
        pending, used, gains = [(self._opened(self._roots(draws), trees, 0), 0)], count, np.zeros(bands)
        while pending:
            feedback.check()
            frontier, depth = pending.pop()
            if not len(frontier.nodes):
                continue
            frontier, splits = self._splittable(frontier, generator)
            before = purity(frontier.totals, frontier.totals.sum(axis=0))
            gains += np.bincount(splits.bands, np.maximum(splits.scores - before, 0), bands)
            pending.append((self._opened(self._split(frontier, splits, trees, used), trees, depth + 1), depth + 1))
            used += 2 * len(frontier.nodes)
        grown = Trees(trees.roots, *(each[:used].copy() for each in trees[1:]))
        return Growth(grown, np.packbits(draws == 0, axis=1), gains)

    def _bootstrap(self, generator: np.random.Generator) -> np.ndarray:
        if self._ends is None:
            return generator.integers(len(self._labels), size=len(self._labels))
        return self._ends.searchsorted(generator.random(max(1, round(self._ends[-1]))) * self._ends[-1])

    def _roots(self, draws: np.ndarray) -> Frontier:
        owners, rows = np.nonzero(draws)
        totals = np.array([np.bincount(self._labels, each, self._classes) for each in draws]).T
        starts, labels = rows * self._bins.shape[1], self._labels[rows]
        return Frontier(np.arange(len(draws)), totals, owners, starts, labels, draws[owners, rows].astype(np.float64))

    def _opened(self, new: Frontier, trees: Trees, depth: int) -> Frontier:
        """Make each new node a leaf of its commonest class, and return those that are worth splitting."""
        trees.children[new.nodes] = new.totals.argmax(axis=0)
        sizes = new.totals.sum(axis=0)
        return new.only((new.totals.max(axis=0) < sizes) & (sizes >= 2 * self._min_leaf) & (depth < self._depth))

    def _splittable(self, frontier: Frontier, generator: np.random.Generator) -> tuple[Frontier, Splits]:
        """A node whose candidate bands offer no split tries the rest, and stays a leaf if those offer none."""
        order = self._varying.take(generator.random((len(frontier.nodes), len(self._varying))).argsort(axis=1))
        splits = self._search(frontier, order[:, : self._tried])
        stuck = splits.scores == 0
        if stuck.any() and self._tried < len(self._varying):
            for array, found in zip(splits, self._search(frontier.only(stuck), order[stuck, self._tried :])):
                array[..., stuck] = found
        able = splits.scores > 0
        return (frontier, splits) if able.all() else (frontier.only(able), Splits(*(x[..., able] for x in splits)))

    def _search(self, frontier: Frontier, candidates: np.ndarray) -> Splits:
        """In halves, if the tables would be too large."""
        nodes, tried = candidates.shape
        pixels, cells = len(frontier.owners), nodes * BINS
        counts = min(self._classes * min(cells, pixels), TABLE_VALUES * pixels)
        if nodes == 1 or tried * max(cells, counts) <= SEARCH_VALUES:
            return best_splits(frontier, candidates, self._bins, self._min_leaf, self._scratch)
        first = np.arange(nodes) < nodes // 2
        halves = [self._search(frontier.only(half), candidates[half]) for half in (first, ~first)]
        return Splits(*(np.concatenate(arrays, axis=-1) for arrays in zip(*halves)))

    def _split(self, frontier: Frontier, splits: Splits, trees: Trees, used: int) -> Frontier:
        """Record the splits, and return the children."""
        children = used + np.arange(2 * len(frontier.nodes))
        trees.bands[frontier.nodes], trees.children[frontier.nodes] = splits.bands, children[::2]
        trees.thresholds[frontier.nodes] = self._middle_cuts(splits)
        found = self._bins.take(frontier.starts + splits.bands.take(frontier.owners))
        owners = 2 * frontier.owners + (found > splits.last_left.astype(np.uint8).take(frontier.owners))
        totals = np.stack([splits.left, frontier.totals - splits.left], axis=-1).reshape(self._classes, -1)
        return frontier._replace(nodes=children, totals=totals, owners=owners)

    def _middle_cuts(self, splits: Splits) -> np.ndarray:
        """Every cut between the two sides splits the node alike, and the one nearest the middle generalises best."""
        lower, cuts, upper = self._cuts
        low, high = splits.bands * BINS + splits.last_left, splits.bands * BINS + splits.first_right - 1
        middles = lower[low] / 2 + upper[high] / 2
        while (high - low > 1).any():
            half = (low + high) // 2
            below = cuts[half] <= middles
            low, high = np.where(below, half, low), np.where(below, high, half)
        return np.where(middles - cuts[low] <= cuts[high] - middles, cuts[low], cuts[high])


def _check_size(nodes: int) -> None:
    if nodes > MAX_NODES:
        raise LimitError(
            f"The forest would have about {nodes:,} nodes, and the limit is {MAX_NODES:,}. "
            "Use fewer trees, larger leaves or fewer training pixels."
        )
