"""The Label tab: from a map to sample points, their labels and the area estimate."""

from __future__ import annotations

import html
from collections.abc import Sequence
from functools import partial
from typing import Any

from qgis.core import (
    QgsApplication,
    QgsMapLayer,
    QgsMapLayerModel,
    QgsProcessingAlgorithm,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.gui import QgisInterface, QgsSpinBox
from qgis.PyQt.QtCore import QEvent, Qt, QTimer, QUrl
from qgis.PyQt.QtWidgets import QComboBox, QFormLayout, QLabel, QVBoxLayout, QWidget

from ...algorithms.dialog_defaults import project_layers, suggested_map
from ...core import InputError
from ...core.accuracy.intervals import Estimate
from ...core.accuracy.sampling import MAX_POINTS, MIN_PER_STRATUM
from ...core.data.responses import REFERENCE_FIELD
from ...core.io.vector.features import find_field
from ...core.reports.accuracy import with_interval
from ...qgis_bridge.translation import tr
from ..edits import LayerEdits
from ..files import lasting_path, loaded_output
from ..lifetime import Connections, ProjectEntry
from ..messages import show_message
from ..run_button import RunButton
from ..widgets import scroll_area
from .form import LabelForm
from .points import Choices, SamplePoints, has_reference_field, is_drawn_sample, sampled_map
from .view import PixelOutline, hide_answers, hide_layers, show_answers

FIRST_SIZE = 300  # about an hour of work, and a 95% interval of about ±5 percentage points


class LabelPage(QWidget):
    """While the tab shows a sample, the canvas follows its points and the map is hidden."""

    def __init__(self, iface: QgisInterface) -> None:
        super().__init__()
        self._iface, self._is_shown = iface, False
        self._sample: SamplePoints | None = None
        self._hidden: dict[str, Any] = {}
        self._known: set[str] = set()  # the ids of the layers that the lists have seen
        self.edits = LayerEdits(iface.mainWindow(), self)
        self.outline, self.form = PixelOutline(iface.mapCanvas()), LabelForm(iface)
        self.points = LayerBox(tr("New sample"), tr("Points with a field 'reference', as from 'Sampling design'"))
        self.map = LayerBox("", tr("The classified map to assess. It is hidden while you label."))
        self.draw, self.estimate = DrawButton(iface, self), EstimateButton(iface, self)
        self.size_box = QgsSpinBox(minimum=MIN_PER_STRATUM, maximum=MAX_POINTS, singleStep=50, value=FIRST_SIZE)
        self.size_box.setClearValue(FIRST_SIZE)
        self.size_box.setToolTip(tr("Four times as many points give intervals that are half as wide."))
        self.hint, self.result = QLabel(wordWrap=True), QLabel(wordWrap=True, openExternalLinks=True)
        self.result.setTextFormat(Qt.TextFormat.RichText)
        self._lay_out()

        self.edits.failed.connect(partial(show_message, iface))
        self.edits.edited.connect(iface.setActiveLayer)  # QGIS's undo acts on the active layer
        self.edits.edited.connect(lambda _: self.result.hide())  # it is out of date
        self.points.activated.connect(lambda _: self._choose_points())
        self.map.activated.connect(lambda _: self._update())
        self.map.activated.connect(lambda _: self.result.hide())
        self.form.moved.connect(self._show_point)
        self.form.progressed.connect(self._show_readiness)
        self.estimate.button.clicked.connect(lambda: self.form.setFocus())
        self.estimate.made.connect(self._show_result)
        project, self._connections = QgsProject.instance(), Connections()
        # The lists wait until a new layer has its place, name and style.
        self._timer = QTimer(self, singleShot=True, interval=0, timeout=self._follow_layers)
        for signal in (project.layersAdded, project.layersRemoved, project.layerTreeRoot().nameChanged):
            self._connections.add(signal, lambda *_: self._timer.start())
        self._connections.add(project.layersWillBeRemoved, self._release_layers)
        self._connections.add(project.writeProject, lambda _: self.save())
        iface.mainWindow().installEventFilter(self)
        self._entry = ProjectEntry("label", self._state, self._restore)
        self._entry.read()

    def _lay_out(self) -> None:
        self._start = QWidget()
        start, layers = QVBoxLayout(self._start), QFormLayout()
        size = QFormLayout()
        size.addRow(tr("Number of points"), self.size_box)
        start.setContentsMargins(0, 0, 0, 0)
        start.addWidget(self.hint)
        start.addLayout(size)
        start.addWidget(self.draw)
        start.addStretch()
        layers.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        layers.addRow(tr("Map"), self.map)
        layers.addRow(tr("Points"), self.points)
        content = QWidget()
        column = QVBoxLayout(content)
        column.setContentsMargins(6, 6, 6, 0)
        column.addLayout(layers)
        for widget in (self._start, self.form):
            column.addWidget(widget, 1)
        self.result.hide()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 6)
        layout.addWidget(scroll_area(content), 1)
        for widget in (self.result, self.estimate):  # in view even when the Results Viewer takes half of the height
            widget.setContentsMargins(6, 0, 6, 0)
            layout.addWidget(widget)

    def close(self) -> None:
        self._is_shown = False
        self._timer.stop()
        self._stop()
        self._iface.mainWindow().removeEventFilter(self)
        for part in (self._entry, self._connections, self.draw, self.estimate, self.form, self.outline, self.edits):
            part.close()

    def save(self) -> None:
        """Also a note that is still being typed."""
        self.form.store_note()
        self.edits.save()

    def showEvent(self, event: QEvent) -> None:
        if not self._is_shown:
            self._is_shown = True
            self._follow_layers()

    def hideEvent(self, event: QEvent) -> None:
        if self._is_shown and not event.spontaneous():  # A minimised window goes on where it was.
            self._is_shown = False
            self._stop()
            self.edits.save_or_warn()

    def eventFilter(self, watched: QWidget, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Close:
            self.save()
        return False

    def _state(self) -> dict[str, Any]:
        chosen = {"points": self.points.chosen, "map": self.map.chosen}
        return {**chosen, **self.outline.state(), "hidden": self._hidden}

    def _restore(self, state: dict[str, Any]) -> None:
        """The project may have been saved with the map hidden."""
        self.outline.restore(state)
        self._stop()
        show_answers(state.get("hidden", {}))
        self.points.chosen, self.map.chosen = state.get("points", ""), state.get("map", "")
        self._known = set(QgsProject.instance().mapLayers()) if self.points.chosen else set()
        self.result.hide()
        self._timer.start()

    def _follow_layers(self) -> None:
        """A sample that is new in the project is chosen, unless another one is being labelled."""
        if not self._is_shown:
            return
        active = self._iface.activeLayer()
        samples = list(filter(has_reference_field, project_layers(QgsVectorLayer, None)))
        rasters = project_layers(QgsRasterLayer, None)
        added = [each for each in (*samples, *rasters) if each.id() not in self._known]
        self._known.update(each.id() for each in added)
        new = next((each for each in samples if each in added and is_drawn_sample(each)), None)
        self.points.set_layers(samples)
        self.map.set_layers([each for each in rasters if each.providerType() == "gdal" and each.bandCount() <= 2])
        if self._sample is not None and self.map.layer() is None and any(each in rasters for each in added):
            self._choose_points()
        elif self._sample is not None:
            if self._sample.next_unlabelled(0) is not None:  # otherwise the user has gone on to the next task
                hide_layers(added, self.map.layer(), self._hidden)
        elif new is not None:
            self.points.choose(new)
            self._choose_points()
        else:
            if self.points.layer() is None and (self.map.layer() is None or suggested_map(active) in added):
                self.map.choose(suggested_map(active))
            self._update()

    def _choose_points(self) -> None:
        """The map becomes the one on which the points were drawn, if the project has it.

        A new sample is probably for the newest map, unless the user has already chosen another one.
        """
        classified = self.map.layer()
        was_sampled = classified is None or (self._sample is not None and sampled_map(self._sample, [classified]))
        self._open_points()
        if self._sample is not None:
            self.map.choose(sampled_map(self._sample, self.map.layers()))
        elif was_sampled:
            self.map.choose(suggested_map(self._iface.activeLayer()) or classified)
        self._update()

    def _open_points(self) -> None:
        layer = self.points.layer()
        if self._sample is not None and self._sample.layer is not layer:
            self._stop()
            self.edits.save_or_warn()
            self.result.hide()
        if self._sample is None and layer is not None:
            self._sample = SamplePoints(layer, self.edits)

    def _update(self) -> None:
        self._open_points()
        sample, classified = self._sample, self.map.layer()
        self._start.setVisible(sample is None)
        self.form.setVisible(sample is not None)
        self.estimate.setVisible(sample is not None)
        if sample is not None:
            show_answers(self._hidden)
            self._hidden = hide_answers(sample.layer, classified)
            self.outline.set_map(classified)
            self.form.set_sample(sample, Choices(sample, classified))
            self.form.setFocus()
        self._show_readiness()

    def _stop(self) -> None:
        """Put back all that labelling changed in the project and on the canvas."""
        self.form.set_sample(None, None)
        if self._sample is not None:
            self._sample.close()
        self.outline.set_map(None)
        self.outline.hide()
        show_answers(self._hidden)
        self._sample, self._hidden = None, {}

    def _release_layers(self, ids: Sequence[str]) -> None:
        if self._sample is not None and {self.points.chosen, self.map.chosen} & set(ids):
            self.save()
            self._stop()

    def _show_point(self) -> None:
        if self._sample is not None and self.form.point is not None:
            self.outline.show(self.form.point, self._sample.layer.crs())
        else:
            self.outline.hide()

    def _show_readiness(self) -> None:
        has_map = self.map.layer() is not None
        self.draw.set_ready(has_map)
        self.estimate.set_ready(self.form.answered()[0] > 0)
        start = tr("Draw random points in each class of the map.") if has_map else tr("Make or add a classified map.")
        steps = tr("You then give the true class of each point, and get the map's accuracy and the area of each class.")
        self.hint.setText(f"{start} {steps}")

    def _show_result(self, results: dict[str, Any]) -> None:
        """The report is a link here, because the Results Viewer would take half of the panel's room."""
        link = html.escape(bytes(QUrl.fromLocalFile(results["REPORT"]).toEncoded()).decode())
        self.result.setText(f'{_describe_accuracy(results)} <a href="{link}">{tr("Open the report")}</a>')
        self.result.show()


class LayerBox(QComboBox):
    """A list of layers that keeps its choice by id. Unlike QGIS's own, it never chooses a layer by itself."""

    def __init__(self, none_text: str, help: str) -> None:
        super().__init__(toolTip=help, minimumContentsLength=8)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.chosen, self._none_text = "", none_text
        self.activated.connect(lambda _: setattr(self, "chosen", self.currentData()))

    def layer(self) -> Any:
        return QgsProject.instance().mapLayer(self.chosen) if self.findData(self.chosen) > 0 else None

    def layers(self) -> list[Any]:
        """The chosen layer is first."""
        ids = dict.fromkeys([self.chosen, *map(self.itemData, range(self.count()))])
        return [layer for layer in map(QgsProject.instance().mapLayer, ids) if layer is not None]

    def set_layers(self, layers: Sequence[QgsMapLayer]) -> None:
        self.clear()
        self.addItem(self._none_text, "")
        for layer in layers:
            self.addItem(QgsMapLayerModel.iconForLayer(layer), layer.name(), layer.id())
        self.choose(self.layer())

    def choose(self, layer: QgsMapLayer | None) -> None:
        self.chosen = "" if layer is None else layer.id()
        self.setCurrentIndex(max(self.findData(self.chosen), 0))


class DrawButton(RunButton):
    def __init__(self, iface: QgisInterface, page: LabelPage) -> None:
        super().__init__(iface, tr("Draw Points"), tr("Run 'Sampling design' on the map, and start labelling"))
        self._page = page

    def algorithm(self) -> QgsProcessingAlgorithm:
        return QgsApplication.processingRegistry().createAlgorithmById("thematica:samplingdesign")

    def inputs(self) -> dict[str, Any]:
        return {"CLASSIFIED": self._page.map.chosen, "SIZE": self._page.size_box.value()}

    def outputs(self) -> dict[str, Any]:
        return {"OUTPUT": loaded_output(lasting_path(self._page.map.layer(), "_points.gpkg"))}

    def describe(self, results: dict[str, Any]) -> str:
        return tr("The points were saved as '{}'.").format(results["OUTPUT"])


class EstimateButton(RunButton):
    def __init__(self, iface: QgisInterface, page: LabelPage) -> None:
        super().__init__(iface, tr("Estimate Areas"), tr("Run 'Area estimate' with the points that have a class"))
        self._page = page

    def algorithm(self) -> QgsProcessingAlgorithm:
        return QgsApplication.processingRegistry().createAlgorithmById("thematica:areaestimate")

    def inputs(self) -> dict[str, Any]:
        """The labels are saved first, so that the entry in the history gives the same estimate later."""
        classified, points = self._page.map.layer(), self._page.points.layer()
        if classified is None:
            raise InputError("The estimate needs the classified map. Add it to the project, and choose it under Map.")
        self._page.save()
        field = find_field(points.fields().names(), REFERENCE_FIELD)
        return {"CLASSIFIED": classified.id(), "REFERENCE": points.id(), "REFERENCE_FIELD": field}

    def outputs(self) -> dict[str, Any]:
        path_for = partial(lasting_path, self._page.map.layer())
        return {"TABLE": loaded_output(path_for("_areas.csv")), "REPORT": str(path_for("_areas.html"))}

    def describe(self, results: dict[str, Any]) -> str:
        return tr("The report was saved as '{}'.").format(results["REPORT"])


def _describe_accuracy(results: dict[str, Any]) -> str:
    values = (results[f"OVERALL_{name}"] for name in ("ACCURACY", "STANDARD_ERROR", "LOW", "HIGH"))
    overall = Estimate(*(each if isinstance(each, float) else float("nan") for each in values))
    return tr("Overall accuracy: {}.").format(with_interval(overall, ".1%"))
