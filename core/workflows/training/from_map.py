"""Drawing training points from an existing land-cover map."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TypeVar

import numpy as np

from ...accuracy.matching import NO_LABEL_CODES
from ...data.footprints import paint
from ...data.grid import Grid, Window
from ...data.legend import Legend
from ...data.tables import Points, Table
from ...io.ground import Ground
from ...io.paths import PathLike
from ...io.raster.area import Area
from ...io.raster.class_counts import check_class_count, classes_of
from ...io.raster.engine import Layout, map_blocks
from ...io.raster.image import Image, RasterLike
from ...io.raster.maps import ClassMap, as_classes, open_map
from ...io.raster.opening import aligned_to, on_one_grid
from ...io.raster.reader import Block, window_under
from ...io.vector.features import FeaturesLike
from ...io.vector.provenance import SOURCE_CLASS, class_text
from ...reports.map_samples import map_samples_report
from ...runtime.errors import InputError, counted, listed
from ...runtime.feedback import Feedback, running
from ...training.map_samples import BlockCandidates, CandidatePool, MapSamples, MapSampleSettings
from ..outputs import saving
from ..training_data import open_training_image

CELLS_PER_MAP_PIXEL = 2  # at least, along each side, where the image is so fine that only some of its pixels are read
SIZE_TOLERANCE = 0.05  # pixel sizes that differ by less than this share are the same
WORK_BYTES = 16  # per pixel

Result = TypeVar("Result")


def samples_from_map(
    classified: RasterLike,
    output: PathLike | None = None,
    settings: MapSampleSettings | None = None,
    *,
    image: RasterLike | None = None,
    bands: Sequence[int] | None = None,
    extent: Sequence[float] | None = None,
    extent_crs: str | None = None,
    mask: FeaturesLike | None = None,
    table: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> MapSamples:
    """Draw stratified random training points from a land-cover map, away from the edges of its classes.

    Args:
        classified: The map. It may have any resolution, extent and CRS.
        output: Where to write the points. Train on their field `code` or `class`.
        settings: The number of points, their distance from edges and their allocation.
        image: The image that will be classified. The points then lie on its pixels, and only where it has data.
        bands: The image's bands that must have data. By default, all.
        extent: Draw only inside this rectangle: xmin, ymin, xmax and ymax.
        extent_crs: The CRS of `extent`. By default, that of the image, or without an image that of the map.
        mask: Draw only inside these polygons.
        table: Where to write the numbers of pixels and points of each class.
        report: Where to write an HTML report.

    Returns:
        An object with the `points`, their `legend`, the `counts` of points per class, and `table()`.
    """
    settings = MapSampleSettings.or_default(settings)
    with running(feedback) as feedback:
        class_map = as_classes(open_map(classified, feedback), feedback)
        opened = None if image is None else open_training_image(image, bands, feedback)
        area = Area.of(extent, extent_crs, mask, feedback)
        with saving([*class_map.image.files, *(opened.files if opened else ()), *area.files], feedback) as outputs:
            outputs.points(output, lambda result: result.points)
            outputs.table(table, MapSamples.table)
            outputs.report(report, lambda result: map_samples_report(result, class_map.image.name, feedback))
            return outputs.save(_draw(class_map, opened, area, settings, feedback.part(0, 0.95)))


def _draw(
    class_map: ClassMap, image: Image | None, area: Area, settings: MapSampleSettings, feedback: Feedback
) -> MapSamples:
    placing, searching, listing = feedback.parts([2, 88, 0 if image is None else 10])
    own, radius = class_map.image, settings.edge
    images, grid = [own], own.grid
    if image is not None:
        own, image = on_one_grid([own, image])
        images, radius = _on_image(own, image, settings.edge, feedback)
        grid = image.grid
    window, runs = area.on(images[0], placing)
    rectangle, pool = area.rectangle_on(images[0], placing.part(1, 1)), CandidatePool(settings, radius)

    def search(*blocks: Block) -> BlockCandidates:
        codes, positions = classes_of(blocks[-1], own.name)
        usable = blocks[0].without_halo(blocks[0].valid())
        if runs is not None:
            usable = usable & paint(runs, blocks[0].window)
        if rectangle is not None:
            usable = usable & rectangle.cover(blocks[0].window, searching)
        codes = [None if code == class_map.unclassified else code for code in codes]
        return pool.search(codes, positions, usable, blocks[0].window)

    with closing(_over(window, images, search, searching, radius)) as results:
        for found in results:
            pool.add(found)
            check_class_count(pool.pixels, own.name)
    missing = NO_LABEL_CODES - {-1, *class_map.legend.codes}  # -1 can be a class, as in a map of -1 and 1
    if undeclared := [code for code in sorted(missing) if pool.pixels.pop(code, 0)]:
        feedback.warn(f"In '{own.name}', {listed(undeclared)} is read as nodata, and not as a class.")
    if not pool.pixels:
        where = f" where '{image.name}' has data" if image else ""
        raise InputError(f"'{own.name}' has no class{where}. Check the nodata values, the extent and the mask.")
    # A class can be so narrow that it lies under the centre of no image pixel, or can lie only on the image's nodata.
    present = _codes_under(own, images[0].grid.cut(window), listing) if image else set()
    codes = (present | set(pool.pixels)) - {class_map.unclassified, *missing}
    legend = class_map.legend_with(codes).only(codes)
    chosen = pool.chosen()
    pixels, interior = (np.array([each[code] for code in legend.codes]) for each in (pool.pixels, pool.interior))
    counts = np.bincount(legend.positions(chosen["code"]), minlength=len(legend))
    result = MapSamples(_points(chosen, legend, grid, images[0].step), legend, pixels, interior, counts, settings)
    _log_summary(result, class_map.legend, feedback)
    return result


def _on_image(own: Image, image: Image, edge: int, feedback: Feedback) -> tuple[list[Image], int]:
    """The image and the map on one grid, and the distance from edges in the pixels of that grid."""
    aligned = aligned_to(own, image, feedback)
    # Near the image, because the pixels of a map in degrees shrink towards the poles.
    grids = own.grid.cut(window_under(image.grid, own.grid)), image.grid
    crs = own.grid.crs or image.grid.crs
    sizes = [math.sqrt(Ground(replace(grid, crs=grid.crs or crs)).typical_hectares) for grid in grids]
    ratio = sizes[0] / sizes[1]
    step = max(1, min(int(ratio / CELLS_PER_MAP_PIXEL + SIZE_TOLERANCE), *image.grid.window.shape))
    # With an even step, the pixel that is read is beside the middle of its cell. The cell is centred on it.
    cells = image.reduced(step) if step > 1 else image
    x, y = map(float, image.grid.to_map(*[(1 - step % 2) / 2] * 2))
    _, a, b, _, d, e = cells.grid.transform
    cells = replace(cells, grid=replace(cells.grid, transform=(x, a, b, y, d, e)))
    radius = math.ceil(edge * (min(max(ratio / step, 1), 2 * CELLS_PER_MAP_PIXEL) - SIZE_TOLERANCE))
    return [cells, replace(aligned, warp_to=cells.grid)], radius


def _over(
    window: Window, images: Sequence[Image], work: Callable[..., Result], feedback: Feedback, halo: int = 0
) -> Generator[Result, None, None]:
    """A pass over only this window, of a raster that may cover the whole world."""
    layout = Layout.of(images, WORK_BYTES, halo)
    column, row = window.column % layout.cell[0], window.row % layout.cell[1]
    whole = Window(window.column - column, window.row - row, window.width + column, window.height + row)
    cells = [cell.overlap(window) for cell in whole.tiles(*layout.cell)]
    with closing(map_blocks(images, work, feedback, layout, cells, halo)) as results:
        yield from (result for _, result in results)


def _codes_under(own: Image, grid: Grid, feedback: Feedback) -> set[int]:
    """The codes of the map's pixels within the grid's bounds."""

    def codes_in(block: Block) -> set[int | None]:
        codes, positions = classes_of(block, own.name)
        return {codes[at] for at in np.flatnonzero(np.bincount(positions.ravel())).tolist()}

    xs, ys = grid.corners()
    window, _ = Area((xs.min(), ys.min(), xs.max(), ys.max()), grid.crs, None).on(own, feedback)
    codes = {code for found in _over(window, [own], codes_in, feedback) for code in found if code is not None}
    check_class_count(codes, own.name)
    return codes


def _points(chosen: np.ndarray, legend: Legend, grid: Grid, step: int) -> Points:
    cells = [(code, name, class_text(code, name, colour)) for code, name, colour in legend.entries()]
    table = Table(["code", "class", SOURCE_CLASS], [cells[at] for at in legend.positions(chosen["code"]).tolist()])
    columns, rows = (chosen[axis].astype(np.int64) * step + step // 2 for axis in ("column", "row"))
    return Points(table, *grid.centres(columns, rows), grid.crs)


def _log_summary(result: MapSamples, listed_by_map: Legend, feedback: Feedback) -> None:
    legend, settings, total = result.legend, result.settings, int(result.counts.sum())
    for code, name, count in zip(legend.codes, legend.names, result.counts.tolist()):
        feedback.info(f"Class {code}, '{name}': {counted(count, 'point')}.")
    absent = [name for code, name, _ in listed_by_map.entries() if code not in legend.codes]
    if absent:
        feedback.info(f"These classes of the map do not occur in the sampled area: {listed(absent)}.")
    if result.near_edges.any():
        narrow = [f"'{name}': {count:,}" for name, count in zip(legend.names, result.near_edges.tolist()) if count]
        feedback.warn(
            f"Some classes have too few pixels away from their edges, so they have points near an edge "
            f"({', '.join(narrow)}). These pixels may be mixed. Check the points, or run 'Purify samples'."
        )
    if not result.counts.all():
        missing = [name for name, count in zip(legend.names, result.counts) if not count]
        feedback.warn(
            f"There are no points of {listed(missing)}. In the map, they lie only outside the image's data or "
            "the mask, or are narrower than the image's pixels. Leave out any band with gaps, or draw areas for them."
        )
    if total < settings.size:
        feedback.info(f"Only {total:,} of the {settings.size:,} points could be placed, at one point per pixel.")
    if np.count_nonzero(result.counts) < 2:
        feedback.warn("The points have only one class, and a classifier needs two. Sample a larger area.")
