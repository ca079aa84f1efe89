"""The Label tab, with the mouse and the keyboard."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from osgeo import ogr
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsEditorWidgetSetup,
    QgsFeatureRequest,
    QgsGeometry,
)
from qgis.PyQt.QtCore import QEvent, Qt
from qgis.PyQt.QtGui import QKeyEvent
from qgis.PyQt.QtWidgets import QComboBox, QTableView
from support.files import point, read_rows, write_raster, write_vector
from support.labelling import NAMES, Labeller
from support.named_maps import write_map
from support.scenes import small_training

from thematica import core
from thematica.algorithms.dialog_defaults import remember_inputs
from thematica.core.data.legend import Legend
from thematica.core.data.transitions import transition_legend
from thematica.qgis_bridge.styles import categorised


@pytest.fixture
def labeller(desktop, tmp_path):
    desktop.iface.messageBar().clearWidgets()
    return Labeller(desktop, tmp_path)


def test_from_a_map_without_points_to_the_areas(labeller, desktop):
    labeller.open_tab()
    assert labeller.page.map.currentText() == "map"
    desktop.click(labeller.page.size_box)
    labeller.enter("Ctrl+A", "30")
    desktop.click("Draw Points")
    desktop.wait_until(lambda: labeller.form.point)
    desktop.pause()
    assert labeller.shown_layers() == {"image"}
    labeller.path = labeller.folder / "map_points.gpkg"
    labeller.keys("U")
    labeller.label_truly(26)
    assert labeller.form.progress.text() == "26 labelled, 1 unsure, 3 left"
    desktop.click("Estimate Areas")
    desktop.wait_until(labeller.page.result.isVisible)

    columns, rows = np.array(labeller.pixels()[1:27]).T
    strata, truth = labeller.codes[rows, columns], labeller.truth[rows, columns]
    weights = np.bincount(labeller.codes.ravel())[strata] / np.bincount(strata)[strata] / labeller.codes.size
    shares = [float(row["share"]) for row in read_rows(labeller.folder / "map_areas.csv")]
    assert shares == pytest.approx(np.bincount(truth, weights)[1:], abs=1e-5)
    assert f"{weights[strata == truth].sum():.1%}" in labeller.page.result.text()
    assert "1 unsure, 3 not labelled" in labeller.messages()
    assert "Non-response" in (labeller.folder / "map_areas.html").read_text()
    assert labeller.saved() == ["unsure", *(NAMES[code - 1] for code in truth), None, None, None]


def test_without_a_map_the_tab_says_what_to_do(labeller, desktop):
    desktop.project.removeMapLayer(labeller.map)
    labeller.open_tab()
    assert "classified map" in labeller.page.hint.text() and not desktop.button("Draw Points").isEnabled()
    desktop.add(labeller.folder / "map.tif")
    assert desktop.button("Draw Points").isEnabled()


def test_keys_give_classes_and_move_between_points(labeller):
    pixels = labeller.start().pixels()
    assert labeller.centre() == pixels[0] and labeller.classes() == list(NAMES)
    labeller.keys("2 3 U Right 1 9")
    assert labeller.values()[:6] == ["forest", "water", "unsure", None, "crop", None]
    assert labeller.centre() == pixels[5] and labeller.form.title.text() == "Point 6 of 12"
    labeller.keys("Backspace Left Left")
    assert labeller.form.unsure.isChecked()
    labeller.keys("Left")
    assert labeller.form.tree.topLevelItem(2).text(2) == "✓"
    labeller.keys("1")
    assert labeller.values()[1] == "crop" and labeller.centre() == pixels[3]
    labeller.keys("Left Delete Right Right End")
    assert labeller.values()[2] is None and labeller.centre() == pixels[2]


def test_the_mouse_does_the_same_and_skipped_points_come_again(labeller, desktop):
    pixels = labeller.start("points.gpkg", 6).pixels()
    desktop.click(labeller.form.forward)
    labeller.click_class(2)
    desktop.click("Unsure (U)")
    labeller.keys("1 1 1")
    assert labeller.centre() == pixels[0]
    labeller.click_class(1)
    assert labeller.values() == ["forest", "water", "unsure", "crop", "crop", "crop"]
    assert "All points are done" in labeller.form.prompt.text()


def test_keys_work_on_the_canvas_and_the_scale_is_kept(labeller, desktop):
    pixels, canvas = labeller.start().pixels(), desktop.canvas
    assert 10 / canvas.mapUnitsPerPixel() == pytest.approx(16, rel=0.05)
    canvas.zoomScale(canvas.scale() * 8)
    x, y, scale = canvas.center().x(), canvas.center().y(), canvas.scale()
    desktop.drag((x, y), (x + 100, y), (x + 200, y))
    assert canvas.hasFocus() and labeller.centre() != pixels[0] and labeller.page.outline.circle.isVisible()
    labeller.keys("Home")
    assert labeller.centre() == pixels[0]
    labeller.keys("3")
    assert labeller.values()[0] == "water" and labeller.centre() == pixels[1]
    assert canvas.scale() == pytest.approx(scale, rel=1e-3)


def test_a_held_key_labels_one_point(labeller):
    labeller.start()
    for is_repeated in (False, True, True):
        event = QKeyEvent(QEvent.Type.KeyPress, Qt.Key.Key_1, Qt.KeyboardModifier.KeypadModifier, "1", is_repeated)
        QgsApplication.sendEvent(labeller.form, event)
    assert labeller.values()[:2] == ["crop", None]


def test_undo_returns_to_the_point(labeller):
    pixels = labeller.start().pixels()
    labeller.keys("1 2 3 Ctrl+Z Ctrl+Z")
    assert labeller.values()[:3] == ["crop", None, None] and labeller.centre() == pixels[1]
    assert labeller.form.progress.text() == "1 labelled, 11 left"


def test_typing_a_note_gives_no_label(labeller, desktop):
    labeller.start().enter("N", "3 huts, unsure")
    assert labeller.values()[0] is None
    labeller.keys("1 N")
    desktop.type("<b>x")
    labeller.click_class(1)
    assert labeller.form.note.text() == ""
    labeller.keys("N")
    desktop.type("last")
    labeller.toggle_panel()
    assert labeller.saved("note")[:4] == ["3 huts, unsure", "<b>x", "last", None]
    assert labeller.saved()[:3] == ["crop", "forest", None]


def test_a_note_that_is_too_long_for_a_shapefile_is_not_lost(labeller):
    labeller.start("points.shp").enter("N", "x" * 81)
    labeller.keys("1 Right")
    assert "at most 80" in labeller.messages() and labeller.form.note.text() == "x" * 81 and not any(labeller.values())
    labeller.keys("N End Backspace Return 1")
    assert (labeller.values()[0], labeller.values("note")[0]) == ("crop", "x" * 80)


@pytest.mark.parametrize("output", ["points.csv", "TEMPORARY_OUTPUT"])
def test_points_from_the_algorithm_can_be_labelled_in_any_format(labeller, desktop, output):
    import processing

    labeller.open_tab()
    output = str(labeller.folder / output) if "." in output else output
    processing.runAndLoadResults(
        "thematica:samplingdesign", {"CLASSIFIED": labeller.map, "SIZE": 15, "ALLOCATION": 2, "OUTPUT": output}
    )
    desktop.wait_until(lambda: labeller.form.point)
    labeller.points = labeller.page.points.layer()
    labeller.label_truly(15)
    desktop.click("Estimate Areas")
    desktop.wait_until(labeller.page.result.isVisible)
    labeller.path = labeller.points.source().partition("|")[0]
    assert labeller.saved() == labeller.values() and all(labeller.saved())
    assert labeller.points.editorWidgetSetup(labeller.points.fields().indexOf("reference")).type() == "ValueMap"


def test_a_class_that_the_map_lacks(labeller, log):
    labeller.start().enter("O", "<i>reed")
    labeller.keys("4")
    for text in ("FOREST", "3", "Unsure"):
        labeller.enter("O", text)
    labeller.keys("O 1 Escape 1")
    expected = ["<i>reed", "<i>reed", "forest", "water", "unsure", "crop", None]
    assert labeller.values()[:7] == expected
    labeller.open_tab(0)
    labeller.open_tab()
    assert labeller.classes() == [*NAMES, "<i>reed"]
    labeller.keys("1 2 3 1 2 3")
    labeller.toggle_panel()
    assert "<i>reed" in core.estimate_areas(labeller.map.source(), labeller.path, "reference", feedback=log).plain.names


def test_a_part_of_a_name_means_that_class_and_a_typing_mistake_can_be_undone(labeller, desktop):
    labeller.start().enter("O", "for")
    labeller.enter("O", "frest")
    labeller.keys("Ctrl+Z")
    assert labeller.classes() == list(NAMES)
    labeller.keys("O")
    desktop.type("ore")
    popup = labeller.form.other.popup
    assert popup.isVisible()
    desktop.click(popup.viewport(), popup.visualRect(popup.model().index(1, 0)).center())
    desktop.activate()
    labeller.keys("O W Escape O T Down Return")
    assert labeller.values()[:4] == ["forest", "ore", "water", None] and not popup.isVisible()
    labeller.toggle_panel()
    entries = labeller.points.editorWidgetSetup(labeller.points.fields().indexOf("reference")).config()["map"]
    assert {"ore": "ore"} in entries and {"frest": "frest"} not in entries


def test_many_classes_have_letters_and_can_be_typed(desktop, tmp_path):
    names = [f"class {number:02}" for number in range(1, 41)]
    labeller = Labeller(desktop, tmp_path, Legend.of(names)).start("points.gpkg", 80)
    labeller.keys("0 A")
    desktop.canvas.setFocus()
    labeller.keys("S Z O")
    desktop.type("39")
    labeller.keys("Return")
    assert labeller.values()[:6] == ["class 10", "class 11", "class 26", "class 32", "class 39", None]
    assert not desktop.project.snappingConfig().enabled() and labeller.form.other.text() == ""


def test_a_change_map_takes_the_classes_before_and_after(desktop, tmp_path):
    classes = Legend.of(["10 to 40% cover", "cropland", "forest"])
    labeller = Labeller(desktop, tmp_path, transition_legend(classes, [(1, 1), (3, 2), (3, 3)])).start()
    assert labeller.classes() == ["10 to 40% cover", "forest", "cropland"]
    labeller.keys("2")
    assert labeller.values()[0] is None and "after" in labeller.form.prompt.text()
    labeller.keys("3 1 Backspace 3 2 1 1 2")
    labeller.enter("O", "water")
    labeller.keys("2 U Left Left")
    labeller.click_class(2, 2)
    assert labeller.values()[:6] == [
        *("forest to cropland", "cropland to forest", '"10 to 40% cover" to "10 to 40% cover"'),
        *("cropland to water", "unsure", None),
    ]
    labeller.keys("2 2 " * 7)
    desktop.click("Estimate Areas")
    desktop.wait_until(labeller.page.result.isVisible)
    areas = {row["class"]: float(row["area_ha"]) for row in read_rows(tmp_path / "map_areas.csv")}
    assert set(areas) == {*labeller.legend.names, "cropland to forest", "cropland to water"}
    assert areas["cropland to forest"] > 0 and sum(areas.values()) == pytest.approx(54, rel=0.01)


@pytest.mark.parametrize(
    ("raster", "project_crs", "has_map"),
    [
        ({}, "EPSG:4326", True),
        ({"transform": (500_000, 8, 3, 5_000_000, 6, -20)}, "EPSG:3857", True),
        ({"transform": (15, 2e-4, 0, 60, 0, -2e-4), "epsg": 4326}, "EPSG:32632", True),
        ({"transform": (15, 2e-4, 0, 60, 0, -2e-4), "epsg": 4326}, "EPSG:32632", False),
        ({"epsg": 3857}, "EPSG:4326", False),
    ],
)
def test_the_outline_is_the_pixel_in_any_crs(desktop, tmp_path, raster, project_crs, has_map):
    labeller = Labeller(desktop, tmp_path, **raster)
    labeller.add_points()
    if not has_map:
        desktop.project.removeMapLayer(labeller.map)
    labeller.open_tab()
    assert labeller.classes() == list(NAMES)
    desktop.project.setCrs(QgsCoordinateReferenceSystem(project_crs))
    desktop.pause()
    for column, row in labeller.pixels()[:2]:
        assert labeller.outline() == {(column + x, row + y) for x in (0, 1) for y in (0, 1)}
        assert labeller.centre() == (column, row)
        labeller.keys("1")


def visible_fields(layer):
    in_table = {each.name for each in layer.attributeTableConfig().columns() if not each.hidden}
    in_form = {each.name() for each in layer.fields() if each.editorWidgetSetup().type() != "Hidden"}
    return (in_table | in_form) - {"", "fid"}


@pytest.mark.parametrize("how", ["other tab", "closed", "unloaded", "reopened"])
def test_the_maps_answer_is_hidden_and_comes_back(labeller, desktop, how):
    points, canvas = labeller.add_points(size=90), desktop.canvas
    core.majority_filter(labeller.map.source(), labeller.folder / "filtered.tif")
    desktop.project.layerTreeRoot().findLayer(
        desktop.add(labeller.folder / "filtered.tif", "off")
    ).setItemVisibilityChecked(False)
    categorised("map_class", [(name, name, "red") for name in NAMES])(points)
    position = points.fields().indexOf("map_class")
    points.setEditorWidgetSetup(position, QgsEditorWidgetSetup("TextEdit", {"IsMultiline": True}))
    fields, centre = visible_fields(points), canvas.center()
    labeller.open_tab()
    desktop.add(labeller.folder / "filtered.tif")
    assert labeller.page.map.currentText() == "map"
    assert labeller.shown_layers() == {"image"} and visible_fields(points) == {"sample", "reference", "note"}
    if how == "reopened":
        desktop.project.write()
        labeller.toggle_panel()
        desktop.project.read()
        (points,) = desktop.project.mapLayersByName("points")
    else:
        {"other tab": lambda: labeller.open_tab(0), "closed": labeller.toggle_panel, "unloaded": desktop.unload_plugin}[
            how
        ]()
        assert canvas.center().distance(centre) < 1
    assert labeller.shown_layers() >= {"image", "map", "points", "filtered"} and "off" not in labeller.shown_layers()
    assert visible_fields(points) == fields and points.renderer().classAttribute() == "map_class"
    assert points.editorWidgetSetup(position).config()["IsMultiline"]


def test_the_training_areas_are_hidden_and_their_classes_keep_their_keys(labeller, desktop):
    areas = desktop.add(small_training(labeller.folder / "areas.gpkg"))
    categorised("class", [(name, name, "red") for name in ("water", "crop", "forest")])(areas)
    remember_inputs(training=areas, field="class")
    labeller.start().keys("1 2")
    labeller.enter("O", "forest")
    assert labeller.shown_layers() == {"image"} and labeller.values()[:3] == ["water", "crop", "forest"]
    labeller.keys("1 2 3")
    desktop.click("Estimate Areas")
    desktop.wait_until(labeller.page.result.isVisible)
    labeller.keys("3")
    assert labeller.values()[6] == "forest" and not labeller.page.result.isVisible()
    labeller.toggle_panel()
    assert "areas" in labeller.shown_layers()


def test_an_open_attribute_table_hides_the_strata_too(labeller, desktop):
    dialog = desktop.iface.showAttributeTable(labeller.add_points())
    dialog.move(0, 500)
    desktop.activate()
    (view,) = (each for each in dialog.findChildren(QTableView) if each.inherits("QgsAttributeTableView"))

    def headers():
        return {view.model().headerData(each, Qt.Orientation.Horizontal) for each in range(view.model().columnCount())}

    labeller.open_tab()
    assert "reference" in headers() and not {"map_class", "stratum", "stratum_ha"} & headers()
    labeller.open_tab(0)
    assert "map_class" in headers()
    dialog.close()


@pytest.mark.parametrize("how", ["panel", "project", "plugin", "points", "map"])
def test_no_label_is_lost(labeller, desktop, how):
    labeller.start().keys("2 U N")
    desktop.type("shade")
    if how == "points":
        desktop.expect_dialog("Save")  # QGIS asks before it tells the plugins
    {
        "panel": labeller.toggle_panel,
        "project": desktop.project.clear,
        "plugin": desktop.unload_plugin,
        "points": lambda: desktop.project.removeMapLayer(labeller.points),
        "map": lambda: desktop.project.removeMapLayer(labeller.map),
    }[how]()
    desktop.pause()
    assert labeller.saved()[:3] == ["forest", "unsure", None] and labeller.saved("note")[2] == "shade"
    if how == "map":
        labeller.keys("3")
        desktop.click("Estimate Areas")
        assert labeller.values()[2] == "water" and "needs the classified map" in labeller.messages()


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson"])
def test_labels_are_saved_as_work_goes_on_and_it_resumes_with_the_project(labeller, desktop, suffix):
    pixels = labeller.start(f"points.{suffix}", 15).pixels()
    desktop.canvas.zoomScale(2500)
    labeller.keys("1 " * 12)
    assert labeller.saved().count("crop") == 10
    desktop.project.write()
    desktop.iface.newProject(False)
    desktop.pause()
    assert not labeller.form.isVisible()
    assert desktop.iface.addProject(str(labeller.folder / "project.qgs"))
    (labeller.image,) = desktop.project.mapLayersByName("image")
    desktop.wait_until(lambda: labeller.form.point)
    assert labeller.form.title.text() == "Point 13 of 15" and labeller.centre() == pixels[12]
    assert desktop.canvas.scale() == pytest.approx(2500, rel=1e-3) and labeller.shown_layers() == {"image"}
    labeller.toggle_panel()
    assert labeller.shown_layers() == {"image", "map", "points"}
    assert desktop.canvas.center().distance(labeller.image.extent().center()) < 1


def test_the_users_own_edits_are_neither_saved_nor_discarded(labeller):
    points = labeller.add_points(size=15)
    points.startEditing()
    points.changeAttributeValue(15, points.fields().indexOf("note"), "mine")
    labeller.open_tab()
    labeller.keys("1 " * 12)
    labeller.toggle_panel()
    assert not any(labeller.saved()) and labeller.values().count("crop") == 12 and labeller.values("note")[-1] == "mine"
    assert "has unsaved edits" in labeller.messages()


def test_temporary_points_are_moved_to_a_file(labeller, desktop):
    drawn = labeller.add_points()
    labeller.points = drawn.materialize(QgsFeatureRequest())
    labeller.points.setName("Sample points")
    desktop.project.removeMapLayer(drawn)
    desktop.project.addMapLayer(labeller.points)
    labeller.open_tab()
    labeller.keys("Right N")
    desktop.type("first")
    labeller.keys("Return 2 3")
    assert visible_fields(labeller.points) == {"sample", "reference", "note"}
    labeller.path = labeller.folder / "Sample_points.gpkg"
    assert Path(labeller.points.source()) == labeller.path and labeller.path.name in labeller.messages()
    desktop.project.clear()
    assert labeller.saved()[:4] == [None, "forest", "water", None] and labeller.saved("note")[1] == "first"


def test_points_of_an_earlier_release_get_a_field_for_notes(labeller, desktop):
    desktop.project.removeMapLayer(labeller.add_points())
    ogr.Open(str(labeller.path), 1).ExecuteSQL("ALTER TABLE points DROP COLUMN note")
    labeller.points = desktop.add(labeller.path)
    labeller.open_tab()
    labeller.enter("N", "cloud")
    labeller.keys("U")
    labeller.toggle_panel()
    assert (labeller.saved()[0], labeller.saved("note")[0]) == ("unsure", "cloud")


def test_points_that_are_sorted_by_stratum_are_shuffled_in_the_same_way_each_time(labeller, desktop):
    columns = range(0, 90, 3)
    places, strata = [point(column, 5) for column in columns], [column // 30 + 1 for column in columns]
    desktop.add(write_vector(labeller.folder / "own.gpkg", places, reference=[None] * 30, stratum=strata))
    orders = [[], []]
    for order in orders:
        labeller.open_tab()
        for _ in range(12):
            order.append(labeller.centre()[0])
            labeller.keys("Right")
        labeller.open_tab(0)
    assert orders[0] == orders[1] and {column // 30 for column in orders[0]} == {0, 1, 2}


def test_the_tab_follows_edits_and_filters_from_elsewhere(labeller, desktop):
    pixels, points = labeller.start().pixels(), labeller.points
    labeller.keys("Right Right")
    points.setSubsetString("sample > 1")
    desktop.pause()
    assert labeller.form.title.text() == "Point 2 of 11" and labeller.centre() == pixels[2]
    points.startEditing()
    points.deleteFeature(3)
    points.changeGeometry(12, QgsGeometry())
    desktop.pause()
    assert labeller.form.title.text() == "Point 2 of 9" and labeller.centre() == pixels[3]
    points.rollBack()
    points.setSubsetString("sample > 99")
    desktop.pause()
    labeller.keys("1")
    assert labeller.form.title.text() == "No points" and not labeller.outline()


def test_a_field_or_layer_that_cannot_take_the_label_is_explained(labeller, desktop):
    path = write_vector(labeller.folder / "own.gpkg", [point(1, 1), point(2, 2)], reference=[1, None], stratum=[1, 1])
    layer = desktop.add(path)
    labeller.open_tab()
    labeller.keys("U")
    assert "cannot hold text" in labeller.messages()
    layer.rollBack()
    layer.setReadOnly(True)
    labeller.keys("1")
    assert "cannot be edited" in labeller.messages() and labeller.form.progress.value() == 1


@pytest.mark.parametrize("suffix", ["gpkg", "shp"])
def test_without_the_panel_the_form_has_a_drop_down_list(labeller, desktop, suffix):
    points = labeller.add_points(f"points.{suffix}")
    points.startEditing()
    feature = next(points.getFeatures())
    dialog = desktop.iface.getFeatureForm(points, feature)
    (box,) = (
        each for each in dialog.findChildren(QComboBox) if each.isVisibleTo(dialog) and each.findText("forest") >= 0
    )
    assert box.isEnabled() and box.currentText() not in (*NAMES, "unsure", "other")
    box.setCurrentIndex(box.findText("forest"))
    dialog.accept()
    points.commitChanges()
    assert labeller.saved()[:2] == ["forest", None]


def test_the_tab_fits_a_small_screen(labeller, desktop):
    labeller.start()
    assert desktop.window.height() == 768 and labeller.page.minimumSizeHint().width() <= 260
    for widget in (labeller.form.note, labeller.form.resume, labeller.page.estimate.button):
        assert widget.visibleRegion().boundingRect() == widget.rect()


def test_a_key_switches_between_two_dates_and_each_point_starts_with_the_top_one(labeller, desktop):
    labeller.start().keys("I")
    assert labeller.shown_layers() == {"image"} and not labeller.form.imagery.isVisible()
    desktop.add(shutil.copy(labeller.folder / "image.tif", labeller.folder / "2010.tif"))
    desktop.add(write_raster(labeller.folder / "elsewhere.tif", np.ones((3, 5, 5), np.uint8), (0, 30, 0, 0, 0, -30)))
    for keys, top, other in [("", "2010", "image"), ("I", "image", "2010"), ("I", "2010", "image")]:
        labeller.keys(keys)
        assert ("2010" in labeller.shown_layers()) == (top == "2010")
        assert labeller.form.imagery.text() == f"Showing '{top}'. Press I for '{other}'."
    labeller.keys("I 1")
    assert "2010" in labeller.shown_layers() and labeller.values()[:2] == ["crop", None]
    labeller.keys("I")
    labeller.toggle_panel()
    assert "2010" in labeller.shown_layers()


def test_a_map_that_the_user_chose_stays_for_a_new_sample_and_has_no_earlier_result(labeller, desktop):
    other = desktop.add(write_map(labeller.folder / "other.tif", labeller.truth % 3 + 1, labeller.legend))
    desktop.add(write_map(labeller.folder / "top.tif", labeller.truth % 3 + 1, labeller.legend))
    labeller.start().label_truly(12)
    desktop.click("Estimate Areas")
    desktop.wait_until(labeller.page.result.isVisible)
    for box, key in [(labeller.page.map, "Up"), (labeller.page.points, "Home")]:
        box.setFocus()
        labeller.keys(key)
        assert labeller.page.map.layer() is other and not labeller.page.result.isVisible()
    assert labeller.page.points.layer() is None
