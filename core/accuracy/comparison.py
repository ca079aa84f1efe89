"""Whether two maps really differ in accuracy."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..data.grouping import grouped
from ..data.tables import Table
from ..numerics.distributions import Z, student_quantile, two_sided_p
from ..runtime.errors import InputError
from ..runtime.feedback import Feedback, running
from .assessment import Assessment
from .design import Design
from .intervals import Estimate, ratio
from .matrix import ErrorMatrix, kappa_of
from .tally import Tally, merged

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

RESAMPLES = 2_000
MIN_RESAMPLES, MAX_RESAMPLES = 100, 100_000
EXACT_WORK = 2 * 10**8  # additions that the exact test may take
EXACT_SAMPLES = 5 * 10**6  # and the length of its table of probabilities


class Significance(NamedTuple):
    statistic: float
    p_value: float  # two-sided


@dataclass(frozen=True)
class Comparison:
    """Two maps on one reference sample. Differences are the first minus the second."""

    first: Assessment
    second: Assessment
    agreement: np.ndarray  # samples by the first map right or wrong (rows), and the second (columns)
    chi_square: float
    p_value: float
    exact: bool  # whether the p-value is, or else comes from the chi-square
    accuracy_difference: Estimate
    kappa_difference: Estimate
    resamples: int  # 0 for a stratified sample, whose intervals come from its design

    def table(self) -> Table:
        first, second = self.first, self.second
        rows = [
            ("Overall accuracy", first.overall.value, second.overall.value, *self.accuracy_difference),
            ("Kappa", first.kappa, second.kappa, *self.kappa_difference),
        ]
        return Table(["measure", "first", "second", "difference", "std_error", "low", "high"], rows)


def compare_labels(
    first: ArrayLike,
    second: ArrayLike,
    reference: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    resamples: int = RESAMPLES,
    seed: int = 0,
    feedback: Feedback | None = None,
) -> Comparison:
    """From two maps' labels of the same samples. Samples of one group, such as a polygon, are a cluster."""
    with running(feedback) as feedback:
        one, other = (Assessment(Tally.of_labels(each, reference, groups, feedback)) for each in (first, second))
        return compare(one, other, resamples, seed, feedback)


def compare(first: Assessment, second: Assessment, resamples: int, seed: int, feedback: Feedback) -> Comparison:
    """The two tallies have the same entries."""
    check_resamples(resamples)
    one, other = first.tally, second.tally
    agreement = np.zeros((2, 2), np.int64)
    np.add.at(agreement, (1 - one.right, 1 - other.right), one.counts)
    if first.design:
        # Without this, the order of the two maps would decide on the finite-population correction.
        design = replace(first.design, are_classes=False)
        accuracy, deviate = design.difference(one.right.astype(np.int64) - other.right)
        kappa = _weighted_kappa_difference(first, second, design)
        return Comparison(first, second, agreement, deviate**2, two_sided_p(deviate), False, accuracy, kappa, 0)
    plain = first.overall.value - second.overall.value, first.kappa - second.kappa
    draws = _bootstrap(one, other, resamples, seed, feedback)
    units = one.cluster_count or first.matrix.total
    accuracy, kappa = (_percentile_interval(value, each, units) for value, each in zip(plain, draws))
    return Comparison(first, second, agreement, *mcnemar(one, other, feedback), accuracy, kappa, resamples)


def _weighted_kappa_difference(first: Assessment, second: Assessment, design: Design) -> Estimate:
    one, other = (each.matrix.kappa_influence()[each.tally.mapped, each.tally.reference] for each in (first, second))
    value, error = first.kappa - second.kappa, math.sqrt(design.variance(one - other))
    return Estimate(value, error, value - Z * error, value + Z * error)


def check_resamples(resamples: int) -> None:
    if not MIN_RESAMPLES <= resamples <= MAX_RESAMPLES:
        raise InputError(
            f"The bootstrap cannot take {resamples:,} resamples. Use {MIN_RESAMPLES} to {MAX_RESAMPLES:,}."
        )


