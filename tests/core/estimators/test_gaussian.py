"""Maximum likelihood and Gaussian mixtures, against scipy."""

import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from scipy.stats import chi2, multivariate_normal
from support import oracles
from support.classes import across_boundaries, gaussian_classes, seeds
from support.feedback import Recorder
from support.files import read
from support.scenes import Scene, shared

from thematica import core
from thematica.core.estimators.gaussian import GaussianMixture
from thematica.core.numerics.quadratic import QuadraticKernel

LOSSES = np.array([[0, 7, 1], [1, 0, 1], [0.2, 1, 0]])


def test_map_equals_scipy_on_real_scenes(real_scene, tmp_path, log):
    core.classify(*real_scene.arguments, tmp_path / "map.tif", feedback=log)
    assert np.array_equal(read(tmp_path / "map.tif"), oracles.expected_map(real_scene))


@pytest.mark.parametrize("name", ["sentinel", "landsat"])
def test_map_equals_scipy_on_benchmark_scenes(name, tmp_path, log):
    subprocess.run([sys.executable, shared("bench", "make_scene.py"), name, "1100", tmp_path], check=True)
    scene = Scene(str(tmp_path / "image.tif"), str(tmp_path / "training.gpkg"), "code")
    core.classify(*scene.arguments, tmp_path / "map.tif", feedback=log)
    assert np.array_equal(read(tmp_path / "map.tif"), oracles.expected_map(scene))


def test_a_class_with_slightly_more_pixels_than_bands_stays_in_the_map(statlog):
    training, labels, values, truth = statlog
    rare = labels == labels[0]
    for count, is_shrunk in [(40, True), (71, True), (72, False)]:  # of 36 bands
        kept = ~rare
        kept[np.random.default_rng(0).choice(np.flatnonzero(rare), count, replace=False)] = True
        with pytest.warns(core.ThematicaWarning, match=f"only {count} pixels") if is_shrunk else nullcontext():
            classifier = core.MaximumLikelihood().fit(training[kept], labels[kept])
        predicted = classifier.predict(values)
        if is_shrunk:
            assert (predicted[truth == labels[0]] == labels[0]).mean() > 0.6
        else:
            assert np.array_equal(predicted, oracles.likelihood_labels(training[kept], labels[kept], values))


def test_statlog_error(statlog):
    training, labels, values, truth = statlog
    predicted = core.MaximumLikelihood().fit(training, labels).predict(values)
    assert np.count_nonzero(predicted != truth) == 286  # 14.30% of 2,000
    assert np.array_equal(predicted, oracles.likelihood_labels(training, labels, values))


def test_probabilities_and_confidence(scene, tmp_path):
    paths = {name: tmp_path / f"{name}.tif" for name in ("output", "scores", "confidence")}
    core.classify(*scene.arguments, **paths)
    values, _ = oracles.image_pixels(scene.image)
    expected = softmax(oracles.log_posteriors(*oracles.training_pixels(scene), values.reshape(-1, 4)), axis=0)
    assert np.allclose(read(paths["scores"]).reshape(3, -1), expected, rtol=0, atol=1e-4)
    assert np.allclose(read(paths["confidence"]).ravel(), expected.max(axis=0), rtol=0, atol=1e-4)
    assert np.array_equal(read(paths["output"]), oracles.expected_map(scene))


@pytest.mark.parametrize(
    ("priors", "weights"), [("equal", [1, 1, 1]), ("proportional", [20, 40, 40]), ({1: 90, "2": 9, 3.0: 1}, [90, 9, 1])]
)
def test_priors(priors, weights):
    training, labels, values = gaussian_classes(np.random.default_rng(1))
    predicted = core.MaximumLikelihood(priors).fit(training[20:], labels[20:]).predict(values)
    assert np.array_equal(predicted, oracles.likelihood_labels(training[20:], labels[20:], values, weights))


def test_a_prior_of_zero_removes_a_class():
    training, labels, values = gaussian_classes(np.random.default_rng(1))
    with pytest.warns(core.ThematicaWarning, match="prior of 0.*'2'"):
        classifier = core.MaximumLikelihood({1: 1, 2: 0, 3: 1}).fit(training, labels)
    others = labels != 2
    assert np.array_equal(
        classifier.predict(values), oracles.likelihood_labels(training[others], labels[others], values)
    )


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({1: 1, 2: 1}, "none for '3'"),
        ({1: 1, 2: 1, 3: 1, "swamp": 1}, "no class 'swamp'"),
        ({1: 1, 2: -1, 3: 1}, "Class '2' has -1"),
        ({1: 1, "1": 1, 2: 1, 3: 1}, "listed twice"),
        ({1: 0, 2: 0, 3: 0}, "every class has 0"),
        ("uniform", "'equal', 'proportional'"),
    ],
)
def test_bad_priors_name_the_entry(priors, message):
    with pytest.raises(core.InputError, match=message):
        core.MaximumLikelihood(priors).fit(*gaussian_classes(np.random.default_rng(1))[:2])


