"""The reports on areas: those in the map, the design of a stratified sample, and the estimates from it."""

from __future__ import annotations

from collections import Counter
from itertools import islice

import numpy as np

from ..accuracy.areas import AreaEstimate
from ..accuracy.change_estimates import ChangeEstimates
from ..accuracy.intervals import Estimate, ratio
from ..accuracy.sampling import SampleDesign
from ..accuracy.zone_estimates import MAX_UNSAMPLED, UNSAMPLED_CLASS, ZoneEstimates
from ..data.class_areas import ClassAreas
from ..data.tables import Table
from ..runtime.errors import counted
from ..runtime.feedback import Feedback
from .accuracy import (
    GROUND_AREAS,
    OLOFSSON,
    WEIGHTED_INTERVALS,
    class_parts,
    confusions,
    describe_use,
    describe_weighting,
    design_sources,
    headline,
    hectare_format,
    interval,
    interval_bars,
    matrix_view,
    method_and_sources,
    sample_parts,
    with_interval,
)
from .document import Bullets, Figures, Heading, Part, Report, TableView, Text, shown
from .map_picture import mapped_areas

MAX_ROWS = 500  # of a table of zones
COCHRAN = "Cochran, W. G. (1977). Sampling Techniques, third edition. Wiley."
ZONE_PIXELS = (
    "A zone has the pixels whose centres it covers, so adjacent zones share no pixel. A zone that is smaller than a "
    "pixel, or covers no centre, gets its own area and the class beneath it. The area outside the map is that of the "
    "zone's polygons, less that of its pixels."
)
POST_STRATIFIED = (
    "Each zone was post-stratified (Cochran 1977). The area of each stratum in the zone is known, and was divided "
    "among the classes in proportion to that stratum's points in the zone. Strata without a point in the zone may "
    f"cover up to {MAX_UNSAMPLED:.0%} of it. They were divided as in the whole map, and the limits allow for them to "
    "be any class."
)
RATIO = (
    "The strata's areas in the zones are not known, because the map is not the one on which the points were drawn. "
    "Each zone is therefore a domain, and its class shares are combined ratio estimates (Cochran 1977). For narrower "
    "intervals, give the map on which the points were drawn as the strata (STRATA)."
)
UNCLASSIFIED = (
    "Unclassified pixels count as errors. Their area is assigned to the classes that the reference points show there."
)
DESIGN = (
    "Pixels were drawn at random within each class of the map, without replacement and with a probability "
    "proportional to their ground area (seed {}). Each point is the centre of a pixel. The sample size for a target "
    "standard error S of overall accuracy is (Σ W √(U (1 − U)) / S)², where W is a class's share of the area and U its "
    "expected user's accuracy. With n points in a class, the expected standard error is √(Σ W² U (1 − U) / n)."
)
SPACED = (
    "No two points are within {:,g} m of each other. Pixels in small or isolated patches are therefore slightly more "
    "likely to be drawn. The estimators do not correct for this."
)
NEXT_STEPS = (
    "Give the true class of every point, in the Label tab of the Thematica panel or in the field 'reference'. Use a "
    "better source than the map, such as a field visit or high-resolution imagery. If in doubt, give 'unsure'.",
    "Label the points in the order of their numbers, and do not look at the map or the other fields. The panel hides "
    "them. Do not delete those fields, because they hold the design, and do not move points.",
    "Run 'Area estimate' or 'Accuracy assessment' with the labelled points, on this map or on a later version.",
)


def class_area_report(result: ClassAreas, map_name: str, zones: str | None, feedback: Feedback) -> Report:
    mapped, nodata, outside = result.hectares.sum(), result.nodata_hectares.sum(), result.outside_hectares.sum()
    spec = hectare_format(mapped or nodata + outside or 1)
    figures = [("Mapped, ha", shown(mapped, spec)), ("Classes", shown(np.count_nonzero(result.hectares)))]
    figures += [("Zones", shown(len(result.zones)))] if zones else []
    summed = " (sum of the zones)" if result.repeated_hectares else ""
    unmapped = {"Nodata": nodata, "Outside the map": outside}
    for label, area in unmapped.items():
        figures += [(f"{label}{summed}, ha", shown(area, spec if area >= 1 else ".2g"))] if area else []
    parts: list[Part] = [Figures(figures), Heading("All zones together" if zones else "The whole map")]
    if result.repeated_hectares:
        parts.append(
            Text(
                "The zones overlap. These totals count each pixel once, so the sum of the zones is larger by "
                f"{result.repeated_hectares:{spec}} ha."
            )
        )
    parts += mapped_areas(result.legend.entries(), result.pixels, result.hectares) if mapped else []
    parts += [Heading("Zones"), *_mapped_zones(result)] if zones else []
    parts += [Heading("Method"), Text(GROUND_AREAS), *([Text(ZONE_PIXELS)] if zones else [])]
    return Report("Class areas", f"Map: {map_name}." + (f" Zones: {zones}." if zones else ""), parts, feedback)


