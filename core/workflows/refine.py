"""Improving a finished map, or making one from probabilities, with each pixel's neighbours.

Merging, renaming and renumbering the classes of a map.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..data.legend import Legend, MapCoding
from ..io.output.drafts import scratch_file
from ..io.output.rasters import RasterOutput, sieve, write_rasters
from ..io.output.staging import staged
from ..io.paths import PathLike
from ..io.raster.class_counts import complete_legend
from ..io.raster.image import Image, RasterLike, describe_image
from ..io.raster.maps import ClassMap, open_map, read_score_classes, read_training_digest
from ..io.raster.opening import open_image
from ..io.raster.probe import typical_values
from ..io.raster.reader import Block
from ..numerics.products import argmin_rows
from ..runtime.errors import InputError, listed
from ..runtime.feedback import Feedback, running
from ..spatial.filters import DEFAULT_MAJORITY_RADIUS, DEFAULT_RADIUS, check_radius, majority, smoothed, smoothing_halo
from ..spatial.merging import Merges, Merging, merge_rows
from .runner import MapRequest


def smooth_probabilities(
    probabilities: RasterLike,
    output: PathLike,
    *,
    radius: int = DEFAULT_RADIUS,
    confidence: PathLike | None = None,
    scores: PathLike | None = None,
    feedback: Feedback | None = None,
) -> None:
    """Smooth a raster with a band of probabilities for each class, and map the most probable class.

    The bands may sum to 1, 100 or any other constant. `scores` gets the smoothed probabilities.
    """
    check_radius(radius, minimum=1)
    with running(feedback) as feedback:
        image = open_image(probabilities, None, feedback)
        legend, codes = read_score_classes(image)
        image = replace(image, bands=tuple(image.bands[position] for position in np.argsort(codes)))
        coding, total = MapCoding.of(legend), _probability_total(image, feedback)

        def work(block: Block) -> list[np.ndarray]:
            valid = block.valid() & block.physical().any(axis=0)
            shares = smoothed(np.where(valid, block.physical(), 0).astype(np.float32) / total, radius)
            decisions = argmin_rows(-shares.reshape(len(shares), -1)).reshape(shares.shape[1:])
            missing = ~block.without_halo(valid)
            arrays = [np.where(missing, coding.nodata, coding.encode(decisions))]
            arrays += [np.where(missing, np.nan, shares.max(axis=0))] if confidence else []
            return arrays + ([np.where(missing, np.nan, shares)] if scores else [])

        with staged(image.files) as staging:
            request = MapRequest.staged(staging, output, confidence, scores)
            outputs = request.outputs(coding, has_probabilities=True, training_digest=read_training_digest(image))
            write_rasters([image], work, outputs, feedback, smoothing_halo(radius))


def _probability_total(image: Image, feedback: Feedback) -> np.float32:
    """What each pixel's bands sum to."""
    values = typical_values(image, feedback)
    totals = values.sum(axis=0, dtype=np.float64)
    totals = totals[totals != 0]
    usual = np.median(totals) if len(totals) else 0
    if len(image.bands) < 2 or values.min() < 0 or not usual or np.mean(np.abs(totals / usual - 1) < 0.1) < 0.99:
        raise InputError(
            f"'{image.name}' does not hold probabilities: a band for each class, with the same sum at every pixel. "
            "Choose a classifier's Probabilities output, or run the majority filter on a map."
        )
    return np.float32(1 if abs(usual - 1) < 1e-3 else usual)


def majority_filter(
    classified: RasterLike,
    output: PathLike,
    *,
    radius: int = DEFAULT_MAJORITY_RADIUS,
    minimum_size: int = 0,
    feedback: Feedback | None = None,
) -> None:
    """Give each pixel the commonest class of its square window, then merge patches of under `minimum_size` pixels.

    Nodata and unclassified pixels neither vote nor change. A radius of 0 leaves only the merging.
    """
    check_radius(radius)
    with running(feedback) as feedback:
        source = open_map(classified, feedback)
        with staged(source.image.files) as staging:
            draft = staging.temporary_path(output)
            coding = MapCoding.of(complete_legend(source, feedback.part(0, 0.2)), source.unclassified is not None)
            final = RasterOutput.for_map(draft, coding, source.training_digest)
            if minimum_size > 1:
                _filter_and_sieve(source, coding, final, radius, minimum_size, feedback.part(0.2, 1))
            else:
                work = _majority_work(source, coding, radius)
                write_rasters([source.image], work, [final], feedback.part(0.2, 1), radius)


