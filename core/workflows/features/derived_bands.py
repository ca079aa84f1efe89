"""Writing bands that are worked out from an image, alone or after the image's own.

Spectral indices of an image.

Local statistics of an image.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...data.bands import BandInfo
from ...data.digest import combine_digests
from ...data.sensors import PRODUCT_TITLES, PRODUCTS, ROLES, SENSORS, check_calibration
from ...features.indices import Index, check_reflectance, named_indices, normalised_difference, ratio
from ...features.texture import DEFAULT_RADIUS, MAX_RADIUS, STATISTICS, Neighbourhoods, typical_value
from ...io.output.rasters import RasterOutput, write_rasters
from ...io.output.staging import staged
from ...io.paths import PathLike
from ...io.raster.image import Band, Image, RasterLike, describe_image, float_type
from ...io.raster.opening import open_image
from ...io.raster.probe import typical_values
from ...io.raster.reader import Block
from ...reports.document import Report
from ...reports.features import derived_bands_report
from ...runtime.errors import InputError
from ...runtime.feedback import Feedback, running
from ...runtime.settings import check_choice, check_whole
from ..outputs import write_report
from .stacking import product_calibration, with_fill

CHUNK_PIXELS = 2**15
UNITS_REMEDY = "Give the product's scale and offset, or choose the product in 'Stack bands'."

STRIP_PIXELS = 2**16  # what stays in the processor's cache through all the sums
WORDS = {"mean": ("mean", "Mean"), "deviation": ("SD", "Standard deviation")}


@dataclass(frozen=True)
class DerivedBands:
    """`fill(block, out)` sets (bands, height, width) values for a block of `source`, with NaN for nodata."""

    title: str
    source: Image
    definitions: Sequence[tuple[str, str, BandInfo]]  # each band's name, how it is made, and its description
    fill: Callable[[Block, np.ndarray], None]
    dtype: str = "float32"
    halo: int = 0
    notes: Sequence[str] = ()


def write_derived(
    derived: DerivedBands,
    after: Image | None,
    output: PathLike,
    report: PathLike | None,
    compress: bool,
    feedback: Feedback,
) -> list[str]:
    """Returns the names of the output's bands. Those of `after` come first, with their stored values and units."""
    kept = after.bands if after else ()
    images = [derived.source, after] if after and after != derived.source else [derived.source]
    names = [band.name for band in kept] + [name for name, _, _ in derived.definitions]
    # Zero fill is written as nodata.
    infos = [replace(band.info, fill_group=0) for band in kept] + [info for _, _, info in derived.definitions]
    units = [(band.scale, band.offset) for band in kept] + [(1.0, 0.0)] * len(derived.definitions)
    dtype = np.result_type(derived.dtype, float_type([after] if after else [])).name
    summaries: list[np.ndarray] = []

    def work(*blocks: Block) -> list[np.ndarray]:
        values = np.empty((len(names), *blocks[0].window.shape), dtype)
        _copy_bands(blocks[-1], values[: len(kept)])
        derived.fill(blocks[0], values[len(kept) :])
        if report:
            summaries.append(np.array([_summary(plane) for plane in values[len(kept) :]]))
        return [values]

    with staged(derived.source.files) as staging:
        raster = RasterOutput(
            staging.temporary_path(output), names, dtype, units=units, compress=compress, band_info=infos
        )
        report_draft = staging.optional(report)
        write_rasters(images, work, [raster], feedback, derived.halo)
        feedback.info(f"Wrote {len(names)} bands: {', '.join(names)}.")

        def page() -> Report:
            rows = [(*definition[:2], *row) for definition, row in zip(derived.definitions, _combined(summaries))]
            return derived_bands_report(derived.title, derived.source.name, len(kept), rows, derived.notes, feedback)

        write_report(report_draft, page, feedback)
    return names


def _copy_bands(block: Block, out: np.ndarray) -> None:
    for position, plane in enumerate(out):
        plane[:] = block.without_halo(block.raw[position])
        np.copyto(plane, np.nan, where=~block.without_halo(block.band_valid(position)))


def _summary(plane: np.ndarray) -> tuple[float, ...]:
    values = plane[~np.isnan(plane)]
    return len(values), values.min(initial=np.inf), values.sum(dtype=np.float64), values.max(initial=-np.inf)


def _combined(summaries: list[np.ndarray]) -> list[tuple[float, ...]]:
    """Each band's pixel count, least value, mean and greatest value."""
    counts, minima, sums, maxima = np.transpose(summaries)
    rows = zip(counts.sum(axis=1).astype(np.int64), minima.min(axis=1), sums.sum(axis=1), maxima.max(axis=1))
    return [(n, low, total / n, high) if n else (0, np.nan, np.nan, np.nan) for n, low, total, high in rows]


