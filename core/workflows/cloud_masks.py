"""Cloud masks, for every workflow that takes one: which file or band it is, and of which type."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np

from ..data.bands import is_spectral
from ..data.clouds import (
    CLEAR,
    CLOUD_TYPES,
    FMASK_CLASSES,
    SCL_CLASSES,
    UDM2_BANDS,
    UDM2_CLASSES,
    cloud_type_in_name,
    holds_flags,
    sky_states,
    sky_tables,
)
from ..io.raster.cube import Clouds, Observation
from ..io.raster.image import Image, RasterLike, as_raster
from ..io.raster.maps import is_own_map
from ..io.raster.opening import aligned_to, open_image, placed_on
from ..io.raster.probe import scattered_pixels, typical_values
from ..io.raster.reader import MIN_FILL_BANDS, Block
from ..io.raster.vrt import VirtualMask
from ..runtime.errors import InputError, counted, listed
from ..runtime.feedback import Feedback
from ..runtime.settings import Choice, Integer

CLOUD_BAND = Integer(
    "Cloud band",
    "The number of the band that marks the clouds in each image. A band named SCL, QA_PIXEL or Fmask is found "
    "without it.",
    None,
    minimum=1,
)
CLOUD_TYPE = Choice(
    "Type of cloud mask",
    "How to interpret the values of the cloud masks or the cloud band.",
    None,
    {None: "From its name or values", **CLOUD_TYPES},
)
CLOUD_BAND_NAME = re.compile(
    r"(?:.*[_. -])?(scl|qa_pixel|fmask|clm|cloud[_ ]?masks?|^clouds?)(?:_\d0m)?", re.IGNORECASE
)
# A larger value shows that the mask is of another type. None stands for a mask whose type is unknown.
LARGEST_VALUES = {None: 1, "udm2": 1, "scl": SCL_CLASSES - 1, "fmask": FMASK_CLASSES - 1}
FILL = 255


def with_masks(
    observations: Sequence[Observation], images: Sequence[Image], cloud_type: str | None, feedback: Feedback
) -> list[Observation]:
    """Each mask belongs to one scene: by date if both have one, and otherwise by order."""
    if not images:
        return list(observations)
    masks = [mask for image in images for mask in _by_scene(image, cloud_type)]
    by_date: dict[str, list[Image]] = defaultdict(list)
    for mask in masks:
        by_date[mask.bands[0].info.date].append(mask)
    wanted = Counter(each.date for each in observations)
    if "" not in by_date and "" not in wanted:
        # The band files of one scene share a mask.
        scenes = Counter(day for day, _ in {(each.date, each.image.grid.transform[::3]) for each in observations})
        unmatched = [
            day for day, count in wanted.items() if len(by_date[day]) not in (count, 1 if scenes[day] == 1 else count)
        ]
        if unmatched:
            raise InputError(
                f"The cloud masks do not match the images of {listed(unmatched)}. Give one for each image."
            )
        masks = [_take_nearest(by_date[each.date], each) for each in observations]
    elif len(masks) != len(observations):
        raise InputError(
            f"There are {counted(len(observations), 'image')} but {counted(len(masks), 'cloud mask')}. Give one mask "
            "for each image, in the same order."
        )
    masks = [placed_on(mask, each.image) for mask, each in zip(masks, observations)]
    for mask, each in zip(masks, observations):
        aligned_to(mask, each.image, feedback.quiet())
    return [replace(each, clouds=clouds_of(mask, cloud_type, feedback)) for each, mask in zip(observations, masks)]


def _take_nearest(masks: list[Image], observation: Observation) -> Image:
    """Of the masks of one date, the first with the scene's position. The last one stays for any other scenes."""
    if len(masks) == 1:
        return masks[0]
    corner = np.array(observation.image.grid.transform[::3])
    return masks.pop(int(np.argmin([np.hypot(*(corner - mask.grid.transform[::3])) for mask in masks])))


