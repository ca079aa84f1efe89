"""Rerunning onto a layer that is loaded in the project, under Windows' file locks."""

import time

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingModelOutput,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import Qt
from support import oracles
from support.files import read, snapshot
from support.locks import windows_locks  # noqa: F401
from support.qgis_host import Log
from support.recipes import Workbench, definition
from support.scenes import NAMES, small_training

from thematica import core
from thematica.qgis_bridge import styles as styling


@pytest.fixture(scope="module")
def bench(qgis_app, tmp_path_factory):
    return Workbench(tmp_path_factory.mktemp("bench"))


def in_background(algorithm, parameters, log=None):
    """As the dialog runs it. Returns whether it succeeded."""
    from processing.gui.Postprocessing import handleAlgorithmResults

    context, log, outcome = QgsProcessingContext(), log or Log(), []
    context.setProject(QgsProject.instance())
    task = QgsProcessingAlgRunnerTask(algorithm, parameters, context, log)
    task.executed.connect(lambda ok, _: outcome.append(ok))
    QgsApplication.taskManager().addTask(task)
    while not outcome or QgsApplication.taskManager().countActiveTasks():
        QgsApplication.processEvents()
        time.sleep(0.005)
    handleAlgorithmResults(algorithm, context, log)
    return outcome[0]


def model_of(key, inputs, name):
    step, output = QgsProcessingModelChildAlgorithm(f"thematica:{key}"), QgsProcessingModelOutput("result")
    step.setChildId("step")
    for parameter, value in inputs.items():
        step.addParameterSources(parameter, [QgsProcessingModelChildParameterSource.fromStaticValue(value)])
    output.setChildOutputName(name)
    step.setModelOutputs({"result": output})
    model = QgsProcessingModelAlgorithm("model")
    model.addChildAlgorithm(step)
    model.updateDestinationParameters()
    return model


@pytest.fixture(params=["script", "script that loads", "dialog", "model"])
def rerun(request, run):
    def rerun(key, inputs, name, path):
        loading = QgsProcessingOutputLayerDefinition(str(path), QgsProject.instance())
        if request.param == "dialog":
            assert in_background(definition(key), {**inputs, name: loading})
        elif request.param == "model":
            model = model_of(key, inputs, name)
            assert in_background(model, {model.destinationParameterDefinitions()[0].name(): loading})
        else:
            run(key, load=request.param != "script", **inputs, **{name: path})

    return rerun


def only_layer():
    (layer,) = QgsProject.instance().mapLayers().values()
    return layer


def labels(layer):
    return [each.label for each in layer.renderer().classes()]


def shown(layer):
    block = layer.dataProvider().block(1, layer.extent(), layer.width(), layer.height())
    return np.frombuffer(bytes(block.data()), np.uint8).reshape(layer.height(), layer.width())


def load_coded_map(run, scene, path):
    coded = str(small_training(path.with_name("coded.gpkg"), [10, 20, 30]))
    run("maximumlikelihood", load=True, **{**scene.parameters, "TRAINING": coded}, OUTPUT=path)
    layer = only_layer()
    layer.setName("Mine")
    layer.dataProvider().bandStatistics(1)
    assert shown(layer).max() >= 30
    return layer


@pytest.mark.parametrize("suffix", ["tif", "dat", "gpkg"])
def test_a_loaded_map_shows_the_new_classes(run, rerun, scene, tmp_path, suffix):
    layer = load_coded_map(run, scene, tmp_path / f"map.{suffix}")
    rerun("maximumlikelihood", scene.parameters, "OUTPUT", tmp_path / f"map.{suffix}")
    assert only_layer() is layer
    assert (layer.name(), labels(layer)) == ("Mine", list(NAMES))
    assert np.array_equal(shown(layer), oracles.expected_map(scene))
    assert layer.dataProvider().bandStatistics(1).maximumValue == 3
    assert not list(tmp_path.glob(".thematica-*"))


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "csv", "geojson", "xlsx"])
def test_loaded_points_show_the_new_features(run, rerun, bench, tmp_path, suffix):
    inputs, path = bench.inputs("samplingdesign"), tmp_path / f"p.{suffix}"
    run("samplingdesign", load=True, **inputs, OUTPUT=path)
    layer = only_layer()
    assert len(list(layer.getFeatures())) == 200
    rerun("samplingdesign", {**inputs, "SIZE": 170}, "OUTPUT", path)
    assert only_layer() is layer
    assert layer.featureCount() == len(list(layer.getFeatures())) == 170
    assert suffix == "xlsx" or (layer.isSpatial() and layer.crs().authid() == "EPSG:32633")


