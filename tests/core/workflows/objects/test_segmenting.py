"""Segmenting images. The oracles are GDAL's polygonising, known regions, and the same image in one block."""

import numpy as np
import pytest
from osgeo import gdal, ogr
from support.feedback import Recorder
from support.files import TRANSFORM, nodata_of, read, read_rows, snapshot, write_raster
from support.locks import windows_locks  # noqa: F401
from support.scenes import shared

from thematica import core
from thematica.core import segment, segment_array
from thematica.core.workflows.objects import segmenting


def fields(seed=0, shape=(150, 170), count=25, bands=3, noise=4.0):
    """An image of Voronoi cells that each have their own spectrum, and the cell of each pixel."""
    random = np.random.default_rng(seed)
    rows, columns = np.indices(shape)[..., None]
    centres = random.random((2, count)) * np.array(shape)[:, None]
    cells = ((rows - centres[0]) ** 2 + (columns - centres[1]) ** 2).argmin(axis=-1)
    image = random.uniform(100, 900, (bands, count))[:, cells] + random.normal(0, noise, (bands, *shape))
    return image.round().astype(np.uint16), cells


def purity(ids, truth):
    counts = np.zeros((ids.max() + 1, truth.max() + 1))
    np.add.at(counts, (ids, truth), 1)
    return counts.max(axis=1).sum() / ids.size


def connected_regions(ids):
    raster = gdal.GetDriverByName("MEM").Create("", *ids.shape[::-1], 1, gdal.GDT_Int32)
    band = raster.GetRasterBand(1)
    band.WriteArray(ids)
    vector = ogr.GetDriverByName("MEM") if int(gdal.VersionInfo()) >= 3110000 else ogr.GetDriverByName("Memory")
    dataset = vector.CreateDataSource("")
    layer = dataset.CreateLayer("regions")
    gdal.Polygonize(band, band, layer, -1)
    return layer.GetFeatureCount()


def boundaries(ids):
    """Between each pixel and the one on its right."""
    return ids[:, 1:] != ids[:, :-1]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(segmenting, "BLOCK_SIDE", 48)


@pytest.mark.parametrize("size", [10, 40, 100, 400])
def test_segments_have_the_mean_size_and_follow_the_edges(size, small_blocks):
    image, cells = fields()
    ids = segment_array(image, size)
    assert ids.size / ids.max() == pytest.approx(size, rel=0.03)
    assert purity(ids, cells) > 0.99


@pytest.mark.parametrize("seed", range(12))
def test_any_image_gives_connected_segments_with_consecutive_ids_and_keeps_its_nodata(seed, small_blocks):
    random = np.random.default_rng(seed)
    shape = random.choice([1, 2, 47, 48, 49, 97, 130], 2)
    image = fields(seed, tuple(shape), bands=random.choice([1, 2, 7]), noise=random.choice([0, 30]))[0].astype(float)
    missing = random.random(shape) < random.choice([0, 0.05, 0.45])
    missing[0, 0] = False
    image[-1, missing] = np.nan
    ids = segment_array(image, int(random.choice([10, 64, 3000])), compactness=random.choice([0.1, 0.4, 2]))
    assert np.array_equal(ids == 0, missing)
    assert len(np.unique(ids[ids > 0])) == ids.max() == connected_regions(ids)


@pytest.mark.parametrize("pattern", ["constant", "checkerboard", "ramp", "stripes"])
def test_images_full_of_ties_give_segments_of_ordinary_sizes(pattern):
    rows, columns = np.indices((120, 140))
    image = {"constant": rows * 0, "checkerboard": (rows + columns) % 2, "ramp": rows, "stripes": columns % 2}[pattern]
    sizes = np.bincount(segment_array(image + 1.0, 80).ravel())[1:]
    assert sizes.mean() == pytest.approx(80, rel=0.05)
    assert sizes.max() < 5 * 80


@pytest.mark.parametrize("noise", [0, 40])
def test_blocks_leave_no_seams(noise, monkeypatch):
    image, _ = fields(shape=(300, 300), noise=noise)
    whole = segment_array(image, 70)
    monkeypatch.setattr(segmenting, "BLOCK_SIDE", 48)
    blocked = segment_array(image, 70)
    for expected, found in ((boundaries(whole), boundaries(blocked)), (boundaries(whole.T), boundaries(blocked.T))):
        assert found[:, 47::48].mean() == pytest.approx(expected[:, 47::48].mean(), rel=0.1)
        assert (found != expected).sum() < 0.03 * expected.sum()


