"""Functions that create Processing parameters, each with its help text."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from dataclasses import Field

from qgis.core import (
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingParameterBand,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterMatrix,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
)
from qgis.core import QgsProcessingParameterDefinition as Parameter

from ..core.io.gdal_calls import ignored_gdal_errors, open_raster
from ..core.runtime.settings import COMPRESS, MAX_INTEGER, SEED, Choice, Integer, Real, Setting, declared_fields
from ..qgis_bridge.translation import tr
from .dialog_defaults import SUGGESTION

ANY_GEOMETRY = QgsProcessing.SourceType.TypeVectorAnyGeometry
POLYGONS = QgsProcessing.SourceType.TypeVectorPolygon
POINTS = QgsProcessing.SourceType.TypeVectorPoint
NO_GEOMETRY = QgsProcessing.SourceType.TypeVector
FILES = QgsProcessing.SourceType.TypeFile
MODEL_FILES = tr("Thematica models (*.npz)")
LARGEST = sys.float_info.max
IS_IMAGE = "thematica_image"  # the key in a parameter's metadata that marks it as the image


def advanced(*parameters: Parameter) -> list[Parameter]:
    for parameter in parameters:
        parameter.setFlags(parameter.flags() | Parameter.Flag.FlagAdvanced)
    return list(parameters)


def is_raster_file(value: object) -> bool:
    """Whether it is the path of a file that GDAL opens with bands."""
    with ignored_gdal_errors():
        return isinstance(value, str) and os.path.isfile(value) and open_raster(value).RasterCount > 0
    return False


class _Raster(QgsProcessingParameterRasterLayer):
    def checkValueIsAcceptable(self, value: object, context: QgsProcessingContext | None = None) -> bool:
        """QGIS would open the file as a layer, and read its pixels for a contrast stretch. `Inputs` checks it."""
        return super().checkValueIsAcceptable(value, None if context is None or is_raster_file(value) else context)


def raster(name: str, title: str, help: str, optional: bool = False, suggest: str = "") -> Parameter:
    """`suggest` is a key of `dialog_defaults.RASTER_SUGGESTIONS`. Without it, the dialog opens with no layer."""
    parameter = _helped(_Raster(name, title, optional=optional), help)
    return with_suggestions(parameter, suggest) if suggest or not optional else parameter


class _RasterList(QgsProcessingParameterMultipleLayers):
    def checkValueIsAcceptable(self, value: object, context: QgsProcessingContext | None = None) -> bool:
        """QGIS would open each file as a layer, which holds the file and some memory. `Inputs` checks them."""
        is_files = isinstance(value, list) and all(isinstance(each, str) and os.path.isfile(each) for each in value)
        return super().checkValueIsAcceptable(value, None if is_files else context)


def rasters(name: str, title: str, help: str, optional: bool = False) -> Parameter:
    return _helped(_RasterList(name, title, QgsProcessing.SourceType.TypeRaster, optional=optional), help)


def file_or_folder(name: str, title: str, help: str, file_filter: str) -> Parameter:
    """The filter must end with "(*)". Otherwise QGIS refuses a folder."""
    parameter = _helped(QgsProcessingParameterFile(name, title, fileFilter=file_filter), help)
    parameter.setMetadata({"widget_wrapper": {"class": f"{__package__}.widgets.FileOrFolderWrapper"}})
    return parameter


def files(name: str, title: str, help: str) -> Parameter:
    return _helped(QgsProcessingParameterMultipleLayers(name, title, FILES), help)


def kind_of(parameter: Parameter) -> str:
    """QGIS's name for the type, or "files" for a list of files, which QGIS counts as a list of layers."""
    return "files" if parameter.type() == "multilayer" and parameter.layerType() == FILES else parameter.type()


def extent(help: str) -> Parameter:
    return _helped(QgsProcessingParameterExtent("EXTENT", tr("Extent"), optional=True), help)


