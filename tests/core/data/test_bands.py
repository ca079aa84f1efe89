"""What a band measures is read from real files, kept by every output, and used in place of its position."""

import numpy as np
import pytest
from osgeo import gdal
from support.files import physical, read, write_raster
from support.scenes import shared, small_pixels

from thematica import core
from thematica.core.data.bands import band_label, role_in_name
from thematica.core.io.raster.image import describe_image

pytestmark = pytest.mark.filterwarnings("ignore::thematica.core.ThematicaWarning")
LANDSAT_8 = "LC08_L2SP_008059_20191201_20200825_02_T1"
LANDSAT_5 = "LT05_L2SP_090084_19980308_20200909_02_T1"
LEVEL_1 = "LC08_L1TP_090084_20160121_20200907_02_T1"
DRIVER_NAMES = [f"B{band}, central wavelength {nm} nm" for band, nm in ((4, 665), (3, 560), (2, 490), (8, 842))]


def infos(path):
    return [band.info for band in describe_image(path).bands]


def landsat(scene, bands):
    return [shared("data", "products", "landsat", scene, f"{scene}_{band}.TIF") for band in bands.split()]


def envi(path, pixels, *header, real=False):
    pixels.astype("<f4" if real else "<i2").tofile(path)
    lines = [f"{key} = {size}" for key, size in zip(("bands", "lines", "samples"), pixels.shape)]
    place = "map info = {UTM,1,1,500000,5000000,10,10,33,North,WGS-84}"
    fixed = ["header offset = 0", f"data type = {4 if real else 2}", "interleave = bsq", "byte order = 0", place]
    path.with_suffix(".hdr").write_text("\n".join(["ENVI", *lines, *fixed, *header, ""]))
    return str(path)


def flat(path, values, dtype="uint16", **options):
    return write_raster(path, np.tile(np.array(values, dtype)[:, None, None], (3, 5)), **options)


@pytest.mark.parametrize(
    ("name", "label", "role"),
    [
        ("B04", "b4", ""),
        ("SR_B4", "b4", ""),
        ("T21MXT_20200101T140051_B8A_20m", "b8a", ""),
        ("LC08_sr_band5", "b5", ""),
        ("B4 (Red)", "b4", "red"),
        ("B8_median", "b8", ""),
        ("band 7 reflectance", "b7", ""),
        ("Near infrared", "", "nir"),
        ("scene_nir", "", "nir"),
        ("Red (665 nm)", "", "red"),
        *((name, "", "") for name in ("Band 4", "B4 mean 3x3", "B3 / B4", "B4_stdDev", "red edge", "red_edge_1")),
        *((name, "", "") for name in ("rededge", "infrared", "nir / red", "ND(nir, red)", "RGB8")),
    ],
)
def test_names(name, label, role):
    assert (band_label(name), role_in_name(name)) == (label, role)


@pytest.mark.parametrize("sensor", [None, "sentinel-2"])
def test_the_names_of_gdals_sentinel_driver_give_the_bands(tmp_path, sensor):
    image = flat(tmp_path / "a.tif", [0.05, 0.08, 0.03, 0.45], float, names=DRIVER_NAMES)
    core.spectral_indices(image, tmp_path / "i.tif", sensor=sensor)
    assert read(tmp_path / "i.tif") == pytest.approx(0.8)


def test_a_real_sentinel_product_is_described_and_calibrated():
    (archive,) = shared("data", "products", "sentinel2").glob("*.zip")
    bands = describe_image(gdal.Open(str(archive)).GetSubDatasets()[0][0]).bands
    assert [(band.info.role, band.info.wavelength) for band in bands] == [
        ("red", 665),
        ("green", 560),
        ("blue", 490),
        ("nir", 842),
    ]
    assert {(b.info.sensor, b.info.date, b.scale, b.offset) for b in bands} == {("sentinel-2", "2020-10-31", 1e-4, 0)}


def test_the_offset_of_a_recent_sentinel_product_is_applied(tmp_path):
    image = flat(tmp_path / "a.tif", [1500, 1800, 1300, 5500], names=DRIVER_NAMES)
    dataset = gdal.Open(image, gdal.GA_Update)
    dataset.SetMetadata(
        {"PRODUCT_TYPE": "S2MSI2A", "PROCESSING_BASELINE": "04.00", "BOA_QUANTIFICATION_VALUE": "10000"}
    )
    for number, name in enumerate(DRIVER_NAMES, 1):
        dataset.GetRasterBand(number).SetMetadata({"BANDNAME": name[:2], "BOA_ADD_OFFSET": "-1000"})
    del dataset
    core.spectral_indices(image, tmp_path / "i.tif", ["ndvi", "savi"])
    assert read(tmp_path / "i.tif")[:, 0, 0] == pytest.approx([0.8, 0.6])