Pairs = Sequence[tuple[int, int]]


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
    """Write the named indices, then the `ratios` and normalised `differences` of pairs of band numbers.

    With none of those, it is NDVI. `roles` gives band numbers by hand, such as {"red": 3, "nir": 4}, and the others
    are found by name or from the `sensor`. `scale` and `offset` replace the image's own. Returns the bands' names.
    """
    names = [indices] if isinstance(indices, str) else list(indices or ([] if ratios or differences else ["ndvi"]))
    with running(feedback) as feedback:
        whole = open_image(image, None, feedback)
        band_roles = whole.roles(check_choice(sensor, SENSORS, "sensor") if sensor else None)
        sensor = band_roles.sensor
        chosen = [index for name in dict.fromkeys(names) for index in named_indices(name, sensor)]
        wanted = [role for role in ROLES if any(role in index.roles for index in chosen)]
        found = band_roles.find(wanted, roles or {}, feedback)
        chosen += _pair_indices(image, ratios, differences)
        numbers = {role: found.get(str(role), role) for index in chosen for role in index.roles}
        used = sorted({check_whole(number, "band number", 1) for number in numbers.values()})
        source = _in_units(open_image(image, used, feedback.quiet()), scale, offset, feedback)
        positions = {role: used.index(check_whole(number, "band number", 1)) for role, number in numbers.items()}
        _check_units(source, chosen, positions, sensor, feedback)
        notes = [f"{role}: band {found[role]}, '{source.band_names[positions[role]]}'" for role in found]
        for note in notes:
            feedback.info(note)
        definitions = [
            (index.name, index.formula, _info(index, [source.bands[positions[role]] for role in index.roles]))
            for index in chosen
        ]
        derived = DerivedBands(
            "Spectral indices", source, definitions, partial(_fill_indices, chosen, positions), notes=notes
        )
        after = open_image(image, None, feedback.quiet(), keep_bad=True) if append else None
        return write_derived(derived, after, output, report, compress, feedback)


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


def _info(index: Index, bands: Sequence[Band]) -> BandInfo:
    dates, digests = {band.info.date for band in bands}, (band.info.training_digest for band in bands)
    date = dates.pop() if len(dates) == 1 else ""
    return BandInfo(date=date, transform=index.name, training_digest=combine_digests(*digests))


def _in_units(image: Image, scale: float | None, offset: float | None, feedback: Feedback) -> Image:
    """The counts of a known product become reflectance, unless the file or the user gives a scale or an offset."""
    check_calibration(scale, offset)
    bands = []
    for band in image.bands:
        own = band.scale, band.offset
        if own == (1, 0) and band.info.product in PRODUCTS and offset is None:
            product = product_calibration(band, band.info.product)
            if scale in (None, product.scale):
                own, band = product[:2], with_fill(band, product.fill)
                feedback.info_once(f"'{image.name}' was read as {PRODUCT_TITLES[band.info.product]}.")
        bands.append(replace(band, scale=scale or own[0], offset=own[1] if offset is None else offset))
    return replace(image, bands=tuple(bands))


def _check_units(
    image: Image, indices: Sequence[Index], positions: Mapping[Hashable, int], sensor: str | None, feedback: Feedback
) -> None:
    values = typical_values(image, feedback)
    check_reflectance(indices, {role: values[position] for role, position in positions.items()}, UNITS_REMEDY)
    if sensor and all(band.scale == 1 and not band.offset for band in image.bands) and image.dtype.kind != "f":
        feedback.warn(
            f"'{image.name}' holds raw counts. Landsat's and recent Sentinel-2's have an offset, so these indices "
            f"will serve as features but differ from those of reflectance. {UNITS_REMEDY}"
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


def local_statistics(
    image: RasterLike,
    output: PathLike,
    radius: int = DEFAULT_RADIUS,
    *,
    statistics: Sequence[str] | str = STATISTICS,
    bands: Sequence[int] | None = None,
    append: bool = False,
    report: PathLike | None = None,
    compress: bool = True,
    feedback: Feedback | None = None,
) -> list[str]:
    """Write each band's "mean" and standard "deviation" over the valid pixels in squares of side 2 radius + 1.

    `append` puts all the image's bands first. Returns the names of the output's bands.
    """
    radius = check_whole(radius, "radius", 1, MAX_RADIUS)
    given = [statistics] if isinstance(statistics, str) else statistics
    wanted = sorted({check_choice(each, STATISTICS, "statistic") for each in given}, key=STATISTICS.index)
    if not wanted:
        raise InputError("No statistic is chosen. Choose the mean, the standard deviation or both.")
    with running(feedback) as feedback:
        source = open_image(image, bands, feedback)
        stored = replace(source, bands=tuple(replace(band, scale=1, offset=0) for band in source.bands))
        origins = [typical_value(values) for values in typical_values(stored, feedback)]
        side = 2 * radius + 1
        definitions = [
            (
                f"{band.name} {WORDS[each][0]} {side}x{side}",
                f"{WORDS[each][1]} of {band.name} over {side} x {side} pixels",
                band.info.derived(f"{WORDS[each][0]} {side}x{side}"),
            )
            for band in source.bands
            for each in wanted
        ]
        fill = partial(_fill_statistics, wanted, origins, feedback)
        derived = DerivedBands("Local statistics", source, definitions, fill, float_type([source]), radius)
        after = open_image(image, None, feedback.quiet(), keep_bad=True) if append else None
        return write_derived(derived, after, output, report, compress, feedback)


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
            found = dict(zip(STATISTICS, windows.statistics(plane[rows], origin, "deviation" in wanted)))
            for name, result in zip(wanted, results[:, top : top + height]):
                scale, offset = (band.scale, band.offset) if name == "mean" else (abs(band.scale), 0)
                result[:] = found[name] if (scale, offset) == (1, 0) else found[name] * scale + offset
