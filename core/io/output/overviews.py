"""Overviews of a map, made from its windows while they are written, so that the map is not read again.

A pixel of an overview has the class at its centre. That keeps the codes, and also the share of each class, whereas
the most frequent class would lose the scattered ones.
"""

from __future__ import annotations

import numpy as np
from osgeo import gdal

from ...data.grid import Window
from ..gdal_calls import thread_options

MIN_SIDE = 2048  # a map that is no longer than this is drawn quickly without overviews
FIRST_FACTOR = 4  # a factor of 2 would take three times as long to write as all the others together
LAST_SIDE = 512  # the coarsest overview is no longer than this
# The user's own options for pyramids could put them in another file, or change the codes by JPEG compression.
EXTERNAL = ("USE_RRD", "TIFF_USE_OVR")
OPTIONS = {
    **dict.fromkeys(EXTERNAL, "NO"),
    "COMPRESS_OVERVIEW": "DEFLATE",
    "PREDICTOR_OVERVIEW": "1",
    "PHOTOMETRIC_OVERVIEW": "",
}


def add_overviews(dataset: gdal.Dataset, dtype: np.dtype) -> list[Overview]:
    """Add empty overviews to a new GeoTIFF of one band, if it is large."""
    side, factors = max(dataset.RasterXSize, dataset.RasterYSize), [FIRST_FACTOR]
    if side <= MIN_SIDE:
        return []
    while side > factors[-1] * LAST_SIDE:
        factors.append(2 * factors[-1])
    with thread_options(**OPTIONS):
        # GDAL 3.3 cannot override the user's options. The map is complete without overviews.
        if any(gdal.GetConfigOption(key, "NO").upper() not in ("NO", "FALSE", "OFF", "0") for key in EXTERNAL):
            return []
        dataset.BuildOverviews("NONE", factors)
    band = dataset.GetRasterBand(1)
    return [Overview(band, level, dtype) for level in range(len(factors))]


class Overview:
    """One level. A tile stays in memory until it is complete, so that it is compressed and stored once."""

    def __init__(self, full: gdal.Band, level: int, dtype: np.dtype) -> None:
        self._band = band = full.GetOverview(level)
        self._dtype, self._nodata = dtype, full.GetNoDataValue()
        self._rows, self._columns = _centres(full.YSize, band.YSize), _centres(full.XSize, band.XSize)
        self._extent, self._tile_size = Window(0, 0, band.XSize, band.YSize), band.GetBlockSize()
        self._missing = {tile: tile.width * tile.height for tile in self._extent.tiles(*self._tile_size)}
        self._started: dict[Window, np.ndarray] = {}

    def add(self, window: Window, plane: np.ndarray) -> None:
        """Take the (height, width) values of a window of the map. Windows may come in any order."""
        top, bottom = self._rows.searchsorted([window.row, window.row + window.height]).tolist()
        left, right = self._columns.searchsorted([window.column, window.column + window.width]).tolist()
        covered = Window(left, top, right - left, bottom - top)
        if covered.empty:
            return
        values = plane[self._rows[top:bottom] - window.row].take(self._columns[left:right] - window.column, axis=1)
        width, height = self._tile_size
        for row in range(top - top % height, bottom, height):
            for column in range(left - left % width, right, width):
                tile = self._extent.overlap(Window(column, row, width, height))
                part = tile.overlap(covered)
                self._pixels(tile)[part.within(tile)] = values[part.within(covered)]
                self._missing[tile] -= part.width * part.height
                if not self._missing[tile]:
                    self._write(tile)

    def finish(self) -> None:
        """Write the tiles of which some windows never came. They are nodata there."""
        for tile in list(self._missing):
            self._write(tile)

    def _pixels(self, tile: Window) -> np.ndarray:
        if tile not in self._started:
            self._started[tile] = np.full(tile.shape, self._nodata, self._dtype)
        return self._started[tile]

    def _write(self, tile: Window) -> None:
        self._band.WriteArray(self._pixels(tile), tile.column, tile.row)
        self._band.FlushCache()
        del self._started[tile], self._missing[tile]


def _centres(length: int, reduced: int) -> np.ndarray:
    """The map's row or column under the centre of each of an overview's."""
    return (2 * np.arange(reduced, dtype=np.int64) + 1) * length // (2 * reduced)
