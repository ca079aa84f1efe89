"""A product's scale and offset are applied once, and only to its own bands."""

import numpy as np
import pytest
from osgeo import gdal
from support.files import physical, read, write_raster

from thematica import core

SCENE = "LC08_L2SP_098084_20210503_20210508_02_T1"
REFLECTANCE = np.tile(np.array([0.0475, 0.46])[:, None, None], (3, 5))  # red and near-infrared
NDVI = (0.46 - 0.0475) / (0.46 + 0.0475)


def landsat_files(folder):
    counts = np.rint((REFLECTANCE + 0.2) / 2.75e-5).astype(np.uint16)
    return [write_raster(folder / f"{SCENE}_SR_B{number}.TIF", band) for number, band in zip((4, 5), counts)]


def ndvi_of(image, folder, log, **options):
    core.spectral_indices(image, folder / "ndvi.tif", feedback=log, **options)
    return read(folder / "ndvi.tif")


@pytest.mark.parametrize("settings", [{"product": "landsat-c2-l2"}, {"scale": 2.75e-5, "offset": -0.2}])
def test_reflectance_is_not_converted_again(tmp_path, log, settings):
    core.stack_bands(landsat_files(tmp_path), tmp_path / "stack.tif", **settings)
    gdal.Translate(str(tmp_path / "real.tif"), str(tmp_path / "stack.tif"), options="-unscale -ot Float32")
    assert ndvi_of(tmp_path / "real.tif", tmp_path, log) == pytest.approx(NDVI, abs=1e-4)
    assert not log.warned


def test_counts_in_a_floating_point_stack_are_converted(tmp_path, log):
    heights = write_raster(tmp_path / "dem.tif", np.full((3, 5), 0.5, np.float32))
    core.stack_bands([*landsat_files(tmp_path), heights], tmp_path / "stack.tif")
    assert ndvi_of(tmp_path / "stack.tif", tmp_path, log) == pytest.approx(NDVI, abs=1e-4)


@pytest.mark.parametrize("dtype", ["int16", "uint16"])
def test_a_converted_file_that_is_named_after_the_scene_is_not_converted_again(tmp_path, log, dtype):
    values = np.rint(REFLECTANCE * 10_000).astype(dtype)
    image = write_raster(tmp_path / f"{SCENE}_refl.tif", values, names=["SR_B4", "SR_B5"])
    assert ndvi_of(image, tmp_path, log, sensor="landsat-oli") == pytest.approx(NDVI, abs=1e-4)
    assert "were not converted" in log.warned[0]


def write_counts(path, dtype="uint16", bands=1, **options):
    return write_raster(path, np.full((bands, 3, 5), 3000, dtype), **options)


def stacked_values(files, folder, log, product="sentinel-2"):
    core.stack_bands(files, folder / "stack.vrt", product=product, feedback=log)
    return physical(folder / "stack.vrt")[:, 0, 0]


@pytest.mark.parametrize(
    "names",
    [
        ["blue", "green", "red", "rededge1", "nir", "nir09", "coastal"],
        [f"T21MXT_20200101T140051_{band}" for band in ("B02_10m", "B04_10m", "B11_20m_resampled")],
        ["red", "nir", "re1"],
    ],
)
@pytest.mark.parametrize("one_file", [False, True])
def test_a_product_applies_to_all_its_bands(tmp_path, log, names, one_file):
    if one_file:
        files = [write_counts(tmp_path / "scene.tif", bands=len(names), names=names)]
    else:
        files = [write_counts(tmp_path / f"{name}.tif") for name in names]
    assert stacked_values(files, tmp_path, log) == pytest.approx(0.2)
    assert not log.warned


def test_landsats_lwir_band_becomes_temperature(tmp_path, log):
    files = [write_raster(tmp_path / f"{name}.tif", np.full((3, 5), 40_000, np.uint16)) for name in ("red", "lwir11")]
    assert stacked_values(files, tmp_path, log, "landsat-c2-l2") == pytest.approx([0.9, 40_000 * 0.00341802 + 149])


@pytest.mark.parametrize(
    ("name", "options", "is_unknown"),
    [
        ("dem", {"names": ["b1"]}, False),
        ("upload", {"names": ["b1"]}, True),
        ("n45e015", {}, True),
        ("topo", {"dtype": "int16", "bands": 3}, False),
        ("topo", {"dtype": "float32", "bands": 3}, False),
    ],
)
def test_a_product_does_not_apply_to_terrain(tmp_path, log, name, options, is_unknown):
    files = [write_counts(tmp_path / f"x_{band}.tif") for band in ("B02", "B03", "B04", "B08")]
    values = stacked_values([*files, write_counts(tmp_path / f"{name}.tif", **options)], tmp_path, log)
    assert values[:4] == pytest.approx(0.2)
    assert values[4:] == pytest.approx(3000)
    assert any("were not applied" in warning for warning in log.warned) == is_unknown
