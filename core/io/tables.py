"""Writing tables and layers, for callers without QGIS."""

from __future__ import annotations

import csv
import struct
from collections.abc import Iterable
from pathlib import Path

from osgeo import gdal, ogr

from ..errors import OutputError, listed
from ..feedback import Feedback, cancellable
from ..table import Points, Table, is_undefined, spreadsheet_safe
from .crs import spatial_reference
from .gdal_calls import gdal_errors
from .staging import WRITE_REMEDY, write_errors

FIELD_TYPES = {int: ogr.OFTInteger64, float: ogr.OFTReal, str: ogr.OFTString}
VECTOR_DRIVERS = {".gpkg": "GPKG", ".shp": "ESRI Shapefile", ".geojson": "GeoJSON", ".fgb": "FlatGeobuf"}


def write_csv(draft: Path, table: Table, feedback: Feedback | None = None) -> None:
    with write_errors(draft), draft.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            ["" if is_undefined(cell) else spreadsheet_safe(cell) for cell in row]
            for row in cancellable([table.columns, *table.rows], feedback)
        )


def write_points(draft: Path, points: Points, feedback: Feedback | None = None) -> None:
    if draft.suffix.lower() == ".csv":
        rows = [[x, y, *row] for x, y, row in zip(points.xs, points.ys, points.table.rows)]
        write_csv(draft, Table(["x", "y", *points.table.columns], rows), feedback)
    else:
        geometries = (struct.pack("<BIdd", 1, ogr.wkbPoint, x, y) for x, y in zip(points.xs, points.ys))
        write_layer(draft, points.table, geometries, points.crs, feedback, ogr.wkbPoint)


def write_layer(
    draft: Path,
    table: Table,
    geometries: Iterable[bytes],
    crs: str,
    feedback: Feedback | None = None,
    kind: int = ogr.wkbUnknown,
) -> None:
    """A row and a WKB geometry for each feature."""
    if draft.suffix.lower() not in VECTOR_DRIVERS:
        raise OutputError(f"Cannot write a layer as '{draft.name}'. End its name with {listed(VECTOR_DRIVERS)}.")
    with gdal_errors(f"Cannot write '{draft.name}'", WRITE_REMEDY, OutputError):
        driver = gdal.GetDriverByName(VECTOR_DRIVERS[draft.suffix.lower()])
        dataset = driver.Create(str(draft), 0, 0, 0, gdal.GDT_Unknown)
        options = ["ENCODING=UTF-8"] if draft.suffix.lower() == ".shp" else []
        layer = dataset.CreateLayer(draft.stem, spatial_reference(crs) if crs else None, kind, options)
        for name, field_type in table.fields():
            layer.CreateField(ogr.FieldDefn(name, FIELD_TYPES[field_type]))
        layer.StartTransaction()
        for row, geometry in cancellable(zip(table.plain_rows(), geometries), feedback):
            feature = ogr.Feature(layer.GetLayerDefn())
            for position, cell in enumerate(row):
                if cell is not None:
                    feature.SetField(position, cell)
            feature.SetGeometryDirectly(ogr.CreateGeometryFromWkb(geometry) if geometry else None)
            layer.CreateFeature(feature)
        layer.CommitTransaction()
        del layer, dataset  # closing can fail too
