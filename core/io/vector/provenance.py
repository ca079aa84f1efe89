"""Where samples came from: the sites of a layer, and the fields in which derived points record their polygons."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ...data.digest import site_keys
from ...data.footprints import POINT, Footprints, as_runs
from ...data.grid import ROW_STEP, Grid, pixel_keys
from ...data.labels import Label, clean_label, label_key
from ...data.legend import HEX_COLOUR, ClassStyle, Legend
from ...runtime.feedback import Feedback
from ..crs import spatial_reference, transform_points
from ..gdal_calls import gdal_errors
from .features import SOURCE_FEATURE, Features

# No name is longer than a Shapefile's 10 characters.
SOURCE_ID = "src_id"  # the id of the feature that gave the pixel
SOURCE_KEY = "src_key"  # the key of its polygon, line or point, for digests
SOURCE_SIZE = "src_size"  # the median number of pixels per polygon in the source layer
SOURCE_CLEANING = "src_clean"  # the step that removed or relabelled pixels of the source layer
SOURCE_GAPS = "src_gaps"  # pixels that cleaning removed from the point's polygon: see `gaps_text`
SOURCE_CLASS = "src_class"  # the class of the map from which the point was drawn: see `class_text`
RELABELLED_FROM = "was"  # only refined points have it
PURIFIED, REFINED = "purified", "refined"

GAPS_PER_POINT = 10  # so that the text fits in a Shapefile
GAP = re.compile(r" (-?[0-9]{1,7}),(-?[0-9]{1,7}),([1-9][0-9]{0,5})")
CLASS_TEXT = re.compile(rf"({HEX_COLOUR.pattern}) (-?[0-9]{{1,10}}) (.+)", re.DOTALL)
CELL_DEGREES = 2.0**-18  # about 0.4 m, which is far more than reprojecting a layer moves it
CELL_OFFSET = 0.381966  # keeps round coordinates away from the edges of cells


@dataclass(frozen=True)
class Provenance:
    """What the points of a layer record about the features that they were taken from."""

    feature_ids: np.ndarray  # (parts,) of the source feature, or else the part's own
    from_areas: bool
    polygon_size: float  # the source layer's median, in pixels. 0 if it is unknown.
    cleaning: str  # PURIFIED or REFINED if pixels were removed or relabelled, or else empty

    @classmethod
    def of(cls, features: Features, footprints: Footprints) -> Provenance:
        ids = np.asarray(features.ids, np.int64)[footprints.features]
        if not features.find_field(SOURCE_FEATURE) and not features.find_field(SOURCE_SIZE):
            return cls(ids, False, 0.0, "")
        sources, carried, sizes = (
            np.where(footprints.dimensions == POINT, carried_numbers(features, name)[footprints.features], np.nan)
            for name in (SOURCE_FEATURE, SOURCE_ID, SOURCE_SIZE)
        )
        unsized = np.isfinite(sources) & np.isnan(sizes)  # as release 0.2.0 wrote them
        in_patches, has_holes = _patches(footprints, np.where(unsized, sources, np.nan))
        ids = np.where(np.isfinite(carried), carried, np.where(unsized & in_patches, sources, ids)).astype(np.int64)
        size = float(np.median(sizes[sizes > 0])) if (sizes > 0).any() else 0.0
        field = features.find_field(SOURCE_CLEANING)
        steps = set(features.column(field)) if field else set()
        if unsized.any() and features.find_field(RELABELLED_FROM):
            steps.add(REFINED)
        if in_patches and has_holes:
            steps.add(PURIFIED)
        return cls(ids, size > 0 or in_patches, size, next((each for each in (REFINED, PURIFIED) if each in steps), ""))


def class_text(code: int, name: str, colour: str) -> str:
    """A class in one field, which stays right when the user corrects the point's own class."""
    return f"{colour} {code} {name}"


def layer_legend(features: Features, class_field: str, labels: Iterable[Label | None]) -> Legend:
    """The legend of a layer's labels. Points from a map have its codes, names and colours, whichever field is used."""
    field, labels, styles = features.find_field(SOURCE_CLASS), set(labels), dict(features.styles)
    unmatched = {label_key(label): label for label in labels if label is not None}
    pairs = set(zip(features.column(field), features.column(class_field))) if field else set()
    for text, value in sorted(pairs, key=str):
        found, given = CLASS_TEXT.fullmatch(str(text)), clean_label(value)
        if found and given is not None and (label := unmatched.get(label_key(given))) is not None:
            colour, code, name = found[1], int(found[2]), found[3]
            own = styles.get(label, ClassStyle(name, colour))
            if label == code:
                styles[code] = own._replace(name=name) if own.name.strip() in ("", str(code)) else own
            elif label_key(given) == label_key(name.strip()) and code not in labels:
                styles[code] = own._replace(name=str(label))
                labels = labels - {unmatched.pop(label_key(given))} | {code}
    return Legend.of(labels, styles)


def map_polygon_fields(fields: Iterable[str], class_field: str) -> list[str]:
    """The fields that mark a layer as the polygons of a map, if `class_field` is the map's class. Otherwise none."""
    added = {name.rstrip("_"): name for name in sorted(fields, key=len)}  # a name that was taken got a "_"
    classes, measures = (
        [added[name] for name in names if name in added] for names in (("code", "class"), ("area_ha", "confidence"))
    )
    return classes + measures if len(classes) == 2 and measures and class_field.casefold() in classes else []


