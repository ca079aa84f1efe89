"""Replacing the files of layers that are loaded in QGIS.

Such a layer is closed while its file is replaced, and then opened again. Otherwise Windows would lock the file,
and on other systems the layer would still show the old data.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from qgis import utils
from qgis.core import (
    QgsDataProvider,
    QgsMapLayer,
    QgsMapLayerStyle,
    QgsProcessingContext,
    QgsProject,
    QgsProviderRegistry,
    QgsRasterLayer,
)
from qgis.PyQt.QtCore import QCoreApplication, QEvent, QObject, Qt, QThread, pyqtSignal, pyqtSlot

from ..core import InputError, OutputError
from ..core.io.output.containers import Location, is_database, layers_in
from ..core.io.output.sidecars import is_same_file
from ..core.io.raster.image import describe_image
from .layers import file_of, plain_value
from .styles import Style, apply_style

# How long to wait for the project's thread. A script may block that thread until this run ends.
PROJECT_THREAD_SECONDS = 20


class LayerOutput(NamedTuple):
    """An output that QGIS can load as a layer."""

    target: Location
    is_raster: bool
    style: Style | None = None


class _Reader(NamedTuple):
    """A loaded layer that must be closed during the commit."""

    layer: QgsMapLayer
    name: str  # its name inside a file of several layers
    output: LayerOutput | None  # the output that replaces its data, if any


def check_not_edited(context: QgsProcessingContext, outputs: Sequence[LayerOutput]) -> None:
    """Raise `OutputError` if an output would replace the file of a layer that is being edited."""
    _readers(_project(context).mapLayers().values(), outputs)


def commit_and_refresh(
    context: QgsProcessingContext, outputs: Sequence[LayerOutput], commit: Callable[[], None]
) -> list[Location]:
    """Call `commit` while the affected layers are closed. Returns the outputs that a project layer now shows."""
    project = _project(context)
    is_project_thread = project.thread() == QThread.currentThread()
    if is_project_thread and any(not each.is_raster and each.target.file.exists() for each in outputs):
        # A deleted vector layer keeps its file open until the event loop runs, and a script may never run it.
        QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    def with_project_layers_closed() -> list[Location]:
        if utils.iface:
            for canvas in utils.iface.mapCanvases() or ():
                canvas.waitWhileRendering()  # rendering opens the files too
        readers = _readers(project.mapLayers().values(), outputs)
        with _closed(readers):
            commit()
        return [each.output.target for each in readers if each.output]

    with _closed(_readers(context.temporaryLayerStore().mapLayers().values(), outputs)):
        if _readers(project.mapLayers().values(), outputs):
            if is_project_thread:
                return with_project_layers_closed()
            call = _QueuedCall(with_project_layers_closed, project.thread())
            wait([call.future], PROJECT_THREAD_SECONDS)
            if not call.future.cancel():
                return call.future.result()
        commit()
        return []


def _project(context: QgsProcessingContext) -> QgsProject:
    return context.project() or QgsProject.instance()


class _QueuedCall(QObject):
    """Runs a function in another thread's event loop. Only the project's thread may change its layers."""

    requested = pyqtSignal()

    def __init__(self, function: Callable[[], list[Location]], thread: QThread) -> None:
        super().__init__()
        self.future: Future[list[Location]] = Future()
        self._function = function
        self.moveToThread(thread)
        self.requested.connect(self._run, Qt.ConnectionType.QueuedConnection)
        self.requested.emit()

    @pyqtSlot()
    def _run(self) -> None:
        if self.future.set_running_or_notify_cancel():
            try:
                self.future.set_result(self._function())
            except Exception as error:
                self.future.set_exception(error)


def _readers(layers: Iterable[QgsMapLayer], outputs: Sequence[LayerOutput]) -> list[_Reader]:
    replacing = [output for output in outputs if output.target.file.exists()]
    if not replacing:
        return []
    readers = [reader for layer in layers if (reader := _as_reader(layer, replacing))]
    for layer, _, _ in readers:
        if layer.isEditable():
            raise OutputError(
                f"The output would replace the file of '{layer.name()}', which is being edited. "
                "Stop editing that layer, or choose another name."
            )
    return readers


def _as_reader(layer: QgsMapLayer, outputs: Sequence[LayerOutput]) -> _Reader | None:
    file, is_raster = Path(file_of(layer)), isinstance(layer, QgsRasterLayer)
    same_file = [output for output in outputs if is_same_file(output.target.file, file)]
    if not same_file:
        return _Reader(layer, "", None) if is_raster and _is_built_on(file, outputs) else None
    layers = layers_in(file)
    if not any(layers):
        return _Reader(layer, "", same_file[0])
    parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
    given_name, position = plain_value(parts.get("layerName")), int(str(plain_value(parts.get("layerId")) or 0))
    names = layers.rasters if is_raster else layers.vectors
    name = str(given_name or (names[position] if position < len(names) else ""))
    for output in same_file:
        if name.casefold() == layers.name_for(output.target, output.is_raster).casefold():
            return _Reader(layer, name, output)
    # A database changes in place. Its other layers stay open, unless a new layer could change what their source means.
    stays_open = is_database(file) and (given_name or layer.isEditable())
    return None if stays_open else _Reader(layer, name, None)


def _is_built_on(file: Path, outputs: Sequence[LayerOutput]) -> bool:
    """Whether the file is a VRT that reads one of the outputs."""
    with suppress(InputError):
        sources = describe_image(file).files if file.suffix.lower() == ".vrt" else ()
        return any(is_same_file(Path(source), output.target.file) for source in sources for output in outputs)
    return False


@contextmanager
def _closed(readers: Sequence[_Reader]) -> Iterator[None]:
    with ExitStack() as stack:
        for reader in readers:
            stack.enter_context(_closed_layer(reader))
        yield


@contextmanager
def _closed_layer(reader: _Reader) -> Iterator[None]:
    """The layer keeps its id, name and place in the project. If the block fails, it also keeps its style and CRS."""
    layer = reader.layer
    source, crs, style = layer.source(), layer.crs(), QgsMapLayerStyle()
    style.readFromLayer(layer)
    if layer.isValid():
        layer.dataProvider().reloadData()  # closes the handles that QGIS keeps in a pool
    _set_source(layer, "")
    try:
        yield
        source = _with_layer_name(source, layer.providerType(), reader.name)
    finally:
        _set_source(layer, source)
        style.writeToLayer(layer)
        layer.setCrs(crs)
    if reader.output and layer.isValid():
        layer.setCrs(layer.dataProvider().crs())
        if reader.output.style:
            apply_style(layer, reader.output.style)
    layer.triggerRepaint()


def _set_source(layer: QgsMapLayer, source: str) -> None:
    layer.setDataSource(source, layer.name(), layer.providerType(), QgsDataProvider.ProviderOptions())


def _with_layer_name(source: str, provider: str, name: str) -> str:
    """Add the layer's name to a source that has none, if its file now has several layers."""
    registry = QgsProviderRegistry.instance()
    parts = registry.decodeUri(provider, source)
    if not name or plain_value(parts.get("layerName")):
        return source
    layers = layers_in(Path(parts["path"]))
    if len(layers.rasters if provider == "gdal" else layers.vectors) < 2:
        return source
    parts.pop("layerId", None)
    return registry.encodeUri(provider, {**parts, "layerName": name})
