"""Vector layers as plain data, whether they came from a file or from QGIS."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Union

import numpy as np
from osgeo import gdal, ogr

from ..errors import InputError, listed
from ..feedback import Feedback, cancellable
from ..labels import Label, check_labels, clean_labels
from ..legend import ClassStyle
from .gdal_calls import gdal_errors
from .image import PathLike

SOURCE_FEATURE = "source_feature"  # groups the points that were taken from one polygon
# Fields that Thematica writes for later steps. A QGIS layer always passes them to core, if it has them.
CARRIED_FIELDS = (
    *(SOURCE_FEATURE, "sample", "map_class"),
    *("stratum", "stratum_ha", "stratum_px", "stratum_n", "design_ha", "design_id"),
)
SHAPEFILE_NAME_LENGTH = 10
CSV_POINTS = ["X_POSSIBLE_NAMES=x,lon,longitude,easting", "Y_POSSIBLE_NAMES=y,lat,latitude,northing"]


@dataclass(frozen=True)
class Features:
    name: str
    crs: str  # WKT, or empty if unknown
    ids: Sequence[int]
    geometries: Sequence[bytes]  # WKB, empty for a feature that has none
    columns: Mapping[str, Sequence[object]] = field(default_factory=dict)  # None is null
    styles: Mapping[Label, ClassStyle] = field(default_factory=dict)  # the layer's own, for its class field
    files: Sequence[str] = ()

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
        labels = clean_labels(self.column(class_field), origin)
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
        return np.array([numbers.setdefault(text, len(numbers) + 1) if text else 0 for text in texts], np.int64)


FeaturesLike = Union[Features, PathLike]


def find_field(fields: Iterable[str], name: str) -> str | None:
    """The field that has this name, in any letter case, or the name as a Shapefile shortens it."""
    by_key = {each.casefold(): each for each in fields}
    return by_key.get(name.casefold()) or by_key.get(name.casefold()[:SHAPEFILE_NAME_LENGTH])


def as_features(source: FeaturesLike, feedback: Feedback | None = None) -> Features:
    return source if isinstance(source, Features) else read_features(source, feedback=feedback)


def read_features(source: PathLike, spatial: bool = True, feedback: Feedback | None = None) -> Features:
    """A vector file. If it has several layers, name one as QGIS does: "areas.gpkg|layername=training".

    Without `spatial`, a plain table will do.
    """
    path, _, layer_name = os.fspath(source).partition("|layername=")
    name = layer_name or Path(path).name
    with gdal_errors(f"Cannot read '{name}'", "Check that the file is a whole, readable vector layer."):
        options = CSV_POINTS if spatial and path.lower().endswith(".csv") else []
        dataset = gdal.OpenEx(path, gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR, open_options=options)
        layer = _choose_layer(dataset, path, layer_name, spatial)
        fields: list[tuple[int, Any, list[object]]] = [(at, _getter(each), []) for at, each in enumerate(layer.schema)]
        ids, geometries = [], []
        for feature in cancellable(layer, feedback):
            geometry = feature.GetGeometryRef()
            ids.append(feature.GetFID())
            geometries.append(b"" if geometry is None else bytes(geometry.ExportToIsoWkb()))
            for position, get, values in fields:
                values.append(get(feature, position) if feature.IsFieldSetAndNotNull(position) else None)
        columns = {definition.name: values for definition, (_, _, values) in zip(layer.schema, fields)}
        return Features(name, _layer_crs(layer), ids, geometries, columns, files=dataset.GetFileList() or ())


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
    with gdal_errors(f"Cannot read '{Path(path).name}'", "Check that the file is a whole, readable vector layer."):
        return gdal.OpenEx(path, gdal.OF_VECTOR).GetFileList() or []


def _choose_layer(dataset: gdal.Dataset, path: str, name: str, spatial: bool) -> ogr.Layer:
    layers = [dataset.GetLayer(position) for position in range(dataset.GetLayerCount())]
    usable = {layer.GetName(): layer for layer in layers if not spatial or layer.GetGeomType() != ogr.wkbNone}
    if not usable:
        raise InputError(f"'{path}' has no layer with geometries. Choose a layer of polygons, lines or points.")
    if name in usable or (not name and len(usable) == 1):
        return usable[name or next(iter(usable))]
    raise InputError(f"'{path}' has the layers {listed(usable)}. Name one, as in '{path}|layername={min(usable)}'.")


def _layer_crs(layer: ogr.Layer) -> str:
    crs = layer.GetSpatialRef()
    # A GeoPackage must name a CRS, and has placeholders for an unknown one.
    unknown = crs is None or (crs.GetName() or "").lower().startswith("undefined")
    return "" if unknown else crs.ExportToWkt(["FORMAT=WKT2_2019"])
