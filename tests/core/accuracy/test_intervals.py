"""The coverage of intervals from reference polygons, by simulation."""

import numpy as np
import pytest

from thematica.core.accuracy.intervals import clustered_proportion

# The beta distribution of a polygon's own accuracy.
ERRORS = {
    "in all polygons": (16, 4),
    "mostly in a few": (0.97, 0.03),
    "whole polygons wrong": (0.019, 0.001),
}


def simulate(polygons, size_spread, errors, runs):
    """The coverage and the mean width. Polygon sizes are lognormal, and `size_spread` is their sigma."""
    random = np.random.default_rng(0)
    sizes = np.ceil(random.lognormal(3.5, size_spread, (runs, polygons))).astype(int)
    correct = random.binomial(sizes, random.beta(*ERRORS[errors], sizes.shape))
    _, _, low, high = np.array([clustered_proportion(*each) for each in zip(correct, sizes)]).T
    truth = ERRORS[errors][0] / sum(ERRORS[errors])
    return np.mean((low <= truth) & (truth <= high)), np.mean(high - low)


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize("size_spread", [0, 1.2, 1.8])
@pytest.mark.parametrize("polygons", [10, 30, 200])
def test_intervals_cover_the_truth_for_any_polygon_sizes_and_errors(polygons, size_spread, errors):
    coverage, _ = simulate(polygons, size_spread, errors, runs=1000)
    assert coverage >= 0.93


def test_intervals_from_equal_polygons_are_no_wider_than_needed():
    _, width = simulate(200, 0, "in all polygons", runs=200)
    polygon_variance = 0.8 * 0.2 * (1 / 21 + 20 / 21 / 34)  # beta-binomial, with 34 pixels per polygon
    assert width == pytest.approx(2 * 1.96 * np.sqrt(polygon_variance / 200), rel=0.02)


def test_clusters_of_one_sample_each_have_an_interval():
    estimate = clustered_proportion(np.repeat([1, 0], [80, 20]), np.ones(100))
    assert (estimate.low, estimate.high) == pytest.approx((0.711, 0.867), abs=0.003)  # Wilson's for 80 of 100
