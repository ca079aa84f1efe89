"""Whether a class is near enough to one Gaussian, judged by the size of the departure.

Whether a class falls into separate clusters: a deep valley in its histogram, along some direction.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..data.samples import thinned
from ..numerics.covariance import independent_bands
from ..numerics.distributions import chi_square_beyond, chi_square_tail, two_sided_p
from ..runtime.feedback import Feedback
from .outliers import leading_components, squared_lengths, whitening

PIXEL_RANGE = (2_000, 100_000)
WORK = 2 * 10**9  # Mardia's skewness takes pixels x bands^3 multiplications
VERDICTS = ("close", "moderate", "far")
SKEW_STEPS = (0.5, 1.0)
TAIL_STEPS = (1.2, 1.5)
QUANTILES = 100

MIN_PIXELS = 30
FITTING_PIXELS = 5_000
MIN_SHARE = 0.08
DEEPEST_SADDLE = 0.5  # the valley's height over the lower peak's. Two equal Gaussians reach it 3.3 deviations apart.
CERTAINTY = 3.5  # standard errors between the valley and the lower peak, for the many places that are tried
USUAL_DIRECTIONS = 12  # more give chance more tries, so the bar rises
BLOCKY = 0.4
BINS = 48
WINDOWS = (3, 7)  # in bins: narrow for tight clusters, and wide for few pixels


@dataclass(frozen=True)
class Normality:
    """Mardia's measures use the covariance that divides by n, as he defined them."""

    count: int
    bands: int  # independent within the class
    skewness: float  # b1
    kurtosis: float  # b2
    beyond: float  # the share of pixels outside the 99% ellipsoid
    quantiles: np.ndarray  # (2, points) chi-square and observed squared distances

    @classmethod
    def of(cls, values: np.ndarray, seed: int = 0, feedback: Feedback | None = None) -> Normality | None:
        """From one class's (n, bands) values. None if they are too few or all alike."""
        maximum = max(int(np.clip(WORK // values.shape[1] ** 3, *PIXEL_RANGE)), 3 * values.shape[1])
        values = values[thinned(np.arange(len(values)), maximum, np.random.default_rng(seed))]
        offsets = values - values[0]
        offsets -= offsets.mean(axis=0)
        covariance = offsets.T @ offsets / len(values)
        used = independent_bands(covariance)
        if not len(used) or len(values) < 2 * (len(used) + 1):
            return None
        white = offsets[:, used] @ whitening(covariance[np.ix_(used, used)])
        distances = np.sort(squared_lengths(white))
        ranks = np.unique(len(white) - np.geomspace(1, len(white), QUANTILES).round().astype(int))
        quantiles = np.array([chi_square_beyond(1 - (ranks + 0.5) / len(white), len(used)), distances[ranks]])
        beyond = float(np.mean(distances > chi_square_beyond(0.01, len(used))))
        skewness = _skewness(white, feedback or Feedback())
        return cls(len(white), len(used), skewness, float(np.mean(distances**2)), beyond, quantiles)

    @property
    def _freedom(self) -> float:
        return self.bands * (self.bands + 1) * (self.bands + 2) / 6

    @property
    def skewness_p(self) -> float:
        return chi_square_tail(self.count * self.skewness / 6, self._freedom)

    @property
    def kurtosis_p(self) -> float:
        expected = self.bands * (self.bands + 2)
        return two_sided_p((self.kurtosis - expected) / math.sqrt(8 * expected / self.count))

    @property
    def skew_size(self) -> float:
        """On the scale of one band's skewness, after taking off what chance gives at two standard errors."""
        chance = 6 * (self._freedom + 2 * math.sqrt(2 * self._freedom)) / self.count
        return math.sqrt(max(self.skewness - chance, 0) / self.bands)

    @property
    def tail_ratio(self) -> float:
        """Kurtosis over that of a Gaussian sample of this size: above 1 for heavy tails."""
        return self.kurtosis * (self.count + 1) / (self.bands * (self.bands + 2) * (self.count - 1))

    @property
    def verdict(self) -> str:
        chance = 2 * math.sqrt(8 / (self.bands * (self.bands + 2) * self.count))
        tails = max(self.tail_ratio, 1 / self.tail_ratio) - chance
        return VERDICTS[max(int(np.searchsorted(SKEW_STEPS, self.skew_size)), int(np.searchsorted(TAIL_STEPS, tails)))]


def _skewness(white: np.ndarray, feedback: Feedback) -> float:
    """The mean of (z_i . z_j)^3 over all pairs, which is also the sum of the squared third moments."""
    count, bands = white.shape
    total = 0.0
    if count < bands**2:
        for start in range(0, count, 256):
            feedback.check()
            products = white[start : start + 256] @ white.T
            total += np.vdot(products * products, products)
    else:
        for column in white.T:
            feedback.check()
            total += np.square((white * column[:, None]).T @ white).sum()
    return float(total / count**2)


@dataclass(frozen=True)
class Split:
    saddle: float  # 0 for an empty valley
    minor: np.ndarray  # (n,) True for the pixels on the smaller side


def find_split(values: np.ndarray, steps: np.ndarray, seed: int = 0, feedback: Feedback | None = None) -> Split | None:
    """The deepest valley in one class's (n, bands) values, along each band and each leading principal axis.

    `steps` is each band's spacing of stored values. Noise of that size hides the gaps between whole numbers.
    """
    if len(values) < MIN_PIXELS:
        return None
    generator = np.random.default_rng(seed)
    probe = thinned(np.arange(len(values)), FITTING_PIXELS, generator)
    varying = np.ptp(values[probe], axis=0) > 0
    if not varying.any():
        return None
    blocky = _is_blocky(values[:FITTING_PIXELS])
    varying &= ~blocky | blocky[varying].all()
    values = values.compress(varying, axis=1)
    values[probe] += steps[varying] * generator.uniform(-0.5, 0.5, (len(probe), values.shape[1]))
    directions = [*values.T, *leading_components(values, generator, feedback or Feedback()).T]
    certainty = np.sqrt(CERTAINTY**2 + 2 * np.log(max(len(directions) / USUAL_DIRECTIONS, 1)))
    valleys = [_valley(direction[probe], certainty) for direction in directions]
    best = int(np.argmin([saddle for saddle, _ in valleys]))
    saddle, threshold = valleys[best]
    above = directions[best] > threshold
    return Split(saddle, above if above.mean() < 0.5 else ~above) if saddle < DEEPEST_SADDLE else None


def _is_blocky(values: np.ndarray) -> np.ndarray:
    """The bands that repeat from pixel to pixel, as a coarse one does. Their few real values would pass for modes."""
    changes = (values[1:] != values[:-1]).mean(axis=0)
    return changes < BLOCKY * (values != np.roll(values, len(values) // 2, axis=0)).mean(axis=0)


def _valley(values: np.ndarray, certainty: float) -> tuple[float, float]:
    """The saddle and place of the deepest certain valley with enough pixels on both sides. The saddle is 1 if none."""
    counts, edges = np.histogram(values, BINS, tuple(np.percentile(values, [1, 99])))
    below = np.searchsorted(np.sort(values), edges[:-1]) / len(values)
    found = [(1.0, 0.0)]
    for window in WINDOWS:
        heights = np.convolve(counts, np.ones(window), "same")
        peaks = np.minimum(np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1])
        real = (peaks - heights > certainty * np.sqrt(peaks + heights)) & (np.abs(below - 0.5) <= 0.5 - MIN_SHARE)
        found += zip((heights[real] / peaks[real]).tolist(), ((edges[:-1] + edges[1:]) / 2)[real].tolist())
    return min(found)


def storage_steps(values: np.ndarray) -> np.ndarray:
    """Each band's least gap between different values, or 0 if it is constant."""
    distinct = (np.unique(band) for band in values[:: len(values) // FITTING_PIXELS + 1].T)
    return np.array([np.diff(each).min() if len(each) > 1 else 0.0 for each in distinct])
