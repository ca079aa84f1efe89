"""What a band measures. Indices, styles and models match bands by this, and every raster that is written keeps it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from .sensors import ROLE_WAVELENGTHS, ROLES, SENSORS, date_in

BAND_IN_FILE_NAME = re.compile(r"(?:^|[_.-])((?:ST_)?B(?:\d{1,2}|8A))(?:_\d0m)?$", re.IGNORECASE)
# What may follow a band's name without making it another quantity: a remark, a resolution, a date or a composite.
_SUFFIX = r"(?:\s*[,(:].*|\s+-\s.*|(?:[_. -](?:\d+m?|median|mean|toa|sr|clip|clipped|subset|reflectance))*)$"
_LABEL = re.compile(rf"(?:^|[_.-])(?:B|(?<=_)band)0?(\d{{1,2}}|8A){_SUFFIX}", re.IGNORECASE)
_LABEL_IN_WORDS = re.compile(r"band (\d{1,2}) (?:surface |toa )?(?:reflectance|temperature)$", re.IGNORECASE)
_ROLE_WORDS = r"(blue|green|red|nir(?:08)?|near[ _-]?infra[ _-]?red|swir[ _-]?(?:1|2|16|22))"
_ROLE = re.compile(rf"(?:^|^(?:band|b)[ _]?\d+a?[ _,:(-]+|_){_ROLE_WORDS}(?:\)| band)?{_SUFFIX}", re.IGNORECASE)
_SYNONYMS = {"nearinfrared": "nir", "nir08": "nir", "swir16": "swir1", "swir22": "swir2"}
_WAVELENGTH = re.compile(r"(?<![\d.])(\d+(?:\.\d+)?)[ _]?(nm|nanomet\w+|[uµμ]m|micro\w+)\)?$", re.IGNORECASE)
THERMAL_NANOMETRES = 8000


@dataclass(frozen=True)
class BandInfo:
    """Each field is empty, or 0, where the file does not give it."""

    sensor: str = ""  # a key of `sensors.SENSORS`
    wavelength: float = 0.0  # the centre, in nanometres
    width: float = 0.0  # full width at half maximum, in nanometres
    role: str = ""  # one of `sensors.ROLES`
    units: str = ""  # of the values after scale and offset
    date: str = ""  # of the acquisition, as YYYY-MM-DD
    product: str = ""  # a key of `sensors.PRODUCT_TITLES`, if the stored values are that product's own
    bad: bool = False
    fill_group: int = 0  # in a stack: the bands with this number are all 0 where their source image has zero fill
    black_is_real: bool = False  # that source was 8-bit, so only a border of zeros is fill
    transform: str = ""  # the step that derived the band, such as "principalcomponents"
    transform_id: str = ""  # equal for the same component of the same fitted transform
    training_digest: str = ""  # of the labelled samples that chose or made the band

    def derived(self, transform: str) -> BandInfo:
        """Of a band that is computed from this one alone."""
        steps = f"{self.transform}, {transform}" if self.transform else transform
        return replace(self, role="", product="", fill_group=0, black_is_real=False, transform=steps)

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value}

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


def role_in_name(name: str) -> str:
    found = _ROLE.search(name.strip())
    word = re.sub(r"[ _-]", "", found[1].lower()) if found else ""
    return word if word in ROLES else _SYNONYMS.get(word, "")


def nanometres(value: float, units: str) -> float:
    """0 if the units are not a length. Without units, no optical wavelength can be read in two ways."""
    units = units.strip().lower()
    if units in ("", "unknown"):
        units = "um" if value < 30 else "nm"
    factor = 1 if units.startswith(("nm", "nano")) else 1000 if units.startswith(("um", "µm", "μm", "micro")) else 0
    return round(value * factor, 3) if 0 < value * factor < 1e9 else 0.0


def completed(infos: Sequence[BandInfo], names: Sequence[str]) -> list[BandInfo]:
    """The descriptions of one image's bands, with their gaps filled from the bands' names and the sensor's table."""
    labels = ["" if info.transform else band_label(name) for info, name in zip(infos, names)]
    sensor, table = _sensor_of_names([name for name, label in zip(names, labels) if label])
    result = []
    for info, name, label in zip(infos, names, labels):
        if label and not _are_positions(labels, info.sensor or table):
            info = replace(info, sensor=info.sensor or sensor)
            known = SENSORS[info.sensor or table].bands if (info.sensor or table) in SENSORS else {}
        else:
            known = {}
        result.append(info if info.transform else _completed(info, name, known.get(label, (0, 0))))
    return result


def _completed(info: BandInfo, name: str, tabled: tuple[int, int]) -> BandInfo:
    stated = _WAVELENGTH.search(name.strip())
    wavelength = info.wavelength or (nanometres(float(stated[1]), stated[2]) if stated else float(tabled[0]))
    width = info.width or float(tabled[1] if abs(wavelength - tabled[0]) < tabled[1] else 0)
    by_wavelength = next((role for role, (low, _, high) in ROLE_WAVELENGTHS.items() if low <= wavelength <= high), "")
    role = role_in_name(name) or info.role or by_wavelength
    return replace(info, wavelength=wavelength, width=width, role=role, date=date_in(name) or info.date)


def _are_positions(labels: Sequence[str], sensor: str) -> bool:
    """Many programs call any bands b1, b2, b3 and so on. They are the sensor's only in one of its usual stacks."""
    counted = len(labels) > 1 and all(label == f"b{number}" for number, label in enumerate(labels, 1))
    return counted and (sensor not in SENSORS or " ".join(labels) not in SENSORS[sensor].stacks)


def _sensor_of_names(names: Sequence[str]) -> tuple[str, str]:
    """The sensor that only these band names fit, and the sensor whose wavelengths apply. TM and ETM+ share names."""
    labels, text = set(map(band_label, names)), " ".join(names).upper()
    if labels <= set(SENSORS["sentinel-2"].bands) and (labels & {"b8a", "b12"} or "B08" in text):
        return "sentinel-2", "sentinel-2"
    if "SR_B6" in text or "ST_B10" in text:
        return "landsat-oli", "landsat-oli"
    if "ST_B6" in text or labels == {"b1", "b2", "b3", "b4", "b5", "b7"}:
        return "", "landsat-tm"
    return "", ""
