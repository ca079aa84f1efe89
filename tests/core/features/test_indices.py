import numpy as np
import pytest
from support.files import band_names, read, write_raster

from thematica import core
from thematica.core.data.bands import ROLES
from thematica.core.data.sensors import SENSORS
from thematica.core.features.indices import INDICES, spectral_index
from thematica.core.workflows.features.derived_bands import spectral_indices

LEAF = dict(zip(ROLES, (0.04, 0.08, 0.05, 0.45, 0.2, 0.1)))
BY_HAND = {
    "ndvi": 0.8,
    "evi": 1 / 1.45,
    "savi": 0.6,
    "ndwi": -37 / 53,
    "mndwi": -3 / 7,
    "ndmi": 5 / 13,
    "ndbi": -5 / 13,
    "nbr": 7 / 11,
    "bsi": -12 / 37,
}
SENTINEL = ["B01", "B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B09", "B11", "B12"]


def leaves(path, roles, names=(), **options):
    """A flat image of reflectance, with other values in bands that have no role."""
    values = np.array([LEAF.get(role, 0.9) for role in roles])
    return write_raster(path, np.tile(values[:, None, None], (3, 5)), names=names, **options)


@pytest.mark.parametrize("name", INDICES)
def test_each_index_has_its_textbook_value(name):
    assert spectral_index(name, **LEAF) == pytest.approx(BY_HAND[name])


@pytest.mark.parametrize("sensor", SENSORS)
def test_the_tasselled_cap_is_a_rotation(sensor):
    """A wrong digit or sign in the coefficients would show here."""
    axes = spectral_index("tasselledcap", sensor, **dict(zip(ROLES, np.eye(6))))
    assert np.allclose(axes @ axes.T, np.eye(3), atol=2e-3 if sensor == "landsat-tm" else 3e-4)
    assert (axes[0] > 0).all()
    assert axes[1].argmax() == ROLES.index("nir")
    assert axes[2].argmin() == ROLES.index("swir1")


@pytest.mark.parametrize(
    ("roles", "names", "sensor"),
    [
        (["", *ROLES[:3], "", "", "", "nir", "", "", *ROLES[4:]], SENTINEL, None),
        (ROLES, ["B2", "B3", "B4", "B8A", "B11", "B12"], None),
        (ROLES[::-1], ["SWIR 2", "swir16", "Near infrared", "Red", "GREEN", "blue"], None),
        (["", *ROLES], [f"SR_B{number}" for number in range(1, 8)], "landsat-oli"),
        ([*ROLES, ""], ["B1", "B2", "B3", "B4", "B5", "B7", "ST_B6"], "landsat-tm"),
    ],
)
def test_bands_are_found_by_name(roles, names, sensor, tmp_path):
    written = spectral_indices(leaves(tmp_path / "a.tif", roles, names), tmp_path / "i.tif", INDICES, sensor=sensor)
    assert written == band_names(tmp_path / "i.tif") == [name.upper() for name in BY_HAND]
    assert read(tmp_path / "i.tif")[:, 0, 0] == pytest.approx(list(BY_HAND.values()))


@pytest.mark.parametrize(
    ("roles", "sensor"),
    [
        (ROLES, "landsat-etm"),
        ([*ROLES[:5], "", "swir2"], "landsat-tm"),
        (["", *ROLES], "landsat-oli"),
        (["", *ROLES[:3], "", "", "", "nir", "", "", "", *ROLES[4:]], "sentinel-2"),
    ],
)
def test_unnamed_bands_follow_the_sensors_order_with_a_warning(roles, sensor, tmp_path, log):
    image = leaves(tmp_path / "a.tif", roles)
    spectral_indices(image, tmp_path / "i.tif", ["tasselledcap"], sensor=sensor, feedback=log)
    assert read(tmp_path / "i.tif")[:, 0, 0] == pytest.approx(
        np.dot(SENSORS[sensor].tasselled_cap, list(LEAF.values()))
    )
    assert "usual order was assumed" in log.warned[0]


