"""Distinct values among millions. Recent numpy hashes them in `unique`, which is many times slower than a sort."""

from __future__ import annotations

import numpy as np


def stretch_starts(*columns: np.ndarray) -> np.ndarray:
    """Where each stretch of equal rows begins. Pixels in raster order have long ones, so few are left to sort."""
    starts = np.zeros(len(columns[0]), bool)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(starts)


def distinct(values: np.ndarray) -> np.ndarray:
    """The different values of (n,) whole numbers, in rising order."""
    ordered = np.sort(values[stretch_starts(values)])
    return ordered[stretch_starts(ordered)]
