"""Making, saving and loading models, and checking that an image suits a model."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Union

import numpy as np

from ..change.normalisation import METHOD, MIN_PIXELS
from ..data.digest import combine_digests
from ..data.samples import Samples
from ..data.sensors import PRODUCT_TITLES, SENSORS
from ..estimators.band_matching import NamedBand, match_bands, match_format_1_bands, mismatch, with_widths
from ..estimators.base import Method
from ..estimators.dataset_shift import OTHER_UNITS, Change, Shift, TrainingSpectra, find_shift
from ..estimators.external import ExternalClassifier, Predictor, is_predictor
from ..estimators.model import Model, ModelBand
from ..io.model_file import read_model, write_model
from ..io.output.staging import staged
from ..io.paths import PathLike, as_path
from ..io.raster.image import Band, Image, RasterLike, as_raster, band_numbers
from ..io.raster.maps import is_classified_map
from ..io.raster.mask import Mask
from ..io.raster.opening import open_image
from ..io.raster.pixel_sample import PixelSample, is_small, quick_sample, sample_pixels
from ..io.raster.probe import typical_values
from ..runtime.errors import ModelError, WrongTypeError, listed
from ..runtime.feedback import Feedback, running
from .radiometry import fit_to_reference, fit_to_sample, normalised

SENTINEL_OFFSETS = (1000, 0.1)  # as digital numbers and as reflectance
NORMALISE_REMEDY = (
    "Match it to the training image with 'Normalise image' (normalise), or let 'Apply model' do that: give the "
    "training image as REFERENCE, or turn on NORMALISE."
)
RETRAIN = "Train on this image for the best map: training areas can be used again where the land cover has not changed."
OVERRIDE = "To map it anyway, turn off the check of the image's values (CHECK_UNITS)."

ModelLike = Union[Model, Method, Predictor, PathLike]


def save_model(model: Model | Method, path: PathLike) -> None:
    """Write a `Model`, or a fitted classifier or transform, to a model file at `path`.

    An estimator on its own has no sample of its training image, so `apply_model` can only check the range of values.
    """
    whole, _ = as_model(model)
    whole.method.check_savable()
    with staged(()) as staging:
        write_model(whole, staging.temporary_path(path))


def load_model(path: PathLike) -> Model:
    """Read the model file at `path`, and return its `Model`. A damaged, foreign or newer file raises `ModelError`."""
    with running(None):
        return read_model(Path(as_path(path, "model")))


def as_model(model: ModelLike) -> tuple[Model, list[PathLike]]:
    """The model, and the file that it came from, if any."""
    if isinstance(model, Model):
        return model, []
    if isinstance(model, Method):
        return Model.of(model), []
    if is_predictor(model):
        return Model.of(ExternalClassifier.from_fitted(model)), []
    if isinstance(model, (str, os.PathLike)):
        return load_model(model), [model]
    raise WrongTypeError(
        f"The model cannot be of type {type(model).__name__}. Give the path of a model file, a fitted classifier or "
        "transform, or a Model such as classify(...).model."
    )


def model_of(
    method: Method, image: Image, samples: Samples | None, ranges: Sequence[np.ndarray] | None = None
) -> Model:
    """The model of a method that was trained on the image's bands in use. `ranges` replaces its minima and maxima."""
    minima, maxima = ranges or (method.training_.minima, method.training_.maxima)
    infos = {band.number: band.info for band in with_widths(named_bands(image.file_bands or image.bands))}
    rows = zip(image.bands, minima.tolist(), maxima.tolist())
    bands = tuple(ModelBand(band.number, band.description, low, high, infos[band.number]) for band, low, high in rows)
    digest = digest_with_bands("" if samples is None else samples.digest, image)
    return Model(method, bands, image.data_band_count, zero_fill=image.zero_fill, training_digest=digest)


def digest_with_bands(digest: str, image: Image) -> str:
    """Add the digests of the samples that chose or made the bands in use, because a result depends on them too."""
    return combine_digests(digest, *(band.info.training_digest for band in image.bands))


