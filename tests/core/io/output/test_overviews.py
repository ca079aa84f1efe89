"""Large maps have overviews that keep the classes."""

import numpy as np
import pytest
from osgeo import gdal
from support.disk import Disk
from support.files import TRANSFORM, box, physical, read, snapshot, write_raster, write_vector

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
    must_be_external = value == "YES" and not hasattr(gdal, "GetThreadLocalConfigOption")
    assert len(checked_levels(tmp_path / "map.tif")) == (0 if must_be_external else 3)
    assert np.array_equal(read(tmp_path / "map.tif"), speckle(60, 90, (7, 50, 200)))
    assert not [*tmp_path.glob("*.ovr"), *tmp_path.glob("*.aux")]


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


SOURCES = {  # the suffix of a file, and the options that make it from three colours and an alpha band
    "alpha": (".tif", ""),
    "mask": (".tif", "-b 1 -b 2 -b 3 -mask 4"),
    "nodata": (".tif", "-b 1 -a_nodata 9"),
    "float": (".tif", "-b 1 -ot Float32 -mask 4"),
    "Erdas": (".img", "-b 1"),
    "ENVI": (".dat", "-b 1 -of ENVI"),
    "EHdr": (".bil", "-b 1"),
    "PNG": (".png", "-b 1"),
    "JPEG": (".jpg", "-b 1"),
    "GeoPackage": (".gpkg", "-b 1 -ot UInt16 -co BLOCKSIZE=16"),
    "JPEG 2000": (".jp2", "-b 1 -of JP2OpenJPEG -co REVERSIBLE=YES -co QUALITY=100 -co RESOLUTIONS=4"),
}


def with_pyramids(path):
    if not path.endswith(".jp2"):  # which always has them
        gdal.Open(path, int(path.endswith((".tif", ".gpkg")))).BuildOverviews("AVERAGE", [2, 4])
    assert gdal.Open(path).GetRasterBand(1).GetOverviewCount()
    return path


def coarse_grid(folder):
    return write_raster(folder / "coarse.tif", speckle(32, 64), (TRANSFORM[0], 50, 0, TRANSFORM[3], 0, -50))


@pytest.mark.parametrize("as_vrt", [False, True], ids=["file", "VRT"])
@pytest.mark.parametrize("kind", SOURCES)
def test_a_coarser_stack_is_made_from_the_full_pixels(tmp_path, kind, as_vrt):
    pixels = np.random.default_rng(1).choice([9, 50, 120], (4, 160, 320)).astype(np.uint8)
    pixels[3] = speckle(160, 320, (0, 255, 255))
    colours = write_raster(tmp_path / "in.tif", pixels, options=["PHOTOMETRIC=RGB", "ALPHA=YES"])
    path, coarse = str(tmp_path / f"source{SOURCES[kind][0]}"), coarse_grid(tmp_path)
    gdal.Translate(path, colours, options=SOURCES[kind][1])
    source = str(tmp_path / "source.vrt") if as_vrt else path
    if as_vrt:
        gdal.Translate(source, path)
    full = physical(path)[0]

    def stacked(resampling, name="stack.tif"):
        core.stack_bands([coarse, source], tmp_path / name, resolution="coarsest", resampling=resampling)
        return physical(tmp_path / name)[1]

    smooth = stacked("bilinear"), stacked("cubic")
    with_pyramids(path)
    np.testing.assert_array_equal((stacked("bilinear"), stacked("cubic")), smooth)
    for name in ("stack.tif", "stack.vrt"):
        np.testing.assert_array_equal(stacked("nearest", name), full[2::5, 2::5])
        means = np.nanmean(full.reshape(32, 5, 64, 5), axis=(1, 3))
        np.testing.assert_allclose(stacked("average", name), means, atol=0.5001)


@pytest.mark.parametrize("kind", ["int16", "uint32", "float32", "float64"])
def test_a_coarser_stack_of_a_vrt_keeps_extreme_values(tmp_path, kind):
    limits = np.finfo(kind) if "float" in kind else np.iinfo(kind)
    pixels = speckle(160, 320, [limits.min, limits.max, 7, *[np.nan, np.inf] * ("float" in kind)], kind)
    gdal.Translate(str(tmp_path / "in.vrt"), write_raster(tmp_path / "in.tif", pixels))
    core.stack_bands([coarse_grid(tmp_path), tmp_path / "in.vrt"], tmp_path / "stack.tif", resolution="coarsest")
    np.testing.assert_array_equal(read(tmp_path / "stack.tif")[1], pixels[2::5, 2::5])


def test_a_cloud_band_in_a_vrt_is_read_from_the_full_pixels(tmp_path):
    flags = speckle(160, 320, (4, 4, 9))
    gdal.Translate(str(tmp_path / "SCL.vrt"), with_pyramids(write_raster(tmp_path / "SCL.tif", flags)))
    core.stack_bands([coarse_grid(tmp_path)], tmp_path / "stack.tif", clouds=tmp_path / "SCL.vrt")
    assert np.array_equal(np.isnan(physical(tmp_path / "stack.tif")[0]), flags[2::5, 2::5] == 9)


@pytest.mark.parametrize("options", ["-b 1 -a_nodata 0", "-b 1 -mask 1"], ids=["nodata", "mask"])
def test_points_from_a_coarser_map_avoid_gaps_that_pyramids_hide(tmp_path, options):
    pixels, path = speckle(256, 512, (0, 255, 255)), str(tmp_path / "image.tif")
    gdal.Translate(path, write_raster(tmp_path / "in.tif", pixels), options=options)
    coarse = write_raster(tmp_path / "map.tif", speckle(32, 64), (TRANSFORM[0], 80, 0, TRANSFORM[3], 0, -80))
    settings = core.MapSampleSettings(edge=0)
    plain = core.samples_from_map(coarse, settings=settings, image=path).points
    points = core.samples_from_map(coarse, settings=settings, image=with_pyramids(path)).points
    columns, rows = (np.array([points.xs, points.ys]).T - TRANSFORM[::3]).T / [[10], [-10]]
    assert pixels[rows.astype(int), columns.astype(int)].all()
    assert (points.xs, points.ys) == (plain.xs, plain.ys)


def test_a_coarser_stack_does_not_replace_the_source_of_a_vrt(tmp_path):
    gdal.Translate(str(tmp_path / "in.vrt"), write_raster(tmp_path / "in.tif", speckle(160, 320)))
    core.stack_bands([coarse_grid(tmp_path), tmp_path / "in.vrt"], tmp_path / "stack.vrt", resolution="coarsest")
    with pytest.raises(core.OutputError, match="is also an input"):
        core.stack_bands([tmp_path / "stack.vrt"], tmp_path / "in.tif")


@pytest.mark.parametrize("short_by", [1, 300, 3000])
def test_a_disk_that_fills_at_the_end_leaves_the_earlier_map(tmp_path, short_by):
    source, path = write_raster(tmp_path / "in.tif", speckle(300, 2100)), tmp_path / "map.tif"
    core.merge_classes(source, path, MERGES)
    before = snapshot(tmp_path)
    with Disk() as disk, pytest.raises(core.OutputError):
        disk.fill(path.stat().st_size - short_by)
        core.merge_classes(source, path, MERGES)
    assert snapshot(tmp_path) == before
