"""What QGIS knows of a layer reaches the result, and the result comes back styled."""

import numpy as np
import pytest
from qgis.core import (
    QgsApplication,
    QgsCategorizedSymbolRenderer,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFeatureRequest,
    QgsFillSymbol,
    QgsGeometry,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProject,
    QgsRasterLayer,
    QgsRasterRange,
    QgsRendererCategory,
    QgsVectorLayer,
)
from support import oracles
from support.files import band_names, box, read, write_raster, write_vector, xy
from support.scenes import BOXES, NAMES, small_pixels, small_training


def mapped(run, scene, **parameters):
    return read(run("maximumlikelihood", **{**scene.parameters, "OUTPUT": "TEMPORARY_OUTPUT", **parameters})["OUTPUT"])


def add_feature(layer, wkt, label):
    feature = QgsFeature(layer.fields())
    feature.setGeometry(QgsGeometry.fromWkt(wkt))
    feature["class"] = label
    layer.startEditing()
    assert layer.addFeature(feature)


def legend_of(layer):
    return [(each.value, each.label, each.color.name()) for each in layer.renderer().classes()]


def test_the_plugin_unloads_and_loads_again(qgis_app):
    registry = QgsApplication.processingRegistry()
    qgis_app.plugin.unload()
    assert registry.providerById("thematica") is None
    qgis_app.plugin.initGui()
    qgis_app.plugin.initProcessing()
    assert registry.algorithmById("thematica:maximumlikelihood").displayName() == "Maximum likelihood"


def test_filters_selections_memory_layers_and_unsaved_edits(run, scene, tmp_path):
    geometries, labels = [box(*each) for each in BOXES] + [box(20, 12, 40, 9)], [*np.repeat(NAMES, 3), "junk"]
    layer = QgsVectorLayer(write_vector(tmp_path / "more.gpkg", geometries, **{"class": labels}))
    QgsProject.instance().addMapLayer(layer)
    expected = oracles.expected_map(scene)
    layer.selectByExpression("class != 'junk'")
    assert np.array_equal(mapped(run, scene, TRAINING=QgsProcessingFeatureSourceDefinition(layer.id(), True)), expected)
    layer.setSubsetString("class != 'junk'")
    assert np.array_equal(mapped(run, scene, TRAINING=layer), expected)
    memory = layer.materialize(QgsFeatureRequest().setLimit(8))
    add_feature(memory, box(*BOXES[8]), "water")
    add_feature(memory, box(20, 12, 40, 9), None)
    assert np.array_equal(mapped(run, scene, TRAINING=memory), expected)
    assert "no class: 1" in run.log.text


def test_another_crs_and_an_invalid_polygon(run, scene):
    request = QgsFeatureRequest().setDestinationCrs(
        QgsCoordinateReferenceSystem("EPSG:4326"), QgsProject.instance().transformContext()
    )
    in_degrees = QgsVectorLayer(scene.training).materialize(request)
    in_degrees.setCrs(QgsCoordinateReferenceSystem("EPSG:4326"))
    assert np.array_equal(mapped(run, scene, TRAINING=in_degrees), oracles.expected_map(scene))
    crossed = QgsVectorLayer(scene.training).materialize(QgsFeatureRequest())
    add_feature(crossed, f"POLYGON (({xy(4, 5)}, {xy(9, 9)}, {xy(9, 5)}, {xy(4, 9)}, {xy(4, 5)}))", "crop")
    assert np.array_equal(mapped(run, scene, TRAINING=crossed), oracles.expected_map(scene))


def test_nodata_and_crs_from_the_layers_properties(run, scene, tmp_path):
    pixels = small_pixels()
    pixels[1, 58:] = 7
    layer = QgsRasterLayer(write_raster(tmp_path / "other.tif", pixels, nodata=int(pixels[0, 0, 0]), epsg=3857))
    layer.setCrs(QgsCoordinateReferenceSystem("EPSG:32633"))
    layer.dataProvider().setUserNoDataValue(2, [QgsRasterRange(7, 7)])
    for band in range(1, 5):
        layer.dataProvider().setUseSourceNoDataValue(band, False)
    expected = oracles.expected_map(scene)
    expected[58:] = 255
    assert np.array_equal(mapped(run, scene, INPUT=layer), expected)


def test_a_layer_that_gdal_does_not_read_is_refused(run, scene, tmp_path):
    tiles = QgsRasterLayer(f"type=xyz&url=file://{tmp_path}/{{z}}/{{x}}/{{y}}.png", "basemap", "wms")
    with pytest.raises(QgsProcessingException, match="'basemap' is a wms layer"):
        mapped(run, scene, INPUT=tiles)


@pytest.mark.parametrize("bands", [[4, 2], "4,2", ["4", "2"], "4;2"])
def test_bands(run, scene, tmp_path, bands):
    clean = type(scene)(write_raster(tmp_path / "two.tif", small_pixels()[[3, 1]]), scene.training, "class")
    assert np.array_equal(mapped(run, scene, BANDS=bands), oracles.expected_map(clean))


def test_mask(run, scene, tmp_path):
    expected = np.full((60, 90), 255)
    expected[10:20, 5:50] = oracles.expected_map(scene)[10:20, 5:50]
    assert np.array_equal(mapped(run, scene, MASK=write_vector(tmp_path / "mask.shp", [box(5, 10, 45, 10)])), expected)
    assert np.array_equal(
        mapped(run, scene, MASK_RASTER=write_raster(tmp_path / "m.tif", 255 - expected.astype("uint8"))), expected
    )