def with_cloud_band(
    observation: Observation, number: int | None, cloud_type: str | None, feedback: Feedback
) -> Observation:
    """A cloud band among the image's own is its mask, and is no part of the output."""
    image = observation.image
    found = [band for band in image.bands if cloud_name(band.description)]
    if number:
        if number > len(image.bands):
            raise InputError(f"'{observation.name}' has no band {number}. Check the cloud band's number.")
        found.insert(0, image.bands[number - 1])
    kept = tuple(band for band in image.bands if band not in found)
    if not kept:
        raise InputError(f"'{observation.name}' has only a cloud band. Give it as a cloud mask (CLOUDS).")
    if not found:
        return observation
    mask = replace(image, bands=(found[0],), alpha=(), zero_fill=False)
    clouds = observation.clouds or clouds_of(mask, cloud_type, feedback)
    return replace(observation, image=replace(image, bands=kept), clouds=clouds)


def cloud_name(name: str) -> str:
    found = CLOUD_BAND_NAME.fullmatch(name)
    return found[1].lower() if found else ""


def clouds_of(mask: Image, cloud_type: str | None, feedback: Feedback) -> Clouds:
    kind = _type_of(mask, cloud_type)
    feedback.info_once(f"The cloud masks are read as: {CLOUD_TYPES[kind or 'binary']}.")
    tables = sky_tables(kind or "binary")
    if kind == "udm2" and len(mask.bands) != UDM2_BANDS:
        raise _not_udm2(mask)
    mask = replace(mask, bands=mask.bands[: len(tables)])
    return Clouds(mask, partial(_is_clear, tables, LARGEST_VALUES.get(kind), mask))


def stack_mask(clouds: RasterLike, cloud_type: str | None, base: Image, feedback: Feedback) -> VirtualMask:
    """The mask of a stack. A VRT cannot check the values that it reads, so a sample of them is checked here."""
    image = placed_on(open_image(replace(as_raster(clouds), zero_fill=False), None, feedback), base)
    if len(image.bands) not in (1, UDM2_BANDS):
        raise InputError(
            f"'{image.name}' has {len(image.bands)} bands. Choose the one-band SCL or QA_PIXEL file, or a UDM2 file."
        )
    aligned_to(image, base, feedback.quiet())
    stored = tuple(replace(band, nodata=(), scale=1, offset=0) for band in image.bands)
    values = typical_values(replace(image, bands=stored), feedback)
    if len(image.bands) == UDM2_BANDS or cloud_type == "udm2":
        if cloud_type and cloud_type != "udm2":
            raise InputError(
                f"'{image.name}' has {UDM2_BANDS} bands, but {cloud_type.upper()} has one. Check the cloud band's type."
            )
        if len(values) != UDM2_BANDS or not np.isin(values[:UDM2_CLASSES], (0, 1)).all():
            raise _not_udm2(image)
        cloud_type = "udm2"
    else:
        values = values[~np.isin(values, [low for low, _ in image.bands[0].nodata])].astype(np.int64)
        cloud_type = cloud_type or _scl_or_qa_pixel(image, values)
    if cloud_type == "scl" and (values >= SCL_CLASSES).any():
        raise InputError(
            f"'{image.name}' has the value {values.max()}, but SCL values are 0 to 11. Check the cloud band's type."
        )
    feedback.info(f"Clouds and their shadows are masked from '{image.name}', read as {cloud_type.upper()}.")
    return VirtualMask(image, cloud_type)


def warn_of_unused_flags(observation: Observation, feedback: Feedback) -> None:
    image = observation.image
    if observation.clouds or not _may_end_with_flags(image):
        return
    with closing(scattered_pixels(image, feedback)) as blocks:
        pixels = next((block.raw[:, block.valid()].T for block in blocks if block.valid().any()), None)
    if pixels is not None and ends_with_flags(image, pixels):
        feedback.warn(
            f"Band {len(image.bands)} of '{observation.name}' seems to hold quality flags, but it is combined like the "
            f"other bands. {flags_remedy(len(image.bands))}"
        )


