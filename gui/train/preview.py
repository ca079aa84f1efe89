"""The preview of the map on the canvas, and its controls.

The preview is a picture on the canvas and not a layer. So it never enters the project or becomes the active layer,
and changing it does not make QGIS draw the image again.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsMapRendererParallelJob,
    QgsMapSettings,
    QgsProject,
    QgsVectorLayer,
)
from qgis.gui import QgisInterface, QgsMapCanvas
from qgis.PyQt.QtCore import QObject, QRectF, Qt, QTimer, pyqtSignal
from qgis.PyQt.QtGui import QColor, QImage, QPainter, QPixmap, QTransform
from qgis.PyQt.QtWidgets import (
    QCheckBox,
    QGraphicsPixmapItem,
    QHBoxLayout,
    QLabel,
    QSizePolicy,
    QSlider,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from ...core import Classifier
from ...core.data.legend import UNCLASSIFIED_COLOUR
from ...core.data.view import View
from ...core.runtime.feedback import Feedback
from ...core.workflows.live import CONFIDENCE_LEVELS, PENDING, Frame
from ...qgis_bridge.styles import confidence_ramp
from ...qgis_bridge.translation import tr
from ..background import Worker
from ..lifetime import Connections, ProjectEntry
from ..widgets import tooltip
from .state import TrainingState
from .trainer import Trainer

Z_VALUE = -5  # the canvas draws its map at -10, and rubber bands at 0
DEFAULT_OPACITY, MIN_OPACITY = 60, 10  # per cent
STATUS_DELAY = 400  # milliseconds. Shorter work leaves the status as it is, so that it does not flicker.
PIXEL_FORMAT = QImage.Format.Format_ARGB32_Premultiplied


@dataclass(eq=False)
class _Screen:
    """What the canvas showed at one moment. It is a copy, so any thread can use it."""

    size: tuple[int, int]
    to_map: QTransform
    crs: QgsCoordinateReferenceSystem
    to_image: QgsCoordinateTransform

    @classmethod
    def of(cls, settings: QgsMapSettings, image_crs: QgsCoordinateReferenceSystem) -> _Screen:
        size, crs = settings.outputSize(), settings.destinationCrs()
        to_image = QgsCoordinateTransform(crs, image_crs, settings.transformContext())
        return cls((size.width(), size.height()), _to_map(settings), crs, to_image)

    def equals(self, other: _Screen) -> bool:
        return (self.size, self.to_map, self.crs) == (other.size, other.to_map, other.crs)

    def moved_to(self, to_map: QTransform) -> QTransform:
        """From its pixels to those of another screen in the same CRS."""
        return QTransform() if to_map == self.to_map else self.to_map * _inverse(to_map)  # rounding slows drawing

    @cached_property
    def view(self) -> View:
        across, down = View.mesh(*self.size)
        matrix = self.to_map
        xs = matrix.m11() * across + matrix.m21() * down + matrix.dx()
        ys = matrix.m12() * across + matrix.m22() * down + matrix.dy()
        if not self.to_image.isShortCircuited():
            moved = list(map(self._in_image_crs, xs.ravel().tolist(), ys.ravel().tolist()))
            xs, ys = np.array(moved).T.reshape(2, *xs.shape)
        return View(*self.size, xs, ys)

    def _in_image_crs(self, x: float, y: float) -> tuple[float, float]:
        try:
            point = self.to_image.transform(x, y)
        except QgsCsException:
            return math.nan, math.nan
        return point.x(), point.y()


@dataclass(frozen=True)
class _Picture:
    image: QImage
    screen: _Screen

    def draw(self, painter: QPainter, to_map: QTransform) -> None:
        """Draw it at its place on a screen."""
        painter.setTransform(self.screen.moved_to(to_map))
        painter.drawImage(QRectF(0, 0, *self.screen.size), self.image)


class Preview(QObject):
    """Shows the trainer's model on the visible part of the image."""

    changed = pyqtSignal()  # a setting, the progress or the picture
    drawn = pyqtSignal()  # the finished picture of the present model and extent is on the canvas

    def __init__(self, canvas: QgsMapCanvas, state: TrainingState, trainer: Trainer) -> None:
        super().__init__()
        self.enabled, self.shows_confidence = True, False
        self._is_paused = False  # whether it was turned off for a new map, and not by the user
        self.frame: Frame | None = None  # the last one that was drawn
        self.error = ""
        self._canvas, self._state, self._trainer = canvas, state, trainer
        self._screen: _Screen | None = None
        self._picture: _Picture | None = None
        self._is_current = False  # whether the picture, or the work in progress, is for this model and screen
        self.item = QGraphicsPixmapItem()
        self.item.setZValue(Z_VALUE)
        self.item.setShapeMode(QGraphicsPixmapItem.ShapeMode.BoundingRectShape)
        self.item.setAcceptedMouseButtons(Qt.MouseButton.NoButton)
        canvas.scene().addItem(self.item)
        self._worker, self._overlay = Worker(), _Overlay(canvas, state)
        self._connections = Connections()
        for signal, slot in (
            (self._worker.busy_changed, trainer.set_previewing),
            (self._worker.busy_changed, lambda _: self.changed.emit()),
            (self._overlay.rendered, self._compose),
            (self._overlay.rendered, self.changed.emit),
            (trainer.changed, self._map_again),
            (trainer.outdated, self._stop),
            (trainer.active_changed, self._follow_canvas),
            (canvas.extentsChanged, self._place),
            (canvas.destinationCrsChanged, self._clear),
            (canvas.transformContextChanged, self._clear),
            (canvas.renderStarting, self._follow_canvas),
        ):
            self._connections.add(signal, slot)
        self._entry = ProjectEntry("preview", self._saved, self._restore)
        self._entry.read()

    def close(self) -> None:
        self._entry.close()
        self._connections.close()
        self._worker.close()
        self._clear()
        self._overlay.close()
        self._canvas.scene().removeItem(self.item)

    @property
    def busy(self) -> bool:
        return self._worker.busy or self._overlay.busy

    @property
    def opacity(self) -> int:
        return round(100 * self.item.opacity())

    def set_opacity(self, per_cent: int) -> None:
        self.item.setOpacity(max(per_cent, MIN_OPACITY) / 100)
        self.changed.emit()

    def set_enabled(self, enabled: bool) -> None:
        self.enabled, self._is_paused = enabled, False
        self._follow_canvas()

    def pause(self) -> None:
        """Turn it off until `resume`."""
        was_wanted = self.enabled or self._is_paused
        self.set_enabled(False)
        self._is_paused = was_wanted

    def resume(self) -> None:
        if self._is_paused:
            self.set_enabled(True)

    def set_confidence(self, shows_confidence: bool) -> None:
        self.shows_confidence, self.enabled = shows_confidence, True
        self._is_current = False
        self._follow_canvas()

    def _saved(self) -> dict[str, Any]:
        shown = {"enabled": self.enabled, "paused": self._is_paused}
        return {**shown, "confidence": self.shows_confidence, "opacity": self.opacity}

    def _restore(self, saved: dict[str, Any]) -> None:
        self.set_opacity(saved.get("opacity", DEFAULT_OPACITY))
        self.set_confidence(bool(saved.get("confidence")))
        self.set_enabled(bool(saved.get("enabled", True)))
        self._is_paused = bool(saved.get("paused"))

    @property
    def _is_wanted(self) -> bool:
        return self.enabled and self._trainer.active and self._trainer.result.model is not None

    def _map_again(self) -> None:
        self._is_current = False
        if self._trainer.result.model is None:
            self._clear()
        self._update()

    def _follow_canvas(self) -> None:
        self._overlay.outdate()
        self._update()

    def _stop(self) -> None:
        if self._worker.busy:
            self._is_current = False
            self._worker.cancel()

    def _clear(self) -> None:
        self._stop()
        self._screen = self._picture = self.frame = None
        self.item.setPixmap(QPixmap())

    def _update(self) -> None:
        settings, image = self._canvas.mapSettings(), self._state.image
        self.item.setVisible(self._is_wanted)
        if not self._is_wanted or image is None or not settings.hasValidSettings():
            self._stop()
        else:
            screen = _Screen.of(settings, image.crs())
            if self._screen is None or not screen.equals(self._screen):
                self._screen, self._is_current = screen, False
            self._overlay.render(self._screen)
            if not self._is_current and not self._trainer.busy:
                self._start(self._screen)
        self.changed.emit()

    def _start(self, screen: _Screen) -> None:
        session, model = self._trainer.session, self._trainer.result.model
        if session is None or model is None:
            return
        confidence, before = self.shows_confidence, self._picture
        colours = [*cast(Classifier, model.method).legend_.colours, UNCLASSIFIED_COLOUR]
        palette = _palette(_confidence_colours() if confidence else colours)

        def pictures(feedback: Feedback) -> Iterator[tuple[Frame, _Picture]]:
            for frame in session.frames(model, screen.view, confidence, feedback):
                yield frame, _Picture(_coloured(frame, palette, screen, before), screen)

        self._is_current, self.error, self.frame = True, "", None
        self._worker.submit(pictures, self._show, self._fail)

    def _show(self, result: tuple[Frame, _Picture]) -> None:
        self.frame, self._picture = result
        self._compose()
        self.changed.emit()
        if self.frame.progress == 1:
            self.drawn.emit()

    def _fail(self, message: str) -> None:
        self._clear()
        self.error = message
        self.changed.emit()

    def _compose(self) -> None:
        """The vector layers are drawn again, only where the map is. At any opacity, it then seems to lie under them."""
        if self._picture is None:
            return
        screen, ratio = self._picture.screen, self._canvas.mapSettings().devicePixelRatio()
        image = self._picture.image.scaled(round(screen.size[0] * ratio), round(screen.size[1] * ratio))
        image.setDevicePixelRatio(ratio)
        if self._overlay.picture is not None and self._overlay.picture.screen.crs == screen.crs:
            painter = QPainter(image)
            painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_SourceAtop)
            self._overlay.picture.draw(painter, screen.to_map)
            painter.end()
        self.item.setPixmap(QPixmap.fromImage(image, Qt.ImageConversionFlag.NoOpaqueDetection))
        self._place()

    def _place(self) -> None:
        """Until there is a new picture, the old one moves with the map."""
        settings = self._canvas.mapSettings()
        if self._picture is not None and settings.hasValidSettings():
            self.item.setTransform(self._picture.screen.moved_to(_to_map(settings)))


