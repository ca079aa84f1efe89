"""Active learning: selecting pixels that a classifier is uncertain about, or that resemble none of its classes."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from ..accuracy.sampling import Spacing, random_keys
from ..data.legend import Legend
from ..data.tables import Table, Tabular
from ..estimators.base import Classifier
from ..estimators.gaussian import BayesClassifier
from ..estimators.model import Model
from ..numerics.distributions import chi_square_tails
from ..numerics.products import argmin_rows
from ..runtime.errors import InputError, counted
from ..runtime.feedback import Feedback, running
from ..runtime.settings import SEED, Choice, Configurable, Integer, Real, setting

DEFAULT_SPACING = 0.3  # of the distance between the same number of points on a regular grid
SMALL_MARGIN = 0.2  # below this, a pixel is counted as uncertain in the summary
UNFAMILIAR_TAIL = 0.001  # chi-square tail probability
RANGE_MARGIN = 0.05  # of a band's range in training, added on both sides
FAR = 4  # times the median distance to the nearest class
# A few points are enough to reveal a missing class. More would add outliers, which inflate a class's covariance.
UNFAMILIAR_SHARES = {"both": 0.04, "uncertain": 0, "unfamiliar": 1}


@dataclass(frozen=True)
class SuggestSettings(Configurable):
    """The settings of `suggest` and `suggest_samples`."""

    count: int = setting(Integer("Number of points", "The number of points to suggest.", 50, 1, 10_000))
    strategy: str = setting(
        Choice(
            "Pixels to suggest",
            "For an uncertain pixel, two classes are almost equally likely. An unfamiliar pixel is far from all "
            "classes.",
            "both",
            {
                "both": "Uncertain and unfamiliar pixels",
                "uncertain": "Uncertain pixels",
                "unfamiliar": "Unfamiliar pixels",
            },
        ),
        advanced=True,
    )
    spacing: float | None = setting(
        Real(
            "Minimum spacing, in pixels",
            "The minimum distance between points. By default it is calculated from the area and the number of points.",
            None,
            minimum=0,
            maximum=10**6,
        ),
        advanced=True,
    )
    seed: int = setting(SEED, advanced=True)


@dataclass(frozen=True)
class Candidates:
    """The pixels from which `suggest` selects.

    `values` has the shape (n, bands), and `rows` and `columns` give each pixel's position in the image. If the pixels
    were taken from a regular grid, `stride` is the spacing of that grid in pixels.
    """

    values: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    stride: int = 1


@dataclass(frozen=True)
class Suggestions(Tabular):
    """The result of `suggest`. The last three arrays describe all n candidates."""

    candidates: Candidates
    legend: Legend
    chosen: np.ndarray  # indices of candidates: first the unfamiliar ones, then the uncertain ones
    unfamiliar_count: int
    spacing: float
    best_classes: np.ndarray  # (n, 2) positions of the best and the second-best class
    margins: np.ndarray  # (n,) from 0, if those two are equally likely, to 1
    novelty: np.ndarray  # (n,) above 1 if the pixel resembles no class

    @property
    def uncertain_share(self) -> float:
        return float(np.mean(self.margins < SMALL_MARGIN))

    @property
    def unfamiliar_share(self) -> float:
        return float(np.mean(self.novelty > 1))

    def table(self) -> Table:
        """One row per suggested pixel, with an empty column `class` for the user to fill in."""
        rows = []
        for number, index in enumerate(self.chosen.tolist(), 1):
            reason = "unfamiliar" if number <= self.unfamiliar_count else "uncertain"
            names = [self.legend.names[position] for position in self.best_classes[index]]
            rows.append([number, None, reason, *names, self.margins[index], self.novelty[index]])
        return Table(["number", "class", "reason", "likeliest", "runner_up", "margin", "novelty"], rows, {"class": str})

    def uncertain_pairs(self, maximum: int) -> Table:
        """The pairs of classes that have the most uncertain pixels between them."""
        pairs, names = np.sort(self.best_classes, axis=1), self.legend.names
        pixels = Counter(map(tuple, pairs[self.margins < SMALL_MARGIN].tolist()))
        points = Counter(map(tuple, pairs[self.chosen[self.unfamiliar_count :]].tolist()))
        rows = [
            [names[first], names[second], count / len(pairs), points[first, second]]
            for (first, second), count in pixels.most_common(maximum)
        ]
        return Table(["First class", "Second class", "Share of the image", "Suggested points"], rows)


def suggest(
    model: Model, candidates: Candidates, settings: SuggestSettings | None = None, feedback: Feedback | None = None
) -> Suggestions:
    """Select the `candidates` that are most useful to label next, for the classifier in `model`.

    `settings` has the number of points, their minimum spacing and the kind of pixel to select.

    Returns `Suggestions`: `chosen` has the indices of the selected candidates, and `table()` describes them.
    """
    settings = SuggestSettings.or_default(settings)
    if not len(candidates.values):
        raise InputError("No pixel is left to suggest. Check the mask, the existing areas and the image's nodata.")
    with running(feedback) as feedback:
        on_scoring, on_selecting = feedback.parts([9, 1])
        best_classes, margins, novelty = _score(model, candidates.values, on_scoring)
        keys = random_keys(candidates.rows, candidates.columns, settings.seed)
        # A weighted random order, so that a few extreme pixels such as glints do not hide a widespread unknown cover.
        by_novelty = np.argsort(np.where(novelty > 1, -(keys ** (1 / novelty.clip(1, 10))) - 1, -novelty))
        if settings.strategy != "unfamiliar":
            by_novelty = by_novelty[: np.sum(novelty > 1)]
        by_margin = np.lexsort((keys, margins))

        grid_spacing = candidates.stride * math.sqrt(len(keys) / settings.count)
        distance = max(DEFAULT_SPACING * grid_spacing if settings.spacing is None else settings.spacing, 1)
        spacing, positions = Spacing(distance), np.c_[candidates.rows, candidates.columns, np.zeros(len(keys))]
        wanted = math.ceil(settings.count * UNFAMILIAR_SHARES[settings.strategy])
        unfamiliar = by_novelty[spacing.take(positions[by_novelty], wanted, on_selecting)]
        uncertain = by_margin[spacing.take(positions[by_margin], settings.count - len(unfamiliar), on_selecting)]
        chosen = np.concatenate([unfamiliar, uncertain])
        if len(chosen) < settings.count:
            feedback.warn(
                f"Only {counted(len(chosen), 'point')} could be placed with a minimum spacing of {distance:.4g} (in "
                "pixels). Reduce the spacing to get more points."
            )
        feedback.progress(1)
        legend = classifier_of(model).legend_
        return Suggestions(candidates, legend, chosen, len(unfamiliar), distance, best_classes, margins, novelty)


def classifier_of(model: Model) -> Classifier:
    if not isinstance(model.method, Classifier):
        raise InputError(f"The model holds {model.method.title}, which is not a classifier. Choose another model.")
    if not model.method.needs_labels:  # the boundary between two clusters often lies inside one class
        raise InputError(
            f"The model holds the clusters of {model.method.title}, which training data does not change. Choose a "
            "trained classifier. To get points in every cluster, run 'Samples from a map' on the map of clusters."
        )
    return model.method


def _score(model: Model, values: np.ndarray, feedback: Feedback) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pixel's two best classes, the margin between them, and its novelty."""
    classifier, pieces = classifier_of(model), []
    for piece in classifier.pieces(len(values)):
        feedback.progress(piece.start / len(values))
        decisions, scores = classifier.evaluate(np.ascontiguousarray(values[piece].T))
        best = _two_lowest(-scores if classifier.has_probabilities else scores)
        pieces.append((decisions == len(classifier.legend_), best.T, np.take_along_axis(scores, best, 0).T))
    rejected, best_classes, scores = map(np.concatenate, zip(*pieces))
    first, second = scores.T
    novelty = _novelty(model, values)
    if not classifier.has_probabilities and np.nanmedian(first) > 0:
        novelty = np.fmax(novelty, first / (FAR * np.nanmedian(first)))
    margins = np.nan_to_num(first - second if classifier.has_probabilities else 1 - first / second)
    return best_classes, margins, np.maximum(novelty, 2 * rejected)


