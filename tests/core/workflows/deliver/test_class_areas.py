import csv
import html
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.feedback import Recorder
from support.files import TRANSFORM, UTM, box, write_raster, write_vector, xy
from support.integers import windows_integers  # noqa: F401
from support.named_maps import write_map

from thematica import core
from thematica.core.io.raster import class_counts, engine
from thematica.core.workflows.deliver.areas import class_areas

PIXEL = 0.01 / 0.9996**2  # hectares, on the central meridian of a UTM zone
CODES = np.random.default_rng(0).integers(0, 4, (60, 80)).astype(np.uint8)  # 0 is nodata
DEGREES = (10.0, 0.05, 0.0, 62.0, 0.0, -0.05)


def quadrangle(west, south, east, north):
    """The hectares between two meridians and two parallels of WGS 84, in closed form."""
    squared = 0.00669437999014
    sines, eccentricity = np.sin(np.radians([south, north])), np.sqrt(squared)
    below, above = sines / (1 - squared * sines**2) + np.arctanh(eccentricity * sines) / eccentricity
    return np.radians(east - west) * 6378137.0**2 * (1 - squared) / 2 * (above - below) / 1e4


def rectangle(west, south, east, north):
    return f"POLYGON (({west} {south}, {east} {south}, {east} {north}, {west} {north}, {west} {south}))"


@pytest.fixture
def classified(tmp_path):
    return write_raster(tmp_path / "map.tif", CODES, nodata=0)


def measured(classified, folder, shapes, names=None, epsg=UTM, **more):
    zones = write_vector(folder / "zones.gpkg", shapes, epsg, name=names or list(range(len(shapes))))
    log = Recorder()
    return class_areas(classified, zones, "name", feedback=log, **more), log.text


def test_the_whole_map_on_the_ellipsoid(tmp_path):
    legend = core.Legend.of(["crop", "forest", "town", "water"])
    result = class_areas(write_map(tmp_path / "map.tif", CODES, legend, transform=DEGREES, epsg=4326, nodata=0))
    north = 62 - 0.05 * np.arange(60)
    areas = quadrangle(0, north - 0.05, 0.05, north)[:, None]
    nodata, *expected = [((code == CODES) * areas).sum() for code in range(5)]
    table = result.table()
    assert table.column("class") == ["crop", "forest", "town", "water"]
    assert table.column("pixels") == np.bincount(CODES.ravel(), minlength=5)[1:].tolist()
    np.testing.assert_allclose(table.column("area_ha"), expected, 1e-6)
    np.testing.assert_allclose(table.column("share"), expected / np.sum(expected), 1e-6)
    np.testing.assert_allclose(table.column("unmapped_ha"), nodata, 1e-6)
    np.testing.assert_allclose(table.column("zone_ha"), quadrangle(10, 59, 14, 62), 1e-6)


