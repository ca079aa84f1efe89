"""Finding the bands of a model in another image, by what they measure."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..data.bands import ROLE_WAVELENGTHS, BandInfo, band_key, band_label
from ..data.sensors import SENSORS
from ..runtime.errors import ModelError, counted, listed
from ..runtime.feedback import Feedback

_NUMBERED = re.compile(r"band \d+")
MAX_RELATIVE_WIDTH = 0.12  # of a band that states only its wavelength
MAX_WIDTH_RATIO = 8
SAME_WAVELENGTH = 0.1  # of a band's width: two satellites of one mission differ by less
REMEDY = "Choose the matching bands in the model's order, or train on this image."

# How well two bands match, from the best to the worst.
MEASURED, NAMED, UNKNOWN, CONFLICT = range(4)


@dataclass(frozen=True)
class NamedBand:
    number: int  # in its image, from 1
    description: str  # empty if the band has none
    info: BandInfo

    @property
    def name(self) -> str:
        return self.description or f"Band {self.number}"

    @property
    def title(self) -> str:
        """The name, with what is known of the band."""
        info = self.info
        facts = [self.name]
        if info.wavelength:
            facts.append(f"{info.wavelength:g} nm")
        if info.transform not in ("", self.name):
            facts.append(info.transform)
        return ", ".join(facts)


def with_widths(bands: Sequence[NamedBand]) -> list[NamedBand]:
    """All the bands of an image. A missing width is estimated as the distance to the nearest other wavelength."""
    wavelengths = {band.info.wavelength for band in bands} - {0}

    def width(wavelength: float) -> float:
        gaps = [gap for other in wavelengths if (gap := abs(other - wavelength)) > wavelength / 1000]
        return round(min([MAX_RELATIVE_WIDTH * wavelength, *gaps]), 3)

    return [
        replace(band, info=replace(band.info, width=band.info.width or width(band.info.wavelength))) for band in bands
    ]


def match_bands(
    wanted: Sequence[NamedBand], training_count: int, offered: Sequence[NamedBand], image_name: str, feedback: Feedback
) -> list[int]:
    """The image's band number for each wanted band. `training_count` is the number of bands in the training image."""
    matcher = _Matcher(list({band.number: band for band in wanted}.values()), training_count, with_widths(offered))
    found = matcher.by_description()
    by_position = matcher.by_position(found)
    if by_position is None:
        raise mismatch(wanted, offered, image_name, matcher.explain(found))
    pairs = [(band, {**found, **by_position}[band.number]) for band in wanted]
    bad = [new.name for old, new in pairs if new.info.bad and not old.info.bad]
    if bad:
        raise ModelError(
            f"The model needs bands that '{image_name}' marks as bad: {listed(bad)}. Train without those bands. "
            "To use them anyway, choose the bands in the model's order."
        )
    renamed = [(old, new) for old, new in pairs if old.number in by_position and matcher.is_renamed(old, new)]
    if renamed:
        _warn_of_position([old.name for old, _ in renamed], [new.name for _, new in renamed], image_name, feedback)
    elif any((old.number, old.name) != (new.number, new.name) for old, new in pairs):
        matches = listed(f"{old.name} = {new.name}" for old, new in pairs)
        feedback.info(f"The model's bands were matched to those of '{image_name}': {matches}.")
    return [new.number for _, new in pairs]


def match_format_1_bands(
    wanted: Sequence[NamedBand], training_count: int, offered: Sequence[NamedBand], image_name: str, feedback: Feedback
) -> list[int]:
    """As `match_bands`. A format 1 model has only the names of its bands, so they are found by name or by position."""
    old, new = [band_key(band.description) for band in wanted], [band_key(band.description) for band in offered]
    if any(_NUMBERED.fullmatch(name) for name in old + new):
        old = [band_key(band.name) for band in wanted]
        new = [name or f"band {number}" for number, name in enumerate(new, 1)]
    if all(name and new.count(name) == 1 for name in old) and len(set(old)) == len(old):
        return [offered[new.index(name)].number for name in old]
    positions = [band.number - 1 for band in wanted]
    if len(new) != training_count or max(positions) >= len(new):
        positions = list(range(len(new)))
    renamed = any(name and new[position] not in ("", name) for name, position in zip(old, positions))
    if len(positions) != len(old) or (renamed and set(new) & set(old) - {""}):
        raise mismatch(wanted, offered, image_name)
    found = [offered[position] for position in positions]
    if renamed:
        _warn_of_position([band.name for band in wanted], [band.name for band in found], image_name, feedback)
    return [band.number for band in found]


