"""What a band measures. Indices, styles and models match bands by this, and every raster that is written keeps it."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class BandInfo:
    """Each field is empty, or 0, where the file does not give it."""

    sensor: str = ""  # a key of `sensors.SENSORS`
    wavelength: float = 0.0  # the centre, in nanometres
    width: float = 0.0  # full width at half maximum, in nanometres
    role: str = ""  # one of `sensors.ROLES`
    units: str = ""  # of the values after scale and offset
    date: str = ""  # of the acquisition, as YYYY-MM-DD
    bad: bool = False
    transform: str = ""  # the step that derived the band, such as "principalcomponents"
    transform_id: str = ""  # equal for bands that the same fitted transform made
    training_digest: str = ""  # of the labelled samples that chose or made the band

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value}

    @classmethod
    def from_json(cls, stored: Any) -> BandInfo:
        """Raises ValueError if `stored` is not a band's description. Keys from later releases are ignored."""
        if not isinstance(stored, dict):
            raise ValueError("the band's description is not valid")
        blank = asdict(cls())
        known = {key: value for key, value in stored.items() if key in blank}
        if any(type(value) is not type(blank[key]) for key, value in known.items()):
            raise ValueError("the band's description is not valid")
        return cls(**known)
