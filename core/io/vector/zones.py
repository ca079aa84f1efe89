"""The pixels of many polygons that may overlap, found for one block at a time.

A pixel belongs to each zone that covers its centre. A centre on a boundary belongs to the zone on its left, or below
it, so adjacent zones share no pixel and lose none. GDAL's rasteriser can give such a pixel to both zones, and needs a
call per polygon if they overlap. The rows are therefore filled here, for all of a block's polygons at once.
"""

from __future__ import annotations

import math
import struct
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
from osgeo import ogr

from ...data.footprints import AREA, united
from ...data.grid import Grid, Window, describe_extent
from ...data.grouping import expanded, ranges, run_starts
from ...runtime.errors import InputError
from ...runtime.feedback import Feedback, cancellable
from ...runtime.parallel import run_abandonable
from ..crs import longitude_span, on_span, spatial_reference, transform_points, transformation
from ..gdal_calls import gdal_errors, silent_gdal
from ..ground import Ground
from .features import GEOMETRY_REMEDY, Features
from .rasterising import outside_error, point_within, simple_parts, transformed
from .spooling import Spool
from .wkb import PolygonArrays, decode_polygons

BATCH_BYTES = 2**21  # of WKB
PLACED_BYTES = 2**14  # few enough that an unusual feature slows down only a few others
BATCH_CROSSINGS = 2**18
BATCH_PIXELS = 2**20
SNAP = 2**20  # vertices are rounded to this fraction of a pixel, so that rounding errors do not decide a tie
SEGMENT_PIXELS = 32  # a straight edge is curved in another CRS, so it is cut into pieces of this length
POLYGON, MULTIPOLYGON = b"\1\3\0\0\0", b"\1\6\0\0\0"  # the start of little-endian, two-dimensional WKB
COLLECTION = b"\1\7\0\0\0"
NOWHERE = POLYGON + struct.pack("<2I2d", 1, 1, math.inf, math.inf)  # stands for a polygon that is far from the grid
EDGE = np.dtype([("part", np.int32), ("top", np.int32), ("bottom", np.int32), ("x", float), ("slope", float)])


class Runs(NamedTuple):
    """Runs of pixels along rows, in order of zone. `starts` and `stops` are positions in the flattened window."""

    zones: np.ndarray
    starts: np.ndarray
    stops: np.ndarray


