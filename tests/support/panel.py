"""An analyst at the Train tab. Places are columns and rows of the image, and may have fractions."""

from osgeo import gdal
from qgis.core import QgsCoordinateTransform, QgsPointXY, QgsRasterLayer
from qgis.PyQt.QtCore import QPoint
from qgis.PyQt.QtTest import QTest

from .desktop import LEFT, NO_MODIFIER, RIGHT

# The classes of the tutorial, each with the pixels that its user clicks in the sample scene.
TUTORIAL = {
    "water": [(110, 460), (170, 490), (400, 329)],
    "forest": [(129, 132), (453, 213), (435, 439)],
    "urban": [(408, 295), (399, 376), (355, 355)],
    "cropland": [(189, 317), (372, 531), (470, 110)],
    "grassland": [(340, 448), (165, 240), (497, 512)],
}


class Analyst:
    def __init__(self, desktop, image):
        """Adds the image if it is a file, and opens the panel with its toolbar button."""
        self.desktop, self.image = desktop, image if isinstance(image, QgsRasterLayer) else desktop.add(image)
        self._transform = gdal.Open(self.image.source()).GetGeoTransform()
        self._crs = self.image.crs()
        if not (desktop.plugin.panel and desktop.plugin.panel.isVisible()):
            self.toggle_panel()
        self.zoom_to_image()

    @property
    def page(self):
        return self.desktop.plugin.panel.train

    @property
    def state(self):
        return self.page.state

    @property
    def layer(self):
        return self.state.layer

    def toggle_panel(self):
        self.desktop.click(self.desktop.iface.pluginToolBar().widgetForAction(self.desktop.plugin.action))

    def zoom_to_image(self):
        self.desktop.canvas.setExtent(
            self.desktop.canvas.mapSettings().layerToMapCoordinates(self.image, self.image.extent())
        )
        self.desktop.canvas.refresh()
        self.desktop.wait_for_canvas()

    def place(self, column, row):
        to_canvas = QgsCoordinateTransform(self._crs, self.desktop.project.crs(), self.desktop.project)
        point = to_canvas.transform(QgsPointXY(*gdal.ApplyGeoTransform(self._transform, column, row)))
        return point.x(), point.y()

    def choose(self, box, text):
        """Pick an entry of a drop-down list with the keyboard."""
        box.setFocus()
        steps = box.findText(text) - box.currentIndex()
        assert box.findText(text) >= 0, text
        for _ in range(abs(steps)):
            self.desktop.press("Down" if steps > 0 else "Up")

    def use(self, path):
        """Add an existing training layer, and choose it."""
        layer = self.desktop.add(path) if isinstance(path, str) else self.desktop.project.addMapLayer(path)
        self.desktop.pause()
        self.choose(self.page.layers.layer, layer.name())
        self.desktop.canvas.setFocus()
        return layer

    def add_classes(self, *names):
        self.desktop.click(self.page.classes.new_name)
        for name in names:
            self.desktop.type(name)
            self.desktop.press("Return")
        self.desktop.canvas.setFocus()

    def keys(self, keys):
        for key in keys:
            self.desktop.press(key)

    def click(self, column, row, button=LEFT):
        self.desktop.click_map(*self.place(column, row), button)

    def grow(self, column, row):
        before = self.layer.undoStack().index()
        self.click(column, row)
        self.desktop.wait_until(lambda: self.layer.undoStack().index() > before)

    def drag(self, *places):
        self.desktop.drag(*(self.place(*each) for each in places))

    def polygon(self, *places):
        for each in places:
            self.click(*each)
        self.click(*places[-1], RIGHT)

    def draw_rectangles(self, corners):
        """Add classes, each with a square of ten pixels from its (column, row)."""
        self.add_classes(*corners)
        for key, (column, row) in enumerate(corners.values(), 1):
            self.keys(f"{key}D")
            self.drag((column, row), (column + 10, row + 10))

    def draw_tutorial(self):
        self.add_classes(*TUTORIAL)
        for row, pixels in enumerate(TUTORIAL.values()):
            self.click_class(row)
            for column, line in pixels:
                self.grow(column + 0.5, line + 0.5)

    def click_class(self, row, column=2, event=QTest.mouseClick):
        tree = self.page.classes.tree
        centre = tree.visualRect(tree.model().index(row, column)).center()
        window = self.desktop.window
        event(window.windowHandle(), LEFT, NO_MODIFIER, tree.viewport().mapTo(window, QPoint(centre)))
        self.desktop.pause()

    def class_menu(self, *texts):
        """Choose an entry of the current class's menu."""
        menu = self.page.classes.menu
        menu.aboutToShow.emit()
        for text in texts:
            action = next(each for each in menu.actions() if each.text() == text)
            menu = action.menu()
        action.trigger()
        self.desktop.pause()

    def diagnosed(self):
        self.trained()
        return self.desktop.wait_until(
            lambda: self.page.diagnosis.accuracy.label.isEnabled() and self.page.diagnosis.found
        )

    def trained(self):
        self.desktop.pause()
        self.desktop.wait_until(lambda: not self.page.trainer.busy)
        return self.page.trainer.result

    def rows(self):
        """The name, areas and pixels of each class, as the list shows them."""
        self.trained()
        tree = self.page.classes.tree
        items = map(tree.topLevelItem, range(tree.topLevelItemCount()))
        return [(item.text(2), *(int(item.text(column).replace(",", "")) for column in (3, 4))) for item in items]

    def messages(self):
        return " ".join(item.text() for item in self.desktop.iface.messageBar().items())

    def make_map(self):
        before = set(self.desktop.project.mapLayers())
        self.desktop.click("Make Map")
        (id,) = self.desktop.wait_until(lambda: set(self.desktop.project.mapLayers()) - before)
        return self.desktop.project.mapLayer(id)
