"""An output replaces only its own layer of a GeoPackage, SQLite database or workbook."""

import sqlite3
import zipfile
from contextlib import closing

import numpy as np
import pytest
from osgeo import gdal, ogr, osr
from support import oracles
from support.disk import Disk
from support.feedback import Recorder
from support.files import read, reference, snapshot, write_raster
from support.formats import geopackage_maps
from support.locks import windows_locks  # noqa: F401
from support.scenes import NAMES, small_training

from thematica import core
from thematica.core.data.tables import Points, Table
from thematica.core.io.output.staging import staged, transaction
from thematica.core.io.output.tables import write_points, write_table
from thematica.core.io.raster.maps import read_legend
from thematica.core.io.vector.features import read_features

CATEGORISED = '<qgis><renderer-v2 type="categorizedSymbol"/></qgis>'
LOCAL = "+proj=tmerc +lon_0={} +k=0.9996 +x_0=500000 +ellps=GRS80"


def sql(path, statement, *values):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def dump(path):
    with closing(sqlite3.connect(path)) as connection:
        return list(connection.iterdump())


def layers(path):
    dataset = ogr.Open(str(path))
    return {layer.GetName(): [each.items() for each in layer] for layer in dataset}


def write(*paths, count=2):
    rows = [[f"<a&{number}> é"] for number in range(count)]
    points = Points(Table(["Label"], rows), [500_005.0] * count, [5e6] * count, reference(32633).ExportToWkt())
    with staged(()) as staging:
        for path in paths:
            write_points(staging.temporary_path(path), points)


@pytest.fixture
def project(scene, tmp_path):
    """Two vector layers, a raster in a CRS of its own, a style and a QGIS project."""
    path = tmp_path / "out" / "project.gpkg"
    path.parent.mkdir()
    gdal.VectorTranslate(str(path), scene.training, layerName="training")
    gdal.VectorTranslate(str(path), scene.training, layerName="roads", accessMode="update")
    options = ["APPEND_SUBDATASET=YES", "RASTER_TABLE=dem"]
    gdal.Translate(str(path), scene.image, bandList=[1], outputSRS=LOCAL.format(14), creationOptions=options)
    sql(path, "CREATE TABLE qgis_projects (name TEXT PRIMARY KEY, metadata BLOB, content BLOB)")
    sql(path, "INSERT INTO qgis_projects VALUES ('mine', 'a', 'b')")
    sql(path, "CREATE TABLE layer_styles (id INTEGER PRIMARY KEY, f_table_name, styleQML TEXT, useAsDefault BOOLEAN)")
    sql(path, "INSERT INTO layer_styles VALUES (1, 'roads', ?, 1)", CATEGORISED)
    return path


def others(path):
    dem = gdal.Open(f"GPKG:{path}:dem")
    tables = [sql(path, f"SELECT * FROM {name}") for name in ("training", "roads", "qgis_projects", "layer_styles")]
    return tables, dem.ReadAsArray().tobytes(), dem.GetProjection()


@geopackage_maps
def test_everything_else_in_a_geopackage_survives(scene, project, tmp_path):
    before = others(project)
    for training in (small_training(tmp_path / "coded.gpkg", [10, 20, 30]), scene.training):
        core.classify(scene.image, training, "class", project)
        write(project, count=len(training))
    assert others(project) == before
    assert np.array_equal(read(f"GPKG:{project}:project"), oracles.expected_map(scene))
    assert read_legend(f"GPKG:{project}:project")[0].names == NAMES
    assert len(layers(project)["project_2"]) == len(scene.training)
    assert sql(project, "PRAGMA integrity_check") == [("ok",)]
    assert sql(project, "PRAGMA foreign_key_check") == []
    names = [name for (name,) in sql(project, "SELECT table_name FROM gpkg_contents")]
    assert sorted(names) == ["dem", "project", "project_2", "roads", "training"]


@geopackage_maps
def test_a_raster_of_reals_keeps_its_values_and_its_own_crs(scene, project, tmp_path):
    crs = osr.SpatialReference()
    crs.ImportFromProj4(LOCAL.format(15.5))
    image = core.Raster(write_raster(tmp_path / "f.tif", read(scene.image)[0] / np.float32(7)), crs=crs.ExportToWkt())
    before = others(project)
    core.classify(*scene.arguments, project)
    for _ in range(2):
        core.stack_bands([image], project)
    written = gdal.Open(f"GPKG:{project}:project")
    assert np.array_equal(written.ReadAsArray(), read(image.path))
    assert written.GetSpatialRef().GetProjParm("central_meridian") == 15.5
    assert not read_legend(f"GPKG:{project}:project")[0].names
    assert others(project) == before


