"""The block engine's pass over many dates: scenes on any grids are read into one array, a cell at a time.

`map_blocks` keeps every image open in every thread, and a window of each in every thread's memory. That does not
suit a hundred images. Here the threads first share the files of one cell, and then its rows. A file is open only while
it is read, so the number of open files is that of the threads.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import NamedTuple, TypeVar

import numpy as np

from ...change.series import keep_first_per_date
from ...data.grid import Grid, Window
from ...runtime import parallel
from ...runtime.errors import InputError
from ...runtime.feedback import Feedback
from ..crs import lattice_on, transform_points
from .engine import TILE_STEP, ZERO_FILL_NOTICE, Layout, rounded_up
from .image import Image, float_type
from .reader import Block, Reader
from .storage import TILE

CELL_BYTES = 136 * 2**20  # one tile of a hundred dates of ten 16-bit bands
CELL_PIXELS = 2**20
PART_BYTES = 2**23  # of one read, and of one window's results
MAX_THREADS = 8  # each has several windows in memory
EDGE_POINTS = 33
MAX_DISTANCE = 2**40  # in pixels. A point that cannot be transformed is at infinity.
SAME_PIXEL_AREA = 0.02  # a pixel's area differs by less than this between neighbouring UTM zones

Result = TypeVar("Result")


class Clouds(NamedTuple):
    image: Image  # with the bands of one date in use
    is_clear: Callable[[Block], np.ndarray]  # of a block of that image


@dataclass(frozen=True)
class Observation:
    """One scene on one date."""

    name: str
    image: Image  # with this date's bands in use
    date: str  # empty if it is unknown
    clouds: Clouds | None = None
    has_zero_fill: bool = False  # in a file of several dates, where the reader would apply it to all of them


class Pixels(NamedTuple):
    """One window of the observations that reach it. Of the scenes of one date, at most one is clear at each pixel."""

    window: Window
    positions: Sequence[int]  # of those observations
    values: np.ndarray  # (observations, bands, n), in the cube's units. All are finite.
    clear: np.ndarray  # (observations, n)
    inside: np.ndarray  # (n), whether the pixel is wanted


def common_grid(images: Sequence[Image], resolution: str) -> Grid:
    """The "finest", "coarsest" or "first" image's grid, extended to cover all. Of equals, the commonest CRS wins."""
    systems = Counter(image.grid.crs for image in images)
    base = images[0].grid
    if resolution != "first":
        areas = {grid: _pixel_area(grid, base.crs) for grid in dict.fromkeys(image.grid for image in images)}
        best = (min if resolution == "finest" else max)(areas.values())
        equals = (grid for grid, area in areas.items() if area == best or abs(area / best - 1) < SAME_PIXEL_AREA)
        base = max(equals, key=lambda grid: systems[grid.crs], default=base)
    base = replace(base, crs=base.crs or next(filter(None, systems), ""))
    boxes = _boxes([_footprint(image, base) for image in images])
    (left, top), (right, bottom) = boxes[:, :2].min(axis=0).tolist(), boxes[:, 2:].max(axis=0).tolist()
    return base.cut(Window(left, top, right - left, bottom - top))