def _majority_work(source: ClassMap, coding: MapCoding, radius: int) -> Callable[[Block], list[np.ndarray]]:
    def work(block: Block) -> list[np.ndarray]:
        values, valid = block.physical()[0], block.valid()
        voting = valid if source.unclassified is None else valid & (values != source.unclassified)
        result = coding.encode(majority(values, voting, coding.legend.codes, radius))
        if not voting.all():
            result[~block.without_halo(voting)] = coding.values()[-1]
            result[~block.without_halo(valid)] = coding.nodata
        return [result]

    return work


def _filter_and_sieve(
    source: ClassMap, coding: MapCoding, final: RasterOutput, radius: int, size: int, feedback: Feedback
) -> None:
    """The sieve must not see unclassified pixels, so they pass through it as nodata and are put back."""
    filtered, sieved = scratch_file(final.draft, "filtered.tif"), scratch_file(final.draft, "sieved.tif")
    work = _majority_work(source, replace(coding, unclassified=None), radius)
    plain = RasterOutput(filtered, ["Class"], coding.dtype, coding.nodata)
    write_rasters([source.image], work, [plain], feedback.part(0, 0.2), radius)
    sieve(filtered, sieved, size, feedback.part(0.2, 0.85))

    def restore(original: Block, result: Block) -> list[np.ndarray]:
        return [np.where(original.valid() & (result.raw[0] == coding.nodata), coding.values()[-1], result.raw[0])]

    write_rasters([source.image, describe_image(sieved)], restore, [final], feedback.part(0.85, 1))


def merge_classes(
    classified: RasterLike, output: PathLike, merges: Merges, *, feedback: Feedback | None = None
) -> Legend:
    """Write the map with each class in `merges` changed to its value there, and return the new classes.

    A value is another class, a new name, a new code, or "Unclassified". Classes are given by code or name.
    """
    rows = merge_rows(merges)
    with running(feedback) as feedback:
        source = open_map(classified, feedback)
        with staged(source.image.files) as staging:
            draft = staging.temporary_path(output)
            legend = complete_legend(source, feedback.part(0, 0.3))
            merging = Merging.of(legend, rows)
            rejects = source.unclassified is not None or len(merging.legend) in merging.positions
            coding = MapCoding.of(merging.legend, rejects)
            recoded = dict(zip(legend.codes, coding.values()[list(merging.positions)].tolist()))
            if source.unclassified is not None:
                recoded[source.unclassified] = coding.unclassified
            result = RasterOutput.for_map(draft, coding, source.training_digest)
            write_rasters([source.image], _recoding(recoded, coding), [result], feedback.part(0.3, 1))
        _log_summary(legend, merging, coding, feedback)
        return merging.legend


def _recoding(recoded: dict[int, int], coding: MapCoding) -> Callable[[Block], list[np.ndarray]]:
    old = np.array(sorted(recoded))
    new = np.array([recoded[code] for code in old.tolist()], coding.dtype)

    def look_up(values: np.ndarray) -> np.ndarray:
        return new.take(np.searchsorted(old, values), mode="clip")

    table = look_up(np.arange(2**16))

    def work(block: Block) -> list[np.ndarray]:
        values = block.physical()[0]
        if values.dtype == table.dtype == np.uint8:  # several times as fast as numpy's look-up
            result = np.frombuffer(bytearray(values.data).translate(table[:256].data), np.uint8).reshape(values.shape)
        else:
            result = table.take(values) if values.dtype in (np.uint8, np.uint16) else look_up(values)
        valid = block.valid()
        if not valid.all():
            result[~valid] = coding.nodata
        return [result]

    return work


def _log_summary(old: Legend, merging: Merging, coding: MapCoding, feedback: Feedback) -> None:
    if merging.legend == old and merging.positions == tuple(range(len(old))):
        feedback.warn("No class was changed, so the map was copied. List each class and what it becomes in MERGES.")
    for position, (code, name, _) in enumerate(coding.entries()):
        members = [name for name, to in zip(old.names, merging.positions) if to == position]
        if members:
            feedback.info(f"Class {code}, '{name}', is made of {listed(members)}.")
