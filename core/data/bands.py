"""What a band measures, and its role: blue, red, near-infrared and so on.

Indices, styles and models find their bands by this description, and every raster that is written keeps it.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ..runtime.errors import InputError, listed
from ..runtime.feedback import Feedback
from ..runtime.settings import check_choice
from .sensors import SENSORS, date_in

ROLES = ("blue", "green", "red", "nir", "swir1", "swir2")
# The shortest, usual and longest central wavelength of a band in each role, in nanometres.
ROLE_WAVELENGTHS = {
    "blue": (450, 485, 519),
    "green": (520, 560, 585),
    "red": (625, 660, 690),
    "nir": (785, 842, 905),
    "swir1": (1550, 1610, 1750),
    "swir2": (2080, 2200, 2350),
}
THERMAL_NANOMETRES = 8000
MAX_REFLECTANCE = 2  # snow and cloud can exceed 1, but raw counts are almost always higher than this
MAX_PHOTOGRAPH_BANDS = 4
SAME_BAND_TOLERANCE = 0.1  # two sensors' wavelengths for one band name may differ by this fraction
COLOURS = ("red", "green", "blue")
INTERPOLATED = "interpolated"  # the statistic of a band of a time series
# The statistics over dates whose values resemble those of a single date.
TYPICAL_STATISTICS = ("median", "mean", "greenest", "first", INTERPOLATED)

BAND_IN_FILE_NAME = re.compile(r"(?:^|[_.-])((?:ST_)?B(?:\d{1,2}|8A))(?:_\d0m)?$", re.IGNORECASE)
# Text that can follow a band's name without changing its meaning: a remark, a resolution, a date or a composite.
_SUFFIX = r"(?:\s*[,(:].*|\s+-\s.*|(?:[_. -](?:\d+m?|median|mean|toa|sr|clip|clipped|subset|reflectance))*)$"
_LABEL_IN_WORDS = re.compile(r"band (\d{1,2}) (?:surface |toa )?(?:reflectance|temperature)$", re.IGNORECASE)
_ROLE_WORDS = r"(blue|green|red|nir(?:08)?|near[ _-]?infra[ _-]?red|swir[ _-]?(?:1|2|16|22))"
_LABEL = re.compile(rf"(?:^|[_.-])(?:B|(?<=_)band)0?(\d{{1,2}}|8A){_SUFFIX}", re.IGNORECASE)
_ROLE = re.compile(
    rf"(?:^|^(?:band|b)[ _]?\d+a?[ _,:(-]+|(?<!coastal)(?<!far)_){_ROLE_WORDS}(?:\)| band)?{_SUFFIX}", re.IGNORECASE
)
_NOT_MEASURED = re.compile(
    r"(?<![a-z])(?:c?f?mask|qa|qc|scl|udm2?|quality|clouds?|dem|dsm|dtm|elevation|slope|aspect)(?![a-z])", re.IGNORECASE
)
_NANOMETRES_PER_UNIT = {"nm": 1, "nano": 1, "um": 1000, "µm": 1000, "μm": 1000, "micro": 1000}
_NANOMETRES_PER_UNIT["\ufffdm"] = 1000  # µm, from a header that is not UTF-8
_SYNONYMS = {"nearinfrared": "nir", "nir08": "nir", "swir16": "swir1", "swir22": "swir2"}
_WAVELENGTH = re.compile(r"(?<![\d.])(\d+(?:\.\d+)?)[ _]?(nm|nanomet\w+|[uµμ]m|micro\w+)\)?$", re.IGNORECASE)


@dataclass(frozen=True)
class BandInfo:
    """Each field is empty, or 0, where the file does not give it."""

    sensor: str = ""  # a key of `sensors.SENSORS`
    wavelength: float = 0.0  # the centre, in nanometres
    width: float = 0.0  # full width at half maximum, in nanometres
    role: str = ""  # one of `ROLES`
    units: str = ""  # of the values after scale and offset
    date: str = ""  # of the acquisition, as YYYY-MM-DD
    product: str = ""  # a key of `sensors.PRODUCT_TITLES`, if the stored values are that product's own
    bad: bool = False
    fill_group: int = 0  # in a stack: the bands with this number are all 0 where their source image has zero fill
    black_is_real: bool = False  # that source was 8-bit, so only a border of zeros is fill
    transform: str = ""  # the step that derived the band, such as "principalcomponents"
    statistic: str = ""  # over several dates, such as "median" or "p10"
    transform_id: str = ""  # equal for the same component of the same fitted transform
    training_digest: str = ""  # of the labelled samples that chose or made the band
    # GDAL's tag: red, green or blue. Many files get it by default, so it is used only for display.
    colour: str = field(default="", compare=False)

    def derived(self, transform: str) -> BandInfo:
        """The description of a band that is computed from only this band."""
        steps = f"{self.transform}, {transform}" if self.transform else transform
        return replace(self, role="", product="", fill_group=0, black_is_real=False, colour="", transform=steps)

    def over_dates(self, statistic: str, date: str) -> BandInfo:
        """The description of a statistic of this band over several dates."""
        keeps_earlier = self.statistic not in ("", statistic, *TYPICAL_STATISTICS)
        return replace(self, statistic=f"{self.statistic}, {statistic}" if keeps_earlier else statistic, date=date)

    @property
    def is_series(self) -> bool:
        """Whether the band is one step of a time series."""
        return bool(self.date) and self.statistic.endswith(INTERPOLATED)

    @property
    def is_deviation(self) -> bool:
        """Whether the band is a spread over several dates, and so not a reflectance at its wavelength."""
        return "deviation" in self.statistic

    def to_json(self) -> dict[str, Any]:
        """What the band measures, without its display colour."""
        return {key: value for key, value in asdict(self).items() if value and key != "colour"}

    @classmethod
    def from_json(cls, stored: Any) -> BandInfo:
        """Raises ValueError if `stored` is not a band's description. Keys from later releases are ignored."""
        if not isinstance(stored, dict):
            raise ValueError("the band's description is not valid")
        blank = asdict(cls())
        known = {key: value for key, value in stored.items() if key in blank}
        known = {key: float(v) if (type(v), type(blank[key])) == (int, float) else v for key, v in known.items()}
        if any(type(value) is not type(blank[key]) for key, value in known.items()):
            raise ValueError("the band's description is not valid")
        return cls(**known)


