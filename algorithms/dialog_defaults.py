"""Choosing the layers and the class field that a dialog shows when it opens.

QGIS would offer the active layer, which is often the last map, and the first field, which is often fid. The image,
training layer and class field that were last used, in a dialog or in the panel, are kept in the project.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsFeatureRequest,
    QgsMapLayer,
    QgsPalettedRasterRenderer,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameters,
    QgsProcessingUtils,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)

from ..core import InputError
from ..core.change.detection import LEGEND as CHANGE_LEGEND
from ..core.data.labels import clean_labels
from ..core.data.sensors import date_in
from ..core.data.transitions import transition_classes
from ..core.io.gdal_calls import gdal_errors, open_raster
from ..core.io.raster.image import describe_image
from ..core.io.raster.maps import LEGEND_KEY, SCORE_KEY, SEGMENT_BAND, read_legend
from ..core.io.vector.coordinates import has_coordinates
from ..core.io.vector.features import CARRIED_FIELDS, find_field
from ..qgis_bridge.layers import plain_value, primary_key, raster_of
from .widgets import usual_wrapper

CLASS_PARAMETERS = ("CLASS_FIELD", "REFERENCE_FIELD")
CLASS_NAME = re.compile(r"class|label|reference|truth|cover|categor|^lulc|^code$|^type$", re.IGNORECASE)
ID_NAME = re.compile(r"(ogc_)?[fog]?id_?\d*|objectid.*|uuid", re.IGNORECASE)
YEAR = re.compile(r"(?<!\d)(19|20)\d\d(?!\d)")
SAMPLED_FEATURES = 200
LAST_INPUTS = "thematica", "last_inputs"  # the scope and the key of the project's entry
SUGGESTION = "thematica_suggestion"  # the key in a raster parameter's metadata that says which layer to suggest
# The outputs of one band that are neither images nor maps, by the name of that band.
BY_PRODUCTS = {SEGMENT_BAND: "segments", "Confidence": "other", "Magnitude": "other", "Clear dates": "other"}


class SuggestingWrapper:
    """Creates QGIS's usual widget wrapper, with better defaults. A layer parameter names this class in its metadata."""

    def __new__(cls, parameter: QgsProcessingParameterDefinition, dialog: Any, row: int = 0, column: int = 0) -> Any:
        from processing.gui import wrappers  # only a dialog needs these, and qgis_process loads this module too
        from qgis.gui import QgsAbstractProcessingParameterWidgetWrapper, QgsProcessingAlgorithmDialogBase

        wrapper = usual_wrapper(parameter, dialog, row, column)
        # The modeler has another kind of widget, and a model must not depend on the open project.
        if isinstance(wrapper, QgsAbstractProcessingParameterWidgetWrapper) and parameter.algorithm():
            _suggest(parameter, wrapper, wrappers.iface.activeLayer() if wrappers.iface else None)
            is_kept = parameter.name() == "TRAINING" or parameter.metadata().get(SUGGESTION) == "image"
            if isinstance(dialog, QgsProcessingAlgorithmDialogBase) and is_kept:
                dialog.runButton().clicked.connect(partial(_remember_choice, dialog, parameter.name()))
        return wrapper


def remember_inputs(
    image: QgsRasterLayer | None = None, training: QgsVectorLayer | None = None, field: str | None = None
) -> None:
    """Later dialogs open with these. An argument of None keeps the earlier choice."""
    project, last = QgsProject.instance(), _last_inputs()
    if image is not None:
        last["image"] = image.id()
    if training is not None:
        last.update(training=training.id(), field=field)
    was_dirty = project.isDirty()
    project.writeEntry(*LAST_INPUTS, json.dumps(last))
    project.setDirty(was_dirty)


def last_training() -> tuple[QgsVectorLayer | None, str]:
    """The last training layer, if it is still in the project, and its class field."""
    last = _last_inputs()
    return QgsProject.instance().mapLayer(last.get("training", "")), last.get("field") or ""


def suggested_image(active: QgsMapLayer | None) -> QgsRasterLayer | None:
    """The last image, or else the active or the top one, preferably with several bands. It is never a map."""
    last = _last_inputs().get("image")
    return min(_rasters(["image"], active), key=lambda each: (each.id() != last, each.bandCount() == 1), default=None)


