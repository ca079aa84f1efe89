"""The stackbands algorithm."""

from __future__ import annotations

from ... import core
from ...core.feedback import Feedback
from ...core.sensors import CLOUD_TYPES, PRODUCTS
from ...core.workflows.stacking import EXTENTS, RESAMPLINGS, RESOLUTIONS
from .. import parameters as declare
from ..base import FEATURES, Algorithm
from ..inputs import Inputs
from ..parameters import Parameter
from ..results import Results
from ..translation import tr
from .styles import image_style


class StackBandsAlgorithm(Algorithm):
    key = "stackbands"
    title = tr("Stack bands")
    section = FEATURES
    page = "data.md"
    keywords = ("layer stacking", "composite bands", "band set", "merge", "vrt", "landsat", "sentinel", "cloud mask")
    help = tr(
        "Joins rasters, such as the one-band files of a Landsat or Sentinel-2 scene, into one image with named "
        "bands, in the order that you give. They may differ in resolution, extent, type and nodata.\n\n"
        "Save as .vrt for a light file that refers to the originals, or as .tif for a copy."
    )

    def parameters(self) -> list[Parameter]:
        products = [
            tr("As the files declare"),
            tr("Landsat Collection 2 Level-2"),
            tr("Sentinel-2, baseline 04.00 or later"),
            tr("Sentinel-2, before baseline 04.00"),
        ]
        product = tr(
            "Declares the product's scale, offset and fill value, so that its bands are read as reflectance. "
            "Other bands, such as a DEM, do not change. A product that does not fit the files is refused."
        )
        clouds = tr("A Sentinel-2 SCL or Landsat QA_PIXEL band. Clouds, cirrus, cloud shadows and fill are masked.")
        return [
            declare.rasters("INPUT", tr("Rasters"), tr("The rasters, in the order of the bands.")),
            declare.choice("PRODUCT", tr("Product"), product, products),
            declare.raster("CLOUDS", tr("Cloud band"), clouds, optional=True),
            *declare.advanced(*_value_parameters(), *_grid_parameters()),
            declare.raster_output("OUTPUT", tr("Stack"), tr("A .vrt, or a raster file such as .tif.")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.rasters("INPUT")

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        core.stack_bands(
            inputs.rasters("INPUT"),
            results.path("OUTPUT", image_style),
            names=inputs.text("NAMES").split(",") if inputs.text("NAMES") else None,
            resolution=inputs.choice("RESOLUTION", RESOLUTIONS),
            extent=inputs.choice("EXTENT", EXTENTS),
            resampling=inputs.choice("RESAMPLING", RESAMPLINGS),
            product=inputs.choice("PRODUCT", [None, *PRODUCTS]),
            scale=inputs.optional_real("SCALE"),
            offset=inputs.optional_real("OFFSET"),
            fill=inputs.optional_real("FILL"),
            clouds=inputs.optional_raster("CLOUDS"),
            cloud_type=inputs.choice("CLOUD_TYPE", [None, *CLOUD_TYPES]),
            feedback=feedback,
        )


def _value_parameters() -> list[Parameter]:
    names = tr("One for each band, with commas between. By default they come from the files.")
    scale = tr(
        "Declares physical value = stored value x scale + offset, for every band or for the bands of the chosen "
        "product. Stored values do not change."
    )
    kinds = [tr("From its name or values"), "Sentinel-2 SCL", "Landsat QA_PIXEL"]
    return [
        declare.text("NAMES", tr("Band names"), names),
        declare.with_decimals(declare.real("SCALE", tr("Scale"), scale, None), 10),
        declare.real("OFFSET", tr("Offset"), tr("Added after the scale, so it is in physical units."), None),
        declare.real("FILL", tr("Fill value"), tr("A stored value that means nodata, besides any declared one."), None),
        declare.choice("CLOUD_TYPE", tr("Type of cloud band"), tr("How the cloud band's values are read."), kinds),
    ]


def _grid_parameters() -> list[Parameter]:
    resolutions = [tr("Finest"), tr("Coarsest"), tr("First")]
    extents = [tr("Union"), tr("Intersection")]
    methods = [tr("Nearest neighbour"), tr("Bilinear"), tr("Cubic"), tr("Average")]
    return [
        declare.choice("RESOLUTION", tr("Grid"), tr("Which raster's pixels the stack takes."), resolutions),
        declare.choice("EXTENT", tr("Extent"), tr("The area that any raster covers, or that all do."), extents),
        declare.choice("RESAMPLING", tr("Resampling"), tr("Nearest neighbour keeps the measured values."), methods),
    ]
