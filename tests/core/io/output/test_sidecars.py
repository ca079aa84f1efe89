"""An output replaces only its own file and its own sidecars."""

import base64
import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from osgeo import gdal, ogr
from support import oracles
from support.feedback import Recorder
from support.files import point, read, reference, snapshot, write_raster, write_vector
from support.formats import MAP_FORMATS
from support.locks import windows_locks  # noqa: F401
from support.scenes import NAMES, small_training

from thematica import core
from thematica.core.data.tables import Points, Table
from thematica.core.io.output.rasters import RasterOutput, write_rasters
from thematica.core.io.output.staging import staged
from thematica.core.io.output.tables import write_points, write_table
from thematica.core.io.raster.image import describe_image
from thematica.core.io.raster.maps import read_legend


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def unchanged(before, folder):
    after = snapshot(folder)
    return all(after.get(name) == content for name, content in before.items())


def palette(path, *names, colour="#123456"):
    entries = "".join(f'<paletteEntry value="{n}" label="{name}" color="{colour}"/>' for n, name in enumerate(names, 1))
    renderer = f'<rasterrenderer type="paletted" band="1"><colorPalette>{entries}</colorPalette></rasterrenderer>'
    path.write_text(f"<!DOCTYPE qgis>\n<qgis><pipe>{renderer}</pipe></qgis>")
    return path.read_text()


def write(path, epsg=32633, code=1):
    points = Points(Table(["code"], [[code]]), [500_005.0], [4_999_995.0], reference(epsg).ExportToWkt())
    with staged(()) as staging:
        write_points(staging.temporary_path(path), points)


@pytest.mark.parametrize("is_input", [True, False])
def test_a_shapefiles_projection_is_shared_if_it_is_the_same(scene, out, is_input):
    gdal.VectorTranslate(str(out / "site.shp"), scene.training)
    before = snapshot(out)
    core.classify(scene.image, out / "site.shp" if is_input else scene.training, "class", out / "site.asc")
    assert unchanged(before, out)
    assert gdal.Open(str(out / "site.asc")).GetSpatialRef().IsSame(reference(32633))


@pytest.mark.parametrize("name", ["site.asc", "site.sdat"])
@pytest.mark.parametrize("crs", ["EPSG:4326", None])
def test_a_shapefiles_projection_never_changes(scene, out, name, crs):
    gdal.VectorTranslate(str(out / "site.shp"), scene.training, dstSRS=crs)
    if not crs:
        (out / "site.prj").unlink()
    before, log = snapshot(out), Recorder()
    with pytest.raises(core.OutputError, match=r"'site\.shp' both need the file 'site\.prj'. Choose another name"):
        core.classify(*scene.arguments, out / name, feedback=log)
    assert snapshot(out) == before
    assert max(log.fractions) < 0.5


@pytest.mark.parametrize("name", ["scene.dat", "scene.bsq", "scene.bil", "scene.img", "scene.tif"])
@pytest.mark.parametrize(
    ("other", "driver"), [("scene.bip", "ENVI"), ("scene.flt", "EHdr"), ("scene", "ENVI"), ("scene.rfl", "ENVI")]
)
def test_another_rasters_header_survives(scene, out, name, other, driver):
    gdal.Translate(str(out / other), scene.image, format=driver)
    before = snapshot(out)
    for image in (out / other, scene.image):
        core.classify(image, scene.training, "class", out / name)
        assert unchanged(before, out)
        assert np.array_equal(read(out / name), oracles.expected_map(scene))
        assert read_legend(out / name)[0].names == NAMES
        assert np.array_equal(read(out / other), read(scene.image))


def test_a_header_in_another_letter_case_survives(scene, out):
    gdal.Translate(str(out / "SCENE.BIL"), scene.image, format="ENVI")
    (out / "SCENE.hdr").rename(out / "SCENE.HDR")
    before = snapshot(out)
    for _ in range(2):
        core.classify(*scene.arguments, out / "scene.dat")
        assert unchanged(before, out)
        assert np.array_equal(read(out / "scene.dat"), oracles.expected_map(scene))
        assert np.array_equal(read(out / "SCENE.BIL"), read(scene.image))


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("scene.dat", ["scene.tif", "scene.hdr"]),
        ("scene.bil.dat", ["scene.bil", "scene.bil.hdr"]),
        ("scene.asc", ["scene.tif", "scene.tfw", "scene.prj"]),
    ],
)
def test_sidecars_that_other_programs_write_survive_a_rerun(scene, out, name, files):
    for each in files:
        (out / each).write_text(reference(32633).ExportToWkt())
    before = snapshot(out)
    for _ in range(2):
        core.classify(*scene.arguments, out / name)
    assert unchanged(before, out)
    assert np.array_equal(read(out / name), oracles.expected_map(scene))


