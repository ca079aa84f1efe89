"""The training layer: making a new one, and changing its classes and its areas."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsExpression,
    QgsFeature,
    QgsFeatureRequest,
    QgsField,
    QgsFields,
    QgsGeometry,
    QgsPointXY,
    QgsProject,
    QgsRasterLayer,
    QgsRendererCategory,
    QgsSymbol,
    QgsVectorFileWriter,
    QgsVectorLayer,
    QgsVectorLayerUtils,
    QgsWkbTypes,
)
from qgis.PyQt import QtGui, QtWidgets
from qgis.PyQt.QtGui import QColor

from ...core import InputError, OutputError
from ...core.data.labels import Label, clean_label, label_key
from ...qgis_bridge.layers import category_labels, file_of, is_categorised, name_of
from ...qgis_bridge.sinks import FIELD_TYPES
from ...qgis_bridge.translation import tr
from ..edits import LayerEdits
from ..files import lasting_path
from .state import TrainingClass, TrainingState

CLASS_FIELD = "class"
MADE_BY_PANEL = "thematica/made_by_panel"  # a custom property, with the file's name because pasting a style copies it
STYLE_NAME = "Thematica classes"
FILL_OPACITY = 0.7
OTHER_COLOUR = "#a0a0a0"  # for features without a class, which must stay visible
POLYGON = QgsWkbTypes.GeometryType.PolygonGeometry
QUndoCommand: Any = getattr(QtGui, "QUndoCommand", None) or QtWidgets.QUndoCommand  # Qt 6 moved it


def new_training_layer(image: QgsRasterLayer) -> QgsVectorLayer:
    """An empty GeoPackage in the image's CRS, at the top of the project's layers."""
    project, path = QgsProject.instance(), lasting_path(image, "_training_areas.gpkg")
    fields, options = QgsFields(), QgsVectorFileWriter.SaveVectorOptions()
    fields.append(QgsField(CLASS_FIELD, FIELD_TYPES[str]))
    options.driverName, options.layerName = "GPKG", "training"
    kind = QgsWkbTypes.Type.MultiPolygon
    writer = QgsVectorFileWriter.create(str(path), fields, kind, image.crs(), project.transformContext(), options)
    problem = writer.errorMessage()
    del writer  # closes the file
    if problem:
        raise OutputError(f"Cannot create '{path}'. Save the project in a folder that you can write to. {problem}")
    layer = QgsVectorLayer(str(path), path.stem, "ogr")
    layer.setCrs(image.crs())
    layer.setRenderer(QgsCategorizedSymbolRenderer(CLASS_FIELD, []))
    layer.setCustomProperty(MADE_BY_PANEL, path.name)
    project.addMapLayer(layer, False)
    project.layerTreeRoot().insertLayer(0, layer)
    return layer


class _Editor:
    def __init__(self, state: TrainingState, edits: LayerEdits) -> None:
        self._state, self._edits = state, edits

    @property
    def _layer(self) -> QgsVectorLayer:
        if self._state.layer is None:
            raise InputError("There is no training layer. Add a class, or choose a layer.")
        return self._state.layer

    @property
    def _position(self) -> int:
        position = self._layer.fields().lookupField(self._state.field)
        if position < 0 or self._state.problem:
            raise InputError(self._state.problem or f"Choose the field of '{name_of(self._layer)}' that has the class.")
        return position

    def _stored(self, value: Label) -> Label:
        """A class as the field stores it."""
        field = self._layer.fields().at(self._position)
        if not field.isNumeric() and 0 < field.length() < len(str(value)):
            raise InputError(f"'{value}' is too long for the field '{field.name()}', whose length is {field.length()}.")
        return value if field.isNumeric() else str(value)

    def _check(self, is_done: bool) -> None:
        if not is_done:
            raise InputError(
                f"'{name_of(self._layer)}' does not allow this edit. Export it to a GeoPackage, and choose that layer."
            )

    def _set_class(self, id: int, value: Label) -> None:
        self._check(self._layer.changeAttributeValue(id, self._position, self._stored(value)))
        if self._layer.subsetString():
            self._check_filter(self._layer.getFeature(id))

    def _check_filter(self, feature: QgsFeature) -> None:
        """QGIS shows an edited feature until it is saved. The filter would then remove it from the training."""
        layer = self._layer
        if layer.subsetString():
            context = layer.createExpressionContext()
            context.setFeature(feature)
            if not QgsExpression(layer.subsetString()).evaluate(context):
                raise InputError(
                    f"The filter of '{name_of(layer)}' could hide this area when it is saved, so nothing was changed. "
                    f"Clear the filter ({layer.subsetString()}), or export the filtered features to a new layer."
                )

    def _show_class(self, value: Label) -> None:
        """A stroke would seem to do nothing if its class were turned off in the legend."""
        self._categorise()
        categories = self._layer.renderer().categories()
        hidden = [each for each in categories if _is_of(each, value) and not each.renderState()]
        for category in hidden:
            category.setRenderState(True)
        if hidden:
            _set_categories(self._layer, categories)

    def _categorise(self) -> None:
        """Give each class a category. Another kind of style is kept, under Styles in the layer's menu."""
        layer, field = self._layer, self._layer.fields().at(self._position).name()
        self._state.flush()
        classes = self._state.classes
        if not is_categorised(layer, field):
            styles = layer.styleManager()
            names = chain([STYLE_NAME], (f"{STYLE_NAME} {number}" for number in count(2)))
            name = next(name for name in names if name not in styles.styles())
            styles.addStyleFromLayer(name)
            styles.setCurrentStyle(name)
            others = QgsRendererCategory(None, self._symbol(OTHER_COLOUR), tr("Other values"))
            layer.setRenderer(QgsCategorizedSymbolRenderer(field, [others]))
        shown = {label for category in layer.renderer().categories() for label in category_labels(category)}
        missing = [self._category(each.value, each.name, each.colour) for each in classes if each.value not in shown]
        if missing:
            _set_categories(layer, [*layer.renderer().categories(), *missing])

    def _category(self, value: Label, name: str, colour: str) -> QgsRendererCategory:
        return QgsRendererCategory(self._stored(value), self._symbol(colour), name)

    def _symbol(self, colour: str) -> QgsSymbol:
        symbol, fill = QgsSymbol.defaultSymbol(self._layer.geometryType()), QColor(colour)
        if self._layer.geometryType() == POLYGON:  # the outline separates an area from the preview of its class
            fill.setAlphaF(FILL_OPACITY)
            symbol.symbolLayer(0).setStrokeColor(QColor("white"))
            symbol.symbolLayer(0).setStrokeWidth(0.4)
        symbol.setColor(fill)
        return symbol


