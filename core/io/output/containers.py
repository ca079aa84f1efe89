"""Containers: files with several layers, such as GeoPackages and workbooks. An output replaces only its own layer."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from osgeo import gdal, ogr

from ...runtime.errors import OutputError, listed
from ...runtime.feedback import Feedback, cancellable
from ...runtime.parallel import POLL_SECONDS
from ..gdal_calls import Node, element, ignored_gdal_errors, sql_rows, thread_options, to_text
from ..paths import DATABASES, OUTPUT_MARK, WORKBOOKS, PathLike, output_names, own_layer
from .styles import style_fits, xml_attributes
from .temporary import closing_dataset, gdal_write_errors, scratch_file, write_text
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
STYLES = "layer_styles"  # the table from which QGIS loads the styles of a GeoPackage's layers
STYLE_FIELDS = {
    **dict.fromkeys(("f_table_catalog", "f_table_schema", "f_table_name", "f_geometry_column"), ogr.OFTString),
    **dict.fromkeys(("styleName", "styleQML", "styleSLD"), ogr.OFTString),
    "useAsDefault": ogr.OFTInteger,
    **dict.fromkeys(("description", "owner", "ui"), ogr.OFTString),
    "update_time": ogr.OFTDateTime,
}
INDEX_BYTES = 2**27  # the memory in which GDAL builds a spatial index
OWN_STYLE = "Written by Thematica"  # its description. QGIS replaces this when the user saves the style again.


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
        """Letter case is ignored, as in the file names of Windows and macOS."""
        names = {(each.layer or each.file.stem).casefold() for each in (self, other)}
        return str(self.file).casefold() == str(other.file).casefold() and len(names) == 1


class Layers(NamedTuple):
    """The names of the layers in a container."""

    vectors: Sequence[str] = ()  # including tables without geometry
    rasters: Sequence[str] = ()

    def name_for(self, target: Location, is_raster: bool) -> str:
        """The name of an output's layer. A raster never replaces a vector layer, and a vector never a raster."""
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
    """The layers of a database or workbook. The result is empty for any other file."""
    if is_database(file):
        with ignored_gdal_errors(), _database(file) as database:  # GDAL cannot open an empty database
            return _layers(database)
    return Layers(sheet_names(file) if file.suffix.lower() in WORKBOOKS else ())


def source_of(target: Location, is_raster: bool) -> str:
    """The name by which QGIS opens a written output. It is empty if the path of the file is enough."""
    layers = layers_in(target.file)
    if len(layers.rasters if is_raster else [*layers.vectors, *layers.rasters]) < 2 and not target.layer:
        return ""
    name = layers.name_for(target, is_raster)
    return f"GPKG:{target.file}:{name}" if is_raster else str(Location(target.file, name))


def overlap(target: Location, source: Location, temporary: Path | None) -> bool:
    """Whether writing `target` would change what `source`, in the same file, reads.

    `temporary` is the finished output, if it exists yet. Its kind (raster or vector) decides which layer it replaces.
    """
    layers = layers_in(target.file)
    count = len(layers.vectors) + len(layers.rasters)
    if not count or not (target.layer or (source.layer and count > 1)):
        return True
    default_layers = [own_layer(source.file, names) or names[0] for names in layers if names]
    read = [source.layer] if source.layer else default_layers
    written = layers.name_for(target, bool(layers_in(temporary).rasters)) if temporary else target.layer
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
        with gdal_write_errors(file), _database(file, gdal.OF_UPDATE) as database:
            _layers(database)  # fails if it is damaged or locked
    elif suffix in WORKBOOKS:
        sheet_names(file)  # fails if it is damaged or encrypted
    if others:
        raise OutputError(
            f"'{file.name}' contains {listed(others)}, and this format cannot keep them when an output is added. "
            "Choose another file name."
        )


