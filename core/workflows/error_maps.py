"""Rasters and layers of where a map is wrong."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..feedback import Feedback
from ..grid import Window
from ..io.block import Block
from ..io.class_counts import classes_of
from ..io.image import Image
from ..io.layout import Layout
from ..io.tables import write_layer
from ..io.vectors import Features
from ..io.writer import RasterOutput, pass_feedback, write_rasters, write_results
from ..legend import Legend, MapCoding
from ..table import Table
from .reference import Matched, ReferenceSamples

VERDICTS = MapCoding.of(Legend((0, 1), ("Right", "Wrong"), ("#cfe0ee", "#d1392e")))


def write_error_layer(draft: Path, errors: Table, features: Features, feedback: Feedback) -> None:
    geometries = dict(zip(features.ids, features.geometries))
    write_layer(draft, errors, (geometries[each] for each in errors.column("feature")), features.crs, feedback)


def write_sample_verdicts(draft: Path, samples: ReferenceSamples, feedback: Feedback) -> None:
    """Nodata away from the samples. A pixel with several points is wrong if any of them says so."""
    image, outputs = samples.maps[0].image, [RasterOutput.for_map(draft, VERDICTS)]
    matched = samples.matched(0, feedback.quiet())

    def painted() -> Iterator[tuple[Window, list[np.ndarray]]]:
        for batch in samples.sampler.batches(pass_feedback(outputs, feedback)):
            if len(batch.parts):
                top, left = int(batch.rows.min()), int(batch.columns.min())
                rows, columns = batch.rows - top, batch.columns - left
                wrong = matched.wrong(batch.values[0][0], samples.sampler.part_labels[batch.parts])
                verdicts = np.full((rows.max() + 1, columns.max() + 1), VERDICTS.nodata, VERDICTS.dtype)
                verdicts[rows, columns] = 0
                verdicts[rows[wrong], columns[wrong]] = 1
                yield Window(left, top, verdicts.shape[1], len(verdicts)), [verdicts]

    write_results(painted(), image.grid, Layout.of([image]), outputs, feedback)


def write_raster_verdicts(
    draft: Path, images: Sequence[Image], matched: Matched, reference_codes: Sequence[int], feedback: Feedback
) -> None:
    """`reference_codes` are the reference raster's values for the matched labels."""
    labels: dict[int | None, int] = {code: position for position, code in enumerate(reference_codes)}

    def judge(*blocks: Block) -> list[np.ndarray]:
        mapped, reference = (classes_of(block, image.name) for block, image in zip(blocks, images))
        known = np.array([labels.get(code, -1) for code in reference.codes])
        verdicts = np.full((len(mapped.codes), len(known)), VERDICTS.nodata, VERDICTS.dtype)
        verdicts[1:, known >= 0] = matched.wrong(np.array(mapped.codes[1:])[:, None], known[known >= 0])
        return [verdicts.take(mapped.positions.astype(np.intp) * len(known) + reference.positions)]

    write_rasters(images, judge, [RasterOutput.for_map(draft, VERDICTS)], feedback)
