"""Declaring a product's scale, offset and fill: which bands of a stack it applies to, and whether it fits them.

Stacking the bands of several rasters into one.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np

from ...data.bands import THERMAL_NANOMETRES, band_label, completed, role_in_name, short_band_name
from ...data.grid import Grid, Window
from ...data.sensors import (
    CLOUD_TYPES,
    PRODUCT_TITLES,
    PRODUCTS,
    SCL_CLASSES,
    SENSORS,
    Calibration,
    calibration,
    check_calibration,
    clear_sky,
)
from ...io.output.drafts import write_text
from ...io.output.rasters import RasterOutput, write_rasters
from ...io.output.staging import staged
from ...io.paths import PathLike
from ...io.raster.image import Band, Image, Raster, RasterLike, describe_image, stored_ranges, warn_of_missing_crs
from ...io.raster.opening import aligned_to, open_image
from ...io.raster.probe import NoDataError, typical_values
from ...io.raster.reader import Block
from ...io.raster.vrt import VirtualBand, VirtualMask, VirtualStack, placement
from ...runtime.errors import InputError, LimitError, listed
from ...runtime.feedback import Feedback, running
from ...runtime.limits import MAX_BANDS
from ...runtime.settings import check_choice

ANCILLARY = re.compile(
    r"(?<![a-z])(?:d[est]m|srtm|elev|height|altitude|slope|aspect|hillshade|terrain|mask|qa|scl|aot|wvp|tci|nd[vw]i)",
    re.IGNORECASE,
)
NEGATIVE_REFLECTANCE = -0.025  # atmospheric correction leaves water and shadow a little below 0, but not this far
NEGATIVE_SHARES = {"sentinel-2": 0.02, "landsat-c2-l2": 0.5}  # Landsat's blue is far below 0 beside clouds
DARK_WITH_OFFSET = (950, 1350)  # the counts of a scene's darkest pixels from Sentinel-2's baseline 04.00
OVERRIDE = "If you are sure, give the scale and offset yourself."

RESOLUTIONS = ("finest", "coarsest", "first")
EXTENTS = ("union", "intersection")
RESAMPLINGS = ("nearest", "bilinear", "cubic", "average")
FILE_SUFFIXES = (".tif", ".tiff", ".jp2", ".vrt", ".img")


def product_calibration(band: Band, product: str) -> Calibration:
    return calibration(product, band.info.wavelength > THERMAL_NANOMETRES or "ST_B" in band.description.upper())


def with_fill(band: Band, fill: float | None) -> Band:
    fills = () if fill is None else stored_ranges([(fill, fill)], np.dtype(band.dtype))
    return replace(band, nodata=tuple(dict.fromkeys([*band.nodata, *fills])))


def are_spectral(sources: Sequence[VirtualBand]) -> list[bool]:
    """Whether each band is one of a scene's measured bands, and not a DEM, an index or a quality band."""
    verdicts = [_by_description(each) for each in sources]
    described = {each.image.path for each, verdict in zip(sources, verdicts) if verdict}
    for position, each in enumerate(sources):
        if verdicts[position] is None and len(each.image.bands) >= 3:
            verdicts[position] = each.image.path not in described
    if any(verdicts):
        return [bool(verdict) for verdict in verdicts]
    # One-band files whose names say nothing: a scene's bands share their type.
    types = Counter(each.band.dtype for each, verdict in zip(sources, verdicts) if verdict is None)
    usual = types.most_common(1)[0][0] if types else None
    return [verdict is None and each.band.dtype == usual for each, verdict in zip(sources, verdicts)]


def _by_description(each: VirtualBand) -> bool | None:
    info = each.band.info
    if not info.transform and (info.wavelength or info.role or band_label(each.band.description)):
        return True
    is_ancillary = ANCILLARY.search(each.band.description) or (
        len(each.image.bands) == 1 and ANCILLARY.search(PurePath(each.image.path).stem)
    )
    return False if info.transform or is_ancillary else None


