"""Finding the pixels under features. Each part is rasterised alone, so that overlapping parts keep their pixels."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
from osgeo import gdal, ogr

from ...data.footprints import AREA, LINE, POINT, RUN, Footprints, as_runs, runs_of_masks
from ...data.grid import Grid, Window, describe_extent
from ...runtime.errors import InputError
from ...runtime.feedback import Feedback
from ..crs import longitude_span, on_span, transformation
from ..gdal_calls import gdal_errors, ignored_gdal_errors, memory_raster, memory_vector
from .features import GEOMETRY_REMEDY, Features

BURN_PIXELS = 2**22
SMALL_SIDE = 32  # making a raster this small costs more than burning it, so it is reused
MULTIPOLYGON = ogr.wkbMultiPolygon


def find_footprints(
    features: Features, wanted: np.ndarray, grid: Grid, feedback: Feedback, max_pixels: float = math.inf
) -> Footprints:
    """A polygon gives the pixels whose centres it covers, or the one beneath it if it covers none.

    A line gives the pixels that it crosses. `wanted` holds the positions of the features to use.
    The search stops after `max_pixels`, because the caller will then refuse the layer.
    """
    owners: list[int] = []
    dimensions, envelopes, centres, points = [], [], [], []
    with gdal_errors(f"Cannot place the features of '{features.name}'", GEOMETRY_REMEDY):
        burner = _Burner(grid, feedback, max_pixels)
        for owner, part in _parts(features, wanted, grid, feedback):
            number, dimension, envelope = len(owners), part.GetDimension(), part.GetEnvelope()
            owners.append(owner)
            dimensions.append(dimension)
            envelopes.append(envelope)
            centres.append(envelope[::2] if dimension == POINT else _mean_vertex(part, dimension))
            if dimension == POINT:
                points.append((number, envelope[0], envelope[2]))
            elif (window := burner.window(envelope)) and not burner.burn(part, window, number):
                points.append((number, *point_within(part)))
    runs = np.concatenate([*burner.runs(), _point_runs(np.array(points).reshape(-1, 3), grid)], dtype=RUN)
    extent = _describe_envelopes(np.array(envelopes))
    order = np.argsort(runs["part"], kind="stable")
    per_part = np.array(owners, np.int64), np.array(dimensions, np.int8), np.array(centres).reshape(-1, 2)
    return Footprints(runs[order], *per_part, extent)


def outline(mask: np.ndarray, grid: Grid) -> bytes:
    """The WKB of the polygon that covers the pixels of one connected region. `grid` is that of the mask."""
    with gdal_errors("Cannot outline the region", "Draw a polygon instead."):
        raster, dataset = memory_raster(grid, gdal.GDT_Byte), memory_vector()
        band, layer = raster.GetRasterBand(1), dataset.CreateLayer("region")
        band.WriteArray(mask.view(np.uint8))
        gdal.Polygonize(band, band, layer, -1)
        feature = layer.GetNextFeature()
        return bytes(feature.GetGeometryRef().ExportToIsoWkb())


def part_polygons(
    features: Features, footprints: Footprints, sets: Sequence[np.ndarray], grid: Grid, feedback: Feedback
) -> list[bytes]:
    """For each set of parts, the WKB of a multipolygon in the grid's CRS. Points and lines give their convex hull."""
    wanted = np.isin(footprints.features, footprints.features[np.concatenate([np.zeros(0, int), *sets])])
    shapes = []
    with gdal_errors(f"Cannot read the geometries of '{features.name}'", GEOMETRY_REMEDY):
        found = _parts(features, np.unique(footprints.features[wanted]), grid, feedback)
        parts = {number: part for number, (_, part) in zip(np.flatnonzero(wanted).tolist(), found)}
        for numbers in sets:
            shape = ogr.Geometry(ogr.wkbGeometryCollection)
            for number in numbers.tolist():
                shape.AddGeometry(parts[number])
            if (footprints.dimensions[numbers] != AREA).any():
                shape = shape.ConvexHull().Buffer(math.sqrt(grid.pixel_area) / 2, 2)
            shape.FlattenTo2D()
            shapes.append(bytes(ogr.ForceToMultiPolygon(shape).ExportToIsoWkb()))
    return shapes


