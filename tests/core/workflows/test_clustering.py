"""Cluster maps, their models, and named clusters in the tools that take a map."""

import numpy as np
import pytest
from support.feedback import Recorder
from support.files import box, nodata_of, physical, point, read, read_rows, snapshot, write_raster, write_vector
from support.scenes import NAMES, small_pixels, small_training

from thematica import core
from thematica.core.io.raster.maps import read_legend

TRUTH = np.tile(np.repeat([0, 1, 2], 30), (60, 1))


def nearest_centres(image, method):
    pixels = physical(image)
    squares = [np.square((pixels.T - centre) * method.weights_).sum(axis=2).T for centre in method.centres_]
    return np.where(np.isfinite(pixels).all(axis=0), np.argmin(squares, axis=0) + 1, 255)


def test_the_map_is_the_nearest_centre_and_the_model_repeats_it(real_scene, tmp_path, log):
    first, again, model = tmp_path / "map.tif", tmp_path / "again.tif", tmp_path / "model.npz"
    method = core.cluster_image(real_scene.image, first, core.KMeans(starts=2), model=model, feedback=log).model.method
    assert np.array_equal(read(first), nearest_centres(real_scene.image, method)) and not log.warned
    core.apply_model(real_scene.image, model, again, feedback=log)
    assert np.array_equal(read(again), read(first)) and read_legend(again) == read_legend(first)


def test_blocks_threads_and_stored_units_change_nothing(tmp_path, tiny_windows):
    pixels, method = small_pixels(), core.KMeans(starts=2)
    tiled = write_raster(tmp_path / "a.tif", pixels, options=["TILED=YES", "BLOCKXSIZE=16", "BLOCKYSIZE=16"])
    scaled = write_raster(tmp_path / "b.tif", 2 * pixels + 1000, units=(0.5, -500))
    for image, name in ((pixels, "1.tif"), (tiled, "2.tif"), (scaled, "3.tif")):
        core.cluster_image(image, tmp_path / name, method)
        assert np.array_equal(read(tmp_path / name), read(tmp_path / "1.tif"))


def test_the_mask_and_the_bands_decide_what_is_clustered(scene, tmp_path):
    mask, output = write_vector(tmp_path / "mask.gpkg", [box(0, 0, 30, 60)]), tmp_path / "map.tif"
    method = core.cluster_image(scene.image, output, core.KMeans(4), bands=[2, 4], mask=mask).model.method
    inside, codes = small_pixels()[[1, 3], :, :30], read(output)
    assert (codes[:, 30:] == nodata_of(output)).all()
    means = [inside[:, codes[:, :30] == code].mean(axis=1) for code in range(1, 5)]
    assert np.allclose(means, method.centres_, atol=1)


def test_undeclared_fill_is_unclassified_with_the_model_too(tmp_path, log):
    pixels, paths = small_pixels().astype(np.float32), [tmp_path / name for name in ("map.tif", "m.npz", "again.tif")]
    pixels[:, :20] = -3.4e38
    image = write_raster(tmp_path / "image.tif", pixels)
    core.cluster_image(image, paths[0], model=paths[1], confidence=tmp_path / "c.tif", feedback=log)
    assert not read(paths[0])[:20].any() and np.unique(read(paths[0])[20:]).tolist() == list(range(1, 11))
    assert "declare that value as nodata" in log.warned[0] and read_legend(paths[0])[1] == 0
    core.apply_model(image, paths[1], paths[2])
    assert np.array_equal(read(paths[2]), read(paths[0]))


