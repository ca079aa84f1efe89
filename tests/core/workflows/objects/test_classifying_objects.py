"""Classifying segments and parcels. The oracle is a loop over the objects' masks."""

import numpy as np
import pytest
from osgeo import gdal, ogr, osr
from support.feedback import Recorder
from support.files import TRANSFORM, UTM, box, nodata_of, point, read, read_rows, reference, write_raster, write_vector
from support.scenes import BOXES, shared

from thematica import core
from thematica.core import classify_objects
from thematica.core.io.raster.maps import read_legend
from thematica.core.workflows.objects import classifying

SHAPE = 70, 90


def probabilities(seed=0, classes=4):
    return np.random.default_rng(seed).dirichlet(np.ones(classes), SHAPE).transpose(2, 0, 1).astype(np.float32)


def squares(side=7):
    rows, columns = np.indices(SHAPE) // side
    return rows * 100 + columns + 1


@pytest.mark.parametrize("from_map", [False, True])
def test_segments_get_the_class_that_a_loop_gives(from_map, tmp_path, tiny_windows):
    values, random = probabilities(), np.random.default_rng(1)
    values[:, :9, :30] = np.nan
    valid, codes = np.isfinite(values[0]), np.array([-3, 0, 7, 300] if from_map else [1, 2, 3, 4])
    # Ids are large and in no order, and many of them occur in several places.
    ids = random.choice([0, -5, *random.integers(2**31, size=60)], 2000)[squares()].astype(np.int32)
    ids[:7, :7] = 12
    if from_map:
        source = write_raster(tmp_path / "in.tif", np.where(valid, codes[values.argmax(0)], 9).astype("i2"), nodata=9)
        values = np.arange(4)[:, None, None] == values.argmax(axis=0)
    else:
        source = write_raster(tmp_path / "in.tif", values)
    log, paths = Recorder(), {"output": tmp_path / "map.tif", "confidence": tmp_path / "confidence.tif"}
    result = classify_objects(source, segments=write_raster(tmp_path / "ids.tif", ids), feedback=log, **paths)
    classes, confidence = np.full(SHAPE, nodata_of(paths["output"])), np.full(SHAPE, np.nan)
    assert result.ids.tolist() == sorted(set(ids.ravel()) - {0})
    for row in result.table():
        own = valid & (ids == row["id"])
        assert row["pixels"] == own.sum()
        if own.any():
            means = values[:, own].mean(axis=1, dtype=float)
            classes[own], confidence[own] = codes[means.argmax()], means.max()
            assert (row["code"], row["confidence"]) == (codes[means.argmax()], pytest.approx(means.max(), abs=1e-6))
        else:
            assert row["code"] is row["class"] is row["confidence"] is None
    assert np.array_equal(read(paths["output"]), classes)
    np.testing.assert_allclose(read(paths["confidence"]), confidence, rtol=0, atol=1e-4)
    assert "has 1 object with no valid pixel" in log.warned[0]


def test_arrays_and_percentages_give_the_same_classes():
    values = probabilities()
    expected, found = (classify_objects(each, segments=squares()) for each in (values, values * 100))
    assert np.array_equal(found.decisions, expected.decisions)
    np.testing.assert_allclose(found.confidence, expected.confidence, atol=1e-6)


def test_segments_on_another_grid_are_aligned_and_become_polygons(tmp_path):
    source = write_raster(tmp_path / "in.tif", probabilities(), names=list("abcd"))
    finer = (TRANSFORM[0] - 5, 5, 0, TRANSFORM[3], 0, -5)
    ids = np.pad(np.kron(squares(), np.ones((2, 2))), ((0, 0), (1, 0)), constant_values=9999)
    segments = write_raster(tmp_path / "ids.tif", ids, finer)
    classify_objects(source, tmp_path / "map.tif", segments=segments, polygons=tmp_path / "objects.gpkg")
    expected = {row["id"]: row for row in classify_objects(source, segments=squares()).table()}
    rows, classes = {row["segment"]: row for row in read_rows(tmp_path / "objects.gpkg")}, read(tmp_path / "map.tif")
    outside = rows.pop(9999)
    assert (outside["class"], outside["confidence"], outside["pixels"]) == (None, None, 0)
    assert rows.keys() == expected.keys()
    for number, row in rows.items():
        assert all(row[name] == expected[number][name] for name in ("code", "class", "confidence", "pixels"))
        assert ogr.CreateGeometryFromWkt(row["wkt"]).GetArea() == 100 * row["pixels"]
        assert set(classes[squares() == number]) == {"_abcd".index(row["class"])}


