"""The block engine: every pass over a raster goes through `map_blocks`, except that over many dates in cube.py.

Windows consist of whole storage blocks, so that each is decoded once, and they fit a memory budget.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from ...data.grid import Window
from ...runtime.feedback import Feedback
from ...runtime.parallel import run_tasks
from .image import Image
from .reader import Block, Reader
from .storage import TILE

ZERO_FILL_NOTICE = (
    "pixels that are 0 in all bands. They are treated as fill, which is nodata. "
    "If they are real data, turn off 'Treat zero fill as nodata' (ZERO_FILL)."
)
WINDOW_PIXELS = 2**19  # enough to hide the cost of each call, and few enough to stay in the processor's cache
WINDOW_BYTES = 2**24  # the memory for one window and its results
CELL_BYTES = 2**26  # a worker's budget. A larger storage block is read once and shared among the workers.
HALO_HEIGHTS = 8  # a window is at least this many halos high, or most of its work would be done twice
TILE_STEP = 16  # TIFF tiles come in multiples of this

Result = TypeVar("Result")


@dataclass(frozen=True)
class Layout:
    """How an image is divided. A cell is read in one call. It is one window, or several if blocks are large."""

    extent: Window
    cell: tuple[int, int]  # width and height
    window_height: int

    @classmethod
    def of(cls, images: Sequence[Image], result_bytes: int = 0, halo: int = 0) -> Layout:
        """`result_bytes` is the size of the results per pixel."""
        extent = (images[0].warp_to or images[0].grid).window
        pixel_bytes = sum(image.read_bytes for image in images) + result_bytes
        pixels = min(WINDOW_PIXELS, WINDOW_BYTES // pixel_bytes)
        unit_width, unit_height = _storage_unit(max(images, key=_priority).block, extent, pixel_bytes)
        unit_height *= max(1, -(-HALO_HEIGHTS * halo // unit_height))
        width = min(unit_width * max(1, pixels // (unit_width * unit_height)), extent.width)
        height = unit_height * max(1, pixels // (width * unit_height))
        if height > TILE and TILE % unit_height == 0:
            height -= height % TILE
        if width * min(height, extent.height) * pixel_bytes <= CELL_BYTES:
            return cls(extent, (width, height), height)
        return cls(extent, (width, height), _tile_side(height, max(pixels // width, TILE_STEP, HALO_HEIGHTS * halo)))

    @property
    def shares_cells(self) -> bool:
        return self.window_height < self.cell[1]

    @property
    def tile(self) -> tuple[int, int]:
        """An output tile size that windows fill completely, so that each tile is compressed once."""
        width = TILE if self.cell[0] >= self.extent.width else _tile_side(self.cell[0], TILE)
        return width, TILE if self.window_height >= self.extent.height else _tile_side(self.window_height, TILE)

    def cells(self) -> list[Window]:
        return list(self.extent.tiles(*self.cell))

    def windows(self, cell: Window) -> list[Window]:
        return list(cell.tiles(cell.width, self.window_height))


def map_blocks(
    images: Sequence[Image],
    work: Callable[..., Result],
    feedback: Feedback,
    layout: Layout | None = None,
    cells: Sequence[Window] | None = None,
    halo: int = 0,
    threads: int | None = None,
) -> Generator[tuple[Window, Result], None, None]:
    """Call `work(block, ...)` on all cores, with a block of each image, and yield the results in order.

    The images share the first one's grid, if necessary through `aligned_to`. `cells` limits the pass to some
    of the layout's cells, or to parts of them. `halo` adds that many pixels of context around each block.
    """
    layout = layout or Layout.of(images, halo=halo)
    cells = layout.cells() if cells is None else cells
    readers = _Readers(images, halo, feedback)

    def read_and_work(cell: Window) -> tuple[Window, Result]:
        feedback.check()
        return cell, work(*readers.read(cell))

    def work_on_part(blocks: list[Block], window: Window) -> tuple[Window, Result]:
        return window, work(*(block.cut(window) for block in blocks))

    def tasks() -> Iterator[Callable[[], tuple[Window, Result]]]:
        for cell in cells:
            if layout.shares_cells:
                blocks = readers.read(cell)
                yield from (partial(work_on_part, blocks, window) for window in layout.windows(cell))
                del blocks
            else:
                yield partial(read_and_work, cell)

    try:
        yield from run_tasks(tasks(), sum(len(layout.windows(cell)) for cell in cells), feedback, threads)
    finally:
        readers.close()


class _Readers:
    """A reader of each image for each thread that asks."""

    def __init__(self, images: Sequence[Image], halo: int, feedback: Feedback) -> None:
        self._images, self._halo, self._feedback = images, halo, feedback
        self._by_thread: dict[int, list[Reader]] = {}

    def read(self, window: Window) -> list[Block]:
        thread = threading.get_ident()
        if thread not in self._by_thread:
            self._by_thread[thread] = [Reader(image, self._feedback) for image in self._images]
        blocks = [reader.read(window, self._halo) for reader in self._by_thread[thread]]
        for image, reader in zip(self._images, self._by_thread[thread]):
            if reader.found_fill:
                self._feedback.info_once(f"'{image.name}' has {ZERO_FILL_NOTICE}")
        return blocks

    def close(self) -> None:
        for readers in self._by_thread.values():
            for reader in readers:
                reader.close()


def _priority(image: Image) -> tuple[bool, bool, int]:
    """Strips read as tiles are decoded dozens of times, so an image in strips decides the layout."""
    return image.warp_to in (None, image.grid), image.block[0] >= image.grid.width, image.read_bytes


def _storage_unit(block: tuple[int, int], extent: Window, pixel_bytes: int) -> tuple[int, int]:
    """The smallest rectangle of whole blocks that is also whole output tiles, or near it if that is too large."""
    width, height = min(block[0], extent.width), min(block[1], extent.height)
    exact_width = width if width == extent.width else math.lcm(width, TILE_STEP)
    exact_height = math.lcm(height, TILE_STEP)
    if height < extent.height and exact_width * exact_height * pixel_bytes <= CELL_BYTES:
        return exact_width, exact_height
    return rounded_up(width, TILE_STEP), rounded_up(height, TILE_STEP if height < TILE else TILE)


def rounded_up(length: int, step: int) -> int:
    return -(-length // step) * step


def _tile_side(length: int, maximum: int) -> int:
    """The largest multiple of 16, up to `maximum`, that divides `length`."""
    return max(side for side in range(TILE_STEP, maximum + 1, TILE_STEP) if length % side == 0)