@dataclass(frozen=True)
class Zones:
    """Polygons on a grid. Memory depends on their number, not on their pixels. Threads may share the object."""

    features: Features
    grid: Grid
    members: np.ndarray  # (features,) the zone of each feature
    part_zones: np.ndarray  # (parts,) in ascending order. A part is one polygon.
    bounds: np.ndarray  # (4, parts) left, top, right and bottom, in fractional pixels
    areas: np.ndarray  # (parts,) in pixels
    edges: Spool  # by part. An edge crosses the centres of the rows `top` to `bottom` - 1.
    first_edges: np.ndarray  # (parts + 1,)
    beneath: np.ndarray  # (3, n) each zone that covers no pixel centre, and the row and column of the pixel beneath it

    @classmethod
    def of(
        cls, features: Features, grid: Grid, name: str, feedback: Feedback, members: np.ndarray | None = None
    ) -> Zones:
        """By default each feature is a zone. `members` can give several features one zone number, from 0.

        A layer that has no polygon on the grid is refused. `name` is that of the raster.
        """
        # Zone numbers are shifted into keys, and numpy's default integer has only 32 bits on Windows.
        members = np.asarray(np.arange(len(features.ids)) if members is None else members, np.int64)
        with gdal_errors(f"Cannot place the polygons of '{features.name}'", GEOMETRY_REMEDY):
            shapes = _Placer(features, grid, feedback).shapes(np.argsort(members, kind="stable"))
            batches, edges, parts = [], Spool(), 0
            for owners, polygons in _decoded(shapes):
                bounds, areas, found = _edges(polygons, grid)
                batches.append((owners, bounds, areas, np.bincount(found["part"], minlength=len(owners))))
                found["part"] += parts
                edges.append(found.tobytes())
                parts += len(owners)
        owners, bounds, areas, counts = (np.concatenate(each, axis=-1) for each in zip(*batches))
        first_edges = np.append(0, np.cumsum(counts, dtype=np.int64))
        zones = cls(features, grid, members, members[owners], bounds, areas, edges, first_edges, np.zeros((3, 0), int))
        if not len(zones.parts_in(grid.window)):
            raise _no_overlap_error(features, grid, name, feedback)
        return replace(zones, beneath=zones._pixels_beneath(feedback.part(1, 1)))

    @property
    def count(self) -> int:
        return int(self.members.max()) + 1

    @cached_property
    def reach_outside(self) -> np.ndarray:
        """(zones,) whether each zone extends beyond the grid by more than half a pixel."""
        left, top, right, bottom = self.bounds
        inside = (np.minimum(left, top) >= -0.5) & (right <= self.grid.width + 0.5) & (bottom <= self.grid.height + 0.5)
        return np.bincount(self.part_zones[~inside], minlength=self.count) > 0

    @cached_property
    def small_areas(self) -> np.ndarray:
        """(zones,) the area in pixels of each zone that is too small or narrow to count pixels in. Others have NaN."""
        parts = self.parts_in(self.grid.window)
        areas, boxes = (
            np.bincount(self.part_zones[parts], each[parts], self.count)
            for each in (self.areas, np.prod(self.bounds[2:] - self.bounds[:2], axis=0))
        )
        is_small = (areas < 1 - 1e-3) & (boxes < 4)  # the loops of a large, twisted polygon can cancel each other
        is_small[self.beneath[0]] = True
        return np.where(is_small, np.where(self.reach_outside, np.minimum(areas, 1), areas), np.nan)

    def hectares(self, wanted: np.ndarray, ground: Ground, feedback: Feedback) -> np.ndarray:
        """(zones,) the area on the ellipsoid of the polygons themselves, or 0 for a zone that is not `wanted`."""
        return run_abandonable(partial(self._hectares, wanted, ground, feedback), feedback)  # a union can take long

    def _hectares(self, wanted: np.ndarray, ground: Ground, feedback: Feedback) -> np.ndarray:
        hectares, positions = np.zeros(self.count), np.flatnonzero(wanted[self.members])
        positions = positions[np.argsort(self.members[positions], kind="stable")]
        with gdal_errors(f"Cannot measure the polygons of '{self.features.name}'", GEOMETRY_REMEDY):
            measure, crs = ground.polygon_measure(self.features.crs), self.features.crs or self.grid.crs
            in_degrees = crs and spatial_reference(crs).IsGeographic()
        with silent_gdal():
            for zone, members in groupby(cancellable(positions.tolist(), feedback, 1), self.members.__getitem__):
                polygons = (each for position in members for each in _polygons(self.features.geometries[position]))
                # With an empty span, `on_span` only joins a polygon that crosses 180°.
                polygons = (on_span(each, math.inf, -math.inf)[0] if in_degrees else each for each in polygons)
                parts = [part for polygon in polygons for part in _repaired(polygon)]
                hectares[zone] = sum(map(measure, parts if len(parts) == 1 else _areas(_union(parts))))
        return hectares

    def containing(self, rows: np.ndarray, columns: np.ndarray, feedback: Feedback) -> Iterator[tuple[int, np.ndarray]]:
        """Each zone that has any of these pixels, with their positions in the arguments."""
        places = rows.astype(np.int64) * self.grid.width + columns
        order = np.argsort(places, kind="stable")
        places = places[order]
        for zones, starts, stops in self.runs(self.grid.window, feedback):
            firsts, lasts = np.searchsorted(places, starts), np.searchsorted(places, stops)
            used = np.flatnonzero(firsts < lasts)
            for runs in np.split(used, run_starts(zones[used]))[1:]:
                yield int(zones[runs[0]]), order[ranges(firsts[runs], lasts[runs] - firsts[runs])]

    def parts_in(self, window: Window) -> np.ndarray:
        """The parts whose bounding boxes meet a window."""
        left, top, right, bottom = self.bounds
        near = np.flatnonzero((top < window.row + window.height) & (bottom > window.row))
        return near[(left[near] < window.column + window.width) & (right[near] > window.column)]

    def cells(self, cells: Iterable[Window]) -> list[Window]:
        """Those of a layout's cells that need reading."""
        return [cell for cell in cells if len(self.parts_in(cell))]

    def runs(self, window: Window, feedback: Feedback) -> Iterator[Runs]:
        """The zones' pixels in a window, in batches of whole zones. A zone has each of its pixels once.

        The last batch has the pixels `beneath`, which are the only ones that adjacent zones share.
        """
        yield from self._runs(self.parts_in(window), window, feedback)
        zones, rows, columns = self.beneath
        if (inside := window.contains(rows, columns)).any():
            places = (rows[inside] - window.row) * window.width + columns[inside] - window.column
            yield Runs(zones[inside], places, places + 1)

    def pixels(self, window: Window, feedback: Feedback) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of whole zones: each pixel's zone, in ascending order, and its place in the flattened window."""
        for zones, starts, stops in self.runs(window, feedback):
            lengths = stops - starts
            for batch in _batches(zones, lengths, BATCH_PIXELS):
                feedback.check()
                yield np.repeat(zones[batch], lengths[batch]), ranges(starts[batch], lengths[batch])

    def cover(self, window: Window, feedback: Feedback) -> np.ndarray:
        """True at the window's pixels whose centres are in any zone."""
        steps = np.zeros(window.width * window.height + 1, np.int32)
        for _, starts, stops in self._runs(self.parts_in(window), window, feedback):
            np.add.at(steps, starts, 1)
            np.add.at(steps, stops, -1)
        return steps[:-1].cumsum(dtype=np.int32).reshape(window.shape) > 0

    def _pixels_beneath(self, feedback: Feedback) -> np.ndarray:
        is_empty, whole = np.zeros(self.count, bool), self.grid.window
        parts = self.parts_in(whole)
        is_empty[self.part_zones[parts]] = True
        # The middle row settles nearly every polygon.
        middles = np.nan_to_num(self.bounds[1::2].clip(0, whole.height).mean(axis=0)).astype(np.int32)
        for edges in self._edges_of(parts, feedback):
            rows = middles[edges["part"]]
            middle = (edges["top"] <= rows) & (edges["bottom"] > rows)
            is_empty[self._fill(edges[middle], rows[middle], rows[middle] + 1, whole).zones] = False
        for runs in self._runs(parts[is_empty[self.part_zones[parts]]], whole, feedback):
            is_empty[runs.zones] = False
        points = []
        with gdal_errors(f"Cannot place the polygons of '{self.features.name}'", GEOMETRY_REMEDY):
            placer = _Placer(self.features, self.grid, feedback)
            for position, wkb in placer.shapes(np.flatnonzero(is_empty[self.members])):
                if wkb != NOWHERE:
                    points += [(position, *point_within(polygon)) for polygon in _polygons(wkb)]
        positions, xs, ys = np.array(points).reshape(-1, 3).T
        columns, rows = np.floor(self.grid.to_pixel(xs, ys))
        inside = np.flatnonzero(self.grid.window.contains(rows, columns))
        zones, first = np.unique(self.members[positions[inside].astype(int)], return_index=True)
        return np.array([zones, rows[inside[first]], columns[inside[first]]], np.int64)

    def _edges_of(self, parts: np.ndarray, feedback: Feedback) -> Iterator[np.ndarray]:
        """In batches of whole zones."""
        starts, stops = self.first_edges[parts], self.first_edges[parts + 1]
        for batch in _batches(self.part_zones[parts], stops - starts, BATCH_CROSSINGS):
            feedback.check()
            spans = (united(starts[batch], stops[batch]) * EDGE.itemsize).reshape(-1, 2).tolist()
            yield np.frombuffer(b"".join([self.edges.read(*span) for span in spans]), EDGE)

    def _runs(self, parts: np.ndarray, window: Window, feedback: Feedback) -> Iterator[Runs]:
        top, bottom = window.row, window.row + window.height
        for edges in self._edges_of(parts, feedback):
            edges = edges[(edges["top"] < bottom) & (edges["bottom"] > top)]
            tops, bottoms = np.maximum(edges["top"], top), np.minimum(edges["bottom"], bottom)
            for batch in _batches(self.part_zones[edges["part"]], bottoms - tops, BATCH_CROSSINGS):
                feedback.check()
                runs = self._fill(edges[batch], tops[batch], bottoms[batch], window)
                if len(runs.zones):
                    yield runs

    def _fill(self, edges: np.ndarray, tops: np.ndarray, bottoms: np.ndarray, window: Window) -> Runs:
        """The even-odd rule: along a row, a polygon begins at one crossing and ends at the next."""
        owners, rows = expanded(tops, bottoms)
        xs = edges["x"][owners] + edges["slope"][owners] * (rows - edges["top"][owners])
        columns = np.floor(xs + (0.5 + 0.25 / SNAP)).clip(window.column, window.column + window.width).astype(np.int64)
        bits = (window.width * window.height).bit_length()
        keys = edges["part"].astype(np.int64)[owners] << bits
        keys += (rows - window.row) * window.width + (columns - window.column)
        keys.sort()
        filled = 2 * np.flatnonzero(keys[::2] < keys[1::2])
        parts, starts, stops = keys[filled] >> bits, keys[filled] & (2**bits - 1), keys[filled + 1] & (2**bits - 1)
        zones = self.part_zones[parts]
        if len(run_starts(zones)) == len(run_starts(parts)):
            return Runs(zones, starts, stops)
        ends = united((zones << bits) + starts, (zones << bits) + stops)  # the polygons of one zone may overlap
        return Runs(ends[::2] >> bits, ends[::2] & (2**bits - 1), ends[1::2] & (2**bits - 1))


