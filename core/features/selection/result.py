"""What a band search found."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...accuracy.matrix import ErrorMatrix
from ...legend import Legend
from ...table import Table
from ..separability import jeffries_matusita
from .judge import Subset

COLUMNS = {
    "rank": int,
    "bands": str,
    "names": str,
    "size": int,
    "error": float,
    "standard_error": float,
    "bhattacharyya": float,
    "jeffries_matusita": float,
    "class_a": str,
    "class_b": str,
    "all_pairs": float,
    "chosen": int,
}


@dataclass(frozen=True)
class Selection:
    """The error of each subset serves only to rank it. `validation` estimates the accuracy of the choice."""

    search: str  # its title
    criterion: str
    classifier: str  # its title
    chosen: Subset
    by_size: Sequence[Sequence[Subset]]  # for each size, the best subsets in order
    tried: int
    folds: int
    legend: Legend
    band_names: tuple[str, ...]  # of every band that was searched
    band_numbers: tuple[int, ...]  # in the image, from 1
    leakage: str = ""  # why no error is given, if none is
    validation: ErrorMatrix | None = None  # of a search by error, repeated inside each fold

    @property
    def bands(self) -> list[int]:
        """The chosen bands' numbers in the image, from 1."""
        return [self.band_numbers[position] for position in self.chosen.positions]

    @property
    def positions(self) -> list[int]:
        """The chosen columns of the samples' values, from 0."""
        return list(self.chosen.positions)

    @property
    def score(self) -> float:
        """The nested cross-validation error, which is NaN if it is unknown, or else the chosen subset's distance."""
        if self.criterion == "error":
            return 1 - self.validation.overall_accuracy if self.validation else math.nan
        return self.chosen.overall if self.criterion == "all pairs" else self.chosen.distance

    @property
    def leaders(self) -> list[Subset]:
        """The best subset of each size."""
        return [ranked[0] for ranked in self.by_size]

    def ranked(self) -> list[Subset]:
        """The best first, by the criterion."""
        return sorted((each for ranked in self.by_size for each in ranked), key=lambda each: each.key)

    def numbers_of(self, subset: Subset) -> str:
        """As 3,4,8, which the BANDS of any algorithm takes."""
        return ",".join(str(self.band_numbers[position]) for position in subset.positions)

    def names_of(self, subset: Subset) -> str:
        return ", ".join(self.band_names[position] for position in subset.positions)

    def table(self) -> Table:
        return Table(list(COLUMNS), [self._row(rank, each) for rank, each in enumerate(self.ranked(), 1)], COLUMNS)

    def _row(self, rank: int, subset: Subset) -> list[object]:
        about = [rank, self.numbers_of(subset), self.names_of(subset), subset.size]
        errors = [math.nan, math.nan] if self.leakage else [subset.error, subset.standard_error]
        figures = [*errors, subset.distance, float(jeffries_matusita(subset.distance))]
        pair = [self.legend.names[position] for position in subset.pair]
        return [*about, *figures, *pair, subset.overall, int(subset is self.chosen)]


def least_error(leaders: Sequence[Subset]) -> Subset:
    return min(leaders, key=lambda each: math.inf if math.isnan(each.error) else each.error)


def smallest_as_good(leaders: Sequence[Subset]) -> Subset:
    """The first of subsets of rising size whose error is within one standard error of the least."""
    best = least_error(leaders)
    return next((each for each in leaders if each.error <= best.error + best.standard_error), best)
