"""The real dialogs, and the layers that they load."""

import re
import shutil
import sys
import time
from pathlib import Path
from urllib.parse import unquote, urlparse

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsLayerTreeModel,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingModelAlgorithm,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.gui import QgsLayerTreeView, QgsMapCanvas, QgsMessageBar, QgsProcessingModelerParameterWidget
from qgis.PyQt import sip
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QMainWindow, QTextEdit
from support import oracles
from support.files import box, read, write_raster, write_vector
from support.recipes import ALGORITHMS, Workbench, assert_same, contents, definition, outputs
from support.scenes import BOXES, NAMES
from support.two_dates import landscape, later

EVERY = pytest.mark.parametrize("key", ALGORITHMS)


class Desktop:
    """The few parts of QGIS's main window that Processing's dialogs ask for."""

    def __init__(self):
        window, canvas, bar = QMainWindow(), QgsMapCanvas(), QgsMessageBar()
        self.mainWindow, self.mapCanvas, self.messageBar = lambda: window, lambda: canvas, lambda: bar
        legend = QgsLayerTreeView()
        legend.setModel(QgsLayerTreeModel(QgsProject.instance().layerTreeRoot(), legend))
        self.layerTreeView = lambda: legend

    def __getattr__(self, name):
        return lambda *arguments: None


@pytest.fixture
def desktop(run):
    desktop = Desktop()
    yield desktop
    # Now, with their dialogs, or they react to the layers of later tests.
    for widget in (desktop.mainWindow(), desktop.layerTreeView(), desktop.mapCanvas(), desktop.messageBar()):
        sip.delete(widget)


@pytest.fixture
def context(run):
    context = QgsProcessingContext()
    context.setProject(QgsProject.instance())
    return context


@pytest.fixture
def open_dialog(run, desktop, monkeypatch):
    from processing.gui.AlgorithmDialog import AlgorithmDialog

    dialogs, errors = [], []
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: errors.append(error))  # or PyQt aborts
    for name, module in list(sys.modules.items()):
        if name.startswith("processing.") and hasattr(module, "iface"):
            monkeypatch.setattr(module, "iface", desktop)

    def opened(key, kind=AlgorithmDialog):
        dialogs.append(kind(definition(key).create(), parent=desktop.mainWindow()))
        dialogs[-1].show()
        return dialogs[-1]

    yield opened
    for dialog in dialogs:
        dialog.close()
    wait_until(lambda: not QgsApplication.taskManager().countActiveTasks())  # or the application cannot end
    assert not errors


@EVERY
def test_what_a_dialog_shows(key, qgis_app):
    algorithm = definition(key)
    inputs = [each for each in algorithm.parameterDefinitions() if not each.isDestination()]
    assert 1 <= sum(not each.flags() & each.Flag.FlagAdvanced for each in inputs) <= 4
    assert all(each.help().endswith(".") for each in algorithm.parameterDefinitions())
    assert len(algorithm.tags()) >= 4
    assert not algorithm.icon().isNull()
    assert Path(algorithm.svgIconPath()).is_file()
    (link,) = re.findall('href="(.*?)"', algorithm.shortHelpString())
    assert Path(unquote(urlparse(link).path)).is_file()


@EVERY
def test_the_dialogs_own_values_run(key, open_dialog, context, run, clean_bench, tmp_path):
    """With everything else as the dialog leaves it, which is not always the declared default."""
    if key == "importproducts":
        pytest.skip("QGIS's list widget drops files that are set by code; tests/gui/test_import_dialogs.py adds them")
    dialog, inputs = open_dialog(key), clean_bench.inputs(key)
    for name, value in inputs.items():
        dialog.mainWidget().wrappers[name].setParameterValue(value, context)
    parameters = {**dialog.createProcessingParameters(), **outputs(key, tmp_path / "dialog")}
    found, expected = (
        run(key, **{**parameters, "REPORT": None}),
        run(key, **inputs, **outputs(key, tmp_path / "script")),
    )
    assert_same(contents(found), contents(expected))


