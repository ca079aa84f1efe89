"""Detecting change between two images, without training."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

from ...change.detection import LEGEND, THRESHOLD, ChangeDetector, DetectedChange
from ...change.normalisation import TRIAL_PIXELS
from ...data.bands import BandInfo, is_ancillary
from ...data.fill import MIN_LEVELS
from ...data.legend import MapCoding
from ...io.ground import Ground
from ...io.output.rasters import RasterOutput, check_format, write_rasters
from ...io.paths import PathLike
from ...io.raster.cube import Clouds, Observation
from ...io.raster.far_fill import sample_without_fill
from ...io.raster.image import Image, RasterLike, describe_image
from ...io.raster.mask import Mask
from ...io.raster.opening import aligned_to, on_one_grid
from ...io.raster.probe import check_has_data
from ...io.raster.reader import Block, window_under
from ...io.raster.zero_fill import BORDER_VALUES, without_borders
from ...io.vector.features import FeaturesLike
from ...reports.change import detection_report
from ...runtime.errors import InputError, as_list, counted, listed
from ...runtime.feedback import Feedback, running
from ..cloud_masks import CLOUD_BAND, CLOUD_TYPE, ends_with_flags, flags_remedy, with_cloud_band, with_masks
from ..outputs import saving
from ..prepare.normalising import open_measurements
from ..radiometry import overlap_needed, sample_size

CODING = MapCoding.of(LEGEND)
MIN_CORRELATION = 0.9  # the first canonical correlation
MAX_UNRELATED_SHARE = 0.001  # of the pixels. Two images of pure noise are unrelated too, but show less change.
MAX_BORDER_SHARE = 0.005  # of the pixels


def detect_change(
    before: RasterLike,
    after: RasterLike,
    output: PathLike,
    *,
    threshold: float | None = None,
    before_bands: Sequence[int] | None = None,
    after_bands: Sequence[int] | None = None,
    clouds: Sequence[RasterLike] | None = None,
    cloud_band: int | None = None,
    cloud_type: str | None = None,
    mask: FeaturesLike | None = None,
    mask_raster: RasterLike | None = None,
    magnitude: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> DetectedChange:
    """Map where two images of one place differ, by IR-MAD and an automatic threshold.

    Args:
        before: The earlier image.
        after: The later image. It may have other bands and units. Another grid is resampled by nearest neighbour.
        output: Where to write the map, on the grid of `before`. It is 1 for unchanged and 2 for changed.
        threshold: The magnitude above which a pixel has changed. By default, it is chosen automatically.
        before_bands: The bands of `before` to use, numbered from 1. By default, all but quality and terrain bands.
        after_bands: The same for `after`.
        clouds: A cloud mask for each of the two images. A pixel that is cloudy on either date is nodata.
        cloud_band: The number of the band that marks the clouds in both images, if its name does not show that.
        cloud_type: As in `composite`.
        mask: Compare only the pixels inside these polygons.
        mask_raster: Compare only the pixels where this raster is neither 0 nor nodata.
        magnitude: Where to write the strength of the change, in standard deviations of the noise.
        report: Where to write an HTML report.

    Returns:
        A `DetectedChange`, with `threshold`, `changed_hectares`, `changed_share` and `table()`.
    """
    threshold, cloud_band = THRESHOLD.check(threshold), CLOUD_BAND.check(cloud_band)
    cloud_type = CLOUD_TYPE.check(cloud_type or None)
    with running(feedback) as feedback:
        opening, fitting, writing = feedback.parts([1, 24, 75])
        sources, chosen = ((before, "earlier image"), (after, "later image")), (before_bands, after_bands)
        images = on_one_grid([open_measurements(*each, bands, False, feedback) for each, bands in zip(sources, chosen)])
        masks = [describe_image(each) for each in as_list(clouds, "cloud masks")]
        dates = _observations(images, masks, cloud_band, cloud_type, feedback)
        first, second = (_measured(each.image, bands, feedback) for each, bands in zip(dates, chosen))
        images = [first, aligned_to(second, first, feedback)]
        area = _ClearSky.over(Mask.of(first, mask, mask_raster, opening), dates, feedback)
        with saving([*first.files, *second.files, *area.files], feedback) as outputs:
            paths = outputs.raster(output), outputs.optional_raster(magnitude)
            outputs.report(report, lambda result: detection_report(result, first.name, second.name, feedback))
            check_format(paths[0], first.grid, fitting)
            check_format(paths[1], first.grid, fitting, "float32")
            images = [without_borders(each, fitting) for each in images]
            images, samples = _sample(images, chosen, area, fitting)
            detector = ChangeDetector.fit(samples[0], samples[1], fitting)
            magnitudes = detector.magnitudes(samples[0].T, samples[1].T)
            automatic = detector.threshold(magnitudes)
            _check_related(detector, np.mean(magnitudes > automatic), images, feedback)
            limit = threshold or automatic
            _warn_of_borders(images, samples, magnitudes > limit, feedback)
            pixels, hectares = _write(images, area, detector, limit, *paths, writing)
            used = [each.band_names for each in images]
            result = DetectedChange(limit, pixels, hectares, detector.correlations, used, threshold is None, magnitudes)
            feedback.info(
                f"With a threshold of {limit:g}, {result.changed_hectares:,.2f} ha changed, which is "
                f"{result.changed_share:.1%} of the compared area."
            )
            return outputs.save(result)


@dataclass(frozen=True)
class _ClearSky(Mask):
    """A mask that also leaves out the clouds of both dates. Their rasters are the first of its `images`."""

    clouds: tuple[Clouds, ...] = ()

    @classmethod
    def over(cls, mask: Mask, dates: Sequence[Observation], feedback: Feedback) -> _ClearSky:
        clouds = tuple(each.clouds for each in dates if each.clouds)
        images = [aligned_to(each.image, dates[0].image, feedback.quiet()) for each in clouds]
        files = (file for image in images for file in image.files)
        return cls(mask.footprints, (*images, *mask.images), (*files, *mask.files), clouds)

    def valid(self, block: Block, mask_blocks: Sequence[Block]) -> np.ndarray:
        valid = super().valid(block, mask_blocks[len(self.clouds) :])
        for clouds, each in zip(self.clouds, mask_blocks):
            valid &= clouds.is_clear(each)
        return valid


def _observations(
    images: Sequence[Image], masks: Sequence[Image], cloud_band: int | None, cloud_type: str | None, feedback: Feedback
) -> list[Observation]:
    """Each image with its clouds. A cloud band applies even if it is not among the chosen bands."""
    whole = [Observation(image.name, replace(image, bands=image.file_bands), "") for image in images]
    dates = []
    for image, each in zip(images, with_masks(whole, masks, cloud_type, feedback)):
        found = with_cloud_band(each, cloud_band, cloud_type, feedback)
        bands = tuple(band for band in image.bands if band in found.image.bands)
        if not bands:
            raise InputError(f"Only the cloud band of '{image.name}' was chosen. Choose its other bands.")
        dates.append(replace(found, image=replace(image, bands=bands)))
    return dates


def _measured(image: Image, chosen: Sequence[int] | None, feedback: Feedback) -> Image:
    """The image without its quality and terrain bands, unless the user chose the bands."""
    others = [band for band in image.bands if is_ancillary(band.description, band.info)]
    if chosen is not None or len(others) in (0, len(image.bands)):
        return image
    feedback.info(f"Quality and terrain bands of '{image.name}' are not used: {listed(each.name for each in others)}.")
    return replace(image, bands=tuple(band for band in image.bands if band not in others))


def _sample(
    images: list[Image], chosen: Sequence[Sequence[int] | None], area: Mask, feedback: Feedback
) -> tuple[list[Image], list[np.ndarray]]:
    """The images with the bands to use, and their (n, bands) values at the same random pixels."""
    extent = window_under(images[1].grid, images[0].grid)
    images, samples = sample_without_fill(images, area, min(map(sample_size, images)), feedback, extent)
    if len(samples[0]) < (needed := max(map(overlap_needed, images))):
        for image in images:
            check_has_data(replace(image, warp_to=None), feedback)
        raise InputError(
            f"'{images[0].name}' and '{images[1].name}' have {counted(len(samples[0]), 'valid pixel')} in common, and "
            f"detecting change needs {needed}. Check their extents, clouds and masks."
        )
    for side, (image, sample) in enumerate(zip(images, samples)):
        if chosen[side] is None and ends_with_flags(image, sample[:TRIAL_PIXELS]):
            if np.ptp(sample[:, -1]):
                feedback.warn(
                    f"Band {image.bands[-1].number} of '{image.name}' seems to hold quality flags, and is not used. "
                    f"Any clouds will be mapped as change. {flags_remedy(image.bands[-1].number)}"
                )
            images[side], samples[side] = replace(image, bands=image.bands[:-1]), sample[:, :-1]
        if not np.ptp(samples[side], axis=0).any():
            raise InputError(f"'{image.name}' has the same values everywhere. Check the raster and its bands.")
        if all(len(np.unique(band)) < MIN_LEVELS for band in samples[side].T):
            raise InputError(
                f"'{image.name}' has fewer than {MIN_LEVELS} different values per band, so it seems to be a map or a "
                "mask. Choose an image, or compare two maps with 'Change matrix'."
            )
    return images, samples


def _check_related(detector: ChangeDetector, changed_share: float, images: Sequence[Image], feedback: Feedback) -> None:
    names = f"'{images[0].name}' and '{images[1].name}'"
    # In one band, a change of most of the scene looks like noise too.
    if not detector.is_related and (changed_share > MAX_UNRELATED_SHARE or len(detector.correlations) == 1):
        raise InputError(
            f"{names} agree little better than by chance, so no unchanged pixels were found. Check that they are "
            "aligned, show the same place and are not covered by cloud. If almost everything changed, classify each "
            "image and use 'Change matrix'."
        )
    if detector.correlations[0] < MIN_CORRELATION:
        feedback.warn(
            f"{names} agree poorly even where they did not change: their correlation is {detector.correlations[0]:.2f}"
            f", and over {MIN_CORRELATION} is usual. The map may therefore be wrong in many places. The usual causes "
            "are another season, haze, a shift between the images, or too few bands."
        )


def _warn_of_borders(
    images: Sequence[Image], samples: Sequence[np.ndarray], changed: np.ndarray, feedback: Feedback
) -> None:
    for (image, sample), value in product(zip(images, samples), BORDER_VALUES):
        share = (sample[changed] == value).all(axis=1).sum() / len(sample)
        if share > MAX_BORDER_SHARE:
            feedback.warn(
                f"{share:.1%} of the pixels are {value} in every band of '{image.name}', and are mapped as changed. If "
                f"they are fill, declare {value} as nodata and run this again."
            )


def _write(
    images: Sequence[Image],
    area: Mask,
    detector: ChangeDetector,
    threshold: float,
    output: Path,
    magnitude: Path | None,
    feedback: Feedback,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the pixels and the hectares that are unchanged and changed."""
    ground, totals = Ground.of(images[0].grid, images[0].name, feedback, images[1].grid.crs), {}

    def detect(first: Block, second: Block, *masks: Block) -> list[np.ndarray]:
        valid = area.valid(first, masks) & second.valid()
        values = (block.physical().reshape(len(block.raw), -1) for block in (first, second))
        magnitudes = detector.magnitudes(*values).reshape(valid.shape)
        changed = (magnitudes > threshold) & valid
        codes, kinds = changed.view(np.uint8) + np.uint8(1), (valid ^ changed, changed)
        if not valid.all():
            codes[~valid], magnitudes[~valid] = CODING.nodata, np.nan
        areas = [
            [np.einsum("rc,rc", strip, each[rows]) for each in kinds] for rows, strip in ground.strips(first.window)
        ]
        totals[first.window] = list(map(np.count_nonzero, kinds)), np.sum(areas, axis=0)
        return [codes, magnitudes]

    rasters = [RasterOutput.for_map(output, CODING)]
    if magnitude:
        rasters.append(RasterOutput(magnitude, ["Magnitude"], band_info=[BandInfo(transform="detectchange")]))
    write_rasters([*images, *area.images], detect, rasters, feedback)
    pixels, hectares = zip(*(totals[window] for window in sorted(totals)))
    return np.sum(pixels, axis=0), np.sum(hectares, axis=0)
