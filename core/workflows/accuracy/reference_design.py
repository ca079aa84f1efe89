"""The sampling design that reference points carry in their fields, and how it applies to the map that is assessed."""

from __future__ import annotations

import hashlib
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...accuracy.design import Design, NonResponse, Strata
from ...data.grid import Grid
from ...data.responses import NOTE_FIELD, REFERENCE_FIELD
from ...data.tables import Table, is_undefined, number_in
from ...io.ground import Ground
from ...io.raster.class_counts import Codes, count_classes
from ...io.raster.maps import ClassMap
from ...io.vector.features import Features, find_field
from ...runtime.errors import InputError, listed
from ...runtime.feedback import Feedback

SIZE_FIELDS = ("stratum_ha", "stratum_px", "stratum_n", "design_ha")
DESIGN_FIELDS = ("stratum", "map_class", *SIZE_FIELDS, "design_id")
AREA_ROUNDING = 1e-4  # the relative error of areas that were stored as text, or measured on another grid
EXTENT_TOLERANCE = 0.005  # reprojection changes a map's area by less than this share
MAX_STANDARD_ERRORS = 3.5  # between a map's area and the points' estimate of it, for the two to agree
CARRIED_STRATA = "the classes of the map on which the points were drawn"
LOST_STRATA = "strata whose points were all deleted"


def design_table(
    of_point: np.ndarray, codes: Sequence[int], strata: Strata, grid: Grid, seed: int, choices: Mapping[str, str]
) -> Table:
    """A row per point. Each holds the size of its stratum and of all strata, so any subset of rows can be weighted."""
    drawn = np.bincount(of_point, minlength=len(codes)).tolist()
    # The part before the hyphen is the same for all samples of one map, which may therefore be merged.
    design_id = f"m{_short_hash(grid.transform, codes, strata.pixels.tolist())}-{_short_hash(seed, drawn)}"
    # The last digits of an area depend on the order in which the blocks were summed.
    *hectares, total = (float(f"{area:.12g}") for area in (*strata.hectares, strata.hectares.sum()))
    cells = list(zip(codes, strata.names, hectares, strata.pixels.tolist(), drawn))
    rows = [(number, None, *cells[each], total, design_id, None) for number, each in enumerate(of_point.tolist(), 1)]
    columns, types = ["sample", REFERENCE_FIELD, *DESIGN_FIELDS, NOTE_FIELD], {REFERENCE_FIELD: str, NOTE_FIELD: str}
    return Table(columns, rows, types, {REFERENCE_FIELD: choices})


def check_reference_field(field: str, fields: Collection[str], layer: str) -> None:
    """Refuse a field that was filled in when the points were drawn, by 'Sampling design' or by ArcGIS."""
    markers = [name for name in ("sample", *DESIGN_FIELDS) if find_field(fields, name)]
    if len(markers) > 1 and field.casefold() in ("sample", *DESIGN_FIELDS):
        truth = REFERENCE_FIELD
    elif field.casefold() == "classified" and find_field(fields, "GrndTruth"):
        truth = "GrndTruth"
    else:
        return
    raise InputError(
        f"Field '{field}' of '{layer}' was filled in from the map when the points were drawn, so it cannot test the "
        f"map. Enter each point's true class in the field '{truth}', and choose that field."
    )


def is_same_map(sizes: CarriedSizes, codes: Mapping[int, int], mapped: Counter[int]) -> bool:
    """Whether a map whose classes match the strata at every point is the sampled map, or a part of it.

    A filter can change a map between the points. At least one class is then larger than its stratum.
    """
    hectares = sizes.strata.hectares * (1 + AREA_ROUNDING)
    spare = sum(area for stratum, area in enumerate(hectares) if stratum not in codes)
    unmatched = sum(area for code, area in mapped.items() if code not in codes.values())
    return unmatched <= spare and all(mapped[code] <= hectares[stratum] for stratum, code in codes.items())


class MapSizes:
    """The pixels and hectares of the classes of some rasters on one grid. Making it reads the whole rasters."""

    def __init__(self, rasters: Sequence[ClassMap], fallback_crs: str, feedback: Feedback) -> None:
        image = rasters[0].image
        self.ground = Ground.of(image.grid, image.name, feedback, fallback_crs)
        self._rasters = rasters
        self._pixels, self._hectares = count_classes([each.image for each in rasters], feedback, self.ground)

    def pixels(self, which: int) -> Counter[int]:
        """By the codes of one raster, where all rasters have data."""
        return _sum_by_code(self._pixels, which)

    def hectares(self, which: int) -> Counter[int]:
        return _sum_by_code(self._hectares, which)

    def hectares_outside_last(self) -> float:
        """The area where only the last raster is nodata."""
        return sum(area for codes, area in self._hectares.items() if None not in codes[:-1] and codes[-1] is None)

    def all_codes(self, which: int) -> set[int]:
        """The codes that occur anywhere in one raster or in its legend."""
        found = {codes[which] for codes in self._pixels}
        return {code for code in (*found, *self._rasters[which].legend.codes) if code is not None}

    def strata(self, which: int, codes: Sequence[int]) -> Strata:
        """Some classes of one raster, as strata."""
        raster, pixels, hectares = self._rasters[which], self.pixels(which), self.hectares(which)
        names = {code: name for code, name, _ in raster.legend.entries(raster.unclassified)}
        return Strata(
            [names.get(code, str(code)) for code in codes],
            np.array([pixels[code] for code in codes]),
            np.array([hectares[code] for code in codes]),
        )


