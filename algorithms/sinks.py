"""What a sink's destination means."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from qgis.core import QgsDataSourceUri, QgsVectorLayer

from ..core import OutputError
from ..core.io.layer_names import DATABASES, WORKBOOKS
from .layers import is_stored_at


def is_temporary(destination: str) -> bool:
    return destination == "TEMPORARY_OUTPUT" or destination.startswith("memory:")


def is_file(destination: str) -> bool:
    """Not a memory layer, a database, or a table inside a file. One letter before a colon is a drive."""
    provider, colon, _ = destination.partition(":")
    return not is_temporary(destination) and not (colon and len(provider) > 1 and provider.isalnum())


def sink_file(destination: str, default_extension: str) -> str | None:
    """The file, or the layer in a file, as core names it. None if QGIS itself must write to the destination."""
    if is_file(destination):
        return destination if Path(destination).suffix else f"{destination}.{default_extension}"
    uri = QgsDataSourceUri(destination.removeprefix("ogr:"))
    if destination.startswith("ogr:") and uri.table() and uri.database().lower().endswith((*DATABASES, *WORKBOOKS)):
        return f"{uri.database()}|layername={uri.table()}"
    return None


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
