"""What the person who labels a point sees: the outline of its pixel, and nothing that gives the map's answer."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsDistanceArea,
    QgsEditorWidgetSetup,
    QgsGeometry,
    QgsPointXY,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
    QgsVectorLayer,
    QgsWkbTypes,
)
from qgis.gui import QgsDualView, QgsMapCanvas, QgsRubberBand, QgsVertexMarker
from qgis.PyQt import sip
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtWidgets import QApplication

from ...algorithms.dialog_defaults import is_classifier_output, last_training
from ...core import InputError
from ...core.data.grid import Grid, Window
from ...core.io.ground import HECTARE
from ...core.io.output.styles import SAMPLE_COLOUR
from ...core.io.raster.image import describe_image
from ...core.io.vector.features import find_field
from ...core.io.vector.provenance import map_polygon_fields
from ...core.workflows.accuracy.reference_design import DESIGN_FIELDS
from ...qgis_bridge.layers import plain_value, raster_of, wkt_of
from ..lifetime import Connections
from ..train.training_layer import MADE_BY_PANEL
from .points import SamplePoint

SCREEN_PIXELS = 16  # the width at which a pixel of the map is first shown
MIN_SCREEN_PIXELS = 6  # a smaller outline gets a circle around it


class PixelOutline:
    """Centres the canvas on a point and outlines its pixel. After the first point, the user's scale is kept."""

    def __init__(self, canvas: QgsMapCanvas) -> None:
        self._canvas = canvas
        self._scale = 0.0  # the last scale of labelling, or 0
        self._earlier_view: tuple[QgsRectangle, QgsCoordinateReferenceSystem] | None = None
        self._shape: tuple[QgsGeometry, QgsCoordinateReferenceSystem] | None = None
        self._map: QgsRasterLayer | None = None
        self._grid: Grid | None = None
        self.band = QgsRubberBand(canvas, QgsWkbTypes.GeometryType.PolygonGeometry)
        self.band.setFillColor(QColor(0, 0, 0, 0))
        self.band.setStrokeColor(QColor(SAMPLE_COLOUR))
        self.band.setSecondaryStrokeColor(QColor("black"))  # so that it shows on a bright image too
        self.band.setWidth(2)
        self.circle = QgsVertexMarker(canvas)
        self.circle.setIconType(QgsVertexMarker.IconType.ICON_CIRCLE)
        self.circle.setColor(QColor(SAMPLE_COLOUR))
        self.circle.setIconSize(2 * SCREEN_PIXELS)
        self.circle.setPenWidth(2)
        self.circle.hide()
        self._connections = Connections()
        self._connections.add(canvas.destinationCrsChanged, self._draw)
        self._connections.add(canvas.scaleChanged, lambda _: self._follow_scale())

    def close(self) -> None:
        self._connections.close()
        for item in (self.band, self.circle):
            self._canvas.scene().removeItem(item)

    def set_map(self, layer: QgsRasterLayer | None) -> None:
        self._map, self._grid = layer, None
        with suppress(InputError):
            self._grid = None if layer is None else describe_image(raster_of(layer)).grid

    def show(self, point: SamplePoint, crs: QgsCoordinateReferenceSystem) -> None:
        canvas, is_first = self._canvas, self._earlier_view is None
        if is_first:
            self._earlier_view = canvas.extent(), canvas.mapSettings().destinationCrs()
        self._shape = self._pixel_under(point, crs)
        scale, box = self._scale, self._draw()
        if box is None:
            return
        if is_first and not scale and box.width():
            scale = canvas.scale() * max(box.width(), box.height()) / SCREEN_PIXELS / canvas.mapUnitsPerPixel()
        canvas.setCenter(box.center())
        if is_first and scale:
            canvas.zoomScale(scale)
        canvas.refresh()

    def hide(self) -> None:
        """The earlier view returns, because the map is about to reappear under the point."""
        self._shape, view, self._earlier_view = None, self._earlier_view, None
        self._draw()
        if view is not None:
            with suppress(QgsCsException):
                self._canvas.setExtent(self._to_canvas(view[1]).transformBoundingBox(view[0]))
                self._canvas.refresh()

    def state(self) -> dict[str, Any]:
        if self._earlier_view is None:
            return {"scale": self._scale}
        box, crs = self._earlier_view
        return {
            "scale": self._scale,
            "view": [box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()],
            "crs": wkt_of(crs),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """`hide` then returns to the view from before the labelling, if the state has one."""
        self._shape, self._earlier_view, self._scale = None, None, state.get("scale", 0)
        if "view" in state:
            self._earlier_view = QgsRectangle(*state["view"]), QgsCoordinateReferenceSystem.fromWkt(state["crs"])

    def _pixel_under(
        self, point: SamplePoint, crs: QgsCoordinateReferenceSystem
    ) -> tuple[QgsGeometry, QgsCoordinateReferenceSystem]:
        with suppress(QgsCsException):
            if self._map is None or self._grid is None:
                return _square_around(point, crs), crs
            map_crs = self._map.crs() if self._map.crs().isValid() else crs
            place = QgsCoordinateTransform(crs, map_crs, QgsProject.instance()).transform(point.place)
            column, row = map(math.floor, self._grid.to_pixel(place.x(), place.y()))
            xs, ys = self._grid.cut(Window(column, row, 1, 1)).corners()
            return QgsGeometry.fromPolygonXY([list(map(QgsPointXY, xs.tolist(), ys.tolist()))]), map_crs
        return QgsGeometry.fromPointXY(point.place), crs

    def _to_canvas(self, crs: QgsCoordinateReferenceSystem) -> QgsCoordinateTransform:
        return QgsCoordinateTransform(crs, self._canvas.mapSettings().destinationCrs(), QgsProject.instance())

    def _draw(self) -> QgsRectangle | None:
        """Returns the bounds of the outline on the canvas, if its CRS can show it."""
        self.band.reset(QgsWkbTypes.GeometryType.PolygonGeometry)
        self.circle.hide()
        if self._shape is not None:
            with suppress(QgsCsException):
                outline = QgsGeometry(self._shape[0])
                outline.transform(self._to_canvas(self._shape[1]))
                if outline.area():
                    self.band.setToGeometry(outline, None)
                self.circle.setCenter(outline.boundingBox().center())
                self.circle.setVisible(
                    outline.boundingBox().width() < MIN_SCREEN_PIXELS * self._canvas.mapUnitsPerPixel()
                )
                return outline.boundingBox()
        return None

    def _follow_scale(self) -> None:
        if self._draw() is not None:
            self._scale = self._canvas.scale()


def hide_answers(points: QgsVectorLayer, classified: QgsRasterLayer | None) -> dict[str, Any]:
    """Turn off the maps, the training areas and the points, whose style may show their strata. Hide their design.

    The result has what `show_answers` needs. It is JSON, because a project can be saved in this state.
    """
    names = points.fields().names()
    fields = [own for name in DESIGN_FIELDS if (own := find_field(names, name))]
    setups = {name: points.editorWidgetSetup(names.index(name)) for name in fields}
    widgets = {name: [setup.type(), setup.config()] for name, setup in setups.items()}
    columns = _set_columns_hidden(points, fields, True)
    for name in fields:
        points.setEditorWidgetSetup(names.index(name), QgsEditorWidgetSetup("Hidden", {}))
    hidden = {"points": points.id(), "layers": [], "columns": columns, "widgets": widgets}
    hidden = json.loads(json.dumps(hidden, default=plain_value))
    hide_layers(QgsProject.instance().mapLayers().values(), classified, hidden)
    return hidden


def hide_layers(layers: Iterable[Any], classified: QgsRasterLayer | None, hidden: dict[str, Any]) -> None:
    """Turn off those of the layers that give an answer, and add them to `hidden`."""
    project = QgsProject.instance()
    revealing = classified, project.mapLayer(hidden["points"]), last_training()[0]
    sources = {each.source() for each in revealing if each is not None}
    for layer in layers:
        node = project.layerTreeRoot().findLayer(layer.id())
        if node is None or not node.itemVisibilityChecked():
            continue
        if layer.source() in sources or _shows_classes(layer):
            node.setItemVisibilityChecked(False)
            hidden["layers"].append(layer.id())


def _shows_classes(layer: Any) -> bool:
    """Whether it is a map, the polygons of a map, or training areas from the panel."""
    if isinstance(layer, QgsVectorLayer):
        names = layer.fields().names()
        is_from_map = any(map_polygon_fields(names, name) for name in names if name.rstrip("_") == "class")
        return layer.isSpatial() and bool(is_from_map or layer.customProperty(MADE_BY_PANEL))
    return isinstance(layer, QgsRasterLayer) and is_classifier_output(layer)


def show_answers(hidden: Mapping[str, Any]) -> None:
    project = QgsProject.instance()
    for node in map(project.layerTreeRoot().findLayer, hidden.get("layers", ())):
        if node is not None:
            node.setItemVisibilityChecked(True)
    points = project.mapLayer(hidden.get("points", ""))
    if points is not None:
        for name, setup in hidden["widgets"].items():
            points.setEditorWidgetSetup(points.fields().indexOf(name), QgsEditorWidgetSetup(*setup))
        _set_columns_hidden(points, hidden["columns"], False)


def _set_columns_hidden(layer: QgsVectorLayer, names: list[str], is_hidden: bool) -> list[str]:
    """Returns the columns of the attribute table that this changed."""
    config = layer.attributeTableConfig()
    columns = config.columns()
    changed = [column for column in columns if column.name in names and column.hidden != is_hidden]
    for column in changed:
        column.hidden = is_hidden
    config.setColumns(columns)
    layer.setAttributeTableConfig(config)
    tables = [sip.cast(each, QgsDualView) for each in QApplication.allWidgets() if each.inherits("QgsDualView")]
    for table in tables:  # An open table does not follow its layer's settings.
        if table.masterModel() and table.masterModel().layer() is layer:
            table.setAttributeTableConfig(config)
    return [column.name for column in changed]


def _square_around(point: SamplePoint, crs: QgsCoordinateReferenceSystem) -> QgsGeometry:
    """Without the map, a pixel is taken to be a square in the points' CRS, of the area that their fields give."""
    measure, trial = QgsDistanceArea(), 1e-4 if crs.isGeographic() else 10.0
    if crs.isValid():
        measure.setSourceCrs(crs, QgsProject.instance().transformContext())
        measure.setEllipsoid(crs.ellipsoidAcronym())
    area = measure.measureArea(QgsGeometry.fromRect(QgsRectangle.fromCenterAndSize(point.place, trial, trial)))
    if not (area > 0 and point.pixel_hectares > 0):
        return QgsGeometry.fromPointXY(point.place)
    side = trial * math.sqrt(point.pixel_hectares * HECTARE / area)
    return QgsGeometry.fromRect(QgsRectangle.fromCenterAndSize(point.place, side, side))
