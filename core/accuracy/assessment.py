"""The figures of an accuracy assessment, with their intervals."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..data.grouping import grouped
from ..data.legend import UNCLASSIFIED_NAME
from ..data.tables import Table
from ..runtime.feedback import Feedback, running
from .design import Design
from .intervals import Estimate, clustered_proportion, jackknife_variance, proportion, ratio
from .matrix import ErrorMatrix
from .tally import Tally, merged

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


CLASS_COLUMNS = (
    *("class", "reference", "mapped", "correct"),
    *("producers", "prod_low", "prod_high", "users", "users_low", "users_high", "omission", "commission", "f1"),
)


@dataclass(frozen=True)
class Reuse:
    """Reference samples that also trained the map."""

    count: int = 0
    total: int = 0
    exact: bool = True  # samples counted under the training layer, or else features estimated from the map's digest


@dataclass(frozen=True)
class Assessment:
    """The figures of `matrix`, with intervals and kappa's variance that allow for clusters or for a design."""

    tally: Tally
    left_out: Mapping[str, int] = field(default_factory=dict)  # by reason
    feature_ids: np.ndarray | None = None  # of each entry of the tally, if the reference is a layer
    design: Design | None = None  # of a stratified sample, by which every figure is then weighted
    reuse: Reuse = Reuse()

    @cached_property
    def matrix(self) -> ErrorMatrix:
        return self.design.matrix(self.tally) if self.design else self.tally.matrix()

    @cached_property
    def _weighted(self) -> tuple[Estimate, list[Estimate], list[Estimate]] | None:
        return self.design.accuracies(self.tally) if self.design else None

    @cached_property
    def overall(self) -> Estimate:
        return self._weighted[0] if self._weighted else self._share_right(slice(None))

    @cached_property
    def producers(self) -> list[Estimate]:
        return self._weighted[1] if self._weighted else self._shares_right(self.tally.reference)

    @cached_property
    def users(self) -> list[Estimate]:
        return self._weighted[2] if self._weighted else self._shares_right(self.tally.mapped)

    @property
    def kappa(self) -> float:
        return self.matrix.kappa

    @cached_property
    def kappa_variance(self) -> float:
        tally = self.tally
        if self.design:
            return self.design.variance(self.matrix.kappa_influence()[tally.mapped, tally.reference])
        if tally.clusters is None:
            return self.matrix.kappa_variance
        influences = self.matrix.kappa_influence()[tally.mapped, tally.reference] * tally.counts
        return jackknife_variance(np.bincount(tally.clusters, influences), np.bincount(tally.clusters, tally.counts))

    @property
    def kappa_z(self) -> float:
        """Kappa in standard errors. Rounding can leave a trace of variance where there is none."""
        return self.kappa / math.sqrt(self.kappa_variance) if self.kappa_variance > 1e-28 else math.nan

    def class_table(self) -> Table:
        matrix = self.matrix
        counts = zip(matrix.names, matrix.reference_totals, matrix.mapped_totals, matrix.correct)
        rows = [
            (*known, made.value, *made[2:], used.value, *used[2:], 1 - made.value, 1 - used.value, f1)
            for known, made, used, f1 in zip(counts, self.producers, self.users, matrix.f1)
        ]
        return Table(CLASS_COLUMNS, rows)

    def error_table(self) -> Table:
        """A row for each reference feature with a wrong sample, and the wrong class that most of them have."""
        tally, names = self.tally, [*self.tally.names, UNCLASSIFIED_NAME]
        ids = np.arange(len(tally.counts)) if self.feature_ids is None else self.feature_ids
        (ids, reference, mapped), counts = merged([ids, tally.reference, tally.mapped], tally.counts)
        wrong = counts * (mapped != reference)
        firsts = np.unique(ids, return_index=True)[1]
        worst = np.lexsort((-wrong, ids))[firsts]
        samples, errors = np.add.reduceat(counts, firsts), np.add.reduceat(wrong, firsts)
        rows = [
            (ids[entry], names[reference[entry]], names[mapped[entry]], *figures)
            for entry, *figures in zip(worst, samples, errors, ratio(errors, samples))
            if wrong[entry]
        ]
        types = {"feature": int, "reference": str, "mapped": str, "samples": int, "wrong": int, "share": float}
        return Table(list(types), rows, types)

    def _shares_right(self, side: np.ndarray) -> list[Estimate]:
        classes = len(self.tally.names)
        entries = np.split(grouped(side)[0], np.cumsum(np.bincount(side, minlength=classes)))
        return [self._share_right(each) for each in entries[:classes]]

    def _share_right(self, chosen: np.ndarray | slice) -> Estimate:
        counts = self.tally.counts[chosen]
        hits = counts * (self.tally.mapped[chosen] == self.tally.reference[chosen])
        if self.tally.clusters is None:
            return proportion(int(hits.sum()), int(counts.sum()))
        clusters = self.tally.clusters[chosen]
        return clustered_proportion(np.bincount(clusters, hits), np.bincount(clusters, counts))


def assess_labels(
    mapped: ArrayLike, reference: ArrayLike, groups: ArrayLike | None = None, *, feedback: Feedback | None = None
) -> Assessment:
    """From a code or a name for each sample. Samples of one group, such as a polygon, are a cluster."""
    with running(feedback) as feedback:
        return Assessment(Tally.of_labels(mapped, reference, groups, feedback))


def assess_matrix(counts: ArrayLike, names: Sequence[str] | None = None) -> Assessment:
    """From the counts of independent samples, with the map in rows and the reference in columns."""
    return Assessment(Tally.of_matrix(ErrorMatrix.from_counts(counts, names)))
