"""Object-based classification: segmenting an image, and giving each segment or parcel one class."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from qgis.core import (
    QgsFeature,
    QgsFields,
    QgsFillSymbol,
    QgsHillshadeRenderer,
    QgsProcessingOutputDefinition,
    QgsProcessingOutputNumber,
    QgsRasterLayer,
    QgsSingleSymbolRenderer,
    QgsVectorLayer,
)
from qgis.PyQt.QtGui import QPainter

from ..core.data.tables import Table
from ..core.io.output.staging import staged
from ..core.io.raster.image import Image
from ..core.io.raster.opening import open_image
from ..core.runtime.feedback import Feedback
from ..core.spatial.segmentation import COMPACTNESS, SIZE
from ..core.workflows.objects.classifying import (
    KEEP_OUTSIDE,
    ObjectClasses,
    added_fields,
    categories,
    check_one_source,
    classify_objects,
    segment_class_polygons,
)
from ..core.workflows.objects.segmenting import segment_polygons, write_segments
from ..qgis_bridge.layers import own_features
from ..qgis_bridge.sinks import fields_for, write_features
from ..qgis_bridge.styles import confidence_style, map_style, polygon_style
from ..qgis_bridge.translation import tr
from . import parameters as declare
from .base import REFINE, Algorithm
from .classify.base import map_output
from .inputs import Inputs
from .parameters import POLYGONS, Parameter
from .results import Results


class SegmentAlgorithm(Algorithm):
    key = "segment"
    title = tr("Segment image")
    section = REFINE
    page = "objects.md"
    keywords = ("segmentation", "obia", "object based", "superpixels", "region merging", "mean shift", "slic")
    help = tr(
        "Divides an image into segments: connected regions of similar pixels, whose boundaries follow the edges in the "
        "image. It needs no training data.\n\n"
        "To make an object-based map, classify the image. Then run 'Classify objects' with these segments and the "
        "map or its probabilities."
    )

    def parameters(self) -> list[Parameter]:
        ids = tr("The id of each pixel's segment, from 1. Nodata is 0.")
        outlines = tr("A polygon per segment, with the fields segment and area_ha.")
        return [
            declare.image(),
            declare.setting("SIZE", SIZE),
            *declare.advanced(declare.setting("COMPACTNESS", COMPACTNESS), declare.bands()),
            declare.raster_output("OUTPUT", tr("Segments"), ids),
            declare.vector_output("POLYGONS", tr("Segment polygons"), outlines, POLYGONS),
        ]

    def values(self) -> list[QgsProcessingOutputDefinition]:
        return [QgsProcessingOutputNumber("COUNT", tr("Number of segments"))]

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        size = SIZE.check(inputs.setting("SIZE", SIZE))
        compactness = COMPACTNESS.check(inputs.setting("COMPACTNESS", COMPACTNESS))
        image = open_image(inputs.raster(), inputs.bands(), feedback)
        merging, tracing = feedback.parts([1, results.wanted("POLYGONS")])
        # The polygons are traced from the raster while it is still at its temporary path.
        with staged(image.files) as staging:
            path = staging.temporary_path(results.path("OUTPUT", _segments_style))
            results.set(COUNT=write_segments(image, path, size, compactness, merging).count)
            if results.wanted("POLYGONS"):
                results.polygons("POLYGONS", segment_polygons(path, tracing), _outline_style)


class ClassifyObjectsAlgorithm(Algorithm):
    key = "classifyobjects"
    title = tr("Classify objects")
    section = REFINE
    page = "objects.md"
    keywords = ("obia", "object based", "per field", "parcels", "segments", "zonal majority", "majority vote")
    help = tr(
        "Gives each object one class: the class with the highest mean probability, or the most frequent class of a "
        "map. The objects are either the segments of 'Segment image' or your own polygons, such as parcels.\n\n"
        "Your polygons keep their geometry and fields, and get the class, its confidence and the number of pixels."
    )

    def parameters(self) -> list[Parameter]:
        scores = tr("The Probabilities output of a classifier, or a classified raster from any program.")
        segments = tr("A raster of segment ids, on any grid. 0 and nodata mean no segment. Give this or the polygons.")
        parcels = tr("Your own objects, such as parcels, in any CRS. They may overlap. Give this or the segments.")
        polygons = tr("The objects, with the fields code, class, confidence and pixels.")
        confidence = tr("From 0 to 1: the mean probability of the object's class, or its share of the object's pixels.")
        return [
            declare.raster("INPUT", tr("Probabilities or map"), scores, suggest="probabilities or map"),
            declare.raster("SEGMENTS", tr("Segments"), segments, optional=True, suggest="segments"),
            declare.vector("OBJECTS", tr("Polygons"), parcels, POLYGONS, optional=True),
            declare.setting("KEEP_OUTSIDE", KEEP_OUTSIDE),
            map_output(),
            declare.vector_output("POLYGONS", tr("Classified objects"), polygons, POLYGONS),
            declare.raster_output("CONFIDENCE", tr("Confidence"), confidence, optional=True),
            declare.report_output(tr("The number of objects per class, and their confidence.")),
        ]

    def check(self, inputs: Inputs) -> None:
        check_one_source(inputs.given("SEGMENTS"), inputs.given("OBJECTS"))

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        classifying, tracing = feedback.parts([1, 2 * (results.wanted("POLYGONS") and inputs.given("SEGMENTS"))])
        result = classify_objects(
            inputs.raster(),
            results.path("OUTPUT", map_style),
            segments=inputs.optional_raster("SEGMENTS"),
            objects=inputs.optional_features("OBJECTS"),
            keep_outside=inputs.setting("KEEP_OUTSIDE", KEEP_OUTSIDE),
            confidence=results.optional_path("CONFIDENCE", confidence_style),
            report=results.optional_path("REPORT"),
            feedback=classifying,
        )
        if results.wanted("POLYGONS"):
            if isinstance(result.source, Image):
                results.polygons("POLYGONS", segment_class_polygons(result, result.source, tracing))
            else:
                _write_parcels(result, inputs, results)


def _write_parcels(result: ObjectClasses, inputs: Inputs, results: Results) -> None:
    """The layer's original features, in its own CRS, with the new fields."""
    source = inputs.source("OBJECTS")
    fields, added = QgsFields(source.fields()), added_fields(source.fields().names(), inputs.feedback)
    fields.extend(fields_for(Table(list(added), [], added)))
    rows = dict(zip(result.ids.tolist(), zip(*result.columns())))

    def features() -> Iterator[QgsFeature]:
        for feature in own_features(source):
            if feature.id() in rows:
                values = [*feature.attributes(), *rows[feature.id()]]
                feature.setFields(fields)
                feature.setAttributes(values)
                yield feature

    style = polygon_style(categories(result, next(iter(added))))
    layer = fields, features(), source.wkbType(), source.sourceCrs()
    results.layer("POLYGONS", *layer, style, partial(write_features, *layer, inputs.feedback, keeps_fid=True))


def _outline_style(layer: QgsVectorLayer) -> None:
    """Only the boundaries, so that the image shows through."""
    symbol = QgsFillSymbol.createSimple({"style": "no", "outline_color": "#ffe600", "outline_width": "0"})
    layer.setRenderer(QgsSingleSymbolRenderer(symbol))


def _segments_style(layer: QgsRasterLayer) -> None:
    """Dark boundaries over the layers below. Lit from straight above, a hillshade is white except where ids change."""
    renderer = QgsHillshadeRenderer(layer.dataProvider(), 1, 0, 0)  # QGIS measures the altitude from the zenith
    renderer.setZFactor(1e6)
    renderer.setOpacity(0.6)
    layer.setRenderer(renderer)
    layer.setBlendMode(QPainter.CompositionMode.CompositionMode_Multiply)