def shown(dialog, *names):
    values = [dialog.mainWidget().wrappers[name].parameterValue() for name in names]
    return [layer.name() if (layer := QgsProject.instance().mapLayer(str(value))) else value for value in values]


@pytest.mark.parametrize("key", ["maximumlikelihood", "signatures", "crossvalidate"])
def test_the_defaults_after_a_run(key, open_dialog, desktop, run, scene):
    QgsProject.instance().addMapLayers([QgsRasterLayer(scene.image, "scene"), QgsVectorLayer(scene.training, "sites")])
    temporary = dict.fromkeys(["OUTPUT", "CONFIDENCE", "PROBABILITIES"], "TEMPORARY_OUTPUT")
    run("maximumlikelihood", load=True, **scene.parameters, **temporary)
    run("signatures", load=True, **scene.parameters, TABLE="TEMPORARY_OUTPUT")
    for active in (None, *QgsProject.instance().mapLayers().values()):
        desktop.activeLayer = lambda active=active: active
        assert shown(open_dialog(key), "INPUT", "TRAINING", "CLASS_FIELD") == ["scene", "sites", "class"]


@pytest.mark.parametrize("name", ["first", "second"])
def test_the_class_field_is_suggested_for_whichever_layer_is_active(name, open_dialog, desktop, run, scene):
    layers = {each: QgsVectorLayer(scene.training, each) for each in ("first", "second")}
    QgsProject.instance().addMapLayers([QgsRasterLayer(scene.image, "scene"), *layers.values()])
    desktop.activeLayer = lambda: layers[name]
    assert shown(open_dialog("maximumlikelihood"), "TRAINING", "CLASS_FIELD") == [name, "class"]


def test_a_map_is_not_the_default_image_even_if_it_is_the_only_raster(open_dialog, run, scene):
    run("maximumlikelihood", load=True, **scene.parameters, OUTPUT="TEMPORARY_OUTPUT")
    assert shown(open_dialog("maximumlikelihood"), "INPUT") != ["Map"]
    assert shown(open_dialog("majorityfilter"), "INPUT") == ["Map"]


def test_a_map_from_another_tool_is_not_the_default_image_but_the_default_map(open_dialog, run, scene, tmp_path):
    path = write_raster(tmp_path / "cover.tif", np.ones((4, 4), np.uint8))
    dataset = gdal.Open(path, gdal.GA_Update)
    dataset.GetRasterBand(1).SetCategoryNames(["", "forest"])
    del dataset
    QgsProject.instance().addMapLayer(QgsRasterLayer(path, "cover"))
    assert shown(open_dialog("maximumlikelihood"), "INPUT") != ["cover"]
    QgsProject.instance().addMapLayer(QgsRasterLayer(scene.image, "a scene"))
    assert shown(open_dialog("samplingdesign"), "CLASSIFIED") == ["cover"]


def test_each_dialog_suggests_its_kind_of_raster_whichever_is_active(open_dialog, desktop, run, scene):
    QgsProject.instance().addMapLayer(QgsRasterLayer(scene.image, "scene"))
    temporary = dict.fromkeys(["OUTPUT", "CONFIDENCE", "PROBABILITIES"], "TEMPORARY_OUTPUT")
    run("maximumlikelihood", load=True, **scene.parameters, **temporary)
    run("segment", load=True, INPUT=scene.image, OUTPUT="TEMPORARY_OUTPUT")
    expected = {
        "segment": {"INPUT": "scene"},
        "classifyobjects": {"SEGMENTS": "Segments"},
        "smoothprobabilities": {"INPUT": "Probabilities"},
        "majorityfilter": {"INPUT": "Map"},
        "mergeclasses": {"INPUT": "Map"},
        "classareas": {"CLASSIFIED": "Map"},
        "maptopolygons": {"CLASSIFIED": "Map"},
    }
    for active in ("scene", "Confidence", "Segments"):
        desktop.activeLayer = lambda active=active: loaded(active)
        for key, names in expected.items():
            assert shown(open_dialog(key), *names) == list(names.values()), (key, active)
        assert shown(open_dialog("classifyobjects"), "INPUT") in (["Map"], ["Probabilities"])