def test_bad_input_and_cancelling_leave_no_file(scene, tmp_path):
    output, empty = tmp_path / "map.tif", small_pixels()
    core.cluster_image(scene.image, output)
    empty[2] = 0
    refused = [
        ("'Band 3' is nodata everywhere", write_raster(tmp_path / "empty.tif", empty, nodata=0), {}),
        ("no data inside the mask", scene.image, {"mask_raster": np.zeros((60, 90), np.uint8)}),
        ("two different spectra", np.ones((2, 60, 90)), {}),
        ("is a classified map", output, {}),
        ("has no class field", scene.image, {"training": scene.training}),
    ]
    before = snapshot(tmp_path)
    for message, image, options in refused:
        with pytest.raises(core.InputError, match=message):
            core.cluster_image(image, tmp_path / "other.tif", **options)
    with pytest.raises(core.Cancelled):
        core.cluster_image(scene.image, output, feedback=Recorder(cancel_at=0.2))
    assert snapshot(tmp_path) == before


class Named:
    """A map of named clusters, with a cloud that no class covers and a strip of nodata."""

    def __init__(self, folder, labels):
        pixels, self.labels, self.path = small_pixels(), labels, folder / "clusters.tif"
        pixels[:, 32:44] += 5000
        pixels[:, 58:] = 0
        self.image = write_raster(folder / "image.tif", pixels, nodata=0)
        self.training, self.log = small_training(folder / "training.gpkg", labels), Recorder()
        outputs = {"table": folder / "table.gpkg", "model": folder / "model.npz"}
        core.cluster_image(
            self.image, self.path, training=self.training, class_field="class", feedback=self.log, **outputs
        )
        self.codes, areas = read(self.path), np.zeros((60, 90), bool)
        for column, row in (
            (column + shift, row) for column in (3, 33, 63) for shift, row in ((0, 4), (12, 25), (5, 48))
        ):
            areas[row : row + 6, column : column + 8] = True
        votes = [np.bincount(TRUTH[areas & (self.codes == code)], minlength=3) for code in range(256)]
        self.owners = np.array([each.argmax() if each.max() >= 8 else -1 for each in votes])
        self.places = np.nonzero(np.arange(60 * 90).reshape(60, 90) % 7 == 0)
        points, truth = [point(*each) for each in zip(*self.places[::-1])], np.array(labels)[TRUTH[self.places]]
        self.reference = write_vector(folder / "reference.gpkg", points, truth=truth)

    def assert_accuracy(self, path, owners=None):
        codes = read(path)[self.places]
        mapped = (self.owners if owners is None else owners)[codes]
        found = core.assess_accuracy(path, self.reference, "truth", feedback=Recorder()).matrix.overall_accuracy
        assert found == pytest.approx(np.mean((mapped == TRUTH[self.places])[codes != 255])) and found > 0.5


@pytest.fixture(params=[NAMES, (3, 1, 2), (-4, 0, 70_000)], ids=str)
def named(request, tmp_path):
    return Named(tmp_path, request.param)


def test_training_areas_name_the_clusters_and_change_none(named, tmp_path):
    core.cluster_image(named.image, tmp_path / "plain.tif")
    assert np.array_equal(read(tmp_path / "plain.tif"), named.codes)
    owners = dict(enumerate(named.owners[1:11].tolist(), 1))
    names = [f"{named.labels[at]} (cluster {code})" if at >= 0 else f"Cluster {code}" for code, at in owners.items()]
    assert (
        list(read_legend(named.path)[0].names) == names == [row["name"] for row in read_rows(tmp_path / "table.gpkg")]
    )
    cloud = ", ".join(map(str, np.unique(named.codes[32:44])))
    assert f"pixels: {cloud}." in named.log.text


def test_the_report_of_a_model_lists_the_uncovered_clusters(tmp_path):
    named, report = Named(tmp_path, ("<script>", "=1+1", "a")), tmp_path / "report.html"
    core.apply_model(named.image, tmp_path / "model.npz", tmp_path / "applied.tif", report=report)
    assert "No training class covers these clusters: 8, 9, 10." in report.read_text()
    assert "&lt;script&gt; (cluster" in report.read_text() and "<script>" not in report.read_text()