def short_band_name(file_stem: str) -> str:
    """B8A from T21MXT_20200101T140051_B8A_20m, so that scenes of one product name their bands alike."""
    found = BAND_IN_FILE_NAME.search(file_stem)
    return found[1].upper() if found else file_stem


def band_label(name: str) -> str:
    """b4 for B04, SR_B4, "B4, central wavelength 665 nm" or a file name that ends in B4. Empty for other names."""
    found = _LABEL.search(name.strip()) or _LABEL_IN_WORDS.search(name.strip())
    return f"b{found[1].lower()}" if found else ""


def is_spectral(name: str, info: BandInfo) -> bool:
    """Whether the name or the description shows that a sensor measured the band."""
    return bool(info.wavelength or info.role or band_label(name))


def is_ancillary(name: str, info: BandInfo) -> bool:
    """Whether the name shows a quality or terrain band, which no atmosphere or sensor changes."""
    return not is_spectral(name, info) and bool(_NOT_MEASURED.search(name))


def role_in_name(name: str) -> str:
    found = _ROLE.search(name.strip())
    word = re.sub(r"[ _-]", "", found[1].lower()) if found else ""
    return word if word in ROLES else _SYNONYMS.get(word, "")


def nanometres(value: float, units: str) -> float:
    """A wavelength in nanometres, or 0 if the units are not a length. Without units, its size shows the units."""
    units = units.strip().lower()
    if units in ("", "unknown", "<unspecified>"):  # as ENVI and Spectral Python write it
        units = "um" if value < 30 else "nm"
    factor = next((factor for prefix, factor in _NANOMETRES_PER_UNIT.items() if units.startswith(prefix)), 0)
    return round(value * factor, 3) if 0 < value * factor < 1e9 else 0.0


def completed(infos: Sequence[BandInfo], names: Sequence[str]) -> list[BandInfo]:
    """The descriptions of one image's bands, completed from the bands' names and the sensor's table."""
    labels = ["" if info.transform else band_label(name) for info, name in zip(infos, names)]
    sensor, table = _sensor_of_names([name for name, label in zip(names, labels) if label])
    result = []
    for info, name, label in zip(infos, names, labels):
        from_table, key = (0, 0), info.sensor or table
        if label and not _are_positions(labels, key):
            info = replace(info, sensor=info.sensor or sensor)
            from_table = SENSORS[key].bands.get(label, (0, 0)) if key in SENSORS else (0, 0)
        result.append(info if info.transform else _completed(info, name, from_table))
    return result


def band_key(name: str) -> str:
    """Equal for two spellings of one band's name, such as B04 and b4."""
    return re.sub(r"(?<![\d.])0+(?=\d)", "", name.strip().casefold())