def test_a_raster_is_not_compared_with_itself_by_default(open_dialog, desktop, context, run, scene):
    run("maximumlikelihood", load=True, **scene.parameters, OUTPUT="TEMPORARY_OUTPUT")
    desktop.activeLayer = lambda: loaded("Map")
    parameters = open_dialog("comparemaps").mainWidget().createProcessingParameters()
    refusal = False, "REFERENCE (Reference map) is empty. Choose a raster."
    assert definition("comparemaps").checkParameterValues(parameters, context) == refusal


@pytest.mark.parametrize(("names", "order"), [(["old", "new"], 1), (["in 2021", "in 1999"], -1)])
def test_two_dates_are_suggested_in_order(names, order, open_dialog, run, scene, tmp_path):
    project, pixels = QgsProject.instance(), landscape()
    for name, values in zip(names, (pixels, later(pixels))):
        project.addMapLayer(QgsRasterLayer(write_raster(tmp_path / f"{name}.tif", values), name))
        path = run("maximumlikelihood", **scene.parameters, OUTPUT=tmp_path / f"{name} map.tif")["OUTPUT"]
        project.addMapLayer(QgsRasterLayer(path, f"{name} map"))
    images, maps = names[::order], [f"{name} map" for name in names[::order]]
    temporary = dict.fromkeys(["OUTPUT", "MAGNITUDE"], "TEMPORARY_OUTPUT")
    run("detectchange", load=True, BEFORE=loaded(images[0]), AFTER=loaded(images[1]), **temporary)
    run("changematrix", load=True, BEFORE=loaded(maps[0]), AFTER=loaded(maps[1]), OUTPUT="TEMPORARY_OUTPUT")
    assert shown(open_dialog("detectchange"), "BEFORE", "AFTER") == images
    assert shown(open_dialog("changematrix"), "BEFORE", "AFTER") == maps
    run("majorityfilter", load=True, INPUT=loaded(maps[0]), OUTPUT="TEMPORARY_OUTPUT")
    assert not set(shown(open_dialog("changematrix"), "BEFORE", "AFTER")) & {*maps, "Map", "From-to map"}


def test_sample_points_are_the_reference_after_other_layers_were_added(open_dialog, desktop, run, scene):
    run("maximumlikelihood", load=True, **scene.parameters, OUTPUT="TEMPORARY_OUTPUT")
    for key in ("samplingdesign", "maptopolygons"):
        run(key, load=True, CLASSIFIED=loaded("Map"), OUTPUT="TEMPORARY_OUTPUT")
    desktop.activeLayer = lambda: loaded("Polygons")
    assert shown(open_dialog("areaestimate"), "REFERENCE", "REFERENCE_FIELD") == ["Sample points", "reference"]


def test_dialogs_remember_the_inputs_of_the_last_run(open_dialog, desktop, context, scene, tmp_path):
    columns = {"class": np.repeat(NAMES, 3), "mine": np.repeat([5, 6, 7], 3)}
    project, plots = QgsProject.instance(), write_vector(tmp_path / "p.gpkg", [box(*each) for each in BOXES], **columns)
    image, areas = QgsRasterLayer(scene.image, "last image"), QgsVectorLayer(plots, "last areas")
    others = [QgsRasterLayer(shutil.copy(scene.image, f"{tmp_path}/b.tif"), "b"), QgsVectorLayer(scene.training, "c")]
    project.addMapLayers([*others, image, areas])
    dialog = open_dialog("maximumlikelihood")
    dialog.setParameters({"INPUT": image.id(), "TRAINING": areas.id(), "CLASS_FIELD": "mine"})
    dialog.runButton().click()
    wait_until(dialog.wasExecuted)
    project.write(str(tmp_path / "project.qgs"))
    project.read()
    for active in project.mapLayers().values():
        desktop.activeLayer = lambda active=active: active
        assert shown(open_dialog("signatures"), "INPUT", "TRAINING", "CLASS_FIELD") == [
            "last image",
            "last areas",
            "mine",
        ]
        assert shown(open_dialog("accuracy"), "CLASSIFIED", "REFERENCE") == ["Map", "c"]
    desktop.activeLayer = lambda: None
    project.removeMapLayers([loaded("last image").id(), loaded("last areas").id()])
    assert shown(open_dialog("signatures"), "INPUT", "TRAINING", "CLASS_FIELD") == ["b", "c", "class"]


