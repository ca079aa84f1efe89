"""The algorithm that measures the classes of a map."""

from __future__ import annotations

from qgis.core import QgsProcessingOutputNumber

from ...core.runtime.feedback import Feedback
from ...core.workflows.deliver.areas import class_areas
from ...qgis_bridge.translation import tr
from .. import parameters as declare
from ..base import DELIVER, Algorithm
from ..inputs import Inputs
from ..parameters import Parameter
from ..results import Results


class ClassAreasAlgorithm(Algorithm):
    key = "classareas"
    title = tr("Class areas")
    section = DELIVER
    keywords = ("hectares", "zonal histogram", "tabulate area", "zonal statistics", "district", "class statistics")
    help = tr(
        "Gives the hectares and the share of each class, in the whole map or in each zone, such as a district or a "
        "parcel. Hectares are true ground areas, measured on the ellipsoid.\n\n"
        "A zone has the pixels whose centres it covers. Zones may overlap. The table also shows how much of each zone "
        "is not mapped, because it is nodata or outside the map.\n\n"
        "These are mapped areas, so they include the map's errors. 'Area estimate' corrects them with reference "
        "points, and gives confidence intervals."
    )

    def parameters(self) -> list[Parameter]:
        table = tr("A row for each zone and class, with its hectares and its share of the zone's mapped area.")
        return [
            declare.raster("CLASSIFIED", tr("Map"), tr("A classified raster."), suggest="map"),
            *zone_parameters(tr("Polygons in any CRS, such as districts. Without them, the whole map is measured.")),
            declare.vector_output("TABLE", tr("Class areas"), table, optional=False),
            declare.report_output(tr("The totals, a chart and the zones, as one HTML page."), by_default=True),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return [QgsProcessingOutputNumber("MAPPED_HA", tr("Mapped hectares, in all zones together"))]

    def check(self, inputs: Inputs) -> None:
        inputs.raster("CLASSIFIED")
        check_zones(inputs)

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        report = results.optional_path("REPORT")
        result = class_areas(inputs.raster("CLASSIFIED"), **inputs.zones(), report=report, feedback=feedback)
        results.table("TABLE", result.table())
        results.set(MAPPED_HA=result.hectares.sum())


def zone_parameters(help: str) -> list[Parameter]:
    names = tr(
        "The field that names the zones. Features with the same value are one zone. Without a field, each feature is "
        "a zone, named by its id."
    )
    return [
        declare.vector("ZONES", tr("Zones"), help, declare.POLYGONS, optional=True),
        declare.field("ZONE_FIELD", tr("Zone field"), names, "ZONES", optional=True),
    ]


def check_zones(inputs: Inputs) -> None:
    if inputs.given("ZONES") and inputs.text("ZONE_FIELD"):
        inputs.check_field("ZONES", "ZONE_FIELD")
