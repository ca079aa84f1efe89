"""Writing tables and vector layers. The file's extension selects the format.

This is the only writer of such files, for both `core` and Processing.
"""

from __future__ import annotations

import csv
import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import date, datetime, time
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

from osgeo import gdal, ogr, osr

from ...data.tables import FeatureRows, Points, Polygons, Table, spreadsheet_safe
from ...runtime.errors import OutputError, counted
from ...runtime.feedback import Feedback, cancellable
from ..crs import spatial_reference
from ..paths import DATABASES, WORKBOOKS, output_names
from .containers import finish_geopackage
from .geopackage import fill_geopackage
from .styles import choices_style_text, polygon_style_text
from .temporary import closing_dataset, gdal_write_errors, write_errors, write_text

SPREADSHEETS = (".csv", *WORKBOOKS)
FIELD_TYPES = {bool: ogr.OFTInteger, int: ogr.OFTInteger64, float: ogr.OFTReal, str: ogr.OFTString}
RICH_FIELD_TYPES = {date: ogr.OFTDate, time: ogr.OFTTime, datetime: ogr.OFTDateTime, bytes: ogr.OFTBinary}
# The rich types that each format supports. It stores the others as text.
RICH_TYPES = {
    ".gpkg": (date, datetime, bytes),
    ".sqlite": tuple(RICH_FIELD_TYPES),
    ".shp": (date,),
    ".fgb": (datetime,),
}
# For extensions that several drivers support. LIBKML can read back fields that the KML driver cannot.
DRIVERS = {".gpkg": ["GPKG"], ".geojson": ["GeoJSON"], ".json": ["GeoJSON"], ".kml": ["LIBKML", "KML"], ".gml": ["GML"]}
LAYER_OPTIONS = {"ESRI Shapefile": ["ENCODING=UTF-8"], "SQLite": ["LAUNDER=NO"]}
# A format gives these names its own meaning. A field with such a name gets a trailing underscore.
KML_FIELDS = "id timestamp begin end altitudemode tessellate extrude visibility draworder icon snippet heading model"
RESERVED_FIELDS = {
    **dict.fromkeys(DATABASES, ("fid", "geom", "ogc_fid", "geometry")),
    **dict.fromkeys((".kml", ".kmz"), tuple(KML_FIELDS.split())),
}
IN_DEGREES = ("LIBKML", "KML", "GeoJSONSeq", "GPX")
NO_EMPTY_LAYER = (".ods", ".geojsonl", ".geojsons")  # without a feature, these files contain no layer
SHAPEFILE_TEXT_BYTES = 254


def write_table(path: Path, table: Table, feedback: Feedback | None = None) -> None:
    """Write a table without geometry. It is CSV, unless the extension is that of a workbook or database."""
    if path.suffix.lower() in (*WORKBOOKS, *DATABASES):
        write_rows(path, table, feedback)
    else:
        _write_csv(path, table.columns, table.rows, feedback)


def write_rows(path: Path, table: Table, feedback: Feedback | None = None) -> None:
    """Write a table as a layer without geometry, in any format."""
    if path.suffix.lower() == ".gpkg" and all(kind in FIELD_TYPES for _, kind in table.fields()):
        _write_geopackage(path, table, zip(table.plain_rows(), repeat(b"")), "", ogr.wkbNone, feedback or Feedback())
    else:
        write_layer(path, table, repeat(b""), "", feedback, ogr.wkbNone)


def write_points(path: Path, points: Points, feedback: Feedback | None = None) -> None:
    """Write a point layer. A point whose x is NaN has no geometry."""
    write_layer(path, points.table, points.geometries(), points.crs, feedback, ogr.wkbPoint)
    if points.table.choices and path.suffix.lower() not in (".gpkg", *WORKBOOKS):  # A GeoPackage stores them itself.
        write_text(path.with_suffix(".qml"), choices_style_text(points.table.choices))


def write_polygons(path: Path, polygons: Polygons, feedback: Feedback) -> None:
    """Write a polygon layer, one feature at a time. A GeoPackage gets its style inside, and other formats beside."""
    kind = ogr.wkbMultiPolygon if polygons.is_multi else ogr.wkbPolygon
    suffix, style = path.suffix.lower(), polygon_style_text(polygons.categories) if polygons.categories else ""
    with closing(polygons.features) as features:
        write = _write_geopackage if suffix == ".gpkg" else _write
        write(path, polygons.header(), features, polygons.crs, kind, feedback)
    if suffix == ".gpkg":
        finish_geopackage(path, style, feedback)
    elif style and suffix not in (*WORKBOOKS, *DATABASES):
        write_text(path.with_suffix(".qml"), style)


