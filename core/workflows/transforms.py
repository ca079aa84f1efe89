"""Principal and canonical components of an image."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from ..bands import BandInfo
from ..features.moments import Moments
from ..features.projection import FisherTransform, PrincipalComponents, Projection
from ..feedback import Feedback, running
from ..io.block import Block
from ..io.engine import map_blocks
from ..io.image import Image, PathLike, RasterLike
from ..io.layout import Layout
from ..io.mask import Mask
from ..io.opening import open_image
from ..io.pixel_sample import PixelSample
from ..io.probe import typical_values
from ..io.staging import staged
from ..io.vectors import FeaturesLike
from ..io.writer import RasterOutput
from ..model import Model
from ..reports.transforms import transform_report
from ..samples import Samples, band_ranges
from .derived_bands import float_type
from .model_work import ModelWork
from .models import digest_with_bands, model_of, with_spectra, write_model
from .reporting import write_report
from .training import TrainingData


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
                staging.draft(output), staging.optional(model), staging.optional(report), compress, record_image
            )
            moments = _moments(opened, area, feedback.part(0.01, 0.25))
            if not moments.count:
                typical_values(opened, feedback)  # names a band that has no data
            learnt = model_of(method.fit_moments(moments, feedback), opened, moments.minima, moments.maxima)
            return _concluded(learnt, opened, area, None, drafts, feedback.part(0.25, 1))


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
                staging.draft(output), staging.optional(model), staging.optional(report), compress, record_image
            )
            samples = data.samples(feedback.part(0.01, 0.1))
            method.fit_samples(samples, feedback)
            learnt = model_of(method, data.image, *band_ranges(samples.values), samples)
            return _concluded(learnt, data.image, area, samples, drafts, feedback.part(0.1, 1))


@dataclass(frozen=True)
class BlockProjection(ModelWork):
    """The components of an image whose bands in use are the model's."""

    def write(
        self,
        image: Image,
        draft: Path,
        compress: bool = True,
        scheduler: str | None = None,
        sample: PixelSample | None = None,
    ) -> None:
        method = cast(Projection, self.model.method)
        infos = _component_infos(method, image, digest_with_bands(self.model.training_digest, image))
        output = RasterOutput(draft, method.component_names, float_type([image]), compress=compress, band_info=infos)
        self._write(image, [output], scheduler, sample=sample)

    def __call__(self, block: Block, *mask_blocks: Block) -> list[np.ndarray]:
        method, valid = cast(Projection, self.model.method), self.mask.valid(block, mask_blocks).ravel()
        components = np.empty((len(method.axes_), valid.size), np.result_type(np.float32, block.raw.dtype))
        if valid.any():
            method.project(block.physical().reshape(len(block.raw), -1), components)
        if not valid.all():
            np.copyto(components, np.nan, where=~valid)
        return [components]


def _component_infos(method: Projection, image: Image, digest: str) -> list[BandInfo]:
    """A component is identified by its weights, rounded so that a second fit to the same pixels gives the same id."""
    dates = {band.info.date for band in image.bands}
    info = BandInfo(date=dates.pop() if len(dates) == 1 else "", transform=method.name, training_digest=digest)
    infos = []
    for axis in method.axes_:
        size = np.abs(axis).max() or 1
        weights = np.rint(1e5 * axis / size).astype(np.int64).tolist()
        text = f"{weights} {size:.5g} {[f'{value:.5g}' for value in method.centre_]}"
        infos.append(replace(info, transform_id=hashlib.sha256(text.encode()).hexdigest()[:16]))
    return infos


def _moments(image: Image, mask: Mask, feedback: Feedback) -> Moments:
    def measure(block: Block, *mask_blocks: Block) -> Moments:
        valid, pixels = mask.valid(block, mask_blocks).ravel(), block.raw.reshape(len(block.raw), -1)
        return Moments.of(pixels if valid.all() else pixels.compress(valid, axis=1))

    images = [image, *mask.images]
    layout = Layout.of(images)
    with closing(map_blocks(images, measure, feedback, layout, mask.cells(layout))) as results:
        stored = sum((part for _, part in results), Moments.none(len(image.bands)))
    return stored.rescaled(*np.array([(band.scale, band.offset) for band in image.bands]).T)


def _concluded(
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
