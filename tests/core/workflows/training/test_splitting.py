"""Dividing a layer into training and validation."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from osgeo import ogr
from support.assessments import write_points
from support.feedback import Recorder
from support.files import box, read_rows, write_vector

from thematica import core
from thematica.core.model_selection.holdout import hold_out
from thematica.core.workflows.training.splitting import split_samples

SQUARES = [box(3 * at, 0, 2, 2) for at in range(30)]
LABELS = ["crop"] * 20 + ["wood"] * 10


def split_by(run, folder, layer, **more):
    outputs = {"OUTPUT": folder / "train.gpkg", "VALIDATION": folder / "test.gpkg"}
    run("splitsamples", TRAINING=layer, CLASS_FIELD="class", **outputs, **more)
    return [read_rows(path) for path in outputs.values()]


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 11)), min_size=1, max_size=60), st.floats(0.01, 0.99))
def test_no_group_is_divided_and_every_class_can_still_be_trained(samples, share):
    labels, groups = np.array(samples).T
    held = hold_out(labels, groups, share, feedback=Recorder())
    assert not set(groups[held]) & set(groups[~held])
    assert set(labels[~held]) == set(labels)


@given(st.lists(st.integers(2, 40), min_size=1, max_size=4), st.floats(0.01, 0.99))
def test_each_class_gives_its_share_and_at_least_one(sizes, share):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    held = np.bincount(labels[hold_out(labels, share=share)])
    assert held == pytest.approx(np.clip(share * np.array(sizes), 1, np.array(sizes) - 1), abs=0.5001)


def test_features_keep_their_fields_and_follow_the_seed(run, tmp_path):
    layer = write_vector(tmp_path / "areas.gpkg", SQUARES, 32633, **{"class": LABELS, "note": list(range(30))})
    training, validation = split_by(run, tmp_path, layer)
    assert Counter(row["class"] for row in validation) == {"crop": 6, "wood": 3}
    assert sorted(training + validation, key=lambda row: row["note"]) == read_rows(layer)
    assert validation == split_by(run, tmp_path, layer)[1] != split_by(run, tmp_path, layer, SEED=1)[1]
    split_samples(layer, "class", tmp_path / "a.gpkg", tmp_path / "b.gpkg")
    assert [read_rows(tmp_path / name) for name in ("a.gpkg", "b.gpkg")] == [training, validation]


def test_a_dissolved_layer_is_divided_by_part(run, tmp_path):
    dissolved = ["MULTIPOLYGON (" + ", ".join(each[8:] for each in some) + ")" for some in (SQUARES[:20], SQUARES[20:])]
    _, held = split_by(run, tmp_path, write_vector(tmp_path / "one.gpkg", dissolved, **{"class": ["crop", "wood"]}))
    _, expected = split_by(run, tmp_path, write_vector(tmp_path / "many.gpkg", SQUARES, **{"class": LABELS}))
    wholes = [ogr.CreateGeometryFromWkt(row["wkt"]) for row in held]
    assert [part.ExportToWkt() for whole in wholes for part in whole] == [row["wkt"] for row in expected]


def test_a_group_field_holds_across_classes(run, tmp_path):
    layer = write_vector(tmp_path / "areas.gpkg", SQUARES, **{"class": LABELS, "farm": [at % 7 for at in range(30)]})
    training, validation = split_by(run, tmp_path, layer, GROUP_FIELD="farm")
    assert not {row["farm"] for row in training} & {row["farm"] for row in validation}
    assert {row["class"] for row in validation} == {"crop", "wood"}


@pytest.mark.parametrize(
    ("epsg", "transform"), [(32633, (5e5, 10, 0, 5e6, 0, -10)), (4326, (9, 1e-4, 0, 45, 0, -1e-4))]
)
def test_points_move_by_spatial_block(tmp_path, epsg, transform):
    rows, columns = np.divmod(np.arange(1600), 40)
    blocks = (rows // 4 * 10 + columns // 4).tolist()
    layer = write_points(tmp_path / "p.gpkg", columns, rows, (columns + rows) % 3, transform, epsg, block=blocks)
    split = split_samples(layer, "class")
    assert not set(split.training.column("block")) & set(split.validation.column("block"))
    assert np.bincount(split.validation.column("class")) / 533 == pytest.approx(0.3, abs=0.02)


def test_points_of_a_class_in_one_block_are_split_with_a_warning(tmp_path, log):
    layer = write_points(tmp_path / "p.gpkg", [*range(0, 1000, 100), *range(10)], 0, ["wide"] * 10 + ["near"] * 10)
    assert split_samples(layer, "class", feedback=log).table.rows == [("near", 7, 3), ("wide", 7, 3)]
    assert "'near' are all in one spatial block" in log.text


def test_nothing_is_lost(run, tmp_path):
    labels = ["crop", "crop", "lone", None, "crop"]
    training, validation = split_by(
        run, tmp_path, write_vector(tmp_path / "a.gpkg", [*SQUARES[:4], None], **{"class": labels})
    )
    assert ([row["class"] for row in training], len(validation)) == (labels[1:], 1)
    assert "'lone' cannot be divided" in run.log.text
    assert "'a' has 2 features with no class or no geometry" in run.log.text


def test_what_cannot_be_split_is_refused(tmp_path, log):
    layer = write_vector(tmp_path / "a.gpkg", SQUARES[:2], code=[1, 2])
    with pytest.raises(core.InputError, match="nothing can be held out"):
        split_samples(layer, "code", feedback=log)
    with pytest.raises(core.InputError, match="above 0 and below 1"):
        split_samples(layer, "code", share=30)
    with pytest.raises(core.OutputError, match="also an input"):
        split_samples(layer, "code", layer)


def test_a_selection_of_a_memory_layer_keeps_its_colours(run):
    from qgis.core import QgsFeature, QgsGeometry, QgsProcessingFeatureSourceDefinition, QgsProject, QgsVectorLayer

    from thematica.qgis_bridge.styles import categorised

    layer = QgsVectorLayer("Polygon?crs=EPSG:32633&field=class:integer", "areas", "memory")
    for number, square in enumerate(SQUARES):
        feature = QgsFeature(layer.fields())
        feature.setAttributes([number % 2])
        feature.setGeometry(QgsGeometry.fromWkt(square))
        layer.dataProvider().addFeature(feature)
    categorised("class", [(0, "Crop", "#123456"), (1, "Wood", "#654321")])(layer)
    QgsProject.instance().addMapLayer(layer).selectByIds(list(range(1, 21)))
    selected = QgsProcessingFeatureSourceDefinition(layer.id(), True)
    got = run("splitsamples", True, TRAINING=selected, CLASS_FIELD="class", OUTPUT="memory:", VALIDATION="memory:")
    training, validation = (QgsProject.instance().mapLayer(got[name]) for name in ("OUTPUT", "VALIDATION"))
    assert (training.featureCount(), validation.featureCount()) == (14, 6)
    shown = [(each.label(), each.symbol().color().name()) for each in training.renderer().categories()]
    assert shown == [("Crop", "#123456"), ("Wood", "#654321")]
