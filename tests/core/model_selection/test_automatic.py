import numpy as np
import pytest
from support.files import box, point, read, write_raster, write_vector
from support.scenes import shared

from thematica import core
from thematica.core.model_selection.candidates import CANDIDATES, ModelComparison


def test_statlog(statlog):
    training, labels, values, truth = statlog
    classifier = core.AutoClassifier().fit(training, labels)
    error = np.mean(classifier.predict(values) != truth)
    assert error <= 0.09
    assert 1 - classifier.accuracy_ == pytest.approx(error, abs=0.02)


def test_north_carolina(north_carolina, tmp_path, log):
    paths = {"output": tmp_path / "map.tif", "model": tmp_path / "m.npz", "report": tmp_path / "r.html"}
    model = core.classify(*north_carolina.arguments, classifier="autoclassify", **paths, feedback=log).model
    matrix = core.assess_accuracy(paths["output"], north_carolina.reference, "label", feedback=log).matrix
    assert matrix.total == 562
    assert matrix.overall_accuracy >= 0.65
    page, sediment = paths["report"].read_text(), model.method.legend_.codes[model.method.legend_.find("sediment")]
    assert model.method.option_titles_[model.method.chosen_option_] in page and "The map, and the confidence" in page
    assert np.count_nonzero(read(paths["output"]) == sediment) > 500  # a rare class is not smoothed away
    values = np.random.default_rng(0).uniform(20, 150, (500, 6))
    loaded = core.load_model(paths["model"])
    assert np.array_equal(loaded.method.predict_proba(values), model.method.predict_proba(values))
    assert loaded.smoothing == model.smoothing > 0


def test_choosing_among_guessers_does_not_flatter():
    """The best of many coin tosses looks better than a coin. The reported figure must not."""
    generator = np.random.default_rng(0)
    best, reported = [], []
    for _ in range(150):
        guesses = {
            position: np.eye(2)[generator.integers(0, 2, 30)] * 0.1 + 0.45 for position in range(len(CANDIDATES))
        }
        contest = ModelComparison(guesses, generator.integers(0, 2, 30), np.ones(30))
        best.append(contest.accuracy(contest.decisions(contest.choice())))
        reported.append(contest.accuracy(contest.nested_predictions(np.arange(30) % 5)))
    assert np.mean(best) > 0.6
    assert np.mean(reported) == pytest.approx(0.5, abs=0.025)


