"""A small table of results, for reports, CSV files and Processing sinks."""

from __future__ import annotations

import html
import math
import numbers
import struct
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..runtime.errors import InputError

MAX_SHOWN_ROWS = 60
ROWS_AT_ONCE = 4096
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

FeatureRows = Iterable[tuple[Sequence[Any], bytes]]  # each has a row of Python's own types or None, and its WKB


@dataclass(frozen=True)
class Table:
    """Cells are text, whole numbers or real numbers. None and NaN mean undefined."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    # The type of a column that may be empty, or that holds neither numbers nor text.
    types: Mapping[str, type] = field(default_factory=dict)
    # For a text column that users fill in, the entries of its drop-down list: the text to show, by the text to store.
    choices: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    keeps_fid: bool = False  # whether a GeoPackage takes its primary key from the column fid, if the values allow it

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each row as a dictionary, so that `pandas.DataFrame(table)` works.

        pandas cannot get the columns of a table without rows. Pass `columns=table.columns` to keep them.
        """
        names = [name for name, _ in self.fields(reserved=())]
        return (dict(zip(names, row)) for row in self.plain_rows())

    def _repr_html_(self) -> str:
        """For notebooks."""
        rows = ["".join(f"<td>{_shown(cell)}</td>" for cell in row) for row in self.rows[:MAX_SHOWN_ROWS]]
        header = "".join(f"<th>{html.escape(name)}</th>" for name in self.columns)
        note = f"<p>The first {len(rows)} of {len(self.rows):,} rows.</p>" if len(rows) < len(self.rows) else ""
        return f"<table>{''.join(f'<tr>{row}</tr>' for row in [header, *rows])}</table>{note}"

    def column(self, name: str) -> list[Any]:
        position = list(self.columns).index(name)
        return [row[position] for row in self.rows]

    def fields(self, reserved: Iterable[str] = ("fid",)) -> list[tuple[str, type]]:
        """Each column's name and type for a layer. Names are distinct in any letter case, and none is reserved."""
        fields, taken = [], set(reserved)
        for position, name in enumerate(self.columns):
            kind = self.types.get(name) or _type_of({type(row[position]) for row in self.rows} - {type(None)})
            while name.casefold() in taken:
                name += "_"
            taken.add(name.casefold())
            fields.append((name, kind))
        return fields

    def plain_rows(self) -> Iterator[list[Any]]:
        """Rows of Python's own types, with None for what is undefined. Dates and times are ISO 8601 text."""
        conversions = {int: int, bool: int, float: float, bytes: bytes}
        kinds = [conversions.get(kind, str) for _, kind in self.fields()]
        for row in self.rows:
            yield [None if is_undefined(cell) else kind(cell) for cell, kind in zip(row, kinds)]


def array_table(columns: dict[str, tuple[type, np.ndarray]]) -> Table:
    """A table of many rows, from each column's type and values."""
    types = {name: kind for name, (kind, _) in columns.items()}
    return Table(list(columns), _Rows([values for _, values in columns.values()]), types)


class _Rows(Sequence):
    """Rows that are made when they are read, because millions of tuples would fill the memory."""

    def __init__(self, columns: Sequence[np.ndarray]) -> None:
        self._columns = columns

    def __len__(self) -> int:
        return len(self._columns[0])

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(zip(*(column[index].tolist() for column in self._columns)))
        return tuple(column.item(index) for column in self._columns)

    def __iter__(self) -> Iterator[Any]:
        for start in range(0, len(self), ROWS_AT_ONCE):
            yield from self[start : start + ROWS_AT_ONCE]


class Tabular:
    """A result that a notebook shows as its table."""

    def table(self) -> Table:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


@dataclass(frozen=True)
class Points:
    """A table with a position for each row."""

    table: Table
    xs: Sequence[float]
    ys: Sequence[float]
    crs: str  # WKT, or empty if unknown

    def geometries(self) -> Iterator[bytes]:
        """The WKB of each point. It is empty where x is NaN."""
        return (b"" if math.isnan(x) else struct.pack("<BIdd", 1, 1, x, y) for x, y in zip(self.xs, self.ys))

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


class Categories(NamedTuple):
    """How to colour a layer: a field, and for each of its values a label and a colour."""

    field: str
    entries: Sequence[tuple[Any, str, str]]


@dataclass(frozen=True)
class Polygons:
    """A layer that may not fit in memory. Its features are made while it is written, so they can be read only once."""

    types: Mapping[str, type]  # of each field, by its name
    # Each geometry is a polygon or, if `is_multi`, a multipolygon. Closing this closes the files that it reads.
    features: Generator[tuple[Sequence[Any], bytes], None, None]
    crs: str  # WKT, or empty if unknown
    is_multi: bool = False
    categories: Categories | None = None

    def header(self) -> Table:
        return Table(list(self.types), [], self.types)


def is_undefined(cell: object) -> bool:
    return cell is None or cell != cell


def spreadsheet_safe(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(cell, str) or not cell.startswith(FORMULA_STARTS):
        return cell
    is_negative_code = cell[0] == "-" and cell[1:].isdecimal()
    return cell if is_negative_code else f"'{cell}"


def number_in(text: str, origin: str) -> float:
    """A number typed into a table, with a decimal point or a decimal comma."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise InputError(f"{origin} is '{text}'. Give a number.") from None


def _shown(cell: object) -> str:
    return "" if is_undefined(cell) else html.escape(f"{cell:.6g}" if isinstance(cell, float) else str(cell))


def _type_of(kinds: set[type]) -> type:
    if kinds and all(issubclass(kind, numbers.Integral) for kind in kinds):
        return int
    return float if all(issubclass(kind, numbers.Real) for kind in kinds) else str
