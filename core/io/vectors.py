"""Vector layers as plain data, whether they came from a file or from QGIS."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Union

import numpy as np
from osgeo import gdal, ogr

from ..errors import InputError, listed
from ..feedback import Feedback, cancellable
from ..labels import Label, check_encoding, check_labels, clean_labels
from ..legend import ClassStyle
from .coordinate_columns import has_coordinates, read_geometries
from .credentials import public_name, use_credentials, without_secrets
from .gdal_calls import gdal_errors
from .image import PathLike
from .layer_names import DATABASES, OUTPUT_MARK, WORKBOOKS, own_layer

SOURCE_FEATURE = "source_feature"  # groups the points that were taken from one polygon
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
SHAPEFILE_NAME_LENGTH = 10
CONTAINERS = (*DATABASES, *WORKBOOKS)
QGIS_TABLES = ("layer_styles", "qgis_projects")  # QGIS keeps these beside the data in a GeoPackage
READ_REMEDY = "Check that the file is a whole, readable vector layer."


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

    def column(self, name: str) -> Sequence[object]:
        """Field names are matched in any letter case, as GDAL and QGIS do."""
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
        return chosen or self.find_field(SOURCE_FEATURE)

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


FeaturesLike = Union[Features, PathLike]


def find_field(fields: Iterable[str], name: str) -> str | None:
    """The field that has this name, in any letter case, or the name as a Shapefile shortens it."""
    by_key = {each.casefold(): each for each in fields}
    return by_key.get(name.casefold()) or by_key.get(name.casefold()[:SHAPEFILE_NAME_LENGTH])


def as_features(source: FeaturesLike, feedback: Feedback | None = None) -> Features:
    return source if isinstance(source, Features) else read_features(source, feedback=feedback)


def read_features(source: PathLike, spatial: bool = True, feedback: Feedback | None = None) -> Features:
    """A vector file. If it has several layers, name one as QGIS does: "areas.gpkg|layername=training".

    A table with coordinate columns is read as a layer. Without `spatial`, any table will do.
    """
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
