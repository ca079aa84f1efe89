"""Sums over random buckets of a class's pixels. Any union of buckets is a random sample whose moments are known.

Maximum likelihood needs nothing more, so it can train on millions of pixels that are never held in memory.

What the sensitivity experiment draws its training samples from.

A random sample of bounded size from each class of a stream of pixels: those with the lowest lots.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..data.legend import Legend
from ..data.samples import Samples, numbered_by_appearance, spatial_blocks
from ..runtime.feedback import Feedback

BUCKETS = 1_000
POOL_SHARE = 0.3  # larger draws from a pool would overlap, and hide how much real draws differ
MAX_BANDS = 24  # the sums grow with the square of the bands
CHUNK_VALUES = 2**17
ROUNDING = 1e-13  # of a sum of squares: what is left of it in a band that is constant

POOL_VALUES = 16_000_000
PLACE_VALUES = 4  # what a pixel takes beside its bands
SLACK = 1.5
HELD_OUT_SHARE = 0.2
HELD_OUT_PIXELS = 20_000


def buckets_of(random_keys: np.ndarray) -> np.ndarray:
    return (random_keys * BUCKETS).astype(np.uint16)


def buckets_needed(largest_fraction: float) -> int:
    """Enough that draws of the largest size overlap little. The pixels in the other buckets cost no time."""
    return int(np.clip(round(BUCKETS * largest_fraction / POOL_SHARE), BUCKETS // 2, BUCKETS))


def bucket_sums(
    raw: np.ndarray,
    physical: Callable[[np.ndarray], np.ndarray],
    pixels: np.ndarray,
    random_keys: np.ndarray,
    origin: np.ndarray,
    count: int,
) -> np.ndarray:
    """(count, bands + 1, bands + 1) sums of v v' in the first `count` buckets, where v is [physical(x) - origin; 1].

    `pixels` are columns of the (bands, n) `raw` values. Buckets are padded to one width and multiplied in batches,
    which is several times faster than a product for each.
    """
    buckets, size = buckets_of(random_keys), len(origin) + 1
    ordered, counts = pixels[np.argsort(buckets, kind="stable")], np.bincount(buckets, minlength=count)[:count]
    starts, across = np.cumsum(counts) - counts, np.arange(counts.max(initial=1))
    # All at once, so that each band is in the cache while it is shuffled.
    dealt = raw.take(ordered.take(starts[:, None] + across, mode="clip"), axis=1, mode="clip")
    sums, step = np.empty((count, size, size)), max(1, CHUNK_VALUES // (size * len(across)))
    buffer = np.empty((size, min(step, count), len(across)))
    for first in range(0, count, step):
        chunk = slice(first, first + step)
        padded = buffer[:, : len(counts[chunk])]
        padded[:-1] = physical(dealt[:, chunk])
        padded[:-1] -= origin[:, None, None]
        padded[-1] = across < counts[chunk, None]
        padded[:-1] *= padded[-1]
        np.matmul(padded.transpose(1, 0, 2), padded.transpose(1, 2, 0), out=sums[chunk])
    return sums


def drawn_sums(sums: np.ndarray, wanted: int, order: np.ndarray) -> np.ndarray:
    """The total of the first buckets in `order`, which hold as nearly `wanted` pixels as whole buckets can."""
    order = order[order < len(sums)]
    order = order[sums[order, -1, -1] > 0]
    taken = np.abs(np.cumsum(sums[order, -1, -1]) - wanted).argmin() + 1
    return sums[order[:taken]].sum(axis=0)


def stand_ins(total: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """(2 x bands, bands) values with just the mean and covariance of the pixels that were summed."""
    count, bands = total[-1, -1], len(origin)
    offset = total[-1, :-1] / count
    scatter = total[:-1, :-1] - count * np.outer(offset, offset)
    scales = np.sqrt(np.where(np.diag(scatter) > ROUNDING * np.diag(total)[:-1], np.diag(scatter), 0))
    divisors = np.where(scales > 0, scales, np.inf)
    variances, axes = np.linalg.eigh(scatter / np.outer(divisors, divisors))
    arms = (axes * np.sqrt(variances.clip(0) * (bands - 0.5) / max(count - 1, 1))).T * scales
    return origin + offset + np.concatenate([arms, -arms])


@dataclass(frozen=True)
class Draw:
    samples: Samples
    counts: np.ndarray  # the pixels of each class of the legend that they stand for


@dataclass(eq=False)
class Population:
    """`pool` has all the pixels that may be drawn or, of a class too large for memory, a random part of them."""

    pool: Samples
    totals: np.ndarray  # each class's pixels, of which a size is a share
    partial: frozenset[int] = frozenset()  # codes of the classes that the pool has only part of
    sums: Mapping[int, np.ndarray] = field(default_factory=dict)  # their buckets, if the classifier can use those
    origin: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def __post_init__(self) -> None:
        self._members = self.pool.members()

    def wanted(self, fraction: float, minimum: int) -> np.ndarray:
        return np.maximum(np.rint(fraction * self.totals), minimum).astype(np.int64)

    def holds(self, wanted: np.ndarray) -> bool:
        """Whether the pool has the pixels of such a draw, or else all that there are."""
        classes = zip(self.pool.legend.codes, wanted, self._members)
        return all(count <= len(members) or code not in self.partial for code, count, members in classes)

    def shuffled(self, seed: int, repeat: int) -> Shuffle:
        generator = np.random.default_rng([seed, repeat])
        members = [generator.permutation(each) for each in self._members]
        return Shuffle(self, members, generator.permutation(BUCKETS))


@dataclass(frozen=True)
class Shuffle:
    """One repeat's random order. Each of its draws extends the smaller ones, so luck does not make the curve jagged."""

    population: Population
    members: list[np.ndarray]
    buckets: np.ndarray

    def pixels(self, wanted: np.ndarray, feedback: Feedback | None = None) -> Samples:
        chosen = np.zeros(len(self.population.pool), bool)
        for members, count in zip(self.members, wanted):
            chosen[members[:count]] = True
        return self.population.pool.take(np.flatnonzero(chosen), feedback)

    def draw(self, wanted: np.ndarray, feedback: Feedback | None = None) -> Draw:
        """A large draw of a class that has sums comes as a few stand-ins with its mean and covariance."""
        population, codes = self.population, np.array(self.population.pool.legend.codes)
        summed = np.isin(codes, list(population.sums)) & (wanted > [POOL_SHARE * len(each) for each in self.members])
        samples = self.pixels(np.where(summed, 0, wanted), feedback)
        counts = samples.counts()
        for position in np.flatnonzero(summed):
            total = drawn_sums(population.sums[codes[position]], wanted[position], self.buckets)
            samples = _joined(samples, stand_ins(total, population.origin), codes[position])
            counts[position] = total[-1, -1]
        return Draw(samples, counts)