class _Placer:
    """Puts polygons into the grid's CRS, inside `gdal_errors`."""

    def __init__(self, features: Features, grid: Grid, feedback: Feedback) -> None:
        self._geometries, self._name, self._feedback = features.geometries, features.name, feedback
        self._change, self._span = transformation(features.crs, grid.crs), longitude_span(grid)
        self._box, self._step, self._in_degrees = (-math.inf, math.inf) * 2, sys.float_info.max, False
        if self._change is None:
            return
        side = np.linspace(0, 1, 17)
        columns, rows = np.meshgrid(side * grid.width, side * grid.height)
        xs, ys = transform_points(*grid.to_map(columns.ravel(), rows.ravel()), grid.crs, features.crs)
        steps = np.hypot(np.diff(xs), np.diff(ys)) / (side[1] * grid.width)
        if np.isfinite(steps).any():
            self._step = SEGMENT_PIXELS * float(np.median(steps[np.isfinite(steps)]))
        if np.isfinite(steps).all():
            across, down = (max(np.ptp(each) / 4, self._step) for each in (xs, ys))
            self._box = xs.min() - across, xs.max() + across, ys.min() - down, ys.max() + down
            self._in_degrees = bool(spatial_reference(features.crs).IsGeographic())

    def shapes(self, positions: np.ndarray) -> Iterator[tuple[int, bytes]]:
        """The features' polygons, as WKB that starts with POLYGON or MULTIPOLYGON."""
        shapes, done = ((position, self._geometries[position]) for position in positions.tolist()), 0
        for members, wkbs in _gathered(shapes, PLACED_BYTES):
            if members:
                self._feedback.progress(done / len(positions))
                done, placed = done + len(members), self._placed_together(wkbs)
                apart = ((at, each) for at, wkb in zip(members, wkbs) for each in self._placed(wkb))
                yield from zip(members, placed) if placed else apart

    def _placed_together(self, shapes: list[bytes]) -> list[bytes] | None:
        """Several times faster than `_placed`. None unless all are plain polygons that need no clipping or shifting."""
        if not all(wkb[:5] in (POLYGON, MULTIPOLYGON) for wkb in shapes):
            return None
        if self._change is None and self._span is None:
            return shapes
        together = ogr.CreateGeometryFromWkb(b"".join([COLLECTION, struct.pack("<I", len(shapes)), *shapes]))
        if self._change is not None:
            left, right, _, _ = together.GetEnvelope()
            if not self._is_in_box(together) or (self._in_degrees and right - left > 180):
                return None
            together.Segmentize(self._step)
            together = transformed(together, self._change)
        left, right, _, _ = together.GetEnvelope()
        west, east = self._span or (math.inf, -math.inf)
        if left == math.inf or (self._span and (right - left > 180 or left + 360 < east or right - 360 >= west)):
            return None
        return shapes if self._change is None else [bytes(each.ExportToIsoWkb(ogr.wkbNDR)) for each in together]

    def _placed(self, wkb: bytes) -> Iterator[bytes]:
        for polygon in _polygons(wkb):
            for part in [polygon] if self._change is None else self._reprojected(polygon):
                if part is None:
                    yield NOWHERE
                    continue
                for each in on_span(part, *self._span) if self._span else [part]:
                    each.FlattenTo2D()
                    yield bytes(each.ExportToIsoWkb(ogr.wkbNDR))

    def _is_in_box(self, shape: ogr.Geometry) -> bool:
        (left, right, bottom, top), (west, east, south, north) = shape.GetEnvelope(), self._box
        return west <= left and right <= east and south <= bottom and top <= north

    def _reprojected(self, polygon: ogr.Geometry) -> Iterator[ogr.Geometry | None]:
        """What is near the grid, and None for the rest, because a projection tears the far side of the globe."""
        west, east, south, north = self._box
        copies = on_span(polygon, west, east) if self._in_degrees else [polygon]
        for shape in [each for each in copies if self._is_in_box(each)][:1] or copies:
            left, right, bottom, top = shape.GetEnvelope()
            parts = [shape]
            if not self._is_in_box(shape):
                yield None
                if left > east or right < west or bottom > north or top < south:
                    continue
                parts = run_abandonable(partial(self._clipped, shape), self._feedback)
            for part in parts:
                part.Segmentize(self._step)
                yield part if transformed(part, self._change) is part else None

    def _clipped(self, polygon: ogr.Geometry) -> list[ogr.Geometry]:
        west, east, south, north = self._box
        with silent_gdal():
            valid = _repaired(polygon)
        with gdal_errors(f"Cannot place the polygons of '{self._name}'", GEOMETRY_REMEDY):
            box = ogr.CreateGeometryFromWkb(rectangle(west, south, east, north))
            return [each for part in valid for each in _areas(part.Intersection(box))]