def ends_with_flags(image: Image, pixels: np.ndarray) -> bool:
    """Whether only the last band of (n, bands) pixels holds flags.

    An unnamed Fmask band often follows the others. Its values do not show its type, so it cannot be used unasked.
    """
    return _may_end_with_flags(image) and np.flatnonzero(holds_flags(pixels)).tolist() == [len(image.bands) - 1]


def flags_remedy(number: int) -> str:
    return f"If it marks the clouds, set 'Cloud band' (CLOUD_BAND) to {number} and choose its type (CLOUD_TYPE)."


def _may_end_with_flags(image: Image) -> bool:
    return len(image.bands) > MIN_FILL_BANDS and not is_spectral(image.bands[-1].description, image.bands[-1].info)


def _not_udm2(mask: Image) -> InputError:
    return InputError(
        f"'{mask.name}' is not a UDM2 file, which has {UDM2_BANDS} bands and only 0 and 1 in the first {UDM2_CLASSES}. "
        "Give a scene's whole udm2.tif (CLOUDS), or choose another type of cloud mask (CLOUD_TYPE)."
    )


def _scl_or_qa_pixel(mask: Image, values: np.ndarray) -> str:
    if (named := _type_of(mask, None)) in ("scl", "qa_pixel"):
        return named
    if is_own_map(mask):
        raise InputError(
            f"'{mask.name}' is a classified map, and its codes are not those of an SCL band. To leave out its clouds, "
            "change them to Unclassified with 'Merge classes', and give the result to the classifier as Mask raster."
        )
    if (values < SCL_CLASSES).all() and (values > 1).any():
        return "scl"
    # In QA_PIXEL, bit 6 (clear) is set exactly where bits 0, 1 and 3 (fill, dilated cloud and cloud) are not.
    if (values > 1).any() and ((values & 0b1000000 != 0) == (values & 0b1011 == 0)).mean() > 0.95:
        return "qa_pixel"
    raise InputError(f"'{mask.name}' seems to be neither an SCL nor a QA_PIXEL band. Check it, or choose its type.")


def _type_of(mask: Image, cloud_type: str | None) -> str | None:
    """Only a name tells SCL from Fmask, because both have small whole numbers."""
    return cloud_type or cloud_type_in_name(f"{mask.bands[0].description} {mask.name}")


def _by_scene(image: Image, cloud_type: str | None) -> list[Image]:
    """A UDM2 file is the mask of one scene. Any other file has a band per scene."""
    groups = [image.bands] if _type_of(image, cloud_type) == "udm2" else [(band,) for band in image.bands]
    return [replace(image, bands=bands, alpha=()) for bands in groups]


def _is_clear(tables: list[np.ndarray], largest: int | None, mask: Image, block: Block) -> np.ndarray:
    stored = block.raw if block.unmasked is None else block.raw * block.unmasked
    values = np.nan_to_num(stored) if stored.dtype.kind == "f" else stored
    if largest is not None and (values.max() > largest or values.dtype.kind == "f"):
        unknown = (values > largest) | (values % 1 != 0)
        for fill in (FILL, *(low for low, _ in mask.bands[0].nodata)):
            unknown &= values != fill
        if unknown.any():
            raise InputError(
                f"The cloud mask in '{mask.name}' has the value {values[unknown].max():g}, but whole numbers from 0 to "
                f"{largest} were expected. Choose the type of cloud mask (CLOUD_TYPE)."
            )
    if values.dtype not in (np.uint8, np.uint16):  # a negative value or a fraction must not become 0
        values = np.where(values < 0, 2**16, np.ceil(values.astype(float).clip(0, 2**16))).astype(np.intp)
    return sky_states(tables, values) == CLEAR
