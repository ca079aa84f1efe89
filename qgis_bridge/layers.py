"""Converting QGIS layers to core's inputs, and finding the files that a layer reads."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsFeature,
    QgsFeatureIterator,
    QgsFeatureRequest,
    QgsFields,
    QgsGeometry,
    QgsMapLayer,
    QgsPalettedRasterRenderer,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProject,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsRendererCategory,
    QgsVectorLayer,
    QgsVirtualLayerDefinition,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QDate, QDateTime, Qt, QTime, QUrl, QVariant

from ..core import Features, InputError, Raster
from ..core.data.labels import Label, clean_label
from ..core.data.legend import ClassStyle
from ..core.io.paths import public_name, without_credentials, without_secrets
from ..core.io.vector.coordinates import is_longitude
from ..core.io.vector.features import (
    CONTAINERS,
    lacks_geojson_crs,
    layer_location,
    only_layer,
    with_geometries,
)
from ..core.io.vector.provenance import map_polygon_fields
from ..core.io.vector.spooling import Geometries
from ..core.runtime.feedback import Feedback

# The functions with which an expression reads another layer.
READS_LAYER = re.compile("get_feature|aggregate|overlay_|raster_", re.IGNORECASE)


def raster_of(layer: QgsRasterLayer) -> Raster:
    """The layer's raster, with the CRS and nodata values set in the layer's properties, which GDAL cannot see."""
    if layer.providerType() != "gdal":
        raise InputError(
            f"'{name_of(layer)}' is a {layer.providerType()} layer, whose pixel values cannot be read. "
            "Export it to a GeoTIFF first."
        )
    return Raster(_gdal_name(layer), name_of(layer), wkt_of(layer.crs()), *user_nodata(layer), _value_styles(layer))


def user_nodata(layer: QgsRasterLayer) -> tuple[dict[int, list[tuple[float, float]]], frozenset[int]]:
    """The ranges that the user added as nodata in each band, and the bands whose own nodata value is turned off."""
    provider = layer.dataProvider()
    numbers = range(1, layer.bandCount() + 1)
    extra = {number: [(each.min(), each.max()) for each in provider.userNoDataValues(number)] for number in numbers}
    ignored = [n for n in numbers if provider.sourceHasNoDataValue(n) and not provider.useSourceNoDataValue(n)]
    return extra, frozenset(ignored)


def features_of(
    source: QgsProcessingFeatureSource,
    layer: QgsVectorLayer | None,
    fields: Sequence[str],
    crs: QgsCoordinateReferenceSystem,
    context: QgsProcessingContext,
    feedback: Feedback,
    only: Collection[int] | None = None,
) -> Features:
    """The features in `crs`, transformed as the project draws them. The first of `fields` is the class field.

    `only` limits them to these ids.
    """
    name = name_of(layer) if layer else source.sourceName()
    if fields:  # core recognises the polygons of a map by these fields
        fields = list(dict.fromkeys([*fields, *map_polygon_fields(source.fields().names(), fields[0])]))
    positions = [source.fields().lookupField(field) for field in fields]
    if -1 in positions:
        raise missing_field(name, fields[positions.index(-1)], source)
    own_crs = source.sourceCrs()
    if layer and lacks_geojson_crs(layer.storageType(), own_crs.isGeographic(), lambda: _extent(layer)):
        own_crs = QgsCoordinateReferenceSystem()
    if not (crs.isValid() and own_crs.isValid()):
        crs = own_crs
    transform = QgsCoordinateTransform(own_crs, crs, context.transformContext())
    request = QgsFeatureRequest().setSubsetOfAttributes(positions)
    if only is not None:
        request.setFilterFids(list(only))
    ids, geometries, rows = [], Geometries(), []
    for feature in source.getFeatures(request, QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks):
        feedback.check()
        ids.append(feature.id())
        geometries.append(_transformed_wkb(feature.geometry(), transform))
        rows.append([plain_value(feature.attribute(position)) for position in positions])
    columns = {field: [row[index] for row in rows] for index, field in enumerate(fields)}
    styles = class_styles(layer, fields[0]) if layer and fields else {}
    files, key = ([location_of(layer)], primary_key(layer)) if layer else ([], "")
    return Features(name, wkt_of(crs), ids, geometries.finished(), columns, styles, files, key)


class CoordinateTable:
    """A plain table with the geometries that its coordinate columns give. It can be used as a feature source."""

    def __init__(
        self,
        source: QgsProcessingFeatureSource,
        layer: QgsVectorLayer,
        context: QgsProcessingContext,
        feedback: Feedback,
    ) -> None:
        table = features_of(source, layer, source.fields().names(), QgsCoordinateReferenceSystem(), context, feedback)
        located = with_geometries(table, file_of(layer))
        self._source, self._geometries = source, dict(zip(located.ids, located.geometries))
        self._crs = QgsCoordinateReferenceSystem.fromWkt(located.crs)
        self._fields = QgsFields(source.fields())
        for position, name in enumerate(located.columns):
            self._fields.rename(position, name)

    def sourceName(self) -> str:
        return self._source.sourceName()

    def sourceCrs(self) -> QgsCoordinateReferenceSystem:
        return self._crs

    def fields(self) -> QgsFields:
        return self._fields

    def wkbType(self) -> object:
        types = {geometry_of(wkb).wkbType() for wkb in self._geometries.values() if wkb}
        if len(types) > 1:
            types = {QgsWkbTypes.multiType(each) for each in types}
        return types.pop() if len(types) == 1 else QgsWkbTypes.Type.Unknown

    def getFeatures(self, request: QgsFeatureRequest, flags: object) -> Iterator[QgsFeature]:
        for feature in self._source.getFeatures(request, flags):
            if feature.id() in self._geometries:
                feature.setFields(self._fields, False)
                feature.setGeometry(geometry_of(self._geometries[feature.id()]))
                yield feature


def is_plain_table(layer: QgsVectorLayer) -> bool:
    """Whether it has no geometries, or is delimited text with longitudes and latitudes but no CRS."""
    options = dict(option.partition("=")[::2] for option in _source_parts(layer).get("openOptions") or ())
    return not layer.isSpatial() or (not layer.crs().isValid() and is_longitude(options.get("xField", "")))


def intended_source(layer: QgsVectorLayer, spatial: bool) -> str | None:
    """The source of the layer that a plain file path means, or None if QGIS has already opened that layer.

    Without a layer name, QGIS opens the first layer of a file. This raises an error if several layers are possible.
    """
    parts = _source_parts(layer)
    is_chosen = _is_query(parts) or parts.get("layerName") or parts.get("layerId") is not None
    if layer.providerType() != "ogr" or is_chosen or layer.dataProvider().subLayerCount() < 2:
        return None
    path, bar, rest = layer.dataProvider().dataSourceUri().partition("|")
    position = only_layer(path, spatial)
    return f"{path}|layerid={position}{bar}{rest}" if position else None


def with_dependencies(layers: Sequence[QgsMapLayer], project: QgsProject | None) -> list[QgsMapLayer]:
    """These layers, and all that they read through joins, virtual layers and virtual fields."""
    found = {layer.id(): layer for layer in layers}
    waiting = list(found.values())
    while waiting:
        layer = waiting.pop()
        for other in _dependencies(layer, project):
            if other is not None and other.id() not in found:
                found[other.id()] = other
                waiting.append(other)
    return list(found.values())


def name_of(layer: QgsMapLayer) -> str:
    """The name to show. If a script gives a source as text, QGIS takes the name from its end, which may be secret."""
    source, name = layer.source(), layer.name()
    public = without_secrets(source)
    has_secret = name not in public and name.replace("_", " ") in source.replace("_", " ")
    return Path(public_name(source).partition("|")[0]).stem if public != source and has_secret else name


def file_of(layer: QgsMapLayer) -> str:
    return _source_parts(layer).get("path") or ""


def location_of(layer: QgsMapLayer) -> str:
    """The layer's file. For a file such as a GeoPackage, the result also names the layer inside it."""
    file = file_of(layer)
    return layer_location(file, _table_of(layer) if file.lower().endswith(CONTAINERS) else "")


