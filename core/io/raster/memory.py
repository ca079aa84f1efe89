"""Images that are Python objects: arrays, xarray objects, and GDAL or rasterio datasets.

A dataset that equals its file is read from that file. Anything else is copied to a GeoTIFF in GDAL's virtual memory,
which every thread can open like any other file. The libraries are recognised by their attributes, and never imported.
"""

from __future__ import annotations

import secrets
import weakref
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any

import numpy as np
from osgeo import gdal, gdal_array, osr

from ...data.grid import Window
from ...runtime.errors import InputError, listed
from ..crs import as_wkt
from ..gdal_calls import gdal_errors, ignored_gdal_errors, open_raster
from ..paths import is_in_memory, public_name
from .band_metadata import DIGEST_KEY, LEGEND_KEY

DEFAULT_NAME = "in-memory image"
STRIP_VALUES = 2**22  # copied at a time
ACCEPTED = (
    "a file path, a GDAL or rasterio dataset, an xarray DataArray or Dataset, or a numpy array of "
    "(bands, rows, columns) or (rows, columns)"
)
# For the types that GDAL 3.3 does not have.
STORED_TYPES = {"bool": "uint8", "int8": "int16", "int64": "float64", "uint64": "float64", "float16": "float32"}
X_NAMES = ("x", "lon", "longitude", "easting", "column", "columns", "col")
Y_NAMES = ("y", "lat", "latitude", "northing", "row", "rows")
MAX_COORDINATE_ERROR = 0.1  # of a pixel. Coordinates are often stored as float32.


class MemoryFile:
    """A GeoTIFF in GDAL's virtual memory. It is deleted when the last reference to this object goes."""

    def __init__(self, name: str) -> None:
        folder = f"/vsimem/thematica-{secrets.token_hex(8)}"
        self.name = name
        self.path = f"{folder}/{PurePath(name).stem}.tif"  # a file's name can give the sensor, the band and the date
        self.is_bare_array = False  # whether the source has no position on the ground
        self.source_files: tuple[str, ...] = ()  # which no output may replace
        self.checksum = 0  # of the pixels
        weakref.finalize(self, _delete, self.path)


@dataclass(frozen=True)
class _Band:
    name: str = ""
    nodata: float | None = None
    scale: float = 1.0
    offset: float = 0.0
    metadata: Mapping[str, str] = field(default_factory=dict)
    is_alpha: bool = False
    colours: Mapping[int, Sequence[int]] = field(default_factory=dict)  # red, green, blue and alpha, by value
    categories: Sequence[str] = ()
    attribute_table: gdal.RasterAttributeTable | None = None


@dataclass(frozen=True)
class _Source:
    """What all kinds of image have in common."""

    name: str
    shape: tuple[int, ...]  # rows and columns
    dtype: np.dtype
    bands: Sequence[_Band]
    read: Callable[[Window], np.ndarray]  # (bands, rows, columns) of whole rows. It may be a masked array.
    has_mask: bool = False  # whether `read` masks pixels that the nodata values do not mark
    transform: Sequence[float] | None = None
    crs: str = ""
    metadata: Mapping[str, str] = field(default_factory=dict)
    files: Sequence[str] = ()


def is_raster_object(source: object) -> bool:
    return _converter(source) is not None


def file_of(source: object, name: str, default_name: str) -> str | MemoryFile:
    """The path of the file that holds exactly this image, or else a copy of the image in memory."""
    convert = _converter(source)
    if convert is None:
        raise InputError(f"An image or map must be {ACCEPTED}, not {type(source).__name__}.")
    with gdal_errors(f"Cannot read the {type(source).__name__}", "Check that it is open and readable."):
        if hasattr(type(source), "getbuffer"):
            with _opened(source) as dataset:
                return file_of(dataset, name, default_name)
        found = convert(source)
        return found if isinstance(found, str) else _copy(replace(found, name=name or found.name or default_name))


def stored_type(band: gdal.Band) -> np.dtype:
    dtype = np.dtype(gdal_array.GDALTypeCodeToNumericTypeCode(band.DataType))
    is_signed = band.GetMetadataItem("PIXELTYPE", "IMAGE_STRUCTURE") == "SIGNEDBYTE"  # before GDAL 3.7
    return np.dtype(np.int8) if dtype == np.uint8 and is_signed else dtype


