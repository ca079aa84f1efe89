"""Vector layers as plain data, read from a file, a data frame or a QGIS layer."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Union

import numpy as np
from osgeo import gdal, ogr

from ...data.footprints import POINT
from ...data.labels import Label, check_encoding, check_labels, clean_labels
from ...data.legend import ClassStyle
from ...data.responses import unsure_words, word_of
from ...data.tables import Table, Tabular
from ...runtime.errors import InputError, listed
from ...runtime.feedback import Feedback, cancellable
from ..crs import as_wkt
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
from .coordinates import has_coordinates, read_geometries
from .spooling import Geometries

SOURCE_FEATURE = "source_feature"  # groups the points that were taken from one polygon
LABEL_FIELD = "class"  # of the polygons that are made from a label raster
SHAPEFILE_NAME_LENGTH = 10
QGIS_TABLES = ("layer_styles", "qgis_projects")  # QGIS keeps these beside the data in a GeoPackage
READ_REMEDY = "Check that the file is a complete, readable vector layer."
GEOMETRY_REMEDY = "Run 'Fix geometries' on the layer."
# Fields that Thematica writes for later steps. A QGIS layer always passes them to core, if it has them.
_PROVENANCE_FIELDS = (SOURCE_FEATURE, "src_id", "src_key", "src_size", "src_clean", "src_gaps", "src_class", "was")
_DESIGN_FIELDS = ("sample", "map_class", "stratum", "stratum_ha", "stratum_px", "stratum_n", "design_ha", "design_id")
CARRIED_FIELDS = (*_PROVENANCE_FIELDS, *_DESIGN_FIELDS)
CONTAINERS = (*DATABASES, *WORKBOOKS)


@dataclass(frozen=True)
class Features(Tabular):
    """A vector layer in memory, as `read_features` returns it. It can be given wherever a layer is expected.

    Attributes:
        name: What messages and reports call the layer.
        crs: The CRS as WKT, or empty if it is unknown.
        ids: The id of each feature.
        geometries: The WKB of each feature, or empty bytes if it has no geometry.
        columns: By field name, the value of each feature. None means null.
        styles: By class code or name, the name and colour that the layer's style gives it.
        files: The files that the layer was read from. No output may replace them.
        primary_key: The field that numbers the features, such as the fid of a GeoPackage.
        from_labels: Whether the features are the patches of a label raster.
    """

    name: str
    crs: str = field(repr=False)
    ids: Sequence[int] = field(repr=False)
    geometries: Sequence[bytes] = field(repr=False)
    columns: Mapping[str, Sequence[object]] = field(default_factory=dict, repr=False)
    styles: Mapping[Label, ClassStyle] = field(default_factory=dict, repr=False)
    files: Sequence[str] = ()
    primary_key: str = ""
    from_labels: bool = False

    def table(self) -> Table:
        """The id and the fields of each feature."""
        return Table(("feature", *self.columns), list(zip(self.ids, *self.columns.values())))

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
        """The values of a field. Its name is matched in any letter case, as in GDAL and QGIS."""
        name = _field_name(name)
        for candidate in sorted(self.columns, key=lambda candidate: candidate != name):
            if candidate.casefold() == name.casefold():
                return self.columns[candidate]
        raise InputError(f"'{self.name}' has no field '{name}'. Choose one of {listed(self.columns) or 'none'}.")

    def find_field(self, name: str) -> str | None:
        """The layer's own name for one of `CARRIED_FIELDS`, or None if it has no such field."""
        return find_field(self.columns, name)

    def labels(self, class_field: str, feedback: Feedback) -> list[Label | None]:
        """Each feature's class, or None. A field that cannot hold classes is refused."""
        origin = self.describe_field(class_field)
        if self.primary_key and class_field.casefold() == self.primary_key.casefold():
            raise InputError(
                f"{origin} is the layer's primary key, which gives each feature its own id. "
                "Choose the field that holds the class."
            )
        labels = clean_labels(self.column(class_field), origin, feedback)
        check_labels(labels, origin, feedback)
        if self.find_field("design_id") and (strata := self.find_field("map_class")):
            # In the points of 'Sampling design', 'unsure' is not a class for any algorithm.
            unsure = unsure_words(set(self.column(strata)))
            return [None if word_of(label) in unsure else label for label in labels]
        return labels

    def describe_field(self, name: str) -> str:
        return f"Field '{name}' of '{self.name}'"

    def group_field(self, chosen: str | None) -> str | None:
        """The chosen field, or by default source_feature if the layer has it."""
        return (chosen is not None and _field_name(chosen)) or self.find_field(SOURCE_FEATURE)

    def groups(self, group_field: str | None) -> np.ndarray:
        """A number from 1 for each value of the group field. 0 means no group."""
        group_field = self.group_field(group_field)
        values = self.column(group_field) if group_field else [None] * len(self.ids)
        numbers: dict[str, int] = {}
        texts = ["" if value is None else str(value).strip() for value in values]
        groups = [numbers.setdefault(text, len(numbers) + 1) if text else 0 for text in texts]
        for text in numbers:
            if "\ufffd" in text:  # different values may have become the same
                check_encoding(text, self.describe_field(group_field or ""))
        return np.array(groups, np.int64)


class Parts(NamedTuple):
    """The single points, lines and polygons of a layer. Each array has a value for every part that is not empty."""

    features: np.ndarray  # position of its feature in the layer
    numbers: np.ndarray  # within its feature
    is_point: np.ndarray
    xs: np.ndarray  # of a point
    ys: np.ndarray


