"""Where a map's classifier was trained, so that an assessment can tell reference pixels that it has seen.

Field sites may be confidential. So they go in the .aux.xml beside the map, and never in the map's own file.
"""

from __future__ import annotations

import base64
import zlib
from pathlib import Path

import numpy as np
from osgeo import gdal

from ..errors import OutputError
from ..grid import Grid
from .gdal_calls import gdal_errors, open_raster
from .image import READ_REMEDY, Image
from .staging import WRITE_REMEDY, write_text
from .xml import element, to_text

DOMAIN = "THEMATICA"
MOST_EDGES = 2**22


def places_of(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Pixels as the rising edges of their runs: a run's first pixel, then the one after its last, and so on."""
    firsts = np.flatnonzero(np.r_[True, (rows[1:] != rows[:-1]) | (columns[1:] != columns[:-1] + 1)][: len(rows)])
    starts = _keys(rows[firsts], columns[firsts])
    return _united(starts, starts + np.diff(firsts, append=len(rows)))


def places_of_runs(runs: np.ndarray) -> np.ndarray:
    return _united(_keys(runs["row"], runs["start"]), _keys(runs["row"], runs["stop"]))


def _united(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """The edges of the union of ranges, which may touch or overlap."""
    starts, stops = np.sort(starts), np.sort(stops)
    gaps = np.flatnonzero(starts[1:] > stops[:-1])
    return np.sort(np.concatenate([starts[:1], stops[gaps], starts[gaps + 1], stops[-1:]]))


def among_places(places: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return np.searchsorted(places, _keys(rows, columns), side="right") % 2 == 1


def _keys(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return rows.astype(np.int64) << 32 | columns


def write_places(draft: Path, grid: Grid, places: np.ndarray) -> None:
    if 0 < len(places) <= MOST_EDGES:
        packed = base64.b64encode(zlib.compress(np.diff(places, prepend=0).astype("<i8").tobytes(), 1)).decode()
        items = element("MDI", _signature(grid), key="TRAINING_GRID"), element("MDI", packed, key="TRAINING")
        # Not through the dataset, since some drivers would put it in the file itself.
        sidecar = draft.with_name(f"{draft.name}.aux.xml")
        with gdal_errors(f"Cannot write '{draft.name}'", WRITE_REMEDY, OutputError):
            root = gdal.ParseXMLString(sidecar.read_bytes().decode()) if sidecar.exists() else element("PAMDataset")
        write_text(sidecar, to_text([*root, element("Metadata", *items, domain=DOMAIN)]))


def read_places(image: Image) -> np.ndarray:
    """Empty if they are unknown, or were recorded on another grid."""
    with gdal_errors(f"Cannot open '{image.name}'", READ_REMEDY):
        stored = open_raster(image.path).GetMetadata(DOMAIN) or {}
    try:
        if _numbers(stored["TRAINING_GRID"]) != _numbers(_signature(image.grid)):  # ENVI turns 0 into -0
            return np.empty(0, np.int64)
        steps = zlib.decompressobj().decompress(base64.b64decode(stored["TRAINING"]), 8 * MOST_EDGES)
        return np.cumsum(np.frombuffer(steps, "<i8"))
    except (KeyError, ValueError, zlib.error):
        return np.empty(0, np.int64)


def _numbers(signature: str) -> list[float]:
    return [float(term) for term in signature.split()]


def _signature(grid: Grid) -> str:
    return " ".join(f"{term:.10g}" for term in (grid.width, grid.height, *grid.transform))
