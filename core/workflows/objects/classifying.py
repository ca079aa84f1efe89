"""Giving each segment or parcel one class, from the probabilities or the map inside it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...data.grid import Window
from ...data.grouping import distinct, minimum_at, positions_in, run_starts
from ...data.legend import MapCoding
from ...data.tables import Categories, Polygons, Table, Tabular
from ...estimators.blocks import CONFIDENCE, OUTPUT, map_rasters
from ...io.output.rasters import write_rasters
from ...io.output.tables import write_polygons
from ...io.paths import PathLike
from ...io.polygonising import polygonise
from ...io.raster.class_counts import classes_of, complete_legend
from ...io.raster.engine import Layout, map_blocks
from ...io.raster.image import Image, RasterLike, as_raster, warn_of_missing_crs
from ...io.raster.maps import as_classes, as_probabilities, open_map, read_training_digest
from ...io.raster.opening import aligned_to, open_image
from ...io.raster.reader import Block
from ...io.vector.features import Features, FeaturesLike, as_vector
from ...io.vector.zones import Zones
from ...numerics.products import argmin_rows
from ...reports.document import Report
from ...reports.objects import objects_report
from ...runtime.errors import InputError, LimitError, counted, listed
from ...runtime.feedback import Feedback, running
from ...runtime.limits import MAX_CLASS_CODE
from ...runtime.settings import Flag
from ...spatial.voting import NO_CLASS, Election, Votes
from ..outputs import saving
from ..runner import check_map_formats, raster_outputs
from ..training.splitting import write_own_features

KEEP_OUTSIDE = Flag(
    "Keep the pixels outside the objects",
    "In the map, pixels that belong to no object keep their own class. Otherwise they are nodata.",
    False,
)
MAX_SEGMENTS = 15_000_000  # a Sentinel-2 tile in the smallest segments has 12 million
FIELDS = {"code": int, "class": str, "confidence": float, "pixels": int}
WORK_BYTES = 32  # per pixel

Members = Iterator[tuple[np.ndarray, np.ndarray]]  # batches of each pixel's object, and its flat place in the block


@dataclass(frozen=True)
class ObjectClasses(Tabular):
    """The result of `classify_objects`. Each array has one value per object.

    Attributes:
        ids: The segment ids in ascending order, or the feature ids in the order of the layer.
        coding: The `legend`, and the map's values for `nodata` and `unclassified`.
        decisions: The position of the class in the legend. Unclassified comes last, and -1 means no valid pixel.
        confidence: The mean probability of that class, or the share of the map's pixels that have it.
        pixels: The number of valid pixels.
    """

    ids: np.ndarray
    coding: MapCoding
    decisions: np.ndarray
    confidence: np.ndarray
    pixels: np.ndarray
    source: Image | Features = field(repr=False)  # the segments or the parcels

    def columns(self) -> list[list[Any]]:
        """The values of the fields `code`, `class`, `confidence` and `pixels`."""
        entries = [*self.coding.entries(), (None, None, None)]
        chosen = [entries[position] for position in self.decisions.tolist()]
        shares = [None if share != share else round(share, 6) for share in self.confidence.tolist()]
        return [[each[0] for each in chosen], [each[1] for each in chosen], shares, self.pixels.tolist()]

    def table(self) -> Table:
        """A row per object, with its `id`, `code`, `class`, `confidence` and `pixels`."""
        return Table(["id", *FIELDS], list(zip(self.ids.tolist(), *self.columns())), FIELDS)


def classify_objects(
    scores: RasterLike,
    output: PathLike | None = None,
    *,
    segments: RasterLike | None = None,
    objects: FeaturesLike | None = None,
    keep_outside: bool = KEEP_OUTSIDE.default,
    polygons: PathLike | None = None,
    confidence: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> ObjectClasses:
    """Give each object the class with the highest mean probability, or the most frequent class of a map.

    Args:
        scores: Probabilities with one band per class, or a map.
        output: Where to write the map, which has the grid of `scores`.
        segments: A raster of segment ids, on any grid. 0 and nodata mean no segment.
        objects: A polygon layer, in place of `segments`. Polygons may overlap.
        keep_outside: Whether pixels outside the objects keep their own class in the map, instead of being nodata.
        polygons: Where to write the objects, with their own fields and `code`, `class`, `confidence` and `pixels`.
        confidence: Where to write a raster of each object's confidence.
        report: Where to write an HTML report.

    Returns:
        The class, confidence and number of pixels of each object. Its `table()` has a row per object.
    """
    KEEP_OUTSIDE.check(keep_outside)
    check_one_source(segments is not None, objects is not None)
    with running(feedback) as feedback:
        opening, placing, voting, painting, tracing = feedback.parts([1, 1, 3, 4, 20 * bool(polygons)])
        ballots = _Ballots(scores, opening)
        source: _Segments | _Parcels
        if segments is not None:
            source = _Segments(segments, ballots.image, placing)
        else:
            source = _Parcels(as_vector(objects, feedback), ballots.image, placing)
        with saving([*ballots.image.files, *source.origin.files], feedback) as outputs:
            wanted = {OUTPUT: output, CONFIDENCE: confidence}
            paths = {name: outputs.raster(path) for name, path in wanted.items() if path}
            outputs.file(polygons, lambda path, result: _write_objects(path, result, tracing))
            outputs.report(report, lambda result: _report(result, ballots, feedback))
            check_map_formats(paths, ballots.coding.legend, ballots.image.grid, feedback)
            result = _elect(ballots, source, voting)
            if paths:
                _paint(result, ballots, source, paths, keep_outside, painting)
            return outputs.save(result)


def check_one_source(has_segments: bool, has_objects: bool) -> None:
    if has_segments == has_objects:
        raise InputError(
            f"Give either segments (SEGMENTS) or polygons (OBJECTS){', not both' * has_segments}. "
            "'Segment image' makes segments."
        )


def segment_class_polygons(result: ObjectClasses, segments: Image, feedback: Feedback) -> Polygons:
    def columns(ids: np.ndarray, hectares: np.ndarray) -> list[Any]:
        rows = np.searchsorted(result.ids, ids.astype(result.ids.dtype)).clip(max=len(result.ids) - 1)
        found = result.ids[rows] == ids  # a segment on another grid may have no pixel of the map
        some = replace(
            result,
            decisions=np.where(found, result.decisions[rows], NO_CLASS),
            confidence=np.where(found, result.confidence[rows], np.nan),
            pixels=result.pixels[rows] * found,
        )
        return [ids, *some.columns(), hectares]

    types = {"segment": int, **FIELDS, "area_ha": float}
    return polygonise(segments, types, columns, feedback, categories(result, "code"))


def categories(result: ObjectClasses, code_field: str) -> Categories:
    return Categories(code_field, result.coding.entries())


def added_fields(own: Sequence[str], feedback: Feedback) -> dict[str, type]:
    """`FIELDS`, renamed where the user's layer has a field of that name already."""
    added = dict(Table(list(FIELDS), [], FIELDS).fields(reserved=[name.casefold() for name in own]))
    if renamed := [name for name in added if name not in FIELDS]:
        feedback.info(f"The objects keep their own fields, so these new fields were renamed: {listed(renamed)}.")
    return added


