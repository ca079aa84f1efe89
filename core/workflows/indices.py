"""Spectral indices of an image."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..bands import BandInfo
from ..digest import combine_digests
from ..errors import InputError, check_choice, check_whole
from ..features.indices import Index, check_reflectance, named_indices, normalised_difference, ratio
from ..feedback import Feedback, running
from ..io.block import Block
from ..io.image import Band, Image, PathLike, RasterLike, describe_image
from ..io.opening import open_image
from ..io.probe import typical_values
from ..sensors import PRODUCT_TITLES, PRODUCTS, ROLES, SENSORS, check_calibration
from .derived_bands import DerivedBands, write_derived
from .presets import product_calibration, with_fill

CHUNK_PIXELS = 2**15
UNITS_REMEDY = "Give the product's scale and offset, or choose the product in 'Stack bands'."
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
        derived = DerivedBands("Spectral indices", source, definitions, partial(_fill, chosen, positions), notes=notes)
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


def _fill(indices: Sequence[Index], positions: Mapping[Hashable, int], block: Block, out: np.ndarray) -> None:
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
