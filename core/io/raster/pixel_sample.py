"""Random samples of an image's pixels that do not depend on its storage or on the order of reading.

`PixelSample` has fixed positions, so it needs no pass of its own, but it finds few pixels of a mostly empty image.
Models store it, and recognise their training image by it. `sample_valid` makes a pass, and draws only valid pixels.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial

import numpy as np

from ...data.footprints import run_bounds
from ...data.grid import Window
from ...data.samples import thinned
from ...runtime.feedback import Feedback
from .engine import Layout, map_blocks
from .image import Image
from .mask import Mask
from .probe import ENOUGH_BLOCKS, typical_values
from .reader import Block
from .storage import TILE

POSITIONS = 8192
MIN_PIXELS = 256
MAX_CELLS = 512  # more than a Sentinel-2 tile has
SQUARES_PIXELS = 64 * TILE**2
MIN_VALID_PIXELS = SQUARES_PIXELS // 4


class PixelSample:
    """Fixed random positions. Any pass over the image can read their values, at almost no cost, by calling `add`."""

    def __init__(self, image: Image, extent: Window | None = None) -> None:
        extent = extent or image.grid.window
        size = extent.width * extent.height
        if size <= POSITIONS:
            chosen = np.arange(size)
        else:
            chosen = np.unique(np.random.default_rng(0).integers(size, size=POSITIONS))
        self._rows, self._columns = chosen // extent.width + extent.row, chosen % extent.width + extent.column
        self._values, self._valid = np.empty((len(chosen), len(image.bands))), np.zeros(len(chosen), bool)

    def add(self, block: Block, wanted: np.ndarray | None = None) -> None:
        """Safe in several threads, since blocks do not overlap. `wanted` is a mask of the block's window."""
        window = block.window
        indices = np.arange(*np.searchsorted(self._rows, [window.row, window.row + window.height]))
        columns = self._columns[indices]
        indices = indices[(columns >= window.column) & (columns < window.column + window.width)]
        rows, columns = self._rows[indices], self._columns[indices]
        pixels = block.at(rows, columns)
        self._values[indices] = pixels.physical().T
        self._valid[indices] = pixels.valid() if wanted is None else wanted[rows - window.row, columns - window.column]

    def pixels(self) -> np.ndarray:
        """The (n, bands) physical values of the valid pixels."""
        return self._values[self._valid]


def sample_pixels(image: Image, mask: Mask, feedback: Feedback) -> np.ndarray:
    """The pixels of a `PixelSample` inside the mask, read in a separate pass."""
    images, extent = [image, *mask.images], None if mask.footprints is None else run_bounds(mask.footprints.runs)
    sample, layout = PixelSample(image, extent), Layout.of(images)
    cells = mask.cells(layout)
    cells = [cells[index] for index in thinned(np.arange(len(cells)), MAX_CELLS, np.random.default_rng(0))]

    def add(block: Block, *mask_blocks: Block) -> None:
        sample.add(block, mask.valid(block, mask_blocks))

    with closing(map_blocks(images, add, feedback.part(0, 0), layout, cells)) as results:
        list(results)
    return sample.pixels()


def sample_valid(image: Image, mask: Mask, count: int, feedback: Feedback) -> np.ndarray:
    """The (n, bands) physical values of up to `count` valid pixels, however rare those are."""
    [pixels], _ = _sample_squares([image], mask, count, image.grid.window, 1, feedback)
    return pixels


def sample_together(
    images: Sequence[Image], mask: Mask, count: int, feedback: Feedback, extent: Window, read: int | None = None
) -> list[np.ndarray]:
    """As `sample_valid`, for each image, at the pixels of `extent` that are valid in all.

    A large extent is read only in evenly spread squares of about `read` pixels or more, unless they are mostly nodata.
    The default is enough to show how the images are related, though not the exact shares of their land covers.
    """
    step = extent.width * extent.height // (read or SQUARES_PIXELS)
    if step > 1:
        sample, valid = _sample_squares(images, mask, count, extent, step, feedback.part(0, 1 / step))
        if valid >= MIN_VALID_PIXELS:
            return sample
        feedback = feedback.part(1 / step, 1)
    return _sample_squares(images, mask, count, extent, 1, feedback)[0]


