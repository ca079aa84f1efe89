"""A table of reference spectra: which column holds the class, and which hold an image's bands."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..runtime.errors import InputError, counted, listed
from .bands import BandInfo, band_key, band_label, completed, role_in_name
from .labels import Label, clean_label
from .tables import number_in

CLASS_COLUMNS = ("class", "name", "label")
ROW_NUMBERS = ("fid", "id")
INVENTED_HEADER = re.compile(r"field_?\d+", re.IGNORECASE)
NUMBERED_BAND = re.compile(r"(?:b|band)?[ _]?(\d+)")
NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?", re.IGNORECASE)
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
SUMMARY = re.compile(r"(?:grand |sub-?)?totals?:?|(?:sum|mean|median|std|stdev):?", re.IGNORECASE)
NEAR_WAVELENGTH = 0.03  # as a fraction of the wavelength
ROUNDING = 0.005  # the relative error of a sum or mean, as a spreadsheet shows it


@dataclass(frozen=True)
class SpectraTable:
    name: str
    labels: Sequence[Label]  # the class of each row
    rows: Sequence[int]  # its number under the header, from 1
    columns: Sequence[tuple[str, Sequence[object]]]  # the name and cells of each column that could be a band

    @classmethod
    def of(cls, name: str, columns: Mapping[str, Sequence[object]], class_field: str | None) -> SpectraTable:
        """Empty rows, row numbers and columns of remarks are left out."""
        header, rows = _header_and_rows(name, columns, class_field)
        position = _class_column(name, header, class_field)
        labels = [clean_label(row[position], f"Column '{header[position]}' of '{name}'") for row in rows.values()]
        if None in labels:
            row = list(rows)[labels.index(None)]
            raise InputError(f"Row {row} of '{name}' has no class in column '{header[position]}'. Fill it in.")
        for row, label in zip(rows, labels):
            if SUMMARY.fullmatch(str(label)):
                raise InputError(
                    f"Row {row} of '{name}' is called '{label}', so it looks like a summary. Delete or rename it."
                )
        bands = [
            (title, cells)
            for index, (title, cells) in enumerate(zip(header, zip(*rows.values())))
            if index != position and title.casefold() not in ROW_NUMBERS and any(map(_is_number, cells))
        ]
        return cls(name, [label for label in labels if label is not None], list(rows), bands)

    def band_columns(
        self, bands: Mapping[int, str], infos: Sequence[BandInfo], band_count: int, image_name: str
    ) -> list[int]:
        """The column for each band in use, given as names by number: by name or meaning, or else by position."""
        offered, wanted = [band_key(title) for title, _ in self.columns], [band_key(name) for name in bands.values()]
        if all(offered.count(key) == 1 for key in wanted) and len(set(wanted)) == len(wanted):
            return [offered.index(key) for key in wanted]
        titles = [title for title, _ in self.columns]
        matched, contradicted = _columns_by_meaning(titles, list(bands.values()), infos)
        if matched:
            return matched
        whole = len(offered) == band_count >= max(bands)
        # If some names match, both sides use the same naming scheme, so a different name is a different band.
        clash = contradicted or (set(offered) & set(wanted) and not _counted_from_one(offered))
        if clash or not (whole or len(offered) == len(wanted)):
            raise InputError(
                f"'{self.name}' has {counted(len(offered), 'column')} of values ({listed(titles)}), "
                f"but '{image_name}' gives {counted(len(wanted), 'band')} ({listed(bands.values())}). "
                "Start the table with its header, and give it a column of numbers for each band, by name or in order."
            )
        return [number - 1 for number in bands] if whole else list(range(len(offered)))

    def values(self, chosen: Sequence[int], signed: bool) -> np.ndarray:
        """The (rows, bands) values. Unless `signed`, a negative value is refused as a mistake or a missing value."""
        values = np.empty((len(self.rows), len(chosen)))
        marks = _decimal_marks([cell for column in chosen for cell in self.columns[column][1]])
        for band, (title, cells) in enumerate(self.columns[column] for column in chosen):
            for row, cell in enumerate(cells):
                entry = f"In '{self.name}', '{title}' of '{self.labels[row]}' (row {self.rows[row]})"
                values[row, band] = _value(cell, entry, marks, signed)
        self._refuse_summary(values)
        return values

    def _refuse_summary(self, values: np.ndarray) -> None:
        """Recognise a last row of sums or means by its values, whatever language its name is in."""
        above, last = values[:-1], self.labels[-1]
        if self.labels.count(last) > 1:
            return
        # The mean of only two rows is a common way to define a mixed class.
        for word, minimum_rows, divisor in (("sum", 2, 1), ("mean", 3, len(above))):
            if len(above) >= minimum_rows and np.allclose(values[-1], above.sum(axis=0) / divisor, ROUNDING, 0):
                raise InputError(
                    f"The last row of '{self.name}', '{last}', is the {word} of the rows above it. "
                    "Delete it, or move it up if it is a class."
                )


def _text(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def _is_number(cell: object) -> bool:
    return bool(NUMBER.fullmatch(_text(cell)))


def _header_and_rows(
    name: str, columns: Mapping[str, Sequence[object]], class_field: str | None
) -> tuple[list[str], dict[int, Sequence[object]]]:
    """If the header has numbers, such as wavelengths, GDAL reads it as a row and invents column names."""
    header = [title.strip() for title in columns]
    rows: dict[int, Sequence[object]] = dict(enumerate(zip(*columns.values()), 1))
    rows = {number: row for number, row in rows.items() if any(map(_text, row))}
    if rows and all(map(INVENTED_HEADER.fullmatch, header)):
        first = min(rows)
        titles = [_text(cell) for cell in rows.pop(first)]
        if not {title.casefold() for title in titles} & {*CLASS_COLUMNS, (class_field or "class").casefold()}:
            raise InputError(
                f"'{name}' starts with {listed(titles, 4)}, which could be a header or a spectrum. "
                "Give it a header row in which the column of classes is called 'class'."
            )
        header = [old if old == class_field else title for old, title in zip(header, titles)]
        rows = {number - first: row for number, row in rows.items()}
    if not rows:
        raise InputError(f"'{name}' has no spectra. Give it a header row, and then a row for each spectrum.")
    return header, rows


def _class_column(name: str, header: Sequence[str], class_field: str | None) -> int:
    keys = [title.casefold() for title in header]
    if class_field and class_field.strip().casefold() not in keys:
        raise InputError(f"'{name}' has no column '{class_field}'. Choose one of {listed(header)}.")
    wanted = [class_field.strip().casefold()] if class_field else CLASS_COLUMNS
    named = [keys.index(key) for key in wanted if key in keys]
    return [*named, *(index for index, key in enumerate(keys) if key not in ROW_NUMBERS), 0][0]


def _columns_by_meaning(
    titles: Sequence[str], names: Sequence[str], infos: Sequence[BandInfo]
) -> tuple[list[int] | None, bool]:
    """The column of each band by label, role or wavelength, and whether both sides are described but do not match."""
    if _counted_from_one([band_key(title) for title in titles]):
        return None, False
    columns = completed([BandInfo(wavelength=_wavelength_in(title)) for title in titles], titles)
    ways = [
        [[band_label(name) == band_label(title) != "" for title in titles] for name in names],
        [[info.role == role_in_name(title) != "" for title in titles] for info in infos],
        [_nearest(info, columns) for info in infos],
    ]
    for fits in map(np.array, ways):
        if (fits.sum(axis=1) == 1).all() and fits.sum(axis=0).max() == 1:
            return fits.argmax(axis=1).tolist(), False
    return None, all(info.wavelength or info.role for info in (*infos, *columns))


def _wavelength_in(title: str) -> float:
    """A header that is only a number, in micrometres or nanometres."""
    value = float(title.replace(",", ".")) if NUMBER.fullmatch(title) else 0
    if 0.3 < value < 3 and not value.is_integer():
        return 1000 * value
    return value if 300 < value < 15_000 else 0.0


def _nearest(band: BandInfo, columns: Sequence[BandInfo]) -> list[bool]:
    gaps = np.array([abs(column.wavelength - band.wavelength) if column.wavelength else np.inf for column in columns])
    return ((gaps == gaps.min()) & (gaps <= max(band.width / 2, NEAR_WAVELENGTH * band.wavelength))).tolist()


def _counted_from_one(keys: Sequence[str]) -> bool:
    """Columns called b1, b2, b3 and so on give positions, and not a sensor's band names."""
    found = [NUMBERED_BAND.fullmatch(key) for key in keys]
    return all(match and int(match[1]) == number for number, match in enumerate(found, 1))


def _decimal_marks(cells: Sequence[object]) -> set[str]:
    """The decimal separators that some cell clearly uses. If all cells are like 1,234, only the scale is in doubt."""
    texts = [_text(cell) for cell in cells if not THOUSANDS.fullmatch(_text(cell))]
    return {mark for mark in ".," if not texts or any(mark in text for text in texts)}


def _value(cell: object, entry: str, decimal_marks: set[str], signed: bool) -> float:
    text = _text(cell)
    if THOUSANDS.fullmatch(text) and text[-4] not in decimal_marks:
        raise InputError(
            f"{entry} is '{text}', in which the separator could mark thousands or decimals. Write it in the form 1234 "
            "or 1.2340."
        )
    value = number_in(text, entry)
    if not math.isfinite(value):
        raise InputError(f"{entry} is '{text}'. Give a number.")
    if value < 0 and not signed:
        raise InputError(
            f"{entry} is {text}, but the image has no negative values. Correct it, or leave that band out."
        )
    return value
