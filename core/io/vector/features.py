"""Geometries from the columns of a plain table, such as a CSV file or a spreadsheet.

Vector layers as plain data, whether they came from a file or from QGIS.

The parts of multipart features, so that a dissolved layer can be divided like any other.
"""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Union

import numpy as np
from osgeo import gdal, ogr, osr

from ...data.footprints import POINT
from ...data.labels import Label, check_encoding, check_labels, clean_labels
from ...data.legend import ClassStyle
from ...data.tables import number_in
from ...runtime.errors import InputError, listed
from ...runtime.feedback import Feedback, cancellable
from ..crs import spatial_reference
from ..gdal_calls import gdal_errors, ignored_gdal_errors
from ..paths import (
    DATABASES,
    OUTPUT_MARK,
    WORKBOOKS,
    PathLike,
    own_layer,
    public_name,
    use_credentials,
    without_secrets,
)

# Column names in lower case, without punctuation or a unit in brackets.
LONGITUDES = ("longitude", "lon", "long", "lng", "decimallongitude")
LATITUDES = ("latitude", "lat", "decimallatitude")
XS = ("x", "easting", "pointx", "xcoord")
YS = ("y", "northing", "pointy", "ycoord")
WKTS = ("wkt",)

SOURCE_FEATURE = "source_feature"  # groups the points that were taken from one polygon
LABEL_FIELD = "class"  # of the polygons that are made from a label raster
SHAPEFILE_NAME_LENGTH = 10
QGIS_TABLES = ("layer_styles", "qgis_projects")  # QGIS keeps these beside the data in a GeoPackage
READ_REMEDY = "Check that the file is a whole, readable vector layer."

GEOMETRY_REMEDY = "Run 'Fix geometries' on the layer."


def has_coordinates(fields: Sequence[str]) -> bool:
    return any(_find(fields, *names) for names in ((WKTS,), (XS, YS), (LONGITUDES, LATITUDES)))


def is_longitude(field: str) -> bool:
    return bool(_find([field], LONGITUDES))


def read_geometries(name: str, columns: Mapping[str, Sequence[object]], path: str) -> tuple[list[bytes], str]:
    """The WKB of each row of a table that `has_coordinates`, and their CRS, which is empty if unknown.

    The CRS is that of a .prj file beside the table. Longitude and latitude are otherwise in WGS 84.
    """
    crs = _crs_beside(path)
    wkt, xy, degrees = _find(columns, WKTS), _find(columns, XS, YS), _find(columns, LONGITUDES, LATITUDES)
    if wkt:
        return [_parsed_wkt(cell, _describe(name, wkt[0], row)) for row, cell in enumerate(columns[wkt[0]])], crs
    # Of two pairs of columns, take the one whose CRS is known.
    pair = xy if xy and (crs or not degrees) else degrees
    xs, ys = (np.array([_number(cell, name, field, row) for row, cell in enumerate(columns[field])]) for field in pair)
    present = ~np.isnan(xs) & ~np.isnan(ys)
    # Columns with these names sometimes hold projected coordinates.
    in_range = (np.abs(xs[present]) <= 360) & (np.abs(ys[present]) <= 180)
    if pair == degrees and 2 * in_range.sum() > present.sum() and not (crs and spatial_reference(crs).IsGeographic()):
        crs = osr.SRS_WKT_WGS84_LAT_LONG
    return [struct.pack("<BIdd", 1, ogr.wkbPoint, x, y) if ok else b"" for x, y, ok in zip(xs, ys, present)], crs


def _find(fields: Iterable[str], *wanted: Sequence[str]) -> list[str]:
    """A field for each list of possible names, or nothing if one is missing."""
    # In reverse, so that "x" wins over the "x_" that an output makes of the user's own field.
    by_key = {re.sub(r"[(\[].*|[\W_]", "", field.casefold()): field for field in sorted(fields, key=len, reverse=True)}
    found = [next((by_key[name] for name in names if name in by_key), "") for names in wanted]
    return found if all(found) else []


def _describe(name: str, field: str, row: int) -> str:
    return f"Column '{field}' of '{name}', in row {row + 1:,} below the header,"


def _is_empty(cell: object) -> bool:
    return cell is None or not str(cell).strip()


def _number(cell: object, name: str, field: str, row: int) -> float:
    return np.nan if _is_empty(cell) else number_in(str(cell), _describe(name, field, row))


