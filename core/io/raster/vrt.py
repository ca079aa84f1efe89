"""VRTs that put bands of any rasters on one grid. They use no pixel functions, so any GDAL reads them."""

from __future__ import annotations

import math
import os
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from osgeo import gdal, gdal_array

from ...data.bands import BAND_IN_FILE_NAME, band_label, is_spectral
from ...data.clouds import CLEAR, sky_tables
from ...data.grid import Grid
from ...runtime.errors import InputError
from ..crs import transform_points
from ..gdal_calls import Node, element, to_text
from .band_metadata import BAND_KEY, info_item
from .image import Band, Image
from .reader import MIN_FILL_BANDS
from .zero_fill import black_is_real, has_zero_corner

ALIGNMENT_TOLERANCE = 0.1  # of a pixel, across the whole raster
INTERPOLATIONS = ("bilinear", "cubic")
NO_OVERVIEWS = element("OpenOptions", element("OOI", "NONE", key="OVERVIEW_LEVEL"))
PLAIN_DRIVERS = ("GTiff", "JP2OpenJPEG", "HFA", "ENVI", "PNG", "JPEG", "EHdr")  # which obey that option


@dataclass(frozen=True)
class VirtualBand:
    """A band of an image. The VRT takes its description, scale, offset and nodata from `band`."""

    image: Image
    band: Band
    spectral: bool = False  # one of a scene's measured bands, and not a DEM or the like


@dataclass(frozen=True)
class VirtualMask:
    """A cloud band, with its type. Pixels are usable where the sky is clear."""

    image: Image
    cloud_type: str


