"""The outlines of a map's regions, as rings of pixel corners: their areas, and simplifying them without gaps.

A vertex is the `pixel_keys` number of a pixel corner, so every comparison of vertices is exact.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data.grid import ROW_STEP, pixel_keys
from ..data.grouping import distinct, expanded, ranges
from ..runtime.settings import Real

TOLERANCE = Real(
    "Simplification tolerance (pixels)",
    "No boundary moves further than this. 1 turns the steps of the pixels into straight lines, and 0 keeps them. "
    "Neighbouring polygons still share their boundaries, and no polygon is lost.",
    0.0,
    minimum=0,
    maximum=100,
    decimals=2,
)
EXTREMES = (np.minimum, np.maximum)
SHUFFLE = np.uint64(0x9E3779B97F4A7C15)  # multiplying by it puts vertices in a fixed but irregular order


@dataclass(frozen=True)
class Rings:
    """Closed lines, one after another. The first vertex of a ring is not repeated at its end."""

    vertices: np.ndarray
    lengths: np.ndarray

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def rows(self) -> np.ndarray:
        return self.vertices >> 32

    @cached_property
    def columns(self) -> np.ndarray:
        return self.vertices & (ROW_STEP - 1)

    def following(self, values: np.ndarray) -> np.ndarray:
        """For each vertex, the value of the next vertex of its ring."""
        shifted = np.roll(values, -1)
        shifted[self.starts + self.lengths - 1] = values[self.starts]
        return shifted

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Each ring's total of a value per vertex."""
        return np.add.reduceat(values, self.starts)

    def oriented(self, is_positive: np.ndarray) -> Rings:
        """The same rings, each in the direction that gives its area this sign."""
        areas = self.sums(self.columns * (self.following(self.rows) - self.rows))
        positions = np.arange(len(self.vertices))
        mirrored = np.repeat(2 * self.starts + self.lengths - 1, self.lengths) - positions
        turned = np.repeat((areas > 0) != is_positive, self.lengths)
        return Rings(self.vertices[np.where(turned, mirrored, positions)], self.lengths)

    def through(self, nodes: np.ndarray) -> Rings:
        """The same rings with a vertex at each node on their edges, so that neighbours have the same vertices.

        The edges run along rows and columns. `nodes` is sorted and includes every vertex.
        """
        by_column = np.sort(_transposed(nodes))
        ordered = np.concatenate([nodes, _transposed(by_column)])
        in_row = np.searchsorted(nodes, self.vertices)
        in_column = np.searchsorted(by_column, _transposed(nodes))[in_row] + len(nodes)
        is_level = self.rows == self.following(self.rows)
        first = np.where(is_level, in_row, in_column)
        steps = np.where(is_level, self.following(in_row), self.following(in_column)) - first
        counts = np.abs(steps)
        # A step backwards through the nodes is a step forwards through their negated positions.
        return Rings(ordered[np.abs(ranges(first * np.sign(steps), counts))], self.sums(counts))

    def edge_areas(self, summed: np.ndarray) -> np.ndarray:
        """The signed area to the left of each edge. By Green's theorem, a ring's area is the sum over its edges.

        `summed` has, at each pixel corner, the total area of the pixels above it and to its left.
        """
        table, width = summed.ravel(), summed.shape[1]
        here, there = self.rows * width, self.following(self.rows) * width
        sides = (table[there + each] - table[here + each] for each in (self.columns, self.following(self.columns)))
        return (next(sides) + next(sides)) / 2

    def simplified(self, is_fixed: np.ndarray, tolerance: float) -> Rings:
        """The Douglas-Peucker method, on all the boundaries of a map together.

        `is_fixed` must include every vertex at which three or more edges meet. The line between two fixed vertices
        is in two rings, and both get the same result because no step depends on its direction.

        A part of a line becomes straight only if no other vertex is in a convex region around that part, so lines
        never cross or touch (Saalfeld 1999). It never joins two fixed vertices, so no ring collapses.
        """
        nodes = distinct(self.vertices)
        lowest = np.repeat(np.minimum.reduceat(self.vertices, self.starts), self.lengths)
        is_fixed = is_fixed | (
            np.repeat(self.sums(is_fixed.astype(int)) == 0, self.lengths) & (self.vertices == lowest)
        )
        # Each ring is turned to start at a fixed vertex, and closed.
        fixed_at = np.flatnonzero(is_fixed)
        ring, step = expanded(np.zeros_like(self.lengths), self.lengths + 1)
        turns = fixed_at[np.searchsorted(fixed_at, self.starts)] - self.starts
        order = self.starts[ring] + (step + turns[ring]) % self.lengths[ring]
        kept = _douglas_peucker(self.vertices[order], is_fixed[order], nodes, tolerance) & (step < self.lengths[ring])
        return Rings(self.vertices[order[kept]], np.bincount(ring[kept]))


