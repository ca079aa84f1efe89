"""Training a classifier on an image and mapping it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..classifiers import Classifier, as_classifier
from ..context.smoothing import check_radius
from ..errors import InputError
from ..feedback import Feedback, running
from ..io.image import Image, PathLike, RasterLike
from ..io.mask import Mask
from ..io.staging import staged
from ..io.vectors import FeaturesLike
from ..model import Model
from ..reports.classification import classification_report
from ..samples import Samples, band_ranges
from .mapping import BlockClassifier, MapRequest
from .models import model_of, with_spectra, write_model
from .reporting import write_report
from .training import TrainingData


@dataclass(frozen=True)
class Classification:
    model: Model
    samples: Samples | None  # None if a saved model was applied
    warnings: Sequence[str]


def classify(
    image: RasterLike,
    training: FeaturesLike,
    class_field: str,
    output: PathLike,
    classifier: Classifier | str = "maximumlikelihood",
    *,
    bands: Sequence[int] | None = None,
    group_field: str | None = None,
    mask: FeaturesLike | None = None,
    mask_raster: RasterLike | None = None,
    smoothing: int | None = None,
    model: PathLike | None = None,
    confidence: PathLike | None = None,
    scores: PathLike | None = None,
    report: PathLike | None = None,
    record_image: bool = True,
    feedback: Feedback | None = None,
) -> Classification:
    """Train on the pixels under `training` and write the map, with any of the other outputs that is named.

    `scores` has a band for each class: its probability, or its distance for a rule that has none.
    The masks limit the map and not the training. `smoothing` is a radius for smoothing the probabilities
    before the decision; by default only the automatic classifier smooths. Turn `record_image` off to save a little
    time if the returned model will not be applied to another image. A saved `model` always has that record.
    """
    untrained = as_classifier(classifier)
    check_smoothing(untrained, smoothing or 0)
    with running(feedback) as feedback:
        data = TrainingData.open(image, training, class_field, bands, group_field, feedback)
        area = Mask.of(data.image, mask, mask_raster, feedback.part(0, 0.01))
        with staged([*data.files, *area.files]) as staging:
            request = MapRequest.staged(staging, output, confidence, scores, count=bool(report))
            model_draft, report_draft = staging.optional(model), staging.optional(report)
            trained_at, mapped_at = _progress_marks(untrained, bool(report))
            samples = data.samples(feedback.part(0.01, 0.08))
            trained = untrained.fit_samples(samples, feedback.part(0.08, trained_at))
            learnt = model_of(trained, data.image, *band_ranges(samples.values), samples)
            learnt = replace(learnt, smoothing=trained.context_radius(samples) if smoothing is None else smoothing)
            work = BlockClassifier(learnt, area, feedback.part(trained_at, mapped_at), request)
            recording = record_image or bool(model)
            seen = work.new_sample(data.image) if recording else None
            counts = work.write(data.image, sample=seen)
            if recording:
                learnt = with_spectra(learnt, data.image, samples, feedback.part(mapped_at, mapped_at), seen)
            if model_draft:
                write_model(learnt, model_draft)
            return concluded(learnt, data.image, samples, counts, report_draft, feedback.part(mapped_at, 1))


def _progress_marks(classifier: Classifier, report: bool) -> tuple[float, float]:
    """Where training and mapping end. A report cross-validates, which is about three more trainings."""
    training = classifier.training_share
    validation = 3 * training if report and not classifier.validates_itself else 0
    return 0.08 + 0.92 * training / (1 + validation), 1 - 0.92 * validation / (1 + validation)


def check_smoothing(classifier: Classifier, radius: int) -> None:
    if check_radius(radius) and not classifier.has_probabilities:
        raise InputError(f"{classifier.title} has no probabilities to smooth. Run the majority filter on its map.")


def concluded(
    model: Model, image: Image, samples: Samples | None, counts: np.ndarray, report: Path | None, feedback: Feedback
) -> Classification:
    if model.smoothing:
        feedback.info(
            f"The probabilities were smoothed with a radius of {model.smoothing} pixel{'s' * (model.smoothing > 1)}."
        )
    write_report(report, lambda: classification_report(model, image.name, samples, counts, feedback), feedback)
    feedback.progress(1)
    return Classification(model, samples, feedback.warnings)
