"""However an image is stored, the map is that of the clean file."""

import zipfile
from dataclasses import replace

import numpy as np
import pytest
from osgeo import gdal
from support import oracles
from support.files import TRANSFORM, box, read, write_raster, write_vector
from support.scenes import BOXES, NAMES, small_pixels

from thematica import core

HOLE = np.s_[20:30, 10:70]  # crosses training areas


def classified(scene, image, folder, **options):
    core.classify(
        image, scene.training, scene.field, folder / "map.tif", **{"feedback": core.Feedback(on_warning=len), **options}
    )
    return read(folder / "map.tif")


def expected_with_hole(scene, folder, pixels=None):
    holed = (small_pixels() if pixels is None else pixels).copy()
    holed[(..., *HOLE)] = 0
    return oracles.expected_map(replace(scene, image=write_raster(folder / "holed.tif", holed, nodata=0)))


@pytest.mark.parametrize(
    ("dtype", "scale", "shift"),
    [
        ("int16", 1, -3000),
        ("int32", 1, 2_000_000_000),
        ("uint32", 1000, 0),
        pytest.param("int64", 1, 10**12, marks=pytest.mark.skipif(not hasattr(gdal, "GDT_Int64"), reason="GDAL < 3.5")),
        ("float32", 2.0**-100, 0),
        ("float32", 1, -1000),
        ("float64", 1e-4, 1e5),
    ],
)
def test_any_type_and_range(scene, tmp_path, dtype, scale, shift):
    image = write_raster(tmp_path / "other.tif", small_pixels().astype(dtype) * scale + shift)
    assert np.array_equal(classified(scene, image, tmp_path), oracles.expected_map(scene))


