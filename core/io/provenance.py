"""Where samples came from: the sites of a layer, and the fields by which derived points remember their polygons."""

from __future__ import annotations

import math

import numpy as np

from ..digest import site_keys
from ..footprints import POINT, Footprints
from ..grid import Grid
from .crs import spatial_reference, transform_points
from .gdal_calls import gdal_errors
from .vectors import Features

# No name is longer than a Shapefile's 10 characters.
SOURCE_ID = "src_id"  # the id of the feature that gave the pixel
SOURCE_KEY = "src_key"  # the key of its polygon, line or point, for digests
SOURCE_SIZE = "src_size"  # the median number of pixels per polygon in the source layer
SOURCE_CLEANING = "src_clean"  # the step that removed or relabelled pixels of the source layer
RELABELLED_FROM = "was"

CELL_DEGREES = 2.0**-18  # about 0.4 m, which is far more than reprojecting a layer moves it
CELL_OFFSET = 0.381966  # keeps round coordinates away from the edges of cells


def carried_numbers(features: Features, name: str) -> np.ndarray:
    """A field's values, which a CSV file holds as text. NaN where there is no number, or no such field."""
    if not has_field(features, name):
        return np.full(len(features.ids), np.nan)
    column = features.column(name)
    numbers = {value: _number(value) for value in set(column)}
    return np.array([numbers[value] for value in column], float)


def has_field(features: Features, name: str) -> bool:
    return any(each.casefold() == name for each in features.columns)


def _number(value: object) -> float:
    try:
        number = float(str(value))
    except ValueError:
        return math.nan
    return number if abs(number) < 2**53 else math.nan


def part_keys(features: Features, footprints: Footprints, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Each part's key, and the parts that are sites. A derived point has the key of its polygon."""
    carried = carried_numbers(features, SOURCE_KEY)[footprints.features]
    on_image = np.zeros(len(carried), bool)
    on_image[footprints.runs["part"]] = True
    own = on_image & np.isnan(carried)
    keys = np.nan_to_num(carried).astype(np.int64)
    keys[own] = site_keys(_cells(footprints.centres[own], grid))
    on_image[_inner_points(footprints, own)] = False
    return keys, np.flatnonzero(on_image)


def _cells(centres: np.ndarray, grid: Grid) -> np.ndarray:
    """In longitude and latitude if possible, so that cropping, resampling or warping the image changes no key."""
    degrees = _geographic_crs(grid.crs)
    if not degrees:
        return np.floor(centres / (math.sqrt(grid.pixel_area) / 2) + CELL_OFFSET)
    longitudes, latitudes = np.nan_to_num(transform_points(*centres.T, grid.crs, degrees), posinf=0, neginf=0)
    return np.floor(np.column_stack([longitudes % 360, latitudes]) / CELL_DEGREES + CELL_OFFSET)


def _geographic_crs(crs: str) -> str:
    """The CRS's own longitude and latitude. Empty if the CRS is unknown or local."""
    if not crs:
        return ""
    with gdal_errors("Cannot read the raster's CRS", "Assign the right CRS to the raster."):
        reference = spatial_reference(crs)
        return reference.CloneGeogCS().ExportToWkt() if reference.IsProjected() or reference.IsGeographic() else ""


def _inner_points(footprints: Footprints, among: np.ndarray) -> np.ndarray:
    """The points that touch an earlier one. As sites, a patch of them would show as a patch of matching pixels."""
    runs = footprints.runs[(among & (footprints.dimensions == POINT))[footprints.runs["part"]]]
    places, row = runs["row"].astype(np.int64) << 32 | runs["start"], 2**32
    earlier = places - np.array([[1], [row - 1], [row], [row + 1]])
    return runs["part"][np.isin(earlier, places).any(axis=0)]
