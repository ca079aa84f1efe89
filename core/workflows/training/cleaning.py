"""Purifying and refining a training layer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...data.samples import band_ranges, rows_at
from ...data.tables import Points
from ...estimators import as_classifier
from ...estimators.base import Classifier
from ...estimators.model import Model
from ...io.output.staging import staged
from ...io.output.tables import write_points
from ...io.paths import PathLike
from ...io.raster.image import RasterLike
from ...io.vector.features import FeaturesLike
from ...io.vector.provenance import PURIFIED, REFINED
from ...reports.cleaning import purification_report, refinement_report, refinement_summary
from ...runtime.feedback import Feedback, running
from ...training.purification import REASONS, Purification, PurifySettings, purify
from ...training.refinement import Refinement, RefineSettings, refine
from ..models import model_of, with_spectra, write_model
from ..outputs import write_report
from ..training_data import TrainingData
from .points import Origin


@dataclass(frozen=True)
class PurifiedLayer:
    purification: Purification
    origin: Origin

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
class RefinedLayer:
    refinement: Refinement
    model: Model
    origin: Origin

    def kept_points(self) -> Points:
        """`was` names the class that a relabelled pixel had."""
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
    training: FeaturesLike,
    class_field: str,
    output: PathLike | None = None,
    settings: PurifySettings | None = None,
    *,
    bands: Sequence[int] | None = None,
    group_field: str | None = None,
    removed: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> PurifiedLayer:
    """Remove mislabelled, mixed and outlying pixels. `output` and `removed` are layers of points."""
    with running(feedback) as feedback:
        data = TrainingData.open(image, training, class_field, bands, group_field, feedback)
        with staged(data.files) as staging:
            kept_draft, removed_draft, report_draft = map(staging.optional, (output, removed, report))
            samples, origin = Origin.read(data, feedback.part(0, 0.15))
            result = purify(samples, settings, feedback.part(0.15, 0.95))
            for name, counts in zip(samples.legend.names, result.counts().tolist()):
                found = ", ".join(f"{count:,} {reason}" for reason, count in zip(REASONS, counts) if count)
                if found:
                    feedback.info(f"Class '{name}': {found}.")
            feedback.info(f"Kept {result.keep.sum():,} of {len(samples):,} pixels.")
            layer = PurifiedLayer(result, origin if result.keep.all() else replace(origin, cleaning=PURIFIED))
            _write_layers(layer, kept_draft, removed_draft, feedback)
            write_report(report_draft, lambda: purification_report(result, data.features.name, feedback), feedback)
            feedback.progress(1)
        return layer


def refine_training(
    image: RasterLike,
    training: FeaturesLike,
    class_field: str,
    output: PathLike | None = None,
    classifier: Classifier | str = "maximumlikelihood",
    settings: RefineSettings | None = None,
    *,
    bands: Sequence[int] | None = None,
    group_field: str | None = None,
    removed: PathLike | None = None,
    model: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> RefinedLayer:
    """Run the adaptive loop and keep its best round. `output` and `removed` are layers of points."""
    untrained = as_classifier(classifier)
    with running(feedback) as feedback:
        data = TrainingData.open(image, training, class_field, bands, group_field, feedback)
        with staged(data.files) as staging:
            kept_draft, removed_draft, model_draft, report_draft = map(
                staging.optional, (output, removed, model, report)
            )
            samples, origin = Origin.read(data, feedback.part(0, 0.05))
            result = refine(samples, untrained, settings, feedback.part(0.05, 0.95))
            feedback.info(refinement_summary(result))
            if (result.labels != samples.indices()).any():
                origin = replace(origin, cleaning=REFINED)
            ranges = band_ranges(rows_at(samples.values, np.flatnonzero(result.keep), feedback))
            learnt = model_of(result.classifier, data.image, *ranges, samples)
            learnt = with_spectra(learnt, data.image, samples, feedback.part(0.95, 1))
            layer = RefinedLayer(result, learnt, origin)
            _write_layers(layer, kept_draft, removed_draft, feedback)
            if model_draft:
                write_model(learnt, model_draft)
            write_report(report_draft, lambda: refinement_report(result, data.features.name, feedback), feedback)
            feedback.progress(1)
        return layer


def _write_layers(
    layer: PurifiedLayer | RefinedLayer, kept: Path | None, removed: Path | None, feedback: Feedback
) -> None:
    if kept:
        write_points(kept, layer.kept_points(), feedback)
    if removed:
        write_points(removed, layer.removed_points(), feedback)
