"""Bhattacharyya distances between classes, on many band subsets at once.

What maximum likelihood would learn on each of many band subsets, sliced from statistics that are taken once.

Matrices are stacked along their last axes, so that one step of a factorisation serves the whole batch.

The cross-validated error of a classifier on many band subsets.

Scoring and ranking band subsets, for every search.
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
from ..numerics.covariance import (
    INDEPENDENT_SHARE,
    ROUNDING_SHARE,
    ClassStatistics,
    independent_bands,
    informative_statistics,
    is_singular,
    pooled_weight,
    probe_of,
    regular_covariances,
    shrunk_pooled,
    storage_noise,
    too_few_to_pool,
)
from ..numerics.products import Scratch, product
from ..runtime.errors import InputError
from ..runtime.feedback import Feedback
from ..runtime.parallel import core_count, run_tasks, slices
from .cross_validation import held_out_decisions

BATCH_VALUES = 2**18

NEAR_TIE = 1e-8  # relative to the costs. Closer than this, the classifier itself is asked.
CHUNK_PIXELS = 512
CACHE_VALUES = 2**17
COST_VALUES = 2**19

CRITERIA = ("error", "worst pair", "all pairs")


class PairDistances:
    """For (pairs, 2) class positions. On any subset they equal what `Separability` gives on those bands."""

    def __init__(self, gaussians: SubsetGaussians, pairs: np.ndarray, feedback: Feedback) -> None:
        classes, places = np.unique(pairs, return_inverse=True)
        self.pairs, self._every_class, self._feedback = pairs, gaussians, feedback
        self._gaussians, (self._first, self._second) = gaussians.only(classes), places.reshape(-1, 2).T

    def only(self, positions: np.ndarray) -> PairDistances:
        return PairDistances(self._every_class, self.pairs[positions], self._feedback)

    def of(self, subsets: np.ndarray) -> np.ndarray:
        """(subsets, pairs). They are 0 on bands that are all constant."""
        return self._map(self._distances, subsets)

    def smallest(self, subsets: np.ndarray) -> np.ndarray:
        """(subsets,) the distance of the hardest pair."""
        return self._map(lambda batch: self._distances(batch).min(axis=1), subsets)

    def ceilings(self, subsets: np.ndarray) -> np.ndarray:
        """(subsets,) what `minimum` cannot exceed on any part of each subset.

        Dropping a band never moves two Gaussians apart. But a shrunk class is another Gaussian on fewer bands.
        """
        return self._map(lambda batch: self._distances(batch, shrunk=np.inf).min(axis=1), subsets)

    def summaries(self, subsets: np.ndarray) -> np.ndarray:
        """(subsets, 3): the position of the hardest pair, its distance, and -ln of the mean of exp(-distance)."""
        return self._map(lambda batch: _summarised(self._distances(batch)), subsets)

    def _map(self, work: Callable[[np.ndarray], np.ndarray], subsets: np.ndarray) -> np.ndarray:
        batches = in_batches(subsets, len(self.pairs) + 1)
        self._feedback.check()
        if len(batches) < 2:
            return work(subsets)
        unseen = Feedback(on_progress=lambda _: self._feedback.check())  # the search tells its own progress
        return np.concatenate(list(run_tasks((partial(work, each) for each in batches), len(batches), unseen)))

    def _distances(self, subsets: np.ndarray, shrunk: float | None = None) -> np.ndarray:
        distances = np.zeros((len(subsets), len(self.pairs)))
        for gaussians in self._gaussians.of(subsets):
            found = self._bhattacharyya(gaussians)
            if shrunk is not None:
                found[gaussians.shrunk[:, self._first] | gaussians.shrunk[:, self._second]] = shrunk
            distances[gaussians.rows] = found
        return distances

    def _bhattacharyya(self, gaussians: Gaussians) -> np.ndarray:
        def both(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return array.take(self._first, axis=-2), array.take(self._second, axis=-2)

        # With the subsets last, a class is taken as whole rows.
        means, halves = (
            gaussians.means.swapaxes(1, 2),
            np.multiply(gaussians.covariances.swapaxes(2, 3), 0.5, order="C"),
        )
        first, second = both(halves)
        factors = cholesky(np.add(first, second, out=first))
        offsets = whitened(factors, np.subtract(*both(means))[:, None])[:, 0]
        own = np.add(*both(log_determinants(cholesky(halves)))) / 2 + len(means) * np.log(2)
        return ((offsets * offsets).sum(axis=0) / 8 + np.maximum(log_determinants(factors) - own, 0) / 2).T


def _summarised(distances: np.ndarray) -> np.ndarray:
    minimum = distances.min(axis=1)
    overall = minimum - np.log(np.exp(minimum[:, None] - distances).mean(axis=1))
    return np.stack([distances.argmin(axis=1), minimum, overall], axis=1)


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


def in_batches(subsets: np.ndarray, matrices: int, maximum: int = BATCH_VALUES) -> list[np.ndarray]:
    """Batches that fit the cache, when each subset takes that many size x size matrices."""
    step = max(1, min(maximum, BATCH_VALUES // (matrices * subsets.shape[1] ** 2)))
    return [subsets[start : start + step] for start in range(0, len(subsets), step)]


def is_batched(classifier: Classifier) -> bool:
    """Whether it is maximum likelihood with no setting changed but its priors."""
    if type(classifier) is not MaximumLikelihood:
        return False
    return replace(classifier, priors="equal").settings() == MaximumLikelihood().settings()


class Trials:
    """Gives the errors of `held_out_decisions` on each subset. Maximum likelihood is run in batches."""

    def __init__(self, classifier: Classifier, samples: Samples, folds: Folds, feedback: Feedback) -> None:
        self._classifier, self._samples, self._folds = classifier, samples, folds
        self.refusal: InputError | None = None  # why the classifier last could not use a subset
        self._batched = []
        for fold in range(folds.count if is_batched(classifier) else 0):
            feedback.check()
            held, priors = folds.of_sample == fold, classifier.settings()["priors"]
            self._batched.append(_LikelihoodFold(samples, held, priors, feedback))

    def errors(self, subsets: np.ndarray, feedback: Feedback) -> np.ndarray:
        """(subsets, 2): the share of samples that are wrong, and its standard error. NaN for an unusable subset."""
        wrong = np.full((len(subsets), self._folds.count), np.nan)
        if self._batched:
            classes = len(self._samples.legend)
            maximum = min(len(subsets) // (2 * core_count()) + 4, COST_VALUES // (classes * CHUNK_PIXELS))
            batches = in_batches(subsets, classes, maximum)
            tasks = (partial(self._batch_mistakes, batch, feedback) for batch in batches)
            wrong = np.concatenate(list(run_tasks(tasks, len(batches), feedback)))
            feedback = feedback.part(1, 1)
        unsettled = np.flatnonzero(np.isnan(wrong).any(axis=1))
        for done, row in enumerate(unsettled):
            wrong[row] = self._mistakes(subsets[row], feedback.part(done / len(unsettled), (done + 1) / len(unsettled)))
        return _error_rates(wrong, np.bincount(self._folds.of_sample))

    def _batch_mistakes(self, subsets: np.ndarray, feedback: Feedback) -> np.ndarray:
        return np.stack([fold.mistakes(subsets, feedback) for fold in self._batched], axis=1)

    def _mistakes(self, subset: np.ndarray, feedback: Feedback) -> np.ndarray | float:
        try:
            decisions = held_out_decisions(self._classifier, self._samples.with_bands(subset), self._folds, feedback)
        except InputError as refusal:  # such as one band for the spectral angle
            self.refusal = refusal
            return np.nan
        return np.bincount(self._folds.of_sample, decisions != self._samples.indices())


def _error_rates(wrong: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """The standard error is that of a ratio, with the folds as its clusters."""
    errors = wrong.sum(axis=1) / tested.sum()
    residuals = (wrong - errors[:, None] * tested) / tested.mean()
    return np.stack([errors, residuals.std(axis=1, ddof=1) / np.sqrt(len(tested))], axis=1)


class _LikelihoodFold:
    """Maximum likelihood, trained without the held samples and tested on them."""

    def __init__(self, samples: Samples, held: np.ndarray, priors: Priors, feedback: Feedback) -> None:
        self._gaussians = SubsetGaussians(samples, feedback, held)
        tested = [each[held[each]] for each in samples.members()]
        counts = samples.counts() - [len(each) for each in tested]
        self._penalties = prior_penalties(priors_by_counts(priors, samples.legend, counts))
        members = [each for each, count in zip(tested, counts) if count]
        self._unlearnt = np.count_nonzero(held) - sum(map(len, members))
        self._chunks = []  # each is of one class, as (bands + 1, n) centred values with a last row of ones
        for truth, each in enumerate(members):
            for piece in slices(len(each), CHUNK_PIXELS):
                feedback.check()
                centred = samples.values[each[piece]] - self._gaussians.centre
                self._chunks.append((truth, np.vstack([centred.T, np.ones(len(centred))]).copy("C")))
        self._scratch = Scratch()

    def mistakes(self, subsets: np.ndarray, feedback: Feedback) -> np.ndarray:
        """(subsets,) counts. NaN where rounding could tell, or no band varies."""
        wrong = np.full(len(subsets), np.nan)
        for gaussians in self._gaussians.of(subsets):
            forms, penalties = self._rules(gaussians)
            rows = np.vstack([gaussians.bands, np.full(len(forms), -1)]).T
            counts = np.full(len(forms), float(self._unlearnt))
            for truth, pixels in self._chunks:
                feedback.check()
                costs = self._distances(forms, rows, pixels)
                costs += penalties
                counts += _losses(costs, truth)
            wrong[gaussians.rows] = counts
        return wrong

    def _rules(self, gaussians: Gaussians) -> tuple[np.ndarray, np.ndarray]:
        """(subsets, size x classes, size + 1) forms that whiten [x; 1], and (classes, subsets, 1) penalties."""
        factors = cholesky(gaussians.covariances)
        size = len(factors)
        identity = np.broadcast_to(np.eye(size)[:, :, None, None], factors.shape)
        forms = whitened(factors, np.concatenate([identity, -gaussians.means[:, None]], axis=1))
        penalties = (log_determinants(factors) + self._penalties).T[:, :, None]
        forms = np.ascontiguousarray(forms.transpose(2, 0, 3, 1))
        return forms.reshape(len(forms), -1, size + 1), penalties - penalties.min(axis=0)

    def _distances(self, forms: np.ndarray, rows: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """(classes, subsets, n) squared Mahalanobis distances."""
        classes, count = len(self._penalties), pixels.shape[1]
        distances = self._scratch.array("distances", (len(forms), classes * count), np.float64)
        step = max(1, CACHE_VALUES // (forms.shape[1] * count))
        for start in range(0, len(forms), step):
            some = slice(start, start + step)
            white = self._scratch.array("white", (*forms[some].shape[:2], count), np.float64)
            white = product(forms[some], pixels.take(rows[some], axis=0), white).reshape(
                len(white), -1, classes * count
            )
            np.einsum("skn,skn->sn", white, white, out=distances[some])
        return distances.reshape(len(forms), classes, count).swapaxes(0, 1)


def _losses(costs: np.ndarray, truth: int) -> np.ndarray:
    """For each subset, the pixels at which another class costs less than the true one, or NaN for a near tie."""
    own = costs[truth].copy()
    costs[truth] = np.inf
    rival = costs.min(axis=0)
    surely = np.count_nonzero(rival * (1 + NEAR_TIE) + NEAR_TIE < own, axis=1)
    perhaps = np.count_nonzero(~(own * (1 + NEAR_TIE) + NEAR_TIE < rival), axis=1)
    return np.where(surely == perhaps, surely, np.nan)


@dataclass(frozen=True)
class Subset:
    """Some bands, and how well they do. Distances are Bhattacharyya's."""

    positions: tuple[int, ...]  # among the samples' bands, from 0
    pair: tuple[int, int]  # the hardest pair, as positions in the legend
    distance: float  # of that pair
    overall: float  # -ln of the mean of exp(-distance) over the pairs
    error: float  # cross-validated. NaN if it was not tried, or the classifier cannot use these bands.
    standard_error: float
    key: tuple[float, ...]  # the better subset has the smaller key

    @property
    def size(self) -> int:
        return len(self.positions)