def _parsed_wkt(cell: object, origin: str) -> bytes:
    if _is_empty(cell):
        return b""
    with gdal_errors(f"{origin} is not a geometry", "A spreadsheet cuts long text short, so use a GeoPackage."):
        geometry = ogr.CreateGeometryFromWkt(str(cell))
        if geometry is None:
            raise RuntimeError("it is not valid WKT")
        return bytes(geometry.ExportToIsoWkb())


def _crs_beside(path: str) -> str:
    sidecar = Path(path).with_suffix(".prj") if Path(path).is_file() else None
    if sidecar is None or not sidecar.is_file():
        return ""
    with gdal_errors(f"Cannot read the CRS in '{sidecar.name}'", "Correct or delete that file."):
        crs = osr.SpatialReference()
        try:
            failed = crs.ImportFromWkt(sidecar.read_text("utf-8-sig", "replace"))
        except OSError as cause:
            raise InputError(f"Cannot read '{sidecar.name}': {cause.strerror}. Check its permissions.") from cause
        if failed:
            raise RuntimeError("it is not valid WKT")
        return crs.ExportToWkt(["FORMAT=WKT2_2019"])


# Fields that Thematica writes for later steps. A QGIS layer always passes them to core, if it has them.
CARRIED_FIELDS = (
    *(SOURCE_FEATURE, "src_id", "src_key", "src_size", "src_clean", "src_gaps", "was"),  # where a sample came from
    *(
        "sample",
        "map_class",
        "stratum",
        "stratum_ha",
        "stratum_px",
        "stratum_n",
        "design_ha",
        "design_id",
    ),  # its design
)
CONTAINERS = (*DATABASES, *WORKBOOKS)


@dataclass(frozen=True)
class Features:
    name: str
    crs: str  # WKT, or empty if unknown
    ids: Sequence[int]
    geometries: Sequence[bytes]  # WKB, empty for a feature that has none
    columns: Mapping[str, Sequence[object]] = field(default_factory=dict)  # None is null
    styles: Mapping[Label, ClassStyle] = field(default_factory=dict)  # the layer's own, for its class field
    files: Sequence[str] = ()
    primary_key: str = ""  # the name of the field that numbers the features, such as a GeoPackage's fid
    from_labels: bool = False  # whether the features are the patches of a label raster

    def class_field(self, chosen: object) -> str:
        """The field that holds the classes. A label raster has only one, so the choice is then ignored."""
        if self.from_labels:
            return LABEL_FIELD
        if chosen is None or (isinstance(chosen, str) and not chosen):
            raise InputError(
                f"'{self.name}' has no class field. Choose the field that holds the class: "
                f"one of {listed(self.columns) or 'none'}."
            )
        return _field_name(chosen)

    def column(self, name: str) -> Sequence[object]:
        """Field names are matched in any letter case, as GDAL and QGIS do."""
        name = _field_name(name)
        for candidate in sorted(self.columns, key=lambda candidate: candidate != name):
            if candidate.casefold() == name.casefold():
                return self.columns[candidate]
        raise InputError(f"'{self.name}' has no field '{name}'. Choose one of {listed(self.columns) or 'none'}.")

    def find_field(self, name: str) -> str | None:
        """The layer's own name for one of `CARRIED_FIELDS`, or None if it has no such field."""
        return find_field(self.columns, name)

    def labels(self, class_field: str, feedback: Feedback) -> list[Label | None]:
        """Each feature's class, from a field that is checked for being one of classes."""
        origin = self.describe_field(class_field)
        if self.primary_key and class_field.casefold() == self.primary_key.casefold():
            raise InputError(
                f"{origin} is the layer's primary key, which gives each feature its own id. "
                "Choose the field that holds the class."
            )
        labels = clean_labels(self.column(class_field), origin, feedback)
        check_labels(labels, origin, feedback)
        return labels

    def describe_field(self, name: str) -> str:
        return f"Field '{name}' of '{self.name}'"

    def group_field(self, chosen: str | None) -> str | None:
        """The chosen field, or by default source_feature if the layer has it."""
        return (chosen is not None and _field_name(chosen)) or self.find_field(SOURCE_FEATURE)

    def groups(self, group_field: str | None) -> np.ndarray:
        """A number from 1 for each value of the group field. 0 is no group."""
        group_field = self.group_field(group_field)
        values = self.column(group_field) if group_field else [None] * len(self.ids)
        numbers: dict[str, int] = {}
        texts = ["" if value is None else str(value).strip() for value in values]
        groups = [numbers.setdefault(text, len(numbers) + 1) if text else 0 for text in texts]
        for text in numbers:
            if "\ufffd" in text:  # different values may have become the same
                check_encoding(text, self.describe_field(group_field or ""))
        return np.array(groups, np.int64)


