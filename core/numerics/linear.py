"""Fast, exact decisions for the linear rules: minimum distance, pooled Mahalanobis, Fisher and spectral matching.

A float32 pass decides every pixel at which rounding cannot change the result. The others are decided in float64.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .products import (
    ROUNDOFF,
    Scratch,
    argmin_rows,
    augmented,
    float32_centre,
    padded,
    product,
    tall_product,
    unique_winners,
)

FLOAT32_LARGEST = 1e30
FLOAT32_SMALLEST = 1e-30


class Float32Prefilter:
    """Finds the row with the lowest cost = slopes @ (x - centre) + intercept, for (rows, bands) slopes.

    If the exact rule uses squared distances, their rounding errors count too. `gains` then gives the maximum
    change of such a distance (not squared) per unit of each band.
    """

    def __init__(
        self, slopes: np.ndarray, intercepts: np.ndarray, centre: np.ndarray, gains: np.ndarray | float = 0.0
    ) -> None:
        self._centre, self._gains = centre[:, None], gains
        self._matrix = np.column_stack([slopes, intercepts]).astype(np.float32)
        self._max_slopes = np.abs(slopes).max(axis=0) + FLOAT32_SMALLEST
        self._max_intercept = np.abs(intercepts[intercepts < np.inf]).max(initial=0) + FLOAT32_SMALLEST
        self._scratch = Scratch()

    def winners(
        self,
        pixels: np.ndarray,
        allowed: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
        excluded: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's row, and the pixels that the exact rule must decide instead.

        `allowed(pixels, rows)` gives the maximum accepted cost. Above it, the row is one past the last.
        `excluded` marks the (rows, n) choices that are not allowed.
        """
        costs, error = self._costs(augmented(pixels, self._centre, np.float32, self._scratch)), self._error(pixels)
        if excluded is not None:
            costs += excluded * np.float32(1000 * FLOAT32_LARGEST)
        lowest = costs.min(axis=0)
        rows, unclear = unique_winners(costs, lowest + np.float32(2 * error))
        if allowed is None:
            return rows, unclear
        rows[unclear] = 0
        excess = lowest - allowed(pixels, rows)
        np.maximum(rows, (excess > 0) * rows.dtype.type(len(costs)), out=rows)
        return rows, np.concatenate([unclear, np.flatnonzero(~(np.abs(excess) > error))])

    def _costs(self, centred: np.ndarray) -> np.ndarray:
        return product(self._matrix, centred, self._buffer("costs", len(self._matrix), centred.shape[1]))

    def _buffer(self, name: str, rows: int, count: int) -> np.ndarray:
        return padded(self._scratch, name, rows, count, np.float32)

    def _error(self, pixels: np.ndarray) -> float:
        """A bound on the error of a cost: roundoff * number of terms * their sizes. NaN if float32 would overflow."""
        centre = self._centre[:, 0]
        extent = np.maximum(pixels.max(axis=1) - centre, centre - pixels.min(axis=1)) + FLOAT32_SMALLEST
        size = self._max_slopes @ extent + self._max_intercept
        if not max(size, extent.max(), self._max_slopes.max()) < FLOAT32_LARGEST:
            return np.nan
        return (len(pixels) + 6) * (ROUNDOFF * size + np.finfo(float).eps * np.sum(self._gains * extent) ** 2)


class _TaxicabPrefilter(Float32Prefilter):
    """Its costs are weights @ |x - mean|, which have the same error bound as a linear form with terms of that size."""

    def __init__(self, means: np.ndarray, weights: np.ndarray, centre: np.ndarray) -> None:
        offsets = means - centre
        in_range = np.abs(offsets).max() < FLOAT32_LARGEST
        super().__init__(weights[None], np.array([(np.abs(offsets) @ weights).max()]), centre)
        self._offsets = offsets.astype(np.float32)[:, :, None]
        self._max_intercept = self._max_intercept if in_range else np.inf

    def _costs(self, centred: np.ndarray) -> np.ndarray:
        bands, count = centred[:-1].shape
        costs, differences = self._buffer("costs", len(self._offsets), count), self._buffer("differences", bands, count)
        for row, offset in enumerate(self._offsets):
            np.abs(np.subtract(centred[:-1], offset, out=differences), out=differences)
            product(self._matrix[:, :-1], differences, costs[row : row + 1])
        return costs


