"""Labelled pixels, which every classifier, validation and band search uses, and random subsamples of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..runtime.errors import InputError, check_type, counted
from ..runtime.feedback import Feedback
from ..runtime.parallel import core_count, slices
from .grouping import distinct, grouped, run_starts
from .labels import check_labels, clean_labels
from .legend import Legend
from .tables import Table, Tabular

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

BLOCKS_ACROSS = 10
JOINED_ROW_VALUES = 2**12
PIECE_VALUES = 2**17
COPIES_BYTES = 2**31  # the memory for all threads' copies of the samples
PER_PIXEL = ("values", "codes", "groups", "feature_ids", "rows", "columns")
CLEANING_BIAS = "They lack the pixels that are hardest to classify, so an accuracy on them would be too high."
CLEANED = (
    f"These samples were purified or refined. {CLEANING_BIAS} Cross-validate the original samples, and give the "
    "cleaning as one of the `steps`."
)


@dataclass(frozen=True)
class Samples(Tabular):
    """Labelled pixels, as `extract_samples` returns them. `from_arrays` makes them from a table of values.

    Attributes:
        values: (n, bands) physical values, as float64.
        codes: (n,) the class code of each pixel.
        groups: (n,) the validation group of each pixel. Validation never splits a group.
        feature_ids: (n,) the id of the feature that covers each pixel.
        rows: (n,) the row of each pixel in the image.
        columns: (n,) its column.
        legend: The classes. It may include classes that have no pixel.
        band_names: The name of each band.
        wavelengths: The wavelength of each band in nanometres, or 0 if it is unknown. Empty if there was no image.
    """

    values: np.ndarray
    codes: np.ndarray
    groups: np.ndarray
    feature_ids: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    legend: Legend
    band_names: tuple[str, ...]
    from_areas: bool = False  # drawn as polygons, so neighbouring pixels are known to have the same class
    digest: str = ""  # identifies the features without revealing their positions
    leakage: str = ""  # why validation within these samples would overestimate accuracy, and the remedy
    source_polygon_size: float = 0.0  # for points taken from polygons, the median pixels per polygon there
    missing: Mapping[int, str] = field(default_factory=dict)  # by code, why a class has no pixel, and the remedy
    uncleaned: Samples | None = None  # for cleaned samples: all pixels of their polygons, with the original classes
    wavelengths: tuple[float, ...] = ()

    @classmethod
    def from_arrays(
        cls, values: ArrayLike, labels: ArrayLike, groups: ArrayLike | None = None, feedback: Feedback | None = None
    ) -> Samples:
        """Samples from (n, bands) values and n class codes or names. Without `groups`, each row is its own group."""
        feedback = feedback or Feedback()
        table = as_pixel_table(values).astype(np.float64, copy=False)
        given = clean_labels(np.ravel(labels).tolist(), "The label array", feedback)
        rows = np.arange(len(table))
        grouping = rows if groups is None else np.unique(np.ravel(groups), return_inverse=True)[1]
        if not len(given) == len(grouping) == len(table):
            raise InputError(
                f"The values have {counted(len(table), 'row')}. Give one label per row, "
                "and one group per row if you give groups."
            )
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

    def table(self) -> Table:
        """The number of pixels and of groups in each class."""
        counts, groups = self.counts().tolist(), self.distinct_counts(self.groups).tolist()
        rows = list(zip(self.legend.codes, self.legend.names, counts, groups))
        return Table(("code", "class", "pixels", "groups"), rows)

    def take(self, selection: np.ndarray, feedback: Feedback | None = None) -> Samples:
        """Some of the pixels, by index or by mask."""
        if not isinstance(selection, np.ndarray) or selection.dtype == bool:
            selection = np.arange(len(self))[selection]
        taken: dict[str, Any] = {name: rows_at(getattr(self, name), selection, feedback) for name in PER_PIXEL}
        return replace(self, uncleaned=None, **taken)

    def cleaned_to(self, kept: Samples) -> Samples:
        """`kept`, which is what cleaning left of these samples, marked as cleaned and linked to the originals."""
        if len(kept) == len(self) and np.array_equal(kept.codes, self.codes):
            return kept
        before = self.uncleaned or self
        return replace(
            kept, leakage=self.leakage or CLEANED, source_polygon_size=self.median_polygon_size(), uncleaned=before
        )

    def check_validation(self) -> None:
        """Refuse to score a classifier on these samples, if the accuracy would be overestimated."""
        if self.leakage:
            raise InputError(self.leakage)

    def copies_at_once(self) -> int:
        """How many threads may each hold a copy of the samples, within the memory limit."""
        size = sum(getattr(self, name).nbytes for name in PER_PIXEL)
        return max(1, min(core_count(), COPIES_BYTES // (size + 1)))

    def with_bands(self, positions: ArrayLike) -> Samples:
        """Some of the bands, by position from 0."""
        chosen = np.asarray(positions)
        names = tuple(self.band_names[i] for i in chosen)
        wavelengths = tuple(self.wavelengths[i] for i in chosen) if self.wavelengths else ()
        return replace(self, values=self.values[:, chosen], band_names=names, wavelengths=wavelengths, uncleaned=None)

    def present(self) -> Samples:
        """The same pixels, with a legend of only the classes that have pixels."""
        return replace(self, legend=self.legend.only(np.array(self.legend.codes)[self.counts() > 0].tolist()))

    def indices(self) -> np.ndarray:
        """(n,) position of each pixel's class in the legend."""
        return self.legend.positions(self.codes)

    def counts(self) -> np.ndarray:
        """The number of pixels in each class of the legend."""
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
        """The pixels' indices sorted by polygon, and the start and size of each polygon in that order.

        Each part of a multipart feature is a polygon. So is each set of pixels that was given another class.
        """
        order, starts = grouped(self.feature_ids, self.groups, self.codes)
        return order, starts, np.diff(starts, append=len(self))

    def median_polygon_size(self) -> float:
        """In pixels, before any were removed. 0 if the samples were not drawn as polygons."""
        if not self.from_areas:
            return 0.0
        return self.source_polygon_size or float(np.median(self.polygons()[2]))


