"""Fill that a file does not declare as nodata, and that shows by its distance from all other values, as -9999 does."""

from __future__ import annotations

import numpy as np

MIN_LEVELS = 16  # a band with fewer different values may hold categories, so none of them is taken for fill
FAR_RANGES = 1000  # a value this many ranges away from all others is fill, even if only one pixel has it
ALWAYS_FILL = 1e30  # the extreme of float32, in any rounding, or mixed with real values by resampling
LARGEST = float(np.finfo(float).max)


def fill_limits(values: np.ndarray) -> tuple[float, float]:
    """A band's nearest low and high fill values: those further from all other values than the range of the others.

    0 is left to the image's own rule on zero fill.
    """
    usual = np.abs(values) < ALWAYS_FILL
    limits, values = [-LARGEST, LARGEST] if usual.all() else [-ALWAYS_FILL, ALWAYS_FILL], values[usual]
    while len(values):
        ends = values.min(), values.max()
        inner = values[(values > ends[0]) & (values < ends[1])]
        if not len(inner):
            break
        span, gaps = np.ptp(inner), (inner.min() - ends[0], ends[1] - inner.max())
        ranges = [1 if np.count_nonzero(values == end) > 1 else FAR_RANGES for end in ends]
        sides = [side for side in (0, 1) if ends[side] and gaps[side] > ranges[side] * span]
        if not sides or len(np.unique(inner)) < MIN_LEVELS:
            break
        for side in sides:
            limits[side], values = float(ends[side]), values[values != ends[side]]
    return limits[0], limits[1]
