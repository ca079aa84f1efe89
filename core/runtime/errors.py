"""Named errors, and helpers for messages. A message gives the cause, the layer, class or band, and the remedy."""

from __future__ import annotations

from collections.abc import Iterable


class ThematicaError(Exception):
    """Anything that the user can put right."""


class InputError(ThematicaError, ValueError):
    """An image, layer, table or setting cannot be used."""


class LimitError(InputError):
    """The work is past a stated limit."""


class ModelError(InputError):
    """A model file is damaged, foreign, newer, or made for other bands."""


class OutputError(ThematicaError):
    """A result cannot be written."""


class Cancelled(ThematicaError):
    """The user stopped the run."""

    def __init__(self) -> None:
        super().__init__("Cancelled.")


class ThematicaWarning(UserWarning):
    """The run goes on, but the user should know."""


def counted(count: int, singular: str, plural: str = "") -> str:
    """Such as "1 pixel" or "2,500 pixels"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def listed(items: Iterable[object], maximum: int = 20) -> str:
    """Items for a message, quoted if they are text and cut short if there are many."""
    words = [f"'{item}'" if isinstance(item, str) else str(item) for item in items]
    rest = f" and {len(words) - maximum:,} more" if len(words) > maximum else ""
    return ", ".join(words[:maximum]) + rest