class Cube:
    """Observations that have the same bands in the same order, as read on one grid."""

    def __init__(
        self, observations: Sequence[Observation], grid: Grid, inside: Callable[[Window], np.ndarray] | None = None
    ) -> None:
        """`inside` marks the pixels of a window that can be clear. By default, all can."""
        self.observations, self.grid, self.inside = observations, grid, inside
        self.footprints = [_footprint(each.image, grid).overlap(grid.window) for each in observations]
        self.clear_pixels = [0] * len(observations)  # counted during a pass
        images = [each.image for each in observations]
        stated = [{(band.scale, band.offset) for band in same} for same in zip(*(image.bands for image in images))]
        # Stored values are exact, and 16-bit ones sort fastest. So only a band whose scale varies is converted.
        self.units = [min(each) if len(each) == 1 and min(each)[0] > 0 else (1.0, 0.0) for each in stated]
        self.float_type = float_type(images)
        is_stored = all(each == {units} for each, units in zip(stated, self.units))
        self._dtype = np.result_type(*{image.dtype for image in images}) if is_stored else np.dtype(self.float_type)

    def layout(self, result_bytes: int) -> Layout:
        """Cells are large, because scenes rarely share their blocks' edges, and a cut block is decoded twice."""
        width, height = self._cell
        rows = next(rows for rows in (256, 128, 64, 32, TILE_STEP) if height % rows == 0)
        # A window that is narrower than its cell must be copied, which is cheap only beside a larger result.
        across = min(width, self.grid.width, TILE if result_bytes >= self._pixel_bytes else width)
        while rows > TILE_STEP and (rows == height or across * rows * result_bytes > PART_BYTES):
            rows //= 2
        return Layout(self.grid.window, (width, height), rows)

    def map(
        self, work: Callable[[Pixels], Result], result_bytes: int, feedback: Feedback
    ) -> Generator[tuple[Window, Result], None, None]:
        """Call `work` on all cores for each window of the grid, and yield the results in order."""
        layout, threads = self.layout(result_bytes), min(parallel.core_count(), MAX_THREADS)
        cells, bands = layout.cells(), len(self.units)
        present = [self._touching(cell) for cell in cells]
        size = max(len(positions) * cell.width * cell.height for cell, positions in zip(cells, present))
        memory = np.zeros(size * bands, self._dtype)
        tile_width = layout.tile[0]
        width = tile_width * max(1, PART_BYTES // (tile_width * layout.window_height * result_bytes))
        for cell, positions, step in zip(cells, present, feedback.parts([1 + len(each) for each in present])):
            inside = self.inside(cell) if self.inside else np.ones(cell.shape, bool)
            positions = positions if inside.any() else []
            shape = len(positions), bands, *cell.shape
            values, clear = memory[: np.prod(shape)].reshape(shape), np.zeros((len(positions), *cell.shape), bool)
            pixels = Pixels(cell, positions, values, clear, inside)
            reads = list(self._reads(pixels, feedback))
            for counts in parallel.run_tasks(reads, len(reads), step.part(0, 0.5), threads):
                for position, count in counts.items():
                    self.clear_pixels[position] += count
            tasks = [partial(self._work_on, work, pixels, each) for each in cell.tiles(width, layout.window_height)]
            yield from parallel.run_tasks(tasks, len(tasks), step.part(0.5, 1), threads)

    @cached_property
    def _boxes(self) -> np.ndarray:
        return _boxes(self.footprints)

    def _touching(self, window: Window) -> list[int]:
        start, end = np.split(_boxes([window])[0], 2)
        return np.flatnonzero(
            (np.maximum(self._boxes[:, :2], start) < np.minimum(self._boxes[:, 2:], end)).all(1)
        ).tolist()

    @cached_property
    def _pixel_bytes(self) -> int:
        """The memory per pixel of a cell. Scenes that are far apart are never in one cell."""
        margin = max(8 * TILE, self._block[0])
        depth = max(len(self._touching(each.grown(margin))) for each in set(self.footprints))
        return max(depth, 1) * (len(self.units) * self._dtype.itemsize + 1)

    @cached_property
    def _block(self) -> tuple[int, int]:
        """The commonest size of a storage block. Strips decide, because read as tiles they are decoded many times."""
        blocks = Counter(each.image.block for each in self.observations)
        return max(blocks, key=lambda block: (_is_striped(block), blocks[block], block))

    @cached_property
    def _cell(self) -> tuple[int, int]:
        """Whole storage blocks if they fit in memory. Strips make it wide, because they are decoded across the file."""
        (block_width, block_height), is_striped = self._block, _is_striped(self._block)
        unit_width = rounded_up(min(block_width, self.grid.width), TILE)
        unit_height = TILE if is_striped else rounded_up(min(block_height, self.grid.height), TILE)
        pixels = CELL_BYTES // self._pixel_bytes
        width, height = unit_width, unit_height
        while width * height > pixels and max(width, height) > TILE_STEP:
            if height > TILE_STEP and (is_striped or height >= width or width <= TILE):
                height = _halved(height)
            else:
                width = _halved(width)
        while width >= unit_width and height >= unit_height:
            options = [(width + unit_width, height)] * (width < self.grid.width)
            options += [(width, height + unit_height)] * (height < self.grid.height)
            options = [each for each in options if each[0] * each[1] <= min(CELL_PIXELS, pixels * 3 // 4)]
            if not options:
                break
            width, height = min(options, key=max)
        return width, height

    def _reads(self, pixels: Pixels, feedback: Feedback) -> Iterator[Callable[[], dict[int, int]]]:
        """A file of several dates is decoded once for all of them, unless its bands have their own masks."""
        files: dict[Hashable, list[int]] = defaultdict(list)
        for row, position in enumerate(pixels.positions):
            image = self.observations[position].image
            files[row if any(band.mask == "band" for band in image.bands) else (image.path, image.grid)].append(row)
        for rows in files.values():
            first = pixels.positions[rows[0]]
            image, cell = self.observations[first].image, pixels.window
            unit = rounded_up(image.block[1], TILE_STEP)
            row_bytes = cell.width * len(rows) * len(image.bands) * image.dtype.itemsize
            for slab in cell.tiles(cell.width, unit * max(1, PART_BYTES // (unit * row_bytes))):
                if not (part := slab.overlap(self.footprints[first])).empty:
                    yield partial(self._read, pixels, rows, part, feedback)

    def _read(self, pixels: Pixels, rows: Sequence[int], part: Window, feedback: Feedback) -> dict[int, int]:
        feedback.check()
        observations = [self.observations[pixels.positions[row]] for row in rows]
        blocks = self._read_together([each.image for each in observations], part, feedback)
        masks = self._clear_sky([each.clouds for each in observations], part, feedback)
        where, counts = part.within(pixels.window), {}
        for row, observation, block, sky in zip(rows, observations, blocks, masks):
            clear = block.valid()
            clear &= pixels.inside[where]
            if sky is not None:
                clear &= sky
            if observation.has_zero_fill:
                clear &= block.raw.any(axis=0)
            pixels.clear[row][where], counts[pixels.positions[row]] = clear, int(np.count_nonzero(clear))
            for band, plane, units, out in zip(block.bands, block.raw, self.units, pixels.values[row]):
                out[where] = (
                    plane if (band.scale, band.offset) == units else plane.astype(float) * band.scale + band.offset
                )
                if self._dtype.kind == "f":  # NaN stays NaN when it is multiplied by 0, but its bits do not
                    bits = out.view(f"u{out.itemsize}")[where]
                    bits *= clear
        return counts

    def _clear_sky(self, clouds: Sequence[Clouds | None], part: Window, feedback: Feedback) -> list[np.ndarray | None]:
        masks = {}
        for path in dict.fromkeys(each.image.path for each in clouds if each):
            own = {position: each for position, each in enumerate(clouds) if each and each.image.path == path}
            blocks = self._read_together([each.image for each in own.values()], part, feedback)
            for (position, each), block in zip(own.items(), blocks):
                masks[position] = each.is_clear(block)
        return [masks.get(position) for position in range(len(clouds))]

    def _read_together(self, images: Sequence[Image], part: Window, feedback: Feedback) -> list[Block]:
        """A block of each of these images, which are different bands of one file."""
        bands, count = tuple(band for image in images for band in image.bands), len(images[0].bands)
        with closing(Reader(replace(images[0], bands=bands, warp_to=self.grid), feedback)) as reader:
            block = reader.read(part)
        if reader.found_fill:
            feedback.info_once(f"Some images have {ZERO_FILL_NOTICE}")
        return [replace(block, bands=bands[own], raw=block.raw[own]) for own in parallel.slices(len(bands), count)]

    def _work_on(self, work: Callable[[Pixels], Result], cell: Pixels, window: Window) -> tuple[Window, Result]:
        where, size = (..., *window.within(cell.window)), window.width * window.height
        clear = cell.clear[where].reshape(len(cell.positions), size)
        keep_first_per_date(clear, [self.observations[position].date or None for position in cell.positions])
        values = cell.values[where].reshape(*cell.values.shape[:2], size)
        return window, work(Pixels(window, cell.positions, values, clear, cell.inside[where].ravel()))


def _footprint(image: Image, grid: Grid) -> Window:
    """The pixels of the grid, or beyond it, whose centres may lie in the image."""
    window = _bounding_window(image.grid, grid)
    if window is None:
        raise InputError(f"'{image.name}' lies outside the CRS of the other images. Check its CRS, or leave it out.")
    return window


@lru_cache(maxsize=256)  # most dates share their grid, and transforming is slow
def _bounding_window(own: Grid, grid: Grid) -> Window | None:
    positions = lattice_on(own, grid, EDGE_POINTS)
    positions = positions[:, (np.abs(positions) < MAX_DISTANCE).all(axis=0)]
    if not positions.size:
        return None
    (left, top), (right, bottom) = (np.ceil(end(positions, axis=1) - 0.501).tolist() for end in (np.min, np.max))
    return Window(int(left), int(top), max(int(right - left), 1), max(int(bottom - top), 1))


def _boxes(windows: Sequence[Window]) -> np.ndarray:
    """The left, top, right and bottom of each."""
    return np.array([(column, row, column + width, row + height) for column, row, width, height in windows], np.int64)


def _pixel_area(grid: Grid, crs: str) -> float:
    """Of the central pixel, in the units of another CRS."""
    xs, ys = transform_points(*grid.cut(Window(grid.width // 2, grid.height // 2, 1, 1)).corners(), grid.crs, crs)
    area = abs((xs[1] - xs[0]) * (ys[3] - ys[0]) - (xs[3] - xs[0]) * (ys[1] - ys[0]))
    return float(area) if area > 0 else np.inf


def _is_striped(block: tuple[int, int]) -> bool:
    return block[1] < TILE < block[0]


def _halved(length: int) -> int:
    return rounded_up(length // 2, TILE) if length > TILE else length // 2
