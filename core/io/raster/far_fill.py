"""Sampling images for a fit without training data, which undeclared fill such as -9999 would dominate."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...data.fill import LARGEST, fill_limits
from ...data.grid import Window
from ...runtime.feedback import Feedback
from .image import Image, stored_ranges
from .mask import Mask
from .pixel_sample import sample_together

# The usual fill values lie beyond these. A far value between them may be a real surface, such as a saturated roof.
MAX_LOW_FILL, MIN_HIGH_FILL = -999, 32767


def sample_without_fill(
    images: Sequence[Image], mask: Mask, count: int, feedback: Feedback, extent: Window
) -> tuple[list[Image], list[np.ndarray]]:
    """The images with their undeclared fill as nodata, and their `sample_together`."""
    samples = sample_together(images, mask, count, feedback, extent)
    declared = [_with_fill_as_nodata(image, sample, feedback) for image, sample in zip(images, samples)]
    if any(new.bands != old.bands for new, old in zip(declared, images)):
        samples = sample_together(declared, mask, count, feedback.part(1, 1), extent)
    return declared, samples


def _with_fill_as_nodata(image: Image, sample: np.ndarray, feedback: Feedback) -> Image:
    bands, found = list(image.bands), set()
    for position, (band, values) in enumerate(zip(image.bands, sample.T)):
        if (band.scale, band.offset) != (1, 0):
            values = (values - band.offset) / band.scale
            values = values.astype(band.dtype).astype(float) if np.dtype(band.dtype).kind == "f" else values.round()
        floor, ceiling = fill_limits(np.ascontiguousarray(values))
        floor, ceiling = min(floor, MAX_LOW_FILL), max(ceiling, MIN_HIGH_FILL)
        if fill := np.unique(values[(values <= floor) | (values >= ceiling)])[:1].tolist():
            ranges = [each for each in ((-LARGEST, floor), (ceiling, LARGEST)) if each[0] < each[1]]
            bands[position] = replace(band, nodata=(*band.nodata, *stored_ranges(ranges, np.dtype(band.dtype))))
            found.update(fill)
    if found:
        feedback.warn(
            f"'{image.name}' has the value {min(found):.6g}, which is far from all its other values. It is probably "
            "fill, so these pixels are treated as nodata."
        )
    return replace(image, bands=tuple(bands))
