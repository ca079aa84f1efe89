"""The true area of each class in zones, such as districts, from one stratified sample of the whole map.

Where the strata's areas in a zone are known, the zone is post-stratified: the points of a stratum that fall in the zone
are a simple random sample of that part of the stratum. Otherwise the zone's mapped area is multiplied by the combined
ratio estimate of each class's share. Both are in Cochran (1977), Sampling Techniques.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..data.class_areas import ClassAreas, ZoneCounts
from ..data.tables import Table, Tabular, array_table
from ..runtime.feedback import Feedback
from .design import Design, Strata
from .tally import Tally

MIN_POINTS = 10  # in a zone
MAX_UNSAMPLED = 0.1  # the share of a zone that may lie in strata without a point there

NOT_MAPPED = "no estimate: nothing is mapped in the zone"
FEW_POINTS = f"no estimate: fewer than {MIN_POINTS} points in the zone"
UNSAMPLED_ZONE = f"no estimate: over {MAX_UNSAMPLED:.0%} of the zone is in strata that have no point there"
UNSAMPLED_CLASS = "no estimate: most of the class lies in parts of the zone that have no point"


@dataclass(frozen=True)
class ZoneEstimates(Tabular):
    """The estimates for zones, in `AreaEstimate.zones`. Areas are in hectares, and NaN where there is no estimate.

    Attributes:
        names: The classes.
        mapped: The zones' names and mapped areas, as a `ClassAreas`.
        points: The number of usable points in each zone.
        is_post_stratified: Whether the strata's areas in the zones were known.
        estimated: The positions of the zones that have enough points, in ascending order.
        hectares: For each of those zones and each class: the area, its standard error and its two 95% limits.
    """

    names: Sequence[str]
    mapped: ClassAreas
    points: np.ndarray
    is_post_stratified: bool
    estimated: np.ndarray
    hectares: np.ndarray

    @property
    def notes(self) -> np.ndarray:
        """For each zone, why it has no estimate, or an empty text."""
        notes = np.full(len(self.points), UNSAMPLED_ZONE, object)
        notes[self.points < MIN_POINTS] = FEW_POINTS
        notes[self.mapped.mapped_hectares == 0] = NOT_MAPPED
        notes[self.estimated] = ""
        return notes

    def table(self) -> Table:
        """A row per zone and class. A zone without an estimate has rows only for the classes that are mapped in it."""
        mapped, names = self.mapped, [*self.names, None]
        # Unclassified pixels get no row, because their area is assigned to the classes.
        classes = _positions(mapped.legend.names, self.names)[mapped.legend.positions(mapped.counts.codes)]
        is_class = classes < len(self.names)
        counted, areas = (mapped.counts.zones * len(names) + classes)[is_class], mapped.counts.hectares[is_class]
        estimated = (self.estimated[:, None] * len(names) + np.arange(len(self.names))).ravel()
        keys = np.union1d(counted, estimated)
        empty = np.setdiff1d(np.arange(len(self.points)), keys // len(names))
        keys = np.union1d(keys, (empty + 1) * len(names) - 1)
        zones, classes = np.divmod(keys, len(names))
        figures = np.full((len(keys), 4), math.nan)
        figures[np.searchsorted(keys, estimated)] = self.hectares.reshape(-1, 4)
        (values, _, lows, highs), notes = figures.T, self.notes[zones]
        notes[np.isnan(values) & (notes == "")] = UNSAMPLED_CLASS
        return array_table(
            {
                "zone": (type(mapped.zones[0]), np.array(mapped.zones, object)[zones]),
                "class": (str, np.array(names, object)[classes]),
                "area_ha": (float, values),
                # With few points, 1.96 standard errors is often much too small, and can be 0.
                "area_ci_ha": (float, np.maximum(highs - values, values - lows)),
                "area_low_ha": (float, lows),
                "area_high_ha": (float, highs),
                "share": (float, values / np.where(np.isnan(values), 1, mapped.mapped_hectares[zones])),
                "mapped_ha": (float, np.bincount(np.searchsorted(keys, counted), areas, len(keys))),
                "points": (int, self.points[zones]),
                "zone_ha": (float, (mapped.mapped_hectares + mapped.unmapped_hectares)[zones]),
                "unmapped_ha": (float, mapped.unmapped_hectares[zones]),
                "note": (str, notes),
            }
        )


def estimate_zones(
    tally: Tally,
    design: Design,
    mapped: ClassAreas,
    entries: Iterable[tuple[int, np.ndarray]],
    strata: ZoneCounts | None,
    feedback: Feedback,
) -> ZoneEstimates:
    """`entries` has the tally's entries in each zone. `strata` has their sizes there, if known, by position."""
    classes, points, found = len(tally.names), np.zeros(len(mapped.zones), np.int64), {}
    shares = design.by_class(tally.reference, classes) / np.maximum(design.samples, 1)
    of_legend = _positions(mapped.legend.names, tally.names)
    for zone, inside in entries:
        feedback.progress(zone / len(points))
        points[zone] = design.counts[inside].sum()
        if points[zone] < MIN_POINTS:
            continue
        part, reference = (
            replace(design, of_entry=design.of_entry[inside], counts=design.counts[inside]),
            tally.reference[inside],
        )
        if strata is not None:
            _, positions, *sizes = strata.of_zone(zone)
            pixels, areas = (np.bincount(positions, each, len(design.samples)) for each in sizes)
            hectares = post_stratified(
                replace(part, strata=Strata(design.strata.names, pixels, areas)), reference, shares
            )
        else:
            hectares = _ratio_estimate(design, part, reference, classes, float(mapped.mapped_hectares[zone]))
        _, codes, _, areas = mapped.counts.of_zone(zone)
        unseen = np.bincount(of_legend[mapped.legend.positions(codes)], areas, classes + 1)
        unseen[tally.mapped[inside]] = 0
        hectares[unseen[:classes] > hectares[:, 0] / 2] = math.nan
        if not np.isnan(hectares).all():
            found[zone] = hectares
    zones = sorted(found)
    figures = np.array([found[zone] for zone in zones]).reshape(-1, classes, 4)
    return ZoneEstimates(tally.names, mapped, points, strata is not None, np.array(zones, np.int64), figures)