@given(seed=st.integers(0, 10_000), count=st.sampled_from([1, 3, 40]), step=st.sampled_from([1, -100, 70_000]))
def test_overlapping_zones_agree_with_numpy_in_any_blocks(tmp_path_factory, seed, count, step):
    folder, random = tmp_path_factory.mktemp("zones"), np.random.default_rng(seed)
    codes = CODES.astype(np.int32) * step
    tiles = ["TILED=YES", "BLOCKXSIZE=16", "BLOCKYSIZE=16"]
    path = write_raster(folder / "map.tif", codes, DEGREES, 4326, nodata=0, options=tiles)
    boxes = np.c_[random.integers(0, 30, (count, 2)), random.integers(1, 31, (count, 2))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "WINDOW_PIXELS", int(random.choice([256, 1024, 2**19])))
        patch.setattr(class_counts, "MERGE_ENTRIES", 50)
        patch.setattr(class_counts, "CACHED_PIXELS", 200)
        result, _ = measured(path, folder, [box(*each, DEGREES) for each in boxes], epsg=4326)
    north = 62 - 0.05 * np.indices(codes.shape)[0]
    areas, masks = quadrangle(0, north - 0.05, 0.05, north), np.zeros((count, *codes.shape), bool)
    for mask, (column, row, width, height) in zip(masks, boxes):
        mask[row : row + height, column : column + width] = True
    expected = {
        (zone, code): mask & (codes == code) for zone, mask in enumerate(masks) for code in set(codes[mask]) - {0}
    }
    rows = {(row["zone"], row["code"]): row for row in result.table() if row["class"]}
    assert {key: row["pixels"] for key, row in rows.items()} == {key: mask.sum() for key, mask in expected.items()}
    np.testing.assert_allclose(
        [rows[key]["area_ha"] for key in expected], [areas[m].sum() for m in expected.values()], 1e-6
    )
    np.testing.assert_allclose(result.nodata_hectares, [areas[mask & (codes == 0)].sum() for mask in masks], 1e-6)
    union = [masks.any(axis=0) & (codes == code) for code in result.legend.codes]
    assert result.pixels.tolist() == [mask.sum() for mask in union]
    np.testing.assert_allclose(result.hectares, [areas[mask].sum() for mask in union], 1e-6)


@pytest.mark.usefixtures("windows_integers")
def test_zones_without_a_field_stay_apart_on_windows(classified, tmp_path):
    zones = write_vector(tmp_path / "zones.gpkg", [box(0, 0, 30, 60), box(30, 0, 50, 60), box(20, 0, 20, 60)])
    result = class_areas(classified, zones, feedback=Recorder())
    expected = [np.bincount(CODES[:, left:right].ravel())[1:] for left, right in ((0, 30), (30, 80), (20, 40))]
    assert result.table().column("pixels") == np.ravel(expected).tolist()
    assert result.pixels.tolist() == np.bincount(CODES.ravel())[1:].tolist()


def test_a_collapsed_hole_does_not_change_a_zone_that_leaves_the_map(classified, tmp_path):
    plain = rectangle(14.9, 45.1, 15.005, 45.2)
    result, _ = measured(classified, tmp_path, [plain, f"{plain[:-1]}, (14.95 45.15, 14.95 45.15))"], epsg=4326)
    assert result.mapped_hectares[0] == result.mapped_hectares[1] > 0
    np.testing.assert_allclose(result.table().column("zone_ha"), quadrangle(14.9, 45.1, 15.005, 45.2), 1e-5)


def test_a_zone_on_the_opposite_side_of_the_globe_has_its_own_area(classified, tmp_path):
    here, opposite, invalid = (14, 44, 16, 46), (-170, -50, -160, -40), (0, 80, 10, 95)
    shapes = [rectangle(*each) for each in (here, opposite, here, opposite, invalid)]
    result, _ = measured(classified, tmp_path, shapes, [1, 2, 3, 3, 4], epsg=4326)
    expected = [quadrangle(*here), quadrangle(*opposite), quadrangle(*here) + quadrangle(*opposite), 0]
    np.testing.assert_allclose(result.mapped_hectares + result.unmapped_hectares, expected, 1e-6)


def test_a_primary_key_that_differs_from_the_ids_names_the_zones(classified, tmp_path):
    """QGIS numbers the features of a PostGIS table itself if its key is text."""
    layer = core.read_features(write_vector(tmp_path / "z.gpkg", [box(0, 0, 9, 9), box(9, 0, 9, 9)], nuts=["B2", "A1"]))
    result = class_areas(classified, replace(layer, primary_key="nuts"), "NUTS", feedback=Recorder())
    assert result.zones == ["B2", "A1"]