@dataclass(frozen=True)
class VirtualStack:
    """All bands share one type and one nodata value, as a GeoTIFF copy must."""

    bands: Sequence[VirtualBand]
    grid: Grid
    dtype: str
    nodata: float | None
    mask: VirtualMask | None
    resampling: str

    @classmethod
    def of(
        cls, bands: Sequence[VirtualBand], grid: Grid, mask: VirtualMask | None = None, resampling: str = "nearest"
    ) -> VirtualStack:
        bands = _with_fill_groups(bands)
        has_gaps = mask is not None or any(_has_gaps(each) or not _covers(each.image, grid) for each in bands)
        has_gaps = has_gaps or any(_is_interpolated(each, grid, resampling) and _is_float(each.band) for each in bands)
        return cls(bands, grid, *_common_storage([each.band for each in bands], has_gaps), mask, resampling)

    def text(self, folder: Path | None = None) -> str:
        """`folder` is where the VRT is saved. Paths inside it are relative, so that the folder can be moved."""
        if folder is not None:
            for image in [each.image for each in self.bands] + ([self.mask.image] if self.mask else []):
                image.check_on_disk("A VRT", "Save the output as a GeoTIFF, or save the image to a file first.")
        bands = [self._band(number, each, folder) for number, each in enumerate(self.bands, 1)]
        crs = [element("SRS", self.grid.crs)] if self.grid.crs else []
        transform = element("GeoTransform", ", ".join(repr(float(term)) for term in self.grid.transform))
        mask = [] if self.mask is None else [self._mask_band(self.mask, folder)]
        return _dataset(self.grid, *crs, transform, *bands, *mask)

    def _band(self, number: int, each: VirtualBand, folder: Path | None) -> Node:
        band = each.band
        about = [element("Description", band.description)] if band.description else []
        about.append(element("Metadata", element("MDI", info_item(band.info), key=BAND_KEY)))
        if (band.scale, band.offset) != (1, 0):
            about += [element("Offset", repr(float(band.offset))), element("Scale", repr(float(band.scale)))]
        return self._raster_band(number, *about, *self._sources(each, folder))

    def _raster_band(self, number: int, *children: Node) -> Node:
        nodata = [] if self.nodata is None else [element("NoDataValue", repr(self.nodata))]
        return element("VRTRasterBand", *nodata, *children, dataType=self._type_name, band=number)

    @property
    def _type_name(self) -> str:
        return gdal.GetDataTypeName(gdal_array.NumericTypeCodeToGDALTypeCode(np.dtype(self.dtype)))

    def _sources(self, each: VirtualBand, folder: Path | None) -> list[Node]:
        """Later sources are painted over earlier ones."""
        values, placed = _nodata_values(each), self._placed(each.image)
        if not _is_interpolated(each, self.grid, self.resampling):
            named = self._without_gaps(each, values[:-1], folder)
            # A plain copy keeps the stack's own nodata value, and is faster.
            skip = [element("NODATA", repr(value)) for value in values[-1:] if value != self.nodata]
            return [element("ComplexSource" if skip else "SimpleSource", *named, *placed, *skip, resampling="nearest")]
        values += [math.nan, math.inf, -math.inf] * _is_float(each.band)
        named = self._without_gaps(each, values, folder)
        # A simple source would average nodata in with the values.
        if self.resampling not in INTERPOLATIONS or not (values or _has_gaps(each)):
            return [element("ComplexSource", *named, *placed, resampling=self.resampling)]
        # GDAL's kernels can both widen and fill gaps. So the nearest pixel decides what is nodata, and is the fallback.
        gaps = named[0], element("SourceBand", "mask,1")
        as_nodata = element("NODATA", 255), element("ScaleOffset", repr(self.nodata)), element("ScaleRatio", 1)
        return [
            element("SimpleSource", *named, *placed, resampling="nearest"),
            element("ComplexSource", *named, *placed, element("NODATA", repr(self.nodata)), resampling=self.resampling),
            element("ComplexSource", *gaps, *placed, *as_nodata, resampling="nearest"),
        ]

    def _without_gaps(self, each: VirtualBand, values: Sequence[float], folder: Path | None) -> list[Node]:
        """A source can skip only one nodata value or one mask, so each of them needs a nested VRT."""
        image, band = each.image, each.band
        masks = [f"mask,{band.number}"] * bool(band.mask) + [str(alpha.number) for alpha in image.alpha]
        # GDAL does not correct a relative name in an inner VRT when it copies the outer one.
        named = self._full_resolution(image, band.number, None if masks or values else folder)
        for mask in masks:
            mask_source = element("SimpleSource", *self._full_resolution(image, mask, None))
            mask_band = element("MaskBand", _byte_band(mask_source))
            # With a nodata value here, GDAL would let the file do the resampling, which applies only its mask.
            masked = replace(self, nodata=None)._wrapped(image.grid, named, extra=[mask_band])
            named = self._wrapped(image.grid, masked, element("UseMaskBand", "true"))
        for value in values:
            named = self._wrapped(image.grid, named, element("NODATA", repr(value)))
        return named

    def _wrapped(self, grid: Grid, named: list[Node], *skip: Node, extra: Sequence[Node] = ()) -> list[Node]:
        source = element("ComplexSource" if skip else "SimpleSource", *named, *skip)
        return _named(_dataset(grid, self._raster_band(1, source), *extra), 1, None)

    def _mask_band(self, mask: VirtualMask, folder: Path | None) -> Node:
        sources: list[Node] = []
        for band, states in zip(mask.image.bands, sky_tables(mask.cloud_type)):
            changes = np.flatnonzero(np.diff(states == CLEAR))
            knots = np.unique([0, *changes, *(changes + 1)]).tolist()
            table = element("LUT", ",".join(f"{value}:{255 * int(states[value] == CLEAR)}" for value in knots))
            skip = [element("NODATA", 0)] if sources else []
            named = self._full_resolution(mask.image, band.number, folder)
            sources.append(element("ComplexSource", *named, *self._placed(mask.image), *skip, table))
        return element("MaskBand", _byte_band(*sources))

    def _full_resolution(self, image: Image, band: int | str, folder: Path | None) -> list[Node]:
        """Name a band without its overviews. They hold averages, which are not measured values or quality flags."""
        left, top, right, bottom = placement(image, self.grid)
        if right - left >= image.grid.width and bottom - top >= image.grid.height:
            return _named(image.path, band, folder)
        if image.driver in PLAIN_DRIVERS and not str(band).startswith("mask"):
            return [*_named(image.path, band, folder), NO_OVERVIEWS]
        # That option reaches neither a mask nor the sources of a VRT. A warped VRT asks them for every pixel.
        source = element("SimpleSource", *_named(image.path, band, None))
        inner = _dataset(image.grid, element("VRTRasterBand", source, dataType=self._type_name))
        terms = [element(f"{side}GeoTransform", "0,1,0,0,0,1") for side in ("Src", "Dst")]
        identity = element("BaseTransformer", element("GenImgProjTransformer", *terms))
        options = element(
            "GDALWarpOptions",
            element("WorkingDataType", self._type_name),
            element("Option", 0, name="INIT_DEST"),
            element("SourceDataset", inner),
            NO_OVERVIEWS,
            element("Transformer", element("ApproxTransformer", identity)),
            element("BandList", element("BandMapping", src=1, dst=1)),
        )
        # The second band is not used. With only one, newer versions of GDAL let the warp do the resampling.
        bands = [element("VRTRasterBand", dataType=self._type_name, subClass="VRTWarpedRasterBand")] * 2
        return _named(_dataset(image.grid, *bands, options, subClass="VRTWarpedDataset"), 1, None)

    def _placed(self, image: Image) -> list[Node]:
        left, top, right, bottom = placement(image, self.grid)
        return [
            element("SrcRect", xOff=0, yOff=0, xSize=image.grid.width, ySize=image.grid.height),
            element("DstRect", xOff=left, yOff=top, xSize=right - left, ySize=bottom - top),
        ]


