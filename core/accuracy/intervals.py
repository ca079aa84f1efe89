"""95% intervals for proportions, from independent samples or from clusters of them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..numerics.distributions import Z, student_quantile

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Estimate(NamedTuple):
    """A value with its standard error and 95% interval. What is undefined is NaN."""

    value: float
    error: float = math.nan
    low: float = math.nan
    high: float = math.nan

    @property
    def margin(self) -> float:
        """The figure after ±."""
        return Z * self.error


def ratio(top: ArrayLike, bottom: ArrayLike) -> np.ndarray:
    """NaN where the bottom is 0."""
    return np.divide(top, np.where(np.equal(bottom, 0), np.nan, bottom))


def proportion(hits: int, total: int) -> Estimate:
    """Of independent samples, with Wilson's score interval."""
    if not total:
        return Estimate(math.nan)
    share = hits / total
    return Estimate(share, math.sqrt(share * (1 - share) / total), *_wilson(share, total, Z))


def clustered_proportion(hits: np.ndarray, totals: np.ndarray) -> Estimate:
    """From each cluster's hits and samples: Wilson's interval at the sample size that the jackknife finds."""
    hits, totals = hits[totals > 0], totals[totals > 0]
    share = float(ratio(hits.sum(), totals.sum()))
    if len(totals) < 2:
        return Estimate(share)
    variance = jackknife_variance(hits - share * totals, totals)
    clusters = float(totals.sum()) ** 2 / float(np.square(totals, dtype=float).sum())  # a few large ones count as few
    observed = variance / (share * (1 - share)) if 0 < share < 1 else 1 / clusters
    # A sample that happens to miss the rare bad polygon shows too little spread. So one cluster that is wholly
    # right or wrong is imagined, weighted by the chance of having met none.
    unmet = math.exp(-clusters * min(share, 1 - share))
    size = 1 / max((clusters * observed + unmet / clusters) / (clusters + unmet), 1 / float(totals.sum()))
    return Estimate(share, math.sqrt(variance), *_wilson(share, size, student_quantile(max(round(clusters) - 1, 1))))


def jackknife_variance(influences: np.ndarray, sizes: np.ndarray) -> float:
    """Leaving out one cluster at a time, given the sum of each cluster's influences and its number of samples."""
    if len(sizes) < 2:
        return math.nan
    return float(np.square(influences / (sizes.sum() - sizes)).sum()) * (len(sizes) - 1) / len(sizes)


def _wilson(share: float, size: float, quantile: float) -> tuple[float, float]:
    pull = quantile**2 / size
    centre, reach = share + pull / 2, math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return min(max((centre - reach) / (1 + pull), 0.0), share), max(min((centre + reach) / (1 + pull), 1.0), share)
