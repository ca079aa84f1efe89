"""The block engine: every pass over a raster goes through `map_blocks`."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from typing import TypeVar

from ..feedback import Feedback
from ..grid import Window
from ..parallel import run_tasks
from .block import Block
from .image import Image
from .layout import Layout
from .reader import Reader

Result = TypeVar("Result")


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

    The images share the first one's grid, if need be through `aligned_to`. `cells` limits the pass to some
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
            self._by_thread[thread] = [Reader(image) for image in self._images]
        blocks = [reader.read(window, self._halo) for reader in self._by_thread[thread]]
        for image, reader in zip(self._images, self._by_thread[thread]):
            if reader.found_fill:
                self._feedback.info_once(
                    f"'{image.name}' has pixels that are 0 in all bands. They were taken for fill, and are nodata. "
                    "If they are real, turn off 'Treat zero fill as nodata' (ZERO_FILL)."
                )
        return blocks

    def close(self) -> None:
        for readers in self._by_thread.values():
            for reader in readers:
                reader.close()