def mismatch(wanted: Sequence[NamedBand], offered: Sequence[NamedBand], image_name: str, cause: str = "") -> ModelError:
    return ModelError(
        f"The model needs {counted(len(wanted), 'band')} ({listed(band.name for band in wanted)}), "
        f"but '{image_name}' gives {len(offered)} ({listed(band.name for band in offered)}). {cause or REMEDY}"
    )


def _warn_of_position(old: Sequence[str], new: Sequence[str], image_name: str, feedback: Feedback) -> None:
    feedback.warn(f"The model's bands {listed(old)} were matched by position to {listed(new)} of '{image_name}'.")


class _Matcher:
    """Matches are dictionaries from the number of a wanted band to an offered band."""

    def __init__(self, wanted: Sequence[NamedBand], training_count: int, offered: Sequence[NamedBand]) -> None:
        self._wanted, self._offered, self._same_count = wanted, offered, training_count == len(offered)
        bands = [*wanted, *offered]
        # A band search names a band "Band 3" if it had no name, so that name is a position in the original image.
        numbered = any(_NUMBERED.fullmatch(band_key(band.description)) for band in bands)
        self._keys = {id(band): band_key(band.name if numbered else band.description) for band in bands}
        self._labels = {id(band): "" if band.info.transform else band_label(band.description) for band in bands}
        # Names such as B5 are not comparable between a Sentinel-2 image and a stack whose band names only Landsat has.
        whole = [wanted if len(wanted) == training_count else (), offered]
        self._other_numbering = any(
            _is_landsat_stack([self._labels[id(band)] for band in one]) and other[0].info.sensor == "sentinel-2"
            for one, other in zip(whole, (offered, wanted))
        )
        self._candidates = {band.number: self._best_matches(band) for band in wanted}

    def _same_name(self, old: NamedBand, new: NamedBand) -> bool:
        return "" != self._keys[id(old)] == self._keys[id(new)]

    def is_renamed(self, old: NamedBand, new: NamedBand) -> bool:
        return bool(self._keys[id(old)] and self._keys[id(new)]) and self._evidence(old, new) == UNKNOWN

    def _evidence(self, old: NamedBand, new: NamedBand) -> int:
        first, second = old.info, new.info
        labels = self._labels[id(old)], self._labels[id(new)]
        if first.transform != second.transform:
            if first.transform and second.transform:
                return CONFLICT
            if self._same_name(old, new):  # another program, or an earlier release, dropped the description
                return NAMED
            plain = second if first.transform else first
            return CONFLICT if second.transform_id or plain.wavelength or plain.role or any(labels) else UNKNOWN
        if first.transform_id and second.transform_id:
            return MEASURED if first.transform_id == second.transform_id else CONFLICT
        if first.wavelength and second.wavelength:
            return MEASURED if _overlap(first, second) else CONFLICT
        if (first.role or first.wavelength) and (second.role or second.wavelength):
            return MEASURED if first.role == second.role else CONFLICT
        if self._other_numbering and all(labels):
            return CONFLICT
        is_index = bool(first.transform) and first.transform in (old.description, new.description)
        if is_index or self._same_name(old, new):
            return NAMED
        return UNKNOWN if not all(labels) else NAMED if labels[0] == labels[1] else CONFLICT

    def _best_matches(self, old: NamedBand) -> tuple[NamedBand, ...]:
        """The offered bands that match best. A stack of several dates has more than one."""
        evidence = [self._evidence(old, new) for new in self._offered]
        best = min(*evidence, NAMED)
        found = [new for new, each in zip(self._offered, evidence) if each == best]
        centre = old.info.wavelength or ROLE_WAVELENGTHS.get(old.info.role, (0, 0, 0))[1]
        if not centre or not found or not all(new.info.wavelength for new in found):
            return tuple(found)
        nearest = min((new.info for new in found), key=lambda info: (abs(info.wavelength - centre), info.wavelength))
        margin = SAME_WAVELENGTH * nearest.width
        return tuple(new for new in found if abs(new.info.wavelength - nearest.wavelength) <= margin)

    def by_description(self) -> dict[int, NamedBand]:
        """The bands that can be found by what they measure or by name."""
        by_candidates = defaultdict(list)
        for old in sorted(self._wanted, key=lambda band: band.number):
            by_candidates[self._candidates[old.number]].append(old)
        found: dict[int, NamedBand] = {}
        for candidates, bands in by_candidates.items():
            free = [new for new in candidates if new not in found.values()]
            found.update(zip((band.number for band in bands), self._pair_equivalent(bands, free)))
        return found

    def _pair_equivalent(self, old: Sequence[NamedBand], new: Sequence[NamedBand]) -> Sequence[NamedBand]:
        """Pair bands that measure the same thing: by date, by name or by position. Empty if that is ambiguous."""
        dates, new_dates = (sorted({band.info.date for band in bands} - {""}) for bands in (old, new))
        if len(old) == len(new) == len(dates) == len(new_dates):
            in_time = sorted(new, key=lambda band: band.info.date)
            return [in_time[dates.index(band.info.date)] for band in old]
        tests: list[Callable[[NamedBand, NamedBand], bool]] = [
            lambda first, second: "" != first.info.date == second.info.date,
            self._same_name,
            lambda first, second: self._same_count and first.number == second.number,
        ]
        for test in tests:
            matches = [[second for second in new if test(first, second)] for first in old]
            if all(len(each) == 1 for each in matches) and len({each[0].number for each in matches}) == len(old):
                return [each[0] for each in matches]
        return new if len(old) == len(new) else ()

    def by_position(self, found: dict[int, NamedBand]) -> dict[int, NamedBand] | None:
        """Match the remaining bands by position. None if their number or their descriptions do not allow that."""
        left = [band for band in self._wanted if band.number not in found]
        free = {band.number: band for band in self._offered if band not in found.values()}
        if self._same_count and all(band.number in free for band in left):
            chosen = [free[band.number] for band in left]
        else:
            chosen = [band for band in free.values() if len(free) == len(left) or not band.info.bad]
        if left and len(chosen) != len(left):
            return None
        # If the images share some names, they use one naming scheme, so a different name means a different band.
        one_scheme = any(self._same_name(old, new) for old in self._wanted for new in self._offered)
        for old, new in zip(left, chosen):
            evidence, candidates = self._evidence(old, new), self._candidates[old.number]
            if (
                evidence == CONFLICT
                or (evidence == UNKNOWN and candidates)
                or (one_scheme and self.is_renamed(old, new))
            ):
                return None
        return {old.number: new for old, new in zip(left, chosen)}

    def explain(self, found: dict[int, NamedBand]) -> str:
        """Why some bands were not found, with the remedy."""
        left = [band for band in self._wanted if band.number not in found]
        old_transforms, new_transforms = (
            {band.info.transform for band in bands if band.info.transform_id} for bands in (left, self._offered)
        )
        if old_transforms & new_transforms:
            return (
                "The image's components were computed with a different transform from the one used in training, so "
                "they are different combinations of the bands. Save the Model of the transform that made the training "
                "image, and make the components with 'Apply model'."
            )
        if new_transforms and not old_transforms and not found:
            return (
                f"The image holds components from {listed(sorted(new_transforms))}, and the model was trained on other "
                "bands. Apply it to the image that the components were made from, or train on the components."
            )
        if self._other_numbering and not found:
            return (
                "One image has Landsat band names and the other has Sentinel-2 band names. The same name means a "
                f"different wavelength in each. {REMEDY}"
            )
        absent = [band.title for band in left if not self._candidates[band.number]]
        if absent:
            return f"No band matches {listed(absent)}. {REMEDY}"
        return f"The image has too few or too many bands that match {listed(band.title for band in left)}. {REMEDY}"


def _is_landsat_stack(labels: Sequence[str]) -> bool:
    sensors = {key for key, sensor in SENSORS.items() if " ".join(labels) in sensor.stacks}
    return bool(sensors) and "sentinel-2" not in sensors


def _overlap(first: BandInfo, second: BandInfo) -> bool:
    """Whether two bands cover the same part of the spectrum. A panchromatic band does not match a narrow one."""
    narrow, wide = sorted((first.width, second.width))
    distance = abs(first.wavelength - second.wavelength)
    if first.role != second.role:
        return distance <= narrow / 2 and wide <= 2 * narrow
    return distance <= wide / 2 and (bool(first.role) or wide <= MAX_WIDTH_RATIO * narrow)
