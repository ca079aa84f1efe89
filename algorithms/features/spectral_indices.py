"""The spectralindices algorithm."""

from __future__ import annotations

from ...core import InputError
from ...core.features.indices import INDEX_NAMES, INDICES
from ...core.feedback import Feedback
from ...core.sensors import ROLES, SENSORS
from ...core.workflows.indices import spectral_indices
from .. import parameters as declare
from ..base import FEATURES, Algorithm
from ..inputs import Inputs
from ..parameters import Parameter
from ..results import Results
from ..translation import tr
from .derived_bands import append_parameter, derived_arguments, derived_outputs


class SpectralIndicesAlgorithm(Algorithm):
    key = "spectralindices"
    title = tr("Spectral indices")
    section = FEATURES
    keywords = (
        *INDICES,
        "tasseled cap",
        "tasselled cap",
        "kauth-thomas",
        "band ratio",
        "band arithmetic",
        "vegetation",
    )
    help = tr(
        "Works out indices of vegetation (NDVI, EVI, SAVI), water (NDWI, MNDWI), moisture (NDMI), built-up land "
        "(NDBI), burns (NBR) and bare soil (BSI), the tasselled cap, and any ratio or normalised difference.\n\n"
        "Choose the sensor, or pick the bands by hand under the advanced parameters. EVI, SAVI and the tasselled "
        "cap need reflectance from 0 to 1, and refuse raw counts: give the scale and offset, or declare them with "
        "'Stack bands'."
    )

    def parameters(self) -> list[Parameter]:
        names = [*(index.name for index in INDICES.values()), tr("Tasselled cap")]
        indices = tr("With none chosen, and no ratio or difference given, it is NDVI.")
        sensors = [tr("From the bands' names"), *(sensor.title for sensor in SENSORS.values())]
        sensor = tr(
            "Tells which band is red, near-infrared and so on. It is not needed if the image gives wavelengths, "
            "if its bands have names such as 'red' and 'nir', or if it was stacked from a product's own files."
        )
        return [
            declare.image(),
            declare.choices("INDICES", tr("Indices"), indices, names, []),
            declare.choice("SENSOR", tr("Sensor"), sensor, sensors),
            append_parameter(),
            *declare.advanced(*_role_parameters(), *_pair_parameters(), *_unit_parameters()),
            *derived_outputs(tr("Indices")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.raster()
        _roles(inputs)
        _pairs(inputs, "RATIOS")
        _pairs(inputs, "DIFFERENCES")

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        spectral_indices(
            **derived_arguments(inputs, results),
            indices=inputs.choices("INDICES", INDEX_NAMES),
            sensor=inputs.choice("SENSOR", [None, *SENSORS]),
            roles=_roles(inputs),
            ratios=_pairs(inputs, "RATIOS"),
            differences=_pairs(inputs, "DIFFERENCES"),
            scale=inputs.optional_real("SCALE"),
            offset=inputs.optional_real("OFFSET"),
            feedback=feedback,
        )


def _role_parameters() -> list[Parameter]:
    titles = [
        tr("Blue band"),
        tr("Green band"),
        tr("Red band"),
        tr("Near-infrared band"),
        tr("Shortwave infrared band, 1.6 µm"),
        tr("Shortwave infrared band, 2.2 µm"),
    ]
    help = tr("Overrides the sensor and the bands' names.")
    return [declare.band(role.upper(), title, help) for role, title in zip(ROLES, titles)]


def _pair_parameters() -> list[Parameter]:
    headers = [tr("Band A"), tr("Band B")]
    ratios = tr("A row of two band numbers gives A / B. On the command line: 4,3,5,4.")
    differences = tr("A row of two band numbers gives (A - B) / (A + B). On the command line: 4,3,5,4.")
    return [
        declare.matrix("RATIOS", tr("Ratios"), ratios, headers),
        declare.matrix("DIFFERENCES", tr("Normalised differences"), differences, headers),
    ]


def _unit_parameters() -> list[Parameter]:
    scale = tr(
        "Reflectance = stored value x scale + offset, in place of what the image declares. "
        "It is 0.0001 for Sentinel-2, and 0.0000275 for Landsat Collection 2 Level-2."
    )
    offset = tr("It is -0.1 for Sentinel-2 from baseline 04.00, and -0.2 for Landsat Collection 2 Level-2.")
    return [
        declare.with_decimals(declare.real("SCALE", tr("Scale"), scale, None), 10),
        declare.real("OFFSET", tr("Offset"), offset, None),
    ]


def _roles(inputs: Inputs) -> dict[str, int]:
    """The dialog gives -1 for a band that is not set."""
    numbers = {role: inputs.optional_integer(role.upper()) for role in ROLES}
    return {role: number for role, number in numbers.items() if number is not None and number != -1}


def _pairs(inputs: Inputs, name: str) -> list[tuple[int, int]]:
    rows = [[word.removesuffix(".0") for word in row] for row in inputs.rows(name)]
    for row in rows:
        if not all(word.isdecimal() for word in row):
            raise InputError(f"{name} has the row '{','.join(row)}'. Give two band numbers, such as 4,3.")
    return [(int(first), int(second)) for first, second in rows]