def rectangle(west: float, south: float, east: float, north: float) -> bytes:
    """As WKB."""
    return POLYGON + struct.pack("<2I10d", 1, 5, west, south, east, south, east, north, west, north, west, south)


def _polygons(wkb: bytes) -> list[ogr.Geometry]:
    """The polygons in any geometry. Call inside `gdal_errors`."""
    if not wkb:
        return []
    geometry = ogr.CreateGeometryFromWkb(wkb)
    return [geometry] if wkb[:5] == POLYGON and len(wkb) > 13 else _areas(geometry)


def _repaired(polygon: ogr.Geometry) -> list[ogr.Geometry]:
    """The same area without self-intersections, which GEOS refuses. Call inside `silent_gdal`."""
    polygon.CloseRings()
    if polygon.IsValid():
        return [polygon]
    for hole in range(polygon.GetGeometryCount() - 1, 0, -1):
        if polygon.GetGeometryRef(hole).GetPointCount() < 4:  # it has no area, and GEOS cannot read it
            polygon.RemoveGeometry(hole)
    valid = polygon.MakeValid()
    return [] if valid is None else _areas(valid)


def _union(parts: list[ogr.Geometry]) -> ogr.Geometry:
    shape = ogr.Geometry(ogr.wkbMultiPolygon)
    for part in parts:
        shape.AddGeometry(part)
    return (shape.UnionCascaded() if parts else None) or shape


