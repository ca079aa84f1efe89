"""Adding millions of features to a new GeoPackage. GDAL's Python calls take about ten times as long as this SQL."""

from __future__ import annotations

import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from ...data.tables import FeatureRows
from ...runtime.errors import OutputError
from ...runtime.feedback import Feedback
from .containers import quoted_name
from .temporary import WRITE_REMEDY

MAX_PARAMETERS = 999  # of one statement, in SQLite before 3.32
BATCH_BYTES = 2**22


def fill_geopackage(path: Path, features: FeatureRows, feedback: Feedback) -> None:
    """GDAL has made the file, with one empty layer that has no spatial index. Cells are numbers, text or None."""
    try:
        with closing(sqlite3.connect(path)) as database:
            _insert(database, features, feedback)
    except sqlite3.Error as cause:
        raise OutputError(f"Cannot write '{path.name}': {cause}. {WRITE_REMEDY}") from cause


def _insert(database: sqlite3.Connection, features: FeatureRows, feedback: Feedback) -> None:
    database.execute("PRAGMA journal_mode = MEMORY")
    database.execute("PRAGMA synchronous = OFF")
    ((name, kind, srs_id),) = database.execute("SELECT table_name, data_type, srs_id FROM gpkg_contents")
    ((count,),) = database.execute("SELECT count(*) - 1 FROM pragma_table_info(?)", [name])
    # A geometry's header has the version, and the flags: little-endian, with no envelope.
    header = struct.pack("<2sBBi", b"GP", 0, 1, srs_id) if kind == "features" else b""
    # GDAL's trigger that counts the features would double the time.
    triggers = dict(
        database.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ?", [name])
    )
    for trigger in triggers:
        database.execute(f"DROP TRIGGER {quoted_name(trigger)}")
    # Safe, because the name is quoted and the cells are bound.
    insert = f"INSERT INTO {quoted_name(name)} VALUES "  # nosec B608
    placeholders, total = f"(NULL{', ?' * count})", 0
    for cells in _batches(features, header):
        feedback.check()
        rows = len(cells) // count
        database.execute(insert + ", ".join([placeholders] * rows), cells)
        total += rows
    database.execute("UPDATE gpkg_ogr_contents SET feature_count = ?", [total])
    for statement in triggers.values():
        database.execute(statement)
    database.commit()


def _batches(features: FeatureRows, header: bytes) -> Iterator[list[object]]:
    """The cells of some features, one feature after another. Without a `header`, they have no geometry."""
    cells: list[object] = []
    size = 0
    for row, wkb in features:
        if header:
            cells.append(header + wkb if wkb else None)
        cells += row
        size += len(wkb)
        if size > BATCH_BYTES or len(cells) + len(row) >= MAX_PARAMETERS:
            yield cells
            cells.clear()
            size = 0
    if cells:
        yield cells
