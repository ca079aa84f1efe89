"""Reading the surroundings of scattered pixels, for the models that use spatial features."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from ...data.grid import Window
from ...data.grouping import grouped
from ...features.context import TILE_SIDE, Planes
from ...runtime.feedback import Feedback
from ..crs import spatial_reference
from .engine import Layout, map_blocks
from .image import UNPLACED, Image
from .reader import Block

METRES_PER_DEGREE = 111_320
CALL_PIXELS = 10_000  # one more call takes about as long as this many more pixels


@dataclass(frozen=True)
class ImageScene:
    """The `Scene` of an image."""

    image: Image

    @property
    def extent(self) -> Window:
        return self.image.grid.window

    @property
    def pixel_size(self) -> np.ndarray:
        """A degree counts as it does at the equator, so that every part of one image has the same size."""
        grid, metres = self.image.grid, 1.0
        if self.image.is_bare_array or (grid.transform == UNPLACED and not grid.crs):
            return np.zeros(2)
        if grid.crs:
            crs = spatial_reference(grid.crs)
            degrees = math.degrees(crs.GetAngularUnits())
            metres = degrees * METRES_PER_DEGREE if crs.IsGeographic() else crs.GetLinearUnits()
        _, a, b, _, d, e = grid.transform
        return np.hypot([a, b], [d, e]) * metres

    def at(self, rows: np.ndarray, columns: np.ndarray, planes: Planes, halo: int, feedback: Feedback) -> np.ndarray:
        """Each cell of the layout is read at most once, and only the windows around the pixels are computed."""
        if not len(rows):
            corner = np.zeros(1, np.int64)  # only to learn the number of planes
            return self.at(corner, corner, planes, halo, feedback)[:0]
        layout = Layout.of([self.image], halo=halo)
        order, starts = grouped(rows // layout.cell[1], columns // layout.cell[0])
        cells = [Window.around(rows[each], columns[each]) for each in np.split(order, starts[1:])]

        def work(block: Block) -> list[tuple[np.ndarray, np.ndarray]]:
            inside, found = block.window.contains(rows, columns), []
            for window, chosen in _windows(rows, columns, np.flatnonzero(inside), halo):
                feedback.check()
                part, down, across = block.cut(window), rows[chosen] - window.row, columns[chosen] - window.column
                valid = part.valid()
                results = planes(part.physical(), valid)[:, down, across].T
                found.append((chosen, np.where(part.without_halo(valid)[down, across, None], results, np.nan)))
            return found

        with closing(map_blocks([self.image], work, feedback, layout, cells, halo)) as blocks:
            indices, results = zip(*(each for _, found in blocks for each in found))
        return np.concatenate(results)[np.argsort(np.concatenate(indices))]


def _windows(rows: np.ndarray, columns: np.ndarray, chosen: np.ndarray, halo: int) -> list[tuple[Window, np.ndarray]]:
    """Windows that cover the chosen pixels with little work, each with its pixels. A sparse window is halved."""

    def cost(windows: Iterable[Window]) -> int:
        return sum(math.prod(window.grown(halo).shape) + CALL_PIXELS for window in windows)

    if not len(chosen):
        return []
    whole = Window.around(rows[chosen], columns[chosen])
    if whole.width * whole.height <= CALL_PIXELS and max(whole.shape) <= TILE_SIDE:
        return [(whole, chosen)]
    if whole.width > whole.height:
        first = columns[chosen] < whole.column + whole.width // 2
    else:
        first = rows[chosen] < whole.row + whole.height // 2
    parts = [*_windows(rows, columns, chosen[first], halo), *_windows(rows, columns, chosen[~first], halo)]
    if max(whole.shape) <= TILE_SIDE and cost([whole]) <= cost(window for window, _ in parts):
        return [(whole, chosen)]
    return parts
