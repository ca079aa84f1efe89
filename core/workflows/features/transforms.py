"""Principal components and canonical discriminant components of an image."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing

import numpy as np

from ...data.samples import Samples
from ...estimators.blocks import OUTPUT, gather
from ...estimators.model import Model
from ...estimators.projection import FisherTransform, PrincipalComponents, Projection
from ...io.layers import LayerLike
from ...io.output.rasters import check_format
from ...io.output.staging import is_requested
from ...io.paths import PathLike
from ...io.raster.engine import Layout, map_blocks
from ...io.raster.image import Image, RasterLike, float_type
from ...io.raster.mask import Mask
from ...io.raster.opening import open_image
from ...io.raster.probe import check_has_data
from ...io.raster.reader import Block
from ...io.vector.features import FeaturesLike
from ...model_selection.classification import Classification
from ...numerics.moments import Moments
from ...runtime.feedback import Feedback, running
from ..classify import add_model_and_report
from ..models import model_of
from ..outputs import saving
from ..runner import Job, raster_paths, run_new_model
from ..training_data import TrainingData


def principal_components(
    image: RasterLike,
    output: PathLike,
    *,
    count: int | None = None,
    variance: float | None = None,
    matrix: str = "covariance",
    bands: Sequence[int] | None = None,
    mask: FeaturesLike | None = None,
    mask_raster: RasterLike | None = None,
    model: PathLike | None = None,
    report: PathLike | None = None,
    compress: bool = True,
    record_image: bool = True,
    feedback: Feedback | None = None,
) -> Model:
    """Write the principal components of an image.

    Args:
        image: The image to transform.
        output: Where to write the components.
        count: How many components to keep. By default, all.
        variance: Instead of `count`: keep the fewest components that hold this share of the variance, from 0 to 1.
        matrix: "covariance", or "correlation" to give every band the same weight.
        mask, mask_raster: As in `classify`. The statistics come from every valid pixel inside them.
        compress: Turn it off to write faster, at the cost of a larger file.
        bands, model, report, record_image, feedback: As in `classify`.

    Returns:
        The fitted `Model`, which `apply_model` can apply to another image.
    """
    method = PrincipalComponents(count, variance, matrix)
    with running(feedback) as feedback:
        opening, fitting, writing = feedback.parts([1, 24, 75])
        opened = open_image(image, bands, feedback)
        area = Mask.of(opened, mask, mask_raster, opening)
        with saving([*opened.files, *area.files], feedback) as outputs:
            job = Job(opened, area, raster_paths(outputs, output), compress=compress)
            add_model_and_report(outputs, model, report, feedback)
            kept = 1 if method.variance else min(method.count or len(opened.bands), len(opened.bands))
            check_format(job.paths[OUTPUT], opened.grid, fitting, float_type([opened]), kept)
            method.fit_moments(_moments(opened, area, fitting), feedback)
            return outputs.save(_project(method, job, None, record_image or is_requested(model), writing)).model


def fisher_transform(
    image: RasterLike,
    training: LayerLike,
    class_field: str | None,
    output: PathLike,
    *,
    count: int | None = None,
    bands: Sequence[int] | None = None,
    group_field: str | None = None,
    mask: FeaturesLike | None = None,
    mask_raster: RasterLike | None = None,
    model: PathLike | None = None,
    report: PathLike | None = None,
    compress: bool = True,
    record_image: bool = True,
    feedback: Feedback | None = None,
) -> Model:
    """Write the canonical discriminant components of an image, which best separate the training classes.

    Args:
        image, training, class_field: As in `classify`.
        output: Where to write the components.
        count: How many components to keep. By default, all.
        compress: Turn it off to write faster, at the cost of a larger file.
        bands, group_field, mask, mask_raster, model, report, record_image, feedback: As in `classify`.

    Returns:
        The fitted `Model`, which `apply_model` can apply to another image.
    """
    method = FisherTransform(count)
    with running(feedback) as feedback:
        opening, sampling, writing = feedback.parts([1, 9, 90])
        data = TrainingData.open(image, training, class_field, bands, group_field, feedback)
        area = Mask.of(data.image, mask, mask_raster, opening)
        with saving([*data.files, *area.files], feedback) as outputs:
            paths = raster_paths(outputs, output)
            add_model_and_report(outputs, model, report, feedback)
            check_format(paths[OUTPUT], data.image.grid, sampling, float_type([data.image]))
            samples, opened = data.samples_and_image(sampling)
            method.fit_samples(samples, feedback)
            job = Job(opened, area, paths, compress=compress)
            return outputs.save(_project(method, job, samples, record_image or is_requested(model), writing)).model


def _moments(image: Image, mask: Mask, feedback: Feedback) -> Moments:
    """The moments of the physical values of all valid pixels inside the mask."""

    def measure(block: Block, *mask_blocks: Block) -> Moments:
        return Moments.of(gather(block.raw.reshape(len(block.raw), -1), mask.valid(block, mask_blocks).ravel()))

    images = [image, *mask.images]
    layout = Layout.of(images)
    with closing(map_blocks(images, measure, feedback, layout, mask.cells(layout))) as results:
        stored = sum((part for _, part in results), Moments.none(len(image.bands)))
    if not stored.count:
        check_has_data(image, feedback)
    scales, offsets = np.array([(band.scale, band.offset) for band in image.bands]).T
    return stored.rescaled(scales, offsets)


def _project(
    method: Projection, job: Job, samples: Samples | None, record_image: bool, feedback: Feedback
) -> Classification:
    model = model_of(method, job.image, samples)
    model, _ = run_new_model(model, job, samples, record_image, feedback)
    return Classification(model, samples, feedback.warnings, job.image.name)