def _areas(geometry: ogr.Geometry) -> list[ogr.Geometry]:
    return [ogr.ForceToPolygon(part) for part in simple_parts(geometry) if part.GetDimension() == AREA]


def _gathered(shapes: Iterable[tuple[int, bytes]], limit: int) -> Iterator[tuple[list[int], list[bytes]]]:
    """Batches of features and their WKB, of about `limit` bytes. The last batch may be empty."""
    positions, wkbs, size = [], [], 0
    for position, wkb in shapes:
        positions.append(position)
        wkbs.append(wkb)
        size += len(wkb)
        if size > limit:
            yield positions, wkbs
            positions, wkbs, size = [], [], 0
    yield positions, wkbs


def _decoded(shapes: Iterable[tuple[int, bytes]]) -> Iterator[tuple[np.ndarray, PolygonArrays]]:
    """Batches of polygons, with the feature of each."""
    for positions, wkbs in _gathered(shapes, BATCH_BYTES):
        polygons, ends = decode_polygons(b"".join(wkbs)), np.cumsum(list(map(len, wkbs)), dtype=np.int64)
        yield np.array(positions, np.int64)[np.searchsorted(ends, polygons.offsets, "right")], polygons


def _edges(polygons: PolygonArrays, grid: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The polygons' bounds and areas, and their edges that cross the centre of a row of the grid."""
    vertices, lengths, ring_counts, _ = polygons
    if not len(lengths):
        return np.zeros((4, 0)), np.zeros(0), np.zeros(0, EDGE)
    xs, ys = np.rint(np.array(grid.to_pixel(*vertices.T)) * SNAP) / SNAP
    parts = np.repeat(np.repeat(np.arange(len(ring_counts)), ring_counts), lengths)
    firsts = run_starts(parts)
    bounds = np.array([extreme.reduceat(each, firsts) for extreme in (np.minimum, np.maximum) for each in (xs, ys)])
    is_finite = np.isfinite(bounds).all(axis=0)
    bounds[:, ~is_finite] = np.nan  # such a polygon meets no window
    following = np.arange(1, len(xs) + 1)
    following[np.cumsum(lengths) - 1] -= lengths
    ring_areas = np.abs(np.add.reduceat((xs + xs[following]) * (ys[following] - ys), np.cumsum(lengths) - lengths)) / 2
    shells = np.cumsum(ring_counts) - ring_counts
    areas = np.maximum(2 * ring_areas[shells] - np.add.reduceat(ring_areas, shells), 0)
    rows = np.ceil(ys - 0.5).clip(0, grid.height)
    kept = np.flatnonzero((rows != rows[following]) & is_finite[parts])
    # Two neighbours follow their common edge in opposite directions. From its upper end, both round alike.
    is_upper = ys[kept] < ys[following[kept]]
    upper, lower = np.where(is_upper, kept, following[kept]), np.where(is_upper, following[kept], kept)
    edges = np.empty(len(kept), EDGE)
    edges["part"], edges["top"], edges["bottom"] = parts[kept], rows[upper], rows[lower]
    edges["slope"] = (xs[lower] - xs[upper]) / (ys[lower] - ys[upper])
    edges["x"] = xs[upper] + edges["slope"] * (rows[upper] + 0.5 - ys[upper])
    return bounds, areas, edges


def _batches(zones: np.ndarray, sizes: np.ndarray, limit: int) -> list[slice]:
    """Slices of about `limit` in size, that do not divide a zone."""
    firsts = run_starts(zones)
    starts = firsts[run_starts((np.cumsum(sizes, dtype=np.int64) - sizes)[firsts] // limit)].tolist()
    return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], len(zones)])]


def _no_overlap_error(features: Features, grid: Grid, name: str, feedback: Feedback) -> InputError:
    with gdal_errors(f"Cannot read the geometries of '{features.name}'", GEOMETRY_REMEDY):
        boxes = [part.GetEnvelope() for wkb in cancellable(features.geometries, feedback) for part in _polygons(wkb)]
    if not boxes:
        return InputError(f"'{features.name}' has no polygons. Choose a polygon layer.")
    corners = np.array(boxes)
    xs, ys = transform_points(corners[:, :2].ravel(), corners[:, 2:].ravel(), features.crs, grid.crs)
    return outside_error(features, describe_extent(xs, ys), name, grid)
