"""Thematica's errors, and helpers for writing messages.

A message gives the cause, names the layer, class or band, and says how to correct the problem.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


class ThematicaError(Exception):
    """The base class of Thematica's errors. The message describes a problem that the user can correct."""


class InputError(ThematicaError, ValueError):
    """An image, layer, table or setting cannot be used."""


class WrongTypeError(InputError, TypeError):
    """An argument has a type that cannot be used."""


class LimitError(InputError):
    """The task exceeds a documented limit, such as the maximum number of classes."""


class ModelError(InputError):
    """A model file is damaged, is not a Thematica model, needs a newer release, or does not suit the image."""


class OutputError(ThematicaError):
    """A result cannot be written."""


class Cancelled(ThematicaError):
    """The user stopped the run."""

    def __init__(self, message: str = "Cancelled.") -> None:
        super().__init__(message)


class ThematicaWarning(UserWarning):
    """A possible problem that does not stop the run."""


def check_type(value: object, kind: type, what: str, remedy: str = "") -> None:
    if not isinstance(value, kind):
        remedy = remedy or f"Give a core.{kind.__name__}."
        raise WrongTypeError(f"The {what} cannot be of type {type(value).__name__}. {remedy}")


def as_list(values: Any, what: str) -> list[Any]:
    """The items of a list, tuple or array. None has no items, and a text is one item."""
    if values is None or isinstance(values, str):
        return [values] if values else []
    check_type(values, Iterable, what, "Give a list.")
    return list(values)


def counted(count: int, singular: str, plural: str = "") -> str:
    """A number with its noun, such as "1 pixel" or "2,500 pixels"."""
    noun = singular if count == 1 else plural or f"{singular}s"
    return f"{count:,} {noun}"


def listed(items: Iterable[object], maximum: int = 20) -> str:
    """A list for a message. Text items are quoted, and only the first `maximum` items are shown."""
    words = [f"'{item}'" if isinstance(item, str) else str(item) for item in items]
    rest = f" and {len(words) - maximum:,} more" if len(words) > maximum else ""
    return ", ".join(words[:maximum]) + rest
