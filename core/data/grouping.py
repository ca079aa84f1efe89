"""Grouping millions of whole numbers by sorting. Recent numpy hashes them in `unique`, which is much slower."""

from __future__ import annotations

import numpy as np


def run_starts(*columns: np.ndarray) -> np.ndarray:
    """Where each run of equal rows begins. Pixels in raster order have long runs, so few values are left to sort."""
    starts = np.zeros(len(columns[0]), bool)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(starts)


def distinct(values: np.ndarray) -> np.ndarray:
    """The different values of (n,) whole numbers, in ascending order."""
    ordered = np.sort(values[run_starts(values)])
    return ordered[run_starts(ordered)]


def grouped(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The stable order that sorts rows by the columns, and where each set of equal rows begins in that order."""
    starts = run_starts(*columns)
    order = np.lexsort([column[starts] for column in columns[::-1]])
    starts, lengths = starts[order], np.diff(starts, append=len(columns[0]))[order]
    firsts = run_starts(*(column[starts] for column in columns))
    return ranges(starts, lengths), (np.cumsum(lengths) - lengths)[firsts]


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Every value of each range, one range after another."""
    values = np.repeat(starts - (np.cumsum(lengths, dtype=np.int64) - lengths), lengths)
    values += np.arange(len(values))
    return values


def expanded(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For every value of each range: the index of its range, and the value."""
    lengths = (stops - starts).astype(np.int64)
    return np.repeat(np.arange(len(starts)), lengths), ranges(starts, lengths)


def positions_in(table: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`np.searchsorted` for (n,) values that have long runs."""
    starts = run_starts(values)
    return np.repeat(np.searchsorted(table, values[starts]), np.diff(starts, append=len(values)))


def minimum_at(array: np.ndarray, positions: np.ndarray, values: np.ndarray) -> None:
    """`np.minimum.at`, which is very slow before numpy 1.25."""
    while len(lower := np.flatnonzero(values < array.take(positions))):
        positions, values = positions.take(lower), values.take(lower)
        array[positions] = values
        positions, values = positions[::-1], values[::-1]  # sorted values would otherwise take a step each


def looked_up(table: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """`table.take(positions)`. For bytes, Python's own look-up is several times as fast."""
    if positions.dtype == table.dtype == np.uint8:
        found = bytearray(positions.data).translate(table.ravel()[:256].tobytes().ljust(256))
        return np.frombuffer(found, np.uint8).reshape(positions.shape)
    return table.take(positions)


def connected_components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each of `count` nodes, the lowest node that it is connected to by the pairs."""
    parents = np.arange(count)
    while len(apart := np.flatnonzero(first != second)):
        first, second = first[apart], second[apart]
        minimum_at(parents, np.maximum(first, second), np.minimum(first, second))
        parents = forest_roots(parents)
        first, second = parents.take(first), parents.take(second)
    return parents


def forest_roots(parents: np.ndarray) -> np.ndarray:
    """The root of each node of a forest. A root is its own parent."""
    while not np.array_equal(grandparents := parents.take(parents), parents):
        parents = grandparents
    return parents
