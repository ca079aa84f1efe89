"""Making, saving and loading models.

Opening an image for a saved model, and refusing one that the model cannot map.
"""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..data.bands import BandInfo, band_key
from ..data.digest import combine_digests
from ..data.legend import Legend
from ..data.samples import Samples
from ..data.sensors import PRODUCT_TITLES, SENSORS
from ..estimators.band_matching import NUMBERED, NamedBand, match_bands, mismatch, warn_of_position, with_widths
from ..estimators.base import METHODS, Classifier, Method, checked_array
from ..estimators.dataset_shift import MAX_SPECTRA, OTHER_UNITS, Change, Shift, TrainingSpectra, find_shift
from ..estimators.model import Model, ModelBand
from ..io.model_file import as_json, damaged_model, read_model_file, write_model_file
from ..io.output.staging import staged
from ..io.paths import PathLike
from ..io.raster.image import Band, Image, RasterLike, as_raster
from ..io.raster.maps import read_legend
from ..io.raster.mask import Mask
from ..io.raster.opening import open_image
from ..io.raster.pixel_sample import PixelSample, is_small, quick_sample, sample_pixels
from ..io.raster.probe import typical_values
from ..runtime.errors import ModelError, listed
from ..runtime.feedback import Feedback, running
from ..runtime.limits import MAX_BANDS, MAX_CLASSES
from ..spatial.filters import check_radius

SPECTRA_KEYS = ("image_spectra", "class_spectra")

SENTINEL_OFFSETS = (1000, 0.1)  # as counts and as reflectance
OVERRIDE = "To map it anyway, turn off 'Check the units' (CHECK_UNITS)."
CONTENT_FAULTS = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    OverflowError,
    RecursionError,
    np.linalg.LinAlgError,
)


def model_of(
    method: Method, image: Image, minima: np.ndarray, maxima: np.ndarray, samples: Samples | None = None
) -> Model:
    """A method that was trained on the image's bands in use, over values with these ranges. See `with_spectra` too."""
    infos = {band.number: band.info for band in with_widths(named_bands(image.file_bands or image.bands))}
    ranges = zip(image.bands, minima.tolist(), maxima.tolist())
    bands = tuple(ModelBand(band.number, band.description, low, high, infos[band.number]) for band, low, high in ranges)
    digest = digest_with_bands("" if samples is None else samples.digest, image)
    return Model(method, bands, image.data_band_count, zero_fill=image.zero_fill, training_digest=digest)


def named_bands(bands: Sequence[Band]) -> list[NamedBand]:
    return [NamedBand(band.number, band.description, band.info) for band in bands]


def digest_with_bands(digest: str, image: Image) -> str:
    """A result also depends on the samples that chose or made the bands in use."""
    return combine_digests(digest, *(band.info.training_digest for band in image.bands))


def with_spectra(
    model: Model, image: Image, samples: Samples | None, feedback: Feedback, seen: PixelSample | None = None
) -> Model:
    """The model, with a record of what its training image looks like. `seen` comes from a pass over all of it."""
    return replace(model, spectra=TrainingSpectra.of(quick_sample(image, feedback, seen), samples))


def save_model(model: Model, path: PathLike) -> None:
    with staged(()) as staging:
        write_model(model, staging.temporary_path(path))


def write_model(model: Model, draft: Path) -> None:
    write_model_file(draft, *model_contents(model))


def model_contents(model: Model) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and the arrays, as plain data."""
    method = model.method
    header: dict[str, Any] = {
        "version": model.version,
        "method": method.name,
        "settings": method.settings(),
        "bands": [_band_json(band, model.version) for band in model.bands],
        "image_band_count": model.image_band_count,
        "smoothing": model.smoothing,
        "classes": method.legend_.to_json() if isinstance(method, Classifier) else None,
    }
    if model.version > 1:
        header.update(zero_fill=model.zero_fill, training_digest=model.training_digest)
    spectra = dict(zip(SPECTRA_KEYS, (model.spectra.image, model.spectra.classes))) if model.spectra else {}
    return as_json(header), {**method.arrays(), **spectra}


def _band_json(band: ModelBand, version: int) -> dict[str, Any]:
    stored = {"number": band.number, "description": band.description, "minimum": band.minimum, "maximum": band.maximum}
    return stored if version == 1 else {**stored, "info": band.info.to_json()}


def load_model(path: PathLike) -> Model:
    """A model file is untrusted: this returns a valid model or raises `ModelError`."""
    header, arrays = read_model_file(Path(path))
    name = header.get("method")
    if isinstance(name, str) and name not in METHODS:
        raise ModelError(
            f"'{Path(path).name}' uses the method '{name[:50]}', which this release lacks. Update Thematica."
        )
    try:
        with running(None):
            return restored_model(header, arrays)
    except CONTENT_FAULTS as cause:
        raise damaged_model(Path(path), cause) from cause


def as_model(model: Model | PathLike) -> tuple[Model, list[PathLike]]:
    """The model, and the file that it came from, if any."""
    return (model, []) if isinstance(model, Model) else (load_model(model), [model])


def restored_model(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Model:
    bands = tuple(_band(stored) for stored in header["bands"])
    if not 1 <= len(bands) <= MAX_BANDS:
        raise ValueError("the bands are not valid")
    method = METHODS[header["method"]](**header["settings"])
    sizes = {"bands": len(bands)}
    if isinstance(method, Classifier):
        method.legend_, method.band_count_ = Legend.from_json(header["classes"]), len(bands)
        sizes["classes"] = len(method.legend_)
        if not 2 <= sizes["classes"] <= MAX_CLASSES:
            raise ValueError("the classes are not valid")
    method.restore({name: array for name, array in arrays.items() if name not in SPECTRA_KEYS}, sizes)
    model = Model(method, bands, int(header["image_band_count"]), check_radius(header["smoothing"]))
    if header["version"] == 1:
        return replace(model, zero_fill=False, version=1)
    zero_fill, digest = header["zero_fill"], header["training_digest"]
    if not isinstance(zero_fill, bool):
        raise ValueError("the zero-fill rule is not valid")
    return replace(model, zero_fill=zero_fill, training_digest=_text(digest), spectra=_spectra(arrays, len(bands)))


def _band(stored: Any) -> ModelBand:
    info = BandInfo.from_json(stored.get("info", {}))
    _text(json.dumps(info.to_json(), ensure_ascii=False, allow_nan=False))
    ends = float(stored["minimum"]), float(stored["maximum"])
    band = ModelBand(int(stored["number"]), _text(stored["description"]), *ends, info)
    if band.number < 1 or not math.isfinite(band.minimum) or not band.minimum <= band.maximum < math.inf:
        raise ValueError("the bands are not valid")
    return band


def _text(stored: Any) -> str:
    """Raises an error unless it is text that can be written out again."""
    return str(stored.encode().decode())


def _spectra(arrays: dict[str, np.ndarray], bands: int) -> TrainingSpectra | None:
    if not any(key in arrays for key in SPECTRA_KEYS):
        return None
    image, classes = (
        checked_array(key, arrays[key], "float: spectra, bands", {"bands": bands}) for key in SPECTRA_KEYS
    )
    if not len(image) or len(image) + len(classes) > MAX_SPECTRA:
        raise ValueError("the record of the training image is not valid")
    return TrainingSpectra(image.astype(np.float64), classes.astype(np.float64))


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
