"""Spectral indices and local statistics of an image, written alone or after the image's own bands."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...data.bands import ROLES, BandInfo
from ...data.digest import combine_digests
from ...data.tables import Table
from ...features.indices import SENSOR, Index, check_reflectance, named_indices, normalised_difference, ratio
from ...features.texture import RADIUS, STATISTICS, Neighbourhoods, typical_value
from ...io.output.rasters import RasterOutput, write_rasters
from ...io.output.staging import is_requested
from ...io.paths import PathLike
from ...io.raster.image import Band, Image, RasterLike, as_raster, describe_image, float_type
from ...io.raster.opening import open_image
from ...io.raster.probe import typical_values
from ...io.raster.reader import Block
from ...reports.features import derived_bands_report
from ...runtime.errors import InputError, as_list, counted
from ...runtime.feedback import Feedback, running
from ...runtime.settings import check_choice, check_whole
from ..outputs import saving
from .calibration import in_reflectance

# Both sizes keep the arrays of one step in the processor's cache.
CHUNK_PIXELS, STRIP_PIXELS = 2**15, 2**16
UNITS_REMEDY = "Give the product's scale and offset, or choose the product in 'Stack bands'."
STATISTIC_NAMES = {"mean": ("mean", "Mean"), "deviation": ("SD", "Standard deviation")}  # short and full
SUMMARY_COLUMNS = ("Band", "Number", "Definition", "Valid pixels", "Minimum", "Mean", "Maximum")

Pairs = Sequence[tuple[int, int]]


class _NewBand(NamedTuple):
    name: str
    definition: str
    info: BandInfo


@dataclass(frozen=True)
class _DerivedBands:
    """`fill(block, out)` sets the (bands, height, width) values for a block of `source`, with NaN for nodata."""

    title: str
    source: Image
    bands: Sequence[_NewBand]
    fill: Callable[[Block, np.ndarray], None]
    dtype: str = "float32"
    halo: int = 0
    notes: Sequence[str] = ()  # for the report
    original: Image | None = None  # whose bands are written first, with their stored values and units

    @property
    def kept(self) -> Sequence[Band]:
        return self.original.bands if self.original else ()

    @property
    def names(self) -> list[str]:
        return [band.name for band in self.kept] + [band.name for band in self.bands]


def spectral_indices(
    image: RasterLike,
    output: PathLike,
    indices: Sequence[str] | str | None = None,
    *,
    sensor: str | None = None,
    roles: Mapping[str, int] | None = None,
    ratios: Pairs = (),
    differences: Pairs = (),
    scale: float | None = None,
    offset: float | None = None,
    append: bool = False,
    report: PathLike | None = None,
    compress: bool = True,
    feedback: Feedback | None = None,
) -> list[str]:
    """Write spectral indices of an image. If no index, ratio or difference is given, NDVI is written.

    Args:
        image: The image.
        output: Where to write the new bands.
        indices: Names of indices, as in `spectral_index`.
        sensor: Identifies the bands if their names and wavelengths do not, such as "sentinel-2" or "landsat-oli".
        roles: Band numbers chosen by hand, such as {"red": 3, "nir": 4}.
        ratios: Pairs of band numbers. Each gives A / B.
        differences: Pairs of band numbers. Each gives (A - B) / (A + B).
        scale: Replaces the image's scale, in reflectance = stored value x scale + offset.
        offset: Replaces the image's offset.
        append: Write all bands of the image before the new ones.
        report: Where to write an HTML report.
        compress: Whether to compress the output.

    Returns:
        The names of the output's bands.
    """
    names = as_list(indices, "indices")
    ratios, differences = as_list(ratios, "ratios"), as_list(differences, "differences")
    if not (names or ratios or differences):
        names = ["ndvi"]
    with running(feedback) as feedback:
        image = as_raster(image)
        band_roles = open_image(image, None, feedback).roles(SENSOR.check(sensor or None))
        chosen = [index for name in dict.fromkeys(names) for index in named_indices(name, band_roles.sensor)]
        needed = [role for role in ROLES if any(role in index.roles for index in chosen)]
        steps = {} if roles else band_roles.steps()
        if steps:  # a time series has each index for every step
            found = {date: each.find(needed, {}, feedback) for date, each in steps.items()}
            role_numbers = {f"{role} {date}": number for date in found for role, number in found[date].items()}
            chosen = [
                index._replace(roles=tuple(f"{role} {date}" for role in index.roles))
                for date in found
                for index in chosen
            ]
        else:
            role_numbers = band_roles.find(needed, roles or {}, feedback)
        chosen += _pair_indices(image, ratios, differences)
        source, positions = _open_index_bands(image, chosen, role_numbers, feedback)
        source = in_reflectance(source, scale, offset, feedback)
        _check_units(source, chosen, positions, band_roles.sensor, feedback)
        derived = _index_bands(source, chosen, positions, feedback)
        return _save(_after(image, derived, feedback) if append else derived, output, report, compress, feedback)


def local_statistics(
    image: RasterLike,
    output: PathLike,
    radius: int = RADIUS.default,
    *,
    statistics: Sequence[str] | str = STATISTICS,
    bands: Sequence[int] | None = None,
    append: bool = False,
    report: PathLike | None = None,
    compress: bool = True,
    feedback: Feedback | None = None,
) -> list[str]:
    """Write the mean and standard deviation of each band in a moving window. Nodata pixels are left out.

    Args:
        image: The image.
        output: Where to write the new bands.
        radius: The window is a square of side 2 x radius + 1 pixels.
        statistics: "mean", "deviation" or both.
        bands: The band numbers to use, from 1. By default, all bands.
        append: Write all bands of the image before the new ones.
        report: Where to write an HTML report.
        compress: Whether to compress the output.

    Returns:
        The names of the output's bands.
    """
    radius = RADIUS.check(radius)
    given = as_list(statistics, "statistics")
    wanted = sorted({check_choice(each, STATISTICS, "statistic") for each in given}, key=STATISTICS.index)
    if not wanted:
        raise InputError("No statistic is chosen. Choose the mean, the standard deviation or both.")
    with running(feedback) as feedback:
        image = as_raster(image)
        derived = _statistic_bands(open_image(image, bands, feedback), wanted, radius, feedback)
        return _save(_after(image, derived, feedback) if append else derived, output, report, compress, feedback)


def _after(image: RasterLike, derived: _DerivedBands, feedback: Feedback) -> _DerivedBands:
    """The same new bands, to be written after all bands of the image."""
    return replace(derived, original=open_image(image, None, feedback.quiet(), keep_bad=True))


def _save(
    derived: _DerivedBands, output: PathLike, report: PathLike | None, compress: bool, feedback: Feedback
) -> list[str]:
    with saving(derived.source.files, feedback) as outputs:
        path = outputs.raster(output)
        outputs.report(
            report,
            lambda summary: derived_bands_report(derived.title, derived.source.name, summary, derived.notes, feedback),
        )
        outputs.save(_write_bands(derived, path, compress, is_requested(report), feedback))
    return derived.names


def _write_bands(derived: _DerivedBands, path: Path, compress: bool, summarise: bool, feedback: Feedback) -> Table:
    """Write the raster. The result describes each new band, and is empty unless `summarise` is set."""
    kept, names, original = derived.kept, derived.names, derived.original
    images = [derived.source, original] if original and original != derived.source else [derived.source]
    # Zero fill is written as nodata, so the kept bands have no fill group.
    infos = [replace(band.info, fill_group=0) for band in kept] + [band.info for band in derived.bands]
    units = [(band.scale, band.offset) for band in kept] + [(1.0, 0.0)] * len(derived.bands)
    dtype = np.result_type(derived.dtype, float_type([original] if original else [])).name
    block_summaries: list[list[tuple[float, ...]]] = []

    def work(*blocks: Block) -> list[np.ndarray]:
        values = np.empty((len(names), *blocks[0].window.shape), dtype)
        _copy_bands(blocks[-1], values[: len(kept)])
        derived.fill(blocks[0], values[len(kept) :])
        if summarise:
            block_summaries.append([_block_summary(plane) for plane in values[len(kept) :]])
        return [values]

    raster = RasterOutput(path, names, dtype, units=units, compress=compress, band_info=infos)
    write_rasters(images, work, [raster], feedback, derived.halo)
    feedback.info(f"Wrote {counted(len(names), 'band')}: {', '.join(names)}.")
    rows = [
        (band.name, number, band.definition, *_band_summary(blocks))
        for number, (band, blocks) in enumerate(zip(derived.bands, zip(*block_summaries)), len(kept) + 1)
    ]
    return Table(SUMMARY_COLUMNS, rows)


def _copy_bands(block: Block, out: np.ndarray) -> None:
    for position, plane in enumerate(out):
        plane[:] = block.without_halo(block.raw[position])
        np.copyto(plane, np.nan, where=~block.without_halo(block.band_valid(position)))


def _block_summary(plane: np.ndarray) -> tuple[float, ...]:
    values = plane[~np.isnan(plane)]
    return len(values), values.min(initial=np.inf), values.sum(dtype=np.float64), values.max(initial=-np.inf)


def _band_summary(blocks: Sequence[tuple[float, ...]]) -> tuple[float, ...]:
    """The number of valid pixels, and their minimum, mean and maximum."""
    counts, minima, sums, maxima = zip(*blocks)
    count = sum(counts)
    return (count, min(minima), sum(sums) / count, max(maxima)) if count else (0, np.nan, np.nan, np.nan)


def _pair_indices(image: RasterLike, ratios: Pairs, differences: Pairs) -> list[Index]:
    found = []
    for make, pattern, pairs in ((ratio, "{} / {}", ratios), (normalised_difference, "ND({}, {})", differences)):
        for pair in pairs:
            if np.shape(pair) != (2,) or pair[0] == pair[1]:
                raise InputError(f"{pair!r} is not a pair of bands. Give the numbers of two different bands.")
            first, second = (check_whole(number, "band number", 1) for number in pair)
            titles = describe_image(image, [first, second]).band_names
            found.append(make(pattern.format(*titles), (first, second), titles))
    return found


def _open_index_bands(
    image: RasterLike, indices: Sequence[Index], role_numbers: Mapping[str, int], feedback: Feedback
) -> tuple[Image, dict[Hashable, int]]:
    """The bands that the indices use, and the position of each role among them. A ratio's roles are band numbers."""
    numbers = {
        role: check_whole(role_numbers.get(str(role), role), "band number", 1)
        for index in indices
        for role in index.roles
    }
    used = sorted(set(numbers.values()))
    return open_image(image, used, feedback.quiet()), {role: used.index(number) for role, number in numbers.items()}


