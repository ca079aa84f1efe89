"""The algorithm that converts a map to polygons."""

from __future__ import annotations

from ...core.io.raster.maps import open_map
from ...core.runtime.feedback import Feedback
from ...core.spatial.outlines import TOLERANCE
from ...core.workflows.deliver.polygons import DISSOLVE, class_polygons
from ...qgis_bridge.translation import tr
from .. import parameters as declare
from ..base import DELIVER, Algorithm
from ..inputs import Inputs
from ..parameters import POLYGONS, Parameter
from ..results import Results


class MapToPolygonsAlgorithm(Algorithm):
    key = "maptopolygons"
    title = tr("Map to polygons")
    section = DELIVER
    keywords = ("polygonize", "polygonise", "vectorize", "raster to vector", "classification to vector", "shapefile")
    help = tr(
        "Makes a polygon of each patch of a map, with its class code, class name and area in hectares. The polygons "
        "have the colours of the map, and the style is saved with the file.\n\n"
        "A map with speckle gives very many small polygons. Run 'Majority filter' with a minimum mapping unit first, "
        "and turn off its 'Connect pixels at corners'."
    )

    def parameters(self) -> list[Parameter]:
        source = tr("A classified raster, from Thematica or any other program.")
        output = tr("A layer with the fields code, class and area_ha. Areas are measured on the ellipsoid.")
        return [
            declare.raster("CLASSIFIED", tr("Map"), source, suggest="map"),
            declare.setting("DISSOLVE", DISSOLVE),
            declare.setting("TOLERANCE", TOLERANCE),
            declare.vector_output("OUTPUT", tr("Polygons"), output, POLYGONS, optional=False),
        ]

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        source = open_map(inputs.raster("CLASSIFIED"), feedback)
        dissolve, tolerance = inputs.setting("DISSOLVE", DISSOLVE), inputs.setting("TOLERANCE", TOLERANCE)
        results.polygons("OUTPUT", class_polygons(source, dissolve, tolerance, feedback))
        feedback.progress(1)