class ClassEditor(_Editor):
    """A class is a category of the layer's style, so the map gets the same names and colours as the panel."""

    def __init__(self, state: TrainingState, edits: LayerEdits) -> None:
        super().__init__(state, edits)
        self._restyles: list[_Restyle] = []  # the undo list does not keep their Python methods alive

    def add(self, text: str) -> None:
        """Add a class and make it the current one. In a field of codes, it gets the next code."""
        name, state = _checked_name(text), self._state
        existing = self.named(text)
        if existing:
            state.set_current(existing.value)
            return
        if state.layer is None:
            if state.image is None:
                raise InputError("Add an image to the project first, and choose it at the top of the panel.")
            state.set_training(new_training_layer(state.image), CLASS_FIELD)
        elif not state.field and state.layer.fields().lookupField(CLASS_FIELD) < 0:
            with self._edits.command(state.layer, tr("Add class field")):
                self._check(state.layer.addAttribute(QgsField(CLASS_FIELD, FIELD_TYPES[str])))
            state.set_training(state.layer, CLASS_FIELD)
        codes = [each.value for each in state.classes if isinstance(each.value, int)]
        has_codes = self._layer.fields().at(self._position).isNumeric() or 0 < len(codes) == len(state.classes)
        value = max([0, *codes]) + 1 if has_codes and isinstance(name, str) else name
        category = self._category(value, str(name), state.spare_colour(str(name)))
        self._categorise()
        _set_categories(self._layer, [*self._layer.renderer().categories(), category])
        state.flush()
        state.set_current(value)

    def named(self, text: str) -> TrainingClass | None:
        name = _checked_name(text)
        alike = (each for each in self._state.classes if label_key(each.name) == label_key(str(name)))
        return next(alike, None) or self._state.find(name)

    def recolour(self, value: Label, colour: QColor) -> None:
        self._categorise()
        categories = self._layer.renderer().categories()
        for category in (each for each in categories if _is_of(each, value)):
            symbol, fill = category.symbol().clone(), QColor(colour)
            fill.setAlpha(symbol.color().alpha())
            symbol.setColor(fill)
            category.setSymbol(symbol)
        _set_categories(self._layer, categories)
        self._state.flush()

    def rename(self, value: Label, text: str) -> None:
        """A code keeps its value, and gets the name as its label. A name is changed in every feature."""
        name = _checked_name(text)
        new = value if isinstance(value, int) else name
        stored = self._stored(new)
        self._categorise()
        category = next(each for each in self._layer.renderer().categories() if _is_of(each, value))
        category.setLabel(str(name))
        if new != value:
            category.setValue(stored)
        self._change(value, new, [category], tr("Rename class"))

    def merge(self, value: Label, into: Label) -> None:
        self._categorise()
        self._change(value, into, [], tr("Merge classes"))

    def remove(self, value: Label) -> None:
        """Remove the class with its features."""
        self._categorise()
        self._change(value, None, [], tr("Remove class"))

    def _change(self, old: Label, new: Label | None, categories: list[QgsRendererCategory], text: str) -> None:
        layer, ids = self._layer, [] if new == old else self._state.ids_of(old)
        restyle = _Restyle(layer, self._state.field, old, categories)
        if ids:
            with self._edits.command(layer, text):
                for id in ids:
                    if new is None:
                        self._check(layer.deleteFeature(id))
                    else:
                        self._set_class(id, new)
                layer.undoStack().push(restyle)
                self._restyles.append(restyle)
        else:
            restyle.redo()
        self._state.flush()
        if new is not None:
            self._state.set_current(new)


