"""A quick sample of pixels from scattered parts of an image."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing

import numpy as np

from ...runtime.errors import InputError, listed
from ...runtime.feedback import Feedback
from .engine import Layout, map_blocks
from .image import Image
from .reader import Block

ENOUGH_BLOCKS = 8
PIXELS_PER_BLOCK = 2048


class NoDataError(InputError):
    """An image, or one of its bands, has no valid pixel where one is needed."""


def scattered_pixels(image: Image, feedback: Feedback) -> Generator[Block, None, None]:
    """Evenly spaced pixels from each window, with the windows in a fixed random order. The caller may stop early."""
    layout = Layout.of([image])
    cells = layout.cells()
    shuffled = [cells[index] for index in np.random.default_rng(0).permutation(len(cells))]
    with closing(map_blocks([image], _thinned, feedback.part(0, 0), layout, shuffled)) as results:
        yield from (block for _, block in results)


def typical_values(image: Image, feedback: Feedback) -> np.ndarray:
    """(bands, n) physical values from several places. Refuses an image that has no valid pixel."""
    found = []
    has_data = np.zeros(len(image.bands), bool)
    for block in scattered_pixels(image, feedback):
        valid = block.valid()
        has_data |= [block.band_valid(position).any() for position in range(len(has_data))]
        if valid.any():
            found.append(block.physical()[:, valid])
        if len(found) == ENOUGH_BLOCKS:
            break
    if not found:
        raise no_data_error(image, has_data, "everywhere")
    return np.concatenate(found, axis=1)


def check_has_data(image: Image, feedback: Feedback) -> None:
    """Refuse an image that has no valid pixel, and name its empty bands."""
    typical_values(image, feedback)


def no_data_error(image: Image, has_data: np.ndarray, where: str) -> InputError:
    empty = [name for name, found in zip(image.band_names, has_data) if not found]
    verb, pronoun = ("are", "them") if len(empty) > 1 else ("is", "it")
    if empty and len(empty) < len(image.bands):
        return NoDataError(
            f"In '{image.name}', {listed(empty)} {verb} nodata {where}. Leave {pronoun} out of the bands."
        )
    which = listed(empty) if empty else "at least one band"
    return NoDataError(
        f"In '{image.name}', {which} {verb} nodata {where}. Check the image's nodata value and coverage."
    )


def _thinned(block: Block) -> Block:
    """Sample only the valid pixels, or else those with any valid band, so that a small area of data is not missed."""
    valid = block.valid()
    found = np.flatnonzero(valid if valid.any() else np.any([block.band_valid(i) for i in range(len(block.raw))], 0))
    rows, columns = np.divmod(found[:: len(found) // PIXELS_PER_BLOCK + 1], block.window.width)
    return block.at(rows + block.window.row, columns + block.window.column)
