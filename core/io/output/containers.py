"""Files that hold several layers. An output replaces only its own layer of such a file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from osgeo import gdal, ogr

from ...runtime.errors import OutputError, listed
from ..gdal_calls import Node, element, gdal_errors, ignored_gdal_errors, thread_options, to_text
from ..paths import DATABASES, OUTPUT_MARK, WORKBOOKS, PathLike, output_names, own_layer
from .drafts import WRITE_REMEDY, closing_dataset, scratch_file, write_text
from .styles import style_fits
from .workbooks import copy_with_sheet, sheet_names

SQLITE_DRIVERS = ["GPKG", "SQLite"]
# GDAL cannot replace one layer of these.
VECTOR_COLLECTIONS = (".kml", ".kmz", ".gml", ".gpx")
ARRAY_COLLECTIONS = (".nc", ".nc4", ".h5", ".hdf5")
# The tables that describe a GeoPackage's rasters, parents first, and the column of each that names the raster.
RASTER_TABLES = {
    "gpkg_contents": "table_name",
    "gpkg_tile_matrix_set": "table_name",
    "gpkg_tile_matrix": "table_name",
    "gpkg_2d_gridded_coverage_ancillary": "tile_matrix_set_name",
    "gpkg_2d_gridded_tile_ancillary": "tpudt_name",
    "gpkg_extensions": "table_name",
    "gpkg_metadata_reference": "table_name",
}
TILE_COLUMNS = (
    "id INTEGER PRIMARY KEY AUTOINCREMENT, zoom_level INTEGER NOT NULL, tile_column INTEGER NOT NULL, "
    "tile_row INTEGER NOT NULL, tile_data BLOB NOT NULL, UNIQUE (zoom_level, tile_column, tile_row)"
)


class Location(NamedTuple):
    """A file, or one layer of it."""

    file: Path
    layer: str = ""

    @classmethod
    def of(cls, path: PathLike) -> Location:
        file, _, layer = os.fspath(path).partition("|layername=")
        return cls(Path(os.path.realpath(file)), layer)

    def __str__(self) -> str:
        return f"{self.file}|layername={self.layer}" if self.layer else str(self.file)

    def is_same(self, other: Location) -> bool:
        """In any letter case, as on Windows and macOS."""
        names = {(each.layer or each.file.stem).casefold() for each in (self, other)}
        return str(self.file).casefold() == str(other.file).casefold() and len(names) == 1


class Layers(NamedTuple):
    vectors: Sequence[str] = ()  # tables included
    rasters: Sequence[str] = ()

    def name_for(self, target: Location, is_raster: bool) -> str:
        """The layer that an output writes. A raster never replaces a vector layer, nor the reverse."""
        same, other = (self.rasters, self.vectors) if is_raster else (self.vectors, self.rasters)
        names = [target.layer] if target.layer else [own_layer(target.file, same), *output_names(target.file)]
        for name in filter(None, names):
            if name.casefold() not in map(str.casefold, other):
                return name
        raise OutputError(f"'{target.file.name}' has another kind of layer called '{names[-1]}'. Choose another name.")


def is_database(file: Path) -> bool:
    with ignored_gdal_errors():
        return file.is_file() and gdal.IdentifyDriverEx(str(file), gdal.OF_VECTOR, SQLITE_DRIVERS) is not None
    return False


def layers_in(file: Path) -> Layers:
    """Of a database or workbook. Any other file has none."""
    if is_database(file):
        with ignored_gdal_errors(), _database(file) as database:  # an empty one does not open
            return _layers(database)
    return Layers(sheet_names(file) if file.suffix.lower() in WORKBOOKS else ())


def source_of(target: Location, is_raster: bool) -> str:
    """The name by which QGIS opens a written output. Empty if the path of the file is enough."""
    layers = layers_in(target.file)
    if len(layers.rasters if is_raster else [*layers.vectors, *layers.rasters]) < 2 and not target.layer:
        return ""
    name = layers.name_for(target, is_raster)
    return f"GPKG:{target.file}:{name}" if is_raster else str(Location(target.file, name))


def overlap(target: Location, source: Location, draft: Path | None) -> bool:
    """Whether writing `target` would change what `source`, in the same file, reads.

    Only the finished `draft` tells whether the output is a raster, and so which layer it replaces.
    """
    layers = layers_in(target.file)
    count = len(layers.vectors) + len(layers.rasters)
    if not count or not (target.layer or (source.layer and count > 1)):
        return True
    read = [source.layer] if source.layer else [own_layer(source.file, each) or each[0] for each in layers if each]
    written = layers.name_for(target, bool(layers_in(draft).rasters)) if draft else target.layer
    return written.casefold() in map(str.casefold, read)


def check_target(target: Location) -> None:
    """Refuse a file whose other layers could not be kept."""
    file, suffix = target.file, target.file.suffix.lower()
    if target.layer and suffix not in (*DATABASES, *WORKBOOKS):
        raise OutputError(f"A layer cannot be added to '{file.name}'. Use a GeoPackage, or give only a file name.")
    others: Sequence[str] = ()
    if suffix in VECTOR_COLLECTIONS:
        names = _layers_with_features(file)
        others = names if len(names) > 1 else ()
    elif suffix in ARRAY_COLLECTIONS:
        others = [name for name in _variables(file) if not re.fullmatch(r"Band\d+", name)]
    elif is_database(file):
        with _database_errors(file), _database(file, gdal.OF_UPDATE) as database:
            _layers(database)  # fails if it is damaged or locked
    elif suffix in WORKBOOKS:
        sheet_names(file)  # fails if it is damaged or encrypted
    if others:
        raise OutputError(
            f"'{file.name}' holds {listed(others)}, and this format cannot keep them when an output is added. "
            "Choose another file name."
        )


def _layers_with_features(file: Path) -> list[str]:
    with ignored_gdal_errors():
        dataset = gdal.OpenEx(str(file), gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR)
        return [layer.GetName() for layer in _each_layer(dataset) if layer.GetFeatureCount()]
    return []


def _each_layer(dataset: gdal.Dataset) -> list[ogr.Layer]:
    return [dataset.GetLayer(position) for position in range(dataset.GetLayerCount())]


def _variables(file: Path) -> list[str]:
    """The groups and data variables of a NetCDF or HDF5 file, without its coordinates."""
    with ignored_gdal_errors():
        dataset = gdal.OpenEx(str(file), gdal.OF_MULTIDIM_RASTER | gdal.OF_VERBOSE_ERROR)
        root = dataset.GetRootGroup()
        axes = {each.GetName() for each in root.GetDimensions()}
        arrays = [name for name in root.GetMDArrayNames() or () if root.OpenMDArray(name).GetDimensionCount()]
        return [*(root.GetGroupNames() or ()), *(name for name in arrays if name not in axes)]
    return []


def new_file(target: Location, draft: Path, planned: Path | None) -> Path | None:
    """The file to move into place: the draft, a workbook with the draft as one sheet, or an empty database.

    None if the output joins an existing database, or the file `planned` for an earlier output of the run.
    """
    if is_database(target.file):
        return None
    current, result = planned or target.file, planned or scratch_file(draft, f"new{draft.suffix}")
    sheets = layers_in(current)
    if draft.suffix.lower() in WORKBOOKS and (target.layer or sheets.vectors):
        name = sheets.name_for(target, is_raster=False)
        copy_with_sheet(current if sheets.vectors else None, draft, name, result)
        if not {*sheets.vectors, name} <= set(layers_in(result).vectors):
            raise OutputError(f"Cannot add a sheet to '{target.file.name}'. Choose another file name.")
    elif not target.layer:
        result = draft
    elif not planned:
        with _database_errors(draft), _database(draft) as database:
            database.GetDriver().Create(str(result), 0, 0, 0, gdal.GDT_Unknown)
    return None if planned else result


def keep_other_statistics(target: Location, draft: Path) -> None:
    """A GeoPackage's rasters share one .aux.xml file. Give the draft one with the other rasters' entries."""
    layers = layers_in(target.file)
    if not (layers.rasters and layers_in(draft).rasters):
        return
    entries = _pam_entries(Path(f"{target.file}.aux.xml"))
    named = {each[2][2][1]: each for each in entries if each[1] == "Subdataset"}
    unnamed = [each for each in entries if each[1] != "Subdataset"]
    if len(layers.rasters) == 1 and unnamed:  # beside a second raster, GDAL looks for them under the raster's name
        named[layers.rasters[0]] = element("Subdataset", element("PAMDataset", *unnamed), name=layers.rasters[0])
    named.pop(layers.name_for(target, is_raster=True), None)
    if named:
        write_text(Path(f"{draft}.aux.xml"), to_text(element("PAMDataset", *named.values())))


def _pam_entries(sidecar: Path) -> list[Node]:
    with ignored_gdal_errors():
        root = gdal.ParseXMLString(sidecar.read_text("utf-8", "replace")) if sidecar.exists() else []
        return root[2:] if root[1:2] == ["PAMDataset"] else []
    return []


def add_layers(additions: Sequence[tuple[Location, Path]]) -> None:
    """Copy each draft into its database. Other programs may have that open, so the file itself is never replaced."""
    additions = [(target, draft) for target, draft in additions if target.file.suffix.lower() not in WORKBOOKS]
    with ExitStack() as stack:
        files = dict.fromkeys(target.file for target, _ in additions)
        databases = {file: stack.enter_context(_sql_transaction(file)) for file in files}
        for target, draft in additions:
            with _database_errors(target.file):
                _add_layer(databases[target.file], target, draft)


@contextmanager
def _sql_transaction(file: Path) -> Iterator[gdal.Dataset]:
    with _database_errors(file), _database(file, gdal.OF_UPDATE) as database:
        _sql(database, "PRAGMA secure_delete = ON")  # a replaced layer may have held field sites
        database.StartTransaction()
        try:
            yield database
            if database.CommitTransaction():
                raise RuntimeError("the changes could not be saved")
        except BaseException:
            with ignored_gdal_errors():
                database.RollbackTransaction()
            raise


def _add_layer(database: gdal.Dataset, target: Location, draft: Path) -> None:
    written = layers_in(draft)
    if not any(written) or (written.rasters and database.GetDriver().ShortName != "GPKG"):
        raise OutputError(f"This output cannot be added to the database '{target.file.name}'. Choose another name.")
    layers = _layers(database)
    name = layers.name_for(target, bool(written.rasters))
    is_ambiguous = set(layers.rasters if written.rasters else layers.vectors) - {name} and not target.layer
    with _database(draft) as source:
        if written.rasters:
            _copy_raster(database, name, source, written.rasters[0])
        else:
            _copy_vector(database, name, source.GetLayer(0))
            _unset_default_styles(database, name)
        if is_ambiguous and database.GetDriver().ShortName == "GPKG":
            _sql(database, "UPDATE gpkg_contents SET description = ? WHERE table_name = ?", OUTPUT_MARK, name)


def _copy_vector(database: gdal.Dataset, name: str, source: ogr.Layer) -> None:
    options = ["OVERWRITE=YES", *(["LAUNDER=NO"] if database.GetDriver().ShortName == "SQLite" else [])]
    layer = database.CreateLayer(name, source.GetSpatialRef(), source.GetGeomType(), options)
    layer.CreateFields(source.schema)
    definition = layer.GetLayerDefn()
    for original in source:
        feature = ogr.Feature(definition)
        feature.SetFrom(original)
        layer.CreateFeature(feature)
    layer.SyncToDisk()


def _unset_default_styles(database: gdal.Dataset, name: str) -> None:
    """A style that QGIS saved for the earlier layer stays in the file, but no longer loads by default."""
    if "layer_styles" in _tables(database, "main"):
        query = "SELECT id + 0, styleQML FROM layer_styles WHERE f_table_name = ? AND useAsDefault"
        for key, style in _sql(database, query, name):
            if not style_fits(style or "", "", is_raster=False):
                _sql(database, "UPDATE layer_styles SET useAsDefault = 0 WHERE id = ?", key)


def _copy_raster(database: gdal.Dataset, name: str, source: gdal.Dataset, source_name: str) -> None:
    """In SQL, because GDAL can neither replace a GeoPackage's raster nor add one inside a transaction."""
    _sql(database, "ATTACH DATABASE ? AS draft", source.GetDescription())
    present, needed = _tables(database, "main"), _tables(database, "draft")
    _delete_raster(database, name, present)
    for table in (*RASTER_TABLES, "gpkg_metadata"):
        if table in needed and table not in present:
            _sql(database, needed[table])
    _sql(database, f"CREATE TABLE main.? ({TILE_COLUMNS})", _Name(name))
    _sql(database, "INSERT INTO main.? SELECT * FROM draft.?", _Name(name), _Name(source_name))
    changed: dict[str, object] = {"id": None, "srs_id": _srs_id(database, source), "identifier": name}
    if "gpkg_metadata" in needed:  # GDAL gives a raster one row
        _copy_rows(database, "gpkg_metadata", changed, "md_scope", "dataset")
        changed["md_file_id"] = _sql(database, "SELECT max(id) FROM main.gpkg_metadata")[0][0]
    for table, key in RASTER_TABLES.items():
        if table in needed:
            _copy_rows(database, table, {**changed, key: name}, key, source_name)
    for table in sorted(needed.keys() - present.keys() - {source_name}) if "gpkg_extensions" in needed else ():
        _copy_rows(database, "gpkg_extensions", {}, "table_name", table)


