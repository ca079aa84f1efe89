"""The report on whether two maps differ in accuracy."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..accuracy.comparison import Comparison
from ..accuracy.intervals import Estimate
from ..data.tables import Table
from ..runtime.feedback import Feedback
from .accuracy import (
    CONGALTON_AND_GREEN,
    WEIGHTED_INTERVALS,
    accuracy_label,
    describe_use,
    describe_weighting,
    design_sources,
    interval,
    interval_bars,
    matrix_view,
    method_and_sources,
    nonresponse_parts,
)
from .document import Figures, Heading, Part, Report, TableView, Text, shown

SIGNIFICANCE_LEVEL = 0.05
MIN_SHOWN_P = 0.0001
BY_SAMPLE = "McNemar's test compares the numbers of samples that are correct in only one of the maps."
BY_CLUSTER = (
    "McNemar's test was applied to clusters, because pixels of one polygon are not independent. Each polygon or group "
    "is a cluster ({:,} in total). The statistic is (Σ d)² / Σ d², where d is a cluster's number of correct samples in "
    "the first map minus that in the second."
)
EXACT = (
    "The p-value is exact and two-sided. It is the probability of a total difference at least this large, if each {} "
    "were equally likely to favour either map."
)
APPROXIMATE = "The p-value comes from the chi-square distribution with one degree of freedom."
BOOTSTRAP = (
    "The intervals are 95% percentile intervals from {:,} paired bootstrap resamples of the {}s, with the percentiles "
    "widened by Student's t for their number. The Z test for two kappas was not used, because it needs a separate "
    "sample for each map. The figures are not weighted by area."
)
WEIGHTED_TEST = (
    "Both maps were read at the same points, where both have data. The test is a weighted form of McNemar's: it "
    "compares the estimated areas where only one of the maps is correct, and agrees with the interval of their "
    "difference. The interval for kappa is the difference ± 1.96 standard errors, by linearisation."
)


def comparison_report(result: Comparison, names: Sequence[str], reference: str, feedback: Feedback) -> Report:
    first, second = result.first, result.second
    figures = [
        (accuracy_label(first, "First map"), shown(first.overall.value, ".2%")),
        (accuracy_label(second, "Second map"), shown(second.overall.value, ".2%")),
        ("McNemar's chi-square", shown(result.chi_square, ",.3f")),
        ("p-value", shown_p(result.p_value)),
    ]
    sources = design_sources(first.design) if first.design else [CONGALTON_AND_GREEN]
    parts = [
        Figures(figures),
        Text(conclusion(result, names)),
        Text(describe_use(first.matrix.total, first.left_out)),
        Heading("The difference"),
        *_differences(result),
        *_class_bars(result),
        Heading(f"Error matrix of {names[0]}"),
        matrix_view(first.matrix),
        Heading(f"Error matrix of {names[1]}"),
        matrix_view(second.matrix),
        *nonresponse_parts(first.design),
        *method_and_sources(_method(result), sources),
    ]
    subtitle = f"First map: {names[0]}. Second map: {names[1]}. Reference: {reference}."
    return Report("Comparison of two maps' accuracy", subtitle, parts, feedback)


def shown_p(p_value: float) -> str:
    return f"< {MIN_SHOWN_P}" if p_value < MIN_SHOWN_P else shown(p_value, ".4f")


def conclusion(result: Comparison, names: Sequence[str]) -> str:
    if math.isnan(result.accuracy_difference.low) and math.isnan(result.p_value):
        return "The maps cannot be compared, because a stratum has too few points."
    accuracies = [result.first.overall.value, result.second.overall.value]
    (low, worse), (high, better) = sorted(zip(accuracies, names))
    if math.isnan(result.p_value):
        return (
            f"'{better}' has an accuracy of {high:.2%}, and '{worse}' has {low:.2%}. The test is undefined, because "
            "every pixel of the strata that decide it is a sample, so there is no sampling error. Check the strata."
        )
    kind = "weighted McNemar test" if result.first.design else "McNemar's test"
    test = f"{kind}, p {'' if result.p_value < MIN_SHOWN_P else '= '}{shown_p(result.p_value)}"
    if result.p_value < SIGNIFICANCE_LEVEL:
        return f"'{better}' ({high:.2%}) is more accurate than '{worse}' ({low:.2%}) on this sample ({test})."
    return f"'{better}' ({high:.2%}) and '{worse}' ({low:.2%}) do not differ significantly at the 5% level ({test})."


def _differences(result: Comparison) -> list[Part]:
    first, second = result.first, result.second
    means = first.matrix.mean_class_accuracy, second.matrix.mean_class_accuracy
    rows = [
        _difference_row("Overall accuracy", first.overall.value, second.overall.value, result.accuracy_difference),
        ("Mean class accuracy", *(shown(each, ".2%") for each in (*means, means[0] - means[1])), ""),
        _difference_row("Kappa", first.kappa, second.kappa, result.kappa_difference, ".4f"),
    ]
    outcomes = [[name, *counts] for name, counts in zip(("First map correct", "First map wrong"), result.agreement)]
    return [
        TableView(Table(["Measure", "First", "Second", "First minus second", "95% interval"], rows)),
        TableView(Table(["Samples", "Second map correct", "Second map wrong"], outcomes)),
    ]


def _difference_row(name: str, first: float, second: float, difference: Estimate, spec: str = ".2%") -> tuple[str, ...]:
    return name, shown(first, spec), shown(second, spec), shown(difference.value, spec), interval(difference, spec)


def _class_bars(result: Comparison) -> Sequence[Part]:
    first, second = (dict(zip(each.matrix.names, each.producers)) for each in (result.first, result.second))
    names = [name for name, total in zip(first, result.first.matrix.reference_totals) if total and name in second]
    series = {"First map": [first[name] for name in names], "Second map": [second[name] for name in names]}
    caption = "The share of each reference class that is correct in each map, with 95% intervals."
    return interval_bars(names, series, "Producer's accuracy, %", caption) if names else []


def _method(result: Comparison) -> list[str]:
    if result.first.design:
        return [describe_weighting(result.first.design), WEIGHTED_TEST, WEIGHTED_INTERVALS]
    clusters = result.first.tally.cluster_count
    unit, test = ("sample", BY_SAMPLE) if clusters is None else ("cluster", BY_CLUSTER.format(clusters))
    return [
        f"Both maps were read at the same reference samples, where both have data. {test} "
        + (EXACT.format(unit) if result.exact else APPROXIMATE),
        BOOTSTRAP.format(result.resamples, unit),
    ]
