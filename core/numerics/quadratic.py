"""Squared Mahalanobis distances to many Gaussians at once: in float64, and in float32 with an error bound.

The distances are arranged as matrix products with [x - centre; 1], each with about half the work of a plain product.
`BlockTriangularForms` is exact. In float32, `PairedForms` suits few bands and `PrunedForms` suits many.
"""

from __future__ import annotations

import itertools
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
    serial_width,
    tall_product,
)

CACHE_BYTES = 3 * 2**20  # smaller chunks fit the cache better, but the threads then wait for the GIL more often
BLOCK_ROWS = 24
# With this many bands, paired forms leave too many pixels undecided, and it is faster to recheck only close classes.
MANY_BANDS = 48
FLOAT32_SAFE = (1e-25, 1e25)
MAX_COST = 1e15  # so far from every class, a term of the lowest cost may have overflowed in float32
GOLDEN_RATIO = (1 + 5**0.5) / 2
ANCHOR_BANDS = 12  # that predict the other bands. Spectra have about this many strong components.
PROBE_PIXELS = 48  # that show whether pruning will save time
KEPT_SHARE = 0.8  # if pruning keeps more of the pixels, copying them costs more than it saves
# Measured times, in multiply-adds: of storing and squaring a row, and of pruning per band of a pixel.
ROW_WORK, PRUNING_WORK = 30, 200
TAIL_SLOWDOWN = 1.6  # of a block on chosen pixels, compared with one on all pixels


class ApproximateCosts(NamedTuple):
    """Float32 costs. Each is within absolute + relative * c of the true cost c, or infinite if it was pruned."""

    values: np.ndarray  # (classes, n)
    absolute: np.ndarray | float  # for each pixel, or for all
    relative: float

    def error_bound(self, costs: np.ndarray) -> np.ndarray:
        """The maximum difference between an approximate cost and the true cost, if either is at most `costs`."""
        return (self.absolute + self.relative * costs) / (1 - self.relative)

    def ceiling(self) -> np.ndarray:
        """A class whose approximate cost is above this cannot have the lowest true cost."""
        ceiling = self.values.min(axis=0)
        ceiling *= np.float32((1 + self.relative) / (1 - self.relative))
        ceiling += 2 * self.absolute / (1 - self.relative)
        ceiling[ceiling > MAX_COST] = np.inf
        return ceiling


