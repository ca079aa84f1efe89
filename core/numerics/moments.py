"""The mean and scatter of pixels that arrive in parts."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .products import Scratch, batch_width

CHUNK_VALUES = 2**17
_SCRATCH = Scratch()


@dataclass(frozen=True)
class Moments:
    """Sums are taken about each part's own values, so an image far from zero loses no digits."""

    count: int
    mean: np.ndarray  # (bands,)
    scatter: np.ndarray  # (bands, bands) sums of products about the mean
    minima: np.ndarray
    maxima: np.ndarray

    @classmethod
    def none(cls, bands: int) -> Moments:
        return cls(0, np.zeros(bands), np.zeros((bands, bands)), np.full(bands, np.inf), np.full(bands, -np.inf))

    @classmethod
    def of(cls, pixels: np.ndarray) -> Moments:
        """From (bands, n) finite values of any real type."""
        bands, count = pixels.shape
        if not count:
            return cls.none(bands)
        origin = pixels[:, :1].astype(np.float64)  # a constant band then has a scatter of exactly 0
        products = _products_about(origin, pixels)
        sums = products[-1, :-1]
        scatter = products[:-1, :-1] - np.outer(sums, sums / count)
        extremes = pixels.min(axis=1).astype(np.float64), pixels.max(axis=1).astype(np.float64)
        return cls(count, origin[:, 0] + sums / count, scatter, *extremes)

    def __add__(self, other: Moments) -> Moments:
        if not self.count or not other.count:
            return self if self.count else other
        count, step = self.count + other.count, other.mean - self.mean
        scatter = self.scatter + other.scatter + np.outer(step, step) * (self.count * other.count / count)
        extremes = np.minimum(self.minima, other.minima), np.maximum(self.maxima, other.maxima)
        return Moments(count, self.mean + step * (other.count / count), scatter, *extremes)

    def rescaled(self, scales: np.ndarray, offsets: np.ndarray) -> Moments:
        """The moments of values x scales + offsets."""
        minima, maxima = np.sort([self.minima * scales + offsets, self.maxima * scales + offsets], axis=0)
        return Moments(
            self.count, self.mean * scales + offsets, self.scatter * np.outer(scales, scales), minima, maxima
        )

    def covariance(self) -> np.ndarray:
        return self.scatter / max(self.count - 1, 1)


def _products_about(origin: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The sums of products of the offsets from `origin`, and of a last row of ones, which gives the plain sums."""
    rows = len(pixels) + 1
    products = np.zeros((rows, rows))
    batch = batch_width(products) or 1024
    step = batch * max(1, CHUNK_VALUES // (rows * batch))
    offsets = _SCRATCH.array("offsets", (rows, step), np.float64)
    offsets[-1] = 1
    batches = offsets.reshape(rows, -1, batch).swapaxes(0, 1)
    for start in range(0, pixels.shape[1], step):
        chunk = pixels[:, start : start + step]
        offsets[:-1, : chunk.shape[1]] = chunk
        offsets[:-1] -= origin
        offsets[:, chunk.shape[1] :] = 0
        products += np.matmul(batches, batches.swapaxes(1, 2)).sum(axis=0)
    return products