def placement(image: Image, grid: Grid) -> tuple[float, float, float, float]:
    """The image's left, top, right and bottom in the grid's pixels. Its rows must run along the grid's."""
    columns, rows = grid.to_pixel(*image.grid.corners())
    moved = grid.to_pixel(*transform_points(*image.grid.corners(), image.grid.crs, grid.crs))
    if not np.abs(np.subtract(moved, (columns, rows))).max() < ALIGNMENT_TOLERANCE:
        raise InputError(f"'{image.name}' is in another CRS than the other rasters. Reproject it with 'Warp' first.")
    (left, right, _, low_left), (top, top_right, bottom, _) = columns.round(6).tolist(), rows.round(6).tolist()
    if (
        abs(left - low_left) > ALIGNMENT_TOLERANCE
        or abs(top - top_right) > ALIGNMENT_TOLERANCE
        or left > right
        or top > bottom
    ):
        raise InputError(
            f"'{image.name}' is rotated or flipped relative to the other rasters. Align it with 'Warp' first."
        )
    return left, top, right, bottom


def _with_fill_groups(bands: Sequence[VirtualBand]) -> list[VirtualBand]:
    """Mark the bands that share zero fill. A VRT cannot mask it, and other bands or a nodata value would hide it."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    single_files = {}
    has_scene = any(is_spectral(each.band.description, each.band.info) for each in bands)
    for position, each in enumerate(bands):
        if has_scene and _is_ancillary(each):
            continue
        shared = next((group for group in each.image.fill_groups if each.band.number in group.numbers), None)
        if shared:
            groups[each.image.path, shared.numbers].append(position)
        elif each.spectral and each.image.zero_fill and each.image.band_count == 1 and not each.band.nodata:
            single_files[position] = each
    for position, scene in zip(single_files, _scenes_of(list(single_files.values()))):
        groups[scene].append(position)
    marks = {}
    for number, positions in enumerate(groups.values(), 1):
        members, image = [bands[position].band for position in positions], bands[positions[0]].image
        # In one or two bands a real 0 looks the same, so the source must show that it has fill.
        if len(members) >= MIN_FILL_BANDS or (image.fill_groups and has_zero_corner(image, image.file_bands)):
            marks.update(dict.fromkeys(positions, (number, black_is_real(members))))
    marked = []
    for position, each in enumerate(bands):
        number, is_real = marks.get(position, (0, False))
        info = replace(each.band.info, fill_group=number, black_is_real=is_real)
        marked.append(replace(each, band=replace(each.band, info=info)))
    return marked


def _is_ancillary(each: VirtualBand) -> bool:
    """Whether the source names its bands as other quantities, such as elevation and slope, which can all be 0."""
    own = each.image.file_bands
    is_named = all(band.description and not re.search(r"\d", band.description) for band in own)
    return is_named and len(own) > 1 and not any(is_spectral(band.description, band.info) for band in own)


def _scenes_of(files: Sequence[VirtualBand]) -> list[Hashable]:
    """A key for the scene of each one-band file. If a band occurs twice on one date, the names tell scenes apart."""
    dates = [each.band.info.date for each in files]
    names = [band_label(each.band.description) or each.band.info.role or each.image.path for each in files]
    if len(set(zip(dates, names))) == len(files):
        return list(dates)
    stems = [Path(each.image.path).stem for each in files]
    prefixes = [stem[: found.start()] if (found := BAND_IN_FILE_NAME.search(stem)) else "" for stem in stems]
    keys = list(zip(dates, prefixes, names))
    return [(key[0], key[1], keys[:position].count(key)) for position, key in enumerate(keys)]


def _covers(image: Image, grid: Grid) -> bool:
    left, top, right, bottom = placement(image, grid)
    return left <= 0 and top <= 0 and right >= grid.width and bottom >= grid.height


def _has_gaps(each: VirtualBand) -> bool:
    return bool(each.band.nodata or each.band.mask or each.image.alpha)


def _is_float(band: Band) -> bool:
    return np.dtype(band.dtype).kind == "f"


def _is_interpolated(each: VirtualBand, grid: Grid, resampling: str) -> bool:
    """Whether a pixel of the stack is made from several of the band's."""
    left, top, right, bottom = placement(each.image, grid)
    copied = (left % 1, top % 1, right - left, bottom - top) == (0, 0, each.image.grid.width, each.image.grid.height)
    return resampling != "nearest" and not copied