def _sample_squares(
    images: Sequence[Image], mask: Mask, count: int, extent: Window, step: int, feedback: Feedback
) -> tuple[list[np.ndarray], int]:
    """A sample from one in `step` squares, and the number of valid pixels in those squares.

    Every pixel has a fixed random key, and those with the smallest keys are kept.
    """
    grid, generator = images[0].grid, np.random.default_rng(0)
    row_keys, column_keys = (generator.integers(2**32, size=size, dtype=np.uint32) for size in grid.window.shape)
    # Squares are used only if they have many valid pixels, so large keys can be left out from the start.
    limit = np.uint32((2**32 - 1) * (min(1, 1.25 * count / MIN_VALID_PIXELS) if step > 1 else 1))

    def select(*blocks: Block) -> tuple[int, list[np.ndarray]]:
        window, own = blocks[0].window, blocks[: len(images)]
        wanted = np.logical_and.reduce([mask.valid(own[0], blocks[len(own) :]), *(each.valid() for each in own[1:])])
        if step > 1:
            in_squares = np.zeros_like(wanted)
            for square in _squares(window, step):
                in_squares[square.within(window)] = True
            wanted &= in_squares
        valid, (down, across) = int(np.count_nonzero(wanted)), window.within(grid.window)
        keys = row_keys[down, None] + column_keys[across]
        wanted &= keys <= limit
        if np.count_nonzero(wanted) > count:
            wanted &= keys <= np.partition(keys[wanted], count)[count]
        rows, columns = np.divmod(np.flatnonzero(wanted), window.width)
        ranks = keys[rows, columns].astype(np.uint64) << np.uint64(32)
        rows, columns = rows + window.row, columns + window.column
        ranks += (rows * grid.width + columns).astype(np.uint32)  # decides between equal keys
        return valid, [ranks, *(each.at(rows, columns).physical().T for each in own)]

    def smallest(parts: list[list[np.ndarray]], order: Callable[[np.ndarray], np.ndarray]) -> list[np.ndarray]:
        joined = [np.concatenate(each) for each in zip(*parts)]
        kept = order(joined[0])[:count]
        return [each.take(kept, axis=0) for each in joined]

    read = [*images, *mask.images]
    layout = Layout.of(read, result_bytes=32)
    cells = [cell for cell in mask.cells(layout) if not cell.overlap(extent).empty and _squares(cell, step)]
    # A larger storage block would be decoded again for each of its squares.
    if step > 1 and all(max(image.block) <= 2 * TILE for image in read):
        cells = [square for cell in cells for square in _squares(cell, step)]
    parts, total = [[np.empty(0, np.uint64), *(np.empty((0, len(image.bands)), image.dtype) for image in images)]], 0
    with closing(map_blocks(read, select, feedback, layout, cells)) as results:
        for _, (valid, part) in results:
            parts.append(part)
            total += valid
            if sum(len(each[0]) for each in parts) >= 2 * count:
                parts = [smallest(parts, partial(np.argpartition, kth=count))]
                limit = np.uint32(parts[0][0].max() >> np.uint64(32))
    return [pixels.astype(np.float64) for pixels in smallest(parts, np.argsort)[1:]], total


def _squares(window: Window, step: int) -> list[Window]:
    """The parts of the window that lie in one in `step` of the image's squares. Each row of squares is shifted."""
    rows = range(window.row // TILE, (window.row + window.height - 1) // TILE + 1)
    columns = range(window.column // TILE, (window.column + window.width - 1) // TILE + 1)
    chosen = ((row, column) for row in rows for column in columns if (row * math.isqrt(step) + column) % step == 0)
    return [Window(column * TILE, row * TILE, TILE, TILE).overlap(window) for row, column in chosen]


def is_small(image: Image) -> bool:
    """Whether reading all of the image takes no longer than reading a few windows for `typical_values`."""
    return len(Layout.of([image]).cells()) <= ENOUGH_BLOCKS


def quick_sample(image: Image, feedback: Feedback, filled: PixelSample | None = None) -> np.ndarray:
    """(n, bands) physical values, from at most a few windows unless a pass has `filled` a sample already.

    Refuses an image that has no valid pixel.
    """
    if filled is not None or is_small(image):
        pixels = sample_pixels(image, Mask(), feedback) if filled is None else filled.pixels()
        if len(pixels) >= MIN_PIXELS:
            return pixels
    return typical_values(image, feedback).T