def test_adjacent_zones_add_up_to_the_map(classified, tmp_path):
    corners = [xy(0, 0), xy(80, 0), xy(80, 60), xy(0, 60), xy(0, 0)]
    fan = [f"POLYGON (({a}, {b}, {xy(20.5, 20.5)}, {a}))" for a, b in zip(corners, corners[1:])]
    (result, log), whole = measured(classified, tmp_path, fan), class_areas(classified)
    np.testing.assert_array_equal(np.bincount(result.counts.codes, result.counts.pixels)[1:], whole.pixels)
    np.testing.assert_allclose(result.hectares, whole.hectares, 1e-12)
    assert not result.outside_hectares.any()
    assert "overlap" not in log


def test_zones_in_another_crs_have_their_own_area_however_much_is_mapped(tmp_path):
    codes = np.ones((500, 500), np.uint8)
    codes[:, 250:] = 0  # east of 15°
    path = write_raster(tmp_path / "map.tif", codes, (450_000, 200, 0, 5_050_000, 0, -200), nodata=0)
    bounds = [(14.5, 44.8, 15.5, 45.5), (14.5, 45, 30, 60), (-70, -30, -60, -20), (15.1, 45, 15.2, 45.1)]
    result, log = measured(path, tmp_path, [*(rectangle(*each) for each in bounds), None], epsg=4326)
    np.testing.assert_allclose(result.table().column("zone_ha"), [*(quadrangle(*each) for each in bounds), 0], 1e-2)
    np.testing.assert_allclose(result.table().column("zone_ha")[1:3], [quadrangle(*each) for each in bounds[1:3]], 1e-6)
    np.testing.assert_allclose(
        [result.mapped_hectares[0], result.nodata_hectares[0]], quadrangle(14.5, 44.8, 15, 45.5), 1e-3
    )
    assert (result.outside_hectares > 0).tolist() == [False, True, True, False, False]
    assert result.table().column("class") == ["1", "1", None, None, None]
    assert "Nothing is mapped in 3 zones (2, 3, 4)" in log
    assert "covers only part of 2 zones (0, 1)" in log


def test_the_part_outside_counts_once_for_overlapping_and_twisted_features(tmp_path):
    path = write_raster(tmp_path / "map.tif", np.ones((20, 20), np.uint8))
    twisted = f"POLYGON (({xy(30, 0)}, {xy(40, 10)}, {xy(40, 0)}, {xy(30, 10)}, {xy(30, 0)}))"
    result, _ = measured(path, tmp_path, [box(10, 0, 20, 10), box(10, 5, 20, 10), twisted], ["a", "a", "b"])
    np.testing.assert_allclose(result.mapped_hectares, [150 * PIXEL, 0], 1e-6)
    np.testing.assert_allclose(result.outside_hectares, [150 * PIXEL, 50 * PIXEL], 1e-6)


def test_a_zone_across_the_antimeridian_has_its_own_area(tmp_path):
    path = write_raster(tmp_path / "map.tif", np.ones((100, 100), np.uint8), (179, 0.01, 0, -16, 0, -0.01), 4326)
    result, _ = measured(path, tmp_path, [rectangle(179.5, -16.5, -179.75, -16)], epsg=4326)
    np.testing.assert_allclose(result.mapped_hectares, quadrangle(0, -16.5, 0.5, -16), 1e-6)
    np.testing.assert_allclose(result.outside_hectares, quadrangle(0, -16.5, 0.25, -16), 1e-5)


def test_zones_smaller_than_a_pixel_get_their_own_area(tmp_path):
    path = write_raster(tmp_path / "map.tif", np.array([[5, 6, 6], [7, 8, 8], [7, 8, 8]], np.uint8))
    quarters = [
        box(column, row, width, height)
        for column, width in ((0, 0.6), (0.6, 0.4))
        for row, height in ((0, 0.6), (0.6, 0.4))
    ]
    result, log = measured(path, tmp_path, [*quarters, box(1.1, 1, 0.1, 2)])
    assert result.table().column("code") == [5, 5, 5, 5, 8]
    assert result.table().column("pixels") == [1, 0, 0, 0, 0]
    np.testing.assert_allclose(result.table().column("area_ha"), np.array([0.36, 0.24, 0.24, 0.16, 0.2]) * PIXEL, 1e-4)
    np.testing.assert_allclose(result.hectares, [PIXEL, 0.2 * PIXEL], 1e-4)
    assert "too large for 5 zones" in log


