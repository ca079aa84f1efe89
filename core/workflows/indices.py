"""Spectral indices of an image."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..errors import InputError, check_choice, check_whole
from ..features.indices import Index, check_reflectance, named_indices, normalised_difference, ratio
from ..features.roles import find_roles, sensor_of
from ..feedback import Feedback, running
from ..io.block import Block
from ..io.image import Image, PathLike, RasterLike, describe_image
from ..io.opening import open_image
from ..io.probe import typical_values
from ..sensors import ROLES, SENSORS, check_calibration
from .derived_bands import DerivedBands, write_derived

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
        descriptions = {band.number: band.description for band in whole.bands}
        sensor = check_choice(sensor, SENSORS, "sensor") if sensor else sensor_of(list(descriptions.values()))
        chosen = [index for name in dict.fromkeys(names) for index in named_indices(name, sensor)]
        wanted = [role for role in ROLES if any(role in index.roles for index in chosen)]
        found = find_roles(wanted, descriptions, sensor, roles or {}, whole.name, feedback)
        chosen += _pair_indices(image, ratios, differences)
        numbers = {role: found.get(str(role), role) for index in chosen for role in index.roles}
        used = sorted({check_whole(number, "band number", 1) for number in numbers.values()})
        source = _in_units(open_image(image, used, feedback.quiet()), scale, offset)
        positions = {role: used.index(check_whole(number, "band number", 1)) for role, number in numbers.items()}
        _check_units(source, chosen, positions, sensor, feedback)
        notes = [f"{role}: band {found[role]}, '{source.band_names[positions[role]]}'" for role in found]
        for note in notes:
            feedback.info(note)
        definitions = [(index.name, index.formula) for index in chosen]
        derived = DerivedBands("Spectral indices", source, definitions, partial(_fill, chosen, positions), notes=notes)
        return write_derived(derived, whole if append else None, output, report, compress, feedback)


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


def _in_units(image: Image, scale: float | None, offset: float | None) -> Image:
    check_calibration(scale, offset)
    bands = (
        replace(band, scale=scale or band.scale, offset=band.offset if offset is None else offset)
        for band in image.bands
    )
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
