"""Large maps have overviews that keep the classes."""

import numpy as np
import pytest
from osgeo import gdal
from support.disk import Disk
from support.files import TRANSFORM, box, read, snapshot, write_raster, write_vector

from thematica import core
from thematica.core.data.grid import Grid
from thematica.core.data.legend import Legend, MapCoding
from thematica.core.io.output import overviews
from thematica.core.io.output.rasters import RasterOutput, write_results
from thematica.core.io.raster.engine import Layout

MERGES = {1: 7}


@pytest.fixture
def small_maps_are_large(monkeypatch):
    monkeypatch.setattr(overviews, "MIN_SIDE", 20)
    monkeypatch.setattr(overviews, "LAST_SIDE", 8)


def speckle(height, width, codes=(1, 50, 200), dtype="uint8"):
    return np.random.default_rng(0).choice(codes, (height, width)).astype(dtype)


def checked_levels(path):
    """The sizes of the overviews, each of which must equal GDAL's nearest-neighbour reading of the pixels."""
    dataset = gdal.Open(str(path))
    band, sizes = dataset.GetRasterBand(1), []
    alone = gdal.GetDriverByName("MEM").CreateCopy("", dataset)
    for level in map(band.GetOverview, range(band.GetOverviewCount())):
        assert np.array_equal(level.ReadAsArray(), alone.ReadAsArray(buf_xsize=level.XSize, buf_ysize=level.YSize))
        assert level.GetNoDataValue() == band.GetNoDataValue()
        sizes.append((level.XSize, level.YSize))
    return sizes


@pytest.mark.parametrize(
    ("shape", "sizes"),
    [((40, 2048), []), ((1100, 2051), [(513, 275), (257, 138)]), ((4100, 3), [(1, 1025), (1, 513), (1, 257)])],
)
def test_only_large_maps_have_them_inside_the_file(tmp_path, shape, sizes):
    core.merge_classes(write_raster(tmp_path / "in.tif", speckle(*shape)), tmp_path / "map.tif", MERGES)
    assert checked_levels(tmp_path / "map.tif") == sizes
    assert not list(tmp_path.glob("*.ovr"))


@pytest.mark.parametrize("codes", [(1, 2, 3), (-5, 0, 70_000)])
def test_windows_in_any_order_and_missing_ones(tmp_path, codes):
    coding, grid = MapCoding.of(Legend.of(codes)), Grid(2300, 1200, TRANSFORM, "")
    values, layout = speckle(1200, 2300, codes, coding.dtype), Layout(grid.window, (240, 112), 112)
    windows = [layout.cells()[index] for index in np.random.default_rng(0).permutation(len(layout.cells()))]
    kept = [each for each in windows[9:] if each.column < 1900]
    results = ((each, [values[each.within(grid.window)]]) for each in kept)
    write_results(results, grid, layout, [RasterOutput.for_map(tmp_path / "map.tif", coding)], core.Feedback())
    assert len(checked_levels(tmp_path / "map.tif")) == 2
    assert (read(tmp_path / "map.tif") != coding.nodata).sum() == sum(each.width * each.height for each in kept)
    gdal.Translate(str(tmp_path / "copy.tif"), str(tmp_path / "map.tif"), options="-of COG -co COMPRESS=DEFLATE")
    assert (tmp_path / "map.tif").stat().st_size < 1.5 * (tmp_path / "copy.tif").stat().st_size


def test_a_classifiers_map_has_them_and_its_scores_do_not(scene, tmp_path, small_maps_are_large, tiny_windows):
    mask = write_vector(tmp_path / "mask.gpkg", [box(25, 5, 40, 30)])
    core.classify(*scene.arguments, tmp_path / "map.tif", mask=mask, scores=tmp_path / "p.tif")
    assert checked_levels(tmp_path / "map.tif") == [(23, 15), (12, 8), (6, 4)]
    assert checked_levels(tmp_path / "p.tif") == []


def test_old_pyramids_go_with_the_replaced_map(tmp_path, small_maps_are_large):
    old = write_raster(tmp_path / "map.tif", np.full((60, 90), 9, np.uint8))
    gdal.Open(old).BuildOverviews("NEAREST", [2])
    core.merge_classes(write_raster(tmp_path / "large.tif", speckle(60, 90)), old, MERGES)
    assert len(checked_levels(old)) == 3
    assert not list(tmp_path.glob("*.ovr"))
    core.merge_classes(write_raster(tmp_path / "small.tif", speckle(9, 9)), old, MERGES)
    assert checked_levels(old) == []