@pytest.mark.parametrize("epsg", [UTM, 4326])
def test_parcels_may_overlap_be_tiny_or_lie_outside(epsg, tmp_path, tiny_windows):
    classes = np.ones(SHAPE, np.uint8)
    classes[10:20, 10:20], classes[30, 30], classes[60, 60], classes[:, 80:] = 2, 3, 3, 4
    shapes = {
        "inner": (box(10, 10, 10, 11), 2, 110, 100 / 110),
        "outer": (box(0, 0, 50, 50), 1, 2500, 2399 / 2500),
        "tiny in outer": (box(30.1, 30.1, 0.2, 0.2), 3, 1, 1),
        "tiny": (box(60.1, 60.1, 0.2, 0.2), 3, 1, 1),
        "partly outside": (box(79, 60, 30, 30), 4, 110, 100 / 110),
        "outside": (box(200, 0, 5, 5), None, 0, None),
        "no geometry": (None, None, 0, None),
    }
    geometries = [wkt and ogr.CreateGeometryFromWkt(wkt) for wkt, *_ in shapes.values()]
    for geometry in filter(None, geometries):
        geometry.Transform(osr.CoordinateTransformation(reference(UTM), reference(epsg)))
    wkts = [each and each.ExportToWkt() for each in geometries]
    parcels = write_vector(tmp_path / "parcels.gpkg", wkts, epsg, Class=list(shapes), pixels=[0.5] * 7)
    source, output = write_raster(tmp_path / "in.tif", classes), tmp_path / "map.tif"
    classify_objects(source, output, objects=parcels, polygons=tmp_path / "out.gpkg", feedback=(log := Recorder()))
    for row, own, (_, code, pixels, share) in zip(
        read_rows(tmp_path / "out.gpkg"), read_rows(parcels), shapes.values()
    ):
        added = {"code": code, "class_": code and str(code), "pixels_": pixels, "confidence": share and round(share, 6)}
        assert row == {**own, **added}
    assert "2 objects with no valid pixel" in log.text
    assert "renamed: 'class_', 'pixels_'" in log.text
    expected = np.full(SHAPE, 255)
    expected[:50, :50] = 1
    expected[10:21, 10:20], expected[60, 60], expected[60:, 79:] = 2, 3, 4
    assert np.array_equal(read(output), expected)
    classify_objects(source, output, objects=parcels, keep_outside=True, feedback=log)
    assert np.array_equal(read(output), np.where(expected == 255, classes, expected))


@pytest.mark.parametrize("output", ["new.gpkg", "parcels.gpkg|layername=classified"])
def test_parcels_keep_their_primary_key(tmp_path, output):
    source = write_raster(tmp_path / "in.tif", np.ones(SHAPE, np.uint8))
    parcels = write_vector(tmp_path / "parcels.gpkg", [box(0, 0, 2, 2), box(5, 5, 3, 3)], fid=[7, 2**40])
    classify_objects(source, objects=f"{parcels}|layername=parcels", polygons=tmp_path / output)
    found = core.read_features(tmp_path / output)
    assert dict(zip(found.ids, found.columns["pixels"])) == {7: 4, 2**40: 9}
    assert list(found.columns) == list(classifying.FIELDS)


def test_a_field_fid_that_cannot_be_the_key_is_renamed(tmp_path):
    source = write_raster(tmp_path / "in.tif", np.ones(SHAPE, np.uint8))
    parcels = write_vector(tmp_path / "parcels.shp", [box(0, 0, 2, 2), box(5, 5, 3, 3)], fid=[7, 7])
    classify_objects(source, objects=parcels, polygons=tmp_path / "out.gpkg")
    assert [row["fid_"] for row in read_rows(tmp_path / "out.gpkg")] == [7, 7]


def test_pixels_outside_can_keep_their_most_probable_class(tmp_path):
    values, ids = probabilities() * 100, squares() * (squares() < 500)
    paths = {"output": tmp_path / "map.tif", "confidence": tmp_path / "confidence.tif"}
    classify_objects(values, segments=ids, keep_outside=True, **paths)
    assert np.array_equal(read(paths["output"])[ids == 0], values.argmax(axis=0)[ids == 0] + 1)
    np.testing.assert_allclose(read(paths["confidence"])[ids == 0], values.max(axis=0)[ids == 0] / 100, atol=1e-4)


