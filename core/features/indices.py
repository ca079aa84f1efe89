"""Spectral indices. Their formulas refer to bands by role, such as red or near-infrared."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..data.bands import MAX_REFLECTANCE, ROLES
from ..data.sensors import SENSORS
from ..runtime.errors import InputError, listed
from ..runtime.settings import Choice, Real, check_choice

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

TASSELLED_CAP = "tasselledcap"
TASSELLED_NAMES = ("Brightness", "Greenness", "Wetness")
MAX_QUOTIENT = 1e10  # a larger quotient has a denominator that differs from 0 only by rounding

SENSOR = Choice(
    "Sensor",
    "Identifies the red band, the near-infrared band and so on. You do not need it if the image has wavelengths, if "
    "its bands have names such as 'red' and 'nir', or if it was stacked from a product's original files.",
    None,
    {None: "From the band names", **{name: sensor.title for name, sensor in SENSORS.items()}},
)
SCALE = Real(
    "Scale",
    "Reflectance = stored value x scale + offset. This replaces the scale in the image's metadata. "
    "It is 0.0001 for Sentinel-2, and 0.0000275 for Landsat Collection 2 Level-2.",
    None,
    decimals=10,
)
OFFSET = Real(
    "Offset", "It is -0.1 for Sentinel-2 from baseline 04.00, and -0.2 for Landsat Collection 2 Level-2.", None
)


class Index(NamedTuple):
    name: str
    formula: str
    roles: tuple[Hashable, ...]  # the arguments of `function`
    function: Callable[..., np.ndarray]
    needs_reflectance: bool = False  # in the other indices, a scale that is common to all bands cancels out

    def of(self, bands: Mapping[Hashable, np.ndarray]) -> np.ndarray:
        """The index of floating-point bands, with NaN where it is undefined."""
        values = np.asarray(self.function(*(bands[role] for role in self.roles)))
        defined = np.abs(values) < MAX_QUOTIENT
        return values if defined.all() else np.where(defined, values, np.nan)


def _difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first - second) / (first + second)


def normalised_difference(name: str, roles: tuple[Hashable, Hashable], titles: Sequence[object] = ()) -> Index:
    first, second = titles or roles
    return Index(name, f"({first} - {second}) / ({first} + {second})", roles, _difference)


def ratio(name: str, roles: tuple[Hashable, Hashable], titles: Sequence[object]) -> Index:
    return Index(name, " / ".join(map(str, titles)), roles, np.divide)


INDICES = {
    "ndvi": normalised_difference("NDVI", ("nir", "red")),
    "evi": Index(
        "EVI",
        "2.5 (nir - red) / (nir + 6 red - 7.5 blue + 1)",
        ("nir", "red", "blue"),
        lambda nir, red, blue: 2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 1),
        needs_reflectance=True,
    ),
    "savi": Index(
        "SAVI",
        "1.5 (nir - red) / (nir + red + 0.5)",
        ("nir", "red"),
        lambda nir, red: 1.5 * (nir - red) / (nir + red + 0.5),
        needs_reflectance=True,
    ),
    "ndwi": normalised_difference("NDWI", ("green", "nir")),
    "mndwi": normalised_difference("MNDWI", ("green", "swir1")),
    "ndmi": normalised_difference("NDMI", ("nir", "swir1")),
    "ndbi": normalised_difference("NDBI", ("swir1", "nir")),
    "nbr": normalised_difference("NBR", ("nir", "swir2")),
    "bsi": Index(
        "BSI",
        "(swir1 + red - nir - blue) / (swir1 + red + nir + blue)",
        ("swir1", "red", "nir", "blue"),
        lambda swir1, red, nir, blue: _difference(swir1 + red, nir + blue),
    ),
}
INDEX_NAMES = (*INDICES, TASSELLED_CAP)


def named_indices(name: str, sensor: str | None) -> list[Index]:
    """One index, or the three components of the tasselled cap."""
    name = check_choice(str(name).lower(), INDEX_NAMES, "index")
    if name != TASSELLED_CAP:
        return [INDICES[name]]
    if sensor is None:
        raise InputError("The tasselled cap has different coefficients for each sensor. Choose the sensor.")
    rows = SENSORS[SENSOR.check(sensor)].tasselled_cap
    return [
        Index(title, _linear_formula(weights), ROLES, partial(_weighted_sum, weights), needs_reflectance=True)
        for title, weights in zip(TASSELLED_NAMES, rows)
    ]


def check_reflectance(indices: Sequence[Index], typical: Mapping[Hashable, np.ndarray], remedy: str) -> None:
    """Refuse raw counts or percentages for an index whose constants are in units of reflectance."""
    for index in indices:
        for role in index.roles if index.needs_reflectance else ():
            values = typical[role][np.isfinite(typical[role])]
            high = np.percentile(values, 90) if values.size else 0
            if high > MAX_REFLECTANCE:
                raise InputError(
                    f"{index.name} needs reflectance, from 0 to 1, but the {role} band reaches {high:.6g}. {remedy}"
                )


def spectral_index(name: str, sensor: str | None = None, **bands: ArrayLike) -> np.ndarray:
    """Compute a spectral index from arrays, as in `spectral_index("ndvi", red=red, nir=nir)`.

    Args:
        name: "ndvi", "evi", "savi", "ndwi", "mndwi", "ndmi", "ndbi", "nbr", "bsi" or "tasselledcap".
        sensor: Selects the coefficients of the tasselled cap, such as "sentinel-2" or "landsat-oli".
        **bands: Arrays of the same shape, named `blue`, `green`, `red`, `nir`, `swir1` or `swir2`.

    Returns:
        The index, with NaN where it is undefined. The tasselled cap has brightness, greenness and wetness along a
        new first axis.
    """
    indices = named_indices(name, sensor)
    missing = [role for role in indices[0].roles if role not in bands]
    if missing:
        raise InputError(f"{name} also needs {listed(missing)}. Give each band as a keyword argument.")
    values: dict[Hashable, np.ndarray] = {
        role: np.ma.filled(np.ma.asarray(band, np.float64), np.nan) for role, band in bands.items()
    }
    if len({band.shape for band in values.values()}) > 1:
        shapes = listed(band.shape for band in values.values())
        raise InputError(f"The bands have the shapes {shapes}. Give arrays of the same shape.")
    with np.errstate(all="ignore"):
        check_reflectance(indices, values, "Apply the product's scale and offset first.")
        results = [index.of(values) for index in indices]
    return results[0] if len(results) == 1 else np.stack(results)


def _linear_formula(weights: Sequence[float]) -> str:
    return " + ".join(f"{weight:.4f} {role}" for weight, role in zip(weights, ROLES)).replace("+ -", "- ")


def _weighted_sum(weights: Sequence[float], *bands: np.ndarray) -> np.ndarray:
    return np.asarray(sum(weight * band for weight, band in zip(weights, bands)))
