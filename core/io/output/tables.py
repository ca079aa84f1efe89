"""Writing tables and vector layers, in the format that the file's extension names."""

from __future__ import annotations

import csv
import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time
from itertools import repeat
from pathlib import Path
from typing import Any

from osgeo import gdal, ogr, osr

from ...data.tables import Points, Table, is_undefined, spreadsheet_safe
from ...runtime.errors import OutputError
from ...runtime.feedback import Feedback, cancellable
from ..crs import spatial_reference
from ..gdal_calls import gdal_errors
from ..paths import DATABASES, WORKBOOKS, output_names
from .drafts import WRITE_REMEDY, closing_dataset, write_errors, write_text

SPREADSHEETS = (".csv", *WORKBOOKS)
FIELD_TYPES = {bool: ogr.OFTInteger, int: ogr.OFTInteger64, float: ogr.OFTReal, str: ogr.OFTString}
RICH_FIELD_TYPES = {date: ogr.OFTDate, time: ogr.OFTTime, datetime: ogr.OFTDateTime, bytes: ogr.OFTBinary}
# Formats store the other types as text.
RICH_TYPES = {
    ".gpkg": (date, datetime, bytes),
    ".sqlite": tuple(RICH_FIELD_TYPES),
    ".shp": (date,),
    ".fgb": (datetime,),
}
# For extensions that several drivers claim. LIBKML reads back fields that the KML driver does not.
DRIVERS = {".gpkg": ["GPKG"], ".geojson": ["GeoJSON"], ".json": ["GeoJSON"], ".kml": ["LIBKML", "KML"], ".gml": ["GML"]}
LAYER_OPTIONS = {"ESRI Shapefile": ["ENCODING=UTF-8"], "SQLite": ["LAUNDER=NO"]}
# A format gives these names its own meaning. A field with such a name gets a trailing underscore.
KML_FIELDS = "id timestamp begin end altitudemode tessellate extrude visibility draworder icon snippet heading model"
RESERVED_FIELDS = {
    **dict.fromkeys(DATABASES, ("fid", "geom", "ogc_fid", "geometry")),
    **dict.fromkeys((".kml", ".kmz"), tuple(KML_FIELDS.split())),
}
IN_DEGREES = ("LIBKML", "KML", "GeoJSONSeq", "GPX")
NO_EMPTY_LAYER = (".ods", ".geojsonl", ".geojsons")  # without a feature, these hold no layer at all
SHAPEFILE_TEXT_BYTES = 254


def write_table(draft: Path, table: Table, feedback: Feedback | None = None) -> None:
    """A table without geometry: as CSV, unless the extension names a workbook or database."""
    if draft.suffix.lower() in (*WORKBOOKS, *DATABASES):
        write_layer(draft, table, repeat(b""), "", feedback, ogr.wkbNone)
        return
    with write_errors(draft), draft.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            ["" if is_undefined(cell) else spreadsheet_safe(cell) for cell in row]
            for row in cancellable([table.columns, *table.rows], feedback)
        )


def write_points(draft: Path, points: Points, feedback: Feedback | None = None) -> None:
    """A point whose x is NaN has no geometry."""
    places = zip(map(float, points.xs), map(float, points.ys))
    if draft.suffix.lower() in SPREADSHEETS:
        _write_spreadsheet(draft, points.table, {"x": float, "y": float}, places, points.crs, feedback)
    else:
        geometries = (b"" if math.isnan(x) else struct.pack("<BIdd", 1, ogr.wkbPoint, x, y) for x, y in places)
        write_layer(draft, points.table, geometries, points.crs, feedback, ogr.wkbPoint)


def write_layer(
    draft: Path,
    table: Table,
    geometries: Iterable[bytes],
    crs: str,
    feedback: Feedback | None = None,
    kind: int = ogr.wkbUnknown,
) -> None:
    """A row and a WKB geometry for each feature. `kind` is a WKB geometry type."""
    suffix = draft.suffix.lower()
    with gdal_errors(f"Cannot write '{draft.name}'", WRITE_REMEDY, OutputError):
        shapes = (ogr.CreateGeometryFromWkb(each) if each else None for each in geometries)
        if kind == ogr.wkbNone and suffix == ".csv":
            write_table(draft, table, feedback)
        elif kind == ogr.wkbNone or suffix not in SPREADSHEETS:
            _write_features(draft, table, shapes, crs, kind, feedback)
            _check_complete(draft, len(table.rows))
        elif ogr.GT_Flatten(kind) == ogr.wkbPoint:
            places = ((None, None) if each is None or each.IsEmpty() else each.GetPoint_2D() for each in shapes)
            _write_spreadsheet(draft, table, {"x": float, "y": float}, places, crs, feedback)
        else:
            texts = ([None if each is None else each.ExportToIsoWkt()] for each in shapes)
            _write_spreadsheet(draft, table, {"WKT": str}, texts, crs, feedback)


def _write_spreadsheet(
    draft: Path, table: Table, added: dict[str, type], places: Iterable[Any], crs: str, feedback: Feedback | None
) -> None:
    """Geometry becomes columns, and the CRS goes in a .prj file."""
    if draft.suffix.lower() in WORKBOOKS and "WKT" in added:
        # GDAL recognises the header only if the row below it has a number.
        added, places = {**added, "row": int}, ([*place, number] for number, place in enumerate(places, 1))
    fields = {**added, **dict(table.fields(reserved=("x", "y", "wkt", *added)))}
    rows = [[*place, *row] for place, row in zip(places, table.rows)]
    write_table(draft, Table(list(fields), rows, fields), feedback)
    if crs:
        write_text(draft.with_suffix(".prj"), spatial_reference(crs).ExportToWkt())


