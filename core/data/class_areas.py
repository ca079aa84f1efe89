"""The mapped area of each class, in a whole map or in zones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..runtime.limits import MAX_CLASS_CODE
from .legend import Legend
from .tables import Table, Tabular, array_table

NODATA = MAX_CLASS_CODE + 1  # the code of pixels without a class
WHOLE_MAP = "Whole map"


class ZoneCounts(NamedTuple):
    """An entry for each zone and code that occur together, in order of zone and then of code."""

    zones: np.ndarray
    codes: np.ndarray
    pixels: np.ndarray
    hectares: np.ndarray

    def only(self, entries: np.ndarray | slice) -> ZoneCounts:
        return ZoneCounts(*(each[entries] for each in self))

    def of_zone(self, zone: int) -> ZoneCounts:
        return self.only(slice(*np.searchsorted(self.zones, [zone, zone + 1])))

    def by_zone(self, zones: int) -> np.ndarray:
        """The hectares in each zone."""
        return np.bincount(self.zones, self.hectares, zones).astype(float)


@dataclass(frozen=True)
class ClassAreas(Tabular):
    """Mapped areas, as `class_areas` returns them. All are in hectares, on the ellipsoid.

    Attributes:
        legend: The classes, including unclassified pixels if there are any.
        pixels: The pixels of each class of the legend, in all zones together. Each pixel counts once.
        hectares: The area of each class, in the same way.
        zones: The name of each zone. Without zones, there is one: the whole map.
        mapped_hectares: The area of each zone that has a class.
        nodata_hectares: The area of each zone that is nodata.
        outside_hectares: The area of each zone that lies outside the raster.
        is_small: Whether each zone is too small or narrow to count pixels in, so that its own area was used.
        counts: The arrays `zones`, `codes`, `pixels` and `hectares`, for each zone and class that occur together.
    """

    legend: Legend
    pixels: np.ndarray
    hectares: np.ndarray
    zones: Sequence[Any]
    mapped_hectares: np.ndarray
    nodata_hectares: np.ndarray
    outside_hectares: np.ndarray
    is_small: np.ndarray
    counts: ZoneCounts

    @property
    def unmapped_hectares(self) -> np.ndarray:
        return self.nodata_hectares + self.outside_hectares

    @property
    def repeated_hectares(self) -> float:
        """How much the sum of the zones exceeds their union, because they overlap."""
        excess = float(self.mapped_hectares.sum() - self.hectares.sum())
        return excess if excess > 1e-9 * self.hectares.sum() else 0.0

    def table(self) -> Table:
        """A row per zone and class. A zone in which nothing is mapped has one row, without a class."""
        empty = np.setdiff1d(np.arange(len(self.zones)), self.counts.zones)
        places = np.searchsorted(self.counts.zones, empty)
        blanks: list[Any] = [empty, NODATA, 0, 0]
        zones, codes, pixels, hectares = (np.insert(each, places, added) for each, added in zip(self.counts, blanks))
        classes, mapped, unmapped = self.legend.positions(codes), self.mapped_hectares, self.unmapped_hectares
        columns: dict[str, tuple[type, np.ndarray]] = {
            "zone": (type(self.zones[0]), np.array(self.zones, object)[zones]),
            "class": (str, np.array([*self.legend.names, None], object)[classes]),
            "code": (int, np.array([*self.legend.codes, None], object)[classes]),
            "area_ha": (float, hectares),
            "share": (float, hectares / np.where(mapped > 0, mapped, np.nan)[zones]),
            "pixels": (int, pixels),
            "zone_ha": (float, (mapped + unmapped)[zones]),
            "unmapped_ha": (float, unmapped[zones]),
        }
        return array_table(columns)
