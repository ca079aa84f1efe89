"""Dividing an image into segments."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ...data.grid import Window
from ...data.tables import Polygons
from ...io.output.rasters import RasterOutput, check_formats, pass_feedback, write_rasters, write_results
from ...io.output.temporary import scratch_file, write_errors
from ...io.paths import PathLike
from ...io.polygonising import polygonise
from ...io.raster.engine import Layout, map_blocks
from ...io.raster.far_fill import sample_without_fill
from ...io.raster.image import Image, RasterLike, describe_image
from ...io.raster.maps import SEGMENT_BAND
from ...io.raster.mask import Mask
from ...io.raster.opening import open_image
from ...io.raster.probe import check_has_data
from ...io.raster.reader import Block, Reader
from ...runtime.errors import counted
from ...runtime.feedback import Feedback, running
from ...runtime.parallel import core_count, run_tasks, slices
from ...spatial.segmentation import (
    COMPACTNESS,
    NO_COMPONENT,
    SIZE,
    Components,
    MergeTree,
    Pieces,
    SegmentIds,
    cut_tree,
    halo_for,
    level_for,
    merge_tree,
)
from ..outputs import saving

SAMPLE_PIXELS = 2**13
CHUNK_VALUES = 2**18
BLOCK_SIDE = 512  # fixed, so that the segments do not depend on the image's storage or on the computer
MERGING_PIXELS = 1_500_000  # in all threads together. Each takes about 150 bytes.


@dataclass(frozen=True)
class Segmentation:
    """The result of `segment`: the `count` of segments, whose ids run from 1, and their `mean_size` in pixels."""

    count: int
    mean_size: float


def segment(
    image: RasterLike,
    output: PathLike,
    *,
    size: int = SIZE.default,
    compactness: float = COMPACTNESS.default,
    bands: Sequence[int] | None = None,
    polygons: PathLike | None = None,
    feedback: Feedback | None = None,
) -> Segmentation:
    """Divide an image into connected regions of similar pixels.

    Args:
        image: The image. Its bands may have different units.
        output: Where to write the raster of segment ids. They run from 1, and 0 is nodata.
        size: The mean number of pixels per segment.
        compactness: Higher values give rounder segments, and lower values follow fainter edges.
        bands: The numbers of the bands to use, from 1. By default, all bands are used.
        polygons: Where to write a polygon for each segment, with the fields `segment` and `area_ha`.

    Returns:
        An object with the `count` of segments and their `mean_size`.
    """
    SIZE.check(size)
    COMPACTNESS.check(compactness)
    with running(feedback) as feedback:
        opened = open_image(image, bands, feedback)
        merging, tracing = feedback.parts([1, bool(polygons)])
        with saving(opened.files, feedback) as outputs:
            path = outputs.raster(output)
            outputs.polygons(polygons, lambda _: segment_polygons(path, tracing))
            return outputs.save(write_segments(opened, path, size, compactness, merging))


def segment_array(
    image: RasterLike,
    size: int = SIZE.default,
    *,
    compactness: float = COMPACTNESS.default,
    feedback: Feedback | None = None,
) -> np.ndarray:
    """As `segment`, for an image such as a (bands, rows, columns) array. Returns the (rows, columns) segment ids."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "segments.tif")
        segment(image, path, size=size, compactness=compactness, feedback=feedback)
        written = describe_image(path)
        with closing(Reader(written)) as reader:
            return reader.read(written.grid.window).raw[0]


def segment_polygons(path: Path, feedback: Feedback) -> Polygons:
    return polygonise(describe_image(path), {"segment": int, "area_ha": float}, lambda *columns: columns, feedback)


def write_segments(image: Image, path: Path, size: int, compactness: float, feedback: Feedback) -> Segmentation:
    """`path` is the temporary path of the output."""
    reducing, merging, cutting, writing = feedback.parts([15, 70, 7, 8])
    raster = RasterOutput(path, [SEGMENT_BAND], "uint32", 0)
    check_formats([raster], image.grid, feedback)
    layout = Layout(image.grid.window, (BLOCK_SIDE, BLOCK_SIDE), BLOCK_SIDE)
    # Blocks with a halo would decode strips or large tiles many times, so the image is first reduced to a tiled file.
    components = _write_components(image, scratch_file(path, "components.tif"), reducing)
    counts, pixels = _write_trees(components, path, layout, size, compactness, merging)
    with write_errors(path):
        Path(components.path).unlink()
    level, windows = level_for(counts, pixels / size), layout.cells()

    def cut(window: Window) -> tuple[Window, Pieces]:
        pixel_pieces, pieces = cut_tree(MergeTree(*_load(path, window)), level)
        _store(path, window, [pixel_pieces])
        return window, pieces

    def numbered() -> Iterator[tuple[Window, list[np.ndarray]]]:
        for done, window in enumerate(windows):
            pass_feedback([raster], writing).progress(done / len(windows))
            yield window, [ids.of(window, *_load(path, window))]

    with closing(run_tasks((partial(cut, window) for window in windows), len(windows), cutting)) as blocks:
        ids = SegmentIds(blocks)
    write_results(numbered(), image.grid, layout, [raster], writing)
    result = Segmentation(ids.count, pixels / ids.count)
    feedback.info(f"Made {counted(result.count, 'segment')}, with a mean size of {result.mean_size:,.1f} pixels.")
    return result


def _write_components(image: Image, path: Path, feedback: Feedback) -> Image:
    sampling, writing = feedback.parts([1, 4])
    [image], [sample] = sample_without_fill([image], Mask(), SAMPLE_PIXELS, sampling, image.grid.window)
    if not len(sample):
        check_has_data(image, feedback)
    components = Components.of(sample)

    def work(block: Block) -> list[np.ndarray]:
        raw = block.raw.reshape(len(block.raw), -1)
        parts = slices(raw.shape[1], CHUNK_VALUES // len(raw))
        values = np.concatenate([components.apply(block.physical(raw[:, part])) for part in parts], axis=1)
        values[:, ~block.valid().ravel()] = NO_COMPONENT
        return [values]

    names = ["Component"] * len(components.weights)
    write_rasters([image], work, [RasterOutput(path, names, "int16", NO_COMPONENT, compress=False)], writing)
    return describe_image(path)


def _write_trees(
    components: Image, path: Path, layout: Layout, size: int, compactness: float, feedback: Feedback
) -> tuple[np.ndarray, int]:
    """Returns the number of regions that end at each level, and the number of valid pixels."""

    def merge(block: Block) -> np.ndarray:
        valid = block.valid()
        tree, counts = merge_tree(block.raw, valid, block.window, size, compactness, feedback)
        _store(path, block.window, tree)
        return np.append(counts, np.count_nonzero(block.without_halo(valid)))

    halo = halo_for(size)
    threads = min(core_count(), MERGING_PIXELS // (BLOCK_SIDE + 2 * halo) ** 2)
    blocks = map_blocks([components], merge, feedback, layout, halo=halo, threads=threads)
    totals = reduce(np.add, (counts for _, counts in blocks))
    return totals[:-1], int(totals[-1])


def _store(output: Path, window: Window, arrays: Sequence[np.ndarray]) -> None:
    """Store a block's arrays on the disk until the next pass."""
    with write_errors(output):
        np.savez(_block_file(output, window), *arrays)


def _load(output: Path, window: Window) -> list[np.ndarray]:
    with write_errors(output), np.load(_block_file(output, window)) as stored:
        return list(stored.values())


def _block_file(output: Path, window: Window) -> Path:
    return scratch_file(output, f"block_{window.row}_{window.column}.npz")