def _index_bands(
    source: Image, indices: Sequence[Index], positions: Mapping[Hashable, int], feedback: Feedback
) -> _DerivedBands:
    by_role = {role: source.bands[position] for role, position in positions.items()}
    notes = [f"{role}: band {by_role[role].number}, '{by_role[role].name}'" for role in ROLES if role in by_role]
    for note in notes:
        feedback.info(note)
    bands = []
    for index in indices:
        infos = [by_role[role].info for role in index.roles]
        date = infos[0].date if all(info.date == infos[0].date for info in infos) else ""
        digest = combine_digests(*(info.training_digest for info in infos))
        statistic = ", ".join(dict.fromkeys(filter(None, (info.statistic for info in infos))))
        info = BandInfo(date=date, transform=index.name, statistic=statistic, training_digest=digest)
        name = f"{index.name} {date}" if info.is_series and date not in index.name else index.name
        bands.append(_NewBand(name, index.formula, info))
    return _DerivedBands("Spectral indices", source, bands, partial(_fill_indices, indices, positions), notes=notes)


def _check_units(
    image: Image, indices: Sequence[Index], positions: Mapping[Hashable, int], sensor: str | None, feedback: Feedback
) -> None:
    values = typical_values(image, feedback)
    check_reflectance(indices, {role: values[position] for role, position in positions.items()}, UNITS_REMEDY)
    if sensor and all(band.scale == 1 and not band.offset for band in image.bands) and image.dtype.kind != "f":
        feedback.warn(
            f"'{image.name}' holds raw counts. The counts of Landsat and of recent Sentinel-2 products have an offset, "
            "so these indices differ from those of reflectance. They are still useful for classification. "
            f"{UNITS_REMEDY}"
        )