def test_the_accuracy_tools_count_a_cluster_as_its_class(named, tmp_path, log):
    named.assert_accuracy(named.path)
    core.apply_model(named.image, tmp_path / "model.npz", tmp_path / "applied.tif")
    named.assert_accuracy(tmp_path / "applied.tif")
    core.majority_filter(named.path, tmp_path / "filtered.tif")
    named.assert_accuracy(tmp_path / "filtered.tif")
    core.assess_accuracy(named.path, named.training, "class", feedback=log)
    assert "the accuracy is overestimated" in log.text
    design = core.design_sample(named.path, size=100, allocation="equal")
    pixels = dict(zip(design.strata.names, design.strata.pixels))
    assert [pixels[str(label)] for label in named.labels] == [
        np.sum(named.owners[named.codes] == at) for at in range(3)
    ]


def test_merging_with_no_rows_gives_the_classes(named, tmp_path, log):
    legend = core.merge_classes(named.path, tmp_path / "classes.tif", [], feedback=log)
    for position, label in enumerate(named.labels):
        code = legend.codes[legend.find(label)]
        assert np.array_equal(read(tmp_path / "classes.tif") == code, named.owners[named.codes] == position)
    assert core.compare_maps(named.path, tmp_path / "classes.tif", feedback=log).matrix.overall_accuracy == 1


def test_an_uncovered_cluster_is_not_taken_for_a_class_that_training_lacks(tmp_path, log):
    named = Named(tmp_path, (1, 2, 3))
    cloud = write_vector(tmp_path / "cloud.gpkg", [box(0, 32, 90, 12), box(0, 0, 1, 1)], truth=[4, 1])
    assert core.assess_accuracy(named.path, cloud, "truth", feedback=log).matrix.correct.sum() <= 1


def test_clusters_can_be_renamed_and_left_unclassified(tmp_path):
    named, edited = Named(tmp_path, NAMES), tmp_path / "edited.tif"
    core.merge_classes(named.path, edited, {"Cluster 10": "forest", 1: "Unclassified"})
    named.owners[[10, 1]] = 1, -1
    named.assert_accuracy(edited)


def test_clusters_that_are_all_given_codes_keep_those_codes(tmp_path):
    named, edited = Named(tmp_path, (1, 2, 3)), tmp_path / "edited.tif"
    core.merge_classes(named.path, edited, {code: 1 + max(named.owners[code].item(), 0) for code in range(1, 11)})
    named.assert_accuracy(edited, np.arange(256) - 1)


@pytest.mark.parametrize("scaling", ["automatic", "always"])
def test_a_repeated_band_counts_once(tmp_path, log, scaling):
    pixels, method = small_pixels(), core.KMeans(scaling=scaling)
    core.cluster_image(pixels, tmp_path / "plain.tif", method, feedback=log)
    core.cluster_image(pixels[[0, 1, 1, 2, 3, 1]], tmp_path / "repeated.tif", method, feedback=log)
    assert np.array_equal(read(tmp_path / "repeated.tif"), read(tmp_path / "plain.tif"))
    assert "not used: 'Band 3', 'Band 6'" in log.text


@pytest.mark.parametrize(("scaling", "unit"), [("never", "the units of the bands"), ("always", "standard deviations")])
def test_a_repeated_band_does_not_change_the_unit_in_the_report(tmp_path, log, scaling, unit):
    pixels, report = small_pixels()[[0, 1, 1, 2]], tmp_path / "report.html"
    core.cluster_image(pixels, tmp_path / "map.tif", core.KMeans(scaling=scaling), report=report, feedback=log)
    assert f"Distances are in {unit}." in report.read_text(encoding="utf-8")


def test_clusters_cannot_suggest_samples(scene, tmp_path, log):
    core.cluster_image(scene.image, tmp_path / "map.tif", model=tmp_path / "m.npz", feedback=log)
    with pytest.raises(core.InputError, match=r"clusters.*'Samples from a map'"):
        core.suggest_samples(scene.image, tmp_path / "m.npz")
