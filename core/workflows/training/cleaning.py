"""Purifying and refining a training layer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...data.samples import band_ranges, rows_at
from ...data.tables import Points, Table, Tabular
from ...estimators import ClassifierLike, as_classifier
from ...estimators.base import Classifier
from ...estimators.model import Model
from ...io.layers import LayerLike
from ...io.model_file import write_model
from ...io.output.staging import is_requested
from ...io.paths import PathLike
from ...io.raster.image import RasterLike
from ...io.vector.provenance import PURIFIED, REFINED
from ...reports.cleaning import noise_summary, purification_report, refinement_report, refinement_summary
from ...runtime.errors import counted
from ...runtime.feedback import Feedback, running
from ...training.purification import REASONS, Purification, PurifySettings, purify
from ...training.refinement import Refinement, RefineSettings, refine
from ..models import model_of, with_spectra
from ..outputs import saving
from ..training_data import TrainingData
from .points import Origin


@dataclass(frozen=True)
class PurifiedLayer(Tabular):
    """The result of `purify_samples`."""

    purification: Purification
    origin: Origin

    def table(self) -> Table:
        return self.purification.table()

    def kept_points(self) -> Points:
        return self.origin.training_points(self.purification.kept)

    def removed_points(self) -> Points:
        result = self.purification
        removed, names = ~result.keep, [*result.samples.legend.names, None]
        return self.origin.points(
            result.samples.take(removed),
            reason=(REASONS, result.reasons[removed]),
            looks_like=(names, result.resembles[removed]),
        )


@dataclass(frozen=True)
class RefinedLayer(Tabular):
    """The result of `refine_training`."""

    refinement: Refinement
    model: Model
    origin: Origin

    def table(self) -> Table:
        return self.refinement.table()

    def kept_points(self) -> Points:
        """The field `was` has the original class of a relabelled pixel."""
        result = self.refinement
        names, given = result.samples.legend.names, result.samples.indices()[result.keep]
        was = np.where(given == result.labels[result.keep], len(names), given)
        return self.origin.training_points(result.kept, was=([*names, None], was))

    def removed_points(self) -> Points:
        result = self.refinement
        removed, names = result.samples.take(~result.keep), [*result.classifier.legend_.names, None]
        decisions = result.classifier.predict_positions(removed.values)
        return self.origin.points(removed, looks_like=(names, decisions))


def purify_samples(
    image: RasterLike,
    training: LayerLike,
    class_field: str | None,
    output: PathLike | None = None,
    settings: PurifySettings | None = None,
    *,
    bands: Sequence[int] | None = None,
    group_field: str | None = None,
    removed: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> PurifiedLayer:
    """Remove mislabelled, mixed and outlying pixels from training data, as `purify` does with `settings`.

    `image`, `training`, `class_field`, `bands` and `group_field` give the samples, as in `classify`. The optional
    outputs are `output` (the kept pixels as points), `removed` (the other pixels as points) and `report` (HTML).

    Returns an object with the `purification`, and the methods `kept_points()`, `removed_points()` and `table()`.
    """
    with running(feedback) as feedback:
        data = TrainingData.open(image, training, class_field, bands, group_field, feedback)
        with saving(data.files, feedback) as outputs:
            outputs.points(output, PurifiedLayer.kept_points)
            outputs.points(removed, PurifiedLayer.removed_points)
            outputs.report(report, lambda layer: purification_report(layer.purification, data.features.name, feedback))
            return outputs.save(_purified(data, settings, feedback))


def refine_training(
    image: RasterLike,
    training: LayerLike,
    class_field: str | None,
    output: PathLike | None = None,
    classifier: ClassifierLike = "maximumlikelihood",
    settings: RefineSettings | None = None,
    *,
    bands: Sequence[int] | None = None,
    group_field: str | None = None,
    removed: PathLike | None = None,
    model: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> RefinedLayer:
    """Repeatedly drop or relabel the training pixels that `classifier` misclassifies, as `refine` does with `settings`.

    `image`, `training`, `class_field`, `bands` and `group_field` give the samples, as in `classify`. The optional
    outputs are `output` (the kept pixels as points), `removed` (the dropped pixels as points), `model` (the classifier
    trained on the kept pixels) and `report` (HTML).

    Returns an object with the `refinement`, the `model`, and the methods `kept_points()`, `removed_points()` and
    `table()`.
    """
    untrained = as_classifier(classifier)
    if is_requested(model):
        untrained.check_savable()
    with running(feedback) as feedback:
        data = TrainingData.open(image, training, class_field, bands, group_field, feedback)
        with saving(data.files, feedback) as outputs:
            outputs.points(output, RefinedLayer.kept_points)
            outputs.points(removed, RefinedLayer.removed_points)
            outputs.file(model, lambda path, layer: write_model(layer.model, path))
            outputs.report(report, lambda layer: refinement_report(layer.refinement, data.features.name, feedback))
            return outputs.save(_refined(data, untrained, settings, feedback))


def _purified(data: TrainingData, settings: PurifySettings | None, feedback: Feedback) -> PurifiedLayer:
    on_reading, on_purifying, _ = feedback.parts([15, 80, 5])
    samples, origin = Origin.read(data, on_reading)
    result = purify(samples, settings, on_purifying)
    for name, counts in zip(samples.legend.names, result.counts().tolist()):
        by_reason = ", ".join(f"{reason} {count:,}" for reason, count in zip(REASONS, counts) if count)
        if by_reason:
            feedback.info(f"Pixels of class '{name}': {by_reason}.")
    feedback.info(noise_summary(result))
    feedback.info(f"Kept {result.keep.sum():,} of {counted(len(samples), 'pixel')}.")
    return PurifiedLayer(result, origin if result.keep.all() else replace(origin, cleaning=PURIFIED))


def _refined(
    data: TrainingData, classifier: Classifier, settings: RefineSettings | None, feedback: Feedback
) -> RefinedLayer:
    on_reading, on_refining, on_model = feedback.parts([5, 90, 5])
    samples, origin = Origin.read(data, on_reading)
    result = refine(samples, classifier, settings, on_refining)
    feedback.info(refinement_summary(result))
    if (result.labels != samples.indices()).any():
        origin = replace(origin, cleaning=REFINED)
    ranges = band_ranges(rows_at(samples.values, np.flatnonzero(result.keep), feedback))
    model = model_of(result.classifier, origin.image, samples, ranges)
    return RefinedLayer(result, with_spectra(model, origin.image, samples, on_model), origin)