class _Restyle(QUndoCommand):
    """Replaces the categories of one class, in the same undo step as the edits of its features."""

    def __init__(self, layer: QgsVectorLayer, field: str, value: Label, new: list[QgsRendererCategory]) -> None:
        super().__init__()
        categories = layer.renderer().categories()
        old = [each for each in categories if _is_of(each, value)]
        position = next((at for at, each in enumerate(categories) if _is_of(each, value)), len(categories))
        self._swap, self._old, self._new = partial(_swap_categories, layer, field, position), old, new

    def redo(self) -> None:
        self._swap(self._old, self._new)

    def undo(self) -> None:
        self._swap(self._new, self._old)


def _swap_categories(
    layer: QgsVectorLayer, field: str, position: int, old: list[QgsRendererCategory], new: list[QgsRendererCategory]
) -> None:
    if is_categorised(layer, field):
        labels = [label for category in (*old, *new) for label in category_labels(category)]
        kept = [each for each in layer.renderer().categories() if not any(_is_of(each, label) for label in labels)]
        _set_categories(layer, [*kept[:position], *new, *kept[position:]])


def _set_categories(layer: QgsVectorLayer, categories: Sequence[QgsRendererCategory]) -> None:
    renderer = layer.renderer().clone()
    renderer.deleteAllCategories()
    for category in sorted(categories, key=lambda each: not category_labels(each)):  # "other values" come last
        renderer.addCategory(category)
    layer.setRenderer(renderer)
    layer.triggerRepaint()
    QgsProject.instance().setDirty()
    path = Path(file_of(layer))
    if layer.customProperty(MADE_BY_PANEL) == path.name:  # so that the file opens with its classes in any project
        layer.saveNamedStyle(str(path.with_suffix(".qml")))


def _is_of(category: QgsRendererCategory, value: Label) -> bool:
    return label_key(value) in map(label_key, category_labels(category))


def _checked_name(text: str) -> Label:
    name = clean_label(text, "The name")
    if name is None:
        raise InputError("Type a name for the class.")
    return name


class Part(NamedTuple):
    """One part of a feature. A dissolved layer has all areas of a class in one feature, so tools act on parts."""

    feature: QgsFeature
    number: int
    geometry: QgsGeometry  # in the layer's CRS


