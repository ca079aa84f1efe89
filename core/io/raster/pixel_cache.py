"""Keeping the pixels that were looked at, at full or reduced resolution, so that each is read once."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from ...data.grid import Window
from ...runtime.cache import Cache
from ...runtime.feedback import Feedback
from .engine import Layout, map_blocks
from .image import Image
from .reader import Block
from .storage import TILE

CACHE_BYTES = 2**29
MAX_CELL_SIDE = 1024  # in the file's pixels. A larger cell would take too long to cancel.
PIECE_PIXELS = 2**17
PIECE_BYTES = 2**24


class PixelCache:
    """Reads windows of `image.reduced(step)`. Any thread may use it, and it holds no file open between calls.

    It keeps cells, which consist of whole storage blocks of the file.
    """

    def __init__(self) -> None:
        self._cells: Cache[Block] = Cache(CACHE_BYTES)

    def pieces(self, image: Image, step: int, window: Window) -> list[Window]:
        """Parts of the window to work on. If it must still be read, they follow the cells, so none is read twice."""
        pixels = min(PIECE_PIXELS, PIECE_BYTES // image.read_bytes)
        if not window.empty and self.has(image, step, window):  # equal parts, since small ones are less efficient
            width = math.ceil(window.width / math.ceil(window.width / pixels**0.5))
            return list(window.tiles(width, math.ceil(window.height / math.ceil(window.height / (pixels // width)))))
        (width, height), pixels = _cell_size(image, step), pixels * step**2
        width *= max(1, round(min(pixels**0.5, pixels / height) / width))
        height *= max(1, round(pixels / (width * height)))
        return [each.overlap(window) for each in _cells(window, (width, height), step)]

    def has(self, image: Image, step: int, window: Window) -> bool:
        return all(_key(image, step, cell) in self._cells for cell in _cells_of(image, step, window))

    def read(self, image: Image, step: int, window: Window, feedback: Feedback, halo: int = 0) -> Block:
        """As `Reader.read`."""
        wanted = window.grown(halo)
        raw, unmasked = np.zeros((len(image.bands), *wanted.shape), image.dtype), np.zeros(wanted.shape, bool)
        for cell in self._blocks(image, step, wanted, feedback):
            part = cell.cut(cell.window.overlap(wanted))
            rows, columns = part.window.within(wanted)
            raw[:, rows, columns] = part.raw
            unmasked[rows, columns] = True if part.unmasked is None else part.unmasked
        return Block(window, image.bands, raw, None if unmasked.all() else unmasked, halo)

    def _blocks(self, image: Image, step: int, window: Window, feedback: Feedback) -> Iterator[Block]:
        found = {cell: self._cells.get(_key(image, step, cell)) for cell in _cells_of(image, step, window)}
        yield from (block for block in found.values() if block is not None)
        missing = [cell for cell, block in found.items() if block is None]
        if not missing:
            return

        def keep(block: Block) -> Block:
            self._cells.put(_key(image, step, block.window), block, block.raw.nbytes)
            return block

        reduced = image.reduced(step, use_overviews=True)
        layout = Layout(reduced.grid.window, (reduced.grid.width, reduced.grid.height), reduced.grid.height)
        yield from (block for _, block in map_blocks([reduced], keep, feedback.quiet(), layout, missing, threads=1))


def _key(image: Image, step: int, cell: Window) -> tuple[object, ...]:
    return image.zero_fill, step, cell


def _cell_size(image: Image, step: int) -> tuple[int, int]:
    """In the file's pixels. Strips are cut, so that a small view does not fill the cache with the image's width."""
    side = min(TILE * step, MAX_CELL_SIDE)
    block_width, block_height = (min(image.block[0], 2 * MAX_CELL_SIDE * step), min(image.block[1], MAX_CELL_SIDE))
    width = block_width * max(1, side // block_width)
    return width, block_height * max(1, side**2 // (width * block_height))


def _cells_of(image: Image, step: int, window: Window) -> list[Window]:
    extent = Window(0, 0, image.grid.width // step, image.grid.height // step)
    return [cell.overlap(extent) for cell in _cells(window.overlap(extent), _cell_size(image, step), step)]


def _cells(window: Window, size: tuple[int, int], step: int) -> list[Window]:
    """The cells that meet a window of the reduced image. A pixel is in the cell that holds its centre."""

    def spans(start: int, length: int, side: int) -> list[tuple[int, int]]:
        first, last = ((each * step + step // 2) // side for each in (start, start + length - 1))
        edges = [-((step // 2 - cell * side) // step) for cell in range(first, last + 2)]
        return [(low, high - low) for low, high in zip(edges, edges[1:]) if high > low]

    if window.empty:
        return []
    columns, rows = spans(window.column, window.width, size[0]), spans(window.row, window.height, size[1])
    return [Window(column, row, width, height) for row, height in rows for column, width in columns]
