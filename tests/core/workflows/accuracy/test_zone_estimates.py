import csv
from dataclasses import replace

import numpy as np
import pytest
from support.assessments import write_points
from support.feedback import Recorder
from support.files import box, read_rows, write_raster, write_vector

from thematica import core
from thematica.core.accuracy.design import Design, Strata
from thematica.core.accuracy.tally import Tally
from thematica.core.accuracy.zone_estimates import (
    FEW_POINTS,
    NOT_MAPPED,
    UNSAMPLED_CLASS,
    UNSAMPLED_ZONE,
    estimate_zones,
)
from thematica.core.data.class_areas import ClassAreas, ZoneCounts

PIXEL = 0.01 / 0.9996**2
RANDOM = np.random.default_rng(5)
MAP = RANDOM.choice([1, 2, 3], (90, 120), p=[0.6, 0.3, 0.1]).astype(np.uint8)
TRUTH = np.where(RANDOM.random(MAP.shape) < 0.8, MAP, RANDOM.integers(1, 4, MAP.shape))
OTHER = np.where(RANDOM.random(MAP.shape) < 0.7, TRUTH, 1).astype(np.uint8)
BOXES = {
    "west": (0, 0, 50, 90),
    "east": (50, 0, 70, 90),
    "across": (20, 10, 70, 60),
    "tiny": (0, 0, 4, 4),
    "off": (200, 0, 9, 9),
}


def inside(name):
    column, row, width, height = BOXES[name]
    mask = np.zeros(MAP.shape, bool)
    mask[row : row + height, column : column + width] = True
    return mask


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """The sampled map, its labelled points, the zones, and the points' pixels."""
    folder = tmp_path_factory.mktemp("survey")
    drawn_on = write_raster(folder / "map.tif", MAP)
    design = core.design_sample(drawn_on, folder / "drawn.gpkg", size=400)
    columns, rows = (np.array(design.points.xs) - 500_000) // 10, (5_000_000 - np.array(design.points.ys)) // 10
    pixels = rows.astype(int), columns.astype(int)
    points = core.read_features(folder / "drawn.gpkg")
    points = replace(points, columns={**points.columns, "reference": TRUTH[pixels].tolist()})
    zones = write_vector(folder / "zones.gpkg", [box(*each) for each in BOXES.values()], name=list(BOXES))
    return drawn_on, points, zones, pixels


def estimate(classified, points, zones, field="reference", **more):
    return core.estimate_areas(classified, points, field, zones=zones, zone_field="name", feedback=Recorder(), **more)


@pytest.mark.parametrize("has_strata", [False, True])
def test_post_stratified_estimates_follow_the_textbook(survey, tmp_path, has_strata):
    drawn_on, points, zones, pixels = survey
    classified = write_raster(tmp_path / "other.tif", OTHER) if has_strata else drawn_on
    result = estimate(classified, points, zones, strata=drawn_on if has_strata else None).zones
    assert result.is_post_stratified
    assert result.estimated.tolist() == [0, 1, 2]
    for name, found, count in zip(BOXES, result.hectares, result.points):
        cells = [inside(name) & (stratum == MAP) for stratum in (1, 2, 3)]
        samples = [TRUTH[pixels][cell[pixels]][:, None] == [1, 2, 3] for cell in cells]
        total = sum(cell.sum() * each.mean(axis=0) for cell, each in zip(cells, samples))
        variance = sum(
            cell.sum() ** 2 * each.var(axis=0, ddof=1) / len(each) * (1 - has_strata * len(each) / cell.sum())
            for cell, each in zip(cells, samples)
        )
        assert count == inside(name)[pixels].sum()
        np.testing.assert_allclose(found[:, :2].T, np.array([total, np.sqrt(variance)]) * PIXEL, 1e-6)
    mapped = np.bincount((OTHER if has_strata else MAP)[inside("west")])[1:]
    np.testing.assert_allclose(result.table().column("mapped_ha")[:3], mapped * PIXEL, 1e-6)


@pytest.mark.parametrize("scale", [3, 0.5])
def test_strata_on_another_grid_give_the_same_estimates(survey, tmp_path, scale):
    drawn_on, points, zones, _ = survey
    coarse = MAP[::3, ::3]
    on_map = coarse.repeat(3, axis=0).repeat(3, axis=1)
    values = coarse if scale == 3 else np.pad(on_map.repeat(2, axis=0).repeat(2, axis=1), (0, 50), "edge")
    other = write_raster(tmp_path / "other.tif", values, (500_000, 10 * scale, 0, 5_000_000, 0, -10 * scale))
    points = replace(points, columns={"reference": points.columns["reference"]})
    found, expected = (
        estimate(drawn_on, points, zones, strata=strata).zones
        for strata in (other, write_raster(tmp_path / "same.tif", on_map))
    )
    assert found.estimated.tolist() == [0, 1, 2]
    np.testing.assert_allclose(found.hectares, expected.hectares, 1e-9)


