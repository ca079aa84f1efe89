"""Making, saving and loading models."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..band_matching import NamedBand, with_widths
from ..bands import BandInfo
from ..classifiers import Classifier
from ..context.smoothing import check_radius
from ..dataset_shift import MAX_SPECTRA, TrainingSpectra
from ..digest import combine_digests
from ..errors import ModelError
from ..feedback import Feedback, running
from ..io.image import Band, Image, PathLike
from ..io.model_file import as_json, damaged_model, read_model_file, write_model_file
from ..io.pixel_sample import PixelSample, quick_sample
from ..io.staging import staged
from ..legend import Legend
from ..limits import MAX_BANDS, MAX_CLASSES
from ..method import METHODS, Method, checked_array
from ..model import Model, ModelBand
from ..samples import Samples

SPECTRA_KEYS = ("image_spectra", "class_spectra")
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
        write_model(model, staging.draft(path))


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
