"""The outputs of one run: checking their destinations, writing layers, and collecting the results for QGIS."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFeatureSink,
    QgsFields,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsRasterLayer,
    QgsWkbTypes,
)

from ..core import OutputError
from ..core.data.tables import Points, Polygons, Table
from ..core.io.output.containers import Location, source_of
from ..core.io.output.staging import check_outputs, same_destination_error, staged, transaction
from ..core.io.output.tables import write_points, write_polygons, write_rows
from ..core.io.output.temporary import WRITE_REMEDY
from ..core.runtime.feedback import cancellable
from ..qgis_bridge.layers import file_of
from ..qgis_bridge.loaded_layers import LayerOutput, check_not_edited, commit_and_refresh
from ..qgis_bridge.sinks import (
    check_sink,
    features_for,
    fields_for,
    is_temporary,
    point_features,
    polygon_features,
    sink_file,
    write_features,
)
from ..qgis_bridge.styles import Style, polygon_style, style_for_file, style_on_load
from .inputs import Inputs
from .parameters import NO_GEOMETRY

Shape = tuple[Any, QgsCoordinateReferenceSystem]  # the geometry type and the CRS of a layer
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
        self._layers: dict[str, LayerOutput] = {}  # the rasters and sinks that go to files
        self._in_place: list[Callable[[], None]] = []  # the writes that cannot be undone
        self._in_folders: list[LayerOutput] = []  # the rasters that the algorithm names itself
        self._streams = ExitStack()  # these may have an output open, so they are closed before it is moved or deleted
        permanent_sinks: list[str] = []
        for parameter in algorithm.destinationParameterDefinitions():
            name, kind = parameter.name(), parameter.type()
            destination = "" if kind == "folderDestination" else self._destination(name)
            if destination and kind in DESTINATION_READERS:
                self._paths[name] = getattr(algorithm, DESTINATION_READERS[kind])(parameters, name, context)
            elif destination and not is_temporary(destination):
                if destination in permanent_sinks:
                    raise same_destination_error(destination)
                permanent_sinks.append(destination)
                check_sink(destination, parameter.dataType() == NO_GEOMETRY, inputs.vector_layers())
                if file := self._sink_file(name):
                    self._paths[name] = file
            if name in self._paths and kind != "fileDestination":
                self._layers[name] = LayerOutput(Location.of(self._paths[name]), kind == "rasterDestination")
        self._inputs = inputs.files()
        check_outputs(self._paths.values(), self._inputs)
        check_not_edited(context, list(self._layers.values()))

    @contextmanager
    def together(self) -> Iterator[None]:
        """The files appear together or not at all. Writes that cannot be undone come last."""
        with transaction(self._inputs, self._commit, self._feedback), self._streams:
            yield
            self._feedback.check()
            for write in self._in_place:
                write()

    def _commit(self, commit: Callable[[], None]) -> None:
        written = {name: output for name, output in self._layers.items() if name in self.values}
        refreshed = commit_and_refresh(self._context, [*written.values(), *self._in_folders], commit)
        for name, output in written.items():
            self.values[name] = source_of(output.target, output.is_raster) or self._paths[name]
            self._load_on_completion(name, output, is_loaded=output.target in refreshed)

    def _load_on_completion(self, name: str, output: LayerOutput, is_loaded: bool) -> None:
        """Tell QGIS which layer to load. For a file of several layers, this is only known after the commit."""
        pending, value = self._context.layersToLoadOnCompletion(), self._parameters[name]
        if output.is_raster:
            pending.pop(self._paths[name], None)
        if output.is_raster and self.values[name] != self._paths[name] and not is_loaded:
            # QGIS 3.22 finds a GeoPackage's raster by its source only if the layer exists already.
            self._context.temporaryLayerStore().addMapLayer(QgsRasterLayer(self.values[name], output.target.file.stem))
        if isinstance(value, QgsProcessingOutputLayerDefinition) and value.destinationProject and not is_loaded:
            title = value.destinationName or self._algorithm.parameterDefinition(name).description()
            hint = QgsProcessingUtils.LayerHint.Raster if output.is_raster else QgsProcessingUtils.LayerHint.Vector
            pending[self.values[name]] = QgsProcessingContext.LayerDetails(title, value.destinationProject, name, hint)
            # Put the main raster above the other results, in the versions of QGIS that sort them.
            pending[self.values[name]].layerSortKey = int(name == "OUTPUT" and output.is_raster)
        self._context.setLayersToLoadOnCompletion(pending)
        if output.style:
            style_on_load(self._context, self.values[name], output.style)

    def _destination(self, name: str) -> str:
        value: Any = self._parameters.get(name)
        if isinstance(value, QgsProcessingOutputLayerDefinition):
            value = value.sink
        if hasattr(value, "valueAsString"):
            return value.valueAsString(self._context.expressionContext())[0]
        return str(value) if value else ""

    def wanted(self, name: str) -> bool:
        return bool(self._destination(name))

    def set(self, **values: object) -> None:
        self.values.update(values)

    def path(self, name: str, style: Style | None = None) -> str:
        """Where to write a raster or file. `style` is applied to the layer if QGIS loads it."""
        if name not in self._paths:
            raise OutputError(f"{name} has no destination. Give a file name.")
        self.values[name] = self._paths[name]
        if name in self._layers:
            self._layers[name] = self._layers[name]._replace(style=style)
        return self._paths[name]

    def optional_path(self, name: str, style: Style | None = None) -> str | None:
        return self.path(name, style) if name in self._paths else None

    def folder(self, name: str) -> str:
        """Where to write rasters that are named during the run. Report them with `rasters`."""
        self.values[name] = self._algorithm.parameterAsString(self._parameters, name, self._context)
        if not self.values[name]:
            raise OutputError(f"{name} has no destination. Give a folder.")
        return self.values[name]

    def rasters(self, name: str, paths: Sequence[str], style: Style, load: bool) -> None:
        """An output of several rasters. With `load`, QGIS adds them to the project."""
        self.values[name] = list(paths)
        self._in_folders += [LayerOutput(Location.of(path), True, style) for path in paths]
        project, hint = self._context.project(), QgsProcessingUtils.LayerHint.Raster
        loaded = {Path(file_of(layer)) for layer in project.mapLayers().values()} if project else set()
        for path in paths if load and project else ():
            if Path(path) not in loaded:  # a loaded layer is refreshed instead
                details = QgsProcessingContext.LayerDetails(Path(path).stem, project, name, hint)
                self._context.addLayerToLoadOnCompletion(path, details)
                style_on_load(self._context, path, style)

    def table(self, name: str, table: Table) -> None:
        if self.wanted(name):
            fields = fields_for(table)
            write = partial(write_rows, table=table, feedback=self._feedback)
            self.layer(name, fields, features_for(table, fields), write=write, table=table)

    def points(self, name: str, points: Points, style: Style | None = None) -> None:
        if self.wanted(name):
            fields, crs = fields_for(points.table), QgsCoordinateReferenceSystem.fromWkt(points.crs)
            write = partial(write_points, points=points, feedback=self._feedback)
            self.layer(name, fields, point_features(points, fields), QgsWkbTypes.Type.Point, crs, style, write)

    def polygons(self, name: str, polygons: Polygons, style: Style | None = None) -> None:
        """`style` is for polygons without categories."""
        fields, crs = fields_for(polygons.header()), QgsCoordinateReferenceSystem.fromWkt(polygons.crs)
        self._streams.callback(polygons.features.close)
        kind = QgsWkbTypes.Type.MultiPolygon if polygons.is_multi else QgsWkbTypes.Type.Polygon
        style = polygon_style(polygons.categories) if polygons.categories else style
        write = partial(write_polygons, polygons=polygons, feedback=self._feedback)
        self.layer(name, fields, polygon_features(polygons, fields), kind, crs, style, write)

    def layer(
        self,
        name: str,
        fields: QgsFields,
        features: Iterable[QgsFeature],
        geometry_type: object = QgsWkbTypes.Type.NoGeometry,
        crs: QgsCoordinateReferenceSystem | None = None,
        style: Style | None = None,
        write: Callable[[Path], None] | None = None,
        table: Table | None = None,
    ) -> None:
        """Write a vector output, if it is wanted. `features` is sometimes not read until the end of the run.

        If the destination is a file, `write` is used instead of `features`, where it is given, because it is faster.
        `table` is given for a plain table, whose numbers are then loaded as numbers from a CSV file too.
        """
        if not self.wanted(name):
            return
        shape = geometry_type, crs or QgsCoordinateReferenceSystem()
        if name in self._paths:
            write = write or partial(write_features, fields, features, *shape, self._feedback)
            style = style_for_file(self._paths[name], geometry_type, style, table)
            with staged(()) as staging:
                write(staging.temporary_path(self.path(name, style)))
        elif is_temporary(self._destination(name)):
            self._fill(name, fields, shape, cancellable(features, self._feedback, 1), style)
        else:
            self._in_place.append(partial(self._fill, name, fields, shape, features, style))

    def _sink_file(self, name: str) -> str | None:
        """The file to write. It is None for a database server, and for features that are appended to a layer."""
        value = self._parameters.get(name)
        if isinstance(value, QgsProcessingOutputLayerDefinition) and value.useRemapping():
            return None
        return sink_file(self._destination(name), self._algorithm.parameterDefinition(name).defaultFileExtension())

    def _fill(
        self, name: str, fields: QgsFields, shape: Shape, features: Iterable[QgsFeature], style: Style | None
    ) -> None:
        """Let QGIS write a destination that is not a file of ours, such as a temporary layer or a database server."""
        failure = f"Cannot write '{self._destination(name)}'"
        arguments = self._parameters, name, self._context, fields, *shape, QgsFeatureSink.SinkFlag.RegeneratePrimaryKey
        try:
            sink, self.values[name] = self._algorithm.parameterAsSink(*arguments)
        except QgsProcessingException as cause:
            raise OutputError(f"{failure}: {cause}. {WRITE_REMEDY}") from cause
        for feature in features:
            if not sink.addFeature(feature, QgsFeatureSink.Flag.FastInsert):
                raise OutputError(f"{failure}: {sink.lastError()}. {WRITE_REMEDY}")
        sink.flushBuffer()
        if style:
            style_on_load(self._context, self.values[name], style)
