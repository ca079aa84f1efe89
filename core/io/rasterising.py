"""Finding the pixels under features."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from osgeo import ogr

from ..errors import InputError
from ..feedback import Feedback
from ..footprints import AREA, POINT, RUN, Footprints, as_runs
from ..grid import Grid, describe_extent
from .burning import Burner
from .crs import transformation
from .gdal_calls import gdal_errors, ignored_gdal_errors
from .longitudes import longitude_span, on_span
from .vectors import Features


def find_footprints(
    features: Features, wanted: np.ndarray, grid: Grid, feedback: Feedback, most_pixels: float = math.inf
) -> Footprints:
    """A polygon gives the pixels whose centres it covers, or the one beneath it if it covers none.

    A line gives the pixels that it crosses. `wanted` holds the positions of the features to use.
    Once past `most_pixels` it finds no more, for the caller will refuse.
    """
    owners: list[int] = []
    dimensions, envelopes, centres, points = [], [], [], []
    with gdal_errors(f"Cannot place the features of '{features.name}'", "Run 'Fix geometries' on the layer."):
        burner = Burner(grid, feedback, most_pixels)
        for owner, part in _parts(features, wanted, grid, feedback):
            number, dimension, envelope = len(owners), part.GetDimension(), part.GetEnvelope()
            owners.append(owner)
            dimensions.append(dimension)
            envelopes.append(envelope)
            centres.append(envelope[::2] if dimension == POINT else _mean_vertex(part, dimension))
            if dimension == POINT:
                points.append((number, envelope[0], envelope[2]))
            elif (window := burner.window(envelope)) and not burner.burn(part, window, number):
                points.append((number, *_point_within(part)))
    runs = np.concatenate([*burner.runs(), _point_runs(np.array(points).reshape(-1, 3), grid)], dtype=RUN)
    extent = _describe_envelopes(np.array(envelopes))
    order = np.argsort(runs["part"], kind="stable")
    per_part = np.array(owners, np.int64), np.array(dimensions, np.int8), np.array(centres).reshape(-1, 2)
    return Footprints(runs[order], *per_part, extent)


def _mean_vertex(part: ogr.Geometry, dimension: int) -> tuple[float, float]:
    """Unlike the centre of the bounding box, this is the same place in every CRS."""
    vertices = set((part.GetGeometryRef(0) if dimension == AREA else part).GetPoints() or [(math.inf, math.inf)])
    xs, ys, *_ = zip(*vertices)
    return sum(xs) / len(xs), sum(ys) / len(ys)


def _describe_envelopes(envelopes: np.ndarray) -> str:
    bounds = envelopes.reshape(-1, 4)
    bounds = bounds[np.isfinite(bounds).all(axis=1)]
    if not len(bounds):
        return "nothing"
    return describe_extent([bounds[:, 0].min(), bounds[:, 1].max()], [bounds[:, 2].min(), bounds[:, 3].max()])


def no_overlap_error(features: Features, footprints: Footprints, name: str, grid: Grid) -> InputError:
    if not len(footprints.features):
        return InputError(
            f"'{features.name}' has no geometries. If it is a table of points, load it with its X and Y fields."
        )
    return InputError(
        f"No feature of '{features.name}' lies on '{name}'. In the raster's CRS, the features cover "
        f"{footprints.extent}, and the raster {describe_extent(*grid.corners())}. Check both layers and their CRS."
    )


def _parts(
    features: Features, wanted: np.ndarray, grid: Grid, feedback: Feedback
) -> Iterator[tuple[int, ogr.Geometry]]:
    change, span = transformation(features.crs, grid.crs), longitude_span(grid)
    for done, position in enumerate(wanted.tolist()):
        if done % 64 == 0:
            feedback.progress(done / len(wanted))
        if not features.geometries[position]:
            continue
        for part in _simple_parts(ogr.CreateGeometryFromWkb(features.geometries[position])):
            if change is not None:
                part = _transformed(part, change)
            for each in on_span(part, *span) if span else [part]:
                yield position, each


def _transformed(part: ogr.Geometry, change: object) -> ogr.Geometry:
    """A part that the target CRS cannot hold becomes a point that lies on no image."""
    with ignored_gdal_errors():
        if part.Transform(change) == ogr.OGRERR_NONE:
            return part
    nowhere = ogr.Geometry(ogr.wkbPoint)
    nowhere.AddPoint_2D(math.inf, math.inf)
    return nowhere


def _simple_parts(geometry: ogr.Geometry) -> Iterator[ogr.Geometry]:
    kind = ogr.GT_Flatten(geometry.GetGeometryType())
    if geometry.IsEmpty():
        return
    if kind in (ogr.wkbPoint, ogr.wkbLineString, ogr.wkbPolygon, ogr.wkbTriangle):
        yield geometry
    elif geometry.HasCurveGeometry():
        yield from _simple_parts(geometry.GetLinearGeometry())
    else:
        for member in geometry:
            yield from _simple_parts(member.Clone())


def _point_within(part: ogr.Geometry) -> tuple[float, float]:
    with ignored_gdal_errors():  # a polygon that has collapsed to a line has no inside
        inside = part.PointOnSurface()
        return inside.GetX(), inside.GetY()
    left, right, bottom, top = part.GetEnvelope()
    return (left + right) / 2, (bottom + top) / 2


def _point_runs(points: np.ndarray, grid: Grid) -> np.ndarray:
    """From rows of part, x and y."""
    columns, rows = np.floor(grid.to_pixel(points[:, 1], points[:, 2]))
    inside = (columns >= 0) & (columns < grid.width) & (rows >= 0) & (rows < grid.height)
    return as_runs(points[inside, 0], rows[inside], columns[inside], columns[inside] + 1)
