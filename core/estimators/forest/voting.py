"""Classifying pixels with decision trees, 128 pixels at a time.

The test of every node is first evaluated for all pixels, as one bit per pixel. A group of 128 pixels then moves down a
tree as one set. Each node divides the set with an AND, and an empty set stops. The pixels are sorted first, so that
those in one group are similar and follow the same path. The time depends on the number of nodes that a group reaches,
and not on the size of the tree.
"""

from __future__ import annotations

import math

import numpy as np

from ...numerics.products import Scratch
from ...runtime.feedback import Feedback
from ...runtime.parallel import slices
from .trees import BINS, LEAF, Ranker, Trees, taken

WORDS = 2  # of 64 bits, per set
GROUP = 64 * WORDS  # pixels
TILE_BYTES = 2**24  # for the pixels whose tests are evaluated together
HALF, LOW = 32, 2**32 - 1
KEY_BITS = 32
MIN_SPLITS_TO_SORT = 16  # splits per tree. With fewer, sorting the pixels takes more time than it saves.
TESTS_PER_TREE = 128  # with more, as in hyperspectral images, evaluating the tests takes longer than walking the trees
# The sets that move down the trees at one time. With fewer, numpy's calls are so short that threads wait for the GIL.
WALK_SETS = 3 * 2**15
WALK_VOTES = 2**18  # trees x classes x groups, in one walk


