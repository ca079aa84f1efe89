"""Which band of an image is the blue one, the red one and so on."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..bands import BandInfo, band_label, completed, role_in_name
from ..errors import InputError, check_choice, listed
from ..feedback import Feedback
from ..sensors import ROLE_WAVELENGTHS, ROLES, SENSORS

SAME_BAND = 0.1  # two sensors' wavelengths for one band name may differ by this share
COLOURS = ("red", "green", "blue")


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

    def true_colour(self, is_8_bit: bool) -> list[int]:
        """Three bands to show as red, green and blue. Unlike an index, a display may rest on a guess."""
        by_meaning = [self._by_meaning(role) for role in COLOURS]
        if all(by_meaning):
            return [numbers[0] for numbers in by_meaning]
        labels = {band_label(name): number for number, name in reversed(list(self._names.items()))}
        for order in ("b3 b2 b1", "b4 b3 b2") if is_8_bit else ("b4 b3 b2", "b3 b2 b1"):  # TM's counts are 8-bit
            if set(order.split()) <= set(labels):
                return [labels[label] for label in order.split()]
        first = list(self._names)[:3]
        is_photograph = is_8_bit and len(self._names) <= 4
        return first if is_photograph or any(self._infos[number].transform for number in first) else first[::-1]

    def _check_sensor(self) -> None:
        table = SENSORS[self._chosen_sensor].bands if self._chosen_sensor else {}
        for number, info in self._infos.items():
            centre, _ = table.get(band_label(self._names[number]), (0, 0))
            if centre and info.wavelength and abs(info.wavelength / centre - 1) > SAME_BAND:
                raise InputError(
                    f"'{self._names[number]}' of '{self._image_name}' is at {info.wavelength:,.0f} nm, but that band "
                    f"of {SENSORS[self.sensor or ''].title} is at {centre:,} nm. Choose the right sensor, or none."
                )

    def _by_meaning(self, role: str) -> list[int]:
        """Several bands if they are equally good, or if they come from different dates."""
        fitting = {number: info for number, info in self._infos.items() if info.role == role}
        if len({info.date for info in fitting.values()}) > 1:
            return list(fitting)
        named = [number for number in fitting if role_in_name(self._names[number])]
        gaps = {number: abs(fitting[number].wavelength - ROLE_WAVELENGTHS[role][1]) for number in named or fitting}
        return [number for number, gap in gaps.items() if gap == min(gaps.values())]

    def _by_position(self, role: str) -> list[int]:
        """Only if the names say nothing but the bands' order."""
        described = any(info.role or info.wavelength or info.transform for info in self._infos.values())
        if self._chosen_sensor is None or described or not _only_count(list(self._names.values())):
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
        remedy = "Choose that band by hand." if sensor else "Choose the sensor, or that band by hand."
        return InputError(
            f"The {role} band{expected} cannot be found among those of '{self._image_name}' ({names}). {remedy}"
        )


def _only_count(names: Sequence[str]) -> bool:
    """Whether the names are empty, or differ only in a rising number, as in 'layer 1' and 'layer 2'."""
    numbers = [[int(digits) for digits in re.findall(r"\d+", name)] for name in names if name]
    return len({re.sub(r"\d+", "", name) for name in names if name}) <= 1 and numbers == sorted(numbers)


def _described(roles: Mapping[str, int]) -> str:
    return ", ".join(f"{role} is band {number}" for role, number in roles.items())


def _label(role: str, sensor: str) -> str:
    bands = SENSORS[sensor].bands
    return min(bands, key=lambda label: abs(bands[label][0] - ROLE_WAVELENGTHS[role][1]))
