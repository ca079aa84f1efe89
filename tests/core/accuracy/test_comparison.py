"""The tests of whether two maps differ in accuracy, on arrays."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.assessments import FIRST, SECOND, samples_of

from thematica.core.accuracy.assessment import assess_matrix
from thematica.core.accuracy.comparison import compare_labels, kappa_z_test


def test_the_pairwise_z():
    z, p = kappa_z_test(assess_matrix(FIRST), assess_matrix(SECOND))
    assert (round(z, 6), p) == (0.310155, pytest.approx(2 * stats.norm.sf(z)))


@given(st.integers(0, 40), st.integers(1, 40))
def test_mcnemar_is_the_binomial_test(only_first, only_second):
    counts = [30, only_first, only_second, 5]
    first, second = np.repeat([1, 1, 2, 2], counts), np.repeat([1, 2, 1, 2], counts)
    result = compare_labels(first, second, np.ones(len(first)), resamples=100)
    assert result.agreement.ravel().tolist() == counts
    assert result.p_value == pytest.approx(
        min(1, 2 * stats.binom.cdf(min(only_first, only_second), only_first + only_second, 0.5))
    )
    assert result.chi_square == pytest.approx((only_first - only_second) ** 2 / (only_first + only_second))


def test_mcnemar_on_very_many_samples_uses_the_chi_square():
    first = np.repeat([1, 2], [15_200, 14_800])
    result = compare_labels(first, 3 - first, np.ones(30_000), resamples=100)
    assert (result.exact, result.p_value) == (False, pytest.approx(stats.chi2.sf(400**2 / 30_000, 1)))


def test_mcnemar_by_cluster_flips_whole_clusters():
    leads = np.array([40, 12, -7, 3, 25, -1, 9])
    first, groups = np.repeat(np.where(leads > 0, 1, 2), abs(leads)), np.repeat(np.arange(7), abs(leads))
    flipped = np.array(list(itertools.product([1, -1], repeat=7))) @ leads
    result = compare_labels(first, 3 - first, np.ones(len(first)), groups, resamples=100)
    assert result.p_value == pytest.approx(np.mean(abs(flipped) >= leads.sum()))
    assert compare_labels(first, 3 - first, np.ones(len(first)), resamples=100).p_value < 1e-9 < 0.05 < result.p_value


def test_a_map_does_not_differ_from_itself():
    mapped, reference = samples_of(FIRST)
    result = compare_labels(mapped, mapped, reference, resamples=100)
    assert (result.p_value, *result.accuracy_difference, *result.kappa_difference) == (1, *[0] * 8)


@pytest.mark.parametrize("size", [1, 10])
def test_the_bootstrap_is_paired_seeded_and_by_cluster(size):
    random = np.random.default_rng(0)
    reference = random.integers(2, size=300)
    first = np.where(random.random(300) < 0.8, reference, 1 - reference)
    second = np.where(random.random(300) < 0.85, first, 1 - first)
    labels = [np.repeat(each, size) for each in (first, second, reference, np.arange(300))]
    result = compare_labels(*labels, resamples=1000)
    leads = (first == reference).astype(int) - (second == reference)
    expected = stats.norm.interval(0.95, leads.mean(), stats.sem(leads))
    assert result.accuracy_difference[2:] == pytest.approx(expected, abs=0.007)
    assert result.kappa_difference[2:] == pytest.approx(2 * np.array(expected), abs=0.015)  # two classes, half each
    assert compare_labels(*labels, resamples=1000).table() == result.table()
