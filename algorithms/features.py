"""Algorithms that stack bands or compute new ones."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any

from .. import core
from ..core import InputError
from ..core.data.bands import ROLES
from ..core.estimators.projection import COMPONENT_COUNT, MATRIX, VARIANCE, PrincipalComponents
from ..core.features.indices import INDEX_NAMES, INDICES, OFFSET, SCALE, SENSOR
from ..core.features.texture import RADIUS, STATISTICS
from ..core.runtime.feedback import Feedback
from ..core.workflows.features.stacking import StackSettings
from ..qgis_bridge.styles import band_style, components_style, image_style
from ..qgis_bridge.translation import tr
from . import parameters as declare
from .base import FEATURES, Algorithm
from .inputs import Inputs
from .parameters import Parameter
from .results import Results

COUNT = replace(COMPONENT_COUNT, minimum=0)  # in Processing, 0 also means all components

VARIANCE_PERCENTAGE = replace(VARIANCE, title="Variance to keep, %", maximum=100 * VARIANCE.maximum)


class StackBandsAlgorithm(Algorithm):
    key = "stackbands"
    title = tr("Stack bands")
    section = FEATURES
    page = "data.md"
    keywords = ("layer stacking", "composite bands", "band set", "merge", "vrt", "landsat", "sentinel", "cloud mask")
    help = tr(
        "Combines rasters, such as the one-band files of a Landsat or Sentinel-2 scene, into one image with named "
        "bands, in the order that you give. The rasters may differ in resolution, extent, data type and nodata.\n\n"
        "Save as .vrt for a small file that refers to the original files, or as .tif for a copy. For a Sentinel-2 "
        "or Landsat product that has its metadata, 'Import product' is easier."
    )

    def parameters(self) -> list[Parameter]:
        product, *others = declare.settings(StackSettings)
        clouds = tr(
            "A Sentinel-2 SCL or Landsat QA_PIXEL band, or a Planet UDM2 file. "
            "Clouds, cirrus, haze, cloud shadows and fill are masked."
        )
        names = tr("One name per band, separated by commas. By default, the names come from the files.")
        return [
            declare.rasters("INPUT", tr("Rasters"), tr("The rasters, in the order of the bands.")),
            product,
            declare.raster("CLOUDS", tr("Cloud band"), clouds, optional=True),
            *declare.advanced(declare.text("NAMES", tr("Band names"), names)),
            *others,
            declare.raster_output("OUTPUT", tr("Stack"), tr("A .vrt file, or a raster file such as .tif.")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.rasters("INPUT")

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        core.stack_bands(
            inputs.rasters("INPUT"),
            results.path("OUTPUT", image_style),
            names=inputs.text("NAMES").split(",") if inputs.text("NAMES") else None,
            clouds=inputs.optional_raster("CLOUDS"),
            **asdict(inputs.build(StackSettings)),
            feedback=feedback,
        )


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
        "Computes indices of vegetation (NDVI, EVI, SAVI), water (NDWI, MNDWI), moisture (NDMI), built-up land "
        "(NDBI), burnt areas (NBR) and bare soil (BSI), the tasselled cap, and any ratio or normalised difference.\n\n"
        "Choose the sensor, or choose the bands by hand in the advanced parameters. EVI, SAVI and the tasselled cap "
        "need reflectance from 0 to 1. For an image of raw counts (digital numbers), give the scale and offset here, "
        "or set them with 'Stack bands'."
    )

    def parameters(self) -> list[Parameter]:
        names = [*(index.name for index in INDICES.values()), tr("Tasselled cap")]
        indices = tr("If you choose no index, ratio or difference, NDVI is computed.")
        return [
            declare.image(),
            declare.choices("INDICES", tr("Indices"), indices, names, []),
            declare.setting("SENSOR", SENSOR),
            _append_parameter(),
            *declare.advanced(*_role_parameters(), *_pair_parameters()),
            *declare.advanced(declare.setting("SCALE", SCALE), declare.setting("OFFSET", OFFSET)),
            *_derived_outputs(tr("Indices")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.raster()
        _roles(inputs)
        _pairs(inputs, "RATIOS")
        _pairs(inputs, "DIFFERENCES")

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        core.spectral_indices(
            **_derived_arguments(inputs, results),
            indices=inputs.choices("INDICES", INDEX_NAMES),
            sensor=inputs.setting("SENSOR", SENSOR),
            roles=_roles(inputs),
            ratios=_pairs(inputs, "RATIOS"),
            differences=_pairs(inputs, "DIFFERENCES"),
            scale=inputs.setting("SCALE", SCALE),
            offset=inputs.setting("OFFSET", OFFSET),
            feedback=feedback,
        )


class LocalStatisticsAlgorithm(Algorithm):
    key = "localstatistics"
    title = tr("Local statistics")
    section = FEATURES
    keywords = ("texture", "focal statistics", "occurrence measures", "moving window", "variance", "neighbourhood")
    help = tr(
        "Computes the mean and standard deviation of each band in a square window around each pixel. These texture "
        "measures separate rough and smooth land cover of the same colour, such as forest and crops, or towns and "
        "bare soil.\n\n"
        "Nodata pixels are left out of every window and remain nodata. At the image's edge, a window has fewer pixels."
    )

    def parameters(self) -> list[Parameter]:
        names = [tr("Mean"), tr("Standard deviation")]
        statistics = tr("Each statistic gives one new band per input band.")
        return [
            declare.image(),
            declare.setting("RADIUS", RADIUS),
            declare.choices("STATISTICS", tr("Statistics"), statistics, names, [0, 1]),
            _append_parameter(),
            *declare.advanced(declare.bands()),
            *_derived_outputs(tr("Local statistics")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.raster()
        inputs.bands()

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        core.local_statistics(
            **_derived_arguments(inputs, results),
            radius=inputs.setting("RADIUS", RADIUS),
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
        "Transforms correlated bands into uncorrelated components, in order of variance. The first few components "
        "usually contain most of the image's variance. The report has the loadings and a scree plot.\n\n"
        "Each image has its own components. To classify a second image with the same classifier, save the Model "
        "here and run 'Apply model' on the second image. It then gets the same components."
    )

    def parameters(self) -> list[Parameter]:
        return [
            declare.image(),
            declare.setting("COUNT", COUNT),
            declare.setting("VARIANCE", VARIANCE_PERCENTAGE),
            declare.setting("MATRIX", MATRIX),
            *declare.advanced(declare.bands()),
            *_mask_parameters(tr("The statistics are also computed only from these pixels.")),
            *_transform_outputs(tr("The eigenvalues, a scree plot and the loadings.")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.raster()
        inputs.bands()
        PrincipalComponents(**_component_settings(inputs))

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        arguments = {**_component_settings(inputs), **_transform_arguments(inputs, results)}
        core.principal_components(inputs.raster(), bands=inputs.bands(), **arguments, feedback=feedback)


class FisherTransformAlgorithm(Algorithm):
    key = "fishertransform"
    title = tr("Fisher transform")
    section = FEATURES
    keywords = ("canonical", "discriminant analysis", "lda", "cda", "feature extraction", "dimensionality reduction")
    help = tr(
        "Finds the combinations of bands that best separate the training classes, and writes them as an image. "
        "The maximum number of components is the number of classes minus one. The report plots the classes.\n\n"
        "Principal components keep the most variance, whatever its cause. These components keep the differences "
        "between your classes. Save the Model to compute the same components for another image with 'Apply model'."
    )

    def parameters(self) -> list[Parameter]:
        return [
            *declare.samples(),
            declare.setting("COUNT", COUNT),
            *_mask_parameters(tr("Training areas outside the mask are still used.")),
            *_transform_outputs(tr("A plot of the classes, a scree plot and the loadings.")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.check_samples()

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        count = inputs.setting("COUNT", COUNT) or None
        core.fisher_transform(
            **inputs.samples(), count=count, **_transform_arguments(inputs, results), feedback=feedback
        )


def _append_parameter() -> Parameter:
    help = tr("Writes the image's own bands first, so that a classifier can use the result directly.")
    return declare.flag("APPEND", tr("Keep the image's bands"), help)


def _derived_outputs(title: str) -> list[Parameter]:
    return [
        declare.compress(),
        declare.raster_output("OUTPUT", title, tr("The new bands, with names and floating-point values.")),
        declare.report_output(tr("The definition and the range of values of each new band.")),
    ]


def _derived_arguments(inputs: Inputs, results: Results) -> dict[str, Any]:
    """The loaded layer shows the last band, which is always a new one."""
    return {
        "image": inputs.raster(),
        "output": results.path("OUTPUT", lambda layer: band_style(layer, layer.bandCount())),
        "append": inputs.flag("APPEND"),
        "compress": inputs.flag("COMPRESS"),
        "report": results.optional_path("REPORT"),
    }


def _role_parameters() -> list[Parameter]:
    titles = [
        tr("Blue band"),
        tr("Green band"),
        tr("Red band"),
        tr("Near-infrared band"),
        tr("Shortwave infrared band, 1.6 µm"),
        tr("Shortwave infrared band, 2.2 µm"),
    ]
    help = tr("If you choose a band here, the sensor and the band names are not used to find it.")
    return [declare.band(role.upper(), title, help) for role, title in zip(ROLES, titles)]


def _pair_parameters() -> list[Parameter]:
    headers = [tr("Band A"), tr("Band B")]
    ratios = tr("Each row of two band numbers gives A / B. On the command line: 4,3,5,4.")
    differences = tr("Each row of two band numbers gives (A - B) / (A + B). On the command line: 4,3,5,4.")
    return [
        declare.matrix("RATIOS", tr("Ratios"), ratios, headers),
        declare.matrix("DIFFERENCES", tr("Normalised differences"), differences, headers),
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


def _component_settings(inputs: Inputs) -> dict[str, Any]:
    percentage = inputs.setting("VARIANCE", VARIANCE_PERCENTAGE)
    return {
        "count": inputs.setting("COUNT", COUNT) or None,
        "variance": None if percentage is None else percentage / 100,
        "matrix": inputs.setting("MATRIX", MATRIX),
    }


def _mask_parameters(note: str) -> list[Parameter]:
    polygons = f"{tr('Only the pixels inside these polygons are transformed.')} {note}"
    raster = f"{tr('Only the pixels where this raster is neither 0 nor nodata are transformed.')} {note}"
    return declare.masks(polygons, raster)


def _transform_outputs(report: str) -> list[Parameter]:
    return [
        declare.compress(),
        declare.raster_output("OUTPUT", tr("Components"), tr("One band per component, the most important first.")),
        declare.model_output(),
        declare.report_output(report),
    ]


def _transform_arguments(inputs: Inputs, results: Results) -> dict[str, Any]:
    return {
        **inputs.masks(),
        "output": results.path("OUTPUT", components_style),
        "model": results.optional_path("MODEL"),
        "record_image": False,
        "compress": inputs.flag("COMPRESS"),
        "report": results.optional_path("REPORT"),
    }
