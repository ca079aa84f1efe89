"""What the neural network, the support vector machine and nearest neighbours all promise."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import oracles
from support.feedback import Recorder
from support.learner_walks import walk

from thematica import core
from thematica.core.estimators.neighbours import NearestNeighbours
from thematica.core.estimators.network import NeuralNetwork
from thematica.core.estimators.svm import SupportVectorMachine

pytestmark = pytest.mark.filterwarnings("ignore:The network was still improving")
QUICK = {
    "network": NeuralNetwork(max_steps=200),
    "deep network": NeuralNetwork((16, 9), max_steps=200),
    "svm": SupportVectorMachine(),
    "linear svm": SupportVectorMachine("linear"),
    "neighbours": NearestNeighbours(),
    "equal neighbours": NearestNeighbours(4, "equal"),
}


@pytest.fixture(params=QUICK)
def learner(request):
    return QUICK[request.param].clone()


def blobs(counts=(60, 50, 40), bands=3, seed=0, apart=2.0):
    labels = np.repeat(np.arange(len(counts)), counts)
    centres = apart * np.eye(len(counts), bands)
    return centres[labels] + np.random.default_rng(seed).standard_normal((len(labels), bands)), labels


def assert_walks(model, values):
    expected = walk(model, values)
    assert np.array_equal(model.predict_positions(values), expected.argmax(axis=1))
    assert np.allclose(model.predict_proba(values), expected, atol=1e-7)


@pytest.mark.parametrize("name", ["network", "svm", "neighbours"])
def test_real_pixels_follow_a_plain_walk(real_scene, name):
    samples = core.extract_samples(*real_scene.arguments, feedback=Recorder())
    model = QUICK[name].clone().fit_samples(samples)
    image, valid = oracles.image_pixels(real_scene.image)
    pixels = image[valid]
    assert_walks(model, pixels[:: len(pixels) // (1_000 if name == "neighbours" else 10_000)])


@settings(max_examples=6)
@given(st.integers(0, 999), st.integers(2, 70), st.sampled_from([(1, 0), (1e-9, 0), (1, 1e7), (1e20, -1e20)]))
def test_any_units_and_any_block_size_follow_a_plain_walk(learner, seed, bands, units):
    values, labels = blobs(bands=bands, seed=seed)
    model = learner.fit(values * units[0] + units[1], labels)
    pixels = blobs((300, 300, 300), bands, seed + 1)[0] * np.geomspace(1, 30, 900)[:, None] * units[0] + units[1]
    assert_walks(model, pixels)
    for size in (1 + seed % 7, 257):
        blocks = [model.decide(pixels[start : start + size].T) for start in range(0, 10 * size, size) if start < 900]
        assert np.array_equal(np.concatenate(blocks), model.predict_positions(pixels[: 10 * size]))


def test_pixels_closer_to_a_boundary_than_float32_can_tell(learner):
    values, labels = blobs()
    model = learner.fit(values, labels)
    near, far = values[:50], values[60:110]
    for _ in range(30):
        middle = (near + far) / 2
        same = (walk(model, middle).argmax(axis=1) == walk(model, near).argmax(axis=1))[:, None]
        near, far = np.where(same, middle, near), np.where(same, far, middle)
    assert_walks(model, np.concatenate([near, far]))


def test_undeclared_fill_values_get_a_class_and_probabilities(learner):
    model = learner.fit(*blobs())
    pixels = np.array([[-3.4e38] * 3, [1e300, 0, -1e300], [65535, 0, 1]])
    assert np.array_equal(model.predict_positions(pixels), model.predict_proba(pixels).argmax(axis=1))
    assert np.allclose(model.predict_proba(pixels).sum(axis=1), 1)


def test_a_band_that_was_constant_is_ignored(learner):
    values, labels = blobs()
    model = learner.fit(np.column_stack([values, np.full(150, 0.1)]), labels)
    same, changed = (model.predict_proba(np.column_stack([values, np.full(150, level)])) for level in (0.1, 9e9))
    assert np.array_equal(same, changed)


@pytest.mark.parametrize("counts", [(1, 1), (1, 30), (2, 1, 9)])
def test_tiny_classes_are_learnt(learner, counts):
    values, labels = blobs(counts, apart=30)
    learner = NearestNeighbours(1, "equal") if getattr(learner, "weighting", "") == "equal" else learner
    assert np.array_equal(
        learner.fit_samples(core.Samples.from_arrays(values, labels), Recorder()).predict(values), labels
    )


def test_a_class_without_pixels_is_left_out(learner):
    values, labels = blobs(apart=20)
    model = learner.fit_samples(core.Samples.from_arrays(values, labels).take(labels != 1))
    assert model.predict(values[[0, -1]]).tolist() == [0, 2]


@pytest.mark.parametrize(("scale", "message"), [(0, "Every band is constant"), (1e200, "too large for computing")])
def test_useless_values_are_refused(learner, scale, message):
    values, labels = blobs()
    with pytest.raises(core.InputError, match=message):
        learner.fit(values * scale, labels)


def test_a_seed_repeats(learner):
    first, again = (learner.clone().fit(*blobs()).arrays() for _ in range(2))
    assert all(np.array_equal(first[name], again[name]) for name in first)


def test_probabilities_are_near_the_true_ones(learner):
    model = learner.fit(*blobs((300, 300, 300)))
    pixels = blobs((300, 300, 300), seed=1)[0]
    truth = np.exp(2 * pixels) / np.exp(2 * pixels).sum(axis=1, keepdims=True)
    assert np.abs(model.predict_proba(pixels) - truth).mean() < (0.05 if model.name == "neuralnetwork" else 0.08)


@pytest.mark.parametrize("name", ["network", "svm"])
def test_balance_rescues_a_rare_class(name):
    rare = blobs((0, 500), 2, seed=1)[0]
    found = [
        dataclasses.replace(QUICK[name], balance=balance).fit(*blobs((1500, 25), 2, apart=1.6)).predict(rare).mean()
        for balance in ("none", "moderate", "full")
    ]
    assert found[0] + 0.2 < found[1] <= found[2] + 0.02
    assert found[1] > (0.6 if name == "network" else 0.4)  # the best possible rule finds 0.74


@pytest.mark.parametrize("method", [SupportVectorMachine, NearestNeighbours])
def test_a_large_set_is_thinned_by_class(method, log):
    method(max_samples=100).fit_samples(core.Samples.from_arrays(*blobs((200, 100, 10))), log)
    assert "100 of the 310 training pixels: at most 45 of each class" in log.text


@pytest.mark.parametrize(
    "thinned", [SupportVectorMachine(balance="none", max_samples=200), NearestNeighbours(25, "equal", 200)]
)
def test_thinning_keeps_the_classes_weights(thinned):
    """The classes look alike, so the larger should win, although as many pixels of each are left."""
    model = thinned.clone().fit(*blobs((900, 100), 1, apart=0))
    assert np.mean(model.predict(blobs((200, 200), 1, seed=1, apart=0)[0]) == 0) > 0.9


@pytest.mark.parametrize("name", ["network", "svm"])
def test_training_can_be_cancelled(name):
    log = Recorder(cancel_at=0.01)
    with pytest.raises(core.Cancelled):
        QUICK[name].clone().fit_samples(core.Samples.from_arrays(*blobs()), log)
    assert max(log.fractions) < 1


@pytest.mark.parametrize(
    ("method", "maximum"), [(NeuralNetwork, 0.105), (SupportVectorMachine, 0.10), (NearestNeighbours, 0.10)]
)
def test_statlog_error_with_defaults(statlog, method, maximum):
    values, labels, test_values, test_labels = statlog
    assert np.mean(method().fit(values, labels).predict(test_values) != test_labels) <= maximum


@pytest.mark.parametrize(
    ("method", "setting", "bad"),
    [
        *((NeuralNetwork, "layers", bad) for bad in [(), (0,), (5000,), (8,) * 6, "64", (1.5,)]),
        (NeuralNetwork, "learning_rate", float("nan")),
        (NeuralNetwork, "balance", "some"),
        (NeuralNetwork, "seed", -1),
        (SupportVectorMachine, "kernel", "poly"),
        (SupportVectorMachine, "cost", 0),
        (SupportVectorMachine, "gamma", "scale"),
        (SupportVectorMachine, "max_samples", 10**6),
        (NearestNeighbours, "neighbours", 0),
        (NearestNeighbours, "weighting", None),
    ],
)
def test_bad_settings_are_refused(method, setting, bad):
    with pytest.raises(core.InputError, match="cannot be"):
        method(**{setting: bad})


@pytest.mark.parametrize(
    ("name", "array", "damage"),
    [
        ("network", "weights_", lambda weights: weights[:-1]),
        ("network", "best_check_", lambda best: best + 99),
        ("svm", "vector_classes_", lambda classes: classes + 1),
        ("svm", "coefficients_", np.negative),
        ("svm", "gamma_", np.negative),
        ("neighbours", "class_weights_", np.zeros_like),
        ("neighbours", "pixel_classes_", lambda classes: classes - 1),
    ],
)
def test_damaged_arrays_are_refused(name, array, damage):
    model = QUICK[name].clone().fit(*blobs())
    arrays = model.arrays()
    with pytest.raises(ValueError, match=r"not valid|do not fit"):
        model.restore({**arrays, array: np.asarray(damage(arrays[array]))}, {"bands": 3, "classes": 3})
