"""Declaring a product's scale, offset and fill: which bands of a stack it applies to, and whether it fits them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from ..bands import THERMAL_NANOMETRES, band_label
from ..errors import InputError
from ..feedback import Feedback
from ..io.image import Band, stored_ranges
from ..io.probe import NoDataError, typical_values
from ..io.vrt import VirtualBand
from ..sensors import PRODUCT_TITLES, PRODUCTS, SENSORS, Calibration, calibration

ANCILLARY = re.compile(
    r"(?<![a-z])(?:d[est]m|srtm|elev|height|altitude|slope|aspect|hillshade|terrain|mask|qa|scl|aot|wvp|tci|nd[vw]i)",
    re.IGNORECASE,
)
NEGATIVE_REFLECTANCE = -0.025  # atmospheric correction leaves water and shadow a little below 0, but not this far
NEGATIVE_SHARES = {"sentinel-2": 0.02, "landsat-c2-l2": 0.5}  # Landsat's blue is far below 0 beside clouds
DARK_WITH_OFFSET = (950, 1350)  # the counts of a scene's darkest pixels from Sentinel-2's baseline 04.00
OVERRIDE = "If you are sure, give the scale and offset yourself."


def product_calibration(band: Band, product: str) -> Calibration:
    return calibration(product, band.info.wavelength > THERMAL_NANOMETRES or "ST_B" in band.description.upper())


def with_fill(band: Band, fill: float | None) -> Band:
    fills = () if fill is None else stored_ranges([(fill, fill)], np.dtype(band.dtype))
    return replace(band, nodata=tuple(dict.fromkeys([*band.nodata, *fills])))


def are_spectral(sources: Sequence[VirtualBand]) -> list[bool]:
    """Whether each band is one of a scene's measured bands, and not a DEM, an index or a quality band."""
    verdicts = [_by_description(each) for each in sources]
    described = {each.image.path for each, verdict in zip(sources, verdicts) if verdict}
    for position, each in enumerate(sources):
        if verdicts[position] is None and len(each.image.bands) >= 3:
            verdicts[position] = each.image.path not in described
    if any(verdicts):
        return [bool(verdict) for verdict in verdicts]
    # One-band files whose names say nothing: a scene's bands share their type.
    types = Counter(each.band.dtype for each, verdict in zip(sources, verdicts) if verdict is None)
    usual = types.most_common(1)[0][0] if types else None
    return [verdict is None and each.band.dtype == usual for each, verdict in zip(sources, verdicts)]


def _by_description(each: VirtualBand) -> bool | None:
    info = each.band.info
    if not info.transform and (info.wavelength or info.role or band_label(each.band.description)):
        return True
    is_ancillary = ANCILLARY.search(each.band.description) or (
        len(each.image.bands) == 1 and ANCILLARY.search(PurePath(each.image.path).stem)
    )
    return False if info.transform or is_ancillary else None


def check_types(sources: Sequence[VirtualBand]) -> None:
    for each in sources:
        if np.dtype(each.band.dtype).kind == "f":
            raise InputError(f"'{each.image.name}' holds reals, not a product's counts. Choose no product for it.")


def check_fit(sources: Sequence[VirtualBand], product: str, feedback: Feedback) -> None:
    """Refuse a product that the files' names, metadata or values contradict."""
    title = PRODUCT_TITLES[product]
    for each in sources:
        info = each.band.info
        if info.product not in ("", product):
            choose = "that product" if info.product in PRODUCTS else "no product"
            raise InputError(f"'{each.image.name}' is {PRODUCT_TITLES[info.product]}, not {title}. Choose {choose}.")
        if info.sensor in SENSORS and info.sensor.split("-")[0] != product.split("-")[0]:
            raise InputError(
                f"'{each.image.name}' is from {SENSORS[info.sensor].title}, so it is not {title}. "
                "Choose the right product."
            )
        if np.dtype(each.band.dtype).itemsize == 1:
            raise InputError(f"'{each.image.name}' is 8-bit, and {title} is 16-bit. Choose no product for it.")
    counts = _typical_counts(sources, feedback)
    if product in NEGATIVE_SHARES:
        _refuse_negative(sources, counts, product)
    else:
        _refuse_offset(sources, counts)


def _typical_counts(sources: Sequence[VirtualBand], feedback: Feedback) -> list[np.ndarray]:
    """Stored values of each band, without fill. The bands of one file are read together."""
    counts = {}
    for path in dict.fromkeys(each.image.path for each in sources):
        own = [each for each in sources if each.image.path == path]
        stored = tuple(replace(with_fill(each.band, 0), scale=1, offset=0) for each in own)
        try:
            values = typical_values(replace(own[0].image, bands=stored), feedback)
        except NoDataError:  # an empty band is no evidence
            values = np.empty((len(own), 0))
        counts.update({(path, each.band.number): row for each, row in zip(own, values)})
    return [counts[each.image.path, each.band.number] for each in sources]


def _refuse_negative(sources: Sequence[VirtualBand], counts: Sequence[np.ndarray], product: str) -> None:
    for each, values in zip(sources, counts):
        scale, offset, _ = product_calibration(each.band, product)
        share = np.mean(values * scale + offset < NEGATIVE_REFLECTANCE) if values.size else 0
        if share > NEGATIVE_SHARES[product]:
            remedy = f"'{PRODUCT_TITLES['sentinel-2-old']}'" if product == "sentinel-2" else "no product"
            raise InputError(
                f"As {PRODUCT_TITLES[product]}, {share:.0%} of band '{each.band.name}' in '{each.image.name}' would "
                f"have negative reflectance. The files do not have this product's offset, or it is already removed. "
                f"Choose {remedy}. {OVERRIDE}"
            )


def _refuse_offset(sources: Sequence[VirtualBand], counts: Sequence[np.ndarray]) -> None:
    """Vegetation is dark in red, and water in the infrared. With the offset, both lie just above 1000."""
    darkest = [(each.band.info.role, np.percentile(values, 1)) for each, values in zip(sources, counts) if values.size]
    low, high = DARK_WITH_OFFSET
    dark_roles = {role for role, value in darkest if value < high} - {""}
    if len(dark_roles) >= 3 and "red" in dark_roles and all(value >= low for _, value in darkest):
        raise InputError(
            f"The darkest pixels of '{sources[0].image.name}' are just above 1000 in every band, so the files have "
            f"the offset of recent products. Choose '{PRODUCT_TITLES['sentinel-2']}'. {OVERRIDE}"
        )


def calibrated(each: VirtualBand, product: str, labels: set[str]) -> Band:
    """The band with the product's scale, offset and fill, and its sensor if the stack's band labels show it."""
    scale, offset, fill = product_calibration(each.band, product)
    # In Level-2 products, only OLI has a band B6 that is not thermal.
    is_oli = "b6" in labels
    sensor = "sentinel-2" if product.startswith("sentinel") else "landsat-oli" if is_oli else ""
    units = "K" if offset > 1 else "reflectance"
    info = replace(each.band.info, sensor=each.band.info.sensor or sensor, product=product, units=units)
    return replace(with_fill(each.band, fill), scale=scale, offset=offset, info=info)
