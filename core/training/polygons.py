"""Checks on whole polygons: their edges, and whether one looks like another class."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..classifiers.products import least, product
from ..classifiers.quadratic import QuadraticKernel, factorised, log_determinants
from ..classifiers.shared.covariance import informative_statistics, regular_covariances, regular_pooled
from ..distinct import grouped
from ..distributions import chi_square_beyond
from ..feedback import Feedback
from ..parallel import run_tasks, slices
from ..samples import Samples

LEAST_PIXELS = 4
ALIKE_SHARE = 0.5
SURE_SHARE = 0.9
BATCH_VALUES = 2**19
ROUNDING_RIDGE = 1e-12  # of a class's scatter: more than the rounding error of subtracting a polygon from it


def edge_pixels(samples: Samples, width: int, feedback: Feedback) -> np.ndarray:
    """True within `width` pixels of the edge of a class's areas. A narrow polygon keeps its innermost pixels."""
    places = (samples.rows.astype(np.int64) + 1) << 32 | (samples.columns + 1)
    order = np.argsort(places, kind="stable")
    depths, inner = np.zeros(len(samples), np.int64), order
    for _ in range(width):
        held, codes, surrounded = places[inner], samples.codes[inner], np.ones(len(inner), bool)
        for step in ((row << 32) + column for row in (-1, 0, 1) for column in (-1, 0, 1) if row or column):
            feedback.check()
            found = np.searchsorted(held, held + step).clip(max=len(held) - 1)
            surrounded &= (held[found] == held + step) & (codes[found] == codes)
        inner = inner[surrounded]
        depths[inner] += 1
    edges = np.zeros(len(samples), bool)
    order, starts, sizes = samples.polygons()
    edges[order] = depths[order] < np.maximum.reduceat(depths[order], starts).repeat(sizes)
    return edges


@dataclass(frozen=True)
class Lookalike:
    """A polygon most of whose pixels go to one other class once it has no say in its own."""

    feature_id: int
    members: np.ndarray
    own: int  # positions in the legend
    other: int
    share: float
    typical: bool  # of the other class. If not, it resembles no class, and the other is only the nearest.
    sure: bool  # typical of the other class, foreign to its own, and outweighed by its own class's other polygons


def lookalike_polygons(samples: Samples, feedback: Feedback) -> list[Lookalike]:
    """By maximum likelihood, leaving out one polygon at a time. The surest come first."""
    if not samples.from_areas or np.count_nonzero(samples.counts()) < 2:
        return []
    order, starts, sizes = samples.polygons()
    positions = samples.legend.positions(samples.codes[order[starts]])
    judge = _Judge(samples, np.bincount(positions, minlength=len(samples.legend)), feedback.quiet())
    judged = np.flatnonzero((sizes >= LEAST_PIXELS) & (samples.counts()[positions] - sizes > judge.band_count))
    by_size, firsts = grouped(sizes[judged])
    batches = [
        alike[batch]
        for alike in np.split(judged[by_size], firsts[1:])
        for batch in (slices(len(alike), judge.batch_size(sizes[alike[0]])) if len(alike) else ())
    ]
    tasks = (partial(judge.verdicts, order[starts[each, None] + np.arange(sizes[each[0]])]) for each in batches)
    verdicts = zip(run_tasks(tasks, len(batches), feedback), batches)
    found = [(batch[row], each) for some, batch in verdicts for row, each in some.items()]
    found.sort(key=lambda pair: (not pair[1].sure, -pair[1].share, -len(pair[1].members), pair[0]))
    return [each for _, each in found]