def suggested_map(active: QgsMapLayer | None) -> QgsRasterLayer | None:
    """The active or the top classified map."""
    return _first(["map", "change map"], active)


def is_classifier_output(layer: QgsRasterLayer) -> bool:
    """Whether it is a map from Thematica, or a raster that comes with one, such as its probabilities."""
    name, keys = _first_band(layer) or ("", set())
    return bool({LEGEND_KEY, SCORE_KEY} & keys) or (layer.bandCount() == 1 and name in BY_PRODUCTS)


def _rasters(kinds: list[str], active: QgsMapLayer | None) -> Iterator[QgsRasterLayer]:
    return (each for each in project_layers(QgsRasterLayer, active) if _kind(each) in kinds)


def _first(kinds: list[str], active: QgsMapLayer | None) -> QgsRasterLayer | None:
    return next(_rasters(kinds, active), None)


def _any_map(kinds: list[str], active: QgsMapLayer | None) -> QgsRasterLayer | None:
    """A map from another tool may have no names or colours, and then looks like an image of one band."""
    plain = (each for each in _rasters(["image"], active) if each.bandCount() == 1)
    return _first(["map", "change map", *kinds], active) or next(plain, None)


def _of_two_dates(kind: str, position: int, active: QgsMapLayer | None) -> QgsRasterLayer | None:
    """The earlier (0) or the later (1) raster. Among more than two, a guess could give a wrong but credible result."""
    layers = list(_rasters([kind], None))[::-1]  # QGIS adds a layer above the earlier ones
    layers = [each for each in layers if each.bandCount() > 1] or layers
    return sorted(layers, key=_date)[position] if len(layers) == 2 else None


def _date(layer: QgsRasterLayer) -> str:
    """The date of the first band, or else the date or the year in the layer's name. It may be empty."""
    year = YEAR.search(layer.name())
    with suppress(InputError):
        return describe_image(raster_of(layer)).bands[0].info.date or date_in(layer.name()) or (year[0] if year else "")
    return ""


RASTER_SUGGESTIONS: dict[str, Callable[[QgsMapLayer | None], QgsRasterLayer | None]] = {
    "": lambda active: None,
    "image": suggested_image,
    "map": partial(_any_map, []),
    "probabilities": partial(_first, ["scores"]),
    "probabilities or map": partial(_any_map, ["scores"]),
    "segments": partial(_first, ["segments"]),
    "earlier image": partial(_of_two_dates, "image", 0),
    "later image": partial(_of_two_dates, "image", 1),
    "earlier map": partial(_of_two_dates, "map", 0),
    "later map": partial(_of_two_dates, "map", 1),
}


def _last_inputs() -> dict[str, Any]:
    try:
        return dict(json.loads(QgsProject.instance().readEntry(*LAST_INPUTS)[0]))
    except (ValueError, TypeError):
        return {}


def _remember_choice(dialog: Any, name: str) -> None:
    wrappers = dialog.mainWidget().wrappers
    if not isinstance(wrappers, dict):  # a batch has a row of them for each run
        return
    layer = _chosen_layer(wrappers[name])
    if isinstance(layer, QgsRasterLayer):
        remember_inputs(image=layer)
    elif layer is not None and "CLASS_FIELD" in wrappers:
        remember_inputs(training=layer, field=wrappers["CLASS_FIELD"].parameterValue() or None)


def _chosen_layer(wrapper: Any) -> QgsMapLayer | None:
    """None for a file that is not in the project."""
    value = wrapper.parameterValue()
    chosen = value.source.staticValue() if isinstance(value, QgsProcessingFeatureSourceDefinition) else value
    context = QgsProcessingContext()
    context.setProject(QgsProject.instance())
    return QgsProcessingUtils.mapLayerFromString(chosen, context, False) if isinstance(chosen, str) else None