def has_mask_band(flags: int) -> bool:
    """Whether there is a real mask. Nodata and alpha are handled separately, since GDAL applies only one of them."""
    return not flags & (gdal.GMF_ALL_VALID | gdal.GMF_ALPHA) and flags != gdal.GMF_NODATA


def _delete(path: str) -> None:
    for file in (path, f"{path}.aux.xml"):
        if gdal.VSIStatL(file):
            gdal.Unlink(file)
    with ignored_gdal_errors():  # only some versions of GDAL create the folder
        gdal.Rmdir(path.rpartition("/")[0])


def _converter(source: object) -> Callable[[Any], str | _Source] | None:
    kind = type(source)  # xarray and pandas show their own variables and columns as attributes of the object
    if isinstance(source, np.ndarray):
        return _from_array
    if isinstance(source, gdal.Dataset):
        return _from_gdal
    if hasattr(kind, "coords") and hasattr(kind, "isel"):
        return _from_xarray
    if hasattr(kind, "read_masks") or (hasattr(kind, "getbuffer") and hasattr(kind, "open")):
        return _from_rasterio
    return None


def _copy(source: _Source) -> MemoryFile:
    height, width = source.shape
    if source.dtype.kind not in "buif" or not (height and width and source.bands):
        raise InputError(
            f"'{source.name}' has the type {source.dtype} and the shape {(len(source.bands), height, width)}. "
            "An image must have at least one pixel, and its values must be real numbers."
        )
    dtype, nodata = np.dtype(STORED_TYPES.get(source.dtype.name, source.dtype.name)), source.bands[0].nodata
    # A GeoTIFF has one nodata value for all bands. A floating-point type has a value to spare for that.
    needs_new_nodata = source.has_mask or len({str(band.nodata) for band in source.bands}) > 1
    if needs_new_nodata:
        dtype = np.result_type(dtype, np.float32)
        nodata = float(np.finfo(dtype).min)
    file = MemoryFile(source.name)
    file.is_bare_array = source.transform is None
    file.source_files = tuple(path for path in source.files if not is_in_memory(path))
    dataset = _create(file.path, source, dtype, nodata)
    for window in Window(0, 0, width, height).tiles(width, max(1, STRIP_VALUES // (width * len(source.bands)))):
        for number, (band, plane) in enumerate(zip(source.bands, source.read(window)), 1):
            values = np.array(np.ma.getdata(plane), dtype, order="C")
            if needs_new_nodata:
                values[np.ma.getmaskarray(plane) | (np.ma.getdata(plane) == band.nodata)] = nodata
            dataset.GetRasterBand(number).WriteArray(values, 0, window.row)
            file.checksum = zlib.crc32(values.data, file.checksum)
        dataset.FlushCache()
    return file


def _create(path: str, source: _Source, dtype: np.dtype, nodata: float | None) -> gdal.Dataset:
    data_type = gdal_array.NumericTypeCodeToGDALTypeCode(dtype)
    options = ["INTERLEAVE=BAND", "PHOTOMETRIC=MINISBLACK"]
    dataset = gdal.GetDriverByName("GTiff").Create(path, *source.shape[::-1], len(source.bands), data_type, options)
    if source.transform is not None:
        dataset.SetGeoTransform(source.transform)
    dataset.SetProjection(source.crs)
    dataset.SetMetadata(dict(source.metadata))
    for number, band in enumerate(source.bands, 1):
        target = dataset.GetRasterBand(number)
        target.SetDescription(band.name)
        target.SetScale(float(band.scale))
        target.SetOffset(float(band.offset))
        target.SetMetadata(dict(band.metadata))
        if nodata is not None:
            target.SetNoDataValue(float(nodata))
        if band.is_alpha:
            target.SetColorInterpretation(gdal.GCI_AlphaBand)
    if len(source.bands) == 1:
        _attach_classes(dataset.GetRasterBand(1), source.bands[0])
    return dataset


def _attach_classes(target: gdal.Band, band: _Band) -> None:
    if band.colours and target.DataType in (gdal.GDT_Byte, gdal.GDT_UInt16):
        table = gdal.ColorTable()
        for value, colour in band.colours.items():
            table.SetColorEntry(value, tuple(colour))
        target.SetColorTable(table)
    if band.categories:
        target.SetCategoryNames(list(band.categories))
    if band.attribute_table:
        target.SetDefaultRAT(band.attribute_table)


def _rows(window: Window) -> slice:
    return slice(window.row, window.row + window.height)


def _from_array(array: np.ndarray) -> _Source:
    if array.ndim not in (2, 3):
        raise InputError(f"An image array must be (bands, rows, columns) or (rows, columns), not {array.shape}.")
    planes = array if array.ndim == 3 else np.ma.asarray(array)[np.newaxis]

    def read(window: Window) -> np.ndarray:
        return planes[:, _rows(window)]

    return _Source("", planes.shape[1:], array.dtype, [_Band()] * len(planes), read, np.ma.is_masked(array))


def _from_gdal(dataset: gdal.Dataset) -> str | _Source:
    try:
        source = _gdal_source(dataset)
    except TypeError as cause:
        raise InputError("The GDAL dataset is closed. Open it again.") from cause
    if source.files:
        dataset.FlushCache()  # GDAL cannot tell whether pixels are waiting to be written
    return _file_or_source(dataset.GetDescription(), source)


def _gdal_source(dataset: gdal.Dataset) -> _Source:
    bands = [dataset.GetRasterBand(number) for number in range(1, dataset.RasterCount + 1)]
    if not bands:
        raise InputError("The GDAL dataset has no raster bands. Give one of its subdatasets, or another dataset.")
    transform = dataset.GetGeoTransform(can_return_null=True)
    if transform is None and dataset.GetGCPCount():
        raise InputError("The GDAL dataset has control points but no grid. Run 'Warp' on it first.")
    has_mask = any(has_mask_band(band.GetMaskFlags()) for band in bands)

    def read(window: Window) -> np.ndarray:
        values = np.stack([band.ReadAsArray(*window) for band in bands])
        if not has_mask:
            return values
        return np.ma.masked_array(values, [band.GetMaskBand().ReadAsArray(*window) == 0 for band in bands])

    dtype = np.result_type(*{stored_type(band) for band in bands})
    shape, crs = (dataset.RasterYSize, dataset.RasterXSize), as_wkt(dataset.GetSpatialRef())
    files = () if dataset.GetDriver().ShortName == "MEM" else dataset.GetFileList() or ()
    described = [_gdal_band(band) for band in bands]
    return _Source("", shape, dtype, described, read, has_mask, transform, crs, dataset.GetMetadata(), files)


def _gdal_band(band: gdal.Band) -> _Band:
    table = band.GetColorTable()
    return _Band(
        band.GetDescription(),
        band.GetNoDataValue(),
        band.GetScale() or 1.0,
        band.GetOffset() or 0.0,
        {**band.GetMetadata("IMAGERY"), **band.GetMetadata()},
        band.GetColorInterpretation() == gdal.GCI_AlphaBand,
        {value: table.GetColorEntry(value) for value in range(table.GetCount() if table else 0)},
        band.GetCategoryNames() or (),
        band.GetDefaultRAT(),
    )


def _opened(file: Any) -> Any:
    """The dataset in a rasterio MemoryFile."""
    if file.closed or not len(file):
        raise InputError("The rasterio MemoryFile is closed or empty. Give one that holds an image.")
    try:
        return file.open()
    except OSError as cause:
        raise InputError("The rasterio MemoryFile does not hold a readable raster. Check its contents.") from cause


def _from_rasterio(dataset: Any) -> str | _Source:
    if dataset.closed or dataset.mode == "w" or not dataset.count:
        raise InputError("The rasterio dataset is closed, is open only for writing, or has no bands. Open it to read.")
    if dataset.transform.is_identity and dataset.gcps[0]:
        raise InputError("The rasterio dataset has control points but no grid. Run 'Warp' on it first.")
    has_mask = any(has_mask_band(sum(flags)) for flags in dataset.mask_flag_enums)

    def read(window: Window) -> np.ndarray:
        limits = (window.row, window.row + window.height), (0, window.width)
        try:
            return np.ma.stack([dataset.read(number, window=limits, masked=has_mask) for number in dataset.indexes])
        except OSError as cause:
            raise RuntimeError(cause) from cause

    source = _Source(
        "",
        dataset.shape,
        np.result_type(*{dtype.replace("complex_int16", "complex64") for dtype in dataset.dtypes}),
        [_rasterio_band(dataset, position) for position in range(dataset.count)],
        read,
        has_mask,
        None if dataset.transform.is_identity else dataset.transform.to_gdal(),
        dataset.crs.to_wkt() if dataset.crs else "",
        dataset.tags(),
        dataset.files,
    )
    path = dataset.files[0] if "://" in dataset.name and dataset.files else dataset.name  # GDAL's form of a URL
    return _file_or_source(path, source, may_be_edited=dataset.mode != "r")


def _rasterio_band(dataset: Any, position: int) -> _Band:
    colours = {}
    with suppress(ValueError):
        colours = dataset.colormap(position + 1)
    return _Band(
        dataset.descriptions[position] or "",
        dataset.nodatavals[position],
        dataset.scales[position],
        dataset.offsets[position],
        {**dataset.tags(position + 1, "IMAGERY"), **dataset.tags(position + 1)},
        dataset.colorinterp[position].name == "alpha",
        colours,
    )


def _file_or_source(path: str, source: _Source, may_be_edited: bool = False) -> str | _Source:
    """A dataset can differ from its file through open options, or through properties that were set afterwards."""
    has_file = bool(path and source.files) and not is_in_memory(path) and not path.startswith("<")
    if has_file and not may_be_edited:
        with ignored_gdal_errors():
            if _is_same(source, _gdal_source(open_raster(path))):
                return path
    return replace(source, name=public_name(source.files[0])) if has_file else source


def _is_same(first: _Source, second: _Source) -> bool:
    def properties(source: _Source) -> list[object]:
        bands = [(band.name, str(band.nodata), band.scale, band.offset) for band in source.bands]
        return [source.shape, source.dtype, source.has_mask, source.transform, bool(source.crs), bands]

    if properties(first) != properties(second):
        return False
    return not first.crs or bool(osr.SpatialReference(first.crs).IsSame(osr.SpatialReference(second.crs)))


def _from_xarray(data: Any) -> _Source:
    """The variables of a Dataset are its bands."""
    is_dataset = hasattr(type(data), "data_vars")
    variables = list(data.data_vars.values()) if is_dataset else [data]
    rasters = [each for each in variables if each.ndim >= 2]
    if not rasters:
        raise InputError(f"The xarray data has the dimensions {dict(data.sizes)}. An image must have rows and columns.")
    y, x = _spatial_dimensions(max(rasters, key=lambda each: each.size))
    rasters = [_bands_first(each, y, x) for each in rasters if {y, x} <= set(each.dims)]
    mapping = _grid_mapping(data, rasters[0])
    has_mask = any(map(_was_masked, rasters))

    def read(window: Window) -> np.ndarray:
        planes = [each.isel({y: _rows(window)}).values.reshape(-1, *window.shape) for each in rasters]
        values = np.concatenate(planes)
        return np.ma.masked_invalid(values) if has_mask else values

    files = {each.encoding.get("source") for each in (data, *rasters)} - {None}
    return _Source(
        data.name if not is_dataset and isinstance(data.name, str) else "",
        rasters[0].shape[-2:],
        np.result_type(*(each.dtype if each.dtype.kind in "buif" else object for each in rasters)),
        [band for each in rasters for band in _xarray_bands(each, is_dataset)],
        read,
        has_mask,
        _xarray_transform(rasters[0], mapping),
        _xarray_crs(data, rasters[0], mapping),
        files=[str(file) for file in files],
    )


def _was_masked(array: Any) -> bool:
    """Whether xarray has replaced the file's nodata value by NaN."""
    nodata = array.encoding.get("_FillValue")
    return array.dtype.kind == "f" and nodata is not None and not np.isnan(nodata)


def _spatial_dimensions(array: Any) -> tuple[str, str]:
    """The dimensions of rows and columns: by name, or by the CF attribute `axis`, or else the last two."""

    def find(names: Sequence[str], axis: str) -> str | None:
        found = (each for each in array.dims if str(each).lower() in names or array[each].attrs.get("axis") == axis)
        return next(found, None)

    y, x = find(Y_NAMES, "Y"), find(X_NAMES, "X")
    return (y, x) if y and x else array.dims[-2:]


def _bands_first(array: Any, y: str, x: str) -> Any:
    """The array as ([bands,] rows, columns)."""
    others = [each for each in array.dims if each not in (y, x)]
    array = array.squeeze([each for each in others if array.sizes[each] == 1])
    if array.ndim > 3:
        raise InputError(
            f"The xarray data has the dimensions {listed(array.dims)}, but an image has only bands, rows and columns. "
            "Select one value of the extra dimension with `isel`, or join two dimensions with `stack`."
        )
    return array.transpose(..., y, x)


def _grid_mapping(data: Any, array: Any) -> Mapping[str, Any]:
    """The attributes of the variable in which rioxarray, and the CF conventions, keep the CRS."""
    name = array.encoding.get("grid_mapping") or array.attrs.get("grid_mapping") or "spatial_ref"
    variables = data.variables if hasattr(type(data), "data_vars") else data.coords
    return variables[name].attrs if name in variables else {}


def _xarray_crs(data: Any, array: Any, mapping: Mapping[str, Any]) -> str:
    stated = mapping.get("crs_wkt") or mapping.get("spatial_ref") or array.attrs.get("crs") or data.attrs.get("crs")
    if not stated:
        x = array.dims[-1]
        return osr.SRS_WKT_WGS84_LAT_LONG if str(x).lower() in ("lon", "longitude") and x in array.coords else ""
    crs = osr.SpatialReference()
    crs.SetFromUserInput(f"EPSG:{stated}" if str(stated).isdecimal() else str(stated))
    return as_wkt(crs)


def _xarray_transform(array: Any, mapping: Mapping[str, Any]) -> Sequence[float] | None:
    """From the coordinates, because rioxarray's stored transform is not updated when an array is cut or flipped."""
    stored = [float(term) for term in mapping.get("GeoTransform", "").split()] or None
    y, x = array.dims[-2:]
    names = ("xc", "yc") if "xc" in array.coords and array["xc"].ndim == 2 else (x, y)  # rioxarray's rotated grid
    if not all(each in array.coords and array[each].dtype.kind in "iuf" for each in names):
        return stored
    transform: list[float] = []
    for coordinate, fallback in zip(names, np.reshape(stored or (0, 1, 0, 0, 0, -1), (2, 3))):
        values = array[coordinate].variable.set_dims({y: array.sizes[y], x: array.sizes[x]}).transpose(y, x).values
        across, down = _step(values[0], fallback[1]), _step(values[:, 0], fallback[2])
        expected = values[0, 0] + across * np.arange(array.sizes[x]), values[0, 0] + down * np.arange(array.sizes[y])
        error = np.abs(np.concatenate([values[0] - expected[0], values[:, 0] - expected[1]])).max()
        if not error <= MAX_COORDINATE_ERROR * np.hypot(across, down):
            raise InputError(f"The xarray coordinates '{coordinate}' are not evenly spaced. Resample the image first.")
        terms = np.array([values[0, 0] - (across + down) / 2, across, down])
        # The stored terms are free of rounding errors, so they are kept where they still hold.
        transform += np.where(np.abs(terms - fallback) <= 1e-9 * np.hypot(across, down), fallback, terms).tolist()
    return transform


def _step(values: np.ndarray, default: float) -> float:
    return (float(values[-1]) - float(values[0])) / (len(values) - 1) if len(values) > 1 else default


def _xarray_bands(array: Any, is_variable: bool) -> list[_Band]:
    """rioxarray lists the names and scales of all the file's bands, also after some bands were selected."""
    count, dimension = (array.shape[0], array.dims[0]) if array.ndim == 3 else (1, "band")
    labels = np.atleast_1d(array[dimension].values) if dimension in array.coords else np.array([])
    are_numbers = len(labels) > 0 and labels.dtype.kind in "iu" and labels.min() >= 1 and len(set(labels)) == count

    def per_band(key: str, default: Any) -> list[Any]:
        values = np.atleast_1d(array.attrs.get(key, [])).tolist()
        if are_numbers and labels.max() <= len(values):
            return [values[number - 1] for number in labels]
        return values if len(values) == count else [default] * count

    names = per_band("long_name", "")
    if len(labels) == count and labels.dtype.kind in "OUSM":
        names = [" ".join(map(str, each)) if isinstance(each, tuple) else str(each) for each in labels]
    if is_variable and count > 1:
        names = [f"{array.name} {name or number}" for number, name in enumerate(names, 1)]
    elif is_variable and not (names[0] and str(array.name).startswith("band_")):  # rioxarray's band_as_variable
        names = [str(array.name)]
    scales = per_band("scales", array.attrs.get("scale_factor", 1.0))
    offsets = per_band("offsets", array.attrs.get("add_offset", 0.0))
    nodata = next((array.attrs[key] for key in ("_FillValue", "missing_value", "nodata") if key in array.attrs), None)
    of_map = {key: str(array.attrs[key]) for key in (LEGEND_KEY, DIGEST_KEY) if key in array.attrs and count == 1}
    return [_Band(str(name), nodata, scale, offset, of_map) for name, scale, offset in zip(names, scales, offsets)]
