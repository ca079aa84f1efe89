"""Reading the parameter values of one run, and converting them to the arguments that core takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingUtils,
    QgsRasterLayer,
    QgsReadWriteContext,
    QgsVectorLayer,
)
from qgis.PyQt.QtXml import QDomDocument

from ..core import Features, InputError, Raster
from ..core.io.gdal_calls import element, ignored_gdal_errors, open_raster, to_text
from ..core.io.output.true_colour import is_true_colour_style
from ..core.io.paths import public_name, use_credentials, without_secrets
from ..core.io.raster.image import describe_image
from ..core.io.spectral_library import is_library
from ..core.io.vector.features import CARRIED_FIELDS, find_field, vector_files
from ..core.runtime.errors import counted
from ..core.runtime.feedback import Feedback
from ..core.runtime.settings import Choice, Flag, Integer, Setting, declared_fields
from ..qgis_bridge.layers import (
    CoordinateTable,
    features_of,
    file_of,
    intended_source,
    is_plain_table,
    location_of,
    missing_field,
    name_of,
    plain_value,
    raster_of,
    with_dependencies,
    wkt_of,
)
from .parameters import is_raster_file, kind_of, needs_geometry, parameter_name

Option = TypeVar("Option")
Built = TypeVar("Built")


class Inputs:
    """Most methods take the name of a parameter and return its value. A bad value raises `InputError`."""

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: Feedback | None = None,
    ) -> None:
        self._algorithm, self._context = algorithm, context
        self.parameters = dict(parameters)
        self._lists: dict[str, list[Raster | None]] = {}  # None stands for an entry of `parameters`
        for each in algorithm.parameterDefinitions():
            if kind_of(each) in ("raster", "multilayer") and each.name() in parameters:
                self.parameters[each.name()] = self._opened(each.name(), parameters[each.name()])
        self.feedback = feedback or Feedback()
        self._vectors: dict[str, tuple[QgsProcessingFeatureSource, QgsVectorLayer | None]] = {}

    def _read(self, kind: str, name: str) -> Any:
        return getattr(self._algorithm, f"parameterAs{kind}")(self.parameters, name, self._context)

    def given(self, name: str) -> bool:
        """Whether the parameter has a value or a default."""
        value = plain_value(self.parameters.get(name))
        return value not in (None, "", "[]") or self._algorithm.parameterDefinition(name).defaultValue() is not None

    def text(self, name: str) -> str:
        return self._read("String", name)

    def flag(self, name: str) -> bool:
        return self._read("Boolean", name)

    def integer(self, name: str) -> int:
        return self._read("Int", name)

    def real(self, name: str) -> float:
        return self._read("Double", name)

    def optional_integer(self, name: str) -> int | None:
        return self.integer(name) if self.text(name) else None

    def choice(self, name: str, options: Sequence[Option]) -> Option:
        return options[self._read("Enum", name)]

    def choices(self, name: str, options: Sequence[Option]) -> list[Option]:
        return [options[position] for position in self._read("Enums", name)] if self.given(name) else []

    def setting(self, name: str, declared: Setting) -> Any:
        """The value of one of core's settings, as core takes it."""
        if isinstance(declared, Choice):
            return self.choice(name, list(declared.options))
        if isinstance(declared, Flag):
            return self.flag(name)
        if declared.default is None and not self.text(name):
            return None
        return self.integer(name) if isinstance(declared, Integer) else self.real(name)

    def build(self, owner: type[Built], **others: Any) -> Built:
        """One of core's dataclasses, with each declared setting that this algorithm has a parameter for."""
        offered = (each for each in declared_fields(owner) if self._algorithm.parameterDefinition(parameter_name(each)))
        values = {each.name: self.setting(parameter_name(each), each.metadata["setting"]) for each in offered}
        return owner(**{**values, **others})

    def file(self, name: str) -> str:
        return self._read("File", name)

    def paths(self, name: str) -> list[str]:
        """A list of files or folders."""
        return self._read("FileList", name)

    def words(self, name: str) -> str:
        """A text parameter, which a script may also give as a list."""
        value = self.parameters.get(name)
        return ",".join(map(str, value)) if isinstance(value, (list, tuple)) else self.text(name)

    def extent(self, name: str) -> tuple[tuple[float, float, float, float] | None, str]:
        """The rectangle as xmin, ymin, xmax and ymax, or None if it is not given, and its CRS, which may be empty."""
        if not self.given(name):
            return None, ""
        box = self._read("Extent", name)
        return (box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()), wkt_of(self._read("ExtentCrs", name))

    def area(self) -> dict[str, Any]:
        """EXTENT and MASK, as the arguments of a workflow that crops its output."""
        extent, crs = self.extent("EXTENT")
        return {"extent": extent, "extent_crs": crs, "mask": self.optional_features("MASK", on=None)}

    def bands(self, name: str = "BANDS") -> list[int] | None:
        """Also accepts text such as "3,4,8", which a band search returns. QGIS would read that as an empty list."""
        value = self.parameters.get(name)
        if not self.given(name):
            return None
        if not isinstance(value, (list, tuple, str, int)):  # an expression in a model
            value = self.text(name)
        text = ",".join(map(str, value)) if isinstance(value, (list, tuple)) else str(value)
        words = text.replace(";", ",").split(",")
        if not all(word.strip().isdecimal() for word in words):
            raise InputError(f"{name} is '{','.join(words)}'. Give band numbers, such as 3,4,8. The first band is 1.")
        return [int(word) for word in words]

    def rows(self, name: str) -> list[tuple[str, ...]]:
        """A matrix's rows as text, without the empty ones."""
        if not self.given(name):
            return []
        headers = self._algorithm.parameterDefinition(name).headers()
        value = self.parameters[name]
        # QGIS would turn text such as 1e3 or nan into numbers.
        cells = value.split(",") if isinstance(value, str) else self._read("Matrix", name)
        words = ["" if plain_value(cell) is None else str(cell).strip() for cell in cells]
        if len(words) % len(headers) and any(words):
            entries = counted(len(words), "entry", "entries")
            raise InputError(f"{name} has {entries}. Give rows of {len(headers)}: {', '.join(headers)}.")
        rows = (tuple(words[start : start + len(headers)]) for start in range(0, len(words), len(headers)))
        return [row for row in rows if any(row)]

    def raster_layer(self, name: str) -> QgsRasterLayer:
        layer = self._read("RasterLayer", name)
        if layer is None or not layer.isValid():
            title = self._algorithm.parameterDefinition(name).description()
            _refuse_raster(f"{name} ({title})", layer.source() if layer is not None else self.text(name))
        return layer

    def raster(self, name: str = "INPUT") -> Raster:
        switched_off = self._algorithm.parameterDefinition("ZERO_FILL") and not self.flag("ZERO_FILL")
        return replace(raster_of(self.raster_layer(name)), zero_fill=not switched_off)

    def optional_raster(self, name: str) -> Raster | None:
        return self.raster(name) if self.given(name) else None

    def rasters(self, name: str) -> list[Raster]:
        given = self.parameters[name]
        entries = given if isinstance(given, list) else []
        for each in entries:
            if isinstance(each, str):  # `_as_raster` could not open it
                _refuse_raster(name, each)
        layers = self._algorithm.parameterAsLayerList({name: given}, name, self._context)
        if len(layers) < len(entries) or not all(isinstance(layer, QgsRasterLayer) for layer in layers):
            raise InputError(f"Not every entry of {name} is a raster that QGIS can open. Check the files.")
        rasters = iter([raster_of(layer) for layer in layers])
        return [each or next(rasters) for each in self._lists[name]] if name in self._lists else list(rasters)

    def _opened(self, name: str, value: Any) -> Any:
        """The value with layers in place of text. Of a list, only the entries that need a layer stay, and the first.

        A layer reads pixels for its style and keeps its file open, which is too much for a hundred images.
        """
        if not isinstance(value, list):
            return self._as_raster(value)
        self._lists[name] = [self._plain_file(each) if position else None for position, each in enumerate(value)]
        return [self._as_raster(each) for each, plain in zip(value, self._lists[name]) if plain is None]

    def _plain_file(self, value: Any) -> Raster | None:
        """A raster file that has no layer and no style that a user saved, and so no settings that only QGIS knows."""
        if not is_raster_file(value):
            return None
        style = Path(value).with_suffix(".qml")
        if style.is_file() and not is_true_colour_style(style.read_text("utf-8", "replace"), Path(value)):
            return None
        has_layer = QgsProcessingUtils.mapLayerFromString(value, self._context, False) is not None
        return None if has_layer else Raster(value, Path(value).stem)

    def _as_raster(self, value: Any) -> Any:
        """The raster layer for a source given as text, if there is one. Other values stay as they are.

        In a list, QGIS would open a NetCDF subdataset as a vector layer. QGIS 3.22 would open no subdataset at all.
        """
        if not value or not isinstance(value, str):
            return value
        if value.lower().endswith((".tif", ".tiff")) and self._plain_file(value):
            return _unstyled_layer(value)
        layer = QgsProcessingUtils.mapLayerFromString(value, self._context, True, QgsProcessingUtils.LayerHint.Raster)
        if layer is None:
            with ignored_gdal_errors():
                dataset = open_raster(use_credentials(value))
                source = dataset.GetDescription()
                layer = QgsRasterLayer(source, public_name(source), "gdal") if dataset.RasterCount else None
        return layer if layer is not None and layer.isValid() else value

    def source(self, name: str) -> QgsProcessingFeatureSource:
        """A vector layer. A plain table has the geometries that its coordinate columns give."""
        return self._vector(name)[0]

    def _vector_layer(self, name: str) -> QgsVectorLayer | None:
        return self._vector(name)[1]

    def _vector(self, name: str) -> tuple[QgsProcessingFeatureSource, QgsVectorLayer | None]:
        if name not in self._vectors:
            value, spatial = self.parameters.get(name), needs_geometry(self._algorithm.parameterDefinition(name))
            layer = self._opened_layer(name)
            intended = (
                intended_source(layer, spatial) if isinstance(layer, QgsVectorLayer) and layer.isValid() else None
            )
            if intended and isinstance(value, str) and not self._is_in_project(layer):
                value = intended
                layer = QgsProcessingUtils.mapLayerFromString(intended, self._context)
            source = self._algorithm.parameterAsSource({name: value}, name, self._context)
            if source is None:
                shown = without_secrets(self.text(name))
                raise InputError(f"{name} is not a vector layer that QGIS can open: '{shown}'. Choose one.")
            if spatial and layer is not None and is_plain_table(layer):
                source = CoordinateTable(source, layer, self._context, self.feedback)
            self._vectors[name] = source, layer
        return self._vectors[name]

    def _opened_layer(self, name: str) -> QgsVectorLayer | None:
        value = self.parameters.get(name)
        if not isinstance(value, QgsProcessingFeatureSourceDefinition):
            return self._read("VectorLayer", name)
        source = value.source.valueAsString(self._context.expressionContext())[0]
        return QgsProcessingUtils.mapLayerFromString(source, self._context)

    def _is_in_project(self, layer: QgsVectorLayer) -> bool:
        project = self._context.project()
        return project is not None and project.mapLayer(layer.id()) is not None

    def explain_refusal(self) -> None:
        """Raise an error with the cause, where QGIS only says that a value is incorrect or not found."""
        self._check_ranges()
        readers = {"raster": self.raster_layer, "multilayer": self.rasters}
        for each in self._algorithm.parameterDefinitions():
            if kind_of(each) in readers and self.given(each.name()):
                readers[each.type()](each.name())

    def _check_ranges(self) -> None:
        """Give the allowed range for a number that is outside it."""
        for each in self._algorithm.parameterDefinitions():
            name = each.name()
            if each.type() == "number" and self.text(name) and not each.minimum() <= self.real(name) <= each.maximum():
                high = self.real(name) > each.maximum()
                limit = f"at most {each.maximum():,.10g}" if high else f"at least {each.minimum():,.10g}"
                raise InputError(f"{name} ({each.description()}) is {self.text(name)}. Give {limit}.")

    def check_field(self, layer: str, field: str) -> None:
        source, opened = self._vector(layer)
        if source.fields().lookupField(self.text(field)) < 0:
            raise missing_field(source.sourceName() if opened is None else name_of(opened), self.text(field), source)

    def features(self, name: str, fields: Sequence[str] = (), on: str | None = "INPUT") -> Features:
        """A vector layer in the CRS of the raster parameter `on`. `fields` name field parameters, class field first."""
        source = self.source(name)
        wanted = [self.text(field) for field in fields if self.text(field)]
        carried = (find_field(source.fields().names(), each) for each in CARRIED_FIELDS)
        wanted += [each for each in carried if each and fields]
        crs = self.raster_layer(on).crs() if on else QgsCoordinateReferenceSystem()
        return features_of(source, self._vector_layer(name), wanted, crs, self._context, self.feedback)

    def table(self, name: str) -> Features:
        """A layer with all its fields."""
        source, crs = self.source(name), QgsCoordinateReferenceSystem()
        return features_of(source, self._vector_layer(name), source.fields().names(), crs, self._context, self.feedback)

    def library(self, name: str) -> str | None:
        """The path of a spectral library that was given in place of a table. QGIS cannot open it as a layer."""
        value = self.parameters.get(name)
        value = value.source if isinstance(value, QgsProcessingFeatureSourceDefinition) else value
        path = self._algorithm.parameterAsFile({name: value}, name, self._context)
        return path if is_library(path) else None

    def optional_features(self, name: str, fields: Sequence[str] = (), on: str | None = "INPUT") -> Features | None:
        return self.features(name, fields, on) if self.given(name) else None

    def masks(self, on: str = "INPUT") -> dict[str, Any]:
        """The arguments for `parameters.masks`."""
        return {"mask": self.optional_features("MASK", on=on), "mask_raster": self.optional_raster("MASK_RASTER")}

    def zones(self) -> dict[str, Any]:
        """ZONES and ZONE_FIELD. Core reprojects long edges more exactly than QGIS, unless the project says how."""
        zones = None
        if self.given("ZONES"):
            systems = self.source("ZONES").sourceCrs(), self.raster_layer("CLASSIFIED").crs()
            is_chosen = self._context.transformContext().hasTransform(*systems)
            zones = self.features("ZONES", ["ZONE_FIELD"], on="CLASSIFIED" if is_chosen else None)
        return {"zones": zones, "zone_field": self.text("ZONE_FIELD") or None}

    def check_samples(self) -> None:
        self.raster()
        self.bands()
        self.check_field("TRAINING", "CLASS_FIELD")

    def samples(self) -> dict[str, Any]:
        """The arguments for `parameters.samples`, under the names that core's workflows give them."""
        return {
            "image": self.raster(),
            "training": self.features("TRAINING", ["CLASS_FIELD", "GROUP_FIELD"]),
            "class_field": self.text("CLASS_FIELD"),
            "bands": self.bands(),
            "group_field": self.text("GROUP_FIELD") or None,
        }

    def vector_layers(self) -> list[QgsVectorLayer]:
        """The vector inputs, and the vector layers that they read, such as joined tables."""
        return [layer for layer in self._layers(["source"]) if isinstance(layer, QgsVectorLayer)]

    def _layers(self, kinds: Sequence[str]) -> list[QgsMapLayer]:
        found = []
        for name, kind in self._given_parameters(kinds):
            if kind == "multilayer":
                found += self._read("LayerList", name)
            else:
                found.append(self.raster_layer(name) if kind == "raster" else self._vector_layer(name))
        return with_dependencies([layer for layer in found if layer is not None], self._context.project())

    def _given_parameters(self, kinds: Sequence[str]) -> list[tuple[str, str]]:
        every = [(each.name(), kind_of(each)) for each in self._algorithm.parameterDefinitions()]
        given = [(name, kind) for name, kind in every if kind in kinds and self.given(name)]
        return [(name, kind) for name, kind in given if kind != "source" or not self.library(name)]

    def files(self) -> list[str]:
        """Every file that an input is read from, so that no output overwrites one."""
        paths = [location_of(layer) for layer in self._layers(["raster", "multilayer", "source"])]
        paths += [each.path for entries in self._lists.values() for each in entries if each]
        virtual = [file_of(layer) for layer in self.vector_layers() if file_of(layer).lower().endswith(".vrt")]
        paths += [self.file(name) for name, _ in self._given_parameters(["file"])]
        return [*paths, *(source for path in virtual for source in vector_files(path))]


def _unstyled_layer(path: str) -> QgsRasterLayer:
    """A layer that has read no pixels, as in a saved project.

    A layer that is made from a path reads the image for a contrast stretch. That cannot be cancelled, and it decodes
    an image in one strip several times.
    """
    options, document = QgsRasterLayer.LayerOptions(), QDomDocument()
    options.skipCrsValidation = True
    source = element("datasource", path), element("layername", Path(path).stem), element("provider", "gdal")
    document.setContent(to_text(element("maplayer", *source, type="raster")))
    layer = QgsRasterLayer("", "", "gdal", options)
    if layer.readLayerXml(document.documentElement(), QgsReadWriteContext()):
        layer.setCrs(layer.dataProvider().crs())
    return layer


def _refuse_raster(name: str, source: str) -> NoReturn:
    """Raise core's error if there is one, because it gives the cause, such as a file that only has subdatasets."""
    if not source.strip():
        raise InputError(f"{name} is empty. Choose a raster.")
    source = use_credentials(source)
    describe_image(source)
    raise InputError(f"{name} is not a raster that QGIS can open: '{without_secrets(source)}'. Check the file.")