@given(seeds, st.integers(2, 9), st.integers(1, 20) | st.integers(47, 75), st.sampled_from([0.1, 3, 100]))
def test_float32_stays_within_its_bound(seed, classes, bands, spread):
    random = np.random.default_rng(seed)
    training, labels, values = gaussian_classes(random, classes, bands, 60 + 2 * bands, spread)
    classifier = core.MaximumLikelihood().fit(training, labels)
    kernel = QuadraticKernel(classifier.means_, classifier.covariances_)
    pixels = np.concatenate([values, values * 50]).T
    exact = kernel.distances(pixels)
    costs = kernel.approximate_costs(pixels, np.zeros((classes, 1)), np.inf)
    assert (np.abs(costs.values - exact) <= costs.absolute + costs.relative * exact).all()


@given(seeds, st.integers(2, 9), st.integers(1, 20), st.sampled_from([0.1, 3, 100]), st.sampled_from([0, 0.01]))
def test_probabilities_for_rasters_are_close_to_float64(seed, classes, bands, spread, reject):
    training, labels, values = gaussian_classes(np.random.default_rng(seed), classes, bands, 60 + 2 * bands, spread)
    close = across_boundaries(lambda pixels: oracles.likelihood_labels(training, labels, pixels), values)
    pixels = np.concatenate([values, close, values * 50])
    classifier = core.MaximumLikelihood(reject=reject).fit(training, labels)
    decisions, probabilities = classifier.evaluate_for_rasters(pixels.T)
    assert np.abs(probabilities - softmax(oracles.log_posteriors(training, labels, pixels), axis=0)).max() < 2e-5
    assert np.array_equal(decisions, classifier.decide(pixels.T))
    assigned = np.vstack([probabilities, np.zeros(len(pixels))])[decisions, np.arange(len(pixels))]
    assert np.allclose(classifier.confidence(decisions, probabilities), assigned, rtol=0, atol=4e-5)


@pytest.mark.parametrize(
    "classifier",
    [
        core.MaximumLikelihood(),
        core.MaximumLikelihood({code: code % 5 for code in range(1, 17)}, reject=1e-9),
        core.MaximumLikelihood(loss={(2, 11): 9, (11, 10): 0, (14, 2): 0}, reject=1e-200),
        core.Mahalanobis(),
    ],
)
def test_pruning_keeps_the_float64_decisions_on_real_hyperspectral_pixels(classifier, log):
    folder = shared("data", "quality", "indian_pines")
    samples = core.extract_samples(folder / "image.tif", folder / "training.gpkg", "code", feedback=log)
    pixels = read(folder / "image.tif").reshape(200, -1)[:, ::7].astype(float)
    pixels[:, :6] *= [0, -1, 1e3, 1e14, 1e20, 1e40]
    classifier.fit_samples(samples, log)
    with np.errstate(all="ignore"):
        decisions, scores = classifier.evaluate(pixels)
        assert np.array_equal(classifier.decide(pixels), decisions)
        fast_decisions, fast_scores = classifier.evaluate_for_rasters(pixels)
    assert np.array_equal(fast_decisions, decisions)
    assert np.abs(fast_scores - scores).max() < 2e-5


@given(seeds, st.integers(2, 6), st.integers(2, 12) | st.sampled_from([25, 48, 49]))
def test_pixels_very_close_to_the_boundary_go_to_the_right_side(seed, classes, bands):
    training, labels, values = gaussian_classes(np.random.default_rng(seed), classes, bands, 60 + 2 * bands)
    rule = core.MaximumLikelihood().fit(training, labels)
    pixels = across_boundaries(rule.predict, values)
    assert np.array_equal(rule.decide(pixels.T), rule.evaluate(pixels.T)[0])
    assume(np.linalg.cond(rule.covariances_).max() < 1e7)  # otherwise scipy's own error exceeds the margin below
    pixels = across_boundaries(lambda pixels: oracles.likelihood_labels(training, labels, pixels), values)
    second, best = np.sort(oracles.log_posteriors(training, labels, pixels), axis=0)[-2:]
    decidable = best - second > 1e-10 * np.abs(best)  # closer than this, rounding in float64 decides
    assert decidable.mean() > 0.8
    pixels = pixels[decidable]
    assert np.array_equal(rule.predict(pixels), oracles.likelihood_labels(training, labels, pixels))


