"""Which of the project's images the canvas shows."""

from __future__ import annotations

from itertools import takewhile

from qgis.core import QgsLayerTreeLayer, QgsMapLayer, QgsProject, QgsRasterLayer
from qgis.gui import QgsMapCanvas

from ..algorithms.dialog_defaults import is_classifier_output


class ImageSwitch:
    """Turns the top image off and on again, to compare it with the one beneath, such as another date."""

    def __init__(self, canvas: QgsMapCanvas) -> None:
        self._canvas, self._hidden = canvas, ""

    def images(self) -> list[QgsRasterLayer]:
        """The image in view, and the one that `switch` shows. Fewer if there is nothing to switch to."""
        shown, node = [each for each in _rasters_on() if self._is_image_in_view(each)], self._hidden_node()
        return shown[:2] if node is None else [*shown[:1], node.layer()]

    def switch(self) -> None:
        if self._hidden_node() is not None:
            self.restore()
        elif len(images := self.images()) > 1:
            self._hidden = images[0].id()
            _node(self._hidden).setItemVisibilityChecked(False)

    def restore(self) -> None:
        node, self._hidden = self._hidden_node(), ""
        if node is not None:
            node.setItemVisibilityChecked(True)

    def _hidden_node(self) -> QgsLayerTreeLayer | None:
        """None also if the user has since turned that layer on, or removed it."""
        node = _node(self._hidden)
        return None if node is None or node.itemVisibilityChecked() else node

    def _is_image_in_view(self, layer: QgsRasterLayer) -> bool:
        bounds = self._canvas.mapSettings().layerExtentToOutputExtent(layer, layer.extent())
        # The bounds of a world map cannot be transformed to a local CRS.
        is_in_view = layer.providerType() != "gdal" or bounds.intersects(self._canvas.extent())
        return is_in_view and not is_classifier_output(layer)


def uncover(image: QgsMapLayer) -> None:
    """Turn the image on, and turn off the rasters above it."""
    if (node := _node(image.id())) is not None:
        node.setItemVisibilityCheckedParentRecursive(True)
        for layer in takewhile(lambda layer: layer is not image, _rasters_on()):
            _node(layer.id()).setItemVisibilityChecked(False)


def _rasters_on() -> list[QgsRasterLayer]:
    """From the top. The canvas's own list follows the layer tree only after a delay."""
    root = QgsProject.instance().layerTreeRoot()
    checked = root.checkedLayers()
    return [each for each in root.layerOrder() if isinstance(each, QgsRasterLayer) and each in checked]


def _node(id: str) -> QgsLayerTreeLayer:
    return QgsProject.instance().layerTreeRoot().findLayer(id)
