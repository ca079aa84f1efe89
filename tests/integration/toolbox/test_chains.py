"""The output of one algorithm as the input of another: the result is right, or the run is refused with the cause."""

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsProcessingException
from support.files import box, point, read, read_rows, write_raster, write_vector
from support.scenes import BOXES, NAMES, small_pixels, small_scene

from thematica import core
from thematica.core.io.raster import single_strip
from thematica.core.io.raster.maps import read_legend


class Outputs:
    """One example of each kind. `outputs("name")` is the path of a raster, or of a file with another extension."""

    def __init__(self, folder):
        self.folder, self.scene = folder, small_scene(folder)
        image, self.training, field = self.scene.arguments
        pixels, quiet = small_pixels(), {"feedback": core.Feedback(on_warning=len)}
        pixels[:, 12:24, 14:28] = pixels[:, 12:24, 64:78]
        later = write_raster(self("later"), pixels)
        core.classify(image, self.training, field, self("map"), scores=self("scores"), confidence=self("confidence"))
        core.classify(image, self.training, field, self("nearest"), "minimumdistance", scores=self("distances"))
        for name, source in (("clusters", image), ("later_clusters", later)):
            core.cluster_image(source, self(name), core.KMeans(count=4, starts=2), model=self(f"{name}.npz"))
        core.apply_model(later, self("clusters.npz"), self("same_clusters"), **quiet)
        core.segment(image, self("segments"))
        core.classify_objects(self("scores"), self("objects"), segments=self("segments"), polygons=self("objects.gpkg"))
        core.map_to_polygons(self("map"), self("map.gpkg"))
        core.change_matrix(self("map"), self("nearest"), self("from_to"))
        core.detect_change(image, later, self("changed"), **quiet)
        write_raster(self("codes"), np.tile(np.repeat([1, 2, 3], 30), (60, 1)).astype(np.uint8))

    def __call__(self, name):
        return str(self.folder / (name if "." in name else f"{name}.tif"))


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    return Outputs(tmp_path_factory.mktemp("chains"))


@pytest.mark.parametrize(
    ("algorithm", "inputs", "cause"),
    [
        ("classifyobjects", {"INPUT": "distances", "SEGMENTS": "segments"}, "holds distances.*'Classify objects'"),
        ("classifyobjects", {"INPUT": "confidence", "SEGMENTS": "segments"}, "not a class code"),
        ("classifyobjects", {"INPUT": "segments", "SEGMENTS": "map"}, "holds segment ids"),
        ("smoothprobabilities", {"INPUT": "confidence"}, "does not hold probabilities"),
        ("majorityfilter", {"INPUT": "segments"}, "holds segment ids"),
        ("samplingdesign", {"CLASSIFIED": "segments"}, "holds segment ids"),
        ("kmeans", {"INPUT": "segments"}, "holds segment ids"),
        ("detectchange", {"BEFORE": "segments", "AFTER": "later"}, "holds segment ids"),
        ("changematrix", {"BEFORE": "clusters", "AFTER": "later_clusters"}, "clustered separately"),
        ("comparemaps", {"CLASSIFIED": "clusters", "REFERENCE": "later_clusters"}, "clustered separately"),
        ("changematrix", {"BEFORE": "clusters", "AFTER": "codes"}, "map has clusters without a class"),
        ("changematrix", {"BEFORE": "codes", "AFTER": "clusters"}, "reference has clusters without a class"),
        ("changematrix", {"BEFORE": "clusters", "AFTER": "map"}, "map has clusters without a class"),
        ("changematrix", {"BEFORE": "map", "AFTER": "changed"}, "No reference class"),
        ("comparemaps", {"CLASSIFIED": "changed", "REFERENCE": "from_to"}, "No reference class"),
    ],
)
def test_an_output_of_the_wrong_kind_is_refused(run, outputs, algorithm, inputs, cause):
    with pytest.raises(QgsProcessingException, match=cause):
        run(algorithm, OUTPUT="TEMPORARY_OUTPUT", **{name: outputs(each) for name, each in inputs.items()})


def test_the_clusters_of_one_model_can_be_compared(outputs, tmp_path):
    core.majority_filter(outputs("same_clusters"), tmp_path / "filtered.tif")
    for later in (outputs("same_clusters"), tmp_path / "filtered.tif"):
        changed = np.mean(read(outputs("clusters")) != read(later))
        assert core.change_matrix(outputs("clusters"), later).changed_share == pytest.approx(changed, abs=1e-4)


def test_separate_clusters_can_be_compared_once_both_have_classes(outputs, tmp_path, log):
    before, after = tmp_path / "before.tif", tmp_path / "after.tif"
    for classes in ([(1, 1, 2, 3), (1, 2, 2, 3)], [("a", "a", "b", "c"), ("a", "b", "b", "c")]):
        core.merge_classes(outputs("clusters"), before, dict(enumerate(classes[0], 1)))
        with pytest.raises(core.InputError, match="clustered separately"):
            core.change_matrix(before, outputs("later_clusters"))
        core.merge_classes(outputs("later_clusters"), after, dict(enumerate(classes[1], 1)))
        old, new = (np.take(own, read(outputs(name)) - 1) for own, name in zip(classes, ("clusters", "later_clusters")))
        result = core.change_matrix(before, after, feedback=log)
        assert result.classes.names == tuple(map(str, classes[0][1:]))
        assert result.changed_share == pytest.approx(np.mean(old != new), abs=1e-4)