def test_two_outputs_each_get_a_header(scene, out):
    core.classify(*scene.arguments, out / "a.dat", confidence=out / "a.bsq")
    assert np.array_equal(read(out / "a.dat"), oracles.expected_map(scene))
    assert read(out / "a.bsq").dtype == np.float32


def test_an_output_is_never_part_of_another_dataset(scene, out):
    gdal.VectorTranslate(str(out / "site.tab"), scene.training, format="MapInfo File")
    gdal.VectorTranslate(str(out / "areas.shp"), scene.training)
    gdal.VectorTranslate(str(out / "names.shp"), scene.training)
    for suffix in ("shp", "shx", "prj"):
        (out / f"names.{suffix}").unlink()
    before = snapshot(out)
    with pytest.raises(core.OutputError, match=r"'site\.tab' both need the file 'site\.dat'"):
        core.classify(*scene.arguments, out / "site.dat")
    with pytest.raises(core.OutputError, match=r"'areas\.shp' both need the file 'areas\.dbf'"):
        write(out / "areas.dbf")
    with pytest.raises(core.OutputError, match=r"another dataset both need the file 'names\.dbf'"):
        write(out / "names.shp")
    assert snapshot(out) == before


STALE = {
    "map.tif": ["map.tfw", "map.tifw", "map.wld", "map.aux", "map.rrd", "map.tif.aux", "map.tif.OVR", "MAP.AUX"],
    "map.png": ["map.pgw", "map.png.ovr", "map.png.msk", "map.png.vat.dbf"],
    "map.img": ["map.rrd", "map.ige", "map.hdr"],
    "map.dat": ["map.sta", "map.dat.hdr", "map.dat.enp"],
}


@pytest.mark.parametrize("name", STALE)
def test_a_rerun_removes_the_old_rasters_sidecars(scene, out, name):
    core.classify(*scene.arguments, out / name, report=out / "map.html")
    expected = set(snapshot(out))
    for stale in STALE[name]:
        (out / stale).write_text("stale")
    core.classify(*scene.arguments, out / name)
    assert set(snapshot(out)) == expected


@pytest.mark.parametrize(("name", "stale"), [("p.shp", ["p.qix", "p.SBN", "p.qpj"]), ("p.csv", ["p.csvt"])])
def test_a_rerun_removes_the_old_layers_sidecars(out, name, stale):
    write(out / name)
    expected = set(snapshot(out))
    for each in stale:
        (out / each).write_text("stale")
    write(out / name, epsg=32634)
    assert set(snapshot(out)) == expected
    assert "34N" in (out / "p.prj").read_text()


def test_a_table_does_not_hold_on_to_a_namesakes_projection(out):
    for epsg in (32633, 32634):
        write(out / "e.shp", epsg)
        with staged(()) as staging:
            write_table(staging.temporary_path(out / "e.csv"), Table(["class"], [["a"]]))
    assert "34N" in (out / "e.prj").read_text()


def build_pyramids(path):
    gdal.SetConfigOption("USE_RRD", "YES")
    try:
        gdal.Open(str(path)).BuildOverviews("NEAREST", [2])
    finally:
        gdal.SetConfigOption("USE_RRD", None)
    assert path.with_suffix(".aux").exists()


@pytest.mark.parametrize("owner", ["map.tif", "map.tiff"])
def test_old_pyramids_are_never_shown(scene, out, owner):
    core.classify(scene.image, small_training(out / "t.gpkg", [10, 20, 30]), "class", out / owner)
    (out / "map.qml").unlink()
    build_pyramids(out / owner)
    pyramids = (out / "map.aux").read_bytes()
    core.classify(*scene.arguments, out / "map.tif")
    assert set(gdal.Open(str(out / "map.tif")).ReadAsArray(buf_xsize=30, buf_ysize=20).flat) <= {1, 2, 3, 255}
    assert snapshot(out).get("map.aux") == (None if owner == "map.tif" else pyramids)


def test_a_namesakes_world_file_and_sidecars_survive(scene, out):
    gdal.Translate(str(out / "map.png"), scene.image, bandList=[1], creationOptions=["WORLDFILE=YES"])
    shutil.copy(scene.image, out / "map.TIF")
    for name in ("map.TIF.ovr", "map.tfw"):
        (out / name).write_text("theirs")
    before = snapshot(out)
    for _ in range(2):
        core.classify(*scene.arguments, out / "map.tif")
    assert unchanged(before, out)