def with_spectra(
    model: Model, image: Image, samples: Samples | None, feedback: Feedback, seen: PixelSample | None = None
) -> Model:
    """The model, with a sample of its training image. `seen` is a sample that an earlier pass has filled."""
    return replace(model, spectra=TrainingSpectra.of(quick_sample(image, feedback, seen), samples))


def open_image_for(model: Model, raster: RasterLike, bands: Sequence[int] | None, feedback: Feedback) -> Image:
    """The image's bands that the model needs, in the model's order. `bands` gives them directly."""
    source, bands = as_raster(raster), band_numbers(bands)
    source = replace(source, zero_fill=source.zero_fill and model.zero_fill, plain=source.plain or model.version == 1)
    image = open_image(source, bands, feedback, keep_bad=True)
    wanted, offered = [band.named for band in model.bands], named_bands(image.bands)
    is_map = model.version > 1 and is_classified_map(source, image)
    if is_map and [band.name for band in wanted] != [band.name for band in offered]:
        raise ModelError(
            f"'{image.name}' is a classified map, and the model was trained on an image. Choose the image to classify."
        )
    if bands:
        if len(offered) != len(wanted):
            raise mismatch(wanted, offered, image.name)
        return image
    match = match_format_1_bands if model.version == 1 else match_bands
    found = match(wanted, model.image_band_count, offered, image.name, feedback)
    by_number = {band.number: band for band in image.bands}
    return replace(image, bands=tuple(by_number[number] for number in found))


def open_reference_for(model: Model, raster: RasterLike, bands: Sequence[int] | None, feedback: Feedback) -> Image:
    """The model's bands of a reference image. `bands` were chosen for the other image, so they are the last resort."""
    source = as_raster(raster, "reference")
    try:
        return open_image_for(model, source, None, feedback)
    except ModelError:
        if not band_numbers(bands):
            raise
    return open_image_for(model, source, bands, feedback)


def check_image(
    model: Model, image: Image, mask: Mask, check_values: bool, feedback: Feedback, is_normalised: bool = False
) -> None:
    """Refuse an image that has no valid pixel or, with `check_values`, one that the model cannot map."""
    if not check_values or model.spectra is None:
        values = typical_values(image, feedback)
        if check_values:
            _check_ranges(model, values, image, feedback)
        return
    pixels = quick_sample(image, feedback)
    shift = find_shift(model.spectra, pixels, model.method)
    # That sample may lie mostly outside the mask, or under cloud if it comes from a few windows of a large image.
    areas = [mask] if mask.footprints or mask.images else []
    if not is_small(image):
        areas.append(Mask())
    for area in areas:
        if shift and len(wider := sample_pixels(image, area, feedback)):
            shift = find_shift(model.spectra, wider, model.method)
    if shift and is_normalised:
        raise ModelError(
            f"The model cannot map '{image.name}', even after normalising it: {_evidence(shift, model)}. If you gave a "
            f"reference image, check that it is the training image. {RETRAIN} {OVERRIDE}"
        )
    if shift:
        raise ModelError(f"{_explained(shift, model, pixels.T, image)} {OVERRIDE}")


def matched_to_model(model: Model, image: Image, reference: Image | None, feedback: Feedback) -> Image:
    """The image, normalised to `reference` or else to the model's sample of its training image."""
    if reference is not None:
        return normalised(image, fit_to_reference(image, reference, METHOD.default, Mask(), feedback))
    if model.spectra is None or len(model.spectra.image) < MIN_PIXELS:
        raise ModelError(
            f"The model has too few pixels of its training image to normalise '{image.name}'. Give the training image "
            "as the reference image (REFERENCE), or train the model again."
        )
    pixels = sample_pixels(image, Mask(), feedback)
    if np.array_equal(TrainingSpectra.of(pixels, None).image, model.spectra.image):
        feedback.info(f"'{image.name}' is the training image, so it needs no normalising.")
        return image
    # A gain and an offset per band can make bands in the wrong order look right.
    shift = find_shift(model.spectra, pixels, model.method) if len(pixels) else None
    if shift and shift.change and shift.change.order is not None:
        raise ModelError(_explained(shift, model, pixels.T, image))
    feedback.info(
        "Without a reference image, the image's statistics are matched to the training image. This assumes that both "
        "have similar shares of each land cover."
    )
    return normalised(image, fit_to_sample(image, model.spectra.image, feedback))