class AreaEditor(_Editor):
    """Each method is one undo step. Shapes may be in any CRS."""

    def add(self, shape: QgsGeometry, crs: QgsCoordinateReferenceSystem, value: Label, seed: Any = None) -> None:
        """A new area replaces other classes under it, and joins the areas of its own class that it touches.

        A region that was grown from the point `seed` stops at other classes instead, unless it began in one.
        """
        shape = self._in_layer(shape, crs).makeValid()
        self._show_class(value)
        near = list(self._near(shape)) if self._layer.geometryType() == POLYGON else []
        own = [feature for feature in near if self._has_class(feature, value)]
        others = [feature for feature in near if not self._has_class(feature, value)]
        if seed is not None:
            start = self._in_layer(QgsGeometry.fromPointXY(seed), crs)
            for feature in [each for each in others if not each.geometry().intersects(start)]:
                shape = shape.difference(feature.geometry().makeValid())
                others.remove(feature)
        if not self._pieces(shape):
            return
        # Separate features on one patch would count as independent in validation. Joining must not lose attributes.
        has_only_class = {*self._layer.attributeList()} <= {self._position, *self._layer.primaryKeyAttributes()}
        with self._edits.command(self._layer, tr("Add training area")):
            self._cut(others, shape)
            if own and has_only_class:
                joined = QgsGeometry.unaryUnion([shape, *(feature.geometry().makeValid() for feature in own)])
                self._reshape(own[0], joined)
                for feature in own[1:]:
                    self._check(self._layer.deleteFeature(feature.id()))
            else:
                self._add_features(self._pieces(shape), {self._position: self._stored(value)})

    def erase(self, shape: QgsGeometry, crs: QgsCoordinateReferenceSystem) -> None:
        shape = self._in_layer(shape, crs).makeValid()
        near = list(self._near(shape))
        if near:
            with self._edits.command(self._layer, tr("Erase")):
                self._cut(near, shape)

    def part_at(self, point: QgsPointXY, radius: float, crs: QgsCoordinateReferenceSystem) -> Part | None:
        """The nearest part within the radius. Of several under the point, the smallest."""
        centre = QgsGeometry.fromPointXY(point)
        circle, centre = self._in_layer(centre.buffer(radius, 2), crs), self._in_layer(centre, crs)
        box = circle.boundingBox()
        parts = [
            Part(feature, number, geometry)
            for feature in self._layer.getFeatures(QgsFeatureRequest(box))
            for number, geometry in enumerate(feature.geometry().asGeometryCollection())
            if geometry.boundingBoxIntersects(box) and geometry.distance(circle) == 0
        ]
        return min(parts, key=lambda part: (part.geometry.distance(centre), part.geometry.area()), default=None)

    def remove_part(self, part: Part) -> None:
        with self._edits.command(self._layer, tr("Erase")):
            self._reshape(part.feature, _without(part))

    def relabel_part(self, part: Part, value: Label) -> None:
        if self._has_class(part.feature, value):
            return
        self._show_class(value)
        rest = _without(part)
        with self._edits.command(self._layer, tr("Relabel")):
            if rest.isEmpty():
                self._set_class(part.feature.id(), value)
            else:
                self._reshape(part.feature, rest)
                attributes = {**self._attributes(part.feature), self._position: self._stored(value)}
                self._add_features(self._pieces(part.geometry), attributes)

    def _in_layer(self, shape: QgsGeometry, crs: QgsCoordinateReferenceSystem) -> QgsGeometry:
        moved = QgsGeometry(shape)
        try:
            moved.transform(QgsCoordinateTransform(crs, self._layer.crs(), QgsProject.instance()))
        except QgsCsException as error:
            raise InputError(f"This place is outside the area of the CRS of '{name_of(self._layer)}'.") from error
        return moved

    def _near(self, shape: QgsGeometry) -> Iterator[QgsFeature]:
        if not shape.isEmpty():
            features = self._layer.getFeatures(QgsFeatureRequest(shape.boundingBox()))
            yield from (each for each in features if each.geometry().makeValid().intersects(shape))

    def _has_class(self, feature: QgsFeature, value: Label) -> bool:
        return self._state.class_of(feature.id()) == self._state.find(value)

    def _cut(self, features: Sequence[QgsFeature], shape: QgsGeometry) -> None:
        for feature in features:
            geometry = feature.geometry().makeValid()
            rest = geometry.difference(shape)
            if not geometry.touches(shape) and not rest.lastError():
                self._reshape(feature, rest)

    def _pieces(self, geometry: QgsGeometry) -> list[QgsGeometry]:
        """The geometry in the layer's type. A layer of single parts needs one feature per part."""
        kind = self._layer.geometryType()
        parts = [part for part in geometry.asGeometryCollection() if part.type() == kind and not part.isEmpty()]
        return QgsGeometry.collectGeometry(parts).coerceToType(self._layer.wkbType()) if parts else []

    def _reshape(self, feature: QgsFeature, geometry: QgsGeometry) -> None:
        pieces, layer = self._pieces(geometry), self._layer
        self._check(layer.changeGeometry(feature.id(), pieces[0]) if pieces else layer.deleteFeature(feature.id()))
        self._add_features(pieces[1:], self._attributes(feature))

    def _attributes(self, feature: QgsFeature) -> dict[int, object]:
        keys = self._layer.primaryKeyAttributes()
        return {position: value for position, value in enumerate(feature.attributes()) if position not in keys}

    def _add_features(self, pieces: Sequence[QgsGeometry], attributes: dict[int, object]) -> None:
        layer = self._layer
        for piece in pieces:
            feature = QgsVectorLayerUtils.createFeature(layer, piece, attributes, layer.createExpressionContext())
            self._check_filter(feature)
            self._check(layer.addFeature(feature))


def _without(part: Part) -> QgsGeometry:
    parts = part.feature.geometry().asGeometryCollection()
    return QgsGeometry.collectGeometry([each for number, each in enumerate(parts) if number != part.number])