class QuadraticKernel:
    """d_k(x) = |W_k (x - m_k)|^2, where W_k is an inverse Cholesky factor of class k's covariance.

    `means` is (classes, bands) and `covariances` is (classes, bands, bands).
    """

    def __init__(self, means: np.ndarray, covariances: np.ndarray) -> None:
        self.has_many_bands = means.shape[1] >= MANY_BANDS
        # Adjacent bands are alike, so pruning starts sooner if any run of bands is spread over the whole spectrum.
        self._order = np.argsort(np.arange(means.shape[1]) * GOLDEN_RATIO % 1) if self.has_many_bands else slice(None)
        means, covariances = means[:, self._order], covariances[:, self._order][:, :, self._order]
        scales = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
        # With the bands reversed the factors are upper triangular, so every row ends beside the constant term.
        factors, whitening = (each[:, ::-1, ::-1].copy() for each in factorised(covariances[:, ::-1, ::-1]))
        self.log_determinants = log_determinants(factors)
        centre = np.average(means, axis=0, weights=scales.min(axis=0) / scales)  # nearest to the narrowest classes
        self._centre = float32_centre(centre, scales.min(axis=0))[:, None]
        gaussians = _Factorisation(whitening, factors, means[:, :, None] - self._centre, self.log_determinants)
        self._exact = BlockTriangularForms(_affine(whitening, gaussians.offsets), np.float64)
        self._approximate = PrunedForms(gaussians) if self.has_many_bands else PairedForms(gaussians)
        in_range = FLOAT32_SAFE[0] < scales.min() <= scales.max() < FLOAT32_SAFE[1]
        self.float32_works = in_range and self._approximate.is_useful
        self.scratch = Scratch()

    def distances(self, pixels: np.ndarray) -> np.ndarray:
        """The (classes, n) float64 squared distances of (bands, n) pixels."""
        return self._exact.squares(self._centred(pixels, np.float64), self.scratch)

    def candidate_distances(self, pixels: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """As `distances`, but possibly infinite where the (classes, n) `candidates` are false."""
        if not self.has_many_bands:
            return self.distances(pixels)
        distances = np.full(candidates.shape, np.inf)
        for row in np.flatnonzero(candidates.any(axis=1)):
            centred = self._centred(pixels.compress(candidates[row], axis=1), np.float64)
            distances[row, candidates[row]] = self._exact.squares(centred, self.scratch, slice(row, row + 1))[0]
        return distances

    def approximate_costs(self, pixels: np.ndarray, penalties: np.ndarray, margin: float = 0.0) -> ApproximateCosts:
        """Distances plus (classes, 1) penalties of 0 or more, in a buffer that the next call may reuse.

        A class may be pruned where its cost is certainly more than `margin` above the lowest.
        """
        centred = self._centred(pixels, np.float32)
        return self._approximate.costs(centred, penalties.astype(np.float32), margin, self.scratch)

    def _centred(self, pixels: np.ndarray, dtype: type) -> np.ndarray:
        return augmented(pixels[self._order], self._centre, dtype, self.scratch)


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


class BlockTriangularForms:
    """Upper triangular (classes, bands, bands + 1) forms in blocks of rows, without the zeros on the left of each."""

    def __init__(self, forms: np.ndarray, dtype: type) -> None:
        blocks = [forms[:, rows, rows.start :] for rows in slices(forms.shape[1], BLOCK_ROWS)]
        # The shortest comes first. OpenBLAS copies a matrix faster if it is stored by column.
        self.blocks: list[np.ndarray] = [
            np.ascontiguousarray(block.swapaxes(1, 2), dtype).swapaxes(1, 2) for block in blocks[::-1]
        ]

    def squares(
        self, pixels: np.ndarray, scratch: Scratch, classes: slice = slice(None), blocks: slice = slice(None)
    ) -> np.ndarray:
        """The (classes, n) sums of the squared forms of (bands + 1, n) pixels, for the chosen classes and blocks."""
        chosen = [block[classes] for block in self.blocks[blocks]]
        sums, rows = np.zeros((len(chosen[0]), pixels.shape[1]), pixels.dtype), chosen[-1].shape[1]
        for chunk in _chunks(pixels, len(sums) * rows, 4 * BLOCK_ROWS):
            for block in chosen:
                part = pixels[-block.shape[2] :, chunk]
                out = padded(scratch, "product", len(block) * block.shape[1], part.shape[1], pixels.dtype.type)
                white = out.reshape(len(block), -1, part.shape[1])
                if len(self.blocks) == 1:  # with few bands, one product for all classes is faster
                    tall_product(block.reshape(len(out), -1), part, out)
                else:
                    product(block, part, white, serial_width(block))
                sums[:, chunk] += np.einsum("krn,krn->kn", white, white)
        return sums


class PrunedForms:
    """Sums the squares of a distance in float32, one block at a time, and stops when the class can no longer win.

    Every class gets the first blocks, which are short. The class that then looks best is completed, and its cost
    limits the others. Where classes are too alike for that to save time, every class gets all blocks.

    Hyperspectral bands are so alike that whitening subtracts nearly equal numbers, which magnifies rounding errors.
    So the pixel x is first changed to y, by subtracting the part of each band that a few anchor bands predict.
    The error of v = F y is at most g |F| |y|, where g = roundoff * number of terms. So its length e is at most
    g times the norms of |F| and y, and the error of |v|^2 is at most e (2 |v| + e).
    """

    is_useful = True  # since each pixel has its own error bound

    def __init__(self, gaussians: _Factorisation) -> None:
        whitening, factors, offsets, _ = gaussians
        classes, bands, _ = whitening.shape
        slopes, deviations = _anchor_regressions(np.hstack([*factors, *offsets]) / np.sqrt(classes))
        self._slopes, self._gains = slopes.astype(np.float32), (1 / deviations[:, None]).astype(np.float32)
        change = np.eye(bands) - np.pad(slopes, ((0, 0), (bands - ANCHOR_BANDS, 0)))
        forms = _affine((whitening * deviations) @ np.linalg.inv(change), (change / deviations) @ offsets)
        self._forms, self._roundoff = BlockTriangularForms(forms, np.float32), (bands + 8) * ROUNDOFF
        norms = _norm_bounds(np.abs(forms[:, :, :-1])), np.linalg.norm(forms[:, :, -1], axis=1)
        self._error_slopes, self._error_constants = (self._roundoff * np.array(norms)[:, :, None]).astype(np.float32)
        # The error of y itself is at most g times the length of this matrix times |anchors|.
        self._anchor_errors = (np.linalg.qr(np.abs(slopes), "r") * (ANCHOR_BANDS + 6) / (bands + 8)).astype(np.float32)
        self._work = np.array([block.shape[1] * (block.shape[2] + ROW_WORK) for block in self._forms.blocks])

    def costs(self, pixels: np.ndarray, penalties: np.ndarray, margin: float, scratch: Scratch) -> ApproximateCosts:
        """The (bands + 1, n) centred pixels are overwritten."""
        deviations = self._error_slopes * self._decorrelate(pixels, scratch) + self._error_constants
        head = self._head_blocks(pixels, penalties, margin, scratch)
        squares = self._forms.squares(pixels, scratch, blocks=slice(head))
        if head < len(self._work):
            self._complete(squares, head, _as_rows(pixels, scratch), deviations, penalties, margin, scratch)
        costs, errors = squares + penalties, _square_errors(squares, deviations)
        # A class that is far from a pixel has a large error, which must not widen the pixel's bound.
        beaten = np.isposinf(costs) | (costs > self._limits((costs + errors).min(axis=0), margin) + errors)
        costs[beaten], errors[beaten] = np.inf, 0
        return ApproximateCosts(costs, errors.max(axis=0), self._roundoff)

    def _limits(self, costs: np.ndarray, margin: float) -> np.ndarray:
        """The costs plus the margin, with room for the rounding of sums of squares."""
        return (costs + margin) * (1 + 4 * self._roundoff)

    def _decorrelate(self, pixels: np.ndarray, scratch: Scratch) -> np.ndarray:
        """Change x to y in place, and return its lengths with an allowance for the rounding of this step."""
        values = np.multiply(pixels[:-1], self._gains, out=pixels[:-1])
        errors = product(self._anchor_errors, np.abs(values[-ANCHOR_BANDS:]))
        predicted = padded(scratch, "product", len(values), values.shape[1], np.float32)
        values -= product(self._slopes, values[-ANCHOR_BANDS:], predicted)
        return np.sqrt(np.einsum("bn,bn->n", values, values)) + np.sqrt(np.einsum("bn,bn->n", errors, errors))

    def _head_blocks(self, pixels: np.ndarray, penalties: np.ndarray, margin: float, scratch: Scratch) -> int:
        """How many blocks every class should get for the least work, judged by a few of the pixels."""
        if pixels.shape[1] < 16 * PROBE_PIXELS:
            return len(self._work)
        probes = pixels[:, :: pixels.shape[1] // PROBE_PIXELS | 1].copy()
        squares = [self._forms.squares(probes, scratch, blocks=each) for each in slices(len(self._work), 1)]
        costs = np.cumsum(squares, axis=0) + penalties
        needed = (costs[:-1] <= costs[-1].min(axis=0) + margin).mean(axis=(1, 2))  # the share that needs the next block
        tails = TAIL_SLOWDOWN * np.cumsum((needed * self._work[1:])[::-1])[::-1]
        tails += PRUNING_WORK * (len(pixels) / len(penalties) + 5)  # a class adds as much as 5 bands
        return int(np.argmin(self._work.cumsum() + np.append(tails, 0))) + 1

    def _complete(
        self,
        squares: np.ndarray,
        head: int,
        rows: np.ndarray,
        deviations: np.ndarray,
        penalties: np.ndarray,
        margin: float,
        scratch: Scratch,
    ) -> None:
        """Add the remaining blocks to the (classes, n) squares, or make them infinite where a class cannot win."""
        # The later blocks add more than the first, especially for a wrong class.
        leaders = (squares * (4 * len(self._work) / head) + penalties).argmin(axis=0)
        limits = np.full(len(leaders), np.inf, np.float32)
        frequent_first = np.argsort(-np.bincount(leaders, minlength=len(squares)))
        for is_leader, position in itertools.product((True, False), frequent_first):
            places = np.flatnonzero((leaders == position) == is_leader)
            found, part = squares[position, places], None
            room = np.maximum(limits[places] - penalties[position], 0)
            maxima = np.square(np.sqrt(room) + deviations[position, places])
            squares[position, places] = np.inf
            for block in self._forms.blocks[head:]:
                kept = np.flatnonzero(~(found > maxima))
                if part is None or len(kept) < KEPT_SHARE * len(places):
                    places, found, maxima = places[kept], found[kept], maxima[kept]
                    part = rows.take(places, 0, scratch.array("part", (len(places), rows.shape[1])), "clip")
                if not len(places):
                    break
                white = scratch.array("product", (len(places), block.shape[1]))
                product(block[position], part.T[-block.shape[2] :], white.T, serial_width(block))
                found += np.einsum("nr,nr->n", white, white)
            squares[position, places] = found
            highest = found + penalties[position] + _square_errors(found, deviations[position, places])
            limits[places] = np.minimum(limits[places], self._limits(highest, margin))


def _as_rows(pixels: np.ndarray, scratch: Scratch) -> np.ndarray:
    """A transposed copy, from which chosen pixels are copied many times faster. Narrow steps stay in the cache."""
    rows = scratch.array("rows", pixels.T.shape)
    for chunk in slices(len(rows), 256):
        rows[chunk] = pixels[:, chunk].T
    return rows


def _square_errors(squares: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """The maximum errors of squared lengths, if their vectors are wrong by at most `deviations`."""
    return deviations * (2 * np.sqrt(squares) + deviations)


def _anchor_regressions(roots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each band's slopes on the anchors after it, and its remaining deviation, for the covariance roots @ roots.T.

    The anchors are the last bands. The slopes apply to bands that are divided by those deviations.
    """
    shared, variances = roots @ roots[-ANCHOR_BANDS:].T, np.square(roots).sum(axis=1)
    whitening = factorised(shared[-ANCHOR_BANDS:][::-1, ::-1])[1][::-1, ::-1]
    loadings = np.triu(shared @ whitening.T, ANCHOR_BANDS - len(roots) + 1)
    deviations = np.sqrt(np.maximum(variances - np.square(loadings).sum(axis=1), 1e-12 * variances))
    return loadings @ whitening * deviations[-ANCHOR_BANDS:] / deviations[:, None], deviations


def _norm_bounds(matrices: np.ndarray) -> np.ndarray:
    """Upper bounds of the spectral norms of (n, b, b) matrices with no negative entry (Collatz and Wielandt)."""
    vectors = np.ones(matrices.shape[:2])
    for _ in range(4):
        previous = vectors / vectors.max(axis=1, keepdims=True)
        vectors = np.einsum("kr,krb->kb", np.einsum("krb,kb->kr", matrices, previous), matrices)
    return np.sqrt((vectors / previous).max(axis=1))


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
        self._absolute, self._relative = absolute, relative + float(svd_error)
        self.is_useful = self._relative < 0.1 and self._absolute < bands

    def costs(self, centred: np.ndarray, penalties: np.ndarray, margin: float, scratch: Scratch) -> ApproximateCosts:
        pairs = len(self._weights)
        distances = padded(scratch, "distances", 2 * pairs, centred.shape[1], np.float32).reshape(pairs, 2, -1)
        for chunk in _chunks(centred, len(self._forms), batch_width(self._forms) or 128):
            pixels = centred[:, chunk]
            out = padded(scratch, "product", len(self._forms), pixels.shape[1], np.float32)
            forms = tall_product(self._forms, pixels, out).reshape(pairs, len(centred), -1)
            np.square(forms[:, :-1], out=forms[:, :-1])
            product(self._weights, forms, distances[:, :, chunk])
        costs = distances.reshape(2 * pairs, -1)[: self._classes]
        if penalties.any():
            costs += penalties
        return ApproximateCosts(costs, self._absolute, self._relative)


def _chunks(pixels: np.ndarray, rows: int, width: int) -> list[slice]:
    """Slices of whole batches of pixels that fit the cache together with that many rows of products."""
    return slices(pixels.shape[1], max(1, CACHE_BYTES // (pixels.itemsize * (len(pixels) + rows) * width)) * width)


def _affine(matrices: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """M (x - origin) as one matrix that multiplies [x; 1]."""
    return np.concatenate([matrices, -matrices @ origins], axis=2)


def _rounding_bound(forms: np.ndarray, factors: np.ndarray, means: np.ndarray, c: np.ndarray) -> tuple[float, float]:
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
    return float(g * (constant + linear * t / 2).max()), float(g * (quadratic + linear / (2 * t)).max())
