"""Stacking the bands of several rasters into one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import InputError, LimitError, check_choice
from ..feedback import Feedback, running
from ..grid import Grid, Window
from ..io.block import Block
from ..io.image import Band, Image, PathLike, Raster, RasterLike, describe_image, stored_ranges, warn_of_missing_crs
from ..io.opening import aligned_to, open_image
from ..io.probe import typical_values
from ..io.staging import staged, write_text
from ..io.vrt import VirtualBand, VirtualMask, VirtualStack, placement
from ..io.writer import RasterOutput, write_rasters
from ..limits import MAX_BANDS
from ..sensors import CLOUD_TYPES, PRODUCTS, SCL_CLASSES, calibration, check_calibration, clear_sky, short_band_name

RESOLUTIONS = ("finest", "coarsest", "first")
EXTENTS = ("union", "intersection")
RESAMPLINGS = ("nearest", "bilinear", "cubic", "average")
FILE_SUFFIXES = (".tif", ".tiff", ".jp2", ".vrt", ".img")


def stack_bands(
    rasters: Sequence[RasterLike],
    output: PathLike,
    *,
    names: Sequence[str] | None = None,
    resolution: str = "finest",
    extent: str = "union",
    resampling: str = "nearest",
    product: str | None = None,
    scale: float | None = None,
    offset: float | None = None,
    fill: float | None = None,
    clouds: RasterLike | None = None,
    cloud_type: str | None = None,
    feedback: Feedback | None = None,
) -> list[str]:
    """Write every band of the rasters, in order, as one VRT or raster file, and return the bands' names.

    `product` declares a known scale, offset and fill value, and those three arguments override it. Stored values
    do not change. `clouds` is a Sentinel-2 SCL or Landsat QA_PIXEL band, whose clouds and shadows are masked.
    """
    if not rasters or isinstance(rasters, (str, Path, Raster)):
        raise InputError("There is nothing to stack. Give a list of rasters.")
    with running(feedback) as feedback:
        images = [open_image(raster, None, feedback) for raster in rasters]
        sources = [VirtualBand(image, band) for image in images for band in image.bands]
        if len(sources) > MAX_BANDS:
            raise LimitError(
                f"The stack would have {len(sources):,} bands, and the limit is {MAX_BANDS:,}. Stack fewer rasters."
            )
        names = _band_names(sources, names)
        bands = [
            replace(each, band=replace(_calibrated(each, product, scale, offset, fill), description=name))
            for each, name in zip(sources, names)
        ]
        base = _common_grid(images, resolution, extent, feedback)
        mask = None if clouds is None else _cloud_mask(clouds, cloud_type, base, feedback)
        stack = VirtualStack.of(bands, base.grid, mask, check_choice(resampling, RESAMPLINGS, "resampling"))
        with staged(path for image in images + ([mask.image] if mask else []) for path in image.files) as staging:
            write_stack(stack, staging.draft(output), feedback)
        feedback.info(
            f"Stacked {len(names)} bands on {base.grid.width} x {base.grid.height} pixels: {', '.join(names)}."
        )
        return names


def write_stack(stack: VirtualStack, draft: Path, feedback: Feedback) -> None:
    """As a VRT if the name says so, and otherwise as pixels."""
    if draft.suffix.lower() == ".vrt":
        write_text(draft, stack.text(folder=draft.parent.parent))
        return

    def copy(block: Block) -> list[np.ndarray]:
        return [block.raw if block.unmasked is None else np.where(block.unmasked, block.raw, fill)]

    fill = np.array(stack.nodata or 0, stack.dtype)
    image = describe_image(Raster(stack.text(), "the stacked rasters"))
    units = [(band.scale, band.offset) for band in image.bands]
    write_rasters(
        [image], copy, [RasterOutput(draft, image.band_names, stack.dtype, stack.nodata, units=units)], feedback
    )


def _stem(image: Image) -> str:
    return Path(image.name).stem if image.name.lower().endswith(FILE_SUFFIXES) else image.name


def _band_names(sources: Sequence[VirtualBand], given: Sequence[str] | None) -> list[str]:
    """The shortest names that tell the bands apart."""
    if given:
        if len(given) != len(sources):
            raise InputError(f"There are {len(sources)} bands but {len(given)} names. Give one name for each band.")
        short = full = [name.strip() for name in given]
    else:
        short, full = map(list, zip(*map(_default_names, sources)))
    uses, seen = Counter(short), Counter[str]()
    names = []
    for brief, long in zip(short, full):
        name = brief if uses[brief] == 1 else long
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def _default_names(each: VirtualBand) -> tuple[str, str]:
    """A short name, and a longer one in case another band has the same."""
    stem, description = _stem(each.image), each.band.description
    if len(each.image.bands) == 1:
        return description or short_band_name(stem), stem
    return description or f"{stem} {each.band.number}", f"{stem} {description or each.band.number}"


def _calibrated(
    each: VirtualBand, product: str | None, scale: float | None, offset: float | None, fill: float | None
) -> Band:
    band = each.band
    defaults: tuple[float, float, float | None] = (band.scale, band.offset, None)
    if product:
        defaults = calibration(check_choice(product, PRODUCTS, "product"), f"{each.image.name} {band.description}")
        if np.dtype(band.dtype).kind == "f":
            raise InputError(f"'{each.image.name}' holds reals, not a product's counts. Choose no product for it.")
    scale, offset = defaults[0] if scale is None else scale, defaults[1] if offset is None else offset
    check_calibration(scale, offset)
    fills = [(value, value) for value in (defaults[2] if fill is None else fill,) if value is not None]
    nodata = dict.fromkeys([*band.nodata, *stored_ranges(fills, np.dtype(band.dtype))])
    return replace(band, scale=scale, offset=offset, nodata=tuple(nodata))


def _common_grid(images: Sequence[Image], resolution: str, extent: str, feedback: Feedback) -> Image:
    """The image whose pixels the stack takes, with its grid cut or grown to the stack's extent."""
    order = {"finest": 1, "coarsest": -1, "first": 0}[check_choice(resolution, RESOLUTIONS, "resolution")]
    base = min(images, key=lambda image: order * image.grid.pixel_area)
    located = next((image for image in (base, *images) if image.grid.crs), base)
    grid = Grid(base.grid.width, base.grid.height, base.grid.transform, located.grid.crs)
    boxes = np.array([placement(image, grid) for image in images])
    for image, (left, top, right, bottom) in zip(images, boxes):
        warn_of_missing_crs((image.name, image.grid.crs), (located.name, grid.crs), feedback)
        if right <= 0 or bottom <= 0 or left >= grid.width or top >= grid.height:
            raise InputError(f"'{image.name}' does not overlap '{base.name}'. Stack the bands of one scene.")
    outer, inner = (np.min, np.max) if check_choice(extent, EXTENTS, "extent") == "union" else (np.max, np.min)
    (left, top), (right, bottom) = (
        np.rint([outer(boxes[:, :2], axis=0), inner(boxes[:, 2:], axis=0)]).astype(int).tolist()
    )
    window = Window(left, top, right - left, bottom - top)
    if window.empty:
        raise InputError("The rasters have no area in common. Stack the bands of one scene.")
    return replace(base, grid=grid.cut(window))


