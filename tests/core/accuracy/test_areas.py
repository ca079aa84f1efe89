"""The stratified estimators, and true ground areas."""

import numpy as np
import pytest
from osgeo import osr
from support.assessments import (
    EQUAL_AREA,
    OLOFSSON,
    OLOFSSON_PIXELS,
    STEHMAN_MAP,
    STEHMAN_PIXELS,
    STEHMAN_REFERENCE,
    line_of_samples,
    samples_of,
    write_points,
)
from support.files import box, read_rows, write_raster, write_vector

from thematica import core
from thematica.core.accuracy.areas import estimate_from_labels
from thematica.core.workflows.accuracy.assessment import estimate_areas

THIRTY_METRES = (0, 30, 0, 3_000_000, 0, -30)


def check_olofsson(rows, overall, error):
    def column(name, digits):
        return [round(row[name], digits) for row in rows]

    assert (round(overall, 6), round(error, 6)) == (0.946512, 0.009430)
    assert (column("users", 2), column("users_ci", 2)) == ([0.88, 0.73, 0.93, 0.96], [0.07, 0.10, 0.04, 0.02])
    assert (column("producers", 2), column("prod_ci", 2)) == ([0.75, 0.85, 0.93, 0.96], [0.21, 0.25, 0.03, 0.02])
    assert column("prod_ci", 3)[1::2] == [0.254, 0.018]
    assert column("area_ha", 0) == [21_158, 11_686, 285_770, 581_386]
    assert column("area_ci_ha", 0) == [6_158, 3_756, 15_510, 16_282]
    assert column("mapped_ha", 0) == [18_000, 13_500, 288_000, 580_500]


def check_stehman(rows, overall, error):
    a, b, c, _ = rows
    got = [a["share"], a["share_se"], c["share"], c["share_se"], overall, error]
    got += [b["users"], b["users_se"], b["producers"], b["prod_se"]]
    expected = [0.35, 0.082248, 0.20, 0.064280, 0.63, 0.084642, 0.574468, 0.124782, 0.794118, 0.116548]
    assert np.round(got, 6).tolist() == expected


def rows_of(result):
    return [dict(zip(result.table().columns, row)) for row in result.table().rows]


def test_olofsson_from_arrays():
    result = estimate_from_labels(*samples_of(OLOFSSON), dict(enumerate(OLOFSSON_PIXELS, 1)), pixel_hectares=0.09)
    check_olofsson(rows_of(result), *result.overall[:2])
    assert result.proportions[0].tolist() == pytest.approx([0.0176, 0, 0.02 * 5 / 75, 0.02 * 4 / 75])


def test_stehman_from_arrays():
    result = estimate_from_labels(STEHMAN_MAP, STEHMAN_REFERENCE, dict(enumerate(STEHMAN_PIXELS)), np.arange(40) // 10)
    check_stehman(rows_of(result), *result.overall[:2])


def run_estimate(run, folder, codes, places, labels, **more):
    classified = write_raster(folder / "map.tif", codes, THIRTY_METRES, EQUAL_AREA)
    rows, columns = np.divmod(places, codes.shape[1])
    reference = write_points(folder / "points.gpkg", columns, rows, labels, THIRTY_METRES, EQUAL_AREA)
    outputs = {"TABLE": folder / "areas.gpkg", "REPORT": folder / "report.html"}
    got = run("areaestimate", CLASSIFIED=classified, REFERENCE=reference, REFERENCE_FIELD="class", **outputs, **more)
    return read_rows(outputs["TABLE"]), got["OVERALL_ACCURACY"], got["OVERALL_STANDARD_ERROR"]


def test_olofsson_through_processing(run, tmp_path):
    codes = np.repeat(np.arange(1, 5, dtype=np.uint8), OLOFSSON_PIXELS).reshape(2500, 4000)
    mapped, reference = samples_of(OLOFSSON)
    places = np.cumsum([0, *OLOFSSON_PIXELS])[mapped - 1] + np.arange(len(mapped))
    check_olofsson(*run_estimate(run, tmp_path, codes, places, reference))
    weighted, plain = (tmp_path / "report.html").read_text().split("Unweighted counts")
    assert ("94.65%" in weighted, "91.72%" in weighted, "94.65%" in plain, "91.72%" in plain) == (
        True,
        False,
        False,
        True,
    )


def test_stehman_through_processing(run, tmp_path):
    strata = np.repeat(np.arange(1, 5, dtype=np.uint8), STEHMAN_PIXELS).reshape(250, 400)
    places = np.repeat(np.cumsum([0, *STEHMAN_PIXELS[:-1]]), 10) + np.arange(40)
    codes = strata.copy()
    codes.flat[places] = [ord(letter) - 64 for letter in STEHMAN_MAP]
    other = write_raster(tmp_path / "strata.tif", strata * 10, THIRTY_METRES, EQUAL_AREA)
    labels = [ord(letter) - 64 for letter in STEHMAN_REFERENCE]
    check_stehman(*run_estimate(run, tmp_path, codes, places, labels, STRATA=other))


def test_stratified_intervals_cover_the_truth():
    random, sizes = np.random.default_rng(0), {1: 2e5, 2: 3e5, 3: 5e5}
    truth = np.array([[0.8, 0.1, 0.1], [0.15, 0.7, 0.15], [0.1, 0.1, 0.8]])
    shares = truth * np.array([[0.2], [0.3], [0.5]])
    true = [np.trace(shares), shares[:, 0].sum(), shares[1, 1] / shares[:, 1].sum(), truth[1, 1]]
    covered = []
    for _ in range(600):
        result = estimate_from_labels(*samples_of([random.multinomial(120, row) for row in truth]), sizes)
        estimates = result.overall, result.shares[0], result.producers[1], result.users[1]
        covered.append([each.low <= value <= each.high for each, value in zip(estimates, true)])
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.025)


