"""Scoring many band subsets at once, by cross-validated error and by Bhattacharyya distance.

Class statistics are computed once on all bands, and then sliced for each subset. Matrices are stacked along their last
axes, so that one step of a factorisation serves a whole batch of subsets.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..data.folds import Folds, make_folds
from ..data.samples import Samples
from ..estimators.base import Classifier
from ..estimators.bayes import Priors, prior_penalties, priors_by_counts
from ..estimators.gaussian import MaximumLikelihood
from ..estimators.sample_weights import PolygonWeights
from ..numerics.covariance import (
    INDEPENDENT_SHARE,
    ROUNDING_SHARE,
    ClassStatistics,
    fit_gaussians,
    has_too_few,
    independent_bands,
    informative_statistics,
    is_singular,
    shrinkage_target,
    shrunk_towards,
    storage_noise,
)
from ..numerics.products import Scratch, product
from ..runtime.errors import InputError
from ..runtime.feedback import Feedback
from ..runtime.parallel import core_count, run_tasks, slices
from .cross_validation import held_out_decisions

BATCH_VALUES = 2**18
NEAR_TIE = 1e-8  # relative to the costs. A subset with a closer tie is passed to the classifier itself.
CHUNK_PIXELS = 512
CACHE_VALUES = 2**17
COST_VALUES = 2**19


@dataclass(frozen=True)
class Subset:
    """A subset of the bands, with its error and its Bhattacharyya distances."""

    positions: tuple[int, ...]  # among the samples' bands, from 0
    pair: tuple[int, int]  # the least separable pair, as positions in the legend
    distance: float  # of that pair
    overall: float  # -ln of the mean of exp(-distance) over the pairs
    error: float  # cross-validated. NaN if it was not tried, or the classifier cannot use these bands.
    standard_error: float
    key: tuple[float, ...]  # the better subset has the smaller key

    @property
    def size(self) -> int:
        return len(self.positions)


class SubsetScorer:
    """Ranks the band subsets of some samples. Every class in their legend must have pixels."""

    def __init__(self, samples: Samples, classifier: Classifier, folds: int, seed: int, feedback: Feedback) -> None:
        informative_statistics(samples, feedback.quiet())  # refuses values that no subset could use
        self.samples, self.classifier, self.folds = samples, classifier, make_folds(samples, folds, seed)
        self.band_count, self.tried = samples.values.shape[1], 0
        pairs = np.transpose(np.triu_indices(len(samples.legend), 1))
        self.distances = PairDistances(_SubsetGaussians(samples, feedback), pairs, feedback)
        self.errors = SubsetErrors(classifier, samples, self.folds, feedback)

    def ranked(
        self, subsets: np.ndarray, criterion: str, feedback: Feedback, maximum: int | None = None
    ) -> list[Subset]:
        """The best subsets first. A tie in error is decided by separability, and then by the order of the bands."""
        self.tried += len(subsets)
        errors = self.errors.of(subsets, feedback) if criterion == "error" else np.full((len(subsets), 2), np.nan)
        summaries = self.distances.summaries(subsets)
        worst, overall = -summaries[:, 1:].T.astype(np.float32)  # so that rounding does not break a tie
        keys = {
            "error": [np.nan_to_num(errors[:, 0], nan=math.inf), worst, overall],
            "worst pair": [worst, overall],
            "all pairs": [overall, worst],
        }[criterion]
        order = np.lexsort([*subsets.T[::-1], *keys[::-1]])[:maximum]
        pairs = self.distances.pairs[summaries[order, 0].astype(int)]
        columns = (subsets[order], pairs, summaries[order, 1:], errors[order], np.transpose(keys)[order])
        return [
            Subset(tuple(positions), tuple(pair), distances[0], distances[1], error[0], error[1], tuple(key))
            for positions, pair, distances, error, key in zip(*(column.tolist() for column in columns))
        ]

    def with_errors(self, ranked: Sequence[Subset], feedback: Feedback) -> list[Subset]:
        """Add errors to subsets of one size that were ranked by distance. A slow classifier tries only the best."""
        tried = ranked if is_batched(self.classifier) else ranked[:1]
        errors = self.errors.of(np.array([each.positions for each in tried]), feedback).tolist()
        found = [replace(each, error=error, standard_error=spread) for each, (error, spread) in zip(tried, errors)]
        return [*found, *ranked[len(found) :]]

    def warn_of_weak_classes(self, chosen: Subset, feedback: Feedback) -> None:
        self.folds.warn_if_optimistic(self.samples.legend, feedback)
        samples = self.samples.with_bands(chosen.positions)
        if (samples.values != samples.values[0]).any():
            fit_gaussians(samples, feedback)  # warns of each class that is shrunk on the chosen bands


def is_batched(classifier: Classifier) -> bool:
    """Whether the classifier is maximum likelihood with default settings, except for its priors."""
    if type(classifier) is not MaximumLikelihood:
        return False
    return replace(classifier, priors="equal").settings() == MaximumLikelihood().settings()


def error_weights(classifier: Classifier, samples: Samples) -> np.ndarray | None:
    """The (n,) weight of each sample in an error, or None if all weights are equal.

    A learner limits the weight of very large polygons in training. Its errors use the same weights, because otherwise
    the search would choose the bands that suit only the class of those polygons.
    """
    if not classifier.limits_polygons:
        return None
    polygons = PolygonWeights.of(samples)
    return polygons.per_pixel(polygons.shares(polygons.class_totals)) if polygons.limited.any() else None


class SubsetErrors:
    """The errors that `held_out_decisions` gives on each subset. Maximum likelihood is run in batches."""

    def __init__(self, classifier: Classifier, samples: Samples, folds: Folds, feedback: Feedback) -> None:
        self._classifier, self._samples, self._folds = classifier, samples, folds
        self.weights = error_weights(classifier, samples)
        self.failure: InputError | None = None  # the latest reason why the classifier could not use a subset
        self._batched = []
        for fold in range(folds.count if is_batched(classifier) else 0):
            feedback.check()
            held, priors = folds.of_sample == fold, classifier.settings()["priors"]
            self._batched.append(_LikelihoodFold(samples, held, priors, feedback))

    def of(self, subsets: np.ndarray, feedback: Feedback) -> np.ndarray:
        """(subsets, 2): the error rate and its standard error. Both are NaN for an unusable subset."""
        wrong = np.full((len(subsets), self._folds.count), np.nan)
        if self._batched:
            classes = len(self._samples.legend)
            maximum = min(len(subsets) // (2 * core_count()) + 4, COST_VALUES // (classes * CHUNK_PIXELS))
            batches = _in_batches(subsets, classes, maximum)
            tasks = (partial(self._batch_mistakes, batch, feedback) for batch in batches)
            wrong = np.concatenate(list(run_tasks(tasks, len(batches), feedback)))
            feedback = feedback.part(1, 1)
        remaining = np.flatnonzero(np.isnan(wrong).any(axis=1))
        if len(remaining):
            for row, part in zip(remaining, feedback.parts([1] * len(remaining))):
                wrong[row] = self._mistakes(subsets[row], part)
        return _error_rates(wrong, np.bincount(self._folds.of_sample, self.weights))

    def _batch_mistakes(self, subsets: np.ndarray, feedback: Feedback) -> np.ndarray:
        return np.stack([fold.mistakes(subsets, feedback) for fold in self._batched], axis=1)

    def _mistakes(self, subset: np.ndarray, feedback: Feedback) -> np.ndarray | float:
        try:
            decisions = held_out_decisions(self._classifier, self._samples.with_bands(subset), self._folds, feedback)
        except InputError as failure:  # such as one band for the spectral angle
            self.failure = failure
            return np.nan
        wrong = decisions != self._samples.indices()
        return np.bincount(self._folds.of_sample, wrong if self.weights is None else wrong * self.weights)


def _error_rates(wrong: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """The standard error is that of a ratio, with the folds as its clusters."""
    errors = wrong.sum(axis=1) / tested.sum()
    residuals = (wrong - errors[:, None] * tested) / tested.mean()
    return np.stack([errors, residuals.std(axis=1, ddof=1) / np.sqrt(len(tested))], axis=1)


class _LikelihoodFold:
    """Maximum likelihood, trained without the held-out samples and tested on them."""

    def __init__(self, samples: Samples, held: np.ndarray, priors: Priors, feedback: Feedback) -> None:
        self._gaussians = _SubsetGaussians(samples, feedback, held)
        tested = [each[held[each]] for each in samples.members()]
        counts = samples.counts() - [len(each) for each in tested]
        self._penalties = prior_penalties(priors_by_counts(priors, samples.legend, counts))
        members = [each for each, count in zip(tested, counts) if count]
        self._untrained = np.count_nonzero(held) - sum(map(len, members))  # their class has no training pixels
        self._chunks = []  # each is of one class, as (bands + 1, n) centred values with a last row of ones
        for true_class, each in enumerate(members):
            for piece in slices(len(each), CHUNK_PIXELS):
                feedback.check()
                centred = samples.values[each[piece]] - self._gaussians.centre
                self._chunks.append((true_class, np.vstack([centred.T, np.ones(len(centred))]).copy("C")))
        self._scratch = Scratch()

    def mistakes(self, subsets: np.ndarray, feedback: Feedback) -> np.ndarray:
        """(subsets,) counts. NaN if rounding could change the count, or if no band varies."""
        wrong = np.full(len(subsets), np.nan)
        for gaussians in self._gaussians.of(subsets):
            forms, penalties = self._rules(gaussians)
            rows = np.vstack([gaussians.bands, np.full(len(forms), -1)]).T
            counts = np.full(len(forms), float(self._untrained))
            for true_class, pixels in self._chunks:
                feedback.check()
                costs = self._distances(forms, rows, pixels)
                costs += penalties
                counts += _count_mistakes(costs, true_class)
            wrong[gaussians.rows] = counts
        return wrong

    def _rules(self, gaussians: _Gaussians) -> tuple[np.ndarray, np.ndarray]:
        """(subsets, size x classes, size + 1) forms that whiten [x; 1], and (classes, subsets, 1) penalties."""
        factors = _cholesky(gaussians.covariances)
        size = len(factors)
        identity = np.broadcast_to(np.eye(size)[:, :, None, None], factors.shape)
        forms = _whitened(factors, np.concatenate([identity, -gaussians.means[:, None]], axis=1))
        penalties = (_log_determinants(factors) + self._penalties).T[:, :, None]
        forms = np.ascontiguousarray(forms.transpose(2, 0, 3, 1))
        return forms.reshape(len(forms), -1, size + 1), penalties - penalties.min(axis=0)

    def _distances(self, forms: np.ndarray, rows: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """(classes, subsets, n) squared Mahalanobis distances."""
        classes, count = len(self._penalties), pixels.shape[1]
        distances = self._scratch.array("distances", (len(forms), classes * count), np.float64)
        step = max(1, CACHE_VALUES // (forms.shape[1] * count))
        for start in range(0, len(forms), step):
            some = slice(start, start + step)
            scaled = self._scratch.array("scaled", (*forms[some].shape[:2], count), np.float64)
            scaled = product(forms[some], pixels.take(rows[some], axis=0), scaled)
            scaled = scaled.reshape(len(scaled), -1, classes * count)
            np.einsum("skn,skn->sn", scaled, scaled, out=distances[some])
        return distances.reshape(len(forms), classes, count).swapaxes(0, 1)


def _count_mistakes(costs: np.ndarray, true_class: int) -> np.ndarray:
    """For each subset, the pixels at which another class costs less than the true one, or NaN for a near tie."""
    own = costs[true_class].copy()
    costs[true_class] = np.inf
    best_other = costs.min(axis=0)
    certain = np.count_nonzero(best_other * (1 + NEAR_TIE) + NEAR_TIE < own, axis=1)
    possible = np.count_nonzero(~(own * (1 + NEAR_TIE) + NEAR_TIE < best_other), axis=1)
    return np.where(certain == possible, certain, np.nan)


class PairDistances:
    """Bhattacharyya distances for (pairs, 2) class positions. They equal those of `Separability` on the same bands."""

    def __init__(self, gaussians: _SubsetGaussians, pairs: np.ndarray, feedback: Feedback) -> None:
        classes, places = np.unique(pairs, return_inverse=True)
        self.pairs, self._every_class, self._feedback = pairs, gaussians, feedback
        self._gaussians = gaussians.only(classes)
        self._first, self._second = places.reshape(-1, 2).T

    def only(self, positions: np.ndarray) -> PairDistances:
        return PairDistances(self._every_class, self.pairs[positions], self._feedback)

    def of(self, subsets: np.ndarray) -> np.ndarray:
        """(subsets, pairs). They are 0 on bands that are all constant."""
        return self._map(self._distances, subsets)

    def smallest(self, subsets: np.ndarray) -> np.ndarray:
        """(subsets,) the distance of the least separable pair."""
        return self._map(lambda batch: self._distances(batch).min(axis=1), subsets)

    def upper_bounds(self, subsets: np.ndarray) -> np.ndarray:
        """(subsets,) an upper bound of `smallest` on any part of each subset.

        Removing a band never increases the distance between two Gaussians. A shrunk class gives no bound, because it is
        shrunk differently on fewer bands.
        """
        return self._map(lambda batch: self._distances(batch, shrunk=np.inf).min(axis=1), subsets)

    def summaries(self, subsets: np.ndarray) -> np.ndarray:
        """(subsets, 3): the least separable pair's position and distance, and -ln of the mean of exp(-distance)."""
        return self._map(lambda batch: _summarised(self._distances(batch)), subsets)

    def _map(self, work: Callable[[np.ndarray], np.ndarray], subsets: np.ndarray) -> np.ndarray:
        batches = _in_batches(subsets, len(self.pairs) + 1)
        self._feedback.check()
        if len(batches) < 2:
            return work(subsets)
        silent = Feedback(on_progress=lambda _: self._feedback.check())  # the search reports its own progress
        return np.concatenate(list(run_tasks((partial(work, each) for each in batches), len(batches), silent)))

    def _distances(self, subsets: np.ndarray, shrunk: float | None = None) -> np.ndarray:
        distances = np.zeros((len(subsets), len(self.pairs)))
        for gaussians in self._gaussians.of(subsets):
            found = self._bhattacharyya(gaussians)
            if shrunk is not None:
                found[gaussians.shrunk[:, self._first] | gaussians.shrunk[:, self._second]] = shrunk
            distances[gaussians.rows] = found
        return distances

    def _bhattacharyya(self, gaussians: _Gaussians) -> np.ndarray:
        def both(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return array.take(self._first, axis=-2), array.take(self._second, axis=-2)

        # With the subsets on the last axis, selecting a class copies whole rows.
        means = gaussians.means.swapaxes(1, 2)
        halves = np.multiply(gaussians.covariances.swapaxes(2, 3), 0.5, order="C")
        first, second = both(halves)
        factors = _cholesky(np.add(first, second, out=first))
        offsets = _whitened(factors, np.subtract(*both(means))[:, None])[:, 0]
        # The second term undoes the halving of the covariances.
        own = np.add(*both(_log_determinants(_cholesky(halves)))) / 2 + len(means) * np.log(2)
        mean_term = (offsets * offsets).sum(axis=0) / 8
        covariance_term = np.maximum(_log_determinants(factors) - own, 0) / 2
        return (mean_term + covariance_term).T


def _summarised(distances: np.ndarray) -> np.ndarray:
    minimum = distances.min(axis=1)
    overall = minimum - np.log(np.exp(minimum[:, None] - distances).mean(axis=1))
    return np.stack([distances.argmin(axis=1), minimum, overall], axis=1)


class _Gaussians(NamedTuple):
    """The class models for those subsets of a batch that have the same number of independent bands."""

    rows: np.ndarray  # (subsets,) positions in the batch
    bands: np.ndarray  # (size, subsets) the independent bands
    means: np.ndarray  # (size, subsets, classes), relative to `_SubsetGaussians.centre`
    covariances: np.ndarray  # (size, size, subsets, classes)
    shrunk: np.ndarray  # (subsets, classes)


class _SubsetGaussians:
    """The result of `fit_gaussians` for batches of band subsets, for the classes that have pixels."""

    def __init__(self, samples: Samples, feedback: Feedback, held: np.ndarray | None = None) -> None:
        """The samples in the mask `held` are left out. The other samples are not copied."""
        used = np.ones(len(samples), bool) if held is None else ~held
        members = [each[used[each]] for each in samples.members()]
        statistics = ClassStatistics.of_sets(samples.values, members, feedback)
        self._noise = storage_noise(samples.values, np.flatnonzero(used))
        self.centre = statistics.grand_mean()
        self._counts, self._means = statistics.counts, (statistics.means - self.centre).T
        self._all_counts = statistics.counts  # `only` keeps these
        self._covariances = np.ascontiguousarray(statistics.covariances.transpose(1, 2, 0))
        self._total, self._pooled = statistics.total(), statistics.pooled()
        # A covariance that is not singular on all bands is not singular on any subset, and needs no further check.
        bands = len(self._total)
        self._has_dependent = len(independent_bands(self._total, self._noise)) < bands
        classes = zip(has_too_few(statistics.counts, bands), statistics.covariances)
        self._may_be_shrunk = np.array([too_few or is_singular(each, self._total) for too_few, each in classes])

    def only(self, classes: np.ndarray) -> _SubsetGaussians:
        """Some of the classes, still shrunk towards the pooled covariance of them all."""
        some = copy.copy(self)
        some._counts, some._may_be_shrunk = self._counts[classes], self._may_be_shrunk[classes]
        some._means, some._covariances = self._means[:, classes], self._covariances.take(classes, axis=2)
        return some

    def of(self, subsets: np.ndarray) -> Iterator[_Gaussians]:
        """A subset whose bands are all constant is in none of the results."""
        kept = np.ones(subsets.shape, bool)
        if self._has_dependent:
            kept = _independent(_sliced(self._total, subsets.T), self._noise[subsets.T]).T
        sizes = kept.sum(axis=1)
        for size in np.unique(sizes[sizes > 0]):
            rows = np.flatnonzero(sizes == size)
            bands = np.ascontiguousarray(subsets[rows][kept[rows]].reshape(-1, size).T)
            yield _Gaussians(rows, bands, self._means[bands], *self._regularised(bands))

    def _regularised(self, bands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        covariances = _sliced(self._covariances, bands)
        shrunk = np.zeros(covariances.shape[2:], bool)
        if self._may_be_shrunk.any():
            floors = ROUNDING_SHARE * np.diag(self._total)[bands]
            regular = _independent(covariances.compress(self._may_be_shrunk, axis=3), floors[:, :, None]).all(axis=0)
            shrunk[:, self._may_be_shrunk] = ~regular | has_too_few(self._counts[self._may_be_shrunk], len(bands))
            if shrunk.any():
                pooled = _sliced(self._pooled, bands)
                singular = ~_independent(pooled, floors).all(axis=0)
                target = shrinkage_target(pooled, _sliced(self._total, bands), self._all_counts, singular)
                blended = shrunk_towards(covariances, target[..., None], self._counts)
                covariances = np.where(shrunk, blended, covariances)
        return covariances, shrunk


def _sliced(matrices: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """(size, size, subsets, ...) from (bands, bands, ...)."""
    count = len(matrices)
    return matrices.reshape(count * count, *matrices.shape[2:]).take(bands[:, None] * count + bands, axis=0)


def _independent(covariances: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """`independent_bands` as a (size, ...) mask."""
    needed = np.maximum(INDEPENDENT_SHARE * _diagonal(covariances), floors)
    return _diagonal(_cholesky(covariances, needed)) > 0


def _diagonal(matrices: np.ndarray) -> np.ndarray:
    return np.einsum("ii...->i...", matrices)


def _cholesky(covariances: np.ndarray, needed: np.ndarray | None = None) -> np.ndarray:
    """Lower factors of (size, size, ...) matrices. The column is 0 where the pivot is not above `needed`."""
    factors = np.zeros(covariances.shape)
    for band in range(len(covariances)):
        column = covariances[band:, band] - np.einsum("ij...,j...->i...", factors[band:, :band], factors[band, :band])
        pivots = column[0] if needed is None else np.where(column[0] > needed[band], column[0], np.inf)
        np.divide(column, np.sqrt(pivots), out=factors[band:, band])
    return factors


def _log_determinants(factors: np.ndarray) -> np.ndarray:
    return 2 * np.log(_diagonal(factors)).sum(axis=0)


def _whitened(factors: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Solve factors @ x = vectors, for (size, count, ...) vectors."""
    solved = np.empty(vectors.shape)
    for band in range(len(factors)):
        known = np.einsum("j...,jv...->v...", factors[band, :band], solved[:band])
        solved[band] = (vectors[band] - known) / factors[band, band]
    return solved


def _in_batches(subsets: np.ndarray, matrices: int, maximum: int = BATCH_VALUES) -> list[np.ndarray]:
    """Batches that fit the cache, when each subset takes that many size x size matrices."""
    step = max(1, min(maximum, BATCH_VALUES // (matrices * subsets.shape[1] ** 2)))
    return [subsets[start : start + step] for start in range(0, len(subsets), step)]
