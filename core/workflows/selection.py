"""Measuring how well an image's bands separate the training classes, and choosing the best bands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..features.separability import Separability
from ..io.layers import LayerLike
from ..io.output.rasters import check_format, write_stack
from ..io.paths import PathLike
from ..io.raster.image import Band, Image, RasterLike
from ..io.raster.vrt import VirtualBand, VirtualStack
from ..model_selection.band_search import ExhaustiveSearch, Search, Selection
from ..reports.selection import selection_report, selection_summary, separability_report, separability_summary
from ..runtime.errors import InputError
from ..runtime.feedback import Feedback, running
from .outputs import saving
from .training_data import TrainingData, remember_search, with_digest


def measure_separability(
    image: RasterLike,
    training: LayerLike,
    class_field: str | None,
    *,
    bands: Sequence[int] | None = None,
    group_field: str | None = None,
    table: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> Separability:
    """Measure the distances and the error between every two training classes.

    Args:
        image: The image.
        training: The training areas.
        class_field: The field with the class of each feature. None for a raster or array of labels.
        bands: The band numbers to use, from 1. By default, all bands.
        group_field: Features with the same value in this field are never split between training and testing.
        table: Where to write one row per pair of classes, with the least separable pair first.
        report: Where to write an HTML report.

    Returns:
        The measures, as arrays and as a `table()`.
    """
    with running(feedback) as feedback:
        data = TrainingData.open(image, training, class_field, bands, group_field, feedback)
        with saving(data.files, feedback) as outputs:
            outputs.table(table, Separability.table)
            outputs.report(report, lambda found: separability_report(found, data.image.name, feedback))
            reading, measuring = feedback.parts([3, 2])
            found = Separability.of(data.samples(reading), measuring)
            feedback.info(separability_summary(found))
            return outputs.save(found)


def select_bands(
    image: RasterLike,
    training: LayerLike,
    class_field: str | None,
    output: PathLike | None = None,
    search: Search | None = None,
    *,
    bands: Sequence[int] | None = None,
    group_field: str | None = None,
    table: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> Selection:
    """Search for the bands that best separate the training classes.

    Args:
        image: The image.
        training: The training areas.
        class_field: The field with the class of each feature. None for a raster or array of labels.
        output: Where to write the chosen bands: a .vrt file that refers to the image, or a raster file such as .tif.
        search: An `ExhaustiveSearch` (the default), a `MaxMinDistance` or a `SequentialSearch`.
        bands: The band numbers to use, from 1. By default, all bands.
        group_field: Features with the same value in this field are never split between training and testing.
        table: Where to write the best subsets, in order.
        report: Where to write an HTML report.

    Returns:
        A result with the chosen `bands`, their `score`, and a `table()` of the best subsets.
    """
    search = search or ExhaustiveSearch()
    if not isinstance(search, Search):
        raise InputError(f"{search!r} is not a band search. Give one such as ExhaustiveSearch(count=3).")
    with running(feedback) as feedback:
        data = TrainingData.open(image, training, class_field, bands, group_field, feedback)
        search.check(len(data.image.bands))
        with saving(data.files, feedback) as outputs:
            path = outputs.optional_raster(output)
            outputs.table(table, Selection.table)
            outputs.report(report, lambda found: selection_report(found, data.image.name, feedback))
            return outputs.save(_select(data, search, path, feedback))


def _select(data: TrainingData, search: Search, path: Path | None, feedback: Feedback) -> Selection:
    searched = data.image.bands
    if path:
        _stack_of(data.image, searched).text()  # refuses bands that cannot be written, before the search starts
    copies_pixels = path is not None and path.suffix.lower() != ".vrt"
    reading, searching, writing = feedback.parts([5, 65, 30] if copies_pixels else [5, 95, 0])
    if copies_pixels:
        narrowest = min((band.dtype for band in searched), key=lambda name: np.dtype(name).itemsize)
        check_format(path, data.image.grid, reading, narrowest, search.count or 1)
    samples, image = data.samples_and_image(reading)
    found = replace(search.select_samples(samples, searching), band_numbers=tuple(band.number for band in searched))
    feedback.info(selection_summary(found))
    chosen = tuple(searched[position] for position in found.positions)
    if len(chosen) < len(searched):
        chosen = with_digest(chosen, samples.digest)
        remember_search(image, chosen, samples.digest)
    if path:
        write_stack(_stack_of(image, chosen), path, writing)
    return found


def _stack_of(image: Image, bands: Sequence[Band]) -> VirtualStack:
    """A band without a name is named after its number in the image, so that this number is not lost."""
    return VirtualStack.of([VirtualBand(image, replace(band, description=band.name)) for band in bands], image.grid)
