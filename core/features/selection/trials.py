"""The cross-validated error of a classifier on many band subsets."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ...accuracy.folds import Folds
from ...accuracy.validation import held_out_decisions
from ...classifiers import Classifier
from ...classifiers.gaussian import MaximumLikelihood
from ...classifiers.products import Scratch, product
from ...classifiers.shared.priors import Priors, prior_penalties, priors_by_counts
from ...errors import InputError
from ...feedback import Feedback
from ...parallel import core_count, run_tasks, slices
from ...samples import Samples
from .gaussians import Gaussians, SubsetGaussians, cholesky, in_batches, log_determinants, whitened

NEAR_TIE = 1e-8  # relative to the costs. Closer than this, the classifier itself is asked.
CHUNK_PIXELS = 512
CACHE_VALUES = 2**17
COST_VALUES = 2**19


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
            most = min(len(subsets) // (2 * core_count()) + 4, COST_VALUES // (classes * CHUNK_PIXELS))
            batches = in_batches(subsets, classes, most)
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
