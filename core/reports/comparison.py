"""The report on whether two maps differ in accuracy."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..accuracy.comparison import Comparison
from ..data.tables import Table
from ..runtime.feedback import Feedback
from . import accuracy as methods
from .accuracy import accuracy_label, describe_use, interval, interval_bars, matrix_view
from .document import Figures, Heading, Part, Report, TableView, Text, shown

LEVEL = 0.05
SMALLEST_P = 0.0001
BY_SAMPLE = "McNemar's test compares the numbers of samples that only one of the maps has right."
BY_CLUSTER = (
    "McNemar's test was made by cluster, since pixels of one polygon are not independent. With d for the first map's "
    "lead in right samples within each of the {:,} polygons or groups, the statistic is (Σ d)² / Σ d²."
)
EXACT = "The p-value is exact and two-sided: the chance of so large a lead if each {}'s lead had a random sign."
APPROXIMATE = "The p-value comes from the chi-square distribution with one degree of freedom."
BOOTSTRAP = (
    "The intervals are 95% percentile intervals from {:,} paired bootstrap resamples of the {}s, with the percentiles "
    "widened by Student's t for their number. The Z test for two kappas was not used, because it needs a separate "
    "sample for each map. The figures are not weighted by area."
)
WEIGHTED_TEST = (
    "Both maps were read at the same points, where both have data. The test is a weighted form of McNemar's: it "
    "compares the estimated areas where only one of the maps is right, and agrees with the interval of their "
    "difference. The interval for kappa is the difference ± 1.96 standard errors, by linearisation."
)


def shown_p(p_value: float) -> str:
    return f"< {SMALLEST_P}" if p_value < SMALLEST_P else shown(p_value, ".4f")


def verdict(result: Comparison, names: Sequence[str]) -> str:
    if math.isnan(result.p_value):
        return "The maps cannot be compared, because a stratum has too few points."
    accuracies = [result.first.overall.value, result.second.overall.value]
    (low, worse), (high, better) = sorted(zip(accuracies, names))
    kind = "weighted McNemar test" if result.first.design else "McNemar's test"
    test = f"{kind}, p {'' if result.p_value < SMALLEST_P else '= '}{shown_p(result.p_value)}"
    if result.p_value < LEVEL:
        return f"'{better}' ({high:.2%}) is more accurate than '{worse}' ({low:.2%}) on this sample ({test})."
    return f"This sample cannot tell '{better}' ({high:.2%}) from '{worse}' ({low:.2%}) at the 5% level ({test})."


def comparison_report(result: Comparison, names: Sequence[str], reference: str, feedback: Feedback) -> Report:
    first, second = result.first, result.second
    figures = [
        (accuracy_label(first, "First map"), shown(first.overall.value, ".2%")),
        (accuracy_label(second, "Second map"), shown(second.overall.value, ".2%")),
        ("McNemar's chi-square", shown(result.chi_square, ",.3f")),
        ("p-value", shown_p(result.p_value)),
    ]
    sources = methods.design_sources(first.design) if first.design else [methods.CONGALTON_AND_GREEN]
    parts = [
        Figures(figures),
        Text(verdict(result, names)),
        Text(describe_use(first.matrix.total, first.left_out)),
        Heading("The difference"),
        *_differences(result),
        *_class_bars(result),
        Heading(f"Error matrix of {names[0]}"),
        matrix_view(first.matrix),
        Heading(f"Error matrix of {names[1]}"),
        matrix_view(second.matrix),
        *methods.section(_method(result), sources),
    ]
    subtitle = f"First map: {names[0]}. Second map: {names[1]}. Reference: {reference}."
    return Report("Comparison of two maps' accuracy", subtitle, parts, feedback)


def _differences(result: Comparison) -> list[Part]:
    rows = [
        (measure, *(shown(cell, spec) for cell in cells[:3]), interval(difference, spec))
        for (measure, *cells), difference, spec in zip(
            result.table().rows, (result.accuracy_difference, result.kappa_difference), (".2%", ".4f")
        )
    ]
    means = result.first.matrix.mean_class_accuracy, result.second.matrix.mean_class_accuracy
    rows.insert(1, ("Mean class accuracy", *(shown(each, ".2%") for each in (*means, means[0] - means[1])), ""))
    outcomes = [[name, *counts] for name, counts in zip(("First map right", "First map wrong"), result.agreement)]
    return [
        TableView(Table(["Measure", "First", "Second", "First minus second", "95% interval"], rows)),
        TableView(Table(["Samples", "Second map right", "Second map wrong"], outcomes)),
    ]


def _class_bars(result: Comparison) -> Sequence[Part]:
    first, second = (dict(zip(each.matrix.names, each.producers)) for each in (result.first, result.second))
    names = [name for name, total in zip(first, result.first.matrix.reference_totals) if total and name in second]
    series = {"First map": [first[name] for name in names], "Second map": [second[name] for name in names]}
    caption = "The share of each reference class that each map found, with 95% intervals."
    return interval_bars(names, series, "Producer's accuracy, %", caption) if names else []


def _method(result: Comparison) -> list[str]:
    if result.first.design:
        return [methods.weighting(result.first.design), WEIGHTED_TEST, methods.WEIGHTED_INTERVALS]
    clusters = result.first.tally.cluster_count
    unit, test = ("sample", BY_SAMPLE) if clusters is None else ("cluster", BY_CLUSTER.format(clusters))
    return [
        f"Both maps were read at the same reference samples, where both have data. {test} "
        + (EXACT.format(unit) if result.exact else APPROXIMATE),
        BOOTSTRAP.format(result.resamples, unit),
    ]