def is_stored_at(layer: QgsVectorLayer, path: str, table: str) -> bool:
    """Whether the layer is that table of that file, such as a GeoPackage."""
    if not (os.path.exists(path) and os.path.exists(file_of(layer)) and os.path.samefile(path, file_of(layer))):
        return False
    return _table_of(layer).casefold() in ("", table.casefold())


def primary_key(layer: QgsVectorLayer) -> str:
    """The name of the field that identifies each feature, if one field does."""
    positions = layer.primaryKeyAttributes()
    return layer.fields().at(positions[0]).name() if len(positions) == 1 else ""


def missing_field(layer_name: str, field: str, source: QgsProcessingFeatureSource) -> InputError:
    return InputError(f"'{layer_name}' has no field '{field}'. Choose one of {', '.join(source.fields().names())}.")


def wkt_of(crs: QgsCoordinateReferenceSystem) -> str:
    return crs.toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT_PREFERRED) if crs.isValid() else ""


def geometry_of(wkb: bytes) -> QgsGeometry:
    geometry = QgsGeometry()
    if wkb:
        geometry.fromWkb(wkb)
    return geometry


def plain_value(value: object) -> object:
    """A Qt value as None, text or a number."""
    if isinstance(value, (QDate, QDateTime, QTime)):
        return value.toString(Qt.DateFormat.ISODate) or None
    if isinstance(value, QVariant):
        return None if value.isNull() else str(value.value())
    return value if value is None or isinstance(value, (str, int, float)) else str(value)


