"""What a trained method receives and returns when it makes rasters, one block of an image at a time.

A method describes its rasters and fills arrays. core/workflows/runner.py reads the blocks and writes the files.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ..data.bands import BandInfo
from ..data.legend import Legend, MapCoding
from ..features.context import SpatialFeatures
from ..runtime.feedback import Feedback

# The names of the rasters, which are also the arguments for their paths.
OUTPUT, CONFIDENCE, SCORES = "output", "confidence", "scores"
# Probabilities are stored as multiples of 1 / 6400, which compress to less than half. Hundredths, such as the votes
# of a forest, stay exact. The error of 0.00008 leaves room for computing in float32.
PROBABILITY_STEPS = 6400


class PixelBlock(Protocol):
    """A window of an image. Its arrays include the halo: the extra pixels around it that the method asked for."""

    @property
    def raw(self) -> np.ndarray:
        """The (bands, height, width) values as they are stored."""

    def physical(self, raw: np.ndarray | None = None) -> np.ndarray:
        """The values after scale and offset, of the block or of any (bands, ...) selection from `raw`."""

    def valid(self) -> np.ndarray:
        """(height, width), true where no band is nodata."""

    def without_halo(self, array: np.ndarray) -> np.ndarray:
        """The part of a (..., height, width) array that lies in the window."""


@dataclass(frozen=True)
class Request:
    """What one run needs from a method. Anything else is not computed."""

    rasters: tuple[str, ...] = (OUTPUT,)
    smoothing: int = 0  # the radius for smoothing probabilities
    count: bool = False  # whether to count the pixels of each class


@dataclass(frozen=True)
class RasterSpec:
    """A raster that a method can make."""

    band_names: Sequence[str]
    dtype: str = "float32"
    band_info: Sequence[BandInfo] = ()
    coding: MapCoding | None = None  # of a map
    scored_classes: Legend | None = None  # of a raster with one band of scores per class
    has_probabilities: bool = True  # otherwise those scores are distances
    is_rounded: bool = False  # whether its values run from 0 to 1, and are stored as `rounded` gives them

    @property
    def nodata(self) -> float:
        return self.coding.nodata if self.coding else np.nan

    def blank(self, pixels: int) -> np.ndarray:
        """A (bands, pixels) array of nodata."""
        return np.full((len(self.band_names), pixels), self.nodata, self.dtype)


class BlockResult(NamedTuple):
    arrays: list[np.ndarray]  # for each requested raster, its (bands, pixels) values row by row, without the halo
    counts: np.ndarray | int = 0  # if requested: the pixels of each class, and then the unclassified pixels
    thinned: Sequence[np.ndarray] = ()  # the runner adds the block's part of the report's pictures


def map_rasters(coding: MapCoding, has_probabilities: bool) -> dict[str, RasterSpec]:
    """A map, its confidence and its scores."""
    legend, info = coding.legend, BandInfo(transform="classification")
    return {
        OUTPUT: RasterSpec(["Class"], coding.dtype, coding=coding),
        CONFIDENCE: RasterSpec(["Confidence"], band_info=[info], is_rounded=True),
        SCORES: RasterSpec(
            legend.names,
            band_info=[info] * len(legend),
            scored_classes=legend,
            has_probabilities=has_probabilities,
            is_rounded=has_probabilities,
        ),
    }


def rounded(probabilities: np.ndarray) -> np.ndarray:
    """Probabilities or confidence as a raster stores them, in float32."""
    steps = np.multiply(probabilities, PROBABILITY_STEPS, dtype=np.float32)
    return np.divide(np.rint(steps, out=steps), np.float32(PROBABILITY_STEPS), out=steps)


def tile_values(
    block: PixelBlock, wanted: np.ndarray, features: SpatialFeatures, planes: int, halo: int, feedback: Feedback
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each of `features.tiles` with a wanted pixel: its indices in `wanted`, and its values and their validity."""
    valid = block.valid()
    height, width = block.without_halo(valid).shape
    for tile in features.tiles((height, width), planes):
        feedback.check()
        places = np.add.outer((tile.row + np.arange(tile.height)) * width, tile.column + np.arange(tile.width)).ravel()
        if wanted[places].any():
            rows = slice(tile.row, tile.row + tile.height + 2 * halo)
            columns = slice(tile.column, tile.column + tile.width + 2 * halo)
            yield places, block.physical(block.raw[:, rows, columns]), valid[rows, columns]


def gather(array: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """`array[..., chosen]` for a boolean mask, with no copy if every pixel is chosen."""
    return array if chosen.all() else array.compress(chosen, axis=-1)


def scatter(array: np.ndarray, chosen: np.ndarray, values: np.ndarray) -> None:
    """`array[..., chosen] = values` for a boolean mask, or for ascending indices."""
    if values.shape[-1] == array.shape[-1]:
        array[...] = values
    else:  # numpy is much faster with one row at a time
        for row, row_values in zip(np.atleast_2d(array), np.atleast_2d(values)):
            row[chosen] = row_values