class SubsetScorer:
    """Every class in the samples' legend has pixels."""

    def __init__(self, samples: Samples, classifier: Classifier, folds: int, seed: int, feedback: Feedback) -> None:
        informative_statistics(samples, feedback.quiet())  # refuses values that no subset could use
        self.samples, self.classifier, self.folds = samples, classifier, make_folds(samples, folds, seed)
        self.band_count, self.tried = samples.values.shape[1], 0
        pairs = np.transpose(np.triu_indices(len(samples.legend), 1))
        self.distances = PairDistances(SubsetGaussians(samples, feedback), pairs, feedback)
        self.trials = Trials(classifier, samples, self.folds, feedback)

    def ranked(
        self, subsets: np.ndarray, criterion: str, feedback: Feedback, maximum: int | None = None
    ) -> list[Subset]:
        """The best first. Separability breaks a tie in error, and the earlier subset wins what is left."""
        self.tried += len(subsets)
        errors = self.trials.errors(subsets, feedback) if criterion == "error" else np.full((len(subsets), 2), np.nan)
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
        """For subsets of one size that were ranked by distance. A slow classifier tries only the first."""
        tried = ranked if is_batched(self.classifier) else ranked[:1]
        errors = self.trials.errors(np.array([each.positions for each in tried]), feedback).tolist()
        found = [replace(each, error=error, standard_error=spread) for each, (error, spread) in zip(tried, errors)]
        return [*found, *ranked[len(found) :]]

    def warn_of_weak_classes(self, chosen: Subset, feedback: Feedback) -> None:
        legend = self.samples.legend
        for name in legend.only(self.folds.optimistic).names:
            feedback.warn(
                f"Class '{name}' has one training area, which was split for testing, so its errors are optimistic. "
                "Draw more areas of it."
            )
        samples = self.samples.with_bands(chosen.positions)
        if (samples.values != samples.values[0]).any():
            _, statistics = informative_statistics(samples, feedback)
            regular_covariances(statistics, legend.names, feedback)