def test_on_another_map_a_zone_is_a_domain_with_a_combined_ratio(survey, tmp_path):
    _, points, zones, pixels = survey
    result = estimate(write_raster(tmp_path / "other.tif", OTHER), points, zones).zones
    assert not result.is_post_stratified
    assert len(result.hectares) == 3
    sizes, strata = np.bincount(MAP.ravel()), MAP[pixels]
    weights = sizes[strata] / np.bincount(strata)[strata]
    for name, found in zip(BOXES, result.hectares):
        x = inside(name)[pixels][:, None]
        y = x & (TRUTH[pixels][:, None] == [1, 2, 3])
        shares = weights @ y / (weights @ x)
        parts = [(sizes[each], (y - shares * x)[strata == each]) for each in (1, 2, 3)]
        variance = sum(size**2 * (1 - len(each) / size) * each.var(axis=0, ddof=1) / len(each) for size, each in parts)
        expected = np.array([shares, np.sqrt(variance) / (weights @ x)]) * inside(name).sum() * PIXEL
        np.testing.assert_allclose(found[:, :2].T, expected, 1e-5)


def test_one_zone_over_the_map_and_the_whole_map_agree(survey, tmp_path):
    drawn_on, points, _, _ = survey
    result = estimate(drawn_on, points, write_vector(tmp_path / "all.gpkg", [box(0, 0, 120, 90)], name=["all"]))
    without = core.estimate_areas(drawn_on, points, "reference")
    assert without.zones is None
    assert result.table().rows == without.table().rows
    np.testing.assert_allclose(result.zones.hectares[0], without.hectares, 1e-8)


def test_a_cropped_map_gives_the_same_estimates_for_the_zones_on_it(survey, tmp_path):
    drawn_on, points, zones, _ = survey
    cropped = estimate(write_raster(tmp_path / "west.tif", MAP[:, :50]), points, zones).zones
    np.testing.assert_allclose(cropped.hectares[0], estimate(drawn_on, points, zones).zones.hectares[0], 1e-6)
    assert cropped.notes[1] == NOT_MAPPED
    assert cropped.mapped.outside_hectares[2] == pytest.approx(40 * 60 * PIXEL, 1e-5)


def test_unclassified_pixels_are_shared_among_the_classes(scene, tmp_path):
    core.classify(*scene.arguments, tmp_path / "map.tif", core.MaximumLikelihood(reject=0.3))
    core.design_sample(tmp_path / "map.tif", tmp_path / "drawn.gpkg", size=200)
    points = core.read_features(tmp_path / "drawn.gpkg")
    known = next(name for name in points.columns["map_class"] if name != "Unclassified")
    labels = [known if name == "Unclassified" else name for name in points.columns["map_class"]]
    points = replace(points, columns={**points.columns, "reference": labels})
    result = estimate(
        tmp_path / "map.tif", points, write_vector(tmp_path / "z.gpkg", [box(-9, -9, 500, 500)], name=["a"])
    )
    table = result.zones.table()
    assert table.column("class") == list(result.plain.names)
    np.testing.assert_allclose(table.column("area_ha"), [each.value for each in result.hectares])
    np.testing.assert_allclose(table.column("mapped_ha"), result.mapped_hectares)


def test_the_table_and_the_report_say_why_there_is_no_estimate(survey, tmp_path):
    table, report = tmp_path / "zones.csv", tmp_path / "zones.html"
    estimate(*survey[:3], table=table, report=report)
    with table.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    notes = {**dict.fromkeys(BOXES, ""), "tiny": FEW_POINTS, "off": NOT_MAPPED}
    assert {(row["zone"], row["note"]) for row in rows} == set(notes.items())
    for row in rows:
        figures = [row[f"area_{name}ha"] for name in ("", "ci_", "low_", "high_")]
        if row["note"]:
            assert not any(figures)
        else:
            area, margin, low, high = map(float, figures)
            assert area - margin - 1e-9 <= low < area < high <= area + margin + 1e-9
    assert all(text in report.read_text("utf-8") for text in (FEW_POINTS, NOT_MAPPED, "3 of 5", "Cochran"))


