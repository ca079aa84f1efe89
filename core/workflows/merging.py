"""Merging, renaming and renumbering the classes of a map."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..context.merging import Merges, Merging, merge_rows
from ..errors import listed
from ..feedback import Feedback, running
from ..io.block import Block
from ..io.class_counts import complete_legend
from ..io.image import PathLike, RasterLike
from ..io.map_legend import open_map
from ..io.staging import staged
from ..io.writer import RasterOutput, write_rasters
from ..legend import Legend, MapCoding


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
            draft = staging.draft(output)
            legend = complete_legend(source, feedback.part(0, 0.3))
            merging = Merging.of(legend, rows)
            rejects = source.unclassified is not None or len(merging.legend) in merging.positions
            coding = MapCoding.of(merging.legend, rejects)
            recoded = dict(zip(legend.codes, coding.values()[list(merging.positions)].tolist()))
            if source.unclassified is not None:
                recoded[source.unclassified] = coding.unclassified
            result = RasterOutput.for_map(draft, coding, source.training_digest)
            write_rasters([source.image], _recoding(recoded, coding), [result], feedback.part(0.3, 1))
        _tell(legend, merging, coding, feedback)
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


def _tell(old: Legend, merging: Merging, coding: MapCoding, feedback: Feedback) -> None:
    if merging.legend == old and merging.positions == tuple(range(len(old))):
        feedback.warn("No class was changed, so the map was copied. List each class and what it becomes in MERGES.")
    for position, (code, name, _) in enumerate(coding.entries()):
        members = [name for name, to in zip(old.names, merging.positions) if to == position]
        if members:
            feedback.info(f"Class {code}, '{name}', is made of {listed(members)}.")
