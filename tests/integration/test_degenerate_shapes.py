"""Whatever the numbers of bands, classes, polygons and pixels, a run ends in a result or a Thematica error.

THEMATICA_SHAPES=100 tries that many random scenes instead of one, and 40 times as many arrays.
"""

import contextlib
import os

import numpy as np
import pytest
from osgeo import gdal
from support.files import box, read, read_rows, write_vector
from support.scenes import shared
from support.shapes import NAMED, Shape

from thematica import core
from thematica.core.numerics.covariance import independent_bands
from thematica.core.numerics.products import product

SWEEP = int(os.environ.get("THEMATICA_SHAPES", "1"))
SHAPES = {**NAMED, **{f"seed {seed}": Shape.random(seed) for seed in range(SWEEP)}}
GAUSSIAN = {
    "maximum likelihood": core.MaximumLikelihood(),
    "mixture": core.GaussianMixture(),
    "mahalanobis": core.Mahalanobis(),
    "pooled": core.Mahalanobis("pooled"),
    "fisher": core.Fisher(),
}
QUICK = {"randomforest": core.RandomForest(trees=10), "neuralnetwork": core.NeuralNetwork(max_steps=100)}
WITHOUT_MAP_REPORTS = ("large clean polygons", "polygons of one batch", "one polygon per class")  # to save time
NEED_A_SHAPE = ("spectralangle", "correlation")  # which one or two bands do not have

pytestmark = pytest.mark.filterwarnings("ignore::thematica.core.ThematicaWarning")


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """Most of the time would go to waiting for the network to stop, and to simulating pixels for reports."""
    monkeypatch.setattr("thematica.core.estimators.gaussian.MAX_DRAWS", 512)
    monkeypatch.setattr("thematica.core.estimators.network.PATIENCE", 0)


def check_report(path, log):
    """A report that fails is only a warning, which would hide a crash from this test."""
    assert not [each for each in log.warned if "report" in each.lower()]
    assert path is None or path.stat().st_size


@pytest.mark.parametrize("shape", SHAPES)
def test_every_classifier_gives_a_map_and_a_model_that_opens(shape, tmp_path, log):
    scene, model = SHAPES[shape].write(tmp_path), tmp_path / "model.npz"
    report = None if shape in WITHOUT_MAP_REPORTS else tmp_path / "report.html"
    for name in core.classifier_types():
        with contextlib.suppress(*[core.InputError] * (name in NEED_A_SHAPE)):
            outputs = {"report": report, "model": model, "scores": tmp_path / "scores.tif", "feedback": log}
            core.classify(*scene.arguments, tmp_path / "map.tif", QUICK.get(name, name), **outputs)
            check_report(report, log)
            core.apply_model(scene.image, model, tmp_path / "again.tif", feedback=log)


@pytest.mark.parametrize("shape", SHAPES)
def test_every_other_use_of_samples_gives_a_result_or_an_error(shape, tmp_path, log):
    scene = SHAPES[shape].write(tmp_path)
    given, report, points, raster = scene.arguments, tmp_path / "report.html", tmp_path / "p.gpkg", tmp_path / "r.tif"
    model, two = core.classify(*given, tmp_path / "map.tif", feedback=log).model, min(2, SHAPES[shape].bands)
    for must_work, workflow, *arguments in [
        (True, core.class_signatures, *given),
        (True, core.measure_separability, *given),
        (True, core.purify_samples, *given, points),
        (True, core.refine_training, *given, points),
        (True, core.fisher_transform, *given, raster),
        (True, core.principal_components, scene.image, raster),
        (False, core.cross_validate, *given, ["maximumlikelihood", "fisher", "nearestneighbours"]),
        (False, core.sample_sensitivity, *given, "maximumlikelihood", core.SensitivitySettings(repeats=2)),
        (False, core.select_bands, *given, None, core.ExhaustiveSearch(count=1)),
        (False, core.select_bands, *given, None, core.SequentialSearch(count=two)),
        (False, core.select_bands, *given, None, core.MaxMinDistance(count=two)),
        (False, core.suggest_samples, scene.image, model, points),
        (False, core.assess_accuracy, tmp_path / "map.tif", scene.training, scene.field),
    ]:
        with contextlib.suppress(*[core.ThematicaError] * (not must_work)):
            workflow(*arguments, report=report, feedback=log)
            check_report(report, log)
    with contextlib.suppress(core.ThematicaError):
        core.split_samples(scene.training, scene.field, points, tmp_path / "validation.gpkg", feedback=log)