def _joined(samples: Samples, values: np.ndarray, code: int) -> Samples:
    nowhere = np.zeros(len(values), np.int64)
    more = {**dict.fromkeys(("groups", "feature_ids", "rows", "columns"), nowhere), "codes": nowhere + code}
    joined = {name: np.concatenate([getattr(samples, name), each]) for name, each in {**more, "values": values}.items()}
    return replace(samples, **joined)  # type: ignore[arg-type]


class Pixels(NamedTuple):
    random_keys: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray  # (n, bands)

    def take(self, indices: np.ndarray) -> Pixels:
        return Pixels(*(array.take(indices, axis=0) for array in self))


@dataclass(frozen=True)
class Catch:
    """What one window has of one class."""

    count: int
    pixels: Pixels  # those under the class's ceiling
    sums: np.ndarray | None


class Reservoir:
    """The ceilings only save work, so the result does not depend on when a worker thread reads them."""

    def __init__(self, band_names: tuple[str, ...], origin: np.ndarray) -> None:
        self._band_names, self._origin = band_names, origin
        self.counts: Counter[int] = Counter()
        self.ceilings: dict[int, float] = {}
        self._held: dict[int, list[Pixels]] = {}
        self._sums: dict[int, np.ndarray] = {}

    @property
    def _capacity(self) -> int:
        return POOL_VALUES // ((len(self._band_names) + PLACE_VALUES) * len(self.counts))

    def add(self, catches: Mapping[int, Catch]) -> None:
        for code, catch in catches.items():
            self.counts[code] += catch.count
            self._held.setdefault(code, []).append(catch.pixels)
            if catch.sums is not None:
                self._sums[code] = np.add(catch.sums, self._sums.get(code, 0), out=catch.sums)
        for code, held in self._held.items():
            if sum(len(each.random_keys) for each in held) > SLACK * self._capacity:
                self._held[code] = [self._lowest(code)]

    def _lowest(self, code: int) -> Pixels:
        pixels = Pixels(*map(np.concatenate, zip(*self._held[code])))
        if len(pixels.random_keys) <= self._capacity:
            return pixels
        self.ceilings[code] = np.partition(pixels.random_keys, self._capacity)[self._capacity]
        return pixels.take(np.flatnonzero(pixels.random_keys < self.ceilings[code]))

    def divided(self, legend: Legend, hold_out: bool) -> tuple[Population, Samples]:
        """The pixels to draw from, and the same share of each class held out from them, if that is asked for."""
        share = min(HELD_OUT_SHARE, HELD_OUT_PIXELS / sum(self.counts.values())) if hold_out else 0
        pool, held, sums = {}, {}, {}
        for code in sorted(self.counts):
            pixels = self._lowest(code)
            del self._held[code]
            order, count = (
                np.argsort(pixels.random_keys),
                min(int(share * self.counts[code]), len(pixels.random_keys) // 2),
            )
            held[code], pool[code] = pixels.take(order[:count]), pixels.take(order[count:])
            if code in self.ceilings and code in self._sums:
                sums[code] = self._sums[code]
                sums[code][: int(buckets_of(held[code].random_keys).max()) + 1 if count else 0] = 0
        totals = np.array([self.counts[code] for code in legend.codes])
        population = Population(self._samples(pool, legend), totals, frozenset(self.ceilings), sums, self._origin)
        return population, self._samples(held, legend)

    def _samples(self, classes: Mapping[int, Pixels], legend: Legend) -> Samples:
        _, rows, columns, values = zip(*classes.values())
        codes = np.repeat(list(classes), list(map(len, rows)))
        places = np.concatenate(rows), np.concatenate(columns)
        blocks = numbered_by_appearance(spatial_blocks(*places)) if len(codes) else codes
        return Samples(
            np.concatenate(values, dtype=np.float64), codes, blocks, blocks, *places, legend, self._band_names
        )
