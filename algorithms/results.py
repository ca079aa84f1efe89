"""One run's destinations and results."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from os.path import realpath
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFeatureSink,
    QgsFields,
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingOutputLayerDefinition,
    QgsWkbTypes,
)

from ..core import OutputError
from ..core.feedback import cancellable
from ..core.io.staging import WRITE_REMEDY, check_outputs, staged, transaction
from ..core.table import Points, Table
from .inputs import Inputs
from .parameters import NO_GEOMETRY
from .sinks import SPREADSHEETS, check_sink, feature_count, for_spreadsheets, is_file, is_temporary, table_file
from .styling import csv_style, style_on_load
from .tables import features_for, fields_for, point_features

Style = Callable[[QgsMapLayer], None]
Shape = tuple[Any, QgsCoordinateReferenceSystem]  # with the type of geometry
DESTINATION_READERS = {"rasterDestination": "parameterAsOutputLayer", "fileDestination": "parameterAsFileOutput"}


class Results:
    """Every destination is checked when this is made, so that a bad one is refused before the work."""

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        inputs: Inputs,
    ) -> None:
        self._feedback = inputs.feedback
        self._algorithm, self._parameters, self._context = algorithm, parameters, context
        self.values: dict[str, Any] = {}
        self._paths: dict[str, str] = {}
        sinks = []
        for parameter in algorithm.destinationParameterDefinitions():
            name, reader = parameter.name(), DESTINATION_READERS.get(parameter.type())
            if self._destination(name) and reader:
                self._paths[name] = getattr(algorithm, reader)(parameters, name, context)
            elif self._destination(name):
                sinks.append(name)
                check_sink(self._destination(name), parameter.dataType() == NO_GEOMETRY, inputs.vector_layers())
        lasting = [self._destination(name) for name in sinks if not is_temporary(self._destination(name))]
        if len(set(lasting)) < len(lasting):
            raise OutputError(f"Two outputs are both '{max(lasting, key=lasting.count)}'. Give each its own name.")
        self._inputs = inputs.files()
        files = [*self._paths.values(), *(str(file) for file in map(self._sink_file, sinks) if file)]
        check_outputs(files, self._inputs)
        self._files = {realpath(file) for file in files}
        self._in_place: list[Callable[[], None]] = []
        self._in_new_files: list[Callable[[], None]] = []

    @contextmanager
    def together(self) -> Iterator[None]:
        """The files appear together or not at all. What cannot be undone is written after the last chance to cancel."""
        with transaction(self._inputs):
            yield
            self._feedback.check()
            for write in self._in_place:
                write()
        for write in self._in_new_files:
            write()

    def _destination(self, name: str) -> str:
        return destination_of(self._parameters.get(name), self._context)

    def wanted(self, name: str) -> bool:
        return bool(self._destination(name))

    def set(self, **values: object) -> None:
        self.values.update(values)

    def path(self, name: str, style: Style | None = None) -> str:
        """Where to write a raster or file. `style` is applied to the layer if QGIS loads it."""
        if name not in self._paths:
            raise OutputError(f"{name} has no destination. Give a file name.")
        self.values[name] = self._paths[name]
        if style:
            style_on_load(self._context, self._paths[name], style)
        if name == "OUTPUT" and self._context.willLoadLayerOnCompletion(self._paths[name]):
            # Above the other results, in the versions of QGIS that sort them.
            self._context.layerToLoadOnCompletionDetails(self._paths[name]).layerSortKey = 1
        return self._paths[name]

    def optional_path(self, name: str, style: Style | None = None) -> str | None:
        return self.path(name, style) if name in self._paths else None

    def table(self, name: str, table: Table) -> None:
        if self.wanted(name):
            fields = fields_for(table)
            self.layer(name, fields, features_for(table, fields))

    def points(self, name: str, points: Points, style: Style | None = None) -> None:
        if self.wanted(name):
            fields, crs = fields_for(points.table), QgsCoordinateReferenceSystem.fromWkt(points.crs)
            self.layer(name, fields, point_features(points, fields), QgsWkbTypes.Type.Point, crs, style)

    def layer(
        self,
        name: str,
        fields: QgsFields,
        features: Iterable[QgsFeature],
        geometry_type: object = QgsWkbTypes.Type.NoGeometry,
        crs: QgsCoordinateReferenceSystem | None = None,
        style: Style | None = None,
    ) -> None:
        """Write a sink. `features` may not be read until the end of the run."""
        if not self.wanted(name):
            return
        shape = geometry_type, crs or QgsCoordinateReferenceSystem()
        file, destination = self._sink_file(name), self._destination(name)
        if file:
            self._write_file(name, file, fields, shape, cancellable(features, self._feedback, 1), style)
        elif is_temporary(destination):
            self._write_in_place(name, fields, shape, cancellable(features, self._feedback, 1), style)
        else:
            queue = self._in_new_files if realpath(table_file(destination)) in self._files else self._in_place
            queue.append(partial(self._write_in_place, name, fields, shape, features, style))

    def _write_in_place(
        self, name: str, fields: QgsFields, shape: Shape, features: Iterable[QgsFeature], style: Style | None
    ) -> None:
        self.values[name] = self._fill(self._parameters, name, fields, shape, features)
        if style:
            style_on_load(self._context, self.values[name], style)

    def _write_file(
        self,
        name: str,
        file: Path,
        fields: QgsFields,
        shape: Shape,
        features: Iterable[QgsFeature],
        style: Style | None,
    ) -> None:
        if file.suffix.lower() in SPREADSHEETS:
            is_csv = file.suffix.lower() == ".csv"
            fields, features = for_spreadsheets(fields, features, shape[0], is_csv)
            shape, style = (QgsWkbTypes.Type.NoGeometry, QgsCoordinateReferenceSystem()), csv_style if is_csv else None
        with staged(()) as staging:
            self._fill({name: str(staging.draft(file))}, name, fields, shape, features)
        final = {name: self._redirected(name, file)}
        self.values[name] = self._algorithm.parameterAsOutputLayer(final, name, self._context)
        if style:
            style_on_load(self._context, self.values[name], style)

    def _sink_file(self, name: str) -> Path | None:
        """None for a memory layer, a database, or a layer added to an existing file."""
        destination, value = self._destination(name), self._parameters.get(name)
        in_place = isinstance(value, QgsProcessingOutputLayerDefinition) and value.useRemapping()
        if in_place or not is_file(destination):
            return None
        default = self._algorithm.parameterDefinition(name).defaultFileExtension()
        return Path(destination if Path(destination).suffix else f"{destination}.{default}")

    def _redirected(self, name: str, file: Path) -> QgsProcessingOutputLayerDefinition:
        """The user's wish to load the result, for the file's final name."""
        value = self._parameters[name]
        loads = isinstance(value, QgsProcessingOutputLayerDefinition)
        definition = QgsProcessingOutputLayerDefinition(str(file), value.destinationProject if loads else None)
        definition.destinationName = value.destinationName if loads else ""
        return definition

    def _fill(
        self, parameters: dict[str, Any], name: str, fields: QgsFields, shape: Shape, features: Iterable[QgsFeature]
    ) -> str:
        failure = f"Cannot write '{self._destination(name)}'"
        flags = QgsFeatureSink.SinkFlag.RegeneratePrimaryKey
        try:
            sink, identifier = self._algorithm.parameterAsSink(parameters, name, self._context, fields, *shape, flags)
        except QgsProcessingException as cause:
            raise OutputError(f"{failure}: {cause}. {WRITE_REMEDY}") from cause
        count = 0
        for feature in features:
            count += 1
            if not sink.addFeature(feature, QgsFeatureSink.Flag.FastInsert):
                raise OutputError(f"{failure}: {sink.lastError()}. {WRITE_REMEDY}")
        sink.flushBuffer()
        del sink  # closes the file
        if parameters is not self._parameters and feature_count(Path(parameters[name])) != count:
            raise OutputError(f"{failure}: the file is incomplete. {WRITE_REMEDY}")
        return identifier


def destination_of(value: Any, context: QgsProcessingContext) -> str:
    if isinstance(value, QgsProcessingOutputLayerDefinition):
        value = value.sink
    if hasattr(value, "valueAsString"):
        return value.valueAsString(context.expressionContext())[0]
    return str(value) if value else ""