def _two_lowest(costs: np.ndarray) -> np.ndarray:
    """The first two rows of a stable argsort of (classes, n) costs, without sorting the other rows."""
    largest = np.finfo(costs.dtype).max
    costs = np.nan_to_num(costs, nan=largest, posinf=largest / 2)
    first = argmin_rows(costs)
    costs[first, np.arange(len(first))] = np.inf
    return np.array([first, argmin_rows(costs)], np.int64)


def _novelty(model: Model, values: np.ndarray) -> np.ndarray:
    """1 at the limit of the training data: the outer ellipsoid of the nearest Gaussian, or else a band's range."""
    method = model.method
    if isinstance(method, BayesClassifier):
        nearest = [method.nearest_squared_distances(values[piece].T) for piece in method.pieces(len(values))]
        bands = len(method.used_bands_)
        radii = np.linspace(math.sqrt(bands) + 4, 0, 1000)  # the tails are inverted here, so that scipy is not needed
        return np.sqrt(np.concatenate(nearest)) / np.interp(UNFAMILIAR_TAIL, chi_square_tails(radii**2, bands), radii)
    novelty = np.zeros(len(values))
    for band, column in zip(model.bands, values.T):
        half_range = (0.5 + RANGE_MARGIN) * (band.maximum - band.minimum) or np.inf
        novelty = np.maximum(novelty, np.abs(column - (band.minimum + band.maximum) / 2) / half_range)
    return novelty
