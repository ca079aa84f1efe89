"""Spaces in which distances between pixels mean something, whatever the bands' units.

How far each sample's spectral neighbours agree with its label.

Pixels that lie far from their class and have no company there.

Checks on whole polygons: their edges, and whether one looks like another class.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..data.grouping import grouped
from ..data.samples import Samples, thinned, thinned_classes
from ..numerics.covariance import informative_statistics, regular_covariances, regular_pooled
from ..numerics.distributions import chi_square_beyond
from ..numerics.products import argmin_rows, product
from ..numerics.quadratic import QuadraticKernel, factorised, log_determinants
from ..runtime.feedback import Feedback
from ..runtime.imports import scipy_module
from ..runtime.parallel import run_tasks, slices

MAX_AXES = 8  # further components of spectra hold mostly noise, and slow every search for neighbours
WHITENING_PIXELS = 20_000
PIECE_PIXELS = 2**14
EMPTY_AXIS = 1e-10  # of the first axis's variance

VOTERS = 12_000  # a fixed electorate keeps the work linear in the samples
MIN_CLASS_VOTERS = 200
USUAL_AGREEMENT_SHARE = 1 / 3  # a class that overlaps others everywhere is judged by its own standard

CORE_SHARE = 0.75
USUAL_TAIL = 0.025
STEPS = 10
FITTING_PIXELS = 2_000
PIXELS_PER_AXIS = 5  # with fewer, the class's shape is too uncertain to call anything far
COMPANY = 10  # pixels that make a mode
RIDGE = 1e-6  # of the variance over all classes, for a class that is flat in some direction

MIN_PIXELS = 4
ALIKE_SHARE = 0.5
SURE_SHARE = 0.9
BATCH_VALUES = 2**19
ROUNDING_RIDGE = 1e-12  # of a class's scatter: more than the rounding error of subtracting a polygon from it


def leading_components(values: np.ndarray, generator: np.random.Generator, feedback: Feedback) -> np.ndarray:
    """(n, bands) values on the first principal axes of the standardised bands. Wild values do not set the scale."""
    probe = values[thinned(np.arange(len(values)), WHITENING_PIXELS, generator)]
    low, centre, high = np.percentile(probe, [5, 50, 95], axis=0)
    spans = np.where(high > low, high - low, np.ptp(probe, axis=0))
    scales = 1 / np.where(spans > 0, spans, np.inf)
    standard = ((probe - centre) * scales).clip(-3, 3)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(standard.T, bias=True)))
    count = int(np.clip(np.count_nonzero(variances > EMPTY_AXIS * variances[-1]), 1, MAX_AXES))
    projection = scales[:, None] * axes[:, ::-1][:, :count]
    points = np.empty((len(values), count))
    for piece in slices(len(values), PIECE_PIXELS):
        feedback.check()
        points[piece] = product(projection.T, (values[piece] - centre).T).T
    return points


def whitening(covariance: np.ndarray) -> np.ndarray:
    """W such that (x - mean) @ W has unit covariance."""
    return factorised(covariance)[1].T


def squared_lengths(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


@dataclass(frozen=True)
class Votes:
    agreement: np.ndarray  # (n,) from 0 to 1
    outvoted: np.ndarray  # (n,) whether that is too little
    rivals: np.ndarray  # (n,) position of the other class with the most neighbours
    rival_shares: np.ndarray  # (n,) its share of the neighbours


def neighbour_votes(
    points: np.ndarray, samples: Samples, count: int, minimum: float, generator: np.random.Generator, feedback: Feedback
) -> Votes:
    """Poll each sample's `count` nearest voters. Voters who lose such a poll themselves have no say in it.

    Without that, wrong labels that happen to lie together would vouch for each other.
    """
    quota = max(VOTERS // int(np.count_nonzero(samples.counts())), MIN_CLASS_VOTERS)
    voters = thinned_classes(samples, quota, generator)
    poll = partial(_poll, points, samples.indices(), count, minimum)
    share = len(voters) / (len(voters) + len(samples))
    trusted = voters[~poll(voters, voters, feedback.part(0, share)).outvoted]
    return poll(trusted if len(trusted) > 1 else voters, np.arange(len(samples)), feedback.part(share, 1))


def _poll(
    points: np.ndarray,
    labels: np.ndarray,
    count: int,
    minimum: float,
    voters: np.ndarray,
    judged: np.ndarray,
    feedback: Feedback,
) -> Votes:
    """Agreement is the own class's share of the neighbours: by head, or with classes weighted alike if that is higher.

    By head alone, a rare class is outvoted wherever it meets a common one. By weight alone, the reverse.
    """
    classes, count = labels.max() + 1, min(count, len(voters) - 1)
    weights = 1 / np.maximum(np.bincount(labels[voters], minlength=classes), 1)
    tree = scipy_module("spatial").cKDTree(points[voters], leafsize=32)

    def vote(asking: np.ndarray) -> tuple[np.ndarray, ...]:
        nearest = voters[tree.query(points[asking], count + 1)[1]]
        heard = nearest != asking[:, None]
        heard[heard.all(axis=1), -1] = False
        each, own = np.arange(len(asking)), labels[asking]
        ballots = (each[:, None] * classes + labels[nearest])[heard]
        shares = np.bincount(ballots, minlength=len(each) * classes).reshape(-1, classes) / count
        agreement = np.maximum(shares[each, own], shares[each, own] * weights[own] / (shares @ weights))
        shares[each, own] = -1
        return agreement, shares.argmax(axis=1), shares.max(axis=1)

    tasks = [partial(vote, judged[piece]) for piece in slices(len(judged), 2**12)]
    agreement, rivals, rival_shares = map(np.concatenate, zip(*run_tasks(tasks, len(tasks), feedback)))
    bars, (order, firsts) = np.zeros(classes), grouped(labels[judged])
    for own in np.split(order, firsts[1:]):
        feedback.check()
        bars[labels[judged[own[0]]]] = min(minimum, USUAL_AGREEMENT_SHARE * np.percentile(agreement[own], 75))
    return Votes(agreement, agreement < bars[labels[judged]], rivals, rival_shares)


def isolated_outliers(
    points: np.ndarray, spread: np.ndarray, radii: float, generator: np.random.Generator
) -> np.ndarray:
    """True for those of one class's (n, axes) points that are outliers. `spread` is each axis's overall variance.

    An outlier lies beyond `radii` times the robust 97.5% ellipsoid. Real classes have heavy tails, and cutting those
    harms the map. It is spared if its classmates are twice as near as the centre of the class is,
    as they are in a second mode or along a real tail.
    """
    outlying = np.zeros(len(points), bool)
    if not radii or len(points) < PIXELS_PER_AXIS * (points.shape[1] + 1) or not spread.all():
        return outlying
    fitting = thinned(np.arange(len(points)), FITTING_PIXELS, generator)
    centre, covariance = robust_moments(points[fitting], RIDGE * spread)
    white = (points - centre) @ whitening(covariance)
    distances = squared_lengths(white)
    far = np.flatnonzero(distances > radii**2 * chi_square_beyond(USUAL_TAIL, points.shape[1]))
    company = int(np.clip(len(fitting) // 20, 3, COMPANY))
    reach = scipy_module("spatial").cKDTree(white[fitting]).query(white[far], [company + 1])[0][:, 0]
    outlying[far] = (2 * reach) ** 2 > distances[far]
    return outlying


def robust_moments(points: np.ndarray, ridge: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of the tightest three quarters, found by concentration steps from the median.

    The covariance is scaled so that the edge of that core is where a Gaussian's would be.
    """
    size = int(CORE_SHARE * len(points))
    distances = squared_lengths(points - np.median(points, axis=0))
    for _ in range(STEPS):
        core = points[np.argpartition(distances, size)[:size]]
        centre, covariance = core.mean(axis=0), np.cov(core.T) + np.diag(ridge)
        distances = squared_lengths((points - centre) @ whitening(covariance))
    scale = np.partition(distances, size)[size] / chi_square_beyond(1 - CORE_SHARE, points.shape[1])
    return centre, covariance * max(scale, 1)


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
    judged = np.flatnonzero((sizes >= MIN_PIXELS) & (samples.counts()[positions] - sizes > judge.band_count))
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
            votes += np.bincount(rows.repeat(values.shape[1]) * classes + argmin_rows(costs), minlength=len(votes))
        return votes.reshape(-1, classes)