@pytest.mark.parametrize("seed", range(40 * SWEEP))
def test_gaussian_rules_give_probabilities_for_every_shape(seed):
    values, labels, groups = Shape.random(1000 + seed).arrays()
    for name, classifier in GAUSSIAN.items():
        trained = classifier.clone().fit(values, labels, groups)
        assert np.isfinite(trained.predict_scores(values[:100])).all(), name


@pytest.mark.parametrize("pixels", range(44, 56))
def test_maximum_likelihood_is_accurate_with_about_as_many_pixels_as_bands(pixels):
    shape = Shape(100, (((1, pixels),),) * 2, seed=pixels)
    values, labels, _ = shape.arrays()
    assert (core.MaximumLikelihood().fit(values, labels).predict(shape.values(labels, 1)) == labels).all()


@pytest.mark.parametrize(("classes", "pixels"), [(4, 18), (4, 50), (4, 52), (9, 18), (9, 24)])
def test_a_hyperspectral_scene_with_few_pixels_is_mapped_well(classes, pixels):
    image, truth = (read(shared("data", "quality", "indian_pines", name)) for name in ("image.tif", "truth.tif"))
    codes, random = np.flatnonzero(np.bincount(truth.ravel()) > 150)[1 : classes + 1], np.random.default_rng(0)
    values, labels = image[:, np.isin(truth, codes)].T, truth[np.isin(truth, codes)]
    drawn = np.concatenate([random.choice(np.flatnonzero(labels == code), pixels, False) for code in codes])
    assert np.mean(core.MaximumLikelihood().fit(values[drawn], labels[drawn]).predict(values) == labels) > 0.65


def test_no_more_bands_are_independent_than_the_pixels_allow():
    for seed in range(100):
        values = np.random.default_rng(seed).normal(size=(40, 60)).cumsum(axis=1).cumsum(axis=1)
        assert len(independent_bands(np.cov(values.T))) <= 39


@pytest.mark.parametrize("pixels", [0, 511, 512, 513, 1024])
@pytest.mark.parametrize("matrices", [0, 1, 3])
def test_products_of_empty_and_whole_batches(matrices, pixels):
    random = np.random.default_rng(0)
    left, right = random.normal(size=(matrices, 4, 4)), random.normal(size=(matrices, 4, pixels))
    assert np.allclose(product(left, right), left @ right)


def test_signatures_of_the_amazon_with_a_forest_rectangle_of_512_pixels(tmp_path, log):
    image, training = (str(shared("data", "amazon_sentinel2", name)) for name in ("image.tif", "training.gpkg"))
    rows, transform = read_rows(training), gdal.Open(image).GetGeoTransform()
    forest = core.extract_samples(image, training, "class").legend.position("forest", "class") + 1
    core.classify(image, training, "class", tmp_path / "map.tif")
    windows = np.lib.stride_tricks.sliding_window_view(read(tmp_path / "map.tif") == forest, (16, 32))
    row, column = np.argwhere(windows.all(axis=(2, 3)))[-1]
    geometries = [*(each["wkt"] for each in rows), box(column, row, 32, 16, transform)]
    names = [*(each["class"] for each in rows), "forest"]
    more = write_vector(tmp_path / "more.gpkg", geometries, 4326, **{"class": names})
    assert 512 in core.class_signatures(image, more, "class", feedback=log).samples.polygons()[2]
    core.purify_samples(image, more, "class", tmp_path / "points.gpkg", feedback=log)
    assert len(read_rows(tmp_path / "points.gpkg")) > 2_000