def check_types(sources: Sequence[VirtualBand]) -> None:
    for each in sources:
        if np.dtype(each.band.dtype).kind == "f":
            raise InputError(f"'{each.image.name}' holds reals, not a product's counts. Choose no product for it.")


def check_fit(sources: Sequence[VirtualBand], product: str, feedback: Feedback) -> None:
    """Refuse a product that the files' names, metadata or values contradict."""
    title = PRODUCT_TITLES[product]
    for each in sources:
        info = each.band.info
        if info.product not in ("", product):
            choose = "that product" if info.product in PRODUCTS else "no product"
            raise InputError(f"'{each.image.name}' is {PRODUCT_TITLES[info.product]}, not {title}. Choose {choose}.")
        if info.sensor in SENSORS and info.sensor.split("-")[0] != product.split("-")[0]:
            raise InputError(
                f"'{each.image.name}' is from {SENSORS[info.sensor].title}, so it is not {title}. "
                "Choose the right product."
            )
        if np.dtype(each.band.dtype).itemsize == 1:
            raise InputError(f"'{each.image.name}' is 8-bit, and {title} is 16-bit. Choose no product for it.")
    counts = _typical_counts(sources, feedback)
    if product in NEGATIVE_SHARES:
        _refuse_negative(sources, counts, product)
    else:
        _refuse_offset(sources, counts)


def _typical_counts(sources: Sequence[VirtualBand], feedback: Feedback) -> list[np.ndarray]:
    """Stored values of each band, without fill. The bands of one file are read together."""
    counts = {}
    for path in dict.fromkeys(each.image.path for each in sources):
        own = [each for each in sources if each.image.path == path]
        stored = tuple(replace(with_fill(each.band, 0), scale=1, offset=0) for each in own)
        try:
            values = typical_values(replace(own[0].image, bands=stored), feedback)
        except NoDataError:  # an empty band is no evidence
            values = np.empty((len(own), 0))
        counts.update({(path, each.band.number): row for each, row in zip(own, values)})
    return [counts[each.image.path, each.band.number] for each in sources]


def _refuse_negative(sources: Sequence[VirtualBand], counts: Sequence[np.ndarray], product: str) -> None:
    for each, values in zip(sources, counts):
        scale, offset, _ = product_calibration(each.band, product)
        share = np.mean(values * scale + offset < NEGATIVE_REFLECTANCE) if values.size else 0
        if share > NEGATIVE_SHARES[product]:
            remedy = f"'{PRODUCT_TITLES['sentinel-2-old']}'" if product == "sentinel-2" else "no product"
            raise InputError(
                f"As {PRODUCT_TITLES[product]}, {share:.0%} of band '{each.band.name}' in '{each.image.name}' would "
                f"have negative reflectance. The files do not have this product's offset, or it is already removed. "
                f"Choose {remedy}. {OVERRIDE}"
            )


def _refuse_offset(sources: Sequence[VirtualBand], counts: Sequence[np.ndarray]) -> None:
    """Vegetation is dark in red, and water in the infrared. With the offset, both lie just above 1000."""
    darkest = [(each.band.info.role, np.percentile(values, 1)) for each, values in zip(sources, counts) if values.size]
    low, high = DARK_WITH_OFFSET
    dark_roles = {role for role, value in darkest if value < high} - {""}
    if len(dark_roles) >= 3 and "red" in dark_roles and all(value >= low for _, value in darkest):
        raise InputError(
            f"The darkest pixels of '{sources[0].image.name}' are just above 1000 in every band, so the files have "
            f"the offset of recent products. Choose '{PRODUCT_TITLES['sentinel-2']}'. {OVERRIDE}"
        )


def calibrated(each: VirtualBand, product: str, labels: set[str]) -> Band:
    """The band with the product's scale, offset and fill, and its sensor if the stack's band labels show it."""
    scale, offset, fill = product_calibration(each.band, product)
    # In Level-2 products, only OLI has a band B6 that is not thermal.
    is_oli = "b6" in labels
    sensor = "sentinel-2" if product.startswith("sentinel") else "landsat-oli" if is_oli else ""
    units = "K" if offset > 1 else "reflectance"
    info = replace(each.band.info, sensor=each.band.info.sensor or sensor, product=product, units=units)
    return replace(with_fill(each.band, fill), scale=scale, offset=offset, info=info)