def warn_of_map_samples(features: Features, feedback: Feedback) -> None:
    """For a step that measures an accuracy on these features."""
    if features.find_field(SOURCE_CLASS):
        feedback.warn(
            f"The points of '{features.name}' come from 'Samples from a map' and avoid its edges. Figures on them show "
            "the agreement with that map, and not the accuracy on the ground. For that, use 'Sampling design'."
        )


def gaps_text(runs: Iterable[Sequence[int]], grid: Grid) -> str:
    """The pixel size, then the row, first column and length of each run. Rows and columns count from the point."""
    return _pixel_size(grid) + "".join(f" {row},{column},{length}" for row, column, length in runs)


def gap_runs(features: Features, footprints: Footprints, grid: Grid) -> np.ndarray:
    """The pixels that cleaning removed, as runs of the points that record them. Empty for another pixel size."""
    field, prefix = features.find_field(SOURCE_GAPS), f"{_pixel_size(grid)} "
    points = footprints.runs[footprints.dimensions[footprints.runs["part"]] == POINT]
    column = features.column(field) if field else None
    texts = [str(column[at]) for at in footprints.features[points["part"]].tolist()] if column else []
    found = [
        (at, *map(int, run)) for at, text in enumerate(texts) if text.startswith(prefix) for run in GAP.findall(text)
    ]
    owners, rows, starts, lengths = np.array(found, np.int64).reshape(-1, 4).T
    rows, starts = rows + points["row"][owners], starts + points["start"][owners]
    runs = as_runs(points["part"][owners], rows, starts.clip(min=0), (starts + lengths).clip(max=grid.width))
    return runs[(rows >= 0) & (rows < grid.height) & (runs["start"] < runs["stop"])]


def carried_numbers(features: Features, name: str) -> np.ndarray:
    """A field's values, which a CSV file holds as text. NaN where there is no number, or no such field."""
    field = features.find_field(name)
    if field is None:
        return np.full(len(features.ids), np.nan)
    column = features.column(field)
    numbers = {value: _number(value) for value in set(column)}
    return np.array([numbers[value] for value in column], float)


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


def _patches(footprints: Footprints, sources: np.ndarray) -> tuple[bool, bool]:
    """Whether most points touch another of the same source, and whether any pixel is missing from inside a patch.

    The first shows that they are the pixels of polygons, and the second that they were cleaned.
    """
    runs = footprints.runs[np.isfinite(sources)[footprints.runs["part"]]]
    if not len(runs):
        return False, False
    places, firsts = np.unique(_places(runs), return_index=True)
    owners = sources[runs["part"][firsts]]

    def owner_at(step: int) -> np.ndarray:
        found = np.searchsorted(places, places + step).clip(max=len(places) - 1)
        return np.where(places[found] == places + step, owners[found], np.nan)

    touching = np.any([owner_at(step) == owners for step in (-1, 1, -ROW_STEP, ROW_STEP)], axis=0)
    enclosing = np.all([owner_at(step) == owners for step in (2, 1 - ROW_STEP, 1 + ROW_STEP)], axis=0)
    return bool(touching.mean() > 0.5), bool((enclosing & np.isnan(owner_at(1))).any())


def _places(runs: np.ndarray) -> np.ndarray:
    return pixel_keys(runs["row"], runs["start"])


def _pixel_size(grid: Grid) -> str:
    return f"{math.sqrt(grid.pixel_area):.4g}"


def _number(value: object) -> float:
    try:
        number = float(str(value))
    except ValueError:
        return math.nan
    return number if abs(number) < 2**53 else math.nan


def _cells(centres: np.ndarray, grid: Grid) -> np.ndarray:
    """In longitude and latitude if possible, so that cropping, resampling or warping the image changes no key."""
    degrees = _geographic_crs(grid.crs)
    if not degrees:
        return np.floor(centres / (math.sqrt(grid.pixel_area) / 2) + CELL_OFFSET)
    longitudes, latitudes = transform_points(centres[:, 0], centres[:, 1], grid.crs, degrees)
    return np.floor(
        np.nan_to_num(np.column_stack([longitudes % 360, latitudes]), posinf=0, neginf=0) / CELL_DEGREES + CELL_OFFSET
    )


def _geographic_crs(crs: str) -> str:
    """The CRS's own longitude and latitude. Empty if the CRS is unknown or local."""
    if not crs:
        return ""
    with gdal_errors("Cannot read the raster's CRS", "Assign the right CRS to the raster."):
        reference = spatial_reference(crs)
        return reference.CloneGeogCS().ExportToWkt() if reference.IsProjected() or reference.IsGeographic() else ""


def _inner_points(footprints: Footprints, among: np.ndarray) -> np.ndarray:
    """The points that touch an earlier one. In a digest, a patch of such points would reveal its position."""
    runs = footprints.runs[(among & (footprints.dimensions == POINT))[footprints.runs["part"]]]
    places = _places(runs)
    earlier = places - np.array([[1], [ROW_STEP - 1], [ROW_STEP], [ROW_STEP + 1]])
    return runs["part"][np.isin(earlier, places).any(axis=0)]