def new_file(target: Location, temporary: Path, planned: Path | None) -> Path | None:
    """The file to move into place: the output itself, a workbook with the output as one sheet, or an empty database.

    It is None if the output is added to an existing database, or to the file `planned` for another output of the run.
    """
    if is_database(target.file):
        return None
    current, result = planned or target.file, planned or scratch_file(temporary, f"new{temporary.suffix}")
    sheets = layers_in(current)
    if temporary.suffix.lower() in WORKBOOKS and (target.layer or sheets.vectors):
        name = sheets.name_for(target, is_raster=False)
        copy_with_sheet(current if sheets.vectors else None, temporary, name, result)
        if not {*sheets.vectors, name} <= set(layers_in(result).vectors):
            raise OutputError(f"Cannot add a sheet to '{target.file.name}'. Choose another file name.")
    elif not target.layer:
        result = temporary
    elif not planned:
        with gdal_write_errors(temporary), _database(temporary) as database:
            database.GetDriver().Create(str(result), 0, 0, 0, gdal.GDT_Unknown)
    return None if planned else result


def keep_other_statistics(target: Location, temporary: Path) -> None:
    """A GeoPackage's rasters share one .aux.xml file. Copy the entries of the other rasters to the new one."""
    layers = layers_in(target.file)
    if not (layers.rasters and layers_in(temporary).rasters):
        return
    entries = _pam_entries(Path(f"{target.file}.aux.xml"))
    named = {xml_attributes(each).get("name"): each for each in entries if each[1] == "Subdataset"}
    unnamed = [each for each in entries if each[1] != "Subdataset"]
    if len(layers.rasters) == 1 and unnamed:  # with two rasters, GDAL needs each entry to have a name
        named[layers.rasters[0]] = element("Subdataset", element("PAMDataset", *unnamed), name=layers.rasters[0])
    named.pop(layers.name_for(target, is_raster=True), None)
    if named:
        write_text(Path(f"{temporary}.aux.xml"), to_text(element("PAMDataset", *named.values())))


def add_layers(additions: Sequence[tuple[Location, Path]], feedback: Feedback | None = None) -> None:
    """Copy each output into its database. The file is not replaced, because other programs may have it open."""
    additions = [(target, temporary) for target, temporary in additions if target.file.suffix.lower() not in WORKBOOKS]
    with ExitStack() as stack:
        files = dict.fromkeys(target.file for target, _ in additions)
        databases = {file: stack.enter_context(_sql_transaction(file)) for file in files}
        for target, temporary in additions:
            with gdal_write_errors(target.file):
                _add_layer(databases[target.file], target, temporary, feedback)


def finish_geopackage(temporary: Path, style: str, feedback: Feedback) -> None:
    """Give the only layer of a new GeoPackage its spatial index, its extent and its default style."""

    def build_index() -> None:
        with gdal_write_errors(temporary), thread_options(OGR_GPKG_MAX_RAM_USAGE_RTREE=str(INDEX_BYTES)):
            _sql(database, "SELECT CreateSpatialIndex(?, ?)", name, column)

    with gdal_write_errors(temporary), _database(temporary, gdal.OF_UPDATE) as database:
        name, column = database.GetLayer(0).GetName(), database.GetLayer(0).GetGeometryColumn()
        with ThreadPoolExecutor(1) as pool:  # GDAL cannot cancel this call, but another thread can interrupt it
            indexing = pool.submit(build_index)
            try:
                while not wait([indexing], POLL_SECONDS).done:
                    feedback.check()
            finally:
                while not wait([indexing], POLL_SECONDS).done:
                    database.AbortSQL()
        indexing.result()
        _sql(
            database,
            "UPDATE gpkg_contents SET (min_x, min_y, max_x, max_y) = "
            "(SELECT min(minx), min(miny), max(maxx), max(maxy) FROM ?)",
            _Name(f"rtree_{name}_{column}"),
        )
        _set_style(database, name, style)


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


def _pam_entries(sidecar: Path) -> list[Node]:
    """The top-level elements of an .aux.xml file. A node is a list: its type, its tag, and then its children."""
    with ignored_gdal_errors():
        root = gdal.ParseXMLString(sidecar.read_text("utf-8", "replace")) if sidecar.exists() else []
        return root[2:] if root[1:2] == ["PAMDataset"] else []
    return []


