"""The neural network, against numerical derivatives and known boundaries."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax
from support.classes import clumps_of_random_class, rings
from support.feedback import Recorder

from thematica import core
from thematica.core.estimators.network import NeuralNetwork, _forward, _gradient, _layers_of, _weight_count


@given(st.lists(st.integers(1, 5), min_size=3, max_size=5), st.integers(0, 99))
def test_the_gradient_equals_central_differences(sizes, seed):
    random = np.random.default_rng(seed)
    weights = random.normal(0, 0.7, (2, _weight_count(sizes)))
    inputs = np.concatenate([random.normal(size=(2, sizes[0], 6)), np.ones((2, 1, 6))], axis=1)
    targets = np.eye(sizes[-1])[random.integers(sizes[-1], size=(2, 6))].swapaxes(1, 2)

    def losses(at):
        return -(log_softmax(_forward(_layers_of(at, sizes), inputs)[-1], axis=1) * targets).sum(axis=(1, 2)) / 6

    numerical = [(losses(weights + step) - losses(weights - step)) / 2e-6 for step in 1e-6 * np.eye(weights.shape[1])]
    assert np.allclose(_gradient(_layers_of(weights, sizes), inputs, targets), np.transpose(numerical), atol=1e-7)


def test_the_network_learns_curved_boundaries_and_stops_early():
    network = NeuralNetwork().fit(*rings(800))
    values, labels = rings(2000, 1)
    assert np.mean(network.predict(values) == labels) > 0.96
    assert network.steps_[network.best_check_] < network.steps_[-1] < network.max_steps
    assert network.held_out_losses_[network.best_check_] < network.held_out_losses_.min() + 1e-3


def test_the_network_finds_classes_that_differ_only_in_weak_components():
    random, labels = np.random.default_rng(0), np.arange(2400) % 6
    shared, own = (random.normal(size=(count, 60)).cumsum(axis=1) for count in (8, 6))
    values = random.normal(size=(2400, 8)) @ shared + 0.06 * own[labels] + random.normal(0, 0.1, (2400, 60))
    network = NeuralNetwork(max_steps=200).fit_samples(
        core.Samples.from_arrays(values[:1800], labels[:1800]), Recorder()
    )
    assert np.mean(network.predict(values[1800:]) == labels[1800:]) > 0.95


def test_a_network_that_is_stopped_early_warns(log):
    NeuralNetwork(max_steps=150).fit_samples(core.Samples.from_arrays(*rings(300)), log)
    assert "still improving after 150 steps" in log.warned[0]


def test_stopping_holds_out_whole_groups():
    values, labels, groups = clumps_of_random_class()
    by_group, by_pixel = (
        NeuralNetwork(max_steps=300).fit_samples(core.Samples.from_arrays(values, labels, each), Recorder())
        for each in (groups, None)
    )
    assert by_group.held_out_errors_.min() > 0.3
    assert by_pixel.held_out_errors_.min() < 0.05
