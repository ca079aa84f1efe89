"""The pixels under features, stored as runs along rows, so that memory depends on the outline and not the area."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .grid import ROW_STEP, Window, pixel_keys
from .grouping import connected_components, expanded, run_starts

POINT, LINE, AREA = 0, 1, 2
RUN = np.dtype([("part", np.int32), ("row", np.int32), ("start", np.int32), ("stop", np.int32)])


@dataclass(frozen=True)
class Footprints:
    """A part is one point, line or polygon of a feature."""

    runs: np.ndarray  # of RUN, in ascending order of part
    features: np.ndarray  # (parts,) position of each part's feature in its layer
    dimensions: np.ndarray  # (parts,) POINT, LINE or AREA
    centres: np.ndarray  # (parts, 2) the mean x and y of each part's vertices, in the grid's CRS
    extent: str  # of the layer in the grid's CRS, for messages

    def pixel_count(self) -> int:
        return int((self.runs["stop"] - self.runs["start"]).sum(dtype=np.int64))

    def parts_outside(self) -> int:
        return len(self.features) - len(run_starts(self.runs["part"]))

    def by_cell(self, width: int, height: int) -> dict[tuple[int, int], np.ndarray]:
        """The runs, cut at the edges of cells of this size, by the cell's column and row."""
        first, last = self.runs["start"] // width, (self.runs["stop"] - 1) // width
        owners, cell_columns = expanded(first, last + 1)
        runs = self.runs[owners]
        runs["start"] = np.maximum(runs["start"], cell_columns * width)
        runs["stop"] = np.minimum(runs["stop"], (cell_columns + 1) * width)
        keys = pixel_keys(runs["row"] // height, cell_columns)
        order = np.argsort(keys, kind="stable")
        starts = run_starts(keys[order])
        cell_rows, cell_columns = np.divmod(keys[order[starts]], ROW_STEP)
        return dict(zip(zip(cell_columns.tolist(), cell_rows.tolist()), np.split(runs[order], starts[1:])))


def run_pixels(runs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The part, row and column of every pixel of the runs."""
    owners, columns = expanded(runs["start"], runs["stop"])
    return runs["part"][owners], runs["row"][owners].astype(np.int64), columns


def overlap(runs: np.ndarray) -> bool:
    """Whether any two of the runs, which are in raster order, share a pixel."""
    return bool(((runs["row"][1:] == runs["row"][:-1]) & (runs["start"][1:] < runs["stop"][:-1])).any())


def run_bounds(runs: np.ndarray) -> Window:
    column, row = int(runs["start"].min()), int(runs["row"].min())
    return Window(column, row, int(runs["stop"].max()) - column, int(runs["row"].max()) + 1 - row)


def runs_in_window(by_cell: Mapping[tuple[int, int], np.ndarray], cell: tuple[int, int], window: Window) -> np.ndarray:
    """The runs in the rows of a window that lies in one cell. `by_cell` is from `Footprints.by_cell`."""
    return _runs_in_rows(by_cell.get((window.column // cell[0], window.row // cell[1]), np.empty(0, RUN)), window)


def paint(runs: np.ndarray, window: Window) -> np.ndarray:
    """True at the window's pixels that any run covers."""
    runs = _runs_in_rows(runs, window)
    edges = np.zeros((window.height, window.width + 1), np.int32)
    for end, step in (("start", 1), ("stop", -1)):
        np.add.at(edges, (runs["row"] - window.row, np.clip(runs[end] - window.column, 0, window.width)), step)
    return np.cumsum(edges[:, :-1], axis=1, dtype=np.int32) > 0


def runs_of_masks(parts: Sequence[int], windows: Sequence[Window], masks: np.ndarray) -> np.ndarray:
    """The runs of each part. `masks` has the flattened mask of each part in its window, one after another."""
    lefts, tops, widths, heights = np.array(windows, np.int64).reshape(-1, 4).T
    owners, rows = expanded(tops, tops + heights)
    row_starts = np.cumsum(widths[owners]) - widths[owners]
    cuts = np.ones(len(masks) + 1, bool)
    np.not_equal(masks[1:], masks[:-1], out=cuts[1:-1])
    cuts[row_starts] = True
    edges = np.flatnonzero(cuts)
    covered = np.flatnonzero(masks[edges[:-1]])
    lines = np.searchsorted(row_starts, edges[covered], side="right") - 1
    shifts = lefts[owners[lines]] - row_starts[lines]
    return as_runs(np.array(parts)[owners[lines]], rows[lines], edges[covered] + shifts, edges[covered + 1] + shifts)


def as_runs(part: np.ndarray | int, rows: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    runs = np.empty(len(rows), RUN)
    runs["part"], runs["row"], runs["start"], runs["stop"] = part, rows, starts, stops
    return runs


def places_of_runs(runs: np.ndarray) -> np.ndarray:
    """A set of pixels as sorted run boundaries: a run's first pixel, then the pixel after its last, and so on."""
    return united(pixel_keys(runs["row"], runs["start"]), pixel_keys(runs["row"], runs["stop"]))


def among_places(places: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Whether each pixel is in a set from `places_of_runs`."""
    return np.searchsorted(places, pixel_keys(rows, columns), side="right") % 2 == 1


def connected_regions(runs: np.ndarray) -> np.ndarray:
    """For each run, in raster order, the first run of the region that it belongs to."""
    starts, stops, below = pixel_keys(runs["row"], runs["start"]), pixel_keys(runs["row"], runs["stop"]), ROW_STEP
    upper, lower = expanded(np.searchsorted(stops, starts + below, "right"), np.searchsorted(starts, stops + below))
    split = np.flatnonzero(stops[:-1] == starts[1:])  # at the edge of a block
    return connected_components(len(runs), np.concatenate([upper, split]), np.concatenate([lower, split + 1]))


def _runs_in_rows(runs: np.ndarray, window: Window) -> np.ndarray:
    return runs[(runs["row"] >= window.row) & (runs["row"] < window.row + window.height)]


def united(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """The edges of the union of ranges, which may touch or overlap."""
    starts, stops = np.sort(starts), np.sort(stops)
    gaps = np.flatnonzero(starts[1:] > stops[:-1])
    return np.sort(np.concatenate([starts[:1], stops[gaps], starts[gaps + 1], stops[-1:]]))
