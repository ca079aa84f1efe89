"""The change matrix of two maps: the area of each pair of a class before and a class after."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data.legend import Legend, MapCoding
from ..data.tables import Table, Tabular
from ..data.transitions import transition_legend


@dataclass(frozen=True, eq=False)
class ChangeMatrix(Tabular):
    """What `change_matrix` returns. `table()` has a row per from-to pair, and `class_table()` a row per class.

    Attributes:
        classes: The `Legend` of the classes of both dates.
        pixels: The pixels of each pair, with the earlier class in rows and the later class in columns. The last row
            and the last column are for unclassified pixels.
        hectares: The same as areas on the ellipsoid.
    """

    classes: Legend
    pixels: np.ndarray
    hectares: np.ndarray

    @property
    def flows(self) -> np.ndarray:
        """The (classes, classes) hectares that have a class on both dates. Gains and losses count only these."""
        return self.hectares[:-1, :-1]

    @property
    def gains(self) -> np.ndarray:
        return self.flows.sum(axis=0) - self.flows.diagonal()

    @property
    def losses(self) -> np.ndarray:
        return self.flows.sum(axis=1) - self.flows.diagonal()

    @property
    def changed_hectares(self) -> float:
        return float(self.gains.sum())

    @property
    def changed_share(self) -> float:
        return self.changed_hectares / float(self.flows.sum())

    @property
    def unclassified_hectares(self) -> float:
        return float(self.hectares[-1].sum() + self.hectares[:-1, -1].sum())

    @cached_property
    def coding(self) -> MapCoding:
        """The classes of the from-to map: the pairs that occur, row by row."""
        pairs = np.array(self.classes.codes)[np.argwhere(self.pixels[:-1, :-1])].tolist()
        return MapCoding.of(transition_legend(self.classes, pairs), self.unclassified_hectares > 0)

    def codes(self) -> np.ndarray:
        """The value in the from-to map for each cell of the matrix."""
        values = self.coding.values()
        codes = np.full(self.pixels.shape, values[-1])
        codes[:-1, :-1][self.pixels[:-1, :-1] > 0] = values[:-1]
        return codes

    def table(self) -> Table:
        names, codes = [name for _, name, _ in self.classes.entries(unclassified=0)], self.codes()
        rows = [
            (names[old], names[new], self.hectares[old, new], self.pixels[old, new], codes[old, new])
            for old, new in np.argwhere(self.pixels).tolist()
        ]
        return Table(["from", "to", "area_ha", "pixels", "code"], rows)

    def class_table(self) -> Table:
        areas = self.flows.sum(axis=1), self.flows.sum(axis=0), self.flows.diagonal()
        columns = ["class", "before_ha", "after_ha", "unchanged_ha", "gain_ha", "loss_ha", "net_ha"]
        return Table(columns, list(zip(self.classes.names, *areas, self.gains, self.losses, self.gains - self.losses)))