class _Overlay(QObject):
    """A picture of the training areas, and of the other vector layers that lie above the image."""

    rendered = pyqtSignal()

    def __init__(self, canvas: QgsMapCanvas, state: TrainingState) -> None:
        super().__init__()
        self.picture: _Picture | None = None
        self._canvas, self._state = canvas, state
        self._screen: _Screen | None = None
        self._job: QgsMapRendererParallelJob | None = None
        self._next: _Screen | None = None
        self._connections = Connections()
        self._connections.add(QgsProject.instance().layersWillBeRemoved, lambda _: self._cancel())

    def close(self) -> None:
        self._connections.close()
        self._cancel()

    @property
    def busy(self) -> bool:
        return self._job is not None

    def outdate(self) -> None:
        self._screen = None

    def render(self, screen: _Screen) -> None:
        if screen is self._screen:
            return
        self._screen = screen
        if self._job is not None:
            self._next = screen
            self._job.cancelWithoutBlocking()
            return
        settings, layers = QgsMapSettings(self._canvas.mapSettings()), self._canvas.layers()
        above = layers[: layers.index(self._state.image)] if self._state.image in layers else layers
        wanted = [each for each in layers if each is self._state.layer or each in above]
        settings.setLayers([each for each in wanted if isinstance(each, QgsVectorLayer)])
        settings.setBackgroundColor(QColor(Qt.GlobalColor.transparent))
        settings.setFlag(QgsMapSettings.Flag.DrawLabeling, False)
        self._job = QgsMapRendererParallelJob(settings)
        self._job.finished.connect(lambda: self._finish(screen), Qt.ConnectionType.QueuedConnection)
        self._job.start()

    def _finish(self, screen: _Screen) -> None:
        if self._job is None or self._job.isActive():  # the signal is from a job that was cancelled
            return
        job, waiting, self._job, self._next = self._job, self._next, None, None
        if waiting is not None:
            self._screen = None
            self.render(waiting)
        else:
            self.picture = _Picture(job.renderedImage(), screen)
            self.rendered.emit()

    def _cancel(self) -> None:
        job, self._job, self._next, self._screen = self._job, None, None, None
        if job is not None:
            job.finished.disconnect()
            job.cancel()


