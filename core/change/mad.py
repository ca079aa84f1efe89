"""Iteratively reweighted multivariate alteration detection (IR-MAD), after Nielsen (2007).

Canonical correlation analysis finds the combinations of each image's bands that agree best. Their differences, the MAD
variates, do not depend on any gain or offset. Each iteration gives more weight to the pixels with small differences.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..numerics.distributions import chi_square_tails
from ..runtime.feedback import Feedback

MAX_ITERATIONS = 50
TOLERANCE = 1e-3  # of the canonical correlations
MAX_COMPONENTS = 12  # per image. With more, the weights concentrate on too few pixels to estimate the covariances.
MIN_UNCHANGED = 0.1  # the share of the pixels that always keep a weight of about 0.4 or more
TRIAL_PIXELS = 4096  # for choosing where to start
MIN_VARIANCE = 1e-10  # of a standardised band, so that identical images have finite results
CELLS = 16  # along each axis of the spectral space
MAX_CELL_SHARE = 0.02
MAX_CHANCE = 0.8  # of the unchanged pixels that random pairs give too


@dataclass(frozen=True, eq=False)
class Alteration:
    """A fitted MAD transform. Pixels are (n, bands) values, and the two images may have different bands."""

    centre: np.ndarray  # of the bands of both images, side by side
    axes: np.ndarray  # (bands of both, variates). Each variate has a variance of 1 among unchanged pixels.
    correlations: np.ndarray  # the canonical correlations, from the highest

    def chi_square(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """The sum of each pixel's squared MAD variates."""
        variates = (np.hstack([before, after]) - self.centre) @ self.axes
        return np.einsum("nv,nv->n", variates, variates)

    def no_change(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Each pixel's no-change probability: the chance that an unchanged pixel differs more."""
        return chi_square_tails(self.chi_square(before, after), len(self.correlations))

    def beats_chance(self, before: np.ndarray, after: np.ndarray, weights: np.ndarray) -> bool:
        """Whether these pixels, in random order, agree clearly more often than random pairs of them.

        The iteration selects pixels that agree, so even unrelated images end with a correlation.
        """
        by_chance = self.no_change(before, np.roll(after, 1, axis=0)) @ np.minimum(weights, np.roll(weights, 1))
        return bool(by_chance < MAX_CHANCE * (self.no_change(before, after) @ weights))


def fit_irmad(before: np.ndarray, after: np.ndarray, weights: np.ndarray, feedback: Feedback) -> Alteration:
    """Fit to the same pixels in two images, each with a band that varies. `weights` come from `balancing_weights`.

    The iteration finds a local optimum, which may be a large cloud. So it also starts from the darker half of each
    image and of both, and continues from the result in which the images share the most information.
    """
    (first, first_axes), (second, second_axes) = _components(before), _components(after)
    values, split = np.hstack([first, second]), first.shape[1]
    axes = np.zeros((before.shape[1] + after.shape[1], values.shape[1]))
    axes[: before.shape[1], :split], axes[before.shape[1] :, split:] = first_axes, second_axes
    # Without the noise of rounding, the weights of 8-bit images collapse onto a few pixels that agree exactly.
    rounding = np.concatenate([_rounding_variance(before), _rounding_variance(after)])
    noise = (axes.T * rounding) @ axes + MIN_VARIANCE * np.eye(values.shape[1])

    few = slice(None, None, len(values) // TRIAL_PIXELS + 1)
    dark = [level <= np.median(level) for level in (brightness(before[few]), brightness(after[few]))]
    starts = [start for start in (np.ones(len(dark[0])), *dark, dark[0] & dark[1]) if start.any()]
    trials = [_iterate(values[few], split, noise, weights[few], start, feedback) for start in starts]
    best = min(trials, key=lambda trial: np.log1p(-(trial.correlations**2)).sum())
    final = _iterate(values, split, noise, weights, best.no_change(first, second), feedback)
    # The axes of the standardised bands are orthonormal, so this reverses them.
    centre = np.hstack([before, after]).mean(axis=0) + axes @ final.centre * _spreads(before, after) ** 2
    return Alteration(centre, axes @ final.axes, final.correlations)


def balancing_weights(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Weights of at most 1 that limit the share of any uniform surface, such as the sea, which shows only noise."""
    cells = np.zeros(len(before), np.int64)
    for components, _ in map(_components, (before, after)):
        low, high = np.quantile(components[:, :2], [0.01, 0.99], axis=0)
        steps = np.arange(CELLS) * (high - low).max() / (CELLS - 1)
        for axis, start in zip(components.T, low):
            cells = cells * (CELLS + 1) + np.searchsorted(start + steps, axis)
    counts = np.bincount(cells)
    limit = float(len(cells))
    for _ in range(8):  # the limit is a share of the total weight, which falls with it
        limit = max(MAX_CELL_SHARE * np.minimum(counts, limit).sum(), 1)
    return np.minimum(1, limit / counts[cells])


def brightness(pixels: np.ndarray) -> np.ndarray:
    """The mean of the standardised bands, which is high for clouds."""
    return ((pixels - pixels.mean(axis=0)) / _spreads(pixels)).mean(axis=1)


def typicality(residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The chi-square tail of each row's Mahalanobis distance from 0, for the weighted covariance of the rows."""
    variances, axes = np.linalg.eigh((residuals.T * weights) @ residuals / weights.sum())
    variances, axes = variances[-MAX_COMPONENTS:], axes[:, -MAX_COMPONENTS:]
    freedom = max(4, int(np.count_nonzero(variances > MIN_VARIANCE)))
    squares = (residuals @ axes) ** 2 @ (1 / np.maximum(variances, MIN_VARIANCE))
    return chi_square_tails(squares, freedom)


def weighted_quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    order = np.argsort(values)
    totals = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(totals, share * totals[-1])]])