def describe_zones(zones: ZoneEstimates) -> str:
    reasons = Counter(note.removeprefix("no estimate: ") for note in zones.notes if note)
    missing = "".join(f" No estimate for {counted(count, 'zone')}: {reason}." for reason, count in reasons.items())
    remedy = " Use larger zones, or label more points." if reasons else ""
    return f"Zones with estimates: {len(zones.estimated):,} of {len(zones.points):,}.{missing}{remedy}"


def area_report(result: AreaEstimate, map_name: str, reference: str, feedback: Feedback) -> Report:
    assessment, design = result.assessment, result.design
    spec = hectare_format(design.strata.hectares.sum())
    figures = [
        *headline(assessment),
        ("Area, ha", shown(design.covered_hectares + result.uncovered_hectares, spec)),
        ("Points", shown(result.plain.total)),
    ]
    figures += [("Not covered, ha", shown(result.uncovered_hectares, spec))] if result.uncovered_hectares else []
    paragraphs = [describe_weighting(design), WEIGHTED_INTERVALS, UNCLASSIFIED, GROUND_AREAS]
    sources = design_sources(design)
    if result.zones:
        paragraphs.append(POST_STRATIFIED if result.zones.is_post_stratified else RATIO)
        sources.append(COCHRAN)
    parts = [
        Figures(figures),
        Text(f"Publish the weighted estimates. {describe_use(result.plain.total, result.left_out)}"),
        Heading("Weighted estimates: area"),
        *_areas(result, spec),
        *(_changes(result.changes, spec) if result.changes else []),
        *(_estimated_zones(result.zones) if result.zones else []),
        Heading("Weighted estimates: accuracy"),
        *class_parts(assessment),
        matrix_view(assessment.matrix),
        Heading("Most frequent errors"),
        confusions(assessment.matrix),
        *sample_parts(assessment, design),
        *method_and_sources(paragraphs, sources),
    ]
    return Report("Area estimate", f"Map: {map_name}. Reference: {reference}.", parts, feedback)


def design_report(design: SampleDesign, map_name: str, feedback: Feedback) -> Report:
    figures = [("Points", shown(design.size)), ("Expected standard error", shown(design.expected_error, ".4f"))]
    columns = ["Class", "Code", "Pixels", "Area, ha", "Weight", "Expected user's accuracy", "Points"]
    formats = ["", "d", "", hectare_format(design.strata.hectares.sum()), ".4f", ".0%"]
    paragraphs = [DESIGN.format(design.seed)]
    if design.spacing:
        paragraphs.append(SPACED.format(design.spacing))
    parts = [
        Figures(figures),
        Heading("Strata"),
        TableView(Table(columns, design.table().rows), formats=formats),
        Heading("What to do next"),
        Bullets(NEXT_STEPS, numbered=True),
        *method_and_sources([*paragraphs, GROUND_AREAS], [OLOFSSON]),
    ]
    return Report("Sampling design", f"Map: {map_name}.", parts, feedback)


def _mapped_zones(result: ClassAreas) -> list[Part]:
    """A row per zone for what is mapped, and then a row per zone and class."""
    names, areas = result.zones[:MAX_ROWS], result.mapped_hectares + result.unmapped_hectares
    spec = hectare_format(np.median(areas[areas > 0]) if areas.any() else 1)
    parts = result.mapped_hectares, result.nodata_hectares, result.outside_hectares
    rows = list(zip(map(str, names), areas, *parts, ratio(result.unmapped_hectares, areas)))
    columns = ["Zone", "Area, ha", "Mapped, ha", "Nodata, ha", "Outside the map, ha", "Not mapped"]
    coverage = TableView(Table(columns, rows), _first_rows(len(areas)), ["", *[spec] * 4, ".1%"])
    every = result.table().rows
    rows = [(str(zone), name or "", area, share) for zone, name, _, area, share, *_ in every[:MAX_ROWS]]
    caption = f"A share is of the zone's mapped area. {_first_rows(len(every))}"
    classes = TableView(Table(["Zone", "Class", "Area, ha", "Share"], rows), caption, ["", "", spec, ".2%"])
    return [coverage, Heading("Classes in each zone"), classes]


