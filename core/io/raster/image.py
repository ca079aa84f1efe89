"""The description of a raster: its grid, bands and nodata. It is plain data, so any thread can reopen the raster."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Union

import numpy as np
from osgeo import gdal

from ...data.bands import BandInfo, BandRoles
from ...data.grid import Grid
from ...data.legend import ClassStyle
from ...runtime.errors import InputError, LimitError, listed
from ...runtime.feedback import Feedback
from ...runtime.limits import MAX_BANDS
from ..crs import as_wkt
from ..gdal_calls import gdal_errors, open_raster
from ..paths import PathLike, as_path, is_in_memory, product_remedy, public_name, use_credentials
from .band_metadata import BandMetadata
from .memory import DEFAULT_NAME, MemoryFile, file_of, has_mask_band, stored_type
from .single_strip import CHUNK_ROWS, SingleStrip, single_strip
from .storage import READ_REMEDY as READ_REMEDY
from .storage import storage_of

UNPLACED = (0.0, 1.0, 0.0, 0.0, 0.0, -1.0)  # the transform of a raster that has none
Ranges = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Raster:
    """An image or map with options for reading it. In QGIS, they come from the layer's properties.

    Args:
        path: A file path, or any other kind of image, such as an array.
        name: What messages and reports call the raster. By default, the file's name.
        crs: A CRS as WKT, which overrides the file's.
        extra_nodata: By band number, inclusive ranges of physical values that are also nodata.
        ignored_nodata: The numbers of the bands whose declared nodata value is ignored.
        styles: By value, the name and colour of each class of a map.
        zero_fill: Whether pixels that are 0 in all bands are nodata, if the image declares no nodata value.
        plain: Read as format 1 models do: with only GDAL's own scale and offset, and no bad bands or zero fill.
        memory: Thematica sets this, to keep its copy of an in-memory image.
    """

    path: Any
    name: str = ""
    crs: str = ""
    extra_nodata: Mapping[int, Ranges] = field(default_factory=dict)
    ignored_nodata: frozenset[int] = frozenset()
    styles: Mapping[int, ClassStyle] = field(default_factory=dict)
    zero_fill: bool = True
    plain: bool = False
    memory: MemoryFile | None = field(default=None, repr=False)


RasterLike = Union[Raster, PathLike, np.ndarray, Any]  # Any: the datasets of GDAL, rasterio and xarray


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
    memory: MemoryFile | None = None  # the copy of an in-memory image, which exists as long as it is referred to
    step: int = 1  # one pixel in `step` is read in each direction: see `reduced`
    use_overviews: bool = False  # with a step. They are faster to read, and good enough for a preview.
    strip: SingleStrip | None = None  # if it is stored so
    driver: str = ""  # GDAL's short name of the format

    def reduced(self, step: int, use_overviews: bool = False) -> Image:
        """The image on a coarser grid. A pixel has the values at its centre, unless the file's overviews are used."""
        x, a, b, y, d, e = self.grid.transform
        transform = x, a * step, b * step, y, d * step, e * step
        grid = Grid(self.grid.width // step, self.grid.height // step, transform, self.grid.crs)
        block = -(-self.block[0] // step), -(-self.block[1] // step)
        return replace(self, grid=grid, step=step, block=block, use_overviews=use_overviews)

    def version(self) -> Hashable | None:
        """A key for caches, which changes when a file does. None if the files are not on a local disk."""
        try:
            found = [os.stat(file.partition("|")[0]) for file in self.files if not file.endswith(".aux.xml")]
        except OSError:
            return None
        stamps = tuple((each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in found)
        return (self.path, stamps) if stamps and not self.in_memory else None

    @property
    def in_memory(self) -> bool:
        return any(map(is_in_memory, (self.path, *self.files)))

    @property
    def is_bare_array(self) -> bool:
        """Whether it is an in-memory image with no position, which is matched to other rasters pixel for pixel."""
        return self.memory is not None and self.memory.is_bare_array

    def check_on_disk(self, reader: str, remedy: str = "Save the image to a file first.") -> None:
        if self.in_memory:
            raise InputError(f"{reader} cannot read '{self.name}', which exists only in memory. {remedy}")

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


def as_raster(raster: RasterLike, default_name: str = DEFAULT_NAME) -> Raster:
    """A `Raster` whose path GDAL can open. An in-memory image is copied, so call this once and pass on the result."""
    given = raster if isinstance(raster, Raster) else Raster(raster)
    is_path = isinstance(given.path, (str, os.PathLike))
    file = as_path(given.path, "image") if is_path else file_of(given.path, given.name, default_name)
    if isinstance(file, MemoryFile):
        return replace(given, path=file.path, name=file.name, memory=file)
    path = use_credentials(file)
    return replace(given, path=path, name=given.name or public_name(path))


def band_numbers(bands: object) -> list[int] | None:
    """A list, range or array of band numbers as a list. None stands for all bands."""
    if bands is None:
        return None
    if isinstance(bands, Iterable) and not isinstance(bands, (str, bytes)):
        with suppress(TypeError, ValueError, OverflowError):
            given = list(bands)
            if all(int(each) == float(each) and not isinstance(each, (bool, np.bool_)) for each in given):
                return [int(each) for each in given]
    raise InputError(f"The bands must be a list of band numbers from 1, such as [1, 2, 4], not {bands!r:.60}.")


def describe_image(raster: RasterLike, bands: Sequence[int] | None = None) -> Image:
    """Describe the given bands, or all bands. Alpha tags are not checked here: `opening.open_image` does that."""
    source = as_raster(raster)
    with gdal_errors(f"Cannot open '{source.name}'", product_remedy(source.path) or READ_REMEDY):
        dataset = open_raster(source.path)
        _check_bands(dataset, source.name, bands)
        every = _describe_bands(dataset, source)
        wkt = source.crs or as_wkt(dataset.GetSpatialRef())
        grid = Grid(dataset.RasterXSize, dataset.RasterYSize, _transform(dataset, source.name), wkt)
        used = tuple(every[number - 1] for number in bands) if bands else tuple(every)
        files, block = storage_of(dataset, used[0].number)
        strip = single_strip(dataset, source.path)
        block = (grid.width, CHUNK_ROWS) if strip else block
        interleaved = dataset.GetMetadataItem("INTERLEAVE", "IMAGE_STRUCTURE") == "PIXEL"
        driver = dataset.GetDriver().ShortName
    if not grid.pixel_area > 0:
        raise InputError(f"'{source.name}' has a pixel size of 0. Georeference it again.")
    unreal = [band.name for band in used if np.dtype(band.dtype).kind == "c"]
    if unreal:
        raise InputError(f"'{source.name}' holds complex values in {listed(unreal)}. Convert them to amplitude first.")
    read_bytes = sum(np.dtype(band.dtype).itemsize for band in (every if interleaved else used))
    alpha = tuple(band for band in every[1:] if band.tagged_alpha)
    files = source.memory.source_files if source.memory else files
    image = Image(source.path, source.name, grid, used, alpha, len(every), block, files, read_bytes)
    return replace(image, file_bands=tuple(every), memory=source.memory, strip=strip, driver=driver)


def warn_of_missing_crs(first: tuple[str, str], second: tuple[str, str], feedback: Feedback) -> None:
    """Each argument is a layer's name and CRS."""
    for (name, crs), (other, other_crs) in ((first, second), (second, first)):
        if other_crs and not crs:
            feedback.warn(f"'{name}' has no CRS, so it is assumed to have the CRS of '{other}'.")


def float_type(images: Sequence[Image]) -> str:
    """The smallest floating-point type that holds the images' stored values."""
    return np.result_type(np.float32, *(image.dtype for image in images)).name


def stored_ranges(ranges: Ranges, dtype: np.dtype) -> Ranges:
    """Nodata ranges as the band's type stores them, without empty ranges and without NaN, which is always nodata."""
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


def _transform(dataset: gdal.Dataset, name: str) -> tuple[float, ...]:
    """A raster without a geotransform is placed where QGIS draws it: below the x axis, with its first row on top."""
    transform = dataset.GetGeoTransform(can_return_null=True)
    if transform is None and (dataset.GetGCPCount() or dataset.GetMetadata("RPC")):
        raise InputError(f"'{name}' is georeferenced by control points and has no grid. Run 'Warp' on it first.")
    return tuple(transform or UNPLACED)


def _check_bands(dataset: gdal.Dataset, name: str, bands: Sequence[int] | None) -> None:
    count = dataset.RasterCount
    if not count:
        parts = listed([path for path, _ in dataset.GetSubDatasets()], maximum=5) or "none"
        remedy = product_remedy(dataset.GetDescription()) or f"Use or stack its subdatasets: {parts}."
        raise InputError(f"'{name}' has no bands of its own. {remedy}")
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
    dtype = stored_type(band)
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
    """QGIS gives the user's nodata values as physical values. Convert them, and remove the rounding error."""
    if (scale, offset) == (1, 0):
        return ends
    stored = np.sort((np.array(ends) - offset) / scale)
    low, high = np.where(np.isclose(stored, np.rint(stored), rtol=0, atol=0.01), np.rint(stored), stored).tolist()
    return low, high


def _float_range(low: float, high: float, dtype: np.dtype) -> tuple[float, float]:
    largest = float(np.finfo(dtype).max)
    # The type's extreme is often declared with too few digits, as -3.4e38 or -3.40282e38.
    if low == high and 0.999 * largest <= abs(low) <= 1.001 * largest:
        return (min(low, largest), largest) if low > 0 else (-largest, max(low, -largest))
    return max(low, -largest), min(high, largest)


def _mask_kind(flags: int) -> str:
    if not has_mask_band(flags):
        return ""
    return "dataset" if flags & gdal.GMF_PER_DATASET else "band"
