"""The line of no change between two images, where one has only one band.

With one variate, IR-MAD rejects so few pixels that a large change pulls the line and is taken for noise. So the pixels
are fitted as a mixture: unchanged ones lie near the line, and changed ones scatter as random pairs of pixels do.
"""

from __future__ import annotations

import numpy as np

from .mad import MAX_ITERATIONS, TRIAL_PIXELS, Alteration

ANGLES = 90
CORE_SHARE = 0.3  # of the pixels. The narrowest strip that holds them is the first estimate of the line.
CORE_DEVIATE = 0.385  # half the width of that share of Gaussian noise
MIN_DEVIATION = 0.02  # of a band's own, so that the fit does not shrink onto pixels that agree exactly
MAX_UNCHANGED = 0.999
MAX_WEIGHT_GAIN = 5  # so that a uniform sea stays well below the core share


def refit_line(alteration: Alteration, before: np.ndarray, after: np.ndarray, weights: np.ndarray) -> Alteration:
    """Refit a transform of one variate to (n, bands) pixels in random order. `weights` are the balancing weights."""
    values = np.hstack([before, after])
    axes = alteration.axes * np.repeat(np.eye(2), [before.shape[1], after.shape[1]], axis=0)
    axes /= (values @ axes).std(axis=0)
    sides = values @ axes  # (n, 2): each image's part of the variate
    # Changed pixels are scattered, so full balancing would let them outweigh a dominant, unchanged land cover.
    weights = np.minimum(np.sqrt(weights), MAX_WEIGHT_GAIN * weights)
    direction, middle, deviation = _narrowest_strip(sides[:TRIAL_PIXELS], weights[:TRIAL_PIXELS])
    unchanged_share = 0.5
    for _ in range(MAX_ITERATIONS):
        squares, by_chance = (sides @ direction - middle) ** 2, np.linalg.norm(direction)
        odds = unchanged_share / (1 - unchanged_share) * by_chance / deviation
        odds *= np.exp(squares * min(by_chance**-2 - deviation**-2, 0) / 2)
        unchanged = weights * odds / (1 + odds)
        unchanged_share, shares = min(unchanged.sum() / weights.sum(), MAX_UNCHANGED), unchanged / unchanged.sum()
        offsets = sides - shares @ sides
        covariance = (offsets.T * shares) @ offsets + MIN_DEVIATION**2 * np.eye(2)
        direction = np.sign(direction) / np.sqrt(np.diag(covariance))
        middle, deviation = shares @ sides @ direction, np.sqrt(direction @ covariance @ direction)
    correlation = abs(covariance[0, 1] * direction.prod())
    return Alteration(shares @ values, (axes @ direction / deviation)[:, None], np.array([correlation]))


def _narrowest_strip(sides: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The direction across it, its middle, and the noise. Its width is compared with that for random pairs."""
    angles = (np.arange(ANGLES) + 0.5) * np.pi / ANGLES
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    unrelated = np.column_stack([sides[:, 0], np.roll(sides[:, 1], 1)])
    ends = np.array([[_shortest(each @ one, weights) for one in directions] for each in (sides, unrelated)])
    deviations, by_chance = np.ptp(ends, axis=2) / (2 * CORE_DEVIATE) + MIN_DEVIATION
    best = int((deviations / by_chance).argmin())
    return directions[best], ends[0, best].mean(), deviations[best]


def _shortest(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The shortest interval that holds `CORE_SHARE` of the weight."""
    order = np.argsort(values)
    ordered, totals = values[order], np.cumsum(weights[order])
    lasts = np.searchsorted(totals, totals + CORE_SHARE * totals[-1])
    lasts = lasts[lasts < len(values)]
    first = int((ordered[lasts] - ordered[: len(lasts)]).argmin())
    return ordered[first], ordered[lasts[first]]
