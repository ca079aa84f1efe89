"""Squared Mahalanobis distances to many Gaussians at once: in float64, and in float32 with an error bound.

`BlockTriangularForms` and `PairedForms` arrange the distances as matrix products with [x - centre; 1].
Each needs about half the work of a plain product.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..runtime.parallel import slices
from .products import (
    ROUNDOFF,
    Scratch,
    augmented,
    batch_width,
    float32_centre,
    padded,
    product,
    tall_product,
    unique_winners,
)

CACHE_BYTES = 3 * 2**20  # smaller chunks fit the cache better, but the threads then wait for the GIL more often
BLOCK_ROWS = 24
# With this many bands, paired forms leave too many pixels undecided, and it is faster to recheck only close classes.
MANY_BANDS = 48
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
        centre = np.average(means, axis=0, weights=scales.min(axis=0) / scales)  # nearest to the narrowest classes
        self._centre = float32_centre(centre, scales.min(axis=0))[:, None]
        gaussians = _Factorisation(whitening, factors, means[:, :, None] - self._centre, self.log_determinants)
        self._exact = BlockTriangularForms(gaussians, np.float64)
        self._approximate: PairedForms | BlockTriangularForms
        if bands < MANY_BANDS:
            self._approximate = PairedForms(gaussians)
            self._absolute, self._relative = self._approximate.rounding
        else:
            self._approximate = BlockTriangularForms(gaussians, np.float32)
            self._absolute, self._relative = BlockTriangularForms.float32_rounding(gaussians)
        in_range = FLOAT32_SAFE[0] < scales.min() <= scales.max() < FLOAT32_SAFE[1]
        self.float32_works = in_range and self._relative < 0.1 and self._absolute < bands
        self.scratch = Scratch()

    def whitening(self) -> np.ndarray:
        """The (classes, bands, bands) matrices W_k."""
        return self._exact.whitening()

    def distances(self, pixels: np.ndarray) -> np.ndarray:
        """The (classes, n) float64 squared distances of (bands, n) pixels."""
        return self._exact.distances(augmented(pixels, self._centre, np.float64, self.scratch), self.scratch)

    def approximate_costs(self, pixels: np.ndarray, penalties: np.ndarray) -> np.ndarray:
        """Float32 distances plus (classes, 1) penalties of 0 or more, in a buffer that the next call may reuse."""
        costs = self._approximate.distances(augmented(pixels, self._centre, np.float32, self.scratch), self.scratch)
        if penalties.any():
            costs += penalties.astype(np.float32)
        return costs

    def error_bound(self, costs: np.ndarray) -> np.ndarray:
        """The maximum difference between an approximate cost and the true cost, if either is at most `costs`."""
        return (self._absolute + self._relative * costs) / (1 - self._relative)

    def clear_nearest(self, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The class with the lowest approximate cost, and the pixels at which rounding may have changed the result."""
        return unique_winners(costs, self._ceiling(costs))

    def candidate_distances(self, pixels: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """As `distances`, but possibly infinite for a class that the approximate costs exclude."""
        if len(pixels) < MANY_BANDS:
            return self.distances(pixels)
        distances = np.full(costs.shape, np.inf)
        for row, possible in enumerate(~(costs > self._ceiling(costs))):
            centred = augmented(pixels.compress(possible, axis=1), self._centre, np.float64, self.scratch)
            distances[row, possible] = self._exact.distances(centred, self.scratch, slice(row, row + 1))[0]
        return distances

    def _ceiling(self, costs: np.ndarray) -> np.ndarray:
        """A class whose approximate cost is above this cannot have the lowest true cost."""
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
    """The log-determinants of the covariances that have these (n, bands, bands) triangular factors."""
    return 2 * np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)


class _Factorisation(NamedTuple):
    """Class k's distance is |whitening_k (x - offsets_k)|^2. The whitening is upper triangular."""

    whitening: np.ndarray  # (classes, bands, bands)
    factors: np.ndarray  # its inverse
    offsets: np.ndarray  # (classes, bands, 1)
    log_determinants: np.ndarray


class Rounding(NamedTuple):
    """At any pixel, a float32 distance is within absolute + relative * d of the true distance d."""

    absolute: float
    relative: float


class BlockTriangularForms:
    """The whitening matrices in blocks of rows, without the zeros on the left of each block. It suits many bands."""

    def __init__(self, gaussians: _Factorisation, dtype: type) -> None:
        forms = _affine(gaussians.whitening, gaussians.offsets)
        blocks = (forms[:, rows, rows.start :] for rows in slices(forms.shape[1], BLOCK_ROWS))
        self._blocks: list[np.ndarray] = [block.astype(dtype) for block in blocks]

    @staticmethod
    def float32_rounding(gaussians: _Factorisation) -> Rounding:
        whitening, factors, offsets, _ = gaussians
        return _rounding_bound(_affine(whitening, offsets), factors, offsets, np.zeros_like(offsets))

    def whitening(self) -> np.ndarray:
        """The (classes, bands, bands) matrices, put together again from the blocks."""
        blocks = [np.pad(block, ((0, 0), (0, 0), (i * BLOCK_ROWS, 0))) for i, block in enumerate(self._blocks)]
        return np.concatenate(blocks, axis=1)[:, :, :-1]

    def distances(self, centred: np.ndarray, scratch: Scratch, chosen: slice = slice(None)) -> np.ndarray:
        """The (classes, n) distances to the `chosen` classes."""
        classes = len(self._blocks[0][chosen])
        blocks = [block[chosen].reshape(-1, block.shape[2]) for block in self._blocks]
        distances = np.zeros((classes, centred.shape[1]), centred.dtype)
        for chunk in _chunks(blocks[0], centred.shape[1]):
            for block in blocks:
                pixels = centred[-block.shape[1] :, chunk]
                out = padded(scratch, "product", len(block), pixels.shape[1], pixels.dtype.type)
                white = tall_product(block, pixels, out).reshape(classes, -1, pixels.shape[1])
                distances[:, chunk] += np.einsum("krn,krn->kn", white, white)
        return distances