FeaturesLike = Union[Features, PathLike, Any]  # Any: a GeoDataFrame or DataFrame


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


def read_features(source: PathLike | Any, spatial: bool = True, feedback: Feedback | None = None) -> Features:
    """Read a vector layer or a table.

    Args:
        source: A file path, a GeoDataFrame or a DataFrame. If a file has several layers, name one as QGIS does:
            "areas.gpkg|layername=training".
        spatial: Whether geometries are required. A table then needs columns of coordinates.
        feedback: Can cancel the reading.

    Returns:
        The features, with all their fields.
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
        ids, geometries, columns = _read_rows(layer, feedback)
        # GDAL reports an ordinary GeoJSON field named id as the key.
        key = "" if layer.GetFIDColumn() in columns else layer.GetFIDColumn()
        files = [layer_location(file, layer.GetName()) for file in dataset.GetFileList() or ()]
        crs = _layer_crs(layer, dataset.GetDriver().ShortName)
        features = Features(name, crs, ids, geometries, columns, files=files, primary_key=key)
        is_table = layer.GetGeomType() == ogr.wkbNone
    return with_geometries(features, path) if spatial and is_table else features


def has_layers(path: str) -> bool:
    with ignored_gdal_errors():
        return _open(path).GetLayerCount() > 0
    return False


def layer_location(file: str, layer: str) -> str:
    """What an output must not replace. In a file that can hold several layers, that is only this layer."""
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


def vector_files(path: str) -> list[str]:
    """The files behind a layer, such as the sources of a virtual one."""
    with gdal_errors(f"Cannot read '{public_name(path)}'", READ_REMEDY):
        return _open(path).GetFileList() or []


def only_layer(path: str, spatial: bool) -> int:
    """The position of the layer that a path without a layer name stands for. Refuses if there are several."""
    with gdal_errors(f"Cannot read '{public_name(path)}'", READ_REMEDY):
        return _layer_position(_open(path), path, "", spatial)


def lacks_geojson_crs(driver: str, is_geographic: bool, extent: Callable[[], Sequence[float]]) -> bool:
    """GeoJSON that names no CRS is read as WGS 84, even if its `extent` (x range, y range) cannot be in degrees."""
    if driver != "GeoJSON" or not is_geographic:
        return False
    left, right, bottom, top = extent()
    return left > 360 or right < -360 or bottom > 90 or top < -90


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


def _field_name(name: object) -> str:
    if not isinstance(name, str):
        raise InputError(f"A field must be given by its name, as text, not as {type(name).__name__}.")
    return name


def _read_rows(
    layer: ogr.Layer, feedback: Feedback | None
) -> tuple[list[int], Sequence[bytes], dict[str, list[object]]]:
    """The ids, the geometries and the columns."""
    fields: list[tuple[int, Any, list[object]]] = [(at, _getter(each), []) for at, each in enumerate(layer.schema)]
    ids, geometries = [], Geometries()
    for feature in cancellable(layer, feedback):
        geometry = feature.GetGeometryRef()
        ids.append(feature.GetFID())
        geometries.append(b"" if geometry is None else bytes(geometry.ExportToIsoWkb()))
        for at, get, values in fields:
            values.append(get(feature, at) if feature.IsFieldSetAndNotNull(at) else None)
    return ids, geometries.finished(), {name: values for name, (_, _, values) in zip(_field_names(layer), fields)}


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


def _lacks_header(fields: Iterable[str]) -> bool:
    """GDAL reads a spreadsheet's header as data if all the cells below it are text too."""
    return all(re.fullmatch(r"Field\d+", name) for name in fields)


def _getter(definition: ogr.FieldDefn) -> Any:
    """`GetField` looks up the type again for every value, which takes most of its time."""
    typed = {
        ogr.OFTInteger: ogr.Feature.GetFieldAsInteger,
        ogr.OFTInteger64: ogr.Feature.GetFieldAsInteger64,
        ogr.OFTReal: ogr.Feature.GetFieldAsDouble,
        ogr.OFTString: ogr.Feature.GetFieldAsString,
    }
    is_plain = definition.GetSubType() == ogr.OFSTNone and definition.GetType() in typed
    return typed[definition.GetType()] if is_plain else ogr.Feature.GetField


def _ignored_encoding(layer: ogr.Layer) -> str | None:
    """The encoding that a Shapefile declares, if GDAL ignores it. QGIS makes it do so in the whole process."""
    if gdal.GetConfigOption("SHAPE_ENCODING") != "":
        return None
    declared = layer.GetMetadata("SHAPEFILE") or {}
    return declared.get("ENCODING_FROM_CPG") or declared.get("ENCODING_FROM_LDID")


def _open(path: str, *options: str) -> gdal.Dataset:
    dataset = gdal.OpenEx(path, gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR, open_options=list(options))
    if dataset is None:
        raise RuntimeError("GDAL does not recognise it as a vector layer")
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


def _extent(layer: ogr.Layer) -> Sequence[float]:
    return layer.GetExtent(can_return_null=True) or (0, 0, 0, 0)


def _layer_crs(layer: ogr.Layer, driver: str) -> str:
    crs = layer.GetSpatialRef()
    # A GeoPackage must name a CRS, and has placeholders for an unknown one.
    unknown = crs is None or (crs.GetName() or "").lower().startswith("undefined")
    unknown = unknown or lacks_geojson_crs(driver, crs.IsGeographic(), lambda: _extent(layer))
    return "" if unknown else as_wkt(crs)
