"""Opening an image for a saved model, and refusing one that the model cannot map."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..band_matching import NUMBERED, match_bands, mismatch, warn_of_position
from ..dataset_shift import OTHER_UNITS, Change, Shift, find_shift
from ..errors import ModelError, listed
from ..feedback import Feedback
from ..io.image import Image, RasterLike, as_raster
from ..io.map_legend import read_legend
from ..io.mask import Mask
from ..io.opening import open_image
from ..io.pixel_sample import is_small, quick_sample, sample_pixels
from ..io.probe import typical_values
from ..model import Model
from ..sensors import PRODUCT_TITLES, SENSORS, band_key
from .models import named_bands

SENTINEL_OFFSETS = (1000, 0.1)  # as counts and as reflectance
OVERRIDE = "To map it anyway, turn off 'Check the units' (CHECK_UNITS)."


def open_image_for(model: Model, raster: RasterLike, bands: Sequence[int] | None, feedback: Feedback) -> Image:
    """The image's bands that the model needs, in the model's order. `bands` gives them outright."""
    source = as_raster(raster)
    source = replace(source, zero_fill=source.zero_fill and model.zero_fill, plain=source.plain or model.version == 1)
    image = open_image(source, bands, feedback, keep_bad=True)
    wanted, offered = [band.named for band in model.bands], named_bands(image.bands)
    is_map = model.version > 1 and image.data_band_count == 1 and len(read_legend(source)[0])
    if is_map and [band.name for band in wanted] != [band.name for band in offered]:
        raise ModelError(
            f"'{image.name}' is a classified map, and the model was trained on an image. Choose the image to classify."
        )
    if bands:
        if len(offered) != len(wanted):
            raise mismatch(wanted, offered, image.name)
        return image
    if model.version == 1:
        found = [image.bands[number - 1].number for number in _format_1_bands(model, image, feedback)]
    else:
        found = match_bands(wanted, model.image_band_count, offered, image.name, feedback)
    by_number = {band.number: band for band in image.bands}
    return replace(image, bands=tuple(by_number[number] for number in found))


def _format_1_bands(model: Model, image: Image, feedback: Feedback) -> list[int]:
    """A format 1 model knows only the names of its bands. They are found by name, or else by position."""
    offered = [band_key(band.description) for band in image.bands]
    wanted = [band_key(band.description) for band in model.bands]
    if any(NUMBERED.fullmatch(name) for name in offered + wanted):
        offered = [name or f"band {number}" for number, name in enumerate(offered, 1)]
        wanted = [band_key(band.name) for band in model.bands]
    if all(name and offered.count(name) == 1 for name in wanted) and len(set(wanted)) == len(wanted):
        return [offered.index(name) + 1 for name in wanted]
    numbers = [band.number for band in model.bands]
    if len(offered) != model.image_band_count or max(numbers) > len(offered):
        numbers = list(range(1, len(offered) + 1))
    renamed = any(old and offered[number - 1] not in ("", old) for old, number in zip(wanted, numbers))
    if len(numbers) != len(wanted) or (renamed and set(offered) & set(wanted) - {""}):
        raise mismatch([band.named for band in model.bands], named_bands(image.bands), image.name)
    if renamed:
        names = [image.band_names[number - 1] for number in numbers]
        warn_of_position([band.name for band in model.bands], names, image.name, feedback)
    return numbers


def check_image(model: Model, image: Image, mask: Mask, check_values: bool, feedback: Feedback) -> None:
    """Refuse an image that has no valid pixel or, with `check_values`, one that the model cannot map."""
    if not check_values or model.spectra is None:
        values = typical_values(image, feedback)
        if check_values:
            _check_ranges(model, values, image, feedback)
        return
    pixels = quick_sample(image, feedback)
    shift = find_shift(model.spectra, pixels, model.method)
    # That sample may lie mostly outside the mask, or under cloud if it comes from a few windows of a large image.
    areas = [mask] * bool(mask.footprints or mask.images) + [Mask()] * (not is_small(image))
    for area in areas:
        if shift and len(wider := sample_pixels(image, area, feedback)):
            shift = find_shift(model.spectra, wider, model.method)
    if shift:
        raise ModelError(f"{_explained(shift, model, pixels.T, image)} {OVERRIDE}")


def _check_ranges(model: Model, values: np.ndarray, image: Image, feedback: Feedback) -> None:
    """For a model that records only the range of its training pixels, as format 1 does."""
    low, high = np.array([(band.minimum, band.maximum) for band in model.bands]).T
    seen_low, seen_high = np.percentile(values, [1, 99], axis=1)
    apart = (seen_high < low) | (seen_low > high)
    sizes = np.maximum(np.abs(low), np.abs(high)), np.maximum(np.abs(seen_low), np.abs(seen_high))
    ranges = _ranges(model, int(np.argmax(apart)), values, image)
    if (np.maximum(*sizes) > OTHER_UNITS * np.minimum(*sizes)).all():
        raise ModelError(
            f"The image is in other units: {ranges} Declare its scale and offset with 'Stack bands'. {OVERRIDE}"
        )
    if apart.mean() >= 0.5:
        feedback.warn(f"The image is unlike the training data: {ranges} Check its units and the order of its bands.")


def _ranges(model: Model, position: int, values: np.ndarray, image: Image) -> str:
    band, (low, high) = model.bands[position], np.percentile(values[position], [1, 99])
    return (
        f"'{band.name}' ran from {band.minimum:.6g} to {band.maximum:.6g} in training, but runs from "
        f"{low:.6g} to {high:.6g} in '{image.name}'."
    )


def _explained(shift: Shift, model: Model, values: np.ndarray, image: Image) -> str:
    """The evidence, the likely cause and the remedy."""
    change, start = shift.change, f"The model cannot map '{image.name}'."
    if change and change.order is not None:
        numbers = ", ".join(str(image.bands[position].number) for position in change.order)
        return (
            f"{start} The likely cause is the band order: the values match the training image if the bands are read "
            f"in the order {numbers}. Choose the bands in that order, or stack them in the order of the training image."
        )
    if change and change.kind != "per band":
        ranges = _ranges(model, 0, values, image)
        return f"{start} The image is in other units: {ranges} {_units_cause(change)} {_units_remedy(change, image)}"
    old, new = shift.medians
    evidence = f"the median of '{model.bands[shift.band].name}' was {old:.4g} in training, and is {new:.4g} here"
    share = "" if change else f"{shift.familiar:.0%} of its pixels resemble the training image, and "
    return f"{start} Its values differ: {share}{evidence}. {_other_cause(shift, model, image)}"


def _rounded(value: float) -> float:
    """An estimate, with two significant digits if those are within 1%, and otherwise three."""
    coarse = float(f"{value:.2g}")
    return coarse if abs(coarse - value) <= abs(value) / 100 else float(f"{value:.3g}")


def _units_cause(change: Change) -> str:
    gain, offset = _rounded(float(change.gain)), _rounded(float(change.offset))
    if change.kind == "gain":
        return f"The likely cause is a gain (scale factor): the values are about {gain:g} times those in training."
    if change.kind != "offset":
        return f"The likely cause is a gain (scale factor) of about {gain:g}, with an offset of about {offset:g}."
    is_sentinel = np.isclose(abs(offset), SENTINEL_OFFSETS, rtol=0.05).any()
    known = " Sentinel-2 products have such an offset from baseline 04.00 (January 2022)." * bool(is_sentinel)
    return f"The likely cause is an offset of about {offset:g} in every band.{known}"


def _units_remedy(change: Change, image: Image) -> str:
    declared = {(band.scale, band.offset) for band in image.bands}
    if len(declared) > 1:
        return "Declare the right scale and offset with 'Stack bands', or train on this image."
    scale, offset = declared.pop()
    scale = scale if change.kind == "offset" else _rounded(scale / float(change.gain))
    offset = _rounded((offset - _rounded(float(change.offset))) / float(change.gain)) + 0.0
    return (
        f"Run 'Stack bands' on the image with a scale of {scale:g} and an offset of {offset:g}, or with the exact "
        "values from its metadata, and apply the model to the result."
    )


def _other_cause(shift: Shift, model: Model, image: Image) -> str:
    """The bands' descriptions only name the cause. They are never the reason for a refusal."""
    remedy = "Train on this image: training areas can be used again where the land cover has not changed."
    if shift.decorrelated:
        return (
            "The likely cause is that the image holds principal components, since its bands are uncorrelated. Apply "
            "the model to the image that they were made from, or train on the components."
        )
    old, new = shift.medians
    if not 1 / OTHER_UNITS < abs(new / old) < OTHER_UNITS and old and new:
        return "The likely cause is a gain (other units). Declare the image's scale and offset with 'Stack bands'."
    sensors = {key: sensor.title for key, sensor in SENSORS.items()}
    for field, cause, titles in (
        ("sensor", "another sensor", sensors),
        ("product", "another product", PRODUCT_TITLES),
        ("date", "another date", {}),
    ):
        trained, given = (
            sorted({titles.get(value, value) for band in bands if (value := getattr(band.info, field))})
            for bands in (model.bands, image.bands)
        )
        if trained and given and trained != given:
            return (
                f"The likely cause is {cause}: {listed(trained, 3)} in training, and {listed(given, 3)} here. {remedy}"
            )
    return (
        "The likely cause is another date (season, haze or cloud) or another sensor. Check also the order of the "
        f"bands, and their scale and offset. {remedy}"
    )
