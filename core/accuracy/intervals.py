"""95% intervals for proportions, from independent samples or from clusters of them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..numerics.distributions import Z, student_quantile

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Estimate(NamedTuple):
    """A value with its standard error and 95% confidence interval. An undefined part is NaN."""

    value: float
    error: float = math.nan
    low: float = math.nan
    high: float = math.nan

    @property
    def margin(self) -> float:
        """1.96 standard errors: the figure that is printed after ±."""
        return Z * self.error


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> np.ndarray:
    """The quotient, or NaN where the denominator is 0."""
    return np.divide(numerator, np.where(np.equal(denominator, 0), np.nan, denominator))


def proportion(hits: int, total: int) -> Estimate:
    """A proportion of independent samples, with Wilson's score interval."""
    if not total:
        return Estimate(math.nan)
    share = hits / total
    return Estimate(share, math.sqrt(share * (1 - share) / total), *_wilson(share, total, Z))


def clustered_proportion(hits: np.ndarray, totals: np.ndarray) -> Estimate:
    """From each cluster's correct samples and all its samples: Wilson's interval at the effective sample size."""
    hits, totals = hits[totals > 0], totals[totals > 0]
    share = float(ratio(hits.sum(), totals.sum()))
    if len(totals) < 2:
        return Estimate(share)
    variance = jackknife_variance(hits - share * totals, totals)
    size = _effective_size(hits, totals, share, variance)
    return Estimate(share, math.sqrt(variance), *_wilson(share, size, student_quantile(len(totals) - 1)))


def jackknife_variance(influences: np.ndarray, sizes: np.ndarray) -> float:
    """The variance from leaving out one cluster at a time, given each cluster's summed influence and its size."""
    if len(sizes) < 2:
        return math.nan
    return float(np.square(influences / (sizes.sum() - sizes)).sum()) * (len(sizes) - 1) / len(sizes)


def _effective_size(hits: np.ndarray, totals: np.ndarray, share: float, variance: float) -> float:
    """The number of independent samples that would be as precise as these clusters. docs/accuracy.md has the steps."""
    samples = float(totals.sum())
    effective_clusters = samples**2 / float(np.square(totals, dtype=float).sum())
    if not 0 < share < 1:
        return effective_clusters
    by_jackknife = variance / (share * (1 - share))
    # The jackknife depends mostly on the largest clusters, and is too small if they happen to agree. Kish's design
    # effect uses all clusters, so it gets more weight as the sizes differ more. The weight was chosen by simulation.
    correlation = _intracluster_correlation(hits, totals, share)
    by_design_effect = correlation / effective_clusters + (1 - correlation) / samples
    weight = (1 - effective_clusters / len(totals)) ** 2
    inverse_size = max(by_jackknife, (1 - weight) * by_jackknife + weight * by_design_effect, 1 / samples)
    # A sample can miss the rare cluster that is entirely wrong (or, on a poor map, entirely correct).
    # The variance of one such cluster is added, weighted by the probability of missing it.
    rare = min(share, 1 - share)
    missed = math.exp(-effective_clusters * rare) * (1 - rare) / (rare * effective_clusters**2)
    return 1 / max(inverse_size, min(inverse_size + missed, 1 / effective_clusters))


def _intracluster_correlation(hits: np.ndarray, totals: np.ndarray, share: float) -> float:
    """From 0 for independent samples to 1 if each cluster is entirely correct or entirely wrong."""
    variance_within = (hits * (1 - hits / totals)).sum() / max(totals.sum() - len(totals), 1)
    return max(1 - float(variance_within) / (share * (1 - share)), 0.0)


def _wilson(share: float, size: float, quantile: float) -> tuple[float, float]:
    """The limits of Wilson's score interval. Rounding cannot move them past the share, 0 or 1."""
    shift = quantile**2 / size
    centre = share + shift / 2
    half_width = math.sqrt(shift * share * (1 - share) + shift**2 / 4)
    low, high = (centre - half_width) / (1 + shift), (centre + half_width) / (1 + shift)
    return min(max(low, 0.0), share), max(min(high, 1.0), share)
