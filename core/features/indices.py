"""Spectral indices, from bands in named roles."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..data.sensors import ROLES, SENSORS
from ..runtime.errors import InputError, listed
from ..runtime.settings import check_choice

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

TASSELLED_CAP = "tasselledcap"
TASSELLED_NAMES = ("Brightness", "Greenness", "Wetness")
MAX_REFLECTANCE = 2  # snow and cloud pass 1, but hardly any counts are this low
VANISHING = 1e10  # a quotient beyond this has a denominator that is 0 but for rounding


class Index(NamedTuple):
    name: str
    formula: str
    roles: tuple[Hashable, ...]  # the arguments of `rule`
    rule: Callable[..., np.ndarray]
    needs_reflectance: bool = False  # otherwise a scale that all bands share cancels out

    def of(self, bands: Mapping[Hashable, np.ndarray]) -> np.ndarray:
        """From floats. NaN where it is undefined."""
        values = np.asarray(self.rule(*(bands[role] for role in self.roles)))
        defined = np.abs(values) < VANISHING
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
    """One index, or the three of the tasselled cap."""
    if check_choice(str(name).lower(), INDEX_NAMES, "index") != TASSELLED_CAP:
        return [INDICES[name.lower()]]
    if sensor is None:
        raise InputError("The tasselled cap has other coefficients for each sensor. Choose the sensor.")
    rows = SENSORS[check_choice(sensor, SENSORS, "sensor")].tasselled_cap
    return [
        Index(title, _linear_formula(weights), ROLES, partial(_weighted_sum, weights), needs_reflectance=True)
        for title, weights in zip(TASSELLED_NAMES, rows)
    ]


def _linear_formula(weights: Sequence[float]) -> str:
    return " + ".join(f"{weight:.4f} {role}" for weight, role in zip(weights, ROLES)).replace("+ -", "- ")


def _weighted_sum(weights: Sequence[float], *bands: np.ndarray) -> np.ndarray:
    return np.asarray(sum(weight * band for weight, band in zip(weights, bands)))


def check_reflectance(indices: Sequence[Index], typical: Mapping[Hashable, np.ndarray], remedy: str) -> None:
    """Refuse counts, or percentages, for an index whose constants are in units of reflectance."""
    for index in indices:
        for role in index.roles if index.needs_reflectance else ():
            values = typical[role][np.isfinite(typical[role])]
            high = np.percentile(values, 90) if values.size else 0
            if high > MAX_REFLECTANCE:
                raise InputError(
                    f"{index.name} needs reflectance, from 0 to 1, but the {role} band reaches {high:.6g}. {remedy}"
                )


def spectral_index(name: str, sensor: str | None = None, **bands: ArrayLike) -> np.ndarray:
    """An index of arrays given by role, as in spectral_index("ndvi", red=..., nir=...).

    The tasselled cap needs the `sensor`, and has brightness, greenness and wetness along a new first axis.
    """
    indices = named_indices(name, sensor)
    missing = [role for role in indices[0].roles if role not in bands]
    if missing:
        raise InputError(f"{name} needs the bands {listed(missing)} too. Give each by name.")
    values: dict[Hashable, np.ndarray] = {
        role: np.ma.filled(np.ma.asarray(band, np.float64), np.nan) for role, band in bands.items()
    }
    if len({band.shape for band in values.values()}) > 1:
        raise InputError(f"The bands have the shapes {listed(band.shape for band in values.values())}. Give one shape.")
    with np.errstate(all="ignore"):
        check_reflectance(indices, values, "Apply the product's scale and offset first.")
        results = [index.of(values) for index in indices]
    return results[0] if len(results) == 1 else np.stack(results)