class PairedForms:
    """One change of basis makes two covariances diagonal, so classes share their squares in pairs. In float32.

    With y whitened for the pair's narrower class, its distance is |y|^2, and the other's is
    sum(w y^2) - 2 sum(w c y) + sum(w c^2), whose last two terms are one more linear form of the pixel.
    The rounding error grows too quickly for many bands.
    """

    def __init__(self, gaussians: _Factorisation) -> None:
        whitening, factors, offsets, log_sizes = gaussians
        self._classes, bands, _ = whitening.shape
        pairs = np.minimum(np.arange(self._classes + self._classes % 2), self._classes - 1).reshape(-1, 2)
        each, narrower = np.arange(len(pairs)), log_sizes[pairs].argmin(axis=1)
        narrow, wide = pairs[each, narrower], pairs[each, 1 - narrower]
        rotation, singular_values, _ = np.linalg.svd(whitening[narrow] @ factors[wide])
        basis = rotation.transpose(0, 2, 1) @ whitening[narrow]
        squared = _affine(basis, offsets[narrow])
        w, c = singular_values[:, :, None] ** -2, basis @ (offsets[wide] - offsets[narrow])
        linear = -2 * (w * c).transpose(0, 2, 1) @ squared
        linear[:, 0, -1] += (w * c * c).sum(axis=(1, 2))
        self._forms = np.concatenate([squared, linear], axis=1).reshape(-1, bands + 1).astype(np.float32)
        self._weights = np.ones((len(pairs), 2, bands + 1), np.float32)
        self._weights[each, narrower, -1] = 0
        self._weights[each, 1 - narrower, :-1] = w[:, :, 0]
        bounds = [
            _rounding_bound(squared, factors[narrow], offsets[narrow], np.zeros_like(c)),
            _rounding_bound(np.sqrt(w) * squared, factors[wide], offsets[wide], np.sqrt(w) * c),
        ]
        absolute, relative = np.max(bounds, axis=0).tolist()
        svd_error = 8 * bands * np.finfo(float).eps * (singular_values[:, 0] / singular_values[:, -1]).max()
        self.rounding = Rounding(absolute, relative + float(svd_error))

    def distances(self, centred: np.ndarray, scratch: Scratch) -> np.ndarray:
        """The (classes, n) distances, in a buffer that the next call reuses."""
        pairs = len(self._weights)
        distances = padded(scratch, "distances", 2 * pairs, centred.shape[1], np.float32).reshape(pairs, 2, -1)
        for chunk in _chunks(self._forms, centred.shape[1]):
            pixels = centred[:, chunk]
            out = padded(scratch, "product", len(self._forms), pixels.shape[1], np.float32)
            forms = tall_product(self._forms, pixels, out).reshape(pairs, len(centred), -1)
            np.square(forms[:, :-1], out=forms[:, :-1])
            product(self._weights, forms, distances[:, :, chunk])
        return distances.reshape(2 * pairs, -1)[: self._classes]


def _chunks(matrix: np.ndarray, count: int) -> list[slice]:
    """Slices of pixels that fit the cache together with their products with the matrix."""
    width = batch_width(matrix) or 128
    return slices(count, max(1, CACHE_BYTES // (matrix.itemsize * sum(matrix.shape) * width)) * width)


def _affine(matrices: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """M (x - origin) as one matrix that multiplies [x; 1]."""
    return np.concatenate([matrices, -matrices @ origins], axis=2)


def _rounding_bound(forms: np.ndarray, factors: np.ndarray, means: np.ndarray, c: np.ndarray) -> Rounding:
    """The absolute and relative error of d = |v|^2 - 2 c'v + |c|^2 in float32, where v = forms @ [x; 1].

    The error of a product is at most g times the sum of its terms' sizes, where g = roundoff * number of terms.
    Write x = mean + factor @ z, so that d = |z|^2 and |v| <= |c| + |z|. Then the error of v is e <= g (p + q |z|),
    and that of d is (4 |c| + 2 |z|) e + e^2 + g (2 |c| + |z|)^2.
    That is a quadratic in |z|, and 2 |z| <= t + d / t for any t.
    """
    bands = factors.shape[1]
    g, t = (bands + 5) * ROUNDOFF, 2 * np.sqrt(bands)
    sizes, shift = np.abs(forms[:, :, :-1]), np.linalg.norm(c, axis=(1, 2))
    p = np.linalg.norm(sizes @ np.abs(means) + np.abs(forms[:, :, -1:]), axis=(1, 2))
    q = np.linalg.norm(sizes @ np.abs(factors), axis=(1, 2))
    constant = 4 * shift * (p + shift) + 2 * g * p * p + 1
    linear = 4 * shift * (q + 1) + 2 * p
    quadratic = 2 * q + 2 * g * q * q + 2
    return Rounding(float(g * (constant + linear * t / 2).max()), float(g * (quadratic + linear / (2 * t)).max()))
