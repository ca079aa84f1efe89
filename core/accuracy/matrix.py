"""The error matrix: the map in rows, the reference in columns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..errors import InputError
from ..legend import UNCLASSIFIED_NAME
from ..table import Table
from .intervals import ratio

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True)
class ErrorMatrix:
    """`counts` is (classes, classes), with one more row if the map left any sample unclassified.

    An undefined figure is NaN.
    """

    counts: np.ndarray
    names: Sequence[str]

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
    def overall_accuracy(self) -> float:
        return int(np.trace(self.counts)) / self.total if self.total else math.nan

    @property
    def producers_accuracy(self) -> np.ndarray:
        return ratio(self.correct, self.reference_totals)

    @property
    def mean_class_accuracy(self) -> float:
        """The mean producer's accuracy of the classes in the reference, so that a small class counts as a large one."""
        present = self.reference_totals > 0
        return float(self.producers_accuracy[present].mean()) if present.any() else math.nan

    @property
    def users_accuracy(self) -> np.ndarray:
        return ratio(self.correct, self.mapped_totals)

    @property
    def f1(self) -> np.ndarray:
        return ratio(2 * self.correct, self.mapped_totals + self.reference_totals)

    @property
    def allocation_disagreement(self) -> float:
        """The share of errors that swapping samples between places would mend."""
        swappable = np.minimum(self.mapped_totals, self.reference_totals) - self.correct
        return float(ratio(swappable.sum(), self.total))

    @property
    def quantity_disagreement(self) -> float:
        """The share of errors that come from mapping too much or too little of a class."""
        return float(ratio(np.maximum(self.reference_totals - self.mapped_totals, 0).sum(), self.total))

    @property
    def kappa(self) -> float:
        return kappa_of(int(np.trace(self.counts)), self.mapped_totals.tolist(), self.reference_totals.tolist())

    @property
    def kappa_variance(self) -> float:
        """For independent samples, by the delta method. It equals Congalton and Green's four-term formula."""
        return float(ratio((self.counts * self.kappa_influence() ** 2).sum(), float(self.total) ** 2))

    def kappa_influence(self) -> np.ndarray:
        """For each cell, how far one more sample there moves kappa, times the number of samples."""
        mapped, reference = ratio(self.mapped_totals, self.total), ratio(self.reference_totals, self.total)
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