def vector(name: str, title: str, help: str, kind: object = ANY_GEOMETRY, optional: bool = False) -> Parameter:
    """Unless it needs polygons, the dialog also offers plain tables, since they may have coordinate columns."""
    kinds = [kind, NO_GEOMETRY] if kind == ANY_GEOMETRY else [kind]
    parameter = _helped(QgsProcessingParameterFeatureSource(name, title, kinds, optional=optional), help)
    return with_suggestions(parameter) if kind == ANY_GEOMETRY else parameter


def needs_geometry(parameter: QgsProcessingParameterFeatureSource) -> bool:
    return parameter.dataTypes() != [NO_GEOMETRY]


def field(name: str, title: str, help: str, layer: str, optional: bool = False) -> Parameter:
    return _helped(QgsProcessingParameterField(name, title, parentLayerParameterName=layer, optional=optional), help)


def band(name: str, title: str, help: str, layer: str = "INPUT", multiple: bool = False) -> Parameter:
    return _helped(QgsProcessingParameterBand(name, title, None, layer, optional=True, allowMultiple=multiple), help)


def choices(name: str, title: str, help: str, options: Sequence[str], default: Sequence[int]) -> Parameter:
    parameter = QgsProcessingParameterEnum(name, title, list(options), True, list(default) or None, not default)
    return _helped(parameter, help)


def real(name: str, title: str, help: str, default: float | None, minimum: float, maximum: float) -> Parameter:
    """With no default, it is optional."""
    return setting(name, Real(title, help, default, minimum, maximum))


def flag(name: str, title: str, help: str, default: bool = False) -> Parameter:
    return _helped(QgsProcessingParameterBoolean(name, title, default), help)


def text(name: str, title: str, help: str, default: str | None = None) -> Parameter:
    return _helped(QgsProcessingParameterString(name, title, default, optional=True), help)


def matrix(name: str, title: str, help: str, headers: Sequence[str]) -> Parameter:
    return _helped(QgsProcessingParameterMatrix(name, title, headers=list(headers), optional=True), help)


def model(help: str) -> Parameter:
    return _helped(
        QgsProcessingParameterFile("MODEL", tr("Model"), fileFilter=f"{MODEL_FILES};;{tr('All files')} (*)"), help
    )


def seed() -> Parameter:
    return setting("SEED", SEED)


def compress() -> Parameter:
    return advanced(setting("COMPRESS", COMPRESS))[0]


def raster_output(name: str, title: str, help: str, optional: bool = False) -> Parameter:
    return _helped(QgsProcessingParameterRasterDestination(name, title, None, optional, not optional), help)


def folder_output(name: str, title: str, help: str) -> Parameter:
    return _helped(QgsProcessingParameterFolderDestination(name, title), help)


def vector_output(name: str, title: str, help: str, kind: object = NO_GEOMETRY, optional: bool = True) -> Parameter:
    """A table, unless `kind` gives a geometry."""
    return _helped(QgsProcessingParameterFeatureSink(name, title, kind, None, optional, not optional), help)


def model_output() -> Parameter:
    parameter = QgsProcessingParameterFileDestination("MODEL", tr("Model"), MODEL_FILES, None, True, False)
    return _helped(parameter, tr("The trained model, as one file. 'Apply model' can apply it to other images."))


def report_output(help: str, by_default: bool = False) -> Parameter:
    """With `by_default`, the dialog creates the report by default. Use this if the report is the main result."""
    files = tr("HTML files (*.html)")
    return _helped(QgsProcessingParameterFileDestination("REPORT", tr("Report"), files, None, True, by_default), help)


def image() -> Parameter:
    """The image that an algorithm reads. `Algorithm` adds the parameter ZERO_FILL for it."""
    help = tr("A raster with one or more bands. If each band is a separate file, run 'Stack bands' first.")
    parameter = raster("INPUT", tr("Image"), help, suggest="image")
    parameter.setMetadata({**parameter.metadata(), IS_IMAGE: True})
    return parameter


def is_image(parameter: Parameter) -> bool:
    return IS_IMAGE in parameter.metadata()


def zero_fill() -> Parameter:
    help = tr(
        "If the image has no nodata value and at least three bands, pixels that are 0 in every band are treated as "
        "nodata. In an 8-bit image, this applies only to a border of such pixels. Turn it off if they are real data."
    )
    return advanced(flag("ZERO_FILL", tr("Treat zero fill as nodata"), help, default=True))[0]


