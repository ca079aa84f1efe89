"""What a sink's destination means, and the care that some formats need."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from qgis.core import QgsDataSourceUri, QgsFeature, QgsField, QgsFields, QgsVectorLayer, QgsWkbTypes

from ..core import OutputError
from ..core.table import spreadsheet_safe
from .layers import is_stored_at
from .styling import CSV_HEADER
from .tables import FIELD_TYPES

SPREADSHEETS = (".csv", ".xlsx", ".ods")
NO_EMPTY_LAYER = (".ods", ".geojsonl", ".geojsons")  # without a feature, these hold no layer at all


def is_temporary(destination: str) -> bool:
    return destination == "TEMPORARY_OUTPUT" or destination.startswith("memory:")


def is_file(destination: str) -> bool:
    """Not a memory layer, a database, or a table inside a file. One letter before a colon is a drive."""
    provider, colon, _ = destination.partition(":")
    return not is_temporary(destination) and not (colon and len(provider) > 1 and provider.isalnum())


def table_file(destination: str) -> str:
    """The file, such as a GeoPackage, to which a table is to be added. Empty for other destinations."""
    return QgsDataSourceUri(destination.removeprefix("ogr:")).database() if destination.startswith("ogr:") else ""


def check_sink(destination: str, is_table: bool, inputs: Sequence[QgsVectorLayer]) -> None:
    """A sink may add a table to an input's GeoPackage, but not replace the input's own."""
    if is_file(destination) and "|" in destination:
        raise OutputError(f"Cannot write '{destination}'. Name a table in a file as ogr:dbname='file' table=\"name\".")
    if is_table and Path(destination).suffix.lower() in (".shp", ".dbf", ".sqlite"):
        raise OutputError(f"'{destination}' is no format for a table without geometry. Use .csv, .xlsx or .gpkg.")
    if destination.startswith("ogr:"):
        uri = QgsDataSourceUri(destination.removeprefix("ogr:"))
        if any(is_stored_at(layer, uri.database(), uri.table()) for layer in inputs):
            raise OutputError(f"The output '{uri.table()}' is also an input, and would be destroyed. Rename it.")


def for_spreadsheets(
    fields: QgsFields, features: Iterable[QgsFeature], geometry_type: object, is_csv: bool
) -> tuple[QgsFields, Iterable[QgsFeature]]:
    """Geometry becomes columns, or it would be lost. In CSV, text must not run as a formula."""
    is_point = QgsWkbTypes.flatType(geometry_type) == QgsWkbTypes.Type.Point
    places = (
        {} if geometry_type == QgsWkbTypes.Type.NoGeometry else {"x": float, "y": float} if is_point else {"WKT": str}
    )
    guard = spreadsheet_safe if is_csv else lambda cell: cell

    def flattened(feature: QgsFeature) -> QgsFeature:
        geometry = feature.geometry()
        place: list[object] = [None] * len(places)
        if places and not geometry.isEmpty():
            place = [geometry.asPoint().x(), geometry.asPoint().y()] if is_point else [geometry.asWkt()]
        row = QgsFeature(columns)
        row.setAttributes([*map(guard, feature.attributes()), *place])
        return row

    columns = QgsFields(fields)
    for position, field in enumerate(fields):
        clashes = field.name().casefold() in map(str.casefold, places)
        columns.rename(position, guard(field.name()) + "_" * clashes)
    for name, kind in places.items():
        columns.append(QgsField(name, FIELD_TYPES[kind]))
    return columns, map(flattened, features)


def feature_count(path: Path) -> int | None:
    """QGIS does not report a failure while it closes a file, so the file is read back. None if it is unreadable."""
    layer = QgsVectorLayer(str(path) + CSV_HEADER * (path.suffix.lower() == ".csv"), "", "ogr")
    return layer.featureCount() if layer.isValid() else 0 if path.suffix.lower() in NO_EMPTY_LAYER else None
