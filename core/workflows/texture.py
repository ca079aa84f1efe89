"""Local statistics of an image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..errors import InputError, check_choice, check_whole
from ..features.texture import DEFAULT_RADIUS, MAX_RADIUS, STATISTICS, Neighbourhoods, typical_value
from ..feedback import Feedback, running
from ..io.block import Block
from ..io.image import PathLike, RasterLike
from ..io.opening import open_image
from ..io.probe import typical_values
from .derived_bands import DerivedBands, float_type, write_derived

STRIP_PIXELS = 2**16  # what stays in the processor's cache through all the sums
WORDS = {"mean": ("mean", "Mean"), "deviation": ("SD", "Standard deviation")}


def local_statistics(
    image: RasterLike,
    output: PathLike,
    radius: int = DEFAULT_RADIUS,
    *,
    statistics: Sequence[str] | str = STATISTICS,
    bands: Sequence[int] | None = None,
    append: bool = False,
    report: PathLike | None = None,
    compress: bool = True,
    feedback: Feedback | None = None,
) -> list[str]:
    """Write each band's "mean" and standard "deviation" over the valid pixels in squares of side 2 radius + 1.

    `append` puts all the image's bands first. Returns the names of the output's bands.
    """
    radius = check_whole(radius, "radius", 1, MAX_RADIUS)
    given = [statistics] if isinstance(statistics, str) else statistics
    wanted = sorted({check_choice(each, STATISTICS, "statistic") for each in given}, key=STATISTICS.index)
    if not wanted:
        raise InputError("No statistic is chosen. Choose the mean, the standard deviation or both.")
    with running(feedback) as feedback:
        source = open_image(image, bands, feedback)
        stored = replace(source, bands=tuple(replace(band, scale=1, offset=0) for band in source.bands))
        origins = [typical_value(values) for values in typical_values(stored, feedback)]
        side = 2 * radius + 1
        definitions = [
            (
                f"{band.name} {WORDS[each][0]} {side}x{side}",
                f"{WORDS[each][1]} of {band.name} over {side} x {side} pixels",
                band.info.derived(f"{WORDS[each][0]} {side}x{side}"),
            )
            for band in source.bands
            for each in wanted
        ]
        fill = partial(_fill, wanted, origins, feedback)
        derived = DerivedBands("Local statistics", source, definitions, fill, float_type([source]), radius)
        after = open_image(image, None, feedback.quiet(), keep_bad=True) if append else None
        return write_derived(derived, after, output, report, compress, feedback)


def _fill(wanted: Sequence[str], origins: Sequence[float], feedback: Feedback, block: Block, out: np.ndarray) -> None:
    valid, radius = block.valid(), block.halo
    height = max(STRIP_PIXELS // valid.shape[1], 8 * radius)
    by_band = out.reshape(len(origins), len(wanted), *block.window.shape)
    for top in range(0, block.window.height, height):
        rows = slice(top, top + height + 2 * radius)
        windows = Neighbourhoods(valid[rows], radius)
        for band, plane, origin, results in zip(block.bands, block.raw, origins, by_band):
            feedback.check()
            found = dict(zip(STATISTICS, windows.statistics(plane[rows], origin, "deviation" in wanted)))
            for name, result in zip(wanted, results[:, top : top + height]):
                scale, offset = (band.scale, band.offset) if name == "mean" else (abs(band.scale), 0)
                result[:] = found[name] if (scale, offset) == (1, 0) else found[name] * scale + offset