@pytest.mark.parametrize("names", [["Rot", "Grün", "Blau", "IR"], ["Band 3", "Band 2", "Band 1", "Band 4"]])
def test_an_order_is_never_assumed_against_the_names(tmp_path, names):
    with pytest.raises(core.InputError, match="by hand"):
        core.spectral_indices(
            flat(tmp_path / "a.tif", [1, 2, 3, 4], names=names), tmp_path / "i.tif", sensor="sentinel-2"
        )


def test_a_sensor_that_contradicts_the_wavelengths_is_refused(tmp_path):
    with pytest.raises(core.InputError, match="665 nm, but that band of Landsat 4-5 TM is at 830 nm"):
        core.spectral_indices(flat(tmp_path / "a.tif", [1, 2, 3, 4], names=DRIVER_NAMES), "i.tif", sensor="landsat-tm")


def test_counted_names_are_not_a_sensors(tmp_path):
    image = flat(tmp_path / "a.tif", range(1, 13), names=[f"b{number}" for number in range(1, 13)])
    assert not any(info.wavelength for info in infos(image))


def test_envi_wavelengths_find_the_nearest_bands(tmp_path):
    wavelengths = np.arange(400, 1000, 20)
    pixels = np.tile(np.arange(1, 31)[:, None, None], (3, 5))
    image = envi(tmp_path / "a.dat", pixels, f"wavelength = {{{', '.join(map(str, wavelengths / 1000))}}}")
    core.spectral_indices(image, tmp_path / "i.tif")
    assert read(tmp_path / "i.tif") == pytest.approx((23 - 14) / (23 + 14))  # 840 and 660 nm


def test_envi_reflectance_scale(tmp_path):
    image = envi(tmp_path / "a.dat", np.tile([[[500]], [[4500]]], (3, 5)), "reflectance scale factor = 10000")
    core.spectral_indices(image, tmp_path / "i.tif", "savi", roles={"red": 1, "nir": 2})
    assert read(tmp_path / "i.tif") == pytest.approx(0.6)
    core.spectral_indices(
        shared("cases", "envi_reflectance_scale", "cube.dat"), tmp_path / "i.tif", "savi", roles={"red": 1, "nir": 2}
    )
    assert read(tmp_path / "i.tif")[0, 0] == pytest.approx(0.53125)


@pytest.mark.parametrize("suffix", ["vrt", "tif"])
def test_a_modis_scale_means_divide(tmp_path, suffix):
    files = [flat(tmp_path / f"{n}.tif", [v], "int16", units=(10_000, 0)) for n, v in (("red", 500), ("nir", 4500))]
    core.stack_bands(files, tmp_path / f"stack.{suffix}")
    assert physical(tmp_path / f"stack.{suffix}")[:, 0, 0] == pytest.approx([0.05, 0.45])
    core.spectral_indices(tmp_path / f"stack.{suffix}", tmp_path / "i.tif", "savi")
    assert read(tmp_path / "i.tif") == pytest.approx(0.6)


@pytest.mark.parametrize("step", ["none", "stack.vrt", "stack.tif", "stack.dat", "append"])
def test_bad_bands_are_left_out_unless_they_are_named(scene, tmp_path, step):
    noise = np.random.default_rng(0).integers(-30_000, 30_000, (1, 60, 90))
    image = envi(tmp_path / "a.dat", np.concatenate([noise, small_pixels()]), "bbl = {0, 1, 1, 1, 1}")
    if step == "append":
        core.spectral_indices(image, image := tmp_path / "more.tif", roles={"red": 4, "nir": 5}, append=True)
    elif step != "none":
        core.stack_bands([image], image := tmp_path / step)
    values = core.extract_samples(image, scene.training, "class").values
    assert np.array_equal(values[:, :4], core.extract_samples(*scene.arguments).values)
    assert core.extract_samples(image, scene.training, "class", bands=[1, 2]).values[:, 0].min() < -20_000


@pytest.mark.parametrize("suffix", ["vrt", "tif", "dat", "img", "nc"])
def test_outputs_keep_the_descriptions(tmp_path, suffix):
    stack = tmp_path / f"stack.{suffix}"
    core.stack_bands(landsat(LANDSAT_5, "SR_B4 SR_B3")[: 1 if suffix == "nc" else 2], stack, product="landsat-c2-l2")
    core.local_statistics(stack, tmp_path / "texture.tif", statistics="mean", append=True)
    nir, *_, last = infos(tmp_path / "texture.tif")
    assert nir == infos(stack)[0]
    assert (nir.sensor, nir.wavelength, nir.role, nir.date) == ("landsat-tm", 830, "nir", "1998-03-08")
    assert (nir.units, last.transform, last.role) == ("reflectance", "mean 5x5", "")


