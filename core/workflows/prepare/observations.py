"""From the images that a user brings to observations that can be combined: their dates, scenes and bands."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np

from ...change.series import as_date
from ...data.bands import (
    BAND_IN_FILE_NAME,
    band_key,
    band_label,
    completed,
    role_in_name,
    short_band_name,
)
from ...data.digest import combine_digests
from ...data.sensors import possible_dates, without_dates
from ...estimators.band_matching import NamedBand, common_bands
from ...features.indices import INDICES
from ...io.paths import public_name
from ...io.raster.cube import Observation
from ...io.raster.image import Band, Image, Raster, RasterLike, as_raster, describe_image, warn_of_missing_crs
from ...io.raster.maps import is_classified_map
from ...io.raster.opening import on_one_grid, open_image
from ...io.raster.reader import MIN_FILL_BANDS
from ...io.raster.vrt import VirtualBand, VirtualStack
from ...runtime.errors import InputError, LimitError, as_list, counted, listed
from ...runtime.feedback import Feedback, cancellable
from ...runtime.settings import Choice, Configurable, setting
from ..cloud_masks import (
    CLOUD_BAND,
    CLOUD_TYPE,
    cloud_name,
    clouds_of,
    warn_of_unused_flags,
    with_cloud_band,
    with_masks,
)
from ..features.calibration import in_reflectance
from .units import check_levels, check_magnitudes, level_of, warn_of_raw_counts

MAX_OBSERVATIONS = 2_000
INDEX_IN_NAME = re.compile(rf"(?<![a-z])({'|'.join(INDICES)})(?![a-z0-9])", re.IGNORECASE)

RESOLUTION = Choice(
    "Grid",
    "The output has the CRS, pixel size and alignment of the finest, the coarsest or the first image. Other images are "
    "resampled by nearest neighbour.",
    "finest",
    {"finest": "Finest", "coarsest": "Coarsest", "first": "First"},
)


@dataclass(frozen=True)
class ObservationSettings(Configurable):
    cloud_band: int | None = setting(CLOUD_BAND, advanced=True)
    cloud_type: str | None = setting(CLOUD_TYPE, advanced=True)
    resolution: str = setting(RESOLUTION, advanced=True)


def open_observations(
    rasters: Sequence[RasterLike],
    dates: Sequence[object] | None,
    clouds: Sequence[RasterLike] | None,
    settings: ObservationSettings,
    feedback: Feedback,
) -> list[Observation]:
    """The scenes in the given order, each with the bands that all of them have, in one order."""
    sources = [as_raster(each, f"image {number}") for number, each in enumerate(_as_rasters(rasters), 1)]
    if not sources:
        raise InputError("There are no images. Give a list of images.")
    _check_count(len(sources))
    images = on_one_grid([_open(source, feedback) for source in cancellable(sources, feedback, 1)])
    located = next((image for image in images if image.grid.crs), images[0])
    for image in images:
        warn_of_missing_crs((image.name, image.grid.crs), (located.name, located.grid.crs), feedback)
    images = _named_by_files(_with_dates(images, as_list(dates, "dates")))
    observations = [each for image in images for each in _by_date(image)]
    _check_count(len(observations))
    masks = _with_dates([describe_image(each) for each in _as_rasters(clouds)], ())
    observations = with_masks(observations, masks, settings.cloud_type, feedback)
    observations = _join_band_files(_without_repeats(observations, feedback), settings, feedback)
    check_levels(observations)
    observations = [with_cloud_band(each, settings.cloud_band, settings.cloud_type, feedback) for each in observations]
    observations = _with_common_bands(observations, feedback)
    check_magnitudes(observations, feedback)
    _warn_of_hidden_images(observations, feedback)
    warn_of_raw_counts(observations, feedback)
    warn_of_unused_flags(observations[0], feedback)
    return observations


def input_files(observations: Sequence[Observation]) -> list[str]:
    images = [each.image for each in observations] + [each.clouds.image for each in observations if each.clouds]
    return list(dict.fromkeys(path for image in images for path in image.files))


def shared_bands(observations: Sequence[Observation]) -> list[NamedBand]:
    """The first image's bands, with the description that is true of all images."""
    found = []
    for number, same in enumerate(zip(*(each.image.bands for each in observations)), 1):
        infos = [band.info for band in same]
        band = next((band for band in same if band.info.wavelength or band.info.role or band.info.transform), same[0])
        # The output's values are no product's raw counts, but Level-1 counts must still be known as Level-1.
        is_level_1 = all(info.product == "landsat-l1" for info in infos)
        units = {info.units if info.product == "landsat-l1" else level_of(info) or info.units for info in infos}
        info = replace(
            band.info,
            sensor=band.info.sensor if len({info.sensor for info in infos} - {""}) == 1 else "",
            units=min(units, key=len) if all(each.endswith(min(units, key=len)) for each in units) else "",
            date="",
            product="landsat-l1" if is_level_1 else "",
            fill_group=0,
            training_digest=combine_digests(*(info.training_digest for info in infos)),
        )
        found.append(NamedBand(number, band.description, info))
    return found