FeaturesLike = Union[Features, PathLike, Any]  # Any: a GeoDataFrame or DataFrame


def _field_name(name: object) -> str:
    if not isinstance(name, str):
        raise InputError(f"A field must be given by its name, as text, not as {type(name).__name__}.")
    return name


def find_field(fields: Iterable[str], name: str) -> str | None:
    """The field that has this name, in any letter case, or the name as a Shapefile shortens it."""
    by_key = {each.casefold(): each for each in fields}
    return by_key.get(name.casefold()) or by_key.get(name.casefold()[:SHAPEFILE_NAME_LENGTH])


def is_vector_object(source: object) -> bool:
    """pandas is recognised by its attributes, so that it is never imported."""
    return isinstance(source, Features) or (hasattr(type(source), "itertuples") and hasattr(type(source), "columns"))


def as_vector(source: FeaturesLike, feedback: Feedback | None = None) -> Features:
    """For a layer that cannot be a label raster. See `layers.as_features` for training and reference data."""
    return source if isinstance(source, Features) else read_features(source, feedback=feedback)


as_features = as_vector


def read_features(source: PathLike | Any, spatial: bool = True, feedback: Feedback | None = None) -> Features:
    """A vector file. If it has several layers, name one as QGIS does: "areas.gpkg|layername=training".

    A table with coordinate columns is read as a layer. Without `spatial`, any table will do.
    """
    if is_vector_object(source):
        return source if isinstance(source, Features) else _from_data_frame(source, spatial)
    if not isinstance(source, (str, os.PathLike)):
        raise InputError(
            f"A layer or table must be a file path, a GeoDataFrame or a DataFrame, not {type(source).__name__}."
        )
    path, _, layer_name = use_credentials(os.fspath(source)).partition("|layername=")
    name = layer_name or public_name(path)
    with gdal_errors(f"Cannot read '{name}'", READ_REMEDY):
        dataset = _open(path)
        position = _layer_position(dataset, path, layer_name, spatial)
        encoding = _ignored_encoding(dataset.GetLayer(position))
        dataset = _open(path, f"ENCODING={encoding}") if encoding else dataset
        layer = dataset.GetLayer(position)
        fields: list[tuple[int, Any, list[object]]] = [(at, _getter(each), []) for at, each in enumerate(layer.schema)]
        ids, geometries = [], []
        for feature in cancellable(layer, feedback):
            geometry = feature.GetGeometryRef()
            ids.append(feature.GetFID())
            geometries.append(b"" if geometry is None else bytes(geometry.ExportToIsoWkb()))
            for at, get, values in fields:
                values.append(get(feature, at) if feature.IsFieldSetAndNotNull(at) else None)
        columns = {definition.name: values for definition, (_, _, values) in zip(layer.schema, fields)}
        # GeoJSON calls an ordinary field named id its key.
        key = "" if layer.GetFIDColumn() in columns else layer.GetFIDColumn()
        files = [layer_location(file, layer.GetName()) for file in dataset.GetFileList() or ()]
        features = Features(
            name, _layer_crs(layer, dataset.GetDriver().ShortName), ids, geometries, columns, {}, files, key
        )
        is_table = layer.GetGeomType() == ogr.wkbNone
    return with_geometries(features, path) if spatial and is_table else features


def _from_data_frame(frame: Any, spatial: bool) -> Features:
    """The index gives the ids, if it consists of different whole numbers."""
    name = type(frame).__name__
    ids = frame.index.tolist() if frame.index.dtype.kind in "iu" and frame.index.is_unique else range(len(frame))
    columns = {
        str(title): [None if missing else _plain(cell) for cell, missing in zip(cells.tolist(), cells.isna())]
        for title, cells in frame.items()
        if cells.dtype.name != "geometry"
    }
    geometries = getattr(frame, "geometry", None)
    if geometries is None or not hasattr(geometries, "to_wkb"):
        table = Features(name, "", ids, [b""] * len(frame), columns)
        return with_geometries(table, "") if spatial else table
    crs = geometries.crs.to_wkt() if geometries.crs else ""
    return Features(name, crs, ids, [each if isinstance(each, bytes) else b"" for each in geometries.to_wkb()], columns)