@pytest.mark.parametrize("suffix", ["csv", "gpkg"])
def test_a_loaded_table_shows_the_new_columns(run, rerun, bench, tmp_path, suffix):
    run("accuracy", load=True, **bench.inputs("accuracy"), TABLE=tmp_path / f"t.{suffix}")
    rerun("accuracy", Workbench(tmp_path, (10, 20, 30)).inputs("accuracy"), "TABLE", tmp_path / f"t.{suffix}")
    assert {"10", "20", "30"} <= set(only_layer().fields().names())
    assert only_layer().featureCount() == 4


def test_a_table_that_was_loaded_as_delimited_text_is_refreshed(run, bench, tmp_path):
    inputs, path = bench.inputs("samplingdesign"), tmp_path / "p.csv"
    run("samplingdesign", **inputs, OUTPUT=path)
    layer = QgsVectorLayer(f"{path.as_uri()}?xField=x&yField=y&crs=EPSG:32633", "points", "delimitedtext")
    assert len(list(QgsProject.instance().addMapLayer(layer).getFeatures())) == 200
    run("samplingdesign", **{**inputs, "SIZE": 170}, OUTPUT=path)
    assert (layer.featureCount(), layer.crs().authid()) == (170, "EPSG:32633")


def test_loaded_samples_get_the_new_categories(run, bench, tmp_path):
    run("purifysamples", load=True, **bench.inputs("purifysamples"), OUTPUT=tmp_path / "p.shp")
    run("purifysamples", **Workbench(tmp_path, (10, 20, 30)).inputs("purifysamples"), OUTPUT=tmp_path / "p.shp")
    assert [each.value() for each in only_layer().renderer().categories()] == [10, 20, 30]


@pytest.mark.parametrize("fault", ["cancel", "bad input", "another program's lock"])
def test_a_failed_run_leaves_the_loaded_map(run, scene, tmp_path, fault):
    layer, log = load_coded_map(run, scene, tmp_path / "map.tif"), Log()
    layer.renderer().setOpacity(0.5)
    layer.setCrs(type(layer.crs())("EPSG:32634"))
    pixels, parameters = shown(layer), {**scene.parameters, "OUTPUT": str(tmp_path / "map.tif")}
    if fault == "cancel":
        log.progressChanged.connect(lambda percent: percent > 50 and log.cancel(), Qt.ConnectionType.DirectConnection)
    elif fault == "bad input":
        parameters.update(PRIOR_MODE=2, PRIORS=["crop", "1"])
    with open(tmp_path / "map.tif" if "lock" in fault else scene.image, "rb"):
        assert not in_background(definition("maximumlikelihood"), parameters, log)
    assert (labels(layer), layer.renderer().opacity()) == (["10", "20", "30"], 0.5)
    assert layer.crs().authid() == "EPSG:32634"
    assert np.array_equal(shown(layer), pixels)


def test_a_layer_that_is_being_edited_is_not_replaced(run, bench, tmp_path):
    parameters = {**bench.inputs("samplingdesign"), "OUTPUT": tmp_path / "p.shp"}
    run("samplingdesign", load=True, **parameters)
    only_layer().startEditing()
    only_layer().deleteFeature(1)
    before = snapshot(tmp_path)
    with pytest.raises(QgsProcessingException, match="is being edited"):
        run("samplingdesign", **parameters)
    assert snapshot(tmp_path) == before
    assert only_layer().isModified()


