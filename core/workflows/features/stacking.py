"""Stacking the bands of several rasters into one image."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...data.bands import band_label, completed, role_in_name, short_band_name
from ...data.clouds import CLOUD_TYPES
from ...data.grid import Grid, Window
from ...data.tables import is_undefined
from ...io.output.rasters import write_stack
from ...io.paths import PathLike
from ...io.raster.image import Image, RasterLike, warn_of_missing_crs
from ...io.raster.opening import on_one_grid, open_image
from ...io.raster.vrt import VirtualBand, VirtualStack, placement
from ...runtime.errors import InputError, LimitError, as_list, counted
from ...runtime.feedback import Feedback, running
from ...runtime.limits import MAX_BANDS
from ...runtime.settings import Choice, setting
from ..cloud_masks import stack_mask
from ..outputs import saving
from .calibration import CalibrationSettings, calibrate

CLOUD_TYPE = Choice(
    "Type of cloud band",
    "How to interpret the values of the cloud band.",
    None,
    {None: "From its name or values", **{kind: CLOUD_TYPES[kind] for kind in ("scl", "qa_pixel", "udm2")}},
)
RESOLUTION = Choice(
    "Grid",
    "The stack has the pixel size and alignment of the finest, the coarsest or the first raster.",
    "finest",
    {"finest": "Finest", "coarsest": "Coarsest", "first": "First"},
)
EXTENT = Choice(
    "Extent",
    "The union is the area that any raster covers. The intersection is the area that all rasters cover.",
    "union",
    {"union": "Union", "intersection": "Intersection"},
)
RESAMPLING = Choice(
    "Resampling",
    "For rasters with another pixel size or alignment. Nearest neighbour keeps the measured values.",
    "nearest",
    {"nearest": "Nearest neighbour", "bilinear": "Bilinear", "cubic": "Cubic", "average": "Average"},
)
FILE_SUFFIXES = (".tif", ".tiff", ".jp2", ".vrt", ".img")


@dataclass(frozen=True)
class StackSettings(CalibrationSettings):
    cloud_type: str | None = setting(CLOUD_TYPE, advanced=True)
    resolution: str = setting(RESOLUTION, advanced=True)
    extent: str = setting(EXTENT, advanced=True)
    resampling: str = setting(RESAMPLING, advanced=True)


def stack_bands(
    rasters: Sequence[RasterLike],
    output: PathLike,
    *,
    names: Sequence[str] | None = None,
    resolution: str = RESOLUTION.default,
    extent: str = EXTENT.default,
    resampling: str = RESAMPLING.default,
    product: str | None = None,
    scale: float | None = None,
    offset: float | None = None,
    fill: float | None = None,
    clouds: RasterLike | None = None,
    cloud_type: str | None = None,
    feedback: Feedback | None = None,
) -> list[str]:
    """Write all bands of several rasters, in order, as one image. The stored values do not change.

    Args:
        rasters: The rasters. They may differ in resolution, extent, data type and nodata value.
        output: A .vrt file that refers to the rasters, or a raster file such as .tif.
        names: One name per band. By default, the names come from the files.
        resolution: Whose grid the stack has: "finest", "coarsest" or "first".
        extent: "union" or "intersection".
        resampling: "nearest", "bilinear", "cubic" or "average".
        product: Sets a known scale, offset and fill value: "landsat-c2-l2", "sentinel-2" or "sentinel-2-old".
        scale: Replaces the scale, in physical value = stored value x scale + offset.
        offset: Replaces the offset.
        fill: A stored value that means nodata. It replaces the product's fill value.
        clouds: A Sentinel-2 SCL or Landsat QA_PIXEL band, or a Planet UDM2 file. Its clouds and shadows are masked.
        cloud_type: "scl", "qa_pixel" or "udm2". By default, it is found from the band's name or values.

    Returns:
        The names of the bands.
    """
    if not isinstance(rasters, Sequence) or isinstance(rasters, str) or not rasters:
        raise InputError("There is nothing to stack. Give a list of rasters.")
    fill = None if is_undefined(fill) else fill  # NaN is always nodata
    settings = StackSettings(
        product=product or None,
        scale=scale,
        offset=offset,
        fill=fill,
        cloud_type=cloud_type or None,
        resolution=resolution,
        extent=extent,
        resampling=resampling,
    )
    with running(feedback) as feedback:
        images = on_one_grid([open_image(raster, None, feedback, keep_bad=True) for raster in rasters])
        bands = calibrate(
            _named_bands(images, [str(name) for name in as_list(names, "band names")]), settings, feedback
        )
        base = _common_grid(images, settings, feedback)
        mask = None if clouds is None else stack_mask(clouds, settings.cloud_type, base, feedback)
        inputs = [*images, mask.image] if mask else images
        with saving((path for image in inputs for path in image.files), feedback) as outputs:
            write_stack(VirtualStack.of(bands, base.grid, mask, resampling), outputs.raster(output), feedback)
        names = [each.band.description for each in bands]
        size = f"{base.grid.width} x {base.grid.height} pixels"
        feedback.info(f"Stacked {counted(len(names), 'band')} of {size}: {', '.join(names)}.")
        return names


def _named_bands(images: Sequence[Image], names: Sequence[str] | None) -> list[VirtualBand]:
    sources = [VirtualBand(image, band) for image in images for band in image.bands]
    if len(sources) > MAX_BANDS:
        raise LimitError(
            f"The stack would have {len(sources):,} bands, and the limit is {MAX_BANDS:,}. Stack fewer rasters."
        )
    return [_renamed(each, name) for each, name in zip(sources, _band_names(sources, names))]


def _stem(image: Image) -> str:
    return Path(image.name).stem if image.name.lower().endswith(FILE_SUFFIXES) else image.name


def _band_names(sources: Sequence[VirtualBand], given: Sequence[str] | None) -> list[str]:
    """The shortest names that are different for every band."""
    if given and len(given) != len(sources):
        raise InputError(
            f"The stack has {counted(len(sources), 'band')} but {counted(len(given), 'name')}. "
            "Give one name for each band."
        )
    candidates = [(name.strip(), name.strip()) for name in given] if given else list(map(_default_names, sources))
    uses, seen = Counter(short for short, _ in candidates), Counter[str]()
    names = []
    for short, long in candidates:
        name = short if uses[short] == 1 else long
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def _default_names(each: VirtualBand) -> tuple[str, str]:
    """A short name, and a longer one in case another band has the same short name."""
    stem, description = _stem(each.image), each.band.description
    if len(each.image.bands) == 1:
        return description or short_band_name(stem), stem
    return description or f"{stem} {each.band.number}", f"{stem} {description or each.band.number}"


def _renamed(each: VirtualBand, name: str) -> VirtualBand:
    """If the new name has another role or label, the wavelength and role of the old name are dropped."""
    band, info = each.band, each.band.info
    old_label = band_label(band.description) or band_label(_stem(each.image))
    other_role = info.role and role_in_name(name) not in ("", info.role)
    if other_role or (old_label and band_label(name) not in ("", old_label)):
        info = replace(info, wavelength=0.0, width=0.0, role="")
    if "ST_B" in each.image.name.upper() and not info.wavelength:
        info = completed([info], [_stem(each.image)])[0]
    return replace(each, band=replace(band, description=name, info=info))


def _common_grid(images: Sequence[Image], settings: StackSettings, feedback: Feedback) -> Image:
    """The image whose grid the stack uses, with that grid cropped or extended to the stack's extent."""
    order = {"finest": 1, "coarsest": -1, "first": 0}[settings.resolution]
    base = min(images, key=lambda image: order * image.grid.pixel_area)
    located = next((image for image in (base, *images) if image.grid.crs), base)
    grid = Grid(base.grid.width, base.grid.height, base.grid.transform, located.grid.crs)
    boxes = np.array([placement(image, grid) for image in images])
    for image, (left, top, right, bottom) in zip(images, boxes):
        warn_of_missing_crs((image.name, image.grid.crs), (located.name, grid.crs), feedback)
        if right <= 0 or bottom <= 0 or left >= grid.width or top >= grid.height:
            raise InputError(f"'{image.name}' does not overlap '{base.name}'. Stack the bands of one scene.")
    starts, ends = boxes[:, :2], boxes[:, 2:]
    if settings.extent == "union":
        corners = [starts.min(axis=0), ends.max(axis=0)]
    else:
        corners = [starts.max(axis=0), ends.min(axis=0)]
    (left, top), (right, bottom) = np.rint(corners).astype(int).tolist()
    window = Window(left, top, right - left, bottom - top)
    if window.empty:
        raise InputError("The rasters have no area in common. Stack the bands of one scene.")
    return replace(base, grid=grid.cut(window))
