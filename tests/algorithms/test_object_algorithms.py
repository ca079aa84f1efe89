"""'Segment image' and 'Classify objects' in QGIS."""

import numpy as np
import pytest
from support.files import box, read, read_rows, write_raster, write_vector

from thematica import core

qgis = pytest.importorskip("qgis.core", reason="QGIS is not installed")


def loaded(kind):
    [layer] = [each for each in qgis.QgsProject.instance().mapLayers().values() if isinstance(each, kind)]
    return layer


@pytest.mark.parametrize("polygons", ["TEMPORARY_OUTPUT", "segments.shp"])
def test_segments_and_their_polygons_load_as_outlines(polygons, run, scene, tmp_path):
    destination = tmp_path / polygons if "." in polygons else polygons
    results = run("segment", load=True, INPUT=scene.image, SIZE=60, OUTPUT=tmp_path / "ids.tif", POLYGONS=destination)
    ids, outlines = read(tmp_path / "ids.tif"), loaded(qgis.QgsVectorLayer)
    assert np.array_equal(ids, core.segment_array(scene.image, 60))
    assert results["COUNT"] == ids.max() == outlines.featureCount()
    assert outlines.renderer().symbol().symbolLayer(0).properties()["style"] == "no"
    raster = loaded(qgis.QgsRasterLayer)
    drawn = raster.renderer().block(1, raster.extent(), raster.width(), raster.height())
    shades = np.array([[drawn.color(row, column) & 255 for column in range(ids.shape[1])] for row in range(len(ids))])
    around = np.array([np.roll(ids, (down, across), (0, 1)) for down in (-1, 0, 1) for across in (-1, 0, 1)])
    is_inside = (around == ids).all(axis=0)
    assert shades[is_inside].min() > 10 * np.median(shades[~is_inside])


def test_an_object_based_map_and_its_polygons_have_the_classes(run, scene, tmp_path):
    scores, ids, output = tmp_path / "scores.tif", tmp_path / "ids.tif", tmp_path / "objects.tif"
    core.classify(scene.image, scene.training, "class", tmp_path / "map.tif", scores=scores)
    count = core.segment(scene.image, ids).count
    run("classifyobjects", load=True, INPUT=scores, SEGMENTS=ids, OUTPUT=output, POLYGONS=tmp_path / "objects.gpkg")
    names = ["crop", "forest", "water"]
    assert [each.label for each in loaded(qgis.QgsRasterLayer).renderer().classes()] == names
    assert [each.label() for each in loaded(qgis.QgsVectorLayer).renderer().categories()] == names
    assert len(read_rows(tmp_path / "objects.gpkg")) == count
    assert np.mean(read(output) == read(tmp_path / "map.tif")) > 0.98


@pytest.mark.parametrize("polygons", ["TEMPORARY_OUTPUT", "out.gpkg", "out.shp"])
def test_selected_parcels_keep_their_fields_geometry_and_crs(polygons, run, tmp_path):
    source = write_raster(tmp_path / "map.tif", np.repeat(np.uint8([[5, 8]]), 10, axis=1).repeat(10, axis=0))
    boxes = [box(0, 0, 5, 5), box(3, 3, 4, 4), box(8, 0, 10, 5), box(50, 0, 5, 5)]
    write_vector(tmp_path / "utm.gpkg", boxes, CODE=list("abcd"), confidence=[1, 2, 3, 4])
    parcels = qgis.QgsVectorLayer(str(tmp_path / "utm.gpkg")).materialize(
        qgis.QgsFeatureRequest().setDestinationCrs(
            qgis.QgsCoordinateReferenceSystem("EPSG:4326"), qgis.QgsCoordinateTransformContext()
        )
    )
    qgis.QgsProject.instance().addMapLayer(parcels)
    parcels.selectByExpression("CODE != 'b'")
    shapes = {each["CODE"]: each.geometry() for each in parcels.getFeatures()}
    selected = qgis.QgsProcessingFeatureSourceDefinition(parcels.id(), True)
    destination = tmp_path / polygons if "." in polygons else polygons
    run("classifyobjects", load=True, INPUT=source, OBJECTS=selected, OUTPUT=tmp_path / "out.tif", POLYGONS=destination)
    qgis.QgsProject.instance().removeMapLayer(parcels)
    layer = loaded(qgis.QgsVectorLayer)
    rows = {each["CODE"]: [each["confidence"], each["code_"] or None, each["pixels"]] for each in layer.getFeatures()}
    assert rows == {"a": [1, 5, 25], "c": [3, 8, 50], "d": [4, None, 0]}
    assert layer.crs().authid() == "EPSG:4326"
    assert all(each.geometry().isGeosEqual(shapes[each["CODE"]]) for each in layer.getFeatures())
    assert layer.renderer().classAttribute() == "code_"


@pytest.mark.parametrize("is_edited", [False, True])
def test_parcels_keep_their_fid_in_a_geopackage(run, tmp_path, is_edited):
    source = write_raster(tmp_path / "map.tif", np.ones((10, 10), np.uint8))
    parcels = qgis.QgsVectorLayer(write_vector(tmp_path / "in.gpkg", [box(0, 0, 2, 2), box(5, 5, 3, 3)], fid=[7, 40]))
    if is_edited:
        feature = qgis.QgsFeature(parcels.fields())
        feature.setAttributes(["Autogenerate"])
        feature.setGeometry(qgis.QgsGeometry.fromWkt(box(9, 9, 1, 1)))
        assert parcels.startEditing() and parcels.addFeature(feature)
    run("classifyobjects", INPUT=source, OBJECTS=parcels, OUTPUT=tmp_path / "out.tif", POLYGONS=tmp_path / "out.gpkg")
    found = core.read_features(tmp_path / "out.gpkg")
    pixels = dict(zip(found.columns["fid_"] if is_edited else found.ids, found.columns["pixels"]))
    assert pixels == {7: 4, 40: 9, **({None: 1} if is_edited else {})}


def test_the_objects_must_be_given(run, scene, tmp_path):
    with pytest.raises(qgis.QgsProcessingException, match="Give either segments"):
        run("classifyobjects", INPUT=scene.image, OUTPUT=tmp_path / "map.tif")
