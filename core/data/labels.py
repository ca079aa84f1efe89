"""Class labels as users store them, turned into whole-number codes and clean names."""

from __future__ import annotations

import numbers
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Union

from ..runtime.errors import InputError, LimitError, listed
from ..runtime.feedback import Feedback
from ..runtime.limits import MAX_CLASS_CODE, MAX_CLASSES
from .tables import FORMULA_STARTS

Label = Union[int, str]
WHOLE_NUMBER = re.compile(r"([+-]?\d{1,30})(?:[.,]0+)?")
ID_LIKE_COUNT = 200
MAX_SYMBOL_LETTERS = 2  # in soil and rock symbols, such as Bs and BS, letter case has meaning
# GDAL gives a surrogate for a byte that it cannot decode, and QGIS the replacement character.
UNDECODED = re.compile("[\ud800-\udfff\ufffd]")


def clean_label(value: object, origin: str = "The class field") -> Label | None:
    """A code, a name, or None for an empty value. `origin` names the source of the value in errors."""
    if value is None or value != value:
        return None
    if isinstance(value, numbers.Real):
        if not float(value).is_integer():
            raise InputError(
                f"{origin} holds {value}, which is not a whole number. Choose a field of class codes or names."
            )
        return int(value)  # type: ignore[call-overload]
    text = unicodedata.normalize("NFC", str(value))
    if text.startswith("'") and text[1:].startswith(FORMULA_STARTS):  # added by `spreadsheet_safe`
        text = text[1:]
    text = text.strip()
    check_encoding(text, origin)
    digits = WHOLE_NUMBER.fullmatch(text)
    return int(digits[1]) if digits else text or None


def check_encoding(text: str, origin: str) -> None:
    """Refuse text that was not decoded correctly, because different names can then become the same."""
    if UNDECODED.search(text):
        shown = UNDECODED.sub("?", text)
        raise InputError(
            f"{origin} holds '{shown}', which was read with the wrong text encoding (UTF-8 by default). "
            "Save the file as UTF-8, or choose its encoding under Layer Properties > Source. For a Shapefile, "
            "you can also write the name of the encoding, such as CP1252, in a .cpg file beside it."
        )


def label_key(label: Label) -> Label:
    """Labels with the same key are one class. Letter case matters only in symbols of one or two letters."""
    is_name = isinstance(label, str) and sum(map(str.isalpha, label)) > MAX_SYMBOL_LETTERS
    return str(label).casefold() if is_name else label


def clean_labels(values: Iterable[object], origin: str, feedback: Feedback | None = None) -> list[Label | None]:
    """As `clean_label`. Names that differ only in letter case all get the most common spelling."""
    values = list(values)
    counts = Counter(values)
    cleaned = {value: clean_label(value, origin) for value in counts}
    uses: Counter[str] = Counter()
    for value, label in cleaned.items():
        if isinstance(label, str):
            uses[label] += counts[value]
    # The last spelling of each key is kept. In a tie that is the lower-case one, in any order of the features.
    spellings = {label_key(name): name for name in sorted(uses, key=lambda name: (uses[name], name))}
    for value, label in cleaned.items():
        cleaned[value] = spellings[label_key(label)] if isinstance(label, str) else label
    if feedback:
        for name in sorted(set(uses) - set(spellings.values())):
            feedback.info(f"{origin}: '{name}' is read as '{spellings[label_key(name)]}'.")
    return [cleaned[value] for value in values]


def check_labels(labels: Sequence[Label | None], origin: str, feedback: Feedback) -> None:
    """Refuse a field that cannot hold classes, and warn of symbols that may be typing mistakes."""
    counts = Counter(label for label in labels if label is not None)
    if len(counts) >= ID_LIKE_COUNT and len(counts) > 0.9 * sum(counts.values()):
        raise InputError(
            f"{origin} has {len(counts):,} different values, nearly one per feature, so it looks like an id. "
            "Choose the field that holds the class."
        )
    if len(counts) > MAX_CLASSES:
        raise LimitError(f"{origin} has {len(counts):,} classes, and the limit is {MAX_CLASSES:,}. Merge some classes.")
    too_large = [label for label in counts if isinstance(label, int) and abs(label) > MAX_CLASS_CODE]
    if too_large:
        raise LimitError(
            f"{origin} holds {listed(too_large)}, which is beyond ±{MAX_CLASS_CODE:,}. Use smaller class codes."
        )
    names = sorted(label for label in counts if isinstance(label, str))
    spellings = Counter(name.casefold() for name in names)
    alike = [name for name in names if spellings[name.casefold()] > 1]
    if alike:
        feedback.warn(
            f"{origin} has symbols that differ only in letter case: {listed(alike)}. Symbols of one or two letters "
            "are separate classes. If they are the same class, give them the same spelling."
        )