def rows_at(array: np.ndarray, indices: np.ndarray, feedback: Feedback | None = None) -> np.ndarray:
    """`array[indices]`, copied in pieces if it is large, so that the user can cancel."""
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
    """The minimum and maximum of each band of (n, bands) values. numpy is slow on short rows, so rows are joined."""
    bands = values.shape[1]
    joined = max(1, JOINED_ROW_VALUES // bands)
    whole = len(values) - len(values) % joined
    if whole and values.flags.c_contiguous:
        rows = values[:whole].reshape(-1, joined * bands)
        values = np.vstack([rows.min(axis=0).reshape(-1, bands), rows.max(axis=0).reshape(-1, bands), values[whole:]])
    return values.min(axis=0), values.max(axis=0)


def unrepeated_bands(values: np.ndarray) -> list[int]:
    """The positions of the bands of (n, bands) values that are not a copy of an earlier band."""
    firsts: dict[bytes, int] = {}
    return [at for at, band in enumerate(values.T) if firsts.setdefault(band.tobytes(), at) == at]


def check_samples(samples: Samples) -> Samples:
    check_type(samples, Samples, "samples", "Make them with core.extract_samples or core.Samples.from_arrays.")
    return samples


def as_pixel_table(values: ArrayLike) -> np.ndarray:
    """The values as a (pixels, bands) array, with NaN where they are masked."""
    table = np.asarray(values)
    if table.ndim != 2 or not table.shape[1] or table.dtype.kind not in "buif":
        raise InputError(
            "Give real values with one row per pixel and one column per band, "
            f"not an array of type {table.dtype} and shape {table.shape}."
        )
    return np.where(np.ma.getmaskarray(values), np.nan, table) if np.ma.is_masked(values) else table


def spatial_blocks(rows: np.ndarray, columns: np.ndarray, side: float | None = None) -> np.ndarray:
    """The square block of each position. By default, ten blocks span the positions' longer side."""
    rows, columns = rows - rows.min(), columns - columns.min()
    side = side or (max(rows.max(), columns.max()) + 1) / BLOCKS_ACROSS
    block_rows, block_columns = (rows // side).astype(np.int64), (columns // side).astype(np.int64)
    return block_rows * (block_columns.max() + 1) + block_columns


def numbered_by_appearance(ids: np.ndarray) -> np.ndarray:
    """Renumber from 0 in order of first appearance, so that the original numbers cannot affect a result."""
    starts = run_starts(ids)
    _, first, inverse = np.unique(ids[starts], return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse].repeat(np.diff(starts, append=len(ids)))


def thinned(indices: np.ndarray, maximum: int, generator: np.random.Generator) -> np.ndarray:
    """At most `maximum` of the indices, drawn at random and kept in order."""
    if len(indices) <= maximum:
        return indices
    return indices[np.sort(generator.choice(len(indices), maximum, replace=False))]


def thinned_classes(samples: Samples, maximum: int, generator: np.random.Generator) -> np.ndarray:
    """The indices of at most `maximum` pixels of each class, sorted by class."""
    return np.concatenate([thinned(members, maximum, generator) for members in samples.members()])


def subsample_by_class(samples: Samples, maximum: int, seed: int, feedback: Feedback) -> Samples:
    """At most `maximum` pixels, in their original order, with at least one per class. The log reports any reduction.

    Small classes are kept whole and the others are reduced at random to one size, so the class proportions change.
    """
    if len(samples) <= maximum:
        return samples
    cap, generator = max(1, int(class_cap(samples.counts(), maximum))), np.random.default_rng(seed)
    kept = np.concatenate([generator.choice(each, min(len(each), cap), replace=False) for each in samples.members()])
    feedback.info(
        f"Training on {len(kept):,} of the {len(samples):,} training pixels: "
        f"at most {cap:,} of each class, drawn at random."
    )
    return samples.take(np.sort(kept))


def class_cap(sizes: np.ndarray, total: int) -> float:
    """The size limit at which the limited sizes sum to `total`. It exceeds every size if their sum is smaller."""
    ordered = np.sort(sizes)
    room = total - (np.cumsum(ordered) - ordered)  # what is left after all the smaller classes
    return float((room / np.arange(len(ordered), 0, -1)).max())
