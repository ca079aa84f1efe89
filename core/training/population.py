"""What the sensitivity experiment draws its training samples from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ..feedback import Feedback
from ..samples import Samples
from .buckets import BUCKETS, POOL_SHARE, drawn_sums, stand_ins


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
