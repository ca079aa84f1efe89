"""Adding millions of features to a new GeoPackage. GDAL's Python calls take about ten times as long as this SQL."""

from __future__ import annotations

import sqlite3
import struct
from contextlib import closing
from itertools import islice
from pathlib import Path

from ...data.tables import Features
from ...runtime.errors import OutputError
from ...runtime.feedback import Feedback
from .containers import finish_geopackage
from .temporary import WRITE_REMEDY

MAX_PARAMETERS = 999  # of one statement, in SQLite before 3.32


def fill_geopackage(path: Path, features: Features, style: str, feedback: Feedback) -> None:
    """GDAL has made the file, with one empty layer that has no spatial index."""
    try:
        with closing(sqlite3.connect(path)) as database:
            _insert(database, features, feedback)
    except sqlite3.Error as cause:
        raise OutputError(f"Cannot write '{path.name}': {cause}. {WRITE_REMEDY}") from cause
    finish_geopackage(path, style, feedback)


def _insert(database: sqlite3.Connection, features: Features, feedback: Feedback) -> None:
    database.execute("PRAGMA journal_mode = MEMORY")
    database.execute("PRAGMA synchronous = OFF")
    ((name, srs_id),) = database.execute("SELECT table_name, srs_id FROM gpkg_geometry_columns")
    ((count,),) = database.execute("SELECT count(*) - 1 FROM pragma_table_info(?)", [name])
    header = struct.pack("<2sBBi", b"GP", 0, 1, srs_id)  # the version, and the flags: little-endian, with no envelope
    table, placeholders = '"{}"'.format(name.replace('"', '""')), f"(NULL{', ?' * count})"
    waiting = iter(features)
    while batch := list(islice(waiting, max(1, MAX_PARAMETERS // count))):
        feedback.check()
        cells = [cell for row, wkb in batch for cell in (header + wkb if wkb else None, *row)]
        database.execute(f"INSERT INTO {table} VALUES {', '.join([placeholders] * len(batch))}", cells)
    database.commit()
