"""Reading the pixels under labelled features, a window at a time and only where there are features."""

from __future__ import annotations

import copy
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from ..data.digest import make_digest, matching_share
from ..data.footprints import AREA, POINT, RUN, Footprints, as_runs, overlap, run_bounds, run_pixels, runs_in_window
from ..data.grid import pixel_keys
from ..data.grouping import run_starts
from ..data.samples import CLEANING_BIAS, numbered_by_appearance, spatial_blocks
from ..runtime.errors import InputError
from ..runtime.feedback import Feedback
from .raster.engine import Layout, map_blocks
from .raster.image import Image, warn_of_missing_crs
from .raster.reader import Block
from .vector.features import Features
from .vector.provenance import SOURCE_CLASS, Provenance, part_keys
from .vector.rasterising import find_footprints, no_overlap_error

NO_CLASS = "features with no class"
NO_GEOMETRY = "features with no geometry"
OUTSIDE = "features or parts outside the raster"
CONFLICT = "pixels that belong to two classes"
NODATA = "samples on nodata"


@dataclass(frozen=True)
class PixelBatch:
    """The usable samples of one window."""

    parts: np.ndarray  # (n,) indexes the sampler's per-part arrays
    rows: np.ndarray
    columns: np.ndarray
    values: list[np.ndarray]  # (bands, n) physical values of each image


class PixelSource(Protocol):
    def at(self, rows: np.ndarray, columns: np.ndarray) -> Block:
        """Single pixels, by their position in the image."""


class Gathered(NamedTuple):
    """What a worker found in one window."""

    batch: PixelBatch
    left_out: dict[str, int]
    has_data: list[bool]
    missing_bands: np.ndarray | None  # see `Sampler.missing_bands`
    possible_fill: np.ndarray  # see `Sampler.possible_fill`


