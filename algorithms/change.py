"""The algorithms for change between two dates."""

from __future__ import annotations

from qgis.core import QgsProcessingOutputNumber

from ..core.change.detection import THRESHOLD
from ..core.runtime.feedback import Feedback
from ..core.workflows.change.from_images import detect_change
from ..core.workflows.change.from_maps import change_matrix
from ..core.workflows.cloud_masks import CLOUD_BAND, CLOUD_TYPE
from ..qgis_bridge.styles import band_style, map_style
from ..qgis_bridge.translation import tr
from . import parameters as declare
from .base import CHANGE, Algorithm
from .inputs import Inputs
from .parameters import Parameter
from .results import Results


class ChangeAlgorithm(Algorithm):
    """Compares the rasters BEFORE and AFTER."""

    section = CHANGE

    def values(self) -> list[QgsProcessingOutputNumber]:
        return [
            QgsProcessingOutputNumber("CHANGED_AREA", tr("Changed area, in hectares")),
            QgsProcessingOutputNumber("CHANGED_SHARE", tr("Changed share of the compared area, from 0 to 1")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.raster("BEFORE")
        inputs.raster("AFTER")


class ChangeMatrixAlgorithm(ChangeAlgorithm):
    key = "changematrix"
    title = tr("Change matrix")
    keywords = (
        *("post-classification comparison", "change detection statistics", "land cover change", "from-to"),
        *("transition matrix", "gain", "loss", "sankey", "deforestation"),
    )
    help = tr(
        "Compares the maps of two dates. It gives a from-to map with classes such as 'forest to cropland', the "
        "hectares of each pair, and each class's gain, loss and net change.\n\n"
        "Classes are matched by name or by code, as in 'Compare with a reference map'. The later map may have another "
        "grid or CRS. A pixel that is nodata or unclassified in either map stays so.\n\n"
        "The errors of both maps appear as change. For areas with 95% intervals, run 'Sampling design' on the from-to "
        "map, label its points, and run 'Area estimate'."
    )

    def parameters(self) -> list[Parameter]:
        pairs = declare.vector_output(
            "TABLE", tr("From-to areas"), tr("The hectares of each pair that occurs, including the unchanged pairs.")
        )
        pairs.setCreateByDefault(True)
        classes = tr("Each class's area on both dates, and its gain, loss and net change, in hectares.")
        before = tr("A classified raster. The result has its grid.")
        after = tr("A classified raster of the same area, on any grid.")
        return [
            declare.raster("BEFORE", tr("Earlier map"), before, suggest="earlier map"),
            declare.raster("AFTER", tr("Later map"), after, suggest="later map"),
            declare.raster_output("OUTPUT", tr("From-to map"), tr("A class for each from-to pair that occurs.")),
            pairs,
            declare.vector_output("CLASS_TABLE", tr("Gains and losses"), classes),
            declare.report_output(tr("Gains and losses, a flow chart and the change matrix."), by_default=True),
        ]

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        result = change_matrix(
            inputs.raster("BEFORE"),
            inputs.raster("AFTER"),
            results.path("OUTPUT", map_style),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        results.table("TABLE", result.table())
        results.table("CLASS_TABLE", result.class_table())
        results.set(CHANGED_AREA=result.changed_hectares, CHANGED_SHARE=result.changed_share)


class DetectChangeAlgorithm(ChangeAlgorithm):
    key = "detectchange"
    title = tr("Detect change")
    keywords = (
        *("change detection", "unsupervised", "ir-mad", "imad", "multivariate alteration detector"),
        *("image difference", "change vector analysis"),
    )
    help = tr(
        "Maps where two images of one place differ, without training. The map is 1 for unchanged and 2 for changed."
        "\n\n"
        "It uses IR-MAD and an automatic threshold, so the images need no normalising. They may differ in units, "
        "bands, band order, grid and CRS.\n\n"
        "Any change of the spectrum is mapped, including harvests and clouds. Choose images of the same season. Clouds "
        "must be nodata, as after 'Import product', or be marked by a cloud band or by cloud masks."
    )

    def parameters(self) -> list[Parameter]:
        bands = tr("The bands to compare. By default, all but quality and terrain bands.")
        clouds = tr("Needed only if clouds are not nodata: one per image, the earlier first.")
        magnitude = tr("The strength of the change, in standard deviations of the noise of unchanged pixels.")
        before = tr("A raster with one or more bands. The map has its grid.")
        after = tr("An image of the same area, on any grid.")
        return [
            declare.raster("BEFORE", tr("Earlier image"), before, suggest="earlier image"),
            declare.raster("AFTER", tr("Later image"), after, suggest="later image"),
            declare.setting("THRESHOLD", THRESHOLD),
            *declare.advanced(
                declare.band("BEFORE_BANDS", tr("Bands of the earlier image"), bands, "BEFORE", multiple=True),
                declare.band("AFTER_BANDS", tr("Bands of the later image"), bands, "AFTER", multiple=True),
                declare.rasters("CLOUDS", tr("Cloud masks"), clouds, optional=True),
                declare.setting("CLOUD_BAND", CLOUD_BAND),
                declare.setting("CLOUD_TYPE", CLOUD_TYPE),
            ),
            *declare.masks(
                tr("Only the pixels inside these polygons are compared."),
                tr("Only the pixels where this raster is neither 0 nor nodata are compared."),
            ),
            declare.zero_fill(),
            declare.raster_output("OUTPUT", tr("Change map"), tr("1 for unchanged and 2 for changed.")),
            declare.raster_output("MAGNITUDE", tr("Magnitude"), magnitude, optional=True),
            declare.report_output(tr("The changed area, the histogram of the magnitude, and the threshold.")),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return [*super().values(), QgsProcessingOutputNumber("THRESHOLD_USED", tr("The threshold that was used"))]

    def check(self, inputs: Inputs) -> None:
        super().check(inputs)
        inputs.bands("BEFORE_BANDS")
        inputs.bands("AFTER_BANDS")

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        result = detect_change(
            inputs.raster("BEFORE"),
            inputs.raster("AFTER"),
            results.path("OUTPUT", map_style),
            threshold=inputs.setting("THRESHOLD", THRESHOLD),
            before_bands=inputs.bands("BEFORE_BANDS"),
            after_bands=inputs.bands("AFTER_BANDS"),
            clouds=inputs.rasters("CLOUDS") if inputs.given("CLOUDS") else None,
            cloud_band=inputs.setting("CLOUD_BAND", CLOUD_BAND),
            cloud_type=inputs.setting("CLOUD_TYPE", CLOUD_TYPE),
            **inputs.masks(on="BEFORE"),
            magnitude=results.optional_path("MAGNITUDE", band_style),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        results.set(
            CHANGED_AREA=result.changed_hectares, CHANGED_SHARE=result.changed_share, THRESHOLD_USED=result.threshold
        )
