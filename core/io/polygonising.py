"""Turning a raster of class codes or segment ids into polygons.

GDAL traces strips of the raster on several cores, and the regions that cross strips are then joined. One call for the
whole raster would keep every region's number in memory, and could not be cancelled while it builds a large polygon.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from osgeo import gdal, ogr

from ..data.grid import ROW_STEP, Grid, Window, pixel_keys
from ..data.grouping import distinct
from ..data.tables import Categories, Polygons
from ..runtime.errors import LimitError
from ..runtime.feedback import Feedback
from ..runtime.parallel import core_count
from ..spatial.outlines import Rings
from .gdal_calls import gdal_errors, memory_raster, sql_rows
from .ground import Ground
from .raster.class_counts import as_codes
from .raster.engine import Layout, map_blocks, rounded_up
from .raster.image import READ_REMEDY, Image
from .raster.reader import Block
from .vector.wkb import COUNT, HEADER, VERTEX_BYTES, decode_polygons, encode_polygons, parts_of

MAX_CORNERS = 40_000_000  # points at which boundaries turn or meet
MAX_DISSOLVED_CORNERS = 4_000_000
MAX_FEATURE_VERTICES = 4_000_000  # writing a feature takes about 100 bytes per vertex
STRIP_PIXELS = 2**20
STRIP_CORNERS = 2**16
MAX_THREADS = 4  # more would only wait for the thread that writes
REMEDY = "Remove the small patches first, with 'Majority filter' and a minimum mapping unit, or clip the raster."

Columns = Callable[[np.ndarray, np.ndarray], Sequence[Any]]


class Regions(NamedTuple):
    """Some complete polygons."""

    values: list[int]
    hectares: list[float]
    geometries: list[bytes]  # WKB


def polygonise(
    image: Image,
    types: Mapping[str, type],
    columns: Columns,
    feedback: Feedback,
    categories: Categories | None = None,
    tolerance: float = 0,
    dissolve: bool = False,
) -> Polygons:
    """A valid polygon for each region of equal values, whose pixels are connected by their sides. Nodata has none.

    A raster with too many regions is refused now. The polygons are made later, while they are written.

    Args:
        types: The name and type of each field.
        columns: Takes the values and the hectares of some polygons, and returns a list or array for each field.
        tolerance: How far simplifying may move a boundary, in pixels.
        dissolve: Make one feature of all the polygons of each value.
    """
    counting, tracing = feedback.parts([1, 19])
    layout, ground = _strips(image, dissolve, counting), Ground.of(image.grid, image.name, feedback)

    def features() -> Generator[tuple[Sequence[Any], bytes], None, None]:
        work = partial(_trace_strip, image=image, ground=ground, tolerance=tolerance)
        strips = map_blocks([image], work, tracing, layout, halo=1, threads=min(core_count(), MAX_THREADS))
        with closing(strips):
            found = _joined((strip for _, strip in strips), image.name)
            for values, hectares, geometries in _dissolved(found, image.name) if dissolve else found:
                if values:
                    cells = columns(np.array(values), np.array(hectares))
                    lists = (each.tolist() if isinstance(each, np.ndarray) else each for each in cells)
                    yield from zip(zip(*lists), geometries)

    return Polygons(types, features(), image.grid.crs, dissolve, categories)


def _labels(block: Block, name: str) -> np.ndarray:
    """The block's values, with the smallest number of their type for nodata."""
    values, valid = block.physical()[0], block.valid()
    if values.dtype.kind == "f":
        values = as_codes(np.where(valid, values, 0), name)
    elif values.dtype.itemsize > 2:
        as_codes(np.array([values.min(where=valid, initial=0), values.max(where=valid, initial=0)]), name)
    labels = values.astype(np.int16 if values.dtype.itemsize == 1 else np.int32)
    labels[~valid] = np.iinfo(labels.dtype).min
    return labels


