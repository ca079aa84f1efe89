"""Geometries from the columns of a plain table, such as a CSV file or a spreadsheet."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from osgeo import ogr, osr

from ...data.tables import number_in
from ...runtime.errors import InputError
from ..crs import as_wkt, spatial_reference
from ..gdal_calls import gdal_errors

# Column names in lower case, without punctuation or a unit in brackets.
LONGITUDES = ("longitude", "lon", "long", "lng", "decimallongitude")
LATITUDES = ("latitude", "lat", "decimallatitude")
XS = ("x", "easting", "pointx", "xcoord")
YS = ("y", "northing", "pointy", "ycoord")
WKTS = ("wkt",)


def has_coordinates(fields: Sequence[str]) -> bool:
    return any(_find(fields, *names) for names in ((WKTS,), (XS, YS), (LONGITUDES, LATITUDES)))


def is_longitude(field: str) -> bool:
    return bool(_find([field], LONGITUDES))


def read_geometries(name: str, columns: Mapping[str, Sequence[object]], path: str) -> tuple[list[bytes], str]:
    """The WKB of each row of a table that `has_coordinates`, and their CRS, which is empty if unknown.

    The CRS is that of a .prj file beside the table. Longitude and latitude are otherwise in WGS 84.
    """
    crs = _crs_beside(path)
    wkt, xy, degrees = _find(columns, WKTS), _find(columns, XS, YS), _find(columns, LONGITUDES, LATITUDES)
    if wkt:
        return [_parsed_wkt(cell, _describe(name, wkt[0], row)) for row, cell in enumerate(columns[wkt[0]])], crs
    # Of two pairs of columns, take the one whose CRS is known.
    pair = xy if xy and (crs or not degrees) else degrees
    xs, ys = (np.array([_number(cell, name, field, row) for row, cell in enumerate(columns[field])]) for field in pair)
    present = ~np.isnan(xs) & ~np.isnan(ys)
    # Columns with these names sometimes hold projected coordinates.
    in_range = (np.abs(xs[present]) <= 360) & (np.abs(ys[present]) <= 180)
    if pair == degrees and 2 * in_range.sum() > present.sum() and not (crs and spatial_reference(crs).IsGeographic()):
        crs = osr.SRS_WKT_WGS84_LAT_LONG
    return [struct.pack("<BIdd", 1, ogr.wkbPoint, x, y) if ok else b"" for x, y, ok in zip(xs, ys, present)], crs


def _find(fields: Iterable[str], *wanted: Sequence[str]) -> list[str]:
    """A field for each list of possible names, or nothing if one is missing."""
    # In reverse, so that "x" wins over the "x_" that an output makes of the user's own field.
    by_key = {re.sub(r"[(\[].*|[\W_]", "", field.casefold()): field for field in sorted(fields, key=len, reverse=True)}
    found = [next((by_key[name] for name in names if name in by_key), "") for names in wanted]
    return found if all(found) else []


def _describe(name: str, field: str, row: int) -> str:
    return f"Column '{field}' of '{name}', in row {row + 1:,} below the header,"


def _is_empty(cell: object) -> bool:
    return cell is None or not str(cell).strip()


def _number(cell: object, name: str, field: str, row: int) -> float:
    return np.nan if _is_empty(cell) else number_in(str(cell), _describe(name, field, row))


def _parsed_wkt(cell: object, origin: str) -> bytes:
    if _is_empty(cell):
        return b""
    with gdal_errors(f"{origin} is not a geometry", "A spreadsheet truncates long text, so use a GeoPackage."):
        geometry = ogr.CreateGeometryFromWkt(str(cell))
        if geometry is None:
            raise RuntimeError("it is not valid WKT")
        return bytes(geometry.ExportToIsoWkb())


def _crs_beside(path: str) -> str:
    sidecar = Path(path).with_suffix(".prj") if Path(path).is_file() else None
    if sidecar is None or not sidecar.is_file():
        return ""
    with gdal_errors(f"Cannot read the CRS in '{sidecar.name}'", "Correct or delete that file."):
        crs = osr.SpatialReference()
        try:
            failed = crs.ImportFromWkt(sidecar.read_text("utf-8-sig", "replace"))
        except OSError as cause:
            raise InputError(f"Cannot read '{sidecar.name}': {cause.strerror}. Check its permissions.") from cause
        if failed:
            raise RuntimeError("it is not valid WKT")
        return as_wkt(crs)