def _plain(cell: object) -> object:
    cell = cell.item() if isinstance(cell, np.generic) else cell
    return cell if isinstance(cell, (str, int, float)) else str(cell)


def has_layers(path: str) -> bool:
    with ignored_gdal_errors():
        return _open(path).GetLayerCount() > 0
    return False


def layer_location(file: str, layer: str) -> str:
    """What an output must not replace. A file that holds several layers can take an output beside this one."""
    return f"{file}|layername={layer}" if layer and file.lower().endswith(CONTAINERS) else file


def with_geometries(table: Features, path: str) -> Features:
    """A plain table as a layer, with the geometries that its coordinate columns give."""
    if table.ids and _lacks_header(table.columns):
        columns: dict[str, Sequence[object]] = {}
        for name, cells in table.columns.items():
            columns[str(cells[0]) if cells[0] and cells[0] not in columns else name] = cells[1:]
        table = replace(table, ids=table.ids[1:], columns=columns)
    if not has_coordinates(list(table.columns)):
        raise InputError(
            f"'{table.name}' has no geometries, and no coordinates among its columns ({listed(table.columns)}). "
            "Choose a layer of polygons, lines or points, or name the columns x and y, or longitude and latitude, "
            "in the first row."
        )
    geometries, crs = read_geometries(table.name, table.columns, path)
    return replace(table, geometries=geometries, crs=crs)


def _lacks_header(fields: Iterable[str]) -> bool:
    """GDAL takes a spreadsheet's header for data if all the cells below it are text too."""
    return all(re.fullmatch(r"Field\d+", name) for name in fields)


def _getter(definition: ogr.FieldDefn) -> Any:
    """`GetField` looks up the type afresh for every value, which takes most of its time."""
    typed = {
        ogr.OFTInteger: ogr.Feature.GetFieldAsInteger,
        ogr.OFTInteger64: ogr.Feature.GetFieldAsInteger64,
        ogr.OFTReal: ogr.Feature.GetFieldAsDouble,
        ogr.OFTString: ogr.Feature.GetFieldAsString,
    }
    is_plain = definition.GetSubType() == ogr.OFSTNone and definition.GetType() in typed
    return typed[definition.GetType()] if is_plain else ogr.Feature.GetField


def vector_files(path: str) -> list[str]:
    """The files behind a layer, such as the sources of a virtual one."""
    with gdal_errors(f"Cannot read '{public_name(path)}'", READ_REMEDY):
        return _open(path).GetFileList() or []


def only_layer(path: str, spatial: bool) -> int:
    """The position of the layer that a path without a layer name stands for. Refuses if there are several."""
    with gdal_errors(f"Cannot read '{public_name(path)}'", READ_REMEDY):
        return _layer_position(_open(path), path, "", spatial)


def _ignored_encoding(layer: ogr.Layer) -> str | None:
    """The encoding that a Shapefile declares, if GDAL ignores it. QGIS makes it do so in the whole process."""
    if gdal.GetConfigOption("SHAPE_ENCODING") != "":
        return None
    declared = layer.GetMetadata("SHAPEFILE") or {}
    return declared.get("ENCODING_FROM_CPG") or declared.get("ENCODING_FROM_LDID")


def _open(path: str, *options: str) -> gdal.Dataset:
    dataset = gdal.OpenEx(path, gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR, open_options=list(options))
    if dataset is None:
        raise RuntimeError("GDAL does not know it as a vector layer")
    return dataset