def _fill_indices(indices: Sequence[Index], positions: Mapping[Hashable, int], block: Block, out: np.ndarray) -> None:
    raw, results = block.raw.reshape(len(block.raw), -1), out.reshape(len(out), -1)
    for start in range(0, raw.shape[1], CHUNK_PIXELS):
        values = block.physical(raw[:, start : start + CHUNK_PIXELS])
        # Sums of counts are exact in float32.
        values = values.astype(np.float32 if values.itemsize <= 2 else np.float64, copy=False)
        bands = {role: values[position] for role, position in positions.items()}
        for index, result in zip(indices, results):
            result[start : start + CHUNK_PIXELS] = index.of(bands)
    valid = block.valid()
    if not valid.all():
        np.copyto(out, np.nan, where=~valid)


def _statistic_bands(source: Image, statistics: Sequence[str], radius: int, feedback: Feedback) -> _DerivedBands:
    stored = replace(source, bands=tuple(replace(band, scale=1, offset=0) for band in source.bands))
    origins = [typical_value(values) for values in typical_values(stored, feedback)]
    side, bands = 2 * radius + 1, []
    for band in source.bands:
        for short_name, full_name in (STATISTIC_NAMES[each] for each in statistics):
            suffix = f"{short_name} {side}x{side}"
            definition = f"{full_name} of {band.name} over {side} x {side} pixels"
            bands.append(_NewBand(f"{band.name} {suffix}", definition, band.info.derived(suffix)))
    fill = partial(_fill_statistics, statistics, origins, feedback)
    return _DerivedBands("Local statistics", source, bands, fill, float_type([source]), radius)


def _fill_statistics(
    wanted: Sequence[str], origins: Sequence[float], feedback: Feedback, block: Block, out: np.ndarray
) -> None:
    valid, radius = block.valid(), block.halo
    height = max(STRIP_PIXELS // valid.shape[1], 8 * radius)
    by_band = out.reshape(len(origins), len(wanted), *block.window.shape)
    for top in range(0, block.window.height, height):
        rows = slice(top, top + height + 2 * radius)
        windows = Neighbourhoods(valid[rows], radius)
        for band, plane, origin, results in zip(block.bands, block.raw, origins, by_band):
            feedback.check()
            # An offset would magnify the rounding of a float32 mean.
            if np.can_cast(plane.dtype, np.float32) and plane.dtype.kind in "iu" and not band.offset:
                found = windows.integer_statistics(plane[rows], "deviation" in wanted)
            else:
                found = windows.statistics(plane[rows], origin, "deviation" in wanted)
            for name, result in zip(wanted, results[:, top : top + height]):
                scale, offset = (band.scale, band.offset) if name == "mean" else (abs(band.scale), 0)
                values = found[STATISTICS.index(name)]
                result[:] = values if (scale, offset) == (1, 0) else values * scale + offset
