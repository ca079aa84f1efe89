"""Choosing the image, its colours on screen, and the training layer."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from qgis.core import QgsFieldProxyModel, QgsMapLayer, QgsMapLayerProxyModel, QgsProject
from qgis.gui import (
    QgisInterface,
    QgsFieldComboBox,
    QgsMapLayerComboBox,
)
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import (
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QMenu,
    QToolButton,
    QWidget,
)

from ...algorithms.dialog_defaults import best_field, remember_inputs, suggested_image
from ...core import InputError
from ...core.io.raster.opening import open_image
from ...core.runtime.feedback import Feedback
from ...qgis_bridge.styles import composite_style, image_style
from ...qgis_bridge.translation import tr
from ..imagery import uncover
from ..lifetime import Connections
from ..messages import showing_errors
from ..widgets import tool_button
from .state import TrainingState

LIST_CHARACTERS = 36  # the boxes are narrow, but their lists must show whole names
COMPOSITES = {  # the bands for red, green and blue
    tr("Colour Infrared"): ("nir", "red", "green"),
    tr("Short-Wave Infrared"): ("swir1", "nir", "red"),
}


class LayerChoice(QWidget):
    """The state decides what the boxes show. By themselves they would jump to another layer when one is removed."""

    def __init__(self, iface: QgisInterface, state: TrainingState) -> None:
        super().__init__()
        self._iface, self._state, self._is_active = iface, state, False
        self._guess = ""  # the id of the suggested image, until the user chooses an image or starts to train
        self.image, self.layer, self.field = QgsMapLayerComboBox(), QgsMapLayerComboBox(), QgsFieldComboBox()
        self.image.setFilters(QgsMapLayerProxyModel.Filter.RasterLayer)
        self.image.setAllowEmptyLayer(True, tr("Choose an image"))
        self.layer.setFilters(QgsMapLayerProxyModel.Filter.HasGeometry)
        self.layer.setAllowEmptyLayer(True, tr("New layer"))
        self.layer.setToolTip(tr("The layer of training areas. A new layer is made when you add the first class."))
        self.field.setFilters(QgsFieldProxyModel.Filter.String | QgsFieldProxyModel.Filter.Numeric)
        self.field.setToolTip(tr("The field that has the class"))
        for box in (self.image, self.layer, self.field):
            box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
            box.setMinimumContentsLength(3)
            box.view().setMinimumWidth(LIST_CHARACTERS * box.fontMetrics().averageCharWidth())
        self.colours = tool_button("/propertyicons/symbology.svg", tr("Show the image in true or false colours"))
        self.colours.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        menu = QMenu(self.colours)
        for title, roles in {tr("True Colour"): (), **COMPOSITES}.items():
            menu.addAction(title, partial(self._show_colours, roles))
        self.colours.setMenu(menu)
        image_row, row = QHBoxLayout(), QHBoxLayout()
        image_row.addWidget(self.image, 1)
        image_row.addWidget(self.colours)
        row.addWidget(self.layer, 3)
        row.addWidget(self.field, 2)
        self.form = QFormLayout(self)
        self.form.setContentsMargins(0, 0, 0, 0)
        self.form.setVerticalSpacing(3)
        self.form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self.form.addRow(tr("Image"), image_row)
        self.form.addRow(tr("Training"), row)
        self.image.activated.connect(self._choose_image)
        self.layer.activated.connect(self._choose_layer)
        self.field.activated.connect(lambda: state.set_training(state.layer, self.field.currentField()))
        # It waits until QGIS has finished adding or removing layers, or reading a project.
        self._timer = QTimer(self, singleShot=True, interval=0, timeout=self._suggest_image)
        self._connections = Connections()
        for signal in (state.image_changed, state.training_changed):
            self._connections.add(signal, self._show)
            self._connections.add(signal, self._remember)
        for signal in (QgsProject.instance().layersAdded, QgsProject.instance().layersRemoved):
            self._connections.add(signal, lambda _: self._timer.start())

    def close(self) -> None:
        self._timer.stop()
        self._connections.close()

    def set_active(self, is_active: bool) -> None:
        self._is_active = is_active
        self._suggest_image()

    def _suggest_image(self) -> None:
        """A guess gives way to a newer image, such as the composite of the images that were added before it."""
        if self._is_active and (self._state.image is None or self._is_guess()):
            image = suggested_image(self._iface.activeLayer())
            self._guess = "" if image is None else image.id()
            self._state.set_image(image)
        self._show()

    def _is_guess(self) -> bool:
        state = self._state
        return state.image is not None and state.image.id() == self._guess and not state.bands and state.layer is None

    def _show(self) -> None:
        for box, layer in ((self.image, self._state.image), (self.layer, self._state.layer)):
            box.setLayer(layer)
        self.colours.setEnabled(self._state.image is not None)
        self.field.setLayer(self._state.layer)
        self.field.setField(self._state.field)
        self.field.setVisible(self._state.layer is not None)

    def _show_colours(self, roles: Sequence[str]) -> None:
        """QGIS shows the first three bands, in which land cover is often hard to recognise."""
        layer: Any = self._state.image
        with showing_errors(self._iface):
            raster = self._state.raster()
            if roles:
                bands = open_image(raster, None, Feedback(), keep_bad=True).roles()
                try:
                    numbers = bands.find(roles, {}, Feedback())
                except InputError as error:
                    raise InputError(
                        f"'{raster.name}' has no names or wavelengths that identify the bands {', '.join(roles)}. "
                        "Choose the bands under Layer Properties > Symbology."
                    ) from error
                composite_style(layer, [numbers[role] for role in roles])
            else:
                image_style(layer)
            layer.triggerRepaint()
            QgsProject.instance().setDirty()

    def _remember(self) -> None:
        """The algorithms' dialogs then open with the same layers."""
        if self._is_active and self._state.image is not None and not self._is_guess():
            self._guess = ""
            remember_inputs(self._state.image, self._state.layer, self._state.field)

    def _choose_image(self) -> None:
        """Under another image, the user would draw on one date and train on the other."""
        self._guess, image = "", self.image.currentLayer()
        if image is not self._state.image:
            self._state.set_image(image)
        self._remember()
        if image is not None:
            uncover(image)

    def _choose_layer(self) -> None:
        layer: QgsMapLayer | None = self.layer.currentLayer()
        if layer is not self._state.layer:
            self._state.set_training(layer, "" if layer is None else best_field(layer) or "")