def _suggest(parameter: QgsProcessingParameterDefinition, wrapper: Any, active: QgsMapLayer | None) -> None:
    is_optional = bool(parameter.flags() & parameter.Flag.FlagOptional)
    if not isinstance(parameter, QgsProcessingParameterFeatureSource):
        raster = RASTER_SUGGESTIONS[parameter.metadata()[SUGGESTION]](active)
        # Without any default, QGIS would fall back on the active layer. A space shows as an empty choice.
        empty = None if is_optional else " "
        parameter.setGuiDefaultValueOverride(empty if raster is None else raster.id())
        return
    layer = None
    if not is_optional:
        layer = _suggested_vector(parameter.name(), active)
        parameter.setGuiDefaultValueOverride(None if layer is None else layer.id())
    for field in parameter.algorithm().parameterDefinitions():
        if field.name() in CLASS_PARAMETERS and field.parentLayerParameterName() == parameter.name():
            _follow_layer(field, parameter, wrapper, layer)


def _suggested_vector(name: str, active: QgsMapLayer | None) -> QgsVectorLayer | None:
    """The last training layer is the first choice for training, and the last choice for a reference.

    Points from 'Sampling design' are the first choice for a reference, even if zones or polygons were added later.
    """
    last = _last_inputs().get("training")

    def rank(layer: QgsVectorLayer) -> tuple[bool, ...]:
        is_sample = find_field(layer.fields().names(), "design_id") is not None
        if name == "TRAINING":
            return _has_locations(layer), layer.id() == last, not is_sample
        if name == "REFERENCE":
            return _has_locations(layer), layer.id() != last, is_sample
        return (_has_locations(layer),)

    return max(project_layers(QgsVectorLayer, active), key=rank, default=None)


def project_layers(kind: type[QgsMapLayer], active: QgsMapLayer | None) -> list[QgsMapLayer]:
    """The active layer first, and then from the top of the layer panel."""
    project = QgsProject.instance()
    layers = [active, *(node.layer() for node in project.layerTreeRoot().findLayers()), *project.mapLayers().values()]
    return [layer for layer in dict.fromkeys(layers) if isinstance(layer, kind) and layer.isValid()]


def _kind(layer: QgsRasterLayer) -> str:
    """One of image, map, change map, scores, segments and other. A map has named classes or a colour per value."""
    band = _first_band(layer)
    if band is None:
        return "other"
    if SCORE_KEY in band[1]:
        return "scores"
    if layer.bandCount() == 1 and band[0] in BY_PRODUCTS:
        return BY_PRODUCTS[band[0]]
    try:
        names = read_legend(raster_of(layer))[0].names
    except InputError:
        names = ()
    if names == CHANGE_LEGEND.names or transition_classes(names):
        return "change map"
    return "map" if names or isinstance(layer.renderer(), QgsPalettedRasterRenderer) else "image"


def _first_band(layer: QgsRasterLayer) -> tuple[str, set[str]] | None:
    """Its name and its metadata keys. None if the layer's pixels cannot be read."""
    with suppress(InputError), gdal_errors("", ""):
        dataset = open_raster(raster_of(layer).path)
        if dataset.RasterCount:
            return dataset.GetRasterBand(1).GetDescription(), set(dataset.GetRasterBand(1).GetMetadata())
    return None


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
    field.setGuiDefaultValueOverride(None if first is None else best_field(first))

    def changed(sender: Any) -> None:
        nonlocal shown
        context, value = QgsProcessingContext(), sender.parameterValue()
        context.setProject(QgsProject.instance())
        layer = QgsProcessingParameters.parameterAsVectorLayer(parameter, getattr(value, "source", value), context)
        # For the same layer, as when "Selected features only" is ticked, the user's choice stays.
        # Before the dialog is visible, the user has not chosen anything yet.
        is_opening = not sender.wrappedWidget().window().isVisible()
        is_new = layer is not None and (is_opening or layer.source() != shown)
        field.setGuiDefaultValueOverride(best_field(layer) if is_new else None)
        shown = None if layer is None else layer.source()

    wrapper.widgetValueHasChanged.connect(changed)


def best_field(layer: QgsVectorLayer) -> str | None:
    """The field that was last used with this layer, or else the one that most probably contains the classes."""
    names, last = layer.fields().names(), _last_inputs()
    if layer.id() == last.get("training") and last.get("field") in names:
        return last["field"]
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
