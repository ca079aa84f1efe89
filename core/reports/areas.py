"""The reports on a stratified sample: its design, and the estimates from it."""

from __future__ import annotations

from ..accuracy.areas import AreaEstimate
from ..accuracy.intervals import Estimate
from ..accuracy.sampling import SampleDesign
from ..data.tables import Table
from ..runtime.feedback import Feedback
from . import accuracy as methods
from .accuracy import (
    class_parts,
    confusions,
    describe_use,
    headline,
    hectare_format,
    interval,
    interval_bars,
    matrix_view,
    sample_parts,
)
from .document import Bullets, Figures, Heading, Part, Report, TableView, Text, shown

UNCLASSIFIED = "Unclassified pixels count as errors, and their area goes to the classes that the reference found there."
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


def area_report(result: AreaEstimate, map_name: str, reference: str, feedback: Feedback) -> Report:
    assessment, design = result.assessment, result.design
    spec = hectare_format(design.strata.hectares.sum())
    figures = [
        *headline(assessment),
        ("Area, ha", shown(design.covered_hectares + result.uncovered_hectares, spec)),
        ("Points", shown(result.plain.total)),
    ]
    figures += [("Not covered, ha", shown(result.uncovered_hectares, spec))] if result.uncovered_hectares else []
    paragraphs = [methods.weighting(design), methods.WEIGHTED_INTERVALS, UNCLASSIFIED, methods.GROUND_AREAS]
    parts = [
        Figures(figures),
        Text(f"The weighted estimates are the ones to publish. {describe_use(result.plain.total, result.left_out)}"),
        Heading("Weighted estimates: area"),
        *_areas(result, spec),
        Heading("Weighted estimates: accuracy"),
        *class_parts(assessment),
        matrix_view(assessment.matrix),
        Heading("The worst confusions"),
        confusions(assessment.matrix),
        *sample_parts(assessment, design),
        *methods.section(paragraphs, methods.design_sources(design)),
    ]
    return Report("Area estimate", f"Map: {map_name}. Reference: {reference}.", parts, feedback)


def _areas(result: AreaEstimate, spec: str) -> list[Part]:
    names = result.plain.names
    rows = [
        (name, area.value, interval(area, spec), area.margin, area.error, share.value, mapped)
        for name, area, share, mapped in zip(names, result.hectares, result.shares, result.mapped_hectares)
    ]
    columns = ["Class", "Estimated area, ha", "95% interval", "± 1.96 standard errors", "Standard error", "Share"]
    caption = (
        "The mapped area counts the map's pixels, including its errors. The estimate corrects it with the reference. "
        "For a rare class, publish the 95% interval, because ± 1.96 standard errors is often too narrow."
    )
    table = TableView(Table([*columns, "Mapped area, ha"], rows), caption, ["", spec, "", spec, spec, ".2%", spec])
    series = {"Estimated area": result.hectares, "Mapped area": [Estimate(each) for each in result.mapped_hectares]}
    bars = interval_bars(names, series, "Hectares", "Estimated areas with 95% intervals, and mapped areas.", False)
    return [table, *bars]


def design_report(design: SampleDesign, map_name: str, feedback: Feedback) -> Report:
    figures = [("Points", shown(design.size)), ("Expected standard error", shown(design.expected_error, ".4f"))]
    columns = ["Class", "Code", "Pixels", "Area, ha", "Weight", "Expected user's accuracy", "Points"]
    formats = ["", "d", "", hectare_format(design.strata.hectares.sum()), ".4f", ".0%"]
    steps = [
        "Fill in the field 'reference' of every point, with a class's name or code, from better evidence than the map.",
        "Hide the map and the other fields as you do so, but keep them: they hold the design. Do not move points.",
        "Run 'Area estimate' or 'Accuracy assessment' with the labelled points, on this map or on a later one.",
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
