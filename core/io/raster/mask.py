"""The part of an image to map: inside a layer's polygons, where a raster is not 0, or both."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...data.footprints import AREA, Footprints, paint
from ...data.grid import Window
from ...runtime.errors import InputError, listed
from ...runtime.feedback import Feedback
from ..vector.features import Features, FeaturesLike, as_vector
from ..vector.rasterising import find_footprints, no_overlap_error
from .engine import Layout
from .image import Image, RasterLike, as_raster, warn_of_missing_crs
from .maps import is_own_map, read_legend
from .opening import aligned_to, open_image
from .reader import Block


class OutsideError(InputError):
    """An image does not overlap the area."""


@dataclass(frozen=True)
class Mask:
    footprints: Footprints | None = None  # with its runs in order of row
    images: tuple[Image, ...] = ()  # the raster, if there is one, on the image's grid
    files: tuple[str, ...] = ()

    @classmethod
    def of(cls, image: Image, polygons: FeaturesLike | None, raster: RasterLike | None, feedback: Feedback) -> Mask:
        """With neither polygons nor a raster, the whole image is inside the mask."""
        images = () if raster is None else (aligned_to(_open_mask(raster, feedback), image, feedback),)
        files = images[0].files if images else ()
        if polygons is None:
            return cls(None, images, files)
        features = as_vector(polygons, feedback)
        footprints = mask_footprints(features, image, feedback)
        by_row = footprints.runs[np.argsort(footprints.runs["row"], kind="stable")]
        return cls(replace(footprints, runs=by_row), images, (*files, *features.files))

    def cells(self, layout: Layout) -> list[Window]:
        """The cells that need reading."""
        if self.footprints is None:
            return layout.cells()
        width, height = layout.cell
        touched = self.footprints.by_cell(width, height)
        return [cell for cell in layout.cells() if (cell.column // width, cell.row // height) in touched]

    def valid(self, block: Block, mask_blocks: Sequence[Block]) -> np.ndarray:
        """The block's valid pixels that are inside the mask."""
        valid = block.valid()
        for mask in mask_blocks:
            valid &= mask.valid() & (mask.raw[0] != 0)
        if self.footprints is not None:
            window, runs = block.window.grown(block.halo), self.footprints.runs
            first, last = np.searchsorted(runs["row"], np.array([window.row, window.row + window.height], np.int32))
            valid &= paint(runs[first:last], window)
        return valid


def mask_footprints(polygons: Features, image: Image, feedback: Feedback) -> Footprints:
    """The pixels of the image inside a mask layer. There is at least one."""
    warn_of_missing_crs((image.name, image.grid.crs), (polygons.name, polygons.crs), feedback)
    footprints = find_footprints(polygons, np.arange(len(polygons.ids)), image.grid, feedback)
    if not (footprints.dimensions == AREA).any():
        raise InputError(f"The mask '{polygons.name}' has no polygons. Choose a polygon layer.")
    if not len(footprints.runs):
        raise OutsideError(str(no_overlap_error(polygons, footprints, image.name, image.grid)))
    return footprints


def _open_mask(raster: RasterLike, feedback: Feedback) -> Image:
    """Warns of a map, such as a change map, of which the user probably wants only some classes."""
    source = as_raster(raster)
    image = open_image(source, [1], feedback)
    if is_own_map(image):
        legend, unclassified = read_legend(source)
        if len(legend) > 1 and 0 not in legend.codes and unclassified is None:
            feedback.warn(
                f"The mask '{image.name}' is a map, and all its classes are inside the mask ({listed(legend.names)}). "
                "To leave a class out, change it to Unclassified with 'Merge classes'."
            )
    return image