def test_the_class_field_follows_the_layer_and_keeps_the_users_choice(open_dialog, context, run, scene, tmp_path):
    columns = {"id": range(9), "plot": list("abcdefghi"), "size": np.arange(9) / 2, "veg": np.repeat(NAMES, 3)}
    plots = QgsVectorLayer(write_vector(tmp_path / "plots.gpkg", [box(*each) for each in BOXES], **columns), "plots")
    classified = run("maximumlikelihood", **scene.parameters, OUTPUT=tmp_path / "map.tif")["OUTPUT"]
    points = QgsVectorLayer(
        run("samplingdesign", CLASSIFIED=classified, OUTPUT=tmp_path / "p.gpkg")["OUTPUT"], "points"
    )
    QgsProject.instance().addMapLayers([plots, points])
    dialog = open_dialog("accuracy")
    wrappers = dialog.mainWidget().wrappers
    for layer, field in ((plots, "veg"), (points, "reference"), (plots, "veg")):
        wrappers["REFERENCE"].setParameterValue(layer.id(), context)
        assert shown(dialog, "REFERENCE_FIELD") == [field]
    wrappers["REFERENCE_FIELD"].setParameterValue("id", context)
    plots.selectAll()
    wrappers["REFERENCE"].setParameterValue(QgsProcessingFeatureSourceDefinition(plots.id(), True), context)
    QgsProject.instance().addMapLayer(QgsVectorLayer(scene.training, "added"))
    assert shown(dialog, "REFERENCE_FIELD") == ["id"]


def test_the_modellers_dialog_opens(open_dialog, context):
    from processing.modeler.ModelerParametersDialog import ModelerParametersDialog

    model = QgsProcessingModelAlgorithm()
    dialog = ModelerParametersDialog(definition("maximumlikelihood").create(), model)
    assert isinstance(dialog.widget.widget.wrappers["TRAINING"], QgsProcessingModelerParameterWidget)
    sip.delete(dialog)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        QgsApplication.processEvents()
        time.sleep(0.01)


def loaded(name):
    (layer,) = QgsProject.instance().mapLayersByName(name)
    return layer


def test_from_the_dialog_to_the_legend(open_dialog, desktop, scene):
    from processing.core.ProcessingResults import resultsList

    QgsProject.instance().addMapLayers([QgsRasterLayer(scene.image, "image"), QgsVectorLayer(scene.training, "areas")])
    dialog = open_dialog("maximumlikelihood")
    dialog.setParameters({**scene.parameters, "REPORT": "TEMPORARY_OUTPUT"})
    dialog.runButton().click()
    wait_until(dialog.wasExecuted)
    node = QgsProject.instance().layerTreeRoot().findLayer(loaded("Map"))
    rows = desktop.layerTreeView().layerTreeModel().layerLegendNodes(node)
    assert [row.data(Qt.ItemDataRole.DisplayRole) for row in rows][-3:] == list(NAMES)
    assert len(rows) <= 4  # QGIS heads them with the band's name
    assert node.isExpanded()
    report = resultsList.getResults()[-1]
    assert report.name == "Maximum likelihood"
    assert "Training data" in Path(report.filename).read_text()


