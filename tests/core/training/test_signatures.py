"""Signatures: their figures compared with textbook formulas, and their advice on data with known problems."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import oracles
from support.feedback import Recorder
from support.files import box, point, read_rows, write_raster, write_vector
from support.scenes import BOXES, NAMES, shared, small_pixels, small_training

from thematica import core
from thematica.core.numerics.covariance import ClassStatistics
from thematica.core.reports.signatures import signatures_report
from thematica.core.training.advice import training_advice
from thematica.core.training.class_shape import Normality, minor_subclass, storage_steps
from thematica.core.training.signatures import Signatures, informative_pairs
from thematica.core.workflows.training.signatures import class_signatures


@given(st.integers(1, 8), st.integers(20, 120), st.integers(0, 99))
def test_mardia_equals_the_double_sum(bands, count, seed):
    values = np.random.default_rng(seed).gamma(4, size=(count, bands))
    offsets = values - values.mean(axis=0)
    products = offsets @ np.linalg.solve(offsets.T @ offsets / count, offsets.T)
    skewness, kurtosis = np.mean(products**3), np.mean(np.diag(products) ** 2)
    found = Normality.of(np.column_stack([values * 1e-6, np.full(count, 0.1), values.sum(axis=1)]))
    assert (found.bands, found.skewness, found.kurtosis) == pytest.approx((bands, skewness, kurtosis))
    assert found.skewness_p == pytest.approx(stats.chi2.sf(count * skewness / 6, bands * (bands + 1) * (bands + 2) / 6))
    z = (kurtosis - bands * (bands + 2)) / np.sqrt(8 * bands * (bands + 2) / count)
    assert found.kurtosis_p == pytest.approx(2 * stats.norm.sf(abs(z)))


def test_the_rating_depends_on_effect_size_and_not_on_significance():
    random = np.random.default_rng(0)
    slight = Normality.of(random.gamma(100, size=(50_000, 4)))
    assert slight.skewness_p < 1e-9 and slight.rating == "good"
    assert slight.skew_size == pytest.approx(2 / np.sqrt(100), abs=0.03)
    assert Normality.of(random.exponential(size=(2000, 4))).rating == "poor"
    assert [Normality.of(random.normal(size=(40, 6))).rating for _ in range(20)].count("good") >= 18


@pytest.mark.parametrize("count", [60, 400, 20_000])
def test_two_modes_are_found_and_one_is_not_split(count):
    random = np.random.default_rng(count)
    normal, second = random.normal(size=(count, 4)), np.arange(count) % 3 == 0
    coarse = np.repeat(random.normal(size=count // 20), 20)
    for values in (normal, np.rint(normal), np.exp(normal), np.column_stack([normal, coarse])):
        assert minor_subclass(values, storage_steps(values)) is None
    values = normal + 6 * second[:, None]
    assert np.mean(minor_subclass(values, storage_steps(values)) == second) > 0.98


def test_many_bands_do_not_make_modes_by_chance():
    random = np.random.default_rng(0)
    assert all(minor_subclass(random.normal(size=(150, 200)), np.zeros(200)) is None for _ in range(10))


def test_the_most_informative_pair_has_the_bands_that_differ():
    values, labels = np.random.default_rng(0).normal(size=(300, 6)), np.repeat([0, 1, 2], 100)
    values[:, [1, 4]] += 4 * (labels[:, None] == [1, 2])
    statistics = ClassStatistics.of(core.Samples.from_arrays(values, labels))
    assert informative_pairs(statistics, np.arange(6), 3, core.Feedback())[0].tolist() == [1, 4]


def test_the_table_equals_numpy(scene, run, tmp_path):
    places = [(column, row) for column in range(0, 90, 7) for row in (0, 20, 40)]
    kinds = [NAMES[column // 30] for column, _ in places]
    reference = write_vector(tmp_path / "r.gpkg", [point(*each) for each in places], **{"class": kinds})
    run("signatures", **scene.parameters, REFERENCE=reference, TABLE=tmp_path / "t.gpkg")
    values, codes = oracles.training_pixels(scene)
    rows, pixels = read_rows(tmp_path / "t.gpkg"), small_pixels()
    assert len(rows) == 12
    for number, row in enumerate(rows):
        own, band = values[codes == row["code"]], number % 4
        seen = [pixels[band, y, x] for (x, y), kind in zip(places, kinds) if kind == row["class"]]
        expected = [144, 3, own[:, band].mean(), own[:, band].std(ddof=1), np.mean(seen), np.std(seen, ddof=1)]
        names = ["pixels", "polygons", "mean", "deviation", "reference_mean", "reference_deviation"]
        assert [row[name] for name in names] == pytest.approx(expected)
        assert [row[f"cov_{other}"] for other in range(1, 5)] == pytest.approx(np.cov(own.T)[band])


def test_the_worst_faults_come_first(scene, log, tmp_path):
    boxes = [*BOXES, (75, 5, 8, 6), (20, 15, 3, 1), (300, 0, 4, 4)]
    labels = [*np.repeat(NAMES, 3), "crop", "road", "snow"]
    training = write_vector(tmp_path / "t.gpkg", [box(*each) for each in boxes], kind=labels)
    first, second, third, *_ = training_advice(class_signatures(scene.image, training, "kind", feedback=log))
    assert first.startswith("Class 'snow' has no usable pixel")
    assert second.startswith("Draw more training areas for 'road' (3 pixels)")
    assert third.startswith("Check the label of feature 10 (labelled 'crop', but resembles 'water')")
    assert f"1. {first}" in log.infos


@pytest.mark.parametrize(("name", "context"), [("north_carolina", 1), ("slovenia", 0), ("taizhou", 0)])
def test_context_is_advised_where_it_helps(name, context, log):
    folder = shared("data", "quality", name)
    advice = training_advice(class_signatures(folder / "image.tif", folder / "training.gpkg", "code", feedback=log))
    shown = [text for text in log.infos if re.match(r"\d+\. ", text)]
    assert len(advice) <= 6 and shown == [f"{number}. {text}" for number, text in enumerate(advice[:5], 1)]
    assert sum("spatial features" in text for text in shown) == context


def test_classes_that_only_a_gaussian_confuses_are_not_called_confused():
    values = np.random.default_rng(0).uniform(0, 8, (1200, 1))
    signatures = Signatures.of(core.Samples.from_arrays(values, values[:, 0].astype(int) % 2, np.arange(1200) // 20))
    (only,) = training_advice(signatures)
    assert only.startswith("Do not use maximum likelihood") and "'Random forest'" in only
    assert signatures.confusion.overall_accuracy > 0.97


def test_healthy_data_gets_no_advice_and_narrow_data_does():
    random, labels = np.random.default_rng(0), np.repeat(["a", "b"], 300)
    centres = 10.0 * (labels == "b")[:, None]
    samples = core.Samples.from_arrays(centres + random.normal(size=(600, 3)), labels, np.arange(600) // 30)
    assert training_advice(Signatures.of(samples, samples)) == []
    wider = core.Samples.from_arrays(centres + random.normal(size=(600, 3)) * (1 + centres / 5), labels)
    (only,) = training_advice(Signatures.of(samples, wider))
    assert only.startswith("Draw more varied areas of 'b',")


def test_names_stay_text_and_the_report_opens_with_advice(scene, run, tmp_path):
    training = small_training(tmp_path / "t.gpkg", ["<script>x", "=1+1", "_$a$"])
    given = {**scene.parameters, "TRAINING": training, "BANDS": [1, 2]}
    run("signatures", **given, REPORT=tmp_path / "r.html", TABLE=tmp_path / "t.csv")
    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page and "&lt;script&gt;x" in page
    assert re.search("<h2>(.*?)</h2>", page)[1] == "What to do"
    assert "'=1+1" in (tmp_path / "t.csv").read_text()


@pytest.mark.parametrize("labels", [[1, 1, 1, 1], [1, 2, 2, 3]])
def test_tiny_and_flat_classes_still_get_a_report(labels, tmp_path):
    image = write_raster(tmp_path / "i.tif", np.array([[[1, 5, 5, 9]], [[3, 3, 3, 3]]], np.uint8))
    training = write_vector(tmp_path / "t.gpkg", [point(column, 0) for column in range(4)], kind=labels)
    signatures = class_signatures(image, training, "kind", feedback=Recorder())
    assert np.isnan(signatures.table().column("deviation")[0]) == (labels[1] == 2)
    with np.errstate(all="ignore"):
        assert "Draw " in signatures_report(signatures, "t", "i", Recorder()).html()


@pytest.mark.parametrize("pixels", [6, 7, 11, 12, 13])
def test_too_small_means_that_the_classifier_shrinks_the_class(pixels, log):
    values = np.random.default_rng(0).normal(size=(100 + pixels, 6))
    samples = core.Samples.from_arrays(np.c_[values, values[:, 0]], ["many"] * 100 + ["few"] * pixels)
    core.MaximumLikelihood().fit_samples(samples, log)
    is_too_small = Signatures.of(samples, feedback=Recorder()).classes[0].size == "too small"
    assert is_too_small == ("Class 'few' has only" in log.text) == (pixels < 12)
