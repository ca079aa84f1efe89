"""The sampling design that reference points carry in their fields, and how it applies to the map that is assessed."""

from __future__ import annotations

import hashlib
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...accuracy.design import Design, Strata
from ...data.grid import Grid
from ...data.tables import Table, is_undefined, number_in
from ...io.vector.features import Features, find_field
from ...runtime.errors import InputError, listed
from ...runtime.feedback import Feedback

SIZE_FIELDS = ("stratum_ha", "stratum_px", "stratum_n", "design_ha")
DESIGN_FIELDS = ("stratum", "map_class", *SIZE_FIELDS, "design_id")
ROUNDING = 1e-4  # of areas that were stored as text, or measured on another grid
SAME_EXTENT = 0.005  # reprojection changes a map's area by less than this share
DEVIATIONS = 3.5  # standard errors within which the points' estimate of a map's area agrees with that area
CARRIED = "the classes of the map on which the points were drawn"
LOST_STRATA = "strata whose points were all deleted"


def design_table(of_point: np.ndarray, codes: Sequence[int], strata: Strata, grid: Grid, seed: int) -> Table:
    """A row per point. Each holds the size of its stratum and of all strata, so any subset of rows can be weighted."""
    drawn = np.bincount(of_point, minlength=len(codes)).tolist()
    # The part before the hyphen is the same for all samples of one map, which may therefore be merged.
    design_id = f"m{_short_hash(grid.transform, codes, strata.pixels.tolist())}-{_short_hash(seed, drawn)}"
    # The last digits of an area depend on the order in which the blocks were summed.
    *hectares, total = (float(f"{area:.12g}") for area in (*strata.hectares, strata.hectares.sum()))
    cells = list(zip(codes, strata.names, hectares, strata.pixels.tolist(), drawn))
    rows = [(number, None, *cells[each], total, design_id) for number, each in enumerate(of_point.tolist(), 1)]
    return Table(["sample", "reference", *DESIGN_FIELDS], rows, {"reference": str})


def _short_hash(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:8]


def check_reference_field(field: str, fields: Collection[str], layer: str) -> None:
    """Refuse a field that was filled in when the points were drawn, by 'Sampling design' or by ArcGIS."""
    markers = [name for name in ("sample", *DESIGN_FIELDS) if find_field(fields, name)]
    if len(markers) > 1 and field.casefold() in ("sample", *DESIGN_FIELDS):
        truth = "reference"
    elif field.casefold() == "classified" and find_field(fields, "GrndTruth"):
        truth = "GrndTruth"
    else:
        return
    raise InputError(
        f"Field '{field}' of '{layer}' was filled in from the map when the points were drawn, so it cannot test the "
        f"map. Enter each point's true class in the field '{truth}', and choose that field."
    )


class Sizes(NamedTuple):
    """The strata that the points describe. Any that lost all their points come last, as one."""

    strata: Strata
    drawn: np.ndarray  # points in each
    maps: int  # on which the points were drawn


