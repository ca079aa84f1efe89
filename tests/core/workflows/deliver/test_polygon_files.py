"""Writing polygons without QGIS: formats, and files that appear whole or not at all."""

import csv

import numpy as np
import pytest
from osgeo import ogr
from support.disk import Disk
from support.feedback import Recorder
from support.files import read_rows, snapshot, write_raster
from support.locks import windows_locks  # noqa: F401
from support.named_maps import write_map

from thematica import core
from thematica.core.io import polygonising
from thematica.core.io.output import containers

LEGEND = core.Legend((0, 1, 2), ("=1+1", "forest", "water"), ("#000001", "#000002", "#000003"))


@pytest.fixture
def noisy(tmp_path, monkeypatch):
    monkeypatch.setattr(polygonising, "STRIP_PIXELS", 400)
    return write_map(tmp_path / "map.tif", np.random.default_rng(0).integers(0, 3, (50, 50)), LEGEND)


@pytest.mark.parametrize("dissolve", [False, True])
def test_a_geopackage_equals_a_file_that_gdal_writes(noisy, tmp_path, dissolve):
    for name in ("out.gpkg", "out.fgb"):
        core.map_to_polygons(noisy, tmp_path / name, dissolve=dissolve, tolerance=1)
    rows = read_rows(tmp_path / "out.gpkg")
    assert rows == read_rows(tmp_path / "out.fgb")
    assert sum(ogr.CreateGeometryFromWkt(row["wkt"]).GetArea() for row in rows) == 500 * 500


def test_a_class_name_stays_text_in_a_spreadsheet(noisy, tmp_path):
    core.map_to_polygons(noisy, tmp_path / "out.csv", dissolve=True)
    with (tmp_path / "out.csv").open(encoding="utf-8") as file:
        assert [row["class"] for row in csv.DictReader(file)] == ["'=1+1", "forest", "water"]


@pytest.mark.parametrize("name", ["out.gpkg", "out.shp"])
@pytest.mark.usefixtures("windows_locks")
def test_cancelling_or_a_full_disk_leaves_the_earlier_file(noisy, tmp_path, name):
    core.map_to_polygons(noisy, tmp_path / name, dissolve=True)
    before = snapshot(tmp_path)
    with pytest.raises(core.Cancelled):
        core.map_to_polygons(noisy, tmp_path / name, feedback=Recorder(cancel_at=0.5))
    with Disk() as disk, pytest.raises(core.OutputError, match=f"Cannot write '{name}'"):
        disk.fill(130_000)
        core.map_to_polygons(noisy, tmp_path / name)
    assert snapshot(tmp_path) == before


def test_copying_into_an_existing_geopackage_can_be_cancelled(noisy, tmp_path):
    core.map_to_polygons(noisy, tmp_path / "out.gpkg", dissolve=True)
    before, journal = read_rows(tmp_path / "out.gpkg"), tmp_path / "out.gpkg-journal"
    with pytest.raises(core.Cancelled):
        core.map_to_polygons(noisy, tmp_path / "out.gpkg", feedback=core.Feedback(is_cancelled=journal.exists))
    assert read_rows(tmp_path / "out.gpkg") == before


def test_building_the_spatial_index_can_be_cancelled(tmp_path, monkeypatch):
    monkeypatch.setattr(containers, "POLL_SECONDS", 0)
    path = write_raster(tmp_path / "map.tif", np.indices((100, 100), np.uint8).sum(axis=0, dtype=np.uint8) % 2)
    core.map_to_polygons(path, tmp_path / "out.gpkg")
    database = ogr.Open(str(tmp_path / "out.gpkg"), 1)
    database.ReleaseResultSet(database.ExecuteSQL("SELECT DisableSpatialIndex('out', 'geom')"))
    del database
    with pytest.raises(core.Cancelled):
        containers.finish_geopackage(tmp_path / "out.gpkg", "", core.Feedback(is_cancelled=lambda: True))


def test_a_map_of_only_nodata_is_refused(tmp_path):
    path = write_map(tmp_path / "map.tif", np.full((4, 4), 255), LEGEND, nodata=255)
    with pytest.raises(core.InputError, match="nodata"):
        core.map_to_polygons(path, tmp_path / "out.gpkg")


def test_a_map_without_a_crs_is_measured_in_metres_with_a_warning(tmp_path, log):
    path = write_raster(tmp_path / "map.tif", np.ones((10, 20), np.uint8), epsg=None)
    core.map_to_polygons(path, tmp_path / "out.gpkg", feedback=log)
    assert read_rows(tmp_path / "out.gpkg")[0]["area_ha"] == pytest.approx(2)
    assert "assumed to be metres" in log.warned[0]
