"""Fitting one Gaussian per class: class statistics, removal of dependent bands, and shrinkage of covariances."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.samples import Samples
from ..runtime.errors import InputError, counted, listed
from ..runtime.feedback import Feedback
from .moments import means_and_covariances

# A band is independent if the other bands leave this share of its variance unexplained.
# Rounding errors leave far less, and real bands far more.
INDEPENDENT_SHARE = 1e-10
ROUNDING_SHARE = 1e-24  # the share of a band's total variance that float64 rounding leaves in a constant class
TOTAL_SHARE = 1e-3  # the share of the total covariance that is added to a singular pooled covariance
PIXELS_PER_BAND = 2  # with fewer, the inverse of a covariance is mostly noise


@dataclass(frozen=True)
class ClassStatistics:
    """The size, mean and covariance of each class. Covariances divide by n - 1, and are 0 for a single pixel."""

    counts: np.ndarray  # (classes,)
    means: np.ndarray  # (classes, bands)
    covariances: np.ndarray  # (classes, bands, bands)

    @classmethod
    def of(cls, samples: Samples, feedback: Feedback | None = None) -> ClassStatistics:
        """The statistics of the classes that have pixels, in the order of the legend."""
        return cls.of_sets(samples.values, samples.members(), feedback or Feedback())

    @classmethod
    def of_sets(cls, values: np.ndarray, sets: Sequence[np.ndarray], feedback: Feedback) -> ClassStatistics:
        """The statistics of sets of rows of (n, bands) values. Empty sets are skipped."""
        members = [rows for rows in sets if len(rows)]
        return cls(np.array([len(rows) for rows in members]), *means_and_covariances(values, members, feedback))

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


class ClassGaussians(NamedTuple):
    """One Gaussian for each class that has pixels, on the independent bands."""

    bands: np.ndarray  # positions of the independent bands
    statistics: ClassStatistics  # on those bands, before any shrinkage
    covariances: np.ndarray  # (classes, bands, bands), or (1, bands, bands) if pooled. Never singular.


def fit_gaussians(samples: Samples, feedback: Feedback, pooled: bool = False) -> ClassGaussians:
    """Fit each class with its own covariance, or all with the pooled one. Any shrinkage gives a warning."""
    bands, statistics = informative_statistics(samples, feedback)
    if not pooled:
        names = [name for name, count in zip(samples.legend.names, samples.counts()) if count]
        return ClassGaussians(bands, statistics, _regularised_covariances(statistics, names, feedback))
    if is_singular(statistics.pooled(), statistics.total()):
        feedback.warn(
            f"The pooled covariance of {counted(len(samples), 'pixel')} in {counted(len(bands), 'band')} is singular, "
            "so it was shrunk towards its diagonal. Draw more varied training areas, or use fewer bands."
        )
    return ClassGaussians(bands, statistics, regularised_pooled(statistics)[None])


def informative_statistics(samples: Samples, feedback: Feedback) -> tuple[np.ndarray, ClassStatistics]:
    """The positions of the independent bands, and the statistics of those bands before any shrinkage."""
    statistics = ClassStatistics.of(samples, feedback)
    kept = independent_bands(check_no_overflow(statistics.total()), storage_noise(samples.values))
    if not len(kept):
        raise constant_bands_error()
    dropped = [name for position, name in enumerate(samples.band_names) if position not in kept]
    if dropped:
        feedback.info(
            "Bands that are constant or a combination of other bands in the training pixels are not used: "
            f"{listed(dropped)}."
        )
    return kept, statistics.with_bands(kept)


def means_and_deviations(values: np.ndarray, members: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The (sets, bands) means and standard deviations of sets of rows, for rules that need no covariance."""
    means, variances = means_and_covariances(values, members, Feedback(), diagonal=True)
    return means, np.sqrt(check_no_overflow(variances))


def constant_bands_error() -> InputError:
    return InputError("Every band is constant over the training pixels. Check the image and the chosen bands.")


def check_no_overflow(spreads: np.ndarray) -> np.ndarray:
    """Return the variances or deviations, or raise `InputError` if they overflowed."""
    if not np.isfinite(spreads).all():
        raise InputError(
            "The training pixels have values that are too large for computing a variance. Set the image's nodata value."
        )
    return spreads


def independent_bands(covariance: np.ndarray, floor: np.ndarray | float = 0.0) -> np.ndarray:
    """Positions of the bands that are not combinations of earlier bands, by a Cholesky factorisation that skips those.

    A band is kept only if every kept band still has variance that the others do not explain. That variance is
    1 / the diagonal of the inverse. The pivot alone is not enough: rounding can make it large in a singular matrix.
    """
    needed = np.maximum(INDEPENDENT_SHARE * np.diag(covariance), floor)
    whitening = np.zeros_like(covariance)
    ratios = np.zeros(len(covariance))  # per band: needed variance / unexplained variance
    for band in range(len(covariance)):
        earlier = whitening[:band, :band]
        shared = earlier @ covariance[band, :band]
        pivot = covariance[band, band] - shared @ shared
        if pivot > needed[band]:
            row = np.append(-shared @ earlier, 1) / np.sqrt(pivot)
            new_ratios = ratios[: band + 1] + np.square(row * np.sqrt(needed[: band + 1]))
            if new_ratios.max() < 1:
                whitening[band, : band + 1], ratios[: band + 1] = row, new_ratios
    return np.flatnonzero(np.diag(whitening))


