"""Two ways to lay out squared Mahalanobis distances as matrix products, each for half the work of the plain one.

Both take [x - centre; 1], and know their `rounding`: in float32, a distance is within absolute + relative * d of
the true d, at any pixel.

Squared Mahalanobis distances to many Gaussians at once: in float64, and in float32 with an error bound.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..runtime.parallel import slices
from .products import ROUNDOFF, Scratch, augmented, batch_width, clear_winners, padded, product, tall_product

CACHE_BYTES = 3 * 2**20  # smaller chunks fit the cache better, but hand the GIL over more often
BLOCK_ROWS = 24

MANY_BANDS = 48  # from here on, paired forms leave too many pixels open, and it pays to recheck only contenders
FLOAT32_SAFE = (1e-25, 1e25)


class Gaussians(NamedTuple):
    """Class k's distance is |whitening_k (x - offsets_k)|^2. The whitening is upper triangular."""

    whitening: np.ndarray  # (classes, bands, bands)
    factors: np.ndarray  # its inverse
    offsets: np.ndarray  # (classes, bands, 1)
    log_determinants: np.ndarray


class Rounding(NamedTuple):
    absolute: float
    relative: float


class BlockTriangularForms:
    """The whitening in steps of rows, each of which skips the zeros to its left. It suits many bands."""

    def __init__(self, gaussians: Gaussians, dtype: type) -> None:
        self._gaussians = gaussians
        forms = _affine(gaussians.whitening, gaussians.offsets)
        stairs = (forms[:, rows, rows.start :] for rows in slices(forms.shape[1], BLOCK_ROWS))
        self._stairs: list[np.ndarray] = [stair.astype(dtype) for stair in stairs]

    def rounding(self) -> Rounding:
        whitening, factors, offsets, _ = self._gaussians
        return _rounding_bound(_affine(whitening, offsets), factors, offsets, np.zeros_like(offsets))

    def distances(self, centred: np.ndarray, scratch: Scratch, chosen: slice = slice(None)) -> np.ndarray:
        """To the `chosen` classes."""
        classes = len(self._stairs[0][chosen])
        stairs = [stair[chosen].reshape(-1, stair.shape[2]) for stair in self._stairs]
        distances = np.zeros((classes, centred.shape[1]), centred.dtype)
        for chunk in _chunks(stairs[0], centred.shape[1]):
            for stair in stairs:
                pixels = centred[-stair.shape[1] :, chunk]
                out = padded(scratch, "product", len(stair), pixels.shape[1], pixels.dtype.type)
                white = tall_product(stair, pixels, out).reshape(classes, -1, pixels.shape[1])
                distances[:, chunk] += np.einsum("krn,krn->kn", white, white)
        return distances


class PairedForms:
    """One change of basis makes two covariances diagonal, so classes share their squares in pairs. In float32.

    With y whitened for the pair's tighter class, its distance is |y|^2, and the other's is
    sum(w y^2) - 2 sum(w c y) + sum(w c^2), whose last two terms are one more linear form of the pixel.
    Its rounding grows too quickly for many bands.
    """

    def __init__(self, gaussians: Gaussians) -> None:
        whitening, factors, offsets, sizes = gaussians
        self._classes, bands, _ = whitening.shape
        pairs = np.minimum(np.arange(self._classes + self._classes % 2), self._classes - 1).reshape(-1, 2)
        each, tighter = np.arange(len(pairs)), sizes[pairs].argmin(axis=1)
        tight, wide = pairs[each, tighter], pairs[each, 1 - tighter]
        turn, spreads, _ = np.linalg.svd(whitening[tight] @ factors[wide])
        basis = turn.transpose(0, 2, 1) @ whitening[tight]
        squared = _affine(basis, offsets[tight])
        w, c = spreads[:, :, None] ** -2, basis @ (offsets[wide] - offsets[tight])
        linear = -2 * (w * c).transpose(0, 2, 1) @ squared
        linear[:, 0, -1] += (w * c * c).sum(axis=(1, 2))
        self._forms = np.concatenate([squared, linear], axis=1).reshape(-1, bands + 1).astype(np.float32)
        self._weights = np.ones((len(pairs), 2, bands + 1), np.float32)
        self._weights[each, tighter, -1] = 0
        self._weights[each, 1 - tighter, :-1] = w[:, :, 0]
        bounds = [
            _rounding_bound(squared, factors[tight], offsets[tight], np.zeros_like(c)),
            _rounding_bound(np.sqrt(w) * squared, factors[wide], offsets[wide], np.sqrt(w) * c),
        ]
        absolute, relative = np.max(bounds, axis=0).tolist()
        svd_error = 8 * bands * np.finfo(float).eps * (spreads[:, 0] / spreads[:, -1]).max()
        self._rounding = Rounding(absolute, relative + float(svd_error))

    def rounding(self) -> Rounding:
        return self._rounding

    def distances(self, centred: np.ndarray, scratch: Scratch) -> np.ndarray:
        """In a buffer that the next call reuses."""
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

    A product errs by at most g times the sum of its terms' sizes, g being the roundoff times their number.
    Write x = mean + factor @ z, so that d = |z|^2 and |v| <= |c| + |z|. Then v errs by e <= g (p + q |z|), and
    d by (4 |c| + 2 |z|) e + e^2 + g (2 |c| + |z|)^2. That is a quadratic in |z|, and 2 |z| <= t + d / t for any t.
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
        self._exact = BlockTriangularForms(gaussians, np.float64)
        self._rough = PairedForms(gaussians) if bands < MANY_BANDS else BlockTriangularForms(gaussians, np.float32)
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
