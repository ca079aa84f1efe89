"""Sums over moving windows.

The majority filter.

Edge-preserving smoothing of class probabilities.

The majority filter, smoothing and merging, for whole arrays in memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..data.labels import clean_labels
from ..data.legend import Legend, MapCoding
from ..runtime.errors import InputError
from ..runtime.limits import MAX_CLASSES
from ..runtime.settings import Integer, check_whole
from .merging import Merges, Merging, merge_rows

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


DEFAULT_MAJORITY_RADIUS = 1

DEFAULT_RADIUS = 3
MAX_RADIUS = 25
SURE = 0.9

SMOOTHING = Integer(
    "Smoothing radius",
    "In pixels. The class probabilities are averaged over each pixel's neighbours before the class is chosen. This "
    "removes speckle and keeps clear edges. 0 turns smoothing off, and 3 suits most images.",
    0,
    maximum=MAX_RADIUS,
)


def window_sums(array: np.ndarray, radius: int) -> np.ndarray:
    """Sums over squares of side 2 radius + 1 on the last two axes, which each shrink by 2 radius.

    The result has the array's type. Unlike running sums, these add in the same order at every pixel,
    so rounding does not depend on where a block starts.
    """
    rows = _run_sums(array.swapaxes(-1, -2), 2 * radius + 1).swapaxes(-1, -2)
    return _run_sums(rows, 2 * radius + 1)


def _run_sums(array: np.ndarray, length: int) -> np.ndarray:
    """Along the last axis, for an odd length: sums of 2, 4, 8 and so on are combined by its binary digits."""
    count = array.shape[-1] - length + 1
    total, start, span = array[..., :count], 1, 1
    while 2 * span <= length:
        array, span = array[..., :-span] + array[..., span:], 2 * span
        if length & span:
            total = total + array[..., start : start + count]
            start += span
    return total


def trimmed(array: np.ndarray, margin: int) -> np.ndarray:
    """Without `margin` pixels on every side of the last two axes."""
    return array[..., margin : array.shape[-2] - margin, margin : array.shape[-1] - margin]


def majority(values: np.ndarray, voting: np.ndarray, codes: Sequence[int], radius: int) -> np.ndarray:
    """The position in `codes` of the commonest class in each square window. The halo of `radius` is dropped.

    A tie goes to the pixel's own class if that is among the leaders, and otherwise to the first of them.
    """
    area, last = (2 * radius + 1) ** 2, len(codes) - 1
    # One number holds votes, then being the pixel's own class, then position, so that a maximum settles all three.
    shift = last.bit_length()
    count_type, key_type = np.min_scalar_type(area), np.min_scalar_type((2 * area + 2 << shift) - 1)
    best = np.zeros(trimmed(values, radius).shape, key_type)
    for position, code in enumerate(codes):
        members = (values == code) & voting
        if members.any():
            keys = window_sums(members.view(np.uint8).astype(count_type, copy=False), radius).astype(key_type)
            keys += keys
            keys += trimmed(members, radius)
            keys *= key_type.type(1 << shift)
            keys += key_type.type(last - position)
            np.maximum(best, keys, out=best)
    return key_type.type(last) - (best & key_type.type((1 << shift) - 1))


def check_radius(radius: int, minimum: int = 0) -> int:
    return check_whole(radius, "radius", minimum, MAX_RADIUS)


def smoothing_halo(radius: int) -> int:
    """How far `smoothed` looks."""
    return 2 * radius


def smoothed(probabilities: np.ndarray, radius: int) -> np.ndarray:
    """Smooth (classes, height, width) float32 probabilities, which are all 0 at nodata, and drop the halo.

    A pixel takes the mean of its neighbours, under a triangular weight that falls to 0 beyond twice the radius.
    But a patch or line of three or more touching pixels that are all sure of one class is evidence and not
    speckle, so it keeps its probabilities. That holds edges, corners and thin rivers in place.
    """
    halo = smoothing_halo(radius)
    means = np.stack([window_sums(window_sums(plane, radius), radius) for plane in probabilities])
    means /= np.maximum(means.sum(axis=0), np.finfo(np.float32).tiny)
    kept = _in_runs_of_three(trimmed(probabilities, halo - 2) >= SURE).any(axis=0)
    # Arithmetic is several times faster than np.where on a speckled mask.
    means *= ~kept
    means += trimmed(probabilities, halo) * kept
    return means


def _in_runs_of_three(sure: np.ndarray) -> np.ndarray:
    """Members of 8-connected sets of three or more. Two pixels are lost on every side."""
    middles = trimmed(sure, 1) & (window_sums(sure.view(np.uint8), 1) >= 3)
    return trimmed(sure, 2) & (window_sums(middles.view(np.uint8), 1) > 0)


def local_majority(classes: ArrayLike, radius: int = DEFAULT_MAJORITY_RADIUS) -> np.ndarray:
    """The majority filter of (height, width) class codes. Masked and NaN pixels neither vote nor change."""
    check_radius(radius)
    result, voting, codes = _copied_map(classes)
    values = np.ma.getdata(result)
    winners = majority(np.pad(values, radius), np.pad(voting, radius), codes.tolist(), radius)
    values[voting] = codes[winners[voting]]
    return result


def merged_classes(classes: ArrayLike, merges: Merges) -> np.ndarray:
    """(height, width) class codes, with each code in `merges` changed to its value. Masked and NaN pixels stay."""
    result, valid, codes = _copied_map(classes)
    legend = Legend.of(clean_labels(codes.tolist(), "The array"))
    merging = Merging.of(legend, merge_rows(merges))
    new = MapCoding.of(merging.legend, rejects=True).values()[list(merging.positions)]
    result = result.astype(np.result_type(result, new))
    values = np.ma.getdata(result)
    values[valid] = new[np.searchsorted(codes, values[valid])]
    return result


def _copied_map(classes: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A copy of the array, where it has a class, and its codes in order."""
    result = np.array(classes, subok=True)
    if result.ndim != 2 or result.dtype.kind not in "buif":
        raise InputError(f"Give class codes as (height, width), not {result.dtype} {result.shape}.")
    values = np.ma.getdata(result)
    valid = np.isfinite(values) & ~np.ma.getmaskarray(result)
    codes = np.unique(values[valid])
    if not 1 <= len(codes) <= MAX_CLASSES:
        raise InputError(f"The array has {len(codes):,} different values. Give a map of 1 to {MAX_CLASSES:,} classes.")
    return result, valid, codes


def local_probabilities(probabilities: ArrayLike, radius: int = DEFAULT_RADIUS) -> np.ndarray:
    """Smooth (classes, height, width) probabilities. A pixel that is masked, NaN or all 0 has no say, and gives NaN."""
    halo = smoothing_halo(check_radius(radius, minimum=1))
    shares = np.ma.filled(np.ma.asarray(probabilities, np.float32), np.nan)
    if shares.ndim != 3 or ((shares < 0) | (shares > 1)).any():
        raise InputError("Give probabilities from 0 to 1, as (classes, height, width).")
    valid = np.isfinite(shares).all(axis=0) & shares.any(axis=0)
    padded = np.pad(np.where(valid, shares, np.float32(0)), ((0, 0), (halo, halo), (halo, halo)))
    with np.errstate(all="ignore"):
        return np.where(valid, smoothed(padded, radius), np.float32(np.nan))
