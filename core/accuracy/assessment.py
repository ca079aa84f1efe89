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
from ..runtime.errors import counted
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
MIN_VARIANCE = 1e-28  # A smaller variance is rounding error.


@dataclass(frozen=True)
class Reuse:
    """How many of the reference samples were also used to train the map."""

    count: int = 0
    total: int = 0
    exact: bool = True  # True: pixels under the training layer. False: features, estimated from the map's digest.

    def describe(self, reference: str, map_name: str) -> str:
        if self.exact:
            pixels = "was also a training pixel" if self.count == 1 else "were also training pixels"
            return f"{counted(self.count, 'sample')} of '{reference}' {pixels} of '{map_name}'."
        if self.count >= self.total:
            return f"All features of '{reference}' were also training samples of '{map_name}'."
        verb = "was" if self.count == 1 else "were"
        return (
            f"About {self.count:,} of the {self.total:,} features of '{reference}' {verb} also among the training "
            f"samples of '{map_name}'. Give the training layer (TRAINING) for an exact count."
        )


@dataclass(frozen=True)
class Assessment:
    """The accuracy of a map. The intervals and kappa's variance allow for clusters or for a sampling design.

    `overall` is an `Estimate`. `producers` and `users` have one for each class of `matrix.names`.
    """

    tally: Tally
    left_out: Mapping[str, int] = field(default_factory=dict)  # the number of unused samples, by reason
    feature_ids: np.ndarray | None = None  # of each entry of the tally, if the reference is a layer
    design: Design | None = None  # for a stratified sample; every figure is then weighted by it
    reuse: Reuse = Reuse()

    @cached_property
    def matrix(self) -> ErrorMatrix:
        return self.design.matrix(self.tally) if self.design else self.tally.matrix()

    @cached_property
    def _weighted(self) -> tuple[Estimate, list[Estimate], list[Estimate]] | None:
        return self.design.accuracies(self.tally) if self.design else None

    @cached_property
    def overall(self) -> Estimate:
        return self._weighted[0] if self._weighted else self._accuracy_of(slice(None))

    @cached_property
    def producers(self) -> list[Estimate]:
        return self._weighted[1] if self._weighted else self._accuracy_by_class(self.tally.reference)

    @cached_property
    def users(self) -> list[Estimate]:
        return self._weighted[2] if self._weighted else self._accuracy_by_class(self.tally.mapped)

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
        """Kappa divided by its standard error."""
        return self.kappa / math.sqrt(self.kappa_variance) if self.kappa_variance > MIN_VARIANCE else math.nan

    def summary_table(self) -> Table:
        """The figures for the whole map."""
        rows = [
            ("Overall accuracy", self.overall.value, self.overall.low, self.overall.high),
            ("Mean class accuracy", self.matrix.mean_class_accuracy, None, None),
            ("Kappa", self.kappa, None, None),
        ]
        return Table(["measure", "value", "low", "high"], rows)

    def class_table(self) -> Table:
        """A row per class, with its counts, its accuracies and their 95% intervals."""
        matrix, rows = self.matrix, []
        totals = zip(matrix.names, matrix.reference_totals, matrix.mapped_totals, matrix.correct)
        for counts, producers, users, f1 in zip(totals, self.producers, self.users, matrix.f1):
            accuracies = producers.value, producers.low, producers.high, users.value, users.low, users.high
            rows.append((*counts, *accuracies, 1 - producers.value, 1 - users.value, f1))
        return Table(CLASS_COLUMNS, rows)

    def error_table(self) -> Table:
        """A row for each reference feature that has an error, with its most frequent wrong class."""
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

    def _repr_html_(self) -> str:
        return "".join(each._repr_html_() for each in (self.summary_table(), self.class_table(), self.matrix))

    def _accuracy_by_class(self, side: np.ndarray) -> list[Estimate]:
        """`side` is the mapped class or the reference class of each entry."""
        classes = len(self.tally.names)
        entries = np.split(grouped(side)[0], np.cumsum(np.bincount(side, minlength=classes)))
        return [self._accuracy_of(each) for each in entries[:classes]]

    def _accuracy_of(self, chosen: np.ndarray | slice) -> Estimate:
        counts = self.tally.counts[chosen]
        hits = counts * (self.tally.mapped[chosen] == self.tally.reference[chosen])
        if self.tally.clusters is None:
            return proportion(int(hits.sum()), int(counts.sum()))
        clusters = self.tally.clusters[chosen]
        return clustered_proportion(np.bincount(clusters, hits), np.bincount(clusters, counts))


def assess_labels(
    mapped: ArrayLike, reference: ArrayLike, groups: ArrayLike | None = None, *, feedback: Feedback | None = None
) -> Assessment:
    """Assess accuracy from the mapped class and the true class of each sample.

    Args:
        mapped: The mapped class of each sample, as a code or a name. An empty label means unclassified.
        reference: The true class of each sample.
        groups: The group of each sample, such as its polygon. Samples of one group are treated as a cluster.

    Returns:
        An `Assessment`, with `overall`, `producers`, `users`, `kappa`, `matrix` and `class_table()`.
    """
    with running(feedback) as feedback:
        return Assessment(Tally.of_labels(mapped, reference, groups, feedback))


def assess_matrix(counts: ArrayLike, names: Sequence[str] | None = None) -> Assessment:
    """Assess accuracy from an error matrix of independent samples.

    Args:
        counts: The numbers of samples, with the map in rows and the reference in columns, and without totals.
        names: The class names. By default they are 1, 2, 3 and so on.

    Returns:
        An `Assessment`, as from `assess_labels`.
    """
    return Assessment(Tally.of_matrix(ErrorMatrix.from_counts(counts, names)))
