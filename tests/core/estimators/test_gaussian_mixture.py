import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from scipy.stats import chi2, multivariate_normal
from support import oracles
from support.classes import across_boundaries, gaussian_classes, seeds
from support.feedback import Recorder
from support.files import read

from thematica import core
from thematica.core.estimators.gaussian import GaussianMixture

LOSSES = np.array([[0, 7, 1], [1, 0, 1], [0.2, 1, 0]])


def several_looks(seed, bands=4, count=200):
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
def test_bic_finds_the_looks_of_each_class(seed, bands):
    training, labels, _ = several_looks(seed, bands, 400)
    classifier = GaussianMixture().fit(training, labels)
    assert classifier.subclass_counts_.tolist() == [3, 2, 1]
    centres = training.reshape(6, 400, bands).mean(axis=1)
    assert np.abs(classifier.means_[:, None] - centres).max(axis=2).min(axis=0).max() < 0.5


def test_one_subclass_is_maximum_likelihood():
    training, labels, values = several_looks(0)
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
def test_priors_loss_and_rejection_a_hair_from_the_boundaries(seed, losses, tail):
    training, labels, values = several_looks(seed, count=80)
    loss = {} if losses is None else {(i + 1, j + 1): value for (i, j), value in np.ndenumerate(losses)}
    classifier = GaussianMixture("proportional", loss, tail).fit(training, labels)
    pixels = across_boundaries(lambda pixels: plain_walk(classifier, pixels, losses, tail)[0], values[::4])
    expected, probabilities = plain_walk(classifier, pixels, losses, tail)
    assert classifier.priors_ == pytest.approx([3 / 6, 2 / 6, 1 / 6])
    assert np.array_equal(classifier.predict(pixels), expected)
    assert np.allclose(classifier.predict_proba(pixels).T, probabilities)


def test_the_seed_repeats_and_units_do_not_matter():
    training, labels, values = several_looks(1)
    scales = np.array([1e-9, 1, 1e4, 1e12])
    first, second = (GaussianMixture(seed=4).fit(each, labels) for each in (training, (training + 1e4) * scales))
    assert np.allclose(first.predict_proba(values), second.predict_proba((values + 1e4) * scales))


def test_saturated_pixels_do_not_collapse_a_subclass():
    training, labels, _ = several_looks(2)
    training[:150] = 255
    classifier = GaussianMixture().fit(training, labels)
    assert np.mean(classifier.predict(training + 0.1) == labels) > 0.97


def test_a_large_training_set_is_thinned_aloud_and_can_be_cancelled(log):
    samples = core.Samples.from_arrays(*gaussian_classes(np.random.default_rng(0), 2, 2, 11_000)[:2])
    GaussianMixture().fit_samples(samples, log)
    assert "20,000 of the 22,000" in log.text
    with pytest.raises(core.Cancelled):
        GaussianMixture().fit_samples(samples, Recorder(cancel_at=0.1))


def test_statlog_error_is_below_maximum_likelihood(statlog):
    training, labels, values, truth = statlog
    assert np.count_nonzero(GaussianMixture().fit(training, labels).predict(values) != truth) < 286
