"""The design of a stratified random sample: the weight of each point, and the resulting variances and intervals."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Union

import numpy as np

from ..numerics.distributions import Z, normal_score, skewed_quantile
from ..runtime.errors import counted, listed
from ..runtime.feedback import Feedback
from .intervals import Estimate, ratio
from .matrix import ErrorMatrix
from .tally import Tally

MAX_UNCOVERED = 0.01  # the share of the area that may lack points before the totals are undefined
SEARCH_BASE, SEARCH_DIGITS = 32, 7  # a limit is found one digit at a time, to about 1e-10
NO_DEVIATION = 1e-12  # of the area. A smaller standard deviation is a rounding error.

Mask = Union[np.ndarray, bool]


@dataclass(frozen=True)
class Strata:
    names: Sequence[str]
    pixels: np.ndarray
    hectares: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        return self.hectares / self.hectares.sum()


@dataclass(frozen=True)
class NonResponse:
    """For each stratum, the points on the map that have a class, and those that have none, by cause."""

    names: Sequence[str]
    labelled: np.ndarray
    unsure: np.ndarray
    unlabelled: np.ndarray
    deleted: np.ndarray

    @property
    def missing(self) -> np.ndarray:
        return self.unsure + self.unlabelled + self.deleted

    @property
    def drawn(self) -> np.ndarray:
        return self.labelled + self.missing

    def describe(self) -> str:
        causes = {"unsure": self.unsure, "not labelled": self.unlabelled, "deleted": self.deleted}
        totals = ", ".join(f"{counts.sum():,} {cause}" for cause, counts in causes.items() if counts.any())
        by_stratum = zip(self.names, self.missing, self.drawn)
        strata = "; ".join(f"'{name}': {count:,} of {total:,}" for name, count, total in by_stratum if count)
        return (
            f"Non-response: {self.missing.sum():,} of {counted(self.drawn.sum(), 'point')} ({totals}). By stratum: "
            f"{strata}. The labelled points of the same stratum were given their weight, which assumes that the "
            "missing points are similar to them."
        )


@dataclass(frozen=True)
class Design:
    """The stratum of each entry of a tally. Methods take numbers of points by stratum, as (figures, strata) arrays.

    Points outside the map, for example after it was cropped, have the value 0 and still count in the sample size of
    their stratum. The figures are then domain estimates.
    """

    strata: Strata
    of_entry: np.ndarray  # the stratum of each entry
    counts: np.ndarray  # the number of points in each entry
    are_classes: bool  # whether the strata are the classes of the assessed map
    source: str = ""  # where the strata came from, for reports
    off_map: np.ndarray | float = 0.0  # the points of each stratum that are not on the map
    map_hectares: float | None = None  # the sampled part of the map, if it is known and differs from the strata's
    nonresponse: NonResponse | None = None  # None if every point has a class

    def total(self, values: np.ndarray | float = 1.0) -> np.ndarray:
        """The sum in each stratum of a value per entry."""
        return np.bincount(self.of_entry, self.counts * values, len(self.strata.names))

    def by_class(self, positions: np.ndarray, classes: int, where: Mask = True) -> np.ndarray:
        """The (classes, strata) numbers of points. Unclassified points, at position `classes`, are left out."""
        points = np.zeros((classes + 1, len(self.strata.names)))
        np.add.at(points, (positions, self.of_entry), self.counts * where)
        return points[:classes]

    @cached_property
    def samples(self) -> np.ndarray:
        """The number of usable points in each stratum."""
        return self.total().astype(np.int64)

    @property
    def uncovered_hectares(self) -> float:
        """The area of the strata that have no point."""
        return float(self.strata.hectares[self._sizes == 0].sum())

    @property
    def is_complete(self) -> bool:
        """Whether the strata with points cover enough of the map to represent it."""
        return self.uncovered_hectares <= MAX_UNCOVERED * (self.uncovered_hectares + self.covered_hectares)

    @property
    def covered_hectares(self) -> float:
        """The area that the estimates describe."""
        return float(self._point_hectares @ self.samples) if self.map_hectares is None else self.map_hectares

    @property
    def entry_shares(self) -> np.ndarray:
        """The share of the area that each entry represents."""
        hectares = self.counts * self._point_hectares[self.of_entry]
        return hectares / (hectares.sum() if self.is_complete else math.nan)

    def matrix(self, tally: Tally) -> ErrorMatrix:
        plain = tally.matrix()
        proportions = np.full(plain.counts.shape, 0.0 if self.is_complete else math.nan)
        np.add.at(proportions, (tally.mapped, tally.reference), self.entry_shares)
        return replace(plain, proportions=proportions, unsampled=self._unsampled(tally))

    @cached_property
    def collapsed(self) -> dict[int, int]:
        """For each stratum with only one point, the stratum most similar in area. They share a variance estimate."""
        sampled, hectares = np.flatnonzero(self._sizes), self.strata.hectares
        partners = {}
        for thin in np.flatnonzero((self._sizes == 1) & (self.strata.pixels > 1)).tolist():
            others = sampled[sampled != thin]
            if len(others):
                partners[thin] = int(others[np.abs(hectares[others] - hectares[thin]).argmin()])
        return partners

    def variance(self, values: np.ndarray) -> float:
        """The variance of the weighted mean of a value per entry, such as its influence on kappa."""
        residuals = values - self.entry_shares @ values
        mean, square = (self._collapse(self.total(residuals**power) / np.maximum(self._sizes, 1)) for power in (1, 2))
        variances = np.maximum(square - mean**2, 0) * self._variance_factors(self._sizes)
        return float(self.strata.hectares**2 @ variances / (self._point_hectares @ self.samples) ** 2)

    def shares(
        self, hits: np.ndarray, misses: np.ndarray, can_hit: Mask = True, can_miss: Mask = True
    ) -> list[Estimate]:
        """For each figure, the area of the hits divided by the area of the hits and misses together.

        A hit is a point that counts in the numerator, and a miss counts only in the denominator. `can_hit` and
        `can_miss` mark the strata where each is possible, even if the sample has none there.
        """
        hit_areas, areas = hits @ self._point_hectares, (hits + misses) @ self._point_hectares
        needs_uncovered = np.broadcast_to(can_hit | can_miss, hits.shape)[:, self._sizes == 0].any(axis=1)
        values = np.where(needs_uncovered & (not self.is_complete), np.nan, ratio(hit_areas, areas))
        residual = self._residual(hits, misses, self._sizes, can_hit, can_miss)
        errors = ratio(np.sqrt(residual.variance(values)), areas)
        lows = self._with_another_miss(hits, misses, values, can_hit, can_miss).lower_limit()
        highs = 1 - self._with_another_miss(misses, hits, 1 - values, can_miss, can_hit).lower_limit()
        # A single point has no variance, so it gets the largest standard error that a share can have.
        has_one_point = ((hits + misses).sum(axis=1) == 1) & (highs - lows > 0.5)
        errors = np.maximum(errors, 0.5 * has_one_point)
        limits = np.where(np.isnan(errors), np.nan, [np.minimum(lows, values), np.maximum(highs, values)])
        return [Estimate(*each) for each in np.column_stack([values, errors, *limits]).tolist()]

    def accuracies(self, tally: Tally) -> tuple[Estimate, list[Estimate], list[Estimate]]:
        """The overall accuracy, and each class's producer's and user's accuracy."""
        classes = len(tally.names)
        right, mapped = self.by_class(tally.mapped, classes, tally.right), self.by_class(tally.mapped, classes)
        all_right, is_mapped = right.sum(axis=0)[None], mapped > 0
        # A class that is a stratum is mapped nowhere else, so gaps in other strata do not affect its user's accuracy.
        can_be_mapped = is_mapped if self.are_classes else is_mapped | (self._sizes == 0)
        producers = self.shares(right, self.by_class(tally.reference, classes) - right, can_be_mapped)
        return (
            self.shares(all_right, self.samples - all_right)[0],
            [Estimate(math.nan) if unknown else each for each, unknown in zip(producers, self._unsampled(tally))],
            self.shares(right, mapped - right, can_be_mapped, can_be_mapped),
        )

    def hectares(self, points: np.ndarray) -> list[Estimate]:
        """The area that each row of `points` represents. The upper limit includes all strata without a point."""
        if self.map_hectares is None:
            sizes, total = self._sizes, float(self._point_hectares @ self._sizes)
        else:
            sizes, total = self.samples, self.map_hectares
        areas = np.array(self.shares(points, sizes - points)) * total + [0, 0, 0, self.uncovered_hectares]
        return [Estimate(*each) for each in areas.tolist()]

    def difference(self, signs: np.ndarray) -> tuple[Estimate, float]:
        """The weighted mean of 1, 0 or -1 per entry, and the normal deviate of the test that it is 0.

        The deviate is undefined if unsampled pixels cannot bring the mean nearer to 0, as when there are none.
        """
        gains, losses, half = self.total(signs > 0)[None], self.total(signs < 0)[None], np.array([0.5])
        value, area = float(self.entry_shares @ signs), self._point_hectares @ self.samples
        below, above = (self._with_another_miss(*pair, half, True, True) for pair in ((gains, losses), (losses, gains)))
        error = math.sqrt(self.variance(signs))
        if math.isnan(error):
            return Estimate(value), math.nan
        low, high = np.clip(2 * np.r_[below.lowest(half), -above.lowest(half)] / area, -1, 1).tolist()
        side = below if value > 0 else above
        if side.variance(half)[0] <= (NO_DEVIATION * area) ** 2:
            return Estimate(value, error, low, high), math.nan
        return Estimate(value, error, low, high), float(max(-below.score(half)[0], -above.score(half)[0], 0))

    def warn_of_thin_strata(self, feedback: Feedback) -> None:
        names, area = self.strata.names, self.uncovered_hectares
        if area:
            outcome = "The estimates do not include this area."
            if not self.is_complete:
                outcome = "The areas, overall accuracy and producer's accuracies are therefore undefined."
            feedback.warn(
                f"{area:,.2f} ha ({area / (area + self.covered_hectares):.2%} of the area) are not covered, because "
                f"no usable point lies in {listed(self._uncovered_names)}. "
                f"{outcome} Label at least two points in every stratum."
            )
        if self.collapsed:
            pairs = "; ".join(f"'{names[thin]}' with '{names[other]}'" for thin, other in self.collapsed.items())
            feedback.warn(
                f"A stratum with only one point was combined (collapsed) with another, for the variance only: {pairs}. "
                "The estimates themselves are unchanged."
            )

    @cached_property
    def _sizes(self) -> np.ndarray:
        """The sample size of each stratum, including the points outside the map."""
        return self.samples + self.off_map

    @cached_property
    def _point_hectares(self) -> np.ndarray:
        return np.nan_to_num(ratio(self.strata.hectares, self._sizes))

    @property
    def _uncovered_names(self) -> list[str]:
        return [self.strata.names[each] for each in np.flatnonzero(self._sizes == 0).tolist()]

    def _unsampled(self, tally: Tally) -> np.ndarray:
        """For each class, whether it is a stratum without a point. Its producer's accuracy is then unknown."""
        uncovered = set(self._uncovered_names)
        return np.array([name in uncovered for name in tally.names]) & (tally.matrix().mapped_totals == 0)

    def _collapse(self, means: np.ndarray) -> np.ndarray:
        """Means for the variance. For two strata of one point this gives the textbook collapsed-strata estimator."""
        thin, partners = list(self.collapsed), list(self.collapsed.values())
        mixed = means.copy()
        mixed[..., thin] = (means[..., thin] + means[..., partners]) / 2
        return mixed

    def _variance_factors(self, sizes: np.ndarray) -> np.ndarray:
        """The factor that converts each stratum's mean squared deviation to the variance of its mean.

        Only Stehman's variances have the finite-population correction.
        """
        pixels = self.strata.pixels
        correction = pixels > 1 if self.are_classes else np.maximum(1 - self._sizes / np.maximum(pixels, 1), 0)
        of_one_point = 2.0 if self.collapsed else np.nan
        factors = np.where(sizes == 1, of_one_point, ratio(1, sizes - 1))
        return np.where(correction * self._sizes > 0, correction * factors, 0)

    def _with_another_miss(
        self, hits: np.ndarray, misses: np.ndarray, shares: np.ndarray, can_hit: Mask, can_miss: Mask
    ) -> _Residual:
        """The residual after adding one miss in the stratum where it lowers the share most.

        This allows for what the sample did not find, as Clopper and Pearson's limit does for a single stratum.
        """
        shares, sizes = np.nan_to_num(shares)[:, None], self._sizes
        means = ((1 - shares) * hits - shares * misses) / np.maximum(sizes, 1)
        is_open = can_miss & (sizes > 0) & (sizes < self.strata.pixels)
        effects = is_open * self.strata.hectares * (shares + means) / (sizes + 1)
        added = (np.arange(len(sizes)) == effects.argmax(axis=1)[:, None]) & (effects > 0)
        return self._residual(hits, misses + added, sizes + added, can_hit, can_miss)

    def _residual(
        self, hits: np.ndarray, misses: np.ndarray, sizes: np.ndarray, can_hit: Mask, can_miss: Mask
    ) -> _Residual:
        """`p` and `q` are the shares of hits and misses in each stratum."""
        hectares, factors = self.strata.hectares, self._variance_factors(sizes)
        hit_means, miss_means = hits / np.maximum(sizes, 1), misses / np.maximum(sizes, 1)
        p, q = self._collapse(hit_means) * can_hit, self._collapse(miss_means) * can_miss
        second = p * (1 - p), -2 * p * q, q * (1 - q)
        third = second[0] * (1 - 2 * p), -3 * p * q * (1 - 2 * p), -3 * p * q * (1 - 2 * q), second[2] * (1 - 2 * q)
        return _Residual(
            [hit_means @ hectares, miss_means @ hectares],
            [(each * factors) @ hectares**2 for each in second],
            [(2 * each * factors**2) @ hectares**3 for each in third],
        )


