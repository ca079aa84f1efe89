"""Pixel grids and rectangles of pixels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

ROW_STEP = 2**32  # the difference between the keys of a pixel and of the one below it


def pixel_keys(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """One integer per pixel, in reading order, for sorting and searching."""
    return rows.astype(np.int64) * ROW_STEP + columns


class Window(NamedTuple):
    column: int
    row: int
    width: int
    height: int

    @classmethod
    def around(cls, rows: np.ndarray, columns: np.ndarray) -> Window:
        """The smallest window that holds these pixels."""
        column, row = int(columns.min()), int(rows.min())
        return cls(column, row, int(columns.max()) + 1 - column, int(rows.max()) + 1 - row)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def empty(self) -> bool:
        return self.width <= 0 or self.height <= 0

    def grown(self, margin: int) -> Window:
        return Window(self.column - margin, self.row - margin, self.width + 2 * margin, self.height + 2 * margin)

    def scaled(self, factor: int) -> Window:
        """The same area on a grid that is `factor` times finer."""
        return Window(*(factor * each for each in self))

    def overlap(self, other: Window) -> Window:
        column, row = max(self.column, other.column), max(self.row, other.row)
        right = min(self.column + self.width, other.column + other.width)
        bottom = min(self.row + self.height, other.row + other.height)
        return Window(column, row, max(right - column, 0), max(bottom - row, 0))

    def contains(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Whether each of these pixels lies in the window."""
        in_rows = (rows >= self.row) & (rows < self.row + self.height)
        return in_rows & (columns >= self.column) & (columns < self.column + self.width)

    def within(self, outer: Window) -> tuple[slice, slice]:
        """Where this window lies in an array that covers `outer`."""
        row, column = self.row - outer.row, self.column - outer.column
        return slice(row, row + self.height), slice(column, column + self.width)

    def tiles(self, width: int, height: int) -> Iterator[Window]:
        for row in range(self.row, self.row + self.height, height):
            for column in range(self.column, self.column + self.width, width):
                yield self.overlap(Window(column, row, width, height))


@dataclass(frozen=True)
class Grid:
    """`transform` is in GDAL's order. `crs` is WKT, or empty if unknown."""

    width: int
    height: int
    transform: tuple[float, ...]
    crs: str

    @property
    def window(self) -> Window:
        return Window(0, 0, self.width, self.height)

    @property
    def pixel_area(self) -> float:
        """In the CRS's own units."""
        _, a, b, _, d, e = self.transform
        return abs(a * e - b * d)

    def to_map(self, columns: np.ndarray | float, rows: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """Map coordinates of pixel coordinates, in which the first pixel's centre is (0.5, 0.5)."""
        x, a, b, y, d, e = self.transform
        return np.asarray(x + a * columns + b * rows), np.asarray(y + d * columns + e * rows)

    def centres(self, columns: np.ndarray, rows: np.ndarray) -> tuple[list[float], list[float]]:
        """Map coordinates of the centres of whole pixels."""
        xs, ys = self.to_map(columns + 0.5, rows + 0.5)
        return xs.tolist(), ys.tolist()

    def to_pixel(self, xs: np.ndarray, ys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fractional columns and rows of map coordinates."""
        x, a, b, y, d, e = self.transform
        determinant = a * e - b * d
        return (e * (xs - x) - b * (ys - y)) / determinant, (a * (ys - y) - d * (xs - x)) / determinant

    def corners(self) -> tuple[np.ndarray, np.ndarray]:
        """Top left, top right, bottom right and bottom left."""
        return self.to_map(np.array([0, 1, 1, 0]) * self.width, np.array([0, 0, 1, 1]) * self.height)

    def cut(self, window: Window) -> Grid:
        x, a, b, y, d, e = self.transform
        left, top = x + a * window.column + b * window.row, y + d * window.column + e * window.row
        return Grid(window.width, window.height, (left, a, b, top, d, e), self.crs)


def describe_extent(xs: Sequence[float] | np.ndarray, ys: Sequence[float] | np.ndarray) -> str:
    return f"x {min(xs):.8g} to {max(xs):.8g}, y {min(ys):.8g} to {max(ys):.8g}"
