"""Replacing files that QGIS has open. Windows locks such a file, and elsewhere its layer would show the old data."""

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

# A script may be blocking the project's thread until this run ends.
PROJECT_THREAD_SECONDS = 20


class LayerOutput(NamedTuple):
    target: Location
    is_raster: bool
    style: Style | None = None


class _Reader(NamedTuple):
    """A loaded layer that must be closed during the commit."""

    layer: QgsMapLayer
    name: str  # in a file of several layers
    output: LayerOutput | None  # that replaces its data


def check_not_edited(context: QgsProcessingContext, outputs: Sequence[LayerOutput]) -> None:
    _readers(_project(context).mapLayers().values(), outputs)


def commit_and_refresh(
    context: QgsProcessingContext, outputs: Sequence[LayerOutput], commit: Callable[[], None]
) -> list[Location]:
    """Returns the outputs that a layer of the project now shows."""
    project = _project(context)
    is_project_thread = project.thread() == QThread.currentThread()
    if is_project_thread and any(not each.is_raster and each.target.file.exists() for each in outputs):
        # A deleted vector layer keeps its file open until the event loop runs, which in a script may be never.
        QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    def with_project_layers_closed() -> list[Location]:
        for canvas in (utils.iface and utils.iface.mapCanvases()) or ():
            canvas.waitWhileRendering()  # drawing has its own handles to the files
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
    readers = list(filter(None, (_as_reader(layer, replacing) for layer in layers))) if replacing else []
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
    named, position = plain_value(parts.get("layerName")), int(str(plain_value(parts.get("layerId")) or 0))
    name = str(named or "".join((layers.rasters if is_raster else layers.vectors)[position : position + 1]))
    for output in same_file:
        if name.casefold() == layers.name_for(output.target, output.is_raster).casefold():
            return _Reader(layer, name, output)
    # A database changes in place. Its other layers stay open, unless a new layer could change what their source means.
    stays_open = is_database(file) and (named or layer.isEditable())
    return None if stays_open else _Reader(layer, name, None)


def _is_built_on(file: Path, outputs: Sequence[LayerOutput]) -> bool:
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
    """The layer keeps its id, name and place in the project. If the block fails, it keeps everything."""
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
    registry = QgsProviderRegistry.instance()
    parts = registry.decodeUri(provider, source)
    if not name or plain_value(parts.get("layerName")):
        return source
    layers = layers_in(Path(parts["path"]))
    if len(layers.rasters if provider == "gdal" else layers.vectors) < 2:
        return source
    parts.pop("layerId", None)
    return registry.encodeUri(provider, {**parts, "layerName": name})