@contextmanager
def _sql_transaction(file: Path) -> Iterator[gdal.Dataset]:
    with gdal_write_errors(file), _database(file, gdal.OF_UPDATE) as database:
        _sql(database, "PRAGMA secure_delete = ON")  # a replaced layer may contain confidential field sites
        database.StartTransaction()
        try:
            yield database
            if database.CommitTransaction():
                raise RuntimeError("the changes could not be saved")
        except BaseException:
            with ignored_gdal_errors():
                database.RollbackTransaction()
            raise


def _add_layer(database: gdal.Dataset, target: Location, temporary: Path, feedback: Feedback | None) -> None:
    written = layers_in(temporary)
    if not any(written) or (written.rasters and database.GetDriver().ShortName != "GPKG"):
        raise OutputError(f"This output cannot be added to the database '{target.file.name}'. Choose another name.")
    layers = _layers(database)
    name = layers.name_for(target, bool(written.rasters))
    is_ambiguous = set(layers.rasters if written.rasters else layers.vectors) - {name} and not target.layer
    with _database(temporary) as source:
        if written.rasters:
            _copy_raster(database, name, source, written.rasters[0])
        else:
            _copy_domains(database, source)
            _copy_vector(database, name, source.GetLayer(0), feedback)
            styles = _default_styles(source, written.vectors[0])
            _set_style(database, name, styles[0][1] if styles else "")
        if is_ambiguous and database.GetDriver().ShortName == "GPKG":
            _sql(database, "UPDATE gpkg_contents SET description = ? WHERE table_name = ?", OUTPUT_MARK, name)


def _copy_domains(database: gdal.Dataset, source: gdal.Dataset) -> None:
    """The drop-down lists of the fields of the source's layer."""
    for name in filter(None, (field.GetDomainName() for field in source.GetLayer(0).schema)):
        if database.GetDriver().ShortName == "GPKG" and database.GetFieldDomain(name) is None:
            database.AddFieldDomain(source.GetFieldDomain(name))


def _copy_vector(database: gdal.Dataset, name: str, source: ogr.Layer, feedback: Feedback | None) -> None:
    options = ["OVERWRITE=YES", *(["LAUNDER=NO"] if database.GetDriver().ShortName == "SQLite" else [])]
    layer = database.CreateLayer(name, source.GetSpatialRef(), source.GetGeomType(), options)
    layer.CreateFields(source.schema)
    definition = layer.GetLayerDefn()
    for original in cancellable(source, feedback):
        feature = ogr.Feature(definition)
        feature.SetFrom(original)
        feature.SetFID(original.GetFID())
        layer.CreateFeature(feature)
    layer.SyncToDisk()


def _default_styles(database: gdal.Dataset, name: str) -> list[list[Any]]:
    """The key and the text of each style that QGIS loads by default for a layer."""
    query = "SELECT id + 0, styleQML FROM layer_styles WHERE f_table_name = ? AND useAsDefault"
    return _sql(database, query, name) if STYLES in _tables(database, "main") else []


def _set_style(database: gdal.Dataset, name: str, style: str) -> None:
    """Make `style`, which may be empty, the layer's default, unless the user saved one that fits the new layer.

    The user's other styles stay in the file, but no longer load by default.
    """
    has_table = STYLES in _tables(database, "main")
    if has_table and style:
        _sql(database, "DELETE FROM layer_styles WHERE f_table_name = ? AND description = ?", name, OWN_STYLE)
    for key, saved in _default_styles(database, name):
        if not style_fits(saved or "", style, is_raster=False):
            _sql(database, "UPDATE layer_styles SET useAsDefault = 0 WHERE id = ?", key)
    if not style or database.GetDriver().ShortName != "GPKG" or _default_styles(database, name):
        return
    if not has_table:
        table = database.CreateLayer(STYLES, None, ogr.wkbNone, ["FID=id"])
        table.CreateFields([ogr.FieldDefn(*each) for each in STYLE_FIELDS.items()])
        table.SyncToDisk()
    values = ["", "", name, database.GetLayerByName(name).GetGeometryColumn(), "Thematica", style, "", 1, OWN_STYLE]
    _sql(database, "INSERT INTO layer_styles (?) VALUES (?)", [*map(_Name, STYLE_FIELDS)][: len(values)], values)


