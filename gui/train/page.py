"""The Train tab: the choice of layers, the drawing tools and their keys, around the widgets that share its state."""

from __future__ import annotations

from functools import partial
from itertools import takewhile
from typing import Any

from qgis.core import QgsMapLayer, QgsProject, QgsRasterLayer
from qgis.gui import (
    QgisInterface,
    QgsCollapsibleGroupBox,
)
from qgis.PyQt.QtCore import QEvent, QObject, Qt
from qgis.PyQt.QtGui import QKeyEvent
from qgis.PyQt.QtWidgets import (
    QLineEdit,
    QVBoxLayout,
    QWidget,
)

from ...algorithms.dialog_defaults import is_classifier_output
from ...qgis_bridge.translation import tr
from ..edits import LayerEdits
from ..imagery import ImageSwitch
from ..messages import show_message
from ..widgets import is_digitising, is_shortcut, scroll_area
from .charts import Charts
from .class_list import KEYS, ClassList
from .classifier import ClassifierChooser
from .diagnosis import Diagnosis
from .full_map import FullMap
from .layer_choice import LayerChoice
from .preview import PreviewControls
from .state import TrainingState
from .toolbar import ToolBar
from .trainer import Trainer
from .training_layer import AreaEditor, ClassEditor

CHARTS_WINDOW_HEIGHT = 950  # in a lower window, the charts start collapsed


class TrainPage(QWidget):
    def __init__(self, iface: QgisInterface) -> None:
        super().__init__()
        self._iface, self._canvas, self._is_active = iface, iface.mapCanvas(), False
        self.edits = LayerEdits(iface.mainWindow(), self)
        self.state = state = TrainingState(self)
        self.trainer = trainer = Trainer(state)
        self.layers = LayerChoice(iface, state)
        self.classes = ClassList(iface, state, trainer, ClassEditor(state, self.edits))
        self.tools = ToolBar(iface, state, trainer, AreaEditor(state, self.edits))
        self.classifier = ClassifierChooser(state)
        self.controls = PreviewControls(iface, state, trainer)
        self.diagnosis, self.charts = Diagnosis(iface, state, trainer), Charts(iface, state, trainer)
        self.full_map = FullMap(iface, state, self.edits)
        self._images = ImageSwitch(self._canvas)
        self.layers.form.addRow(tr("Classifier"), self.classifier)

        content = QWidget()
        column = QVBoxLayout(content)
        column.setContentsMargins(6, 6, 6, 0)
        for widget in (self.layers, self.classes, self.tools, self.controls):
            column.addWidget(widget)
        column.addWidget(_group(tr("Diagnosis"), self.diagnosis, is_collapsed=False))
        column.addWidget(_group(tr("Charts"), self.charts, iface.mainWindow().height() < CHARTS_WINDOW_HEIGHT))
        column.addStretch()
        self.scroll = scroll_area(content)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 6)
        layout.addWidget(self.scroll)
        layout.addWidget(self.full_map)
        self.full_map.setContentsMargins(6, 0, 6, 0)

        self.edits.failed.connect(partial(show_message, iface))
        self.edits.edited.connect(self._show_layer)
        self.classes.chosen.connect(self.tools.resume)
        self.full_map.made.connect(self._show_map)
        self.tools.started.connect(self._hide_maps)
        self.classifier.names.activated.connect(self._hide_maps)
        self._watched = (self._canvas, self.classes.tree, self.classes.new_name)
        for watched in self._watched:
            watched.installEventFilter(self)
        self.set_active(False)

    def close(self) -> None:
        self.set_active(False)
        for watched in self._watched:
            watched.removeEventFilter(self)
        widgets = (self.full_map, self.tools, self.classes, self.classifier, self.layers, self.controls)
        parts: tuple[Any, ...] = (*widgets, self.diagnosis, self.charts, self.trainer, self.edits, self.state)
        for part in parts:
            part.close()

    def set_active(self, is_active: bool) -> None:
        """While the tab is hidden, it does no work, shows nothing on the canvas and takes no keys."""
        self._is_active = is_active
        for part in (self.trainer, self.layers):
            part.set_active(is_active)
        if not is_active:
            self.tools.stop()
            self._images.restore()

    def start(self) -> None:
        """Put the cursor where a user who has just opened the panel begins."""
        if self.state.classes:
            self.tools.resume()
            self._canvas.setFocus()
        else:
            self.classes.new_name.setFocus()

    def _show_layer(self, layer: QgsMapLayer) -> None:
        self._iface.setActiveLayer(layer)  # QGIS's undo acts on the active layer
        if node := QgsProject.instance().layerTreeRoot().findLayer(layer):
            node.setItemVisibilityCheckedParentRecursive(True)

    def _show_map(self, _: object) -> None:
        """The preview would cover the new map."""
        self.controls.preview.pause()
        self.tools.stop()

    def _hide_maps(self, *_: object) -> None:
        """A map above the image would cover what the user wants to draw on."""
        self.controls.preview.resume()
        for layer in takewhile(lambda layer: layer is not self.state.image, self._canvas.layers()):
            node = QgsProject.instance().layerTreeRoot().findLayer(layer)
            if node and isinstance(layer, QgsRasterLayer) and is_classifier_output(layer):
                node.setItemVisibilityChecked(False)
                self.controls.preview.set_enabled(True)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Keys come only from the canvas and the class list, after QGIS's shortcuts. So none is taken from either."""
        if event.type() == QEvent.Type.Enter and watched is self._canvas:
            self._return_focus()
        if event.type() != QEvent.Type.KeyPress or not self._is_active:
            return False
        if watched is self.classes.new_name:
            return event.key() == Qt.Key.Key_Escape and self._stop_typing()
        return not is_digitising(self._canvas) and self._press(event)

    def _stop_typing(self) -> bool:
        self.classes.new_name.clear()
        self._canvas.setFocus()
        return True

    def _return_focus(self) -> None:
        """Otherwise G, meant for the map, would choose Gaussian mixture in the list that was used last."""
        focus = self.window().focusWidget()
        if self._is_active and focus is not None and self.isAncestorOf(focus) and not isinstance(focus, QLineEdit):
            self._canvas.setFocus()

    def _press(self, event: QKeyEvent) -> bool:
        if event.text() in ("[", "]"):  # many keyboards need AltGr for these
            self.tools.step(1 if event.text() == "]" else -1)
            return True
        actions = {
            **{key: partial(self.classes.choose, key) for key in KEYS},
            **{tool.key: partial(self.tools.choose, tool) for tool in self.tools.buttons},
            "V": self.controls.toggle,
            "C": self.controls.toggle_confidence,
            "I": self._images.switch,
            "N": self.classes.new_name.setFocus,
        }
        action = next((action for key, action in actions.items() if ord(key) == event.key()), None)
        if action is None or is_shortcut(event):
            return False
        if not event.isAutoRepeat():
            action()
        return True


def _group(title: str, widget: QWidget, is_collapsed: bool) -> QgsCollapsibleGroupBox:
    """QGIS remembers whether the user collapsed it, under its object name."""
    group = QgsCollapsibleGroupBox(title, objectName=f"Thematica{type(widget).__name__}")
    group.setSettingGroup("thematica")
    group.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    layout = QVBoxLayout(group)
    layout.setContentsMargins(4, 6, 4, 4)
    layout.addWidget(widget)
    group.setCollapsed(is_collapsed)
    return group