def named_bands(bands: Sequence[Band]) -> list[NamedBand]:
    return [NamedBand(band.number, band.description, band.info) for band in bands]


def _check_ranges(model: Model, values: np.ndarray, image: Image, feedback: Feedback) -> None:
    """The check for a model that has no sample of its training image, such as one of format 1."""
    low, high = model.ranges()
    has_ranges = low.any() or high.any()
    if model.version > 1:
        feedback.info(
            f"The model has no sample of its training image, so it cannot check that '{image.name}' resembles that "
            f"image{'. Only the range of values is checked' if has_ranges else ''}. Make sure that the bands have the "
            "same order and units as in training, after any scale and offset."
        )
    if not has_ranges:
        return
    seen_low, seen_high = np.percentile(values, [1, 99], axis=1)
    apart = (seen_high < low) | (seen_low > high)
    sizes = np.maximum(np.abs(low), np.abs(high)), np.maximum(np.abs(seen_low), np.abs(seen_high))
    ranges = _compared_ranges(model, int(np.argmax(apart)), values, image)
    if (np.maximum(*sizes) > OTHER_UNITS * np.minimum(*sizes)).all():
        raise ModelError(
            f"The image is in other units: {ranges} Declare its scale and offset with 'Stack bands'. {OVERRIDE}"
        )
    if apart.mean() >= 0.5:
        feedback.warn(
            f"The image is unlike the training data: {ranges} Check its units and the order of its bands. If it is "
            "from another date, match it to the training image with 'Normalise image'."
        )


def _compared_ranges(model: Model, position: int, values: np.ndarray, image: Image) -> str:
    band, (low, high) = model.bands[position], np.percentile(values[position], [1, 99])
    return (
        f"'{band.name}' ranged from {band.minimum:.6g} to {band.maximum:.6g} in training, but ranges from "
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
        ranges = _compared_ranges(model, 0, values, image)
        return f"{start} The image is in other units: {ranges} {_units_cause(change)} {_units_remedy(change, image)}"
    return f"{start} Its values differ: {_evidence(shift, model)}. {_other_cause(shift, model, image)}"


def _evidence(shift: Shift, model: Model) -> str:
    old, new = shift.medians
    share = "" if shift.change else f"{shift.familiar:.0%} of its pixels resemble the training image, and "
    return f"{share}the median of '{model.bands[shift.band].name}' was {old:.4g} in training, and is {new:.4g} here"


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
    known = " Sentinel-2 products have such an offset since baseline 04.00 (January 2022)." if is_sentinel else ""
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
    """The bands' metadata only helps to name the cause. It is never the reason for refusing an image."""
    remedy = f"{NORMALISE_REMEDY} {RETRAIN}"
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
        trained = _distinct_titles(model.bands, field, titles)
        given = _distinct_titles(image.bands, field, titles)
        if trained and given and trained != given:
            return (
                f"The likely cause is {cause}: {listed(trained, 3)} in training, and {listed(given, 3)} here. {remedy}"
            )
    return (
        "The likely cause is another date (season, haze or cloud) or another sensor. Check also the order of the "
        f"bands, and their scale and offset. {remedy}"
    )


def _distinct_titles(bands: Sequence[Band | ModelBand], field: str, titles: dict[str, str]) -> list[str]:
    """The values that one field of `BandInfo` has in these bands, as a user would read them."""
    values = {getattr(band.info, field) for band in bands} - {""}
    return sorted({titles.get(value, value) for value in values})
