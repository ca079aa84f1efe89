"""Rasterising lines and polygons one at a time, so that overlapping parts each keep their pixels."""

from __future__ import annotations

import math

import numpy as np
from osgeo import gdal, ogr

from ..feedback import Feedback
from ..footprints import LINE, runs_of_masks
from ..grid import Grid, Window
from .reader import memory_raster

BURN_PIXELS = 2**22
SMALL_SIDE = 32  # making a raster this small costs more than burning it, so it is kept for the next of its shape


class Burner:
    """Call it inside `gdal_errors`. The runs of many small parts are traced together, for numpy's cost per call."""

    def __init__(self, grid: Grid, feedback: Feedback, most_pixels: float) -> None:
        self._grid, self._feedback, self._room = grid, feedback, most_pixels
        self._dataset = (ogr.GetDriverByName("MEM") or ogr.GetDriverByName("Memory")).CreateDataSource("")
        self._layer = self._dataset.CreateLayer("part")
        self._feature = ogr.Feature(self._layer.GetLayerDefn())
        self._layer.CreateFeature(self._feature)
        self._small: dict[tuple[int, int], tuple[gdal.Dataset, gdal.Band]] = {}
        self._found: list[np.ndarray] = []
        self._parts: list[int] = []
        self._windows: list[Window] = []
        self._masks = bytearray()

    def window(self, envelope: tuple[float, ...]) -> Window | None:
        """The image's pixels under a bounding box, if there are any."""
        grid = self._grid
        columns, rows = zip(*[grid.to_pixel(x, y) for x in envelope[:2] for y in envelope[2:]])  # type: ignore[arg-type]
        if not math.isfinite(sum(columns) + sum(rows)):
            return None
        left, top = max(math.floor(min(columns)), 0), max(math.floor(min(rows)), 0)
        right, bottom = min(math.floor(max(columns)) + 1, grid.width), min(math.floor(max(rows)) + 1, grid.height)
        return Window(left, top, right - left, bottom - top) if left < right and top < bottom else None

    def burn(self, part: ogr.Geometry, window: Window, number: int) -> bool:
        """Returns whether the part gave any pixel."""
        self._feature.SetGeometry(part)
        self._layer.SetFeature(self._feature)
        options = ["ALL_TOUCHED=TRUE"] if part.GetDimension() == LINE else []
        height = max(1, BURN_PIXELS // window.width)
        strips = [window] if window.height <= height else window.tiles(window.width, height)
        return sum(self._burn(strip, options, number) for strip in strips) > 0

    def runs(self) -> list[np.ndarray]:
        self._trace()
        return self._found

    def _burn(self, window: Window, options: list[str], number: int) -> bool:
        if self._room < 0:
            return False
        raster, band = self._blank(window)
        gdal.RasterizeLayer(raster, [1], self._layer, burn_values=[1], options=options)
        mask = band.ReadRaster()
        if 1 not in mask:
            return False
        self._parts.append(number)
        self._windows.append(window)
        self._masks += mask
        if len(self._masks) > BURN_PIXELS // 16:
            self._trace()
        return True

    def _blank(self, window: Window) -> tuple[gdal.Dataset, gdal.Band]:
        grid = self._grid.cut(window)
        if window.shape in self._small:
            raster, band = self._small[window.shape]
            raster.SetGeoTransform(grid.transform)
            band.Fill(0)
            return raster, band
        self._feedback.check()
        raster = memory_raster(grid, gdal.GDT_Byte)
        blank = raster, raster.GetRasterBand(1)
        if max(window.shape) <= SMALL_SIDE:
            self._small[window.shape] = blank
        return blank

    def _trace(self) -> None:
        self._feedback.check()
        masks = np.frombuffer(self._masks, bool)
        self._room -= int(np.count_nonzero(masks))
        self._found.append(runs_of_masks(self._parts, self._windows, masks))
        self._parts, self._windows, self._masks = [], [], bytearray()