class Sampler:
    """Samples a labelled layer on images that share a grid. `left_out` is complete once `batches` has been read.

    A pixel counts once, and is left out if it belongs to two classes. With `repeat_points`, every point counts.
    """

    def __init__(
        self,
        images: Sequence[Image],
        features: Features,
        class_field: str,
        feedback: Feedback,
        repeat_points: bool = False,
        max_pixels: float = math.inf,
    ) -> None:
        self._images, self._repeat_points, self.features = images, repeat_points, features
        origin, feature_labels = features.describe_field(class_field), features.labels(class_field, feedback)
        labelled = np.flatnonzero([label is not None for label in feature_labels])
        if not len(labelled):
            raise InputError(
                f"{origin} has no feature with a class. Fill in the field, or check the layer's filter and selection."
            )
        image = images[0]
        warn_of_missing_crs((image.name, image.grid.crs), (features.name, features.crs), feedback)
        self.footprints = self._locate(labelled, feedback, max_pixels)
        if not len(self.footprints.runs):
            raise no_overlap_error(features, self.footprints, image.name, image.grid)
        self.labels = [label for label in dict.fromkeys(feature_labels) if label is not None]
        positions: dict[object, int] = {label: position for position, label in enumerate(self.labels)}
        owners = self.footprints.features.tolist()
        self.part_labels = np.array([positions[feature_labels[owner]] for owner in owners])
        self.part_feature_ids = np.asarray(features.ids, np.int64)[self.footprints.features]
        self.has_data = np.zeros(len(image.bands), bool)  # per band of the first image, under any feature
        # By label, the bands that are nodata at a pixel where other bands have data.
        self.missing_bands = np.zeros((len(self.labels), len(image.bands)), bool)
        self.possible_fill: list[np.ndarray] = []  # runs of the samples that may be nodata only as zero fill
        self.left_out = Counter(
            {
                NO_CLASS: len(feature_labels) - len(labelled),
                NO_GEOMETRY: len(labelled) - len(run_starts(self.footprints.features)),
                OUTSIDE: self.footprints.parts_outside(),
            }
        )

    def _locate(self, labelled: np.ndarray, feedback: Feedback, max_pixels: float) -> Footprints:
        return find_footprints(self.features, labelled, self.image.grid, feedback, max_pixels)

    @property
    def image(self) -> Image:
        """The first image."""
        return self._images[0]

    @property
    def has_areas(self) -> bool:
        return bool((self.footprints.dimensions == AREA).any())

    @cached_property
    def _keys_and_sites(self) -> tuple[np.ndarray, np.ndarray]:
        return part_keys(self.features, self.footprints, self._images[0].grid)

    @cached_property
    def provenance(self) -> Provenance:
        return Provenance.of(self.features, self.footprints)

    def check_not_cleaned(self) -> None:
        """Refuse the layer as reference data if its most difficult pixels were removed or were never drawn."""
        if self.features.find_field(SOURCE_CLASS):
            raise InputError(
                f"The points of '{self.features.name}' are training data from 'Samples from a map'. They have that "
                "map's classes and avoid its edges, so they are not a probability sample, and cannot measure accuracy "
                "or area. Draw points with 'Sampling design' and label them, or use 'Compare maps' on the two maps."
            )
        if self.provenance.cleaning:
            raise InputError(
                f"The points of '{self.features.name}' were {self.provenance.cleaning}. {CLEANING_BIAS} Use the "
                "original features as the reference. Run 'Split samples' first, and clean only the training layer."
            )

    def site_keys(self) -> np.ndarray:
        """Each part's key in digests, or -1 if it has none."""
        keys, sites = self._keys_and_sites
        return np.where(np.isin(np.arange(len(keys)), sites), keys, -1)

    @property
    def digest(self) -> str:
        """Lets a later step recognise this layer's samples. It does not reveal their positions."""
        (keys, sites), grid = self._keys_and_sites, self._images[0].grid
        return make_digest(keys[sites], grid.width * grid.height)

    def reused(self, digest: str) -> int:
        """About how many of the polygons, lines or points on the image are in the digest. 0 if there is no evidence."""
        if not digest:
            return 0
        keys, sites = self._keys_and_sites
        share = matching_share(keys[sites], digest)
        return max(1, round(share * (len(keys) - self.footprints.parts_outside()))) if share else 0

    def again(self, image: Image, runs: np.ndarray | None = None) -> Sampler:
        """A sampler with new counts, for another pass on an image with the same grid and bands, or on other `runs`."""
        other = copy.copy(self)
        other._images, other.has_data, other.missing_bands = (
            [image],
            np.zeros_like(self.has_data),
            np.zeros_like(self.missing_bands),
        )
        other.left_out = Counter({reason: self.left_out[reason] for reason in (NO_CLASS, NO_GEOMETRY, OUTSIDE)})
        other.possible_fill = []
        other.footprints = self.footprints if runs is None else replace(self.footprints, runs=runs)
        return other

    def part_groups(self, group_field: str | None = None, point_blocks: bool = True) -> np.ndarray:
        """Each part's group: its value of the group field, or else itself, or for a point its spatial block."""
        runs, dimensions = self.footprints.runs, self.footprints.dimensions
        groups = np.arange(len(dimensions))
        points = runs[dimensions[runs["part"]] == POINT]
        if point_blocks and len(points):
            groups[points["part"]] = len(groups) + spatial_blocks(points["row"], points["start"])
        given = self.features.groups(group_field)[self.footprints.features]
        return numbered_by_appearance(np.where(given > 0, -given, groups))

    def batches(self, feedback: Feedback) -> Iterator[PixelBatch]:
        """Read the samples. To share another pass over the images instead, call `gather` and `record` from it."""
        layout = Layout.of(self._images)
        by_cell = self.footprints.by_cell(*layout.cell)

        def sample(*blocks: Block) -> Gathered:
            return self.gather(runs_in_window(by_cell, layout.cell, blocks[0].window), blocks)

        cells = [run_bounds(runs) for runs in by_cell.values()]
        for _, gathered in map_blocks(self._images, sample, feedback, layout, cells):
            yield self.record(gathered)

    def strips(self, feedback: Feedback) -> Iterator[list[PixelBatch]]:
        """The batches that have samples, by row of cells from the top."""
        height = Layout.of(self._images).cell[1]
        batches = (batch for batch in self.batches(feedback) if len(batch.parts))
        return (list(strip) for _, strip in itertools.groupby(batches, lambda batch: batch.rows[0] // height))

    def record(self, gathered: Gathered) -> PixelBatch:
        """Add the counts of one window. Call this only in the thread that started the pass."""
        self.left_out.update(gathered.left_out)
        self.has_data |= gathered.has_data
        if gathered.missing_bands is not None:
            self.missing_bands |= gathered.missing_bands
        if len(gathered.possible_fill):
            self.possible_fill.append(gathered.possible_fill)
        return gathered.batch

    def gather(self, runs: np.ndarray, blocks: Sequence[PixelSource]) -> Gathered:
        """The samples under the runs of one window, from a block of each image. Any thread may call this."""
        ordered = runs[np.lexsort((runs["start"], runs["row"]))]
        repeats = self._repeat_points and (self.footprints.dimensions[runs["part"]] == POINT).any()
        apart = not repeats and not overlap(ordered)  # the usual case, in which no pixel needs sorting
        parts, rows, columns = run_pixels(ordered if apart else runs)
        conflicts = 0
        if not apart:
            kept, conflicts = self._resolve_overlaps(parts, pixel_keys(rows, columns))
            parts, rows, columns = parts[kept], rows[kept], columns[kept]
        pixels = [block.at(rows, columns) for block in blocks]
        valid = np.all([block.valid() for block in pixels], axis=0)
        has_data = [bool(valid.any() or pixels[0].band_valid(band).any()) for band in range(len(self.has_data))]
        usable = slice(None) if valid.all() else valid
        values = [block.physical(block.raw[:, usable]) for block in pixels]
        batch = PixelBatch(parts[usable], rows[usable], columns[usable], values)
        left_out = {CONFLICT: conflicts, NODATA: int(np.count_nonzero(~valid))}
        if valid.all():
            return Gathered(batch, left_out, has_data, None, np.empty(0, RUN))
        parts, rows, columns = parts[~valid], rows[~valid], columns[~valid]
        invalid = blocks[0].at(rows, columns)
        fill = replace(invalid, unmasked=(invalid.raw == 0).any(axis=0)).valid() & bool(self.image.fill_groups)
        possible_fill = as_runs(parts[fill], rows[fill], columns[fill], columns[fill] + 1)
        return Gathered(batch, left_out, has_data, self._find_missing_bands(parts, invalid), possible_fill)

    def _find_missing_bands(self, parts: np.ndarray, pixels: Block) -> np.ndarray:
        present = np.array([pixels.band_valid(band) for band in range(len(self.has_data))])
        missing_bands = np.zeros_like(self.missing_bands)
        for band, missing in enumerate(~present & present.any(axis=0)):
            missing_bands[self.part_labels[parts[missing]], band] = True
        return missing_bands

    @cached_property
    def _ranks(self) -> np.ndarray:
        """A shared pixel goes to the part of lowest rank. Ranks are by position, since saving can reorder a layer."""
        return np.argsort(np.lexsort(self.footprints.centres.T))

    def _resolve_overlaps(self, parts: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, int]:
        """The indices of the samples to keep, and the number of pixels that belong to two classes."""
        repeats = (self.footprints.dimensions[parts] == POINT) & self._repeat_points
        order = np.flatnonzero(~repeats)
        if not len(order):
            return np.flatnonzero(repeats), 0
        order = order[np.argsort(self._ranks[parts[order]], kind="stable")]
        order = order[np.argsort(places[order], kind="stable")]
        firsts = np.flatnonzero(np.diff(places[order], prepend=-1))
        labels = self.part_labels[parts[order]]
        agreed = np.minimum.reduceat(labels, firsts) == np.maximum.reduceat(labels, firsts)
        return np.concatenate([order[firsts[agreed]], np.flatnonzero(repeats)]), int(np.count_nonzero(~agreed))


def describe_left_out(left_out: Counter[str]) -> str:
    return "; ".join(f"{reason}: {count:,}" for reason, count in left_out.items() if count)
