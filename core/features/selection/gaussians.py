"""What maximum likelihood would learn on each of many band subsets, sliced from statistics that are taken once.

Matrices are stacked along their last axes, so that one step of a factorisation serves the whole batch.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...classifiers.shared.covariance import (
    INDEPENDENT_SHARE,
    ROUNDING_SHARE,
    ClassStatistics,
    independent_bands,
    is_singular,
    pooled_weight,
    probe_of,
    shrunk_pooled,
    storage_noise,
    too_few_to_pool,
)
from ...feedback import Feedback
from ...samples import Samples

BATCH_VALUES = 2**18


class Gaussians(NamedTuple):
    """For those subsets of a batch that have the same number of independent bands."""

    rows: np.ndarray  # (subsets,) places in the batch
    bands: np.ndarray  # (size, subsets) the independent bands
    means: np.ndarray  # (size, subsets, classes), about `SubsetGaussians.centre`
    covariances: np.ndarray  # (size, size, subsets, classes)
    shrunk: np.ndarray  # (subsets, classes)


class SubsetGaussians:
    """`informative_statistics` and `regular_covariances` in batches, for the classes that have pixels."""

    def __init__(self, samples: Samples, feedback: Feedback | None = None, held: np.ndarray | None = None) -> None:
        """The samples under the mask `held` are left out, with no copy of the rest."""
        used = np.ones(len(samples), bool) if held is None else ~held
        members = [each[used[each]] for each in samples.members()]
        statistics = ClassStatistics.of_sets(samples.values, members, feedback or Feedback())
        self._noise = storage_noise(samples.values[probe_of(np.flatnonzero(used))])
        self.centre = statistics.grand_mean()
        self._counts, self._means = statistics.counts, (statistics.means - self.centre).T
        self._all_counts = statistics.counts  # `only` keeps these
        self._covariances = np.ascontiguousarray(statistics.covariances.transpose(1, 2, 0))
        self._total, self._pooled = statistics.total(), statistics.pooled()
        # What is sound on all bands is sound on any of them, and needs no check.
        bands = len(self._total)
        self._has_dependent = len(independent_bands(self._total, self._noise)) < bands
        classes = zip(statistics.counts, statistics.covariances)
        self._doubtful = np.array([count <= bands or is_singular(each, self._total) for count, each in classes])

    def only(self, classes: np.ndarray) -> SubsetGaussians:
        """Some of the classes, still shrunk towards the pooled covariance of them all."""
        some = copy.copy(self)
        some._counts, some._doubtful = self._counts[classes], self._doubtful[classes]
        some._means, some._covariances = self._means[:, classes], self._covariances.take(classes, axis=2)
        return some

    def of(self, subsets: np.ndarray) -> Iterator[Gaussians]:
        """A subset whose bands are all constant is in none of the results."""
        kept = np.ones(subsets.shape, bool)
        if self._has_dependent:
            kept = _independent(_sliced(self._total, subsets.T), self._noise[subsets.T]).T
        sizes = kept.sum(axis=1)
        for size in np.unique(sizes[sizes > 0]):
            rows = np.flatnonzero(sizes == size)
            bands = np.ascontiguousarray(subsets[rows][kept[rows]].reshape(-1, size).T)
            yield Gaussians(rows, bands, self._means[bands], *self._regular(bands))

    def _regular(self, bands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        covariances = _sliced(self._covariances, bands)
        shrunk = np.zeros(covariances.shape[2:], bool)
        if self._doubtful.any():
            floors = ROUNDING_SHARE * np.diag(self._total)[bands]
            sound = _independent(covariances.compress(self._doubtful, axis=3), floors[:, :, None]).all(axis=0)
            shrunk[:, self._doubtful] = ~sound | (self._counts[self._doubtful] <= len(bands))
            if shrunk.any():
                pooled = _sliced(self._pooled, bands)
                poor = too_few_to_pool(self._all_counts, len(bands)) | ~_independent(pooled, floors).all(axis=0)
                total = _sliced(self._total, bands)
                pooled = np.where(poor, shrunk_pooled(pooled, total, self._all_counts.sum()), pooled)
                weights = shrunk * pooled_weight(self._counts, len(bands))
                covariances = (1 - weights) * covariances + weights * pooled[..., None]
        return covariances, shrunk


def _sliced(matrices: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """(size, size, subsets, ...) from (bands, bands, ...)."""
    count = len(matrices)
    return matrices.reshape(count * count, *matrices.shape[2:]).take(bands[:, None] * count + bands, axis=0)


def _independent(covariances: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """`independent_bands` as a (size, ...) mask."""
    needed = np.maximum(INDEPENDENT_SHARE * _diagonal(covariances), floors)
    return _diagonal(cholesky(covariances, needed)) > 0


def _diagonal(matrices: np.ndarray) -> np.ndarray:
    return np.einsum("ii...->i...", matrices)


def cholesky(covariances: np.ndarray, needed: np.ndarray | None = None) -> np.ndarray:
    """Lower factors of (size, size, ...) matrices. A pivot that is not above what is `needed` gets no column."""
    factors = np.zeros(covariances.shape)
    for band in range(len(covariances)):
        column = covariances[band:, band] - np.einsum("ij...,j...->i...", factors[band:, :band], factors[band, :band])
        pivots = column[0] if needed is None else np.where(column[0] > needed[band], column[0], np.inf)
        np.divide(column, np.sqrt(pivots), out=factors[band:, band])
    return factors


def log_determinants(factors: np.ndarray) -> np.ndarray:
    return 2 * np.log(_diagonal(factors)).sum(axis=0)


def whitened(factors: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Solve factors @ x = vectors, for (size, count, ...) vectors."""
    solved = np.empty(vectors.shape)
    for band in range(len(factors)):
        known = np.einsum("j...,jv...->v...", factors[band, :band], solved[:band])
        solved[band] = (vectors[band] - known) / factors[band, band]
    return solved


def in_batches(subsets: np.ndarray, matrices: int, most: int = BATCH_VALUES) -> list[np.ndarray]:
    """Batches that fit the cache, when each subset takes that many size x size matrices."""
    step = max(1, min(most, BATCH_VALUES // (matrices * subsets.shape[1] ** 2)))
    return [subsets[start : start + step] for start in range(0, len(subsets), step)]