@given(seeds, st.sampled_from([1e-40, 1e-9, 1.0, 1e12, 1e40]), st.sampled_from([0, 1e7]))
def test_units_do_not_matter(seed, scale, shift):
    training, labels, values = gaussian_classes(np.random.default_rng(seed))
    classifier = core.MaximumLikelihood().fit((training + shift) * scale, labels)
    assert np.array_equal(
        classifier.predict((values + shift) * scale), oracles.likelihood_labels(training, labels, values)
    )


@given(seeds, st.sampled_from([np.float32, np.float64]))
def test_constant_and_dependent_bands_change_nothing(seed, dtype):
    training, labels, values = (each.astype(dtype) for each in gaussian_classes(np.random.default_rng(seed)))

    def padded(table):
        return np.column_stack([np.full(len(table), dtype(0.1)), table, table[:, 0], table[:, 1] / 3 - table[:, 2]])

    predicted = core.MaximumLikelihood().fit(padded(training), labels).predict(padded(values))
    assert np.array_equal(predicted, oracles.likelihood_labels(training.astype(float), labels, values.astype(float)))


@pytest.mark.parametrize(
    ("rare", "cause"),
    [(np.full((1, 4), 30.0), "only 1 pixel for"), (np.eye(4) + 30, "only 4"), (np.full((50, 4), 30.1), "singular")],
)
def test_only_the_degenerate_class_is_shrunk(rare, cause):
    training, labels, _ = gaussian_classes(np.random.default_rng(2))
    with pytest.warns(core.ThematicaWarning, match=f"Class '9' has.*{cause}"):
        classifier = core.MaximumLikelihood().fit(np.vstack([training, rare]), [*labels, *[9] * len(rare)])
    assert (classifier.predict(rare + 0.2) == 9).all()
    assert np.allclose(
        classifier.covariances_[:3], [np.cov(training[labels == code].T) for code in (1, 2, 3)], rtol=1e-12
    )


def test_one_pixel_per_class_still_classifies():
    with pytest.warns(core.ThematicaWarning):
        classifier = core.MaximumLikelihood().fit([[0, 0], [10, 0], [0, 10]], ["a", "b", "c"])
    assert classifier.predict([[1, 1], [9, 1], [1, 9], [np.nan, 1]]).tolist() == ["a", "b", "c", ""]


def test_values_that_overflow_float32_get_the_float64_class():
    """The narrow class overflows first, and takes with it the wide class that it is paired with."""
    labels = np.arange(4).repeat(50)
    values = np.random.default_rng(0).normal(labels, np.array([0.01, 30, 5, 6])[labels])
    rule = core.MaximumLikelihood().fit(values[:, None], labels)
    assert (rule.predict(np.geomspace(1e4, 1e38, 200)[:, None]) == 1).all()


def test_many_classes():
    training, labels, values = gaussian_classes(np.random.default_rng(3), classes=301, bands=3, count=10, spread=20)
    predicted = core.MaximumLikelihood().fit(training, labels).predict(values[::20])
    assert np.array_equal(predicted, oracles.likelihood_labels(training, labels, values[::20]))


def test_wrong_use_is_explained():
    training, labels, values = gaussian_classes(np.random.default_rng(4))
    with pytest.raises(core.InputError, match="Call fit"):
        core.MaximumLikelihood().predict(values)
    with pytest.raises(core.InputError, match="has 3 features, but MaximumLikelihood is expecting 4"):
        core.MaximumLikelihood().fit(training, labels).predict(values[:, :3])
    with pytest.raises(core.InputError, match="at least two classes"):
        core.MaximumLikelihood().fit(training, np.ones(len(training)))
    with pytest.raises(core.InputError, match="Every band is constant"):
        core.MaximumLikelihood().fit(np.ones_like(training), labels)


def several_subclasses(seed, bands=4, count=200):
    """Six separate Gaussians, of which class 1 has three, class 2 two and class 3 one."""
    training, looks, values = gaussian_classes(np.random.default_rng(seed), 6, bands, count, spread=12)
    return training, np.array([0, 1, 2, 1, 3, 2, 1])[looks], values


