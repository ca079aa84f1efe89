"""Texture: the mean and standard deviation in a moving window."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..runtime.errors import InputError
from ..runtime.settings import Integer
from ..spatial.filters import trimmed, window_sums

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

RADIUS = Integer("Radius", "In pixels: 1 gives a window of 3 x 3, and 2 gives 5 x 5.", 2, minimum=1, maximum=50)
STATISTICS = ("mean", "deviation")


def local_mean_and_deviation(array: ArrayLike, radius: int = RADIUS.default) -> tuple[np.ndarray, np.ndarray]:
    """Compute the mean and standard deviation in a moving window.

    Args:
        array: (height, width) or (bands, height, width) values. A pixel that is masked, NaN or infinite in any band
            is nodata, and is left out of every window.
        radius: The window is a square of side 2 x radius + 1 pixels.

    Returns:
        The means and the standard deviations (with divisor n). Each has the shape of `array`, with NaN for nodata.
    """
    RADIUS.check(radius)
    given = np.ma.asarray(array)
    if given.ndim not in (2, 3) or not given.size or given.dtype.kind not in "buif":
        raise InputError(f"Give real values as ([bands,] height, width), not {given.dtype} {given.shape}.")
    planes = np.ma.filled(given.astype(np.float64), np.nan).reshape(-1, *given.shape[-2:])
    planes = np.pad(planes, ((0, 0), (radius, radius), (radius, radius)), constant_values=np.nan)
    valid = np.isfinite(planes).all(axis=0)
    windows = Neighbourhoods(valid, radius)
    with np.errstate(all="ignore"):
        means, deviations = zip(*(windows.statistics(plane, typical_value(plane[valid])) for plane in planes))
    return np.reshape(means, given.shape), np.reshape(deviations, given.shape)


class Neighbourhoods:
    """The valid pixels in the square window around each pixel. `valid` and the planes have a halo of `radius`."""

    def __init__(self, valid: np.ndarray, radius: int) -> None:
        self._radius, self._invalid = radius, None if valid.all() else ~valid
        self._sizes = np.array((2 * radius + 1) ** 2, np.uint16)
        self._counts = self._sizes.astype(np.float32)  # NaN where the pixel is not valid
        if self._invalid is not None:
            self._sizes = window_sums(valid.astype(np.uint16), radius)
            self._counts = np.where(trimmed(valid, radius), self._sizes, np.float32(np.nan))

    def statistics(self, plane: np.ndarray, origin: float, with_deviation: bool = True) -> list[np.ndarray]:
        """The mean, and the standard deviation with divisor n. Both are NaN where the pixel itself is not valid.

        `origin`, a typical value, is subtracted first, so that a band with large values loses no precision.
        """
        offsets = np.subtract(plane, origin, dtype=np.float64)
        if self._invalid is not None:
            offsets[self._invalid] = 0
        sums = window_sums(offsets, self._radius)
        mean = sums / self._counts + origin
        if not with_deviation:
            return [mean]
        spread = window_sums(np.square(offsets, out=offsets), self._radius)
        spread *= self._counts
        spread -= np.square(sums, out=sums)  # exact for whole numbers
        spread = np.sqrt(np.maximum(spread, 0, out=spread), out=spread)
        return [mean, np.divide(spread, self._counts, out=spread)]

    def integer_statistics(self, plane: np.ndarray, with_deviation: bool = True) -> list[np.ndarray]:
        """As `statistics` for integers of up to 16 bits, from exact integer sums. The results are float32."""
        values: np.ndarray = plane.astype(np.int32)
        if self._invalid is not None:
            values[self._invalid] = 0
        sums = window_sums(values, self._radius)
        mean = sums.astype(np.float32)
        mean /= self._counts
        if not with_deviation:
            return [mean]
        # The spread is (count x deviation)^2. If it fits in 32 bits, it does not matter that its terms overflow.
        narrow = (2 * self._radius + 1) ** 2 * int(np.ptp(values)) < 2**17
        values, sums = (each.view(np.uint32) if narrow else each.astype(np.int64) for each in (values, sums))
        spread = window_sums(np.multiply(values, values, out=values), self._radius)
        spread *= self._sizes
        spread -= np.multiply(sums, sums, out=sums)
        deviation = spread.astype(np.float32)
        return [mean, np.divide(np.sqrt(deviation, out=deviation), self._counts, out=deviation)]


def typical_value(values: np.ndarray) -> float:
    """A median that is one of the values, so that whole numbers stay whole."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2]) if len(values) else 0.0
