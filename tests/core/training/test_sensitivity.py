"""The sensitivity experiment."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import oracles
from support.feedback import Recorder
from support.files import TRANSFORM, box, point, read_rows, write_raster, write_vector
from support.scenes import NAMES, shared, small_pixels

from thematica import core
from thematica.core.accuracy.sampling import random_keys
from thematica.core.training import population
from thematica.core.training.sensitivity import RASTER_FRACTIONS, SensitivitySettings, Trial, learning_curve
from thematica.core.workflows.training.sensitivity import sample_sensitivity

CODES = np.repeat(np.repeat([[-3, 0, 700]], 60, axis=0), 30, axis=1).astype(np.int16)
PLACES = [(column, row) for column in range(2, 90, 5) for row in range(1, 60, 6)]
FEW = SensitivitySettings((0.001, 0.1, 1), repeats=3)


@pytest.fixture
def layers(tmp_path):
    kinds = [CODES[row, column] for column, row in PLACES]
    reference = write_vector(tmp_path / "reference.gpkg", [point(*each) for each in PLACES], kind=kinds)
    return {"strata": write_raster(tmp_path / "strata.tif", CODES), "reference": reference, "reference_field": "kind"}


def reference_pixels():
    columns, rows = np.transpose(PLACES)
    return small_pixels()[:, rows, columns].T.astype(float), CODES[rows, columns]


def places_of(samples):
    return set(zip(samples.columns.tolist(), samples.rows.tolist()))


def test_every_trial_equals_the_textbook_rule(scene, layers):
    curve = sample_sensitivity(scene.image, settings=FEW, **layers).curve
    assert curve.pixels.tolist() == [[10] * 3, [174] * 3, [1740] * 3]
    values, truth = reference_pixels()
    for (size, repeat), accuracy in np.ndenumerate(curve.accuracies):
        drawn = curve.population.shuffled(0, repeat).pixels(curve.pixels[size])
        assert not places_of(drawn) & set(PLACES)
        assert np.array_equal(drawn.values, small_pixels()[:, drawn.rows, drawn.columns].T)
        assert np.array_equal(drawn.codes, CODES[drawn.rows, drawn.columns])
        assert accuracy == np.mean(oracles.likelihood_labels(drawn.values, drawn.codes, values) == truth)


def test_the_codes_of_a_scaled_raster_are_its_physical_values(scene, layers, tmp_path):
    core.stack_bands([write_raster(tmp_path / "stored.tif", CODES + 10)], tmp_path / "scaled.vrt", offset=-10)
    scaled = sample_sensitivity(scene.image, settings=FEW, **{**layers, "strata": tmp_path / "scaled.vrt"}).curve
    assert scaled.population.pool.legend.codes == (-3, 0, 700)
    assert np.array_equal(scaled.accuracies, sample_sensitivity(scene.image, settings=FEW, **layers).curve.accuracies)


@given(st.integers(1, 5), st.integers(2, 3000), st.integers(0, 99))
def test_sigma_points_have_the_moments_of_their_buckets(bands, count, seed):
    random = np.random.default_rng(seed)
    values = np.vstack([1e4 + random.normal(size=(bands, count)), np.full(count, 0.1)])
    keys, origin, order = random.random(count), values[:, 0] + 3, random.permutation(population.BUCKETS)
    sums = population.bucket_sums(values, np.asarray, np.arange(count), keys, origin, population.BUCKETS)
    total = population.drawn_sums(sums, max(count // 2, 2), order)
    chosen = values[:, np.argsort(np.argsort(order)[(keys * 1000).astype(int)])[: int(total[-1, -1])]]
    found = population.sigma_points(total, origin)
    assert found.mean(axis=0) == pytest.approx(chosen.mean(axis=1))
    assert np.cov(found.T) == pytest.approx(np.cov(chosen), abs=1e-9)
    assert not np.ptp(found[:, -1])


@pytest.mark.parametrize("priors", ["equal", "proportional"])
def test_classes_too_large_for_memory_give_the_same_rule(priors, scene, layers, monkeypatch, log, tmp_path):
    monkeypatch.setattr(population, "POOL_VALUES", 24 * 200)
    layers["strata"] = write_raster(tmp_path / "s.tif", np.where(np.arange(90) % 30 > 3, CODES, 0).astype(np.int16))
    rule = core.MaximumLikelihood(priors)
    curve = sample_sensitivity(scene.image, None, None, rule, FEW, **layers).curve
    assert len(curve.population.pool) == 600
    tenth = sample_sensitivity(scene.image, None, None, rule, SensitivitySettings([0.1], 3), **layers).curve
    assert [len(sums) for sums in tenth.population.sums.values()] == [500] * 3
    assert tenth.pixels[0] == pytest.approx(curve.pixels[1], abs=4)
    monkeypatch.undo()
    whole = sample_sensitivity(scene.image, None, None, rule, FEW, **layers).curve
    assert curve.pixels[1:] == pytest.approx(whole.pixels[1:], abs=4)
    assert np.array_equal(curve.accuracies[2], whole.accuracies[2])
    assert curve.training(2).deviations == pytest.approx(whole.training(2).deviations)


def test_other_classifiers_leave_out_what_does_not_fit(scene, layers, monkeypatch, log):
    monkeypatch.setattr(population, "POOL_VALUES", 24 * 200)
    curve = sample_sensitivity(scene.image, None, None, "minimumdistance", FEW, **layers, feedback=log).curve
    assert curve.fractions == [0.001, 0.1] and "Sizes of 100% or more were left out" in log.text
    with pytest.raises(core.LimitError, match="50%"):
        sample_sensitivity(scene.image, None, None, "minimumdistance", SensitivitySettings([0.5]), **layers)


def test_held_out_pixels_are_in_no_draw_and_storage_changes_nothing(monkeypatch, tmp_path):
    monkeypatch.setattr(population, "POOL_VALUES", 24 * 20_000)
    pixels, codes = np.tile(small_pixels(), (1, 12, 10)), np.tile(CODES, (12, 10))
    strata = write_raster(tmp_path / "s.tif", codes)
    images = [write_raster(tmp_path / f"{n}.tif", pixels, options=each) for n, each in enumerate(([], ["TILED=YES"]))]
    first, second = (sample_sensitivity(image, strata=strata, settings=FEW).curve for image in images)
    assert np.array_equal(first.accuracies, second.accuracies)
    assert first.validation.counts.tolist() == [6666] * 3
    keys = np.sort(random_keys(*np.nonzero(codes == 0), 0))
    drawable = first.population.pool.take(first.population.pool.codes == 0)
    assert np.array_equal(random_keys(drawable.rows, drawable.columns, 0), keys[6666:20_000])
    assert first.pixels[2, 1] == np.sum(keys >= np.ceil(1000 * keys[6665]) / 1000)


def test_a_layer_holds_out_whole_groups_or_avoids_the_reference(scene, log, tmp_path):
    curve = sample_sensitivity(*scene.arguments, settings=SensitivitySettings(repeats=2)).curve
    assert (curve.fractions[0], curve.fractions[-1], curve.validation_count) == (0.05, 1, 3 * 48)
    assert np.unique(curve.population.pool.feature_ids, return_counts=True)[1].tolist() == [48] * 6
    reference = write_vector(tmp_path / "r.gpkg", [box(0, 0, 30, 7), box(30, 0, 30, 7)], **{"class": ["crop", "ice"]})
    curve = sample_sensitivity(*scene.arguments, settings=FEW, reference=reference, feedback=log).curve
    assert curve.pixels[-1].tolist() == [120, 120, 144]
    assert curve.accuracies.max() <= 0.5 and "no training pixels for 'ice'" in log.text


def test_the_peak_and_the_smallest_size_as_good():
    samples = core.Samples.from_arrays(np.arange(40.0)[:, None], np.arange(40) // 20)
    curve = learning_curve(samples, samples, settings=SensitivitySettings([0.1, 0.2, 0.4, 1], 2))

    def positions(*accuracies):
        changed = replace(curve, trials=[[Trial(each, 0, None) for each in pair] for pair in accuracies])
        return changed.peak, changed.best

    assert positions((0.5, 0.9), (0.79, 0.79), (0.79, 0.81), (0.7, 0.7)) == (2, 1)
    assert positions((0.5, 0.5), (0.7, 0.7), (0.78, 0.8), (0.8, 0.8)) == (3, 2)


def test_an_old_map_trains_a_new_one(scene, layers, run, tmp_path):
    coarse = (TRANSFORM[0], 20.0, 0.0, TRANSFORM[3], 0.0, -20.0)
    strata = write_raster(tmp_path / "old.tif", CODES[::2, ::2].astype(np.float32), coarse)
    files = {name: tmp_path / f"{name}.gpkg" for name in ("TABLE", "STATISTICS", "OUTPUT")}
    given = {"REFERENCE": layers["reference"], "REFERENCE_FIELD": "kind", "PERCENTAGES": "0,5; 5; 20", "REPEATS": 1}
    results = run("samplesensitivity", INPUT=scene.image, STRATA=strata, **given, **files, REPORT=tmp_path / "r.html")
    table = {row["fraction"]: row for row in read_rows(files["TABLE"])}
    assert list(table) == [0.005, 0.05, 0.2] and table[0.05]["accuracy_sd"] is None
    assert len(read_rows(files["STATISTICS"])) == 3 * 3 * 4
    core.classify(scene.image, files["OUTPUT"], "class", tmp_path / "new.tif")
    matrix = core.assess_accuracy(tmp_path / "new.tif", layers["reference"], "kind").matrix
    best = table[results["BEST_FRACTION"]]
    assert (matrix.overall_accuracy, matrix.kappa) == pytest.approx((best["overall_accuracy"], best["kappa"]))


def test_a_map_of_names_is_matched_by_name(scene, tmp_path):
    core.classify(*scene.arguments, tmp_path / "map.tif")
    given = {"strata": tmp_path / "map.tif", "reference": scene.training, "reference_field": "class"}
    result = sample_sensitivity(scene.image, settings=FEW, **given)
    assert result.origin.legend.names == NAMES and result.curve.accuracies[-1, 0] > 0.95


def test_north_carolina(north_carolina):
    strata = shared("data", "north_carolina", "strata.tif")
    given = {"strata": strata, "reference": north_carolina.reference, "reference_field": "id"}
    curve = sample_sensitivity(north_carolina.image, **given, feedback=Recorder()).curve
    assert (curve.validation_count, tuple(curve.fractions)) == (562, RASTER_FRACTIONS)
    assert curve.accuracies[-1].mean() > 0.479  # what the polygons reach


def test_refusals(scene, layers, run, tmp_path):
    from qgis.core import QgsProcessingException

    image, strata = {"INPUT": scene.image}, layers["strata"]
    fractional = write_raster(tmp_path / "f.tif", CODES + 0.5)
    many = write_raster(tmp_path / "m.tif", np.arange(5400, dtype=np.uint16).reshape(60, 90))
    for parameters, message in [
        (image, "either training areas or"),
        ({**scene.parameters, "STRATA": strata}, "not both"),
        ({**image, "STRATA": strata, "PERCENTAGES": "5,150"}, "150%"),
        ({**image, "STRATA": strata, "REFERENCE": layers["reference"]}, "REFERENCE_FIELD"),
        ({**image, "STRATA": fractional}, "not a whole number"),
        ({**image, "STRATA": many}, "over 100 values"),
        ({**image, "STRATA": write_raster(tmp_path / "o.tif", CODES * 0)}, "two classes"),
        ({**scene.parameters, "REFERENCE": scene.training}, "covers every training pixel"),
    ]:
        with pytest.raises(QgsProcessingException, match=message):
            run("samplesensitivity", **parameters)