def _common_storage(bands: Sequence[Band], has_gaps: bool) -> tuple[str, float | None]:
    """A type for all bands, and a nodata value that no band uses for data. That may need a wider type."""
    dtype = np.result_type(*{band.dtype for band in bands})
    dtype = {"int8": np.dtype("int16"), "int64": np.dtype(float), "uint64": np.dtype(float)}.get(dtype.name, dtype)
    if not has_gaps:
        return dtype.name, None
    shared = set.intersection(*({low for low, high in band.nodata if low == high} for band in bands))
    if shared:
        return dtype.name, min(shared)
    if dtype == np.uint8:
        return "uint16", 2**16 - 1
    return np.result_type(dtype, np.float32).name, math.nan


def _nodata_values(each: VirtualBand) -> list[float]:
    """A float type's extreme is held as a narrow range, from the value as declared to the extreme itself."""
    for low, high in each.band.nodata:
        if not math.isclose(low, high, rel_tol=0.002 if abs(low) > 1e38 else 0):
            raise InputError(f"'{each.image.name}' has a range of nodata values, {low} to {high}. Give single values.")
    return [value for low, high in each.band.nodata for value in dict.fromkeys((low, high))]


def _dataset(grid: Grid, *children: Node, **attributes: str) -> str:
    return to_text(element("VRTDataset", *children, rasterXSize=grid.width, rasterYSize=grid.height, **attributes))


def _byte_band(*sources: Node) -> Node:
    return element("VRTRasterBand", *sources, dataType="Byte")


def _named(path: str, band: int | str, folder: Path | None) -> list[Node]:
    relative = False
    if not path.startswith("<") and os.path.isfile(path):
        full = Path(path).parent.resolve() / Path(path).name
        relative = folder is not None and full.is_relative_to(folder)
        path = full.relative_to(folder).as_posix() if folder and relative else str(full)
    return [element("SourceFilename", path, relativeToVRT=int(relative)), element("SourceBand", band)]
