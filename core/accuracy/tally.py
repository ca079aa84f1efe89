"""Reference samples counted by mapped class, reference class and cluster."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

import numpy as np

from ..data.grouping import grouped, run_starts
from ..data.labels import Label, check_labels, clean_labels
from ..data.legend import Legend
from ..data.tables import is_undefined
from ..runtime.errors import InputError
from ..runtime.feedback import Feedback
from .matching import match_reference, no_common_class_error
from .matrix import ErrorMatrix

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Tally:
    """A frequency table of samples. An entry counts identical samples, so large polygons need no more memory."""

    mapped: np.ndarray  # position in `names`, or `len(names)` for unclassified
    reference: np.ndarray  # position in `names`
    counts: np.ndarray  # the number of samples in each entry
    names: Sequence[str]
    clusters: np.ndarray | None = None  # from 0, or None if the samples are independent

    @classmethod
    def of_matrix(cls, matrix: ErrorMatrix) -> Tally:
        mapped, reference = np.nonzero(matrix.counts)
        return cls(mapped, reference, matrix.counts[mapped, reference], matrix.names)

    @classmethod
    def of_labels(cls, mapped: ArrayLike, reference: ArrayLike, groups: ArrayLike | None, feedback: Feedback) -> Tally:
        """From a code or a name for each sample. An empty mapped label is unclassified."""
        check_lengths(mapped, reference, groups)
        map_labels, map_inverse = distinct_labels(mapped, "The mapped labels", feedback)
        labels, inverse = distinct_labels(reference, "The reference labels", feedback)
        if None in labels:
            raise InputError("Some reference labels are empty. Remove those samples.")
        legend, positions = _common_legend(map_labels, cast("list[Label]", labels), feedback)
        rows = np.array([len(legend) if label is None else legend.find(label) for label in map_labels])
        tally = cls(rows[map_inverse], np.array(positions)[inverse], np.ones(len(inverse), np.int64), legend.names)
        return tally if groups is None else tally.in_groups(np.ravel(groups))

    def in_groups(self, groups: np.ndarray) -> Tally:
        """Treat groups as clusters, given the group of each entry. Groups of one sample each are not clusters."""
        starts = run_starts(groups)
        distinct, clusters = np.unique(groups[starts], return_inverse=True)
        clusters = clusters.repeat(np.diff(starts, append=len(groups)))
        return replace(self, clusters=clusters if len(distinct) < self.counts.sum() else None)

    def trimmed(self) -> Tally:
        """Remove the classes that no sample has, either in the map or in the reference."""
        size = len(self.names)
        entries = np.bincount(self.mapped, minlength=size)[:size] + np.bincount(self.reference, minlength=size)
        used = np.flatnonzero(entries)
        if len(used) == size:
            return replace(self, names=tuple(self.names))
        mapped, reference = np.searchsorted(used, self.mapped), np.searchsorted(used, self.reference)
        return replace(self, mapped=mapped, reference=reference, names=tuple(self.names[i] for i in used.tolist()))

    @property
    def right(self) -> np.ndarray:
        return self.mapped == self.reference

    @property
    def cluster_count(self) -> int | None:
        return None if self.clusters is None else int(self.clusters.max()) + 1

    def matrix(self) -> ErrorMatrix:
        return ErrorMatrix.of(self.mapped, self.reference, self.names, self.counts)


def check_lengths(*arrays: ArrayLike | None) -> None:
    sizes = [np.size(each) for each in arrays if each is not None]
    if len(set(sizes)) > 1 or not sizes[0]:
        raise InputError(f"The arrays have {', '.join(map(str, sizes))} values. Each must have one value per sample.")


def distinct_labels(values: ArrayLike, origin: str, feedback: Feedback) -> tuple[list[Label | None], np.ndarray]:
    """The distinct labels, and each value's position among them. Masked and NaN values are None."""
    flat = np.ma.ravel(values if isinstance(values, np.ndarray) else np.array(values, object))
    given = [None if is_undefined(value) else value for value in flat.tolist()]
    labels = clean_labels(given, origin, feedback)
    check_labels(labels, origin, feedback)
    positions = {label: position for position, label in enumerate(dict.fromkeys(labels))}
    return list(positions), np.array([positions[label] for label in labels], np.int64)


def merged(columns: Sequence[np.ndarray], counts: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """The distinct rows of some columns, in sorted order, with the sum of `counts` for each."""
    order, firsts = grouped(*columns)
    return [column[order[firsts]] for column in columns], np.add.reduceat(counts[order], firsts)


def _common_legend(
    map_labels: Sequence[Label | None], labels: Sequence[Label], feedback: Feedback
) -> tuple[Legend, Sequence[int | None]]:
    """A legend of the mapped and the reference labels, and the position of each reference label in it."""
    mapped = Legend.of(map_labels)
    if mapped.numbered:
        legend, codes = match_reference(mapped, (), labels, feedback)
        return legend, legend.positions(np.array(codes)).tolist()
    # All samples of one class can be wrong. With several classes on each side, no match means other codes.
    if min(len(mapped), len(labels)) > 1 and all(mapped.find(label) is None for label in labels):
        raise no_common_class_error(mapped, labels)
    legend = Legend.of([*map_labels, *labels])
    return legend, [legend.find(label) for label in labels]