@pytest.mark.parametrize("priors", [["crop", 90, "forest", "9", 3, "1,0", "", ""], "crop,90,forest,9,water,1"])
def test_custom_priors(run, scene, priors):
    expected = oracles.expected_map(scene, lambda *data: oracles.likelihood_labels(*data, [90, 9, 1]))
    assert np.array_equal(mapped(run, scene, PRIOR_MODE=2, PRIORS=priors), expected)


def test_the_map_loads_with_the_training_layers_names_and_colours(run, scene, tmp_path):
    wanted = [(-1, "<b>Crop</b>", "#112233"), (20, "Forest", "#445566"), (70000, "Water", "#778899")]
    layer = QgsVectorLayer(small_training(tmp_path / "coded.gpkg", [-1, 20, 70000]))
    categories = [
        QgsRendererCategory(code, QgsFillSymbol.createSimple({"color": colour}), name) for code, name, colour in wanted
    ]
    layer.setRenderer(QgsCategorizedSymbolRenderer("class", categories))
    outputs = {"OUTPUT": tmp_path / "map.tif", "CONFIDENCE": "TEMPORARY_OUTPUT"}
    run("maximumlikelihood", load=True, **{**scene.parameters, "TRAINING": layer}, **outputs)
    loaded = {each.renderer().type(): each for each in QgsProject.instance().mapLayers().values()}
    assert legend_of(loaded["paletted"]) == wanted
    assert loaded["singlebandpseudocolor"].renderer().classificationMax() == 1
    assert legend_of(QgsRasterLayer(str(tmp_path / "map.tif"))) == wanted


def test_train_once_and_apply(run, scene, tmp_path):
    first = run(
        "maximumlikelihood",
        **scene.parameters,
        **dict.fromkeys(["OUTPUT", "MODEL", "PROBABILITIES"], "TEMPORARY_OUTPUT"),
    )
    again = run(
        "applymodel",
        INPUT=scene.image,
        MODEL=first["MODEL"],
        OUTPUT=tmp_path / "map.tif",
        PROBABILITIES=tmp_path / "p.tif",
        REPORT=tmp_path / "r.html",
    )
    assert np.array_equal(read(again["OUTPUT"]), oracles.expected_map(scene))
    assert np.array_equal(read(again["PROBABILITIES"]), read(first["PROBABILITIES"]))
    assert band_names(again["PROBABILITIES"]) == list(NAMES)
    assert f"{np.count_nonzero(oracles.expected_map(scene) == 2):,}" in (tmp_path / "r.html").read_text()
    with pytest.raises(QgsProcessingException, match="also an input"):
        run("applymodel", INPUT=scene.image, MODEL=first["MODEL"], OUTPUT=first["MODEL"])


def test_a_stack_keeps_the_users_order(run, tmp_path):
    names = ["B8", "B8A", "B9", "B11", "B2"]
    files = [
        write_raster(tmp_path / f"T_{name}.tif", np.full((2, 2), value, np.uint16)) for value, name in enumerate(names)
    ]
    stack = run("stackbands", INPUT=files, SCALE=0.0000275, OFFSET=0, FILL=0, OUTPUT="TEMPORARY_OUTPUT")["OUTPUT"]
    provider = (layer := QgsRasterLayer(stack)).dataProvider()
    assert (band_names(stack), read(stack)[:, 0, 0].tolist()) == (names, [0, 1, 2, 3, 4])
    assert (layer.bandCount(), provider.bandScale(2), provider.sourceNoDataValue(1)) == (5, 0.0000275, 0)


def test_tables_load_and_stay_text(run, scene, tmp_path):
    training = small_training(tmp_path / "odd.gpkg", ["=1+1", 'a"b,c', "fid"])
    classified = run("maximumlikelihood", **{**scene.parameters, "TRAINING": training}, OUTPUT=tmp_path / "map.tif")[
        "OUTPUT"
    ]
    parameters = {"CLASSIFIED": classified, "REFERENCE": training, "REFERENCE_FIELD": "class"}
    run("accuracy", **parameters, TABLE=tmp_path / "table.csv")
    assert "'=1+1" in (text := (tmp_path / "table.csv").read_text())
    assert text.count("=1+1") == text.count("'=1+1")
    for destination in (tmp_path / "table.gpkg", "TEMPORARY_OUTPUT"):
        run("accuracy", load=True, **parameters, TABLE=destination)
        (table,) = QgsProject.instance().mapLayers().values()
        assert "=1+1" in next(table.getFeatures()).attributes()
        QgsProject.instance().clear()
    with pytest.raises(QgsProcessingException, match="also an input"):
        run("accuracy", **parameters, TABLE=training)
    with pytest.raises(QgsProcessingException, match="also an input"):
        run("accuracy", **parameters, TABLE=f"ogr:dbname='{training}' table=\"odd\" (geom)")
    run("accuracy", **parameters, TABLE=f"ogr:dbname='{training}' table=\"matrix\"")
    assert QgsVectorLayer(f"{training}|layername=odd").featureCount() == 9
    assert QgsVectorLayer(f"{training}|layername=matrix").featureCount() > 2
