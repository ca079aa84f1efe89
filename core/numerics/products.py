"""Matrix products and reductions for the fast kernels, in the forms that numpy runs fastest.

They run inside the threads of the block engine, so they avoid starting the threads of BLAS.
"""

from __future__ import annotations

import math
import threading

import numpy as np

# OpenBLAS starts its own threads above this many multiply-adds, and they would compete with the engine's.
SERIAL_PRODUCT = 2**18
MAX_BATCH = 512  # pixels in one small product
ROUNDOFF = float(np.finfo(np.float32).eps) / 2
ROW_PADDING = 16  # rows that are a power of two apart would compete for the same cache lines


def product(matrix: np.ndarray, pixels: np.ndarray, out: np.ndarray | None = None, step: int = 0) -> np.ndarray:
    """(..., m, k) @ (..., k, n), as one batch of products that are each too small for BLAS to thread.

    `step` replaces the `batch_width`.
    """
    count = pixels.shape[-1]
    if out is None:
        out = np.empty((*matrix.shape[:-1], count), np.result_type(matrix, pixels))
    step = step or batch_width(matrix)
    whole = count - count % step if step else 0
    if whole:
        np.matmul(matrix[..., None, :, :], _batched(pixels[..., :whole], step), out=_batched(out[..., :whole], step))
    if whole < count:
        np.matmul(matrix, pixels[..., whole:], out=out[..., whole:])
    return out


def block_rows(columns: int) -> int:
    """The maximum number of matrix rows for which `product` starts no BLAS threads."""
    return SERIAL_PRODUCT // 32 // columns


def tall_product(matrix: np.ndarray, pixels: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """`product` for one block of rows at a time, unless the blocks would have too few rows to be fast."""
    rows, step = matrix.shape[-2], block_rows(matrix.shape[-1]) // 8 * 8
    if not 16 <= step < rows:
        return product(matrix, pixels, out)
    out = np.empty((*matrix.shape[:-1], pixels.shape[-1]), np.result_type(matrix, pixels)) if out is None else out
    for start in range(0, rows, step):
        product(matrix[..., start : start + step, :], pixels, out[..., start : start + step, :])
    return out


def batch_width(matrix: np.ndarray) -> int:
    """Pixels in each small product, or 0 for a matrix so large that BLAS's own threads do better."""
    fit = SERIAL_PRODUCT // max(matrix.shape[-2] * matrix.shape[-1], 1)
    return min(1 << (fit.bit_length() - 1), MAX_BATCH) if fit >= 32 else 0


def serial_width(matrix: np.ndarray) -> int:
    """The widest batch for a matrix of few rows. Every batch copies the matrix, so a power of two would waste time."""
    return min(max(SERIAL_PRODUCT // (matrix.shape[-2] * matrix.shape[-1]) // 8 * 8, 8), MAX_BATCH)


def _batched(array: np.ndarray, step: int) -> np.ndarray:
    return array.reshape(*array.shape[:-1], array.shape[-1] // step, step).swapaxes(-2, -3)


class Scratch(threading.local):
    """Reusable buffers, one set per thread. A new array of this size would cost one page fault per 4 KB."""

    def __init__(self) -> None:
        self._buffers: dict[tuple[str, type], np.ndarray] = {}

    def array(self, name: str, shape: tuple[int, ...], dtype: type = np.float32) -> np.ndarray:
        size = math.prod(shape)
        buffer = self._buffers.get((name, dtype))
        if buffer is None or buffer.size < size:
            buffer = self._buffers[name, dtype] = np.empty(size, dtype)
        return buffer[:size].reshape(shape)


def augmented(pixels: np.ndarray, centre: np.ndarray, dtype: type, scratch: Scratch) -> np.ndarray:
    """[x - centre; 1] for (bands, n) pixels and a (bands, 1) centre, so that one product can add a constant too."""
    bands, count = pixels.shape
    centred = padded(scratch, "centred", bands + 1, count, dtype)
    rounded: np.ndarray = centre.astype(dtype)
    if np.can_cast(pixels.dtype, dtype) and (rounded == centre).all():
        centred[:-1] = pixels  # casting and then subtracting is three times as fast as doing both at once
        if rounded.any():
            centred[:-1] -= rounded
    else:
        np.subtract(pixels, centre, out=centred[:-1], casting="same_kind")
    centred[-1] = 1
    return centred


def float32_centre(centre: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """The centre, rounded so that float32 subtracts it exactly, in the bands where it moves at most `tolerance`."""
    rounded = centre.astype(np.float32).astype(np.float64)
    return np.where(np.abs(rounded - centre) <= tolerance, rounded, centre)


def unique_winners(costs: np.ndarray, ceiling: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per pixel, the only row of (classes, n) costs at or below the ceiling; and the pixels without exactly one.

    This is several times faster than argmin over a short axis. No row is below a NaN ceiling.
    """
    counter: type[np.unsignedinteger] = np.uint8 if len(costs) < 256 else np.uint16
    near = (costs <= ceiling).view(np.uint8)
    unclear = np.flatnonzero(np.add.reduce(near, axis=0, dtype=counter) != 1)
    return np.add.reduce(near * np.arange(len(costs), dtype=counter)[:, None], axis=0, dtype=counter), unclear


def argmin_rows(costs: np.ndarray) -> np.ndarray:
    """argmin over the rows of (classes, n) costs. The first row wins a tie."""
    winners, tied = unique_winners(costs, costs.min(axis=0))
    winners[tied] = costs[:, tied].argmin(axis=0)
    return winners


def softmin(costs: np.ndarray) -> np.ndarray:
    """Probabilities from (classes, n) negative log-likelihoods."""
    weights = costs.min(axis=0) - costs
    # Below e^-700 the result is subnormal, and exp is many times slower.
    np.exp(weights.clip(np.log(np.finfo(costs.dtype).tiny) + 8, 0, out=weights), out=weights)
    weights /= weights.sum(axis=0)
    return weights


def clip_below(values: np.ndarray, floor: float) -> np.ndarray:
    """max(values, floor) in place. numpy compares with a row three times as fast as with a scalar."""
    return np.maximum(values, np.full(values.shape[-1], floor, values.dtype), out=values)


def padded(scratch: Scratch, name: str, rows: int, count: int, dtype: type) -> np.ndarray:
    """A (rows, count) buffer with `ROW_PADDING` between its rows."""
    return scratch.array(name, (rows, count + ROW_PADDING), dtype)[:, :count]