class Voter:
    """Counts the votes of the trees. Its methods take the (used bands, n) ranks that `ranked` returns."""

    def __init__(self, trees: Trees, band_count: int, class_count: int) -> None:
        trees.check_leaves_and_bands(band_count, class_count)
        self.trees, self.tree_count, self._classes, self._scratch = trees, len(trees.roots), class_count, Scratch()
        self._used, cuts, tests, usage = _numbered_tests(trees, band_count)
        self._rankers = [Ranker(each) for each in cuts]
        self._rows = 1 << max(len(each) for each in cuts).bit_length()
        pixel_bytes = len(cuts) * self._rows // 8 + class_count * (16 + min(self.tree_count, 255) // 4)
        # The groups per tile are an odd number, or the rows of tests would compete for the same cache lines.
        self._stride = max(TILE_BYTES // pixel_bytes // GROUP, 4) | 1
        starts = (np.arange(len(cuts))[:, None] * self._rows + np.arange(BINS)).ravel() * self._stride
        self._roots, self._steps = _linked(trees, class_count, tests, starts)
        self.restarts_cheaply = len(cuts) * self._rows <= TESTS_PER_TREE * self.tree_count
        splits = usage.sum() / self.tree_count
        self._key_parts = _key_parts(usage) if splits >= MIN_SPLITS_TO_SORT else {}
        spread = max(1, math.sqrt(splits) / 8)  # roughly, into how many sets a group divides
        self._starting_sets = min(int(WALK_SETS / spread), WALK_VOTES // class_count)

    def ranked(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | slice]:
        """The ranks of (bands, n) pixels, sorted so that neighbours are similar, and their order."""
        ranks = np.empty((len(self._used), pixels.shape[1]), np.uint8)
        for row, band, ranker in zip(ranks, self._used, self._rankers):
            row[:] = ranker(pixels[band])
        if not self._key_parts:
            return ranks, slice(None)
        keys = np.zeros(ranks.shape[1], np.uint32)
        for position, part in self._key_parts.items():
            keys |= part.take(ranks[position])
        order = np.lexsort((keys.astype(np.uint16), (keys >> 16).astype(np.uint16)))  # 16 bits sort by radix
        return ranks.take(order, axis=1), order

    def votes(
        self,
        ranks: np.ndarray,
        trees: range,
        feedback: Feedback,
        allowed: np.ndarray | None = None,
        earlier: np.ndarray | None = None,
    ) -> np.ndarray:
        """The (classes, n) votes of some trees, which are added to the `earlier` ones in place.

        `allowed` is (all trees, n): which tree may vote on which pixel.
        """
        votes = np.zeros((self._classes, ranks.shape[1]), np.uint16) if earlier is None else earlier
        above = self._scratch.array("above", (len(ranks), self._rows, self._stride * WORDS), np.uint64)
        for tile in slices(ranks.shape[1], self._stride * GROUP):
            count = ranks[:, tile].shape[1]
            starting = _packed(np.ones(count, bool) if allowed is None else allowed[:, tile])
            starting = np.broadcast_to(starting, (self.tree_count, starting.shape[-1]))
            _above_each_rank(ranks[:, tile], above[..., : starting.shape[1]])
            trees_per_walk = max(1, self._starting_sets * WORDS // starting.shape[1])
            for many in _batches(trees, 255):
                chosen = [self._walk(above, few, starting, feedback) for few in _batches(many, trees_per_walk)]
                votes[:, tile] += _bit_counts(np.concatenate(chosen), count)
        return votes

    def _walk(self, above: np.ndarray, trees: range, starting: np.ndarray, feedback: Feedback) -> np.ndarray:
        """The (trees, classes, words) sets of pixels that each tree gives to each class."""
        feedback.check()
        width, above = starting.shape[1] // WORDS, above.reshape(-1, WORDS)
        states = (self._roots[trees.start : trees.stop, None] + np.arange(width)).ravel()
        sets = starting[trees.start : trees.stop].reshape(-1, WORDS)
        ends, arrived = [], []
        while len(states):
            occupied, at_leaf = (sets != 0).view(f"u{WORDS}").ravel() != 0, states < 0
            (ended,) = (occupied & at_leaf).nonzero()
            (continuing,) = (occupied > at_leaf).nonzero()  # occupied and not at a leaf
            ends.append(states.take(ended))
            arrived.append(sets.take(ended, axis=0))
            states = taken(states, continuing, self._scratch, "states")
            states, sets = self._divided(above, states, taken(sets, continuing, self._scratch, "sets"))
        states, sets = np.concatenate(ends), np.concatenate(arrived)
        del ends, arrived  # they are the largest arrays of a walk
        places = (~(states >> HALF) - trees.start * self._classes) * width
        states &= LOW
        places += states
        chosen = _unions(places, sets, len(trees) * self._classes * width)
        return chosen.reshape(len(trees), self._classes, -1)

    def _divided(self, above: np.ndarray, states: np.ndarray, sets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One level down: all the left sides, and then all the right ones."""
        sides = self._scratch.array("sides", (2, *sets.shape), np.uint64)
        following = self._scratch.array("following", (2, len(states)), np.int64)
        above.take(np.bitwise_and(states, LOW, out=following[0]), axis=0, out=sides[1], mode="wrap")
        sides[1] &= sets
        np.bitwise_xor(sets, sides[1], out=sides[0])
        steps = taken(self._steps, np.right_shift(states, HALF, out=following[0]), self._scratch, "steps")
        np.add(steps[:, 0], states, out=following[0])
        np.add(steps[:, 1], states, out=following[1])
        return following.ravel(), sides.reshape(-1, WORDS)


def _packed(flags: np.ndarray) -> np.ndarray:
    """(..., n) flags as (..., words) sets, in whole groups. The bits past n are 0."""
    as_bytes = np.packbits(flags, axis=-1, bitorder="little")
    sets = np.zeros((*flags.shape[:-1], math.ceil(flags.shape[-1] / GROUP) * WORDS), np.uint64)
    sets.view(np.uint8)[..., : as_bytes.shape[-1]] = as_bytes
    return sets


def _above_each_rank(ranks: np.ndarray, out: np.ndarray) -> np.ndarray:
    """For (bands, n) ranks, fill out[band, r] with the set of pixels whose rank is above r.

    The second axis is a power of 2. Each further bit of the ranks doubles the rows that are done.
    """
    out[:, 0] = 0
    done = 1
    while done < out.shape[1]:
        has_bit = _packed(ranks & np.uint8(done))[:, None]
        np.bitwise_and(out[:, :done], has_bit, out=out[:, done : 2 * done])
        out[:, :done] |= has_bit
        done *= 2
    return out


def _unions(places: np.ndarray, sets: np.ndarray, size: int) -> np.ndarray:
    """`size` sets, each the union of the disjoint `sets` at its place.

    Their union is their sum, which float64 holds exactly for half a word.
    """
    unions = np.empty((size, 2 * WORDS), np.uint32)
    for union, halves in zip(unions.T, sets.view(np.uint32).T):
        union[:] = np.bincount(places, halves, size)
    return unions.view(np.uint64)


def _bit_counts(sets: np.ndarray, count: int) -> np.ndarray:
    """For (fewer than 256, ..., words) sets, how many along the first axis hold each of `count` pixels."""
    totals = np.zeros((*sets.shape[1:-1], count), np.uint8)
    value = 1
    while len(sets):
        digit, sets = _added(sets)
        totals += np.unpackbits(digit.view(np.uint8), axis=-1, count=count, bitorder="little") * np.uint8(value)
        value *= 2
    return totals


def _added(sets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest binary digit of each pixel's count, and the carries: full adders on 64 pixels at once."""
    carries = [sets[:0]]
    while len(sets) > 2:
        third = len(sets) // 3
        first, second, last, rest = np.split(sets, [third, 2 * third, 3 * third])
        either = first ^ second
        carries.append(first & second | either & last)
        sets = np.concatenate([either ^ last, rest])
    if len(sets) == 2:
        carries.append(sets[:1] & sets[1:])
        sets = sets[:1] ^ sets[1:]
    return sets[0], np.concatenate(carries)


def _batches(items: range, maximum: int) -> list[range]:
    return [items[start : start + maximum] for start in range(0, len(items), maximum)]


def _numbered_tests(trees: Trees, band_count: int) -> tuple[list[int], list[np.ndarray], np.ndarray, np.ndarray]:
    """The used bands, their thresholds, each node's test as used band x BINS + rank, and how often each is used."""
    used = [band for band in range(band_count) if (trees.bands == band).any()] or [0]
    tests = np.zeros(len(trees.bands), np.min_scalar_type(len(used) * BINS))
    cuts, usage = [], np.zeros((len(used), BINS), np.int64)
    for position, band in enumerate(used):
        members = np.flatnonzero(trees.bands == band)
        thresholds = trees.thresholds.take(members).astype(np.float64)
        cuts.append(np.unique(thresholds) if len(members) else np.zeros(1))
        if len(cuts[-1]) >= BINS:
            raise ValueError("a band has too many thresholds")
        ranks = np.searchsorted(cuts[-1], thresholds)
        tests[members], usage[position] = ranks + position * BINS, np.bincount(ranks, minlength=BINS)
    return used, cuts, tests, usage


def _linked(trees: Trees, classes: int, tests: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The roots' states, and what going left or right adds to the state of each inner node.

    A state is a group at a node, in one integer. At an inner node, the high half is the node's number and the low half
    the group's place in the table of tests, whose rows have `starts`. At a leaf they are ~(tree x classes + class)
    and the group's number.
    """
    steps = np.empty((np.count_nonzero(trees.bands != LEAF), 2), np.int64)
    owners, numbered = np.arange(len(trees.roots), dtype=np.int64), 0
    parents = roots = owners[:0]
    for depth, level in enumerate(trees.levels()):
        inner = np.flatnonzero(trees.bands.take(level) != LEAF)
        states = ~(owners * classes + trees.children.take(level).astype(np.int64)) << HALF
        numbers = np.arange(numbered, numbered + len(inner), dtype=np.int64)
        states[inner] = numbers << HALF | starts.take(tests.take(level.take(inner)))
        if depth:
            steps[numbered - len(parents) : numbered] = (states.reshape(2, -1) - parents).T
        else:
            roots = states
        parents, owners = states.take(inner), np.tile(owners.take(inner), 2)
        numbered += len(parents)
    return roots, steps


def _key_parts(usage: np.ndarray) -> dict[int, np.ndarray]:
    """Tables from ranks to bits of a Z-order key, given (bands, BINS) counts of the nodes that use each threshold.

    Each bit halves the band that has the most tests left in a cell.
    """
    totals = usage.sum(axis=1)
    shares = (np.cumsum(usage, axis=1) - usage) / (totals[:, None] + 1)
    given = np.zeros(len(usage), int)
    parts: dict[int, np.ndarray] = {}
    for bit in reversed(range(KEY_BITS)):
        band = int(np.argmax(totals / 2.0**given))
        given[band] += 1
        digits = (shares[band] * 2.0 ** given[band]).astype(np.uint32) & 1
        parts[band] = parts.get(band, 0) | digits << np.uint32(bit)
    return parts
