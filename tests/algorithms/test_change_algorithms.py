"""Change matrix and Detect change through Processing, and on to areas with intervals."""

from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsProject, QgsVectorLayer
from support.files import TRANSFORM, read, read_rows, write_raster
from support.named_maps import write_map
from support.two_dates import landscape, later

from thematica.core.data.legend import Legend

NAMES = np.array(["", "10 to 40% cover", "cropland", "forest"], object)


def label(points, truth):
    """Give each point its true class, which must be in the field's drop-down list."""
    layer = QgsVectorLayer(points)
    field = layer.fields().lookupField("reference")
    offered = {value for entry in layer.editorWidgetSetup(field).config()["map"] for value in entry.values()}
    labels = {}
    for feature in layer.getFeatures():
        place = feature.geometry().asPoint()
        labels[feature.id()] = {field: truth[int(TRANSFORM[3] - place.y()) // 10, int(place.x() - TRANSFORM[0]) // 10]}
    assert {each[field] for each in labels.values()} <= offered
    assert layer.dataProvider().changeAttributeValues(labels)


def estimated(run, folder, classified, truth, **design):
    """The rows of the area estimate, by class."""
    points = run("samplingdesign", CLASSIFIED=classified, OUTPUT=folder / "points.gpkg", **design)["OUTPUT"]
    label(points, truth)
    run("areaestimate", CLASSIFIED=classified, REFERENCE=points, REFERENCE_FIELD="reference", TABLE=folder / "a.gpkg")
    return {row["class"]: row for row in read_rows(folder / "a.gpkg")}


def test_from_two_maps_to_change_areas_with_intervals(run, tmp_path):
    random, before = np.random.default_rng(0), np.repeat([1, 2, 3], 100) + np.zeros((200, 1), int)
    after = before.copy()
    after[:40, 200:] = 2  # 40 ha
    maps = [np.where(random.random(each.shape) < 0.1, each % 3 + 1, each) for each in (before, after)]
    files = [write_map(tmp_path / f"{n}.tif", each, Legend.of(NAMES[1:])) for n, each in enumerate(maps)]
    outputs = {"OUTPUT": tmp_path / "change.tif", "TABLE": tmp_path / "pairs.gpkg", "CLASS_TABLE": tmp_path / "c.csv"}
    results = run("changematrix", load=True, BEFORE=files[0], AFTER=files[1], **outputs)

    (layer,) = (each for each in QgsProject.instance().mapLayers().values() if each.source() == results["OUTPUT"])
    assert "forest to cropland" in [each.label for each in layer.renderer().classes()]
    assert results["CHANGED_SHARE"] == pytest.approx(np.mean(maps[0] != maps[1])) and results["CHANGED_AREA"] > 120
    assert sum(row["area_ha"] for row in read_rows(outputs["TABLE"])) == pytest.approx(600, rel=1e-3)

    quoted = np.array(["", f'"{NAMES[1]}"', *NAMES[2:]], object)
    truth = quoted[before] + " to " + quoted[after]
    areas = estimated(run, tmp_path, results["OUTPUT"], truth)
    for name, row in areas.items():
        assert abs(row["area_ha"] - (truth == name).sum() / 100) <= 1.5 * row["area_ci_ha"] + 0.2
    assert 0 < areas["forest to cropland"]["area_ci_ha"] < 10


def test_a_small_sample_of_many_rare_pairs_keeps_points_for_the_large_ones(run, tmp_path):
    random = np.random.default_rng(0)
    before = random.integers(1, 8, (100, 100)).astype(np.uint8)
    after = np.where(random.random(before.shape) < 0.1, before[::-1], before)
    files = [write_raster(tmp_path / f"{n}.tif", each) for n, each in enumerate((before, after))]
    change = run("changematrix", BEFORE=files[0], AFTER=files[1], OUTPUT=tmp_path / "change.tif")["OUTPUT"]
    truth = np.char.add(np.char.add(before.astype(str), " to "), after.astype(str)).astype(object)
    areas = estimated(run, tmp_path, change, truth, SIZE=300)
    assert len(areas) == 49 and areas["1 to 2"]["area_ha"] == pytest.approx((truth == "1 to 2").sum() / 100, rel=1e-3)
    strata = [row["map_class"] for row in read_rows(tmp_path / "points.gpkg")]
    assert strata.count("1 to 2") == 3 and strata.count("1 to 1") > 20


def test_from_two_images_to_the_changed_area(run, tmp_path):
    before, cloud = landscape(), np.zeros((80, 100), np.uint8)
    after, truth, cloud[70:] = later(before), np.full((80, 100), "unchanged", object), 1
    after[:, :20, :50], truth[:20, :50] = np.array([4000, 500, 4000, 500])[:, None, None], "changed"
    files = [write_raster(tmp_path / f"{n}.tif", each) for n, each in enumerate((before, after, cloud * 0, cloud))]
    outputs = {"OUTPUT": tmp_path / "c.tif", "MAGNITUDE": tmp_path / "m.tif", "REPORT": tmp_path / "r.html"}
    results = run("detectchange", load=True, BEFORE=files[0], AFTER=files[1], CLOUDS=files[2:], **outputs)

    assert np.array_equal(read(results["OUTPUT"]), np.where(cloud, 255, 1 + (truth == "changed")))
    assert np.array_equal(read(results["MAGNITUDE"]) > results["THRESHOLD_USED"], truth == "changed")
    assert results["CHANGED_SHARE"] == pytest.approx(1 / 7) and "IR-MAD" in Path(results["REPORT"]).read_text()
    areas = estimated(run, tmp_path, results["OUTPUT"], truth, SIZE=100)
    assert areas["changed"]["area_ha"] == pytest.approx(results["CHANGED_AREA"])
