"""The error matrix: the map in rows, the reference in columns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..data.legend import UNCLASSIFIED_NAME
from ..data.tables import Table
from ..runtime.errors import InputError
from .intervals import ratio

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True)
class ErrorMatrix:
    """`counts` is (classes, classes), with one more row if the map left any sample unclassified.

    For a stratified sample, `proportions` has the estimated share of the area in each cell. The accuracies,
    disagreements and kappa then come from it, while the totals remain counts. An undefined figure is NaN.
    """

    counts: np.ndarray
    names: Sequence[str]
    proportions: np.ndarray | None = None
    unsampled: np.ndarray | bool = False  # for each class, whether it is a stratum in which no point lies

    @classmethod
    def of(
        cls, mapped: np.ndarray, reference: np.ndarray, names: Sequence[str], counts: np.ndarray | int = 1
    ) -> ErrorMatrix:
        """From positions in `names`, each pair standing for `counts` samples. One past the end is unclassified."""
        size = len(names)
        cells = np.zeros((size + 1) * size, np.int64)
        np.add.at(cells, mapped.astype(np.int64) * size + reference, counts)
        matrix = cells.reshape(-1, size)
        return cls(matrix if matrix[-1].any() else matrix[:-1], names)

    @classmethod
    def from_counts(cls, counts: ArrayLike, names: Sequence[str] | None = None) -> ErrorMatrix:
        """From a matrix typed in or made elsewhere, which is checked."""
        given = np.asarray(counts)
        is_square = given.ndim == 2 and len(given) - given.shape[1] in (0, 1) and given.dtype.kind in "iuf"
        if not (is_square and np.isfinite(given).all() and given.any() and (given == np.abs(given).round()).all()):
            raise InputError("An error matrix is square, with whole counts of 0 or more and no totals. Check it.")
        names = [str(number + 1) for number in range(given.shape[1])] if names is None else list(map(str, names))
        if len(names) != given.shape[1]:
            raise InputError(f"The matrix has {given.shape[1]} classes and {len(names)} names. Give one for each.")
        return cls(given.astype(np.int64), names)

    @property
    def row_names(self) -> list[str]:
        return [*self.names, UNCLASSIFIED_NAME][: len(self.counts)]

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @property
    def correct(self) -> np.ndarray:
        return np.diagonal(self.counts)

    @property
    def mapped_totals(self) -> np.ndarray:
        """For each class, so without the unclassified row."""
        return self.counts.sum(axis=1)[: len(self.names)]

    @property
    def reference_totals(self) -> np.ndarray:
        return self.counts.sum(axis=0)

    @property
    def cells(self) -> np.ndarray:
        """What the figures come from: the proportions if there are any, or else the counts."""
        return self.counts if self.proportions is None else self.proportions

    def _margins(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each class's diagonal cell, row total and column total."""
        return np.diagonal(self.cells), self.cells.sum(axis=1)[: len(self.names)], self.cells.sum(axis=0)

    @property
    def overall_accuracy(self) -> float:
        return float(ratio(np.trace(self.cells), self.cells.sum()))

    @property
    def producers_accuracy(self) -> np.ndarray:
        correct, _, reference = self._margins()
        return np.where(self.unsampled, np.nan, ratio(correct, reference))

    @property
    def mean_class_accuracy(self) -> float:
        """The mean producer's accuracy of the classes in the reference, so that a small class counts as a large one."""
        present = self.reference_totals > 0
        return float(self.producers_accuracy[present].mean()) if present.any() else math.nan

    @property
    def users_accuracy(self) -> np.ndarray:
        correct, mapped, _ = self._margins()
        return ratio(correct, mapped)

    @property
    def f1(self) -> np.ndarray:
        correct, mapped, reference = self._margins()
        return ratio(2 * correct, mapped + reference)

    @property
    def allocation_disagreement(self) -> float:
        """The share of errors that swapping samples between places would mend."""
        correct, mapped, reference = self._margins()
        return float(ratio((np.minimum(mapped, reference) - correct).sum(), reference.sum()))

    @property
    def quantity_disagreement(self) -> float:
        """The share of errors that come from mapping too much or too little of a class."""
        _, mapped, reference = self._margins()
        return float(ratio(np.maximum(reference - mapped, 0).sum(), reference.sum()))

    @property
    def kappa(self) -> float:
        correct, mapped, reference = (each.tolist() for each in self._margins())
        return kappa_of(sum(correct), mapped, reference)

    @property
    def kappa_variance(self) -> float:
        """For independent samples, by the delta method. It equals Congalton and Green's four-term formula.

        For a stratified sample it depends on the design, and only `Assessment.kappa_variance` gives it.
        """
        if self.proportions is not None:
            return math.nan
        return float(ratio((self.counts * self.kappa_influence() ** 2).sum(), float(self.total) ** 2))

    def kappa_influence(self) -> np.ndarray:
        """For each cell, how far one more sample there moves kappa, times the number of samples."""
        _, mapped, reference = (ratio(each, self.cells.sum()) for each in self._margins())
        chance = float(mapped @ reference)
        chance_slopes = np.append(reference, 0)[: len(self.counts), None] + mapped - 2 * chance
        return ratio(np.eye(*self.counts.shape) - self.overall_accuracy - (1 - self.kappa) * chance_slopes, 1 - chance)

    def table(self) -> Table:
        rows = [[name, *counts, sum(counts)] for name, counts in zip(self.row_names, self.counts.tolist())]
        totals = ["Total", *self.counts.sum(axis=0).tolist(), self.total]
        return Table(["Map (rows) by reference (columns)", *self.names, "Total"], [*rows, totals])


def kappa_of(correct: float, mapped: Sequence[float], reference: Sequence[float]) -> float:
    """From the classes' totals. NaN where chance alone would agree everywhere. Python's integers keep it exact."""
    total, chance = sum(reference), sum(row * column for row, column in zip(mapped, reference))
    return (correct * total - chance) / (total**2 - chance) if total**2 != chance else math.nan
