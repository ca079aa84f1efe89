import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsProcessingException, QgsProject
from support.assessments import write_points
from support.files import box, read_rows, write_raster, write_vector, xy

from thematica.core.io.vector import spooling

CODES = np.random.default_rng(2).integers(1, 4, (60, 80)).astype(np.uint8)


@pytest.fixture
def classified(tmp_path):
    return write_raster(tmp_path / "map.tif", CODES)


@pytest.fixture
def zones(tmp_path):
    shapes = [f"POLYGON (({xy(0.2, 0.1)}, {xy(70.3, 3.3)}, {xy(9.1, 58.8)}, {xy(0.2, 0.1)}))", box(30, 20, 70, 30)]
    return write_vector(tmp_path / "zones.gpkg", shapes, name=["west", "=east"])


def test_class_areas_agree_with_the_zonal_histogram_in_any_crs(run, classified, zones, tmp_path):
    from qgis import processing

    parameters = {"INPUT_RASTER": classified, "RASTER_BAND": 1, "INPUT_VECTOR": zones, "COLUMN_PREFIX": "n"}
    histogram = processing.run("native:zonalhistogram", {**parameters, "OUTPUT": "memory:"})["OUTPUT"]
    expected = [(each["name"], code, each[f"n{code}"]) for each in histogram.getFeatures() for code in (1, 2, 3)]
    gdal.VectorTranslate(str(tmp_path / "degrees.gpkg"), zones, dstSRS="EPSG:4326")
    for layer in (zones, tmp_path / "degrees.gpkg"):
        run("classareas", CLASSIFIED=classified, ZONES=layer, ZONE_FIELD="name", TABLE=tmp_path / "areas.gpkg")
        rows = read_rows(tmp_path / "areas.gpkg")
        assert [(row["zone"], row["code"], row["pixels"]) for row in rows] == expected
        assert rows[-1]["unmapped_ha"] == pytest.approx(6 / 0.9996**2, 1e-5)


def test_zones_in_a_temporary_file_give_the_same_table(run, classified, tmp_path, monkeypatch):
    zones = write_vector(tmp_path / "strips.gpkg", [box(column, 0, 1, 60) for column in range(80)], name=range(80))
    monkeypatch.setattr(spooling, "LISTED_BYTES", 500)
    monkeypatch.setattr(spooling, "MEMORY_BYTES", 500)
    run("classareas", CLASSIFIED=classified, ZONES=zones, ZONE_FIELD="name", TABLE=tmp_path / "areas.gpkg")
    expected = [(column, code, np.sum(CODES[:, column] == code)) for column in range(80) for code in (1, 2, 3)]
    assert [(row["zone"], row["code"], row["pixels"]) for row in read_rows(tmp_path / "areas.gpkg")] == expected


@pytest.mark.parametrize("names", [["west", "east"], ["001", "002"], ["1.10", "1.1"]])
def test_a_loaded_csv_table_has_numbers_unless_that_would_change_a_name(run, classified, tmp_path, names):
    zones = write_vector(tmp_path / "halves.gpkg", [box(0, 0, 40, 60), box(40, 0, 40, 60)], name=names)
    for _ in range(2):  # the second run refreshes the layer
        run("classareas", load=True, CLASSIFIED=classified, ZONES=zones, ZONE_FIELD="name", TABLE=tmp_path / "a.csv")
        (layer,) = QgsProject.instance().mapLayers().values()
        rows = list(layer.getFeatures())
        assert {row["zone"] for row in rows} == set(names)
        if "west" in names:
            assert sum(row["area_ha"] for row in rows) == pytest.approx(48 / 0.9996**2, 1e-5)


def test_the_whole_map_in_a_temporary_table(run, classified):
    results = run("classareas", CLASSIFIED=classified, TABLE="TEMPORARY_OUTPUT")
    areas = [feature["area_ha"] for feature in results["TABLE"].getFeatures()]
    np.testing.assert_allclose(areas, np.bincount(CODES.ravel())[1:] * 0.01 / 0.9996**2, 1e-6)
    assert results["MAPPED_HA"] == pytest.approx(sum(areas))


def test_a_missing_zone_field_is_refused(run, classified, zones):
    with pytest.raises(QgsProcessingException, match="no field 'other'"):
        run("classareas", CLASSIFIED=classified, ZONES=zones, ZONE_FIELD="other", TABLE="TEMPORARY_OUTPUT")


def test_a_correct_sample_estimates_the_mapped_area_of_each_zone(run, classified, zones, tmp_path):
    rows, columns = np.divmod(np.random.default_rng(0).choice(CODES.size, 300, replace=False), 80)
    points = write_points(tmp_path / "points.gpkg", columns, rows, CODES[rows, columns].tolist())
    shared = {"CLASSIFIED": classified, "ZONES": zones, "ZONE_FIELD": "name"}
    run("classareas", **shared, TABLE=tmp_path / "mapped.gpkg")
    run("areaestimate", **shared, REFERENCE=points, REFERENCE_FIELD="class", TABLE=tmp_path / "estimated.gpkg")
    mapped, estimated = read_rows(tmp_path / "mapped.gpkg"), read_rows(tmp_path / "estimated.gpkg")
    assert [(row["zone"], row["class"]) for row in estimated] == [(row["zone"], row["class"]) for row in mapped]
    np.testing.assert_allclose([row["area_ha"] for row in estimated], [row["area_ha"] for row in mapped], 1e-9)
    assert all(row["area_ci_ha"] > 0.05 * row["area_ha"] for row in estimated)
