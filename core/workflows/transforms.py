"""Principal and canonical components of an image."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from ..features.moments import Moments
from ..features.projection import FisherTransform, PrincipalComponents, Projection
from ..feedback import Feedback, running
from ..io.block import Block
from ..io.engine import map_blocks
from ..io.image import Image, PathLike, RasterLike
from ..io.layout import Layout
from ..io.mask import Mask
from ..io.opening import open_image
from ..io.probe import typical_values
from ..io.staging import staged
from ..io.vectors import FeaturesLike
from ..io.writer import RasterOutput
from ..model import Model
from ..reports.transforms import transform_report
from ..samples import Samples, band_ranges
from .derived_bands import float_type
from .model_work import ModelWork
from .models import model_of, write_model
from .reporting import write_report
from .training import TrainingData


class _Drafts(NamedTuple):
    components: Path
    model: Path | None
    report: Path | None
    compress: bool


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
    feedback: Feedback | None = None,
) -> Model:
    """Write `count` components, or the fewest that hold the share `variance` (0 to 1), or else all.

    They come from the "covariance" or "correlation" matrix of every valid pixel inside the masks.
    """
    method = PrincipalComponents(count, variance, matrix)
    with running(feedback) as feedback:
        opened = open_image(image, bands, feedback)
        area = Mask.of(opened, mask, mask_raster, feedback.part(0, 0.01))
        with staged([*opened.files, *area.files]) as staging:
            drafts = _Drafts(staging.draft(output), staging.optional(model), staging.optional(report), compress)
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
    feedback: Feedback | None = None,
) -> Model:
    """Write the `count` canonical components that best separate the training classes, or else all of them."""
    method = FisherTransform(count)
    with running(feedback) as feedback:
        data = TrainingData.open(image, training, class_field, bands, group_field, feedback)
        area = Mask.of(data.image, mask, mask_raster, feedback.part(0, 0.01))
        with staged([*data.files, *area.files]) as staging:
            drafts = _Drafts(staging.draft(output), staging.optional(model), staging.optional(report), compress)
            samples = data.samples(feedback.part(0.01, 0.1))
            method.fit_samples(samples, feedback)
            learnt = model_of(method, data.image, *band_ranges(samples.values))
            return _concluded(learnt, data.image, area, samples, drafts, feedback.part(0.1, 1))


@dataclass(frozen=True)
class BlockProjection(ModelWork):
    """The components of an image whose bands in use are the model's."""

    def write(self, image: Image, draft: Path, compress: bool = True, scheduler: str | None = None) -> None:
        names = cast(Projection, self.model.method).component_names
        self._write(image, [RasterOutput(draft, names, float_type([image]), compress=compress)], scheduler)

    def __call__(self, block: Block, *mask_blocks: Block) -> list[np.ndarray]:
        method, valid = cast(Projection, self.model.method), self.mask.valid(block, mask_blocks).ravel()
        components = np.empty((len(method.axes_), valid.size), np.result_type(np.float32, block.raw.dtype))
        if valid.any():
            method.project(block.physical().reshape(len(block.raw), -1), components)
        if not valid.all():
            np.copyto(components, np.nan, where=~valid)
        return [components]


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
    if drafts.model:
        write_model(model, drafts.model)
    BlockProjection(model, mask, feedback).write(image, drafts.components, drafts.compress)
    write_report(drafts.report, lambda: transform_report(model, image.name, samples, feedback), feedback)
    return model