@pytest.mark.parametrize(("scene", "bands"), [(LANDSAT_8, "SR_B4 SR_B5"), (LANDSAT_5, "SR_B3 SR_B4")])
@pytest.mark.parametrize("product", [None, "landsat-c2-l2"])
def test_indices_of_a_landsat_stack_need_no_settings(tmp_path, scene, bands, product):
    files = landsat(scene, bands)
    core.stack_bands(files[::-1], tmp_path / "stack.vrt", product=product)
    core.spectral_indices(tmp_path / "stack.vrt", tmp_path / "i.tif", "savi")
    red, nir = (physical(file)[0] * 2.75e-5 - 0.2 for file in files)
    assert np.allclose(read(tmp_path / "i.tif"), 1.5 * (nir - red) / (nir + red + 0.5), atol=1e-6, equal_nan=True)


def test_two_dates_make_a_role_ambiguous(tmp_path):
    files = [flat(tmp_path / f"S2A_{day}.tif", [5, 9], names=["B04", "B08"]) for day in ("20200101", "20200601")]
    core.stack_bands(files, tmp_path / "stack.vrt")
    assert [info.date for info in infos(tmp_path / "stack.vrt")] == ["2020-01-01"] * 2 + ["2020-06-01"] * 2
    with pytest.raises(core.InputError, match="Bands 1, 3"):
        core.spectral_indices(tmp_path / "stack.vrt", tmp_path / "i.tif")


def test_new_names_outrank_the_old(tmp_path):
    image = flat(tmp_path / "a.tif", [45, 5], names=["B04", "B08"])
    core.stack_bands([image], tmp_path / "stack.vrt", names=["nir", "red"])
    core.spectral_indices(tmp_path / "stack.vrt", tmp_path / "i.tif")
    assert read(tmp_path / "i.tif") == pytest.approx(0.8)


def test_a_preset_that_does_not_fit_is_refused(tmp_path):
    amazon = shared("data", "amazon_sentinel2", "image.tif")
    names = [band.name for band in describe_image(amazon).bands]
    harmonised = write_raster(tmp_path / "harmonised.tif", read(amazon) - 1000, names=names)
    for rasters, product, message in [
        ([harmonised], "sentinel-2", "already removed"),
        ([amazon], "sentinel-2-old", "have the offset"),
        ([amazon], "landsat-c2-l2", "is from Sentinel-2"),
        (landsat(LEVEL_1, "B4 B5"), "landsat-c2-l2", "is Landsat Level-1"),
        (landsat(LANDSAT_8, "SR_B4"), "sentinel-2", "is Landsat Collection 2 Level-2"),
        ([write_raster(tmp_path / "a.tif", small_pixels())], "landsat-c2-l2", "negative reflectance"),
    ]:
        with pytest.raises(core.InputError, match=message):
            core.stack_bands(rasters, tmp_path / "stack.vrt", product=product)
    for rasters, product in [([amazon], "sentinel-2"), ([harmonised], "sentinel-2-old")]:
        core.stack_bands(rasters, tmp_path / "stack.vrt", product=product)
        assert np.allclose(physical(tmp_path / "stack.vrt"), (read(amazon) - 1000) / 1e4)


@pytest.mark.parametrize("scene", [LANDSAT_8, LANDSAT_5, "LC08_L2SP_098084_20210503_20210508_02_T1"])
def test_cloudy_landsat_products_fit_their_preset(tmp_path, scene):
    files = landsat(scene, "SR_B1 SR_B2 SR_B3 SR_B4 SR_B5 SR_B7")
    core.stack_bands(files, tmp_path / "stack.vrt", product="landsat-c2-l2")
    assert np.allclose(physical(tmp_path / "stack.vrt")[0], physical(files[0])[0] * 2.75e-5 - 0.2, equal_nan=True)


@pytest.mark.parametrize("suffix", ["vrt", "tif"])
@pytest.mark.parametrize(
    ("bands", "other", "dtype"),
    [
        (["B02", "B03"], "n45e015", "uint16"),
        (["B02", "B03"], "dem", "float32"),
        (["a", "b"], "c", "int16"),
        (["a", "b"], "srtm", "uint16"),
        (["scene"], "x", "uint16"),
    ],
)
def test_a_preset_changes_only_the_products_bands(tmp_path, suffix, bands, other, dtype):
    counts = np.tile(np.array([0, 1500, 3000], np.uint16), (3 if len(bands) == 1 else 1, 1, 1))
    rasters = [write_raster(tmp_path / f"{name}.tif", counts) for name in bands]
    rasters.append(write_raster(tmp_path / f"{other}.tif", np.array([[5, 0, 900]], dtype)))
    core.stack_bands(rasters, tmp_path / f"stack.{suffix}", product="sentinel-2")
    *scene, heights = physical(tmp_path / f"stack.{suffix}")
    assert np.allclose(scene, [np.nan, 0.05, 0.2], equal_nan=True)
    assert heights.tolist() == [[5, 0, 900]]