def no_overlap_error(features: Features, footprints: Footprints, name: str, grid: Grid) -> InputError:
    if not len(footprints.features):
        return InputError(
            f"'{features.name}' has no geometries. If it is a table of points, load it with its X and Y fields."
        )
    return outside_error(features, footprints.extent, name, grid)


def outside_error(features: Features, extent: str, name: str, grid: Grid) -> InputError:
    return InputError(
        f"No feature of '{features.name}' lies on '{name}'. In the raster's CRS, the features cover "
        f"{extent}, and the raster covers {describe_extent(*grid.corners())}. "
        "Check both layers and their CRS."
    )


class _Burner:
    """Rasterises parts, inside `gdal_errors`. Many small parts are converted to runs together, to save numpy calls."""

    def __init__(self, grid: Grid, feedback: Feedback, max_pixels: float) -> None:
        self._grid, self._feedback, self._pixels_left = grid, feedback, max_pixels
        self._dataset = memory_vector()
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
        if self._pixels_left < 0:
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
        self._pixels_left -= int(np.count_nonzero(masks))
        self._found.append(runs_of_masks(self._parts, self._windows, masks))
        self._parts, self._windows, self._masks = [], [], bytearray()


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


def _parts(
    features: Features, wanted: np.ndarray, grid: Grid, feedback: Feedback
) -> Iterator[tuple[int, ogr.Geometry]]:
    change, span = transformation(features.crs, grid.crs), longitude_span(grid)
    for done, position in enumerate(wanted.tolist()):
        if done % 64 == 0:
            feedback.progress(done / len(wanted))
        if not features.geometries[position]:
            continue
        for part in simple_parts(ogr.CreateGeometryFromWkb(features.geometries[position])):
            if change is not None:
                part = transformed(part, change)
            for each in on_span(part, *span) if span else [part]:
                yield position, each


def transformed(part: ogr.Geometry, change: object) -> ogr.Geometry:
    """A part that cannot be transformed becomes a point at infinity, which lies outside every image."""
    with ignored_gdal_errors():
        if part.Transform(change) == ogr.OGRERR_NONE:
            return part
    nowhere = ogr.Geometry(ogr.wkbPoint)
    nowhere.AddPoint_2D(math.inf, math.inf)
    return nowhere


def simple_parts(geometry: ogr.Geometry) -> Iterator[ogr.Geometry]:
    kind = ogr.GT_Flatten(geometry.GetGeometryType())
    if geometry.IsEmpty():
        return
    if kind in (ogr.wkbPoint, ogr.wkbLineString, ogr.wkbPolygon, ogr.wkbTriangle):
        yield geometry
    elif geometry.HasCurveGeometry():
        yield from simple_parts(geometry.GetLinearGeometry())
    else:
        for member in geometry:
            yield from simple_parts(member.Clone())


def point_within(part: ogr.Geometry) -> tuple[float, float]:
    with ignored_gdal_errors():  # a polygon that has collapsed to a line has no inside
        inside = part.PointOnSurface()
        return inside.GetX(), inside.GetY()
    left, right, bottom, top = part.GetEnvelope()
    return (left + right) / 2, (bottom + top) / 2


def _point_runs(points: np.ndarray, grid: Grid) -> np.ndarray:
    """From rows of part, x and y."""
    columns, rows = np.floor(grid.to_pixel(points[:, 1], points[:, 2]))
    inside = grid.window.contains(rows, columns)
    return as_runs(points[inside, 0], rows[inside], columns[inside], columns[inside] + 1)
