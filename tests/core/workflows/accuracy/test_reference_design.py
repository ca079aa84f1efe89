"""Points from the sampling design give right figures whatever happens to them or to the map."""

import csv
import math
from dataclasses import replace

import numpy as np
import pytest
from osgeo import gdal, ogr
from support.assessments import EQUAL_AREA
from support.feedback import Recorder
from support.files import TRANSFORM, box, point, read, read_rows, write_raster, write_vector

from thematica import core

SIDE, PIXEL_HA = 200, 0.01


class Survey:
    """Three classes, one of them rare, on a map with scattered errors. The points are labelled from the truth."""

    def __init__(self, folder):
        random, self.folder = np.random.default_rng(0), folder
        self.truth = np.where(np.arange(SIDE) < 120, 1, 2).astype(np.uint8) * np.ones((SIDE, 1), np.uint8)
        self.truth[10:190:4, 50:54] = 3
        self.codes = np.where(random.random(self.truth.shape) < 0.1, self.truth % 2 + 1, self.truth).astype(np.uint8)
        self.codes[20:180:4, 150:153] = 3
        self.map = self.raster("map", self.codes)
        self.design = core.design_sample(self.map, folder / "drawn.gpkg", size=900)
        self.rows = ((TRANSFORM[3] - np.array(self.design.points.ys)) // 10).astype(int)
        self.columns = ((np.array(self.design.points.xs) - TRANSFORM[0]) // 10).astype(int)
        self.strata, self.labels = self.codes[self.rows, self.columns], self.truth[self.rows, self.columns]
        drawn = core.read_features(folder / "drawn.gpkg")
        self.points = replace(drawn, columns={**drawn.columns, "reference": self.labels.tolist()})

    def raster(self, name, codes, **more):
        return write_raster(self.folder / f"{name}.tif", codes, **{"epsg": EQUAL_AREA, **more})

    def some(self, kept=None, labelled=None, fields=None):
        """The layer with only some of its points, labels or fields."""
        rows = np.arange(len(self.rows)) if kept is None else np.flatnonzero(kept)
        columns = {name: self.points.columns[name] for name in fields or self.points.columns}
        if labelled is not None:
            columns["reference"] = np.where(labelled, columns["reference"], None).tolist()
        columns = {name: [values[row] for row in rows] for name, values in columns.items()}
        geometries = [self.points.geometries[row] for row in rows]
        return replace(self.points, ids=rows.tolist(), geometries=geometries, columns=columns)

    def weights(self, used=True):
        """The hectares that each point stands for, by the textbook."""
        used = np.broadcast_to(used, self.strata.shape)
        points = np.maximum(np.bincount(self.strata[used], minlength=4), 1)
        return used * (np.bincount(self.codes.ravel()) * PIXEL_HA / points)[self.strata]

    def at_points(self, codes):
        return codes[self.rows, self.columns]

    def hectares(self, weights):
        return np.bincount(self.labels, weights)[1:]

    def file(self, name, layer=None):
        layer = layer or self.points
        places = [ogr.CreateGeometryFromWkb(each).ExportToWkt() for each in layer.geometries]
        return write_vector(self.folder / name, places, EQUAL_AREA, **layer.columns)


OLDER = ("sample", "reference", "stratum", "map_class")


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    return Survey(tmp_path_factory.mktemp("survey"))


@pytest.fixture(scope="module")
def filtered(survey):
    core.majority_filter(survey.map, survey.folder / "filtered.tif")
    return str(survey.folder / "filtered.tif")


def areas(classified, points, log=None, **more):
    return core.estimate_areas(classified, points, "reference", feedback=log or Recorder(), **more)


def values(estimates):
    return [each.value for each in estimates]


def test_a_changed_map_gives_the_true_area_of_a_rare_class(run, tmp_path):
    truth = np.ones((500, 500), np.uint8)
    truth[:, 300:], truth[100:140, 100:200] = 2, 3
    codes = np.where((np.random.default_rng(1).random(truth.shape) < 0.08) & (truth < 3), 3 - truth, truth)
    classified, drawn = write_raster(tmp_path / "map.tif", codes, epsg=EQUAL_AREA), tmp_path / "points.gpkg"
    run("samplingdesign", CLASSIFIED=classified, OUTPUT=drawn)
    places = np.array([ogr.CreateGeometryFromWkt(row["wkt"]).GetPoint_2D() for row in read_rows(drawn)])
    columns, rows = (np.abs(places - TRANSFORM[::3]) // 10).astype(int).T
    label_in_place(drawn, truth[rows, columns])
    changed = run("majorityfilter", INPUT=classified, OUTPUT=tmp_path / "filtered.tif")["OUTPUT"]
    run("areaestimate", CLASSIFIED=changed, REFERENCE=drawn, REFERENCE_FIELD="reference", TABLE=tmp_path / "t.gpkg")
    rare = read_rows(tmp_path / "t.gpkg")[2]
    assert (rare["area_ha"], rare["area_ci_ha"]) == pytest.approx((40, 0), abs=1e-4)
    assert 37 < rare["area_low_ha"] < 40 < rare["area_high_ha"] < 47


def test_the_original_map_gives_what_it_gave_without_the_design(survey):
    bare = areas(survey.map, survey.some(fields=["reference"]))
    for points in (survey.points, survey.some(fields=OLDER)):
        assert areas(survey.map, points).table() == bare.table()


@pytest.mark.parametrize("change", ["filtered", "renumbered", "merged", "replaced", "coarser"])
def test_another_map_is_weighted_by_the_original_strata(survey, filtered, change):
    labels, transform = survey.labels, TRANSFORM
    codes = {
        "filtered": read(filtered),
        "renumbered": np.array([0, 30, 10, 20], np.uint8)[survey.codes],
        "merged": np.minimum(survey.codes, 2),
        "replaced": np.roll(survey.truth, 2, axis=1),
        "coarser": survey.codes[::2, ::2].repeat(2, 0).repeat(2, 1),
    }[change]
    labels = {"renumbered": np.array([0, 30, 10, 20])[labels], "merged": np.minimum(labels, 2)}.get(change, labels)
    step = 2 if change == "coarser" else 1
    other = survey.raster(
        change, codes[::step, ::step], transform=(transform[0], 10 * step, 0, transform[3], 0, -10 * step)
    )
    points = replace(survey.points, columns={**survey.points.columns, "reference": labels.tolist()})
    result, weights = areas(other, points), survey.weights()
    assert values(result.hectares) == pytest.approx([weights[labels == code].sum() for code in np.unique(labels)])
    assert result.overall.value == pytest.approx(np.average(survey.at_points(codes) == labels, weights=weights))
    with_strata = areas(other, points, strata=survey.map)
    assert np.allclose(with_strata.overall, result.overall, atol=0.01 if change == "coarser" else 1e-3)


def test_labels_in_the_codes_from_before_a_renumbering_are_refused(survey, tmp_path):
    core.merge_classes(survey.map, tmp_path / "swapped.tif", {1: 2, 2: 1})
    for points in (survey.points, survey.some(fields=OLDER)):
        with pytest.raises(core.InputError, match="number their classes in different ways"):
            areas(tmp_path / "swapped.tif", points)


def test_accuracy_is_weighted_in_every_figure(run, survey, filtered, tmp_path):
    weights, mapped = survey.weights(), survey.at_points(read(filtered))
    cells = np.zeros((3, 3))
    np.add.at(cells, (mapped - 1, survey.labels - 1), weights / weights.sum())
    rows, columns, right = cells.sum(axis=1), cells.sum(axis=0), np.diag(cells)
    inputs = {"CLASSIFIED": filtered, "REFERENCE": survey.file("labelled.gpkg"), "REFERENCE_FIELD": "reference"}
    got = run("accuracy", **inputs, CLASS_TABLE=tmp_path / "c.gpkg", REPORT=tmp_path / "r.html")
    expected = {
        "OVERALL_ACCURACY": right.sum(),
        "MEAN_CLASS_ACCURACY": np.mean(right / columns),
        "KAPPA": (right.sum() - rows @ columns) / (1 - rows @ columns),
        "QUANTITY_DISAGREEMENT": np.abs(rows - columns).sum() / 2,
        "SAMPLES_USED": 900,
    }
    assert {name: got[name] for name in expected} == pytest.approx(expected)
    assert abs(got["OVERALL_ACCURACY"] - np.mean(mapped == survey.labels)) > 0.01
    table = read_rows(tmp_path / "c.gpkg")
    assert [row["producers"] for row in table] == pytest.approx(right / columns)
    assert [row["f1"] for row in table] == pytest.approx(2 * right / (rows + columns))
    assert "Overall accuracy, weighted" in (tmp_path / "r.html").read_text()


def test_a_comparison_is_weighted_in_either_order(survey, tmp_path, log):
    # The second map is right in the rare stratum, where many points lie, and worse everywhere else.
    worse = np.where(np.random.default_rng(2).random(survey.codes.shape) < 0.05, survey.truth % 2 + 1, survey.codes)
    worse = np.where(survey.codes == 3, survey.truth, worse)
    other, weights = survey.raster("worse", worse), survey.weights()
    signs = (survey.strata == survey.labels).astype(int) - (survey.at_points(worse) == survey.labels)
    shares = np.bincount(survey.codes.ravel())[1:] / SIDE**2
    means = [signs[survey.strata == code].var(ddof=1) / (survey.strata == code).sum() for code in (1, 2, 3)]
    difference, error = np.average(signs, weights=weights), math.sqrt(shares**2 @ means)
    assert signs.mean() < difference / 2
    for points in (survey.points, survey.some(fields=OLDER)):
        forward = core.compare_accuracy(
            survey.map, other, points, "reference", report=tmp_path / "r.html", feedback=log
        )
        back = core.compare_accuracy(other, survey.map, points, "reference", feedback=log)
        assert forward.accuracy_difference[:2] == pytest.approx((difference, error), rel=0.02)
        assert (back.p_value, back.accuracy_difference.low) == pytest.approx(
            (forward.p_value, -forward.accuracy_difference.high)
        )
        assert forward.p_value < 0.001 < forward.accuracy_difference.low
    assert core.compare_accuracy(other, other, survey.points, "reference", feedback=log).p_value == 1
    assert "could not be made" not in log.text


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson", "csv", "4326.shp"])
def test_the_design_survives_any_format(run, survey, filtered, tmp_path, suffix):
    expected = areas(filtered, survey.points).overall
    for writer in ("core", "processing"):
        path = tmp_path / f"{writer}.{suffix}"
        drawn = tmp_path / f"{writer}.gpkg" if "4326" in suffix else path
        if writer == "core":
            core.design_sample(survey.map, drawn, size=900)
        else:
            run("samplingdesign", CLASSIFIED=survey.map, SIZE=900, OUTPUT=drawn)
        if drawn != path:
            gdal.VectorTranslate(str(path), str(drawn), dstSRS="EPSG:4326")
        label_in_place(path, survey.labels)
        assert areas(filtered, path).overall == pytest.approx(expected)
        got = run("areaestimate", CLASSIFIED=filtered, REFERENCE=path, REFERENCE_FIELD="reference")
        assert (got["OVERALL_ACCURACY"], got["OVERALL_STANDARD_ERROR"]) == pytest.approx(expected[:2])
        assert not any(word in run.log.text for word in ("deleted", "not covered", "outside"))


def label_in_place(path, labels):
    if path.suffix == ".csv":
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows({**row, "reference": labels[int(row["sample"]) - 1]} for row in rows)
    elif path.suffix == ".geojson":
        first, *rest = path.read_text().split('"reference": null')
        path.write_text(first + "".join(f'"reference": {label}{text}' for label, text in zip(labels, rest)))
    else:
        dataset = ogr.Open(str(path), 1)
        (layer := dataset.GetLayer()).StartTransaction()
        for feature in list(layer):
            feature["reference"] = str(labels[int(feature["sample"]) - 1])
            layer.SetFeature(feature)
        layer.CommitTransaction()


def test_the_design_survives_in_a_memory_layer(run, survey, filtered):
    layer = run("samplingdesign", CLASSIFIED=survey.map, SIZE=900, OUTPUT="TEMPORARY_OUTPUT")["OUTPUT"]
    field = layer.fields().lookupField("reference")
    labels = {each.id(): {field: str(survey.labels[each["sample"] - 1])} for each in layer.getFeatures()}
    layer.dataProvider().changeAttributeValues(labels)
    got = run("accuracy", CLASSIFIED=filtered, REFERENCE=layer, REFERENCE_FIELD="reference")
    assert got["OVERALL_ACCURACY"] == pytest.approx(areas(filtered, survey.points).overall.value)


@pytest.mark.parametrize("how", ["kept", "labelled"])
def test_missing_points_pass_their_weight_to_their_stratum(survey, filtered, log, how):
    used = (survey.strata != 1) | (np.arange(900) % 3 == 0)
    for classified in (survey.map, filtered):
        result = areas(classified, survey.some(**{how: used}), log)
        assert values(result.hectares) == pytest.approx(survey.hectares(survey.weights(used)))
        assert f"'1': {(~used).sum()} of {(survey.strata == 1).sum()}" in log.text


@pytest.mark.parametrize("how", ["kept", "labelled"])
def test_a_stratum_without_points_is_noticed(survey, filtered, tmp_path, log, how):
    sizes = np.bincount(survey.codes.ravel()) * PIXEL_HA
    for classified in (survey.map, filtered):
        large = survey.some(**{how: survey.strata != 2})
        assert areas(classified, large, log, report=tmp_path / "r.html").uncovered_hectares == pytest.approx(sizes[2])
        assert np.isnan(values(areas(classified, large).hectares)).all()
        result = core.assess_accuracy(classified, large, "reference", report=tmp_path / "r.html", feedback=log)
        assert np.isnan([result.overall.value, result.kappa, result.matrix.mean_class_accuracy]).all()
        compared = core.compare_accuracy(
            classified, filtered, large, "reference", report=tmp_path / "r.html", feedback=log
        )
        assert math.isnan(compared.p_value)
    small = areas(survey.map, survey.some(**{how: survey.strata != 3}), log)
    assert np.isnan(values(small.hectares)).tolist() == [False, False, True]
    assert math.isnan(small.producers[2].value)
    assert small.uncovered_hectares == pytest.approx(sizes[3])
    assert "are not covered" in log.text
    assert "could not be made" not in log.text


def test_added_and_pasted_points_are_left_out(survey, filtered, log):
    points = survey.points
    columns = {name: [*cells, cells[0], None] for name, cells in points.columns.items()}
    columns["reference"][-2:] = 3, 3
    places = [bytes(ogr.CreateGeometryFromWkt(point(column, 0)).ExportToWkb()) for column in (0, 1)]
    more = replace(points, ids=list(range(902)), geometries=[*points.geometries, *places], columns=columns)
    result = areas(filtered, more, log)
    assert (result.overall, result.hectares) == ((same := areas(filtered, points)).overall, same.hectares)
    assert list(result.left_out.values()) == [2]
    assert "added or copied" in log.text


def joined(*layers):
    columns = {name: [cell for each in layers for cell in each.columns[name]] for name in layers[0].columns}
    geometries = [geometry for each in layers for geometry in each.geometries]
    return replace(layers[0], ids=list(range(len(geometries))), geometries=geometries, columns=columns)


def drawn_and_labelled(survey, classified, name, **settings):
    design = core.design_sample(classified, survey.folder / name, **settings)
    rows, columns = (TRANSFORM[3] - np.array(design.points.ys)) // 10, (np.array(design.points.xs) - TRANSFORM[0]) // 10
    layer = core.read_features(survey.folder / name)
    labels = survey.truth[rows.astype(int), columns.astype(int)].tolist()
    return replace(layer, columns={**layer.columns, "reference": labels})


def test_samples_can_be_merged_unless_their_maps_overlap(survey, filtered):
    larger = drawn_and_labelled(survey, survey.map, "larger.gpkg", size=1200)
    assert areas(filtered, joined(survey.points, larger)).overall == pytest.approx(areas(filtered, larger).overall)
    north = np.arange(SIDE)[:, None] < 80
    tiles = [survey.raster(f"tile{n}", survey.codes * side, nodata=0) for n, side in enumerate((north, ~north))]
    samples = [drawn_and_labelled(survey, tile, f"tile{n}.gpkg", size=300) for n, tile in enumerate(tiles)]
    apart = sum(np.array(values(areas(*pair).hectares)) for pair in zip(tiles, samples))
    assert values(areas(survey.map, joined(*samples)).hectares) == pytest.approx(apart)
    with pytest.raises(core.InputError, match=r"2 different maps.*design_id"):
        areas(filtered, joined(survey.points, drawn_and_labelled(survey, filtered, "other.gpkg", size=200)))


@pytest.mark.parametrize("outside", ["left", "unlabelled", "deleted"])
@pytest.mark.parametrize("changed", [False, True])
def test_a_cropped_map_is_estimated_from_its_own_points(survey, filtered, outside, changed):
    codes, inside = (read(filtered) if changed else survey.codes)[:, :140], survey.columns < 140
    points = survey.some(**{"left": {}, "unlabelled": {"labelled": inside}, "deleted": {"kept": inside}}[outside])
    result = areas(survey.raster("cropped", codes), points)
    if changed:
        weights = survey.weights() * inside
        weights *= codes.size * PIXEL_HA / weights.sum()
    else:
        weights = (
            inside
            * (np.bincount(codes.ravel()) * PIXEL_HA)[survey.strata]
            / np.bincount(survey.strata[inside]).clip(1)[survey.strata]
        )
    assert values(result.hectares) == pytest.approx(survey.hectares(weights))
    true = np.bincount(survey.truth[:, :140].ravel())[1:] * PIXEL_HA
    assert all(each.low <= area <= each.high for each, area in zip(result.hectares, true))


def test_points_deleted_on_and_off_a_cropped_map_need_the_strata(survey, filtered):
    cropped = survey.raster("cropped", read(filtered)[:, :140])
    points = survey.some(kept=(survey.columns < 140) & (np.arange(900) % 2 == 0))
    with pytest.raises(core.InputError, match="STRATA"):
        areas(cropped, points)
    assert sum(values(areas(cropped, points, strata=survey.map).hectares)) == pytest.approx(280)


@pytest.mark.parametrize("left", [0, 60])
def test_the_part_of_a_map_that_was_not_sampled_is_not_estimated(survey, log, left):
    wider = np.pad(survey.codes, ((0, 0), (0, 50)), "edge")[:, left:]
    classified = survey.raster("wider", wider, transform=(TRANSFORM[0] + 10 * left, *TRANSFORM[1:]))
    found = values(areas(classified, survey.points, log).hectares)
    expected = survey.hectares(survey.weights() * (survey.columns >= left))
    assert found == pytest.approx(expected[: len(found)])
    assert "lie outside the area in which the points were drawn" in log.text


def test_older_points_on_a_changed_map_need_the_strata(run, survey, filtered):
    inputs = {"REFERENCE": survey.file("older.shp", survey.some(fields=OLDER)), "REFERENCE_FIELD": "reference"}
    expected = areas(filtered, survey.points).overall.value
    for algorithm, more in (("accuracy", {}), ("areaestimate", {}), ("compareaccuracy", {"OTHER": filtered})):
        with pytest.raises(Exception, match=r"not the classes of 'filtered'.*STRATA"):
            run(algorithm, CLASSIFIED=filtered, **inputs, **more)
        got = run(algorithm, CLASSIFIED=filtered, **inputs, **more, STRATA=survey.map)
        assert got.get("OVERALL_ACCURACY", expected) == pytest.approx(expected)


def test_older_points_are_refused_on_a_merged_map_and_with_wrong_strata(survey, filtered):
    with pytest.raises(core.InputError, match="STRATA"):
        areas(survey.raster("merged", np.minimum(survey.codes, 2)), survey.some(fields=OLDER))
    for points in (survey.points, survey.some(fields=OLDER)):
        with pytest.raises(core.InputError, match=r"not the classes of 'filtered\.tif'"):
            areas(survey.map, points, strata=filtered)


def test_another_field_named_stratum_does_not_stop_an_assessment(survey):
    plain = survey.some(fields=["reference"])
    regions = replace(plain, columns={**plain.columns, "Stratum": ["north", "south"] * 450})
    result = core.assess_accuracy(survey.map, regions, "reference")
    assert result.overall.value == np.mean(survey.strata == survey.labels)
    own_classes = replace(plain, columns={"stratum": plain.columns["reference"]})
    assert core.estimate_areas(survey.map, own_classes, "stratum").overall == areas(survey.map, plain).overall


@pytest.mark.parametrize("field", ["map_class", "Stratum", "stratum_n", "sample"])
def test_a_field_of_the_design_is_no_reference(survey, field):
    for points in (survey.points, survey.some(fields=OLDER)):
        for assess in (core.assess_accuracy, core.estimate_areas, lambda *a: core.compare_accuracy(survey.map, *a)):
            with pytest.raises(core.InputError, match=r"filled in from the map.*'reference'"):
                assess(survey.map, points, field)


def test_a_damaged_design_is_refused(survey):
    points = survey.points
    for name, cells, message in (
        ("stratum", [None] * 900, "'stratum' is missing or empty"),
        ("stratum", [1] * 900, "contradict each other"),
        ("stratum_ha", ["many"] * 900, "Give a number"),
    ):
        with pytest.raises(core.InputError, match=message):
            areas(survey.map, replace(points, columns={**points.columns, name: cells}))
    plots = [
        bytes(ogr.CreateGeometryFromWkt(box(*each, 1, 1)).ExportToWkb()) for each in zip(survey.columns, survey.rows)
    ]
    with pytest.raises(core.InputError, match="centroids"):
        core.assess_accuracy(survey.map, replace(points, geometries=plots), "reference")