def plain_walk(classifier, values, losses=None, tail=0):
    """The decisions and probabilities of the same model, by scipy."""
    owners = np.repeat(np.arange(len(classifier.priors_)), classifier.subclass_counts_)
    gaussians = [multivariate_normal(*each) for each in zip(classifier.means_, classifier.covariances_)]
    logs = np.array([each.logpdf(values) for each in gaussians])
    squares = 2 * (np.array([[each.logpdf(each.mean)] for each in gaussians]) - logs)
    logs += np.log(classifier.shares_ * classifier.priors_[owners])[:, None]
    probabilities = softmax([logsumexp(logs[owners == owner], axis=0) for owner in np.unique(owners)], axis=0)
    winners = probabilities.argmax(axis=0) if losses is None else (losses.T @ probabilities).argmin(axis=0)
    own = np.where(owners[:, None] == winners, squares, np.inf).min(axis=0)
    return np.where(own > chi2.isf(tail, values.shape[1]), 0, np.take(classifier.legend_.codes, winners)), probabilities


@pytest.mark.parametrize("bands", [4, 12])
@pytest.mark.parametrize("seed", range(4))
def test_bic_finds_the_subclasses_of_each_class(seed, bands):
    training, labels, _ = several_subclasses(seed, bands, 400)
    classifier = GaussianMixture().fit(training, labels)
    assert classifier.subclass_counts_.tolist() == [3, 2, 1]
    centres = training.reshape(6, 400, bands).mean(axis=1)
    assert np.abs(classifier.means_[:, None] - centres).max(axis=2).min(axis=0).max() < 0.5


def test_one_subclass_is_maximum_likelihood():
    training, labels, values = several_subclasses(0)
    predicted = GaussianMixture(max_subclasses=1).fit(training, labels).predict(values)
    assert np.array_equal(predicted, oracles.likelihood_labels(training, labels, values))


def test_the_map_equals_a_plain_walk_on_real_scenes(real_scene, tmp_path, log):
    model = tmp_path / "model.npz"
    core.classify(*real_scene.arguments, tmp_path / "map.tif", "gaussianmixture", model=model, feedback=log)
    values, valid = oracles.image_pixels(real_scene.image)
    assert np.array_equal(
        read(tmp_path / "map.tif")[valid], plain_walk(core.load_model(model).method, values[valid])[0]
    )
    assert "Subclasses chosen by BIC" in log.text


@settings(max_examples=8)
@given(seeds, st.sampled_from([None, LOSSES]), st.sampled_from([0, 0.05]))
def test_priors_loss_and_rejection_very_close_to_the_boundaries(seed, losses, tail):
    training, labels, values = several_subclasses(seed, count=80)
    loss = {} if losses is None else {(i + 1, j + 1): value for (i, j), value in np.ndenumerate(losses)}
    classifier = GaussianMixture("proportional", loss, tail).fit(training, labels)
    pixels = across_boundaries(lambda pixels: plain_walk(classifier, pixels, losses, tail)[0], values[::4])
    expected, probabilities = plain_walk(classifier, pixels, losses, tail)
    assert classifier.priors_ == pytest.approx([3 / 6, 2 / 6, 1 / 6])
    assert np.array_equal(classifier.predict(pixels), expected)
    assert np.allclose(classifier.predict_proba(pixels).T, probabilities)


def test_the_seed_repeats_and_units_do_not_matter():
    training, labels, values = several_subclasses(1)
    scales = np.array([1e-9, 1, 1e4, 1e12])
    first, second = (GaussianMixture(seed=4).fit(each, labels) for each in (training, (training + 1e4) * scales))
    assert np.allclose(first.predict_proba(values), second.predict_proba((values + 1e4) * scales))


def test_saturated_pixels_do_not_collapse_a_subclass():
    training, labels, _ = several_subclasses(2)
    training[:150] = 255
    classifier = GaussianMixture().fit(training, labels)
    assert np.mean(classifier.predict(training + 0.1) == labels) > 0.97


def test_a_large_training_set_is_subsampled_with_a_message_and_can_be_cancelled(log):
    samples = core.Samples.from_arrays(*gaussian_classes(np.random.default_rng(0), 2, 2, 11_000)[:2])
    GaussianMixture().fit_samples(samples, log)
    assert "20,000 of the 22,000" in log.text
    with pytest.raises(core.Cancelled):
        GaussianMixture().fit_samples(samples, Recorder(cancel_at=0.1))


def test_statlog_error_is_below_maximum_likelihood(statlog):
    training, labels, values, truth = statlog
    assert np.count_nonzero(GaussianMixture().fit(training, labels).predict(values) != truth) < 286