def test_the_quickest_wins_when_all_are_right_and_a_blend_when_their_errors_differ():
    truth = np.arange(40) % 2
    perfect = np.eye(2)[truth]
    assert ModelComparison(dict.fromkeys(range(len(CANDIDATES)), perfect), truth, np.ones(40)).choice() == (0,)
    flawed = {
        position: np.where((np.arange(40) // 4 == position)[:, None], 1 - perfect, perfect) for position in (0, 3, 6)
    }
    assert sorted(ModelComparison(flawed, truth, np.ones(40)).choice()) == [0, 3, 6]


def test_polygons_get_context_and_points_do_not(run, scene, tmp_path):
    results = run("autoclassify", **scene.parameters, OUTPUT=tmp_path / "map.tif", MODEL=tmp_path / "m.npz")
    assert core.load_model(results["MODEL"]).smoothing == 3  # half the side of 48 pixels
    assert np.mean(read(results["OUTPUT"]) == np.repeat([1, 2, 3], 30)) > 0.98
    again = run("applymodel", INPUT=scene.image, MODEL=results["MODEL"], OUTPUT="TEMPORARY_OUTPUT")
    assert np.array_equal(read(again["OUTPUT"]), read(results["OUTPUT"]))
    points = write_vector(tmp_path / "p.gpkg", [point(5, 5), point(9, 50), point(70, 5)], c=[1, 1, 2])
    results = run("autoclassify", INPUT=scene.image, TRAINING=points, CLASS_FIELD="c", **results)
    assert core.load_model(results["MODEL"]).smoothing == 0
    assert "only one area of '2'" in run.log.text


def test_without_spatial_features_it_compares_classifiers_and_maps_any_pixel_size(run, scene, tmp_path):
    paths = {"OUTPUT": tmp_path / "map.tif", "MODEL": tmp_path / "m.npz", "REPORT": tmp_path / "r.html"}
    run("autoclassify", **scene.parameters, SPATIAL_FEATURES=False, **paths)
    assert all(candidate.title in paths["REPORT"].read_text() for candidate in CANDIDATES)
    coarse = write_raster(tmp_path / "coarse.tif", read(scene.image), (0, 500, 0, 0, 0, -500))
    core.apply_model(coarse, paths["MODEL"], tmp_path / "again.tif")
    assert np.array_equal(read(tmp_path / "again.tif"), read(paths["OUTPUT"]))


def test_a_river_of_one_pixel_survives_although_only_lakes_were_drawn(tmp_path, log):
    truth, lakes = np.tile(np.repeat([1, 2], 90), (180, 1)), [(5, 5), (150, 5), (80, 155)]
    for column, row in lakes:
        truth[row : row + 20, column : column + 20] = 3
    river = np.r_[np.full(180, 60), np.arange(70, 130)], np.r_[np.arange(180), np.arange(100, 160)]
    truth[river] = 3
    means = np.array([[0, 0, 0], [900, 1100, 2500], [860, 1040, 2600], [500, 400, 200]])
    values = np.random.default_rng(0).normal(means[truth].transpose(2, 0, 1), 50).astype(np.int16)
    corners = [(40, 10), (10, 100), (30, 160), (110, 20), (100, 120), (160, 160), *np.add(lakes, 6).tolist()]
    training = write_vector(tmp_path / "t.gpkg", [box(*each, 8, 8) for each in corners], c=sorted([1, 2, 3] * 3))
    core.classify(
        write_raster(tmp_path / "i.tif", values), training, "c", tmp_path / "m.tif", "autoclassify", feedback=log
    )
    found = read(tmp_path / "m.tif")
    assert np.array_equal(found == 3, truth == 3)
    assert np.mean(found == truth) > 0.95


@pytest.mark.parametrize(
    "classifier", ["autoclassify", core.SpatialClassifier("nearestneighbours")], ids=["auto", "knn"]
)
def test_neighbouring_polygons_do_not_leak_into_the_reported_accuracy(classifier, tmp_path, log):
    """Groups of four close polygons share a random class, which says nothing about the image elsewhere."""
    generator = np.random.default_rng(0)
    values = generator.normal(size=(6, 40, 40)).repeat(12, 1).repeat(12, 2) + generator.normal(0, 0.1, (6, 480, 480))
    sites = [(column, row) for column in range(24, 480, 60) for row in range(24, 480, 60)]
    boxes = [box(column + right, row + down, 2, 2) for column, row in sites for right in (2, 7) for down in (2, 7)]
    training = write_vector(tmp_path / "t.gpkg", boxes, c=generator.permutation([1, 2] * 32).repeat(4).tolist())
    image, paths = (
        write_raster(tmp_path / "i.tif", values),
        {"output": tmp_path / "m.tif", "report": tmp_path / "r.html"},
    )
    result = core.classify(image, training, "c", classifier=classifier, **paths, feedback=log)
    reported = result.validation.best.assessment.overall.value if result.validation else result.model.method.accuracy_
    assert reported < 0.68
    assert core.cross_validate(image, training, "c", "nearestneighbours").best.assessment.overall.value > 0.85
    assert "more than 33 pixels" in paths["report"].read_text()


def test_areas_that_are_too_close_give_a_map_but_no_figure(scene, tmp_path, log):
    training = write_vector(tmp_path / "t.gpkg", [box(x, y, 5, 5) for x in (20, 34) for y in (5, 15)], c=[1, 1, 2, 2])
    paths = {"output": tmp_path / "m.tif", "model": tmp_path / "m.npz", "report": tmp_path / "r.html"}
    core.classify(scene.image, training, "c", classifier="autoclassify", **paths, feedback=log)
    assert np.isnan(core.load_model(paths["model"]).method.accuracy_)
    assert "too close together" in log.text and "too close together" in paths["report"].read_text()
    assert np.mean(read(paths["output"])[:, :60] == np.repeat([1, 2], 30)) > 0.9


@pytest.mark.parametrize(("name", "overall", "by_class"), [("indian_pines_few", 0.7, 0.83), ("slovenia", 0.775, 0.62)])
def test_real_scenes_with_few_training_pixels(name, overall, by_class, tmp_path, log):
    """Comparing classifiers pixel by pixel reaches mean class accuracies of 0.72 and 0.59."""
    folder = shared("data", "quality", name)
    core.classify(
        folder / "image.tif", folder / "training.gpkg", "code", tmp_path / "m.tif", "autoclassify", feedback=log
    )
    found, truth = read(tmp_path / "m.tif"), read(folder / "truth.tif")
    assert np.mean((found == truth)[truth > 0]) > overall
    assert np.mean([np.mean(found[truth == code] == code) for code in np.unique(truth)[1:]]) > by_class