def _transposed(vertices: np.ndarray) -> np.ndarray:
    return pixel_keys(vertices & (ROW_STEP - 1), vertices >> 32)


def _douglas_peucker(line: np.ndarray, is_fixed: np.ndarray, nodes: np.ndarray, tolerance: float) -> np.ndarray:
    """Which vertices to keep. Each round splits all the parts that cannot be straight, at their farthest vertex."""
    rows, columns = np.divmod(line, ROW_STEP)
    kept, fixed_at = is_fixed.copy(), np.flatnonzero(is_fixed)
    first, last = fixed_at[:-1], fixed_at[1:]
    while (has_inside := last - first > 1).any():
        first, last = first[has_inside], last[has_inside]
        top, bottom = np.where(line[first] < line[last], [first, last], [last, first])
        down, across = rows[bottom] - rows[top], columns[bottom] - columns[top]
        part, at = expanded(first, last + 1)
        starts = np.cumsum(last + 1 - first) - (last + 1 - first)
        ys, xs = rows[at] - rows[top][part], columns[at] - columns[top][part]
        # The distances from the chord, and along it, are multiplied by its length, so they are whole numbers.
        squared_length = down**2 + across**2
        aside, along = across[part] * ys - down[part] * xs, across[part] * xs + down[part] * ys
        beyond = along - np.clip(along, 0, squared_length[part])
        is_loop = squared_length == 0
        distances = np.where(is_loop[part], xs**2 + ys**2, aside.astype(float) ** 2 + beyond.astype(float) ** 2)
        distances[starts], distances[starts + last - first] = -1, -1
        largest = np.maximum.reduceat(distances, starts)

        is_straight = (largest <= tolerance**2 * squared_length) & ~(is_fixed[first] & is_fixed[last])
        bounds = [each.reduceat(values, starts)[is_straight] for values in (ys, xs, aside) for each in EXTREMES]
        found = _nodes_within(nodes, line[top[is_straight]], down[is_straight], across[is_straight], *bounds)
        is_straight[is_straight] = found == (last + 1 - first)[is_straight]

        # Steps have many equally far vertices. Always choosing the first would take a round for each.
        ranks = np.where(distances == largest[part], (line[at] + 1).astype(np.uint64) * SHUFFLE, np.uint64(0))
        farthest = at[ranks == np.maximum.reduceat(ranks, starts)[part]]
        is_fixed[farthest[is_loop]] = True
        first, middle, last = first[~is_straight], farthest[~is_straight], last[~is_straight]
        kept[middle] = True
        first, last = np.concatenate([first, middle]), np.concatenate([middle, last])
    return kept


def _nodes_within(
    nodes: np.ndarray, origins: np.ndarray, down: np.ndarray, across: np.ndarray, *bounds: np.ndarray
) -> np.ndarray:
    """For each chord, the number of nodes whose row, column and distance from it are within the bounds."""
    top, bottom, left, right, low, high = bounds
    chord, ys = expanded(top, bottom + 1)
    is_level, rise, shift = (down == 0)[chord], np.maximum(down, 1)[chord], across[chord] * ys
    lefts = np.where(is_level, left[chord], np.maximum(left[chord], -((high[chord] - shift) // rise)))
    rights = np.where(is_level, right[chord], np.minimum(right[chord], (shift - low[chord]) // rise))
    row_origins = origins[chord] + ys * ROW_STEP
    counts = np.searchsorted(nodes, row_origins + rights, "right") - np.searchsorted(nodes, row_origins + lefts)
    return np.bincount(chord, counts.clip(0), len(origins))