@dataclass(frozen=True)
class DrawnPoints:
    """The points of a layer that were drawn in strata. Those of earlier releases do not carry the strata's sizes."""

    layer: str
    of_feature: np.ndarray  # each feature's stratum, or -1 if it was added afterwards
    values: Sequence[str]  # of each stratum in the field 'stratum'
    names: Sequence[str]
    sizes: Sizes | None

    @classmethod
    def of(cls, features: Features, labelled: np.ndarray) -> DrawnPoints | None:
        """None if the layer has no strata."""
        texts = {name: _texts(features, name) for name in ("sample", *DESIGN_FIELDS)}
        complete = np.all([texts[name] != "" for name in (*SIZE_FIELDS, "design_id")], axis=0)
        members = texts["stratum"] != ""
        if complete.any():
            members &= complete
            if not members.any():
                raise InputError(
                    f"'{features.name}' has a sampling design, but its field 'stratum' is missing or empty. "
                    "Join that field from the points as 'Sampling design' wrote them, by the field 'sample'."
                )
            members = _without_copies(features, texts, members, labelled)
        if not members.any():
            return None
        frames = [each.partition("-")[0] if complete.any() else "" for each in texts["design_id"]]
        keys = list(zip(frames, map(len, texts["stratum"]), texts["stratum"]))  # the length sorts codes as numbers
        firsts = {keys[row]: row for row in np.flatnonzero(members)[::-1].tolist()}
        positions = {key: position for position, key in enumerate(sorted(firsts))}
        of_feature = np.where(members, [positions.get(key, -1) for key in keys], -1)
        names = [texts["map_class"][firsts[key]] or key[-1] for key in positions]
        points = cls(features.name, of_feature, [key[-1] for key in positions], names, None)
        return replace(points, sizes=points._read_sizes(features, texts, frames)) if complete.any() else points

    def _read_sizes(self, features: Features, texts: Mapping[str, np.ndarray], frames: Sequence[str]) -> Sizes:
        rows = np.flatnonzero(self.of_feature >= 0)
        strata, firsts = self.of_feature[rows], np.unique(self.of_feature[rows], return_index=True)[1]
        numbers = np.array(
            [[number_in(text, features.describe_field(name)) for text in texts[name][rows]] for name in SIZE_FIELDS]
        )
        hectares, pixels, _, totals = numbers[:, firsts]
        areas = dict(zip((frames[row] for row in rows[firsts]), totals))
        total = sum(areas.values())
        is_valid = (np.isfinite(numbers) & (numbers > 0)).all() and hectares.sum() <= total * (1 + SAME_EXTENT)
        if not (is_valid and np.allclose(numbers[0], hectares[strata], rtol=SAME_EXTENT, atol=0)):
            raise InputError(
                f"The fields {listed(('stratum', *SIZE_FIELDS))} of '{self.layer}' contradict each other, so they were "
                "changed after the points were drawn. Restore them from the points as 'Sampling design' wrote them."
            )
        drawn = np.zeros(len(self.names))
        for (_, stratum), count in dict(zip(zip(texts["design_id"][rows], strata), numbers[2])).items():
            drawn[stratum] += count
        names, lost = list(self.names), total - hectares.sum()
        lost_pixels = round(lost * pixels.sum() / hectares.sum())
        if lost_pixels > 0:
            names.append(LOST_STRATA)
            hectares, pixels, drawn = np.append(hectares, lost), np.append(pixels, lost_pixels), np.append(drawn, 0)
        return Sizes(Strata(names, pixels.astype(np.int64), hectares), drawn, len(areas))

    def count(self, features: np.ndarray) -> np.ndarray:
        """How many of these features, given by position or by mask, lie in each stratum."""
        strata = self.of_feature[features]
        return np.bincount(strata[strata >= 0], minlength=len(self.sizes.drawn if self.sizes else self.names))

    def codes_in(self, features: np.ndarray, codes: np.ndarray) -> dict[int, int] | None:
        """Each stratum's code in a raster that has `codes` under `features`. None if the classes are not the strata."""
        pairs = set(zip(self.of_feature[features].tolist(), codes.tolist()))
        by_stratum = dict(pairs)
        return by_stratum if len(pairs) == len(set(by_stratum.values())) == len(by_stratum) else None

    def disagreement_error(self, raster: str, is_strata: bool) -> InputError:
        remedy = "Give the map on which they were drawn as the strata (STRATA)."
        if is_strata and self.sizes:
            remedy = "Leave the strata (STRATA) empty, because the points carry their own design."
        return InputError(
            f"The strata of the points in '{self.layer}' (field 'stratum') are not the classes of '{raster}', so the "
            f"points were drawn on another map, or the map has changed since. {remedy}"
        )

    def warn_of_nonresponse(self, on_map: np.ndarray, used: np.ndarray, deleted: np.ndarray, log: Feedback) -> None:
        """`on_map` and `used` are features, and `deleted` has a count per stratum."""
        expected = self.count(on_map) + deleted.astype(np.int64)
        missing = expected - self.count(used)
        if missing.any():
            counts = "; ".join(f"'{n}': {a:,} of {b:,}" for n, a, b in zip(self.names, missing, expected) if a)
            log.warn(
                f"Some points of '{self.layer}' have no label or were deleted ({counts}). The other points of the same "
                "stratum were given their weight, which assumes that the missing points are like them."
            )


def _texts(features: Features, name: str) -> np.ndarray:
    """A field as text, which is what a CSV file gives in any case. Empty where there is no value."""
    own = features.find_field(name)
    values = features.column(own) if own else [None] * len(features.ids)
    return np.array(["" if is_undefined(value) else str(value).strip() for value in values], object)


