"""Coordinate reference systems, given as WKT and always in x, y order, and longitudes that cross 180°."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from osgeo import ogr, osr

from ..data.grid import Grid
from .gdal_calls import gdal_errors, silent_gdal


def spatial_reference(wkt: str) -> osr.SpatialReference:
    reference = osr.SpatialReference()
    reference.ImportFromWkt(wkt)
    reference.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return reference


def as_wkt(reference: osr.SpatialReference | None) -> str:
    """Empty for an unknown CRS."""
    return reference.ExportToWkt(["FORMAT=WKT2_2019"]) if reference else ""


def transformation(source: str, target: str) -> osr.CoordinateTransformation | None:
    """None if there is nothing to do: the systems are the same, or one is unknown and assumed to be the same."""
    if not source or not target or source == target:
        return None
    with gdal_errors("Cannot transform between the layers' coordinate systems", "Check the CRS of both layers."):
        origin, destination = spatial_reference(source), spatial_reference(target)
        return None if origin.IsSame(destination) else osr.CoordinateTransformation(origin, destination)


def transform_points(xs: np.ndarray, ys: np.ndarray, source: str, target: str) -> tuple[np.ndarray, np.ndarray]:
    """A point that cannot be transformed, such as one outside the globe, gets infinite coordinates."""
    change = transformation(source, target)
    if change is None or not len(xs):
        return xs, ys
    with silent_gdal():
        moved = np.array(change.TransformPoints(np.column_stack([xs, ys]).tolist()))
    return moved[:, 0], moved[:, 1]


def lattice_on(grid: Grid, other: Grid, side: int) -> np.ndarray:
    """The (2, n) columns and rows in `other` of a lattice over `grid`. Its edges can curve in another CRS."""
    columns, rows = np.meshgrid(np.linspace(0, grid.width, side), np.linspace(0, grid.height, side))
    xs, ys = transform_points(*grid.to_map(columns.ravel(), rows.ravel()), grid.crs, other.crs)
    return np.array(other.to_pixel(xs, ys))


def longitude_span(grid: Grid) -> tuple[float, float] | None:
    """The grid's west and east, if it is in degrees."""
    xs, _ = grid.corners()
    in_degrees = grid.crs and spatial_reference(grid.crs).IsGeographic()
    return (float(xs.min()), float(xs.max())) if in_degrees else None


def on_span(part: ogr.Geometry, west: float, east: float) -> list[ogr.Geometry]:
    """Copies of a geometry, shifted by 0° or ±360° so that they meet the span. If none does, the geometry itself."""
    left, right, _, _ = part.GetEnvelope()
    # Transforming wraps longitudes, so a feature that crosses 180° would otherwise circle the globe.
    if 180 < right - left < 360 and all(abs(x) > 90 for ring in _rings(part) for x, *_ in ring.GetPoints()):
        part = _moved(part, lambda x: x % 360)
        left, right, _, _ = part.GetEnvelope()
    turns = [turn for turn in (0, 360, -360) if left + turn < east and right + turn >= west]
    return [_moved(part, float(turn).__add__) if turn else part for turn in turns] or [part]


def _rings(part: ogr.Geometry) -> list[ogr.Geometry]:
    return list(part) if part.GetGeometryCount() else [part]


def _moved(part: ogr.Geometry, change: Callable[[float], float]) -> ogr.Geometry:
    moved = part.Clone()
    for ring in _rings(moved):
        for position, (x, y, *_) in enumerate(ring.GetPoints()):
            ring.SetPoint_2D(position, change(x), y)
    return moved
