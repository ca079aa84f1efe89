"""True areas and distances on the ellipsoid, free of the distortion of a grid's projection."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from osgeo import ogr, osr

from ..data.grid import Grid, Window
from ..data.grouping import run_starts
from ..runtime.errors import InputError
from ..runtime.feedback import Feedback
from .crs import as_wkt, spatial_reference, transform_points
from .gdal_calls import gdal_errors, ignored_gdal_errors

HECTARE = 10_000
SEGMENT_METRES = 1000  # an edge this short is straight in any projection
MAX_SEGMENTS = 10_000  # across a polygon
NEAR_METRES = 3e6  # a polygon this close to the grid cannot be around the opposite point of the globe
STRIP_PIXELS = 2**16
LATTICE = (257, 33)  # rows and columns at which a pixel is measured. Area changes most with latitude.


class Ground:
    """Measures the pixels of a grid. Without a CRS, its units are assumed to be metres."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._rows, self._columns = (
            np.linspace(0, max(size - 1, 1), min(max(size, 2), maximum))
            for size, maximum in zip((grid.height, grid.width), LATTICE)
        )
        self._hectares = self._measured(*np.meshgrid(self._columns, self._rows))

    @classmethod
    def of(cls, grid: Grid, name: str, feedback: Feedback, fallback_crs: str = "") -> Ground:
        """For areas that the user will see. `fallback_crs` is that of a layer that lies on the raster."""
        if not (grid.crs or fallback_crs):
            feedback.warn(f"'{name}' has no CRS, so its units are assumed to be metres. Assign a CRS to it.")
        return cls(replace(grid, crs=grid.crs or fallback_crs))

    @property
    def typical_hectares(self) -> float:
        return float(np.median(self._hectares))

    @property
    def max_hectares(self) -> float:
        return float(self._hectares.max())

    def pixel_hectares(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The area of each pixel, interpolated between the measured pixels."""
        (above, down), (left, right) = _between(self._rows, rows), _between(self._columns, columns)
        upper, lower = (self._along(row, left, right) for row in (above, above + 1))
        return (lower - upper) * down + upper

    def strips(self, window: Window) -> Iterator[tuple[slice, np.ndarray]]:
        """The window's rows, a few at a time so that they stay in the cache, with their `pixel_hectares`.

        The next strip overwrites the array.
        """
        above, down = _between(self._rows, np.arange(window.row, window.row + window.height))
        across = _between(self._columns, np.arange(window.column, window.column + window.width))
        lines = self._along(np.arange(above[0], above[-1] + 2)[:, None], *across)
        slopes, above = np.diff(lines, axis=0), above - above[0]
        buffer = np.empty((max(1, STRIP_PIXELS // window.width), window.width))
        starts = run_starts(above, np.arange(window.height) // len(buffer)).tolist()
        for start, stop in zip(starts, [*starts[1:], window.height]):
            hectares = np.multiply(slopes[above[start]], down[start:stop, None], out=buffer[: stop - start])
            hectares += lines[above[start]]
            yield slice(start, stop), hectares

    def places(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(n, 3) positions in metres, from the Earth's centre."""
        xs, ys = self._grid.to_map(columns, rows)
        with gdal_errors("Cannot measure on the ground", "Check the raster's CRS."):
            crs = spatial_reference(self._grid.crs) if self._grid.crs else None
            if crs is None or crs.IsLocal():
                return np.c_[xs, ys, np.zeros(len(xs))] * (1 if crs is None else crs.GetLinearUnits())
            globe = crs.CloneGeogCS()
            wkt, to_radians = globe.ExportToWkt(["FORMAT=WKT2_2019"]), globe.GetAngularUnits()
            major, minor = globe.GetSemiMajor(), globe.GetSemiMinor()
        longitude, latitude = np.array(transform_points(xs, ys, self._grid.crs, wkt)) * to_radians
        normal = major**2 / np.hypot(major * np.cos(latitude), minor * np.sin(latitude))
        across, up = normal * np.cos(latitude), normal * (minor / major) ** 2 * np.sin(latitude)
        return np.c_[across * np.cos(longitude), across * np.sin(longitude), up]

    def polygon_measure(self, wkt: str) -> Callable[[ogr.Geometry], float]:
        """A function that gives the hectares of a polygon in this CRS, and changes it. It needs `silent_gdal`."""
        wkt = wkt or self._grid.crs
        crs = spatial_reference(wkt) if wkt else None
        if crs is None or crs.IsLocal():
            return lambda polygon: polygon.GetArea() * (1 if crs is None else crs.GetLinearUnits()) ** 2 / HECTARE
        globe = crs.CloneGeogCS()
        centre = self._grid.to_map(np.array([self._grid.width / 2]), np.array([self._grid.height / 2]))
        angles = np.ravel(transform_points(*centre, self._grid.crs, as_wkt(globe))) * globe.GetAngularUnits()
        east, north = np.degrees(np.where(np.isfinite(angles), angles, 0)).tolist()
        near, far = _to_equal_area(crs, east, north), _to_equal_area(crs, east % 360 - 180, -north)
        metres = crs.GetAngularUnits() * crs.GetSemiMajor() if crs.IsGeographic() else crs.GetLinearUnits()

        def hectares(polygon: ogr.Geometry) -> float:
            left, right, bottom, top = polygon.GetEnvelope()
            polygon.Segmentize(max(SEGMENT_METRES / metres, (right - left + top - bottom) / MAX_SEGMENTS))
            areas = []
            # A polygon around the point opposite a projection's centre gets the area of the rest of the globe.
            for change in (near, far):
                with ignored_gdal_errors():
                    if (moved := polygon.Clone()).Transform(change) == ogr.OGRERR_NONE:
                        areas.append(moved.GetArea() / HECTARE)
                        if max(map(abs, moved.GetEnvelope())) < NEAR_METRES:
                            break
            return min(areas, default=0.0)

        return hectares

    def _along(self, row: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        first = self._hectares[row, left]
        return (self._hectares[row, left + 1] - first) * right + first

    def _measured(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Half the cross product of a pixel's diagonals. A pixel outside the globe gets the median area."""
        steps = ((0, 0), (1, 1), (1, 0), (0, 1))
        corners = [self.places(columns.ravel() + right, rows.ravel() + down) for right, down in steps]
        areas = np.linalg.norm(np.cross(corners[1] - corners[0], corners[3] - corners[2]), axis=1) / (2 * HECTARE)
        known = (areas > 0) & (areas < math.inf)
        if not known.any():
            raise InputError("The raster's coordinates are outside the globe in its CRS. Check its CRS and its extent.")
        return np.where(known, areas, np.median(areas[known])).reshape(columns.shape)


def _to_equal_area(crs: osr.SpatialReference, east: float, north: float) -> osr.CoordinateTransformation:
    equal_area = osr.SpatialReference()
    equal_area.CopyGeogCSFrom(crs.CloneGeogCS())
    equal_area.SetLAEA(north, east, 0, 0)
    return osr.CoordinateTransformation(crs, spatial_reference(as_wkt(equal_area)))


def _between(lattice: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lattice's point before each position, and the fraction of the distance to the next point."""
    places = positions / lattice[1]
    before = np.minimum(places.astype(np.int64), len(lattice) - 2)
    return before, places - before
