import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal, norm
from support import oracles
from support.files import read_rows
from support.selection_oracles import bhattacharyya, overlapping

from thematica import core
from thematica.core.features.separability import MEASURES, gaussian_measures


def separability(values, labels, feedback=None):
    return core.Separability.of(core.Samples.from_arrays(values, labels), feedback)


def measures(means, covariances):
    return gaussian_measures(np.array(means, float), np.array(covariances, float), core.Feedback())[:, 0, 1]


@given(st.integers(0, 1000), st.integers(1, 6))
def test_measures_equal_the_textbook_formulas(seed, bands):
    values, labels, _ = overlapping([20, 30, 25], bands, seed)
    found = separability(values, labels)
    for pair in itertools.permutations(range(3), 2):
        first, second = (values[labels == label] for label in pair)
        a, b = (np.atleast_2d(np.cov(each.T)) for each in (first, second))
        offset, inverse = first.mean(axis=0) - second.mean(axis=0), np.linalg.inv
        divergence = np.trace((a - b) @ (inverse(b) - inverse(a))) / 2 + offset @ (inverse(a) + inverse(b)) @ offset / 2
        distance = bhattacharyya(first, second)
        expected = [
            np.linalg.norm(offset),
            np.sqrt(offset @ inverse((a + b) / 2) @ offset),
            distance,
            2 * (1 - np.exp(-distance)),
            divergence,
            2 * (1 - np.exp(-divergence / 8)),
            np.exp(-distance) / 2,
        ]
        assert [getattr(found, name)[pair] for name in MEASURES[:-1]] == pytest.approx(expected, rel=1e-6)
        assert np.exp(-2 * distance) / 4.001 <= found.error_estimate[pair] <= found.error_bound[pair]


@pytest.mark.parametrize("seed", range(4))
def test_measures_equal_numerical_integrals(seed):
    random = np.random.default_rng(seed)
    means = random.normal(0, 1, (2, 2))
    covariances = [mix @ mix.T + 0.2 * np.eye(2) for mix in random.normal(0, 0.8, (2, 2, 2))]
    axis = np.linspace(-15, 15, 601)
    grid, cell = np.stack(np.meshgrid(axis, axis), axis=-1), (axis[1] - axis[0]) ** 2
    logs = [multivariate_normal(*each).logpdf(grid) for each in zip(means, covariances)]
    p, q = np.exp(logs)
    _, distance, divergence, error = measures(means, covariances)
    assert distance == pytest.approx(-np.log(np.sqrt(p * q).sum() * cell))
    assert divergence == pytest.approx(((p - q) * (logs[0] - logs[1])).sum() * cell)
    assert error == pytest.approx(np.minimum(p, q).sum() * cell / 2, abs=1e-4)


@pytest.mark.parametrize("gap", [0, 0.1, 1, 5, 40])
def test_the_error_under_equal_covariances_is_a_normal_tail(gap):
    assert measures([[0, 0], [0, 2 * gap]], [4 * np.eye(2)] * 2)[3] == pytest.approx(norm.sf(gap / 2), rel=1e-5)


def test_units_and_needless_bands_change_nothing():
    values, labels, _ = overlapping([30, 30, 30], 3, 1)
    changed = np.column_stack([np.full(90, 7.0), values * [1e-12, 1, 1e6] + [0, 1e6, 0], values[:, 0] - values[:, 2]])
    with np.errstate(all="raise"):
        clean, found = separability(values, labels), separability(changed, labels)
    for name in MEASURES[1:]:
        assert getattr(found, name) == pytest.approx(getattr(clean, name), rel=1e-6)


def test_degenerate_classes_get_finite_figures_and_a_warning(log):
    values, labels, _ = overlapping([30, 2, 10], 4, 2)
    values[labels == 2] = 1
    found = separability(values, labels, log)
    assert all(np.isfinite(getattr(found, name)).all() for name in MEASURES)
    assert [text[:9] for text in log.warned] == ["Class '1'", "Class '2'"]


def test_one_class_is_refused():
    with pytest.raises(core.InputError, match="two classes"):
        separability(np.eye(3), ["a"] * 3)


def test_real_scenes_are_listed_hardest_first(real_scene, tmp_path, log):
    core.measure_separability(*real_scene.arguments, table=tmp_path / "pairs.csv", feedback=log)
    values, labels = oracles.training_pixels(real_scene)
    members = [values[labels == label] for label in np.unique(labels)]
    expected = sorted(bhattacharyya(*pair) for pair in itertools.combinations(members, 2))
    assert [float(row["bhattacharyya"]) for row in read_rows(tmp_path / "pairs.csv")] == pytest.approx(expected)
