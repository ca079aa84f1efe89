"""The short diagnosis of training data that follows every edit: accuracy, confusion, suspects and where to draw."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..data.grid import Window, pixel_keys
from ..data.samples import Samples
from ..estimators.base import Classifier
from ..estimators.forest import RandomForest
from ..estimators.model import Model
from ..estimators.spatial import SpatialClassifier
from ..runtime.errors import InputError
from ..runtime.feedback import Feedback
from .confusion import Confusion
from .polygon_check import SuspectPolygon, suspect_polygons
from .suggestion import Candidates, SuggestSettings, classifier_of, suggest

MAX_VALIDATED_PIXELS = 10_000
MAX_CANDIDATES, MAX_CANDIDATE_VALUES = 16_000, 2**19
PLACES = 10
MIN_UNFAMILIAR_SHARE = 0.01  # fewer pixels than this lie in the tails of the known classes
UNIFORM_SHARE = 0.5  # of the image's pixels: those that differ least from their neighbours


class Place(NamedTuple):
    """A pixel that is worth labelling."""

    row: int
    column: int
    between: tuple[str, ...]  # the two classes that are almost equally likely, or none if it resembles no class


@dataclass(frozen=True)
class LiveDiagnosis:
    samples: Samples  # their legend has only the classes that have pixels
    suspects: list[SuspectPolygon]
    places: list[Place]  # the most useful first
    confusion: Confusion | None = None
    accuracy: float = math.nan  # that of `confusion`, unless the classifier has validated itself
    lacks_context: bool = False  # whether the accuracy is without the spatial features that the model has
    problem: str = ""  # why there will be no `confusion`

    def window_of(self, polygon: SuspectPolygon) -> Window:
        """The pixels around a suspect. Its feature can have other parts, and its id changes when it is saved."""
        return Window.around(self.samples.rows[polygon.members], self.samples.columns[polygon.members])


def diagnose(model: Model, samples: Samples, candidates: Candidates, feedback: Feedback) -> Iterator[LiveDiagnosis]:
    """Diagnose the samples that trained `model`. The result comes first without the cross-validation, which is slow."""
    samples = samples.present()
    suspects = [polygon for polygon in suspect_polygons(samples, feedback) if polygon.typical]
    found = LiveDiagnosis(samples, suspects, _places(model, samples, candidates, feedback))
    if samples.leakage:
        yield replace(found, problem=samples.leakage)
        return
    yield found
    try:
        yield _validated(found, classifier_of(model), feedback)
    except InputError as error:  # A fold can be too small for training, although all the samples are not.
        yield replace(found, problem=f"Cross-validation could not be done, because a fold failed. {error}")


def _validated(found: LiveDiagnosis, trained: Classifier, feedback: Feedback) -> LiveDiagnosis:
    confusion, own_accuracy = None, math.nan
    if isinstance(trained, SpatialClassifier) and trained.reach:
        confusion = Confusion.with_context(trained, MAX_VALIDATED_PIXELS, 0, feedback)
    if confusion is None:
        classifier = trained.learner if isinstance(trained, SpatialClassifier) else trained
        if trained.validates_itself:  # It is too slow to train again, so a forest finds the confused classes.
            classifier, own_accuracy = RandomForest(), float(getattr(trained, "accuracy_", math.nan))
        confusion = Confusion.of(classifier, found.samples, MAX_VALIDATED_PIXELS, 0, feedback)
        found = replace(found, lacks_context=trained.reach > 0 and math.isnan(own_accuracy))
    accuracy = confusion.matrix.overall_accuracy if math.isnan(own_accuracy) else own_accuracy
    return replace(found, confusion=confusion, accuracy=accuracy)


def uniform_candidates(values: np.ndarray, valid: np.ndarray, step: int) -> Candidates:
    """The pixels of a (bands, height, width) overview that lie inside uniform areas.

    The most uncertain pixels of an image are mixed pixels on boundaries, and no training area can be drawn there.
    """
    roughness = np.zeros(valid.shape)
    for band in values if valid.any() else ():
        padded = np.pad(np.where(valid, band, np.nan), 1, "edge")
        centre = padded[1:-1, 1:-1]
        neighbours = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
        roughness += sum(np.abs(centre - each) for each in neighbours) / (np.std(centre[valid]) or 1)
    inside = valid & np.isfinite(roughness)
    rows, columns = np.nonzero(roughness <= np.quantile(roughness[inside], UNIFORM_SHARE) if inside.any() else valid)
    thinning = len(rows) // min(MAX_CANDIDATES, MAX_CANDIDATE_VALUES // len(values)) + 1
    rows, columns = rows[::thinning], columns[::thinning]
    stride = round(step * (thinning / UNIFORM_SHARE) ** 0.5)
    return Candidates(values[:, rows, columns].T, rows * step + step // 2, columns * step + step // 2, stride)


def _places(model: Model, samples: Samples, candidates: Candidates, feedback: Feedback) -> list[Place]:
    keys = pixel_keys(candidates.rows, candidates.columns)
    free = ~np.isin(keys, pixel_keys(samples.rows, samples.columns))
    if not free.any():
        return []
    candidates = Candidates(candidates.values[free], candidates.rows[free], candidates.columns[free], candidates.stride)
    found = suggest(model, candidates, SuggestSettings(PLACES), feedback.quiet())
    return [
        Place(
            int(candidates.rows[index]),
            int(candidates.columns[index]),
            tuple(found.legend.names[each] for each in found.best_classes[index] if number >= found.unfamiliar_count),
        )
        for number, index in enumerate(found.chosen)
        if number >= found.unfamiliar_count or found.unfamiliar_share >= MIN_UNFAMILIAR_SHARE
    ]