def zone_hectares(south, north, degrees):
    """Of the WGS 84 ellipsoid between two parallels, in closed form."""
    minor, e = 6356752.314245, 0.0818191908426
    sines = np.sin(np.radians([south, north]))
    integral = sines / (1 - (e * sines) ** 2) + np.arctanh(e * sines) / e
    return minor**2 * np.radians(degrees) / 2 * np.diff(integral)[0] / 1e4


def mercator_latitude(y):
    return np.degrees(np.arctan(np.sinh(y / 6378137)))


@pytest.mark.parametrize(
    ("epsg", "transform", "expected"),
    [
        (4326, (10, 0.05, 0, 70, 0, -0.1), [zone_hectares(40, 70, 2), zone_hectares(10, 40, 2)]),
        (4326, (10, 0.05, 0, 10, 0, 0.1), [zone_hectares(10, 40, 2), zone_hectares(40, 70, 2)]),
        (
            3857,
            (0, 5e3, 0, 9e6, 0, -1e4),
            [zone_hectares(*mercator_latitude(np.array([y - 3e6, y])), np.degrees(2e5 / 6378137)) for y in (9e6, 6e6)],
        ),
        (32633, (499_800, 10, 0, 5e6, 0, -10), [120 / 0.9996**2] * 2),
        (None, (0, 10, 0, 0, 0, -10), [120] * 2),
    ],
)
def test_hectares_are_true_ground_areas(tmp_path, log, epsg, transform, expected):
    classified = write_raster(
        tmp_path / "map.tif", np.repeat([1, 2], 12_000).reshape(600, 40).astype(np.uint8), transform, epsg
    )
    reference = write_points(tmp_path / "points.shp", 5, [1, 2, 400, 401], [1, 1, 2, 2], transform, epsg)
    result = estimate_areas(classified, reference, "class", feedback=log)
    assert [each.value for each in result.hectares] == pytest.approx(expected, rel=2e-5)
    assert ("assumed to be metres" in log.text) == (epsg is None)


def test_feet_are_not_taken_for_metres(tmp_path):
    transform = (2_000_000, 100, 0, 700_000, 0, -100)
    classified = write_raster(tmp_path / "map.tif", np.array([[1, 1, 2, 2]], np.uint8), transform, 2264)
    reference = write_points(tmp_path / "points.gpkg", range(4), 0, [1, 1, 2, 2], transform, 2264)
    assert estimate_areas(classified, reference, "class").hectares[0].value == pytest.approx(2 * 0.3048**2, rel=5e-4)


