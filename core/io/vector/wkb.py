"""Many polygons between WKB and arrays. GDAL's Python calls take about ten times as long for each ring.

The WKB is GDAL's own: two-dimensional and little-endian.
"""

from __future__ import annotations

import struct
from typing import NamedTuple

import numpy as np
from osgeo import ogr

from ...data.grouping import ranges

COUNT = struct.Struct("<I")
HEADER = struct.Struct("<BII")  # of a geometry: the byte order, the type, and the number of rings or parts
VERTEX_BYTES = 16
PADDING = 3  # bytes before a geometry, so that its numbers are aligned


class PolygonArrays(NamedTuple):
    vertices: np.ndarray  # (n, 2), with the first vertex of each ring repeated at its end
    lengths: np.ndarray  # of each ring
    ring_counts: np.ndarray  # of each polygon. Its first ring is the outer one.
    offsets: np.ndarray  # where each polygon starts in the WKB


def decode_polygons(wkb: bytes) -> PolygonArrays:
    """Read polygons and multipolygons that follow one another. Empty rings and polygons are left out."""
    header_at, count_at = HEADER.unpack_from, COUNT.unpack_from
    rings: list[bytes] = []
    ring_counts, offsets, at = [], [], 0
    while at < len(wkb):
        _, kind, count = header_at(wkb, at)
        before, offset, at = len(rings), at, at + HEADER.size
        for _ in range(count if kind == ogr.wkbPolygon else 0):
            start, at = at + 4, at + 4 + VERTEX_BYTES * count_at(wkb, at)[0]
            if at > start:
                rings.append(wkb[start:at])
        if len(rings) > before:
            ring_counts.append(len(rings) - before)
            offsets.append(offset)
    vertices = np.frombuffer(b"".join(rings), "<f8").reshape(-1, 2)
    lengths = np.fromiter(map(len, rings), np.int64, len(rings)) // VERTEX_BYTES
    return PolygonArrays(vertices, lengths, np.array(ring_counts, np.int64), np.array(offsets, np.int64))


def encode_polygons(points: np.ndarray, lengths: np.ndarray, shells: np.ndarray) -> list[bytes]:
    """The WKB of each polygon. `points` are x + yj, for rings that are not closed. `shells` are the outer rings."""
    starts = np.cumsum(lengths) - lengths
    closed = np.insert(points, starts + lengths, points[starts]).view("<u4")
    sizes = np.ones(len(lengths), np.int64)  # of what comes before each ring's points, in words of 4 bytes
    sizes[shells] = 4
    firsts = 4 * (starts + np.arange(len(sizes))) + np.cumsum(sizes)
    words = np.empty(len(closed) + sizes.sum(), "<u4")
    is_point = np.ones(len(words), bool)
    is_point[ranges(firsts - sizes, sizes)] = False
    words[is_point], words[firsts - 1] = closed, lengths + 1
    headers = firsts[shells] - 4
    words[headers], words[headers + 1] = 1 << 8 * PADDING, ogr.wkbPolygon
    words[headers + 2] = np.diff(shells, append=len(sizes))
    return parts_of(words.tobytes(), 4 * headers + PADDING, 4 * np.append(headers[1:], len(words)))


def parts_of(data: bytes, starts: np.ndarray, stops: np.ndarray) -> list[bytes]:
    return [data[start:stop] for start, stop in zip(starts.tolist(), stops.tolist())]
