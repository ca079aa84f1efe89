"""Counting the classes of whole rasters, alone or in combination, and the classes in zones."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, Optional

import numpy as np

from ...data.class_areas import NODATA, ZoneCounts
from ...data.footprints import united
from ...data.grid import Window
from ...data.grouping import distinct, ranges, run_starts
from ...data.legend import Legend
from ...runtime.errors import InputError, LimitError
from ...runtime.feedback import Feedback
from ...runtime.limits import MAX_CLASS_CODE, MAX_CLASSES
from ..ground import Ground
from ..vector.zones import Runs, Zones
from .engine import Layout, map_blocks
from .image import Image
from .maps import ClassMap
from .probe import no_data_error
from .reader import Block

MERGE_ENTRIES = 2**20  # the counts of the blocks are added up when this many are waiting
CACHED_PIXELS = 2**16
CODE_BITS = 32  # a key has the zone above these bits, and in them the code plus MAX_CLASS_CODE
CODE_MASK = 2**CODE_BITS - 1

Codes = tuple[Optional[int], ...]  # of each raster, with None for nodata
Sums = tuple[np.ndarray, ...]  # keys that combine a zone and a code, with their pixels and hectares


class Classes(NamedTuple):
    """A block as small numbers: each pixel's position in `codes`, whose first is None, for nodata."""

    codes: list[int | None]
    positions: np.ndarray


def as_codes(values: np.ndarray, name: str) -> np.ndarray:
    """A map's values as whole numbers."""
    invalid = (values != np.rint(values)) | (np.abs(values, dtype=float) > MAX_CLASS_CODE)
    if invalid.any():
        value = float(values[invalid][0])
        error, reason = (LimitError, "too large") if value.is_integer() else (InputError, "not a whole number")
        raise error(
            f"'{name}' holds {value:.8g}, which is not a class code: it is {reason}. Choose a classified raster, "
            "or declare that value as nodata."
        )
    return values.astype(np.int64)


def check_class_count(codes: Collection[object], name: str) -> None:
    if len(codes) > MAX_CLASSES + 1:  # with unclassified
        raise LimitError(f"'{name}' has over {MAX_CLASSES:,} values. Choose a classified raster.")


def classes_of(block: Block, name: str) -> Classes:
    """The classes in a block. Codes in a small range get their positions by subtraction, which avoids a sort."""
    values, valid = block.physical()[0], block.valid()
    if not valid.any():
        return Classes([None], np.zeros(valid.shape, np.uint8))
    has_gaps = not valid.all()
    if has_gaps:
        values = np.where(valid, values, values.flat[valid.argmax()])
    low, high = as_codes(np.array([values.min(), values.max()]), name).tolist()
    if high - low < MAX_CLASSES and (values.dtype.kind != "f" or (values == np.rint(values)).all()):
        codes, kind = list(range(low, high + 1)), np.min_scalar_type(high - low + 1)
        whole = values.astype(np.int32) if values.dtype.kind == "f" else values
        positions = whole.astype(kind) - np.array(low - 1).astype(kind)  # any overflow cancels out
    else:
        codes, positions = _scattered_classes(values, name)
    if has_gaps:
        positions *= valid
    return Classes([None, *codes], positions)


def count_classes(
    images: Sequence[Image], feedback: Feedback, ground: Ground | None = None
) -> tuple[Counter[Codes], dict[Codes, float]]:
    """The pixels of each combination of codes, and with `ground` their hectares."""

    def count(*blocks: Block) -> list[tuple[Codes, int, float]]:
        sides = [classes_of(block, image.name) for block, image in zip(blocks, images)]
        return _combinations(sides, () if ground is None else ground.strips(blocks[0].window))

    pixels: Counter[Codes] = Counter()
    hectares: dict[Codes, float] = {}
    seen: list[set[int | None]] = [set() for _ in images]
    for _, found in map_blocks(images, count, feedback):
        for codes, number, area in found:
            pixels[codes] += number
            hectares[codes] = hectares.get(codes, 0) + area
        for side, image in enumerate(images):
            seen[side].update(codes[side] for codes, _, _ in found if codes[side] is not None)
            check_class_count(seen[side], image.name)
    return pixels, hectares