def _strips(image: Image, dissolve: bool, feedback: Feedback) -> Layout:
    """Count the corners of the boundaries, and choose strips that have neither too many corners nor too many pixels."""

    def count(block: Block) -> np.ndarray:
        labels = _labels(block, image.name)[:-1, :-1]
        upright, level = labels[:, 1:] != labels[:, :-1], labels[1:] != labels[:-1]
        corners = (upright[1:] | upright[:-1]) & (level[:, 1:] | level[:, :-1])
        return np.array([np.count_nonzero(row) for row in corners])

    grid, limit = image.grid, MAX_DISSOLVED_CORNERS if dissolve else MAX_CORNERS
    per_row = np.zeros(grid.height, np.int64)
    for window, counts in map_blocks([image], count, feedback, halo=1):
        per_row[window.row : window.row + window.height] += counts
        if per_row.sum() > limit:
            raise LimitError(
                f"The regions of '{image.name}' have over {limit:,} corners, which is the limit for "
                f"{'dissolved ' * dissolve}polygons. {REMEDY}"
            )
    densest = np.convolve(per_row, np.ones(16)).max() / 16
    height = max(1, int(min(STRIP_PIXELS / grid.width, STRIP_CORNERS / max(densest, 1))))
    # The strips do not depend on how the file is stored, because simplifying keeps a vertex where a strip ends.
    return Layout(grid.window, (grid.width, rounded_up(2 * image.block[1], height)), height)


class _Chain(NamedTuple):
    """A part of a ring, from one vertex up to another."""

    start: int
    end: int
    coordinates: bytes  # as in WKB, without the end
    hectares: float  # its term in the ring's area


@dataclass(eq=False)
class _Piece:
    """The part of a region that is in one strip, and later the parts that were joined to it."""

    value: int
    hectares: float
    size: int  # in bytes
    hole_count: int
    holes: list[bytes]  # as in WKB
    chains: list[_Chain] = field(default_factory=list)  # the outer ring, without the edges between strips
    above: list[int] = field(default_factory=list)  # the first vertex of each edge on which the region continues
    below: list[int] = field(default_factory=list)
    joined_to: _Piece | None = None

    @classmethod
    def of(cls, value: int, hectares: float, wkb: bytes) -> _Piece:
        holes = HEADER.size + COUNT.size + VERTEX_BYTES * COUNT.unpack_from(wkb, HEADER.size)[0]
        return cls(value, hectares, len(wkb), HEADER.unpack_from(wkb)[2] - 1, [wkb[holes:]])

    def polygon(self) -> bytes:
        """The WKB of a complete region. The piece is then empty."""
        rings = _closed(self.chains)
        wkb = b"".join([HEADER.pack(1, ogr.wkbPolygon, len(rings) + self.hole_count), *rings, *self.holes])
        self.chains, self.holes = [], []
        return wkb

    def whole(self) -> _Piece:
        piece = self
        while piece.joined_to:
            piece = piece.joined_to
        return piece

    def join(self, other: _Piece) -> None:
        smaller, larger = sorted((self.whole(), other.whole()), key=lambda piece: piece.size)
        if smaller is not larger:
            larger.hectares += smaller.hectares
            larger.size += smaller.size
            larger.hole_count += smaller.hole_count
            larger.holes += smaller.holes
            larger.chains += smaller.chains
            smaller.holes, smaller.chains, smaller.joined_to = [], [], larger


class _Strip(NamedTuple):
    complete: Regions
    pieces: list[_Piece]


