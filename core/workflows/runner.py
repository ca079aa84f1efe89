"""Running a trained method over an image, on this machine or on a cluster. See `Method` for the interface."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ..data.grid import Window
from ..data.samples import Samples
from ..estimators.base import Method
from ..estimators.blocks import CONFIDENCE, OUTPUT, SCORES, BlockResult, RasterSpec, Request
from ..estimators.model import Model
from ..io.output.rasters import RasterOutput, pass_feedback, write_results
from ..io.paths import PathLike
from ..io.raster.cluster import map_blocks_on_cluster
from ..io.raster.engine import Layout, map_blocks
from ..io.raster.image import Image, float_type
from ..io.raster.maps import score_metadata
from ..io.raster.mask import Mask
from ..io.raster.pixel_sample import PixelSample
from ..io.raster.reader import Block
from ..runtime.feedback import Feedback
from .models import digest_with_bands, with_spectra
from .outputs import Outputs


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
        )
        outputs.append(output)
    return outputs


def run_model(model: Model, job: Job, feedback: Feedback, sample: PixelSample | None = None) -> np.ndarray:
    """Write the job's rasters, and return the summed counts of the blocks. A pass on this machine fills `sample`."""
    method, request, image = model.method, job.request(model.smoothing), job.image
    specs = method.rasters([band.info for band in image.bands], float_type([image]))
    outputs = raster_outputs(specs, job.paths, digest_with_bands(model.training_digest, image), job.compress)
    images, halo = [image, *job.mask.images], method.halo(request)
    layout = Layout.of(images, sum(output.pixel_bytes for output in outputs) + method.work_bytes(request), halo)
    plan = pass_feedback(outputs, feedback), layout, job.mask.cells(layout), halo
    work = partial(_process_block, method, request, job.mask, sample)
    if job.scheduler:
        results = map_blocks_on_cluster(job.scheduler, images, work, *plan)
    else:
        results = map_blocks(images, partial(work, feedback), *plan)
    counts = np.zeros(1, np.int64)

    def arrays_of(results: Iterable[tuple[Window, BlockResult]]) -> Iterator[tuple[Window, list[np.ndarray]]]:
        nonlocal counts
        for window, result in results:
            counts = counts + result.counts
            yield window, result.arrays

    with closing(results):
        write_results(arrays_of(results), image.grid, layout, outputs, feedback)
    return counts


def run_new_model(
    model: Model, job: Job, samples: Samples | None, record_image: bool, feedback: Feedback
) -> tuple[Model, np.ndarray]:
    """As `run_model`, on the training image. With `record_image`, the returned model holds a sample of that image."""
    reads_everything = job.mask.footprints is None
    sample = PixelSample(job.image) if record_image and reads_everything else None
    counts = run_model(model, job, feedback, sample)
    if record_image:
        model = with_spectra(model, job.image, samples, feedback.part(1, 1), sample)
    return model, counts


def run_on_window(
    method: Method, image: Image, window: Window, request: Request, feedback: Feedback
) -> list[np.ndarray]:
    """The requested rasters of one window, as (bands, height, width) arrays."""
    layout = Layout(image.grid.window, (window.width, window.height), window.height)
    work = partial(_process_block, method, request, Mask(), None, feedback)
    [(_, result)] = map_blocks([image], work, feedback, layout, [window], method.halo(request), threads=1)
    return [array.reshape(-1, *window.shape) for array in result.arrays]


def _process_block(
    method: Method,
    request: Request,
    mask: Mask,
    sample: PixelSample | None,
    feedback: Feedback,
    block: Block,
    *mask_blocks: Block,
) -> BlockResult:
    if sample is not None:
        sample.add(block)
    wanted = block.without_halo(mask.valid(block, mask_blocks)).ravel()
    return method.process_block(block, wanted, request, feedback)