def test_a_users_style_for_other_classes_becomes_a_backup(scene, out):
    styles = []
    for names in (["city", "sea", "ice"], [*NAMES, "ice"], NAMES[:2]):
        styles.append(palette(out / "lc.qml", *names))
        core.classify(*scene.arguments, out / "lc.tif")
        assert all(name in (out / "lc.qml").read_text() for name in NAMES)
    assert [(out / name).read_text() for name in ("lc.qml.bak", "lc.qml.2.bak", "lc.qml.3.bak")] == styles


def test_a_users_style_for_the_same_classes_stays(scene, out):
    style = palette(out / "lc.qml", *NAMES)
    for _ in range(2):
        core.classify(*scene.arguments, out / "lc.tif")
    assert (out / "lc.qml").read_text() == style
    core.stack_bands([scene.image], out / "lc.tif")
    assert {name: text for name, text in snapshot(out).items() if "qml" in name} == {"lc.qml.bak": style.encode()}


@pytest.mark.parametrize("suffix", MAP_FORMATS)
def test_a_generated_style_is_replaced_until_the_user_edits_it(scene, out, tmp_path, suffix):
    coded, path = small_training(tmp_path / "coded.gpkg", [10, 20, 30]), out / f"lc.{suffix}"
    core.classify(scene.image, coded, "class", path)
    core.classify(*scene.arguments, path)
    assert not list(out.glob("*.bak"))
    edited = (out / "lc.qml").read_text().replace('opacity="1"', 'opacity="0.5"')
    (out / "lc.qml").write_text(edited)
    core.classify(*scene.arguments, path)
    assert (out / "lc.qml").read_text() == edited
    core.classify(scene.image, coded, "class", path)
    assert (out / "lc.qml.bak").read_text() == edited
    assert "forest" not in (out / "lc.qml").read_text()


def test_a_raster_style_does_not_belong_to_a_vector_namesake(scene, out):
    shutil.copy(scene.training, out / "lc.gpkg")
    style = palette(out / "lc.qml", "city", "sea")
    core.classify(*scene.arguments, out / "lc.tif")
    assert (out / "lc.qml.bak").read_text() == style
    assert "forest" in (out / "lc.qml").read_text()


def test_another_maps_style_is_neither_changed_nor_inherited(scene, out):
    write_raster(out / "lc.tiff", np.ones((2, 2), np.uint8))
    palette(out / "lc.qml", "city", "sea")
    before = snapshot(out)
    with pytest.raises(core.OutputError, match=r"'lc\.tiff' both need the file 'lc\.qml'"):
        core.classify(*scene.arguments, out / "lc.tif")
    assert snapshot(out) == before


def test_a_file_that_is_no_layer_neither_has_nor_blocks_a_style(scene, out):
    (out / "lc.notes").write_text("mine")
    core.classify(*scene.arguments, out / "lc.tif", model=out / "lc.model")
    assert "forest" in (out / "lc.qml").read_text()


def test_a_cancelled_run_makes_no_backup(scene, out):
    palette(out / "lc.qml", "city", "sea")
    before = snapshot(out)
    with pytest.raises(core.Cancelled):
        core.classify(*scene.arguments, out / "lc.tif", feedback=Recorder(cancel_at=0.9))
    assert snapshot(out) == before


@given(
    st.lists(st.tuples(st.sampled_from([*MAP_FORMATS, "shp", "csv", "xlsx"]), st.booleans()), min_size=2, max_size=5)
)
def test_outputs_of_one_name_never_change_each_other(steps):
    """Each is a pixel or point with its own value and one of two systems, and must keep both."""

    def state(path):
        if path.suffix in (".shp", ".csv", ".xlsx"):
            dataset = ogr.Open(str(path))
            return int(next(iter(dataset.GetLayer()))["code"]), "34N" in path.with_suffix(".prj").read_text()
        return read(path).item(0), "34N" in gdal.Open(str(path)).GetProjection()

    with tempfile.TemporaryDirectory() as folder:
        expected = {}
        for code, (suffix, is_east) in enumerate(steps, 1):
            path, before = Path(folder, f"a.{suffix}"), snapshot(Path(folder))
            try:
                if suffix in MAP_FORMATS:
                    source = write_raster("/vsimem/a.tif", np.full((2, 2), code, np.uint8), epsg=32633 + is_east)
                    image = describe_image(source)
                    with staged(()) as staging:
                        output = RasterOutput(staging.temporary_path(path), ["a"], "uint8", 255)
                        write_rasters([image], lambda block: [block.raw], [output], core.Feedback())
                else:
                    write(path, 32633 + is_east, code)
                expected[path] = code, is_east
            except core.OutputError as error:
                assert "both need the file 'a.prj'" in str(error)
                assert snapshot(Path(folder)) == before
            assert {each: state(each) for each in expected} == expected


