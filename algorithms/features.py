"""The stackbands algorithm.

What the algorithms that add bands to an image share.

The spectralindices algorithm.

The localstatistics algorithm.

The principalcomponents and fishertransform algorithms.

Algorithms that build bands.
"""

from __future__ import annotations

from typing import Any

from .. import core
from ..core import InputError
from ..core.data.sensors import CLOUD_TYPES, PRODUCTS, ROLES, SENSORS
from ..core.estimators.projection import MATRICES, PrincipalComponents
from ..core.features.indices import INDEX_NAMES, INDICES
from ..core.features.texture import DEFAULT_RADIUS, MAX_RADIUS, STATISTICS
from ..core.runtime.feedback import Feedback
from ..core.workflows.features.derived_bands import local_statistics, spectral_indices
from ..core.workflows.features.stacking import EXTENTS, RESAMPLINGS, RESOLUTIONS
from ..core.workflows.features.transforms import fisher_transform, principal_components
from ..qgis_bridge.styles import band_style, components_style, image_style
from ..qgis_bridge.translation import tr
from . import parameters as declare
from .base import FEATURES, Algorithm
from .inputs import Inputs
from .parameters import Parameter
from .results import Results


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


def append_parameter() -> Parameter:
    help = tr("Write the image's own bands first, so that the result can go straight into a classifier.")
    return declare.flag("APPEND", tr("Keep the image's bands"), help)


def compress_parameter() -> Parameter:
    help = tr("Without it, the run is about twice as fast. Real numbers shrink little, but nodata does.")
    return declare.advanced(declare.flag("COMPRESS", tr("Compress the output"), help, default=True))[0]


def derived_outputs(title: str) -> list[Parameter]:
    return [
        compress_parameter(),
        declare.raster_output("OUTPUT", title, tr("The new bands, named, as real numbers.")),
        declare.report_output(tr("Each new band's definition and range of values.")),
    ]


def derived_arguments(inputs: Inputs, results: Results) -> dict[str, Any]:
    """The layer opens on the last band, which is always a new one."""
    return {
        "image": inputs.raster(),
        "output": results.path("OUTPUT", lambda layer: band_style(layer, layer.bandCount())),
        "append": inputs.flag("APPEND"),
        "compress": inputs.flag("COMPRESS"),
        "report": results.optional_path("REPORT"),
    }