def test_the_chain_from_a_classifier_keeps_the_legend_and_rejected_objects(scene, tmp_path):
    pixel_map, scores, ids, output = (tmp_path / f"{name}.tif" for name in ("pixels", "scores", "ids", "objects"))
    classifier = core.MaximumLikelihood(reject=0.5)
    core.classify(scene.image, scene.training, "class", pixel_map, classifier, scores=scores)
    classes, (legend, unclassified) = read(pixel_map), read_legend(pixel_map)
    segments = np.indices(classes.shape)[1] + 1
    classify_objects(pixel_map, output, segments=segments, report=tmp_path / "report.html")
    assert read_legend(output) == (legend, unclassified)
    order = np.array([*legend.codes, unclassified])
    expected = order[(classes == order[:, None, None]).sum(axis=1).argmax(axis=0)]
    assert np.array_equal(read(output)[0], expected)
    assert unclassified in expected
    assert all(name in (tmp_path / "report.html").read_text("utf-8") for name in [*legend.names, "Unclassified"])
    core.segment(scene.image, ids)
    classify_objects(scores, output, segments=ids)
    assert read_legend(output) == (legend, None)
    assert core.assess_accuracy(output, scene.training, "class", feedback=Recorder()).matrix.overall_accuracy > 0.99


def test_clusters_of_one_class_are_counted_together(scene, tmp_path):
    clusters = tmp_path / "clusters.tif"
    core.cluster_image(scene.image, clusters, core.KMeans(count=9), training=scene.training, class_field="class")
    result = classify_objects(clusters, tmp_path / "map.tif", objects=scene.training)
    assert result.table().column("class") == [row["class"] for row in read_rows(scene.training)]
    names = np.array(["", *read_legend(clusters)[0].names])[read(clusters)]
    for row, (left, top, width, height) in zip(result.table(), BOXES):
        is_class = np.char.find(names[top : top + height, left : left + width], row["class"]) >= 0
        assert row["confidence"] == pytest.approx(is_class.mean(), abs=1e-6)


def test_bad_input_is_refused(tmp_path, monkeypatch):
    source = write_raster(tmp_path / "in.tif", probabilities())
    points, far = (write_vector(tmp_path / f"{n}.gpkg", [w]) for n, w in enumerate([point(1, 1), box(500, 0, 5, 5)]))
    for arguments, message in [
        ({}, r"Give either segments \(SEGMENTS\) or polygons \(OBJECTS\)\."),
        ({"segments": squares(), "objects": far}, "not both"),
        ({"segments": source}, "has 4 bands, and a raster of segments has one"),
        ({"segments": squares() / 2}, "holds 0.5, but a segment id is a whole number"),
        ({"segments": squares() * 0}, "No object of 'in-memory segments' covers a valid pixel"),
        ({"objects": points}, "has no polygons"),
        ({"objects": far}, "in.tif"),
    ]:
        with pytest.raises(core.InputError, match=message):
            classify_objects(source, tmp_path / "map.tif", **arguments)
    with pytest.raises(core.InputError, match="does not hold probabilities"):
        classify_objects(np.random.default_rng(0).random((3, *SHAPE)), segments=squares())
    with pytest.raises(core.OutputError, match="input"):
        classify_objects(source, ids := write_raster(tmp_path / "ids.tif", squares().astype("i4")), segments=ids)
    monkeypatch.setattr(classifying, "MAX_SEGMENTS", 100)
    with pytest.raises(core.LimitError, match="over 100 segments"):
        classify_objects(source, segments=squares())
    assert not (tmp_path / "map.tif").exists()


def test_slovenian_parcels_agree_with_gdal():
    labels, parcels = (
        shared("data", "series", "slovenia", "labels.tif"),
        shared("data", "series", "slovenia", "parcels.gpkg"),
    )
    result, raster = classify_objects(labels, objects=parcels, feedback=Recorder()), gdal.Open(str(labels))
    values, compared = raster.ReadAsArray(), 0
    for row in result.table():
        mask = gdal.Translate("", raster, format="MEM")
        mask.GetRasterBand(1).Fill(0)
        gdal.Rasterize(mask, str(parcels), burnValues=[1], where=f"fid = {row['id']}")
        inside = values[(mask.ReadAsArray() == 1) & (values != nodata_of(labels))]
        if len(inside):
            assert (row["code"], row["pixels"]) == (np.bincount(inside).argmax(), len(inside))
            compared += 1
    assert compared > 70
