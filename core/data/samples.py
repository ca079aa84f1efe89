"""Labelled pixels: what every classifier, validation and search learns from.

Thinning samples at random, where there are more than a method needs or can take.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..runtime.errors import InputError
from ..runtime.feedback import Feedback
from ..runtime.parallel import core_count, slices
from .grouping import distinct, grouped, run_starts
from .labels import check_labels, clean_labels
from .legend import Legend

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


BLOCKS_ACROSS = 10
FOLDED_VALUES = 2**12
PIECE_VALUES = 2**17
COPIES_BYTES = 2**31
PER_PIXEL = ("values", "codes", "groups", "feature_ids", "rows", "columns")
CLEANED = (
    "These samples were purified or refined. They lack the pixels that are hardest to classify, so an accuracy on them "
    "would be too high. Cross-validate the original samples, and give the cleaning as one of the `steps`."
)


@dataclass(frozen=True)
class Samples:
    """n labelled pixels. The legend may hold classes that have none."""

    values: np.ndarray  # (n, bands) float64, in physical units
    codes: np.ndarray  # (n,) class code
    groups: np.ndarray  # (n,) validation never splits a group
    feature_ids: np.ndarray  # (n,) the feature that gave the pixel
    rows: np.ndarray  # (n,) position in the image
    columns: np.ndarray
    legend: Legend
    band_names: tuple[str, ...]
    from_areas: bool = False  # drawn as polygons, so that neighbours are known to share a class
    digest: str = ""  # tells whether other features are these, and not where these are
    leakage: str = ""  # why validation within these samples would overestimate accuracy, and the remedy
    source_polygon_size: float = 0.0  # for points taken from polygons, the median pixels per polygon there
    missing: Mapping[int, str] = field(default_factory=dict)  # by code, why a class has no pixel, and the remedy
    uncleaned: Samples | None = None  # of cleaned samples: their polygons with all pixels, as they were labelled
    wavelengths: tuple[float, ...] = ()  # of each band, in nanometres. 0 where unknown; empty without an image.

    @classmethod
    def from_arrays(
        cls, values: ArrayLike, labels: ArrayLike, groups: ArrayLike | None = None, feedback: Feedback | None = None
    ) -> Samples:
        """From (n, bands) values and n codes or names. Without `groups`, each row is its own group."""
        feedback = feedback or Feedback()
        table = as_pixel_table(values).astype(np.float64, copy=False)
        given = clean_labels(np.ravel(labels).tolist(), "The label array", feedback)
        rows = np.arange(len(table))
        grouping = rows if groups is None else np.unique(np.ravel(groups), return_inverse=True)[1]
        if not len(given) == len(grouping) == len(table):
            raise InputError(f"There are {len(table):,} samples. Give one label, and one group if any, for each.")
        check_labels(given, "The label array", feedback)
        legend = Legend.of(given)
        code_of = {label: legend.codes[legend.find(label) or 0] for label in set(given) - {None}}
        codes = np.array([code_of.get(label, 0) for label in given], np.int64)
        usable = np.isfinite(table).all(axis=1) & np.array([label is not None for label in given], bool)
        names = tuple(f"Band {number}" for number in range(1, table.shape[1] + 1))
        samples = cls(table, codes, grouping, grouping, rows, np.zeros_like(rows), legend, names)
        if usable.all():
            return samples
        feedback.warn(f"Samples with no label or with a missing value were left out: {np.count_nonzero(~usable):,}.")
        return samples.take(usable)

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, selection: np.ndarray, feedback: Feedback | None = None) -> Samples:
        """Some of the pixels, by index or by mask."""
        if not isinstance(selection, np.ndarray) or selection.dtype == bool:
            selection = np.arange(len(self))[selection]
        taken: dict[str, Any] = {name: rows_at(getattr(self, name), selection, feedback) for name in PER_PIXEL}
        return replace(self, uncleaned=None, **taken)

    def cleaned_to(self, kept: Samples) -> Samples:
        """`kept` is what cleaning left of these samples. It remembers their polygons, and that it was cleaned."""
        if len(kept) == len(self) and np.array_equal(kept.codes, self.codes):
            return kept
        before = self.uncleaned or self
        return replace(
            kept, leakage=self.leakage or CLEANED, source_polygon_size=self.median_polygon_size(), uncleaned=before
        )

    def check_validation(self) -> None:
        """Refuse to score a classifier on these samples, if the result would be too high."""
        if self.leakage:
            raise InputError(self.leakage)

    def copies_at_once(self) -> int:
        """How many threads may each work on a copy, so that many cores do not multiply a large set's memory."""
        return max(1, min(core_count(), COPIES_BYTES // (1 + sum(getattr(self, name).nbytes for name in PER_PIXEL))))

    def with_bands(self, positions: ArrayLike) -> Samples:
        """Some of the bands, by position from 0."""
        chosen = np.asarray(positions)
        names = tuple(self.band_names[i] for i in chosen)
        wavelengths = tuple(self.wavelengths[i] for i in chosen) if self.wavelengths else ()
        return replace(self, values=self.values[:, chosen], band_names=names, wavelengths=wavelengths, uncleaned=None)

    def present(self) -> Samples:
        """The same pixels, with a legend of just the classes that they have."""
        return replace(self, legend=self.legend.only(np.array(self.legend.codes)[self.counts() > 0].tolist()))

    def indices(self) -> np.ndarray:
        """(n,) position of each pixel's class in the legend."""
        return self.legend.positions(self.codes)

    def counts(self) -> np.ndarray:
        """Pixels in each class of the legend."""
        starts = run_starts(self.codes)
        lengths = np.diff(starts, append=len(self))
        return np.bincount(self.legend.positions(self.codes[starts]), lengths, len(self.legend)).astype(np.int64)

    def distinct_counts(self, ids: np.ndarray) -> np.ndarray:
        """For each class of the legend, how many different `ids` it has, such as groups or features."""
        classes, starts = len(self.legend), run_starts(ids, self.codes)
        pairs = distinct(numbered_by_appearance(ids[starts]) * classes + self.legend.positions(self.codes[starts]))
        return np.bincount(pairs % classes, minlength=classes)

    def members(self) -> list[np.ndarray]:
        """For each class of the legend, the indices of its pixels."""
        return np.split(grouped(self.codes)[0], np.cumsum(self.counts())[:-1])

    def polygons(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pixels' indices by polygon, and each polygon's start and size in those.

        Dissolved parts count apart, and so do the pixels of a polygon that were given another class.
        """
        order, starts = grouped(self.feature_ids, self.groups, self.codes)
        return order, starts, np.diff(starts, append=len(self))

    def median_polygon_size(self) -> float:
        """In pixels, before any were removed. 0 if the samples were not drawn as polygons."""
        if not self.from_areas:
            return 0.0
        return self.source_polygon_size or float(np.median(self.polygons()[2]))


def rows_at(array: np.ndarray, indices: np.ndarray, feedback: Feedback | None = None) -> np.ndarray:
    """`array[indices]`, a piece at a time if that is long enough to need cancelling."""
    step = max(1, PIECE_VALUES // max(1, array[:1].size))
    if feedback is None or len(indices) <= step:
        # `take` is twice as fast on short rows, but would first copy all of an array in any other layout.
        return array.take(indices, axis=0) if array.flags.c_contiguous else array[indices]
    taken = np.empty((len(indices), *array.shape[1:]), array.dtype)
    for piece in slices(len(indices), step):
        feedback.check()
        taken[piece] = rows_at(array, indices[piece])
    return taken


def band_ranges(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each band's least and greatest of (n, bands) values. numpy is slow on short rows, so many are joined."""
    bands = values.shape[1]
    joined = max(1, FOLDED_VALUES // bands)
    whole = len(values) - len(values) % joined
    if whole and values.flags.c_contiguous:
        rows = values[:whole].reshape(-1, joined * bands)
        values = np.vstack([rows.min(axis=0).reshape(-1, bands), rows.max(axis=0).reshape(-1, bands), values[whole:]])
    return values.min(axis=0), values.max(axis=0)


def as_pixel_table(values: ArrayLike) -> np.ndarray:
    table = np.asarray(values)
    if table.ndim != 2 or not table.shape[1] or table.dtype.kind not in "buif":
        raise InputError(f"Give real values with a row a pixel and a column a band, not {table.dtype} {table.shape}.")
    return np.where(np.ma.getmaskarray(values), np.nan, table) if np.ma.is_masked(values) else table


def spatial_blocks(rows: np.ndarray, columns: np.ndarray, side: float | None = None) -> np.ndarray:
    """The square block of each position. By default, ten blocks span the positions' longer side."""
    rows, columns = rows - rows.min(), columns - columns.min()
    side = side or (max(rows.max(), columns.max()) + 1) / BLOCKS_ACROSS
    block_rows, block_columns = (rows // side).astype(np.int64), (columns // side).astype(np.int64)
    return block_rows * (block_columns.max() + 1) + block_columns


def numbered_by_appearance(ids: np.ndarray) -> np.ndarray:
    """Renumber from 0 in order of first appearance, so that the original numbers cannot sway a result."""
    starts = run_starts(ids)
    _, first, inverse = np.unique(ids[starts], return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse].repeat(np.diff(starts, append=len(ids)))


def thinned(indices: np.ndarray, maximum: int, generator: np.random.Generator) -> np.ndarray:
    """At most `maximum` of the indices, drawn at random and kept in order."""
    return (
        indices if len(indices) <= maximum else indices[np.sort(generator.choice(len(indices), maximum, replace=False))]
    )


def thinned_classes(samples: Samples, maximum: int, generator: np.random.Generator) -> np.ndarray:
    """The indices of at most `maximum` pixels of each class, a class at a time."""
    return np.concatenate([thinned(members, maximum, generator) for members in samples.members()])


def subsample_by_class(samples: Samples, maximum: int, seed: int, feedback: Feedback) -> Samples:
    """At most `maximum` pixels, in their order, but never none of a class. The log says so if any were left out.

    Small classes stay whole and the others are cut at random to one size, so the classes' shares change.
    """
    if len(samples) <= maximum:
        return samples
    cap, generator = max(1, int(class_cap(samples.counts(), maximum))), np.random.default_rng(seed)
    kept = np.concatenate([generator.choice(each, min(len(each), cap), replace=False) for each in samples.members()])
    feedback.info(
        f"Learning from {len(kept):,} of the {len(samples):,} training pixels: "
        f"at most {cap:,} of each class, drawn at random."
    )
    return samples.take(np.sort(kept))


def class_cap(sizes: np.ndarray, total: int) -> float:
    """The cap under which the sizes sum to `total`. It is above them all if their sum is less."""
    ordered = np.sort(sizes)
    room = total - (np.cumsum(ordered) - ordered)  # once all smaller ones are in
    return float((room / np.arange(len(ordered), 0, -1)).max())
