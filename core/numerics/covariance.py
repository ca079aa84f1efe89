"""Class means and covariances, made safe for the Gaussian rules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..data.samples import Samples, rows_at
from ..runtime.errors import InputError, listed
from ..runtime.feedback import Feedback

# The share of a band's variance that must be its own. Rounding leaves far less, and real bands far more.
INDEPENDENT_SHARE = 1e-10
ROUNDING_SHARE = 1e-24  # of a band's total variance: what float64 rounding leaves in a constant class
TOTAL_SHARE = 1e-3  # of the total covariance, added to a singular pooled one
POOLED_PIXELS_PER_BAND = 2
CHUNK_VALUES, MIN_CHUNK = 2**17, 2**12  # few enough for the cache, and enough pixels for a quick product


@dataclass(frozen=True)
class ClassStatistics:
    """Covariances divide by n - 1, and are zero for a class of one pixel."""

    counts: np.ndarray  # (classes,)
    means: np.ndarray  # (classes, bands)
    covariances: np.ndarray  # (classes, bands, bands)

    @classmethod
    def of(cls, samples: Samples, feedback: Feedback | None = None) -> ClassStatistics:
        """Statistics of the classes that have pixels, in the legend's order."""
        return cls.of_sets(samples.values, samples.members(), feedback or Feedback())

    @classmethod
    def of_sets(cls, values: np.ndarray, sets: Sequence[np.ndarray], feedback: Feedback) -> ClassStatistics:
        """Of sets of rows, but for the empty ones."""
        members = [indices for indices in sets if len(indices)]
        means, covariances = zip(*(_moments(values, indices, feedback) for indices in members))
        return cls(np.array([len(indices) for indices in members]), np.array(means), np.array(covariances))

    def with_bands(self, positions: np.ndarray) -> ClassStatistics:
        return ClassStatistics(self.counts, self.means[:, positions], self.covariances[:, positions][:, :, positions])

    def grand_mean(self) -> np.ndarray:
        return self.means[0] + self.counts @ (self.means - self.means[0]) / self.counts.sum()

    def within_scatter(self) -> np.ndarray:
        return np.tensordot(self.counts - 1, self.covariances, axes=1)

    def between_scatter(self) -> np.ndarray:
        offsets = self.means - self.grand_mean()
        return (offsets.T * self.counts) @ offsets

    def pooled(self) -> np.ndarray:
        return self.within_scatter() / max(self.counts.sum() - len(self.counts), 1)

    def total(self) -> np.ndarray:
        return (self.within_scatter() + self.between_scatter()) / max(self.counts.sum() - 1, 1)