class NearestMean:
    """Finds the class with the lowest |V (x - m)|^2 + penalty. V is a (rows, bands) matrix, or a weight for each band.

    `limits` has the maximum squared distance that each class accepts.
    """

    def __init__(
        self,
        means: np.ndarray,
        metric: np.ndarray,
        penalties: np.ndarray | float = 0.0,
        limits: np.ndarray | float = np.inf,
    ) -> None:
        self._metric, self._scratch = metric, Scratch()
        self._centre = float32_centre(means.mean(axis=0), np.ptp(means, axis=0))
        self._penalties = np.broadcast_to(penalties, len(means))[:, None]
        self._limits = np.broadcast_to(limits, len(means))
        self._rejects = bool(np.isfinite(limits).any())
        self._targets = self._transformed(means.T).T.copy()
        self._prefilter = self._make_prefilter(means)

    def _make_prefilter(self, means: np.ndarray) -> Float32Prefilter:
        """|y - t|^2 = |y|^2 - 2 t'y + |t|^2, and the first term is the same for every class."""
        targets, metric = self._targets, self._metric
        if metric.ndim == 1:
            slopes, gains = targets * metric, metric
        else:
            slopes, gains = targets @ metric, np.abs(metric).sum(axis=0)
        intercepts = self._lengths(targets.T.copy()) + self._penalties[:, 0]
        return Float32Prefilter(-2 * slopes, intercepts, self._centre, gains)

    def _transformed(self, pixels: np.ndarray) -> np.ndarray:
        centred = augmented(pixels, self._centre[:, None], np.float64, self._scratch)[:-1]
        if self._metric.ndim == 2:
            out = self._scratch.array("transformed", (len(self._metric), pixels.shape[1]), np.float64)
            return tall_product(self._metric, centred, out)
        return centred if (self._metric == 1).all() else np.multiply(centred, self._metric[:, None], out=centred)

    def _lengths(self, offsets: np.ndarray) -> np.ndarray:
        """The squared lengths of (rows, n) offsets, which may be overwritten."""
        return np.einsum("bn,bn->n", offsets, offsets)

    def _allowed(self, pixels: np.ndarray, winners: np.ndarray) -> np.ndarray:
        """The limit, on the scale of the prefilter's costs."""
        return (self._limits + self._penalties[:, 0]).take(winners) - self._lengths(self._transformed(pixels))

    def evaluate(self, pixels: np.ndarray, excluded: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The decisions and the (classes, n) float64 costs. `excluded` marks the classes that a pixel cannot have."""
        transformed = self._transformed(pixels)
        offsets = self._scratch.array("offsets", transformed.shape, np.float64)
        costs = np.empty((len(self._targets), pixels.shape[1]))
        for row, target in enumerate(self._targets):
            costs[row] = self._lengths(np.subtract(transformed, target[:, None], out=offsets))
        costs += self._penalties
        winners = argmin_rows(costs if excluded is None else np.where(excluded, np.inf, costs))
        if self._rejects:
            winners[~(costs.min(axis=0) <= (self._limits + self._penalties[:, 0]).take(winners))] = len(costs)
        return winners, costs

    def decide(self, pixels: np.ndarray, excluded: np.ndarray | None = None) -> np.ndarray:
        winners, unclear = self._prefilter.winners(pixels, self._allowed if self._rejects else None, excluded)
        if len(unclear):
            winners[unclear] = self.evaluate(pixels[:, unclear], None if excluded is None else excluded[:, unclear])[0]
        return winners


class NearestTaxicab(NearestMean):
    """The sum of absolute weighted differences replaces the squared distance."""

    def _make_prefilter(self, means: np.ndarray) -> Float32Prefilter:
        return _TaxicabPrefilter(means, self._metric, self._centre)

    def _lengths(self, offsets: np.ndarray) -> np.ndarray:
        return np.abs(offsets, out=offsets).sum(axis=0)

    def _allowed(self, pixels: np.ndarray, winners: np.ndarray) -> np.ndarray:
        return self._limits.take(winners)