def test_names_that_are_repeated_empty_or_like_formulas(classified, tmp_path):
    names = ["=1+1", " north", None, "north", "", "007", "<script>x</script>"]
    outputs = {"table": tmp_path / "areas.csv", "report": tmp_path / "areas.html"}
    result, log = measured(classified, tmp_path, [box(10 * at, 0, 10, 10) for at in range(7)], names, **outputs)
    assert result.zones == ["=1+1", "north", "(feature 3)", "(feature 5)", "007", "<script>x</script>"]
    np.testing.assert_allclose(
        result.mapped_hectares + result.nodata_hectares, np.array([1, 2, 1, 1, 1, 1]) * 100 * PIXEL, 1e-6
    )
    assert "is empty in 2 features" in log
    assert "several features, for 1 zone ('north')" in log
    with outputs["table"].open(encoding="utf-8") as file:
        assert {row["zone"] for row in csv.DictReader(file)} == {"'=1+1", *result.zones[1:]}
    page = outputs["report"].read_text("utf-8")
    assert "<script>" not in page
    assert all(text in html.unescape(page) for text in ("<script>x</script>", "mapped areas", "Area estimate"))


def test_without_a_field_or_with_the_key_zones_are_named_by_id(classified, tmp_path):
    zones = write_vector(tmp_path / "zones.gpkg", [box(0, 0, 9, 9)] * 2, name=[1.0, 2.5])
    names = [class_areas(classified, zones, field, feedback=Recorder()).zones for field in (None, "FID", "name")]
    assert names == [[1, 2], [1, 2], ["1", "2.5"]]


def test_unclassified_pixels_have_a_row(scene, tmp_path):
    core.classify(scene.image, scene.training, "class", tmp_path / "map.tif", core.MaximumLikelihood(reject=0.3))
    table = class_areas(tmp_path / "map.tif").table()
    assert table.column("class")[0] == "Unclassified"
    assert 0.1 < table.column("share")[0] < 0.6


def test_a_map_without_a_crs_and_zones_only_on_nodata(tmp_path):
    codes = np.zeros((9, 9), np.uint8)
    codes[8, 8] = 1
    path = write_raster(tmp_path / "map.tif", codes, TRANSFORM, None, nodata=0)
    result, log = measured(path, tmp_path, [box(-2, 0, 4, 4)], report=tmp_path / "areas.html")
    np.testing.assert_allclose([*result.nodata_hectares, *result.outside_hectares], 8 * PIXEL, 1e-6)
    assert "assumed to have the CRS" in log
    assert "could not be made" not in log
    assert class_areas(path, feedback=Recorder()).hectares == pytest.approx([0.01])


def test_refusals_write_nothing(classified, tmp_path):
    zones, table = write_vector(tmp_path / "zones.gpkg", [box(0, 0, 80, 60)], name=["a"]), tmp_path / "areas.csv"
    refused = {
        "has no field 'other'": (classified, zones, "other"),
        "without zones": (classified, None, "name"),
        "not a whole number": (write_raster(tmp_path / "real.tif", CODES / 3), zones),
        "over 1,000 values": (
            write_raster(tmp_path / "ids.tif", np.arange(4800, dtype=np.int32).reshape(60, 80)),
            zones,
        ),
        "nodata everywhere": (write_raster(tmp_path / "empty.tif", CODES * 0, nodata=0),),
    }
    for message, arguments in refused.items():
        with pytest.raises(core.InputError, match=message):
            class_areas(*arguments, table=table)
    with pytest.raises(core.Cancelled):
        class_areas(classified, zones, table=table, feedback=Recorder(cancel_at=0.5))
    assert not table.exists()
