"""A map against a reference layer, alone or beside another map."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support.assessments import FIRST, line_of_samples, samples_of, write_points
from support.feedback import Recorder
from support.files import TRANSFORM, box, point, read, read_rows, write_raster, write_vector
from support.scenes import BOXES, NAMES

from thematica import core
from thematica.core.accuracy.assessment import assess_labels
from thematica.core.workflows.accuracy.assessment import assess_accuracy, compare_accuracy


@pytest.fixture
def named_map(scene, tmp_path):
    core.classify(*scene.arguments, tmp_path / "map.tif")
    return str(tmp_path / "map.tif")


def test_congalton_and_green_through_processing(run, tmp_path):
    classified, reference, _ = line_of_samples(tmp_path, *samples_of(FIRST))
    outputs = {name: tmp_path / f"{name}.gpkg" for name in ("TABLE", "CLASS_TABLE", "ERRORS")}
    got = run("accuracy", CLASSIFIED=classified, REFERENCE=reference, REFERENCE_FIELD="class", **outputs)
    assert (round(got["KAPPA"], 6), round(got["KAPPA_VARIANCE"], 8)) == (0.653516, 0.00076995)
    assert (got["OVERALL_ACCURACY"], got["SAMPLES_USED"], got["SAMPLES_LEFT_OUT"]) == (321 / 434, 434, 0)
    assert got["QUANTITY_DISAGREEMENT"] == pytest.approx(40 / 434)
    rows = [[row[name] for name in ("1", "2", "3", "4", "Total")] for row in read_rows(outputs["TABLE"])]
    assert rows == [[*row, sum(row)] for row in [*FIRST, [75, 103, 115, 141]]]
    assert [row["users"] for row in read_rows(outputs["CLASS_TABLE"])] == [65 / 115, 0.81, 85 / 115, 90 / 104]
    errors = read_rows(outputs["ERRORS"])
    assert (len(errors), errors[0]["mapped"], errors[0]["reference"]) == (113, "1", "2")
    assert errors[0]["wkt"] == "POINT (500655 4999995)"


def test_what_is_left_out_is_counted_by_reason(tmp_path, log):
    classified = write_raster(tmp_path / "map.tif", np.array([[1, 2, 9, 2]], np.uint8), nodata=9)
    places = [point(0, 0), point(0, 0), point(1, 0), point(2, 0), point(7, 0), None, point(3, 0)]
    reference = write_vector(tmp_path / "points.gpkg", places, code=[1, 2, 2, 1, 1, 1, None])
    result = assess_accuracy(classified, reference, "code", report=tmp_path / "report.html", feedback=log)
    assert result.matrix.counts.tolist() == [[1, 1], [0, 1]]
    assert sorted(result.left_out.values()) == [1, 1, 1, 1]
    for reason in ("no class: 1", "no geometry: 1", "outside the raster: 1", "on nodata: 1"):
        assert reason in log.warned[0]
        assert reason in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("spell", [str, float, lambda code: f" {code}.0"])
def test_codes_match_however_they_are_stored(tmp_path, spell):
    result = assess_accuracy(*line_of_samples(tmp_path, [-3, 0, 70_000, 0], [spell(c) for c in (-3, 0, 70_000, -3)]))
    assert result.matrix.names == ("-3", "0", "70000")
    assert result.matrix.counts.tolist() == [[1, 0, 0], [1, 1, 0], [0, 0, 1]]


def test_names_match_by_name_and_one_sided_classes_are_named(named_map, tmp_path, log):
    columns, labels = [80, 81, 45, 5], ["Water ", "water", "forest", "bog"]
    result = assess_accuracy(named_map, write_points(tmp_path / "p.gpkg", columns, 0, labels), "class", feedback=log)
    mapped = [NAMES[code - 1] for code in read(named_map)[0, columns]]
    assert result.overall.value == np.mean(np.array(mapped) == ["water", "water", "forest", "bog"])
    assert "only the reference has 'bog'" in log.text
    assert "only the map has 'crop'" in log.text


def test_a_reference_of_one_class(tmp_path, log):
    result = assess_accuracy(*line_of_samples(tmp_path, [1, 1, 2], [1, 1, 1]), report=tmp_path / "r.html", feedback=log)
    assert (result.producers[0].value, result.kappa) == (2 / 3, 0)
    assert "The reference has one class" in log.text
    assert "undefined" in (tmp_path / "r.html").read_text()


def test_rejected_pixels_are_errors(tmp_path, log):
    arguments = line_of_samples(tmp_path, [0, 1, 2], [0, 1, 2])
    Path(arguments[0] + ".aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><CategoryNames><Category>Unclassified</Category><Category>a</Category>'
        "<Category>b</Category></CategoryNames></PAMRasterBand></PAMDataset>"
    )
    result = assess_accuracy(*arguments, error_map=tmp_path / "wrong.tif", feedback=log)
    assert (result.matrix.row_names[-1], result.overall.value) == ("Unclassified", 2 / 3)
    assert read(tmp_path / "wrong.tif").tolist() == [[1, 0, 0]]


def test_training_pixels_are_kept_and_counted(scene, named_map, tmp_path, log):
    reference = write_vector(tmp_path / "r.gpkg", [box(3, 4, 8, 10), box(40, 15, 5, 5)], **{"class": NAMES[:2]})
    assert assess_accuracy(named_map, reference, "class", training=scene.training, feedback=log).matrix.total == 105
    assert "48 samples of 'r.gpkg' were also training pixels" in log.text


def test_polygons_are_clusters_across_blocks_and_errors_are_mapped(tmp_path):
    random = np.random.default_rng(0)
    codes = random.integers(1, 4, (1100, 1200), dtype=np.uint8)
    classified = write_raster(tmp_path / "map.tif", codes, options=["TILED=YES"])
    boxes = [(15 + 95 * step, 7 + 85 * step, 90, 10 + 6 * step) for step in range(12)]
    truth, groups = np.zeros((2, *codes.shape), int)
    for number, (left, top, width, height) in enumerate(boxes):
        truth[top : top + height, left : left + width] = number % 3 + 1
        groups[top : top + height, left : left + width] = number
    reference = write_vector(tmp_path / "r.gpkg", [box(*each) for each in boxes], code=np.arange(12) % 3 + 1)
    result = assess_accuracy(classified, reference, "code", errors=tmp_path / "e.gpkg", error_map=tmp_path / "e.tif")
    expected = assess_labels(codes[truth > 0], truth[truth > 0], groups[truth > 0])
    assert np.allclose([result.overall, *result.users], [expected.overall, *expected.users])
    assert (result.tally.cluster_count, result.kappa_variance) == (12, pytest.approx(expected.kappa_variance))
    assert np.array_equal(read(tmp_path / "e.tif"), np.where(truth > 0, codes != truth, 255))
    wrong = np.bincount(groups[(truth > 0) & (codes != truth)])
    assert [row["wrong"] for row in read_rows(tmp_path / "e.gpkg")] == wrong.tolist()


def test_points_are_independent_unless_grouped(named_map, tmp_path):
    columns, rows = np.arange(0, 90, 3), 15
    labels, sites = np.array(NAMES)[columns // 30].tolist(), (columns // 9).tolist()
    plain = write_points(tmp_path / "a.gpkg", columns, rows, labels, site=sites)
    traced = write_points(tmp_path / "b.gpkg", columns, rows, labels, source_feature=sites)
    assert assess_accuracy(named_map, plain, "class").tally.cluster_count is None
    assert assess_accuracy(named_map, plain, "class", group_field="site").tally.cluster_count == 10
    assert assess_accuracy(named_map, traced, "class").tally.cluster_count == 10


def test_outputs_load_with_styles(run, named_map, tmp_path):
    from qgis.core import QgsProject

    reference = write_vector(tmp_path / "r.gpkg", [box(*each) for each in BOXES], **{"class": ["forest"] * 9})
    outputs = {"ERRORS": "TEMPORARY_OUTPUT", "ERROR_MAP": tmp_path / "wrong.tif"}
    run("accuracy", load=True, CLASSIFIED=named_map, REFERENCE=reference, REFERENCE_FIELD="class", **outputs)
    renderers = {each.renderer().type(): each.renderer() for each in QgsProject.instance().mapLayers().values()}
    assert [each.label for each in renderers["paletted"].classes()] == ["Right", "Wrong"]
    assert "Mapped as water" in [each.label() for each in renderers["categorizedSymbol"].categories()]


def test_names_stay_text(tmp_path):
    names = ["1", "<script>alert(1)</script>", "=1+1", 'a"b,c $x$']
    files = {"report": tmp_path / "r.html", "table": tmp_path / "t.csv", "class_table": tmp_path / "c.csv"}
    assess_accuracy(*line_of_samples(tmp_path, [1, 1, 1, 1], names), **files, feedback=Recorder())
    assert "<script>" not in files["report"].read_text()
    assert "&lt;script&gt;" in files["report"].read_text()
    assert all("\n'=1+1," in files[name].read_text() for name in ("table", "class_table"))


def test_refusals_overwrite_nothing(scene, named_map, tmp_path):
    report = tmp_path / "r.html"
    report.write_text("earlier")
    fractions = write_raster(tmp_path / "f.tif", np.full((60, 90), 0.5))
    empty = write_raster(tmp_path / "e.tif", np.zeros((60, 90), np.uint8), nodata=0)
    codes = write_raster(tmp_path / "c.tif", np.ones((60, 90), np.uint8))
    cases = {
        scene.image: "a map has one",
        fractions: "not a class code",
        empty: "no usable",
        codes: "No reference class",
    }
    for classified, message in cases.items():
        with pytest.raises(core.InputError, match=message):
            assess_accuracy(classified, scene.training, "class", report=report)
    with pytest.raises(core.Cancelled):
        assess_accuracy(named_map, scene.training, "class", report=report, feedback=Recorder(cancel_at=0.5))
    with pytest.raises(core.OutputError, match="also an input"):
        assess_accuracy(named_map, scene.training, "class", error_map=named_map)
    assert report.read_text() == "earlier"


def test_two_maps_through_processing(run, tmp_path):
    counts = [50, 18, 6, 4, 3]
    first, reference, _ = line_of_samples(
        tmp_path, np.repeat([1, 2, 1, 2, 1], counts), np.repeat([1, 2, 2, 1, 1], counts)
    )
    other = write_raster(tmp_path / "other.tif", np.repeat([1, 1, 2, 2, 0], counts)[None].astype(np.uint8), nodata=0)
    outputs = {"TABLE": tmp_path / "t.gpkg", "REPORT": tmp_path / "r.html"}
    got = run("compareaccuracy", CLASSIFIED=first, OTHER=other, REFERENCE=reference, REFERENCE_FIELD="class", **outputs)
    assert got["P_VALUE"] == pytest.approx(2 * stats.binom.cdf(6, 24, 0.5))
    assert (got["SAMPLES_USED"], got["CHI_SQUARE"], got["ACCURACY_DIFFERENCE"]) == (78, 6, pytest.approx(12 / 78))
    assert 0 < read_rows(outputs["TABLE"])[0]["low"] < 12 / 78
    assert "is more accurate than" in run.log.text
    assert "McNemar" in outputs["REPORT"].read_text()


def test_two_maps_are_read_on_the_finer_grid_in_either_order(tmp_path):
    codes = np.random.default_rng(0).integers(1, 3, (20, 20), dtype=np.uint8)
    fine = write_raster(tmp_path / "fine.tif", codes)
    coarse = write_raster(tmp_path / "coarse.tif", codes[::2, ::2], (TRANSFORM[0], 20, 0, TRANSFORM[3], 0, -20))
    reference = write_points(tmp_path / "p.gpkg", np.arange(20), np.arange(20), np.diag(codes))
    forward, back = (
        compare_accuracy(fine, coarse, reference, "class"),
        compare_accuracy(coarse, fine, reference, "class"),
    )
    alone = assess_accuracy(coarse, reference, "class").overall.value
    assert (forward.first.overall.value, forward.second.overall.value) == (1, alone)
    assert (back.first.overall.value, back.second.overall.value, back.p_value) == (alone, 1, forward.p_value)


def test_one_polygon_cannot_make_a_difference_significant(tmp_path, log):
    codes = np.ones((10, 120), np.uint8)
    first = write_raster(tmp_path / "a.tif", codes)
    codes[:, :10] = 2
    reference = write_vector(tmp_path / "r.gpkg", [box(10 * at, 0, 10, 10) for at in range(12)], code=[1] * 12)
    second = write_raster(tmp_path / "b.tif", codes)
    result = compare_accuracy(first, second, reference, "code", report=tmp_path / "r.html", feedback=log)
    assert (result.agreement[0, 1], result.p_value, result.accuracy_difference.low) == (100, 1, 0)


def test_a_perfect_map_has_an_empty_layer_of_errors(run, tmp_path):
    classified, reference, _ = line_of_samples(tmp_path, [1, 2, 2], [1, 2, 2])
    outputs = {"ERRORS": tmp_path / "e.gpkg", "REPORT": tmp_path / "r.html"}
    got = run("accuracy", CLASSIFIED=classified, REFERENCE=reference, REFERENCE_FIELD="class", **outputs)
    assert (got["KAPPA"], got["KAPPA_Z"], read_rows(outputs["ERRORS"])) == (1, None, [])
    assert "Every sample was mapped correctly" in outputs["REPORT"].read_text()