def _write_features(
    draft: Path, table: Table, shapes: Iterator[Any], crs: str, kind: int, feedback: Feedback | None
) -> None:
    driver = _driver(draft)
    reference, change = _stored_crs(draft, driver.ShortName, crs, kind)
    kind = (
        kind if kind == ogr.wkbNone else ogr.GT_SetModifier(ogr.GT_Flatten(kind), ogr.GT_HasZ(kind), ogr.GT_HasM(kind))
    )
    is_multi = ogr.GT_IsSubClassOf(kind, ogr.wkbGeometryCollection)
    with closing_dataset(driver.Create(str(draft), 0, 0, 0, gdal.GDT_Unknown)) as dataset:
        options = LAYER_OPTIONS.get(driver.ShortName, [])
        if driver.ShortName == "FlatGeobuf" and table.rows:  # older versions of GDAL need the index in an empty file
            options = ["SPATIAL_INDEX=NO"]  # it reorders features, and has no place for one without geometry
        layer = dataset.CreateLayer(output_names(draft)[0], reference, kind, options)
        _create_fields(layer, draft, table)
        definition = layer.GetLayerDefn()
        first = definition.GetFieldCount() - len(table.columns)  # some drivers start with fields of their own
        layer.StartTransaction()
        for row, shape in cancellable(zip(table.plain_rows(), shapes), feedback):
            feature = _feature(definition, row, first)
            if shape is not None:
                if change:
                    shape.Transform(change)
                feature.SetGeometry(ogr.ForceTo(shape, kind) if is_multi else shape)
            layer.CreateFeature(feature)
        layer.CommitTransaction()


def _feature(definition: ogr.FeatureDefn, row: Sequence[Any], first: int) -> ogr.Feature:
    feature = ogr.Feature(definition)
    for position, cell in enumerate(row, first):
        if isinstance(cell, bytes):
            feature.SetFieldBinaryFromHexString(position, cell.hex())
        elif cell is None:
            feature.SetFieldNull(position)  # GeoJSON omits a field that is never set
        else:
            feature.SetField(position, cell)
    return feature


def _driver(draft: Path) -> gdal.Driver:
    suffix = draft.suffix.lower()
    names = DRIVERS.get(suffix) or [gdal.GetDriver(position).ShortName for position in range(gdal.GetDriverCount())]
    for driver in filter(None, map(gdal.GetDriverByName, names)):
        writes_layers = driver.GetMetadataItem("DCAP_VECTOR") and driver.GetMetadataItem("DCAP_CREATE")
        if writes_layers and suffix[1:] in (driver.GetMetadataItem("DMD_EXTENSIONS") or "").split():
            return driver
    raise OutputError(f"Cannot write a layer as '{draft.name}'. End its name with .gpkg, .shp, .geojson or .csv.")


def _stored_crs(
    draft: Path, driver: str, crs: str, kind: int
) -> tuple[osr.SpatialReference | None, osr.CoordinateTransformation | None]:
    """GeoJSON can name only a CRS that has an EPSG code, so any other becomes longitude and latitude."""
    reference = spatial_reference(crs) if crs else None
    has_code = reference is None or reference.GetAuthorityName(None) == "EPSG"
    if kind == ogr.wkbNone or not (driver in IN_DEGREES or (driver == "GeoJSON" and not has_code)):
        return reference, None
    if reference is None or reference.IsLocal():
        raise OutputError(f"'{draft.name}' needs longitude and latitude, but the layer has no CRS on Earth. Use .gpkg.")
    degrees = spatial_reference(osr.GetUserInputAsWKT("EPSG:4326"))
    return degrees, osr.CoordinateTransformation(reference, degrees)


def _create_fields(layer: ogr.Layer, draft: Path, table: Table) -> None:
    suffix = draft.suffix.lower()
    types = {**FIELD_TYPES, **{kind: RICH_FIELD_TYPES[kind] for kind in RICH_TYPES.get(suffix, ())}}
    for position, (name, kind) in enumerate(table.fields(RESERVED_FIELDS.get(suffix, ()))):
        cells = (row[position] for row in table.rows) if suffix == ".shp" and kind is str else ()
        if any(len(str(cell).encode()) > SHAPEFILE_TEXT_BYTES for cell in cells):
            raise OutputError(
                f"The field '{name}' has text that is too long for the Shapefile '{draft.name}'. Use .gpkg."
            )
        definition = ogr.FieldDefn(name, types.get(kind, ogr.OFTString))
        if kind is bool and suffix not in WORKBOOKS:
            definition.SetSubType(ogr.OFSTBoolean)
        layer.CreateField(definition)


def _check_complete(draft: Path, count: int) -> None:
    """Some drivers do not report a failure while they close a file, so it is read back."""
    if count or draft.suffix.lower() not in NO_EMPTY_LAYER:
        with closing_dataset(gdal.OpenEx(str(draft), gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR)) as dataset:
            found = sum(dataset.GetLayer(position).GetFeatureCount() for position in range(dataset.GetLayerCount()))
        if found < count:
            raise RuntimeError(f"it holds {found:,} of {count:,} features. If some have no geometry, use .gpkg")