def _trace_strip(block: Block, image: Image, ground: Ground, tolerance: float) -> _Strip:
    labels, window = _labels(block, image.name), block.window
    nodata = np.iinfo(labels.dtype).min
    valid = labels[1:-1, 1:-1] != nodata
    if not valid.any():
        return _Strip(Regions([], [], []), [])
    with gdal_errors(f"Cannot make polygons of '{image.name}'", READ_REMEDY):
        rings, ring_counts = _traced(labels[1:-1, 1:-1], valid)
    shells = np.cumsum(ring_counts) - ring_counts
    top, left = np.divmod(np.minimum.reduceat(rings.vertices, rings.starts)[shells], ROW_STEP)
    values = labels[top + 1, left + 1].tolist()

    # Outer rings run anticlockwise on the map, as GeoJSON requires.
    _, a, b, _, d, e = image.grid.transform
    sign = 1 if a * e > b * d else -1
    is_shell = np.bincount(shells, minlength=len(rings.lengths)) > 0
    rings = rings.oriented(is_shell == (sign > 0)).through(_nodes(rings, labels))
    if tolerance:
        north_west, north_east, south_west, south_east = around = _around(rings, labels)
        edges = np.sum(around != [north_east, south_east, north_west, south_west], axis=0)
        is_outline = (around == nodata).any(axis=0) | (rings.rows % window.height == 0)
        rings = rings.simplified(is_outline | (edges > 2), tolerance)

    areas = sign * rings.edge_areas(_summed_hectares(ground, window))
    hectares = np.add.reduceat(areas, rings.starts[shells]).tolist()
    points = np.empty(len(areas), "<c16")  # x and y as one item, which is faster to move
    points.real, points.imag = image.grid.to_map(rings.columns, rings.rows + window.row)
    geometries = encode_polygons(points, rings.lengths, shells)

    pieces: dict[int, _Piece] = {}
    owners = np.repeat(np.arange(len(shells)), ring_counts)
    for number, chain, side in _cut(rings, labels, window, points.tobytes(), areas, owners):
        if number not in pieces:
            pieces[number] = _Piece.of(values[number], hectares[number], geometries[number])
        if side:
            (pieces[number].above if side < 0 else pieces[number].below).append(min(chain.start, chain.end))
        else:
            pieces[number].chains.append(chain)
    is_whole = (np.bincount(list(pieces), minlength=len(values)) == 0).tolist()
    complete = Regions(*(list(itertools.compress(each, is_whole)) for each in (values, hectares, geometries)))
    return _Strip(complete, list(pieces.values()))


def _traced(labels: np.ndarray, valid: np.ndarray) -> tuple[Rings, np.ndarray]:
    """The rings of GDAL's polygons, and the number of rings of each polygon. Its first ring is the outer one."""
    grid = Grid(labels.shape[1], labels.shape[0], (0, 1, 0, 0, 0, 1), "")
    raster, mask = memory_raster(grid, gdal.GDT_Int32), memory_raster(grid, gdal.GDT_Byte)
    raster.GetRasterBand(1).WriteArray(labels)
    mask.GetRasterBand(1).WriteArray(valid.view(np.uint8))
    database = gdal.GetDriverByName("SQLite").Create(":memory:", 0, 0, 0, gdal.GDT_Unknown)
    layer = database.CreateLayer("regions", None, ogr.wkbPolygon)
    layer.StartTransaction()
    gdal.Polygonize(raster.GetRasterBand(1), None if valid.all() else mask.GetRasterBand(1), layer, -1)
    layer.CommitTransaction()
    # One query takes a tenth of the time of reading each feature.
    ((text,),) = sql_rows(database, "SELECT group_concat(hex(geometry), '') FROM regions")
    vertices, lengths, ring_counts, _ = decode_polygons(bytes.fromhex(text))
    xs, ys = np.delete(vertices, np.cumsum(lengths) - 1, axis=0).astype(np.int64).T
    return Rings(pixel_keys(ys, xs), lengths - 1), ring_counts


def _nodes(rings: Rings, labels: np.ndarray) -> np.ndarray:
    """The vertices of the strip's rings, and those of the neighbouring strips that are on its border."""
    nodes = [rings.vertices]
    for row in (0, len(labels) - 2):
        nodes.append(row * ROW_STEP + np.flatnonzero(np.diff(labels[row : row + 2]).any(axis=0)))
    return distinct(np.concatenate(nodes))


def _around(rings: Rings, labels: np.ndarray) -> np.ndarray:
    """The four pixels at each vertex, in reading order. `labels` has a halo of one pixel."""
    width = labels.shape[1]
    return labels.ravel()[rings.rows * width + rings.columns + np.array([[0], [1], [width], [width + 1]])]


def _summed_hectares(ground: Ground, window: Window) -> np.ndarray:
    summed = np.zeros((window.height + 1, window.width + 1))
    for rows, hectares in ground.strips(window):
        np.cumsum(hectares, axis=1, out=summed[1:, 1:][rows])
    for above, row in zip(summed, summed[1:]):  # several times as fast as `cumsum` down the columns
        row += above
    return summed


