"""Training and reference data from any source: a vector layer, a GeoDataFrame, or a raster or array of labels."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Union

import numpy as np
from osgeo import gdal, ogr

from ..data.labels import Label
from ..data.legend import ClassStyle
from ..data.tables import Points
from ..runtime.errors import InputError
from ..runtime.feedback import Feedback, cancellable
from .gdal_calls import gdal_errors, ignored_gdal_errors, memory_vector, open_raster
from .paths import without_credentials
from .raster.class_counts import check_class_count, classes_of
from .raster.engine import map_blocks
from .raster.image import Image, Raster, RasterLike, as_raster
from .raster.maps import ClassMap, as_classes, open_map
from .raster.memory import MemoryFile, is_raster_object
from .raster.opening import placed_on
from .raster.reader import Block
from .vector.features import LABEL_FIELD, Features, FeaturesLike, as_vector, has_layers, is_vector_object

LABELS_NAME = "in-memory labels"
UNLABELLED = 0

LayerLike = Union[FeaturesLike, RasterLike, Points]


def as_features(source: LayerLike, feedback: Feedback, image: Image | None = None) -> Features:
    """Labels become a polygon for each connected patch of one class. An array of labels has the grid of `image`."""
    if isinstance(source, Points):
        columns = {name: source.table.column(name) for name in source.table.columns}
        return Features("points", source.crs, range(1, len(source.xs) + 1), list(source.geometries()), columns)
    if isinstance(source, Raster) or is_raster_object(source):
        return _label_polygons(source, image, feedback)
    if is_vector_object(source):
        return as_vector(source, feedback)
    if not isinstance(source, (str, os.PathLike)):
        raise InputError(
            "Training or reference data must be the path of a vector layer or of a label raster, a GeoDataFrame, or "
            f"an array or dataset of labels, not {type(source).__name__}."
        )
    try:
        return as_vector(source, feedback)
    except InputError:
        if not _is_only_raster(without_credentials(os.fspath(source))):
            raise
    return _label_polygons(source, image, feedback)


def _is_only_raster(path: str) -> bool:
    with ignored_gdal_errors():
        return not has_layers(path) and open_raster(path).RasterCount > 0
    return False


def _label_polygons(source: RasterLike, image: Image | None, feedback: Feedback) -> Features:
    labels = as_classes(open_map(as_raster(source, LABELS_NAME), feedback), feedback)
    placed = labels.image if image is None else placed_on(labels.image, image)
    with gdal_errors(f"Cannot make polygons from '{placed.name}'", "Check that it is a raster of class codes."):
        codes, geometries = _polygonise(placed, labels.unclassified, feedback.part(0, 0))
    if not codes:
        raise InputError(
            f"'{placed.name}' has no labelled pixel: every pixel is 0, nodata or masked. Give the classes codes from 1."
        )
    if UNLABELLED in labels.legend.codes:
        name = labels.legend.names[labels.legend.codes.index(UNLABELLED)]
        feedback.warn(f"Class '{name}' of '{placed.name}' is left out, because its code 0 means 'not labelled'.")
    label_of, styles = _classes(labels)
    columns = {LABEL_FIELD: [label_of.get(code, code) for code in codes]}
    ids = range(1, len(codes) + 1)
    return Features(placed.name, placed.grid.crs, ids, geometries, columns, styles, placed.files, from_labels=True)


def _classes(labels: ClassMap) -> tuple[Mapping[int, Label], Mapping[Label, ClassStyle]]:
    """The label of each code, and its style. Where Thematica numbered the user's names, the names are the labels."""
    legend = labels.legend
    label_of: dict[int, Label] = {
        code: name if legend.numbered and name != str(code) else code for code, name, _ in legend.entries()
    }
    return label_of, {label_of[code]: ClassStyle(name, colour) for code, name, colour in legend.entries()}


def _polygonise(labels: Image, unclassified: int | None, feedback: Feedback) -> tuple[list[int], list[bytes]]:
    """The code and the WKB of each patch. Pixels that touch at a corner are in the same patch."""

    def codes_of(block: Block) -> np.ndarray:
        classes = classes_of(block, labels.name)
        codes = [UNLABELLED if code in (None, unclassified) else code for code in classes.codes]
        return np.array(codes, np.int32)[classes.positions]

    # A compressed copy applies every rule on nodata, and needs little memory.
    file, options = MemoryFile(LABELS_NAME), ["TILED=YES", "COMPRESS=DEFLATE", "ZLEVEL=1", "BIGTIFF=IF_SAFER"]
    raster = gdal.GetDriverByName("GTiff").Create(
        file.path, labels.grid.width, labels.grid.height, 1, gdal.GDT_Int32, options
    )
    raster.SetGeoTransform(labels.grid.transform)
    band = raster.GetRasterBand(1)
    band.SetNoDataValue(UNLABELLED)
    for window, values in map_blocks([labels], codes_of, feedback):
        band.WriteArray(values, window.column, window.row)
        band.FlushCache()
    dataset = memory_vector()
    layer = dataset.CreateLayer("patches")
    layer.CreateField(ogr.FieldDefn(LABEL_FIELD, ogr.OFTInteger))
    gdal.Polygonize(band, band.GetMaskBand(), layer, 0, ["8CONNECTED=8"])
    found = cancellable(layer, feedback)
    patches = [(each.GetFieldAsInteger(0), bytes(each.GetGeometryRef().ExportToIsoWkb())) for each in found]
    codes = [code for code, _ in patches]
    check_class_count(set(codes), labels.name)
    return codes, [geometry for _, geometry in patches]
