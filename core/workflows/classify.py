"""Making a map: training a classifier on an image, applying a model, or matching reference spectra."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..data.grid import Window
from ..data.library import SpectralLibrary
from ..data.samples import Samples, band_ranges
from ..data.spectra import SpectraTable
from ..estimators import ClassifierLike, as_classifier
from ..estimators.base import Classifier
from ..estimators.blocks import CONFIDENCE, OUTPUT, SCORES, Request
from ..estimators.model import Model
from ..estimators.spectral import SpectralMatcher
from ..io.ground import Ground
from ..io.layers import LayerLike
from ..io.model_file import write_model
from ..io.output.staging import is_requested
from ..io.paths import PathLike
from ..io.raster.class_counts import count_classes
from ..io.raster.image import Image, RasterLike, describe_image
from ..io.raster.mask import Mask
from ..io.raster.opening import open_image
from ..io.raster.probe import typical_values
from ..io.spectral_library import is_library, read_library, suggesting_library
from ..io.vector.features import FeaturesLike, read_features
from ..model_selection.classification import Classification, MapSummary, with_report_figures
from ..reports.classification import model_report
from ..runtime.errors import InputError, counted, listed
from ..runtime.feedback import Feedback, running
from .models import (
    ModelLike,
    as_model,
    check_image,
    matched_to_model,
    model_of,
    open_image_for,
    open_reference_for,
    with_spectra,
)
from .outputs import Outputs, saving
from .runner import (
    Job,
    check_map_formats,
    check_model_formats,
    fit_on_image,
    raster_paths,
    run_model,
    run_new_model,
    run_on_window,
)
from .training_data import TrainingData

SAMPLING_SHARE = 0.08  # of a typical run's time
TRAININGS_PER_VALIDATION = 3  # about how much longer cross-validation takes than one training


def classify(
    image: RasterLike,
    training: LayerLike,
    class_field: str | None,
    output: PathLike,
    classifier: ClassifierLike = "maximumlikelihood",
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
    """Train a classifier on the pixels under the training areas, and map the image.

    Args:
        image: The image to classify.
        training: Polygons, lines or points of known class, or a raster or array of labels.
        class_field: The field with the classes. None for a raster or array of labels.
        output: Where to write the map.
        classifier: An algorithm's id, one of Thematica's classifiers, or any object with `fit` and `predict`, such as
            a scikit-learn pipeline. A copy of it is fitted. `SpatialClassifier` adds spatial features to any of them.
        bands: The bands to use, numbered from 1. By default, all.
        group_field: Features with the same value in this field stay together in validation.
        mask: Map only inside these polygons. Training areas outside them are still used.
        mask_raster: Map only where this raster is neither 0 nor nodata.
        smoothing: The radius for smoothing the probabilities before the class is chosen. By default, only the
            automatic classifier smooths.
        model: Where to save the model. Only Thematica's own classifiers can be saved.
        confidence: Where to write the confidence in each pixel's class, from 0 to 1.
        scores: Where to write one band per class: its probability, or its distance if there are no probabilities.
        report: Where to write an HTML report.
        record_image: Keep a sample of the image in the returned model, so that `apply_model` can check other images.
            Turning it off saves a little time. A saved `model` always has that sample.

    Returns:
        A `Classification`, with the `model`, the training `samples` and the `warnings`.
    """
    untrained = as_classifier(classifier)
    untrained.check_request(_request(smoothing or 0, is_requested(confidence), is_requested(scores)))
    if is_requested(model):
        untrained.check_savable()
    with running(feedback) as feedback:
        opening, working = feedback.parts([1, 99])
        data = TrainingData.open(image, training, class_field, bands, group_field, feedback)
        area = Mask.of(data.image, mask, mask_raster, opening)
        with saving([*data.files, *area.files], feedback) as outputs:
            job = Job(
                data.image, area, raster_paths(outputs, output, confidence, scores), for_report=is_requested(report)
            )
            add_model_and_report(outputs, model, report, feedback)
            result = _train_and_map(untrained, data, job, smoothing, record_image or is_requested(model), working)
            return outputs.save(result)


def apply_model(
    image: RasterLike,
    model: ModelLike,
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
    normalise: bool = False,
    reference: RasterLike | None = None,
    scheduler: str | None = None,
    feedback: Feedback | None = None,
) -> Classification:
    """Map an image with a trained model. The model of a transform writes its components instead.

    Args:
        image: The image to map.
        model: The path of a model file, a `Model`, or a fitted classifier or transform.
        output: Where to write the map or the components.
        bands: The image's bands in the model's order. By default, they are found by what they measure.
        mask, mask_raster, confidence, scores, report: As in `classify`.
        smoothing: The radius for smoothing the probabilities. By default, the model's own.
        save_as: Where to save the model too.
        check_units: Refuse an image whose values the model cannot map.
        normalise: First match the image's statistics to the model's sample of its training image, as for another date.
        reference: First match the image to this one, usually the training image, as the function `normalise` does.
            If they overlap, this is more accurate than the model's sample.
        scheduler: The address of a Dask scheduler, whose workers then do the work. The image must be a file.

    Returns:
        A `Classification`, with the `model` and the `warnings`.
    """
    with running(feedback) as feedback:
        loaded, files = as_model(model)
        loaded = loaded if smoothing is None else replace(loaded, smoothing=smoothing)
        loaded.method.check_request(_request(loaded.smoothing, is_requested(confidence), is_requested(scores)))
        if is_requested(save_as):
            loaded.method.check_savable()
        normalise = normalise or reference is not None
        opening, matching, checking, mapping = feedback.parts([2, 30 if normalise else 0, 0, 98])
        opened = open_image_for(loaded, image, bands, feedback)
        target = None if reference is None else open_reference_for(loaded, reference, bands, feedback)
        area = Mask.of(opened, mask, mask_raster, opening)
        with saving([*files, *opened.files, *area.files, *(target.files if target else ())], feedback) as outputs:
            paths = raster_paths(outputs, output, confidence, scores)
            add_model_and_report(outputs, save_as, report, feedback)
            check_model_formats(loaded.method, opened, paths, feedback)
            opened = matched_to_model(loaded, opened, target, matching) if normalise else opened
            check_image(loaded, opened, area, check_units, checking, normalise)
            job = Job(opened, area, paths, for_report=is_requested(report), scheduler=scheduler)
            return outputs.save(_apply(loaded, job, mapping))


def predict_window(
    image: RasterLike,
    model: ModelLike,
    window: Sequence[int],
    *,
    bands: Sequence[int] | None = None,
    confidence: bool = False,
    scores: bool = False,
    feedback: Feedback | None = None,
) -> dict[str, np.ndarray]:
    """Apply a model to one window of an image in memory, such as for a preview. The image's values are not checked.

    Args:
        image, model, bands: As in `apply_model`.
        window: The (column, row, width, height) in pixels, counted from 0. Any part outside the image is nodata.
        confidence: Whether to return the confidence too.
        scores: Whether to return the probabilities or distances too.

    Returns:
        (bands, height, width) arrays under the keys "output" and, if they are asked for, "confidence" and "scores".
        They equal that window of the rasters that `apply_model` writes.
    """
    if np.shape(window) != (4,) or np.asarray(window).dtype.kind not in "iu" or min(window[2:]) < 1:
        raise InputError(f"The window cannot be {window!r}. Give its column, row, width and height in whole pixels.")
    with running(feedback) as feedback:
        loaded, _ = as_model(model)
        request = _request(loaded.smoothing, confidence, scores)
        loaded.method.check_request(request)
        opened = open_image_for(loaded, image, bands, feedback)
        arrays = run_on_window(loaded.method, opened, Window(*map(int, window)), request, feedback)
        return dict(zip(request.rasters, arrays))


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
    """Map an image by its similarity to reference spectra, with no training areas.

    Args:
        image: The image to classify.
        spectra: The .sli or .hdr file of an ENVI spectral library, which is resampled to the image's wavelengths.
            Or a table, such as a CSV file, with one row per spectrum and one column per band. The columns have the
            names or the order of the image's bands.
        output: Where to write the map.
        classifier: "spectralangle", "correlation", or one of those two classifiers with its settings.
        class_field: The column with the classes. By default, the one called class, name or label, or else the first.
            For a library, it is a column of the CSV file beside it, by default one named like class or level_1.
        bands, mask, mask_raster, model, confidence, scores, report, feedback: As in `classify`.

    Returns:
        A `Classification`, with the `model` and the `warnings`.
    """
    matcher = as_classifier(classifier)
    if not isinstance(matcher, SpectralMatcher):
        raise InputError(f"{matcher.title} cannot learn from spectra alone. Use 'spectralangle' or 'correlation'.")
    with running(feedback) as feedback:
        opening, mapping = feedback.parts([2, 98])
        source = read_library(spectra) if is_library(spectra) else read_features(spectra, spatial=False)
        opened = open_image(image, bands, feedback)
        area = Mask.of(opened, mask, mask_raster, opening)
        with saving([*source.files, *opened.files, *area.files], feedback) as outputs:
            paths = raster_paths(outputs, output, confidence, scores)
            add_model_and_report(outputs, model, report, feedback)
            if isinstance(source, SpectralLibrary):
                opened = _fit_to_library(matcher, source, class_field, opened, feedback)
                typical = typical_values(opened, feedback)
            else:
                typical = typical_values(opened, feedback)
                with suggesting_library(source.files):
                    table = SpectraTable.of(source.name, source.columns, class_field)
                    _fit_to_table(matcher, table, opened, typical.min() < 0, feedback)
            # The model records the range of the image and not of the spectra, whose units do not matter here.
            fitted = model_of(matcher, opened, None, band_ranges(typical.T.astype(float)))
            fitted = with_spectra(fitted, opened, None, feedback) if is_requested(model) else fitted
            return outputs.save(_apply(fitted, Job(opened, area, paths, for_report=is_requested(report)), mapping))


def add_model_and_report(
    outputs: Outputs[Classification], model: PathLike | None, report: PathLike | None, feedback: Feedback
) -> None:
    """Name the two outputs that every method offers besides its rasters."""
    outputs.file(model, lambda path, result: write_model(result.model, path))
    outputs.report(report, partial(model_report, feedback=feedback))


def prepared_for_report(result: Classification, job: Job, summary: MapSummary, feedback: Feedback) -> Classification:
    """Add the figures that only a report needs, if the job has a report."""
    if not job.for_report:
        return result
    result = replace(result, hectares=_mapped_hectares(result.model, job, feedback.part(0, 0)))
    return with_report_figures(result, summary, feedback)


def _request(smoothing: int, confidence: bool, scores: bool) -> Request:
    wanted = {OUTPUT: True, CONFIDENCE: confidence, SCORES: scores}
    return Request(tuple(name for name in wanted if wanted[name]), smoothing)


def _train_and_map(
    classifier: Classifier, data: TrainingData, job: Job, smoothing: int | None, record_image: bool, feedback: Feedback
) -> Classification:
    share = classifier.training_share
    validation_share = TRAININGS_PER_VALIDATION * share if job.for_report and not classifier.validates_itself else 0
    sampling, training, mapping, validating = feedback.parts([SAMPLING_SHARE, share, 1 - share, validation_share])
    samples, image = data.samples_and_image(sampling)  # reading the samples can turn off the zero-fill rule
    check_map_formats(job.paths, samples.present().legend, image.grid, training)
    job = replace(job, image=image)
    fit_on_image(classifier, samples, job.image, training, smoothing)
    model = model_of(classifier, job.image, samples)
    model = replace(model, smoothing=classifier.context_radius(samples) if smoothing is None else smoothing)
    model, summary = run_new_model(model, job, samples, record_image, mapping)
    return _finish(model, job, samples, summary, validating)


def _apply(model: Model, job: Job, feedback: Feedback) -> Classification:
    return _finish(model, job, None, run_model(model, job, feedback), feedback.part(1, 1))


def _finish(model: Model, job: Job, samples: Samples | None, summary: MapSummary, feedback: Feedback) -> Classification:
    if model.smoothing:
        feedback.info(f"The probabilities were smoothed with a radius of {counted(model.smoothing, 'pixel')}.")
    result = Classification(model, samples, feedback.warnings, job.image.name)
    return prepared_for_report(result, job, summary, feedback)


def _mapped_hectares(model: Model, job: Job, feedback: Feedback) -> np.ndarray | None:
    """Read from the finished map, so that the pass over the image has nothing more to do."""
    coding = model.method.rasters()[OUTPUT].coding
    if coding is None or not job.image.grid.crs:
        return None
    try:
        _, hectares = count_classes([describe_image(job.paths[OUTPUT])], feedback, Ground(job.image.grid))
    except InputError as cause:  # the map is complete, and must not be discarded
        feedback.warn(f"The report has no hectares. {cause}")
        return None
    return np.array([hectares.get((code,), 0.0) for code, _, _ in coding.entries()])


def _fit_to_table(
    matcher: SpectralMatcher, table: SpectraTable, image: Image, signed: bool, feedback: Feedback
) -> None:
    names, infos = {band.number: band.name for band in image.bands}, [band.info for band in image.bands]
    chosen = table.band_columns(names, infos, image.data_band_count, image.name)
    matcher.fit_spectra(table.values(chosen, signed), table.labels, feedback)
    pairs = [f"{table.columns[column][0]} = {name}" for column, name in zip(chosen, image.band_names)]
    feedback.info(f"Matching {len(table.rows):,} spectra of {listed(matcher.legend_.names)}.")
    feedback.info(f"The table's columns were matched to the image's bands: {listed(pairs)}.")


def _fit_to_library(
    matcher: SpectralMatcher, library: SpectralLibrary, class_field: str | None, image: Image, feedback: Feedback
) -> Image:
    """Returns the image with only the bands that the library covers."""
    bands = {band.number: (band.name, band.info) for band in image.bands}
    found = library.references(class_field, bands, image.data_band_count, image.name, feedback)
    matcher.fit_spectra(found.values, found.labels, feedback)
    feedback.info(f"Matching {len(found.labels):,} spectra of {listed(matcher.legend_.names)}.")
    in_use = list({band.number: band for band in image.bands}.values())
    return replace(image, bands=tuple(in_use[position] for position in found.positions))
