"""Fitting an image's gains and offsets to a reference image, or to the sample that a model keeps of its own."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..change.normalisation import MIN_PIXELS, Normalisation, fit_normalisation
from ..io.raster.image import Image
from ..io.raster.mask import Mask
from ..io.raster.opening import aligned_to, placed_on
from ..io.raster.pixel_sample import sample_together, sample_valid
from ..io.raster.probe import check_has_data
from ..io.raster.reader import window_under
from ..runtime.errors import InputError, counted
from ..runtime.feedback import Feedback

SAMPLE_PIXELS = 2**16
SAMPLE_VALUES = 2**21  # per image, so that many bands take no more memory
PIXELS_PER_BAND = 50  # that an overlap must have, up to `ENOUGH_OVERLAP`
ENOUGH_OVERLAP = 600


def fit_to_reference(image: Image, reference: Image, method: str, mask: Mask, feedback: Feedback) -> Normalisation:
    """The bands in use of the two images correspond."""
    if method != "statistics":
        pixels, paired = _overlapping_pixels(image, reference, mask, feedback)
        needed = overlap_needed(image)
        if len(pixels) >= needed:
            return _fit(image, pixels, paired, True, feedback)
        cause = (
            f"'{image.name}' and '{reference.name}' have {counted(len(pixels), 'valid pixel')} in common, "
            f"and finding the unchanged ones needs {needed}."
        )
        if method == "irmad":
            raise InputError(f"{cause} Check their extents and CRS, or use the method 'Robust statistics'.")
        feedback = feedback.part(1, 1)
    samples = _sample(image, mask, feedback.part(0, 0.5)), _sample(reference, Mask(), feedback.part(0.5, 1))
    if method != "statistics":
        feedback.warn(f"{cause} Their statistics were matched, which assumes similar shares of each land cover.")
    return _fit(image, *samples, False, feedback)


def fit_to_sample(image: Image, sample: np.ndarray, feedback: Feedback) -> Normalisation:
    """`sample` holds the (n, bands) values of another image, without their positions."""
    return _fit(image, _sample(image, Mask(), feedback), sample, False, feedback)


def normalised(image: Image, fit: Normalisation) -> Image:
    """The image, with the gains and offsets included in the scale and offset of its bands. No pixel is written."""
    rows = zip(image.bands, fit.gains.tolist(), fit.offsets.tolist())
    bands = (replace(band, scale=band.scale * gain, offset=band.offset * gain + offset) for band, gain, offset in rows)
    return replace(image, bands=tuple(bands))


def sample_size(image: Image) -> int:
    return min(SAMPLE_PIXELS, SAMPLE_VALUES // len(image.bands))


def overlap_needed(image: Image) -> int:
    """The valid pixels that IR-MAD needs."""
    return min(max(PIXELS_PER_BAND * len(image.bands), MIN_PIXELS), ENOUGH_OVERLAP)


def _overlapping_pixels(image: Image, reference: Image, mask: Mask, feedback: Feedback) -> list[np.ndarray]:
    if image.grid.window == reference.grid.window or not (image.is_bare_array or reference.is_bare_array):
        extent = window_under(placed_on(reference, image).grid, image.grid)
        if not extent.empty and not window_under(image.grid, placed_on(reference, image).grid).empty:
            both = [image, aligned_to(reference, image, feedback)]
            return sample_together(both, mask, sample_size(image), feedback, extent)
    return [np.empty(0), np.empty(0)]


def _sample(image: Image, mask: Mask, feedback: Feedback) -> np.ndarray:
    pixels = sample_valid(image, mask, sample_size(image), feedback)
    if len(pixels) < MIN_PIXELS:
        check_has_data(image, feedback)
        raise InputError(
            f"'{image.name}' has {counted(len(pixels), 'valid pixel')} to fit to, and normalising needs {MIN_PIXELS}. "
            "Use a larger image or mask."
        )
    return pixels


def _fit(image: Image, pixels: np.ndarray, reference: np.ndarray, paired: bool, feedback: Feedback) -> Normalisation:
    infos = [band.info for band in image.bands]
    result = fit_normalisation(pixels, reference, paired, image.band_names, infos, feedback)
    feedback.info(result.summary())
    return result
