"""Bands that samples made or chose give no inflated figure on the same samples."""

import math

import numpy as np
import pytest
from support.files import point, write_raster, write_vector
from support.scenes import Scene

from thematica import core

CHANCE, MARGIN = 1 / 3, 0.13  # over three standard errors for 150 points
STEPS = {
    "fishertransform": core.FisherTransform(),
    "exhaustivesearch": core.ExhaustiveSearch(2),
    "maxmindistance": core.MaxMinDistance(2),
    "sequentialsearch": core.SequentialSearch(5),
}


@pytest.fixture
def noise(tmp_path):
    """100 bands of pure noise, and two independent sets of 150 points with random classes."""
    random = np.random.default_rng(0)
    image = write_raster(tmp_path / "noise.tif", random.standard_normal((100, 30, 30)).astype(np.float32))
    training, other = (
        write_vector(tmp_path / f"{name}.gpkg", [point(*divmod(at, 30)) for at in places], code=[1, 2, 3] * 50)
        for name, places in zip(("training", "other"), random.permutation(900)[:300].reshape(2, -1))
    )
    return Scene(image, training, "code", other)


def derive(name, noise, path):
    if name == "fishertransform":
        return core.fisher_transform(*noise.arguments, path)
    return core.select_bands(*noise.arguments, path, STEPS[name])


def accuracy(*arguments, **options):
    return core.cross_validate(*arguments, **options).best.assessment.overall.value


@pytest.mark.parametrize(("name", "suffix"), list(zip(STEPS, ["tif", "vrt", "img", "tif"])))
def test_the_same_samples_are_refused_and_others_are_validated(noise, tmp_path, name, suffix):
    bands = tmp_path / f"bands.{suffix}"
    derive(name, noise, bands)
    core.split_samples(noise.training, "code", tmp_path / "part.gpkg", tmp_path / "rest.gpkg")
    for layer in (noise.training, tmp_path / "part.gpkg", tmp_path / "rest.gpkg"):
        with pytest.raises(core.InputError, match=r"make or choose the bands.*BAND_STEP"):
            accuracy(bands, layer, "code")
    assert abs(accuracy(bands, noise.reference, "code") - CHANCE) < MARGIN
    assert abs(accuracy(*noise.arguments, steps=[STEPS[name]]) - CHANCE) < MARGIN


def test_the_digest_follows_the_bands_through_other_steps(noise, tmp_path):
    derive("fishertransform", noise, tmp_path / "fisher.tif")
    core.stack_bands([noise.image, tmp_path / "fisher.tif"], tmp_path / "stack.vrt")
    core.principal_components(tmp_path / "fisher.tif", tmp_path / "components.tif")
    for image in ("stack.vrt", "components.tif"):
        with pytest.raises(core.InputError, match="make or choose the bands"):
            accuracy(tmp_path / image, noise.training, "code")
    assert accuracy(tmp_path / "stack.vrt", noise.training, "code", bands=[1, 2, 3]) < CHANCE + MARGIN


def test_a_search_scores_itself_without_leakage(noise, tmp_path, log):
    search, page = STEPS["sequentialsearch"], tmp_path / "report.html"
    found = core.select_bands(*noise.arguments, search=search, report=page, feedback=log)
    assert found.chosen.error < 1 - CHANCE - MARGIN < found.score
    assert found.score == pytest.approx(1 - accuracy(*noise.arguments, steps=[search]))
    for text in (log.text, page.read_text()):
        assert f"{found.score:.2%}" in text and f"{found.chosen.error:.2%}" not in text


def test_band_numbers_from_a_search_are_recognised(noise):
    chosen = core.select_bands(*noise.arguments, search=STEPS["sequentialsearch"]).bands
    with pytest.raises(core.InputError, match="make or choose the bands"):
        accuracy(*noise.arguments, bands=chosen[::-1])
    assert abs(accuracy(noise.image, noise.reference, "code", bands=chosen) - CHANCE) < MARGIN


def test_other_steps_still_run_but_give_no_figure(noise, tmp_path, log):
    derive("fishertransform", noise, tmp_path / "fisher.tif")
    arguments, page = (tmp_path / "fisher.tif", noise.training, "code"), tmp_path / "report.html"
    for classifier in ("maximumlikelihood", "autoclassify"):
        core.classify(*arguments, tmp_path / "map.tif", classifier, report=page, feedback=log)
        assert "make or choose the bands" in page.read_text() + log.text and "%" not in log.text
    assert core.refine_training(*arguments).refinement.after is None
    assert math.isnan(core.select_bands(*arguments).score)
    pairs = core.measure_separability(*arguments, report=page).table()
    assert np.isnan([pairs.column("error_estimate"), pairs.column("error_bound")]).all()
    assert "no error is given" in page.read_text() and "well separated" not in page.read_text()
    core.class_signatures(*arguments, report=page, feedback=log)
    assert "make or choose the bands" in page.read_text()
    with pytest.raises(core.InputError, match="make or choose the bands"):
        core.sample_sensitivity(*arguments)
    independent = core.sample_sensitivity(*arguments, reference=noise.reference)
    assert independent.curve.accuracies.mean() < CHANCE + MARGIN


@pytest.mark.parametrize(("position", "name"), list(enumerate(STEPS, 1)))
def test_processing_refuses_and_offers_the_step_in_each_fold(run, noise, tmp_path, position, name):
    made = run(name, **noise.parameters, COUNT=2, OUTPUT=tmp_path / "bands.tif")
    for leaky in [{"INPUT": made["OUTPUT"]}] + [{"BANDS": made.get("SELECTED")}] * ("SELECTED" in made):
        with pytest.raises(Exception, match="BAND_STEP"):
            run("crossvalidate", **{**noise.parameters, **leaky})
    results = run("crossvalidate", **noise.parameters, BAND_STEP=position, COUNT=2, CLEANING=position % 3 % 2)
    assert abs(results["OVERALL_ACCURACY"] - CHANCE) < MARGIN


def test_cross_validation_gives_the_mean_class_accuracy(run, scene, tmp_path):
    results = run("crossvalidate", **scene.parameters, CLEANING=2, REPORT=tmp_path / "report.html")
    counts = core.cross_validate(*scene.arguments, steps=[core.RefineSettings()]).best.assessment.matrix.counts
    assert results["MEAN_CLASS_ACCURACY"] == pytest.approx(np.mean(np.diag(counts)[:3] / counts.sum(axis=0)[:3]))
    page = (tmp_path / "report.html").read_text()
    assert "Mean class accuracy" in page and "Refine training" in page and "mean class accuracy" in run.log.text
