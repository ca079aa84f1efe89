"""Vector outputs, which Processing calls sinks: converting between tables and features, and reading destinations."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsDataSourceUri,
    QgsFeature,
    QgsField,
    QgsFields,
    QgsGeometry,
    QgsPoint,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QByteArray, QMetaType, QVariant

from ..core import OutputError
from ..core.data.tables import Points, Polygons, Table
from ..core.io.output.tables import write_layer
from ..core.io.paths import DATABASES, WORKBOOKS
from ..core.runtime.feedback import Feedback, cancellable
from .layers import is_stored_at, plain_value, wkt_of

if Qgis.QGIS_VERSION_INT >= 33800:  # QVariant types print a deprecation warning from QGIS 3.38
    FIELD_TYPES = {int: QMetaType.Type.LongLong, float: QMetaType.Type.Double, str: QMetaType.Type.QString}
else:
    FIELD_TYPES = {int: QVariant.LongLong, float: QVariant.Double, str: QVariant.String}
PYTHON_TYPES = {
    **dict.fromkeys((QMetaType.Type.Int, QMetaType.Type.UInt, QMetaType.Type.LongLong, QMetaType.Type.ULongLong), int),
    QMetaType.Type.Bool: bool,
    QMetaType.Type.Double: float,
    QMetaType.Type.QDate: date,
    QMetaType.Type.QTime: time,
    QMetaType.Type.QDateTime: datetime,
    QMetaType.Type.QByteArray: bytes,
}


def fields_for(table: Table) -> QgsFields:
    fields = QgsFields()
    for name, kind in table.fields():
        fields.append(QgsField(name, FIELD_TYPES[kind]))
    return fields


def features_for(table: Table, fields: QgsFields) -> Iterator[QgsFeature]:
    for row in table.plain_rows():
        feature = QgsFeature(fields)
        feature.setAttributes(row)
        yield feature


def point_features(points: Points, fields: QgsFields) -> Iterator[QgsFeature]:
    for feature, x, y in zip(features_for(points.table, fields), points.xs, points.ys):
        feature.setGeometry(QgsGeometry(QgsPoint(float(x), float(y))))
        yield feature


def polygon_features(polygons: Polygons, fields: QgsFields) -> Iterator[QgsFeature]:
    for row, wkb in polygons.features:
        feature, geometry = QgsFeature(fields), QgsGeometry()
        geometry.fromWkb(wkb)
        feature.setAttributes(list(row))
        feature.setGeometry(geometry)
        yield feature


def write_features(
    fields: QgsFields,
    features: Iterable[QgsFeature],
    geometry_type: Any,
    crs: QgsCoordinateReferenceSystem,
    feedback: Feedback,
    path: Path,
    keeps_fid: bool = False,
) -> None:
    """Write the file with core's writer, so that scripts and algorithms produce the same file."""
    is_database = path.suffix.lower() in DATABASES
    old_key = fields.lookupField("fid") if is_database and not keeps_fid else -1  # a database creates its own key
    kept = {position: field for position, field in enumerate(fields) if position != old_key}
    rows, geometries = [], []
    for feature in cancellable(features, feedback, 1):
        values = feature.attributes()
        rows.append([_cell(values[position], field, is_database) for position, field in kept.items()])
        geometries.append(bytes(feature.geometry().asWkb()))
    types = {field.name(): PYTHON_TYPES.get(field.type(), str) for field in kept.values()}
    types = {name: str if each is bytes and not is_database else each for name, each in types.items()}
    kind = int(getattr(geometry_type, "value", geometry_type))  # a Python enumeration from QGIS 3.30
    write_layer(path, Table(list(types), rows, types, keeps_fid=keeps_fid), geometries, wkt_of(crs), feedback, kind)


def is_temporary(destination: str) -> bool:
    return destination == "TEMPORARY_OUTPUT" or destination.startswith("memory:")


def sink_file(destination: str, default_extension: str) -> str | None:
    """The file, or the layer in a file, as core names it. None if QGIS itself must write to the destination."""
    if _is_file(destination):
        return destination if Path(destination).suffix else f"{destination}.{default_extension}"
    uri = QgsDataSourceUri(destination.removeprefix("ogr:"))
    if destination.startswith("ogr:") and uri.table() and uri.database().lower().endswith((*DATABASES, *WORKBOOKS)):
        return f"{uri.database()}|layername={uri.table()}"
    return None


def check_sink(destination: str, is_table: bool, inputs: Sequence[QgsVectorLayer]) -> None:
    """Refuse an unsuitable destination. An output may add a table to an input's GeoPackage, but not replace it."""
    if _is_file(destination) and "|" in destination:
        raise OutputError(
            f"Cannot write '{destination}'. To name a table in a file, write ogr:dbname='file' table=\"name\"."
        )
    if is_table and Path(destination).suffix.lower() in (".shp", ".dbf", ".sqlite"):
        raise OutputError(
            f"'{destination}' has a format that is not suitable for a table without geometry. Use .csv, .xlsx or .gpkg."
        )
    if destination.startswith("ogr:"):
        uri = QgsDataSourceUri(destination.removeprefix("ogr:"))
        if any(is_stored_at(layer, uri.database(), uri.table()) for layer in inputs):
            raise OutputError(f"The output '{uri.table()}' is also an input, and would be destroyed. Rename it.")


def _is_file(destination: str) -> bool:
    """False for a memory layer, a database, or a table inside a file. One letter before a colon is a Windows drive."""
    provider, colon, _ = destination.partition(":")
    return not is_temporary(destination) and not (colon and len(provider) > 1 and provider.isalnum())


def _cell(value: Any, field: QgsField, keeps_bytes: bool) -> object:
    if isinstance(value, str) and PYTHON_TYPES.get(field.type()) is int and not re.fullmatch(r"-?\d+", value):
        return None  # the key of an unsaved feature is a text such as "Autogenerate"
    if isinstance(value, (list, dict)):
        return json.dumps(value, ensure_ascii=False, default=plain_value)
    if isinstance(value, QByteArray):
        return bytes(value) if keeps_bytes else bytes(value).hex()
    return int(value) if isinstance(value, bool) else plain_value(value)