class _Ballots:
    """The raster whose pixels vote: probabilities or a map."""

    def __init__(self, raster: RasterLike, feedback: Feedback) -> None:
        raster = as_raster(raster)
        self.image = open_image(raster, None, feedback)
        self.training_digest = read_training_digest(self.image)
        self.is_map, self._unclassified = len(self.image.bands) == 1, None
        if self.is_map:
            class_map = as_classes(open_map(raster, feedback.quiet()), feedback)
            self.image = class_map.image
            legend, self._unclassified = complete_legend(class_map, feedback), class_map.unclassified
        else:
            self.image, legend, self._total = as_probabilities(self.image, feedback)
        self.coding = MapCoding.of(legend, self._unclassified is not None)
        self.classes = len(self.coding.entries())

    def read(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """The block's (n,) valid pixels, and its (n,) positions in the classes or its (classes, n) probabilities."""
        if not self.is_map:
            values = block.physical().reshape(self.classes, -1)
            return block.valid().ravel() & values.any(axis=0), values
        codes, positions = classes_of(block, self.image.name)
        known = {code: at for at, code in enumerate((*self.coding.legend.codes, self._unclassified))}
        return positions.ravel() > 0, np.array([known.get(code, 0) for code in codes], np.int16).take(positions.ravel())

    def own_classes(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """The class and the confidence of each pixel by itself. A map has no confidence."""
        if self.is_map:
            return values, np.nan
        probabilities = np.nan_to_num(values / self._total)
        return argmin_rows(-probabilities), probabilities.max(axis=0)


class _Segments:
    """Objects that a raster of ids gives."""

    def __init__(self, raster: RasterLike, target: Image, feedback: Feedback) -> None:
        image = open_image(as_raster(raster, "in-memory segments"), None, feedback)
        if len(image.bands) > 1:
            raise InputError(
                f"'{image.name}' has {len(image.bands)} bands, and a raster of segments has one. "
                "Choose the output of 'Segment image'."
            )
        image = replace(image, bands=(replace(image.bands[0], nodata=(*image.bands[0].nodata, (0, 0))),))
        aligned = aligned_to(image, target, feedback)
        self.origin, self.images, self._feedback = replace(aligned, warp_to=None), [aligned], feedback

    def locate(self, layout: Layout) -> np.ndarray:
        """Find the ids, and return the number of the last window of each."""

        def find(block: Block) -> np.ndarray:
            ids = distinct(block.physical()[0][block.valid()])
            if len(wrong := ids[(ids != np.rint(ids)) | (np.abs(ids, dtype=float) > MAX_CLASS_CODE)]):
                raise InputError(
                    f"'{self.origin.name}' holds {wrong[0]:.8g}, but a segment id is a whole number up to "
                    f"{MAX_CLASS_CODE:,}. Choose the output of 'Segment image', or declare that value as nodata."
                )
            return ids.astype(np.int32)

        found, self.ids, counted_at = [], np.empty(0, np.int32), 0
        for _, ids in map_blocks(self.images, find, self._feedback, layout):
            found.append(ids)
            if sum(map(len, found[counted_at:])) > MAX_SEGMENTS // 8:
                self._collect(found[counted_at:])
                counted_at = len(found)
        self._collect(found[counted_at:])
        last_windows = np.zeros(len(self.ids), np.int32)
        for number, ids in enumerate(found):
            self._feedback.check()
            last_windows[np.searchsorted(self.ids, ids)] = number
        return last_windows

    def _collect(self, found: Sequence[np.ndarray]) -> None:
        ids = np.sort(np.concatenate([self.ids, *found]), kind="stable")  # which merges sorted parts quickly
        self.ids = ids[run_starts(ids)]
        if len(self.ids) > MAX_SEGMENTS:
            raise LimitError(
                f"'{self.origin.name}' has over {MAX_SEGMENTS:,} segments. Make larger segments, or clip the rasters."
            )

    def members(self, window: Window, block: Block) -> Members:
        places = np.flatnonzero(block.valid())
        yield positions_in(self.ids, block.physical().take(places).astype(np.int32)), places

    def owners(self, result: ObjectClasses, window: Window, block: Block) -> np.ndarray:
        """The object of each pixel of the window, or -1."""
        owners = np.full(window.width * window.height, -1)
        for objects, places in self.members(window, block):
            owners[places] = objects
        return owners


class _Parcels:
    """Objects that polygons give."""

    def __init__(self, features: Features, target: Image, feedback: Feedback) -> None:
        warn_of_missing_crs((target.name, target.grid.crs), (features.name, features.crs), feedback)
        self.origin, self.ids, self._target, self._feedback = features, np.array(features.ids), target, feedback
        self.images: list[Image] = []

    def locate(self, layout: Layout) -> np.ndarray:
        """Place the polygons on the grid, and return the number of the last window of each."""
        self._zones = Zones.of(self.origin, self._target.grid, self._target.name, self._feedback)
        self._is_tiny = np.bincount(self._zones.beneath[0], minlength=len(self.ids)) > 0
        last_windows = np.zeros(len(self.ids), np.int32)
        for number, window in enumerate(each for cell in layout.cells() for each in layout.windows(cell)):
            self._feedback.check()
            last_windows[self._zones.part_zones[self._zones.parts_in(window.grown(1))]] = number
        return last_windows

    def members(self, window: Window) -> Members:
        return self._zones.pixels(window, self._feedback)

    def owners(self, result: ObjectClasses, window: Window) -> np.ndarray:
        """The object of each pixel of the window, or -1.

        Where polygons overlap, it is the smallest. A polygon that covers no pixel centre only gets a free pixel.
        """
        count = len(self.ids)
        free = np.iinfo(np.int64).max
        keys, tiny_size = np.full(window.width * window.height, free), free // count - 1
        for objects, places in self.members(window):
            sizes = np.where(self._is_tiny[objects], tiny_size, result.pixels[objects].astype(np.int64))
            minimum_at(keys, places, sizes * count + objects)
        return np.where(keys == free, -1, keys % count)


def _elect(ballots: _Ballots, source: _Segments | _Parcels, feedback: Feedback) -> ObjectClasses:
    def count(block: Block, *others: Block) -> list[Votes]:
        (valid, values), votes = ballots.read(block), []
        for objects, places in source.members(block.window, *others):
            if not (voting := valid.take(places)).all():
                objects, places = objects[voting], places[voting]
            votes.append(Votes.of(objects, values.take(places, axis=-1), ballots.classes))
        return votes

    images = [ballots.image, *source.images]
    layout = Layout.of(images, WORK_BYTES + ballots.classes)
    election = Election(source.locate(layout), ballots.classes, layout.extent.width * layout.extent.height)
    for number, (_, votes) in enumerate(map_blocks(images, count, feedback, layout)):
        election.add(number, votes)
    names, empty = (source.origin.name, ballots.image.name), int(np.count_nonzero(election.pixels == 0))
    if empty == len(source.ids):
        raise InputError("No object of '{}' covers a valid pixel of '{}'. Check their extents and CRS.".format(*names))
    feedback.info(f"Classified {counted(len(source.ids) - empty, 'object')}.")
    if empty:
        feedback.warn(
            f"'{names[0]}' has {counted(empty, 'object')} with no valid pixel in '{names[1]}'. "
            "Such objects get no class."
        )
    outcome = election.decisions, election.confidence, election.pixels
    return ObjectClasses(source.ids, ballots.coding, *outcome, source.origin)


def _paint(
    result: ObjectClasses,
    ballots: _Ballots,
    source: _Segments | _Parcels,
    paths: Mapping[str, Path],
    keep_outside: bool,
    feedback: Feedback,
) -> None:
    coding = ballots.coding
    codes = np.append(coding.values(), coding.nodata).astype(coding.dtype)  # NO_CLASS takes the last

    def work(block: Block, *others: Block) -> list[np.ndarray]:
        (valid, values), owners = ballots.read(block), source.owners(result, block.window, *others)
        inside = valid & (owners >= 0)
        decisions, confidence = ballots.own_classes(values) if keep_outside else (np.int16(NO_CLASS), np.nan)
        arrays = []
        if OUTPUT in paths:
            chosen = np.where(inside, result.decisions.take(owners), decisions)
            arrays.append(np.where(valid, codes.take(chosen), codes[NO_CLASS]))
        if CONFIDENCE in paths:
            arrays.append(np.where(valid, np.where(inside, result.confidence.take(owners), confidence), np.nan))
        return arrays

    rasters = raster_outputs(map_rasters(coding, True), paths, ballots.training_digest)
    write_rasters([ballots.image, *source.images], work, rasters, feedback)


def _write_objects(path: Path, result: ObjectClasses, feedback: Feedback) -> None:
    source = result.source
    if isinstance(source, Image):
        write_polygons(path, segment_class_polygons(result, source, feedback), feedback)
    else:
        own = {**({source.primary_key: source.ids} if source.primary_key else {}), **source.columns}
        added = dict(zip(added_fields(list(own), feedback), result.columns()))
        write_own_features(path, replace(source, columns={**own, **added}), feedback, keeps_fid=True)


def _report(result: ObjectClasses, ballots: _Ballots, feedback: Feedback) -> Report:
    outcome = result.decisions, result.confidence, result.pixels
    names = ballots.image.name, result.source.name
    return objects_report(result.coding, *outcome, ballots.is_map, names, feedback)