def _moments(
    values: np.ndarray, indices: np.ndarray, feedback: Feedback, diagonal: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Two passes, about the first pixel, so that a constant band has a variance of exactly 0."""
    step = max(MIN_CHUNK, CHUNK_VALUES // values.shape[1])

    def offsets(centre: np.ndarray) -> Iterator[np.ndarray]:
        for start in range(0, len(indices), step):
            feedback.check()
            chunk = rows_at(values, indices[start : start + step]).astype(np.float64, copy=False)
            yield np.subtract(chunk, centre, out=chunk)

    origin = values[indices[0]]
    mean = origin + sum(np.einsum("ij->j", each) for each in offsets(origin)) / len(indices)
    scatter = sum(np.einsum("ij,ij->j", each, each) if diagonal else each.T @ each for each in offsets(mean))
    return mean, np.asarray(scatter) / max(len(indices) - 1, 1)


def means_and_deviations(values: np.ndarray, members: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The (sets, bands) means and standard deviations of sets of rows, for rules that need no covariance."""
    means, variances = zip(*(_moments(values, indices, Feedback(), diagonal=True) for indices in members))
    return np.array(means), np.sqrt(finite_spreads(np.array(variances)))


def constant_bands_error() -> InputError:
    return InputError("Every band is constant over the training pixels. Check the image and the chosen bands.")


def finite_spreads(spreads: np.ndarray) -> np.ndarray:
    if not np.isfinite(spreads).all():
        raise InputError("The training pixels hold values too large to square. Declare the image's nodata value.")
    return spreads


def independent_bands(covariance: np.ndarray, floor: np.ndarray | float = 0.0) -> np.ndarray:
    """Positions of the bands that are no combination of those before them, by a Cholesky that skips the others.

    A band is kept only if every kept band then still has variance that the rest do not explain, which is
    1 / the diagonal of the inverse. The pivot alone is no test: rounding can make it large in a singular matrix.
    """
    needed = np.maximum(INDEPENDENT_SHARE * np.diag(covariance), floor)
    whitening, needed_shares = np.zeros_like(covariance), np.zeros(len(covariance))  # of each unexplained variance
    for band in range(len(covariance)):
        earlier = whitening[:band, :band]
        shared = earlier @ covariance[band, :band]
        pivot = covariance[band, band] - shared @ shared
        if pivot > needed[band]:
            row = np.append(-shared @ earlier, 1) / np.sqrt(pivot)
            grown = needed_shares[: band + 1] + np.square(row * np.sqrt(needed[: band + 1]))
            if grown.max() < 1:
                whitening[band, : band + 1], needed_shares[: band + 1] = row, grown
    return np.flatnonzero(np.diag(whitening))


def informative_statistics(samples: Samples, feedback: Feedback) -> tuple[np.ndarray, ClassStatistics]:
    """The positions of the independent bands, and the unregularised statistics of just those."""
    statistics = ClassStatistics.of(samples, feedback)
    kept = independent_bands(finite_spreads(statistics.total()), storage_noise(samples.values))
    if not len(kept):
        raise constant_bands_error()
    dropped = [name for position, name in enumerate(samples.band_names) if position not in kept]
    if dropped:
        feedback.info(f"Not used, being constant or a combination of other bands in training: {listed(dropped)}.")
    return kept, statistics.with_bands(kept)


def probe_of(rows: np.ndarray) -> np.ndarray:
    """One or two thousand, evenly spaced. A probe is its own probe."""
    return rows[:: max(1, len(rows) // 1000)]


def storage_noise(values: np.ndarray) -> np.ndarray:
    """Per band, the variance that rounding to float32 gives a combination of other bands."""
    probe = probe_of(values)
    rounded = (probe.astype(np.float32) == probe).all(axis=0) & (np.rint(probe) != probe).any(axis=0)
    return rounded * (np.finfo(np.float32).eps / 2 * np.abs(probe).max(axis=0)) ** 2


def is_singular(covariance: np.ndarray, total: np.ndarray) -> bool:
    """The floor catches a band that is constant in the class but for float64 rounding."""
    return len(independent_bands(covariance, ROUNDING_SHARE * np.diag(total))) < len(covariance)


def regular_pooled(statistics: ClassStatistics) -> np.ndarray:
    """The pooled covariance of independent bands, which is shrunk only if it is singular."""
    pooled, total = statistics.pooled(), statistics.total()
    return shrunk_pooled(pooled, total, statistics.counts.sum()) if is_singular(pooled, total) else pooled


def shrunk_pooled(pooled: np.ndarray, total: np.ndarray, count: int) -> np.ndarray:
    """A regular form of (bands, bands, ...) pooled covariances of `count` pixels.

    The total gives a variance to a band that is constant in every class. It cannot help with too few pixels,
    since its correlations are then as much due to chance as the pooled ones.
    """
    return _towards_diagonal(pooled + TOTAL_SHARE * total, pooled_weight(count, len(pooled)))


def _towards_diagonal(covariances: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The variances stay, and no eigenvalue of the correlation matrix is then below `weight`."""
    shrunk, each = (1 - weight) * covariances, np.arange(len(covariances))
    shrunk[each, each] = covariances[each, each]
    return shrunk


def warn_of_singular_pooled(statistics: ClassStatistics, feedback: Feedback) -> None:
    if is_singular(statistics.pooled(), statistics.total()):
        feedback.warn(
            f"The pooled covariance of {statistics.counts.sum():,} pixels in {statistics.means.shape[1]} bands is "
            "singular, so it was shrunk towards its diagonal. Draw more varied areas, or use fewer bands."
        )


def regular_covariances(statistics: ClassStatistics, names: tuple[str, ...], feedback: Feedback) -> np.ndarray:
    """Healthy classes' covariances as they are, and the others shrunk towards the pooled one."""
    covariances, total, pooled = statistics.covariances.copy(), statistics.total(), statistics.pooled()
    bands = len(total)
    if too_few_to_pool(statistics.counts, bands) or is_singular(pooled, total):
        pooled = shrunk_pooled(pooled, total, statistics.counts.sum())
    for index, count in enumerate(statistics.counts):
        feedback.check()
        if count > bands and not is_singular(covariances[index], total):
            continue
        weight = pooled_weight(count, bands)
        covariances[index] = (1 - weight) * covariances[index] + weight * pooled
        if is_singular(covariances[index], total):  # the pooled covariance is nearly singular in the same direction
            covariances[index] = _towards_diagonal(covariances[index], weight)
        few = f"only {count} pixel{'s' * int(count != 1)} for {bands} band{'s' * (bands != 1)}"
        cause = few if count <= bands else "a singular covariance"
        feedback.warn(
            f"Class '{names[index]}' has {cause}, so its covariance was shrunk towards the pooled one. "
            "Draw more, and more varied, areas of it, or use fewer bands."
        )
    return covariances


def too_few_to_pool(counts: np.ndarray, bands: int) -> bool:
    """Whether the pooled covariance needs shrinking too. Just short of singular, its inverse is mostly noise."""
    return bool(counts.sum() - len(counts) < POOLED_PIXELS_PER_BAND * bands)


def pooled_weight(counts: np.ndarray | int, bands: int) -> np.ndarray:
    """The pooled covariance weighs as much as bands + 1 pixels, the fewest that could estimate it."""
    return (bands + 1) / (bands + np.asarray(counts))


def band_selection(used: np.ndarray, band_count: int) -> np.ndarray | slice:
    """An index that takes the used bands from (bands, n) pixels, with no copy if that is all of them."""
    if not len(used) or not np.array_equal(used, np.intersect1d(used, np.arange(band_count))):
        raise ValueError("the used bands are not valid")
    return slice(None) if len(used) == band_count else used
