"""The report on a map's accuracy, and the parts that other reports borrow from it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..accuracy.figures import Assessment
from ..accuracy.intervals import Estimate
from ..accuracy.matrix import ErrorMatrix
from ..feedback import Feedback
from ..table import Table
from . import accuracy_methods as methods
from .charts import MOST_DRAWN, Chart, class_axis
from .document import UNDEFINED, Bullets, Figures, Heading, Matrix, Part, Report, TableView, Text, shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WORST_CONFUSIONS = 5
BAR_COLOURS = ("#6fa3d0", "#efb062")  # light enough for the whiskers to show


def accuracy_report(result: Assessment, map_name: str, reference: str, every_pixel: bool, feedback: Feedback) -> Report:
    clusters = result.tally.cluster_count
    figures = [*headline(result), ("Pixels" if every_pixel else "Samples", shown(result.matrix.total))]
    figures += [("Polygons or groups", shown(clusters))] if clusters else []
    design = methods.EVERY_PIXEL if every_pixel else methods.UNWEIGHTED
    parts = [
        Figures(figures),
        Text(describe_use(result.matrix.total, result.left_out)),
        Heading("Error matrix"),
        matrix_view(result.matrix),
        Heading("Each class"),
        *class_parts(result),
        Heading("The worst confusions"),
        confusions(result.matrix),
        Heading("Agreement and disagreement"),
        agreement_table(result),
        *methods.section([design, methods.FIGURES, *methods.uncertainty(result)], [methods.CONGALTON_AND_GREEN]),
    ]
    return Report("Accuracy assessment", f"Map: {map_name}. Reference: {reference}.", parts, feedback)


def headline(result: Assessment, label: str = "Overall accuracy") -> list[tuple[str, str]]:
    return [
        (label, shown(result.overall.value, ".2%")),
        ("95% interval", interval(result.overall, ".2%")),
        ("Mean class accuracy", shown(result.matrix.mean_class_accuracy, ".2%")),
        ("Kappa", shown(result.kappa, ".4f")),
    ]


def interval(estimate: Estimate, spec: str = ".1%") -> str:
    """Its spaces do not break, so that it keeps to one line of a table."""
    return UNDEFINED if math.isnan(estimate.low) else f"{estimate.low:{spec}}\xa0to\xa0{estimate.high:{spec}}"


def with_interval(estimate: Estimate) -> str:
    return f"{shown(estimate.value, '.2%')} (95% interval {interval(estimate, '.2%')})".replace("\xa0", " ")


def describe_use(used: int, left_out: Mapping[str, int]) -> str:
    reasons = "; ".join(f"{reason}: {count:,}" for reason, count in left_out.items())
    return f"Samples used: {used:,}. " + (f"Left out were {reasons}." if reasons else "None was left out.")


def shaded_matrix(matrix: ErrorMatrix) -> Matrix:
    caption = "The map is in rows and the reference in columns. Shading is the share of the reference class."
    return Matrix(matrix.table(), shades_of(matrix.counts), "Map", "Reference", caption)


def training_matrix(matrix: ErrorMatrix) -> Matrix:
    """Before there is any map or reference."""
    caption = "The assigned class is in rows and the training class in columns. Shading is the share of the column."
    return Matrix(matrix.table(), shades_of(matrix.counts), "Classified as", "Training class", caption)


def shades_of(cells: np.ndarray) -> np.ndarray:
    shares = cells / np.where(cells.any(axis=0), cells.sum(axis=0), 1)
    return np.where(np.eye(*shares.shape), shares, -shares)


def matrix_view(matrix: ErrorMatrix) -> Part:
    if len(matrix.names) > MOST_DRAWN:
        return Text(f"A matrix of {len(matrix.names):,} classes is too large for a page, and is left out.")
    return shaded_matrix(matrix)


def class_parts(result: Assessment, renamed: Mapping[str, str] | None = None) -> list[Part]:
    matrix = result.matrix
    names = [(renamed or {}).get(name, name) for name in matrix.names]
    rows = [
        (name, total, made.value, interval(made), 1 - made.value, used.value, interval(used), 1 - used.value, f1)
        for name, total, made, used, f1 in zip(
            names, matrix.reference_totals, result.producers, result.users, matrix.f1
        )
    ]
    columns = ["Class", "Reference samples", "Producer's accuracy", "95% interval", "Omission"]
    table = Table([*columns, "User's accuracy", "95% interval", "Commission", "F1"], rows)
    caption = (
        "Producer's accuracy is the share of a class on the ground that the map found. "
        "User's accuracy is the share of a class on the map that is really that class."
    )
    formats = ["", "", ".2%", "", ".2%", ".2%", "", ".2%", ".3f"]
    return [TableView(table, caption, formats), *accuracy_bars(names, result.producers, result.users)]


def accuracy_bars(names: Sequence[str], producers: Sequence[Estimate], users: Sequence[Estimate]) -> list[Chart]:
    series = {"Producer's accuracy": producers, "User's accuracy": users}
    return interval_bars(names, series, "Accuracy, %", "Each class's accuracies, with 95% intervals.")


def interval_bars(
    names: Sequence[str], series: Mapping[str, Sequence[Estimate]], axis: str, caption: str, percent: bool = True
) -> list[Chart]:
    """A bar with whiskers for each name in each of one or two series. No chart if there are too many names."""

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        places, height = class_axis(axes, names), 0.76 / len(series)
        for number, (label, estimates) in enumerate(series.items()):
            values, _, low, high = np.array(estimates).T * (100 if percent else 1)
            centres = places + height * (number + 0.5) - 0.38
            axes.barh(centres, np.nan_to_num(values), height, color=BAR_COLOURS[number], label=label)
            known = ~np.isnan(low)
            axes.hlines(centres[known], low[known], high[known], color="#1d2530", linewidth=1.1)
            for centre in centres[np.isnan(values)]:
                axes.text(0, centre, f" {UNDEFINED}", va="center", fontsize=7, color="#566170")
        axes.set_xlabel(axis)
        axes.set_xlim(0, 100 if percent else None)
        if len(series) > 1:
            axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncol=len(series))

    return [Chart(draw, caption, (7.5, 1.1 + 0.3 * len(names)))] if len(names) <= MOST_DRAWN else []


def worst_cells(cells: np.ndarray) -> list[tuple[int, int]]:
    """The row and column of the largest errors."""
    errors = np.where(np.eye(*cells.shape), 0, cells)
    worst = np.argsort(-errors, axis=None, kind="stable")[:WORST_CONFUSIONS]
    return [divmod(cell, cells.shape[1]) for cell in worst.tolist() if errors.flat[cell] > 0]


def fate(matrix: ErrorMatrix, row: int) -> str:
    return f"mapped as '{matrix.names[row]}'" if row < len(matrix.names) else "left unclassified"


def confusions(matrix: ErrorMatrix) -> Part:
    errors, sentences = matrix.total - int(matrix.correct.sum()), []
    for row, column in worst_cells(matrix.counts):
        count, total = matrix.counts[row, column], matrix.reference_totals[column]
        sentences.append(
            f"{count:,} of the {total:,} samples of '{matrix.names[column]}' ({count / total:.1%}) "
            f"{'was' if count == 1 else 'were'} {fate(matrix, row)}. That is {count / errors:.1%} of all errors."
        )
    return Bullets(sentences) if sentences else Text("Every sample was mapped rightly.")


def agreement_table(result: Assessment) -> TableView:
    matrix = result.matrix
    rows = [
        ("Quantity disagreement", shown(matrix.quantity_disagreement, ".2%"), "Too much or too little of a class"),
        ("Allocation disagreement", shown(matrix.allocation_disagreement, ".2%"), "The right amount in wrong places"),
        ("Kappa", shown(result.kappa, ".6f"), "Agreement beyond chance, where 1 is perfect"),
        ("Variance of kappa", shown(result.kappa_variance, ".5g"), "The square of its standard error"),
        ("Z of kappa", shown(result.kappa_z, ",.2f"), "Above 1.96, the map is better than chance at the 5% level"),
    ]
    return TableView(Table(["Measure", "Value", "Meaning"], rows), "The two disagreements add up to the overall error.")