def is_singular(covariance: np.ndarray, total: np.ndarray) -> bool:
    """`total` is the covariance of all pixels. It shows which bands are constant apart from float64 rounding."""
    return len(independent_bands(covariance, ROUNDING_SHARE * np.diag(total))) < len(covariance)


def storage_noise(values: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """Per band, the variance that rounding to float32 adds to a combination of other bands.

    It is estimated from up to 2,000 evenly spaced rows of the (n, bands) values, or of the given `rows` of them.
    """
    some = _evenly_spaced(values) if rows is None else values[_evenly_spaced(rows)]
    was_float32 = (some.astype(np.float32) == some).all(axis=0) & (np.rint(some) != some).any(axis=0)
    return was_float32 * (np.finfo(np.float32).eps / 2 * np.abs(some).max(axis=0)) ** 2


def _evenly_spaced(rows: np.ndarray) -> np.ndarray:
    return rows[:: max(1, len(rows) // 1000)]


def band_selection(used: np.ndarray, band_count: int) -> np.ndarray | slice:
    """An index that takes the used bands from (bands, n) pixels. It makes no copy if all bands are used."""
    if not len(used) or not np.array_equal(used, np.intersect1d(used, np.arange(band_count))):
        raise ValueError("the used bands are not valid")
    return slice(None) if len(used) == band_count else used


def regularised_pooled(statistics: ClassStatistics) -> np.ndarray:
    """The pooled covariance of independent bands. It is shrunk only if it is singular."""
    pooled, total = statistics.pooled(), statistics.total()
    return _shrunk_pooled(pooled, total, statistics.counts.sum()) if is_singular(pooled, total) else pooled


def has_too_few(counts: np.ndarray, bands: int) -> np.ndarray:
    """Whether classes have too few pixels for a covariance of their own.

    With n pixels and b bands, distances to the class are too large by a factor of about n / (n - b). So a class with
    slightly more pixels than bands has a covariance that is not singular, but it almost vanishes from the map.
    """
    return counts < PIXELS_PER_BAND * bands


def _regularised_covariances(statistics: ClassStatistics, names: Sequence[str], feedback: Feedback) -> np.ndarray:
    """The class covariances. One that is singular or has too few pixels is shrunk towards the pooled covariance."""
    covariances, total, pooled = statistics.covariances.copy(), statistics.total(), statistics.pooled()
    target, bands = shrinkage_target(pooled, total, statistics.counts, is_singular(pooled, total)), len(total)
    for position, count in enumerate(statistics.counts):
        feedback.check()
        if not has_too_few(count, bands) and not is_singular(covariances[position], total):
            continue
        shrunk = shrunk_towards(covariances[position], target, count)
        if is_singular(shrunk, total):  # the pooled covariance is nearly singular in the same direction
            shrunk = _towards_diagonal(shrunk, count)
        covariances[position] = shrunk
        cause = "a singular covariance"
        if has_too_few(count, bands):
            cause = f"only {counted(count, 'pixel')} for {counted(bands, 'band')}"
        feedback.warn(
            f"Class '{names[position]}' has {cause}, so its "
            "covariance was shrunk towards the pooled one. Draw more training areas that show its variation, "
            "or use fewer bands."
        )
    return covariances


# The functions below take one (bands, bands) matrix, or many that are stacked as (bands, bands, ...).


def shrinkage_target(
    pooled: np.ndarray, total: np.ndarray, counts: np.ndarray, singular: np.ndarray | bool
) -> np.ndarray:
    """The pooled covariance, which is itself shrunk if it is `singular` or the classes have too few pixels."""
    too_few = counts.sum() - len(counts) < PIXELS_PER_BAND * len(pooled)
    return np.where(too_few | singular, _shrunk_pooled(pooled, total, counts.sum()), pooled)


def shrunk_towards(covariances: np.ndarray, target: np.ndarray, counts: np.ndarray | int) -> np.ndarray:
    """The weighted mean of the target and covariances that were estimated from `counts` pixels."""
    weights = _target_weight(counts, len(covariances))
    return (1 - weights) * covariances + weights * target


def _shrunk_pooled(pooled: np.ndarray, total: np.ndarray, count: int) -> np.ndarray:
    """A non-singular form of the pooled covariance of `count` pixels.

    Adding some of the total covariance gives a variance to a band that is constant in every class. It does not help
    with too few pixels, because its correlations are then as unreliable as the pooled ones.
    """
    return _towards_diagonal(pooled + TOTAL_SHARE * total, count)


def _towards_diagonal(covariances: np.ndarray, count: int) -> np.ndarray:
    """Keep the variances and reduce the correlations, so that no eigenvalue of theirs is below the weight."""
    shrunk, diagonal = (1 - _target_weight(count, len(covariances))) * covariances, np.arange(len(covariances))
    shrunk[diagonal, diagonal] = covariances[diagonal, diagonal]
    return shrunk


def _target_weight(counts: np.ndarray | int, bands: int) -> np.ndarray:
    """The target has the weight of bands + 1 pixels, which is the minimum needed to estimate a covariance."""
    return (bands + 1) / (bands + np.asarray(counts))