def mcnemar(first: Tally, second: Tally, feedback: Feedback) -> tuple[float, float, bool]:
    """The chi-square, the p-value, and whether that is exact.

    If the maps are equally good, each cluster's lead is as likely to have the other sign. For lone samples
    that is McNemar's test: (b - c)^2 / (b + c), and the binomial distribution.
    """
    signs = first.right.astype(np.int64) - second.right
    if first.clusters is None:
        leads = np.repeat(signs[signs != 0], first.counts[signs != 0])
    else:
        leads = np.bincount(first.clusters, signs * first.counts).astype(np.int64)
    sizes, lead = np.sort(np.abs(leads[leads != 0])), abs(int(leads.sum()))
    if not len(sizes):
        return 0.0, 1.0, True
    chi_square = lead**2 / float(np.square(sizes, dtype=float).sum())
    behind = (int(sizes.sum()) - lead) // 2
    if behind > EXACT_SAMPLES or behind * len(sizes) > EXACT_WORK:
        return chi_square, two_sided_p(math.sqrt(chi_square)), False
    return chi_square, min(1.0, 2 * _chance_of_at_most(behind, sizes, feedback)), True


def _chance_of_at_most(maximum: int, sizes: np.ndarray, feedback: Feedback) -> float:
    """Of the sum of `sizes`, when a fair coin decides whether each one counts."""
    chances = np.zeros(maximum + 1)
    chances[0] = 1
    for size in sizes.tolist():
        feedback.check()
        chances[size:] += chances[: max(maximum + 1 - size, 0)].copy()
        chances *= 0.5
    return float(chances.sum())


def _bootstrap(first: Tally, second: Tally, resamples: int, seed: int, feedback: Feedback) -> np.ndarray:
    """(2, resamples) differences in accuracy and in kappa. Both maps get the same draw of samples or clusters."""
    clusters = np.zeros_like(first.counts) if first.clusters is None else first.clusters
    columns, counts = merged([clusters, first.mapped, first.reference, second.mapped, second.reference], first.counts)
    order, firsts = grouped(*columns[1:])
    cells, owners, ordered = [column[order[firsts]] for column in columns[1:]], columns[0][order], counts[order]
    generator, units = np.random.default_rng(seed), first.cluster_count
    differences = np.empty((2, resamples))
    for done in range(resamples):
        feedback.progress(done / resamples)
        if units is None:
            drawn = generator.multinomial(counts.sum(), counts / counts.sum())[order]
        else:
            drawn = ordered * np.bincount(generator.integers(units, size=units), minlength=units).take(owners)
        drawn = np.add.reduceat(drawn, firsts)
        differences[:, done] = _figures(cells[0], cells[1], drawn) - _figures(cells[2], cells[3], drawn)
    return differences


def _figures(mapped: np.ndarray, reference: np.ndarray, counts: np.ndarray) -> np.ndarray:
    correct = float(counts[mapped == reference].sum())
    totals = np.bincount(mapped, counts).tolist(), np.bincount(reference, counts).tolist()
    return np.array([correct / counts.sum(), kappa_of(correct, *totals)])


def _percentile_interval(value: float, draws: np.ndarray, units: int) -> Estimate:
    """Plain percentiles are too narrow for few clusters, so they are moved out as far as Student's t goes."""
    draws = draws[np.isfinite(draws)]
    if units < 2 or len(draws) < 2 or math.isnan(value):
        return Estimate(value)
    tail = two_sided_p(student_quantile(units - 1) * math.sqrt(units / (units - 1))) / 2
    return Estimate(value, float(draws.std(ddof=1)), *np.quantile(draws, [tail, 1 - tail]).tolist())


def kappa_z_test(first: Assessment | ErrorMatrix, second: Assessment | ErrorMatrix) -> Significance:
    """Z for two kappas from separate samples. For two maps on one sample it is wrong: use `compare_labels`."""
    z = float(ratio(abs(first.kappa - second.kappa), math.sqrt(first.kappa_variance + second.kappa_variance)))
    return Significance(z, two_sided_p(z))