def _layer_position(dataset: gdal.Dataset, path: str, name: str, spatial: bool) -> int:
    layers = [dataset.GetLayer(position) for position in range(dataset.GetLayerCount())]
    names = [layer.GetName() for layer in layers]
    if name in names:
        return names.index(name)
    path, candidates = without_secrets(path), _data_layers(layers, spatial)
    if not candidates:
        raise InputError(f"'{path}' has no layer. Choose another file.")
    if len(candidates) == 1 and not name:
        return candidates[0]
    offered = [names[position] for position in candidates]
    marked = [names[at] for at in candidates if layers[at].GetMetadataItem("DESCRIPTION") == OUTPUT_MARK]
    if not name and (output := own_layer(path, marked)):
        return names.index(output)
    problem = f"has no layer '{name}'" if name else f"has {len(offered):,} layers"
    remedy = "" if name else " To use several together, run 'Merge vector layers' first."
    raise InputError(
        f"'{path}' {problem}. Choose one of {listed(offered)}, as in '{path}|layername={offered[0]}'.{remedy}"
    )


def _data_layers(layers: Sequence[ogr.Layer], spatial: bool) -> list[int]:
    """The positions of the layers that the user could mean. Each rule applies only if some layer passes it."""
    rules: list[Callable[[ogr.Layer], bool]] = [lambda layer: layer.GetName() not in QGIS_TABLES]
    if spatial:
        rules.append(lambda layer: layer.GetGeomType() != ogr.wkbNone)
        rules.append(lambda layer: layer.GetGeomType() != ogr.wkbNone or has_coordinates(_field_names(layer)))
    rules.append(_has_features)
    positions = list(range(len(layers)))
    for rule in rules:
        if len(positions) > 1:
            positions = [position for position in positions if rule(layers[position])] or positions
    return positions


def _field_names(layer: ogr.Layer) -> list[str]:
    return [definition.name for definition in layer.schema]


def _has_features(layer: ogr.Layer) -> bool:
    layer.ResetReading()
    found = layer.GetNextFeature() is not None
    layer.ResetReading()
    return found


def lacks_geojson_crs(driver: str, is_geographic: bool, extent: Callable[[], Sequence[float]]) -> bool:
    """GeoJSON that names no CRS is read as WGS 84, even if its `extent` (x range, y range) cannot be in degrees."""
    if driver != "GeoJSON" or not is_geographic:
        return False
    left, right, bottom, top = extent()
    return left > 360 or right < -360 or bottom > 90 or top < -90


def _extent(layer: ogr.Layer) -> Sequence[float]:
    return layer.GetExtent(can_return_null=True) or (0, 0, 0, 0)


def _layer_crs(layer: ogr.Layer, driver: str) -> str:
    crs = layer.GetSpatialRef()
    # A GeoPackage must name a CRS, and has placeholders for an unknown one.
    unknown = crs is None or (crs.GetName() or "").lower().startswith("undefined")
    unknown = unknown or lacks_geojson_crs(driver, crs.IsGeographic(), lambda: _extent(layer))
    return "" if unknown else crs.ExportToWkt(["FORMAT=WKT2_2019"])


class Parts(NamedTuple):
    """A value for each part that is not empty."""

    features: np.ndarray  # position of its feature in the layer
    numbers: np.ndarray  # within its feature
    is_point: np.ndarray
    xs: np.ndarray  # of a point
    ys: np.ndarray


def list_parts(features: Features, wanted: Sequence[int], feedback: Feedback) -> Parts:
    found = []
    with gdal_errors(f"Cannot read the geometries of '{features.name}'", GEOMETRY_REMEDY):
        for done, position in enumerate(wanted):
            feedback.progress(done / len(wanted))
            if features.geometries[position]:
                geometry = ogr.CreateGeometryFromWkb(features.geometries[position])
                is_multipart = ogr.GT_IsSubClassOf(geometry.GetGeometryType(), ogr.wkbGeometryCollection)
                found += [
                    (position, number, part.GetDimension() == POINT, *part.GetEnvelope()[::2])
                    for number, part in enumerate(geometry if is_multipart else [geometry])
                    if not part.IsEmpty()
                ]
    columns = np.array(found, float).reshape(-1, 5).T
    return Parts(columns[0].astype(np.int64), columns[1].astype(np.int64), columns[2] > 0, columns[3], columns[4])


def with_parts(wkb: bytes, numbers: Sequence[int], name: str) -> bytes:
    """A multipart geometry with only some of its parts."""
    with gdal_errors(f"Cannot divide a feature of '{name}'", GEOMETRY_REMEDY):
        whole = ogr.CreateGeometryFromWkb(wkb)
        some = ogr.Geometry(whole.GetGeometryType())
        for number in numbers:
            some.AddGeometry(whole.GetGeometryRef(number))
        return bytes(some.ExportToIsoWkb())
