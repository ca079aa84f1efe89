"""How a raster lies on disk.

What is known of a raster before its pixels are read. It is plain data, so any thread or machine can reopen it.
"""

from __future__ import annotations

import html
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Union

import numpy as np
from osgeo import gdal, gdal_array

from ...data.bands import BandInfo, BandRoles
from ...data.grid import Grid
from ...data.legend import ClassStyle
from ...runtime.errors import InputError, LimitError, listed
from ...runtime.feedback import Feedback
from ...runtime.limits import MAX_BANDS
from ..gdal_calls import gdal_errors, open_raster
from ..paths import PathLike, public_name, use_credentials
from .band_metadata import BandMetadata

MAX_FILES_ACROSS = 4
MAX_NESTING = 16
INLINE_VRT = re.compile(r">(&lt;VRTDataset[^<]*)<")
TILE = 256  # of outputs

READ_REMEDY = "Check that the file is a whole, readable raster."


def storage_of(dataset: gdal.Dataset, number: int = 1, depth: int = 0) -> tuple[tuple[str, ...], tuple[int, int]]:
    """The files behind a raster, and its block size. A VRT's own blocks mean nothing, so it takes its sources'."""
    files = tuple(dataset.GetFileList() or ())
    if files and dataset.GetDescription().startswith("GPKG:"):  # so that outputs can join it in the GeoPackage
        files = (f"{files[0]}|layername={dataset.GetDescription().rpartition(':')[2]}", *files[1:])
    if dataset.GetDriver().ShortName == "ENVI":
        _check_length(dataset, files[0])
    width, height = dataset.GetRasterBand(number).GetBlockSize()
    if dataset.GetDriver().ShortName != "VRT" or depth > MAX_NESTING:
        return files, (width, height)
    sources = [path for path in files if path != dataset.GetDescription()]
    finest = 0
    # A mosaic may have thousands of sources. The first ones speak for the rest, but any VRT hides more files.
    hiding = [path for path in sources[16:] if path.lower().endswith(".vrt")]
    inline = map(html.unescape, dict.fromkeys(INLINE_VRT.findall(dataset.GetMetadata("xml:VRT")[0])))
    for path in (*sources[:16], *hiding, *inline):
        source = open_raster(path) if gdal.IdentifyDriverEx(path, gdal.OF_RASTER) else None
        if source is None or not source.RasterCount:
            continue
        more, block = storage_of(source, depth=depth + 1)
        files += more
        if source.RasterXSize > finest:
            finest = source.RasterXSize
            width, height = block if block[0] < finest else _stripped_block(dataset, source, block[1])
    return tuple(dict.fromkeys(files)), (width, height)


