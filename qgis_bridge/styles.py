"""Styles for the layers that QGIS loads after a run."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

import numpy as np
from qgis.core import (
    Qgis,
    QgsCategorizedSymbolRenderer,
    QgsColorRampShader,
    QgsContrastEnhancement,
    QgsEditorWidgetSetup,
    QgsGradientColorRamp,
    QgsGradientStop,
    QgsMapLayer,
    QgsMessageLog,
    QgsMultiBandColorRenderer,
    QgsPalettedRasterRenderer,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsRasterLayer,
    QgsRasterRenderer,
    QgsRendererCategory,
    QgsSingleBandGrayRenderer,
    QgsSingleBandPseudoColorRenderer,
    QgsSymbol,
    QgsVectorLayer,
    QgsWkbTypes,
)
from qgis.PyQt import sip
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtXml import QDomDocument

from ..core.data.tables import Categories, Table
from ..core.io.output.styles import NO_VALUE, polygon_style_text, style_fits, style_text
from ..core.io.output.true_colour import STRETCH_PERCENTILES
from ..core.io.raster.image import Image, describe_image
from ..core.io.raster.maps import read_legend
from ..core.io.raster.opening import open_image
from ..core.io.raster.probe import NoDataError, typical_values
from ..core.runtime.feedback import Feedback
from .layers import file_of, plain_value
from .translation import tr

Style = Callable[[QgsMapLayer], None]
DETECT_TYPES = "|option:AUTODETECT_TYPE=YES|option:AUTODETECT_SIZE_LIMIT=0"  # from all rows of a CSV file

# QGIS silently ignores a post-processor that Python no longer refers to, so they are kept here.
_stylers: set[_Styler] = set()


def map_style(layer: QgsRasterLayer) -> None:
    """Show only the map's own classes. If the user saved a style with the same classes, that style is used."""
    legend, unclassified = read_legend(layer.source())
    entries, saved = legend.entries(unclassified), Path(file_of(layer)).with_suffix(".qml")
    if entries:
        classes = [QgsPalettedRasterRenderer.Class(code, QColor(colour), name) for code, name, colour in entries]
        layer.setRenderer(QgsPalettedRasterRenderer(layer.dataProvider(), 1, classes))
        text = saved.read_text("utf-8", "replace") if saved.is_file() else ""
        if style_fits(text, style_text(saved, entries), is_raster=True):
            layer.loadNamedStyle(str(saved))


def confidence_ramp() -> QgsGradientColorRamp:
    return QgsGradientColorRamp(QColor("#b2182b"), QColor("#2166ac"), False, [QgsGradientStop(0.6, QColor("#fee8a0"))])


def confidence_style(layer: QgsRasterLayer) -> None:
    """The first band, from red at 0, through yellow, to blue at 1."""
    ramp = confidence_ramp()
    renderer = QgsSingleBandPseudoColorRenderer(layer.dataProvider(), 1)
    renderer.setClassificationMin(0)
    renderer.setClassificationMax(1)
    renderer.createShader(ramp, QgsColorRampShader.Type.Interpolated, QgsColorRampShader.ClassificationMode.Continuous)
    layer.setRenderer(renderer)


def components_style(layer: QgsRasterLayer) -> None:
    """The first three bands as red, green and blue. With fewer bands, the first in grey."""
    if describe_image(layer.source()).band_count < 3:
        band_style(layer)
    else:
        composite_style(layer, [1, 2, 3])


def image_style(layer: QgsRasterLayer) -> None:
    """True colour. With fewer than three bands, the first band in grey."""
    image = open_image(layer.source(), None, Feedback(), keep_bad=True)
    if len(image.bands) < 3:
        band_style(layer)
    else:
        is_8_bit = image.dtype.itemsize == 1 or image.bands[0].info.black_is_real
        composite_style(layer, image.roles().true_colour(is_8_bit))