def test_signed_bytes(scene, tmp_path):
    pixels = ((small_pixels() // 4).astype(int) - np.array([220, 260, 220, 620])[:, None, None]).clip(-128, 127)
    options = ["PHOTOMETRIC=MINISBLACK"] + ([] if hasattr(gdal, "GDT_Int8") else ["PIXELTYPE=SIGNEDBYTE"])
    stored = pixels.astype(np.int8) if hasattr(gdal, "GDT_Int8") else pixels.astype(np.uint8)
    image = write_raster(tmp_path / "signed.tif", stored, options=options)
    clean = replace(scene, image=write_raster(tmp_path / "clean.tif", pixels.astype(np.int16)))
    assert np.array_equal(classified(scene, image, tmp_path), oracles.expected_map(clean))


@pytest.mark.parametrize(
    ("dtype", "value", "declared"),
    [
        ("uint16", 65535, 65535),
        ("float32", np.nan, None),
        ("float32", -np.inf, None),
        ("float32", np.nan, np.nan),
        ("float32", -9.2e18, -9.2e18),
        ("float32", -3.4e38, -3.4e38),
        ("float32", np.finfo("float32").min, -3.40282e38),
        ("float32", np.finfo("float32").min, -3.4e38),
        ("float64", np.finfo("float64").min, np.finfo("float64").min),
    ],
)
def test_nodata_in_one_band(scene, tmp_path, dtype, value, declared):
    pixels = small_pixels().astype(dtype)
    pixels[2][HOLE] = value
    image = write_raster(tmp_path / "other.tif", pixels, nodata=declared)
    assert np.array_equal(classified(scene, image, tmp_path), expected_with_hole(scene, tmp_path))
    assert (classified(scene, image, tmp_path, bands=[1, 2, 4]) != 255).all()


def test_nodata_that_the_type_cannot_hold_masks_nothing(scene, tmp_path):
    raster = core.Raster(
        scene.image, extra_nodata={1: [(-9999, -9999), (900.5, 900.5), (np.nan, np.nan), (1e30, 1e30)]}
    )
    assert np.array_equal(classified(scene, raster, tmp_path), oracles.expected_map(scene))


@pytest.mark.parametrize("internal", ["YES", "NO"])
def test_mask_band(scene, tmp_path, internal):
    expected = expected_with_hole(scene, tmp_path)
    gdal.SetConfigOption("GDAL_TIFF_INTERNAL_MASK", internal)
    dataset = gdal.Open(scene.image, gdal.GA_Update)
    dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
    gdal.SetConfigOption("GDAL_TIFF_INTERNAL_MASK", None)
    dataset.GetRasterBand(1).GetMaskBand().WriteArray((expected != 255) * np.uint8(255))
    del dataset
    assert np.array_equal(classified(scene, scene.image, tmp_path), expected)


def byte_pixels():
    return (small_pixels() // 14).astype(np.uint8)


@pytest.mark.parametrize("bands", [None, [1, 2, 3]])
def test_true_alpha_is_a_mask_and_no_feature(scene, tmp_path, log, bands):
    pixels = byte_pixels()
    pixels[3] = 255
    pixels[3][HOLE], pixels[3][19, 10:70] = 0, 128  # with a soft edge
    image = write_raster(tmp_path / "rgba.tif", pixels)
    expected = expected_with_hole(scene, tmp_path, pixels[:3].astype(np.uint16))
    assert np.array_equal(classified(scene, image, tmp_path, bands=bands, feedback=log), expected)
    assert "used as a mask" in log.text


@pytest.mark.parametrize("bands", [None, [1, 2, 3, 4], [1, 2]])
def test_near_infrared_tagged_as_alpha_is_data(scene, tmp_path, log, bands):
    pixels = byte_pixels()
    pixels[3, 40:44] = 0  # dark water must not turn transparent
    image = write_raster(tmp_path / "rgbn.tif", pixels)
    assert gdal.Info(image, format="json")["bands"][3]["colorInterpretation"] == "Alpha"
    clean = write_raster(tmp_path / "clean.tif", pixels[: len(bands or pixels)].astype(np.uint16))
    expected = oracles.expected_map(replace(scene, image=clean))
    assert np.array_equal(classified(scene, image, tmp_path, bands=bands, feedback=log), expected)
    assert "used as data" in log.text


@pytest.mark.parametrize(
    ("name", "driver", "options"),
    [
        ("tiles.tif", "GTiff", ["TILED=YES", "BLOCKXSIZE=16", "BLOCKYSIZE=32"]),
        ("strip.tif", "GTiff", ["BLOCKYSIZE=60", "COMPRESS=DEFLATE"]),
        ("band.tif", "GTiff", ["INTERLEAVE=BAND", "COMPRESS=LZW", "BLOCKYSIZE=7"]),
        ("big-endian.tif", "GTiff", ["ENDIANNESS=BIG"]),
        ("image.jp2", "JP2OpenJPEG", ["REVERSIBLE=YES", "QUALITY=100"]),
        ("image.vrt", "VRT", []),
        ("image.dat", "ENVI", ["INTERLEAVE=BIL"]),
        ('it\'s a "Снимок" 影像.tif', "GTiff", []),
    ],
)
def test_any_storage(scene, tmp_path, name, driver, options):
    gdal.Translate(str(tmp_path / name), scene.image, format=driver, creationOptions=options)
    assert np.array_equal(classified(scene, tmp_path / name, tmp_path), oracles.expected_map(scene))


def test_inside_a_zip(scene, tmp_path):
    with zipfile.ZipFile(tmp_path / "scene.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(scene.image, "image.tif")
    assert np.array_equal(
        classified(scene, f"/vsizip/{tmp_path}/scene.zip/image.tif", tmp_path), oracles.expected_map(scene)
    )


def test_netcdf_subdatasets(scene, tmp_path):
    container = str(tmp_path / "image.nc")
    gdal.Translate(container, scene.image, creationOptions=["FORMAT=NC4"])
    with pytest.raises(core.InputError, match=r"subdatasets.*Band1"):
        classified(scene, container, tmp_path)
    core.stack_bands([name for name, _ in gdal.Open(container).GetSubDatasets()], tmp_path / "stack.vrt")
    assert np.array_equal(classified(scene, tmp_path / "stack.vrt", tmp_path), oracles.expected_map(scene))


@pytest.mark.parametrize("transform", [(5e5, 10, 0, 5e6, 0, 10), (5e5, 8, 6, 5e6, 6, -8), (5e5, 0, 10, 5e6, 10, 0)])
def test_south_up_and_rotated_grids(scene, tmp_path, transform):
    areas = write_vector(tmp_path / "turned.gpkg", [box(*each, transform) for each in BOXES], c=np.repeat(NAMES, 3))
    core.classify(write_raster(tmp_path / "turned.tif", small_pixels(), transform), areas, "c", tmp_path / "map.tif")
    assert np.array_equal(read(tmp_path / "map.tif"), oracles.expected_map(scene))
    assert gdal.Open(str(tmp_path / "map.tif")).GetGeoTransform() == transform


def test_an_image_with_no_crs_takes_the_layers(scene, tmp_path, log):
    image = write_raster(tmp_path / "bare.tif", small_pixels(), TRANSFORM, epsg=None)
    assert np.array_equal(classified(scene, image, tmp_path, feedback=log), oracles.expected_map(scene))
    assert "'bare.tif' has no CRS" in log.warned[0]


def test_a_band_that_is_all_nodata_is_named(scene, tmp_path):
    pixels = small_pixels()
    pixels[1] = 0
    image = write_raster(tmp_path / "other.tif", pixels, nodata=0, names=["blue", "green", "red", "nir"])
    with pytest.raises(core.InputError, match="'green' is nodata"):
        classified(scene, image, tmp_path)
    core.classify(*scene.arguments, tmp_path / "map.tif", model=tmp_path / "model.npz")
    with pytest.raises(core.InputError, match="'green' is nodata everywhere"):
        core.apply_model(image, tmp_path / "model.npz", tmp_path / "map.tif")


def test_complex_and_foreign_files_are_refused(scene, tmp_path):
    with pytest.raises(core.InputError, match="complex"):
        classified(scene, write_raster(tmp_path / "sar.tif", small_pixels().astype(np.complex64)), tmp_path)
    for path in (scene.training, tmp_path / "absent.tif"):
        with pytest.raises(core.InputError, match="Cannot open"):
            classified(scene, path, tmp_path)


@pytest.mark.parametrize(
    "options", [[], ["TILED=YES", "BLOCKXSIZE=16", "BLOCKYSIZE=16"], ["INTERLEAVE=BAND"], ["COMPRESS=LZW"]]
)
@pytest.mark.parametrize("exceptions", [True, False])
def test_a_truncated_image_is_refused(scene, tmp_path, options, exceptions):
    whole, cut = tmp_path / "whole.tif", tmp_path / "cut.tif"
    gdal.Translate(
        str(whole), write_raster(tmp_path / "tall.tif", np.tile(small_pixels(), (1, 3, 1))), creationOptions=options
    )
    cut.write_bytes(whole.read_bytes()[:-9000])
    (gdal.UseExceptions if exceptions else gdal.DontUseExceptions)()
    try:
        with pytest.raises(core.InputError, match=r"Cannot read 'cut\.tif'"):
            classified(scene, cut, tmp_path)
        assert bool(gdal.GetUseExceptions()) == exceptions
    finally:
        gdal.UseExceptions()
    assert not (tmp_path / "map.tif").exists()


def test_a_truncated_envi_file_is_refused(scene, tmp_path):
    cut = tmp_path / "cut.dat"
    gdal.Translate(str(cut), scene.image, format="ENVI")
    gdal.Translate(str(tmp_path / "cut.vrt"), str(cut))
    cut.write_bytes(cut.read_bytes()[:-2])
    for image in (cut, tmp_path / "cut.vrt"):
        with pytest.raises(core.InputError, match="shorter than its header says"):
            classified(scene, image, tmp_path)


def test_a_raster_without_georeferencing_lies_where_qgis_draws_it(scene, tmp_path):
    bare = gdal.GetDriverByName("GTiff").Create(str(tmp_path / "bare.tif"), 90, 60, 4, gdal.GDT_UInt16)
    bare.WriteArray(small_pixels())
    del bare
    areas = [box(*each, (0, 1, 0, 0, 0, -1)) for each in BOXES]
    training = write_vector(tmp_path / "drawn.shp", areas, None, c=np.repeat(NAMES, 3))
    core.classify(tmp_path / "bare.tif", training, "c", tmp_path / "map.tif")
    assert np.array_equal(read(tmp_path / "map.tif"), oracles.expected_map(scene))
    bare = gdal.Open(str(tmp_path / "bare.tif"), gdal.GA_Update)
    bare.SetGCPs([gdal.GCP(x, -y, 0, x, y) for x, y in ((0, 0), (90, 0), (0, 60))], "")
    bare.FlushCache()
    with pytest.raises(core.InputError, match="control points"):
        core.classify(tmp_path / "bare.tif", training, "c", tmp_path / "map.tif")


@pytest.mark.parametrize(("west", "epsg"), [(179.955, 32760), (179.955, 4326), (-180.045, 32760), (200, 32704)])
def test_longitudes_beyond_180(scene, tmp_path, west, epsg):
    transform, boxes = (west, 0.001, 0, -17, 0, -0.001), [*BOXES, (41, 14, 8, 6)]  # the last is across 180°
    labels, geometries = [*np.repeat(NAMES, 3), "forest"], [box(*each, transform) for each in boxes]
    moved = str(tmp_path / "moved.gpkg")
    gdal.VectorTranslate(
        moved, write_vector(tmp_path / "degrees.gpkg", geometries, 4326, c=labels), dstSRS=f"EPSG:{epsg}"
    )
    core.classify(
        write_raster(tmp_path / "fiji.tif", small_pixels(), transform, 4326), moved, "c", tmp_path / "map.tif"
    )
    clean = replace(
        scene, training=write_vector(tmp_path / "clean.gpkg", [box(*each) for each in boxes], c=labels), field="c"
    )
    assert np.array_equal(read(tmp_path / "map.tif"), oracles.expected_map(clean))


def test_a_users_nodata_is_a_physical_value(scene, tmp_path):
    pixels = small_pixels()
    pixels[2][HOLE] = 7
    image = write_raster(tmp_path / "scaled.tif", pixels, units=(1e-4, -0.1))
    raster = core.Raster(image, extra_nodata={3: [(-0.0993, -0.0993)]})
    assert np.array_equal(classified(scene, raster, tmp_path), expected_with_hole(scene, tmp_path))


def test_the_hosts_settings_are_neither_needed_nor_changed(scene, tmp_path):
    expected, cache = oracles.expected_map(scene), gdal.GetCacheMax()
    with np.errstate(all="raise"):
        assert np.array_equal(
            classified(scene, scene.image, tmp_path, scores=tmp_path / "p.tif", report=tmp_path / "r.html"), expected
        )
        assert set(np.geterr().values()) == {"raise"}
    assert (gdal.GetCacheMax(), gdal.GetConfigOption("GTIFF_DIRECT_IO")) == (cache, None)