def test_the_numbers_of_clusters_are_not_read_as_reference_codes(outputs, tmp_path):
    points = write_vector(tmp_path / "points.gpkg", [point(column, 9) for column in (5, 35, 65)], truth=[1, 2, 3])
    with pytest.raises(core.InputError, match="clusters without a class"):
        core.assess_accuracy(outputs("clusters"), points, "truth")


@pytest.mark.parametrize(("name", "field"), [("map", "class"), ("map", "code"), ("objects", "class")])
def test_the_polygons_of_a_map_cannot_test_it(run, outputs, name, field):
    reference = {"REFERENCE": outputs(f"{name}.gpkg"), "REFERENCE_FIELD": field}
    with pytest.raises(QgsProcessingException, match="A map cannot test itself"):
        run("accuracy", CLASSIFIED=outputs(name), **reference)
    run("accuracy", CLASSIFIED=outputs("nearest"), **reference)
    assert "the agreement of two maps" in run.log.text


def test_classified_parcels_are_a_reference_by_their_own_field_only(outputs, tmp_path, log):
    classified, parcels = tmp_path / "parcels.tif", tmp_path / "parcels.gpkg"
    core.classify_objects(outputs("scores"), classified, objects=outputs.training, polygons=parcels)
    assert core.assess_accuracy(classified, parcels, "class", feedback=log).matrix.overall_accuracy == 1
    assert "also training samples" in log.text and "two maps" not in log.text
    with pytest.raises(core.InputError, match="A map cannot test itself"):
        core.assess_accuracy(classified, parcels, "class_", feedback=log)


def test_figures_on_samples_from_a_map_are_not_taken_for_accuracy(run, outputs, tmp_path):
    points = tmp_path / "points.gpkg"
    run("samplesfrommap", CLASSIFIED=outputs("map"), SIZE=300, OUTPUT=points)
    run("crossvalidate", INPUT=outputs.scene.image, TRAINING=points, CLASS_FIELD="class")
    assert "the agreement with that map" in run.log.text
    run("samplesensitivity", **outputs.scene.parameters, REFERENCE=points, REFERENCE_FIELD="class", REPEATS=2)
    assert "the agreement with that map" in run.log.text


def test_a_map_is_not_taken_for_a_cloud_band(run, outputs, tmp_path):
    with pytest.raises(QgsProcessingException, match="not those of an SCL band"):
        run("stackbands", INPUT=[outputs.scene.image], CLOUDS=outputs("map"), OUTPUT=tmp_path / "stack.vrt")


def test_a_change_map_as_a_mask_warns_until_a_class_is_left_out(outputs, tmp_path, log):
    masked, mask = tmp_path / "masked.tif", tmp_path / "mask.tif"
    core.merge_classes(outputs("changed"), mask, {"unchanged": "Unclassified"})
    core.classify(*outputs.scene.arguments, masked, mask_raster=mask, feedback=log)
    assert np.array_equal(read(masked) != 255, read(outputs("changed")) == 2) and "inside the mask" not in log.text
    core.classify(*outputs.scene.arguments, masked, mask_raster=outputs("changed"), feedback=log)
    assert "all its classes are inside the mask ('unchanged', 'changed')" in log.text


@pytest.mark.parametrize(("name", "label"), [("objects", "{0}"), ("from_to", "{0} to {0}")])
def test_training_areas_are_recognised_in_a_derived_map(outputs, tmp_path, log, name, label):
    labels = [label.format(each) for each in np.repeat(NAMES, 3)]
    reference = write_vector(tmp_path / "reference.gpkg", [box(*each) for each in BOXES], truth=labels)
    core.assess_accuracy(outputs(name), reference, "truth", feedback=log)
    assert "were also training samples" in log.text


def test_named_clusters_in_one_compressed_strip_are_read_as_their_classes(outputs, tmp_path, log, monkeypatch):
    named, strip = str(tmp_path / "named.tif"), str(tmp_path / "strip.tif")
    core.cluster_image(outputs.scene.image, named, training=outputs.training, class_field="class", feedback=log)
    gdal.Translate(strip, named, creationOptions=["COMPRESS=DEFLATE", "BLOCKYSIZE=60"]).FlushCache()
    monkeypatch.setattr(single_strip, "MIN_BYTES", 0)
    assert np.array_equal(core.class_areas(strip).hectares, core.class_areas(named).hectares)


def test_names_and_colours_pass_through_every_step(run, outputs, tmp_path):
    steps = [tmp_path / f"{number}.tif" for number in range(4)]
    points, polygons = tmp_path / "points.gpkg", tmp_path / "polygons.gpkg"
    merged = core.merge_classes(outputs("map"), steps[0], {"crop": 40, "forest": "bois été"})
    run("majorityfilter", INPUT=steps[0], OUTPUT=steps[1])
    run("classifyobjects", INPUT=steps[1], SEGMENTS=outputs("segments"), OUTPUT=steps[2])
    run("samplesfrommap", CLASSIFIED=steps[2], SIZE=300, OUTPUT=points)
    run("maximumlikelihood", INPUT=outputs.scene.image, TRAINING=points, CLASS_FIELD="class", OUTPUT=steps[3])
    run("maptopolygons", CLASSIFIED=steps[3], OUTPUT=polygons)
    assert read_legend(steps[3])[0].entries() == merged.entries()
    assert {(row["code"], row["class"]) for row in read_rows(polygons)} == {(2, "bois été"), (3, "water"), (40, "crop")}
