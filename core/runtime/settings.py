"""Settings. Each is declared once, and its check, its Processing parameter and its reference entry follow from that.

A method declares a setting as a dataclass field:

    trees: int = setting(Integer("Trees", "More trees give steadier probabilities.", 100, minimum=1))

A setting that functions take is a constant, such as `SEED`. They call `SEED.check(seed)`.
"""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from .errors import InputError, check_type, listed

Self = TypeVar("Self")
MAX_INTEGER = 2**31 - 1


@dataclass(frozen=True)
class Setting:
    """A setting whose default is None is optional."""

    title: str  # the label in a dialog
    help: str
    default: Any

    def check(self, value: Any) -> Any:
        """Return the value, or raise `InputError` with the values that are allowed."""
        return value if value is None and self.default is None else self._checked(value)

    def _checked(self, value: Any) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class Integer(Setting):
    minimum: int = 0
    maximum: int = MAX_INTEGER

    def _checked(self, value: Any) -> int:
        return check_whole(value, f"setting '{self.title}'", self.minimum, self.maximum)


@dataclass(frozen=True)
class Real(Setting):
    minimum: float = -math.inf
    maximum: float = math.inf
    exclude_minimum: bool = False
    exclude_maximum: bool = False
    decimals: int | None = None  # in a dialog, if six are too few

    def _checked(self, value: Any) -> float:
        ends = [self.minimum] * self.exclude_minimum + [self.maximum] * self.exclude_maximum
        if not is_within(value, self.minimum, self.maximum) or value in ends:
            raise InputError(f"The setting '{self.title}' cannot be {value!r}. Give {self._allowed()}.")
        return float(value)

    def _allowed(self) -> str:
        if math.isfinite(self.maximum - self.minimum) and not (self.exclude_minimum or self.exclude_maximum):
            return f"a number from {self.minimum:g} to {self.maximum:g}"
        low = f"{'above' if self.exclude_minimum else 'at least'} {self.minimum:g}"
        high = f"{'below' if self.exclude_maximum else 'at most'} {self.maximum:g}"
        limits = [text for text, end in ((low, self.minimum), (high, self.maximum)) if math.isfinite(end)]
        return f"a number that is {' and '.join(limits)}" if limits else "a finite number"


@dataclass(frozen=True)
class Flag(Setting):
    def _checked(self, value: Any) -> bool:
        if not isinstance(value, Hashable) or value not in (True, False):
            raise InputError(f"The setting '{self.title}' cannot be {value!r}. Give True or False.")
        return bool(value)


@dataclass(frozen=True)
class Choice(Setting):
    """Users' models store a position in `options`, so a new option goes at the end."""

    options: Mapping[Any, str] = field(default_factory=dict)  # each value in Python, and its label in a dialog

    def _checked(self, value: Any) -> str:
        return check_choice(value, [option for option in self.options if option is not None], f"setting '{self.title}'")


SEED = Integer("Random seed", "The same seed gives the same result.", 0, maximum=2**63 - 1)
COMPRESS = Flag(
    "Compress the output",
    "Without compression, the run is faster and the file is larger. Compression saves little space for floating-point "
    "values, but a lot of space for whole numbers and nodata areas.",
    True,
)


def setting(declared: Setting, advanced: bool = False, parameter: str = "") -> Any:
    """A dataclass field. `parameter` is its name in Processing, if that is not the field's name in capitals."""
    return field(default=declared.default, metadata={"setting": declared, "advanced": advanced, "parameter": parameter})


def declared_fields(owner: Any) -> list[dataclasses.Field]:
    """The fields of a dataclass that were made by `setting`."""
    return [each for each in dataclasses.fields(owner) if "setting" in each.metadata]


class Configurable:
    """A dataclass whose settings are checked when it is made."""

    def __post_init__(self) -> None:
        for each in declared_fields(self):
            each.metadata["setting"].check(getattr(self, each.name))

    @classmethod
    def or_default(cls: type[Self], given: Self | None) -> Self:
        """The settings that a caller gave, or the defaults for None."""
        given = cls() if given is None else given
        check_type(given, cls, "settings")
        return given


def check_choice(choice: str, choices: Collection[str], what: str) -> str:
    if not isinstance(choice, str) or choice not in choices:
        raise InputError(f"The {what} cannot be {choice!r}. Use one of {listed(choices)}.")
    return choice


def check_whole(value: object, what: str, minimum: int, maximum: int = MAX_INTEGER) -> int:
    if not isinstance(value, numbers.Integral) or not minimum <= int(value) <= maximum:
        raise InputError(f"The {what} cannot be {value!r}. Give a whole number from {minimum:,} to {maximum:,}.")
    return int(value)


def is_within(value: object, minimum: float, maximum: float) -> bool:
    """Whether a value is a finite number in this range."""
    return isinstance(value, numbers.Real) and math.isfinite(value) and minimum <= float(value) <= maximum