def test_the_result_does_not_depend_on_cores_or_storage(tmp_path, small_blocks, monkeypatch):
    image, _ = fields(bands=6, noise=30)
    monkeypatch.setattr(segmenting, "core_count", lambda: 1)
    expected = segment_array(image, 50)
    monkeypatch.setattr(segmenting, "core_count", lambda: 5)
    monkeypatch.setattr("thematica.core.io.raster.engine.WINDOW_PIXELS", 1000)
    for options in ([], ["TILED=YES", "BLOCKXSIZE=32", "BLOCKYSIZE=16", "COMPRESS=LZW", "INTERLEAVE=BAND"]):
        assert np.array_equal(segment_array(write_raster(tmp_path / "image.tif", image, options=options), 50), expected)


def test_units_and_constant_bands_do_not_matter():
    image, _ = fields(noise=30)
    expected = segment_array(image, 50)
    other_units = image * np.array([2.0**-30, 1, 2.0**10])[:, None, None] + np.array([0, 2.0**30, -5])[:, None, None]
    assert np.array_equal(segment_array(other_units, 50), expected)
    assert np.array_equal(segment_array(np.concatenate([image, np.full_like(image[:1], 7) / 10]), 50), expected)


def test_a_repeated_band_does_not_matter():
    image, _ = fields(noise=30)
    assert np.array_equal(segment_array(image[[0, 1, 1, 2, 1]], 50), segment_array(image, 50))


@pytest.mark.parametrize("fill", [-9999, 65535, -3.4e38])
def test_undeclared_fill_is_nodata(fill, log):
    image = fields()[0].astype(np.float32)
    image[:, :20] = np.nan
    assert np.array_equal(segment_array(np.nan_to_num(image, nan=fill), feedback=log), segment_array(image))
    assert "probably fill" in log.warned[0]


def test_a_few_extreme_values_do_not_hide_the_edges():
    image, cells = fields(bands=2)
    image = image.astype(np.float32)
    image[:, ::30, ::30] = np.linspace(5e29, 9e29, 6)  # they differ, so they are not fill
    ids = segment_array(image, 100)
    assert ids.all() and purity(ids, cells) > 0.98


@pytest.mark.usefixtures("windows_locks")
def test_the_files_have_the_grid_of_the_image_and_a_polygon_per_segment(tmp_path, small_blocks):
    pixels, _ = fields()
    pixels[1, :20] = 9999
    image = write_raster(tmp_path / "image.tif", pixels, nodata=9999)
    result = segment(image, tmp_path / "ids.tif", size=200, polygons=tmp_path / "ids.gpkg")
    ids, rows = read(tmp_path / "ids.tif"), read_rows(tmp_path / "ids.gpkg")
    assert gdal.Open(str(tmp_path / "ids.tif")).GetGeoTransform() == TRANSFORM
    assert nodata_of(tmp_path / "ids.tif") == 0 == ids[:20].max()
    assert (result.count, result.mean_size) == (ids.max(), 130 * 170 / ids.max())
    areas = {row["segment"]: ogr.CreateGeometryFromWkt(row["wkt"]).GetArea() / 100 for row in rows}
    assert len(rows) == result.count
    assert areas == dict(enumerate(np.bincount(ids.ravel())[1:], 1))
    assert sorted(snapshot(tmp_path)) == ["ids.gpkg", "ids.tif", "image.tif"]
    segment(image, tmp_path / "ids.tif", bands=[1, 3])
    assert read(tmp_path / "ids.tif").all()


@pytest.mark.parametrize("fraction", [0.05, 0.5, 0.88, 0.95])
def test_cancelling_keeps_the_earlier_output(fraction, tmp_path, small_blocks):
    image = write_raster(tmp_path / "image.tif", fields()[0])
    (tmp_path / "ids.tif").write_bytes(b"earlier")
    before = snapshot(tmp_path)
    with pytest.raises(core.Cancelled):
        segment(image, tmp_path / "ids.tif", feedback=Recorder(fraction))
    assert snapshot(tmp_path) == before


def test_bad_input_is_refused():
    image = fields()[0].astype(float)
    with pytest.raises(core.InputError, match="'Mean segment size' cannot be 5"):
        segment_array(image, 5)
    image[1] = np.nan
    with pytest.raises(core.InputError, match="'Band 2' is nodata everywhere"):
        segment_array(image)


def test_dubai_city_is_as_pure_as_mean_shift():
    """OTB 8.1's mean shift, with a minimum size of 50, gives 22,466 segments and a purity of 0.894."""
    ids = segment_array(shared("data", "quality", "dubai_city", "image.tif"), 167)
    truth = read(shared("data", "quality", "dubai_city", "truth.tif"))
    assert ids.max() <= 22_466
    assert purity(ids[truth > 0], truth[truth > 0]) > 0.884
