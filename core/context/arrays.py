"""The majority filter, smoothing and merging, for whole arrays in memory."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..errors import InputError
from ..labels import clean_labels
from ..legend import Legend, MapCoding
from ..limits import MAX_CLASSES
from .majority import DEFAULT_MAJORITY_RADIUS, majority
from .merging import Merges, Merging, merge_rows
from .smoothing import DEFAULT_RADIUS, check_radius, smoothed, smoothing_halo

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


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
    halo = smoothing_halo(check_radius(radius, least=1))
    shares = np.ma.filled(np.ma.asarray(probabilities, np.float32), np.nan)
    if shares.ndim != 3 or ((shares < 0) | (shares > 1)).any():
        raise InputError("Give probabilities from 0 to 1, as (classes, height, width).")
    valid = np.isfinite(shares).all(axis=0) & shares.any(axis=0)
    padded = np.pad(np.where(valid, shares, np.float32(0)), ((0, 0), (halo, halo), (halo, halo)))
    with np.errstate(all="ignore"):
        return np.where(valid, smoothed(padded, radius), np.float32(np.nan))
