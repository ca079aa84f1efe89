"""Whether a class falls into separate clusters: a deep valley in its histogram, along some direction."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..feedback import Feedback
from ..thinning import thinned
from .space import leading_components

LEAST_PIXELS = 30
FITTING_PIXELS = 5_000
LEAST_SHARE = 0.08
DEEPEST_SADDLE = 0.5  # the valley's height over the lower peak's. Two equal Gaussians reach it 3.3 deviations apart.
CERTAINTY = 3.5  # standard errors between the valley and the lower peak, for the many places that are tried
USUAL_DIRECTIONS = 12  # more give chance more tries, so the bar rises
BLOCKY = 0.4
BINS = 48
WINDOWS = (3, 7)  # in bins: narrow for tight clusters, and wide for few pixels


@dataclass(frozen=True)
class Split:
    saddle: float  # 0 for an empty valley
    minor: np.ndarray  # (n,) True for the pixels on the smaller side


def find_split(values: np.ndarray, steps: np.ndarray, seed: int = 0, feedback: Feedback | None = None) -> Split | None:
    """The deepest valley in one class's (n, bands) values, along each band and each leading principal axis.

    `steps` is each band's spacing of stored values. Noise of that size hides the gaps between whole numbers.
    """
    if len(values) < LEAST_PIXELS:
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
        real = (peaks - heights > certainty * np.sqrt(peaks + heights)) & (np.abs(below - 0.5) <= 0.5 - LEAST_SHARE)
        found += zip((heights[real] / peaks[real]).tolist(), ((edges[:-1] + edges[1:]) / 2)[real].tolist())
    return min(found)


def storage_steps(values: np.ndarray) -> np.ndarray:
    """Each band's least gap between different values, or 0 if it is constant."""
    distinct = (np.unique(band) for band in values[:: len(values) // FITTING_PIXELS + 1].T)
    return np.array([np.diff(each).min() if len(each) > 1 else 0.0 for each in distinct])
