"""The unweighted figures and their intervals, on arrays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from support.assessments import FIRST, SECOND, samples_of, textbook_kappa_variance

from thematica import core
from thematica.core import InputError
from thematica.core.accuracy.assessment import Assessment, assess_labels, assess_matrix
from thematica.core.accuracy.comparison import compare_labels
from thematica.core.accuracy.tally import Tally
from thematica.core.numerics.distributions import student_quantile

matrices = st.integers(2, 5).flatmap(lambda size: arrays(np.int64, (size, size), elements=st.integers(1, 60)))


@pytest.mark.parametrize(
    ("matrix", "kappa", "variance"), [(FIRST, 0.653516, 0.00076995), (SECOND, 0.640415, 0.00101429)]
)
def test_congalton_and_green(matrix, kappa, variance):
    for result in (assess_matrix(matrix), assess_labels(*samples_of(matrix))):
        assert result.matrix.counts.tolist() == matrix
        assert (round(result.kappa, 6), round(result.kappa_variance, 8)) == (kappa, variance)
        assert result.kappa_z == pytest.approx(kappa / variance**0.5, rel=1e-5)


def test_the_residential_class():
    table = assess_matrix([[181, 63], [81, 500]], ["residential", "other"]).class_table()
    row = dict(zip(table.columns, table.rows[0]))
    assert [row[name] for name in ("class", "correct", "reference", "mapped")] == ["residential", 181, 262, 244]
    figures = [round(row[name], 4) for name in ("producers", "users", "omission", "commission", "f1")]
    assert figures == [0.6908, 0.7418, 0.3092, 0.2582, round(362 / 506, 4)]
    pull, share = stats.norm.ppf(0.975) ** 2 / 262, 181 / 262
    wilson = sorted(np.roots([1 + pull, -2 * share - pull, share**2]))  # where the score test just rejects
    assert (row["prod_low"], row["prod_high"]) == pytest.approx(wilson, abs=1e-5)


@given(matrices)
def test_figures_follow_their_definitions(counts):
    matrix, total = assess_matrix(counts).matrix, counts.sum()
    assert matrix.kappa_variance == pytest.approx(textbook_kappa_variance(counts))
    assert matrix.quantity_disagreement == pytest.approx(np.abs(counts.sum(0) - counts.sum(1)).sum() / 2 / total)
    assert matrix.quantity_disagreement + matrix.allocation_disagreement == pytest.approx(1 - matrix.overall_accuracy)
    assert matrix.f1 == pytest.approx(stats.hmean([matrix.users_accuracy, matrix.producers_accuracy]))


def test_counts_past_32_bits_stay_exact():
    result = assess_matrix(np.array(FIRST, np.int64) * 10**9 + np.eye(4, dtype=np.int64))
    assert result.matrix.total == 434 * 10**9 + 4
    assert result.kappa == pytest.approx(0.653516, abs=1e-6)
    assert result.kappa_variance == pytest.approx(0.00076995e-9, rel=1e-5, abs=0)


def test_an_undefined_ratio_is_not_zero():
    result = assess_labels(["a", "a", "c"], ["a", "b", "a"])
    assert result.matrix.names == ("a", "c", "b")
    assert np.array_equal(result.matrix.users_accuracy, [0.5, 0, np.nan], equal_nan=True)
    assert np.array_equal([each.value for each in result.producers], [0.5, np.nan, 0], equal_nan=True)
    assert np.isnan([assess_labels([1, 1], [1, 1]).kappa, assess_labels([1, 2, 3], [1, 2, 3]).kappa_z]).all()


def test_unclassified_samples_are_errors_in_their_own_row():
    result = assess_labels(["a", "b", "", "b", None], ["a", "b", "a", "a", "b"])
    assert (result.matrix.row_names, result.overall.value) == (["a", "b", "Unclassified"], 0.4)
    assert result.kappa_variance == pytest.approx(textbook_kappa_variance([[1, 0, 0], [1, 1, 0], [1, 1, 0]]))


@pytest.mark.parametrize("counts", [[[1, 2, 3]], [[1, -1], [0, 1]], [[0.5, 1], [1, 1]], [[0, 0], [0, 0]], [1, 2]])
def test_a_bad_matrix_is_refused(counts):
    with pytest.raises(InputError, match="square, with whole counts"):
        assess_matrix(counts)


def test_bad_labels_are_refused():
    with pytest.raises(InputError, match="2, 3 values"):
        assess_labels([1, 2], [1, 2, 3])
    with pytest.raises(InputError, match="reference labels are empty"):
        assess_labels([1, 2], [1, np.nan])


def test_students_quantile():
    freedoms = [*range(1, 40), 1000]
    assert [student_quantile(each) for each in freedoms] == pytest.approx(stats.t.ppf(0.975, freedoms), rel=0.002)


def polygon_sample(random, count):
    """Polygons of unlike sizes, each with its own accuracy, which is 0.8 on average."""
    sizes, classes = np.ceil(random.lognormal(3.5, 0.6, count)).astype(int), random.integers(2, size=count)
    right = random.binomial(sizes, random.beta(2, 0.5, count))
    return Tally(np.r_[classes, 1 - classes], np.tile(classes, 2), np.r_[right, sizes - right], ("a", "b"))


def coverage(estimates, truth):
    return np.mean([[each.low <= truth <= each.high for each in run] for run in estimates], axis=0)


def test_intervals_from_points_cover_the_truth():
    draws = np.random.default_rng(0).multinomial(200, [0.4, 0.1, 0.1, 0.4], 3000).reshape(-1, 2, 2)
    results = [assess_matrix(each) for each in draws]
    assert coverage([(r.overall, r.producers[0], r.users[1]) for r in results], 0.8) == pytest.approx(0.95, abs=0.02)


def test_intervals_from_polygons_cover_the_truth_only_by_cluster():
    random = np.random.default_rng(0)
    tallies = [polygon_sample(random, 60) for _ in range(1000)]
    results = [Assessment(each.in_groups(np.tile(np.arange(60), 2))) for each in tallies]
    assert coverage([(r.overall, r.producers[0], r.users[1]) for r in results], 0.8) == pytest.approx(0.95, abs=0.02)
    assert coverage([[Assessment(each).overall] for each in tallies], 0.8) < 0.5
    assert np.mean([r.kappa_variance for r in results]) == pytest.approx(np.var([r.kappa for r in results]), rel=0.15)


def test_the_clustered_error_is_the_jackknife():
    groups = np.repeat(np.arange(8), [3, 9, 4, 20, 7, 5, 1, 6])
    mapped, reference = np.random.default_rng(1).integers(2, size=(2, len(groups)))
    without = np.array([np.mean((mapped == reference)[groups != each]) for each in range(8)])
    result = assess_labels(mapped, reference, groups)
    assert result.overall.error**2 == pytest.approx(7 / 8 * ((without - np.mean(mapped == reference)) ** 2).sum())


def test_one_cluster_has_no_interval_and_perfect_ones_have_a_wide_one():
    result = assess_labels([1] * 500 + [2] * 100, [1] * 500 + [2] * 100, np.arange(600) // 100)
    assert np.isnan(result.producers[1].low)
    assert result.producers[0].low < 0.6 < result.producers[0].high == 1


def test_results_show_themselves_in_a_notebook():
    result = assess_matrix([[40, 10], [5, 45]], ["<a>", "b"])
    page = result._repr_html_()
    assert "<td>Overall accuracy</td><td>0.85</td>" in page
    assert result.matrix._repr_html_() in page
    assert "<td>&lt;a&gt;</td><td>40</td><td>10</td><td>50</td>" in page
    areas = core.estimate_from_labels([1, 1, 2, 2], [1, 2, 2, 2], {1: 200, 2: 800})
    assert "<td>1</td><td>100</td>" in areas._repr_html_()
    comparison = compare_labels([1, 1, 2, 2], [1, 2, 2, 1], [1, 1, 2, 2], resamples=100)
    assert "<th>p_value</th></tr><tr><td>2</td><td>0.5</td>" in comparison._repr_html_()