class _Judge:
    """It takes polygons of one size together, as (polygons, size) indices of their pixels."""

    def __init__(self, samples: Samples, polygon_counts: np.ndarray, feedback: Feedback) -> None:
        self._samples, self._present, self._feedback = samples, np.flatnonzero(samples.counts()), feedback
        self._bands, self._statistics = informative_statistics(samples, feedback)
        covariances = regular_covariances(self._statistics, samples.present().legend.names, feedback)
        self._kernel, self._whitening = QuadraticKernel(self._statistics.means, covariances), factorised(covariances)[1]
        self._pooled, self._polygon_counts = regular_pooled(self._statistics), polygon_counts[self._present]
        self.band_count = len(self._bands)
        self._usual, self._rare = chi_square_beyond(np.array([0.05, 0.001]), self.band_count)
        self._piece = max(256, BATCH_VALUES // max(self.band_count, len(self._present)))

    def batch_size(self, size: int) -> int:
        return max(1, self._piece // max(int(size), self.band_count))

    def verdicts(self, members: np.ndarray) -> dict[int, Lookalike]:
        """By row, for the polygons that look like another class."""
        samples, statistics, size = self._samples, self._statistics, members.shape[1]
        own = np.searchsorted(self._present, samples.legend.positions(samples.codes[members[:, 0]]))
        means, covariances = self._without(members, own)
        factors, whitening = factorised(covariances)
        distances = self._distances(members, means, whitening)
        votes = self._votes(members, own, distances + log_determinants(factors)[:, None])
        other, shares = votes.argmax(axis=1), votes.max(axis=1) / size
        rows = np.flatnonzero((other != own) & (shares > ALIKE_SHARE))
        members, own, other, shares = members[rows], own[rows], other[rows], shares[rows]
        to_other = self._distances(members, statistics.means[other], self._whitening[other])
        typical = np.median(to_other, axis=1) < self._usual
        outweighed = (self._polygon_counts[own] > 2) & (statistics.counts[own] > 2 * size)
        sure = typical & outweighed & (shares >= SURE_SHARE) & (np.median(distances[rows], axis=1) > self._rare)
        figures = (each.tolist() for each in (self._present[own], self._present[other], shares, typical, sure))
        return dict(zip(rows.tolist(), map(Lookalike, samples.feature_ids[members[:, 0]].tolist(), members, *figures)))

    def _pieces(self, members: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """(polygons, pixels, bands) values, in pieces for a polygon that is large."""
        for piece in slices(members.shape[1], self._piece):
            self._feedback.check()
            yield piece, self._samples.values[members[:, piece]].take(self._bands, axis=2)

    def _without(self, members: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each one's class's mean and covariance without it. One pixel's worth of the pooled keeps that regular."""
        counts, means = self._statistics.counts[own, None], self._statistics.means[own]
        scatters, shifts = (counts[:, None] - 1) * self._statistics.covariances[own], np.zeros_like(means)
        rest, ridges = counts - members.shape[1], ROUNDING_RIDGE * scatters * np.eye(self.band_count)
        for _, values in self._pieces(members):
            offsets = values - means[:, None]
            shifts -= offsets.sum(axis=1) / rest
            scatters -= offsets.swapaxes(1, 2) @ offsets
        scatters -= (rest * shifts)[:, :, None] * shifts[:, None]
        return means + shifts, (scatters + ridges + self._pooled) / rest[:, None]

    def _distances(self, members: np.ndarray, means: np.ndarray, whitening: np.ndarray) -> np.ndarray:
        """The squared distances of each polygon's pixels from a Gaussian of its own."""
        white = (product(whitening, (values - means[:, None]).swapaxes(1, 2)) for _, values in self._pieces(members))
        return np.hstack([np.einsum("pbn,pbn->pn", each, each) for each in white])

    def _votes(self, members: np.ndarray, own: np.ndarray, own_costs: np.ndarray) -> np.ndarray:
        """(polygons, classes) pixels."""
        classes, rows = len(self._present), np.arange(len(own))
        votes = np.zeros(len(own) * classes, np.int64)
        for piece, values in self._pieces(members):
            costs = self._kernel.distances(values.reshape(-1, self.band_count).T)
            costs += self._kernel.log_determinants[:, None]
            costs.reshape(classes, len(own), -1)[own, rows] = own_costs[:, piece]
            votes += np.bincount(rows.repeat(values.shape[1]) * classes + least(costs), minlength=len(votes))
        return votes.reshape(-1, classes)