def test_strata_without_a_point_in_the_zone(tmp_path):
    codes = np.ones((3, 100), np.uint8)
    codes[0, 95:], codes[1, 60:], codes[2, 50:] = 2, 2, 2
    columns, rows = np.r_[0:30, 0:30, 50:60], np.repeat([0, 1, 2], [30, 30, 10])
    points = write_points(tmp_path / "points.gpkg", columns, rows, [1] * 62 + [2] * 8)
    zones = write_vector(tmp_path / "zones.gpkg", [box(0, 0, 100, 1), box(0, 1, 100, 1)], name=["little", "much"])
    estimate(write_raster(tmp_path / "map.tif", codes), points, zones, "class", table=tmp_path / "table.gpkg")
    first, *others = read_rows(tmp_path / "table.gpkg")
    assert first["area_ha"] == pytest.approx((95 + 5 * 0.2) * PIXEL)
    assert first["area_high_ha"] == pytest.approx(100 * PIXEL)
    # All 30 points agree, so the standard error is 0. The interval is about Clopper and Pearson's.
    assert first["area_low_ha"] == pytest.approx(95 * 0.025 ** (1 / 30) * PIXEL, 0.02)
    assert [(row["area_ha"], row["note"]) for row in others] == [(None, UNSAMPLED_CLASS), *[(None, UNSAMPLED_ZONE)] * 2]


def simulate(weights, truth, points, is_post_stratified, repeats, seed=0):
    """The share of the repeats in which each class has an estimate, and the coverage of those intervals.

    The zones are alike. `truth` has each class's share of each stratum. Half of the points are shared equally.
    """
    random, classes = np.random.default_rng(seed), len(weights)
    sizes = np.round((weights + 1 / classes) / 2 * points * repeats).astype(int)
    strata = np.repeat(np.arange(classes), sizes)
    reference = (random.random((len(strata), 1)) > truth.cumsum(axis=1)[strata, :-1]).sum(axis=1)
    of_point, ones, legend = (
        random.integers(0, repeats, len(strata)),
        np.ones(len(strata), int),
        core.Legend.of(range(classes)),
    )
    whole = Strata(legend.names, weights * repeats * 1e6, weights * repeats)
    design = Design(whole, strata, ones, is_post_stratified, map_hectares=None if is_post_stratified else repeats)
    counts = ZoneCounts(*np.divmod(np.arange(repeats * classes), classes), *np.tile([weights * 1e6, weights], repeats))
    nothing = np.zeros(repeats)
    mapped = ClassAreas(
        legend, whole.pixels, whole.hectares, range(repeats), nothing + 1, nothing, nothing, nothing, counts
    )
    entries = ((zone, np.flatnonzero(of_point == zone)) for zone in range(repeats))
    tally = Tally(strata, reference, ones, legend.names)
    with np.errstate(all="ignore"):
        found = estimate_zones(
            tally, design, mapped, entries, counts if is_post_stratified else None, Recorder()
        ).hectares
    defined = (~np.isnan(found[..., 0])).sum(axis=0)
    covered = ((found[..., 2] <= weights @ truth) & (weights @ truth <= found[..., 3])).sum(axis=0)
    return defined / repeats, covered / np.maximum(defined, 1)


def population(weights, accuracy, omitted=0.0):
    """Errors go to the classes in proportion to their areas. `omitted` of every stratum is the last class."""
    weights = np.array(weights)
    truth = (accuracy * np.eye(len(weights)) + (1 - accuracy) * weights) * (1 - omitted)
    truth[:, -1] += omitted
    return weights, truth


POPULATIONS = {
    "rare change": population([0.645, 0.32, 0.02, 0.015], 0.92),
    "a rare class hidden in large strata": population([0.6, 0.3, 0.09, 0.01], 0.9, 0.04),
    "a poor map": population([0.4, 0.3, 0.2, 0.1], 0.4),
    "many strata": population([0.11] * 9 + [0.01], 0.8, 0.06),
}


@pytest.mark.parametrize("is_post_stratified", [True, False])
@pytest.mark.parametrize("points", [12, 50])
@pytest.mark.parametrize("name", POPULATIONS)
def test_the_intervals_cover_the_true_area(name, points, is_post_stratified):
    defined, coverage = simulate(*POPULATIONS[name], points, is_post_stratified, 150)
    assert points < 50 or defined.min() > 0.7
    # 95%, less three standard errors of the simulation
    assert (coverage >= 0.95 - 3 * np.sqrt(0.95 * 0.05 / np.maximum(150 * defined, 1e-9))).all()