class CarriedSizes(NamedTuple):
    """The strata according to the points' fields. Strata whose points were all deleted are combined in a last one."""

    strata: Strata
    drawn: np.ndarray  # the number of points drawn in each stratum
    maps: int  # the number of maps on which the points were drawn


@dataclass(frozen=True)
class DrawnPoints:
    """The points of a layer that were drawn in strata. Points from earlier releases have no `sizes`."""

    layer: str
    of_feature: np.ndarray  # each feature's stratum, or -1 if it was added afterwards
    values: Sequence[str]  # the value of each stratum in the field 'stratum'
    names: Sequence[str]
    sizes: CarriedSizes | None

    @classmethod
    def of(cls, features: Features, labelled: np.ndarray) -> DrawnPoints | None:
        """Read the design from the layer's fields. The result is None if the layer has no strata."""
        texts = {name: _texts(features, name) for name in ("sample", *DESIGN_FIELDS)}
        complete = np.all([texts[name] != "" for name in (*SIZE_FIELDS, "design_id")], axis=0)
        members = texts["stratum"] != ""
        if complete.any():
            members &= complete
            if not members.any():
                raise InputError(
                    f"'{features.name}' has a sampling design, but its field 'stratum' is missing or empty. "
                    "Join that field from the original output of 'Sampling design', using the field 'sample'."
                )
            members = _without_copies(features, texts, members, labelled)
        if not members.any():
            return None
        map_ids = [each.partition("-")[0] if complete.any() else "" for each in texts["design_id"]]
        keys = list(zip(map_ids, map(len, texts["stratum"]), texts["stratum"]))  # the length sorts codes as numbers
        firsts = {keys[row]: row for row in np.flatnonzero(members)[::-1].tolist()}  # each stratum's first row
        positions = {key: position for position, key in enumerate(sorted(firsts))}
        of_feature = np.where(members, [positions.get(key, -1) for key in keys], -1)
        names = [texts["map_class"][firsts[key]] or key[-1] for key in positions]
        points = cls(features.name, of_feature, [key[-1] for key in positions], names, None)
        return replace(points, sizes=points._read_sizes(features, texts, map_ids)) if complete.any() else points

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

    def nonresponse(self, on_map: np.ndarray, used: np.ndarray, unsure: np.ndarray, deleted: np.ndarray) -> NonResponse:
        """`on_map` and `used` are features, `unsure` marks features, and `deleted` has a count per stratum."""
        names = self.sizes.strata.names if self.sizes else self.names
        labelled, doubted = self.count(np.unique(used)), self.count(np.unique(on_map[unsure[on_map]]))
        unlabelled = self.count(np.unique(on_map)) - labelled - doubted
        return NonResponse(names, labelled, doubted, unlabelled, deleted.astype(np.int64))

    def _read_sizes(self, features: Features, texts: Mapping[str, np.ndarray], map_ids: Sequence[str]) -> CarriedSizes:
        rows = np.flatnonzero(self.of_feature >= 0)
        strata, firsts = self.of_feature[rows], np.unique(self.of_feature[rows], return_index=True)[1]
        numbers = np.array(
            [[number_in(text, features.describe_field(name)) for text in texts[name][rows]] for name in SIZE_FIELDS]
        )
        hectares, pixels, _, totals = numbers[:, firsts]
        areas = dict(zip((map_ids[row] for row in rows[firsts]), totals))
        total = sum(areas.values())
        is_valid = (np.isfinite(numbers) & (numbers > 0)).all() and hectares.sum() <= total * (1 + EXTENT_TOLERANCE)
        if not (is_valid and np.allclose(numbers[0], hectares[strata], rtol=EXTENT_TOLERANCE, atol=0)):
            raise InputError(
                f"The fields {listed(('stratum', *SIZE_FIELDS))} of '{self.layer}' contradict each other, so they were "
                "changed after the points were drawn. Restore them from the original output of 'Sampling design'."
            )
        drawn = np.zeros(len(self.names))
        drawn_by_sample = dict(zip(zip(texts["design_id"][rows], strata), numbers[2]))  # Samples can be merged.
        for (_, stratum), count in drawn_by_sample.items():
            drawn[stratum] += count
        names, lost = list(self.names), total - hectares.sum()
        lost_pixels = round(lost * pixels.sum() / hectares.sum())
        if lost_pixels > 0:
            names.append(LOST_STRATA)
            hectares, pixels, drawn = np.append(hectares, lost), np.append(pixels, lost_pixels), np.append(drawn, 0)
        return CarriedSizes(Strata(names, pixels.astype(np.int64), hectares), drawn, len(areas))


