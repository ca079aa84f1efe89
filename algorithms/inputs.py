"""One run's parameter values, as core takes them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingUtils,
    QgsRasterLayer,
    QgsVectorLayer,
)

from ..core import Features, InputError, Raster
from ..core.feedback import Feedback
from ..core.io.vectors import CARRIED_FIELDS, find_field, vector_files
from .layers import features_of, file_of, missing_field, plain_value, raster_of

Choice = TypeVar("Choice")


class Inputs:
    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: Feedback | None = None,
    ) -> None:
        self._algorithm, self._parameters, self._context = algorithm, parameters, context
        self.feedback = feedback or Feedback()

    def _read(self, kind: str, name: str) -> Any:
        return getattr(self._algorithm, f"parameterAs{kind}")(self._parameters, name, self._context)

    def given(self, name: str) -> bool:
        """Whether the parameter has a value, its default included."""
        value = plain_value(self._parameters.get(name))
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

    def optional_real(self, name: str) -> float | None:
        return self.real(name) if self.text(name) else None

    def choice(self, name: str, options: Sequence[Choice]) -> Choice:
        return options[self._read("Enum", name)]

    def choices(self, name: str, options: Sequence[Choice]) -> list[Choice]:
        return [options[position] for position in self._read("Enums", name)] if self.given(name) else []

    def file(self, name: str) -> str:
        return self._read("File", name)

    def bands(self, name: str = "BANDS") -> list[int] | None:
        """Takes "3,4,8" too, as a band search returns it. QGIS would read that as no band at all."""
        value = self._parameters.get(name)
        if not self.given(name):
            return None
        if not isinstance(value, (list, tuple, str, int)):  # an expression in a model
            value = self.text(name)
        words = ",".join(map(str, value if isinstance(value, (list, tuple)) else [value])).replace(";", ",").split(",")
        if not all(word.strip().isdecimal() for word in words):
            raise InputError(f"{name} is '{','.join(words)}'. Give band numbers from 1, such as 3,4,8.")
        return [int(word) for word in words]

    def rows(self, name: str) -> list[tuple[str, ...]]:
        """A matrix's rows as text, without the empty ones."""
        if not self.given(name):
            return []
        headers = self._algorithm.parameterDefinition(name).headers()
        value = self._parameters[name]
        # QGIS would turn text such as 1e3 or nan into numbers.
        cells = value.split(",") if isinstance(value, str) else self._read("Matrix", name)
        words = ["" if plain_value(cell) is None else str(cell).strip() for cell in cells]
        if len(words) % len(headers) and any(words):
            raise InputError(f"{name} has {len(words)} entries. Give rows of {len(headers)}: {', '.join(headers)}.")
        rows = (tuple(words[start : start + len(headers)]) for start in range(0, len(words), len(headers)))
        return [row for row in rows if any(row)]

    def raster_layer(self, name: str) -> QgsRasterLayer:
        layer = self._read("RasterLayer", name)
        if layer is None:
            raise InputError(f"{name} is not a raster that QGIS can open: '{self.text(name)}'. Check the file.")
        return layer

    def raster(self, name: str = "INPUT") -> Raster:
        return raster_of(self.raster_layer(name))

    def optional_raster(self, name: str) -> Raster | None:
        return self.raster(name) if self.given(name) else None

    def rasters(self, name: str) -> list[Raster]:
        given = self._parameters[name]
        if isinstance(given, list):
            given = [self._as_raster(each) if isinstance(each, str) else each for each in given]
        layers = self._algorithm.parameterAsLayerList({name: given}, name, self._context)
        missing = isinstance(given, list) and len(layers) < len(given)
        if missing or not all(isinstance(layer, QgsRasterLayer) for layer in layers):
            raise InputError(f"Not every entry of {name} is a raster that QGIS can open. Check the files.")
        return [raster_of(layer) for layer in layers]

    def _as_raster(self, source: str) -> QgsRasterLayer | str:
        """In a list, QGIS would open a NetCDF subdataset as a vector layer."""
        hint = QgsProcessingUtils.LayerHint.Raster
        return QgsProcessingUtils.mapLayerFromString(source, self._context, True, hint) or source

    def source(self, name: str) -> QgsProcessingFeatureSource:
        source = self._read("Source", name)
        if source is None:
            raise InputError(f"{name} is not a vector layer that QGIS can open: '{self.text(name)}'. Choose one.")
        return source

    def vector_layer(self, name: str) -> QgsVectorLayer | None:
        value = self._parameters.get(name)
        if not isinstance(value, QgsProcessingFeatureSourceDefinition):
            return self._read("VectorLayer", name)
        source = value.source.valueAsString(self._context.expressionContext())[0]
        return QgsProcessingUtils.mapLayerFromString(source, self._context)

    def check_ranges(self) -> None:
        """QGIS only says that such a value is incorrect."""
        for each in self._algorithm.parameterDefinitions():
            name = each.name()
            if each.type() == "number" and self.text(name) and not each.minimum() <= self.real(name) <= each.maximum():
                high = self.real(name) > each.maximum()
                limit = f"at most {each.maximum():,.10g}" if high else f"at least {each.minimum():,.10g}"
                raise InputError(f"{name} ({each.description()}) is {self.text(name)}. Give {limit}.")

    def check_field(self, layer: str, field: str) -> None:
        source = self.source(layer)
        if source.fields().lookupField(self.text(field)) < 0:
            raise missing_field(source.sourceName(), self.text(field), source)

    def features(self, name: str, fields: Sequence[str] = (), on: str | None = "INPUT") -> Features:
        """A vector layer in the CRS of the raster parameter `on`. `fields` are parameters, the class field first."""
        source = self.source(name)
        wanted = [self.text(field) for field in fields if self.text(field)]
        carried = (find_field(source.fields().names(), each) for each in CARRIED_FIELDS)
        wanted += [each for each in carried if each and fields]
        crs = self.raster_layer(on).crs() if on else QgsCoordinateReferenceSystem()
        return features_of(source, self.vector_layer(name), wanted, crs, self._context, self.feedback)

    def table(self, name: str) -> Features:
        """A layer with all its fields."""
        source, crs = self.source(name), QgsCoordinateReferenceSystem()
        return features_of(source, self.vector_layer(name), source.fields().names(), crs, self._context, self.feedback)

    def optional_features(self, name: str, fields: Sequence[str] = (), on: str | None = "INPUT") -> Features | None:
        return self.features(name, fields, on) if self.given(name) else None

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
        names = [each.name() for each in self._algorithm.parameterDefinitions() if each.type() == "source"]
        return [layer for layer in (self.vector_layer(name) for name in names if self.given(name)) if layer]

    def files(self) -> list[str]:
        """The file behind each input, so that no output overwrites one."""
        readers = {"raster": self.raster_layer, "source": self.vector_layer, "file": self.file}
        found: list[QgsMapLayer | str | None] = []
        for parameter in self._algorithm.parameterDefinitions():
            name, kind = parameter.name(), parameter.type()
            if self.given(name):
                found += [readers[kind](name)] if kind in readers else []
                found += self._read("LayerList", name) if kind == "multilayer" else []
        paths = [each if isinstance(each, str) else file_of(each) for each in found if each is not None]
        virtual = [file_of(layer) for layer in self.vector_layers() if file_of(layer).lower().endswith(".vrt")]
        return [*paths, *(source for path in virtual for source in vector_files(path))]