def _cut(
    rings: Rings, labels: np.ndarray, window: Window, points: bytes, areas: np.ndarray, owners: np.ndarray
) -> Iterator[tuple[int, _Chain, int]]:
    """The chains of each outer ring whose region continues in another strip. `owners` has each ring's polygon.

    Each comes with its polygon, and with -1 or 1 if it is an edge on which the region continues above or below.
    A chain also ends where the region may touch itself at a corner.
    """
    north_west, north_east, south_west, south_east = _around(rings, labels)
    following = rings.following(rings.vertices)
    is_inside = np.where(following > rings.vertices, north_east == south_east, north_west == south_west)
    sides = (is_inside & (rings.rows == following >> 32)) * ((rings.rows == window.height) * 1 - (rings.rows == 0))
    may_touch = (north_west == south_east) & (north_west != north_east) & (north_west != south_west)
    may_touch |= (north_east == south_west) & (north_east != north_west) & (north_east != south_east)
    is_start = may_touch | (sides != 0) | np.roll(sides != 0, 1)
    is_start[rings.starts] = True
    starts = np.flatnonzero(is_start)
    stops, hectares = np.append(starts[1:], len(is_start)), np.add.reduceat(areas, starts)
    ring = np.searchsorted(rings.starts, starts, "right") - 1
    wanted = (rings.sums(np.abs(sides)) > 0)[ring]
    starts, stops, offset = starts[wanted], stops[wanted], window.row * ROW_STEP
    ends = (rings.vertices[starts] + offset).tolist(), (following[stops - 1] + offset).tolist()
    coordinates = parts_of(points, starts * VERTEX_BYTES, stops * VERTEX_BYTES)
    chains = map(_Chain, *ends, coordinates, hectares[wanted].tolist())
    return zip(owners[ring[wanted]].tolist(), chains, sides[starts].tolist())


def _joined(strips: Iterable[_Strip], name: str) -> Iterator[Regions]:
    """Each polygon as soon as its last strip is traced."""
    continuing: dict[int, _Piece] = {}
    for complete, pieces in strips:
        for piece in pieces:
            for edge in piece.above:
                piece.join(continuing[edge])
        continuing = {edge: piece.whole() for piece in pieces for edge in piece.below}
        unfinished = set(continuing.values())
        for region in dict.fromkeys(piece.whole() for piece in pieces):
            _check_size(region.size, f"A region of value {region.value} in '{name}'")
            if region not in unfinished:
                complete.values.append(region.value)
                complete.hectares.append(region.hectares)
                complete.geometries.append(region.polygon())
        yield complete


def _closed(chains: Sequence[_Chain]) -> list[bytes]:
    """The rings of a region's chains, with the outer ring first.

    A ring is closed as soon as the path returns to any of its vertices. So none touches itself, which is not valid.
    """
    leaving, loops = defaultdict(list), []
    for chain in chains:
        leaving[chain.start].append(chain)
    for vertex in leaving:
        path: list[_Chain] = []
        positions = {}
        while leaving[vertex]:
            positions[vertex] = len(path)
            path.append(leaving[vertex].pop())
            vertex = path[-1].end
            if vertex in positions:
                loops.append(path[positions[vertex] :])
                del path[positions[vertex] :]
                for chain in loops[-1]:
                    del positions[chain.start]
    loops.sort(key=lambda loop: -sum(chain.hectares for chain in loop))
    rings = (b"".join([chain.coordinates for chain in loop]) for loop in loops)
    return [COUNT.pack(len(ring) // VERTEX_BYTES + 1) + ring + ring[:VERTEX_BYTES] for ring in rings]


def _dissolved(found: Iterable[Regions], name: str) -> Iterator[Regions]:
    """Regions of one value touch only at corners, so together they are a valid multipolygon."""
    parts: dict[int, bytearray] = defaultdict(bytearray)
    counts: dict[int, int] = defaultdict(int)
    totals: dict[int, float] = defaultdict(float)
    for regions in found:
        for value, hectares, geometry in zip(*regions):
            parts[value] += geometry
            counts[value] += 1
            totals[value] += hectares
        for value in set(regions.values):
            _check_size(len(parts[value]), f"The dissolved polygon of value {value} in '{name}'")
    for value in sorted(parts):
        yield Regions([value], [totals[value]], [HEADER.pack(1, ogr.wkbMultiPolygon, counts[value]) + parts.pop(value)])


def _check_size(wkb_bytes: int, feature: str) -> None:
    if wkb_bytes // VERTEX_BYTES > MAX_FEATURE_VERTICES:
        raise LimitError(
            f"{feature} has over {MAX_FEATURE_VERTICES:,} vertices, which is the limit for one feature. {REMEDY}"
        )
