"""The reports on a stratified sample: its design, and the estimates from it."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..accuracy.allocation import SampleDesign
from ..accuracy.intervals import Estimate
from ..accuracy.stratified import AreaEstimate
from ..feedback import Feedback
from ..table import Table
from . import accuracy_methods as methods
from .accuracy import accuracy_bars, describe_use, fate, interval_bars, matrix_view, shades_of, worst_cells
from .charts import MOST_DRAWN
from .document import UNDEFINED, Bullets, Figures, Heading, Matrix, Part, Report, TableView, Text, shown

BY_MAP_CLASS = (
    "The sample was taken to be stratified random, with the map's classes as strata. Each point was weighted by its "
    "stratum's area over its stratum's number of points, and the estimators and their variances are those of "
    "Olofsson et al. (2014)."
)
BY_OTHER_STRATA = (
    "The sample was taken to be stratified random, with the values of '{}' as strata. Each point was weighted by its "
    "stratum's area over its stratum's number of points, and the estimators and their variances, with the "
    "finite-population correction, are those of Stehman (2014)."
)
MARGINS = (
    "A 95% interval is the estimate ± 1.96 standard errors. It covers sampling error alone, and not mistakes in the "
    "reference labels. It is too narrow for a rare class if no point happened to find that class in a large stratum, "
    "and has no width where the points show no error. "
    "Unclassified pixels count as errors, and their area goes to the classes that the reference found there."
)
DESIGN = (
    "Pixels were drawn at random within each class of the map, without replacement and with a chance that follows "
    "their ground area (seed {}). Each point is a pixel's centre. The size for a target standard error S of overall "
    "accuracy is (Σ W √(U (1 − U)) / S)², where W is a class's share of the area and U its expected user's accuracy. "
    "The expected standard error of this allocation is √(Σ W² U (1 − U) / n)."
)
SPACED = (
    "No two points are within {:,g} m of each other. That makes pixels in small or isolated patches a little likelier "
    "to be drawn, which the estimators do not allow for."
)


def with_margin(estimate: Estimate, spec: str) -> str:
    return UNDEFINED if math.isnan(estimate.value) else f"{estimate.value:{spec}} ± {shown(estimate.margin, spec)}"


def area_report(result: AreaEstimate, rasters: Sequence[str], reference: str, feedback: Feedback) -> Report:
    """`rasters` names the map, and then the strata if they are another raster."""
    total = result.strata.hectares.sum()
    spec = _hectare_format(total)
    figures = [
        ("Overall accuracy, weighted", with_margin(result.overall, ".2%")),
        ("Area, ha", shown(total, spec)),
        ("Points", shown(result.plain.total)),
    ]
    figures += [("Not covered, ha", shown(result.uncovered_hectares, spec))] if result.uncovered_hectares else []
    design = BY_MAP_CLASS if result.strata_are_classes else BY_OTHER_STRATA.format(rasters[-1])
    sources = [methods.OLOFSSON] if result.strata_are_classes else [methods.STEHMAN, methods.OLOFSSON]
    parts = [
        Figures(figures),
        Text("The weighted estimates describe the whole map, and are the ones to publish. ± gives a 95% interval."),
        Heading("Weighted estimates: area"),
        *_areas(result, spec),
        Heading("Weighted estimates: accuracy"),
        *_accuracies(result, spec),
        Heading("Plain counts: the sample"),
        *_sample(result, spec),
        *methods.section([design, MARGINS, methods.GROUND_AREAS], sources),
    ]
    return Report("Area estimate", f"Map: {rasters[0]}. Reference: {reference}.", parts, feedback)


def _hectare_format(total: float) -> str:
    """About five figures of the whole area."""
    return f",.{max(4 - math.floor(math.log10(total)), 0)}f"


def _areas(result: AreaEstimate, spec: str) -> list[Part]:
    names = result.plain.names
    rows = [
        (name, area.value, area.margin, area.error, share.value, mapped)
        for name, area, share, mapped in zip(names, result.hectares, result.shares, result.mapped_hectares)
    ]
    table = Table(["Class", "Estimated area, ha", "±", "Standard error", "Share", "Mapped area, ha"], rows)
    caption = "The mapped area counts the map's pixels, errors and all. The estimate corrects it by the reference."
    series = {"Estimated area": result.hectares, "Mapped area": [Estimate(each) for each in result.mapped_hectares]}
    bars = interval_bars(names, series, "Hectares", "Estimated areas with 95% intervals, and mapped areas.", False)
    return [TableView(table, caption, ["", spec, spec, spec, ".2%", spec]), *bars]


def _accuracies(result: AreaEstimate, spec: str) -> list[Part]:
    names = result.plain.names
    rows = [
        (name, made.value, made.margin, used.value, used.margin)
        for name, made, used in zip(names, result.producers, result.users)
    ]
    table = Table(["Class", "Producer's accuracy", "±", "User's accuracy", "±"], rows)
    parts: list[Part] = [
        TableView(
            table, "± 0.00% means that the sample found no error, and not that there is none.", ["", *[".2%"] * 4]
        ),
        *accuracy_bars(names, result.producers, result.users),
    ]
    if result.uncovered_hectares:
        return parts
    shares, total = result.proportions, result.strata.hectares.sum()
    worst = [
        f"An estimated {shares[row, column] * total:{spec}} ha of '{names[column]}' "
        f"({shares[row, column] / shares[:, column].sum():.1%} of it) were {fate(result.plain, row)}."
        for row, column in worst_cells(shares)
    ]
    parts += [_share_matrix(result)] if len(names) <= MOST_DRAWN else []
    return [*parts, Text("The worst confusions, by area:"), Bullets(worst)] if worst else parts


def _share_matrix(result: AreaEstimate) -> Matrix:
    percents = 100 * np.vstack([result.proportions, result.proportions.sum(axis=0)])
    rows = [
        [name, *(cell or "0" for cell in cells), sum(cells)]
        for name, cells in zip([*result.plain.row_names, "Total"], percents.tolist())
    ]
    caption = "The weighted error matrix, in per cent of the whole area. The map is in rows, the reference in columns."
    table = Table(["Map", *result.plain.names, "Total"], rows)
    return Matrix(table, shades_of(result.proportions), "Map", "Reference", caption, ".2f")


def _sample(result: AreaEstimate, spec: str) -> list[Part]:
    strata = result.strata
    rows = list(zip(strata.names, strata.pixels, strata.hectares, strata.weights, result.samples))
    return [
        Text(
            f"{describe_use(result.plain.total, result.left_out)} The map is right at "
            f"{result.plain.overall_accuracy:.2%} of them. That plain figure and the counts below give each point "
            "the same weight, whatever the size of its stratum, so they are not the map's accuracy."
        ),
        matrix_view(result.plain),
        TableView(Table(["Stratum", "Pixels", "Area, ha", "Weight", "Points"], rows), "", ["", "", spec, ".4f"]),
    ]


def design_report(design: SampleDesign, map_name: str, feedback: Feedback) -> Report:
    figures = [("Points", shown(design.size)), ("Expected standard error", shown(design.expected_error, ".4f"))]
    columns = ["Class", "Code", "Pixels", "Area, ha", "Weight", "Expected user's accuracy", "Points"]
    formats = ["", "d", "", _hectare_format(design.strata.hectares.sum()), ".4f", ".0%"]
    steps = [
        "Fill in the field 'reference' of every point, with a class's name or code, from better evidence than the map.",
        "Hide the map and the fields 'stratum' and 'map_class' as you do so. Do not move, add or drop points.",
        "Run 'Area estimate' on this map and the labelled points.",
    ]
    paragraphs = [DESIGN.format(design.seed), *[SPACED.format(design.spacing)] * bool(design.spacing)]
    parts = [
        Figures(figures),
        Heading("Strata"),
        TableView(Table(columns, design.table().rows), formats=formats),
        Heading("What to do next"),
        Bullets(steps, numbered=True),
        *methods.section([*paragraphs, methods.GROUND_AREAS], [methods.OLOFSSON]),
    ]
    return Report("Sampling design", f"Map: {map_name}.", parts, feedback)