class SpectralIndicesAlgorithm(Algorithm):
    key = "spectralindices"
    title = tr("Spectral indices")
    section = FEATURES
    keywords = (
        *INDICES,
        "tasseled cap",
        "tasselled cap",
        "kauth-thomas",
        "band ratio",
        "band arithmetic",
        "vegetation",
    )
    help = tr(
        "Works out indices of vegetation (NDVI, EVI, SAVI), water (NDWI, MNDWI), moisture (NDMI), built-up land "
        "(NDBI), burns (NBR) and bare soil (BSI), the tasselled cap, and any ratio or normalised difference.\n\n"
        "Choose the sensor, or pick the bands by hand under the advanced parameters. EVI, SAVI and the tasselled "
        "cap need reflectance from 0 to 1, and refuse raw counts: give the scale and offset, or declare them with "
        "'Stack bands'."
    )

    def parameters(self) -> list[Parameter]:
        names = [*(index.name for index in INDICES.values()), tr("Tasselled cap")]
        indices = tr("With none chosen, and no ratio or difference given, it is NDVI.")
        sensors = [tr("From the bands' names"), *(sensor.title for sensor in SENSORS.values())]
        sensor = tr(
            "Tells which band is red, near-infrared and so on. It is not needed if the image gives wavelengths, "
            "if its bands have names such as 'red' and 'nir', or if it was stacked from a product's own files."
        )
        return [
            declare.image(),
            declare.choices("INDICES", tr("Indices"), indices, names, []),
            declare.choice("SENSOR", tr("Sensor"), sensor, sensors),
            append_parameter(),
            *declare.advanced(*_role_parameters(), *_pair_parameters(), *_unit_parameters()),
            *derived_outputs(tr("Indices")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.raster()
        _roles(inputs)
        _pairs(inputs, "RATIOS")
        _pairs(inputs, "DIFFERENCES")

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        spectral_indices(
            **derived_arguments(inputs, results),
            indices=inputs.choices("INDICES", INDEX_NAMES),
            sensor=inputs.choice("SENSOR", [None, *SENSORS]),
            roles=_roles(inputs),
            ratios=_pairs(inputs, "RATIOS"),
            differences=_pairs(inputs, "DIFFERENCES"),
            scale=inputs.optional_real("SCALE"),
            offset=inputs.optional_real("OFFSET"),
            feedback=feedback,
        )


def _role_parameters() -> list[Parameter]:
    titles = [
        tr("Blue band"),
        tr("Green band"),
        tr("Red band"),
        tr("Near-infrared band"),
        tr("Shortwave infrared band, 1.6 µm"),
        tr("Shortwave infrared band, 2.2 µm"),
    ]
    help = tr("Overrides the sensor and the bands' names.")
    return [declare.band(role.upper(), title, help) for role, title in zip(ROLES, titles)]


def _pair_parameters() -> list[Parameter]:
    headers = [tr("Band A"), tr("Band B")]
    ratios = tr("A row of two band numbers gives A / B. On the command line: 4,3,5,4.")
    differences = tr("A row of two band numbers gives (A - B) / (A + B). On the command line: 4,3,5,4.")
    return [
        declare.matrix("RATIOS", tr("Ratios"), ratios, headers),
        declare.matrix("DIFFERENCES", tr("Normalised differences"), differences, headers),
    ]


def _unit_parameters() -> list[Parameter]:
    scale = tr(
        "Reflectance = stored value x scale + offset, in place of what the image declares. "
        "It is 0.0001 for Sentinel-2, and 0.0000275 for Landsat Collection 2 Level-2."
    )
    offset = tr("It is -0.1 for Sentinel-2 from baseline 04.00, and -0.2 for Landsat Collection 2 Level-2.")
    return [
        declare.with_decimals(declare.real("SCALE", tr("Scale"), scale, None), 10),
        declare.real("OFFSET", tr("Offset"), offset, None),
    ]


def _roles(inputs: Inputs) -> dict[str, int]:
    """The dialog gives -1 for a band that is not set."""
    numbers = {role: inputs.optional_integer(role.upper()) for role in ROLES}
    return {role: number for role, number in numbers.items() if number is not None and number != -1}


def _pairs(inputs: Inputs, name: str) -> list[tuple[int, int]]:
    rows = [[word.removesuffix(".0") for word in row] for row in inputs.rows(name)]
    for row in rows:
        if not all(word.isdecimal() for word in row):
            raise InputError(f"{name} has the row '{','.join(row)}'. Give two band numbers, such as 4,3.")
    return [(int(first), int(second)) for first, second in rows]


class LocalStatisticsAlgorithm(Algorithm):
    key = "localstatistics"
    title = tr("Local statistics")
    section = FEATURES
    keywords = ("texture", "focal statistics", "occurrence measures", "moving window", "variance", "neighbourhood")
    help = tr(
        "The mean and standard deviation of each band in a square window around each pixel. As texture, they tell "
        "rough from smooth cover of the same colour, such as forest from crops or town from bare soil.\n\n"
        "Nodata pixels count in no window and stay nodata. At the image's edge, a window has fewer pixels."
    )

    def parameters(self) -> list[Parameter]:
        radius = tr("In pixels: 1 gives a window of 3 x 3, and 2 one of 5 x 5.")
        statistics = [tr("Mean"), tr("Standard deviation")]
        return [
            declare.image(),
            declare.integer("RADIUS", tr("Radius"), radius, DEFAULT_RADIUS, 1, MAX_RADIUS),
            declare.choices("STATISTICS", tr("Statistics"), tr("Each gives a band for each band."), statistics, [0, 1]),
            append_parameter(),
            *declare.advanced(declare.bands()),
            *derived_outputs(tr("Local statistics")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.raster()
        inputs.bands()

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        local_statistics(
            **derived_arguments(inputs, results),
            radius=inputs.integer("RADIUS"),
            statistics=inputs.choices("STATISTICS", STATISTICS),
            bands=inputs.bands(),
            feedback=feedback,
        )


class PrincipalComponentsAlgorithm(Algorithm):
    key = "principalcomponents"
    title = tr("Principal components")
    section = FEATURES
    keywords = ("pca", "forward pc rotation", "eigenvector", "dimensionality reduction", "karhunen-loeve", "scree")
    help = tr(
        "Turns correlated bands into uncorrelated components, in order of variance, so that a few of them hold "
        "most of the image. The report has the loadings and a scree plot.\n\n"
        "Each image has its own components. To classify a second image with the same classifier, save the Model "
        "here and run 'Apply model' on that image, which gives it the same components."
    )

    def parameters(self) -> list[Parameter]:
        variance = tr("Instead of a number: keep the fewest components that hold this percentage of the variance.")
        matrix = tr("Correlation gives every band the same weight. Choose it if the bands are in different units.")
        return [
            declare.image(),
            _count(tr("How many components to keep. By default, all of them.")),
            declare.real("VARIANCE", tr("Variance to keep, %"), variance, None, 1, 100),
            declare.choice("MATRIX", tr("Matrix"), matrix, [tr("Covariance"), tr("Correlation")]),
            *declare.advanced(declare.bands()),
            *_masks_and_outputs(tr("Statistics come from there alone."), tr("Eigenvalues, scree plot and loadings.")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.raster()
        inputs.bands()
        PrincipalComponents(**_settings(inputs))

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        arguments = {**_settings(inputs), **_arguments(inputs, results)}
        principal_components(inputs.raster(), bands=inputs.bands(), **arguments, feedback=feedback)


class FisherTransformAlgorithm(Algorithm):
    key = "fishertransform"
    title = tr("Fisher transform")
    section = FEATURES
    keywords = ("canonical", "discriminant analysis", "lda", "cda", "feature extraction", "dimensionality reduction")
    help = tr(
        "Finds the combinations of bands that best separate the training classes, and writes them as an image: "
        "at most one fewer than there are classes. The report plots the classes on them.\n\n"
        "Principal components keep variance, whatever it comes from. These keep what tells your classes apart. "
        "Save the Model to give another image the same components with 'Apply model'."
    )

    def parameters(self) -> list[Parameter]:
        return [
            *declare.samples(),
            _count(tr("How many components to keep. By default, all: one fewer than the classes, at most.")),
            *_masks_and_outputs(
                tr("Training areas elsewhere still count."), tr("The classes, scree plot and loadings.")
            ),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.check_samples()

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        count = inputs.optional_integer("COUNT") or None
        fisher_transform(**inputs.samples(), count=count, **_arguments(inputs, results), feedback=feedback)


def _count(help: str) -> Parameter:
    return declare.integer("COUNT", tr("Number of components"), help, None)


def _settings(inputs: Inputs) -> dict[str, Any]:
    percentage = inputs.optional_real("VARIANCE")
    return {
        "count": inputs.optional_integer("COUNT") or None,
        "variance": None if percentage is None else percentage / 100,
        "matrix": inputs.choice("MATRIX", MATRICES),
    }


def _masks_and_outputs(mask_note: str, report: str) -> list[Parameter]:
    polygons = f"{tr('Transform only inside these polygons.')} {mask_note}"
    raster = f"{tr('Transform only where this raster is neither 0 nor nodata.')} {mask_note}"
    return [
        *declare.advanced(
            declare.vector("MASK", tr("Mask polygons"), polygons, declare.POLYGONS, optional=True),
            declare.raster("MASK_RASTER", tr("Mask raster"), raster, optional=True),
        ),
        compress_parameter(),
        declare.raster_output("OUTPUT", tr("Components"), tr("A band for each component, the strongest first.")),
        declare.model_output(),
        declare.report_output(report),
    ]


def _arguments(inputs: Inputs, results: Results) -> dict[str, Any]:
    return {
        "mask": inputs.optional_features("MASK"),
        "mask_raster": inputs.optional_raster("MASK_RASTER"),
        "output": results.path("OUTPUT", components_style),
        "model": results.optional_path("MODEL"),
        "record_image": False,
        "compress": inputs.flag("COMPRESS"),
        "report": results.optional_path("REPORT"),
    }
