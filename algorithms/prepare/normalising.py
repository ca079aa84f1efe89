"""The normalise algorithm."""

from __future__ import annotations

from ...core.change.normalisation import METHOD
from ...core.runtime.feedback import Feedback
from ...core.workflows.prepare.normalising import normalise
from ...qgis_bridge.styles import image_style
from ...qgis_bridge.translation import tr
from .. import parameters as declare
from ..base import PREPARE, Algorithm
from ..inputs import Inputs
from ..parameters import Parameter
from ..results import Results


class NormaliseAlgorithm(Algorithm):
    key = "normalise"
    title = tr("Normalise image")
    section = PREPARE
    page = "normalising.md"
    keywords = ("normalize", "radiometric", "ir-mad", "histogram matching", "pseudo-invariant", "haze", "another date")
    help = tr(
        "Matches an image to a reference image, with a gain and an offset for each band. This removes differences "
        "of atmosphere, illumination and calibration, so that a model trained on the reference can map the image.\n\n"
        "Where the images overlap, the fit uses the pixels that did not change, found by IR-MAD. Clouds and real "
        "change need no mask. Otherwise it matches robust statistics of the bands.\n\n"
        "Bands are matched by what they measure, and the reference may have another grid. Quality bands keep their "
        "values. A poor fit gives a warning, and the report shows the fit of each band."
    )

    def parameters(self) -> list[Parameter]:
        reference = tr("The image to match, such as the one that a model was trained on. It may have any grid and CRS.")
        pairs = tr(
            "The reference's band for each band of the image. Needed only if they are not matched automatically."
        )
        return [
            declare.image(),
            declare.raster("REFERENCE", tr("Reference image"), reference),
            declare.setting("METHOD", METHOD),
            *declare.advanced(
                declare.bands(),
                declare.band("REFERENCE_BANDS", tr("Reference bands"), pairs, "REFERENCE", multiple=True),
            ),
            *declare.masks(
                tr("Fit only to the image's pixels inside these polygons. The whole image is written."),
                tr("Fit only to the image's pixels where this raster is neither 0 nor nodata."),
            ),
            declare.compress(),
            declare.raster_output("OUTPUT", tr("Normalised image"), tr("The image in the units of the reference.")),
            declare.report_output(tr("The gain, the offset and the fit of each band.")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.raster()
        inputs.raster("REFERENCE")
        inputs.bands()
        inputs.bands("REFERENCE_BANDS")

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        normalise(
            inputs.raster(),
            inputs.raster("REFERENCE"),
            results.path("OUTPUT", image_style),
            method=inputs.setting("METHOD", METHOD),
            bands=inputs.bands(),
            reference_bands=inputs.bands("REFERENCE_BANDS"),
            **inputs.masks(),
            report=results.optional_path("REPORT"),
            compress=inputs.flag("COMPRESS"),
            feedback=feedback,
        )
