import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thematica.core.estimators.bayes import GaussianRule
from thematica.core.numerics.quadratic import QuadraticKernel


def spectra(seed, classes, bands, separation, count=1000):
    """Means, covariances and (bands, count) pixels, with a few strong components under weak noise."""
    random = np.random.default_rng(seed)
    waves = np.cos(np.outer(np.linspace(0, np.pi, bands), np.arange(5))) * 300
    roots = np.array(
        [np.hstack([waves * random.uniform(0.5, 2, 5), random.normal(size=(bands, 2 * bands))]) for _ in range(classes)]
    )
    means = 5000 + separation * random.normal(size=(classes, 5)) @ waves.T
    pixels = [means[each] + roots[each] @ random.normal(size=roots.shape[2]) for each in np.arange(count) % classes]
    return means, roots @ roots.swapaxes(1, 2), np.array(pixels).T


def by_solving(means, covariances, pixels):
    offsets = pixels - means[:, :, None]
    return (offsets * np.linalg.solve(covariances, offsets)).sum(axis=1)


@pytest.mark.parametrize("bands", [1, 5, 24, 60])
def test_float64_distances_equal_the_textbook_formula(bands):
    means, covariances, pixels = spectra(0, 3, bands, 2)
    found = QuadraticKernel(means, covariances).distances(pixels)
    np.testing.assert_allclose(found, by_solving(means, covariances, pixels), rtol=1e-9, atol=1e-9)


@settings(max_examples=12)
@given(st.integers(0, 99), st.integers(48, 130), st.sampled_from([0, 4, 20]), st.sampled_from([0, 80]))
def test_many_bands_stay_within_their_bound_and_only_losing_classes_are_pruned(seed, bands, separation, margin):
    means, covariances, pixels = spectra(seed, 12, bands, separation)
    pixels[:, :50] *= np.geomspace(1, 1e6, 50)
    penalties = np.arange(12.0)[:, None]
    expected = by_solving(means, covariances, pixels) + penalties
    costs = QuadraticKernel(means, covariances).approximate_costs(pixels, penalties, margin)
    pruned = np.isinf(costs.values)
    assert (expected > expected.min(axis=0) + margin)[pruned].all()
    assert (np.abs(costs.values - expected) <= costs.error_bound(expected))[~pruned].all()


@pytest.mark.parametrize(("low", "high", "shift"), [(1e-20, 1e20, 0), (1, 1, 1e9), (1e-40, 1e-40, 0), (1, 1e40, 0)])
def test_the_units_of_many_bands_do_not_matter(low, high, shift):
    means, covariances, pixels = spectra(3, 4, 60, 1)
    expected, units = by_solving(means, covariances, pixels), np.geomspace(low, high, 60)[:, None]
    with np.errstate(all="ignore"):
        kernel = QuadraticKernel((means + shift) * units.T, covariances * units * units.T)
        rule = GaussianRule(kernel, np.zeros(4), np.arange(4), np.full(4, np.inf))
        assert np.array_equal(rule.decide((pixels + shift) * units), expected.argmin(axis=0))


def test_distinct_classes_need_only_the_first_blocks_and_equal_classes_need_all():
    found = []
    for separation in (20, 0):
        means, covariances, pixels = spectra(1, 12, 120, separation)
        kernel = QuadraticKernel(means, covariances[[0] * 12])
        forms, centred = kernel._approximate, kernel._centred(pixels, np.float32)
        forms._decorrelate(centred, kernel.scratch)
        found.append(forms._head_blocks(centred, np.zeros((12, 1)), 0, kernel.scratch))
    assert found == [1, 5]


def test_float32_decides_most_pixels_of_400_bands():
    means, covariances, pixels = spectra(2, 3, 400, 1, 200)
    kernel = QuadraticKernel(means, covariances)
    costs = kernel.approximate_costs(pixels, np.zeros((3, 1)))
    assert kernel.float32_works
    assert ((costs.values <= costs.ceiling()).sum(axis=0) == 1).mean() > 0.95