def band_style(layer: QgsRasterLayer, number: int = 1) -> None:
    renderer = QgsSingleBandGrayRenderer(layer.dataProvider(), number)
    renderer.setContrastEnhancement(*_stretches(layer, [number]))
    _set_renderer(renderer, layer)


def categorised(field: str, entries: Sequence[tuple[object, str, str]]) -> Callable[[QgsVectorLayer], None]:
    """A categorised vector style. Each entry has a value of the field, a label and a colour."""

    def style(layer: QgsVectorLayer) -> None:
        categories = []
        for value, label, colour in entries:
            symbol = QgsSymbol.defaultSymbol(layer.geometryType())
            symbol.setColor(QColor(colour))
            categories.append(QgsRendererCategory(value, symbol, label))
        layer.setRenderer(QgsCategorizedSymbolRenderer(field, categories))

    return style


def polygon_style(categories: Categories) -> Callable[[QgsVectorLayer], None]:
    """The style that is also stored with the file. A style of the same categories, which may be the user's, is kept."""

    def style(layer: QgsVectorLayer) -> None:
        text, document = polygon_style_text(categories), QDomDocument()
        if layer.providerType() == "ogr":
            layer.loadDefaultStyle()
        layer.exportNamedStyle(document)
        if not style_fits(document.toString(), text, is_raster=False):
            document.setContent(text)
            layer.importNamedStyle(document)

    return style


def set_choices(layer: QgsVectorLayer, position: int, choices: Mapping[str, str]) -> None:
    """Edit a field with a drop-down list. `choices` has the text to show, by the text to store."""
    entries = [{"": NO_VALUE}, *({shown: stored} for stored, shown in choices.items())]
    layer.setEditorWidgetSetup(position, QgsEditorWidgetSetup("ValueMap", {"map": entries}))


def add_choice(layer: QgsVectorLayer, position: int, value: str) -> None:
    """Add a value to the field's drop-down list, if it has one."""
    setup = layer.editorWidgetSetup(position)
    entries = setup.config().get("map")
    has_list = setup.type() == "ValueMap" and isinstance(entries, list)
    if value and has_list and not any(value in entry.values() for entry in entries):
        layer.setEditorWidgetSetup(position, QgsEditorWidgetSetup("ValueMap", {"map": [*entries, {value: value}]}))


def style_for_file(path: str, geometry_type: object, style: Style | None, table: Table | None) -> Style:
    """The style for a vector file, which also sets the open options that a CSV file needs.

    Without them, GDAL reads a header of class codes as a row of data, x and y as ordinary fields, and numbers as text.
    """
    is_points = QgsWkbTypes.flatType(geometry_type) == QgsWkbTypes.Type.Point
    options = ["HEADERS=YES", *(("X_POSSIBLE_NAMES=x", "Y_POSSIBLE_NAMES=y") if is_points else ())]

    def reopen(layer: QgsVectorLayer, more: str) -> None:
        source = layer.source().replace(DETECT_TYPES, "")
        source += "".join(f"|option:{option}" for option in options if option not in source) + more
        if source != layer.source():
            layer.setDataSource(source, layer.name(), "ogr")

    def styled(layer: QgsVectorLayer) -> None:
        if path.lower().endswith(".csv") and layer.providerType() == "ogr":
            reopen(layer, "" if table is None else DETECT_TYPES)
            if table is not None and _changes_text(layer, table):
                reopen(layer, "")
        if style and layer.isSpatial():
            style(layer)

    return styled


def _changes_text(layer: QgsVectorLayer, table: Table) -> bool:
    """Whether a name such as 001 was read as a number that is written differently."""
    for position, (field, (_, kind)) in enumerate(zip(layer.fields(), table.fields())):
        if kind is str and field.typeName() != "String":
            found = {str(plain_value(value)) for value in layer.uniqueValues(position)}
            if found != {str(row[position] or None) for row in table.rows}:
                return True
    return False