def _delete_raster(database: gdal.Dataset, name: str, tables: dict[str, str]) -> None:
    if "gpkg_metadata_reference" in tables:
        statement = (
            "DELETE FROM main.gpkg_metadata WHERE id IN (SELECT md_file_id FROM main.gpkg_metadata_reference "
            "GROUP BY md_file_id HAVING min(table_name IS ?))"
        )
        _sql(database, statement, name)
    for table, key in reversed(RASTER_TABLES.items()):
        if table in tables:
            _sql(database, "DELETE FROM main.? WHERE ? = ?", _Name(table), _Name(key), name)
    _sql(database, "DROP TABLE IF EXISTS main.?", _Name(name))


def _copy_rows(database: gdal.Dataset, table: str, changed: dict[str, object], key: str, value: str) -> None:
    """Copy the draft's rows whose `key` column has this value, with new values in the `changed` columns."""
    columns = [_Name(row[0]) for row in _sql(database, "SELECT name FROM pragma_table_info(?, 'draft')", table)]
    values = [changed.get(column, column) for column in columns]
    statement = "INSERT INTO main.? (?) SELECT ? FROM draft.? WHERE ? = ?"
    _sql(database, statement, _Name(table), columns, values, _Name(table), _Name(key), value)


def _srs_id(database: gdal.Dataset, source: gdal.Dataset) -> int:
    """GDAL finds or registers a CRS only for a new layer, so one is made and deleted again."""
    name = "thematica_crs_probe"
    database.CreateLayer(name, source.GetSpatialRef(), ogr.wkbPoint, ["SPATIAL_INDEX=NO"]).SyncToDisk()
    ((key,),) = _sql(database, "SELECT srs_id + 0 FROM main.gpkg_contents WHERE table_name = ?", name)
    database.DeleteLayer(name)
    return key


