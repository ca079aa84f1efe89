"""The panel as a whole: opening it, its keys, the full map, and that no stroke is lost."""

import re
from pathlib import Path

import numpy as np
import processing
import pytest
from qgis.core import Qgis, QgsApplication, QgsCoordinateReferenceSystem, QgsRasterRange, QgsVectorLayer
from qgis.gui import QgsGui
from qgis.PyQt.QtCore import Qt, QUrl
from qgis.PyQt.QtGui import QCloseEvent
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QAction, QShortcut, QTextBrowser
from support.files import read, read_rows, write_raster
from support.panel import Analyst
from support.scenes import small_pixels, small_training

from thematica import core
from thematica.core.estimators.spatial import SpatialClassifier
from thematica.core.io.raster.maps import read_legend
from thematica.gui import edits


@pytest.fixture
def analyst(desktop, scene):
    return Analyst(desktop, scene.image)


@pytest.fixture
def drawn(analyst):
    """Three classes of one area each, in a new layer, not yet saved."""
    analyst.add_classes("crop", "forest", "water")
    for key, column in zip("123", (5, 35, 65)):
        analyst.keys(key + "D")
        analyst.drag((column, 10), (column + 10, 20))
    return analyst


def last_command():
    if hasattr(QgsGui, "historyProviderRegistry"):
        return QgsGui.historyProviderRegistry().queryEntries()[-1].entry["python_command"]
    from processing.core.ProcessingLog import ProcessingLog

    return ProcessingLog.getLogEntries()[-1].text


def test_the_button_and_the_menu_entry_come_and_go(desktop):
    action = desktop.plugin.action
    assert action in desktop.iface.rasterMenu().actions() and desktop.plugin.panel is None
    action.trigger()
    desktop.pause()
    assert desktop.plugin.panel.isVisible() and action.isChecked()
    desktop.plugin.panel.close()
    assert not action.isChecked()
    desktop.unload_plugin()
    assert not desktop.window.findChild(QAction, "mActionThematicaPanel")
    assert "Thematica" not in [each.text() for each in desktop.iface.rasterMenu().actions()]


def test_typing_a_class_is_all_that_it_takes_to_start(analyst, desktop):
    desktop.type("crop 1")
    desktop.press("Return")
    analyst.grow(10.5, 10.5)
    assert analyst.state.image is analyst.image and analyst.rows()[0][:2] == ("crop 1", 1)
    assert Path(analyst.layer.source()).parent == Path.home() / "Documents" / "Thematica"


def test_it_fits_a_small_screen(drawn, desktop):
    desktop.resize(1366, 700)
    assert desktop.window.height() == 700 and desktop.plugin.panel.width() <= 360
    for widget in (drawn.page.full_map.button, drawn.page.controls, drawn.page.tools):
        assert widget.visibleRegion().boundingRect() == widget.rect()


def test_no_key_is_a_shortcut_of_qgis(desktop):
    taken = {key.toString() for each in desktop.window.findChildren(QAction) for key in each.shortcuts()}
    shortcuts = desktop.window.findChildren(QShortcut)
    taken |= {each.key().toString() for each in shortcuts if each.context() != Qt.ShortcutContext.WidgetShortcut}
    assert "Ctrl+Z" in taken and not taken & set("1234567890GDBLXVCN[]")


def test_keys_stay_with_text_boxes_digitising_tools_and_a_closed_panel(drawn, desktop):
    desktop.press("Ctrl+K")
    desktop.type("1b")
    assert desktop.window.focusWidget().text() == "1b"
    desktop.window.focusWidget().clear()
    drawn.click(1, 1, Qt.MouseButton.RightButton)
    desktop.iface.actionAddFeature().trigger()
    drawn.keys("1B")
    assert drawn.page.tools.current() is None
    desktop.iface.actionPan().trigger()
    drawn.toggle_panel()
    desktop.canvas.setFocus()
    drawn.keys("1B")
    assert drawn.state.current == "water" and drawn.page.tools.current() is None


def test_the_keys_of_the_preview(drawn):
    preview = drawn.page.controls.preview
    drawn.keys("VC")
    assert preview.shows_confidence
    drawn.keys("C")
    was_enabled = preview.enabled
    drawn.keys("V")
    assert preview.enabled != was_enabled and not preview.shows_confidence


