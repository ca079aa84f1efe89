"""Choosing the layers and the class field that a dialog shows when it opens.

QGIS would offer the active layer, which is often the last map, and the first field, which is often fid.
"""

from __future__ import annotations

import re
from typing import Any

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsFeatureRequest,
    QgsMapLayer,
    QgsPalettedRasterRenderer,
    QgsProcessingContext,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameters,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)

from ..core import InputError
from ..core.data.labels import clean_labels
from ..core.io.gdal_calls import gdal_errors, open_raster
from ..core.io.raster.maps import LEGEND_KEY, SCORE_KEY
from ..core.io.vector.coordinates import has_coordinates
from ..core.io.vector.features import CARRIED_FIELDS, find_field
from ..qgis_bridge.layers import plain_value, primary_key, raster_of

CLASS_PARAMETERS = ("CLASS_FIELD", "REFERENCE_FIELD")
CLASS_NAME = re.compile(r"class|label|reference|truth|cover|categor|^lulc|^code$|^type$", re.IGNORECASE)
ID_NAME = re.compile(r"(ogc_)?[fog]?id_?\d*|objectid.*|uuid", re.IGNORECASE)
SAMPLED_FEATURES = 200


class SuggestingWrapper:
    """Creates QGIS's usual widget wrapper, with better defaults. A layer parameter names this class in its metadata."""

    def __new__(cls, parameter: QgsProcessingParameterDefinition, dialog: Any, row: int = 0, column: int = 0) -> Any:
        from processing.gui import wrappers  # only a dialog needs these, and qgis_process loads this module too
        from qgis.gui import QgsAbstractProcessingParameterWidgetWrapper

        metadata = dict(parameter.metadata())
        parameter.setMetadata({})
        try:
            wrapper = wrappers.WidgetWrapperFactory.create_wrapper(parameter, dialog, row, column)
        finally:
            parameter.setMetadata(metadata)
        # The modeler has another kind of widget, and a model must not depend on the open project.
        if isinstance(wrapper, QgsAbstractProcessingParameterWidgetWrapper) and parameter.algorithm():
            _suggest(parameter, wrapper, wrappers.iface.activeLayer() if wrappers.iface else None)
        return wrapper


def _suggest(parameter: QgsProcessingParameterDefinition, wrapper: Any, active: QgsMapLayer | None) -> None:
    if not isinstance(parameter, QgsProcessingParameterFeatureSource):
        image = _best_image(_project_layers(QgsRasterLayer, active))
        # Without any default, QGIS would fall back on the active layer. A space shows as an empty choice.
        parameter.setGuiDefaultValueOverride(" " if image is None else image.id())
        return
    layer = None
    if not parameter.flags() & parameter.Flag.FlagOptional:
        layer = max(_project_layers(QgsVectorLayer, active), key=_has_locations, default=None)
        parameter.setGuiDefaultValueOverride(None if layer is None else layer.id())
    for field in parameter.algorithm().parameterDefinitions():
        if field.name() in CLASS_PARAMETERS and field.parentLayerParameterName() == parameter.name():
            _follow_layer(field, parameter, wrapper, layer)


def _project_layers(kind: type[QgsMapLayer], active: QgsMapLayer | None) -> list[QgsMapLayer]:
    """The active layer first, and then from the top of the layer panel."""
    project = QgsProject.instance()
    layers = [active, *(node.layer() for node in project.layerTreeRoot().findLayers()), *project.mapLayers().values()]
    return [layer for layer in dict.fromkeys(layers) if isinstance(layer, kind) and layer.isValid()]


def _best_image(layers: list[QgsRasterLayer]) -> QgsRasterLayer | None:
    several_bands_first = sorted(layers, key=lambda layer: layer.bandCount() == 1)
    return next(filter(_is_image, several_bands_first), None)


def _is_image(layer: QgsRasterLayer) -> bool:
    """False for a classified map, for a classifier's scores, and for a layer without pixel values."""
    if isinstance(layer.renderer(), QgsPalettedRasterRenderer) or not layer.bandCount():
        return False
    try:
        with gdal_errors("", ""):
            dataset = open_raster(raster_of(layer).path)
            return not {LEGEND_KEY, SCORE_KEY} & set(dataset.GetRasterBand(1).GetMetadata())
    except InputError:
        return False


def _has_locations(layer: QgsVectorLayer) -> bool:
    return layer.isSpatial() or has_coordinates(layer.fields().names())


def _follow_layer(
    field: QgsProcessingParameterDefinition,
    parameter: QgsProcessingParameterDefinition,
    wrapper: Any,
    first: QgsVectorLayer | None,
) -> None:
    """Suggest a field whenever another layer is chosen. The field's widget reads its default just after `changed`."""
    shown = None if first is None else first.source()
    field.setGuiDefaultValueOverride(None if first is None else _best_field(first))

    def changed(sender: Any) -> None:
        nonlocal shown
        context, value = QgsProcessingContext(), sender.parameterValue()
        context.setProject(QgsProject.instance())
        layer = QgsProcessingParameters.parameterAsVectorLayer(parameter, getattr(value, "source", value), context)
        # For the same layer, as when "Selected features only" is ticked, the user's choice stays.
        # Before the dialog is visible, the user has not chosen anything yet.
        is_opening = not sender.wrappedWidget().window().isVisible()
        is_new = layer is not None and (is_opening or layer.source() != shown)
        field.setGuiDefaultValueOverride(_best_field(layer) if is_new else None)
        shown = None if layer is None else layer.source()

    wrapper.widgetValueHasChanged.connect(changed)


def _best_field(layer: QgsVectorLayer) -> str | None:
    """The field that most probably contains the classes."""
    names = layer.fields().names()
    unsuitable = {primary_key(layer), *(find_field(names, name) for name in CARRIED_FIELDS)}
    request = QgsFeatureRequest().setFlags(QgsFeatureRequest.Flag.NoGeometry).setLimit(SAMPLED_FEATURES)
    rows = [feature.attributes() for feature in layer.getFeatures(request)]
    renderer = layer.renderer()
    styled = renderer.classAttribute().strip('"') if isinstance(renderer, QgsCategorizedSymbolRenderer) else ""

    def rank(name: str) -> tuple[bool, ...]:
        """The evidence for a field, from the strongest to the weakest."""
        try:
            labels = clean_labels((plain_value(row[names.index(name)]) for row in rows), name)
        except InputError:
            return (False,)
        given = [label for label in labels if label is not None]
        has_class_name, has_id_name = bool(CLASS_NAME.search(name)), bool(ID_NAME.fullmatch(name))
        has_several_values, has_repeats = len(set(given)) > 1, len(set(given)) < len(given)
        return True, name == styled, has_class_name, has_several_values, has_repeats, not has_id_name

    return max((name for name in names if name not in unsuitable), key=rank, default=None)