@dataclass(frozen=True)
class _Residual:
    """The distribution of (1 - R) hits - R misses in hectares, which is 0 at the true share R (Fieller's method).

    Each stratum's shares have a beta distribution. The sum's first three cumulants are polynomials in 1 - R and -R,
    and these are their coefficients.
    """

    first: Sequence[np.ndarray]
    second: Sequence[np.ndarray]
    third: Sequence[np.ndarray]

    def variance(self, shares: np.ndarray) -> np.ndarray:
        return np.maximum(_polynomial(self.second, shares), 0)

    def _shape(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        deviation = np.sqrt(self.variance(shares)) + 1e-30
        skewness = np.clip(_polynomial(self.third, shares) / deviation**3, -2, 2)
        return _polynomial(self.first, shares), deviation, skewness

    def score(self, shares: np.ndarray) -> np.ndarray:
        """The position of 0 in the distribution, as a standard normal deviate."""
        mean, deviation, skewness = self._shape(shares)
        return normal_score(-mean / deviation, skewness)

    def lowest(self, shares: np.ndarray) -> np.ndarray:
        """The 2.5% quantile."""
        mean, deviation, skewness = self._shape(shares)
        return mean + deviation * skewed_quantile(-Z, skewness)

    def lower_limit(self) -> np.ndarray:
        """The smallest share that the sample does not reject."""
        limits = np.zeros(len(self.first[0]))
        for step in float(SEARCH_BASE) ** -np.arange(1, SEARCH_DIGITS + 1):
            rejected = self.lowest(limits + step * np.arange(1, SEARCH_BASE)[:, None]) > 0
            limits += step * np.cumprod(rejected, axis=0).sum(axis=0)
        return limits


def _polynomial(coefficients: Sequence[np.ndarray], shares: np.ndarray) -> np.ndarray:
    degree = len(coefficients) - 1
    terms = (each * (1 - shares) ** (degree - power) * (-shares) ** power for power, each in enumerate(coefficients))
    return sum(terms, np.zeros(shares.shape))
