import numpy as np
import pytest
from support.files import read, read_rows, write_raster

from thematica import core

FOOT = 1200 / 3937


def patches_of_1_to_9_pixels():
    values = np.ones((20, 30), np.uint8)
    for size in range(1, 10):
        values[2 * size, 5 : 5 + size] = 2
    return values


@pytest.mark.parametrize(
    ("epsg", "transform", "pixel_hectares"),
    [
        (32633, (500_000, 30, 0, 5_000_000, 0, -30), 0.09),
        (2264, (2_000_000, 100, 0, 700_000, 0, -100), (100 * FOOT) ** 2 / 10_000),
        (3857, (0, 20, 0, 8_399_738, 0, -20), 0.01),  # at 60 degrees north, where the scale is 2
        (4326, (10, 0.001, 0, 60, 0, -0.001), 55.8 * 111.4 / 10_000),
    ],
)
def test_hectares_are_measured_on_the_ground(tmp_path, log, epsg, transform, pixel_hectares):
    values = patches_of_1_to_9_pixels()
    path = write_raster(tmp_path / "map.tif", values, transform, epsg)
    core.majority_filter(path, tmp_path / "o.tif", radius=0, minimum_area=5.2 * pixel_hectares, feedback=log)
    values[:11] = 1
    assert np.array_equal(read(tmp_path / "o.tif"), values)
    assert "is 6 pixels" in log.text and not log.warned


@pytest.mark.parametrize(("pixels", "hectares", "smallest"), [(7, 0.035, 7), (2, 0.035, 4)])
def test_the_larger_of_two_limits_applies(tmp_path, pixels, hectares, smallest):
    path = write_raster(tmp_path / "map.tif", patches_of_1_to_9_pixels())
    core.majority_filter(path, tmp_path / "o.tif", radius=0, minimum_size=pixels, minimum_area=hectares)
    assert (read(tmp_path / "o.tif") == 2).sum() == sum(range(smallest, 10))


def test_pixels_of_very_different_areas_give_a_warning(tmp_path, log):
    path = write_raster(tmp_path / "map.tif", patches_of_1_to_9_pixels(), (0, 1, 0, 70, 0, -1), 4326)
    core.majority_filter(path, tmp_path / "o.tif", minimum_area=2e6, feedback=log)
    assert "differ in area" in log.warned[0]


@pytest.mark.parametrize(
    ("epsg", "hectares", "words"), [(None, 0.1, "has no CRS"), (32633, 5000, "larger than"), (32633, -1, "at least 0")]
)
def test_an_area_that_cannot_be_used_is_refused(tmp_path, epsg, hectares, words):
    path = write_raster(tmp_path / "map.tif", patches_of_1_to_9_pixels(), epsg=epsg)
    with pytest.raises(core.InputError, match=words):
        core.majority_filter(path, tmp_path / "o.tif", minimum_area=hectares)


def test_without_diagonal_connections_no_polygon_is_smaller_than_the_unit(tmp_path):
    path = write_raster(tmp_path / "map.tif", np.random.default_rng(0).integers(1, 4, (60, 60), np.uint8))
    smallest = {}
    for diagonal in (True, False):
        core.majority_filter(path, tmp_path / "o.tif", minimum_area=0.1, diagonal=diagonal)
        core.map_to_polygons(tmp_path / "o.tif", tmp_path / "o.gpkg")
        smallest[diagonal] = min(row["area_ha"] for row in read_rows(tmp_path / "o.gpkg"))
    assert smallest[True] < 0.1 <= smallest[False]
