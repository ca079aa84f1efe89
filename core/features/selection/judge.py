"""Scoring and ranking band subsets, for every search."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...accuracy.folds import make_folds
from ...classifiers import Classifier
from ...classifiers.shared.covariance import informative_statistics, regular_covariances
from ...feedback import Feedback
from ...samples import Samples
from .distances import PairDistances
from .gaussians import SubsetGaussians
from .trials import Trials, is_batched

CRITERIA = ("error", "worst pair", "all pairs")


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


class Judge:
    """Every class in the samples' legend has pixels."""

    def __init__(self, samples: Samples, classifier: Classifier, folds: int, seed: int, feedback: Feedback) -> None:
        informative_statistics(samples, feedback.quiet())  # refuses values that no subset could use
        self.samples, self.classifier, self.folds = samples, classifier, make_folds(samples, folds, seed)
        self.band_count, self.tried = samples.values.shape[1], 0
        pairs = np.transpose(np.triu_indices(len(samples.legend), 1))
        self.distances = PairDistances(SubsetGaussians(samples, feedback), pairs, feedback)
        self.trials = Trials(classifier, samples, self.folds, feedback)

    def ranked(self, subsets: np.ndarray, criterion: str, feedback: Feedback, most: int | None = None) -> list[Subset]:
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
        order = np.lexsort([*subsets.T[::-1], *keys[::-1]])[:most]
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
