"""Finding training polygons that resemble another class, by classifying each one while it is held out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..data.grouping import grouped
from ..data.samples import Samples
from ..numerics.covariance import fit_gaussians, regularised_pooled
from ..numerics.distributions import chi_square_beyond
from ..numerics.moments import moments_without
from ..numerics.products import argmin_rows, product
from ..numerics.quadratic import QuadraticKernel, factorised, log_determinants
from ..runtime.feedback import Feedback
from ..runtime.parallel import run_tasks, slices

MIN_PIXELS = 4  # smaller polygons are not checked
SUSPECT_SHARE = 0.5  # of a polygon's pixels, assigned to one other class
MISLABELLED_SHARE = 0.9
TYPICAL_TAIL = 0.05  # chi-square tail probabilities of a polygon's median distance from a class
ATYPICAL_TAIL = 0.001
BATCH_VALUES = 2**19
ROUNDING_RIDGE = 1e-12  # of a class's scatter. It exceeds the rounding error of subtracting a polygon.


@dataclass(frozen=True)
class SuspectPolygon:
    """When this polygon is held out, most of its pixels are assigned to one other class."""

    feature_id: int
    members: np.ndarray  # indices of its samples
    own: int  # position of its class in the legend
    other: int  # position of the class that it is assigned to
    share: float  # of its pixels, assigned to that class
    typical: bool  # of the other class. If not, it resembles no class, and the other class is only the nearest.
    mislabelled: bool  # typical of the other class, far from its own, and a minority of its own


def suspect_polygons(samples: Samples, feedback: Feedback) -> list[SuspectPolygon]:
    """Leave-one-polygon-out maximum likelihood. The polygons that are most clearly mislabelled come first."""
    if not samples.from_areas or np.count_nonzero(samples.counts()) < 2:
        return []
    order, starts, sizes = samples.polygons()
    classes = samples.legend.positions(samples.codes[order[starts]])
    check = _LeaveOneOut(samples, np.bincount(classes, minlength=len(samples.legend)), feedback.quiet())
    checked = np.flatnonzero((sizes >= MIN_PIXELS) & (samples.counts()[classes] - sizes > check.band_count))
    if not len(checked):
        return []

    def suspects_in(batch: np.ndarray) -> dict[int, SuspectPolygon]:
        members = order[starts[batch, None] + np.arange(sizes[batch[0]])]
        return {batch[row]: polygon for row, polygon in check.suspects(members).items()}

    by_size, firsts = grouped(sizes[checked])
    tasks = [
        partial(suspects_in, same_size[batch])
        for same_size in np.split(checked[by_size], firsts[1:])
        for batch in slices(len(same_size), check.batch_size(sizes[same_size[0]]))
    ]
    found = {number: each for batch in run_tasks(tasks, len(tasks), feedback) for number, each in batch.items()}
    polygons = [found[number] for number in sorted(found)]
    return sorted(polygons, key=lambda each: (not each.mislabelled, -each.share, -len(each.members)))


class _LeaveOneOut:
    """For speed, it checks polygons of the same size together. `members` is their (polygons, pixels) sample indices."""

    def __init__(self, samples: Samples, polygon_counts: np.ndarray, feedback: Feedback) -> None:
        self._samples, self._feedback = samples, feedback
        self._present = np.flatnonzero(samples.counts())
        self._polygon_counts = polygon_counts[self._present]
        self._bands, self._statistics, covariances = fit_gaussians(samples, feedback)
        self._kernel = QuadraticKernel(self._statistics.means, covariances)
        self._whitening = self._kernel.whitening()
        self._pooled = regularised_pooled(self._statistics)
        self.band_count = len(self._bands)
        self._near, self._far = chi_square_beyond(np.array([TYPICAL_TAIL, ATYPICAL_TAIL]), self.band_count)
        self._piece_pixels = max(256, BATCH_VALUES // max(self.band_count, len(self._present)))

    def batch_size(self, pixels: int) -> int:
        return max(1, self._piece_pixels // max(int(pixels), self.band_count))

    def suspects(self, members: np.ndarray) -> dict[int, SuspectPolygon]:
        """The suspect polygons, by their row in `members`."""
        samples, size = self._samples, members.shape[1]
        own = np.searchsorted(self._present, samples.legend.positions(samples.codes[members[:, 0]]))
        means, covariances = self._gaussians_without(members, own)
        factors, whitening = factorised(covariances)
        to_own = self._distances(members, means, whitening)
        assigned = self._assigned_counts(members, own, to_own + log_determinants(factors)[:, None])
        other, shares = assigned.argmax(axis=1), assigned.max(axis=1) / size

        rows = np.flatnonzero((other != own) & (shares > SUSPECT_SHARE))
        members, own, other, shares = members[rows], own[rows], other[rows], shares[rows]
        to_other = self._distances(members, self._statistics.means[other], self._whitening[other])
        typical = np.median(to_other, axis=1) < self._near
        far_from_own = np.median(to_own[rows], axis=1) > self._far
        minority = (self._polygon_counts[own] > 2) & (self._statistics.counts[own] > 2 * size)
        mislabelled = typical & far_from_own & minority & (shares >= MISLABELLED_SHARE)

        ids = samples.feature_ids[members[:, 0]].tolist()
        fields = [each.tolist() for each in (self._present[own], self._present[other], shares, typical, mislabelled)]
        return dict(zip(rows.tolist(), map(SuspectPolygon, ids, members, *fields)))

    def _pieces(self, members: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """(polygons, pixels, bands) values. A large polygon comes in several pieces."""
        for piece in slices(members.shape[1], self._piece_pixels):
            self._feedback.check()
            yield piece, self._samples.values[members[:, piece]].take(self._bands, axis=2)

    def _gaussians_without(self, members: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance of each polygon's class without that polygon.

        The pooled covariance is added with the weight of one pixel, so that the result is never singular.
        """
        counts, means = self._statistics.counts[own], self._statistics.means[own]
        scatters = (counts[:, None, None] - 1) * self._statistics.covariances[own]
        ridges = ROUNDING_RIDGE * scatters * np.eye(self.band_count)
        removed = (values for _, values in self._pieces(members))
        counts, means, scatters = moments_without(counts, means, scatters, removed)
        return means, (scatters + ridges + self._pooled) / counts[:, None, None]

    def _distances(self, members: np.ndarray, means: np.ndarray, whitening: np.ndarray) -> np.ndarray:
        """(polygons, pixels) squared Mahalanobis distances, with a separate Gaussian for each polygon."""
        white = (product(whitening, (values - means[:, None]).swapaxes(1, 2)) for _, values in self._pieces(members))
        return np.hstack([np.einsum("pbn,pbn->pn", each, each) for each in white])

    def _assigned_counts(self, members: np.ndarray, own: np.ndarray, own_costs: np.ndarray) -> np.ndarray:
        """(polygons, classes) the number of pixels assigned to each class."""
        classes, rows = len(self._present), np.arange(len(own))
        counts = np.zeros(len(own) * classes, np.int64)
        for piece, values in self._pieces(members):
            costs = self._kernel.distances(values.reshape(-1, self.band_count).T)
            costs += self._kernel.log_determinants[:, None]
            costs.reshape(classes, len(own), -1)[own, rows] = own_costs[:, piece]
            counts += np.bincount(rows.repeat(values.shape[1]) * classes + argmin_rows(costs), minlength=len(counts))
        return counts.reshape(-1, classes)
