"""Reading windows of an image, with the rules on nodata and units."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
from osgeo import gdal

from ...data.footprints import RUN, among_places, paint, places_of_runs
from ...data.grid import Grid, Window
from ...runtime.cache import Cache
from ...runtime.feedback import Feedback
from ..crs import lattice_on, transform_points, transformation
from ..gdal_calls import gdal_errors, memory_raster, open_raster
from .image import READ_REMEDY, Band, FillGroup, Image
from .memory import stored_type
from .single_strip import StripReader

ALIGNMENT_TOLERANCE = 1e-3  # of a pixel
EDGE_POINTS = 9
MIN_FILL_BANDS = 3
MAX_WARP_PIXELS = 2**22  # of the source, in one read
CACHE_GROWTH_BYTES = 2**25
CACHE_GROWTH_BYTES_PER_SOURCE = 2**14  # so that parsing a large mosaic again stays a small part of the work

_NEAREST: Cache[np.ndarray] = Cache(2**24)  # in bytes. The dates of one scene are warped between the same grids.


@dataclass(frozen=True)
class Block:
    """The pixels of one window."""

    window: Window  # the arrays extend `halo` pixels beyond it on every side
    bands: tuple[Band, ...]
    raw: np.ndarray  # (bands, height, width) as stored, or (bands, n) after `at`
    unmasked: np.ndarray | None  # False under a mask or outside the image. None if every pixel is True.
    halo: int = 0

    def valid(self) -> np.ndarray:
        """True where no band is nodata, masked, NaN or infinite."""
        valid = np.ones(self.raw.shape[1:], bool) if self.unmasked is None else self.unmasked.copy()
        for position in range(len(self.bands)):
            self._clear_nodata(position, valid)
        return valid

    def band_valid(self, position: int) -> np.ndarray:
        return replace(self, bands=(self.bands[position],), raw=self.raw[position : position + 1]).valid()

    def _clear_nodata(self, position: int, valid: np.ndarray) -> None:
        band, values = self.bands[position], self.raw[position]
        if np.dtype(band.dtype).kind == "f":
            valid &= np.isfinite(values)
        for low, high in band.nodata:
            valid &= values != low if low == high else (values < low) | (values > high)

    def physical(self, raw: np.ndarray | None = None) -> np.ndarray:
        """Values after scale and offset, for the block or any (bands, ...) part of it.

        They are float64 if a band has either, and are otherwise returned without a copy.
        """
        raw = self.raw if raw is None else raw
        if all(band.scale == 1 and band.offset == 0 for band in self.bands):
            return raw
        values = raw.astype(np.float64)
        for plane, band in zip(values, self.bands):
            plane *= band.scale
            plane += band.offset
        return values

    def at(self, rows: np.ndarray, columns: np.ndarray) -> Block:
        """Single pixels, by their position in the image."""
        where = rows - self.window.row + self.halo, columns - self.window.column + self.halo
        unmasked = None if self.unmasked is None else self.unmasked[where]
        return replace(self, raw=self.raw[:, where[0], where[1]], unmasked=unmasked)

    def cut(self, window: Window) -> Block:
        rows, columns = window.grown(self.halo).within(self.window.grown(self.halo))
        unmasked = None if self.unmasked is None else self.unmasked[rows, columns]
        return replace(self, window=window, raw=self.raw[:, rows, columns], unmasked=unmasked)

    def without_halo(self, array: np.ndarray) -> np.ndarray:
        rows, columns = self.window.within(self.window.grown(self.halo))
        return array[..., rows, columns]


class Reader:
    """Reads windows of one image. A GDAL dataset is not thread-safe, so each thread needs its own reader."""

    def __init__(self, image: Image, feedback: Feedback | None = None) -> None:
        self._image = image
        self._strip = image.strip and StripReader(image.strip, image.path, image.name, feedback or Feedback())
        self._dataset: gdal.Dataset | None = None
        self.found_fill = False
        self._minimum_cached = math.inf  # the smallest size of GDAL's cache since the dataset was opened
        self._shift = (0, 0) if image.warp_to is None else whole_pixel_shift(image.warp_to, image.grid)

    def read(self, window: Window, halo: int = 0) -> Block:
        """The window may reach outside the image, where nothing is valid."""
        wanted = window.grown(halo)
        unmasked: np.ndarray | None
        with gdal_errors(f"Cannot read '{self._image.name}'", READ_REMEDY):
            if self._shift is None:
                raw, unmasked = self._read_warped(wanted)
            else:
                column, row = wanted.column + self._shift[0], wanted.row + self._shift[1]
                raw, unmasked = self._read_padded(Window(column, row, wanted.width, wanted.height))
        return Block(window, self._image.bands, raw, unmasked, halo)

    def close(self) -> None:
        self._dataset = None
        if self._strip:
            self._strip.close()

    def _read_padded(self, wanted: Window) -> tuple[np.ndarray, np.ndarray | None]:
        inside = wanted.overlap(self._image.grid.window)
        if inside == wanted:
            return self._read_inside(wanted)
        raw, unmasked = self._empty_block(wanted)
        if not inside.empty:
            rows, columns = inside.within(wanted)
            raw[:, rows, columns], mask = self._read_inside(inside)
            unmasked[rows, columns] = True if mask is None else mask
        return raw, unmasked

    def _empty_block(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros((len(self._image.bands), *window.shape), self._image.dtype), np.zeros(window.shape, bool)

    def _read_inside(self, window: Window) -> tuple[np.ndarray, np.ndarray | None]:
        image = self._image
        # A direct read of interleaved strips goes through the file again for each band.
        direct = image.band_count == 1 or image.block[0] < image.grid.width
        dataset = self._dataset = self._dataset or open_raster(image.path, direct)
        numbers = [band.number for band in image.bands]
        raw = self._read_bands(dataset, numbers, window, image.dtype)
        read_band = partial(self._read_band, dataset, window)
        masks = [dataset.GetRasterBand(band.number).GetMaskBand() for band in _masked(image.bands)]
        planes = [self._fill(np.empty(window.shape, np.uint8), mask.ReadAsArray, window) for mask in masks]
        planes += [read_band(band.number) for band in image.alpha]
        unmasked = np.all([plane != 0 for plane in planes], axis=0) if planes else None
        for group in image.fill_groups if image.zero_fill else ():
            fill = _zero_fill(read_band, group, dict(zip(numbers, raw)), window, image.step)
            if fill is not None and fill.any():
                self.found_fill, unmasked = True, ~fill if unmasked is None else unmasked & ~fill
        # Each block is needed once, and GDAL's shared cache would otherwise grow to a twentieth of all memory.
        for cached in (*masks, dataset):
            cached.FlushCache()
        self._release_vrt_cache(dataset)
        return raw, unmasked

    def _read_bands(self, dataset: gdal.Dataset, numbers: Sequence[int], window: Window, dtype: np.dtype) -> np.ndarray:
        raw, step = np.empty((len(numbers), *window.shape), dtype), self._image.step
        if self._strip:
            self._strip.read(numbers, window, step, raw)
            return raw
        stored = raw.view(np.uint8) if raw.dtype == np.int8 and not hasattr(gdal, "GDT_Int8") else raw
        self._fill(stored if len(raw) > 1 else stored[0], partial(dataset.ReadAsArray, band_list=numbers), window)
        return raw

    def _fill(self, buffer: np.ndarray, read: Callable[..., np.ndarray | None], window: Window) -> np.ndarray:
        """`read` is GDAL's `ReadAsArray`. It takes any overviews if it must reduce, so it gets one row at a time."""
        step = self._image.step
        whole = window.scaled(step)
        if step == 1 or self._image.use_overviews:
            return _complete(read(*whole, buf_obj=buffer))
        line = np.empty((*buffer.shape[:-2], 1, whole.width), buffer.dtype)
        for row in range(window.height):
            _complete(read(whole.column, whole.row + row * step + step // 2, whole.width, 1, buf_obj=line))
            buffer[..., row, :] = line[..., 0, step // 2 :: step]
        return buffer

    def _read_band(self, dataset: gdal.Dataset, window: Window, number: int) -> np.ndarray:
        return self._read_bands(dataset, [number], window, stored_type(dataset.GetRasterBand(number)))[0]

    def _release_vrt_cache(self, dataset: gdal.Dataset) -> None:
        """Close a VRT once the cache has grown too much. Flushing it misses most bands of a many-band source.

        GDAL reports only the total of its cache, so growth from another thread or from QGIS also closes the VRT.
        That is harmless: the next read opens it again, at most once per window, and gives the same pixels.
        """
        used = gdal.GetCacheUsed()
        self._minimum_cached = min(self._minimum_cached, used)
        maximum = max(
            CACHE_GROWTH_BYTES, CACHE_GROWTH_BYTES_PER_SOURCE * len(self._image.files) * self._image.band_count
        )
        if used - self._minimum_cached > maximum and dataset.GetDriver().ShortName == "VRT":
            self._dataset, self._minimum_cached = None, math.inf

    def _read_warped(self, wanted: Window) -> tuple[np.ndarray, np.ndarray]:
        """GDAL warps the pixels' positions and not their values, so every rule on nodata applies unchanged."""
        source, target = self._image.grid, (self._image.warp_to or self._image.grid).cut(wanted)
        raw, unmasked = self._empty_block(wanted)
        under = window_under(target, source)
        if under.empty:
            return raw, unmasked
        if under.width * under.height > MAX_WARP_PIXELS and max(wanted.shape) > 1:  # a much finer source
            for part in wanted.tiles((wanted.width + 1) // 2, (wanted.height + 1) // 2):
                rows, columns = part.within(wanted)
                raw[:, rows, columns], unmasked[rows, columns] = self._read_warped(part)
            return raw, unmasked
        nearest = _nearest_pixels(source.cut(under), target)
        values, mask = self._read_inside(under)
        unmasked = nearest >= 0 if mask is None else (nearest >= 0) & mask.ravel()[nearest]
        return values.reshape(len(values), -1).take(nearest, axis=1), unmasked


def whole_pixel_shift(target: Grid, source: Grid) -> tuple[int, int] | None:
    """The source column and row of the target's first pixel, if the two grids' pixels coincide."""
    columns, rows = source.to_pixel(*transform_points(*target.corners(), target.crs, source.crs))
    if not np.isfinite([columns, rows]).all():
        return None
    column, row = round(float(columns[0])), round(float(rows[0]))
    expected = Grid(target.width, target.height, (column, 1, 0, row, 0, 1), "").corners()
    return (column, row) if np.abs(np.subtract((columns, rows), expected)).max() < ALIGNMENT_TOLERANCE else None


def window_under(target: Grid, source: Grid) -> Window:
    """The window of the source that covers the target."""
    positions = lattice_on(target, source, EDGE_POINTS)
    positions = positions[:, np.isfinite(positions).all(axis=0)]
    if not positions.size:
        return Window(0, 0, 0, 0)
    left, top = positions.min(axis=1).astype(int).tolist()
    right, bottom = positions.max(axis=1).astype(int).tolist()
    margin = 2 + max(right - left, bottom - top) // 100  # edges can curve between the points of the lattice
    return Window(left, top, right - left + 1, bottom - top + 1).grown(margin).overlap(source.window)


def _zero_fill(
    read_band: Callable[[int], np.ndarray], group: FillGroup, planes: dict[int, np.ndarray], window: Window, step: int
) -> np.ndarray | None:
    """Where a window is fill, given the planes that were read. None if there is no fill."""
    if group.border is not None:
        runs = np.frombuffer(group.border, RUN)
        if step == 1:
            return paint(runs, window)
        rows, columns = np.ogrid[window.within(Window(0, 0, 0, 0))]
        return among_places(places_of_runs(runs), rows * step + step // 2, columns * step + step // 2)
    in_use = [planes[number] for number in group.numbers if number in planes]
    if not in_use or np.count_nonzero(in_use[0]) == in_use[0].size:
        return None
    fill = in_use[0] == 0
    others = [number for number in group.numbers if number not in planes][: max(0, MIN_FILL_BANDS - len(in_use))]
    for plane in chain(in_use[1:], map(read_band, others)):
        fill &= plane == 0
        if not fill.any():
            return None
    return fill


def _complete(pixels: np.ndarray | None) -> np.ndarray:
    if pixels is None:
        raise RuntimeError("the pixels are missing")
    return pixels


def _masked(bands: tuple[Band, ...]) -> list[Band]:
    shared = [band for band in bands if band.mask == "dataset"]
    return shared[:1] + [band for band in bands if band.mask == "band"]


def _nearest_pixels(source: Grid, target: Grid) -> np.ndarray:
    """For each target pixel, the flat index of the source pixel under its centre, or -1."""
    if (known := _NEAREST.get((source, target))) is not None:
        return known
    reprojected = transformation(target.crs, source.crs) is not None
    origin, result = (memory_raster(grid, gdal.GDT_Int32, with_crs=reprojected) for grid in (source, target))
    origin.GetRasterBand(1).WriteArray(
        np.arange(source.width * source.height, dtype=np.int32).reshape(-1, source.width)
    )
    result.GetRasterBand(1).Fill(-1)
    gdal.Warp(result, origin, options=["-r", "near", "-et", "0", "-to", "METHOD=GEOTRANSFORM"])
    nearest = result.ReadAsArray()
    _NEAREST.put((source, target), nearest, nearest.nbytes)
    return nearest