def test_a_loaded_stack_of_the_map_does_not_lock_it(run, scene, tmp_path):
    run("maximumlikelihood", **scene.parameters, BANDS=[1], OUTPUT=tmp_path / "map.tif")
    gdal.Translate(str(tmp_path / "view.vrt"), str(tmp_path / "map.tif"))
    layer = QgsProject.instance().addMapLayer(QgsRasterLayer(str(tmp_path / "view.vrt"), "view"))
    shown(layer)
    run("maximumlikelihood", **scene.parameters, OUTPUT=tmp_path / "map.tif")
    assert np.array_equal(shown(layer), oracles.expected_map(scene))


@pytest.mark.parametrize("suffix", ["shp", "geojson", "csv"])
def test_files_that_an_earlier_algorithm_read_can_be_replaced(run, bench, scene, tmp_path, suffix):
    points, classified = tmp_path / f"p.{suffix}", tmp_path / "map.tif"
    for _ in range(2):
        run("purifysamples", **bench.inputs("purifysamples"), OUTPUT=points)
        run("maximumlikelihood", **{**scene.parameters, "TRAINING": points}, OUTPUT=classified)
        run("majorityfilter", INPUT=classified, OUTPUT=tmp_path / "smooth.tif")


def test_results_in_a_project_geopackage_are_the_new_layers(run, bench, scene, tmp_path):
    path = tmp_path / "project.gpkg"
    for name in ("roads", "training"):
        gdal.VectorTranslate(str(path), scene.training, layerName=name, accessMode="update" if path.exists() else None)
    gdal.Translate(str(path), scene.image, bandList=[1], creationOptions=["APPEND_SUBDATASET=YES", "RASTER_TABLE=dem"])
    roads, dem = QgsVectorLayer(f"{path}|layername=roads", "roads"), QgsRasterLayer(str(path), "dem")
    QgsProject.instance().addMapLayers([roads, dem])
    roads.startEditing()
    roads.deleteFeature(1)
    for size in (200, 170):
        parameters = {**scene.parameters, "TRAINING": f"{path}|layername=training"}
        classified = run("maximumlikelihood", load=True, **parameters, OUTPUT=path)["OUTPUT"]
        points = run("samplingdesign", load=True, CLASSIFIED=classified, SIZE=size, OUTPUT=path)["OUTPUT"]
    layers = {layer.source(): layer for layer in QgsProject.instance().mapLayers().values()}
    assert set(layers) == {f"GPKG:{path}:dem", f"{path}|layername=roads", classified, points}
    assert np.array_equal(read(classified), oracles.expected_map(scene))
    assert labels(layers[classified]) == list(NAMES)
    assert layers[points].featureCount() == 170
    assert roads.commitChanges()
    assert QgsVectorLayer(roads.source()).featureCount() == 8


def test_a_users_colours_for_the_same_classes_are_loaded(run, scene, tmp_path):
    core.classify(*scene.arguments, tmp_path / "map.tif")
    (tmp_path / "map.qml").write_text((tmp_path / "map.qml").read_text().replace("#2f6fc4", "#010203"))
    run("maximumlikelihood", load=True, **scene.parameters, OUTPUT=tmp_path / "map.tif")
    assert only_layer().renderer().classes()[-1].color.name() == "#010203"


@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_style_that_fails_does_not_stop_the_run(run, scene, tmp_path, monkeypatch, is_loaded):
    parameters = {**scene.parameters, "OUTPUT": tmp_path / "map.tif"}
    run("maximumlikelihood", load=is_loaded, **parameters)
    monkeypatch.setattr(styling, "read_legend", lambda _: 1 / 0)
    run("maximumlikelihood", load=True, **parameters)
    assert only_layer().isValid()
    assert is_loaded or "could not be styled" in run.log.text


def test_the_provider_names_its_formats_for_every_version_of_qgis(qgis_app):
    provider = QgsApplication.processingRegistry().providerById("thematica")
    formats = provider.supportedOutputRasterLayerFormatAndExtensions()
    assert formats[0] == (provider.defaultRasterFileFormat(), provider.defaultRasterFileExtension()) == ("GTiff", "tif")
    assert [extension for _, extension in formats] == provider.supportedOutputRasterLayerExtensions()
    assert all(gdal.GetDriverByName(driver) for driver, _ in formats)