class _Overrides(NamedTuple):
    scale: float | None
    offset: float | None
    fill: float | None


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
    check_calibration(scale, offset)
    given = _Overrides(scale, offset, fill)
    with running(feedback) as feedback:
        images = [open_image(raster, None, feedback, keep_bad=True) for raster in rasters]
        sources = [VirtualBand(image, band) for image in images for band in image.bands]
        if len(sources) > MAX_BANDS:
            raise LimitError(
                f"The stack would have {len(sources):,} bands, and the limit is {MAX_BANDS:,}. Stack fewer rasters."
            )
        names = _band_names(sources, names)
        bands = _calibrated([_renamed(each, name) for each, name in zip(sources, names)], product, given, feedback)
        base = _common_grid(images, resolution, extent, feedback)
        mask = None if clouds is None else _cloud_mask(clouds, cloud_type, base, feedback)
        stack = VirtualStack.of(bands, base.grid, mask, check_choice(resampling, RESAMPLINGS, "resampling"))
        with staged(path for image in images + ([mask.image] if mask else []) for path in image.files) as staging:
            write_stack(stack, staging.temporary_path(output), feedback)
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
    infos = [band.info for band in image.bands]
    output = RasterOutput(draft, image.band_names, stack.dtype, stack.nodata, units=units, band_info=infos)
    write_rasters([image], copy, [output], feedback)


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


def _renamed(each: VirtualBand, name: str) -> VirtualBand:
    """A new name that gives the band another role or label outranks what the old name implied."""
    band, info = each.band, each.band.info
    old_label = band_label(band.description) or band_label(_stem(each.image))
    other_role = info.role and role_in_name(name) not in ("", info.role)
    if other_role or (old_label and band_label(name) not in ("", old_label)):
        info = replace(info, wavelength=0.0, width=0.0, role="")
    if "ST_B" in each.image.name.upper() and not info.wavelength:
        info = completed([info], [_stem(each.image)])[0]
    return replace(each, band=replace(band, description=name, info=info))


def _calibrated(
    sources: Sequence[VirtualBand], product: str | None, given: _Overrides, feedback: Feedback
) -> list[VirtualBand]:
    """A product changes only its own bands. Without one, the given values apply to every band."""
    infos = completed([each.band.info for each in sources], [each.band.description for each in sources])
    sources = [replace(each, band=replace(each.band, info=info)) for each, info in zip(sources, infos)]
    spectral = are_spectral(sources)
    own = [each for each, is_spectral in zip(sources, spectral) if is_spectral]
    if product:
        _check_product(own, check_choice(product, PRODUCTS, "product"), given, feedback)
    if product and len(own) < len(sources):
        others = listed(each.band.name for each, is_spectral in zip(sources, spectral) if not is_spectral)
        feedback.info(f"These bands are not the product's, and keep their values and nodata: {others}.")
    labels = {band_label(each.band.description) for each in own if each.band.info.wavelength < THERMAL_NANOMETRES}
    result = []
    for each, is_spectral in zip(sources, spectral):
        band = calibrated(each, product, labels) if product and is_spectral else each.band
        if is_spectral or not product:
            band = replace(band, nodata=each.band.nodata) if given.fill is not None else band
            offset = band.offset if given.offset is None else given.offset
            band = replace(with_fill(band, given.fill), scale=given.scale or band.scale, offset=offset)
        result.append(replace(each, band=band, spectral=is_spectral))
    return result


def _check_product(own: Sequence[VirtualBand], product: str, given: _Overrides, feedback: Feedback) -> None:
    if not own:
        raise InputError("None of the bands is a spectral band of that product. Choose no product, or name the bands.")
    check_types(own)
    if given.scale is None and given.offset is None:
        check_fit(own, product, feedback)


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