def _as_rasters(rasters: object) -> list[RasterLike]:
    """One raster is a list of one. An array of four dimensions is a list of dates."""
    is_list = isinstance(rasters, (list, tuple)) or getattr(rasters, "ndim", 0) == 4 or hasattr(rasters, "__next__")
    return [] if rasters is None else list(rasters) if is_list else [rasters]  # type: ignore[call-overload]


def _check_count(count: int) -> None:
    if count > MAX_OBSERVATIONS:
        raise LimitError(f"There are {count:,} images, and the limit is {MAX_OBSERVATIONS:,}. Use a shorter period.")


def _open(source: Raster, feedback: Feedback) -> Image:
    image = open_image(source, None, feedback)
    if is_classified_map(source, image):
        raise InputError(f"'{image.name}' is a classified map, and class codes cannot be averaged. Leave it out.")
    return in_reflectance(image, None, None, feedback)


def _stem(image: Image) -> str:
    return PurePath(image.name if image.in_memory else public_name(image.path)).stem


def _dated(image: Image, dates: Sequence[str]) -> Image:
    bands = (replace(band, info=replace(band.info, date=day)) for band, day in zip(image.bands, dates))
    return replace(image, bands=tuple(bands))


def _with_dates(images: Sequence[Image], given: Sequence[object]) -> list[Image]:
    """Each band has its date if that is known: as given, from the metadata, or from an unambiguous name."""
    dates = [as_date(each).isoformat() for each in given]
    if len(dates) == len(images):
        return [_dated(image, [day] * len(image.bands)) for image, day in zip(images, dates)]
    if dates and len(images) == 1 and len(images[0].bands) % len(dates) == 0:
        return [_dated(images[0], np.repeat(dates, len(images[0].bands) // len(dates)).tolist())]
    if dates:
        raise InputError(
            f"There are {counted(len(images), 'image')} but {counted(len(dates), 'date')}. Give one date for each "
            "image, in the same order."
        )

    # One dated folder for all images is the date of a download or a project.
    folders = {image.path: possible_dates(PurePath(image.path).parent.name) for image in images if image.files}
    folders = folders if len({tuple(each) for each in folders.values() if each}) > 1 else {}

    def date_of(band: Band, image: Image) -> str:
        own = possible_dates(band.description)
        shared = possible_dates(_stem(image)) or possible_dates(image.name) or folders.get(image.path, [])
        if len(own) > 1:  # the file's date would be wrong for this band
            return "" if band.info.date not in own else band.info.date
        return own[0] if own else band.info.date or (shared[0] if len(shared) == 1 else "")

    return [_dated(image, [date_of(band, image) for band in image.bands]) for image in images]


def _named_by_files(images: Sequence[Image]) -> list[Image]:
    """Name the band of each one-band file by the one word in which the files of its date and place differ.

    The words must be band names, or plain words such as VV and VH that another date has too.
    """
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for position, image in enumerate(images):
        is_named = image.bands[0].description or INDEX_IN_NAME.search(_stem(image))
        if image.band_count == 1 and not is_named and not image.in_memory:
            groups[image.bands[0].info.date, PurePath(image.path).parent, image.grid.transform[::3]].append(position)
    found = []
    for positions in groups.values():
        stems = [re.findall(r"[^\W_]+", _stem(images[position])) for position in positions]
        varying = [words for words in zip(*stems) if len(set(words)) > 1]
        if len(varying) == 1 and len(set(map(len, stems))) == 1:
            found.append((positions, varying[0]))
    uses, named = Counter(frozenset(words) for _, words in found), list(images)
    for positions, words in found:
        recurs = uses[frozenset(words)] > 1 and all(word.isalpha() for word in words)
        if recurs or all(band_label(word) or role_in_name(word) for word in words):
            for position, word in zip(positions, words):
                band = images[position].bands[0]
                band = replace(band, description=word, info=completed([band.info], [word])[0])
                named[position] = replace(images[position], bands=(band,))
    return named


def _by_date(image: Image) -> list[Observation]:
    """One observation, or several if the bands have several dates. Bands are named without their date."""
    bands = [_undated(band, image) for band in image.bands]
    if len({band.info.date for band in bands} - {""}) < 2:
        day = max(band.info.date for band in bands)
        return [Observation(image.name, replace(image, bands=tuple(bands)), day)]
    undated = [band.name for band in image.bands if not band.info.date]
    if undated:
        raise InputError(
            f"'{image.name}' holds several dates, but the date of {listed(undated)} is unknown or ambiguous. Remove "
            "those bands, or give the dates (DATES)."
        )
    groups: dict[Hashable, list[Band]] = defaultdict(list)
    seen: Counter[Hashable] = Counter()  # a band that occurs twice on a date belongs to a second scene
    for band, original in zip(bands, image.bands):
        key = band.info.date, band.description, band.info.wavelength
        seen[key] += 1
        groups[band.info.date, seen[key] if original.description else 1].append(band)
    date_of = {band.number: band.info.date for band in bands}
    own = [group for group in image.fill_groups if len({date_of.get(number) for number in group.numbers}) == 1]
    filled = {number for group in image.fill_groups for number in group.numbers}
    shared = replace(image, fill_groups=tuple(group for group in image.fill_groups if group not in own))
    return [
        Observation(
            f"{image.name}, {group[0].info.date}",
            replace(shared, bands=tuple(group)),
            group[0].info.date,
            has_zero_fill=len(group) >= MIN_FILL_BANDS and group[0].number in filled,
        )
        for group in groups.values()
    ]


def _undated(band: Band, image: Image) -> Band:
    """A band that has no other name is named by its file, if that names a band or an index."""
    name, stem, info = without_dates(band.description), _stem(image), band.info
    if not name and (len(image.bands) == 1 or band.description):
        index = INDEX_IN_NAME.findall(stem)
        name = index[0].upper() if len(index) == 1 else cloud_name(stem).upper()
        if len(image.bands) == 1 and BAND_IN_FILE_NAME.search(stem):
            name = short_band_name(stem)
    if name.lower() in INDICES and not info.transform:
        info = replace(info, transform=name.upper(), wavelength=0.0, width=0.0, role="")
    elif name != band.description:
        info = completed([info], [name])[0]
    return replace(band, description=name, info=info)


def _without_repeats(observations: Sequence[Observation], feedback: Feedback) -> list[Observation]:
    kept: dict[Hashable, Observation] = {}
    for each in observations:
        if kept.setdefault((each.image.path, each.image.bands), each) is not each:
            feedback.warn(f"'{each.image.name}' was given more than once. It is used once.")
    return list(kept.values())


def _join_band_files(
    observations: Sequence[Observation], settings: ObservationSettings, feedback: Feedback
) -> list[Observation]:
    """One-band files whose paths differ only in the band's name, such as B04 and B08, are one scene."""
    scenes: dict[Hashable, list[Observation]] = defaultdict(list)
    for position, each in enumerate(observations):
        image, name = each.image, each.image.bands[0].description
        word = f"B0?{band_label(name)[1:]}" if band_label(name) else re.escape(name)
        token = re.compile(rf"(?:S[RT]_)?{word}(?:_\d0m)?(?![a-z0-9])", re.IGNORECASE)
        is_band_file = image.band_count == 1 and name and not image.in_memory and token.search(_stem(image))
        folder = re.sub(r"[/\\]R\d0m$", "", str(PurePath(image.path).parent))
        scenes[(each.date, folder, token.sub("", _stem(image))) if is_band_file else position].append(each)
    return [files[0] if len(files) == 1 else _stacked(files, settings, feedback) for files in scenes.values()]


def _stacked(files: Sequence[Observation], settings: ObservationSettings, feedback: Feedback) -> Observation:
    """The finest file of each band, in a VRT. A cloud band stays apart, because its type and nodata differ."""
    finest = {band_key(each.image.bands[0].description): each for each in sorted(files, key=_area, reverse=True)}
    parts = [each for each in files if each in finest.values() and not cloud_name(each.image.bands[0].description)]
    masks = [clouds_of(each.image, settings.cloud_type, feedback) for each in finest.values() if each not in parts]
    parts = parts or [files[0]]
    bands = [each.image.bands[0] for each in parts]
    infos = completed([band.info for band in bands], [band.description for band in bands])
    sources = [
        VirtualBand(each.image, replace(band, info=info), not info.transform)
        for each, band, info in zip(parts, bands, infos)
    ]
    sources.sort(key=lambda each: each.band.info.wavelength or np.inf)
    name = f"{parts[0].name} and {counted(len(files) - 1, 'other band')}"
    text = VirtualStack.of(sources, min(parts, key=_area).image.grid).text()
    image = open_image(Raster(text, name, zero_fill=parts[0].image.zero_fill), None, feedback)
    return Observation(name, image, files[0].date, files[0].clouds or next(iter(masks), None))


def _area(observation: Observation) -> float:
    return observation.image.grid.pixel_area


def _named(observation: Observation) -> tuple[NamedBand, ...]:
    """Numbered by position, and without what differs between the dates of one product."""
    bands = enumerate(observation.image.bands, 1)
    return tuple(NamedBand(number, band.description, replace(band.info, date="")) for number, band in bands)


def _with_common_bands(observations: Sequence[Observation], feedback: Feedback) -> list[Observation]:
    """A band that one image lacks is left out of all, so that every band of a pixel comes from the same dates."""
    kinds: dict[tuple[NamedBand, ...], Observation] = {}
    for each in observations:
        kinds.setdefault(_named(each), each)
    (first, first_observation), *_ = kinds.items()
    pairs = {bands: common_bands(first, bands, each.name, feedback) for bands, each in kinds.items()}
    kept = [band.number for band in first]
    for bands, each in kinds.items():
        kept = [number for number in kept if number in pairs[bands]]
        if not kept:
            raise InputError(
                f"The bands of '{each.name}' ({listed(band.name for band in bands)}) do not match those of "
                f"'{first_observation.name}' ({listed(band.name for band in first)}). Give images with the same "
                "bands, or name their bands with 'Stack bands'."
            )
    for bands, each in kinds.items():
        used = [pairs[bands][number] for number in kept]
        if dropped := [band.name for band in bands if band.number not in {other.number for other in used}]:
            lacking = [
                other.name
                for key, other in kinds.items()
                if len(common_bands(bands, key, "", feedback.quiet())) < len(bands)
            ]
            feedback.warn(
                f"These bands are left out, because not every image has them: {listed(dropped)}. "
                f"Bands are missing in {listed(lacking, 3)}."
            )
        if any(band_key(first[number - 1].name) != band_key(band.name) for number, band in zip(kept, used)):
            matches = listed(f"{first[number - 1].name} = {band.name}" for number, band in zip(kept, used))
            feedback.info(f"The bands of '{first_observation.name}' were matched to those of '{each.name}': {matches}.")

    def reordered(each: Observation) -> Observation:
        paired = pairs[_named(each)]
        bands = tuple(each.image.bands[paired[number].number - 1] for number in kept)
        return replace(each, image=replace(each.image, bands=bands))

    return [reordered(each) for each in observations]


def _warn_of_hidden_images(observations: Sequence[Observation], feedback: Feedback) -> None:
    first: dict[Hashable, Observation] = {}
    hidden = [
        (earlier, each)
        for each in observations
        if each.date and (earlier := first.setdefault((each.date, each.image.grid), each)).image.path != each.image.path
    ]
    if hidden:
        feedback.warn(
            f"These images have the same date and area as an earlier one, such as '{hidden[0][0].name}', and are used "
            f"only where it is not clear: {listed((each.name for _, each in hidden), 3)}. If the files are bands of "
            "one scene, join them with 'Stack bands'. If their dates differ, give the dates (DATES)."
        )
