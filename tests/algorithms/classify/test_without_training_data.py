"""K-means and samples from a map in Processing, and the path from one to the other."""

import numpy as np
import pytest
from support.files import TRANSFORM, read, read_rows

from thematica import core
from thematica.core.io.raster.maps import read_legend

TEMPORARY = "TEMPORARY_OUTPUT"


def loaded(source):
    from qgis.core import QgsProject

    layers = QgsProject.instance().mapLayers()
    return layers.get(source) or next(layer for layer in layers.values() if layer.source().startswith(source))


def test_kmeans_passes_on_its_settings(run, scene, tmp_path):
    settings = {"COUNT": 4, "ISODATA": True, "SCALING": 2, "SEED": 3, "STARTS": 2, "SPLIT_DEVIATION": 0.5}
    results = run("kmeans", INPUT=scene.image, BANDS=[1, 4], OUTPUT=TEMPORARY, TABLE=tmp_path / "t.gpkg", **settings)
    method = core.KMeans(4, isodata=True, scaling="always", seed=3, starts=2, split_deviation=0.5)
    fitted = core.cluster_image(scene.image, tmp_path / "core.tif", method, bands=[1, 4]).model.method
    assert np.array_equal(read(results["OUTPUT"]), read(tmp_path / "core.tif"))
    assert [[row["Band 1"], row["Band 4"]] for row in read_rows(tmp_path / "t.gpkg")] == fitted.centres_.tolist()
    assert results["CLUSTERS"] == len(fitted.centres_)


def test_kmeans_needs_the_class_field_of_its_training_areas(run, scene):
    from qgis.core import QgsProcessingException

    with pytest.raises(QgsProcessingException, match="no class field"):
        run("kmeans", INPUT=scene.image, TRAINING=scene.training, OUTPUT=TEMPORARY)


def test_from_named_clusters_to_points_to_a_supervised_map(run, scene):
    clusters = run("kmeans", load=True, **scene.parameters, OUTPUT=TEMPORARY)
    labels = [each.label for each in loaded(clusters["OUTPUT"]).renderer().classes()]
    assert labels == list(read_legend(clusters["OUTPUT"])[0].names) and clusters["UNCOVERED"] == ""
    merged = run("mergeclasses", INPUT=clusters["OUTPUT"], OUTPUT=TEMPORARY)["OUTPUT"]
    legend = read_legend(merged)[0]
    assert legend.names == ("crop", "forest", "water")
    extent = f"{TRANSFORM[0]},{TRANSFORM[0] + 900},{TRANSFORM[3] - 300},{TRANSFORM[3]} [EPSG:32633]"
    options = {"INPUT": scene.image, "EXTENT": extent, "SIZE": 300, "MINIMUM": 50}
    points = loaded(run("samplesfrommap", load=True, CLASSIFIED=merged, OUTPUT=TEMPORARY, **options)["OUTPUT"])
    assert points.featureCount() == 300 and points.extent().yMinimum() > TRANSFORM[3] - 300
    assert [each.label() for each in points.renderer().categories()] == list(legend.names)
    for field in ("code", "class"):
        made = run("maximumlikelihood", INPUT=scene.image, TRAINING=points, CLASS_FIELD=field, OUTPUT=TEMPORARY)
        assert read_legend(made["OUTPUT"])[0].entries() == legend.entries()
        assert np.mean(read(made["OUTPUT"]) == np.repeat([1, 2, 3], 30)) > 0.85