def test_the_map_has_the_settings_and_colours_and_the_history_repeats_it(drawn, desktop, scene, tmp_path):
    drawn.choose(drawn.page.classifier.names, "Random forest")

    def configure(dialog):
        dialog.wrappers["TREES"].wrappedWidget().setValue(7)
        for row in (0, 3):
            dialog.bands.setItemCheckState(row, Qt.CheckState.Checked)
        desktop.button("OK", dialog).click()

    desktop.expect_dialog(configure)
    desktop.click("Bands and settings")
    made = drawn.make_map().source()
    expected = tmp_path / "expected.tif"
    core.classify(
        scene.image, drawn.layer.source(), "class", expected, classifier=core.RandomForest(trees=7), bands=[1, 4]
    )
    assert np.array_equal(read(made), read(expected))
    assert read_legend(made)[0].colours == tuple(each.colour for each in drawn.state.classes)
    assert drawn.state.image is drawn.image
    again = str(tmp_path / "again.tif")
    eval(re.sub("'OUTPUT':'[^']*'", f"'OUTPUT':{again!r}", last_command()), {"processing": processing})
    assert np.array_equal(read(again), read(expected))


def test_every_classifier_has_settings_that_survive_their_dialog(analyst, desktop):
    for kind in core.classifier_types().values():
        analyst.state.set_classifier(kind())
        desktop.expect_dialog("OK")
        desktop.click("Bands and settings")
        assert analyst.state.classifier.get_params() == kind().get_params()


def test_a_failed_map_gives_the_cause(drawn, desktop, tmp_path):
    elsewhere = write_raster(tmp_path / "elsewhere.tif", small_pixels(), (0, 10, 0, 0, 0, -10))
    drawn.choose(drawn.page.layers.image, desktop.add(elsewhere).name())
    desktop.click("Make Map")
    desktop.wait_until(lambda: "elsewhere" in drawn.messages())
    assert "Traceback" not in drawn.messages() and desktop.button("Make Map").isEnabled()


def remove_layer(analyst):
    if analyst.layer.isModified():
        analyst.desktop.expect_dialog("Save")  # QGIS asks before the panel hears of it
    analyst.desktop.project.removeMapLayer(analyst.layer)


