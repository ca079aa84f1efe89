"""The majority filter and edge-preserving smoothing of class probabilities, and the map operations on whole arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..data.labels import clean_labels
from ..data.legend import Legend, MapCoding
from ..runtime.errors import InputError
from ..runtime.limits import MAX_CLASSES
from ..runtime.settings import Flag, Integer, Real
from .merging import Merges, Merging

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


MAX_RADIUS = 25
CONFIDENT_PROBABILITY = 0.9

MAJORITY_RADIUS = Integer(
    "Radius",
    "In pixels: 1 gives a window of 3 x 3, and 2 gives 5 x 5. If several classes are equally frequent and the pixel's "
    "own class is one of them, the pixel keeps it.",
    1,
    maximum=MAX_RADIUS,
)
MINIMUM_SIZE = Integer(
    "Minimum mapping unit (pixels)",
    "After the filter, each smaller patch is merged into its largest neighbour.",
    0,
)
MINIMUM_AREA = Real(
    "Minimum mapping unit (hectares)",
    "The same limit as an area on the ground, in any CRS. If both are given, the larger one applies.",
    0.0,
    minimum=0,
)
DIAGONAL = Flag(
    "Connect pixels at corners",
    "Pixels that touch at a corner belong to the same patch. Turn this off if you will run 'Map to polygons', where "
    "they are separate polygons, so that no polygon is smaller than the minimum mapping unit.",
    True,
)
SMOOTHING = Integer(
    "Smoothing radius",
    "In pixels. The class probabilities are averaged over each pixel's neighbours before the class is chosen. This "
    "removes speckle and keeps clear edges. 0 turns smoothing off, and 3 suits most images.",
    0,
    maximum=MAX_RADIUS,
)
# For smoothing as a step of its own, which cannot be turned off.
SMOOTHING_STEP_RADIUS = replace(
    SMOOTHING, help="In pixels. Use about half the width of the smallest patch that you need.", default=3, minimum=1
)


def local_majority(classes: ArrayLike, radius: int = MAJORITY_RADIUS.default) -> np.ndarray:
    """Apply the majority filter to an array of class codes.

    Args:
        classes: (height, width) class codes. Masked and NaN pixels are not counted and do not change.
        radius: The window is a square of side 2 x radius + 1 pixels.

    Returns:
        A copy in which each pixel has the most frequent class of its window.
    """
    MAJORITY_RADIUS.check(radius)
    result, valid, codes = _copy_class_array(classes)
    values = np.ma.getdata(result)
    positions = majority(np.pad(values, radius), np.pad(valid, radius), codes.tolist(), radius)
    values[valid] = codes[positions[valid]]
    return result


def local_probabilities(probabilities: ArrayLike, radius: int = SMOOTHING_STEP_RADIUS.default) -> np.ndarray:
    """Smooth an array of class probabilities, and keep clear edges.

    Args:
        probabilities: (classes, height, width) values from 0 to 1. A pixel that is masked, NaN or 0 in every class
            is nodata.
        radius: In pixels. Neighbours up to twice this distance away are used.

    Returns:
        The smoothed probabilities as float32, with NaN for nodata.
    """
    halo = smoothing_halo(SMOOTHING_STEP_RADIUS.check(radius))
    values = np.ma.filled(np.ma.asarray(probabilities, np.float32), np.nan)
    if values.ndim != 3 or ((values < 0) | (values > 1)).any():
        raise InputError("Give probabilities from 0 to 1, as (classes, height, width).")
    valid = np.isfinite(values).all(axis=0) & values.any(axis=0)
    padded = np.pad(np.where(valid, values, np.float32(0)), ((0, 0), (halo, halo), (halo, halo)))
    with np.errstate(all="ignore"):
        return np.where(valid, smoothed(padded, radius), np.float32(np.nan))


def merged_classes(classes: ArrayLike, merges: Merges) -> np.ndarray:
    """Merge or renumber the classes of an array.

    Args:
        classes: (height, width) class codes. Masked and NaN pixels do not change.
        merges: A mapping from old to new class codes, or a list of such pairs.

    Returns:
        A copy with the new codes.
    """
    result, valid, codes = _copy_class_array(classes)
    merging = Merging.of(Legend.of(clean_labels(codes.tolist(), "The array")), merges)
    new_codes = MapCoding.of(merging.legend, rejects=True).values()[list(merging.positions)]
    result = result.astype(np.result_type(result, new_codes))
    values = np.ma.getdata(result)
    values[valid] = new_codes[np.searchsorted(codes, values[valid])]
    return result


def majority(values: np.ndarray, voting: np.ndarray, codes: Sequence[int], radius: int) -> np.ndarray:
    """The position in `codes` of the most frequent class in each square window. The halo of `radius` is removed.

    In a tie, the pixel keeps its own class if that is one of the tied classes. Otherwise it gets the first of them.
    """
    area, last = (2 * radius + 1) ** 2, len(codes) - 1
    # From the highest bits down, a key holds the votes, a flag for the pixel's own class, and the reversed position.
    # One maximum then applies all three rules.
    shift = last.bit_length()
    count_type, key_type = np.min_scalar_type(area), np.min_scalar_type(((2 * area + 2) << shift) - 1)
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


def smoothing_halo(radius: int) -> int:
    """The number of pixels that `smoothed` needs on each side of a block."""
    return 2 * radius


def smoothed(probabilities: np.ndarray, radius: int) -> np.ndarray:
    """Smooth (classes, height, width) float32 probabilities, which are all 0 at nodata, and remove the halo.

    Each pixel gets the mean of its neighbours, with a triangular weight that is 0 beyond twice the radius.
    Three or more connected pixels with a high probability of the same class are unlikely to be speckle, so they keep
    their probabilities. This preserves edges, corners and thin rivers.
    """
    halo = smoothing_halo(radius)
    means = np.stack([window_sums(window_sums(plane, radius), radius) for plane in probabilities])
    means /= np.maximum(means.sum(axis=0), np.finfo(np.float32).tiny)
    kept = confident_patches(trimmed(probabilities, halo - 2))
    # Arithmetic is several times faster than np.where on a speckled mask.
    means *= ~kept
    means += trimmed(probabilities, halo) * kept
    return means


def confident_patches(probabilities: np.ndarray) -> np.ndarray:
    """The pixels of 8-connected patches of three or more with a high probability of one class. It loses a halo of 2."""
    mask = probabilities >= CONFIDENT_PROBABILITY
    centres = trimmed(mask, 1) & (window_sums(mask.view(np.uint8), 1) >= 3)
    return (trimmed(mask, 2) & (window_sums(centres.view(np.uint8), 1) > 0)).any(axis=0)


def guided_halo(radius: int) -> int:
    """The halo that `guided_smoothing` removes. It is always enough for `confident_patches` too."""
    return max(2, sum(_guided_steps(radius)))


def guided_smoothing(probabilities: np.ndarray, guide: np.ndarray, valid: np.ndarray, radius: int) -> np.ndarray:
    """Smooth (classes, height, width) float32 probabilities, but not across the edges of the guide or into nodata.

    At each step, pixels that lie this far apart exchange up to a third of their difference. They exchange a quarter of
    that if their distance in the (planes, height, width) guide is 1, and almost nothing if it is much more.
    """
    planes, complete = list(probabilities), valid.all()
    for step in _guided_steps(radius):
        for later, earlier, inner in (
            (np.s_[..., step:, :], np.s_[..., :-step, :], np.s_[..., step:-step, :]),
            (np.s_[..., step:], np.s_[..., :-step], np.s_[..., step:-step]),
        ):
            rates = np.ones(valid[later].shape, np.float32)
            for plane in guide:
                difference = plane[later] - plane[earlier]
                rates += np.square(difference, out=difference)
            np.divide(np.float32(1 / 3), np.square(rates, out=rates), out=rates)
            if not complete:
                rates *= valid[later] & valid[earlier]
            for position, plane in enumerate(planes):
                flow = plane[later] - plane[earlier]
                flow *= rates
                planes[position] = flow[later] - flow[earlier]
                planes[position] += plane[inner]
            guide, valid = guide[inner], valid[inner]
    return trimmed(np.stack(planes), guided_halo(radius) - sum(_guided_steps(radius)))


def _guided_steps(radius: int) -> list[int]:
    return [2 * radius >> halvings for halvings in range((2 * radius).bit_length())]


def window_sums(array: np.ndarray, radius: int) -> np.ndarray:
    """Sums over squares of side 2 x radius + 1 on the last two axes, which each become 2 x radius shorter.

    The result has the array's type. Unlike running sums, these add in the same order at every pixel,
    so rounding does not depend on where a block starts.
    """
    rows = _line_sums(array.swapaxes(-1, -2), 2 * radius + 1).swapaxes(-1, -2)
    return _line_sums(rows, 2 * radius + 1)


def trimmed(array: np.ndarray, margin: int) -> np.ndarray:
    """The array without `margin` pixels on every side of its last two axes."""
    return array[..., margin : array.shape[-2] - margin, margin : array.shape[-1] - margin]


def _copy_class_array(classes: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A checked copy of a user's map, the mask of its valid pixels, and its sorted class codes."""
    result = np.array(classes, subok=True)
    if result.ndim != 2 or result.dtype.kind not in "buif":
        raise InputError(f"Give class codes as (height, width), not {result.dtype} {result.shape}.")
    values = np.ma.getdata(result)
    valid = np.isfinite(values) & ~np.ma.getmaskarray(result)
    codes = np.unique(values[valid])
    if not 1 <= len(codes) <= MAX_CLASSES:
        raise InputError(f"The array has {len(codes):,} different values. Give a map of 1 to {MAX_CLASSES:,} classes.")
    return result, valid, codes


def _line_sums(array: np.ndarray, length: int) -> np.ndarray:
    """Moving sums along the last axis. The binary digits of the odd `length` select sums of 2, 4, 8, ... values."""
    count = array.shape[-1] - length + 1
    total, start, span = array[..., :count], 1, 1
    while 2 * span <= length:
        array, span = array[..., :-span] + array[..., span:], 2 * span
        if length & span:
            total = total + array[..., start : start + count]
            start += span
    return total
