"""Squared Mahalanobis distances to many Gaussians at once: in float64, and in float32 with an error bound."""

from __future__ import annotations

import numpy as np

from .products import Scratch, augmented, clear_winners
from .quadratic_forms import Gaussians, PairedForms, StairForms

MANY_BANDS = 48  # from here on, paired forms leave too many pixels open, and it pays to recheck only contenders
FLOAT32_SAFE = (1e-25, 1e25)


class QuadraticKernel:
    """d_k(x) = |W_k (x - m_k)|^2, where W_k is an inverse Cholesky factor of class k's covariance.

    `means` is (classes, bands) and `covariances` is (classes, bands, bands).
    """

    def __init__(self, means: np.ndarray, covariances: np.ndarray) -> None:
        bands, scales = means.shape[1], np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
        # With the bands reversed the factors are upper triangular, so every row ends beside the constant term.
        factors, whitening = (each[:, ::-1, ::-1].copy() for each in factorised(covariances[:, ::-1, ::-1]))
        self.log_determinants = log_determinants(factors)
        self._centre = _centre(means, scales)[:, None]
        gaussians = Gaussians(whitening, factors, means[:, :, None] - self._centre, self.log_determinants)
        self._exact = StairForms(gaussians, np.float64)
        self._rough = PairedForms(gaussians) if bands < MANY_BANDS else StairForms(gaussians, np.float32)
        self._absolute, self._relative = self._rough.rounding()
        in_range = FLOAT32_SAFE[0] < scales.min() <= scales.max() < FLOAT32_SAFE[1]
        self.float32_works = in_range and self._relative < 0.1 and self._absolute < bands
        self.scratch = Scratch()

    def distances(self, pixels: np.ndarray) -> np.ndarray:
        """The (classes, n) float64 squared distances of (bands, n) pixels."""
        return self._exact.distances(augmented(pixels, self._centre, np.float64, self.scratch), self.scratch)

    def rough_costs(self, pixels: np.ndarray, penalties: np.ndarray) -> np.ndarray:
        """Float32 distances plus (classes, 1) penalties of 0 or more, in a buffer that the next call may reuse."""
        costs = self._rough.distances(augmented(pixels, self._centre, np.float32, self.scratch), self.scratch)
        if penalties.any():
            costs += penalties.astype(np.float32)
        return costs

    def rough_error(self, costs: np.ndarray) -> np.ndarray:
        """The most by which a rough cost differs from the true one, if either is at most `costs`."""
        return (self._absolute + self._relative * costs) / (1 - self._relative)

    def clear_nearest(self, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The class of least rough cost, and the pixels at which rounding could have chosen it."""
        return clear_winners(costs, self._ceiling(costs))

    def contenders_distances(self, pixels: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """As `distances`, but perhaps infinite for a class that the pixels' rough costs rule out."""
        if len(pixels) < MANY_BANDS:
            return self.distances(pixels)
        distances = np.full(costs.shape, np.inf)
        for row, contends in enumerate(~(costs > self._ceiling(costs))):
            centred = augmented(pixels.compress(contends, axis=1), self._centre, np.float64, self.scratch)
            distances[row, contends] = self._exact.distances(centred, self.scratch, slice(row, row + 1))[0]
        return distances

    def _ceiling(self, costs: np.ndarray) -> np.ndarray:
        """No class whose rough cost is above this can have a true cost below the leader's."""
        ceiling = costs.min(axis=0)
        ceiling *= np.float32((1 + self._relative) / (1 - self._relative))
        ceiling += np.float32(2 * self._absolute / (1 - self._relative))
        return ceiling


def factorised(covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Cholesky factors of (..., bands, bands) covariances, and their inverses, which whiten."""
    scales = np.sqrt(np.diagonal(covariances, axis1=-2, axis2=-1))
    factors = np.linalg.cholesky(covariances / (scales[..., :, None] * scales[..., None, :]))
    whitening = np.tril(np.linalg.inv(factors)) / scales[..., None, :]
    if not np.isfinite(whitening).all():
        raise ValueError("a covariance is not positive definite")
    return factors * scales[..., :, None], whitening


def log_determinants(factors: np.ndarray) -> np.ndarray:
    """Of the covariances that have these (n, bands, bands) triangular factors."""
    return 2 * np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)


def _centre(means: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """A point among the classes, nearest the tight ones, that float32 holds exactly unless that is too coarse."""
    centre = np.average(means, axis=0, weights=scales.min(axis=0) / scales)
    rounded = centre.astype(np.float32).astype(np.float64)
    return np.where(np.abs(rounded - centre) <= scales.min(axis=0), rounded, centre)