def model_checks() -> list[Parameter]:
    """How an image is matched to a saved model."""
    order = tr("The image's bands in the model's order. Needed only if they cannot be matched automatically.")
    values = tr("Refuse an image whose values differ so much from the training image that the result would be wrong.")
    return [
        band("BANDS", tr("Bands"), order, multiple=True),
        flag("CHECK_UNITS", tr("Check the image's values"), values, default=True),
    ]


def masks(polygons_help: str, raster_help: str) -> list[Parameter]:
    return advanced(
        vector("MASK", tr("Mask polygons"), polygons_help, POLYGONS, optional=True),
        raster("MASK_RASTER", tr("Mask raster"), raster_help, optional=True),
    )


def bands() -> Parameter:
    return band("BANDS", tr("Bands"), tr("The bands to use. By default, all bands are used."), multiple=True)


def samples(optional: bool = False) -> list[Parameter]:
    """The image and its training areas. `optional` is for an algorithm that has another source of training data."""
    areas = tr("Polygons, lines or points of known class, in any CRS, or a table with coordinate columns.")
    classes = tr("The field with each feature's class: whole-number codes or names.")
    groups = tr(
        "Features with the same value in this field form a group. Validation never splits a group between training "
        "and testing. The default is the field source_feature, if the layer has it. Otherwise each polygon is a "
        "group, and points are grouped in spatial blocks."
    )
    return [
        image(),
        vector("TRAINING", tr("Training areas"), areas, optional=optional),
        field("CLASS_FIELD", tr("Class field"), classes, "TRAINING", optional),
        *advanced(bands(), field("GROUP_FIELD", tr("Group field"), groups, "TRAINING", optional=True)),
    ]


def setting(name: str, declared: Setting) -> Parameter:
    """The parameter for one of core's settings. `Inputs.setting` reads it."""
    title, help = tr(declared.title), tr(declared.help)
    if isinstance(declared, (Integer, Real)):
        return _helped(_number(name, title, declared), help)
    if isinstance(declared, Choice):
        labels = [tr(label) for label in declared.options.values()]
        position = list(declared.options).index(declared.default)
        return _helped(QgsProcessingParameterEnum(name, title, labels, defaultValue=position), help)
    return flag(name, title, help, declared.default)


def settings(owner: type, *only: str) -> list[Parameter]:
    """The parameters for the settings of one of core's dataclasses, or `only` some. `Inputs.build` reads them."""
    fields = {each.name: each for each in declared_fields(owner)}
    parameters = []
    for each in (fields[name] for name in only or fields):
        parameter = setting(parameter_name(each), each.metadata["setting"])
        parameters += advanced(parameter) if each.metadata["advanced"] else [parameter]
    return parameters


def parameter_name(declared: Field) -> str:
    return declared.metadata["parameter"] or declared.name.upper()


def _number(name: str, title: str, declared: Integer | Real) -> Parameter:
    types = QgsProcessingParameterNumber.Type
    kind, largest = (types.Integer, MAX_INTEGER) if isinstance(declared, Integer) else (types.Double, LARGEST)
    limits = max(declared.minimum, -largest), min(declared.maximum, largest)
    parameter = QgsProcessingParameterNumber(name, title, kind, declared.default, declared.default is None, *limits)
    if isinstance(declared, Real) and declared.decimals:
        parameter.setMetadata({"widget_wrapper": {"decimals": declared.decimals}})
    return parameter


def _helped(parameter: Parameter, help: str) -> Parameter:
    parameter.setHelp(help)
    return parameter


def with_suggestions(parameter: Parameter, suggest: str = "") -> Parameter:
    """Let the dialog suggest a layer. The class is given by name, because QGIS may save the metadata as text."""
    wrapper = {"class": f"{__package__}.dialog_defaults.SuggestingWrapper"}
    parameter.setMetadata({"widget_wrapper": wrapper, SUGGESTION: suggest})
    return parameter
