"""Opening an image for analysis: which bands are data and which are masks, and its alignment to other rasters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...data.grid import describe_extent
from ...runtime.errors import InputError, listed
from ...runtime.feedback import Feedback
from .image import Band, Image, RasterLike, as_raster, band_numbers, describe_image, warn_of_missing_crs
from .probe import ENOUGH_BLOCKS, scattered_pixels
from .reader import whole_pixel_shift, window_under
from .zero_fill import with_zero_fill

OPAQUE_SHARE = 0.9  # of the pixels that are not transparent. Soft edges make up the rest.


def open_image(raster: RasterLike, bands: Sequence[int] | None, feedback: Feedback, keep_bad: bool = False) -> Image:
    """The given bands, or else all that hold data. Bands marked as bad are left out unless `keep_bad` is set."""
    source, bands = as_raster(raster), band_numbers(bands)
    image = describe_image(source, bands)
    # GDAL tags a Byte GeoTIFF's fourth band as alpha by default, so the tag alone does not make a mask.
    masks = []
    for band in image.alpha:
        if band.number not in (bands or ()) and _is_binary(image, band, feedback):
            masks.append(band)
            feedback.info(f"Band {band.number} of '{image.name}' is an alpha band, and is used as a mask.")
        else:
            feedback.info(f"Band {band.number} of '{image.name}' is tagged as alpha, but is used as data.")
    image = replace(image, bands=tuple(band for band in image.bands if band not in masks), alpha=tuple(masks))
    if not bands and not keep_bad:
        image = _without_bad_bands(image, feedback)
    return with_zero_fill(image, feedback) if source.zero_fill and not source.plain else image


def aligned_to(image: Image, target: Image, feedback: Feedback) -> Image:
    """`image` as read on the target's grid, which it must overlap."""
    image = placed_on(image, target)
    warn_of_missing_crs((image.name, image.grid.crs), (target.name, target.grid.crs), feedback)
    if window_under(target.grid, image.grid).empty:
        extents = [describe_extent(*each.grid.corners()) for each in (image, target)]
        raise InputError(
            f"'{image.name}' ({extents[0]}) does not overlap '{target.name}' ({extents[1]}). Check both and their CRS."
        )
    if whole_pixel_shift(target.grid, image.grid) is None:
        feedback.info(f"'{image.name}' was aligned to the grid of '{target.name}' by nearest neighbour.")
    return replace(image, warp_to=target.grid)


def placed_on(image: Image, target: Image) -> Image:
    """If either is a bare array, the two are matched pixel for pixel, so `image` takes the target's grid."""
    if not (image.is_bare_array or target.is_bare_array):
        return image
    shapes = [each.grid.window.shape for each in (image, target)]
    if shapes[0] != shapes[1]:
        raise InputError(
            f"The rows and columns of '{image.name}' are {shapes[0]}, but those of '{target.name}' are {shapes[1]}. "
            "An array has no position, so it must have the same shape as the raster that it is used with. "
            "An image array is (bands, rows, columns)."
        )
    return replace(image, grid=target.grid)


def on_one_grid(images: Sequence[Image]) -> list[Image]:
    """The images, with each bare array on the grid of the first image that has a position."""
    target = next((image for image in images if not image.is_bare_array), images[0])
    return [placed_on(image, target) if image.is_bare_array else image for image in images]


def _without_bad_bands(image: Image, feedback: Feedback) -> Image:
    good = tuple(band for band in image.bands if not band.info.bad)
    if not good:
        raise InputError(f"Every band of '{image.name}' is marked as bad. Choose the bands to use.")
    if len(good) < len(image.bands):
        bad = listed(band.number for band in image.bands if band.info.bad)
        feedback.info(f"These bands of '{image.name}' are marked as bad, and were left out: {bad}.")
    return replace(image, bands=good)


def _is_binary(image: Image, band: Band, feedback: Feedback) -> bool:
    alone = replace(image, bands=(replace(band, nodata=((0, 0),), mask=""),), alpha=())
    visible = []
    for block in scattered_pixels(alone, feedback):
        visible += [block.raw[0]] if block.raw.size else []
        if len(visible) == ENOUGH_BLOCKS:
            break
    values = np.concatenate(visible) if visible else np.zeros(1)
    return bool(np.mean(values == values.max()) >= OPAQUE_SHARE)
