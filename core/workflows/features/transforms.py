"""Principal and canonical components of an image."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...data.samples import Samples, band_ranges
from ...estimators.model import Model
from ...estimators.projection import FisherTransform, PrincipalComponents
from ...io.output.staging import staged
from ...io.paths import PathLike
from ...io.raster.engine import Layout, map_blocks
from ...io.raster.image import Image, RasterLike
from ...io.raster.mask import Mask
from ...io.raster.opening import open_image
from ...io.raster.probe import typical_values
from ...io.raster.reader import Block
from ...io.vector.features import FeaturesLike
from ...numerics.moments import Moments
from ...reports.features import transform_report
from ...runtime.feedback import Feedback, running
from ..models import model_of, with_spectra, write_model
from ..outputs import write_report
from ..runner import BlockProjection
from ..training_data import TrainingData


class _Drafts(NamedTuple):
    components: Path
    model: Path | None
    report: Path | None
    compress: bool
    record_image: bool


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
    """Write `count` components, or the fewest that hold the share `variance` (0 to 1), or else all.

    They come from the "covariance" or "correlation" matrix of every valid pixel inside the masks.
    `record_image` is as in `classify`.
    """
    method = PrincipalComponents(count, variance, matrix)
    with running(feedback) as feedback:
        opened = open_image(image, bands, feedback)
        area = Mask.of(opened, mask, mask_raster, feedback.part(0, 0.01))
        with staged([*opened.files, *area.files]) as staging:
            drafts = _Drafts(
                staging.temporary_path(output),
                staging.optional(model),
                staging.optional(report),
                compress,
                record_image,
            )
            moments = _moments(opened, area, feedback.part(0.01, 0.25))
            if not moments.count:
                typical_values(opened, feedback)  # names a band that has no data
            learnt = model_of(method.fit_moments(moments, feedback), opened, moments.minima, moments.maxima)
            return _finish(learnt, opened, area, None, drafts, feedback.part(0.25, 1))


def fisher_transform(
    image: RasterLike,
    training: FeaturesLike,
    class_field: str,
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
    """Write the `count` canonical components that best separate the training classes, or else all of them."""
    method = FisherTransform(count)
    with running(feedback) as feedback:
        data = TrainingData.open(image, training, class_field, bands, group_field, feedback)
        area = Mask.of(data.image, mask, mask_raster, feedback.part(0, 0.01))
        with staged([*data.files, *area.files]) as staging:
            drafts = _Drafts(
                staging.temporary_path(output),
                staging.optional(model),
                staging.optional(report),
                compress,
                record_image,
            )
            samples = data.samples(feedback.part(0.01, 0.1))
            method.fit_samples(samples, feedback)
            learnt = model_of(method, data.image, *band_ranges(samples.values), samples)
            return _finish(learnt, data.image, area, samples, drafts, feedback.part(0.1, 1))


def _moments(image: Image, mask: Mask, feedback: Feedback) -> Moments:
    def measure(block: Block, *mask_blocks: Block) -> Moments:
        valid, pixels = mask.valid(block, mask_blocks).ravel(), block.raw.reshape(len(block.raw), -1)
        return Moments.of(pixels if valid.all() else pixels.compress(valid, axis=1))

    images = [image, *mask.images]
    layout = Layout.of(images)
    with closing(map_blocks(images, measure, feedback, layout, mask.cells(layout))) as results:
        stored = sum((part for _, part in results), Moments.none(len(image.bands)))
    return stored.rescaled(*np.array([(band.scale, band.offset) for band in image.bands]).T)


def _finish(
    model: Model, image: Image, mask: Mask, samples: Samples | None, drafts: _Drafts, feedback: Feedback
) -> Model:
    work, recording = BlockProjection(model, mask, feedback), drafts.record_image or bool(drafts.model)
    seen = work.new_sample(image) if recording else None
    work.write(image, drafts.components, drafts.compress, sample=seen)
    if recording:
        model = with_spectra(model, image, samples, feedback.part(1, 1), seen)
    if drafts.model:
        write_model(model, drafts.model)
    write_report(drafts.report, lambda: transform_report(model, image.name, samples, feedback), feedback)
    return model