def test_a_stratum_with_one_sample_is_collapsed_for_the_variance_only(tmp_path, log):
    arguments = line_of_samples(tmp_path, [1, 1, 1, 2, 2, 2], [1, 1, 2, 2])
    result = estimate_areas(*arguments, report=tmp_path / "r.html", feedback=log)
    assert (result.overall.value, result.users[0].error, result.users[1].error) == pytest.approx((5 / 6, 1 / 3, 0.5))
    assert np.isfinite([result.overall, *result.hectares, *result.users, *result.producers]).all()
    assert "for the variance only: '2' with '1'" in log.text
    assert "collapsed with the stratum nearest in area" in (tmp_path / "r.html").read_text()


def test_a_stratum_with_none_leaves_the_totals_undefined(run, tmp_path):
    classified, reference, _ = line_of_samples(tmp_path, [1, 1, 2, 2, 3, 3, 3], [1, 2, 2, 2])
    outputs = {"TABLE": tmp_path / "t.gpkg", "REPORT": tmp_path / "r.html"}
    got = run("areaestimate", CLASSIFIED=classified, REFERENCE=reference, REFERENCE_FIELD="class", **outputs)
    assert (got["OVERALL_ACCURACY"], got["UNCOVERED_HA"]) == (None, pytest.approx(0.03, rel=0.001))
    rows = [(row["class"], row["area_ha"], row["users"]) for row in read_rows(outputs["TABLE"])]
    assert rows == [("1", None, 0.5), ("2", None, 1), ("3", None, None)]
    assert "0.03 ha (42.86% of the area) are not covered" in run.log.text


def test_the_area_outside_the_strata_is_given(tmp_path, log):
    strata = write_raster(tmp_path / "strata.tif", np.array([[7, 7, 7, 7]], np.uint8))
    result = estimate_areas(*line_of_samples(tmp_path, [1, 1, 2, 2, 2, 2], [1, 1, 2]), strata=strata, feedback=log)
    assert sum(each.value for each in result.hectares) == pytest.approx(0.04, rel=0.001)
    assert "0.02 ha of 'line.tif' lie in no stratum" in log.text


def test_drawn_areas_are_refused(run, tmp_path):
    from qgis.core import QgsProcessingException

    classified, _, _ = line_of_samples(tmp_path, [1, 1, 2, 2], [1])
    polygons = write_vector(tmp_path / "drawn.gpkg", [box(0, 0, 2, 1), box(2, 0, 2, 1)], **{"class": [1, 2]})
    traced = write_points(tmp_path / "traced.gpkg", range(4), 0, [1, 1, 2, 2], source_feature=[1, 1, 2, 2])
    for reference in (polygons, traced):
        with pytest.raises(core.InputError, match=r"not a probability sample.*samplingdesign"):
            estimate_areas(classified, reference, "class")
        with pytest.raises(QgsProcessingException, match=r"not a probability sample.*samplingdesign"):
            run("areaestimate", CLASSIFIED=classified, REFERENCE=reference, REFERENCE_FIELD="class")


def test_bad_sizes_are_refused():
    with pytest.raises(core.InputError, match="no size for the strata 2"):
        estimate_from_labels([1, 2], [1, 2], {1: 10})
    with pytest.raises(core.InputError, match="not above 0"):
        estimate_from_labels([1, 2], [1, 2], {1: 10, 2: -1})


def test_a_world_map_may_have_corners_off_the_globe(tmp_path, log):
    crs, transform = osr.SpatialReference(), (-18e6, 2e5, 0, 9e6, 0, -2e5)
    crs.ImportFromProj4("+proj=moll +R=6371000")
    codes = np.zeros((90, 180), np.uint8)
    codes[30:60, 60:120] = np.repeat([1, 2], 30)
    classified = core.Raster(write_raster(tmp_path / "m.tif", codes, transform, None, 0), crs=crs.ExportToWkt())
    reference = write_points(tmp_path / "p.shp", [70, 71, 100, 101], 45, [1, 1, 2, 2], transform, None)
    assert estimate_areas(classified, reference, "class", feedback=log).hectares[0].value == pytest.approx(
        36e8, rel=1e-3
    )


def test_a_thin_stratum_of_a_real_map_leaves_the_intervals_defined(north_carolina, tmp_path, log):
    core.classify(*north_carolina.arguments, tmp_path / "map.tif", "autoclassify", feedback=log)
    core.majority_filter(tmp_path / "map.tif", tmp_path / "sieved.tif", radius=0, minimum_size=6)
    result = estimate_areas(tmp_path / "sieved.tif", north_carolina.reference, "label", feedback=log)
    assert np.isfinite([result.overall, *result.hectares]).all()
