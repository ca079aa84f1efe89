"""The real QGIS desktop, used with the mouse and the keyboard.

Events go to the window and not to a chosen widget, so Qt routes them by position, focus and shortcut, as for a user.
"""

import sys
import time

import processing
from qgis import utils
from qgis.core import QgsApplication, QgsPointXY, QgsProject, QgsRasterLayer, QgsVectorLayer
from qgis.PyQt.QtCore import QEvent, QPoint, Qt, QTimer
from qgis.PyQt.QtGui import QKeySequence
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QAbstractButton, QApplication, QDialog, QDockWidget, QMenu, QMessageBox

LEFT, RIGHT = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton
NO_MODIFIER = Qt.KeyboardModifier.NoModifier
PATIENCE = 90  # seconds; it only ends a test that hangs, on a machine that may be busy


class Desktop:
    def __init__(self):
        self.iface, self.project = utils.iface, QgsProject.instance()
        self.window, self.canvas = self.iface.mainWindow(), self.iface.mapCanvas()
        self.errors = []  # exceptions in slots, and dialogs that no test expected
        self._answers = []
        self._watcher = QTimer(interval=50, timeout=self._answer_dialog)

    @property
    def plugin(self):
        return utils.plugins["thematica"]

    def open(self):
        self._hook, sys.excepthook = sys.excepthook, lambda kind, error, trace: self.errors.append(error)
        self._watcher.start()
        self._hidden_docks = [each for each in self.window.findChildren(QDockWidget) if each.isHidden()]
        if "thematica" not in utils.plugins:
            self.load_plugin()
        self.iface.newProject(False)
        self.iface.messageBar().clearWidgets()
        self.resize(1366, 768)

    def close(self):
        """Discards all edits, so that the next test starts with an empty project and a new panel."""
        self._answers.clear()
        for layer in self.project.mapLayers().values():
            if isinstance(layer, QgsVectorLayer):
                layer.rollBack()
        if "thematica" in utils.plugins:
            self.unload_plugin()
        self.project.clear()
        for dock in self.window.findChildren(QDockWidget):
            if dock in self._hidden_docks:  # such as the Results Viewer, which a report opens
                dock.hide()
        self.pause()
        self._watcher.stop()
        sys.excepthook = self._hook

    def load_plugin(self):
        assert utils.startPlugin("thematica")

    def unload_plugin(self):
        """As the plugin manager does, but the modules stay, since the tests have imported their classes."""
        utils.plugins.pop("thematica").unload()
        utils.active_plugins.remove("thematica")
        self.pause()

    def resize(self, width, height):
        self.window.setGeometry(0, 0, width, height)
        self.activate()

    def activate(self):
        """The virtual screen has no window manager to do this."""
        self.window.activateWindow()
        QApplication.setActiveWindow(self.window)
        self.pause()

    def add(self, path, name=""):
        """Add a file as a layer. The first layer sets the CRS and the extent."""
        kind = QgsRasterLayer if str(path).endswith((".tif", ".vrt")) else QgsVectorLayer
        layer = kind(str(path), name or str(path).rpartition("/")[2].partition(".")[0])
        assert layer.isValid(), path
        self.project.addMapLayer(layer)
        self.pause()
        if self.project.count() == 1:
            self.project.setCrs(layer.crs())
            self.canvas.setExtent(layer.extent())
        self.wait_for_canvas()
        return layer

    def run(self, key, fill_in=None, **changes):
        """Run an algorithm from its dialog, with what the dialog suggests. Returns the layers that it adds."""
        before, dialog = set(self.project.mapLayers()), processing.createAlgorithmDialog(f"thematica:{key}")
        dialog.show()
        dialog.setParameters(changes)
        if fill_in:
            fill_in(dialog)
        self.pause(100)
        self.click(dialog.runButton())
        self.wait_until(lambda: dialog.wasExecuted() and dialog.runButton().isEnabled())
        dialog.close()
        self.activate()
        return [layer for id, layer in self.project.mapLayers().items() if id not in before]

    def open_tab(self, number):
        tabs = self.plugin.panel.tabs.tabBar()
        self.click(tabs, tabs.tabRect(number).center())

    def pause(self, milliseconds=20):
        QTest.qWait(milliseconds)
        QgsApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    def wait_until(self, condition):
        """Returns the first true value of `condition()`."""
        deadline = time.monotonic() + PATIENCE
        while not (found := condition()):
            if self.errors:
                raise self.errors.pop(0)
            assert time.monotonic() < deadline, "the desktop did not reach the expected state"
            self.pause(10)
            time.sleep(0.005)  # lets Python's other threads run
        return found

    def wait_for_canvas(self):
        self.pause(50)
        self.wait_until(lambda: not self.canvas.isDrawing())

    def expect_dialog(self, answer):
        """The next modal dialog is given to `answer`. Text instead of a function presses the button of that name."""
        self._answers.append(answer if callable(answer) else lambda dialog: self.button(answer, dialog).click())

    def button(self, text, parent=None):
        """The one visible button with this text, tooltip or object name."""
        buttons = [each for each in (parent or self.window).findChildren(QAbstractButton) if each.isVisible()]
        found = [each for each in buttons if text in (each.text().replace("&", ""), each.toolTip(), each.objectName())]
        assert len(found) == 1, f"{len(found)} buttons are called {text!r}"
        return found[0]

    def click(self, widget, position=None, button=LEFT, modifiers=NO_MODIFIER):
        """Click a widget or a button's name, at the centre or at a position within the widget."""
        widget = self.button(widget) if isinstance(widget, str) else widget
        self._mouse(QTest.mouseClick, widget, position or widget.rect().center(), button, modifiers)

    def hover(self, x, y):
        """This and the next two methods take coordinates of the map canvas."""
        self._mouse(QTest.mouseMove, self.canvas.viewport(), self.pixel_of(x, y))

    def click_map(self, x, y, button=LEFT, modifiers=NO_MODIFIER):
        self.hover(x, y)
        self.click(self.canvas.viewport(), self.pixel_of(x, y), button, modifiers)

    def drag(self, *places, modifiers=NO_MODIFIER):
        self.hover(*places[0])
        self._mouse(QTest.mousePress, self.canvas.viewport(), self.pixel_of(*places[0]), LEFT, modifiers)
        for place in places[1:]:
            self.hover(*place)
        self._mouse(QTest.mouseRelease, self.canvas.viewport(), self.pixel_of(*places[-1]), LEFT, modifiers)

    def press(self, keys):
        """Press a key such as "2", "Return" or "Ctrl+Z", wherever the focus is."""
        QTest.keySequence(self._active_window().windowHandle(), QKeySequence(keys))
        self.pause()

    def type(self, text):
        for letter in text:
            QTest.keyClick(self._active_window().windowHandle(), letter)
        self.pause()

    def pixel_of(self, x, y):
        place = self.canvas.getCoordinateTransform().transform(QgsPointXY(x, y))
        return QPoint(int(place.x()), int(place.y()))

    def screenshot(self, path, widget=None):
        self.wait_for_canvas()
        assert (widget or self.window).grab().save(str(path))

    def _active_window(self):
        return QApplication.activeModalWidget() or QApplication.activeWindow() or self.window

    def _mouse(self, event, widget, position, *buttons):
        assert widget.visibleRegion().contains(position), "a user could not point there"
        event(widget.window().windowHandle(), *buttons, widget.mapTo(widget.window(), position))
        self.pause()

    def _answer_dialog(self):
        if isinstance(menu := QApplication.activePopupWidget(), QMenu):  # it would wait for ever
            self.errors.append(AssertionError(f"unexpected menu: {[each.text() for each in menu.actions()]}"))
            menu.close()
        dialog = QApplication.activeModalWidget()
        if not isinstance(dialog, QDialog):
            return
        if self._answers:
            answer = self._answers.pop(0)
        elif isinstance(dialog, QMessageBox):
            self.errors.append(AssertionError(f"unexpected question: {dialog.text()}"))
            answer = QDialog.reject
        else:
            return
        try:
            answer(dialog)
        except Exception as error:
            self.errors.append(error)
            dialog.reject()
        QTimer.singleShot(0, lambda: QApplication.activeModalWidget() or QApplication.setActiveWindow(self.window))