@geopackage_maps
def test_another_rasters_statistics_survive(scene, project):
    item = '<Metadata domain="mine"><MDI key="a">b</MDI></Metadata>'
    project.with_name("project.gpkg.aux.xml").write_text(f"<PAMDataset>{item}</PAMDataset>")
    for _ in range(2):
        core.classify(*scene.arguments, project)
        write(project)
    assert f'<Subdatasetname="dem"><PAMDataset>{item}'.replace(" ", "") in "".join(
        project.with_name("project.gpkg.aux.xml").read_text().split()
    )
    assert not gdal.Open(f"GPKG:{project}:project").GetMetadata("mine")


def test_a_geopackage_can_hold_the_inputs_too(scene, project):
    with staged([f"{project}|layername=training"]) as staging:
        write_table(staging.temporary_path(project), Table(["a"], [[1]]))
    for source, target in [("", ""), ("|layername=project", ""), ("|layername=roads", "|layername=ROADS")]:
        with pytest.raises(core.OutputError, match="also an input"), staged([f"{project}{source}"]) as staging:
            write_table(staging.temporary_path(f"{project}{target}"), Table(["a"], [[2]]))
    assert layers(project)["project"] == [{"a": 1}]


@geopackage_maps
def test_a_chain_in_one_geopackage_reads_each_result_by_the_plain_path(scene, project, tmp_path):
    for _ in range(2):
        core.classify(scene.image, f"{project}|layername=training", "class", project)
        core.design_sample(f"GPKG:{project}:project", project, size=170)
    core.majority_filter(project, tmp_path / "copy.tif", radius=0, minimum_size=2)
    assert read_legend(tmp_path / "copy.tif")[0].names == NAMES
    assert len(read_features(project).ids) == 170
    with pytest.raises(core.OutputError, match="also an input"):
        core.majority_filter(f"GPKG:{project}:project", project)


def test_a_reader_that_has_the_file_open_sees_the_new_layer(project):
    with closing(sqlite3.connect(project)) as other:
        other.execute("PRAGMA journal_mode = WAL")
        other.execute("INSERT INTO qgis_projects VALUES ('only in the journal', 'a', 'b')")
        other.commit()
        write(project)
        assert other.execute("SELECT count(*) FROM project").fetchall() == [(2,)]
    assert len(sql(project, "SELECT * FROM qgis_projects")) == 2


def test_a_saved_style_for_the_old_classes_is_kept_but_not_loaded(project):
    write(project)
    sql(project, "INSERT INTO layer_styles VALUES (2, 'project', ?, 1)", CATEGORISED)
    write(project)
    assert sql(project, "SELECT styleQML, useAsDefault FROM layer_styles") == [(CATEGORISED, 1), (CATEGORISED, 0)]


@pytest.mark.parametrize("is_raster", [True, False])
@pytest.mark.parametrize("fault", ["cancel", "full disk", "bad report"])
def test_a_failure_leaves_the_geopackage_as_it_was(scene, project, tmp_path, fault, is_raster):
    noise = write_raster(tmp_path / "noise.tif", np.random.default_rng(0).random((250, 250), np.float32))
    core.stack_bands([noise], project) if is_raster else write(project)
    sql(project, "INSERT INTO qgis_projects VALUES ('large', 'a', zeroblob(2000000))")
    before, files = dump(project), set(snapshot(project.parent))
    with pytest.raises((core.Cancelled, core.OutputError)), Disk() as disk, transaction(()):
        if is_raster:
            core.stack_bands([write_raster(noise, np.random.default_rng(1).random((500, 500), np.float32))], project)
        else:
            write(project, count=5000)
        write(project.with_name("points.geojson"))
        if fault == "cancel":
            Recorder(cancel_at=0).check()
        elif fault == "full disk":
            disk.fill(project.stat().st_size)
        else:
            with staged(()) as staging:
                staging.temporary_path(f"{project}|layername=report").write_text("<html>")
    assert dump(project) == before
    assert set(snapshot(project.parent)) == files


def test_a_report_never_replaces_a_database(scene, project):
    before = snapshot(project.parent)
    with pytest.raises(core.OutputError, match=r"cannot be added to the database 'project\.gpkg'"):
        core.classify(*scene.arguments, project.with_name("map.tif"), report=project)
    assert snapshot(project.parent) == before


