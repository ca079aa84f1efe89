"""The support vector machine, against libsvm and the optimality conditions."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from support.classes import clumps_of_random_class, rings
from support.feedback import Recorder

from thematica import core
from thematica.core.estimators import svm
from thematica.core.estimators.svm import SupportVectorMachine, _RadialSums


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
    solution = svm._solve(kernel, signs, costs, np.full(2, 1e-3), Recorder())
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


def test_a_solver_that_is_stopped_early_warns(monkeypatch, log):
    monkeypatch.setattr(svm, "MAX_SMO_STEPS", 5)
    SupportVectorMachine().fit_samples(core.Samples.from_arrays(*rings(200)), log)
    assert "stopped before it converged" in log.warned[0]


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