def count_in_zones(images: Sequence[Image], zones: Zones, ground: Ground, feedback: Feedback) -> ZoneCounts:
    """The classes of the first image in each zone. A pixel that is nodata in any of the images is nodata.

    One more zone, numbered `zones.count`, is the union of the zones, without those that have `small_areas`.
    """
    is_counted = np.isnan(zones.small_areas)

    def count(block: Block, *others: Block) -> list[Sums]:
        classes = classes_of(block, images[0].name)
        for other in others:
            np.multiply(classes.positions, other.valid(), out=classes.positions)
        counter = _RunCounter(classes, block.window, ground, feedback)
        found, union, pixels = [], np.zeros(0, np.int64), 0
        for runs in zones.runs(block.window, feedback):
            found.append(counter.count(runs))
            starts, stops = (each[is_counted[runs.zones]] for each in runs[1:])
            union = united(np.append(union[::2], starts), np.append(union[1::2], stops))
            pixels += (stops - starts).sum()
        if pixels > (union[1::2] - union[::2]).sum():
            numbers = np.full(len(union) // 2, zones.count, np.int64)
            return [*found, counter.count(Runs(numbers, union[::2], union[1::2]))]
        keys, *amounts = _added(found)  # Nothing overlaps, so the union is the sum of the zones.
        kept = is_counted[keys >> CODE_BITS]
        total = (keys[kept] & CODE_MASK) + (zones.count << CODE_BITS), *(each[kept] for each in amounts)
        return [(keys, *amounts), _added([total])]

    layout, size, limit = Layout.of(images), 0, MERGE_ENTRIES
    waiting: list[Sums] = []
    seen: set[int] = set()
    for _, found in map_blocks(images, count, feedback, layout, zones.cells(layout.cells())):
        waiting += found
        size += sum(len(keys) for keys, _, _ in found)
        seen.update(*(distinct(keys & CODE_MASK).tolist() for keys, _, _ in found))
        check_class_count(seen - {NODATA + MAX_CLASS_CODE}, images[0].name)
        if size > limit:
            waiting = [_added(waiting)]
            size = len(waiting[0][0])
            limit = size + max(size // 2, MERGE_ENTRIES)
    keys, pixels, hectares = _added(waiting)
    return ZoneCounts(keys >> CODE_BITS, (keys & CODE_MASK) - MAX_CLASS_CODE, pixels, hectares)


def complete_legend(class_map: ClassMap, feedback: Feedback) -> Legend:
    """The map's legend, with a class for every other value in it. This reads the whole map."""
    pixels, _ = count_classes([class_map.image], feedback)
    legend = class_map.legend_with(code for (code,) in pixels)
    if not len(legend):
        raise no_data_error(class_map.image, np.zeros(1, bool), "everywhere")
    return legend


class _RunCounter:
    """Counts the classes in runs of one block."""

    def __init__(self, classes: Classes, window: Window, ground: Ground, feedback: Feedback) -> None:
        self._positions, self._window, self._ground, self._feedback = classes.positions, window, ground, feedback
        self._codes = np.array([NODATA, *classes.codes[1:]], np.int64) + MAX_CLASS_CODE
        self._hectares: np.ndarray | None = None

    def count(self, runs: Runs) -> Sums:
        is_first, lengths = np.diff(runs.zones, prepend=-1) > 0, runs.stops - runs.starts
        zones, offsets = runs.zones[is_first], (np.cumsum(is_first) - 1) * len(self._codes)
        if len(zones) * len(self._codes) < CACHED_PIXELS and 2 * lengths.sum() > self._positions.size:
            order = np.argsort(runs.starts)
            spans = np.diff(np.c_[runs.starts, runs.stops][order].ravel(), prepend=0, append=self._positions.size)
            if spans.min() >= 0:
                return self._count_painted(zones, offsets[order], spans)
        found = []
        starts = run_starts(np.cumsum(lengths + is_first * len(self._codes)) // CACHED_PIXELS).tolist()
        for start, stop in zip(starts, [*starts[1:], None]):
            self._feedback.check()
            places = ranges(runs.starts[start:stop], lengths[start:stop])
            keys = np.repeat(offsets[start:stop] - offsets[start], lengths[start:stop])
            keys += self._positions.take(places)
            own = zones[offsets[start] // len(self._codes) :]
            found.append(self._sums(own, np.bincount(keys), np.bincount(keys, self._hectares_at(places))))
        return _added(found)

    def _count_painted(self, zones: np.ndarray, offsets: np.ndarray, spans: np.ndarray) -> Sums:
        """Faster for runs that fill most of the block without overlapping. `spans` are gaps and runs in turn."""
        outside = len(zones) * len(self._codes)
        labels = np.full(len(spans), outside, np.min_scalar_type(outside + len(self._codes)))
        labels[1::2] = offsets
        keys = np.repeat(labels, spans).reshape(self._window.shape)
        keys += self._positions
        pixels, hectares = _totals(keys, outside + len(self._codes), self._ground.strips(self._window))
        return self._sums(zones, pixels[:outside], hectares)

    def _hectares_at(self, places: np.ndarray) -> np.ndarray:
        if self._hectares is None:
            if 32 * len(places) < self._positions.size:
                rows, columns = np.divmod(places, self._window.width)
                return self._ground.pixel_hectares(rows + self._window.row, columns + self._window.column)
            self._hectares = np.empty(self._window.shape)
            for strip_rows, strip in self._ground.strips(self._window):
                self._hectares[strip_rows] = strip
        return self._hectares.take(places)

    def _sums(self, zones: np.ndarray, pixels: np.ndarray, hectares: np.ndarray) -> Sums:
        """From flattened tables with a row for each zone and a column for each class."""
        present = np.flatnonzero(pixels)
        rows, columns = np.divmod(present, len(self._codes))
        return (zones[rows] << CODE_BITS) + self._codes[columns], pixels[present], hectares[present]


def _added(counts: Sequence[Sums]) -> Sums:
    """The different keys in ascending order, with the sums of their pixels and hectares."""
    keys, *amounts = (np.concatenate(each) for each in zip((np.zeros(0, np.int64),) * 2 + (np.zeros(0),), *counts))
    order = np.argsort(keys, kind="stable")
    starts = run_starts(keys[order])
    return keys[order[starts]], *(np.add.reduceat(each[order], starts) for each in amounts)


def _scattered_classes(values: np.ndarray, name: str) -> tuple[list[int], np.ndarray]:
    """For 16 bits, counting and a look-up are several times faster than sorting and searching."""
    present = np.bincount(values.ravel()) > 0 if values.dtype == np.uint16 else None
    distinct = np.unique(values) if present is None else np.flatnonzero(present)
    codes = as_codes(distinct, name).tolist()
    check_class_count(codes, name)
    if present is None:
        return codes, np.searchsorted(distinct, values).astype(np.uint16) + np.uint16(1)
    return codes, np.cumsum(present, dtype=np.uint16).take(values)


def _combinations(
    sides: Sequence[Classes], hectares: Iterable[tuple[slice, np.ndarray]]
) -> list[tuple[Codes, int, float]]:
    shape = [len(side.codes) for side in sides]
    size = math.prod(shape)
    keys = sides[0].positions.ravel().astype(np.min_scalar_type(size), copy=False)
    for side in sides[1:]:
        keys = keys * keys.dtype.type(len(side.codes)) + side.positions.ravel()
    counts, areas = _totals(keys.reshape(sides[0].positions.shape), size, hectares)
    found = np.flatnonzero(counts)
    codes = zip(
        *([side.codes[at] for at in each.tolist()] for side, each in zip(sides, np.unravel_index(found, shape)))
    )
    return list(zip(codes, counts[found].tolist(), areas[found].tolist()))


def _totals(keys: np.ndarray, size: int, hectares: Iterable[tuple[slice, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """The pixels and hectares of each value below `size`."""
    areas = np.zeros(size)
    for rows, strip in hectares:
        sums = np.bincount(keys[rows].ravel(), strip.ravel())
        areas[: len(sums)] += sums
    return _histogram(keys.ravel(), size), areas


def _histogram(keys: np.ndarray, size: int) -> np.ndarray:
    """Bytes are counted two at a time, which halves the work."""
    if keys.itemsize > 1 or len(keys) % 2:
        return np.bincount(keys, minlength=size)
    pairs = np.bincount(keys.view(np.uint16), minlength=256 * size).reshape(size, 256)[:, :size]
    return pairs.sum(axis=0) + pairs.sum(axis=1)