def write_layer(
    path: Path,
    table: Table,
    geometries: Iterable[bytes],
    crs: str,
    feedback: Feedback | None = None,
    kind: int = ogr.wkbUnknown,
) -> None:
    """Write a feature for each row of the table and its WKB geometry. `kind` is the layer's WKB geometry type."""
    rows = table.rows if path.suffix.lower() == ".csv" else table.plain_rows()
    _write(path, table, zip(rows, geometries), crs, kind, feedback)


def _write(path: Path, header: Table, features: FeatureRows, crs: str, kind: int, feedback: Feedback | None) -> None:
    """`header` gives only the fields."""
    suffix = path.suffix.lower()
    with gdal_write_errors(path):
        shapes = ((row, ogr.CreateGeometryFromWkb(wkb) if wkb else None) for row, wkb in features)
        if kind == ogr.wkbNone and suffix == ".csv":
            _write_csv(path, header.columns, (row for row, _ in features), feedback)
        elif kind == ogr.wkbNone or suffix not in SPREADSHEETS:
            _check_complete(path, _write_features(path, header, shapes, crs, kind, feedback))
        elif ogr.GT_Flatten(kind) == ogr.wkbPoint:
            rows = ([*((None, None) if at is None or at.IsEmpty() else at.GetPoint_2D()), *row] for row, at in shapes)
            _write_spreadsheet(path, header, {"x": float, "y": float}, rows, crs, feedback)
        else:
            rows = ([None if shape is None else shape.ExportToIsoWkt(), *row] for row, shape in shapes)
            _write_spreadsheet(path, header, {"WKT": str}, rows, crs, feedback)


def _write_geopackage(
    path: Path, header: Table, features: FeatureRows, crs: str, kind: int, feedback: Feedback
) -> None:
    """Faster than `_write`, for geometries of exactly this `kind` and no rich types. There is no spatial index yet."""
    with gdal_write_errors(path):
        _write_features(path, header, iter(()), crs, kind, feedback, ["SPATIAL_INDEX=NO"])
    fill_geopackage(path, features, feedback)


def _write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]], feedback: Feedback | None) -> None:
    with write_errors(path), path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [spreadsheet_safe(cell) if isinstance(cell, str) else cell if cell == cell else None for cell in row]
            for row in cancellable(chain([columns], rows), feedback)
        )


def _write_spreadsheet(
    path: Path, header: Table, added: dict[str, type], rows: Iterable[Any], crs: str, feedback: Feedback | None
) -> None:
    """Each row starts with the geometry, in the `added` columns. The CRS is written in a .prj file."""
    is_workbook = path.suffix.lower() in WORKBOOKS
    if is_workbook and "WKT" in added:
        # GDAL recognises the header only if the row below it has a number.
        added, rows = {**added, "row": int}, ([text, number, *row] for number, (text, *row) in enumerate(rows, 1))
    fields = {**added, **dict(header.fields(reserved=("x", "y", "wkt", *added)))}
    if is_workbook:
        write_table(path, Table(list(fields), list(rows), fields), feedback)
    else:
        _write_csv(path, list(fields), rows, feedback)
    if crs:
        write_text(path.with_suffix(".prj"), spatial_reference(crs).ExportToWkt())


def _write_features(
    path: Path,
    header: Table,
    features: Iterator[tuple[Any, Any]],
    crs: str,
    kind: int,
    feedback: Feedback | None,
    options: Sequence[str] = (),
) -> int:
    """Returns the number of features."""
    driver = _driver(path)
    reference, transformation = _stored_crs(path, driver.ShortName, crs, kind)
    if kind != ogr.wkbNone:  # QGIS and GDAL use different numbers for types with Z
        kind = ogr.GT_SetModifier(ogr.GT_Flatten(kind), ogr.GT_HasZ(kind), ogr.GT_HasM(kind))
    is_multi, is_shapefile = ogr.GT_IsSubClassOf(kind, ogr.wkbGeometryCollection), path.suffix.lower() == ".shp"
    leading, count = list(islice(features, 1)), 0
    with closing_dataset(driver.Create(str(path), 0, 0, 0, gdal.GDT_Unknown)) as dataset:
        options = [*options, *LAYER_OPTIONS.get(driver.ShortName, [])]
        if driver.ShortName == "FlatGeobuf" and leading:  # older versions of GDAL need the index in an empty file
            options = ["SPATIAL_INDEX=NO"]  # the index reorders features, and drops those without geometry
        layer = dataset.CreateLayer(output_names(path)[0], reference, kind, options)
        _create_fields(dataset, layer, path, header)
        definition = layer.GetLayerDefn()
        first = definition.GetFieldCount() - len(header.columns)  # some drivers start with fields of their own
        layer.StartTransaction()
        for row, shape in cancellable(chain(leading, features), feedback):
            if is_shapefile:
                _check_shapefile_text(path, header.columns, row)
            feature = _feature(definition, row, first)
            if shape is not None:
                if transformation:
                    shape.Transform(transformation)
                feature.SetGeometry(ogr.ForceTo(shape, kind) if is_multi else shape)
            layer.CreateFeature(feature)
            count += 1
        layer.CommitTransaction()
    return count


