import numpy as np

from thematica.core.numerics.moments import mean_and_scatter, moments_without


def scatter(values):
    return np.cov(values.T) * (len(values) - 1)


def test_sums_of_products_give_the_mean_and_scatter():
    values = np.random.default_rng(0).normal(5, 2, (40, 3))
    with_ones = np.column_stack([values, np.ones(len(values))])
    mean, found = mean_and_scatter(with_ones.T @ with_ones)
    np.testing.assert_allclose(mean, values.mean(axis=0))
    np.testing.assert_allclose(found, scatter(values))


def test_removing_pixels_gives_the_moments_of_the_rest():
    sets = np.random.default_rng(0).normal(5, 2, (2, 40, 3))
    scatters = np.array([scatter(each) for each in sets])
    counts, means, found = moments_without(np.full(2, 40), sets.mean(axis=1), scatters, [sets[:, :4], sets[:, 4:10]])
    assert counts.tolist() == [30, 30]
    np.testing.assert_allclose(means, sets[:, 10:].mean(axis=1))
    np.testing.assert_allclose(found, [scatter(each[10:]) for each in sets])
