"""Fill that a file does not declare as nodata: pixels that are 0 in all of three or more bands.

In an 8-bit image black can be real, so only a border of zeros is fill.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from ...data.bands import MAX_PHOTOGRAPH_BANDS, is_spectral
from ...data.footprints import RUN, connected_regions, runs_of_masks
from ...data.grid import Grid, Window
from ...data.samples import Samples
from ...runtime.cache import Cache
from ...runtime.feedback import Feedback
from .engine import map_blocks
from .image import Band, FillGroup, Image
from .reader import MIN_FILL_BANDS, Block, Reader

NEAR_DEVIATIONS = 2
BORDER_VALUES = (0, 255)  # black and white, which can be fill or a real surface
MIN_EDGE_SHARE = 0.5  # a photograph's border runs along its edges for at least this share of its shorter side

_BORDERS: Cache[bytes] = Cache(2**24)  # in bytes. Finding a border takes a pass over the whole image.


def with_zero_fill(image: Image, feedback: Feedback) -> Image:
    """The image, with its zero fill treated as nodata."""
    groups = []
    for bands in _bands_by_source([band for band in image.file_bands if band not in image.alpha]):
        numbers = tuple(band.number for band in bands)
        if not any(band.number in numbers for band in image.bands):
            continue
        if not black_is_real(bands):
            groups.append(FillGroup(numbers))
        elif has_zero_corner(image, bands, feedback) and (border := _remembered_border(_plain(image, bands), feedback)):
            groups.append(FillGroup(numbers, border))
    return replace(image, zero_fill=True, fill_groups=tuple(groups))


def without_borders(image: Image, feedback: Feedback) -> Image:
    """The image, with a black or white border as nodata, however few bands it has. For comparing two images."""
    for value in BORDER_VALUES if image.zero_fill else ():
        if (value or not image.fill_groups) and _has_corner(value, image, image.bands, feedback):
            border = _border(_plain(image, image.bands), feedback, value, MIN_EDGE_SHARE)
            if len(border):
                feedback.info(f"'{image.name}' has a border of {value} in all bands, which is treated as nodata.")
                group = FillGroup(tuple(band.number for band in image.bands), border.tobytes())
                image = replace(image, fill_groups=(*image.fill_groups, group))
    return image


def black_is_real(bands: Sequence[Band]) -> bool:
    return all(band.info.black_is_real or np.dtype(band.dtype).itemsize == 1 for band in bands)


def has_zero_corner(image: Image, bands: Sequence[Band], feedback: Feedback | None = None) -> bool:
    return _has_corner(0, image, bands, feedback)


def _has_corner(value: int, image: Image, bands: Sequence[Band], feedback: Feedback | None) -> bool:
    right, bottom = image.grid.width - 1, image.grid.height - 1
    corners = [Window(column, row, 1, 1) for row in (0, bottom) for column in (0, right)]
    # One band at a time, because the first is usually enough and each one may need decoding.
    for band in bands:
        with closing(Reader(_plain(image, [band]), feedback)) as reader:
            corners = [corner for corner in corners if (reader.read(corner).raw == value).all()]
    return bool(corners)


def zeros_are_data(without_zeros: Samples, zeros: Samples) -> bool:
    """Whether training pixels show that 0 is a real value. A polygon that only overlaps the fill does not show that.

    It is real if most of a class is 0, or if 0 lies within the spread of a class that has such pixels.
    """
    for kept, count in zip(without_zeros.members(), zeros.counts()):
        if not count:
            continue
        values = without_zeros.values[kept]
        if len(kept) <= count or (np.abs(values.mean(axis=0)) <= NEAR_DEVIATIONS * values.std(axis=0)).all():
            return True
    return False


def _bands_by_source(bands: Sequence[Band]) -> list[list[Band]]:
    """The sets of bands that share their fill. In a stack, a DEM or another date has data where a scene has none."""
    marked: dict[Hashable, list[Band]] = defaultdict(list)
    spectral: dict[Hashable, list[Band]] = defaultdict(list)
    undeclared = [band for band in bands if not band.nodata and not band.info.transform and not band.info.bad]
    for band in bands:
        if band.info.fill_group:
            marked[band.info.fill_group].append(band)
    for band in undeclared:
        if not band.info.fill_group and is_spectral(band.description, band.info):
            spectral[band.info.date].append(band)
    groups = [*marked.values(), *(group for group in spectral.values() if len(group) >= MIN_FILL_BANDS)]
    return groups or ([undeclared] if len(undeclared) >= MIN_FILL_BANDS else [])


def _plain(image: Image, bands: Sequence[Band]) -> Image:
    return replace(image, bands=tuple(bands), alpha=(), zero_fill=False, warp_to=None)


def _remembered_border(image: Image, feedback: Feedback) -> bytes:
    version = image.version()
    key = version, tuple(band.number for band in image.bands)
    border = _BORDERS.get(key)
    if border is None:
        is_photograph = len(image.bands) <= MAX_PHOTOGRAPH_BANDS
        border = _border(image, feedback, 0, MIN_EDGE_SHARE * is_photograph).tobytes()
        if version is not None:
            _BORDERS.put(key, border, len(border) + 1024)
    return border


def _border(image: Image, feedback: Feedback, value: int, min_edge_share: float) -> np.ndarray:
    """The runs of a value in all bands that form a border, in raster order."""

    def value_runs(block: Block) -> np.ndarray:
        return runs_of_masks([0], [block.window], (block.raw == value).all(axis=0).ravel())

    runs = np.concatenate([found for _, found in map_blocks([image], value_runs, feedback.part(0, 0))], dtype=RUN)
    runs = runs[np.lexsort((runs["start"], runs["row"]))]
    regions = connected_regions(runs)
    at_corner, on_edge = _edge_contact(runs, image.grid)
    min_length = min_edge_share * min(image.grid.width, image.grid.height)
    is_border = (np.bincount(regions, at_corner) > 0) & (np.bincount(regions, on_edge) >= min_length)
    return runs[is_border[regions]]


def _edge_contact(runs: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Whether each run includes a corner of the image, and how many of its pixels lie on the image's edge."""
    outer_row = (runs["row"] == 0) | (runs["row"] == grid.height - 1)
    sides = (runs["start"] == 0).astype(int) + (runs["stop"] == grid.width)
    return outer_row & (sides > 0), np.where(outer_row, runs["stop"] - runs["start"], sides)