def _check_shapefile_text(path: Path, columns: Sequence[str], row: Sequence[Any]) -> None:
    for name, cell in zip(columns, row):
        if isinstance(cell, str) and len(cell.encode()) > SHAPEFILE_TEXT_BYTES:
            raise OutputError(
                f"The field '{name}' has text that is too long for the Shapefile '{path.name}'. Use .gpkg."
            )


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


def _driver(path: Path) -> gdal.Driver:
    suffix = path.suffix.lower()
    names = DRIVERS.get(suffix) or [gdal.GetDriver(position).ShortName for position in range(gdal.GetDriverCount())]
    for driver in filter(None, map(gdal.GetDriverByName, names)):
        writes_layers = driver.GetMetadataItem("DCAP_VECTOR") and driver.GetMetadataItem("DCAP_CREATE")
        if writes_layers and suffix[1:] in (driver.GetMetadataItem("DMD_EXTENSIONS") or "").split():
            return driver
    raise OutputError(f"Cannot write a layer as '{path.name}'. End its name with .gpkg, .shp, .geojson or .csv.")


def _stored_crs(
    path: Path, driver: str, crs: str, kind: int
) -> tuple[osr.SpatialReference | None, osr.CoordinateTransformation | None]:
    """The CRS of the file, and the transformation to it if one is needed.

    GeoJSON can only name a CRS that has an EPSG code, so any other becomes longitude and latitude.
    """
    reference = spatial_reference(crs) if crs else None
    has_code = reference is None or reference.GetAuthorityName(None) == "EPSG"
    if kind == ogr.wkbNone or not (driver in IN_DEGREES or (driver == "GeoJSON" and not has_code)):
        return reference, None
    if reference is None or reference.IsLocal():
        raise OutputError(f"'{path.name}' needs longitude and latitude, but the layer has no CRS on Earth. Use .gpkg.")
    degrees = spatial_reference(osr.GetUserInputAsWKT("EPSG:4326"))
    return degrees, osr.CoordinateTransformation(reference, degrees)


def _create_fields(dataset: gdal.Dataset, layer: ogr.Layer, path: Path, table: Table) -> None:
    suffix = path.suffix.lower()
    types = {**FIELD_TYPES, **{kind: RICH_FIELD_TYPES[kind] for kind in RICH_TYPES.get(suffix, ())}}
    reserved = set(RESERVED_FIELDS.get(suffix, ())) - ({"fid"} if suffix == ".gpkg" and _has_key(table) else set())
    for name, kind in table.fields(reserved):
        definition = ogr.FieldDefn(name, types.get(kind, ogr.OFTString))
        if kind is bool and suffix not in WORKBOOKS:
            definition.SetSubType(ogr.OFSTBoolean)
        if name in table.choices and suffix == ".gpkg":
            definition.SetDomainName(_add_domain(dataset, name, table.choices[name]))
        layer.CreateField(definition)


def _has_key(table: Table) -> bool:
    """Whether the column fid can be the primary key. GDAL then uses it, in place of new numbers."""
    name = next((name for name in table.columns if name.casefold() == "fid"), None)
    if not (table.keeps_fid and name and (name, int) in table.fields(reserved=())):
        return False
    return len({key for key in table.column(name) if key is not None and key >= 0}) == len(table.rows)


def _add_domain(dataset: gdal.Dataset, field: str, choices: Mapping[str, str]) -> str:
    """QGIS and ArcGIS show a domain as a drop-down list. In one file, equal lists share a name."""
    name = f"{field}_{hashlib.sha256(repr(choices).encode()).hexdigest()[:8]}"
    dataset.AddFieldDomain(ogr.CreateCodedFieldDomain(name, "", ogr.OFTString, ogr.OFSTNone, dict(choices)))
    return name


def _check_complete(path: Path, count: int) -> None:
    """Some drivers do not report a failure while they close a file, so it is read back."""
    if count or path.suffix.lower() not in NO_EMPTY_LAYER:
        with closing_dataset(gdal.OpenEx(str(path), gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR)) as dataset:
            found = sum(dataset.GetLayer(position).GetFeatureCount() for position in range(dataset.GetLayerCount()))
        if found < count:
            raise RuntimeError(
                f"it has only {found:,} of {counted(count, 'feature')}. If some have no geometry, use .gpkg"
            )
