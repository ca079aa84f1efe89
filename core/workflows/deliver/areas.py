"""Measuring the mapped area of each class, in a whole map or in zones."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...data.class_areas import NODATA, WHOLE_MAP, ClassAreas, ZoneCounts
from ...data.grouping import distinct
from ...data.labels import check_encoding
from ...data.legend import UNCLASSIFIED_COLOUR, UNCLASSIFIED_NAME, Legend
from ...data.tables import is_undefined
from ...io.ground import Ground
from ...io.paths import PathLike
from ...io.raster.class_counts import count_classes, count_in_zones
from ...io.raster.image import Image, RasterLike, warn_of_missing_crs
from ...io.raster.maps import ClassMap, as_classes, open_map
from ...io.raster.probe import no_data_error
from ...io.vector.features import Features, FeaturesLike, as_vector
from ...io.vector.zones import Zones
from ...reports.areas import class_area_report
from ...reports.map_picture import MAPPED_AREAS
from ...runtime.errors import InputError, counted, listed
from ...runtime.feedback import Feedback, running
from ..outputs import saving

MAX_NAMED_ZONES = 5  # in a message


def class_areas(
    classified: RasterLike,
    zones: FeaturesLike | None = None,
    zone_field: str | None = None,
    *,
    table: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> ClassAreas:
    """Measure the mapped area of each class on the ellipsoid. `estimate_areas` corrects it for the map's errors.

    Args:
        classified: The map: a raster of class codes, as a path, a dataset or an array.
        zones: Polygons in any CRS, such as districts. They may overlap. By default, the whole map is measured.
        zone_field: The field that names the zones. Features with the same value are one zone. By default, each
            feature is a zone, named by its id.
        table: Where to write a row for each zone and class.
        report: Where to write an HTML report.

    Returns:
        A `ClassAreas`, with `legend`, `hectares`, `zones`, `unmapped_hectares` and `table()`.
    """
    with running(feedback) as feedback:
        class_map = as_classes(open_map(classified, feedback), feedback)
        image, layer = class_map.image, open_zones(zones, zone_field, feedback)
        with saving([*image.files, *(layer.files if layer else ())], feedback) as outputs:
            outputs.table(table, ClassAreas.table)
            layer_name = layer.name if layer else None
            outputs.report(report, lambda result: class_area_report(result, image.name, layer_name, feedback))
            ground = Ground.of(image.grid, image.name, feedback, layer.crs if layer else "")
            if layer is None:
                result = _whole_map(class_map, ground, feedback)
            else:
                placing, counting = feedback.parts([1, 2])
                placed, names = place_zones(layer, zone_field, image, placing)
                result = measure_zones(class_map, (), placed, names, ground, counting)
            feedback.info(f"Mapped: {result.hectares.sum():,.2f} ha. {MAPPED_AREAS}")
            return outputs.save(result)


def open_zones(zones: FeaturesLike | None, field: str | None, feedback: Feedback) -> Features | None:
    if zones is None and field:
        raise InputError(f"The zone field '{field}' is given without zones. Choose a layer of zones, or no field.")
    return None if zones is None else as_vector(zones, feedback)


def place_zones(layer: Features, field: str | None, image: Image, feedback: Feedback) -> tuple[Zones, list[Any]]:
    """The zones on the image's grid, and their names."""
    # GDAL gives the key only as the id. In QGIS it is a column, whose values may differ from the ids, as in PostGIS.
    is_id = not field or (str(field).casefold() == layer.primary_key.casefold() and not layer.find_field(field))
    members, names = (None, list(layer.ids)) if is_id else _named_zones(layer, field or "", feedback)
    warn_of_missing_crs((image.name, image.grid.crs), (layer.name, layer.crs), feedback)
    return Zones.of(layer, image.grid, image.name, feedback, members), names


def measure_zones(
    class_map: ClassMap, masks: Sequence[Image], zones: Zones, names: Sequence[Any], ground: Ground, feedback: Feedback
) -> ClassAreas:
    """A pixel that is nodata in one of the `masks` is not mapped."""
    counts = count_in_zones([class_map.image, *masks], zones, ground, feedback)
    union, counts = counts.of_zone(zones.count), counts.only(counts.zones < zones.count)
    pixels = np.bincount(counts.zones, counts.pixels, zones.count)
    is_small = ~np.isnan(zones.small_areas) & (pixels > 0)
    small = is_small[counts.zones]
    counts.hectares[small] *= (zones.small_areas / pixels)[counts.zones[small]]
    counts.pixels[np.isin(counts.zones, zones.beneath[0])] = 0
    outside = np.maximum(zones.hectares(zones.reach_outside, ground, feedback) - counts.by_zone(zones.count), 0)
    legend = _legend(class_map, counts.codes)
    _, codes, *amounts = map(np.append, union, counts.only(small))
    total_pixels, totals = (np.bincount(legend.positions(codes), each, len(legend) + 1)[:-1] for each in amounts)
    mapped, nodata = counts.only(counts.codes != NODATA), counts.only(counts.codes == NODATA)
    areas = mapped.by_zone(zones.count), nodata.by_zone(zones.count), outside
    result = ClassAreas(legend, total_pixels.astype(np.int64), totals, names, *areas, is_small, mapped)
    _describe(result, zones.features.name, class_map.image.name, feedback)
    return result