def _changes(changes: ChangeEstimates, spec: str) -> list[Part]:
    rows = []
    for name in changes.net:
        figures = (changes.gains[name], spec), (changes.losses[name], spec), (changes.net[name], f"+{spec}")
        rows.append((name, *(cell for each, form in figures for cell in (each.value, interval(each, form)))))
    columns = ["Class", "Gain, ha", "95% interval", "Loss, ha", "95% interval", "Net change, ha", "95% interval"]
    caption = "If the interval of a net change includes 0, the sample does not show whether the class grew or shrank."
    return [
        Heading("Weighted estimates: gains and losses"),
        Text(f"Area of all changes, in hectares: {with_interval(changes.changed, spec)}."),
        TableView(Table(columns, rows), caption, ["", spec, "", spec, "", f"+{spec}"]),
    ]


def _estimated_zones(zones: ZoneEstimates) -> list[Part]:
    """The zones that have estimates, and then those that have none."""
    parts: list[Part] = [Heading("Weighted estimates: area in each zone"), Text(describe_zones(zones))]
    mapped, notes = zones.mapped, zones.notes
    spec = hectare_format(np.median(mapped.mapped_hectares[mapped.mapped_hectares > 0]) if mapped.hectares.any() else 1)
    if len(zones.estimated):
        every = zones.table().rows
        found = (row for row in every if row[-1] in ("", UNSAMPLED_CLASS))
        rows = [
            (str(zone), name, area, note or interval(Estimate(area, 0, low, high), spec), in_map, points)
            for zone, name, area, _, low, high, _, in_map, points, *_, note in islice(found, MAX_ROWS)
        ]
        columns = ["Zone", "Class", "Estimated area, ha", "95% interval", "Mapped area, ha", "Points in the zone"]
        caption = (
            "The estimates describe the mapped part of each zone. Each uses only the zone's own points, so their sum "
            f"differs from the estimate for the whole map. {_first_rows(len(zones.estimated) * len(zones.names))}"
        )
        parts.append(TableView(Table(columns, rows), caption, ["", "", spec, "", spec]))
    if len(others := np.flatnonzero(notes != "")):
        lacking = [
            (str(mapped.zones[at]), mapped.mapped_hectares[at], zones.points[at], notes[at]) for at in others[:MAX_ROWS]
        ]
        table = Table(["Zone", "Mapped area, ha", "Points", "Result"], lacking)
        parts.append(TableView(table, _first_rows(len(others)), ["", spec]))
    return parts


def _first_rows(rows: int) -> str:
    return f"Only the first {MAX_ROWS} of {rows:,} rows are shown. The output table has all." if rows > MAX_ROWS else ""


def _areas(result: AreaEstimate, spec: str) -> list[Part]:
    names = result.plain.names
    rows = [
        (name, area.value, interval(area, spec), area.margin, area.error, share.value, mapped)
        for name, area, share, mapped in zip(names, result.hectares, result.shares, result.mapped_hectares)
    ]
    columns = ["Class", "Estimated area, ha", "95% interval", "± 1.96 standard errors", "Standard error", "Share"]
    caption = (
        "The mapped area is the area of the map's pixels, including its errors. The estimated area is corrected with "
        "the reference points. For a rare class, publish the 95% interval, because ± 1.96 standard errors is often too "
        "narrow."
    )
    table = TableView(Table([*columns, "Mapped area, ha"], rows), caption, ["", spec, "", spec, spec, ".2%", spec])
    series = {"Estimated area": result.hectares, "Mapped area": [Estimate(each) for each in result.mapped_hectares]}
    bars = interval_bars(names, series, "Hectares", "Estimated areas with 95% intervals, and mapped areas.", False)
    return [table, *bars]
