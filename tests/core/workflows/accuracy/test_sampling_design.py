"""Sample sizes, allocations and stratified random points."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from osgeo import ogr
from scipy import stats
from scipy.spatial.distance import pdist
from support.assessments import EQUAL_AREA, OLOFSSON_PIXELS
from support.files import TRANSFORM, read_rows, write_raster

from thematica import core
from thematica.core.accuracy.sampling import ALLOCATION, allocate_samples, draw_pixels, random_keys, sample_size
from thematica.core.workflows.accuracy.sampling_design import design_sample

CODES = np.repeat(np.arange(1, 5, dtype=np.uint8), np.array(OLOFSSON_PIXELS) // 100).reshape(250, 400)


@pytest.fixture
def classified(tmp_path):
    return write_raster(tmp_path / "map.tif", CODES, epsg=EQUAL_AREA)


def pixels_of(design, transform=TRANSFORM):
    rows = (np.array(design.points.ys) - transform[3]) // transform[5]
    return rows.astype(int), ((np.array(design.points.xs) - transform[0]) // transform[1]).astype(int)


def test_olofssons_sample_size_and_allocations():
    assert sample_size(OLOFSSON_PIXELS, [0.7, 0.6, 0.9, 0.95], 0.01) == 641
    assert allocate_samples(641, OLOFSSON_PIXELS, "proportional").tolist() == [13, 10, 205, 413]
    assert allocate_samples(640, OLOFSSON_PIXELS, "equal").tolist() == [160] * 4
    assert allocate_samples(641, OLOFSSON_PIXELS, "minimum", 75).tolist() == [75, 75, 163, 328]


@given(
    st.lists(st.integers(1, 10**7), min_size=1, max_size=12),
    st.integers(24, 3000),
    st.sampled_from(list(ALLOCATION.options)),
)
def test_an_allocation_keeps_its_total_and_bounds(pixels, total, rule):
    counts = allocate_samples(total, pixels, rule, 20, pixels)
    minimum = 20 if rule == "minimum" and total >= 20 * len(pixels) else 2
    assert counts.sum() == min(total, sum(pixels))
    assert ((np.minimum(minimum, pixels) <= counts) & (counts <= pixels)).all()


@pytest.mark.parametrize("suffix", ["gpkg", "shp"])
def test_labelled_points_go_straight_into_the_area_estimate(run, classified, tmp_path, suffix):
    points, expected = tmp_path / f"points.{suffix}", ["1", 0.7, "2", 0.6, "3", 0.9, "4", 0.95]
    got = run(
        "samplingdesign", CLASSIFIED=classified, CLASS_ACCURACIES=expected, OUTPUT=points, REPORT=tmp_path / "r.html"
    )
    rows = read_rows(points)
    assert got["SAMPLE_SIZE"] == len({row["wkt"] for row in rows}) == 641
    assert np.bincount([int(row["stratum"]) for row in rows]).tolist() == [0, 50, 50, 179, 362]
    assert {row["reference"] for row in rows} == {None}
    assert not run.log.warned

    dataset = ogr.Open(str(points), 1)
    dataset.ExecuteSQL("UPDATE points SET reference = stratum", dialect="SQLite")
    del dataset
    labelled = {"CLASSIFIED": classified, "REFERENCE": points, "REFERENCE_FIELD": "reference"}
    assert run("areaestimate", **labelled, TABLE=tmp_path / "areas.gpkg")["OVERALL_ACCURACY"] == pytest.approx(1)
    assert [row["area_ha"] for row in read_rows(tmp_path / "areas.gpkg")] == pytest.approx([20, 15, 320, 645])
    assert run("accuracy", **labelled)["OVERALL_ACCURACY"] == pytest.approx(1)
    assert "weighted by their sampling design" in run.log.text


def test_the_draw_depends_on_the_seed_and_not_the_storage(tmp_path):
    codes = np.random.default_rng(0).integers(0, 4, (900, 1300), dtype=np.uint8)
    strips = write_raster(tmp_path / "strips.tif", codes, nodata=0)
    tiles = write_raster(tmp_path / "tiles.tif", codes.astype(np.float32), nodata=0, options=["TILED=YES"])
    design = design_sample(strips, size=300)
    assert design.points == design_sample(tiles, size=300).points != design_sample(strips, size=300, seed=1).points
    assert codes[pixels_of(design)].tolist() == design.points.table.column("stratum")
    assert set(zip(*pixels_of(design))) < set(zip(*pixels_of(design_sample(strips, size=3000))))


def test_every_pixel_is_as_likely_as_any_other():
    draws = [np.ravel_multi_index(draw_pixels(np.ones((6, 8)), {1: 5}, seed), (6, 8)) for seed in range(1000)]
    assert stats.chisquare(np.bincount(np.concatenate(draws))).pvalue > 0.01
    field = random_keys(np.arange(300)[:, None], np.arange(300), 0)
    assert stats.kstest(field.ravel(), "uniform").pvalue > 0.01
    assert all(abs(np.corrcoef(field.ravel(), np.roll(field, 1, axis).ravel())[0, 1]) < 0.01 for axis in (0, 1))


def test_in_degrees_the_chance_follows_ground_area(tmp_path):
    transform = (0, 0.1, 0, 80, 0, -0.1)
    design = design_sample(
        write_raster(tmp_path / "map.tif", np.ones((800, 300), np.uint8), transform, 4326), size=4000
    )
    assert np.mean(np.array(design.points.ys) < 30) == pytest.approx(0.5 / np.sin(np.radians(80)), abs=0.025)


def test_spacing_is_in_metres_and_a_shortfall_is_named(tmp_path, log):
    transform = (10, 0.0002, 0, 60, 0, -0.0001)
    codes = np.ones((300, 300), np.uint8)
    codes[:10, :10] = 2
    design = design_sample(
        write_raster(tmp_path / "m.tif", codes, transform, 4326), size=200, spacing=100, feedback=log
    )
    metres = np.c_[np.array(design.points.xs) * 55_800, np.array(design.points.ys) * 111_412]
    assert 99.9 < pdist(metres).min() < 105
    assert design.samples[0] == 150
    assert f"2: {design.samples[1]} of 50" in log.text


def test_minimums_for_many_classes_do_not_starve_the_large_one(tmp_path, log):
    codes = np.zeros((400, 400), np.uint8)
    codes[:40, :100] = np.arange(1, 41)[:, None]
    design = design_sample(write_raster(tmp_path / "map.tif", codes), feedback=log)
    assert design.samples[1:].tolist() == [50] * 40
    assert design.expected_error <= 0.011
    assert not log.warned


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target_error": 0}, "Target standard error"),
        ({"target_error": 1e-200}, "over 200,000 points"),
        ({"expected_accuracy": 80}, "Expected user's accuracy.*above 0 and below 1"),
        ({"class_accuracies": {1: 80}}, "above 0 and below 1"),
        ({"class_accuracies": {"bog": 0.5}}, "no class 'bog'"),
        ({"size": 7, "allocation": "equal"}, "too few for 4 classes"),
        ({"spacing": -1}, "in metres.*at least 0"),
    ],
)
def test_bad_settings_are_refused(classified, tmp_path, settings, message):
    with pytest.raises(core.InputError, match=message):
        design_sample(classified, tmp_path / "points.gpkg", **settings)
    assert not (tmp_path / "points.gpkg").exists()


def test_a_design_shows_its_strata_in_a_notebook(classified):
    assert "<th>area_ha</th>" in design_sample(classified, size=200)._repr_html_()
