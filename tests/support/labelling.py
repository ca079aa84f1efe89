"""A map with known errors, and a person who labels its sample in the Label tab."""

import numpy as np
from osgeo import gdal, ogr
from qgis.core import QgsCoordinateTransform, QgsPointXY

from thematica import core
from thematica.core.data.legend import Legend

from .files import TRANSFORM, read_rows, write_raster
from .named_maps import write_map

NAMES = ("crop", "forest", "water")


class Labeller:
    """The classes lie in stripes, and the map is wrong at a tenth of the pixels."""

    def __init__(self, desktop, folder, legend=None, **raster):
        self.desktop, self.folder, self.legend = desktop, folder, legend or Legend.of(NAMES)
        classes, random = len(self.legend), np.random.default_rng(0)
        self.truth = np.arange(90) * classes // 90 + np.ones((60, 1), int)
        self.codes = np.where(random.random((60, 90)) < 0.1, self.truth % classes + 1, self.truth)
        self.transform = raster.get("transform", TRANSFORM)
        pixels = np.array([self.truth * step % 7 * 25 + random.integers(0, 40, (60, 90)) for step in (1, 2, 3)])
        self.image = desktop.add(write_raster(folder / "image.tif", pixels.astype(np.uint8), **raster))
        self.map = desktop.add(write_map(folder / "map.tif", self.codes, self.legend, **raster))
        desktop.project.setFileName(str(folder / "project.qgs"))

    @property
    def page(self):
        return self.desktop.plugin.panel.label

    @property
    def form(self):
        return self.page.form

    def add_points(self, name="points.gpkg", size=12):
        self.path = self.folder / name
        core.design_sample(str(self.folder / "map.tif"), self.path, size=size, allocation="equal")
        self.points = self.desktop.add(self.path)
        return self.points

    def start(self, *arguments):
        self.add_points(*arguments)
        self.open_tab()
        return self

    def toggle_panel(self):
        self.desktop.click(self.desktop.iface.pluginToolBar().widgetForAction(self.desktop.plugin.action))

    def open_tab(self, number=1):
        if not (self.desktop.plugin.panel and self.desktop.plugin.panel.isVisible()):
            self.toggle_panel()
        self.desktop.open_tab(number)
        self.desktop.pause()

    def keys(self, keys):
        for key in keys.split():
            self.desktop.press(key)

    def enter(self, key, text):
        self.keys(key)
        self.desktop.type(text)
        self.keys("Return")

    def click_class(self, row, column=1):
        tree = self.form.tree
        self.desktop.click(tree.viewport(), tree.visualRect(tree.model().index(row, column)).center())

    def classes(self):
        return [self.form.tree.topLevelItem(row).text(1) for row in range(self.form.tree.topLevelItemCount())]

    def pixel_of(self, place):
        """The column and row, with fractions, of a place on the canvas."""
        project = self.desktop.project
        place = QgsCoordinateTransform(project.crs(), self.image.crs(), project).transform(QgsPointXY(place))
        return np.array(gdal.ApplyGeoTransform(gdal.InvGeoTransform(self.transform), place.x(), place.y()))

    def centre(self):
        """The column and row of the pixel in the middle of the canvas."""
        return tuple(self.pixel_of(self.desktop.canvas.center()).astype(int))

    def outline(self):
        geometry = self.page.outline.band.asGeometry()  # its iterator does not keep it alive
        return {tuple(self.pixel_of(each).round(2)) for each in geometry.vertices()}

    def label_truly(self, count):
        for _ in range(count):
            self.keys(str(self.truth[self.centre()[::-1]]))

    def values(self, field="reference"):
        """As QGIS has them, in the order of the points' numbers."""
        features = sorted(self.points.getFeatures(), key=lambda each: int(each["sample"]))
        return [each[field] or None for each in features]

    def saved(self, field="reference"):
        return [row[field] or None for row in sorted(read_rows(self.path), key=lambda row: int(row["sample"]))]

    def pixels(self):
        """The column and row of each point of the file."""
        places = (ogr.CreateGeometryFromWkt(row["wkt"]).GetPoint_2D() for row in read_rows(self.path))
        return [tuple(map(int, gdal.ApplyGeoTransform(gdal.InvGeoTransform(self.transform), *xy))) for xy in places]

    def shown_layers(self):
        self.desktop.pause()
        return {layer.name() for layer in self.desktop.canvas.layers()}

    def messages(self):
        return " ".join(item.text() for item in self.desktop.iface.messageBar().items())


def label_and_estimate(desktop, classified, answer, size=45):
    """Label a new sample of the map that the tab suggests. `answer` gives the class names for a column and a row.

    Returns the estimated hectares of each class.
    """
    desktop.open_tab(1)
    page = desktop.plugin.panel.label
    if page.points.layer() is not None:
        page.points.setFocus()
        desktop.press("Home")  # New sample
    assert page.map.layer() is classified
    page.size_box.setValue(size)
    desktop.click("Draw Points")
    desktop.wait_until(lambda: page.form.point)
    rows = map(page.form.tree.topLevelItem, range(page.form.tree.topLevelItemCount()))
    keys = {row.text(1): row.text(0) for row in rows}
    for _ in range(size):
        pixel = gdal.ApplyGeoTransform(gdal.InvGeoTransform(TRANSFORM), *desktop.canvas.center())
        for name in answer(*map(int, pixel)):
            desktop.press(keys[name])
    desktop.click("Estimate Areas")
    desktop.wait_until(page.result.isVisible)
    (table,) = desktop.project.mapLayersByName(f"{classified.name().replace(' ', '_')}_areas")
    return {row["class"]: float(row["area_ha"]) for row in table.getFeatures()}
