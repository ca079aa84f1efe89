import shutil

import numpy as np
import pytest
from osgeo import gdal
from support.files import TRANSFORM, band_names, physical, read, write_raster
from support.scenes import small_pixels

from thematica import core
from thematica.core.io.raster import engine as layout

COARSE = (500_000, 20, 0, 5_000_000, 0, -20)
FORMATS = pytest.mark.parametrize("suffix", ["vrt", "tif"])


@FORMATS
def test_mixed_resolution_extent_type_and_nodata(tmp_path, suffix):
    coarse = np.array([[0, 255], [7, 9]], np.uint8)  # no nodata, so 0 and 255 are real
    fine = np.arange(-8, 8, dtype=np.int16).reshape(4, 4)
    shifted = np.array([[1.5, -99999], [0, np.nan]], np.float32)
    rasters = [
        write_raster(tmp_path / "T_B8A_20m.tif", coarse, COARSE),
        write_raster(tmp_path / "T_B08_10m.tif", fine, nodata=0),
        write_raster(tmp_path / "slope.tif", shifted, (500_030, 10, 0, 4_999_990, 0, -10), nodata=-99999),
    ]
    output = tmp_path / f"stack.{suffix}"
    assert core.stack_bands(rasters, output) == band_names(output) == ["B8A", "B08", "slope"]
    expected = np.full((3, 4, 5), np.nan)
    expected[0, :, :4], expected[1, :, :4] = np.kron(coarse, np.ones((2, 2))), np.where(fine, fine, np.nan)
    expected[2, 1:3, 3] = 1.5, 0
    assert np.array_equal(physical(output), expected, equal_nan=True)
    assert gdal.Open(str(output)).GetGeoTransform() == TRANSFORM
    core.stack_bands(rasters, output, extent="intersection")
    assert np.array_equal(physical(output), expected[:, 1:3, 3:4], equal_nan=True)


@FORMATS
def test_one_bands_nodata_is_anothers_real_value(tmp_path, suffix):
    values = np.array([[0, 255, 3]], np.uint8)
    rasters = [write_raster(tmp_path / f"{nodata}.tif", values, nodata=nodata) for nodata in (0, 255, None)]
    core.stack_bands(rasters, tmp_path / f"stack.{suffix}")
    expected = [[[np.nan, 255, 3]], [[0, np.nan, 3]], [[0, 255, 3]]]
    assert np.array_equal(physical(tmp_path / f"stack.{suffix}"), expected, equal_nan=True)