def test_beside_the_pyramids_of_a_namesake(tmp_path, small_maps_are_large):
    other = tmp_path / "map.png"
    gdal.Translate(str(other), write_raster(tmp_path / "in.tif", speckle(60, 90)))
    gdal.SetConfigOption("USE_RRD", "YES")
    try:
        gdal.Open(str(other)).BuildOverviews("NEAREST", [2])
    finally:
        gdal.SetConfigOption("USE_RRD", None)
    core.merge_classes(tmp_path / "in.tif", tmp_path / "map.tif", MERGES)
    assert (tmp_path / "map.aux").exists()
    assert len(checked_levels(tmp_path / "map.tif")) == 3


@pytest.mark.skipif(not hasattr(gdal, "GetThreadLocalConfigOption"), reason="GDAL 3.3 has no options per thread")
@pytest.mark.parametrize(
    "option",
    ["USE_RRD=YES", "TIFF_USE_OVR=YES", "COMPRESS_OVERVIEW=JPEG", "PHOTOMETRIC_OVERVIEW=YCBCR", "PREDICTOR_OVERVIEW=3"],
)
def test_the_users_options_for_pyramids_do_not_apply(tmp_path, small_maps_are_large, option):
    key, value = option.split("=")
    gdal.SetConfigOption(key, value)
    try:
        core.merge_classes(write_raster(tmp_path / "in.tif", speckle(60, 90)), tmp_path / "map.tif", MERGES)
    finally:
        gdal.SetConfigOption(key, None)
    assert len(checked_levels(tmp_path / "map.tif")) == 3


def test_other_steps_read_only_the_full_map(tmp_path, small_maps_are_large):
    path = str(tmp_path / "map.tif")
    core.merge_classes(write_raster(tmp_path / "in.tif", speckle(64, 96)), path, MERGES)
    coarse = write_raster(tmp_path / "coarse.tif", speckle(8, 12), (TRANSFORM[0], 80, 0, TRANSFORM[3], 0, -80))

    def stacked(source, resampling):
        core.stack_bands([coarse, source], tmp_path / "stack.tif", resolution="coarsest", resampling=resampling)
        return read(tmp_path / "stack.tif").tolist()

    def results():
        sources = path, core.Raster(path, extra_nodata={1: [(200, 200)]})  # two nodata values need a nested VRT
        stacks = [stacked(source, resampling) for source in sources for resampling in ("nearest", "bilinear")]
        return stacks, core.compare_maps(coarse, path).matrix.counts.tolist()

    expected, dataset = results(), gdal.Open(path, gdal.GA_Update)
    for level in range(3):
        dataset.GetRasterBand(1).GetOverview(level).Fill(50)
    del dataset
    assert results() == expected


@pytest.mark.parametrize("kind", ["alpha", "mask"])
def test_a_coarser_stack_of_an_image_with_pyramids_shows_no_hidden_pixel(tmp_path, kind):
    pixels = np.stack([speckle(64, 96, (9, 50, 50))] * 3 + [speckle(64, 96, (0, 255, 255))])
    options = ["PHOTOMETRIC=RGB", "ALPHA=YES"]
    path = write_raster(tmp_path / "in.tif", pixels, options=options)
    if kind == "mask":
        path = str(tmp_path / "masked.tif")
        gdal.Translate(path, str(tmp_path / "in.tif"), options="-b 1 -b 2 -b 3 -mask 4")
    gdal.Open(path, gdal.GA_Update).BuildOverviews("AVERAGE", [2, 4, 8])
    coarse = write_raster(tmp_path / "coarse.tif", speckle(8, 12), (TRANSFORM[0], 80, 0, TRANSFORM[3], 0, -80))
    core.stack_bands([coarse, path], tmp_path / "stack.tif", resolution="coarsest")
    stacked = read(tmp_path / "stack.tif")[1]
    assert 50 in stacked and 9 not in stacked
    if kind == "alpha":
        assert np.array_equal(stacked == 50, pixels[0, 4::8, 4::8] == 50)


@pytest.mark.parametrize("short_by", [1, 300, 3000])
def test_a_disk_that_fills_at_the_end_leaves_the_earlier_map(tmp_path, short_by):
    source, path = write_raster(tmp_path / "in.tif", speckle(300, 2100)), tmp_path / "map.tif"
    core.merge_classes(source, path, MERGES)
    before = snapshot(tmp_path)
    with Disk() as disk, pytest.raises(core.OutputError):
        disk.fill(path.stat().st_size - short_by)
        core.merge_classes(source, path, MERGES)
    assert snapshot(tmp_path) == before
