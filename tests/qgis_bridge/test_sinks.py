"""Layers and tables go to any format without loss, and nothing else is harmed."""

import numpy as np
import pytest
from osgeo import gdal, ogr
from qgis.core import QgsFeature, QgsGeometry, QgsProcessingException, QgsProject, QgsVectorLayer
from qgis.PyQt.QtCore import QDate, QDateTime, QTime
from support.files import box, point, read, read_rows, write_raster, write_vector
from support.locks import windows_locks  # noqa: F401
from support.recipes import Workbench

from thematica import core
from thematica.core.io.vector.features import read_features


@pytest.fixture
def bench(qgis_app, tmp_path):
    return Workbench(tmp_path)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "ods"])
def test_spreadsheets_keep_the_geometry(run, bench, tmp_path, suffix):
    points = [
        read_rows(run("samplingdesign", **bench.inputs("samplingdesign"), OUTPUT=tmp_path / f"p.{each}")["OUTPUT"])
        for each in ("gpkg", suffix)
    ]
    assert [ogr.CreateGeometryFromWkt(row["wkt"]).GetPoint_2D() for row in points[0]] == [
        (float(row["x"]), float(row["y"])) for row in points[1]
    ]
    halves = run(
        "splitsamples",
        **bench.inputs("splitsamples"),
        OUTPUT=tmp_path / f"t.{suffix}",
        VALIDATION=tmp_path / f"v.{suffix}",
    )
    areas = [
        ogr.CreateGeometryFromWkt(row["WKT"]).GetArea()
        for name in ("OUTPUT", "VALIDATION")
        for row in read_rows(halves[name])
    ]
    assert areas == [4800] * 9


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("t.shp", r"Use \.csv"),
        ("t.sqlite", r"Use \.csv"),
        ("t.dbf", r"Use \.csv"),
        ("t.gpkg|layername=x", "ogr:dbname"),
    ],
)
def test_destinations_that_cannot_work_are_refused(run, bench, tmp_path, name, message):
    with pytest.raises(QgsProcessingException, match=message):
        run("accuracy", **bench.inputs("accuracy"), TABLE=tmp_path / name)


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "csv", "xlsx", "ods", "fgb"])
def test_a_layer_may_be_empty(run, tmp_path, suffix):
    classified = write_raster(tmp_path / "map.tif", np.array([[1, 2]], np.uint8))
    reference = write_vector(tmp_path / "points.gpkg", [point(0, 0), point(1, 0)], code=[1, 2])
    run("accuracy", CLASSIFIED=classified, REFERENCE=reference, REFERENCE_FIELD="code", ERRORS=tmp_path / f"e.{suffix}")
    assert (tmp_path / f"e.{suffix}").exists()


def test_two_outputs_cannot_be_one_table(run, bench, tmp_path):
    table = f"ogr:dbname='{tmp_path / 's.gpkg'}' table=\"a\" (geom)"
    with pytest.raises(QgsProcessingException, match="Two outputs"):
        run("splitsamples", **bench.inputs("splitsamples"), OUTPUT=table, VALIDATION=table)


def test_the_source_of_a_virtual_layer_is_an_input(run, bench, tmp_path):
    source = f"<SrcDataSource>{bench.training}</SrcDataSource>"
    (tmp_path / "v.vrt").write_text(
        f'<OGRVRTDataSource><OGRVRTLayer name="training">{source}</OGRVRTLayer></OGRVRTDataSource>'
    )
    with pytest.raises(QgsProcessingException, match="also an input"):
        run("purifysamples", INPUT=bench.image, TRAINING=tmp_path / "v.vrt", CLASS_FIELD="class", OUTPUT=bench.training)


def test_a_file_that_is_still_loaded_does_not_pass_on_its_statistics(run, scene, tmp_path):
    outputs = {"OUTPUT": tmp_path / "map.tif", "CONFIDENCE": tmp_path / "c.tif"}
    run("maximumlikelihood", load=True, **scene.parameters, **outputs)
    for layer in QgsProject.instance().mapLayers().values():
        layer.dataProvider().bandStatistics(1)
    run("maximumlikelihood", **scene.parameters, BANDS=[1], **outputs)
    QgsProject.instance().clear()
    dataset = gdal.Open(str(outputs["CONFIDENCE"]))
    assert dataset.GetRasterBand(1).GetStatistics(True, True)[0] == pytest.approx(read(outputs["CONFIDENCE"]).min())


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson", "kml", "fgb", "csv", "xlsx", "ods"])
def test_points_in_a_crs_without_a_code_are_read_back(run, tmp_path, suffix):
    """Through Processing and through core, whichever of them wrote the file."""
    classified = write_raster(tmp_path / "map.tif", np.arange(400, dtype=np.uint8).reshape(20, 20) % 3 + 1)
    gdal.Open(classified, gdal.GA_Update).SetProjection("+proj=tmerc +lon_0=15.3 +x_0=500000 +datum=WGS84")
    core.design_sample(classified, tmp_path / f"core.{suffix}", size=150)
    run("samplingdesign", CLASSIFIED=classified, SIZE=150, OUTPUT=tmp_path / f"qgis.{suffix}")
    for path in (tmp_path / f"core.{suffix}", tmp_path / f"qgis.{suffix}"):
        points = run("purifysamples", INPUT=classified, TRAINING=path, CLASS_FIELD="stratum", OUTPUT="memory:")
        assert points["OUTPUT"].featureCount() == 150
        columns = {name.lower(): values for name, values in read_features(path).columns.items()}
        assert {"sample", "stratum", "map_class", "stratum_ha"} <= set(columns)
        assert sorted(map(int, columns["sample"])) == list(range(1, 151))


@pytest.mark.parametrize("suffix", ["gpkg", "sqlite", "shp", "geojson", "fgb", "csv", "xlsx"])
def test_copied_features_keep_fields_of_every_type(run, tmp_path, suffix):
    fields = "field=class:string&field=seen:date&field=at:datetime&field=sure:boolean&field=share:double&field=n:long"
    layer = QgsVectorLayer(f"Polygon?crs=EPSG:32633&{fields}", "areas", "memory")
    for number in range(8):
        feature, day = QgsFeature(layer.fields()), QDate(2024, 5, 17)
        feature.setGeometry(QgsGeometry.fromWkt(box(10 * number, 0, 5, 5)))
        feature.setAttributes(["ab"[number % 2], day, QDateTime(day, QTime(9, 30)), True, 0.125, 2**40])
        layer.dataProvider().addFeature(feature)
    run("splitsamples", TRAINING=layer, CLASS_FIELD="class", OUTPUT=tmp_path / f"t.{suffix}", VALIDATION="memory:")
    row = read_rows(tmp_path / f"t.{suffix}")[0]
    assert row["seen"].replace("/", "-") == "2024-05-17"
    assert row["at"].replace("/", "-").replace("T", " ").startswith("2024-05-17 09:30:00")
    assert (int(row["sure"]), float(row["share"]), int(row["n"])) == (1, 0.125, 2**40)