def _spreads(*images: np.ndarray) -> np.ndarray:
    """Each band's standard deviation, or 1 if it is constant."""
    return np.concatenate([np.where(np.ptp(each, axis=0) > 0, each.std(axis=0), 1) for each in images])


def _components(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The leading principal components and their axes. Constant and repeated bands add no component."""
    spreads = _spreads(pixels)
    standard = (pixels - pixels.mean(axis=0)) / spreads * (np.ptp(pixels, axis=0) > 0)
    variances, axes = np.linalg.eigh(standard.T @ standard / len(standard))
    axes = axes[:, variances > MIN_VARIANCE][:, ::-1][:, :MAX_COMPONENTS]
    return standard @ axes, axes / spreads[:, None]


def _rounding_variance(pixels: np.ndarray) -> np.ndarray:
    """From the smallest step between two values of each band. It is at most 1% of the band's variance."""
    steps = np.diff(np.sort(pixels[:: len(pixels) // TRIAL_PIXELS + 1], axis=0), axis=0)
    return np.minimum(np.where(steps > 0, steps, np.inf).min(axis=0) ** 2 / 12, pixels.var(axis=0) / 100)


def _iterate(
    values: np.ndarray, split: int, noise: np.ndarray, prior: np.ndarray, weights: np.ndarray, feedback: Feedback
) -> Alteration:
    """The first `split` columns of `values` belong to the first image."""
    previous, few = np.zeros(1), slice(None, None, len(values) // TRIAL_PIXELS + 1)
    for _ in range(MAX_ITERATIONS):
        feedback.check()
        shares = weights * prior / (weights @ prior)
        centre = shares @ values
        offsets = values - centre
        covariance = (offsets.T * shares) @ offsets + noise
        first, second = (np.linalg.inv(np.linalg.cholesky(covariance[part, part])) for part in np.s_[:split, split:])
        left, correlations, right = np.linalg.svd(first @ covariance[:split, split:] @ second.T, full_matrices=False)
        correlations = np.minimum(correlations, 1 - MIN_VARIANCE / 100)
        axes = np.vstack([first.T @ left, -second.T @ right.T]) / np.sqrt(2 * (1 - correlations))
        variates = offsets @ axes
        squares = np.einsum("nv,nv->n", variates, variates)
        # The weights can shrink onto ever fewer pixels. With under four variates, they always would.
        widening = max(len(correlations), 4, weighted_quantile(squares[few], prior[few], MIN_UNCHANGED))
        widening /= len(correlations)
        if np.abs(correlations - previous).max() < TOLERANCE:
            break
        weights, previous = chi_square_tails(squares / widening, len(correlations)), correlations
    return Alteration(centre, axes / np.sqrt(widening), correlations)
