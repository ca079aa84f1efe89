import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from support.files import band_names, read, write_raster
from support.scenes import small_pixels

from thematica import core
from thematica.core.features.texture import local_mean_and_deviation
from thematica.core.io.raster import engine as layout
from thematica.core.workflows.features import derived_bands
from thematica.core.workflows.features.derived_bands import local_statistics

TILES = ["TILED=YES", "BLOCKXSIZE=16", "BLOCKYSIZE=16"]


def by_brute_force(planes, radius):
    """Each band's mean, then its deviation."""
    planes = np.where(np.isfinite(planes).all(axis=0), planes, np.nan)
    padded = np.pad(planes, ((0, 0), (radius, radius), (radius, radius)), constant_values=np.nan)
    windows = np.ma.masked_invalid(
        sliding_window_view(padded, (2 * radius + 1,) * 2, (1, 2)).reshape(*planes.shape, -1)
    )
    results = np.ma.stack([windows.mean(axis=-1), windows.std(axis=-1)], axis=1).filled(np.nan) + 0 * planes[:, None]
    return results.reshape(-1, *planes.shape[1:])


@given(st.integers(1, 14), st.integers(1, 14), st.integers(1, 9), st.sampled_from([0, 0.3, 0.9]))
def test_arrays_equal_brute_force(height, width, radius, holes):
    random = np.random.default_rng(height * width)
    plane = np.where(random.random((height, width)) < holes, np.nan, random.normal(size=(height, width)))
    expected = by_brute_force(plane[None], radius)
    assert np.allclose(local_mean_and_deviation(plane, radius), expected, atol=1e-7, equal_nan=True)


@pytest.mark.parametrize("radius", [1, 4])
def test_seams_and_nodata_do_not_show(radius, tmp_path, monkeypatch):
    pixels = small_pixels()[:2].astype(np.float32) / 7
    pixels[0, 14:18, 10:40], pixels[1, :, 32], pixels[1, 47, 63] = -3.4e38, np.nan, np.inf
    image = write_raster(tmp_path / "a.tif", pixels, nodata=-3.4e38, options=TILES)
    local_statistics(image, tmp_path / "whole.tif", radius)
    monkeypatch.setattr(layout, "WINDOW_PIXELS", 256)
    monkeypatch.setattr(derived_bands, "STRIP_PIXELS", 1)
    local_statistics(image, tmp_path / "cut.tif", radius)
    assert np.array_equal(read(tmp_path / "cut.tif"), read(tmp_path / "whole.tif"), equal_nan=True)
    expected = by_brute_force(np.where(pixels < 0, np.nan, pixels.astype(float)), radius)
    assert np.allclose(read(tmp_path / "cut.tif"), expected, rtol=1e-6, equal_nan=True)


@pytest.mark.parametrize(("shift", "units"), [(1e12, (1, 0)), (np.uint16(60_000), (-1e-4, 3))])
def test_values_far_from_zero_and_units(shift, units, tmp_path):
    plane = small_pixels()[:1]
    local_statistics(write_raster(tmp_path / "a.tif", plane + shift, units=units), tmp_path / "t.tif")
    mean, deviation = by_brute_force(plane.astype(float), 2)
    assert np.allclose(read(tmp_path / "t.tif")[0], (mean + shift) * units[0] + units[1], rtol=1e-7)
    assert np.allclose(read(tmp_path / "t.tif")[1], deviation * abs(units[0]), rtol=1e-6)


@pytest.mark.parametrize("radius", [1, 2, 12])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint16])
def test_integer_sums_are_right_over_the_whole_range_of_the_type(dtype, radius, tmp_path, monkeypatch):
    random, limits = np.random.default_rng(radius), np.iinfo(dtype)
    pixels = np.stack([limits.max - random.integers(0, 3, (64, 48)), limits.min + random.integers(0, 3, (64, 48))])
    pixels[:, 40:] = random.choice([limits.min, limits.max], (2, 24, 48))
    pixels[:, 20, 5:9] = 77
    image = write_raster(tmp_path / "a.tif", pixels.astype(dtype), nodata=77, options=TILES)
    image = core.Raster(image, zero_fill=False)
    local_statistics(image, tmp_path / "whole.tif", radius)
    monkeypatch.setattr(layout, "WINDOW_PIXELS", 256)
    local_statistics(image, tmp_path / "cut.tif", radius)
    assert np.array_equal(read(tmp_path / "cut.tif"), read(tmp_path / "whole.tif"), equal_nan=True)
    expected = by_brute_force(np.where(pixels == 77, np.nan, pixels), radius)
    assert np.allclose(read(tmp_path / "cut.tif"), expected, rtol=3e-7, equal_nan=True)


def test_flat_counts_have_a_deviation_of_exactly_zero():
    plane = np.repeat([[3, 65535]], 120, axis=1).repeat(110, axis=0).astype(np.uint16)
    deviation = local_mean_and_deviation(plane, 50)[1]
    assert np.flatnonzero(deviation.any(axis=0)).tolist() == list(range(70, 170))


@pytest.mark.parametrize(("statistic", "word", "position"), [("mean", "mean", 0), ("deviation", "SD", 1)])
def test_one_statistic_of_one_band_after_all_the_images_bands(statistic, word, position, scene, tmp_path):
    local_statistics(scene.image, tmp_path / "t.tif", 1, statistics=statistic, bands=[3], append=True)
    assert band_names(tmp_path / "t.tif") == ["Band 1", "Band 2", "Band 3", "Band 4", f"Band 3 {word} 3x3"]
    assert np.array_equal(read(tmp_path / "t.tif")[:4], small_pixels())
    assert np.allclose(read(tmp_path / "t.tif")[4], by_brute_force(small_pixels()[2:3].astype(float), 1)[position])


@pytest.mark.parametrize("settings", [{"radius": 0}, {"radius": 51}, {"statistics": []}, {"statistics": ["mode"]}])
def test_bad_settings_are_refused(settings, scene, tmp_path):
    with pytest.raises(core.InputError):
        local_statistics(scene.image, tmp_path / "t.tif", **settings)


def test_the_input_is_never_overwritten(scene):
    with pytest.raises(core.OutputError, match="also an input"):
        local_statistics(scene.image, scene.image, append=True)
