"""Converting a map to polygons with class names and hectares."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...data.tables import Categories, Polygons
from ...io.output.staging import staged
from ...io.output.tables import write_polygons
from ...io.paths import PathLike
from ...io.polygonising import polygonise
from ...io.raster.class_counts import complete_legend
from ...io.raster.image import RasterLike
from ...io.raster.maps import ClassMap, open_map
from ...io.raster.probe import check_has_data
from ...runtime.feedback import Feedback, running
from ...runtime.settings import Flag
from ...spatial.outlines import TOLERANCE

DISSOLVE = Flag("Dissolve by class", "Write one feature per class, which contains all its polygons.", False)
FIELDS = {"code": int, "class": str, "area_ha": float}


def map_to_polygons(
    classified: RasterLike,
    output: PathLike,
    *,
    dissolve: bool = DISSOLVE.default,
    tolerance: float = TOLERANCE.default,
    feedback: Feedback | None = None,
) -> None:
    """Write a polygon for each patch of a map, with the fields `code`, `class` and `area_ha`.

    Args:
        classified: The map. Pixels of one class that share a side are in the same patch. Nodata has no polygons.
        output: Where to write the layer. A GeoPackage contains its style, and other formats have it in a .qml file.
        dissolve: Write one feature per class.
        tolerance: Simplify the boundaries, moving none by more than this many pixels. This leaves no gaps or overlaps.
    """
    DISSOLVE.check(dissolve)
    TOLERANCE.check(tolerance)
    with running(feedback) as feedback:
        source = open_map(classified, feedback)
        with staged(source.image.files, feedback) as staging:
            path = staging.temporary_path(output)
            write_polygons(path, class_polygons(source, dissolve, tolerance, feedback), feedback)
            feedback.progress(1)


def class_polygons(source: ClassMap, dissolve: bool, tolerance: float, feedback: Feedback) -> Polygons:
    counting, tracing = feedback.parts([1, 39])
    check_has_data(source.image, counting)
    entries = complete_legend(source, counting).entries(source.unclassified)
    names = {code: name for code, name, _ in entries}

    def columns(codes: np.ndarray, hectares: np.ndarray) -> list[Any]:
        return [codes, [names[code] for code in codes.tolist()], hectares]

    return polygonise(source.image, FIELDS, columns, tracing, Categories("code", entries), tolerance, dissolve)