def _source_parts(layer: QgsMapLayer) -> dict[str, Any]:
    parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), without_credentials(layer.source()))
    return {key: None if isinstance(value, QVariant) else value for key, value in parts.items()}


def _is_query(parts: dict[str, Any]) -> bool:
    return (parts.get("subset") or "").lstrip().lower().startswith("select")


def _table_of(layer: QgsMapLayer) -> str:
    """The layer's name inside a file of several layers. It is empty if the layer may read any of them."""
    parts = _source_parts(layer)
    if parts.get("layerName") or layer.providerType() != "ogr" or _is_query(parts):
        return parts.get("layerName") or ""
    provider = layer.dataProvider()
    entries = (entry.split(provider.sublayerSeparator()) for entry in provider.subLayers())
    return next((name for position, name, *_ in entries if int(position) == (parts.get("layerId") or 0)), "")


def _dependencies(layer: QgsMapLayer, project: QgsProject | None) -> Iterator[QgsMapLayer | None]:
    if not isinstance(layer, QgsVectorLayer):
        return
    yield from (join.joinLayer() for join in layer.vectorJoins())
    loaded = project.mapLayers() if project else {}
    yield from (loaded.get(dependency.layerId()) for dependency in layer.dependencies())
    expressions = " ".join(filter(READS_LAYER.search, map(layer.expressionField, layer.attributeList())))
    for layer_id, other in loaded.items():
        if f"'{layer_id}'" in expressions or f"'{other.name()}'" in expressions:
            yield other
    if layer.providerType() == "virtual":
        for each in QgsVirtualLayerDefinition.fromUrl(QUrl(layer.source())).sourceLayers():
            yield loaded.get(each.reference()) or QgsVectorLayer(each.source(), each.name(), each.provider())


def _gdal_name(layer: QgsRasterLayer) -> str:
    """The layer's source without QGIS's open options, and without the credentials, which QGIS has given to GDAL."""
    if _source_parts(layer).get("authcfg"):
        raise InputError(
            f"'{name_of(layer)}' uses a QGIS authentication configuration, which only QGIS itself can read. "
            "Export it to a GeoTIFF first."
        )
    name, _, options = without_credentials(layer.source()).partition("|option:")
    if any(option.partition("=")[0].upper() != "NUM_THREADS" for option in options.split("|option:") if option):
        raise InputError(
            f"'{name_of(layer)}' was opened with the option {options}. Add the layer again without this option, "
            "or export it to a GeoTIFF first."
        )
    return name


def _value_styles(layer: QgsRasterLayer) -> dict[int, ClassStyle]:
    renderer = layer.renderer()
    classes = renderer.classes() if isinstance(renderer, QgsPalettedRasterRenderer) else []
    return {int(each.value): ClassStyle(each.label, each.color.name()) for each in classes if each.value % 1 == 0}


def class_styles(layer: QgsVectorLayer, field: str) -> dict[Label, ClassStyle]:
    """The name and colour of each class, in the style's order, if the layer is categorised by this field."""
    categories = layer.renderer().categories() if is_categorised(layer, field) else []
    return {
        label: ClassStyle(category.label(), category.symbol().color().name())
        for category in categories
        if category.symbol()
        for label in category_labels(category)
    }


def is_categorised(layer: QgsVectorLayer, field: str) -> bool:
    renderer = layer.renderer()
    is_by_value = isinstance(renderer, QgsCategorizedSymbolRenderer)
    return is_by_value and renderer.classAttribute().strip('"').casefold() == field.casefold()


def category_labels(category: QgsRendererCategory) -> list[Label]:
    """The classes that a category shows. A merged category has several, and "all other values" has none."""
    labels = []
    for value in category.value() if isinstance(category.value(), list) else [category.value()]:
        with suppress(InputError):  # the value is not a valid class
            labels.append(clean_label(plain_value(value)))
    return [label for label in labels if label is not None]


def _extent(layer: QgsVectorLayer) -> tuple[float, ...]:
    box = layer.extent()
    return (0, 0, 0, 0) if box.isNull() else (box.xMinimum(), box.xMaximum(), box.yMinimum(), box.yMaximum())


def _transformed_wkb(geometry: QgsGeometry, transform: QgsCoordinateTransform) -> bytes:
    if geometry.isNull():
        return b""
    if not transform.isShortCircuited():
        try:
            geometry.transform(transform)
        except QgsCsException:  # it is outside the area of the image's CRS, so it is moved far from any image
            geometry = QgsGeometry.fromWkt("Point (1e300 1e300)")
    return bytes(geometry.asWkb())


def own_features(source: QgsProcessingFeatureSource) -> QgsFeatureIterator:
    """All features with all their fields, in the CRS of the layer, including those with invalid geometries."""
    return source.getFeatures(QgsFeatureRequest(), QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks)
