"""Reference samples counted by mapped class, reference class and cluster."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ..data.grouping import grouped, run_starts
from ..data.labels import Label, check_labels, clean_labels
from ..data.legend import Legend
from ..runtime.errors import InputError
from ..runtime.feedback import Feedback
from .matching import match_reference, no_common_class_error
from .matrix import ErrorMatrix

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Tally:
    """Each entry stands for samples that are alike, so a large polygon takes no more room than a small one."""

    mapped: np.ndarray  # position in `names`, or one past the end for unclassified
    reference: np.ndarray
    counts: np.ndarray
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
            raise InputError("Some reference labels are empty. Leave those samples out.")
        own = Legend.of(map_labels)
        if own.numbered:
            legend, codes = match_reference(own, (), labels, feedback)  # type: ignore[arg-type]
            positions = legend.positions(np.array(codes)).tolist()
        else:
            # A few samples of one class can all be wrong, but not those of several classes on both sides.
            if min(len(own), len(labels)) > 1 and all(own.find(label) is None for label in labels):
                raise no_common_class_error(own, labels)  # type: ignore[arg-type]
            legend = Legend.of([*map_labels, *labels])
            positions = [legend.find(label) for label in labels]
        rows = np.array([len(legend) if label is None else legend.find(label) for label in map_labels])
        tally = cls(rows[map_inverse], np.array(positions)[inverse], np.ones(len(inverse), np.int64), legend.names)
        return tally if groups is None else tally.in_groups(np.ravel(groups))

    def in_groups(self, groups: np.ndarray) -> Tally:
        """With a group for each entry. Groups of one sample each are independent samples."""
        starts = run_starts(groups)
        distinct, clusters = np.unique(groups[starts], return_inverse=True)
        clusters = clusters.repeat(np.diff(starts, append=len(groups)))
        return replace(self, clusters=clusters if len(distinct) < self.counts.sum() else None)

    def trimmed(self) -> Tally:
        """Without the classes that no sample has on either side."""
        size = len(self.names)
        used = np.flatnonzero(sum(np.bincount(side, minlength=size)[:size] for side in (self.mapped, self.reference)))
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
        raise InputError(f"The arrays have {', '.join(map(str, sizes))} values. Give each one for every sample.")


def distinct_labels(values: ArrayLike, origin: str, feedback: Feedback) -> tuple[list[Label | None], np.ndarray]:
    """The different labels, and each value's position among them. Masked and NaN values are None."""
    flat = np.ma.ravel(values if isinstance(values, np.ndarray) else np.array(values, object))
    given = [value if value == value else None for value in flat.tolist()]
    labels = clean_labels(given, origin, feedback)
    check_labels(labels, origin, feedback)
    positions = {label: position for position, label in enumerate(dict.fromkeys(labels))}
    return list(positions), np.array([positions[label] for label in labels], np.int64)


def merged(columns: Sequence[np.ndarray], counts: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """The different rows of some columns, in sorted order, with the sum of `counts` for each."""
    order, firsts = grouped(*columns)
    return [column[order[firsts]] for column in columns], np.add.reduceat(counts[order], firsts)