@pytest.mark.parametrize("header", ["B2,B3,B4,B8", "blue,green,red,nir", "492,559,664,833", "0.49,0.56,0.665,0.84"])
def test_reference_spectra_are_matched_by_what_their_columns_measure(tmp_path, header):
    image = flat(tmp_path / "a.tif", [900, 500, 100, 500], names=DRIVER_NAMES)
    (tmp_path / "spectra.csv").write_text(f"class,{header}\nblue roof,9,5,1,5\nred roof,1,5,9,5\n")
    core.classify_by_spectra(image, tmp_path / "spectra.csv", tmp_path / "map.tif")
    assert (read(tmp_path / "map.tif") == 2).all()


@pytest.mark.parametrize("form", ["%d", "%.6f", "%e"])
def test_the_bad_band_list_may_hold_real_numbers(tmp_path, form):
    image = envi(tmp_path / "a.dat", np.ones((3, 2, 2)), f"bbl = {{{form % 1}, {form % 0}, {form % 1}}}")
    assert [info.bad for info in infos(image)] == [False, True, False]


def test_counted_names_stay_positions_when_a_dem_is_added(tmp_path):
    dem, stack = flat(tmp_path / "dem.tif", [70]), tmp_path / "stack.tif"
    core.stack_bands([flat(tmp_path / "a.tif", range(1, 13), names=[f"b{n}" for n in range(1, 13)]), dem], stack)
    assert not any(info.wavelength or info.sensor for info in infos(stack))
    core.stack_bands([flat(tmp_path / "b.tif", range(1, 7), names=[f"b{n}" for n in range(1, 7)]), dem], stack)
    with pytest.raises(core.InputError, match="by hand"):
        core.spectral_indices(stack, tmp_path / "i.tif", sensor="landsat-oli")


@pytest.mark.parametrize("names", ["coastal_blue blue red far_red", "deep_blue blue red dark_red"])
def test_a_qualified_colour_is_not_the_band_of_that_colour(tmp_path, names):
    roles = describe_image(flat(tmp_path / "a.tif", range(4), names=names.split())).roles()
    assert roles.find(["blue", "red"], {}, core.Feedback()) == {"blue": 2, "red": 3}
    assert role_in_name("coastal_blue") == role_in_name("far_red") == ""


@pytest.mark.parametrize("suffix", ["vrt", "tif"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_a_stack_shows_a_photograph_in_its_own_colours(tmp_path, suffix, dtype):
    photograph = flat(tmp_path / "a.tif", [1, 2, 3], dtype, options=["PHOTOMETRIC=RGB"])
    core.stack_bands([flat(tmp_path / "dsm.tif", [9], "float32"), photograph], tmp_path / f"stack.{suffix}")
    assert describe_image(tmp_path / f"stack.{suffix}").roles().true_colour(is_8_bit=False) == [2, 3, 4]


@pytest.mark.parametrize("factor", [1, 10_000])
def test_an_envi_scale_is_ignored_if_the_values_are_already_reflectance(tmp_path, factor):
    pixels = np.tile([[[0.05]], [[0.45]]], (3, 5)) * factor
    image = envi(tmp_path / "a.dat", pixels, "reflectance scale factor = 10000", real=True)
    core.spectral_indices(image, tmp_path / "i.tif", "savi", roles={"red": 1, "nir": 2})
    assert read(tmp_path / "i.tif") == pytest.approx(0.6)


def test_the_names_b02_to_b08_do_not_decide_the_sensor(tmp_path):
    files = [flat(tmp_path / f"site_B0{band}.tif", [value]) for band, value in enumerate([3, 4, 5, 45, 20, 10, 15], 2)]
    core.stack_bands(files, tmp_path / "stack.tif")
    with pytest.raises(core.InputError, match="Choose the sensor"):
        core.spectral_indices(tmp_path / "stack.tif", tmp_path / "i.tif")
    for sensor, ndvi in (("landsat-oli", 0.8), ("sentinel-2", 0.5)):
        core.spectral_indices(tmp_path / "stack.tif", tmp_path / "i.tif", sensor=sensor)
        assert read(tmp_path / "i.tif") == pytest.approx(ndvi)