@FORMATS
def test_four_byte_bands_do_not_become_alpha(tmp_path, suffix):
    image = write_raster(tmp_path / "rgbn.tif", (small_pixels() // 14).astype(np.uint8))
    core.stack_bands([image], tmp_path / f"stack.{suffix}")
    assert "Alpha" not in gdal.Info(str(tmp_path / f"stack.{suffix}"))
    assert np.array_equal(read(tmp_path / f"stack.{suffix}"), read(image))


@FORMATS
def test_alpha_masks_and_several_nodata_values_together(tmp_path, suffix):
    pixels = np.tile(np.arange(1, 41, dtype=np.uint8), (4, 1, 1))
    pixels[3] = np.where(pixels[3] == 4, 0, 255)
    raster = core.Raster(write_raster(tmp_path / "rgba.tif", pixels, nodata=1), extra_nodata={2: [(2, 2)]})
    core.stack_bands([raster], tmp_path / f"stack.{suffix}", fill=3)
    expected = pixels[:3].astype(float)
    expected[:, 0, [0, 2, 3]] = expected[1, 0, 1] = np.nan
    assert np.array_equal(physical(tmp_path / f"stack.{suffix}"), expected, equal_nan=True)


@FORMATS
def test_scale_offset_and_fill_are_declared(tmp_path, suffix):
    counts = np.array([[0, 10_000, 40_000]], np.uint16)
    rasters = [write_raster(tmp_path / f"LC08_{name}.TIF", counts) for name in ("SR_B4", "ST_B10")]
    output = tmp_path / f"stack.{suffix}"
    assert core.stack_bands(rasters, output, product="landsat-c2-l2") == ["B4", "ST_B10"]
    assert np.allclose(physical(output), [[[np.nan, 0.075, 0.9]], [[np.nan, 183.1802, 285.7208]]], equal_nan=True)
    assert np.array_equal(read(output), [counts, counts])
    core.stack_bands(rasters[:1], output, scale=1e-4, offset=-0.1, fill=40_000)
    assert np.allclose(physical(output), [[[-0.1, 0.9, np.nan]]], equal_nan=True)


@FORMATS
@pytest.mark.parametrize("name", ["T_SCL_20m.tif", "unnamed.tif"])
def test_scl_masks_clouds(tmp_path, suffix, name):
    image = write_raster(tmp_path / "B02.tif", np.full((2, 24), 500, np.uint16))
    clouds = write_raster(tmp_path / name, np.arange(12, dtype=np.uint8)[None], COARSE)
    core.stack_bands([image], tmp_path / f"stack.{suffix}", clouds=clouds)
    masked = np.isnan(physical(tmp_path / f"stack.{suffix}")[0])
    assert np.array_equal(masked, np.kron(np.isin(range(12), [0, 1, 3, 8, 9, 10]), np.ones((2, 2))))


@FORMATS
def test_qa_pixel_masks_clouds_in_the_map(scene, tmp_path, suffix):
    # Clear land, water and snow; then fill, dilated cloud, cloud, shadow and cirrus.
    flags = np.array([21824, 21952, 30048, 1, 21762, 22280, 23888, 54596], np.uint16)
    quality = np.resize(flags, (60, 90))
    clouds = write_raster(tmp_path / "quality.tif", quality, nodata=1)
    core.stack_bands([scene.image], tmp_path / f"stack.{suffix}", clouds=clouds)
    with pytest.warns(core.ThematicaWarning, match="on nodata"):
        core.classify(tmp_path / f"stack.{suffix}", scene.training, "class", tmp_path / "map.tif")
    assert np.array_equal(read(tmp_path / "map.tif") != 255, np.isin(quality, flags[:3]))


def test_resampling_skips_the_fill(tmp_path):
    fine = write_raster(tmp_path / "fine.tif", np.array([[10, 20, 5, 5], [30, 0, 5, 5]], np.uint16))
    coarse = write_raster(tmp_path / "coarse.tif", np.array([[1, 2]], np.uint16), COARSE)
    core.stack_bands([fine, coarse], tmp_path / "s.tif", resolution="coarsest", resampling="average", fill=0)
    assert read(tmp_path / "s.tif").tolist() == [[[20, 5]], [[1, 2]]]


@pytest.mark.parametrize(("resampling", "suffix"), [("bilinear", "tif"), ("cubic", "vrt")])
@pytest.mark.parametrize(("size", "shift"), [(20, 0), (60, 0), (5, 0), (10, 3), (25, 4)])
@pytest.mark.parametrize(
    ("dtype", "gap", "nodata"),
    [
        ("uint16", 0, 0),
        ("uint32", 2**32 - 1, 2**32 - 1),
        ("float32", -3.4e38, -3.4e38),
        ("float32", np.nan, None),
        ("float64", np.inf, None),
    ],
)
def test_interpolation_keeps_the_edge_of_nodata(tmp_path, suffix, resampling, size, shift, dtype, gap, nodata):
    side = 240 // size
    values, gaps = np.full((side, side), 1000, dtype), np.random.default_rng(0).random((side, side)) < 0.3
    gaps[: side // 3] = True
    values[gaps] = gap
    transform = (500_000 + shift, size, 0, 5_000_000 - shift, 0, -size)
    rasters = [
        write_raster(tmp_path / "grid.tif", np.ones((24, 24), dtype), nodata=nodata),
        write_raster(tmp_path / "holed.tif", values, transform, nodata=nodata),
    ]
    for each in ("nearest", resampling):
        core.stack_bands(rasters, tmp_path / f"{each}.{suffix}", resolution="first", resampling=each)
    expected = np.where(np.isfinite(physical(tmp_path / f"nearest.{suffix}")[1]), 1000, np.nan)
    assert 0.1 < np.isnan(expected).mean() < 0.9
    assert np.allclose(physical(tmp_path / f"{resampling}.{suffix}")[1], expected, equal_nan=True)


@FORMATS
@pytest.mark.parametrize("resampling", ["bilinear", "cubic"])
def test_interpolation_follows_a_slope_beside_nodata(tmp_path, suffix, resampling):
    slope = np.tile(np.arange(100, 500, 40, dtype=np.uint16), (8, 1))
    slope[:2] = 0
    fine = write_raster(tmp_path / "fine.tif", np.ones((16, 20), np.uint16))
    rasters = [fine, write_raster(tmp_path / "slope.tif", slope, COARSE)]
    core.stack_bands(rasters, tmp_path / f"stack.{suffix}", resampling=resampling, fill=0)
    found = read(tmp_path / f"stack.{suffix}")[1, :, 4:-4]
    assert not found[:4].any()
    assert (found[4:] == np.arange(170, 410, 20)).all()


@pytest.fixture
def masked_and_holed(tmp_path):
    """A coarse grid, and a fine raster of 100 with both a nodata value and a mask."""
    values, mask = np.full((12, 12), 100, np.uint16), np.full((12, 12), 255, np.uint8)
    values[1:4, 1:6], values[7:10, 5:8], mask[7:10, 5:8] = 0, 9000, 0
    fine = gdal.Open(write_raster(tmp_path / "fine.tif", values, nodata=0), gdal.GA_Update)
    fine.CreateMaskBand(gdal.GMF_PER_DATASET)
    fine.GetRasterBand(1).GetMaskBand().WriteArray(mask)
    return [write_raster(tmp_path / "coarse.tif", np.ones((6, 6), np.uint16), COARSE, nodata=0), tmp_path / "fine.tif"]


@pytest.mark.parametrize("resampling", ["average", "bilinear", "cubic"])
def test_neither_nodata_nor_a_mask_blends(masked_and_holed, tmp_path, resampling):
    core.stack_bands(masked_and_holed, tmp_path / "stack.tif", resolution="coarsest", resampling=resampling)
    assert set(np.unique(read(tmp_path / "stack.tif")[1])) == {0, 100}


@pytest.mark.parametrize("resampling", ["nearest", "bilinear"])
def test_a_source_of_an_inner_vrt_is_guarded_and_survives_a_copy(masked_and_holed, tmp_path, resampling):
    stack, copy = str(tmp_path / "stack.vrt"), tmp_path / "elsewhere" / "copy.vrt"
    core.stack_bands(masked_and_holed, stack, resampling=resampling)
    for source in masked_and_holed:
        with pytest.raises(core.OutputError, match="also an input"):
            core.local_statistics(stack, source)
    copy.parent.mkdir()
    gdal.Translate(str(copy), stack).FlushCache()
    assert np.array_equal(read(copy), read(stack))


def test_a_cubic_overshoot_is_not_nodata(tmp_path):
    cliff = write_raster(tmp_path / "cliff.tif", np.tile(np.repeat([1, 9000], 3).astype(np.uint16), (4, 1)), COARSE)
    fine = write_raster(tmp_path / "fine.tif", np.ones((8, 12), np.uint16))
    core.stack_bands([fine, cliff], tmp_path / "stack.tif", resampling="cubic", fill=0)
    assert read(tmp_path / "stack.tif").all()


@FORMATS
def test_shrinking_takes_measured_values_and_not_overviews(tmp_path, suffix):
    fine = write_raster(tmp_path / "fine.tif", np.tile(np.array([[0, 100], [0, 100]], np.uint16), (4, 4)))
    gdal.Open(fine).BuildOverviews("AVERAGE", [2])
    coarse = write_raster(tmp_path / "coarse.tif", np.ones((4, 4), np.uint16), COARSE)
    core.stack_bands([fine, coarse], tmp_path / f"stack.{suffix}", resolution="coarsest")
    assert (read(tmp_path / f"stack.{suffix}")[0] == 100).all()


def test_enlarging_does_not_depend_on_the_windows(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "WINDOW_PIXELS", 256)
    tiles = ["TILED=YES", "BLOCKXSIZE=16", "BLOCKYSIZE=16"]
    fine = write_raster(tmp_path / "fine.tif", small_pixels()[0], options=tiles)
    coarse = write_raster(tmp_path / "coarse.tif", small_pixels()[1, :10, :15], (500_000, 60, 0, 5_000_000, 0, -60))
    core.stack_bands([fine, coarse], tmp_path / "stack.tif", fill=0)
    assert np.array_equal(read(tmp_path / "stack.tif")[1], np.kron(read(coarse), np.ones((6, 6))))


def test_names_are_distinct_and_stay_text(tmp_path):
    (tmp_path / "again").mkdir()
    paths = ["may_B4.tif", "june_B4.tif", "x.tif", "again/x.tif", '<b>&"c.tif']
    rasters = [write_raster(tmp_path / path, np.ones((2, 2), np.uint8)) for path in paths]
    core.stack_bands(rasters, tmp_path / "stack.vrt")
    assert band_names(tmp_path / "stack.vrt") == ["may_B4", "june_B4", "x", "x (2)", '<b>&"c']
    assert read(tmp_path / "stack.vrt").all()


def test_a_vrt_moves_with_its_folder(tmp_path, monkeypatch):
    (tmp_path / "scene" / "bands").mkdir(parents=True)
    write_raster(tmp_path / "scene" / "bands" / "a.tif", small_pixels())
    monkeypatch.chdir(tmp_path)
    core.stack_bands(["scene/bands/a.tif"], "scene/stack.vrt")
    shutil.move("scene", "moved")
    assert np.array_equal(read(tmp_path / "moved" / "stack.vrt"), small_pixels())


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        ({"epsg": 32634}, {}, "another CRS"),
        ({"transform": (500_000, 10, 0, 4_999_400, 0, 10)}, {}, "rotated or flipped"),
        ({"transform": (600_000, 10, 0, 5_000_000, 0, -10)}, {}, "does not overlap"),
        ({}, {"names": ["a"]}, "5 bands but 1 name\\."),
        ({}, {"scale": 0}, "scale other than 0"),
        ({}, {"resampling": "best"}, "'nearest', 'bilinear'"),
    ],
)
def test_refusals(scene, tmp_path, other, options, message):
    second = write_raster(tmp_path / "second.tif", small_pixels()[0], **other)
    with pytest.raises(core.InputError, match=message):
        core.stack_bands([scene.image, second], tmp_path / "stack.vrt", **options)


def test_a_reflectance_band_is_no_cloud_band(scene, tmp_path):
    with pytest.raises(core.InputError, match="neither an SCL nor a QA_PIXEL"):
        core.stack_bands([scene.image], tmp_path / "s.vrt", clouds=write_raster(tmp_path / "b.tif", small_pixels()[0]))


def test_arrays_are_stacked_and_masked_on_the_grid_of_a_file(tmp_path):
    values = np.arange(1, 25, dtype=np.uint16).reshape(2, 3, 4)
    clouds = np.where(values[0] == 1, 9, 4).astype(np.uint8)
    core.stack_bands([values[1], write_raster(tmp_path / "a.tif", values[0])], tmp_path / "s.tif", clouds=clouds)
    expected = np.where(clouds == 9, np.nan, values[::-1])
    assert np.array_equal(physical(tmp_path / "s.tif"), expected, equal_nan=True)
