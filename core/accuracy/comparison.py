"""Testing whether two maps differ in accuracy: McNemar's test, a paired bootstrap, and the Z test of two kappas."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..data.grouping import grouped
from ..data.tables import Table, Tabular
from ..numerics.distributions import Z, student_quantile, two_sided_p
from ..runtime.feedback import Feedback, running
from ..runtime.settings import Integer
from .assessment import Assessment
from .design import Design
from .intervals import Estimate, ratio
from .matrix import ErrorMatrix, kappa_of
from .tally import Tally, merged

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

RESAMPLES = Integer(
    "Number of bootstrap resamples",
    "More resamples give more stable intervals. The p-value does not depend on this number.",
    2_000,
    minimum=100,
    maximum=100_000,
)
MAX_EXACT_ADDITIONS = 2 * 10**8  # limits the time of the exact test
MAX_EXACT_LENGTH = 5 * 10**6  # limits its table of probabilities


class Significance(NamedTuple):
    statistic: float
    p_value: float  # two-sided


@dataclass(frozen=True)
class Comparison(Tabular):
    """Two maps on one reference sample. Differences are the first minus the second."""

    first: Assessment
    second: Assessment
    agreement: np.ndarray  # (2, 2) samples that are correct and wrong in the first map (rows) and the second (columns)
    chi_square: float
    p_value: float
    exact: bool  # False if the p-value comes from the chi-square distribution
    accuracy_difference: Estimate
    kappa_difference: Estimate
    resamples: int  # 0 for a stratified sample, whose intervals come from its design

    def table(self) -> Table:
        """The accuracy and kappa of each map, and their differences with 95% intervals."""
        first, second = self.first, self.second
        rows = [
            ("Overall accuracy", first.overall.value, second.overall.value, *self.accuracy_difference),
            ("Kappa", first.kappa, second.kappa, *self.kappa_difference),
        ]
        return Table(["measure", "first", "second", "difference", "std_error", "low", "high"], rows)

    def _repr_html_(self) -> str:
        test = Table(["chi_square", "p_value"], [(self.chi_square, self.p_value)])
        return self.table()._repr_html_() + test._repr_html_()


def compare_labels(
    first: ArrayLike,
    second: ArrayLike,
    reference: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    resamples: int = RESAMPLES.default,
    seed: int = 0,
    feedback: Feedback | None = None,
) -> Comparison:
    """Test whether two maps differ in accuracy, from their labels of the same samples.

    Args:
        first: The class of each sample in the first map, as a code or a name.
        second: The class of each sample in the second map.
        reference: The true class of each sample.
        groups: The group of each sample, such as its polygon. Samples of one group are treated as a cluster.
        resamples: The number of bootstrap resamples for the intervals.
        seed: The random seed of the bootstrap.

    Returns:
        A `Comparison`, with McNemar's `p_value`, `accuracy_difference`, `kappa_difference` and `table()`.
    """
    with running(feedback) as feedback:
        one, other = (Assessment(Tally.of_labels(each, reference, groups, feedback)) for each in (first, second))
        return compare(one, other, resamples, seed, feedback)


def kappa_z_test(first: Assessment | ErrorMatrix, second: Assessment | ErrorMatrix) -> Significance:
    """Test whether two kappas from separate samples differ. For two maps on one sample, use `compare_labels`.

    Args:
        first: The assessment or error matrix of the first map.
        second: That of the second map, from an independent sample.

    Returns:
        The Z `statistic` and its two-sided `p_value`.
    """
    z = float(ratio(abs(first.kappa - second.kappa), math.sqrt(first.kappa_variance + second.kappa_variance)))
    return Significance(z, two_sided_p(z))


def compare(first: Assessment, second: Assessment, resamples: int, seed: int, feedback: Feedback) -> Comparison:
    """Compare two assessments whose tallies have the same entries."""
    RESAMPLES.check(resamples)
    one, other = first.tally, second.tally
    agreement = np.zeros((2, 2), np.int64)
    np.add.at(agreement, (1 - one.right, 1 - other.right), one.counts)
    if first.design:
        # Always use the finite-population correction, so that the order of the two maps does not matter.
        design = replace(first.design, are_classes=False)
        accuracy, deviate = design.difference(one.right.astype(np.int64) - other.right)
        kappa = _weighted_kappa_difference(first, second, design)
        return Comparison(first, second, agreement, deviate**2, two_sided_p(deviate), False, accuracy, kappa, 0)
    plain = first.overall.value - second.overall.value, first.kappa - second.kappa
    draws = _bootstrap(one, other, resamples, seed, feedback)
    units = one.cluster_count or first.matrix.total
    accuracy, kappa = (_percentile_interval(value, each, units) for value, each in zip(plain, draws))
    return Comparison(first, second, agreement, *mcnemar(one, other, feedback), accuracy, kappa, resamples)


def mcnemar(first: Tally, second: Tally, feedback: Feedback) -> tuple[float, float, bool]:
    """The chi-square, the p-value, and whether the p-value is exact.

    A cluster's difference is its number of correct samples in the first map minus that in the second. If the maps are
    equally accurate, both signs of each difference are equally likely. For independent samples this is McNemar's test:
    (b - c)^2 / (b + c), with the binomial distribution.
    """
    signs = first.right.astype(np.int64) - second.right
    if first.clusters is None:
        differences = np.repeat(signs[signs != 0], first.counts[signs != 0])
    else:
        differences = np.bincount(first.clusters, signs * first.counts).astype(np.int64)
    sizes = np.sort(np.abs(differences[differences != 0]))
    net = abs(int(differences.sum()))
    if not len(sizes):
        return 0.0, 1.0, True
    chi_square = net**2 / float(np.square(sizes, dtype=float).sum())
    smaller_sum = (int(sizes.sum()) - net) // 2  # the sum of the differences that favour the worse map
    if smaller_sum > MAX_EXACT_LENGTH or smaller_sum * len(sizes) > MAX_EXACT_ADDITIONS:
        return chi_square, two_sided_p(math.sqrt(chi_square)), False
    return chi_square, min(1.0, 2 * _probability_of_at_most(smaller_sum, sizes, feedback)), True


def _weighted_kappa_difference(first: Assessment, second: Assessment, design: Design) -> Estimate:
    one, other = (each.matrix.kappa_influence()[each.tally.mapped, each.tally.reference] for each in (first, second))
    value, error = first.kappa - second.kappa, math.sqrt(design.variance(one - other))
    return Estimate(value, error, value - Z * error, value + Z * error)


def _probability_of_at_most(maximum: int, sizes: np.ndarray, feedback: Feedback) -> float:
    """The probability that a sum is at most `maximum`, if each of `sizes` is included with probability 0.5."""
    probabilities = np.zeros(maximum + 1)
    probabilities[0] = 1
    for size in sizes.tolist():
        feedback.check()
        probabilities[size:] += probabilities[: max(maximum + 1 - size, 0)].copy()
        probabilities *= 0.5
    return float(probabilities.sum())


def _bootstrap(first: Tally, second: Tally, resamples: int, seed: int, feedback: Feedback) -> np.ndarray:
    """(2, resamples) differences in accuracy and in kappa. Both maps get the same draw of samples or clusters."""
    clusters = np.zeros_like(first.counts) if first.clusters is None else first.clusters
    columns, counts = merged([clusters, first.mapped, first.reference, second.mapped, second.reference], first.counts)
    order, firsts = grouped(*columns[1:])
    cells = [column[order[firsts]] for column in columns[1:]]  # the distinct combinations of classes in both maps
    owners, ordered = columns[0][order], counts[order]
    generator, units = np.random.default_rng(seed), first.cluster_count
    differences = np.empty((2, resamples))
    for done in range(resamples):
        feedback.progress(done / resamples)
        if units is None:
            drawn = generator.multinomial(counts.sum(), counts / counts.sum())[order]
        else:
            drawn = ordered * np.bincount(generator.integers(units, size=units), minlength=units).take(owners)
        drawn = np.add.reduceat(drawn, firsts)
        of_first = _accuracy_and_kappa(cells[0], cells[1], drawn)
        differences[:, done] = of_first - _accuracy_and_kappa(cells[2], cells[3], drawn)
    return differences


def _accuracy_and_kappa(mapped: np.ndarray, reference: np.ndarray, counts: np.ndarray) -> np.ndarray:
    correct = float(counts[mapped == reference].sum())
    totals = np.bincount(mapped, counts).tolist(), np.bincount(reference, counts).tolist()
    return np.array([correct / counts.sum(), kappa_of(correct, *totals)])


def _percentile_interval(value: float, draws: np.ndarray, units: int) -> Estimate:
    """The expanded percentile interval. Student's t widens it, because it would be too narrow for few clusters."""
    draws = draws[np.isfinite(draws)]
    if units < 2 or len(draws) < 2 or math.isnan(value):
        return Estimate(value)
    tail = two_sided_p(student_quantile(units - 1) * math.sqrt(units / (units - 1))) / 2
    return Estimate(value, float(draws.std(ddof=1)), *np.quantile(draws, [tail, 1 - tail]).tolist())
