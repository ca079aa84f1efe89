"""Refining a map: smoothing class probabilities, the majority filter, and merging classes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..data.grouping import looked_up
from ..data.legend import Legend, MapCoding
from ..estimators.blocks import CONFIDENCE, SCORES, map_rasters
from ..io.ground import Ground
from ..io.output.rasters import RasterOutput, check_format, check_formats, sieve, write_rasters
from ..io.output.temporary import scratch_file
from ..io.paths import PathLike
from ..io.raster.class_counts import complete_legend
from ..io.raster.image import Image, RasterLike, describe_image
from ..io.raster.maps import ClassMap, as_probabilities, open_map, read_training_digest
from ..io.raster.opening import open_image
from ..io.raster.reader import Block
from ..numerics.products import argmin_rows
from ..runtime.errors import InputError, counted, listed
from ..runtime.feedback import Feedback, running
from ..spatial.filters import (
    DIAGONAL,
    MAJORITY_RADIUS,
    MINIMUM_AREA,
    MINIMUM_SIZE,
    SMOOTHING_STEP_RADIUS,
    majority,
    smoothed,
    smoothing_halo,
)
from ..spatial.merging import Merges, Merging, merge_rows
from .outputs import saving
from .runner import raster_outputs, raster_paths

MAX_AREA_RATIO = 1.05  # of the largest pixel to the typical one, without a warning


def smooth_probabilities(
    probabilities: RasterLike,
    output: PathLike,
    *,
    radius: int = SMOOTHING_STEP_RADIUS.default,
    confidence: PathLike | None = None,
    scores: PathLike | None = None,
    feedback: Feedback | None = None,
) -> None:
    """Smooth a raster of class probabilities, and map the most probable class.

    Args:
        probabilities: A raster with one band per class. The bands may sum to 1, 100 or any other constant.
        output: Where to write the map.
        radius: In pixels. Neighbours up to twice this distance away are used.
        confidence: Where to write the smoothed probability of the mapped class.
        scores: Where to write the smoothed probabilities of all classes.
    """
    SMOOTHING_STEP_RADIUS.check(radius)
    with running(feedback) as feedback:
        image = open_image(probabilities, None, feedback)
        with saving(image.files, feedback) as outputs:
            _smooth_raster(image, raster_paths(outputs, output, confidence, scores), radius, feedback)


def majority_filter(
    classified: RasterLike,
    output: PathLike,
    *,
    radius: int = MAJORITY_RADIUS.default,
    minimum_size: int = 0,
    minimum_area: float = 0,
    diagonal: bool = DIAGONAL.default,
    feedback: Feedback | None = None,
) -> None:
    """Give each pixel of a map the most frequent class of its window, and then merge small patches.

    Args:
        classified: The map. Its nodata and unclassified pixels are not counted and do not change.
        output: Where to write the filtered map.
        radius: The window is a square of side 2 x radius + 1 pixels. With 0, only small patches are merged.
        minimum_size: A patch of fewer pixels is merged into its largest neighbour.
        minimum_area: The same limit in hectares. If both are given, the larger one applies.
        diagonal: Whether pixels that touch at a corner belong to the same patch.
    """
    MAJORITY_RADIUS.check(radius)
    MINIMUM_SIZE.check(minimum_size)
    MINIMUM_AREA.check(minimum_area)
    DIAGONAL.check(diagonal)
    with running(feedback) as feedback:
        source = open_map(classified, feedback)
        if minimum_area:
            minimum_size = max(minimum_size, _pixels_in(minimum_area, source.image, feedback))
        with saving(source.image.files, feedback) as outputs:
            _filter_map(source, outputs.raster(output), radius, minimum_size, diagonal, feedback)


def merge_classes(
    classified: RasterLike, output: PathLike, merges: Merges, *, feedback: Feedback | None = None
) -> Legend:
    """Merge, rename or renumber the classes of a map.

    Args:
        classified: The map.
        output: Where to write the new map.
        merges: A mapping from old to new classes, or a list of such pairs. An old class is a code or a name.
            A new class is another class, a new name, a new code, or "Unclassified".

    Returns:
        The classes of the new map.
    """
    rows = merge_rows(merges)
    with running(feedback) as feedback:
        source = open_map(classified, feedback)
        with saving(source.image.files, feedback) as outputs:
            return outputs.save(_merge_map(source, outputs.raster(output), rows, feedback))


def _smooth_raster(image: Image, paths: Mapping[str, Path], radius: int, feedback: Feedback) -> None:
    image, legend, total = as_probabilities(image, feedback)
    coding = MapCoding.of(legend)

    def work(block: Block) -> list[np.ndarray]:
        valid = block.valid() & block.physical().any(axis=0)
        probabilities = smoothed(np.where(valid, block.physical(), 0).astype(np.float32) / total, radius)
        decisions = argmin_rows(-probabilities.reshape(len(probabilities), -1)).reshape(probabilities.shape[1:])
        missing = ~block.without_halo(valid)
        arrays = [np.where(missing, coding.nodata, coding.encode(decisions))]
        if CONFIDENCE in paths:
            arrays.append(np.where(missing, np.nan, probabilities.max(axis=0)))
        if SCORES in paths:
            arrays.append(np.where(missing, np.nan, probabilities))
        return arrays

    rasters = raster_outputs(map_rasters(coding, has_probabilities=True), paths, read_training_digest(image))
    write_rasters([image], work, rasters, feedback, smoothing_halo(radius))


def _pixels_in(hectares: float, image: Image, feedback: Feedback) -> int:
    """The fewest pixels that cover this area."""
    if not image.grid.crs:
        raise InputError(
            f"'{image.name}' has no CRS, so the area of its pixels is unknown. Assign its CRS, or give the minimum "
            "mapping unit in pixels."
        )
    ground = Ground(image.grid)
    typical, whole = ground.typical_hectares, ground.typical_hectares * image.grid.width * image.grid.height
    if hectares > whole:
        raise InputError(
            f"The minimum mapping unit of {hectares:,g} ha is larger than '{image.name}', which covers "
            f"{whole:,.6g} ha. Give a smaller area. One hectare is 10,000 square metres."
        )
    pixels = min(math.ceil(round(hectares / typical, 6)), MINIMUM_SIZE.maximum)
    feedback.info(f"The minimum mapping unit of {hectares:,g} ha is {counted(pixels, 'pixel')} of {typical:.6g} ha.")
    if ground.max_hectares > MAX_AREA_RATIO * typical:
        feedback.warn(
            f"The pixels of '{image.name}' differ in area, so the minimum mapping unit is up to "
            f"{pixels * ground.max_hectares:,.3g} ha in parts of it. To avoid this, reproject it to an equal-area CRS."
        )
    return pixels


def _filter_map(
    source: ClassMap, path: Path, radius: int, minimum_size: int, diagonal: bool, feedback: Feedback
) -> None:
    counting, writing = feedback.parts([1, 4])
    check_format(path, source.image.grid, counting)
    coding = MapCoding.of(complete_legend(source, counting), source.unclassified is not None)
    output = RasterOutput.for_map(path, coding, source.training_digest)
    if minimum_size <= 1:
        write_rasters([source.image], _majority_work(source, coding, radius), [output], writing, radius)
        return

    def restore_unclassified(original: Block, result: Block) -> list[np.ndarray]:
        return [np.where(original.valid() & (result.raw[0] == coding.nodata), coding.values()[-1], result.raw[0])]

    # The sieve must ignore unclassified pixels, so they are written as nodata and restored afterwards.
    filtering, sieving, restoring = writing.parts([20, 65, 15])
    check_formats([output], source.image.grid, filtering)
    filtered, sieved = scratch_file(path, "filtered.tif"), scratch_file(path, "sieved.tif")
    work = _majority_work(source, replace(coding, unclassified=None), radius)
    unsieved = RasterOutput(filtered, ["Class"], coding.dtype, coding.nodata)
    write_rasters([source.image], work, [unsieved], filtering, radius)
    sieve(filtered, sieved, minimum_size, sieving, diagonal)
    write_rasters([source.image, describe_image(sieved)], restore_unclassified, [output], restoring)


def _majority_work(source: ClassMap, coding: MapCoding, radius: int) -> Callable[[Block], list[np.ndarray]]:
    def work(block: Block) -> list[np.ndarray]:
        values, valid = block.physical()[0], block.valid()
        voting = valid if source.unclassified is None else valid & (values != source.unclassified)
        result = coding.encode(majority(values, voting, coding.legend.codes, radius))
        if not voting.all():
            result[~block.without_halo(voting)] = coding.values()[-1]
            result[~block.without_halo(valid)] = coding.nodata
        return [result]

    return work


def _merge_map(source: ClassMap, path: Path, merges: Merges, feedback: Feedback) -> Legend:
    counting, writing = feedback.parts([3, 7])
    check_format(path, source.image.grid, counting)
    legend = complete_legend(source, counting)
    merging = Merging.of(legend, merges)
    has_unclassified = source.unclassified is not None or len(merging.legend) in merging.positions
    coding = MapCoding.of(merging.legend, has_unclassified)
    recoded = dict(zip(legend.codes, coding.values()[list(merging.positions)].tolist()))
    if source.unclassified is not None:
        recoded[source.unclassified] = coding.unclassified
    output = RasterOutput.for_map(path, coding, source.training_digest)
    write_rasters([source.image], _recoding(recoded, coding), [output], writing)
    _log_summary(legend, merging, coding, feedback)
    return merging.legend


def _recoding(recoded: dict[int, int], coding: MapCoding) -> Callable[[Block], list[np.ndarray]]:
    old = np.array(sorted(recoded))
    new = np.array([recoded[code] for code in old.tolist()], coding.dtype)

    def search(values: np.ndarray) -> np.ndarray:
        return new.take(np.searchsorted(old, values), mode="clip")

    table = search(np.arange(2**16))

    def work(block: Block) -> list[np.ndarray]:
        values = block.physical()[0]
        result = looked_up(table, values) if values.dtype in (np.uint8, np.uint16) else search(values)
        valid = block.valid()
        if not valid.all():
            result[~valid] = coding.nodata
        return [result]

    return work


def _log_summary(old: Legend, merging: Merging, coding: MapCoding, feedback: Feedback) -> None:
    if merging.legend == old and merging.positions == tuple(range(len(old))):
        feedback.warn("No class was changed, so the map was copied. List the old and new classes in MERGES.")
    for position, (code, name, _) in enumerate(coding.entries()):
        members = [name for name, to in zip(old.names, merging.positions) if to == position]
        if members:
            feedback.info(f"Class {code}, '{name}', consists of {listed(members)}.")