def _whole_map(class_map: ClassMap, ground: Ground, feedback: Feedback) -> ClassAreas:
    """A class of the legend that is not in the map gets a row too."""
    pixels, hectares = count_classes([class_map.image], feedback, ground)
    codes = [code for (code,) in pixels if code is not None]
    if not codes:
        raise no_data_error(class_map.image, np.zeros(1, bool), "everywhere")
    legend = _legend(class_map, np.array(codes))
    areas = np.array([hectares.get((code,), 0.0) for code in legend.codes])
    numbers = np.array([pixels[code,] for code in legend.codes], np.int64)
    counts = ZoneCounts(np.zeros(len(legend), np.int64), np.array(legend.codes, np.int64), numbers, areas)
    mapped, nodata, outside = np.array([[areas.sum()], [hectares.get((None,), 0.0)], [0.0]])
    return ClassAreas(legend, numbers, areas, [WHOLE_MAP], mapped, nodata, outside, np.zeros(1, bool), counts)


def _legend(class_map: ClassMap, codes: np.ndarray) -> Legend:
    found = set(distinct(codes).tolist()) - {NODATA}
    classes = {code for code in (*class_map.legend.codes, *found) if code != class_map.unclassified}
    legend = class_map.legend.only(classes).with_codes(classes).recoloured(class_map.palette)
    if class_map.unclassified is not None and class_map.unclassified in found:
        legend = legend.with_classes({class_map.unclassified: UNCLASSIFIED_NAME})
        return legend.recoloured({class_map.unclassified: UNCLASSIFIED_COLOUR})
    return legend


def _named_zones(layer: Features, field: str, feedback: Feedback) -> tuple[np.ndarray, list[Any]]:
    """Each feature's zone, and the zones' names. The names are all whole numbers, or all text."""
    values, origin = [_zone_name(value) for value in layer.column(field)], layer.describe_field(field)
    numbers: dict[Any, int] = {}
    keys = ((position,) if value is None else value for position, value in enumerate(values))
    members = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
    names = [f"(feature {layer.ids[key[0]]})" if isinstance(key, tuple) else key for key in numbers]
    if any(isinstance(name, str) for name in names):
        names = list(map(str, names))
        for name in names:
            check_encoding(name, origin)
    if unnamed := values.count(None):
        feedback.warn(f"{origin} is empty in {counted(unnamed, 'feature')}. Each is its own zone, named by its id.")
    if (repeated := np.bincount(members) > 1).any():
        feedback.warn(
            f"{origin} has the same value in several features, for {_some(names, repeated)}. Features with the same "
            "value are one zone. To keep them apart, choose a field of unique values, or no field."
        )
    return members, names


def _zone_name(value: object) -> int | str | None:
    """Text stays text, because a code such as 007 must still join to the layer."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value).strip() or None
    if is_undefined(value):
        return None
    is_whole = isinstance(value, (int, float)) and float(value).is_integer() and abs(value) < 2**63
    return int(value) if is_whole else str(value)  # type: ignore[call-overload]


def _describe(result: ClassAreas, layer: str, map_name: str, feedback: Feedback) -> None:
    is_empty = result.mapped_hectares == 0
    if is_empty.any():
        feedback.warn(
            f"Nothing is mapped in {_some(result.zones, is_empty)}. Such a zone is outside '{map_name}', lies on "
            "nodata, or has no polygon."
        )
    if (partial := ~is_empty & (result.unmapped_hectares > 0)).any():
        feedback.warn(
            f"'{map_name}' covers only part of {_some(result.zones, partial)}. The rest is nodata or outside the map, "
            "and its area is in the column unmapped_ha."
        )
    if result.is_small.any():
        feedback.info(
            f"The pixels are too large for {_some(result.zones, result.is_small)}. Such a zone gets its own area and "
            "the class beneath it."
        )
    if result.repeated_hectares:
        feedback.info(f"The zones of '{layer}' overlap. Each has its whole area, and the totals count each pixel once.")


def _some(names: Sequence[Any], chosen: np.ndarray) -> str:
    found = [names[at] for at in np.flatnonzero(chosen).tolist()]
    return f"{counted(len(found), 'zone')} ({listed(found, MAX_NAMED_ZONES)})"
