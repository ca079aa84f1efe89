"""The part of an image to write: a rectangle, polygons, or both, in any CRS."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from osgeo import osr

from ...data.footprints import run_bounds
from ...data.grid import Grid, Window, describe_extent
from ...runtime.errors import InputError, as_list
from ...runtime.feedback import Feedback
from ...runtime.settings import is_within
from ..crs import as_wkt, transform_points
from ..gdal_calls import gdal_errors
from ..vector.features import Features, FeaturesLike, as_vector
from ..vector.zones import Zones, rectangle
from .image import Image
from .mask import OutsideError, mask_footprints

LATTICE_POINTS = 33  # along each side of a rectangle, whose edges curve in another CRS
TOLERANCE = 1e-3  # of a pixel
Bounds = tuple[float, float, float, float]


@dataclass(frozen=True)
class Area:
    bounds: Bounds | None
    crs: str  # of the bounds. If it is empty, they are in the image's CRS.
    polygons: Features | None

    @classmethod
    def of(cls, extent: Sequence[float] | None, crs: str | None, mask: FeaturesLike | None, feedback: Feedback) -> Area:
        polygons = None if mask is None else as_vector(mask, feedback)
        return cls(None if extent is None else _as_bounds(extent), _as_crs(crs) if crs else "", polygons)

    @property
    def files(self) -> Sequence[str]:
        return () if self.polygons is None else self.polygons.files

    def on(self, image: Image, feedback: Feedback) -> tuple[Window, np.ndarray | None]:
        """The smallest window of the image that holds the area, and the runs of pixels inside the polygons."""
        window = image.grid.window if self.bounds is None else self._window(self.bounds, image)
        if self.polygons is None:
            return window, None
        runs = mask_footprints(self.polygons, image, feedback).runs
        window = window.overlap(run_bounds(runs))
        if window.empty:
            raise OutsideError(
                f"The extent and the mask '{self.polygons.name}' have no area of '{image.name}' in common."
            )
        return window, runs

    def rectangle_on(self, image: Image, feedback: Feedback) -> Zones | None:
        """The rectangle as a polygon on the image's grid. It can lie at an angle to the window."""
        if self.bounds is None:
            return None
        shape = Features("the extent", self.crs or image.grid.crs, [0], [rectangle(*self.bounds)])
        return Zones.of(shape, image.grid, image.name, feedback)

    def _window(self, bounds: Bounds, image: Image) -> Window:
        """The rectangle is first cut to the image, because the far parts of a large one cannot be put in UTM."""
        grid = image.grid
        xs, ys = grid.corners()
        covered = _transformed((xs.min(), ys.min(), xs.max(), ys.max()), grid.crs, self.crs)
        low, high = np.maximum(bounds[:2], covered[:2]), np.minimum(bounds[2:], covered[2:])
        window = Window(0, 0, 0, 0)
        if (low < high).all():
            window = _pixels(grid, _transformed((low[0], low[1], high[0], high[1]), self.crs, grid.crs))
        if window.empty:
            raise OutsideError(
                f"The extent ({describe_extent(bounds[::2], bounds[1::2])}) does not overlap '{image.name}' "
                f"({describe_extent(covered[::2], covered[1::2])}). Check the extent and its CRS."
            )
        return window


def _pixels(grid: Grid, bounds: Bounds) -> Window:
    """The smallest window with every pixel that the rectangle touches."""
    columns, rows = grid.to_pixel(*np.meshgrid(bounds[::2], bounds[1::2]))  # all corners, since a grid can be rotated
    if not np.isfinite([columns, rows]).all():
        return Window(0, 0, 0, 0)
    left, top = math.floor(columns.min() + TOLERANCE), math.floor(rows.min() + TOLERANCE)
    right, bottom = math.ceil(columns.max() - TOLERANCE), math.ceil(rows.max() - TOLERANCE)
    return Window(left, top, max(right - left, 1), max(bottom - top, 1)).overlap(grid.window)


def _transformed(bounds: Bounds, source: str, target: str) -> Bounds:
    """The bounds in another CRS. They are NaN if no part can be transformed."""
    xs, ys = np.meshgrid(np.linspace(*bounds[::2], LATTICE_POINTS), np.linspace(*bounds[1::2], LATTICE_POINTS))
    points = np.array(transform_points(xs.ravel(), ys.ravel(), source, target))
    points = points[:, np.isfinite(points).all(axis=0)]
    if not points.size:
        return math.nan, math.nan, math.nan, math.nan
    (left, bottom), (right, top) = points.min(axis=1).tolist(), points.max(axis=1).tolist()
    return left, bottom, right, top


def _as_bounds(extent: Sequence[float]) -> Bounds:
    values = as_list(extent, "extent")
    if len(values) == 4 and all(is_within(each, -math.inf, math.inf) for each in values):
        left, bottom, right, top = map(float, values)
        if left < right and bottom < top:
            return left, bottom, right, top
    raise InputError(
        f"The extent cannot be {extent!r:.80}. Give xmin, ymin, xmax and ymax of a rectangle with an area."
    )


def _as_crs(crs: str) -> str:
    with gdal_errors(f"The extent's CRS cannot be {crs!r:.60}", "Give a code such as EPSG:4326, or WKT."):
        reference = osr.SpatialReference()
        if reference.SetFromUserInput(str(crs)):
            raise RuntimeError("it is not known")
        return as_wkt(reference)