ENDINGS = {
    "panel": lambda analyst: analyst.toggle_panel(),
    "plugin": lambda analyst: analyst.desktop.unload_plugin(),
    "layer": remove_layer,
    "project": lambda analyst: analyst.desktop.iface.newProject(False),
    "saved project": lambda analyst: analyst.desktop.project.write(str(Path.home() / "project.qgz")),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_no_stroke_is_lost(drawn, ending):
    path = drawn.layer.source()
    assert read_rows(path) == []
    ENDINGS[ending](drawn)
    assert [row["class"] for row in read_rows(path)] == ["crop", "forest", "water"]


def test_strokes_are_saved_before_qgis_asks_about_closing(drawn, desktop):
    desktop.expect_dialog("Cancel")
    QgsApplication.sendEvent(desktop.window, QCloseEvent())
    assert len(read_rows(drawn.layer.source())) == 3


def test_the_users_own_edits_are_neither_saved_nor_discarded(analyst, desktop, scene):
    layer = analyst.use(scene.training)
    layer.startEditing()
    layer.deleteFeature(1)
    analyst.keys("D")
    analyst.drag((20, 12), (25, 18))
    analyst.make_map()
    analyst.toggle_panel()
    assert "unsaved" in analyst.messages()
    desktop.unload_plugin()
    assert len(read_rows(scene.training)) == 9
    assert layer.editBuffer().deletedFeatureIds() == [1] and len(layer.editBuffer().addedFeatures()) == 1


def test_the_state_is_saved_with_the_project(drawn, desktop, tmp_path):
    drawn.add_classes("empty")
    drawn.state.set_classifier(core.RandomForest(trees=7))
    drawn.state.set_image(drawn.image, [2, 3])
    drawn.keys("2")
    rows, path = drawn.rows(), str(tmp_path / "project.qgz")
    desktop.project.write(path)
    desktop.iface.newProject(False)
    assert drawn.rows() == [] and drawn.state.image is None and not desktop.project.isDirty()
    for is_new_session in (False, True):
        if is_new_session:
            desktop.unload_plugin()
            desktop.iface.newProject(False)
            desktop.load_plugin()
        desktop.iface.addProject(path)
        desktop.pause()
        assert desktop.plugin.panel.isVisible()
        state = drawn.state
        assert drawn.rows() == rows and (state.current, state.bands, state.classifier.trees) == ("forest", [2, 3], 7)
        assert drawn.page.layers.layer.currentLayer() is state.layer


def test_a_saved_project_gets_the_new_layer_beside_it_and_no_file_is_replaced(analyst, desktop, tmp_path):
    desktop.project.write(str(tmp_path / "project.qgz"))
    (tmp_path / "image_training_areas.gpkg").write_text("mine")
    analyst.add_classes("crop")
    assert Path(analyst.layer.source()) == tmp_path / "image_training_areas_2.gpkg"
    assert (tmp_path / "image_training_areas.gpkg").read_text() == "mine"


INTERRUPTIONS = {
    **{name: ENDINGS[name] for name in ("plugin", "layer", "project")},
    "image": lambda analyst: analyst.desktop.project.removeMapLayer(analyst.image),
    "crs": lambda analyst: analyst.desktop.project.setCrs(QgsCoordinateReferenceSystem("EPSG:4326")),
    "cancel": lambda analyst: analyst.page.full_map.button.click(),
}


@pytest.mark.parametrize("interruption", INTERRUPTIONS)
def test_a_run_can_be_interrupted(drawn, desktop, interruption):
    path = drawn.layer.source()
    drawn.state.set_classifier(core.RandomForest(trees=500))
    drawn.keys("G")
    desktop.hover(*drawn.place(20, 40))
    desktop.click("Make Map")
    INTERRUPTIONS[interruption](drawn)
    desktop.hover(*desktop.canvas.center())
    desktop.wait_until(lambda: not QgsApplication.taskManager().countActiveTasks())
    assert len(read_rows(path)) == 3


def test_the_map_replaces_the_preview_until_the_next_class_is_picked(drawn, desktop, tmp_path):
    id, path = drawn.make_map().id(), str(tmp_path / "project.qgz")
    desktop.project.write(path)
    desktop.iface.addProject(path)
    desktop.wait_for_canvas()
    node, preview = desktop.project.layerTreeRoot().findLayer(id), drawn.page.controls.preview
    assert node.isVisible() and not preview.enabled
    drawn.click_class(0)
    assert preview.enabled and not node.isVisible() and drawn.page.tools.current().name == "draw"


def test_keys_work_again_when_the_mouse_returns_to_the_map(drawn, desktop):
    names = drawn.page.classifier.names
    QTest.mouseMove(desktop.window.windowHandle(), names.mapTo(desktop.window, names.rect().center()))
    drawn.choose(names, "Minimum distance")
    desktop.hover(*drawn.place(20, 40))
    drawn.keys("G")
    assert drawn.page.tools.current().name == "grow" and drawn.state.classifier.name == "minimumdistance"


def test_nodata_from_the_layers_properties_is_followed(drawn):
    assert drawn.rows()[0] == ("crop", 1, 100)
    drawn.image.dataProvider().setUserNoDataValue(1, [QgsRasterRange(0, 900)])
    drawn.image.triggerRepaint()
    assert drawn.rows()[0] == ("crop", 1, np.sum(small_pixels()[0, 10:20, 5:15] > 900))


@pytest.mark.skipif(not hasattr(Qgis, "TransactionMode"), reason="this QGIS has no buffered groups")
def test_edits_to_another_layer_of_a_group_are_not_saved(analyst, desktop, scene, tmp_path):
    desktop.project.setTransactionMode(Qgis.TransactionMode.BufferedGroups)
    other = desktop.add(small_training(tmp_path / "other.gpkg"))
    analyst.use(scene.training)
    analyst.keys("D")
    analyst.drag((20, 12), (25, 18))
    assert other.deleteFeature(1)
    analyst.toggle_panel()
    assert len(read_rows(other.source())) == 9 and analyst.layer.isModified()
    desktop.project.rollBack()
    desktop.project.setTransactionMode(Qgis.TransactionMode.Disabled)


def test_the_image_can_be_shown_in_false_colours(desktop, tmp_path):
    analyst = Analyst(desktop, write_raster(tmp_path / "a.tif", small_pixels(), names=("blue", "green", "red", "nir")))
    for action, bands in zip(analyst.page.layers.colours.menu().actions(), ([3, 2, 1], [4, 3, 2], [4, 3, 2])):
        action.trigger()
        assert analyst.image.renderer().usesBands() == bands
    assert "swir1" in analyst.messages()


def test_spatial_features_reach_the_map_and_the_project(drawn, desktop, scene, tmp_path):
    def configure(dialog):
        dialog.wrappers["SPATIAL_FEATURES"].wrappedWidget().click()
        desktop.button("OK", dialog).click()

    drawn.choose(drawn.page.classifier.names, "Random forest")
    desktop.expect_dialog(configure)
    desktop.click("Bands and settings")
    made, expected = drawn.make_map().source(), tmp_path / "expected.tif"
    core.classify(scene.image, drawn.layer.source(), "class", expected, classifier=SpatialClassifier("randomforest"))
    assert np.array_equal(read(made), read(expected)) and "'SPATIAL_FEATURES':True" in last_command()
    desktop.project.write(str(tmp_path / "project.qgz"))
    desktop.iface.addProject(str(tmp_path / "project.qgz"))
    assert drawn.state.has_spatial_features and drawn.page.classifier.names.currentText() == "Random forest"


def test_an_idle_layer_is_saved_and_stays_editable(desktop, scene, monkeypatch):
    monkeypatch.setattr(edits, "IDLE_MILLISECONDS", 0)
    analyst = Analyst(desktop, scene.image)
    analyst.use(scene.training)
    analyst.keys("D")
    analyst.drag((20, 12), (25, 18))
    desktop.wait_until(lambda: len(read_rows(scene.training)) == 10)
    assert analyst.layer.isEditable() and analyst.rows()[0] == ("crop", 4, 174)
    analyst.toggle_panel()
    assert not analyst.layer.isEditable()


def test_the_label_tab_has_neither_the_preview_nor_the_drawing_tools(drawn, desktop):
    drawn.trained()
    tabs, item = desktop.plugin.panel.tabs.tabBar(), drawn.page.controls.preview.item
    desktop.wait_until(item.isVisible)
    desktop.click(tabs, tabs.tabRect(1).center())
    desktop.canvas.setFocus()
    drawn.keys("1G")
    assert not item.isVisible() and drawn.page.tools.current() is None and drawn.state.current == "water"
    desktop.click(tabs, tabs.tabRect(0).center())
    desktop.wait_until(item.isVisible)


def test_escape_returns_from_the_name_box_to_the_map(drawn):
    drawn.keys(["N", "A", "Escape", "2"])
    assert drawn.page.classes.new_name.text() == "" and drawn.state.current == "forest"


def test_a_stroke_turns_its_class_on_in_the_legend(drawn):
    for key in [each.ruleKey() for each in drawn.layer.renderer().legendSymbolItems()]:
        drawn.layer.renderer().checkLegendSymbolItem(key, False)
    drawn.drag((65, 30), (75, 40))
    assert [each.renderState() for each in drawn.layer.renderer().categories()] == [False, False, True]


@pytest.mark.parametrize("is_file", [False, True])
def test_a_layer_with_a_pasted_style_gets_no_style_file(drawn, desktop, scene, is_file):
    source = (scene.training, "other") if is_file else ("Polygon?field=class:string", "other", "memory")
    desktop.iface.actionCopyLayerStyle().trigger()
    desktop.iface.setActiveLayer(other := desktop.project.addMapLayer(QgsVectorLayer(*source)))
    desktop.iface.actionPasteLayerStyle().trigger()
    drawn.choose(drawn.page.layers.layer, other.name())
    drawn.add_classes("reed")
    assert drawn.state.current == "reed" and not Path(scene.training).with_suffix(".qml").exists()


def test_the_manual_opens_in_a_window(analyst, desktop):
    desktop.click("Open the manual")
    manual = desktop.plugin.panel.findChild(QTextBrowser)
    assert manual.isVisible() and manual.toPlainText().startswith("The panel\n")
    assert manual.horizontalScrollBar().maximum() == 0
    manual.setSource(QUrl("labelling.md"))
    assert manual.toPlainText().startswith("Labelling reference points\n")


def test_the_suggested_image_gives_way_to_a_newer_one_until_training_starts(analyst, desktop, tmp_path):
    newer = desktop.add(write_raster(tmp_path / "newer.tif", small_pixels()))
    assert analyst.state.image is newer
    analyst.add_classes("crop")
    newest = desktop.add(write_raster(tmp_path / "newest.tif", small_pixels()))
    assert analyst.state.image is newer
    for is_shown in (False, True):
        analyst.keys("I")
        desktop.wait_for_canvas()
        assert (newest in desktop.canvas.layers()) == is_shown


def test_a_chosen_image_stays(analyst, desktop, tmp_path):
    newer = desktop.add(write_raster(tmp_path / "newer.tif", small_pixels()))
    analyst.choose(analyst.page.layers.image, "image")
    desktop.add(write_raster(tmp_path / "newest.tif", small_pixels()))
    assert analyst.state.image is analyst.image and newer not in desktop.canvas.layers()