def test_counts_are_refused_or_flagged_until_they_have_units(tmp_path, log):
    counts = np.tile(np.array([1400, 1500, 5500, 2000], np.uint16)[:, None, None], (3, 5))
    names, output = ["B2", "B4", "B8", "B12"], tmp_path / "i.tif"
    raw = write_raster(tmp_path / "raw.tif", counts, names=names)
    with pytest.raises(core.InputError, match="EVI needs reflectance"):
        spectral_indices(raw, output, "evi")
    spectral_indices(raw, output, feedback=log)
    assert "raw counts" in log.warned[0]
    spectral_indices(raw, output, ["evi", "ndvi"], scale=1e-4, offset=-0.1)
    assert read(output)[:, 0, 0] == pytest.approx([BY_HAND["evi"], 0.8])
    spectral_indices(write_raster(tmp_path / "a.tif", counts, names=names, units=(1e-4, -0.1)), output, "savi")
    assert read(output) == pytest.approx(0.6)
    with pytest.raises(core.InputError, match="SAVI needs reflectance"):
        spectral_index("savi", red=counts[1], nir=counts[2])


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "int32", "float32", "float64"])
def test_ratios_and_differences_neither_wrap_nor_overflow(dtype, tmp_path):
    maximum = np.iinfo(dtype).max if np.dtype(dtype).kind != "f" else 3e38
    pixels = (np.random.default_rng(0).uniform(0.1, 1, (2, 200, 190)) * maximum).astype(dtype)
    image = write_raster(tmp_path / "a.tif", pixels)
    names = spectral_indices(image, tmp_path / "i.tif", ratios=[(2, 1)], differences=[(1, 2)])
    first, second = pixels.astype(float)
    assert np.array_equal(read(tmp_path / "i.tif"), np.float32([second / first, (first - second) / (first + second)]))
    assert names == ["Band 2 / Band 1", "ND(Band 1, Band 2)"]


def test_nodata_and_vanishing_denominators_give_nodata(tmp_path):
    pixels = np.array([[[9, 1000, 987, 1500]], [[2000, 1000, 1013, 5500]], [[1, 1, 1, 9]]], np.uint16)
    image = write_raster(tmp_path / "a.tif", pixels, nodata=9, units=(1e-4, -0.1))
    spectral_indices(image, tmp_path / "i.tif", roles={"red": 1, "nir": 2})
    assert np.allclose(read(tmp_path / "i.tif"), [[np.nan, np.nan, np.nan, 0.8]], equal_nan=True)


def test_near_infrared_tagged_as_alpha_is_data(tmp_path):
    pixels = np.random.default_rng(0).integers(1, 255, (4, 20, 20), np.uint8)
    spectral_indices(write_raster(tmp_path / "a.tif", pixels), tmp_path / "i.tif", roles={"red": 1, "nir": 4})
    assert np.allclose(read(tmp_path / "i.tif"), (pixels[3] - 1.0 * pixels[0]) / (pixels[3] + 1.0 * pixels[0]))


def test_appended_bands_train_exactly_as_the_originals(scene, tmp_path):
    pixels = read(scene.image)
    pixels[0, 0, 0] = 0
    image = write_raster(tmp_path / "a.tif", pixels, nodata=0, units=(2.75e-5, 0.2))
    names = spectral_indices(image, tmp_path / "i.tif", roles={"red": 3, "nir": 4}, append=True)
    assert names == ["Band 1", "Band 2", "Band 3", "Band 4", "NDVI"]
    assert np.isnan(read(tmp_path / "i.tif")[:, 0, 0]).tolist() == [True, False, False, False, False]
    before, after = (core.extract_samples(each, scene.training, "class").values for each in (image, tmp_path / "i.tif"))
    assert np.array_equal(after[:, :4], before)
    assert np.allclose(after[:, 4], (before[:, 3] - before[:, 2]) / (before[:, 3] + before[:, 2]))


@pytest.mark.parametrize(
    ("names", "arguments", "message"),
    [
        (["B3", "B4", "B5"], {}, "Choose the sensor"),
        (["B3", "B4", "B6"], {"sensor": "landsat-oli"}, "nir band, which is B5 of Landsat 8-9"),
        ([], {"sensor": "landsat-oli"}, "by hand"),
        (["red", "nir", "nir"], {}, "Bands 2, 3"),
        (["red", "nir", "x"], {"roles": {"red": 2}}, "two roles"),
        (["red", "nir", "x"], {"roles": {"red": 7}}, "no band 7"),
        (["red", "nir", "x"], {"roles": {"purple": 3}}, "band role"),
        (["red", "nir", "x"], {"scale": 0}, "other than 0"),
        ([], {"indices": "tasselledcap"}, "Choose the sensor"),
        ([], {"indices": "ndxi"}, "'ndvi'"),
        ([], {"sensor": "spot"}, "'sentinel-2'"),
        ([], {"ratios": [(1, 1)]}, "two different bands"),
        ([], {"ratios": (1, 2)}, "two different bands"),
        ([], {"differences": [(1, 4)]}, "no band 4"),
    ],
)
def test_mistakes_are_explained(names, arguments, message, tmp_path):
    with pytest.raises(core.InputError, match=message):
        spectral_indices(leaves(tmp_path / "a.tif", ROLES[:3], names), tmp_path / "i.tif", **arguments)
