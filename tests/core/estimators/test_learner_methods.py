"""Each learner's own mathematics, against numerical derivatives, scikit-learn and brute force."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import log_softmax
from support.feedback import Recorder

from thematica import core
from thematica.core.estimators import svm as smo
from thematica.core.estimators.neighbours import NearestNeighbours, _ProductSearch, _TreeSearch
from thematica.core.estimators.network import NeuralNetwork, _forward, _gradient, _layers_of, _weight_count
from thematica.core.estimators.svm import SupportVectorMachine, _RadialSums


def rings(count, seed=0):
    """Classes that no flat boundary parts."""
    values = np.random.default_rng(seed).uniform(-1, 1, (count, 2))
    return values, np.digitize(np.hypot(*values.T), [0.5, 0.85])


def clumps_of_random_class():
    """Any pixel's class is plain from its own group, and cannot be told from the other groups."""
    random, groups = np.random.default_rng(0), np.repeat(np.arange(60), 8)
    return random.normal(size=(60, 5))[groups] + random.normal(0, 0.01, (480, 5)), groups % 2, groups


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


def test_a_network_that_is_cut_short_says_so(log):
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


def test_calibration_and_search_hold_out_whole_groups():
    values, labels, groups = clumps_of_random_class()
    by_group, by_pixel = (SupportVectorMachine(search=True).fit(values, labels, each) for each in (groups, None))
    assert by_group.searched_errors_.min() > 0.3
    assert by_pixel.searched_errors_.min() < 0.05
    assert by_group.predict_proba(values).max(axis=1).mean() < 0.8
    assert by_pixel.predict_proba(values).max(axis=1).mean() > 0.95


@pytest.mark.parametrize(("kernel", "balance"), [("rbf", "none"), ("rbf", "full"), ("linear", "none")])
def test_margins_equal_libsvms(north_carolina, kernel, balance):
    library = pytest.importorskip("sklearn.svm")
    samples = core.extract_samples(*north_carolina.arguments, feedback=Recorder())
    ours = SupportVectorMachine(kernel, balance=balance).fit_samples(samples)
    values = (samples.values - samples.values.mean(axis=0)) / samples.values.std(axis=0)
    theirs = library.SVC(
        kernel=kernel,
        C={"rbf": 10, "linear": 1}[kernel],
        gamma=2 / 6,
        class_weight="balanced" if balance == "full" else None,
        decision_function_shape="ovo",
    ).fit(values, samples.present().indices())
    margins = ours.margins(samples.values.T)
    pairs = np.transpose([margins[pair] for pair in combinations(range(6), 2)])
    assert np.allclose(pairs, theirs.decision_function(values), atol=0.05, rtol=0.05)
    assert np.mean(ours.predict_positions(samples.values) == theirs.predict(values)) > 0.97


@given(st.integers(0, 999), st.sampled_from([0.01, 1, 30]))
def test_the_solver_meets_the_optimality_conditions(seed, cost):
    random = np.random.default_rng(seed)
    values, signs = random.integers(6, size=(80, 2)), np.resize([1.0, -1, -1], 80)  # with contradictory duplicates
    kernel = np.exp(-np.square(values[:, None] - values).sum(axis=2) / 4).astype(np.float32)
    costs = cost * np.where(signs > 0, 2 / 3, 0.1) * np.array([np.ones(80), random.random(80) < 0.7])
    solution = smo.solve(kernel, signs, costs, np.full(2, 1e-3), Recorder())
    multipliers, margins = solution.coefficients * signs, solution.coefficients @ kernel + solution.intercepts[:, None]
    assert solution.converged
    assert np.allclose(solution.margins, margins, atol=1e-3)
    assert np.allclose(solution.coefficients.sum(axis=1), 0)
    assert ((multipliers >= 0) & (multipliers <= costs)).all()
    assert ((signs * margins)[multipliers < costs] > 0.998).all()
    assert ((signs * margins)[multipliers > 0] < 1.002).all()