@pytest.mark.parametrize(("suffix", "driver"), [("sqlite", "SQLite"), ("xlsx", "XLSX"), ("ods", "ODS")])
def test_other_tables_and_sheets_survive(scene, tmp_path, suffix, driver):
    path = tmp_path / f"book.{suffix}"
    gdal.VectorTranslate(str(path), scene.training, format=driver, layerName="budget")
    before = layers(path)
    for count in (2, 0, 3):
        write(path, count=count)
    after = layers(path)
    assert [row["Label"] for row in after.pop("book")] == ["<a&0> é", "<a&1> é", "<a&2> é"]
    assert after == before


@pytest.mark.parametrize("suffix", ["gpkg", "sqlite", "xlsx", "ods"])
def test_one_run_can_write_several_layers_to_a_file(tmp_path, suffix):
    path = tmp_path / f"all.{suffix}"
    for count in (2, 3):
        write(f"{path}|layername=it's one", path, f"{path}|layername=two", count=count)
    assert {name: len(rows) for name, rows in layers(path).items()} == {"it's one": 3, "all": 3, "two": 3}


@pytest.mark.parametrize(
    ("suffix", "part", "plain", "formula"),
    [
        ("xlsx", "xl/worksheets/sheet1.xml", "<v>42.5</v>", "<f>85/2</f><v>42.5</v>"),
        ("ods", "content.xml", 'office:value="42.5', 'table:formula="of:=85/2" office:value="42.5'),
    ],
)
def test_a_workbook_keeps_its_formulas(tmp_path, suffix, part, plain, formula):
    with staged(()) as staging:
        write_table(staging.temporary_path(tmp_path / f"sums.{suffix}"), Table(["a"], [[42.5]]))
    path = tmp_path / f"book.{suffix}"
    with zipfile.ZipFile(tmp_path / f"sums.{suffix}") as source, zipfile.ZipFile(path, "w") as book:
        for name in source.namelist():
            book.writestr(name, source.read(name).replace(plain.encode(), formula.encode()))
    write(path)
    with zipfile.ZipFile(path) as book:
        assert formula in book.read(part).decode()
        assert book.read(part if suffix == "ods" else "xl/workbook.xml").count(b'name="book"') == 1


def test_a_table_in_a_workbook_leaves_the_crs_of_its_points(tmp_path):
    write(tmp_path / "book.xlsx")
    with staged(()) as staging:
        write_table(staging.temporary_path(f"{tmp_path / 'book.xlsx'}|layername=areas"), Table(["a"], [[1]]))
    assert set(snapshot(tmp_path)) == {"book.xlsx", "book.prj"}


def test_a_workbook_with_a_password_is_refused(tmp_path):
    (tmp_path / "book.xlsx").write_bytes(bytes.fromhex("d0cf11e0a1b11ae1"))
    with pytest.raises(core.OutputError, match="password"):
        write(tmp_path / "book.xlsx")


def test_a_netcdf_file_with_other_variables_is_refused(scene, tmp_path):
    source = gdal.Translate("", scene.image, format="MEM", bandList=[1])
    source.GetRasterBand(1).SetMetadataItem("NETCDF_VARNAME", "rain")
    gdal.GetDriverByName("netCDF").CreateCopy(str(tmp_path / "climate.nc"), source)
    before = snapshot(tmp_path)
    with pytest.raises(core.OutputError, match=r"'climate\.nc' contains 'rain'.*Choose another file name"):
        core.classify(*scene.arguments, tmp_path / "climate.nc")
    assert snapshot(tmp_path) == before


def test_a_kml_file_with_several_folders_is_refused(tmp_path):
    folder = "<Folder><name>{}</name><Placemark><Point><coordinates>1,2</coordinates></Point></Placemark></Folder>"
    document = f"<Document>{folder.format('wells')}{folder.format('farms')}</Document>"
    (tmp_path / "a.kml").write_text(f'<kml xmlns="http://www.opengis.net/kml/2.2">{document}</kml>')
    with pytest.raises(core.OutputError, match="contains 'wells', 'farms'"):
        write(tmp_path / "a.kml")


@geopackage_maps
def test_a_file_name_stays_text(scene, project):
    path = project.rename(project.with_name("""it's a "map"? x.gpkg"""))
    for _ in range(2):
        core.classify(*scene.arguments, path)
    assert sorted(sql(path, "SELECT table_name FROM gpkg_tile_matrix_set")) == [("dem",), (path.stem,)]
    assert sql(path, "SELECT count(*) FROM gpkg_metadata") == sql(path, "SELECT count(*) FROM gpkg_metadata_reference")