def _without_copies(
    features: Features, texts: Mapping[str, np.ndarray], members: np.ndarray, labelled: np.ndarray
) -> np.ndarray:
    """A pasted point has the fields of its original, and two samples of one map can hold the same pixel."""
    kept = np.zeros_like(members)
    seen: set[object] = set()
    for row in [*np.flatnonzero(members & labelled).tolist(), *np.flatnonzero(members & ~labelled).tolist()]:
        keys = {(texts["design_id"][row], texts["sample"][row] or row), features.geometries[row] or row}
        kept[row] = seen.isdisjoint(keys)
        seen |= keys
    return kept


class Coverage(NamedTuple):
    """How a carried design lies on a map."""

    present: np.ndarray  # the points of each stratum that are known to be on the map or off it
    on_map: np.ndarray
    exceeded: bool  # whether part of the map lies outside the area that was sampled

    @classmethod
    def of(
        cls, points: DrawnPoints, sizes: Sizes, on_map: np.ndarray, map_hectares: float, name: str, has_strata: bool
    ) -> Coverage:
        """With `has_strata`, the map gives the strata's sizes, so it does not matter where deleted points lay."""
        hectares = sizes.strata.hectares
        if sizes.maps > 1 and hectares.sum() > map_hectares * (1 + SAME_EXTENT):
            raise InputError(
                f"'{points.layer}' holds points that were drawn on {sizes.maps} different maps, and they cannot be "
                "weighted together. Filter the layer to one value of the field 'design_id'."
            )
        coverage = cls(points.count(points.of_feature >= 0), points.count(on_map), False)
        low, high = coverage._area_limits(hectares)
        if map_hectares < low and (sizes.drawn > coverage.present).any():
            # The points were clipped along with the map, so the deleted ones lay outside it.
            coverage = coverage._replace(present=np.maximum(sizes.drawn, coverage.present))
            if map_hectares > coverage._area_limits(hectares)[1] and not has_strata:
                raise InputError(
                    f"'{name}' covers only part of the area in which '{points.layer}' was drawn, and points were "
                    "deleted both on it and off it. Give the map on which they were drawn as the strata (STRATA), "
                    "or use all the points, labelled or not."
                )
        return coverage._replace(exceeded=map_hectares > min(high, hectares.sum() * (1 + SAME_EXTENT)))

    def _area_limits(self, hectares: np.ndarray) -> tuple[float, float]:
        """Of the sampled area that is on the map, as the points estimate it."""
        sampled = self.present > 0
        shares, weights = (each[sampled] / self.present[sampled] for each in (self.on_map, hectares))
        error = math.sqrt(weights * hectares[sampled] @ (shares * (1 - shares)))
        reach = DEVIATIONS * (error + weights.max()) + SAME_EXTENT * hectares.sum()
        area = float(hectares[sampled] @ shares)
        return area - reach, area + reach + hectares[~sampled].sum()

    def deleted(self, sizes: Sizes) -> np.ndarray:
        return np.maximum(sizes.drawn - self.present, 0)

    def design(self, sizes: Sizes, of_entry: np.ndarray, counts: np.ndarray, map_hectares: float) -> Design:
        """Unlabelled points on the map pass their weight to the labelled ones on the map, and not to those off it."""
        used = np.bincount(of_entry, counts, len(self.present))
        is_off = (self.present > 0) & (self.on_map == 0)
        off_map = np.where(is_off, self.present, used * (self.present - self.on_map) / np.maximum(self.on_map, 1))
        unlabelled = (self.on_map > 0) & (used == 0)
        part_on_map = np.where(unlabelled, self.on_map / np.maximum(self.present, 1), 1)
        strata = replace(sizes.strata, hectares=sizes.strata.hectares * part_on_map)
        design = Design(strata, of_entry, counts, False, CARRIED, off_map)
        return (
            design if self.exceeded else replace(design, map_hectares=max(map_hectares - design.uncovered_hectares, 0))
        )


def is_same_map(sizes: Sizes, codes: Mapping[int, int], mapped: Counter[int]) -> bool:
    """Whether a map whose classes match the strata at every point is the sampled map, or a part of it.

    A filter can change a map between the points. Some class is then larger than its stratum.
    """
    hectares = sizes.strata.hectares * (1 + ROUNDING)
    spare = sum(area for stratum, area in enumerate(hectares) if stratum not in codes)
    unmatched = sum(area for code, area in mapped.items() if code not in codes.values())
    return unmatched <= spare and all(mapped[code] <= hectares[stratum] for stratum, code in codes.items())
