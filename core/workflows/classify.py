"""Training a classifier on an image and mapping it.

Applying a saved model to an image.

Mapping an image against a table of reference spectra, with no training areas.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..data.samples import Samples, band_ranges
from ..data.spectra import SpectraTable
from ..estimators import as_classifier
from ..estimators.base import Classifier, Method
from ..estimators.model import Model
from ..estimators.spectral import SpectralMatcher
from ..io.output.staging import check_outputs, staged
from ..io.paths import PathLike
from ..io.raster.image import Image, RasterLike
from ..io.raster.mask import Mask
from ..io.raster.opening import open_image
from ..io.raster.probe import typical_values
from ..io.vector.features import Features, FeaturesLike, read_features
from ..reports.classification import classification_report
from ..reports.features import transform_report
from ..runtime.errors import InputError, listed
from ..runtime.feedback import Feedback, running
from ..spatial.filters import check_radius
from .models import as_model, check_image, model_of, open_image_for, with_spectra, write_model
from .outputs import write_report
from .runner import BlockClassifier, BlockProjection, MapRequest
from .training_data import TrainingData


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
            return finish(learnt, data.image, samples, counts, report_draft, feedback.part(mapped_at, 1))


def _progress_marks(classifier: Classifier, report: bool) -> tuple[float, float]:
    """Where training and mapping end. A report cross-validates, which is about three more trainings."""
    training = classifier.training_share
    validation = 3 * training if report and not classifier.validates_itself else 0
    return 0.08 + 0.92 * training / (1 + validation), 1 - 0.92 * validation / (1 + validation)


def check_smoothing(classifier: Classifier, radius: int) -> None:
    if check_radius(radius) and not classifier.has_probabilities:
        raise InputError(f"{classifier.title} has no probabilities to smooth. Run the majority filter on its map.")


def finish(
    model: Model, image: Image, samples: Samples | None, counts: np.ndarray, report: Path | None, feedback: Feedback
) -> Classification:
    if model.smoothing:
        feedback.info(
            f"The probabilities were smoothed with a radius of {model.smoothing} pixel{'s' * (model.smoothing > 1)}."
        )
    write_report(report, lambda: classification_report(model, image.name, samples, counts, feedback), feedback)
    feedback.progress(1)
    return Classification(model, samples, feedback.warnings)


def apply_model(
    image: RasterLike,
    model: Model | PathLike,
    output: PathLike,
    *,
    bands: Sequence[int] | None = None,
    mask: FeaturesLike | None = None,
    mask_raster: RasterLike | None = None,
    smoothing: int | None = None,
    confidence: PathLike | None = None,
    scores: PathLike | None = None,
    report: PathLike | None = None,
    save_as: PathLike | None = None,
    check_units: bool = True,
    scheduler: str | None = None,
    feedback: Feedback | None = None,
) -> Classification:
    """Map an image with a saved model. Its bands are found by what they measure, unless `bands` gives them.

    An image whose values the model cannot map is refused, unless `check_units` is off.
    `smoothing` overrides the radius that the model was saved with. `save_as` writes the model too.
    `scheduler` is the address of a Dask scheduler, whose workers then do the work.
    A saved transform writes its components instead of a map.
    """
    with running(feedback) as feedback:
        loaded, files = as_model(model)
        loaded = loaded if smoothing is None else replace(loaded, smoothing=smoothing)
        _check_request(loaded.method, loaded.smoothing, bool(confidence or scores))
        opened = open_image_for(loaded, image, bands, feedback)
        area = Mask.of(opened, mask, mask_raster, feedback.part(0, 0.02))
        with staged([*files, *opened.files, *area.files]) as staging:
            request = MapRequest.staged(staging, output, confidence, scores, count=bool(report))
            report_draft, mapping = staging.optional(report), feedback.part(0.02, 1)
            check_image(loaded, opened, area, check_units, feedback.part(0.02, 0.02))
            if save_as:
                write_model(loaded, staging.temporary_path(save_as))
            if isinstance(loaded.method, Classifier):
                counts = BlockClassifier(loaded, area, mapping, request).write(opened, scheduler=scheduler)
                return finish(loaded, opened, None, counts, report_draft, feedback.part(1, 1))
            BlockProjection(loaded, area, mapping).write(opened, request.map, scheduler=scheduler)
            write_report(report_draft, lambda: transform_report(loaded, opened.name, None, feedback), feedback)
            return Classification(loaded, None, feedback.warnings)


def _check_request(method: Method, smoothing: int, with_scores: bool) -> None:
    if isinstance(method, Classifier):
        check_smoothing(method, smoothing)
    elif smoothing or with_scores:
        raise InputError(f"{method.title} gives no classes. Skip smoothing, confidence and scores.")


def classify_by_spectra(
    image: RasterLike,
    spectra: FeaturesLike,
    output: PathLike,
    classifier: SpectralMatcher | str = "spectralangle",
    *,
    class_field: str | None = None,
    bands: Sequence[int] | None = None,
    mask: FeaturesLike | None = None,
    mask_raster: RasterLike | None = None,
    model: PathLike | None = None,
    confidence: PathLike | None = None,
    scores: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> Classification:
    """As `classify`, by spectral angle or correlation. `spectra` is a table, such as a CSV file, with a row a spectrum.

    Its bands are columns, named as the image's or in their order.
    """
    matcher = as_classifier(classifier)
    if not isinstance(matcher, SpectralMatcher):
        raise InputError(f"{matcher.title} cannot learn from spectra alone. Use 'spectralangle' or 'correlation'.")
    with running(feedback) as feedback:
        source = spectra if isinstance(spectra, Features) else read_features(spectra, spatial=False)
        check_outputs(filter(None, (output, model, confidence, scores, report)), source.files)
        table, opened = SpectraTable.of(source.name, source.columns, class_field), open_image(image, bands, feedback)
        learnt = _model(matcher, table, opened, feedback)
        return apply_model(
            image,
            with_spectra(learnt, opened, None, feedback) if model else learnt,
            output,
            bands=[band.number for band in opened.bands],
            mask=mask,
            mask_raster=mask_raster,
            confidence=confidence,
            scores=scores,
            report=report,
            save_as=model,
            check_units=False,
            feedback=feedback,
        )


def _model(matcher: SpectralMatcher, table: SpectraTable, image: Image, feedback: Feedback) -> Model:
    """It records the image's range and not the table's, whose units do not matter to these rules."""
    names, infos = {band.number: band.name for band in image.bands}, [band.info for band in image.bands]
    chosen = table.band_columns(names, infos, image.data_band_count, image.name)
    typical = typical_values(image, feedback)
    matcher.fit_spectra(table.values(chosen, signed=typical.min() < 0), table.labels, feedback)
    pairs = [f"{table.columns[column][0]} = {name}" for column, name in zip(chosen, image.band_names)]
    feedback.info(f"Matching {len(table.rows):,} spectra of {listed(matcher.legend_.names)}.")
    feedback.info(f"The table's columns and the image's bands: {listed(pairs)}.")
    return model_of(matcher, image, typical.min(axis=1).astype(float), typical.max(axis=1).astype(float))
