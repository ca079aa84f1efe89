"""The pixels from which the sample size experiment draws its training samples.

A land-cover raster can have more pixels than fit in memory. Each pixel gets a random key from 0 to 1, and a reservoir
keeps the pixels of each class that have the lowest keys. The keys also divide a class into buckets, whose moments are
summed. Any set of buckets is a random sample with a known mean and covariance. Maximum likelihood needs only those, so
it can train on millions of pixels that are never in memory.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..data.legend import Legend
from ..data.samples import PER_PIXEL, Samples, numbered_by_appearance, spatial_blocks
from ..numerics.moments import mean_and_scatter
from ..runtime.feedback import Feedback
from ..runtime.parallel import slices

POOL_VALUES = 16_000_000
EXTRA_VALUES = 4  # the memory that a pixel needs in addition to its bands
OVERFLOW = 1.5  # a class is reduced to its capacity when it reaches this multiple of it
MAX_DRAW_SHARE = 0.3  # of a pool. Larger draws would overlap, and so vary less than independent draws.
HELD_OUT_SHARE = 0.2
HELD_OUT_PIXELS = 20_000

BUCKETS = 1_000
MAX_SUMMED_BANDS = 24  # the size of the sums grows with the square of the number of bands
CHUNK_VALUES = 2**17
ROUNDING = 1e-13  # of a sum of squares: the rounding error that remains in a constant band


@dataclass(eq=False)
class Population:
    """`pool` has all pixels that can be drawn. Of a class that is too large for memory, it has a random part."""

    pool: Samples
    totals: np.ndarray  # the number of pixels in each class. A sample size is a share of this.
    partial: frozenset[int] = frozenset()  # codes of the classes of which the pool has only a part
    sums: Mapping[int, np.ndarray] = field(default_factory=dict)  # their bucket sums, if the classifier can use them
    origin: np.ndarray = field(default_factory=lambda: np.zeros(0))  # was subtracted from the pixels before summing

    def __post_init__(self) -> None:
        self._members = self.pool.members()

    def wanted(self, fraction: float, minimum: int) -> np.ndarray:
        """The number of pixels to draw from each class."""
        return np.maximum(np.rint(fraction * self.totals), minimum).astype(np.int64)

    def holds(self, wanted: np.ndarray) -> bool:
        """Whether the pool has, for each class, either the wanted number of pixels or the whole class."""
        classes = zip(self.pool.legend.codes, wanted, self._members)
        return all(count <= len(members) or code not in self.partial for code, count, members in classes)

    def shuffled(self, seed: int, repeat: int) -> Shuffle:
        generator = np.random.default_rng([seed, repeat])
        members = [generator.permutation(each) for each in self._members]
        return Shuffle(self, members, generator.permutation(BUCKETS))


@dataclass(frozen=True)
class Shuffle:
    """The random order of one repeat. Each draw contains the smaller draws, which makes the curve smoother."""

    population: Population
    members: list[np.ndarray]
    buckets: np.ndarray

    def pixels(self, wanted: np.ndarray, feedback: Feedback | None = None) -> Samples:
        """The first `wanted` pixels of each class in the pool."""
        chosen = np.zeros(len(self.population.pool), bool)
        for members, count in zip(self.members, wanted):
            chosen[members[:count]] = True
        return self.population.pool.take(np.flatnonzero(chosen), feedback)

    def draw(self, wanted: np.ndarray, feedback: Feedback | None = None) -> tuple[Samples, np.ndarray]:
        """Training samples, and the number of pixels of each class that they represent.

        If a class has bucket sums, a large draw of it is represented by its sigma points.
        """
        population, codes = self.population, np.array(self.population.pool.legend.codes)
        large = wanted > [MAX_DRAW_SHARE * len(each) for each in self.members]
        summed = large & np.isin(codes, list(population.sums))
        samples = self.pixels(np.where(summed, 0, wanted), feedback)
        counts = samples.counts()
        for position in np.flatnonzero(summed):
            total = drawn_sums(population.sums[codes[position]], wanted[position], self.buckets)
            samples = _appended(samples, sigma_points(total, population.origin), codes[position])
            counts[position] = total[-1, -1]
        return samples, counts


class Pixels(NamedTuple):
    random_keys: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray  # (n, bands)

    def take(self, indices: np.ndarray) -> Pixels:
        return Pixels(*(array.take(indices, axis=0) for array in self))


class ClassBlock(NamedTuple):
    """One class in one block of the image."""

    total: int  # the number of its pixels
    pixels: Pixels  # those whose keys are below the class's limit
    sums: np.ndarray | None


class Reservoir:
    """A random sample of limited size from each class of a stream of blocks.

    Worker threads read `key_limits` only to skip pixels early, so the result does not depend on their timing.
    """

    def __init__(self, band_names: tuple[str, ...], wavelengths: tuple[float, ...], origin: np.ndarray) -> None:
        self._band_names, self._wavelengths, self.origin = band_names, wavelengths, origin
        self.counts: Counter[int] = Counter()
        self.key_limits: dict[int, float] = {}
        self._pixels: dict[int, list[Pixels]] = {}
        self._sums: dict[int, np.ndarray] = {}

    def add(self, blocks: Mapping[int, ClassBlock]) -> None:
        for code, block in blocks.items():
            self.counts[code] += block.total
            self._pixels.setdefault(code, []).append(block.pixels)
            if block.sums is not None:
                self._sums[code] = np.add(block.sums, self._sums.get(code, 0), out=block.sums)
        for code, pixels in self._pixels.items():
            if sum(len(each.random_keys) for each in pixels) > OVERFLOW * self._capacity:
                self._pixels[code] = [self._lowest(code)]

    def divided(self, legend: Legend, hold_out: bool) -> tuple[Population, Samples]:
        """The population to draw from, and validation samples. With `hold_out`, those are a share of each class."""
        share = min(HELD_OUT_SHARE, HELD_OUT_PIXELS / sum(self.counts.values())) if hold_out else 0
        pool, held, sums = {}, {}, {}
        for code in sorted(self.counts):
            pixels = self._lowest(code)
            del self._pixels[code]
            order = np.argsort(pixels.random_keys)
            count = min(int(share * self.counts[code]), len(order) // 2)
            held[code], pool[code] = pixels.take(order[:count]), pixels.take(order[count:])
            if code in self.key_limits and code in self._sums:
                sums[code] = self._sums[code]
                if count:  # a bucket that contains a validation pixel must not be used for training
                    sums[code][: int(_buckets_of(held[code].random_keys).max()) + 1] = 0
        totals = np.array([self.counts[code] for code in legend.codes])
        population = Population(self._samples(pool, legend), totals, frozenset(self.key_limits), sums, self.origin)
        return population, self._samples(held, legend)

    @property
    def _capacity(self) -> int:
        """In pixels per class."""
        return POOL_VALUES // ((len(self._band_names) + EXTRA_VALUES) * len(self.counts))

    def _lowest(self, code: int) -> Pixels:
        """The pixels with the lowest keys, up to the capacity."""
        pixels = Pixels(*map(np.concatenate, zip(*self._pixels[code])))
        if len(pixels.random_keys) <= self._capacity:
            return pixels
        self.key_limits[code] = np.partition(pixels.random_keys, self._capacity)[self._capacity]
        return pixels.take(np.flatnonzero(pixels.random_keys < self.key_limits[code]))

    def _samples(self, classes: Mapping[int, Pixels], legend: Legend) -> Samples:
        codes = np.repeat(list(classes), [len(each.rows) for each in classes.values()])
        rows = np.concatenate([each.rows for each in classes.values()])
        columns = np.concatenate([each.columns for each in classes.values()])
        values = np.concatenate([each.values for each in classes.values()], dtype=np.float64)
        blocks = numbered_by_appearance(spatial_blocks(rows, columns)) if len(codes) else codes
        names, wavelengths = self._band_names, self._wavelengths
        return Samples(values, codes, blocks, blocks, rows, columns, legend, names, wavelengths=wavelengths)


def buckets_needed(largest_fraction: float) -> int:
    """Enough buckets that the largest draws overlap little. Skipping the other buckets saves time."""
    return int(np.clip(round(BUCKETS * largest_fraction / MAX_DRAW_SHARE), BUCKETS // 2, BUCKETS))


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
    which is several times faster than one product per bucket.
    """
    buckets, size = _buckets_of(random_keys), len(origin) + 1
    ordered, counts = pixels[np.argsort(buckets, kind="stable")], np.bincount(buckets, minlength=count)[:count]
    starts, across = np.cumsum(counts) - counts, np.arange(counts.max(initial=1))
    # All buckets are filled at once, so that each band stays in the cache while it is reordered.
    by_bucket = raw.take(ordered.take(starts[:, None] + across, mode="clip"), axis=1, mode="clip")
    sums, step = np.empty((count, size, size)), max(1, CHUNK_VALUES // (size * len(across)))
    buffer = np.empty((size, min(step, count), len(across)))
    for chunk in slices(count, step):
        padded = buffer[:, : len(counts[chunk])]
        padded[:-1] = physical(by_bucket[:, chunk])
        padded[:-1] -= origin[:, None, None]
        padded[-1] = across < counts[chunk, None]
        padded[:-1] *= padded[-1]
        np.matmul(padded.transpose(1, 0, 2), padded.transpose(1, 2, 0), out=sums[chunk])
    return sums


def drawn_sums(sums: np.ndarray, wanted: int, order: np.ndarray) -> np.ndarray:
    """The total of the first buckets in `order`. It has the number of pixels that is closest to `wanted`."""
    order = order[order < len(sums)]
    order = order[sums[order, -1, -1] > 0]
    taken = np.abs(np.cumsum(sums[order, -1, -1]) - wanted).argmin() + 1
    return sums[order[:taken]].sum(axis=0)


def sigma_points(total: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """(2 x bands, bands) values that have the same mean and covariance as the pixels that were summed."""
    count, bands = total[-1, -1], len(origin)
    offset, scatter = mean_and_scatter(total)
    scales = np.sqrt(np.where(np.diag(scatter) > ROUNDING * np.diag(total)[:-1], np.diag(scatter), 0))
    divisors = np.where(scales > 0, scales, np.inf)
    variances, axes = np.linalg.eigh(scatter / np.outer(divisors, divisors))
    steps = (axes * np.sqrt(variances.clip(0) * (bands - 0.5) / max(count - 1, 1))).T * scales
    return origin + offset + np.concatenate([steps, -steps])


def _buckets_of(random_keys: np.ndarray) -> np.ndarray:
    return (random_keys * BUCKETS).astype(np.uint16)


def _appended(samples: Samples, values: np.ndarray, code: int) -> Samples:
    """The new samples have no group, feature or position."""
    padding = (0, len(values))
    padded: dict[str, Any] = {name: np.pad(getattr(samples, name), padding) for name in PER_PIXEL if name != "values"}
    padded["codes"][len(samples) :] = code
    return replace(samples, values=np.concatenate([samples.values, values]), **padded)