def _stripped_block(dataset: gdal.Dataset, source: gdal.Dataset, rows: int) -> tuple[int, int]:
    """A strip across a mosaic of many files would open them all, and GDAL keeps only a hundred open."""
    own, theirs = (math.hypot(*each.GetGeoTransform()[1::3]) for each in (dataset, source))
    if not math.isclose(own, theirs, rel_tol=0.01) or dataset.RasterXSize <= MAX_FILES_ACROSS * source.RasterXSize:
        return dataset.RasterXSize, rows
    return -(-source.RasterXSize // TILE) * TILE, max(rows, TILE)


def _check_length(dataset: gdal.Dataset, path: str) -> None:
    """GDAL takes a short ENVI file for a sparse one, and would give zeros for what is missing."""
    header = dataset.GetMetadata("ENVI")
    value_bytes = len(dataset.GetRasterBand(1).ReadRaster(0, 0, 1, 1))
    needed = dataset.RasterXSize * dataset.RasterYSize * dataset.RasterCount * value_bytes
    if header.get("file_compression", "0") == "0" and gdal.VSIStatL(path).size < needed + int(
        header.get("header_offset", 0)
    ):
        raise RuntimeError(f"'{path}' is shorter than its header says")


Ranges = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Raster:
    """A raster as GDAL names it, with what a QGIS layer's properties say of it. Bands count from 1."""

    path: str
    name: str = ""
    crs: str = ""  # overrides the file's
    extra_nodata: Mapping[int, Ranges] = field(default_factory=dict)  # inclusive ranges of physical values, by band
    ignored_nodata: frozenset[int] = frozenset()  # bands whose declared nodata value is switched off
    styles: Mapping[int, ClassStyle] = field(default_factory=dict)  # of a map's values, as the layer shows them
    zero_fill: bool = True  # whether undeclared zero fill is nodata
    plain: bool = False  # as format 1 models read it: only GDAL's own scale and offset, and no bad bands or zero fill


RasterLike = Union[Raster, PathLike]


@dataclass(frozen=True)
class Band:
    number: int
    description: str
    dtype: str
    scale: float
    offset: float
    nodata: Ranges
    mask: str  # "band" or "dataset" if a mask band applies, or else empty
    tagged_alpha: bool
    info: BandInfo = field(default_factory=BandInfo)

    @property
    def name(self) -> str:
        return self.description or f"Band {self.number}"


class FillGroup(NamedTuple):
    """A pixel is fill if these bands are all 0 there."""

    numbers: tuple[int, ...]
    border: bytes | None = None  # if not None, only the pixels in these runs, of type `footprints.RUN`, can be fill


@dataclass(frozen=True)
class Image:
    path: str
    name: str
    grid: Grid
    bands: tuple[Band, ...]  # those in use
    alpha: tuple[Band, ...]  # transparency bands, which act as masks
    band_count: int  # in the file
    block: tuple[int, int]  # width and height of the unit that the storage decodes at once
    files: tuple[str, ...]  # every file that it is read from
    read_bytes: int  # per pixel, of everything that reading the bands in use brings into memory
    warp_to: Grid | None = None  # read on this grid, by nearest neighbour: see `opening.aligned_to`
    file_bands: tuple[Band, ...] = ()  # all, whether in use or not
    zero_fill: bool = False  # whether undeclared zero fill is nodata
    fill_groups: tuple[FillGroup, ...] = ()  # how that fill is found

    @property
    def band_names(self) -> tuple[str, ...]:
        return tuple(band.name for band in self.bands)

    def roles(self, sensor: str | None = None) -> BandRoles:
        names = {band.number: band.description for band in self.bands}
        return BandRoles(names, {band.number: band.info for band in self.bands}, self.name, sensor)

    @property
    def data_band_count(self) -> int:
        return self.band_count - len(self.alpha)

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(*{band.dtype for band in self.bands})


def as_raster(raster: RasterLike) -> Raster:
    given = raster if isinstance(raster, Raster) else Raster(os.fspath(raster))
    path = use_credentials(given.path)
    return replace(given, path=path, name=given.name or public_name(path))


def describe_image(raster: RasterLike, bands: Sequence[int] | None = None) -> Image:
    """The given bands, or all of them, with alpha tags taken on trust. `opening.open_image` checks those."""
    source = as_raster(raster)
    with gdal_errors(f"Cannot open '{source.name}'", READ_REMEDY):
        dataset = open_raster(source.path)
        _check_bands(dataset, source.name, bands)
        every = _describe_bands(dataset, source)
        crs = dataset.GetSpatialRef()
        wkt = source.crs or (crs.ExportToWkt(["FORMAT=WKT2_2019"]) if crs else "")
        grid = Grid(dataset.RasterXSize, dataset.RasterYSize, _transform(dataset, source.name), wkt)
        used = tuple(every[number - 1] for number in bands) if bands else tuple(every)
        files, block = storage_of(dataset, used[0].number)
        interleaved = dataset.GetMetadataItem("INTERLEAVE", "IMAGE_STRUCTURE") == "PIXEL"
    if not grid.pixel_area > 0:
        raise InputError(f"'{source.name}' has a pixel size of 0. Georeference it again.")
    unreal = [band.name for band in used if np.dtype(band.dtype).kind == "c"]
    if unreal:
        raise InputError(f"'{source.name}' holds complex values in {listed(unreal)}. Convert them to amplitude first.")
    read_bytes = sum(np.dtype(band.dtype).itemsize for band in (every if interleaved else used))
    alpha = tuple(band for band in every[1:] if band.tagged_alpha)
    return Image(source.path, source.name, grid, used, alpha, len(every), block, files, read_bytes, None, tuple(every))


def _transform(dataset: gdal.Dataset, name: str) -> tuple[float, ...]:
    """Without one, a raster lies where QGIS draws it: below the x axis, the right way up."""
    transform = dataset.GetGeoTransform(can_return_null=True)
    if transform is None and (dataset.GetGCPCount() or dataset.GetMetadata("RPC")):
        raise InputError(f"'{name}' is placed by control points and not on a grid. Run 'Warp' on it first.")
    return tuple(transform or (0.0, 1.0, 0.0, 0.0, 0.0, -1.0))


def _check_bands(dataset: gdal.Dataset, name: str, bands: Sequence[int] | None) -> None:
    count = dataset.RasterCount
    if not count:
        parts = listed([path for path, _ in dataset.GetSubDatasets()], maximum=5) or "none"
        raise InputError(f"'{name}' has no bands of its own. Use or stack its subdatasets: {parts}.")
    absent = [number for number in bands or () if not 1 <= number <= count]
    if absent:
        raise InputError(f"'{name}' has no band {listed(absent)}. Choose from 1 to {count}.")
    if len(bands or range(count)) > MAX_BANDS:
        raise LimitError(f"'{name}' has {count:,} bands, and the limit is {MAX_BANDS:,}. Choose fewer bands.")


def _describe_bands(dataset: gdal.Dataset, source: Raster) -> list[Band]:
    metadata, bands = BandMetadata(dataset, source.path), []
    for position, info in enumerate(metadata.infos()):
        band = _describe_band(dataset, position + 1, source)
        scale, offset = (band.scale, band.offset) if source.plain else metadata.calibration(position)
        units = "reflectance" if (scale, offset) != (band.scale, band.offset) and info.wavelength else info.units
        info = replace(info, units=units, bad=info.bad and not source.plain)
        bands.append(replace(band, scale=scale, offset=offset, info=info))
    return bands


def _describe_band(dataset: gdal.Dataset, number: int, source: Raster) -> Band:
    band = dataset.GetRasterBand(number)
    dtype = np.dtype(gdal_array.GDALTypeCodeToNumericTypeCode(band.DataType))
    if dtype == np.uint8 and band.GetMetadataItem("PIXELTYPE", "IMAGE_STRUCTURE") == "SIGNEDBYTE":
        dtype = np.dtype(np.int8)  # how GDAL marks it before 3.7
    declared = None if number in source.ignored_nodata else band.GetNoDataValue()
    scale, offset = band.GetScale() or 1.0, band.GetOffset() or 0.0
    nodata = [] if declared is None else [(declared, declared)]
    nodata += [_unscaled(ends, scale, offset) for ends in source.extra_nodata.get(number, ())]
    return Band(
        number,
        band.GetDescription().strip(),
        dtype.name,
        scale,
        offset,
        stored_ranges(nodata, dtype),
        _mask_kind(band.GetMaskFlags()),
        band.GetColorInterpretation() == gdal.GCI_AlphaBand,
    )


def _unscaled(ends: tuple[float, float], scale: float, offset: float) -> tuple[float, float]:
    """QGIS takes a user's nodata values after scale and offset. Undoing those rounds, so near whole is whole."""
    if (scale, offset) == (1, 0):
        return ends
    stored = np.sort((np.array(ends) - offset) / scale)
    low, high = np.where(np.isclose(stored, np.rint(stored), rtol=0, atol=0.01), np.rint(stored), stored).tolist()
    return low, high


def stored_ranges(ranges: Ranges, dtype: np.dtype) -> Ranges:
    """Nodata ranges as the band's type holds them. Empty ones go, as does NaN, which is nodata anyway."""
    stored = []
    for low, high in ranges:
        if dtype.kind == "f":
            ends = _float_range(low, high, dtype)
        elif low == low and high == high:
            ends = max(np.ceil(low), np.iinfo(dtype).min), min(np.floor(high), np.iinfo(dtype).max)
        else:
            continue
        if ends[0] <= ends[1]:
            stored.append((dtype.type(ends[0]).item(), dtype.type(ends[1]).item()))
    return tuple(dict.fromkeys(stored))


def _float_range(low: float, high: float, dtype: np.dtype) -> tuple[float, float]:
    largest = float(np.finfo(dtype).max)
    # The type's extreme is often declared with too few digits, as -3.4e38 or -3.40282e38.
    if low == high and 0.999 * largest <= abs(low) <= 1.001 * largest:
        return (min(low, largest), largest) if low > 0 else (-largest, max(low, -largest))
    return max(low, -largest), min(high, largest)


def _mask_kind(flags: int) -> str:
    """Nodata and alpha are dealt with apart, since GDAL's own mask would heed only one of them."""
    if flags & (gdal.GMF_ALL_VALID | gdal.GMF_ALPHA) or flags == gdal.GMF_NODATA:
        return ""
    return "dataset" if flags & gdal.GMF_PER_DATASET else "band"


def warn_of_missing_crs(first: tuple[str, str], second: tuple[str, str], feedback: Feedback) -> None:
    """Each argument is a layer's name and CRS."""
    for (name, crs), (other, other_crs) in ((first, second), (second, first)):
        if other_crs and not crs:
            feedback.warn(f"'{name}' has no CRS, so it is taken to be in that of '{other}'.")


def float_type(images: Sequence[Image]) -> str:
    """The smaller type of real that holds the images' stored values."""
    return np.result_type(np.float32, *(image.dtype for image in images)).name