class BandRoles:
    """The roles of an image's bands, given as names and descriptions by band number."""

    def __init__(
        self, names: Mapping[int, str], infos: Mapping[int, BandInfo], image_name: str, sensor: str | None = None
    ) -> None:
        """`sensor` is the user's choice. It gives the meaning of names such as B4, and the order of unnamed bands."""
        self._names, self._image_name, self._chosen_sensor = names, image_name, sensor
        stated = [replace(info, sensor=info.sensor or sensor or "") for info in infos.values()]
        self._infos = dict(zip(names, completed(stated, list(names.values()))))
        known = {info.sensor for info in infos.values()} - {""}
        self.sensor = sensor or (known.pop() if len(known) == 1 else None)

    def find(self, wanted: Sequence[str], given: Mapping[str, int], feedback: Feedback) -> dict[str, int]:
        """The band in each role: as given, or else by name or wavelength, or else by the sensor's usual order."""
        for role in given:
            check_choice(role, ROLES, "band role")
        if set(wanted) - set(given):
            self._check_sensor()
        found, assumed = {}, {}
        for role in wanted:
            numbers = [given[role]] if role in given else self._by_meaning(role)
            if not numbers:
                numbers = assumed[role] = self._by_position(role)
            if len(numbers) != 1:
                raise self._unknown(role, numbers)
            found[role] = numbers[0]
        if len(set(found.values())) < len(found):
            raise InputError(f"One band has two roles: {_described(found)}. Choose another band for one of them.")
        if assumed:
            feedback.warn(
                f"The bands of '{self._image_name}' do not have the sensor's names, so its usual order was assumed: "
                f"{_described({role: found[role] for role in assumed})}. If that is wrong, choose the bands by hand."
            )
        return found

    def steps(self) -> dict[str, BandRoles]:
        """The roles within each step of a time series, by date. The result is empty for any other image."""
        dates: dict[str, list[int]] = {}
        for number, info in self._infos.items():
            if info.is_series:
                dates.setdefault(info.date, []).append(number)
        spectral = {date: numbers for date, numbers in dates.items() if any(self._infos[each].role for each in numbers)}
        return {
            date: BandRoles(
                {number: self._names[number] for number in numbers},
                {number: self._infos[number] for number in numbers},
                self._image_name,
                self._chosen_sensor,
            )
            for date, numbers in (spectral or dates).items()
        }

    def true_colour(self, is_8_bit: bool) -> list[int]:
        """Three bands to show as red, green and blue. A guess is acceptable here, unlike in an index."""
        steps = list(self.steps().values())
        if len(steps) > 1 and len(steps[0]._names) >= len(COLOURS):
            return steps[len(steps) // 2].true_colour(is_8_bit)
        if len(steps) > 1:  # the same band early, midway and late, so that colour shows change
            return [next(iter(steps[len(steps) * sixth // 6]._names)) for sixth in (1, 3, 5)]
        by_meaning = [self._by_meaning(role) for role in COLOURS]
        if all(by_meaning):
            return [numbers[0] for numbers in by_meaning]
        labels = {band_label(name): number for number, name in reversed(list(self._names.items()))}
        for order in ("b3 b2 b1", "b4 b3 b2") if is_8_bit else ("b4 b3 b2", "b3 b2 b1"):  # TM data is 8-bit
            if set(order.split()) <= set(labels):
                return [labels[label] for label in order.split()]
        tagged = {info.colour: number for number, info in reversed(list(self._infos.items()))}
        if set(COLOURS) <= set(tagged):
            return [tagged[colour] for colour in COLOURS]
        first = list(self._names)[:3]
        is_photograph = is_8_bit and len(self._names) <= MAX_PHOTOGRAPH_BANDS
        return first if is_photograph or any(self._infos[number].transform for number in first) else first[::-1]

    def _check_sensor(self) -> None:
        table = SENSORS[self._chosen_sensor].bands if self._chosen_sensor else {}
        for number, info in self._infos.items():
            centre, _ = table.get(band_label(self._names[number]), (0, 0))
            if centre and info.wavelength and abs(info.wavelength / centre - 1) > SAME_BAND_TOLERANCE:
                raise InputError(
                    f"'{self._names[number]}' of '{self._image_name}' is at {info.wavelength:,.0f} nm, but that band "
                    f"of {SENSORS[self.sensor or ''].title} is at {centre:,} nm. "
                    "Choose the right sensor, or no sensor."
                )

    def _by_meaning(self, role: str) -> list[int]:
        """Several bands if they are equally good, or if they come from different dates."""
        fitting = {number: info for number, info in self._infos.items() if info.role == role}
        # Of a composite's statistics, the first that is itself a reflectance.
        usable = [info.statistic for info in fitting.values() if not info.is_deviation]
        fitting = {number: info for number, info in fitting.items() if info.statistic in usable[:1]}
        if len({info.date for info in fitting.values()}) > 1:
            return list(fitting)
        named = [number for number in fitting if role_in_name(self._names[number])]
        exact = [number for number in named if re.fullmatch(_ROLE_WORDS, self._names[number], re.IGNORECASE)]
        usual = ROLE_WAVELENGTHS[role][1]
        gaps = {number: abs(fitting[number].wavelength - usual) for number in exact or named or fitting}
        return [number for number, gap in gaps.items() if gap == min(gaps.values())]

    def _by_position(self, role: str) -> list[int]:
        """The band in the sensor's usual order, but only if the names give no other information."""
        described = any(info.role or info.wavelength or info.transform for info in self._infos.values())
        if self._chosen_sensor is None or described or not _are_only_numbered(list(self._names.values())):
            return []
        stacks = [stack.split() for stack in SENSORS[self._chosen_sensor].stacks]
        label = _label(role, self._chosen_sensor)
        orders = (zip(self._names, stack) for stack in stacks if len(stack) == len(self._names))
        return [number for order in orders for number, each in order if each == label]

    def _unknown(self, role: str, numbers: Sequence[int]) -> InputError:
        if numbers:
            return InputError(
                f"Bands {listed(numbers)} of '{self._image_name}' could each be the {role} band. Choose it by hand."
            )
        names, sensor = listed(name or f"Band {number}" for number, name in self._names.items()), self.sensor
        expected = f", which is {_label(role, sensor).upper()} of {SENSORS[sensor].title}," if sensor else ""
        remedy = "Choose that band by hand." if sensor else "Choose the sensor, or choose that band by hand."
        return InputError(
            f"The {role} band{expected} cannot be found among those of '{self._image_name}' ({names}). {remedy}"
        )


def _completed(info: BandInfo, name: str, from_table: tuple[int, int]) -> BandInfo:
    stated = _WAVELENGTH.search(name.strip())
    wavelength = info.wavelength or (nanometres(float(stated[1]), stated[2]) if stated else float(from_table[0]))
    width = info.width or float(from_table[1] if abs(wavelength - from_table[0]) < from_table[1] else 0)
    by_wavelength = next((role for role, (low, _, high) in ROLE_WAVELENGTHS.items() if low <= wavelength <= high), "")
    role = role_in_name(name) or info.role or by_wavelength
    return replace(info, wavelength=wavelength, width=width, role=role, date=date_in(name) or info.date)


def _are_positions(labels: Sequence[str], sensor: str) -> bool:
    """Many programs number bands b1, b2, b3 and so on. These are a sensor's names only in one of its usual stacks."""
    found = [label for label in dict.fromkeys(labels) if label]  # a DEM or an index in the stack changes nothing
    are_consecutive = len(found) > 1 and found == [f"b{number}" for number in range(1, len(found) + 1)]
    return are_consecutive and (sensor not in SENSORS or " ".join(found) not in SENSORS[sensor].stacks)


def _sensor_of_names(names: Sequence[str]) -> tuple[str, str]:
    """The sensor that only these band names fit, and the sensor whose wavelengths apply. TM and ETM+ share names."""
    labels, text = set(map(band_label, names)), " ".join(names).upper()
    # Sentinel-2 writes B08, but so do some tools for Landsat 8, whose stacks have bands 5 to 7.
    has_b08 = "B08" in text and len(labels) > 1 and not labels >= {"b5", "b6", "b7"}
    if labels <= set(SENSORS["sentinel-2"].bands) and (labels & {"b8a", "b12"} or has_b08):
        return "sentinel-2", "sentinel-2"
    if "SR_B6" in text or "ST_B10" in text:
        return "landsat-oli", "landsat-oli"
    if "ST_B6" in text or labels == {"b1", "b2", "b3", "b4", "b5", "b7"}:
        return "", "landsat-tm"
    return "", ""


def _are_only_numbered(names: Sequence[str]) -> bool:
    """Whether the names are empty, or differ only in an increasing number, as in 'layer 1' and 'layer 2'."""
    numbers = [[int(digits) for digits in re.findall(r"\d+", name)] for name in names if name]
    return len({re.sub(r"\d+", "", name) for name in names if name}) <= 1 and numbers == sorted(numbers)


def _described(roles: Mapping[str, int]) -> str:
    return ", ".join(f"{role} is band {number}" for role, number in roles.items())


def _label(role: str, sensor: str) -> str:
    bands = SENSORS[sensor].bands
    return min(bands, key=lambda label: abs(bands[label][0] - ROLE_WAVELENGTHS[role][1]))