class Coverage(NamedTuple):
    """Which points of a design lie on a map, and how the map's extent compares with the sampled area."""

    present: np.ndarray  # for each stratum, the number of points that are known to be on the map or outside it
    on_map: np.ndarray  # for each stratum, the number of points on the map
    exceeded: bool  # whether part of the map lies outside the area that was sampled

    @classmethod
    def of(
        cls,
        points: DrawnPoints,
        sizes: CarriedSizes,
        on_map: np.ndarray,
        map_hectares: float,
        name: str,
        has_strata: bool,
    ) -> Coverage:
        """With `has_strata`, the map gives the strata's sizes, so it does not matter where deleted points lay."""
        hectares = sizes.strata.hectares
        if sizes.maps > 1 and hectares.sum() > map_hectares * (1 + EXTENT_TOLERANCE):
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
                    "deleted both inside and outside it. Give the map on which they were drawn as the strata (STRATA), "
                    "or use all the points, labelled or not."
                )
        return coverage._replace(exceeded=map_hectares > min(high, hectares.sum() * (1 + EXTENT_TOLERANCE)))

    def deleted(self, sizes: CarriedSizes) -> np.ndarray:
        return np.maximum(sizes.drawn - self.present, 0)

    def design(self, sizes: CarriedSizes, of_entry: np.ndarray, counts: np.ndarray, map_hectares: float) -> Design:
        """The weight of unlabelled points on the map goes only to the labelled points that are also on the map."""
        used = np.bincount(of_entry, counts, len(self.present))
        is_off = (self.present > 0) & (self.on_map == 0)
        off_map = np.where(is_off, self.present, used * (self.present - self.on_map) / np.maximum(self.on_map, 1))
        unlabelled = (self.on_map > 0) & (used == 0)
        part_on_map = np.where(unlabelled, self.on_map / np.maximum(self.present, 1), 1)
        strata = replace(sizes.strata, hectares=sizes.strata.hectares * part_on_map)
        design = Design(strata, of_entry, counts, False, CARRIED_STRATA, off_map)
        if self.exceeded:
            return design
        return replace(design, map_hectares=max(map_hectares - design.uncovered_hectares, 0))

    def _area_limits(self, hectares: np.ndarray) -> tuple[float, float]:
        """The limits of the points' estimate of the sampled area that is on the map."""
        sampled = self.present > 0
        shares, weights = (each[sampled] / self.present[sampled] for each in (self.on_map, hectares))
        error = math.sqrt(weights * hectares[sampled] @ (shares * (1 - shares)))
        margin = MAX_STANDARD_ERRORS * (error + weights.max()) + EXTENT_TOLERANCE * hectares.sum()
        area = float(hectares[sampled] @ shares)
        return area - margin, area + margin + hectares[~sampled].sum()


def _sum_by_code(amounts: Mapping[Codes, float], which: int) -> Counter[int]:
    sums: Counter[int] = Counter()
    for codes, amount in amounts.items():
        if None not in codes:
            sums[codes[which]] += amount  # type: ignore[index, assignment]
    return sums


def _short_hash(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:8]


def _texts(features: Features, name: str) -> np.ndarray:
    """A field as text, because CSV files give text anyway. A missing value is an empty string."""
    own = features.find_field(name)
    values = features.column(own) if own else [None] * len(features.ids)
    return np.array(["" if is_undefined(value) else str(value).strip() for value in values], object)


def _without_copies(
    features: Features, texts: Mapping[str, np.ndarray], members: np.ndarray, labelled: np.ndarray
) -> np.ndarray:
    """Keep one point of each set of copies, preferably a labelled one.

    A pasted point has the fields of its original, and two samples of one map can contain the same pixel.
    """
    kept = np.zeros_like(members)
    seen: set[object] = set()
    for row in [*np.flatnonzero(members & labelled).tolist(), *np.flatnonzero(members & ~labelled).tolist()]:
        keys = {(texts["design_id"][row], texts["sample"][row] or row), features.geometries[row] or row}
        kept[row] = seen.isdisjoint(keys)
        seen |= keys
    return kept