@pytest.mark.parametrize("suffix", MAP_FORMATS)
def test_a_map_discloses_no_site(scene, tmp_path, suffix):
    """Two sets of sites on identical pixels give the same files, but for a digest that has no positions."""
    pixels = np.tile(read(scene.image)[:, :10], (1, 6, 1))
    image, files = write_raster(tmp_path / "tiled.tif", pixels), []
    for top in (0, 30):
        places = [(column, top + row) for column in range(2, 90, 3) for row in (1, 4, 7)]
        labels = {"class": [NAMES[column // 30] for column, _ in places]}
        sites = write_vector(tmp_path / f"{top}.gpkg", [point(*each) for each in places], **labels)
        core.classify(image, sites, "class", tmp_path / str(top) / f"map.{suffix}")
        info = gdal.Info(str(tmp_path / str(top) / f"map.{suffix}"), options="-mdd all -nofl -checksum")
        files.append([line for line in info.splitlines() if "DIGEST" not in line and "history" not in line])
    assert [line for line in files[0] if "thematica-" not in line and str(tmp_path) not in line] == [
        line for line in files[1] if "thematica-" not in line and str(tmp_path) not in line
    ]


@pytest.mark.parametrize("suffix", MAP_FORMATS)
def test_a_rerun_removes_the_sites_that_an_older_release_recorded(scene, out, suffix):
    path, sites = out / f"map.{suffix}", base64.b64encode(b"the position of every training pixel")
    core.classify(*scene.arguments, path)
    item = f'<Metadata domain="THEMATICA"><MDI key="TRAINED_ON">{sites.decode()}</MDI></Metadata>'
    Path(f"{path}.aux.xml").write_text(f"<PAMDataset>{item}</PAMDataset>")
    core.classify(*scene.arguments, path)
    assert not any(sites in content for content in snapshot(out).values())


@contextmanager
def ordinary_user():
    """Permissions do not apply to root."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.fixture
def public(scene):
    """A folder that any user can reach, with the scene in it. One run as ourselves loads every module."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        arguments = shutil.copy(scene.image, folder), shutil.copy(scene.training, folder), "class"
        core.classify(*arguments, Path(folder, "first.dat"))
        (Path(folder) / "out").mkdir()
        yield arguments, Path(folder) / "out"
        (Path(folder) / "out").chmod(0o755)


@pytest.mark.parametrize("name", ["map.tif", "map.dat"])
def test_a_folder_that_cannot_be_listed_takes_the_output(scene, public, name):
    arguments, out = public
    gdal.Translate(str(out / "map.bil"), scene.image, format="ENVI")
    before = snapshot(out)
    (out / f"{name}.ovr").write_text("stale")
    out.chmod(0o333)
    with ordinary_user():
        with pytest.raises(PermissionError):
            os.listdir(out)
        for _ in range(2):
            core.classify(*arguments, out / name)
    out.chmod(0o755)
    assert np.array_equal(read(out / name), oracles.expected_map(scene))
    assert unchanged(before, out)
    assert not [each for each in snapshot(out) if each.startswith(".") or each.endswith(".ovr")]


@pytest.mark.parametrize("mode", [0o555, 0o000])
def test_a_folder_that_cannot_be_written_is_refused(public, mode):
    arguments, out = public
    out.chmod(mode)
    with ordinary_user(), pytest.raises(core.OutputError, match="folder can be written to"):
        core.classify(*arguments, out / "map.tif")


def test_the_temporary_folder_is_not_private(out):
    """On Windows, a file keeps the permissions of the folder in which it was made."""
    with staged(()) as staging:
        temporary = staging.temporary_path(out / "a.txt")
        temporary.write_text("a")
        assert temporary.parent.stat().st_mode == out.stat().st_mode


@pytest.mark.parametrize("name", ["sieved.tif", "sieved.img"])
@pytest.mark.parametrize("moment", [0.3, 0.5, 0.9, 0.99, None])
def test_no_intermediate_file_stays_open(scene, out, tmp_path, name, moment):
    core.classify(*scene.arguments, tmp_path / "map.tif")
    try:
        core.majority_filter(tmp_path / "map.tif", out / name, minimum_size=5, feedback=Recorder(cancel_at=moment))
    except core.Cancelled:
        assert moment
    assert not list(out.glob(".*"))