def _database_errors(file: Path) -> AbstractContextManager[None]:
    return gdal_errors(f"Cannot write to '{file.name}'", WRITE_REMEDY, OutputError)


@contextmanager
def _database(file: Path, mode: int = gdal.OF_READONLY) -> Iterator[gdal.Dataset]:
    flags = gdal.OF_VECTOR | gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR | mode
    # With PAM on, GDAL rewrites the .aux.xml file and drops the entries of subdatasets.
    with (
        thread_options(GDAL_PAM_ENABLED="NO"),
        closing_dataset(gdal.OpenEx(str(file), flags, SQLITE_DRIVERS)) as opened,
    ):
        yield opened


def _layers(database: gdal.Dataset) -> Layers:
    query = "SELECT table_name FROM gpkg_contents WHERE data_type IN ('tiles', '2d-gridded-coverage')"
    rasters = _sql(database, query) if database.GetDriver().ShortName == "GPKG" else []
    return Layers([layer.GetName() for layer in _each_layer(database)], [row[0] for row in rasters])


def _tables(database: gdal.Dataset, schema: str) -> dict[str, str]:
    """The statement that created each table."""
    rows = _sql(database, "SELECT name, sql FROM ?.sqlite_master WHERE type = 'table'", _Name(schema))
    return {row[0]: row[1] for row in rows}


class _Name(str):
    """A table or column in an SQL statement, as opposed to a text value."""


def _sql(database: gdal.Dataset, statement: str, *values: object) -> list[list[Any]]:
    """GDAL cannot bind parameters, so each ? is replaced by a quoted value."""
    quoted = map(_quoted, values)
    result = database.ExecuteSQL(re.sub(r"\?", lambda _: next(quoted), statement))
    if result is None:
        return []
    try:
        return [[row.GetField(position) for position in range(row.GetFieldCount())] for row in result]
    finally:
        database.ReleaseResultSet(result)


def _quoted(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_quoted, value))
    if isinstance(value, str):
        mark = '"' if isinstance(value, _Name) else "'"
        return mark + value.replace(mark, 2 * mark) + mark
    return "NULL" if value is None else str(value)
