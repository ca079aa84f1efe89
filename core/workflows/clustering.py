"""Mapping the clusters of an image, without training data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..data.legend import Legend
from ..estimators.kmeans import ImageBands, KMeans
from ..io.layers import LayerLike
from ..io.output.staging import is_requested
from ..io.paths import PathLike
from ..io.raster.image import RasterLike
from ..io.raster.mask import Mask
from ..io.raster.pixel_sample import sample_together
from ..io.raster.probe import check_has_data
from ..io.vector.features import FeaturesLike
from ..model_selection.classification import Classification
from ..runtime.errors import InputError, counted
from ..runtime.feedback import Feedback, running
from .classify import add_model_and_report, prepared_for_report
from .models import model_of
from .outputs import saving
from .runner import Job, check_map_formats, raster_paths, run_new_model
from .training_data import TrainingData, open_training_image

MAX_PIXELS = 2**17
MAX_VALUES = 2**22
READ_PIXELS = 30_000_000  # a quarter of a Sentinel-2 tile


def cluster_image(
    image: RasterLike,
    output: PathLike,
    method: KMeans | None = None,
    *,
    training: LayerLike | None = None,
    class_field: str | None = None,
    bands: Sequence[int] | None = None,
    mask: FeaturesLike | None = None,
    mask_raster: RasterLike | None = None,
    model: PathLike | None = None,
    confidence: PathLike | None = None,
    scores: PathLike | None = None,
    table: PathLike | None = None,
    report: PathLike | None = None,
    record_image: bool = True,
    feedback: Feedback | None = None,
) -> Classification:
    """Find clusters in a random sample of an image's pixels, and map each pixel's nearest cluster.

    Args:
        image: The image to cluster.
        output: Where to write the map.
        method: A `KMeans` with its settings, such as `KMeans(count=20)`. A copy of it is fitted.
        training, class_field: Optional, and as in `classify`. They name the clusters, and do not change them.
        mask, mask_raster: As in `classify`. The clusters are found only inside them.
        table: Where to write a row per cluster, with its share, its class and its centre.
        bands, model, confidence, scores, report, record_image, feedback: As in `classify`.

    Returns:
        A `Classification`, with the `model` and the `warnings`. `model.method` is the fitted `KMeans`.
    """
    fitted = KMeans.or_default(method).clone()
    with running(feedback) as feedback:
        opening, reading, sampling, fitting, mapping = feedback.parts([1, 0 if training is None else 5, 15, 15, 65])
        opened = open_training_image(image, bands, feedback)
        data = None if training is None else TrainingData.on(opened, training, class_field, None, feedback)
        area = Mask.of(opened, mask, mask_raster, opening)
        with saving([*(data.files if data else opened.files), *area.files], feedback) as outputs:
            job = Job(opened, area, raster_paths(outputs, output, confidence, scores), for_report=is_requested(report))
            add_model_and_report(outputs, model, report, feedback)
            outputs.table(table, lambda _: fitted.table())
            check_map_formats(job.paths, Legend.of(range(1, fitted.count + 1)), opened.grid, opening.part(1, 1))
            samples, opened = data.samples_and_image(reading) if data else (None, opened)
            job = replace(job, image=opened)
            _fit(fitted, job, sampling, fitting)
            if samples is not None:
                fitted.name_clusters(samples, feedback.part(0, 0))
            made = model_of(fitted, opened, samples)
            made, summary = run_new_model(made, job, samples, record_image or is_requested(model), mapping)
            # Without the samples, so that the report does not validate the clusters as if they were a classifier.
            result = Classification(made, None, feedback.warnings, opened.name)
            return outputs.save(prepared_for_report(result, job, summary, feedback.part(1, 1)))


def _fit(method: KMeans, job: Job, sampling: Feedback, fitting: Feedback) -> None:
    image, count = job.image, min(MAX_PIXELS, MAX_VALUES // len(job.image.bands))
    [pixels] = sample_together([image], job.mask, count, sampling, image.grid.window, READ_PIXELS)
    if not len(pixels):
        check_has_data(image, sampling)
        raise InputError(f"'{image.name}' has no data inside the mask. Check the mask.")
    is_8_bit = image.dtype.itemsize == 1 or image.bands[0].info.black_is_real
    method.fit_pixels(pixels, ImageBands(image.band_names, [band.info for band in image.bands], is_8_bit), fitting)
    fitting.info(f"Found {len(method.centres_)} clusters in a sample of {counted(len(pixels), 'pixel')}.")