def _cloud_mask(clouds: RasterLike, cloud_type: str | None, base: Image, feedback: Feedback) -> VirtualMask:
    image = open_image(clouds, None, feedback)
    if len(image.bands) > 1:
        raise InputError(f"'{image.name}' has {len(image.bands)} bands. Choose the one-band SCL or QA_PIXEL file.")
    aligned_to(image, base, feedback.quiet())
    values = typical_values(replace(image, bands=(replace(image.bands[0], nodata=(), scale=1, offset=0),)), feedback)
    values = values[~np.isin(values, [low for low, _ in image.bands[0].nodata])].astype(np.int64)
    cloud_type = check_choice(cloud_type or _cloud_type(image, values), CLOUD_TYPES, "cloud type")
    if cloud_type == "scl" and (values >= SCL_CLASSES).any():
        raise InputError(
            f"'{image.name}' holds {values.max()}, and SCL runs from 0 to 11. Check the cloud band's type."
        )
    feedback.info(f"Clouds and their shadows are masked from '{image.name}', read as {cloud_type.upper()}.")
    return VirtualMask(image, clear_sky(cloud_type))


def _cloud_type(image: Image, values: np.ndarray) -> str:
    named = [kind for kind in CLOUD_TYPES if kind in f"{image.name} {image.bands[0].description}".lower()]
    if named:
        return named[0]
    if (values < SCL_CLASSES).all() and (values > 1).any():
        return "scl"
    # In QA_PIXEL, bit 6 (clear) is set just where bits 0, 1 and 3 (fill, dilated cloud and cloud) are not.
    if (values > 1).any() and ((values & 0b1000000 != 0) == (values & 0b1011 == 0)).mean() > 0.95:
        return "qa_pixel"
    raise InputError(f"'{image.name}' looks like neither an SCL nor a QA_PIXEL band. Check it, or state its type.")
