"""Where to draw next: spread-out pixels of which a classifier is least sure, or that resemble no class."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..accuracy.sampling import Spacing, random_keys
from ..estimators.base import Classifier
from ..estimators.gaussian import BayesClassifier
from ..estimators.model import Model
from ..numerics.distributions import chi_square_beyond
from ..numerics.products import argmin_rows
from ..numerics.quadratic import QuadraticKernel
from ..runtime.errors import InputError
from ..runtime.feedback import Feedback, running
from ..runtime.settings import check_choice, check_real, check_whole

STRATEGIES = ("both", "uncertain", "unfamiliar")
MAX_POINTS = 10_000
MAX_SPACING = 10**6
SPREAD = 0.3  # of the distance between as many points on a regular grid
UNFAMILIAR_TAIL = 0.001
RANGE_MARGIN = 0.05
FAR = 4  # times the median distance to the nearest class
# A few are enough to reveal a missing class. More would be outliers, and they inflate a Gaussian's covariance.
UNFAMILIAR_SHARES = {"both": 0.04, "uncertain": 0, "unfamiliar": 1}


@dataclass(frozen=True)
class SuggestSettings:
    """`spacing` is the least distance between points, in pixels. By default it follows from the area and `count`."""

    count: int = 50
    strategy: str = "both"
    spacing: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice(self.strategy, STRATEGIES, "strategy")
        check_whole(self.count, "number of points", 1, MAX_POINTS)
        check_real(self.spacing or 0, "spacing", 0, MAX_SPACING)
        check_whole(self.seed, "seed", 0)


@dataclass(frozen=True)
class Candidates:
    values: np.ndarray  # (n, bands)
    rows: np.ndarray
    columns: np.ndarray
    stride: int = 1  # each stands for a square of this side


@dataclass(frozen=True)
class Suggestions:
    """The arrays after `chosen` describe every candidate."""

    candidates: Candidates
    chosen: np.ndarray  # indices of candidates: first those chosen as unfamiliar, then the uncertain
    unfamiliar_count: int
    spacing: float
    contenders: np.ndarray  # (n, 2) positions of the best and the second best class
    margins: np.ndarray  # (n,) from 0 for a tie between those to 1
    strangeness: np.ndarray  # (n,) above 1, the pixel resembles no class


def suggest(
    model: Model, candidates: Candidates, settings: SuggestSettings | None = None, feedback: Feedback | None = None
) -> Suggestions:
    settings = settings or SuggestSettings()
    if not len(candidates.values):
        raise InputError("No pixel is left to suggest. Check the mask, the existing areas and the image's nodata.")
    with running(feedback) as feedback:
        contenders, margins, strangeness = _assessed(model, candidates.values, feedback.part(0, 0.9))
        keys = random_keys(candidates.rows, candidates.columns, settings.seed)
        # At random but weighted, so that a widespread unknown cover is not crowded out by a few glints.
        strange_first = np.argsort(
            np.where(strangeness > 1, -(keys ** (1 / strangeness.clip(1, 10))) - 1, -strangeness)
        )
        quota = math.ceil(settings.count * UNFAMILIAR_SHARES[settings.strategy])
        strange_first = strange_first if settings.strategy == "unfamiliar" else strange_first[: np.sum(strangeness > 1)]
        unsure_first = np.lexsort((keys, margins))
        places = np.column_stack([candidates.rows, candidates.columns, np.zeros(len(keys))])
        even = candidates.stride * math.sqrt(len(keys) / settings.count)
        distance = max(SPREAD * even if settings.spacing is None else settings.spacing, 1)
        spacing = Spacing(distance)
        strange = strange_first[spacing.take(places[strange_first], quota, feedback)]
        unsure = unsure_first[spacing.take(places[unsure_first], settings.count - len(strange), feedback)]
        chosen = np.concatenate([strange, unsure])
        if len(chosen) < settings.count:
            feedback.warn(f"Only {len(chosen):,} points fit {distance:.4g} pixels apart. Lower the spacing for more.")
        feedback.progress(1)
        return Suggestions(candidates, chosen, len(strange), distance, contenders, margins, strangeness)


def classifier_of(model: Model) -> Classifier:
    if not isinstance(model.method, Classifier):
        raise InputError(f"The model holds {model.method.title}, which is not a classifier. Choose another.")
    return model.method


def _assessed(model: Model, values: np.ndarray, feedback: Feedback) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    classifier, found = classifier_of(model), []
    for piece in classifier.pieces(len(values)):
        feedback.progress(piece.start / len(values))
        decisions, scores = classifier.evaluate(np.ascontiguousarray(values[piece].T))
        contenders = _two_least(-scores if classifier.has_probabilities else scores)
        found.append((decisions == len(classifier.legend_), contenders.T, np.take_along_axis(scores, contenders, 0).T))
    rejected, contenders, scores = map(np.concatenate, zip(*found))
    first, second = scores.T
    strangeness = _beyond_training(model, values)
    if not classifier.has_probabilities and np.nanmedian(first) > 0:
        strangeness = np.fmax(strangeness, first / (FAR * np.nanmedian(first)))
    margins = np.nan_to_num(first - second if classifier.has_probabilities else 1 - first / second)
    return contenders, margins, np.maximum(strangeness, 2 * rejected)


def _two_least(costs: np.ndarray) -> np.ndarray:
    """The first two rows of a stable argsort of (classes, n) costs, without the time and memory of the rest."""
    largest = np.finfo(costs.dtype).max
    costs = np.nan_to_num(costs, nan=largest, posinf=largest / 2)
    first = argmin_rows(costs)
    costs[first, np.arange(len(first))] = np.inf
    return np.array([first, argmin_rows(costs)], np.int64)


def _beyond_training(model: Model, values: np.ndarray) -> np.ndarray:
    """1 at the edge of what the model knows: its Gaussians' far tails, or else each band's range in training."""
    method = model.method
    if isinstance(method, BayesClassifier):
        kernel, used = QuadraticKernel(method.means_, method.covariances_), method.used_bands_
        nearest = [kernel.distances(values[piece][:, used].T).min(axis=0) for piece in method.pieces(len(values))]
        return np.sqrt(np.concatenate(nearest) / chi_square_beyond(UNFAMILIAR_TAIL, len(used)))
    strangeness = np.zeros(len(values))
    for band, column in zip(model.bands, values.T):
        reach = (0.5 + RANGE_MARGIN) * (band.maximum - band.minimum) or np.inf
        strangeness = np.maximum(strangeness, np.abs(column - (band.minimum + band.maximum) / 2) / reach)
    return strangeness
