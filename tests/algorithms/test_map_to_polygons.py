"""The layer that a client gets: its fields, its style, and what happens to earlier files."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from osgeo import ogr
from qgis.core import QgsDistanceArea, QgsFillSymbol, QgsProcessingException, QgsProject, QgsRectangle, QgsVectorLayer
from support.files import read, read_rows, write_raster
from support.named_maps import write_map

from thematica import core

NAMES = ("forest", "a\"b,'c' <i>&", "水")
LEGEND = core.Legend((1, 2, 7), NAMES, ("#1e6b34", "#ff0000", "#2f6fc4"))
CATEGORIES = [(str(code), name, colour) for code, name, colour in LEGEND.entries()]


@pytest.fixture
def classified(tmp_path):
    codes = np.ones((12, 20), np.uint8)
    codes[2:5, 3:9], codes[5:8, 9:12], codes[9:, :4], codes[0, 15:] = 2, 2, 7, 255
    return write_map(tmp_path / "map.tif", codes, LEGEND, nodata=255)


def categories(layer):
    return [(str(each.value()), each.label(), each.symbol().color().name()) for each in layer.renderer().categories()]


def loaded():
    (layer,) = QgsProject.instance().mapLayers().values()
    return layer


@pytest.mark.parametrize("name", ["TEMPORARY_OUTPUT", "out.gpkg", "out.shp", "out.geojson", "out.fgb", "out.sqlite"])
def test_the_loaded_layer_has_names_hectares_and_the_maps_colours(run, classified, tmp_path, name):
    run("maptopolygons", load=True, CLASSIFIED=classified, OUTPUT=tmp_path / name if "." in name else name)
    layer, ellipsoid = loaded(), QgsDistanceArea()
    ellipsoid.setSourceCrs(layer.crs(), QgsProject.instance().transformContext())
    ellipsoid.setEllipsoid("WGS84")
    features = list(layer.getFeatures())
    expected = [(1, NAMES[0]), (2, NAMES[1]), (2, NAMES[1]), (7, NAMES[2])]
    assert sorted((each["code"], each["class"]) for each in features) == expected
    for each in features:
        assert each.geometry().isGeosValid()
        assert each["area_ha"] == pytest.approx(ellipsoid.measureArea(each.geometry()) / 10_000, rel=1e-4)
    assert categories(layer) == CATEGORIES and layer.renderer().classAttribute() == "code"


@pytest.mark.parametrize("name", ["out.gpkg", "out.shp"])
def test_a_client_sees_the_style_without_the_plugin(qgis_app, classified, tmp_path, name):
    core.map_to_polygons(classified, tmp_path / name)
    assert (tmp_path / "out.qml").exists() == (name == "out.shp")
    assert categories(QgsVectorLayer(str(tmp_path / name))) == CATEGORIES


def test_a_geopackage_has_its_index_extent_and_count(run, classified, tmp_path):
    output = run("maptopolygons", CLASSIFIED=classified, OUTPUT=tmp_path / "it's.gpkg")["OUTPUT"]
    assert output == str(tmp_path / "it's.gpkg")
    with closing(sqlite3.connect(output)) as database:
        assert database.execute('SELECT count(*) FROM "rtree_it\'s_geom"').fetchone() == (4,)
    layer = QgsVectorLayer(output)
    assert layer.featureCount() == 4
    assert layer.extent().toRectF().getCoords() == pytest.approx((500_000, 4_999_880, 500_200, 5_000_000), abs=1e-6)
    assert 7 in [each["code"] for each in layer.getFeatures(QgsRectangle(500_001, 4_999_881, 500_002, 4_999_882))]


def test_a_rerun_replaces_the_style_unless_the_user_saved_one_for_the_same_classes(run, classified, tmp_path):
    output = tmp_path / "out.gpkg"
    other = write_map(tmp_path / "other.tif", np.ones((3, 3)), core.Legend((1,), ("sand",), ("#ffff00",)))
    for source in (other, classified):
        run("maptopolygons", load=True, CLASSIFIED=source, OUTPUT=output)
    assert categories(loaded()) == categories(QgsVectorLayer(str(output))) == CATEGORIES
    loaded().renderer().updateCategorySymbol(0, QgsFillSymbol.createSimple({"color": "#010203"}))
    loaded().saveStyleToDatabase("mine", "", True, "")
    run("maptopolygons", load=True, CLASSIFIED=classified, OUTPUT=output, DISSOLVE=True)
    assert categories(loaded())[0][2] == categories(QgsVectorLayer(str(output)))[0][2] == "#010203"
    assert [each["code"] for each in loaded().getFeatures()] == [1, 2, 7]
    run("maptopolygons", load=True, CLASSIFIED=other, OUTPUT=output)
    assert categories(loaded()) == categories(QgsVectorLayer(str(output))) == [("1", "sand", "#ffff00")]


def test_a_layer_added_to_a_project_file_has_its_style(run, classified, scene):
    before = read_rows(scene.training)
    output = run("maptopolygons", CLASSIFIED=classified, OUTPUT=f"ogr:dbname='{scene.training}' table=\"cover\" (geom)")
    assert categories(QgsVectorLayer(output["OUTPUT"])) == CATEGORIES
    assert read_rows(scene.training) == before


def test_an_image_is_refused(run, scene):
    with pytest.raises(QgsProcessingException, match="Choose a classified raster"):
        run("maptopolygons", CLASSIFIED=scene.image, OUTPUT="TEMPORARY_OUTPUT")


def test_a_classifiers_map_goes_through_the_minimum_mapping_unit_to_polygons(run, scene, tmp_path):
    raw = run("maximumlikelihood", **scene.parameters, BANDS=[1], REJECT=0.01, OUTPUT=tmp_path / "raw.tif")["OUTPUT"]
    filtered = run("majorityfilter", INPUT=raw, MINIMUM_AREA=0.095, OUTPUT=tmp_path / "filtered.tif")["OUTPUT"]
    core.majority_filter(raw, tmp_path / "in pixels.tif", minimum_size=10)
    assert np.array_equal(read(filtered), read(tmp_path / "in pixels.tif"))
    rows = read_rows(run("maptopolygons", CLASSIFIED=filtered, DISSOLVE=True, OUTPUT=tmp_path / "p.gpkg")["OUTPUT"])
    assert [row["class"] for row in rows] == ["Unclassified", "crop", "forest", "water"]
    for row in rows:
        assert ogr.CreateGeometryFromWkt(row["wkt"]).GetArea() == 100 * (read(filtered) == row["code"]).sum()


def test_a_map_of_another_program_is_named_by_its_codes(run, tmp_path):
    path = write_raster(tmp_path / "map.tif", np.array([[0, 0, -5], [70_000, 0, np.nan]], np.float32))
    layer = run("maptopolygons", CLASSIFIED=path, TOLERANCE=1, OUTPUT="TEMPORARY_OUTPUT")["OUTPUT"]
    assert sorted(each.attributes()[:2] for each in layer.getFeatures()) == [[-5, "-5"], [0, "0"], [70_000, "70000"]]