def style_on_load(context: QgsProcessingContext, destination: str, style: Style) -> None:
    """Apply the style when QGIS loads this output at the end of the run."""
    _stylers.difference_update([styler for styler in list(_stylers) if sip.isdeleted(styler)])
    if context.willLoadLayerOnCompletion(destination):
        styler = _Styler(style)
        _stylers.add(styler)
        context.layerToLoadOnCompletionDetails(destination).setPostProcessor(styler)


def apply_style(layer: QgsMapLayer, style: Style, feedback: QgsProcessingFeedback | None = None) -> None:
    """A failure only gives a warning. The output is complete, and after an exception the dialog would never finish."""
    try:
        style(layer)
    except Exception as error:
        message = tr("'{}' was written, but could not be styled: {}").format(layer.name(), error)
        QgsMessageLog.logMessage(message, "Thematica", Qgis.MessageLevel.Warning)
        if feedback:
            feedback.pushWarning(message)


class _Styler(QgsProcessingLayerPostProcessorInterface):
    def __init__(self, style: Style) -> None:
        super().__init__()
        self._style = style

    def postProcessLayer(
        self, layer: QgsMapLayer, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> None:
        apply_style(layer, self._style, feedback)
        layer.triggerRepaint()
        if layer.project():
            _number_if_taken(layer)
            _expand_legend(layer)


def _number_if_taken(layer: QgsMapLayer) -> None:
    """Name the layer 'Map 2' if 'Map' exists, so that users can identify it in the next dialog."""
    taken = {other.name() for other in layer.project().mapLayers().values() if other.id() != layer.id()}
    names = chain([layer.name()], (f"{layer.name()} {number}" for number in count(2)))
    layer.setName(next(name for name in names if name not in taken))


def _expand_legend(layer: QgsMapLayer) -> None:
    """QGIS collapses the legend of a raster that loads with a colour table of 256 rows."""
    node = layer.project().layerTreeRoot().findLayer(layer)
    if node:
        node.setExpanded(True)


def composite_style(layer: QgsRasterLayer, numbers: Sequence[int]) -> None:
    renderer = QgsMultiBandColorRenderer(layer.dataProvider(), *numbers)
    red, green, blue = _stretches(layer, numbers)
    renderer.setRedContrastEnhancement(red)
    renderer.setGreenContrastEnhancement(green)
    renderer.setBlueContrastEnhancement(blue)
    _set_renderer(renderer, layer)


def _set_renderer(renderer: QgsRasterRenderer, layer: QgsRasterLayer) -> None:
    """QGIS shows a mask band as one more band, after the file's own."""
    if layer.bandCount() > describe_image(layer.source()).band_count:
        renderer.setAlphaBand(layer.bandCount())
    layer.setRenderer(renderer)


def _stretches(layer: QgsRasterLayer, numbers: Sequence[int]) -> list[QgsContrastEnhancement]:
    """QGIS's own percentiles use bins that are one unit wide, which fails for a band with a scale."""
    try:
        values = typical_values(_as_drawn(layer, numbers), Feedback())
        limits = np.percentile(values, STRETCH_PERCENTILES, axis=1).T.tolist()
    except NoDataError:
        limits = [[0, 1]] * len(numbers)
    stretches = [QgsContrastEnhancement(layer.dataProvider().dataType(number)) for number in numbers]
    for stretch, (low, high) in zip(stretches, limits):
        stretch.setMinimumValue(low)
        stretch.setMaximumValue(high if high > low else low + 1)
        stretch.setContrastEnhancementAlgorithm(
            QgsContrastEnhancement.ContrastEnhancementAlgorithm.StretchToMinimumMaximum
        )
    return stretches


def _as_drawn(layer: QgsRasterLayer, numbers: Sequence[int]) -> Image:
    """The bands with the scale and offset that QGIS applies, which can differ from those that core applies."""
    image, provider = open_image(layer.source(), numbers, Feedback()), layer.dataProvider()
    bands = (
        replace(band, scale=provider.bandScale(band.number), offset=provider.bandOffset(band.number))
        for band in image.bands
    )
    return replace(image, bands=tuple(bands))
