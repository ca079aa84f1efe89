"""Running a trained method over an image, on this machine or on a cluster. See `Method` for the interface."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ..data.grid import Grid, Window
from ..data.legend import Legend, MapCoding
from ..data.samples import Samples
from ..estimators.base import Classifier, Method
from ..estimators.blocks import CONFIDENCE, OUTPUT, SCORES, BlockResult, RasterSpec, Request, map_rasters, rounded
from ..estimators.model import Model
from ..io.output.rasters import RasterOutput, check_formats, pass_feedback, write_results
from ..io.paths import PathLike
from ..io.raster.cluster import map_blocks_on_cluster
from ..io.raster.engine import Layout, map_blocks
from ..io.raster.image import Image, float_type
from ..io.raster.maps import score_metadata
from ..io.raster.mask import Mask
from ..io.raster.pixel_sample import PixelSample
from ..io.raster.reader import Block
from ..io.raster.scene import ImageScene
from ..model_selection.classification import MapSummary, Thumbnail
from ..runtime.feedback import Feedback
from .models import digest_with_bands, with_spectra
from .outputs import Outputs

THUMBNAIL_SIDE = 600  # pixels, at most


@dataclass(frozen=True)
class Job:
    """Where a model is applied, and what is written."""

    image: Image  # whose bands in use are the model's
    mask: Mask
    paths: Mapping[str, Path]  # from `raster_paths`
    for_report: bool = False  # a report needs the number of pixels in each class
    compress: bool = True
    scheduler: str | None = None  # the address of a Dask scheduler

    def request(self, smoothing: int) -> Request:
        return Request(tuple(self.paths), smoothing, count=self.for_report)


def raster_paths(
    outputs: Outputs, output: PathLike, confidence: PathLike | None = None, scores: PathLike | None = None
) -> dict[str, Path]:
    """The temporary paths of the rasters that were asked for, by name."""
    optional = {CONFIDENCE: confidence, SCORES: scores}
    return {OUTPUT: outputs.raster(output), **{name: outputs.raster(path) for name, path in optional.items() if path}}


def raster_outputs(
    specs: Mapping[str, RasterSpec], paths: Mapping[str, Path], training_digest: str, compress: bool = True
) -> list[RasterOutput]:
    """The files to write, in the order of `paths`. Each records the digest of the samples that it depends on."""
    outputs = []
    for name, path in paths.items():
        spec = specs[name]
        classes = spec.scored_classes
        output = RasterOutput(
            path,
            spec.band_names,
            spec.dtype,
            spec.nodata,
            spec.coding,
            band_metadata=score_metadata(classes, spec.has_probabilities) if classes else (),
            training_digest=training_digest if spec.coding or classes else "",
            compress=compress,
            band_info=[replace(info, training_digest=training_digest) for info in spec.band_info],
            is_rounded=spec.is_rounded,
        )
        outputs.append(output)
    return outputs


def check_map_formats(paths: Mapping[str, Path], legend: Legend, grid: Grid, feedback: Feedback) -> None:
    """Refuse formats that cannot store the map, confidence or scores of these classes, before they are fitted."""
    check_formats(raster_outputs(map_rasters(MapCoding.of(legend), True), paths, ""), grid, feedback)


def check_model_formats(method: Method, image: Image, paths: Mapping[str, Path], feedback: Feedback) -> None:
    """The same for a trained method."""
    specs = _raster_specs(method, image)
    check_formats(raster_outputs(specs, paths, ""), image.grid, feedback)


def _raster_specs(method: Method, image: Image) -> Mapping[str, RasterSpec]:
    return method.rasters([band.info for band in image.bands], float_type([image]))


def fit_on_image(
    classifier: Classifier, samples: Samples, image: Image, feedback: Feedback, smoothing: int | None = None
) -> Classifier:
    """Train on samples of this image. A classifier with spatial features also reads the pixels around them."""
    return classifier.fit_scene(samples, ImageScene(image), smoothing, feedback)


def run_model(model: Model, job: Job, feedback: Feedback, sample: PixelSample | None = None) -> MapSummary:
    """Write the job's rasters, and return what the report needs. A pass on this machine fills `sample`."""
    method, request, image = model.method, job.request(model.smoothing), job.image
    _check_pixel_size(method, image)
    specs = _raster_specs(method, image)
    outputs = raster_outputs(specs, job.paths, digest_with_bands(model.training_digest, image), job.compress)
    images, halo = [image, *job.mask.images], method.halo(request)
    layout = Layout.of(images, sum(output.pixel_bytes for output in outputs) + method.work_bytes(request), halo)
    plan = pass_feedback(outputs, feedback), layout, job.mask.cells(layout), halo
    thumbnail = _blank_thumbnail(specs, image) if job.for_report and CONFIDENCE in specs else None
    work = partial(_process_block, method, request, job.mask, sample, thumbnail.step if thumbnail else 0)
    if job.scheduler:
        results = map_blocks_on_cluster(job.scheduler, images, work, *plan)
    else:
        results = map_blocks(images, partial(work, feedback), *plan)
    counts = np.zeros(1, np.int64)

    def arrays_of(results: Iterable[tuple[Window, BlockResult]]) -> Iterator[tuple[Window, list[np.ndarray]]]:
        nonlocal counts
        for window, result in results:
            counts = counts + result.counts
            if thumbnail:
                row, column = (-(-start // thumbnail.step) for start in (window.row, window.column))
                for picture, part in zip(thumbnail[:2], result.thinned):
                    picture[row : row + part.shape[0], column : column + part.shape[1]] = part
            yield window, result.arrays

    with closing(results):
        write_results(arrays_of(results), image.grid, layout, outputs, feedback)
    return MapSummary(counts, thumbnail)


def run_new_model(
    model: Model, job: Job, samples: Samples | None, record_image: bool, feedback: Feedback
) -> tuple[Model, MapSummary]:
    """As `run_model`, on the training image. With `record_image`, the returned model holds a sample of that image."""
    reads_everything = job.mask.footprints is None
    sample = PixelSample(job.image) if record_image and reads_everything else None
    summary = run_model(model, job, feedback, sample)
    if record_image:
        model = with_spectra(model, job.image, samples, feedback.part(1, 1), sample)
    return model, summary


def run_on_window(
    method: Method, image: Image, window: Window, request: Request, feedback: Feedback
) -> list[np.ndarray]:
    """The requested rasters of one window, as (bands, height, width) arrays."""
    _check_pixel_size(method, image)
    layout = Layout(image.grid.window, (window.width, window.height), window.height)
    work = partial(_process_block, method, request, Mask(), None, 0, feedback)
    [(_, result)] = map_blocks([image], work, feedback, layout, [window], method.halo(request), threads=1)
    specs = _raster_specs(method, image)
    arrays = (rounded(each) if specs[name].is_rounded else each for name, each in zip(request.rasters, result.arrays))
    return [array.reshape(-1, *window.shape) for array in arrays]


def _check_pixel_size(method: Method, image: Image) -> None:
    if method.spatial_:
        method.spatial_.check_pixel_size(ImageScene(image).pixel_size, image.name)


def _process_block(
    method: Method,
    request: Request,
    mask: Mask,
    sample: PixelSample | None,
    thumbnail_step: int,
    feedback: Feedback,
    block: Block,
    *mask_blocks: Block,
) -> BlockResult:
    if sample is not None:
        sample.add(block)
    wanted = block.without_halo(mask.valid(block, mask_blocks)).ravel()
    if thumbnail_step:
        return _with_thumbnail(method, block, wanted, request, thumbnail_step, feedback)
    return method.process_block(block, wanted, request, feedback)


def _blank_thumbnail(specs: Mapping[str, RasterSpec], image: Image) -> Thumbnail:
    step = -(-max(image.grid.window.shape) // THUMBNAIL_SIDE)
    height, width = (-(-length // step) for length in image.grid.window.shape)
    codes, confidence = (specs[name].blank(height * width).reshape(height, width) for name in (OUTPUT, CONFIDENCE))
    return Thumbnail(codes, confidence, step)


def _with_thumbnail(
    method: Method, block: Block, wanted: np.ndarray, request: Request, step: int, feedback: Feedback
) -> BlockResult:
    """Confidence is slow to compute, so a method that needs no neighbours computes it only where it is shown."""
    window, pictures = block.window, (OUTPUT, CONFIDENCE)
    shown = slice(-window.row % step, None, step), slice(-window.column % step, None, step)
    if block.halo or step == 1 or CONFIDENCE in request.rasters:
        names = tuple(dict.fromkeys([*request.rasters, CONFIDENCE]))
        result = method.process_block(block, wanted, replace(request, rasters=names), feedback)
        arrays = [result.arrays[names.index(name)] for name in pictures]
    else:
        result, few = method.process_block(block, wanted, request, feedback), np.zeros(window.shape, bool)
        few[shown] = True
        arrays = method.process_block(block, wanted & few.ravel(), Request(pictures), feedback).arrays
    codes, confidence = (array.reshape(window.shape)[shown] for array in arrays)
    return BlockResult(result.arrays[: len(request.rasters)], result.counts, [codes.copy(), rounded(confidence)])