def post_stratified(zone: Design, reference: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The (classes, 4) estimates from a zone's own strata and points. `shares` are the classes' in the whole strata.

    A stratum without a point in the zone is divided by `shares`, and the limits allow for it to be any one class.
    """
    sizes, is_sampled = zone.strata.hectares, zone.samples > 0
    if sizes[~is_sampled].sum() > MAX_UNSAMPLED * sizes.sum():
        return np.full((len(shares), 4), math.nan)
    sampled = replace(zone, strata=replace(zone.strata, hectares=sizes * is_sampled))
    hectares = np.array(sampled.hectares(zone.by_class(reference, len(shares))))
    borrowed = shares[:, ~is_sampled] @ sizes[~is_sampled]
    hectares[:, 0] += borrowed
    hectares[:, 3] += sizes[~is_sampled].sum()
    hectares[borrowed > hectares[:, 0] / 2] = math.nan
    return hectares


def _positions(names: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """The position of each name among the classes, or their number for unclassified."""
    positions = {name: position for position, name in enumerate(classes)}
    return np.array([positions.get(name, len(classes)) for name in names], np.int64)


def _ratio_estimate(whole: Design, zone: Design, reference: np.ndarray, classes: int, area: float) -> np.ndarray:
    """If part of the map was not sampled, the zone's sampled area is not known either, so the total is estimated."""
    others = whole.off_map + whole.samples - zone.samples
    domain = replace(zone, off_map=others, map_hectares=None if whole.map_hectares is None else area)
    hectares = np.array(domain.hectares(zone.by_class(reference, classes)))
    hectares[:, [0, 2, 3]] = np.minimum(hectares[:, [0, 2, 3]], area)
    return hectares