def _copy_raster(database: gdal.Dataset, name: str, source: gdal.Dataset, source_name: str) -> None:
    """This uses SQL, because GDAL cannot replace a GeoPackage's raster, or add one inside a transaction."""
    _sql(database, "ATTACH DATABASE ? AS source", source.GetDescription())
    present, needed = _tables(database, "main"), _tables(database, "source")
    _delete_raster(database, name, present)
    for table in (*RASTER_TABLES, "gpkg_metadata"):
        if table in needed and table not in present:
            _sql(database, needed[table])
    _sql(database, f"CREATE TABLE main.? ({TILE_COLUMNS})", _Name(name))
    _sql(database, "INSERT INTO main.? SELECT * FROM source.?", _Name(name), _Name(source_name))
    changed: dict[str, object] = {"id": None, "srs_id": _srs_id(database, source), "identifier": name}
    if "gpkg_metadata" in needed:  # GDAL gives a raster one row
        _copy_rows(database, "gpkg_metadata", changed, "md_scope", "dataset")
        changed["md_file_id"] = _sql(database, "SELECT max(id) FROM main.gpkg_metadata")[0][0]
    for table, key in RASTER_TABLES.items():
        if table in needed:
            _copy_rows(database, table, {**changed, key: name}, key, source_name)
    if "gpkg_extensions" in needed:
        for table in sorted(needed.keys() - present.keys() - {source_name}):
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
    """Copy the rows of the attached source whose `key` column has this value, with new values in `changed` columns."""
    columns = [_Name(row[0]) for row in _sql(database, "SELECT name FROM pragma_table_info(?, 'source')", table)]
    values = [changed.get(column, column) for column in columns]
    statement = "INSERT INTO main.? (?) SELECT ? FROM source.? WHERE ? = ?"
    _sql(database, statement, _Name(table), columns, values, _Name(table), _Name(key), value)


def _srs_id(database: gdal.Dataset, source: gdal.Dataset) -> int:
    """GDAL finds or registers a CRS only for a new layer, so one is made and deleted again."""
    name = "thematica_crs_probe"
    database.CreateLayer(name, source.GetSpatialRef(), ogr.wkbPoint, ["SPATIAL_INDEX=NO"]).SyncToDisk()
    ((key,),) = _sql(database, "SELECT srs_id + 0 FROM main.gpkg_contents WHERE table_name = ?", name)
    database.DeleteLayer(name)
    return key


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
    vectors = [layer.GetName() for layer in _each_layer(database) if layer.GetName() != STYLES]
    return Layers(vectors, [row[0] for row in rasters])


def _tables(database: gdal.Dataset, schema: str) -> dict[str, str]:
    """The statement that created each table."""
    rows = _sql(database, "SELECT name, sql FROM ?.sqlite_master WHERE type = 'table'", _Name(schema))
    return {row[0]: row[1] for row in rows}


class _Name(str):
    """A table or column in an SQL statement, as opposed to a text value."""


def _sql(database: gdal.Dataset, statement: str, *values: object) -> list[list[Any]]:
    """GDAL cannot bind parameters, so each ? is replaced by a quoted value."""
    quoted = map(_quoted, values)
    return sql_rows(database, re.sub(r"\?", lambda _: next(quoted), statement))


def quoted_name(name: str) -> str:
    return _quoted(_Name(name))


def _quoted(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_quoted, value))
    if isinstance(value, str):
        mark = '"' if isinstance(value, _Name) else "'"
        return mark + value.replace(mark, 2 * mark) + mark
    return "NULL" if value is None else str(value)
