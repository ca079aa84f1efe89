"""Calls to GDAL that neither change nor depend on the settings that other plugins share, and XML written by GDAL."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any

from osgeo import gdal, ogr, osr

from ..data.grid import Grid
from ..runtime.errors import InputError, ThematicaError
from .paths import OUTPUT_MARK, own_layer, without_secrets

Node = list[Any]  # an XML element, in GDAL's form


@contextmanager
def gdal_errors(failure: str, remedy: str, error: type[ThematicaError] = InputError) -> Iterator[None]:
    """Turn any GDAL failure in this thread into one named error, whether GDAL's exceptions are on or off."""
    reasons: list[str] = []

    def record(level: int, number: int, message: str) -> None:
        if level >= gdal.CE_Failure:
            reasons.append(message)

    with _handled(record, exceptions=True):
        try:
            yield
        except ThematicaError:
            if not reasons:
                raise
        except Exception as cause:
            # With exceptions off, a failed call returns None, which causes another exception later.
            if not reasons and not isinstance(cause, RuntimeError):
                raise
            reasons.append(str(cause))
    if reasons:
        reason = next(filter(None, map(str.strip, reasons)), "the file ends early or is damaged")
        raise error(f"{failure}: {without_secrets(reason).rstrip('.')}. {remedy}")


def silent_gdal() -> AbstractContextManager[None]:
    """Hide GDAL's errors, for a call whose result shows where it failed."""
    # GDAL 3.6 cannot switch exceptions off for one thread, but it raises none if the error is reset.
    return _handled(lambda *_: gdal.ErrorReset(), exceptions=False)


@contextmanager
def ignored_gdal_errors() -> Iterator[None]:
    """Leave the block if GDAL fails in it, and hide the failure from an enclosing `gdal_errors`."""
    with suppress(InputError), gdal_errors("", ""):
        yield


@contextmanager
def thread_options(**options: str) -> Iterator[None]:
    """GDAL options for this thread only. GDAL 3.3 cannot set them, so the work must also succeed without them."""
    if not hasattr(gdal, "GetThreadLocalConfigOption"):
        options = {}
    before = {key: gdal.GetThreadLocalConfigOption(key, None) for key in options}
    for key, value in options.items():
        gdal.SetThreadLocalConfigOption(key, value)
    try:
        yield
    finally:
        for key, value in before.items():
            gdal.SetThreadLocalConfigOption(key, value)


def open_raster(path: str, direct: bool = False) -> gdal.Dataset:
    """Call inside `gdal_errors`. `direct` reads of an uncompressed TIFF skip GDAL's cache and the lock on it.

    The sources of a VRT must not be read directly, because that misplaces pixels when resampling.
    """
    direct = direct and gdal.IdentifyDriverEx(path, gdal.OF_RASTER, ["GTiff"]) is not None
    with thread_options(GTIFF_DIRECT_IO="YES" if direct else "NO"):
        dataset = gdal.OpenEx(path, gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR)
    if dataset is None:
        raise RuntimeError("GDAL does not recognise it as a raster")
    return dataset if dataset.RasterCount else _own_output(dataset, path) or dataset


def element(tag: str, /, *children: Node | str | float, **attributes: object) -> Node:
    named = [[gdal.CXT_Attribute, key, [gdal.CXT_Text, str(value)]] for key, value in attributes.items()]
    inside = [child if isinstance(child, list) else [gdal.CXT_Text, str(child)] for child in children]
    return [gdal.CXT_Element, tag, *named, *inside]


def to_text(node: Node) -> str:
    return gdal.SerializeXMLTree(node)


def memory_raster(grid: Grid, data_type: int, with_crs: bool = False) -> gdal.Dataset:
    raster = gdal.GetDriverByName("MEM").Create("", grid.width, grid.height, 1, data_type)
    raster.SetGeoTransform(grid.transform)
    if with_crs:
        raster.SetProjection(grid.crs)
    return raster


def memory_vector() -> ogr.DataSource:
    return (ogr.GetDriverByName("MEM") or ogr.GetDriverByName("Memory")).CreateDataSource("")


def sql_rows(database: gdal.Dataset, statement: str) -> list[list[Any]]:
    result = database.ExecuteSQL(statement)
    if result is None:
        return []
    try:
        return [[row.GetField(position) for position in range(row.GetFieldCount())] for row in result]
    finally:
        database.ReleaseResultSet(result)


@contextmanager
def _handled(handler: Callable[[int, int, str], None], exceptions: bool) -> Iterator[None]:
    with ExitStack() as stack:
        for module in (gdal, ogr, osr):
            if hasattr(module, "ExceptionMgr"):  # per thread, from GDAL 3.7
                stack.enter_context(module.ExceptionMgr(useExceptions=exceptions))
        gdal.PushErrorHandler(handler)
        stack.callback(gdal.PopErrorHandler)
        yield


def _own_output(container: gdal.Dataset, path: str) -> gdal.Dataset | None:
    """The raster that an output at this path added to a GeoPackage that has several rasters."""
    sources = {source.rpartition(":")[2]: source for source, _ in container.GetSubDatasets()}
    name = own_layer(path, sources)
    dataset = open_raster(sources[name]) if name else None
    return dataset if dataset and dataset.GetMetadataItem("DESCRIPTION") == OUTPUT_MARK else None