@given(st.integers(0, 999), st.integers(1, 40), st.sampled_from([0.01, 1, 100]))
def test_float32_sums_are_within_their_bound(seed, bands, sharpness):
    random = np.random.default_rng(seed)
    vectors, owners = random.standard_t(2, (400, bands)), np.arange(400) % 2
    coefficients = random.uniform(0, 10, 400) * (np.arange(2)[:, None] != owners)
    values = vectors.T + random.normal(size=(bands, 400)) * np.geomspace(1e-3, 30, 400)
    with np.errstate(all="ignore"):
        rough = _RadialSums(vectors, owners, coefficients, sharpness / bands, np.float32)(values)
    kernel = np.exp(-sharpness / bands * cdist(vectors, values.T, "sqeuclidean"))
    for own in (0, 1):
        assert not (np.abs(rough[own, 1 - own] - coefficients[1 - own] @ kernel) > rough[own, own]).any()


def test_a_solver_that_is_cut_short_says_so(monkeypatch, log):
    monkeypatch.setattr(smo, "MAX_STEPS", 5)
    SupportVectorMachine().fit_samples(core.Samples.from_arrays(*rings(200)), log)
    assert "stopped short of its optimum" in log.warned[0]


def test_the_search_finds_a_kernel_sharp_enough_for_a_chessboard():
    values = np.random.default_rng(0).uniform(0, 5, (1500, 2))
    labels = values.astype(int).sum(axis=1) % 2
    plain, searched = (
        SupportVectorMachine(gamma=0.5, search=search).fit(values[:700], labels[:700]) for search in (False, True)
    )
    assert searched.gamma_ == 2
    assert np.mean(searched.predict(values[700:]) == labels[700:]) > 0.85
    assert np.mean(plain.predict(values[700:]) == labels[700:]) < 0.75


def test_the_sharpest_kernel_with_an_outlier_still_gives_probabilities():
    values, labels = rings(300)
    values[0] = 1e4
    model = SupportVectorMachine(gamma=1e6).fit(values, labels)
    assert np.allclose(model.predict_proba(values).sum(axis=1), 1)
    assert np.array_equal(model.predict(values), model.predict_proba(values).argmax(axis=1))


def test_too_many_classes_for_pairs_are_refused():
    with pytest.raises(core.LimitError, match="at most 100"):
        SupportVectorMachine().fit(np.arange(505.0)[:, None], np.arange(505) // 5)


@pytest.mark.parametrize("search", [_ProductSearch, _TreeSearch])
@given(st.integers(0, 999), st.integers(1, 5), st.integers(1, 400), st.integers(1, 20), st.sampled_from([2, 9, 9999]))
def test_searches_equal_brute_force_with_ties_to_the_earlier_point(search, seed, bands, size, count, levels):
    random, count = np.random.default_rng(seed), min(count, size)
    points, values = (random.integers(levels, size=(bands, each)) / levels for each in (size, 200))
    points[0, 0], values[0, :5] = 300, [1e6, -1e6, 1e3, 299, 150]
    distances = sum((band[:, None] - other) ** 2 for band, other in zip(values, points))
    found, squares = search(points, count)(values)
    assert np.array_equal(np.sort(found), np.sort(distances.argsort(axis=1, kind="stable")[:, :count]))
    assert np.array_equal(squares, np.take_along_axis(distances, found, 1))


@pytest.mark.parametrize("bands", [2, 20])
@pytest.mark.parametrize(("weighting", "weights"), [("equal", "uniform"), ("distance", lambda d: d**-2)])
def test_votes_equal_scikit_learns(bands, weighting, weights):
    library = pytest.importorskip("sklearn.neighbors")
    random = np.random.default_rng(0)
    values, labels = random.normal(size=(9000, bands)) * np.arange(1, bands + 1), random.integers(4, size=1000)
    ours = NearestNeighbours(5, weighting).fit(values[:1000], labels)
    scaled = values / values[:1000].std(axis=0)
    theirs = library.KNeighborsClassifier(5, weights=weights).fit(scaled[:1000], labels)
    assert np.allclose(ours.predict_proba(values[1000:]), theirs.predict_proba(scaled[1000:]), atol=1e-6)
    assert np.array_equal(ours.predict(values[1000:]), theirs.predict(scaled[1000:]))


def test_many_identical_pixels_vote_in_their_proportions():
    """The first rows are all of one class, as the top of an image would be."""
    values, labels = np.repeat([[0.0], [0], [9]], [300, 900, 5], axis=0), np.repeat([1, 2, 3], [300, 900, 5])
    shares = NearestNeighbours(100).fit(values, labels).predict_proba([[0.0]])[0]
    assert shares == pytest.approx([0.25, 0.75, 0], abs=0.1)
