"""Intervals and tests from a stratified sample, against simulation and the exact methods for one stratum."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.assessments import OLOFSSON, OLOFSSON_PIXELS, samples_of
from support.feedback import Recorder

from thematica import core
from thematica.core.accuracy.assessment import Assessment
from thematica.core.accuracy.design import Design, Strata
from thematica.core.accuracy.tally import Tally

# The strata's shares of the area, their points, and the share of each that is the class. Its own stratum is last.
DESIGNS = {
    "default allocation": ([0.6, 0.3985, 0.0015], [931, 619, 50], [0.0005, 0.0005, 1]),
    "small sample": ([0.6, 0.3985, 0.0015], [100, 100, 100], [0.0005, 0.0005, 1]),
    "large sample": ([0.6, 0.3985, 0.0015], [6000, 4000, 100], [0.0005, 0.0005, 1]),
    "proportional": ([0.6, 0.3985, 0.0015], [958, 640, 2], [0.0005, 0.0005, 1]),
    "with commission": ([0.9, 0.0975, 0.0025], [1400, 150, 50], [0, 0.005, 0.6]),
    "ten strata": ([0.111] * 9 + [0.001], [170] * 9 + [50], [0.0005] * 9 + [0.9]),
    "never missed": ([0.6, 0.398, 0.002], [931, 619, 50], [0, 0, 0.95]),
    "common class": ([0.5, 0.3, 0.2], [200, 120, 80], [0.05, 0.1, 0.8]),
    "few points per stratum": ([0.1] * 10, [3] * 10, np.linspace(0.05, 0.9, 10)),
}


def design_of(shares, points):
    strata = Strata([str(each) for each in range(len(points))], np.full(len(points), 10**9), np.array(shares, float))
    return Design(strata, np.arange(len(points)), np.array(points), True)


def simulated(shares, points, rates, runs=4000):
    """The true share of the class, and its estimates as rows of value, error, low and high."""
    hits = np.random.default_rng(0).binomial(points, rates, (runs, len(points)))
    return np.dot(shares, rates), np.array(design_of(shares, points).hectares(hits)).T, hits


@pytest.mark.parametrize("name", DESIGNS)
def test_an_area_interval_covers_the_truth_and_is_not_much_wider_than_it_must_be(name):
    shares, points, rates = map(np.array, DESIGNS[name])
    true, (_, _, low, high), _ = simulated(shares, points, rates)
    assert np.mean((low <= true) & (true <= high)) >= 0.94
    # A sample finds none of an area as large as 3.69 of its heaviest points 2.5% of the time.
    needed = 2 * 1.96 * np.sqrt(shares**2 @ (rates * (1 - rates) / points)) + 3.69 * (shares / points).max()
    assert np.mean(high - low) < 1.05 * needed


def test_coverage_holds_whatever_share_of_a_rare_class_is_missed():
    for omitted in np.geomspace(1e-5, 1e-2, 40):
        for own_rate in (1, 0.8):
            true, (_, _, low, high), _ = simulated(
                [0.6, 0.3985, 0.0015], [931, 619, 50], [omitted, omitted, own_rate], 1000
            )
            assert np.mean((low <= true) & (true <= high)) >= 0.93


def test_the_table_of_a_rare_class_covers_its_area_and_producers_accuracy():
    random, pixels, covered = np.random.default_rng(1), {1: 998_500, 2: 1_500}, []
    missed, repeats = np.unique(random.binomial(1550, 500 / 998_500, 2000), return_counts=True)
    for count in missed:
        table = core.estimate_from_labels(*samples_of([[1550 - count, count], [0, 50]]), pixels).table()
        row = dict(zip(table.columns, table.rows[1]))
        standard = abs(row["area_ha"] - 2000) <= row["area_ci_ha"]
        covered.append(
            [standard, row["area_low_ha"] <= 2000 <= row["area_high_ha"], row["prod_low"] <= 0.75 <= row["prod_high"]]
        )
    standard, area, producers = np.average(covered, axis=0, weights=repeats)
    assert standard < 0.65 and area > 0.95 and producers > 0.95


@pytest.mark.parametrize(("hits", "points"), [(0, 50), (1, 50), (5, 100), (45, 50), (50, 50), (700, 1000)])
def test_one_stratum_gives_nearly_clopper_and_pearsons_interval(hits, points):
    (estimate,) = design_of([1], [points]).hectares(np.array([[hits]]))
    exact = stats.beta.ppf([0.025, 0.975], [hits, hits + 1], [points - hits + 1, points - hits])
    exact = np.where(np.isnan(exact), [0, 1], exact)
    assert estimate[2:] == pytest.approx(exact, abs=0.03 * np.ptp(exact))


def test_with_many_errors_the_interval_is_near_the_standard_one():
    result = core.estimate_from_labels(*samples_of(OLOFSSON), dict(enumerate(OLOFSSON_PIXELS, 1)))
    for each in (result.overall, *result.hectares[2:]):
        assert 1 < (each.high - each.low) / (2 * each.margin) < 1.15


def test_two_strata_of_one_point_give_the_textbook_collapsed_variance():
    result = core.estimate_from_labels([1, 2], [1, 1], {1: 500, 2: 500}, feedback=Recorder())
    assert result.overall[:2] == pytest.approx((0.5, 0.5))  # the square of (y1 - y2) / 2


def test_a_thin_stratum_changes_neither_the_estimates_nor_much_of_the_intervals():
    counts, pixels = [[80, 20, 0], [10, 90, 0], [1, 0, 0]], {1: 600_000, 2: 399_500, 3: 500}
    thin = core.estimate_from_labels(*samples_of(counts), pixels, feedback=Recorder())
    without = core.estimate_from_labels(*samples_of(counts[:2]), {1: 600_000, 2: 399_500})
    assert np.allclose(thin.hectares[0], np.add(without.hectares[0], [500, 0, 500, 500]), rtol=0.001)


def test_the_weighted_test_keeps_its_level_when_the_strata_cancel():
    # The first map always wins in a small stratum, and loses as much area in a large one, where few points find it.
    strata = Strata(["large", "small"], np.array([10**9] * 2), np.array([0.999, 0.001]))
    losses, repeats = np.unique(np.random.default_rng(0).binomial(1000, 1 / 999, 2000), return_counts=True)
    designs = (Design(strata, np.array([0, 0, 1]), np.array([1000 - each, each, 50]), False) for each in losses)
    deviates = [design.difference(np.array([0, -1, 1]))[1] for design in designs]
    assert np.average(np.greater(deviates, 1.96), weights=repeats) < 0.05


@pytest.mark.parametrize(("gains", "losses"), [(18, 6), (6, 0), (60, 40), (5, 4)])
def test_with_equal_weights_the_weighted_test_is_near_mcnemars(gains, losses):
    design = Design(design_of([1], [1]).strata, np.zeros(3, int), np.array([gains, losses, 500]), False)
    p_value = 2 * stats.norm.sf(design.difference(np.array([1, -1, 0]))[1])
    assert p_value == pytest.approx(2 * stats.binom.cdf(losses, gains + losses, 0.5), rel=0.25)


def test_the_variance_of_weighted_kappa_matches_simulation():
    random, truth = np.random.default_rng(0), np.array([[0.8, 0.1, 0.1], [0.15, 0.7, 0.15], [0.1, 0.3, 0.6]])
    strata, (mapped, reference) = design_of([0.8, 0.15, 0.05], [1] * 3).strata, np.indices((3, 3)).reshape(2, -1)
    results = []
    for _ in range(500):
        counts = np.ravel([random.multinomial(150, row) for row in truth])
        results.append(Assessment(Tally(mapped, reference, counts, "abc"), design=Design(strata, mapped, counts, True)))
    spread = np.var([each.kappa for each in results])
    assert np.mean([each.kappa_variance for each in results]) == pytest.approx(spread, rel=0.15)


@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(2, 40), st.booleans())
def test_every_interval_holds_its_estimate(seed, classes, points, own_strata):
    random = np.random.default_rng(seed)
    mapped, reference, strata = random.integers(1, classes + 1, (3, points))
    reference[0], strata = mapped[0], mapped if own_strata else strata
    pixels = {code: count * random.choice([1, 3, 10**6]) for code, count in zip(*np.unique(strata, return_counts=True))}
    with np.errstate(all="raise"):
        result = core.estimate_from_labels(
            mapped, reference, pixels, None if own_strata else strata, feedback=Recorder()
        )
        shares = [result.overall, *result.shares, *result.users, *result.producers]
    assert all(0 <= each.low <= each.value <= each.high <= 1 for each in shares if not np.isnan(each.value))
    assert sum(each.value for each in result.hectares) == pytest.approx(sum(pixels.values()))