def test_batch_mode(open_dialog, context, scene, tmp_path):
    from processing.gui.BatchAlgorithmDialog import BatchAlgorithmDialog

    dialog = open_dialog("maximumlikelihood", BatchAlgorithmDialog)
    panel, table = dialog.mainWidget(), dialog.mainWidget().tblParameters
    panel.checkLoadLayersOnCompletion.setChecked(True)
    panel.addRow()
    column = [table.horizontalHeaderItem(each).text() for each in range(table.columnCount())].index("Map")
    for row in range(2):
        wrappers = {each.parameterDefinition().name(): each for each in panel.wrappers[row] if each}
        for name, value in scene.parameters.items():
            wrappers[name].setParameterValue(value, context)
        table.cellWidget(row + 1, column).setValue(str(tmp_path / f"{row}.tif"))
    dialog.runButton().click()
    wait_until(lambda: QgsProject.instance().count() == 2 and dialog.runButton().isEnabled())
    assert all(np.array_equal(read(tmp_path / f"{row}.tif"), oracles.expected_map(scene)) for row in range(2))
    for layer in QgsProject.instance().mapLayers().values():
        assert [each.label for each in layer.renderer().classes()] == list(NAMES)


def test_a_failed_run_does_not_load_an_older_map(open_dialog, run, scene, tmp_path):
    older = run("maximumlikelihood", **scene.parameters, OUTPUT=tmp_path / "map.tif")["OUTPUT"]
    dialog, output = open_dialog("maximumlikelihood"), QgsProcessingOutputLayerDefinition(older, QgsProject.instance())
    dialog.setParameters({**scene.parameters, "PRIOR_MODE": 2, "PRIORS": ["crop", "1"], "OUTPUT": output})
    log = dialog.findChild(QTextEdit, "txtLog")
    dialog.runButton().click()
    wait_until(lambda: "Execution failed" in log.toPlainText())
    assert "for every class" in log.toPlainText()
    assert QgsProject.instance().count() == 0


def test_a_name_in_a_message_box_stays_text(qgis_app, scene):
    parameters = {**scene.parameters, "PRIOR_MODE": 2, "PRIORS": ["<b>crop</b>", "much"], "OUTPUT": "TEMPORARY_OUTPUT"}
    acceptable, message = definition("maximumlikelihood").checkParameterValues(parameters, QgsProcessingContext())
    shown = QTextEdit()
    shown.setText(message)  # which tells HTML from text as a message box does
    assert not acceptable
    assert "<b>crop</b>" in shown.toPlainText()


def test_results_of_several_runs_have_their_own_names(run, scene):
    for _ in range(3):
        run("maximumlikelihood", load=True, **scene.parameters, OUTPUT="TEMPORARY_OUTPUT")
    assert sorted(each.name() for each in QgsProject.instance().mapLayers().values()) == ["Map", "Map 2", "Map 3"]


@pytest.mark.parametrize(
    ("key", "name", "kind"),
    [("fisher", "PROBABILITIES", "singlebandpseudocolor"), ("mahalanobis", "DISTANCES", "singlebandgray")],
)
def test_scores_show_one_class_and_not_three_as_colours(key, name, kind, run, scene):
    run(key, load=True, **scene.parameters, **dict.fromkeys(["OUTPUT", name], "TEMPORARY_OUTPUT"))
    assert loaded(name.title()).renderer().type() == kind


@pytest.mark.parametrize(
    ("names", "shown"), [("blue,green,red,nir", [3, 2, 1]), ("B12,B02,B03,B04", [4, 3, 2]), ("a,b,c,d", [3, 2, 1])]
)
def test_a_stack_loads_in_true_colour(names, shown, run, scene):
    run("stackbands", load=True, INPUT=[scene.image], NAMES=names, OUTPUT="TEMPORARY_OUTPUT")
    assert loaded("Stack").renderer().usesBands() == shown


def test_a_csv_table_keeps_class_codes_as_its_header(run, tmp_path):
    bench = Workbench(tmp_path, (10, 20, 30))
    run("accuracy", load=True, **bench.inputs("accuracy"), TABLE=tmp_path / "matrix.csv")
    (layer,) = QgsProject.instance().mapLayers().values()
    assert layer.fields().names()[1:4] == ["10", "20", "30"]
    assert layer.featureCount() == 4