class PreviewControls(QWidget):
    """The preview with its controls, and a line that says what it is waiting for."""

    def __init__(self, iface: QgisInterface, state: TrainingState, trainer: Trainer) -> None:
        super().__init__()
        self.preview, self._trainer = Preview(iface.mapCanvas(), state, trainer), trainer
        self.show_box = QCheckBox(tr("Preview"), toolTip=tr("Show or hide the preview (V)"))
        self.opacity_slider = QSlider(Qt.Orientation.Horizontal, minimum=MIN_OPACITY, maximum=100, pageStep=10)
        self.opacity_slider.setAccessibleName(tr("Opacity of the preview"))
        self.confidence_button = QToolButton(text=tr("Confidence"), checkable=True)
        self.confidence_button.setToolTip(
            tr("Show the confidence in each pixel's class, from red (low) to blue (high) (C)")
        )
        self.status = QLabel(wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        self.status.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        row, layout = QHBoxLayout(), QVBoxLayout(self)
        for widget in (self.show_box, self.opacity_slider, self.confidence_button):
            row.addWidget(widget)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(row)
        layout.addWidget(self.status)
        self.show_box.clicked.connect(self.preview.set_enabled)
        self.opacity_slider.valueChanged.connect(self.preview.set_opacity)
        self.confidence_button.clicked.connect(self.preview.set_confidence)
        self._delay = QTimer(self, singleShot=True, interval=STATUS_DELAY, timeout=self._show_status)
        self._connections = Connections()
        for signal in (self.preview.changed, trainer.changed, trainer.outdated):
            self._connections.add(signal, self._refresh)
        self._refresh()

    def close(self) -> bool:
        self._connections.close()
        self._delay.stop()
        self.preview.close()
        return super().close()

    def toggle(self) -> None:
        self.preview.set_enabled(not self.preview.enabled)

    def toggle_confidence(self) -> None:
        self.preview.set_confidence(not self.preview.shows_confidence)

    def _refresh(self) -> None:
        preview = self.preview
        self.show_box.setChecked(preview.enabled)
        self.confidence_button.setChecked(preview.shows_confidence)
        self.opacity_slider.setValue(preview.opacity)
        self.opacity_slider.setToolTip(tr("Opacity: {}%").format(preview.opacity))
        if not (self._trainer.busy or preview.busy):
            self._delay.stop()
            self._show_status()
        elif not self._delay.isActive():
            self._delay.start()

    def _show_status(self) -> None:
        self.status.setText(self._status())
        self.status.setToolTip(tooltip(*self._trainer.result.warnings))

    def _status(self) -> str:
        result, frame = self._trainer.result, self.preview.frame
        if self._trainer.busy:
            return tr("Opening the image…") if self._trainer.session is None else tr("Training…")
        if self.preview.busy and (frame is None or frame.progress < 1):
            return tr("Mapping: {:.0%}").format(0 if frame is None else frame.progress)
        missing = result.samples.missing.values() if result.samples else ()
        problem = result.message or self.preview.error or next(iter(missing), "")
        if problem or frame is None or not self.preview.enabled:
            return problem or tr("The preview is hidden.")
        if frame.omits_context:
            return tr("Zoom in to include the spatial context.")
        if self.preview.shows_confidence:
            return tr("Red is uncertain, and blue is confident.")
        return tr("Shown at full resolution.") if frame.step == 1 else tr("Zoom in for full resolution.")


def _to_map(settings: QgsMapSettings) -> QTransform:
    """From screen pixels to map coordinates."""
    return _inverse(settings.mapToPixel().transform())


def _inverse(matrix: QTransform) -> QTransform:
    """Qt's own method fails if the determinant is below 1e-12, as it is for small pixels in degrees."""
    affine = [[matrix.m11(), matrix.m12(), 0], [matrix.m21(), matrix.m22(), 0], [matrix.dx(), matrix.dy(), 1]]
    return QTransform(*np.linalg.inv(affine)[:, :2].ravel().tolist())


def _confidence_colours() -> list[str]:
    ramp = confidence_ramp()
    return [ramp.color(level / CONFIDENCE_LEVELS).name() for level in range(CONFIDENCE_LEVELS + 1)]


def _palette(colours: list[str]) -> np.ndarray:
    """The ARGB value of each value of a frame. The two negative values are transparent."""
    return np.array([*(0xFF000000 | int(colour[1:], 16) for colour in colours), 0, 0], np.uint32)


def _coloured(frame: Frame, palette: np.ndarray, screen: _Screen, before: _Picture | None) -> QImage:
    """The parts that are not yet mapped keep the earlier picture, so that the preview does not flicker."""
    image = QImage(*screen.size, PIXEL_FORMAT)
    image.fill(0)
    if frame.progress < 1 and before is not None:
        painter = QPainter(image)
        before.draw(painter, screen.to_map)
        painter.end()
    bits = image.bits()
    bits.setsize(4 * frame.values.size)
    pixels = np.frombuffer(bits, np.uint32).reshape(frame.values.shape)
    np.copyto(pixels, palette.take(frame.values), where=frame.progress == 1 or frame.values != PENDING)
    return image
