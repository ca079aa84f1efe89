"""Writing an image that is matched to a reference image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...change.normalisation import METHOD, Normalisation
from ...data.bands import is_ancillary
from ...estimators.band_matching import common_bands
from ...io.output.rasters import RasterOutput, check_format, write_rasters
from ...io.paths import PathLike
from ...io.raster.image import Band, Image, RasterLike, as_raster, float_type
from ...io.raster.maps import is_classified_map
from ...io.raster.mask import Mask
from ...io.raster.opening import open_image
from ...io.raster.reader import Block
from ...io.vector.features import FeaturesLike
from ...reports.normalisation import normalisation_report
from ...runtime.errors import InputError, counted, listed
from ...runtime.feedback import Feedback, running
from ..models import named_bands
from ..outputs import saving
from ..radiometry import fit_to_reference, normalised


def normalise(
    image: RasterLike,
    reference: RasterLike,
    output: PathLike,
    *,
    method: str = METHOD.default,
    bands: Sequence[int] | None = None,
    reference_bands: Sequence[int] | None = None,
    mask: FeaturesLike | None = None,
    mask_raster: RasterLike | None = None,
    report: PathLike | None = None,
    compress: bool = True,
    feedback: Feedback | None = None,
) -> Normalisation:
    """Match an image to a reference image, with a gain and an offset for each band.

    Args:
        image: The image to change.
        reference: The image to match, on any grid.
        output: Where to write the result. It has the grid of the image and the units of the reference.
        method: "irmad" fits to the pixels that did not change. "statistics" matches the distributions of the bands.
            "automatic" uses the first if the images overlap enough, and otherwise the second.
        bands: The bands to normalise, numbered from 1. By default, all that the reference has too.
        reference_bands: The reference's band for each of those. By default, they are found by what they measure.
        mask: Fit only to the image's pixels inside these polygons. The whole image is written.
        mask_raster: Fit only to the image's pixels where this raster is neither 0 nor nodata.
        report: Where to write an HTML report of the fit.
        compress: Turn it off to write faster, at the cost of a larger file.

    Returns:
        A `Normalisation`, with the `gains` and `offsets`, and a `table()` of the fit.
    """
    METHOD.check(method)
    with running(feedback) as feedback:
        opening, fitting, writing = feedback.parts([1, 24, 75])
        opened = open_measurements(image, "image", bands, False, feedback)
        target = open_measurements(reference, "reference", reference_bands, True, feedback)
        area = Mask.of(opened, mask, mask_raster, opening)
        with saving([*opened.files, *target.files, *area.files], feedback) as outputs:
            path = outputs.raster(output)
            render = partial(normalisation_report, image=opened.name, reference=target.name, feedback=feedback)
            outputs.report(report, render)
            pairs = _pair_bands(opened, target, bool(reference_bands), feedback)
            check_format(path, opened.grid, fitting, float_type([opened]), len(pairs))
            shared = replace(opened, bands=tuple(pairs))
            result = fit_to_reference(shared, replace(target, bands=tuple(pairs.values())), method, area, fitting)
            matched = normalised(shared, result).bands
            changed = {old.number: _in_units_of(new, pairs[old]) for old, new in zip(pairs, matched) if new != old}
            kept = [changed.get(band.number, band) for band in opened.bands if band in pairs or _is_ancillary(band)]
            _write(replace(opened, bands=tuple(kept)), RasterOutput(path, (), compress=compress), writing)
            return outputs.save(result)


def open_measurements(
    raster: RasterLike, role: str, bands: Sequence[int] | None, keep_bad: bool, feedback: Feedback
) -> Image:
    """As `open_image`, but a classified map is refused."""
    source = as_raster(raster, role)
    image = open_image(source, bands, feedback, keep_bad)
    if is_classified_map(source, image):
        raise InputError(f"The {role}, '{image.name}', is a classified map. Choose an image.")
    return image


def _is_ancillary(band: Band) -> bool:
    return is_ancillary(band.description, band.info)


def _pair_bands(image: Image, reference: Image, by_hand: bool, feedback: Feedback) -> dict[Band, Band]:
    """The reference's band for each measured band of the image that has one."""
    if by_hand:
        pairs = dict(zip(image.bands, reference.bands)) if len(image.bands) == len(reference.bands) else {}
    else:
        # Bands without names are matched by their position among all bands, whichever are in use.
        own = [band for band in image.file_bands if band not in image.alpha]
        found = common_bands(named_bands(own), named_bands(reference.bands), reference.name, feedback)
        if not any(band.number in found for band in image.bands if not _is_ancillary(band)):
            new, old = ([band for band in bands if not _is_ancillary(band)] for bands in (own, reference.bands))
            found = common_bands(named_bands(new), named_bands(old), reference.name, feedback)
        offered = {band.number: band for band in reference.bands}
        pairs = {band: offered[found[band.number].number] for band in image.bands if band.number in found}
        pairs = {band: other for band, other in pairs.items() if not other.info.bad and not _is_ancillary(band)}
    if not pairs:
        titles = [listed(band.title for band in named_bands(each.bands)) for each in (image, reference)]
        raise InputError(
            f"'{image.name}' gives {counted(len(image.bands), 'band')} ({titles[0]}), and '{reference.name}' gives "
            f"{len(reference.bands)} ({titles[1]}). They cannot be paired. Choose the same number of 'Bands' and "
            "'Reference bands', in the same order."
        )
    if left := [band.name for band in image.bands if band not in pairs and not _is_ancillary(band)]:
        feedback.warn(f"'{reference.name}' has no usable band that matches {listed(left)}, so the result omits these.")
    if any((band.number, band.name) != (other.number, other.name) for band, other in pairs.items()):
        matches = listed(f"{band.name} = {other.name}" for band, other in pairs.items())
        feedback.info(f"The bands were matched to those of '{reference.name}': {matches}.")
    return pairs


def _in_units_of(band: Band, reference: Band) -> Band:
    return replace(band, info=replace(band.info, units=reference.info.units))


def _write(image: Image, output: RasterOutput, feedback: Feedback) -> None:
    dtype = float_type([image])

    def convert(block: Block) -> list[np.ndarray]:
        values, invalid = np.empty(block.raw.shape, dtype), ~block.valid()
        for plane, stored, band in zip(values, block.raw, block.bands):  # one band at a time stays in the cache
            np.add(np.multiply(stored, band.scale, dtype=np.float64), band.offset, out=plane, casting="same_kind")
            plane[invalid] = np.nan
        return [values]

    # The stored values are no longer a product's own, and fill has become nodata.
    infos = [replace(band.info, product="", fill_group=0, black_is_real=False) for band in image.bands]
    names = [band.description for band in image.bands]
    write_rasters([image], convert, [replace(output, band_names=names, dtype=dtype, band_info=infos)], feedback)
