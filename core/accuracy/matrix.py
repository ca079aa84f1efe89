"""The error matrix, with the map in rows and the reference in columns, and the figures derived from it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..data.legend import UNCLASSIFIED_NAME
from ..data.tables import Table, Tabular
from ..runtime.errors import InputError, counted
from .intervals import ratio

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True)
class ErrorMatrix(Tabular):
    """An error (confusion) matrix, with the map in rows and the reference in columns.

    Make one with `ErrorMatrix.from_counts`, or take the `matrix` of an assessment. Its properties give the accuracies,
    the disagreements and kappa. An undefined figure is NaN.

    Args:
        counts: The (classes, classes) numbers of samples. There is one more row if any sample is unclassified.
        names: The class names.
        proportions: For a stratified sample, the estimated share of the area in each cell. The accuracies,
            disagreements and kappa are then computed from it, and the totals remain counts.
        unsampled: For each class, whether it is a stratum without any point.
    """

    counts: np.ndarray
    names: Sequence[str]
    proportions: np.ndarray | None = None
    unsampled: np.ndarray | bool = False

    @classmethod
    def of(
        cls, mapped: np.ndarray, reference: np.ndarray, names: Sequence[str], counts: np.ndarray | int = 1
    ) -> ErrorMatrix:
        """Count pairs of positions in `names`, each `counts` times. Position `len(names)` means unclassified."""
        size = len(names)
        cells = np.zeros((size + 1) * size, np.int64)
        np.add.at(cells, mapped.astype(np.int64) * size + reference, counts)
        matrix = cells.reshape(-1, size)
        return cls(matrix if matrix[-1].any() else matrix[:-1], names)

    @classmethod
    def from_counts(cls, counts: ArrayLike, names: Sequence[str] | None = None) -> ErrorMatrix:
        """Check a square table of counts, and make a matrix of it. By default, the classes are named 1, 2, 3..."""
        given = np.asarray(counts)
        if not _is_table_of_counts(given):
            raise InputError("An error matrix must be square, with whole counts of 0 or more. Leave out the totals.")
        names = [str(number + 1) for number in range(given.shape[1])] if names is None else list(map(str, names))
        if len(names) != given.shape[1]:
            raise InputError(
                f"The matrix has {counted(given.shape[1], 'class', 'classes')} and {counted(len(names), 'name')}. "
                "Give one name per class."
            )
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
        """The row total of each class. The row of unclassified samples is not included."""
        return self.counts.sum(axis=1)[: len(self.names)]

    @property
    def reference_totals(self) -> np.ndarray:
        return self.counts.sum(axis=0)

    @property
    def cells(self) -> np.ndarray:
        """The values from which the figures are computed: the proportions if there are any, otherwise the counts."""
        return self.counts if self.proportions is None else self.proportions

    @property
    def overall_accuracy(self) -> float:
        return float(ratio(np.trace(self.cells), self.cells.sum()))

    @property
    def producers_accuracy(self) -> np.ndarray:
        correct, _, reference = self._margins()
        return np.where(self.unsampled, np.nan, ratio(correct, reference))

    @property
    def mean_class_accuracy(self) -> float:
        """The mean producer's accuracy of the classes in the reference. Small and large classes count equally."""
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
        """The share of samples that are wrong because classes are mapped in the wrong places."""
        correct, mapped, reference = self._margins()
        return float(ratio((np.minimum(mapped, reference) - correct).sum(), reference.sum()))

    @property
    def quantity_disagreement(self) -> float:
        """The share of samples that are wrong because too much or too little of a class is mapped."""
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
        """For each cell, the change in kappa from one more sample there, multiplied by the number of samples."""
        _, mapped, reference = (ratio(each, self.cells.sum()) for each in self._margins())
        chance = float(mapped @ reference)
        chance_slopes = np.append(reference, 0)[: len(self.counts), None] + mapped - 2 * chance
        return ratio(np.eye(*self.counts.shape) - self.overall_accuracy - (1 - self.kappa) * chance_slopes, 1 - chance)

    def table(self) -> Table:
        """The counts, with row and column totals."""
        rows = [[name, *counts, sum(counts)] for name, counts in zip(self.row_names, self.counts.tolist())]
        totals = ["Total", *self.counts.sum(axis=0).tolist(), self.total]
        return Table(["Map (rows) by reference (columns)", *self.names, "Total"], [*rows, totals])

    def _margins(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each class's diagonal cell, row total and column total."""
        return np.diagonal(self.cells), self.cells.sum(axis=1)[: len(self.names)], self.cells.sum(axis=0)


def kappa_of(correct: float, mapped: Sequence[float], reference: Sequence[float]) -> float:
    """Kappa from the class totals, or NaN if chance agreement is 100%. Python's integers keep it exact."""
    total, chance = sum(reference), sum(row * column for row, column in zip(mapped, reference))
    return (correct * total - chance) / (total**2 - chance) if total**2 != chance else math.nan


def _is_table_of_counts(table: np.ndarray) -> bool:
    if table.ndim != 2 or table.dtype.kind not in "iuf":
        return False
    is_square = len(table) - table.shape[1] in (0, 1)  # The last row can hold the unclassified samples.
    return bool(is_square and np.isfinite(table).all() and table.any() and (table == np.abs(table).round()).all())
